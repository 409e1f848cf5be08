"""The Q-network of the DQMC paper: an MLP for the substrate, one for the request, and a head over both."""

import hashlib
import math
from typing import Any, NamedTuple

import numpy as np

from slicewave.core.errors import InputError
from slicewave.jit import Float32Array, FloatArray, IntArray, WordArray, inline, monomorphic_kernel
from slicewave.learning.dqmc.rollouts import (
    MASKED,
    PlacementBatch,
    Rollout,
    RolloutTask,
    choose_hosts,
    finish_rollouts,
    get_placement,
)
from slicewave.learning.dqmc.settings import DqmcSettings
from slicewave.learning.episodes import Episode
from slicewave.learning.mlp import Layers, create_random_layers, forward_compiled, forward_jax
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import Substrate, adjust_residuals, can_host
from slicewave.placement.requests import Request
from slicewave.placement.routing.partial_placement import VirtualAdjacency
from slicewave.placement.state.features import (
    FEATURE_COUNT,
    FeatureScales,
    observe_functions,
    observe_links,
    observe_nodes,
)
from slicewave.placement.state.substrate_state import PlacementState

MAX_NODES = 1_000  # the network, and every step in the replay buffer, grow with the substrate

# Untrained Q-values then differ by less than the noise, so the first rollouts are plain Monte Carlo.
_OUTPUT_GAIN = 0.003


class PaperNetwork(NamedTuple):
    """Maps the substrate's and the request's features to one Q-value per node.

    The field names are tensor names in model files.
    """

    substrate: Layers
    request: Layers
    head: Layers

    def __call__(self, observation: tuple[Any, Any]) -> Any:
        substrate_features, request_features = observation
        embeddings = (
            forward_jax(self.substrate, substrate_features),
            forward_jax(self.request, request_features),
        )
        array_api = substrate_features.__array_namespace__()  # NumPy or JAX, without importing JAX
        return forward_jax(self.head, array_api.concat(embeddings, axis=-1), linear_output=True)

    @staticmethod
    def create_random(
        rng: np.random.Generator,
        node_count: int,
        max_functions: int,
        width: int,
        initial_q: float,
        link_count: int = 0,
    ) -> "PaperNetwork":
        """Return a randomly initialised network.

        Args:
            rng: Draws the weights.
            node_count: The number of substrate nodes.
            max_functions: The size of the largest request.
            width: The number of units in each hidden layer.
            initial_q: The bias of every output.
            link_count: If not 0, the inputs have the bandwidth of each link instead of that of each node.
        """
        input_size = (
            (FEATURE_COUNT - 1) * node_count + link_count if link_count else FEATURE_COUNT * node_count
        )
        network = PaperNetwork(
            substrate=create_random_layers(rng, [input_size, width, width, width]),
            request=create_random_layers(rng, [FEATURE_COUNT * max_functions, width, width, width]),
            head=create_random_layers(rng, [2 * width, node_count], _OUTPUT_GAIN),
        )
        network.head[0][-1] = initial_q
        return network


class _RolloutLog(NamedTuple):
    """The network's inputs and outputs in a batch of rollouts."""

    substrate_features: Float32Array  # step, rollout, feature
    request_features: Float32Array  # step, feature
    q_values: Float32Array  # step, rollout, node -> the Q-value or its softmax, or MASKED


class _ObservationConfig(NamedTuple):
    scales: FeatureScales
    links: IntArray  # the links in the network's input, in order; empty if it has each node's bandwidth
    node_features: Float32Array  # a work array for `observe_nodes`
    applies_softmax: bool
    zeroes_used_hosts: bool  # whether a node shows no CPU once the request has a function on it


def compute_fingerprint(topology: Topology) -> dict[str, Any]:
    """Return what binds a model to a substrate: its nodes in order, and its links, but not capacities."""
    node_pairs = sorted(sorted([link.source, link.target]) for link in topology.links)
    digest = hashlib.sha256(repr([list(topology.node_index), node_pairs]).encode()).hexdigest()[:16]
    return {"name": topology.name, "nodes": len(topology.nodes), "links": len(node_pairs), "digest": digest}


class PaperScorer:
    """A `Scorer` that places functions in the request's order, and routes all links at the end.

    Args:
        network: The Q-network.
        fingerprint: The result of `compute_fingerprint` for the substrate that `network` belongs to.
        settings: The agent's settings.
        reads_links: Whether `network` has an input for each link.
    """

    def __init__(
        self, network: PaperNetwork, fingerprint: dict[str, Any], settings: DqmcSettings, reads_links: bool
    ) -> None:
        self.network = network
        self._fingerprint = fingerprint
        self._settings = settings
        self._reads_links = reads_links
        self._max_functions = (len(network.request[0]) - 1) // FEATURE_COUNT
        self._empty_adjacency = VirtualAdjacency.allocate(self._max_functions, 0)
        self._topology: Topology | None = None  # the one that `_config` was built for

    def get_metadata(self) -> dict[str, Any]:
        return {"substrate": self._fingerprint, "reads_links": self._reads_links}

    def create_task(self, state: PlacementState, request: Request) -> RolloutTask:
        if state.topology is not self._topology:
            self._require_same_substrate(compute_fingerprint(state.topology))
            self._topology = state.topology
            self._config = self._build_config(state)
        function_count = len(request.functions)
        if function_count > self._max_functions:
            raise InputError(
                f"{request.location}: it has {function_count} functions, but the Q-network accepts at most "
                f"{self._max_functions}; create a new one with --set max_functions={function_count} or more, "
                "or use dqmc-graph, which accepts any size"
            )
        path_search = state.get_workspace(request).path_search
        order = np.arange(function_count)
        return RolloutTask(
            state.substrate, state.get_demand(request), path_search, order, self._empty_adjacency
        )

    def run_rollouts(
        self, task: RolloutTask, batch: PlacementBatch, noise: FloatArray, rng_state: WordArray
    ) -> tuple[int, float, _RolloutLog]:
        network = self.network
        step_count = len(task.order)
        rollout_count = len(noise)
        log = _RolloutLog(
            substrate_features=np.empty(
                (step_count, rollout_count, len(network.substrate[0]) - 1), np.float32
            ),
            request_features=np.empty((step_count, FEATURE_COUNT * self._max_functions), np.float32),
            q_values=np.empty((step_count, rollout_count, len(task.substrate.node_free)), np.float32),
        )
        activations = np.empty((rollout_count + 2, len(network.head[0]) - 1), np.float32)
        best_index, cost = _run_rollouts(
            task, batch, network, self._config, log, activations, noise, rng_state
        )
        return best_index, cost, log

    def build_episode(self, task: RolloutTask, rollout: Rollout, r2c: float) -> Episode:
        log = rollout.log
        step_count = len(rollout.hosts)
        observation = (
            log.substrate_features[:step_count, rollout.batch_index],
            log.request_features[:step_count],
        )
        mask = log.q_values[:step_count, rollout.batch_index] > MASKED
        rewards = np.zeros(step_count)
        rewards[-1] = r2c
        return Episode(observation, mask, rollout.hosts, rewards)

    def _build_config(self, state: PlacementState) -> _ObservationConfig:
        # Links are sorted by their endpoints, so that a model also fits a file with another order of links.
        sorted_links = np.lexsort(np.sort(state.link_ends).T)
        return _ObservationConfig(
            scales=FeatureScales.from_state(state),
            links=sorted_links if self._reads_links else sorted_links[:0],
            node_features=np.empty(FEATURE_COUNT * len(state.topology.nodes), np.float32),
            applies_softmax=self._settings.noise_on == "probabilities",
            zeroes_used_hosts=self._settings.taken_cpu == "none",
        )

    def _require_same_substrate(self, fingerprint: dict[str, Any]) -> None:
        if fingerprint["digest"] != self._fingerprint["digest"]:
            raise InputError(
                f"the model was trained on {_format_fingerprint(self._fingerprint)}, and "
                f"{_format_fingerprint(fingerprint)} differs in its nodes, their order or its links; "
                "train a model on this substrate, or use dqmc-graph, which accepts any"
            )


def _format_fingerprint(fingerprint: dict[str, Any]) -> str:
    name = fingerprint["name"] or "a network"
    return f"{name} ({fingerprint['nodes']} nodes, {fingerprint['links']} links)"


@monomorphic_kernel
def _run_rollouts(
    task: RolloutTask,
    batch: PlacementBatch,
    network: PaperNetwork,
    config: _ObservationConfig,
    log: _RolloutLog,
    activations: Float32Array,
    noise: FloatArray,
    rng_state: WordArray,
) -> tuple[int, float]:
    substrate, demand, _, order, _ = task
    hidden = activations[:2]
    embeddings = activations[2:]  # rollout -> the substrate's embedding, followed by the request's
    width = activations.shape[1] // 2
    zeroes_used_hosts = config.zeroes_used_hosts and not demand.share_nodes
    cpu_stride = 1 if len(config.links) else FEATURE_COUNT  # between the CPU features of adjacent nodes
    for step in range(len(order)):
        substrate_features = log.substrate_features[step]
        q_values = log.q_values[step]
        observe_functions(demand, order[step:], config.scales, log.request_features[step])
        forward_compiled(network.request, log.request_features[step : step + 1], False, hidden, embeddings)
        for rollout in range(len(noise)):
            adjust_residuals(substrate, demand, get_placement(batch, rollout), -1)
            _observe_substrate(substrate, config, substrate_features[rollout])
            if zeroes_used_hosts:
                for function in range(batch.placed_count[rollout]):
                    substrate_features[rollout, batch.hosts[rollout, function] * cpu_stride] = 0
            adjust_residuals(substrate, demand, get_placement(batch, rollout), 1)
            for unit in range(width):  # the request's embedding is the same in all rollouts
                embeddings[rollout, width + unit] = embeddings[0, unit]
        forward_compiled(network.substrate, substrate_features, False, hidden, embeddings)
        forward_compiled(network.head, embeddings, True, hidden, q_values)
        if config.applies_softmax:
            for rollout in range(len(noise)):
                _apply_softmax(q_values[rollout])
        _mask_infeasible_hosts(task, batch, order[step], q_values)
        if not choose_hosts(task, batch, step, q_values, noise, rng_state):
            break
    return finish_rollouts(task, batch)


@inline
def _observe_substrate(substrate: Substrate, config: _ObservationConfig, features: Float32Array) -> None:
    """Fill `features` by node or, as in Section 2.3, with all CPUs, degrees and link bandwidths."""
    if not len(config.links):
        observe_nodes(substrate, config.scales, features)
        return
    node_count = len(substrate.node_free)
    observe_nodes(substrate, config.scales, config.node_features)
    for node in range(node_count):
        features[node] = config.node_features[FEATURE_COUNT * node]
        features[node_count + node] = config.node_features[FEATURE_COUNT * node + 2]
    observe_links(substrate, config.links, config.scales, features[2 * node_count :])


@inline
def _apply_softmax(values: Float32Array) -> None:
    max_value = values[0]
    for value in values:
        max_value = max(max_value, value)
    total = 0.0
    for node in range(len(values)):
        values[node] = math.exp(values[node] - max_value)
        total += values[node]
    for node in range(len(values)):
        values[node] /= total


@inline
def _mask_infeasible_hosts(
    task: RolloutTask, batch: PlacementBatch, function: int, q_values: Float32Array
) -> None:
    for rollout in range(len(q_values)):
        draft = get_placement(batch, rollout)
        adjust_residuals(task.substrate, task.demand, draft, -1)
        for node in range(q_values.shape[1]):
            if not can_host(task.substrate, task.demand, draft.hosts, function, node):
                q_values[rollout, node] = MASKED
        adjust_residuals(task.substrate, task.demand, draft, 1)
