from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import slicewave as sw
import slicewave.environments
from tests.grooming.factories import make_network, make_rich_problem


def make_env(**options):
    return gymnasium.make("slicewave/Routing-v0", **options)


def choose_first_allowed(observation, mask):
    return mask.argmax()


def test_env_passes_gymnasium_checker():
    check_env(make_env(count=20).unwrapped, skip_render_check=True)


def test_first_allowed_action_equals_first_fit_in_episode_and_solver():
    options = {"erlang": 400, "count": 1_500, "events": [sw.Event(40, "fail", node="9")]}
    env = make_env(**options)
    _, info = env.reset(seed=3)
    blocked_count = 0
    is_truncated = False
    while not is_truncated:
        _, reward, _, is_truncated, info = env.step(info["action_mask"].argmax())
        blocked_count += reward < 0
    assert blocked_count == sw.route("nsfnet", solver="ksp-ff", k=5, seed=3, warmup=0, **options).blocked > 50

    solver = sw.as_solver(env, choose_first_allowed)
    assert sw.route("nsfnet", solver=solver, seed=3, warmup=0, **options).blocked == blocked_count

    state = env.unwrapped.state
    reordered_topology = replace(state.topology, nodes=state.topology.nodes[::-1])
    with pytest.raises(sw.InputError, match="or their order"):
        sw.route(
            reordered_topology, solver=sw.as_solver(env, choose_first_allowed), erlang=9, rules=state.rules
        )


@pytest.mark.parametrize("seed", range(10))
def test_allowed_actions_are_valid_and_masked_actions_block(seed):
    problem = make_rich_problem(seed, flows=80)
    rng = np.random.default_rng(seed)
    flows = sw.Arrivals(problem.flows, range(80), [30] * 80)
    env = make_env(scenario=problem.topology, flows=flows, rules=problem.rules)
    observation, info = env.reset()
    is_truncated = False
    while not is_truncated:
        assert observation in env.observation_space
        mask = info["action_mask"].astype(bool)
        action = rng.choice(np.flatnonzero(mask if rng.random() < 0.8 else ~mask))
        observation, _, _, is_truncated, info = env.step(action)
        assert info["accepted"] == (mask[action] and action < len(mask) - 1)


def run_first_fit_steps(env, step_count):
    """Return the observation, the truncation flag and the action mask after `step_count` steps."""
    _, info = env.reset(seed=1)
    for _ in range(step_count):
        observation, _, _, is_truncated, info = env.step(info["action_mask"].argmax())
    return observation, is_truncated, info["action_mask"]


def test_final_observation_equals_that_of_longer_episode():
    observation, is_truncated, mask = run_first_fit_steps(make_env(count=30), 30)
    expected_observation, is_longer_truncated, expected_mask = run_first_fit_steps(make_env(), 30)
    assert (is_truncated, is_longer_truncated) == (True, False)
    np.testing.assert_equal(observation, expected_observation)
    np.testing.assert_equal(mask, expected_mask)


def test_final_observation_of_exhausted_trace_shows_free_spectrum():
    flows = sw.Arrivals(sw.Flows(("f",), ("a",), ("b",), np.array([[10.0]])), [0], [5])
    env = make_env(scenario=make_network("ab", 3), flows=flows, k=1)
    observation, is_truncated, mask = run_first_fit_steps(env, 1)
    assert is_truncated
    assert observation["spectrum"].tolist() == [[0, 1, 1]] * 2
    assert mask.tolist() == [0, 1, 1, 0]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(1)


def test_compact_observation_matches_worked_example():
    flows = sw.Flows(("f", "g"), ("a", "a"), ("b", "c"), np.array([[8.0], [5.0]]))
    options = {"scenario": make_network("ab bc", 4), "flows": sw.Arrivals(flows, [0, 1], [5, 5]), "k": 2}
    observation, _, mask = run_first_fit_steps(make_env(**options, observation="compact"), 1)
    flow = [1, 0, 0, 0, 0, 1, 0.5]
    path = [2 / 3, 1 / 4, 3 / 4, 3 / 4, 1 / 4]
    missing_path = [0] * 5
    free_fractions = [3 / 4, 3 / 4, 1, 1]
    assert observation == pytest.approx([*flow, *path, *missing_path, *free_fractions])
    assert mask.tolist() == [0, 1, 1, 1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("slot_count", [64, 200, 330])
def test_mask_matches_slot_by_slot_search_for_modes_wider_than_a_word(slot_count):
    widths = [1, 5, 33, 63, 64, 65, 66, 130]
    modes = [sw.Mode(name=str(width), gbps=width, slots=width, cost=1) for width in widths]
    rng = np.random.default_rng(slot_count)
    flow_widths = rng.choice(widths, 150)
    flows = sw.Flows(tuple(map(str, range(150))), ("a",) * 150, ("b",) * 150, flow_widths[:, None] * 1.0)
    trace = sw.Arrivals(flows, range(150), rng.integers(1, 6, 150))
    rules = sw.Rules(modes=modes, dedicated=True)
    env = make_env(scenario=make_network("ab", slot_count), flows=trace, rules=rules, k=1)
    observation, info = env.reset()
    for width in flow_widths:
        is_free = observation["spectrum"][0]
        expected_slots = [slot for slot in range(slot_count) if is_free[slot : slot + width].sum() == width]
        actions = np.flatnonzero(info["action_mask"])
        assert actions.tolist() == (expected_slots or [slot_count])
        assert observation["paths"][0, 3:] * slot_count == pytest.approx([len(expected_slots), actions[0]])
        observation, *_, info = env.step(rng.choice(actions))
