"""The lower bounds, against examples that are worked out in each test."""

import pytest

from slicewave.grooming.bounds.lower import compute_lower_bound
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Objective
from tests.grooming.factories import make_flows, make_network, make_paper_rules

RING = "ab bc cd de ea"


def compute_bound(topology, rows, objective="wavelength-links", tight=False, **rules):
    problem = Problem(topology, make_flows(*rows), make_paper_rules(**rules))
    return compute_lower_bound(problem, Objective.model_validate(objective), tight=tight)


def test_each_cut_set_uses_its_own_busiest_period():
    assert compute_bound(make_network("ab bc cd", 3), [("ad", 4, 4), ("ab", 7, 0), ("cd", 0, 7)]) == 2 + 1 + 2


def test_flows_above_half_capacity_need_separate_lightpaths():
    assert compute_bound(make_network("ab", 9), [("ab", 5.1)] * 6) == 6
    assert compute_bound(make_network("ab", 9), [("ab", 5)] * 6) == 3
    assert compute_bound(make_network("ab", 9), [("ab", 5)] * 6, headroom=0.01) == 6


def test_exact_fit_is_not_rounded_up():
    assert compute_bound(make_network("ab", 2, gbps=0.3), [("ab", 0.1), ("ab", 0.2)]) == 1


def test_zero_demand_flows_need_connectivity():
    assert (
        compute_bound(
            make_network(RING),
            [(source + target, 0) for source, target in zip("abcde", "cdeab", strict=True)],
        )
        == 5
    )


def test_max_chain_of_one_requires_lightpath_per_pair():
    rows = [("ab", 1), ("bc", 1), ("ac", 1)]
    assert [
        compute_bound(make_network("ab bc", 2), rows, name) for name in ("wavelength-links", "lightpaths")
    ] == [2, 2]
    assert compute_bound(make_network("ab bc", 2), rows, max_chain=1) == 4
    assert compute_bound(make_network("ab bc", 2), rows, "lightpaths", max_chain=1) == 3


@pytest.mark.parametrize(("wavelengths", "router_hops"), [(2, 0), (1, 1)])
def test_latency_bound_counts_router_hops_forced_by_scarce_wavelengths(wavelengths, router_hops):
    latency_us = compute_bound(make_network("ab bc", wavelengths), [("ab", 1), ("ac", 1)], "latency")
    assert latency_us == pytest.approx((100 + 200 + 50 * router_hops) / 2)


def test_tight_bound_counts_detour_forced_by_full_fibre():
    rows = [("ab", 10), ("ab", 10)]
    assert [compute_bound(make_network(RING), rows, tight=tight) for tight in (False, True)] == [2, 1 + 4]


def test_light_duplex_traffic_needs_spanning_tree():
    problem = Problem(make_network(RING), make_flows(("ab", 1), ("ac", 1), ("ad", 1), ("ae", 1)))
    assert compute_lower_bound(problem, Objective(lightpaths=1)) == 4
    assert compute_lower_bound(problem, Objective(wavelength_links=1)) == 8
