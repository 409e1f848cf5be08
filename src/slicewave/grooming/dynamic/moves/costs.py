"""The cost of a state of the spectrum, by which feasible sets of moves are compared.

It is the function whose increments `lookahead` minimises: congestion, fragmentation, and the capacity that
other node pairs have lost. For a solver without those weights, it is the number of occupied slots.
"""

import math

from slicewave.graph import bitset
from slicewave.grooming.dynamic.capacity_loss import refresh_start_counts
from slicewave.grooming.dynamic.moves.arrays import MoveSearch
from slicewave.jit import WordArray, inline, inner

_MIN_STEEPNESS = 0.001  # the cost of congestion is divided by the steepness
_MIN_BLOCK_WIDTH = 3  # a narrower free block is a sliver


@inner
def compute_state_cost(search: MoveSearch) -> float:
    """Return the cost of the spectrum after the current moves, up to a constant."""
    network = search.network
    workspace = search.workspace
    policy = workspace.policy[0]
    steepness = max(policy.steepness, _MIN_STEEPNESS)
    is_flexible_grid = False
    for mode in range(len(network.mode_table.modes)):
        is_flexible_grid |= network.mode_table.modes[mode].width > 1

    fibre_cost = 0.0
    for fibre in range(len(network.head)):
        free = search.spectrum.free[fibre]
        free_count = bitset.count_members(free)
        usable_count = max(bitset.count_members(network.usable[fibre]), 1)
        congestion = usable_count * math.exp(-steepness * free_count / usable_count) / steepness
        fibre_cost += policy.crowding * congestion - free_count
        if is_flexible_grid:
            block_count = _count_blocks(free, 1, workspace.starts)
            sliver_count = block_count - _count_blocks(free, _MIN_BLOCK_WIDTH, workspace.starts)
            fibre_cost += policy.neighbour * block_count + policy.sliver * sliver_count
    cost = fibre_cost / network.directions

    refresh_start_counts(search.spectrum, workspace.capacity_loss)
    for start_count in workspace.capacity_loss.pair_start_counts:
        cost += search.pair_costs[start_count]
    for index in range(search.status[0].move_count):
        cost += search.limits.usage_weight * search.moves[index].usage_change
    return cost


@inline
def _count_blocks(free: WordArray, min_width: int, starts: WordArray) -> int:
    """Return the number of runs of at least `min_width` members in `free`. `starts` is scratch space."""
    bitset.copy_bits(starts, free)
    bitset.keep_run_starts(starts, min_width)
    start_count = bitset.count_members(starts)
    bitset.keep_run_starts(starts, 2)  # this removes one member of each run
    return start_count - bitset.count_members(starts)
