"""The native vector of placement environments gives the results of single environments."""

import pickle
from copy import deepcopy
from random import Random

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

import slicewave as sw
from slicewave.environments.placement_observations import OBSERVATIONS
from slicewave.environments.placement_vector import PlacementVectorEnv
from tests.environments.vector_checks import assert_vector_equals_single_envs
from tests.placement.factories import (
    add_random_constraints,
    add_random_srlgs,
    make_random_request,
    make_random_topology,
    make_request,
    make_topology,
)

ENV_ID = "slicewave/Placement-v0"
PAIR = make_topology({"x": 100, "y": 100}, [("x", "y", 100, 1)])
PINNED_PAIR = [{"id": "a", "pinned": True}, {"id": "b", "hosts": ["x", "y"]}]
SERVICE_CLASS = {
    "functions": [
        {"id": "a", "hosts": ["edge"], "pinned": True, "processing_ms": [0, 1]},
        {"id": "b", "resources": {"ram": [0, 2]}, "processing_ms": 0.5},
        {"id": "c", "pinned": True},
        {"id": "d", "hosts": ["core"]},
    ],
    "links": [
        {"source": "a", "target": "b", "protected": True},
        {"source": "c", "target": "b", "max_latency_ms": [2, 9]},
        {"source": "c", "target": "d", "bandwidth": 0.1234567},
    ],
    "chains": [
        {"through": ["a", "b", "c", "d"], "max_latency_ms": [6, 16]},
        {"through": ["b", "a"], "max_latency_ms": 7},
    ],
    "apart": [{"functions": ["b", "c"], "by": "zone"}],
    "share_nodes": True,
    "value": [1, 50],
}
MIXED_WORKLOAD = sw.Workload(
    count=35,
    arrivals="poisson",
    mean_lifetime=4,
    cpu=[0, 0.3],
    bandwidth=[0, 0.4],
    classes=[
        SERVICE_CLASS,
        SERVICE_CLASS | {"together": [["a", "b"]], "apart": [], "value": None},
        SERVICE_CLASS | {"together": [["d", "b"]], "apart": [], "share_nodes": False},
        {"size": [3, 4], "together": [["2", "0"]], "apart": [{"functions": ["1", "2"]}]},
        {"size": [1, 4], "max_latency_ms": [3, 9]},
        {"size": [2, 4], "shape": "star", "apart": [{"functions": ["0", "1"]}], "share_nodes": True},
        {"size": [2, 3], "shape": "chain", "chains": [{"through": ["1", "0"], "max_latency_ms": [0, 5]}]},
    ],
    changes=[{"start": 8, "end": 16, "cpu": [0.2, 0.5], "resources": {"ram": 1}}],
)


def make_rich_topology(seed):
    """Return a topology with zones, SRLGs and, for an odd `seed`, prices and activation costs."""
    random = Random(seed)
    topology = add_random_srlgs(random, make_random_topology(random, 7, 20), 3)
    prices = [0, 0.7, 1, 3.25] if seed % 2 else [None]
    nodes = tuple(
        node._replace(
            attributes={"zone": index % 3} if index else {},
            price=random.choice(prices),
            active_cost=random.choice(prices),
        )
        for index, node in enumerate(topology.nodes)
    )
    links = tuple(link._replace(price=random.choice(prices)) for link in topology.links)
    return sw.Topology(nodes, links)


def assert_native_equals_single_envs(step_count, **options):
    envs = assert_vector_equals_single_envs(ENV_ID, step_count, num_envs=2, **options)
    assert isinstance(envs, PlacementVectorEnv)


def step_first_fit(envs, info, step_count):
    """Return the rewards of `step_count` steps that take the first allowed action, and the last `info`."""
    rewards = []
    for _ in range(step_count):
        _, step_rewards, _, _, info = envs.step(info["action_mask"].argmax(axis=1))
        rewards.append(step_rewards.tolist())
    return rewards, info


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("observation", OBSERVATIONS)
def test_generated_requests_with_every_constraint_match_single_envs(seed, observation):
    assert_native_equals_single_envs(
        250,
        scenario=make_rich_topology(seed),
        requests=MIXED_WORKLOAD,
        observation=observation,
        may_reject=observation.startswith("graph"),
        training=observation.endswith("extended"),
        render_mode="ansi",
    )


@pytest.mark.parametrize(("seed", "observation"), list(enumerate(OBSERVATIONS)))
def test_fixed_trace_with_every_constraint_matches_single_envs(seed, observation):
    random = Random(seed)
    topology = make_rich_topology(seed)
    trace = []
    for index in range(40):
        times = {"arrival": 1e15 + index // 2, "lifetime": random.choice([None, 0, 1, 1, 2, 2.5])}
        request = make_random_request(random, topology, f"r{index}", value=random.choice([None, 7]), **times)
        trace.append(add_random_constraints(random, request, (2, 12)))
    render_mode = ("ansi", "rgb_array")[seed % 2]
    assert_native_equals_single_envs(
        130, scenario=topology, requests=trace, observation=observation, render_mode=render_mode
    )


@pytest.mark.parametrize(
    ("scenario", "options"),
    [
        ("bteurope", {"autoreset_mode": "SameStep", "observation": "graph"}),
        ("wx100", {"max_episode_steps": 35, "max_functions": 12}),
        ("5g-chains", {"observation": "flat-extended"}),
        ("5g", {"autoreset_mode": "Disabled", "observation": "graph-extended"}),
    ],
)
def test_shipped_scenario_matches_single_envs(scenario, options):
    assert_native_equals_single_envs(150, scenario=scenario, count=12, **options)


def test_many_running_slices_are_released_on_time():
    workload = sw.Workload(count=200, size=2, cpu=2, bandwidth=1, lifetime=60)
    envs = gymnasium.make_vec(ENV_ID, 3, scenario=PAIR, requests=workload)
    _, info = envs.reset(seed=0)
    accepted = []
    while len(accepted) < 400:  # two episodes
        info = envs.step(info["action_mask"].argmax(axis=1))[-1]
        if "accepted" in info:
            accepted.append(info["accepted"].tolist())
    # Each node has capacity for 50 slices, and the first of them departs at time 60.
    assert accepted == [[index % 60 < 50] * 3 for index in range(200)] * 2


@pytest.mark.parametrize(
    "options",
    [
        {"events": [sw.Event(1, "fail", node="y")]},
        {"requests": sw.Workload(size=2, cpu=[1, 2e9])},
        {"requests": sw.Workload(functions=PINNED_PAIR, together=[["a", "b"]])},
    ],
)
def test_input_without_compiled_step_runs_in_single_envs(options):
    options = {"scenario": PAIR, "requests": sw.Workload(size=2), "count": 3} | options
    assert isinstance(assert_vector_equals_single_envs(ENV_ID, 10, **options), SyncVectorEnv)


def test_lightpaths_run_in_single_envs():
    envs = gymnasium.make_vec(ENV_ID, 2, scenario="5g-wdm", observation="flat-extended")
    observations, info = envs.reset(seed=0)
    assert envs.envs[0].state.transport == "lightpaths"
    assert observations in envs.observation_space
    assert info["action_mask"].shape == (2, envs.single_action_space.n)


@pytest.mark.parametrize(
    ("requests", "options", "message"),
    [
        ([], {}, "there are no requests"),
        ([make_request(0, {"a": 1}, arrival=1), make_request(1, {"a": 1})], {}, "sort the requests"),
        ([make_request(0, {"a": 1, "b": 1})], {"max_functions": 1}, "max_functions=2"),
        (sw.Workload(size=2), {"max_functions": 1}, "max_functions=2"),
        (sw.Workload(size=2, together=[["0", "2"]]), {}, "there is no such function"),
        (sw.Workload(size=2, reverse_bandwidth=1), {}, "give --transport lightpaths"),
    ],
)
def test_invalid_requests_are_reported(requests, options, message):
    with pytest.raises(sw.InputError, match=message):
        gymnasium.make_vec(ENV_ID, 2, scenario=PAIR, requests=requests, **options).reset(seed=0)


def test_request_that_never_becomes_connected_is_reported():
    workload = sw.Workload(size=[1, 2], link_probability=1e-12, count=1)
    envs = gymnasium.make_vec(ENV_ID, 20, scenario=PAIR, requests=workload)
    with pytest.raises(sw.InputError, match="raise link_probability"):
        envs.reset(seed=0)


def test_training_traces_differ_from_those_of_runs():
    def list_first_demands(seed, **options):
        envs = gymnasium.make_vec(ENV_ID, 20, scenario=PAIR, requests=sw.Workload(size=2), **options)
        observations, _ = envs.reset(seed=seed)
        return [tuple(row) for row in observations.tolist()]

    run_demands = list_first_demands(0, training=False)
    first_requests = [next(sw.Workload(size=2).generate(PAIR, seed)) for seed in range(20)]
    expected_cpu = [request.functions[0].resources["cpu"] for request in first_requests]
    assert [row[8] * 25 for row in run_demands] == pytest.approx(expected_cpu)  # 4 × demand / 100
    assert len({*run_demands, *list_first_demands(0), *list_first_demands(2**63)}) == 60


@pytest.mark.parametrize("copy_envs", [deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_copy_continues_identically(copy_envs):
    envs = gymnasium.make_vec(ENV_ID, 2, count=10)
    _, info = step_first_fit(envs, envs.reset(seed=1)[1], 20)
    copied_rewards, _ = step_first_fit(copy_envs(envs), info, 80)
    rewards, _ = step_first_fit(envs, info, 80)
    assert copied_rewards == rewards
    assert np.any(rewards)
