"""The placement job: deciding a stream of slice requests."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from os import PathLike
from time import process_time
from typing import Any, Unpack

from slicewave.api.jobs import Job, JobMetrics
from slicewave.api.offline_placement import build_offline_run, build_offline_simulator
from slicewave.api.options import SolverOptions, resolve_output_directory, split_options
from slicewave.api.placement_problem import EventsLike, PlacementOptions, RequestsLike, SubstrateLike
from slicewave.api.placement_problem import PlacementProblem as PlacementProblem
from slicewave.api.placement_problem import placement_problem as placement_problem
from slicewave.api.placement_verification import read_run, verify_run
from slicewave.api.solver_registry import get_solver_settings
from slicewave.api.solvers import PLACEMENT_SOLVERS
from slicewave.core.errors import attribute_errors_to_solver
from slicewave.core.output_directory import output_scope
from slicewave.core.text_format import format_names
from slicewave.formats.requests import RequestFile
from slicewave.formats.results.offline_run import OfflineWriter, reserve_plan_directory
from slicewave.formats.results.placement_run import PlacementWriter
from slicewave.network.field_usage import PLACEMENT_FIELDS
from slicewave.placement.state.substrate_state import PlacementSolver
from slicewave.scenarios.placement import PlacementScenario
from slicewave.simulation.offline_simulator import OfflineSimulator
from slicewave.simulation.placement_result import PlacementRun
from slicewave.simulation.result import require_arrivals, validate_counts
from slicewave.simulation.simulator import run_simulation
from slicewave.simulation.slice_audit import PlacementAudit
from slicewave.simulation.slice_simulator import SliceDecisions, SliceSimulator, split_into_batches
from slicewave.state.revenue_bound import reconcile_bound

SOLVERS = PLACEMENT_SOLVERS
DEFAULT_SOLVER = "search"


class PlaceOptions(PlacementOptions, SolverOptions, total=False):
    """The keywords of `place`."""


@output_scope()
def place(
    substrate: SubstrateLike,
    requests: RequestsLike | None = None,
    solver: str | PlacementSolver | type = DEFAULT_SOLVER,
    settings: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    count: int | None = None,
    warmup: int = 0,
    events: EventsLike = (),
    max_moves: int | None = None,
    bound: bool | None = None,
    out: str | PathLike[str] | None = None,
    force: bool = False,
    report: bool = False,
    keep_decisions: bool = True,
    progress: Callable[[int], None] | None = None,
    **options: Unpack[PlaceOptions],
) -> PlacementRun:
    """Decide each slice request as it arrives, or all of them together, and verify every decision.

    Args:
        substrate: A topology, a NetworkX graph, a file, a network's name, a scenario or a problem.
        requests: A trace, its file or a workload. The default is the scenario's, or else `Workload()`.
        solver: The name of a built-in solver, "module:name", a class or an instance.
        settings: The solver's settings, as a mapping. The setting `nodes` of `exact` must be given here,
            since the keyword `nodes` is a node table.
        seed: Seeds the solver, generated requests and a random network.
        count: The maximum number of requests, including the warm-up.
        warmup: The number of initial requests to exclude from the metrics.
        events: Failures and recoveries, or their file, in addition to those of a scenario.
        max_moves: The maximum number of running slices to migrate in order to admit a request.
        bound: Whether to compute upper bounds on the `revenue` and the `revenue_share` of any solver, which
            takes seconds. The default is the scenario's, or else False. An offline run always has a bound.
        out: The directory in which to save the run.
        force: Whether to replace a result that is already in `out`.
        report: Whether to also write report.html and figures/ in `out`.
        keep_decisions: Whether the result keeps each decision, for which memory grows with the trace.
        progress: Called with the number of requests decided so far.
        **options: The solver's settings, such as `rollouts=64`, and the `PlacementOptions`, such as
            `cpu=(50, 100)`, `transport="lightpaths"` or `offline=True`.

    Returns:
        The verified run. With `offline`, it is an `OfflineRun`.

    Raises:
        InputError: An input cannot be read, or an option is unknown or invalid.
        VerificationError: The solver made an invalid decision.
    """
    start_cpu_seconds = process_time()
    validate_counts(count, warmup)
    output_directory = resolve_output_directory(out, report)
    solver_name = SOLVERS.get_solver_name(solver)
    explicit_options = {
        name: value for name, value in options.items() if value is not None or name == "max_stretch"
    }
    setting_names = [*SOLVERS.list_setting_names(solver), "time_limit"]  # which `search` has only offline
    problem_options, solver_options = split_options(
        explicit_options, PlacementOptions.__annotations__, setting_names
    )
    solver_settings = {**(settings or {}), **solver_options}
    problem = placement_problem(
        substrate, requests, seed=seed, events=events, max_moves=max_moves, **problem_options
    )
    simulator: SliceSimulator
    if problem.offline:
        simulator = build_offline_simulator(problem, solver, solver_settings, seed, warmup)
        batches = simulator.iter_batches(problem.trace(seed, count))
        used_settings = simulator.settings.model_dump(mode="json")
    else:
        solver_instance = SOLVERS.build_solver(solver, solver_settings, seed)
        state = problem.create_state(seed)
        simulator = SliceSimulator(state, solver_instance, problem.events, problem.max_moves)
        batches = split_into_batches(problem.trace(seed, count))
        used_settings = get_solver_settings(solver_instance)
    audit = PlacementAudit(
        problem.topology,
        warmup,
        problem.max_moves,
        keep_decisions=keep_decisions,
        keep_table=keep_decisions or output_directory is not None,
        optical_problem=problem.optical,
    )
    has_trace_bound = not problem.offline and (problem.bound if bound is None else bound)
    trace_bound = problem.create_trace_bound(warmup) if has_trace_bound else None
    unused_fields: set[str] = set()
    writer_class = OfflineWriter if problem.offline else PlacementWriter
    writer_context = writer_class.open(output_directory, force) if output_directory else nullcontext()
    with writer_context as writer, attribute_errors_to_solver(solver_name):
        if output_directory and problem.offline and problem.optical is not None:
            reserve_plan_directory(output_directory)

        def record_decisions(decisions: SliceDecisions) -> None:
            for request, record in decisions:
                if request is None:
                    audit.add_event(record)
                    continue
                audit.add_decision(request, record)
                unused_fields.update(request.list_unused_fields())
                if trace_bound:
                    trace_bound.add_request(request)
                if writer:
                    writer.write_decision(request, record)

        for event_record in run_simulation(simulator, batches, [record_decisions], progress):
            audit.add_event(event_record)
        require_arrivals(audit.arrival_count, warmup, "requests")
        results = audit.compute_results()
        if trace_bound:
            bounds = trace_bound.compute_bounds()
            results["bound"] = reconcile_bound(bounds.revenue, results["revenue"])
            if bounds.revenue_share is not None:
                results["revenue_share_bound"] = reconcile_bound(
                    bounds.revenue_share, results["revenue_share"]
                )
        fields = dict(
            **results,
            solver=solver_name,
            flow_solver=problem.flow_solver_name,
            settings=used_settings,
            seed=seed,
            cpu_seconds=process_time() - start_cpu_seconds,
            solver_cpu_seconds=simulator.solver_cpu_seconds,
            notes=_report_unused_request_fields(problem, unused_fields),
        )
        run = (
            build_offline_run(simulator, fields)
            if isinstance(simulator, OfflineSimulator)
            else PlacementRun(**fields)
        )
        if writer:
            writer.write_run(run)
    if output_directory and report:
        JOB.write_report(JOB.read(output_directory), output_directory)
    return run


def _report_unused_request_fields(problem: PlacementProblem, unused_fields: set[str]) -> tuple[str, ...]:
    """Return a note on `unused_fields` and on the keys that the trace's reader skipped, if there are any."""
    skipped_keys = problem.requests.skipped_keys if isinstance(problem.requests, RequestFile) else set()
    names = [format_names(sorted(skipped_keys), len(skipped_keys))] if skipped_keys else []
    names += sorted(unused_fields)
    return (f"request fields that this job does not use: {'; '.join(names)}",) if names else ()


JOB: Job = Job(
    name="placement",
    command="place",
    scenario_class=PlacementScenario,
    solvers=SOLVERS,
    default_solver=DEFAULT_SOLVER,
    field_usage=PLACEMENT_FIELDS,
    run=place,
    result_class=PlacementRun,
    read=read_run,
    verify=verify_run,
    metrics=JobMetrics(
        table_defaults=("acceptance", "mean_r2c", "lifetime_r2c", "mean_rollouts", "cpu_ms_per_request"),
        figure_defaults=("acceptance", "mean_r2c", "cpu_ms_per_request"),
        count_label="Requests",
        admission_metric="accepted",
        improves_with_blocking=lambda metric: metric in ("cost", "dropped"),
        has_history=True,
    ),
    page_builder_path="slicewave.report.placement:build_placement_page",
    study_adapter_path="slicewave.api.study_adapters.placement:PlacementAdapter",
    supports_cuts=True,
)
