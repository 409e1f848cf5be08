"""The HiGHS wrapper: optimality, infeasibility, limits and interruption."""

import math
import signal
import threading
from itertools import product

import numpy as np
import pytest

from slicewave.milp import Program


def build_covering_program(rng, item_count, row_count, is_integer=True):
    """Return a program that selects items to cover half of each row's total size, and its costs and sizes."""
    costs = rng.integers(1, 50, item_count)
    sizes = rng.integers(0, 100, (row_count, item_count))
    program = Program()
    variables = program.add_variables(costs, upper_bound=1)
    program.add_rows(sizes.sum(axis=1) // 2, (np.arange(row_count)[:, None], variables, sizes))
    if is_integer:
        program.require_integer(variables)
    return program, costs, sizes


def build_market_split():
    """Return equality knapsacks (Cornuéjols and Dawande), which branch and bound does not solve in hours."""
    rng = np.random.default_rng(0)
    program = Program()
    variables = program.add_variables(np.zeros(60), upper_bound=1)
    program.require_integer(variables)
    for sizes in rng.integers(0, 100, (7, 60)):
        program.add_rows([sizes.sum() // 2], (0, variables, sizes), upper_bound=sizes.sum() // 2)
    return program


@pytest.mark.parametrize("seed", range(5))
def test_optimum_matches_brute_force(seed):
    program, costs, sizes = build_covering_program(np.random.default_rng(seed), 10, 3)
    points = np.array(list(product([0, 1], repeat=10)))
    is_feasible = (points @ sizes.T >= sizes.sum(axis=1) // 2).all(axis=1)
    expected_cost = (points @ costs)[is_feasible].min()
    solution = program.solve()
    assert (solution.status, solution.values.round() @ costs) == ("optimal", expected_cost)
    assert solution.bound == pytest.approx(expected_cost)


def test_contradictory_bounds_are_infeasible():
    program = Program()
    program.add_rows([2], (0, program.add_variables([1], upper_bound=1), 1))
    solution = program.solve()
    assert (solution.status, solution.values, solution.bound) == ("infeasible", None, math.inf)


@pytest.mark.parametrize("budget", [{"seconds": 0}, {"seconds": 0.05}, {"max_nodes": 5}])
def test_exhausted_budget_gives_no_solution_or_positive_bound(budget):
    solution = build_market_split().solve(**budget)
    assert (solution.status, solution.values) == ("stopped", None)
    assert solution.bound <= 0


def test_stopped_lp_has_no_bound():
    program, *_ = build_covering_program(np.random.default_rng(0), 300, 100, is_integer=False)
    assert program.solve(seconds=0).bound == -math.inf
    assert program.solve().bound > 0


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_interrupts_caller_and_stops_highs():
    initial_threads = set(threading.enumerate())
    threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        build_market_split().solve(seconds=120)
    for thread in set(threading.enumerate()) - initial_threads:
        thread.join(30)
        assert not thread.is_alive()
