"""Shortest distances over the fibres, computed for each target on first use. Failures are ignored.

A distance is the minimum of one measure: HOPS, DELAY, or an impairment. The impairments are the measures from
LENGTH onwards, so `distances[node, LENGTH:]` is a lower bound on the impairments of any path from `node`.
"""

from typing import NamedTuple

import numpy as np

from slicewave.graph import bitset
from slicewave.graph.dijkstra import (
    INTEGER_INFINITY,
    NO_TARGET,
    DijkstraWorkspace,
    create_dijkstra_workspace,
    search_from,
)
from slicewave.grooming.model.demands import Demand, get_backup_demand, is_link_avoided
from slicewave.grooming.model.loads import keep_covered_risks
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.jit import IntArray, WordArray, inner, kernel, view
from slicewave.jit.references import passed_by_reference

UNREACHABLE = INTEGER_INFINITY  # the distance between nodes that no path joins
MAX_CACHED_DISTANCES = 25_000_000  # targets × nodes; beyond it, several targets share each row of the cache

HOPS, DELAY, LENGTH = range(3)


@passed_by_reference
class DistanceCache(NamedTuple):
    """A direct-mapped cache of the distances from every node to each target."""

    target: IntArray  # row -> the target whose distances it contains, or NONE
    table: IntArray  # row, node, measure -> the distance from the node to that target
    weights: IntArray  # measure, fibre
    dijkstra: DijkstraWorkspace
    avoided_risks: WordArray  # scratch space for `compute_disjoint_path_length`
    disjoint_weights: IntArray  # likewise, by fibre


def create_distance_cache(network: OpticalNetwork) -> DistanceCache:
    """Return an empty cache for `network`."""
    node_count = len(network.transceivers)
    row_count = min(node_count, MAX_CACHED_DISTANCES // node_count)
    weights = np.array([np.ones_like(network.delay), network.delay, *network.impairments.T])
    return DistanceCache(
        target=np.full(row_count, NONE),
        table=np.zeros((row_count, node_count, len(weights)), np.int64),
        weights=weights,
        dijkstra=create_dijkstra_workspace(network.first_fibre, network.head, int),
        avoided_risks=np.zeros(network.risk_mask.shape[1], np.uint64),
        disjoint_weights=np.zeros_like(network.length),
    )


@view
def get_distances_to(network: OpticalNetwork, cache: DistanceCache, target: int) -> IntArray:
    """Return the distances to `target` by node and measure. The next call may overwrite them."""
    row = target if target < len(cache.target) else target % len(cache.target)
    if cache.target[row] != target:
        _fill_row(cache, row, target)
    return cache.table[row]


@inner
def _fill_row(cache: DistanceCache, row: int, target: int) -> None:
    """Search outwards from `target`, which is valid because opposite fibres have equal weights."""
    cache.target[row] = target
    for measure in range(len(cache.weights)):
        search_from(cache.dijkstra, cache.weights[measure], target, NO_TARGET)
        for node in range(cache.table.shape[1]):
            cache.table[row, node, measure] = cache.dijkstra.cost[node]


@view
def get_min_lightpath_impairments(network: OpticalNetwork, distances: IntArray, source: int) -> IntArray:
    """Return a lower bound on the impairments of each lightpath of a route from `source`.

    `distances` are those to the route's target. The vector is empty unless a route is a single lightpath.
    """
    end = distances.shape[1] if network.max_chain == 1 else LENGTH
    return distances[source, LENGTH:end]


@inner
def compute_disjoint_path_length(
    network: OpticalNetwork, cache: DistanceCache, demand: Demand, shared_risks: WordArray
) -> tuple[int, int]:
    """Return the length of the shortest path for `demand`, and that of the shortest backup path for it.

    The second path avoids every covered risk of the first except `shared_risks`. Both avoid the demand's
    avoided links. A missing path is UNREACHABLE.
    """
    dijkstra = cache.dijkstra
    weights = cache.disjoint_weights
    for fibre in range(len(weights)):
        weights[fibre] = (
            UNREACHABLE if is_link_avoided(demand, network.link[fibre]) else network.length[fibre]
        )
    if not search_from(dijkstra, weights, demand.target, demand.source):
        return UNREACHABLE, UNREACHABLE
    shortest_length = dijkstra.cost[demand.source]

    avoided_risks = cache.avoided_risks
    bitset.set_all(avoided_risks, False)
    node = demand.source
    while node != demand.target:
        fibre = dijkstra.parent_arc[node]
        bitset.union_update(avoided_risks, network.risk_mask[fibre])
        node = network.tail[fibre]
    keep_covered_risks(network, demand, avoided_risks)
    bitset.difference_update(avoided_risks, shared_risks)

    for fibre in range(len(weights)):
        if bitset.has_overlap(avoided_risks, network.risk_mask[fibre]):
            weights[fibre] = UNREACHABLE
    backup_demand = get_backup_demand(demand)
    search_from(dijkstra, weights, backup_demand.target, backup_demand.source)
    return shortest_length, dijkstra.cost[backup_demand.source]


def compute_pair_distances(network: OpticalNetwork, sources: IntArray, targets: IntArray) -> IntArray:
    """Return the distance from each of `sources` to the corresponding one of `targets`.

    The two arrays of node indices are broadcast together. The result has the measure as an extra first axis.
    """
    sources, targets = np.broadcast_arrays(sources, targets)
    cache = create_distance_cache(network)
    measure_count = len(cache.weights)
    order = np.argsort(targets, axis=None, kind="stable")  # so that each target is searched only once
    distances = np.empty((measure_count, sources.size), np.int64)
    _write_pair_distances(network, cache, sources.flatten(), targets.flatten(), order, distances)
    return distances.reshape(measure_count, *sources.shape)


@kernel
def _write_pair_distances(
    network: OpticalNetwork,
    cache: DistanceCache,
    sources: IntArray,
    targets: IntArray,
    order: IntArray,
    out: IntArray,
) -> None:
    for pair in order:
        distances = get_distances_to(network, cache, targets[pair])
        for measure in range(len(out)):
            out[measure, pair] = distances[sources[pair], measure]
