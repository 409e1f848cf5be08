"""Migration of a few running slices, so that a request that would be rejected fits.

A fast search tries the best sets of blocking slices. Of the first few that succeed, the run's solver places
the one that adds the least cost, since capacity that a migration wastes is missing for later requests.
"""

from contextlib import ExitStack
from itertools import islice
from typing import NamedTuple

from slicewave.core.errors import InputError, VerificationError
from slicewave.network.events import Record
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Request
from slicewave.placement.solvers.invocation import invoke_solver, list_unsupported_features
from slicewave.placement.solvers.search.solver import Search, SearchSettings
from slicewave.placement.state.rejections import Rejection
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import Outcome, PlacementSolver, PlacementState
from slicewave.state.slice_blockers import PROBE_EFFORT, BlockerSelector, ProbeSearch

_MAX_SETS_TRIED = 30  # per request; trying all admits no more in the long run
_MAX_SETS_COMPARED = 6  # of those that succeed; more lowers the cost a little, and takes longer


class Proposal(NamedTuple):
    """A solver's outcome for a request, with the migrations that it requires."""

    outcome: Outcome
    details: Record  # the solver's `details` for this outcome
    moves: list[Slice]  # the running slices to migrate, with their new placements

    @staticmethod
    def from_solver(solver: PlacementSolver, outcome: Outcome) -> "Proposal":
        """Return the `outcome` that `solver` has just produced, with a copy of its details."""
        return Proposal(outcome, dict(getattr(solver, "details", ())), [])


class _Migration(NamedTuple):
    """A set of running slices whose removal let a request fit."""

    slices: list[Slice]
    proposal: Proposal
    added_cost: float  # of the request and of the migrations together


def validate_max_moves(max_moves: int, name: str = "max_moves") -> int:
    """Return `max_moves`. Raises InputError, which calls it `name`, unless it is a non-negative integer."""
    if type(max_moves) is not int or max_moves < 0:
        raise InputError(f"{name} must be a non-negative integer, got {max_moves!r:.60}")
    return max_moves


class MigrationPlanner:
    """Finds running slices whose migration lets a rejected request fit.

    Args:
        max_moves: The maximum number of slices to migrate for one request.
    """

    def __init__(self, max_moves: int) -> None:
        self._max_moves = max_moves
        self._probe = ProbeSearch(SearchSettings(effort=PROBE_EFFORT))
        self._selector = BlockerSelector()

    def plan_migration(
        self, state: PlacementState, solver: PlacementSolver, request: Request, excluded_id: str | None
    ) -> Proposal | None:
        """Search for a placement of `request` with migrations, and leave `state` unchanged.

        Args:
            state: The compute layer.
            solver: The run's solver, which has rejected `request`.
            request: The request.
            excluded_id: The id of a slice that must not migrate, because `request` replaces it.

        Returns:
            The placement with its migrations, or None if none was found.
        """
        self._probe.reset_attempts()
        self._selector.reset_attempts()
        sets = self._selector.iter_sets(state, request, self._max_moves, lambda id: id != excluded_id)
        attempts = (
            _try_migration(state, self._probe, request, slices) for slices in islice(sets, _MAX_SETS_TRIED)
        )
        successes = islice(filter(None, attempts), _MAX_SETS_COMPARED)
        for probed in sorted(successes, key=_rank_migration):
            migration = _try_migration(state, solver, request, probed.slices)
            if isinstance(solver, Search):  # the probe is the same algorithm, so its placements are as good
                return min(migration or probed, probed, key=_rank_migration).proposal
            if migration:
                return migration.proposal
        return None


def _rank_migration(migration: _Migration) -> tuple[float, int]:
    return migration.added_cost, len(migration.proposal.moves)


def _try_migration(
    state: PlacementState, solver: PlacementSolver, request: Request, slices: list[Slice]
) -> _Migration | None:
    """Release `slices` and place `request`. Then each slice keeps its placement if it fits, or migrates.

    Returns:
        The migration, or None if the request or a slice does not fit. `state` is left unchanged.
    """
    with ExitStack() as rollback:
        added_cost = 0.0

        def occupy(placed: Slice) -> None:
            nonlocal added_cost
            occupied = state.occupy(*placed)
            rollback.callback(state.vacate, occupied)
            added_cost += _compute_cost(state, occupied)

        def place_and_occupy(pending: Request) -> Slice | None:
            if list_unsupported_features(solver, pending):
                return None
            outcome = invoke_solver(state, solver, pending)
            if isinstance(outcome, Rejection):
                return None
            placed = Slice(pending, state.get_demand(pending), outcome)
            occupy(placed)
            return placed

        for running in slices:
            added_cost -= _compute_cost(state, running)
            state.vacate(running)
            rollback.callback(state.occupy, *running)
        admitted = place_and_occupy(request)
        if admitted is None:
            return None
        proposal = Proposal.from_solver(solver, admitted.placement)
        displaced_requests = []
        for running in slices:
            try:
                occupy(running)
            except VerificationError:
                displaced_requests.append(running.request)
        for displaced in displaced_requests:
            migrated = place_and_occupy(displaced)
            if migrated is None:
                return None
            proposal.moves.append(migrated)
        return _Migration(slices, proposal, added_cost)


def _compute_cost(state: PlacementState, placed: Slice) -> float:
    """Return the cost of a slice that occupies its resources, which excludes any `active_cost`."""
    return state.prices.compute_total_cost(state.substrate, placed.demand, Placement(*placed.placement))
