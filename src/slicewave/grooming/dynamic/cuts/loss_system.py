"""The flows of a trace on cuts alone: a simulation as a loss system, and a proven bound for one cut."""

from typing import NamedTuple

import numpy as np

from slicewave.graph.heap import HeapEntry, heap_pop, heap_push
from slicewave.grooming.dynamic.cuts.capacities import CutSet, CutTraffic
from slicewave.grooming.model.network import NONE
from slicewave.jit import BoolArray, IntArray, inline, kernel
from slicewave.jit.records import Table


class Departures(NamedTuple):
    """The order of a trace's departures among its arrivals."""

    departs_before: IntArray  # flow -> the flow before whose arrival it departs
    order: IntArray  # the flows, in order of departure


def simulate_cuts(cuts: CutSet, traffic: CutTraffic, departures: Departures) -> IntArray:
    """Admit each routable flow if it fits on every cut that it crosses.

    Returns:
        For each flow, the first cut that blocked it, or NONE.
    """
    loads = np.zeros((len(cuts.capacities), 2, traffic.units.shape[1]), np.int64)
    blocking_cuts = np.full(len(traffic.source), NONE)
    _simulate_cuts(cuts, traffic, departures, loads, blocking_cuts)
    return blocking_cuts


def bound_blocked_flows(
    cuts: CutSet, cut: int, traffic: CutTraffic, departures: Departures, warmup: int
) -> int:
    """Return a number of routable flows from index `warmup` on that any solver must block because of `cut`.

    The flows are relaxed to be divisible. Then the least blocked size results from always discarding the
    excess from the flows that depart last, even if the whole trace is known, as in interval scheduling. The
    largest flows need the fewest of them to make up that size. Only the busiest period counts.
    """
    sides = cuts.sides[:, cut]
    source_sides = sides[traffic.source]
    is_crossing = traffic.is_routable & (source_sides != sides[traffic.target])
    is_crossing[:warmup] = False  # a solver may block these without it counting
    directions = (source_sides, ~source_sides) if cuts.is_directed else (is_crossing,)
    capacity = int(cuts.capacities[cut])
    blocked_count = 0
    for is_in_direction in directions:
        is_included: BoolArray = is_crossing & is_in_direction
        period = traffic.units[is_included].sum(axis=0, dtype=np.float64).argmax()
        sizes = cuts.sizes[traffic.size_class, cut].clip(max=capacity + 1)
        sizes = np.where(is_included, sizes * traffic.units[:, period], 0)
        is_too_large = sizes > capacity
        sizes[is_too_large] = 0
        heap = HeapEntry.create_table(len(sizes))
        excess = _sum_min_excess(sizes.copy(), capacity, departures, heap)
        largest_sums = np.cumsum(np.append(0, np.sort(sizes)[::-1]))
        blocked_count += int(is_too_large.sum() + np.searchsorted(largest_sums, excess))
    return blocked_count


@kernel
def _simulate_cuts(
    cuts: CutSet, traffic: CutTraffic, departures: Departures, loads: IntArray, blocking_cuts: IntArray
) -> None:
    departed_count = 0
    for flow in range(len(blocking_cuts)):
        while departures.departs_before[departures.order[departed_count]] <= flow:
            departing = departures.order[departed_count]
            if traffic.is_routable[departing] and blocking_cuts[departing] == NONE:
                _add_load(cuts, traffic, departing, -1, loads)
            departed_count += 1
        if traffic.is_routable[flow]:
            blocking_cuts[flow] = _find_full_cut(cuts, traffic, flow, loads)
            if blocking_cuts[flow] == NONE:
                _add_load(cuts, traffic, flow, 1, loads)


@inline
def _find_full_cut(cuts: CutSet, traffic: CutTraffic, flow: int, loads: IntArray) -> int:
    source_sides = cuts.sides[traffic.source[flow]]
    target_sides = cuts.sides[traffic.target[flow]]
    sizes = cuts.sizes[traffic.size_class[flow]]
    units = traffic.units[flow]
    for cut in range(len(sizes)):
        if source_sides[cut] != target_sides[cut]:
            load = loads[cut, int(source_sides[cut] & cuts.is_directed)]
            for period in range(len(units)):
                if load[period] + sizes[cut] * units[period] > cuts.capacities[cut]:
                    return cut
    return NONE


@inline
def _add_load(cuts: CutSet, traffic: CutTraffic, flow: int, sign: int, loads: IntArray) -> None:
    source_sides = cuts.sides[traffic.source[flow]]
    target_sides = cuts.sides[traffic.target[flow]]
    sizes = cuts.sizes[traffic.size_class[flow]]
    units = traffic.units[flow]
    for cut in range(len(sizes)):
        if source_sides[cut] != target_sides[cut]:
            load = loads[cut, int(source_sides[cut] & cuts.is_directed)]
            for period in range(len(units)):
                load[period] += sign * sizes[cut] * units[period]


@kernel
def _sum_min_excess(sizes: IntArray, capacity: int, departures: Departures, heap: Table[HeapEntry]) -> int:
    """Return the least total that must be discarded from `sizes` to stay within `capacity`, and discard it.

    Departed flows stay in `heap`, below every flow that is still carried.
    """
    departed_count = 0
    heap_size = 0
    load = 0
    total_excess = 0
    for flow in range(len(sizes)):
        while departures.departs_before[departures.order[departed_count]] <= flow:
            load -= sizes[departures.order[departed_count]]
            departed_count += 1
        if sizes[flow]:
            load += sizes[flow]
            heap_size = heap_push(heap, heap_size, -float(departures.departs_before[flow]), flow)
        while load > capacity:
            last_flow = heap[0].item
            excess = min(sizes[last_flow], load - capacity)
            sizes[last_flow] -= excess
            load -= excess
            total_excess += excess
            if not sizes[last_flow]:
                heap_size = heap_pop(heap, heap_size)
    return total_excess
