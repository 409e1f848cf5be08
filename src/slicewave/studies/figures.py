"""A study's figures: those that its file lists, or else the defaults for each scenario."""

import math
import re

from matplotlib.figure import Figure

from slicewave.core.text_format import format_names
from slicewave.grooming.objective_metrics import list_objective_metrics
from slicewave.report.chart import Chart
from slicewave.report.comparisons import Panel, Point, build_ranking_chart, build_sweep_chart
from slicewave.report.curves import build_history_chart
from slicewave.report.metrics import get_metric_label
from slicewave.report.series import BlockSeries
from slicewave.studies.result import StudyResult
from slicewave.studies.spec import TIME, FigureEntry
from slicewave.studies.spec_entries import ScenarioEntry, format_value
from slicewave.studies.statistics import Estimate

_DEFAULT_HISTORY_METRICS = ("acceptance", "mean_r2c", "mean_rollouts")
_AXIS_LABELS = {"arrival_rate": "Arrival rate", "erlang": "Load (Erlang)"}
# These two trade completeness against the time to draw a report.
_MAX_DEFAULT_FIGURES = 24
_MAX_PANELS = 12
_MAX_SLUG_LENGTH = 40  # of a scenario's name in the file name of a default figure


def list_figure_entries(result: StudyResult) -> list[FigureEntry]:
    """Return the figures of the study file. The default is each scenario over its longest sweep."""
    if result.study.figures:
        return result.study.figures
    figures = []
    for number, scenario in enumerate(result.study.scenarios, 1):
        slug = re.sub(r"[^A-Za-z0-9]+", "-", scenario.name)[:_MAX_SLUG_LENGTH]
        name = f"{number}-{slug}".strip("-")
        scenarios = [scenario.name]
        swept_key = max(scenario.sweep, key=lambda key: len(scenario.sweep[key]), default=None)
        figures.append(FigureEntry(name=name, title=scenario.name, scenarios=scenarios, over=swept_key))
        if result.job_metrics.has_history and not swept_key:
            title = f"{scenario.name} over time"
            figures.append(FigureEntry(name=f"{name}-history", title=title, scenarios=scenarios, over=TIME))
    return figures[:_MAX_DEFAULT_FIGURES]


def build_chart(result: StudyResult, figure: FigureEntry) -> Chart | None:
    """Return the chart of `figure`, or None if no run that it would show has finished."""
    scenarios = result.scenarios.select_variants(figure.scenarios)
    solver_entries = result.solvers.select_variants(figure.solvers)
    column = next((column for column in result.study.columns if column.name == figure.column), None)
    if column:
        # Each sweep shows only its last variant in that column, under the sweep's own name.
        entries_by_name = {entry.name: entry for entry in solver_entries if entry.matches_point(column.where)}
        solver_entries = list(entries_by_name.values())
        labels = {entry.label: figure.labels.get(entry.name, entry.name) for entry in solver_entries}
        figure = figure.model_copy(update={"labels": labels | figure.labels})
    solvers = [entry.label for entry in solver_entries]
    build = _build_history_chart if figure.over == TIME else _build_comparison_chart
    chart = build(result, figure, scenarios, solvers)
    if not chart:
        return None

    def draw_chart(canvas: Figure) -> None:
        chart.draw(canvas)
        if result.is_quick:  # a figure's file may be shared without the page's warning
            canvas.supxlabel("A quick run, too short to judge", size=8, style="italic")

    note = chart.note + _describe_failures(result, scenarios, solvers)
    return chart._replace(draw=draw_chart, note=note, width=figure.width or chart.width)


def _build_comparison_chart(
    result: StudyResult, figure: FigureEntry, scenarios: list[ScenarioEntry], solvers: list[str]
) -> Chart | None:
    """Return a panel for each metric and each group of scenarios that differ only in `figure.over`."""
    groups: dict[str, list[ScenarioEntry]] = {}
    for scenario in scenarios:
        fixed_values = (
            f"{key}={format_value(value)}" for key, value in scenario.point.items() if key != figure.over
        )
        groups.setdefault(", ".join([scenario.name, *fixed_values]), []).append(scenario)
    default_metrics = list(result.job_metrics.figure_defaults)
    blocking_solvers: list[str] = []
    if any(map(result.job_metrics.improves_with_blocking, default_metrics)):
        runs = [run for scenario in scenarios for run in result.list_finished_runs(scenario.label, solvers)]
        blocking_solvers = list(dict.fromkeys(run.solver for run in runs if run.metrics.get("blocked")))
    if blocking_solvers:
        default_metrics.insert(0, "blocked")
    panels = []
    for name, group in groups.items():
        panel_title = figure.labels.get(name, name) if len(groups) > 1 else ""
        for metric in figure.metrics or _prepend_objective_metrics(result, group, default_metrics):
            panel = _build_panel(result, figure, group, solvers, metric)
            if panel:
                panels.append(panel._replace(title=panel_title))
    if not panels:
        return None
    build = build_sweep_chart if figure.over else build_ranking_chart
    chart = build(figure.name, figure.title or figure.name, panels[:_MAX_PANELS])
    note = chart.note
    if len(panels) > _MAX_PANELS:
        note += f" These are the first {_MAX_PANELS} of {len(panels)} panels."
    if any(panel.bounds for panel in panels[:_MAX_PANELS]):
        note += f" {result.bound_kind.meaning}"
    if blocking_solvers:
        note += f" Blocked flows bias the metrics in favour of {format_names(blocking_solvers)}."
    return chart._replace(note=note)


def _prepend_objective_metrics(
    result: StudyResult, scenarios: list[ScenarioEntry], metrics: list[str]
) -> list[str]:
    """Return `metrics` after those that express the objectives of `scenarios`."""
    objective_metrics = [
        metric
        for scenario in scenarios
        for metric in list_objective_metrics(result.list_objectives(scenario.label))
    ]
    return list(dict.fromkeys([*objective_metrics, *metrics]))


def _describe_failures(result: StudyResult, scenarios: list[ScenarioEntry], solvers: list[str]) -> str:
    """Return the sentences that a figure's note needs if any of `solvers` failed on `scenarios`."""
    labels = [scenario.label for scenario in scenarios]
    failed_solvers = [
        solver for solver in solvers if any(result.get_failed_seeds(label, solver) for label in labels)
    ]
    if not failed_solvers:
        return ""
    note = f" Runs of {format_names(failed_solvers)} failed."
    if any(result.find_excluded_seeds(label, solvers) for label in labels):
        note += " Their seeds are left out for all solvers."
    return note


def _map_excluded_seeds(
    result: StudyResult, scenarios: list[ScenarioEntry], solvers: list[str]
) -> dict[str, set[int]]:
    return {scenario.label: result.find_excluded_seeds(scenario.label, solvers) for scenario in scenarios}


def _build_history_chart(
    result: StudyResult, figure: FigureEntry, scenarios: list[ScenarioEntry], solvers: list[str]
) -> Chart | None:
    """Return metrics over time. Each solver's curve comes from the first of `scenarios` that runs it."""
    curves: dict[str, BlockSeries] = {}
    excluded_seeds = _map_excluded_seeds(result, scenarios, solvers)
    for solver in solvers:
        histories = (result.average_history(label, solver, seeds) for label, seeds in excluded_seeds.items())
        history = next(filter(None, histories), None)
        if history:
            means = {figure.labels.get(metric, metric): values for metric, values in history.means.items()}
            curves[figure.labels.get(solver, solver)] = history._replace(means=means)
    requested = (figure.labels.get(metric, metric) for metric in figure.metrics or _DEFAULT_HISTORY_METRICS)
    metrics = [metric for metric in requested if any(metric in curve.means for curve in curves.values())]
    if not metrics:
        return None
    window = result.scale_window(figure.window) if figure.window else None
    warmup = 0
    if len(scenarios) == 1 and not window:
        warmup, _ = result.scale_window((scenarios[0].warmup or 0, 0))
    title = figure.title or figure.name
    marks = result.marks[scenarios[0].label]
    chart = build_history_chart(figure.name, title, curves, metrics, marks, window, figure.log, warmup)
    note = chart.note
    if len(curves) == 1:
        note += f" The solver is {next(iter(curves))}."
    if len({run.seed for run in result.runs}) > 1:
        note += " Each is averaged over its seeds."
    return chart._replace(note=note)


def _build_panel(
    result: StudyResult, figure: FigureEntry, group: list[ScenarioEntry], solvers: list[str], metric: str
) -> Panel | None:
    """Return the mean of `metric` for each solver on each scenario of `group`, or None if none has it."""
    if metric not in result.metrics:
        return None
    points = {}
    excluded_seeds = _map_excluded_seeds(result, group, solvers)
    for solver in solvers:
        means = [
            result.mean(label, solver, metric, figure.window, seeds)
            for label, seeds in excluded_seeds.items()
        ]
        if any(means):
            runs = [run for scenario in group for run in result.get_finished_runs(scenario.label, solver)]
            is_offline = any(run.kind == "offline" for run in runs)
            name = figure.labels.get(solver, f"{solver} (offline)" if is_offline else solver)
            points[name] = list(map(_to_point, means))
    if not points:
        return None
    bounds = [result.estimate_bound(label, metric, solvers, seeds) for label, seeds in excluded_seeds.items()]
    has_bounds = any(bounds) and not figure.window  # a bound applies to the whole run
    swept_key = figure.over or ""
    swept_values = [scenario.point.get(swept_key) for scenario in group]
    labels = (
        _AXIS_LABELS
        | {"count": result.job_metrics.count_label, metric: get_metric_label(metric)}
        | figure.labels
    )
    return Panel(
        title="",
        label=labels[metric],
        points=points,
        swept_label=labels.get(swept_key, swept_key),
        swept_values=swept_values,
        bounds=list(map(_to_point, bounds)) if has_bounds else (),
        bound_label=result.bound_kind.label,
        log=figure.log or metric.endswith("blocking"),
    )


def _to_point(estimate: Estimate | None) -> Point:
    if estimate is None:
        return Point()
    return Point(estimate.mean, math.nan if estimate.margin is None else estimate.margin)
