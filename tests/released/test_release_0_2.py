"""Results that version 0.2.0 saved open completely, through the names that its docs show.

That version wrote everything in saved-0.2 from its inputs/, and labelled it format 1 and version 0.1.0.
Never regenerate those files: add new ones.
"""

import json
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

import slicewave as sw
from slicewave.service.app import create_app
from slicewave.service.controller import Controller
from slicewave.service.setup import configure
from tests.released.comparison import read_expected, restrict_to_keys

pytestmark = pytest.mark.usefixtures("in_process_studies")

SAVED_DIRECTORY = "saved-0.2"
LINKS = "inputs/links.csv"
NODES = "inputs/nodes.csv"


@pytest.mark.parametrize("name", ["plan-protected", "plan-grown"])
def test_plan_keeps_lightpaths_routes_backups_and_cost(name):
    result = sw.read_grooming(name)
    actual = {
        "lightpaths": [list(lightpath[:4]) for lightpath in result.lightpaths],
        "chains": dict(result.plan.chains),
        "backups": dict(result.plan.backups),
        "unprotected": sorted(result.plan.unprotected),
        "splits": result.splits,
        "load_gbps": result.load_gbps.tolist(),
        "cost": result.cost,
    }
    assert json.loads(json.dumps(actual)) == read_expected(name)
    assert sw.verify(name).holds
    assert sw.verify(name, sites=True).holds
    assert sw.verify(name).holds
    assert "Alder" in sw.write_report(name).read_text(encoding="utf-8")


def test_plan_grows_from_its_original_input_files():
    earlier = sw.read_grooming("plan-grown")
    result = sw.groom(LINKS, "inputs/year2.csv", nodes=NODES, existing="plan-grown")
    assert result.topology.links == earlier.topology.links
    assert set(earlier.lightpaths) <= set(result.lightpaths)
    assert {flow: result.plan.route(flow) for flow in result.plan.chains} == {
        flow: earlier.plan.route(flow) for flow in earlier.plan.chains
    }
    assert set(earlier.plan.backups) <= set(result.plan.backups)


@pytest.mark.parametrize("name", ["run-moves", "routing-run"])
def test_run_keeps_its_metrics_and_has_a_report(name):
    expected = read_expected(name)
    assert restrict_to_keys(sw.verify(name).summary(), expected) == expected
    assert "Elm" in sw.write_report(name).read_text(encoding="utf-8")


def test_study_keeps_its_means_and_resumes():
    expected = read_expected("study-routers")
    directory = Path("study-routers")
    result = sw.StudyResult(directory)
    means = {solver: result.mean("ring", solver, expected["metric"]).mean for solver in expected["means"]}
    assert means == pytest.approx(expected["means"])
    assert "lookahead" in sw.write_report(directory).read_text(encoding="utf-8")
    saved_runs = set(directory.glob("runs/*/*"))
    resumed = sw.study("inputs/routers.toml", directory, workers=1, report=False)
    assert (len(resumed.runs), resumed.failures) == (len(result.runs), [])
    assert saved_runs <= set(directory.glob("runs/*/*"))


def test_controller_keeps_backups_failures_and_lightpath_ids():
    expected = read_expected("controller")
    del expected["load"]["network"]  # the id of this release also covers the wavelengths and the line rate
    rules = {"modes": "inputs/modes.csv"}
    config = configure(LINKS, nodes=NODES, wavelengths=32, periods=2, rules=rules, max_moves=2)
    app = create_app(Controller(config, Path("controller.db")), token="t")
    with TestClient(app, headers={"Authorization": "Bearer t"}) as client:
        for endpoint, body in expected.items():
            assert restrict_to_keys(client.get(f"/v1/{endpoint}").json(), body) == body, endpoint
        flow = next(flow for flow in expected["flows"]["items"] if flow["id"] == "west")
        failure = client.put(f"/v1/failures/links/{flow['lightpaths'][0]['links'][0]}").json()
        assert "west" in failure["flows"]["switched"]
        lightpaths = client.get("/v1/flows/west").json()["lightpaths"]
        assert [lightpath["id"] for lightpath in lightpaths] == [backup["id"] for backup in flow["backup"]]
