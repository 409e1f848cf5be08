"""The planner's budget: the number of workers, and the counted work or the time that each may spend."""

import math
from collections.abc import Callable
from typing import NamedTuple

from slicewave.grooming.planner.encoding import MAX_CHAIN_ENTRIES
from slicewave.grooming.planner.solution import Solution
from slicewave.grooming.planner.stages import Stage

_WORK_PER_SECOND = 7 * 10**8  # approximate

# The budget of each worker at effort 1.
_MIN_BUDGET_SECONDS = 0.02
_MIN_CONSTRAINED_BUDGET_SECONDS = 0.08  # rules make the local optima of a few flows harder to leave
_MAX_BUDGET_SECONDS = 30
_PROTECTION_BUDGET_FACTOR = 1.6
_RWA_BUDGET_FACTOR = 0.5  # without grooming, there are no flows to pack into lightpaths

# Between rounds, workers exchange solutions, the temperature falls, and the time limit and Ctrl-C are
# checked. More frequent selection gives worse plans, and makes threads wait longer on a busy machine.
_MIN_ROUND_SECONDS = 0.0002
_MAX_ROUND_SECONDS = 0.04
_MIN_ROUNDS_PER_CYCLE = 100
_MIN_ROUNDS_PER_RUN = 30

_MIN_PARALLEL_SECONDS = 1  # a shorter search gains little from further workers
_DEFAULT_WORKER_COUNT = 2
_MAX_WORKER_COUNT = 16


class Allowance(NamedTuple):
    """What the user lets the planner spend."""

    effort: float
    time_limit: float | None  # in CPU seconds of the calling thread; it replaces `effort`
    thread_count: int
    get_elapsed_seconds: Callable[[], float]


class Budget:
    """The budget for searching from `solution` with the parameters `stage`.

    Attributes:
        worker_count: The number of workers. Without a time limit, it does not depend on the threads.
        cycle_work: The work of a cooling cycle, which is also each worker's budget at effort 1.
        round_work: The work of each worker in one round.
    """

    def __init__(self, allowance: Allowance, stage: Stage, solution: Solution) -> None:
        self._allowance = allowance
        self._status = solution.search.status[0]
        has_protection = bool(solution.flows["is_protected"].any())
        seconds = _compute_budget_seconds(stage, len(solution.flows), has_protection)
        if len(solution.constrained_flows):
            seconds = max(seconds, _MIN_CONSTRAINED_BUDGET_SECONDS)
        self.cycle_work = _WORK_PER_SECOND * seconds
        run_seconds = allowance.time_limit or seconds * allowance.effort
        round_seconds = min(
            seconds / _MIN_ROUNDS_PER_CYCLE, run_seconds / _MIN_ROUNDS_PER_RUN, _MAX_ROUND_SECONDS
        )
        self.round_work = int(_WORK_PER_SECOND * max(round_seconds, _MIN_ROUND_SECONDS))
        max_workers = min(MAX_CHAIN_ENTRIES // solution.chains.size, _MAX_WORKER_COUNT)
        self.worker_count = min(_count_workers(allowance, run_seconds), max_workers)
        # Further workers divide the work of the first two, so they take no longer on two cores.
        worker_share = min(_DEFAULT_WORKER_COUNT / self.worker_count, 1)
        self._total_work = max(self.cycle_work * allowance.effort * worker_share, 1)

    def get_work_done(self) -> int:
        """Return the work of the first worker, which is about that of every other."""
        return int(self._status.work)

    def get_used_fraction(self) -> float:
        """Return the fraction of the time limit, or else of the work budget, that has been used."""
        if self._allowance.time_limit is not None:
            return self._allowance.get_elapsed_seconds() / self._allowance.time_limit
        return self.get_work_done() / self._total_work


def _count_workers(allowance: Allowance, run_seconds: float) -> int:
    """Return one worker per thread under a time limit. Otherwise, they double as the effort quadruples."""
    if run_seconds < _MIN_PARALLEL_SECONDS:
        return 1
    if allowance.time_limit is not None:
        return allowance.thread_count
    return _DEFAULT_WORKER_COUNT << int(math.log2(max(allowance.effort, 1)) // 2)


def _compute_budget_seconds(stage: Stage, flow_count: int, has_protection: bool) -> float:
    """Return the budget at effort 1. It is constant for typical sizes, less below them, and linear above."""
    if stage.reheats:
        seconds = max(min(flow_count / 200, 1), flow_count / 1_500)
    else:  # the choice of modes and the sharing of backups benefit from a longer search
        flows_per_second = 200 if has_protection else 400
        seconds = max(min((flow_count / 40) ** 2, 4.2), flow_count / flows_per_second)
    seconds = min(max(seconds, _MIN_BUDGET_SECONDS), _MAX_BUDGET_SECONDS)
    if has_protection:
        seconds *= _PROTECTION_BUDGET_FACTOR
    if not stage.allows_overload:
        seconds *= _RWA_BUDGET_FACTOR
    return seconds
