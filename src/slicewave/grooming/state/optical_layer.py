"""The accounting of the optical layer: flows and their backups, with every change checked.

What a search finds depends only on the current flows, routes and failures. So applying the same failures and
adding the same flows on the same routes, in any order, reproduces a state. Rollbacks rely on that.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from slicewave.core.errors import InputError, VerificationError, format_suggestion
from slicewave.core.undo_log import UndoLog
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.demands import (
    Demand,
    add_avoided_links,
    build_demand,
    get_backup_demand,
    is_dual_homed,
)
from slicewave.grooming.model.network import UNLIMITED, OpticalNetwork, build_optical_network, has_delays
from slicewave.grooming.model.risks import RiskIndex
from slicewave.grooming.plan import Lightpath, Risk, Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.search.auxiliary import compute_max_route_length
from slicewave.grooming.search.labels import create_search_workspace
from slicewave.grooming.service_rules import NO_SERVICE_RULES
from slicewave.grooming.state import commits
from slicewave.grooming.state.disjoint_groups import DisjointGroups
from slicewave.grooming.state.lightpath_table import NO_ARCS, ActiveLightpath, LightpathTable
from slicewave.jit import BoolArray, IntArray
from slicewave.network.failures import FailureSet
from slicewave.quantities import UNIT


class CarriedFlow(NamedTuple):
    """A flow with the routes that it uses."""

    flow: Flow
    route: Route  # the working route
    latency_us: float | None  # of `route`; None if a link of the topology has no length
    backup: Route = ()
    # `route` was its backup until a failure, so neither the detour limit nor its disjoint group applies. The
    # two routes of a dual-homed flow may then have exchanged their endpoints.
    switched: bool = False
    shared_risks: tuple[Risk, ...] = ()  # those that cut both `route` and `backup`, which is then partial


class FlowMove(NamedTuple):
    """A new working route for a carried flow. `OpticalLayer.move` fills in the last two fields."""

    flow_id: str
    route: Route
    set_up: tuple[Lightpath, ...] = ()  # while the old route was still up
    torn_down: tuple[Lightpath, ...] = ()  # afterwards


# The lightpaths of a route, and the same as arcs for the kernels. Plain tuples keep `add` fast.
_ResolvedRoute = tuple[Sequence[ActiveLightpath], IntArray]
_NO_ROUTE: _ResolvedRoute = (), NO_ARCS
_Allocation = tuple[Demand, _ResolvedRoute, _ResolvedRoute]  # with the working route and the backup


class OpticalLayer:
    """The flows that an optical network carries.

    `ProtectionSwitchingLayer` adds the effect of failures, and `GroomingState` the searches that solvers use.
    Kernels read the arrays in `network` and `spectrum`, and use `search` as their workspace.
    """

    _risk_index: RiskIndex | None  # built on first use
    _drained_link_ids: frozenset[str]

    def __init__(self, problem: Problem, failures: FailureSet | None, undo_log: UndoLog | None) -> None:
        self.topology = problem.topology
        self.periods = problem.periods
        self.rules = problem.rules
        self.failures = failures or FailureSet(problem.topology, problem.failed_nodes, problem.failed_links)
        self._problem = problem
        self._undo_log = undo_log or UndoLog()
        self._node_ids = list(self.topology.node_index)
        self._has_delays = has_delays(self.topology)
        self._is_one_way = self.rules.one_way
        self._is_dedicated = self.rules.dedicated
        self._last_demand: tuple[Flow, list[float], Demand] | None = None  # a flow is routed, then added
        self._allocate_arrays(problem.network)

    @property
    def flows(self) -> Mapping[str, CarriedFlow]:
        """The carried flows, by id."""
        return self._carried

    @property
    def flows_by_lightpath(self) -> Mapping[Lightpath, Collection[str]]:
        """For each active lightpath, the ids of the flows whose working route or backup uses it."""
        return self.lightpath_table.by_lightpath

    @property
    def failed_links(self) -> frozenset[str]:
        """The ids of the links that have failed."""
        return self.failures.links

    @property
    def failed_nodes(self) -> frozenset[str]:
        """The ids of the nodes that have failed."""
        return self.failures.nodes

    @property
    def risk_index(self) -> RiskIndex:
        """The numbering of the risks of `network`."""
        if self._risk_index is None:
            self._risk_index = RiskIndex(self.topology, self.network)
        return self._risk_index

    def get_demand(self, flow: Flow) -> Demand:
        """Return the demand for which a search finds a working route for `flow` in the present state.

        It avoids the routes of the other services in the flow's disjoint group. While a primary endpoint of a
        dual-homed flow has failed or is drained, it runs between the endpoints of the backup.

        Raises:
            InputError: The flow's nodes, periods or rules do not match the network.
        """
        demand = self.get_stated_demand(flow)
        if flow.service_rules is NO_SERVICE_RULES:
            return demand
        if self._has_failed_endpoint(demand) and not self._has_failed_endpoint(get_backup_demand(demand)):
            demand = get_backup_demand(demand)
        for member in self.disjoint_groups.iter_other_members(flow):
            demand = add_avoided_links(demand, member.conflicts)
        return demand

    def get_carried_demand(self, flow_id: str) -> Demand:
        """Return the demand of a carried flow, between the endpoints of its working route."""
        return self._allocations[flow_id][0]

    def get_working_arcs(self, flow_id: str) -> IntArray:
        """Return the working route of a carried flow as kernels take it."""
        _, (_, arcs), _ = self._allocations[flow_id]
        return arcs

    def get_stated_demand(self, flow: Flow) -> Demand:
        """Return `flow` as kernels take it, regardless of other flows and of failures."""
        cached = self._last_demand
        if cached is None or cached[0] is not flow or cached[1] != list(flow.gbps):
            cached = flow, list(flow.gbps), build_demand(self.topology, flow, self.periods)
            self._last_demand = cached
        return cached[2]

    def add(self, flow: Flow, route: Route, switched: bool = False) -> tuple[Lightpath, ...]:
        """Carry a flow, and set up the lightpaths of its route that are not active yet.

        Searches avoid drained links. This method and `protect` accept them, for a flow that remains on one.

        Args:
            flow: A flow whose id is not carried.
            route: Active or new lightpaths from the flow's source to its target.
            switched: Whether `route` was the flow's backup, and so is exempt from the detour limit and from
                the flow's disjoint group. It may then join the backup's endpoints.

        Returns:
            The lightpaths that were set up.

        Raises:
            InputError: The flow is carried already, or does not match the network.
            VerificationError: `route` violates a constraint. The state is unchanged.
        """
        if flow.id in self._carried:
            raise InputError(f'flow "{flow.id}" is carried already; release it first')
        demand = self.get_stated_demand(flow)
        has_rules = flow.service_rules is not NO_SERVICE_RULES
        if has_rules and self._joins_backup_endpoints(demand, route, switched):
            demand = get_backup_demand(demand)
            switched = True
        max_length = UNLIMITED
        if self.network.stretch_is_hard and not switched:
            max_length = compute_max_route_length(self.network, self.search, demand.source, demand.target)
        route, set_up, resolved_route, delay = self._load_route(flow.id, demand, route, NO_ARCS, max_length)
        latency_us = delay / UNIT if self._has_delays else None
        # This skips the Python-level constructor of the NamedTuple, which is slow for a hot path.
        self._carried[flow.id] = tuple.__new__(CarriedFlow, (flow, route, latency_us, (), switched, ()))
        self._allocations[flow.id] = demand, resolved_route, _NO_ROUTE
        if self._is_dedicated or demand.is_dedicated:
            self._dedicated_ids[demand.source, demand.target].add(flow.id)
        if has_rules and flow.disjoint_group is not None:
            self.disjoint_groups.add_member(flow, route, switched)
            if not switched and (conflict := self.disjoint_groups.find_violation(flow, route)):
                with self._undo_log.suspend():
                    self.release(flow.id)
                raise VerificationError(f'the route of flow "{flow.id}" shares {conflict}')
        if self._undo_log.is_recording:
            self._undo_log.record(self.release, flow.id)
        return set_up

    def protect(
        self, flow_id: str, backup: Route, shared_risks: Collection[Risk] = ()
    ) -> tuple[Lightpath, ...]:
        """Reserve a backup for a carried flow that has none.

        Args:
            flow_id: The id of the flow.
            backup: Active or new lightpaths from the flow's source to its target, or between the endpoints
                that a dual-homed flow's working route does not use.
            shared_risks: The risks that `backup` may share with the working route. If it shares any, it is
                a partial backup, which reserves capacity for the other cuts of the working route.

        Returns:
            The lightpaths that were set up.

        Raises:
            InputError: The flow is not carried, or has a backup.
            VerificationError: `backup` violates a constraint. The state is unchanged.
        """
        if flow_id not in self._carried or self._carried[flow_id].backup:
            raise InputError(f'flow "{flow_id}" is not carried, or has a backup already')
        self._enable_protection(self._carried[flow_id].flow)
        demand, working, _ = self._allocations[flow_id]
        _, working_arcs = working
        backup, set_up, resolved_backup, _ = self._load_route(
            flow_id, demand, backup, working_arcs, UNLIMITED
        )
        carried = self._carried[flow_id]
        working_risks = self.risk_index.find_covered_risks(demand, carried.route)
        common_risks = working_risks & self.risk_index.find_route_risks(backup)
        self._carried[flow_id] = carried._replace(backup=backup, shared_risks=tuple(sorted(common_risks)))
        self._allocations[flow_id] = demand, working, resolved_backup
        if common_risks == working_risks or not common_risks.issubset(shared_risks):
            with self._undo_log.suspend():
                self.release_backup(flow_id)
            risk = min(common_risks.difference(shared_risks) or common_risks)
            element = "a site" if risk.kind == "node" else "a link or a risk group"
            raise VerificationError(
                f'the backup of flow "{flow_id}" shares {element} with the working route: {risk}'
            )
        self._undo_log.record(self.release_backup, flow_id)
        return set_up

    def release_backup(self, flow_id: str) -> tuple[Lightpath, ...]:
        """Free the backup of a flow, and return the lightpaths that became empty and were torn down.

        Raises:
            InputError: The flow is not carried, or has no backup.
        """
        if flow_id not in self._carried or not self._carried[flow_id].backup:
            raise InputError(f'flow "{flow_id}" is not carried, or has no backup')
        return self.lightpath_table.tear_down_empty(self._unload_backup(flow_id))

    def release(self, flow_id: str) -> tuple[Lightpath, ...]:
        """Remove a flow, and return the lightpaths that became empty and were torn down.

        Raises:
            InputError: The flow is not carried.
        """
        if flow_id not in self._carried:
            raise InputError(f'flow "{flow_id}" is not carried{format_suggestion(flow_id, self._carried)}')
        return self.lightpath_table.tear_down_empty(self._unload_flow(flow_id))

    def move(self, flow_id: str, route: Route) -> FlowMove:
        """Give a carried flow another working route, make-before-break. It keeps its backup.

        Args:
            flow_id: The id of the flow.
            route: The new route. It may keep lightpaths of the old one, but cannot take their slots or
                transceivers.

        Returns:
            The move, with the lightpaths that it set up and tore down.

        Raises:
            InputError: The flow is not carried.
            VerificationError: `route` violates a constraint. The state is unchanged.
        """
        if flow_id not in self._carried:
            raise InputError(f'flow "{flow_id}" is not carried{format_suggestion(flow_id, self._carried)}')
        old = self._carried[flow_id]
        with self._undo_log.transaction(), self.hold_lightpaths(old.route + old.backup):
            self.release(flow_id)
            set_up = self.add(old.flow, route)
            if old.backup:
                self.protect(flow_id, old.backup, old.shared_risks)
        torn_down = tuple(lightpath for lightpath in old.route if lightpath not in self.flows_by_lightpath)
        return FlowMove(flow_id, route, set_up, torn_down)

    def apply_drains(self, link_is_drained: BoolArray) -> None:
        """Hide exactly these links from searches, as if they had failed. No flow is interrupted."""
        links = self.topology.links
        self._drained_link_ids = frozenset(links[link].id for link in link_is_drained.nonzero()[0].tolist())
        self._fibre_has_failed = self.failures.compute_link_mask()[self.network.link]
        self._mark_failed(self._fibre_has_failed | link_is_drained[self.network.link])

    def crosses_drain(self, route: Route) -> bool:
        """Return whether `route` uses a drained link, or a link of a drained node."""
        drained_ids = self._drained_link_ids
        return bool(drained_ids) and not all(drained_ids.isdisjoint(lightpath.links) for lightpath in route)

    @contextmanager
    def hold_lightpaths(self, lightpaths: Iterable[Lightpath]) -> Iterator[None]:
        """Keep the active `lightpaths` up during a `with` block, and then tear down those that are empty.

        New routes may use them, but not their slots or transceivers, as make-before-break requires.
        """
        previously_held = self.lightpath_table.held
        held = self.lightpath_table.held = previously_held.union(lightpaths)
        try:
            yield
        finally:
            table = self.lightpath_table
            table.held = previously_held
            table.tear_down_empty([table.by_lightpath[lightpath] for lightpath in held])

    def _allocate_arrays(self, network: OpticalNetwork) -> None:
        """Start on `network` with the existing lightpaths and the current failures, and no flows."""
        self.network = network
        self.lightpath_table = LightpathTable(self._problem, network)
        self.spectrum = self.lightpath_table.spectrum
        self.search = create_search_workspace(network)
        self._risk_set = self.search.risk_set
        self._carried: dict[str, CarriedFlow] = {}
        self._allocations: dict[str, _Allocation] = {}
        self._risk_index = None
        self._drained_link_ids = frozenset()
        self.disjoint_groups = DisjointGroups(self.topology)
        # source and target -> the flows with lightpaths of their own, which opposite flows may join
        self._dedicated_ids: defaultdict[tuple[int, int], set[str]] = defaultdict(set)

    def _enable_protection(self, flow: Flow) -> None:
        """Start to track each lightpath's load under each risk that a backup of `flow` may have to cover.

        This is skipped until such a backup is sought.
        """
        has_node_risks = self.network.has_node_risks or flow.service_rules.is_dual_homed
        if self.network.risk_count and has_node_risks == self.network.has_node_risks:
            return
        carried_flows = list(self._carried.values())
        held = self.lightpath_table.held
        self._problem = replace(self._problem, failed_links=self.failed_links, failed_nodes=self.failed_nodes)
        self._allocate_arrays(
            build_optical_network(self.topology, self.rules, protection=True, dual_homing=has_node_risks)
        )
        with self._undo_log.suspend():
            for carried in carried_flows:
                self.add(carried.flow, carried.route, carried.switched)
            for carried in carried_flows:
                if carried.backup:
                    self.protect(carried.flow.id, carried.backup, carried.shared_risks)
        self.lightpath_table.held = held
        for lightpath in held.difference(self.lightpath_table.by_lightpath):
            self.lightpath_table.set_up(lightpath)
        if self.failures.drains:
            self.apply_drains(self.failures.compute_drain_masks()[1])

    def _has_failed_endpoint(self, demand: Demand) -> bool:
        """Return whether the source or the target of `demand` has failed or is drained."""
        node_ids = self._node_ids[demand.source], self._node_ids[demand.target]
        drains = self.failures.drains
        return any(node_id in self.failed_nodes or ("node", node_id) in drains for node_id in node_ids)

    def _joins_backup_endpoints(self, demand: Demand, route: Route, switched: bool) -> bool:
        """Return whether `route` is a working route between a dual-homed demand's other endpoints."""
        if not is_dual_homed(demand) or not (switched or self._has_failed_endpoint(demand)):
            return False
        backup_demand = get_backup_demand(demand)
        source = self._node_ids[backup_demand.source]
        target = self._node_ids[backup_demand.target]
        return not self.lightpath_table.find_route_violation(route, source, target)

    def _mark_failed(self, fibre_is_down: BoolArray) -> list[ActiveLightpath]:
        return self.lightpath_table.mark_failed(fibre_is_down)

    def _load_route(
        self, flow_id: str, demand: Demand, route: Route, working_arcs: IntArray, max_length: int
    ) -> tuple[Route, tuple[Lightpath, ...], _ResolvedRoute, int]:
        """Check and commit a working route or, if there are `working_arcs`, their backup.

        Returns:
            The route in canonical form, the lightpaths that were set up, the resolved route, and its delay.
        """
        table = self.lightpath_table
        is_backup = len(working_arcs) > 0
        route_demand = get_backup_demand(demand) if is_backup else demand
        source = self._node_ids[route_demand.source]
        new_lightpaths: list[ActiveLightpath] = []
        fibre_was_down = None
        try:
            if self._drained_link_ids and self.crosses_drain(route):
                fibre_was_down = self.spectrum.down.copy()
                table.mark_failed(self._fibre_has_failed)
            if not self._is_one_way:
                route = tuple([lightpath.canonicalise(False) for lightpath in route])
            route = tuple(route)
            violation = table.find_route_violation(route, source, self._node_ids[route_demand.target])
            if not violation:
                resolved_route = table.resolve_route(route, source, new_lightpaths)
                lightpaths, arcs = resolved_route
                if self._dedicated_ids or demand.is_dedicated:
                    violation = self._find_dedication_violation(demand, resolved_route)
            if not violation:
                backup_arcs = arcs if is_backup else NO_ARCS
                delay = commits.try_load_route(
                    self.network,
                    self.spectrum,
                    self._risk_set,
                    demand,
                    working_arcs if is_backup else arcs,
                    backup_arcs,
                    max_length,
                )
                violation = commits.VIOLATION_MESSAGES[delay] if delay < 0 else None
            if violation:
                role = "backup" if is_backup else "route"
                raise VerificationError(f'the {role} of flow "{flow_id}" {violation}')
        except (VerificationError, TypeError, ValueError, AttributeError) as error:
            table.tear_down_empty(new_lightpaths)
            if isinstance(error, VerificationError):
                raise
            raise VerificationError(
                f'flow "{flow_id}" was given {route!r:.100}, but a route is a tuple of Lightpaths, even if '
                "there is only one, and a lightpath's path and links are tuples too"
            ) from None
        finally:
            if fibre_was_down is not None:
                table.mark_failed(fibre_was_down)
        for active in lightpaths:
            active.add(flow_id)
        set_up = tuple([active.lightpath for active in new_lightpaths]) if new_lightpaths else ()
        return route, set_up, resolved_route, delay

    def _find_dedication_violation(self, demand: Demand, resolved_route: _ResolvedRoute) -> str | None:
        """Check that a dedicated flow shares a lightpath only with a flow between the opposite endpoints."""
        lightpaths, arcs = resolved_route
        is_dedicated = self._is_dedicated or demand.is_dedicated
        for active, arc in zip(lightpaths, arcs.tolist(), strict=True):
            if not (is_dedicated or self.spectrum.lightpaths[active.row].dedicated_count):
                continue
            for flow_id in active:
                other, (_, working_arcs), (_, backup_arcs) = self._allocations[flow_id]
                is_opposite = (demand.target, demand.source) == other[:2] or (
                    # One of two dual-homed flows has switched to its backup's endpoints.
                    (demand.target, demand.source) == get_backup_demand(other)[:2]
                    and (other.target, other.source) == get_backup_demand(demand)[:2]
                )
                uses_both_directions = 2 in (demand.flow_count, other.flow_count)
                if is_opposite and not (uses_both_directions or arc in working_arcs or arc in backup_arcs):
                    continue
                if self._is_dedicated or other.is_dedicated:
                    return "uses a lightpath that is dedicated to another flow"
                return f'must have lightpaths of its own, but shares one with flow "{flow_id}"'
        return None

    def _unload_backup(self, flow_id: str) -> Sequence[ActiveLightpath]:
        """Remove a flow's backup from its lightpaths, and return them without tearing any down."""
        demand, working, (backup_lightpaths, backup_arcs) = self._allocations[flow_id]
        _, working_arcs = working
        commits.collect_backup_risks(
            self.network, self.spectrum, self._risk_set, demand, working_arcs, backup_arcs
        )
        commits.unload_route(self.spectrum, self._risk_set, demand, working_arcs, backup_arcs)
        carried = self._carried[flow_id]
        self._undo_log.record(self.protect, flow_id, carried.backup, carried.shared_risks)
        self._carried[flow_id] = carried._replace(backup=(), shared_risks=())
        self._allocations[flow_id] = demand, working, _NO_ROUTE
        for active in backup_lightpaths:
            if active.lightpath not in carried.route:  # a partial backup may use a working lightpath
                active.remove(flow_id)
        return backup_lightpaths

    def _unload_flow(self, flow_id: str) -> Sequence[ActiveLightpath]:
        """Remove a flow and its backup from their lightpaths, and return those without tearing any down."""
        demand, (lightpaths, arcs), (backup_lightpaths, _) = self._allocations[flow_id]
        if backup_lightpaths:
            self._unload_backup(flow_id)
        commits.unload_route(self.spectrum, self._risk_set, demand, arcs, NO_ARCS)
        carried = self._carried.pop(flow_id)
        del self._allocations[flow_id]
        if self._undo_log.is_recording:
            self._undo_log.record(self.add, carried.flow, carried.route, carried.switched)
        if self._is_dedicated or demand.is_dedicated:
            self._dedicated_ids[demand.source, demand.target].remove(flow_id)
        if carried.flow.service_rules.disjoint_group is not None:
            self.disjoint_groups.remove_member(carried.flow)
        for active in lightpaths:
            active.remove(flow_id)
        return [*lightpaths, *backup_lightpaths] if backup_lightpaths else lightpaths
