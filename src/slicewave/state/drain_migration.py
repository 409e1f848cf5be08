"""Migration of the slices and flows on a drained element, make-before-break.

They move in rounds, in descending order of priority. No lightpath is torn down during a round, so its new
ones can be set up beforehand. The next round retries the rest with the capacity that the last one freed.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from slicewave.core.errors import VerificationError
from slicewave.core.undo_log import UndoLog
from slicewave.grooming.analysis.blocking import explain_blocking
from slicewave.grooming.plan import Lightpath
from slicewave.grooming.solver_protocol import OnlineSolver
from slicewave.grooming.state.optical_layer import CarriedFlow
from slicewave.network.failures import Element
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import compute_revenue
from slicewave.placement.state.substrate_state import PlacementSolver
from slicewave.state.drain_set import DrainSet
from slicewave.state.flow_protection import Protection
from slicewave.state.lightpath_placement import LightpathPlacementState
from slicewave.state.network_layers import NetworkLayers
from slicewave.state.outcomes import FlowRestoration, MigrationRound, Remaining, SliceRestoration
from slicewave.state.slice_backups import restore_backups
from slicewave.state.slice_evacuation import SliceEvacuation

_Move = tuple[Literal["slice", "flow"], str]  # with the id


class _RejectedMoveError(Exception):
    """Rolls back the transaction of a move that did not succeed."""


class DrainMigration:
    """Moves everything that can move off one drained element. The caller provides the transaction.

    Args:
        state: The network, which is changed.
        drains: Its drained elements, which include `element`.
        undo_log: The log of its transactions.
        element: The node or link to empty.
        slice_solver: Places the functions that have to move, if there is a compute layer.
        flow_solver: Routes the flows, if there is an optical layer.

    Attributes:
        rounds: The rounds that moved anything. A last one may only add backups.
    """

    def __init__(
        self,
        state: NetworkLayers,
        drains: DrainSet,
        undo_log: UndoLog,
        element: Element,
        slice_solver: PlacementSolver | None,
        flow_solver: OnlineSolver | None,
    ) -> None:
        self.rounds: list[MigrationRound] = []
        self._state = state
        self._drains = drains
        self._undo_log = undo_log
        self._element = element
        self._slice_solver = slice_solver
        self._flow_solver = flow_solver
        self._other_elements = state.drains - {element}
        self._moved_slice_ids: list[str] = []
        self._previous_flows: dict[str, CarriedFlow] = {}  # of the flows that were changed

    def migrate_users(self, flows: FlowRestoration) -> tuple[SliceRestoration, Remaining]:
        """Migrate the users of the element. List the changed flows in `flows`, and return the rest."""
        state = self._state
        while True:
            with self._open_round() as moves:
                remaining = self._run_round(moves)
            if not (moves and any(remaining)):
                break
        with self._open_round() as moves:
            self._seek_lost_backups(moves)
        decisions = []
        for slice_id in self._moved_slice_ids:
            running = state.compute.slices[slice_id]
            decisions.append(state.compute.build_decision(running.request, running.placement))
        self._classify_flows(flows)
        return SliceRestoration(decisions, {}), remaining

    @contextmanager
    def _open_round(self) -> Iterator[list[_Move]]:
        """Hold the active lightpaths during a `with` block, and record the moves that it lists as a round."""
        moves: list[_Move] = []
        set_up: set[Lightpath] = set()
        torn_down: set[Lightpath] = set()
        if self._state.has_optical:
            optical = self._state.optical
            previous_lightpaths = set(optical.flows_by_lightpath)
            with optical.hold_lightpaths(previous_lightpaths):
                yield moves
            set_up = optical.flows_by_lightpath.keys() - previous_lightpaths
            torn_down = previous_lightpaths.difference(optical.flows_by_lightpath)
        else:
            yield moves
        if moves:
            self.rounds.append(MigrationRound(set_up, moves, torn_down))

    def _run_round(self, moves: list[_Move]) -> Remaining:
        """Try once to move each user of the element. Add those that move to `moves`, and return the rest."""
        state = self._state
        users = self._drains.list_users(self._element)
        drains_by_slice, drains_by_flow = self._drains.index_users(self._other_elements)
        remaining = Remaining({}, {})
        ranks: dict[_Move, tuple[int, float]] = {}
        for slice_id in users.slices:
            request = state.compute.slices[slice_id].request
            ranks["slice", slice_id] = request.priority, compute_revenue(request)
        for flow_id in users.flows:  # after the slices of their priority
            ranks["flow", flow_id] = state.optical.flows[flow_id].flow.priority, -1.0
        for kind, user_id in sorted(ranks, key=ranks.__getitem__, reverse=True):
            state.check_interrupt()
            move_user = self._move_slice if kind == "slice" else self._move_flow
            other_drains = (drains_by_slice if kind == "slice" else drains_by_flow).get(user_id)
            reason = move_user(user_id)
            if reason is not None and other_drains:  # it may stay where it could not leave before
                with self._drains.suspend(other_drains):
                    reason = move_user(user_id)
            if reason is None:
                moves.append((kind, user_id))
            else:
                (remaining.slices if kind == "slice" else remaining.flows)[user_id] = reason
        return remaining

    def _move_slice(self, slice_id: str) -> str | None:
        """Move a slice off the drained elements, or return why it cannot move."""
        compute = self._state.compute
        assert self._slice_solver is not None
        running = compute.slices[slice_id]
        with self._undo_log.suspend():  # the search undoes its own trials
            outcome = SliceEvacuation(compute, self._slice_solver, self._drains, running).find_placement()
        if not isinstance(outcome, Placement):
            return self._drains.describe_rejection(outcome).reason
        self._drains.require_unused(running.request, outcome)
        if isinstance(compute, LightpathPlacementState):
            compute.move(running, outcome)
        else:
            compute.release(slice_id)
            compute.commit(running.request, outcome)
        self._moved_slice_ids.append(slice_id)
        return None

    def _move_flow(self, flow_id: str) -> str | None:
        """Move a flow's route or backup off the drained elements, or return why it cannot move."""
        state = self._state
        optical = state.optical
        carried = optical.flows[flow_id]
        if optical.crosses_drain(carried.route):
            if reason := self._reroute_flow(carried):
                return reason
        else:
            had_full_backup = flow_id not in state.unprotected_flow_ids
            optical.release_backup(flow_id)
            state.seek_backup(flow_id)
            if had_full_backup and flow_id in state.unprotected_flow_ids:
                self._reroute_flow(carried, requires_backup=True)
        self._previous_flows[flow_id] = carried
        return None

    def _reroute_flow(self, carried: CarriedFlow, requires_backup: bool = False) -> str | None:
        """Give a flow a new working route, or else change nothing and return the reason."""
        state = self._state
        optical = state.optical
        flow = carried.flow
        assert self._flow_solver is not None
        demand = optical.get_demand(flow)
        for node in (demand.source, demand.target):
            if node in self._drains.node_indices:
                return f'its endpoint "{state.topology.node_names[node]}" is drained'
        try:
            with state.transaction():
                state.release_flow(flow.id)
                if route := optical.find_circuit_route(flow) or self._flow_solver.route(optical, flow):
                    state.add_flow(flow, route)
                elif carried.backup and not optical.crosses_drain(carried.backup):
                    with suppress(VerificationError):
                        state.add_stored_flow(flow, carried.backup, Protection(switched=True))
                        state.seek_backup(flow.id)
                if flow.id not in optical.flows:
                    raise _RejectedMoveError(explain_blocking(optical, flow))
                if requires_backup and flow.id in state.unprotected_flow_ids:
                    raise _RejectedMoveError("its new route has no backup")
        except _RejectedMoveError as error:
            return str(error)
        return None

    def _seek_lost_backups(self, moves: list[_Move]) -> None:
        """Seek missing backups in the capacity that the old routes have freed, and list those found."""
        state = self._state
        drains_by_slice, drains_by_flow = self._drains.index_users(self._other_elements)
        for slice_id in list(self._moved_slice_ids):
            if slice_id in state.compute.unprotected_slice_ids:
                with self._drains.suspend(drains_by_slice.get(slice_id, ())):
                    if restore_backups(state.compute, state.compute.slices[slice_id]):
                        self._moved_slice_ids.remove(slice_id)
                        self._moved_slice_ids.append(slice_id)
                        moves.append(("slice", slice_id))
        for flow_id in sorted(state.unprotected_flow_ids, key=self._rank_flow):
            if flow_id in self._previous_flows or state.get_protection(flow_id).may_lack_capacity:
                state.check_interrupt()
                carried = state.optical.flows[flow_id]
                with self._drains.suspend(drains_by_flow.get(flow_id, ())):
                    state.seek_backup(flow_id)
                if state.optical.flows[flow_id].backup != carried.backup:
                    self._previous_flows.setdefault(flow_id, carried)
                    moves.append(("flow", flow_id))

    def _rank_flow(self, flow_id: str) -> tuple[int, str]:
        return -self._state.optical.flows[flow_id].flow.priority, flow_id

    def _classify_flows(self, flows: FlowRestoration) -> None:
        for flow_id, previous in self._previous_flows.items():
            route = self._state.optical.flows[flow_id].route
            if route == previous.route:
                flows.backup_changed.append(flow_id)
            elif route == previous.backup:
                flows.switched.append(flow_id)
            else:
                flows.rerouted.append(flow_id)
