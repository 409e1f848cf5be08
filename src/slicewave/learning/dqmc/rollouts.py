"""N rollouts of one request, built in lockstep so that each function needs one batched forward pass.

The rollouts share one substrate. Code that reads the substrate for a rollout therefore reserves that
rollout's resources first, and releases them afterwards.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from slicewave.jit import Float32Array, FloatArray, IntArray, WordArray, inline, inner
from slicewave.jit.references import by_reference
from slicewave.jit.rng import draw_normal
from slicewave.learning.episodes import Episode
from slicewave.placement.model.arrays import (
    UNPLACED,
    UNROUTED,
    Demand,
    Placement,
    Substrate,
    adjust_residuals,
    compute_link_cost,
)
from slicewave.placement.requests import Request
from slicewave.placement.routing.links import route_and_release
from slicewave.placement.routing.partial_placement import VirtualAdjacency, add_function
from slicewave.placement.routing.paths import PathSearchWorkspace
from slicewave.placement.state.substrate_state import PlacementState

MASKED = -math.inf  # the Q-value of an infeasible node

# These two bound the memory of one batch. Further rollouts run in further batches.
_MAX_BATCH_CELLS = 2**21  # rollouts × max(functions, links) × nodes
_MAX_BATCH_SIZE = 256
_MAX_HOST_ATTEMPTS = 16  # per function; a host fails if links that are each routable do not fit together


class PlacementBatch(NamedTuple):
    """One partial `Placement` per rollout."""

    hosts: IntArray  # rollout, function
    hops: IntArray  # rollout, virtual link
    path: IntArray  # rollout, virtual link, hop
    placed_count: IntArray  # rollout -> its placed functions; it has failed if this is below the current step


class RolloutTask(NamedTuple):
    """The inputs that all rollouts of one request share."""

    substrate: Substrate
    demand: Demand
    path_search: PathSearchWorkspace
    order: IntArray  # step -> function
    adjacency: VirtualAdjacency  # the links to route as soon as both ends are placed: all of them, or none


class Rollout(NamedTuple):
    """The lowest-cost rollout of a batch or, if all failed, the one that placed the most functions."""

    draft: Placement
    cost: float  # the result of `compute_link_cost`; infinite if the rollout failed
    hosts: IntArray  # step -> node, for the completed steps
    log: Any  # the scorer's record of the network's inputs and outputs, for the entire batch
    batch_index: int


class Scorer(Protocol):
    """A Q-network with the code that computes its inputs."""

    network: Any  # a callable NamedTuple of `Layers`

    def create_task(self, state: PlacementState, request: Request) -> RolloutTask | None:
        """Prepare the rollouts of `request`, or return None if it is proven infeasible."""

    def run_rollouts(
        self, task: RolloutTask, batch: PlacementBatch, noise: FloatArray, rng_state: WordArray
    ) -> tuple[int, float, Any]:
        """Score the hosts and call `choose_hosts` at each step. Return `finish_rollouts` and the log."""

    def build_episode(self, task: RolloutTask, rollout: Rollout, r2c: float) -> Episode:
        """Return the transitions of a `rollout` that completed at least one step."""

    def get_metadata(self) -> Mapping[str, Any]:
        """Return the JSON values that a model file needs in addition to the weights."""


def find_best_rollout(scorer: Scorer, task: RolloutTask, noise: FloatArray, rng_state: WordArray) -> Rollout:
    """Run one rollout for each standard deviation in `noise`, and return the one with the lowest cost."""
    cells_per_rollout = max(len(task.order), len(task.demand.bandwidth)) * len(task.substrate.node_free)
    batch_size = min(max(_MAX_BATCH_CELLS // cells_per_rollout, 1), _MAX_BATCH_SIZE)
    best_by_batch = (
        _run_batch(scorer, task, noise[start : start + batch_size], rng_state)
        for start in range(0, len(noise), batch_size)
    )
    return min(best_by_batch, key=lambda rollout: rollout.cost)


def _run_batch(scorer: Scorer, task: RolloutTask, noise: FloatArray, rng_state: WordArray) -> Rollout:
    rollout_count = len(noise)
    link_count = len(task.demand.bandwidth)
    batch = PlacementBatch(
        hosts=np.full((rollout_count, len(task.order)), UNPLACED),
        hops=np.full((rollout_count, link_count), UNROUTED),
        path=np.empty((rollout_count, link_count, len(task.substrate.node_free)), np.int64),
        placed_count=np.zeros(rollout_count, np.int64),
    )
    best_index, cost, log = scorer.run_rollouts(task, batch, noise, rng_state)
    draft = get_placement(batch, best_index)
    placed_functions = task.order[: batch.placed_count[best_index]]
    return Rollout(draft, cost, draft.hosts[placed_functions], log, best_index)


@inline
def routes_incrementally(task: RolloutTask) -> bool:
    """Return whether each link is routed as soon as both its ends are placed."""
    return task.adjacency.first_arc[len(task.order)] > 0


@inline
def get_placement(batch: PlacementBatch, rollout: int) -> Placement:
    """Return a view of one rollout's placement."""
    return Placement(batch.hosts[rollout], batch.hops[rollout], batch.path[rollout])


@inner
def choose_hosts(
    task: RolloutTask,
    batch: PlacementBatch,
    step: int,
    q_values: Float32Array,
    noise: FloatArray,
    rng_state: WordArray,
) -> bool:
    """In each live rollout, place the function of `step` on the host with the highest noisy Q-value.

    Return whether any rollout succeeded.
    """
    substrate = task.substrate
    demand = by_reference(task.demand)
    function = task.order[step]
    has_live_rollout = False
    for rollout in range(len(noise)):
        if batch.placed_count[rollout] != step:
            continue
        draft = get_placement(batch, rollout)
        adjust_residuals(substrate, demand, draft, -1)
        for _ in range(_MAX_HOST_ATTEMPTS):
            node = _find_noisy_argmax(q_values[rollout], noise[rollout], rng_state)
            if node == UNPLACED:
                break
            if add_function(substrate, demand, task.path_search, task.adjacency, draft, function, node):
                batch.placed_count[rollout] += 1
                has_live_rollout = True
                break
            q_values[rollout, node] = MASKED
        adjust_residuals(substrate, demand, draft, 1)
    return has_live_rollout


@inline
def _find_noisy_argmax(q_values: Float32Array, noise: float, rng_state: WordArray) -> int:
    """Return the node with the highest Q-value plus Gaussian noise, or UNPLACED if all are masked."""
    best_node = UNPLACED
    max_value = MASKED
    for node in range(len(q_values)):
        if q_values[node] > MASKED:
            value = q_values[node] + (noise * draw_normal(rng_state) if noise else 0.0)
            if value > max_value:
                best_node = node
                max_value = value
    return best_node


@inner
def finish_rollouts(task: RolloutTask, batch: PlacementBatch) -> tuple[int, float]:
    """Route the links unless they are routed already, and return the best rollout's index and cost."""
    substrate = task.substrate
    demand = by_reference(task.demand)
    best_index = 0
    min_cost = math.inf
    for rollout in range(len(batch.placed_count)):
        draft = get_placement(batch, rollout)
        cost = math.inf
        if batch.placed_count[rollout] == len(task.order):
            if routes_incrementally(task):
                cost = compute_link_cost(demand, draft)
            else:
                adjust_residuals(substrate, demand, draft, -1)
                cost = route_and_release(substrate, demand, task.path_search, draft, min_cost)
        if cost < min_cost or batch.placed_count[rollout] > batch.placed_count[best_index]:
            best_index = rollout
            min_cost = cost
    return best_index, min_cost
