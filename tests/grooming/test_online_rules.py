"""Signal quality, site roles and service rules in the online search and the live state.

The oracles are the independent verifier and the enumeration of all routes.
"""

import math
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest

import slicewave as sw
from slicewave.grooming.analysis.blocking import diagnose_blocking
from slicewave.grooming.dynamic.solvers import FfKsp, KspEf, KspFf, KspLf, Lookahead, MsclKsp
from slicewave.grooming.dynamic.trace import Arrivals
from slicewave.grooming.online import MinLp, MinWl
from slicewave.grooming.online.protection import protect_flow
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Mode, Rules
from slicewave.grooming.solver_protocol import complete_plan, run_solver
from slicewave.grooming.state import GroomingState
from slicewave.grooming.verification.flow_verifier import Verifier
from slicewave.grooming.verification.verifier import verify_plan_validity
from slicewave.network.events import Event
from slicewave.state.network_state import NetworkState
from tests.grooming.factories import (
    RULE_NAMES,
    add_random_rules,
    add_risk_groups,
    draw_rule_names,
    generate_all_routes,
    make_flows,
    make_network,
    make_rich_problem,
)
from tests.grooming.route_checks import compute_route_cost, is_rejected

RULE_PAIRS = list(combinations_with_replacement(RULE_NAMES, 2))
# The modes differ only in where they work, so the cost of a route does not depend on them.
TWIN_MODES = (Mode(name="near", gbps=10, reach_km=45), Mode(name="far", gbps=10))


def make_tiny_problem(seed, rule_names):
    """Return six flows on a ring of four nodes with a chord, an SRLG and two wavelengths."""
    rng = np.random.default_rng(seed)
    topology = add_risk_groups(make_network("ab bc cd da ac", wavelengths=2), duct="04")
    pairs = ["".join(rng.choice(list("abcd"), 2, replace=False)) for _ in range(6)]
    needs_modes = {"signal quality", "orderable"}.intersection(rule_names)
    rules = Rules(max_stretch="none", modes=TWIN_MODES if needs_modes else (), one_way=seed % 4 == 0)
    flows = make_flows(*((pair, rng.integers(2, 7)) for pair in pairs))
    return add_random_rules(Problem(topology, flows, rules), seed, rule_names)


def build_verifier(problem, state, excluded_id=None):
    """Return a verifier that has accepted the flows of `state`."""
    verifier = Verifier(replace(problem, failed_links=state.failed_links, failed_nodes=state.failed_nodes))
    for flow_id, carried in state.flows.items():
        if flow_id != excluded_id:
            verifier.add(
                carried.flow, carried.route, carried.backup, carried.switched, None, carried.shared_risks
            )
    return verifier


def list_routes(problem, source, target):
    mode_names = [mode.name for mode in problem.rules.modes] or [None]
    routes = generate_all_routes(problem.topology, source, target, mode_names)
    return [tuple(lightpath.canonicalise(problem.rules.one_way) for lightpath in route) for route in routes]


def list_circuit_lightpaths(state, flow):
    """Return the lightpaths that `flow` could share only as a circuit, which no search forms."""
    return {
        lightpath
        for lightpath, flow_ids in state.flows_by_lightpath.items()
        if flow.dedicated or any(state.flows[flow_id].flow.dedicated for flow_id in flow_ids)
    }


def check_working_route(problem, state, flow, solver, rng):
    """Check the solver's route against all routes, and some verdicts of the state against the verifier."""
    routes = list_routes(problem, flow.source, flow.target)
    valid_routes = [route for route in routes if not is_rejected(state.preview, flow, route)]
    for index in rng.choice(len(routes), 3):
        is_valid = not is_rejected(build_verifier(problem, state).add, flow, routes[index])
        assert is_valid == (routes[index] in valid_routes)
    # The search does not count on the spare capacity that a failure of the new route would free.
    backup_lightpaths = {lightpath for carried in state.flows.values() for lightpath in carried.backup}
    excluded_lightpaths = backup_lightpaths | list_circuit_lightpaths(state, flow)
    valid_routes = [route for route in valid_routes if excluded_lightpaths.isdisjoint(route)]
    best_cost = min(
        (compute_route_cost(state, route, solver.settings) for route in valid_routes), default=math.inf
    )
    route = solver.route(state, flow)
    # The search can do better, with a route that passes a node twice.
    assert compute_route_cost(state, route, solver.settings) <= best_cost
    return route


def check_backup(problem, state, flow):
    """Check that the flow gets a fully disjoint backup if any of all routes is one."""
    has_disjoint_backup = False
    excluded_lightpaths = list_circuit_lightpaths(state, flow)
    for backup in list_routes(problem, flow.backup_source or flow.source, flow.backup_target or flow.target):
        if excluded_lightpaths.isdisjoint(backup) and not is_rejected(state.protect, flow.id, backup):
            has_disjoint_backup = True
            build_verifier(problem, state)
            state.release_backup(flow.id)
            break
    reason = protect_flow(state, flow.id)
    assert reason is None or not has_disjoint_backup, reason
    assert (reason is None) == bool(state.flows[flow.id].backup and not state.flows[flow.id].shared_risks)


@pytest.mark.parametrize(("seed", "rule_names"), list(enumerate(RULE_PAIRS)), ids=map(" & ".join, RULE_PAIRS))
def test_search_agrees_with_enumeration_under_each_pair_of_rules(seed, rule_names):
    problem = make_tiny_problem(seed, rule_names)
    state = GroomingState(problem.topology, 1, problem.rules)
    solver = MinLp() if seed % 2 else MinWl()
    rng = np.random.default_rng(seed)
    for flow in problem:
        route = check_working_route(problem, state, flow, solver, rng)
        if route is None:
            assert "solver rejected" not in diagnose_blocking(state, flow).reason
            continue
        state.add(flow, route)
        if flow.protected:
            check_backup(problem, state, flow)
        build_verifier(problem, state)


@pytest.mark.parametrize("seed", range(20))
def test_online_plans_with_combined_rules_are_valid(seed):
    problem = make_rich_problem(seed, flows=16, protected=0.2, rule_names=draw_rule_names(seed))
    solver = (MinWl, MinLp, KspFf, FfKsp, Lookahead, KspLf, KspEf, MsclKsp)[seed % 8]()
    plan = complete_plan(problem, run_solver(solver, problem))
    verify_plan_validity(problem, plan)
    assert plan.chains


def list_single_failures(topology):
    yield from (Event(0, "fail", link=link.id) for link in topology.links)
    yield from (Event(0, "fail", node=node.id) for node in topology.nodes)


def is_covered(problem, carried, event):
    """Return whether `event` cuts the working route of a flow whose backup must then carry it."""
    flow = carried.flow

    def is_cut(route):
        return any(event.node in lightpath.path or event.link in lightpath.links for lightpath in route)

    replaced_nodes = {flow.backup_source and flow.source, flow.backup_target and flow.target}
    is_promised = (
        event.node is None or event.node in replaced_nodes or problem.rules.protect_against == "nodes"
    )
    return is_promised and is_cut(carried.route) and bool(carried.backup) and not is_cut(carried.backup)


@pytest.mark.parametrize("seed", range(8))
def test_every_covered_flow_switches_after_any_single_failure(seed):
    rule_names = [("nodes",), ("1+1", "dual homing"), RULE_NAMES[5:], ("dual homing", "avoid")][seed % 4]
    problem = make_rich_problem(2 * seed, flows=30, wavelengths=5, protected=0.5, rule_names=rule_names)
    state = NetworkState.from_optical_problem(Problem.without_flows(problem.topology, 2, problem.rules))
    solver = MinLp()
    for flow in problem:
        if route := solver.route(state.optical, flow):
            state.add_flow(flow, route)
    flows_before = dict(state.optical.flows)
    switch_count = 0
    for event in list_single_failures(problem.topology):
        expected_ids = {id for id, carried in flows_before.items() if is_covered(problem, carried, event)}
        with state.transaction(dry_run=True):
            restoration = state.apply_event(event, flow_solver=solver)
            assert expected_ids <= set(restoration.flows.switched)
            build_verifier(problem, state.optical).require_no_failed_elements()
        assert state.optical.flows == flows_before
        switch_count += len(expected_ids)
    assert switch_count > 0

    for flow_id in flows_before:
        state.release_flow(flow_id)
    spectrum = state.optical.spectrum
    assert not state.optical.lightpaths
    assert not spectrum.load.any()
    assert not spectrum.load_delta_by_risk.any()


@pytest.mark.parametrize("seed", range(6))
def test_saved_run_with_rules_and_overlapping_failures_verifies(seed, tmp_path):
    rule_names = RULE_NAMES[1:] if seed < 2 else ("dual homing", *draw_rule_names(seed))
    problem = make_rich_problem(seed, flows=60, wavelengths=5, protected=0.3, rule_names=rule_names)
    rng = np.random.default_rng(seed)
    trace = Arrivals(problem.flows, np.arange(60.0), rng.uniform(5, 25, 60).round())
    failures = list(list_single_failures(problem.topology))
    events = []
    for time, index in zip(range(5, 55, 5), rng.choice(len(failures), 10, replace=False), strict=True):
        events += [
            failures[index]._replace(time=time),
            failures[index]._replace(time=time + 8, action="recover"),
        ]
    events.sort(key=lambda event: event.time)
    routing_problem = sw.RoutingProblem(problem.topology, problem.rules, [trace], tuple(events))
    run = sw.route(routing_problem, solver=("lookahead", "ksp-ff")[seed % 2], out=tmp_path / "run")
    assert run.blocked < 60
    assert sw.verify(tmp_path / "run").blocked == run.blocked


@pytest.mark.parametrize("seed", range(6))
def test_compiled_loop_agrees_with_flow_by_flow_decisions_under_site_roles_and_signal_quality(seed):
    rule_names = ("signal quality", "add_drop_banks", RULE_NAMES[1 + seed % 4])
    problem = make_rich_problem(seed, flows=80, rule_names=rule_names)
    trace = Arrivals(replace(problem.flows, protected=None), np.arange(80.0), np.full(80, 15.0))
    routing_problem = sw.RoutingProblem(problem.topology, problem.rules, [trace])

    class ObservedLookahead(Lookahead):
        def observe(self, state, flow, route):
            """Do nothing, which makes the simulator decide each flow in Python."""

    compiled_run = sw.route(routing_problem, solver=Lookahead())
    stepped_run = sw.route(routing_problem, solver=ObservedLookahead())
    assert compiled_run.blocked < 80
    assert (compiled_run.causes, compiled_run.utilisation) == (stepped_run.causes, stepped_run.utilisation)
