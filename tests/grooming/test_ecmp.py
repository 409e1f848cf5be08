"""`verify --routing ecmp`: the loads under shortest-path routing."""

import json
from collections import Counter, defaultdict
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import slicewave as sw
from slicewave.cli.main import main
from slicewave.grooming.analysis.ecmp import analyse_ecmp
from slicewave.grooming.analysis.single_failures import list_failures
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Rules
from slicewave.grooming.verification.verifier import verify_plan_validity
from tests.grooming.factories import make_flows, make_lightpath, make_network, make_rich_problem

SQUARE = make_network("ab bd ac cd", gbps=100, km=[10, 10, 30, 30])


@pytest.fixture(scope="module")
def square_plan(tmp_path_factory):
    """Two flows of 80 Gbps from a to d, one on each side of the square, with a lightpath on each link."""
    directory = tmp_path_factory.mktemp("square") / "plan"
    lightpaths = tuple(make_lightpath(SQUARE, path) for path in ("ab", "bd", "ac", "cd"))
    sw.groom(SQUARE, make_flows(("ad", 80), ("ad", 80)), "min-wl", existing=Plan(lightpaths), out=directory)
    return directory


def test_equal_paths_share_the_traffic_until_one_is_cut(square_plan):
    ecmp = sw.verify(square_plan, routing="ecmp").summary()["ecmp"]
    assert (ecmp["metric"], ecmp["max_utilisation"], ecmp["overloaded_adjacencies"]) == ("hops", 0.8, 0)
    assert [(cut["max_utilisation"], cut["overloaded_adjacencies"]) for cut in ecmp["cuts"]] == [(1.6, 2)] * 4


def test_km_metric_puts_all_traffic_on_the_short_side(square_plan, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["verify", str(square_plan), "--routing", "ECMP", "--metric", "km", "--json"])
    ecmp = json.loads(capsys.readouterr().out)["ecmp"]
    assert ecmp["max_utilisation"] == 1.6
    loaded = {(load["router"], load["neighbour"]) for load in ecmp["adjacencies"] if load["peak_gbps"]}
    assert loaded == {("a", "b"), ("b", "d")}


@pytest.mark.parametrize(
    "text",
    [
        "router,neighbour,metric\na,b,1.5\nb,d,9\na,c,1\nc,d,1\n",
        "IGP export\n\nFrom;To;OSPF cost\nb;a;1,5\nb;d;9\n\na;c;1\nc;d;1\n",
        "source,target,metric\na,b,9\nb,a,1\nb,d,1\na,c,1\nc,a,99\nc,d,1\n",
    ],
)
def test_metric_table_decides_the_paths(square_plan, tmp_path, text):
    (tmp_path / "metrics.csv").write_text(text)
    ecmp = sw.verify(square_plan, routing="ecmp", metric=tmp_path / "metrics.csv").ecmp
    loaded = {(load.router, load.neighbour): load.peak_gbps for load in ecmp.adjacencies if load.peak_gbps}
    assert loaded == {("a", "c"): 160, ("c", "d"): 160}


def test_saved_adjacencies_with_a_metric_column_are_a_metric_table(square_plan, tmp_path):
    header, *rows = (square_plan / "router-adjacencies.csv").read_text().splitlines()
    (tmp_path / "metrics.csv").write_text("\n".join([f"{header},metric", *(f"{row},10" for row in rows)]))
    assert sw.verify(square_plan, routing="ecmp", metric=tmp_path / "metrics.csv").ecmp.max_utilisation == 0.8


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,b,1\n", 'from "b" to "d" has no metric'),
        ("a,x,1\n", 'row 2: node "x" is not in the topology'),
        ("a,b,0\n", 'row 2: the metric is "0'),
        ("a,b,1\na,b,2\n", "row 3: an earlier row"),
    ],
)
def test_invalid_metric_table_is_named(square_plan, tmp_path, rows, message):
    (tmp_path / "metrics.csv").write_text(f"router,neighbour,metric\n{rows}")
    with pytest.raises(sw.InputError, match=f"metrics.csv.*{message}"):
        sw.verify(square_plan, routing="ecmp", metric=tmp_path / "metrics.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "km"}, "add --routing ecmp"),
        ({"routing": "ospf"}, "choose from explicit, ecmp"),
        ({"routing": "ecmp", "metric": "miles"}, "give hops, km or a file"),
    ],
)
def test_invalid_options_name_a_remedy(square_plan, options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.verify(square_plan, **options)


def test_dedicated_flows_are_no_ip_traffic():
    topology = make_network("ab", wavelengths=2, gbps=100)
    flows = sw.Flows.from_flows(
        [sw.Flow("ip", "a", "b", [30]), sw.Flow("otn", "a", "b", [90], dedicated=True)]
    )
    lightpaths = tuple(make_lightpath(topology, "ab", wavelength) for wavelength in (0, 1))
    problem = Problem(topology, flows)
    plan = Plan(lightpaths, {"ip": (0,), "otn": (1,)})
    assert analyse_ecmp(problem, plan, verify_plan_validity(problem, plan), "hops").max_utilisation == 0.3


def compute_expected_loads(result, metric, failure):
    """Return each adjacency's utilisation, by following every flow recursively."""
    graph = nx.DiGraph()
    graph.add_nodes_from(result.topology.node_index)
    costs = defaultdict(float)
    line_rates = Counter()
    for lightpath, measures in zip(result.lightpaths, result.measures.lightpaths, strict=True):
        endpoints = (lightpath.path[0], lightpath.path[-1])
        is_up = failure.links.isdisjoint(lightpath.links) and failure.nodes.isdisjoint(lightpath.path)
        for adjacency in [endpoints] if result.rules.one_way else [endpoints, endpoints[::-1]]:
            costs[adjacency] = max(costs[adjacency], measures.length_km if metric == "km" else 1)
            if is_up:
                line_rates[adjacency] += measures.gbps
    graph.add_weighted_edges_from((*adjacency, costs[adjacency]) for adjacency in line_rates)
    loads = {adjacency: np.zeros(result.problem.periods) for adjacency in line_rates}

    def forward(node, target, gbps):
        if node != target:
            next_hops = {path[1] for path in nx.all_shortest_paths(graph, node, target, "weight")}
            for next_hop in next_hops:
                loads[node, next_hop] += gbps / len(next_hops)
                forward(next_hop, target, gbps / len(next_hops))

    for flow in result.flows:
        if flow.id not in result.blocked and nx.has_path(graph, flow.source, flow.target):
            forward(flow.source, flow.target, np.array(flow.gbps))
    return {adjacency: load.max() / line_rates[adjacency] for adjacency, load in loads.items()}


@pytest.mark.parametrize("seed", range(6))
def test_loads_agree_with_networkx_under_every_failure(seed):
    problem = make_rich_problem(seed, flows=15)
    result = sw.groom(
        replace(problem, rules=Rules(**dict(problem.rules) | {"dedicated": False})), solver="min-wl"
    )
    metric = ["hops", "km"][seed % 2]
    analysis = analyse_ecmp(result.problem, result.plan, result.measures, metric, sites=True)
    failures = list(list_failures(result.topology, sites=True))
    expected = compute_expected_loads(result, metric, failures[0]._replace(links=frozenset()))
    actual = {(load.router, load.neighbour): load.utilisation for load in analysis.adjacencies}
    assert actual == pytest.approx(expected, abs=1e-5)
    cuts = {(cut.kind, cut.cut): cut for cut in analysis.cuts}
    for failure in failures:
        expected_maximum = max(compute_expected_loads(result, metric, failure).values(), default=0)
        assert cuts[failure.kind, failure.cut].max_utilisation == pytest.approx(expected_maximum, abs=1e-5)
