"""Adding and releasing flows in `GroomingState`, failures, and the reasons for blocking."""

import numpy as np
import pytest

from slicewave.core.errors import InputError, VerificationError
from slicewave.grooming.analysis.blocking import explain_blocking
from slicewave.grooming.flows import Flow
from slicewave.grooming.online import MinLp, MinWl, ShortHops
from slicewave.grooming.plan import Lightpath
from slicewave.grooming.rules import Rules
from slicewave.grooming.solver_protocol import complete_plan, run_solver
from slicewave.grooming.state import GroomingState
from slicewave.grooming.verification.verifier import verify_plan_validity
from tests.grooming.factories import make_lightpath, make_network, make_paper_rules, make_random_problem

LINE = make_network("ab bc", wavelengths=2)
AB = make_lightpath(LINE, "ab", 0)
BC = make_lightpath(LINE, "bc", 0)
ABC = make_lightpath(LINE, "abc", 1)


def get_state_arrays(state):
    """Return the arrays of `state` in a form that does not depend on which table rows are in use."""
    spectrum = state.spectrum
    rows = [state.lightpath_table.by_lightpath[active].row for active in state.lightpaths]
    return (
        spectrum.free,
        spectrum.down,
        spectrum.out_degree,
        spectrum.in_degree,
        spectrum.load[rows],
        state.spare_gbps(),
    )


def assert_states_equal(actual, expected):
    assert actual.lightpaths == expected.lightpaths
    np.testing.assert_equal(get_state_arrays(actual), get_state_arrays(expected))


def test_lightpath_is_set_up_by_first_flow_and_torn_down_with_last():
    state = GroomingState(LINE, 2, make_paper_rules())
    assert state.add(Flow("x", "a", "b", [9, 1]), (AB,)) == (AB,)
    assert state.add(Flow("y", "a", "c", [1, 9]), (AB, BC)) == (BC,)
    assert state.flows["y"].latency_us == 2 * 20 * 5 + 50
    assert state.load_gbps(AB).tolist() == [10, 10]
    assert state.release("x") == ()
    assert state.release("y") == (AB, BC)
    assert_states_equal(state, GroomingState(LINE, 2, make_paper_rules()))


def test_accounting_is_exact_and_zero_rate_flow_keeps_lightpath_active():
    state = GroomingState(make_network("ab", gbps=0.3), 1, make_paper_rules())
    for flow_id, gbps in (("x", 0.1), ("y", 0.2), ("z", 0)):
        state.add(Flow(flow_id, "a", "b", [gbps]), (AB,))
    assert MinWl().route(state, Flow("more", "a", "b", [1e-9])) is None
    assert [state.release(flow_id) for flow_id in "xyz"] == [(), (), (AB,)]


def test_preview_does_not_change_state():
    state = GroomingState(LINE, 1, make_paper_rules())
    carried, set_up = state.preview(Flow("x", "a", "c", [1]), (ABC,))
    assert (carried.latency_us, set_up) == (200, (ABC,))
    assert_states_equal(state, GroomingState(LINE, 1, make_paper_rules()))


@pytest.mark.parametrize(
    ("flow", "route", "rules", "message"),
    [
        (("a", "c", [1]), (BC,), {}, "has a gap"),
        (("a", "c", [1]), (AB,), {}, "does not end"),
        (("a", "c", [5]), (AB, BC), {}, "lacks capacity"),
        (("a", "c", [9]), (ABC,), {"headroom": 0.2}, "lacks capacity"),
        (("a", "c", [1]), (AB, BC), {"max_chain": 1}, "too many"),
        (("a", "c", [1], 249), (AB, BC), {}, "latency bound"),
        (("a", "c", [1]), (ABC,), {"reach_km": 39}, "reach"),
        (("a", "c", [1]), (ABC._replace(wavelength=0),), {}, "clashes"),
        (("a", "c", [1]), (ABC._replace(wavelength=2),), {}, "wavelength that does not exist"),
        (("a", "c", [1]), (Lightpath(1, ("a", "c"), ("0",)),), {}, "link that does not exist"),
        (("a", "c", [1]), (make_lightpath(LINE, "ababc", 1),), {}, "loop-free"),
    ],
)
def test_infeasible_route_is_rejected_atomically(flow, route, rules, message):
    state = GroomingState(LINE, 1, make_paper_rules(**rules))
    expected_state = GroomingState(LINE, 1, make_paper_rules(**rules))
    first_flow = Flow("first", "a", "b", [6])
    state.add(first_flow, (AB,))
    expected_state.add(first_flow, (AB,))
    with pytest.raises(VerificationError, match=message):
        state.add(Flow("x", *flow), route)
    assert_states_equal(state, expected_state)


@pytest.mark.parametrize(
    ("flow", "message"),
    [
        (Flow("x", "a", "b", [1, 2]), "one for each of the 1 periods"),
        (Flow("x", "a", "q", [1]), 'node "q" is not in the topology'),
        (Flow("x", "a", "a", [1]), "starts and ends"),
        (Flow("x", "a", "b", [-1]), "negative"),
    ],
)
def test_malformed_flow_raises_input_error(flow, message):
    with pytest.raises(InputError, match=message):
        MinWl().route(GroomingState(LINE, 1, make_paper_rules()), flow)


def test_failure_releases_interrupted_flows_and_is_avoided_until_repair():
    ring = make_network("ab bc cd da")
    state = GroomingState(ring, 1, make_paper_rules())
    far = Flow("far", "a", "c", [1])
    near = Flow("near", "d", "a", [1])
    for flow in (far, near):
        state.add(flow, MinWl().route(state, flow))
    outage = state.fail_node("b")
    assert [interrupted.flow for interrupted in outage.flows] == [far]
    assert outage.torn_down == (make_lightpath(ring, "abc"),)
    assert MinWl().route(state, far) == (make_lightpath(ring, "adc"),)
    assert state.fail_link("0") == state.fail_link("2") == ((), (), (), ())
    state.restore_node("b")
    assert explain_blocking(state, far) == 'no path of working links leads from "a" to "c"'
    assert state.spare_gbps().sum() == 10 + 10 + 10 + 9
    state.restore_link("0")
    assert MinWl().route(state, far) == (make_lightpath(ring, "abc"),)


@pytest.mark.parametrize("seed", range(8))
def test_state_is_independent_of_insertion_order(seed):
    problem = make_random_problem(seed, flows=60, wavelengths=3, limits=True)
    rng = np.random.default_rng(seed)
    state = GroomingState.from_problem(problem)
    restored = GroomingState.from_problem(problem)
    empty = GroomingState.from_problem(problem)
    for flow in problem:
        route = MinWl().route(state, flow)
        if route:
            state.add(flow, route)
        if state.flows and rng.random() < 0.4:
            state.release(rng.choice(list(state.flows)))
    state.fail_link("1")
    restored.fail_link("1")
    empty.fail_link("1")
    for flow_id in rng.permutation(list(state.flows)):
        carried = state.flows[flow_id]
        restored.add(carried.flow, carried.route)
    assert_states_equal(state, restored)
    for flow in problem:
        assert MinWl().route(state, flow) == MinWl().route(restored, flow)
    for flow_id in list(state.flows):
        state.release(flow_id)
    assert_states_equal(state, empty)


@pytest.mark.parametrize("solver", [MinWl, MinLp, ShortHops])
@pytest.mark.parametrize("seed", range(6))
def test_compiled_loop_matches_flow_by_flow_routing(solver, seed):
    outcomes = []

    class FlowByFlowSolver(solver):
        def observe(self, state, flow, route):
            outcomes.append(route)

    problem = make_random_problem(seed, flows=60, limits=True)
    plan = run_solver(solver(), problem)
    assert plan == run_solver(FlowByFlowSolver(), problem)
    assert [plan.route(flow.id) if flow.id in plan.chains else None for flow in problem] == outcomes
    verify_plan_validity(problem, complete_plan(problem, plan))


@pytest.mark.parametrize(
    ("topology", "rules", "flow", "reason"),
    [
        (LINE, {}, ([12],), "12 Gbps exceeds a wavelength's 10; split"),
        (LINE, {"headroom": 0.1}, ([9.5],), "wavelength's 9 after headroom"),
        (make_network("ab bc"), {}, ([5],), "link a - b has 0 of 1 wavelength free"),
        (make_network("ab bc", 2, transceivers={"a": 1}), {}, ([5],), 'no transceiver is free at "a"'),
        (make_network("ab bc", transceivers={"c": 0}), {}, ([1],), 'terminate at "c", which has too few'),
        (
            LINE,
            {},
            ([1], 199),
            '"a" to "c" is within its latency bound of 199 µs; the minimum latency is 200 µs',
        ),
        (make_network("ab bc ac", km=[20, 20, 50]), {}, ([1], 9), "the minimum latency is 200 µs"),
        (LINE, {"reach_km": 30}, ([1], 9), "the minimum latency is 250 µs"),
        (
            make_network("ab bc"),
            {},
            ([1], 200),
            "no route has enough capacity within its latency bound of 200 µs; on its",
        ),
        (
            make_network("ab bc"),
            {"max_chain": 1},
            ([1],),
            "no route has enough capacity within --max-chain 1; on its",
        ),
        (
            make_network("ab bc"),
            {"max_chain": 1},
            ([5],),
            "no route has enough capacity: the active lightpaths are full",
        ),
        (
            make_network("ab bc ad dc", km=[20, 20, 900, 900]),
            {"max_stretch": 2},
            ([5],),
            "capacity within --max-stretch 2",
        ),
        (LINE, {"reach_km": 30, "max_chain": 1}, ([1],), "reach of 30 km and a chain of at most 1"),
        (make_network("ab cd"), {}, ([1],), "no path of links"),
        (LINE, {}, ([1],), "the solver rejected it"),
    ],
)
def test_blocking_reason_names_cause(topology, rules, flow, reason):
    state = GroomingState(topology, 1, Rules(one_way=True, **rules))
    state.add(Flow("first", "a", "b", [6]), (AB,))
    assert reason in explain_blocking(state, Flow("x", "a", "c", *flow))
