"""Label expansion over active lightpaths, which a search may overload or upgrade at a cost."""

import math

from slicewave.graph import bitset
from slicewave.grooming.model.cost_coefficients import (
    CostCoefficients,
    compute_lightpath_cost,
    compute_unit_cost,
    compute_weighted_cost,
    select_part_mode,
)
from slicewave.grooming.model.feasibility import find_resized_slot, is_lightpath_usable
from slicewave.grooming.model.loads import LoadIncrement, compute_backup_increment, compute_working_increment
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import (
    Spectrum,
    get_arc_lightpath,
    get_lightpath_fibres,
    get_outgoing_range,
)
from slicewave.grooming.search.labels import SearchWorkspace, create_traverse_label
from slicewave.grooming.search.query import EdgeCosts, SearchContext, is_worth_queueing, update_best_queued
from slicewave.jit import inline, inner
from slicewave.jit.rng import draw_uniform


@inline
def expand_existing_lightpaths(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    context: SearchContext,
    parent: int,
    label_count: int,
) -> int:
    """Extend the router label `parent` over each usable outgoing arc. Return the new number of labels."""
    parent_label = search.labels[parent]
    query = context.query
    costs = context.costs
    period_count = spectrum.load.shape[2]
    work = 20 + 5 * spectrum.out_degree[parent_label.node]
    for index in get_outgoing_range(network, spectrum, parent_label.node):
        arc = spectrum.outgoing_arcs[index].arc
        end = spectrum.outgoing_arcs[index].end
        lightpath = get_arc_lightpath(arc)
        row = spectrum.lightpaths[lightpath]
        unit_cost = _get_unit_cost(network, spectrum, search, costs, lightpath)
        capacity_cost = context.charged_capacity * unit_cost
        step_delay = network.router_delay + row.delay
        cost = parent_label.cost + costs.traversal + capacity_cost + context.delay_cost * step_delay
        if len(search.arc_price):
            cost += search.arc_price[arc]
        chain = parent_label.chain + 1
        delay = parent_label.delay + step_delay
        distance = parent_label.distance + row.length
        # So far `cost` is a lower bound, which prunes most arcs before their loads are read.
        if not is_worth_queueing(search, context, end, cost, chain, delay, distance):
            continue
        if not is_lightpath_usable(network, spectrum, lightpath, query.demand):
            continue
        if query.avoids_risks and bitset.has_overlap(spectrum.risk_mask[lightpath], search.risk_set.mask):
            continue

        mode = row.mode
        if query.is_backup or row.peak + query.demand.peak > row.capacity:
            if query.is_backup:
                increment = compute_backup_increment(spectrum, arc, query.demand, search.risk_set)
                load_entries = period_count * spectrum.load.shape[1]
                spare_cost = costs.capacity_weight * unit_cost * increment.added / load_entries
                cost += spare_cost
                capacity_cost += spare_cost
                work += 10 + period_count * (2 + search.risk_set.size[0])
            else:
                increment = compute_working_increment(spectrum, arc, query.demand)
                work += 8 + period_count // 3
            if increment.excess:
                excess_cost, mode = _choose_overload_or_upgrade(
                    network, spectrum, search, context, lightpath, increment
                )
                cost += excess_cost
        if costs.noise:
            cost += capacity_cost * costs.noise * draw_uniform(search.rng_state)

        if is_worth_queueing(search, context, end, cost, chain, delay, distance):
            label = create_traverse_label(network, spectrum, search, label_count, parent, arc, end)
            label.cost = cost
            label.mode = mode
            update_best_queued(search, label_count)
            label_count += 1
    search.status[0].work += work
    return label_count


@inline
def _get_unit_cost(
    network: OpticalNetwork, spectrum: Spectrum, search: SearchWorkspace, costs: EdgeCosts, lightpath: int
) -> float:
    """Return the cost per unit of capacity of `lightpath`, from the planner's cache if there is one."""
    if len(search.lightpath_costs):
        return search.lightpath_costs[lightpath].unit_cost
    if not costs.capacity_weight:
        return 0.0
    hops = spectrum.lightpaths[lightpath].hops
    return compute_unit_cost(network, costs.coefficients, hops, spectrum.impairments[lightpath])


@inline
def _choose_overload_or_upgrade(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    context: SearchContext,
    lightpath: int,
    increment: LoadIncrement,
) -> tuple[float, int]:
    """Return the lower of the costs of overloading and of upgrading `lightpath`, and its resulting mode."""
    row = spectrum.lightpaths[lightpath]
    costs = context.costs
    overload_cost = math.inf
    if costs.overload < math.inf:
        overload_cost = costs.overload * search.lightpath_costs[lightpath].penalty_factor * increment.excess
    peak = max(increment.peak, row.peak)
    if costs.upgrades and peak <= network.mode_table.max_capacity:
        added_cost, mode = select_upgrade(network, spectrum, search, costs.coefficients, lightpath, peak)
        upgrade_cost = costs.setup_factor * added_cost
        if upgrade_cost < overload_cost and (
            not context.limits.slots or _has_slots_for_upgrade(network, spectrum, search, lightpath, mode)
        ):
            return upgrade_cost, mode
    return overload_cost, row.mode


@inline
def select_upgrade(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    coefficients: CostCoefficients,
    lightpath: int,
    load: int,
) -> tuple[float, int]:
    """Return the added cost and the mode of the cheapest change that lets `lightpath` carry `load`.

    They are infinity and NONE if there is no such mode. Free slots are not checked.
    """
    row = spectrum.lightpaths[lightpath]
    if row.is_existing and not network.mode_table.has_shared_parts:
        return math.inf, NONE
    search.status[0].work += 2 * len(network.mode_table.modes)
    impairments = spectrum.impairments[lightpath]
    installed_mode = row.mode if row.is_existing else NONE
    mode = select_part_mode(network, coefficients, installed_mode, row.hops, impairments, load)
    if mode == NONE:
        return math.inf, NONE
    old_cost = compute_lightpath_cost(network, coefficients, row.mode, row.hops)
    added_cost = compute_lightpath_cost(network, coefficients, mode, row.hops) - old_cost
    if row.is_existing:  # its transceivers remain, so only further slots have a cost
        added_width = network.mode_table.modes[mode].width - row.width
        added_channels = network.directions * row.hops * added_width
        added_cost = compute_weighted_cost(coefficients, added_channels, 0, 0, 0)
    return max(added_cost, 0.0), mode


@inner
def _has_slots_for_upgrade(
    network: OpticalNetwork, spectrum: Spectrum, search: SearchWorkspace, lightpath: int, mode: int
) -> bool:
    row = spectrum.lightpaths[lightpath]
    path = get_lightpath_fibres(spectrum, lightpath, search.path)
    width = network.mode_table.modes[mode].width
    search.status[0].work += 30 + 20 * len(path)
    return find_resized_slot(network, spectrum, row, path, width, search.starts) != NONE
