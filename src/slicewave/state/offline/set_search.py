"""The phases of the search for the best subset of a known set of slices.

The initial phase does not depend on `effort`. So if it places every slice on some network, so does any run on
that network with the same seed. The advice on capacity relies on that.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from slicewave.core.search_budget import BudgetSettings
from slicewave.placement.offline.budget import Budget
from slicewave.placement.offline.repacking import Repacker
from slicewave.placement.requests import Request, compute_revenue
from slicewave.placement.solvers.search.solver import SearchSettings
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import PlacementState
from slicewave.quantities import UNIT
from slicewave.state.offline.ruin_recreate import RuinRecreate, compute_search_work

# The budget of ruin and recreate at effort 1. A unit of its work takes about 15 µs on links.
_SEARCHES_PER_SLICE = 200
_MAX_BASE_WORK = 400_000
_MIN_SEARCHES_PER_SLICE = 3  # in addition, which matters from about a thousand slices
# The budget of repacking at effort 1, which grows with the square of the functions. A step takes about 10 ns.
_STEPS_PER_SQUARED_FUNCTION = 4_000
_MIN_STEPS = 10_000_000
_MAX_STEPS = 2_000_000_000
# The initial phase, as fractions of those two budgets.
_INITIAL_WORK_FRACTION = 0.1
_INITIAL_STEP_FRACTION = 0.04
# The fractions of the work, and of a time limit, of the phases that follow.
_REVENUE_WORK_FRACTION = 0.7
_REVENUE_TIME_FRACTION = 0.9
_REPACKING_TIME_FRACTION = 0.8  # of the time for revenue


class OfflineSettings(BudgetSettings, SearchSettings):
    """The settings of `search`, whose budget applies to all slices together."""


class SetSearch:
    """Fills a state with the subset of `requests` that has the most revenue, and then the least cost.

    Args:
        state: A compute layer without slices.
        requests: The slices.
        settings: The budget.
        seed: Seeds all random choices.
        read_seconds: Returns the CPU time so far. A time limit counts from this call.

    Attributes:
        moves: Changes the slices of `state`.
    """

    def __init__(
        self,
        state: PlacementState,
        requests: Sequence[Request],
        settings: OfflineSettings,
        seed: int,
        read_seconds: Callable[[], float],
    ) -> None:
        self.moves = RuinRecreate(state, settings.guard, seed)
        self._state = state
        self._requests = requests
        self._settings = settings
        self._seed = seed
        self._read_seconds = read_seconds
        self._end_seconds = read_seconds() + (settings.time_limit or math.inf)
        # By id, a placement of each slice that fits the empty network. The others are not tried again.
        self._fallbacks: dict[str, Slice] = {}
        pass_work = sum(map(compute_search_work, requests))
        self._base_work = min(_SEARCHES_PER_SLICE * pass_work, _MAX_BASE_WORK)
        self._base_work += _MIN_SEARCHES_PER_SLICE * pass_work
        function_count = sum(len(request.functions) for request in requests)
        self._base_steps = min(_MIN_STEPS + _STEPS_PER_SQUARED_FUNCTION * function_count**2, _MAX_STEPS)

    def run_initial_phase(self) -> None:
        """Place the slices greedily, and search briefly for room for the rest."""
        self._place_greedily()
        work_budget = Budget(_INITIAL_WORK_FRACTION * self._base_work, self._read_seconds, self._end_seconds)
        self._raise_revenue(work_budget, math.inf)
        step_budget = Budget(_INITIAL_STEP_FRACTION * self._base_steps, self._read_seconds, self._end_seconds)
        self._repack(step_budget, math.inf)

    def run_main_phases(self, revenue_bound: float) -> None:
        """Raise the revenue until it reaches `revenue_bound` or the budget is spent, and lower the cost."""
        revenue_time_fraction = _REVENUE_TIME_FRACTION
        if self._state.transport == "links":
            revenue_time_fraction *= 1 - _REPACKING_TIME_FRACTION
        revenue_work = _REVENUE_WORK_FRACTION * self._base_work
        self._raise_revenue(self._create_budget(revenue_work, revenue_time_fraction), revenue_bound)
        self._repack(self._create_budget(self._base_steps, _REVENUE_TIME_FRACTION), revenue_bound)
        is_complete = len(self._state.slices) == len(self._fallbacks)
        cost_work = self._base_work if is_complete else self._base_work - revenue_work
        self.moves.lower_cost(self._list_placeable(), self._create_budget(cost_work, 1))

    def _create_budget(self, work: float, time_fraction: float) -> Budget:
        """Return a budget of `work` at effort 1, or else of `time_fraction` of the remaining time."""
        if self._settings.time_limit is None:
            return Budget(work * self._settings.effort, self._read_seconds)
        seconds = self._read_seconds()
        return Budget(math.inf, self._read_seconds, seconds + time_fraction * (self._end_seconds - seconds))

    def _place_greedily(self) -> None:
        """Keep the better of two orders: by revenue, and by revenue per unit of capacity."""
        state = self._state
        moves = self.moves
        moves.insert_slices(sorted(self._requests, key=compute_revenue, reverse=True))
        self._fallbacks = dict(state.slices)
        if len(state.slices) == len(self._requests):
            return
        first_slices = list(state.slices.values())
        first_objective = moves.objective
        moves.replace_slices(())
        for request in self._requests:
            if str(request.id) not in self._fallbacks and (placement := moves.find_placement(request)):
                self._fallbacks[str(request.id)] = Slice(request, state.get_demand(request), placement)
        moves.insert_slices(_sort_by_density(state, list(self._fallbacks.values())))
        if first_objective > moves.objective:
            moves.replace_slices(first_slices)

    def _list_placeable(self) -> list[Request]:
        return [placed.request for placed in self._fallbacks.values()]

    def _can_raise_revenue(self, revenue_bound: float) -> bool:
        is_at_bound = self.moves.objective.revenue >= revenue_bound * UNIT > 0
        return len(self._state.slices) < len(self._fallbacks) and not is_at_bound

    def _raise_revenue(self, budget: Budget, revenue_bound: float) -> None:
        if self._can_raise_revenue(revenue_bound):
            self.moves.raise_revenue(self._list_placeable(), budget, revenue_bound * UNIT)

    def _repack(self, budget: Budget, revenue_bound: float) -> None:
        state = self._state
        if state.transport != "links" or not self._can_raise_revenue(revenue_bound):
            return
        slices = list((self._fallbacks | dict(state.slices)).values())
        repacked = Repacker(state, slices, state.slices, self._seed).maximise_revenue(budget, revenue_bound)
        if repacked is not None:
            self.moves.replace_slices(repacked)


def _sort_by_density(state: PlacementState, slices: Sequence[Slice]) -> list[Request]:
    """Order the requests by revenue per unit of usage, in which each resource counts by its total load."""
    if not slices:
        return []
    usage = np.array(
        [
            [*demand.resources.sum(axis=0, dtype=np.float64), demand.bandwidth @ placement.hops.astype(float)]
            for _, demand, placement in slices
        ]
    )
    usage /= 1 + np.append(state.node_capacity.sum(axis=0, dtype=float), state.link_capacity.sum(dtype=float))
    sizes = (usage * usage.sum(axis=0)).sum(axis=1)
    revenues = np.array([compute_revenue(placed.request) for placed in slices], np.float64)
    order = np.argsort(sizes / np.maximum(revenues, 1 / UNIT), kind="stable")
    return [slices[index].request for index in order.tolist()]
