"""The rollouts of `mcts` and `nrpa`: each function's host is drawn from a softmax over the hosts' costs."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from slicewave.jit import FloatArray, inline, inner
from slicewave.jit.rng import draw_uniform
from slicewave.placement.model.arrays import UNPLACED
from slicewave.placement.requests import ALL_FEATURES, Request
from slicewave.placement.solvers.path_cost_cache import COST_SCALE, INFINITE_COST
from slicewave.placement.solvers.search_space import (
    SearchSpace,
    SearchSpaceFactory,
    compute_incremental_costs,
    release_draft,
    try_place,
    update_best,
)
from slicewave.placement.state.substrate_state import Outcome, PlacementState

_MIN_RELATIVE_LOGIT = -12.0  # a host this far below the best gets weight 0, which saves an exponential


class HostSampler(NamedTuple):
    greed: float  # the fall in a host's logit per extra hop of a virtual link of mean bandwidth
    weights: FloatArray  # node -> its unnormalised probability; a work array


class RolloutSolver(ABC):
    """The base class of the solvers that sample rollouts. Their `settings` have a field `greed`."""

    honours = ALL_FEATURES

    def __init__(self, settings: Any, seed: int = 0) -> None:
        self.settings = settings
        self._factory = SearchSpaceFactory(seed)

    def place(self, state: PlacementState, request: Request) -> Outcome:
        """Return the best placement that `search` finds, or a rejection."""
        space = self._factory.create_initialised(state, request)
        sampler = HostSampler(self.settings.greed, np.zeros(len(state.node_capacity)))
        if space is None or self.search(space, sampler) >= INFINITE_COST:
            return state.reject(request)
        return space.best.copy_trimmed(space.demand)

    @abstractmethod
    def search(self, space: SearchSpace, sampler: HostSampler) -> int:
        """Leave the best placement found in `space.best`, and return its cost, or INFINITE_COST."""


@inner
def fill_next_costs(space: SearchSpace, function: int) -> None:
    """Fill `space.next_costs` with the cost of placing `function` next, on each node."""
    compute_incremental_costs(space, function, space.next_costs, True)


@inner
def compute_host_weights(space: SearchSpace, sampler: HostSampler, logits: FloatArray) -> float:
    """Fill `sampler.weights` with exp(`logits` - a multiple of `space.next_costs`), and return their sum."""
    costs = space.next_costs
    weights = sampler.weights
    logit_per_cost = sampler.greed * len(space.demand.bandwidth) / COST_SCALE
    max_logit = -math.inf
    for node in range(len(logits)):
        weights[node] = (
            logits[node] - logit_per_cost * costs[node] if costs[node] < INFINITE_COST else -math.inf
        )
        max_logit = max(max_logit, weights[node])
    total_weight = 0.0
    for node in range(len(logits)):
        is_significant = weights[node] > max_logit + _MIN_RELATIVE_LOGIT
        weights[node] = math.exp(weights[node] - max_logit) if is_significant else 0.0
        total_weight += weights[node]
    return total_weight


@inline
def draw_host(space: SearchSpace, sampler: HostSampler, logits: FloatArray) -> int:
    """Return a host drawn by the weights of `compute_host_weights`, or UNPLACED if none is feasible."""
    remaining_weight = compute_host_weights(space, sampler, logits) * draw_uniform(space.rng_state)
    for node in range(len(logits)):
        remaining_weight -= sampler.weights[node]
        if remaining_weight < 0:
            return node
    return UNPLACED


@inner
def complete_rollout(
    space: SearchSpace, sampler: HostSampler, depth: int, cost: int, logits: FloatArray
) -> int:
    """Place the functions from `depth` on, drawing their hosts by `logits[function, node]`.

    Returns:
        `cost`, which is that of the functions before `depth`, plus theirs; or INFINITE_COST.
    """
    while depth < len(space.demand.resources) and cost < INFINITE_COST:
        function = space.order[depth]
        fill_next_costs(space, function)
        cost += try_place(space, function, draw_host(space, sampler, logits[function]))
        depth += 1
    return min(cost, INFINITE_COST)


@inline
def finish_rollout(space: SearchSpace, cost: int, best_cost: int) -> int:
    """Save the draft if its `cost` is below `best_cost`, and release it. Return the new best cost."""
    best_cost = update_best(space, cost, best_cost)
    release_draft(space)
    return best_cost
