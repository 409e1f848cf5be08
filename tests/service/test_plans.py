"""Starting a state from a plan, and saving the live state as one."""

import io
import zipfile
from dataclasses import replace

import pytest

import slicewave as sw
from slicewave.service.controller import Controller
from slicewave.service.setup import configure
from tests.service.factories import (
    fetch_all,
    make_flow,
    make_slice,
    make_topology,
    open_client,
    take_snapshot,
)

MESH = make_topology("ab bc cd de ea ac bd", bandwidth=None, wavelengths=4)
BARE_MESH = replace(MESH, wavelengths=None, wavelength_gbps=None)
FLOWS = sw.Flows.from_flows(
    [
        sw.Flow("plain", "a", "d", [4, 2], max_latency_us=900),
        sw.Flow("protected", "b", "e", [3, 5], protection="1+1"),
        sw.Flow("avoiding", "a", "b", [1, 1], avoid=["ab"]),
    ]
)


@pytest.fixture
def plan_directory(tmp_path):
    sw.groom(MESH, FLOWS, solver="min-lp", headroom=0.2, out=tmp_path / "plan")
    return tmp_path / "plan"


def download_plan(client, directory):
    zipfile.ZipFile(io.BytesIO(client.get("/v1/plan").content)).extractall(directory)
    assert sw.verify(directory).holds
    return sw.read_grooming(directory)


def test_state_starts_with_plan_and_reopens_without_it(state_path, plan_directory):
    plan = sw.read_grooming(plan_directory).plan
    with open_client(state_path, BARE_MESH, transport=None, existing=plan_directory) as client:
        for decision in fetch_all(client, "/v1/flows"):
            for key, chains in (("lightpaths", plan.chains), ("backup", plan.backups)):
                expected_ids = plan.get_ids(chains.get(decision["id"], ()))
                assert [int(item["id"]) for item in decision.get(key, ())] == list(expected_ids)
        assert client.put("/v1/flows/above-headroom", json=make_flow(gbps=9)).status_code == 409
        assert client.delete("/v1/flows/avoiding").json()["tear_down"] == []
        again = client.put("/v1/flows/avoiding", json=make_flow() | {"avoid": "ab"})
        assert again.status_code == 201
        assert not {item["id"] for item in again.json()["set_up"]} & set(map(str, plan.lightpath_ids))
        client.delete("/v1/flows/plain")
        before = take_snapshot(client)
        assert len(before[3]) >= len(plan.lightpaths)
    for options in ({"existing": plan_directory}, {"state": state_path}):
        with open_client(state_path, BARE_MESH, transport=None, **options) as client:
            assert take_snapshot(client) == before


def test_plan_is_refused_for_another_state_or_stricter_rules(state_path, plan_directory):
    with pytest.raises(sw.InputError, match="lacks capacity"):
        configure(MESH, existing=plan_directory, headroom=0.6)
    Controller(configure(MESH, headroom=0.2, periods=2), state_path).store.close()
    with pytest.raises(sw.InputError, match="not created from this plan"):
        Controller(configure(MESH, existing=plan_directory), state_path)


def test_retired_link_is_not_served(state_path, plan_directory):
    result = sw.groom(MESH, FLOWS, existing=plan_directory, solver="min-lp", retire_link="bd")
    for options in ({"existing": result}, {}):
        with open_client(state_path, MESH, **options) as client:
            assert "bd" not in [link["id"] for link in client.get("/v1/network").json()["links"]]


def test_saved_plan_has_live_routes_and_is_accepted(state_path, plan_directory, tmp_path):
    with open_client(state_path, MESH, transport=None, existing=plan_directory) as client:
        body = make_slice(bandwidth=[2, 1], hosts="ce")
        body["links"][0]["reverse_bandwidth"] = 3
        client.put("/v1/slices/s", json=body)
        client.put("/v1/flows/homed", json=make_flow("ac") | {"backup_target": "d"})
        result = download_plan(client, tmp_path / "live")
        lightpaths = fetch_all(client, "/v1/lightpaths")
        assert sorted((item.wavelength, list(item.links)) for item in result.lightpaths) == sorted(
            (item["wavelength"], item["links"]) for item in lightpaths
        )
        demands = {flow.id: (flow.source, flow.gbps) for flow in result.flows}
        assert (demands["slice:s:0"], demands["slice:s:0/back"]) == (("c", [2, 1]), ("e", [3, 3]))
        (tmp_path / "download.zip").write_bytes(client.get("/v1/plan").content)
        assert sw.write_report(tmp_path / "download.zip") == tmp_path / "download" / "report.html"
        extended = sw.groom(MESH, result.flows, existing=tmp_path / "live", solver="min-lp")
        assert (extended.rerouted, extended.new_transceivers) == ([], 0)

        assert "homed" in client.put("/v1/failures/nodes/c").json()["flows"]["switched"]
        result = download_plan(client, tmp_path / "failed")
        assert [(flow.target, flow.backup_target) for flow in result.flows if flow.id == "homed"] == [
            ("d", "c")
        ]
        assert "Site c" in " ".join(result.notes)


def test_saved_plan_omits_detour_limit_that_switched_flow_exceeds(state_path, tmp_path):
    ring = make_topology()
    ring = replace(ring, links=tuple(link._replace(length_km=500) for link in ring.links))
    with open_client(state_path, ring, max_stretch=1, periods=1) as client:
        client.put("/v1/flows/f", json=make_flow() | {"protected": True})
        assert download_plan(client, tmp_path / "before").rules.max_stretch == 1
        client.put("/v1/failures/links/ab")
        assert "max_stretch=1 is omitted" in " ".join(download_plan(client, tmp_path / "after").notes)


def test_download_is_accepted_without_unzipping(state_path, tmp_path):
    archive = tmp_path / "live.zip"
    with open_client(state_path, MESH, periods=2) as client:
        client.put("/v1/flows/plain", json=make_flow("ad", [4, 2]))
        archive.write_bytes(client.get("/v1/plan").content)
    assert sw.verify(archive, cuts=True).holds
    assert sw.groom(MESH, FLOWS, existing=archive, solver="min-lp").problem.existing.chains.keys() == {
        "plain"
    }
    with open_client(tmp_path / "second.db", MESH, existing=archive) as client:
        assert [item["id"] for item in fetch_all(client, "/v1/flows")] == ["plain"]
    assert sw.defragment(archive, 1).plan.chains.keys() == {"plain"}
    with pytest.raises(sw.InputError, match=r"live\.zip: .*unzip it first"):
        sw.export_gnpy(archive)
    archive.write_text('{"code": "unauthorized"}')
    with pytest.raises(sw.InputError, match=r"live\.zip: .*download it again"):
        sw.verify(archive)


def test_stopped_state_is_saved_as_plan(state_path, tmp_path):
    with pytest.raises(sw.InputError, match="no such state file"):
        sw.serve(MESH, state_path, save_plan=tmp_path / "saved")
    with open_client(state_path, MESH, transport=None, periods=2) as client:
        client.put("/v1/slices/s", json=make_slice(hosts="ac"))
        live = download_plan(client, tmp_path / "live")
    sw.serve(MESH, state_path, save_plan=tmp_path / "saved")
    assert sw.read_grooming(tmp_path / "saved").plan == live.plan


def test_empty_state_is_saved_as_empty_plan(client, tmp_path):
    assert download_plan(client, tmp_path / "empty").lightpaths == ()
