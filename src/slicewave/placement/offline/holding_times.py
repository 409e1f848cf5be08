"""For how long an accepted slice is certain to hold its resources, whatever the solver does.

A slice earns its revenue when it is accepted, and keeps it if it is lost. A solver could put it where the
next failure hits it, or let the next request that outranks it pre-empt it, so it is certain to run only until
then. A resize may shorten its life, or shrink it.

Time is counted in arrivals: slice `i` runs at the arrivals from `i` up to, but not including, its end.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from slicewave.jit import FloatArray, IntArray
from slicewave.placement.requests import Request
from slicewave.quantities import units_down, units_up


class HoldingTimes(NamedTuple):
    """The times of the requests of a trace. A time equal to their number means never."""

    end: IntArray  # request -> the time until which its slice runs at some size, if it is admitted as new
    next_size: IntArray  # request -> the next request that resizes the same slice
    first_size: IntArray  # request -> the first request for the same slice

    def compute_ends(self, amounts: FloatArray) -> IntArray:
        """Return the time until which each slice holds at least its entry of `amounts`, at every size."""
        ends = self.end.copy()
        slices = np.flatnonzero(self.next_size < ends)
        resizes = self.next_size[slices]
        while len(slices):
            is_smaller = amounts[resizes] < amounts[slices]
            ends[slices[is_smaller]] = resizes[is_smaller]
            resizes = self.next_size[resizes]
            is_pending = resizes < ends[slices]
            slices = slices[is_pending]
            resizes = resizes[is_pending]
        return ends


class Timeline:
    """Collects the times of requests, in order of arrival."""

    def __init__(self) -> None:
        self._arrivals: list[int] = []  # in units
        self._departures: list[float] = []  # in units
        self._priorities: list[int] = []
        self._preempting_indices: list[int] = []
        self._slice_ids: list[str] = []

    def add_request(self, request: Request, slice_id: str) -> None:
        """Add the next request. `slice_id` is the same for all requests that resize one another."""
        if request.preempt:
            self._preempting_indices.append(len(self._arrivals))
        lifetime = math.inf if request.lifetime is None else units_up(request.lifetime)
        self._arrivals.append(units_down(request.arrival))
        self._departures.append(units_up(request.arrival) + lifetime)
        self._priorities.append(request.priority)
        self._slice_ids.append(slice_id)

    def find_next_arrival(self, time: float) -> int:
        """Return the index of the first request that follows an event at `time`."""
        return bisect_left(self._arrivals, units_down(time))

    def compute_holding_times(self, failure_times: Iterable[float]) -> HoldingTimes:
        """Return the holding times in a run whose failures occur at `failure_times`."""
        count = len(self._arrivals)
        ends = np.array([bisect_left(self._arrivals, time) for time in self._departures], np.int64)
        ends = np.maximum(ends, np.arange(1, count + 1))
        failures = np.array(sorted(map(self.find_next_arrival, failure_times)), np.int64)
        _end_at_next(ends, np.arange(count), failures)
        priorities = np.array(self._priorities)
        preempting = np.array(self._preempting_indices, np.int64)
        for priority in np.unique(priorities[preempting]):
            victims = np.flatnonzero(priorities < priority)
            _end_at_next(ends, victims, preempting[priorities[preempting] == priority])

        next_size = np.full(count, count)
        first_indices: dict[str, int] = {}
        for index in reversed(range(count)):
            slice_id = self._slice_ids[index]
            if slice_id in first_indices:
                next_size[index] = first_indices[slice_id]
                ends[index] = min(ends[index], ends[first_indices[slice_id]])
            first_indices[slice_id] = index
        first_size = np.array([first_indices[slice_id] for slice_id in self._slice_ids], np.int64)
        return HoldingTimes(ends, next_size, first_size)


def _end_at_next(ends: IntArray, slices: IntArray, times: IntArray) -> None:
    """Limit the end of each of `slices` to the first of the ascending `times` after its arrival."""
    next_times = np.append(times, len(ends))[np.searchsorted(times, slices, side="right")]
    ends[slices] = np.minimum(ends[slices], next_times)
