"""The base class of the simulators, and the run loop that drives either of them through a trace."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Generic, TypeVar

from slicewave.core.garbage_collection import pause_garbage_collection
from slicewave.network.events import Event
from slicewave.simulation.event_queue import Arrival, EventQueue
from slicewave.state.network_state import NetworkState

Batch = TypeVar("Batch", bound=Sized)
Decisions = TypeVar("Decisions")
EventOutcome = TypeVar("EventOutcome")


class Simulator(ABC, Generic[Batch, Decisions, EventOutcome]):
    """Drives a `NetworkState` through arrivals, departures, failures and recoveries.

    `simulate_batch` lets the simulator's solver decide the arrivals. A caller that decides them itself, such
    as an environment, calls `advance_to` and then the subclass's `commit_decision` for each one.

    Args:
        state: The network, which is changed.
        events: The failures and recoveries.
    """

    def __init__(self, state: NetworkState, events: Iterable[Event]) -> None:
        self.state = state
        self.solver_cpu_seconds = 0.0  # spent in `simulate_batch` on deciding and committing
        self._queue = EventQueue(state.topology, events, self._release, self._record_event)
        self._event_outcomes: list[EventOutcome] = []

    def advance_to(self, arrival: Arrival) -> Sequence[EventOutcome]:
        """Process departures and events up to `arrival`, and return the outcomes of those events."""
        self._queue.advance_to(arrival)
        return self._take_event_outcomes() if self._event_outcomes else ()

    def finish(self) -> list[EventOutcome]:
        """Process all that follows the last arrival, and return the outcomes of those events."""
        self._queue.drain()
        return self._take_event_outcomes()

    @abstractmethod
    def simulate_batch(self, batch: Batch) -> Decisions:
        """Decide the next arrivals. Return their decisions, with the outcomes of the events among them."""

    @abstractmethod
    def _release(self, arrival_id: str) -> object:
        """Free the resources of an arrival whose lifetime has ended."""

    @abstractmethod
    def _apply_event(self, event: Event) -> EventOutcome:
        """Apply a failure or recovery to the state, and describe the restoration."""

    def _record_event(self, event: Event) -> None:
        self._event_outcomes.append(self._apply_event(event))

    def _take_event_outcomes(self) -> list[EventOutcome]:
        outcomes = self._event_outcomes
        self._event_outcomes = []
        return outcomes


def run_simulation(
    simulator: Simulator[Batch, Decisions, EventOutcome],
    batches: Iterable[Batch],
    consumers: Sequence[Callable[[Decisions], object]],
    progress: Callable[[int], None] | None = None,
) -> list[EventOutcome]:
    """Simulate a trace, one batch at a time, so that memory does not grow with its length.

    Args:
        simulator: Decides the arrivals.
        batches: The trace, in order of arrival.
        consumers: Each is called with the decisions of each batch: the verifier first, then any writer.
        progress: Called after each batch with the number of arrivals so far.

    Returns:
        The outcomes of the events after the last arrival.
    """
    arrival_count = 0
    for batch in batches:
        with pause_garbage_collection():
            decisions = simulator.simulate_batch(batch)
            for consume in consumers:
                consume(decisions)
            del decisions  # before the collector resumes, and scans them
        arrival_count += len(batch)
        if progress:
            progress(arrival_count)
    return simulator.finish()
