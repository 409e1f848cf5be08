"""The cut-set estimate of blocking and its proven bound, against formulas, brute force and the solvers."""

import json
import math
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest

import slicewave as sw
from benchmarks.routing_cases import build_dedicated_case, equip_topology, generate_backbone
from slicewave.grooming.dynamic.cuts.selection import find_congested_cuts
from tests.cli.commands import run_command
from tests.grooming.factories import make_network, make_rich_problem
from tests.simulation.test_routing_runs import make_trace

MODES = (
    sw.Mode(name="short", gbps=10, slots=1, reach_km=150),
    sw.Mode(name="long", gbps=10, slots=3, reach_km=250),
)


def compute_erlang_b(erlang, server_count):
    terms = [erlang**count / math.factorial(count) for count in range(server_count + 1)]
    return terms[-1] / sum(terms)


def make_line(node_names, wavelengths, transceivers=None):
    """Return a line of links of 100 km, with wavelengths of 10 Gbps."""
    links = tuple(sw.Link(tail + head, tail, head, length_km=100) for tail, head in pairwise(node_names))
    nodes = tuple(sw.Node(name, transceivers=transceivers) for name in node_names)
    return sw.Topology(nodes, links, "line", wavelengths, 10)


@pytest.mark.parametrize(
    ("rules", "erlang_per_direction", "server_count"),
    [
        ({"dedicated": True}, 8, 4),  # both directions compete for the same duplex lightpaths
        ({"dedicated": True, "one_way": True}, 4, 4),
        ({}, 4, 8),  # two flows share each direction of a lightpath
        ({"headroom": 0.5}, 4, 4),
    ],
)
def test_estimate_on_one_link_matches_erlang_b(rules, erlang_per_direction, server_count):
    traffic = sw.Poisson(erlang=8, gbps=5, count=30_000)
    estimate = sw.estimate_blocking(make_line("ab", 4), traffic, **rules)
    expected = compute_erlang_b(erlang_per_direction, server_count)
    assert estimate.blocking == pytest.approx(expected, rel=0.1)
    assert 0 < estimate.blocking_bound < estimate.blocking
    assert estimate.bottlenecks[0].links == ("ab",)


@pytest.mark.parametrize(
    ("rules", "transceivers", "expected_blocked"),
    [
        ({"dedicated": True, "max_chain": 1}, None, 8),  # three slots each
        ({"dedicated": True}, None, 4),  # one slot each, with regeneration at b
        ({"dedicated": True}, 1, 9),
        ({}, 2, 2),
    ],
)
def test_estimate_follows_reach_regeneration_and_transceivers(rules, transceivers, expected_blocked):
    flows = make_trace(*[("ac", 0, 1, 2.5)] * 10)
    estimate = sw.estimate_blocking(make_line("abc", 6, transceivers), flows, modes=MODES, **rules)
    assert estimate.blocked == expected_blocked
    assert estimate.blocking_bound == expected_blocked / 10


def test_flows_beyond_every_rate_or_reach_are_unroutable():
    flows = make_trace(("ad", 0, 1, 1), ("ab", 1, 1, 11), ("ac", 2, 1, 10), ("ab", 3, 1, 1))
    estimate = sw.estimate_blocking(make_line("abcd", 6), flows, modes=MODES, max_chain=1)
    assert (estimate.unroutable, estimate.blocking, estimate.blocking_bound) == (2, 0.5, 0.5)
    assert estimate.bandwidth_blocking == pytest.approx(12 / 23)


def test_groomed_flows_with_opposite_peaks_share_capacity():
    flows = sw.Flows(tuple("123"), ("a",) * 3, ("b",) * 3, np.array([[9.0, 1], [1, 9], [1, 0]]))
    assert sw.estimate_blocking(make_line("ab", 1), sw.Arrivals(flows, [0, 1, 2], [9] * 3)).blocked == 1


@pytest.mark.parametrize("seed", range(8))
def test_bound_on_one_link_against_brute_force(seed):
    """It is the least blocking of any subset of the flows if all have one size, and otherwise no more."""
    rng = np.random.default_rng(seed)
    lifetimes = rng.integers(1, 8, 12)
    gbps = rng.integers(2, 9, 12) if seed % 2 else np.full(12, 5)
    times = np.arange(12)
    loads = gbps[:, None] * ((times[:, None] <= times) & (times < (times + lifetimes)[:, None]))
    subsets = np.array(list(product((0, 1), repeat=12)))
    min_blocked = (1 - subsets[(subsets @ loads <= 10).all(axis=1), 2:]).sum(axis=1).min()
    flows = make_trace(*zip(["ab"] * 12, times, lifetimes, gbps, strict=True))
    bound = round(10 * sw.estimate_blocking(make_line("ab", 1), flows, warmup=2).blocking_bound)
    assert 0 < bound <= min_blocked
    assert seed % 2 or bound == min_blocked


@pytest.mark.parametrize("seed", range(4))
def test_search_finds_the_cut_with_max_congestion(seed):
    rng = np.random.default_rng(seed)
    capacities = np.zeros((12, 12))
    for link in generate_backbone(12, 3.5, seed).links:
        tail, head = int(link.source), int(link.target)
        capacities[tail, head] = capacities[head, tail] = rng.integers(50, 100)
    loads = rng.integers(1, 12, (12, 12)) * (1 - np.eye(12))
    sides = np.array(list(product((0, 1), repeat=12)))[1:-1]
    cut_loads, cut_capacities = (
        np.einsum("cs,st,ct->c", sides, matrix, 1 - sides) for matrix in (loads, capacities)
    )
    best_side = sides[np.argmax((cut_loads - cut_capacities) / np.sqrt(cut_loads))]
    assert (best_side != best_side[0]).tolist() in find_congested_cuts(loads, capacities).tolist()


@pytest.mark.parametrize("seed", range(12))
def test_no_solver_blocks_less_than_the_bound_under_combined_rules(seed):
    problem = make_rich_problem(seed, flows=150)
    lifetimes = np.random.default_rng(seed).integers(50, 200, 150)
    arrivals = sw.Arrivals(problem.flows, range(150), lifetimes)
    rules = problem.rules.model_copy(update={"dedicated": seed % 2 == 0})
    routing = sw.RoutingProblem(problem.topology, rules, [arrivals], max_moves=seed % 3)
    estimate = sw.estimate_blocking(routing, warmup=10)
    assert estimate.blocking_bound <= min(estimate.blocking, sw.route(routing, warmup=10).blocking)


def test_estimate_is_positive_and_below_defragmentation_on_a_backbone():
    case = build_dedicated_case(equip_topology(generate_backbone(20, 3, 7), 100, 500)).with_erlang(200)
    problem = sw.RoutingProblem(*case, max_moves=2)
    estimate = sw.estimate_blocking(problem, count=6_000)
    assert 0 < estimate.blocking_bound < estimate.blocking < sw.route(problem, count=6_000).blocking


def test_failures_and_preemption_are_refused_by_name(tmp_path):
    topology = make_network("ab", 1)
    problem = sw.routing_problem(topology, erlang=1)
    with pytest.raises(sw.InputError, match="failure events"):
        sw.estimate_blocking(replace(problem, events=(sw.Event(1, "fail", node="a"),)))
    trace = tmp_path / "flows.csv"
    trace.write_text("source,target,gbps,arrival,lifetime,priority,preempt\na,b,1,0,1,1,yes\n")
    with pytest.raises(sw.InputError, match=r"row 2.*pre-emption"):
        sw.estimate_blocking(topology, trace)


def test_command_gives_the_same_estimate_as_python(capsys):
    arguments = "estimate-blocking", "nsfnet", "--erlang=400", "--count=5000", "--seed=3"
    estimate = sw.estimate_blocking("nsfnet", erlang=400, count=5_000, seed=3)
    assert json.loads(run_command(capsys, *arguments, "--json")[1])["blocking"] == estimate.blocking
    assert f"at least {estimate.blocking_bound:.3%}" in run_command(capsys, *arguments)[1]
