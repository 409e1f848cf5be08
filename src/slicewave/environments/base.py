"""The base class of the environments: rendering, action masks, and the hook for `as_solver`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal

import gymnasium
import numpy as np

from slicewave.core.errors import InputError
from slicewave.core.seeds import FIRST_TRAINING_SEED
from slicewave.jit import BoolArray, ByteArray, FloatArray

Policy = Callable[[Any, BoolArray], Any]  # (observation, mask) -> action

_MIN_FRAME_PIXELS = 256  # along each side; a cell has at least one pixel
_TRACE_SEED_LIMIT = 2**62


class NetworkEnv(gymnasium.Env[Any, Any], ABC):
    """An environment whose steps are the decisions of an online solver.

    Args:
        render_mode: "ansi", "rgb_array" or None.
        training: Whether generated traffic comes from the seeds that are reserved for training.

    Raises:
        InputError: `render_mode` is not one of those.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 10}  # noqa: RUF012
    solver_method: ClassVar[Literal["place", "route"]]  # the method that solvers of this job implement
    solver_attributes: Mapping[str, Any] = {}  # `as_solver` sets these on the solver

    def __init__(self, render_mode: str | None, training: bool = False) -> None:
        require_one_of("render_mode", render_mode, None, *self.metadata["render_modes"])
        self.render_mode = render_mode
        self.training = training

    @abstractmethod
    def action_masks(self) -> BoolArray:
        """Return whether each action is currently allowed. sb3-contrib requires this method name."""

    @abstractmethod
    def decide(self, state: Any, arrival: Any, policy: Policy) -> Any:
        """Decide one arrival outside an episode, with the observations that `policy` would get in one.

        This ends the current episode, and commits nothing.

        Args:
            state: The solver's state. It becomes the environment's `state`, so that wrappers can read it.
            arrival: The request or flow.
            policy: Chooses each action.

        Returns:
            What the solver method of this job returns.
        """

    def render(self) -> Any:
        """Return a status line for "ansi", or for "rgb_array" an image in which darker is more utilised."""
        if self.render_mode == "ansi":
            return self._format_status()
        return render_heatmap(self._get_utilisation()) if self.render_mode else None

    @abstractmethod
    def _get_utilisation(self) -> FloatArray:
        """Return the matrix to render, with values from 0 to 1."""

    @abstractmethod
    def _format_status(self) -> str:
        """Return a one-line description of the current step."""

    def _resolve_trace_seed(self, seed: int | None) -> int:
        """Return the seed of the next trace, given the `seed` that was passed to `reset`."""
        return resolve_trace_seed(seed, self.np_random, self.training)

    def _validate_action(self, action: Any) -> int:
        """Return `action` as an int. It may be a NumPy scalar, or an array with one element."""
        action_count = int(self.action_space.n)  # type: ignore[attr-defined]
        if isinstance(action, np.ndarray) and action.size == 1:
            action = action.item()
        if not (isinstance(action, (int, np.integer)) and 0 <= action < action_count):
            raise InputError(f"action must be an integer from 0 to {action_count - 1}, got {action!r:.60}")
        return int(action)


def resolve_trace_seed(seed: int | None, rng: np.random.Generator, training: bool) -> int:
    """Return the seed of an episode's trace.

    Args:
        seed: The seed that was passed to `reset`. It is the result, unless it is None or `training` is set.
        rng: The generator of the environment, which `reset` has seeded.
        training: Whether to draw from the seeds that no command or study accepts.
    """
    if training:
        return FIRST_TRAINING_SEED + int(rng.integers(_TRACE_SEED_LIMIT))
    return int(rng.integers(_TRACE_SEED_LIMIT)) if seed is None else seed


def require_one_of(name: str, value: object, *choices: object) -> None:
    """Raise InputError unless the `value` of the parameter `name` is one of `choices`."""
    if value not in choices:
        raise InputError(f"{name} is {value!r:.60}; choose from {', '.join(map(repr, choices))}")


def reject_run_options(options: Mapping[str, Any]) -> None:
    """Raise InputError if `options` has a key that applies to a simulation run, but not to an episode."""
    if "seed" in options:
        raise InputError(
            "seed is ambiguous; give the network's as topology_seed, and the traffic's to `reset`"
        )
    if "warmup" in options:
        raise InputError("an episode has no warm-up; remove the option warmup")


def render_heatmap(utilisation: FloatArray) -> ByteArray:
    """Return an RGB image of the matrix `utilisation`, in which 0 is white and 1 is black."""
    cell_shape = [math.ceil(_MIN_FRAME_PIXELS / cell_count) for cell_count in utilisation.shape]
    grey_levels = (255 * (1 - utilisation.clip(0, 1))).astype(np.uint8)
    return np.kron(grey_levels[..., None], np.ones((*cell_shape, 3), np.uint8))
