"""The built-in placement solvers, against brute force, published figures and worked examples."""

from functools import cache
from itertools import islice

import highspy
import networkx as nx
import numpy as np
import pytest

import slicewave as sw
from slicewave.api.placement import SOLVERS, placement_problem
from slicewave.simulation.slice_simulator import SliceSimulator
from slicewave.state.network_state import NetworkState
from tests.placement.factories import (
    brute_force_min_cost,
    make_constrained_case,
    make_eventful_case,
    make_plain_case,
    make_request,
    make_topology,
    place_one_request,
)

ALL_SOLVERS = pytest.mark.parametrize(
    ("solver", "settings"),
    [
        ("search", {}),
        ("search", {"effort": 0.0001}),
        ("monte-carlo", {}),
        ("grc", {}),
        ("grc", {"k_paths": 2}),
        ("mcts", {"rollouts": 30}),
        ("nrpa", {"rollouts": 27, "levels": 3}),
        ("exact", {}),
    ],
    ids=str,
)
# No three nodes are joined by links with bandwidth, which candidate filtering cannot prove.
FRAGMENTED_LINE = make_topology(
    dict.fromkeys("abcdef", 1), [("a", "b", 2), ("b", "c", 0), ("c", "d", 2), ("d", "e", 0), ("e", "f", 2)]
)


@cache
def list_solved_cases(make_case):
    """Return 250 cases, each as its topology, its request and its optimal cost or None."""
    return [(*case, brute_force_min_cost(*case)) for case in map(make_case, range(250))]


@pytest.mark.parametrize("make_case", [make_plain_case, make_constrained_case])
@pytest.mark.parametrize("settings", [{}, {"start": "grc"}, {"start": "grc", "branches": 0}], ids=str)
def test_exact_equals_brute_force(make_case, settings):
    assert 40 < sum(optimal_cost is None for _, _, optimal_cost in list_solved_cases(make_case)) < 150
    for topology, request, optimal_cost in list_solved_cases(make_case):
        decision, cost = place_one_request(topology, request, "exact", settings)
        assert cost == pytest.approx(optimal_cost)
        assert decision["status"] == ("infeasible" if optimal_cost is None else "optimal")


@pytest.mark.parametrize(
    ("solver", "min_plain_ratio", "min_constrained_ratio"),
    [
        ("search", 0.99, 0.99),
        ("mcts", 0.98, 0.9),
        ("nrpa", 0.98, 0.9),
        ("monte-carlo", 0.4, 0.4),
        ("grc", 0.2, 0.2),
    ],
)
def test_solver_finds_optimum_and_never_proves_feasible_request_infeasible(
    solver, min_plain_ratio, min_constrained_ratio
):
    for make_case, min_optimal_ratio in (
        (make_plain_case, min_plain_ratio),
        (make_constrained_case, min_constrained_ratio),
    ):
        is_optimal = []
        for topology, request, optimal_cost in list_solved_cases(make_case):
            decision, cost = place_one_request(topology, request, solver)
            if optimal_cost is not None:
                assert not decision.get("proven")
                is_optimal.append(cost == pytest.approx(optimal_cost))
            assert cost is None or cost >= optimal_cost - 1e-9
        assert np.mean(is_optimal) >= min_optimal_ratio


@ALL_SOLVERS
def test_results_verify_and_capacity_is_restored_after_failures_resizes_and_moves(solver, settings):
    observed_changes = set()
    for seed in range(4):
        solver_instance = SOLVERS.build_solver(solver, settings)
        topology, trace, events = make_eventful_case(seed, solver_instance)
        run = sw.place(topology, trace, solver=solver, settings=settings, events=events, max_moves=2)
        observed_changes |= {name for name in ("moved", "resized", "dropped") if getattr(run, name)}
        simulator = SliceSimulator(NetworkState(topology), solver_instance, events, 2)
        state = simulator.state.compute
        records = simulator.simulate_batch(list(trace))
        simulator.finish()
        assert [record for request, record in records if request] == run.decisions
        assert not state.slices
        assert not state.prices.function_counts.any()
        assert np.array_equal(state.substrate.node_free, state.node_capacity)
        assert np.array_equal(state.substrate.link_free, state.link_capacity)
    assert observed_changes == {"moved", "dropped"} | (
        {"resized"} if "replaces" in solver_instance.honours else set()
    )


@ALL_SOLVERS
def test_degenerate_requests_and_substrates_are_valid(solver, settings):
    islands = make_topology({"a": 1, "b": 1}, [])
    trace = [
        make_request("zero demand", {"f": 0}, lifetime=0),
        make_request("unlinked", {"f": 1, "g": 1}, lifetime=0),
        make_request("linked", {"f": 0, "g": 0}, [("f", "g", 0)], lifetime=0),
    ]
    run = sw.place(islands, trace, solver=solver, settings=settings)
    assert [decision["accepted"] for decision in run.decisions] == [True, True, False]
    assert run.mean_r2c == pytest.approx(2 / 3)


def test_decision_is_independent_of_earlier_requests():
    problem = placement_problem("wx100")
    *earlier, last = islice(problem.trace(0), 12)
    for name in ("search", "monte-carlo", "grc", "mcts", "nrpa"):
        state = sw.PlacementState(problem.topology)
        reused_solver = SOLVERS.build_solver(name)
        for request in earlier:
            reused_solver.place(state, request)
        fresh_state = sw.PlacementState(problem.topology)
        expected = fresh_state.build_decision(last, SOLVERS.build_solver(name).place(fresh_state, last))
        assert state.build_decision(last, reused_solver.place(state, last)) == expected


def test_monte_carlo_reproduces_dqmc_paper_r2c():
    runs = [sw.place("bteurope", solver="monte-carlo", seed=seed, count=700) for seed in range(3)]
    assert np.mean([run.mean_r2c for run in runs]) == pytest.approx(0.66, abs=0.02)


def test_monte_carlo_draws_uniformly_from_few_feasible_hosts():
    topology = make_topology({str(node): 1 if node < 3 else 0 for node in range(30)}, [])
    trace = [make_request(id, {"f": 1}, arrival=id, lifetime=1) for id in range(1500)]
    run = sw.place(topology, trace, solver="monte-carlo", settings={"rollouts": 1})
    hosts = [decision["hosts"]["f"] for decision in run.decisions]
    assert [hosts.count(node) for node in "012"] == pytest.approx([500] * 3, abs=60)


def test_grc_ranks_equal_personalised_pagerank():
    topology = placement_problem("bteurope").topology
    graph = topology.to_networkx()
    rank = nx.pagerank(
        graph, 0.85, dict(graph.nodes(data="cpu")), weight="bandwidth", tol=1e-10, max_iter=999
    )
    decision, _ = place_one_request(
        topology, make_request(0, {f"f{index}": 9 - index for index in range(8)}), "grc"
    )
    assert list(decision["hosts"].values()) == sorted(rank, key=rank.get, reverse=True)[:8]


def test_k_paths_rejects_if_only_a_longer_path_has_bandwidth():
    ring = make_topology(dict.fromkeys("abc", 1), [("a", "b", 1), ("a", "c", 5), ("c", "b", 5)])
    request = make_request(0, {"f": 1, "g": 1}, [("f", "g", 3)], {"f": ("a",), "g": ("b",)})
    assert not place_one_request(ring, request, "grc", {"k_paths": 1})[0]["accepted"]
    assert place_one_request(ring, request, "grc", {"k_paths": 2})[0]["paths"][0]["path"] == ["a", "c", "b"]


@pytest.mark.parametrize("rollouts", [8, 64])
def test_mcts_beats_monte_carlo_at_equal_rollouts(rollouts):
    mcts, monte_carlo = (
        sw.place("bteurope", solver=name, settings={"rollouts": rollouts}, count=100)
        for name in ("mcts", "monte-carlo")
    )
    assert mcts.mean_r2c > monte_carlo.mean_r2c + 0.03


def test_search_is_within_one_percent_of_optimum_on_bteurope():
    problem = placement_problem("bteurope", seed=1)
    trace = list(problem.trace(1, 30))
    costs = [
        [place_one_request(problem.topology, request, solver)[1] for request in trace]
        for solver in ("search", "exact")
    ]
    assert 1 <= np.mean(np.divide(*costs)) < 1.01


def make_grid(side):
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side))
    return sw.Topology.from_networkx(graph).with_capacities(cpu=10, bandwidth=10, length_km=100)


def test_search_maps_long_chain_to_adjacent_nodes_of_large_substrate():
    chain = sw.Workload(shape="chain", size=50, cpu=1, bandwidth=1, count=3)
    assert sw.place(make_grid(40), chain).r2c > 0.98


def test_search_connects_functions_pinned_in_different_regions():
    request = make_request(
        0, dict.fromkeys("fgh", 1), [("f", "g", 1), ("g", "h", 1, 20)], {"f": ("0",), "h": ("899",)}
    )
    decision, _ = place_one_request(make_grid(30), request, "search")
    assert sum(len(path["links"]) for path in decision["paths"]) == 2 * 29


def test_exact_excludes_solution_that_fits_only_within_tolerance():
    triangle = make_topology(dict.fromkeys("abc", 1), [("a", "b", 1000), ("a", "c", 1000), ("c", "b", 1000)])
    links = [("f", "g", 500), ("f", "g", 500.000001)]
    request = make_request(0, {"f": 0, "g": 0}, links, {"f": ("a",), "g": ("b",)})
    decision, _ = place_one_request(triangle, request, "exact", {"branches": 0})
    assert [len(path["links"]) for path in decision["paths"]] == [2, 1]


@pytest.mark.parametrize("large_bandwidth", [10**4, 10**11])
@pytest.mark.parametrize("settings", [{}, {"start": "grc", "branches": 0}], ids=str)
def test_exact_status_is_sound_for_widely_different_bandwidths(large_bandwidth, settings):
    links = [(*endpoints, large_bandwidth) for endpoints in ["ac", "ad", "cd", "ae", "ab", "bd"]]
    topology = make_topology(dict.fromkeys("abcde", 1), [*links, ("b", "e", large_bandwidth / 10)])
    bandwidths = {"gi": large_bandwidth, "gh": 1, "fi": 9.6, "fg": 1, "fh": large_bandwidth, "hi": 9.6}
    virtual_links = [(*endpoints, bandwidth) for endpoints, bandwidth in bandwidths.items()]
    request = make_request(0, dict.fromkeys("fghi", 0), virtual_links)
    decision, cost = place_one_request(topology, request, "exact", settings)
    is_optimal = cost == pytest.approx(2 * large_bandwidth + 23.2, abs=0.01)
    assert decision["status"] in (("optimal", "feasible") if is_optimal else ("feasible",))
    assert large_bandwidth > 10**4 or decision["status"] == "optimal"


def test_exact_reports_unknown_at_time_limit():
    chain = make_request(0, dict.fromkeys("fgh", 1), [("f", "g", 1), ("g", "h", 1)])
    decision, _ = place_one_request(FRAGMENTED_LINE, chain, "exact", {"time_limit": 1e-9})
    assert (decision["status"], decision["proven"]) == ("unknown", False)
    assert decision["reason"].endswith("gave up")


def test_exact_works_after_other_highs_use_in_process():
    highspy.Highs.resetGlobalScheduler(True)
    other = highspy.Highs()
    other.setOptionValue("output_flag", False)
    other.setOptionValue("threads", 3)
    other.addVar(0, 1)
    other.run()
    chain = make_request(0, dict.fromkeys("fgh", 1), [("f", "g", 1), ("g", "h", 1)])
    assert place_one_request(FRAGMENTED_LINE, chain, "exact", {"branches": 0})[0]["status"] == "infeasible"


def test_exact_reports_gap_or_unknown_when_budget_is_exhausted():
    line = make_topology(dict.fromkeys("abc", 1), [("a", "b", 2), ("b", "c", 2)])
    zero_budget = {"branches": 0, "nodes": 0}
    triangle = make_request(0, dict.fromkeys("fgh", 1), [("f", "g", 1), ("g", "h", 1), ("h", "f", 1)])
    decision, _ = place_one_request(line, triangle, "exact", zero_budget)
    assert (decision["status"], decision["gap"]) == ("feasible", pytest.approx(1 / 7))
    assert place_one_request(FRAGMENTED_LINE, triangle, "exact", zero_budget)[0]["status"] == "unknown"
    assert place_one_request(FRAGMENTED_LINE, triangle, "exact")[0]["proven"]
