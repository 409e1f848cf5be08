"""The verifier, which replays decisions and events by id. It shares no logic with solvers or the state."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, MutableMapping, Sequence
from itertools import zip_longest
from typing import NamedTuple, NoReturn

from slicewave.core.errors import InputError, VerificationError
from slicewave.network.topology import Topology
from slicewave.placement.requests import Request
from slicewave.placement.verification.decision_checker import (
    DecisionChecker,
    Record,
    Resource,
    raise_violation,
)
from slicewave.quantities import UNIT, units_down, units_up

# A decision that violates a constraint raises the first; a malformed one raises any of the others.
DECISION_ERRORS = (VerificationError, KeyError, TypeError, AttributeError)


class Allocation(NamedTuple):
    """A running slice and the resources that it reserves."""

    request: Request
    usage: dict[Resource, int]  # in units
    cost: float
    protected_decision: Record  # its decision if it has protected links, and otherwise empty

    @staticmethod
    def from_decision(
        request: Request, decision: Record, usage: dict[Resource, int], cost: float
    ) -> "Allocation":
        return Allocation(request, usage, cost, decision if "protected" in request.list_features() else {})


AllocationChange = tuple[
    Allocation, float | None
]  # a running slice, and its new cost or None if it has ended


class Verifier:
    """Replays a run, and raises VerificationError at the first decision or event that violates the model.

    Args:
        topology: The network.
        max_moves: How many running slices one decision may migrate.
        allow_shared_srlgs: Whether a new backup may share SRLGs with its working path, if it declares them.

    Attributes:
        residual: The residual capacity of each resource, in units.
        running: The allocation of each running slice, by request id as a string.
        unavailable: The resources that have failed, or that belong or attach to a failed node.
        measurement_start: The time, in units, from which `compute_mean_residual` averages.
        displaced: The slices that the latest decision migrated or replaced.
        preempted: The slices that the latest arrival pre-empted, with their new costs.
        resize_target: The running slice that the latest arrival asks to resize.
    """

    def __init__(self, topology: Topology, max_moves: int = 0, allow_shared_srlgs: bool = False) -> None:
        self.max_moves = max_moves
        self.checker = DecisionChecker(topology)
        self.residual = _collect_capacities(topology)
        self.running: MutableMapping[str, Allocation] = {}
        self.measurement_start: float = math.inf
        self.displaced: list[AllocationChange] = []
        self.preempted: list[AllocationChange] = []
        self.resize_target: Allocation | None = None
        self._allow_shared_srlgs = allow_shared_srlgs
        self._links = {link.id: link for link in topology.links}
        self._resource_names = {name for node in topology.nodes for name in node.resources}
        self._prices = _collect_prices(topology)
        self._active_costs = {node.id: node.active_cost for node in topology.nodes if node.active_cost}
        self._slice_counts: defaultdict[Resource, int] = defaultdict(int)  # how many slices use each resource
        # The sum of amount × time since `measurement_start` over reservations, minus that over releases.
        self._residual_correction: defaultdict[Resource, float] = defaultdict(float)
        self._failed_ids: dict[str, set[str]] = {"node": set(), "link": set()}
        self.unavailable: set[Resource] = set()
        self._departures: list[tuple[int, str]] = []  # a heap of (time in units, request id)
        self._time = 0  # in units
        self._slice_ids: dict[str, str] = {}  # id of a resize request -> id of its slice's first request
        self._current_ids: dict[str, str] = {}  # id of that first request -> id of the last accepted one

    def check_arrival(self, request: Request, decision: Record) -> float | None:
        """Advance to the arrival of `request`, check its decision and pre-emptions, and schedule its end.

        Returns:
            The cost of the placement, or None if the request is rejected.

        Raises:
            VerificationError: The decision is invalid, or `request` arrives before the current time.
        """
        self.advance_to(request.arrival)
        slice_id = None
        replaced_id = None
        self.resize_target = None
        if request.replaces is not None:
            slice_id = self._slice_ids.get(str(request.replaces), str(request.replaces))
            self._slice_ids[str(request.id)] = slice_id
            current_id = self._current_ids.get(slice_id, slice_id)
            self.resize_target = self.running.get(current_id)
            if self.resize_target is not None:
                replaced_id = current_id
        self.preempted = []
        if "preempted" in decision:
            cost = self._check_preemption(request, decision, replaced_id)
        else:
            cost = self.check_decision(request, decision, replaced_id)
        if cost is None:
            return None
        if slice_id is not None:
            self._current_ids[slice_id] = str(request.id)
        if request.lifetime is not None:
            departure_time = units_up(request.arrival) + units_up(request.lifetime)
            heapq.heappush(self._departures, (departure_time, str(request.id)))
        return cost

    def get_slice_id(self, request: Request) -> str:
        """Return the id of the first request for the slice of `request`, which has arrived."""
        return self._slice_ids.get(str(request.id), str(request.id))

    def advance_to(self, time: float) -> None:
        """Release the slices that depart up to `time`. Raises VerificationError if `time` is in the past."""
        new_time = units_down(time)
        if new_time < self._time:
            raise_violation(f"time runs backwards at {time}")
        while self._departures and self._departures[0][0] <= new_time:
            self._time, id = heapq.heappop(self._departures)
            if id in self.running:
                self.release(id)
        self._time = new_time

    def compute_mean_residual(self, resource: Resource) -> float:
        """Return the mean residual capacity since `measurement_start`, or else the current one."""
        duration = max(self._time - self.measurement_start, 1)
        return self.residual.get(resource, 0) + self._residual_correction[resource] / duration

    def release(self, id: str) -> Allocation:
        """Free the resources of the running slice `id`, and return its allocation."""
        return self._unreserve(id)

    def announce_moves(self, decisions: Iterable[Record]) -> None:
        """Name the `decisions` with which running slices will be released and added again, to save time."""

    def check_decision(
        self, request: Request, decision: Record, replaced_id: str | None = None, keep: bool = True
    ) -> float | None:
        """Check a decision at the current time.

        Args:
            request: The request that was decided.
            decision: The decision, with the new decisions of any migrated slices in its "moved".
            replaced_id: The id of the running slice that `request` resizes.
            keep: Whether to keep its resources reserved until `release`. False makes this a dry run.

        Returns:
            The cost of the placement, or None if the request is rejected.

        Raises:
            VerificationError: The decision is malformed or violates a constraint. Nothing is changed.
        """
        self.displaced = []
        released: list[Allocation] = []
        reserved: list[Allocation] = []
        is_valid = False
        try:
            _require_matching_id(request, decision)
            if decision["accepted"] is not True:
                if decision["accepted"] is not False or not decision["reason"] or decision.get("moved"):
                    raise_violation("the decision is neither accepted nor rejected with a reason")
                return None
            moved_decisions = decision.get("moved", ())
            if len(moved_decisions) > self.max_moves:
                raise_violation(
                    f"the decision moves {len(moved_decisions)} slices, exceeding max_moves={self.max_moves}"
                )
            released_ids = [str(moved["id"]) for moved in moved_decisions]
            if replaced_id is not None:
                released_ids.append(replaced_id)
            for id in released_ids:
                if id not in self.running:
                    raise_violation(f"the decision moves {id}, which is not running")
                released.append(self._unreserve(id))
            for new_decision in (decision, *moved_decisions):
                self._require_srlg_disjoint(new_decision)
            reserved.append(self._check_and_reserve(request, decision))
            for allocation, moved in zip(released, moved_decisions, strict=False):
                reserved.append(self._check_and_reserve(allocation.request, moved))
            # A replaced slice is last in `released`, and so gets None as its new cost.
            self.displaced = list(zip_longest(released, [allocation.cost for allocation in reserved[1:]]))
            is_valid = True
            return reserved[0].cost
        except DECISION_ERRORS as error:
            raise_decision_error(request, error)
        finally:
            if not (is_valid and keep):
                for allocation in reserved:
                    self._unreserve(str(allocation.request.id))
                for allocation in released:
                    self._reserve(allocation)

    def add_running_slice(self, request: Request, decision: Record) -> float:
        """Check and reserve a slice that is already running, and return its cost.

        Failures may have left its protected links without backups.

        Raises:
            VerificationError: The decision is malformed or violates a constraint.
        """
        try:
            _require_matching_id(request, decision)
            return self._check_and_reserve(request, decision, require_backups=False).cost
        except DECISION_ERRORS as error:
            raise_decision_error(request, error)

    def build_allocation(self, request: Request, decision: Record) -> Allocation:
        """Rebuild an entry of `running`, with a cost of 0, for a caller that stores only the decision."""
        usage = self.checker.check_placement(request, decision, require_backups=False)
        return Allocation.from_decision(request, decision, usage, 0)

    def check_event(self, event: Record) -> list[AllocationChange]:
        """Check a failure or a recovery, with the restoration that it reports in "moved" and "dropped".

        Returns:
            Each affected slice with its new cost, or with None if it was dropped.

        Raises:
            VerificationError: The event lists the wrong slices, or restores one in an invalid way.
        """
        changed_resources = self._apply_failure(event)
        dropped_ids = [str(id) for id in event["dropped"]]
        listed_ids = [str(decision["id"]) for decision in event["moved"]] + dropped_ids
        released = {id: self.release(id) for id in listed_ids if id in self.running}
        affected_ids = [
            id
            for id, allocation in released.items()
            if self._is_interrupted(allocation)
            or (allocation.protected_decision and self._may_change_backups(event))
        ]
        failed_resources = self.unavailable.intersection(changed_resources)
        if affected_ids != listed_ids or any(self._slice_counts[resource] for resource in failed_resources):
            affected_ids += [
                id for id, allocation in self.running.items() if self._is_interrupted(allocation)
            ]
            raise_violation(
                f"the event at {event['time']} must move or drop exactly the slices that it affects: "
                f"{sorted(affected_ids)}"
            )
        changes: list[AllocationChange] = []
        for decision in event["moved"]:
            allocation = released[str(decision["id"])]
            changes.append((allocation, self._check_restoration(allocation, decision, event)))
        for id in dropped_ids:
            if self._find_required_paths(released[id], event) is not None:
                raise_violation(f"request {id}: the slice must keep its hosts, and switch to its backups")
            changes.append((released[id], None))
        return changes

    def _check_preemption(self, request: Request, decision: Record, replaced_id: str | None) -> float | None:
        """Check a decision that displaces the slices in "preempted", and places those in "restored" again."""
        try:
            if not request.preempt or decision["accepted"] is not True:
                raise_violation('only an accepted request with "preempt" may pre-empt')
            released = {}
            for id in map(str, decision["preempted"]):
                if id not in self.running or id == replaced_id:
                    raise_violation(f"the decision pre-empts {id}, which is not running")
                require_lower_priority(request, id, self.running[id].request.priority)
                released[id] = self.release(id)
            restored = {str(new_decision["id"]): new_decision for new_decision in decision["restored"]}
            if len(restored) < len(decision["restored"]) or not released.keys() >= restored.keys():
                raise_violation("the decision restores a slice twice, or one that it does not pre-empt")
            for new_decision in restored.values():
                self._require_srlg_disjoint(new_decision)
        except DECISION_ERRORS as error:
            raise_decision_error(request, error)
        cost = self.check_decision(request, decision, replaced_id)
        for id, allocation in released.items():
            if self._still_fits(allocation):
                raise_violation(f"request {request.id}: the decision pre-empts {id}, which still fits")
        for id, allocation in released.items():
            new_cost = self.add_running_slice(allocation.request, restored[id]) if id in restored else None
            self.preempted.append((allocation, new_cost))
        return cost

    def _still_fits(self, allocation: Allocation) -> bool:
        """Return whether the residual capacities are known to suffice for a released slice."""
        return all(self.residual[resource] >= amount for resource, amount in allocation.usage.items())

    def _may_change_backups(self, event: Record) -> bool:
        """Return whether `event` may change the backups of a slice whose resources it does not affect."""
        return bool(event["action"] == "recover")

    def _apply_failure(self, event: Record) -> list[Resource]:
        """Update the failed and unavailable sets. Return the resources that depend on the event's element."""
        kind = "node" if "node" in event else "link"
        id = event[kind]
        if id not in (self.checker.nodes if kind == "node" else self._links):
            raise_violation(f"the event at {event['time']} names no {kind} of the topology: {id}")
        update_set = {"fail": set.add, "recover": set.discard}[event["action"]]
        update_set(self._failed_ids[kind], id)
        resources: list[Resource] = [id]
        if kind == "node":
            resources = [*((id, name) for name in self._resource_names), *self.checker.neighbours[id]]
        self.unavailable.difference_update(resources)
        self.unavailable.update(filter(self._is_unavailable, resources))
        return resources

    def _check_restoration(self, allocation: Allocation, decision: Record, event: Record) -> float:
        """Check and reserve the new `decision` of a released slice, and return its cost."""
        request = allocation.request
        old_decision = allocation.protected_decision
        required_paths = self._find_required_paths(allocation, event)
        if required_paths is not None and (
            decision["hosts"] != old_decision["hosts"]
            or required_paths != [path["links"] for path in decision["paths"]]
        ):
            raise_violation(f"request {request.id}: the slice must keep its hosts, and switch to its backups")
        try:
            self._require_srlg_disjoint(decision, old_decision.get("paths", ()))
        except DECISION_ERRORS as error:
            raise_decision_error(request, error)
        return self.add_running_slice(request, decision)

    def _require_srlg_disjoint(self, decision: Record, unchanged_paths: Sequence[Record] = ()) -> None:
        """Reject a backup that declares a shared SRLG, unless its entry is one of `unchanged_paths`."""
        for path in decision["paths"]:
            if "shared_srlgs" in path and not self._allow_shared_srlgs and path not in unchanged_paths:
                raise_violation(
                    f"the path and the backup of {path['source']} - {path['target']} share the SRLGs "
                    f"{path['shared_srlgs']}"
                )

    def _find_required_paths(self, allocation: Allocation, event: Record) -> list[list[str]] | None:
        """Return each link's working path or else its backup, or None if protection cannot save the slice."""
        decision = allocation.protected_decision
        if not decision or not self._failed_ids["node"].isdisjoint(decision["hosts"].values()):
            return None
        surviving_paths = []
        for path in decision["paths"]:
            backup_links = path.get("backup_links")
            if self.unavailable.isdisjoint(path["links"]):
                surviving_paths.append(path["links"])
            elif backup_links is not None and self.unavailable.isdisjoint(backup_links):
                surviving_paths.append(backup_links)
            else:
                return None
        return surviving_paths

    def _check_and_reserve(
        self, request: Request, decision: Record, require_backups: bool = True
    ) -> Allocation:
        if str(request.id) in self.running:
            raise_violation("a slice with this id is running already")
        if decision["accepted"] is not True:
            raise_violation(f"request {decision['id']} should be running, but is rejected")
        usage = self.checker.check_placement(request, decision, require_backups)
        for resource, amount in usage.items():
            if resource in self.unavailable:
                raise_violation(f"the placement uses {_format_resource(resource)}, which has failed")
            if self.residual.setdefault(resource, 0) < amount:
                raise_violation(f"{_format_resource(resource)} is over capacity")
        allocation = Allocation.from_decision(request, decision, usage, self._compute_cost(decision, usage))
        self._reserve(allocation)
        return allocation

    def _compute_cost(self, decision: Record, usage: dict[Resource, int]) -> float:
        """Return the cost of a placement that is not reserved yet."""
        if self._prices:
            cost = sum(amount * self._prices.get(resource, 1) for resource, amount in usage.items()) / UNIT
        else:
            cost = sum(usage.values()) / UNIT
        if self._active_costs:
            idle_hosts = filter(self._is_idle, set(decision["hosts"].values()))
            cost += math.fsum(self._active_costs.get(host, 0) for host in idle_hosts)
        return cost

    def _reserve(self, allocation: Allocation) -> None:
        self._update_usage(allocation, 1)
        self.running[str(allocation.request.id)] = allocation

    def _unreserve(self, id: str) -> Allocation:
        allocation = self.running.pop(id)
        self._update_usage(allocation, -1)
        return allocation

    def _update_usage(self, allocation: Allocation, sign: int) -> None:
        """Add (`sign` 1) or remove (`sign` -1) the resource usage of `allocation`."""
        residual = self.residual
        slice_counts = self._slice_counts
        corrections = self._residual_correction
        signed_elapsed = sign * max(float(self._time - self.measurement_start), 0.0)
        for resource, amount in allocation.usage.items():
            residual[resource] -= sign * amount
            slice_counts[resource] += sign
            corrections[resource] += signed_elapsed * amount

    def _is_idle(self, host: str) -> bool:
        return not any(self._slice_counts[host, name] for name in self._resource_names)

    def _is_interrupted(self, allocation: Allocation) -> bool:
        return not self.unavailable.isdisjoint(allocation.usage)

    def _is_unavailable(self, resource: Resource) -> bool:
        failed_nodes = self._failed_ids["node"]
        if isinstance(resource, tuple):
            return resource[0] in failed_nodes
        link = self._links[resource]
        return (
            resource in self._failed_ids["link"] or link.source in failed_nodes or link.target in failed_nodes
        )


def require_lower_priority(request: Request, victim_id: str, victim_priority: int) -> None:
    """Raise VerificationError unless `request` may pre-empt the slice or flow `victim_id`."""
    if victim_priority >= request.priority:
        raise_violation(
            f"the decision pre-empts {victim_id}, whose priority {victim_priority} is not below "
            f"{request.priority}"
        )


def _require_matching_id(request: Request, decision: Record) -> None:
    if str(decision["id"]) != str(request.id):
        raise_violation(f"the decision at its position is for request {decision['id']}")


def raise_decision_error(request: Request, error: Exception) -> NoReturn:
    """Raise `error` as a VerificationError that names `request`."""
    message = (
        error
        if isinstance(error, VerificationError | InputError)
        else f"the decision is malformed ({error!r})"
    )
    raise_violation(f"request {request.id}: {message}")


def _format_resource(resource: Resource) -> str:
    return f"the {resource[1]} of node {resource[0]}" if isinstance(resource, tuple) else f"link {resource}"


def _collect_capacities(topology: Topology) -> dict[Resource, int]:
    """Return the capacity of each resource, in units."""
    capacities: dict[Resource, int] = {link.id: units_down(link.bandwidth or 0) for link in topology.links}
    for node in topology.nodes:
        capacities |= {(node.id, name): units_down(amount) for name, amount in node.resources.items()}
    return capacities


def _collect_prices(topology: Topology) -> dict[Resource, float]:
    """Return the price of each resource that has an explicit one."""
    prices: dict[Resource, float] = {link.id: link.price for link in topology.links if link.price is not None}
    for node in topology.nodes:
        if node.price is not None:
            prices |= {(node.id, name): node.price for name in node.resources}
    return prices
