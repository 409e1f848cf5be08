"""The planner's single kernel. Its tasks share most of their code, which separate kernels would recompile."""

import math

from slicewave.graph.sparse_set import add_member, draw_member, get_member, get_set_size, pop_member
from slicewave.grooming.model.demands import get_demand
from slicewave.grooming.model.network import NONE
from slicewave.grooming.planner.annealing import record_energy, run_annealing_step
from slicewave.grooming.planner.candidates import fill_candidate_table
from slicewave.grooming.planner.ejection import DEFAULT_EXTRA_HOPS
from slicewave.grooming.planner.incremental_updates import update_lightpath_totals
from slicewave.grooming.planner.recreate import (
    insert_flow,
    queue_removed_flows,
    remove_route,
    restore_existing_route,
)
from slicewave.grooming.planner.ruin import eject_obstructions
from slicewave.grooming.planner.snapshots import accept_changes, restore_best, restore_copied_snapshot
from slicewave.grooming.planner.solution import Solution, get_route_flow
from slicewave.grooming.planner.stages import Stage, build_stage_costs
from slicewave.grooming.planner.workspace import Workspace
from slicewave.grooming.search.backups import compute_backup_length_limit
from slicewave.jit import inline, kernel
from slicewave.jit.rng import draw_integer

# The tasks of `run_task`.
INITIALISE = 0  # add the existing lightpaths to the totals, and compute the backups' detour limits
CLEAR_AND_QUEUE = 1  # remove every route, and queue every flow
QUEUE_ALL = 2  # queue every flow, retaining its routes
RESTORE_EXISTING = 3  # assign each route to its chain in the existing plan, if that fits
INSERT_QUEUED = 4  # insert the routes that the queued flows lack
SCREEN_QUEUED = 5  # record in `is_routable` whether each queued flow can be routed by itself
UNBLOCK = 6  # route blocked flows by ejecting others
ANNEAL = 7  # run steps of simulated annealing
RESTORE_BEST = 8  # return to the best solution
RESTORE_COPY = 9  # change to the accepted solution that was copied from another worker
FILL_CANDIDATES = 10  # compute `Workspace.candidates`

# A flow's ejection weight starts at 1. A small increment is slow to identify the flows at a bottleneck.
_EJECTION_WEIGHT_INCREMENT = 12
_WEIGHT_PER_EXTRA_HOP = 8  # for each such amount of ejection weight, a blocked flow may use one more link
_MAX_EXTRA_HOPS = 8


@kernel
def run_task(task: int, solution: Solution, workspace: Workspace, stage: Stage, work_units: int) -> bool:
    """Run `task` for about `work_units`, and return whether it has more work to do."""
    status = solution.search.status[0]
    status.enforced = 0  # the search enforces limits lazily, so those that have stopped binding cost no time
    work_limit = status.work + work_units
    removes_all_routes = task == CLEAR_AND_QUEUE or task == SCREEN_QUEUED
    workspace.control[0].max_reroutes = NONE if removes_all_routes else solution.max_reroutes
    workspace.control[0].uses_candidates = False
    if task == ANNEAL:
        while status.work < work_limit:
            run_annealing_step(solution, workspace, stage)
        record_energy(solution, workspace, stage)
        return True
    if task == UNBLOCK:
        while solution.totals[0].blocked and status.work < work_limit:
            _unblock_flow(solution, workspace, stage)
        return solution.totals[0].blocked > 0
    if task == INSERT_QUEUED or task == SCREEN_QUEUED:
        return _insert_queued_flows(solution, workspace, stage, work_limit, task == SCREEN_QUEUED)
    if task == CLEAR_AND_QUEUE or task == QUEUE_ALL:
        _queue_all_flows(solution, workspace, task == CLEAR_AND_QUEUE)
    if task == RESTORE_EXISTING:
        _restore_existing_routes(solution, workspace)
    if task == INITIALISE:
        _count_existing_lightpaths(solution)
        _set_backup_detour_limits(solution)
    if task == RESTORE_BEST:
        restore_best(solution)
    if task == RESTORE_COPY:
        restore_copied_snapshot(solution)
    if task == FILL_CANDIDATES:
        fill_candidate_table(solution, workspace.candidates, stage)
    return False


@inline
def _count_existing_lightpaths(solution: Solution) -> None:
    for index in range(get_set_size(solution.spectrum.active)):
        update_lightpath_totals(solution, get_member(solution.spectrum.active, index), 1)


@inline
def _set_backup_detour_limits(solution: Solution) -> None:
    for flow in range(len(solution.flows)):
        if solution.flows[flow].is_protected:
            demand = get_demand(solution.demands, flow)
            solution.flows[flow].max_backup_distance = compute_backup_length_limit(
                solution.network, solution.search, demand, solution.shared_risks[flow]
            )


@inline
def _queue_all_flows(solution: Solution, workspace: Workspace, removes_routes: bool) -> None:
    """Add every flow to `removed_flows`, in reverse so that they are popped in order."""
    for flow in range(len(solution.flows) - 1, -1, -1):
        if removes_routes:
            remove_route(solution, workspace, flow)
        add_member(workspace.removed_flows, flow)


@inline
def _restore_existing_routes(solution: Solution, workspace: Workspace) -> None:
    """Restore the routes of the existing plan that fit, before any new route can use their capacity."""
    if not solution.existing_chains.shape[1]:
        return
    for flow in range(len(solution.flows)):
        if solution.flows[flow].limited_count:  # these fit together, and others must not displace them
            restore_existing_route(solution, workspace, flow)
    for route in range(len(solution.routes)):
        flow = get_route_flow(solution, route)
        if solution.routes[route].arc_count:
            continue
        if route == flow or (solution.flows[flow].is_protected and solution.routes[flow].arc_count):
            restore_existing_route(solution, workspace, route)


@inline
def _insert_queued_flows(
    solution: Solution, workspace: Workspace, stage: Stage, work_limit: int, is_screening: bool
) -> bool:
    """Insert queued flows until `work_limit`, and return whether any remain.

    With `is_screening`, each flow is removed again once `is_routable` records its outcome.
    """
    costs = build_stage_costs(stage, stage.setup_factor, math.inf, NONE, NONE)
    while get_set_size(workspace.removed_flows) and solution.search.status[0].work < work_limit:
        flow = pop_member(workspace.removed_flows)
        insert_flow(solution, workspace, stage, flow, costs)
        if is_screening:
            workspace.is_routable[flow] = solution.routes[flow].arc_count > 0
            remove_route(solution, workspace, flow)
    if get_set_size(workspace.removed_flows):
        return True
    accept_changes(solution)
    return False


@inline
def _unblock_flow(solution: Solution, workspace: Workspace, stage: Stage) -> None:
    """Route one random incomplete flow, ejecting others if necessary, and accept the result.

    A flow's ejection weight rises each time that it ejects others, which makes it harder to eject in turn.
    """
    flow = draw_member(solution.incomplete_flows, solution.search.rng_state)
    flow_row = solution.flows[flow]
    costs = build_stage_costs(stage, 1.0, math.inf, NONE, NONE)
    insert_flow(solution, workspace, stage, flow, costs)
    if not solution.routes[flow].arc_count:
        max_bonus_hops = min(
            flow_row.ejection_weight // _WEIGHT_PER_EXTRA_HOP, _MAX_EXTRA_HOPS - DEFAULT_EXTRA_HOPS
        )
        max_extra_hops = DEFAULT_EXTRA_HOPS + draw_integer(solution.search.rng_state, max_bonus_hops + 1)
        eject_obstructions(solution, workspace, flow, max_extra_hops)
        flow_row.ejection_weight += _EJECTION_WEIGHT_INCREMENT
        insert_flow(solution, workspace, stage, flow, costs)
        for index in range(queue_removed_flows(solution, workspace)):
            insert_flow(solution, workspace, stage, workspace.insertion_queue[index].item, costs)
    accept_changes(solution)
