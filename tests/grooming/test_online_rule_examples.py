"""Worked examples of signal quality, site roles and service rules in the live state, and their reasons."""

from dataclasses import replace

import numpy as np
import pytest

import slicewave as sw
from slicewave.core.errors import InputError, VerificationError
from slicewave.grooming.analysis.blocking import diagnose_blocking, explain_blocking
from slicewave.grooming.dynamic.solvers import Lookahead
from slicewave.grooming.dynamic.trace import Arrivals
from slicewave.grooming.flows import Flow, Flows
from slicewave.grooming.online import MinLp, MinWl
from slicewave.grooming.plan import Risk
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Mode, Rules
from slicewave.grooming.state import GroomingState
from slicewave.network.events import Event
from slicewave.state.network_state import NetworkState
from tests.grooming.factories import (
    add_physical_layer,
    add_risk_groups,
    make_lightpath,
    make_network,
    update_nodes,
)

LINE = make_network("ab bc", wavelengths=2)
RING = make_network("ab bc cd da", wavelengths=2)
BOW_TIE = make_network("ab bc ac cd de ce", wavelengths=4)  # two triangles that meet at c
NODE_PROTECTION = {"protect_against": "nodes"}
SIGNAL_RULES = {"equipment": "synthetic", "modes": [Mode(name="fast", gbps=10)]}


def make_state(topology, *flows, **rules):
    """Return a state that carries `flows`, routed in order."""
    state = NetworkState.from_optical_problem(Problem.without_flows(topology, 1, Rules(**rules)))
    for flow in flows:
        state.add_flow(flow, MinLp().route(state.optical, flow))
    return state


def list_paths(route):
    return ["".join(lightpath.path) for lightpath in route]


def apply_event(state, action, **element):
    return state.apply_event(Event(0, action, **element), flow_solver=MinLp()).flows


def route_flows(topology, *flows, **rules):
    trace = Arrivals(Flows.from_flows(flows), np.zeros(len(flows)), np.ones(len(flows)))
    return sw.route(sw.RoutingProblem(topology, Rules(**rules), [trace]))


@pytest.mark.parametrize(("protection", "expected_gbps"), [("shared", 4), ("1+1", 8)])
def test_only_shared_backups_share_capacity(protection, expected_gbps):
    topology = make_network("ab ax xy yb cd cx yd")
    state = GroomingState(topology, 1)
    for flow_id, source, target in ("1ab", "2cd"):
        state.add(
            Flow(flow_id, source, target, [4], protection=protection),
            (make_lightpath(topology, source + target),),
        )
        state.protect(
            flow_id, tuple(make_lightpath(topology, path) for path in (source + "x", "xy", "y" + target))
        )
    assert state.load_gbps(make_lightpath(topology, "xy")).tolist() == [expected_gbps]


@pytest.mark.parametrize(("protect_against", "expected_gbps"), [("links", 4), ("nodes", 8)])
def test_backups_of_routes_through_one_site_share_capacity_only_under_link_protection(
    protect_against, expected_gbps
):
    topology = make_network("am mb cm md ax xy yb cx yd")
    state = GroomingState(topology, 1, Rules(protect_against=protect_against))
    for flow_id, source, target in ("1ab", "2cd"):
        state.add(
            Flow(flow_id, source, target, [4], protected=True),
            (make_lightpath(topology, f"{source}m{target}"),),
        )
        state.protect(
            flow_id, tuple(make_lightpath(topology, path) for path in (source + "x", "xy", "y" + target))
        )
    assert state.load_gbps(make_lightpath(topology, "xy")).tolist() == [expected_gbps]


def test_unavoidable_site_is_the_only_shared_risk():
    state = make_state(BOW_TIE, Flow("x", "a", "e", [1], protected=True), **NODE_PROTECTION)
    protection = state.get_protection("x")
    assert protection.shared_risks == (Risk("node", "c"),)
    assert protection.unprotected_reason == "every route crosses site c"
    assert apply_event(state, "fail", link="2").switched == ["x"]


def test_backup_shares_a_site_rather_than_exceed_the_latency_bound():
    topology = make_network("ab bc ac cd de ce ae", wavelengths=4, km=[20] * 6 + [900])
    flow = Flow("x", "a", "e", [1], max_latency_us=1000, protected=True)
    state = make_state(topology, **NODE_PROTECTION)
    state.add_flow(flow, (make_lightpath(topology, "ace"),))
    protection = state.get_protection("x")
    assert protection.shared_risks == (Risk("node", "c"),)
    assert "shares site c" in protection.unprotected_reason
    assert "latency bound of 1000 µs" in protection.unprotected_reason


def test_shortest_route_that_leaves_no_site_disjoint_path_is_replaced():
    # The shortest route a b c d crosses both of the disjoint paths a b x d and a y c d.
    topology = make_network("ab bc cd bx xd ay yc", wavelengths=2, km=[10, 10, 10, 40, 40, 40, 40])
    state = make_state(topology, **NODE_PROTECTION)
    state.add_flow(Flow("x", "a", "d", [1], protected=True), (make_lightpath(topology, "abcd"),))
    carried = state.optical.flows["x"]
    assert sorted(list_paths(carried.route) + list_paths(carried.backup)) == ["abxd", "aycd"]


def test_dual_homed_flow_leaves_a_route_that_passes_its_second_home():
    topology = make_network("ab bc cd de ea", wavelengths=2)
    carried = make_state(topology, Flow("x", "a", "c", [1], backup_target="b")).optical.flows["x"]
    assert (list_paths(carried.route), list_paths(carried.backup)) == (["aedc"], ["ab"])


def test_dual_homed_flow_survives_the_loss_of_each_home_in_turn():
    state = make_state(RING, Flow("x", "a", "b", [1], backup_target="d"))
    assert apply_event(state, "fail", node="b").switched == ["x"]
    assert list_paths(state.optical.flows["x"].route) == ["ad"]
    assert state.get_protection("x").unprotected_reason == 'site "b" has failed'
    assert apply_event(state, "recover", node="b").backup_changed == ["x"]
    assert apply_event(state, "fail", node="d").switched == ["x"]
    assert list_paths(state.optical.flows["x"].route) == ["ab"]


def test_dual_homed_flow_starts_at_its_second_home_while_the_first_is_down():
    state = make_state(RING)
    apply_event(state, "fail", node="b")
    flow = Flow("x", "a", "b", [1], backup_target="d")
    state.add_flow(flow, Lookahead().route(state.optical, flow))
    assert (list_paths(state.optical.flows["x"].route), state.get_protection("x").switched) == (["ad"], True)


def test_first_dual_homed_flow_keeps_the_backups_of_earlier_flows():
    state = make_state(RING, Flow("x", "a", "c", [1], protected=True))
    carried = state.optical.flows["x"]
    flow = Flow("y", "a", "b", [1], backup_target="d")
    state.add_flow(flow, MinLp().route(state.optical, flow))
    assert carried.backup
    assert state.optical.flows["x"] == carried


def test_refused_backup_and_refused_route_leave_a_transaction_able_to_roll_back():
    state = make_state(RING, Flow("x", "a", "b", [1], disjoint_group="g"))
    route = state.optical.flows["x"].route
    with state.transaction(dry_run=True):
        with pytest.raises(VerificationError, match="shares a link"):
            state.optical.protect("x", route)
        with pytest.raises(VerificationError, match='shares link a - b with "x" in disjoint_group "g"'):
            state.optical.add(Flow("y", "a", "b", [1], disjoint_group="g"), route)
    assert list(state.optical.flows) == ["x"]


def test_dedicated_flow_shares_its_lightpath_only_with_its_reverse():
    state = make_state(LINE, Flow("x", "a", "c", [1], dedicated=True)).optical
    route = state.flows["x"].route
    assert state.find_circuit_route(Flow("x/back", "c", "a", [1], dedicated=True)) == route
    assert state.find_circuit_route(Flow("plain", "c", "a", [1])) is None
    assert state.find_circuit_route(Flow("duplex", "c", "a", [1], reverse_gbps=[1], dedicated=True)) is None
    assert MinLp().route(state, Flow("y", "a", "c", [1])) != route


@pytest.mark.parametrize("solver", [MinWl(), Lookahead()], ids=["auxiliary graph", "lookahead"])
def test_lightpaths_that_meet_at_a_site_with_one_bank_take_different_slots(solver):
    topology = update_nodes(LINE, b={"roadm": False, "add_drop_banks": 1})
    route = solver.route(GroomingState(topology, 1), Flow("x", "a", "c", [1]))
    assert sorted(lightpath.wavelength for lightpath in route) == [0, 1]


def test_first_lightpath_leaves_the_only_slot_of_the_second_free():
    topology = update_nodes(LINE, b={"roadm": False, "add_drop_banks": 1})
    topology = replace(topology, links=(LINE.links[0], LINE.links[1]._replace(reserved=(1,))))
    route = MinWl().route(GroomingState(topology, 1), Flow("x", "a", "c", [1]))
    assert [lightpath.wavelength for lightpath in route] == [1, 0]


@pytest.mark.parametrize(("length_km", "expected_mode"), [(50, "400G"), (150, "200G"), (250, "100G")])
def test_new_lightpath_has_the_highest_rate_of_its_cost_and_width(length_km, expected_mode):
    modes = [
        Mode(name=f"{gbps}G", gbps=gbps, reach_km=reach_km, cost=1)
        for gbps, reach_km in ((100, 300), (400, 100), (200, 200))
    ]
    modes.append(Mode(name="retired", gbps=800, cost=1, orderable=False))
    state = GroomingState(make_network("ab", km=length_km), 1, Rules(modes=modes))
    [lightpath] = MinWl().route(state, Flow("x", "a", "b", [1]))
    assert lightpath.mode == expected_mode


def test_reason_names_the_link_that_comes_closest_and_its_missing_db():
    # Against the 20 dB that the mode needs, a - c lacks 6.02 dB, b - c lacks 3.01 dB, and a - b passes.
    topology = add_physical_layer(make_network("ab bc ac"), [0.005, 0.02, 0.04], {"fast": 20})
    blocking = diagnose_blocking(make_state(topology, **SIGNAL_RULES).optical, Flow("x", "a", "c", [1]))
    assert blocking.reason == (
        'no route from "a" to "c" has enough signal quality: link b - c lacks 3.01 dB of GSNR in mode "fast"'
    )
    assert blocking.is_permanent


@pytest.mark.parametrize(
    ("rules", "expected_cause", "expected_reason"),
    [
        ({"max_chain": 1}, "signal quality", "over 2 links"),
        ({"reach_km": 10}, "reach", "a - b is 20 km long"),
    ],
)
def test_signal_quality_and_reach_are_told_apart(rules, expected_cause, expected_reason):
    topology = add_physical_layer(LINE, [0.006, 0.006], {"fast": 20})
    flow = Flow("x", "a", "c", [1])
    assert expected_reason in explain_blocking(make_state(topology, **SIGNAL_RULES, **rules).optical, flow)
    assert route_flows(topology, flow, **SIGNAL_RULES, **rules).causes == {expected_cause: 1}


OLD_MODES = [Mode(name="old", gbps=10, orderable=False), Mode(name="new", gbps=10, reach_km=10)]


@pytest.mark.parametrize(
    ("topology", "rules", "flow_rules", "expected_reason"),
    [
        (update_nodes(LINE, c={"router": False}), {}, {}, 'its endpoint "c" has no router'),
        (update_nodes(LINE, b={"router": False}), {"reach_km": 30}, {}, 'at "b", which has no router'),
        (update_nodes(LINE, b={"roadm": False}), {"max_chain": 1}, {}, 'bypass "b", where there is no ROADM'),
        (
            update_nodes(LINE, a={"add_drop_banks": 2}, c={"add_drop_banks": 0}),
            {},
            {},
            'bank was found at "c" for',
        ),
        (LINE, {"modes": OLD_MODES}, {}, 'mode "old", which is not orderable'),
        (LINE, {}, {"avoid": ["b"]}, 'would have to cross "b", which it must avoid'),
        (add_risk_groups(LINE, duct="1"), {}, {"avoid": ["duct"]}, 'cross "duct", which it must avoid'),
    ],
)
def test_reason_names_the_rule_that_blocks_on_an_empty_network(topology, rules, flow_rules, expected_reason):
    blocking = diagnose_blocking(
        make_state(topology, **rules).optical, Flow("x", "a", "c", [1], **flow_rules)
    )
    assert expected_reason in blocking.reason
    assert blocking.is_permanent


def test_reason_names_the_other_service_of_a_disjoint_group():
    topology = add_risk_groups(RING, duct="03")
    flows = [Flow(flow_id, "a", target, [1], disjoint_group="g") for flow_id, target in ("xb", "yd")]
    blocking = diagnose_blocking(make_state(topology, flows[0]).optical, flows[1])
    assert blocking.reason.endswith('share risk group duct with "x" in disjoint_group "g"')
    assert not blocking.is_permanent
    assert route_flows(topology, *flows).causes == {"service rules": 1}


def test_reason_names_the_site_whose_banks_are_taken():
    topology = update_nodes(make_network("ab bc"), b={"add_drop_banks": 1})
    state = make_state(topology, Flow("x", "a", "b", [1]))
    assert 'bank was found at "b"' in explain_blocking(state.optical, Flow("y", "b", "c", [1]))


def test_reason_for_no_backup_names_the_avoided_site():
    state = make_state(RING, Flow("x", "a", "b", [1], protected=True, avoid=["d"]))
    assert state.get_protection("x").unprotected_reason == 'every route that avoids "d" crosses link a - b'


def test_site_protection_without_protected_flows_is_refused():
    with pytest.raises(InputError, match="applies to protected flows"):
        route_flows(RING, Flow("x", "a", "b", [1]), **NODE_PROTECTION)


def test_dedicated_backup_to_a_second_home_admits_no_flow_from_that_home():
    topology = make_network("ab bc ac", wavelengths=2)
    working, backup = ((make_lightpath(topology, path, 0),) for path in ("ab", "ac"))
    state = GroomingState(topology, periods=1)
    state.add(Flow("homed", "a", "b", [1], dedicated=True, backup_target="c"), working)
    state.protect("homed", backup)
    with pytest.raises(VerificationError, match="dedicated to another flow"):
        state.add(Flow("other", "c", "a", [1]), backup)
