"""The map of a network, with labelled nodes and shading by utilisation. All lengths are in points."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from slicewave.jit import FloatArray, IntArray
from slicewave.network.adjacency import compute_link_endpoints
from slicewave.network.drawing import Drawing, compute_drawing, sample_curves
from slicewave.network.topology import Topology
from slicewave.report.chart import Chart
from slicewave.report.map_labels import LABEL_FONT_SIZE, Label, LabelLayout
from slicewave.report.style import (
    COLOURS,
    FULL_WIDTH_INCHES,
    INACTIVE_COLOUR,
    NARROW_WIDTH_INCHES,
    POINTS_PER_INCH,
    TEXT_COLOUR,
    UTILISATION_COLOURMAP,
    create_percent_formatter,
    shorten_labels,
)

MAX_VECTOR_SHAPES = 3_000  # a layer with more is rasterised, which keeps the file small
_MAX_LABELLED_NODES = 200  # a larger network has labels only on its hubs
_HUB_COUNT = 20
_MARGINS = np.array([34, 20])  # horizontal and vertical
_MAX_HEIGHT = 380
_MAX_SMALL_NETWORK_HEIGHT = 270
_MAX_SMALL_NETWORK_NODES = 20
_LEGEND_HEIGHT = 40
_LABEL_BACKGROUND = (1, 1, 1, 0.7)


class NetworkMap:
    """The positions of a topology's nodes, links and labels in a figure, from its lower left corner.

    Args:
        topology: The network.
        width_inches: The width of the figure.
        drawing: The unscaled layout of `topology`, if it has already been computed.

    Attributes:
        size: The width and height of the map.
        points: The position of each node.
        curves: The three control points of each link's quadratic Bézier curve.
        scale: The factor for marker sizes and line widths, which is below 1 for large networks.
    """

    def __init__(
        self, topology: Topology, width_inches: float = FULL_WIDTH_INCHES, drawing: Drawing | None = None
    ) -> None:
        self.topology = topology
        self._drawing = drawing or compute_drawing(topology)
        self._width_fraction = width_inches / FULL_WIDTH_INCHES
        points, curves = self._drawing
        drawn_points = np.concatenate([points, sample_curves(curves, 9).reshape(-1, 2)])
        origin = drawn_points.min(axis=0)
        extent = np.maximum(np.ptp(drawn_points, axis=0), 1e-9)
        max_height = _MAX_HEIGHT if len(points) > _MAX_SMALL_NETWORK_NODES else _MAX_SMALL_NETWORK_HEIGHT
        frame = np.array([POINTS_PER_INCH * width_inches, max_height])
        max_zoom = (frame - 2 * _MARGINS * (self._width_fraction, 1)) / extent
        vertical_stretch = max(1, 0.8 / self._width_fraction)  # a phone has more height than width
        zoom = np.minimum(max_zoom, max_zoom.min() * np.array([1, vertical_stretch]))
        self.size = np.array([frame[0], zoom[1] * extent[1] + 2 * _MARGINS[1]])
        corner = (self.size - zoom * extent) / 2
        self.points = corner + zoom * (points - origin)
        self.curves = corner + zoom * (curves - origin)
        self.scale = min(1, (30 * self._width_fraction / len(points)) ** 0.4)

    @cached_property
    def narrow(self) -> "NetworkMap":
        """The same map at the width for a phone."""
        return NetworkMap(self.topology, NARROW_WIDTH_INCHES, self._drawing)

    @cached_property
    def labels(self) -> list[Label]:
        """The labels of those nodes for which there is space."""
        max_length = (28 if len(self.points) <= 30 else 18) * max(self._width_fraction, 0.7)
        layout = LabelLayout(
            self.points,
            self._select_nodes_to_label(),
            node_radius=1 + 4 * self.scale,
            link_points=sample_curves(self.curves[:MAX_VECTOR_SHAPES], 24).reshape(-1, 2),
            map_size=self.size,
            is_wide=self._width_fraction == 1,
        )
        return layout.create_labels(shorten_labels(self.topology.node_names, round(max_length)))

    def build_chart(
        self, name: str, title: str, note: str, draw_map: Callable[["NetworkMap", Axes], None]
    ) -> Chart:
        """Return a chart of this map.

        Args:
            name: The stem of the chart's file names.
            title: Its heading.
            note: Its caption.
            draw_map: Draws the contents, given the map for the figure's width, and axes that have a strip
                below y = 0 for a legend.
        """

        def draw(figure: Figure) -> None:
            network_map = self if figure.get_figwidth() == FULL_WIDTH_INCHES else self.narrow
            width, height = network_map.size
            figure.set(layout_engine="none", figheight=(height + _LEGEND_HEIGHT) / POINTS_PER_INCH)
            axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(-_LEGEND_HEIGHT, height))
            axes.set_axis_off()
            draw_map(network_map, axes)

        if unlabelled_count := len(self.points) - len(self.labels):
            note += f" There is no space to label {unlabelled_count:,} of the {len(self.points):,} nodes."
        return Chart(name, title, draw, height=1, note=note.strip())

    def draw_curves(self, axes: Axes, curves: FloatArray, **style: Any) -> None:
        """Draw Bézier `curves`, with the `style` keywords of a LineCollection."""
        is_rasterised = len(curves) > MAX_VECTOR_SHAPES
        lines = LineCollection(list(sample_curves(curves, 17)), rasterized=is_rasterised, **style)
        axes.add_collection(lines, autolim=False)

    def draw_nodes(self, axes: Axes, areas: FloatArray | float = 36, colours: Any = "white") -> None:
        """Draw the nodes and their labels. `areas` and `colours` are each one value, or one per node."""
        x, y = self.points.T
        axes.scatter(
            x,
            y,
            areas * self.scale**2,
            color=colours,
            edgecolors=TEXT_COLOUR,
            linewidths=0.7 * self.scale,
            zorder=4,
            rasterized=len(self.points) > MAX_VECTOR_SHAPES,
        )
        leaders = [(self.points[label.node], label.leader_end) for label in self.labels if label.leader_end]
        leader_lines = LineCollection(leaders, colors=TEXT_COLOUR, linewidths=0.4, zorder=3)
        axes.add_collection(leader_lines, autolim=False)
        size = LABEL_FONT_SIZE
        for label in self.labels:
            corner = (label.x - label.width / 2, label.y - size / 2)
            axes.add_artist(
                Rectangle(corner, label.width, size, facecolor=_LABEL_BACKGROUND, linewidth=0, zorder=5)
            )
            axes.text(label.x, label.y, label.text, size=size, ha="center", va="center_baseline", zorder=6)

    def build_utilisation_chart(
        self,
        name: str,
        title: str,
        colourbar_label: str,
        link_utilisation: FloatArray,
        node_utilisation: FloatArray | None = None,
        events: Sequence[Mapping[str, Any]] = (),
    ) -> Chart:
        """Return a map that is shaded by utilisation.

        Args:
            name: The stem of the chart's file names.
            title: Its heading.
            colourbar_label: Says what the utilisation is of.
            link_utilisation: A fraction for each link.
            node_utilisation: A fraction for each node, or None to draw the nodes white.
            events: A run's event records. The nodes and links that failed are marked with a cross.
        """
        failed_nodes = _list_failed_indices(events, "node", self.topology.node_index)
        failed_links = _list_failed_indices(events, "link", self.topology.link_index)
        max_node_utilisation = 0 if node_utilisation is None else node_utilisation.max()
        maximum = max(link_utilisation.max(initial=0), max_node_utilisation) or 1
        colour_scale = ScalarMappable(Normalize(0, maximum), UTILISATION_COLOURMAP)
        order = np.argsort(link_utilisation, kind="stable")  # the busiest links are drawn on top
        link_colours = [
            colour_scale.to_rgba(fraction) if fraction else INACTIVE_COLOUR
            for fraction in link_utilisation[order]
        ]

        def draw_map(network_map: NetworkMap, axes: Axes) -> None:
            widths = (0.9 + 2.3 * link_utilisation[order] / maximum) * network_map.scale
            network_map.draw_curves(axes, network_map.curves[order], colors=link_colours, linewidths=widths)
            if node_utilisation is None:
                network_map.draw_nodes(axes)
            else:
                areas = 30 + 70 * node_utilisation / maximum
                network_map.draw_nodes(axes, areas, colour_scale.to_rgba(node_utilisation))
            network_map._draw_failures(axes, failed_nodes, failed_links)
            bar_axes = axes.inset_axes((network_map.size[0] / 2 - 110, -10, 220, 5), transform=axes.transData)
            axes.figure.colorbar(
                colour_scale,
                bar_axes,
                orientation="horizontal",
                label=colourbar_label,
                format=create_percent_formatter(),
                ticks=MaxNLocator(5),
            )

        sentences = []
        if max_node_utilisation:
            sentences.append("Nodes with a higher utilisation are darker and larger.")
        if link_utilisation.any():
            sentences.append("Links with a higher utilisation are darker and thicker.")
        if failed_nodes or failed_links:
            sentences.append("A cross marks an element that failed; it counts as idle during the failure.")
        if not link_utilisation.all():
            sentences.append("Grey links are idle.")
        return self.build_chart(name, title, " ".join(sentences), draw_map)

    def _draw_failures(self, axes: Axes, nodes: list[int], links: list[int]) -> None:
        link_midpoints = sample_curves(self.curves[links], 3)[:, 1]
        x, y = np.vstack([self.points[nodes], link_midpoints]).T
        axes.scatter(x, y, 110 * self.scale, color=COLOURS[1], marker="x", linewidths=1.6, zorder=7)

    def _select_nodes_to_label(self) -> IntArray:
        """Return all nodes, the most constrained first, or only the hubs if there are too many nodes."""
        if len(self.points) > _MAX_LABELLED_NODES:
            degrees = np.bincount(compute_link_endpoints(self.topology).ravel())
            return np.argsort(-degrees, kind="stable")[:_HUB_COUNT]
        distances = np.linalg.norm(self.points[:, None] - self.points, axis=2)
        density = np.exp(-distances / _MARGINS[0]).sum(axis=1)
        half_width = self.size[0] / 2
        is_at_edge = abs(self.points[:, 0] - half_width) > half_width - 1.5 * _MARGINS[0]
        return np.lexsort((-density, ~is_at_edge))


def _list_failed_indices(
    events: Sequence[Mapping[str, Any]], kind: str, index_by_id: Mapping[str, int]
) -> list[int]:
    """Return the sorted indices of the elements of `kind`, "node" or "link", that fail in `events`."""
    failed_ids = {event.get(kind) for event in events if event["action"] == "fail"}
    return sorted(index_by_id[id] for id in failed_ids if id is not None)
