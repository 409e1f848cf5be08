"""The cause of a rejection or a drop is the binding constraint."""

from itertools import pairwise

import pytest

import slicewave as sw
from slicewave.api.placement import SOLVERS
from tests.placement.factories import brute_force_min_cost, make_eventful_case, make_request, make_topology

WEST = tuple("abcde")
EAST = tuple("vwxyz")
LINE = make_topology(
    dict.fromkeys([*WEST, "m", *EAST], 4),
    [(source, target, 10, 1) for source, target in pairwise([*WEST, "m", *EAST])],
)


@pytest.mark.parametrize("solver", ["search", "exact", "grc", "mcts"])
@pytest.mark.parametrize("max_latency_ms", [None, 99])
@pytest.mark.parametrize("hosts", [{"f": WEST, "g": EAST}, {"f": ("e",), "g": ("v",)}])
def test_partition_is_the_cause_of_drops_and_rejections(solver, max_latency_ms, hosts):
    trace = [
        make_request(time, {"f": 1, "g": 1}, [("f", "g", 1, max_latency_ms)], hosts, arrival=time)
        for time in (0, 2)
    ]
    run = sw.place(LINE, trace, solver=solver, events=[sw.Event(1, "fail", node="m")])
    assert run.rejections == {"disconnected (infeasible at that time)": 1}
    assert [(row["outcome"], row["cause"]) for row in run.table] == [
        ("dropped", "disconnected"),
        ("rejected", "disconnected"),
    ]


def test_disconnected_topology_makes_a_slice_impossible():
    run = sw.place(make_topology({"a": 1, "b": 1}, []), [make_request(0, {"f": 1, "g": 1}, [("f", "g", 1)])])
    assert run.rejections == {"disconnected (impossible)": 1}


def test_disconnected_choice_of_hosts_is_unproven():
    state = sw.PlacementState(LINE)
    state.failures.apply_event(sw.Event(0, "fail", node="m"))
    state.apply_failures()
    rejection = state.route(make_request(0, {"f": 1, "g": 1}, [("f", "g", 1)]), [0, 10])
    assert (rejection.cause, rejection.proven) == ("disconnected", False)


@pytest.mark.parametrize(
    ("arrival", "label"),
    [
        (make_request(1, {"f": 8}), "cpu (infeasible at that time)"),
        (make_request(1, {"f": 9}), "cpu (impossible)"),
        (make_request(1, dict.fromkeys("fgh", 1)), "cpu (infeasible at that time)"),
        (make_request(1, {"f": 1, "g": 1}, [("f", "g", 5)]), "cpu (infeasible at that time)"),
        (make_request(1, {"f": 8, "g": 1}, [("f", "g", 1, 0.5)]), "latency (impossible)"),
    ],
)
def test_only_a_slice_that_cannot_fit_the_empty_network_is_impossible(arrival, label):
    topology = make_topology({"a": 8, "b": 2, "c": 2}, [("a", "b", 5, 1), ("b", "c", 1, 1)])
    assert sw.place(topology, [make_request(0, {"f": 8}), arrival]).rejections == {label: 1}


def test_failure_of_only_large_host_is_not_a_cpu_shortage():
    run = sw.place(
        make_topology({"a": 8, "b": 2}, []),
        [make_request(0, {"f": 8})],
        events=[sw.Event(0, "fail", node="a")],
    )
    assert run.rejections == {"hosts (infeasible at that time)": 1}


@pytest.mark.parametrize("solver", ["search", "exact"])
def test_impossible_agrees_with_brute_force_on_the_empty_network(solver):
    topology, trace, events = make_eventful_case(1, SOLVERS.build_solver("grc"), request_count=40)
    run = sw.place(topology, trace, solver=solver, events=events)
    impossible = [
        arrival for arrival, decision in zip(trace, run.decisions, strict=True) if decision.get("impossible")
    ]
    assert 0 < len(impossible) < run.requests - run.accepted
    for arrival in impossible:
        assert brute_force_min_cost(topology, arrival) is None
