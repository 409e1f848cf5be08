"""The ruin moves that start a step. Each removes some routes, and may constrain how they are recreated."""

from typing import NamedTuple

from slicewave.graph.sparse_set import add_member, draw_member, get_member, get_set_size
from slicewave.grooming.model.cost_coefficients import compute_lightpath_cost
from slicewave.grooming.model.feasibility import has_free_receiver, has_free_transmitter
from slicewave.grooming.model.network import NONE
from slicewave.grooming.model.spectrum import get_arc_lightpath, get_lightpath_fibres, get_outgoing_range
from slicewave.grooming.planner.bypasses import select_bypass, set_up_candidate
from slicewave.grooming.planner.ejection import DEFAULT_EXTRA_HOPS, select_victims
from slicewave.grooming.planner.recreate import collect_backup_risks, remove_route
from slicewave.grooming.planner.restrictions import draw_movable_route, get_route_demand
from slicewave.grooming.planner.solution import (
    Solution,
    add_work_units,
    draw_route,
    get_backup_route,
    get_first_route,
    get_group_members,
    get_route_arcs,
    get_route_flow,
)
from slicewave.grooming.planner.stages import (
    CLEAR_PATH,
    DROP_LIGHTPATH,
    OPEN_SHORTCUT,
    PIVOT_LIGHTPATH,
    SHUFFLE_FLOWS,
    Stage,
)
from slicewave.grooming.planner.workspace import Workspace
from slicewave.jit import inline, inner
from slicewave.jit.rng import draw_integer, draw_uniform

_ALL_ROUTES = 2**62  # a `max_routes` that no lightpath reaches
_FORBID_PROBABILITY = 0.9  # otherwise a dropped lightpath may be set up again, with a better load
_BAR_LINK_PROBABILITY = 0.75  # otherwise a diversion varies only the order of insertion
_MAX_DRAWS = 16  # of random routes, to find a changed one
# The maximum number of random lightpaths from which a move takes the least used, in a small plan.
_DROP_TOURNAMENT_SIZE = 3
_PIVOT_TOURNAMENT_SIZE = 2
_MAX_PIVOT_COST_RATIO = 1.4  # of the new lightpath to the old one, whose capacity it matches if it can
_MAX_FOLLOWING_ROUTES = 3  # per lightpath that a diversion visits
_MAX_EXTRA_BACKUP_HOPS = 12  # a disjoint path can be far longer than the shortest one


class RecreateHints(NamedTuple):
    """What a ruin move requires of the reinsertion that follows."""

    first_route: int  # it is inserted first, and sets up lightpaths at a deep discount; or NONE
    forbidden_source: int  # no lightpath may be set up from this node to `forbidden_end`; or NONE
    forbidden_end: int


@inner
def apply_random_ruin(solution: Solution, workspace: Workspace, stage: Stage) -> RecreateHints:
    """Apply one random move. While some flow lacks a route or a backup, half the moves try to admit one."""
    rng_state = solution.search.rng_state
    if get_set_size(solution.incomplete_flows) and (
        draw_uniform(rng_state) < 0.5 or not get_set_size(solution.spectrum.active)
    ):
        return retry_incomplete_flows(solution, workspace)
    if stage.diversion_probability and draw_uniform(rng_state) < stage.diversion_probability:
        return divert_flow(solution, workspace)
    if stage.return_probability and draw_uniform(rng_state) < stage.return_probability:
        return return_to_existing_route(solution, workspace)
    probabilities = stage.move_probabilities
    move = 0
    remainder = draw_uniform(rng_state)
    while move < len(probabilities) and remainder >= probabilities[move]:
        remainder -= probabilities[move]
        move += 1
    if move == DROP_LIGHTPATH:
        return drop_lightpath(solution, workspace)
    if move == OPEN_SHORTCUT:
        return open_shortcut(solution, workspace)
    if move == CLEAR_PATH:
        return clear_path(solution, workspace)
    if move == SHUFFLE_FLOWS:
        return shuffle_flows(solution, workspace)
    if move == PIVOT_LIGHTPATH:
        return pivot_lightpath(solution, workspace)
    return drop_neighbours(solution, workspace)


@inline
def retry_incomplete_flows(solution: Solution, workspace: Workspace) -> RecreateHints:
    """Queue a few flows that lack a route or a backup, and in half the cases clear a path for the first."""
    flow = draw_member(solution.incomplete_flows, solution.search.rng_state)
    if draw_uniform(solution.search.rng_state) < 0.5:
        eject_obstructions(solution, workspace, flow, DEFAULT_EXTRA_HOPS)
    for _ in range(3):
        add_member(workspace.removed_flows, draw_member(solution.incomplete_flows, solution.search.rng_state))
    return RecreateHints(flow, NONE, NONE)


@inline
def divert_flow(solution: Solution, workspace: Workspace) -> RecreateHints:
    """Remove a constrained flow with its disjoint group, and usually bar one of its routes from one link.

    Otherwise each route would return to its cheapest path, regardless of the cost of the routes that must be
    disjoint from it. In half the cases, flows on adjacent lightpaths are removed too, and can follow it.
    """
    rng_state = solution.search.rng_state
    flow = solution.constrained_flows[draw_integer(rng_state, len(solution.constrained_flows))]
    is_backup = solution.flows[flow].is_protected and draw_uniform(rng_state) < 0.5
    route = get_backup_route(solution, flow) if is_backup else flow
    arcs = get_route_arcs(solution, route)
    if len(arcs):
        lightpath = get_arc_lightpath(arcs[draw_integer(rng_state, len(arcs))])
        if draw_uniform(rng_state) < _BAR_LINK_PROBABILITY:
            path = get_lightpath_fibres(solution.spectrum, lightpath, solution.search.path)
            workspace.control[0].diverted_route = route
            workspace.control[0].diverted_link = solution.network.link[
                path[draw_integer(rng_state, len(path))]
            ]
        if draw_uniform(rng_state) < 0.5:
            _remove_routes_along_walk(solution, workspace, lightpath, _MAX_FOLLOWING_ROUTES)
    remove_route(solution, workspace, flow)
    add_member(workspace.removed_flows, flow)
    remove_group_routes(solution, workspace, flow)
    return RecreateHints(NONE, NONE, NONE)


@inner
def return_to_existing_route(solution: Solution, workspace: Workspace) -> RecreateHints:
    """Remove a changed route, and enough other changed or new routes to make room on its existing chain."""
    route = _draw_changed_route(solution)
    if route == NONE:
        return RecreateHints(NONE, NONE, NONE)
    remove_route(solution, workspace, route)
    peak = solution.demands.peak[get_route_flow(solution, route)]
    for arc in solution.existing_chains[route]:
        if arc == NONE:
            break
        lightpath = get_arc_lightpath(arc)
        row = solution.spectrum.lightpaths[lightpath]
        for _ in range(draw_integer(solution.search.rng_state, _MAX_DRAWS)):
            if row.route_count and row.peak + peak > row.capacity:
                other_route = draw_route(solution, lightpath)
                if not solution.routes[other_route].is_unchanged:
                    remove_route(solution, workspace, other_route)
                    add_member(workspace.removed_flows, get_route_flow(solution, other_route))
    return RecreateHints(route, NONE, NONE)


@inline
def _draw_changed_route(solution: Solution) -> int:
    """Return a random route that differs from a usable chain in the existing plan, or NONE."""
    for _ in range(_MAX_DRAWS):
        route = draw_integer(solution.search.rng_state, len(solution.routes))
        row = solution.routes[route]
        add_work_units(solution, 5)
        if row.arc_count and not row.is_unchanged and solution.existing_chains[route, 0] != NONE:
            return route
    return NONE


@inner
def remove_group_routes(solution: Solution, workspace: Workspace, flow: int) -> None:
    """Remove the routes of the other flows in the disjoint group of `flow`, and queue those flows."""
    for member in get_group_members(solution, flow):
        if member != flow:
            remove_route(solution, workspace, member)
            add_member(workspace.removed_flows, member)


@inline
def drop_lightpath(solution: Solution, workspace: Workspace) -> RecreateHints:
    """Tear down an underused lightpath, and usually forbid a new one between its endpoints."""
    lightpath = _draw_underused_lightpath(solution, _DROP_TOURNAMENT_SIZE)
    source = solution.spectrum.lightpaths[lightpath].source
    end = solution.spectrum.lightpaths[lightpath].end
    _remove_lightpath_routes(solution, workspace, lightpath, _ALL_ROUTES)
    if draw_uniform(solution.search.rng_state) < _FORBID_PROBABILITY:
        return RecreateHints(NONE, source, end)
    return RecreateHints(NONE, NONE, NONE)


@inner
def pivot_lightpath(solution: Solution, workspace: Workspace) -> RecreateHints:
    """Replace a lightpath by one that also bypasses the router at one of its ends, and pin that.

    Reinsertion alone would seldom find it, since a flow prefers a lightpath between its own endpoints.
    """
    lightpath = _draw_underused_lightpath(solution, _PIVOT_TOURNAMENT_SIZE)
    row = solution.spectrum.lightpaths[lightpath]
    hints = RecreateHints(NONE, row.source, row.end)
    source = NONE
    end = NONE
    if workspace.control[0].uses_candidates and not row.is_existing:
        source, end = select_bypass(solution, lightpath)
    capacity = row.capacity
    cost = compute_lightpath_cost(solution.network, solution.search_coefficients, row.mode, row.hops)
    _remove_lightpath_routes(solution, workspace, lightpath, _ALL_ROUTES)
    if source != NONE:
        workspace.control[0].pinned_lightpath = set_up_candidate(
            solution, workspace.candidates, source, end, capacity, _MAX_PIVOT_COST_RATIO * cost
        )
    return hints


@inline
def open_shortcut(solution: Solution, workspace: Workspace) -> RecreateHints:
    """Let one route, from an overloaded lightpath if there is any, set up a lightpath at a deep discount."""
    lightpath = _draw_overloaded_or_any_lightpath(solution)
    is_used = solution.spectrum.lightpaths[lightpath].route_count > 0
    first_route = draw_movable_route(solution, workspace, lightpath) if is_used else NONE
    return RecreateHints(first_route, NONE, NONE)


@inline
def clear_path(solution: Solution, workspace: Workspace) -> RecreateHints:
    """Free the slots for a direct lightpath for one flow, preferably a flow that has no shortest one yet."""
    flow = 0
    for _ in range(6):
        flow = draw_integer(solution.search.rng_state, len(solution.flows))
        route = solution.routes[flow]
        flow_row = solution.flows[flow]
        if route.arc_count != 1 or route.delay > flow_row.shortest_delay:
            break
        lightpath = get_arc_lightpath(solution.chains[flow, 0])
        if solution.spectrum.lightpaths[lightpath].hops > flow_row.shortest_hops:
            break
    remove_route(solution, workspace, flow)
    max_extra_hops = draw_integer(solution.search.rng_state, 2)
    eject_obstructions(solution, workspace, flow, max_extra_hops)
    return RecreateHints(flow, NONE, NONE)


@inline
def shuffle_flows(solution: Solution, workspace: Workspace) -> RecreateHints:
    """Remove a few routes from each of some adjacent lightpaths, starting with an overloaded one if any."""
    lightpath = _draw_overloaded_or_any_lightpath(solution)
    max_routes = 1 + draw_integer(solution.search.rng_state, 4)
    _remove_routes_along_walk(solution, workspace, lightpath, max_routes)
    return RecreateHints(NONE, NONE, NONE)


@inline
def drop_neighbours(solution: Solution, workspace: Workspace) -> RecreateHints:
    """Tear down a few adjacent lightpaths."""
    lightpath = draw_member(solution.spectrum.active, solution.search.rng_state)
    _remove_routes_along_walk(solution, workspace, lightpath, _ALL_ROUTES)
    return RecreateHints(NONE, NONE, NONE)


@inner
def eject_obstructions(solution: Solution, workspace: Workspace, flow: int, max_extra_hops: int) -> None:
    """Empty the lightpaths that use the slots or the last transceivers that a direct lightpath needs.

    The direct lightpath is for `flow`, and has at most `max_extra_hops` more links than the shortest path.
    The routes in the flow's disjoint group are removed too. In a problem with constrained flows, whose
    backups can seldom share capacity, the lightpath is for the backup if that is all that `flow` lacks.
    """
    network = solution.network
    spectrum = solution.spectrum
    lacks_only_backup = solution.flows[flow].is_protected and solution.routes[flow].arc_count > 0
    is_backup = lacks_only_backup and len(solution.constrained_flows) > 0
    if is_backup:
        collect_backup_risks(solution, flow)
        max_extra_hops = _MAX_EXTRA_BACKUP_HOPS
    else:
        remove_group_routes(solution, workspace, flow)
    route = get_backup_route(solution, flow) if is_backup else flow
    demand = get_route_demand(solution, workspace, route, True)
    for index in range(select_victims(solution, workspace.ejection, route, demand, max_extra_hops)):
        _remove_lightpath_routes(solution, workspace, workspace.ejection.victims[index], _ALL_ROUTES)
    source = demand.source
    target = demand.target
    if not has_free_transmitter(network, spectrum, source):
        _remove_lightpath_routes(solution, workspace, _draw_outgoing_lightpath(solution, source), _ALL_ROUTES)
    if not has_free_receiver(network, spectrum, target):
        _remove_lightpath_routes(solution, workspace, _draw_incoming_lightpath(solution, target), _ALL_ROUTES)


@inner
def _remove_lightpath_routes(
    solution: Solution, workspace: Workspace, lightpath: int, max_routes: int
) -> None:
    """Remove up to `max_routes` random routes from `lightpath`, which may be NONE, and queue their flows."""
    if lightpath == NONE:
        return
    row = solution.spectrum.lightpaths[lightpath]
    may_have_locked_routes = row.is_existing and workspace.control[0].max_reroutes != NONE
    removes_all = max_routes >= row.route_count and not may_have_locked_routes
    for _ in range(min(max_routes, row.route_count)):
        if not row.route_count:  # a partial backup on this lightpath was removed with its working route
            break
        route = (
            get_first_route(solution, lightpath)
            if removes_all
            else draw_movable_route(solution, workspace, lightpath)
        )
        remove_route(solution, workspace, route)
        add_member(workspace.removed_flows, get_route_flow(solution, route))


@inner
def _remove_routes_along_walk(
    solution: Solution, workspace: Workspace, lightpath: int, max_routes: int
) -> None:
    """Remove up to `max_routes` from each of 1 to 3 lightpaths on a random walk from `lightpath`."""
    for _ in range(1 + draw_integer(solution.search.rng_state, 3)):
        if lightpath != NONE:
            row = solution.spectrum.lightpaths[lightpath]
            node = row.end if draw_integer(solution.search.rng_state, 2) else row.source
            _remove_lightpath_routes(solution, workspace, lightpath, max_routes)
            lightpath = _draw_outgoing_lightpath(solution, node)


@inline
def _draw_underused_lightpath(solution: Solution, tournament_size: int) -> int:
    """Return the lightpath with the lowest peak load per cost among a few random ones."""
    rng_state = solution.search.rng_state
    active = solution.spectrum.active
    rows = solution.spectrum.lightpaths
    selected = draw_member(active, rng_state)
    for _ in range(draw_integer(rng_state, tournament_size + get_set_size(active) // 100)):
        candidate = draw_member(active, rng_state)
        if rows[candidate].peak * rows[selected].cost < rows[selected].peak * rows[candidate].cost:
            selected = candidate
    return selected


@inline
def _draw_overloaded_or_any_lightpath(solution: Solution) -> int:
    if get_set_size(solution.overloaded_lightpaths):
        return draw_member(solution.overloaded_lightpaths, solution.search.rng_state)
    return draw_member(solution.spectrum.active, solution.search.rng_state)


@inline
def _draw_outgoing_lightpath(solution: Solution, node: int) -> int:
    """Return a random lightpath that carries traffic from `node`, or NONE."""
    indices = get_outgoing_range(solution.network, solution.spectrum, node)
    if not len(indices):
        return NONE
    index = indices.start + draw_integer(solution.search.rng_state, len(indices))
    return get_arc_lightpath(solution.spectrum.outgoing_arcs[index].arc)


@inline
def _draw_incoming_lightpath(solution: Solution, node: int) -> int:
    """Return a random lightpath that carries traffic to `node`, or NONE."""
    if solution.network.directions == 2:
        return _draw_outgoing_lightpath(solution, node)
    spectrum = solution.spectrum
    active_count = get_set_size(spectrum.active)
    start = draw_integer(solution.search.rng_state, active_count)
    if not spectrum.in_degree[node]:
        return NONE
    for offset in range(active_count):
        add_work_units(solution, 3)
        lightpath = get_member(spectrum.active, (start + offset) % active_count)
        if spectrum.lightpaths[lightpath].end == node:
            return lightpath
    return NONE
