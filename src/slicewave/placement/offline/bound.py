"""An upper bound on the revenue of a trace, for any solver, even one that knows the future and migrates.

The relaxation chooses which slices to accept. It keeps these necessary conditions on the slices that run at
each arrival, and drops all others:

- The functions whose candidate hosts are all within some set of nodes fit the resources of that set.
- So does their incident bandwidth, which leaves a host by its links, and on lightpaths its transceivers.
- The virtual links, each on the fewest hops that it can have, fit the total bandwidth.
- Of the requests that resize one another, only one is admitted as a new slice while that slice runs.

A long trace has the first two conditions for the most loaded sets. If the load has few peaks, as when all
slices run at the same time, a flow from functions to hosts imposes them for all sets, and HiGHS solves it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slicewave.jit import BoolArray, FloatArray, IntArray
from slicewave.milp import TOLERANCE, Program
from slicewave.placement.offline.footprints import Footprints
from slicewave.placement.offline.holding_times import HoldingTimes
from slicewave.placement.offline.interval_packing import IntervalPacking, find_peaks
from slicewave.quantities import UNIT

# The limits of the program for HiGHS.
_MAX_INTEGER_SLICES = 60  # with more, accepting a fraction of a slice weakens the bound very little
_MAX_PEAKS = 4  # of a trace with more slices than that
_MAX_BRANCH_NODES = 200
_MAX_HOST_ENTRIES = 10_000  # over all peaks and sets; the functions of any further set may use every node

# The limits on the sets of nodes that have constraints of their own.
_MAX_SETS = 512
_MAX_SET_WORK = 4 * 10**7  # sets × the size of the footprints; about 1 s
_MAX_ENTRIES = 10**6  # of the packing; more constraints would leave too few iterations for a long trace


class Capacities(NamedTuple):
    """The capacities in units. An epoch is a range of arrivals with no failure or recovery among them."""

    epoch: IntArray  # slice -> the epoch of its arrival
    node: FloatArray  # epoch, node, resource; the last resource is the bandwidth that can leave the node
    link: FloatArray  # epoch -> the total bandwidth of the links


class Relaxation:
    """The constraints on which slices of a trace are accepted.

    Args:
        footprints: The least demands of the slices, in order of arrival. There is at least one.
        times: For how long each holds its resources.
        capacities: The capacities of the network over time.
    """

    def __init__(self, footprints: Footprints, times: HoldingTimes, capacities: Capacities) -> None:
        self._footprints = footprints
        self._times = times
        self._capacities = capacities
        self._packing = IntervalPacking()
        self._add_resource(footprints.link_demand, capacities.link)
        self._add_resize_conflicts()
        for is_member, resource in self._iter_loaded_sets():
            if self._packing.entry_count > _MAX_ENTRIES:
                break
            is_confined = _find_subsets(footprints.host_sets, is_member)[footprints.function_set]
            demands = footprints.function_demand[is_confined, resource]
            amounts = np.bincount(footprints.function_slice[is_confined], demands, len(times.end))
            self._add_resource(
                amounts.astype(np.float64), capacities.node[:, is_member, resource].sum(axis=1)
            )

    def compute_bound(self, revenues: FloatArray) -> float:
        """Return an upper bound on the sum of `revenues`, one for each slice, over the accepted slices."""
        if not revenues.any():
            return 0.0
        unresized_ends = np.minimum(self._times.end, self._times.next_size)
        peaks = np.flatnonzero(find_peaks(unresized_ends, self._capacities.epoch.astype(np.float64)))
        if len(revenues) <= _MAX_INTEGER_SLICES or len(peaks) <= _MAX_PEAKS:
            relaxed_revenue = self._solve_program(revenues, peaks, unresized_ends)
        else:
            relaxed_revenue = self._packing.compute_dual_bound(revenues)
        padded_revenue = float(relaxed_revenue + TOLERANCE * revenues.sum())
        total_revenue = math.fsum(revenues)
        return total_revenue if padded_revenue >= total_revenue else _round_down(padded_revenue, revenues)

    def _add_resource(self, amounts: FloatArray, capacity_by_epoch: FloatArray) -> None:
        slices = np.flatnonzero(amounts)
        ends = self._times.compute_ends(amounts)[slices]
        capacities = capacity_by_epoch[self._capacities.epoch[slices]]
        self._packing.add_resource(slices, slices, ends, amounts[slices], capacities)

    def _add_resize_conflicts(self) -> None:
        """Give each slice a resource of capacity 1, by putting the times of one after those of another."""
        times = self._times
        requests = np.argsort(times.first_size, kind="stable")
        offsets = times.first_size[requests] * len(requests)
        ones = np.ones(len(requests))
        self._packing.add_resource(requests, offsets + requests, offsets + times.end[requests], ones, ones)

    def _iter_loaded_sets(self) -> Iterator[tuple[BoolArray, int]]:
        """Yield sets of nodes, each with a resource: the set of all nodes, and then the most loaded ones."""
        footprints = self._footprints
        durations = (self._times.end - np.arange(len(self._times.end)))[footprints.function_slice]
        set_loads = np.column_stack(
            [
                np.bincount(footprints.function_set, demands * durations, len(footprints.host_sets))
                for demands in footprints.function_demand.T
            ]
        )
        sets = _select_sets(footprints)
        node_capacity = self._capacities.node.max(axis=0)
        capacities = np.array([node_capacity[is_member].sum(axis=0) for is_member in sets])
        loads = [set_loads[_find_subsets(footprints.host_sets, is_member)].sum(axis=0) for is_member in sets]
        utilisation = np.array(loads) / np.maximum(capacities, 1)
        # A large set that is less loaded than the whole network seldom binds first.
        utilisation[1:][(capacities[1:] > capacities[0] / 2) & (utilisation[1:] <= utilisation[0])] = 0
        utilisation[0][utilisation[0] > 0] = math.inf
        for index in np.argsort(-utilisation, axis=None, kind="stable")[: np.count_nonzero(utilisation)]:
            set_index, resource = divmod(int(index), utilisation.shape[1])
            yield sets[set_index], resource

    def _solve_program(self, revenues: FloatArray, peaks: IntArray, unresized_ends: IntArray) -> float:
        footprints = self._footprints
        program = Program()
        is_accepted = program.add_variables(-revenues / revenues.max(), 1)
        if len(revenues) <= _MAX_INTEGER_SLICES:
            program.require_integer(is_accepted)
        self._packing.add_to_program(program, is_accepted)
        for time in peaks:
            slices = footprints.function_slice
            is_running = (slices <= time) & (time < unresized_ends[slices])
            node_capacity = self._capacities.node[self._capacities.epoch[time]]
            _add_node_rows(program, footprints, is_running, node_capacity, _MAX_HOST_ENTRIES // len(peaks))
        return float(-program.solve(max_nodes=_MAX_BRANCH_NODES).bound * revenues.max())


def _round_down(revenue: float, revenues: FloatArray) -> float:
    """Round `revenue` down to a multiple of the greatest common divisor of `revenues`, if they have one."""
    units = np.round(revenues * UNIT)
    if not np.allclose(units, revenues * UNIT, rtol=1e-12, atol=0):
        return revenue
    divisor = math.gcd(*map(int, units))
    return revenue * UNIT // divisor * divisor / UNIT


def _find_subsets(host_sets: BoolArray, is_member: BoolArray) -> BoolArray:
    """Return whether each of `host_sets` is within the set `is_member`."""
    return np.logical_not((host_sets > is_member).any(axis=1))


def _select_sets(footprints: Footprints) -> list[BoolArray]:
    """Return the set of all nodes, the most frequent sets of candidates, and unions of the smallest ones."""
    host_sets = footprints.host_sets
    work_per_set = len(footprints.function_set) + host_sets.size // 8
    set_count = min(_MAX_SET_WORK // work_per_set, _MAX_SETS)
    frequencies = np.bincount(footprints.function_set, minlength=len(host_sets))
    frequent_sets = host_sets[np.argsort(-frequencies, kind="stable")[:set_count]]
    sizes = frequent_sets.sum(axis=1)
    unions = [frequent_sets[sizes <= size].any(axis=0) for size in np.unique(sizes)]
    return list({members.tobytes(): members for members in (host_sets[0], *unions, *frequent_sets)}.values())


def _add_node_rows(
    program: Program,
    footprints: Footprints,
    is_running: BoolArray,
    node_capacity: FloatArray,
    max_host_entries: int,
) -> None:
    """Require that the demand of the running functions can be split among their candidate hosts.

    The first variables of `program` are the accepted fractions of the slices.
    """
    used_sets, function_sets = np.unique(footprints.function_set[is_running], return_inverse=True)
    sizes = footprints.host_sets[used_sets].sum(axis=1)
    smallest = np.argsort(sizes, kind="stable")
    smallest = smallest[np.cumsum(sizes[smallest]) <= max_host_entries]
    is_member = footprints.host_sets[np.append(0, used_sets[smallest])]
    row_by_set = np.zeros(len(used_sets), np.int64)  # row 0 has every node
    row_by_set[smallest] = np.arange(1, len(is_member))
    keys = footprints.function_slice[is_running] * len(is_member) + row_by_set[function_sets]
    unique_keys, function_terms = np.unique(keys, return_inverse=True)
    term_slices, term_rows = np.divmod(unique_keys, len(is_member))
    member_rows, member_nodes = is_member.nonzero()
    for resource, function_demands in enumerate(footprints.function_demand[is_running].T):
        if not function_demands.any():
            continue
        demands = np.bincount(function_terms, function_demands)
        scale = demands.max()
        shares = program.add_variables(np.zeros(len(member_rows)))
        program.add_rows(
            np.zeros(len(is_member)), (member_rows, shares, 1), (term_rows, term_slices, -demands / scale)
        )
        program.add_rows(
            np.full(len(node_capacity), -math.inf),
            (member_nodes, shares, 1),
            upper_bound=node_capacity[:, resource] / scale,
        )
