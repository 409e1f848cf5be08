"""The two node encoders of the Q-networks: graph attention and convolution. Each has a ReLU activation.

The field names of these modules are tensor names in model files.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from slicewave.jit import Float32Array
from slicewave.learning.mlp import Layers, create_random_layers, forward_jax

_LEAKY_RELU_SLOPE = 0.2
_WINDOW_SIZE = 3

Neighbours = tuple[tuple[int, ...], ...]  # node -> its adjacent nodes


class Attention(eqx.Module):
    """A GATv2 layer (Brody, Alon and Yahav, 2021) whose heads are averaged.

    Node i scores itself and each neighbour j with a · LeakyReLU(W_own h_i + W_other h_j), and takes the mean
    of W_other h_j under the softmax of the scores. Only edges are scored. Sums are written as matrix
    products, which on a CPU take half the time of XLA's segment sums.
    """

    own: Float32Array  # W_own, for the receiving node: feature, head × unit
    other: Float32Array  # W_other, for the sending node
    attention: Float32Array  # a: unit, head
    bias: Float32Array
    neighbours: Neighbours = eqx.field(static=True)

    @classmethod
    def create_random(
        cls,
        rng: np.random.Generator,
        neighbours: Neighbours,
        feature_count: int,
        unit_count: int,
        head_count: int,
    ) -> "Attention":
        """Return a randomly initialised layer that maps `feature_count` inputs per node to `unit_count`."""
        shape = (feature_count, head_count * unit_count)
        receiver_weights = rng.normal(0, (2 / feature_count) ** 0.5, shape)
        # Averaging the heads divides the variance by `head_count`.
        sender_weights = rng.normal(0, (2 * head_count / feature_count) ** 0.5, shape)
        attention = rng.normal(0, unit_count**-0.5, (unit_count, head_count))
        return cls(
            own=receiver_weights.astype(np.float32),
            other=sender_weights.astype(np.float32),
            attention=attention.astype(np.float32),
            bias=np.zeros(unit_count, np.float32),
            neighbours=neighbours,
        )

    def __call__(self, nodes: jax.Array) -> jax.Array:
        node_count = len(nodes)
        unit_count, head_count = self.attention.shape
        edges = [(node, other) for node, others in enumerate(self.neighbours) for other in (node, *others)]
        receiver, sender = np.array(edges).T
        messages = nodes @ self.other

        # A block-diagonal matrix applies each head's attention vector to that head's units.
        block_attention = (jnp.eye(head_count)[:, None] * self.attention).reshape(-1, head_count)
        edge_features = (nodes @ self.own)[receiver] + messages[sender]
        scores = jax.nn.leaky_relu(edge_features, _LEAKY_RELU_SLOPE) @ block_attention

        # The softmax over each receiver's edges.
        max_scores = jax.ops.segment_max(
            jax.lax.stop_gradient(scores), receiver, node_count, indices_are_sorted=True
        )
        edge_weights = jnp.exp(scores - max_scores[receiver])
        incidence = np.eye(node_count, dtype=np.float32)[:, receiver]
        edge_weights /= (incidence @ edge_weights)[receiver]

        dense_weights = jnp.zeros((node_count, node_count, head_count))
        dense_weights = dense_weights.at[receiver, sender].set(edge_weights, unique_indices=True)
        message_sums = dense_weights.reshape(node_count, -1) @ messages.reshape(-1, unit_count)
        return jax.nn.relu(message_sums / head_count + self.bias)


class Convolution(eqx.Module):
    """A one-dimensional convolution over the topology's node list, with a window of 3 and zero padding."""

    window: Layers

    @classmethod
    def create_random(cls, rng: np.random.Generator, feature_count: int, unit_count: int) -> "Convolution":
        """Return a randomly initialised layer that maps `feature_count` inputs per node to `unit_count`."""
        return cls(create_random_layers(rng, (_WINDOW_SIZE * feature_count, unit_count)))

    def __call__(self, nodes: jax.Array) -> jax.Array:
        padding = _WINDOW_SIZE // 2
        padded_nodes = jnp.pad(nodes, ((padding, padding), (0, 0)))
        windows = [padded_nodes[offset : offset + len(nodes)] for offset in range(_WINDOW_SIZE)]
        return forward_jax(self.window, jnp.concatenate(windows, axis=1))
