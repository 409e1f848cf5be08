"""Cut-set bounds on wavelength-links.

The fibres that leave a set of nodes need an integer number of lightpaths that suffices for the traffic that
leaves the set. An LP minimises the total over all fibres, subject to many such constraints. Each round of
constraint generation adds the violated sets among those that differ by one node from a binding set.
"""

import time
from typing import NamedTuple

import numpy as np

from slicewave.grooming.bounds.pairs import PairLoads, count_required_lightpaths
from slicewave.grooming.model.network import OpticalNetwork
from slicewave.grooming.search.distances import HOPS, compute_pair_distances
from slicewave.jit import BoolArray, FloatArray
from slicewave.milp import Program

# Above either size, the LP is too slow for the quick bound.
_MAX_QUICK_NODES = 300
_MAX_QUICK_FIBRES = 2_000

# These three trade time against the strength of the bound.
_MAX_ROUNDS = 12
_MAX_SETS_PER_ROUND = 150
_MAX_CELLS_PER_ROUND = 2_000_000  # candidate sets × (pairs + fibres)


class CutSetBound(NamedTuple):
    """A bound with the LP that proves it."""

    value: float
    program: Program  # variable i is the number of lightpaths on fibre i


def is_small_network(network: OpticalNetwork) -> bool:
    """Return whether the cut-set LP of `network` is fast enough for the quick bound."""
    return len(network.transceivers) <= _MAX_QUICK_NODES and len(network.head) <= _MAX_QUICK_FIBRES


def compute_cut_set_bound(
    network: OpticalNetwork, pairs: PairLoads, known_bound: float, deadline: float
) -> CutSetBound:
    """Bound the number of lightpaths on each fibre, summed over all fibres.

    Args:
        network: The network.
        pairs: The traffic, by pair of nodes.
        known_bound: A bound on the same quantity that has already been proven.
        deadline: The value of `time.monotonic` at which to stop.
    """
    node_count = len(network.transceivers)
    fibre_count = len(network.head)
    program = Program()
    lightpath_counts = program.add_variables(np.ones(fibre_count))
    program.add_rows([known_bound], (0, lightpath_counts, 1))
    if network.directions == 2:  # a fibre and its opposite carry the same lightpaths
        fibres = np.arange(fibre_count)
        program.add_rows(np.zeros(fibre_count), (fibres, lightpath_counts, 1), (fibres, network.opposite, -1))

    # A set of nodes is a row of flags.
    rng = np.random.default_rng(0)
    max_candidates = max(2 * node_count, _MAX_CELLS_PER_ROUND // (len(pairs.source) + fibre_count))
    added_sets = np.zeros((0, node_count), np.bool_)
    candidates = _build_initial_sets(network)
    lp_counts = np.zeros(fibre_count)
    bound = known_bound
    for round_index in range(_MAX_ROUNDS):
        is_first_round = round_index == 0
        candidates = _drop_duplicate_sets(np.vstack([candidates, ~candidates]))
        if is_first_round:
            candidates = candidates[: 4 * max_candidates]
        else:
            candidates = rng.permutation(candidates)[:max_candidates]

        is_leaving = candidates[:, network.tail] & ~candidates[:, network.head]  # set, fibre
        required_counts = _count_leaving_lightpaths(candidates, pairs)
        violations = (required_counts - is_leaving @ lp_counts) / np.maximum(is_leaving.sum(axis=1), 1)
        selected = np.argsort(-violations, kind="stable")
        if not is_first_round:
            selected = selected[:_MAX_SETS_PER_ROUND]
        selected = selected[violations[selected] > 1e-6]
        if not len(selected):
            break
        rows, variables = np.nonzero(is_leaving[selected])
        program.add_rows(required_counts[selected], (rows, variables, 1))
        added_sets = np.vstack([added_sets, candidates[selected]])

        solution = program.solve(deadline - time.monotonic())
        if solution.status != "optimal" or solution.values is None:
            break
        bound = max(bound, solution.bound)
        lp_counts = solution.values
        binding_sets = added_sets[solution.duals[-len(added_sets) :] > 1e-9]
        if not len(binding_sets):
            break
        candidates = _build_neighbouring_sets(network, binding_sets)
    return CutSetBound(bound, program)


def _build_initial_sets(network: OpticalNetwork) -> BoolArray:
    """Return each node, the endpoints of each fibre, and the nodes closer to its tail than to its head."""
    node_count = len(network.transceivers)
    hops = compute_pair_distances(network, *np.ogrid[:node_count, :node_count])[HOPS]
    single_nodes = np.eye(node_count, dtype=np.bool_)
    fibre_endpoints = single_nodes[network.tail] | single_nodes[network.head]
    closer_to_tail = hops[network.tail] < hops[network.head]
    return np.vstack([single_nodes, fibre_endpoints, closer_to_tail])


def _build_neighbouring_sets(network: OpticalNetwork, sets: BoolArray) -> BoolArray:
    """Return the sets that differ from one of `sets` by one node on its boundary."""
    rows, crossing_fibres = np.nonzero(sets[:, network.tail] != sets[:, network.head])
    neighbours = sets[rows]
    neighbours[np.arange(len(rows)), network.tail[crossing_fibres]] ^= True
    return neighbours


def _drop_duplicate_sets(sets: BoolArray) -> BoolArray:
    """Return the first occurrence of each of `sets`, in their original order."""
    packed = np.packbits(sets, axis=1)
    keys = packed.view(f"V{packed.shape[1]}").ravel()  # one opaque value per row
    _, first_indices = np.unique(keys, return_index=True)
    return sets[np.sort(first_indices)]


def _count_leaving_lightpaths(sets: BoolArray, pairs: PairLoads) -> FloatArray:
    """Return the minimum number of lightpaths that must leave each of `sets`."""
    counts = []
    block_count = 1 + len(sets) * len(pairs.source) // _MAX_CELLS_PER_ROUND
    for block in np.array_split(sets, block_count):
        is_leaving = block[:, pairs.source] & ~block[:, pairs.target]  # set, pair
        required_counts = count_required_lightpaths(is_leaving.astype(np.float64) @ pairs.load)
        counts.append(np.where(is_leaving.any(axis=1), required_counts, 0.0))
    return np.concatenate(counts)
