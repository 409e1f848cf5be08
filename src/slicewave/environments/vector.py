"""The base class of the vector environments: seeding, autoreset and validation around one compiled step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import TimeLimit

from slicewave.core.errors import InputError
from slicewave.environments.base import NetworkEnv, render_heatmap, require_one_of
from slicewave.jit import BoolArray, FloatArray, IntArray

NO_ACTION = -1  # a sub-environment that receives it is observed, but does not advance

Info = dict[str, Any]


class VectorOptions(NamedTuple):
    """The keyword arguments of `gymnasium.make_vec` that the single environments do not have."""

    num_envs: int
    autoreset_mode: AutoresetMode
    max_episode_steps: int | None


class BatchStep(NamedTuple):
    """The result of a step. The first axis of every array is the sub-environment."""

    observations: Any
    rewards: FloatArray
    terminations: BoolArray
    truncations: BoolArray
    info: Info


def pop_vector_options(options: dict[str, Any]) -> VectorOptions:
    """Remove the `VectorOptions` from the keyword arguments `options` of `make_vec`, and return them.

    This also makes `training=True` the default of the remaining options.

    Raises:
        InputError: One of them is invalid.
    """
    options.setdefault("training", True)
    options.pop("disable_env_checker", None)  # a vector environment has no checker
    num_envs = options.pop("num_envs", 1)
    max_episode_steps = options.pop("max_episode_steps", None)
    _require_positive_integer("num_envs", num_envs)
    if max_episode_steps is not None:
        _require_positive_integer("max_episode_steps", max_episode_steps)
    autoreset_mode = options.pop("autoreset_mode", AutoresetMode.NEXT_STEP)
    if not isinstance(autoreset_mode, AutoresetMode):
        require_one_of("autoreset_mode", autoreset_mode, *(mode.value for mode in AutoresetMode))
    return VectorOptions(int(num_envs), AutoresetMode(autoreset_mode), max_episode_steps)


def create_sync_vector_env(create_env: Callable[[], NetworkEnv], options: VectorOptions) -> SyncVectorEnv:
    """Return a vector that steps single environments in turn, for inputs that no compiled step supports."""
    create_wrapped_env = partial(_apply_time_limit, create_env, options.max_episode_steps)
    return SyncVectorEnv([create_wrapped_env] * options.num_envs, autoreset_mode=options.autoreset_mode)


class NetworkVectorEnv(VectorEnv[Any, Any, Any], ABC):
    """Copies of one environment that are stepped together, with the results of a `SyncVectorEnv` of them.

    Args:
        single_env: The environment to copy. It is never stepped, and `as_solver` runs a policy in it.
        options: The number of copies, and how their episodes end and restart.
    """

    def __init__(self, single_env: NetworkEnv, options: VectorOptions) -> None:
        self.single_env = single_env
        self.num_envs = options.num_envs
        self.autoreset_mode = options.autoreset_mode
        self.metadata = {**single_env.metadata, "autoreset_mode": options.autoreset_mode}
        self.render_mode = single_env.render_mode
        self.single_observation_space = single_env.observation_space
        self.single_action_space = single_env.action_space
        self.observation_space = batch_space(single_env.observation_space, self.num_envs)
        self.action_space = batch_space(single_env.action_space, self.num_envs)
        self._action_count = int(single_env.action_space.n)  # type: ignore[attr-defined]
        self._max_episode_steps = options.max_episode_steps
        self._elapsed_steps = np.zeros(self.num_envs, np.int64)  # counted only under `max_episode_steps`
        self._rngs: dict[int, np.random.Generator] = {}  # by sub-environment, from its first reset
        self._has_ended = np.zeros(self.num_envs, np.bool_)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        """Start an episode in each sub-environment.

        Args:
            seed: One seed for each sub-environment, or an integer to which each adds its index.
            options: Those of the single environment. "reset_mask" selects the sub-environments to reset.
        """
        seeds = self._expand_seed(seed)
        super().reset(seed=seeds[0])
        episode_options = dict(options or {})
        reset_mask = np.asarray(episode_options.pop("reset_mask", np.ones(self.num_envs, np.bool_)))
        if reset_mask.shape != (self.num_envs,) or reset_mask.dtype != np.bool_:
            raise InputError(f"reset_mask must be a boolean array of shape ({self.num_envs},)")
        if not reset_mask.all():
            self._require_first_reset()
        reset_info = self._start_episodes(reset_mask, seeds, episode_options)
        result = self._step_batch(np.full(self.num_envs, NO_ACTION))
        return result.observations, result.info | reset_info

    def step(self, actions: Any) -> tuple[Any, FloatArray, BoolArray, BoolArray, Info]:
        """Apply one action in each sub-environment. Later steps do not overwrite the returned arrays."""
        self._require_first_reset()
        action_indices = np.asarray(actions)
        if action_indices.shape != (self.num_envs,) or action_indices.dtype.kind not in "iu":
            raise InputError(
                f"actions must be integers of shape ({self.num_envs},), "
                f"got {action_indices.dtype} of shape {action_indices.shape}"
            )
        action_indices = action_indices.astype(np.int64)
        self._require_valid_actions(action_indices)
        reset_info = {}
        if np.count_nonzero(self._has_ended):
            if self.autoreset_mode is AutoresetMode.DISABLED:
                raise gymnasium.error.ResetNeeded(
                    f"the episode of sub-environment {self._has_ended.argmax()} is over; "
                    'call reset(options={"reset_mask": ...})'
                )
            action_indices[self._has_ended] = NO_ACTION
            reset_info = self._start_episodes(self._has_ended)
        observations, rewards, terminations, truncations, info = self._step_batch(action_indices)
        if self._max_episode_steps is not None:
            self._elapsed_steps += action_indices != NO_ACTION
            truncations |= self._elapsed_steps >= self._max_episode_steps
        self._has_ended = terminations | truncations
        if self.autoreset_mode is AutoresetMode.SAME_STEP and np.count_nonzero(self._has_ended):
            observations, info = self._restart_in_same_step(observations, info)
        return observations, rewards, terminations, truncations, info | reset_info

    def render(self) -> tuple[Any, ...] | None:
        """Return what the single environment would render, for each sub-environment."""
        if self.render_mode is None:
            return None
        self._require_first_reset()
        if self.render_mode == "ansi":
            return tuple(map(self._format_status, range(self.num_envs)))
        return tuple(render_heatmap(self._get_utilisation(index)) for index in range(self.num_envs))

    @abstractmethod
    def _start_episode(self, index: int, seed: int | None, rng: np.random.Generator, options: Info) -> Info:
        """Start an episode in the sub-environment `index`. The next action that it receives is NO_ACTION.

        Args:
            index: The sub-environment.
            seed: Its seed if `reset` received one, or else None.
            rng: Its `np_random`.
            options: The options of `reset`.

        Returns:
            The entries of the single environment's `info` that `_step_batch` does not return for NO_ACTION.
        """

    @abstractmethod
    def _step_batch(self, actions: IntArray) -> BatchStep:
        """Apply the validated `actions`, and return the results in new arrays.

        For NO_ACTION, the reward is 0, both flags are false, and `info` has only "action_mask". Each key of
        `info` needs its "_key" array, which `build_info` adds.
        """

    @abstractmethod
    def _get_utilisation(self, index: int) -> FloatArray:
        """Return the matrix to render for the sub-environment `index`."""

    @abstractmethod
    def _format_status(self, index: int) -> str:
        """Return a one-line description of the sub-environment `index`."""

    def _expand_seed(self, seed: Any) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        seeds: Any = range(seed, int(seed) + self.num_envs) if isinstance(seed, int | np.integer) else seed
        if not isinstance(seeds, Collection) or len(seeds) != self.num_envs:
            raise InputError(f"seed must be an integer or a list of {self.num_envs}, got {seed!r:.60}")
        return [value.item() if isinstance(value, np.integer) else value for value in seeds]

    def _require_first_reset(self) -> None:
        if len(self._rngs) < self.num_envs:
            raise gymnasium.error.ResetNeeded("no episode is in progress; call reset without a reset_mask")

    def _require_valid_actions(self, actions: IntArray) -> None:
        """Check the range of `actions`. A sub-environment whose episode is over ignores its action."""
        is_invalid = actions.view(np.uint64) >= self._action_count  # a negative action becomes a large one
        if np.count_nonzero(is_invalid) and (is_invalid := is_invalid & ~self._has_ended).any():
            index = is_invalid.argmax()
            raise InputError(
                f"actions[{index}] must be an integer from 0 to {self._action_count - 1}, "
                f"got {actions[index]}"
            )

    def _start_episodes(
        self, is_selected: BoolArray, seeds: Sequence[int | None] = (), options: Info | None = None
    ) -> Info:
        """Start an episode in each selected sub-environment, and return their batched `info`."""
        info: Info = {}
        for index in np.flatnonzero(is_selected).tolist():
            seed = seeds[index] if seeds else None
            rng = self._rngs.get(index)
            if seed is not None or rng is None:
                rng, _ = seeding.np_random(seed)
            info = self._add_info(info, self._start_episode(index, seed, rng, options or {}), index)
            self._rngs[index] = rng
            self._has_ended[index] = False
            self._elapsed_steps[index] = 0
        return info

    def _restart_in_same_step(self, final_observations: Any, info: Info) -> tuple[Any, Info]:
        """Restart the episodes that have just ended, and move their results into `info`."""
        has_ended = self._has_ended.copy()
        final_rows = np.full(self.num_envs, None, object)
        for index in np.flatnonzero(has_ended).tolist():
            final_rows[index] = _copy_row(final_observations, index)
        reset_info = self._start_episodes(has_ended)
        result = self._step_batch(np.full(self.num_envs, NO_ACTION))
        final_entries = build_info(
            final_obs=(final_rows, has_ended), final_info=(_select_info(info, has_ended), has_ended.copy())
        )
        return result.observations, _select_info(info, ~has_ended) | result.info | reset_info | final_entries


def build_info(**entries: tuple[Any, BoolArray]) -> Info:
    """Return a batched `info`, given each key's values and which sub-environments have that key.

    As in Gymnasium's own vectors, a key that no sub-environment has is left out.
    """
    info = {}
    for key, (values, is_present) in entries.items():
        if np.count_nonzero(is_present):
            info[key] = values
            info[f"_{key}"] = is_present
    return info


def _select_info(info: Info, is_selected: BoolArray) -> Info:
    """Return a copy of the batched `info` with the entries of the selected sub-environments only."""
    entries = {}
    for key, values in info.items():
        if not key.startswith("_"):
            selected_values = np.full_like(values, None if values.dtype == object else 0)
            selected_values[is_selected] = values[is_selected]
            entries[key] = (selected_values, info[f"_{key}"] & is_selected)
    return build_info(**entries)


def _copy_row(observations: Any, index: int) -> Any:
    if isinstance(observations, dict):
        return {name: values[index].copy() for name, values in observations.items()}
    return observations[index].copy()


def _apply_time_limit(create_env: Callable[[], NetworkEnv], max_steps: int | None) -> gymnasium.Env[Any, Any]:
    return create_env() if max_steps is None else TimeLimit(create_env(), int(max_steps))


def _require_positive_integer(name: str, value: object) -> None:
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{name} must be an integer of at least 1, got {value!r:.60}")
