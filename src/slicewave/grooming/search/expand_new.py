"""Label expansion over new lightpaths: choosing a mode, crossing a fibre, and terminating at a node."""

import math

from slicewave.graph import bitset
from slicewave.grooming.model.cost_coefficients import compute_unit_cost, compute_weighted_cost
from slicewave.grooming.model.demands import is_link_avoided
from slicewave.grooming.model.feasibility import (
    add_impairments,
    has_free_receiver,
    is_as_tolerant,
    is_mode_feasible,
    write_add_drop_starts,
)
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum, count_add_drop, get_outgoing_range
from slicewave.grooming.search.dominance import can_transmit, has_crossed, is_optical_label_nondominated
from slicewave.grooming.search.labels import (
    RECEIVE,
    TRANSMIT,
    Label,
    SearchWorkspace,
    create_child_label,
    create_cross_label,
    create_transmit_label,
    intersect_free_slots,
)
from slicewave.grooming.search.query import (
    EdgeCosts,
    SearchContext,
    can_reach_target,
    is_worth_queueing,
    update_best_queued,
)
from slicewave.grooming.search.spares import compute_end_cost, has_spare_anywhere
from slicewave.jit import inline, inner
from slicewave.jit.rng import draw_uniform

# The noise on a fibre, relative to that on an active lightpath. It is large enough to vary the path of a new
# lightpath, and small enough that the number of hops rarely changes.
_FIBRE_NOISE_RATIO = 0.1


@inner
def compute_mode_costs(network: OpticalNetwork, search: SearchWorkspace, context: SearchContext) -> None:
    """Fill `search.setup_cost` and `search.fibre_cost`.

    The setup cost is infinite for a mode that is not orderable, too small for the flow, or dominated.
    """
    modes = network.mode_table.modes
    costs = context.costs
    peak = context.query.demand.peak
    setup_cost = search.setup_cost
    fibre_cost = search.fibre_cost
    growth = 1.0 if context.query.demand.is_dedicated else costs.growth
    planned_load = min(growth * peak, network.mode_table.max_capacity)
    for mode in range(len(modes)):
        copies = max(planned_load / max(modes[mode].capacity, 1), 1.0)  # lightpaths for the planned load
        channels = copies * network.directions * modes[mode].width
        has_spare = has_spare_anywhere(network, search, mode)
        transceiver_cost = 0.0 if has_spare else copies * modes[mode].cost
        coefficients = costs.coefficients
        setup_cost[mode] = costs.setup_factor * compute_weighted_cost(coefficients, 0, 1, transceiver_cost, 0)
        fibre_cost[mode] = costs.setup_factor * compute_weighted_cost(coefficients, channels, 0, 0, 0)
        if len(search.mode_price):
            setup_cost[mode] += search.mode_price[mode]
        if modes[mode].capacity < peak or not (modes[mode].is_orderable or has_spare):
            setup_cost[mode] = math.inf
    for mode in range(len(modes) - 1, -1, -1):  # downwards, so that the first of equal modes remains
        if setup_cost[mode] == math.inf:
            continue
        for other in range(len(modes)):
            if (
                other != mode
                and setup_cost[other] <= setup_cost[mode]
                and fibre_cost[other] <= fibre_cost[mode]
                and modes[other].width <= modes[mode].width
                and not has_spare_anywhere(network, search, other)
                and (not context.limits.impairments or is_as_tolerant(network, other, mode))
            ):
                setup_cost[mode] = math.inf
                break
    search.status[0].work += len(search.last_optical_label) * len(modes) // 2 + len(modes) ** 2


@inline
def expand_modes(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    context: SearchContext,
    parent: int,
    label_count: int,
) -> int:
    """Extend the OPEN label `parent` in each mode of finite cost. Return the new number of labels."""
    for mode in range(len(search.setup_cost) - 1, -1, -1):
        if search.setup_cost[mode] < math.inf:
            label = create_transmit_label(network, search, label_count, parent, mode)
            label.cost += search.setup_cost[mode] + context.min_segment_cost
            if search.status[0].spare_count:
                label.cost += compute_end_cost(network, search, context.costs, label)
            if len(search.transceiver_price):
                label.cost += search.transceiver_price[label.node]
            for index in range(search.impairments.shape[1]):
                search.impairments[label_count, index] = 0
            if context.limits.slots:
                width = network.mode_table.modes[mode].width
                write_add_drop_starts(network, spectrum, label.node, width, search.slots[label_count])
                if context.limits.retracing and network.has_bank_limits:
                    _exclude_incoming_slots(network, spectrum, search, label_count)
            label_count += 1
    return label_count


@inner
def _exclude_incoming_slots(
    network: OpticalNetwork, spectrum: Spectrum, search: SearchWorkspace, index: int
) -> None:
    """Restrict the TRANSMIT label `index` to the banks that a new lightpath into its node would leave."""
    modes = network.mode_table.modes
    label = search.labels[index]
    router_label = search.labels[search.labels[label.parent].parent]
    if router_label.kind != RECEIVE:
        return
    incoming_width = modes[router_label.mode].width
    write_add_drop_starts(network, spectrum, label.node, incoming_width, search.starts)
    if bitset.intersection_update(search.starts, search.slots[router_label.parent]):
        slot = bitset.find_lowest(search.starts)
        count_add_drop(network, spectrum, label.node, slot, incoming_width, 1)
        write_add_drop_starts(network, spectrum, label.node, modes[label.mode].width, search.slots[index])
        count_add_drop(network, spectrum, label.node, slot, incoming_width, -1)


@inline
def expand_fibres(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    context: SearchContext,
    parent: int,
    label_count: int,
) -> int:
    """Extend the optical label `parent` over each outgoing fibre, and terminate it at each neighbour.

    Returns the new number of labels.
    """
    parent_label = search.labels[parent]
    costs = context.costs
    limits = context.limits
    mode = parent_label.mode
    width = network.mode_table.modes[mode].width
    hop_cost = search.fibre_cost[mode] + context.min_hop_cost
    first_fibre = network.first_fibre[parent_label.node]
    last_fibre = network.first_fibre[parent_label.node + 1] - 1
    for fibre in range(last_fibre, first_fibre - 1, -1):  # downwards, since the heap prefers later labels
        search.status[0].work += 10
        node = network.head[fibre]
        length = network.length[fibre]
        delay = network.delay[fibre]
        if (
            spectrum.down[fibre]
            or is_link_avoided(context.query.demand, network.link[fibre])
            or not can_reach_target(context, node, parent_label.delay + delay, parent_label.distance + length)
            or (
                context.query.avoids_risks
                and bitset.has_overlap(network.risk_mask[fibre], search.risk_set.mask)
            )
        ):
            continue
        index = label_count
        add_impairments(search.impairments[parent], network.impairments[fibre], search.impairments[index])
        if (
            (limits.impairments and not is_mode_feasible(network, mode, search.impairments[index]))
            or (limits.slots and not intersect_free_slots(spectrum, search, index, parent, fibre, width))
            or (limits.retracing and has_crossed(network, search, parent_label, fibre))
        ):
            continue
        label = create_cross_label(network, search, index, parent, fibre)
        if not is_optical_label_nondominated(network, search, index, limits):
            continue
        label.cost += hop_cost + context.delay_cost * delay + costs.length * length
        if len(search.fibre_price):
            label.cost += search.fibre_price[fibre] * width
        if costs.noise:
            label.cost += hop_cost * costs.noise * _FIBRE_NOISE_RATIO * draw_uniform(search.rng_state)
        label_count += 1
        if has_free_receiver(network, spectrum, node) and not _is_forbidden(network, search, costs, label):
            label_count = _terminate_lightpath(network, spectrum, search, context, index, label_count)
        label.cost += costs.bypass  # only the lightpath that continues pays for the bypass
    return label_count


@inline
def _terminate_lightpath(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    context: SearchContext,
    parent: int,
    label_count: int,
) -> int:
    """Add a RECEIVE label after the optical label `parent`. Return the new number of labels."""
    optical = search.labels[parent]
    query = context.query
    cost = optical.cost
    if search.status[0].spare_count:
        cost += compute_end_cost(network, search, context.costs, optical)
    if len(search.transceiver_price):
        cost += search.transceiver_price[optical.node]
    if len(search.parallel_price):
        cost += search.parallel_price[0] * _count_parallel_lightpaths(network, spectrum, search, optical)
    if not is_worth_queueing(
        search, context, optical.node, cost, optical.chain, optical.delay, optical.distance
    ):
        return label_count
    if context.limits.slots and network.has_bank_limits:
        width = network.mode_table.modes[optical.mode].width
        write_add_drop_starts(network, spectrum, optical.node, width, search.starts)
        if not bitset.has_overlap(search.starts, search.slots[parent]):
            return label_count
    mode_count = len(search.setup_cost)
    if context.charged_capacity and (query.is_backup or mode_count > 1):
        # The label includes only lower bounds on the capacity cost, so add the remainder.
        costs = context.costs
        unit_cost = compute_unit_cost(network, costs.coefficients, optical.hops, search.impairments[parent])
        backup_capacity = costs.capacity_weight * query.size if query.is_backup else 0.0
        included_cost = (
            context.min_segment_cost
            - context.delay_cost * network.router_delay
            + context.min_hop_cost * optical.hops
        )
        cost += max(unit_cost * (context.charged_capacity + backup_capacity) - included_cost, 0.0)
        search.status[0].work += 2 * mode_count
    label = create_child_label(search, label_count, parent, RECEIVE, optical.node, NONE)
    label.cost = cost
    if label.node == query.demand.target or can_transmit(network, spectrum, label):
        update_best_queued(search, label_count)
    return label_count + 1


@inline
def _is_forbidden(network: OpticalNetwork, search: SearchWorkspace, costs: EdgeCosts, label: Label) -> bool:
    """Return whether the lightpath of the optical `label` would join the forbidden node pair of `costs`."""
    end = label.node
    if end != costs.forbidden_end and not (network.directions == 2 and end == costs.forbidden_source):
        return False
    forbidden_start = costs.forbidden_source if end == costs.forbidden_end else costs.forbidden_end
    return _find_start_node(search, label) == forbidden_start


@inner
def _count_parallel_lightpaths(
    network: OpticalNetwork, spectrum: Spectrum, search: SearchWorkspace, label: Label
) -> int:
    """Return the number of active lightpaths between the ends of the lightpath of the optical `label`."""
    count = 0
    for index in get_outgoing_range(network, spectrum, _find_start_node(search, label)):
        count += spectrum.outgoing_arcs[index].end == label.node
    return count


@inline
def _find_start_node(search: SearchWorkspace, label: Label) -> int:
    """Return the node at which the lightpath of the optical `label` starts."""
    while label.kind != TRANSMIT:
        label = search.labels[label.parent]
    return label.node
