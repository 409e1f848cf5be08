"""Routing of virtual links: each on its cheapest path, with any backup, and within its chains' budgets."""

import math

from slicewave.jit import IntArray, inline, inner, kernel, monomorphic_kernel
from slicewave.jit.references import by_reference
from slicewave.placement.model.arrays import (
    FAILED,
    NONE,
    RELEASE,
    RESERVE,
    UNBOUNDED,
    UNPLACED,
    UNROUTED,
    Demand,
    Placement,
    Substrate,
    adjust_node_residuals,
    adjust_path_residuals,
    adjust_residuals,
    can_host,
    clear_draft,
    compute_link_cost,
    compute_path_latency,
    compute_path_price,
    copy_placement,
    get_partner,
)
from slicewave.placement.routing.disjoint import route_disjoint_pair
from slicewave.placement.routing.paths import PathSearchWorkspace, find_best_path
from slicewave.placement.routing.srlg import has_srlgs, make_srlg_disjoint, route_srlg_disjoint_backup

# In `repair_chains`. Each reroute lowers a link's latency, and few links have more useful paths than this.
_MAX_REROUTES_PER_LINK = 8


@inline
def route_link(
    substrate: Substrate, demand: Demand, workspace: PathSearchWorkspace, draft: Placement, virtual_link: int
) -> bool:
    """Route a virtual link whose endpoints are placed, and reserve its bandwidth.

    A protected link and its backup are routed together, by the first call for either.

    Returns:
        Whether a path was found.
    """
    max_latency = demand.max_latency[virtual_link]
    if get_partner(demand, virtual_link) != NONE:
        is_routed = draft.hops[virtual_link] != UNROUTED
        return is_routed or _reroute_link(substrate, demand, workspace, draft, virtual_link, max_latency)
    start = draft.hosts[demand.source[virtual_link]]
    goal = draft.hosts[demand.target[virtual_link]]
    bandwidth = demand.bandwidth[virtual_link]
    path = draft.path[virtual_link]
    draft.hops[virtual_link] = find_best_path(substrate, workspace, start, goal, bandwidth, max_latency, path)
    adjust_path_residuals(substrate, demand, draft, virtual_link, RESERVE)
    return draft.hops[virtual_link] != UNROUTED


@inner
def _reroute_link(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    draft: Placement,
    virtual_link: int,
    max_latency: int,
) -> bool:
    """Release any paths of `virtual_link` and its backup, and reserve new ones within `max_latency`.

    Returns:
        Whether it succeeded. If not, both are left unrouted.
    """
    start = draft.hosts[demand.source[virtual_link]]
    goal = draft.hosts[demand.target[virtual_link]]
    bandwidth = demand.bandwidth[virtual_link]
    backup = get_partner(demand, virtual_link)
    adjust_path_residuals(substrate, demand, draft, virtual_link, RELEASE)
    if backup != NONE:
        adjust_path_residuals(substrate, demand, draft, backup, RELEASE)
        draft.hops[backup] = UNROUTED
    path = draft.path[virtual_link]
    draft.hops[virtual_link] = find_best_path(substrate, workspace, start, goal, bandwidth, max_latency, path)
    if backup != NONE and draft.hops[virtual_link] != UNROUTED:
        has_backup = _route_backup(substrate, demand, workspace, draft, virtual_link, max_latency)
        # Routing the working path first can block a better pair (a trap topology), but only through an
        # interior link of that path, or through the latency bound.
        has_interior_link = draft.hops[virtual_link] > 2
        if has_interior_link or (not has_backup and max_latency != UNBOUNDED):
            route_disjoint_pair(substrate, demand, workspace, draft, virtual_link, max_latency)
        if has_srlgs(substrate) and draft.hops[backup] != UNROUTED:
            make_srlg_disjoint(substrate, demand, workspace, draft, virtual_link, max_latency)
        if draft.hops[backup] == UNROUTED:
            draft.hops[virtual_link] = UNROUTED
        adjust_path_residuals(substrate, demand, draft, backup, RESERVE)
    adjust_path_residuals(substrate, demand, draft, virtual_link, RESERVE)
    return draft.hops[virtual_link] != UNROUTED


@inner
def _route_backup(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    draft: Placement,
    virtual_link: int,
    max_latency: int,
) -> bool:
    """Give the routed `virtual_link` its cheapest link-disjoint backup. Return whether there is one.

    No bandwidth is reserved.
    """
    start = draft.hosts[demand.source[virtual_link]]
    goal = draft.hosts[demand.target[virtual_link]]
    bandwidth = demand.bandwidth[virtual_link]
    backup = get_partner(demand, virtual_link)
    working_path = draft.path[virtual_link, : draft.hops[virtual_link]]
    # `FAILED - residual` is negative, which hides a link from the search. Repeating it restores the link.
    for link in working_path:
        substrate.link_free[link] = FAILED - substrate.link_free[link]
    backup_path = draft.path[backup]
    draft.hops[backup] = find_best_path(
        substrate, workspace, start, goal, bandwidth, max_latency, backup_path
    )
    for link in working_path:
        substrate.link_free[link] = FAILED - substrate.link_free[link]
    return draft.hops[backup] != UNROUTED


@inner
def _compute_worst_latency(substrate: Substrate, demand: Demand, draft: Placement, virtual_link: int) -> int:
    """Return the latency that `virtual_link` adds to a chain: the higher of its path's and its backup's."""
    latency = compute_path_latency(substrate, draft, virtual_link)
    backup = get_partner(demand, virtual_link)
    return latency if backup == NONE else max(latency, compute_path_latency(substrate, draft, backup))


@inner
def _compute_routing_cost(substrate: Substrate, demand: Demand, draft: Placement, virtual_link: int) -> float:
    """Return bandwidth × the price of `virtual_link` and its backup. A zero bandwidth counts as one unit."""
    price = compute_path_price(substrate, draft, virtual_link)
    backup = get_partner(demand, virtual_link)
    if backup != NONE:
        price += compute_path_price(substrate, draft, backup)
    return (1.0 + demand.bandwidth[virtual_link]) * price


@inner
def compute_chain_excess(substrate: Substrate, demand: Demand, draft: Placement, chain: int) -> int:
    """Return the latency of a routed `chain` minus its budget. A negative value is slack."""
    excess = -demand.constraints.chain_budget[chain]
    for virtual_link in demand.constraints.chain_links[chain]:
        if virtual_link != NONE:
            excess = min(excess + _compute_worst_latency(substrate, demand, draft, virtual_link), UNBOUNDED)
    return excess


@inner
def repair_chains(
    substrate: Substrate, demand: Demand, workspace: PathSearchWorkspace, draft: Placement
) -> bool:
    """Move links of a routed `draft` to lower-latency paths until every chain is within its budget.

    The resources of `draft` are reserved both before and after the call.

    Returns:
        Whether it succeeded. If not, a virtual link may be left unrouted.
    """
    for chain in range(len(demand.constraints.chain_budget)):
        chain_links = demand.constraints.chain_links[chain]
        for _ in range(_MAX_REROUTES_PER_LINK * len(chain_links)):
            excess = compute_chain_excess(substrate, demand, draft, chain)
            if excess <= 0:
                break
            if not _reduce_chain_latency(substrate, demand, workspace, draft, chain_links, excess):
                return False
        if compute_chain_excess(substrate, demand, draft, chain) > 0:
            return False
    return True


@inline
def _reduce_chain_latency(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    draft: Placement,
    chain_links: IntArray,
    excess: int,
) -> bool:
    """Apply the reroute with the lowest added cost per unit of latency saved, as in a greedy knapsack.

    Two reroutes are tried for each of `chain_links`: the cheapest that saves any latency, and the cheapest
    that saves all of `excess`. Return whether one was applied.
    """
    best_link = NONE
    best_max_latency = 0
    best_ratio = math.inf
    for virtual_link in chain_links:
        if virtual_link == NONE:
            break
        for saves_all in (False, True):
            old_latency = _compute_worst_latency(substrate, demand, draft, virtual_link)
            old_cost = _compute_routing_cost(substrate, demand, draft, virtual_link)
            max_latency = old_latency - (excess if saves_all else 1)
            if max_latency < 0:
                continue
            if _reroute_link(substrate, demand, workspace, draft, virtual_link, max_latency):
                new_latency = _compute_worst_latency(substrate, demand, draft, virtual_link)
                new_cost = _compute_routing_cost(substrate, demand, draft, virtual_link)
                ratio = (new_cost - old_cost) / min(old_latency - new_latency, excess)
                if ratio < best_ratio:
                    best_link = virtual_link
                    best_max_latency = max_latency
                    best_ratio = ratio
            if not _reroute_link(substrate, demand, workspace, draft, virtual_link, old_latency):  # undo
                return False
    if best_link == NONE:
        return False
    return _reroute_link(substrate, demand, workspace, draft, best_link, best_max_latency)


@inner
def route_and_release(
    substrate: Substrate, demand: Demand, workspace: PathSearchWorkspace, draft: Placement, cutoff: float
) -> float:
    """Route the virtual links of `draft` in order, and then release all of its resources.

    The resources of its placed functions must be reserved on entry.

    Returns:
        The result of `compute_link_cost`. It is infinite if a function has no host, if a link or chain cannot
        be routed, or as soon as the cost is certain to reach `cutoff`.
    """
    min_hops = 0 if demand.share_nodes else 1
    lower_bound = 0.0
    for function in range(len(demand.resources)):
        if draft.hosts[function] == UNPLACED:
            lower_bound = math.inf
    for virtual_link in range(len(demand.bandwidth)):
        lower_bound += float(demand.bandwidth[virtual_link]) * min_hops
    for virtual_link in range(len(demand.bandwidth)):
        if lower_bound >= cutoff or not route_link(substrate, demand, workspace, draft, virtual_link):
            lower_bound = math.inf
            break
        lower_bound += float(demand.bandwidth[virtual_link]) * (draft.hops[virtual_link] - min_hops)
    if lower_bound < cutoff and not repair_chains(substrate, demand, workspace, draft):
        lower_bound = math.inf
    adjust_residuals(substrate, demand, draft, RELEASE)
    return compute_link_cost(demand, draft) if lower_bound < cutoff else math.inf


@monomorphic_kernel
def route_hosts(
    substrate: Substrate, demand: Demand, workspace: PathSearchWorkspace, hosts: IntArray, draft: Placement
) -> float:
    """Fill `draft` with the functions on `hosts` and with routed links. `substrate` is left unchanged.

    Returns:
        The result of `compute_link_cost`, or infinity if a function or a link does not fit.
    """
    demand = by_reference(demand)
    clear_draft(demand, draft)
    for function in range(len(demand.resources)):
        node = hosts[function]
        is_in_range = 0 <= node < len(substrate.node_free)
        if not (is_in_range and can_host(substrate, demand, draft.hosts, function, node)):
            break
        draft.hosts[function] = node
        adjust_node_residuals(substrate, demand, function, node, RESERVE)
    return route_and_release(substrate, demand, workspace, draft, math.inf)


@kernel
def add_backups(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    placement: Placement,
    draft: Placement,
) -> None:
    """Copy `placement` to `draft`, and add each missing backup that fits. A missing backup has 0 hops.

    `placement` must fit in `substrate`, which is left unchanged.
    """
    demand = by_reference(demand)
    copy_placement(demand, placement, draft)
    adjust_residuals(substrate, demand, draft, RESERVE)
    for virtual_link, backup in enumerate(demand.constraints.partner):
        if backup > virtual_link and draft.hops[backup] == 0 and draft.hops[virtual_link] > 0:
            max_latency = _compute_backup_latency_bound(substrate, demand, draft, virtual_link)
            if has_srlgs(substrate):
                route_srlg_disjoint_backup(substrate, demand, workspace, draft, virtual_link, max_latency)
            else:
                _route_backup(substrate, demand, workspace, draft, virtual_link, max_latency)
            if draft.hops[backup] == UNROUTED:
                draft.hops[backup] = 0
            adjust_path_residuals(substrate, demand, draft, backup, RESERVE)
    adjust_residuals(substrate, demand, draft, RELEASE)


@inline
def _compute_backup_latency_bound(
    substrate: Substrate, demand: Demand, draft: Placement, virtual_link: int
) -> int:
    """Return the highest latency of a backup for `virtual_link` within its bound and chain budgets."""
    max_latency = demand.max_latency[virtual_link]
    for chain in range(len(demand.constraints.chain_budget)):
        traversal_count = 0
        for chain_link in demand.constraints.chain_links[chain]:
            if chain_link == virtual_link:
                traversal_count += 1
        if traversal_count:
            slack = -compute_chain_excess(substrate, demand, draft, chain) // traversal_count
            max_latency = min(max_latency, compute_path_latency(substrate, draft, virtual_link) + slack)
    return max_latency
