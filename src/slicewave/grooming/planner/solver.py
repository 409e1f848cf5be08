"""The `planner` solver: its settings, and the flows that it passes to the search."""

import os
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field, field_serializer

from slicewave.core.processors import count_usable_cores
from slicewave.core.search_budget import BudgetSettings
from slicewave.grooming.model.cost_coefficients import validate_objective
from slicewave.grooming.model.network import NONE
from slicewave.grooming.plan import Plan
from slicewave.grooming.planner.budget import Allowance
from slicewave.grooming.planner.encoding import SolutionEncoder, flag_existing_backups
from slicewave.grooming.planner.pairing import pair_flows
from slicewave.grooming.planner.run import PlannerRun, ProgressCallback
from slicewave.grooming.problem import Problem
from slicewave.grooming.reroutes import compute_reroute_budget
from slicewave.grooming.rules import Objective
from slicewave.grooming.search.distances import HOPS, UNREACHABLE, compute_pair_distances
from slicewave.jit import IntArray
from slicewave.jit.cpu_timer import cpu_timer


class PlannerSettings(BudgetSettings):
    """The objective and the budget of the planner."""

    objective: Objective | None = None
    """cost, wavelength-links, lightpaths, latency, or a mix such as "cost=1,latency=0.1". The default is
    cost with modes, and wavelength-links without."""
    effort: float = Field(1, ge=0, le=10**6)
    """Multiplies the work done, which at 1 is about a second for 200 to 1,500 flows at one line rate."""
    threads: int | None = Field(None, ge=1, le=1024)
    """The maximum number of threads. At a fixed effort it changes only the time taken. The default is the
    environment variable NUMBA_NUM_THREADS, or else the number of cores that the process may use."""

    @field_serializer("objective")
    def _serialise_objective(self, objective: Objective | None) -> str | None:
        return None if objective is None else str(objective)


class Planner:
    """Offline: searches for the best lightpaths and routes for all flows together."""

    Settings = PlannerSettings
    offline: Literal[True] = True

    def __init__(self, settings: PlannerSettings | None = None, seed: int = 0) -> None:
        self.settings = settings or PlannerSettings()
        self.seed = seed

    def route(
        self, problem: Problem, bound: float | None = None, progress: ProgressCallback | None = None
    ) -> Plan:
        """Plan all flows of a problem.

        Args:
            problem: The network, the traffic, the rules and the existing plan.
            bound: A lower bound on the objective. The search ends once a plan for all flows attains it.
            progress: Called periodically with the fraction of the budget that has been used.

        Returns:
            The best plan found, without the reasons for blocked or unprotected flows.

        Raises:
            InputError: The objective needs data that the problem lacks, or the problem is too large.
        """
        with cpu_timer(this_thread=True) as get_cpu_time:
            start_time = get_cpu_time()
            allowance = Allowance(
                self.settings.effort,
                self.settings.time_limit,
                self.settings.threads or _get_default_thread_count(),
                lambda: get_cpu_time() - start_time,
            )
            return self._solve(problem, allowance, bound, progress)

    def _solve(
        self,
        problem: Problem,
        allowance: Allowance,
        bound: float | None,
        progress: ProgressCallback | None,
    ) -> Plan:
        objective = self.settings.objective or problem.rules.default_objective
        validate_objective(objective, problem.topology, problem.rules)
        distances = compute_pair_distances(problem.network, problem.demands.source, problem.demands.target)
        flows = _order_candidate_flows(problem, distances)
        budget = compute_reroute_budget(problem)
        unpaired_flows: set[int] = set()
        while len(flows):  # restart without the unroutable flows, which would waste steps
            pairs = pair_flows(problem, flows, budget.is_limited, unpaired_flows)
            create_encoder = partial(SolutionEncoder, problem, pairs, distances, budget)
            run = PlannerRun(create_encoder, objective, allowance, self.seed)
            is_routable = run.construct_initial_plans()
            if is_routable.all():
                return run.improve_plan(bound if len(flows) == len(problem) else None, progress)
            # The two directions of a dedicated circuit may differ, so one of them may be routable by itself.
            is_circuit = problem.demands.is_dedicated[pairs.leader] | problem.rules.dedicated
            is_separated = ~is_routable & (pairs.partner != NONE) & is_circuit
            unpaired_flows.update(pairs.list_members(is_separated).tolist())
            flows = flows[np.isin(flows, pairs.list_members(is_routable | is_separated))]
        return Plan.from_routes((), (), problem.existing.lightpaths)


def _get_default_thread_count() -> int:
    """Return NUMBA_NUM_THREADS, which the processes of a study set to 1, or else the number of cores."""
    return max(int(os.environ.get("NUMBA_NUM_THREADS") or count_usable_cores()), 1)


def _order_candidate_flows(problem: Problem, distances: IntArray) -> IntArray:
    """Return the flows that fit some mode and whose endpoints are connected, in order of insertion.

    The order is: flows in service, flows with existing backups, the largest, and the longest.
    """
    demands = problem.demands
    sizes = demands.units.mean(axis=1) + demands.peak
    order = np.lexsort((-distances[HOPS], -sizes, ~flag_existing_backups(problem), ~problem.in_service))
    is_candidate = (demands.peak <= problem.network.mode_table.max_capacity) & (distances[HOPS] < UNREACHABLE)
    return order[is_candidate[order]]
