"""The choice of the lightpaths to eject, so that a flow can have a direct lightpath.

A depth-first branch and bound searches the fibre paths between the flow's endpoints. For every start slot, it
accumulates the ejection weight of the lightpaths that occupy the path, and it minimises that weight.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slicewave.graph import bitset
from slicewave.graph.sparse_set import get_member, get_set_size
from slicewave.grooming.model.cost_coefficients import select_cheapest_mode
from slicewave.grooming.model.demands import Demand, is_link_avoided
from slicewave.grooming.model.feasibility import add_impairments, is_mode_feasible, write_add_drop_starts
from slicewave.grooming.model.network import NONE, UNLIMITED, OpticalNetwork
from slicewave.grooming.model.spectrum import is_channel_free
from slicewave.grooming.planner.solution import Solution, add_work_units, is_backup_route
from slicewave.grooming.search.distances import (
    DELAY,
    HOPS,
    LENGTH,
    get_distances_to,
    get_min_lightpath_impairments,
)
from slicewave.jit import BoolArray, IntArray, inline, inner
from slicewave.jit.rng import draw_integer

DEFAULT_EXTRA_HOPS = 2  # a search that allows more than this may also exceed a soft detour limit

_MAX_EXPANSIONS = 3_000  # per search; a mesh has more short paths than are worth trying
_HOPS_PER_WEIGHT = 5  # this many more links cost as much as one unit of weight, since they block other flows
_MAX_LIGHTPATH_WEIGHT = 250_000
_INFINITE_WEIGHT = 2**29  # of a slot that cannot be freed; sums saturate here, so they fit in 32 bits


class EjectionWorkspace(NamedTuple):
    """The work arrays of one search, and its result."""

    # The stack of the depth-first search, indexed by depth.
    fibre: IntArray  # the outgoing fibre that is being tried
    untried_count: IntArray  # the number of the node's outgoing fibres that remain to be tried
    length: IntArray
    delay: IntArray
    impairments: IntArray  # depth, impairment; the last row is scratch space
    path_weights: NDArray[np.int32]  # depth, start slot -> the weight accumulated so far

    # The search copies each fibre's data once, into contiguous rows that the processor can add with SIMD.
    is_cached: BoolArray  # by fibre
    owners: NDArray[np.int32]  # fibre, slot -> its lightpath + 1, or 0; the last row is all zeros
    weights: NDArray[np.int32]  # fibre, start slot -> the weight of the lightpaths to eject

    is_on_path: BoolArray  # by node
    victims: IntArray  # the lightpaths to eject, possibly with duplicates and NONE


def create_ejection_workspace(network: OpticalNetwork) -> EjectionWorkspace:
    """Return a workspace of the right size for `network`."""
    node_count = len(network.transceivers)
    fibre_count = len(network.head)
    return EjectionWorkspace(
        fibre=np.zeros(node_count + 1, np.int64),
        untried_count=np.zeros(node_count + 1, np.int64),
        length=np.zeros(node_count + 1, np.int64),
        delay=np.zeros(node_count + 1, np.int64),
        impairments=np.zeros((node_count + 2, network.impairments.shape[1]), np.int64),
        path_weights=np.zeros((node_count + 1, network.slot_count), np.int32),
        is_cached=np.zeros(fibre_count, np.bool_),
        owners=np.zeros((fibre_count + 1, network.slot_count), np.int32),
        weights=np.zeros((fibre_count, network.slot_count), np.int32),
        is_on_path=np.zeros(node_count, np.bool_),
        victims=np.zeros((node_count + 1) * network.slot_count, np.int64),
    )


@inner
def select_victims(
    solution: Solution, ejection: EjectionWorkspace, route: int, demand: Demand, max_extra_hops: int
) -> int:
    """Write the lightpaths on the minimum-weight path and slots to `victims`, and return their number.

    The path is for `route`, whose endpoints and avoided links `demand` has, with at most `max_extra_hops`
    more links than the shortest path. For a backup, it avoids the risks in `search.risk_set`.
    """
    network = solution.network
    source = demand.source
    target = demand.target
    to_target = get_distances_to(network, solution.search.distances, target)
    min_impairments = get_min_lightpath_impairments(network, to_target, source)
    mode = select_cheapest_mode(network, solution.search_coefficients, 1, min_impairments, demand.peak)
    if mode == NONE:
        return 0
    width = network.mode_table.modes[mode].width
    max_hops = to_target[source, HOPS] + max_extra_hops
    max_distance = UNLIMITED
    is_backup = is_backup_route(solution, route)
    if not is_backup and (network.stretch_is_hard or max_extra_hops <= DEFAULT_EXTRA_HOPS):
        max_distance = solution.flows[route].max_distance

    for fibre in range(len(ejection.is_cached)):
        ejection.is_cached[fibre] = False
    if network.has_bank_limits:
        _set_bank_weights(solution, ejection, demand, width)
    best_weight = _INFINITE_WEIGHT
    victim_count = 0
    expansion_count = 0
    depth = 0
    _push_node(solution, ejection, source, depth)
    while depth >= 0:
        node = network.head[ejection.fibre[depth - 1]] if depth else source
        if not ejection.untried_count[depth] or expansion_count > _MAX_EXPANSIONS:
            ejection.is_on_path[node] = False
            depth -= 1
            continue

        # Advance cyclically to the node's next outgoing fibre.
        ejection.untried_count[depth] -= 1
        fibre = ejection.fibre[depth] + 1
        if fibre == network.first_fibre[node + 1]:
            fibre = network.first_fibre[node]
        head = network.head[fibre]
        length = ejection.length[depth] + network.length[fibre]
        delay = ejection.delay[depth] + network.delay[fibre]
        ejection.fibre[depth] = fibre
        ejection.length[depth + 1] = length
        ejection.delay[depth + 1] = delay

        min_hops = depth + 1 + to_target[head, HOPS]
        if ejection.is_on_path[head] or min_hops > max_hops or is_link_avoided(demand, network.link[fibre]):
            continue
        if is_backup and bitset.has_overlap(network.risk_mask[fibre], solution.search.risk_set.mask):
            continue
        if length + to_target[head, LENGTH] > max_distance:
            continue
        if delay + to_target[head, DELAY] > demand.max_delay:
            continue
        if network.max_chain == 1:  # otherwise the route can be regenerated along the path
            if head != target and not network.can_bypass[head]:
                continue
            impairments = ejection.impairments
            add_impairments(impairments[depth], network.impairments[fibre], impairments[depth + 1])
            add_impairments(impairments[depth + 1], to_target[head, LENGTH:], impairments[-1])
            if not is_mode_feasible(network, mode, impairments[-1]):
                continue

        expansion_count += 1
        min_slot_weight = _accumulate_weights(solution, ejection, depth, width)
        weight_bound = min_slot_weight + min_hops
        if weight_bound >= best_weight:
            continue
        if head == target:
            best_weight = weight_bound
            victim_count = _write_victims(solution, ejection, demand, depth + 1, width, min_slot_weight)
        else:
            depth += 1
            _push_node(solution, ejection, head, depth)
    add_work_units(solution, 100 + expansion_count * (60 + network.slot_count // 2))
    return victim_count


@inner
def _set_bank_weights(solution: Solution, ejection: EjectionWorkspace, demand: Demand, width: int) -> None:
    """Start each slot's path weight with that of one lightpath for each endpoint that has no free bank."""
    starts = solution.search.starts
    weights = ejection.path_weights[0]
    for slot in range(len(weights)):
        weights[slot] = 0
    for node in (demand.source, demand.target):
        write_add_drop_starts(solution.network, solution.spectrum, node, width, starts)
        for slot in range(len(weights)):
            weights[slot] += 0 if bitset.has_bit(starts, slot) else _HOPS_PER_WEIGHT
    add_work_units(solution, 4 * len(weights))


@inner
def _find_bank_occupant(solution: Solution, node: int, slot: int) -> int:
    """Return a new lightpath that ends at `node` and occupies `slot`, or NONE."""
    active = solution.spectrum.active
    add_work_units(solution, 2 * get_set_size(active))
    for index in range(get_set_size(active)):
        row = solution.spectrum.lightpaths[get_member(active, index)]
        if (
            (row.source == node or row.end == node)
            and 0 <= slot - row.slot < row.width
            and not row.is_existing
        ):
            return get_member(active, index)
    return NONE


@inline
def _push_node(solution: Solution, ejection: EjectionWorkspace, node: int, depth: int) -> None:
    """Put `node` on the stack at `depth`, with its outgoing fibres to be tried from a random one onwards."""
    first_fibre = solution.network.first_fibre[node]
    degree = solution.network.first_fibre[node + 1] - first_fibre
    ejection.is_on_path[node] = True
    ejection.untried_count[depth] = degree
    ejection.fibre[depth] = first_fibre + draw_integer(solution.search.rng_state, degree)


@inline
def _accumulate_weights(solution: Solution, ejection: EjectionWorkspace, depth: int, width: int) -> int:
    """Add the fibre at `depth` to the path's weight for each start slot, and return the minimum weight."""
    fibre = ejection.fibre[depth]
    if not ejection.is_cached[fibre]:
        _cache_fibre_weights(solution, ejection, fibre, width)
    owners = ejection.owners[fibre]
    weights = ejection.weights[fibre]
    previous_owners = ejection.owners[ejection.fibre[depth - 1] if depth else -1]
    weights_before = ejection.path_weights[depth]
    weights_after = ejection.path_weights[depth + 1]
    min_weight = _INFINITE_WEIGHT
    for slot in range(len(owners)):
        # A lightpath that also occupies the previous fibre has been counted. Without branches, the loop
        # is vectorised.
        is_uncounted = (owners[slot] != previous_owners[slot]) | (owners[slot] == 0)
        weights_after[slot] = min(weights_before[slot] + weights[slot] * is_uncounted, _INFINITE_WEIGHT)
        min_weight = min(min_weight, weights_after[slot])
    return min_weight


@inline
def _cache_fibre_weights(solution: Solution, ejection: EjectionWorkspace, fibre: int, width: int) -> None:
    """Fill the rows of `owners` and `weights` for `fibre`, for a new lightpath of `width` slots."""
    spectrum = solution.spectrum
    owners = ejection.owners[fibre]
    weights = ejection.weights[fibre]
    slot_count = len(owners)
    ejection.is_cached[fibre] = True
    add_work_units(solution, (2 + width) * slot_count)
    for slot in range(slot_count):
        lightpath = spectrum.owner[fibre, slot]
        owners[slot] = lightpath + 1
        if lightpath == NONE:
            weights[slot] = 0 if is_channel_free(spectrum, fibre, slot) else _INFINITE_WEIGHT
        elif spectrum.lightpaths[lightpath].is_existing:
            weights[slot] = _INFINITE_WEIGHT
        else:
            weight = _HOPS_PER_WEIGHT * solution.usage[lightpath].ejection_weight
            weights[slot] = min(weight, _MAX_LIGHTPATH_WEIGHT)
    if width == 1:
        return

    # Sum the weights over each window of `width` slots, counting each lightpath once.
    for start in range(slot_count):
        window_weight = weights[start] + (_INFINITE_WEIGHT if start + width > slot_count else 0)
        for slot in range(start + 1, min(start + width, slot_count)):
            is_uncounted = owners[slot] != owners[slot - 1] or not owners[slot]
            window_weight += weights[slot] if is_uncounted else 0
        weights[start] = min(window_weight, _INFINITE_WEIGHT)


@inline
def _write_victims(
    solution: Solution, ejection: EjectionWorkspace, demand: Demand, hops: int, width: int, min_weight: int
) -> int:
    """Write the current path's lightpaths at a random start slot of `min_weight`; return their count."""
    slot_count = solution.network.slot_count
    start = draw_integer(solution.search.rng_state, slot_count)
    while ejection.path_weights[hops, start] != min_weight:
        start = start + 1 if start + 1 < slot_count else 0
    victim_count = 0
    for hop in range(hops):
        for slot in range(start, min(start + width, slot_count)):
            lightpath = solution.spectrum.owner[ejection.fibre[hop], slot]
            if lightpath != NONE:
                ejection.victims[victim_count] = lightpath
                victim_count += 1
    if solution.network.has_bank_limits:
        for node in (demand.source, demand.target):
            for slot in range(start, min(start + width, slot_count)):
                if not bitset.has_bit(solution.spectrum.add_drop_free[node], slot):
                    ejection.victims[victim_count] = _find_bank_occupant(solution, node, slot)
                    victim_count += 1
    return victim_count
