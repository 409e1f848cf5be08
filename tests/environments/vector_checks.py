"""The comparison of a native vector environment with Gymnasium's own vector of single environments."""

from copy import deepcopy

import gymnasium
import numpy as np

import slicewave.environments  # noqa: F401  (registers the environments)


class MaskInInfo(gymnasium.Wrapper):
    """Adds "action_mask" to the `info` of the single grooming environment, which does not have it."""

    def reset(self, **arguments):
        return self._add_mask(*super().reset(**arguments))

    def step(self, action):
        return self._add_mask(*super().step(action))

    def _add_mask(self, *result):
        return *result[:-1], {"action_mask": self.unwrapped.action_masks().astype(np.int8)} | result[-1]


def assert_vector_equals_single_envs(
    env_id, step_count, *, num_envs=3, autoreset_mode="NextStep", training=True, **options
):
    """Step both vectors with the same random actions, a tenth of them masked, and return the native one."""
    native_envs = gymnasium.make_vec(
        env_id, num_envs, autoreset_mode=autoreset_mode, training=training, **options
    )
    single_envs = gymnasium.make_vec(
        env_id,
        num_envs,
        "sync",
        {"autoreset_mode": autoreset_mode},
        [MaskInInfo],
        training=training,
        **options,
    )
    assert native_envs.observation_space == single_envs.observation_space
    assert native_envs.action_space == single_envs.action_space
    assert native_envs.metadata == single_envs.metadata
    rng = np.random.default_rng(0)
    results = [native_envs.reset(seed=5)]
    expected_results = [single_envs.reset(seed=5)]
    episode_count = 0
    for _ in range(step_count):
        masks = expected_results[-1][-1]["action_mask"] | (rng.random((num_envs, 1)) < 0.1)
        actions = (masks * rng.random(masks.shape)).argmax(axis=1)
        results.append(native_envs.step(actions))
        expected_results.append(single_envs.step(actions))
        has_ended = expected_results[-1][2] | expected_results[-1][3]
        episode_count += has_ended.sum()
        if autoreset_mode == "Disabled" and has_ended.any():
            options = {"reset_mask": has_ended}
            observations, info = native_envs.reset(options=deepcopy(options))
            np.testing.assert_equal(observations, single_envs.reset(options=options)[0])
            expected_masks = np.array(single_envs.call("action_masks"))
            np.testing.assert_equal(info["action_mask"], expected_masks)
            results.append((info,))
            expected_results.append((info,))
    assert episode_count >= num_envs, "the steps must cross the end of an episode"
    # Comparing only here also shows that no step overwrites the results of an earlier one.
    for result, expected_result in zip(results, expected_results, strict=True):
        _assert_same_values(result[:-1], expected_result[:-1])
        _assert_same_info(result[-1], expected_result[-1])
    if native_envs.render_mode:
        _assert_same_values(native_envs.render(), single_envs.render())
    return native_envs


def _assert_same_info(info, expected_info):
    assert info.keys() == expected_info.keys()
    for key, expected_values in expected_info.items():
        if isinstance(expected_values, dict):
            _assert_same_info(info[key], expected_values)
        elif key.startswith("_"):
            _assert_same_values(info[key], expected_values)
        else:
            is_present = expected_info[f"_{key}"]
            if info[key].dtype == float:  # None becomes NaN
                expected_values = expected_values.astype(float)
            _assert_same_values(info[key][is_present], expected_values[is_present])


def _assert_same_values(values, expected_values):
    """Compare nested arrays and their dtypes, many times faster than `np.testing.assert_equal`."""
    if isinstance(expected_values, dict):
        assert values.keys() == expected_values.keys()
        for key in expected_values:
            _assert_same_values(values[key], expected_values[key])
    elif isinstance(expected_values, str):
        assert values == expected_values
    elif isinstance(expected_values, tuple) or expected_values.dtype == object:
        for value, expected_value in zip(values, expected_values, strict=True):
            _assert_same_values(value, expected_value)
    else:
        assert values.dtype == expected_values.dtype
        assert np.array_equal(values, expected_values, equal_nan=True), f"{values} != {expected_values}"
