import pickle
from copy import deepcopy
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import vector as vector_wrappers

import slicewave as sw
from slicewave.core.seeds import FIRST_TRAINING_SEED
from slicewave.environments.base import resolve_trace_seed
from slicewave.environments.vector import NetworkVectorEnv
from tests.environments.vector_checks import assert_vector_equals_single_envs
from tests.grooming.factories import make_network, make_random_problem, make_rich_problem

ROUTING = "slicewave/Routing-v0"
GROOMING = "slicewave/Grooming-v0"
SITE_AND_MODE_RULES = ("add_drop_banks", "roadm", "orderable", "router")
AUTORESET_MODES = ["NextStep", "SameStep", "Disabled"]
SHORT_EPISODES = {
    ROUTING: {"count": 8, "observation": "compact"},
    GROOMING: {"days": 3, "changes": {"traffic.flows": 8}, "observation": "compact"},
}


def make_short_vector(env_id, **options):
    return gymnasium.make_vec(env_id, 2, **SHORT_EPISODES[env_id] | options)


def run_first_allowed_actions(envs, info, step_count):
    """Return the result of each step."""
    results = []
    for _ in range(step_count):
        results.append(envs.step(info["action_mask"].argmax(axis=1)))
        info = results[-1][-1]
    return results


@pytest.mark.parametrize("autoreset_mode", AUTORESET_MODES)
@pytest.mark.parametrize("env_id", SHORT_EPISODES)
def test_autoreset_and_time_limit_equal_single_envs(env_id, autoreset_mode):
    options = SHORT_EPISODES[env_id] | {"autoreset_mode": autoreset_mode}
    envs = assert_vector_equals_single_envs(env_id, 20, **options, render_mode="ansi")
    assert isinstance(envs, NetworkVectorEnv)
    options |= {"observation": "full", "max_episode_steps": 3, "training": False}
    assert_vector_equals_single_envs(env_id, 12, **options, render_mode="rgb_array")


@pytest.mark.parametrize(
    "options",
    [
        {"k": 2, "order": "km", "may_reject": True},
        {"one_way": False, "changes": {"capacities.transceivers": 3}},
        {"one_way": False, "observation": "compact"},
        {"k": 3, "order": "hops", "dedicated": False, "one_way": False, "observation": "compact"},
        {"dedicated": False, "changes": {"arrivals.periods": 3, "arrivals.gbps": "5:40"}},
    ],
)
def test_generated_routing_equals_single_envs(options):
    assert_vector_equals_single_envs(
        ROUTING, 130, num_envs=2, count=120, wavelengths=12, erlang=60, **options
    )


@pytest.mark.parametrize("seed", range(12))
def test_routing_of_trace_equals_single_envs_under_random_rules(seed):
    problem = make_rich_problem(seed, flows=60, rule_names=SITE_AND_MODE_RULES[: seed % 5])
    rng = np.random.default_rng(seed)
    flows = replace(problem.flows, protected=None, service_rules=None)
    trace = sw.Arrivals(flows, np.sort(rng.integers(40, size=60)), rng.choice([0, 1, 5, 20, np.inf], 60))
    options = {"scenario": problem.topology, "flows": trace, "render_mode": "ansi"}
    options["rules"] = problem.rules.model_copy(update={"dedicated": seed % 3 == 0})
    observation = ("full", "compact")[seed % 2]
    envs = assert_vector_equals_single_envs(ROUTING, 75, num_envs=2, observation=observation, **options)
    assert isinstance(envs, NetworkVectorEnv)


def test_routing_with_events_or_protection_steps_single_envs():
    events = [sw.Event(1, "fail", node="9"), sw.Event(2, "recover", node="9")]
    envs = assert_vector_equals_single_envs(ROUTING, 40, num_envs=2, count=30, events=events)
    assert isinstance(envs, SyncVectorEnv)
    flows = sw.Flows(("f", "g"), ("a", "a"), ("b", "b"), np.full((2, 1), 9.0), protected=np.ones(2, bool))
    options = {"scenario": make_network("ab bc ac", 2), "flows": sw.Arrivals(flows, [0, 1], [5, 5])}
    envs = assert_vector_equals_single_envs(ROUTING, 5, max_episode_steps=2, **options)
    assert isinstance(envs, SyncVectorEnv)


@pytest.mark.parametrize("seed", range(8))
def test_grooming_equals_single_envs_under_random_rules(seed):
    problem = make_rich_problem(seed, flows=30) if seed % 2 else make_random_problem(seed, limits=seed > 2)
    flows = replace(problem.flows, protected=None)
    options = {"scenario": problem.topology, "flows": flows, "render_mode": "ansi"}
    options |= {name: value for name, value in problem.rules if name != "protect_against"}
    options["objective"] = ("latency", "lightpaths")[seed // 4]
    for observation in ("full", "compact"):
        assert_vector_equals_single_envs(GROOMING, 70, num_envs=2, observation=observation, **options)


def test_vector_without_training_replays_the_traces_of_route():
    """The episode is longer than one batch of generated flows."""
    envs = gymnasium.make_vec(ROUTING, 2, count=8_300, observation="compact", training=False)
    results = run_first_allowed_actions(envs, envs.reset(seed=3)[1], 8_300)
    blocked_counts = sum(rewards < 0 for _, rewards, *_ in results)
    runs = [sw.route("nsfnet", solver="ksp-ff", k=5, seed=seed, count=8_300, warmup=0) for seed in (3, 4)]
    assert blocked_counts.tolist() == [run.blocked for run in runs]
    assert results[-1][3].all()


def test_training_traces_differ_from_those_of_every_study_seed():
    rng = np.random.default_rng(0)
    assert all(resolve_trace_seed(seed, rng, True) >= FIRST_TRAINING_SEED for seed in (None, 0, 2**70))
    with pytest.raises(sw.InputError, match="seeds"):
        sw.study({"job": "routing", "seeds": [FIRST_TRAINING_SEED], "scenarios": ["nsfnet"]}, "unused")
    traffic = sw.Poisson(erlang=10)
    study_batch, training_batch = (next(traffic.draw_batches(5, seed, 9)) for seed in (7, 2**63 + 7))
    assert not np.isin(training_batch.arrival, study_batch.arrival).any()

    def observe_first_flows(**options):
        return make_short_vector(ROUTING, **options).reset(seed=0)[0].tolist()

    assert observe_first_flows() == observe_first_flows(training=True) != observe_first_flows(training=False)


def test_training_days_have_the_flows_of_groom_with_other_demands():
    groomed_flows = sw.groom("admire9", solver="min-wl", seed=3).flows
    for day in gymnasium.make_vec(GROOMING, 1, days=2, seed=3).single_env.days:
        assert day.flows.sources == groomed_flows.sources
        assert not np.array_equal(day.flows.gbps, groomed_flows.gbps)


@pytest.mark.parametrize("copy_env", [deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
@pytest.mark.parametrize("env_id", SHORT_EPISODES)
def test_copy_continues_identically(env_id, copy_env):
    envs = make_short_vector(env_id)
    info = run_first_allowed_actions(envs, envs.reset(seed=1)[1], 3)[-1][-1]
    results = run_first_allowed_actions(copy_env(envs), info, 12)
    expected_results = run_first_allowed_actions(envs, info, 12)
    np.testing.assert_equal([result[:4] for result in results], [result[:4] for result in expected_results])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("env_id", SHORT_EPISODES)
def test_standard_wrappers_give_the_results_of_single_envs(env_id):
    episode_returns = []
    observations = []
    for mode in ("vector_entry_point", "sync"):
        envs = make_short_vector(env_id, vectorization_mode=mode, observation="full", training=True)
        recorder = vector_wrappers.RecordEpisodeStatistics(envs)
        envs = vector_wrappers.NormalizeObservation(vector_wrappers.FlattenObservation(recorder))
        envs = vector_wrappers.DictInfoToList(vector_wrappers.NormalizeReward(envs))
        envs.reset(seed=0)
        for _ in range(17):
            observation, *_, infos = envs.step([1, 3])
        assert [info["episode"]["l"] for info in infos] == [8, 8]
        episode_returns.append(list(recorder.return_queue))
        observations.append(observation)
    assert episode_returns[0] == episode_returns[1]
    np.testing.assert_equal(*observations)


def test_partial_reset_leaves_other_episodes_running():
    envs = make_short_vector(GROOMING)
    observations = run_first_allowed_actions(envs, envs.reset(seed=[4, 9])[1], 3)[-1][0]
    new_observations, info = envs.reset(options={"reset_mask": np.array([False, True]), "day": 2})
    expected_observation, _ = deepcopy(envs.single_env).reset(options={"day": 2})
    np.testing.assert_equal(new_observations, np.array([observations[0], expected_observation]))
    assert (info["day"][1], info["_day"].tolist()) == (2, [False, True])


def test_vector_becomes_solver_unless_a_wrapper_changes_observations():
    envs = vector_wrappers.RecordEpisodeStatistics(make_short_vector(ROUTING))
    solver = sw.as_solver(envs, lambda observation, mask: mask.argmax())
    options = {"erlang": 900, "count": 700, "warmup": 0}
    expected_run = sw.route("nsfnet", solver="ksp-ff", k=5, **options)
    assert sw.route("nsfnet", solver=solver, **options).blocked == expected_run.blocked > 0
    with pytest.raises(sw.InputError, match="NormalizeObservation; give `env"):
        sw.as_solver(vector_wrappers.NormalizeObservation(envs), lambda observation, mask: 0)


def test_step_requires_running_episodes():
    envs = make_short_vector(ROUTING, autoreset_mode="Disabled", count=1)
    with pytest.raises(gymnasium.error.ResetNeeded, match="no episode"):
        envs.step([0, 0])
    envs.reset()
    envs.step([0, 0])
    with pytest.raises(gymnasium.error.ResetNeeded, match="reset_mask"):
        envs.step([0, 0])


def test_invalid_calls_are_reported_and_change_nothing():
    envs = make_short_vector(ROUTING)
    expected_observations, _ = envs.reset(seed=0)
    for actions, message in (
        ([0, 501], r"actions\[1\] must be an integer from 0 to 500, got 501"),
        ([-1, 0], r"actions\[0\] .* got -1"),
        ([0.0, 1.0], "must be integers"),
        ([0], r"shape \(2,\)"),
    ):
        with pytest.raises(sw.InputError, match=message):
            envs.step(actions)
    with pytest.raises(sw.InputError, match="a list of 2"):
        envs.reset(seed=[1])
    with pytest.raises(sw.InputError, match="reset_mask must be"):
        envs.reset(options={"reset_mask": [1, 0]})
    observations, _ = envs.reset(options={"reset_mask": np.zeros(2, bool)})
    np.testing.assert_equal(observations, expected_observations)


@pytest.mark.parametrize(
    ("env_id", "options", "message"),
    [
        (ROUTING, {"num_envs": 0}, "num_envs must be an integer of at least 1, got 0"),
        (ROUTING, {"autoreset_mode": "next"}, "choose from 'NextStep'"),
        (ROUTING, {"max_moves": 1}, "give max_moves=0"),
        (ROUTING, {"observation": "flat"}, "choose from 'full', 'compact'"),
        (ROUTING, {"num_envs": 256, "count": 10**7}, "lower count or num_envs"),
        (GROOMING, {"max_episode_steps": 0, "days": 1}, "max_episode_steps must be"),
    ],
)
def test_invalid_option_is_reported(env_id, options, message):
    with pytest.raises(sw.InputError, match=message):
        gymnasium.make_vec(env_id, **options)
