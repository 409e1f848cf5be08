"""One step of simulated annealing: remove some routes, reinsert them, repair, and accept or undo the result.

If the stage allows overloads, they incur a penalty. The penalty rises while the solution is cheaper than the
best valid plan, and falls while it is not. That keeps the search just below the best cost, where it looks for
a set of lightpaths with little overload. Each time that it finds one, a long repair tries to remove the rest.
"""

import math

from slicewave.graph.sparse_set import discard_member, has_member
from slicewave.grooming.model.cost_coefficients import select_cheapest_mode
from slicewave.grooming.model.network import NONE
from slicewave.grooming.planner.incremental_updates import change_mode
from slicewave.grooming.planner.mode_changes import downsize_lightpath
from slicewave.grooming.planner.recreate import (
    insert_flow,
    queue_removed_flows,
    queue_shortened_routes,
    reinsert_route,
)
from slicewave.grooming.planner.repair import repair_overloads
from slicewave.grooming.planner.ruin import apply_random_ruin
from slicewave.grooming.planner.snapshots import accept_changes, improves_on_best, undo_changes
from slicewave.grooming.planner.solution import (
    Solution,
    add_work_units,
    compute_solution_cost,
    get_route_flow,
)
from slicewave.grooming.planner.stages import Stage, build_stage_costs
from slicewave.grooming.planner.workspace import Workspace
from slicewave.grooming.search.query import EdgeCosts
from slicewave.jit import inline, inner
from slicewave.jit.rng import draw_integer, draw_uniform

# The penalty for each shortfall in service, as a multiple of the penalty for a blocked flow.
_DROPPED_WEIGHT = 64
_LOST_BACKUP_WEIGHT = 8  # protection in service ranks below flows in service, and above new flows
_UNPROTECTED_WEIGHT = 1 / 8
_DETOUR_WEIGHT = 1 / 32
_LONG_BACKUP_WEIGHT = 1 / 64

_PROHIBITIVE_COST = 1e9
_PENALTY_ADAPTATION = 1.01  # the factor by which the overload penalty rises or falls in each step
_MAX_PINNED_LOAD_RATIO = 1.15  # to its capacity; no further route is shortened over the pinned lightpath
_MODE_SURCHARGE_WEIGHT = 0.55  # relative to used capacity; a small mode leaves little for later flows

_SHORT_REPAIR_PENALTY_GROWTH = 1.2
_LONG_REPAIR_BACKOFF = 0.8  # after a long repair fails, the next requires this fraction of its overload
_LONG_REPAIR_RECOVERY = 1.001  # the factor by which that threshold rises again in each step


@inline
def _compute_energy(solution: Solution, stage: Stage, excess_penalty: float) -> float:
    """Return the quantity that the annealing minimises. `excess_penalty` is per unit of excess load."""
    totals = solution.totals[0]
    shortfall = (
        _DROPPED_WEIGHT * totals.dropped
        + _UNPROTECTED_WEIGHT * totals.unprotected
        + _DETOUR_WEIGHT * totals.detours
    )
    shortfall += _LONG_BACKUP_WEIGHT * totals.long_backups + _LOST_BACKUP_WEIGHT * totals.lost_backups
    service_penalty = stage.blocking_penalty * (totals.blocked + shortfall)
    secondary_cost = (
        _compute_capacity_energy(solution, stage, totals.capacity_cost)
        + stage.reroute_penalty * totals.rerouted
        + stage.backup_delay_cost * totals.backup_delay
    )
    cost = compute_solution_cost(solution, stage.coefficients, 1.0)
    return cost + service_penalty + secondary_cost + excess_penalty * totals.excess


@inline
def _compute_capacity_energy(solution: Solution, stage: Stage, capacity_cost: float) -> float:
    """Return the term that rewards short routes and efficient modes, before those save a lightpath."""
    surcharge = _MODE_SURCHARGE_WEIGHT * solution.totals[0].mode_surcharge
    return stage.capacity_energy_weight * (capacity_cost + surcharge)


@inline
def _get_overload_scale(solution: Solution) -> float:
    """Return the factor that converts excess load to lightpaths, averaged over directions and periods."""
    load = solution.spectrum.load
    return 1 / (max(solution.network.mode_table.max_capacity, 1) * load.shape[1] * load.shape[2])


@inline
def record_energy(solution: Solution, workspace: Workspace, stage: Stage) -> None:
    """Write the energy and the overload of the solution to `workspace.control`."""
    workspace.control[0].energy = _compute_energy(solution, stage, 0.0)
    workspace.control[0].overload = solution.totals[0].excess * _get_overload_scale(solution)


@inner
def run_annealing_step(solution: Solution, workspace: Workspace, stage: Stage) -> None:
    """Change the solution at random, and accept or undo the change by the Metropolis criterion."""
    totals = solution.totals[0]
    control = workspace.control[0]
    is_below_best = improves_on_best(solution)
    add_work_units(solution, 150)
    control.uses_candidates = draw_uniform(solution.search.rng_state) < stage.candidate_probability
    if stage.allows_overload:
        control.overload_penalty *= _PENALTY_ADAPTATION if is_below_best else 1 / _PENALTY_ADAPTATION
        control.overload_penalty = max(control.overload_penalty, stage.min_overload_penalty)
        control.overload_penalty = min(control.overload_penalty, _PROHIBITIVE_COST)
        control.long_repair_threshold = min(control.long_repair_threshold * _LONG_REPAIR_RECOVERY, 1.0)

    overload_scale = _get_overload_scale(solution)
    excess_penalty = control.overload_penalty * overload_scale
    # The acceptance threshold is drawn first, so that a step which cannot meet it is aborted early.
    allowed_increase = -stage.temperature * math.log(1 - draw_uniform(solution.search.rng_state))
    max_energy = _compute_energy(solution, stage, excess_penalty) + allowed_increase

    if is_below_best and 0 < totals.excess * overload_scale < control.long_repair_threshold:
        control.long_repair_threshold = _LONG_REPAIR_BACKOFF * totals.excess * overload_scale
        max_stalled_iterations = stage.long_repair_iterations
        penalty_growth = stage.long_repair_penalty_growth
    else:
        is_complete = _ruin_and_recreate(solution, workspace, stage, excess_penalty, max_energy)
        control.diverted_route = NONE
        if not is_complete:
            undo_changes(solution)
            return
        repaired_energy = _compute_energy(solution, stage, excess_penalty * (1 - stage.repairable_fraction))
        max_stalled_iterations = stage.max_stalled_iterations if repaired_energy < max_energy else 0
        penalty_growth = _SHORT_REPAIR_PENALTY_GROWTH
    if totals.excess and max_stalled_iterations:
        costs = build_stage_costs(stage, _PROHIBITIVE_COST, excess_penalty, NONE, NONE)  # no new lightpaths
        repair_overloads(solution, workspace, stage, costs, max_stalled_iterations, penalty_growth)

    if not totals.excess and improves_on_best(solution):
        control.long_repair_threshold = 1.0
        accept_changes(solution)
    elif _compute_energy(solution, stage, excess_penalty) <= max_energy:
        accept_changes(solution)
    else:
        undo_changes(solution)


@inner
def _ruin_and_recreate(
    solution: Solution, workspace: Workspace, stage: Stage, excess_penalty: float, max_energy: float
) -> bool:
    """Remove some routes and reinsert their flows.

    Returns False if it aborted because the flows inserted so far already cost too much to reach `max_energy`.
    """
    control = workspace.control[0]
    totals = solution.totals[0]
    routing_penalty = excess_penalty if stage.allows_overload else math.inf
    initial_capacity_cost = totals.capacity_cost
    first_route, forbidden_source, forbidden_end = apply_random_ruin(solution, workspace, stage)
    control.newest_lightpath = NONE
    if first_route != NONE:
        discard_member(workspace.removed_flows, get_route_flow(solution, first_route))
        costs = build_stage_costs(stage, stage.setup_factor, routing_penalty, forbidden_source, forbidden_end)
        reinsert_route(solution, workspace, stage, first_route, costs)
        _pin_first_new_lightpath(solution, workspace, stage)

    # A single flow seldom justifies a lightpath, so the step's first new lightpath is discounted.
    discount = stage.setup_factor ** draw_uniform(solution.search.rng_state)
    discounted_costs = build_stage_costs(stage, discount, routing_penalty, forbidden_source, forbidden_end)
    full_costs = build_stage_costs(stage, 1.0, routing_penalty, forbidden_source, forbidden_end)
    flow_count = queue_removed_flows(solution, workspace)
    queued_size = 0.0
    for index in range(flow_count):
        queued_size += solution.flows[workspace.insertion_queue[index].item].charged_size
    capacity_cost_per_size = max(initial_capacity_cost - totals.capacity_cost, 0.0) / queued_size
    for index in range(flow_count):
        flow = workspace.insertion_queue[index].item
        costs = discounted_costs if control.pinned_lightpath == NONE else full_costs
        insert_flow(solution, workspace, stage, flow, costs)
        _pin_first_new_lightpath(solution, workspace, stage)

        # The energy if the queued flows use as much capacity as before, and the overloads are repaired.
        queued_size -= solution.flows[flow].charged_size
        capacity_cost = totals.capacity_cost + capacity_cost_per_size * queued_size
        estimate = compute_solution_cost(solution, stage.coefficients, 1.0)
        estimate += _compute_capacity_energy(solution, stage, capacity_cost)
        estimate += (1 - stage.repairable_fraction) * excess_penalty * totals.excess
        margin = stage.abort_margin if control.pinned_lightpath == NONE else stage.pinned_abort_margin
        if estimate - margin > max_energy:
            control.pinned_lightpath = NONE
            return False

    if control.pinned_lightpath != NONE:
        if solution.network.max_chain > 1 and not solution.network.dedicated:
            _shorten_routes(solution, workspace, stage, full_costs)
        if has_member(solution.spectrum.active, control.pinned_lightpath):
            downsize_lightpath(solution, control.pinned_lightpath)
        control.pinned_lightpath = NONE
    return True


@inline
def _shorten_routes(solution: Solution, workspace: Workspace, stage: Stage, costs: EdgeCosts) -> None:
    """Reinsert routes that the pinned lightpath would shorten, while it has about enough capacity."""
    lightpath = workspace.control[0].pinned_lightpath
    row = solution.spectrum.lightpaths[lightpath]
    for index in range(queue_shortened_routes(solution, workspace, lightpath)):
        route = workspace.insertion_queue[index].item
        flow = get_route_flow(solution, route)
        added_load = solution.demands.peak[flow] if route == flow else 0  # a backup may share capacity
        if row.peak + added_load <= _MAX_PINNED_LOAD_RATIO * row.capacity:
            reinsert_route(solution, workspace, stage, route, costs)


@inline
def _pin_first_new_lightpath(solution: Solution, workspace: Workspace, stage: Stage) -> None:
    """Pin the step's first new lightpath, possibly in a larger mode, so that other flows can fill it."""
    control = workspace.control[0]
    lightpath = control.newest_lightpath
    if (
        control.pinned_lightpath != NONE
        or lightpath == NONE
        or not has_member(solution.spectrum.active, lightpath)
    ):
        return
    control.pinned_lightpath = lightpath
    network = solution.network
    modes = network.mode_table.modes
    if len(modes) > 1 and draw_uniform(solution.search.rng_state) < stage.upgrade_probability:
        row = solution.spectrum.lightpaths[lightpath]
        impairments = solution.spectrum.impairments[lightpath]
        target_capacity = modes[draw_integer(solution.search.rng_state, len(modes))].capacity
        mode = select_cheapest_mode(
            network, solution.search_coefficients, row.hops, impairments, target_capacity
        )
        if mode != NONE and target_capacity > row.capacity:
            change_mode(solution, lightpath, mode)
