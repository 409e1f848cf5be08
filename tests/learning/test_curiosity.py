import jax
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

from slicewave.learning.curiosity import Curiosity


def draw_transitions(rng):
    """Return the states, actions and next states of 8 transitions."""
    return rng.normal(size=(8, 12)), np.arange(8) % 3, rng.normal(size=(8, 12))


RNG = np.random.default_rng(0)
TRAINING_TRANSITIONS = draw_transitions(RNG)
UNSEEN_TRANSITIONS = draw_transitions(RNG)
UNTRAINED = Curiosity.create_random(RNG, 12, 3)


@jax.jit
def compute_errors(curiosity, transitions):
    states, actions, next_states = transitions
    return curiosity.compute_prediction_errors(
        curiosity.encode_states(states), actions, curiosity.encode_states(next_states)
    )


def compute_training_loss(curiosity):
    return curiosity.compute_losses(*TRAINING_TRANSITIONS).mean()


@jax.jit
def train_curiosity(curiosity):
    initial_weights, unravel = ravel_pytree(curiosity)
    adam = optax.adam(1e-3)
    compute_gradient = jax.grad(lambda weights: compute_training_loss(unravel(weights)))

    def apply_update(_, state):
        weights, moments = state
        update, moments = adam.update(compute_gradient(weights), moments)
        return weights + update, moments

    final_weights, _ = jax.lax.fori_loop(0, 200, apply_update, (initial_weights, adam.init(initial_weights)))
    return unravel(final_weights)


def test_training_lowers_error_only_for_training_transitions():
    trained = train_curiosity(UNTRAINED)
    initial_training_error = compute_errors(UNTRAINED, TRAINING_TRANSITIONS).min()
    initial_unseen_error = compute_errors(UNTRAINED, UNSEEN_TRANSITIONS).min()
    assert compute_errors(trained, TRAINING_TRANSITIONS).max() < 0.05 * initial_training_error
    assert compute_errors(trained, UNSEEN_TRANSITIONS).min() > 0.5 * initial_unseen_error


def test_prediction_error_is_half_squared_distance():
    *hidden_layers, output_layer = UNTRAINED.forward
    constant_layer = np.zeros_like(output_layer)
    constant_layer[-1] = 1  # every predicted feature is 1
    curiosity = Curiosity(UNTRAINED.encoder, (*hidden_layers, constant_layer), UNTRAINED.inverse)
    _, _, next_states = TRAINING_TRANSITIONS
    hidden = np.maximum(next_states @ UNTRAINED.encoder[0][:-1], 0)
    next_features = np.tanh(hidden @ UNTRAINED.encoder[1][:-1])
    expected = ((1 - next_features) ** 2).sum(1) / 2
    assert np.asarray(compute_errors(curiosity, TRAINING_TRANSITIONS)) == pytest.approx(expected, rel=1e-4)


def test_only_inverse_model_trains_encoder():
    compute_gradient = jax.jit(jax.grad(compute_training_loss))
    zero_layers = tuple(map(np.zeros_like, UNTRAINED.inverse))
    without_inverse = Curiosity(UNTRAINED.encoder, UNTRAINED.forward, zero_layers)
    assert np.any(compute_gradient(UNTRAINED).encoder[0])
    assert not np.any(compute_gradient(without_inverse).encoder[0])
    assert np.any(compute_gradient(without_inverse).forward[0])
