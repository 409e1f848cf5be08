"""`as_solver`, which adapts a policy from one of the environments to the solver protocol of its job."""

from copy import deepcopy
from typing import Any

import gymnasium
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import SyncVectorEnv, VectorEnv, VectorRewardWrapper, VectorWrapper
from gymnasium.wrappers.vector import DictInfoToList, NormalizeReward, RecordEpisodeStatistics

from slicewave.core.errors import InputError
from slicewave.core.settings import Settings
from slicewave.environments.base import NetworkEnv, Policy
from slicewave.environments.vector import NetworkVectorEnv
from slicewave.jit import BoolArray

_WRAPPER_CHECK_STEPS = 24  # more steps catch wrappers with a longer memory, and slow `as_solver` down
# These change neither observations nor actions.
_PASSIVE_VECTOR_WRAPPERS = (DictInfoToList, NormalizeReward, RecordEpisodeStatistics, VectorRewardWrapper)


def as_solver(env: gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any], policy: Policy | type) -> Any:
    """Return a solver that decides as `policy` would in `env`.

    Args:
        env: A Slicewave environment, in any observation and action wrappers. It is copied, not modified.
            For a vector environment, the policy receives the observations of one sub-environment.
        policy: A callable that returns an action for `(observation, mask)`. It may also be a class that has
            `Settings`, and whose instances are such callables.

    Returns:
        A solver for `place`, `groom` or `route`. If `policy` is a class, the result is a solver class with
        the same settings, which constructs `policy(settings, seed)`.

    Raises:
        InputError: `env` is not a Slicewave environment, `policy` has neither form, or a wrapper is stateful
            or transforms observations or actions in `step`.
    """
    if isinstance(env, VectorEnv):
        env = _get_sub_environment(env)
    base_env = getattr(env, "unwrapped", None)
    if not isinstance(base_env, NetworkEnv):
        raise InputError(
            f"{env!r:.60} is not a Slicewave environment; "
            "give one from gymnasium.make or gymnasium.make_vec, or another vector's `envs[0]`"
        )
    if not callable(policy) or (isinstance(policy, type) and not hasattr(policy, "Settings")):
        raise InputError("give a policy that is called with (observation, mask), or a class with Settings")
    adapter_class: Any = {"place": PlacementPolicy, "route": RoutingPolicy}[base_env.solver_method]
    if env is not base_env:
        _require_stateless_wrappers(env)
    if not isinstance(policy, type):
        return adapter_class(env, policy)

    def initialise_solver(self: Any, settings: Settings, seed: int = 0) -> None:
        adapter_class.__init__(self, env, policy(settings, seed))
        self.settings = settings

    namespace = {name: getattr(policy, name) for name in ("Settings", "__module__", "__doc__")}
    return type(policy.__name__, (adapter_class,), {"__init__": initialise_solver, **namespace})


class _PolicyAdapter:
    """Holds a copy of a wrapped environment, and applies its wrappers around each call to the policy."""

    def __init__(self, env: Any, policy: Policy) -> None:
        self._policy = policy
        self._env = deepcopy(env)
        self._wrappers: list[Any] = []  # the outermost first
        while isinstance(self._env, gymnasium.Wrapper):
            wrapper = self._env
            _require_supported_wrapper(wrapper)
            if hasattr(wrapper, "update_running_mean"):
                wrapper.update_running_mean = False  # otherwise a decision would depend on earlier ones
            self._wrappers.append(wrapper)
            self._env = wrapper.env
        vars(self).update(self._env.solver_attributes)

    def _choose_action(self, observation: Any, mask: BoolArray) -> Any:
        """Return the unwrapped environment's action for its `observation` and `mask`."""
        for wrapper in reversed(self._wrappers):
            if isinstance(wrapper, gymnasium.ObservationWrapper):
                observation = wrapper.observation(observation)
            if hasattr(wrapper, "action_masks"):
                mask = wrapper.action_masks()
        action = self._policy(observation, mask)
        for wrapper in self._wrappers:
            if isinstance(wrapper, gymnasium.ActionWrapper):
                action = wrapper.action(action)
        return action


class PlacementPolicy(_PolicyAdapter):
    def place(self, state: Any, request: Any) -> Any:
        return self._env.decide(state, request, self._choose_action)


class RoutingPolicy(_PolicyAdapter):
    def route(self, state: Any, flow: Any) -> Any:
        return self._env.decide(state, flow, self._choose_action)


def _get_sub_environment(envs: VectorEnv[Any, Any, Any]) -> Any:
    """Return a single environment that equals the sub-environments of `envs`, or `envs` if there is none."""
    while isinstance(envs, VectorWrapper):
        if not isinstance(envs, _PASSIVE_VECTOR_WRAPPERS):
            raise InputError(
                f"a solver cannot repeat the vector wrapper {type(envs).__name__}; give `env.unwrapped`, "
                "and apply any change of observations or actions in the policy"
            )
        envs = envs.env
    if isinstance(envs, NetworkVectorEnv):
        return envs.single_env
    return envs.envs[0] if isinstance(envs, SyncVectorEnv) else envs


def _require_supported_wrapper(wrapper: gymnasium.Wrapper[Any, Any, Any, Any]) -> None:
    """Reject a wrapper that changes a space in `step`, as frame stacking does. A solver never steps."""
    for attribute, required_class in (
        ("observation_space", gymnasium.ObservationWrapper),
        ("action_space", gymnasium.ActionWrapper),
    ):
        if isinstance(wrapper, required_class):
            continue
        if getattr(wrapper, attribute) != getattr(wrapper.env, attribute):
            raise InputError(
                f"the wrapper {type(wrapper).__name__} changes the {attribute.replace('_', ' ')} in a way "
                f"that a solver cannot repeat; write it as a gymnasium.{required_class.__name__}"
            )


def _require_stateless_wrappers(env: gymnasium.Env[Any, Any]) -> None:
    """Compare a few steps of `env` with the adapter's, to detect wrappers with state or logic in `step`."""
    received_observations: list[Any] = []
    queued_actions: list[Any] = []

    def record_observation(observation: Any, mask: BoolArray) -> Any:
        received_observations.append(observation)
        return queued_actions.pop()

    adapter = _PolicyAdapter(env, record_observation)
    base_env = adapter._env
    wrapped_env = _PolicyAdapter(env, record_observation)._wrappers[0]  # a copy with frozen normalisers
    expected_observation, _ = wrapped_env.reset(seed=0)
    base_observation, _ = base_env.reset(seed=0)
    wrapped_env.action_space.seed(0)
    for _ in range(_WRAPPER_CHECK_STEPS):
        # Stateless wrappers map `action` to the same result before and after they have seen `other_action`.
        action = wrapped_env.action_space.sample()
        other_action = wrapped_env.action_space.sample()
        queued_actions[:] = [action, other_action, action]
        received_observations.clear()
        base_action, _, repeated_action = [
            adapter._choose_action(base_observation, base_env.action_masks()) for _ in range(3)
        ]
        has_same_observations = data_equivalence(received_observations, [expected_observation] * 3)
        if not (has_same_observations and data_equivalence(base_action, repeated_action)):
            raise InputError(
                "a wrapper works in `step` or `reset`, or depends on earlier steps, which a solver cannot "
                "repeat; write it as a stateless gymnasium.ObservationWrapper or ActionWrapper"
            )
        if base_action not in base_env.action_space:
            continue
        base_observation, _, *base_end_flags, _ = base_env.step(base_action)
        expected_observation, _, *wrapped_end_flags, _ = wrapped_env.step(action)
        if any(base_end_flags + wrapped_end_flags):
            break
