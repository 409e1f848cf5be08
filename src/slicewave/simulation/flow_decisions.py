"""The decisions of a dynamic routing run, as the simulator produces them and the verifier checks them."""

from collections.abc import Sequence
from typing import NamedTuple

from slicewave.grooming.dynamic.trace import Arrivals
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Route
from slicewave.grooming.state import FlowMove
from slicewave.network.events import Event
from slicewave.state.flow_protection import Protection


class FlowArrival(NamedTuple):
    """A flow with its times, as the event queue takes it."""

    id: str
    arrival: float
    lifetime: float | None
    flow: Flow

    @property
    def location(self) -> str:
        return f'flow "{self.id}"'


class EventOutcome(NamedTuple):
    """A failure or a recovery, and what became of the flows that it affected."""

    event: Event
    routes: dict[str, Route]  # by id, the working route of each flow whose working route or backup changed
    protection: dict[str, Protection]  # by id, for those of them that ask for protection
    dropped: list[str]


class PreemptionOutcome(NamedTuple):
    """What became of the flows that an arrival displaced."""

    routes: dict[str, Route]  # by id, the new working route of each flow that was routed again
    protection: dict[str, Protection]  # by id, for those of them that ask for protection
    dropped: list[str]


class FlowDecisions(NamedTuple):
    """A batch of a trace, and the decision on each of its flows."""

    arrivals: Arrivals
    routes: Sequence[Route]  # empty for a blocked flow
    causes: dict[int, str]  # by the index of each blocked flow
    protection: dict[int, Protection]  # by the index of each accepted flow that asks for protection
    events: list[EventOutcome]  # those after the previous batch, up to the last arrival of this one
    preemptions: dict[int, PreemptionOutcome]  # by the index of each flow that displaced others
    moves: dict[int, Sequence[FlowMove]]  # by the index of each flow for which others moved, in order


def list_flow_arrivals(arrivals: Arrivals) -> list[FlowArrival]:
    """Return the rows of `arrivals` as separate objects."""
    lifetimes = [None if time == float("inf") else time for time in arrivals.lifetime.tolist()]
    return list(map(FlowArrival, arrivals.flows.ids, arrivals.arrival.tolist(), lifetimes, arrivals.flows))
