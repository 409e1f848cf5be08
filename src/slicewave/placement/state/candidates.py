"""Constraint propagation over the candidate hosts of each function.

A function that is left without candidates proves its request infeasible. Every filter removes only hosts that
no valid placement uses, so such a proof is sound; but not every infeasible request has one.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from slicewave.jit import BoolArray, IntArray, inline, inner, monomorphic_kernel
from slicewave.jit.references import by_reference, passed_by_reference
from slicewave.placement.model.arrays import (
    NONE,
    UNBOUNDED,
    Demand,
    Substrate,
    has_residual_resources,
    is_allowed,
)
from slicewave.placement.routing.paths import PathSearchWorkspace, run_bellman_ford

# A virtual link without a latency bound is checked only from an endpoint with at most this many candidates.
# With more, the check costs a search of the whole substrate and almost never removes a host.
_MAX_HOSTS_FOR_REACH_CHECK = 4


@passed_by_reference
class Candidates(NamedTuple):
    """The result of `filter_candidates`, in `hosts`, and its work arrays."""

    hosts: BoolArray  # function, node -> whether the node is a candidate host
    incident_bandwidth: IntArray  # node -> the total residual bandwidth of its links
    max_link_bandwidth: IntArray  # node -> the highest residual bandwidth of one of its links
    is_reachable: BoolArray  # node -> whether a virtual link can reach it from a host of its other endpoint
    is_zone_usable: BoolArray  # zone -> whether it has a candidate host of any member of a rule

    @staticmethod
    def allocate(function_count: int, node_count: int) -> "Candidates":
        """Return arrays for a request of up to `function_count` functions."""
        return Candidates(
            hosts=np.zeros((function_count, node_count), np.bool_),
            incident_bandwidth=np.zeros(node_count, np.int64),
            max_link_bandwidth=np.zeros(node_count, np.int64),
            is_reachable=np.zeros(node_count, np.bool_),
            is_zone_usable=np.zeros(node_count, np.bool_),
        )


class Infeasibility(IntEnum):
    """Why a request is infeasible. Each comes with the index of a function, virtual link, chain or rule."""

    NONE = 0  # no proof was found
    RESOURCES = 1  # no allowed node has the residual resources for the function
    INCIDENT_BANDWIDTH = 2  # none of those nodes has enough residual bandwidth on its links
    TOO_FEW_HOSTS = 3  # more functions are confined to this function's hosts than there are such hosts
    REACH = 4  # no hosts of the virtual link's endpoints have a path with its bandwidth and latency
    CHAIN = 5  # no hosts along the chain are within its latency budget
    APART = 6  # the members of the anti-affinity rule have too few zones


@monomorphic_kernel
def filter_candidates(
    substrate: Substrate, demand: Demand, workspace: PathSearchWorkspace, candidates: Candidates
) -> tuple[int, int]:
    """Fill `candidates.hosts`. Return an `Infeasibility`, and the index of the item that it concerns."""
    demand = by_reference(demand)
    function_count = len(demand.resources)
    node_count = len(substrate.node_free)
    hosts = candidates.hosts
    for function in range(function_count):
        for node in range(node_count):
            hosts[function, node] = is_allowed(demand, function, node) and has_residual_resources(
                substrate, demand, function, node
            )
        if not count_hosts(hosts, function, node_count):
            return Infeasibility.RESOURCES.value, function
    if not demand.share_nodes:
        _filter_by_incident_bandwidth(substrate, demand, candidates)
        for function in range(function_count):
            if not count_hosts(hosts, function, node_count):
                return Infeasibility.INCIDENT_BANDWIDTH.value, function
        for function in range(function_count):
            if _violates_hall_condition(hosts, function, function_count, node_count):
                return Infeasibility.TOO_FEW_HOSTS.value, function
    has_changed = True
    while has_changed:
        has_changed = False
        for virtual_link in range(len(demand.bandwidth)):
            source = demand.source[virtual_link]
            target = demand.target[virtual_link]
            has_latency_bound = demand.max_latency[virtual_link] != UNBOUNDED
            for tail, head in ((source, target), (target, source)):
                if has_latency_bound or count_hosts(hosts, tail, node_count) <= _MAX_HOSTS_FOR_REACH_CHECK:
                    has_changed |= _filter_by_reach(
                        substrate, demand, workspace, candidates, virtual_link, tail, head
                    )
                    if not count_hosts(hosts, head, node_count):
                        return Infeasibility.REACH.value, virtual_link
        for chain in range(len(demand.constraints.chain_budget)):
            if not _filter_by_chain_budget(substrate, demand, workspace, hosts, chain):
                return Infeasibility.CHAIN.value, chain
        for rule in range(len(demand.constraints.apart_members)):
            if not _filter_by_zone(demand, hosts, candidates.is_zone_usable, rule):
                return Infeasibility.APART.value, rule
    return Infeasibility.NONE.value, 0


@inline
def count_hosts(hosts: BoolArray, function: int, node_count: int) -> int:
    """Return how many of the first `node_count` entries of `hosts[function]` are true."""
    count = 0
    for node in range(node_count):
        count += hosts[function, node]
    return count


@inline
def _filter_by_incident_bandwidth(substrate: Substrate, demand: Demand, candidates: Candidates) -> None:
    """Remove the hosts whose links cannot carry the sum, or the largest, of a function's virtual links."""
    node_count = len(substrate.node_free)
    hosts = candidates.hosts
    total_residual = candidates.incident_bandwidth
    max_residual = candidates.max_link_bandwidth
    for node in range(node_count):
        total_residual[node] = 0
        max_residual[node] = -1
        for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
            residual = substrate.link_free[substrate.link[arc]]
            total_residual[node] = min(total_residual[node] + max(residual, 0), UNBOUNDED)
            max_residual[node] = max(max_residual[node], residual)
    for function in range(len(demand.resources)):
        total_demand = 0
        max_demand = -1
        for virtual_link in range(len(demand.bandwidth)):
            if demand.source[virtual_link] == function or demand.target[virtual_link] == function:
                total_demand = min(total_demand + demand.bandwidth[virtual_link], UNBOUNDED)
                max_demand = max(max_demand, demand.bandwidth[virtual_link])
        for node in range(node_count):
            hosts[function, node] &= (total_residual[node] >= total_demand) & (
                max_residual[node] >= max_demand
            )


@inline
def _violates_hall_condition(hosts: BoolArray, function: int, function_count: int, node_count: int) -> bool:
    """Return whether more functions are confined to the candidate hosts of `function` than it has hosts."""
    host_count = count_hosts(hosts, function, node_count)
    if host_count >= function_count:
        return False
    confined_count = 0
    for other in range(function_count):
        is_confined = True
        for node in range(node_count):
            is_confined &= hosts[function, node] or not hosts[other, node]
        confined_count += is_confined
    return confined_count > host_count


@inner
def _filter_by_reach(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    candidates: Candidates,
    virtual_link: int,
    tail_function: int,
    head_function: int,
) -> bool:
    """Remove the hosts of `head_function` that `virtual_link` cannot reach from a host of `tail_function`.

    Returns:
        Whether any host was removed.
    """
    node_count = len(substrate.node_free)
    hosts = candidates.hosts
    is_reachable = candidates.is_reachable
    bandwidth = demand.bandwidth[virtual_link]
    max_latency = demand.max_latency[virtual_link]
    origin = workspace.origin
    mark = _mark_reachable_nodes(substrate, workspace, hosts[tail_function], bandwidth, max_latency, False)
    for node in range(node_count):
        is_reachable[node] = workspace.visit_mark[node] == mark and (
            demand.share_nodes or not hosts[tail_function, node]
        )
    # If functions cannot share nodes, an origin counts only if it is reachable from another origin. The
    # shortest such path crosses the boundary of the origin's Voronoi cell.
    for node in range(node_count):
        if workspace.visit_mark[node] == mark and not is_reachable[origin[node]]:
            for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
                link = substrate.link[arc]
                head = substrate.head[arc]
                if workspace.visit_mark[head] == mark and origin[head] != origin[node]:
                    latency = workspace.distance[node] + substrate.latency[link] + workspace.distance[head]
                    is_feasible = substrate.link_free[link] >= bandwidth and latency <= max_latency
                    is_reachable[origin[node]] |= is_feasible
    has_changed = False
    for node in range(node_count):
        if hosts[head_function, node] and not is_reachable[node]:
            hosts[head_function, node] = False
            has_changed = True
    return has_changed


@inner
def _filter_by_chain_budget(
    substrate: Substrate, demand: Demand, workspace: PathSearchWorkspace, hosts: BoolArray, chain: int
) -> bool:
    """Remove the hosts that are not within the budget of `chain` from its first function, or from its last.

    Returns:
        Whether every function of the chain still has a host.
    """
    functions = demand.constraints.chain_functions[chain]
    virtual_links = demand.constraints.chain_links[chain]
    budget = demand.constraints.chain_budget[chain]
    node_count = len(substrate.node_free)
    link_count = 0
    while virtual_links[link_count] != NONE:
        link_count += 1
    for first_position, step in ((0, 1), (link_count, -1)):
        for position in range(first_position, link_count - first_position, step):
            bandwidth = demand.bandwidth[virtual_links[min(position, position + step)]]
            origins = hosts[functions[position]]
            keep_distances = position != first_position
            mark = _mark_reachable_nodes(substrate, workspace, origins, bandwidth, budget, keep_distances)
            next_function = functions[position + step]
            for node in range(node_count):
                hosts[next_function, node] &= workspace.visit_mark[node] == mark
            if not count_hosts(hosts, next_function, node_count):
                return False
    return True


@inner
def _filter_by_zone(demand: Demand, hosts: BoolArray, is_zone_usable: BoolArray, rule: int) -> bool:
    """If a member of an anti-affinity `rule` is confined to one zone, remove that zone from the others.

    Returns:
        Whether the members have at least as many zones as there are members, and every function has a host.
    """
    is_member = demand.constraints.apart_members[rule]
    zones = demand.constraints.apart_zones[rule]
    function_count = len(is_member)
    node_count = len(zones)
    is_zone_usable[:node_count] = False
    member_count = 0
    zone_count = 0
    for function in range(function_count):
        if not is_member[function]:
            continue
        member_count += 1
        last_zone = NONE
        has_single_zone = True
        for node in range(node_count):
            if hosts[function, node]:
                has_single_zone &= last_zone in (NONE, zones[node])
                last_zone = zones[node]
                zone_count += not is_zone_usable[last_zone]
                is_zone_usable[last_zone] = True
        if has_single_zone:
            for other in range(function_count):
                if is_member[other] and other != function:
                    for node in range(node_count):
                        hosts[other, node] &= zones[node] != last_zone
    for function in range(function_count):
        if not count_hosts(hosts, function, node_count):
            return False
    return zone_count >= member_count


@inner
def _mark_reachable_nodes(
    substrate: Substrate,
    workspace: PathSearchWorkspace,
    origins: BoolArray,
    bandwidth: int,
    max_latency: int,
    keep_distances: bool,
) -> int:
    """Mark the nodes within `max_latency` of any of `origins`, and return the mark.

    With `keep_distances`, each origin starts at its latency from the previous search, and otherwise at 0.
    """
    origin_count = 0
    for node in range(len(substrate.node_free)):
        if origins[node]:
            workspace.queue[origin_count] = node
            origin_count += 1
            if not keep_distances:
                workspace.distance[node] = 0
    return run_bellman_ford(substrate, workspace, origin_count, bandwidth, max_latency, substrate.latency, 0)
