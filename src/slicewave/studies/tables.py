"""A study's tables: formatted for reading, and as tidy rows for other programs."""

import math
from collections.abc import Iterator

import numpy as np
import orjson

from slicewave.core.text_format import format_count
from slicewave.grooming.objective_metrics import list_objective_metrics
from slicewave.report.metrics import get_metric_label
from slicewave.report.tables import Table, truncate_table
from slicewave.studies.result import StudyResult
from slicewave.studies.spec import Claim
from slicewave.studies.spec_entries import ScenarioEntry, format_value
from slicewave.studies.statistics import Estimate

QUICK_WARNING = "This is a quick run, too short to judge any claim. Leave out --quick for the real figures."
MISSING = "–"

_OFFERED_LOAD = "offered_erlang"  # a property of the input, so equal for all solvers
_LOSS_METRICS = ("dropped", "unprotected")  # shown only if they are nonzero in some run
_VERDICT_NOTE = (
    "Figures are means over the seeds ± half their 95% interval. "
    "“yes” and “no” hold for the whole interval, and otherwise a claim is undecided."
)
_MAX_DECIMALS = 10  # a smaller mean or margin is floating-point rounding error
_MEAN_COLUMNS = (
    *("scenario", "solver", "metric", "seeds", "mean", "low", "high"),
    *("baseline", "difference", "difference_low", "difference_high", "bound"),
)

Rows = tuple[list[str], list[list[object]]]  # the header, and the data rows


def format_estimate(estimate: Estimate | None, signed: bool = False, unit: str = "") -> str:
    """Format a mean and its margin to three significant digits, or more if the margin would round to 0."""
    if estimate is None:
        return MISSING
    mean = round(estimate.mean, _MAX_DECIMALS)
    margin = round(estimate.margin or 0, _MAX_DECIMALS)
    magnitude = max(abs(mean), margin)
    if not margin and mean.is_integer():
        decimals = 0
    elif magnitude < 0.01:
        decimals = 1 - math.floor(math.log10(magnitude))
    else:
        decimals = min(max(2 - math.floor(math.log10(magnitude)), 0), 3)
    while margin and not round(margin, decimals):
        decimals += 1
    sign = "+" if signed and mean else ""
    text = f"{mean:{sign}z,.{decimals}f}{unit}".replace("-", "−")
    return f"{text} ± {margin:,.{decimals}f}" if margin else text


def mark_failures(text: str, failure_count: int) -> str:
    """Return `text`, followed by `failure_count` if that is not 0."""
    return f"{text} ({failure_count:,} failed)" if failure_count else text


def list_table_metrics(result: StudyResult, scenario: ScenarioEntry) -> list[str]:
    """Return the metrics that the study lists for `scenario`, or else the defaults, if its runs have them.

    The defaults start with the metrics of the objective.
    """
    runs = result.list_finished_runs(scenario.label)
    main_metric, *other_metrics = result.job_metrics.table_defaults
    default_metrics = [
        *list_objective_metrics(result.list_objectives(scenario.label)),
        main_metric,
        *(metric for metric in _LOSS_METRICS if any(run.metrics.get(metric) for run in runs)),
        *other_metrics,
        "training_cpu_seconds",
    ]
    metrics = scenario.metrics or result.study.metrics or dict.fromkeys(default_metrics)
    return [metric for metric in metrics if any(run.metrics.get(metric) is not None for run in runs)]


def build_all_tables(result: StudyResult) -> list[Table]:
    """Return the tables of each scenario, and then the table of claims if there are any."""
    tables = build_scenario_tables(result)
    if result.study.claims:
        tables.append(build_claim_table(result))
    return tables


def build_scenario_tables(result: StudyResult) -> list[Table]:
    """Return the means and the paired differences of each scenario that has a finished run."""
    tables = [table for scenario in result.scenarios for table in _build_tables_of_scenario(result, scenario)]
    if result.is_quick:
        return [table._replace(title=f"{table.title} (quick run)") for table in tables]
    return tables


def _build_tables_of_scenario(result: StudyResult, scenario: ScenarioEntry) -> list[Table]:
    label = scenario.label
    if not result.list_finished_runs(label):
        return []
    solvers = result.entrants(label)
    metrics = list_table_metrics(result, scenario)
    excluded_seeds = result.find_excluded_seeds(label, solvers)
    seed_counts = {
        solver: sum(run.seed not in excluded_seeds for run in result.get_finished_runs(label, solver))
        for solver in solvers
    }
    row_headers = _describe_solvers(result, label, seed_counts)
    rows = []
    for solver, row_header in row_headers.items():
        means = [result.mean(label, solver, metric, excluded_seeds=excluded_seeds) for metric in metrics]
        rows.append([row_header, *map(format_estimate, means)])
    seed_count = max(seed_counts.values())
    if seed_count == 1:
        note = "One seed, so no intervals."
    else:
        note = f"Means over {seed_count} seeds ± half their 95% interval."
    if excluded_seeds:
        note += f" Every row leaves out {format_count(len(excluded_seeds), 'seed')} on which a solver failed."
    if scenario.warmup or result.job_metrics.has_default_warmup:
        note += " They leave out the warm-up."
    bounds = [result.estimate_bound(label, metric, excluded_seeds=excluded_seeds) for metric in metrics]
    if any(bounds):
        rows.append([result.bound_kind.label, *map(format_estimate, bounds)])
        note += f" {result.bound_kind.meaning}"
    mean_table = Table(label, ["Solver", *map(get_metric_label, metrics)], rows, note)
    difference_table = _build_difference_table(result, label, row_headers, metrics)
    return [mean_table, difference_table] if difference_table else [mean_table]


def _describe_solvers(result: StudyResult, scenario: str, seed_counts: dict[str, int]) -> dict[str, str]:
    """Return the row header of each solver in `seed_counts`, with the offline solvers last."""
    is_offline = {
        solver: any(run.kind == "offline" for run in result.get_finished_runs(scenario, solver))
        for solver in seed_counts
    }
    row_headers = {}
    for solver in sorted(seed_counts, key=is_offline.__getitem__):
        remarks = ["offline"] if is_offline[solver] else []
        if 0 < seed_counts[solver] < max(seed_counts.values()):
            remarks.append(format_count(seed_counts[solver], "seed"))
        failed_seeds = result.get_failed_seeds(scenario, solver)
        if failed_seeds:
            remarks.append(f"{len(failed_seeds):,} failed")
        row_headers[solver] = f"{solver} ({', '.join(remarks)})" if remarks else solver
    return row_headers


def _build_difference_table(
    result: StudyResult, scenario: str, row_headers: dict[str, str], metrics: list[str]
) -> Table | None:
    """Return the differences of the solvers in `row_headers` from the baseline, or None if there are none."""
    baseline = result.get_baseline(scenario)
    compared_metrics = [
        metric for metric in metrics if metric != _OFFERED_LOAD and result.values(scenario, baseline, metric)
    ]
    differences = {
        row_header: [result.difference(scenario, solver, metric) for metric in compared_metrics]
        for solver, row_header in row_headers.items()
        if solver != baseline
    }
    estimates = [estimate for row in differences.values() for estimate in row if estimate]
    if not estimates:
        return None
    rows = [
        [row_header, *(format_estimate(estimate, signed=True) for estimate in row)]
        for row_header, row in differences.items()
    ]
    note = "Differences on the same inputs."
    if any(estimate.seeds > 1 for estimate in estimates):
        note = "Differences on the same inputs, seed by seed. One that exceeds its ± is significant at 5%."
    title = mark_failures(f"{scenario}, minus {baseline}", len(result.get_failed_seeds(scenario, baseline)))
    return Table(title, ["Solver", *map(get_metric_label, compared_metrics)], rows, note)


def build_claim_table(result: StudyResult) -> Table:
    """Return a row for each claim: its estimate and verdict in the first column, then the other columns."""
    columns = result.study.columns
    main_name, *other_names = (column.name for column in columns)
    rows = []
    has_failures = False
    for findings in zip(*map(result.evaluate_claims, columns), strict=True):
        claim, estimate, verdict = findings[0]
        is_signed = bool(claim.against) and not claim.saving
        texts = [format_estimate(finding.ours, is_signed, _get_unit(claim)) for finding in findings]
        failure_counts = [result.count_claim_failures(claim, column) for column in columns]
        has_failures |= any(failure_counts)
        rows.append(
            [
                claim.claim,
                claim.paper or MISSING,
                texts[0],
                mark_failures(str(estimate.seeds) if estimate else MISSING, failure_counts[0]),
                _format_thresholds(claim),
                verdict or MISSING,
                *map(mark_failures, texts[1:], failure_counts[1:]),
            ]
        )
    if result.is_quick:
        note = QUICK_WARNING
    elif other_names:
        note = f"{_VERDICT_NOTE} Verdicts are on “{main_name}”."
    else:
        note = _VERDICT_NOTE
    if has_failures:
        note += " A claim with failed runs is measured only on the seeds on which all its runs finished."
    return Table("Claims", ("Claim", "Paper", main_name, "Seeds", "Test", "Holds", *other_names), rows, note)


def build_failure_table(result: StudyResult) -> Table:
    rows = [(run.scenario, run.solver, str(run.seed), run.error or "") for run in result.failures]
    table = Table("Failed runs", ("Scenario", "Solver", "Seed", "Reason"), rows, text_columns=4)
    return truncate_table(table, "results.csv has them all.")


def build_run_rows(result: StudyResult) -> Rows:
    """Return results.csv: a row for each run, with a column for each swept key and each metric."""
    entries = (*result.scenarios, *result.solvers)
    swept_keys = list(dict.fromkeys(key for entry in entries for key in entry.point))
    leading_columns = ["scenario", "solver"]
    trailing_columns = ["seed", "kind", *result.metrics, "error", "settings", "run"]
    reserved_names = {*leading_columns, *trailing_columns}
    swept_columns = [f"sweep.{key}" if key in reserved_names else key for key in swept_keys]
    rows: list[list[object]] = []
    for run in result.runs:
        point = (
            result.scenarios.get_variant(run.scenario).point | result.solvers.get_variant(run.solver).point
        )
        swept_values = [
            value if isinstance(value, int | float | None) else format_value(value)
            for value in map(point.get, swept_keys)
        ]
        metrics = map(run.metrics.get, result.metrics)
        details = [run.error, orjson.dumps(run.settings).decode(), run.key]
        rows.append([run.scenario, run.solver, *swept_values, run.seed, run.kind, *metrics, *details])
    return [*leading_columns, *swept_columns, *trailing_columns], rows


def build_mean_rows(result: StudyResult) -> Rows:
    """Return means.csv: a row for each metric of each solver in each scenario."""
    rows: list[list[object]] = []
    for entry in result.scenarios:
        scenario = entry.label
        baseline = result.get_baseline(scenario)
        for solver in result.entrants(scenario):
            for metric in result.metrics:
                mean = result.mean(scenario, solver, metric)
                if mean:
                    mean_cells = [mean.seeds, *_unpack_estimate(mean)]
                    difference_cells = _unpack_estimate(result.difference(scenario, solver, metric))
                    bound, *_ = _unpack_estimate(result.estimate_bound(scenario, metric, [solver]))
                    rows.append([scenario, solver, metric, *mean_cells, baseline, *difference_cells, bound])
    return list(_MEAN_COLUMNS), rows


def build_history_rows(result: StudyResult) -> tuple[list[str], Iterator[list[object]]]:
    """Return history.csv: a row for each block of requests of each run."""
    histories = [(run, run.history) for run in result.runs if run.history]
    metrics = list(dict.fromkeys(metric for _, history in histories for metric in history.means))

    def generate_rows() -> Iterator[list[object]]:
        for run, history in histories:
            missing_column = np.full(len(history.ends), np.nan)
            columns = [history.means.get(metric, missing_column).tolist() for metric in metrics]
            for request_count, *means in zip(history.ends.astype(int).tolist(), *columns, strict=True):
                cells = (None if math.isnan(mean) else mean for mean in means)
                yield [run.scenario, run.solver, run.seed, request_count, *cells]

    return ["scenario", "solver", "seed", "requests", *metrics], generate_rows()


def _unpack_estimate(estimate: Estimate | None) -> tuple[float | None, ...]:
    """Return the mean and the endpoints of its interval, with None for each that is missing."""
    if estimate is None:
        return None, None, None
    return estimate.mean, *(estimate.interval or (None, None))


def _get_unit(claim: Claim) -> str:
    return "%" if claim.saving else ""


def _format_thresholds(claim: Claim) -> str:
    tests = [f"{sign} {threshold:,.10g}{_get_unit(claim)}" for sign, threshold in claim.list_thresholds()]
    return ", ".join(tests).replace("-", "−") or MISSING
