"""The charts of a plan: the IP layer over the fibres, the spectrum, and the load by period."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from slicewave.grooming.model.network import get_slot_counts
from slicewave.grooming.result import Grooming
from slicewave.jit import FloatArray
from slicewave.network.drawing import build_curves
from slicewave.report.chart import Chart
from slicewave.report.network import MAX_VECTOR_SHAPES, NetworkMap
from slicewave.report.style import (
    COLOURS,
    INACTIVE_COLOUR,
    POINTS_PER_INCH,
    TEXT_COLOUR,
    UTILISATION_COLOURMAP,
    add_legend,
    count_fitting_characters,
    create_percent_formatter,
    get_line_style,
    measure_width_points,
    shorten_labels,
)
from slicewave.report.tables import format_single_line, isolate_bidirectional_text

_MAX_SPECTRUM_ROWS = 54  # per chart, which then fills a sheet of A4
_MAX_SPECTRUM_CHARTS = 3
_MIN_SPECTRUM_SLOTS = 16
_MAX_COLOURBAR_HEIGHT = 0.08  # as a fraction of the axes; with more, the layout clips its labels
_FIBRE_FONT_SIZE = 7
_FIBRE_COLOUR = "#d0d5db"
_IP_LINK_CURVATURE = 0.17  # separates an IP link from a fibre between the same sites
_MAX_PERIODS_WITH_MARKERS = 48


class _Fibre(NamedTuple):
    """One row of a spectrum chart."""

    link_index: int
    is_reverse: bool  # whether it runs from the link's target to its source; always False in a duplex plan


def compute_peak_utilisation(result: Grooming) -> FloatArray:
    """Return each lightpath's peak load over all periods and single cuts, as a fraction of its line rate."""
    return np.array([metrics.needed_gbps / metrics.gbps for metrics in result.measures.lightpaths])


def describe_peak_load(result: Grooming) -> str:
    """Return a sentence on how backups count in the peak load, or "" if the plan has no backups."""
    return (
        "The peak load includes the backups, under the worst-case cut." if result.plan.backup_chains else ""
    )


def build_layer_chart(result: Grooming, network_map: NetworkMap) -> Chart:
    """Return the map of the IP layer, with a curve between each two sites that lightpaths connect."""
    node_index = result.topology.node_index
    gbps_by_pair: defaultdict[tuple[int, ...], float] = defaultdict(float)
    extended_pairs = set()  # those to which the plan adds lightpaths, if there is an existing plan
    for lightpath, metrics in zip(result.lightpaths, result.measures.lightpaths, strict=True):
        pair = tuple(sorted((node_index[lightpath.path[0]], node_index[lightpath.path[-1]])))
        gbps_by_pair[pair] += metrics.gbps
        if metrics.is_new and result.problem.existing.lightpaths:
            extended_pairs.add(pair)
    pairs = np.array(list(gbps_by_pair))
    gbps = np.array(list(gbps_by_pair.values()))
    is_extended = np.array([pair in extended_pairs for pair in gbps_by_pair])
    max_width = min(3.2, 22 / len(pairs) ** 0.5 + 0.8) if gbps.min() < gbps.max() else 1.2
    widths = np.maximum(max_width * gbps / gbps.max(), 0.35)
    alpha = 0.8 if len(pairs) < 100 else 0.45  # many opaque curves would hide the fibres

    def draw_map(scaled_map: NetworkMap, axes: Axes) -> None:
        scaled_map.draw_curves(axes, scaled_map.curves, colors=_FIBRE_COLOUR, linewidths=5 * scaled_map.scale)
        points = scaled_map.points
        curves = build_curves(points[pairs[:, 0]], points[pairs[:, 1]], _IP_LINK_CURVATURE)
        legend = {"fibre link": Line2D([], [], color=_FIBRE_COLOUR, linewidth=5)}
        for rate in sorted({gbps.min(), gbps.max()}):
            legend[f"{rate:,.6g} Gbps"] = Line2D([], [], color=COLOURS[0], linewidth=widths[gbps == rate][0])
        scaled_map.draw_curves(
            axes, curves[~is_extended], colors=COLOURS[0], linewidths=widths[~is_extended], alpha=alpha
        )
        if extended_pairs:
            dashed_style: dict[str, Any] = {"color": COLOURS[1], "linestyle": (0, (4, 1.2))}
            scaled_map.draw_curves(
                axes, curves[is_extended], linewidths=widths[is_extended], alpha=alpha + 0.2, **dashed_style
            )
            legend["with added lightpaths"] = Line2D([], [], **dashed_style)
        scaled_map.draw_nodes(axes)
        column_count = 4 if scaled_map.size[0] > 400 else 2
        axes.legend(list(legend.values()), list(legend), loc="lower center", ncols=column_count)

    note = (
        "Each curve is an IP link: two routers that lightpaths connect, over any fibres. "
        "Its width shows the sum of their line rates"
    )
    note += ", in both directions." if result.rules.one_way else "."
    return network_map.build_chart("layers", "The IP layer over the fibres", note, draw_map)


def build_spectrum_charts(result: Grooming, link_utilisation: FloatArray) -> list[Chart]:
    """Return charts with a row for each link in use, in descending order of `link_utilisation`.

    With one-way lightpaths, each of a link's two fibres has a row.
    """
    lightpaths_by_fibre = _group_lightpaths_by_fibre(result)
    fibres = sorted(lightpaths_by_fibre, key=lambda fibre: (-link_utilisation[fibre.link_index], fibre))
    shown_fibres = fibres[: _MAX_SPECTRUM_ROWS * _MAX_SPECTRUM_CHARTS]
    chart_count = math.ceil(len(shown_fibres) / _MAX_SPECTRUM_ROWS)
    rows_per_chart = math.ceil(len(shown_fibres) / chart_count)
    charts = []
    for number, start in enumerate(range(0, len(shown_fibres), rows_per_chart), 1):
        rows = {fibre: lightpaths_by_fibre[fibre] for fibre in shown_fibres[start : start + rows_per_chart]}
        chart = _build_spectrum_chart(result, rows)
        if number > 1:
            chart = chart._replace(name=f"spectrum-{number}", title=f"{chart.title}, continued")
        elif len(shown_fibres) < len(fibres):
            selection = f"These are the {len(shown_fibres)} most utilised of the {len(fibres):,} in use."
            chart = chart._replace(note=f"{chart.note} {selection}")
        charts.append(chart)
    return charts


def build_period_chart(result: Grooming) -> Chart:
    """Return the chart of the total traffic and the lightpaths' utilisation in each period."""
    flows = result.flows
    line_rates = np.array([metrics.gbps for metrics in result.measures.lightpaths])
    utilisation = result.load_gbps / line_rates[:, None]  # by lightpath and period
    periods = np.arange(utilisation.shape[1])
    period_names = dict(enumerate(shorten_labels(flows.periods or list(map(str, periods)), 16)))
    offered_gbps = flows.gbps.sum(axis=0)
    carried_gbps = flows.gbps[[id not in result.blocked for id in flows.ids]].sum(axis=0)
    marker = "o" if len(periods) <= _MAX_PERIODS_WITH_MARKERS else ""

    def draw(figure: Figure) -> None:
        traffic_axes, utilisation_axes = figure.subplots(2, sharex=True)
        legend: dict[str, Artist] = {}

        def plot_line(label: str, axes: Axes, values: FloatArray, style: dict[str, Any]) -> None:
            style = {**style, "marker": marker, "markersize": 3}
            (legend[label],) = axes.plot(periods, values, **style)

        plot_line("carried traffic", traffic_axes, carried_gbps, {"color": TEXT_COLOUR})
        if result.blocked:
            plot_line("offered traffic", traffic_axes, offered_gbps, {"color": TEXT_COLOUR, "linestyle": ":"})
        plot_line("mean lightpath", utilisation_axes, utilisation.mean(axis=0), get_line_style(0))
        plot_line("busiest lightpath", utilisation_axes, utilisation.max(axis=0), get_line_style(1))
        traffic_axes.set(ylabel="Traffic (Gbps)", ylim=(0, 1.1 * offered_gbps.max() or 1))
        utilisation_axes.set(ylabel="Utilisation", xlabel="Period", ylim=(0, 1.05))
        utilisation_axes.yaxis.set_major_formatter(create_percent_formatter())
        tick_width = max(map(len, period_names.values())) + 3
        max_intervals = min(12, count_fitting_characters(figure, 0.8) // tick_width)
        period_axis = utilisation_axes.xaxis
        period_axis.set_major_locator(MaxNLocator(max_intervals, integer=True, min_n_ticks=1))
        period_axis.set_major_formatter(FuncFormatter(lambda period, _: period_names.get(period, "")))
        figure.align_ylabels()
        add_legend(figure, legend)

    return Chart("periods", "Load by period", draw, height=3.8)


def _group_lightpaths_by_fibre(result: Grooming) -> dict[_Fibre, list[int]]:
    """Return the indices of the lightpaths on each fibre that has any."""
    topology = result.topology
    lightpaths_by_fibre = defaultdict(list)
    for index, lightpath in enumerate(result.lightpaths):
        for link_id, tail_id in zip(lightpath.links, lightpath.path, strict=False):
            link_index = topology.link_index[link_id]
            is_reverse = result.rules.one_way and tail_id != topology.links[link_index].source
            lightpaths_by_fibre[_Fibre(link_index, is_reverse)].append(index)
    return lightpaths_by_fibre


def _build_spectrum_chart(result: Grooming, rows: Mapping[_Fibre, list[int]]) -> Chart:
    """Return one spectrum chart. `rows` has the indices of the lightpaths on each of its fibres."""
    slot_counts = get_slot_counts(result.topology)
    peak_utilisation = compute_peak_utilisation(result)
    noun = result.rules.slot_noun
    slot_ranges = [  # the first slot and the width of each lightpath
        (lightpath.wavelength, metrics.slots)
        for lightpath, metrics in zip(result.lightpaths, result.measures.lightpaths, strict=True)
    ]
    max_slot_count = max(slot_counts[fibre.link_index] for fibre in rows)
    used_slot_end = max(first_slot + width for first_slot, width in slot_ranges)
    drawn_slot_count = min(max_slot_count, max(math.ceil(1.1 * used_slot_end), _MIN_SPECTRUM_SLOTS))
    lightpath_blocks = []
    block_utilisation = []
    unusable_blocks = []
    for row, (fibre, indices) in enumerate(rows.items()):
        lightpath_blocks += [_build_block(row, *slot_ranges[index]) for index in indices]
        block_utilisation += peak_utilisation[indices].tolist()
        reserved_slots = result.topology.links[fibre.link_index].reserved
        unusable_blocks += [_build_block(row, slot, 1) for slot in reserved_slots if slot < drawn_slot_count]
        slot_count = slot_counts[fibre.link_index]
        if slot_count < drawn_slot_count:
            unusable_blocks.append(_build_block(row, slot_count, drawn_slot_count - slot_count))

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        is_rasterised = len(unusable_blocks) > MAX_VECTOR_SHAPES
        axes.add_collection(PolyCollection(unusable_blocks, color=INACTIVE_COLOUR, rasterized=is_rasterised))
        blocks = PolyCollection(
            lightpath_blocks,
            array=block_utilisation,
            cmap=UTILISATION_COLOURMAP,
            norm=Normalize(0, 1),
            edgecolors="white",
            linewidths=min(0.8, 14 * figure.get_figwidth() / drawn_slot_count),
            rasterized=len(lightpath_blocks) > MAX_VECTOR_SHAPES,
        )
        axes.add_collection(blocks)
        axes.set(xlim=(-0.5, drawn_slot_count - 0.5), ylim=(len(rows) - 0.5, -0.5), xlabel=noun.capitalize())
        names = _format_fibre_names(result, rows, min(count_fitting_characters(figure, 0.26), 18))
        axes.set_yticks(range(len(rows)), names, size=_FIBRE_FONT_SIZE, in_layout=False)
        margin_points = max(measure_width_points(name, _FIBRE_FONT_SIZE) for name in names) + 8
        margin_fraction = margin_points / POINTS_PER_INCH / figure.get_figwidth()
        figure.set_layout_engine("constrained", rect=(margin_fraction, 0, 1 - margin_fraction, 1), h_pad=0.07)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5]))
        axes.tick_params(axis="y", length=0)
        bar_height = min(0.5 / len(rows), _MAX_COLOURBAR_HEIGHT)  # half a row
        bar_axes = axes.inset_axes((0.05, 1 + bar_height, 0.9, bar_height))
        figure.colorbar(
            blocks, bar_axes, location="top", ticks=[0, 0.5, 1], format="{x:.0%}", label="Peak load"
        )

    sentences = [f"A block is one lightpath, shaded by its peak load, and white {noun}s are free."]
    if unusable_blocks:
        sentences.append("Grey ones cannot be used.")
    if peak_note := describe_peak_load(result):
        sentences.append(peak_note)
    if drawn_slot_count < max_slot_count:
        sentences.append(
            f"The fibres have up to {max_slot_count:,} {noun}s, and no lightpath lies beyond those drawn."
        )
    height_inches = 1.2 + 0.145 * len(rows)
    return Chart("spectrum", "The spectrum of each link", draw, height_inches, " ".join(sentences))


def _format_fibre_names(result: Grooming, fibres: Iterable[_Fibre], max_site_length: int) -> list[str]:
    """Return the name of each fibre, which includes the link's id if the link has a parallel one."""
    topology = result.topology
    short_names = shorten_labels(topology.node_names, max_site_length)
    site_names = dict(zip(topology.node_index, short_names, strict=True))
    link_counts = Counter(frozenset((link.source, link.target)) for link in topology.links)
    separator = " → " if result.rules.one_way else " - "
    names = []
    for fibre in fibres:
        link = topology.links[fibre.link_index]
        endpoints = (link.target, link.source) if fibre.is_reverse else (link.source, link.target)
        name = separator.join(site_names[id] for id in endpoints)
        if link_counts[frozenset(endpoints)] > 1:
            name += f" ({format_single_line(link.id, 10)})"
        names.append(isolate_bidirectional_text(name))
    return names


def _build_block(row: int, first_slot: int, slot_count: int) -> list[tuple[float, float]]:
    """Return the corners of the rectangle that covers a range of slots in `row`."""
    left = first_slot - 0.5
    right = first_slot + slot_count - 0.5
    return [(left, row - 0.4), (right, row - 0.4), (right, row + 0.4), (left, row + 0.4)]
