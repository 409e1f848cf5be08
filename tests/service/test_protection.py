"""Protected flows, modes and stored rules in the controller."""

import random

import pytest

from slicewave import InputError, read_topology
from tests.service.factories import (
    fetch_all,
    make_flow,
    make_slice,
    make_topology,
    open_client,
    take_snapshot,
)


def make_protected_flow(endpoints, gbps=1):
    return make_flow(endpoints, gbps) | {"protected": True}


def list_ids(lightpaths):
    return [lightpath["id"] for lightpath in lightpaths]


def test_flow_switches_to_backup_and_gets_new_backup_after_repair(tmp_path):
    with open_client(tmp_path / "state") as client:
        before = take_snapshot(client)
        assert client.put("/v1/flows/x?dry_run=true", json=make_protected_flow("ab")).json()["backup"]
        assert take_snapshot(client) == before
        decision = client.put("/v1/flows/x", json=make_protected_flow("ab")).json()
        assert list_ids(decision["set_up"]) == list_ids(decision["lightpaths"] + decision["backup"])
        report = client.put("/v1/failures/links/ab").json()["flows"]
        assert (report["switched"], report["unprotected"], report["set_up"]) == (["x"], ["x"], [])
        [moved] = report["moved"]
        assert (moved["lightpaths"], moved["backup"]) == (decision["backup"], [])
        assert moved["unprotected"].startswith("every route crosses link")
        assert client.get("/v1/failures/links/ab").json()["moved"][0]["now"] == "unprotected"
        snapshot = take_snapshot(client)
    with open_client(tmp_path / "state") as client:
        assert take_snapshot(client) == snapshot
        report = client.delete("/v1/failures/links/ab").json()["flows"]
        assert report["unprotected"] == []
        assert [lightpath["links"] for lightpath in report["moved"][0]["backup"]] == [["ab"]]


def test_no_single_link_failure_loses_a_protected_flow(tmp_path):
    topology = read_topology("sndlib/polska").with_capacities(wavelengths=96, cpu=1, bandwidth=1)
    rng = random.Random(0)
    rules = {"modes": "illustrative", "max_stretch": 1.5}
    with open_client(tmp_path / "state", topology, periods=2, rules=rules) as client:
        items = []
        for id in range(80):
            endpoints = rng.sample(list(topology.node_index), 2)
            gbps = [rng.randint(10, 100) for _ in range(2)]
            items.append(make_flow(endpoints, gbps) | {"id": id, "protected": id % 4 > 0})
        assert {item["status"] for item in client.post("/v1/flows", json=items).json()["items"]} == {201}
        for link in topology.links:
            entries = fetch_all(client, "/v1/flows")
            backups = {entry["id"]: entry["backup"] for entry in entries if entry.get("backup")}
            assert len(backups) == 60
            affected_ids = {
                entry["id"]
                for entry in entries
                if any(link.id in lightpath["links"] for lightpath in entry.get("lightpaths", ()))
            }
            report = client.put(f"/v1/failures/links/{link.id}").json()["flows"]
            assert set(report["switched"]) == affected_ids & backups.keys()
            assert all(
                entry["lightpaths"] == backups[entry["id"]]
                for entry in report["moved"]
                if entry["id"] in report["switched"]
            )
            client.delete(f"/v1/failures/links/{link.id}")
        snapshot = take_snapshot(client)
    with pytest.raises(InputError, match="the same --modes"), open_client(tmp_path / "state", topology):
        pass
    with open_client(tmp_path / "state", topology, rules={"modes": "illustrative"}) as client:
        assert take_snapshot(client) == snapshot
        assert all(lightpath["mode"] for lightpath in fetch_all(client, "/v1/lightpaths"))


def test_state_keeps_its_model_and_rejects_another(tmp_path):
    with open_client(tmp_path / "state", rules={"one_way": True}) as client:
        client.put("/v1/flows/x", json=make_flow("ab"))
    with open_client(tmp_path / "state") as client:
        assert client.put("/v1/flows/y", json=make_flow("ba")).json()["set_up"]
    with (
        pytest.raises(InputError, match="one_way = True"),
        open_client(tmp_path / "state", rules={"one_way": False}),
    ):
        pass
    with open_client(tmp_path / "duplex", make_topology()) as client:
        client.put("/v1/flows/x", json=make_flow("ab"))
        assert not client.put("/v1/flows/y", json=make_flow("ba")).json()["set_up"]


def test_dry_run_rollback_gives_no_backup_the_capacity_of_affected_entries(tmp_path):
    protected_slice = make_slice(hosts="ab")
    protected_slice["links"][0]["protected"] = True
    with open_client(tmp_path / "state", make_topology(wavelengths=1)) as client:
        client.put("/v1/slices/protected", json=protected_slice)
        client.put("/v1/failures/links/cd")
        client.put("/v1/slices/filler", json=make_slice(bandwidth=10, hosts="bc"))
        client.delete("/v1/failures/links/cd")
        client.put("/v1/flows/filler", json=make_flow("cb", 10))
        assert client.put("/v1/flows/protected", json=make_protected_flow("ab")).json()["unprotected"]
        before = take_snapshot(client)
        report = client.put("/v1/failures/links/bc?dry_run=true").json()
        assert [len(report[collection]["lost"]) for collection in ("slices", "flows")] == [1, 1]
        assert take_snapshot(client) == before
        assert client.get("/health").json()["status"] == "ok"


@pytest.mark.parametrize("method", ["DELETE", "PATCH", "POST"])
def test_backup_is_reserved_in_freed_capacity(state_path, method):
    with open_client(state_path, make_topology(wavelengths=1), transport="lightpaths") as client:
        client.put("/v1/slices/filler", json=make_slice(bandwidth=10, hosts="cb"))
        assert "capacity" in client.put("/v1/flows/x", json=make_protected_flow("ab")).json()["unprotected"]
        url, body = {
            "DELETE": ("/v1/slices/filler?", None),
            "PATCH": ("/v1/slices/filler?", make_slice(bandwidth=9, hosts="cb")),
            "POST": ("/v1/slices?atomic=true&", [{"release": "filler"}]),
        }[method]
        preview = client.request(method, f"{url}dry_run=true", json=body).json()
        response = client.request(method, url, json=body).json()
        assert response == preview
        assert response["reprotected"] == ["x"]
        decision = client.get("/v1/flows/x").json()
        assert (decision["change"], decision.get("unprotected")) == ("new_backup", None)
        assert set(list_ids(response["set_up"])) == set(list_ids(decision["set_up"])) != set()
        assert client.get("/v1/changes").json()["items"][-1]["detail"] == decision


def test_atomic_batch_keeps_what_it_frees_for_its_own_requests(state_path):
    with open_client(state_path, make_topology(wavelengths=1)) as client:
        client.put("/v1/flows/old", json=make_flow("cb", 10))
        client.put("/v1/flows/x", json=make_protected_flow("ab"))
        items = [{"release": "old"}, make_flow("cb", 10) | {"id": "new"}]
        assert "reprotected" not in client.post("/v1/flows?atomic=true", json=items).raise_for_status().json()


def test_partial_backup_survives_a_restart_and_becomes_full_after_a_repair(tmp_path):
    """While link ad has failed, every route from a to d crosses link cd."""
    topology = make_topology("ab bc ca cd ad", wavelengths=4)
    with open_client(tmp_path / "state", topology) as client:
        client.put("/v1/failures/links/ad")
        decision = client.put("/v1/flows/x", json=make_protected_flow("ad")).json()
        assert decision["backup"] == []
        assert decision["unprotected"] == "every route crosses link Site c - Site d"
        assert decision["shared_risks"] == [{"kind": "link", "name": "cd"}]
        assert sorted(list_ids(decision["set_up"])) == sorted(
            {*list_ids(decision["lightpaths"] + decision["partial_backup"])}
        )
        snapshot = take_snapshot(client)
    with open_client(tmp_path / "state", topology) as client:
        assert take_snapshot(client) == snapshot
        report = client.delete("/v1/failures/links/ad").json()["flows"]
        [moved] = report["moved"]
        assert report["unprotected"] == []
        assert [lightpath["links"] for lightpath in moved["backup"]] == [["ad"]]
        assert {*list_ids(report["tear_down"])} == {*list_ids(decision["partial_backup"])} - {
            *list_ids(decision["lightpaths"])
        }


def test_flow_switches_to_its_partial_backup(tmp_path):
    with open_client(tmp_path / "state", make_topology("ab bc ca cd")) as client:
        decision = client.put("/v1/flows/x", json=make_protected_flow("ad")).json()
        report = client.put("/v1/failures/links/ca").json()["flows"]
        assert report["switched"] == ["x"]
        assert report["moved"][0]["lightpaths"] == decision["partial_backup"]


def test_dedicated_circuit_shares_its_lightpaths_until_both_directions_leave(tmp_path):
    with open_client(tmp_path / "state", rules={"dedicated": True}) as client:
        forward = client.put("/v1/flows/x", json=make_protected_flow("ab")).json()
        assert client.put("/v1/flows/y", json=make_protected_flow("ba")).json()["set_up"] == []
    with open_client(tmp_path / "state", rules={"dedicated": True}) as client:
        assert client.put("/v1/failures/links/ab").json()["flows"]["switched"] == ["x", "y"]
        assert client.delete("/v1/flows/x").json()["tear_down"] == []
        assert client.put("/v1/flows/z", json=make_flow("ab")).json()["set_up"] == []
        client.delete("/v1/flows/z")
        assert list_ids(client.delete("/v1/flows/y").json()["tear_down"]) == list_ids(forward["backup"])
