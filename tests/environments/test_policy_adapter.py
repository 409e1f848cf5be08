"""A policy makes the same decisions as a solver as it does in its environment."""

import pickle
from copy import deepcopy
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils.env_checker import data_equivalence

import slicewave as sw
import slicewave.environments
from slicewave.service.solvers import SolverChoice, build_solvers


def make_placement_env(**options):
    return gymnasium.make("slicewave/Placement-v0", **options)


def choose_by_hash(observation, mask):
    """Return an allowed action that depends on every entry of the observation."""
    if isinstance(observation, dict):
        observation = np.concatenate([observation[key].ravel() for key in sorted(observation)])
    allowed_actions = np.flatnonzero(mask)
    observation_hash = int(1e4 * np.abs(observation) @ np.linspace(1, 2, len(observation)))
    return allowed_actions[observation_hash % len(allowed_actions)]


def run_episode(env, policy, seed=None):
    """Return the reward and the info of each step."""
    observation, _ = env.reset(seed=seed)
    steps = []
    terminated = False
    while not terminated:
        observation, reward, terminated, _, info = env.step(policy(observation, env.unwrapped.action_masks()))
        steps.append((reward, info))
    return steps


class AppendUtilisation(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return np.append(observation, [*self.unwrapped.state.compute_utilisation(), self.unwrapped.function])


@pytest.mark.parametrize(
    ("observation", "wrapper"),
    [("flat", AppendUtilisation), ("graph", gymnasium.Wrapper), ("graph", wrappers.FlattenObservation)],
)
def test_placement_solver_matches_policy_in_environment(observation, wrapper):
    env = wrapper(make_placement_env(count=60, topology_seed=3, observation=observation))
    run = sw.place("bteurope", solver=sw.as_solver(env, choose_by_hash), count=60, seed=3)
    rewards = [reward for reward, info in run_episode(env, choose_by_hash, seed=3) if "accepted" in info]
    assert rewards == pytest.approx(run.history["r2c"].tolist())
    assert 0 < run.acceptance < 1


@pytest.mark.parametrize("observation", ["full", "compact"])
def test_grooming_solver_matches_policy_in_environment(observation):
    env = gymnasium.make("slicewave/Grooming-v0", days=1, observation=observation, objective="latency")
    plan = sw.groom("admire9", solver=sw.as_solver(env, choose_by_hash))
    latencies = [info["latency_us"] for _, info in run_episode(env, choose_by_hash) if not info["blocked"]]
    assert plan.value == pytest.approx(np.mean(latencies))
    assert plan.wavelength_links == env.unwrapped.state.wavelength_links
    with pytest.raises(sw.InputError, match="differs in its nodes and links"):
        sw.groom("geant", solver=sw.as_solver(env, choose_by_hash))


@pytest.mark.parametrize("copy_env", [deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Placement", {"count": 60, "events": [sw.Event(35, "fail", node="Paris")]}),
        ("Grooming", {"days": 1}),
        ("Routing", {"erlang": 40, "count": 300, "events": [sw.Event(120, "fail", node="9")]}),
    ],
)
def test_mid_episode_copy_continues_identically(name, options, copy_env):
    env = gymnasium.make(f"slicewave/{name}-v0", **options)
    observation, _ = env.reset(seed=1)
    for _ in range(100):
        observation, *_ = env.step(choose_by_hash(observation, env.unwrapped.action_masks()))
    env_copy = copy_env(env)
    is_done = False
    while not is_done:
        action = choose_by_hash(observation, env.unwrapped.action_masks())
        step = env.step(action)
        assert data_equivalence(env_copy.step(action), step, exact=True)
        observation, _, terminated, truncated, _ = step
        is_done = terminated or truncated


def test_only_graph_policy_transfers_to_another_network():
    solver = sw.as_solver(make_placement_env(observation="graph", max_functions=10), choose_by_hash)
    assert sw.place("wx100", solver=solver, count=10).accepted
    with pytest.raises(sw.InputError, match=r'24 nodes.*observation="graph"'):
        sw.place("wx100", solver=sw.as_solver(make_placement_env(), choose_by_hash), count=1)


def test_solver_applies_action_wrapper_and_freezes_normaliser():
    env = wrappers.NormalizeObservation(make_placement_env(count=5))
    env = wrappers.TransformAction(env, lambda action: action + 1, env.action_space)
    observations = []

    def record_and_choose(observation, mask):
        observations.append(observation)
        return mask.argmax() - 1

    run_episode(env, record_and_choose, seed=0)
    solver = sw.as_solver(env, record_and_choose)
    observations.clear()
    for _ in range(2):
        hosts = sw.place("bteurope", solver=solver, count=1).decisions[0]["hosts"]
        assert list(hosts.values()) == list(env.unwrapped.state.topology.node_index)[:6]
    assert np.array_equal(observations[:6], observations[6:])


class NthAllowedAction:
    class Settings(sw.Settings):
        index: int = 0

    def __init__(self, settings, seed):
        self.index = settings.index

    def __call__(self, observation, mask):
        return np.flatnonzero(mask)[self.index]


def test_policy_class_gives_solver_class_with_settings():
    solver_class = sw.as_solver(make_placement_env(), NthAllowedAction)
    run = sw.place("bteurope", solver=solver_class, settings={"index": 2}, count=1)
    assert run.settings == {"index": 2}
    assert run.decisions[0]["hosts"]["0"] == run.topology.nodes[2].id
    solvers = build_solvers(
        SolverChoice(solver_class, {"index": 1}), SolverChoice(None, {}), {"flow": "no wavelengths"}, 0
    )
    assert solvers["slice"].settings.index == 1


@pytest.mark.parametrize(("may_reject", "expected_reason"), [(True, "rejected it"), (False, "masked action")])
def test_rejection_by_policy_is_attributed_to_policy(may_reject, expected_reason):
    solver = sw.as_solver(make_placement_env(may_reject=may_reject), lambda observation, mask: 24)
    run = sw.place("bteurope", solver=solver, count=1)
    assert run.rejections == {"refused": 1}
    assert expected_reason in run.decisions[0]["reason"]


class HalveObservationInStep(gymnasium.Wrapper):
    def step(self, action):
        observation, *rest = self.env.step(action)
        return observation / 2, *rest


def test_unsupported_wrappers_are_rejected():
    with pytest.raises(sw.InputError, match="FrameStackObservation changes the observation space"):
        sw.as_solver(wrappers.FrameStackObservation(make_placement_env(), 2), choose_by_hash)
    for wrapper in (
        HalveObservationInStep,
        wrappers.TimeAwareObservation,
        partial(wrappers.DelayObservation, delay=1),
        partial(wrappers.StickyAction, repeat_action_probability=0.5),
    ):
        with pytest.raises(sw.InputError, match="in `step` or `reset`"):
            sw.as_solver(wrapper(wrappers.TimeLimit(make_placement_env(), 99)), choose_by_hash)


def test_invalid_environment_or_action_is_reported():
    with pytest.raises(sw.InputError, match="needs a method `route`"):
        sw.groom("admire9", solver=sw.as_solver(make_placement_env(), choose_by_hash))
    with pytest.raises(sw.InputError, match="as topology_seed"):
        make_placement_env(seed=1)
    with pytest.raises(sw.InputError, match="not a Slicewave environment"):
        sw.as_solver(gymnasium.make("CartPole-v1"), choose_by_hash)
    with pytest.raises(sw.InputError, match=r"action must be an integer from 0 to 24, got 0\.5"):
        sw.place(
            "bteurope", solver=sw.as_solver(make_placement_env(), lambda observation, mask: 0.5), count=1
        )
