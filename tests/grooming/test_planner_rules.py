"""The planner under service rules and site roles, against brute force, online solvers and worked examples."""

import math
from dataclasses import replace
from itertools import combinations, count

import numpy as np
import pytest

import slicewave as sw
from slicewave import Flow, Flows, Problem, Rules
from tests.grooming.brute_force import compute_optimal_cost
from tests.grooming.factories import (
    MODES,
    RULE_NAMES,
    add_random_rules,
    add_risk_groups,
    draw_rule_names,
    make_flows,
    make_network,
    make_rich_problem,
    update_nodes,
)

SERVICE_RULE_NAMES = ("nodes", "1+1", "dedicated", "disjoint_group", "avoid", "dual homing")
RULE_COMBINATIONS = [*combinations(RULE_NAMES, 1), *combinations(SERVICE_RULE_NAMES, 2)]


def has_rule(problem, rule_name):
    """Return whether a randomly drawn service rule binds some flow. The other rules always apply."""
    groups = [flow.disjoint_group for flow in problem if flow.disjoint_group]
    return {
        "nodes": any(flow.protected for flow in problem),
        "1+1": any(flow.protection == "1+1" for flow in problem),
        "dedicated": any(flow.dedicated for flow in problem),
        "disjoint_group": len(set(groups)) < len(groups),
        "avoid": any(flow.avoid for flow in problem),
        "dual homing": any(flow.service_rules.is_dual_homed for flow in problem),
    }.get(rule_name, True)


def draw_feasible_problem(rule_names, first_seed):
    """Return three flows on five nodes that have all of `rule_names` and can be served, and their optimum."""
    for seed in count(first_seed):
        rng = np.random.default_rng(seed)
        topology = make_network("ab bc cd de ea ac bd", 24, km=rng.integers(15, 60, 7).tolist())
        if seed % 2:
            topology = add_risk_groups(topology, duct="25")
        rows = [
            ("".join(rng.choice(list("abcde"), 2, replace=False)), *rng.integers(1, 8, 2)) for _ in range(3)
        ]
        plain_problem = Problem(topology, make_flows(*rows), Rules(modes=MODES, max_stretch="none"))
        problem = add_random_rules(plain_problem, seed, rule_names)
        if all(has_rule(problem, name) for name in rule_names):
            optimum = compute_optimal_cost(problem)
            if optimum < math.inf:
                return problem, optimum
    raise AssertionError


@pytest.mark.parametrize("rule_names", RULE_COMBINATIONS, ids=" and ".join)
def test_cost_and_bound_agree_with_brute_force(rule_names):
    problem, optimum = draw_feasible_problem(rule_names, 100 * RULE_COMBINATIONS.index(rule_names))
    result = sw.groom(problem)
    assert (result.blocked, result.plan.unprotected) == ({}, {})
    assert 0 < result.bound <= result.cost <= optimum  # brute force omits routes that revisit a node


def rank_plan(result):
    return len(result.blocked), len(result.plan.unprotected), len(result.detours), result.value


@pytest.mark.parametrize("seed", range(10))
def test_planner_is_no_worse_than_an_online_solver_under_random_rules(seed):
    problem = make_rich_problem(seed, wavelengths=8, protected=0.2, rule_names=draw_rule_names(seed))
    assert rank_plan(sw.groom(problem, effort=0.05)) <= rank_plan(
        sw.groom(problem, solver="min-lp", bound="none")
    )


def test_disjoint_group_escapes_a_chain_of_traps():
    """The shortest path crosses from one side of each of two ladders to the other, and cuts off the rest."""
    ladders = make_network("ab bc cd ac bd de ef fg df eg", 4, km=[1, 1, 1, 50, 50] * 2)
    flows = Flows.from_flows(Flow(name, "a", "g", [1], disjoint_group="pair") for name in "xy")
    result = sw.groom(ladders, flows, effort=0)
    first_links, second_links = (
        {link for hop in result.plan.route(name) for link in hop.links} for name in "xy"
    )
    assert first_links.isdisjoint(second_links)


def test_disjoint_group_blocks_only_the_members_that_cannot_fit():
    flows = Flows.from_flows(Flow(name, "a", "c", [1], disjoint_group="three") for name in "xyz")
    assert len(sw.groom(make_network("ab bc cd da", 4), flows).blocked) == 1


@pytest.mark.parametrize(("protection", "expected_gbps"), [("1+1", 8), ("shared", 4)])
def test_one_plus_one_backups_share_no_capacity(protection, expected_gbps):
    """Each link of a ring has one working route and three backups, which no single cut activates together."""
    flows = Flows.from_flows(
        Flow(pair, *pair, [2], protection=protection) for pair in ("ab", "bc", "cd", "da")
    )
    result = sw.groom(make_network("ab bc cd da"), flows, both_ways=True)
    assert [measures.needed_gbps for measures in result.measures.lightpaths] == [expected_gbps] * 4


def test_dedicated_flow_shares_lightpaths_only_with_its_reverse():
    flows = [Flow("out", "a", "b", [1], dedicated=True), Flow("in", "b", "a", [3], dedicated=True)]
    flows += [Flow(name, "a", "b", [1]) for name in "xy"]
    chains = sw.groom(make_network("ab", 4), Flows.from_flows(flows)).plan.chains
    assert chains["out"] == chains["in"] != chains["x"] == chains["y"]


@pytest.mark.parametrize(("role", "length_km", "expected_count"), [("router", 150, 0), ("roadm", 20, 2)])
def test_site_roles_force_or_forbid_regeneration(role, length_km, expected_count):
    line = update_nodes(make_network("ab bc", 4, km=length_km), b={role: False})
    result = sw.groom(line, make_flows(("ac", 6)), modes=MODES[:1], bound="tight")
    assert len(result.lightpaths) == expected_count
    assert result.bound == result.cost == 4 * expected_count


def test_lightpaths_are_reassigned_to_fit_the_add_drop_banks():
    """With one bank per node the slots are an edge colouring, and by König's theorem four suffice."""
    pairs = np.random.default_rng(2).permutation([left + right for left in "abcd" for right in "efgh"])
    topology = make_network(" ".join(pairs), 4)
    topology = replace(topology, nodes=tuple(node._replace(add_drop_banks=1) for node in topology.nodes))
    flows = make_flows(*((pair, 10) for pair in pairs.tolist()))
    assert sw.groom(topology, flows, "min-wl", max_chain=1).blocked
    assert not sw.groom(topology, flows, max_chain=1).blocked
