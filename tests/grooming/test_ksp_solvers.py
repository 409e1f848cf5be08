"""The candidate paths, and the choices of the first-fit and lookahead solvers among them."""

from itertools import islice

import networkx as nx
import numpy as np
import pytest

import slicewave as sw
from benchmarks.routing_cases import (
    build_dedicated_case,
    build_groomed_case,
    equip_topology,
    generate_backbone,
)
from slicewave.core.input_limits import MAX_MODES
from slicewave.grooming.dynamic.path_table import PathTable
from slicewave.grooming.dynamic.solvers import FfKsp, KspFf, Lookahead
from slicewave.quantities import UNIT
from tests.grooming.factories import make_lightpath, make_network, make_rich_problem


@pytest.mark.parametrize("order", ["hops", "km"])
@pytest.mark.parametrize("seed", range(3))
def test_candidate_paths_match_networkx(order, seed):
    topology = equip_topology(generate_backbone(11, 3.2, seed), 4, 500)
    graph = topology.to_networkx()
    state = sw.GroomingState(topology, 1, sw.Rules(max_stretch="none"))
    table = PathTable(state.network, state.spectrum.down, 20, order)
    hop_weight = 10**6 if order == "hops" else 0
    for target in range(1, 11):
        start, stop = table.get_span(0, target)
        paths = nx.shortest_simple_paths(
            graph, "0", str(target), lambda tail, head, link: hop_weight + link["length_km"]
        )
        expected_lengths_km = [nx.path_weight(graph, path, "length_km") for path in islice(paths, 20)]
        lengths = table.impairments[table.paths["impairment_row"][start:stop], 0]
        assert (lengths / UNIT).tolist() == expected_lengths_km


def test_ksp_ff_takes_first_path_and_ff_ksp_takes_lowest_slot():
    ring = make_network("ab bc ca", 2)
    state = sw.GroomingState(ring, 1)
    flow = sw.Flow("1", "a", "b", [9])
    state.add(flow._replace(id="0"), (make_lightpath(ring, "ab"),))
    assert KspFf().route(state, flow) == (make_lightpath(ring, "ab", 1),)
    assert FfKsp().route(state, flow) == (make_lightpath(ring, "acb", 0),)


def test_lookahead_preserves_only_wavelength_of_longer_path():
    line = make_network("ab bc", 2)
    state = sw.GroomingState(line, 1, sw.Rules(dedicated=True, max_chain=1))
    state.add(sw.Flow("0", "b", "c", [9]), (make_lightpath(line, "bc", 1),))
    assert Lookahead().route(state, sw.Flow("1", "a", "b", [9])) == (make_lightpath(line, "ab", 1),)


@pytest.mark.parametrize("seed", range(12))
def test_lookahead_depends_only_on_state_and_blocks_only_infeasible_flows(seed):
    problem = make_rich_problem(seed, flows=50)
    rng = np.random.default_rng(seed)
    state = sw.GroomingState.from_problem(problem)
    reused_solver = Lookahead()
    for index, flow in enumerate(problem):
        if index == 25:
            state.fail_link(problem.topology.links[0].id)
        route = reused_solver.route(state, flow)
        if index % 8 == 0:
            assert route == Lookahead().route(state, flow)
        if route:
            state.add(flow, route)
        else:
            assert state.cheapest_route(flow, np.ones(8)) is None
        if state.flows and rng.random() < 0.4:
            state.release(rng.choice(sorted(state.flows)))


def test_lookahead_blocks_less_than_first_fit_on_unseen_network():
    topology = equip_topology(generate_backbone(12, 4, 200), 100, 900)
    case = build_dedicated_case(topology).with_target_blocking(0.02, steps=7)
    trace = case.generate_trace(1, 4)
    assert case.measure_blocking(Lookahead(), trace) < 0.7 * case.measure_blocking(KspFf(), trace)


def test_lookahead_blocks_less_tidal_traffic_than_short_hops():
    topology = equip_topology(generate_backbone(12, 3.3, 104), 4, 200)
    case = build_groomed_case(topology).with_target_blocking(0.02, Lookahead(), parts=1, steps=6)
    lookahead_run = sw.route(case.topology, case.traffic, "lookahead", count=10_000)
    short_hops_run = sw.route(case.topology, case.traffic, "short-hops", count=10_000)
    assert lookahead_run.blocked < 0.85 * short_hops_run.blocked


@pytest.mark.parametrize(
    ("slot_count", "max_chain", "expected_modes"),
    [(12, 1, ["narrow", "wide"]), (24, 1, ["wide", "wide"]), (12, 2, ["wide", "wide"])],
)
def test_lookahead_oversizes_lightpath_only_if_it_can_fill(slot_count, max_chain, expected_modes):
    """Each of the 20 node pairs has a share of 8 × `slot_count` / 20 channels, and "wide" takes 6."""
    modes = [
        sw.Mode(name="narrow", gbps=100, slots=4, cost=1),
        sw.Mode(name="wide", gbps=200, slots=6, cost=1),
    ]
    line = make_network("ab bc cd de", slot_count)
    state = sw.GroomingState(line, 1, sw.Rules(modes=modes, max_chain=max_chain))
    chosen_modes = []
    for flow_id in "01":
        flow = sw.Flow(flow_id, "a", "b", [100])
        route = Lookahead().route(state, flow)
        state.add(flow, route)
        chosen_modes.append(route[0].mode)
    assert chosen_modes == expected_modes


@pytest.mark.parametrize("solver_class", [KspFf, Lookahead])
def test_narrowest_mode_is_found_in_largest_catalogue(solver_class):
    modes = [sw.Mode(name=str(width), gbps=width, slots=width, cost=1) for width in range(1, MAX_MODES + 1)]
    state = sw.GroomingState(
        make_network("ab", 2 * MAX_MODES), 1, sw.Rules(modes=modes, dedicated=True, max_chain=1)
    )
    solver = solver_class(
        solver_class.Settings(**({"exhaustive": False} if solver_class is Lookahead else {}))
    )
    for gbps in (1, MAX_MODES - 1, MAX_MODES):
        assert solver.route(state, sw.Flow("0", "a", "b", [gbps]))[0].mode == str(gbps)
    assert solver.route(state, sw.Flow("0", "a", "b", [MAX_MODES + 1])) is None
