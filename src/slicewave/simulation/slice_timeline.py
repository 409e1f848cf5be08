"""The history of each accepted request: the intervals of time during which its placement did not change."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from slicewave.network.events import Record
from slicewave.network.topology import Topology
from slicewave.placement.requests import Request
from slicewave.quantities import UNIT, units_down, units_up
from slicewave.simulation.slice_metrics import Arrival

_EVENT_VERBS = {"fail": "fails", "recover": "recovers"}


@dataclass(slots=True)
class PlacementInterval:
    """One verified placement of a request, from `start` until `end`.

    Attributes:
        number: The number of arrivals before the request.
        request: The request.
        service_class: The class under which it counts.
        decision: Its hosts and paths.
        start: The time of the placement.
        end: The time at which it ended, or None if it never does.
        end_reason: "departed", "resized", "dropped", "preempted", "moved" if a function has a new host,
            "rerouted" or "switched to backup" if only a working path has changed, or else "backup
            changed".
        end_trigger: The request or the event that ended it, unless it departed.
    """

    number: int
    request: Request
    service_class: str | None
    decision: Record
    start: float
    end: float | None = None
    end_reason: str | None = None
    end_trigger: str | None = None


IntervalConsumer = Callable[[Sequence[PlacementInterval]], None]


class SliceTimeline:
    """Follows verified decisions and events in order of time. It keeps only the slices that are running.

    Attributes:
        consumers: Each is called with all the intervals of a request when the last of them ends.
    """

    def __init__(self, topology: Topology) -> None:
        self.consumers: list[IntervalConsumer] = []
        self._topology = topology
        self._running: dict[str, list[PlacementInterval]] = {}  # by request id
        self._departures: list[tuple[int, str]] = []  # a heap of (time in units, request id)

    def add_arrival(self, arrival: Arrival, service_class: str | None) -> None:
        """Add the next accepted request, which counts under `service_class`."""
        request = arrival.request
        time = request.arrival
        self._depart_until(units_down(time))
        if arrival.resize_target is not None:
            self._end_request(str(arrival.resize_target.request.id), time, "resized", f"request {request.id}")
        for decision in arrival.decision.get("moved", ()):
            self._change_placement(decision, time, f"request {request.id}")
        restored = {str(decision["id"]): decision for decision in arrival.decision.get("restored", ())}
        for id in map(str, arrival.decision.get("preempted", ())):
            if id in restored:
                self._change_placement(restored[id], time, f"request {request.id}")
            else:
                self._end_request(id, time, "preempted", f"request {request.id}")
        interval = PlacementInterval(arrival.number, request, service_class, arrival.decision, time)
        self._running[str(request.id)] = [interval]
        if request.lifetime is not None:
            heapq.heappush(self._departures, (units_up(time) + units_up(request.lifetime), str(request.id)))

    def add_event(self, event: Record) -> None:
        """Add the next failure or recovery, with its outcome."""
        time = event["time"]
        self._depart_until(units_down(time))
        kind = "node" if "node" in event else "link"
        name = self._topology.get_element_name(kind, event[kind])
        trigger = f"{kind} {name} {_EVENT_VERBS[event['action']]}"
        for decision in event["moved"]:
            self._change_placement(decision, time, trigger)
        for id in event["dropped"]:
            self._end_request(str(id), time, "dropped", trigger)

    def finish(self) -> None:
        """End the requests that are still running: at their departures, or else never."""
        self._depart_until(float("inf"))
        for id in list(self._running):
            self._end_request(id, time=None, reason=None, trigger=None)

    def _depart_until(self, time: float) -> None:
        while self._departures and self._departures[0][0] <= time:
            departure_time, id = heapq.heappop(self._departures)
            if id in self._running:
                self._end_request(id, departure_time / UNIT, "departed", trigger=None)

    def _change_placement(self, decision: Record, time: float, trigger: str) -> None:
        intervals = self._running[str(decision["id"])]
        current = intervals[-1]
        intervals.append(replace(current, decision=decision, start=time))
        current.end = time
        current.end_reason = _classify_change(current.decision, decision)
        current.end_trigger = trigger

    def _end_request(self, id: str, time: float | None, reason: str | None, trigger: str | None) -> None:
        intervals = self._running.pop(id)
        last = intervals[-1]
        last.end = time
        last.end_reason = reason
        last.end_trigger = trigger
        for consume in self.consumers:
            consume(intervals)


def _classify_change(old_decision: Record, new_decision: Record) -> str:
    """Return the `end_reason` of a placement that another placement of the same request follows."""
    if old_decision["hosts"] != new_decision["hosts"]:
        return "moved"
    changed_paths = [
        (old, new)
        for old, new in zip(old_decision["paths"], new_decision["paths"], strict=True)
        if old["links"] != new["links"] or old.get("lightpaths") != new.get("lightpaths")
    ]
    if not changed_paths:
        return "backup changed"
    has_switched = all(
        new["links"] == old.get("backup_links") and new.get("lightpaths") == old.get("backup_lightpaths")
        for old, new in changed_paths
    )
    return "switched to backup" if has_switched else "rerouted"
