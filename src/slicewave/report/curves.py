"""The chart of metrics over the course of a run: a panel for each metric, and a line for each solver."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from slicewave.core.text_format import get_display_width
from slicewave.jit import BoolArray, IntArray
from slicewave.report.chart import Chart
from slicewave.report.metrics import get_metric_label
from slicewave.report.series import BlockSeries, EventMark, compute_moving_mean
from slicewave.report.style import (
    NARROW_WIDTH_INCHES,
    TEXT_COLOUR,
    add_legend,
    count_fitting_characters,
    create_percent_formatter,
    get_line_style,
    set_log_ticks,
    shorten_labels,
)
from slicewave.report.tables import format_single_line, isolate_bidirectional_text

_SMOOTHING_RADIUS_FRACTION = 0.015  # of a linear axis: how far the moving mean extends to each side
_LOG_SMOOTHING_DIVISOR = 8  # on a logarithmic axis, that radius is the block's index divided by this
_MAX_LINE_POINTS = 200  # with more, a line's dashes become uneven
_EVENT_LABEL_CHARACTERS_PER_INCH = 15
_MAX_EVENT_LABEL_LENGTH = 36
_MAX_EVENTS_IN_NOTE = 12
_Y_AXIS_WIDTH_INCHES = 0.8  # the tick labels and the axis label


class _RequestAxis(NamedTuple):
    """The horizontal axis, which shows the requests from `start` to `end`."""

    start: int
    end: int
    is_log: bool
    limits: tuple[float, float]  # differs from (start, end) if the axis is logarithmic


def build_history_chart(
    name: str,
    title: str,
    curves: Mapping[str, BlockSeries],
    metrics: Sequence[str],
    marks: Sequence[EventMark] = (),
    span: tuple[int, int] | None = None,
    log: bool = False,
    warmup: int = 0,
    noun: str = "request",
) -> Chart:
    """Return a chart of block means and their moving means, over the number of requests.

    Args:
        name: The stem of the chart's file names.
        title: Its heading.
        curves: The series of each solver, by its label.
        metrics: The metrics to show. Those that no series has are omitted.
        marks: The events, which are drawn as vertical lines.
        span: The range of requests to show. The default is all of them.
        log: Whether the axis of requests is logarithmic.
        warmup: The number of initial requests to shade as the warm-up.
        noun: What arrives: "request" or "flow".
    """
    metrics = [metric for metric in metrics if any(metric in curve.means for curve in curves.values())]
    start, end = span or (0, max(curve.requests for curve in curves.values()))
    min_block_size = min(curve.size for curve in curves.values())
    lower_limit = min(max(start, min_block_size), end / 2) if log else start
    axis = _RequestAxis(start, end, log, (lower_limit, end))

    # Events are numbered before filtering, so that the numbers match the table of events.
    numbered_marks = enumerate(sorted(marks, key=lambda mark: mark.request), 1)
    marks_by_number = {number: mark for number, mark in numbered_marks if start <= mark.request <= end}
    event_positions = [mark.request for mark in marks_by_number.values()]
    event_numbers = list(map(str, marks_by_number))
    event_texts = shorten_labels([mark.label for mark in marks_by_number.values()], _MAX_EVENT_LABEL_LENGTH)
    narrow_labels = _lay_out_event_labels(event_positions, event_texts, axis, NARROW_WIDTH_INCHES)
    do_labels_overlap = len(narrow_labels) < len(event_texts)
    if do_labels_overlap:
        event_texts = [f"({number}) {text}" for number, text in zip(event_numbers, event_texts, strict=True)]

    def draw(figure: Figure) -> None:
        panels = figure.subplots(len(metrics), sharex=True, squeeze=False)[:, 0]
        artists: dict[str, Artist] = {}
        for axes, metric in zip(panels, metrics, strict=True):
            for index, (label, curve) in enumerate(curves.items()):
                if metric in curve.means:
                    artists[label] = _draw_curve(axes, curve, metric, index, axis)
            _format_metric_axis(axes, metric)
            _draw_event_lines(axes, event_positions)
            if warmup:
                artists["warm-up"] = axes.axvspan(0, warmup, color="#e4e7eb", zorder=0)
        labels = _lay_out_event_labels(event_positions, event_texts, axis, figure.get_figwidth())
        if len(labels) < len(event_texts):
            labels = _lay_out_event_labels(event_positions, event_numbers, axis, figure.get_figwidth())
        _draw_event_labels(panels[0], labels)
        _format_request_axis(figure, panels[-1], axis, noun)
        figure.align_ylabels()
        legend_labels = [label for label in curves if label in artists] if len(curves) > 1 else []
        if warmup:
            legend_labels.append("warm-up")
        if legend_labels:
            add_legend(figure, {label: artists[label] for label in legend_labels})

    note = _describe_lines(list(curves.values()), axis, noun)
    if do_labels_overlap:
        note += " Vertical lines are events, numbered in order where space allows"
        note += f": {'; '.join(event_texts)}." if len(event_texts) <= _MAX_EVENTS_IN_NOTE else "."
    return Chart(name, title, draw, height=1.1 + 1.6 * len(metrics), note=note)


def _describe_lines(curves: Sequence[BlockSeries], axis: _RequestAxis, noun: str) -> str:
    sizes = " or ".join(f"{size:,}" for size in sorted({curve.size for curve in curves}))
    values = f"the values of single {noun}s" if sizes == "1" else f"means over blocks of {sizes} {noun}s"
    if any(_compute_smoothing_radii(curve, axis).any() for curve in curves):
        return f"Faint lines are {values}, and bold lines their moving averages."
    return f"Lines are {values}."


def _select_visible_blocks(curve: BlockSeries, axis: _RequestAxis) -> BoolArray:
    return (axis.start <= curve.ends) & (curve.ends <= axis.end + curve.size)


def _compute_smoothing_radii(curve: BlockSeries, axis: _RequestAxis) -> IntArray:
    """Return, for each visible block, the number of blocks on each side that its moving mean includes."""
    indices = np.arange(_select_visible_blocks(curve, axis).sum())
    if axis.is_log:
        return indices // _LOG_SMOOTHING_DIVISOR
    return np.minimum(indices, int(_SMOOTHING_RADIUS_FRACTION * (axis.end - axis.start) / curve.size))


def _draw_curve(axes: Axes, curve: BlockSeries, metric: str, style_index: int, axis: _RequestAxis) -> Artist:
    """Draw the block means as a faint line and their moving mean as a bold one, and return the latter."""
    is_visible = _select_visible_blocks(curve, axis)
    ends = curve.ends[is_visible]
    values = curve.means[metric][is_visible]
    style = get_line_style(style_index, has_markers=len(ends) == 1)
    axes.plot(ends, values, color=style["color"], linewidth=0.5, alpha=0.25, zorder=2)
    moving_mean = compute_moving_mean(values, _compute_smoothing_radii(curve, axis))
    indices = _downsample_indices(len(ends), axis.is_log)
    return axes.plot(ends[indices], moving_mean[indices], **style, zorder=3)[0]


def _downsample_indices(count: int, is_log: bool) -> list[int]:
    """Return at most `_MAX_LINE_POINTS` indices below `count`, evenly spaced on the axis."""
    if count == 0:
        return []
    create_range = np.geomspace if is_log else np.linspace
    return np.unique(create_range(1, count, _MAX_LINE_POINTS).round().astype(int) - 1).tolist()


def _lay_out_event_labels(
    positions: Sequence[int], texts: Sequence[str], axis: _RequestAxis, figure_width_inches: float
) -> list[tuple[float, str]]:
    """Return (centre, text) for each text that overlaps no earlier one. A centre is a fraction of `axis`."""
    coordinates = np.maximum([*axis.limits, *positions], axis.limits[0])
    low, high, *event_coordinates = np.log(coordinates) if axis.is_log else coordinates
    axis_characters = _EVENT_LABEL_CHARACTERS_PER_INCH * (figure_width_inches - _Y_AXIS_WIDTH_INCHES)
    labels = []
    previous_end = 0.0
    for coordinate, text in zip(event_coordinates, texts, strict=True):
        half_width = (get_display_width(text) + 1) / axis_characters / 2
        centre = min(max((coordinate - low) / (high - low), half_width), 1 - half_width)
        if centre - half_width >= previous_end:
            labels.append((centre, text))
            previous_end = centre + half_width
    return labels


def _draw_event_lines(axes: Axes, positions: Sequence[int]) -> None:
    transform = axes.get_xaxis_transform()
    axes.vlines(positions, 0, 1, TEXT_COLOUR, "dashed", transform=transform, linewidth=0.7, clip_on=False)


def _draw_event_labels(axes: Axes, labels: Sequence[tuple[float, str]]) -> None:
    for centre, text in labels:
        isolated_text = isolate_bidirectional_text(text)
        axes.text(centre, 1.01, isolated_text, transform=axes.transAxes, size=7, ha="center", va="bottom")


def _format_request_axis(figure: Figure, axes: Axes, axis: _RequestAxis, noun: str) -> None:
    axes.set(xscale="log" if axis.is_log else "linear", xlabel=f"{noun.capitalize()}s", xlim=axis.limits)
    if axis.is_log:
        set_log_ticks(axes.xaxis, max_ticks=count_fitting_characters(figure, 0.09))
    else:
        max_intervals = count_fitting_characters(figure, 0.08)
        axes.xaxis.set_major_locator(MaxNLocator(max_intervals, steps=[1, 2, 5], integer=True))
        axes.xaxis.set_major_formatter("{x:,.10g}")


def _format_metric_axis(axes: Axes, metric: str) -> None:
    axes.set_ylabel(format_single_line(get_metric_label(metric), 30))
    low, high = axes.dataLim.intervaly
    if metric == "mean_rollouts" and low > 0 and high > 8 * low:
        axes.set_yscale("log")
        set_log_ticks(axes.yaxis)
    elif metric.endswith("blocking"):
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(create_percent_formatter())
    elif metric == "acceptance":
        axes.set_ylim(min(low, 0.9) - 0.01, 1.01)
