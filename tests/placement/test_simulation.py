"""Placement runs through `sw.place`: metrics, timing, failures, rejection reasons and input errors."""

import json
import math
import re

import pytest

import slicewave as sw
from slicewave.placement.verification.verifier import Verifier
from tests.placement.factories import make_request, make_topology

LINE = make_topology({"a": 10, "b": 10, "c": 10}, [("a", "b", 10, 1), ("b", "c", 10, 1)])
END_HOSTS = {"f": ("a",), "g": ("c",)}


def list_accepted(run):
    return [decision["accepted"] for decision in run.decisions]


def test_metrics_match_worked_example():
    trace = [
        make_request(0, {"f": 1, "g": 1}, [("f", "g", 2)], END_HOSTS, lifetime=10),  # revenue 4, cost 6
        make_request(1, {"f": 3}, lifetime=2, service_class="x"),  # revenue 3, cost 3
        make_request(2, {"f": 20}, lifetime=1, service_class="x"),  # rejected
    ]
    run = sw.place(LINE, trace)
    assert (run.requests, run.acceptance, run.rejections) == (3, 2 / 3, {"cpu (impossible)": 1})
    assert run.mean_r2c == pytest.approx((4 / 6 + 1) / 3)
    assert run.r2c == pytest.approx(7 / 9)
    assert run.lifetime_r2c == pytest.approx(46 / 66)
    assert run.revenue_share == pytest.approx(46 / 66)
    assert (run.classes["x"]["acceptance"], run.classes["x"]["revenue_share"]) == (0.5, pytest.approx(6 / 26))
    assert run.history["r2c"].tolist() == pytest.approx([4 / 6, 1, 0])
    assert run.link_load.tolist() == pytest.approx([0.2, 0.2])
    assert sw.place(LINE, trace, warmup=1).mean_r2c == 0.5


def test_load_is_time_average_from_warmup_to_last_arrival():
    """Each day a slice takes a fifth of both links for 6 hours, but the first stays into the second."""
    lifetime_by_arrival = {0: 27, 24: 6, 48: 6, 72: 6}
    trace = [
        make_request(time, {"f": 1, "g": 1}, [("f", "g", 2)], END_HOSTS, arrival=time, lifetime=lifetime)
        for time, lifetime in lifetime_by_arrival.items()
    ]
    run = sw.place(LINE, trace, warmup=1, events=[sw.Event(500, "fail", link=LINE.links[0].id)])
    assert run.link_load.tolist() == pytest.approx([0.2 * (3 + 6 + 6) / 48] * 2)
    assert "failure at 500" in run.list_late_failure_notes(run.requests)[0]


def test_link_inside_shared_node_has_zero_cost():
    run = sw.place(LINE, [make_request(0, {"f": 1, "g": 1}, [("f", "g", 2)], share_nodes=True)])
    assert (run.r2c, run.lifetime_r2c) == (2, None)


def test_r2c_is_one_at_zero_cost(tmp_path):
    zero_cost_request = make_request(0, {"f": 0, "g": 0}, [("f", "g", 5)], share_nodes=True, lifetime=1)
    run = sw.place(LINE, [zero_cost_request], out=tmp_path)
    assert (run.mean_r2c, run.r2c, run.lifetime_r2c) == (1, 1, 1)
    summary = json.loads((tmp_path / "summary.json").read_text())
    del summary["revenue"], summary["cost"], summary["files"]
    summary |= {"format_version": 1, "r2c": 5, "lifetime_r2c": 5}
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    assert sw.verify(tmp_path).r2c == 1  # from a summary in format 1


def test_failure_does_not_iterate_over_unaffected_slices():
    class NonIterableDict(dict):
        __iter__ = items = values = None

    state = sw.PlacementState(LINE)
    verifier = Verifier(LINE)
    for id in range(6):
        request = make_request(id, {"f": 1})
        placement = state.route(request, [id % 3])
        state.commit(request, placement)
        verifier.check_decision(request, state.build_decision(request, placement))
    for node, affected_ids in (("a", [0, 3]), ("c", [2, 5])):
        state.failures.apply_event(sw.Event(0, "fail", node))
        assert [running.request.id for running in state.apply_failures()] == affected_ids
        verifier.check_event(
            {"time": 0, "action": "fail", "node": node, "moved": [], "dropped": affected_ids}
        )
        state.slices = NonIterableDict(state.slices)
        verifier.running = NonIterableDict(verifier.running)


def test_accounting_is_exact_and_rounds_demands_up():
    trace = [make_request(id, {"f": cpu}) for id, cpu in enumerate([0.1, 0.2, 1e-9, 0])]
    assert list_accepted(sw.place(make_topology({"a": 0.3}, []), trace)) == [True, True, False, True]


def test_departure_precedes_arrival_at_same_time():
    times = [(0.1, 0.2), (0.299999, 1), (0.3, 1)]
    trace = [
        make_request(id, {"f": 1}, arrival=arrival, lifetime=lifetime)
        for id, (arrival, lifetime) in enumerate(times)
    ]
    assert list_accepted(sw.place(make_topology({"a": 1}, []), trace)) == [True, False, True]


def test_parallel_links_stay_separate():
    topology = make_topology({"a": 9, "c": 9}, [("a", "c", 3), ("c", "a", 3)])
    trace = [
        make_request(index, {"f": 1, "g": 1}, [("f", "g", bandwidth)])
        for index, bandwidth in enumerate([4, 2, 2, 2])
    ]
    run = sw.place(topology, trace)
    assert list_accepted(run) == [False, True, True, False]
    assert {run.decisions[index]["paths"][0]["links"][0] for index in (1, 2)} == {"l0", "l1"}


def test_failure_restores_or_drops_slices_and_metrics_use_actual_duration():
    ring = make_topology(dict.fromkeys("abc", 10), [("a", "c", 10), ("a", "b", 2), ("b", "c", 2)])
    trace = [
        make_request(index, {"f": 1, "g": 1}, [("f", "g", 2)], END_HOSTS, lifetime=10) for index in range(2)
    ]
    trace += [
        make_request(index, {"f": 1, "g": 1}, [("f", "g", 2)], END_HOSTS, arrival=index, lifetime=0)
        for index in (4, 6)
    ]
    run = sw.place(ring, trace, events=[sw.Event(6, "recover", link="l0"), sw.Event(4, "fail", link="l0")])
    failure = run.events[0]
    assert [decision["paths"][0]["path"] for decision in failure["moved"]] == [list("abc")]
    assert failure["dropped"] == [1]
    assert (list_accepted(run), run.dropped) == ([True, True, False, True], 1)
    assert run.revenue_share == pytest.approx((4 * 10 + 4 * 4) / 80)
    assert run.lifetime_r2c == pytest.approx(56 / (4 * 4 + 6 * 6 + 4 * 4))


def test_link_is_unavailable_while_it_or_its_node_has_failed():
    events = [sw.Event(0, "fail", node="b"), sw.Event(0, "fail", link="l0"), sw.Event(1, "recover", node="b")]
    events.append(sw.Event(2, "recover", link="l0"))
    trace = [
        make_request(index, {"f": 0, "g": 0}, [("f", "g", 0)], END_HOSTS, arrival=index) for index in range(3)
    ]
    assert list_accepted(sw.place(LINE, trace, events=events)) == [False, False, True]


@pytest.mark.parametrize(
    ("slice_request", "reason"),
    [
        (make_request(0, {"f": 40}), "no node has 40 cpu free for f$"),
        (make_request(0, {"f": 40, "g": 1}, hosts=END_HOSTS), 'has 40 cpu free for f; f is pinned to "a"$'),
        (
            make_request(0, {"f": 1, "g": 1}, [("f", "g", 11)]),
            "no node with enough free resources for f can carry its 11 bandwidth",
        ),
        (make_request(0, dict.fromkeys("fghi", 1)), "only 3 can host them"),
        (make_request(0, {"f": 1, "g": 1}, hosts={"f": ("a",), "g": ("a",)}), "only 1 can host them"),
        (
            make_request(0, {"f": 1, "g": 1}, [("f", "g", 1, 1.5)], END_HOSTS),
            'no allowed host of g is within 1.5 ms of f .*; f is pinned to "a"; g is pinned to "c"',
        ),
        (
            make_request(0, {"f": 1, "g": 1}, [("f", "g", 1, 0.5)]),
            "no allowed host of g is within 0.5 ms of f",
        ),
        (
            make_request(0, {"f": 1, "g": 1}, [("f", "g", 11, 9)], END_HOSTS, share_nodes=True),
            'no path .* has 11 bandwidth free; f is pinned to "a"; g is pinned to "c"',
        ),
    ],
)
@pytest.mark.parametrize("solver", ["search", "grc"])
def test_proven_rejection_names_binding_constraint(slice_request, reason, solver):
    decision = sw.place(LINE, [slice_request], solver=solver).decisions[0]
    assert decision["proven"]
    assert re.search(reason, decision["reason"])


def test_unproven_rejection_names_unrouted_link():
    request = make_request(0, {"f": 1, "g": 1}, [("f", "g", 1, 1)])

    class DistantHostSolver:
        def place(self, state, request):
            return state.route(request, [0, 2])

    decision = sw.place(LINE, [request], solver=DistantHostSolver).decisions[0]
    assert (decision["proven"], decision["cause"]) == (False, "latency")
    assert decision["reason"] == "found no path from f to g with 1 bandwidth free within 1 ms"


def test_bounded_link_has_min_hop_count_within_latency_bound():
    links = [("a", "c", 9, 10), ("a", "b", 9, 5), ("b", "c", 9, 2), ("a", "d", 9, 1), ("d", "b", 9, 1)]
    trace = [
        make_request(bound_ms, {"f": 1, "g": 1}, [("f", "g", 1, bound_ms)], END_HOSTS)
        for bound_ms in (10, 7, 4)
    ]
    run = sw.place(make_topology(dict.fromkeys("abcd", 9), links), trace)
    assert ["".join(decision["paths"][0]["path"]) for decision in run.decisions] == ["ac", "abc", "adbc"]


def test_latency_is_five_microseconds_per_km():
    topology = make_topology({"a": 9, "c": 9}, [("a", "c", 9)]).with_capacities(length_km=200)
    trace = [
        make_request(index, {"f": 1, "g": 1}, [("f", "g", 1, bound_ms)])
        for index, bound_ms in enumerate([1, 0.999999])
    ]
    assert list_accepted(sw.place(topology, trace)) == [True, False]


def test_hosts_resolve_by_id_then_by_label_or_tag():
    topology = make_topology(dict.fromkeys("abc", 1), [], b={"label": "Paris"}, c={"tags": ("edge", "a")})
    request = make_request(0, dict.fromkeys("fgh", 1), hosts={"f": ("edge",), "g": ("Paris",), "h": ("a",)})
    assert sw.place(topology, [request]).decisions[0]["hosts"] == {"f": "c", "g": "b", "h": "a"}


@pytest.mark.parametrize(
    ("topology", "trace", "message"),
    [
        (
            LINE,
            [make_request(0, {"f": 1}, arrival=2), make_request(1, {"f": 1}, arrival=1)],
            "request 1: .*earlier",
        ),
        (LINE, [make_request(id, {"f": 1}, lifetime=0) for id in (3, 4, "3")], "used twice"),
        (LINE, [make_request(id, {"f": 1}, lifetime=0) for id in (3, 5, 4, 5)], "used twice"),
        (LINE, [sw.Request(0, [sw.Function("f", {"cpus": 1})])], 'did you mean "cpu"'),
        (LINE, [make_request(0, {"f": 1}, hosts={"f": ("z",)})], 'node "z" is not in the topology'),
        (LINE, [], "no requests"),
        (sw.Topology((sw.Node("a"),), ()), [make_request(0, {"f": 1})], "no cpu.*--cpu"),
        (make_topology({"a": 1, "b": 1}, [("a", "b", None)]), [make_request(0, {"f": 1})], "no bandwidth"),
        (
            make_topology({"a": 1, "b": 1}, [("a", "b", 1)]),
            [make_request(0, {"f": 1, "g": 1}, [("f", "g", 1, 5)])],
            "no latency_ms or length_km",
        ),
    ],
)
def test_incomplete_or_inconsistent_input_raises_error(topology, trace, message):
    with pytest.raises(sw.InputError, match=message):
        sw.place(topology, trace)


@pytest.mark.parametrize(
    ("build_request", "message"),
    [
        (lambda: make_request(0, {"f": -1}), 'cpu of function "f" is negative'),
        (lambda: make_request(0, {"f": 1, "g": 1}, [("f", "g", math.nan)]), "finite"),
        (lambda: make_request(0, {"f": 1}, [("f", "g", 1)]), 'no function "g"'),
        (lambda: make_request(0, {"f": 1}, [("f", "f", 1)]), "to itself"),
        (lambda: make_request(0, {}), "no functions"),
        (lambda: make_request(0, dict.fromkeys(map(str, range(201)), 1)), "limit of 200"),
        (lambda: sw.Request.from_dict({"id": 0, "nodes": [], "lifetme": 1}), 'did you mean "lifetime"'),
    ],
)
def test_malformed_request_raises_error(build_request, message):
    with pytest.raises(sw.InputError, match=message):
        build_request()


@pytest.mark.parametrize(
    "outcome",
    [
        sw.Placement.of([0, 99], [[0]]),
        sw.Placement.of([0, 1], [[99]]),
        sw.Placement.of([0], []),
        sw.Placement.of([0, 1], [[0, 0, 0]]),
        sw.Placement.of([0, 2], [[0]]),
        sw.Placement.of([0, 0], [[]]),
        sw.Placement([0, 1], [1], [0]),
        None,
    ],
)
def test_invalid_outcome_is_reported_as_solver_bug(outcome):
    class FaultySolver:
        def place(self, state, request):
            return outcome

    with pytest.raises(sw.VerificationError, match=r"bug in the solver .*FaultySolver"):
        sw.place(LINE, [make_request(0, {"f": 1, "g": 1}, [("f", "g", 4)])], solver=FaultySolver())
