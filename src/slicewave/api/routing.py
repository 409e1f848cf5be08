"""The dynamic routing job: deciding flows that arrive and depart, and verifying a saved run."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from time import process_time
from typing import Any, TypeAlias, Unpack

from slicewave.api.inputs import (
    TopologyLike,
    adapt_to_rules,
    apply_training_rules,
    get_read_options,
    load_network,
    report_unused_optical_fields,
    resolve_rules,
)
from slicewave.api.jobs import Job, JobMetrics
from slicewave.api.options import (
    NetworkOptions,
    OpticalOptions,
    SolverOptions,
    merge_options,
    pop_options,
    require_known_options,
    resolve_output_directory,
    split_options,
)
from slicewave.api.physical import apply_equipment
from slicewave.api.solver_registry import get_solver_settings
from slicewave.api.solvers import GROOMING_SOLVERS, build_grooming_solver, require_online_solver
from slicewave.core.errors import InputError, attribute_errors_to_solver
from slicewave.core.output_directory import SUMMARY_FILE, build_format_header, output_scope, read_summary
from slicewave.formats.dispatch import read_topology
from slicewave.formats.fields.column_check import check_columns
from slicewave.formats.migrations.routing_runs import (
    has_current_causes,
    has_pair_table,
    list_outdated_metrics,
)
from slicewave.formats.results import routing_run
from slicewave.formats.results.comparison import SavedTable, compare_document
from slicewave.formats.results.runs import read_events
from slicewave.formats.traces import read_trace
from slicewave.grooming.dynamic.trace import Arrivals, Poisson
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Rules, Shaping
from slicewave.grooming.solver_protocol import OnlineSolver
from slicewave.network.events import Event
from slicewave.network.field_usage import AVOID_FIELDS, GROOMING_FIELDS, ROUTING_FIELDS
from slicewave.network.topology import Topology
from slicewave.quantities import format_units, units_up
from slicewave.scenarios.grooming import GroomingScenario
from slicewave.scenarios.loader import select_scenario_class
from slicewave.scenarios.routing import RoutingScenario
from slicewave.simulation.cause_check import CauseCheck
from slicewave.simulation.flow_audit import RoutingAudit
from slicewave.simulation.flow_decisions import FlowDecisions
from slicewave.simulation.flow_simulator import FlowSimulator
from slicewave.simulation.id_set import IdSet
from slicewave.simulation.result import read_run_metadata, validate_counts
from slicewave.simulation.routing_result import RoutingMetrics, RoutingRun
from slicewave.simulation.simulator import run_simulation
from slicewave.state.network_state import NetworkState
from slicewave.state.slice_migration import validate_max_moves

TraceLike: TypeAlias = "Arrivals | Iterable[Arrivals] | Poisson | str | PathLike[str]"
RoutableLike: TypeAlias = "TopologyLike | RoutingScenario | GroomingScenario"

DEFAULT_SOLVER = "lookahead"
PROBLEM_OPTIONS = (
    *NetworkOptions.__annotations__,
    *Rules.model_fields,
    "erlang",
    "events",
    "max_moves",
    "unit",
)

_MAX_NOTES = 100  # a run stops collecting the reader's notes at this many
_UNLIMITED_COUNT = 2**62


class RouteOptions(OpticalOptions, SolverOptions, total=False):
    """The keywords of `route`. `routing_problem` describes these four."""

    erlang: float | None
    events: Iterable[Event] | str | PathLike[str] | None
    max_moves: int | None
    unit: str | None


@dataclass(frozen=True)
class RoutingProblem:
    """The input of `route`.

    Attributes:
        topology: The optical network.
        rules: The constraints on lightpaths and routes.
        traffic: The trace, or the Poisson process that generates one.
        events: Failures and recoveries.
        max_moves: The maximum number of running flows to move in order to admit one.
    """

    topology: Topology
    rules: Rules
    traffic: Iterable[Arrivals] | Poisson
    events: tuple[Event, ...] = ()
    max_moves: int = 0

    def trace(self, seed: int = 0, count: int | None = None) -> Iterator[Arrivals]:
        """Yield the flows in order of arrival, in batches.

        Args:
            seed: Seeds generated traffic.
            count: The maximum number of flows. The default is all of a trace, or the count of `Poisson`.
        """
        if isinstance(self.traffic, Poisson):
            batches = self.traffic.generate_trace(self.topology, seed)
            remaining_count, _ = self.traffic.resolve_count_and_warmup(count)
        else:
            batches = _validate_trace(self.traffic)
            remaining_count = count or _UNLIMITED_COUNT
        for batch in batches:
            yield batch.get_slice(0, remaining_count)
            remaining_count -= len(batch)
            if remaining_count <= 0:
                return


@check_columns()
def routing_problem(
    network: RoutableLike,
    flows: "TraceLike | None" = None,
    *,
    seed: int = 0,
    erlang: float | None = None,
    events: Iterable[Event] | str | PathLike[str] = (),
    max_moves: int | None = None,
    unit: str | None = None,
    default_rules: Mapping[str, Any] | None = None,
    **options: Unpack[OpticalOptions],
) -> RoutingProblem:
    """Load a problem for `route`.

    Args:
        network: A topology in any form, or a scenario: an object, a .toml file or a shipped name. A scenario
            of `groom` supplies its network and rules.
        flows: A trace, its file, or `Poisson` traffic. The default is the scenario's.
        seed: Seeds a random network.
        erlang: The offered load of generated traffic. Without a scenario, the traffic otherwise has the
            defaults of `Poisson`.
        events: Failures and recoveries, or their file, in addition to those of a scenario.
        max_moves: The maximum number of running flows to move, make-before-break, in order to admit a flow
            that would be blocked. The default is the scenario's, or 0.
        unit: The unit of demands in a file that does not state one.
        default_rules: Values for the rules that neither `options` nor the scenario state.
        **options: Any field of `Rules`, such as `dedicated=True`, and the `NetworkOptions`.
            `changes={"arrivals.gbps": 2}` configures generated traffic, even without a scenario.

    Returns:
        The problem.

    Raises:
        InputError: An input cannot be read, or an option is unknown or invalid.
    """
    network_options = merge_options(options)
    require_known_options(network_options, PROBLEM_OPTIONS)
    rule_options = pop_options(network_options, Rules.model_fields)
    changes = dict(network_options.pop("changes", {}))
    arrival_changes = pop_options(changes, [key for key in changes if key.partition(".")[0] == "arrivals"])
    if erlang is not None:
        arrival_changes["arrivals.erlang"] = erlang
    scenario_class = select_scenario_class(network, RoutingScenario, GroomingScenario)
    topology, scenario = load_network(network, scenario_class, seed, changes=changes, **network_options)
    if isinstance(scenario, GroomingScenario):
        _reject_planning_keys(scenario, changes)

    read_options = get_read_options(network_options)
    traffic: Any = getattr(scenario, "arrivals", None) if flows is None else flows
    if isinstance(traffic, str | PathLike):
        traffic = read_trace(traffic, unit=unit, **read_options)
    elif unit is not None:
        raise InputError("a unit applies to a file of flows, and none is given; leave it out")
    if arrival_changes:
        if not isinstance(traffic, Poisson | None):
            option = f"--with {next(iter(arrival_changes))}" if erlang is None else "--erlang"
            raise InputError(f"{option} is for generated traffic; leave out that or the trace")
        document = {"topology": {}, "arrivals": traffic.model_dump() if traffic else {}}
        traffic = RoutingScenario.parse_with_changes(document, arrival_changes, Path()).arrivals
    if traffic is None:
        raise InputError("there are no flows to route; give a trace after the topology, or --erlang")
    if not isinstance(traffic, Poisson | Iterable):
        traffic = [traffic]

    if isinstance(events, str | PathLike):
        events = read_events(Path(events), topology)
    scenario_events = (
        [spec.to_event() for spec in scenario.events] if isinstance(scenario, RoutingScenario) else []
    )
    explicit_rules = resolve_rules({}, scenario, rule_options, **read_options)
    topology, rules = apply_training_rules(topology, explicit_rules, default_rules or {}, network_options)
    topology = adapt_to_rules(topology, rules, ROUTING_FIELDS)
    topology, rules = apply_equipment(topology, rules)
    if max_moves is None:
        max_moves = scenario.max_moves if isinstance(scenario, RoutingScenario) else 0
    return RoutingProblem(
        topology, rules, traffic, (*scenario_events, *events), validate_max_moves(max_moves)
    )


@output_scope()
def route(
    network: "RoutableLike | RoutingProblem",
    flows: "TraceLike | None" = None,
    solver: str | OnlineSolver | type = DEFAULT_SOLVER,
    settings: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    count: int | None = None,
    warmup: int | None = None,
    out: str | PathLike[str] | None = None,
    force: bool = False,
    report: bool = False,
    progress: Callable[[int], None] | None = None,
    **options: Unpack[RouteOptions],
) -> RoutingRun:
    """Route each flow as it arrives, and verify every decision.

    Args:
        network: A topology in any form, a scenario, or a `RoutingProblem`.
        flows: A trace, its file, or `Poisson` traffic. The default is the scenario's.
        solver: The name of a built-in online solver, "module:name", a class or an instance.
        settings: The same as `options`, as a mapping. `options` take precedence.
        seed: Seeds the solver, generated traffic and a random network.
        count: The maximum number of flows, including the warm-up.
        warmup: The number of initial flows to exclude from the metrics. The default is 0 for a trace;
            `Poisson` has its own.
        out: The directory in which to save the run.
        force: Whether to replace a result that is already in `out`.
        report: Whether to also write report.html and figures/ in `out`.
        progress: Called with the number of flows decided so far.
        **options: The solver's settings, such as `k=5`, and the options of `routing_problem`, such as
            `erlang=200`.

    Returns:
        The verified run, with its blocking probability.

    Raises:
        InputError: An input cannot be read, an option is unknown or invalid, or the solver is offline.
        VerificationError: The solver made an invalid decision.
    """
    start_cpu_seconds = process_time()
    validate_counts(count, warmup)
    output_directory = resolve_output_directory(out, report)
    solver_name = GROOMING_SOLVERS.get_solver_name(solver)
    problem_options, solver_options = split_options(
        merge_options(options, settings), PROBLEM_OPTIONS, GROOMING_SOLVERS.list_setting_names(solver)
    )
    solver_instance = build_grooming_solver(solver, solver_options, seed)
    require_online_solver(solver_instance, solver_name)
    training_rules = getattr(solver_instance, "default_rules", None)
    problem = resolve_routing_problem(network, flows, seed, problem_options, training_rules)
    if isinstance(problem.traffic, Poisson):
        count, warmup = problem.traffic.resolve_count_and_warmup(count, warmup)
    warmup = warmup or 0
    trace_observer = _TraceObserver()
    writer_context = (
        routing_run.RoutingWriter.open(output_directory, force) if output_directory else nullcontext()
    )
    with writer_context as writer:
        empty_problem, trace = initialise_simulation(problem, seed, count)
        state = NetworkState.from_optical_problem(empty_problem)
        simulator = FlowSimulator(state, solver_instance, problem.events, problem.max_moves)
        audit = RoutingAudit(empty_problem, warmup, problem.max_moves)
        consumers: list[Callable[[FlowDecisions], object]] = [audit.check_batch, trace_observer.observe_batch]
        if writer:
            consumers.append(writer.write_decisions)
        with attribute_errors_to_solver(solver_name):
            audit.add_events(run_simulation(simulator, trace, consumers, progress))
            metrics = audit.finish()
        run = RoutingRun(
            **metrics,
            **_collect_input_fields(empty_problem, audit, warmup),
            solver=solver_name,
            settings=get_solver_settings(solver_instance),
            seed=seed,
            cpu_seconds=process_time() - start_cpu_seconds,
            solver_cpu_seconds=simulator.solver_cpu_seconds,
        )
        topology = run.topology
        if trace_observer.has_service_columns:  # backups and disjoint groups avoid SRLGs, as in planning
            field_usage = GROOMING_FIELDS.union(AVOID_FIELDS) if trace_observer.has_avoid else GROOMING_FIELDS
            topology = report_unused_optical_fields(topology, problem.rules, field_usage)
        input_notes = dict.fromkeys(topology.notes) | trace_observer.notes
        run = replace(run, topology=topology, notes=(*input_notes, *run.list_late_failure_notes(run.flows)))
        if writer:
            writer.write_pairs(run.pair_blocking)
            writer.finish(run.topology, run.events, run.summary())
    if output_directory and report:
        JOB.write_report(JOB.read(output_directory), output_directory)
    return run


def read_routing(directory: str | PathLike[str]) -> RoutingRun:
    """Replay a saved run against its saved inputs, and check its summary and its blocking causes.

    Args:
        directory: The output directory of `route`.

    Returns:
        The run, with recomputed metrics.

    Raises:
        InputError: The directory contains no routing run.
        VerificationError: A decision is invalid, or a saved value differs from the recomputed one.
    """
    directory = Path(directory)
    summary = read_summary(directory)
    if summary.get("job") != JOB.name:
        raise InputError(f"{directory}: it holds no routing run; give the --out directory of `route`")
    rules, warmup, max_moves = routing_run.parse_run_inputs(directory, summary)
    topology = read_topology(directory / routing_run.TOPOLOGY_FILE)
    problem = RoutingProblem(topology, rules, read_trace(directory / routing_run.FLOWS_FILE))
    empty_problem, trace = initialise_simulation(problem, seed=0, count=None)
    event_outcomes = routing_run.read_event_outcomes(directory, topology)
    audit = RoutingAudit(empty_problem, warmup, max_moves)
    audit.add_events(event_outcomes)
    cause_check = CauseCheck(empty_problem, event_outcomes) if has_current_causes(summary) else None
    for decisions in routing_run.read_flow_decisions(directory, trace):
        audit.check_batch(decisions)
        if cause_check:
            cause_check.check_causes(decisions)
    metrics = audit.finish()
    run = RoutingRun(
        **metrics, **_collect_input_fields(empty_problem, audit, warmup), **read_run_metadata(summary)
    )
    skipped_keys = (*build_format_header(JOB.name), "files", "rules", *list_outdated_metrics(summary))
    compare_document(directory / SUMMARY_FILE, summary, run.summary(), skipped_keys)
    if has_pair_table(summary):
        pair_rows = routing_run.list_pair_rows(run.pair_blocking)
        SavedTable(directory / routing_run.PAIRS_FILE).compare(routing_run.PAIR_COLUMNS, pair_rows)
    if run.causes and not cause_check:
        return replace(run, unverified=("causes",))
    return run


def verify_routing(directory: Path) -> RoutingMetrics:
    """Verify the run in `directory` as `read_routing` does, and return its metrics."""
    return RoutingMetrics.from_run(read_routing(directory))


def resolve_routing_problem(
    network: "RoutableLike | RoutingProblem",
    flows: "TraceLike | None",
    seed: int,
    options: Mapping[str, Any],
    default_rules: Mapping[str, Any] | None = None,
) -> RoutingProblem:
    """Return `network` if it is a `RoutingProblem`, or else the `routing_problem` of these arguments.

    Raises:
        InputError: An input is invalid, or a `RoutingProblem` is given together with `flows` or `options`.
    """
    if not isinstance(network, RoutingProblem):
        return routing_problem(network, flows, seed=seed, default_rules=default_rules, **options)
    if options or flows is not None:
        raise InputError("a RoutingProblem is complete; give its flows and options to `routing_problem`")
    return network


def initialise_simulation(
    problem: RoutingProblem, seed: int, count: int | None
) -> tuple[Problem, Iterator[Arrivals]]:
    """Return the network without flows, and the trace. The first batch determines the number of periods.

    Raises:
        InputError: The trace is empty, generated flows can exceed the capacity of every mode, or the rules
            protect against the failure of sites and the trace protects nothing.
    """
    trace = problem.trace(seed, count)
    first_batch = next(trace, None)
    if first_batch is None:
        raise InputError("there are no flows; give at least one")
    can_protect = first_batch.flows.protected is not None or first_batch.flows.service_rules is not None
    if problem.rules.protect_against == "nodes" and not can_protect:
        raise InputError(
            "--protect-against nodes applies to protected flows, and there are none; give a trace with a "
            '"protection" column, or give --protect-against links'
        )
    period_count = first_batch.flows.gbps.shape[1]
    empty_problem = Problem.without_flows(problem.topology, period_count, problem.rules)
    max_capacity = empty_problem.network.mode_table.max_capacity
    if isinstance(problem.traffic, Poisson):
        max_gbps = problem.traffic.gbps.high
        if units_up(max_gbps) > max_capacity:
            raise InputError(
                f"generated flows have up to {max_gbps:g} Gbps, but no lightpath carries over "
                f"{format_units(max_capacity)}; set their size, as in --with arrivals.gbps=1:5"
            )
    return empty_problem, chain([first_batch], trace)


class _TraceObserver:
    """Collects what is known about a trace only once it has been read."""

    def __init__(self) -> None:
        self.notes: dict[str, None] = {}  # an ordered set
        self.has_service_columns = False
        self.has_avoid = False

    def observe_batch(self, decisions: FlowDecisions) -> None:
        flows = decisions.arrivals.flows
        self.has_service_columns |= flows.protected is not None or flows.service_rules is not None
        self.has_avoid |= any(rules.avoid for rules in flows.service_rules or ())
        if len(self.notes) < _MAX_NOTES:
            self.notes.update(dict.fromkeys(flows.notes))


def _reject_planning_keys(scenario: GroomingScenario, changed_keys: Iterable[str]) -> None:
    """Reject what a run would ignore, other than the scenario's own traffic. No run splits flows."""
    unused_keys = [key for key in changed_keys if key.startswith("traffic")]
    if scenario.existing:
        unused_keys.append("existing")
    unused_keys += [f"transition.{name}" for name in scenario.transition.model_dump(exclude_defaults=True)]
    non_default_shaping = set(scenario.shaping) - set(Shaping())
    unused_keys += [f"shaping.{name}" for name, _ in non_default_shaping if name != "split"]
    if unused_keys:
        raise InputError(f'{scenario.name}: "{min(unused_keys)}" is for `groom` alone; leave it out')


def _collect_input_fields(problem: Problem, audit: RoutingAudit, warmup: int) -> dict[str, Any]:
    """Return the fields of a `RoutingRun` that describe its network, limits and events."""
    events = [routing_run.build_event_record(outcome) for outcome in audit.event_outcomes]
    return {
        "topology": problem.topology,
        "rules": problem.rules,
        "warmup": warmup,
        "max_moves": audit.max_moves,
        "events": events,
    }


def _validate_trace(trace: Iterable[Arrivals]) -> Iterator[Arrivals]:
    """Yield `trace` in batches, checking that arrival times do not decrease and that ids are unique."""
    seen_ids = IdSet()
    last_arrival = 0.0
    for arrivals in trace:
        if not isinstance(arrivals, Arrivals):
            raise InputError(f"a {type(arrivals).__name__} is not part of a trace; give Arrivals, or a file")
        for batch in arrivals.iter_batches():
            batch.validate_order(last_arrival)
            for index, flow_id in enumerate(batch.flows.ids):
                if not seen_ids.add(flow_id):
                    location = batch.flows.get_location(index)
                    raise InputError(f'{location}: the id "{flow_id}" is used twice; give each flow its own')
            last_arrival = batch.arrival[-1]
            yield batch


JOB: Job = Job(
    name="routing",
    command="route",
    scenario_class=RoutingScenario,
    solvers=GROOMING_SOLVERS,
    default_solver=DEFAULT_SOLVER,
    field_usage=ROUTING_FIELDS,
    run=route,
    result_class=RoutingRun,
    read=read_routing,
    verify=verify_routing,
    metrics=JobMetrics(
        table_defaults=(
            "blocking",
            "bandwidth_blocking",
            "offered_erlang",
            "utilisation",
            "fragmentation",
            "cpu_us_per_flow",
        ),
        figure_defaults=("blocking", "bandwidth_blocking"),
        count_label="Flows",
        admission_metric="blocked",
        protection_metric="unprotected",
        improves_with_blocking=lambda metric: metric in ("cost", "dropped"),
        has_default_warmup=True,
    ),
    page_builder_path="slicewave.report.routing:build_routing_page",
    study_adapter_path="slicewave.api.study_adapters.routing:RoutingAdapter",
)
