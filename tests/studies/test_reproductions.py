from collections import Counter

import pytest

import slicewave as sw
from slicewave.scenarios.grooming import GroomingScenario
from slicewave.scenarios.loader import read_toml
from slicewave.studies import reproductions
from slicewave.studies.matrix import Matrix
from slicewave.studies.spec import Study
from slicewave.studies.validation import validate_study

pytestmark = pytest.mark.usefixtures("in_process_studies")


def test_dqmc_study_draws_every_figure_and_measures_every_claim(tmp_path):
    document = read_toml(reproductions.get_study_file("dqmc")) | {"quick": {"share": 0.001, "seeds": 1}}
    for solver in document["solvers"]:
        if "sweep" in solver:  # an agent; without updates it compiles nothing under JAX
            solver["settings"]["update_period"] = 10**6
    result = sw.study(document, tmp_path, quick=True, workers=1)
    assert (result.failures, list(result.describe_unknown_metrics())) == ([], [])
    drawn = {path.name for path in (tmp_path / "figures").iterdir()}
    assert drawn == {
        f"{figure['name']}.{extension}" for figure in document["figures"] for extension in ("svg", "pdf")
    }
    assert {(estimate is not None, verdict) for _, estimate, verdict in result.evaluate_claims()} == {
        (True, "too short to judge")
    }
    (converged,) = result.get_finished_runs("demand change", "trained DQN, preset=paper")
    (earlier,) = result.get_finished_runs("longest", "DQN, preset=paper")
    assert converged.settings["model"] == f"runs/{earlier.key}"


@pytest.fixture
def dry_run(monkeypatch):
    """Make `reproduce` return its task matrix, without running it."""

    def build_matrix(document, out):
        study = Study.parse(document)
        validate_study(study)
        return Matrix(study, out)

    monkeypatch.setattr(reproductions, "study", build_matrix)


def test_admire_agents_train_equally_long_on_evaluated_day(dry_run, tmp_path):
    trainings = [task for task in sw.reproduce("admire", tmp_path, seeds=2).tasks.values() if task.length]
    presets = Counter(task.settings["preset"] for task in trainings)
    assert presets == dict.fromkeys(("paper", "improved"), 3 * 4 * 2)  # agents, scenarios, seeds
    assert len({(task.length, task.training == "seen") for task in trainings}) == 1


def test_seeds_option_overrides_every_experiment_and_column(dry_run, tmp_path):
    cells = sw.reproduce("dqmc", tmp_path, seeds=4).cells
    assert set(Counter(cell[:2] for cell in cells).values()) == {4}


def test_flow_file_replaces_traffic_of_only_its_network(dry_run, tmp_path):
    scenario = GroomingScenario.load("admire9", {"traffic.flows": 30})
    sw.write_flows(scenario.build_flows(scenario.build_topology()), tmp_path / "day.csv")
    matrix = sw.reproduce("admire", tmp_path, flows=tmp_path / "day.csv", seeds=1)
    instances = {label: builder.build_instance(0) for label, builder in matrix.builders.items()}
    assert [instance.count for instance in instances.values() if instance.inputs] == [15, 30, None]
    assert all(bool(instance.generator) == label.startswith("GEANT") for label, instance in instances.items())
    with pytest.raises(sw.InputError, match="flow files are for admire"):
        sw.reproduce("dqmc", tmp_path, flows=tmp_path / "day.csv")
