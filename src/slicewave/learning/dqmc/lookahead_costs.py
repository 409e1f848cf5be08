"""The cost of a host for a function: exact for links to placed functions, estimated for the other links.

A cost here is bandwidth × (hops - 1), so it is negative for a link whose ends share a node. A "partner" is an
unplaced neighbour of the function that is being placed.
"""

import math
from typing import NamedTuple

import numpy as np

from slicewave.jit import FloatArray, IntArray, inline, inner
from slicewave.learning.dqmc.rollouts import RolloutTask
from slicewave.placement.model.arrays import UNPLACED, Substrate, has_residual_resources
from slicewave.placement.routing.paths import compute_min_hops
from slicewave.placement.state.candidates import Candidates

MAX_PARTNERS = 8  # taken in descending order of bandwidth; more would cost time on large requests
MAX_SCORED_HOSTS = 32  # per function; if more are feasible, those with the lowest estimated cost are scored
DISTANT_EXTRA_HOPS = 2  # assumed for a partner that has no host within two hops

_BANDWIDTH_TIE_BREAK = 1e-6  # small enough for residual bandwidth to order only hosts of equal cost


class LookaheadBuffers(NamedTuple):
    """The work arrays of `compute_lookahead_costs` and `estimate_partner_costs`."""

    candidates: Candidates
    residual_bandwidth: FloatArray  # node -> the total residual bandwidth of its links
    cost: FloatArray  # node -> the cost of the function's links to placed functions; infinite if infeasible
    partner_function: IntArray  # partner -> its function index
    partner_link: IntArray  # partner -> the virtual link to it
    partner_cost: FloatArray  # partner, node -> the same as `cost`, for the partner
    min_partner_cost: FloatArray  # partner -> the minimum of `partner_cost`
    adjacent_cost: FloatArray  # partner, node -> the minimum `partner_cost` on an adjacent node
    adjacent_host: IntArray  # partner, node -> the node that has that minimum
    second_adjacent_cost: FloatArray  # partner, node -> the minimum on the other adjacent nodes
    mutual_bandwidth: IntArray  # partner, earlier partner -> the bandwidth of the links between them
    assumed_host: IntArray  # partner -> the node that it would take, or UNPLACED
    hosts: IntArray  # the nodes to score, in ascending order of `host_keys`
    host_keys: FloatArray  # the estimated cost of each of those

    @staticmethod
    def allocate(function_count: int, node_count: int) -> "LookaheadBuffers":
        """Return zeroed arrays for requests of up to `function_count` functions."""
        return LookaheadBuffers(
            candidates=Candidates.allocate(function_count, node_count),
            residual_bandwidth=np.zeros(node_count),
            cost=np.zeros(node_count),
            partner_function=np.zeros(MAX_PARTNERS, np.int64),
            partner_link=np.zeros(MAX_PARTNERS, np.int64),
            partner_cost=np.zeros((MAX_PARTNERS, node_count)),
            min_partner_cost=np.zeros(MAX_PARTNERS),
            adjacent_cost=np.zeros((MAX_PARTNERS, node_count)),
            adjacent_host=np.zeros((MAX_PARTNERS, node_count), np.int64),
            second_adjacent_cost=np.zeros((MAX_PARTNERS, node_count)),
            mutual_bandwidth=np.zeros((MAX_PARTNERS, MAX_PARTNERS), np.int64),
            assumed_host=np.zeros(MAX_PARTNERS, np.int64),
            hosts=np.zeros(MAX_SCORED_HOSTS, np.int64),
            host_keys=np.zeros(MAX_SCORED_HOSTS),
        )


@inner
def compute_lookahead_costs(
    task: RolloutTask, hosts: IntArray, function: int, buffers: LookaheadBuffers
) -> tuple[int, int]:
    """Fill `buffers` for `function`, and return the number of its partners and of the hosts to score.

    The resources of the partial placement `hosts` must be reserved in `task.substrate`.
    """
    substrate, demand, _, _, adjacency = task
    for node in range(len(buffers.residual_bandwidth)):
        buffers.residual_bandwidth[node] = 0
        for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
            buffers.residual_bandwidth[node] += max(substrate.link_free[substrate.link[arc]], 0)
    _compute_node_costs(task, hosts, function, buffers, buffers.cost)
    partner = 0
    for arc in range(adjacency.first_arc[function], adjacency.first_arc[function + 1]):
        neighbour = adjacency.neighbour[arc]
        if hosts[neighbour] == UNPLACED and partner < MAX_PARTNERS:
            virtual_link = adjacency.virtual_link[arc]
            buffers.partner_link[partner] = virtual_link
            buffers.min_partner_cost[partner] = _compute_node_costs(
                task, hosts, neighbour, buffers, buffers.partner_cost[partner]
            )
            _find_best_adjacent_hosts(
                substrate, demand.bandwidth[virtual_link], demand.max_latency[virtual_link], buffers, partner
            )
            _add_partner(task, buffers, partner, neighbour)
            partner += 1
    return partner, _select_hosts(task, buffers, partner)


@inline
def _add_partner(task: RolloutTask, buffers: LookaheadBuffers, partner: int, function: int) -> None:
    """Record `function` as the partner at index `partner`, with its bandwidth to each earlier partner."""
    adjacency = task.adjacency
    buffers.partner_function[partner] = function
    for earlier in range(partner):
        buffers.mutual_bandwidth[partner, earlier] = 0
        for arc in range(adjacency.first_arc[function], adjacency.first_arc[function + 1]):
            if adjacency.neighbour[arc] == buffers.partner_function[earlier]:
                buffers.mutual_bandwidth[partner, earlier] += task.demand.bandwidth[
                    adjacency.virtual_link[arc]
                ]


@inline
def _select_hosts(task: RolloutTask, buffers: LookaheadBuffers, partner_count: int) -> int:
    """Insert the feasible hosts of lowest estimated cost into `buffers.hosts`, and return their number.

    Ties go to the higher residual bandwidth.
    """
    host_count = 0
    for node in range(len(buffers.cost)):
        key = buffers.cost[node] - _BANDWIDTH_TIE_BREAK * buffers.residual_bandwidth[node]
        for partner in range(partner_count):
            key += min(buffers.adjacent_cost[partner, node], _estimate_distant_cost(task, buffers, partner))
        max_key = buffers.host_keys[host_count - 1] if host_count == MAX_SCORED_HOSTS else math.inf
        if key < max_key:
            host_count = min(host_count + 1, MAX_SCORED_HOSTS)
            index = host_count - 1
            while index and buffers.host_keys[index - 1] > key:
                buffers.hosts[index] = buffers.hosts[index - 1]
                buffers.host_keys[index] = buffers.host_keys[index - 1]
                index -= 1
            buffers.hosts[index] = node
            buffers.host_keys[index] = key
    return host_count


@inline
def _estimate_distant_cost(task: RolloutTask, buffers: LookaheadBuffers, partner: int) -> float:
    """Return the cost that is assumed for `partner` on a host more than two hops away."""
    min_cost = buffers.min_partner_cost[partner]
    bandwidth = task.demand.bandwidth[buffers.partner_link[partner]]
    return (min_cost if min_cost < math.inf else 0) + DISTANT_EXTRA_HOPS * float(bandwidth)


@inner
def _compute_node_costs(
    task: RolloutTask, hosts: IntArray, function: int, buffers: LookaheadBuffers, costs: FloatArray
) -> float:
    """Fill `costs` with the cost of `function`'s links to placed functions, by host. Return the minimum.

    Each link takes the fewest hops among the paths that have its bandwidth and meet its latency bound.
    """
    substrate, demand, path_search, _, adjacency = task
    required_bandwidth = 0.0  # with shared nodes, no link needs to leave the host
    if not demand.share_nodes:
        for arc in range(adjacency.first_arc[function], adjacency.first_arc[function + 1]):
            required_bandwidth += demand.bandwidth[adjacency.virtual_link[arc]]
    for node in range(len(costs)):
        is_feasible = (
            buffers.candidates.hosts[function, node]
            and has_residual_resources(substrate, demand, function, node)
            and buffers.residual_bandwidth[node] >= required_bandwidth
        )
        costs[node] = 0 if is_feasible else math.inf
    for node in hosts:
        if node != UNPLACED and not demand.share_nodes:
            costs[node] = math.inf
    for arc in range(adjacency.first_arc[function], adjacency.first_arc[function + 1]):
        source = hosts[adjacency.neighbour[arc]]
        if source != UNPLACED:
            bandwidth = demand.bandwidth[adjacency.virtual_link[arc]]
            max_latency = demand.max_latency[adjacency.virtual_link[arc]]
            mark = compute_min_hops(substrate, path_search, source, UNPLACED, bandwidth, max_latency)
            for node in range(len(costs)):
                is_reached = path_search.visit_mark[node] == mark
                costs[node] += float(bandwidth) * (path_search.hops[node] - 1) if is_reached else math.inf
    min_cost = math.inf
    for cost in costs:
        min_cost = min(min_cost, cost)
    return min_cost


@inline
def _find_best_adjacent_hosts(
    substrate: Substrate, bandwidth: int, max_latency: int, buffers: LookaheadBuffers, partner: int
) -> None:
    """Fill `adjacent_cost`, `adjacent_host` and `second_adjacent_cost` for `partner`."""
    costs = buffers.partner_cost[partner]
    for node in range(len(costs)):
        best_host = UNPLACED
        min_cost = math.inf
        second_cost = math.inf
        for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
            head = substrate.head[arc]
            cost = costs[head] if _is_arc_feasible(substrate, arc, bandwidth, max_latency) else math.inf
            second_cost = min(second_cost, max(cost, min_cost))
            best_host = head if cost < min_cost else best_host
            min_cost = min(cost, min_cost)
        buffers.adjacent_cost[partner, node] = min_cost
        buffers.second_adjacent_cost[partner, node] = second_cost
        buffers.adjacent_host[partner, node] = best_host


@inline
def _is_arc_feasible(substrate: Substrate, arc: int, bandwidth: int, max_latency: int) -> bool:
    link = substrate.link[arc]
    return (substrate.link_free[link] >= bandwidth) & (substrate.latency[link] <= max_latency)


@inline
def estimate_partner_costs(
    task: RolloutTask, buffers: LookaheadBuffers, partner_count: int, node: int
) -> tuple[float, float, int]:
    """Estimate the cost of the partners' links if the function is placed on `node`.

    Returns:
        The cost if each partner independently takes its best host within two hops; the cost if they take
        distinct hosts and the links among them count too; and the number of partners with no such host.
    """
    substrate = task.substrate
    demand = task.demand
    independent_cost = 0.0
    joint_cost = 0.0
    stranded_count = 0
    for partner in range(partner_count):
        costs = buffers.partner_cost[partner]
        bandwidth = demand.bandwidth[buffers.partner_link[partner]]
        max_latency = demand.max_latency[buffers.partner_link[partner]]
        # The lowest cost on a host that is not adjacent to `node`: on `node` itself, or further away.
        other_cost = costs[node] - bandwidth if demand.share_nodes else math.inf
        one_hop_host = UNPLACED
        one_hop_cost = math.inf
        for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
            if not _is_arc_feasible(substrate, arc, bandwidth, max_latency):
                continue
            head = substrate.head[arc]
            if buffers.adjacent_host[partner, head] == node:
                two_hop_cost = buffers.second_adjacent_cost[partner, head]
            else:
                two_hop_cost = buffers.adjacent_cost[partner, head]
            other_cost = min(other_cost, two_hop_cost + bandwidth)
            if costs[head] < one_hop_cost:
                cost = costs[head] + _estimate_mutual_cost(substrate, buffers, partner, head)
                one_hop_host = head if cost < one_hop_cost else one_hop_host
                one_hop_cost = min(cost, one_hop_cost)
        stranded_count += min(other_cost, one_hop_cost) == math.inf
        other_cost = min(other_cost, _estimate_distant_cost(task, buffers, partner))
        independent_cost += min(buffers.adjacent_cost[partner, node], other_cost)
        for earlier in range(partner):
            other_cost += buffers.mutual_bandwidth[partner, earlier]
        buffers.assumed_host[partner] = one_hop_host if one_hop_cost <= other_cost else UNPLACED
        joint_cost += min(one_hop_cost, other_cost)
    return independent_cost, joint_cost, stranded_count


@inline
def _estimate_mutual_cost(substrate: Substrate, buffers: LookaheadBuffers, partner: int, node: int) -> float:
    """Return the cost of one extra hop on each link to an earlier partner that is not adjacent to `node`.

    The cost is infinite if an earlier partner takes `node`.
    """
    cost = 0.0
    for earlier in range(partner):
        host = buffers.assumed_host[earlier]
        bandwidth = buffers.mutual_bandwidth[partner, earlier]
        if host == node:
            return math.inf
        if bandwidth and not (host != UNPLACED and _has_direct_link(substrate, node, host, bandwidth)):
            cost += bandwidth
    return cost


@inline
def _has_direct_link(substrate: Substrate, node: int, other_node: int, bandwidth: int) -> bool:
    """Return whether a link with `bandwidth` to spare joins the nodes. Of parallel links, one is checked.

    This is a binary search, since a node's arcs are sorted by head.
    """
    arc = substrate.first_arc[node]
    arc_count = substrate.first_arc[node + 1] - arc
    while arc_count > 1:
        half = arc_count // 2
        arc += half if substrate.head[arc + half] <= other_node else 0
        arc_count -= half
    return (substrate.head[arc] == other_node) & (substrate.link_free[substrate.link[arc]] >= bandwidth)
