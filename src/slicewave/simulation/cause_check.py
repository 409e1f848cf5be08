"""Recomputing the causes of blocking of a saved run, by replaying its routes on a new state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from slicewave.core.errors import VerificationError
from slicewave.grooming.flows import Flow
from slicewave.grooming.problem import Problem
from slicewave.grooming.state import GroomingState
from slicewave.network.events import Event
from slicewave.simulation.flow_decisions import (
    EventOutcome,
    FlowDecisions,
    PreemptionOutcome,
    list_flow_arrivals,
)
from slicewave.simulation.flow_simulator import FlowSimulator
from slicewave.state.flow_protection import NO_PROTECTION
from slicewave.state.network_state import NetworkState

_NO_PREEMPTION = PreemptionOutcome({}, {}, [])


class _NoSolver:
    """Blocks every flow. A replay never asks it."""

    def route(self, state: GroomingState, flow: Flow) -> None:
        return None


class CauseCheck(FlowSimulator):
    """A simulator that takes every route and backup from a saved run, and asks no solver.

    Args:
        problem: The empty network.
        events: All the events of the run, in order of time. They and the routes must have passed the audit.
    """

    def __init__(self, problem: Problem, events: Sequence[EventOutcome]) -> None:
        state = NetworkState.from_optical_problem(problem)
        super().__init__(state, _NoSolver(), [outcome.event for outcome in events])
        self._saved_outcomes = iter(events)

    def check_causes(self, decisions: FlowDecisions) -> None:
        """Replay the next batch. Raises VerificationError if a saved cause is not the recomputed one."""
        arrivals = list_flow_arrivals(decisions.arrivals)
        for index, (arrival, route) in enumerate(zip(arrivals, decisions.routes, strict=True)):
            self.advance_to(arrival)
            for move in decisions.moves.get(index, ()):
                self.state.move_flow(move.flow_id, move.route)
            if index in decisions.protection or index in decisions.preemptions:
                protection = decisions.protection.get(index, NO_PROTECTION)
                with self._replace_routes(decisions.preemptions.get(index, _NO_PREEMPTION)):
                    self.state.add_stored_flow(arrival.flow, route, protection)
                self._queue.schedule_departure(arrival)
            elif (cause := self.commit_decision(arrival, route)) != decisions.causes.get(index):
                raise VerificationError(
                    f'flow "{arrival.id}": the saved cause is "{decisions.causes[index]:.60}", but the '
                    f'recomputed cause is "{cause}"; restore decisions.jsonl, or repeat the run'
                )

    def _apply_event(self, event: Event) -> EventOutcome:
        outcome = next(self._saved_outcomes)
        with self._replace_routes(outcome):
            self.state.load_failures([event])
        return outcome

    @contextmanager
    def _replace_routes(self, outcome: EventOutcome | PreemptionOutcome) -> Iterator[None]:
        """Release the flows of `outcome` before a `with` block, and add them on their new routes after it."""
        flows = [self._optical.flows[flow_id].flow for flow_id in outcome.routes]
        for flow_id in (*outcome.routes, *outcome.dropped):
            self.state.release_flow(flow_id)
        yield
        for flow in flows:
            protection = outcome.protection.get(flow.id, NO_PROTECTION)
            self.state.add_stored_flow(flow, outcome.routes[flow.id], protection)
