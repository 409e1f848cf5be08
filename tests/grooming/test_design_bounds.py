"""The bound from the design problem: worked examples, and the validity of each of its parts."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise, permutations, product

import numpy as np
import pytest

import slicewave as sw
from slicewave.grooming.bounds.design.certificate import Duals, certify_bound
from slicewave.grooming.bounds.design.cut_sets import (
    FractionalLightpaths,
    build_cut_model,
    find_violated_inequalities,
)
from slicewave.grooming.bounds.design.cuts import Cuts
from slicewave.grooming.bounds.design.fibre_paths import FibrePathPricer
from slicewave.grooming.bounds.design.model import build_design_problem
from slicewave.grooming.bounds.design.node_hulls import NodeHulls
from slicewave.grooming.bounds.design.pricing import price_paths
from slicewave.grooming.bounds.design.sparse import SparseRows, build_matrix
from slicewave.grooming.bounds.installed import list_existing_lightpaths
from slicewave.grooming.bounds.lower import compute_lower_bound
from slicewave.grooming.bounds.routes import list_required_routes, list_unprotected_flows
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Mode, Objective, Rules
from slicewave.grooming.service_rules import ServiceRules
from slicewave.milp import Program
from tests.grooming.factories import (
    MODES,
    add_risk_groups,
    draw_rule_names,
    make_flows,
    make_lightpath,
    make_network,
    make_rich_problem,
)

COST = Objective(cost=1)
UNIT_MODE = Mode(name="unit", gbps=10, cost=0.5)  # a lightpath costs 1
THREE_PATHS = "ab ac cb ad db"  # between a and b


def make_problem(topology, rows, protected=False, service_rules=None, **rules):
    flows = replace(
        make_flows(*rows),
        protected=np.full(len(rows), protected),
        service_rules=service_rules and (service_rules,) * len(rows),
    )
    return Problem(topology, flows, Rules(**{"modes": [UNIT_MODE]} | rules))


def compute_bound(problem, objective=COST):
    return compute_lower_bound(problem, objective, tight=True, unprotected=frozenset())


def build_design(problem, objective=COST):
    routes = list_required_routes(problem, (), frozenset(), False)
    return build_design_problem(problem, routes, list_existing_lightpaths(problem), objective), routes


def build_hulls(problem, design, routes):
    capacities = np.unique(design.bundles.units[~design.bundles.is_existing])
    model = build_cut_model(problem.network, routes, list_existing_lightpaths(problem), capacities)
    return NodeHulls(design, model, problem.network.mode_table.max_capacity, includes_unprotected=True)


def test_each_link_is_dimensioned_for_its_own_busiest_period():
    rows = [("ab", 10, 0)] * 3 + [("bc", 0, 10)] * 3 + [("ac", 1, 1)]
    problem = make_problem(make_network("ab bc", 9), rows, reach_km=20)
    assert compute_bound(problem) == 4 + 4


def test_flows_with_different_peaks_share_a_lightpath():
    assert compute_bound(make_problem(make_network("ab", 9), [("ab", 9, 1), ("ab", 1, 9)])) == 1


@pytest.mark.parametrize(("links", "expected"), [("ab ac cb", 4 + 4), (THREE_PATHS, 2 + 2 + 2)])
def test_shared_backups_survive_each_fibre_of_a_cut(links, expected):
    problem = make_problem(make_network(links, 9), [("ab", 10)] * 4, protected=True)
    assert compute_bound(problem) == expected
    assert compute_lower_bound(problem, COST) == 4


@pytest.mark.parametrize(("gbps", "expected"), [(5, 3), (5.1, 6)])
def test_flows_above_half_capacity_cost_a_lightpath_each(gbps, expected):
    assert compute_bound(make_problem(make_network("ab", 9), [("ab", gbps)] * 6)) == expected


def test_odd_cost_needs_a_lightpath_of_odd_cost():
    modes = [Mode(name="even", gbps=10, cost=1), Mode(name="odd", gbps=11, cost=4.5)]
    problem = make_problem(make_network("ab bc ac", 9), [("ab", 1), ("bc", 1), ("ac", 1)], modes=modes)
    assert compute_bound(problem) == 4  # the LP buys half a lightpath between each pair, for 3


def test_risk_group_counts_as_one_failure():
    topology = add_risk_groups(make_network(THREE_PATHS, 9), duct="13")
    assert compute_bound(make_problem(topology, [("ab", 10)] * 4, protected=True)) == 4 + 4


@pytest.mark.parametrize(("failure_kind", "expected"), [("links", 2 + 2 + 2), ("nodes", 4 + 4)])
def test_site_failure_cuts_all_paths_through_the_site(failure_kind, expected):
    topology = make_network("ab ac ad ce de ef eg fb gb", 9)
    problem = make_problem(topology, [("ab", 10)] * 4, protected=True, protect_against=failure_kind)
    assert compute_bound(problem) == expected


def test_one_plus_one_backups_share_nothing():
    rules = ServiceRules(one_plus_one=True)
    assert compute_bound(make_problem(make_network(THREE_PATHS, 9), [("ab", 10)] * 4, True, rules)) == 8


def test_dedicated_routes_need_a_lightpath_each():
    problem = make_problem(make_network(THREE_PATHS, 9), [("ab", 1)] * 3, protected=True, dedicated=True)
    assert compute_bound(problem) == 6


def test_backup_beyond_the_reach_needs_regeneration():
    problem = make_problem(make_network("ab ac cb", 9), [("ab", 10)], protected=True, reach_km=30)
    assert compute_bound(problem) == 1 + 2


@pytest.mark.parametrize(("max_stretch", "expected"), [("none", 2 + 2 + 2), (1.5, 4 + 2 + 2)])
def test_lightpaths_beyond_the_detour_limit_carry_only_backups(max_stretch, expected):
    topology = make_network(THREE_PATHS, 9, km=[100, 500, 500, 500, 500])
    problem = make_problem(topology, [("ab", 10)] * 4, protected=True, max_stretch=max_stretch)
    assert compute_bound(problem) == expected


def test_backups_count_in_the_other_objectives():
    problem = make_problem(make_network("ab bc cd da", 9), [("ab", 10)], protected=True)
    assert compute_bound(problem, Objective(wavelength_links=1)) == 2 * (1 + 3)
    assert compute_bound(problem, Objective(lightpaths=1)) == 2


def test_existing_lightpaths_survive_only_the_failures_of_other_links():
    topology = make_network("ab ac cb", 9)
    existing = Plan(tuple(make_lightpath(topology, "ab", slot)._replace(mode="unit") for slot in range(5)))
    problem = replace(make_problem(topology, [("ab", 10)] * 2, protected=True), existing=existing)
    assert compute_bound(problem) == 2


def test_partial_backup_protects_against_the_links_that_it_does_not_share():
    problem = make_problem(make_network("ab ac cb bd", 9), [("ad", 10)] * 2, protected=True)
    result = sw.groom(problem, effort=0, bound="none")
    assert len(result.plan.partial_backups) == 2
    unprotected = list_unprotected_flows(result.plan)
    assert compute_lower_bound(result.problem, COST, tight=True, unprotected=unprotected) == 2 + 2


def test_impossible_protection_ends_with_a_finite_bound():
    problem = make_problem(make_network("ab bc", 9), [("ac", 5)], protected=True)
    assert math.isfinite(compute_lower_bound(problem, COST, unprotected=frozenset()))


def list_plan_lightpaths(problem, plan, capacities):
    """Return the new lightpaths of `plan` as an integer solution, with the risks that cut each."""
    topology = problem.topology
    network = problem.network
    is_cut = np.unpackbits(network.risk_mask.view(np.uint8), axis=1, bitorder="little")
    risk_count = network.risk_count if network.protects_nodes else network.first_node_risk
    lightpaths = plan.lightpaths[len(problem.existing.lightpaths) :]
    risks = np.zeros((len(lightpaths), risk_count if plan.backup_chains else 0))
    for row, lightpath in zip(risks, lightpaths, strict=True):
        is_used = np.isin(network.link, [topology.link_index[link_id] for link_id in lightpath.links])
        row[:] = is_cut[is_used, : len(row)].any(axis=0)
    return FractionalLightpaths(
        tail=np.array([topology.node_index[lightpath.path[0]] for lightpath in lightpaths], np.int64),
        head=np.array([topology.node_index[lightpath.path[-1]] for lightpath in lightpaths], np.int64),
        level=np.searchsorted(capacities, [problem.capacity_by_mode[path.mode] for path in lightpaths]),
        number=np.ones(len(lightpaths)),
        risks=SparseRows.from_dense(risks),
    )


def measure_hull_violation(hulls, counts, transit):
    """Return the distance of a solution from the hulls, as the optimum of an LP over duals of at most 1.

    `counts` has the y of each bundle, and `transit` the x of two-arc paths by commodity and node.
    """
    commodities, nodes = np.nonzero(transit)
    paths, rows, values = hulls.list_transit_terms(commodities, nodes)
    transit_terms = np.bincount(rows, values * transit[commodities, nodes][paths], len(hulls.rhs))
    program = Program()
    duals = program.add_variables(hulls.bundle_terms @ counts - transit_terms - hulls.rhs, upper_bound=1)
    priced = hulls.price_configurations(np.zeros(len(duals)))
    min_prices = program.add_variables(-np.ones(len(priced.min_prices)))
    while True:
        terms = priced.terms.tocoo()
        price_term = (np.arange(len(priced.hulls)), min_prices[priced.hulls], -1)
        program.add_rows(np.zeros(len(priced.hulls)), price_term, (terms.row, duals[terms.col], terms.data))
        solution = program.solve()
        dual_values = solution.values[duals]
        assert (hulls.price_transit(dual_values) * transit).sum() == pytest.approx(
            dual_values @ transit_terms
        )
        priced = hulls.price_configurations(dual_values)
        if (priced.min_prices >= solution.values[min_prices] - 1e-6).all():
            return -solution.bound


def measure_plan_hull_violation(problem, plan, routes):
    """Return the distance of `plan` from the hulls. A commodity counts as transit if its whole pair does."""
    design = build_design_problem(problem, routes, list_existing_lightpaths(problem), COST)
    bundles = design.bundles
    node_index = problem.topology.node_index
    counts = bundles.is_existing.astype(float)
    for lightpath in plan.lightpaths[len(problem.existing.lightpaths) :]:
        ends = [node_index[lightpath.path[0]], node_index[lightpath.path[-1]]]
        is_candidate = np.isin(bundles.tail, ends) & np.isin(bundles.head, ends) & ~bundles.is_existing
        candidates = np.flatnonzero(
            is_candidate & (bundles.units >= problem.capacity_by_mode[lightpath.mode])
        )
        counts[candidates[bundles.units[candidates].argmin()]] += 1

    transit_nodes = defaultdict(list)  # by pair, those of each working route; none for a longer route
    for flow in problem:
        if flow.id in plan.chains:
            pair = frozenset((node_index[flow.source], node_index[flow.target]))
            chain = [plan.lightpaths[index] for index in plan.chains[flow.id]]
            stops = {node_index[lightpath.path[end]] for lightpath in chain for end in (0, -1)}
            transit_nodes[pair].append(stops - pair if len(chain) == 2 else set())
    for route in range(len(plan.chains), len(routes.source)):  # the unshared backups
        transit_nodes[frozenset((routes.source[route], routes.target[route]))].append(set())
    transit = np.zeros((len(design.commodities.source), len(node_index)))
    for row, *pair in zip(transit, design.commodities.source, design.commodities.target, strict=True):
        row[list(set.intersection(*transit_nodes[frozenset(pair)]))] = 1
    return measure_hull_violation(build_hulls(problem, design, routes), counts, transit)


@pytest.mark.parametrize(
    ("own_gbps", "transit_gbps", "protected", "is_feasible"),
    [
        (4, 3, False, True),
        (4, 3.1, False, False),
        # After a failure, a lightpath carries one and a half of its own flows and one pair's transit traffic.
        (6, 1, True, True),
        (6, 1.1, True, False),
        (6, 1.1, False, True),
    ],
)
def test_hull_limits_the_transit_traffic_of_three_lightpaths(own_gbps, transit_gbps, protected, is_feasible):
    rows = [(pair, own_gbps) for pair in ("ab", "ac", "ad", "ba", "ca", "da")]
    rows += [("".join(pair), transit_gbps) for pair in permutations("bcd", 2)]
    problem = make_problem(make_network("ab ac ad bc cd db", 9), rows, protected)
    design, routes = build_design(problem)
    counts = np.where(design.bundles.tail == 0, 1, 9)
    transit = np.zeros((len(design.commodities.source), 4))
    transit[(design.commodities.source > 0) & (design.commodities.target > 0), 0] = 1
    violation = measure_hull_violation(build_hulls(problem, design, routes), counts, transit)
    assert (violation < 1e-6) == is_feasible


@pytest.mark.parametrize(("fraction", "is_feasible"), [(1 / 6, True), (1 / 2, False)])
def test_two_lightpaths_carry_the_transit_traffic_of_one_pair(fraction, is_feasible):
    """Node a has half a lightpath to each of four nodes, so linking allows half of each of six pairs."""
    rows = [("".join(pair), 1) for pair in permutations("bcde", 2)] + [("ab", 6), ("ba", 6)] * 2
    problem = make_problem(make_network("ab ac ad ae", 9), rows)
    design, routes = build_design(problem)
    counts = np.where(design.bundles.tail == 0, 0.5, 9)
    transit = np.zeros((len(design.commodities.source), 5))
    transit[(design.commodities.source > 0) & (design.commodities.target > 0), 0] = fraction
    violation = measure_hull_violation(build_hulls(problem, design, routes), counts, transit)
    assert (violation < 1e-6) == is_feasible


def check_random_plan(seed):
    """Check a verified plan against the bound, the hulls, and every cut-set inequality of every set."""
    rng = np.random.default_rng(seed)
    problem = make_rich_problem(
        seed,
        nodes=5,
        flows=rng.choice([4, 12]),
        wavelengths=16,
        protected=rng.choice([0.3, 1]),
        rule_names=draw_rule_names(seed, 0.2),
    )
    if seed % 3 == 0:
        earlier_flows = replace(
            problem.flows, gbps=problem.flows.gbps / 2, protected=None, service_rules=None
        )
        earlier = sw.groom(replace(problem, flows=earlier_flows), solver="min-lp", bound="none")
        problem = replace(problem, existing=Plan(earlier.lightpaths))
    objective = "cost" if problem.rules.modes else ["lightpaths", "wavelength-links"][seed % 2]
    result = sw.groom(problem, objective=objective, effort=0.2, bound="none")
    unprotected = list_unprotected_flows(result.plan)
    bound = compute_lower_bound(
        problem, result.objective, result.blocked, not result.detours, unprotected=unprotected
    )
    assert bound <= result.value
    if not result.plan.chains:
        return

    routes = list_required_routes(problem, result.blocked, unprotected, False)
    assert measure_plan_hull_violation(problem, result.plan, routes) < 1e-6
    capacities = np.unique(problem.network.mode_table.modes["capacity"])
    model = build_cut_model(problem.network, routes, list_existing_lightpaths(problem), capacities)
    sets = np.array(list(product([False, True], repeat=5)))
    lightpaths = list_plan_lightpaths(problem, result.plan, capacities)
    assert not find_violated_inequalities(model, sets, lightpaths).violation.any()
    thinned_lightpaths = lightpaths._replace(number=lightpaths.number / 10)
    assert (
        problem.existing.lightpaths or find_violated_inequalities(model, sets, thinned_lightpaths).rhs.any()
    )


@pytest.mark.parametrize("seed", range(15))
def test_verified_plan_satisfies_the_bound_and_all_inequalities(seed):
    check_random_plan(seed)


def solve_arc_flow_program(problem, is_integer):
    """Return the optimum of one-way grooming on a line with unlimited spectrum, in which flows may split.

    No flow may exceed half of any mode's capacity, since the bound knows that such flows cannot split.
    """
    positions = np.cumsum([0] + [link.length_km for link in problem.topology.links])
    arcs = [
        (tail, head, mode)
        for tail, head, mode in product(range(len(positions)), range(len(positions)), problem.rules.modes)
        if 0 < abs(positions[tail] - positions[head]) <= mode.reach_km
    ]
    tails, heads, modes = zip(*arcs, strict=True)
    arc_indices = np.arange(len(arcs))
    program = Program()
    counts = program.add_variables([2 * mode.cost for mode in modes])
    flows = program.add_variables(np.zeros((len(problem), len(arcs))))
    for flow, source, target in zip(flows, problem.demands.source, problem.demands.target, strict=True):
        balances = np.eye(len(positions))[target] - np.eye(len(positions))[source]
        program.add_rows(balances, (heads, flow, 1), (tails, flow, -1))
        program.add_rows(np.zeros(len(arcs)), (arc_indices, counts, 1), (arc_indices, flow, -1))
    for gbps in problem.flows.gbps.T:
        capacity_term = (arc_indices, counts, [mode.gbps for mode in modes])
        program.add_rows(np.zeros(len(arcs)), capacity_term, (arc_indices, flows, -gbps[:, None]))
    if is_integer:
        program.require_integer(counts)
    return program.solve().bound


def draw_line_problem(seed):
    rng = np.random.default_rng(seed)
    topology = make_network("ab bc cd", 99, km=rng.integers(20, 90, 3).tolist())
    rows = [("".join(rng.choice(list("abcd"), 2, replace=False)), *rng.integers(0, 4, 3)) for _ in range(8)]
    return make_problem(topology, rows, modes=MODES, one_way=True, max_stretch="none")


@pytest.mark.parametrize("seed", range(4))
def test_bound_lies_between_the_lp_and_the_milp(seed):
    problem = draw_line_problem(seed)
    lp_optimum, milp_optimum = (solve_arc_flow_program(problem, is_integer) for is_integer in (False, True))
    assert 0.99 * lp_optimum <= compute_bound(problem) <= milp_optimum + 1e-6


def test_arbitrary_duals_prove_no_more_than_the_lp():
    problem = draw_line_problem(0)
    design, routes = build_design(problem)
    hulls = build_hulls(problem, design, routes)
    optimum = solve_arc_flow_program(problem, is_integer=False)
    arc_count, dimension_count = design.bundles.capacity.shape
    commodity_count = len(design.commodities.source)
    keys = np.arange(commodity_count * arc_count)
    rng = np.random.default_rng(0)
    for scale in (0, 0.1, 1, 1e6):
        capacity_duals = scale * rng.random((arc_count, dimension_count))
        duals = Duals(capacity_duals, keys, scale * rng.random(len(keys)), np.zeros(0), 0 * hulls.rhs)
        cuts = Cuts.create_empty(design)
        assert 0 < certify_bound(design, hulls, None, cuts, duals, np.zeros(commodity_count)).bound <= optimum


def test_path_prices_agree_with_enumeration():
    rng = np.random.default_rng(0)
    rows = [("".join(pair), 10) for pair in permutations("abcdef", 2)]
    topology = make_network("ab bc cd de ef", 9)
    design, _ = build_design(make_problem(topology, rows, one_way=True, max_stretch="none"))
    bundles = design.bundles
    arc_prices = 1 + 9 * rng.random(len(bundles.cost)) ** 2
    is_usable = rng.random(len(arc_prices)) < 0.7
    transit_prices = 2 * rng.random((len(rows), 6))  # below two arcs, so that no cycle can avoid it
    unit_prices = np.zeros(bundles.capacity.shape)
    unit_prices[:, 0] = arc_prices
    surcharges = build_matrix((len(rows), len(arc_prices)))
    priced = price_paths(design, is_usable, unit_prices, surcharges, transit_prices, np.zeros(len(rows)))

    pair_prices = np.full((6, 6), np.inf)
    pair_prices[bundles.tail, bundles.head] = np.where(is_usable, arc_prices, np.inf)
    for commodity, ends in enumerate(zip(design.commodities.source, design.commodities.target, strict=True)):
        prices = [
            sum(pair_prices[hop] for hop in pairwise((ends[0], *stops, ends[1])))
            + (transit_prices[commodity, stops[0]] if len(stops) == 1 else 0)
            for count in range(5)
            for stops in permutations(set(range(6)) - set(ends), count)
        ]
        assert priced.min_prices[commodity] == pytest.approx(min(prices))


def test_fibre_path_prices_agree_with_enumeration():
    links = "ab bc cd de ea ac bd"
    rng = np.random.default_rng(0)
    topology = make_network(links, 9, km=rng.integers(15, 60, 7).tolist())
    problem = make_problem(topology, [("ab", 1)], protected=True, modes=MODES, protect_against="nodes")
    design, routes = build_design(problem)
    bundles = design.bundles
    prices = rng.random((len(bundles.cost), 7 + 5)) ** 4
    rows, risks = np.nonzero(prices)
    pricer = FibrePathPricer(problem.network, routes, design)
    min_prices = pricer.price_paths(build_matrix(prices.shape, (rows, risks, prices.ravel()))).min_prices

    link_indices = {frozenset(map("abcde".index, pair)): index for index, pair in enumerate(links.split())}
    expected = np.full(len(prices), np.inf)
    for path in (path for count in range(2, 6) for path in permutations(range(5), count)):
        path_links = [link_indices.get(frozenset(hop)) for hop in pairwise(path)]
        if None not in path_links:
            length = sum(topology.links[link].length_km for link in path_links) * 10**6
            is_path_of = (bundles.tail == path[0]) & (bundles.head == path[-1]) & (bundles.reach >= length)
            path_prices = prices[:, path_links].sum(axis=1) + prices[:, 7 + np.array(path)].sum(axis=1)
            expected[is_path_of] = np.minimum(expected, path_prices)[is_path_of]
    assert (min_prices <= expected).all()
    assert min_prices == pytest.approx(expected, abs=1e-4)
