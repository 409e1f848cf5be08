"""A linear or mixed-integer linear program (LP or MILP), built from blocks of rows and solved by HiGHS."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slicewave.jit import FloatArray, IntArray

TOLERANCE = 1e-6  # that of HiGHS, for objective values, row feasibility and integrality

_OPTIONS = {"output_flag": False, "threads": 1, "mip_rel_gap": 0.0, "mip_abs_gap": 0.0}


class Solution(NamedTuple):
    """The result of one solve.

    Attributes:
        status: "optimal" (within TOLERANCE), "infeasible", or "stopped" by a limit.
        values: The variables' values at the best feasible point found, or None if none was found.
        duals: The dual value of each row, for an LP that was solved to optimality.
        bound: The dual bound: −inf if nothing is proven, and inf if the program is infeasible.
    """

    status: Literal["optimal", "infeasible", "stopped"]
    values: FloatArray | None
    duals: FloatArray
    bound: float


class Program:
    """A minimisation over non-negative variables. It may be extended and solved again."""

    def __init__(self) -> None:
        import highspy  # slow to import, and many jobs never need it

        highs = highspy.Highs()
        for option, value in _OPTIONS.items():
            highs.setOptionValue(option, value)
        cancellation = threading.Event()
        for callback in (highs.cbSimplexInterrupt, highs.cbIpmInterrupt, highs.cbMipInterrupt):
            callback.subscribe(lambda event: event.interrupt(cancellation.is_set()))
        self._highs = highs
        self._cancellation = cancellation
        self._has_integers = False

    def __len__(self) -> int:
        return self._highs.getNumCol()

    def add_variables(self, cost: ArrayLike, upper_bound: ArrayLike = math.inf) -> IntArray:
        """Add one continuous variable for each element of `cost`.

        Args:
            cost: The variables' objective coefficients, in an array of any shape.
            upper_bound: Their upper bounds, which broadcast to that shape.

        Returns:
            The variables' indices, in the same shape.
        """
        costs = np.asarray(cost, np.float64)
        indices = len(self) + np.arange(costs.size)
        upper_bounds = np.broadcast_to(upper_bound, costs.shape).astype(float).ravel()
        self._highs.addVars(costs.size, np.zeros(costs.size), upper_bounds)
        self._highs.changeColsCost(costs.size, indices.astype(np.int32), costs.ravel())
        return indices.reshape(costs.shape)

    def require_integer(self, variables: IntArray) -> None:
        """Restrict variables to integer values.

        Args:
            variables: Their indices, in an array of any shape.
        """
        integrality = np.ones(variables.size, np.uint8)
        self._highs.changeColsIntegrality(variables.size, variables.ravel().astype(np.int32), integrality)
        self._has_integers |= variables.size > 0

    def add_rows(
        self,
        lower_bound: ArrayLike,
        *terms: tuple[ArrayLike, ArrayLike, ArrayLike],
        upper_bound: ArrayLike = math.inf,
    ) -> None:
        """Add one linear constraint for each element of `lower_bound`.

        Args:
            lower_bound: The rows' lower bounds. The array is flattened.
            *terms: Triples of row indices (from 0, within this call), variable indices and coefficients. The
                three arrays of a term broadcast together.
            upper_bound: The rows' upper bounds, which broadcast to their number.
        """
        lower_bounds = np.asarray(lower_bound, np.float64).ravel()
        row_count = len(lower_bounds)
        broadcast_terms = [np.broadcast_arrays(*term) for term in terms]
        rows, variables, coefficients = (
            np.concatenate([term[part].ravel() for term in broadcast_terms]) for part in range(3)
        )
        order = np.argsort(rows, kind="stable")
        row_starts = np.searchsorted(rows[order], np.arange(row_count)).astype(np.int32)
        self._highs.addRows(
            row_count,
            lower_bounds,
            np.full(row_count, upper_bound, np.float64),
            len(order),
            row_starts,
            variables[order].astype(np.int32),
            coefficients[order].astype(np.float64),
        )

    def solve(
        self, seconds: float = math.inf, max_nodes: int = 2**31 - 1, start: FloatArray | None = None
    ) -> Solution:
        """Solve the program.

        Args:
            seconds: The wall-clock limit for this solve.
            max_nodes: The limit on branch-and-bound nodes.
            start: The variables' values for a warm start.

        Raises:
            RuntimeError: HiGHS reported an internal error.
        """
        highs = self._highs
        time_limit = max(seconds, 0)
        if not self._has_integers:  # for an LP, HiGHS applies the limit to all solves so far
            time_limit += highs.getRunTime()
        highs.setOptionValue("time_limit", time_limit)
        highs.setOptionValue("mip_max_nodes", max_nodes)
        if start is not None:
            highs.setSolution(len(start), np.arange(len(start), dtype=np.int32), start)
        if self._run_in_thread().name == "kError":
            raise RuntimeError(f"HiGHS failed with the status {highs.getModelStatus().name}")

        status = highs.getModelStatus().name
        info = highs.getInfo()
        solution = highs.getSolution()
        is_feasible = highs.solutionStatusToString(info.primal_solution_status) == "Feasible"
        values = np.array(solution.col_value) if is_feasible else None
        duals = np.array(solution.row_dual)
        if status == "kInfeasible":
            return Solution("infeasible", None, duals, math.inf)
        if status == "kOptimal":
            bound = info.mip_dual_bound if self._has_integers else info.objective_function_value
            return Solution("optimal", values, duals, bound)
        return Solution("stopped", values, duals, info.mip_dual_bound if self._has_integers else -math.inf)

    def compute_lower_bound(self, seconds: float = math.inf) -> float:
        """Return the optimum, or else the dual bound after `seconds`, of a program with non-negative costs.

        The result is 0 if nothing is proven, or if the program is infeasible.
        """
        bound = self.solve(seconds).bound
        return max(bound, 0.0) if math.isfinite(bound) else 0.0

    def _run_in_thread(self) -> Any:
        """Run HiGHS in a thread, so that Ctrl-C reaches the caller at once. HiGHS stops at its next callback.

        HiGHS has a scheduler for each calling thread, so no other use of it can change the thread count.
        """
        executor = ThreadPoolExecutor(1)
        try:
            return executor.submit(self._highs.run).result()
        except BaseException:
            self._cancellation.set()
            raise
        finally:
            executor.shutdown(wait=False)
