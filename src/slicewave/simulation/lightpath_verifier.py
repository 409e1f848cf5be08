"""The verifier of slices on lightpaths, which composes the verifiers of placements and of plans.

The verifier of placements checks hosts, node resources, latency bounds, resizes, migrations and restoration.
The verifier of plans receives each direction of each virtual link as a flow, and checks every optical rule.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from slicewave.core.errors import InputError, VerificationError
from slicewave.grooming.flow_ids import MIRROR_SUFFIX
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Risk, Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.verification import flow_verifier
from slicewave.grooming.verification.packed_loads import pack_demand
from slicewave.network.events import Event
from slicewave.placement.requests import Request
from slicewave.placement.verification.decision_checker import Record, raise_violation
from slicewave.placement.verification.verifier import (
    DECISION_ERRORS,
    Allocation,
    AllocationChange,
    Verifier,
    raise_decision_error,
    require_lower_priority,
)
from slicewave.simulation.optical_usage import OpticalUsage
from slicewave.state.lightpath_checker import LightpathChecker, parse_route

_UNLIMITED = 2**200  # the bandwidth of a fibre link in units; its lightpaths limit the traffic instead


class RoutedFlow(NamedTuple):
    """A flow, or one direction of a virtual link, with its routes."""

    flow: Flow
    route: Route
    backup: Route = ()
    switched: bool = False  # `route` is a former backup, to which the detour limit does not apply
    shared_risks: tuple[Risk, ...] = ()  # if there are any, `backup` is partial


class LightpathVerifier(Verifier):
    """Follows slices and plain flows on one set of lightpaths.

    After it has raised a VerificationError, its record is inconsistent and it must be discarded.

    Args:
        problem: The network, the rules, the existing lightpaths and the failures. Its flows are not added.
        max_moves: How many running slices one decision may migrate.

    Attributes:
        optical: The verifier of the optical layer.
        usage: The lightpaths and transceivers in use over time.
        flows: The plain flows, by id.
        slice_flows: Both directions of each virtual link between two nodes, by the id of its running slice.
    """

    def __init__(self, problem: Problem, max_moves: int = 0) -> None:
        topology = problem.topology
        super().__init__(topology, max_moves)
        self.optical = flow_verifier.Verifier(problem)
        self.checker = LightpathChecker(topology, self.optical.topology_index)
        self.residual |= dict.fromkeys(topology.link_index, _UNLIMITED)
        self.usage = OpticalUsage(problem, self.optical.topology_index)
        self.flows: dict[str, RoutedFlow] = {}
        self.slice_flows: dict[str, list[RoutedFlow]] = {}
        self._problem = problem
        # By the id of a slice that `announce_moves` named: its next flows, and those that it has already.
        self._announced: dict[str, tuple[list[RoutedFlow], list[RoutedFlow]]] = {}
        for kind, ids in (("node", problem.failed_nodes), ("link", problem.failed_links)):
            for id in ids:
                self._apply_failure({"action": "fail", kind: id})

    def add_existing_flows(self) -> None:
        """Check and add the problem's flows that have a route in its existing plan."""
        plan = self._problem.existing
        for flow in self._problem:
            if flow.id in plan.chains:
                partial_backup = plan.partial_backups.get(flow.id)
                shared_risks = partial_backup.shared_risks if partial_backup else ()
                backup = plan.get_backup_route(flow.id)
                self.add_flow(RoutedFlow(flow, plan.route(flow.id), backup, shared_risks=shared_risks))

    def add_flow(self, routed: RoutedFlow) -> None:
        """Check and add a plain flow. Raises VerificationError if it violates a rule."""
        self._add_routes([routed])
        self.flows[routed.flow.id] = routed

    def release_flow(self, flow_id: str) -> RoutedFlow:
        """Remove the plain flow `flow_id`, and return it."""
        routed = self.flows.pop(flow_id)
        self._release_routes([routed])
        return routed

    def advance_to(self, time: float) -> None:
        super().advance_to(time)
        self._update_clock()
        if self._time >= self.measurement_start:
            self.usage.start_measuring()

    def release(self, id: str) -> Allocation:
        self._update_clock()
        _, retained_flows = self._announced.get(id, ((), ()))
        self._release_routes(routed for routed in self.slice_flows.pop(id) if routed not in retained_flows)
        return super().release(id)

    def announce_moves(self, decisions: Iterable[Record]) -> None:
        """Keep the unchanged routes of running slices from their next `release` until `add_running_slice`."""
        for decision in decisions:
            id = str(decision["id"])
            with suppress(*DECISION_ERRORS, InputError, ValueError):  # the later check reports the error
                flows = self._build_slice_flows(self.running[id].request, decision)
                self._announced[id] = flows, [routed for routed in flows if routed in self.slice_flows[id]]

    def check_decision(
        self, request: Request, decision: Record, replaced_id: str | None = None, keep: bool = True
    ) -> float | None:
        cost = super().check_decision(request, decision, replaced_id, keep)
        if cost is None:
            return None
        displaced_requests = [allocation.request for allocation, _ in self.displaced]
        displaced_flows = {str(old.id): self.slice_flows.pop(str(old.id)) for old in displaced_requests}
        for flows in displaced_flows.values():
            self._release_routes(flows)
        # A replaced slice is last in `displaced`, and has no new decision.
        placements = [(request, decision), *zip(displaced_requests, decision.get("moved", ()), strict=False)]
        for placed_request, new_decision in placements:
            self._add_slice_flows(placed_request, new_decision, may_have_switched=False)
        if not keep:
            for placed_request, _ in placements:
                self._release_routes(self.slice_flows.pop(str(placed_request.id)))
            for flows in displaced_flows.values():
                self._add_routes(flows)
            self.slice_flows |= displaced_flows
        return cost

    def add_running_slice(self, request: Request, decision: Record) -> float:
        cost = super().add_running_slice(request, decision)
        self._add_slice_flows(request, decision, may_have_switched=True)
        return cost

    def check_event(self, event: Record) -> list[AllocationChange]:
        """Check a failure or a recovery, and the restoration of the plain flows in its "flows" too."""
        flow_changes = event.get("flows", {"changed": [], "dropped": []})
        listed_ids = [*(record["id"] for record in flow_changes["changed"]), *flow_changes["dropped"]]
        if len(self.flows.keys() & listed_ids) < len(listed_ids):
            raise_violation(f"the event at {event['time']} lists a flow twice, or one that is not carried")
        released_flows = {flow_id: self.release_flow(flow_id) for flow_id in listed_ids}
        changes = super().check_event(event)
        for record in flow_changes["changed"]:
            self._check_changed_flow(released_flows[record["id"]], record)
        for flow_id in flow_changes["dropped"]:
            if not self._is_cut(released_flows[flow_id].route):
                raise_violation(f'the event at {event["time"]} drops flow "{flow_id}", which it does not cut')
        self.optical.require_no_failed_elements()
        return changes

    def _check_preemption(self, request: Request, decision: Record, replaced_id: str | None) -> float | None:
        """Check the plain flows in the decision's "flows" too."""
        flow_changes = decision.get("flows", {"preempted": [], "restored": []})
        released_flows = {}
        try:
            for flow_id in flow_changes["preempted"]:
                if flow_id not in self.flows:
                    raise_violation(f'the decision pre-empts flow "{flow_id}", which is not carried')
                require_lower_priority(request, flow_id, self.flows[flow_id].flow.priority)
                released_flows[flow_id] = self.release_flow(flow_id).flow
        except DECISION_ERRORS as error:
            raise_decision_error(request, error)
        cost = super()._check_preemption(request, decision, replaced_id)
        try:
            for record in flow_changes["restored"]:
                self.add_flow(_parse_routed_flow(released_flows.pop(record["id"]), record))
        except DECISION_ERRORS as error:
            raise_decision_error(request, error)
        return cost

    def _still_fits(self, allocation: Allocation) -> bool:
        """The residuals omit lightpaths, so they prove nothing."""
        return False

    def _apply_failure(self, event: Record) -> list[tuple[str, str] | str]:
        resources = super()._apply_failure(event)
        self.optical.apply_event(Event(0, event["action"], event.get("node"), event.get("link")))
        return resources

    def _may_change_backups(self, event: Record) -> bool:
        """Backups share capacity, so a switch by one slice or flow can cost another its backup."""
        return True

    def _find_required_paths(self, allocation: Allocation, event: Record) -> list[list[str]] | None:
        """Shared backups have capacity for a node's failure only if the rules protect against nodes."""
        paths = super()._find_required_paths(allocation, event)
        if paths is None or "node" not in event or self._problem.rules.protect_against == "nodes":
            return paths
        working_paths = [path["links"] for path in allocation.protected_decision["paths"]]
        return paths if paths == working_paths else None

    def _check_restoration(self, allocation: Allocation, decision: Record, event: Record) -> float:
        cost = super()._check_restoration(allocation, decision, event)
        old_paths = allocation.protected_decision.get("paths", ())
        for index, path in enumerate(decision["paths"]):
            if path.get("switched") and not (old_paths and _has_switched(old_paths[index], path)):
                raise_violation(
                    f"request {decision['id']}: {path['source']} - {path['target']} has switched to a route "
                    "that was not its backup"
                )
        return cost

    def _check_changed_flow(self, old: RoutedFlow, record: Record) -> None:
        """Check and add a plain flow's new routes. One that is not cut may change only its backup."""
        flow = old.flow
        new = _parse_routed_flow(flow, record)
        if self._is_cut(old.route):
            if new.switched and new.route != _canonicalise_route(old.backup):
                raise_violation(f'flow "{flow.id}" has switched to a route that was not its backup')
        elif new.route != _canonicalise_route(old.route) or new.switched != old.switched:
            raise_violation(f'flow "{flow.id}" is moved by an event that does not cut it')
        self.add_flow(new)

    def _is_cut(self, route: Route) -> bool:
        return any(not self.unavailable.isdisjoint(lightpath.links) for lightpath in route)

    def _add_slice_flows(self, request: Request, decision: Record, may_have_switched: bool) -> None:
        """Check and add the routes of a decision that has passed the verifier of placements."""
        try:
            if str(request.id) in self._announced:
                flows, retained_flows = self._announced.pop(str(request.id))
            else:
                flows = self._build_slice_flows(request, decision)
                retained_flows = []
            if not may_have_switched and any(routed.switched for routed in flows):
                raise_violation("a new route cannot have switched to its backup")
            self._add_routes(routed for routed in flows if routed not in retained_flows)
        except (*DECISION_ERRORS, InputError) as error:
            raise_decision_error(request, error)
        self.slice_flows[str(request.id)] = flows

    def _build_slice_flows(self, request: Request, decision: Record) -> list[RoutedFlow]:
        hosts = decision["hosts"]
        flows = []
        for index, (link, path) in enumerate(zip(request.links, decision["paths"], strict=True)):
            route = parse_route(path["lightpaths"])
            if not route:
                continue
            backup = parse_route(path.get("backup_lightpaths"))
            switched = path.get("switched", False)
            forward_gbps, reverse_gbps = link.list_rates(self._problem.periods)
            if not len(forward_gbps) == len(reverse_gbps) == self._problem.periods:
                raise VerificationError(f"{link.source} - {link.target} needs a rate for each period")
            source = hosts[link.source]
            target = hosts[link.target]
            flow_id = f"slice:{request.id}:{index}"
            forward = Flow(flow_id, source, target, forward_gbps, protected=link.protected)
            reverse = Flow(flow_id + MIRROR_SUFFIX, target, source, reverse_gbps, protected=link.protected)
            flows.append(RoutedFlow(forward, route, backup, switched))
            flows.append(RoutedFlow(reverse, route[::-1], backup[::-1], switched))
        return flows

    def _add_routes(self, flows: Iterable[RoutedFlow]) -> None:
        for flow, route, backup, switched, shared_risks in flows:
            self.optical.add(flow, route, backup, switched, pack_demand(tuple(flow.gbps)), shared_risks)
            self.usage.add_lightpaths(route + backup)

    def _release_routes(self, flows: Iterable[RoutedFlow]) -> None:
        for routed in flows:
            self.optical.release(routed.flow.id)
            self.usage.remove_lightpaths(routed.route + routed.backup)

    def _update_clock(self) -> None:
        elapsed_time = int(max(self._time - self.measurement_start, 0))
        self.optical.elapsed_time = elapsed_time
        self.usage.advance_to(elapsed_time)


def _parse_routed_flow(flow: Flow, record: Record) -> RoutedFlow:
    """Return `flow` with the new routes that an event or a pre-emption lists for it in `record`."""
    routed = RoutedFlow(
        flow,
        parse_route(record["lightpaths"]),
        parse_route(record.get("backup_lightpaths")),
        record.get("switched", False),
        tuple(Risk(**risk) for risk in record.get("shared_risks", ())),
    )
    if not flow.protected and (routed.backup or routed.switched):
        raise_violation(f'flow "{flow.id}" is not protected, so it can have no backup')
    return routed


def _has_switched(old_path: Record, new_path: Record) -> bool:
    """Return whether the route of `new_path` is the backup of `old_path`, or was already a former backup."""
    former_backups = [old_path.get("backup_lightpaths")]
    if old_path.get("switched"):
        former_backups.append(old_path["lightpaths"])
    return parse_route(new_path["lightpaths"]) in map(parse_route, former_backups)


def _canonicalise_route(route: Route) -> Route:
    return tuple(lightpath.canonicalise(one_way=False) for lightpath in route)
