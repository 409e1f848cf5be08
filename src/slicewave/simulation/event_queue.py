"""Simulated time: slices or flows arrive and depart, and nodes and links fail and recover.

At equal times, departures come first, then failures and recoveries, then arrivals.
"""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterable
from itertools import count
from typing import Protocol

import numpy as np

from slicewave.core.errors import InputError
from slicewave.jit import IntArray
from slicewave.network.events import Event
from slicewave.network.topology import Topology
from slicewave.quantities import units_down, units_up
from slicewave.simulation.id_set import IdSet


class Arrival(Protocol):
    """A slice or flow that holds its resources from `arrival` until `arrival + lifetime`."""

    @property
    def id(self) -> str | int: ...
    @property
    def arrival(self) -> float: ...
    @property
    def lifetime(self) -> float | None: ...  # None if it never departs
    @property
    def location(self) -> str: ...  # its location in the input, for error messages


class EventQueue:
    """Orders the departures, failures and recoveries that come between arrivals.

    For each arrival, a simulator calls `advance_to`, decides, and on acceptance calls `schedule_departure`.

    Args:
        topology: The network that `events` refer to.
        events: The failures and recoveries, in any order.
        on_departure: Called with the id of each arrival whose lifetime ends, even if a failure dropped it.
        on_event: Called with each failure or recovery, resolved against `topology`.
    """

    def __init__(
        self,
        topology: Topology,
        events: Iterable[Event],
        on_departure: Callable[[str], object],
        on_event: Callable[[Event], object],
    ) -> None:
        self._on_departure = on_departure
        self._on_event = on_event
        resolved_events = []
        for event in events:
            if not isinstance(event, Event):
                raise InputError(f'{event!r:.60} is no event; give one as in Event(20, "fail", node="A")')
            resolved_events.append(event.resolve_ids(topology))
        self._events = deque(sorted(resolved_events, key=lambda event: event.time))
        self._departures: list[tuple[int, int, str]] = []  # a heap of (time, sequence number, id)
        self._sequence_numbers = count()
        self._last_arrival_time = 0.0
        self._arrived_ids = IdSet()

    def advance_to(self, arrival: Arrival) -> None:
        """Process all departures and events up to the time of `arrival`.

        Raises:
            InputError: `arrival` is earlier than the previous one, or repeats an id.
        """
        if arrival.arrival < self._last_arrival_time:
            raise InputError(
                f"{arrival.location}: it arrives at {arrival.arrival}, earlier than the request before it, "
                f"at {self._last_arrival_time}; sort the requests by arrival"
            )
        if not self._arrived_ids.add(arrival.id):
            raise InputError(
                f'{arrival.location}: the id "{arrival.id}" is used twice; give each request its own'
            )
        self._last_arrival_time = arrival.arrival
        self._process_until(units_down(arrival.arrival))

    def has_arrived(self, arrival_id: str | int) -> bool:
        """Return whether `advance_to` has been called with an arrival of this id."""
        return arrival_id in self._arrived_ids

    def schedule_departure(self, arrival: Arrival) -> None:
        """Schedule the departure of an accepted `arrival`, unless it has no lifetime."""
        if arrival.lifetime is not None:
            end_time = units_up(arrival.arrival) + units_up(arrival.lifetime)
            heapq.heappush(self._departures, (end_time, next(self._sequence_numbers), str(arrival.id)))

    def drain(self) -> None:
        """Process all remaining departures and events."""
        self._process_until(math.inf)

    def _process_until(self, time: float) -> None:
        while self._events and (event_time := units_down(self._events[0].time)) <= time:
            self._depart_until(event_time)
            self._on_event(self._events.popleft())
        self._depart_until(time)

    def _depart_until(self, time: float) -> None:
        while self._departures and self._departures[0][0] <= time:
            self._on_departure(heapq.heappop(self._departures)[2])


def compute_departure_indices(arrival_times: IntArray, end_times: IntArray) -> IntArray:
    """Apply the queue's order to a batch: return, for each flow, the arrival before which it departs.

    Args:
        arrival_times: Of the flows that arrive in the batch, in integer units.
        end_times: Of the flows that are already running, followed by one for each of `arrival_times`. The
            returned indices refer to this array.
    """
    running_count = len(end_times) - len(arrival_times)
    next_indices = np.arange(1, len(end_times) + 1)
    return np.maximum(running_count + np.searchsorted(arrival_times, end_times), next_indices)
