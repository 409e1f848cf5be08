"""Depth-first branch and bound over hosts, in a relaxation where virtual links do not compete for bandwidth.

That relaxation is much tighter than the LP relaxation of the flow model. Most requests end here, with a
placement that attains its bound. For the others, HiGHS gets only the hosts that could still improve the cost.
"""

import math
from typing import NamedTuple

import numpy as np

from slicewave.jit import FloatArray, IntArray, inline, monomorphic_kernel
from slicewave.jit.references import by_reference
from slicewave.placement.model.arrays import (
    RELEASE,
    RESERVE,
    UNPLACED,
    Placement,
    adjust_node_residuals,
    adjust_residuals,
    copy_placement,
)
from slicewave.placement.model.costs import compute_host_cost, compute_variable_cost
from slicewave.placement.routing.links import route_hosts
from slicewave.placement.solvers.path_cost_cache import (
    COST_SCALE,
    INFINITE_COST,
    MAX_COSTED_HOPS,
    CostArray,
    compute_reference_cost,
    get_row_index,
)
from slicewave.placement.solvers.search_space import SearchSpace, compute_lookahead_bound
from slicewave.quantities import UNIT


class BranchStack(NamedTuple):
    """The state of the enumeration, which persists between calls of `enumerate_hosts`."""

    untried_costs: CostArray  # depth, node -> the search cost of that host; INFINITE_COST once it is tried
    prefix_cost: IntArray  # depth -> the search cost of the functions before it
    suffix_bound: IntArray  # depth -> a lower bound on the search cost of the functions after it
    min_relaxed_cost: FloatArray  # function, node -> the minimum over the visited leaves with that host
    routed: Placement  # a work array for the routed placement of a leaf
    depth: IntArray  # one entry: where the enumeration resumes
    price_step: int  # every path price is a multiple of this, which undoes the rounding of the cached costs

    @staticmethod
    def allocate(space: SearchSpace) -> "BranchStack":
        function_count = len(space.demand.resources)
        node_count = len(space.substrate.node_free)
        return BranchStack(
            untried_costs=space.host_cost.copy(),
            prefix_cost=np.zeros(function_count + 1, np.int64),
            suffix_bound=np.zeros(function_count + 1, np.int64),
            min_relaxed_cost=np.full((function_count, node_count), math.inf),
            routed=Placement.allocate_draft(function_count, len(space.demand.bandwidth), node_count),
            depth=np.zeros(1, np.int64),
            price_step=int(np.gcd.reduce(space.substrate.link_price)) or 1,
        )


@monomorphic_kernel
def enumerate_hosts(
    space: SearchSpace, stack: BranchStack, best_cost: float, max_branches: int
) -> tuple[float, bool]:
    """Visit each assignment of hosts whose relaxed cost is below `best_cost`, and try to route it.

    Args:
        space: Its `best` receives each improved placement.
        stack: The state of the enumeration.
        best_cost: The variable cost of the incumbent, or infinity.
        max_branches: The call returns after this many branches. A further call resumes the enumeration.

    Returns:
        The new best cost, and whether the enumeration is complete. Only then is `stack.min_relaxed_cost` a
        lower bound.
    """
    space = by_reference(space)
    substrate = space.substrate
    demand = space.demand
    draft = space.draft
    depth = stack.depth[0]
    cutoff = _compute_cutoff(space, best_cost)
    branch_count = 0
    adjust_residuals(substrate, demand, draft, RESERVE)
    while depth >= 0 and branch_count < max_branches:
        function = space.order[depth]
        untried_costs = stack.untried_costs[depth]
        if draft.hosts[function] == UNPLACED:  # the search has just descended to this depth
            remaining = cutoff - stack.prefix_cost[depth]
            stack.suffix_bound[depth] = compute_lookahead_bound(space, depth, remaining, untried_costs)[0]
        else:
            adjust_node_residuals(substrate, demand, function, draft.hosts[function], RELEASE)
            draft.hosts[function] = UNPLACED
        host = 0
        for node in range(len(substrate.node_free)):
            if untried_costs[node] < untried_costs[host]:
                host = node
        stack.prefix_cost[depth + 1] = stack.prefix_cost[depth] + untried_costs[host]
        untried_costs[host] = INFINITE_COST
        if stack.prefix_cost[depth + 1] + stack.suffix_bound[depth] >= cutoff:
            depth -= 1
            continue
        branch_count += 1
        draft.hosts[function] = host
        adjust_node_residuals(substrate, demand, function, host, RESERVE)
        if depth + 1 < len(demand.resources):
            depth += 1
        elif _record_relaxed_cost(space, stack) < best_cost:
            cost = _route_leaf(space, stack)
            if cost < best_cost:
                best_cost = cost
                cutoff = _compute_cutoff(space, cost)
                copy_placement(demand, stack.routed, space.best)
    adjust_residuals(substrate, demand, draft, RELEASE)
    stack.depth[0] = depth
    return best_cost, depth < 0


@inline
def _route_leaf(space: SearchSpace, stack: BranchStack) -> float:
    """Route the draft's hosts into `stack.routed`. Return the variable cost, or infinity if routing fails."""
    substrate = space.substrate
    demand = space.demand
    adjust_residuals(substrate, demand, space.draft, RELEASE)
    link_cost = route_hosts(substrate, demand, space.path_search, space.draft.hosts, stack.routed)
    adjust_residuals(substrate, demand, space.draft, RESERVE)
    if link_cost == math.inf:
        return math.inf
    return compute_variable_cost(substrate, demand, space.costs, stack.routed)


@inline
def _compute_cutoff(space: SearchSpace, variable_cost: float) -> int:
    """Return a search cost that no placement cheaper than `variable_cost` reaches."""
    substrate = space.substrate
    demand = space.demand
    excess_cost = variable_cost
    if not demand.share_nodes:
        for bandwidth in demand.bandwidth:
            excess_cost -= bandwidth * (substrate.min_link_price / UNIT)
    if excess_cost <= 0:
        return 0
    rounding_margin = 1 + len(demand.bandwidth) * MAX_COSTED_HOPS  # weights round up, by at most 1 per hop
    search_cost = excess_cost / compute_reference_cost(substrate, demand, space.costs) * COST_SCALE
    return int(min(search_cost + rounding_margin, INFINITE_COST))


@inline
def _record_relaxed_cost(space: SearchSpace, stack: BranchStack) -> float:
    """Return the relaxed variable cost of the draft's hosts, in units, and record it in `stack`."""
    substrate = space.initial_substrate
    demand = space.demand
    cache = space.path_costs
    hosts = space.draft.hosts
    cost = compute_host_cost(demand, space.costs, hosts)
    min_price = 0 if demand.share_nodes else substrate.min_link_price
    for virtual_link in range(len(demand.bandwidth)):
        source = hosts[demand.source[virtual_link]]
        target = hosts[demand.target[virtual_link]]
        row = get_row_index(
            substrate, demand, space.path_search, cache, space.transport, virtual_link, source
        )
        price = min_price + cache.rows[row, target] / cache.weight[virtual_link] * substrate.median_link_price
        price = math.ceil(price / stack.price_step * (1 - 1e-12)) * stack.price_step
        cost += demand.bandwidth[virtual_link] * (price / UNIT)
    for function in range(len(demand.resources)):
        host = hosts[function]
        stack.min_relaxed_cost[function, host] = min(stack.min_relaxed_cost[function, host], cost)
    return cost
