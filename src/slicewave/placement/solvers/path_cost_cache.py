"""The cost of each virtual link between any two nodes, computed on demand and cached for one request.

Search costs are 32-bit integers, stored in rows over the nodes so that sums and comparisons are vectorised.
A cost is in excess of the minimum that any path can have, and COST_SCALE is about one extra hop on every
virtual link. With link prices, a "hop" is a link of the median price.

The rows are computed on the substrate as it was when the request arrived, so they are lower bounds for any
partial placement. Each service chain has rows too, which hold latencies. With a transport graph, the rows of
the working links hold its prices instead, and a "hop" is an empty lightpath.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slicewave.core import input_limits
from slicewave.jit import BoolArray, IntArray, WordArray, inline, inner, trailing_zeros
from slicewave.jit.records import Table
from slicewave.jit.references import passed_by_reference
from slicewave.placement.model.arrays import NONE, UNBOUNDED, Demand, Substrate, is_backup
from slicewave.placement.model.costs import HostCosts
from slicewave.placement.routing.disjoint import TreeNode, compute_pair_prices
from slicewave.placement.routing.paths import (
    LABEL_LIMIT_REACHED,
    PathSearchWorkspace,
    compute_distances,
    compute_min_hops,
    compute_min_prices,
)
from slicewave.placement.solvers.transport_graph import TransportGraph, has_vertices, search_paths
from slicewave.quantities import UNIT

CostArray = NDArray[np.int32]

INFINITE_COST = 2**30 - 1  # two of these add up without overflow
COST_SCALE = 2**20  # the weights of a request's virtual links add up to about this
MAX_COSTED_HOPS = 500  # a longer path costs as much as one of this length
MAX_BITSET_NODES = 256  # up to this size, a breadth-first search over bitsets is faster than one over arcs
_MAX_HOST_COST_RATIO = 256  # the host costs of a request add up to at most this many times COST_SCALE
_MAX_CACHE_BYTES = 64 * 2**20  # the cache is cleared when its rows fill this
_VECTOR_WIDTH = 32  # rows are padded to a multiple of this, so that vectorised loops have no remainder


@passed_by_reference
class PathCostCache(NamedTuple):
    """The cached rows of one request. A "key" is a virtual link, or the virtual link count plus a chain."""

    weight: IntArray  # virtual link -> the cost of one hop
    rows: CostArray  # row, node -> the cost or latency to that node, or INFINITE_COST
    row_index: CostArray  # key, start node -> its row, or 0 if that is not computed yet
    row_count: IntArray  # one entry: the number of rows in use
    neighbour_bits: WordArray  # virtual link, node, word -> its neighbours over links with enough bandwidth
    has_neighbour_bits: BoolArray  # virtual link -> whether its `neighbour_bits` are computed
    visited_bits: WordArray  # a work array; empty above MAX_BITSET_NODES
    tree: Table[TreeNode]  # a work array for `compute_pair_prices`

    @staticmethod
    def allocate(virtual_link_count: int, node_count: int) -> "PathCostCache":
        """Return a cache for requests with up to `virtual_link_count` virtual links."""
        word_count = (node_count + 63) // 64 if node_count <= MAX_BITSET_NODES else 0
        row_length = compute_row_length(node_count)
        row_bytes = np.dtype(np.int32).itemsize * row_length
        max_row_count = min(virtual_link_count * node_count, _MAX_CACHE_BYTES // row_bytes) + 2
        return PathCostCache(
            weight=np.zeros(virtual_link_count, np.int64),
            rows=np.empty((max_row_count, row_length), np.int32),
            row_index=np.zeros((virtual_link_count + input_limits.MAX_FUNCTIONS, node_count), np.int32),
            row_count=np.zeros(1, np.int64),
            neighbour_bits=np.zeros((virtual_link_count, node_count, word_count), np.uint64),
            has_neighbour_bits=np.zeros(virtual_link_count, np.bool_),
            visited_bits=np.zeros(word_count, np.uint64),
            tree=TreeNode.create_table(node_count),
        )


def compute_row_length(node_count: int) -> int:
    """Return `node_count`, rounded up to a multiple of the vector width."""
    return (node_count + _VECTOR_WIDTH - 1) // _VECTOR_WIDTH * _VECTOR_WIDTH


@inner
def compute_reference_cost(substrate: Substrate, demand: Demand, costs: HostCosts) -> float:
    """Return the real cost, in units, that corresponds to a search cost of COST_SCALE."""
    total = 1.0
    for bandwidth in demand.bandwidth:
        total += bandwidth * (substrate.median_link_price / UNIT)
    max_activation_cost = 0.0
    for activation_cost in costs.activation:
        max_activation_cost = max(max_activation_cost, activation_cost)
    for function in range(len(costs.host)):
        max_host_cost = 0.0
        for host_cost in costs.host[function]:
            max_host_cost = max(max_host_cost, host_cost)
        total += (max_host_cost + max_activation_cost) / _MAX_HOST_COST_RATIO
    return total


@inner
def reset_cache(substrate: Substrate, demand: Demand, costs: HostCosts, cache: PathCostCache) -> None:
    """Clear `cache`, and compute the weight of each virtual link of `demand`."""
    reference_cost = compute_reference_cost(substrate, demand, costs)
    hop_price = substrate.median_link_price / UNIT
    for virtual_link in range(len(demand.bandwidth)):
        weight = int(demand.bandwidth[virtual_link] * hop_price / reference_cost * COST_SCALE)
        cache.weight[virtual_link] = 1 + weight  # a link without bandwidth still prefers few hops
        cache.has_neighbour_bits[virtual_link] = False
    _clear_rows(demand, cache)


@inline
def _clear_rows(demand: Demand, cache: PathCostCache) -> None:
    cache.row_count[0] = 0
    for key in range(len(demand.bandwidth) + len(demand.constraints.chain_budget)):
        cache.row_index[key][:] = 0


@inline
def get_row_index(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    cache: PathCostCache,
    graph: TransportGraph,
    key: int,
    start: int,
) -> int:
    """Return the index of the row for `key` from node `start`. The next call may overwrite that row."""
    if cache.row_index[key, start] == 0:
        _compute_row(substrate, demand, workspace, cache, graph, key, start)
    return cache.row_index[key, start]


@inner
def _compute_row(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    cache: PathCostCache,
    graph: TransportGraph,
    key: int,
    start: int,
) -> None:
    if cache.row_count[0] + 1 == len(cache.rows):
        _clear_rows(demand, cache)
    cache.row_count[0] += 1
    cache.row_index[key, start] = cache.row_count[0]
    row = cache.rows[cache.row_count[0]]
    row[:] = INFINITE_COST
    if key >= len(demand.bandwidth):
        _fill_latency_row(substrate, demand, workspace, key - len(demand.bandwidth), start, row)
        return
    virtual_link = key
    is_bounded = demand.max_latency[virtual_link] != UNBOUNDED
    if has_vertices(graph) and not is_backup(demand, virtual_link):
        _fill_transport_row(demand, graph, virtual_link, start, row)
    elif substrate.is_priced or is_backup(demand, virtual_link) or is_bounded or not len(cache.visited_bits):
        _fill_cost_row(substrate, demand, workspace, cache, virtual_link, start, row)
    else:
        if not cache.has_neighbour_bits[virtual_link]:
            _build_neighbour_bits(substrate, cache, virtual_link, demand.bandwidth[virtual_link])
        one_hop_cost = cache.weight[virtual_link] if demand.share_nodes else 0
        _fill_cost_row_by_bitsets(cache, workspace.queue, virtual_link, start, one_hop_cost, row)
    row[start] = 0 if demand.share_nodes else INFINITE_COST


@inline
def convert_price_to_cost(
    substrate: Substrate, demand: Demand, cache: PathCostCache, virtual_link: int, path_price: int
) -> int:
    """Return the search cost of routing `virtual_link` on a path whose price is `path_price`."""
    excess_price = path_price - (0 if demand.share_nodes else substrate.min_link_price)
    if excess_price <= 0:
        return 0
    return int(cache.weight[virtual_link] * min(excess_price / substrate.median_link_price, MAX_COSTED_HOPS))


@inner
def _fill_cost_row(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    cache: PathCostCache,
    virtual_link: int,
    start: int,
    row: CostArray,
) -> None:
    """Fill `row` by a search over arcs. A backup costs its cheapest disjoint pair, minus the working path."""
    node_count = len(substrate.node_free)
    bandwidth = demand.bandwidth[virtual_link]
    max_latency = demand.max_latency[virtual_link]
    is_small = node_count <= MAX_BITSET_NODES
    uses_pair_prices = is_small and is_backup(demand, virtual_link)  # they take up to node_count² steps
    if uses_pair_prices:
        compute_pair_prices(substrate, workspace, cache.tree, start, bandwidth)  # and the single paths too
    has_prices = True  # whether the search leaves prices in `workspace.distance`, or only hop counts
    if max_latency != UNBOUNDED or not is_small:
        has_prices = substrate.is_priced and (
            compute_min_prices(substrate, workspace, start, NONE, bandwidth, max_latency)
            != LABEL_LIMIT_REACHED
        )
        if not has_prices:
            compute_min_hops(substrate, workspace, start, NONE, bandwidth, max_latency)
    elif not uses_pair_prices:  # at this size, Bellman-Ford is faster than a heap
        compute_distances(substrate, workspace, start, bandwidth, substrate.link_price, 0)
    for node in range(node_count):
        pair_price = cache.tree[node].pair_price if uses_pair_prices else 0
        if workspace.visit_mark[node] == workspace.current_mark[0] and pair_price < UNBOUNDED:
            single_price = (
                workspace.distance[node] if has_prices else workspace.hops[node] * substrate.min_link_price
            )
            price = max(single_price, pair_price - single_price)
            row[node] = convert_price_to_cost(substrate, demand, cache, virtual_link, price)


@inline
def scale_transport_prices(
    substrate: Substrate, demand: Demand, costs: HostCosts, graph: TransportGraph
) -> None:
    """Fill `graph.scale`, so that one lightpath costs the links of `demand` as much as one hop would."""
    hop_cost = 1.0  # in real units, as in `compute_reference_cost`
    total_price = 0.0
    link_count = 0
    for virtual_link in range(len(demand.bandwidth)):
        if not is_backup(demand, virtual_link):
            hop_cost += demand.bandwidth[virtual_link] * (substrate.median_link_price / UNIT)
            total_price += graph.hop_price[virtual_link]
            link_count += 1
    if link_count:
        search_cost = hop_cost / compute_reference_cost(substrate, demand, costs) * COST_SCALE
        # The links must cost less than a migration penalty, which is one hop for each node.
        max_hops = len(substrate.node_free) if costs.migration_penalty else MAX_COSTED_HOPS
        graph.scale[0].cost_per_price = search_cost / total_price
        graph.scale[0].max_cost = int(search_cost * min(max_hops, MAX_COSTED_HOPS) / link_count)


@inner
def _fill_transport_row(
    demand: Demand, graph: TransportGraph, virtual_link: int, start: int, row: CostArray
) -> None:
    """Fill `row` with the prices of the cheapest paths in `graph`, or else of the fastest ones."""
    max_latency = demand.max_latency[virtual_link]
    for chain in range(len(demand.constraints.chain_budget)):
        if virtual_link in demand.constraints.chain_links[chain]:
            max_latency = min(max_latency, demand.constraints.chain_budget[chain])
    scale = graph.scale[0]
    for attempt in range(1 if max_latency == UNBOUNDED else 2):
        search_paths(graph, virtual_link, start, max_latency, attempt > 0)
        for node in range(len(graph.node_load)):
            price = graph.labels[node].price
            if price < math.inf:
                row[node] = min(row[node], int(min(price * scale.cost_per_price, scale.max_cost)))


@inline
def compute_latency_divisor(demand: Demand, chain: int) -> int:
    """Return the divisor of the latencies in the rows of `chain`, which lets its budget fit in 32 bits."""
    return 1 + demand.constraints.chain_budget[chain] // (INFINITE_COST - 1)


@inner
def _fill_latency_row(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    chain: int,
    start: int,
    row: CostArray,
) -> None:
    """Fill `row` with minimum latencies, rounded down, over the links that any step of `chain` could use."""
    min_bandwidth = UNBOUNDED
    for virtual_link in demand.constraints.chain_links[chain]:
        if virtual_link != NONE:
            min_bandwidth = min(min_bandwidth, demand.bandwidth[virtual_link])
    budget = demand.constraints.chain_budget[chain]
    mark = compute_min_hops(substrate, workspace, start, NONE, min_bandwidth, budget)
    divisor = compute_latency_divisor(demand, chain)
    for node in range(len(substrate.node_free)):
        if workspace.visit_mark[node] == mark:
            row[node] = workspace.latency[node] // divisor


# The next two functions index with unsigned integers, which spares Numba's test for negative indices.
@inline
def _build_neighbour_bits(
    substrate: Substrate, cache: PathCostCache, virtual_link: int, bandwidth: int
) -> None:
    cache.has_neighbour_bits[virtual_link] = True
    first_arc = substrate.first_arc
    arc_heads = substrate.head
    arc_links = substrate.link
    residual = substrate.link_free
    for node in range(len(substrate.node_free)):
        words = cache.neighbour_bits[virtual_link, node]
        words[:] = 0
        for arc in range(first_arc[node], first_arc[node + 1]):
            head = np.uint64(arc_heads[arc])
            is_usable = np.uint64(residual[arc_links[arc]] >= bandwidth)
            words[head >> np.uint64(6)] |= is_usable << (head & np.uint64(63))


@inline
def _fill_cost_row_by_bitsets(
    cache: PathCostCache, queue: IntArray, virtual_link: int, start: int, one_hop_cost: int, row: CostArray
) -> None:
    """Fill `row` by a breadth-first search that expands each frontier 64 nodes at a time."""
    neighbour_bits = cache.neighbour_bits[virtual_link]
    visited_bits = cache.visited_bits
    visited_bits[:] = 0
    visited_bits[start >> 6] = np.uint64(1) << np.uint64(start & 63)
    queue[0] = start
    frontier_begin = 0
    frontier_end = 1
    cost = one_hop_cost
    while frontier_begin < frontier_end:
        queue_end = frontier_end
        for word in range(len(visited_bits)):
            new_bits = np.uint64(0)
            for index in range(frontier_begin, frontier_end):
                new_bits |= neighbour_bits[np.uint64(queue[np.uint64(index)]), word]
            new_bits &= ~visited_bits[word]
            visited_bits[word] |= new_bits
            while new_bits:
                node = np.uint64(64 * word) + trailing_zeros(new_bits)
                new_bits &= new_bits - np.uint64(1)
                row[node] = cost
                queue[np.uint64(queue_end)] = node
                queue_end += 1
        frontier_begin = frontier_end
        frontier_end = queue_end
        cost += cache.weight[virtual_link]
