"""`preset=paper` implements the method as the paper states it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import slicewave as sw
from slicewave.api.placement import SOLVERS
from slicewave.jit.rng import create_rng_state
from slicewave.learning.dqmc.paper_network import PaperNetwork, PaperScorer, compute_fingerprint
from slicewave.learning.dqmc.rollouts import find_best_rollout
from slicewave.learning.dqmc.settings import DqmcSettings
from tests.placement.factories import make_request, make_topology

PAPER = {"preset": "paper"}
LINE = make_topology({"x": 10, "y": 4, "z": 8}, [("y", "z", 5), ("x", "y", 10)])


def run_rollout(**settings):
    """Return the network, the rollout and the episode for two functions; the first fits only on x."""
    network = PaperNetwork.create_random(np.random.default_rng(0), 3, 2, width=5, initial_q=0, link_count=2)
    network.head[0][-1] = [0.1, 0.7, 0.3]
    scorer = PaperScorer(
        network, compute_fingerprint(LINE), DqmcSettings(**PAPER, **settings), reads_links=True
    )
    task = scorer.create_task(sw.PlacementState(LINE), make_request(0, {"a": 9, "b": 1}, [("a", "b", 2)]))
    rollout = find_best_rollout(scorer, task, np.zeros(1), create_rng_state())
    return network, rollout, scorer.build_episode(task, rollout, 1)


@pytest.mark.parametrize("solver", ["dqmc", "dqn"])
def test_preset_sets_paper_values_unless_overridden(solver):
    settings = SOLVERS.build_solver(solver, PAPER).settings
    assert (settings.return_steps, settings.loss, settings.store_rejected) == (1, "squared", False)
    assert (settings.learning_rate, settings.discount) == (5e-4, 0.95)
    assert SOLVERS.build_solver(solver, PAPER | {"return_steps": 3}).settings.return_steps == 3


def test_state_has_node_cpu_node_degree_and_link_bandwidth():
    degrees = [0.5, 1, 0.5]
    bandwidths = [1, 0.5]
    expected = [[1, 0.4, 0.8, *degrees, *bandwidths], [0.1, 0.4, 0.8, *degrees, *bandwidths]]
    _, _, episode = run_rollout()
    assert episode.observation[0] == pytest.approx(np.array(expected))
    _, _, episode = run_rollout(taken_cpu="none")
    assert episode.observation[0][:, 0].tolist() == [1, 0]


def test_host_is_chosen_by_softmax_over_all_nodes():
    network, rollout, episode = run_rollout()
    probabilities = softmax(network(episode.observation), axis=1)
    assert rollout.log.q_values[:, 0] == pytest.approx(np.where(episode.mask, probabilities, -np.inf))
    assert rollout.hosts.tolist() == [0, 1]


def test_model_keeps_link_inputs_and_ignores_link_order(tmp_path):
    problem = sw.placement_problem("bteurope")
    model = sw.train("dqn", problem, out=tmp_path, count=50, settings=PAPER).model
    reordered_topology = replace(problem.topology, links=problem.topology.links[::-1])
    options = {"solver": "dqn", "settings": {"model": model, "frozen": True, "noise": 0}, "count": 1}
    run = sw.place(problem.topology, problem.requests, **options)
    reordered_run = sw.place(reordered_topology, problem.requests, **options)
    assert run.decisions[0]["hosts"] == reordered_run.decisions[0]["hosts"]
