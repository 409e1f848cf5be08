import math
import pickle
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise, product
from random import Random

import gymnasium
import networkx as nx
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import slicewave as sw
import slicewave.environments
from tests.placement.factories import (
    add_random_constraints,
    make_random_request,
    make_random_topology,
    make_request,
    make_topology,
)

LINE = make_topology({"x": 10, "y": 4, "z": 8}, [("x", "y", 10), ("y", "z", 10)])


def make_env(**options):
    return gymnasium.make("slicewave/Placement-v0", **options)


def make_pair_request(request_id, **options):
    return make_request(request_id, {"a": 5, "b": 1}, [("a", "b", 2)], **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("scenario", "observation"), [("bteurope", "graph"), ("wx100", "flat"), ("5g", "graph-extended")]
)
def test_env_passes_gymnasium_checker(scenario, observation):
    check_env(make_env(scenario=scenario, observation=observation, render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize("copy_env", [deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copy_continues_identically_without_affecting_original(copy_env):
    def run_steps(env, step_count):
        steps = [env.step(env.unwrapped.action_masks().argmax()) for _ in range(step_count)]
        return [(observation.tolist(), reward) for observation, reward, *_ in steps]

    events = [sw.Event(3, "fail", node="Prague"), sw.Event(12, "fail", node="Budapest")]
    original = make_env(count=30, events=events)
    control = make_env(count=30, events=events)
    for env in (original, control):
        env.reset(seed=1)
        run_steps(env, 45)
    assert run_steps(copy_env(original), 100) == run_steps(original, 100) == run_steps(control, 100)


def test_graph_observation_reflects_link_state():
    requests = [make_pair_request(index, arrival=index) for index in range(3)]
    events = [sw.Event(2, "fail", node="z")]
    env = make_env(scenario=LINE, requests=requests, events=events, observation="graph", render_mode="ansi")
    env.reset()
    observation, *_ = env.step(0)
    assert observation["link_ends"].tolist() == [[0, 1], [1, 2]]
    assert observation["hosts"].tolist() == [[1, 0, 0], [0, 0, 0]]
    expected_nodes = [[0.5, 0.5, 0.5, 1], [0.4, 1, 1, 0], [0.8, 0.5, 0.5, 0]]
    assert observation["nodes"] == pytest.approx(np.array(expected_nodes))
    assert observation["functions"] == pytest.approx(np.array([[1, 0.4, 0.5, 0], [0.4, 0.4, 0.5, 1]]))
    assert observation["function_links"] == pytest.approx(np.array([[0, 0.8], [0.8, 0]]))
    assert env.step(1)[0]["links"][:, [0, 1, 3]] == pytest.approx(np.array([[0.8, 1, 1], [1, 1, 1]]))
    assert env.render() == "request 1, function 0: 1 slices use 27% of cpu, 10% of bandwidth"
    assert env.step(3)[0]["links"][:, [0, 1, 3]] == pytest.approx(np.array([[0.8, 1, 1], [0, 1, 0]]))


def test_episode_matches_worked_example():
    env = make_env(scenario=LINE, requests=[make_pair_request(index) for index in range(3)])
    _, info = env.reset()
    assert info["action_mask"].tolist() == [1, 0, 1, 0]

    observation, reward, _, _, info = env.step(2)
    assert reward == 0
    assert info["action_mask"].tolist() == [1, 1, 0, 0]
    nodes = [[1, 0.5, 0.5], [0.4, 1, 1], [0.3, 0.5, 0.5]]  # residual CPU / 10, bandwidth / 20, degree / 2
    affinity = [0, 0, 1]
    functions = [0.4, 0.4, 0.5, 0, 0, 0]
    assert observation == pytest.approx([*np.ravel(nodes), *affinity, *functions])
    assert env.step(0)[1] == pytest.approx(8 / 10)

    assert env.step(0)[1] == 0
    _, reward, _, _, info = env.step(1)
    assert reward == 1
    assert info["action_mask"].tolist() == [0, 0, 0, 1]  # no node has a residual CPU of 5

    _, reward, terminated, _, info = env.step(3)
    assert (reward, terminated, info["accepted"]) == (0, True, False)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize(
    ("node_fields", "link_fields", "value", "expected_rewards"),
    [
        ({}, {}, 30, [30 / 4, 30 / 4]),
        ({"price": 3}, {}, None, [4 / 8, 4 / 8]),
        ({}, {"price": 0.5}, None, [4 / 3, 4 / 3]),
        ({"active_cost": 5}, {"price": 2}, 8, [8 / 16, 8 / 6]),  # only the first slice activates the nodes
    ],
)
def test_reward_includes_prices_and_value(node_fields, link_fields, value, expected_rewards):
    nodes = tuple(node._replace(**node_fields) for node in LINE.nodes)
    links = tuple(link._replace(**link_fields) for link in LINE.links)
    requests = [make_request(index, {"a": 1, "b": 1}, [("a", "b", 2)], value=value) for index in range(2)]
    env = make_env(scenario=replace(LINE, nodes=nodes, links=links), requests=requests)
    env.reset()
    rewards = [env.step(action)[1] for action in (0, 1, 0, 1)]
    assert rewards[1::2] == pytest.approx(expected_rewards)


def test_masked_node_rejects_request_and_reserves_nothing():
    env = make_env(scenario=LINE, requests=[make_pair_request(index) for index in range(2)])
    initial_observation, _ = env.reset()
    env.step(0)
    observation, reward, _, _, info = env.step(0)
    assert (reward, info["accepted"]) == (0, False)
    assert (observation == initial_observation).all()


class FirstFit:
    def place(self, state, request):
        hosts = []
        for function in range(len(request.functions)):
            candidates = [node for node in state.hosts_for(request, function) if node not in hosts]
            if not candidates:
                return state.reject(request)
            hosts.append(candidates[0])
        return state.route(request, hosts)


def test_rewards_match_simulated_r2c_for_same_decisions():
    events = [sw.Event(20, "fail", node="Budapest"), sw.Event(40, "recover", node="Budapest")]
    run = sw.place("bteurope", solver=FirstFit, count=80, seed=3, events=events)
    env = make_env(count=80, topology_seed=3, events=events, repairer=FirstFit)
    env.reset(seed=3)
    rewards = []
    terminated = False
    while not terminated:
        observation, reward, terminated, _, info = env.step(env.unwrapped.action_masks().argmax())
        assert observation in env.observation_space
        if "accepted" in info:
            rewards.append(reward)
    assert rewards == pytest.approx(run.history["r2c"].tolist())
    assert 0 < run.acceptance < 1


def test_request_above_max_functions_is_reported():
    with pytest.raises(sw.InputError, match="max_functions=6"):
        make_env(max_functions=5).reset()


def test_extended_observations_match_worked_example():
    topology = make_topology({"x": 10, "y": 10, "z": 10}, [("x", "y", 10, 2), ("y", "z", 10, 4)])
    links = [("a", "b", 2, 4), ("b", "c", 1)]
    requests = [make_request(0, {"a": 1, "b": 1, "c": 1}, links, value=18)]
    observations = {}
    for kind in ("flat", "graph", "flat-extended", "graph-extended"):
        env = make_env(scenario=topology, requests=requests, observation=kind)
        env.reset()
        observations[kind], *_ = env.step(0)
    node_latency = [[1, 1], [0.5, 1], [0, 0]]  # 0, 2 and 6 ms from x, of 4 ms
    value = [18 / (18 + 6), 18 / (18 + 10)]
    tightness = 4 / (4 + 4)
    graph = observations["graph-extended"]
    assert graph.pop("node_latency").tolist() == node_latency
    assert graph.pop("function_latency").tolist() == [[0, tightness, 0], [tightness, 0, 0], [0, 0, 0]]
    assert graph.pop("value") == pytest.approx(value)
    np.testing.assert_equal(graph, observations["graph"])
    expected_flat = [*observations["flat"], *np.ravel(node_latency), tightness, 0, 0, *value]
    assert observations["flat-extended"] == pytest.approx(expected_flat)


def compute_slack_by_brute_force(topology, request, hosts, node):
    """Return the latency features of `node` for the function after `hosts`, on the empty network."""
    ids = [function.id for function in request.functions]
    next_id = ids[len(hosts)]
    links = {frozenset(link[:2]): link for link in request.links}
    processing_ms = {function.id: function.processing_ms for function in request.functions}
    chains = [(walk, bound - sum(map(processing_ms.get, walk))) for walk, bound in request.chains]
    bounds = [(link[:2], link.max_latency_ms) for link in request.links if link.max_latency_ms is not None]
    bounds += chains + [(step, budget) for walk, budget in chains for step in pairwise(walk)]
    distances = {}
    for ends, virtual_link in links.items():
        graph = nx.empty_graph(topology.node_index, nx.MultiGraph)
        usable_links = [link for link in topology.links if link.bandwidth >= virtual_link.bandwidth]
        graph.add_weighted_edges_from((link.source, link.target, link.latency_ms) for link in usable_links)
        distances[ends] = dict(nx.all_pairs_dijkstra_path_length(graph))
    candidates = {
        function.id: [
            other.id
            for other in topology.nodes
            if not function.hosts or {other.id, *other.tags} & set(function.hosts)
        ]
        for function in request.functions
    }
    candidates |= {id: [topology.nodes[host].id] for id, host in zip(ids, hosts, strict=False)}
    slacks = [1]
    for walk, bound in bounds:
        for position in (position for position, id in enumerate(walk) if id == next_id):
            choices = [candidates[id] for id in walk]
            choices[position] = [node]
            latency = min(
                sum(
                    distances[frozenset(step)][tail].get(head, math.inf)
                    for step, (tail, head) in zip(pairwise(walk), pairwise(nodes), strict=True)
                )
                for nodes in product(*choices)
            )
            if latency > bound:
                return [0, 0]
            slacks.append(1 - latency / bound if latency else 1)
    return [min(slacks), 1]


def test_latency_slack_and_mask_match_brute_force():
    seen_features = set()
    for seed in range(30):
        random = Random(seed)
        topology = make_random_topology(random, 4, 7)
        request = add_random_constraints(random, make_random_request(random, topology), (0, 9))
        request = replace(request, apart=(), together=())
        env = make_env(scenario=topology, requests=[request], observation="graph-extended").unwrapped
        observation, info = env.reset()
        hosts = []
        while env.request and not info["action_mask"][-1]:
            expected = [
                compute_slack_by_brute_force(topology, request, hosts, id) for id in topology.node_index
            ]
            assert observation["node_latency"] == pytest.approx(np.array(expected), abs=1e-6)
            seen_features.update(map(tuple, expected))
            feasible_nodes = np.flatnonzero(info["action_mask"]).tolist()
            if not request.share_nodes:
                assert set(feasible_nodes) == set(env.state.hosts_for(request, len(hosts))) - set(hosts)
            hosts.append(random.choice(feasible_nodes))
            observation, *_, info = env.step(hosts[-1])
    assert {(0, 0), (0, 1), (1, 1)} < seen_features


def test_policy_that_reads_latency_slack_accepts_more_as_solver():
    env = make_env(observation="graph-extended")  # on another network than the run

    def measure_acceptance(latency_weight):
        def policy(observation, mask):
            scores = observation["nodes"][:, 0] + latency_weight * observation["node_latency"][:, 1]
            return np.where(mask, np.append(scores, -1), -np.inf).argmax()

        return sw.place("5g", solver=sw.as_solver(env, policy), count=30).acceptance

    assert measure_acceptance(0) < measure_acceptance(2) == 1


def test_together_group_is_one_step_with_the_summed_demand():
    links = [("a", "b", 2), ("b", "c", 1), ("a", "c", 20)]  # the last exceeds every substrate link
    request = make_request(0, {"a": 5, "b": 1, "c": 4}, links, together=[["a", "c"]])
    env = make_env(scenario=LINE, requests=[request])
    assert env.reset()[1]["action_mask"].tolist() == [1, 0, 0, 0]  # only x has 9 CPU
    assert env.step(0)[-1]["action_mask"].tolist() == [0, 1, 1, 0]
    _, reward, is_terminated, _, info = env.step(2)
    assert (is_terminated, info["accepted"]) == (True, True)
    assert reward == pytest.approx((10 + 23) / (10 + 2 * 3))
    assert env.unwrapped.state.slices["0"].placement.hosts.tolist() == [0, 2, 0]


@pytest.mark.parametrize("scenario", ["5g-chains", "5g-wdm"])
def test_episode_with_together_equals_verified_run(scenario):
    def policy(observation, mask):
        observations.append(observation)
        scores = observation["nodes"][:, 0] + 2 * observation["node_latency"][:, 1]
        return np.where(mask, np.append(scores, -1), -np.inf).argmax()

    observations = []
    env = make_env(scenario=scenario, count=20, observation="graph-extended")
    observation, info = env.reset(seed=0)
    rewards = []
    is_terminated = False
    while not is_terminated:
        observation, reward, is_terminated, _, info = env.step(policy(observation, info["action_mask"]))
        if "accepted" in info:
            rewards.append(reward)
    assert any(running.request.together for running in env.unwrapped.state.slices.values())

    step_count = len(observations)
    run = sw.place(scenario, solver=sw.as_solver(env, policy), count=20, seed=0)
    np.testing.assert_equal(observations[:step_count], observations[step_count:])
    assert run.acceptance == np.count_nonzero(rewards) / 20
    assert run.mean_r2c == pytest.approx(np.mean(rewards))
