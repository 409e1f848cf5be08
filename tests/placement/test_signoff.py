"""The sign-off table, and the slices that each cut loses."""

import csv
import json
from dataclasses import replace

import pytest

import slicewave as sw
from slicewave.api.placement import SOLVERS
from slicewave.report.signoff import build_signoff_tables
from tests.placement.factories import make_eventful_case, make_request

# A ring, on which the path from a to c is faster through b.
RING = sw.Topology(
    tuple(sw.Node(id, {"cpu": 10}) for id in "abcd"),
    (
        sw.Link("ab", "a", "b", 10, latency_ms=1, srlg=("<duct>",)),
        sw.Link("bc", "b", "c", 10, latency_ms=1),
        sw.Link("cd", "c", "d", 10, latency_ms=2),
        sw.Link("da", "d", "a", 10, latency_ms=2),
    ),
)


def make_pair(id, hosts, max_latency_ms=None, protected=False, **fields):
    links = [("f", "g", 1, max_latency_ms, protected)]
    return make_request(id, {"f": 1, "g": 1}, links, {"f": (hosts[0],), "g": (hosts[1],)}, **fields)


def select_columns(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def test_rows_have_each_chain_and_bounded_link_and_the_remainder():
    functions = [
        sw.Function(id, {"cpu": 1}, (host,), processing_ms)
        for id, host, processing_ms in (("du", "a", 0), ("cu", "b", 0.25), ("upf", "c", 0), ("log", "d", 0))
    ]
    links = [
        sw.VirtualLink("du", "cu", 1, max_latency_ms=1.5),
        sw.VirtualLink("upf", "cu", 1, protected=True),
        sw.VirtualLink("upf", "log", 1),
    ]
    request = sw.Request("5g", functions, links, chains=[sw.Chain(("du", "cu", "upf"), 7)])
    rows = sw.place(RING, [request]).signoff
    assert select_columns(rows, "kind", "functions", "hosts", "protected", "shared_risks") == [
        ("chain", "du > cu > upf", "a > b > c", "partly", "risk group <duct>; link a - b"),
        ("link", "du > cu", "a > b", "no", "risk group <duct>; link a - b"),
        ("unbounded", "upf, log", "c, d", "no", "link c - d"),
    ]
    assert select_columns(rows, "working_latency_ms", "latency_ms", "budget_ms", "margin_ms") == [
        (2.25, 6.25, 7, 0.75),
        (1, 1, 1.5, 0.5),
        (2, 2, None, None),
    ]


def test_rows_say_when_and_why_each_placement_ended(tmp_path):
    requests = [
        make_pair("=rerouted", "ab", 6, lifetime=30),
        make_pair("dropped", "ab", 1, arrival=1),
        make_pair("switched", "ab", 6, protected=True, arrival=2),
        make_request("moved", {"f": 1}, hosts={"f": ("c", "d")}, arrival=3),
        make_pair("small", "ab", arrival=4),
        make_pair("large", "ab", arrival=5, lifetime=1, replaces="small"),
    ]
    host = sw.place(RING, requests).decisions[3]["hosts"]["f"]
    events = [
        sw.Event(10, "fail", link="ab"),
        sw.Event(20, "recover", link="ab"),
        sw.Event(40, "fail", node=host),
    ]
    run = sw.place(RING, requests, events=events, out=tmp_path)
    assert select_columns(run.signoff, "id", "start", "end", "end_reason", "end_trigger", "margin_ms") == [
        ("=rerouted", 0, 10, "rerouted", "link a - b fails", 5),
        ("=rerouted", 10, 30, "departed", None, 1),
        ("dropped", 1, 10, "dropped", "link a - b fails", 0),
        ("switched", 2, 10, "switched to backup", "link a - b fails", 1),
        ("switched", 10, 20, "backup changed", "link a - b recovers", 1),
        ("switched", 20, 40, "switched to backup", f"node {host} fails", 1),
        ("switched", 40, None, None, None, 5),
        ("moved", 3, 40, "moved", f"node {host} fails", None),
        ("moved", 40, None, None, None, None),
        ("small", 4, 5, "resized", "request large", None),
        ("large", 5, 6, "departed", None, None),
    ]
    with (tmp_path / "signoff.csv").open(encoding="utf-8") as file:
        assert next(csv.DictReader(file))["id"] == "'=rerouted"
    margin_table, change_table = build_signoff_tables(run)
    assert margin_table.rows[0][4:] == ["1 to 10, then dropped", "1.000", "1.000", "0.000"]
    assert ["dropped", "dropped", "link a - b fails", "10"] in change_table.rows


def test_run_that_was_saved_without_the_table_still_verifies(tmp_path):
    sw.place(RING, [make_pair(1, "ab")], out=tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_bytes())
    del summary["transport"]
    summary["files"].remove("signoff.csv")
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    (tmp_path / "signoff.csv").unlink()
    assert sw.verify(tmp_path).accepted == 1


def test_cuts_cover_the_whole_run_and_name_the_worst_time(tmp_path):
    requests = [
        make_pair("early", "ab", lifetime=1),
        make_pair("protected", "ac", protected=True),
        make_pair("instant", "ab", lifetime=0),
        make_pair("second", "ab", arrival=1),
        make_pair("third", "ac", 2, arrival=2, lifetime=1),
    ]
    sw.place(RING, requests, out=tmp_path)
    verdict = sw.verify(tmp_path, sites=True)
    cuts = {cut["name"]: cut for cut in verdict.summary()["cuts"]}
    for name in ("link a - b", "risk group <duct>"):
        assert cuts[name]["lost_slices"] == ["early", "second", "third"]
        assert (cuts[name]["worst_time"], cuts[name]["lost_at_worst_time"]) == (2, ["second", "third"])
    assert cuts["link c - d"]["lost_slices"] == []
    assert cuts["site b"]["lost_slices"] == ["early", "second", "third"]
    assert cuts["site c"]["lost_slices"] == ["protected", "third"]
    assert dict(verdict.rows())["link b - c"] == 'loses 1 slice: "third"'

    assert sw.verify(tmp_path).cuts is None
    path = tmp_path / "cuts.csv"
    path.write_text(path.read_text(encoding="utf-8").replace("yes", "no", 1), encoding="utf-8")
    with pytest.raises(sw.VerificationError, match=r"cuts\.csv"):
        sw.verify(tmp_path)


@pytest.mark.parametrize("seed", range(2))
def test_cuts_agree_with_simulated_failures(seed, tmp_path):
    """A failure after the last arrival interrupts the slices that the analysis predicts, and no others."""
    topology, trace, _ = make_eventful_case(seed, SOLVERS.build_solver("search"), request_count=20)
    trace = [replace(request, arrival=0, lifetime=None) for request in trace]
    sw.place(topology, trace, max_moves=1, out=tmp_path)
    cuts = [cut for cut in sw.verify(tmp_path, sites=True).cuts if cut.kind != "group"]
    assert any(cut.lost_slices for cut in cuts)
    for cut in cuts:
        event = sw.Event(1, "fail", **{"link" if cut.kind == "link" else "node": cut.cut})
        rows = sw.place(topology, trace, max_moves=1, events=[event]).signoff
        reasons = {row["id"]: row["end_reason"] for row in rows if row["end"] == 1}
        assert [id for id in reasons if reasons[id] != "backup changed"] == cut.hit_slices
        assert [id for id in reasons if reasons[id] in ("rerouted", "moved", "dropped")] == cut.lost_slices
