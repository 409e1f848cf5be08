"""The requests of a vector of placement environments, as one table that compiled code reads and writes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slicewave.jit import BoolArray, IntArray, inline, inner, view
from slicewave.jit.records import Record, Table
from slicewave.jit.references import passed_by_reference
from slicewave.placement.model.arrays import NONE, UNBOUNDED, Constraints, Demand
from slicewave.placement.request_draws import RequestDraw
from slicewave.quantities import small_units_up

inline(small_units_up)  # lets compiled code call it


class DemandHeader(Record):
    """The scalar fields of a request, and the lengths of its arrays."""

    function_count: int
    virtual_link_count: int  # including backups
    allowed_count: int
    partner_count: int
    chain_count: int
    chain_width: int
    apart_count: int
    share_nodes: bool
    revenue: float
    observed_revenue: float  # the same without the links inside `together` groups, which no solver receives
    # The request departs before the first later one whose `arrival_time` is at least its `end_time`.
    arrival_time: float
    end_time: float


@passed_by_reference
class DemandTable(NamedTuple):
    """The arrays of `Demand` and `Constraints`, padded to one shape. The first axis is the row."""

    headers: Table[DemandHeader]
    resources: IntArray
    source: IntArray
    target: IntArray
    bandwidth: IntArray
    max_latency: IntArray
    allowed: BoolArray
    partner: IntArray
    chain_functions: IntArray  # flattened, because routing depends on the width of a request's chains
    chain_links: IntArray  # flattened
    chain_budget: IntArray
    apart_members: BoolArray
    apart_zones: IntArray

    @staticmethod
    def from_demands(demands: Sequence[Demand]) -> "DemandTable":
        """Return a table with a row for each of `demands`. Its revenues and times are 0."""
        headers = DemandHeader.create_table(len(demands))
        constraints = [demand.constraints for demand in demands]
        headers["function_count"] = [len(demand.resources) for demand in demands]
        headers["virtual_link_count"] = [len(demand.bandwidth) for demand in demands]
        headers["allowed_count"] = [len(demand.allowed) for demand in demands]
        headers["partner_count"] = [len(entry.partner) for entry in constraints]
        headers["chain_count"] = [len(entry.chain_budget) for entry in constraints]
        headers["chain_width"] = [entry.chain_links.shape[1] for entry in constraints]
        headers["apart_count"] = [len(entry.apart_members) for entry in constraints]
        headers["share_nodes"] = [demand.share_nodes for demand in demands]
        return DemandTable(
            headers=headers,
            resources=_stack_padded([demand.resources for demand in demands]),
            source=_stack_padded([demand.source for demand in demands]),
            target=_stack_padded([demand.target for demand in demands]),
            bandwidth=_stack_padded([demand.bandwidth for demand in demands]),
            max_latency=_stack_padded([demand.max_latency for demand in demands]),
            allowed=_stack_padded([demand.allowed for demand in demands]),
            partner=_stack_padded([entry.partner for entry in constraints]),
            chain_functions=_stack_padded([entry.chain_functions.ravel() for entry in constraints]),
            chain_links=_stack_padded([entry.chain_links.ravel() for entry in constraints]),
            chain_budget=_stack_padded([entry.chain_budget for entry in constraints]),
            apart_members=_stack_padded([entry.apart_members for entry in constraints]),
            apart_zones=_stack_padded([entry.apart_zones for entry in constraints]),
        )


class DrawIndices(NamedTuple):
    """Maps the indices of a `RequestDraw` to those of a `Demand`, in which `together` groups are merged."""

    merged_function: IntArray  # variant, function -> its group's function
    chain_visits: IntArray  # variant, chain, function -> how often the chain passes through it
    resource_column: IntArray  # variant, function, index in the function's resources -> column, or NONE
    pinned_node: IntArray  # variant, function, choice -> node, or NONE if an `apart` rule excludes it


def _stack_padded(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Stack `arrays` along a new first axis, each padded with zeros to the largest shape."""
    shape = np.max(list({array.shape for array in arrays}), axis=0)
    stacked = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for row, array in enumerate(arrays):
        if array.size:
            stacked[row][tuple(map(slice, array.shape))] = array
    return stacked


@view
def get_demand(table: DemandTable, row: int) -> Demand:
    """Return views of the request in `row`."""
    header = table.headers[row]
    link_count = header.virtual_link_count
    chain_shape = (header.chain_count, header.chain_width)
    chain_size = header.chain_count * header.chain_width
    constraints = Constraints(
        table.partner[row, : header.partner_count],
        table.chain_functions[row, :chain_size].reshape(chain_shape),
        table.chain_links[row, :chain_size].reshape(chain_shape),
        table.chain_budget[row, : header.chain_count],
        table.apart_members[row, : header.apart_count],
        table.apart_zones[row, : header.apart_count],
    )
    return Demand(
        table.resources[row, : header.function_count],
        table.source[row, :link_count],
        table.target[row, :link_count],
        table.bandwidth[row, :link_count],
        table.max_latency[row, :link_count],
        table.allowed[row, : header.allowed_count],
        header.share_nodes,
        constraints,
    )


@inner
def store_draw(draw: RequestDraw, indices: DrawIndices, table: DemandTable, row: int) -> None:
    """Overwrite the drawn values of `row`, which holds the largest request of the variant of `draw`.

    The result is what `DemandBuilder` and `compute_revenue` give for the `Request` of `draw`, after
    `merge_together`.
    """
    drawn = draw.header[0]
    header = table.headers[row]
    header.arrival_time = _to_units_down(drawn.arrival)
    header.end_time = small_units_up(drawn.arrival) + small_units_up(drawn.lifetime)
    node_demand = _store_functions(draw, indices, table, row)
    total_demand = node_demand
    observed_demand = node_demand
    link_count = 0
    for link in range(drawn.link_count):
        total_demand += draw.bandwidth[link]
        source = indices.merged_function[drawn.variant, draw.link_ends[link, 0]]
        target = indices.merged_function[drawn.variant, draw.link_ends[link, 1]]
        if source == target:
            continue
        observed_demand += draw.bandwidth[link]
        table.source[row, link_count] = source
        table.target[row, link_count] = target
        table.bandwidth[row, link_count] = small_units_up(draw.bandwidth[link])
        table.max_latency[row, link_count] = UNBOUNDED
        if not math.isnan(draw.max_latency_ms[link]):
            table.max_latency[row, link_count] = _to_units_down(draw.max_latency_ms[link])
        link_count += 1
    header.virtual_link_count = header.partner_count or link_count
    header.revenue = total_demand if math.isnan(drawn.value) else drawn.value
    header.observed_revenue = observed_demand if math.isnan(drawn.value) else drawn.value
    _store_chain_budgets(draw, indices, table, row)
    for backup in range(link_count, header.partner_count):
        table.bandwidth[row, backup] = table.bandwidth[row, table.partner[row, backup]]
        table.max_latency[row, backup] = table.max_latency[row, table.partner[row, backup]]


@inline
def _store_functions(draw: RequestDraw, indices: DrawIndices, table: DemandTable, row: int) -> float:
    """Set the function count, the resources and the pinned hosts. Return the sum of the resources."""
    drawn = draw.header[0]
    merged_count = 0
    total_demand = 0.0
    for function in range(drawn.function_count):
        merged_function = indices.merged_function[drawn.variant, function]
        resources = table.resources[row, merged_function]
        if merged_function == merged_count:  # groups are numbered in the order of their first members
            resources[:] = 0
            merged_count += 1
        for resource in range(draw.resources.shape[1]):
            column = indices.resource_column[drawn.variant, function, resource]
            if column != NONE:
                resources[column] += int(small_units_up(draw.resources[function, resource]))
                total_demand += draw.resources[function, resource]
        if not math.isnan(draw.host[function]):
            node = indices.pinned_node[drawn.variant, function, int(draw.host[function])]
            table.allowed[row, merged_function] = False
            if node != NONE:
                table.allowed[row, merged_function, node] = True
    table.headers[row].function_count = merged_count
    return total_demand


@inline
def _store_chain_budgets(draw: RequestDraw, indices: DrawIndices, table: DemandTable, row: int) -> None:
    """Set the budget of each chain, and cap the bounds of its links at it."""
    drawn = draw.header[0]
    header = table.headers[row]
    for chain in range(header.chain_count):
        start = chain * header.chain_width
        budget = int(_to_units_down(draw.chain_bound_ms[chain]))
        for function in range(drawn.function_count):
            visit_count = indices.chain_visits[drawn.variant, chain, function]
            budget -= visit_count * int(small_units_up(draw.processing_ms[function]))
        table.chain_budget[row, chain] = budget
        for link in table.chain_links[row, start : start + header.chain_width]:
            if link != NONE:
                table.max_latency[row, link] = min(table.max_latency[row, link], budget)


@inline
def _to_units_down(value: float) -> float:
    return float(-small_units_up(-value))
