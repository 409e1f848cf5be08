"""Repacking on links: slices are added although they overload the network, and the overloads are repaired.

Ruin and recreate moves whole slices into free capacity, so it stalls once that capacity is fragmented. Here a
few functions move at a time, and may displace those of other slices.
"""

from collections.abc import Collection, Sequence

import numpy as np

from slicewave.jit import FloatArray, IntArray
from slicewave.placement.offline.budget import Budget
from slicewave.placement.offline.conversion import build_packing, extract_placement
from slicewave.placement.offline.moves import MoveWorkspace
from slicewave.placement.offline.overload_repair import Conflicts, improve_slice, repair_overloads
from slicewave.placement.offline.packing import set_active
from slicewave.placement.requests import compute_revenue
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import PlacementState

_WEIGHT_STEP = 0.06  # per sweep; more escapes local minima sooner, and packs less tightly
_REPAIR_STEPS_PER_FUNCTION = 12_000  # of the active slices, before a repair gives up and a slice is removed
_MAX_REPAIR_STEPS = 15_000_000  # about 0.1 s, so that a time limit and Ctrl-C take effect
_MAX_REMOVAL_NOISE = 1.5  # a random factor on each slice's penalty, so that removals do not cycle
_CANDIDATE_COUNT = 8  # the inactive slices that are tried for each addition
_MOVES_PER_CANDIDATE = 6
_STEPS_PER_CALL = 1_000  # the overhead of Python, in steps of the kernels
_OVERLOAD_WEIGHT = 4.0  # in `minimise_overload`: a detour of this many hops is as bad as an overload


class Repacker:
    """Searches over the placements of a set of slices, and leaves the state unchanged.

    Args:
        state: A compute layer on links, whose capacities and failures apply.
        slices: Each has a placement that meets every constraint, except perhaps the capacities.
        active_ids: The ids of those that start as accepted.
        seed: Seeds the search.
    """

    def __init__(
        self, state: PlacementState, slices: Sequence[Slice], active_ids: Collection[str], seed: int
    ) -> None:
        self._slices = slices
        self._revenues = np.array([compute_revenue(placed.request) for placed in slices], np.float64)
        self._packing = build_packing(state, slices)
        self._workspace = MoveWorkspace.allocate(self._packing, seed)
        self._conflicts = Conflicts.allocate(self._packing)
        self._rng = np.random.default_rng(seed)
        for index, placed in enumerate(slices):
            if str(placed.request.id) in active_ids:
                set_active(self._packing, index, True)

    def maximise_revenue(self, budget: Budget, revenue_bound: float) -> list[Slice] | None:
        """Add a slice whenever nothing is overloaded, and remove one whenever a repair fails.

        Args:
            budget: Counts the steps of the kernels.
            revenue_bound: The search ends if it reaches this revenue.

        Returns:
            The best set of slices that fits, or None if none is better than the initial one.
        """
        packing = self._packing
        function_counts = np.diff(packing.first_function)
        best_packing = None
        best_rank = self._rank_active_slices()
        while not budget.is_spent():
            self._conflicts.slice_penalty[:] = 0
            active_function_count = int(function_counts[packing.is_active].sum())
            max_steps = min(_REPAIR_STEPS_PER_FUNCTION * active_function_count, _MAX_REPAIR_STEPS)
            if repair_overloads(packing, self._workspace, self._conflicts, max_steps, 1.0, _WEIGHT_STEP):
                if (rank := self._rank_active_slices()) > best_rank:
                    best_rank = rank
                    best_packing = packing._replace(
                        **{
                            name: getattr(packing, name).copy()
                            for name in ("is_active", "host", "hops", "path")
                        }
                    )
                if packing.is_active.all() or best_rank[0] >= revenue_bound > 0:
                    break
                self._add_cheapest_slice()
            else:
                penalties = self._conflicts.slice_penalty / self._compute_positive_revenues()
                penalties *= self._rng.uniform(1, _MAX_REMOVAL_NOISE, len(penalties))
                set_active(packing, int(penalties.argmax()), False)
            self._workspace.steps[0] += _STEPS_PER_CALL * _CANDIDATE_COUNT
            budget.work = int(self._workspace.steps[0])
        if best_packing is None:
            return None
        return [
            self._slices[index]._replace(placement=extract_placement(best_packing, index))
            for index in np.flatnonzero(best_packing.is_active).tolist()
        ]

    def minimise_overload(self, max_steps: int) -> tuple[IntArray, IntArray]:
        """Spend `max_steps` on reducing the overloads of the active slices.

        Returns:
            The overload of each node and resource, and that of each link.
        """
        packing = self._packing
        packing.weight[:] = _OVERLOAD_WEIGHT
        repair_overloads(packing, self._workspace, self._conflicts, max_steps, _OVERLOAD_WEIGHT, 0.0)
        link_overload, node_overload = np.split(np.maximum(-packing.residual, 0), [len(packing.latency)])
        return node_overload.reshape(-1, packing.resources.shape[1]), link_overload

    def _rank_active_slices(self) -> tuple[float, int]:
        is_active = self._packing.is_active
        return float(self._revenues[is_active].sum()), int(is_active.sum())

    def _compute_positive_revenues(self) -> FloatArray:
        """Return the revenues as divisors: a slice without revenue gets a negligible one."""
        return self._revenues + 1e-9 * (1 + self._revenues.max())

    def _add_cheapest_slice(self) -> None:
        """Of a few inactive slices, activate the one with the least cost and penalty per unit of revenue."""
        packing = self._packing
        candidates = self._rng.permutation(np.flatnonzero(~packing.is_active))[:_CANDIDATE_COUNT]
        costs = []
        for index in candidates.tolist():
            set_active(packing, index, True)
            improve_slice(packing, self._workspace, index, _MOVES_PER_CANDIDATE)
            costs.append(set_active(packing, index, False))
        cheapest = candidates[np.argmin(costs / self._compute_positive_revenues()[candidates])]
        set_active(packing, int(cheapest), True)
