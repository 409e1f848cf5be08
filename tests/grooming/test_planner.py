"""The planner at a single line rate, against brute force, the online solvers and worked examples."""

from functools import cache, partial

import numpy as np
import pytest

import slicewave as sw
from slicewave import InputError, VerificationError
from slicewave.grooming.bounds.lower import compute_lower_bound
from slicewave.grooming.rules import Objective
from slicewave.grooming.state import GroomingState
from tests.grooming.factories import (
    PAPER,
    generate_all_routes,
    make_flows,
    make_network,
    make_planted_rwa,
    make_random_problem,
)

groom = partial(sw.groom, **PAPER)

OBJECTIVES = ["wavelength-links", "lightpaths", "latency", "wavelength-links=1,lightpaths=2,latency=0.05"]
ONLINE_SOLVERS = ["min-wl", "min-lp", "min-th", "short-hops"]


def build_tiny_problem(seed):
    if seed % 2:
        return make_random_problem(seed, nodes=4, flows=4, wavelengths=1, limits=True, periods=2)
    return make_random_problem(seed, nodes=3, flows=4, wavelengths=1 + seed % 4 // 2, periods=2)


@cache
def enumerate_plan_metrics(seed):
    """Return the blocked count, wavelength-links, lightpaths and mean latency of each candidate plan."""
    problem = build_tiny_problem(seed)
    state = GroomingState(problem.topology, problem.periods, problem.rules)
    flows = list(problem)
    routes = [list(generate_all_routes(problem.topology, flow.source, flow.target)) for flow in flows]
    metrics = set()

    def route_flows_from(index):
        blocked_count = index - len(state.flows)
        if index == len(flows):
            mean_latency_us = np.mean([carried.latency_us for carried in state.flows.values()] or [0])
            metrics.add((blocked_count, state.wavelength_links, len(state.lightpaths), mean_latency_us))
            return
        for route in routes[index]:
            try:
                state.add(flows[index], route)
            except VerificationError:
                continue
            route_flows_from(index + 1)
            state.release(flows[index].id)
        min_blocked_count = min((plan_metrics[0] for plan_metrics in metrics), default=len(flows))
        if blocked_count < min_blocked_count:  # blocking this flow too can still equal the best plan
            route_flows_from(index + 1)

    route_flows_from(0)
    return metrics


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("seed", range(12))
def test_planner_and_bounds_agree_with_brute_force(seed, objective):
    weights = Objective.model_validate(objective)
    problem = build_tiny_problem(seed)
    blocked, optimum = min((count, weights.value(*terms)) for count, *terms in enumerate_plan_metrics(seed))
    result = sw.groom(problem, objective=objective, bound="none")
    # Brute force omits routes that visit a node twice, so the planner may find a better plan.
    assert (len(result.blocked), result.value) <= (blocked, optimum + 1e-9)
    if not blocked:
        quick, tight = (compute_lower_bound(problem, weights, tight=tight) for tight in (False, True))
        assert 0 < quick <= tight <= optimum + 1e-6


@pytest.mark.parametrize("seed", range(16))
def test_planner_is_no_worse_than_online_solvers_under_random_constraints(seed):
    problem = make_random_problem(seed, nodes=8, flows=40, wavelengths=2 + seed % 4 * 2, limits=True)
    objective = OBJECTIVES[seed // 4]
    weights = Objective.model_validate(objective)

    def rank_plan(result):
        value = weights.value(result.wavelength_links, len(result.lightpaths), result.mean_latency_us)
        return len(result.blocked), value

    best_online_rank = min(
        rank_plan(sw.groom(problem, solver=solver, bound="none")) for solver in ONLINE_SOLVERS
    )
    assert rank_plan(sw.groom(problem, objective=objective, effort=0.3)) <= best_online_rank


def test_flows_with_different_peak_periods_share_wavelength():
    result = groom(make_network("ab"), make_flows(("ab", 9, 1), ("ab", 1, 9)))
    assert (result.wavelength_links, result.bound, result.gap, result.blocked) == (1, 1, 0, {})


def test_finds_perfect_packing_that_first_fit_decreasing_misses():
    sizes = [4, 4, 4, 3, 3, 3, 3, 3, 3]  # three times 4 + 3 + 3
    assert groom(make_network("ab", 4), make_flows(*(("ab", size) for size in sizes))).wavelength_links == 3


def test_tie_in_wavelength_links_goes_to_fewer_lightpaths():
    result = groom(make_network("ab bc cd"), make_flows(("ad", 4), ("ad", 5)))
    assert [lightpath.path for lightpath in result.lightpaths] == [("a", "b", "c", "d")]


def test_minimises_number_of_blocked_flows():
    assert list(groom(make_network("ab"), make_flows(("ab", 9), ("ab", 5), ("ab", 5))).blocked) == ["0"]


def test_unroutable_flows_are_blocked_with_reasons():
    flows = make_flows(("ab", 12), ("ac", 1), ("ab", 1), ("ab", 1), bounds=[np.inf, np.inf, 99, 100])
    result = groom(make_network("ab cd"), flows)
    for reason, expected in zip(result.blocked.values(), ("exceeds", "no path of", "latency"), strict=True):
        assert expected in reason
    assert (list(result.plan.chains), result.gap) == (["3"], 0)


@pytest.mark.parametrize("seed", range(3))
def test_finds_planted_wavelength_assignment(seed):
    topology, flows = make_planted_rwa(seed, detours=1)
    assert groom(topology, flows, "min-wl", max_chain=1).blocked
    assert not groom(topology, flows, max_chain=1, effort=0.3).blocked


def test_admire_plan_is_near_bound_and_deterministic():
    first, repeated, other = (groom("admire9", effort=0.2, seed=seed) for seed in (3, 3, 4))
    assert first.plan == repeated.plan != other.plan
    assert first.wavelength_links <= first.bound + 3
    assert first.wavelength_links < 0.7 * groom("admire9", solver="min-wl", seed=3).wavelength_links


def test_time_limited_run_reports_progress():
    fractions = []
    result = groom("geant", time_limit=0.2, progress=fractions.append)
    assert fractions == sorted(fractions)
    assert fractions[-1] > 0.9
    assert not result.blocked


def test_latency_objective_requires_lengths():
    with pytest.raises(InputError, match="the latency objective needs the length of link a - b"):
        groom(make_network("ab", km=None), make_flows(("ab", 1)), objective="latency")
