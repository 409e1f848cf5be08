"""The table of outcomes, in memory and in outcomes.csv."""

import csv

import pytest

import slicewave as sw
from tests.placement.factories import make_request

NODES = tuple(sw.Node(id, resources={"cpu": 10}) for id in "wxyz")
LINKS = (
    sw.Link("wx", "w", "x", bandwidth=10),
    sw.Link("xy", "x", "y", bandwidth=10, length_km=200),
    sw.Link("yz", "y", "z", bandwidth=10, latency_ms=0.25),
)


def test_outcome_table_has_one_row_per_request_in_memory_and_on_disk(tmp_path):
    def make_pair(id, cpu, target_host, **fields):
        return make_request(
            id, {"a": cpu, "b": 1}, [("a", "b", 2)], {"a": ("x",), "b": (target_host,)}, **fields
        )

    requests = [
        make_pair("=1", 5, "z", arrival=1, lifetime=9, service_class="video"),
        make_pair(2, 6, "z", arrival=2),
        make_pair(3, 1, "w", arrival=3),
    ]
    run = sw.place(sw.Topology(NODES, LINKS), requests, out=tmp_path)
    assert [list(row.values())[:8] for row in run.table] == [
        ["=1", 1, 9, "video", 8, 10, 1.25, "accepted"],
        [2, 2, None, None, 9, None, None, "rejected"],
        [3, 3, None, None, 4, 4, None, "accepted"],
    ]
    assert run.table[1]["cause"] == run.decisions[1]["cause"]
    with (tmp_path / "outcomes.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [(row["id"], row["latency_ms"]) for row in rows] == [("'=1", "1.25"), ("2", ""), ("3", "")]
    assert sum(float(row["cost"] or 0) for row in rows) == pytest.approx(run.cost)
