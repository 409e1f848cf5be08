import random

import pytest

from slicewave.service.setup import Limits
from tests.service.factories import (
    draw_request,
    fetch_all,
    make_flow,
    make_slice,
    make_topology,
    open_client,
    take_snapshot,
)


@pytest.mark.parametrize("kind", ["slices", "flows"])
def test_batch_matches_single_requests_and_is_persisted(kind, tmp_path):
    rng = random.Random(2)
    requests = [draw_request(rng, make_topology()) for _ in range(250)]
    requests = [
        request
        for request in requests
        if request[0] in ("PUT", "DELETE") and request[1].startswith(f"/v1/{kind}/")
    ]
    with open_client(tmp_path / "single.db", periods=2) as client:
        responses = [client.request(method, url, json=body) for method, url, body in requests]
        expected_entries = fetch_all(client, f"/v1/{kind}")
    ids = [url.rpartition("/")[2] for _, url, _ in requests]
    items = [
        body | {"id": id} if body else {"release": id} for id, (_, _, body) in zip(ids, requests, strict=True)
    ]
    with open_client(tmp_path / "batch.db", periods=2) as client:
        batch_items = client.post(f"/v1/{kind}", json=items).json()["items"]
    assert batch_items == [
        {"status": response.status_code, "reply": response.json()} for response in responses
    ]
    assert len(batch_items) > 50
    assert {200, 201, 404, 409} == {item["status"] for item in batch_items}
    with open_client(tmp_path / "batch.db") as client:
        assert fetch_all(client, f"/v1/{kind}") == expected_entries


@pytest.mark.parametrize(
    ("item", "expected_text"),
    [
        (make_flow(), 'item 2: give a request with its "id"'),
        (make_flow() | {"id": "a\nb"}, "item 2: id must be"),
        ({"release": None}, "item 2: id must be 1 to 200 printable characters, got None"),
        (make_flow() | {"id": 7, "target": "nowhere"}, "item 2: "),
    ],
)
def test_malformed_item_rejects_entire_batch(client, item, expected_text):
    response = client.post("/v1/flows", json=[make_flow() | {"id": "good"}, item])
    assert response.status_code == 422
    assert response.json()["reason"].startswith(expected_text)
    assert fetch_all(client, "/v1/flows") == []


def test_batch_has_size_limit(client):
    assert "up to 1,000" in client.post("/v1/flows", json=[{"release": 1}] * 1_001).json()["reason"]


def test_batch_larger_than_queue_limit_is_not_rejected_as_busy(state_path):
    with open_client(state_path, limits=Limits(max_waiting=2)) as client:
        batch_items = client.post("/v1/flows", json=[{"release": id} for id in range(20)]).json()["items"]
    assert [item["status"] for item in batch_items] == [404] * 20


@pytest.mark.parametrize("transport", ["links", "lightpaths"])
def test_atomic_batch_keeps_released_slice_if_its_successor_does_not_fit(state_path, transport):
    with open_client(state_path, transport=transport, periods=1) as client:
        client.put("/v1/slices/old", json=make_slice(cpu=8, hosts="ab"))
        before = take_snapshot(client)
        items = [{"release": "old"}, make_slice(cpu=6, hosts="ab") | {"id": "first"}]
        too_large = make_slice(cpu=6, hosts="ac") | {"id": "second"}

        response = client.post("/v1/slices?atomic=true", json=[*items, too_large])
        assert (response.status_code, response.json()["code"], response.json()["item"]) == (409, "no_room", 3)
        assert [item["id"] for item in client.get("/v1/rejections").json()["items"]] == ["second"]
        response = client.post("/v1/slices?atomic=true", json=[*items, {"release": "absent"}])
        assert (response.status_code, response.json()["reply"]["code"]) == (409, "not_found")
        unknown_host = make_slice(hosts=["nowhere"]) | {"id": "third"}
        response = client.post("/v1/slices?atomic=true", json=[*items, unknown_host])
        assert (response.status_code, response.json()["item"]) == (422, 3)
        preview = client.post("/v1/slices?dry_run=true", json=[*items, too_large]).json()["items"]
        assert [item["status"] for item in preview] == [200, 200, 409]
        assert take_snapshot(client) == before
        assert len(client.get("/v1/changes").json()["items"]) == 1

        replies = client.post("/v1/slices?atomic=true", json=items).json()["items"]
        assert [item["status"] for item in replies] == [200, 201]
        assert [item["reply"] for item in replies] == [item["reply"] for item in preview[:2]]
    with open_client(state_path, transport=transport) as client:
        assert fetch_all(client, "/v1/slices") == [replies[1]["reply"]]
