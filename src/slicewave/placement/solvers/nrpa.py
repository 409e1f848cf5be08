"""The `nrpa` solver: nested rollout policy adaptation (Rosin, 2011), after Elkael et al. (arXiv 2202.13706).

It has both of their additions: initial weights that fall with the distance to the placed functions, and a
refinement that relocates the most expensive function. It departs from them in two ways:

- The distance is weighted by bandwidth, and uses only links with enough residual bandwidth.
- A learned weight belongs to a function and a node, whatever was placed before, which converges sooner.
"""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from slicewave.core.settings import Settings
from slicewave.jit import FloatArray, IntArray, inner, monomorphic_kernel
from slicewave.jit.references import by_reference
from slicewave.placement.model.arrays import RESERVE, adjust_node_residuals, copy_array
from slicewave.placement.solvers.path_cost_cache import INFINITE_COST
from slicewave.placement.solvers.rollouts import (
    HostSampler,
    RolloutSolver,
    complete_rollout,
    compute_host_weights,
    fill_next_costs,
    finish_rollout,
)
from slicewave.placement.solvers.search_space import (
    SearchSpace,
    compute_function_cost,
    release_draft,
    try_place,
    undo_place,
)


class NrpaSettings(Settings):
    rollouts: int = Field(400, ge=1, le=10**7)
    """Rollouts per request. Each level runs the `levels`-th root of this many iterations."""
    levels: int = Field(2, ge=1, le=5)
    """The depth of nesting."""
    learning_rate: float = Field(0.3, ge=0, le=100)
    """The step size of each policy adaptation."""
    greed: float = Field(8, ge=0, le=100)
    """How strongly the initial weights favour nearby hosts."""
    refine: bool = True
    """Relocate the most expensive functions in the best placement of each innermost search."""


class NrpaStack(NamedTuple):
    """The frames of the recursive search, indexed by level. Level 0 is a single rollout."""

    policy: FloatArray  # level, function, node -> a learned logit
    best_hosts: IntArray  # level, function -> its node in the level's best placement
    best_cost: IntArray  # level -> the cost of that placement
    iteration_count: IntArray  # level -> how many calls it has made to the level below

    @staticmethod
    def allocate(level_count: int, function_count: int, node_count: int) -> "NrpaStack":
        return NrpaStack(
            policy=np.zeros((level_count, function_count, node_count)),
            best_hosts=np.zeros((level_count, function_count), np.int64),
            best_cost=np.full(level_count, INFINITE_COST),
            iteration_count=np.zeros(level_count, np.int64),
        )


class Nrpa(RolloutSolver):
    """Nested rollout policy adaptation with distance-based weights and refinement (Elkael et al., 2022)."""

    Settings = NrpaSettings
    settings: NrpaSettings

    def search(self, space: SearchSpace, sampler: HostSampler) -> int:
        settings = self.settings
        stack = NrpaStack.allocate(settings.levels + 1, len(space.demand.resources), len(sampler.weights))
        iterations_per_level = round(settings.rollouts ** (1 / settings.levels))
        return _run_nrpa(space, sampler, stack, iterations_per_level, settings.learning_rate, settings.refine)


@monomorphic_kernel
def _run_nrpa(
    space: SearchSpace,
    sampler: HostSampler,
    stack: NrpaStack,
    iterations_per_level: int,
    learning_rate: float,
    refine: bool,
) -> int:
    """Leave the best placement in `space.best`, and return its cost, or INFINITE_COST.

    The paper's recursion is unrolled onto `stack`, and each turn of the outer loop is one rollout.
    """
    space = by_reference(space)
    top_level = len(stack.best_cost) - 1
    best_cost = INFINITE_COST
    while best_cost > 0 and stack.iteration_count[top_level] < iterations_per_level:
        stack.best_cost[0] = complete_rollout(space, sampler, 0, 0, stack.policy[1])
        copy_array(space.draft.hosts, stack.best_hosts[0])
        best_cost = finish_rollout(space, stack.best_cost[0], best_cost)
        # Each level that has finished returns its best placement to the level above.
        level = 0
        is_finished = True
        while is_finished and level < top_level:
            level += 1
            if stack.best_cost[level - 1] <= stack.best_cost[level]:
                stack.best_cost[level] = stack.best_cost[level - 1]
                copy_array(stack.best_hosts[level - 1], stack.best_hosts[level])
            stack.iteration_count[level] += 1
            is_finished = stack.iteration_count[level] == iterations_per_level
            if refine and level == 1 and is_finished and stack.best_cost[1] < INFINITE_COST:
                best_cost = _refine_placement(space, stack, best_cost)
        # The first unfinished level adapts its policy, and restarts the levels below with a copy of it.
        if stack.best_cost[level] < INFINITE_COST:
            _adapt_policy(space, sampler, stack.policy[level], stack.best_hosts[level], learning_rate)
        for lower_level in range(1, level):
            stack.best_cost[lower_level] = INFINITE_COST
            stack.iteration_count[lower_level] = 0
            for function in range(stack.policy.shape[1]):
                copy_array(stack.policy[level, function], stack.policy[lower_level, function])
    return best_cost


@inner
def _adapt_policy(
    space: SearchSpace, sampler: HostSampler, policy: FloatArray, hosts: IntArray, learning_rate: float
) -> None:
    """Take one gradient step on the log-probability of drawing `hosts` from `policy`."""
    for depth in range(len(hosts)):
        function = space.order[depth]
        fill_next_costs(space, function)
        total_weight = compute_host_weights(space, sampler, policy[function])
        for node in range(policy.shape[1]):
            policy[function, node] -= learning_rate * sampler.weights[node] / total_weight
        policy[function, hosts[function]] += learning_rate
        space.draft.hosts[function] = hosts[function]
        adjust_node_residuals(space.substrate, space.demand, function, hosts[function], RESERVE)
    release_draft(space)


@inner
def _refine_placement(space: SearchSpace, stack: NrpaStack, best_cost: int) -> int:
    """Relocate each function of level 1's best placement to its cheapest host, the most expensive first.

    Returns:
        The lower of `best_cost` and the cost of the refined placement.
    """
    function_count = len(space.demand.resources)
    draft = space.draft
    cost = 0
    for depth in range(function_count):
        function = space.order[depth]
        cost += try_place(space, function, stack.best_hosts[1, function])
    cost_limit = INFINITE_COST  # functions that cost this much or more have had their turn
    while cost < INFINITE_COST:
        function = 0
        old_cost = 0
        for other in range(function_count):
            other_cost = compute_function_cost(space, other)
            if old_cost < other_cost < cost_limit:
                function = other
                old_cost = other_cost
        if old_cost == 0:
            break
        cost_limit = old_cost
        old_host = draft.hosts[function]
        undo_place(space, function)
        fill_next_costs(space, function)
        new_host = old_host
        for node in range(len(space.substrate.node_free)):
            if space.next_costs[node] < space.next_costs[new_host]:
                new_host = node
        new_cost = try_place(space, function, new_host)
        if new_cost > old_cost:
            if new_cost < INFINITE_COST:
                undo_place(space, function)
            new_cost = try_place(space, function, old_host)
        cost = cost - old_cost + new_cost if new_cost < INFINITE_COST else INFINITE_COST
    if cost < stack.best_cost[1]:
        stack.best_cost[1] = cost
        copy_array(draft.hosts, stack.best_hosts[1])
    return finish_rollout(space, cost, best_cost)
