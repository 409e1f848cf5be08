"""Plans the moves that admit a blocked flow, for any online solver."""

from collections.abc import Collection, Iterable, Sequence
from zlib import crc32

import numpy as np

from slicewave.graph.bitset import pack_flags
from slicewave.grooming.dynamic.capacity_loss import COST_SCALE
from slicewave.grooming.dynamic.moves.arrays import (
    MAX_MOVED_SEGMENTS,
    FlowTable,
    MoveSearch,
    SearchLimits,
    create_move_search,
)
from slicewave.grooming.dynamic.moves.search import find_moves
from slicewave.grooming.dynamic.solvers import KspFf, Lookahead
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.demands import Demand, Demands, add_avoided_links
from slicewave.grooming.model.network import NONE
from slicewave.grooming.solver_protocol import OnlineSolver
from slicewave.grooming.state import CarriedFlow, FlowMove, GroomingState
from slicewave.jit import IntArray

_MAX_SEARCHED_MOVES = 16  # a higher `max_moves` counts as this; the work budget does not reach further
# Each of these three trades time per blocked flow for blocking probability.
_MAX_SOLUTIONS = 3
_MAX_WORK = 400
_MAX_NESTED_PATHS = 6
_USAGE_WEIGHT = 10.0


class FlowMovePlanner:
    """Finds running flows to move, make-before-break, so that a flow that `solver` has blocked fits.

    Args:
        solver: If it chooses among k shortest paths, it routes the moved flows. Otherwise `lookahead` does.
        max_moves: The maximum number of flows to move for one arrival. It is at least 1.
    """

    def __init__(self, solver: OnlineSolver, max_moves: int) -> None:
        self._router = solver if isinstance(solver, KspFf) else Lookahead()
        self._limits = SearchLimits(
            min(max_moves, _MAX_SEARCHED_MOVES), _MAX_SOLUTIONS, _MAX_WORK, _MAX_NESTED_PATHS, _USAGE_WEIGHT
        )

    def plan_moves(
        self, state: GroomingState, flow: Flow, movable_ids: Iterable[str]
    ) -> tuple[FlowMove, ...]:
        """Return the moves, in order, after which `flow` has a route. `state` is not changed.

        Args:
            state: The network with the flows that it carries.
            flow: The blocked flow.
            movable_ids: The carried flows that the caller allows to move.

        Returns:
            No moves if none were found, or if the flow has a route already.
        """
        flow_ids = [flow_id for flow_id in movable_ids if _can_move(state, state.flows[flow_id])]
        table = self._build_flow_table(state, flow_ids, flow)
        search = self.create_search(state, table)
        find_moves(search, len(flow_ids), False)
        return self.list_moves(state, search, flow_ids)

    def create_search(self, state: GroomingState, flows: FlowTable) -> MoveSearch:
        """Return the arrays of `find_moves`. The spans of `flows` refer to the solver's current paths."""
        workspace = self._router.get_context(state).workspace
        costs_per_start = workspace.capacity_loss.coefficients[:, 0] / COST_SCALE
        return create_move_search(
            state.network, state.spectrum, workspace, flows, self._limits, -costs_per_start.cumsum()
        )

    def list_moves(
        self, state: GroomingState, search: MoveSearch, flow_ids: Sequence[str]
    ) -> tuple[FlowMove, ...]:
        """Return the result of the last call of `find_moves`. `flow_ids` are those of `search.flows`."""
        context = self._router.get_context(state)
        node_count = len(state.topology.nodes)
        moves: dict[int, FlowMove] = {}
        for index in range(search.status["best_move_count"].item()):
            flow, segment_count, _ = search.best_moves.item(index)
            reverse_move = moves.get(search.flows.reverse_flows.item(flow))
            if reverse_move:
                route = reverse_move.route[::-1]
            else:
                rows = range(index * node_count, index * node_count + segment_count)
                route = context.build_route(map(search.best_segments.item, rows))
            moves[flow] = FlowMove(flow_ids[flow], route)
        return tuple(moves.values())

    def _build_flow_table(self, state: GroomingState, flow_ids: list[str], arriving_flow: Flow) -> FlowTable:
        """Return the table of the carried flows `flow_ids`, followed by `arriving_flow`."""
        flow_count = len(flow_ids) + 1
        index_by_id = {flow_id: index for index, flow_id in enumerate(flow_ids)}
        demands = [_get_move_demand(state, state.flows[flow_id]) for flow_id in flow_ids]
        reverse_flows = np.full(flow_count, NONE)
        for index, flow_id in enumerate(flow_ids):
            reverse = state.get_reverse_flow(flow_id)
            if (
                reverse
                and reverse.flow.id in index_by_id
                and reverse.route[::-1] == state.flows[flow_id].route
            ):
                reverse_flows[index] = index_by_id[reverse.flow.id]
                demands[index] = _add_constraints(demands[index], _get_move_demand(state, reverse))
        demand_table = _stack_demands([*demands, state.get_demand(arriving_flow)])

        routes = [*map(state.get_working_arcs, flow_ids), np.zeros(0, np.int64)]
        segment_counts = np.array(list(map(len, routes)))
        arcs = np.zeros((flow_count, MAX_MOVED_SEGMENTS), np.int64)
        arcs[np.arange(MAX_MOVED_SEGMENTS) < segment_counts[:, None]] = np.concatenate(routes)
        return FlowTable(
            demands=demand_table,
            spans=self._router.get_context(state).get_spans(demand_table.source, demand_table.target),
            segment_counts=segment_counts,
            arcs=arcs,
            departs_before=np.full(flow_count, flow_count),
            id_hashes=hash_flow_ids([*flow_ids, arriving_flow.id]),
            reverse_flows=reverse_flows,
        )


def hash_flow_ids(flow_ids: Collection[str]) -> IntArray:
    """Return `FlowTable.id_hashes` for `flow_ids`. They are the same in every process."""
    return np.fromiter(map(crc32, map(str.encode, flow_ids)), np.int64, len(flow_ids))


def _can_move(state: GroomingState, carried: CarriedFlow) -> bool:
    """Return whether the search can keep all the rules of `carried` on another route."""
    return not (
        carried.switched
        or carried.shared_risks
        or carried.flow.reverse_gbps is not None
        or len(carried.route) > MAX_MOVED_SEGMENTS
        or state.crosses_drain(carried.route)
    )


def _get_move_demand(state: GroomingState, carried: CarriedFlow) -> Demand:
    """Return the demand for a new route of `carried`.

    A protected flow and a member of a disjoint group keep their links, so that they stay disjoint from the
    same routes, and a shared backup needs the same spare capacity.
    """
    demand = state.get_carried_demand(carried.flow.id)
    if not carried.flow.protected and carried.flow.disjoint_group is None:
        return demand
    link_index = state.topology.link_index
    is_avoided = np.ones((1, len(link_index)), np.bool_)
    is_avoided[0, [link_index[link_id] for lightpath in carried.route for link_id in lightpath.links]] = False
    return add_avoided_links(demand, pack_flags(is_avoided)[0])


def _add_constraints(demand: Demand, reverse_demand: Demand) -> Demand:
    """Return `demand` with the rate and the limits that let `reverse_demand` use the same lightpaths."""
    if len(reverse_demand.avoided_links):
        demand = add_avoided_links(demand, reverse_demand.avoided_links)
    return demand._replace(
        peak=max(demand.peak, reverse_demand.peak), max_delay=min(demand.max_delay, reverse_demand.max_delay)
    )


def _stack_demands(demands: Sequence[Demand]) -> Demands:
    """Return `demands`, which have one direction each, as a table."""
    *columns, link_sets = zip(*demands, strict=True)
    avoided_links = np.zeros((len(demands), max(map(len, link_sets))), np.uint64)
    for row, links in enumerate(link_sets if avoided_links.size else ()):
        avoided_links[row, : len(links)] = links
    return Demands._make([*map(np.array, columns), avoided_links])
