"""The verifier of flows as they arrive and depart, at a cost that is independent of the rest of the load.

The module `verifier` lists the rules that it enforces.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from operator import or_

import numpy as np

from slicewave.core.errors import VerificationError
from slicewave.core.text_format import format_count
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Lightpath, Risk, Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.service_rules import NO_SERVICE_RULES
from slicewave.grooming.verification.failure_loads import FailureLoads
from slicewave.grooming.verification.lightpath_ledger import (
    ActiveLightpath,
    FlowAllocation,
    LightpathLedger,
    RouteAllocation,
)
from slicewave.grooming.verification.packed_loads import (
    OVERSIZED_LOAD,
    PackedLoad,
    pack_constant,
    pack_demands,
)
from slicewave.grooming.verification.service_checks import ServiceChecker
from slicewave.grooming.verification.topology_index import TopologyIndex
from slicewave.jit import FloatArray
from slicewave.network.events import Event
from slicewave.quantities import format_units, units_down

_NO_BACKUP: RouteAllocation = ((), 0, 0)


class Verifier:
    """An independent record of the lightpaths and flows on a network, which checks each addition.

    After it has raised a VerificationError, its record is inconsistent and it must be discarded.

    Args:
        problem: The network and the rules. The verifier starts with the existing lightpaths and the
            failures, and with no flows.
        names: What error messages call the existing lightpaths, in order.

    Attributes:
        failed_links: The ids of the links that are down. The caller updates it.
        failed_nodes: The ids of the nodes that are down. The caller updates it.
        elapsed_time: The time since measurement began, for `compute_mean_occupied_slots`. The caller sets it.

    Raises:
        VerificationError: An existing lightpath is invalid.
    """

    def __init__(self, problem: Problem, names: Iterable[str] = ()) -> None:
        self.topology = problem.topology
        self.rules = problem.rules
        self.periods = problem.periods
        self.failed_links = set(problem.failed_links)
        self.failed_nodes = set(problem.failed_nodes)
        self.elapsed_time = 0
        self.topology_index = TopologyIndex(problem.topology, problem.rules)

        # Copies of values that are read for every flow.
        self._one_way = self.rules.one_way
        self._dedicated = self.rules.dedicated
        self._max_chain = self.rules.max_chain or math.inf
        self._stretch_is_hard = self.rules.stretch_is_hard
        self._node_index = problem.topology.node_index

        self._ledger = LightpathLedger(self.topology_index)
        self._active_lightpaths = self._ledger.active
        self._failure_loads = FailureLoads(self.topology_index, self.periods)
        self._services = ServiceChecker(self.topology_index)
        self._allocations: dict[str, FlowAllocation] = {}  # by flow id

        # Adding a capacity's offset to a packed load sets the top bit of each period above that capacity.
        self._overflow_offsets = {
            mode.capacity: pack_constant(2**63 - 1 - mode.capacity, self.periods)
            for mode in self.topology_index.modes.values()
        }
        self._overflow_bits = pack_constant(2**63, self.periods)

        remaining_names = iter(names)
        for lightpath in problem.existing.lightpaths:
            self.set_up_lightpath(lightpath, next(remaining_names, None))

    @property
    def active_lightpaths(self) -> Collection[Lightpath]:
        """The lightpaths that are set up, in canonical form."""
        return self._active_lightpaths.keys()

    def add(
        self,
        flow: Flow,
        route: Route,
        backup: Route = (),
        switched: bool = False,
        load: PackedLoad | None = None,
        shared_risks: Sequence[Risk] = (),
    ) -> int:
        """Check one more flow and record it, setting up those of its lightpaths that are not active.

        Args:
            flow: The flow.
            route: Its working route.
            backup: Its backup route, if it has one.
            switched: Whether `route` is a former backup, to which neither the detour limit nor
                `disjoint_group` applies.
            load: Its demand from `pack_demands`, which is faster for many flows than packing each here.
            shared_risks: Exactly the risks to protect against that cut both `route` and `backup`.

        Returns:
            The length of `route`, in the units of `TopologyIndex`.

        Raises:
            VerificationError: The flow or one of its lightpaths violates a rule.
        """
        if load is None:
            load = pack_demands(np.array([flow.gbps]))[0]
        allocation = self._allocate_flow(flow, load, route, backup, switched, shared_risks)
        _, _, (working_arcs, _, length), (backup_arcs, _, _) = allocation
        failure_loads = self._failure_loads
        for arc in (*working_arcs, *backup_arcs) if backup_arcs else working_arcs:
            # Test all periods and failures at once. `check_capacity` is slower, and describes the overload.
            active, is_reversed = arc
            offset_load = active.loads[is_reversed] + self._overflow_offsets[active.path_info.capacity]
            if failure_loads.is_tracking:
                offset_loads_under_failures = map(offset_load.__add__, failure_loads.deltas[arc].values())
                offset_load = reduce(or_, offset_loads_under_failures, offset_load)
            if offset_load & self._overflow_bits:
                failure_loads.check_capacity(arc)
        return length

    def try_add(self, flow: Flow, route: Route) -> bool:
        """Record a flow without a backup if it is valid, and return whether it is. The verifier stays usable.

        Args:
            flow: A flow that is not recorded.
            route: Its working route, on lightpaths that stay when they are empty.
        """
        lightpaths = [self._active_lightpaths[lightpath.canonicalise(self._one_way)] for lightpath in route]
        saved_fields = [(active.flow_count, [*active.flow_endpoints], active.users) for active in lightpaths]
        try:
            self.add(flow, route)
        except VerificationError:
            if flow.id in self._allocations:
                self.release(flow.id)
            for active, fields in zip(lightpaths, saved_fields, strict=True):
                active.flow_count, active.flow_endpoints, active.users = fields
            return False
        return True

    def release(self, flow_id: str) -> None:
        """Remove a flow, and tear down each of its lightpaths that is left empty and is not an existing one.

        Args:
            flow_id: The id of a flow that was added.
        """
        allocation = self._allocations.pop(flow_id)
        flow, load, (working_arcs, _, _), (backup_arcs, _, _) = allocation
        failure_loads = self._failure_loads
        if failure_loads.is_tracking:
            failure_loads.update_deltas(allocation, -1)
        for active, is_reversed in working_arcs:
            active.loads[is_reversed] -= load
        if flow.service_rules is not NO_SERVICE_RULES:
            self._release_service(allocation)
        for active, is_reversed in (*working_arcs, *backup_arcs) if backup_arcs else working_arcs:
            active.flow_count -= 1
            active.flow_endpoints[is_reversed] = None
            if active.users:
                self._services.remove_user(flow, active)
            if not (active.flow_count or active.is_existing):
                self._ledger.tear_down_lightpath(active, self.elapsed_time)
                if failure_loads.is_tracking:
                    failure_loads.remove_lightpath(active)

    def move(self, flow_id: str, route: Route, shared_risks: Sequence[Risk] = ()) -> None:
        """Check and record another working route for a flow, which is set up while the old one is still up.

        The flow keeps its backup. On a lightpath that both routes use, its load counts once.

        Args:
            flow_id: The id of a flow that was added.
            route: Its new working route.
            shared_risks: As for `add`.

        Raises:
            VerificationError: `route` is the old route, or violates a rule while that is up.
        """
        flow, load, (old_arcs, _, _), (backup_arcs, _, _) = self._allocations[flow_id]
        old_route = [active.lightpath for active, _ in old_arcs]
        if [lightpath.canonicalise(self._one_way) for lightpath in route] == old_route:
            raise VerificationError(f'flow "{flow_id}" is moved to the route that it already has')
        backup = tuple(active.lightpath for active, _ in backup_arcs)
        held = {active.lightpath: active for active, _ in (*old_arcs, *backup_arcs) if not active.is_existing}
        for active in held.values():
            active.is_existing = True
        self.release(flow_id)
        self.add(flow, route, backup, load=load, shared_risks=shared_risks)
        for lightpath, active in held.items():
            active.is_existing = False
            if not active.flow_count:
                self.tear_down_lightpath(lightpath)

    def set_up_lightpath(self, lightpath: Lightpath, name: str | None = None) -> None:
        """Check and record a lightpath that stays when it is empty, as an existing one does.

        Args:
            lightpath: The lightpath. Its mode need not be orderable.
            name: What error messages call it.

        Raises:
            VerificationError: It violates a rule, or conflicts with an active lightpath.
        """
        active = self._ledger.set_up_lightpath(lightpath.canonicalise(self._one_way), self.elapsed_time, name)
        active.is_existing = True

    def tear_down_lightpath(self, lightpath: Lightpath) -> None:
        """Remove an empty lightpath.

        Args:
            lightpath: An existing lightpath, or one from `set_up_lightpath`.

        Raises:
            VerificationError: It is not set up, or a working or backup route uses it.
        """
        active = self._active_lightpaths.get(lightpath.canonicalise(self._one_way))
        if active is None:
            raise VerificationError(f"the lightpath {lightpath} is torn down, but is not set up")
        if active.flow_count:
            route_count = format_count(active.flow_count, "route")
            raise VerificationError(f"{active} is torn down, but is still part of {route_count}")
        self._ledger.tear_down_lightpath(active, self.elapsed_time)
        self._failure_loads.remove_lightpath(active)

    def apply_event(self, event: Event) -> None:
        """Record the failure or recovery of a node or link, given by id. No flow is released."""
        failed_ids = self.failed_links if event.node is None else self.failed_nodes
        element_id = str(event.link if event.node is None else event.node)
        if event.action == "fail":
            failed_ids.add(element_id)
        else:
            failed_ids.discard(element_id)

    def require_no_failed_elements(self) -> None:
        """Check that only empty, existing lightpaths cross a failed node or link.

        Raises:
            VerificationError: A new lightpath, a working route or a backup crosses one.
        """
        for active in self._active_lightpaths.values():
            if active.flow_count or not active.is_existing:
                self._check_not_failed(active)

    def compute_mean_occupied_slots(self) -> FloatArray:
        """Return the occupied slots by link and direction, averaged over `elapsed_time`.

        If no time has elapsed, return the slots that are currently occupied.
        """
        return self._ledger.compute_mean_occupied_slots(self.elapsed_time)

    def compute_mean_fragmentation(self) -> float:
        """Return the external fragmentation of the fibres, averaged as in `compute_mean_occupied_slots`."""
        return self._ledger.fragmentation.compute_mean(self.elapsed_time)

    def _check_not_failed(self, active: ActiveLightpath) -> None:
        _, path, link_ids, _ = active.lightpath
        if not (self.failed_nodes.isdisjoint(path) and self.failed_links.isdisjoint(link_ids)):
            raise VerificationError(f"{active} crosses a failed node or link")

    def _allocate_flow(
        self,
        flow: Flow,
        load: PackedLoad,
        route: Route,
        backup: Route,
        switched: bool,
        shared_risks: Sequence[Risk],
    ) -> FlowAllocation:
        """Record a flow and add its load, checking everything except capacity. See `add` for arguments."""
        flow_id, source, target, _, _, _, service_rules, reverse_gbps = flow
        if reverse_gbps is not None:
            raise VerificationError(f'flow "{flow_id}" has reverse_gbps; add each direction as a flow')
        if load == OVERSIZED_LOAD:
            raise VerificationError(f'flow "{flow_id}" is larger than any lightpath')
        if flow_id in self._allocations:
            raise VerificationError(f'flow "{flow_id}" is carried twice')
        if source not in self._node_index or target not in self._node_index:
            source = self.topology_index.resolve_node(source)
            target = self.topology_index.resolve_node(target)
        backup_source = source
        backup_target = target
        if service_rules is not NO_SERVICE_RULES and service_rules.is_dual_homed:
            endpoints = self._services.choose_endpoints(flow, route, switched)
            (source, target), (backup_source, backup_target) = endpoints

        working_allocation = self._allocate_route(flow, route, source, target, "flow")
        working_arcs, _, length = working_allocation
        backup_allocation = _NO_BACKUP
        if backup:
            backup_allocation = self._allocate_route(
                flow, backup, backup_source, backup_target, "the backup of flow"
            )
        has_detour_limit = self._stretch_is_hard and not switched
        if has_detour_limit and not self.topology_index.is_within_detour_limit(source, target, length):
            raise VerificationError(
                f'flow "{flow_id}": route length {format_units(length)} exceeds the detour limit of '
                f"max_stretch={self.rules.max_stretch}"
            )
        allocation = (flow, load, working_allocation, backup_allocation)
        failure_loads = self._failure_loads
        if backup or shared_risks:
            failure_loads.check_shared_risks(allocation, shared_risks)
            failure_loads.start_tracking(self._allocations.values(), service_rules.is_dual_homed)
        if service_rules is not NO_SERVICE_RULES:
            self._allocate_service(allocation, switched)

        for active, is_reversed in working_arcs:
            active.loads[is_reversed] += load
        self._allocations[flow_id] = allocation
        if failure_loads.is_tracking:
            failure_loads.update_deltas(allocation, 1)
        return allocation

    def _allocate_service(self, allocation: FlowAllocation, switched: bool) -> None:
        """Check a flow's `avoid` and `disjoint_group`, and load its backup if it is 1+1."""
        flow, load, (working_arcs, _, _), (backup_arcs, _, _) = allocation
        if flow.avoid:
            self._services.check_avoid(allocation)
        if flow.disjoint_group is not None and not switched:
            self._services.add_to_group(flow, flow.disjoint_group, working_arcs)
        if flow.service_rules.one_plus_one:
            for active, is_reversed in backup_arcs:
                active.loads[is_reversed] += load

    def _release_service(self, allocation: FlowAllocation) -> None:
        flow, load, _, (backup_arcs, _, _) = allocation
        if flow.disjoint_group is not None:
            self._services.remove_from_group(flow, flow.disjoint_group)
        if flow.service_rules.one_plus_one:
            for active, is_reversed in backup_arcs:
                active.loads[is_reversed] -= load

    def _allocate_route(
        self, flow: Flow, route: Route, source: str, target: str, subject: str
    ) -> RouteAllocation:
        """Check a working or backup route, and count the flow on each lightpath, setting it up if necessary.

        `source` and `target` are node ids. `subject` precedes the flow's id in error messages.
        """
        router_delay = self.topology_index.router_delay
        is_dedicated = flow.service_rules.dedicated
        node = source
        visited_routers = {source}
        arcs = []
        delay = -router_delay  # the first lightpath is not preceded by a router hop
        length = 0
        for lightpath in route:
            if not self._one_way:
                lightpath = lightpath.canonicalise(False)
            active = self._active_lightpaths.get(lightpath)
            if active is None:
                active = self._ledger.set_up_lightpath(lightpath, self.elapsed_time)
                if not active.path_info.is_orderable:
                    raise VerificationError(f'{active} is new, but mode "{lightpath.mode}" is not orderable')
            path_info = active.path_info
            is_reversed = path_info.source != node
            if is_reversed and (self._one_way or path_info.target != node):
                raise VerificationError(f'{subject} "{flow.id}": route has a gap at node "{node}"')
            if self._dedicated:
                # Only a flow between the same endpoints may use the other direction of a dedicated lightpath.
                endpoints = active.flow_endpoints
                if active.flow_count and (
                    endpoints[is_reversed] or endpoints[not is_reversed] != (target, source)
                ):
                    raise VerificationError(
                        f'{subject} "{flow.id}" shares {active}, but lightpaths are dedicated'
                    )
                endpoints[is_reversed] = source, target
            if is_dedicated or active.users:
                self._services.add_user(flow, (active, is_reversed), self._allocations.values())
            if self.failed_links or self.failed_nodes:
                self._check_not_failed(active)
            active.flow_count += 1
            arcs.append((active, is_reversed))
            node = path_info.source if is_reversed else path_info.target
            visited_routers.add(node)
            delay += router_delay + path_info.delay
            length += path_info.length

        if node != target:
            raise VerificationError(f'{subject} "{flow.id}": route ends at "{node}", not at "{target}"')
        if len(visited_routers) <= len(route):
            raise VerificationError(f'{subject} "{flow.id}": route stops at a node twice')
        if len(route) > self._max_chain:
            raise VerificationError(
                f'{subject} "{flow.id}": route has {len(route)} lightpaths, exceeding '
                f"max_chain={self._max_chain}"
            )
        if flow.max_latency_us is not None:
            self._check_latency(flow.id, flow.max_latency_us, delay, subject)
        return arcs, delay, length

    def _check_latency(self, flow_id: str, max_latency_us: float, delay: int, subject: str) -> None:
        if not self.topology_index.has_delays:
            raise VerificationError(
                f'{subject} "{flow_id}" has a latency bound, but some link has neither a length nor a latency'
            )
        if delay > units_down(max_latency_us):
            raise VerificationError(
                f'{subject} "{flow_id}": route takes {format_units(delay)} µs, exceeding its latency bound '
                f"of {max_latency_us:.10g} µs"
            )
