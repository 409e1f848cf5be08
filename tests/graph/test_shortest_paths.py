"""Dijkstra, A* and Yen against NetworkX."""

import math
from itertools import islice, pairwise

import networkx as nx
import numpy as np
import pytest

from slicewave.graph.dijkstra import (
    NO_TARGET,
    add_source,
    create_dijkstra_workspace,
    exclude_node,
    reset_search,
    run_dijkstra,
)
from slicewave.graph.k_shortest_paths import create_yen_workspace, find_k_shortest_paths
from slicewave.jit import kernel

NODE_COUNT = 10


def build_random_graph(seed):
    """Return a weighted graph, which may be disconnected, and its `first_arc`, `head` and arc weights."""
    rng = np.random.default_rng(seed)
    graph = nx.gnm_random_graph(NODE_COUNT, 9 + 2 * seed, seed=seed)
    for edge in graph.edges:
        graph.edges[edge]["weight"] = int(rng.integers(0, 9))
    arcs = np.array(sorted(graph.to_directed().edges(data="weight")), np.int64)
    tail, head, weights = np.ascontiguousarray(arcs.T)
    return graph, np.searchsorted(tail, np.arange(NODE_COUNT + 1)), head, weights


@kernel
def search_from_two_sources(workspace, weights, excluded_node, cost_limit):
    reset_search(workspace)
    exclude_node(workspace, excluded_node)
    add_source(workspace, 0)
    add_source(workspace, 1)
    run_dijkstra(workspace, weights, NO_TARGET, cost_limit)


@kernel
def run_yen(yen, source, target):
    return find_k_shortest_paths(yen, source, target)


@pytest.mark.parametrize("weight_type", [int, float])
@pytest.mark.parametrize("seed", range(5))
def test_reused_workspace_gives_costs_of_networkx(seed, weight_type):
    graph, first_arc, head, weights = build_random_graph(seed)
    workspace = create_dijkstra_workspace(first_arc, head, weight_type)
    for excluded_node in range(2, NODE_COUNT):
        cost_limit = workspace.infinity if excluded_node % 2 else weight_type(7)
        search_from_two_sources(workspace, weights.astype(weight_type), excluded_node, cost_limit)
        subgraph = nx.restricted_view(graph, [excluded_node], [])
        costs = nx.multi_source_dijkstra_path_length(subgraph, {0, 1})
        expected = {node: cost for node, cost in costs.items() if cost < cost_limit}
        actual = {
            node: workspace.cost[node] for node in subgraph if workspace.cost[node] != workspace.infinity
        }
        assert actual == expected


@pytest.mark.parametrize("k", [1, 12])
@pytest.mark.parametrize("seed", range(5))
def test_k_shortest_paths_are_distinct_simple_and_cost_as_in_networkx(seed, k):
    graph, first_arc, head, weights = build_random_graph(seed)
    yen = create_yen_workspace(first_arc, head, weights.astype(float), k)
    for target in range(1, NODE_COUNT):
        ranked_paths = yen.paths[: run_yen(yen, 0, target)]
        paths = [(0, *head[yen.path_arcs[path.row, : path.hops]].tolist()) for path in ranked_paths]
        expected_paths = []
        if nx.has_path(graph, 0, target):
            expected_paths = islice(nx.shortest_simple_paths(graph, 0, target, "weight"), k)
        expected_costs = [nx.path_weight(graph, path, "weight") for path in expected_paths]
        assert ranked_paths["cost"].tolist() == expected_costs
        assert [nx.path_weight(graph, path, "weight") for path in paths] == expected_costs
        assert len(set(paths)) == len(paths)
        assert all(path[-1] == target and nx.is_simple_path(graph, path) for path in paths)


def test_k_shortest_paths_avoid_arcs_of_infinite_weight():
    """The graph is a triangle whose edge between nodes 0 and 2 is excluded."""
    first_arc = np.array([0, 2, 4, 6])
    head = np.array([1, 2, 0, 2, 0, 1])
    weights = np.array([1, math.inf, 1, 1, math.inf, 1])
    yen = create_yen_workspace(first_arc, head, weights, 3)
    assert run_yen(yen, 0, 2) == 1
    arcs = yen.path_arcs[yen.paths[0].row, : yen.paths[0].hops]
    assert list(zip(yen.tail[arcs], head[arcs], strict=True)) == list(pairwise([0, 1, 2]))
