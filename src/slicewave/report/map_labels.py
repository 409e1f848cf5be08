"""Greedy placement of node labels on a map. All lengths are in points.

A label without a leader line must be nearer to its node than to any other. Among a node's valid candidate
positions, the one with the lowest penalty is chosen. A node without a valid candidate gets no label.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slicewave.jit import BoolArray, FloatArray, IntArray
from slicewave.report.style import measure_width_points

LABEL_FONT_SIZE = 7
_LABEL_HEIGHT = 8.6
_DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])
_CLEARANCE = 2.5  # a label must be this much farther from every other node than from its own
_WIDE_LEADER_LENGTHS = (0, 9, 18, 28, 40)  # 0 is a label without a leader line
_NARROW_LEADER_LENGTHS = (0, 9, 18)

# Penalties, relative to that of covering one sample point of a link.
_MAX_LINK_PENALTY = 12
_LEADER_PENALTY_PER_POINT = 1.5
_NODE_PENALTY = 20  # for each other node that the label is next to, or for a leader line across one
_LABEL_CROSSING_PENALTY = 30  # a leader line under another label would seem to belong to it


class Label(NamedTuple):
    """A node's name on the map, centred on (x, y)."""

    node: int
    text: str
    x: float
    y: float
    width: float
    leader_end: tuple[float, float] | None  # the end of its leader line, which starts at the node


class LabelLayout:
    """Positions the labels of one map, one at a time, so that each avoids the earlier ones.

    A box is a row of (centre x, centre y, half width, half height).

    Args:
        points: The position of every node.
        nodes: The indices of the nodes to label, in order of priority.
        node_radius: The radius of a node's marker, with a margin of 1.
        link_points: Sample points along the links.
        map_size: The width and height of the map.
        is_wide: Whether the map has the full width, rather than a phone's.
    """

    def __init__(
        self,
        points: FloatArray,
        nodes: IntArray,
        node_radius: float,
        link_points: FloatArray,
        map_size: FloatArray,
        is_wide: bool,
    ) -> None:
        self._points = points
        self._nodes = nodes
        self._node_radius = node_radius
        self._link_points = link_points
        self._map_size = map_size
        self._is_wide = is_wide
        self._node_boxes = np.hstack([points[nodes], np.full((len(nodes), 2), node_radius - 1)])
        self._label_boxes = np.zeros((0, 4))  # the labels so far, and points on their leader lines
        # Each candidate position is one direction and one leader length.
        leader_lengths = _WIDE_LEADER_LENGTHS if is_wide else _NARROW_LEADER_LENGTHS
        self._directions = np.tile(_DIRECTIONS, (len(leader_lengths), 1))
        self._leader_lengths = np.repeat(leader_lengths, len(_DIRECTIONS))

    def create_labels(self, names: Sequence[str]) -> list[Label]:
        """Return the labels of those nodes that have a valid position. `names` is indexed by node."""
        labels = (self._add_label(node, names[node]) for node in self._nodes.tolist())
        return [label for label in labels if label]

    def _add_label(self, node: int, text: str) -> Label | None:
        """Reserve the best candidate position for `node`, and return its label, or None if none is valid."""
        point = self._points[node]
        half_size = np.array([measure_width_points(text, LABEL_FONT_SIZE) / 2 + 1.5, _LABEL_HEIGHT / 2])
        offsets = (self._node_radius + self._leader_lengths) / np.hypot(*self._directions.T)
        anchors = point + self._directions * offsets[:, None]  # where each candidate's box is nearest
        centres = np.clip(
            anchors + self._directions * half_size, half_size + 1, self._map_size - half_size - 1
        )
        leader_points = np.linspace(point, anchors, 16)[1:]

        distances = _compute_box_distances(centres, half_size, self._points)
        distances_to_node = distances[:, node].copy()
        distances[:, node] = np.inf
        is_nearest = distances.min(axis=1) > distances_to_node + _CLEARANCE
        adjacent_counts = (distances[:, self._nodes] < self._node_radius + _CLEARANCE).sum(axis=1)
        crosses_node = _find_overlaps(leader_points, self._node_boxes[self._nodes != node]).any(axis=0)
        crosses_label = _find_overlaps(leader_points, self._label_boxes).any(axis=0)
        # Clipping to the frame can move a label away from the end of its leader line.
        has_clear_leader = (abs(anchors - centres) <= half_size + 1).all(axis=1)
        if not self._is_wide:  # on a phone, a leader line is too thin to resolve any ambiguity
            has_clear_leader &= (adjacent_counts == 0) & ~crosses_node & ~crosses_label
        is_valid = ~_find_overlaps(centres, np.vstack([self._node_boxes, self._label_boxes]), half_size)
        is_valid &= np.where(self._leader_lengths > 0, has_clear_leader, is_nearest)
        if not is_valid.any():
            return None

        penalties = (
            np.minimum(self._count_covered_link_points(centres, half_size), _MAX_LINK_PENALTY)
            + _LEADER_PENALTY_PER_POINT * self._leader_lengths
            + _NODE_PENALTY * (adjacent_counts + crosses_node)
            + _LABEL_CROSSING_PENALTY * crosses_label
        )
        best = int(np.where(is_valid, penalties, np.inf).argmin())
        x, y = centres[best].tolist()
        new_boxes = [[x, y, *half_size]]
        leader_end = None
        if self._leader_lengths[best]:
            leader_end = tuple(anchors[best].tolist())
            new_boxes += [[*leader_point, 1, 1] for leader_point in leader_points[2:-1:3, best]]
        self._label_boxes = np.vstack([self._label_boxes, new_boxes])
        return Label(node, text, x, y, 2 * half_size[0] - 2, leader_end)

    def _count_covered_link_points(self, centres: FloatArray, half_size: FloatArray) -> IntArray:
        points = self._link_points
        is_nearby = (points > centres.min(axis=0) - half_size) & (points < centres.max(axis=0) + half_size)
        nearby_points = points[is_nearby.all(axis=1)]
        return np.asarray((abs(centres[:, None] - nearby_points) < half_size).all(axis=2).sum(axis=1))


def _compute_box_distances(centres: FloatArray, half_size: FloatArray, points: FloatArray) -> FloatArray:
    """Return the distance from a box of `half_size` at each of `centres` to each of `points`."""
    return np.asarray(np.linalg.norm(np.maximum(abs(centres[:, None] - points) - half_size, 0), axis=2))


def _find_overlaps(centres: FloatArray, boxes: FloatArray, half_size: FloatArray | float = 0) -> BoolArray:
    """Return whether a box of `half_size` at each of `centres` overlaps any of `boxes`."""
    offsets = abs(centres[..., None, :] - boxes[:, :2])
    min_offsets = half_size + boxes[:, 2:]
    overlaps = (offsets[..., 0] < min_offsets[:, 0]) & (offsets[..., 1] < min_offsets[:, 1])
    return np.asarray(overlaps.any(axis=-1))
