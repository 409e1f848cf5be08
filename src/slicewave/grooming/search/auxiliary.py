"""The shortest path in the auxiliary graph under a set of edge weights, for the online solvers.

The graph of Zhu et al. (2003) has one mode and no resource limits, so each of its three kinds of step has a
constant cost. Labels are then created in order of cost, and Dijkstra's priority queue reduces to three
cursors into the list of labels. This fast path is several times faster than the general search.

Ties go to the path that is found first: an active lightpath precedes a new one, and extending a new lightpath
precedes starting another. Neighbours are visited in the topology's node order.
"""

import math

from slicewave.graph import bitset
from slicewave.grooming.model.cost_coefficients import CostCoefficients
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.feasibility import (
    compute_detour_limit,
    has_free_receiver,
    has_free_transmitter,
    has_impairment_limit,
    has_residual_capacity,
    is_lightpath_usable,
)
from slicewave.grooming.model.network import NONE, UNLIMITED, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum, get_arc_lightpath, get_outgoing_range, has_free_rows
from slicewave.grooming.search.constrained_path import find_route
from slicewave.grooming.search.distances import LENGTH, get_distances_to
from slicewave.grooming.search.labels import (
    CROSS,
    RECEIVE,
    SearchWorkspace,
    assign_slots,
    create_child_label,
    create_cross_label,
    create_transmit_label,
    create_traverse_label,
    extract_route,
    intersect_free_slots,
    reset_optical_labels,
    reset_router_labels,
    settle_router_label,
)
from slicewave.grooming.search.query import EdgeCosts, Query, build_basic_edge_costs
from slicewave.grooming.search.weights import StepCosts, compute_step_costs
from slicewave.jit import FloatArray, inline, monomorphic_kernel

# A new lightpath's mode is chosen for this multiple of its first flow, because later flows will share it.
GROWTH_FACTOR = 4.0


@monomorphic_kernel
def find_auxiliary_route(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    demand: Demand,
    weights: FloatArray,
    avoids_risks: bool,
) -> int:
    """Write the lowest-cost route for `demand` to `search.segments`.

    Args:
        network: The static arrays.
        spectrum: The current state, which is not changed.
        search: The workspace. Its `status` receives the cost of the route.
        demand: The flow to route.
        weights: The result of `Weights.array`.
        avoids_risks: Whether the route must avoid the risks in `search.risk_set`.

    Returns:
        The number of segments, or 0 if no route was found.
    """
    step_costs = compute_step_costs(weights)
    status = search.status[0]
    status.is_incomplete = False
    max_length = UNLIMITED
    if network.stretch != UNLIMITED:
        max_length = compute_max_route_length(network, search, demand.source, demand.target)
    segment_count = 0
    if _supports_fast_path(network, spectrum, demand) and not avoids_risks:
        target_label = _run_three_queue_dijkstra(network, spectrum, search, demand, step_costs)
        if target_label == NONE:
            return 0
        if search.labels[target_label].distance <= max_length:
            status.cost = search.labels[target_label].cost
            segment_count = extract_route(search, target_label)
            if not assign_slots(network, spectrum, search, segment_count):
                segment_count = 0
    for length_limit in (max_length, UNLIMITED):  # a soft detour limit is dropped rather than block the flow
        if not segment_count:
            status.enforced = 0
            query = Query(demand, 0.0, length_limit, avoids_risks, False, math.inf)
            costs = build_edge_costs(network, step_costs)
            segment_count = find_route(network, spectrum, search, query, costs)
        if length_limit == UNLIMITED or network.stretch_is_hard:
            break
    status.cost -= step_costs.grooming
    return segment_count


@monomorphic_kernel
def compute_max_route_length(
    network: OpticalNetwork, search: SearchWorkspace, source: int, target: int
) -> int:
    """Return the detour limit between the nodes `source` and `target`."""
    distances = get_distances_to(network, search.distances, target)
    return compute_detour_limit(network, distances[source, LENGTH])


@inline
def build_edge_costs(network: OpticalNetwork, step_costs: StepCosts) -> EdgeCosts:
    """Convert `step_costs` to costs for the general search.

    The weights apply to the cheapest and the narrowest mode. Other modes cost more in proportion.
    """
    mode_table = network.mode_table
    per_channel = step_costs.link / (network.directions * mode_table.min_width)
    if mode_table.min_cost:
        per_lightpath = step_costs.grooming
        per_transceiver_cost = step_costs.transceivers / mode_table.min_cost
    else:
        per_lightpath = step_costs.grooming + step_costs.transceivers
        per_transceiver_cost = 0.0
    coefficients = CostCoefficients(per_channel, per_lightpath, per_transceiver_cost, 0.0)
    bypass = step_costs.extend - step_costs.link
    growth = 1.0 if network.dedicated else GROWTH_FACTOR
    return build_basic_edge_costs(coefficients, step_costs.traversal, bypass, growth)


@inline
def _supports_fast_path(network: OpticalNetwork, spectrum: Spectrum, demand: Demand) -> bool:
    return (
        len(network.mode_table.modes) == 1
        and network.max_chain == UNLIMITED
        and demand.max_delay == UNLIMITED
        and not len(demand.avoided_links)
        and not has_impairment_limit(network, 0)
        and network.mode_table.modes[0].is_orderable
        and not (network.has_bypass_limits or network.has_bank_limits)
        and not (network.directions == 2 and network.has_transceiver_limits)
        and has_free_rows(spectrum)
    )


@inline
def _run_three_queue_dijkstra(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    demand: Demand,
    step_costs: StepCosts,
) -> int:
    """Return the first router label that is settled at the target, or NONE."""
    if demand.peak > network.mode_table.max_capacity:
        return NONE
    labels = search.labels
    reset_router_labels(network, search, demand.source)
    settle_router_label(search, 0)
    label_count = 1
    traverse_cursor = 0  # the next router label to extend over active lightpaths
    start_cursor = 0  # the next router label from which to start a new lightpath
    extend_cursor = 0  # the next optical label to extend over fibres
    while search.last_router_label[demand.target] == NONE:
        while traverse_cursor < label_count and labels[traverse_cursor].kind > RECEIVE:
            traverse_cursor += 1
        while start_cursor < label_count and labels[start_cursor].kind > RECEIVE:
            start_cursor += 1
        while extend_cursor < label_count and labels[extend_cursor].kind != CROSS:
            extend_cursor += 1
        traverse_cost = _get_cost(search, traverse_cursor, label_count) + step_costs.traversal
        start_cost = _get_cost(search, start_cursor, label_count) + step_costs.start
        extend_cost = _get_cost(search, extend_cursor, label_count) + step_costs.extend
        if min(traverse_cost, min(start_cost, extend_cost)) == math.inf:
            return NONE
        if traverse_cost <= start_cost and traverse_cost <= extend_cost:
            label_count = _traverse_lightpaths(
                network, spectrum, search, demand, traverse_cursor, traverse_cost, label_count
            )
            traverse_cursor += 1
        elif extend_cost <= start_cost:
            label_count = _cross_fibres(network, spectrum, search, extend_cursor, extend_cost, label_count)
            extend_cursor += 1
        else:
            if start_cursor == 0:
                reset_optical_labels(search, True)
            if has_free_transmitter(network, spectrum, labels[start_cursor].node):
                index = label_count
                create_transmit_label(network, search, index, start_cursor, 0)
                bitset.set_all(search.slots[index], True)
                label_count = _cross_fibres(network, spectrum, search, index, start_cost, label_count + 1)
            start_cursor += 1
    return search.last_router_label[demand.target]


@inline
def _get_cost(search: SearchWorkspace, cursor: int, label_count: int) -> float:
    """Return the cost of the label at `cursor`, or infinity if the cursor has passed the last label."""
    return search.labels[cursor].cost if cursor < label_count else math.inf


@inline
def _traverse_lightpaths(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    demand: Demand,
    parent: int,
    cost: float,
    label_count: int,
) -> int:
    """Settle the nodes that active lightpaths join to the router label `parent`. Return the label count."""
    for index in get_outgoing_range(network, spectrum, search.labels[parent].node):
        arc = spectrum.outgoing_arcs[index].arc
        end = spectrum.outgoing_arcs[index].end
        if (
            search.last_router_label[end] == NONE
            and is_lightpath_usable(network, spectrum, get_arc_lightpath(arc), demand)
            and has_residual_capacity(spectrum, arc, demand)
        ):
            label = create_traverse_label(network, spectrum, search, label_count, parent, arc, end)
            label.cost = cost
            settle_router_label(search, label_count)
            label_count += 1
            if end == demand.target:
                break
    return label_count


@inline
def _cross_fibres(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    parent: int,
    cost: float,
    label_count: int,
) -> int:
    """Extend the optical label `parent` over each fibre, and settle each neighbour with a free receiver.

    Returns the new number of labels.
    """
    node = search.labels[parent].node
    width = network.mode_table.min_width
    if not bitset.difference_update(search.slots[parent], search.settled_slots[node, 0]):
        return label_count
    bitset.union_update(search.settled_slots[node, 0], search.slots[parent])
    for fibre in range(network.first_fibre[node], network.first_fibre[node + 1]):
        neighbour = network.head[fibre]
        if not intersect_free_slots(spectrum, search, label_count, parent, fibre, width):
            continue
        if not bitset.difference_update(search.slots[label_count], search.settled_slots[neighbour, 0]):
            continue
        label = create_cross_label(network, search, label_count, parent, fibre)
        label.cost = cost
        label_count += 1
        if search.last_router_label[neighbour] == NONE and has_free_receiver(network, spectrum, neighbour):
            create_child_label(search, label_count, label_count - 1, RECEIVE, neighbour, NONE)
            settle_router_label(search, label_count)
            label_count += 1
    return label_count
