"""Iterated beam search: a narrow beam, then wider ones in other orders, each pruned by the incumbent.

A member of the beam is a partial placement, stored as its hosts only. There is a single draft, which reserves
real bandwidth. It visits the members in tree order, so that moving to the next one usually replaces only one
function. Work is counted in steps of about one routing hop, so results do not depend on the machine.

With a transport graph, the draft routes no links. One pass then lists the cheapest complete assignments of
hosts, which the optical layer tries in that order.
"""

from typing import NamedTuple

import numpy as np

from slicewave.jit import IntArray, inline, inner, monomorphic_kernel
from slicewave.jit.references import by_reference
from slicewave.placement.model.arrays import NONE, UNBOUNDED, UNPLACED, get_partner, is_backup
from slicewave.placement.solvers.path_cost_cache import INFINITE_COST, CostArray, scale_transport_prices
from slicewave.placement.solvers.search.price_matrix import PriceMatrix, fill_all_rows, try_place_by_rows
from slicewave.placement.solvers.search_space import (
    SearchSpace,
    assign_host,
    compute_lookahead_bound,
    exceeds_chain_budget,
    get_link_cost,
    initialise_search,
    order_functions,
    release_draft,
    try_place,
    undo_place,
    update_best,
)
from slicewave.placement.solvers.transport_graph import has_vertices

_INITIAL_WIDTH = 4  # enough for most small requests
_WIDTH_GROWTH = 4  # the factor from one pass to the next; all earlier passes then cost a third of the last
# The factor on the budget while no placement is found. More admits placements that crowd out later requests.
_INFEASIBLE_BUDGET_FACTOR = 1.5
_CHILD_BUFFER_FACTOR = 3  # children are pruned when they reach this many times the width

# The work of each operation, in steps.
_LINK_STEPS = 2  # routing a virtual link without a latency bound
_BOUNDED_LINK_STEPS = 6  # routing one with a latency bound
_PRICED_LINK_STEPS = 14  # in addition, if links have prices
_A_STAR_LINK_STEPS = 2  # instead of that, for a link that is routed by its row
_PROTECTED_LINK_STEPS = 16  # in addition, for each of a working link and its backup
_CHAIN_REPAIR_STEPS = 100  # moving links to paths of lower latency
_NODES_PER_STEP = 160  # a vectorised pass over this many nodes


class Beam(NamedTuple):
    """The work arrays of the beam search."""

    steps: IntArray  # depth -> the work of placing that function and routing its links
    function_depth: IntArray  # function -> its position in the order
    prefix_cost: IntArray  # depth -> the cost of the draft's functions before that depth
    hosts: CostArray  # depth modulo 2, member, depth of a function -> its node
    child_bound: CostArray  # child -> a lower bound on the cost of its completions
    child_parent: CostArray  # child -> the member that it extends
    child_host: CostArray  # child -> the host that it adds
    link_cost: CostArray  # complete member -> the part of its cost that a transport graph estimates
    matrix: PriceMatrix

    @staticmethod
    def allocate(function_count: int, node_count: int, max_width: int, matrix_link_count: int = 0) -> "Beam":
        """Return the arrays. With `matrix_link_count`, up to that many virtual links use a price matrix."""
        max_child_count = _CHILD_BUFFER_FACTOR * max_width + node_count
        return Beam(
            steps=np.zeros(function_count + 1, np.int64),
            function_depth=np.zeros(function_count + 1, np.int64),
            prefix_cost=np.zeros(function_count + 1, np.int64),
            hosts=np.zeros((2, max_width, function_count), np.int32),
            child_bound=np.zeros(max_child_count, np.int32),
            child_parent=np.zeros(max_child_count, np.int32),
            child_host=np.zeros(max_child_count, np.int32),
            link_cost=np.zeros(max_width, np.int32),
            matrix=PriceMatrix.allocate(matrix_link_count, node_count if matrix_link_count else 0),
        )


class Assignment(NamedTuple):
    """A host for each function, with its search cost on a transport graph."""

    cost: int
    link_cost: int  # the part of `cost` that estimates the price of the working routes
    hosts: tuple[int, ...]


@monomorphic_kernel
def run_beam_search(
    space: SearchSpace, beam: Beam, budget_steps: float, has_scarcity_penalty: bool
) -> tuple[int, bool]:
    """Search for about `budget_steps`, and save the best placement in `space.best`.

    Returns:
        Its search cost, or INFINITE_COST if none was found; and whether a wider beam would be of no use.
    """
    space = by_reference(space)
    initialise_search(space)
    if len(beam.matrix.prices):
        fill_all_rows(space, beam.matrix)
    best_cost = INFINITE_COST
    total_steps = 0
    max_width = beam.hosts.shape[1]
    width = min(_INITIAL_WIDTH, max_width)
    while True:
        order_functions(space, 1.0 if total_steps else 0.0)  # every pass but the first has a random order
        _count_steps(space, beam)
        best_cost, pass_steps, is_exhaustive, _ = _run_pass(space, beam, width, best_cost)
        total_steps += pass_steps
        is_feasible = best_cost < INFINITE_COST
        if is_exhaustive or (is_feasible and _is_optimal(space, best_cost, has_scarcity_penalty)):
            return best_cost, True
        remaining_steps = budget_steps * (1 if is_feasible else _INFEASIBLE_BUDGET_FACTOR) - total_steps
        affordable_width = int(width * remaining_steps / pass_steps)
        if affordable_width < width:
            return best_cost, False
        width = min(width * _WIDTH_GROWTH, affordable_width, max_width)


def list_cheapest_hosts(
    space: SearchSpace, beam: Beam, width: int, order_noise: float
) -> tuple[list[Assignment], bool]:
    """Run one pass at the prices of `space.transport`.

    Args:
        space: Its `host_cost` has the solver's penalties, and is overwritten.
        beam: Work arrays for at least `width` members.
        width: The maximum number of assignments.
        order_noise: The `noise` of `order_functions`.

    Returns:
        The assignments, the cheapest first; and whether no other one is feasible.
    """
    member_count, is_exhaustive = _run_transport_pass(space, beam, width, order_noise)
    function_count = len(space.demand.resources)
    hosts = beam.hosts[function_count % 2, :member_count].take(beam.function_depth[:function_count], axis=1)
    costs = beam.child_bound[:member_count].tolist()
    link_costs = beam.link_cost[:member_count].tolist()
    return sorted(map(Assignment, costs, link_costs, map(tuple, hosts.tolist()))), is_exhaustive


@monomorphic_kernel
def _run_transport_pass(space: SearchSpace, beam: Beam, width: int, order_noise: float) -> tuple[int, bool]:
    """Leave complete assignments in `beam`. Return their number, and whether the pass was exhaustive."""
    space = by_reference(space)
    demand = space.demand
    graph = space.transport
    initialise_search(space)
    scale_transport_prices(space.substrate, demand, space.costs, graph)
    order_functions(space, order_noise)
    _count_steps(space, beam)
    for virtual_link in range(len(demand.bandwidth)):
        if not is_backup(demand, virtual_link):
            source_depth = beam.function_depth[demand.source[virtual_link]]
            target_depth = beam.function_depth[demand.target[virtual_link]]
            graph.starts_at_target[virtual_link] = target_depth < source_depth
    _, _, is_exhaustive, member_count = _run_pass(space, beam, width, INFINITE_COST)
    for member in range(member_count):
        beam.link_cost[member] = _sum_link_costs(space, beam, beam.hosts[len(demand.resources) % 2, member])
    return member_count, is_exhaustive


@inline
def _sum_link_costs(space: SearchSpace, beam: Beam, hosts: CostArray) -> int:
    """Return the cost in the rows of the working links of the complete member `hosts`."""
    demand = space.demand
    total = 0
    for virtual_link in range(len(demand.bandwidth)):
        if not is_backup(demand, virtual_link):
            source_depth = beam.function_depth[demand.source[virtual_link]]
            target_depth = beam.function_depth[demand.target[virtual_link]]
            start = hosts[min(source_depth, target_depth)]
            total += get_link_cost(space, virtual_link, start, hosts[max(source_depth, target_depth)])
    return total


@inline
def _is_optimal(space: SearchSpace, cost: int, has_scarcity_penalty: bool) -> bool:
    """Return whether `space.best`, whose search cost is `cost`, is not worth improving.

    Without prices and the scarcity penalty, it is enough that every virtual link has the minimum hop count,
    since the other penalties only break ties.
    """
    if has_scarcity_penalty or len(space.costs.host) or space.substrate.is_priced:
        return cost == 0
    for virtual_link in range(len(space.demand.bandwidth)):
        min_hops = space.substrate.min_backup_hops if is_backup(space.demand, virtual_link) else 1
        if space.best.hops[virtual_link] > (0 if space.demand.share_nodes else min_hops):
            return False
    return True


@inline
def _count_steps(space: SearchSpace, beam: Beam) -> None:
    """Fill `beam.steps` for the current order. A link is routed when the later of its endpoints is placed."""
    demand = space.demand
    function_depth = beam.function_depth
    for depth in range(len(demand.resources)):
        function_depth[space.order[depth]] = depth
        beam.steps[depth] = 1
    for virtual_link in range(len(demand.bandwidth)):
        is_bounded = demand.max_latency[virtual_link] != UNBOUNDED
        is_protected = get_partner(demand, virtual_link) != NONE
        steps = _BOUNDED_LINK_STEPS if is_bounded else _LINK_STEPS
        if len(beam.matrix.prices) and not (is_bounded or is_protected):
            steps += _A_STAR_LINK_STEPS
        elif space.substrate.is_priced:
            steps += _PRICED_LINK_STEPS
        if is_protected:
            steps += _PROTECTED_LINK_STEPS
        depth = max(function_depth[demand.source[virtual_link]], function_depth[demand.target[virtual_link]])
        beam.steps[depth] += steps


@inner
def _run_pass(space: SearchSpace, beam: Beam, width: int, best_cost: int) -> tuple[int, int, bool, int]:
    """Run one beam search, and copy any placement that costs less than `best_cost` to `space.best`.

    Returns:
        The new best cost, the steps of work, whether the pass was exhaustive (no child exceeded `width`), and
        the number of complete members that it leaves in `beam`, which is 0 without a transport graph.
    """
    function_count = len(space.demand.resources)
    node_count = len(space.substrate.node_free)
    next_costs = space.next_costs
    member_count = 1
    placed_count = 0  # of the draft
    total_steps = 0
    is_exhaustive = True
    for depth in range(function_count if has_vertices(space.transport) else function_count + 1):
        is_leaf = depth == function_count
        child_count = 0
        cutoff = best_cost  # a child is added only if its bound is below this
        for member in range(member_count):
            if is_leaf and beam.child_bound[member] >= best_cost:
                continue
            placed_count, steps = _load_member(
                space, beam, placed_count, beam.hosts[depth % 2, member], depth
            )
            total_steps += steps
            cost = beam.prefix_cost[depth]
            if placed_count < depth or cost >= min(cutoff, best_cost):
                continue
            if is_leaf:
                needs_repair = exceeds_chain_budget(space)
                best_cost = update_best(space, cost, best_cost)
                if needs_repair:  # the repaired paths differ from those that `beam.prefix_cost` counts
                    release_draft(space)
                    placed_count = 0
                    total_steps += _CHAIN_REPAIR_STEPS
                continue
            if _lacks_incident_bandwidth(space, depth):
                continue
            suffix_bound, evaluated_count = compute_lookahead_bound(space, depth, cutoff - cost, next_costs)
            total_steps += evaluated_count * (1 + len(next_costs) // _NODES_PER_STEP)
            bound = cost + suffix_bound
            if bound < cutoff:
                child_count = _add_children(beam, child_count, member, bound, cutoff, next_costs[:node_count])
            if child_count >= _CHILD_BUFFER_FACTOR * width:
                cutoff = _prune_children(beam, child_count, width)
                child_count = width
                is_exhaustive = False
        if child_count > width:
            _prune_children(beam, child_count, width)
            child_count = width
            is_exhaustive = False
        _promote_children(beam, child_count, depth)
        member_count = child_count
    release_draft(space)
    return best_cost, total_steps, is_exhaustive, member_count


@inline
def _load_member(
    space: SearchSpace, beam: Beam, placed_count: int, hosts: CostArray, depth: int
) -> tuple[int, int]:
    """Change the draft, which has `placed_count` functions, to the first `depth` of `hosts`.

    Returns:
        The number of functions now placed, which is below `depth` if one did not fit; and the steps of work.
    """
    order = space.order
    common_count = 0
    while common_count < placed_count and space.draft.hosts[order[common_count]] == hosts[common_count]:
        common_count += 1
    for position in range(common_count, placed_count):
        undo_place(space, order[position])
    steps = 0
    for position in range(common_count, depth):
        steps += beam.steps[position]
        if has_vertices(space.transport):
            cost = assign_host(space, order[position], hosts[position])
        elif len(beam.matrix.prices):
            cost = try_place_by_rows(space, order[position], hosts[position])
        else:
            cost = try_place(space, order[position], hosts[position])
        beam.prefix_cost[position + 1] = beam.prefix_cost[position] + cost
        if space.draft.hosts[order[position]] == UNPLACED:
            return position, steps
    return depth, steps


@inline
def _lacks_incident_bandwidth(space: SearchSpace, depth: int) -> bool:
    """Return whether the host of a placed function has too little bandwidth for its unrouted links."""
    substrate = space.substrate
    demand = space.demand
    adjacency = space.adjacency
    draft = space.draft
    if demand.share_nodes:
        return False
    for position in range(depth):
        function = space.order[position]
        unmet_demand = 0
        max_demand = 0
        min_demand = 0
        for virtual_arc in range(adjacency.first_arc[function], adjacency.first_arc[function + 1]):
            if draft.hosts[adjacency.neighbour[virtual_arc]] == UNPLACED:
                bandwidth = demand.bandwidth[adjacency.virtual_link[virtual_arc]]
                unmet_demand += bandwidth
                max_demand = max(max_demand, bandwidth)
                min_demand = bandwidth  # the arcs are in descending order of bandwidth
        host = draft.hosts[function]
        fits_max_demand = unmet_demand == 0
        for arc in range(substrate.first_arc[host], substrate.first_arc[host + 1]):
            if unmet_demand <= 0 and fits_max_demand:
                break
            residual = substrate.link_free[substrate.link[arc]]
            unmet_demand -= residual if residual >= min_demand else 0
            fits_max_demand |= residual >= max_demand
        if unmet_demand > 0 or not fits_max_demand:
            return True
    return False


@inline
def _add_children(
    beam: Beam, child_count: int, parent: int, parent_bound: int, cutoff: int, host_costs: CostArray
) -> int:
    """Add a child of `parent` for each host whose bound is below `cutoff`. Return the new child count."""
    for node in range(len(host_costs)):
        if host_costs[node] < cutoff - parent_bound:
            beam.child_bound[child_count] = parent_bound + host_costs[node]
            beam.child_parent[child_count] = parent
            beam.child_host[child_count] = node
            child_count += 1
    return child_count


@inline
def _prune_children(beam: Beam, child_count: int, width: int) -> int:
    """Keep the `width` children with the lowest bounds, in order. Return the highest bound kept."""
    bounds = beam.child_bound[:child_count]
    # Bisect for the lowest threshold with `width` bounds at or below it. Counting in int32 vectorises well.
    low = 0
    high = INFINITE_COST
    count_below = np.int32(0)  # of the bounds below `low`
    while low < high:
        middle = (low + high) // 2
        count = np.int32(0)
        for child in range(len(bounds)):
            count = np.int32(count + (bounds[child] <= np.int32(middle)))
        if count < width:
            low = middle + 1
            count_below = count
        else:
            high = middle
    threshold = low
    remaining_ties = width - count_below
    kept_count = 0
    for child in range(child_count):
        is_tie = bounds[child] == threshold
        if bounds[child] < threshold or (is_tie and remaining_ties > 0):
            remaining_ties -= is_tie
            bounds[kept_count] = bounds[child]
            beam.child_parent[kept_count] = beam.child_parent[child]
            beam.child_host[kept_count] = beam.child_host[child]
            kept_count += 1
    return threshold


@inline
def _promote_children(beam: Beam, child_count: int, depth: int) -> None:
    """Make the children the members at `depth + 1`."""
    for child in range(child_count):
        parent_hosts = beam.hosts[depth % 2, beam.child_parent[child]]
        child_hosts = beam.hosts[1 - depth % 2, child]
        for position in range(depth):
            child_hosts[position] = parent_hosts[position]
        child_hosts[depth] = beam.child_host[child]
