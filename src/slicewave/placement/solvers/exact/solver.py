"""The `exact` solver: an incumbent from a heuristic, branch and bound over hosts, and a MILP for the rest."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from slicewave.core.settings import Settings
from slicewave.jit.cpu_timer import cpu_timer
from slicewave.placement.model.arrays import Placement
from slicewave.placement.model.costs import compute_variable_cost
from slicewave.placement.requests import ALL_FEATURES, Request
from slicewave.placement.solvers.exact.branch_and_bound import BranchStack, enumerate_hosts
from slicewave.placement.solvers.exact.flow_model import FlowModel
from slicewave.placement.solvers.invocation import list_unsupported_features
from slicewave.placement.solvers.search_space import SearchSpace, SearchSpaceFactory
from slicewave.placement.state.rejections import Rejection
from slicewave.placement.state.substrate_state import Outcome, PlacementSolver, PlacementState
from slicewave.quantities import UNIT

_MAX_FLOW_VARIABLES = 500_000  # HiGHS would not finish the root node of a larger model
_SETUP_VARIABLES_PER_SECOND = 30_000  # HiGHS sets a model up at about this rate, without checking its clock
_STEPS_PER_BATCH = 10**7  # at most, between two checks of the clock and for Ctrl-C; about 10 ms
# The relative differences in cost that floating-point sums, and HiGHS, cannot resolve.
_FLOAT_TOLERANCE = 1e-13
_HIGHS_TOLERANCE = 1e-9


class ExactSettings(Settings):
    nodes: int = Field(500, ge=0, le=2**31 - 1)
    """Branch-and-bound nodes of HiGHS per request. 0 disables HiGHS."""
    branches: int = Field(2_000_000, ge=0, le=10**15)
    """Choices of hosts to enumerate before HiGHS starts."""
    time_limit: float | None = Field(None, gt=0)
    """CPU seconds per request. With it, results depend on the machine."""
    start: str = "search"
    """The solver that gives the initial placement."""


class _SearchResult(NamedTuple):
    placement: Placement | None  # the best one found
    cost: float  # its variable cost, or infinity
    lower_bound: float  # on the variable cost of any placement; infinity proves the request infeasible


class Exact:
    """The minimum-cost placement of each request, with unsplit paths: optimal, or with a proven gap."""

    Settings = ExactSettings
    honours = ALL_FEATURES
    uses = ("start",)

    def __init__(self, settings: ExactSettings, seed: int, start: PlacementSolver) -> None:
        self.settings = settings
        self.details: dict[str, Any] = {}
        self._start_solver = start
        self._factory = SearchSpaceFactory(seed)

    def place(self, state: PlacementState, request: Request) -> Outcome:
        """Return the best placement found or a rejection, and put its "status" and "gap" in `details`."""
        with cpu_timer() as get_seconds:
            deadline = get_seconds() + (self.settings.time_limit or math.inf)
            initial_outcome = None
            if not list_unsupported_features(self._start_solver, request):
                initial_outcome = self._start_solver.place(state, request)
            incumbent = initial_outcome.to_kernel_layout() if isinstance(initial_outcome, Placement) else None
            result = _SearchResult(incumbent, math.inf, math.inf)
            if space := self._factory.create_initialised(state, request):
                granularity = state.prices.compute_cost_granularity(
                    space.substrate, space.demand, space.costs
                )
                result = self._optimise(space, incumbent, granularity, lambda: deadline - get_seconds())
        placement, cost, lower_bound = result
        if placement is None:
            return self._reject(state, request, initial_outcome, is_exhausted=lower_bound == math.inf)
        if state.transport != "links":  # the cost and its bound are those of the fibre graph, a relaxation
            self.details = {"status": "relaxed"}
        elif lower_bound < cost:
            total_cost = state.prices.compute_total_cost(
                state.substrate, state.get_demand(request), placement
            )
            gap = min((cost - lower_bound) / max(total_cost, 1), 1.0)
            self.details = {"status": "feasible", "gap": float(gap)}
        else:
            self.details = {"status": "optimal", "gap": 0.0}
        return placement

    def _reject(
        self, state: PlacementState, request: Request, initial_outcome: Outcome | None, is_exhausted: bool
    ) -> Rejection:
        """Return the rejection, which is proven if a fast check proves it or the search `is_exhausted`."""
        if isinstance(initial_outcome, Rejection) and initial_outcome.cause != "refused":
            rejection = initial_outcome
        else:
            rejection = state.reject(request)
        is_proven = rejection.proven or bool(is_exhausted)
        self.details = {"status": "infeasible" if is_proven else "unknown"}
        if rejection.proven:
            return rejection
        conclusion = "an exhaustive search proves it" if is_proven else "the search for one gave up"
        reason = f"{rejection.reason}, and {conclusion}"
        return Rejection(reason, rejection.cause, is_proven, impossible=is_proven and state.is_empty())

    def _optimise(
        self,
        space: SearchSpace,
        best: Placement | None,
        granularity: float,
        get_remaining_seconds: Callable[[], float],
    ) -> _SearchResult:
        """Improve on the incumbent `best`, and bound the optimum. Costs are multiples of `granularity`."""
        substrate = space.substrate
        demand = space.demand
        function_count = len(demand.resources)
        cost = math.inf if best is None else compute_variable_cost(substrate, demand, space.costs, best)

        # Under a time limit, half of the remaining time is reserved for HiGHS.
        flow_variable_count = len(demand.bandwidth) * len(substrate.head)
        max_variables = min(_MAX_FLOW_VARIABLES, get_remaining_seconds() / 2 * _SETUP_VARIABLES_PER_SECOND)
        uses_milp = self.settings.nodes > 0 and flow_variable_count <= max_variables
        milp_seconds = get_remaining_seconds() / 2 if uses_milp and self.settings.time_limit else 0

        # Branch and bound over hosts.
        stack = BranchStack.allocate(space)
        max_steps_per_branch = flow_variable_count + function_count**2 * len(substrate.node_free)
        batch_size = 1 + _STEPS_PER_BATCH // max_steps_per_branch
        remaining_branches = self.settings.branches
        is_complete = False
        while not is_complete and get_remaining_seconds() > milp_seconds:
            new_cost, is_complete = enumerate_hosts(space, stack, cost, min(batch_size, remaining_branches))
            if new_cost < cost:
                best = space.best.copy_trimmed(demand)
                cost = new_cost
            remaining_branches -= batch_size
            if remaining_branches <= 0:
                break
        routed_bandwidth = 0.0 if demand.share_nodes else demand.bandwidth.sum(dtype=np.float64)
        one_hop_cost = routed_bandwidth * (substrate.min_link_price / UNIT)
        lower_bound = _certify_bound(one_hop_cost, cost, granularity, _FLOAT_TOLERANCE)
        candidates = space.candidates[:function_count]
        if is_complete:
            relaxed_bound = _certify_bound(stack.min_relaxed_cost.min(), cost, granularity, _FLOAT_TOLERANCE)
            lower_bound = max(lower_bound, relaxed_bound)
            candidates = stack.min_relaxed_cost < cost
        if lower_bound >= cost or not uses_milp:
            return _SearchResult(best, cost, lower_bound)

        # The MILP, on the hosts that could still improve the cost and those of the incumbent.
        if best is not None:
            candidates[np.arange(function_count), best.hosts] = True
        model = FlowModel(substrate, demand, space.costs, candidates)
        milp_placement, milp_bound = model.solve(best, self.settings.nodes, get_remaining_seconds)
        if milp_placement is not None:
            milp_cost = compute_variable_cost(substrate, demand, space.costs, milp_placement)
            if milp_cost < cost:
                best = milp_placement
                cost = milp_cost
        lower_bound = max(lower_bound, _certify_bound(milp_bound, cost, granularity, _HIGHS_TOLERANCE))
        return _SearchResult(best, cost, lower_bound)


def _certify_bound(bound: float, cost: float, granularity: float, tolerance: float) -> float:
    """Return a safe lower bound, from a `bound` with a relative error of up to `tolerance`.

    No two costs differ by less than `granularity`, so a bound that close to `cost` proves `cost` optimal.
    """
    safe_bound = min(float(bound), cost) * (1 - tolerance)
    return cost if safe_bound > cost - granularity else safe_bound
