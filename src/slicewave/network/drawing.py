"""The geometry of a network in the reports and the live page, adjusted so that its elements do not overlap.

`layout` gives the initial positions. This module scales them into a frame, separates crowded nodes, and
bends each link around the nodes and links that it would cover.
"""

from collections import Counter
from itertools import product
from typing import NamedTuple

import numpy as np

from slicewave.jit import FloatArray, IntArray
from slicewave.network.adjacency import compute_link_endpoints
from slicewave.network.layout import compute_positions
from slicewave.network.topology import Topology

# The frame. Distances in it are fractions of its height.
_ASPECT_RATIO = 1.5  # its width over its height
_MAX_VERTICAL_SCALE = 1.5  # for a flat network; in Europe, a degree of latitude is that much longer

# Gaps between coordinates.
_MAX_NODES_WITH_WIDE_GAPS = 12  # with so few nodes, a wide gap does not crowd the rest
_MAX_GAP_FRACTION = 0.3  # of the range between the percentiles below
_CENTRAL_PERCENTILES = (15, 85)

# Separation of nodes.
_MIN_NODE_DISTANCE = 0.035  # closer nodes would overlap
_MAX_NODE_DISTANCE = 0.15  # more distant nodes never repel each other
_NODE_DISTANCE_SCALE = 0.75  # over the square root of the node count, between the two bounds above
_REPULSION_ITERATIONS = 40
_REPULSION_STEP = 0.3  # the fraction of an overlap by which a node moves per iteration
_MAX_NODES_TO_SEPARATE = 400  # each iteration takes quadratic time

# Bending of links, which are rasterised on a grid.
_MAX_LINKS_TO_RASTERISE = 1_000  # with more links, no bend would find free space
_BENDS = np.array([0, 0.12, -0.12, 0.24, -0.24, 0.38, -0.38, 0.55, -0.55])  # fractions of the link's length
_CELL_SIZE = 0.006  # about the width of a line
_NODE_MARGIN_CELLS = 5  # on each side of a node; other links avoid them
_LINE_MARGIN_CELLS = 3  # the same for a line
_BEND_PENALTY = 22  # for a bend of 1, where covering one cell of a line costs 1
_NODE_CELL_PENALTY = 6  # for covering one cell of a node


class Drawing(NamedTuple):
    """Coordinates in a frame whose height is about 1, with y upwards."""

    points: FloatArray  # node -> x, y
    curves: FloatArray  # link -> the source, the control point and the target of a quadratic Bézier curve


def compute_drawing(topology: Topology) -> Drawing:
    """Return the position of each node and the curve of each link of `topology`."""
    points = np.column_stack([_narrow_gaps(coordinates) for coordinates in compute_positions(topology).T])
    points /= max(points[:, 0].max() / _ASPECT_RATIO, points[:, 1].max()) or 1
    points[:, 1] /= max(points[:, 1].max(), 1 / _MAX_VERTICAL_SCALE)
    points = _separate_nodes(points)
    endpoints = compute_link_endpoints(topology)
    if len(endpoints) <= _MAX_LINKS_TO_RASTERISE:
        bends = _minimise_overlap(points, endpoints)
    else:
        bends = _bend_parallel_links(endpoints)
    return Drawing(points, build_curves(points[endpoints[:, 0]], points[endpoints[:, 1]], bends))


def build_curves(sources: FloatArray, targets: FloatArray, bends: FloatArray | float) -> FloatArray:
    """Return quadratic Bézier curves in the form of `Drawing.curves`. The arguments are broadcast.

    Args:
        sources: The start point of each curve.
        targets: The end point of each curve.
        bends: The offset of each control point to the right of the chord, as a fraction of its length.
    """
    midpoints = (sources + targets) / 2
    offsets = np.reshape(bends, (-1, 1)) * (targets - sources)[..., ::-1] * (1, -1)
    return np.stack(np.broadcast_arrays(sources, midpoints + offsets, targets), axis=1)


def sample_curves(curves: FloatArray, point_count: int) -> FloatArray:
    """Return `point_count` points on each of the Bézier `curves`, both ends included."""
    t = np.linspace(0, 1, point_count)
    bernstein_basis = np.column_stack([(1 - t) ** 2, 2 * t * (1 - t), t**2])
    return bernstein_basis @ curves


def _minimise_overlap(points: FloatArray, endpoints: IntArray) -> FloatArray:
    """Return a bend for each link. Shortest first, each takes the one that covers the fewest drawn cells."""
    node_cells = (points - points.min(axis=0)) / _CELL_SIZE
    margin = int(node_cells.max() * _BENDS.max()) + 2 * _NODE_MARGIN_CELLS
    node_cells += margin
    grid_size = int(node_cells.max()) + margin
    has_line = np.zeros((grid_size, grid_size))
    node_by_cell = np.full((grid_size, grid_size), -1)
    for node, (x, y) in enumerate(node_cells.astype(int).tolist()):
        x_range = slice(x - _NODE_MARGIN_CELLS, x + _NODE_MARGIN_CELLS + 1)
        y_range = slice(y - _NODE_MARGIN_CELLS, y + _NODE_MARGIN_CELLS + 1)
        node_by_cell[x_range, y_range] = node

    lengths = np.hypot(*(node_cells[endpoints[:, 0]] - node_cells[endpoints[:, 1]]).T)
    bends = np.zeros(len(endpoints))
    line_offsets = list(product(range(-_LINE_MARGIN_CELLS, _LINE_MARGIN_CELLS + 1), repeat=2))
    for link in np.argsort(lengths, kind="stable").tolist():
        source, target = endpoints[link]
        candidates = build_curves(node_cells[source], node_cells[target], _BENDS)
        # Each of these arrays has a row per sample point and a column per candidate.
        xs, ys = sample_curves(candidates, int(lengths[link]) + 2).astype(int).T
        covered_nodes = node_by_cell[xs, ys]
        is_outside_endpoints = (covered_nodes != source) & (covered_nodes != target)
        cell_penalties = has_line[xs, ys] + _NODE_CELL_PENALTY * (covered_nodes >= 0)
        overlaps = (is_outside_endpoints * cell_penalties).sum(axis=0)
        best = int((overlaps + _BEND_PENALTY * abs(_BENDS)).argmin())
        bends[link] = _BENDS[best]
        for x_offset, y_offset in line_offsets:
            has_line[xs[:, best] + x_offset, ys[:, best] + y_offset] = 1
    return bends


def _bend_parallel_links(endpoints: IntArray) -> FloatArray:
    """Return a bend for each link: 0 for the first between two nodes, then growing on alternate sides."""
    link_counts = Counter[frozenset[int]]()
    bends = []
    for source, target in endpoints.tolist():
        node_pair = frozenset((source, target))
        link_counts[node_pair] += 1
        ordinal = link_counts[node_pair]
        side = 1 if ordinal % 2 == 0 else -1
        if source < target:  # a bend is relative to the link's direction
            side = -side
        bends.append(_BENDS[1] * (ordinal // 2) * side)
    return np.array(bends)


def _narrow_gaps(coordinates: FloatArray) -> FloatArray:
    """Return `coordinates` from 0 with wide gaps narrowed, so that remote sites do not crowd all others."""
    order = np.argsort(coordinates, kind="stable")
    gaps = np.diff(coordinates[order], prepend=coordinates.min())
    if len(coordinates) > _MAX_NODES_WITH_WIDE_GAPS:
        central_range = float(np.ptp(np.percentile(coordinates, _CENTRAL_PERCENTILES)))
        if central_range:
            gaps = np.minimum(gaps, _MAX_GAP_FRACTION * central_range)
    return np.cumsum(gaps)[np.argsort(order)]


def _separate_nodes(points: FloatArray) -> FloatArray:
    """Return `points` after nodes that are too close have repelled each other."""
    if len(points) > _MAX_NODES_TO_SEPARATE:
        return points
    target_distance = _NODE_DISTANCE_SCALE / len(points) ** 0.5
    target_distance = max(_MIN_NODE_DISTANCE, min(_MAX_NODE_DISTANCE, target_distance))
    for _ in range(_REPULSION_ITERATIONS):
        offsets = points[:, None] - points
        distances = np.maximum(np.linalg.norm(offsets, axis=2, keepdims=True), 1e-9)
        overlaps = np.maximum(target_distance - distances, 0)
        points = points + _REPULSION_STEP * (offsets / distances * overlaps).sum(axis=1)
    return points
