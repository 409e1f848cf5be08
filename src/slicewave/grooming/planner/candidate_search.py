"""The planner's fast route search: A* over routers, with new lightpaths from the `candidates` table.

It prices routes as `constrained_path.find_route` does, but never explores fibres, and expands a router again
only at a lower cost. It can therefore miss a route, and the caller then falls back to the general search.

It first prices the lightpaths that enter the target, as in perimeter search (Dillenburg and Nelson, 1994).
Every label is then completed with one lookup, and is expanded only if two more lightpaths could be cheaper.
"""

import math
from typing import NamedTuple

from slicewave.graph import bitset
from slicewave.graph.heap import heap_pop, heap_push
from slicewave.graph.sparse_set import get_member, get_set_size
from slicewave.grooming.model.demands import is_link_avoided
from slicewave.grooming.model.feasibility import (
    can_regenerate,
    has_free_receiver,
    has_free_transmitter,
    is_lightpath_usable,
)
from slicewave.grooming.model.loads import compute_backup_increment, compute_working_increment
from slicewave.grooming.model.network import NONE
from slicewave.grooming.model.spectrum import encode_arc, get_arc_lightpath, get_outgoing_range, has_free_rows
from slicewave.grooming.planner.candidates import get_pair_index, trace_shortest_path
from slicewave.grooming.planner.mode_changes import select_cached_upgrade
from slicewave.grooming.planner.solution import Solution, add_work_units
from slicewave.grooming.planner.workspace import Workspace
from slicewave.grooming.search.distances import DELAY, LENGTH, get_distances_to
from slicewave.grooming.search.labels import assign_slots
from slicewave.grooming.search.query import BACKUP_BASE_FRACTION, EdgeCosts, Query
from slicewave.jit import FloatArray, IntArray, inline, inner
from slicewave.jit.rng import draw_uniform

_ROUTE_LABEL = 0  # the best complete route so far
_SOURCE_LABEL = 1


class _Context(NamedTuple):
    """The values that are constant during one search."""

    query: Query
    costs: EdgeCosts
    distances: IntArray  # node, measure -> the distance to the target
    min_route_costs: FloatArray  # node -> a lower bound on the sum of unit costs to the target
    capacity_index: int  # of the lowest capacity that carries the flow
    charged_capacity: float  # multiplies the unit cost of an active lightpath
    new_charged_capacity: float  # multiplies that of a new one
    delay_cost: float  # per unit of delay
    min_setup_cost: float  # a lower bound on the setup cost of a new lightpath
    min_segment_cost: float  # a lower bound on the cost of any lightpath


@inner
def find_candidate_route(solution: Solution, workspace: Workspace, query: Query, costs: EdgeCosts) -> int:
    """Write a low-cost route to `search.segments`, and return their number, or 0 if none was found.

    `costs` must have the coefficients for which `workspace.candidates` was filled.
    """
    demand = query.demand
    context = _build_context(solution, workspace, query, costs)
    labels = workspace.router_labels
    heap = solution.search.heap
    labels[_ROUTE_LABEL].cost = query.max_cost
    labels[_ROUTE_LABEL].parent = NONE
    min_last_cost = _price_last_lightpaths(solution, workspace, context)
    min_tail_cost = min_last_cost + context.min_segment_cost  # of two or more lightpaths

    source_label = labels[_SOURCE_LABEL]
    source_label.node = demand.source
    source_label.delay = -solution.network.router_delay  # the first lightpath has no router delay
    workspace.router_costs[demand.source] = 0.0
    workspace.router_costs[demand.target] = -1.0  # only `_complete_route` enters the target
    first_child = _SOURCE_LABEL
    label_count = _SOURCE_LABEL + 1
    heap_size = 0
    while True:
        for child in range(first_child, label_count):
            _complete_route(solution, workspace, context, child)
        for child in range(first_child, label_count):
            label = labels[child]
            key = label.cost + _estimate_remaining_cost(context, label.node, min_tail_cost)
            if key < labels[_ROUTE_LABEL].cost and label.chain + 2 <= solution.network.max_chain:
                heap_size = heap_push(heap, heap_size, key, child)
        if not heap_size or heap[0].key >= labels[_ROUTE_LABEL].cost:
            break
        # A negative item stands for the new lightpaths from a label, which are seldom worth pricing.
        item = heap[0].item
        key = heap[0].key
        heap_size = heap_pop(heap, heap_size)
        label = labels[abs(item)]
        first_child = label_count
        if label.cost > workspace.router_costs[label.node]:
            continue
        if label_count + len(workspace.router_costs) + solution.spectrum.out_degree[label.node] > len(labels):
            return 0
        if item < 0:
            label_count = _expand_candidates(solution, workspace, context, -item, label_count, min_last_cost)
        else:
            label_count = _expand_arcs(solution, workspace, context, item, label_count, min_last_cost)
            if key + context.min_setup_cost < labels[_ROUTE_LABEL].cost:
                heap_size = heap_push(heap, heap_size, key + context.min_setup_cost, -item)
    add_work_units(solution, 60 + len(workspace.router_costs) // 2 + 20 * label_count)
    if labels[_ROUTE_LABEL].parent == NONE:
        return 0
    return _extract_route(solution, workspace, context)


@inline
def _build_context(solution: Solution, workspace: Workspace, query: Query, costs: EdgeCosts) -> _Context:
    table = workspace.candidates
    demand = query.demand
    capacity_index = 0
    while capacity_index + 1 < len(table.capacities) and table.capacities[capacity_index] < demand.peak:
        capacity_index += 1
    full_capacity = costs.capacity_weight * query.size
    charged_capacity = full_capacity * BACKUP_BASE_FRACTION if query.is_backup else full_capacity
    new_charged_capacity = charged_capacity + full_capacity if query.is_backup else full_capacity
    delay_cost = (costs.backup_delay if query.is_backup else costs.coefficients.delay) * demand.flow_count
    min_setup_cost = costs.setup_factor * table.min_setup_costs[capacity_index]
    min_setup_cost += (new_charged_capacity - charged_capacity) * table.min_unit_cost[0]
    if not has_free_rows(solution.spectrum):
        min_setup_cost = math.inf
    return _Context(
        query,
        costs,
        get_distances_to(solution.network, solution.search.distances, demand.target),
        table.min_route_costs[demand.target],
        capacity_index,
        charged_capacity,
        new_charged_capacity,
        delay_cost,
        min_setup_cost,
        charged_capacity * table.min_unit_cost[0],
    )


@inline
def _estimate_remaining_cost(context: _Context, node: int, min_cost: float) -> float:
    """Return a lower bound on the cost from `node` to the target, from one without delay, `min_cost`."""
    capacity_cost = context.charged_capacity * context.min_route_costs[node]
    return max(capacity_cost, min_cost) + context.delay_cost * context.distances[node, DELAY]


@inline
def _price_last_lightpaths(solution: Solution, workspace: Workspace, context: _Context) -> float:
    """Reset the routers, and record each one's cheapest active lightpath to the target.

    Returns a lower bound on the cost, without that of delay, of any active or new lightpath to the target.
    """
    spectrum = solution.spectrum
    target = context.query.demand.target
    router_costs = workspace.router_costs
    last_costs = workspace.last_costs
    for node in range(len(router_costs)):
        router_costs[node] = math.inf
        last_costs[node] = math.inf
    min_cost = context.min_setup_cost + context.min_segment_cost
    is_duplex = solution.network.directions == 2
    indices = get_outgoing_range(solution.network, spectrum, target)
    if not is_duplex:  # one-way lightpaths are listed only by source
        indices = range(get_set_size(spectrum.active))
    for index in indices:
        if is_duplex:
            arc = spectrum.outgoing_arcs[index].arc ^ 1
            node = spectrum.outgoing_arcs[index].end
        else:
            lightpath = get_member(spectrum.active, index)
            if spectrum.lightpaths[lightpath].end != target:
                continue
            arc = encode_arc(lightpath, False)
            node = spectrum.lightpaths[lightpath].source
        cost, mode = _price_arc(solution, context, arc, last_costs[node])
        if cost < last_costs[node]:
            last_costs[node] = cost
            workspace.last_segments[node].arc = arc
            workspace.last_segments[node].mode = mode
            min_cost = min(min_cost, cost)
    add_work_units(solution, 2 * len(indices) + 8 * spectrum.in_degree[target])
    return min_cost


@inline
def _price_arc(solution: Solution, context: _Context, arc: int, max_cost: float) -> tuple[float, int]:
    """Return the cost without delay of routing the flow over `arc`, and the mode that the lightpath needs.

    The cost may be infinity instead if it is at least `max_cost`.
    """
    spectrum = solution.spectrum
    search = solution.search
    query = context.query
    demand = query.demand
    costs = context.costs
    lightpath = get_arc_lightpath(arc)
    row = spectrum.lightpaths[lightpath]
    unit_cost = search.lightpath_costs[lightpath].unit_cost
    capacity_cost = context.charged_capacity * unit_cost
    if (
        capacity_cost >= max_cost
        or not is_lightpath_usable(solution.network, spectrum, lightpath, demand)
        or (query.avoids_risks and bitset.has_overlap(spectrum.risk_mask[lightpath], search.risk_set.mask))
    ):
        return math.inf, NONE

    period_count = spectrum.load.shape[2]
    load_count = spectrum.load.shape[1] * period_count
    peak = row.peak + demand.peak
    excess = min(peak - row.capacity, demand.peak)  # exact for a working route if there is one load
    if query.is_backup:
        peak, added, excess = compute_backup_increment(spectrum, arc, demand, search.risk_set)
        capacity_cost += costs.capacity_weight * unit_cost * added / load_count
        add_work_units(solution, 10 + period_count * (2 + search.risk_set.size[0]))
    elif excess > 0 and load_count > 1:
        peak, _, excess = compute_working_increment(spectrum, arc, demand)
        add_work_units(solution, 8 + period_count // 3)

    mode = row.mode
    excess_cost = 0.0
    if excess > 0:
        excess_cost = costs.overload * search.lightpath_costs[lightpath].penalty_factor * excess
        added_cost, upgraded_mode = select_cached_upgrade(solution, lightpath, max(peak, row.peak))
        if costs.setup_factor * added_cost < excess_cost:
            excess_cost = costs.setup_factor * added_cost
            mode = upgraded_mode
    if capacity_cost + excess_cost >= max_cost:
        return math.inf, NONE
    return capacity_cost * (1 + costs.noise * draw_uniform(search.rng_state)) + excess_cost, mode


@inline
def _price_candidate(
    solution: Solution, workspace: Workspace, context: _Context, parent: int, end: int, max_cost: float
) -> float:
    """Return the cost without delay of a new lightpath from the label `parent` to the node `end`.

    It is infinity if the flow cannot use the candidate, or if the cost is at least `max_cost`.
    """
    network = solution.network
    spectrum = solution.spectrum
    table = workspace.candidates
    costs = context.costs
    label = workspace.router_labels[parent]
    source = label.node
    pair = get_pair_index(table, source, end)
    path = table.paths[pair]
    cost = costs.setup_factor * table.setup_costs[context.capacity_index, pair]
    cost += context.new_charged_capacity * path.unit_cost + path.path_cost
    is_forbidden = source == costs.forbidden_source and end == costs.forbidden_end
    if network.directions == 2 and source == costs.forbidden_end and end == costs.forbidden_source:
        is_forbidden = True
    if is_forbidden or not cost < max_cost:
        return math.inf
    if network.has_transceiver_limits:
        follows_new_lightpath = parent != _SOURCE_LABEL and label.arc == NONE
        if (
            not has_free_transmitter(network, spectrum, source)
            or not has_free_receiver(network, spectrum, end)
            or (follows_new_lightpath and not can_regenerate(network, spectrum, source))
        ):
            return math.inf
    query = context.query
    if query.avoids_risks or len(query.demand.avoided_links):
        add_work_units(solution, 5 * path.hops)
        for fibre in trace_shortest_path(network, table, source, end, path.measure, solution.search.path):
            if is_link_avoided(query.demand, network.link[fibre]) or (
                query.avoids_risks
                and bitset.has_overlap(network.risk_mask[fibre], solution.search.risk_set.mask)
            ):
                return math.inf
    return cost


@inline
def _write_label(
    solution: Solution,
    workspace: Workspace,
    context: _Context,
    index: int,
    parent: int,
    end: int,
    arc: int,
    mode: int,
    step_cost: float,
    max_cost: float,
) -> bool:
    """Write label `index`, which extends `parent` to the node `end` over `arc`, or a candidate if NONE.

    Returns False and writes nothing if its cost would be at least `max_cost`, or it would exceed a limit.
    """
    parent_label = workspace.router_labels[parent]
    if arc == NONE:
        pair = get_pair_index(workspace.candidates, parent_label.node, end)
        length = workspace.candidates.paths[pair].length
        delay = workspace.candidates.paths[pair].delay
    else:
        length = solution.spectrum.lightpaths[get_arc_lightpath(arc)].length
        delay = solution.spectrum.lightpaths[get_arc_lightpath(arc)].delay
    delay += solution.network.router_delay
    cost = parent_label.cost + step_cost + context.delay_cost * delay
    if (
        not cost < max_cost
        or parent_label.distance + length + context.distances[end, LENGTH] > context.query.max_distance
        or parent_label.delay + delay + context.distances[end, DELAY] > context.query.demand.max_delay
    ):
        return False
    label = workspace.router_labels[index]
    label.cost = cost
    label.node = end
    label.parent = parent
    label.arc = arc
    label.mode = mode
    label.chain = parent_label.chain + 1
    label.delay = parent_label.delay + delay
    label.distance = parent_label.distance + length
    return True


@inline
def _complete_route(solution: Solution, workspace: Workspace, context: _Context, parent: int) -> None:
    """Extend the label `parent` to the target by one lightpath, if that improves on the best route."""
    target = context.query.demand.target
    label = workspace.router_labels[parent]
    best = workspace.router_labels[_ROUTE_LABEL]
    cost = workspace.last_costs[label.node]
    if label.cost + cost < best.cost:
        last = workspace.last_segments[label.node]
        _write_label(
            solution, workspace, context, _ROUTE_LABEL, parent, target, last.arc, last.mode, cost, best.cost
        )
    if label.cost + context.min_setup_cost + context.min_segment_cost < best.cost:
        cost = _price_candidate(solution, workspace, context, parent, target, best.cost - label.cost)
        _write_label(solution, workspace, context, _ROUTE_LABEL, parent, target, NONE, NONE, cost, best.cost)


@inline
def _get_max_label_cost(workspace: Workspace, context: _Context, node: int, min_last_cost: float) -> float:
    """Return the cost below which a label at `node` could improve on the others and on the best route."""
    remaining_cost = _estimate_remaining_cost(context, node, min_last_cost)
    return min(workspace.router_costs[node], workspace.router_labels[_ROUTE_LABEL].cost - remaining_cost)


@inline
def _expand_arcs(
    solution: Solution,
    workspace: Workspace,
    context: _Context,
    parent: int,
    label_count: int,
    min_last_cost: float,
) -> int:
    """Extend the label `parent` over each active lightpath. Return the new number of labels."""
    spectrum = solution.spectrum
    label = workspace.router_labels[parent]
    for index in get_outgoing_range(solution.network, spectrum, label.node):
        arc = spectrum.outgoing_arcs[index].arc
        end = spectrum.outgoing_arcs[index].end
        max_cost = _get_max_label_cost(workspace, context, end, min_last_cost)
        if label.cost + context.min_segment_cost >= max_cost:
            continue
        cost, mode = _price_arc(solution, context, arc, max_cost - label.cost)
        if _write_label(solution, workspace, context, label_count, parent, end, arc, mode, cost, max_cost):
            workspace.router_costs[end] = workspace.router_labels[label_count].cost
            label_count += 1
    add_work_units(solution, 20 + 8 * spectrum.out_degree[label.node])
    return label_count


@inline
def _expand_candidates(
    solution: Solution,
    workspace: Workspace,
    context: _Context,
    parent: int,
    label_count: int,
    min_last_cost: float,
) -> int:
    """Extend the label `parent` over a new lightpath to each node. Return the new number of labels."""
    parent_cost = workspace.router_labels[parent].cost
    min_cost = parent_cost + context.min_setup_cost + context.min_segment_cost
    for end in range(len(workspace.router_costs)):
        max_cost = _get_max_label_cost(workspace, context, end, min_last_cost)
        if min_cost >= max_cost:
            continue
        cost = _price_candidate(solution, workspace, context, parent, end, max_cost - parent_cost)
        if _write_label(solution, workspace, context, label_count, parent, end, NONE, NONE, cost, max_cost):
            workspace.router_costs[end] = workspace.router_labels[label_count].cost
            label_count += 1
    add_work_units(solution, 20 + 4 * len(workspace.router_costs))
    return label_count


@inline
def _extract_route(solution: Solution, workspace: Workspace, context: _Context) -> int:
    """Write the best route to `search.segments`, and return their number, or 0 if its slots are not free."""
    network = solution.network
    search = solution.search
    table = workspace.candidates
    label = workspace.router_labels[_ROUTE_LABEL]
    segment_count = label.chain
    fibre_index = len(search.fibres)  # the walk is backwards, so `fibres` is filled from its end
    needs_slots = False
    for position in range(segment_count - 1, -1, -1):
        parent_label = workspace.router_labels[label.parent]
        segment = search.segments[position]
        segment.arc = label.arc
        segment.mode = label.mode
        segment.last = fibre_index
        if label.arc == NONE:
            pair = get_pair_index(table, parent_label.node, label.node)
            measure = table.paths[pair].measure
            fibres = search.fibres[:fibre_index]
            fibre_index -= len(
                trace_shortest_path(network, table, parent_label.node, label.node, measure, fibres)
            )
            segment.mode = table.modes[context.capacity_index, pair]
            needs_slots = True
        else:
            needs_slots |= label.mode != solution.spectrum.lightpaths[get_arc_lightpath(label.arc)].mode
        segment.first = fibre_index
        label = parent_label
    if needs_slots:
        add_work_units(solution, 40 + 40 * (len(search.fibres) - fibre_index))
        if not assign_slots(network, solution.spectrum, search, segment_count):
            return 0
    return segment_count
