"""Make-before-break moves on the spectrum itself, and their exact undoing.

A flow is unloaded, and its lightpaths stay up while the solver chooses its new route. That route may keep
some of them, but cannot take their slots or transceivers. Those that are then empty are torn down.
"""

from slicewave.graph import bitset
from slicewave.grooming.dynamic.event_loop import choose_route
from slicewave.grooming.dynamic.moves.arrays import (
    HAS_NO_ROUTE,
    HAS_ROUTE,
    MAX_MOVED_SEGMENTS,
    UNTESTED,
    MoveSearch,
)
from slicewave.grooming.dynamic.workspace import write_segment
from slicewave.grooming.model.cost_coefficients import ZERO_COEFFICIENTS
from slicewave.grooming.model.demands import get_demand
from slicewave.grooming.model.feasibility import is_demand_dedicated
from slicewave.grooming.model.loads import RiskSet, add_load, collect_route_risks
from slicewave.grooming.model.network import NONE
from slicewave.grooming.model.spectrum import (
    find_channel_arc,
    get_arc_lightpath,
    get_lightpath_fibres,
    set_up_lightpath,
    tear_down_lightpath,
)
from slicewave.grooming.state.commits import commit_route
from slicewave.jit import inline, inner


@inner
def try_move(search: MoveSearch, flow: int) -> bool:
    """Move `flow` to a route that respects the reservations, and return whether there is one.

    For the arriving flow, which has no route yet, this adds it.
    """
    status = search.status[0]
    mark = search.flow_marks[flow]
    if mark.mobility == HAS_NO_ROUTE and not status.move_count:
        return False
    add_old_load(search, flow, -1)
    reverse_flow = search.flows.reverse_flows[flow]
    if reverse_flow != NONE and search.flow_marks[reverse_flow].move != NONE:
        segment_count = _copy_reverse_route(search, search.flow_marks[reverse_flow].move)
    else:
        enforce_reservations(search, True)
        segment_count = _choose_other_route(search, flow)
        enforce_reservations(search, False)
    if segment_count:
        _commit_move(search, flow, segment_count)
        return True
    is_dedicated = is_demand_dedicated(search.network, get_demand(search.flows.demands, flow))
    if is_dedicated and mark.mobility == UNTESTED and status.reservation_count and not status.move_count:
        mark.mobility = HAS_ROUTE if _choose_other_route(search, flow) else HAS_NO_ROUTE
    add_old_load(search, flow, 1)
    return False


@inner
def undo_moves(search: MoveSearch, move_count: int) -> None:
    """Undo all but the first `move_count` moves. Each lightpath returns to the row that it had."""
    network = search.network
    spectrum = search.spectrum
    status = search.status[0]
    while status.move_count > move_count:
        status.move_count -= 1
        move = search.moves[status.move_count]
        search.flow_marks[move.flow].move = NONE
        first_row = status.move_count * MAX_MOVED_SEGMENTS
        for row in range(first_row, first_row + search.flows.segment_counts[move.flow]):
            old = search.old_segments[row]
            if old.arc != NONE:
                fibres = search.old_fibres[row, : old.last]
                set_up_lightpath(network, spectrum, get_arc_lightpath(old.arc), fibres, old.slot, old.mode)
        add_old_load(search, move.flow, 1)
        first_row = status.move_count * len(network.transceivers)
        for row in range(first_row, first_row + move.segment_count):
            arc = search.segments[row].arc
            _add_flow_load(search, move.flow, arc, -1, search.workspace.risk_set)
            if _is_unused(search, arc):
                tear_down_lightpath(network, spectrum, get_arc_lightpath(arc))


@inner
def commit_best_moves(search: MoveSearch) -> None:
    """Make the moves of `search.best_moves` final, in the spectrum and in `search.flows`."""
    network = search.network
    workspace = search.workspace
    flows = search.flows
    for index in range(search.status[0].best_move_count):
        move = search.best_moves[index]
        for position in range(move.segment_count):
            workspace.segments[position] = search.best_segments[index * len(network.transceivers) + position]
            segment = workspace.segments[position]
            fibre = workspace.fibres[segment.first]
            segment.arc = NONE  # the trial may have used other rows
            if search.spectrum.owner[fibre, segment.slot] != NONE:
                segment.arc = find_channel_arc(network, search.spectrum, fibre, segment.slot)
        add_old_load(search, move.flow, -1)
        _commit_move(search, move.flow, move.segment_count)
        flows.segment_counts[move.flow] = move.segment_count
        for position in range(move.segment_count):
            flows.arcs[move.flow, position] = workspace.segments[position].arc


@inner
def enforce_reservations(search: MoveSearch, is_enforced: bool) -> None:
    """Make the reserved slots and capacity look occupied to the solver, or free again.

    A lightpath that has to be torn down looks failed.
    """
    network = search.network
    spectrum = search.spectrum
    for index in range(search.status[0].reservation_count):
        reservation = search.reservations[index]
        fibre = reservation.fibre
        if reservation.flow != NONE and spectrum.owner[fibre, reservation.slot] != NONE:
            arc = find_channel_arc(network, spectrum, fibre, reservation.slot)
            _add_flow_load(search, reservation.flow, arc, 1 if is_enforced else -1, search.workspace.risk_set)
            continue
        for slot in range(reservation.slot, reservation.slot + reservation.width):
            if spectrum.owner[fibre, slot] != NONE:
                spectrum.lightpaths[spectrum.owner[fibre, slot]].down = is_enforced
                continue
            bitset.set_run(spectrum.free[fibre], slot, 1, not is_enforced)
            if network.directions == 2:
                bitset.set_run(spectrum.free[network.opposite[fibre]], slot, 1, not is_enforced)


@inner
def add_old_load(search: MoveSearch, flow: int, sign: int) -> None:
    """Add the load of `flow` to the route that it had before the search, or with a `sign` of -1 remove it."""
    arcs = search.flows.arcs[flow, : search.flows.segment_counts[flow]]
    collect_route_risks(search.spectrum, arcs, search.risk_set)
    for arc in arcs:
        _add_flow_load(search, flow, arc, sign, search.risk_set)


@inline
def get_stop_path(search: MoveSearch, flow: int) -> int:
    """Return the end of the span of `flow`. That of a running flow leaves out the detours."""
    first_path = search.flows.spans[flow, 0]
    stop_path = search.flows.spans[flow, 1]
    if search.flows.segment_counts[flow]:
        while stop_path > first_path and search.workspace.paths[stop_path - 1].is_detour:
            stop_path -= 1
    return stop_path


@inner
def _add_flow_load(search: MoveSearch, flow: int, arc: int, sign: int, risk_set: RiskSet) -> None:
    """Add the working load of `flow` to `arc`, or remove it. An empty `risk_set` can only overstate loads."""
    add_load(search.spectrum, arc, get_demand(search.flows.demands, flow), sign, risk_set, False)


@inner
def _choose_other_route(search: MoveSearch, flow: int) -> int:
    """Write the solver's route for `flow` to its workspace. Return its length, or 0 if it is the old one."""
    flows = search.flows
    workspace = search.workspace
    search.status[0].work += 1
    demand = get_demand(flows.demands, flow)
    segment_count = choose_route(
        search.network, search.spectrum, workspace, demand, flows.spans[flow, 0], get_stop_path(search, flow)
    )
    for position in range(segment_count):
        if position == flows.segment_counts[flow]:
            return segment_count
        if workspace.segments[position].arc != flows.arcs[flow, position]:
            return segment_count
    return 0


@inline
def _copy_reverse_route(search: MoveSearch, move: int) -> int:
    """Write the reverse of the new route of `move` to the solver's workspace, and return its length."""
    segment_count = search.moves[move].segment_count
    last_row = move * len(search.network.transceivers) + segment_count - 1
    for position in range(segment_count):
        search.workspace.segments[position] = search.segments[last_row - position]
        search.workspace.segments[position].arc ^= 1
    return segment_count


@inner
def _commit_move(search: MoveSearch, flow: int, segment_count: int) -> None:
    """Put the unloaded `flow` on the route in the solver's workspace, and tear down what is left empty."""
    network = search.network
    spectrum = search.spectrum
    workspace = search.workspace
    index = search.status[0].move_count
    search.status[0].move_count += 1
    search.flow_marks[flow].move = index
    move = search.moves[index]
    move.flow = flow
    move.segment_count = segment_count
    move.usage_change = 0.0

    demand = get_demand(search.flows.demands, flow)
    commit_route(network, spectrum, workspace, segment_count, demand, ZERO_COEFFICIENTS)
    for position in range(segment_count):
        search.segments[index * len(network.transceivers) + position] = workspace.segments[position]
        move.usage_change += _compute_usage(search, flow, workspace.segments[position].arc)
    for position in range(search.flows.segment_counts[flow]):
        arc = search.flows.arcs[flow, position]
        move.usage_change -= _compute_usage(search, flow, arc)
        old_row = index * MAX_MOVED_SEGMENTS + position
        search.old_segments[old_row].arc = NONE
        if _is_unused(search, arc):
            lightpath = get_arc_lightpath(arc)
            row = spectrum.lightpaths[lightpath]
            get_lightpath_fibres(spectrum, lightpath, search.old_fibres[old_row])
            write_segment(search.old_segments[old_row], 0, row.hops, arc, row.mode, row.slot)
            tear_down_lightpath(network, spectrum, lightpath)


@inline
def _is_unused(search: MoveSearch, arc: int) -> bool:
    row = search.spectrum.lightpaths[get_arc_lightpath(arc)]
    return not (row.route_count or row.is_existing)


@inline
def _compute_usage(search: MoveSearch, flow: int, arc: int) -> float:
    """Return the slots × fibres of the lightpath of `arc`, times the fraction of it that `flow` fills."""
    row = search.spectrum.lightpaths[get_arc_lightpath(arc)]
    return row.hops * row.width * search.flows.demands.peak[flow] / max(row.capacity, 1)
