"""Priorities and pre-emption over HTTP."""

from dataclasses import replace

import pytest

from tests.service.factories import (
    fetch_all,
    make_flow,
    make_slice,
    make_topology,
    open_client,
    take_snapshot,
)
from tests.service.test_drains import list_actions

LINE = replace(make_topology("ab", wavelengths=1), wavelength_gbps=100)


def test_flow_preempts_least_of_lower_priority_across_kinds(state_path):
    with open_client(state_path, LINE, transport="lightpaths", periods=1) as client:
        client.put("/v1/slices/low", json=make_slice(bandwidth=40, hosts="ab") | {"priority": -1})
        client.put("/v1/flows/equal", json=make_flow(gbps=50) | {"priority": 2})
        request = make_flow(gbps=45) | {"priority": 2}
        before = take_snapshot(client)
        assert client.put("/v1/flows/high", json=request).status_code == 409
        request["preempt"] = True
        assert client.put("/v1/flows/high", json=request | {"gbps": 51}).status_code == 409
        preview = client.put("/v1/flows/high?dry_run=true", json=request).json()
        assert take_snapshot(client) == before

        decision = client.put("/v1/flows/high", json=request).json()
        assert decision == preview
        assert decision["preempted"] == [{"kind": "slice", "id": "low", "lost": True}]
        assert list_actions(client)[-2:] == [("flow", "high", "accepted"), ("slice", "low", "lost")]
        after = take_snapshot(client)
    with open_client(state_path, LINE, transport="lightpaths") as client:
        assert take_snapshot(client) == after
        assert 'pre-empted by flow "high"' in client.get("/v1/slices/low").json()["reason"]


def test_preempted_slice_is_placed_again(client):
    body = {"nodes": [{"id": "x", "cpu": 8, "hosts": ["a"]}]}
    client.put("/v1/slices/blocker", json={"nodes": [{"id": "x", "cpu": 8, "hosts": ["b"]}]})
    client.put("/v1/slices/low", json={"nodes": [{"id": "x", "cpu": 8, "hosts": ["a", "b"]}]})
    client.delete("/v1/slices/blocker")
    decision = client.put("/v1/slices/high", json=body | {"priority": 1, "preempt": True}).json()
    assert decision["preempted"] == [{"kind": "slice", "id": "low", "lost": False}]
    assert [item["hosts"]["x"] for item in fetch_all(client, "/v1/slices")] == ["a", "b"]


@pytest.mark.parametrize(
    "fields", [{"priority": 1.5}, {"priority": True}, {"priority": 2**40}, {"preempt": 1}]
)
def test_invalid_priority_is_named(client, fields):
    for url, body in (("/v1/flows/f", make_flow()), ("/v1/slices/s", make_slice())):
        response = client.put(url, json=body | fields)
        assert response.status_code == 422
        assert next(iter(fields)) in response.json()["reason"]
