"""Dijkstra's algorithm (1959), and A* (Hart, Nilsson and Raphael, 1968) if the search has a heuristic.

A search is `reset_search`, then `add_source` for each source, then `run_dijkstra`. Weights are either int64
or float64, and are not negative. An arc whose weight is `workspace.infinity` is never used.

Ties are broken deterministically: of two queued nodes with equal keys the higher index is settled first, and
a node keeps the first arc that reaches it at its least cost.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slicewave.graph.heap import HeapEntry, heap_pop, heap_push
from slicewave.jit import IntArray, inline, inner
from slicewave.jit.records import Record, Table
from slicewave.jit.references import passed_by_reference

INTEGER_INFINITY = 2**61  # the sum of three such values still fits in int64
NO_TARGET = -1


class _Counts(Record):
    queued: int  # entries of `heap`
    reached: int  # entries of `reached_nodes`


@passed_by_reference
class DijkstraWorkspace(NamedTuple):
    """A directed graph in compressed sparse row form, and the state of a search on it."""

    first_arc: IntArray  # node -> its first outgoing arc; one more entry ends the last node's arcs
    head: IntArray  # arc -> the node that it enters
    cost: NDArray[Any]  # node -> the least known cost from a source, or `infinity`
    heuristic: NDArray[Any]  # node -> a consistent lower bound on its cost to the target; 0 for Dijkstra
    parent_arc: IntArray  # node -> the last arc of its best known path; undefined for a source
    reached_nodes: IntArray  # the nodes whose `cost` is not `infinity`, so that a reset visits only those
    heap: Table[HeapEntry]
    counts: Table[_Counts]  # one record
    infinity: Any  # of the same type as `cost`


def create_dijkstra_workspace(
    first_arc: IntArray, head: IntArray, weight_type: type[int] | type[float]
) -> DijkstraWorkspace:
    """Return a workspace with a zero heuristic.

    Args:
        first_arc: Each node's first outgoing arc, followed by the number of arcs.
        head: The node that each arc enters.
        weight_type: `int` or `float`, the type of the arc weights.
    """
    node_count = len(first_arc) - 1
    infinity = INTEGER_INFINITY if weight_type is int else math.inf
    return DijkstraWorkspace(
        first_arc=first_arc,
        head=head,
        cost=np.full(node_count, infinity),
        heuristic=np.zeros(node_count, weight_type),
        parent_arc=np.zeros(node_count, np.int64),
        reached_nodes=np.zeros(node_count + 1, np.int64),
        heap=HeapEntry.create_table(node_count + len(head)),
        counts=_Counts.create_table(1),
        infinity=infinity,
    )


@inline
def reset_search(workspace: DijkstraWorkspace) -> None:
    """Clear the sources, costs and excluded nodes, in time proportional to the nodes that were reached."""
    counts = workspace.counts[0]
    cost = workspace.cost
    infinity = workspace.infinity
    for node in workspace.reached_nodes[: counts.reached]:
        cost[node] = infinity
    counts.reached = 0
    counts.queued = 0


@inline
def add_source(workspace: DijkstraWorkspace, node: int) -> None:
    """Queue `node` at cost 0."""
    counts = workspace.counts[0]
    _set_cost(workspace, node, 0)
    counts.queued = heap_push(workspace.heap, counts.queued, float(workspace.heuristic[node]), node)


@inline
def exclude_node(workspace: DijkstraWorkspace, node: int) -> None:
    """Keep the search out of `node`, by giving it a negative cost, which no path improves."""
    _set_cost(workspace, node, -1)


@inner
def run_dijkstra(workspace: DijkstraWorkspace, weights: NDArray[Any], target: int, cost_limit: Any) -> bool:
    """Settle nodes in order of cost plus heuristic, until `target` is settled or the queue is empty.

    Args:
        workspace: The graph and the sources. It receives `cost` and `parent_arc`.
        weights: The weight of each arc.
        target: The node at which to stop, or NO_TARGET to settle every reachable node.
        cost_limit: Paths whose cost plus heuristic is this or more are pruned. At most `workspace.infinity`.

    Returns:
        Whether `target` was settled.
    """
    # Local variables stay in registers, whereas the workspace's fields are reloaded after every store.
    first_arc = workspace.first_arc
    head = workspace.head
    cost = workspace.cost
    heuristic = workspace.heuristic
    parent_arc = workspace.parent_arc
    reached_nodes = workspace.reached_nodes
    heap = workspace.heap
    infinity = workspace.infinity
    counts = workspace.counts[0]
    heap_size = counts.queued
    reached_count = counts.reached
    is_target_settled = False
    while heap_size:
        node = heap[0].item
        if node == target:
            is_target_settled = True
            break
        node_cost = cost[node]
        is_stale = heap[0].key > node_cost + heuristic[node]
        heap_size = heap_pop(heap, heap_size)
        if is_stale:
            continue
        for arc in range(first_arc[node], first_arc[node + 1]):
            neighbour = head[arc]
            new_cost = node_cost + weights[arc]
            estimate = new_cost + heuristic[neighbour]
            if new_cost < cost[neighbour] and estimate < cost_limit:
                reached_nodes[reached_count] = neighbour  # a branch-free append, which counts only a new node
                reached_count += cost[neighbour] == infinity
                cost[neighbour] = new_cost
                parent_arc[neighbour] = arc
                heap_size = heap_push(heap, heap_size, float(estimate), neighbour)
    counts.queued = heap_size
    counts.reached = reached_count
    return is_target_settled


@inline
def search_from(workspace: DijkstraWorkspace, weights: NDArray[Any], source: int, target: int) -> bool:
    """Run a new search from `source` without a cost limit, and return whether it settled `target`."""
    reset_search(workspace)
    add_source(workspace, source)
    return run_dijkstra(workspace, weights, target, workspace.infinity)


@inline
def _set_cost(workspace: DijkstraWorkspace, node: int, cost: Any) -> None:
    if workspace.cost[node] == workspace.infinity:
        counts = workspace.counts[0]
        workspace.reached_nodes[counts.reached] = node
        counts.reached += 1
    workspace.cost[node] = cost
