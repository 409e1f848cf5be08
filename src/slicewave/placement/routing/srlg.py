"""A working path and a backup path that share no shared risk link group (SRLG).

The problem is NP-complete. The search is a depth-first branch and bound: it routes each path alone and, where
both contain a risk, bans that risk for one path or for the other.
It is exact unless it reaches its branch limit, so its failure is no proof of infeasibility.
"""

from slicewave.jit import IntArray, inline, inner
from slicewave.placement.model.arrays import (
    FAILED,
    NONE,
    UNBOUNDED,
    UNROUTED,
    Demand,
    Placement,
    Substrate,
    get_partner,
    set_path,
)
from slicewave.placement.routing.disjoint import compute_routed_pair_price
from slicewave.placement.routing.paths import MAX_SRLG_BRANCHES, PathSearchWorkspace, find_best_path

_MAX_IMPROVING_BRANCHES = 32  # the limit once a pair is known; more lowers few prices, and slows every solver


@inline
def has_srlgs(substrate: Substrate) -> bool:
    """Return whether any two links share an SRLG."""
    return len(substrate.risks.link) > 0


@inner
def route_srlg_disjoint_backup(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    draft: Placement,
    virtual_link: int,
    max_latency: int,
) -> None:
    """Give the routed `virtual_link` the cheapest backup within `max_latency` that shares no risk with it.

    The backup is left UNROUTED if there is none. No bandwidth is reserved.
    """
    risks = substrate.risks
    hidden_count = 0
    for link in draft.path[virtual_link, : draft.hops[virtual_link]]:
        for risk in risks.risk[risks.first_risk[link] : risks.first_risk[link + 1]]:
            hidden_count = _hide_risk(substrate, workspace, risk, hidden_count)
    backup = get_partner(demand, virtual_link)
    path = draft.path[backup]
    draft.hops[backup] = _route_and_unhide(
        substrate, demand, workspace, draft, virtual_link, max_latency, hidden_count, path
    )


@inner
def make_srlg_disjoint(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    draft: Placement,
    virtual_link: int,
    max_latency: int,
) -> None:
    """Replace the link-disjoint paths of `virtual_link` and its backup if they share an SRLG.

    Both new paths are within `max_latency`. The backup is left UNROUTED if no pair is found. No bandwidth
    is reserved.
    """
    backup = get_partner(demand, virtual_link)
    working_path = draft.path[virtual_link, : draft.hops[virtual_link]]
    risk = _find_shared_risk(substrate, working_path, draft.path[backup, : draft.hops[backup]])
    if risk == NONE:
        return
    link_disjoint_price = compute_routed_pair_price(substrate, demand, draft, virtual_link)
    route_srlg_disjoint_backup(substrate, demand, workspace, draft, virtual_link, max_latency)
    if draft.hops[backup] != UNROUTED or not _has_unavoidable_risk(
        substrate, demand, workspace, draft, virtual_link, max_latency
    ):
        _search_pairs(
            substrate, demand, workspace, draft, virtual_link, max_latency, risk, link_disjoint_price
        )


@inner
def _search_pairs(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    draft: Placement,
    virtual_link: int,
    max_latency: int,
    first_risk: int,
    target_price: int,
) -> None:
    """Improve the pair of `virtual_link` in `draft`, until its price is at most `target_price`."""
    backup = get_partner(demand, virtual_link)
    best_price = compute_routed_pair_price(substrate, demand, draft, virtual_link)
    # The two paths are interchangeable, so the root has one branch.
    workspace.banned_risk[0] = first_risk
    workspace.banned_path[0] = 0
    depth = 1
    for branch_count in range(MAX_SRLG_BRANCHES - 1):
        is_at_limit = best_price < UNBOUNDED and branch_count >= _MAX_IMPROVING_BRANCHES
        if depth == 0 or best_price <= target_price or is_at_limit:
            return
        first_hops = _route_with_bans(
            substrate, demand, workspace, draft, virtual_link, max_latency, depth, 0
        )
        second_hops = _route_with_bans(
            substrate, demand, workspace, draft, virtual_link, max_latency, depth, 1
        )
        if first_hops != UNROUTED and second_hops != UNROUTED:
            first_path = workspace.pair[0, :first_hops]
            second_path = workspace.pair[1, :second_hops]
            price = _sum_link_values(substrate.link_price, first_path) + _sum_link_values(
                substrate.link_price, second_path
            )
            risk = _find_shared_risk(substrate, first_path, second_path)
            if price < best_price and risk != NONE:
                workspace.banned_risk[depth] = risk
                workspace.banned_path[depth] = 1
                depth += 1
                continue
            if price < best_price:
                best_price = price
                first_key = (_sum_link_values(substrate.latency, first_path), first_hops)
                is_first_working = first_key <= (
                    _sum_link_values(substrate.latency, second_path),
                    second_hops,
                )
                set_path(draft, virtual_link if is_first_working else backup, first_path)
                set_path(draft, backup if is_first_working else virtual_link, second_path)
        while depth > 0 and workspace.banned_path[depth - 1] == 0:
            depth -= 1
        if depth > 0:
            workspace.banned_path[depth - 1] = 0


@inner
def _has_unavoidable_risk(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    draft: Placement,
    virtual_link: int,
    max_latency: int,
) -> bool:
    """Return whether one risk is on every path of `virtual_link`, which branching is slow to find."""
    risks = substrate.risks
    for link in draft.path[virtual_link, : draft.hops[virtual_link]]:
        for risk in risks.risk[risks.first_risk[link] : risks.first_risk[link + 1]]:
            workspace.banned_risk[0] = risk
            workspace.banned_path[0] = 0
            if (
                _route_with_bans(substrate, demand, workspace, draft, virtual_link, max_latency, 1, 0)
                == UNROUTED
            ):
                return True
    return False


@inner
def _route_with_bans(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    draft: Placement,
    virtual_link: int,
    max_latency: int,
    depth: int,
    path_index: int,
) -> int:
    """Fill `workspace.pair[path_index]` under the first `depth` bans. Return its hop count, or UNROUTED."""
    hidden_count = 0
    for level in range(depth):
        if workspace.banned_path[level] == path_index:
            hidden_count = _hide_risk(substrate, workspace, workspace.banned_risk[level], hidden_count)
    path = workspace.pair[path_index]
    return _route_and_unhide(
        substrate, demand, workspace, draft, virtual_link, max_latency, hidden_count, path
    )


@inline
def _hide_risk(substrate: Substrate, workspace: PathSearchWorkspace, risk: int, hidden_count: int) -> int:
    """Make the residual bandwidth of each link of `risk` negative. Return the new count of hidden links."""
    risks = substrate.risks
    for link in risks.link[risks.first_link[risk] : risks.first_link[risk + 1]]:
        if substrate.link_free[link] >= 0:
            substrate.link_free[link] = FAILED - substrate.link_free[link]
            workspace.hidden_links[hidden_count] = link
            hidden_count += 1
    return hidden_count


@inner
def _route_and_unhide(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    draft: Placement,
    virtual_link: int,
    max_latency: int,
    hidden_count: int,
    path: IntArray,
) -> int:
    """Fill `path` for `virtual_link`, then restore the hidden links. Return its hop count, or UNROUTED."""
    start = draft.hosts[demand.source[virtual_link]]
    goal = draft.hosts[demand.target[virtual_link]]
    hop_count = find_best_path(
        substrate, workspace, start, goal, demand.bandwidth[virtual_link], max_latency, path
    )
    for link in workspace.hidden_links[:hidden_count]:
        substrate.link_free[link] = FAILED - substrate.link_free[link]
    return hop_count


@inner
def _find_shared_risk(substrate: Substrate, first_path: IntArray, second_path: IntArray) -> int:
    """Return the lowest index of a risk that both paths contain, or NONE. SRLGs come before single links."""
    risks = substrate.risks
    shared = NONE
    for link in first_path:
        for risk in risks.risk[risks.first_risk[link] : risks.first_risk[link + 1]]:
            for other_link in second_path:
                for entry in range(risks.first_risk[other_link], risks.first_risk[other_link + 1]):
                    if risks.risk[entry] == risk and (shared == NONE or risk < shared):
                        shared = risk
    return shared


@inline
def _sum_link_values(values: IntArray, links: IntArray) -> int:
    """Return the sum of `values` over `links`. It saturates, so that two such sums cannot overflow."""
    total = 0
    for link in links:
        total = min(total + values[link], UNBOUNDED // 2)
    return total
