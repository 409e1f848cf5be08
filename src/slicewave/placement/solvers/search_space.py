"""The steps from which `search`, `mcts`, `nrpa` and `exact` build placements, one function at a time.

A search orders the functions (`order_functions`), gets the cost of each host for the next one
(`compute_incremental_costs`), extends or shortens the draft (`try_place`, `undo_place`), prunes by a lower
bound (`compute_lookahead_bound`), and saves complete drafts (`update_best`). Costs are the integer search
costs of `path_cost_cache`.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slicewave.jit import BoolArray, FloatArray, IntArray, WordArray, inline, inner, monomorphic_kernel
from slicewave.jit.references import by_reference
from slicewave.jit.rng import create_rng_state, derive_rng_state, draw_uniform
from slicewave.placement.model.arrays import (
    NONE,
    RELEASE,
    RESERVE,
    UNPLACED,
    Demand,
    Placement,
    Substrate,
    adjust_node_residuals,
    adjust_residuals,
    clear_draft,
    compute_path_price,
    copy_array,
    copy_placement,
    has_residual_resources,
    is_backup,
)
from slicewave.placement.model.costs import HostCosts
from slicewave.placement.requests import Request
from slicewave.placement.routing.links import compute_chain_excess, repair_chains
from slicewave.placement.routing.partial_placement import (
    VirtualAdjacency,
    add_function,
    build_virtual_adjacency,
    remove_function,
)
from slicewave.placement.routing.paths import PathSearchWorkspace
from slicewave.placement.solvers.path_cost_cache import (
    COST_SCALE,
    INFINITE_COST,
    CostArray,
    PathCostCache,
    compute_latency_divisor,
    compute_reference_cost,
    compute_row_length,
    convert_price_to_cost,
    get_row_index,
    reset_cache,
)
from slicewave.placement.solvers.transport_graph import NO_TRANSPORT_GRAPH, TransportGraph
from slicewave.placement.state.candidates import Infeasibility, count_hosts, filter_candidates
from slicewave.placement.state.solver_workspace import SolverWorkspace
from slicewave.placement.state.substrate_state import PlacementState

# In `order_functions`, each virtual link counts for its weight plus this fraction of the mean weight, because
# even a link with little bandwidth restricts the hosts.
_BASE_LINK_PRIORITY = 0.3
# The factor on links to functions that are not ordered yet. It decides only the first function, and ties.
_UNORDERED_LINK_FACTOR = 0.01


class SearchSpace(NamedTuple):
    """One request on one substrate, with the work arrays of a search.

    Kernels take it `by_reference`: copying it into each call would take much of the compile time.
    """

    substrate: Substrate  # the resources of `draft` are reserved in it
    initial_substrate: Substrate  # with the residual bandwidths from before any draft
    demand: Demand
    costs: HostCosts
    rng_state: WordArray
    path_search: PathSearchWorkspace
    draft: Placement  # the placement under construction
    best: Placement  # the best complete placement so far
    candidates: BoolArray  # function, node -> whether the node is a candidate host
    adjacency: VirtualAdjacency
    path_costs: PathCostCache
    order: IntArray  # depth -> the function that is placed at that depth
    priority: FloatArray  # function -> its connection to the functions ordered so far; 0 once it is ordered
    host_cost: CostArray  # function, node -> a solver's penalty plus `costs.host`, or INFINITE_COST
    activation_cost: CostArray  # node -> `costs.activation`, as a search cost
    next_costs: CostArray  # node -> a lower bound on the cost of placing the next function there
    chain_latency: CostArray  # node -> a work array for `_exclude_hosts_over_budget`
    transport: TransportGraph = NO_TRANSPORT_GRAPH  # its prices replace those of paths on the substrate


class SearchSpaceFactory:
    """Creates search spaces, and reuses their work arrays from one request to the next."""

    def __init__(self, seed: int) -> None:
        self.rng_state = create_rng_state()
        self._seed = seed
        self._initial_substrate: Substrate | None = None
        # One entry for the full substrate, and one for a region.
        self._get_work_arrays = lru_cache(2)(_allocate_work_arrays)

    def reseed(self, stream_key: object) -> None:
        """Start the random stream that the seed and `stream_key` determine."""
        self.rng_state[0] = derive_rng_state(self._seed, stream_key)

    def create(
        self, substrate: Substrate, demand: Demand, costs: HostCosts, workspace: SolverWorkspace
    ) -> SearchSpace | None:
        """Return a search space, or None if `filter_candidates` proves `demand` infeasible.

        The caller writes its penalties to `host_cost`, and then calls `initialise_search`.
        """
        path_search, draft, best, candidates = workspace
        if filter_candidates(substrate, demand, path_search, candidates)[0] != Infeasibility.NONE:
            return None
        if self._initial_substrate is None or self._initial_substrate.head is not substrate.head:
            self._initial_substrate = substrate._replace(link_free=substrate.link_free.copy())
        return SearchSpace(
            substrate,
            self._initial_substrate,
            demand,
            costs,
            self.rng_state,
            path_search,
            draft,
            best,
            candidates.hosts,
            *self._get_work_arrays(len(draft.hosts), len(draft.hops), len(substrate.node_free)),
        )

    def create_initialised(self, state: PlacementState, request: Request) -> SearchSpace | None:
        """Return an initialised space on the full substrate, without penalties and with ordered functions."""
        demand = state.get_demand(request)
        costs = state.compute_host_costs(request)
        space = self.create(state.substrate, demand, costs, state.get_workspace(request))
        if space is not None:
            self.reseed(request.id)
            space.host_cost[:, : len(state.node_capacity)] = 0
            _initialise_and_order(space)
        return space


def _allocate_work_arrays(
    function_count: int, virtual_link_count: int, node_count: int
) -> tuple[VirtualAdjacency, PathCostCache, IntArray, FloatArray, CostArray, CostArray, CostArray, CostArray]:
    """Return the fields of a `SearchSpace` from `adjacency` on."""
    row_length = compute_row_length(node_count)
    adjacency = VirtualAdjacency.allocate(function_count, virtual_link_count)
    path_costs = PathCostCache.allocate(virtual_link_count, node_count)
    order = np.zeros(function_count, np.int64)
    priority = np.zeros(function_count)
    host_cost = np.full((function_count, row_length), INFINITE_COST, np.int32)  # the padding stays infinite
    activation_cost, next_costs, chain_latency = np.zeros((3, row_length), np.int32)
    return adjacency, path_costs, order, priority, host_cost, activation_cost, next_costs, chain_latency


@monomorphic_kernel
def _initialise_and_order(space: SearchSpace) -> None:
    space = by_reference(space)
    initialise_search(space)
    order_functions(space, 0.0)


@inner
def initialise_search(space: SearchSpace) -> None:
    """Compute the data that all drafts of the request share, and clear the draft."""
    substrate = space.substrate
    demand = space.demand
    costs = space.costs
    copy_array(substrate.link_free, space.initial_substrate.link_free)
    build_virtual_adjacency(demand, space.adjacency)
    reset_cache(substrate, demand, costs, space.path_costs)
    clear_draft(demand, space.draft)
    reference_cost = compute_reference_cost(substrate, demand, costs)
    for function in range(len(demand.resources)):
        for node in range(len(substrate.node_free)):
            price = int(costs.host[function, node] / reference_cost * COST_SCALE) if len(costs.host) else 0
            cost = min(space.host_cost[function, node] + price, INFINITE_COST)
            space.host_cost[function, node] = cost if space.candidates[function, node] else INFINITE_COST
    for node in range(len(costs.activation)):
        space.activation_cost[node] = int(costs.activation[node] / reference_cost * COST_SCALE)


@inner
def order_functions(space: SearchSpace, noise: float) -> None:
    """Fill `space.order`, with the most constrained functions first.

    Functions with a single candidate host come first. Each next function is the one with the most bandwidth
    to those already ordered, relative to its number of candidate hosts. Each score is multiplied by a random
    factor from 1 to 1 + `noise`.
    """
    demand = space.demand
    adjacency = space.adjacency
    priority = space.priority
    function_count = len(demand.resources)
    node_count = len(space.substrate.node_free)
    for function in range(function_count):
        priority[function] = 1
        for arc in range(adjacency.first_arc[function], adjacency.first_arc[function + 1]):
            link_priority = _compute_link_priority(space, adjacency.virtual_link[arc])
            priority[function] += _UNORDERED_LINK_FACTOR * link_priority
    for depth in range(function_count):
        next_function = 0
        max_score = 0.0
        for function in range(function_count):
            score = priority[function] * (1 + noise * draw_uniform(space.rng_state))
            if score > 0 and len(demand.allowed):
                host_count = count_hosts(space.candidates, function, node_count)
                score *= INFINITE_COST if host_count == 1 else node_count / host_count
            if score > max_score:
                next_function = function
                max_score = score
        space.order[depth] = next_function
        priority[next_function] = 0
        for arc in range(adjacency.first_arc[next_function], adjacency.first_arc[next_function + 1]):
            neighbour = adjacency.neighbour[arc]
            if priority[neighbour] > 0:
                priority[neighbour] += _compute_link_priority(space, adjacency.virtual_link[arc])


@inline
def _compute_link_priority(space: SearchSpace, virtual_link: int) -> float:
    base_priority = _BASE_LINK_PRIORITY * COST_SCALE / len(space.demand.bandwidth)
    return space.path_costs.weight[virtual_link] + base_priority


@inline
def compute_lookahead_bound(space: SearchSpace, depth: int, cutoff: int, costs: CostArray) -> tuple[int, int]:
    """Compute a lower bound on what the functions after `depth` add to the draft, each on its cheapest host.

    This is the Gilmore-Lawler bound for quadratic assignment, without the matching step.

    Args:
        space: Its draft has the functions before `depth`.
        depth: The position in `space.order` of the next function.
        cutoff: The computation stops as soon as the bound reaches this.
        costs: Unless it stopped, this receives the cost of the function at `depth` on each node.

    Returns:
        The bound, and the number of functions that were evaluated.
    """
    function_count = len(space.demand.resources)
    lower_bound = _compute_pending_backup_cost(space)
    for position in range(function_count - 1, depth - 1, -1):
        compute_incremental_costs(space, space.order[position], costs, position == depth)
        if position > depth:
            min_cost = np.int32(INFINITE_COST)
            for node in range(len(costs)):
                min_cost = min(min_cost, costs[node])
            lower_bound += int(min_cost)
            if lower_bound >= cutoff:
                return lower_bound, function_count - position
    return lower_bound, function_count - depth


@inline
def _compute_pending_backup_cost(space: SearchSpace) -> int:
    """Return a lower bound on the cost of the backups with no endpoint placed, which no row includes yet."""
    substrate = space.substrate
    demand = space.demand
    hosts = space.draft.hosts
    lower_bound = 0
    if not demand.share_nodes:
        for virtual_link in range(len(demand.constraints.partner)):
            is_pending = hosts[demand.source[virtual_link]] == hosts[demand.target[virtual_link]] == UNPLACED
            if is_pending and is_backup(demand, virtual_link):
                min_price = substrate.min_backup_hops * substrate.min_link_price
                lower_bound += convert_price_to_cost(
                    substrate, demand, space.path_costs, virtual_link, min_price
                )
    return lower_bound


@inline
def compute_incremental_costs(space: SearchSpace, function: int, costs: CostArray, is_next: bool) -> None:
    """Fill `costs` with a lower bound, for each node, on the cost of `function` and its links to the draft.

    An infeasible host gets INFINITE_COST. Only a function that `is_next` pays for activating an idle node,
    because a later one may find the node already active.
    """
    substrate = space.substrate
    demand = space.demand
    adjacency = space.adjacency
    hosts = space.draft.hosts
    rows = space.path_costs.rows
    copy_array(space.host_cost[function], costs)
    for host in hosts[: len(demand.resources)]:
        if host != UNPLACED and not (
            demand.share_nodes and has_residual_resources(substrate, demand, function, host)
        ):
            costs[host] = INFINITE_COST
    for arc in range(adjacency.first_arc[function], adjacency.first_arc[function + 1]):
        neighbour_host = hosts[adjacency.neighbour[arc]]
        if neighbour_host != UNPLACED:
            _add_saturating(costs, rows[_get_row_index(space, adjacency.virtual_link[arc], neighbour_host)])
    if is_next:
        for node in range(len(space.costs.activation)):
            costs[node] = min(costs[node] + _get_activation_cost(space, function, node), INFINITE_COST)
    for rule in range(len(demand.constraints.apart_members)):
        _exclude_occupied_zones(space, function, rule, costs)
    for chain in range(len(demand.constraints.chain_budget)):
        _exclude_hosts_over_budget(space, function, chain, costs)


@inline
def _get_row_index(space: SearchSpace, key: int, start: int) -> int:
    return get_row_index(
        space.initial_substrate,
        space.demand,
        space.path_search,
        space.path_costs,
        space.transport,
        key,
        start,
    )


@inline
def _add_saturating(totals: CostArray, row: CostArray) -> None:
    for node in range(len(totals)):
        totals[node] = min(np.int32(totals[node] + row[node]), np.int32(INFINITE_COST))


@inline
def _get_activation_cost(space: SearchSpace, function: int, node: int) -> int:
    """Return the activation cost of `node`, or 0 if the draft has another function on it."""
    cost = space.activation_cost[node] if len(space.costs.activation) else 0
    if cost:
        for other in range(len(space.demand.resources)):
            if other != function and space.draft.hosts[other] == node:
                return 0
    return cost


@inner
def _exclude_occupied_zones(space: SearchSpace, function: int, rule: int, costs: CostArray) -> None:
    """If `function` is a member of the anti-affinity `rule`, exclude the zones of the placed members."""
    is_member = space.demand.constraints.apart_members[rule]
    zones = space.demand.constraints.apart_zones[rule]
    if not is_member[function]:
        return
    for other in range(len(is_member)):
        host = space.draft.hosts[other]
        if is_member[other] and host != UNPLACED:
            for node in range(len(zones)):
                costs[node] = INFINITE_COST if zones[node] == zones[host] else costs[node]


@inner
def _exclude_hosts_over_budget(space: SearchSpace, function: int, chain: int, costs: CostArray) -> None:
    """Exclude the hosts of `function` on which `chain` must exceed its latency budget.

    A chain takes at least the minimum latency from each of its placed functions to the next placed one.
    """
    demand = space.demand
    if function not in demand.constraints.chain_functions[chain]:
        return
    hosts = space.draft.hosts
    slack = demand.constraints.chain_budget[chain] // compute_latency_divisor(demand, chain)
    latency = space.chain_latency  # node -> of the segments that start or end at `function`, if it is there
    latency[:] = 0
    previous = NONE
    for member in demand.constraints.chain_functions[chain]:
        if member == NONE or (member != function and hosts[member] == UNPLACED):
            continue
        if previous not in (NONE, member):
            start = hosts[member if previous == function else previous]
            row = space.path_costs.rows[_get_row_index(space, len(demand.bandwidth) + chain, start)]
            if function in (previous, member):
                _add_saturating(latency, row)
            else:
                slack -= row[hosts[member]]
        previous = member
    for node in range(len(latency)):
        costs[node] = INFINITE_COST if latency[node] > slack else costs[node]


@inline
def try_place(space: SearchSpace, function: int, node: int) -> int:
    """Add `function` to the draft on `node`. Return its cost, or INFINITE_COST if nothing was added."""
    is_placed = node != UNPLACED and add_function(
        space.substrate, space.demand, space.path_search, space.adjacency, space.draft, function, node
    )
    return compute_function_cost(space, function) if is_placed else INFINITE_COST


@inline
def assign_host(space: SearchSpace, function: int, node: int) -> int:
    """Add `function` to the draft on `node`, without routing its links. Return its cost in the rows."""
    adjacency = space.adjacency
    hosts = space.draft.hosts
    hosts[function] = node
    adjust_node_residuals(space.substrate, space.demand, function, node, RESERVE)
    cost = space.host_cost[function, node] + _get_activation_cost(space, function, node)
    for arc in range(adjacency.first_arc[function], adjacency.first_arc[function + 1]):
        neighbour_host = hosts[adjacency.neighbour[arc]]
        if neighbour_host != UNPLACED:
            cost += get_link_cost(space, adjacency.virtual_link[arc], neighbour_host, node)
    return cost


@inline
def get_link_cost(space: SearchSpace, virtual_link: int, start: int, end: int) -> int:
    """Return the cost of `virtual_link` at the node `end` of its row from the node `start`."""
    row_index = _get_row_index(space, virtual_link, np.int64(start))  # type: ignore[arg-type]
    return space.path_costs.rows[row_index, end]


@inline
def undo_place(space: SearchSpace, function: int) -> None:
    """Remove `function` and its links from the draft."""
    remove_function(space.substrate, space.demand, space.adjacency, space.draft, function)


@inline
def compute_function_cost(space: SearchSpace, function: int) -> int:
    """Return the search cost of a placed `function` and of its routed links."""
    adjacency = space.adjacency
    node = space.draft.hosts[function]
    cost = space.host_cost[function, node] + _get_activation_cost(space, function, node)
    for arc in range(adjacency.first_arc[function], adjacency.first_arc[function + 1]):
        cost += _compute_path_cost(space, adjacency.virtual_link[arc])
    return cost


@inline
def _compute_path_cost(space: SearchSpace, virtual_link: int) -> int:
    price = compute_path_price(space.substrate, space.draft, virtual_link)
    return convert_price_to_cost(space.substrate, space.demand, space.path_costs, virtual_link, price)


@inline
def exceeds_chain_budget(space: SearchSpace) -> bool:
    """Return whether a complete draft violates a chain. Its paths minimise price, not latency, so it may."""
    is_exceeded = False
    for chain in range(len(space.demand.constraints.chain_budget)):
        is_exceeded |= compute_chain_excess(space.substrate, space.demand, space.draft, chain) > 0
    return is_exceeded


@inner
def update_best(space: SearchSpace, cost: int, best_cost: int) -> int:
    """Copy the draft to `space.best` if its `cost`, after any repair of its chains, is below `best_cost`.

    Returns:
        The new best cost.
    """
    if cost < best_cost and exceeds_chain_budget(space):
        for virtual_link in range(len(space.demand.bandwidth)):
            cost -= _compute_path_cost(space, virtual_link)
        if not repair_chains(space.substrate, space.demand, space.path_search, space.draft):
            return best_cost
        for virtual_link in range(len(space.demand.bandwidth)):
            cost += _compute_path_cost(space, virtual_link)
    if cost < best_cost:
        copy_placement(space.demand, space.draft, space.best)
    return min(cost, best_cost)


@inner
def release_draft(space: SearchSpace) -> None:
    """Release the resources of the draft, and clear it."""
    adjust_residuals(space.substrate, space.demand, space.draft, RELEASE)
    clear_draft(space.demand, space.draft)
