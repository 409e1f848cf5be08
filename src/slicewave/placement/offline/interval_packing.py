"""The temporal knapsack problem: choosing items that each hold amounts of resources for an interval.

A resource has one constraint for each peak of its load that exceeds its capacity. An item is in consecutive
constraints, so the product of the matrix with a vector takes one prefix sum, however many items overlap.

A long trace is bounded through the LP's dual. Any non-negative prices on the constraints give a bound: the
price of all capacity, plus what each item is worth above its own price. The prices come from the primal-dual
hybrid gradient method, with the diagonal step sizes of Pock and Chambolle (2011). It need not converge.
"""

import math
from typing import NamedTuple

import numpy as np

from slicewave.jit import BoolArray, FloatArray, IntArray, kernel
from slicewave.milp import Program

_MAX_ITERATIONS = 3_000
_MAX_ENTRY_VISITS = 4 * 10**8  # over all iterations; about 2 s
_PRIMAL_WEIGHT = 0.3  # scales the primal steps up, and the dual steps down; above 1, it converges more slowly


class _Entries(NamedTuple):
    """The constraint matrix. Each entry is the coefficient of one item in a range of constraints."""

    item: IntArray
    begin: IntArray
    end: IntArray
    amount: FloatArray


class _Iterate(NamedTuple):
    """The variables of the primal-dual method, their step sizes, and work arrays."""

    accepted: FloatArray  # item -> its accepted fraction
    item_step: FloatArray
    extrapolated: FloatArray  # item; a work array
    price: FloatArray  # constraint -> its dual value
    price_step: FloatArray
    prefix: FloatArray  # constraint, and one more; a work array


class IntervalPacking:
    """The capacity constraints on a set of items.

    Attributes:
        entry_count: The number of pairs of an item and a resource that are in some constraint.
    """

    def __init__(self) -> None:
        no_indices = np.zeros(0, np.int64)
        self._blocks = [_Entries(no_indices, no_indices, no_indices, np.zeros(0))]
        self._capacities = [np.zeros(0)]
        self._constraint_count = 0
        self.entry_count = 0

    def add_resource(
        self, items: IntArray, starts: IntArray, ends: IntArray, amounts: FloatArray, capacities: FloatArray
    ) -> None:
        """Add the constraints of one resource. Each argument has an entry for each item that uses it.

        Args:
            items: The indices of those items.
            starts: The time from which the item holds the resource, in strictly ascending order.
            ends: The time at which it releases the resource, after its start.
            amounts: How much it holds, which is positive.
            capacities: The capacity at its start.
        """
        if not len(items):
            return
        end_positions = np.searchsorted(starts, ends)
        load = np.cumsum(amounts - np.bincount(end_positions, amounts, len(items) + 1)[:-1])
        is_binding = find_peaks(end_positions, capacities) & (load > capacities)
        first_constraint = self._constraint_count + np.append(0, np.cumsum(is_binding))  # by position
        scale = max(capacities.max(), amounts.max())
        begin = first_constraint[:-1]
        end = first_constraint[end_positions]
        constrained = np.flatnonzero(begin < end)
        block = _Entries(
            items[constrained], begin[constrained], end[constrained], amounts[constrained] / scale
        )
        self._blocks.append(block)
        self._capacities.append(capacities[is_binding] / scale)
        self._constraint_count = int(first_constraint[-1])
        self.entry_count += len(constrained)

    def add_to_program(self, program: Program, is_accepted: IntArray) -> None:
        """Add every constraint to `program`, in which `is_accepted` has the variable of each item."""
        entries, capacities = self._join_resources()
        lengths = entries.end - entries.begin
        rows = np.arange(lengths.sum()) + (entries.end - np.cumsum(lengths)).repeat(lengths)
        program.add_rows(
            np.full(len(capacities), -math.inf),
            (rows, is_accepted[entries.item].repeat(lengths), entries.amount.repeat(lengths)),
            upper_bound=capacities,
        )

    def compute_dual_bound(self, values: FloatArray) -> float:
        """Return an upper bound on the total of `values` over any items that fit together."""
        entries, capacities = self._join_resources()
        if not len(capacities):
            return float(values.sum())
        column_sums = np.bincount(entries.item, entries.amount * (entries.end - entries.begin), len(values))
        load_changes = np.bincount(entries.begin, entries.amount, len(capacities) + 1)
        load_changes -= np.bincount(entries.end, entries.amount, len(capacities) + 1)
        row_sums = np.maximum(np.cumsum(load_changes)[:-1], capacities + np.finfo(np.float32).eps)
        is_constrained = column_sums > 0
        weight = _PRIMAL_WEIGHT * column_sums.sum() / (values[is_constrained].sum() or 1)
        iterate = _Iterate(
            accepted=np.ones(len(values)),
            item_step=weight / np.where(is_constrained, column_sums, 1),
            extrapolated=np.zeros(len(values)),
            price=np.zeros(len(capacities)),
            price_step=1 / (weight * row_sums),
            prefix=np.zeros(len(capacities) + 1),
        )
        iteration_count = min(_MAX_ENTRY_VISITS // (self.entry_count + len(values)), _MAX_ITERATIONS)
        return _minimise_dual(entries, capacities, values, iterate, max(iteration_count, 1))

    def _join_resources(self) -> tuple[_Entries, FloatArray]:
        columns = map(np.concatenate, zip(*self._blocks, strict=True))
        return _Entries(*columns), np.concatenate(self._capacities)


def find_peaks(end_positions: IntArray, capacities: FloatArray) -> BoolArray:
    """Return whether each start is the last one before an item ends or the capacity changes.

    Args:
        end_positions: For each item, in order of start, the number of items that start before it ends.
        capacities: The capacity at each start, or any number that changes whenever it does.
    """
    is_peak = np.bincount(end_positions, minlength=len(end_positions) + 1)[1:] > 0
    is_peak[:-1] |= capacities[1:] != capacities[:-1]
    return is_peak


@kernel
def _minimise_dual(
    entries: _Entries, capacities: FloatArray, values: FloatArray, iterate: _Iterate, iteration_count: int
) -> float:
    """Return the lowest value of the dual function over `iteration_count` iterations."""
    accepted, item_step, extrapolated, price, price_step, prefix = iterate
    best_bound = math.inf
    for _ in range(iteration_count):
        bound = 0.0
        prefix[0] = 0
        for constraint in range(len(capacities)):
            bound += price[constraint] * capacities[constraint]
            prefix[constraint + 1] = prefix[constraint] + price[constraint]
        extrapolated[:] = 0  # first holds the price of each item
        for entry in range(len(entries.item)):
            interval_price = prefix[entries.end[entry]] - prefix[entries.begin[entry]]
            extrapolated[entries.item[entry]] += entries.amount[entry] * interval_price
        for item in range(len(values)):
            surplus = values[item] - extrapolated[item]
            bound += max(surplus, 0)
            fraction = min(max(accepted[item] + item_step[item] * surplus, 0), 1)
            extrapolated[item] = 2 * fraction - accepted[item]
            accepted[item] = fraction
        best_bound = min(best_bound, bound)

        prefix[:] = 0  # holds the change of the load from each constraint to the next
        for entry in range(len(entries.item)):
            amount = entries.amount[entry] * extrapolated[entries.item[entry]]
            prefix[entries.begin[entry]] += amount
            prefix[entries.end[entry]] -= amount
        load = 0.0
        for constraint in range(len(capacities)):
            load += prefix[constraint]
            excess = load - capacities[constraint]
            price[constraint] = max(price[constraint] + price_step[constraint] * excess, 0)
    return best_bound
