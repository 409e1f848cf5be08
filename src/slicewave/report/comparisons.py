"""Charts that compare values: means with confidence intervals by solver or over a sweep, and counts."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from slicewave.report.chart import Chart
from slicewave.report.style import (
    COLOURS,
    TEXT_COLOUR,
    add_legend,
    count_fitting_characters,
    get_line_style,
    set_log_ticks,
    shorten_labels,
)
from slicewave.report.tables import format_single_line

_MAX_BARS = 20
_MIN_PANEL_WIDTH_INCHES = 2.3
_MAX_AXIS_LABEL_LENGTH = 30
_MAX_EXPLICIT_TICKS = 5  # a numeric sweep with more values gets regular ticks instead of one per value
_MIN_LOG_SCALE_RATIO = 100  # CPU times that differ by more than this factor get a logarithmic axis
_JITTER_FRACTION = 0.06  # of the x range; the solvers are spread over it, so their error bars do not overlap


class Point(NamedTuple):
    """A mean over seeds. Either field is NaN if it is unknown."""

    mean: float = math.nan
    margin: float = math.nan  # the half-width of the confidence interval


class Panel(NamedTuple):
    """The data of one subplot.

    Attributes:
        title: Its title.
        label: The axis label of its metric.
        points: For each solver, one point, or in a sweep one point for each of `swept_values`.
        swept_label: The axis label of the swept parameter.
        swept_values: The values of that parameter.
        bounds: A lower or an upper bound, in the same form as a solver's points.
        bound_label: Its label in the legend.
        log: Whether a sweep's vertical axis is logarithmic, in which case means of 0 are omitted.
    """

    title: str
    label: str
    points: Mapping[str, Sequence[Point]]
    swept_label: str = ""
    swept_values: Sequence[object] = ()
    bounds: Sequence[Point] = ()
    bound_label: str = ""
    log: bool = False


def build_ranking_chart(name: str, title: str, panels: Sequence[Panel]) -> Chart:
    """Return a dot plot with one row for each solver, which all `panels` share."""
    solvers = _list_solvers(panels)

    def draw(figure: Figure) -> None:
        row_height_inches = 0.8 + 0.25 * len(solvers)
        for axes, panel in _create_subplots(figure, panels, row_height_inches, share_y=True):
            _draw_ranking_panel(figure, axes, panel, solvers)

    return Chart(name, title, draw, height=0.2, note=_describe_intervals(panels))


def build_sweep_chart(name: str, title: str, panels: Sequence[Panel]) -> Chart:
    """Return a line chart with one line for each solver, over the swept values of each of `panels`."""
    solvers = _list_solvers(panels)

    def draw(figure: Figure) -> None:
        legend: dict[str, Artist] = {}
        for axes, panel in _create_subplots(figure, panels, row_height_inches=2.6):
            legend |= _draw_sweep_panel(axes, panel, solvers)
        add_legend(figure, legend)

    note = _describe_intervals(panels)
    log_panels = [panel for panel in panels if _list_log_scale_means(panel)]
    log_bounds = [bound for panel in log_panels for bound in panel.bounds]
    if any(point.mean == 0 for point in (*_list_points(log_panels), *log_bounds)):
        note += " A logarithmic axis cannot show means of 0, so those are omitted."
    return Chart(name, title, draw, height=0.6 + 0.04 * len(solvers), note=note)


def build_count_chart(name: str, title: str, counts: Mapping[str, int], label: str, note: str = "") -> Chart:
    """Return a horizontal bar chart of the first `_MAX_BARS` of `counts`, with `label` on the count axis."""
    names = list(counts)[:_MAX_BARS]
    values = [counts[name] for name in names]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        bars = axes.barh(range(len(names)), values, height=0.6, color=COLOURS[1])
        axes.bar_label(bars, [f"{count:,}" for count in values], padding=3)
        axes.set_yticks(range(len(names)), shorten_labels(names, count_fitting_characters(figure, 0.5)))
        axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5), xmargin=0.2)
        axes.xaxis.set_major_locator(MaxNLocator(count_fitting_characters(figure, 0.06), integer=True))
        axes.grid(axis="y", visible=False)

    return Chart(name, title, draw, height=0.7 + 0.3 * len(names), note=note)


def _draw_ranking_panel(figure: Figure, axes: Axes, panel: Panel, solvers: Sequence[str]) -> None:
    rows = range(len(solvers))
    means, margins = np.array([panel.points.get(solver, [Point()])[0] for solver in solvers]).T
    axes.errorbar(means, rows, xerr=margins, fmt="o", color=COLOURS[0], capsize=2.5)
    for bound in panel.bounds:
        line = axes.axvline(bound.mean, color=TEXT_COLOUR, linewidth=1, linestyle=":")
        if not figure.legends:
            add_legend(figure, {panel.bound_label: line})
    max_name_length = max(count_fitting_characters(figure, 0.37), 22)
    axes.set_yticks(rows, shorten_labels(solvers, max_name_length))
    axes.set(ylim=(len(solvers) - 0.5, -0.5), xlabel=format_single_line(panel.label, _MAX_AXIS_LABEL_LENGTH))
    axes.xaxis.set_major_locator(MaxNLocator(3))
    if "CPU" in panel.label and np.nanmax(means) > _MIN_LOG_SCALE_RATIO * np.nanmin(means) > 0:
        axes.set(xscale="log", xlim=(np.nanmin(means) / 2, np.nanmax(means) * 2))
        set_log_ticks(axes.xaxis, max_ticks=4)


def _draw_sweep_panel(axes: Axes, panel: Panel, solvers: Sequence[str]) -> dict[str, Artist]:
    """Draw `panel`, and return its lines by their labels in the legend."""
    is_numeric = all(isinstance(value, int | float) for value in panel.swept_values)
    positions = np.array(panel.swept_values if is_numeric else range(len(panel.swept_values)), np.float64)
    order = np.argsort(positions)
    lines: dict[str, Artist] = {}
    for solver, points in panel.points.items():
        index = solvers.index(solver)
        means, margins = np.array(points)[order].T
        style = get_line_style(index, has_markers=True)
        jitter = (index - (len(solvers) - 1) / 2) * _JITTER_FRACTION / len(solvers) * np.ptp(positions)
        x = positions[order] + jitter
        (lines[solver],) = axes.plot(x, means, **style)
        lower_margins = np.minimum(margins, 0.999 * means) if panel.log else margins  # must stay above 0
        axes.errorbar(x, means, [lower_margins, margins], fmt="none", color=style["color"], lw=0.8)
    if panel.bounds:
        bounds = np.array(panel.bounds)[order, 0]
        (lines[panel.bound_label],) = axes.plot(positions[order], bounds, color="#7b8794", lw=1, marker="_")
    if log_scale_means := _list_log_scale_means(panel):
        axes.set_yscale("log", nonpositive="mask")
        axes.set_ylim(min(log_scale_means) / 2, max(log_scale_means) * 2)
        set_log_ticks(axes.yaxis)
    if not is_numeric or len(positions) <= _MAX_EXPLICIT_TICKS:
        axes.set_xticks(positions, shorten_labels(list(map(str, panel.swept_values)), 14))
    axes.set_xlabel(format_single_line(panel.swept_label, _MAX_AXIS_LABEL_LENGTH))
    axes.set_ylabel(format_single_line(panel.label, _MAX_AXIS_LABEL_LENGTH))
    return lines


def _list_solvers(panels: Sequence[Panel]) -> list[str]:
    return list(dict.fromkeys(solver for panel in panels for solver in panel.points))


def _list_points(panels: Sequence[Panel]) -> list[Point]:
    return [point for panel in panels for points in panel.points.values() for point in points]


def _list_log_scale_means(panel: Panel) -> list[float]:
    """Return the means that `panel` shows on a logarithmic axis. With none, its axis is linear."""
    means = [point.mean for point in (*_list_points([panel]), *panel.bounds)]
    return [mean for mean in means if panel.log and mean > 0]


def _describe_intervals(panels: Sequence[Panel]) -> str:
    points = _list_points(panels)
    if any(point.margin > 0 for point in points):
        return "Points are means over the seeds, and bars their 95% confidence intervals."
    if any(point.margin == 0 for point in points):
        return "Every seed gave these values."
    return "Each point is one run, so there are no intervals."


def _create_subplots(
    figure: Figure, panels: Sequence[Panel], row_height_inches: float, share_y: bool = False
) -> list[tuple[Axes, Panel]]:
    """Return titled axes for each panel, in as many columns as fit. Each row adds to the figure's height."""
    max_columns = max(figure.get_figwidth() // _MIN_PANEL_WIDTH_INCHES, 1)
    row_count = math.ceil(len(panels) / max_columns)
    column_count = math.ceil(len(panels) / row_count)
    figure.set_figheight(figure.get_figheight() + row_count * row_height_inches)
    grid = figure.subplots(row_count, column_count, squeeze=False, sharey=share_y).ravel().tolist()
    max_title_length = count_fitting_characters(figure, 0.7 / column_count)
    titles = shorten_labels([panel.title for panel in panels], max_title_length)
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(title)
    for unused_axes in grid[len(panels) :]:
        unused_axes.remove()
    return list(zip(grid, panels, strict=False))
