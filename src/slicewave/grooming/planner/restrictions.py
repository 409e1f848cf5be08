"""The restrictions on a route that depend on other routes: disjoint groups, and the limit on reroutes."""

from slicewave.graph import bitset
from slicewave.grooming.model.demands import Demand, get_backup_demand, get_demand, replace_avoided_links
from slicewave.grooming.model.network import NONE
from slicewave.grooming.model.risks import add_route_conflicts
from slicewave.grooming.planner.solution import (
    Solution,
    add_work_units,
    draw_route,
    get_group_members,
    get_route_arcs,
    get_route_flow,
    is_backup_route,
)
from slicewave.grooming.planner.workspace import Workspace
from slicewave.jit import inline, inner

_MAX_DRAWS = 8  # to find a route that is not locked


@inline
def get_route_demand(solution: Solution, workspace: Workspace, route: int, avoids_reserved: bool) -> Demand:
    """Return the demand to route for `route`, with its endpoints and every link that it must avoid.

    With `avoids_reserved`, it also avoids the links that are reserved for unrouted members of its group.
    """
    flow = get_route_flow(solution, route)
    demand = get_demand(solution.demands, flow)
    has_group = solution.flows[flow].group != NONE
    if is_backup_route(solution, route):
        demand = get_backup_demand(demand)
        has_group = False
    if not has_group and workspace.control[0].diverted_route != route:
        return demand
    _collect_avoided_links(solution, workspace, route, avoids_reserved)
    return replace_avoided_links(demand, workspace.avoided_links)


@inner
def _collect_avoided_links(
    solution: Solution, workspace: Workspace, route: int, avoids_reserved: bool
) -> None:
    """Write the links that `route` must avoid to `workspace.avoided_links`."""
    groups = solution.groups
    control = workspace.control[0]
    flow = get_route_flow(solution, route)
    links = workspace.avoided_links
    bitset.set_all(links, False)
    if solution.demands.avoided_links.shape[1]:
        bitset.copy_bits(links, solution.demands.avoided_links[flow])
    if control.diverted_route == route:
        bitset.set_run(links, control.diverted_link, 1, True)
    for member in get_group_members(solution, flow):
        if route != flow or solution.flows[member].service == solution.flows[flow].service:
            continue
        arcs = get_route_arcs(solution, member)
        add_route_conflicts(solution.network, solution.spectrum, groups.link_conflicts, arcs, links)
        if avoids_reserved and not len(arcs):
            bitset.union_update(links, groups.reserved_links[member])
        add_work_units(solution, 5 + 15 * len(arcs))


@inline
def is_route_locked(solution: Solution, workspace: Workspace, route: int) -> bool:
    """Return whether `route` is that of the existing plan, and removing it would exceed the reroute limit."""
    max_reroutes = workspace.control[0].max_reroutes
    if max_reroutes == NONE or is_backup_route(solution, route):
        return False
    row = solution.routes[route]
    limited_count = solution.flows[route].limited_count
    is_limited = limited_count > 0 and row.arc_count > 0 and row.is_unchanged
    return is_limited and solution.totals[0].chosen_reroutes + limited_count > max_reroutes


@inner
def draw_movable_route(solution: Solution, workspace: Workspace, lightpath: int) -> int:
    """Return a random one of the routes on `lightpath`, preferably one that is not locked."""
    route = NONE
    for _ in range(_MAX_DRAWS):
        route = draw_route(solution, lightpath)
        if not is_route_locked(solution, workspace, route):
            break
    return route
