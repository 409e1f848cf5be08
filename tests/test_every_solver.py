"""Each solver in the registries gives the same answer through every interface that offers it."""

import json
from pathlib import Path

import pytest

import slicewave as sw
from slicewave.api import grooming, placement
from slicewave.api.training import TRAINERS
from tests.cli.commands import run_command
from tests.service.factories import open_client

SAVED = Path(__file__).parent / "released/saved-0.1"
KITE = str(SAVED / "inputs/kite.json")
SLICES = str(SAVED / "inputs/slices.jsonl")
DAY = str(SAVED / "inputs/day.csv")
PLACEMENT_NAMES = list(placement.SOLVERS.entries)
GROOMING_NAMES = list(grooming.SOLVERS.entries)


def make_settings(solver):
    """Give an agent a small model, and an update period too long for it to load JAX."""
    model = {"model": str(SAVED / "models" / solver)} if solver in TRAINERS else {}
    return model | ({"update_period": 100} if solver.startswith("dq") else {})


def run_json_command(capsys, solver, *arguments):
    options = [f"--set={key}={value}" for key, value in make_settings(solver).items()]
    exit_code, stdout, _ = run_command(capsys, *arguments, "--solver", solver, *options, "--json")
    assert exit_code == 0
    return json.loads(stdout)


def run_study(directory, job, scenario, solvers):
    document = {"job": job, "seeds": 1, "scenarios": [scenario], "solvers": solvers}
    result = sw.study(document, directory, workers=1, report=False)
    assert result.failures == []
    return {run.solver: run.metrics for run in result.runs}


@pytest.fixture(scope="module")
def placement_study(tmp_path_factory):
    solvers = [{"solver": name, "settings": make_settings(name)} for name in PLACEMENT_NAMES]
    return run_study(
        tmp_path_factory.mktemp("study"), "placement", {"network": KITE, "requests": SLICES}, solvers
    )


@pytest.fixture(scope="module")
def grooming_study(tmp_path_factory):
    solvers = [{"solver": name, "settings": make_settings(name)} for name in GROOMING_NAMES]
    return run_study(tmp_path_factory.mktemp("study"), "grooming", {"network": KITE, "flows": DAY}, solvers)


@pytest.mark.parametrize("solver", PLACEMENT_NAMES)
def test_placement_solver_agrees_across_api_cli_study_and_controller(
    solver, placement_study, capsys, tmp_path
):
    run = sw.place(KITE, SLICES, solver=solver, settings=make_settings(solver))
    assert run.accepted >= 4
    assert (
        run_json_command(capsys, solver, "place", KITE, SLICES)["r2c"]
        == placement_study[solver]["r2c"]
        == run.r2c
    )
    first = json.loads(Path(SLICES).read_text().splitlines()[0])
    with open_client(tmp_path / "state", KITE, solver=solver, settings=make_settings(solver)) as client:
        reply = client.put("/v1/slices/s0", json={key: first[key] for key in ("nodes", "links")})
    assert reply.json()["paths"] == run.decisions[0]["paths"]


@pytest.mark.parametrize("solver", GROOMING_NAMES)
def test_grooming_solver_agrees_across_api_cli_study_and_controller(solver, grooming_study, capsys, tmp_path):
    result = sw.groom(KITE, DAY, solver, make_settings(solver))
    assert not result.blocked
    assert run_json_command(capsys, solver, "groom", KITE, DAY)["wavelength_links"] == result.wavelength_links
    with_study_rules = sw.groom(
        KITE, DAY, solver, make_settings(solver), one_way=False, max_stretch="default"
    )
    assert grooming_study[solver]["wavelength_links"] == with_study_rules.wavelength_links
    if result.kind == "online":
        with open_client(
            tmp_path / "state", KITE, solver=solver, settings=make_settings(solver), periods=2
        ) as client:
            reply = client.put("/v1/flows/0", json={"source": "a", "target": "b", "gbps": [1, 2]})
        paths = [tuple(lightpath["path"]) for lightpath in reply.json()["lightpaths"]]
        assert paths == [lightpath.path for lightpath in result.plan.route("0")]


def test_study_trains_each_placement_agent(tmp_path):
    """The grooming agents share one training function, which tests/studies/test_runner.py covers."""
    solvers = [
        {"solver": name, "train": {"count": 4, "settings": {"pairs": 1} if name == "priced-search" else {}}}
        for name in PLACEMENT_NAMES
        if name in TRAINERS
    ]
    metrics = run_study(
        tmp_path, "placement", {"network": str(SAVED / "inputs/busy.toml"), "count": 4}, solvers
    )
    assert [(values["requests"], values["training_cpu_seconds"] > 0) for values in metrics.values()] == [
        (4, True)
    ] * len(solvers)
