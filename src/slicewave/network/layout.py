"""Node positions for drawing: the coordinates where a node has them, and otherwise a graph layout.

The layout is pivot MDS (Brandes and Pich, 2006). For small networks, it is refined by stress majorisation
(Gansner, Koren and North, 2004).
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from slicewave.jit import BoolArray, FloatArray
from slicewave.network.adjacency import compute_link_endpoints
from slicewave.network.topology import Topology

_PIVOT_COUNT = 24  # each costs one graph search; more hardly change the layout
_MAX_NODES_TO_REFINE = 250  # each iteration of stress majorisation takes quadratic time
_ITERATIONS = 80  # of stress majorisation, and of averaging neighbours
_JITTER_HOPS = 0.05  # separates nodes with equal distances to all others, which majorisation cannot
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))

# Fractions of the extent of the layout.
_MIN_SEPARATION = 0.015  # between nodes that have the same position
_INSET_SIZE = 0.4  # of the components in which no node has coordinates
_INSET_MARGIN = 0.1  # between those components and the rest


def compute_positions(topology: Topology) -> FloatArray:
    """Return an x and a y for each node of `topology`, with y upwards. The result is deterministic.

    Coordinates keep their units. Of several nodes with the same position, all but the first are offset.
    """
    points = np.array([node.position or (math.nan, math.nan) for node in topology.nodes], np.float64)
    has_position: BoolArray = np.all(np.isfinite(points), axis=1)
    endpoints = compute_link_endpoints(topology)
    graph = _build_symmetric_graph(len(topology.nodes), endpoints[:, 0], endpoints[:, 1])
    if not (has_position.any() and _compute_extent(points[has_position])):
        points = _compute_mds_layout(graph)
    elif not has_position.all():
        _fill_missing_positions(graph, points, has_position)
    return _separate_coincident_nodes(points, has_position)


def _build_symmetric_graph(node_count: int, sources: Any, targets: Any) -> csr_array:
    tails = np.concatenate([sources, targets])
    heads = np.concatenate([targets, sources])
    return csr_array((np.ones(len(tails)), (tails, heads)), shape=(node_count, node_count))


def _compute_extent(points: FloatArray) -> float:
    """Return the longer side of the bounding box of `points`."""
    return float(np.ptp(points, axis=0).max())


def _fill_missing_positions(graph: csr_array, points: FloatArray, has_position: BoolArray) -> None:
    """Set the missing `points` in place, each to the mean of its neighbours.

    Components in which no node has a position are laid out separately, below the rest.
    """
    _, _, nearest_positioned_node = dijkstra(
        graph, indices=np.flatnonzero(has_position), unweighted=True, min_only=True, return_predecessors=True
    )
    reachable_nodes = np.flatnonzero(~has_position & (nearest_positioned_node >= 0))
    unreachable_nodes = np.flatnonzero(nearest_positioned_node < 0)
    extent = _compute_extent(points[has_position])
    if len(unreachable_nodes):
        inset = _compute_mds_layout(graph[unreachable_nodes][:, unreachable_nodes])
        inset *= _INSET_SIZE * extent / (_compute_extent(inset) or 1)
        lower_left = points[has_position].min(axis=0)
        inset_upper_left = (inset[:, 0].min(), inset[:, 1].max() + _INSET_MARGIN * extent)
        points[unreachable_nodes] = inset + lower_left - inset_upper_left

    points[reachable_nodes] = points[nearest_positioned_node[reachable_nodes]]
    neighbours = graph[reachable_nodes]
    degrees = neighbours.sum(axis=1)[:, None]
    for _ in range(_ITERATIONS):
        points[reachable_nodes] = neighbours @ points / degrees
    # Without an offset, a leaf would coincide with its neighbour.
    directions = _compute_spiral_directions(np.arange(len(reachable_nodes)))
    points[reachable_nodes] += 2 * _MIN_SEPARATION * extent * directions


def _compute_mds_layout(graph: csr_array) -> FloatArray:
    """Return positions whose Euclidean distances approximate the hop counts in `graph`."""
    node_count = graph.shape[0]
    if node_count < 3:
        return np.column_stack([np.arange(node_count, dtype=np.float64), np.zeros(node_count)])

    # Every distance must be finite, so the first nodes of the components are joined in a ternary tree.
    _, component_by_node = connected_components(graph)
    _, first_nodes = np.unique(component_by_node, return_index=True)
    parents = first_nodes[np.arange(len(first_nodes) - 1) // 3]
    graph = graph + _build_symmetric_graph(node_count, first_nodes[1:], parents)

    # Each pivot is the node that is farthest from the previous pivots.
    hops_by_pivot = []
    hops_to_nearest_pivot = np.full(node_count, math.inf)
    for _ in range(min(_PIVOT_COUNT, node_count)):
        hops = dijkstra(graph, indices=int(hops_to_nearest_pivot.argmax()), unweighted=True)
        hops_by_pivot.append(hops)
        hops_to_nearest_pivot = np.minimum(hops_to_nearest_pivot, hops)

    squares = np.array(hops_by_pivot).T ** 2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    _, eigenvectors = np.linalg.eigh(centred.T @ centred)
    points = centred @ eigenvectors[:, :-3:-1]  # the two with the largest eigenvalues
    # An eigenvector's sign is arbitrary, so node 0 fixes it. The scale is one unit per hop.
    signs = np.where(points[0] > 0, -1, 1)
    points *= signs * math.sqrt(squares.max()) / _compute_extent(points)
    if node_count > _MAX_NODES_TO_REFINE:
        return points
    return _majorise_stress(points, dijkstra(graph, unweighted=True))


def _majorise_stress(points: FloatArray, hops: FloatArray) -> FloatArray:
    """Return `points` moved so that their distances better match the matrix `hops`."""
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    # The weighted Laplacian is singular. Adding 1 to every entry fixes the centroid at the origin.
    inverse_laplacian = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1)
    points = points + _JITTER_HOPS * _compute_spiral_directions(np.arange(len(points)))
    for _ in range(_ITERATIONS):
        x, y = points.T
        distances = np.maximum(np.hypot(x[:, None] - x, y[:, None] - y), 1e-9)
        coefficients = weights * hops / distances
        points = inverse_laplacian @ (coefficients.sum(axis=1)[:, None] * points - coefficients @ points)
    return points


def _separate_coincident_nodes(points: FloatArray, has_position: BoolArray) -> FloatArray:
    """Move nodes with equal positions onto a spiral, in place. One with coordinates stays at its centre."""
    extent = _compute_extent(points) or 1
    x, y = np.round(points / extent, 6).T
    order = np.lexsort((~has_position, y, x))
    starts_group = np.concatenate([[True], (np.diff(x[order]) != 0) | (np.diff(y[order]) != 0)])
    group_starts = np.flatnonzero(starts_group)[np.cumsum(starts_group) - 1]
    index_in_group = np.arange(len(order)) - group_starts
    separation = extent * min(_MIN_SEPARATION, 0.3 / math.sqrt(len(points)))  # bounds the spiral's radius
    radii = separation * np.sqrt(index_in_group)[:, None]
    points[order] += radii * _compute_spiral_directions(index_in_group)
    return points


def _compute_spiral_directions(indices: Any) -> FloatArray:
    """Return a unit vector for each of `indices`. Consecutive ones differ by the golden angle."""
    angles = indices * _GOLDEN_ANGLE
    return np.column_stack([np.cos(angles), np.sin(angles)])
