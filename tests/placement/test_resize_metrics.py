"""The metrics count each slice once, and its resizes separately."""

from dataclasses import replace

import numpy as np
import pytest

import slicewave as sw
from slicewave.api.placement import SOLVERS
from tests.placement.factories import make_eventful_case, make_request, make_topology

ONE_NODE = make_topology({"a": 10}, [])


def make_resizes(cpu, count):
    return [
        make_request(f"v{version}", {"f": cpu}, arrival=version, replaces="v0")
        for version in range(1, count + 1)
    ]


@pytest.mark.parametrize("order", [["v0", "other"], ["other", "v0"]])
def test_repeated_resizes_change_neither_acceptance_nor_revenue(order, tmp_path):
    trace = [make_request(id, {"f": 10}, service_class="video") for id in order] + make_resizes(10, 7)
    run = sw.place(ONE_NODE, trace, out=tmp_path)
    for metrics in (run.summary(), run.classes["video"], sw.verify(tmp_path).summary()):
        assert [metrics[name] for name in ("requests", "acceptance", "revenue", "cost")] == [2, 0.5, 10, 10]
        assert (metrics["mean_r2c"], metrics["resized"]) == (0.5, 7 if order[0] == "v0" else 0)
    assert run.rejections == {"cpu (infeasible at that time)": 1}
    assert np.nanmean(run.history["accepted"]) == 0.5


def test_rejected_resize_offers_only_its_increase_until_the_next_resize():
    trace = [
        make_request("v0", {"f": 4}, lifetime=10),
        make_request("v1", {"f": 12}, arrival=2, lifetime=10, replaces="v0"),
        make_request("v2", {"f": 6}, arrival=5, lifetime=10, replaces="v0"),
    ]
    run = sw.place(ONE_NODE, trace)
    assert (run.acceptance, run.revenue, run.rejections) == (1, 4, {})
    assert (run.resize_requests, run.resized, run.resize_revenue) == (2, 1, 2)
    assert run.revenue_share == pytest.approx((4 * 5 + 6 * 10) / (4 * 2 + 12 * 3 + 6 * 10))
    assert [row["replaces"] for row in run.table] == [None, "v0", "v0"]


def test_slice_that_is_admitted_at_a_later_size_counts_once():
    trace = [
        make_request("v0", {"f": 20}, lifetime=9),
        make_request("v1", {"f": 5}, arrival=3, lifetime=6, replaces="v0"),
    ]
    run = sw.place(ONE_NODE, trace)
    assert (run.requests, run.accepted, run.revenue, run.resize_requests, run.rejections) == (1, 1, 5, 0, {})
    assert run.revenue_share == pytest.approx(5 * 6 / (20 * 3 + 5 * 6))


@pytest.mark.parametrize("first_cpu", [5, 20])
def test_request_after_the_lifetime_of_its_slice_is_a_new_slice(first_cpu):
    run = sw.place(ONE_NODE, [make_request("v0", {"f": first_cpu}, lifetime=1), *make_resizes(5, 1)])
    assert (run.requests, run.resize_requests) == (2, 0)


def test_resize_of_warmup_slice_does_not_count_as_slice():
    run = sw.place(ONE_NODE, [make_request("v0", {"f": 4}), *make_resizes(5, 2)], warmup=2)
    assert (run.requests, run.revenue, run.resized) == (0, 0, 1)


@pytest.mark.parametrize("seed", range(6))
def test_metrics_classes_history_and_table_agree(seed):
    topology, trace, events = make_eventful_case(seed, SOLVERS.build_solver("search"))
    trace = [replace(arrival, service_class="xy"[arrival.id % 2]) for arrival in trace]
    run = sw.place(topology, trace, events=events, warmup=5)
    rows = [row for row in run.table[5:] if row["replaces"] is None and row["outcome"] != "rejected"]
    assert (run.accepted, run.revenue) == (len(rows), pytest.approx(sum(row["revenue"] for row in rows)))
    assert run.requests == run.accepted + sum(run.rejections.values())
    assert np.nanmean(run.history["accepted"][5:]) == pytest.approx(run.acceptance)
    assert np.nanmean(run.history["r2c"][5:]) == pytest.approx(run.mean_r2c)
    assert run.dropped == sum(row["outcome"] == "dropped" for row in run.table[5:])
    assert 0 < run.revenue_share < 1
    for name in ("requests", "resize_requests", "resized", "revenue"):
        assert sum(metrics[name] for metrics in run.classes.values()) == pytest.approx(getattr(run, name))
