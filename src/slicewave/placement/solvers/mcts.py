"""Monte Carlo tree search, after MaVEn-S (Haeri and Trajković, IEEE Trans. Cybernetics, 2018).

As in the paper, the tree is descended by UCT, and the hosts are fixed one function at a time, each after an
equal number of rollouts. To be a strong baseline it departs from the paper in four ways:

- Virtual links are routed as their functions are placed.
- Rollouts and expansions favour nearby hosts.
- Progressive widening: a tree node has about the square root of its visit count in children, instead of
  expanding every host first.
- The result is the best placement of any rollout.
"""

import math
from typing import NamedTuple

import numpy as np
from pydantic import Field

from slicewave.core.settings import Settings
from slicewave.jit import FloatArray, IntArray, inline, monomorphic_kernel
from slicewave.jit.references import by_reference
from slicewave.placement.model.arrays import UNPLACED
from slicewave.placement.solvers.path_cost_cache import COST_SCALE, INFINITE_COST
from slicewave.placement.solvers.rollouts import (
    HostSampler,
    RolloutSolver,
    complete_rollout,
    draw_host,
    fill_next_costs,
    finish_rollout,
)
from slicewave.placement.solvers.search_space import SearchSpace, try_place

_ROOT = 0
_NO_CHILD = _ROOT  # the root is no node's child, so its index also ends a list of children


class MctsSettings(Settings):
    rollouts: int = Field(400, ge=1, le=10**7)
    """Rollouts per request."""
    exploration: float = Field(0.3, ge=0)
    """The UCT exploration constant. Rewards are between 0 and 1."""
    greed: float = Field(16, ge=0, le=100)
    """How strongly rollouts favour nearby hosts. 0 draws them uniformly, as the paper does."""


class SearchTree(NamedTuple):
    """Arrays indexed by tree node. Each tree node chooses a host for the function at its depth."""

    total_reward: FloatArray
    host: IntArray  # UNPLACED if the function has no feasible host
    parent: IntArray
    first_child: IntArray
    next_sibling: IntArray
    visit_count: IntArray

    @staticmethod
    def allocate(size: int) -> "SearchTree":
        return SearchTree(np.zeros(size), *np.zeros((5, size), np.int64))


class Mcts(RolloutSolver):
    """Monte Carlo tree search over hosts (Haeri and Trajković, 2018), with distance-guided rollouts."""

    Settings = MctsSettings
    settings: MctsSettings

    def search(self, space: SearchSpace, sampler: HostSampler) -> int:
        tree = SearchTree.allocate(self.settings.rollouts + 1)  # each rollout adds at most one tree node
        zero_logits = np.zeros((len(space.demand.resources), len(sampler.weights)))
        return _run_mcts(space, sampler, tree, zero_logits, self.settings.exploration)


@monomorphic_kernel
def _run_mcts(
    space: SearchSpace, sampler: HostSampler, tree: SearchTree, zero_logits: FloatArray, exploration: float
) -> int:
    """Leave the best placement in `space.best`, and return its cost, or INFINITE_COST."""
    space = by_reference(space)
    function_count = len(space.demand.resources)
    rollout_count = len(tree.host) - 1
    best_cost = INFINITE_COST
    for rollout in range(rollout_count):
        # Above this depth the descent is greedy. No host is fixed until a feasible placement is known.
        fixed_depth = rollout * function_count // rollout_count if best_cost < INFINITE_COST else 0
        new_node = rollout + 1
        node = _ROOT
        depth = 0
        cost = 0
        # Selection, until the expansion of `new_node`.
        while depth < function_count and cost < INFINITE_COST and node != new_node:
            function = space.order[depth]
            is_fixed = depth < fixed_depth
            child, child_count = _select_child(tree, node, 0.0 if is_fixed else exploration)
            if child_count == 0 or (not is_fixed and child_count**2 <= tree.visit_count[node]):
                host = _draw_untried_host(space, sampler, tree, node, function, zero_logits[function])
                if host != UNPLACED or child_count == 0:
                    child = new_node
                    tree.host[child] = host
                    tree.parent[child] = node
                    tree.next_sibling[child] = tree.first_child[node]
                    tree.first_child[node] = child
            cost += try_place(space, function, tree.host[child])
            node = child
            depth += 1
        # Simulation.
        cost = complete_rollout(space, sampler, depth, cost, zero_logits)
        best_cost = finish_rollout(space, cost, best_cost)
        if best_cost == 0:
            break
        # Backpropagation.
        reward = COST_SCALE / (COST_SCALE + cost)
        tree.visit_count[_ROOT] += 1
        while node != _ROOT:
            tree.visit_count[node] += 1
            tree.total_reward[node] += reward
            node = tree.parent[node]
    return best_cost


@inline
def _select_child(tree: SearchTree, node: int, exploration: float) -> tuple[int, int]:
    """Return the child of `node` with the highest upper confidence bound, and the number of children."""
    best_child = _NO_CHILD
    best_bound = -1.0
    child_count = 0
    log_visits = math.log(1 + tree.visit_count[node])
    child = tree.first_child[node]
    while child != _NO_CHILD:
        visit_count = tree.visit_count[child]
        bound = tree.total_reward[child] / visit_count + exploration * math.sqrt(log_visits / visit_count)
        if bound > best_bound:
            best_child = child
            best_bound = bound
        child_count += 1
        child = tree.next_sibling[child]
    return best_child, child_count


@inline
def _draw_untried_host(
    space: SearchSpace, sampler: HostSampler, tree: SearchTree, node: int, function: int, logits: FloatArray
) -> int:
    """Draw a host for `function` that no child of `node` has. Return UNPLACED if none is left."""
    fill_next_costs(space, function)
    child = tree.first_child[node]
    while child != _NO_CHILD:
        if tree.host[child] != UNPLACED:
            space.next_costs[tree.host[child]] = INFINITE_COST
        child = tree.next_sibling[child]
    return draw_host(space, sampler, logits)
