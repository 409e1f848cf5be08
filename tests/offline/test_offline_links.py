"""`place --offline` on links: the objective, the bound, the advice, and the options that it combines with."""

import json
from collections import Counter
from dataclasses import replace
from itertools import pairwise, product
from random import Random

import networkx as nx
import pytest

import slicewave as sw
from slicewave.placement.offline.budget import Budget
from slicewave.placement.offline.repacking import Repacker
from slicewave.placement.requests import compute_revenue
from slicewave.placement.solvers.invocation import invoke_solver
from slicewave.placement.solvers.search.solver import Search, SearchSettings
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.verification.verifier import Verifier
from tests.placement.factories import (
    _are_chains_feasible,
    _are_hosts_feasible,
    _list_routes,
    _to_fraction,
    add_random_constraints,
    make_constrained_case,
    make_eventful_case,
    make_random_request,
    make_request,
    make_topology,
)

pytestmark = pytest.mark.usefixtures("in_process_studies")


def make_pinned_link(id, bandwidth, **fields):
    """Return a request for `bandwidth` between the nodes A and B."""
    return make_request(id, {"a": 0, "b": 0}, [("a", "b", bandwidth)], {"a": ("A",), "b": ("B",)}, **fields)


def list_usages(topology, request):
    """Return what each placement of `request` uses, by node and resource or by link."""
    graph = nx.MultiGraph()
    graph.add_nodes_from(topology.node_index)
    graph.add_edges_from((link.source, link.target, link) for link in topology.links)
    usages = set()
    for nodes in product(topology.nodes, repeat=len(request.functions)):
        if not _are_hosts_feasible(request, nodes):
            continue
        hosts = {function.id: node.id for function, node in zip(request.functions, nodes, strict=True)}
        choices = [
            _list_routes(graph, hosts[link.source], hosts[link.target], link) for link in request.links
        ]
        for routes in product(*choices):
            usage = Counter()
            for function in request.functions:
                for resource, amount in function.resources.items():
                    usage[hosts[function.id], resource] += _to_fraction(amount)
            for virtual_link, route in zip(request.links, routes, strict=True):
                for link in (link for path in route for link in path):
                    usage[link.id, "bandwidth"] += _to_fraction(virtual_link.bandwidth)
            if _are_chains_feasible(request, routes):
                usages.add(frozenset(usage.items()))
    return usages


def brute_force_max_revenue(topology, requests):
    """Return the most revenue of any subset of `requests` that fits together."""
    capacity = {(link.id, "bandwidth"): _to_fraction(link.bandwidth) for link in topology.links}
    for node in topology.nodes:
        capacity |= {(node.id, name): _to_fraction(amount) for name, amount in node.resources.items()}
    revenue_by_load = {frozenset(): 0}
    for request in requests:
        usages = list_usages(topology, request)
        for load, revenue in list(revenue_by_load.items()):
            for usage in usages:
                total = Counter(dict(load)) + Counter(dict(usage))
                if all(amount <= capacity[key] for key, amount in total.items()):
                    key = frozenset(total.items())
                    revenue_by_load[key] = max(
                        revenue_by_load.get(key, 0), revenue + compute_revenue(request)
                    )
    return max(revenue_by_load.values())


def list_rejected_ids(run):
    return [decision["id"] for decision in run.decisions if not decision["accepted"]]


@pytest.mark.parametrize("seed", range(14))
def test_revenue_is_optimal_within_the_bound_and_the_advice_works(seed):
    topology, first_request = make_constrained_case(seed)
    topology = replace(topology, links=topology.links[:4])
    random = Random(seed)
    requests = [first_request]
    for id in range(1, 4):
        request = make_random_request(random, topology, id, 2, value=random.choice([None, 0.5, 3]))
        requests.append(add_random_constraints(random, request, slack_range_ms=(0, 8)))
    optimum = brute_force_max_revenue(topology, requests)

    run = sw.place(topology, requests, offline=True, effort=0.3)
    assert run.revenue == pytest.approx(optimum)
    assert run.bound >= optimum - 1e-9
    assert run.upgrades_confirmed
    rerun = sw.place(run.upgraded_topology, requests, offline=True, effort=0.01)
    assert list_rejected_ids(rerun) == list(run.unplaceable)


@pytest.mark.parametrize("seed", range(4))
def test_revenue_takes_precedence_over_order_and_count(seed):
    topology = make_topology({"A": 1, "B": 1}, [("A", "B", 10)])
    requests = [make_pinned_link(id, bandwidth) for id, bandwidth in enumerate([1, 7, 6, 4])]
    assert sw.place(topology, requests).revenue == 8
    run = sw.place(topology, requests, offline=True, seed=seed)
    assert (run.revenue, run.bound, run.gap) == (10, 10, 0)
    assert list_rejected_ids(run) == [0, 1]
    assert run.upgrades == (("link", "l0", "bandwidth", 10, 18),)


def test_cost_is_minimised_once_every_slice_fits():
    topology = make_topology(
        {"cheap": 10, "expensive": 20}, [("cheap", "expensive", 1)], expensive={"price": 5}
    )
    requests = [make_request(id, {"f": cpu}) for id, cpu in enumerate([7, 6, 4])]
    assert sw.place(topology, requests, offline=True).cost == 6 + 4 + 5 * 7


def test_advice_names_only_what_binds_and_separates_what_no_capacity_admits():
    topology = make_topology({"A": 4, "B": 50, "C": 50}, [("A", "B", 50, 3), ("B", "C", 50, 3)])
    requests = [
        make_request("fits", {"f": 3}, hosts={"f": ("A",)}),
        make_request("oversized", {"f": 6.5}, hosts={"f": ("A",)}),
        make_request("distant", {"a": 0, "c": 0}, [("a", "c", 1, 5)], {"a": ("A",), "c": ("C",)}),
    ]
    run = sw.place(topology, requests, offline=True)
    assert run.upgrades == (("node", "A", "cpu", 4, 9.5),)
    assert run.unplaceable == ("distant",)
    assert (run.revenue, run.bound) == (3, 3)


@pytest.mark.parametrize("seed", range(4))
def test_repacking_keeps_every_constraint(seed):
    topology, trace, _ = make_eventful_case(seed, Search)
    state = sw.PlacementState(topology)
    search = Search(SearchSettings())
    slices = []
    for request in trace:
        request = replace(request, arrival=0, lifetime=None, replaces=None)
        outcome = invoke_solver(state, search, request)
        if isinstance(outcome, sw.Placement):
            slices.append(Slice(request, state.get_demand(request), outcome))
    packed = Repacker(state, slices, (), seed).maximise_revenue(Budget(3e6, lambda: 0.0), float("inf"))
    assert len(packed) > 3
    verifier = Verifier(topology, 0)
    for request, _, placement in packed:
        verifier.check_arrival(request, state.build_decision(request, placement))


def test_slices_run_together_at_their_last_size():
    topology = make_topology({"A": 1, "B": 1}, [("A", "B", 10)])
    requests = [
        make_pinned_link("early", 6, arrival=0, lifetime=1),
        make_pinned_link("small", 1, arrival=5, lifetime=9, service_class="video"),
        make_pinned_link("large", 7, arrival=6, lifetime=8, replaces="small"),
    ]
    run = sw.place(topology, requests, offline=True)
    assert [(row["id"], row["arrival"], row["class"], row["outcome"]) for row in run.table] == [
        ("early", 0, None, "rejected"),
        ("large", 0, "video", "accepted"),
    ]
    assert "arrival times are not used" in run.notes[0]
    assert "leaves out 1 earlier size" in run.notes[1]


def test_failures_at_time_zero_constrain_the_placement_and_later_ones_hit_it():
    topology = make_topology({"A": 1, "B": 1}, [("A", "B", 10), ("A", "B", 10)])
    requests = [make_pinned_link(0, 8), make_pinned_link(1, 9)]
    events = [sw.Event(0, "fail", link="l0"), sw.Event(5, "fail", link="l1")]
    run = sw.place(topology, requests, offline=True, events=events)
    assert (run.revenue, run.bound, run.dropped) == (9, 9, 1)
    assert run.upgrades == (("link", "l1", "bandwidth", 10, 17),)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_moves": 2}, "give --max-moves 0"),
        ({"warmup": 1}, "leave out --warmup"),
        ({"solver": "grc"}, "leave out --solver"),
        ({"effort": 2, "time_limit": 1}, "give only one"),
    ],
)
def test_options_without_meaning_offline_are_errors(options, message):
    topology = make_topology({"A": 1, "B": 1}, [("A", "B", 10)])
    with pytest.raises(sw.InputError, match=message):
        sw.place(topology, [make_pinned_link(0, 1), make_pinned_link(1, 1)], offline=True, **options)


def test_saved_run_is_repeatable_and_verified(tmp_path):
    topology, trace, events = make_eventful_case(1, Search, request_count=16)
    run = sw.place(topology, trace, offline=True, effort=0.05, events=events, out=tmp_path)
    assert run.decisions == sw.place(topology, trace, offline=True, effort=0.05, events=events).decisions
    assert sw.verify(tmp_path).revenue == run.revenue

    summary_path = tmp_path / "summary.json"
    summary_path.write_text(json.dumps(json.loads(summary_path.read_text()) | {"bound": run.revenue / 2}))
    with pytest.raises(sw.VerificationError, match="is below the revenue"):
        sw.verify(tmp_path)


def test_scenario_is_offline_and_a_study_compares_it_with_online(tmp_path):
    nodes = dict.fromkeys("ABCDEFGHIJKL", 1000)
    sw.write_topology(
        make_topology(nodes, [(*ends, 9000) for ends in pairwise(nodes)]), tmp_path / "net.json"
    )
    scenario_path = tmp_path / "set.toml"
    scenario_path.write_text('offline = true\n[topology]\nsource = "net.json"\n[requests]\ncount = 3\n')
    run = sw.place(scenario_path)
    assert isinstance(run, sw.OfflineRun)
    assert not isinstance(sw.place(scenario_path, offline=False), sw.OfflineRun)

    solvers = ["search", {"solver": "search", "name": "online", "settings": {"offline": False}}]
    scenarios = [{"network": str(scenario_path), "name": "set"}]
    study = {"job": "placement", "seeds": 1, "scenarios": scenarios, "solvers": solvers}
    result = sw.study(study, tmp_path / "study", workers=1, report=False)
    kinds = [result.get_finished_runs("set", solver)[0].kind for solver in ("search", "online")]
    assert kinds == ["offline", "online"]
    assert result.get_finished_runs("set", "search")[0].metrics["revenue_bound"] == run.bound
