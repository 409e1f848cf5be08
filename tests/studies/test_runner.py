import csv
import shutil

import numpy as np
import pytest

import slicewave as sw
from slicewave.scenarios.grooming import GroomingScenario
from tests.studies.factories import (
    collect_metrics,
    make_grooming_study,
    make_placement_study,
    write_study_with_user_solvers,
)

STUDY = """
job = "placement"
seeds = [3, 5, 8]
baseline = "=grc"
solvers = ["own:Crashing", "own:Random", "own:Faulty", "monte-carlo", { name = "=grc", solver = "grc" }]
scenarios = [{ network = "bteurope", count = 60, warmup = 10, with.requests.mean_gap = 0.5 }]

[[claims]]
claim = "GRC accepts more than one random try"
scenario = "bteurope"
solver = "=grc"
metric = "acceptance"
window = [30, 60]
against = "own:Random"
at_least = 0
"""


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    file = write_study_with_user_solvers(tmp_path_factory.mktemp("study"), STUDY)
    return sw.study(file, file.parent / "out", workers=2)


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def run_placement(solver, seed):
    changes = {"requests.mean_gap": 0.5}
    return sw.place("bteurope", solver=solver, seed=seed, count=60, warmup=10, changes=changes)


def test_result_rows_equal_direct_runs_with_same_seed(result):
    table = [row for row in read_rows(result.directory / "results.csv") if row["solver"] == "monte-carlo"]
    assert [row["seed"] for row in table] == ["3", "5", "8"]
    for row in table:
        run = run_placement("monte-carlo", int(row["seed"]))
        assert [float(row[name]) for name in ("requests", "mean_r2c", "r2c")] == [50, run.mean_r2c, run.r2c]


def test_means_and_paired_differences_follow_from_the_runs(result):
    values, baseline = (
        np.array([run_placement(name, seed).r2c for seed in (3, 5, 8)]) for name in ("monte-carlo", "grc")
    )
    (row,) = (
        row
        for row in read_rows(result.directory / "means.csv")
        if (row["solver"], row["metric"]) == ("monte-carlo", "r2c")
    )
    assert row["baseline"] == "'=grc"  # text, not a formula
    assert float(row["mean"]) == pytest.approx(values.mean())
    high = (values - baseline).mean() + 4.3027 * (values - baseline).std(ddof=1) / 3**0.5
    assert float(row["difference_high"]) == pytest.approx(high, abs=1e-5)


def test_window_averages_only_its_requests(result):
    expected = {seed: run_placement("grc", seed).history["accepted"][30:].mean() for seed in (3, 5, 8)}
    assert result.values("bteurope", "=grc", "acceptance", (30, 60)) == pytest.approx(expected)
    random = result.mean("bteurope", "own:Random", "acceptance", (30, 60)).mean
    (finding,) = result.evaluate_claims()
    assert finding.ours.mean == pytest.approx(np.mean(list(expected.values())) - random)


def test_error_or_a_crash_fails_only_its_own_runs(result):
    errors = {run.solver: run.error for run in result.failures}
    assert (len(result.runs), len(result.failures)) == (15, 6)
    assert "ZeroDivisionError: division by zero (own.py, line" in errors["own:Faulty"]
    assert "status 9" in errors["own:Crashing"]
    assert "ZeroDivisionError" in (result.directory / "report.html").read_text(encoding="utf-8")


def test_resumed_study_runs_only_missing_tasks_and_keeps_user_files(result, tmp_path):
    file = write_study_with_user_solvers(
        tmp_path, STUDY.replace('"own:Crashing", ', "").replace('"own:Faulty", ', "")
    )
    out = shutil.copytree(result.directory, tmp_path / "out")
    (out / "figures/mine.svg").touch()
    damaged = result.get_finished_runs("bteurope", "own:Random")[1]
    (out / "runs" / damaged.key / "result.json").write_text("{")
    resumed = sw.study(file, out, report=False)
    assert resumed.computed == 1
    assert collect_metrics(resumed).items() <= collect_metrics(result).items()
    assert [path.name for path in (out / "figures").iterdir()] == ["mine.svg"]
    assert sw.study(file, out, report=False).computed == 0


def test_directory_with_other_content_is_rejected(result, tmp_path):
    with pytest.raises(sw.InputError, match="holds the study"):
        sw.study(make_placement_study(title="Another"), result.directory)
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(sw.InputError, match="not part of a result"):
        sw.study(make_placement_study(), tmp_path, force=True)
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_training_excludes_evaluated_day_unless_seen(tmp_path):
    solvers = [
        {"name": "unseen", "solver": "tuned-weights", "train": {"settings": {"days": 1}}},
        {"name": "seen", "solver": "tuned-weights", "train": {"seen": True}},
        {"solver": "planner", "settings": {"effort": 0.05}},
        "min-wl",
    ]
    changes = {"traffic.flows": 60}
    scenarios = [
        {"network": "admire9", "with": changes, "objective": "latency", "sweep": {"count": [30, 60]}}
    ]
    result = sw.study(
        make_grooming_study(seeds=[4], scenarios=scenarios, solvers=solvers), tmp_path / "out", workers=1
    )
    scenario = GroomingScenario.load("admire9", changes)
    topology = scenario.build_topology(4)
    evaluated_day, other_day = (scenario.build_flows(topology, 4, day) for day in (0, 1))
    for name, day in (("seen", evaluated_day), ("unseen", other_day)):
        model = sw.train(
            "tuned-weights",
            topology,
            day,
            objective="latency",
            out=tmp_path / name,
            settings=scenario.rules.get_explicit_fields(),
        )
        (run,) = result.get_finished_runs("admire9, count=60", name)
        assert read_rows(result.directory / run.settings["model"] / "curve.csv") == read_rows(
            model.model / "curve.csv"
        )
        plan = sw.groom(topology, evaluated_day, "tuned-weights", model=model.model)
        assert run.metrics["mean_latency_us"] == plan.mean_latency_us
    assert result.values("admire9, count=30", "planner", "flows") == {4: 30}
    assert result.get_finished_runs("admire9, count=30", "planner")[0].objective == "latency"
    assert result.values("admire9", "min-wl", "gap") == {}  # it does not minimise latency
    assert "planner (offline)" in (result.directory / "tables.tex").read_text()
