"""A synthetic impairment besides the length, against brute force.

The tests add "noise" to the network's arrays and change nothing else. It is uncorrelated with the length, and
differs by mode, so it takes one column per mode.
"""

import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import slicewave as sw
from slicewave import Flow, GroomingState, Lightpath, Mode, Problem, Rules
from slicewave.grooming.dynamic.blocking_causes import (
    CAUSES,
    create_blocking_cause_buffers,
    find_blocking_cause,
)
from slicewave.grooming.dynamic.solvers import KspFf, Lookahead
from slicewave.grooming.model.network import UNLIMITED, build_optical_network
from slicewave.grooming.online import MinLp, MinWl
from tests.grooming.factories import generate_all_routes, make_flows, make_network, make_random_problem
from tests.grooming.route_checks import compute_route_cost, is_rejected

MAX_NOISE = 9
MODES = (
    Mode(name="robust", gbps=6, reach_km=120, cost=3),
    Mode(name="dense", gbps=10, reach_km=90, cost=2),
)


def install_noise(monkeypatch, noise):
    """Make every new `Problem` limit `noise`, by link id and mode, to MAX_NOISE on each lightpath."""

    def build_noisy_network(topology, *arguments, **keywords):
        arrays = build_optical_network(topology, *arguments, **keywords)
        link_noise = noise[[int(link.id) for link in topology.links]]  # the links may have been reordered
        mode_table = arrays.mode_table
        noise_limits = np.where(np.eye(len(mode_table.modes), dtype=bool), MAX_NOISE, UNLIMITED)
        limits = np.hstack([mode_table.impairment_limits, noise_limits])
        return arrays._replace(
            impairments=np.hstack([arrays.impairments, link_noise[arrays.link]]),
            mode_table=mode_table._replace(impairment_limits=limits),
        )

    monkeypatch.setattr("slicewave.grooming.problem.build_optical_network", build_noisy_network)


def is_within_noise_limit(noise, route):
    mode_indices = {None: 0} | {mode.name: index for index, mode in enumerate(MODES)}
    return all(
        sum(noise[int(link), mode_indices[lightpath.mode]] for link in lightpath.links) <= MAX_NOISE
        for lightpath in route
    )


@pytest.mark.parametrize("seed", range(10))
def test_search_finds_cheapest_route_within_reach_and_noise_limit(seed, monkeypatch):
    base = make_random_problem(seed, nodes=6, flows=10)
    rules = Rules(one_way=True, max_stretch="none", reach_km=100 if seed % 2 else None)
    noise = np.random.default_rng(seed).integers(0, 11, (len(base.topology.links), 1))
    noiseless_state = GroomingState(base.topology, base.periods, rules)
    install_noise(monkeypatch, noise)
    state = GroomingState(base.topology, base.periods, rules)
    solver = MinLp() if seed % 3 else MinWl()
    noise_was_binding = False
    for flow in base:
        best_cost = math.inf
        for other in generate_all_routes(base.topology, flow.source, flow.target):
            if not is_rejected(noiseless_state.preview, flow, other):
                is_feasible = is_within_noise_limit(noise, other)
                assert is_rejected(state.preview, flow, other) != is_feasible
                noise_was_binding |= not is_feasible
                if is_feasible:
                    best_cost = min(best_cost, compute_route_cost(state, other, solver.settings))
        route = solver.route(state, flow)
        if route is None:
            assert best_cost == math.inf
            continue
        assert is_within_noise_limit(noise, route)
        assert compute_route_cost(state, route, solver.settings) <= best_cost
        state.add(flow, route)
        noiseless_state.add(flow, route)
    assert noise_was_binding


def list_feasible_lightpaths(topology, noise, flow):
    """Return every direct lightpath for `flow` on wavelength 0, in each mode that is feasible."""
    graph = nx.MultiGraph([(link.source, link.target, link, {}) for link in topology.links])
    lightpaths = []
    for hops in nx.all_simple_edge_paths(graph, flow.source, flow.target):
        path = (flow.source, *(head for _, head, _ in hops))
        link_ids = tuple(link.id for _, _, link in hops)
        length_km = sum(link.length_km for _, _, link in hops)
        for mode in MODES:
            lightpath = Lightpath(0, path, link_ids, mode.name)
            fits_mode = length_km <= mode.reach_km and max(flow.gbps) <= mode.gbps
            if fits_mode and is_within_noise_limit(noise, [lightpath]):
                lightpaths.append(lightpath)
    return lightpaths


def build_noisy_problem(seed, monkeypatch, **rules):
    base = make_random_problem(seed, nodes=7, flows=16, wavelengths=16, periods=1)
    noise = np.random.default_rng(seed).integers(0, 8, (len(base.topology.links), len(MODES)))
    install_noise(monkeypatch, noise)
    return replace(base, rules=Rules(modes=MODES, max_stretch="none", **rules)), noise


@pytest.mark.parametrize("solver_class", [MinWl, KspFf, Lookahead])
@pytest.mark.parametrize("dedicated", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_online_solver_finds_direct_lightpath_if_and_only_if_one_is_feasible(
    seed, dedicated, solver_class, monkeypatch
):
    problem, noise = build_noisy_problem(seed, monkeypatch, one_way=True, max_chain=1, dedicated=dedicated)
    state = GroomingState.from_problem(problem)
    buffers = create_blocking_cause_buffers(state.network, state.search.distances)
    solver = solver_class(solver_class.Settings(exhaustive=False) if solver_class is Lookahead else None)
    outcomes = set()
    for flow in problem:
        feasible = list_feasible_lightpaths(problem.topology, noise, flow)
        route = solver.route(state, flow)
        outcomes.add(bool(route))
        assert bool(route) == bool(feasible)
        if route:
            assert route[0]._replace(wavelength=0) in feasible
            cause = find_blocking_cause(state.network, state.spectrum, buffers, state.get_demand(flow))
            assert CAUSES[cause] == "no fit"  # every other cause claims that no route exists
    assert outcomes == {True, False}


@pytest.mark.parametrize("seed", range(4))
def test_planner_and_bound_agree_with_cheapest_feasible_modes(seed, monkeypatch):
    """With dedicated one-way lightpaths and ample spectrum, each flow's best mode is independent."""
    problem, noise = build_noisy_problem(seed, monkeypatch, one_way=True, max_chain=1, dedicated=True)
    lightpath_costs = {mode.name: 2 * mode.cost for mode in MODES}
    best_costs = {}
    for flow in problem:
        feasible = list_feasible_lightpaths(problem.topology, noise, flow)
        if feasible:
            best_costs[flow.id] = min(lightpath_costs[lightpath.mode] for lightpath in feasible)
    result = sw.groom(problem)
    assert set(result.plan.chains) == set(best_costs)
    assert is_within_noise_limit(noise, result.lightpaths)
    assert result.cost == sum(best_costs.values())
    assert result.bound is None or result.bound <= result.cost


@pytest.mark.parametrize("solver", ["planner", "min-lp", "lookahead"])
def test_noise_forces_regeneration_within_reach(solver, monkeypatch):
    install_noise(monkeypatch, np.full((2, len(MODES)), 5))
    result = sw.groom(make_network("ab bc"), make_flows(("ac", 4)), solver, modes=MODES)
    assert sorted(lightpath.path for lightpath in result.lightpaths) == [("a", "b"), ("b", "c")]
    assert result.bound == 2 * 2 * MODES[1].cost


def test_noise_limit_is_reported_as_reach_cause(monkeypatch):
    install_noise(monkeypatch, np.full((2, 1), 5))
    state = GroomingState.from_problem(
        Problem(make_network("ab bc"), make_flows(("ac", 4)), Rules(max_chain=1))
    )
    buffers = create_blocking_cause_buffers(state.network, state.search.distances)
    demand = state.get_demand(Flow("0", "a", "c", [4]))
    assert CAUSES[find_blocking_cause(state.network, state.spectrum, buffers, demand)] == "reach"
