"""Service chains, affinity, anti-affinity, protected links and prices."""

import re
from contextlib import suppress
from dataclasses import replace
from random import Random

import networkx as nx
import numba
import numpy as np
import pytest

import slicewave as sw
from slicewave.placement.model.arrays import UNBOUNDED
from slicewave.placement.routing.disjoint import TreeNode, compute_pair_prices
from slicewave.placement.routing.paths import PathSearchWorkspace
from slicewave.placement.state.substrate_state import PlacementState
from slicewave.placement.verification.verifier import Verifier
from slicewave.quantities import UNIT
from tests.placement.factories import (
    make_constrained_case,
    make_request,
    make_topology,
    place_one_request,
)

RING = make_topology(
    dict.fromkeys("abcd", 4), [(*endpoints, 10, 1) for endpoints in ("ab", "bc", "cd", "da")]
)
FGH_LINKS = [("f", "g", 1), ("g", "h", 1)]
FGH_CPU = dict.fromkeys("fgh", 1)


@pytest.mark.parametrize("priced", [False, True])
def test_exact_finds_cheapest_disjoint_pair_without_milp(priced):
    """The bound of its enumeration equals the cost of a minimum-cost flow of two units."""
    request = make_request(0, {"f": 0, "g": 0}, [("f", "g", 1, None, True)], {"f": ("0",), "g": ("13",)})
    for seed in range(40):
        random = Random(seed)
        graph = nx.gnm_random_graph(14, 20, seed)
        for data in graph.edges.values():
            data |= {"capacity": 1, "price": random.randint(0, 4) if priced else 1}
        flow_graph = nx.DiGraph(graph)
        flow_graph.add_edge("source", 0, capacity=2)
        flow = nx.max_flow_min_cost(flow_graph, "source", 13, weight="price")
        expected_cost = nx.cost_of_flow(flow_graph, flow, "price") if flow["source"][0] == 2 else None
        topology = sw.Topology.from_networkx(graph).with_capacities(cpu=1)
        decision, cost = place_one_request(topology, request, "exact", {"nodes": 0})
        assert cost == expected_cost
        assert decision["status"] == ("infeasible" if expected_cost is None else "optimal")


def test_chain_bound_admits_what_equal_link_bounds_reject():
    line = make_topology(
        dict.fromkeys("abcd", 1), [("a", "b", 9, 0.01), ("b", "c", 9, 0.38), ("c", "d", 9, 0.01)]
    )
    cpu = dict.fromkeys("fghi", 1)
    hosts = {"f": ("a",), "i": ("d",)}
    links = [*FGH_LINKS, ("h", "i", 1)]
    with_link_bounds = make_request(0, cpu, [(*link, 0.333) for link in links], hosts)
    with_chain_bound = make_request(0, cpu, links, hosts, chains=[sw.Chain(list("fghi"), 1)])
    assert not place_one_request(line, with_link_bounds)[0]["accepted"]
    assert place_one_request(line, with_chain_bound)[0]["accepted"]


def test_chain_repair_reroutes_link_with_less_bandwidth():
    slow_links = [("a", "b", 9, 5), ("b", "c", 9, 5)]
    fast_links = [(*endpoints, 9, 1) for endpoints in ("ax", "xb", "by", "yc")]
    topology = make_topology(dict.fromkeys("abcxy", 1), slow_links + fast_links)
    hosts = {"f": ("a",), "g": ("b",), "h": ("c",)}
    for bandwidths, expected_hops in (((1, 2), [2, 1]), ((2, 1), [1, 2])):
        links = [("f", "g", bandwidths[0]), ("g", "h", bandwidths[1])]
        request = make_request(0, FGH_CPU, links, hosts, chains=[sw.Chain(list("fgh"), 7)])
        decision, _ = place_one_request(topology, request)
        assert [len(path["links"]) for path in decision["paths"]] == expected_hops


def test_kernel_argument_types_do_not_depend_on_constraints_or_prices():
    def get_numba_types(topology, request):
        state = sw.PlacementState(topology)
        arguments = (state.substrate, state.get_demand(request), state.compute_host_costs(request))
        return tuple(map(numba.typeof, arguments))

    expected_types = get_numba_types(RING, make_request(0, FGH_CPU, FGH_LINKS))
    assert {get_numba_types(*make_constrained_case(seed)) for seed in range(40)} == {expected_types}


def test_metrics_use_prices_and_value():
    nodes = (sw.Node("a", {"cpu": 9}, price=2, active_cost=5), sw.Node("b", {"cpu": 9}))
    topology = sw.Topology(nodes, (sw.Link("ab", "a", "b", 9, price=0.5),))
    trace = [
        make_request(id, {"f": 1, "g": 3}, [("f", "g", 4)], arrival=time, lifetime=2, value=30)
        for id, time in enumerate([0, 1, 9])
    ]
    run = sw.place(topology, trace)
    idle_cost = 2 * 1 + 3 + 0.5 * 4 + 5  # the smaller function takes the more expensive node
    assert run.history["r2c"].tolist() == pytest.approx(
        [30 / idle_cost, 30 / (idle_cost - 5), 30 / idle_cost]
    )
    assert (run.revenue, run.cost) == (90, 3 * idle_cost - 5)


def test_saved_run_preserves_constraints_and_prices(tmp_path):
    for seed, (topology, request) in enumerate(map(make_constrained_case, range(25))):
        run = sw.place(topology, [request], out=tmp_path / str(seed))
        assert sw.read_topology(tmp_path / f"{seed}/substrate.json") == topology
        assert list(sw.read_requests(tmp_path / f"{seed}/requests.jsonl")) == [request]
        assert sw.verify(tmp_path / str(seed)).cost == run.cost


def test_prices_and_zones_are_read_from_tables(tmp_path):
    (tmp_path / "links.csv").write_text("source,target,bandwidth,Price\na,b,9,2\nb,c,9,1\n")
    (tmp_path / "nodes.csv").write_text(
        "id,cpu,Zone,rack,price,Active cost\na,9,N,1,1,0\nb,9,N,1,1,0\nc,9,S,2,3,7\n"
    )
    for by in ("zone", "rack"):
        request = make_request(0, {"f": 1, "g": 1}, [("f", "g", 1)], apart=[sw.Apart(["f", "g"], by)])
        assert sw.place(tmp_path / "links.csv", [request], nodes=tmp_path / "nodes.csv").cost == 1 + 3 + 7 + 1


def test_protected_link_switches_to_backup_and_then_runs_unprotected(tmp_path):
    request = make_request(0, {"f": 1, "g": 1}, [("f", "g", 6, None, True)], {"f": ("a",), "g": ("b",)})
    events = [sw.Event(1, "fail", link="l0"), sw.Event(2, "fail", node="c")]
    run = sw.place(RING, [request], events=events, out=tmp_path)
    before = run.decisions[0]["paths"][0]
    after = run.events[0]["moved"][0]["paths"][0]
    assert (before["path"], before["backup"], run.cost) == (list("ab"), list("adcb"), 2 + 6 * 4)
    assert (after["path"], after["backup"], run.events[1]["dropped"]) == (list("adcb"), None, [0])
    assert sw.verify(tmp_path).dropped == 1


def test_unprotected_slice_regains_backup_after_recovery(tmp_path):
    hosts = {"f": ("a",), "g": ("b",), "h": ("c",)}
    request = make_request(0, FGH_CPU, [("f", "g", 1, None, True), ("g", "h", 1)], hosts)
    events = [sw.Event(1, "fail", link="l1"), sw.Event(2, "recover", link="l1")]
    run = sw.place(RING, [request], events=events, out=tmp_path)
    after_failure, after_recovery = (event["moved"][0]["paths"] for event in run.events)
    assert (after_failure[0]["backup"], after_failure[1]["path"]) == (None, list("badc"))
    assert (after_recovery[0]["backup"], after_recovery[1]["path"]) == (list("adcb"), list("badc"))
    assert sw.verify(tmp_path).dropped == 0


def test_link_failure_preserves_hosts_of_reroutable_slices():
    ring = make_topology(
        dict.fromkeys("abcd", 4), [(*endpoints, 10) for endpoints in ("ab", "bc", "cd", "da")]
    )
    movable = make_request(0, {"f": 2, "g": 4}, [("f", "g", 1)], {"f": ("a",), "g": ("b", "d")})
    pinned = make_request(1, {"f": 4, "g": 0}, [("f", "g", 1)], {"f": ("d",), "g": ("b",)})
    run = sw.place(ring, [movable, pinned], events=[sw.Event(1, "fail", link="l0")])
    restored_hosts = [decision["hosts"] for decision in run.events[0]["moved"]]
    assert restored_hosts == [decision["hosts"] for decision in run.decisions]


def test_restoration_reserves_backup_before_rerouting_other_slices():
    hosts = {"f": ("a",), "g": ("b",)}
    trace = [make_request(id, {"f": 1, "g": 1}, [("f", "g", 5, None, id == 1)], hosts) for id in (0, 1)]
    triangle = make_topology(dict.fromkeys("abc", 4), [("a", "b", 10), ("a", "c", 5), ("c", "b", 5)])
    event = sw.place(triangle, trace, events=[sw.Event(1, "fail", link="l0")]).events[0]
    assert ([decision["id"] for decision in event["moved"]], event["dropped"]) == ([1], [0])


ZONED_RING = replace(
    RING,
    nodes=tuple(
        node._replace(attributes={"zone": zone}) for node, zone in zip(RING.nodes, "xxyy", strict=True)
    ),
)
LINE = make_topology(dict.fromkeys("abc", 4), [("a", "b", 10, 1), ("b", "c", 10, 1)])


@pytest.mark.parametrize(
    ("topology", "slice_request", "cause", "reason"),
    [
        (
            RING,
            make_request(
                0, FGH_CPU, FGH_LINKS, {"f": ("a",), "h": ("c",)}, chains=[sw.Chain(list("fgh"), 1.5)]
            ),
            "latency",
            "f > g > h within 1.5 ms",
        ),
        (
            RING,
            make_request(0, FGH_CPU, FGH_LINKS, chains=[sw.Chain(list("fgh"), 1.5)]),
            "latency",
            "f > g > h within 1.5 ms",
        ),
        (
            RING,
            make_request(0, FGH_CPU, FGH_LINKS, chains=[sw.Chain(list("fgh"), 0.5)]),
            "latency",
            "f > g > h within 0.5 ms",
        ),
        (
            ZONED_RING,
            make_request(0, FGH_CPU, FGH_LINKS, apart=[sw.Apart(list("fgh"), "zone")]),
            "apart",
            "f, g and h apart by zone",
        ),
        (
            RING,
            make_request(0, dict.fromkeys("fgh", 3), together=[["f", "g"]]),
            "cpu",
            r"6 cpu free for f\+g",
        ),
        (
            LINE,
            make_request(0, {"f": 1, "g": 1}, [("f", "g", 1, None, True)]),
            "protection",
            "a backup for f - g",
        ),
    ],
)
@pytest.mark.parametrize("solver", ["search", "exact"])
def test_rejection_names_binding_constraint(topology, slice_request, cause, reason, solver):
    decision, _ = place_one_request(topology, slice_request, solver)
    assert decision["cause"] == cause
    assert re.search(reason, decision["reason"])


def test_gpu_shortage_is_not_attributed_to_latency():
    run = sw.place("5g", changes={"requests.mean_gap": 0.5}, count=800)
    assert run.rejections["gpu (infeasible at that time)"] > 10
    assert not any(cause.startswith("latency") for cause in run.rejections)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"chains": [sw.Chain(["f", "h"], 1)]}, "the chain f > h: f and h are not linked"),
        ({"chains": [sw.Chain(["f", "x"], 1)]}, '"chains" names "x"'),
        ({"chains": [sw.Chain(["f", "g"], -1)]}, "negative"),
        ({"apart": [sw.Apart(["f"])]}, "two or more"),
        ({"apart": [sw.Apart(["f", "f"])]}, "twice"),
        ({"apart": [sw.Apart(["f", "g"], "zones")]}, 'did you mean "zone"'),
        (
            {"apart": [sw.Apart(["f", "h"])], "together": [["f", "g"], ["g", "h"]]},
            'separates f and h, but "together" puts f, g and h',
        ),
        (
            {"together": [["f", "g"]], "hosts": {"f": ("a",), "g": ("b",)}},
            'puts f and g on one node, but their "hosts"',
        ),
        (
            {"apart": [sw.Apart(["f", "g"], "zone")], "hosts": {"f": ("a",), "g": ("b",)}},
            "needs 2 zones for f and g",
        ),
        ({"replaces": "other"}, "no earlier request"),
        ({"value": -1}, "value is negative"),
    ],
)
def test_invalid_constraint_raises_error_that_names_it(fields, message):
    with pytest.raises(sw.InputError, match=message):
        sw.place(ZONED_RING, [make_request(0, FGH_CPU, FGH_LINKS, **fields)])


def test_processing_time_above_chain_bound_is_an_error():
    functions = [sw.Function(id, {"cpu": 1}, processing_ms=0.6) for id in "fg"]
    with pytest.raises(sw.InputError, match=r"allows 1 ms, but .* add up to 1\.2"):
        sw.Request(0, functions, [sw.VirtualLink("f", "g", 1)], chains=[sw.Chain(["f", "g"], 1)])


class CustomSolver:
    def place(self, state, request):
        return state.route(request, range(len(request.functions)))


@pytest.mark.parametrize("solver", [CustomSolver, "dqmc", "dqn", "dqmc-graph"])
def test_unsupported_constraint_raises_error_that_names_it(solver):
    for name, request in {
        "chains": make_request(0, FGH_CPU, FGH_LINKS, chains=[sw.Chain(list("fgh"), 9)]),
        "apart": make_request(0, FGH_CPU, FGH_LINKS, apart=[sw.Apart(["f", "g"])]),
        "protected": make_request(0, FGH_CPU, [("f", "g", 1, None, True)]),
    }.items():
        with pytest.raises(sw.InputError, match=f'the request has "{name}"'):
            sw.place(RING, [request], solver=solver)


def test_custom_solver_receives_together_group_as_one_function():
    decision, cost = place_one_request(
        RING, make_request(0, FGH_CPU, FGH_LINKS, together=[["f", "h"]]), CustomSolver
    )
    assert (decision["hosts"], cost) == ({"f": "a", "g": "b", "h": "a"}, 5)


@pytest.mark.parametrize(
    ("fields", "change", "message"),
    [
        (
            {"chains": [sw.Chain(["g", "f"], 2.5)]},
            {},
            "chain g > f exceeds max_latency_ms=2.5",
        ),  # on the backup
        ({"apart": [sw.Apart(["f", "g"], "zone")]}, {}, "not apart by zone"),
        ({"together": [["f", "g"]]}, {}, "not together"),
        ({}, {"backup": None, "backup_links": None}, "needs a backup"),
        ({}, {"backup": list("ab"), "backup_links": ["l0"]}, "shares no link"),
        ({}, {"backup": list("adc"), "backup_links": ["l3", "l2"]}, "backup of f - g does not join"),
    ],
)
def test_verifier_detects_each_violated_constraint(fields, change, message):
    path = {"source": "f", "target": "g", "path": list("ab"), "links": ["l0"]}
    path |= {"backup": list("adcb"), "backup_links": ["l3", "l2", "l1"]}
    valid_decision = {"id": 0, "accepted": True, "hosts": {"f": "a", "g": "b"}, "paths": [path]}
    request = make_request(0, {"f": 1, "g": 1}, [("f", "g", 1, None, True)])
    assert Verifier(ZONED_RING).check_arrival(request, valid_decision) == 6
    with pytest.raises(sw.VerificationError, match=message):
        Verifier(ZONED_RING).check_arrival(
            replace(request, **fields), valid_decision | {"paths": [path | change]}
        )


@pytest.mark.parametrize("seed", range(20))
def test_pair_prices_equal_min_cost_flows(seed):
    random = Random(seed)
    node_count = 14
    endpoints = [random.sample(range(node_count), 2) for _ in range(random.randint(13, 26))]
    nodes = tuple(sw.Node(str(node), {"cpu": 1}) for node in range(node_count))
    links = tuple(
        sw.Link(str(id), str(source), str(target), random.randint(1, 8), price=random.randint(0, 4))
        for id, (source, target) in enumerate(endpoints)
    )
    state = PlacementState(sw.Topology(nodes, links))
    workspace = PathSearchWorkspace.allocate(node_count, len(links), is_priced=True)
    tree = TreeNode.create_table(node_count).view(np.recarray)
    compute_pair_prices(state.substrate, workspace, tree, start=0, bandwidth=2 * UNIT)
    for goal in range(1, node_count):
        flow_graph = nx.MultiDiGraph()
        flow_graph.add_node("0", demand=-2)
        flow_graph.add_node(str(goal), demand=2)
        for link in links:
            if link.bandwidth >= 2:
                arcs = [(link.source, link.target), (link.target, link.source)]
                flow_graph.add_edges_from(arcs, capacity=1, weight=link.price)
        expected_price = UNBOUNDED
        with suppress(nx.NetworkXUnfeasible):
            expected_price = nx.min_cost_flow_cost(flow_graph) * UNIT
        assert tree[goal].pair_price == expected_price
