"""Expanding a study into its cells, and into the tasks that compute them."""

from collections import ChainMap
from pathlib import Path
from typing import Any, NamedTuple

from slicewave.api.jobs import get_job
from slicewave.api.study_interface import Origin, scale_count
from slicewave.core.errors import InputError, prefix_errors
from slicewave.formats.fields.column_check import check_columns
from slicewave.grooming.rules import Rules
from slicewave.learning.model_files import MODEL_FILE
from slicewave.report.series import EventMark
from slicewave.studies.instances import InstanceBuilder
from slicewave.studies.origins import cite_origins
from slicewave.studies.solvers import SolverResolver
from slicewave.studies.spec import TIME, Study
from slicewave.studies.spec_entries import ScenarioEntry, SolverEntry, TrainingEntry
from slicewave.studies.store import RUNS
from slicewave.studies.tasks import Files, Task, compute_engine_digest, get_model_path


class Cell(NamedTuple):
    """One solver on one scenario with one seed. The field names are keys of summary.json."""

    scenario: str
    solver: str
    seed: int
    run: str  # the key of its task
    model: str | None  # the key of the task that produces its model
    bound: str | None  # the key of the task that computes its bounds


class Matrix:
    """A study's cells and tasks. Cells that need the same work share one task.

    Args:
        study: The parsed study file.
        directory: The directory to which its paths are relative.
        quick: Whether to shorten the study as its [quick] table says.

    Attributes:
        tasks: The tasks by key. Each comes after its prerequisite.
        files: The content of every file that a task needs.
        builders: The instance builder of each scenario, by label.
        marks: The disturbances in each scenario, by label.
    """

    @check_columns()  # a header in `columns` needs to be in only one of the inputs
    def __init__(self, study: Study, directory: Path, quick: bool = False) -> None:
        self.cells: list[Cell] = []
        self.tasks: dict[str, Task] = {}
        self.files: Files = {}
        self.builders: dict[str, InstanceBuilder] = {}
        self.marks: dict[str, list[EventMark]] = {}
        self._study = study
        self._job = get_job(study.job)
        self._adapter = self._job.create_study_adapter()
        self._fraction = study.quick.share if quick else 1
        self._solver_fields: dict[tuple[str, str | None], dict[str, Any]] = {}  # by label and objective
        self._training_copies: dict[tuple[str, ...], list[str]] = {}  # by scenario label and file names
        self.solvers = SolverResolver(self._job.solvers, self._adapter, directory, self.files)

        seeds = study.seeds[: study.quick.seeds] if quick else study.seeds
        for scenario in study.all_scenarios:
            solvers = study.all_solvers.select_variants(scenario.solvers)
            solver_rules = [self._parse_rules(solver) for solver in solvers]
            with prefix_errors(f'scenario "{scenario.label}"'):
                builder = InstanceBuilder(
                    self._job, scenario, directory, self.files, self._fraction, solver_rules
                )
                for seed in seeds[: scenario.seeds]:
                    builder.build_instance(seed)
                self.builders[scenario.label] = builder
                self.marks[scenario.label] = builder.list_marks()
        for builder in self.builders.values():
            for solver in study.all_solvers.select_variants(builder.entry.solvers):
                self._add_cells(builder, solver, seeds)

    def describe_error(self, cell: Cell, error: str) -> str:
        """Return a worker's `error` for `cell`, citing the user's files instead of the worker's copies."""
        # Files with equal content share one copy, so the cell's own scenario takes precedence.
        builders = [self.builders[cell.scenario], *self.builders.values()]
        origins = ChainMap(*(builder.origins for builder in builders), self.solvers.origins)
        if cell.model:
            model_origin = Origin(f"{RUNS}/{cell.model}/{MODEL_FILE}")
            origins = origins.new_child({get_model_path(cell.model): model_origin})
        return cite_origins(error, origins)

    def _parse_rules(self, solver: SolverEntry) -> Rules:
        """Return the optical rules among the settings of `solver`."""
        values = self._adapter.select_problem_settings(solver.settings)
        with prefix_errors(f'solver "{solver.label}"'):
            return Rules.parse({name: value for name, value in values.items() if name in Rules.model_fields})

    def _add_cells(self, builder: InstanceBuilder, solver: SolverEntry, seeds: list[int]) -> None:
        """Add a cell for each of `seeds`, up to the seed limits of the scenario and the solver's columns."""
        self.solvers.resolve_solver(
            solver.solver
        )  # outside the prefix below, since its errors name the solver
        columns = [column for column in self._study.columns if column.where.items() <= solver.point.items()]
        seed_limits = [*(column.seeds for column in columns), builder.entry.seeds]
        needs_bounds = self._needs_bounds(builder.entry)
        with prefix_errors(f'solver "{solver.label}"'):
            for seed in seeds[: min(filter(None, seed_limits), default=None)]:
                task = self._add_run_task(builder, solver, seed)
                bound_key = self._add_bound_task(builder, solver, seed).key if needs_bounds else None
                self.cells.append(
                    Cell(builder.entry.label, solver.label, seed, task.key, task.model_from, bound_key)
                )

    def _needs_bounds(self, scenario: ScenarioEntry) -> bool:
        """Return whether the study asks for bounds, or by default whether it shows a metric that has one."""
        study = self._study
        if study.bounds is not None:
            return study.bounds and bool(self._adapter.bounded_metrics)
        defaults = self._job.metrics
        shown_metrics = {*(scenario.metrics or study.metrics or defaults.table_defaults)}
        if not study.figures:
            shown_metrics.update(defaults.figure_defaults)
        for figure in study.figures:
            if figure.over != TIME and scenario in study.all_scenarios.select_variants(figure.scenarios):
                shown_metrics.update(figure.metrics or defaults.figure_defaults)
        return not shown_metrics.isdisjoint(self._adapter.bounded_metrics)

    def _add_bound_task(self, builder: InstanceBuilder, solver: SolverEntry, seed: int) -> Task:
        """Add the task that computes the bounds of the problem that `solver` is given for `seed`."""
        instance = builder.build_instance(seed)
        return self._add_task(
            case=instance,
            solver="",
            settings=self._adapter.select_bound_settings(solver.settings),
            seed=0 if instance.inputs else seed,  # a workload from files is the same for every seed
        )

    def _add_run_task(self, builder: InstanceBuilder, solver: SolverEntry, seed: int) -> Task:
        """Add the task of one run, after any task whose model or result it needs."""
        solver_fields = self._get_solver_fields(solver, builder.entry.objective)
        model_task = self._add_model_task(builder, solver, seed)
        if model_task and solver.match:
            raise InputError("a solver that matches another starts without a model; remove one of the two")
        matches = {
            setting: self._add_run_task(builder, self._get_matched_solver(solver, setting), seed).key
            for setting in solver.match
        }
        return self._add_task(
            case=builder.build_instance(seed),
            seed=seed,
            model_from=model_task.key if model_task else None,
            matches=matches,
            **solver_fields,
        )

    def _add_model_task(self, builder: InstanceBuilder, solver: SolverEntry, seed: int) -> Task | None:
        """Add the training or the earlier run whose model `solver` starts with, if it has either."""
        if solver.train:
            training_builder = self._get_builder(solver.train.scenario, builder)
            return self._add_training_task(training_builder, solver, solver.train, seed)
        training_spec = self._job.solvers.get_spec(solver.solver).training
        previous_builder = self._get_builder(solver.start_from, builder)
        if previous_builder is not builder:
            solver_class = self.solvers.resolve_solver(solver.solver).solver_class
            if not (training_spec and hasattr(solver_class, "learn")):
                raise InputError("start_from is for agents that learn as they place; remove it, or use train")
            return self._add_run_task(previous_builder, solver, seed)
        if training_spec and training_spec.requires_model and "model" not in solver.settings:
            raise InputError("it needs a model; add train = true, or the setting model")
        return None

    def _get_matched_solver(self, solver: SolverEntry, setting: str) -> SolverEntry:
        matched = self._study.all_solvers.find_variant_at(solver.match[setting], solver.point)
        if setting in solver.settings or not self.solvers.has_setting(solver.solver, setting):
            raise InputError(f'it cannot match "{setting}"; name a setting that it has and leaves unset')
        if matched is None or matched.match:
            raise InputError("match a solver that has the same swept values, and matches none itself")
        return matched

    def _add_training_task(
        self, builder: InstanceBuilder, solver: SolverEntry, training: TrainingEntry, seed: int
    ) -> Task:
        if not self._adapter.can_train:
            raise InputError(
                f"a {self._job.name} study trains no agent; run `slicewave train`, and give the setting model"
            )
        agents = [name for name, spec in self._job.solvers.entries.items() if spec.training]
        if solver.solver not in agents:
            raise InputError(f"it cannot be trained; remove train, or choose from {', '.join(agents)}")
        instance = builder.build_instance(seed)
        if training.inputs:
            key = (builder.entry.label, *training.inputs)
            if key not in self._training_copies:
                self._training_copies[key] = builder.copy_training_files(training.inputs)
            instance = instance.model_copy(update={"inputs": self._training_copies[key], "generator": {}})
        elif instance.inputs and not training.seen and training.scenario is None:
            raise InputError(
                f'it would train on the file that it is evaluated on in "{builder.entry.label}"; give '
                "train.inputs, or train.seen = true if that is intended"
            )
        # The agent trains under the rules and the objective that it is evaluated with.
        settings = self._adapter.select_problem_settings(solver.settings)
        objective = solver.settings.get("objective") or builder.entry.objective
        if objective:
            settings["objective"] = objective
        settings |= training.settings
        # Where the evaluated count does not affect the training, cells that differ only in it share one task.
        count = instance.count if training.seen and self._adapter.trains_on_prefix else None
        return self._add_task(
            case=instance.model_copy(update={"count": count, "warmup": 0}),
            solver=solver.solver,
            seed=seed,
            training="seen" if training.seen else "unseen",
            length=scale_count(training.count, self._fraction) if training.count else None,
            **self.solvers.build_training_fields(solver.solver, settings),
        )

    def _get_solver_fields(self, solver: SolverEntry, objective: str | None) -> dict[str, Any]:
        """Return the task fields of `solver`, which takes the scenario's `objective` if it can."""
        key = (solver.label, objective)
        if key not in self._solver_fields:
            settings = solver.settings
            if objective and self.solvers.has_setting(solver.solver, "objective"):
                settings = {"objective": objective} | settings
            self._solver_fields[key] = self.solvers.build_task_fields(solver.solver, settings, solver.files)
        return self._solver_fields[key]

    def _get_builder(self, scenario_name: str | None, default: InstanceBuilder) -> InstanceBuilder:
        if not scenario_name:
            return default
        return self.builders[self._study.all_scenarios.get_variant(scenario_name).label]

    def _add_task(self, **fields: Any) -> Task:
        task = Task(job=self._job.name, engine=compute_engine_digest(), **fields)
        return self.tasks.setdefault(task.key, task)
