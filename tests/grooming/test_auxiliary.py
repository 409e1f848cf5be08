"""The auxiliary-graph search, against the explicit graph in NetworkX and against brute force."""

import math
from itertools import pairwise, product

import networkx as nx
import numpy as np
import pytest

from slicewave.grooming.flows import Flow
from slicewave.grooming.online import MinLp, MinTh, MinWl, ShortHops, Weights
from slicewave.grooming.state import GroomingState
from tests.grooming.factories import (
    generate_all_routes,
    make_lightpath,
    make_network,
    make_paper_rules,
    make_random_problem,
)
from tests.grooming.route_checks import compute_route_cost, is_rejected


def build_auxiliary_graph(state, flow, weights):
    """Return the auxiliary graph with all its ports and layers, as Zhu et al. describe it."""
    graph = nx.DiGraph()
    topology = state.topology
    wavelengths = range(topology.wavelengths)
    for node in topology.node_index:
        graph.add_edge((node, "access in"), (node, "access out"), weight=weights.grooming)
        graph.add_edge((node, "access out"), (node, "lightpath out"), weight=weights.mux)
        graph.add_edge((node, "lightpath in"), (node, "access in"), weight=weights.demux)
        for wavelength in wavelengths:
            graph.add_edge((node, "access out"), (node, wavelength, "out"), weight=weights.transmitter)
            graph.add_edge((node, wavelength, "in"), (node, "access in"), weight=weights.receiver)
            graph.add_edge((node, wavelength, "in"), (node, wavelength, "out"), weight=weights.bypass)
    occupied_channels = set()
    for active in state.lightpaths:
        for link_id, tail in zip(active.links, active.path, strict=False):
            occupied_channels.add((link_id, tail, active.wavelength))
        if (state.load_gbps(active) + flow.gbps <= 10).all():
            ports = (active.path[0], "lightpath out"), (active.path[-1], "lightpath in")
            graph.add_edge(*ports, weight=weights.lightpath)
    for link, wavelength in product(topology.links, wavelengths):
        for tail, head in pairwise((link.source, link.target, link.source)):
            if (link.id, tail, wavelength) not in occupied_channels:
                ports = (tail, wavelength, "out"), (head, wavelength, "in")
                graph.add_edge(*ports, weight=weights.wavelength_link)
    return graph


def choose_random_weights(rng):
    presets = [solver().settings for solver in (MinWl, MinLp, MinTh, ShortHops)]
    values = rng.choice([0, 0, 1, 7, 50], 8).tolist()
    random_weights = Weights(**dict(zip(Weights.model_fields, values, strict=True)))
    return presets[rng.integers(4)] if rng.random() < 0.5 else random_weights


@pytest.mark.parametrize(("seed", "wavelengths"), [*((seed, 1 + seed % 3) for seed in range(12)), (12, 70)])
def test_route_cost_matches_networkx_on_explicit_graph(seed, wavelengths):
    problem = make_random_problem(seed, nodes=8, flows=50, wavelengths=wavelengths)
    rng = np.random.default_rng(seed)
    state = GroomingState.from_problem(problem)
    for flow in problem:
        weights = choose_random_weights(rng)
        graph = build_auxiliary_graph(state, flow, weights)
        costs = nx.single_source_dijkstra_path_length(graph, (flow.source, "access out"))
        expected_cost = costs.get((flow.target, "access in"), math.inf)
        route = state.cheapest_route(flow, weights.array())
        assert compute_route_cost(state, route, weights) == expected_cost
        if route:
            state.add(flow, route)
        if state.flows and rng.random() < 0.2:
            state.release(rng.choice(list(state.flows)))


@pytest.mark.parametrize("seed", range(25))
def test_constrained_route_is_cheapest_of_all_feasible_routes(seed):
    problem = make_random_problem(seed, nodes=5, flows=12, limits=True)
    rng = np.random.default_rng(seed)
    state = GroomingState(problem.topology, problem.periods, problem.rules)
    for flow in problem:
        weights = choose_random_weights(rng)
        route = state.cheapest_route(flow, weights.array())
        cost = compute_route_cost(state, route, weights)
        for other_route in generate_all_routes(problem.topology, flow.source, flow.target):
            if not is_rejected(state.preview, flow, other_route):
                assert compute_route_cost(state, other_route, weights) >= cost
        if route:
            state.add(flow, route)


def test_ties_go_to_earlier_neighbour_and_lowest_wavelength():
    topology = make_network("ac cd ab bd", wavelengths=2)
    state = GroomingState(topology, 1, make_paper_rules())
    for flow_id in "01":
        flow = Flow(flow_id, "a", "d", [10])
        state.add(flow, MinWl().route(state, flow))
    assert state.lightpaths == [make_lightpath(topology, "abd", 0), make_lightpath(topology, "abd", 1)]


def test_wavelengths_are_used_in_order_across_bitset_words():
    state = GroomingState(make_network("ab bc", wavelengths=130, gbps=400), 1, make_paper_rules())
    for index in range(130):
        flow = Flow(str(index), "a", "c", [400])
        state.add(flow, MinWl().route(state, flow))
    assert [active.wavelength for active in state.lightpaths] == list(range(130))
    assert MinWl().route(state, Flow("extra", "a", "c", [1])) is None


def test_route_detours_to_regenerate_at_node_with_transceivers():
    topology = make_network("ab bc bd", km=[50, 5, 50], transceivers={"b": 0})
    state = GroomingState(topology, 1, make_paper_rules(reach_km=60))
    route = MinWl().route(state, Flow("0", "a", "d", [1]))
    assert route == (make_lightpath(topology, "abc"), make_lightpath(topology, "cbd"))
