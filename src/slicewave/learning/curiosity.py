"""The intrinsic curiosity module of Pathak, Agrawal, Efros and Darrell (2017), with the sizes of ADMIRE+.

The intrinsic reward of a transition is the error in predicting its next state. The prediction is made in a
feature space φ, which is trained to identify the action, and so ignores what the agent cannot influence.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from slicewave.learning.mlp import Layers, create_random_layers, forward_jax

_ENCODER_WIDTHS = (512, 256)
_MODEL_WIDTHS = (256, 64, 32)  # the hidden layers of the forward and inverse models
_FORWARD_LOSS_WEIGHT = 0.2  # β in the paper; the inverse loss has the weight 1 - β


class Curiosity(eqx.Module):
    """An encoder with a forward and an inverse dynamics model. Arguments have one row per transition."""

    encoder: Layers  # s -> φ(s)
    forward: Layers  # φ(s), a -> φ(s′)
    inverse: Layers  # φ(s), φ(s′) -> the logits of a

    @classmethod
    def create_random(cls, rng: np.random.Generator, state_size: int, action_count: int) -> "Curiosity":
        """Return a randomly initialised module for state vectors of length `state_size`."""
        feature_count = _ENCODER_WIDTHS[-1]
        forward_widths = (feature_count + action_count, *_MODEL_WIDTHS, feature_count)
        return cls(
            encoder=create_random_layers(rng, (state_size, *_ENCODER_WIDTHS)),
            forward=create_random_layers(rng, forward_widths, output_gain=0.1),
            inverse=create_random_layers(rng, (2 * feature_count, *_MODEL_WIDTHS, action_count)),
        )

    def encode_states(self, states: jax.Array) -> jax.Array:
        """Return φ(s). It is bounded, so that the inverse loss cannot inflate the reward by scaling it."""
        return jnp.tanh(forward_jax(self.encoder, jnp.asarray(states), linear_output=True))

    def compute_prediction_errors(
        self, features: jax.Array, actions: jax.Array, next_features: jax.Array
    ) -> jax.Array:
        """Return ½ ‖predicted φ(s′) − φ(s′)‖² for each transition. The intrinsic reward is η times this."""
        one_hot_actions = jax.nn.one_hot(actions, self.inverse[-1].shape[1])
        inputs = jnp.concatenate([features, one_hot_actions], axis=-1)
        predicted = forward_jax(self.forward, inputs, linear_output=True)
        return jnp.sum((predicted - next_features) ** 2, axis=-1) / 2

    def compute_losses(self, states: jax.Array, actions: jax.Array, next_states: jax.Array) -> jax.Array:
        """Return the loss of each transition.

        Only the inverse loss trains φ, since the forward loss would collapse it to a constant.
        """
        features, next_features = jnp.split(self.encode_states(jnp.concatenate([states, next_states])), 2)
        inputs = jnp.concatenate([features, next_features], axis=-1)
        logits = forward_jax(self.inverse, inputs, linear_output=True)
        log_probabilities = jax.nn.log_softmax(logits)
        inverse_loss = -jnp.sum(log_probabilities * jax.nn.one_hot(actions, logits.shape[-1]), axis=-1)
        forward_loss = self.compute_prediction_errors(
            jax.lax.stop_gradient(features), actions, jax.lax.stop_gradient(next_features)
        )
        return _FORWARD_LOSS_WEIGHT * forward_loss + (1 - _FORWARD_LOSS_WEIGHT) * inverse_loss
