"""The sums behind a run's metrics. Each slice counts once, and its resizes are counted separately.

A request with `replaces` is a resize if its slice is running. If its slice was rejected and that lifetime has
not ended, it supersedes the rejected request. Otherwise it is a new slice.
"""

import heapq
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from slicewave.placement.requests import Request, compute_revenue
from slicewave.placement.verification.verifier import Allocation
from slicewave.quantities import units_down, units_up
from slicewave.simulation.placement_result import PlacementHistory, Record
from slicewave.simulation.result import PREEMPTION_METRICS

_REPORTED_AS_SUMS = (
    "requests",
    "accepted",
    "dropped",
    "resize_requests",
    "resized",
    "resize_revenue",
    "moved",
    "revenue",
    "cost",
)


class Arrival(NamedTuple):
    """A request with its verified decision."""

    number: int  # of arrivals before it
    request: Request
    decision: Record
    slice_id: str  # the id of the first request for its slice
    resize_target: Allocation | None  # the running slice that it asks to resize
    revenue: float
    cost: float | None  # None if it is rejected

    @property
    def r2c(self) -> float:
        if self.cost is None:
            return 0.0
        return self.revenue / self.cost if self.cost else 1.0


@dataclass
class Totals:
    """The sums from which the metrics follow. A name that ends in `_time` has each term × its lifetime."""

    requests: int = 0
    accepted: int = 0
    dropped: int = 0
    resize_requests: int = 0
    resized: int = 0
    moved: int = 0
    preempted: int = 0
    lost_to_preemption: int = 0
    without_lifetime: int = 0
    r2c: float = 0
    revenue: float = 0
    resize_revenue: float = 0
    cost: float = 0
    offered_revenue_time: float = 0
    revenue_time: float = 0
    cost_time: float = 0

    def count_slice(self, arrival: Arrival) -> None:
        self.requests += 1
        if arrival.cost is not None:
            self.accepted += 1
            self.r2c += arrival.r2c
            self.revenue += arrival.revenue
            self.cost += arrival.cost

    def count_resize(self, arrival: Arrival, target: Allocation) -> None:
        self.resize_requests += 1
        if arrival.cost is not None:
            self.resized += 1
            self.resize_revenue += arrival.revenue - compute_revenue(target.request)

    def add_lifetime(self, arrival: Arrival) -> None:
        """Add the terms of `arrival` that are weighted by its lifetime."""
        lifetime = arrival.request.lifetime
        if lifetime is None:
            self.without_lifetime += 1
            return
        self.offered_revenue_time += arrival.revenue * lifetime
        if arrival.cost is not None:
            self.revenue_time += arrival.revenue * lifetime
            self.cost_time += arrival.cost * lifetime

    def compute_metrics(self, has_preemption: bool) -> dict[str, Any]:
        all_have_lifetimes = not self.without_lifetime
        # The value of a ratio whose total cost is 0.
        zero_cost_r2c = float(self.accepted > 0 and (not self.cost or self.revenue_time > 0))
        lifetime_r2c = self.revenue_time / self.cost_time if self.cost_time else zero_cost_r2c
        return {
            **{name: getattr(self, name) for name in _REPORTED_AS_SUMS},
            **{name: getattr(self, name) for name in PREEMPTION_METRICS if has_preemption},
            "acceptance": self.accepted / (self.requests or 1),
            "mean_r2c": self.r2c / (self.requests or 1),
            "r2c": self.revenue / self.cost if self.cost else zero_cost_r2c,
            "lifetime_r2c": lifetime_r2c if all_have_lifetimes else None,
            "revenue_share": self.revenue_time / (self.offered_revenue_time or 1)
            if all_have_lifetimes
            else None,
        }


class _Rejected(NamedTuple):
    """The latest request for a slice, if it was rejected and its lifetime has not ended."""

    number: int
    totals: tuple[Totals, ...]
    service_class: str | None
    label: str | None  # its key in `rejections`; None for a resize
    revenue: float
    end_time: float
    running_revenue: float  # of the size that keeps running; 0 if there is none
    running_end_time: float

    def compute_unmet_revenue_time(self, time: float) -> float:
        """Return the revenue × time that it offers from `time` on, beyond that of the running size."""
        duration = max(self.end_time - time, 0)
        overlap = max(min(self.end_time, self.running_end_time) - time, 0)
        return self.revenue * duration - min(self.revenue, self.running_revenue) * overlap


class MetricsAccumulator:
    """Adds up verified arrivals and changes, except those of the first `warmup` requests."""

    def __init__(self, warmup: int) -> None:
        self.warmup = warmup
        self.history = PlacementHistory()
        self._warmup_ids: set[str] = set()
        self._has_preemption = False  # whether any request has `preempt`
        self._totals = Totals()
        self._classes: defaultdict[str, Totals] = defaultdict(Totals)
        self._inherited_classes: dict[str, str] = {}  # by the id of a later request that states no class
        self._rejections: Counter[str] = Counter()
        self._rejected: dict[str, _Rejected] = {}  # by slice id
        self._rejected_ends: list[tuple[int, int, str]] = []  # a heap of (time in units, number, slice id)

    def add_arrival(self, arrival: Arrival) -> None:
        """Count the next request of the trace."""
        self.history.append(arrival.decision, arrival.r2c)
        if arrival.request.preempt:
            self._has_preemption = True
        if arrival.number < self.warmup:
            self._warmup_ids.add(str(arrival.request.id))
        self._count_arrival(arrival)

    def get_class(self, request: Request) -> str | None:
        """Return the class under which `request` counts: its own, or else that of its slice."""
        if request.service_class is None and request.replaces is not None:
            return self._inherited_classes.get(str(request.id))
        return request.service_class

    def change_cost(self, allocation: Allocation, new_cost: float, time: float) -> None:
        """Give a running slice `new_cost` from `time` on."""
        remaining = _compute_remaining_time(allocation.request, time)
        for totals in self._get_totals(allocation.request):
            totals.cost_time += (new_cost - allocation.cost) * remaining

    def count_move(self, allocation: Allocation, new_cost: float, time: float) -> None:
        """Count a running slice that migrated at `time` to admit a request, and then has `new_cost`."""
        self.change_cost(allocation, new_cost, time)
        for totals in self._get_totals(allocation.request):
            totals.moved += 1

    def count_drop(self, allocation: Allocation, time: float) -> None:
        """Count a running slice that a failure dropped at `time`."""
        self._end_early(allocation, time, is_still_offered=True)
        for totals in self._get_totals(allocation.request):
            totals.dropped += 1

    def count_preemption(self, allocation: Allocation, new_cost: float | None, time: float) -> None:
        """Count a running slice that was displaced at `time`. Its `new_cost` is None if it is lost."""
        if new_cost is None:
            self._end_early(allocation, time, is_still_offered=True)
        else:
            self.change_cost(allocation, new_cost, time)
        for totals in self._get_totals(allocation.request):
            totals.preempted += 1
            totals.lost_to_preemption += new_cost is None

    def compute_metrics(self) -> dict[str, Any]:
        """Return the fields of `Metrics`."""
        return self._totals.compute_metrics(self._has_preemption) | {
            "rejections": dict((+self._rejections).most_common()),
            "classes": {
                name: self._classes[name].compute_metrics(self._has_preemption)
                for name in sorted(self._classes)
            },
        }

    def _count_arrival(self, arrival: Arrival) -> None:
        request = arrival.request
        target = arrival.resize_target
        if request.replaces is not None:
            self._continue_slice(arrival)
        all_totals = self._get_totals(request)
        for totals in all_totals:
            totals.add_lifetime(arrival)
            if target is None:
                totals.count_slice(arrival)
            else:
                totals.count_resize(arrival, target)
        if arrival.cost is None:
            self._add_rejection(arrival, all_totals)
        elif target is not None:
            self._end_early(target, request.arrival, is_still_offered=False)

    def _continue_slice(self, arrival: Arrival) -> None:
        """Let a request with `replaces` inherit its slice's class, and supersede its rejected predecessor."""
        request = arrival.request
        service_class = None
        self._expire_rejections(request.arrival)
        if rejected := self._rejected.pop(arrival.slice_id, None):
            service_class = rejected.service_class
            for totals in rejected.totals:
                totals.offered_revenue_time -= rejected.compute_unmet_revenue_time(request.arrival)
            if rejected.label is not None and rejected.totals:
                self.history.exclude(rejected.number)
                self._rejections[rejected.label] -= 1
                for totals in rejected.totals:
                    totals.requests -= 1
        if arrival.resize_target is not None:
            service_class = self.get_class(arrival.resize_target.request)
            self.history.exclude(arrival.number)
        if request.service_class is None and service_class is not None:
            self._inherited_classes[str(request.id)] = service_class

    def _add_rejection(self, arrival: Arrival, all_totals: tuple[Totals, ...]) -> None:
        """Count a rejection, and store it so that a later request for the same slice can supersede it."""
        request = arrival.request
        target = arrival.resize_target
        rejected = _Rejected(
            number=arrival.number,
            totals=all_totals,
            service_class=self.get_class(request),
            label=None if target else label_rejection(arrival.decision),
            revenue=arrival.revenue,
            end_time=request.arrival + (request.lifetime or 0),
            running_revenue=compute_revenue(target.request) if target else 0,
            running_end_time=_get_end_time(target.request) if target else 0,
        )
        if rejected.label is not None and all_totals:
            self._rejections[rejected.label] += 1
        if target:  # the revenue of the running size already counts as offered
            full_revenue_time = arrival.revenue * (request.lifetime or 0)
            for totals in all_totals:
                totals.offered_revenue_time -= full_revenue_time - rejected.compute_unmet_revenue_time(
                    request.arrival
                )
        self._expire_rejections(request.arrival)
        self._rejected[arrival.slice_id] = rejected
        if request.lifetime is not None:
            end = units_up(request.arrival) + units_up(request.lifetime)
            heapq.heappush(self._rejected_ends, (end, arrival.number, arrival.slice_id))

    def _expire_rejections(self, time: float) -> None:
        """Remove the rejected requests whose lifetimes have ended by `time`."""
        now = units_down(time)
        while self._rejected_ends and self._rejected_ends[0][0] <= now:
            _, number, slice_id = heapq.heappop(self._rejected_ends)
            if slice_id in self._rejected and self._rejected[slice_id].number == number:
                del self._rejected[slice_id]

    def _end_early(self, allocation: Allocation, time: float, is_still_offered: bool) -> None:
        """Remove the revenue and cost of the rest of a slice's lifetime, from `time` on."""
        self.change_cost(allocation, 0, time)
        unearned = compute_revenue(allocation.request) * _compute_remaining_time(allocation.request, time)
        for totals in self._get_totals(allocation.request):
            totals.revenue_time -= unearned
            if not is_still_offered:
                totals.offered_revenue_time -= unearned

    def _get_totals(self, request: Request) -> tuple[Totals, ...]:
        """Return the totals in which `request` counts: none in the warm-up."""
        if self._warmup_ids and str(request.id) in self._warmup_ids:
            return ()
        service_class = self.get_class(request)
        return (self._totals,) if service_class is None else (self._totals, self._classes[service_class])


def label_rejection(decision: Record) -> str:
    """Return the key of a rejection in `Metrics.rejections`: its cause, and what is proven."""
    cause = decision.get("cause", "refused")
    if cause == "refused":
        return "refused"
    if not decision.get("proven"):
        return f"{cause} (not found)"
    return f"{cause} (impossible)" if decision.get("impossible") else f"{cause} (infeasible at that time)"


def _get_end_time(request: Request) -> float:
    return math.inf if request.lifetime is None else request.arrival + request.lifetime


def _compute_remaining_time(request: Request, time: float) -> float:
    return request.arrival + request.lifetime - time if request.lifetime else 0
