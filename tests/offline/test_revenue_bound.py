"""The upper bound on a trace's revenue, against brute force and against the solvers."""

import json
from dataclasses import replace
from itertools import combinations, compress, product
from random import Random

import numpy as np
import pytest

import slicewave as sw
from slicewave.api.placement import SOLVERS
from slicewave.placement.requests import compute_revenue
from slicewave.placement.solvers.search.solver import Search, SearchSettings
from tests.offline.test_offline_links import brute_force_max_revenue, make_pinned_link
from tests.placement.factories import (
    add_random_constraints,
    make_constrained_case,
    make_eventful_case,
    make_random_request,
    make_request,
    make_topology,
)
from tests.state.lightpath_factories import make_multilayer_case, plan_background_flows

pytestmark = pytest.mark.usefixtures("in_process_studies")


class SubsetSolver(Search):
    """Places only the requests of `ids`, as a solver that knows the future might."""

    def __init__(self, ids):
        super().__init__(SearchSettings())
        self._ids = ids

    def place(self, state, request):
        return super().place(state, request) if request.id in self._ids else sw.Rejection("not chosen")


def iter_subsets(items):
    return (list(compress(items, flags)) for flags in product([False, True], repeat=len(items)))


def make_single_function(id, cpu, arrival, lifetime, **fields):
    return make_request(id, {"f": cpu}, hosts={"f": ("A",)}, arrival=arrival, lifetime=lifetime, **fields)


def make_two_nodes(cpu=10, bandwidth=10):
    return make_topology({"A": cpu, "B": cpu}, [("A", "B", bandwidth)])


@pytest.mark.parametrize("seed", range(10))
def test_bound_is_not_below_the_optimum_of_a_clairvoyant_solver_that_migrates(seed):
    topology, first_request = make_constrained_case(seed)
    topology = replace(topology, links=topology.links[:4])
    random = Random(seed)
    trace = [replace(first_request, lifetime=2)]
    for id in range(1, 6):
        value = random.choice([None, 0.5, 3])
        request = make_random_request(
            random, topology, id, 2, arrival=id, lifetime=random.randint(1, 3), value=value
        )
        trace.append(add_random_constraints(random, request, slack_range_ms=(0, 8)))
    fitting_ids = {()}
    for time in range(len(trace)):
        alive = [request for request in trace if request.arrival <= time < request.arrival + request.lifetime]
        for subset in iter_subsets(alive):
            if brute_force_max_revenue(topology, [replace(request, value=1) for request in subset]) == len(
                subset
            ):
                fitting_ids.add(tuple(request.id for request in subset))
    optimum = max(
        sum(map(compute_revenue, subset))
        for subset in iter_subsets(trace)
        if all(
            tuple(request.id for request in subset if 0 <= time - request.arrival < request.lifetime)
            in fitting_ids
            for time in range(len(trace))
        )
    )
    assert sw.place(topology, trace, bound=True).bound >= optimum - 1e-9


@pytest.mark.parametrize("seed", range(12))
def test_no_choice_of_requests_exceeds_the_bound_with_resizes_failures_and_preemption(seed):
    random = Random(seed)
    trace = []
    for id in range(5):
        request = make_single_function(
            id, random.randint(3, 9), id, random.randint(0, 5), value=random.randint(1, 9)
        )
        if seed % 2 and id and random.random() < 0.5:
            request = replace(request, replaces=random.randrange(id))
        if seed % 3 == 1:
            request = replace(request, priority=random.randint(0, 2), preempt=random.random() < 0.5)
        trace.append(request)
    events = [sw.Event(2, "fail", node="A"), sw.Event(2.5, "recover", node="A")] if seed % 3 == 2 else []
    options = {"events": events, "warmup": seed // 8}
    runs = [sw.place(make_two_nodes(), trace, SubsetSolver(ids), **options) for ids in iter_subsets(range(5))]
    bounds = sw.place(make_two_nodes(), trace, bound=True, **options)
    optimum = max(run.revenue for run in runs)
    assert bounds.bound >= optimum
    if bounds.revenue_share_bound is not None:
        assert bounds.revenue_share_bound >= max(run.revenue_share for run in runs)
    if seed % 2 == 0 and seed % 3 != 1:  # on one host, only resizes and pre-emption are relaxed
        assert bounds.bound == optimum


def test_slice_that_is_lost_frees_its_capacity_and_keeps_its_revenue():
    trace = [make_single_function(0, 8, 0, 10), make_single_function(1, 7, 2, 10)]
    assert sw.place(make_two_nodes(), trace, bound=True).bound == 8
    events = [sw.Event(1, "fail", node="A"), sw.Event(1.5, "recover", node="A")]
    run = sw.place(make_two_nodes(), trace, events=events, bound=True)
    assert (run.revenue, run.bound, run.gap) == (15, 15, 0)
    assert sw.place(make_two_nodes(), trace, events=events[:1], bound=True).bound == 8
    run = sw.place(make_two_nodes(), [trace[0], replace(trace[1], priority=1, preempt=True)], bound=True)
    assert (run.revenue, run.bound) == (15, 15)
    assert sw.place(make_two_nodes(), [trace[0], replace(trace[1], preempt=True)], bound=True).bound == 8


@pytest.mark.parametrize(("new_size", "expected_bound"), [(2, 8 + 7), (9, 9)])
def test_resize_counts_once_and_frees_capacity_only_if_it_shrinks(new_size, expected_bound):
    trace = [
        make_single_function(0, 8, 0, 10),
        make_single_function(1, new_size, 1, 10, replaces=0),
        make_single_function(2, 7, 2, 10),
    ]
    run = sw.place(make_two_nodes(), trace, bound=True)
    assert (run.bound, run.revenue_share_bound) == (expected_bound, None)


def test_request_that_is_denser_than_the_network_is_charged_its_further_hops():
    ring = make_topology(dict.fromkeys("ABCD", 99), [(*ends, 6) for ends in ("AB", "BC", "CD", "DA")])
    links = [(*ends, 1) for ends in combinations("abc", 2)]
    triangles = [make_request(id, dict.fromkeys("abc", 0), links, value=1) for id in range(9)]
    assert sw.place(ring, triangles, bound=True).bound == 4 * 6 // 4  # a triangle takes all four links


def test_bound_on_a_long_trace_is_close_to_the_optimum_by_dynamic_programming():
    """One slice fits at a time, so this is weighted interval scheduling, whose LP has an integer optimum."""
    random = Random(0)
    trace = [
        make_pinned_link(id, 10, arrival=id, lifetime=random.randint(1, 12), value=random.uniform(1, 9))
        for id in range(500)
    ]
    best_from = np.zeros((len(trace) + 12, 2))  # time -> the most revenue, and the most revenue × lifetime
    for request in reversed(trace):
        earned = request.value * np.array([1, request.lifetime]) + best_from[request.id + request.lifetime]
        best_from[request.id] = np.maximum(best_from[request.id + 1], earned)
    revenue, revenue_share = best_from[0] / [1, sum(request.value * request.lifetime for request in trace)]
    run = sw.place(make_two_nodes(), trace, bound=True)
    assert revenue <= run.bound <= 1.002 * revenue
    assert revenue_share <= run.revenue_share_bound <= 1.002 * revenue_share
    assert run.gap == 1 - run.revenue / run.bound


def test_long_trace_is_bounded_by_the_union_of_overlapping_sets_of_hosts():
    topology = make_topology({"A": 1, "B": 1, "C": 1, "D": 99}, [("A", "B", 1), ("B", "C", 1), ("C", "D", 1)])
    trace = [
        make_request(id, {"f": 1}, hosts={"f": ("B", "AC"[id % 2])}, arrival=id // 4, lifetime=1)
        for id in range(100)
    ]
    assert sw.place(topology, trace, bound=True).bound == 75  # three of each four


@pytest.mark.parametrize(
    "solver_name", ["search", "exact", "grc", "monte-carlo", "mcts", "nrpa", "priced-search"]
)
@pytest.mark.parametrize("request_count", [30, 110])
def test_solver_is_within_the_bound(solver_name, request_count):
    settings = {"nodes": 0} if solver_name == "exact" else {}
    solver = SOLVERS.build_solver(solver_name, settings)
    topology, trace, events = make_eventful_case(request_count + len(solver_name), solver, request_count)
    trace = [replace(request, lifetime=3 * request.lifetime) for request in trace]
    run = sw.place(topology, trace, solver, events=events[:4], max_moves=1, warmup=2, bound=True)
    assert 0 < run.revenue <= run.bound < sum(map(compute_revenue, trace))


@pytest.mark.parametrize("seed", range(4))
def test_run_on_lightpaths_is_within_a_bound_that_does_not_depend_on_the_flow_solver(seed):
    topology, trace, events, options = make_multilayer_case(seed, request_count=20)
    if seed % 2:
        options["existing"] = plan_background_flows(seed, topology, options)
    else:
        options["events"] = events
    flow_solvers = (None, "min-lp")
    runs = [sw.place(topology, trace, bound=True, **options | {"flow_solver": name}) for name in flow_solvers]
    assert 0 < max(run.revenue for run in runs) <= runs[0].bound == pytest.approx(runs[1].bound)


@pytest.mark.parametrize("offline", [False, True])
def test_link_within_a_together_group_may_exceed_every_line_rate(offline):
    requests = [
        make_request(id, {"a": 3, "b": 3}, [("a", "b", 500)], together=[["a", "b"]], value=1)
        for id in range(3)
    ]
    options = {"transport": "lightpaths", "wavelengths": 2, "wavelength_gbps": 10, "offline": offline}
    run = sw.place(make_topology({"A": 6, "B": 6}, [("A", "B", None, 1)]), requests, bound=True, **options)
    assert (run.revenue, run.bound) == (2, 2)


def test_existing_plan_with_failures_or_preemption_is_refused():
    topology, trace, events, options = make_multilayer_case(1, request_count=8)
    options |= {"existing": plan_background_flows(1, topology, options), "bound": True}
    with pytest.raises(sw.InputError, match=r"existing plan together with failures.*leave out --bound"):
        sw.place(topology, trace, events=events, **options)
    with pytest.raises(sw.InputError, match='existing plan together with "preempt"'):
        sw.place(topology, [replace(trace[0], priority=1, preempt=True)], **options)


def test_bound_is_saved_reported_and_checked(tmp_path):
    trace = [make_single_function(id, cpu, id, 5) for id, cpu in enumerate([3, 8])]
    assert sw.place(make_two_nodes(), trace).bound is None
    run = sw.place(make_two_nodes(), trace, bound=True, out=tmp_path, report=True)
    assert ("bound on revenue", "8.00 (gap 62.50%)") in run.rows()
    assert "8.00 (gap 62.50%)" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "not recomputed" in sw.verify(tmp_path).notes[0]
    summary_path = tmp_path / "summary.json"
    summary = json.loads(summary_path.read_text(encoding="utf-8"))
    assert (summary["bound"], summary["gap"]) == (8, 0.625)
    assert summary["revenue_share_bound"] == pytest.approx(8 / 11)
    for key, value in [("bound", 2), ("bound", "x"), ("gap", 0.1), ("revenue_share_bound", 0.1)]:
        summary_path.write_text(json.dumps(summary | {key: value}), encoding="utf-8")
        with pytest.raises(sw.VerificationError, match=key):
            sw.verify(tmp_path)


def test_scenario_and_study_give_the_bound_of_place(tmp_path):
    scenario_path = tmp_path / "busy.toml"
    network = '[topology]\nsource = "topozoo/Abilene"\n[capacities]\ncpu = 20\nbandwidth = 500\n'
    scenario_path.write_text(network + "[requests]\ncount = 20\n")
    bounded_path = tmp_path / "bounded.toml"
    bounded_path.write_text("bound = true\n" + scenario_path.read_text())
    assert sw.place(bounded_path, bound=False).bound is None
    run = sw.place(bounded_path)
    assert run.revenue < run.bound

    scenarios = [{"network": str(path), "name": path.stem} for path in (scenario_path, bounded_path)]
    study = {"job": "placement", "seeds": 1, "scenarios": scenarios, "solvers": ["grc"], "bounds": True}
    result = sw.study(study, tmp_path / "study", workers=1, report=False)
    assert result.estimate_bound("busy", "revenue").mean == run.bound
    assert result.estimate_bound("busy", "revenue_share").mean == run.revenue_share_bound
    assert result.get_finished_runs("bounded", "grc")[0].metrics["revenue_bound"] == run.bound
