"""The planner's workers: results that do not depend on threads, and the threads' life cycle."""

import threading
from dataclasses import replace

import pytest

import slicewave as sw
from slicewave.grooming.planner import budget
from slicewave.grooming.planner.budget import Allowance
from tests.grooming.factories import draw_rule_names, make_rich_problem


@pytest.fixture
def parallel_at_any_size(monkeypatch):
    """Give even the shortest search several workers."""
    monkeypatch.setattr(budget, "_MIN_PARALLEL_SECONDS", 0)


def count_threads_during_search(**settings):
    """Return the number of further threads that are alive when the planner last reports progress."""
    initial_threads = set(threading.enumerate())
    counts = []
    sw.groom(
        make_rich_problem(0),
        bound="none",
        progress=lambda _: counts.append(len(set(threading.enumerate()) - initial_threads)),
        **settings,
    )
    return counts[-1]


@pytest.mark.usefixtures("parallel_at_any_size")
@pytest.mark.parametrize("seed", range(8))
def test_plan_does_not_depend_on_thread_count(seed, monkeypatch):
    """`groom` verifies each plan, so this also checks the solutions that workers copy from each other."""
    monkeypatch.setattr(budget, "_DEFAULT_WORKER_COUNT", 4)
    rule_names = draw_rule_names(seed) if seed % 3 == 0 else ()
    problem = make_rich_problem(seed, 8, 50, wavelengths=12, protected=seed % 2 * 0.3, rule_names=rule_names)
    options = {"effort": 0.005, "bound": "none", "seed": seed}
    if seed % 4 >= 2:
        existing = sw.groom(problem, effort=0, bound="none").plan
        flows = replace(problem.flows, gbps=problem.flows.gbps + 1)
        problem = replace(problem, flows=flows, existing=existing)
    serial, parallel = (sw.groom(problem, threads=threads, **options) for threads in (1, 3))
    assert serial.plan == parallel.plan


@pytest.mark.parametrize(
    ("effort", "time_limit", "expected_count"),
    [(0.1, None, 1), (1, None, 2), (3.9, None, 2), (4, None, 4), (16, None, 8), (1, 0.1, 1), (1, 10, 5)],
)
def test_worker_count_depends_on_threads_only_under_time_limit(effort, time_limit, expected_count):
    allowance = Allowance(effort, time_limit, thread_count=5, get_elapsed_seconds=lambda: 0)
    assert budget._count_workers(allowance, run_seconds=time_limit or effort) == expected_count


@pytest.mark.usefixtures("parallel_at_any_size")
def test_environment_limits_threads_unless_setting_is_given(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert count_threads_during_search(effort=0.05) == 0
    assert count_threads_during_search(effort=0.05, threads=2) == 1


def test_interrupt_stops_every_thread():
    def interrupt(_):
        raise KeyboardInterrupt

    initial_threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        sw.groom(make_rich_problem(0), effort=10**5, threads=2, bound="none", progress=interrupt)
    assert set(threading.enumerate()) <= initial_threads
