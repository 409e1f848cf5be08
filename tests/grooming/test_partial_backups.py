"""Maximally disjoint backups, for flows whose routes cannot avoid some link or SRLG."""

from dataclasses import replace
from itertools import combinations_with_replacement

import networkx as nx
import numpy as np
import pytest

import slicewave as sw
from slicewave import Flow, GroomingState, Plan, Problem, Rules, VerificationError
from slicewave.grooming.online.protection import protect_flow
from slicewave.grooming.plan import PartialBackup, Risk
from slicewave.grooming.verification.verifier import verify_plan_validity
from tests.grooming.factories import MODES, add_risk_groups, make_flows, make_lightpath, make_network

SOLVERS = ["planner", "min-lp"]
ENTRY = Risk("group", "entry")
SHARED_ENTRY = add_risk_groups(make_network("ab bd ac cd", 4, km=[20, 20, 22, 22]), entry="02")
RING_WITH_SPUR = make_network("ab bc ca cd", 1)


def build_protected_flows(*rows):
    return replace(make_flows(*rows), protected=np.ones(len(rows), bool))


def count_min_shared_risks(topology, source, target):
    """Return the fewest risks that two paths share, by brute force, and the number of paths."""
    graph = nx.MultiGraph([(link.source, link.target, link, {}) for link in topology.links])
    paths = [
        {risk for _, _, link in hops for risk in (link.id, *link.srlg)}
        for hops in nx.all_simple_edge_paths(graph, source, target)
    ]
    return min(len(first & second) for first, second in combinations_with_replacement(paths, 2)), len(paths)


@pytest.mark.parametrize("solver", SOLVERS)
def test_shared_entry_gets_partial_backup_and_stays_unprotected(solver):
    result = sw.groom(
        SHARED_ENTRY, make_flows(("ad", 5)), solver, protect=True, both_ways=True, modes=MODES[:1]
    )
    assert result.cost == 2 * 2 * MODES[0].cost
    assert result.plan.backups == {}
    assert {partial.shared_risks for partial in result.plan.partial_backups.values()} == {(ENTRY,)}
    assert result.plan.unprotected == dict.fromkeys(result.flows.ids, "every route crosses risk group entry")


@pytest.mark.parametrize("solver", SOLVERS)
def test_no_backup_is_set_up_on_a_path_of_bridges(solver):
    result = sw.groom(make_network("ab bc cd de ec", 4), make_flows(("ac", 5)), solver, protect=True)
    assert len(result.lightpaths) == 1
    assert result.plan.backup_chains == {}
    assert result.plan.unprotected["0"].startswith("every route crosses link")


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("seed", range(10))
def test_backups_share_minimum_risks_and_replanning_keeps_them(solver, seed):
    random = np.random.default_rng(seed)
    names = list("abcdef")
    tree = [names[random.integers(index)] + names[index] for index in range(1, len(names))]
    chords = ["".join(random.choice(names, 2, replace=False)) for _ in range(3)]
    groups = {name: "".join(random.choice(list("01234567"), 3)) for name in ("x", "y", "z")[: seed % 4]}
    topology = add_risk_groups(make_network(" ".join(tree + chords), 40), **groups)
    flows = build_protected_flows(*[("".join(random.choice(names, 2, replace=False)), 4) for _ in range(8)])
    problem = Problem(topology, flows, Rules(one_way=seed % 5 == 0, dedicated=seed % 3 == 0))
    plan = sw.groom(problem, solver=solver, bound="none").plan
    for flow in problem:
        min_shared_count, path_count = count_min_shared_risks(topology, flow.source, flow.target)
        assert (flow.id in plan.backups) == (min_shared_count == 0)
        assert (flow.id in plan.partial_backups) == (min_shared_count > 0 and path_count > 1)
        if flow.id in plan.partial_backups:
            assert len(plan.partial_backups[flow.id].shared_risks) == min_shared_count
    assert sw.groom(replace(problem, existing=plan), solver=solver, seed=1, bound="none").plan == plan


def test_partial_backup_reuses_the_working_lightpath_on_a_bridge():
    """The spur has one wavelength, which the flow fills."""
    state = GroomingState(RING_WITH_SPUR, 1)
    spur = make_lightpath(RING_WITH_SPUR, "cd")
    state.add(Flow("x", "a", "d", [10], protected=True), (make_lightpath(RING_WITH_SPUR, "ac"), spur))
    assert protect_flow(state, "x") == "every route crosses link c - d"
    assert state.flows["x"].backup == (make_lightpath(RING_WITH_SPUR, "abc"), spur)
    assert state.load_gbps(spur) == [10]
    assert state.fail_link("2").switched == ("x",)
    state.release("x")
    assert not state.lightpaths
    assert not state.spectrum.load.any()
    assert not state.spectrum.load_delta_by_risk.any()


def test_partial_backups_reserve_nothing_for_their_shared_risk():
    """Two full flows share one backup lightpath: the only risk that cuts both also cuts that lightpath."""
    topology = add_risk_groups(make_network("ab ab ab"), entry="012")
    first, second, spare = (sw.Lightpath(0, ("a", "b"), (link,)) for link in "012")
    problem = Problem(topology, build_protected_flows(("ab", 10), ("ab", 10)))
    state = GroomingState.from_problem(problem)
    for flow, working in zip(problem, (first, second), strict=True):
        state.add(flow, (working,))
        with pytest.raises(VerificationError, match='working route: risk group "entry"'):
            state.protect(flow.id, (spare,))
        state.protect(flow.id, (spare,), [ENTRY])
    plan = replace(state.to_plan(), unprotected={"0": "entry", "1": "entry"})
    assert verify_plan_validity(problem, plan).lightpaths[2].needed_gbps == 10
    with pytest.raises(
        VerificationError, match='carries 20 Gbps in period 1 when the risk group "duct" is cut'
    ):
        verify_plan_validity(
            replace(problem, topology=add_risk_groups(topology, entry="012", duct="01")), plan
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"partial_backups": {"0": PartialBackup((1,), ())}}, "needs both lightpaths and shared_risks"),
        (
            {"partial_backups": {"0": PartialBackup((1,), (Risk("link", "0"),))}},
            'share the risk group "entry"',
        ),
        ({"partial_backups": {"0": PartialBackup((1,), (ENTRY, Risk("link", "0")))}}, 'lists the link "0"'),
        ({"partial_backups": {"0": PartialBackup((2,), (ENTRY,))}}, "a lightpath does not exist"),
        (
            {"partial_backups": {"0": PartialBackup((0,), (ENTRY, Risk("link", "0"), Risk("link", "1")))}},
            "shares every risk",
        ),
        ({"unprotected": {}}, "must have a backup or a reason"),
        ({"unprotected": {}, "backups": {"0": (1,)}}, "must be listed as unprotected"),
    ],
)
def test_verifier_rejects_a_misreported_partial_backup(changes, message):
    problem = Problem(SHARED_ENTRY, build_protected_flows(("ad", 5)))
    plan = Plan(
        (make_lightpath(SHARED_ENTRY, "abd"), make_lightpath(SHARED_ENTRY, "acd")),
        {"0": (0,)},
        unprotected={"0": "entry"},
        partial_backups={"0": PartialBackup((1,), (ENTRY,))},
    )
    assert verify_plan_validity(problem, plan).backups["0"].length == 44
    with pytest.raises(VerificationError, match=message):
        verify_plan_validity(problem, replace(plan, **changes))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("max_latency_us", "is_upgraded"), [(10_000, True), (400, False)])
def test_new_link_upgrades_a_partial_backup_or_leaves_it(solver, max_latency_us, is_upgraded):
    flows = make_flows(("ad", 5), bounds=[max_latency_us])
    first = sw.groom(SHARED_ENTRY, flows, solver, protect=True)
    extended = add_risk_groups(make_network("ab bd ac cd ad", 4, km=[20, 20, 22, 22, 100]), entry="02")
    plan = sw.groom(extended, flows, solver, existing=first).plan
    assert ("0" in plan.backups) == is_upgraded
    assert plan.partial_backups == ({} if is_upgraded else first.plan.partial_backups)


@pytest.mark.parametrize("seed", range(3))
def test_routes_that_double_back_are_rerouted_for_a_backup(seed, monkeypatch):
    """The network has no bridge. A first plan that fills active lightpaths traps some flows."""
    monkeypatch.setattr("slicewave.grooming.planner.run._INITIAL_SETUP_FACTORS", (1.0,))
    topology = sw.read_topology("sndlib/nobel-germany").with_capacities(wavelengths=384)
    flows = sw.Tidal(flows=200, periods=1, peak_gbps=(20, 90)).generate(topology, seed=seed)
    result = sw.groom(topology, flows, protect=True, modes="illustrative", effort=0, bound="none")
    assert len(result.plan.backups) == len(flows)
