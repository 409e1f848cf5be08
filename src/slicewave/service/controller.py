"""The controller's operations on the in-memory `NetworkState`.

Each operation is one transaction, which a dry run rolls back. It returns the changes to write to the state
file. The operations are not thread-safe: `GroupCommitExecutor` serialises them and commits their changes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from slicewave.core.errors import InputError, VerificationError, prefix_errors
from slicewave.core.garbage_collection import pause_garbage_collection
from slicewave.formats.migrations.flow_decisions import migrate_flow_decisions
from slicewave.formats.migrations.slice_decisions import migrate_stored_decisions
from slicewave.network.events import Event
from slicewave.network.topology import Topology
from slicewave.service.config import ControllerConfig
from slicewave.service.lazy_mapping import LazyMapping
from slicewave.service.lightpath_records import describe_rounds
from slicewave.service.managed_state import ManagedState
from slicewave.service.network_updates import build_changed_topology, change_network
from slicewave.service.resource_manager import ResourceManager
from slicewave.service.responses import (
    Action,
    ApiError,
    Change,
    Document,
    InterruptedPreviewError,
    Kind,
    OperationResult,
    build_not_found_error,
    describe_reasons,
    encode_json,
)
from slicewave.service.store import Store
from slicewave.service.stored_network import ServedNetwork
from slicewave.state.network_state import NetworkState

_MAX_CACHED_ENTRIES = 5_000  # trades memory for a disk read when a short-lived slice or flow is released


class Controller:
    """Opens or creates a state file, verifies its contents, and decides requests against them.

    Args:
        setup: The result of `configure`.
        path: The state file.

    Attributes:
        store: The state file.
        periods: The number of demand values that each flow has.

    Raises:
        InputError: The file is in use, is not a state file, or was created with another configuration.
        VerificationError: The stored decisions are corrupt or violate a constraint.
    """

    def __init__(self, setup: ControllerConfig, path: Path) -> None:
        if not path.exists():  # an existing state must open with the options that created it
            setup.require_no_unused_options()
        initial_changes = setup.initial_plan.changes if setup.initial_plan else ()
        self.store = Store(path, setup.build_stored_setup(), setup.limits.keep_changes, initial_changes)
        try:
            with prefix_errors(path):
                self._setup_at_start = setup.adapt_to_state(self.store.setup, self.store.read_network())
            self._managed = self._create_managed_state()
            self.periods = self.setup.period_count
            self._migrate_decisions()
            for manager in self.managers.values():
                manager.warm_up()
            self.reload()
        except BaseException:
            self.store.close()
            raise

    @property
    def setup(self) -> ControllerConfig:
        """The configuration, adapted to the state file. A change of the network replaces it."""
        return self._managed.config

    @property
    def state(self) -> NetworkState:
        """The network with its running slices and flows. `reload` and a change of the network replace it."""
        return self._managed.state

    @property
    def managers(self) -> dict[Kind, ResourceManager]:
        """The manager of each kind of resource that is served. They are replaced with the state."""
        return self._managed.managers

    def transaction(self, dry_run: bool = False) -> AbstractContextManager[None]:
        """Return a context whose admissions and releases all roll back if it raises an ApiError.

        Args:
            dry_run: Whether to roll them back in any case.
        """
        return self._managed.transaction(dry_run)

    def get_manager(self, kind: Kind) -> Any:
        """Return the manager of slices or of flows. Raise an ApiError if `kind` is not served."""
        if kind not in self.managers:
            raise ApiError("not_served", f"{kind}s are not served here: {self.setup.unserved_reasons[kind]}")
        return self.managers[kind]

    def admit(self, kind: Kind, request: Any, body: bytes, dry_run: bool = False) -> OperationResult:
        """Decide a request, or return its stored decision if it is already running.

        Args:
            kind: "slice" or "flow".
            request: The result of the manager's `parse_request`.
            body: The JSON that `request` was parsed from, which is stored with the decision.
            dry_run: Whether to roll the decision back.

        Raises:
            ApiError: The request's id is stored with a different request.
        """
        manager = self.managers[kind]
        entry = manager.entries.get(request.id)
        if entry:
            if entry.body != body and not _has_request(manager, request):
                remedy = "PATCH it, DELETE it" if kind == "slice" else "DELETE it"
                raise ApiError(
                    "conflict", f'{kind} "{request.id}" exists with another body; {remedy}, or use a new id'
                )
            if not entry.lost:
                return OperationResult(200, entry.decision)
        return self._decide_request(kind, request, body, dry_run, "accepted")

    def resize_slice(self, id: str, patch: Document, dry_run: bool = False) -> OperationResult:
        """Decide slice `id` again. Each key of `patch` replaces that of its body, and None removes it.

        Raises:
            ApiError: There is no such slice.
            InputError: The patched body is invalid.
        """
        manager = self.get_manager("slice")
        entry = manager.entries.get(id)
        if entry is None:
            raise build_not_found_error("slice", id)
        old_body = orjson.loads(entry.body)
        new_body = {key: value for key, value in (old_body | patch).items() if value is not None}
        request = manager.parse_request(id, new_body)
        if not entry.lost and _has_request(manager, request):
            return OperationResult(200, entry.decision)
        action: Action = "accepted" if entry.lost else "resized"
        return self._decide_request("slice", request, encode_json(new_body), dry_run, action)

    def release(self, kind: Kind, id: str, dry_run: bool = False) -> OperationResult:
        """Release a running slice or flow, or delete a lost one. Raise an ApiError if `id` is unknown."""
        manager = self.get_manager(kind)
        if id not in manager.entries:
            raise build_not_found_error(kind, id)
        with self.transaction(dry_run):
            response = {"id": id, "released": True, **manager.release(id)}
            manager.delete_entry(id)
            backup_changes = self._managed.seek_freed_backups(response)
        body = encode_json(response)
        changes = [Change(kind, id, "released", body), *backup_changes]
        return OperationResult(200, body, [] if dry_run else changes)

    @contextmanager
    def defer_backups(self) -> Iterator[None]:
        """Keep what a `with` block frees for its later requests. Then call `seek_freed_backups`."""
        self._managed.defers_backups = True
        try:
            yield
        finally:
            self._managed.defers_backups = False

    def seek_freed_backups(self, response: Document) -> list[Change]:
        """Call `ManagedState.seek_freed_backups` in the open transaction."""
        return self._managed.seek_freed_backups(response)

    @contextmanager
    def allow_interrupts(self, should_interrupt: Callable[[], bool]) -> Iterator[None]:
        """Make a long operation in a `with` block roll back and raise an InterruptedPreviewError on request.

        Args:
            should_interrupt: Is called before each slice or flow that the operation handles.
        """

        def check_interrupt() -> None:
            if should_interrupt():
                raise InterruptedPreviewError

        state = self.state
        previous_check = state.check_interrupt
        state.check_interrupt = check_interrupt
        try:
            yield
        finally:
            state.check_interrupt = previous_check

    @pause_garbage_collection()
    def set_failed(self, kind: Kind, id: str, failed: bool, dry_run: bool = False) -> OperationResult:
        """Fail or recover a node or link, and restore the slices and flows that this affects.

        Args:
            kind: "node" or "link".
            id: The element's id in the topology.
            failed: True for a failure, and False for a recovery.
            dry_run: Whether to roll the event and the restoration back.
        """
        event = _build_event(kind, id, failed).resolve_ids(self.setup.topology)
        changes_failure_set = self.state.failures.is_changed_by(event)
        explain_loss = partial(_explain_loss, kind, self.setup.topology.get_element_name(kind, id))
        with self.transaction(dry_run):
            restoration = self.state.apply_event(event, *self._managed.prepare_solvers())
            report, feed_detail, changes = self._managed.record_outcome(restoration, explain_loss, dry_run)
        header = {kind: id, "failed": failed}
        # A repeated event has no feed item of its own, but it may still find backups in freed capacity.
        if changes_failure_set:
            action: Action = "failed" if failed else "restored"
            changes.insert(0, Change(kind, id, action, encode_json(header | feed_detail)))
        return OperationResult(200, encode_json(header | report), [] if dry_run else changes)

    @pause_garbage_collection()
    def set_drained(self, kind: Kind, id: str, drained: bool, dry_run: bool = False) -> OperationResult:
        """Start or end the drain of a node or link. Starting it again retries what remains on the element.

        Args:
            kind: "node" or "link".
            id: The element's id in the topology.
            drained: True to start the drain, and False to end it.
            dry_run: Whether to roll the drain and its migrations back.
        """
        managed = self._managed
        changes_drain_set = drained != ((kind, id) in self.state.drains)
        apply_drain = self.state.start_drain if drained else self.state.end_drain
        with self.transaction(dry_run):
            drain = apply_drain(kind, id, *managed.prepare_solvers())
            report, feed_detail, changes = managed.record_outcome(drain, dry_run=dry_run)
            header = {kind: id, "drained": drained, "remaining": describe_reasons(*drain.remaining)}
            header["rounds"] = describe_rounds(self.state, drain)
        if changes_drain_set or changes:
            action: Action = "drained" if drained else "undrained"
            changes.insert(0, Change(kind, id, action, encode_json(header | feed_detail)))
        return OperationResult(200, encode_json(header | report), [] if dry_run else changes)

    @pause_garbage_collection()
    def change_network(
        self, change: Document, dry_run: bool = False, topology: Topology | None = None
    ) -> OperationResult:
        """Add, update and remove nodes and links, and seek the backups that this makes possible.

        Args:
            change: The body of PATCH /v1/network.
            dry_run: Whether to discard the changed network.
            topology: The result of `build_changed_topology` for `setup` and `change`, if the caller has it.

        Raises:
            InputError: `change` is malformed.
            ApiError: A running slice or flow would be invalid after it.
        """
        topology = topology or build_changed_topology(self.setup, change)
        changed, result = change_network(self._managed, change, topology)
        if dry_run:
            return result._replace(changes=())
        if result.changes:
            self._managed = changed
        return result

    def compute_load(self) -> Document:
        """Return the failures, the drains, the entry counts, and the utilisations in topology order."""
        load = {"failed": self.list_failures(), "drained": self.list_drains()}
        for kind, manager in self.managers.items():
            load[f"{kind}s"] = manager.count_by_status() | manager.compute_utilisation()
        return load

    def list_failures(self) -> Document:
        """Return the sorted ids of the failed nodes and links."""
        return {"nodes": sorted(self.state.failures.nodes), "links": sorted(self.state.failures.links)}

    def list_drains(self) -> Document:
        """Return the sorted ids of the drained nodes and links."""
        drains = sorted(self.state.drains)
        return {
            f"{kind}s": [id for drained_kind, id in drains if drained_kind == kind]
            for kind in ("node", "link")
        }

    def evict_cached_entries(self) -> None:
        """Bound the memory of the cached entries. Every change must already be committed."""
        for manager in self.managers.values():
            manager.entries.evict_values(_MAX_CACHED_ENTRIES)

    @pause_garbage_collection()
    def reload(self, unsaved_changes: Sequence[Change] | None = None) -> None:
        """Make the in-memory state match the state file.

        Args:
            unsaved_changes: Changes that were applied in memory but never committed. Only the entries that
                they name are reloaded. With None, everything is.

        Raises:
            VerificationError: The stored decisions are corrupt or violate a constraint.
        """
        stale_ids: dict[Kind, set[str]] = {}
        if unsaved_changes is None or any(change.kind == "network" for change in unsaved_changes):
            managed = self._create_managed_state()
        else:
            managed = self._managed
            for kind, manager in managed.managers.items():
                stale_ids[kind] = _discard_changed_entries(manager, unsaved_changes)
        try:
            managed.state.load_drains(())
            self._load_failures(managed)
            for kind, manager in managed.managers.items():
                self._load_entries(manager, stale_ids.get(kind))
            managed.state.load_drains(self.store.read_drains())
        except (VerificationError, InputError) as error:
            raise VerificationError(f"{self.store.path}: {error}; restore it from a backup") from None
        except (ValueError, LookupError, TypeError) as error:
            raise VerificationError(
                f"{self.store.path}: a row is corrupt ({error!r}); restore it from a backup"
            ) from None
        self._managed = managed

    def _decide_request(
        self, kind: Kind, request: Any, body: bytes, dry_run: bool, action: Action
    ) -> OperationResult:
        """Decide `request` in a transaction. An acceptance appears in the change feed as `action`."""
        with self.transaction(dry_run):
            changes = self._managed.decide_request(kind, request, body, action)
        if changes[0].action == "rejected":
            status = 409
        else:
            status = 201 if action == "accepted" and not dry_run else 200
        return OperationResult(status, changes[0].detail, [] if dry_run else changes)

    def _create_managed_state(self) -> ManagedState:
        """Return the network of the state file, without its failures, slices and flows."""
        store = self.store
        network = ServedNetwork.from_stored(store.read_network(), self._setup_at_start.topology)
        config = replace(self._setup_at_start, network=network)
        entries = {kind: LazyMapping(partial(store.read_entry, kind)) for kind in config.solvers}
        return ManagedState(config, config.create_state(), entries)

    def _migrate_decisions(self) -> None:
        """Rewrite the decisions that an earlier release stored in another form."""
        store = self.store
        for kind in self.managers:
            decisions = ((id, entry.decision) for id, entry in store.read_entries(kind))
            if kind == "slice":
                migrated = migrate_stored_decisions(store.setup, self.setup.topology, decisions)
            else:
                migrated = migrate_flow_decisions(store.setup, decisions)
            store.replace_decisions(kind, migrated)

    def _load_failures(self, managed: ManagedState) -> None:
        """Make the failures of the state and the verifiers match those in the state file."""
        failures = managed.state.failures
        current = {("node", id) for id in failures.nodes} | {("link", id) for id in failures.links}
        stored = self.store.read_failures()
        events = [_build_event(kind, id, (kind, id) in stored) for kind, id in current ^ stored]
        managed.state.load_failures(events)
        managed.set_verifier_failures(events)

    def _load_entries(self, manager: ResourceManager, ids: set[str] | None) -> None:
        """Load the stored entries with these `ids`, or all of the manager's entries if `ids` is None."""
        previous_count = manager.count_running()
        for id, entry in self.store.read_entries(manager.kind, ids):
            manager.entries[id] = entry
            if not entry.lost:
                manager.load_entry(id)
            manager.entries.evict_values()
        if ids is not None and manager.count_running() > previous_count:
            manager.set_restoration_order(self.store.read_ordered_ids(manager.kind))


def _has_request(manager: ResourceManager, request: Any) -> bool:
    """Return whether the entry with the id of `request` was stored with an equivalent body."""
    try:
        return bool(manager.parse_entry(request.id)[0] == request)
    except InputError:  # it is lost, and names a node that has been removed
        return False


def _discard_changed_entries(manager: ResourceManager, changes: Sequence[Change]) -> set[str]:
    """Remove from memory each entry of `manager` that `changes` modified, and return their ids."""
    ids = {change.id for change in changes if change.kind == manager.kind and change.action != "rejected"}
    for id in ids:
        with manager.state.transaction():
            manager.release(id)
        manager.remove_from_verifier(id)
        manager.entries.pop(id, None)
    return ids


def _build_event(kind: str, id: str, failed: bool) -> Event:
    return Event(0, "fail" if failed else "recover", **{kind: id})


def _explain_loss(element_kind: str, element_name: str, reason: str) -> str:
    """Return why the failure of an element left a slice or flow without resources.

    The text does not say that the element has failed, so it is also true of a dry run and after a repair.
    """
    if reason == f'{element_kind} "{element_name}" has failed':
        reason = "one of its ends is missing"
    return f"without {element_kind} {element_name}, {reason}"
