"""Removing routes from a solution, and inserting flows on their lowest-cost routes.

A route's cost covers its delay, the lightpaths that it sets up or upgrades, the overload that it adds, and
the capacity that it uses. The last term keeps routes short, since residual capacity is otherwise free.
"""

import math

from slicewave.graph import bitset
from slicewave.graph.sparse_set import get_set_size, pop_member
from slicewave.grooming.model.demands import get_demand
from slicewave.grooming.model.feasibility import is_lightpath_usable
from slicewave.grooming.model.loads import collect_covered_risks, exclude_risks
from slicewave.grooming.model.network import NONE, UNLIMITED
from slicewave.grooming.model.spectrum import encode_arc, get_arc_lightpath, get_free_row, get_outgoing_range
from slicewave.grooming.planner.candidate_search import find_candidate_route
from slicewave.grooming.planner.incremental_updates import (
    add_lightpath,
    assign_route,
    change_mode,
    unassign_route,
)
from slicewave.grooming.planner.mode_changes import downsize_lightpath
from slicewave.grooming.planner.restrictions import get_route_demand, is_route_locked
from slicewave.grooming.planner.solution import (
    Solution,
    add_work_units,
    get_backup_route,
    get_route_arcs,
    get_route_flow,
    is_backup_route,
)
from slicewave.grooming.planner.stages import Stage
from slicewave.grooming.planner.workspace import Workspace
from slicewave.grooming.search.constrained_path import find_route
from slicewave.grooming.search.distances import LENGTH, UNREACHABLE, get_distances_to
from slicewave.grooming.search.query import EdgeCosts, Query
from slicewave.jit import inline, inner
from slicewave.jit.rng import draw_integer, draw_uniform

_MAX_SHORTENED_ROUTES = 40  # per new lightpath; more seldom helps, and makes each step slower
_DISTANCE_PASS_COUNT = 3  # a route seldom gains from a lightpath that is further from its endpoints
_MAX_SORT_DISPLACEMENT = 200  # keeps the insertion sort linear when a lightpath carries thousands of flows


@inner
def remove_route(solution: Solution, workspace: Workspace, route: int) -> None:
    """Unassign `route`, and its backup if it is a working route, and downsize their lightpaths.

    A route that the limit on reroutes locks remains as it is.
    """
    if is_route_locked(solution, workspace, route):
        return
    flow = get_route_flow(solution, route)
    first_route = get_backup_route(solution, flow) if solution.flows[flow].is_protected else route
    for removed_route in (first_route, route):  # if they are equal, the second pass does nothing
        arc_count = solution.routes[removed_route].arc_count
        if arc_count:
            unassign_route(solution, removed_route)
        for position in range(arc_count):
            lightpath = get_arc_lightpath(solution.chains[removed_route, position])
            if lightpath != workspace.control[0].pinned_lightpath:
                downsize_lightpath(solution, lightpath)


@inner
def insert_flow(solution: Solution, workspace: Workspace, stage: Stage, flow: int, costs: EdgeCosts) -> None:
    """Insert the working route and the backup that `flow` lacks, unless they exceed `max_route_cost`."""
    flow_row = solution.flows[flow]
    _insert_working_route(solution, workspace, stage, flow, costs, False)
    if not (flow_row.is_protected and stage.inserts_backups and solution.routes[flow].arc_count):
        return
    if solution.routes[get_backup_route(solution, flow)].arc_count:
        return
    if _insert_backup_route(solution, workspace, stage, flow, costs) or not flow_row.is_trapped:
        return

    # Try a working route that leaves a backup path. If that fails too, leave the flow unprotected.
    remove_route(solution, workspace, flow)
    is_routed = _insert_working_route(solution, workspace, stage, flow, costs, True)
    if not (is_routed and _insert_backup_route(solution, workspace, stage, flow, costs)):
        remove_route(solution, workspace, flow)
        _insert_working_route(solution, workspace, stage, flow, costs, False)


@inline
def reinsert_route(
    solution: Solution, workspace: Workspace, stage: Stage, route: int, costs: EdgeCosts
) -> None:
    """Remove `route`, and insert what its flow then lacks."""
    remove_route(solution, workspace, route)
    insert_flow(solution, workspace, stage, get_route_flow(solution, route), costs)


@inner
def _insert_working_route(
    solution: Solution, workspace: Workspace, stage: Stage, flow: int, costs: EdgeCosts, avoids_risks: bool
) -> bool:
    """Route `flow` within its detour limit or, if that fails and the limit is soft, beyond it.

    With `avoids_risks`, the route avoids the flow's `reserved_risks`. Returns whether the flow has a route.
    """
    max_distance = solution.flows[flow].max_distance
    if solution.routes[flow].arc_count:
        return True
    if _insert_route(solution, workspace, stage, flow, costs, max_distance, avoids_risks):
        return True
    has_soft_limit = max_distance != UNLIMITED and not solution.network.stretch_is_hard
    return has_soft_limit and _insert_route(solution, workspace, stage, flow, costs, UNLIMITED, avoids_risks)


@inner
def _insert_backup_route(
    solution: Solution, workspace: Workspace, stage: Stage, flow: int, costs: EdgeCosts
) -> bool:
    """Insert a backup within its detour limit, which is always soft, or else beyond it. Return success."""
    route = get_backup_route(solution, flow)
    max_distance = solution.flows[flow].max_backup_distance
    if _insert_route(solution, workspace, stage, route, costs, max_distance, True):
        return True
    has_limit = max_distance != UNLIMITED
    return has_limit and _insert_route(solution, workspace, stage, route, costs, UNLIMITED, True)


@inner
def _insert_route(
    solution: Solution,
    workspace: Workspace,
    stage: Stage,
    route: int,
    costs: EdgeCosts,
    max_distance: int,
    avoids_risks: bool,
) -> bool:
    """Assign `route` to its existing chain or to the lowest-cost one, and return whether that succeeded."""
    search = solution.search
    flow = get_route_flow(solution, route)
    is_backup = is_backup_route(solution, route)
    is_escaping_trap = avoids_risks and not is_backup
    if (
        solution.existing_chains.shape[1] > 0
        and not is_escaping_trap
        and draw_uniform(search.rng_state) < stage.existing_route_probability
        and restore_existing_route(solution, workspace, route)
    ):
        return True

    if is_backup and not collect_backup_risks(solution, flow):
        return False
    if is_escaping_trap:
        bitset.copy_bits(search.risk_set.mask, solution.reserved_risks[flow])
    demand = get_route_demand(solution, workspace, route, True)
    max_cost = stage.max_route_cost * demand.flow_count
    query = Query(demand, solution.flows[flow].charged_size, max_distance, avoids_risks, is_backup, max_cost)
    arc_count = 0
    if workspace.control[0].uses_candidates:
        arc_count = find_candidate_route(solution, workspace, query, costs)
    if not arc_count:
        arc_count = find_route(solution.network, solution.spectrum, search, query, costs)

    # The route must fit `chains`, and each new lightpath must fit the snapshots.
    if not 0 < arc_count <= solution.chains.shape[1]:
        return False
    for position in range(arc_count):
        segment = search.segments[position]
        if segment.last - segment.first > solution.best.paths.shape[1]:
            return False

    initial_excess = solution.totals[0].excess
    _apply_search_result(solution, workspace, route, arc_count)
    if costs.overload == math.inf and solution.totals[0].excess > initial_excess:
        remove_route(solution, workspace, route)  # an upgrade failed, because another segment took its slots
    return solution.routes[route].arc_count > 0


@inline
def collect_backup_risks(solution: Solution, flow: int) -> bool:
    """Write the risks that the backup of `flow` must avoid to `search.risk_set`; return whether any exist."""
    risk_set = solution.search.risk_set
    demand = get_demand(solution.demands, flow)
    collect_covered_risks(
        solution.network, solution.spectrum, demand, get_route_arcs(solution, flow), risk_set
    )
    exclude_risks(risk_set, solution.shared_risks[flow])
    return risk_set.size[0] > 0


@inline
def _apply_search_result(solution: Solution, workspace: Workspace, route: int, arc_count: int) -> None:
    """Set up and upgrade the lightpaths in `search.segments`, and assign `route` to them."""
    search = solution.search
    spectrum = solution.spectrum
    control = workspace.control[0]
    for position in range(arc_count):
        segment = search.segments[position]
        if segment.arc == NONE:
            lightpath = get_free_row(spectrum)
            segment.arc = encode_arc(lightpath, False)
            control.newest_lightpath = lightpath
            path = search.fibres[segment.first : segment.last]
            add_lightpath(solution, lightpath, path, segment.slot, segment.mode)
        solution.chains[route, position] = segment.arc
    for position in range(arc_count):
        segment = search.segments[position]
        lightpath = get_arc_lightpath(segment.arc)
        if segment.mode != spectrum.lightpaths[lightpath].mode:
            change_mode(solution, lightpath, segment.mode)
            if not spectrum.lightpaths[lightpath].is_existing:
                control.newest_lightpath = lightpath
    assign_route(solution, route, arc_count)


@inner
def restore_existing_route(solution: Solution, workspace: Workspace, route: int) -> bool:
    """Assign `route` to its chain in the existing plan if that is feasible, and return whether it is.

    For a backup, the flow's working route must be assigned.
    """
    spectrum = solution.spectrum
    risk_set = solution.search.risk_set
    is_backup = is_backup_route(solution, route)
    if is_backup and not collect_backup_risks(solution, get_route_flow(solution, route)):
        return False
    demand = get_route_demand(solution, workspace, route, False)
    arc_count = 0
    for arc in solution.existing_chains[route]:
        if arc == NONE:
            break
        lightpath = get_arc_lightpath(arc)
        shares_risk = is_backup and bitset.has_overlap(spectrum.risk_mask[lightpath], risk_set.mask)
        if shares_risk or not is_lightpath_usable(solution.network, spectrum, lightpath, demand):
            return False
        solution.chains[route, arc_count] = arc
        arc_count += 1
    if arc_count:
        # Capacity is tested by loading the route, since the cuts that need spare capacity on a lightpath may
        # also remove this flow from it.
        initial_excess = solution.totals[0].excess
        assign_route(solution, route, arc_count)
        if solution.totals[0].excess > initial_excess:
            unassign_route(solution, route)
    return solution.routes[route].arc_count > 0


@inner
def queue_removed_flows(solution: Solution, workspace: Workspace) -> int:
    """Move the removed flows to `insertion_queue` in a randomised order, and return their number.

    The order is approximately largest first with probability 0.5, shortest first with 0.2 and longest first
    with 0.1. Otherwise it is uniformly random.
    """
    queue = workspace.insertion_queue
    flow_count = get_set_size(workspace.removed_flows)
    order_choice = draw_uniform(solution.search.rng_state)
    for index in range(flow_count):
        flow = pop_member(workspace.removed_flows)
        sort_key = 0.5 + draw_uniform(solution.search.rng_state)
        if order_choice < 0.5:
            sort_key *= -solution.flows[flow].charged_size
        elif order_choice < 0.7:
            sort_key *= solution.flows[flow].shortest_hops
        elif order_choice < 0.8:
            sort_key *= -solution.flows[flow].shortest_hops
        position = index
        while position > max(0, index - _MAX_SORT_DISPLACEMENT) and queue[position - 1].sort_key > sort_key:
            queue[position] = queue[position - 1]
            position -= 1
        queue[position].sort_key = sort_key
        queue[position].item = flow
        add_work_units(solution, 20 + index - position)
    return flow_count


@inner
def queue_shortened_routes(solution: Solution, workspace: Workspace, lightpath: int) -> int:
    """Write to `insertion_queue` a random sample of the routes that the new `lightpath` would shorten.

    A route is shortened if it would have fewer lightpaths within its limits. Returns the size of the sample.
    """
    _compute_arc_distances(solution, workspace, lightpath)
    arcs_to_source = workspace.arcs_to_source
    arcs_from_end = workspace.arcs_from_end
    queue = workspace.insertion_queue
    is_duplex = solution.network.directions == 2
    sample_size = 0
    candidate_count = 0
    for route in range(len(solution.routes)):
        flow = get_route_flow(solution, route)
        source = solution.demands.source[flow]
        target = solution.demands.target[flow]
        arc_count = arcs_to_source[source] + 1 + arcs_from_end[target]
        if is_duplex and arcs_to_source[target] + 1 + arcs_from_end[source] < arc_count:
            arc_count = arcs_to_source[target] + 1 + arcs_from_end[source]
            source, target = target, source
        if arc_count < solution.routes[route].arc_count and _can_use_lightpath(
            solution, route, source, target, lightpath
        ):
            # Reservoir sampling that also shuffles the sample.
            candidate_count += 1
            position = draw_integer(solution.search.rng_state, candidate_count)
            if sample_size < _MAX_SHORTENED_ROUTES:
                queue[sample_size].item = queue[position].item
                sample_size += 1
            if position < sample_size:
                queue[position].item = route
    add_work_units(solution, 3 * len(solution.routes))
    return sample_size


@inline
def _can_use_lightpath(solution: Solution, route: int, source: int, target: int, lightpath: int) -> bool:
    """Return whether `route`, read from `source`, can use `lightpath` given its risks and detour limit."""
    flow = get_route_flow(solution, route)
    flow_row = solution.flows[flow]
    if route != flow and collect_backup_risks(solution, flow):
        add_work_units(solution, 30)
        if bitset.has_overlap(solution.spectrum.risk_mask[lightpath], solution.search.risk_set.mask):
            return False
    row = solution.spectrum.lightpaths[lightpath]
    cache = solution.search.distances
    length = row.length + get_distances_to(solution.network, cache, row.source)[source, LENGTH]
    length += get_distances_to(solution.network, cache, row.end)[target, LENGTH]
    add_work_units(solution, 10)
    return length <= (flow_row.max_distance if route == flow else flow_row.max_backup_distance)


@inline
def _compute_arc_distances(solution: Solution, workspace: Workspace, lightpath: int) -> None:
    """Fill `arcs_to_source` and `arcs_from_end` for `lightpath`, by a few passes of Bellman-Ford."""
    network = solution.network
    spectrum = solution.spectrum
    arcs_to_source = workspace.arcs_to_source
    arcs_from_end = workspace.arcs_from_end
    for node in range(len(arcs_to_source)):
        arcs_to_source[node] = UNREACHABLE
        arcs_from_end[node] = UNREACHABLE
    arcs_to_source[spectrum.lightpaths[lightpath].source] = 0
    arcs_from_end[spectrum.lightpaths[lightpath].end] = 0
    for _ in range(_DISTANCE_PASS_COUNT):
        add_work_units(solution, 3 * network.directions * get_set_size(spectrum.active))
        for node in range(len(arcs_to_source)):
            for index in get_outgoing_range(network, spectrum, node):
                neighbour = spectrum.outgoing_arcs[index].end
                arcs_to_source[node] = min(arcs_to_source[node], arcs_to_source[neighbour] + 1)
                arcs_from_end[neighbour] = min(arcs_from_end[neighbour], arcs_from_end[node] + 1)
