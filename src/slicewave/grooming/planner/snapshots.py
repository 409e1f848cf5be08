"""Saving and restoring the accepted and the best solution. Only stale routes and lightpaths are copied."""

from slicewave.graph.sparse_set import add_member, clear_members, get_member, get_set_size, has_member
from slicewave.grooming.model.spectrum import get_lightpath_fibres
from slicewave.grooming.planner.incremental_updates import (
    add_lightpath,
    assign_route,
    remove_lightpath,
    unassign_route,
)
from slicewave.grooming.planner.solution import (
    BACKUP_DELAY_WEIGHT,
    CostTotals,
    Snapshot,
    Solution,
    SolutionRank,
    compute_objective_value,
    get_route_arcs,
    is_backup_route,
)
from slicewave.jit import inline, inner


@inline
def _get_service_key(row: CostTotals | SolutionRank) -> tuple[int, int, int, int, int, int]:
    """Return the counts of flows that are not served as requested, in descending order of priority."""
    return row.dropped, row.lost_backups, row.blocked, row.unprotected, row.detours, row.long_backups


@inline
def improves_on_best(solution: Solution) -> bool:
    """Return whether the solution, ignoring overloads, has better service or lower cost than the best."""
    best = solution.best_rank[0]
    current_key = (_get_service_key(solution.totals[0]), compute_objective_value(solution))
    return current_key < (_get_service_key(best), best.objective_value)


@inner
def accept_changes(solution: Solution) -> None:
    """Save the solution as the accepted one, and also as the best if it is valid and ranks lower."""
    _mark_stale_in_best(solution)
    _save_snapshot(solution, solution.accepted)

    totals = solution.totals[0]
    best = solution.best_rank[0]
    objective_value = compute_objective_value(solution)
    lightpath_count = get_set_size(solution.spectrum.active)
    delay = totals.delay + BACKUP_DELAY_WEIGHT * totals.backup_delay
    cost_key = (objective_value, totals.rerouted, totals.channels, lightpath_count, delay)
    best_cost_key = (best.objective_value, best.rerouted, best.channels, best.lightpaths, best.delay)
    if not totals.excess and (_get_service_key(totals), cost_key) < (_get_service_key(best), best_cost_key):
        best.dropped = totals.dropped
        best.lost_backups = totals.lost_backups
        best.blocked = totals.blocked
        best.unprotected = totals.unprotected
        best.detours = totals.detours
        best.long_backups = totals.long_backups
        best.objective_value = objective_value
        best.rerouted = totals.rerouted
        best.channels = totals.channels
        best.lightpaths = lightpath_count
        best.delay = delay
        _save_snapshot(solution, solution.best)


@inline
def _mark_stale_in_best(solution: Solution) -> None:
    """Mark what is stale in the accepted snapshot as stale in the best one too."""
    accepted = solution.accepted
    for index in range(get_set_size(accepted.stale_routes)):
        add_member(solution.best.stale_routes, get_member(accepted.stale_routes, index))
    for index in range(get_set_size(accepted.stale_lightpaths)):
        add_member(solution.best.stale_lightpaths, get_member(accepted.stale_lightpaths, index))


@inline
def restore_copied_snapshot(solution: Solution) -> None:
    """Change to the solution of another worker, which has been copied to `solution.accepted`."""
    _mark_stale_in_best(solution)
    undo_changes(solution)


@inline
def undo_changes(solution: Solution) -> None:
    """Restore the accepted solution."""
    _restore_snapshot(solution, solution.accepted)


@inline
def restore_best(solution: Solution) -> None:
    """Restore and accept the best solution. There must be no changes since the last accepted one."""
    _restore_snapshot(solution, solution.best)
    accept_changes(solution)


@inner
def _save_snapshot(solution: Solution, snapshot: Snapshot) -> None:
    """Copy the routes and lightpaths that are stale in `snapshot` into it."""
    for index in range(get_set_size(snapshot.stale_routes)):
        route = get_member(snapshot.stale_routes, index)
        snapshot.arc_counts[route] = solution.routes[route].arc_count
        for position, arc in enumerate(get_route_arcs(solution, route)):
            snapshot.chains[route, position] = arc
    for index in range(get_set_size(snapshot.stale_lightpaths)):
        lightpath = get_member(snapshot.stale_lightpaths, index)
        row = solution.spectrum.lightpaths[lightpath]
        saved = snapshot.lightpaths[lightpath]
        saved.slot = row.slot
        saved.mode = row.mode
        saved.hops = 0
        if has_member(solution.spectrum.active, lightpath):
            saved.hops = len(get_lightpath_fibres(solution.spectrum, lightpath, snapshot.paths[lightpath]))
    clear_members(snapshot.stale_routes)
    clear_members(snapshot.stale_lightpaths)


@inner
def _restore_snapshot(solution: Solution, snapshot: Snapshot) -> None:
    """Replace the routes and lightpaths that are stale in `snapshot` with their saved versions.

    A stale lightpath that carries a route which is not stale has the same path in both, and keeps that load.
    """
    routes = snapshot.stale_routes
    lightpaths = snapshot.stale_lightpaths
    for is_backup_pass in (True, False):  # a backup is unassigned before its working route
        for index in range(get_set_size(routes)):
            route = get_member(routes, index)
            if is_backup_route(solution, route) == is_backup_pass and solution.routes[route].arc_count:
                unassign_route(solution, route)
    for index in range(get_set_size(lightpaths)):
        lightpath = get_member(lightpaths, index)
        if has_member(solution.spectrum.active, lightpath):
            remove_lightpath(solution, lightpath)

    for index in range(get_set_size(lightpaths)):
        lightpath = get_member(lightpaths, index)
        saved = snapshot.lightpaths[lightpath]
        if saved.hops:
            path = snapshot.paths[lightpath, : saved.hops]
            add_lightpath(solution, lightpath, path, saved.slot, saved.mode)
    for is_backup_pass in (False, True):  # and is assigned after it
        for index in range(get_set_size(routes)):
            route = get_member(routes, index)
            if is_backup_route(solution, route) == is_backup_pass and snapshot.arc_counts[route]:
                for position in range(snapshot.arc_counts[route]):
                    solution.chains[route, position] = snapshot.chains[route, position]
                assign_route(solution, route, snapshot.arc_counts[route])
    clear_members(routes)
    clear_members(lightpaths)
