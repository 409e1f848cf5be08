"""Loading a placement problem: the network, the requests, and the transport of their virtual links."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, Unpack

from slicewave.api.existing_plan import PlanLike
from slicewave.api.inputs import TopologyLike, get_read_options, load_network
from slicewave.api.options import OpticalOptions, merge_options, pop_options, require_known_options
from slicewave.api.placement_transport import (
    LIGHTPATH_OPTIONS,
    build_flow_solver,
    load_optical_problem,
    resolve_transport,
)
from slicewave.api.solvers import GROOMING_SOLVERS
from slicewave.formats.fields.column_check import check_columns
from slicewave.formats.networks import virne
from slicewave.formats.requests import RequestFile, read_requests
from slicewave.formats.results.runs import read_events
from slicewave.grooming.problem import Problem
from slicewave.grooming.solver_protocol import OnlineSolver
from slicewave.network.events import Event
from slicewave.network.field_usage import PLACEMENT_FIELDS, report_unused_fields
from slicewave.network.topology import Topology
from slicewave.placement.requests import Request
from slicewave.placement.state.substrate_state import Transport
from slicewave.placement.workloads import Workload
from slicewave.scenarios.placement import PlacementScenario
from slicewave.state.network_state import NetworkState
from slicewave.state.revenue_bound import TraceBound
from slicewave.state.slice_migration import validate_max_moves

RequestsLike = Iterable[Request] | Workload | str | PathLike[str]
EventsLike = Iterable[Event] | str | PathLike[str]
SubstrateLike: TypeAlias = "TopologyLike | PlacementScenario | PlacementProblem"

_SCANNED_REQUEST_COUNT = 1000  # trades start-up time against finding a rare resource or list of periods


class PlacementOptions(OpticalOptions, total=False):
    """The `OpticalOptions`, and those that choose the transport. All rules apply to lightpaths only.

    Attributes:
        offline: Whether to place all requests as one set that runs at the same time.
        transport: What carries the virtual links: "links" or "lightpaths". The default is "lightpaths" if the
            topology has wavelengths and no link bandwidth.
        periods: The number of periods in a bandwidth list. The default is that of `existing`, or else of the
            first such list in the requests.
        existing: The deployed network (`--from`): a plan, its directory or a table of lightpaths. Its
            lightpaths stay, and its flows share their capacity with the slices.
        flow_solver: An online solver that routes the virtual links once the hosts are chosen: its name,
            "module:name", a class or an instance. Without one, `search` chooses hosts and routes together.
        flow_settings: The settings of `flow_solver`.
        flow_model: A model saved by `train`, for a `flow_solver` that is a trained agent.
    """

    offline: bool | None
    transport: Transport | None
    periods: int | None
    existing: "PlanLike | None"
    flow_solver: str | OnlineSolver | type | None
    flow_settings: Mapping[str, Any] | None
    flow_model: str | PathLike[str] | None


@dataclass(frozen=True)
class PlacementProblem:
    """The input of `place`.

    Attributes:
        topology: The substrate network.
        requests: The trace, or a workload that generates one.
        events: Failures and recoveries.
        assumed_workload: Whether no requests were given, so that `requests` is the default `Workload`.
        max_moves: The maximum number of running slices to migrate in order to admit a request.
        optical: On lightpaths, the rules and periods, and the existing plan with its flows. None on links.
        flow_solver: On lightpaths, the solver that routes the virtual links in a second stage, if any.
        flow_settings: Its settings.
        offline: Whether all requests are placed as one set that runs at the same time.
        bound: Whether `place` reports upper bounds on revenue, unless its own `bound` is given.
    """

    topology: Topology
    requests: Iterable[Request] | Workload
    events: tuple[Event, ...] = ()
    assumed_workload: bool = False
    max_moves: int = 0
    optical: Problem | None = None
    flow_solver: str | OnlineSolver | type | None = None
    flow_settings: Mapping[str, Any] = field(default_factory=dict)
    offline: bool = False
    bound: bool = False

    @property
    def transport(self) -> Transport:
        """What carries the virtual links: "links" or "lightpaths"."""
        return "links" if self.optical is None else "lightpaths"

    @property
    def flow_solver_name(self) -> str | None:
        """The name under which `flow_solver` appears in results."""
        return None if self.flow_solver is None else GROOMING_SOLVERS.get_solver_name(self.flow_solver)

    def trace(self, seed: int, count: int | None = None) -> Iterable[Request]:
        """Return the requests in order of arrival.

        Args:
            seed: Seeds a workload.
            count: The maximum number of requests. The default is all of a trace, or the workload's `count`.
        """
        if isinstance(self.requests, Workload):
            return islice(self.requests.stream(self.topology, seed), count or self.requests.count)
        return islice(self.requests, count)

    def create_state(self, seed: int = 0) -> NetworkState:
        """Return the network before the first request, with the flows of any existing plan.

        Args:
            seed: Seeds the flow solver.
        """
        flow_solver = build_flow_solver(self.flow_solver, self.flow_settings, seed)
        state = NetworkState(self.topology, True, self.optical, self.transport, flow_solver)
        state.add_existing_flows()
        return state

    def create_trace_bound(self, warmup: int = 0) -> TraceBound:
        """Return an object that bounds the revenue of the requests that are added to it.

        Args:
            warmup: The number of initial requests whose revenue does not count.

        Raises:
            InputError: There is an existing plan, and there are events.
        """
        # A flow solver would limit the links to its planning bandwidth, which other solvers may exceed.
        state = replace(self, flow_solver=None, flow_settings={}).create_state()
        return TraceBound(state, self.events, warmup)


@check_columns()
def placement_problem(
    substrate: SubstrateLike,
    requests: RequestsLike | None = None,
    *,
    seed: int = 0,
    events: EventsLike = (),
    max_moves: int | None = None,
    **options: Unpack[PlacementOptions],
) -> PlacementProblem:
    """Load a problem for `place`.

    Args:
        substrate: A topology, a NetworkX graph, a file, a network's name, a scenario or another problem.
        requests: A trace, its file or a workload. The default is the scenario's, or else `Workload()`.
        seed: Seeds a random topology and capacities that are ranges.
        events: Failures and recoveries, or their file, in addition to those of a scenario.
        max_moves: The maximum number of running slices to migrate in order to admit a request. The default
            is the scenario's, or else 0.
        **options: The `PlacementOptions`, such as `cpu=(50, 100)` or `transport="lightpaths"`.

    Returns:
        The problem.

    Raises:
        InputError: An input cannot be read, or an option is unknown or invalid.
    """
    require_known_options(options, PlacementOptions.__annotations__)
    network_options = merge_options(options)
    offline = network_options.pop("offline", None)
    transport = network_options.pop("transport", None)
    lightpath_options = pop_options(network_options, LIGHTPATH_OPTIONS)
    source = substrate.topology if isinstance(substrate, PlacementProblem) else substrate
    topology, scenario = load_network(source, PlacementScenario, seed, **network_options)
    if isinstance(substrate, PlacementProblem):
        defaults = substrate
        transport = transport or substrate.transport
    elif scenario:
        is_assumed = "requests" not in scenario.model_fields_set
        scenario_events = tuple(scenario.build_events())
        defaults = PlacementProblem(
            topology,
            scenario.requests,
            scenario_events,
            is_assumed,
            scenario.max_moves,
            offline=scenario.offline,
            bound=scenario.bound,
        )
        transport = transport or scenario.transport
        lightpath_options = scenario.merge_lightpath_options(lightpath_options)
    else:
        defaults = PlacementProblem(topology, Workload(), assumed_workload=True)
        if requests is None and isinstance(source, str | PathLike) and virne.is_data_set(Path(source)):
            requests = source  # a Virne data set contains both the substrate and the requests
    transport = resolve_transport(topology, transport, lightpath_options)
    if isinstance(requests, str | PathLike):
        requests = read_requests(requests, **get_read_options(options))
    if isinstance(requests, RequestFile):
        requests = requests.match_units(topology, transport)
    if isinstance(events, str | PathLike):
        events = read_events(Path(events), topology)
    problem = PlacementProblem(
        topology,
        requests=defaults.requests if requests is None else requests,
        events=(*defaults.events, *events),
        assumed_workload=requests is None and defaults.assumed_workload,
        max_moves=validate_max_moves(defaults.max_moves if max_moves is None else max_moves),
        offline=defaults.offline if offline is None else bool(offline),
        bound=defaults.bound,
    )
    topology = topology.with_resources(_iter_requested_resources(problem, seed))
    if transport == "links":
        return replace(problem, topology=report_unused_fields(topology, PLACEMENT_FIELDS))

    flow_settings = {} if "flow_solver" in lightpath_options else dict(defaults.flow_settings)
    flow_settings |= lightpath_options.pop("flow_settings", {})
    if "flow_model" in lightpath_options:
        flow_settings["model"] = lightpath_options.pop("flow_model")
    flow_solver = lightpath_options.pop("flow_solver", defaults.flow_solver)
    if "protect_against" in lightpath_options and _has_only_unprotected_links(problem, seed):
        note = '--protect-against applies to links with "protected": true, and the first requests have none'
        topology = replace(topology, notes=(*topology.notes, note))
    optical = defaults.optical
    is_loaded = optical is not None and requests is None  # then it has the periods of the requests
    if optical is None or not is_loaded or any(value is not None for value in options.values()):
        request_periods = None if is_loaded else _find_period_count(problem, seed)
        optical = load_optical_problem(
            topology, lightpath_options, network_options, request_periods, flow_solver is not None, optical
        )
    return replace(
        problem,
        topology=optical.topology,
        optical=optical,
        flow_solver=flow_solver,
        flow_settings=flow_settings,
    )


def _scan_requests(problem: PlacementProblem, seed: int) -> Iterable[Request]:
    """Return the first requests, or none if the trace can be read only once."""
    requests = problem.requests
    is_pipe = isinstance(requests, RequestFile) and requests.path.is_fifo()
    return () if is_pipe or isinstance(requests, Iterator) else problem.trace(seed, _SCANNED_REQUEST_COUNT)


def _iter_requested_resources(problem: PlacementProblem, seed: int) -> Iterator[str]:
    for request in _scan_requests(problem, seed):
        for function in request.functions:
            yield from function.resources


def _has_only_unprotected_links(problem: PlacementProblem, seed: int) -> bool:
    return {link.protected for request in _scan_requests(problem, seed) for link in request.links} == {False}


def _find_period_count(problem: PlacementProblem, seed: int) -> int | None:
    """Return the length of the first list of bandwidths by period, if the first requests have one."""
    if isinstance(problem.requests, Workload):
        return problem.requests.period_count
    for request in _scan_requests(problem, seed):
        for link in request.links:
            for rate in (link.bandwidth, link.reverse_bandwidth):
                if isinstance(rate, tuple):
                    return len(rate)
    return None
