"""`search` on networks with prices: its cheapest paths, and the local search that follows the beam."""

from dataclasses import replace
from itertools import pairwise
from random import Random

import networkx as nx
import pytest

import slicewave as sw
from tests.placement.factories import (
    add_random_constraints,
    make_random_request,
    make_random_topology,
    make_request,
    make_topology,
    place_one_request,
)


def add_prices(random, topology, link_prices, node_prices=(None,), active_costs=(None,)):
    nodes = tuple(
        node._replace(price=random.choice(node_prices), active_cost=random.choice(active_costs))
        for node in topology.nodes
    )
    links = tuple(link._replace(price=random.choice(link_prices)) for link in topology.links)
    return replace(topology, nodes=nodes, links=links)


@pytest.mark.parametrize("link_prices", [(0, 0.5, 3), (0.001, 1, 1, 1_000_000), (0.37, 1.11, 2.9)])
def test_pinned_functions_get_the_cheapest_path_with_enough_bandwidth(link_prices):
    random = Random(0)
    topology = add_prices(random, make_random_topology(random, 40, 90), link_prices)
    for bandwidth in (0.1, 0.2, 0.3, 0.4) * 4:
        graph = nx.MultiGraph()
        graph.add_nodes_from(topology.node_index)
        usable_links = [link for link in topology.links if link.bandwidth >= bandwidth]
        graph.add_weighted_edges_from((link.source, link.target, link.price) for link in usable_links)
        source, target = random.sample(list(graph), 2)
        request = make_request(0, {"a": 0, "b": 0}, [("a", "b", bandwidth)], {"a": (source,), "b": (target,)})
        price = nx.single_source_dijkstra_path_length(graph, source).get(target)
        expected_cost = None if price is None else pytest.approx(price * bandwidth)
        assert place_one_request(topology, request)[1] == expected_cost


def test_path_whose_price_saturates_the_search_costs_is_found():
    node_ids = [f"n{index}" for index in range(16)]
    topology = make_topology(dict.fromkeys(node_ids, 1), [(*ends, 1) for ends in pairwise(node_ids)])
    links = tuple(link._replace(price=10**6 if index < 6 else 1) for index, link in enumerate(topology.links))
    request = make_request(0, {"a": 0, "b": 0}, [("a", "b", 1)], {"a": ("n0",), "b": ("n15",)})
    assert place_one_request(replace(topology, links=links), request)[1] == 6 * 10**6 + 9


def test_two_small_links_share_the_cheap_path_that_one_large_link_would_fill():
    links = [("S", "M", 10), ("S", "M", 20), ("M", "X", 20), ("M", "Y", 20), ("M", "Z", 20)]
    topology = make_topology(dict.fromkeys("SMXYZ", 1), links)
    topology = replace(
        topology, links=(topology.links[0], topology.links[1]._replace(price=5), *topology.links[2:])
    )
    hosts = {name: (name.upper(),) for name in "sxyz"}
    request = make_request(0, dict.fromkeys("sxyz", 0), [("s", "x", 6), ("s", "y", 5), ("s", "z", 5)], hosts)
    assert place_one_request(topology, request)[1] == (5 + 5) * (1 + 1) + 6 * (5 + 1)


def test_search_is_within_half_a_percent_of_the_optimum():
    problem = sw.placement_problem("bteurope", bandwidth=1000)
    topology = add_prices(Random(1), problem.topology, (0.5, 1, 2), (1, 1.5, 3))
    requests = [replace(request, arrival=request.id, lifetime=1) for request in problem.trace(1, 8)]
    optimum = sw.place(topology, requests, solver="exact")
    assert {decision["status"] for decision in optimum.decisions} == {"optimal"}
    assert sw.place(topology, requests).cost <= 1.005 * optimum.cost


@pytest.mark.parametrize("seed", range(4))
def test_local_search_keeps_every_constraint(seed):
    random = Random(seed)
    topology = make_random_topology(random, 14, 45)
    nodes = tuple(node._replace(attributes={"zone": index % 3}) for index, node in enumerate(topology.nodes))
    links = tuple(link._replace(bandwidth=link.bandwidth + 1) for link in topology.links)
    topology = add_prices(random, sw.Topology(nodes, links), (0, 0.5, 1, 4), (0, 1, 3), (0, 0.5))
    trace = []
    for id in range(30):
        request = make_random_request(random, topology, id, 6, arrival=id, lifetime=3)
        request = add_random_constraints(random, request, slack_range_ms=(3, 12))
        trace.append(replace(request, replaces=id - 1) if id % 5 == 4 else request)
    run = sw.place(topology, trace, effort=0.05)  # which verifies each decision
    assert run.accepted >= 10
