"""Slices that a failure interrupts are restored in descending order of value."""

import csv

import pytest
from fastapi.testclient import TestClient

import slicewave as sw
from slicewave.service.app import create_app
from slicewave.service.controller import Controller
from slicewave.service.setup import configure
from tests.placement.factories import make_request, make_topology

TWO_NODES = make_topology({"a": 8, "b": 4}, [("a", "b", 10)])
BLOCKER = make_request("blocker", {"f": 4}, hosts={"f": ("b",)}, lifetime=1)


@pytest.mark.parametrize(
    ("first_value", "second_value", "dropped_id"),
    [(1, 1000, "first"), (1000, 1, "second"), (5, 5, "second"), (None, 5, "first")],
)
def test_slice_of_lower_value_is_dropped_and_marked(first_value, second_value, dropped_id, tmp_path):
    trace = [
        BLOCKER,
        make_request("first", {"f": 4}, value=first_value),
        make_request("second", {"f": 4}, value=second_value),
    ]
    run = sw.place(
        TWO_NODES, trace, events=[sw.Event(5, "fail", node="a")], out=tmp_path, keep_decisions=False
    )
    assert run.events[0]["dropped"] == [dropped_id]
    with (tmp_path / "outcomes.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["outcome"] != "accepted"]
    assert [(row["id"], row["outcome"], row["cause"], row["dropped_at"]) for row in rows] == [
        (dropped_id, "dropped", "cpu", "5")
    ]
    assert sw.place(TWO_NODES, trace, events=tmp_path / "events.jsonl").dropped == 1


@pytest.mark.parametrize(("migrating_value", "dropped_id"), [(9, "rerouted"), (1, "migrating")])
def test_value_decides_between_rerouting_and_migration(migrating_value, dropped_id):
    """After node b fails, both slices need the path over node d."""
    links = [("a", "b", 10, 1), ("b", "c", 10, 1), ("a", "d", 5, 1), ("d", "c", 5, 1)]
    topology = make_topology({"a": 9, "b": 1, "c": 9, "d": 0}, links)
    trace = [
        make_request("rerouted", {"f": 1, "g": 1}, [("f", "g", 5)], {"f": ("a",), "g": ("c",)}, value=5),
        make_request(
            "migrating",
            {"f": 1, "g": 1},
            [("f", "g", 5)],
            {"f": ("a",), "g": ("b", "c")},
            value=migrating_value,
        ),
    ]
    run = sw.place(topology, trace, events=[sw.Event(1, "fail", node="b")])
    assert run.decisions[0]["paths"][0]["path"] == list("abc")
    assert run.events[0]["dropped"] == [dropped_id]


def test_controller_restores_by_value(tmp_path):
    app = create_app(Controller(configure(TWO_NODES), tmp_path / "state.db"), token="t")
    with TestClient(app, headers={"Authorization": "Bearer t"}) as client:
        client.put("/v1/failures/nodes/b")
        for id, value in (("low", 1), ("high", 1000)):
            client.put(f"/v1/slices/{id}", json={"nodes": [{"id": "f", "cpu": 4}], "value": value})
        client.delete("/v1/failures/nodes/b")
        impact = client.put("/v1/failures/nodes/a").json()["slices"]
    assert [[entry["id"] for entry in impact[key]] for key in ("moved", "lost")] == [["high"], ["low"]]
