"""Duplex lightpaths, modes, slots, detours and existing lightpaths, in the state and the verifier alike."""

from dataclasses import replace

import numpy as np
import pytest

import slicewave as sw
from slicewave import Flow, GroomingState, Lightpath, Mode, Plan, Problem, Rules, VerificationError
from slicewave.grooming.analysis.blocking import explain_blocking
from slicewave.grooming.online import MinLp, MinWl
from slicewave.grooming.online.protection import protect_flow
from slicewave.grooming.verification.flow_verifier import Verifier
from slicewave.grooming.verification.verifier import verify_plan_validity
from tests.grooming.factories import (
    MODES,
    make_flows,
    make_lightpath,
    make_network,
    make_paper_rules,
    make_rich_problem,
)
from tests.grooming.route_checks import is_rejected


def build_random_route(rng, problem, state, source, target):
    """Return a random walk that usually ends at `target`, over active lightpaths and arbitrary new ones."""
    route = []
    node = source
    while node != target and len(route) < 4:
        incident = [active for active in state.lightpaths if node in (active.path[0], active.path[-1])]
        if incident and rng.random() < 0.6:
            active = incident[rng.integers(len(incident))]
            route.append(active if rng.random() < 0.8 else active.reversed())
            node = active.path[-1] if node == active.path[0] else active.path[0]
        else:
            route.append(build_random_lightpath(rng, problem, node, target))
            node = route[-1].path[-1]
    return tuple(route)


def build_random_lightpath(rng, problem, source, target):
    """Return a lightpath from `source` that tends towards `target`, on any wavelength and in any mode."""
    topology = problem.topology
    path = [source]
    link_ids = []
    while path[-1] != target and (not link_ids or rng.random() < 0.4):
        incident = [link for link in topology.links if path[-1] in (link.source, link.target)]
        link = max(incident, key=lambda link: rng.random() + 0.7 * (target in (link.source, link.target)))
        path.append(link.source if link.target == path[-1] else link.target)
        link_ids.append(link.id)
    mode = rng.choice([mode.name for mode in problem.rules.modes] or [None])
    return Lightpath(int(rng.integers(topology.wavelengths + 1)), tuple(path), tuple(link_ids), mode)


@pytest.mark.parametrize("seed", range(24))
def test_state_and_verifier_agree_on_random_routes_and_backups(seed):
    problem = make_rich_problem(seed, nodes=4, flows=150)
    rng = np.random.default_rng(seed)
    if seed % 3 == 0:
        problem = replace(problem, failed_links=frozenset(["0"]))
    state = GroomingState.from_problem(problem)
    outcomes = set()

    def verify_with_flow(flow, route, backup):
        verifier = Verifier(problem)
        for other in state.flows.values():
            if other.flow.id != flow.id:
                verifier.add(other.flow, other.route, other.backup)
        verifier.add(flow, route, backup)

    for flow in problem:
        route = build_random_route(rng, problem, state, flow.source, flow.target)
        backup = build_random_route(rng, problem, state, flow.source, flow.target)
        is_invalid = is_rejected(verify_with_flow, flow, route, ())
        assert is_rejected(state.add, flow, route) == is_invalid
        if not is_invalid:
            assert is_rejected(verify_with_flow, flow, route, backup) == is_rejected(
                state.protect, flow.id, backup
            )
        if len(state.flows) > 5:
            state.release(rng.choice(list(state.flows)))
        outcomes.add(is_invalid)
    assert outcomes == {True, False}


def test_state_and_verifier_reject_route_that_revisits_router():
    line = make_network("ab bc", wavelengths=2)
    route = make_lightpath(line, "ab"), make_lightpath(line, "ba"), make_lightpath(line, "abc", 1)

    class LoopingSolver:
        offline = True

        def route(self, problem):
            return [route]

    with pytest.raises(VerificationError, match="stops at a node twice"):
        sw.groom(line, make_flows(("ac", 1)), LoopingSolver, one_way=True)
    with pytest.raises(VerificationError, match="stops at a node twice"):
        GroomingState(line, 1, make_paper_rules()).add(Flow("0", "a", "c", [1]), route)


@pytest.mark.parametrize("solver", ["planner", "min-wl"])
def test_duplex_lightpath_carries_full_rate_in_each_direction(solver):
    result = sw.groom(make_network("ab bc"), make_flows(("ac", 10), ("ca", 10), ("ba", 1)), solver)
    assert (len(result.lightpaths), result.wavelength_links, list(result.blocked)) in (
        (1, 4, ["2"]),
        (2, 4, ["1"]),
    )


@pytest.mark.parametrize("solver", ["planner", "min-wl"])
def test_first_fit_crosses_bitset_words_and_skips_reserved_slots(solver):
    topology = make_network("ab", wavelengths=200)
    topology = replace(topology, links=(topology.links[0]._replace(reserved=(3,), wavelengths=154),))
    modes = [Mode(name="wide", gbps=10, slots=50, cost=1)]
    result = sw.groom(topology, make_flows(*[("ab", 10)] * 4), solver, modes=modes)
    assert sorted(active.wavelength for active in result.lightpaths) == [4, 54, 104]
    assert "link a - b has 3 of 154 slots free" in result.blocked.popitem()[1]


@pytest.mark.parametrize("solver", ["planner", "min-wl"])
def test_low_load_uses_lowest_wavelengths(solver):
    topology = sw.read_topology("sndlib/polska").with_capacities(wavelengths=130, wavelength_gbps=10)
    result = sw.groom(topology, sw.Tidal(flows=100).generate(topology), solver, bound="none")
    used_wavelengths = {active.wavelength for active in result.lightpaths}
    assert used_wavelengths == set(range(len(used_wavelengths)))


@pytest.mark.parametrize("solver", ["planner", "min-wl"])
def test_default_detour_limit_is_soft_and_explicit_limit_is_hard(solver):
    ring = make_network("ab bc ca", km=[100, 200, 200])
    flows = make_flows(("ab", 6), ("ab", 6))
    default_result = sw.groom(ring, flows, solver)
    assert default_result.blocked == {}
    assert len(default_result.detours) == 1
    assert default_result.summary()["worst_stretch"] == 4
    assert len(sw.groom(ring, flows, solver, max_stretch=1.5).blocked) == 1
    assert not sw.groom(ring, flows, solver, max_stretch=2).blocked  # 400 km is 2 × 100 + 200


@pytest.mark.parametrize("km", [300, None])
def test_detour_limit_takes_precedence_over_saving_lightpath(km):
    ring = make_network("ab bc cd de ef fa", km=km)
    flows = make_flows(*((ends, 1) for ends in ["ab", "bc", "cd", "de", "ef", "fa"]))
    assert [len(sw.groom(ring, flows, max_stretch=limit).lightpaths) for limit in ("default", None)] == [6, 5]


def test_flow_is_split_for_cheapest_feasible_mode():
    flows = make_flows(("ab", 20), ("bc", 20))
    result = sw.groom(make_network("ab bc", 8, km=[40, 150]), flows, modes=MODES)
    assert {flow_id: list(parts.values()) for flow_id, parts in result.splits.items()} == {
        "0": [12_000_000, 8_000_000],
        "1": [6_000_000] * 3 + [2_000_000],
    }
    assert not result.blocked


def test_duplex_regeneration_needs_two_transceivers():
    line = make_network("ab bc", km=60, transceivers={"b": 1})
    state = GroomingState(line, 1, Rules(reach_km=100))
    flow = Flow("0", "a", "c", [1])
    assert MinWl().route(state, flow) is None
    assert (
        explain_blocking(state, flow) == 'a lightpath must terminate at "b", which has too few transceivers'
    )


def test_blocking_reason_names_link_beyond_reach():
    result = sw.groom(make_network("ab bc", km=[40, 250]), make_flows(("ac", 1)), modes=MODES)
    assert result.blocked == {
        "0": 'no route from "a" to "c" is within a reach of 200 km: link b - c is 250 km long'
    }
    assert "optimal" not in str(result.rows())


def test_nonbinding_limits_do_not_enlarge_search():
    rng = np.random.default_rng(0)
    side = 20
    nodes = tuple(sw.Node(str(n)) for n in range(side * side))
    pairs = [(n, n + step) for n in range(side * side) for step in (1, side)]
    pairs = [(a, b) for a, b in pairs if b < side * side and (b - a == side or b % side)]
    links = tuple(sw.Link(f"{a}-{b}", str(a), str(b), length_km=rng.uniform(50, 150)) for a, b in pairs)
    state = GroomingState(sw.Topology(nodes, links, "", 96, 100), 1, Rules(reach_km=1_500))
    assert MinWl().route(state, Flow("f", "0", "399", [1], 10**6))
    assert state.search.status[0].work < 5_000_000  # about as many nanoseconds


def test_exhausted_label_budget_is_reported():
    state = GroomingState(make_network("ab bc cd"), 1, Rules(reach_km=30))
    state.search = state.search._replace(max_labels=3)
    flow = Flow("0", "a", "d", [1])
    assert MinWl().route(state, flow) is None
    assert "the search was incomplete" in explain_blocking(state, flow)


def test_existing_lightpaths_are_kept_cost_nothing_and_are_unusable_when_cut():
    line = make_network("ab bc", wavelengths=2)
    existing = (
        make_lightpath(line, "ab")._replace(mode="near"),
        make_lightpath(line, "bc")._replace(mode="small"),
    )
    problem = Problem(line, make_flows(("ba", 12), ("ab", 3)), Rules(modes=MODES), Plan(existing))
    result = sw.groom(problem)
    assert (result.lightpaths, result.cost, result.bound) == (existing, 0, 0)
    with pytest.raises(VerificationError, match="is not in the plan"):
        verify_plan_validity(problem, replace(result.plan, lightpaths=existing[:1]))
    failed_problem = replace(problem, failed_links=frozenset("0"))
    with pytest.raises(VerificationError, match="crosses a failed"):
        verify_plan_validity(failed_problem, result.plan)
    assert [len(sw.groom(failed_problem, solver=solver).blocked) for solver in ("planner", "min-wl")] == [
        2,
        2,
    ]


@pytest.mark.parametrize("seed", range(16))
def test_state_stays_valid_through_arrivals_departures_and_failures(seed):
    problem = make_rich_problem(seed, flows=60, wavelengths=6, protected=0.6)
    rng = np.random.default_rng(seed)
    state = GroomingState.from_problem(problem)
    empty_state = GroomingState.from_problem(problem)
    for flow in problem:
        route = MinLp().route(state, flow)
        if route:
            state.add(flow, route)
            if flow.protected:
                protect_flow(state, flow.id, may_move=True)
        if state.flows and rng.random() < 0.3:
            state.release(rng.choice(list(state.flows)))
        if rng.random() < 0.1:
            flows_before = dict(state.flows)
            link = rng.choice(list(problem.topology.link_index))
            assert not any(
                flows_before[interrupted.flow.id].backup for interrupted in state.fail_link(link).flows
            )
            verifier = Verifier(replace(problem, failed_links=state.failed_links))
            for carried in state.flows.values():
                verifier.add(
                    carried.flow,
                    carried.route,
                    carried.backup,
                    carried.switched,
                    shared_risks=carried.shared_risks,
                )
            state.restore_link(link)
    for flow_id in list(state.flows):
        state.release(flow_id)
    assert np.array_equal(state.spectrum.free, empty_state.spectrum.free)
    assert state.lightpaths == []
    assert not state.spectrum.load.any()
    assert not state.spectrum.load_delta_by_risk.any()
