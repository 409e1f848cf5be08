import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import slicewave as sw
from slicewave.api.grooming import SOLVERS
from slicewave.core.errors import InputError
from slicewave.grooming.flows import Flow
from slicewave.grooming.problem import Problem
from slicewave.grooming.state import GroomingState
from slicewave.learning.admire.features import ModelLayout, observe_state
from slicewave.learning.model_files import read_model, read_model_file
from tests.grooming.factories import PAPER, make_flows, make_lightpath, make_network, make_paper_rules

# In the first triangle, the flow from a to c should use the existing lightpaths through b. In the second,
# that leaves no capacity for the last two flows, so the flow from d to f should get a new lightpath.
# Fixed weights need 6 wavelength-links, and the optimum is 5.
TRIANGLES = make_network("ab bc ac cd de ef df", wavelengths=2)
FLOWS = make_flows(("ab", 1), ("bc", 1), ("ac", 1), ("de", 5), ("ef", 5), ("df", 5), ("de", 5), ("ef", 5))
FAST_SETTINGS = {"batch": 8, "updates": 1, "replay": 300}


def train_agent(agent, out, flows=FLOWS, count=96, settings=None, **options):
    all_settings = PAPER | FAST_SETTINGS | (settings or {})
    return sw.train(agent, TRIANGLES, flows, out=out, count=count, settings=all_settings, **options)


@pytest.fixture(scope="module")
def admire_plus(tmp_path_factory):
    return train_agent("admire-plus", tmp_path_factory.mktemp("admire-plus"))


def test_tuned_weights_miss_optimum_of_triangles(tmp_path):
    training = sw.train("tuned-weights", TRIANGLES, FLOWS, out=tmp_path, settings=PAPER)
    result = sw.groom(TRIANGLES, FLOWS, "tuned-weights", model=tmp_path)
    assert training.results["value"] == result.wavelength_links == 6


@pytest.mark.parametrize("objective", ["wavelength-links", "lightpaths", "latency"])
def test_tuned_weights_are_no_worse_than_built_in_weights(tmp_path, objective):
    training = sw.train("tuned-weights", "admire9", out=tmp_path, objective=objective, settings={"days": 1})
    tuned = sw.groom("admire9", solver="tuned-weights", model=tmp_path)
    assert len(tuned.blocked) == 0
    assert tuned.value == pytest.approx(training.results["value"])
    for solver in ("min-wl", "min-lp", "min-th", "short-hops"):
        baseline = replace(sw.groom("admire9", solver=solver), objective=tuned.objective)
        assert (0, tuned.value) <= (len(baseline.blocked), baseline.value)


def test_admire_plus_finds_optimum_and_intrinsic_reward_decays(admire_plus):
    result = sw.groom(TRIANGLES, FLOWS, "admire-plus", model=admire_plus.model)
    assert admire_plus.results["value"] == result.value == 5
    assert admire_plus.curve[-1]["curiosity"] < admire_plus.curve[0]["curiosity"] / 4


@pytest.mark.parametrize(
    ("agent", "settings"), [("dgat", {}), ("admire", {}), ("admire", {"lookahead": 0, "discount": 1})]
)
def test_other_agents_find_optimum(tmp_path, agent, settings):
    train_agent(agent, tmp_path, count=320, settings=settings)
    assert sw.groom(TRIANGLES, FLOWS, agent, model=tmp_path).wavelength_links == 5


def test_paper_preset_stores_unshaped_reward_per_flow_and_solver_matches_evaluation(tmp_path):
    training = train_agent("admire", tmp_path, count=16, settings={"preset": "paper"})
    tensors = read_model_file(tmp_path / "checkpoint.safetensors").tensors
    mask = tensors["replay.2"]
    returns = tensors["replay.4"].reshape(16, len(FLOWS))
    assert mask.all()
    assert set((returns * 4).ravel().round(5).tolist()) <= {0, -1, -2}  # the reward unit is four hops
    assert -4 * returns.sum(axis=1).mean() == pytest.approx(training.curve[0]["exploring_value"])
    assert sw.groom(TRIANGLES, FLOWS, "admire", model=tmp_path).value == training.results["value"]


def test_interrupted_training_resumes_to_same_weights(admire_plus, tmp_path, monkeypatch):
    def interrupt_halfway(done, total):
        if done == 48:
            raise KeyboardInterrupt

    monkeypatch.setattr("slicewave.learning.training._CHECKPOINT_INTERVAL_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train_agent("admire-plus", tmp_path, progress=interrupt_halfway)
    assert train_agent("admire-plus", tmp_path, resume=True).curve == admire_plus.curve
    tensors = read_model(tmp_path, "admire-plus").tensors
    expected_tensors = read_model(admire_plus.model, "admire-plus").tensors
    assert all((tensors[name] == expected_tensors[name]).all() for name in expected_tensors)


def test_training_starts_from_model(admire_plus, tmp_path):
    settings = {"model": admire_plus.model, "learning_rate": 1e-9}
    assert train_agent("admire-plus", tmp_path, count=16, settings=settings).results["value"] == 5
    with pytest.raises(InputError, match="other actions"):
        train_agent("admire-plus", tmp_path / "other", settings=settings | {"lightpath": "1,2"})


def test_training_accepts_traffic_without_decision_points(tmp_path):
    assert train_agent("admire", tmp_path, make_flows(("ab", 1), ("ab", 11)), count=1).results["blocked"] == 1


def test_decision_depends_only_on_state_and_flow(admire_plus):
    solver = SOLVERS.build_solver("admire-plus", {"model": admire_plus.model})
    problem = Problem(TRIANGLES, FLOWS, make_paper_rules())
    routes = solver.route_all(problem)
    for index in reversed(range(len(problem))):
        state = GroomingState(TRIANGLES, 1, make_paper_rules())
        for earlier_index in reversed(range(index)):
            state.add(problem[earlier_index], routes[earlier_index])
        assert solver.route(state, problem[index]) == routes[index]
    state.fail_link("0")
    route = solver.route(state, Flow("new", "a", "b", [1]))
    assert [segment.path for segment in route] == [("a", "c"), ("c", "b")]


def test_model_matches_nodes_by_id_and_accepts_several_days(admire_plus):
    topology = replace(TRIANGLES, nodes=TRIANGLES.nodes[::-1], wavelengths=70)
    assert sw.groom(topology, [FLOWS, FLOWS], "admire-plus", model=admire_plus.model).wavelength_links == 5


def test_features_match_worked_example():
    line = make_network("ab bc", wavelengths=2)
    state = GroomingState(line, 4, make_paper_rules())
    state.add(Flow("0", "b", "c", [2, 7, 4, 1]), (make_lightpath(line, "bc"),))
    state.add(Flow("1", "a", "b", [9, 0, 0, 0]), (make_lightpath(line, "ab"),))
    layout = ModelLayout.from_topology(line, 2, 1)
    observation = layout.allocate_observation()
    demand = state.get_demand(Flow("2", "a", "c", [1, 3, 2, 0]))
    observe_state(state.network, state.spectrum, demand, layout.map_node_rows(line, 4), observation)
    # Source, target, active out and in, usable out and in, free, peak, and residual capacity in two periods.
    expected_nodes = [
        [1, 0, 1, 0, 1, 0, 0.5, 0.9, 0.1, 1],
        [0, 0, 0.5, 0.5, 0.5, 0.5, 0.75, 0.35, 0.3, 0.15],
        [0, 1, 0, 1, 0, 1, 1, 0, 0, 0],
    ]
    assert observation.nodes == pytest.approx(np.array(expected_nodes))
    assert observation.flow == pytest.approx([1, 0, 0, 0, 0, 1, 0.8, 1.2])
    with pytest.raises(InputError, match="days of 2 periods, and this traffic has 3"):
        layout.map_node_rows(line, 3)


@pytest.mark.parametrize(
    ("topology", "solver", "options", "message"),
    [
        (make_network("ab bc ac cd de ef"), "admire-plus", {}, 'with the link "d - f"'),
        (make_network("ab bc ac cd de ef df fg"), "admire-plus", {}, 'without the node "g"'),
        (TRIANGLES, "dgat", {}, "a model for admire-plus"),
        (TRIANGLES, "admire-plus", {"objective": "latency"}, "trained for wavelength-links, not latency"),
    ],
)
def test_incompatible_model_is_rejected(admire_plus, topology, solver, options, message):
    with pytest.raises(InputError, match=message):
        sw.groom(topology, FLOWS, solver, model=admire_plus.model, **options)


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        ("tuned-weights", {"count": 5}, "leave out --episodes"),
        ("dgat", {"settings": {"curiosity": 1}}, 'unknown setting "curiosity"'),
        ("dgat", {"settings": {"replay": 10**7}}, "lower the setting replay"),
        ("dgat", {"changes": {"traffic.flows": 5}}, "scenario"),
    ],
)
def test_invalid_training_input_is_rejected_before_writing(tmp_path, agent, options, message):
    with pytest.raises(InputError, match=message):
        sw.train(agent, TRIANGLES, FLOWS, out=tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


def test_missing_model_error_names_train_command():
    with pytest.raises(InputError, match="slicewave train dgat"):
        sw.groom("admire9", solver="dgat")


def test_importing_solvers_does_not_import_jax():
    code = "import sys, slicewave.learning.admire.solvers; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
