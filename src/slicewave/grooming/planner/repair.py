"""Removing overloads by rerouting flows, without new lightpaths.

Each attempt that leaves its lightpath overloaded raises that lightpath's penalty, as in the breakout method
(Morris, 1993). Its flows then move even if they overload another lightpath, whose own flows may find residual
capacity elsewhere.
"""

from slicewave.graph.sparse_set import draw_member, get_member, get_set_size, has_member
from slicewave.grooming.planner.recreate import reinsert_route
from slicewave.grooming.planner.restrictions import draw_movable_route
from slicewave.grooming.planner.solution import Solution, add_work_units
from slicewave.grooming.planner.stages import Stage
from slicewave.grooming.planner.workspace import Workspace
from slicewave.grooming.search.query import EdgeCosts
from slicewave.jit import inline, inner

_MAX_PENALTY_FACTOR = 1e6


@inner
def repair_overloads(
    solution: Solution,
    workspace: Workspace,
    stage: Stage,
    costs: EdgeCosts,
    max_stalled_iterations: int,
    penalty_growth: float,
) -> None:
    """Reroute flows off overloaded lightpaths until none remains or `max_stalled_iterations` bring no gain.

    `penalty_growth` multiplies a lightpath's penalty after each failed attempt. With a lower value, more of
    its flows are tried before one is forced onto a poor route.
    """
    totals = solution.totals[0]
    lightpath_costs = solution.search.lightpath_costs
    min_excess = totals.excess
    stalled_iterations = 0
    while totals.excess and stalled_iterations < max_stalled_iterations:
        lightpath = draw_member(solution.overloaded_lightpaths, solution.search.rng_state)
        route = _draw_route_to_move(solution, workspace, stage, lightpath)
        reinsert_route(solution, workspace, stage, route, costs)
        if has_member(solution.overloaded_lightpaths, lightpath):
            raised_factor = lightpath_costs[lightpath].penalty_factor * penalty_growth
            lightpath_costs[lightpath].penalty_factor = min(raised_factor, _MAX_PENALTY_FACTOR)
        stalled_iterations += 1
        if totals.excess < min_excess:
            min_excess = totals.excess
            stalled_iterations = 0

    active = solution.spectrum.active
    add_work_units(solution, get_set_size(active))
    for index in range(get_set_size(active)):
        lightpath_costs[get_member(active, index)].penalty_factor = 1.0


@inline
def _draw_route_to_move(solution: Solution, workspace: Workspace, stage: Stage, lightpath: int) -> int:
    """Return a random route on `lightpath` or, if `stage` prefers long routes, the longer of two.

    A route of more lightpaths is more likely to have an alternative that uses no more capacity.
    """
    first = draw_movable_route(solution, workspace, lightpath)
    if not stage.repairs_long_routes_first:
        return first
    second = draw_movable_route(solution, workspace, lightpath)
    return second if solution.routes[second].arc_count > solution.routes[first].arc_count else first
