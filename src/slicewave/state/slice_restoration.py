"""Restoration of slices after a failure: they switch to backups, are rerouted, migrate, or are dropped."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import groupby

from slicewave.placement.model.arrays import FAILED, NONE, Placement
from slicewave.placement.requests import Request, compute_revenue
from slicewave.placement.solvers.invocation import invoke_solver
from slicewave.placement.state.rejections import Rejection
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import Outcome, PlacementSolver, PlacementState
from slicewave.state.lightpath_placement import LightpathPlacementState
from slicewave.state.outcomes import SliceRestoration
from slicewave.state.slice_backups import commit_with_backups, restore_backups

RestorationStep = Callable[[PlacementState, Slice], Outcome | None]  # None if it does not apply to the slice
DrainExemption = Callable[[str], AbstractContextManager[None]]  # takes the id of a slice


class _Restoration:
    """The result of some steps of restoration. Each restored slice occupies its resources in the state."""

    def __init__(self, state: PlacementState, exempt: DrainExemption) -> None:
        self._state = state
        self._exempt = exempt
        self.restored: dict[str | int, Slice] = {}
        self.rejections: dict[str | int, Rejection] = {}  # from the last step that was tried

    def try_steps(self, slices: Sequence[Slice], *steps: RestorationStep) -> None:
        """Restore each of `slices` that is not restored yet, by the first of `steps` that succeeds."""
        for running in slices:
            request = running.request
            for step in steps:
                if request.id in self.restored:
                    break
                with self._exempt(str(request.id)):
                    outcome = step(self._state, running)
                if isinstance(outcome, Placement):
                    self.restored[request.id] = self._state.occupy(request, running.demand, outcome)
                elif outcome is not None:
                    self.rejections[request.id] = outcome

    def list_values(self) -> list[float]:
        """Return the values of the restored slices, in descending order."""
        return sorted(map(_get_value, self.restored.values()), reverse=True)

    def vacate(self) -> None:
        for running in self.restored.values():
            self._state.vacate(running)

    def occupy(self) -> None:
        for running in self.restored.values():
            self._state.occupy(*running)


def restore_slices(
    state: PlacementState,
    solver: PlacementSolver,
    affected: Sequence[Slice],
    is_recovery: bool,
    exempt: DrainExemption,
    before_priority: Callable[[int], None],
    may_switch: bool,
) -> SliceRestoration:
    """Commit new placements for the slices that a failure has interrupted, or new backups after a recovery.

    Slices that can switch to their reserved backups do so first. The others are restored in descending order
    of priority and then of value, and otherwise the oldest first. New backups are sought last, in the same
    order.

    Args:
        state: The compute layer, to which the failure has been applied.
        solver: Places the slices that cannot keep their hosts.
        affected: The slices that the failure released, the oldest first.
        is_recovery: Whether to seek the missing backups of all running slices.
        exempt: Returns a context in which a slice may use the drained elements that it remained on.
        before_priority: Called before the slices of each priority, so that higher flows can go first.
        may_switch: Whether the resources of the slices are still free, as they are not after a pre-emption.
    """
    by_rank = sorted(affected, key=_get_rank, reverse=True)
    switching = _Restoration(state, exempt)
    if may_switch and isinstance(state, LightpathPlacementState):  # its optical layer has done the switching
        switching.restored = {
            running.request.id: running for running in by_rank if state.has_survived(running)
        }
    elif may_switch:
        switching.try_steps(by_rank, _switch_to_backups)
    restored = switching.restored
    pending = [running for running in by_rank if running.request.id not in restored]
    rejections: dict[str | int, Rejection] = {}
    for priority, slices in groupby(pending, key=lambda running: running.request.priority):
        before_priority(priority)
        restoration = _restore_by_value(state, solver, list(slices), exempt)
        restored |= restoration.restored
        rejections |= restoration.rejections
    decisions = []
    for interrupted in by_rank:
        running = restored.get(interrupted.request.id)
        if running is None:
            continue
        with exempt(str(running.request.id)):
            decisions.append(commit_with_backups(state, running))
    if is_recovery:
        unprotected_slices = (state.slices[id] for id in sorted(state.unprotected_slice_ids))
        for running in sorted(unprotected_slices, key=_get_rank, reverse=True):
            with exempt(str(running.request.id)):
                decisions += restore_backups(state, running)
    dropped = [running.request.id for running in by_rank if running.request.id not in restored]
    return SliceRestoration(decisions, {id: rejections[id] for id in dropped})


def _restore_by_value(
    state: PlacementState, solver: PlacementSolver, slices: Sequence[Slice], exempt: DrainExemption
) -> _Restoration:
    """Restore `slices`, which are in descending order of value.

    Rerouting all slices before migrating any causes the least disruption. If that drops a slice while one of
    lower value is rerouted, strict order of value is tried too, and kept if it restores a more valuable one.
    """
    migrate = partial(_migrate_slice, solver)
    rerouting_first = _Restoration(state, exempt)
    rerouting_first.try_steps(slices, _reroute_slice)
    rerouted_values = rerouting_first.list_values()
    rerouting_first.try_steps(slices, migrate)
    dropped = [running for running in slices if running.request.id not in rerouting_first.restored]
    if not dropped or not rerouted_values or _get_value(dropped[0]) <= rerouted_values[-1]:
        return rerouting_first
    if all(_has_no_working_host(state, running) for running in dropped):  # no order restores these
        return rerouting_first
    rerouting_first.vacate()
    strict = _Restoration(state, exempt)
    strict.try_steps(slices, _reroute_slice, migrate)
    if strict.list_values() > rerouting_first.list_values():
        return strict
    strict.vacate()
    rerouting_first.occupy()
    return rerouting_first


def _get_rank(running: Slice) -> tuple[int, float]:
    return running.request.priority, _get_value(running)


def _get_value(running: Slice) -> float:
    return compute_revenue(running.request)


def _migrate_slice(solver: PlacementSolver, state: PlacementState, running: Slice) -> Outcome:
    """Return the solver's placement of the slice: with its backups if they fit, or else without them."""
    request = running.request
    outcome = invoke_solver(state, solver, request)
    if isinstance(outcome, Placement):
        return outcome
    unprotected = remove_protection(request)
    if unprotected is request:
        return outcome
    return _pad_missing_backups(state, invoke_solver(state, solver, unprotected), request)


def _reroute_slice(state: PlacementState, running: Slice) -> Outcome | None:
    """Return the outcome of routing the slice on the same hosts without backups, or None if a host failed."""
    request = running.request
    hosts = running.placement.hosts
    if _has_failed_host(state, running):
        return None
    unprotected = remove_protection(request)
    if request.together:  # its hosts have passed every check on sharing
        unprotected = replace(unprotected, share_nodes=True)
    if isinstance(state, LightpathPlacementState):
        outcome = state.reroute(unprotected, running.placement)
    else:
        outcome = state.route(unprotected, hosts.tolist())
    return _pad_missing_backups(state, outcome, request)


def _has_failed_host(state: PlacementState, running: Slice) -> bool:
    return bool((state.substrate.node_free[running.placement.hosts, 0] == FAILED).any())


def _has_no_working_host(state: PlacementState, running: Slice) -> bool:
    """Return whether every allowed host of some function of the slice has failed."""
    allowed = running.demand.allowed
    return len(allowed) > 0 and not (allowed & ~state.failures.compute_node_mask()).any(axis=1).all()


def remove_protection(request: Request) -> Request:
    """Return `request` with no protected link, which is `request` itself if it has none."""
    if "protected" not in request.list_features():
        return request
    return replace(request, links=[link._replace(protected=False) for link in request.links])


def _pad_missing_backups(state: PlacementState, outcome: Outcome, request: Request) -> Outcome:
    """Convert the `outcome` of `request` without protection to one of `request`, with empty backup paths."""
    if isinstance(outcome, Rejection) or "protected" not in request.list_features():
        return outcome
    return state.expand_placement(request, outcome, outcome.hosts.tolist(), range(len(request.links)))


def _switch_to_backups(state: PlacementState, running: Slice) -> Placement | None:
    """On links, return the placement on the surviving paths and backups, or None if one has neither."""
    partner = running.demand.constraints.partner.tolist()
    hosts = running.placement.hosts
    paths = running.placement.list_paths()
    if not partner or _has_failed_host(state, running):
        return None
    has_failed = [bool((state.substrate.link_free[path] == FAILED).any()) for path in paths]
    for virtual_link, backup in enumerate(partner[: len(running.request.links)]):
        if has_failed[virtual_link]:
            if backup == NONE or has_failed[backup] or not paths[backup]:
                return None
            paths[virtual_link] = paths[backup]
        if backup != NONE and (has_failed[virtual_link] or has_failed[backup]):
            paths[backup] = []
    return Placement.of(hosts.tolist(), paths)
