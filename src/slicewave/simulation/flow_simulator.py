"""The simulator of dynamic routing."""

from collections.abc import Sequence

from slicewave.core.errors import InputError, prefix_errors
from slicewave.grooming.dynamic.blocking_causes import (
    CAUSES,
    create_blocking_cause_buffers,
    find_blocking_cause,
)
from slicewave.grooming.dynamic.moves.planner import FlowMovePlanner
from slicewave.grooming.dynamic.solvers import KspFf
from slicewave.grooming.dynamic.trace import Arrivals
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.demands import build_demands
from slicewave.grooming.model.network import NONE
from slicewave.grooming.plan import Route
from slicewave.grooming.solver_protocol import OnlineSolver
from slicewave.jit.cpu_timer import cpu_timer
from slicewave.network.events import Event
from slicewave.simulation.compiled_flow_loop import CompiledFlowLoop
from slicewave.simulation.flow_decisions import (
    EventOutcome,
    FlowArrival,
    FlowDecisions,
    PreemptionOutcome,
    list_flow_arrivals,
)
from slicewave.simulation.simulator import Simulator
from slicewave.state.flow_protection import Protection
from slicewave.state.network_state import NetworkState
from slicewave.state.outcomes import FlowRestoration


class FlowSimulator(Simulator[Arrivals, FlowDecisions, EventOutcome]):
    """Drives the optical layer of a state through a trace of flows.

    With a built-in k-shortest-path solver, no events, no protection and no service rules, `simulate_batch`
    runs a compiled loop. That makes the same decisions on the layer's arrays, but does not list its flows in
    the state.

    Args:
        state: The network, which is changed.
        solver: Decides the flows in `simulate_batch`, and reroutes the flows that failures interrupt.
        events: The failures and recoveries.
        max_moves: How many running flows `simulate_batch` may move to admit one.
    """

    def __init__(
        self, state: NetworkState, solver: OnlineSolver, events: Sequence[Event] = (), max_moves: int = 0
    ) -> None:
        super().__init__(state, events)
        self._solver = solver
        self._mover = FlowMovePlanner(solver, max_moves) if max_moves else None
        self._optical = state.optical
        self._has_events = bool(events)
        self._inquiry = create_blocking_cause_buffers(self._optical.network, self._optical.search.distances)
        self._has_protection_column: bool | None = None  # this and the next are known from the first batch
        self._has_service_rules = False
        self._compiled_loop: CompiledFlowLoop | None = None

    def simulate_batch(self, batch: Arrivals) -> FlowDecisions:
        if self._has_protection_column is None:
            self._has_protection_column = _has_protection_column(batch)
            self._has_service_rules = batch.flows.service_rules is not None
            self._compiled_loop = self._create_compiled_loop()
        self._require_same_columns(batch)
        demands = build_demands(self.state.topology, batch.flows)  # this also reports bad input by its row
        with cpu_timer() as read_cpu_seconds:
            start_seconds = read_cpu_seconds()
            if self._compiled_loop is None:
                decisions = self._decide_each_flow(batch)
                self.solver_cpu_seconds += read_cpu_seconds() - start_seconds
                return decisions
            cause_indices = self._compiled_loop.simulate_batch(
                demands, *batch.compute_ticks(), batch.flows.ids
            )
            self.solver_cpu_seconds += read_cpu_seconds() - start_seconds
        (blocked_indices,) = (cause_indices != NONE).nonzero()
        causes = {index: CAUSES[cause_indices[index]] for index in blocked_indices.tolist()}
        routes = self._compiled_loop.list_routes()
        return FlowDecisions(batch, routes, causes, {}, [], {}, self._compiled_loop.moves)

    def commit_decision(self, arrival: FlowArrival, route: Route | None) -> str | None:
        """Commit the `route` of the flow that has just arrived. Without one, return the cause of blocking."""
        if not route:
            return self._find_blocking_cause(arrival.flow)
        self.state.add_flow(arrival.flow, route)
        self._queue.schedule_departure(arrival)
        return None

    def _create_compiled_loop(self) -> CompiledFlowLoop | None:
        solver = self._solver
        if self._has_events or self._has_protection_column or hasattr(solver, "observe"):
            return None
        if not isinstance(solver, KspFf) or type(solver).route is not KspFf.route:
            return None
        return CompiledFlowLoop(self._optical, solver, self._mover)

    def _require_same_columns(self, batch: Arrivals) -> None:
        flows = batch.flows
        if flows.gbps.shape[1] != self._optical.periods:
            with prefix_errors(flows.get_location(0)):
                raise InputError(f"the flows before it have {self._optical.periods} periods; give it as many")
        if self._has_service_rules != (flows.service_rules is not None):
            raise InputError(
                f"{flows.get_location(0)}: give `service_rules` in every part of the trace, or in none"
            )
        if self._has_protection_column != _has_protection_column(batch):
            raise InputError(
                f"{flows.get_location(0)}: give `protected` in every part of the trace, or in none"
            )

    def _decide_each_flow(self, batch: Arrivals) -> FlowDecisions:
        optical = self._optical
        observe = getattr(self._solver, "observe", None)
        routes: list[Route] = []
        decisions = FlowDecisions(batch, routes, {}, {}, [], {}, {})
        for index, arrival in enumerate(list_flow_arrivals(batch)):
            decisions.events.extend(self.advance_to(arrival))
            route, preemption, moves = self.state.admit_flow(arrival.flow, self._solver, mover=self._mover)
            if not route:
                decisions.causes[index] = self._find_blocking_cause(arrival.flow)
            else:
                self._queue.schedule_departure(arrival)
                if arrival.flow.protected:
                    decisions.protection[index] = self.state.get_protection(arrival.id)
                if moves:
                    decisions.moves[index] = moves
                if preemption:
                    decisions.preemptions[index] = PreemptionOutcome(
                        *self._describe_changes(preemption.flows)
                    )
            routes.append(tuple(route or ()))
            if observe:
                observe(optical, arrival.flow, route)
        return decisions

    def _find_blocking_cause(self, flow: Flow) -> str:
        optical = self._optical
        return CAUSES[
            find_blocking_cause(optical.network, optical.spectrum, self._inquiry, optical.get_demand(flow))
        ]

    def _release(self, arrival_id: str) -> None:
        self.state.release_flow(arrival_id)

    def _apply_event(self, event: Event) -> EventOutcome:
        restoration = self.state.apply_event(event, flow_solver=self._solver).flows
        return EventOutcome(event, *self._describe_changes(restoration))

    def _describe_changes(
        self, restoration: FlowRestoration
    ) -> tuple[dict[str, Route], dict[str, Protection], list[str]]:
        """Return the routes and the protection of the changed flows by id, and the dropped ids."""
        routes = {}
        protection = {}
        for flow_id in restoration.changed:
            carried = self._optical.flows[flow_id]
            routes[flow_id] = carried.route
            if carried.flow.protected:
                protection[flow_id] = self.state.get_protection(flow_id)
        return routes, protection, restoration.dropped


def _has_protection_column(batch: Arrivals) -> bool:
    """Return whether `batch` has a column that can protect a flow. Service rules can imply protection."""
    return batch.flows.protected is not None or batch.flows.service_rules is not None
