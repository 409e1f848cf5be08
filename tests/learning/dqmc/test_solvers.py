import subprocess
import sys
from random import Random

import jax
import networkx as nx
import numpy as np
import pytest

import slicewave as sw
from slicewave.api.placement import SOLVERS, placement_problem
from slicewave.control.laws import PI
from slicewave.jit.rng import create_rng_state
from slicewave.learning.dqmc import rollouts
from slicewave.learning.dqmc.curriculum import list_training_topologies
from slicewave.learning.dqmc.graph_network import GraphNetwork, GraphScorer
from slicewave.learning.dqmc.paper_network import PaperNetwork, PaperScorer, compute_fingerprint
from slicewave.learning.dqmc.settings import DqmcSettings
from slicewave.learning.dqmc.solvers import SHIPPED_MODEL
from slicewave.learning.mlp import get_named_layers
from slicewave.learning.model_files import read_model_file, write_model_file
from tests.placement.factories import (
    brute_force_min_cost,
    make_random_request,
    make_random_topology,
    make_request,
    make_topology,
    place_one_request,
)

NO_UPDATES = {"update_period": 10**6}
FROZEN = {"frozen": True}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return sw.train("dqmc", "bteurope", out=tmp_path_factory.mktemp("model"), count=100).model


def test_compiled_and_jax_q_values_match():
    rng = np.random.default_rng(0)
    problem = placement_problem("bteurope")
    paper_scorers = [
        PaperScorer(
            PaperNetwork.create_random(rng, 24, 7, width=13, initial_q=0, link_count=link_count),
            compute_fingerprint(problem.topology),
            DqmcSettings(),
            reads_links=link_count > 0,
        )
        for link_count in (0, 37)
    ]
    for scorer in (*paper_scorers, GraphScorer(GraphNetwork.create_random(rng, width=13))):
        for layer in get_named_layers(scorer.network).values():
            layer[:] = rng.normal(0, 0.4, layer.shape)
        task = scorer.create_task(sw.PlacementState(problem.topology), next(problem.trace(0)))
        rollout = rollouts.find_best_rollout(scorer, task, np.full(3, 9.0), create_rng_state())
        compiled_q_values = rollout.log.q_values[range(6), rollout.batch_index, rollout.hosts]
        episode = scorer.build_episode(task, rollout, 0.7)
        jax_q_values = np.array(jax.jit(jax.vmap(scorer.network))(episode.observation))
        assert jax_q_values[range(6), episode.action] == pytest.approx(compiled_q_values, abs=1e-4)
        assert episode.reward.sum() == pytest.approx(0.7 if scorer in paper_scorers else 0.7 - 1)


def test_trained_network_outperforms_random_rollouts_on_unseen_trace(tmp_path):
    """Training usually gains about 0.2, but one seed in seven stalls, depending on the CPU's rounding."""

    def measure_r2c(solver, **settings):
        return sw.place("bteurope", solver=solver, settings={"rollouts": 2, **settings}, count=300).mean_r2c

    min_r2c = measure_r2c("monte-carlo") + 0.1
    success_count = 0
    for seed in range(6):
        training = sw.train("dqmc", "bteurope", out=tmp_path / str(seed), count=3000, seed=seed)
        success_count += measure_r2c("dqmc", model=training.model, **FROZEN) > min_r2c
        if success_count == 2:
            break
    assert success_count == 2


def test_rollout_count_follows_control_law():
    run = sw.place("bteurope", solver="dqmc", settings={"controller": "pi", **NO_UPDATES}, count=60)
    law = PI()
    for decision, r2c in zip(run.decisions, run.history["r2c"].tolist(), strict=True):
        assert decision["rollouts"] == law.budget
        law.update(r2c, decision["reference_r2c"])


def test_reference_equals_monte_carlo_on_same_state():
    idle_options = {"changes": {"requests.mean_gap": 100}, "count": 30, "seed": 4}
    agent_run = sw.place("bteurope", solver="dqn", settings=NO_UPDATES, **idle_options)
    monte_carlo_run = sw.place("bteurope", solver="monte-carlo", **idle_options)
    assert agent_run.history["reference_r2c"] == pytest.approx(monte_carlo_run.history["r2c"])
    assert set(agent_run.history["rollouts"]) == {1}
    assert set(agent_run.history["reference_rollouts"]) == {8}


def test_unreachable_reference_drives_rollout_count_to_maximum():
    run = sw.place("bteurope", solver="dqmc", settings={"reference": "1", **NO_UPDATES}, count=80)
    assert run.decisions[-1]["rollouts"] == 100


@pytest.mark.parametrize(
    ("solver", "settings"),
    [("dqmc", {"rollouts": 100, "controller": "fixed"}), ("dqmc-graph", {"rollouts": 30, "noise": 0.3})],
)
def test_many_rollouts_find_optimum_under_constraints(solver, settings):
    rng = Random(0)
    optimal_count = 0
    for _ in range(100):
        topology = make_random_topology(rng, 5, 7)
        request = make_random_request(rng, topology)
        cost = place_one_request(topology, request, solver, settings)[1]
        min_cost = brute_force_min_cost(topology, request)
        optimal_count += cost == min_cost or cost == pytest.approx(min_cost)
    assert optimal_count >= 97


def test_rollouts_split_into_batches_find_optimum(monkeypatch):
    monkeypatch.setattr(rollouts, "_MAX_BATCH_CELLS", 20)
    ring = sw.Topology.from_networkx(nx.cycle_graph(9)).with_capacities(cpu=1, bandwidth=1)
    request = make_request(0, {"a": 1, "b": 1}, [("a", "b", 1)])
    assert sw.place(ring, [request], solver="dqmc", settings={"rollouts": 60}).mean_r2c == 1


@pytest.mark.parametrize("solver", ["dqmc", "dqmc-graph"])
def test_frozen_decision_is_independent_of_earlier_requests(solver, model):
    settings = FROZEN | ({"model": model} if solver == "dqmc" else {})
    problem = placement_problem("bteurope", changes={"requests.mean_gap": 100})
    trace = list(problem.trace(0, 40))
    full_run = sw.place(problem.topology, trace, solver=solver, settings=settings)
    suffix_run = sw.place(problem.topology, trace[30:], solver=solver, settings=settings)
    assert full_run.decisions[30:] == suffix_run.decisions[:]


def test_frozen_agent_does_not_import_jax():
    program = (
        "import sys, slicewave;"
        "slicewave.place('bteurope', solver='dqmc-graph', settings={'frozen': True}, count=20);"
        "sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize(("store_rejected", "expected_step_count"), [(True, 2), (False, 0)])
def test_store_rejected_controls_storage_of_failed_rollouts(store_rejected, expected_step_count):
    topology = make_topology({"x": 5, "y": 5, "z": 5}, [("x", "y", 1)])
    unroutable_request = make_request(0, {"a": 1, "b": 1}, [("a", "b", 2)])
    agent = SOLVERS.build_solver("dqmc", {"store_rejected": store_rejected})
    assert sw.place(topology, [unroutable_request], solver=agent).accepted == 0
    assert agent.export_checkpoint().tensors.get("replay.added", 0) == expected_step_count


def test_incompatible_model_or_settings_are_reported(model, tmp_path):
    def assert_rejected(message, scenario="bteurope", solver="dqmc", changes=None, **settings):
        with pytest.raises(sw.InputError, match=message):
            sw.place(scenario, solver=solver, settings=settings, changes=changes, count=1)

    assert_rejected(r"trained on bteurope \(24 nodes, 37 links\), and wx100", "wx100", model=model)
    assert_rejected("17 functions.*max_functions=17", changes={"requests.size": 17}, model=model)
    assert_rejected("a model for dqmc", solver="dqmc-graph", model=model)
    assert_rejected("frozen needs a model", frozen=True)
    assert_rejected("controller i has no gain_p", gain_p=3)
    contents = read_model_file(model / "model.safetensors")
    contents.tensors["head.0"] = contents.tensors["head.0"][1:]
    write_model_file(tmp_path / "truncated", contents)
    assert_rejected("damaged", model=tmp_path / "truncated")


def test_shipped_model_is_small_and_reaches_high_r2c():
    assert SHIPPED_MODEL.stat().st_size < 500_000
    run = sw.place("bteurope", solver="dqmc-graph", settings=FROZEN, count=300)
    assert run.mean_r2c >= 0.91
    assert run.history["rollouts"].mean() <= 3


def test_curriculum_excludes_evaluation_topologies():
    evaluation_topologies = {"topozoo/BtEurope", "topozoo/Geant2012", "sndlib/geant", "sndlib/brain"}
    assert len(list_training_topologies()) > 200
    assert evaluation_topologies.isdisjoint(list_training_topologies())


def test_graph_agent_learns_from_random_weights():
    """Over ten seeds, the R2C starts at 0.62 to 0.74, and ends at 0.82 to 0.93."""
    options = {"solver": "dqmc-graph", "settings": {"pretrained": False}, "count": 500}
    r2c = np.array([sw.place("bteurope", seed=seed, **options).history["r2c"] for seed in range(3)])
    assert r2c[:, 400:].mean() > max(0.8, r2c[:, :8].mean() + 0.05)


def test_graph_agent_is_invariant_to_units():
    def find_hosts(scale):
        changes = {
            f"{table}.{resource}": [scale * low, 2 * scale * low]
            for table, low in [("capacities", 50), ("requests", 5)]
            for resource in ("cpu", "bandwidth")
        }
        run = sw.place("bteurope", solver="dqmc-graph", settings=FROZEN, changes=changes, count=8)
        return [decision["hosts"] for decision in run.decisions]

    assert find_hosts(1) == find_hosts(10**6)


def test_graph_agent_retries_unless_request_is_proven_infeasible():
    triangle = make_request(0, dict.fromkeys("abc", 1), [("a", "b", 0.6), ("b", "c", 0.6), ("a", "c", 0.6)])
    oversized = make_request(1, {"a": 2})
    line = sw.Topology.from_networkx(nx.path_graph(6)).with_capacities(cpu=1, bandwidth=1)
    run = sw.place(line, [triangle, oversized], solver="dqmc-graph", settings={"retries": 9, **FROZEN})
    assert [(decision["rollouts"], decision["proven"]) for decision in run.decisions] == [
        (11, False),
        (0, True),
    ]
