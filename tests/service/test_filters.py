"""Filters and searches of lists, the utilisation ranking, and failure records."""

import random

from slicewave.service.schemas.flows import FlowDecision
from tests.service.factories import draw_request, fetch_all, make_flow, make_slice, make_topology, open_client


def fetch_ids(client, url, **query):
    return [item["id"] for item in fetch_all(client, url, **query)]


def test_element_filter_lists_exactly_the_entries_that_its_failure_affects(state_path):
    rng = random.Random(3)
    topology = make_topology("ab bc cd de ea ac", wavelengths=4)
    with open_client(state_path, topology) as client:
        for _, url, body in (draw_request(rng, topology) for _ in range(60)):
            if body:
                client.put(url, json=body)
        for kind, id in [*(("node", id) for id in "abcde"), *(("link", link.id) for link in topology.links)]:
            report = client.put(f"/v1/failures/{kind}s/{id}?dry_run=true").json()
            for collection in ("slices", "flows"):
                affected_ids = sorted(
                    entry["id"] for entry in report[collection]["moved"] + report[collection]["lost"]
                )
                assert fetch_ids(client, f"/v1/{collection}", limit=2, **{kind: id}) == affected_ids
            torn_down_ids = {
                lightpath["id"]
                for lightpath in report["flows"]["tear_down"]
                if id in lightpath["path"] + lightpath["links"]
            }
            assert set(fetch_ids(client, "/v1/lightpaths", **{kind: id})) == torn_down_ids
        for lightpath in fetch_all(client, "/v1/lightpaths"):
            assert len(fetch_ids(client, "/v1/flows", lightpath=lightpath["id"])) == lightpath["flows"]
        assert (
            fetch_ids(client, "/v1/slices", node="Site a") == fetch_ids(client, "/v1/slices", node="a") != []
        )
        assert client.get("/v1/slices?link=nowhere").status_code == 404


def test_search_matches_id_substring_across_scan_steps(client, monkeypatch):
    monkeypatch.setattr("slicewave.service.read_store._ROWS_PER_SCAN_STEP", 2)
    for id in ("a", "b", "Видео-1", "c", "d", "видео-2", "100%"):
        client.put(f"/v1/slices/{id.replace('%', '%25')}", json=make_slice(0, 0))
    client.put("/v1/slices/видео-huge", json=make_slice(cpu=99))
    client.put("/v1/slices/other", json=make_slice(cpu=99))
    assert fetch_ids(client, "/v1/slices", search="ВИДЕО", limit=1) == ["Видео-1", "видео-2"]
    assert fetch_ids(client, "/v1/slices", search="%") == ["100%"]
    assert fetch_ids(client, "/v1/slices", id="c") == ["c"]
    assert [entry["id"] for entry in client.get("/v1/rejections?search=huge").json()["items"]] == [
        "видео-huge"
    ]


def test_list_includes_current_request_bodies_on_demand(client):
    decision = client.put("/v1/flows/f", json=make_flow("cd", [1, 2])).json()
    assert fetch_all(client, "/v1/flows") == [decision]
    assert fetch_all(client, "/v1/flows", requests=True) == [decision | {"request": make_flow("cd", [1, 2])}]
    client.put("/v1/slices/s", json=make_slice(cpu=3))
    client.patch("/v1/slices/s", json=make_slice(cpu=4))
    assert fetch_all(client, "/v1/slices", requests=True)[0]["request"]["nodes"] == make_slice(cpu=4)["nodes"]


def test_ranking_is_in_descending_order_of_utilisation(client):
    client.put("/v1/slices/s", json=make_slice(cpu=3, bandwidth=9, hosts="ab"))
    client.put("/v1/flows/f", json=make_flow("cd"))
    ranking = [tuple(item.values())[2:] for item in client.get("/v1/fullest?limit=3").json()["items"]]
    assert ranking == [
        ("Site a - Site b", "bandwidth", 0.9),
        ("Site c - Site d", "wavelengths", 0.5),
        ("Site a", "cpu", 0.3),
    ]
    assert [item["id"] for item in client.get("/v1/fullest?resource=cpu").json()["items"]] == ["a", "b"]
    assert 'did you mean "cpu"' in client.get("/v1/fullest?resource=cpus").json()["reason"]


def test_failure_record_is_available_until_recovery(client):
    client.put("/v1/flows/through", json=make_flow("bd"))
    lightpaths = client.get("/v1/flows/through").json()["lightpaths"]
    (transit_node,) = {"a", "c"} & {node for lightpath in lightpaths for node in lightpath["path"]}
    client.put("/v1/slices/there", json=make_slice(hosts=transit_node + "b"))
    first_report = client.put(f"/v1/failures/nodes/{transit_node}").json()
    client.put(f"/v1/failures/nodes/{transit_node}")  # a repeated failure must not replace the record
    client.put("/v1/flows/later", json=make_flow("bd"))
    record = client.get(f"/v1/failures/nodes/{transit_node}").json()
    (moved,) = record["moved"]
    assert moved.items() >= {"id": "through", "source": "b", "target": "d", "now": "running"}.items()
    assert [(entry["id"], entry["reason"]) for entry in record["lost"]] == [
        (entry["id"], entry["reason"]) for entry in first_report["slices"]["lost"]
    ]
    client.delete("/v1/slices/there")
    lost = client.get(f"/v1/failures/nodes/{transit_node}").json()["lost"]
    assert [entry["now"] for entry in lost] == [
        "released" if entry["id"] == "there" else "lost" for entry in lost
    ]
    client.delete(f"/v1/failures/nodes/{transit_node}")
    assert client.get(f"/v1/failures/nodes/{transit_node}").json() == {"node": transit_node, "failed": False}


def test_failure_for_another_network_id_is_a_conflict(client, tmp_path):
    with open_client(tmp_path / "other.db", make_topology("ab bc")) as other:
        other_network_id = other.get("/v1/network").json()["id"]
    assert client.put("/v1/failures/nodes/a", params={"network": other_network_id}).status_code == 409
    assert client.get("/v1/failures").json()["nodes"] == []
    assert client.put(
        "/v1/failures/nodes/a", params={"network": client.get("/v1/load").json()["network"]}
    ).is_success


def test_link_filter_finds_flow_by_its_partial_backup(state_path):
    with open_client(state_path, make_topology("ab bc ca cd")) as client:
        decision = client.put("/v1/flows/x", json=make_flow("ad") | {"protected": True}).json()
        assert FlowDecision.model_validate(decision).shared_risks[0].name == "cd"
        assert [item["id"] for item in fetch_all(client, "/v1/flows", link="ab")] == ["x"]
