"""The k shortest loop-free paths between two nodes (Yen, 1971).

A path is branched only from its deviation hop onwards, which is Lawler's improvement. Each spur search is
A*, with the exact distances in the unrestricted graph as its heuristic. Those come from a search that starts
at the target, so every arc must have an opposite arc of the same weight.
"""

import math
from typing import NamedTuple

import numpy as np

from slicewave.graph.dijkstra import (
    NO_TARGET,
    DijkstraWorkspace,
    add_source,
    create_dijkstra_workspace,
    exclude_node,
    reset_search,
    run_dijkstra,
    search_from,
)
from slicewave.jit import FloatArray, IntArray, inline, inner
from slicewave.jit.records import Record, Table
from slicewave.jit.references import passed_by_reference


class RankedPath(Record):
    cost: float
    row: int  # its arcs are `path_arcs[row, :hops]`
    hops: int
    deviation_hop: int  # the hop at which it leaves the path that it was branched from


@passed_by_reference
class YenWorkspace(NamedTuple):
    """A weighted graph, and the result of the latest `find_k_shortest_paths`."""

    dijkstra: DijkstraWorkspace
    tail: IntArray  # arc -> the node that it leaves
    weights: FloatArray  # by arc; infinite if it must not be used
    spur_weights: FloatArray  # the same, and also infinite for the arcs that a spur search must avoid
    paths: Table[RankedPath]  # the best k so far in order of cost, and one scratch record
    path_arcs: IntArray  # row, hop -> arc


def create_yen_workspace(first_arc: IntArray, head: IntArray, weights: FloatArray, k: int) -> YenWorkspace:
    """Return a workspace for up to `k` paths per node pair.

    Args:
        first_arc: Each node's first outgoing arc, followed by the number of arcs.
        head: The node that each arc enters.
        weights: The weight of each arc, equal to that of its opposite arc; infinite to exclude it.
        k: The maximum number of paths.
    """
    node_count = len(first_arc) - 1
    return YenWorkspace(
        dijkstra=create_dijkstra_workspace(first_arc, head, float),
        tail=np.repeat(np.arange(node_count), np.diff(first_arc)),
        weights=weights,
        spur_weights=weights.copy(),
        paths=RankedPath.create_table(k + 1),
        path_arcs=np.zeros((k + 1, node_count), np.int64),
    )


@inline
def find_k_shortest_paths(yen: YenWorkspace, source: int, target: int) -> int:
    """Write the shortest paths from `source` to `target` to `yen.paths`, and return their number."""
    paths = yen.paths
    _compute_heuristic(yen, target)
    for row in range(len(paths)):
        paths[row].row = row
    path_count = _add_spur_path(yen, source, target, 0, 0, 0.0, 0)
    rank = 0
    while rank < path_count:
        row = paths[rank].row
        root_cost = 0.0
        for hop in range(paths[rank].hops):
            arc = yen.path_arcs[row, hop]
            if hop >= paths[rank].deviation_hop:
                spur_node = yen.tail[arc]
                _exclude_known_branches(yen, rank, hop)
                path_count = _add_spur_path(yen, spur_node, target, row, hop, root_cost, path_count)
                _restore_outgoing_arcs(yen, spur_node)
            root_cost += yen.weights[arc]
        rank += 1
    return path_count


@inline
def _compute_heuristic(yen: YenWorkspace, target: int) -> None:
    dijkstra = yen.dijkstra
    for node in range(len(dijkstra.heuristic)):
        dijkstra.heuristic[node] = 0.0
    search_from(dijkstra, yen.weights, target, NO_TARGET)
    for node in range(len(dijkstra.heuristic)):
        dijkstra.heuristic[node] = dijkstra.cost[node]


@inline
def _exclude_known_branches(yen: YenWorkspace, rank: int, root_hops: int) -> None:
    """Exclude the next arc of each path up to `rank` that has the same first `root_hops` arcs as it."""
    root = yen.path_arcs[yen.paths[rank].row]
    for other_rank in range(rank + 1):
        other = yen.path_arcs[yen.paths[other_rank].row]
        common_hops = 0
        while common_hops < root_hops and other[common_hops] == root[common_hops]:
            common_hops += 1
        if common_hops == root_hops:
            yen.spur_weights[other[root_hops]] = math.inf


@inline
def _restore_outgoing_arcs(yen: YenWorkspace, node: int) -> None:
    for arc in range(yen.dijkstra.first_arc[node], yen.dijkstra.first_arc[node + 1]):
        yen.spur_weights[arc] = yen.weights[arc]


@inline
def _compute_spur_bound(yen: YenWorkspace, node: int) -> float:
    """Return a lower bound on the cost from `node` to the target over an arc that is not excluded."""
    dijkstra = yen.dijkstra
    bound = math.inf
    for arc in range(dijkstra.first_arc[node], dijkstra.first_arc[node + 1]):
        bound = min(bound, yen.spur_weights[arc] + dijkstra.heuristic[dijkstra.head[arc]])
    return bound


@inner
def _add_spur_path(
    yen: YenWorkspace,
    spur_node: int,
    target: int,
    root_row: int,
    root_hops: int,
    root_cost: float,
    path_count: int,
) -> int:
    """Insert the best path that starts with `root_hops` arcs of `root_row`, if it ranks among the best k.

    Those arcs end at `spur_node` and cost `root_cost`. Returns the new number of paths.
    """
    dijkstra = yen.dijkstra
    paths = yen.paths
    k = len(paths) - 1
    cost_limit = paths[k - 1].cost - root_cost if path_count == k else math.inf
    if _compute_spur_bound(yen, spur_node) >= cost_limit:  # common, and cheaper than starting a search
        return path_count
    reset_search(dijkstra)
    for hop in range(root_hops):
        exclude_node(dijkstra, yen.tail[yen.path_arcs[root_row, hop]])
    add_source(dijkstra, spur_node)
    if not run_dijkstra(dijkstra, yen.spur_weights, target, cost_limit):
        return path_count

    hops = root_hops
    node = target
    while node != spur_node:
        node = yen.tail[dijkstra.parent_arc[node]]
        hops += 1
    row = paths[path_count].row
    node = target
    for hop in range(hops - 1, -1, -1):
        arc = dijkstra.parent_arc[node] if hop >= root_hops else yen.path_arcs[root_row, hop]
        yen.path_arcs[row, hop] = arc
        node = yen.tail[arc]

    cost = root_cost + dijkstra.cost[target]
    rank = path_count
    while rank and paths[rank - 1].cost > cost:
        paths[rank] = paths[rank - 1]
        rank -= 1
    path = paths[rank]
    path.cost = cost
    path.row = row
    path.hops = hops
    path.deviation_hop = root_hops
    return min(path_count + 1, k)
