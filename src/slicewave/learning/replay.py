"""The experience replay buffer. It stores episodes, and samples single steps with their n-step returns."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jax import tree
from numpy.typing import NDArray

from slicewave.core import input_limits
from slicewave.jit import FloatArray, kernel
from slicewave.learning.episodes import Episode, PyTree

_MAX_MEGABYTES = 8192


class Batch(NamedTuple):
    """Sampled steps. The TD target is `returns` + `discount` × the value of `bootstrap_observation`."""

    observation: PyTree
    action: Any
    returns: Any  # the discounted sum of rewards from this step until `bootstrap_observation`
    discount: Any  # 0 if the episode ends before `bootstrap_observation`
    bootstrap_observation: PyTree  # `return_steps` steps later; None with Monte Carlo returns
    bootstrap_mask: Any
    next_observation: PyTree  # one step later, or None unless requested; a last step repeats its own
    is_last: Any  # whether the step ends its episode


class _Steps(NamedTuple):
    """The columns of the buffer. Checkpoints store them in this order."""

    observation: PyTree
    mask: Any
    action: Any
    returns: Any
    remaining_count: Any  # the number of later steps in the same episode


class ReplayBuffer:
    """A ring buffer of the latest steps. Each observation is stored once; its successors are found by index.

    Args:
        capacity: The maximum number of steps.
        discount: The discount factor per step.
        return_steps: The number of rewards in a return. With 0, it extends to the end of the episode.
    """

    def __init__(self, capacity: int, discount: float, return_steps: int) -> None:
        self.added_count = 0  # includes the steps that have been overwritten
        self._capacity = capacity
        self._discount = discount
        self._return_steps = return_steps
        self._columns: list[NDArray[Any]] = []  # the leaves of a `_Steps`
        self._structure: Any = None  # its tree structure, known from the latest episode

    def __len__(self) -> int:
        return min(self.added_count, self._capacity)

    def add_episode(self, episode: Episode) -> None:
        """Append the steps of `episode`, overwriting the oldest if the buffer is full.

        Raises:
            InputError: A full buffer of such steps would exceed the memory limit.
        """
        step_count = len(episode.action)
        returns = np.array(episode.reward, np.float64)
        _convert_rewards_to_returns(returns, self._discount, self._return_steps or step_count)
        steps = _Steps(
            episode.observation,
            episode.mask,
            episode.action.astype(np.int32),
            returns.astype(np.float32),
            np.arange(step_count - 1, -1, -1),
        )
        episode_columns, self._structure = tree.flatten(steps)
        if not self._columns:
            self._columns = self._allocate_columns(episode_columns)
        start = self.added_count % self._capacity
        rows: Any = slice(start, start + step_count)
        if start + step_count > self._capacity:
            rows = np.arange(start, start + step_count)[-self._capacity :] % self._capacity
        for column, episode_column in zip(self._columns, episode_columns, strict=True):
            column[rows] = episode_column[-self._capacity :]
        self.added_count += step_count

    def sample_batch(
        self, rng: np.random.Generator, shape: tuple[int, ...], include_next: bool = False
    ) -> Batch:
        """Return steps drawn uniformly with replacement. `add_episode` must have been called before.

        Args:
            rng: Draws the steps.
            shape: The leading axes of each array in the result.
            include_next: Whether to fill `next_observation`.
        """
        steps: _Steps = tree.unflatten(self._structure, self._columns)
        rows = rng.integers(len(self), size=shape)
        remaining_count = steps.remaining_count[rows]
        return_steps = self._return_steps

        def gather_rows(columns: PyTree, offset: int) -> PyTree:
            """Return the rows `offset` steps after the sampled ones, clamped to the end of their episode."""
            offset_rows = (rows + np.minimum(remaining_count, offset)) % self._capacity
            return tree.map(lambda column: column.take(offset_rows, axis=0), columns)

        bootstrap_observation = None
        bootstrap_mask = None
        bootstrap_discount = 0.0
        if return_steps:
            bootstrap_observation, bootstrap_mask = gather_rows((steps.observation, steps.mask), return_steps)
            bootstrap_discount = self._discount**return_steps
        return Batch(
            observation=gather_rows(steps.observation, 0),
            action=steps.action[rows],
            returns=steps.returns[rows],
            discount=(remaining_count >= return_steps) * np.float32(bootstrap_discount),
            bootstrap_observation=bootstrap_observation,
            bootstrap_mask=bootstrap_mask,
            next_observation=gather_rows(steps.observation, 1) if include_next else None,
            is_last=remaining_count == 0,
        )

    def export_tensors(self) -> dict[str, NDArray[Any]]:
        """Return the contents of the buffer, for a checkpoint."""
        tensors = {f"replay.{index}": column[: len(self)] for index, column in enumerate(self._columns)}
        return tensors | {"replay.added": np.array(self.added_count)}

    def restore_tensors(self, tensors: Mapping[str, NDArray[Any]]) -> None:
        """Restore the result of `export_tensors`. Call `add_episode` before the next `sample_batch`."""
        self.added_count = int(tensors["replay.added"])
        column_count = sum(name.startswith("replay.") for name in tensors) - 1
        saved_columns = [tensors[f"replay.{index}"] for index in range(column_count)]
        self._columns = self._allocate_columns(saved_columns)
        self._structure = None
        for column, saved_column in zip(self._columns, saved_columns, strict=True):
            column[: len(saved_column)] = saved_column

    def _allocate_columns(self, templates: list[NDArray[Any]]) -> list[NDArray[Any]]:
        """Return empty columns of full capacity, with the row shapes and data types of `templates`."""
        bytes_per_step = sum(template.itemsize * math.prod(template.shape[1:]) for template in templates)
        megabytes = self._capacity * bytes_per_step // 2**20
        input_limits.require_within_limit(
            megabytes, _MAX_MEGABYTES, "MB of replay memory", "give a lower replay"
        )
        return [np.zeros((self._capacity, *template.shape[1:]), template.dtype) for template in templates]


@kernel
def _convert_rewards_to_returns(rewards: FloatArray, discount: float, step_count: int) -> None:
    """Replace each reward with the discounted sum of the `step_count` rewards that start at it."""
    for step in range(len(rewards) - 2, -1, -1):
        rewards[step] += discount * rewards[step + 1]
    for step in range(len(rewards) - step_count):
        rewards[step] -= discount**step_count * rewards[step + step_count]
