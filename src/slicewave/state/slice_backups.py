"""Adding the backups that a protected slice lacks.

On links, the search needs the slice to be vacated. On lightpaths, it runs beside the slice's carried routes.
"""

from slicewave.network.events import Record
from slicewave.placement.model.arrays import Placement
from slicewave.placement.routing.links import add_backups
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import PlacementState
from slicewave.state.lightpath_placement import LightpathPlacementState


def commit_with_backups(state: PlacementState, running: Slice) -> Record:
    """Commit `running`, which is occupied, with any missing backups that fit. Return its decision."""
    if isinstance(state, LightpathPlacementState):
        running = state.reserve_missing_backups(running)
        state.commit_occupied(running)
        return state.build_decision(running.request, running.placement)
    state.vacate(running)
    placement = _add_backup_paths(state, running)
    state.commit(running.request, placement)
    return state.build_decision(running.request, placement)


def restore_backups(state: PlacementState, running: Slice) -> list[Record]:
    """Commit any missing backups of the slice `running` that fit. Return its new decision, or no decision."""
    if isinstance(state, LightpathPlacementState):
        protected = state.reserve_missing_backups(running)
        if protected is running:
            return []
        state.commit_occupied(protected)
        return [state.build_decision(running.request, protected.placement)]
    placement = preview_backups(state, running, running.placement)
    if placement.list_paths() == running.placement.list_paths():
        return []
    state.release(running.request.id)
    state.commit(running.request, placement)
    return [state.build_decision(running.request, placement)]


def preview_backups(state: PlacementState, running: Slice, placement: Placement) -> Placement:
    """Return `placement` with the missing backups that would fit if it replaced that of `running`."""
    moved = running._replace(placement=placement)
    if isinstance(state, LightpathPlacementState):
        state.exchange_routes(running, moved)
        moved = state.reserve_missing_backups(moved)
        state.exchange_routes(moved, running)
        return moved.placement
    state.vacate(running)
    placement = _add_backup_paths(state, moved)
    state.occupy(*running)
    return placement


def _add_backup_paths(state: PlacementState, running: Slice) -> Placement:
    """Return the placement on links of `running`, which is vacated, with any missing backups that fit."""
    if not len(running.demand.constraints.partner):
        return running.placement
    path_search, draft, _, _ = state.get_workspace(running.request)
    add_backups(state.substrate, running.demand, path_search, running.placement, draft)
    return draft.copy_trimmed(running.demand)
