"""The guarantees of planning from an existing plan."""

from dataclasses import replace

import numpy as np
import pytest

import slicewave as sw
from slicewave import Problem, Rules
from slicewave.grooming.bounds.cost_steps import compute_cost_step, round_up_to_step
from tests.grooming.factories import make_flows, make_network, make_rich_problem


@pytest.mark.parametrize("solver", ["planner", "min-wl"])
def test_flow_in_service_keeps_its_backup_ahead_of_new_flows(solver):
    """The backup fills the only wavelength of the links that two new flows need."""
    triangle = make_network("ab bc ca")
    flows = replace(make_flows(("ac", 10), ("cb", 10), ("ab", 10)), protected=np.array([False, False, True]))
    first = sw.groom(triangle, flows.copy_rows([2], ["2"]), solver)
    grown = sw.groom(triangle, flows, solver, existing=first)
    assert grown.plan.backups == first.plan.backups != {}
    assert sorted(grown.blocked) == ["0", "1"]


@pytest.mark.parametrize("solver", ["planner", "min-lp"])
@pytest.mark.parametrize("seed", range(6))
def test_new_flows_take_no_route_or_backup_from_flows_in_service(solver, seed):
    problem = make_rich_problem(seed, wavelengths=3, protected=0.6)
    budget = {"effort": 0.05} if solver == "planner" else {}
    existing_indices = list(range(15, 30))
    existing_flows = problem.flows.copy_rows(existing_indices, list(map(str, existing_indices)))
    first = sw.groom(replace(problem, flows=existing_flows), solver=solver, bound="none", **budget).plan
    grown = sw.groom(replace(problem, existing=first), solver=solver, bound="none", **budget).plan
    assert grown.chains.keys() >= first.chains.keys()
    assert grown.backups.keys() >= first.backups.keys()
    assert grown.backup_chains.keys() >= first.backup_chains.keys()


@pytest.mark.parametrize("cost", [1e-5, 0.1, 1 / 3, 7, 1e7])
def test_bound_is_zero_when_existing_lightpaths_suffice(cost):
    modes = sw.Mode(name="short", gbps=100, reach_km=120, cost=cost), sw.Mode(name="long", gbps=100, cost=1.1)
    ring = make_network("ab bc cd da", 8, km=[100, 300, 300, 100])
    problem = Problem(ring, make_flows(("bd", 40), ("cb", 58)), Rules(modes=modes, max_chain=1))
    grown = sw.groom(replace(problem, existing=sw.groom(problem).plan), bound="tight")
    assert (grown.cost, grown.bound) == (0, 0)


@pytest.mark.parametrize(
    ("bound", "costs", "expected"),
    [(4.7e-10, [0.2, 3], 0), (6 + 1e-9, [4, 6], 6), (6.1, [4, 6], 8), (20, [2 / 3], 19.999998), (0, [0], 0)],
)
def test_cost_bound_rounds_up_only_beyond_rounding_errors(bound, costs, expected):
    step = compute_cost_step(np.array(costs, float))
    assert round_up_to_step(bound, step) == pytest.approx(expected, abs=1.5e-6)
