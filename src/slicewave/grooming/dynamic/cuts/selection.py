"""Finding the most congested cuts, by local search.

A cut's congestion is (offered load - capacity) / √(offered load), which orders Erlang loss systems by their
blocking. The search starts from single nodes and from the sets that each link divides by distance, and moves
one node at a time. A cut that it misses makes the estimate lower, and never invalid.
"""

import numpy as np
from scipy.sparse.csgraph import shortest_path

from slicewave.jit import BoolArray, FloatArray

# These two trade time against the strength of the estimate.
_MAX_CUTS = 256
_MAX_STARTS = 256


def find_congested_cuts(loads: FloatArray, capacities: FloatArray) -> BoolArray:
    """Return one side of each of up to `_MAX_CUTS` distinct cuts, as a row of flags by node.

    Args:
        loads: The mean offered load, by source and target.
        capacities: The capacity of the fibres, by tail and head.
    """
    node_count = len(loads)
    hops = shortest_path(capacities > 0, unweighted=True)
    tails, heads = np.nonzero(capacities)
    single_nodes = np.eye(node_count, dtype=np.bool_)
    starts = np.vstack([single_nodes, hops[tails] < hops[heads]])
    starts = _sort_cuts(np.vstack([starts, ~starts]), loads, capacities)[:_MAX_STARTS]
    optima = _sort_cuts(_improve_cuts(starts, loads, capacities), loads, capacities)[: _MAX_CUTS // 2]

    # A cut next to a local optimum overflows at other times, so it blocks further flows.
    scores = _score_neighbours(optima, loads, capacities)
    rows, nodes = np.unravel_index(np.argsort(-scores, axis=None, kind="stable")[:_MAX_CUTS], scores.shape)
    others = _sort_cuts(np.vstack([starts, optima[rows] ^ single_nodes[nodes]]), loads, capacities)
    cuts = np.vstack([optima, others])
    cuts = _drop_duplicates(cuts ^ cuts[:, :1])  # a set and its complement are the same cut
    return cuts[cuts.any(axis=1)][:_MAX_CUTS]


def _improve_cuts(node_sets: BoolArray, loads: FloatArray, capacities: FloatArray) -> BoolArray:
    """Return the local optimum that steepest ascent reaches from each of `node_sets`."""
    node_sets = node_sets.copy()
    scores = _score_cuts(node_sets, loads, capacities)
    active = np.arange(len(node_sets))
    while len(active):
        neighbour_scores = _score_neighbours(node_sets[active], loads, capacities)
        best_scores = neighbour_scores.max(axis=1)
        is_improved = best_scores > scores[active]
        active = active[is_improved]
        node_sets[active, neighbour_scores.argmax(axis=1)[is_improved]] ^= True
        scores[active] = best_scores[is_improved]
    return node_sets


def _sort_cuts(node_sets: BoolArray, loads: FloatArray, capacities: FloatArray) -> BoolArray:
    """Return the distinct `node_sets`, the most congested first."""
    node_sets = _drop_duplicates(node_sets)
    return node_sets[np.argsort(-_score_cuts(node_sets, loads, capacities), kind="stable")]


def _drop_duplicates(node_sets: BoolArray) -> BoolArray:
    _, first_indices = np.unique(np.packbits(node_sets, axis=1), axis=0, return_index=True)
    return node_sets[np.sort(first_indices)]


def _score_cuts(node_sets: BoolArray, loads: FloatArray, capacities: FloatArray) -> FloatArray:
    return _compute_congestion(_sum_leaving(node_sets, loads), _sum_leaving(node_sets, capacities))


def _score_neighbours(node_sets: BoolArray, loads: FloatArray, capacities: FloatArray) -> FloatArray:
    """Return the congestion of each of `node_sets` after each node has changed sides, by set and node."""
    return _compute_congestion(_sum_after_move(node_sets, loads), _sum_after_move(node_sets, capacities))


def _sum_leaving(node_sets: BoolArray, matrix: FloatArray) -> FloatArray:
    return (node_sets @ matrix * ~node_sets).sum(axis=1)


def _sum_after_move(node_sets: BoolArray, matrix: FloatArray) -> FloatArray:
    from_inside = node_sets @ matrix
    to_outside = ~node_sets @ matrix.T
    changes = np.where(node_sets, from_inside - to_outside, to_outside - from_inside)
    return (from_inside * ~node_sets).sum(axis=1)[:, None] + changes


def _compute_congestion(loads: FloatArray, capacities: FloatArray) -> FloatArray:
    return np.where(loads > 0, (loads - capacities) / np.sqrt(loads.clip(min=1)), -np.inf)
