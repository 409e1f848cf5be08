"""The state of a network: its compute layer, its optical layer and its failures, with transactions."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from slicewave.core.errors import InputError
from slicewave.grooming.dynamic.moves.planner import FlowMovePlanner
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.solver_protocol import OnlineSolver
from slicewave.grooming.state import FlowMove, Outage
from slicewave.network.events import Event
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Request
from slicewave.placement.state.substrate_state import PlacementSolver
from slicewave.state.drain_migration import DrainMigration
from slicewave.state.flow_rollback import revert_flows
from slicewave.state.lightpath_placement import LightpathPlacementState
from slicewave.state.network_layers import NetworkLayers
from slicewave.state.outcomes import (
    Drain,
    FlowAdmission,
    FlowRestoration,
    Preemption,
    Remaining,
    Restoration,
    SliceRestoration,
)
from slicewave.state.preemption import FlowPreemptionSearch, SlicePreemptionSearch, Victim, list_victims
from slicewave.state.restorer import Restorer
from slicewave.state.slice_admission import Admission, decide_admission
from slicewave.state.slice_migration import MigrationPlanner, Proposal

__all__ = ["FlowRestoration", "NetworkState", "Restoration"]

_MAX_BACKUP_RETRIES = 32  # after one release; each is a search of up to a millisecond


class NetworkState(NetworkLayers):
    """The slices and flows that a network carries, and the nodes and links that have failed or are drained.

    The simulators, the environments and the controller change a network only through this class. Solvers
    read one layer, `compute` or `optical`, and propose a placement or a route. Each method here takes effect
    completely or not at all, and `transaction` extends that to any sequence of calls.

    Args:
        topology: The network.
        has_compute: Whether the state has a compute layer, which needs CPU, and on links bandwidth.
        optical_problem: The rules, periods, existing lightpaths and failures of the optical layer. Its flows
            are not added. Without it, the state has no optical layer.
        transport: What carries the virtual links of slices. "links" have a bandwidth of their own. On
            "lightpaths", slices and flows share the capacity of the optical layer.
        flow_solver: On lightpaths, routes the virtual links between the hosts that a placement solver chose.
            Without it, a solver that sees both layers chooses the routes too.

    Raises:
        InputError: `topology` lacks a capacity that the compute layer needs, or `transport` does not suit
            the other arguments.
    """

    @classmethod
    def from_optical_problem(cls, problem: Problem) -> "NetworkState":
        """Return a state that has only the optical layer of `problem`."""
        return cls(problem.topology, has_compute=False, optical_problem=problem)

    def admit_slice(
        self,
        request: Request,
        solver: PlacementSolver,
        replaces: str | None = None,
        mover: MigrationPlanner | None = None,
        flow_solver: OnlineSolver | None = None,
    ) -> Admission:
        """Ask `solver` to place `request`, and commit the placement if it finds one.

        Args:
            request: The slice to place.
            solver: Proposes the placement.
            replaces: The id of a running slice that `request` resizes.
            mover: Migrates running slices, if `request` does not fit otherwise. If that fails too, a request
                with `preempt` displaces the least set of lower priority that admits it.
            flow_solver: On lightpaths, routes the displaced flows again. The default is as for `apply_event`.

        Returns:
            The outcome, with what was replaced, migrated or pre-empted. A rejection changes nothing.

        Raises:
            VerificationError: `solver` proposed a placement that does not fit, or uses a drained element.
        """
        compute = self.compute
        plan_preemption = partial(self._plan_slice_preemption, solver, replaces) if request.preempt else None
        admission = decide_admission(compute, solver, request, replaces, mover, plan_preemption)
        outcome = admission.outcome
        if not isinstance(outcome, Placement):
            return admission._replace(outcome=self._drains.describe_rejection(outcome))
        if self.failures.drains:
            self._drains.require_unused(request, outcome)
            for migrated in admission.moves:
                self._drains.require_unused(migrated.request, migrated.placement)
        if admission.replaced is None and not admission.moves and not admission.victims:
            compute.commit(request, outcome)
            return admission

        def commit_admission() -> None:
            if admission.replaced:
                self.release_slice(str(admission.replaced.request.id))
            for migrated in admission.moves:
                self.release_slice(str(migrated.request.id))
            compute.commit(request, outcome)
            for migrated in admission.moves:
                compute.commit(migrated.request, migrated.placement)

        if admission.victims:
            preemption = self._displace_victims(admission.victims, commit_admission, solver, flow_solver)
            return admission._replace(preemption=preemption)
        with self.transaction():
            commit_admission()
        return admission

    def admit_flow(
        self,
        flow: Flow,
        solver: OnlineSolver,
        slice_solver: PlacementSolver | None = None,
        mover: FlowMovePlanner | None = None,
    ) -> FlowAdmission:
        """Ask `solver` to route `flow`, and carry it if there is a route.

        If there is none, `mover` moves running flows. If that fails too, a flow with `preempt` displaces the
        least set of lower priority that admits it. Nothing is moved or displaced for its backup.

        Args:
            flow: A flow whose id is not carried.
            solver: Routes `flow`, and the flows that it displaces.
            slice_solver: On lightpaths, places the displaced slices again. Without it, none is displaced.
            mover: Plans make-before-break moves of running flows. The links of slices do not move.

        Returns:
            Its working route, with what it moved or pre-empted. A blocked flow changes nothing.

        Raises:
            InputError: `flow` is invalid on this network.
        """
        optical = self.optical
        route = solver.route(optical, flow)
        victims: list[Victim] = []
        moves: tuple[FlowMove, ...] = ()
        if not route and mover:
            moves, route = self._plan_flow_moves(flow, solver, mover)
        if not route and flow.preempt:
            has_slices = slice_solver is not None and self.has_compute and self.transport == "lightpaths"
            candidates = list_victims(self, flow.priority, has_slices, has_flows=True)
            victims, route = FlowPreemptionSearch(self, candidates, flow, solver).find_victims() or ([], None)
        if not route:
            return FlowAdmission(None)
        preemption = None
        if victims:
            preemption = self._displace_victims(
                victims, partial(self.add_flow, flow, route), slice_solver, solver
            )
        elif moves:
            with self.transaction():
                moves = tuple(self.move_flow(move.flow_id, move.route) for move in moves)
                self.add_flow(flow, route)
        else:
            self.add_flow(flow, route)
        if flow.protected:  # its route may have changed, to leave a disjoint path
            route = optical.flows[flow.id].route
        return FlowAdmission(route, preemption, moves)

    def apply_event(
        self,
        event: Event,
        slice_solver: PlacementSolver | None = None,
        flow_solver: OnlineSolver | None = None,
    ) -> Restoration:
        """Fail or recover a node or link, and restore the slices and flows that this affects.

        Args:
            event: The failure or recovery. Its time is not used.
            slice_solver: Places the slices that cannot keep their hosts. Required with a compute layer.
            flow_solver: Routes the flows that cannot switch to a backup. Required with an optical layer,
                except on lightpaths, where the default is the one that routes the links of slices.

        Raises:
            InputError: `event` names no node or link of the topology, or a required solver is missing.
        """
        event = event.resolve_ids(self.topology)
        self._require_solvers(slice_solver, flow_solver)
        with self._open_restorer(slice_solver, flow_solver) as restorer:
            affected_slices, outage = self._update_failures(event)
            slices = restorer.restore(affected_slices, outage, is_recovery=event.action == "recover")
        return Restoration(event, slices, restorer.flows)

    def start_drain(
        self,
        kind: str,
        element_id: str,
        slice_solver: PlacementSolver | None = None,
        flow_solver: OnlineSolver | None = None,
    ) -> Drain:
        """Admit nothing new on a node or link, and migrate what is there, make-before-break.

        What cannot move stays where it is. Calling this again retries it.

        Args:
            kind: "node" or "link".
            element_id: The id of the link, or the id or unique label of the node.
            slice_solver: Places the functions that have to move. Required as for `apply_event`.
            flow_solver: Routes the flows that have to move. Required as for `apply_event`.

        Raises:
            InputError: There is no such element, or a required solver is missing.
        """
        element = self._resolve_element(kind, element_id)
        self._require_solvers(slice_solver, flow_solver)
        flow_solver = flow_solver or self._get_default_flow_solver()
        with self._record_flow_changes() as flows, self._drains.roll_back_without_drains():
            self._drains.set_elements(self.drains | {element})
            migration = DrainMigration(self, self._drains, self._undo_log, element, slice_solver, flow_solver)
            slices, remaining = migration.migrate_users(flows)
        return Drain(slices, flows, remaining, migration.rounds)

    def end_drain(
        self,
        kind: str,
        element_id: str,
        slice_solver: PlacementSolver | None = None,
        flow_solver: OnlineSolver | None = None,
    ) -> Drain:
        """Make a drained node or link usable again, and seek missing backups. No working route moves.

        The arguments and errors are those of `start_drain`.
        """
        element = self._resolve_element(kind, element_id)
        with self.transaction():
            self._drains.set_elements(self.drains - {element})
            return self.seek_missing_backups(slice_solver, flow_solver)

    def seek_missing_backups(
        self, slice_solver: PlacementSolver | None = None, flow_solver: OnlineSolver | None = None
    ) -> Drain:
        """Seek a backup for each slice and flow that lacks one, as after a recovery.

        The solvers are required as for `apply_event`. The result has no `remaining`.
        """
        self._require_solvers(slice_solver, flow_solver)
        with self._open_restorer(slice_solver, flow_solver) as restorer:
            slices = restorer.restore([], Outage((), ()), is_recovery=True)
        return Drain(slices, restorer.flows, Remaining({}, {}))

    def _plan_flow_moves(
        self, flow: Flow, solver: OnlineSolver, mover: FlowMovePlanner
    ) -> tuple[tuple[FlowMove, ...], Route | None]:
        """Return moves with the route that `solver` gives `flow` after them, or neither. Nothing changes."""
        moves = mover.plan_moves(self.optical, flow, self.list_flow_ids())
        if not moves:
            return (), None
        with self.transaction(dry_run=True):
            for move in moves:
                self.move_flow(move.flow_id, move.route)
            route = solver.route(self.optical, flow)
        return (moves, route) if route else ((), None)

    def seek_backups_near(self, node_ids: Iterable[str], excluded_id: str | None = None) -> Drain | None:
        """Seek the backups that flows lack for want of capacity, after a release has freed some.

        To bound the time, at most 32 flows are tried: those with the most endpoints in `node_ids`.

        Args:
            node_ids: The nodes of the lightpaths that have more free capacity, or were torn down.
            excluded_id: A flow that is not to be tried.

        Returns:
            The flows that got a backup, or None if there was nothing to try.
        """
        nearby_ids = set(node_ids if self.unprotected_flow_ids else ())
        flow_ids = self.unprotected_flow_ids if nearby_ids else ()
        flow_ids = [id for id in flow_ids if id != excluded_id and self.get_protection(id).may_lack_capacity]
        if not flow_ids:
            return None

        def rank_by_distance(flow_id: str) -> tuple[int, int, str]:
            flow = self.optical.flows[flow_id].flow
            return -len(nearby_ids & {flow.source, flow.target}), -flow.priority, flow_id

        with self._open_restorer(None, None) as restorer:
            restorer.seek_backups(heapq.nsmallest(_MAX_BACKUP_RETRIES, flow_ids, key=rank_by_distance))
        return Drain(SliceRestoration([], {}), restorer.flows, Remaining({}, {}))

    def _plan_slice_preemption(
        self, solver: PlacementSolver, replaced_id: str | None, request: Request
    ) -> tuple[list[Victim], Proposal] | None:
        victims = list_victims(self, request.priority, True, has_flows=self.transport == "lightpaths")
        victims = [victim for victim in victims if not (victim.is_slice and victim.id == replaced_id)]
        return SlicePreemptionSearch(self, victims, request, solver).find_victims()

    def _displace_victims(
        self,
        victims: Sequence[Victim],
        commit_request: Callable[[], None],
        slice_solver: PlacementSolver | None,
        flow_solver: OnlineSolver | None,
    ) -> Preemption:
        """Release `victims`, call `commit_request`, and place as many of them again as fit."""
        with self._open_restorer(slice_solver, flow_solver) as restorer:
            displaced_slices = [self.compute.release(victim.id) for victim in victims if victim.is_slice]
            displaced_flows = [
                self.optical.flows[victim.id].flow for victim in victims if not victim.is_slice
            ]
            for flow in displaced_flows:
                self.release_flow(flow.id)
            commit_request()
            slices = restorer.place_again(displaced_slices, displaced_flows[::-1])
        return Preemption(slices, restorer.flows)

    def _require_solvers(
        self, slice_solver: PlacementSolver | None, flow_solver: OnlineSolver | None
    ) -> None:
        """Raise InputError unless each layer has a solver, or a default one."""
        flow_solver = flow_solver or self._get_default_flow_solver()
        for layer, solver in ((self._compute, slice_solver), (self._optical, flow_solver)):
            if layer is not None and solver is None:
                raise InputError(
                    "restoration needs a solver for each layer: give slice_solver or flow_solver"
                )

    def _get_default_flow_solver(self) -> OnlineSolver | None:
        if isinstance(self._compute, LightpathPlacementState):
            return self._compute.flow_solver or self._compute.default_flow_solver
        return None

    @contextmanager
    def _open_restorer(
        self, slice_solver: PlacementSolver | None, flow_solver: OnlineSolver | None
    ) -> Iterator[Restorer]:
        """Open a transaction, and yield the restorer of what the `with` block releases."""
        with self._record_flow_changes() as flows:
            flow_solver = flow_solver or self._get_default_flow_solver()
            yield Restorer(self, self._drains, slice_solver, flow_solver, flows)

    @contextmanager
    def _record_flow_changes(self) -> Iterator[FlowRestoration]:
        """Open a transaction, and yield a result to fill in. Its lightpaths are set when the block ends."""
        flows = FlowRestoration.create_empty()
        if not self.has_optical:
            with self.transaction():
                yield flows
            return
        optical = self.optical
        previous_lightpaths = set(optical.flows_by_lightpath)
        previous_flows = dict(optical.flows)
        with (
            self.transaction(),
            self._undo_log.merge_entries(optical, revert_flows, optical, self._drains, previous_flows),
        ):
            yield flows
            flows.set_up.update(optical.flows_by_lightpath.keys() - previous_lightpaths)
            flows.torn_down.update(previous_lightpaths.difference(optical.flows_by_lightpath))
            self._torn_down += flows.torn_down
