import pickle
from copy import deepcopy

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import slicewave as sw
import slicewave.environments
from slicewave.core.errors import InputError
from slicewave.environments.grooming import GroomingEnv
from slicewave.grooming.episodes import Days, Episodes
from slicewave.grooming.online.actions import ActionSpaceSettings
from slicewave.grooming.verification.verifier import verify_plan_validity
from tests.grooming.factories import PAPER, make_flows, make_network, make_random_problem

OBJECTIVES = ["wavelength-links", "latency", "lightpaths", "wavelength-links=1,latency=0.1"]


def make_env(scenario="admire9", flows=None, **options):
    return gymnasium.make(
        "slicewave/Grooming-v0", scenario=scenario, flows=flows, **PAPER | options
    ).unwrapped


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observation", ["full", "compact"])
def test_env_passes_gymnasium_checker(observation):
    check_env(make_env(days=3, observation=observation, render_mode="rgb_array"))


@pytest.mark.parametrize("copy_env", [deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copy_continues_identically_without_affecting_original(copy_env):
    def run_steps(env):
        steps = [env.step(index % 4) for index in range(40)]
        return [(observation.tolist(), *rest) for observation, *rest in steps], env.state.to_plan().chains

    original = make_env(days=2, observation="compact")
    control = make_env(days=2, observation="compact")
    for env in (original, control):
        env.reset(seed=1)
        run_steps(env)
    assert run_steps(copy_env(original)) == run_steps(original) == run_steps(control)


@pytest.mark.parametrize("one_way", [True, False])
def test_compact_observation_matches_worked_example(one_way):
    flows = make_flows(("ab", 4, 1), ("bc", 1, 7), ("ac", 5, 1))
    env = make_env(
        make_network("ab bc", wavelengths=2),
        flows,
        observation="compact",
        one_way=one_way,
        render_mode="ansi",
    )
    env.reset()
    env.step(0)
    observation, *_ = env.step(0)
    # Free slots, usable lightpaths and residual capacity, as fractions of two wavelengths.
    ab = [0.5, 0.5, 0.3]
    bc = [0.5, 0, 0.15]
    unused = [1, 0, 0]
    fibres = [*ab, *unused, *bc, *unused] if one_way else [*ab, *ab, *bc, *bc]
    assert observation == pytest.approx([*fibres, 1, 0, 0, 0, 0, 1, 0.5, 0.3])
    assert env.flow.gbps == [5, 1]
    assert env.render() == f"2 of 3 flows: 2 carried on {2 if one_way else 4} wavelength-links"


def test_episode_matches_worked_example():
    flows = make_flows(("ac", 4, 1), ("ac", 6, 2), ("ab", 11, 0))
    env = make_env(make_network("ab bc"), flows, objective="latency", bypass=0, lightpath=70)
    observation, _ = env.reset(seed=0)
    assert observation["source"].tolist() == [1, 0, 0]
    assert observation["target"].tolist() == [0, 0, 1]
    assert observation["demand"] == pytest.approx([0.4, 0.1])

    observation, reward, terminated, _, info = env.step(0)
    assert (reward, terminated, info["new_wavelength_links"]) == (-200, False, 2)
    assert observation["spare"][:, 0] == pytest.approx(np.array([[0.6, 0.9], [1, 1], [0.6, 0.9], [1, 1]]))
    assert env.step(0)[0] in env.observation_space

    _, reward, terminated, _, info = env.step(0)
    assert (terminated, info["blocked"]) == (True, True)
    assert reward < -250
    with pytest.raises(InputError, match="call reset"):
        env.step(0)


def test_actions_are_cartesian_product_of_weight_values():
    actions = ActionSpaceSettings.parse({"bypass": "0, 9", "lightpath": [1, 2, 3], "mux": 7}).build_actions()
    assert actions[:, [5, 7]].tolist() == [[0, 1], [0, 2], [0, 3], [9, 1], [9, 2], [9, 3]]
    assert set(actions[:, 1]) == {7}


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("seed", range(6))
def test_rewards_sum_to_verified_objective_and_match_batched_episodes(objective, seed):
    problem = make_random_problem(seed, limits=seed > 1)
    settings = ActionSpaceSettings.parse({"objective": objective})
    env = GroomingEnv([problem], settings)
    actions_by_lane = np.random.default_rng(seed).integers(len(env.actions), size=(3, len(problem)))
    episodes = Episodes(Days([problem], settings.objective), env.actions, 3)
    for _ in range(2):  # the second run checks that `reset` clears the first
        episodes.reset([0, 0, 0])
        while episodes.running.any():
            episodes.step(actions_by_lane[range(3), episodes.lanes.flow % len(problem)])
    for lane, actions in enumerate(actions_by_lane):
        env.reset()
        steps = [env.step(action) for action in actions]
        costs = [-reward for _, reward, _, _, info in steps if not info["blocked"]]
        blocked = {info["flow"]: "no capacity" for *_, info in steps if info["blocked"]}
        assert all(-reward > max(costs) for _, reward, _, _, info in steps if info["blocked"])
        plan = env.state.to_plan()
        metrics = verify_plan_validity(problem, type(plan)(plan.lightpaths, plan.chains, blocked))
        latency = metrics.mean_latency_us * len(costs) / (1 if objective == "latency" else len(problem))
        expected_cost = settings.objective.value(metrics.wavelength_links, len(plan.lightpaths), latency)
        assert sum(costs) == pytest.approx(expected_cost)
        assert episodes.lanes.blocked[lane] == len(blocked)
        assert episodes.lanes.cost[lane] == pytest.approx(expected_cost)


@pytest.mark.parametrize("seed", range(6))
def test_gains_sum_to_saving_over_action_zero(seed):
    settings = ActionSpaceSettings.parse({"objective": "latency"})
    rng = np.random.default_rng(seed)
    days = Days([make_random_problem(seed, limits=seed > 2)], settings.objective)
    episodes = Episodes(days, settings.build_actions(), 4)
    episodes.reset([0] * 4)
    gains = np.zeros(4)
    while episodes.running.any():
        actions = rng.integers(4, size=4)
        gains += episodes.estimate_gains(actions, horizon=100)
        episodes.step(actions)
    blocked_count, cost = days.evaluate_weights(settings.build_actions()[0])
    saved_penalties = (blocked_count - episodes.lanes.blocked) * days.costs.blocking_penalty
    assert gains == pytest.approx(cost - episodes.lanes.cost + saved_penalties, abs=1e-6)


def test_gain_is_averaged_over_rollouts_of_other_days():
    """A lightpath from a to c costs 1. It saves 2 on the first day, and nothing on the shorter second day."""
    first_flows = [("ab", 5), ("bc", 5), ("ac", 5)]
    days = [make_flows(*first_flows, ("ab", 5), ("bc", 5)), make_flows(*first_flows)]
    env = make_env(make_network("ab bc ac", 2), days, lightpath=[1, 70])
    episodes = Episodes(Days(env.days, ActionSpaceSettings().objective), env.actions, 2)
    episodes.reset([0, 1])
    assert episodes.lanes.flow.tolist() == [2, 7]
    assert episodes.estimate_gains([1, 1], horizon=9).tolist() == [1, -1]
    assert episodes.estimate_gains([1, 1], horizon=1).tolist() == [0, -1]
    assert episodes.estimate_gains([1, 1], horizon=9, sample_count=5).tolist() == [0, 0]


def test_first_generated_day_matches_groom():
    env = make_env(days=2, seed=3)
    env.reset(options={"day": 0})
    assert (env.problem.flows.gbps == sw.groom("admire9", solver="min-wl", seed=3).flows.gbps).all()


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (
            lambda: make_env(make_network("ab"), [make_flows(("ab", 1)), make_flows(("ab", 1, 2))]),
            "day 2: it has 2 periods",
        ),
        (lambda: make_env(make_network("ab", km=None), make_flows(("ab", 1)), objective="latency"), "length"),
        (lambda: make_env(make_network("ab")), "no traffic"),
        (lambda: make_env(make_network("ab"), make_flows(("ab", 1)), days=3), "generated traffic"),
        (lambda: make_env(days=1, bypas=1), 'did you mean "bypass"'),
        (lambda: make_env(days=1, bypass=-1), "bypass"),
        (lambda: make_env(days=1, mux=range(99), demux=range(99)), "fewer values"),
        (lambda: make_env(days=1).step(4), "from 0 to 3"),
        (lambda: make_env(days=1).reset(options={"day": 1}), "from 0 to 0"),
    ],
)
def test_invalid_input_is_reported(invalid_call, message):
    with pytest.raises(InputError, match=message):
        invalid_call()
