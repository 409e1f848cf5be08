"""The layers of a network, its failures and drains, and the changes to them that need no solver."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager

from slicewave.core.errors import InputError, VerificationError
from slicewave.core.undo_log import UndoLog
from slicewave.grooming.flows import Flow
from slicewave.grooming.online.protection import protect_flow
from slicewave.grooming.plan import Lightpath, Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.solver_protocol import OnlineSolver
from slicewave.grooming.state import FlowMove, GroomingState, Outage
from slicewave.network.events import Event
from slicewave.network.failures import Element, FailureSet
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Request
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import PlacementState, Transport
from slicewave.state.drain_set import DrainSet
from slicewave.state.flow_protection import Protection
from slicewave.state.lightpath_ids import LightpathIds
from slicewave.state.lightpath_placement import LightpathPlacementState
from slicewave.state.outcomes import Users
from slicewave.state.slice_routes import LINK_FLOW_PREFIX, RoutedPlacement


class NetworkLayers:
    """Holds both layers, and adds and releases slices and flows whose placements and routes are given.

    `NetworkState` adds the operations that ask solvers, and documents the arguments.
    """

    def __init__(
        self,
        topology: Topology,
        has_compute: bool = True,
        optical_problem: Problem | None = None,
        transport: Transport = "links",
        flow_solver: OnlineSolver | None = None,
    ) -> None:
        self.topology = topology
        self.transport = transport
        self.failures = FailureSet(topology)
        # A long operation calls this before each slice or flow. If it raises, the operation is rolled back.
        self.check_interrupt: Callable[[], None] = _ignore_interrupt
        self._undo_log = UndoLog()
        self.optical_problem = optical_problem
        self._compute: PlacementState | None = None
        self._optical = None
        self._unprotected_reasons: dict[str, str] = {}
        self._lightpath_ids = LightpathIds(self._undo_log)
        self._torn_down: list[Lightpath] = []  # in the open transaction; they keep their ids until it ends
        if optical_problem is not None:
            self.failures.nodes = optical_problem.failed_nodes
            self.failures.links = optical_problem.failed_links
            self._optical = GroomingState.from_problem(optical_problem, self.failures, self._undo_log)
        if has_compute and transport == "lightpaths":
            self._compute = LightpathPlacementState(self.optical, self._undo_log, flow_solver)
        elif has_compute:
            self._compute = PlacementState(topology, self.failures, self._undo_log)
        if self._compute is not None and (self.failures.nodes or self.failures.links):
            self._compute.apply_failures()
        self._drains = DrainSet(self.failures, self._compute, self._optical, self._undo_log)

    @property
    def compute(self) -> PlacementState:
        """The compute layer: residual node resources and link bandwidth, and the running slices."""
        if self._compute is None:
            raise InputError("this state has no compute layer; create it with has_compute=True")
        return self._compute

    @property
    def optical(self) -> GroomingState:
        """The optical layer: the spectrum, the lightpaths and the carried flows."""
        if self._optical is None:
            raise InputError("this state has no optical layer; create it with an optical_problem")
        return self._optical

    @property
    def has_compute(self) -> bool:
        """Whether the state has a compute layer."""
        return self._compute is not None

    @property
    def has_optical(self) -> bool:
        """Whether the state has an optical layer."""
        return self._optical is not None

    @property
    def drains(self) -> frozenset[Element]:
        """The kind and the id of each drained node and link."""
        return self.failures.drains

    @property
    def unprotected_flow_ids(self) -> Collection[str]:
        """The carried flows that ask for protection, and have no fully disjoint backup."""
        return self._unprotected_reasons.keys()

    def get_protection(self, flow_id: str) -> Protection:
        """Return the backup of a carried flow, or the reason why it lacks one."""
        carried = self.optical.flows[flow_id]
        reason = self._unprotected_reasons.get(flow_id)
        return Protection(carried.backup, carried.shared_risks, reason, carried.switched)

    @contextmanager
    def transaction(self, dry_run: bool = False) -> Iterator[None]:
        """Make the changes in a `with` block atomic, in both layers and in the failure set.

        They are rolled back if the block raises an exception, or if `dry_run` is set. Transactions nest.
        """
        try:
            with self._undo_log.transaction(dry_run):
                yield
        finally:
            self._discard_unused_ids()

    def add_slice(
        self, request: Request, placement: Placement, lightpath_ids: Iterable[tuple[Lightpath, str]] = ()
    ) -> None:
        """Commit `request` with a given placement, such as a stored one.

        Args:
            request: The slice.
            placement: Its hosts and paths. On lightpaths, it has its routes and backups too.
            lightpath_ids: The stored id of each of its lightpaths, which is kept.

        Raises:
            VerificationError: `placement` does not fit.
        """
        self.compute.commit(request, placement)
        self.restore_lightpath_ids(lightpath_ids)

    def release_slice(self, slice_id: str) -> tuple[Lightpath, ...]:
        """Free the resources of a slice, if it is running, and return the lightpaths that were torn down."""
        compute = self.compute
        if slice_id not in compute.slices:
            return ()
        placement = compute.release(slice_id).placement
        if not isinstance(placement, RoutedPlacement):
            return ()
        active = self.optical.flows_by_lightpath
        torn_down = tuple([lightpath for lightpath in placement.list_lightpaths() if lightpath not in active])
        if self._lightpath_ids:
            self._torn_down += torn_down
            self._discard_unused_ids()
        return torn_down

    def add_existing_flows(self) -> None:
        """Carry each flow of `optical_problem` that its existing plan routes, on that route and backup."""
        problem = self.optical_problem
        if problem is None:
            return
        existing = problem.existing
        for flow in problem:
            if flow.id not in existing.chains:
                continue
            partial_backup = existing.partial_backups.get(flow.id)
            is_exposed = flow.protected and flow.id not in existing.backups
            protection = Protection(
                backup=existing.get_backup_route(flow.id) if flow.id in existing.backup_chains else (),
                shared_risks=partial_backup.shared_risks if partial_backup else (),
                unprotected_reason="the existing plan has no disjoint backup for it" if is_exposed else None,
            )
            self.add_stored_flow(flow, existing.route(flow.id), protection)

    def add_flow(self, flow: Flow, route: Route) -> None:
        """Carry `flow` on `route`, and seek a backup if the flow is protected.

        A protected flow may get another working route, if `route` leaves no disjoint path.

        Raises:
            InputError: On lightpaths, the id of `flow` has the form that the links of slices use.
            VerificationError: `route` violates a constraint, or crosses a drained element.
        """
        if self.is_link_flow(flow.id):
            raise InputError(
                f'flow "{flow.id}": ids that start with "{LINK_FLOW_PREFIX}" are reserved for the links of '
                "slices; give it another id"
            )
        if self.failures.drains and self.optical.crosses_drain(route):
            raise VerificationError(f'the route of flow "{flow.id}" crosses a drained link or node')
        if not flow.protected:
            self.optical.add(flow, route)
            return
        with self.transaction():
            self.optical.add(flow, route)
            self._set_unprotected_reason(flow.id, protect_flow(self.optical, flow.id, may_move=True))

    def add_stored_flow(
        self,
        flow: Flow,
        route: Route,
        protection: Protection,
        lightpath_ids: Iterable[tuple[Lightpath, str]] = (),
    ) -> None:
        """Carry a flow exactly as it was stored, without seeking a backup.

        Args:
            flow: The flow.
            route: Its working route.
            protection: Its backup, or the reason why it has none.
            lightpath_ids: The stored id of each of its lightpaths, which is kept.

        Raises:
            VerificationError: A route violates a constraint.
        """
        with self.transaction():
            self.optical.add(flow, route, protection.switched)
            if protection.backup:
                self.optical.protect(flow.id, protection.backup, protection.shared_risks)
            self._set_unprotected_reason(flow.id, protection.unprotected_reason)
            self.restore_lightpath_ids(lightpath_ids)

    def release_flow(self, flow_id: str) -> tuple[Lightpath, ...]:
        """Remove a flow if it is carried, and return the lightpaths that were torn down."""
        optical = self.optical
        if flow_id not in optical.flows or self.is_link_flow(flow_id):
            return ()
        torn_down = optical.release(flow_id)
        if self._unprotected_reasons:
            self._set_unprotected_reason(flow_id, None)
        if self._lightpath_ids:
            self._torn_down += torn_down
            self._discard_unused_ids()
        return torn_down

    def move_flow(self, flow_id: str, route: Route) -> FlowMove:
        """Give a carried flow the working route `route`, as `OpticalLayer.move` does.

        Raises:
            InputError: The flow is not carried, or is a link of a slice.
            VerificationError: `route` violates a constraint, or crosses a drained element.
        """
        if self.is_link_flow(flow_id):
            raise InputError(f'flow "{flow_id}" is a link of a slice, so it moves only with that slice')
        if self.optical.crosses_drain(route):
            raise VerificationError(f'the route of flow "{flow_id}" crosses a drained link or node')
        with self.transaction():
            move = self.optical.move(flow_id, route)
            self._torn_down += move.torn_down
        return move

    def get_lightpath_id(self, lightpath: Lightpath) -> str:
        """Return the stable id of an active lightpath, which is assigned when it is first asked for.

        A lightpath that is torn down in a transaction keeps its id until that transaction ends.
        """
        lightpath_id = self._lightpath_ids.get_id(lightpath)
        if lightpath_id is None:
            first_flow_id = min(self.optical.flows_by_lightpath[lightpath], default="")
            lightpath_id = self._lightpath_ids.assign_id(lightpath, first_flow_id)
        return lightpath_id

    def restore_lightpath_ids(self, lightpath_ids: Iterable[tuple[Lightpath, str]]) -> None:
        """Give each active lightpath in `lightpath_ids` its stored id, unless it has one already."""
        for lightpath, lightpath_id in lightpath_ids:
            self._lightpath_ids.restore_id(lightpath, lightpath_id)

    def load_failures(self, events: Iterable[Event]) -> None:
        """Apply resolved `events` that affect no running slice or flow, without any restoration."""
        for event in events:
            self._update_failures(event)

    def load_drains(self, elements: Iterable[Element]) -> None:
        """Make exactly `elements` drained, such as stored ones, without any migration.

        Raises:
            InputError: One of `elements` is not in the topology.
        """
        self._drains.set_elements([self._resolve_element(*element) for element in elements])

    def list_users(self, kind: str, element_id: str) -> Users:
        """Return the slices and flows with a host, a route or a backup on a node or link.

        The arguments are those of `start_drain`.
        """
        return self._drains.list_users(self._resolve_element(kind, element_id))

    def seek_backup(self, flow_id: str) -> None:
        """Give a carried flow that has no fully disjoint backup the best one that fits its working route."""
        self._set_unprotected_reason(flow_id, protect_flow(self.optical, flow_id))

    def list_flow_ids(self) -> list[str]:
        """Return the sorted ids of the carried flows, without the links of slices."""
        flow_ids = self.optical.flows if self.has_optical else ()
        return sorted(flow_id for flow_id in flow_ids if not self.is_link_flow(flow_id))

    def is_link_flow(self, flow_id: str) -> bool:
        """Return whether `flow_id` has the form of the optical flows that carry the links of slices."""
        return self.transport == "lightpaths" and flow_id.startswith(LINK_FLOW_PREFIX)

    def _resolve_element(self, kind: str, element_id: str) -> Element:
        if kind not in ("node", "link"):
            raise InputError(f'kind must be "node" or "link", got {kind!r:.60}')
        event = Event(0, "fail", **{kind: element_id}).resolve_ids(self.topology)
        return kind, getattr(event, kind)

    def _update_failures(self, event: Event) -> tuple[list[Slice], Outage]:
        """Apply `event` to the failure set and both layers, which release whatever it interrupts."""
        with self._drains.suspend(self.drains):
            if self.failures.is_changed_by(event):
                self.failures.apply_event(event)
                self._undo_log.record(self.failures.apply_event, event.invert_action())
            outage = Outage((), ()) if self._optical is None else self._optical.apply_failures()
            for carried in outage.flows:
                self._set_unprotected_reason(carried.flow.id, None)
            if isinstance(self._compute, LightpathPlacementState):
                return self._compute.apply_outage(outage)
            return [] if self._compute is None else self._compute.apply_failures(), outage

    def _set_unprotected_reason(self, flow_id: str, reason: str | None) -> None:
        previous_reason = self._unprotected_reasons.pop(flow_id, None)
        self._undo_log.record(self._set_unprotected_reason, flow_id, previous_reason)
        if reason is not None:
            self._unprotected_reasons[flow_id] = reason

    def _discard_unused_ids(self) -> None:
        """Free the ids of the lightpaths that were torn down, unless a transaction may yet restore them."""
        if self._torn_down and not self._undo_log.is_recording:
            for lightpath in self._torn_down:
                if lightpath not in self.optical.flows_by_lightpath:
                    self._lightpath_ids.discard_id(lightpath)
            self._torn_down.clear()


def _ignore_interrupt() -> None:
    """Let every operation run to its end."""
