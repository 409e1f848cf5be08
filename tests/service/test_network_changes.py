"""PATCH /v1/network."""

import shutil
from pathlib import Path

import pytest

import slicewave as sw
from tests.service.factories import (
    fetch_all,
    make_flow,
    make_slice,
    make_topology,
    open_client,
    take_snapshot,
)

NEW_SITE = {
    "nodes": [{"id": "e", "cpu": 5, "label": "Site e"}],
    "links": [{"id": "ae", "source": "a", "target": "e", "bandwidth": 10, "length_km": 20}],
}


@pytest.mark.parametrize("transport", ["links", "lightpaths"])
def test_added_site_is_usable_and_survives_restart_with_either_file(state_path, transport):
    with open_client(state_path, transport=transport, periods=1) as client:
        client.put("/v1/slices/old", json=make_slice(hosts="ac"))
        before = take_snapshot(client)
        preview = client.patch("/v1/network?dry_run=true", json=NEW_SITE).json()
        assert take_snapshot(client) == before
        assert client.patch("/v1/network", json=NEW_SITE).json() == preview
        assert take_snapshot(client)[1:] == before[1:]
        assert client.put("/v1/slices/new", json=make_slice(hosts="ec")).status_code == 201
        assert client.put("/v1/flows/new", json=make_flow("eb")).status_code == 201
        assert client.put(f"/v1/failures/links/ab?network={before[0]['network']}").status_code == 409
        changes = client.get("/v1/changes").json()["items"]
        assert [
            (item["action"], item["detail"]["nodes"]) for item in changes if item["kind"] == "network"
        ] == [("changed", NEW_SITE["nodes"])]
        after = take_snapshot(client)
        updated_topology = client.controller.setup.topology
    for topology in (make_topology(), updated_topology):
        with open_client(state_path, topology, transport=transport) as client:
            assert take_snapshot(client) == after


@pytest.mark.parametrize(
    ("release", "topology_name", "options"),
    [
        ("0.1", "kite.json", {}),
        ("0.2", "links.csv", {"nodes": "inputs/nodes.csv"}),
    ],
)
def test_state_of_earlier_release_can_be_changed(tmp_path, monkeypatch, release, topology_name, options):
    saved_directory = Path(__file__).parents[1] / "released" / f"saved-{release}"
    state_path = Path(shutil.copy(saved_directory / "controller.db", tmp_path))
    monkeypatch.chdir(saved_directory)
    arguments = options | {"topology": f"inputs/{topology_name}", "state": state_path, "transport": None}
    with open_client(state_path, **arguments) as client:
        running_ids = [item["id"] for item in fetch_all(client, "/v1/flows", status="running")]
        link = client.get("/v1/network").json()["links"][0]
        parallel_link = {key: link[key] for key in ("source", "target", "bandwidth", "length_km")}
        assert client.patch("/v1/network", json={"links": [parallel_link | {"id": "new"}]}).status_code == 200
        assert client.put(f"/v1/drains/links/{link['id']}").json()["remaining"] == []
        assert client.patch("/v1/network", json={"remove_links": [link["id"]]}).status_code == 200
        assert [item["id"] for item in fetch_all(client, "/v1/flows", status="running")] == running_ids
        before = take_snapshot(client)
    with open_client(state_path, **arguments) as client:
        assert take_snapshot(client) == before


def test_removal_is_refused_until_link_is_drained(state_path):
    with open_client(state_path) as client:
        client.put("/v1/slices/s", json=make_slice(hosts="ab"))
        client.put("/v1/flows/f", json=make_flow("ab"))
        before = take_snapshot(client)
        response = client.patch("/v1/network", json={"remove_links": ["ab"]})
        assert (response.status_code, response.json()["drain_first"]) == (409, [{"kind": "link", "id": "ab"}])
        assert [item["id"] for item in response.json()["affected"]] == ["s", "f"]
        assert client.patch("/v1/network", json={"nodes": [{"id": "a", "cpu": 0.5}]}).status_code == 409
        assert take_snapshot(client) == before
        client.put("/v1/drains/links/ab")
        client.put("/v1/failures/links/ab")
        assert client.patch("/v1/network", json={"remove_links": ["ab"]}).status_code == 200
        link = {"id": "ab", "source": "a", "target": "b", "bandwidth": 1, "length_km": 5}
        assert client.patch("/v1/network", json={"links": [link]}).status_code == 200
    with open_client(state_path) as client:
        load = client.get("/v1/load").json()
        assert load["failed"] == load["drained"] == {"nodes": [], "links": []}


def test_new_length_updates_latency_and_new_link_gives_backup(state_path):
    line = make_topology("ab", bandwidth=None)
    with open_client(state_path, line, transport="lightpaths") as client:
        client.put("/v1/slices/s", json=make_slice(hosts="ab"))
        assert client.put("/v1/flows/f", json=make_flow() | {"source": "Site a", "protected": True}).json()[
            "unprotected"
        ]
        change = {"nodes": [{"id": "a", "label": "Renamed"}], "links": [{"id": "ab", "length_km": 40}]}
        assert len(client.patch("/v1/network", json=change).json()["updated"]) == 2
        assert client.get("/v1/flows/f").json()["latency_us"] == 40 * 5
        assert client.get("/v1/slices/s").json()["paths"][0]["latency_ms"] == 0.2
        change = {"links": [{"id": "second", "source": "a", "target": "b", "length_km": 50}]}
        (moved,) = client.patch("/v1/network", json=change).json()["flows"]["moved"]
        assert (moved["backup"][0]["links"], moved["unprotected"]) == (["second"], None)
        before = take_snapshot(client)
    with open_client(state_path, line, transport="lightpaths") as client:
        assert take_snapshot(client) == before


def test_removal_tears_down_only_idle_lightpath_of_plan_on_that_link(state_path):
    flows = sw.Flows.from_flows([sw.Flow("moving", "a", "b", [1]), sw.Flow("released", "c", "d", [1])])
    result = sw.groom(make_topology(), flows, solver="min-lp")
    with open_client(state_path, existing=result) as client:
        client.delete("/v1/flows/released")
        client.put("/v1/drains/links/ab")
        report = client.patch("/v1/network", json={"remove_links": ["ab"]}).json()
        assert [lightpath["id"] for lightpath in report["flows"]["tear_down"]] == ["0"]
        client.delete("/v1/flows/moving")
    with open_client(state_path, existing=result) as client:
        assert [(item["id"], item["use"]) for item in fetch_all(client, "/v1/lightpaths")] == [("1", "idle")]


@pytest.mark.parametrize(
    ("change", "expected_text"),
    [
        ([], "should be an object"),
        ({"link": []}, '"links"'),
        ({"links": [{"id": "ab", "length_km": -1}]}, "length_km"),
        ({"links": [{"id": "az", "source": "a", "target": "z", "bandwidth": 1}]}, "target"),
        ({"links": [{"id": "ac", "source": "a", "target": "c"}]}, "bandwidth"),
        ({"nodes": [{"id": "e"}]}, "cpu"),
        ({"remove_nodes": ["z"]}, "remove_nodes"),
    ],
)
def test_malformed_change_names_field_and_changes_nothing(client, change, expected_text):
    before = take_snapshot(client)
    response = client.patch("/v1/network", json=change)
    assert response.status_code == 422
    assert expected_text in response.json()["reason"]
    assert (take_snapshot(client), client.get("/v1/changes").json()["items"]) == (before, [])


def test_signal_quality_follows_changes_and_reopens_without_gnpy(state_path, monkeypatch):
    pytest.importorskip("gnpy", reason="GNPy installs only on Python 3.11 and 3.12")
    line = make_topology("ab", wavelengths=None)
    with open_client(state_path, line, equipment="default", margin_db=1, periods=1) as client:
        assert client.put("/v1/flows/f", json=make_flow(gbps=100)).status_code == 201
        (short,) = fetch_all(client, "/v1/lightpaths")
        assert (
            client.patch("/v1/network", json={"links": [{"id": "ab", "length_km": 9000}]}).status_code == 409
        )
        assert (
            client.patch("/v1/network", json={"links": [{"id": "ab", "length_km": 100}]}).status_code == 200
        )
        before = take_snapshot(client)
        assert 0 < before[-1][0]["margin_db"] < short["margin_db"]
    monkeypatch.setattr("slicewave.physical.library.is_gnpy_installed", lambda: False)
    with open_client(state_path, line, state=state_path) as client:
        assert client.get("/v1/lightpaths").json()["items"] == before[-1]
        response = client.patch("/v1/network", json={"links": [{"id": "ab", "length_km": 30}]})
        assert (response.status_code, "gnpy" in response.json()["reason"].lower()) == (422, True)


def test_conflicting_change_names_field_and_remedy(client):
    client.put("/v1/slices/s", json=make_slice(cpu=5, hosts="ab"))
    change = {"nodes": [{"id": "c", "cpu": 1}, {"id": "a", "cpu": 1}]}
    reason = client.patch("/v1/network", json=change).json()["reason"]
    assert reason.startswith("nodes[1].cpu: the change would break 1 slice")
    assert 'first drain "node a"' in reason
    client.put("/v1/drains/nodes/a")
    reason = client.patch("/v1/network", json={"remove_nodes": ["a"]}).json()["reason"]
    assert reason.startswith("remove_nodes[0]: ")
    assert reason.endswith("they remain after the drain, so release them first")
