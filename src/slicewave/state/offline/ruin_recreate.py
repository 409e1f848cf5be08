"""Ruin and recreate (Schrimpf et al., 2000): a few slices are removed, and `search` places them again.

A step that starts from a rejected slice removes the slices that block it. Any other step removes slices that
share a host. Work is counted per search, by the size of its request, so results do not depend on the machine.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from random import Random
from typing import NamedTuple

import numpy as np

from slicewave.grooming.online.solvers import MinLp
from slicewave.placement.model.arrays import Placement
from slicewave.placement.offline.budget import Budget
from slicewave.placement.requests import Request, compute_revenue
from slicewave.placement.solvers.invocation import invoke_solver
from slicewave.placement.solvers.search.solver import SearchSettings
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import Outcome, PlacementState
from slicewave.quantities import units_up
from slicewave.state.lightpath_placement import LightpathPlacementState
from slicewave.state.slice_blockers import PROBE_EFFORT, BlockerSelector, ProbeSearch
from slicewave.state.slice_routing import UnroutedLink

_WORK_PER_SEARCH = 10  # besides one for each function and virtual link
_SEARCHES_PER_SELECTION = 3  # choosing the blocking slices takes about as long as this many searches
_GUARD_FACTORS = (1, 0, 4)  # each step uses one; 0 finds the least cost, and more keeps scarce nodes free
_MAX_BLOCKER_COUNT = 3
_MEAN_BLOCKER_RANK = 3  # of the set that a step removes
_MAX_NEIGHBOUR_COUNT = 4  # the slices that are removed because they share a host
_OTHER_HOST_PROBABILITY = 0.5  # that they include the users of another allowed host, so that two can swap
_INSERTION_PROBABILITY = 0.7  # that a step starts from a rejected slice; the other steps free capacity
_REFILL_COUNT = 2  # the rejected slices that are tried when a removed one does not fit again
_EARLY_REFILL_PROBABILITY = 0.2  # that they precede the removed ones, so that several can replace one
_START_TEMPERATURE = 0.1  # the mean loss that a step may cause at first, relative to a slice's mean revenue
_COST_WEIGHT = 0.3  # while revenue can grow, a lower cost is worth this much of the same fraction of revenue
_STALL_STEPS_PER_SLICE = 5  # the cost is taken as final after this many steps without an improvement
_MIN_STALL_STEPS = 100


class Objective(NamedTuple):
    """The value of a set of placed slices, in units. A greater tuple is better."""

    revenue: int = 0
    slice_count: int = 0
    negated_cost: int = 0
    negated_lightpath_count: int = 0


class _MinLightpathSearch(ProbeSearch):
    """Routes the links on the fewest new lightpaths, where `search` would set up more for later requests."""

    def place(self, state: PlacementState, request: Request) -> Outcome:
        assert isinstance(state, LightpathPlacementState)
        outcome = super().place(state, request)
        if not isinstance(outcome, Placement):
            return outcome
        rerouted = state.route_links(request, outcome.hosts.tolist(), MinLp())
        return outcome if isinstance(rerouted, UnroutedLink) else rerouted


def compute_search_work(request: Request) -> int:
    """Return the work of one search for `request`."""
    return _WORK_PER_SEARCH + len(request.functions) + len(request.links)


class RuinRecreate:
    """Changes the slices of a state, and keeps track of their objective.

    Args:
        state: A compute layer without slices.
        guard: The setting of `search`.
        seed: Seeds all random choices.

    Attributes:
        objective: That of the slices in `state`.
    """

    def __init__(self, state: PlacementState, guard: float, seed: int) -> None:
        self.objective = Objective()
        self._state = state
        self._searches = [
            ProbeSearch(
                SearchSettings(effort=PROBE_EFFORT).model_copy(update={"guard": guard * factor}), seed
            )
            for factor in _GUARD_FACTORS
        ]
        self._cost_searches = list(self._searches)
        if isinstance(state, LightpathPlacementState) and state.flow_solver is None:
            self._cost_searches += [_MinLightpathSearch(search.settings, seed) for search in self._searches]
        self._selector = BlockerSelector(seed)
        self._random = Random(seed)
        self._work = 0

    def insert_slices(self, requests: Iterable[Request]) -> None:
        """Place each of `requests` that fits, in order."""
        for request in requests:
            self._try_insert(request, self._searches[0])

    def find_placement(self, request: Request) -> Placement | None:
        """Return a placement of `request` in the current state, which is not committed, or None."""
        outcome = invoke_solver(self._state, self._searches[0], request)
        return outcome if isinstance(outcome, Placement) else None

    def replace_slices(self, slices: Iterable[Slice]) -> None:
        """Make `slices`, which fit together, the only slices of the state."""
        target = {str(placed.request.id): placed for placed in slices}
        for slice_id, running in list(self._state.slices.items()):
            if slice_id in target and target[slice_id].placement is running.placement:
                del target[slice_id]
            else:
                self._release(slice_id)
        for request, _, placement in target.values():
            self.commit(request, placement)

    def commit(self, request: Request, placement: Placement) -> None:
        """Add `request` to the state and to the objective."""
        cost = self._compute_cost(request, placement)
        self._state.commit(request, placement)
        self._update_objective(request, cost, 1)

    def raise_revenue(self, requests: Sequence[Request], budget: Budget, revenue_bound: float) -> None:
        """Search under simulated annealing, and leave the best slices found in the state.

        Args:
            requests: The slices that may be placed, including those that are.
            budget: The limit on the work.
            revenue_bound: In units. The search ends if it reaches this revenue, or places all `requests`.
        """
        state = self._state
        best_objective = self.objective
        best_slices = list(state.slices.values())
        mean_revenue = sum(map(_compute_revenue_units, requests)) / len(requests)
        cost_weight = _COST_WEIGHT * self.objective.revenue / max(-self.objective.negated_cost, 1)
        while len(state.slices) < len(requests) and not self.objective.revenue >= revenue_bound > 0:
            temperature = _START_TEMPERATURE * mean_revenue * (1 - budget.compute_spent_fraction())
            if budget.is_spent():
                break
            previous = self.objective
            removed, inserted_ids = self._take_step(requests, budget, self._searches, _INSERTION_PROBABILITY)
            gain = self.objective.revenue - previous.revenue
            if gain <= 0:
                gain += round(cost_weight * (self.objective.negated_cost - previous.negated_cost))
            if self.objective > best_objective:
                best_objective = self.objective
                best_slices = list(state.slices.values())
            elif gain < temperature * math.log(1 - self._random.random()):
                self._undo_step(removed, inserted_ids)
        self.replace_slices(best_slices)

    def lower_cost(self, requests: Sequence[Request], budget: Budget) -> None:
        """Take the steps that do not worsen the objective, until `budget` is spent or they stall.

        Args:
            requests: The slices that may be placed, including those that are.
            budget: The limit on the work.
        """
        max_stall_steps = max(_STALL_STEPS_PER_SLICE * len(self._state.slices), _MIN_STALL_STEPS)
        stall_steps = 0
        while self._state.slices and stall_steps < max_stall_steps and not budget.is_spent():
            previous = self.objective
            removed, inserted_ids = self._take_step(requests, budget, self._cost_searches, 0)
            stall_steps = 0 if self.objective > previous else stall_steps + 1
            if self.objective < previous:
                self._undo_step(removed, inserted_ids)

    def _take_step(
        self,
        requests: Sequence[Request],
        budget: Budget,
        searches: Sequence[ProbeSearch],
        insertion_probability: float,
    ) -> tuple[list[Slice], list[str]]:
        """Ruin and recreate once. Return the slices that were removed, and the ids of those inserted."""
        random = self._random
        search = random.choice(searches)
        self._work = _WORK_PER_SEARCH
        first_requests = []
        if not self._state.slices or random.random() < insertion_probability:
            first_requests = self._sample_rejected(requests, 1)
        removed_ids = self._select_blockers(first_requests[0]) if first_requests else []
        if not removed_ids or random.random() < 0.5:
            removed_ids += self._select_neighbours(removed_ids)
        refills = self._sample_rejected(requests, _REFILL_COUNT)
        removed = [self._release(slice_id) for slice_id in dict.fromkeys(removed_ids)]

        displaced = [placed.request for placed in removed]
        random.shuffle(displaced)
        if random.random() < 0.5:
            displaced.sort(key=compute_revenue, reverse=True)
        refills = [request for request in refills if request not in first_requests]
        if first_requests and random.random() < _EARLY_REFILL_PROBABILITY:
            first_requests += refills
            refills = []
        inserted_ids = [
            str(request.id) for request in [*first_requests, *displaced] if self._try_insert(request, search)
        ]
        if any(str(request.id) not in inserted_ids for request in displaced):
            inserted_ids += [str(request.id) for request in refills if self._try_insert(request, search)]
        budget.work += self._work
        return removed, inserted_ids

    def _undo_step(self, removed: Sequence[Slice], inserted_ids: Sequence[str]) -> None:
        for slice_id in inserted_ids:
            self._release(slice_id)
        for request, _, placement in removed:
            self.commit(request, placement)

    def _sample_rejected(self, requests: Sequence[Request], count: int) -> list[Request]:
        """Return up to `count` random requests that are not placed."""
        placed = self._state.slices
        if len(placed) == len(requests):
            return []
        rejected = [request for request in requests if str(request.id) not in placed]
        self._work += len(requests) // 100
        return self._random.sample(rejected, min(count, len(rejected)))

    def _select_blockers(self, request: Request) -> list[str]:
        """Return the ids of one of the best sets of slices that block `request`."""
        self._work += _SEARCHES_PER_SELECTION * compute_search_work(request)
        rank = int(self._random.expovariate(1 / _MEAN_BLOCKER_RANK))
        max_size = self._random.randint(1, _MAX_BLOCKER_COUNT)
        sets = list(islice(self._selector.iter_sets(self._state, request, max_size), rank + 1))
        return [str(placed.request.id) for placed in sets[-1]] if sets else []

    def _select_neighbours(self, slice_ids: Sequence[str]) -> list[str]:
        """Return one of `slice_ids`, or else a random slice, with a few that compete with it for a host."""
        state = self._state
        random = self._random
        if not state.slices:
            return []
        centre_id = random.choice(slice_ids or list(state.slices))
        _, demand, placement = state.slices[centre_id]
        function = random.randrange(len(placement.hosts))
        nodes = [int(placement.hosts[function])]
        if random.random() < _OTHER_HOST_PROBABILITY:
            is_restricted = len(demand.allowed) > 0
            allowed_nodes = (
                np.flatnonzero(demand.allowed[function]) if is_restricted else range(len(state.node_capacity))
            )
            nodes.append(int(allowed_nodes[random.randrange(len(allowed_nodes))]))
        neighbour_ids = state.list_slices_using(nodes, ())
        count = min(random.randrange(_MAX_NEIGHBOUR_COUNT), len(neighbour_ids))
        return [centre_id, *random.sample(neighbour_ids, count)]

    def _try_insert(self, request: Request, search: ProbeSearch) -> bool:
        self._work += compute_search_work(request)
        outcome = invoke_solver(self._state, search, request)
        if isinstance(outcome, Placement):
            self.commit(request, outcome)
        return isinstance(outcome, Placement)

    def _release(self, slice_id: str) -> Slice:
        released = self._state.release(slice_id)
        self._update_objective(released.request, self._compute_cost(released.request, released.placement), -1)
        return released

    def _compute_cost(self, request: Request, placement: Placement) -> int:
        """Return the cost, in units, that a slice would add to those in the state."""
        state = self._state
        demand = state.get_demand(request)
        return round(state.prices.compute_total_cost(state.substrate, demand, Placement(*placement)))

    def _update_objective(self, request: Request, cost: int, sign: int) -> None:
        """Count a slice that was just added to the state (`sign` 1), or removed from it (`sign` -1)."""
        state = self._state
        self.objective = Objective(
            revenue=self.objective.revenue + sign * _compute_revenue_units(request),
            slice_count=len(state.slices),
            negated_cost=self.objective.negated_cost - sign * cost,
            negated_lightpath_count=-len(state.optical.flows_by_lightpath)
            if isinstance(state, LightpathPlacementState)
            else 0,
        )


def _compute_revenue_units(request: Request) -> int:
    return units_up(compute_revenue(request))
