"""The first tables of a study's report: the best solver on each metric, and a glossary of the metrics."""

from collections import Counter
from statistics import fmean
from typing import NamedTuple

from slicewave.grooming.objective_metrics import WEIGHTED_SUM, list_objective_metrics
from slicewave.report.metrics import HIGHER, LOWER, describe_metric
from slicewave.report.tables import Table, truncate_table
from slicewave.studies.result import TOO_SHORT, StudyResult
from slicewave.studies.spec_entries import ScenarioEntry
from slicewave.studies.statistics import Estimate, estimate_difference, estimate_mean
from slicewave.studies.tables import MISSING, format_estimate, list_table_metrics, mark_failures

_DIRECTION_LABELS = {HIGHER: "higher", LOWER: "lower"}
_ADMISSION_VERDICT = "the others carry less"
_PROTECTION_VERDICT = "the others protect less"


class _Ranking(NamedTuple):
    """The outcome of comparing the solvers of one scenario on one metric."""

    leaders: list[str]  # several if they tie
    runner_up: str | None
    verdict: str
    best_mean: Estimate | None
    lead: Estimate | None


def build_ranking_table(result: StudyResult) -> Table | None:
    """Return the best solver for each scenario and metric, or None if no scenario has two solvers."""
    rankings = {}
    for scenario in result.scenarios:
        for metric in _list_ranked_metrics(result, scenario):
            ranking = _rank_solvers(result, scenario.label, metric)
            if ranking:
                rankings[scenario.label, metric] = ranking
    if not rankings:
        return None
    header = ["Scenario", "Metric", "Best", "Runner-up", "Significant", "Best mean", "Lead"]
    rows = [_format_ranking(result, *key, ranking) for key, ranking in rankings.items()]
    note = "The lead is the mean difference on the same inputs."
    if any("±" in row[-1] for row in rows):
        note = (
            "The lead is the mean difference on the same inputs ± half its 95% interval. It is significant "
            "if that interval leaves out 0, with no allowance for the number of comparisons."
        )
    if any(result.job_metrics.improves_with_blocking(metric) for _, metric in rankings):
        note += " Where carrying less would improve a metric, a solver that carries less ranks behind."
    seed_counts = [ranking.best_mean.seeds if ranking.best_mean else 0 for ranking in rankings.values()]
    if result.failures or min(seed_counts) < len({run.seed for run in result.runs}):
        header.append("Seeds")
        rows = [[*row, f"{seed_count:,}"] for row, seed_count in zip(rows, seed_counts, strict=True)]
        note += " Solvers are ranked only on the seeds that all of them finished."
    failure_counts = Counter(run.solver for run in result.failures)
    if failure_counts:
        failures = "; ".join(f"{count:,} of {solver}" for solver, count in failure_counts.items())
        note += f" Failed runs: {failures}."
    if len(result.scenarios) == 1:  # the scenario column would be constant
        header = header[1:]
        rows = [row[1:] for row in rows]
    text_column_count = header.index("Best mean")
    return truncate_table(Table("Which solver is best", header, rows, note, text_column_count))


def build_metric_glossary(result: StudyResult) -> Table:
    """Return the meaning of each metric that the tables and figures show."""
    metrics = [metric for scenario in result.scenarios for metric in _list_metrics(result, scenario)]
    metrics += [metric for figure in result.study.figures for metric in figure.metrics or ()]
    rows = [
        (
            label,
            _DIRECTION_LABELS.get(better, "neither" if meaning else "unknown"),
            meaning or "Some other number that the runs report",
        )
        for label, better, meaning in map(describe_metric, dict.fromkeys(metrics))
    ]
    return Table("What the metrics mean", ("Metric", "Better is", "Meaning"), rows, text_columns=3)


def _list_metrics(result: StudyResult, scenario: ScenarioEntry) -> list[str]:
    """Return the metrics of the scenario's tables. A stated objective is first even if they omit it."""
    objectives = result.list_objectives(scenario.label) if scenario.objective else []
    objective_metrics = [
        metric for metric in list_objective_metrics(objectives)[:1] if metric in result.metrics
    ]
    return list(dict.fromkeys([*objective_metrics, *list_table_metrics(result, scenario)]))


def _list_ranked_metrics(result: StudyResult, scenario: ScenarioEntry) -> list[str]:
    """Return those of `_list_metrics` that have a better direction and one meaning for all solvers."""
    metrics = [metric for metric in _list_metrics(result, scenario) if describe_metric(metric).better]
    if len(result.list_objectives(scenario.label)) > 1:
        return [metric for metric in metrics if metric != WEIGHTED_SUM]
    return metrics


def _rank_solvers(result: StudyResult, scenario: str, metric: str) -> _Ranking | None:
    """Rank the solvers that have `metric`, on the seeds that they share. None if there are fewer than two."""
    values = {solver: result.values(scenario, solver, metric) for solver in result.entrants(scenario)}
    values = {solver: by_seed for solver, by_seed in values.items() if by_seed}
    if len(values) < 2:
        return None
    shared_seeds = sorted(set.intersection(*map(set, values.values())))
    if not shared_seeds:
        return _Ranking([], None, "no shared seed", None, None)
    values = {solver: {seed: by_seed[seed] for seed in shared_seeds} for solver, by_seed in values.items()}
    direction = describe_metric(metric).better
    priority_metrics = _list_priority_metrics(result, metric)
    sort_keys = {}
    for solver in values:
        runs = [run for run in result.get_finished_runs(scenario, solver) if run.seed in values[solver]]
        sort_keys[solver] = [
            -describe_metric(name).better * fmean(run.metrics.get(name) or 0 for run in runs)
            for name in (*priority_metrics, metric)
        ]
    ranked = sorted(values, key=sort_keys.__getitem__)
    best = ranked[0]
    best_mean = estimate_mean(values[best].values())
    leaders = [solver for solver in ranked if sort_keys[solver] == sort_keys[best]]
    if len(leaders) == len(ranked):
        return _Ranking(leaders, None, "a tie", best_mean, Estimate(0.0, None, len(shared_seeds)))
    runner_up = ranked[len(leaders)]
    for index, verdict in enumerate(priority_metrics.values()):
        if sort_keys[runner_up][index] != sort_keys[best][index]:
            return _Ranking(leaders, runner_up, verdict, best_mean, None)
    if direction == HIGHER:
        lead = estimate_difference(values[best], values[runner_up])
    else:
        lead = estimate_difference(values[runner_up], values[best])
    return _Ranking(leaders, runner_up, _judge_significance(lead, result.is_quick), best_mean, lead)


def _list_priority_metrics(result: StudyResult, metric: str) -> dict[str, str]:
    """Return the metrics that rank solvers before `metric` does, each with the verdict if it decides."""
    job_metrics = result.job_metrics
    if not job_metrics.improves_with_blocking(metric):
        return {}
    verdicts = {job_metrics.admission_metric: _ADMISSION_VERDICT}
    if job_metrics.protection_metric and job_metrics.protection_metric != metric:
        verdicts[job_metrics.protection_metric] = _PROTECTION_VERDICT
    return verdicts


def _format_ranking(result: StudyResult, scenario: str, metric: str, ranking: _Ranking) -> list[str]:
    def format_solver(solver: str) -> str:
        return mark_failures(solver, len(result.get_failed_seeds(scenario, solver)))

    return [
        scenario,
        describe_metric(metric).label,
        " = ".join(map(format_solver, ranking.leaders)) or MISSING,
        format_solver(ranking.runner_up) if ranking.runner_up else MISSING,
        ranking.verdict,
        format_estimate(ranking.best_mean),
        format_estimate(ranking.lead),
    ]


def _judge_significance(lead: Estimate | None, is_quick: bool) -> str:
    if lead is None or lead.margin is None:
        return "needs two seeds"
    if is_quick:
        return TOO_SHORT
    return "yes" if abs(lead.mean) > lead.margin else "no"
