import json
import re
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import slicewave as sw
from slicewave.report.chart import render_chart
from slicewave.report.comparisons import Panel, Point, build_sweep_chart
from slicewave.report.curves import build_history_chart
from slicewave.report.network import NetworkMap
from slicewave.report.placement import build_utilisation_charts
from slicewave.report.series import EventMark, average_in_blocks
from tests.browser_assertions import open_report

MARKUP = "<b>&$x_{$</svg>"


def make_ring(node_count=5):
    return sw.Topology(
        tuple(
            sw.Node(str(index), {"cpu": 30, "ram": 8}, MARKUP if index == 0 else f"東京 {index}")
            for index in range(node_count)
        ),
        tuple(
            sw.Link(str(index), str(index), str((index + 1) % node_count), 40, 10)
            for index in range(node_count)
        ),
        MARKUP,
        wavelengths=2,
        wavelength_gbps=10,
    )


def make_workload(count):
    return sw.Workload.parse({"count": count, "size": 3, "name": MARKUP})


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    """A run with rejections and failures, and its output directory, which has a report."""
    events = [sw.Event(time, action, "2") for time, action in ((11, "fail"), (20, "recover"), (40, "fail"))]
    events += [sw.Event(41, "fail", link="0"), sw.Event(41, "fail", link="3")]
    output_directory = tmp_path_factory.mktemp("run")
    run = sw.place(
        make_ring(), make_workload(80), solver="monte-carlo", events=events, warmup=15, out=output_directory
    )
    sw.write_report(output_directory)
    return run, output_directory


def test_placement_report_lists_failures_and_separates_warm_up(browser, saved_run):
    run, output_directory = saved_run
    page = open_report(browser, output_directory / "report.html")
    assert page.text.startswith(f"Slices placed on {MARKUP}")
    assert f"Acceptance\n{run.acceptance:.3f}" in page.text
    assert MARKUP in page.figures["Network utilisation: cpu"]
    assert (
        f"東京 2 fails; 東京 2 fails; link {MARKUP} - 東京 1 fails"
        in page.text.partition("Network utilisation")[0]
    )
    assert "A cross marks an element that failed" in page.text
    assert "Network utilisation: ram" not in page.figures, "no slice uses ram"
    assert all(cause in page.figures["Reasons for rejection"] for cause in run.rejections)
    assert [row[1] for row in page.tables["Failures and recoveries"]] == [
        "東京 2 fails, in the warm-up",
        "東京 2 recovers",
        "東京 2 fails",
        f"link {MARKUP} - 東京 1 fails",
        "link 東京 3 - 東京 4 fails",
    ]
    dropped = page.tables["Dropped slices"]
    warmup_drops = [row[0] for row in dropped if row[2] == "yes"]
    assert [row[0] for row in dropped] == [str(id) for event in run.events for id in event["dropped"]]
    assert 0 < len(warmup_drops) == len(dropped) - run.dropped
    assert f"Failures dropped {len(warmup_drops)} of them" in page.text
    rejected = [
        [str(decision["id"]), decision["reason"]]
        for decision in run.decisions[15:]
        if not decision["accepted"]
    ]
    assert page.tables["Rejections"] == rejected
    assert page.tables["Node utilisation"][0][1:] == [f"{run.node_load.max():.1%}", "0.0%"]


def test_every_failure_is_marked():
    curves = {"solver": average_in_blocks({"accepted": np.ones(500, np.float32)})}
    chart = build_history_chart(
        "h",
        "",
        curves,
        ["acceptance"],
        [EventMark(position, "a node fails") for position in range(0, 500, 5)],
    )
    assert render_chart(chart, ["svg"])["svg"].count(b"stroke-dasharray") == 100
    assert "bold" not in chart.note
    crowded_chart = build_history_chart(
        "h", "", curves, ["acceptance"], [EventMark(position, f"{position} fails") for position in (-5, 8, 9)]
    )
    assert "(2) 8 fails; (3) 9 fails" in crowded_chart.note, "the numbers are those of the table of events"


def test_each_used_resource_has_a_map():
    run = sw.place(
        make_ring(), [sw.Request("a", [sw.Function("f", {"cpu": 1, "ram": 2})], lifetime=1)], solver="grc"
    )
    assert [chart.title[-3:] for chart in build_utilisation_charts(run, NetworkMap(run.topology))] == [
        "cpu",
        "ram",
    ]


def test_log_axis_has_plain_numbers_and_notes_omitted_zeros():
    points = {"first fit": [Point(0, 0), Point(0.002, 0.003), Point(0.2, 0.01)]}
    chart = build_sweep_chart("s", "", [Panel("", "Blocking", points, "Load", [200, 250, 300], log=True)])
    texts = re.findall(r">([^<>]+)</text>", render_chart(chart, ["svg"])["svg"].decode())
    assert set(texts) == {"0.001", "0.01", "0.1", "200", "250", "300", "Blocking", "Load", "first fit"}
    assert "means of 0" in chart.note


def test_saved_run_gives_same_figures_as_original_run(saved_run, tmp_path):
    run, output_directory = saved_run
    sw.write_report(run, tmp_path)
    for name in ("network.svg", "network.pdf", "rejections.svg"):
        assert (tmp_path / "figures" / name).read_bytes() == (
            output_directory / "figures" / name
        ).read_bytes()
    assert b"/Type3" not in (output_directory / "figures/history.pdf").read_bytes()


def test_modified_run_gets_no_report(tmp_path):
    sw.place(make_ring(), make_workload(10), solver="grc", out=tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    (tmp_path / "summary.json").write_text(json.dumps(summary | {"r2c": 1.5}))
    with pytest.raises(sw.VerificationError, match='key "r2c"'):
        sw.write_report(tmp_path)


def test_report_overwrites_only_files_of_earlier_report(tmp_path):
    run = sw.place(make_ring(), make_workload(1), solver="grc")
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/network.svg").write_text("user file")
    with pytest.raises(sw.InputError, match=re.escape("network.svg: no report")):
        sw.write_report(run, tmp_path)
    assert (tmp_path / "figures/network.svg").read_text() == "user file"


def test_report_of_million_requests_on_200_nodes_is_under_5_mb(tmp_path):
    graph = sw.Topology.from_networkx(nx.connected_watts_strogatz_graph(200, 6, 0.1, seed=0))
    run = sw.place(graph.with_capacities(cpu=50, bandwidth=50), make_workload(50), solver="grc")
    noise = np.random.default_rng(0).random(10**6, np.float32)
    history = {"accepted": noise.round(), "r2c": noise, "rollouts": 1 + 99 * noise}
    assert sw.write_report(replace(run, history=history), tmp_path).stat().st_size < 5e6
