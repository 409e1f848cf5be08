"""The host features of `dqmc-graph`. Each is a ratio, so none depends on units or on the network's size.

A substrate link is "usable" here if its residual bandwidth is at least the mean of the request's links.
"""

from typing import NamedTuple

import numpy as np

from slicewave.jit import Float32Array, FloatArray, IntArray, inline, inner, monomorphic_kernel
from slicewave.learning.dqmc.lookahead_costs import (
    LookaheadBuffers,
    compute_lookahead_costs,
    estimate_partner_costs,
)
from slicewave.learning.dqmc.rollouts import PlacementBatch, RolloutTask, get_placement
from slicewave.placement.model.arrays import UNPLACED, UNROUTED, Placement, adjust_residuals
from slicewave.placement.routing.partial_placement import build_virtual_adjacency
from slicewave.placement.state.candidates import Infeasibility, count_hosts, filter_candidates

HOST_FEATURE_COUNT = 24
NO_ROW = -1

_R2C_LOSS_SCALE = (
    8  # an extra hop costs a few hundredths of R2C, and the network learns best from inputs near 1
)
_UNORDERED_NEIGHBOUR_WEIGHT = (
    0.2  # in a function's priority, relative to a neighbour that is placed before it
)
_SINGLE_HOST_PRIORITY = 1e30  # a function with one candidate host is placed before all others


class NodeStatistics(NamedTuple):
    """Statistics of each node's neighbourhood in the substrate."""

    min_usable_bandwidth: IntArray  # one entry: the mean bandwidth of the request's links
    degree: FloatArray  # node -> the number of its usable links when the request arrived
    triangle_count: FloatArray  # node -> the triangles of usable links that contain it
    contention: FloatArray  # node -> the bandwidth that functions on adjacent nodes have yet to route
    mark: IntArray  # a work array, indexed by node or by function

    @staticmethod
    def allocate(function_count: int, node_count: int) -> "NodeStatistics":
        """Return zeroed arrays for requests of up to `function_count` functions."""
        return NodeStatistics(
            min_usable_bandwidth=np.zeros(1, np.int64),
            degree=np.zeros(node_count),
            triangle_count=np.zeros(node_count),
            contention=np.zeros(node_count),
            mark=np.zeros(max(function_count, node_count), np.int64),
        )


class _DraftSummary(NamedTuple):
    """Totals of a partial placement, before its next function is placed."""

    revenue: float
    cost: float  # assuming one hop for each unrouted link
    incident_bandwidth: float  # of the next function's links
    partner_bandwidth: float  # of its links to unplaced functions
    partner_link_count: int
    later_bandwidth: float  # of the unrouted links between other functions
    later_link_count: int
    later_function_count: int
    max_pending_ratio: float  # over placed functions: unrouted bandwidth / the host's residual bandwidth


@monomorphic_kernel
def prepare_request(task: RolloutTask, lookahead: LookaheadBuffers, statistics: NodeStatistics) -> bool:
    """Compute what all rollouts of a request share. Return False if the request is proven infeasible."""
    substrate, demand, path_search, _, adjacency = task
    if filter_candidates(substrate, demand, path_search, lookahead.candidates)[0] != Infeasibility.NONE.value:
        return False
    build_virtual_adjacency(demand, adjacency)
    _order_functions(task, lookahead, statistics.mark)
    total_bandwidth = 0.0
    for bandwidth in demand.bandwidth:
        total_bandwidth += bandwidth
    statistics.min_usable_bandwidth[0] = total_bandwidth / max(len(demand.bandwidth), 1)
    _count_triangles(task, statistics)
    return True


@inline
def _order_functions(task: RolloutTask, lookahead: LookaheadBuffers, is_ordered: IntArray) -> None:
    """Fill `task.order` greedily, preferring high bandwidth to earlier functions and few candidate hosts."""
    substrate, demand, _, order, adjacency = task
    for function in range(len(order)):
        is_ordered[function] = False
    for step in range(len(order)):
        max_priority = -1.0
        for function in range(len(order)):
            priority = 1.0
            for arc in range(adjacency.first_arc[function], adjacency.first_arc[function + 1]):
                weight = 1 if is_ordered[adjacency.neighbour[arc]] else _UNORDERED_NEIGHBOUR_WEIGHT
                priority += (demand.bandwidth[adjacency.virtual_link[arc]] + 1) * weight
            if len(demand.allowed):
                host_count = count_hosts(lookahead.candidates.hosts, function, len(substrate.node_free))
                priority *= _SINGLE_HOST_PRIORITY if host_count == 1 else 1 / host_count
            if priority > max_priority and not is_ordered[function]:
                order[step] = function
                max_priority = priority
        is_ordered[order[step]] = True


@inline
def _count_triangles(task: RolloutTask, statistics: NodeStatistics) -> None:
    """Fill `degree` and `triangle_count`.

    Each triangle is found from its vertex of highest degree, so the work at a hub is linear in its degree.
    """
    link_free = task.substrate.link_free
    first_arc = task.substrate.first_arc
    head = task.substrate.head
    link = task.substrate.link
    degree = statistics.degree
    mark = statistics.mark
    min_bandwidth = statistics.min_usable_bandwidth[0]
    for node in range(len(degree)):
        degree[node] = 0
        statistics.triangle_count[node] = 0
        mark[node] = UNPLACED
        for arc in range(first_arc[node], first_arc[node + 1]):
            degree[node] += link_free[link[arc]] >= min_bandwidth
    for apex in range(len(degree)):
        for arc in range(first_arc[apex], first_arc[apex + 1]):
            ranks_lower = (degree[head[arc]], head[arc]) < (degree[apex], apex)
            if ranks_lower and link_free[link[arc]] >= min_bandwidth:
                mark[head[arc]] = apex
        for arc in range(first_arc[apex], first_arc[apex + 1]):
            second = head[arc]
            if mark[second] != apex:
                continue
            mark[second] = UNPLACED
            for closing_arc in range(first_arc[second], first_arc[second + 1]):
                third = head[closing_arc]
                if mark[third] == apex and link_free[link[closing_arc]] >= min_bandwidth:
                    for node in (apex, second, third):
                        statistics.triangle_count[node] += 1


@inner
def observe_hosts(
    task: RolloutTask,
    batch: PlacementBatch,
    step: int,
    lookahead: LookaheadBuffers,
    statistics: NodeStatistics,
    rows: IntArray,
    features: Float32Array,
) -> int:
    """Write a row of `features` for each live rollout and each host to score, and return the row count.

    `rows[rollout, node]` is set to the index of that row, or to NO_ROW.
    """
    substrate = task.substrate
    demand = task.demand
    function = task.order[step]
    row_count = 0
    for rollout in range(len(batch.placed_count)):
        for node in range(len(lookahead.cost)):
            rows[rollout, node] = NO_ROW
        if batch.placed_count[rollout] != step:
            continue
        draft = get_placement(batch, rollout)
        adjust_residuals(substrate, demand, draft, -1)
        partner_count, host_count = compute_lookahead_costs(task, draft.hosts, function, lookahead)
        summary = _summarise_draft(task, draft, step, lookahead, statistics)
        for node in lookahead.hosts[:host_count]:
            row = features[row_count]
            _write_cost_features(task, lookahead, summary, partner_count, node, row)
            _write_neighbourhood_features(task, function, lookahead, statistics, summary, node, row)
            _write_draft_features(summary, demand.share_nodes, row)
            rows[rollout, node] = row_count
            row_count += 1
        adjust_residuals(substrate, demand, draft, 1)
    return row_count


@inner
def _summarise_draft(
    task: RolloutTask, draft: Placement, step: int, lookahead: LookaheadBuffers, statistics: NodeStatistics
) -> _DraftSummary:
    """Return the totals of `draft`, and update `statistics` for its hosts."""
    demand = task.demand
    function = task.order[step]
    revenue = 1.0
    for amount in demand.resources.flat:
        revenue += amount
    cost = revenue
    incident_bandwidth = 0.0
    partner_bandwidth = 0.0
    partner_link_count = 0
    later_bandwidth = 0.0
    later_link_count = 0
    for virtual_link in range(len(demand.bandwidth)):
        bandwidth = float(demand.bandwidth[virtual_link])
        source = demand.source[virtual_link]
        target = demand.target[virtual_link]
        revenue += bandwidth
        cost += bandwidth * abs(draft.hops[virtual_link])  # UNROUTED is -1, so it counts as one hop
        if function == source or function == target:
            incident_bandwidth += bandwidth
            partner = source + target - function
            if draft.hosts[partner] == UNPLACED:
                partner_bandwidth += bandwidth
                partner_link_count += 1
        elif draft.hops[virtual_link] == UNROUTED:
            later_bandwidth += bandwidth
            later_link_count += 1
    return _DraftSummary(
        revenue,
        cost,
        incident_bandwidth,
        partner_bandwidth,
        partner_link_count,
        later_bandwidth,
        later_link_count,
        len(task.order) - step - 1,
        _update_contention(task, draft, step, lookahead, statistics),
    )


@inline
def _update_contention(
    task: RolloutTask, draft: Placement, step: int, lookahead: LookaheadBuffers, statistics: NodeStatistics
) -> float:
    """Fill `contention`, set `mark` for the nodes that `draft` occupies, and return `max_pending_ratio`."""
    substrate, demand, _, order, adjacency = task
    for node in range(len(statistics.contention)):
        statistics.contention[node] = 0
        statistics.mark[node] = False
    max_pending_ratio = 0.0
    for placed_function in order[:step]:
        host = draft.hosts[placed_function]
        pending_bandwidth = 0.0
        for arc in range(adjacency.first_arc[placed_function], adjacency.first_arc[placed_function + 1]):
            neighbour = adjacency.neighbour[arc]
            if draft.hosts[neighbour] == UNPLACED and neighbour != order[step]:
                pending_bandwidth += demand.bandwidth[adjacency.virtual_link[arc]]
        statistics.mark[host] = not demand.share_nodes
        max_pending_ratio = max(
            max_pending_ratio, pending_bandwidth / (lookahead.residual_bandwidth[host] + 1)
        )
        for arc in range(substrate.first_arc[host], substrate.first_arc[host + 1]):
            if substrate.link_free[substrate.link[arc]] >= statistics.min_usable_bandwidth[0]:
                statistics.contention[substrate.head[arc]] += pending_bandwidth / max(
                    statistics.degree[host], 1
                )
    return max_pending_ratio


@inline
def _write_cost_features(
    task: RolloutTask,
    lookahead: LookaheadBuffers,
    summary: _DraftSummary,
    partner_count: int,
    node: int,
    row: Float32Array,
) -> None:
    """Write features 0 to 3: the R2C that is lost by placing the function on `node`."""
    independent_cost, joint_cost, stranded_count = estimate_partner_costs(
        task, lookahead, partner_count, node
    )
    immediate_loss = _compute_r2c_loss(summary, lookahead.cost[node])
    independent_loss = _compute_r2c_loss(summary, lookahead.cost[node] + independent_cost)
    joint_loss = _compute_r2c_loss(summary, lookahead.cost[node] + joint_cost)
    row[0] = immediate_loss  # on the links to placed functions
    row[1] = independent_loss - immediate_loss  # on the partners' links, at best
    row[2] = joint_loss - independent_loss  # because the partners compete for hosts
    row[3] = _saturate_value(stranded_count, 1)


@inline
def _write_neighbourhood_features(
    task: RolloutTask,
    function: int,
    lookahead: LookaheadBuffers,
    statistics: NodeStatistics,
    summary: _DraftSummary,
    node: int,
    row: Float32Array,
) -> None:
    """Write features 4 to 14: the resources of `node`, and of its vacant neighbours over usable links."""
    substrate = task.substrate
    demand = task.demand
    last_function = task.order[len(task.order) - 1]
    vacant_count = 0
    two_hop_count = 0.0
    neighbour_triangles = 0.0
    neighbour_bandwidth = 0.0
    max_neighbour_bandwidth = 0.0
    for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
        head = substrate.head[arc]
        is_usable = substrate.link_free[substrate.link[arc]] >= statistics.min_usable_bandwidth[0]
        is_vacant = is_usable & (statistics.mark[head] == 0)
        if is_vacant and lookahead.candidates.hosts[last_function, head]:
            vacant_count += 1
            two_hop_count += max(statistics.degree[head] - 1, 0)
            neighbour_triangles += statistics.triangle_count[head]
            neighbour_bandwidth += lookahead.residual_bandwidth[head]
            max_neighbour_bandwidth = max(max_neighbour_bandwidth, lookahead.residual_bandwidth[head])
    max_resource_fraction = 0.0
    for resource in range(demand.resources.shape[1]):
        fraction = demand.resources[function, resource] / (substrate.node_free[node, resource] + 1)
        max_resource_fraction = max(max_resource_fraction, fraction)
    residual_bandwidth = lookahead.residual_bandwidth[node] + 1
    unrouted_bandwidth = summary.partner_bandwidth + summary.later_bandwidth
    row[4] = (
        min(max(vacant_count - summary.partner_link_count, -3), 3) / 3
    )  # the surplus of vacant neighbours
    row[5] = _saturate_value(vacant_count, 3)
    row[6] = _saturate_value(two_hop_count, 2 + 2 * summary.later_function_count)
    row[7] = _saturate_value(statistics.triangle_count[node], 4)
    row[8] = _saturate_value(neighbour_triangles, 12)
    row[9] = max_resource_fraction
    row[10] = min(summary.incident_bandwidth / residual_bandwidth, 1)
    row[11] = _saturate_value(unrouted_bandwidth, residual_bandwidth)
    row[12] = _saturate_value(unrouted_bandwidth, neighbour_bandwidth + 1)
    row[13] = _saturate_value(max_neighbour_bandwidth, residual_bandwidth)  # above 0.5 next to a larger hub
    row[14] = min(_R2C_LOSS_SCALE * statistics.contention[node] / summary.cost, 2)


@inline
def _write_draft_features(summary: _DraftSummary, share_nodes: bool, row: Float32Array) -> None:
    """Write features 15 to 23. They are equal for all hosts, and let the network weight the others."""
    unrouted_link_count = summary.partner_link_count + summary.later_link_count
    row[15] = min(summary.revenue / summary.cost, 2)
    row[16] = 2 * summary.partner_bandwidth / summary.cost
    row[17] = 2 * summary.later_bandwidth / summary.cost
    row[18] = _saturate_value(summary.partner_link_count, 2)
    row[19] = _saturate_value(summary.later_link_count, 6)
    row[20] = _saturate_value(summary.later_function_count, 3)
    row[21] = _saturate_value(max(unrouted_link_count - summary.later_function_count, 0), 4)
    row[22] = min(summary.max_pending_ratio, 2)
    row[23] = share_nodes


@inline
def _compute_r2c_loss(summary: _DraftSummary, extra_cost: float) -> float:
    """Return the scaled decrease in R2C that `extra_cost` causes."""
    loss = summary.revenue / summary.cost - summary.revenue / max(summary.cost + extra_cost, 1)
    return _R2C_LOSS_SCALE * max(loss, -1)


@inline
def _saturate_value(value: float, midpoint: float) -> float:
    """Map a non-negative `value` to [0, 1), such that `midpoint` maps to 0.5."""
    return value / (value + midpoint)
