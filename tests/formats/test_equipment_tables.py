"""The bill of materials, the link spectrum and the router adjacencies of a plan."""

from dataclasses import replace

import pytest

from slicewave import Lightpath, Plan, Problem, Rules, groom
from slicewave.formats.networks.fields import parse_slots
from slicewave.formats.results import equipment_tables as tables
from slicewave.formats.results.line_tables import build_regenerators
from tests.grooming.factories import MODES, make_flows, make_network, make_rich_problem


def make_fixed_solver(plan):
    class FixedPlanSolver:
        offline = True

        def route(self, problem):
            return plan

    return FixedPlanSolver


@pytest.fixture(scope="module")
def triangle():
    """Return a plan in which flow 0 runs a > b > c with a direct backup, and the first lightpath exists."""
    topology = make_network("ab bc ac", wavelengths=6)
    topology = replace(topology, links=(topology.links[0]._replace(reserved=(0, 9)), *topology.links[1:]))
    lightpaths = (
        Lightpath(2, ("a", "b"), ("0",), "large"),
        Lightpath(5, ("a", "b"), ("0",), "small"),
        Lightpath(0, ("b", "c"), ("1",), "small"),
        Lightpath(0, ("a", "c"), ("2",), "near"),
    )
    flows = make_flows(("ac", 5, 1), ("ba", 9, 2), ("ab", 2, 4))
    flows = replace(flows, protected=flows.gbps[:, 0] == 5)
    plan = Plan(lightpaths, {"0": (0, 2), "1": (0,), "2": (1,)}, backups={"0": (3,)})
    result = groom(
        Problem(topology, flows, Rules(modes=MODES), Plan(lightpaths[:1])),
        solver=make_fixed_solver(plan),
        bound="none",
    )
    return replace(result, unprotected_cost=8)


def test_bill_separates_existing_new_and_backup_transceivers(triangle):
    assert tables.build_bill_of_materials(triangle) == [
        ("a", None, "small", 6, 0, 1, 2, 2, 0, 0, "small"),
        ("a", None, "near", 12, 0, 1, 3, 3, 1, 1, "near"),
        ("a", None, "large", 16, 1, 0, 4.5, 0, 0, 0, "large"),
        ("b", None, "small", 6, 0, 2, 2, 4, 0, 0, "small"),
        ("b", None, "large", 16, 1, 0, 4.5, 0, 0, 0, "large"),
        ("c", None, "small", 6, 0, 1, 2, 2, 0, 0, "small"),
        ("c", None, "near", 12, 0, 1, 3, 3, 1, 1, "near"),
    ]
    assert tables.build_bill_totals(triangle) == [
        ("small", 0, 4, 8, 0, 0),
        ("near", 0, 2, 6, 2, 2),
        ("large", 2, 0, 0, 0, 0),
        ("all modes", 2, 6, 14, 2, 2),
        tables.TotalRow("the same traffic unprotected", cost=8),
        tables.TotalRow("what protection adds", cost=6),
    ]


def test_bill_joins_the_modes_of_one_part(triangle):
    modes = [mode.model_copy(update={"part": "X1", "cost": 3}) for mode in MODES[:2]]
    result = groom(
        replace(triangle.problem, rules=Rules(modes=(*modes, *MODES[2:]))),
        solver=make_fixed_solver(triangle.plan),
    )
    assert tables.build_bill_of_materials(result)[0] == (
        "a",
        None,
        "small | near",
        12,
        0,
        2,
        3,
        6,
        1,
        1,
        "X1",
    )
    assert [row[:4] for row in tables.build_bill_totals(result)[:2]] == [("X1", 0, 6, 18), ("large", 2, 0, 0)]


def test_lightpaths_with_a_further_flow_are_no_regenerator(triangle):
    assert build_regenerators(triangle) == []
    chains = triangle.plan.chains
    plan = replace(triangle.plan, chains={"0": (*chains["2"], chains["0"][1]), "1": (0,), "2": (0,)})
    result = groom(triangle.problem, solver=make_fixed_solver(plan))
    assert build_regenerators(result) == [("b", None, 1, 2, "small", "small", 1)]


def test_link_spectrum_partitions_slots(triangle):
    assert tables.build_link_spectrum(triangle)[:2] == [
        ("0", "a", "b", "a - b", 20, 2, 6, 1, 3, 2, 1, "2..3 5", "1 4"),
        ("1", "b", "c", "b - c", 20, 1, 6, 0, 1, 5, 5, "0", "1..5"),
    ]


def test_adjacency_sums_lightpaths_per_direction_and_period(triangle):
    assert tables.build_router_adjacencies(triangle)[:3] == [
        ("a", None, "b", None, 2, 1, "0 | 2", 22, 7, 0.3182, 20),
        ("a", None, "c", None, 1, 1, "3", 12, 0, 0, 20),
        ("b", None, "a", None, 2, 1, "0 | 2", 22, 9, 0.4091, 20),
    ]


@pytest.mark.parametrize("seed", range(12))
def test_table_totals_match_verifier_metrics(seed):
    result = groom(make_rich_problem(seed, protected=0.3), solver="min-lp", bound="none")
    direction_count = 1 if result.rules.one_way else 2
    total = tables.build_bill_totals(result)[-1]
    assert (total.to_buy, total.cost) == (2 * len(result.lightpaths), result.cost)
    spectrum = tables.build_link_spectrum(result)
    adjacencies = tables.build_router_adjacencies(result)
    assert direction_count * sum(row.used for row in spectrum) == result.wavelength_links
    for row in spectrum:
        assert (len(parse_slots(row.used_slots)), len(parse_slots(row.free_slots))) == (row.used, row.free)
    assert sum(row.lightpaths for row in adjacencies) == direction_count * len(result.lightpaths)
    assert all(row.utilisation <= 1 for row in adjacencies)
