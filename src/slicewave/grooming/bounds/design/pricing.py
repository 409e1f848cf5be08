"""The shortest path of each commodity under dual prices, which gives both the bound and new columns."""

from typing import NamedTuple

import numpy as np

from slicewave.grooming.bounds.design.model import DesignProblem
from slicewave.grooming.bounds.design.sparse import SparseArray, SparseRows, build_incidence_matrix
from slicewave.grooming.model.network import NONE
from slicewave.jit import BoolArray, FloatArray, IntArray, inline, kernel

_PATHS_PER_COMMODITY = 6  # more need fewer rounds, but make a larger LP
_MEAN_ARCS_PER_PATH = 4  # sizes the output; paths that do not fit are dropped


class PricedPaths(NamedTuple):
    """The result of pricing."""

    min_prices: FloatArray  # commodity -> a lower bound on the price of its paths; infinite if it has none
    commodities: IntArray  # by path
    arcs: SparseArray  # path, arc
    pair_count: int  # the number of node pairs that were examined, as a measure of work


class _Prices(NamedTuple):
    unit_prices: SparseRows
    surcharges: SparseRows
    transit_prices: FloatArray
    # An arc of a pair costs a commodity at least the product of the next two.
    min_pair_prices: FloatArray
    min_demands: FloatArray
    arc_units: IntArray
    arc_lengths: IntArray


class _Workspace(NamedTuple):
    surcharge: FloatArray  # by arc, for the current commodity
    nodes: IntArray  # those that a path may pass through; the ones that are not settled come first
    price: FloatArray  # node -> the lowest known price from the source
    parent: IntArray  # node -> its predecessor
    parent_arc: IntArray
    # The same three for the paths that continue directly to the target. They include any transit price.
    last_price: FloatArray
    last_parent: IntArray
    last_parent_arc: IntArray
    final_price: FloatArray  # node -> the price of `final_arc`, to which the search finally adds `last_price`
    final_arc: IntArray  # node -> the cheapest arc from it to the target


class _Output(NamedTuple):
    min_prices: FloatArray
    commodities: IntArray
    first_entry: IntArray
    arcs: IntArray


def price_paths(
    design: DesignProblem,
    is_usable: BoolArray,
    unit_prices: FloatArray,
    surcharges: SparseArray,
    transit_prices: FloatArray,
    thresholds: FloatArray,
) -> PricedPaths:
    """Find the cheapest paths of each commodity, each with another last node before the target.

    The price of an arc for a commodity is its surcharge, plus its demand times the unit prices.

    Args:
        design: The graph and the commodities.
        is_usable: By arc, whether paths may use it.
        unit_prices: Non-negative, by arc and dimension.
        surcharges: Non-negative, by commodity and arc.
        transit_prices: Non-negative, by commodity and node. A path of exactly two arcs also pays that of the
            node between them.
        thresholds: For each commodity, the price below which paths are returned besides the cheapest.
    """
    node_count = len(design.lengths)
    demand = design.commodities.demand
    profile = demand.sum(axis=0) + 1e-9
    is_usable_entry = is_usable[design.entry_arc]
    design = design._replace(
        first_entry=np.append(0, np.cumsum(is_usable_entry))[design.first_entry],
        entry_arc=design.entry_arc[is_usable_entry],
    )
    min_pair_prices = np.full(node_count**2, np.inf)
    entry_pairs = np.repeat(np.arange(node_count**2), np.diff(design.first_entry))
    np.minimum.at(min_pair_prices, entry_pairs, (unit_prices * profile).sum(axis=1)[design.entry_arc])
    prices = _Prices(
        unit_prices=SparseRows.from_dense(unit_prices),
        surcharges=SparseRows.from_sparse(surcharges),
        transit_prices=transit_prices,
        min_pair_prices=min_pair_prices,
        min_demands=(demand / profile).min(axis=1),
        arc_units=design.bundles.units[design.arc_bundle],
        arc_lengths=design.bundles.min_length[design.arc_bundle],
    )
    workspace = _Workspace(
        surcharge=np.zeros(len(design.arc_bundle)),
        nodes=np.empty(node_count, np.int64),
        price=np.empty(node_count),
        parent=np.empty(node_count, np.int64),
        parent_arc=np.empty(node_count, np.int64),
        last_price=np.empty(node_count),
        last_parent=np.empty(node_count, np.int64),
        last_parent_arc=np.empty(node_count, np.int64),
        final_price=np.empty(node_count),
        final_arc=np.empty(node_count, np.int64),
    )
    max_paths = len(demand) * _PATHS_PER_COMMODITY
    output = _Output(
        min_prices=np.empty(len(demand)),
        commodities=np.empty(max_paths, np.int64),
        first_entry=np.zeros(max_paths + 1, np.int64),
        arcs=np.empty(max_paths * _MEAN_ARCS_PER_PATH + len(demand) * node_count, np.int64),
    )
    path_count, pair_count = _write_paths(design, prices, thresholds, workspace, output)
    arcs = build_incidence_matrix(output.first_entry[: path_count + 1], output.arcs, len(design.arc_bundle))
    return PricedPaths(output.min_prices, output.commodities[:path_count], arcs, pair_count)


@kernel
def _write_paths(
    design: DesignProblem, prices: _Prices, thresholds: FloatArray, workspace: _Workspace, output: _Output
) -> tuple[int, int]:
    surcharges = prices.surcharges
    path_count = 0
    pair_count = 0
    for commodity in range(len(thresholds)):
        entries = range(surcharges.first_entry[commodity], surcharges.first_entry[commodity + 1])
        for entry in entries:
            workspace.surcharge[surcharges.column[entry]] += surcharges.value[entry]
        pair_count += _search_paths(design, prices, commodity, thresholds[commodity], workspace)
        for entry in entries:
            workspace.surcharge[surcharges.column[entry]] = 0.0

        reserved_count = (len(thresholds) - commodity) * len(design.lengths)  # for one path of each commodity
        for rank in range(_PATHS_PER_COMMODITY):
            node = _find_min_index(workspace.final_price)
            price = workspace.final_price[node]
            end = output.first_entry[path_count]
            if rank == 0:
                output.min_prices[commodity] = price
            elif price >= thresholds[commodity] or end + reserved_count > len(output.arcs):
                break
            if price == np.inf:
                break
            workspace.final_price[node] = np.inf
            output.arcs[end] = workspace.final_arc[node]
            end += 1
            arc = workspace.last_parent_arc[node]
            node = workspace.last_parent[node]
            while arc != NONE:
                output.arcs[end] = arc
                end += 1
                arc = workspace.parent_arc[node]
                node = workspace.parent[node]
            output.commodities[path_count] = commodity
            path_count += 1
            output.first_entry[path_count] = end
    return path_count, pair_count


@inline
def _find_min_index(values: FloatArray) -> int:
    min_index = 0
    for index in range(1, len(values)):
        if values[index] < values[min_index]:
            min_index = index
    return min_index


@inline
def _search_paths(
    design: DesignProblem, prices: _Prices, commodity: int, threshold: float, workspace: _Workspace
) -> int:
    """Run Dijkstra's algorithm to fill `workspace`, and return the number of node pairs examined.

    Every path ends with an arc that costs at least `min_final_price`, which prunes the search.
    """
    source = design.commodities.source[commodity]
    target = design.commodities.target[commodity]
    max_length = design.commodities.max_length[commodity]
    min_demand = prices.min_demands[commodity]
    node_count = len(design.lengths)
    open_count = 0
    min_final_price = np.inf
    for node in range(node_count):
        workspace.price[node] = np.inf
        workspace.last_price[node] = np.inf
        workspace.final_price[node] = np.inf
        if node == target or design.lengths[source, node] > max_length - design.lengths[target, node]:
            continue
        price, arc = _select_arc(design, prices, commodity, node, target, workspace)
        workspace.final_price[node] = price
        workspace.final_arc[node] = arc
        if node != source:
            min_final_price = min(min_final_price, price)
            workspace.nodes[open_count] = node
            open_count += 1
    workspace.price[source] = 0.0
    workspace.parent_arc[source] = NONE
    workspace.last_price[source] = 0.0
    workspace.last_parent_arc[source] = NONE

    transit_count = open_count
    pair_count = node_count
    min_price = workspace.final_price[source]
    tail = source
    while min_final_price < np.inf:
        tail_price = workspace.price[tail]
        max_price = max(min_price, threshold) - min_final_price  # no node above it is on a path of interest
        next_index = NONE
        next_price = max_price
        pair_count += transit_count
        for index in range(transit_count):
            head = workspace.nodes[index]
            min_head_price = tail_price + min_demand * prices.min_pair_prices[tail * node_count + head]
            if min_head_price < min(workspace.last_price[head], max_price):
                price, arc = _select_arc(design, prices, commodity, tail, head, workspace)
                price += tail_price
                if price < workspace.price[head]:
                    workspace.price[head] = price
                    workspace.parent[head] = tail
                    workspace.parent_arc[head] = arc
                if tail == source:
                    price += prices.transit_prices[commodity, head]
                if price < workspace.last_price[head]:
                    workspace.last_price[head] = price
                    workspace.last_parent[head] = tail
                    workspace.last_parent_arc[head] = arc
                    min_price = min(min_price, price + workspace.final_price[head])
            if index < open_count and workspace.price[head] < next_price:
                next_price = workspace.price[head]
                next_index = index
        if next_index == NONE:
            break
        tail = workspace.nodes[next_index]
        open_count -= 1
        workspace.nodes[next_index] = workspace.nodes[open_count]
        workspace.nodes[open_count] = tail
    for node in range(node_count):
        workspace.final_price[node] += workspace.last_price[node]
    return pair_count


@inline
def _select_arc(
    design: DesignProblem, prices: _Prices, commodity: int, tail: int, head: int, workspace: _Workspace
) -> tuple[float, int]:
    """Return the price and index of the cheapest arc from `tail` to `head` that `commodity` may use."""
    min_price = np.inf
    best_arc = NONE
    max_length = _compute_max_arc_length(design, commodity, tail, head)
    if max_length >= design.lengths[tail, head]:
        unit_prices = prices.unit_prices
        demand = design.commodities.demand
        pair = tail * len(design.lengths) + head
        for entry in range(design.first_entry[pair], design.first_entry[pair + 1]):
            arc = design.entry_arc[entry]
            if prices.arc_lengths[arc] > max_length:
                continue
            price = workspace.surcharge[arc]
            for index in range(unit_prices.first_entry[arc], unit_prices.first_entry[arc + 1]):
                price += unit_prices.value[index] * demand[commodity, unit_prices.column[index]]
            if price < min_price and prices.arc_units[arc] >= design.commodities.min_peak[commodity]:
                min_price = price
                best_arc = arc
    return min_price, best_arc


@inline
def _compute_max_arc_length(design: DesignProblem, commodity: int, tail: int, head: int) -> int:
    """Return the longest lightpath from `tail` to `head` within the limits of `commodity`, or NONE.

    A route over it is at least as long and as slow as the shortest paths from the source to `tail`, from
    there to `head`, and from there to the target. It has one lightpath for each of these that is not empty.
    """
    source = design.commodities.source[commodity]
    target = design.commodities.target[commodity]
    other_length = design.lengths[source, tail] + design.lengths[target, head]
    max_length = design.commodities.max_length[commodity] - other_length
    if max_length < design.lengths[tail, head]:
        return NONE
    router_count = int(tail != source) + int(head != target)
    delay = design.delays[source, tail] + design.delays[tail, head] + design.delays[target, head]
    delay += router_count * design.router_delay
    if router_count >= design.max_chain or delay > design.commodities.max_delay[commodity]:
        return NONE
    return max_length
