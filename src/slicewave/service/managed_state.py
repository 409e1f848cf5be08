"""A `NetworkState` together with the stored entries and the verifiers that mirror it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import orjson

from slicewave.core.errors import InputError, VerificationError
from slicewave.core.object_snapshot import ObjectSnapshot
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Rules
from slicewave.grooming.verification import flow_verifier
from slicewave.grooming.verification.topology_index import LightpathPathInfo, TopologyIndex
from slicewave.network.events import Event
from slicewave.network.topology import Topology
from slicewave.placement.verification import verifier as slice_verifier
from slicewave.placement.verification.decision_checker import DecisionChecker
from slicewave.service.config import ControllerConfig
from slicewave.service.decisions import label_change, list_lightpaths
from slicewave.service.flows import FlowManager
from slicewave.service.lazy_mapping import LazyMapping
from slicewave.service.resource_manager import Outcome, ResourceManager, RestorationSolvers
from slicewave.service.responses import (
    Action,
    ApiError,
    Change,
    Document,
    Entry,
    InterruptedPreviewError,
    Kind,
    encode_json,
)
from slicewave.service.slices import SliceManager
from slicewave.simulation.lightpath_verifier import LightpathVerifier
from slicewave.state.network_state import NetworkState
from slicewave.state.outcomes import Preemption

_NO_SOLVERS = RestorationSolvers()
# The verifiers only read these.
_CONSTANT_TYPES = (Topology, Problem, Rules, TopologyIndex, LightpathPathInfo, DecisionChecker)


class RecordedOutcome(NamedTuple):
    """The verified effects of an operation on the running slices and flows."""

    report: Document  # the keys `slices` and `flows` of the response
    feed_detail: Document  # the keys for the operation's own item in the change feed
    changes: list[Change]  # the items that follow it


class ManagedState:
    """Keeps a state, its entries and its verifiers consistent, through commits and rollbacks.

    Args:
        config: The configuration, adapted to the state file.
        state: The network. The verifiers start without its failures, slices and flows.
        entries: The stored resources of each kind that is served.

    Attributes:
        config: The configuration.
        state: The network with its running slices and flows.
        managers: The manager of each kind of resource that is served.
        defers_backups: While it is set, `seek_freed_backups` leaves the freed capacity to later requests.
    """

    def __init__(
        self, config: ControllerConfig, state: NetworkState, entries: Mapping[Kind, LazyMapping[Entry]]
    ) -> None:
        self.config = config
        self.state = state
        self.managers: dict[Kind, ResourceManager] = {}
        self.defers_backups = False
        self._is_in_transaction = False
        shared_verifier = None
        if config.transport == "lightpaths":
            shared_verifier = LightpathVerifier(config.build_optical_problem(), config.max_moves)
        if "slice" in entries:
            verifier = shared_verifier or slice_verifier.Verifier(config.topology, config.max_moves)
            self.managers["slice"] = SliceManager(config, state, entries["slice"], verifier)
        if "flow" in entries:
            optical_verifier = (
                shared_verifier.optical
                if shared_verifier
                else flow_verifier.Verifier(config.build_optical_problem())
            )
            self.managers["flow"] = FlowManager(config, state, entries["flow"], optical_verifier)

    @contextmanager
    def transaction(self, dry_run: bool = False) -> Iterator[None]:
        """Roll back the state, the entries and the verifiers after a dry run or a refused request.

        Any exception other than those three that it catches leaves the verifiers inconsistent. A nested
        transaction rolls back only the state, so it must refuse a request before it changes an entry.
        """
        if self._is_in_transaction:
            with self.state.transaction():
                yield
            return
        self._is_in_transaction = True
        try:
            with self.state.transaction(dry_run):
                yield
        except (InputError, ApiError, InterruptedPreviewError):
            self._roll_back()
            raise
        else:
            if dry_run:
                self._roll_back()
        finally:
            self._is_in_transaction = False
            for manager in self.managers.values():
                manager.replaced_entries.clear()
                manager.superseded_entries.clear()

    def prepare_solvers(self) -> RestorationSolvers:
        """Return the solvers for the next operation that moves running slices and flows."""
        solvers = {f"{kind}s": manager.prepare_restoration() for kind, manager in self.managers.items()}
        return RestorationSolvers(**solvers)

    def decide_request(self, kind: Kind, request: Any, body: bytes, action: Action) -> list[Change]:
        """Decide a request in the open transaction.

        Args:
            kind: "slice" or "flow".
            request: The result of the manager's `parse_request`.
            body: The JSON that `request` was parsed from.
            action: The action of an acceptance in the change feed.

        Returns:
            The rejection, or else the acceptance and the changes of what it migrated or displaced.
        """
        manager = self.managers[kind]
        solvers = self.prepare_solvers() if request.preempt else _NO_SOLVERS
        decision, preemption = manager.decide(request, solvers)
        if preemption:
            self._remove_affected_from_verifiers(preemption)
        manager.verify_decision(request, decision)
        if not decision["accepted"]:
            return [Change(kind, request.id, "rejected", encode_json(decision | {"code": "no_room"}))]
        if preemption:
            decision["preempted"] = self._describe_victims(request, preemption)
        migrated_decisions = manager.list_migrated_decisions(decision)
        changes = [manager.store_decision(action, decision, body)]
        changes += [manager.store_decision("moved", migrated) for migrated in migrated_decisions]
        if preemption:
            changes += self.record_outcome(preemption, partial(_explain_preemption, kind, request.id)).changes
        backup_changes = self.seek_freed_backups(decision, request.id if kind == "flow" else None)
        if "reprotected" in decision:
            changes[0] = manager.store_decision(action, decision, body)
        return changes + backup_changes

    def seek_freed_backups(self, response: Document, requested_id: str | None = None) -> list[Change]:
        """Give flows the backups that fit in the capacity that the open transaction has freed.

        Args:
            response: Receives the ids of those flows in `reprotected`, and their new lightpaths in `set_up`.
            requested_id: The flow whose decision is `response`. It is left as that says.

        Returns:
            The changes of those flows, and of any whose reason for lacking a backup is new.
        """
        if self.defers_backups:
            return []
        outcome = self.state.seek_backups_near(self._iter_freed_node_ids(), requested_id)
        changes: list[Change] = []
        if outcome is not None:
            _, detail, changes = self.record_outcome(outcome, has_feed_item=False)
            if outcome.flows.backup_changed:
                response["reprotected"] = outcome.flows.backup_changed
                _merge_lightpath_changes(response, detail)
        for manager in self.managers.values():
            manager.superseded_entries.clear()
        return changes

    def record_outcome(
        self,
        outcome: Outcome,
        explain_loss: Callable[[str], str] = str,
        dry_run: bool = False,
        has_feed_item: bool = True,
    ) -> RecordedOutcome:
        """Verify and describe `outcome`, and update the entries that it changed.

        Args:
            outcome: What an operation of the state has just done, in the open transaction.
            explain_loss: Converts the reason why a slice or flow was rejected to the reason why it is lost.
            dry_run: Whether to leave the entries and the verifiers as they are afterwards.
            has_feed_item: Whether the operation has an item of its own. If not, its first moved flow lists
                the lightpaths that are torn down.
        """
        snapshot = None
        if dry_run:
            objects = (item for manager in self.managers.values() for item in manager.list_verifier_objects())
            snapshot = ObjectSnapshot(objects, _CONSTANT_TYPES)
        try:
            self._remove_affected_from_verifiers(outcome)
            for manager in self.managers.values():
                if dry_run:
                    self.state.check_interrupt()
                manager.verify_outcome(outcome)
        finally:
            if snapshot:
                snapshot.restore()
        recorded = RecordedOutcome({}, {}, [])
        changes = recorded.changes
        for manager in self.managers.values():
            impact = manager.describe_outcome(outcome)
            lost = [
                manager.build_lost_decision(id, explain_loss(reason)) for id, reason in impact.lost.items()
            ]
            recorded.report[f"{manager.kind}s"] = {"moved": impact.moved, "lost": lost, **impact.extra_fields}
            recorded.feed_detail.update(impact.extra_fields)
            if impact.moved and not has_feed_item:
                impact.moved[0]["tear_down"] = impact.extra_fields["tear_down"]
            if dry_run:
                for decision in impact.moved:
                    label_change(manager.read_decision(decision["id"]), decision)
                continue
            changes += [manager.store_decision("moved", decision) for decision in impact.moved]
            changes += [manager.store_decision("lost", decision) for decision in lost]
            outdated = manager.list_outdated_decisions()
            changes += [manager.store_decision("moved", decision) for decision in outdated]
        recorded.feed_detail["followed_by"] = len(changes)
        return recorded

    def set_verifier_failures(self, events: Iterable[Event]) -> None:
        """Apply `events` to the verifiers. They must not affect any entry that a verifier has."""
        for event in events:
            for manager in self.managers.values():
                manager.set_verifier_failure(event)

    def _iter_freed_node_ids(self) -> Iterator[str]:
        for manager in self.managers.values():
            for entry in manager.superseded_entries:
                for lightpath in list_lightpaths(orjson.loads(entry.decision)):
                    yield from lightpath["path"]

    def _remove_affected_from_verifiers(self, outcome: Outcome) -> None:
        for manager in self.managers.values():
            manager.remove_affected_from_verifier(outcome)

    def _describe_victims(self, request: Any, preemption: Preemption) -> list[Document]:
        """Return the key `preempted` of a decision, after checking the victims' stored priorities."""
        victims = []
        groups: list[tuple[Kind, list[str], Collection[str | int]]] = [
            ("slice", preemption.slice_ids, preemption.slices.dropped),
            ("flow", preemption.flow_ids, preemption.flows.dropped),
        ]
        for kind, ids, dropped_ids in groups:
            for id in ids:
                if self.managers[kind].parse_entry(id)[0].priority >= request.priority:
                    raise VerificationError(f'{kind} "{id}" is pre-empted, but its priority is not lower')
                victims.append({"kind": kind, "id": id, "lost": id in dropped_ids})
        return victims

    def _roll_back(self) -> None:
        """Make the entries and the verifiers match the state, which has been rolled back."""
        for manager in self.managers.values():
            for id in manager.replaced_entries:
                manager.remove_from_verifier(id)
        for manager in self.managers.values():
            manager.restore_replaced_entries()


def _merge_lightpath_changes(response: Document, later: Document) -> None:
    """Add the `set_up` and `tear_down` of `later` to `response`. A lightpath that stays up is in neither."""
    earlier = {key: response.get(key, []) for key in ("set_up", "tear_down")}
    for key, opposite_key in (("set_up", "tear_down"), ("tear_down", "set_up")):
        response[key] = [record for record in earlier[key] if record not in later[opposite_key]]
        response[key] += [record for record in later[key] if record not in earlier[opposite_key]]


def _explain_preemption(kind: Kind, id: str, reason: str) -> str:
    return f'it was pre-empted by {kind} "{id}", and {reason}'
