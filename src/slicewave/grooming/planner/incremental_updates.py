"""The elementary changes to a solution. Each updates the totals, and marks what it changes as stale."""

from slicewave.graph.sparse_set import add_member, discard_member
from slicewave.grooming.model.cost_coefficients import compute_lightpath_cost, compute_unit_cost
from slicewave.grooming.model.demands import get_demand
from slicewave.grooming.model.feasibility import find_resized_slot
from slicewave.grooming.model.loads import (
    add_load,
    collect_covered_risks,
    collect_route_risks,
    compute_excess_load,
    exclude_backup_risks,
)
from slicewave.grooming.model.network import NONE, UNLIMITED
from slicewave.grooming.model.spectrum import (
    get_arc_lightpath,
    get_lightpath_fibres,
    set_up_lightpath,
    tear_down_lightpath,
)
from slicewave.grooming.planner.solution import (
    Solution,
    add_work_units,
    get_route_arcs,
    get_route_flow,
    is_backup_route,
)
from slicewave.jit import IntArray, inline, inner
from slicewave.quantities import UNIT

_REROUTES_PER_MODE_CHANGE = 8  # a mode change interrupts a whole lightpath, whereas a reroute can be hitless


@inner
def add_lightpath(solution: Solution, lightpath: int, path: IntArray, slot: int, mode: int) -> None:
    """Set up a lightpath in the row `lightpath`, over the fibres `path`."""
    set_up_lightpath(solution.network, solution.spectrum, lightpath, path, slot, mode)
    update_lightpath_totals(solution, lightpath, 1)
    add_member(solution.accepted.stale_lightpaths, lightpath)


@inner
def remove_lightpath(solution: Solution, lightpath: int) -> None:
    """Tear down `lightpath`."""
    update_lightpath_totals(solution, lightpath, -1)
    tear_down_lightpath(solution.network, solution.spectrum, lightpath)
    add_member(solution.accepted.stale_lightpaths, lightpath)


@inline
def update_lightpath_totals(solution: Solution, lightpath: int, sign: int) -> None:
    """Add a lightpath that was just set up to the totals (`sign` = 1), or subtract it before its teardown."""
    row = solution.spectrum.lightpaths[lightpath]
    totals = solution.totals[0]
    totals.channels += sign * solution.network.directions * row.hops * row.width
    totals.cost += sign * int(row.cost * UNIT + 0.5)
    if row.is_existing:
        is_changed = row.mode != solution.existing_lightpaths[lightpath].mode
        totals.rerouted += sign * _REROUTES_PER_MODE_CHANGE * is_changed
    elif len(solution.search.spare_counts):
        _update_spares(solution, lightpath, sign)
    costs = solution.search.lightpath_costs[lightpath]
    if sign > 0:
        costs.unit_cost = compute_unit_cost(
            solution.network, solution.search_coefficients, row.hops, solution.spectrum.impairments[lightpath]
        )
        costs.penalty_factor = 1.0
        solution.usage[lightpath].upgrade_capacity = 0
        solution.usage[lightpath].downgrade_capacity = UNLIMITED
        _set_excess(solution, lightpath, compute_excess_load(solution.spectrum, lightpath))
    if not row.is_existing:
        cost = compute_lightpath_cost(solution.network, solution.search_coefficients, row.mode, row.hops)
        totals.mode_surcharge += sign * (cost - costs.unit_cost * row.capacity)
    add_work_units(solution, 40 + (10 + 2 * row.width) * row.hops)


@inner
def _update_spares(solution: Solution, lightpath: int, sign: int) -> None:
    """Let each end of a new lightpath take a spare transceiver if one is left (`sign` = 1), or return it."""
    search = solution.search
    row = solution.spectrum.lightpaths[lightpath]
    part = solution.network.mode_table.modes[row.mode].part
    for node in (row.source, row.end):
        old_count = search.spare_counts[node, part]
        search.spare_counts[node, part] -= sign
        change = max(old_count - sign, 0) - max(old_count, 0)
        search.spare_counts[-1, part] += change
        search.status[0].spare_count += change
        solution.totals[0].cost += change * int(row.cost / 2 * UNIT + 0.5)


@inner
def change_mode(solution: Solution, lightpath: int, mode: int) -> None:
    """Change `lightpath` to `mode`, on other slots if necessary. If no slots fit, leave it unchanged."""
    network = solution.network
    spectrum = solution.spectrum
    search = solution.search
    path = get_lightpath_fibres(spectrum, lightpath, search.path)
    width = network.mode_table.modes[mode].width
    slot = find_resized_slot(network, spectrum, spectrum.lightpaths[lightpath], path, width, search.starts)
    if slot != NONE:
        remove_lightpath(solution, lightpath)
        add_lightpath(solution, lightpath, path, slot, mode)


@inner
def assign_route(solution: Solution, route: int, arc_count: int) -> None:
    """Load the first `arc_count` arcs in the row `route` of `chains`. Their lightpaths must be active."""
    spectrum = solution.spectrum
    row = solution.routes[route]
    row.arc_count = arc_count
    row.delay = -solution.network.router_delay  # the first lightpath is not preceded by a router hop
    distance = 0
    arcs = get_route_arcs(solution, route)
    for position in range(arc_count):
        lightpath = get_arc_lightpath(arcs[position])
        # Insert the entry at the head of the lightpath's list.
        entry = route * solution.chains.shape[1] + position
        usage = solution.usage[lightpath]
        links = solution.entry_links[entry]
        links.next = usage.first_entry if spectrum.lightpaths[lightpath].route_count else NONE
        links.previous = NONE
        if links.next != NONE:
            solution.entry_links[usage.first_entry].previous = entry
        usage.first_entry = entry
        row.delay += solution.network.router_delay + spectrum.lightpaths[lightpath].delay
        distance += spectrum.lightpaths[lightpath].length

    has_existing_plan = solution.existing_chains.shape[1] > 0
    row.is_unchanged = has_existing_plan
    if has_existing_plan:
        for position in range(arc_count):
            row.is_unchanged &= arcs[position] == solution.existing_chains[route, position]

    flow_row = solution.flows[get_route_flow(solution, route)]
    if is_backup_route(solution, route):
        # A backup in service never counts as too long, so that nothing is bought to shorten it.
        row.is_detour = distance > flow_row.max_backup_distance and not row.is_unchanged
    else:
        row.is_detour = distance > flow_row.max_distance
    _update_route_totals(solution, route, 1)


@inner
def unassign_route(solution: Solution, route: int) -> None:
    """Unload `route`, leaving its lightpaths active. A backup must be unassigned before its working route."""
    _update_route_totals(solution, route, -1)
    arcs = get_route_arcs(solution, route)
    for position in range(len(arcs)):
        links = solution.entry_links[route * solution.chains.shape[1] + position]
        if links.next != NONE:
            solution.entry_links[links.next].previous = links.previous
        if links.previous != NONE:
            solution.entry_links[links.previous].next = links.next
        else:
            solution.usage[get_arc_lightpath(arcs[position])].first_entry = links.next
    solution.routes[route].arc_count = 0


@inner
def _update_route_totals(solution: Solution, route: int, sign: int) -> None:
    """Add `route` to the loads and the totals (`sign` = 1), or subtract it (`sign` = -1)."""
    totals = solution.totals[0]
    row = solution.routes[route]
    flow = get_route_flow(solution, route)
    flow_row = solution.flows[flow]
    is_backup = is_backup_route(solution, route)

    _, direction_count, period_count = solution.spectrum.load.shape
    if direction_count * period_count == 1 and not solution.network.risk_count:
        _update_scalar_loads(solution, route, sign)
    else:
        _update_loads(solution, route, sign)

    count_change = sign * solution.demands.flow_count[flow]
    if is_backup:
        totals.unprotected -= count_change
        totals.lost_backups -= count_change if flow_row.had_backup else 0
        totals.long_backups += count_change if row.is_detour else 0
        totals.backup_delay += count_change * row.delay
    else:
        totals.blocked -= count_change
        totals.dropped -= count_change if flow_row.in_service else 0
        totals.unprotected += count_change if flow_row.is_protected else 0
        totals.lost_backups += count_change if flow_row.had_backup else 0
        totals.detours += count_change if row.is_detour else 0
        totals.delay += count_change * row.delay
        totals.chosen_reroutes -= sign * flow_row.limited_count if row.is_unchanged else 0
    totals.rerouted -= count_change if row.is_unchanged else 0

    if sign > 0 and (is_backup or not flow_row.is_protected):
        discard_member(solution.incomplete_flows, flow)
    else:
        add_member(solution.incomplete_flows, flow)
    add_member(solution.accepted.stale_routes, route)


@inner
def _update_loads(solution: Solution, route: int, sign: int) -> None:
    """Add `sign` × the traffic of `route` to its lightpaths, and update the totals that depend on loads."""
    spectrum = solution.spectrum
    flow = get_route_flow(solution, route)
    flow_row = solution.flows[flow]
    demand = get_demand(solution.demands, flow)
    is_backup = is_backup_route(solution, route)
    arcs = get_route_arcs(solution, route)

    # The cuts that take the flow off its working route or, for a backup, that move the flow onto it.
    risk_set = solution.search.risk_set
    if is_backup:
        collect_covered_risks(solution.network, spectrum, demand, get_route_arcs(solution, flow), risk_set)
        exclude_backup_risks(spectrum, arcs, risk_set)
    else:
        collect_route_risks(spectrum, arcs, risk_set)

    loads_per_lightpath = spectrum.load.shape[1] * spectrum.load.shape[2]  # directions × periods
    for arc in arcs:
        lightpath = get_arc_lightpath(arc)
        reserved_change = add_load(spectrum, arc, demand, sign, risk_set, is_backup)
        capacity_change = reserved_change / loads_per_lightpath if reserved_change else 0.0
        capacity_change += 0.0 if is_backup else sign * flow_row.charged_size
        unit_cost = solution.search.lightpath_costs[lightpath].unit_cost
        solution.totals[0].capacity_cost += unit_cost * capacity_change
        solution.usage[lightpath].ejection_weight += sign * flow_row.ejection_weight
        _set_excess(solution, lightpath, compute_excess_load(spectrum, lightpath))
    risk_work = loads_per_lightpath * (2 * risk_set.size[0] + solution.network.risk_count // 8)
    add_work_units(solution, 20 + len(arcs) * (22 + loads_per_lightpath // 2 + risk_work))


@inline
def _update_scalar_loads(solution: Solution, flow: int, sign: int) -> None:
    """The fast path of `_update_loads` for one period, one direction of load and no protection."""
    spectrum = solution.spectrum
    flow_row = solution.flows[flow]
    load_change = sign * solution.demands.peak[flow]
    dedicated_change = sign if solution.demands.is_dedicated[flow] else 0
    arcs = get_route_arcs(solution, flow)
    unit_cost = 0.0
    for arc in arcs:
        lightpath = get_arc_lightpath(arc)
        row = spectrum.lightpaths[lightpath]
        row.peak += load_change
        row.route_count += sign
        row.dedicated_count += dedicated_change
        spectrum.load[lightpath, 0, 0] = row.peak
        unit_cost += solution.search.lightpath_costs[lightpath].unit_cost
        solution.usage[lightpath].ejection_weight += sign * flow_row.ejection_weight
        _set_excess(solution, lightpath, max(row.peak - row.capacity, 0))
    solution.totals[0].capacity_cost += sign * flow_row.charged_size * unit_cost
    add_work_units(solution, 20 + 10 * len(arcs))


@inline
def _set_excess(solution: Solution, lightpath: int, excess: int) -> None:
    """Set the load above the capacity of `lightpath`, and its membership of the overloaded set."""
    usage = solution.usage[lightpath]
    if excess != usage.excess:
        solution.totals[0].excess += excess - usage.excess
        usage.excess = excess
        if excess:
            add_member(solution.overloaded_lightpaths, lightpath)
        else:
            discard_member(solution.overloaded_lightpaths, lightpath)
