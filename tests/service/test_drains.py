"""Drains over HTTP."""

import pytest

from tests.service.factories import (
    make_flow,
    make_slice,
    open_client,
    take_snapshot,
)


def list_actions(client):
    return [(item["kind"], item["id"], item["action"]) for item in client.get("/v1/changes").json()["items"]]


@pytest.mark.parametrize("transport", ["links", "lightpaths"])
def test_drain_moves_what_it_can_and_survives_restart(state_path, transport):
    with open_client(state_path, transport=transport, periods=1) as client:
        client.put("/v1/slices/pinned", json=make_slice(cpu=2, hosts="bc"))
        movable = make_slice(hosts="ab")
        client.put("/v1/slices/movable", json=movable)
        movable["nodes"][1]["hosts"] = ["b", "d"]
        assert client.patch("/v1/slices/movable", json=movable).json()["hosts"]["y"] == "b"
        client.put("/v1/flows/ending", json=make_flow("ab"))
        before = take_snapshot(client)
        preview = client.put("/v1/drains/nodes/Site b?dry_run=true").json()
        assert take_snapshot(client) == before

        report = client.put("/v1/drains/nodes/b").json()
        assert report == preview
        assert [(item["id"], item["hosts"]["y"]) for item in report["slices"]["moved"]] == [("movable", "d")]
        assert [item["id"] for item in report["remaining"]] == ["pinned", "ending"]
        assert [step["move"] for step in report["rounds"]] == [[{"kind": "slice", "id": "movable"}]]
        assert list_actions(client)[-2:] == [("node", "b", "drained"), ("slice", "movable", "moved")]
        assert client.get("/v1/load").json()["slices"]["nodes"]["cpu"][1] == 0.2
        drained = take_snapshot(client)
    with open_client(state_path, transport=transport) as client:
        assert take_snapshot(client) == drained
        assert client.get("/v1/drains").json() == {"nodes": ["b"], "links": []}
        assert client.put("/v1/flows/new", json=make_flow("ab")).status_code == 409
        assert client.put("/v1/slices/new", json=make_slice(hosts="b")).status_code == 409
        client.delete("/v1/flows/ending")
        assert [item["id"] for item in client.get("/v1/drains/nodes/b").json()["remaining"]] == ["pinned"]
        assert client.delete("/v1/drains/nodes/b").json()["drained"] is False
        assert client.put("/v1/flows/new", json=make_flow("ab")).status_code == 201


def test_drain_and_failure_of_one_link_are_stored_independently(state_path):
    with open_client(state_path) as client:
        for method, url in [("PUT", "failures"), ("PUT", "drains"), ("DELETE", "drains")]:
            client.request(method, f"/v1/{url}/links/ab")
        for method, url in [("PUT", "drains"), ("PUT", "failures"), ("DELETE", "failures")]:
            client.request(method, f"/v1/{url}/links/bc")
        assert client.put("/v1/drains/links/zz").status_code == 404
        assert client.put("/v1/drains/links/cd?network=other").status_code == 409
    with open_client(state_path) as client:
        load = client.get("/v1/load").json()
        assert (load["failed"]["links"], load["drained"]["links"]) == (["ab"], ["bc"])
