"""The network between an existing plan and a new one. It takes single steps, and records them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from slicewave.core.errors import VerificationError
from slicewave.core.undo_log import UndoLog
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Lightpath, Plan, Risk, Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.scheduling.retune_order import find_earlier_retunes
from slicewave.grooming.search.weights import Weights
from slicewave.grooming.state import GroomingState
from slicewave.grooming.work_order import Action, Step, adopt_backup_endpoints

_MIN_LIGHTPATH_WEIGHTS = Weights(lightpath=1).array()


class Routing(NamedTuple):
    """The routes of one flow. An interrupted flow has none."""

    route: Route = ()
    backup: Route = ()
    shared_risks: tuple[Risk, ...] = ()

    def has_same_routes(self, other: "Routing") -> bool:
        """Return whether `other` differs at most in `shared_risks`, which depend on `protect_against`."""
        return (self.route, self.backup) == (other.route, other.backup)


class Conflicts(NamedTuple):
    """The ids of the flows that keep another flow from taking a routing."""

    routes: list[str]  # their working routes must move
    backups: list[str]  # only their backups must


class _RollbackError(Exception):
    """Ends a transaction whose change has failed."""


def get_routing(plan: Plan, flow_id: str, one_way: bool) -> Routing:
    """Return the routes of a flow that `plan` carries, with their lightpaths in canonical form."""
    route, backup = (
        tuple(lightpath.canonicalise(one_way) for lightpath in lightpaths)
        for lightpaths in (plan.route(flow_id), plan.get_backup_route(flow_id))
    )
    partial_backup = plan.partial_backups.get(flow_id)
    return Routing(route, backup, partial_backup.shared_risks if partial_backup else ())


class TransitionState:
    """The lightpaths and flows after the steps so far. It starts with the existing lightpaths and no flows.

    Args:
        problem: The result of `build_initial_problem`.
        plan: The new plan.

    Attributes:
        steps: The steps that were taken.
        obsolete_lightpaths: The id of each active lightpath that is yet to be torn down or retuned.
        pending_lightpaths: The id of each lightpath of `plan` that is yet to be set up or retuned.
        final_routings: By the id of each flow that is in service in both plans, its routes in `plan`.
    """

    def __init__(self, problem: Problem, plan: Plan) -> None:
        self._undo_log = UndoLog()
        self._optical = GroomingState.from_problem(problem, undo_log=self._undo_log)
        self._part_names = {mode.name: mode.part_name for mode in problem.rules.modes}
        self._idle_transceivers: Counter[tuple[str, str | None]] = Counter()  # by node id and part name
        for transceiver, count in problem.spares.items():
            self._idle_transceivers[transceiver] = count
        old_ids, new_ids = (
            {
                lightpath.canonicalise(problem.rules.one_way): lightpath_id
                for lightpath, lightpath_id in zip(source.lightpaths, source.lightpath_ids, strict=True)
            }
            for source in (problem.existing, plan)
        )
        self._active_ids = dict(old_ids)
        self.obsolete_lightpaths = {key: value for key, value in old_ids.items() if new_ids.get(key) != value}
        self.pending_lightpaths = {key: value for key, value in new_ids.items() if old_ids.get(key) != value}
        old_by_id = {lightpath_id: key for key, lightpath_id in self.obsolete_lightpaths.items()}
        self._before_retune = {
            key: old_by_id[lightpath_id]
            for key, lightpath_id in self.pending_lightpaths.items()
            if lightpath_id in old_by_id
        }
        self._earlier_retunes = find_earlier_retunes(self._before_retune, problem.rules)
        self.final_routings: dict[str, Routing] = {}
        self.steps: list[Step] = []
        self._final_flows: dict[str, Flow] = {}
        self._group_members: defaultdict[str, list[str]] = defaultdict(list)
        self._marks: list[tuple[str, str]] = []  # the field of the next step, and the flow id to list in it

    # The initial state

    def load_flow(self, flow: Flow, route: Route) -> None:
        """Carry a flow in service. Raises VerificationError if it does not fit."""
        self._optical.add(flow, route)

    def load_backup(self, flow_id: str, routing: Routing) -> None:
        """Reserve the backup of a flow in service. Raises VerificationError if it does not fit."""
        self._optical.protect(flow_id, routing.backup, routing.shared_risks)

    def set_final_routing(self, flow: Flow, planned_flow: Flow, routing: Routing) -> None:
        """State where a flow in service is to end up."""
        self.final_routings[flow.id] = routing
        self._final_flows[flow.id] = adopt_backup_endpoints(flow, planned_flow)
        if flow.disjoint_group is not None:
            self._group_members[flow.disjoint_group].append(flow.id)

    # Queries

    def get_routing(self, flow_id: str) -> Routing:
        """Return the current routes of a flow."""
        carried = self._optical.flows.get(flow_id)
        return Routing(carried.route, carried.backup, carried.shared_risks) if carried else Routing()

    def is_active(self, lightpaths: Iterable[Lightpath]) -> bool:
        """Return whether all of `lightpaths` are set up."""
        return all(lightpath in self._active_ids for lightpath in lightpaths)

    def has_final_route(self, flow_id: str) -> bool:
        """Return whether a flow is on its working route of the new plan."""
        return self.get_routing(flow_id).route == self.final_routings[flow_id].route

    def list_pending_flows(self) -> list[str]:
        """Return the ids of the flows whose routes are not final, the interrupted ones first."""
        flow_ids = [
            key
            for key, final in self.final_routings.items()
            if not final.has_same_routes(self.get_routing(key))
        ]
        return sorted(flow_ids, key=self._optical.flows.__contains__)

    def list_flows_on(self, lightpaths: Iterable[Lightpath]) -> list[str]:
        """Return the ids of the flows whose working route or backup uses any of the active `lightpaths`."""
        flows_by_lightpath = self._optical.flows_by_lightpath
        return self._sort_by_demand(
            {key for lightpath in lightpaths for key in flows_by_lightpath[lightpath]}
        )

    def get_working_gbps(self, lightpath: Lightpath) -> float:
        """Return the sum of the peak demands of the flows whose working route uses an active lightpath."""
        carried_flows = (self._optical.flows[flow_id] for flow_id in self.list_flows_on([lightpath]))
        return sum(max(carried.flow.gbps) for carried in carried_flows if lightpath in carried.route)

    def may_block_set_up(self, lightpath: Lightpath) -> bool:
        """Return whether a pending lightpath may need the transceivers or the slots of an obsolete one."""
        endpoints = {lightpath.path[0], lightpath.path[-1]}
        return any(
            pending.path[0] in endpoints
            or pending.path[-1] in endpoints
            or not set(pending.links).isdisjoint(lightpath.links)
            for pending in self.pending_lightpaths
        )

    def waits_for_retune(self, lightpath: Lightpath) -> bool:
        """Return whether an obsolete lightpath is to get slots that another must first vacate by a retune."""
        return any(other in self.obsolete_lightpaths for other in self._earlier_retunes.get(lightpath, ()))

    def get_route_before_retunes(self, route: Route) -> Route:
        """Return a route of the new plan, with each lightpath that awaits its retune as it is now."""
        return tuple(
            self._before_retune.get(lightpath, lightpath)
            if lightpath in self.pending_lightpaths
            else lightpath
            for lightpath in route
        )

    def find_conflicts(self, flow_id: str, routing: Routing) -> Conflicts | None:
        """Return the flows that must move for a flow to take `routing`, or None if that would not suffice.

        The largest flows stay. A working route that is final always does.
        """
        optical = self._optical
        group = self._final_flows[flow_id].disjoint_group
        contender_ids = {*self.list_flows_on((*routing.route, *routing.backup))}
        if group is not None:
            contender_ids.update(self._group_members[group])
        contenders = [
            optical.flows[key]
            for key in self._sort_by_demand(contender_ids - {flow_id})
            if key in optical.flows
        ]
        movable_contenders = [carried for carried in contenders if not self.has_final_route(carried.flow.id)]
        conflicts = Conflicts([], [])
        with self._undo_log.transaction(dry_run=True):
            for carried in contenders:
                if carried.backup:
                    optical.release_backup(carried.flow.id)
            for carried in movable_contenders:
                optical.release(carried.flow.id)
            try:
                self._commit(flow_id, routing)
            except VerificationError:
                return None
            for carried in movable_contenders:
                try:
                    optical.add(carried.flow, carried.route)
                except VerificationError:
                    conflicts.routes.append(carried.flow.id)
            contenders.sort(key=lambda carried: carried.backup != self.final_routings[carried.flow.id].backup)
            for carried in contenders:
                if carried.backup and carried.flow.id in optical.flows:
                    try:
                        optical.protect(carried.flow.id, carried.backup, carried.shared_risks)
                    except VerificationError:
                        conflicts.backups.append(carried.flow.id)
        return conflicts

    def find_temporary_route(self, flow_id: str, excluded: Collection[Lightpath]) -> Route | None:
        """Return a route for a carried flow over active lightpaths other than `excluded`, if there is one."""
        with self._undo_log.transaction(dry_run=True):
            self._optical.release(flow_id)
            with self._restrict_search(excluded):
                return self._optical.cheapest_route(self._final_flows[flow_id], _MIN_LIGHTPATH_WEIGHTS)

    def find_temporary_backup(self, flow_id: str, route: Route, excluded: Collection[Lightpath]) -> Route:
        """Return a backup for a flow on `route` over active lightpaths other than `excluded`, or ()."""
        if self.is_active(route):
            with suppress(VerificationError), self._undo_log.transaction(dry_run=True):
                self._commit(flow_id, Routing(route))
                with self._restrict_search(excluded):
                    return self._optical.cheapest_backup(flow_id) or ()
        return ()

    # Changes of flows. These can be rolled back.

    def try_atomically(self, change: Callable[[], bool]) -> bool:
        """Call `change`, and undo its changes of flows if it returns False. Return its result."""
        try:
            with self._undo_log.transaction():
                if not change():
                    raise _RollbackError
        except _RollbackError:
            return False
        return True

    def try_assign(self, flow_id: str, routing: Routing) -> bool:
        """Give a flow other routes if they fit, and return whether they are new and do."""
        previous = self.get_routing(flow_id)
        if routing.has_same_routes(previous) or not self.is_active((*routing.route, *routing.backup)):
            return False
        try:
            with self._undo_log.transaction():
                self._commit(flow_id, routing)
        except VerificationError:
            return False
        if previous.backup and not routing.backup and self.final_routings[flow_id].backup:
            self._mark("unprotects", flow_id)
        action: Action = "restore"
        if previous.route:
            action = "change backup" if routing.route == previous.route else "reroute"
        self.record_routing(action, flow_id, self.get_routing(flow_id))
        return True

    def interrupt(self, flow_id: str) -> None:
        """Take a flow off its routes, as part of the next step."""
        self._optical.release(flow_id)
        self._mark("interrupts", flow_id)

    def release_backup(self, flow_id: str) -> None:
        """Free the backup of a flow, as part of the next step."""
        self._optical.release_backup(flow_id)
        self._mark("unprotects", flow_id)

    def disconnect(self, flow_id: str, is_interruption: bool) -> None:
        """Remove a flow for good. `is_interruption` says that its traffic is still offered."""
        self._optical.release(flow_id)
        if is_interruption:
            self._mark("interrupts", flow_id)
        self._record(Step("disconnect", flow=flow_id))

    def record_routing(self, action: Action, flow_id: str, routing: Routing) -> None:
        """Record a step that leaves a flow on `routing`, whose lightpaths are active."""
        route, backup = (tuple(self._active_ids[lightpath] for lightpath in chain) for chain in routing[:2])
        self._record(
            Step(action, flow=flow_id, route=route, backup=backup, shared_risks=routing.shared_risks)
        )

    # Changes of equipment. These cannot be rolled back.

    def install(self, counts: Mapping[tuple[str, str | None], int]) -> None:
        """Add transceivers. `counts` has their numbers by node id and part name."""
        self._idle_transceivers.update(counts)
        for (node_id, part_name), count in counts.items():
            self._record(Step("install", node=node_id, part=part_name, quantity=count))

    def try_set_up(self, lightpath: Lightpath) -> None:
        """Set up a pending lightpath, if its transceivers and its slots are free."""
        lightpath_id = self.pending_lightpaths[lightpath]
        if lightpath_id not in self.obsolete_lightpaths.values() and self._try_activate(lightpath):
            self._record(Step("set up", lightpath=lightpath_id))

    def retire_lightpath(self, lightpath: Lightpath) -> None:
        """Retune an empty, obsolete lightpath if it stays and its new slots are free; else tear it down."""
        lightpath_id = self.obsolete_lightpaths.pop(lightpath)
        del self._active_ids[lightpath]
        table = self._optical.lightpath_table
        active = table.by_lightpath[lightpath]
        active.is_existing = False
        table.tear_down_empty([active])
        self._idle_transceivers.update(self._list_transceivers(lightpath))
        successors = [key for key, value in self.pending_lightpaths.items() if value == lightpath_id]
        is_retuned = any(map(self._try_activate, successors))
        self._record(Step("retune" if is_retuned else "tear down", lightpath=lightpath_id))

    def _try_activate(self, lightpath: Lightpath) -> bool:
        transceivers = self._list_transceivers(lightpath)
        if not all(self._idle_transceivers[transceiver] for transceiver in transceivers):
            return False
        try:
            self._optical.lightpath_table.set_up(lightpath).is_existing = True  # so that it stays when empty
        except VerificationError:
            return False
        self._idle_transceivers.subtract(transceivers)
        self._active_ids[lightpath] = self.pending_lightpaths.pop(lightpath)
        return True

    def _list_transceivers(self, lightpath: Lightpath) -> list[tuple[str, str | None]]:
        part_name = None if lightpath.mode is None else self._part_names[lightpath.mode]
        return [(lightpath.path[0], part_name), (lightpath.path[-1], part_name)]

    def _commit(self, flow_id: str, routing: Routing) -> None:
        """Replace the routes of a flow, without recording a step. The caller provides the transaction."""
        optical = self._optical
        flow = self._final_flows[flow_id]
        if flow_id in optical.flows:
            optical.release(flow_id)
        optical.add(flow, routing.route)
        if routing.backup:
            optical.protect(flow_id, routing.backup, routing.shared_risks)

    def _mark(self, field: str, flow_id: str) -> None:
        self._marks.append((field, flow_id))
        self._undo_log.record(self._marks.pop)

    def _record(self, step: Step) -> None:
        """Append `step`, with the flows that have lost their traffic or their backup since the last one."""
        interrupts = tuple(flow_id for field, flow_id in self._marks if field == "interrupts")
        unprotects = tuple(flow_id for _, flow_id in self._marks if flow_id not in interrupts)
        self.steps.append(step._replace(interrupts=interrupts, unprotects=unprotects))
        self._undo_log.record(self.steps.pop)
        self._undo_log.record(self._marks.extend, list(self._marks))
        self._marks.clear()

    def _sort_by_demand(self, flow_ids: Iterable[str]) -> list[str]:
        return sorted(flow_ids, key=lambda flow_id: (-max(self._final_flows[flow_id].gbps), flow_id))

    @contextmanager
    def _restrict_search(self, excluded: Collection[Lightpath]) -> Iterator[None]:
        """Keep the searches in a `with` block off `excluded`, and from proposing new lightpaths."""
        optical = self._optical
        network = optical.network
        rows = [optical.lightpath_table.by_lightpath[lightpath].row for lightpath in excluded]
        is_down = optical.spectrum.lightpaths["down"]
        was_down = is_down[rows]
        is_down[rows] = True
        optical.network = network._replace(transceivers=np.zeros_like(network.transceivers))
        try:
            yield
        finally:
            optical.network = network
            is_down[rows] = was_down
