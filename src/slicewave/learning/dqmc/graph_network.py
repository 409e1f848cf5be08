"""The Q-network of `dqmc-graph`: one small MLP that scores each host from its own features.

Each link is routed once both its ends are placed, so every step has a reward: the change in the R2C that the
request would have if each unrouted link took one hop. The rewards sum to the final R2C minus 1.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from slicewave.jit import BoolArray, Float32Array, FloatArray, IntArray, WordArray, monomorphic_kernel
from slicewave.learning.dqmc.graph_features import (
    HOST_FEATURE_COUNT,
    NO_ROW,
    NodeStatistics,
    observe_hosts,
    prepare_request,
)
from slicewave.learning.dqmc.lookahead_costs import MAX_SCORED_HOSTS, LookaheadBuffers
from slicewave.learning.dqmc.rollouts import (
    MASKED,
    PlacementBatch,
    Rollout,
    RolloutTask,
    choose_hosts,
    finish_rollouts,
)
from slicewave.learning.episodes import Episode
from slicewave.learning.mlp import Layers, create_random_layers, forward_compiled, forward_jax
from slicewave.placement.model.arrays import Placement, compute_r2c
from slicewave.placement.requests import Request
from slicewave.placement.routing.partial_placement import VirtualAdjacency
from slicewave.placement.state.substrate_state import PlacementState

# A stored step has the chosen host and the best of the others. The size of the replay buffer, and the cost of
# an update, then do not depend on the substrate.
STORED_HOSTS_PER_STEP = 3

_OUTPUT_GAIN = 0.02
_MAX_STEP_REWARD = 1.0  # in absolute value; functions that share a node can raise the R2C without bound


class GraphNetwork(NamedTuple):
    """Maps each row of host features to a Q-value. The field name is a tensor name in model files."""

    hosts: Layers

    def __call__(self, features: Any) -> Any:
        return forward_jax(self.hosts, features, linear_output=True)[:, 0]

    @staticmethod
    def create_random(rng: np.random.Generator, width: int) -> "GraphNetwork":
        """Return a randomly initialised network with two hidden layers of `width` units."""
        return GraphNetwork(create_random_layers(rng, [HOST_FEATURE_COUNT, width, width, 1], _OUTPUT_GAIN))


class _RolloutLog(NamedTuple):
    """The network's inputs and outputs in a batch of rollouts."""

    rows: IntArray  # step, rollout, node -> its row in `features`, or NO_ROW
    features: Float32Array  # step, row, feature
    q_values: Float32Array  # step, rollout, node -> the Q-value, or MASKED


class GraphScorer:
    """A `Scorer` that orders functions by their bandwidth to earlier ones, and routes links incrementally."""

    def __init__(self, network: GraphNetwork) -> None:
        self.network = network
        self._hidden = np.empty((2, network.hosts[0].shape[1]), np.float32)
        self._get_buffers = lru_cache(1)(_allocate_buffers)

    def get_metadata(self) -> dict[str, Any]:
        return {}

    def create_task(self, state: PlacementState, request: Request) -> RolloutTask | None:
        path_search, draft, _, _ = state.get_workspace(request)
        adjacency, self._lookahead, self._statistics = self._get_buffers(len(draft.hosts), *draft.path.shape)
        order = np.empty(len(request.functions), np.int64)
        task = RolloutTask(state.substrate, state.get_demand(request), path_search, order, adjacency)
        return task if prepare_request(task, self._lookahead, self._statistics) else None

    def run_rollouts(
        self, task: RolloutTask, batch: PlacementBatch, noise: FloatArray, rng_state: WordArray
    ) -> tuple[int, float, _RolloutLog]:
        step_count = len(task.order)
        max_rows = len(noise) * MAX_SCORED_HOSTS
        shape = (step_count, len(noise), len(task.substrate.node_free))
        log = _RolloutLog(
            rows=np.empty(shape, np.int64),
            features=np.empty((step_count, max_rows, HOST_FEATURE_COUNT), np.float32),
            q_values=np.empty(shape, np.float32),
        )
        outputs = np.empty((max_rows, 1), np.float32)
        best_index, cost = _run_rollouts(
            task,
            batch,
            self.network.hosts,
            log,
            self._lookahead,
            self._statistics,
            self._hidden,
            outputs,
            noise,
            rng_state,
        )
        return best_index, cost, log

    def build_episode(self, task: RolloutTask, rollout: Rollout, r2c: float) -> Episode:
        step_count = len(rollout.hosts)
        features = np.zeros((step_count, STORED_HOSTS_PER_STEP, HOST_FEATURE_COUNT), np.float32)
        mask = np.zeros((step_count, STORED_HOSTS_PER_STEP), bool)
        _select_stored_hosts(rollout.log, rollout.batch_index, rollout.hosts, features, mask)
        rewards = np.empty(step_count)
        _compute_step_rewards(task, rollout.draft, r2c, rewards)
        actions = np.zeros(step_count, np.int64)  # the chosen host is stored first
        return Episode(features, mask, actions, rewards)


def _allocate_buffers(
    function_count: int, link_count: int, node_count: int
) -> tuple[VirtualAdjacency, LookaheadBuffers, NodeStatistics]:
    return (
        VirtualAdjacency.allocate(function_count, link_count),
        LookaheadBuffers.allocate(function_count, node_count),
        NodeStatistics.allocate(function_count, node_count),
    )


@monomorphic_kernel
def _run_rollouts(
    task: RolloutTask,
    batch: PlacementBatch,
    layers: Layers,
    log: _RolloutLog,
    lookahead: LookaheadBuffers,
    statistics: NodeStatistics,
    hidden: Float32Array,
    outputs: Float32Array,
    noise: FloatArray,
    rng_state: WordArray,
) -> tuple[int, float]:
    for step in range(len(task.order)):
        rows = log.rows[step]
        features = log.features[step]
        q_values = log.q_values[step]
        row_count = observe_hosts(task, batch, step, lookahead, statistics, rows, features)
        forward_compiled(layers, features[:row_count], True, hidden, outputs)
        for rollout in range(len(rows)):
            for node in range(rows.shape[1]):
                row = rows[rollout, node]
                q_values[rollout, node] = MASKED if row == NO_ROW else outputs[row, 0]
        if not choose_hosts(task, batch, step, q_values, noise, rng_state):
            break
    return finish_rollouts(task, batch)


@monomorphic_kernel
def _select_stored_hosts(
    log: _RolloutLog, rollout: int, hosts: IntArray, features: Float32Array, mask: BoolArray
) -> None:
    """For each step, copy the features of the chosen host and then of the best others into `features`.

    This overwrites the Q-values in `log`.
    """
    for step in range(len(hosts)):
        host = hosts[step]
        q_values = log.q_values[step, rollout]
        for rank in range(STORED_HOSTS_PER_STEP):
            mask[step, rank] = q_values[host] > MASKED
            if mask[step, rank]:
                row = log.rows[step, rollout, host]
                for feature in range(HOST_FEATURE_COUNT):
                    features[step, rank, feature] = log.features[step, row, feature]
            q_values[host] = MASKED
            for node in range(len(q_values)):
                host = node if q_values[node] > q_values[host] else host


@monomorphic_kernel
def _compute_step_rewards(task: RolloutTask, draft: Placement, r2c: float, rewards: FloatArray) -> None:
    """Fill `rewards` with each step's change in R2C. The last step ends at `r2c`, which is 0 on failure."""
    _, demand, _, order, adjacency = task
    link_cost = 0.0
    for bandwidth in demand.bandwidth:
        link_cost += bandwidth
    previous_r2c = 1.0
    for step in range(len(rewards)):
        function = order[step]
        for arc in range(adjacency.first_arc[function], adjacency.first_arc[function + 1]):
            virtual_link = adjacency.virtual_link[arc]
            for placed_function in order[:step]:
                if placed_function == adjacency.neighbour[arc]:
                    link_cost += float(demand.bandwidth[virtual_link]) * (draft.hops[virtual_link] - 1)
        step_r2c = r2c if step == len(rewards) - 1 else compute_r2c(demand, link_cost)
        rewards[step] = min(max(step_r2c - previous_r2c, -_MAX_STEP_REWARD), _MAX_STEP_REWARD)
        previous_r2c = step_r2c
