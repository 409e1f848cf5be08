"""The upper bounds on what any solver earns from a trace, on either transport and with failures."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from slicewave.core.errors import InputError, VerificationError
from slicewave.jit import FloatArray
from slicewave.network.events import Event
from slicewave.network.failures import FailureSet
from slicewave.placement.offline.bound import Capacities, Relaxation
from slicewave.placement.offline.footprints import FootprintCollector
from slicewave.placement.offline.holding_times import HoldingTimes, Timeline
from slicewave.placement.offline.min_bandwidth import MinBandwidthProver
from slicewave.placement.requests import Request, compute_revenue
from slicewave.placement.solvers.invocation import merge_together
from slicewave.state.link_rejections import find_oversized_link
from slicewave.state.network_state import NetworkState

BOUND_TOLERANCE = 1e-9  # relative; sums of revenues depend on their order

# The work of proving that slices need more than one hop for each virtual link.
_MAX_PROVEN_SLICES = 5_000  # their requests are kept in memory
_MAX_PROVEN_TRACE_LENGTH = 20_000  # in a longer trace, so few slices would not change the bound
_MAX_TOTAL_BRANCHES = 10**7  # on up to `_BASE_NODE_COUNT` nodes; about 2 s
_MAX_SLICE_BRANCHES = 100_000
_BASE_NODE_COUNT = 64  # on more nodes, a branch takes longer in proportion
_MIN_LINK_UTILISATION = 0.4  # at one hop; below it, the further hops of a slice hardly ever fill the links


class RevenueBounds(NamedTuple):
    """The upper bounds on two metrics of a run."""

    revenue: float
    revenue_share: float | None  # None if a request has no lifetime, or resizes a slice


def reconcile_bound(bound: float, earned: float) -> float:
    """Return `bound`, or what a run has `earned` if the two differ only by rounding.

    Raises:
        VerificationError: The run has earned more than `bound`.
    """
    if earned > bound * (1 + BOUND_TOLERANCE):
        raise VerificationError(f"the run earns {earned}, exceeding its upper bound {bound}. This is a bug")
    return earned if earned >= bound * (1 - BOUND_TOLERANCE) else bound


class TraceBound:
    """Receives the requests of a trace in order, and then bounds what any solver earns from them.

    Args:
        state: The network before the first request, without a flow solver. It must not change while requests
            are added, or before `compute_bounds`.
        events: The failures and recoveries.
        warmup: The number of initial requests that earn nothing, and that a solver may therefore reject.

    Raises:
        InputError: There are events, and `state` has an existing plan.
    """

    def __init__(self, state: NetworkState, events: Iterable[Event] = (), warmup: int = 0) -> None:
        self._state = state
        resolved_events = [event.resolve_ids(state.topology) for event in events]
        self._events = sorted(resolved_events, key=lambda event: event.time)
        self._remaining_warmup = warmup
        self._footprints = FootprintCollector(state.compute)
        self._timeline = Timeline()
        self._slice_ids: dict[str, str] = {}  # the id of a resize request -> the first id of its slice
        self._revenues: list[float] = []  # of each request that has a feasible placement
        self._lifetimes: list[float] = []  # of the same
        self._provable_requests: dict[int, Request] = {}  # by index in those lists
        self._offered_revenue_time: float | None = 0.0
        if self._events:
            self._require_no_existing_plan("failures and recoveries")

    def add_request(self, request: Request) -> None:
        """Add the next request of the trace.

        Raises:
            InputError: `request` is invalid on this network, or may pre-empt the flows of an existing plan.
        """
        state = self._state
        slice_id = str(request.id)
        if request.replaces is not None:
            slice_id = self._slice_ids.get(str(request.replaces), str(request.replaces))
            self._slice_ids[str(request.id)] = slice_id
        if request.preempt:
            self._require_no_existing_plan(f'"preempt" ({request.location})')
        if self._remaining_warmup:
            self._remaining_warmup -= 1
            return
        revenue = compute_revenue(request)
        if request.lifetime is None or request.replaces is not None:
            self._offered_revenue_time = None
        elif self._offered_revenue_time is not None:
            self._offered_revenue_time += revenue * request.lifetime
        state.compute.get_demand(request)  # raises the errors of invalid input
        request = merge_together(request, state.topology)
        is_oversized = state.transport == "lightpaths" and find_oversized_link(state.optical, request)
        if is_oversized or not self._footprints.add_request(request):
            return
        is_provable = state.transport == "links" and len(request.links) > 1
        if is_provable and len(self._provable_requests) < _MAX_PROVEN_SLICES:
            self._provable_requests[len(self._revenues)] = request
        self._timeline.add_request(request, slice_id)
        self._revenues.append(revenue)
        self._lifetimes.append(request.lifetime or 0)

    def compute_bounds(self) -> RevenueBounds:
        """Return the bounds for the requests that were added."""
        offered = self._offered_revenue_time
        if not self._revenues:
            return RevenueBounds(0.0, None if offered is None else 0.0)
        failure_times = [event.time for event in self._events if event.action == "fail"]
        times = self._timeline.compute_holding_times(failure_times)
        capacities = self._compute_capacities()
        footprints = self._footprints.build_footprints()
        self._raise_link_demands(footprints.link_demand, times, capacities)
        relaxation = Relaxation(footprints, times, capacities)
        revenues = np.array(self._revenues, np.float64)
        revenue_share = None
        if offered is not None:
            revenue_share = min(relaxation.compute_bound(revenues * self._lifetimes) / (offered or 1), 1.0)
        return RevenueBounds(relaxation.compute_bound(revenues), revenue_share)

    def _require_no_existing_plan(self, feature: str) -> None:
        problem = self._state.optical_problem
        if problem and (problem.existing.lightpaths or problem.failed_nodes or problem.failed_links):
            raise InputError(
                f"the bound on revenue does not cover an existing plan together with {feature}, which can "
                "free the plan's capacity; leave out --bound, or --from"
            )

    def _compute_capacities(self) -> Capacities:
        state = self._state
        substrate = state.compute.substrate
        node_count = len(substrate.node_free)
        max_node_bandwidth: FloatArray | float = math.inf
        if state.transport == "lightpaths":
            network = state.optical.network
            max_node_bandwidth = network.transceivers.astype(np.float64) * network.mode_table.max_capacity
        failures = FailureSet(state.topology)
        masks_by_start = {0: (failures.compute_node_mask(), failures.compute_link_mask())}
        for event in self._events:
            failures.apply_event(event)
            start = self._timeline.find_next_arrival(event.time)
            masks_by_start[start] = (failures.compute_node_mask(), failures.compute_link_mask())
        node_capacities = []
        link_capacities = []
        for is_node_failed, is_link_failed in masks_by_start.values():
            bandwidth = np.where(is_link_failed, 0.0, np.maximum(substrate.link_free, 0))
            node_bandwidth = np.bincount(state.compute.link_ends.ravel(), bandwidth.repeat(2), node_count)
            resources = np.where(is_node_failed[:, None], 0.0, np.maximum(substrate.node_free, 0))
            node_capacities.append(
                np.column_stack([resources, np.minimum(node_bandwidth, max_node_bandwidth)])
            )
            link_capacities.append(bandwidth.sum())
        epochs = np.searchsorted(list(masks_by_start), np.arange(len(self._revenues)), side="right") - 1
        return Capacities(epochs, np.array(node_capacities), np.array(link_capacities))

    def _raise_link_demands(
        self, link_demands: FloatArray, times: HoldingTimes, capacities: Capacities
    ) -> None:
        """Replace entries of `link_demands` by higher proven ones, where the links may be full."""
        load = np.cumsum(link_demands - np.bincount(times.end, link_demands, len(link_demands) + 1)[:-1])
        is_busy = load > _MIN_LINK_UTILISATION * capacities.link[capacities.epoch]
        busy_count = np.append(0, np.cumsum(is_busy))  # of the arrivals before each time
        slices = [
            index for index in self._provable_requests if busy_count[times.end[index]] > busy_count[index]
        ]
        if not slices or len(link_demands) > _MAX_PROVEN_TRACE_LENGTH:
            return
        size_factor = max(len(self._state.topology.nodes) / _BASE_NODE_COUNT, 1)
        max_branches = int(min(_MAX_TOTAL_BRANCHES / len(slices), _MAX_SLICE_BRANCHES) / size_factor)
        prover = MinBandwidthProver(self._state.topology)
        for index in slices:
            request = self._provable_requests[index]
            link_demands[index] = prover.raise_bound(request, link_demands[index], max_branches)
