"""The Q-networks of the three agents, which differ in their encoder and in having a curiosity module."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from slicewave.learning.admire.encoders import Attention, Convolution
from slicewave.learning.admire.features import ModelLayout, Observation
from slicewave.learning.curiosity import Curiosity
from slicewave.learning.dqn import replace_network_tensors
from slicewave.learning.mlp import Layers, create_random_layers, forward_jax
from slicewave.learning.replay import Batch

_ENCODER_DEPTH = 3
_ENCODER_WIDTH = 32
_ATTENTION_HEAD_COUNT = 3
_HIDDEN_WIDTH = 256

# The curiosity module is larger than the Q-network, and learns fast enough from a quarter of each batch.
_CURIOSITY_BATCH_DIVISOR = 4


class QNetwork(eqx.Module):
    """A node encoder followed by a fully connected head. The field names are tensor names in model files."""

    encoder: tuple[Attention | Convolution, ...]
    head: Layers
    curiosity: Curiosity | None  # only while `admire-plus` trains

    @classmethod
    def create_random(
        cls,
        agent: str,
        layout: ModelLayout,
        seed: int = 0,
        has_curiosity: bool = False,
        output_gain: float = 0,
    ) -> "QNetwork":
        """Return a randomly initialised network.

        Args:
            agent: "admire" for a convolutional encoder; any other agent has graph attention.
            layout: The topology, periods and actions that determine the network's shape.
            seed: Seeds the weights.
            has_curiosity: Whether to include a curiosity module.
            output_gain: Multiplies the last layer's weights. With 0, all Q-values are 0, so the agent takes
                action 0 until it learns a better one.
        """
        rng = np.random.default_rng(seed)
        observation = layout.allocate_observation()
        encoder: list[Attention | Convolution] = []
        feature_count = observation.nodes.shape[1]
        for _ in range(_ENCODER_DEPTH):
            if agent == "admire":
                encoder.append(Convolution.create_random(rng, feature_count, _ENCODER_WIDTH))
            else:
                encoder.append(
                    Attention.create_random(
                        rng, layout.neighbours, feature_count, _ENCODER_WIDTH, _ATTENTION_HEAD_COUNT
                    )
                )
            feature_count = _ENCODER_WIDTH
        head_input_size = len(layout.nodes) * _ENCODER_WIDTH + observation.flow.size
        head = create_random_layers(rng, (head_input_size, _HIDDEN_WIDTH, layout.actions), output_gain)
        state_size = observation.nodes.size + observation.flow.size
        curiosity = Curiosity.create_random(rng, state_size, layout.actions) if has_curiosity else None
        return cls(tuple(encoder), head, curiosity)

    def __call__(self, observation: Observation) -> jax.Array:
        nodes = jnp.asarray(observation.nodes)
        for layer in self.encoder:
            nodes = layer(nodes)
        return forward_jax(self.head, jnp.concatenate([nodes.ravel(), observation.flow]), linear_output=True)

    def without_curiosity(self) -> "QNetwork":
        """Return the part of the network that inference needs."""
        return QNetwork(self.encoder, self.head, None)


def compile_q_function(
    agent: str, layout: ModelLayout, tensors: Mapping[str, Any]
) -> Callable[[Observation], jax.Array]:
    """Return a saved network as a compiled function. Its weights are constants, so calls do not pass them."""
    network = replace_network_tensors(QNetwork.create_random(agent, layout), tensors)
    q_function = jax.jit(lambda observation: network(observation))
    q_function(layout.allocate_observation())  # the first call compiles
    return q_function


def compute_curiosity_loss(network: QNetwork, batch: Batch) -> jax.Array:
    """Return the learner's auxiliary loss. The last step of an episode has no next state, and adds 0."""
    assert network.curiosity is not None
    row_count = math.ceil(len(batch.action) / _CURIOSITY_BATCH_DIVISOR)
    subset = jax.tree.map(lambda column: column[:row_count], batch)
    losses = network.curiosity.compute_losses(
        _flatten_observations(subset.observation),
        subset.action,
        _flatten_observations(subset.next_observation),
    )
    return jnp.mean(jnp.where(subset.is_last, 0, losses))


@jax.jit
def compute_prediction_errors(
    curiosity: Curiosity, observations: Observation, actions: jax.Array
) -> jax.Array:
    """Return the forward model's error for each transition between consecutive rows of `observations`."""
    features = curiosity.encode_states(_flatten_observations(observations))
    return curiosity.compute_prediction_errors(features[:-1], actions[:-1], features[1:])


def _flatten_observations(observations: Observation) -> jax.Array:
    """Return one state vector per observation in a batch."""
    node_features = observations.nodes.reshape(len(observations.flow), -1)
    return jnp.concatenate([node_features, observations.flow], axis=1)
