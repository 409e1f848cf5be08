"""The DQN learner (Mnih et al., 2015) of all agents: experience replay, a target network, masks and Adam.

A network is an Equinox module, or another callable pytree, that maps one observation to a Q-value for each
action. The learner does not explore: the agent acts, adds its episodes, and requests updates.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray

from slicewave.jit import Float32Array
from slicewave.learning.episodes import Episode, PyTree
from slicewave.learning.replay import Batch, ReplayBuffer
from slicewave.learning.settings import LearnerSettings

Network = TypeVar("Network")
AuxiliaryLoss = Callable[[Any, Batch], jax.Array]  # (network, batch) -> a term that is added to the TD loss

_ADAM = optax.scale_by_adam()
_LOSS_FUNCTIONS: dict[str, Any] = {"huber": optax.huber_loss, "squared": optax.squared_error}


class _TrainState(NamedTuple):
    """The weights and the optimiser state. Checkpoints store the leaves in this order.

    The weights are one flat vector, so Adam is a single loop and a call has few arguments to dispatch.
    """

    weights: jax.Array
    target_weights: jax.Array
    adam: Any  # its `count` is the number of updates so far


class _CompiledFunctions(NamedTuple):
    build_network: Callable[[jax.Array], Any]
    compute_q_values: Callable[[jax.Array, PyTree], jax.Array]
    update: Callable[[_TrainState, Batch, float, int], tuple[_TrainState, jax.Array]]


class Learner(Generic[Network]):
    """Trains a Q-network. The same episodes and calls give the same weights, also across a checkpoint.

    Args:
        network: The initial Q-network.
        settings: The hyperparameters.
        seed: Seeds the sampling of batches.
        auxiliary_loss: A further loss term. It may train parts of `network` that the Q-values do not use.
    """

    def __init__(
        self,
        network: Network,
        settings: LearnerSettings,
        seed: int = 0,
        auxiliary_loss: AuxiliaryLoss | None = None,
    ) -> None:
        self.settings = settings
        self.replay = ReplayBuffer(settings.replay, settings.discount, settings.return_steps)
        self.update_count = 0
        self._seed = seed
        self._has_auxiliary_loss = auxiliary_loss is not None
        trainable, static = eqx.partition(network, eqx.is_inexact_array)
        weights, unravel = ravel_pytree(trainable)
        self._state = _TrainState(weights, weights, _ADAM.init(weights))
        static_leaves, structure = jax.tree.flatten(static)
        self._compiled = _compile_functions(
            unravel, tuple(static_leaves), structure, settings.loss, auxiliary_loss
        )

    @property
    def weights(self) -> Float32Array:
        """A read-only snapshot of all the network's arrays, flattened in the order of its fields."""
        return np.asarray(self._state.weights)

    @property
    def network(self) -> Network:
        """The network with the current weights."""
        return self._compiled.build_network(self._state.weights)

    def compute_q_values(self, observations: PyTree) -> Float32Array:
        """Return one row of Q-values per observation in a batch. Each new batch size is compiled again."""
        return np.asarray(self._compiled.compute_q_values(self._state.weights, observations))

    def add_episode(self, episode: Episode) -> None:
        """Store the steps of `episode` in the replay buffer."""
        self.replay.add_episode(episode)

    def update(self, step_count: int = 1, learning_rate: float | None = None) -> float:
        """Take gradient steps in one compiled call.

        Args:
            step_count: The number of gradient steps. Each new value is compiled again.
            learning_rate: Overrides the setting for this call.

        Returns:
            The mean loss of the steps.
        """
        settings = self.settings
        rng = np.random.default_rng([self._seed, self.update_count])
        batches = self.replay.sample_batch(rng, (step_count, settings.batch), self._has_auxiliary_loss)
        if learning_rate is None:
            learning_rate = settings.learning_rate
        self._state, loss = self._compiled.update(self._state, batches, learning_rate, settings.target_period)
        self.update_count += step_count
        return float(loss)

    def export_tensors(self) -> dict[str, NDArray[Any]]:
        """Return the weights, the optimiser state and the replay buffer, for a checkpoint."""
        leaves = jax.tree.leaves(self._state)
        tensors = {f"learner.{index}": np.asarray(leaf) for index, leaf in enumerate(leaves)}
        return tensors | self.replay.export_tensors()

    def restore_tensors(self, tensors: Mapping[str, NDArray[Any]]) -> None:
        """Restore the result of `export_tensors`. Call `add_episode` before the next `update`."""
        leaves, structure = jax.tree.flatten(self._state)
        saved_leaves = [jnp.asarray(tensors[f"learner.{index}"]) for index in range(len(leaves))]
        self._state = jax.tree.unflatten(structure, saved_leaves)
        self.update_count = int(self._state.adam.count)
        self.replay.restore_tensors(tensors)


def export_network_tensors(network: eqx.Module) -> dict[str, NDArray[Any]]:
    """Return the arrays of `network` for a model file. Each is named after the path of its field."""
    leaves = jax.tree.leaves_with_path(eqx.filter(network, eqx.is_inexact_array))
    return {_format_tensor_name(path): np.asarray(leaf) for path, leaf in leaves}


def replace_network_tensors(network: Network, tensors: Mapping[str, NDArray[Any]]) -> Network:
    """Return a copy of `network` with the `tensors` that were exported from a network of the same shape."""

    def replace_leaf(path: Any, leaf: Any) -> Any:
        return jnp.asarray(tensors[_format_tensor_name(path)]) if eqx.is_inexact_array(leaf) else leaf

    return jax.tree.map_with_path(replace_leaf, network)


def _format_tensor_name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _compute_td_loss(network: Any, target_network: Any, batch: Batch, loss_name: str) -> jax.Array:
    """Return the mean temporal-difference loss of `batch`."""
    td_target = batch.returns
    if batch.bootstrap_observation is not None:
        target_q_values = jax.vmap(target_network)(batch.bootstrap_observation)
        max_q_value = jnp.max(target_q_values, axis=1, where=batch.bootstrap_mask, initial=-jnp.inf)
        td_target += batch.discount * jnp.where(batch.bootstrap_mask.any(axis=1), max_q_value, 0)
    q_values = jax.vmap(network)(batch.observation)
    action_q_value = jnp.sum(q_values * jax.nn.one_hot(batch.action, q_values.shape[1]), axis=1)
    return _LOSS_FUNCTIONS[loss_name](action_q_value, td_target).mean()


@cache  # learners with the same network shape, such as those of several seeds, share their compiled code
def _compile_functions(
    unravel: Any, static_leaves: Any, structure: Any, loss_name: str, auxiliary_loss: AuxiliaryLoss | None
) -> _CompiledFunctions:
    unravel = jax.jit(unravel)
    static = jax.tree.unflatten(structure, static_leaves)

    def build_network(weights: jax.Array) -> Any:
        return eqx.combine(unravel(weights), static)

    def compute_q_values(weights: jax.Array, observations: PyTree) -> jax.Array:
        return jax.vmap(build_network(weights))(observations)

    def compute_loss(weights: jax.Array, target_weights: jax.Array, batch: Batch) -> jax.Array:
        network = build_network(weights)
        loss = _compute_td_loss(network, build_network(target_weights), batch, loss_name)
        return loss + auxiliary_loss(network, batch) if auxiliary_loss else loss

    def update(
        initial_state: _TrainState, batches: Batch, learning_rate: float, target_period: int
    ) -> tuple[_TrainState, jax.Array]:
        def apply_batch(state: _TrainState, batch: Batch) -> tuple[_TrainState, jax.Array]:
            loss, gradient = jax.value_and_grad(compute_loss)(state.weights, state.target_weights, batch)
            direction, adam = _ADAM.update(gradient, state.adam)
            weights = state.weights - learning_rate * direction
            target_weights = jnp.where(adam.count % target_period, state.target_weights, weights)
            return _TrainState(weights, target_weights, adam), loss

        final_state, losses = jax.lax.scan(apply_batch, initial_state, batches)
        return final_state, losses.mean()

    return _CompiledFunctions(build_network, jax.jit(compute_q_values), jax.jit(update))
