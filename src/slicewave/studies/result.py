"""A finished study: its runs, and the statistics over them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from slicewave.api.jobs import JobMetrics, get_job
from slicewave.api.study_interface import StudyAdapter
from slicewave.core.errors import InputError, format_suggestion, prefix_errors
from slicewave.core.output_directory import read_summary
from slicewave.grooming.objective_metrics import WEIGHTED_SUM, evaluate_objective
from slicewave.grooming.rules import Objective
from slicewave.report.metrics import HIGHER, describe_metric
from slicewave.report.series import BlockSeries, EventMark
from slicewave.studies.spec import Claim, Column, Study
from slicewave.studies.statistics import (
    BySeed,
    Estimate,
    estimate_difference,
    estimate_mean,
    estimate_saving,
    find_convergence_point,
    judge_claim,
)
from slicewave.studies.store import TaskStore

TOO_SHORT = "too short to judge"


class Run(NamedTuple):
    """One solver on one scenario with one seed. A failed run has no fields after `error`."""

    scenario: str
    solver: str
    seed: int
    key: str  # the name of its directory under runs/
    error: str | None = None
    kind: str = ""  # "online", "offline" or "learning"
    objective: str | None = None
    settings: Mapping[str, Any] = {}
    metrics: Mapping[str, float | None] = {}
    history: BlockSeries | None = None
    notes: tuple[str, ...] = ()  # on how to interpret its metrics
    bounds: Mapping[str, float] = {}  # by metric; they apply to every solver that is given the same problem


class Finding(NamedTuple):
    """A claim, the study's estimate of the claimed quantity, and whether the claim holds."""

    claim: Claim
    ours: Estimate | None
    verdict: str


class StudyResult:
    """A saved study, as `study` and `reproduce` return it.

    Methods take a scenario or a solver by its label, such as "monte-carlo, rollouts=64". Where a method
    returns statistics, the bare name of a sweep stands for its last variant.

    Args:
        directory: The study's directory.
        summary: The content of its summary.json, if that is already in memory.

    Attributes:
        runs: Every run, including the failed ones.
        computed: The number of runs and trainings that the latest invocation had to execute.
        cpu_seconds: The CPU time of all tasks, including those of earlier invocations.
        bound_kind: The label and the meaning of the job's bounds.
        notes: What reading the inputs dropped or assumed.

    Raises:
        InputError: `directory` contains no study, or a stored run is missing or damaged.
    """

    def __init__(self, directory: str | PathLike[str], summary: Mapping[str, Any] | None = None) -> None:
        self.directory = Path(directory)
        summary = summary or read_summary(self.directory)
        if summary.get("job") != "study":
            raise InputError(f"{self.directory}: it holds no study; give the --out of `slicewave study`")
        with prefix_errors(self.directory):
            self.study = Study.parse(summary["study"])
        self.title: str = self.study.title or summary["name"]
        self.is_quick: bool = summary["quick"]
        self.marks = {
            label: [EventMark(*mark) for mark in marks] for label, marks in summary["marks"].items()
        }
        self.scenarios = self.study.all_scenarios
        self.solvers = self.study.all_solvers
        self.computed: int = summary["computed"]
        self.cpu_seconds: float = summary["cpu_seconds"]
        store = TaskStore(self.directory)
        objectives = {scenario.label: scenario.objective for scenario in self.scenarios}
        self._adapter = get_job(self.study.job).create_study_adapter()
        self.bound_kind = self._adapter.bound_kind
        self.runs = [
            _load_run(cell, store, self._adapter, objectives[cell["scenario"]]) for cell in summary["cells"]
        ]
        self._finished_runs: defaultdict[tuple[str, str], list[Run]] = defaultdict(list)
        self._failed_seeds: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
        for run in self.runs:
            if run.error is None:
                self._finished_runs[run.scenario, run.solver].append(run)
            else:
                self._failed_seeds[run.scenario, run.solver].add(run.seed)
        run_notes = dict.fromkeys(f"{run.scenario}: {note}" for run in self.runs for note in run.notes)
        self.notes: list[str] = [*summary["notes"], *run_notes]

    def __repr__(self) -> str:
        return f"<Study {self.title!r}: {len(self.runs):,} runs, {len(self.failures):,} failed>"

    @property
    def failures(self) -> list[Run]:
        """The runs that failed."""
        return [run for run in self.runs if run.error is not None]

    @cached_property
    def metrics(self) -> list[str]:
        """The name of every metric that at least one run has."""
        return list(dict.fromkeys(name for run in self.runs for name in run.metrics))

    @cached_property
    def job_metrics(self) -> JobMetrics:
        """How the metrics of the study's job are presented and ranked.

        If the study asks for bounds, the default tables and figures include the main metric that has one.
        """
        job_metrics = get_job(self.study.job).metrics
        bounded_metrics = self._adapter.bounded_metrics[:1] if self.study.bounds else ()
        return job_metrics._replace(
            table_defaults=tuple(dict.fromkeys(job_metrics.table_defaults + bounded_metrics)),
            figure_defaults=tuple(dict.fromkeys(job_metrics.figure_defaults + bounded_metrics)),
        )

    def values(
        self, scenario: str, solver: str, metric: str, window: tuple[int, int] | None = None
    ) -> BySeed:
        """Return the value of `metric` for each seed that has one.

        Args:
            scenario: The scenario's label.
            solver: The solver's label.
            metric: A name from `metrics`.
            window: The first and the end index of the requests to average over. The default is the whole run.

        Raises:
            InputError: The scenario, the solver or the metric is unknown.
        """
        scenario_label = self.scenarios.get_variant(scenario).label
        solver_label = self.solvers.get_variant(solver).label
        if self.metrics and metric not in self.metrics:
            hint = format_suggestion(metric, self.metrics, f"choose from {', '.join(self.metrics)}")
            raise InputError(f'no run has a metric "{metric}"{hint}')
        values = {}
        for run in self.get_finished_runs(scenario_label, solver_label):
            if window is None:
                values[run.seed] = run.metrics.get(metric)
                continue
            first, end = self.scale_window(window)
            if run.history and end <= run.history.requests:
                values[run.seed] = run.history.compute_mean(metric, first, end)
        return {seed: value for seed, value in values.items() if value is not None}

    def mean(
        self,
        scenario: str,
        solver: str,
        metric: str,
        window: tuple[int, int] | None = None,
        excluded_seeds: Collection[int] = (),
    ) -> Estimate | None:
        """Return the mean of `metric` over the seeds, with its 95% confidence interval.

        Args:
            scenario: The scenario's label.
            solver: The solver's label.
            metric: A name from `metrics`.
            window: The first and the end index of the requests to average over. The default is the whole run.
            excluded_seeds: Seeds to leave out.

        Returns:
            The estimate, or None if no seed has a value.

        Raises:
            InputError: The scenario, the solver or the metric is unknown.
        """
        values = self.values(scenario, solver, metric, window)
        return estimate_mean(value for seed, value in values.items() if seed not in excluded_seeds)

    def difference(
        self, scenario: str, solver: str, metric: str, baseline: str | None = None
    ) -> Estimate | None:
        """Return the paired difference in `metric` between `solver` and a baseline.

        Args:
            scenario: The scenario's label.
            solver: The solver's label.
            metric: A name from `metrics`.
            baseline: The label of the solver to subtract. The default is the study's baseline.

        Returns:
            The estimate, or None if the two solvers share no seed.

        Raises:
            InputError: The scenario, a solver or the metric is unknown.
        """
        baseline = baseline or self.get_baseline(scenario)
        values = self.values(scenario, solver, metric)
        return estimate_difference(values, self.values(scenario, baseline, metric))

    def estimate_bound(
        self,
        scenario: str,
        metric: str,
        solvers: Iterable[str] | None = None,
        excluded_seeds: Collection[int] = (),
    ) -> Estimate | None:
        """Return the mean over the seeds of the bound on `metric`, with its 95% confidence interval.

        `bound_kind` says what the bound proves. Where solvers are given different rules, it is the weakest of
        their bounds, which applies to all of them.

        Args:
            scenario: The scenario's label.
            metric: A name from `metrics`.
            solvers: The labels of the solvers to which it must apply. The default is all of the scenario.
            excluded_seeds: Seeds to leave out.

        Returns:
            The estimate, or None unless every seed has a bound for each of `solvers`.

        Raises:
            InputError: The scenario is unknown.
        """
        scenario = self.scenarios.get_variant(scenario).label
        if metric == WEIGHTED_SUM and len(self.list_objectives(scenario)) > 1:
            return None
        bounds: dict[int, dict[str, list[float]]] = {}  # by seed, and by the settings of the problem
        for run in self.list_finished_runs(scenario, solvers):
            if run.seed not in excluded_seeds:
                settings = self._adapter.select_bound_settings(self.solvers.get_variant(run.solver).settings)
                values = bounds.setdefault(run.seed, {}).setdefault(repr(sorted(settings.items())), [])
                if metric in run.bounds:
                    values.append(run.bounds[metric])
        if not all(all(by_problem.values()) for by_problem in bounds.values()):
            return None
        weakest, tightest = (max, min) if describe_metric(metric).better == HIGHER else (min, max)
        return estimate_mean(weakest(map(tightest, by_problem.values())) for by_problem in bounds.values())

    def entrants(self, scenario: str) -> list[str]:
        """Return the labels of the solvers that run on `scenario`."""
        solver_names = self.scenarios.get_variant(scenario).solvers
        return [solver.label for solver in self.solvers.select_variants(solver_names)]

    def get_baseline(self, scenario: str) -> str:
        """Return the label of the study's baseline if it runs on `scenario`, or else of its first solver."""
        solvers = self.entrants(scenario)
        if self.study.baseline:
            baseline = self.solvers.get_variant(self.study.baseline).label
            if baseline in solvers:
                return baseline
        return solvers[0]

    def get_finished_runs(self, scenario: str, solver: str) -> list[Run]:
        """Return the successful runs with the labels `scenario` and `solver`."""
        return self._finished_runs.get((scenario, solver), [])

    def list_finished_runs(self, scenario: str, solvers: Iterable[str] | None = None) -> list[Run]:
        """Return the successful runs of `solvers` on `scenario`. The default is all of its solvers."""
        if solvers is None:
            solvers = self.entrants(scenario)
        return [run for solver in solvers for run in self.get_finished_runs(scenario, solver)]

    def get_failed_seeds(self, scenario: str, solver: str) -> set[int]:
        """Return the seeds on which the run with the labels `scenario` and `solver` failed."""
        return self._failed_seeds.get((scenario, solver), set())

    def find_excluded_seeds(self, scenario: str, solvers: Collection[str]) -> set[int]:
        """Return the seeds to leave out where the means of `solvers` on `scenario` are shown side by side.

        These are the seeds on which any of them failed: a solver that fails on the hardest seeds would
        otherwise have the best mean. No seed is left out if that would leave a solver without a run.
        """
        finished_seeds: defaultdict[str, set[int]] = defaultdict(set)
        for run in self.list_finished_runs(scenario, solvers):
            finished_seeds[run.solver].add(run.seed)
        failed_seeds = {seed for solver in finished_seeds for seed in self.get_failed_seeds(scenario, solver)}
        if any(seeds <= failed_seeds for seeds in finished_seeds.values()):
            return set()
        return failed_seeds

    def list_objectives(self, scenario: str) -> list[str]:
        """Return the objective that `scenario` states, or else those of its runs, configured ones first."""
        stated_objective = self.scenarios.get_variant(scenario).objective
        if stated_objective:
            return [str(Objective.model_validate(stated_objective))]
        runs = sorted(self.list_finished_runs(scenario), key=lambda run: "objective" not in run.settings)
        return list(dict.fromkeys(run.objective for run in runs if run.objective))

    def average_history(
        self, scenario: str, solver: str, excluded_seeds: Collection[int] = ()
    ) -> BlockSeries | None:
        """Return the mean of each block of requests over the seeds that are not in `excluded_seeds`."""
        runs = [run for run in self.get_finished_runs(scenario, solver) if run.seed not in excluded_seeds]
        histories = [run.history for run in runs if run.history]
        if not histories:
            return None
        means = {
            metric: np.mean([history.means[metric] for history in histories], axis=0)
            for metric in histories[0].means
            if all(metric in history.means for history in histories)
        }
        return histories[0]._replace(means=means)

    def scale_window(self, window: tuple[int, int]) -> tuple[int, int]:
        """Convert a `window` of the study file to the requests that ran, which a quick study shortens."""
        fraction = self.study.quick.share if self.is_quick else 1
        first, end = window
        return round(first * fraction), max(round(end * fraction), 1)

    def evaluate_claims(self, column: Column | None = None) -> Iterator[Finding]:
        """Yield the finding on each claim in `column`, by default the study's first."""
        column = column or self.study.columns[0]
        for claim in self.study.claims:
            values = [self._evaluate_measure(measure, column) for measure in claim.list_measures()]
            if claim.against is None:
                estimate = estimate_mean(values[0].values())
            elif claim.saving:
                estimate = estimate_saving(*values)
            else:
                estimate = estimate_difference(*values)
            yield Finding(claim, estimate, TOO_SHORT if self.is_quick else judge_claim(claim, estimate))

    def count_claim_failures(self, claim: Claim, column: Column) -> int:
        """Return the number of failed runs among those that measure `claim` in `column`."""
        labels = set()
        for measure in claim.list_measures():
            solver = self.solvers.find_variant_at(measure.solver, column.where)
            if solver:
                labels.add((self.scenarios.get_variant(measure.scenario).label, solver.label))
        return sum(len(self.get_failed_seeds(*pair)) for pair in labels)

    def describe_unknown_metrics(self) -> Iterator[str]:
        """Yield a message for each metric that the study file names and no run has.

        This cannot be checked before the runs, since solvers add metrics of their own.
        """
        tables: list[Any] = [self.study, *self.study.scenarios, *self.study.figures]
        requested_metrics = [metric for table in tables for metric in table.metrics]
        for claim in self.study.claims:
            requested_metrics += [measure.metric for measure in claim.list_measures()]
        for metric in dict.fromkeys(requested_metrics):
            if self.metrics and metric not in self.metrics:
                hint = format_suggestion(metric, self.metrics, "results.csv lists the available ones")
                yield f'No run has a metric "{metric}"{hint}'

    def _evaluate_measure(self, measure: Claim, column: Column) -> BySeed:
        solver = self.solvers.find_variant_at(measure.solver, column.where)
        if not solver or measure.metric not in self.metrics:  # every run that has the metric may have failed
            return {}
        return self.values(measure.scenario, solver.label, measure.metric, measure.window)


def _load_run(
    cell: Mapping[str, Any], store: TaskStore, adapter: StudyAdapter, scenario_objective: str | None
) -> Run:
    """Return the run of a `cell` of summary.json, with its stored result."""
    run = Run(cell["scenario"], cell["solver"], cell["seed"], cell["run"], cell["error"])
    if run.error is not None:
        return run
    result = store.read_result(run.key)
    metrics = result["metrics"]
    if scenario_objective and result["objective"] != str(Objective.model_validate(scenario_objective)):
        # The stored value, bound and gap are those of the solver's own objective.
        metrics |= {"value": evaluate_objective(scenario_objective, metrics), "bound": None, "gap": None}
    if cell["model"]:
        # The model comes from a training, or from an earlier run in which the agent learned.
        source_metrics = store.read_result(cell["model"])["metrics"]
        run_cpu_seconds = source_metrics.get("cpu_seconds")
        metrics["training_cpu_seconds"] = source_metrics.get("training_cpu_seconds", run_cpu_seconds)
    bounds = adapter.get_run_bounds(metrics, result.get("objective"))
    notes = result["notes"]
    if cell.get("bound"):
        bound_result = store.read_result(cell["bound"])
        bounds |= bound_result["bounds"]
        notes += bound_result["notes"]
    history = result.get("history")
    if history:
        means = {metric: np.array(values, np.float64) for metric, values in history["means"].items()}
        history = BlockSeries(history["size"], history["requests"], means)
        if result["kind"] == "learning":
            metrics["converged_after"] = find_convergence_point(history)
    return run._replace(
        kind=result["kind"],
        objective=result.get("objective"),
        settings=result["settings"],
        metrics=metrics,
        history=history,
        notes=tuple(notes),
        bounds=bounds,
    )
