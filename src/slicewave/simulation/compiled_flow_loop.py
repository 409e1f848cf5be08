"""The Python driver of the compiled event loop, which decides a batch of flows in one kernel call."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slicewave.grooming.dynamic.blocking_causes import (
    FULL_LINKS,
    NO_FIT,
    TRANSCEIVERS,
    create_blocking_cause_buffers,
)
from slicewave.grooming.dynamic.event_loop import BatchProgress, TraceBatch, simulate_batch
from slicewave.grooming.dynamic.moves.arrays import FlowTable, MoveSearch
from slicewave.grooming.dynamic.moves.planner import FlowMovePlanner, hash_flow_ids
from slicewave.grooming.dynamic.moves.search import find_moves
from slicewave.grooming.dynamic.solvers import FALLBACK_WEIGHTS, KspFf
from slicewave.grooming.model.cost_coefficients import ZERO_COEFFICIENTS
from slicewave.grooming.model.demands import Demands, concatenate_demands, get_single_demand, select_demands
from slicewave.grooming.model.network import NONE
from slicewave.grooming.plan import Route
from slicewave.grooming.search.labels import RouteSegment
from slicewave.grooming.state import FlowMove, GroomingState
from slicewave.grooming.state.commits import route_and_commit
from slicewave.jit import IntArray
from slicewave.simulation.event_queue import compute_departure_indices

_CAPACITY_CAUSES = 1 << NO_FIT | 1 << FULL_LINKS | 1 << TRANSCEIVERS  # the causes that moves can remove


class _RunningFlows(NamedTuple):
    """The flows that are still carried at the end of a batch. They start the next one."""

    demands: Demands
    ids: list[str]  # empty unless flows may move
    segment_counts: IntArray
    arcs: IntArray
    end_times: IntArray


class CompiledFlowLoop:
    """Makes the same decisions as calling `solver.route` and committing, flow by flow.

    It changes the arrays of `state` directly, so `state.flows` does not list these flows.

    Args:
        state: The network.
        solver: Routes the flows.
        mover: The planner of moves for `solver`, if flows may move.

    Attributes:
        moves: By the index of each arrival of the last batch for which flows moved, those moves.
    """

    def __init__(self, state: GroomingState, solver: KspFf, mover: FlowMovePlanner | None = None) -> None:
        self.moves: dict[int, Sequence[FlowMove]] = {}
        self._mover = mover
        self._state = state
        self._solver = solver
        self._cause_buffers = create_blocking_cause_buffers(state.network, state.search.distances)
        self._max_segments = min(state.network.max_chain, len(state.topology.nodes))
        self._running: _RunningFlows | None = None
        # The results of the last batch, for `list_routes`.
        self._segment_counts: IntArray = np.zeros(0, np.int64)
        self._segments = RouteSegment.create_table(0)[:0]
        self._fallback_routes: dict[int, Route] = {}  # by arrival index, the routes that are off the k paths

    def simulate_batch(
        self, demands: Demands, arrival_times: IntArray, end_times: IntArray, flow_ids: Sequence[str] = ()
    ) -> IntArray:
        """Decide the next flows, whose times are in integer units. Only moves need their `flow_ids`.

        Returns:
            For each flow, the index of its cause of blocking, or NONE if it is carried.
        """
        state = self._state
        running_count = 0
        if self._running:
            running_count = len(self._running.end_times)
            end_times = np.append(self._running.end_times, end_times)
            flow_ids = [*self._running.ids, *flow_ids] if self._mover else ()
        departs_before = compute_departure_indices(arrival_times, end_times)
        batch = self._build_batch(demands, departs_before)
        workspace = self._solver.get_context(state).workspace
        is_exhaustive = self._solver.exhaustive
        move_search = self._create_move_search(batch, departs_before, flow_ids)
        pause_causes = _CAPACITY_CAUSES if self._mover else int(is_exhaustive) << NO_FIT
        progress = BatchProgress(running_count, 0, 0)
        self.moves = {}
        self._fallback_routes = {}
        admitted_counts = np.zeros_like(batch.segment_counts)  # before any fallback or move changes those
        while progress.next_flow < len(end_times):
            first_flow = progress.next_flow
            progress = simulate_batch(
                state.network, state.spectrum, workspace, self._cause_buffers, batch, progress, pause_causes
            )
            decided = slice(first_flow, progress.next_flow)
            admitted_counts[decided] = batch.segment_counts[decided]
            last_flow = progress.next_flow - 1
            needs_fallback = is_exhaustive and batch.causes[last_flow] == NO_FIT
            if needs_fallback and (route := self._route_on_any_path(batch, last_flow)):
                self._fallback_routes[last_flow - running_count] = route
            elif (
                self._mover
                and move_search
                and batch.causes[last_flow] != NONE
                and find_moves(move_search, last_flow, True)
            ):
                self.moves[last_flow - running_count] = self._mover.list_moves(state, move_search, flow_ids)
                progress = progress._replace(next_flow=last_flow)  # which now fits

        running = np.flatnonzero((departs_before >= len(end_times)) & (batch.segment_counts > 0))
        self._running = _RunningFlows(
            select_demands(batch.demands, running),
            [flow_ids[flow] for flow in running.tolist()] if self._mover else [],
            batch.segment_counts[running],
            batch.arcs[running, : batch.segment_counts.max()],
            end_times[running],
        )
        self._segment_counts = admitted_counts[running_count:]
        self._segments = batch.segments[: progress.segment_count]
        return batch.causes[running_count:]

    def list_routes(self) -> list[Route]:
        """Return the route of each flow in the last batch. That of a blocked flow is empty."""
        lightpaths = self._solver.get_context(self._state).build_route(self._segments.tolist())
        stops = self._segment_counts.cumsum()
        starts = stops - self._segment_counts
        routes = [lightpaths[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]
        for index, route in self._fallback_routes.items():
            routes[index] = route
        return routes

    def _build_batch(self, demands: Demands, departs_before: IntArray) -> TraceBatch:
        """Return the kernel's arrays for the running flows, followed by the arriving `demands`."""
        flow_count = len(departs_before)
        segments = RouteSegment.create_table(len(demands.source) * self._max_segments)
        segment_counts = np.zeros(flow_count, np.int64)
        arcs = np.empty((flow_count, self._max_segments), np.int64)
        if running := self._running:
            demands = concatenate_demands([running.demands, demands])
            row_count, column_count = running.arcs.shape
            segment_counts[:row_count] = running.segment_counts
            arcs[:row_count, :column_count] = running.arcs
        spans = self._solver.get_context(self._state).get_spans(demands.source, demands.target)
        departure_order = np.argsort(departs_before)
        causes = np.zeros(flow_count, np.int64)
        return TraceBatch(
            demands,
            spans,
            departure_order,
            departs_before[departure_order],
            segment_counts,
            arcs,
            causes,
            segments,
        )

    def _create_move_search(
        self, batch: TraceBatch, departs_before: IntArray, flow_ids: Sequence[str]
    ) -> MoveSearch | None:
        if self._mover is None:
            return None
        flows = FlowTable(
            demands=batch.demands,
            spans=batch.spans,
            segment_counts=batch.segment_counts,
            arcs=batch.arcs,
            departs_before=departs_before,
            id_hashes=hash_flow_ids(flow_ids),
            reverse_flows=np.full(len(departs_before), NONE),
        )
        return self._mover.create_search(self._state, flows)

    def _route_on_any_path(self, batch: TraceBatch, flow: int) -> Route:
        """Search the auxiliary graph for a flow that fits none of its k paths, and commit any route found."""
        state = self._state
        demand = get_single_demand(batch.demands, flow)
        result = route_and_commit(
            state.network, state.spectrum, state.search, demand, FALLBACK_WEIGHTS, ZERO_COEFFICIENTS
        )
        arcs = state.search.segments["arc"][: result.segment_count]
        if result.segment_count:
            batch.arcs[flow, : result.segment_count] = arcs
            batch.segment_counts[flow] = result.segment_count
            batch.causes[flow] = NONE
        return tuple(map(state.lightpath_table.get_lightpath, arcs.tolist()))
