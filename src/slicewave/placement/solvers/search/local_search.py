"""A local search that improves the beam's placement where nodes or links have prices.

The beam's look-ahead bound gives the links between unplaced functions the lowest price of the network, and
each unplaced function its cheapest host. With prices that is far too low, so the beam commits to a part of
the network before it can tell what the rest will cost there. This search compares complete placements.

It starts from the beam's placement and from greedy ones around many nodes. Each round anneals every member
of that population and drops the worse half (successive halving; Karnin, Koren and Somekh, 2013). A move
removes a few functions and puts each back on its cheapest host (ruin and recreate; Schrimpf et al., 2000).

A move is first costed by the rows, which ignore that virtual links compete for bandwidth. Its links are
routed only if that estimate would be accepted.
"""

import math
from typing import NamedTuple

import numpy as np

from slicewave.jit import IntArray, inline, inner, monomorphic_kernel
from slicewave.jit.records import Record, Table
from slicewave.jit.references import by_reference, passed_by_reference
from slicewave.jit.rng import draw_integer, draw_uniform
from slicewave.placement.model.arrays import (
    NONE,
    UNPLACED,
    UNROUTED,
    compute_path_price,
    copy_array,
)
from slicewave.placement.solvers.path_cost_cache import (
    COST_SCALE,
    INFINITE_COST,
    CostArray,
    convert_price_to_cost,
)
from slicewave.placement.solvers.search.price_matrix import route_by_row
from slicewave.placement.solvers.search_space import (
    SearchSpace,
    assign_host,
    compute_incremental_costs,
    exceeds_chain_budget,
    get_link_cost,
    order_functions,
    release_draft,
    update_best,
)

_MAX_MEMBERS = 16  # more cover more of a large network, and leave less work for each
_MAX_RUINED_FUNCTIONS = 6  # in one move; larger moves escape more local optima, and fail more often
_SWAP_PROBABILITY = 0.4  # that a move forces a function onto the host of another
_TEMPERATURE = 0.05  # at the start of a round, relative to the search cost of one function
_MAX_TEMPERATURE_COST = 4 * COST_SCALE  # any more is mostly unavoidable, as a migration penalty is
_MIN_EXCESS = 0.001  # a placement whose cost exceeds its estimate by a lower fraction is not worth rerouting

# The fractions of the budget for creating the members, and in addition for reordering the links.
_CREATION_FRACTION = 0.25
_REORDERING_FRACTION = 0.05

# The work of each operation, in steps.
_MOVE_STEPS = 2  # filling the draft, besides half a step for each function
_HOST_STEPS = 2  # choosing a host, besides the pass over the nodes
_NODES_PER_STEP = 64
_CHAIN_REPAIR_STEPS = 100


class _Progress(Record):
    steps: int  # of work so far
    row_count: int  # of the cache, when its rows were last counted as work
    best_cost: int  # of `space.best`
    best_excess: int  # by how much that exceeds its estimate


@passed_by_reference
class Population(NamedTuple):
    """The work arrays of the local search."""

    hosts: IntArray  # member, function -> its host in the member's best placement
    cost: IntArray  # member -> the cost of that placement
    current_hosts: IntArray  # function -> its host in the placement that is being annealed
    kept_hosts: IntArray  # function -> its host, or UNPLACED if `_recreate_draft` is to choose one
    progress: Table[_Progress]  # one row

    @staticmethod
    def allocate(function_count: int) -> "Population":
        return Population(
            hosts=np.zeros((_MAX_MEMBERS, function_count), np.int64),
            cost=np.zeros(_MAX_MEMBERS, np.int64),
            current_hosts=np.zeros(function_count, np.int64),
            kept_hosts=np.zeros(function_count, np.int64),
            progress=_Progress.create_table(1),
        )


@monomorphic_kernel
def improve_placement(
    space: SearchSpace,
    population: Population,
    link_order: IntArray,
    best_cost: int,
    is_exhausted: bool,
    budget_steps: float,
) -> None:
    """Search for about `budget_steps`, and replace `space.best` by any placement below `best_cost`.

    Args:
        space: As the beam search left it, with a placement in `space.best`.
        population: Work arrays.
        link_order: The order in which to route the virtual links. It is changed.
        best_cost: The search cost of `space.best`.
        is_exhausted: Whether the beam tried all hosts, so that only other routes could be cheaper.
        budget_steps: The work, in the steps of the beam search.
    """
    space = by_reference(space)
    link_order = link_order[: len(space.demand.bandwidth)]
    progress = population.progress[0]
    progress.steps = 0
    progress.row_count = space.path_costs.row_count[0]
    progress.best_cost = best_cost
    progress.best_excess = max(best_cost - _load_hosts(space, population, space.best.hosts), 0)
    release_draft(space)
    if is_exhausted and not _has_detours(progress):
        return
    member_count = _create_members(space, population, budget_steps * _CREATION_FRACTION)
    for remaining_rounds in range(1 + math.ceil(math.log2(member_count)), 0, -1):
        member_steps = (budget_steps - progress.steps) / remaining_rounds / member_count
        for member in range(member_count):
            _anneal_member(space, population, link_order, member, member_steps)
        for _ in range(member_count // 2):
            worst = _find_worst_member(population, member_count)
            member_count -= 1
            population.cost[worst] = population.cost[member_count]
            copy_array(population.hosts[member_count], population.hosts[worst])
    _reorder_links(space, population, link_order, progress.steps + budget_steps * _REORDERING_FRACTION)


@inline
def _has_detours(progress: _Progress) -> bool:
    """Return whether the links of the best placement keep one another off their cheapest paths."""
    return progress.best_excess > _MIN_EXCESS * progress.best_cost


@inline
def _create_members(space: SearchSpace, population: Population, max_steps: float) -> int:
    """Fill `population` with `space.best` and the cheapest greedy placements. Return their number."""
    function_count = len(space.demand.resources)
    node_count = len(space.substrate.node_free)
    copy_array(space.best.hosts, population.hosts[0])
    population.cost[0] = 0  # so that it is not replaced
    member_count = 1
    population.kept_hosts[:] = UNPLACED
    order_functions(space, 1.0)
    first_node = draw_integer(space.rng_state, node_count)
    for offset in range(node_count):
        if population.progress[0].steps > max_steps:
            break
        is_full = member_count == _MAX_MEMBERS
        member = _find_worst_member(population, member_count) if is_full else member_count
        cutoff = population.cost[member] if is_full else INFINITE_COST
        cost = _recreate_draft(
            space, population, function_count, (first_node + offset) % node_count, NONE, cutoff
        )
        if cost < cutoff:
            population.cost[member] = cost
            copy_array(space.draft.hosts, population.hosts[member])
            member_count = max(member_count, member + 1)
        release_draft(space)
    return member_count


@inline
def _find_worst_member(population: Population, member_count: int) -> int:
    worst = 0
    for member in range(member_count):
        if population.cost[member] > population.cost[worst]:
            worst = member
    return worst


@inner
def _anneal_member(
    space: SearchSpace, population: Population, link_order: IntArray, member: int, steps: float
) -> None:
    """Anneal `member` for about `steps`, and leave its best placement and cost in `population`."""
    function_count = len(space.demand.resources)
    progress = population.progress[0]
    end_steps = progress.steps + steps
    hosts = population.current_hosts
    copy_array(population.hosts[member], hosts)
    cost = _route_draft(space, population, link_order, _load_hosts(space, population, hosts), INFINITE_COST)
    population.cost[member] = cost
    release_draft(space)
    max_temperature = _TEMPERATURE * min(progress.best_cost, _MAX_TEMPERATURE_COST) / function_count
    while progress.steps < end_steps:
        temperature = max_temperature * (end_steps - progress.steps) / steps
        tolerance = -temperature * math.log(1 - draw_uniform(space.rng_state))
        cutoff = min(cost + 1 + int(tolerance), INFINITE_COST)
        estimate = _draw_move(space, population, cutoff)
        new_cost = _route_draft(space, population, link_order, estimate, cutoff)
        if new_cost < cutoff:
            cost = new_cost
            copy_array(space.draft.hosts, hosts)
            if cost < population.cost[member]:
                population.cost[member] = cost
                copy_array(hosts, population.hosts[member])
        release_draft(space)


@inline
def _draw_move(space: SearchSpace, population: Population, cutoff: int) -> int:
    """Fill the draft with a neighbour of `population.current_hosts`, and return as `_recreate_draft` does.

    The first of the removed functions must change its host, and may be forced onto that of another.
    """
    function_count = len(space.demand.resources)
    rng_state = space.rng_state
    hosts = population.current_hosts
    order = space.order
    ruined_count = min(2 + draw_integer(rng_state, _MAX_RUINED_FUNCTIONS - 1), function_count)
    copy_array(hosts, population.kept_hosts)
    for position in range(ruined_count):
        other = position + draw_integer(rng_state, function_count - position)
        order[position], order[other] = order[other], order[position]
        population.kept_hosts[order[position]] = UNPLACED
    first_host = NONE
    if draw_uniform(rng_state) < _SWAP_PROBABILITY:
        first_host = hosts[order[ruined_count - 1]]
    return _recreate_draft(space, population, ruined_count, first_host, hosts[order[0]], cutoff)


@inline
def _load_hosts(space: SearchSpace, population: Population, hosts: IntArray) -> int:
    """Fill the empty draft with `hosts`, and return its estimate."""
    copy_array(hosts, population.kept_hosts)
    return _recreate_draft(space, population, 0, NONE, NONE, INFINITE_COST)


@inner
def _recreate_draft(
    space: SearchSpace, population: Population, ruined_count: int, first_host: int, old_host: int, cutoff: int
) -> int:
    """Fill the empty draft with hosts but no paths: the kept hosts, and then the cheapest of each other one.

    Args:
        space: Its `order` starts with the functions that have no kept host.
        population: Has the kept hosts.
        ruined_count: The number of functions without one.
        first_host: The host of the first of those functions, or NONE for its cheapest.
        old_host: A host that this function must not take, or NONE.
        cutoff: The draft is left incomplete as soon as its estimate reaches this.

    Returns:
        The estimate, which is the cost by the rows, or INFINITE_COST if the draft is incomplete.
    """
    function_count = len(space.demand.resources)
    progress = population.progress[0]
    costs = space.next_costs
    # The rows of links with a latency bound or a backup are computed on demand, by a search over all arcs.
    new_row_count = max(space.path_costs.row_count[0] - progress.row_count, 0)
    progress.row_count = space.path_costs.row_count[0]
    progress.steps += _MOVE_STEPS + function_count // 2 + new_row_count * len(space.substrate.head)
    estimate = 0
    for function in range(function_count):
        if population.kept_hosts[function] != UNPLACED:
            estimate += assign_host(space, function, population.kept_hosts[function])
    for position in range(ruined_count):
        function = space.order[position]
        progress.steps += _HOST_STEPS + len(costs) // _NODES_PER_STEP
        compute_incremental_costs(space, function, costs, True)
        if position == 0 and old_host != NONE:
            costs[old_host] = INFINITE_COST
        host = first_host if position == 0 and first_host != NONE else _find_cheapest_host(costs)
        estimate += costs[host]
        if estimate >= cutoff:
            return INFINITE_COST
        assign_host(space, function, host)
    return min(estimate, INFINITE_COST)


@inline
def _find_cheapest_host(costs: CostArray) -> int:
    min_cost = np.int32(INFINITE_COST)
    for node in range(len(costs)):
        min_cost = min(min_cost, costs[node])
    host = 0
    while costs[host] != min_cost:
        host += 1
    return host


@inner
def _route_draft(
    space: SearchSpace, population: Population, link_order: IntArray, estimate: int, cutoff: int
) -> int:
    """Route the draft, and save it if it is the best. Return its cost, or INFINITE_COST from `cutoff` on."""
    demand = space.demand
    draft = space.draft
    progress = population.progress[0]
    cost = estimate
    for virtual_link in link_order:
        if cost >= cutoff:
            return INFINITE_COST
        source_host = draft.hosts[demand.source[virtual_link]]
        cost -= get_link_cost(space, virtual_link, source_host, draft.hosts[demand.target[virtual_link]])
        progress.steps += route_by_row(space, virtual_link, cutoff - cost)
        if draft.hops[virtual_link] == UNROUTED:
            return INFINITE_COST
        price = compute_path_price(space.substrate, draft, virtual_link)
        cost += convert_price_to_cost(space.substrate, demand, space.path_costs, virtual_link, price)
    if cost >= cutoff:
        return INFINITE_COST
    needs_repair = exceeds_chain_budget(space)
    best_cost = update_best(space, cost, progress.best_cost)
    progress.steps += _CHAIN_REPAIR_STEPS if needs_repair else 0
    if best_cost < progress.best_cost:
        progress.best_cost = best_cost
        progress.best_excess = max(best_cost - estimate, 0)
        return best_cost
    return INFINITE_COST if needs_repair and cost < best_cost else cost  # the repair failed, or cost too much


@inline
def _reorder_links(
    space: SearchSpace, population: Population, link_order: IntArray, max_steps: float
) -> None:
    """Route the best hosts in other orders, in case their links compete for the cheapest paths."""
    progress = population.progress[0]
    cost = INFINITE_COST
    while progress.steps < max_steps and _has_detours(progress):
        first = draw_integer(space.rng_state, len(link_order))
        second = draw_integer(space.rng_state, len(link_order))
        link_order[first], link_order[second] = link_order[second], link_order[first]
        estimate = _load_hosts(space, population, space.best.hosts)
        new_cost = _route_draft(space, population, link_order, estimate, min(cost + 1, INFINITE_COST))
        release_draft(space)
        if new_cost > cost:
            link_order[first], link_order[second] = link_order[second], link_order[first]
        cost = min(cost, new_cost)
