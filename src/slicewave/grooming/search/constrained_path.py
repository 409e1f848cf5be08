"""The lowest-cost route for one flow under any edge costs and limits: A* over auxiliary-graph labels.

Resource limits multiply the number of labels, and most limits do not bind. A search therefore starts with
them relaxed, and is repeated with each limit that its result violates. This is decremental state-space
relaxation (Righini and Salani, 2008).
"""

import math

from slicewave.graph.heap import heap_pop, heap_push
from slicewave.grooming.model.cost_coefficients import (
    CostCoefficients,
    compute_weighted_cost,
    select_fastest_mode,
)
from slicewave.grooming.model.feasibility import has_free_transmitter, is_mode_feasible
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum, has_free_rows
from slicewave.grooming.search.distances import DELAY, HOPS, UNREACHABLE, get_distances_to
from slicewave.grooming.search.dominance import (
    DETOUR,
    IMPAIRMENTS,
    LATENCY,
    RETRACING,
    SLOTS,
    build_resource_limits,
    can_transmit,
    is_optical_label_nondominated,
    is_router_label_nondominated,
    settle_optical_label,
)
from slicewave.grooming.search.expand_existing import expand_existing_lightpaths
from slicewave.grooming.search.expand_new import compute_mode_costs, expand_fibres, expand_modes
from slicewave.grooming.search.labels import (
    CROSS,
    OPEN,
    RECEIVE,
    TRANSMIT,
    Label,
    SearchWorkspace,
    assign_slots,
    create_child_label,
    extract_route,
    reset_optical_labels,
    reset_router_labels,
    settle_router_label,
)
from slicewave.grooming.search.query import (
    EdgeCosts,
    Query,
    SearchContext,
    build_basic_edge_costs,
    build_search_context,
    update_best_queued,
)
from slicewave.grooming.search.spares import has_spare_anywhere
from slicewave.jit import inline, inner

_BUDGET_EXHAUSTED = -2  # returned instead of a label index
_MAX_WORK_PER_LABEL = 200  # times `max_labels` is the work budget of one search
# The objective of the fallback search. Its scale keeps every route far below any `Query.max_cost`.
_DELAY_ONLY = CostCoefficients(channel=0.0, lightpath=0.0, cost=0.0, delay=1e-12)


@inner
def find_route(
    network: OpticalNetwork, spectrum: Spectrum, search: SearchWorkspace, query: Query, costs: EdgeCosts
) -> int:
    """Write the lowest-cost route to `search.segments`, and return their number, or 0 if none was found.

    The search starts with the limits in `status.enforced`, and adds to that field those that bind. If it
    exhausts its label or work budget, it falls back to a heuristic search for the route with the least delay.
    When no route is found, `status.is_incomplete` says whether one may exist nevertheless.
    """
    status = search.status[0]
    demand = query.demand
    distances = get_distances_to(network, search.distances, demand.target)
    status.is_incomplete = False
    if demand.peak > network.mode_table.max_capacity or distances[demand.source, HOPS] == UNREACHABLE:
        return 0
    is_exact = True
    while True:
        limits = build_resource_limits(
            network, demand.max_delay, query.max_distance, status.enforced, is_exact
        )
        context = build_search_context(network, query, costs, limits, distances)
        target_label = _run_label_search(network, spectrum, search, context)
        if target_label == _BUDGET_EXHAUSTED and is_exact:
            costs = build_basic_edge_costs(_DELAY_ONLY, traversal=0.0, bypass=0.0, growth=1.0)
            is_exact = False
            continue
        if target_label < 0:
            status.is_incomplete = not is_exact or limits.retracing or not has_free_rows(spectrum)
            return 0
        segment_count = extract_route(search, target_label)
        violated = _find_violated_limits(network, search, query, target_label)
        if not violated and not assign_slots(network, spectrum, search, segment_count):
            violated = RETRACING if limits.slots else SLOTS
        if not violated:
            _raise_line_rates(network, spectrum, search, segment_count)
            status.cost = search.labels[target_label].cost
            return segment_count
        if status.enforced & violated:
            status.is_incomplete = True
            return 0
        status.enforced |= violated


@inline
def _raise_line_rates(
    network: OpticalNetwork, spectrum: Spectrum, search: SearchWorkspace, segment_count: int
) -> None:
    """Give each new lightpath of the route the highest feasible capacity at the same cost and width."""
    for index in range(segment_count):
        segment = search.segments[index]
        if segment.arc == NONE and not has_spare_anywhere(network, search, segment.mode):
            path = search.fibres[segment.first : segment.last]
            segment.mode = select_fastest_mode(network, spectrum, segment.mode, path)


@inline
def _find_violated_limits(network: OpticalNetwork, search: SearchWorkspace, query: Query, index: int) -> int:
    """Return the flags of the limits, other than slots, that the route of label `index` violates."""
    label = search.labels[index]
    violated = 0
    if label.delay > query.demand.max_delay:
        violated |= LATENCY
    if label.distance > query.max_distance:
        violated |= DETOUR
    while label.parent != NONE:
        if label.kind == CROSS and not is_mode_feasible(network, label.mode, search.impairments[index]):
            violated |= IMPAIRMENTS
        index = label.parent
        label = search.labels[index]
    return violated


@inner
def _run_label_search(
    network: OpticalNetwork, spectrum: Spectrum, search: SearchWorkspace, context: SearchContext
) -> int:
    """Return the lowest-cost router label at the target, NONE if there is none, or _BUDGET_EXHAUSTED."""
    demand = context.query.demand
    limits = context.limits
    status = search.status[0]
    heap = search.heap
    reset_router_labels(network, search, demand.source)
    for node in range(len(search.best_queued)):
        search.best_queued[node].cost = math.inf
    search.best_queued[demand.target].cost = context.query.max_cost
    update_best_queued(search, 0)
    label_count = 1
    heap_size = heap_push(heap, 0, 0.0, 0)
    has_mode_costs = False
    max_work = status.work + _MAX_WORK_PER_LABEL * search.max_labels
    result = NONE
    while heap_size and result == NONE:
        index = heap[0].item
        heap_size = heap_pop(heap, heap_size)
        label = search.labels[index]
        first_child = label_count
        if label_count >= search.max_labels or status.work > max_work:
            result = _BUDGET_EXHAUSTED
        elif label.kind == OPEN:
            if not has_mode_costs:
                reset_optical_labels(search, limits.slots)
                compute_mode_costs(network, search, context)
                has_mode_costs = True
            label_count = expand_modes(network, spectrum, search, context, index, label_count)
        elif label.kind > OPEN:
            can_continue = label.kind == TRANSMIT or network.can_bypass[label.node]
            if can_continue and is_optical_label_nondominated(network, search, index, limits):
                settle_optical_label(search, index, limits)
                label_count = expand_fibres(network, spectrum, search, context, index, label_count)
        elif label.node == demand.target:
            result = index
        elif is_router_label_nondominated(network, spectrum, search, label, limits):
            settle_router_label(search, index)
            label_count = expand_existing_lightpaths(network, spectrum, search, context, index, label_count)
            if (
                has_free_transmitter(network, spectrum, label.node)
                and can_transmit(network, spectrum, label)
                and has_free_rows(spectrum)
            ):
                create_child_label(search, label_count, index, OPEN, label.node, NONE)
                label_count += 1
        for child in range(first_child, label_count):
            key = _estimate_total_cost(network, search, context, search.labels[child])
            if key <= search.best_queued[demand.target].cost:
                heap_size = heap_push(heap, heap_size, key, child)
    status.work += 100 + len(search.best_queued) + 22 * label_count
    return result


@inline
def _estimate_total_cost(
    network: OpticalNetwork, search: SearchWorkspace, context: SearchContext, label: Label
) -> float:
    """Return a lower bound on the cost of any complete route that extends `label`."""
    remaining_hops = context.distances[label.node, HOPS]
    remaining_delay = context.distances[label.node, DELAY]
    bound = label.cost + context.min_hop_cost * remaining_hops + context.delay_cost * remaining_delay
    if label.kind <= RECEIVE:
        return bound + context.min_segment_cost if remaining_hops else bound
    # The new lightpath has at least one more link, or all the remaining ones if no second one is allowed.
    link_count = remaining_hops if context.limits.chain == 1 else 1
    if label.kind > OPEN:
        return bound + search.fibre_cost[label.mode] * link_count
    costs = context.costs
    channels = network.directions * network.mode_table.min_width * link_count
    min_transceiver_cost = 0.0 if search.status[0].spare_count else network.mode_table.min_cost
    min_setup_cost = compute_weighted_cost(costs.coefficients, channels, 1, min_transceiver_cost, 0)
    return bound + context.min_segment_cost + costs.setup_factor * min_setup_cost
