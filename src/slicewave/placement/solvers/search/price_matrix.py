"""Fast cheapest paths for a search with prices, which needs the rows of most nodes and routes many drafts.

All rows of a virtual link are computed together, by a Bellman-Ford whose vector lanes are the start nodes. A
row is then the heuristic of an A* search, which leaves the cheapest path only where the draft has filled it.
"""

from typing import NamedTuple

import numpy as np

from slicewave.jit import BoolArray, IntArray, inline, inner
from slicewave.placement.model.arrays import (
    NONE,
    RESERVE,
    UNBOUNDED,
    UNPLACED,
    UNROUTED,
    adjust_node_residuals,
    adjust_path_residuals,
    get_partner,
    is_backup,
)
from slicewave.placement.routing.links import route_link
from slicewave.placement.routing.paths import advance_mark
from slicewave.placement.solvers.path_cost_cache import (
    INFINITE_COST,
    MAX_BITSET_NODES,
    MAX_COSTED_HOPS,
    CostArray,
    compute_row_length,
    get_row_index,
)
from slicewave.placement.solvers.search_space import SearchSpace, compute_function_cost, undo_place

_MEDIAN_PRICE = 2**20  # the median link price in the matrix
_MAX_PRICE = MAX_COSTED_HOPS * _MEDIAN_PRICE  # prices saturate here, as search costs do

# The work of routing, in the steps of the beam search.
_EXPANSION_STEPS = 2  # for each node that A* expands
_CONSTRAINED_LINK_STEPS = 20  # for a link with a latency bound or a backup


class PriceMatrix(NamedTuple):
    """The work arrays of `fill_all_rows`. They are empty in a search that does not use it."""

    link_order: IntArray  # the virtual links, in descending order of bandwidth
    prices: CostArray  # node, start node -> the lowest price of a path between them, or INFINITE_COST
    is_changed: BoolArray  # node -> whether its prices have fallen since its links were last relaxed

    @staticmethod
    def allocate(virtual_link_count: int, node_count: int) -> "PriceMatrix":
        return PriceMatrix(
            link_order=np.zeros(virtual_link_count, np.int64),
            prices=np.zeros((node_count, compute_row_length(node_count)), np.int32),
            is_changed=np.zeros(node_count, np.bool_),
        )


def can_cache_all_rows(space: SearchSpace) -> bool:
    """Return whether `space` is small enough for `fill_all_rows`."""
    node_count = len(space.substrate.node_free)
    row_count = len(space.demand.bandwidth) * node_count
    return node_count <= MAX_BITSET_NODES and row_count < len(space.path_costs.rows)


@inner
def fill_all_rows(space: SearchSpace, matrix: PriceMatrix) -> None:
    """Fill the empty cache with the row of every node, for each working link without a latency bound.

    A virtual link can use all links that one with more bandwidth can, so its prices start from that one's.
    """
    substrate = space.initial_substrate
    demand = space.demand
    cache = space.path_costs
    link_order, prices, is_changed = matrix
    _sort_links(demand.bandwidth, link_order)
    for node in range(len(prices)):
        prices[node][:] = INFINITE_COST
        prices[node, node] = 0
        is_changed[node] = True
    min_price = np.int32(0 if demand.share_nodes else _scale_price(space, substrate.min_link_price))
    previous_bandwidth = 0
    for virtual_link in link_order[: len(demand.bandwidth)]:
        if is_backup(demand, virtual_link) or demand.max_latency[virtual_link] != UNBOUNDED:
            continue
        bandwidth = demand.bandwidth[virtual_link]
        for node in range(len(prices)):
            for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
                is_changed[node] |= bandwidth <= substrate.link_free[substrate.link[arc]] < previous_bandwidth
        previous_bandwidth = bandwidth
        _relax_prices(space, bandwidth, prices, is_changed)
        cost_per_price = np.float32(cache.weight[virtual_link] / _MEDIAN_PRICE)
        for start in range(len(prices)):
            cache.row_count[0] += 1
            cache.row_index[virtual_link, start] = cache.row_count[0]
            row = cache.rows[cache.row_count[0]]
            _convert_prices(prices[start], min_price, cost_per_price, row)
            row[start] = 0 if demand.share_nodes else INFINITE_COST


@inline
def _sort_links(bandwidth: IntArray, link_order: IntArray) -> None:
    for virtual_link in range(len(bandwidth)):
        position = virtual_link
        while position and bandwidth[link_order[position - 1]] < bandwidth[virtual_link]:
            link_order[position] = link_order[position - 1]
            position -= 1
        link_order[position] = virtual_link


@inline
def _scale_price(space: SearchSpace, price: int) -> int:
    return int(min(price / space.substrate.median_link_price * _MEDIAN_PRICE, _MAX_PRICE))


@inline
def _relax_prices(space: SearchSpace, bandwidth: int, prices: CostArray, is_changed: BoolArray) -> None:
    """Lower `prices` along the links that have `bandwidth`, until no node `is_changed`."""
    substrate = space.initial_substrate
    has_changes = True
    while has_changes:
        has_changes = False
        for node in range(len(prices)):
            if not is_changed[node]:
                continue
            is_changed[node] = False
            has_changes = True
            for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
                link = substrate.link[arc]
                head = substrate.head[arc]
                if substrate.link_free[link] >= bandwidth:
                    price = np.int32(_scale_price(space, substrate.link_price[link]))
                    is_changed[head] |= _relax_row(prices[node], price, prices[head])


@inline
def _relax_row(source: CostArray, price: np.int32, target: CostArray) -> bool:
    """Lower each entry of `target` to that of `source` plus `price`. Return whether any changed."""
    changed_bits = np.int32(0)
    for start in range(len(target)):
        saturated_sum = max(min(np.int32(source[start] + price), np.int32(_MAX_PRICE)), source[start])
        lowest = min(target[start], saturated_sum)
        changed_bits = np.int32(changed_bits | np.int32(lowest ^ target[start]))
        target[start] = lowest
    return bool(changed_bits != 0)


@inline
def _convert_prices(
    prices: CostArray, min_price: np.int32, cost_per_price: np.float32, row: CostArray
) -> None:
    for node in range(len(row)):
        cost = np.int32(np.float32(np.int32(prices[node] - min_price)) * cost_per_price)
        row[node] = cost if prices[node] < np.int32(INFINITE_COST) else np.int32(INFINITE_COST)


@inner
def try_place_by_rows(space: SearchSpace, function: int, node: int) -> int:
    """Do what `try_place` does, with `route_by_row`."""
    adjacency = space.adjacency
    draft = space.draft
    draft.hosts[function] = node
    adjust_node_residuals(space.substrate, space.demand, function, node, RESERVE)
    for arc in range(adjacency.first_arc[function], adjacency.first_arc[function + 1]):
        if draft.hosts[adjacency.neighbour[arc]] != UNPLACED:
            route_by_row(space, adjacency.virtual_link[arc], INFINITE_COST)
            if draft.hops[adjacency.virtual_link[arc]] == UNROUTED:
                undo_place(space, function)
                return INFINITE_COST
    return compute_function_cost(space, function)


@inner
def route_by_row(space: SearchSpace, virtual_link: int, max_cost: int) -> int:
    """Route a link of the draft as `route_link` does, and return the steps of work.

    The link may stay unrouted if its search cost would exceed `max_cost`.
    """
    demand = space.demand
    draft = space.draft
    workspace = space.path_search
    if demand.max_latency[virtual_link] != UNBOUNDED or get_partner(demand, virtual_link) != NONE:
        route_link(space.substrate, demand, workspace, draft, virtual_link)
        return _CONSTRAINED_LINK_STEPS
    # The search runs backwards, so that the parent links lead from the source to the target.
    start = draft.hosts[demand.target[virtual_link]]
    node = draft.hosts[demand.source[virtual_link]]
    is_found, expanded_count = _run_a_star(space, virtual_link, start, node, max_cost)
    if is_found:
        draft.hops[virtual_link] = 0
        while node != start:
            draft.path[virtual_link, draft.hops[virtual_link]] = workspace.parent_link[node]
            draft.hops[virtual_link] += 1
            node = workspace.parent[node]
        adjust_path_residuals(space.substrate, demand, draft, virtual_link, RESERVE)
    return 1 + _EXPANSION_STEPS * expanded_count


@inline
def _run_a_star(
    space: SearchSpace, virtual_link: int, start: int, goal: int, max_cost: int
) -> tuple[bool, int]:
    """Leave the cheapest path in the parents of `space.path_search`. Of equal ones, it has the fewest hops.

    Returns:
        Whether a path was found, and the number of nodes that were expanded.
    """
    substrate = space.substrate
    demand = space.demand
    workspace = space.path_search
    cache = space.path_costs
    bandwidth = demand.bandwidth[virtual_link]
    row = cache.rows[
        get_row_index(space.initial_substrate, demand, workspace, cache, space.transport, virtual_link, goal)
    ]
    price_per_cost = substrate.median_link_price / cache.weight[virtual_link]
    min_price = 0 if demand.share_nodes else substrate.min_link_price
    max_estimate = UNBOUNDED
    if max_cost < MAX_COSTED_HOPS * cache.weight[virtual_link]:
        max_estimate = min_price + int(max_cost * price_per_cost) + len(row)
    closed_mark = advance_mark(workspace)
    open_mark = closed_mark + 1
    open_nodes = workspace.queue  # they are few, so a scan is faster than a heap
    estimates = workspace.latency  # node -> its distance plus the heuristic
    workspace.distance[start] = 0
    open_count = 0
    expanded_count = 0
    node = start
    while node != goal:
        workspace.visit_mark[node] = closed_mark
        expanded_count += 1
        for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
            link = substrate.link[arc]
            head = substrate.head[arc]
            if substrate.link_free[link] < bandwidth or (head != goal and row[head] == INFINITE_COST):
                continue
            distance = workspace.distance[node] + substrate.link_price[link] + 1  # the 1 counts hops
            estimate = distance if head == goal else distance + min_price + int(row[head] * price_per_cost)
            # A closed node may be opened again, since the rounding of the rows makes them inconsistent.
            is_shorter = workspace.visit_mark[head] < closed_mark or distance < workspace.distance[head]
            if estimate > max_estimate or not is_shorter:
                continue
            if workspace.visit_mark[head] != open_mark:
                workspace.visit_mark[head] = open_mark
                open_nodes[open_count] = head
                open_count += 1
            if head == goal:
                max_estimate = estimate
            estimates[head] = estimate
            workspace.distance[head] = distance
            workspace.parent[head] = node
            workspace.parent_link[head] = link
        if not open_count:
            return False, expanded_count
        best_index = 0
        for index in range(1, open_count):
            if estimates[open_nodes[index]] < estimates[open_nodes[best_index]]:
                best_index = index
        node = open_nodes[best_index]
        open_count -= 1
        open_nodes[best_index] = open_nodes[open_count]
    return True, expanded_count
