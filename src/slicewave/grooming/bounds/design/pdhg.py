"""A first-order LP solver: the primal-dual hybrid gradient method (PDHG) of Chambolle and Pock (2011).

It uses reflected Halpern iterations with restarts (Lu and Yang, 2024). Nothing here affects the validity of a
bound, which is computed from whatever dual values the solver returns.
"""

from typing import NamedTuple

import numpy as np

from slicewave.grooming.bounds.design.sparse import SparseArray, SparseRows
from slicewave.jit import FloatArray, IntArray, inline, kernel

_RESTART_INTERVAL = 40  # iterations


class LinearProgram(NamedTuple):
    """Minimise cost·x subject to A x >= rhs and 0 <= x <= upper_bound, where each group of x sums to 1."""

    columns: SparseRows  # the transpose of A
    rhs: FloatArray  # by row
    max_dual: FloatArray  # by row; if it is finite, the row may be violated at this price per unit
    cost: FloatArray  # by column
    upper_bound: FloatArray  # by column; it is ignored in groups
    first_column: IntArray  # group -> its first column; the final element is the first column in no group


class _Iterates(NamedTuple):
    """The vectors of the primal side, or of the dual side."""

    result: FloatArray  # after the latest PDHG step, so it is within its bounds
    current: FloatArray
    anchor: FloatArray  # the point of the latest restart
    step_size: FloatArray


def compute_step_sizes(
    columns: SparseArray, primal_scales: FloatArray, dual_scales: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return primal and dual step sizes that converge by Schur's test, for any positive scales.

    Args:
        columns: The transpose of A.
        primal_scales: For each column, an estimate of its distance from the optimum.
        dual_scales: The same for each row.
    """
    magnitudes = type(columns)((np.abs(columns.data), columns.indices, columns.indptr), columns.shape)
    primal_steps = primal_scales / (magnitudes @ dual_scales + 1e-9)
    # A row that no column can satisfy yet must not get an unbounded step.
    dual_steps = dual_scales / np.maximum(primal_scales @ magnitudes, primal_scales.min())
    return primal_steps, dual_steps


def improve_solution(
    program: LinearProgram,
    primal: FloatArray,
    dual: FloatArray,
    step_sizes: tuple[FloatArray, FloatArray],
    iteration_count: int,
) -> None:
    """Run PDHG from a given point.

    Args:
        program: The LP.
        primal: The value of each column, which is updated in place.
        dual: The value of each row, which is updated in place.
        step_sizes: The result of `compute_step_sizes`.
        iteration_count: The total number of iterations.
    """
    restart_count = max(iteration_count // _RESTART_INTERVAL, 1)
    for _ in range(restart_count):
        _run_iterations(
            program,
            _Iterates(primal, primal.copy(), primal.copy(), step_sizes[0]),
            _Iterates(dual, dual.copy(), dual.copy(), step_sizes[1]),
            np.zeros(len(dual)),
            iteration_count // restart_count,
        )


@kernel
def _run_iterations(
    program: LinearProgram, primal: _Iterates, dual: _Iterates, activity: FloatArray, iteration_count: int
) -> None:
    matrix = program.columns
    first_ungrouped = program.first_column[-1]
    for iteration in range(iteration_count):
        weight = (iteration + 1) / (iteration + 2)
        for column in range(len(program.cost)):
            reduced_cost = program.cost[column]
            for entry in range(matrix.first_entry[column], matrix.first_entry[column + 1]):
                reduced_cost -= matrix.value[entry] * dual.current[matrix.column[entry]]
            primal.result[column] = primal.current[column] - primal.step_size[column] * reduced_cost
        for group in range(len(program.first_column) - 1):
            start = program.first_column[group]
            end = program.first_column[group + 1]
            _project_onto_simplex(primal.result[start:end], primal.step_size[start:end])
        for column in range(first_ungrouped, len(program.cost)):
            primal.result[column] = min(max(primal.result[column], 0.0), program.upper_bound[column])

        for column in range(len(program.cost)):
            reflected = 2 * primal.result[column] - primal.current[column]
            primal.current[column] = weight * reflected + (1 - weight) * primal.anchor[column]
            if reflected:
                for entry in range(matrix.first_entry[column], matrix.first_entry[column + 1]):
                    activity[matrix.column[entry]] += matrix.value[entry] * reflected
        for row in range(len(activity)):
            result = max(dual.current[row] + dual.step_size[row] * (program.rhs[row] - activity[row]), 0.0)
            result = min(result, program.max_dual[row])
            dual.result[row] = result
            dual.current[row] = weight * (2 * result - dual.current[row]) + (1 - weight) * dual.anchor[row]
            activity[row] = 0.0


@inline
def _project_onto_simplex(values: FloatArray, step_sizes: FloatArray) -> None:
    """Replace `values` by max(values - threshold × step_sizes, 0), for the threshold that makes the sum 1.

    This is the algorithm of Michelot (1986), which is Newton's method on the threshold.
    """
    threshold = -np.inf
    previous_count = len(values) + 1
    while True:
        value_sum = 0.0
        step_sum = 0.0
        count = 0
        for index in range(len(values)):
            is_positive = values[index] > threshold * step_sizes[index]
            value_sum += values[index] if is_positive else 0.0
            step_sum += step_sizes[index] if is_positive else 0.0
            count += is_positive
        if count >= previous_count or count == 0:
            break
        previous_count = count
        threshold = (value_sum - 1) / step_sum
    for index in range(len(values)):
        values[index] = max(values[index] - threshold * step_sizes[index], 0.0)
