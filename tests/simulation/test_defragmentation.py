"""Moves of running flows in dynamic routing: worked examples, brute force, and every other rule."""

import json
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

import slicewave as sw
from slicewave.grooming.dynamic.moves.planner import FlowMovePlanner
from slicewave.grooming.dynamic.solvers import FfKsp, KspFf, Lookahead, MsclKsp
from slicewave.grooming.online import MinWl
from slicewave.grooming.problem import Problem
from slicewave.state.network_state import NetworkState
from tests.cli.commands import run_command
from tests.grooming.factories import draw_rule_names, make_network, make_rich_problem, update_nodes
from tests.simulation.test_routing_runs import RWA_RULES, make_trace, read_decisions

TWO_WIDTHS = (sw.Mode(name="narrow", gbps=1, slots=1), sw.Mode(name="wide", gbps=2, slots=2))
# On three slots, first fit leaves flow "1" on the middle one, and then a flow needs two adjacent slots.
FRAGMENTING_TRACE = make_trace(("ab", 0, 2, 1), ("ab", 1, 9, 1), ("ab", 3, 9, 2))


def list_moves(directory):
    """Return the id, and the nodes and wavelength of each new lightpath, of the last decision's moves."""
    return [
        (move["id"], [("".join(item["path"]), item["wavelength"]) for item in move["lightpaths"]])
        for move in read_decisions(directory)[-1].get("moved", ())
    ]


def make_state(topology, routes, **rules):
    """Return a state that carries each flow of `routes` on its one lightpath."""
    state = NetworkState.from_optical_problem(Problem.without_flows(topology, 1, sw.Rules(**rules)))
    link_ids = {frozenset((link.source, link.target)): link.id for link in topology.links}
    for flow, path, wavelength in routes:
        links = tuple(link_ids[frozenset(hop)] for hop in pairwise(path))
        state.add_flow(flow, (sw.Lightpath(wavelength, tuple(path), links),))
    return state


def admit_with_moves(state, flow, max_moves=2):
    solver = Lookahead()
    return state.admit_flow(flow, solver, mover=FlowMovePlanner(solver, max_moves))


@pytest.mark.parametrize("solver", ["ksp-ff", "min-wl"])
def test_retune_joins_free_slots(solver, tmp_path):
    options = {"solver": solver, "modes": TWO_WIDTHS, **RWA_RULES}
    unmoved = sw.route(make_network("ab", 3), FRAGMENTING_TRACE, **options)
    assert (unmoved.blocked, unmoved.moved) == (1, None)
    assert not {"moved", "max_moves"} & unmoved.summary().keys()
    run = sw.route(make_network("ab", 3), FRAGMENTING_TRACE, max_moves=2, out=tmp_path, **options)
    assert (run.blocked, run.moved, run.summary()["max_moves"]) == (0, 1, 2)
    assert list_moves(tmp_path) == [("1", [("ab", 2)])]
    assert dict(sw.verify(tmp_path).rows())["moved to admit others"] == "1, or 33.33 per 100 flows"


def test_flow_does_not_move_onto_its_own_slots():
    trace = make_trace(("ab", 0, 2, 1), ("ab", 1, 9, 2), ("ab", 3, 9, 2))  # slots 1 and 2 of four stay in use
    run = sw.route(make_network("ab", 4), trace, "ksp-ff", modes=TWO_WIDTHS, max_moves=2, **RWA_RULES)
    assert (run.blocked, run.moved) == (1, 0)


@pytest.mark.parametrize(("transceivers", "move_count"), [(2, 1), (1, 0)])
def test_move_needs_spare_transceivers(transceivers, move_count):
    """The new flow fits only on wavelength 0, and the running one needs a second transceiver to leave it."""
    topology = make_network("ab bc cd", 2, transceivers={"a": transceivers})
    topology = replace(topology, links=(*topology.links[:2], topology.links[2]._replace(reserved=(1,))))
    state = make_state(topology, [(sw.Flow("x", "a", "c", [1]), "abc", 0)], **RWA_RULES)
    assert len(admit_with_moves(state, sw.Flow("new", "b", "d", [1])).moves) == move_count


@pytest.mark.parametrize("solver", ["ksp-ff", "lookahead"])
def test_small_flow_is_regroomed_to_free_capacity(solver, tmp_path):
    """Flows of 5 and 3 Gbps share one lightpath of 10, and another carries 7. Then 4 Gbps arrive."""
    trace = make_trace(("ab", 0, 9, 5), ("ab", 1, 9, 3), ("ab", 2, 9, 7), ("ab", 3, 9, 4))
    run = sw.route(make_network("ab", 2), trace, solver, max_moves=1, out=tmp_path)
    large_flow_wavelength = read_decisions(tmp_path)[2]["lightpaths"][0]["wavelength"]
    assert run.blocked == 0
    assert list_moves(tmp_path) == [("1", [("ab", large_flow_wavelength)])]


def test_lightpath_is_emptied_to_free_a_transceiver():
    routes = [(sw.Flow("x", "a", "b", [6]), "ab", 0), (sw.Flow("y", "a", "b", [3]), "ab", 1)]
    state = make_state(make_network("ab ac", 2, transceivers={"a": 2}), routes, max_chain=1)
    route, _, (move,) = admit_with_moves(state, sw.Flow("new", "a", "c", [10]))
    assert route[0].path == ("a", "c")
    assert (len(move.set_up), len(move.torn_down)) == (0, 1)
    assert state.optical.flows["x"].route == state.optical.flows["y"].route


def test_lightpath_is_retuned_to_free_an_add_drop_bank():
    topology = update_nodes(make_network("ab ac", 2), a={"add_drop_banks": 1})
    topology = replace(topology, links=(topology.links[0], topology.links[1]._replace(reserved=(1,))))
    state = make_state(topology, [(sw.Flow("x", "a", "b", [1]), "ab", 0)], **RWA_RULES)
    route, _, (move,) = admit_with_moves(state, sw.Flow("new", "a", "c", [1]))
    assert (route[0].wavelength, move.route[0].wavelength) == (0, 1)


@pytest.mark.parametrize(
    ("rules", "is_moved"),
    [
        ({}, True),
        ({"priority": 9}, True),
        ({"max_latency_us": 150}, False),
        ({"avoid": ["c"]}, False),
        ({"disjoint_group": "pair"}, False),
    ],
)
def test_moved_flow_keeps_its_rules(rules, is_moved):
    """The new flow needs the direct link of a triangle, which takes 100 µs."""
    state = make_state(make_network("ab bc ca"), [(sw.Flow("x", "a", "b", [10], **rules), "ab", 0)])
    route, _, moves = admit_with_moves(state, sw.Flow("new", "a", "b", [10], max_latency_us=150))
    assert (bool(route), len(moves)) == (is_moved, is_moved)


def test_flow_is_not_moved_onto_a_detour():
    topology = make_network("ab bc ca", km=[20, 900, 900])
    flow = sw.Flow("new", "a", "b", [10], max_latency_us=150)
    for max_stretch, is_moved in (("default", False), ("none", True)):
        state = make_state(topology, [(sw.Flow("x", "a", "b", [10]), "ab", 0)], max_stretch=max_stretch)
        assert bool(admit_with_moves(state, flow).moves) == is_moved


def test_protected_flow_is_retuned_and_keeps_its_backup():
    topology = make_network("ab bc ca bd", 2)
    topology = replace(topology, links=(*topology.links[:3], topology.links[3]._replace(reserved=(1,))))
    state = make_state(topology, [(sw.Flow("x", "a", "b", [10], protected=True), "ab", 0)], **RWA_RULES)
    backup = state.optical.flows["x"].backup
    assert admit_with_moves(state, sw.Flow("new", "a", "d", [10], avoid=["c"])).route
    assert state.optical.flows["x"].route == (sw.Lightpath(1, ("a", "b"), ("0",)),)
    assert state.optical.flows["x"].backup == backup != ()


@pytest.mark.parametrize(("max_moves", "move_count"), [(1, 0), (2, 2)])
def test_both_directions_of_a_circuit_move_together(max_moves, move_count):
    routes = [(sw.Flow("out", "a", "b", [4]), "ab", 0), (sw.Flow("back", "b", "a", [9]), "ab", 0)]
    state = make_state(make_network("ab bc ca"), routes, dedicated=True)
    admission = admit_with_moves(state, sw.Flow("new", "a", "b", [1], max_latency_us=150), max_moves)
    assert len(admission.moves) == move_count
    assert state.optical.flows["out"].route == state.optical.flows["back"].route[::-1]


def test_moves_come_before_preemption():
    flow = sw.Flow("new", "a", "b", [10], max_latency_us=150, priority=1, preempt=True)
    for rules, expected in (({}, (1, False)), ({"avoid": ["c"]}, (0, True))):
        state = make_state(make_network("ab bc ca"), [(sw.Flow("x", "a", "b", [10], **rules), "ab", 0)])
        _, preemption, moves = admit_with_moves(state, flow)
        assert (len(moves), bool(preemption)) == expected


def test_nothing_moves_for_a_flow_that_the_solver_declines():
    class RejectWide(MinWl):
        def route(self, state, flow):
            return super().route(state, flow) if flow.gbps[0] < 2 else None

    for slot_count in (3, 4):
        topology = make_network("ab", slot_count)
        run = sw.route(topology, FRAGMENTING_TRACE, RejectWide, modes=TWO_WIDTHS, max_moves=2, **RWA_RULES)
        assert (run.blocked, run.moved) == (1, 0)


def count_min_moves(options_by_flow, channels_by_flow, new_options, max_moves):
    """Return the fewest make-before-break moves after which one of `new_options` is free, or None.

    Each option of a flow is the set of the links and wavelengths of one lightpath.
    """
    states = [channels_by_flow]
    for move_count in range(max_moves + 1):
        used_sets = [frozenset().union(*state.values()) for state in states]
        if any(used.isdisjoint(option) for used in used_sets for option in new_options):
            return move_count
        states = [
            state | {flow_id: option}
            for state, used in zip(states, used_sets, strict=True)
            for flow_id in (state if move_count < max_moves else ())
            for option in options_by_flow[flow_id]
            if used.isdisjoint(option)
        ]
    return None


def test_move_count_matches_brute_force():
    """One move is always found. The search routes each victim greedily, so it can miss a pair of moves."""
    topology = make_network("ab bc cd de ef fa be", 4)
    graph = nx.Graph([(link.source, link.target, {"id": link.id}) for link in topology.links])

    def list_options(flow):
        paths = nx.all_simple_edge_paths(graph, flow.source, flow.target)
        return [{(graph.edges[hop]["id"], slot) for hop in path} for path in paths for slot in range(4)]

    rng = np.random.default_rng(0)
    state = make_state(topology, [], max_stretch="none", **RWA_RULES)
    solver = Lookahead()
    mover = FlowMovePlanner(solver, 2)
    outcomes = Counter()
    for index in range(1_200):
        carried = state.optical.flows
        if len(carried) > 11:
            state.release_flow(rng.choice(sorted(carried)))
        flow = sw.Flow(str(index), *map(str, rng.choice(list("abcdef"), 2, replace=False)), [1])
        channels = {
            id: {(link, item.route[0][0]) for link in item.route[0].links} for id, item in carried.items()
        }
        route, _, moves = state.admit_flow(flow, solver, mover=mover)
        if moves or not route:
            options = {id: list_options(carried[id].flow) for id in channels}
            min_count = count_min_moves(options, channels, list_options(flow), 2)
            outcomes[min_count, len(moves) if route else None] += 1
    assert outcomes.keys() <= {(1, 1), (2, 2), (2, None), (None, None)}
    assert outcomes[1, 1] > 20
    assert outcomes[2, 2] > 5 + 5 * outcomes[2, None]


def make_random_trace(problem, seed, max_lifetime=60):
    rng = np.random.default_rng(seed)
    flow_count = len(problem.flows)
    arrival = rng.integers(3, size=flow_count).cumsum()
    return sw.Arrivals(problem.flows, arrival, rng.integers(max_lifetime, size=flow_count))


def test_compiled_loop_moves_the_same_flows(tmp_path):
    move_count = 0
    for seed in range(16):
        rule_names = set(draw_rule_names(seed)) & {"signal quality", "router", "roadm", "add_drop_banks"}
        problem = make_rich_problem(seed, flows=150, rule_names=rule_names)
        arrivals = make_random_trace(problem, seed)
        batches = [arrivals.get_slice(start, stop) for start, stop in pairwise((0, 20, 40, 150))]
        rules = problem.rules.model_copy(update=RWA_RULES if seed % 3 == 0 else {})
        solver_class = [Lookahead, Lookahead, KspFf, Lookahead, FfKsp, Lookahead, MsclKsp][seed % 7]
        observing_solver = solver_class()
        observing_solver.observe = lambda *_: None  # which rules out the compiled loop
        for name, solver, trace in (
            ("loop", solver_class, batches),
            ("python", observing_solver, [arrivals]),
        ):
            routing = sw.RoutingProblem(problem.topology, rules, trace, max_moves=1 + seed % 4)
            run = sw.route(routing, solver=solver, out=tmp_path / name, force=True)
        assert read_decisions(tmp_path / "loop") == read_decisions(tmp_path / "python"), seed
        move_count += run.moved
    assert move_count > 100


def test_moves_are_valid_under_failures_protection_and_service_rules(tmp_path):
    """`route` verifies each run, and `verify` replays its files."""
    moved_flows = []
    for seed in range(16):
        problem = make_rich_problem(seed, flows=100, protected=0.3, rule_names=draw_rule_names(seed))
        link_id = problem.topology.links[seed % 6].id
        events = [sw.Event(40, "fail", link=link_id), sw.Event(70, "recover", link=link_id)]
        trace = [make_random_trace(problem, seed, max_lifetime=40)]
        routing = sw.RoutingProblem(problem.topology, problem.rules, trace, tuple(events), max_moves=3)
        run = sw.route(routing, solver=["lookahead", "min-wl"][seed % 3 == 2], out=tmp_path, force=True)
        assert sw.verify(tmp_path).moved == run.moved
        moved_ids = {
            move["id"] for decision in read_decisions(tmp_path) for move in decision.get("moved", ())
        }
        moved_flows += [flow for flow in problem.flows if flow.id in moved_ids]
    assert len(moved_flows) > 20
    assert any(flow.protected for flow in moved_flows)


def test_command_scenario_and_study_take_max_moves(tmp_path, capsys):
    arguments = ["route", "nsfnet", "--erlang", "300", "--count", "3600", "--json"]
    summaries = []
    for option in (["--max-moves", "2"], ["--with", "max_moves=2"]):
        _, output, _ = run_command(capsys, *arguments, *option)
        summaries.append(json.loads(output))
    assert summaries[0]["moved"] == summaries[1]["moved"] > 0
    scenario = {"network": "nsfnet", "erlang": 300, "count": 3_600, "with": {"max_moves": 2}}
    solvers = ["lookahead", {"name": "fixed", "solver": "lookahead", "settings": {"max_moves": 0}}]
    document = {"job": "routing", "seeds": 1, "scenarios": [scenario], "solvers": solvers}
    metrics = {run.solver: run.metrics for run in sw.study(document, tmp_path, workers=1).runs}
    assert (metrics["lookahead"]["moved"], metrics["fixed"]["moved"]) == (summaries[0]["moved"], 0)
    assert metrics["lookahead"]["blocked"] < metrics["fixed"]["blocked"] / 2


@pytest.mark.parametrize("max_moves", [-1, 1.5, "2"])
def test_invalid_max_moves_is_rejected(max_moves):
    with pytest.raises(sw.InputError, match="max_moves must be a non-negative integer"):
        sw.route("nsfnet", max_moves=max_moves)


def test_decision_keeps_its_route_after_a_move_to_more_lightpaths(tmp_path):
    """Flow "2" leaves the direct link of a triangle for the lightpaths of the first two flows."""
    trace = make_trace(("ac", 0, 9, 1), ("cb", 1, 9, 1), ("ab", 2, 9, 5), ("ab", 3, 9, 10))
    sw.route(make_network("ab bc ca"), trace, max_moves=1, one_way=True, out=tmp_path)
    assert list_moves(tmp_path) == [("2", [("ac", 0), ("cb", 0)])]
    assert [len(decision["lightpaths"]) for decision in read_decisions(tmp_path)] == [1, 1, 1, 1]
