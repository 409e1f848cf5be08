"""The queue that serialises the controller's operations and commits their changes in groups.

One thread runs the operations and another writes to the state file. Operations continue during a commit, and
all that finish meanwhile share the next commit. No response is sent before its changes are on disk.

An operation builds on earlier changes that may still fail to commit. So a failed commit also fails every
operation after it that is not yet committed, and the in-memory state is rolled back to the state file.
"""

import asyncio
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterable, Sequence
from queue import SimpleQueue
from typing import NamedTuple

from slicewave.core.errors import InputError
from slicewave.service.controller import Controller
from slicewave.service.responses import ApiError, Change, OperationResult, build_error_result
from slicewave.service.store import build_storage_error

Operation = Callable[[], OperationResult]

_logger = logging.getLogger("slicewave")
# How many items of a batch are queued together. More would share more commits, and delay other clients.
_BATCH_CHUNK_SIZE = 50


class _Task(NamedTuple):
    operation: Operation
    future: "asyncio.Future[OperationResult]"


_CompletedTask = tuple[_Task, OperationResult]


class GroupCommitExecutor:
    """Runs a controller's operations in order, from `start` until `stop`.

    Attributes:
        commit_error: Why the latest commit failed, or None if it succeeded.
        commit_count: The number of successful commits.
    """

    def __init__(self, controller: Controller) -> None:
        self.commit_error: str | None = None
        self.commit_count = 0
        self._controller = controller
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()  # None stops the operation thread
        self._operation_thread = threading.Thread(target=self._run_operations, name="operations", daemon=True)
        self._writer_thread = threading.Thread(target=self._run_commits, name="writer", daemon=True)
        self._needs_full_reload = False  # an operation was aborted, so the in-memory state is unknown

        self._condition = threading.Condition()  # guards the four fields below
        self._uncommitted: list[_CompletedTask] = []  # includes the commit in progress
        self._failure_result: OperationResult | None = None  # set from a failed commit until the rollback
        self._unsaved_changes: list[Change] = []  # what that rollback must undo
        self._is_stopping = False

    def start(self) -> None:
        """Start both threads."""
        self._operation_thread.start()
        self._writer_thread.start()

    def stop(self) -> None:
        """Run and commit the queued operations, and then stop both threads."""
        self._tasks.put(None)
        self._operation_thread.join()
        with self._condition:
            self._is_stopping = True
            self._condition.notify_all()
        self._writer_thread.join()

    @property
    def queue_length(self) -> int:
        """The number of operations that have not started."""
        return self._tasks.qsize()

    def submit(self, operation: Operation) -> "asyncio.Future[OperationResult]":
        """Queue `operation`. Its future resolves once its changes and all earlier ones are committed."""
        future: asyncio.Future[OperationResult] = asyncio.get_running_loop().create_future()
        if self.queue_length < self._controller.setup.limits.max_waiting:
            self._tasks.put(_Task(operation, future))
        else:
            reason = "too many requests are queued for a decision; try again shortly"
            future.set_result(build_error_result("busy", reason))
        return future

    async def run_batch(self, operations: Sequence[Operation]) -> list[OperationResult]:
        """Run `operations` in order, in chunks between which other clients' operations can run."""
        chunk_size = min(_BATCH_CHUNK_SIZE, self._controller.setup.limits.max_waiting)
        results = []
        for start in range(0, len(operations), chunk_size):
            results += await asyncio.gather(*map(self.submit, operations[start : start + chunk_size]))
        return results

    def _run_operations(self) -> None:
        """Run the queued tasks. This is the main loop of the operation thread."""
        while task := self._tasks.get():
            with self._condition:
                if not self._uncommitted and not self._failure_result:
                    self._controller.evict_cached_entries()
            result = self._execute_operation(task.operation)
            with self._condition:
                if self._failure_result and not self._needs_full_reload:
                    # A commit failed while the operation ran, so the operation saw unsaved changes.
                    self._unsaved_changes += result.changes
                    result = self._failure_result
                elif result.changes or self._uncommitted:
                    self._uncommitted.append((task, result))
                    self._condition.notify_all()
                    continue
            _deliver_results([(task, result)])

    def _execute_operation(self, operation: Operation) -> OperationResult:
        """Run `operation` after any pending rollback, and convert an exception to an error result."""
        try:
            if self._failure_result or self._needs_full_reload:
                self._roll_back()
            return run_refusable(operation)
        except sqlite3.Error as error:
            self._needs_full_reload = True
            return build_storage_error(error).result
        except Exception as error:
            self._needs_full_reload = True
            _logger.exception("An operation raised an exception, and is rolled back")
            message = str(error) or type(error).__name__
            reason = f"{message}; this is a bug in the solver or in Slicewave, and nothing changed"
            return build_error_result("internal_error", reason)

    def _roll_back(self) -> None:
        """Wait for the writer thread, and make the in-memory state match the state file."""
        with self._condition:
            self._condition.wait_for(lambda: not self._uncommitted)
            unsaved_changes = self._unsaved_changes
            self._unsaved_changes = []
            self._failure_result = None
        is_full_reload = self._needs_full_reload
        self._needs_full_reload = True  # stays set if the reload raises an exception
        if is_full_reload:
            self._controller.reload()
        elif unsaved_changes:
            self._controller.reload(unsaved_changes)
        self._needs_full_reload = False

    def _run_commits(self) -> None:
        """Commit the completed tasks in groups. This is the main loop of the writer thread."""
        while group := self._wait_for_group():
            failure_result = self._commit_changes(_list_changes(group))
            with self._condition:
                if failure_result:
                    self._failure_result = failure_result
                    self._unsaved_changes += _list_changes(self._uncommitted)
                    group = [(task, failure_result) for task, _ in self._uncommitted]
                del self._uncommitted[: len(group)]
                self._condition.notify_all()
            _deliver_results(group)

    def _wait_for_group(self) -> list[_CompletedTask]:
        """Return the uncommitted tasks once there are any, or an empty list if the executor is stopping."""
        with self._condition:
            self._condition.wait_for(lambda: self._uncommitted or self._is_stopping)
            return self._uncommitted.copy()

    def _commit_changes(self, changes: list[Change]) -> OperationResult | None:
        """Write `changes` to the state file. Return the error result if that fails, or else None."""
        if not changes:
            return None
        try:
            self._controller.store.write(changes)
        except Exception as error:  # any uncaught exception would leave clients waiting indefinitely
            storage_error = build_storage_error(error)
            if self.commit_error != str(storage_error):
                _logger.error("%s: %s", self._controller.store.path, storage_error)
            self.commit_error = str(storage_error)
            return storage_error.result
        self.commit_error = None
        self.commit_count += 1
        return None


def run_refusable(operation: Operation) -> OperationResult:
    """Run `operation`, and convert an error that refuses its request to the response."""
    try:
        return operation()
    except ApiError as error:
        return error.result
    except InputError as error:
        return build_error_result("invalid", str(error))


def _list_changes(completed_tasks: Iterable[_CompletedTask]) -> list[Change]:
    return [change for _, result in completed_tasks for change in result.changes]


def _deliver_results(completed_tasks: list[_CompletedTask]) -> None:
    """Resolve the tasks' futures on their event loop. Any thread may call it."""
    first_task, _ = completed_tasks[0]
    first_task.future.get_loop().call_soon_threadsafe(_resolve_futures, completed_tasks)


def _resolve_futures(completed_tasks: Iterable[_CompletedTask]) -> None:
    for task, result in completed_tasks:
        if not task.future.done():  # it is done if its request was cancelled
            task.future.set_result(result)
