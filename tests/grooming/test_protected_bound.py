"""The bound on cost with shared protection, against the optimum of an independent MILP."""

from dataclasses import replace
from itertools import combinations, pairwise, product

import networkx as nx
import numpy as np
import pytest

from slicewave.grooming.bounds.lower import compute_lower_bound
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Mode, Objective, Rules
from slicewave.milp import Program
from tests.grooming.factories import make_flows, make_network

LINKS = "ab bc cd da ac"
MODES = (Mode(name="far", gbps=10, cost=1), Mode(name="near", gbps=16, reach_km=500, cost=1.5))
MAX_STRETCH = 1.6


def draw_problem(seed):
    """Return symmetric, protected traffic on four nodes, with a hard detour limit."""
    rng = np.random.default_rng(seed)
    topology = make_network(LINKS, 99, km=rng.integers(100, 400, 5).tolist())
    demands = {first + second: rng.integers(1, 8) for first, second in combinations("abcd", 2)}
    rows = [(pair[::step], gbps) for pair, gbps in demands.items() for step in (1, -1)]
    flows = replace(make_flows(*rows), protected=np.ones(len(rows), np.bool_))
    return Problem(topology, flows, Rules(modes=MODES, max_stretch=MAX_STRETCH, max_chain=2))


def solve_protected_design(problem):
    """Return the lowest cost with at most one lightpath on each path, and one route for both directions.

    Those restrictions only raise the optimum, so the result is the cost of a valid plan.
    """
    graph = nx.Graph([(link.source, link.target, {"km": link.length_km}) for link in problem.topology.links])
    links = [frozenset(edge) for edge in graph.edges]
    paths = [path for pair in combinations("abcd", 2) for path in nx.all_simple_paths(graph, *pair)]
    lengths_km = np.array([nx.path_weight(graph, path, "km") for path in paths])
    uses_link = np.array([[link in map(frozenset, pairwise(path)) for link in links] for path in paths])
    ends = [{path[0], path[-1]} for path in paths]

    program = Program()
    is_within_reach = lengths_km[:, None] <= [mode.reach_km or np.inf for mode in MODES]
    has_mode = program.add_variables([[2 * mode.cost for mode in MODES]] * len(paths), is_within_reach)
    path_indices = np.arange(len(paths))[:, None]
    program.add_rows(np.zeros(len(paths)), (path_indices, has_mode, 1), upper_bound=1)
    capacity_rows = np.arange((len(links) + 1) * len(paths)).reshape(-1, len(paths))  # failure or none, path
    capacity_terms = [(capacity_rows[:, :, None], has_mode, [mode.gbps for mode in MODES])]
    for flow in list(problem)[::2]:
        pair = {flow.source, flow.target}
        routes = [[index] for index in range(len(paths)) if ends[index] == pair]
        routes += [[i, j] for i, j in combinations(range(len(paths)), 2) if ends[i] ^ ends[j] == pair]
        max_length_km = MAX_STRETCH * min(lengths_km[route].sum() for route in routes) + 200
        choices = [
            (working, backup)
            for working, backup in product(routes, repeat=2)
            if lengths_km[working].sum() <= max_length_km
            and not (uses_link[working].any(axis=0) & uses_link[backup].any(axis=0)).any()
        ]
        is_chosen = program.add_variables(np.zeros(len(choices)), 1)
        program.add_rows([1], (0, is_chosen, 1))
        linking_terms = [(path_indices, has_mode, 1)]
        for variable, (working, backup) in zip(is_chosen, choices, strict=True):
            is_hit = np.append(uses_link[working].any(axis=0), False)
            capacity_terms.append((capacity_rows[~is_hit][:, working], variable, -flow.gbps[0]))
            capacity_terms.append((capacity_rows[is_hit][:, backup], variable, -flow.gbps[0]))
            linking_terms.append((working + backup, variable, -1))
        program.add_rows(np.zeros(len(paths)), *linking_terms)
    program.add_rows(np.zeros(capacity_rows.size), *capacity_terms)
    program.require_integer(np.arange(len(program)))
    return program.solve().bound


@pytest.mark.parametrize("seed", range(3))
def test_bound_is_close_below_the_optimum(seed):
    problem = draw_problem(seed)
    optimum = solve_protected_design(problem)
    assert (
        0.7 * optimum
        <= compute_lower_bound(problem, Objective(cost=1), unprotected=frozenset())
        <= optimum + 1e-6
    )
