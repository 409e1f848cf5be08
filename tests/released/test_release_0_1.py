"""Results that version 0.1.0 saved open completely, through the names that its docs show.

That version wrote everything in saved-0.1 from its inputs/. Never regenerate those files: add new ones.
"""

import json
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from safetensors.numpy import load_file

import slicewave as sw
from slicewave.service.app import create_app
from slicewave.service.controller import Controller
from slicewave.service.setup import configure
from tests.released.comparison import read_expected, restrict_to_keys

pytestmark = pytest.mark.usefixtures("in_process_studies")

SAVED_DIRECTORY = "saved-0.1"
KITE = "inputs/kite.json"
SLICES = "inputs/slices.jsonl"
DAY = "inputs/day.csv"


def test_run_with_failures_verifies_and_has_report():
    expected = read_expected("run")
    assert restrict_to_keys(sw.verify("run").summary(), expected) == expected
    assert expected["dropped"] == 1
    assert "link Site a - Site b fails" in sw.write_report("run").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["plan", "plan-online"])
def test_plan_keeps_lightpaths_routes_and_loads(name):
    expected = read_expected(name)
    result = sw.read_grooming(Path(name))
    actual = {
        "lightpaths": [
            [lightpath.wavelength, lightpath.path, lightpath.links] for lightpath in result.lightpaths
        ],
        "chains": dict(result.plan.chains),
        "blocked": dict(result.blocked),
        "splits": result.splits,
        "load_gbps": result.load_gbps.tolist(),
        "holds_on_day": sw.verify(name, DAY).holds,
        "holds_on_its_own": sw.verify(name, "inputs/flows.csv").holds,
    }
    assert json.loads(json.dumps(actual)) == expected
    summary = json.loads(Path(name, "summary.json").read_bytes())
    del summary["version"], summary["format_version"]
    assert restrict_to_keys(result.summary(), summary) == summary


def test_report_of_plan_is_regenerated():
    page = Path("plan-online/report.html")
    page.write_bytes(page.read_bytes() + b"<!-- stale report -->")
    assert b"stale report" not in sw.write_report("plan-online").read_bytes()


@pytest.mark.parametrize(
    ("agent", "settings"),
    [*((agent, {"frozen": True}) for agent in ("dqmc", "dqn", "dqmc-graph")), ("priced-search", {})],
)
def test_placement_model_reproduces_decisions(agent, settings):
    run = sw.place(KITE, SLICES, solver=agent, settings={"model": f"models/{agent}", **settings})
    actual = [decision.get("hosts") for decision in run.decisions]
    expected = read_expected("models")[agent]["decided"]
    if agent == "priced-search":  # its model only prices a search, which may break ties differently
        actual = list(map(bool, actual))
        expected = list(map(bool, expected))
    assert actual == expected


@pytest.mark.parametrize("agent", ["tuned-weights", "admire", "dgat", "admire-plus"])
def test_grooming_model_reproduces_routes(agent):
    plan = sw.groom(KITE, DAY, agent, model=f"models/{agent}").plan
    routes = {flow: ["".join(lightpath.path) for lightpath in plan.route(flow)] for flow in plan.chains}
    assert routes == read_expected("models")[agent]["decided"]


@pytest.mark.parametrize("agent", ["dqmc", "dqn", "dqmc-graph", "priced-search", "tuned-weights"])
def test_checkpoint_resumes_with_same_tensors(agent):
    expected = read_expected("models")[agent]
    directory = Path("models", agent)
    files = [directory / "model.safetensors", directory / "checkpoint.safetensors"]

    def load_tensors():
        return [{name: tensor.tolist() for name, tensor in load_file(file).items()} for file in files]

    before = load_tensors()
    options = {"count": expected["count"], "settings": expected["settings"]}
    files[0].unlink()
    sw.train(agent, expected["network"], expected["inputs"], out=directory, resume=True, **options)
    assert restrict_to_keys(load_tensors(), before) == before


@pytest.mark.parametrize("name", ["placers", "groomers"])
def test_study_keeps_means_and_resumes(name):
    expected = read_expected(f"study-{name}")
    directory = Path(f"study-{name}")
    result = sw.StudyResult(directory)
    means = {solver: result.mean("kite", solver, expected["metric"]).mean for solver in expected["means"]}
    assert means == pytest.approx(expected["means"])
    assert [finding.verdict for finding in result.evaluate_claims()] == expected["verdicts"]
    page = sw.write_report(directory).read_text(encoding="utf-8")
    assert all(solver in page for solver in expected["means"])
    runs = set(directory.glob("runs/*/*"))
    resumed = sw.study(f"inputs/{name}.toml", directory, workers=1, report=False)
    assert (len(resumed.runs), resumed.failures) == (len(result.runs), [])
    assert runs <= set(directory.glob("runs/*/*"))


def test_controller_keeps_slices_flows_failures_and_lightpath_ids():
    expected = read_expected("controller")
    controller = Controller(configure(KITE, rules={"headroom": 0.1}), Path("controller.db"))
    with TestClient(create_app(controller, token="t"), headers={"Authorization": "Bearer t"}) as client:
        actual = {endpoint: client.get(f"/v1/{endpoint}").json() for endpoint in expected}
        assert restrict_to_keys(actual, expected) == expected
        ids = {tuple(lightpath["path"]): lightpath["id"] for lightpath in expected["lightpaths"]["items"]}
        decision = client.put("/v1/flows/new", json={"source": "c", "target": "d", "gbps": 1}).json()
        assert [lightpath["id"] for lightpath in decision["lightpaths"]] == [ids["c", "d"]]
        assert decision["set_up"] == []
        release = client.delete("/v1/flows/back").json()
        assert [lightpath["id"] for lightpath in release["tear_down"]] == [ids["c", "a"]]
        assert client.delete("/v1/slices/moves").is_success


@pytest.mark.parametrize("name", ["run", "plan-online", "models/dqmc", "study-placers", "study-groomers"])
def test_force_replaces_exactly_the_saved_files(name):
    Path(name, "notes.csv").touch()
    Path(name, ".partial-k1ll3d_0").mkdir()
    sw.place(KITE, SLICES, solver="grc", out=name, force=True)
    remaining_names = {path.name for path in Path(name).rglob("*") if "runs" not in path.parts} - {"figures"}
    saved = {"summary.json", "substrate.json", "requests.jsonl", "decisions.jsonl", "outcomes.csv"}
    assert remaining_names == {"notes.csv", "signoff.csv", *saved}
