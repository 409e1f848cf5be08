"""An undo log, which makes a sequence of in-memory changes atomic."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class UndoLog:
    """Records the inverse of each change that is made in a transaction.

    Code that changes shared state checks `is_recording` and then calls `record`. Outside a transaction,
    nothing is recorded, and a change costs only that check.
    """

    def __init__(self) -> None:
        self.is_recording = False
        self._entries: list[tuple[Callable[..., object], tuple[Any, ...]]] = []

    def record(self, undo: Callable[..., object], *arguments: Any) -> None:
        """Call `undo(*arguments)` if the current transaction rolls back. Without one, do nothing."""
        if self.is_recording:
            self._entries.append((undo, arguments))

    @contextmanager
    def transaction(self, dry_run: bool = False) -> Iterator[None]:
        """Roll back the changes of the `with` block if it raises an exception, or if `dry_run` is set.

        Transactions nest. The changes of an inner transaction are final once the outermost one commits.
        """
        was_recording = self.is_recording
        savepoint = len(self._entries)
        self.is_recording = True
        should_commit = False
        try:
            yield
            should_commit = not dry_run
        finally:
            if not should_commit:
                self._roll_back(savepoint)
            self.is_recording = was_recording
            if not was_recording:
                self._entries.clear()

    @contextmanager
    def suspend(self) -> Iterator[None]:
        """Record nothing during the `with` block, whose changes must need no undoing."""
        was_recording = self.is_recording
        self.is_recording = False
        try:
            yield
        finally:
            self.is_recording = was_recording

    @contextmanager
    def merge_entries(self, owner: object, undo: Callable[..., object], *arguments: Any) -> Iterator[None]:
        """Replace what a `with` block records for the methods of `owner` by one call of `undo(*arguments)`.

        That call is the last of the block's rollback. It can revert the net change, without every trial.
        """
        self.record(undo, *arguments)
        start = len(self._entries)
        try:
            yield
        finally:
            self._entries[start:] = [
                entry for entry in self._entries[start:] if getattr(entry[0], "__self__", None) is not owner
            ]

    def _roll_back(self, savepoint: int) -> None:
        with self.suspend():
            while len(self._entries) > savepoint:
                undo, arguments = self._entries.pop()
                undo(*arguments)
