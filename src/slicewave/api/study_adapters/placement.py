"""Placement in a study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from slicewave.api.inputs import adapt_to_rules
from slicewave.api.options import pop_options
from slicewave.api.placement import SOLVERS, place
from slicewave.api.placement_problem import PlacementProblem, placement_problem
from slicewave.api.placement_transport import resolve_transport
from slicewave.api.solver_registry import SolverRegistry
from slicewave.api.solvers import GROOMING_SOLVERS
from slicewave.api.study_interface import (
    BoundKind,
    Origin,
    StudyAdapter,
    TaskContext,
    TrainingInputs,
    WorkloadSource,
    scale_count,
)
from slicewave.core.errors import InputError
from slicewave.core.output_directory import build_format_header
from slicewave.core.settings import Settings
from slicewave.core.text_format import format_names
from slicewave.formats.requests import encode_request_line, read_requests
from slicewave.grooming.rules import Rules
from slicewave.learning.model_files import MODEL_FILE, ModelFile, write_model_file
from slicewave.network.events import Event
from slicewave.network.field_usage import (
    MULTILAYER_FIELDS,
    PLACEMENT_FIELDS,
    TWO_STAGE_FIELDS,
    report_unused_fields,
)
from slicewave.network.topology import Topology
from slicewave.placement.state.substrate_state import PlacementState, Transport
from slicewave.placement.workloads import Workload
from slicewave.report.series import EventMark, average_in_blocks, format_event_label, get_metric_name
from slicewave.scenarios.placement import PlacementScenario
from slicewave.simulation.placement_result import PlacementMetrics, PlacementRun
from slicewave.simulation.result import require_arrivals

_MAX_PRELOAD_REQUESTS = 200  # enough for a learning agent to make its first update
_HISTORY_DECIMALS = 5  # of the mean over a block of requests


class FlowSolverSettings(Settings):
    """The settings of a solver's entry that choose the second of two stages, on lightpaths."""

    flow_solver: str | None = None
    flow_settings: dict[str, Any] = Field(default_factory=dict)
    flow_model: Path | None = None


class OfflineSwitch(Settings):
    """The setting of a solver's entry that overrides `offline` of the scenario."""

    offline: bool | None = None


class PlacementAdapter(StudyAdapter):
    """Prepares and runs the tasks of a placement study."""

    generator_table = "requests"
    generator_key = "requests.count"
    entry_keys = ("requests", "warmup", "arrival_rate")
    problem_settings = (FlowSolverSettings, OfflineSwitch)
    problem_paths = ("flow_model",)
    trains_on_prefix = True
    bounded_metrics = ("revenue", "revenue_share")
    bound_kind = BoundKind(
        "upper bound", "No solver exceeds the upper bound, even if it knows the future and migrates slices."
    )

    def __init__(self) -> None:
        self._preloaded_configurations: set[str] = set()

    def select_bound_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {name: settings[name] for name in OfflineSwitch.model_fields if name in settings}

    def list_problem_solvers(self, settings: Mapping[str, Any]) -> list[tuple[SolverRegistry, str]]:
        return [(GROOMING_SOLVERS, settings["flow_solver"])] if "flow_solver" in settings else []

    def contains_workload(self, network_path: Path) -> bool:
        return network_path.is_dir()  # a Virne data set

    def prepare_topology(
        self, topology: Topology, scenario: PlacementScenario, solver_rules: Sequence[Rules]
    ) -> Topology:
        if _resolve_transport(topology, scenario) == "links":
            return report_unused_fields(topology, PLACEMENT_FIELDS)
        return adapt_to_rules(
            topology, scenario.rules, TWO_STAGE_FIELDS if scenario.flow_solver else MULTILAYER_FIELDS
        )

    def validate_topology(self, topology: Topology, scenario: PlacementScenario) -> None:
        if _resolve_transport(topology, scenario) == "links":
            PlacementState(topology)
        else:
            placement_problem(topology, [], transport="lightpaths", rules=scenario.rules).create_state()
        for event in scenario.build_events():
            event.resolve_ids(topology)

    def build_workload(self, scenario: PlacementScenario, source: WorkloadSource) -> dict[str, Any]:
        if scenario.existing:
            raise InputError("a study starts from an empty network; remove `existing` from the scenario")
        if scenario.flow_model or ":" in (scenario.flow_solver or ""):
            raise InputError(
                "a study takes a flow solver's code and model from each solver's `settings`; "
                "move flow_solver and flow_model there"
            )
        events = [dict(event) for event in scenario.events]
        transport = _resolve_transport(source.get_topology(), scenario)
        fields: dict[str, Any] = {"events": events}
        if source.input_names:
            lines, origin = _read_request_lines(source.input_names[0], source, transport, source.count)
            source.require_count(len(lines), "requests")
            count = scale_count(len(lines), source.fraction)
            fields["inputs"] = [source.add_copy(b"".join(lines[:count]), ".jsonl", origin)]
        else:
            workload = scenario.requests
            count = scale_count(source.count or workload.count, source.fraction)
            # A class or a change overrides only the fields that it states, so unset fields must stay unset.
            generator = workload.model_dump(mode="json", exclude_unset=True, exclude={"count"})
            for record in [*events, *generator.get("changes", [])]:
                _scale_times(record, source.fraction)
            fields["generator"] = generator
            source.note_late_events([event["time"] for event in events], count * workload.mean_gap)
        warmup = int((source.warmup or 0) * source.fraction)
        require_arrivals(count, warmup, "arrivals")
        rules: dict[str, Any] = {"max_moves": scenario.max_moves} if scenario.max_moves else {}
        if scenario.offline:
            rules["offline"] = True
        if scenario.bound:
            rules["bound"] = True
        if transport == "lightpaths":
            rules |= {"transport": transport, **scenario.merge_lightpath_options({})}
            rules |= scenario.rules.model_dump(mode="json", exclude_unset=True)
        return fields | {"rules": rules, "count": count, "warmup": warmup}

    def list_marks(self, scenario: PlacementScenario, source: WorkloadSource) -> list[EventMark]:
        """Return the events and demand changes of a generated run, each at the request expected then."""
        if source.input_names:
            return []
        workload = scenario.requests
        labelled_times = []
        for event in scenario.build_events():
            topology = source.get_topology()
            labelled_times.append(
                (event.time, format_event_label(event.resolve_ids(topology)._asdict(), topology))
            )
        for change in workload.changes:
            labelled_times.append((change.start, "demand changes"))
            if change.end:
                labelled_times.append((change.end, "demand returns"))
        return [
            EventMark(round(time * source.fraction / workload.mean_gap), label)
            for time, label in sorted(labelled_times)
        ]

    def run_solver(self, context: TaskContext) -> dict[str, Any]:
        problem, context = _load_problem(context)
        instance = context.instance
        self._preload_solver(context, problem)
        context.seed_global_generators()
        solver: Any = context.solver
        if not problem.offline:  # built here, so that what it learns can be saved
            solver = SOLVERS.build_solver(context.solver, context.settings, context.seed)
        run = place(
            problem,
            solver=solver,
            settings=context.settings if problem.offline else None,
            seed=context.seed,
            count=instance.count,
            warmup=instance.warmup,
            bound=instance.rules.get("bound", False),
            keep_decisions=False,
        )
        is_learning = hasattr(solver, "learn")
        if is_learning and SOLVERS.get_spec(context.solver).training:
            tensors, description = solver.export_model()
            description = build_format_header("model") | {"agent": context.solver} | description
            write_model_file(context.output_directory / MODEL_FILE, ModelFile(tensors, description))
        blocks = average_in_blocks(run.history)
        means = {metric: values.round(_HISTORY_DECIMALS) for metric, values in blocks.means.items()}
        return {
            "kind": "offline" if problem.offline else "learning" if is_learning else "online",
            "settings": run.settings | ({"flow_solver": run.flow_solver} if run.flow_solver else {}),
            "metrics": _collect_metrics(run),
            "history": blocks._replace(means=means)._asdict(),
        }

    def compute_bounds(self, context: TaskContext) -> dict[str, float]:
        problem, context = _load_problem(context)
        if problem.offline:  # each run has the bound for its set of slices
            return {}
        trace_bound = problem.create_trace_bound(context.instance.warmup)
        for request in problem.trace(context.seed, context.instance.count):
            trace_bound.add_request(request)
        bounds = trace_bound.compute_bounds()._asdict()
        return {metric: bound for metric, bound in bounds.items() if bound is not None}

    def get_run_bounds(self, metrics: Mapping[str, float | None], objective: str | None) -> dict[str, float]:
        bounds = {metric: metrics.get(f"{metric}_bound") for metric in self.bounded_metrics}
        return {metric: bound for metric, bound in bounds.items() if bound is not None}

    def copy_training_files(self, names: Sequence[str], source: WorkloadSource) -> list[str]:
        copies = []
        for name in names:
            transport = resolve_transport(source.get_topology())
            lines, origin = _read_request_lines(name, source, transport)
            copies.append(source.add_copy(b"".join(lines), ".jsonl", origin))
        return copies

    def load_training_inputs(self, context: TaskContext, is_seen: bool) -> TrainingInputs:
        problem, context = _load_problem(context)
        if is_seen:
            requests = list(problem.trace(context.seed, context.instance.count))
            return TrainingInputs(problem, requests, context.settings)
        return TrainingInputs(problem, context.input_paths, context.settings)

    def _preload_solver(self, context: TaskContext, problem: PlacementProblem) -> None:
        """Run a few requests once per configuration, so that CPU times exclude loading and compiling."""
        configuration = repr([context.solver, context.stated_settings, context.instance.generator])
        if configuration in self._preloaded_configurations:
            return
        count = min(max((context.instance.count or 0) // 10, 1), _MAX_PRELOAD_REQUESTS)
        place(
            replace(problem, offline=False),
            solver=context.solver,
            settings=context.settings,
            seed=context.seed,
            count=count,
            keep_decisions=False,
        )
        self._preloaded_configurations.add(configuration)


def _scale_times(record: dict[str, Any], fraction: float) -> None:
    """Scale the times of an event or a demand change, so that it keeps its position in a shortened run."""
    for key in ("time", "start", "end"):
        if record.get(key):
            record[key] *= fraction


def _read_request_lines(
    name: str, source: WorkloadSource, transport: Transport, count: int | None = None
) -> tuple[list[bytes], Origin]:
    """Return the first `count` requests of the trace `name` as JSON Lines, and their origin."""
    path = source.directory / name
    requests = read_requests(path, **source.read_options).match_units(source.get_topology(), transport)
    lines = []
    locations = []
    for request in islice(requests, count):
        lines.append(encode_request_line(request))
        locations.append(request.location)
    if requests.skipped_keys:
        names = format_names(sorted(requests.skipped_keys), len(requests.skipped_keys))
        source.notes[f"request keys that this job does not use: {names}"] = None
    return lines, Origin(str(path), locations.__getitem__)


def _resolve_transport(topology: Topology, scenario: PlacementScenario) -> Transport:
    return resolve_transport(topology, scenario.transport, scenario.merge_lightpath_options({}))


def _load_problem(context: TaskContext) -> tuple[PlacementProblem, TaskContext]:
    """Return the task's problem, and `context` with only the settings of the placement solver."""
    instance = context.instance
    paths = context.input_paths
    requests = read_requests(paths[0]) if paths else Workload.parse(instance.generator)
    events = tuple(Event(**event) for event in instance.events)
    settings = dict(context.settings)
    flow_options = pop_options(settings, FlowSolverSettings.model_fields)
    options = {"transport": "links", **instance.rules} | pop_options(settings, OfflineSwitch.model_fields)
    options.pop("bound", None)  # an argument of `place`
    if "flow_solver" in flow_options:
        options.pop("flow_settings", None)  # those of the scenario's flow solver
    problem = placement_problem(context.load_topology(), requests, events=events, **options | flow_options)
    return problem, context._replace(settings=settings)


def _collect_metrics(run: PlacementRun) -> dict[str, Any]:
    """Return the scalar metrics of `run`, with the mean of each history column and of each request class."""
    summary = PlacementMetrics.from_run(run).summary()
    metrics = {name: value for name, value in summary.items() if not isinstance(value, dict)}
    for column, values in run.history.items():
        measured_values = values[run.warmup :]
        finite_values = measured_values[np.isfinite(measured_values)]
        if len(finite_values):
            metrics.setdefault(get_metric_name(column), float(finite_values.mean(dtype=np.float64)))
    for class_name, class_metrics in run.classes.items():
        for metric in ("acceptance", "mean_r2c"):
            metrics[f"{metric}[{class_name}]"] = class_metrics[metric]
    if run.bound is not None:
        metrics |= {"revenue_bound": run.bound, "revenue_gap": run.gap}
    if run.revenue_share_bound is not None:
        metrics["revenue_share_bound"] = run.revenue_share_bound
    return metrics | {
        "cpu_utilisation": run.cpu_utilisation,
        "bandwidth_utilisation": run.bandwidth_utilisation,
        "cpu_ms_per_request": 1000 * run.solver_cpu_seconds / len(run.history["accepted"]),
        "cpu_seconds": run.solver_cpu_seconds,
    }
