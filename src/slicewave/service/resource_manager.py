"""The interface through which the controller manages one kind of resource: slices or flows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import orjson

from slicewave.core.errors import InputError
from slicewave.network.events import Event
from slicewave.service.config import ControllerConfig
from slicewave.service.decisions import label_change
from slicewave.service.lazy_mapping import LazyMapping
from slicewave.service.responses import Action, Change, Document, Entry, Kind, encode_json
from slicewave.state.network_changes import RebuiltState
from slicewave.state.network_state import NetworkState
from slicewave.state.outcomes import Drain, Preemption, Restoration

Outcome = Restoration | Drain | Preemption  # what an operation did to the running slices and flows


class Impact(NamedTuple):
    """What an operation did to one kind of resource."""

    moved: list[Document]  # the new decisions, in the order in which they were made
    lost: dict[str, str]  # id -> why it could not be restored
    extra_fields: Document  # added to the failure report and to the event's item in the change feed


class RestorationSolvers(NamedTuple):
    """The solvers that move running slices and flows. That of a kind that is not served is None."""

    slices: Any = None
    flows: Any = None


class ResourceManager(ABC):
    """Decides one kind of resource on the shared `NetworkState`, and mirrors each change in a verifier.

    Args:
        config: The configuration, adapted to the state file.
        state: The network.
        entries: The stored resources. Those that are running must be added with `load_entry`, or with
            `add_to_verifier` if `state` has them.

    Attributes:
        kind: "slice" or "flow".
        state: The network.
        entries: The running and lost resources, by id. An operation updates it before the next one starts,
            so it may be ahead of the state file.
        replaced_entries: For each id whose entry the open transaction has changed, the entry that it had.
        superseded_entries: The running entries that the open transaction has replaced or deleted, since the
            latest search for backups in the capacity that they held.
    """

    kind: ClassVar[Kind]

    def __init__(self, config: ControllerConfig, state: NetworkState, entries: LazyMapping[Entry]) -> None:
        self.state = state
        self.entries = entries
        self.replaced_entries: dict[str, Entry | None] = {}
        self.superseded_entries: list[Entry] = []
        self._config = config
        self._topology = config.topology
        self._solver = config.solvers[self.kind]

    def store_decision(self, action: Action, decision: Document, body: bytes | None = None) -> Change:
        """Record `decision` in `entries`, and return the change to commit.

        Args:
            action: The change's action in the feed. With "moved", `decision` gets the key `change`.
            decision: The new decision, with the entry's `id`.
            body: The request body. With None, the entry keeps its current body.
        """
        id = decision["id"]
        if action == "moved":
            label_change(self.read_decision(id), decision)
        self._record_replacement(id, self.entries.get(id))
        body = _copy_bytes(body or self.entries[id].body)
        encoded_decision = _copy_bytes(encode_json(decision))
        self.entries[id] = Entry(body, encoded_decision, lost=action == "lost")
        return Change(self.kind, id, action, encoded_decision, body)

    def delete_entry(self, id: str) -> None:
        """Remove the entry `id` from the verifier and from `entries`."""
        self.remove_from_verifier(id)
        self._record_replacement(id, self.entries.pop(id))

    def restore_replaced_entries(self) -> None:
        """Undo the changes of `entries` in a transaction. The verifier must have none of the changed ones."""
        for id, entry in self.replaced_entries.items():
            if entry is None:
                self.entries.pop(id, None)
                continue
            self.entries[id] = entry
            if not entry.lost:
                self.add_to_verifier(id)

    def read_decision(self, id: str) -> Document:
        """Return the decision of the entry `id`."""
        return dict(orjson.loads(self.entries[id].decision))

    def build_lost_decision(self, id: str, reason: str) -> Document:
        """Return the decision that replaces that of the entry `id` when it is left without resources."""
        return {"id": id, "accepted": False, "lost": True, "reason": reason}

    def list_migrated_decisions(self, decision: Document) -> list[Document]:
        """Return the decisions to store for the entries that were migrated for the acceptance `decision`."""
        return []

    def list_outdated_decisions(self) -> list[Document]:
        """Return new decisions for the entries whose stored reason for lacking a backup is out of date."""
        return []

    def parse_entry(self, id: str) -> tuple[Any, Document]:
        """Return the parsed request and decision of the entry `id`."""
        entry = self.entries[id]
        return self.parse_request(id, orjson.loads(entry.body)), orjson.loads(entry.decision)

    def count_by_status(self) -> dict[str, int]:
        """Return the numbers of running and of lost entries."""
        running_count = self.count_running()
        return {"running": running_count, "lost": max(0, len(self.entries) - running_count)}

    def set_restoration_order(self, ids: Iterable[str]) -> None:  # noqa: B027
        """Order the running resources as in `ids`, if restoration depends on the order of admission."""

    def _record_replacement(self, id: str, entry: Entry | None) -> None:
        self.replaced_entries.setdefault(id, entry)
        if entry and not entry.lost:
            self.superseded_entries.append(entry)

    @abstractmethod
    def count_running(self) -> int:
        """Return the number of resources that hold capacity in the state."""

    @abstractmethod
    def parse_request(self, id: str, body: Any) -> Any:
        """Return the request in `body`, or raise an InputError. Equivalent bodies give equal requests."""

    @abstractmethod
    def decide(self, request: Any, solvers: RestorationSolvers) -> tuple[Document, Preemption | None]:
        """Decide `request`, and commit it to the state if it is accepted.

        Args:
            request: The result of `parse_request`.
            solvers: They place again what `request` displaces of the other kind.

        Returns:
            The decision, which is not verified yet, and what it displaced.
        """

    @abstractmethod
    def verify_decision(self, request: Any, decision: Document) -> None:
        """Check the result of `decide`, and add it to the verifier if it is an acceptance."""

    @abstractmethod
    def release(self, id: str) -> Document:
        """Release `id` from the state if it is running, and return additional fields for the response."""

    @abstractmethod
    def prepare_restoration(self) -> Any:
        """Return the solver for the next operation of the state that moves running resources."""

    @abstractmethod
    def remove_affected_from_verifier(self, outcome: Outcome) -> None:
        """Prepare the verifier for `outcome`. All managers must do this before any calls `verify_outcome`."""

    @abstractmethod
    def verify_outcome(self, outcome: Outcome) -> None:
        """Check the changes just made to the running resources, and add them to the verifier."""

    @abstractmethod
    def describe_outcome(self, outcome: Outcome) -> Impact:
        """Describe those changes, before the entries are updated."""

    @abstractmethod
    def list_updated_decisions(self, rebuilt: RebuiltState) -> list[Document]:
        """Return the decisions that a change of the network has updated. `rebuilt.state` is `state`."""

    @abstractmethod
    def load_entry(self, id: str) -> None:
        """Add a stored entry to the state and the verifier, or raise a VerificationError."""

    @abstractmethod
    def add_to_verifier(self, id: str) -> None:
        """Add the running entry `id` to the verifier, which checks it."""

    @abstractmethod
    def remove_from_verifier(self, id: str) -> None:
        """Remove the entry `id` from the verifier, if it is there."""

    @abstractmethod
    def list_verifier_objects(self) -> list[object]:
        """Return the objects that hold all that this manager has verified."""

    @abstractmethod
    def set_verifier_failure(self, event: Event) -> None:
        """Apply `event` to the verifier. It must not affect any entry that the verifier has."""

    @abstractmethod
    def warm_up(self) -> None:
        """Compile the solver's kernels, and fail early if it is unusable. Discard the manager afterwards."""

    @abstractmethod
    def compute_utilisation(self) -> Document:
        """Return this kind's utilisation fields for /v1/load."""


def validate_body(body: Any, id: str) -> Document:
    """Return `body` with its "id" set to `id`, which is the id in the URL.

    Raises:
        InputError: `body` is not a JSON object, or has a different id.
    """
    if type(body) is not dict:
        raise InputError("the body must be a JSON object, in braces")
    if str(body.get("id", id)) != id:
        raise InputError(f'the body\'s id {body["id"]!r:.60} differs from "{id}" in the URL; leave it out')
    return body | {"id": id}


def _copy_bytes(data: bytes) -> bytes:
    """Return an exact-size copy of `data`. The objects that orjson returns are overallocated by some kB."""
    return bytes(memoryview(data))
