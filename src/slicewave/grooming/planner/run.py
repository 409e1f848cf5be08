"""One run of the planner: the order of its stages, and their cooling schedule."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from slicewave.core.errors import InputError
from slicewave.grooming.model.cost_coefficients import build_cost_coefficients
from slicewave.grooming.model.network import NONE, UNLIMITED
from slicewave.grooming.plan import Plan
from slicewave.grooming.planner.budget import Allowance, Budget
from slicewave.grooming.planner.candidates import create_candidate_table
from slicewave.grooming.planner.diversity import DiversityAnalysis
from slicewave.grooming.planner.encoding import SolutionEncoder
from slicewave.grooming.planner.group_paths import reserve_group_paths
from slicewave.grooming.planner.kernel_dispatch import (
    ANNEAL,
    CLEAR_AND_QUEUE,
    FILL_CANDIDATES,
    INITIALISE,
    INSERT_QUEUED,
    QUEUE_ALL,
    RESTORE_EXISTING,
    SCREEN_QUEUED,
    UNBLOCK,
)
from slicewave.grooming.planner.stages import (
    Stage,
    adapt_polishing_stage,
    adapt_search_stage,
    build_construction_stage,
    build_polishing_stage,
    build_search_stage,
)
from slicewave.grooming.planner.workers import Population, Worker
from slicewave.grooming.planner.workspace import create_workspace
from slicewave.grooming.rules import Objective
from slicewave.jit import BoolArray
from slicewave.jit.rng import derive_rng_state

# One initial plan for each: the first follows shortest paths, and the second fills active lightpaths first.
_INITIAL_SETUP_FACTORS = (0.02, 1.0)

# The maximum fraction of the budget for each stage.
_UNBLOCKING_FRACTION = 0.15
_RWA_UNBLOCKING_FRACTION = 0.85
_POLISHING_FRACTION = 0.08
_MAX_POLISHING_RATIO = 0.2  # of the preceding work; it limits polishing when optimality is proven early

# Scales the capacity weights in two of every three cycles: the best plans for light traffic have long routes.
_REDUCED_CAPACITY_FACTOR = 0.35

# The best plan for a few constrained flows is often one ring of lightpaths, on which every route is long. A
# first annealing stage with this fraction of the budget charges almost nothing for capacity, and finds it.
_MAX_FLOWS_FOR_LONG_ROUTES = 12
_LONG_ROUTE_FRACTION = 0.45
_LONG_ROUTE_CAPACITY_WEIGHT = 0.1

ProgressCallback = Callable[[float], None]


class PlannerRun:
    """One search, for a fixed set and pairing of flows.

    Args:
        create_encoder: Returns a new encoder of those flows. Each worker needs its own lightpath table.
        objective: What to minimise.
        allowance: The effort or the time limit, and the threads.
        seed: Seeds every worker.
    """

    def __init__(
        self,
        create_encoder: Callable[[], SolutionEncoder],
        objective: Objective,
        allowance: Allowance,
        seed: int,
    ) -> None:
        encoder = create_encoder()
        self._create_encoder = create_encoder
        self._encoder = encoder
        self._thread_count = allowance.thread_count
        self._progress: ProgressCallback | None = None
        self._seed = seed

        network = encoder.problem.network
        coefficients = build_cost_coefficients(objective, 1)
        self._search_stage = build_search_stage(network, encoder.demands, encoder.distances, coefficients)
        self._polishing_stage = build_polishing_stage(
            network, encoder.demands, encoder.distances, coefficients
        )

        self._diversity = DiversityAnalysis(encoder)
        is_protected = self._diversity.flag_protected_flows()
        self._has_protection = bool(is_protected.any())
        self._solution = encoder.create_solution(
            coefficients, self._search_stage.coefficients, is_protected, derive_rng_state(seed, "planner")
        )
        self._diversity.set_shared_risks(self._solution)
        self._search_stage = adapt_search_stage(self._search_stage, self._solution)
        self._polishing_stage = adapt_polishing_stage(self._polishing_stage, self._solution)
        self._workspace = create_workspace(
            self._solution, create_candidate_table(self._solution, self._search_stage)
        )
        self._main_worker = Worker(self._solution, self._workspace)
        self._budget = Budget(allowance, self._search_stage, self._solution)
        self._main_worker.run_task(INITIALISE, self._search_stage)
        self._main_worker.run_task(FILL_CANDIDATES, self._search_stage)

    def construct_initial_plans(self) -> BoolArray:
        """Build a few greedy plans, and return whether each flow can be routed at all."""
        best = self._solution.best_rank[0]
        for setup_factor in _INITIAL_SETUP_FACTORS:
            stage = build_construction_stage(self._search_stage, setup_factor)
            self._rebuild_plan(stage)
            if self._diversity.mark_trapped_flows(self._solution):
                # Invalidate the best plan so far, whose rank counts traps that later stages remove.
                best.dropped = UNLIMITED
                self._rebuild_plan(stage)
            if self._budget.get_used_fraction() >= 1:
                break
        if best.blocked and reserve_group_paths(self._encoder, self._solution):
            self._rebuild_plan(stage)
            self._reroute_trapped_flows(stage)
        if best.blocked and stage.allows_overload:
            # Without bypasses, every flow can use the lightpaths on a scarce fibre.
            self._rebuild_plan(stage._replace(bypass_cost=stage.blocking_penalty))
            self._reroute_trapped_flows(stage)
        if best.blocked and self._has_protection:
            # Insert working routes before all backups, and then before all but the backups in service.
            if self._solution.max_reroutes == NONE:
                self._construct_working_first(stage, CLEAR_AND_QUEUE)
            if self._encoder.problem.existing.chains:
                self._construct_working_first(stage, CLEAR_AND_QUEUE, RESTORE_EXISTING)
        if not best.blocked:
            return np.ones_like(self._workspace.is_routable)
        self._complete_tasks(stage, CLEAR_AND_QUEUE, SCREEN_QUEUED)
        return self._workspace.is_routable

    def improve_plan(self, bound: float | None, progress: ProgressCallback | None) -> Plan:
        """Unblock, anneal and polish the best initial plan. The arguments are those of `Planner.route`."""
        self._progress = progress
        workers = [self._main_worker, *map(self._create_worker, range(1, self._budget.worker_count))]
        with ThreadPoolExecutor(self._thread_count) as executor:
            self._run_stages(Population(workers, executor, self._thread_count), bound)
        self._require_reroute_limit()
        return self._encoder.decode_plan(self._solution)

    def _create_worker(self, index: int) -> Worker:
        """Return a further worker for the same flows, without routes."""
        main_solution = self._solution
        solution = self._create_encoder().create_solution(
            main_solution.objective,
            main_solution.search_coefficients,
            main_solution.flows["is_protected"],
            derive_rng_state(self._seed, f"planner worker {index}"),
        )
        worker = Worker(solution, create_workspace(solution, self._workspace.candidates))
        worker.run_task(INITIALISE, self._search_stage)
        return worker

    def _run_stages(self, population: Population, bound: float | None) -> None:
        stage = self._search_stage
        population.restore_best(stage)
        unblocking_fraction = _UNBLOCKING_FRACTION if stage.allows_overload else _RWA_UNBLOCKING_FRACTION
        self._run_stage(population, UNBLOCK, stage, unblocking_fraction)
        if len(self._solution.constrained_flows) and self._encoder.flow_count <= _MAX_FLOWS_FOR_LONG_ROUTES:
            long_route_stage = stage._replace(
                capacity_weight=_LONG_ROUTE_CAPACITY_WEIGHT, capacity_energy_weight=0.0
            )
            self._run_stage(population, ANNEAL, long_route_stage, _LONG_ROUTE_FRACTION, bound=bound)
        self._run_stage(population, ANNEAL, stage, 1 - _POLISHING_FRACTION, bound=bound)
        # This follows the annealing, which resolves most traps at a lower cost.
        self._reroute_trapped_flows(build_construction_stage(stage, 1.0))
        population.restore_best(stage)
        max_polishing_work = max(self._budget.cycle_work, self._budget.get_work_done()) * _MAX_POLISHING_RATIO
        self._run_stage(population, ANNEAL, self._polishing_stage, 1, max_work=max_polishing_work)

    def _require_reroute_limit(self) -> None:
        """Raise an InputError if routes that the limit protects could not be restored together."""
        solution = self._solution
        working_routes = solution.routes[: len(solution.flows)]
        is_moved = (working_routes["arc_count"] > 0) & ~working_routes["is_unchanged"]
        limited_counts = solution.flows["limited_count"] * is_moved
        if solution.max_reroutes != NONE and limited_counts.sum() > solution.max_reroutes:
            flow_id = self._encoder.problem.flows.ids[self._encoder.pairs.leader[limited_counts.argmax()]]
            raise InputError(
                f'flow "{flow_id}" shares a dedicated lightpath with an opposite flow with other rules, so '
                "the planner must move it; give both the same rules, or raise --max-reroutes"
            )

    def _rebuild_plan(self, stage: Stage) -> None:
        """Remove all routes, restore those of the existing plan, and insert the remaining flows greedily."""
        self._complete_tasks(stage, CLEAR_AND_QUEUE, RESTORE_EXISTING, INSERT_QUEUED)

    def _construct_working_first(self, stage: Stage, *initial_tasks: int) -> None:
        """Run `initial_tasks`, insert all working routes, and only then insert the missing backups."""
        self._complete_tasks(stage._replace(inserts_backups=False), *initial_tasks, INSERT_QUEUED)
        self._complete_tasks(stage, QUEUE_ALL, INSERT_QUEUED)
        self._reroute_trapped_flows(stage)

    def _reroute_trapped_flows(self, stage: Stage) -> None:
        """Reroute the flows whose working routes leave no backup path, and leave the others unchanged."""
        while self._diversity.mark_trapped_flows(self._solution):
            self._complete_tasks(stage, QUEUE_ALL, INSERT_QUEUED)

    def _complete_tasks(self, stage: Stage, *tasks: int) -> None:
        """Run each of `tasks` to completion, regardless of the budget."""
        for task in tasks:
            while self._main_worker.run_task(task, stage, self._budget.round_work):
                pass

    def _run_stage(
        self,
        population: Population,
        task: int,
        stage: Stage,
        end_fraction: float,
        bound: float | None = None,
        max_work: float = math.inf,
    ) -> None:
        """Run `task` with the cooling schedule of `stage`, and then restore the best solution.

        It stops when the task is complete, `end_fraction` of the total budget is used, the best plan attains
        `bound`, or this call has done `max_work`.
        """
        budget = self._budget
        initial_work = budget.get_work_done()
        while budget.get_used_fraction() < end_fraction and budget.get_work_done() - initial_work < max_work:
            best = population.get_best_worker().solution.best_rank[0]
            serves_all_flows = not (best.blocked or best.unprotected or best.detours or best.long_backups)
            if bound and serves_all_flows and best.objective_value <= bound * (1 + 1e-9):
                break
            if stage.reheats:
                cycle, cycle_fraction = divmod((budget.get_work_done() - initial_work) / budget.cycle_work, 1)
            else:
                cycle = 0
                cycle_fraction = budget.get_used_fraction() / end_fraction
            capacity_factor = _REDUCED_CAPACITY_FACTOR if cycle % 3 else 1.0
            current_stage = stage._replace(
                temperature=stage.temperature * stage.cooling_factor**cycle_fraction,
                capacity_weight=stage.capacity_weight * capacity_factor,
                capacity_energy_weight=stage.capacity_energy_weight * capacity_factor,
            )
            if not population.run_round(task, current_stage, budget.round_work):
                break
            if task == ANNEAL:
                population.select_solutions(stage)
            if self._progress:
                self._progress(min(budget.get_used_fraction(), 1))
        population.restore_best(stage)
