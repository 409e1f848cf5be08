"""Scheduling the tasks of a study: each one that is not yet stored runs once its prerequisite has."""

import queue
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from slicewave.core.output_directory import to_json
from slicewave.studies.matrix import Cell, Matrix
from slicewave.studies.store import TaskStore
from slicewave.studies.tasks import Task, TaskOutcome, get_model_path, get_result_path
from slicewave.studies.workers import Submit

Progress = Callable[[int, int], None]


class TaskScheduler:
    """Runs the tasks of `matrix` that `store` lacks, and saves their results in it.

    Args:
        matrix: The study's cells and tasks.
        store: Its finished tasks.
        progress: Called with the number of completed tasks, and the total.
        print_note: Called with a message for each failed task.

    Attributes:
        pending_tasks: The tasks that need to run, by key.
        errors: The reason for each failed task, by key.
    """

    def __init__(
        self, matrix: Matrix, store: TaskStore, progress: Progress, print_note: Callable[[str], None]
    ) -> None:
        self._matrix = matrix
        self._store = store
        self._progress = progress
        self._print_note = print_note
        self.pending_tasks: dict[str, Task] = {}
        self.errors: dict[str, str] = {}
        model_keys = {task.model_from for task in matrix.tasks.values()}
        for key, task in matrix.tasks.items():
            is_stored = store.is_up_to_date(key, key in model_keys, matrix.solvers.are_imports_unchanged)
            if task.prerequisite_key in self.pending_tasks or not is_stored:
                self.pending_tasks[key] = task
        self._completed_count = len(matrix.tasks) - len(self.pending_tasks)

        def get_priority(task: Task) -> tuple[bool, int]:
            """Order by expected duration, longest first, so that no core is left with a long task."""
            return task.key not in model_keys, -(task.case.count or 0)

        # The key None has the tasks that can start at once.
        self._tasks_by_prerequisite: defaultdict[str | None, list[Task]] = defaultdict(list)
        for task in sorted(self.pending_tasks.values(), key=get_priority):
            is_waiting = task.prerequisite_key in self.pending_tasks
            self._tasks_by_prerequisite[task.prerequisite_key if is_waiting else None].append(task)
        self._cells_by_task = {
            key: cell for cell in matrix.cells for key in (cell.model, cell.bound, cell.run)
        }
        self._completed_futures: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._futures: dict[str, Any] = {}  # Dask cancels a task whose future is garbage-collected

    def run_tasks(self, workers: AbstractContextManager[Submit]) -> None:
        """Run all pending tasks. `workers` is entered only if there are any."""
        task_count = len(self._matrix.tasks)
        self._progress(self._completed_count, task_count)
        if not self.pending_tasks:
            return
        with workers as submit:
            self._submit_dependents(submit, None)
            while self._completed_count < task_count:
                key, future = self._completed_futures.get()
                del self._futures[key]
                files, error = _get_outcome(future)
                if error is None:
                    self._store.save_task(key, files)
                    self._completed_count += 1
                    self._submit_dependents(submit, key)
                else:
                    self._record_failure(key, error)
                    cell = self._get_cell(key)
                    message = self._matrix.describe_error(cell, error)
                    subject = "The bound" if key == cell.bound else cell.solver
                    self._print_note(f"{subject} failed on {cell.scenario}, seed {cell.seed}: {message}")
                self._progress(self._completed_count, task_count)

    def get_error(self, cell: Cell) -> str | None:
        """Return the reason why the run of `cell` failed, or None if it finished."""
        error = self.errors.get(cell.run)
        return None if error is None else self._matrix.describe_error(cell, error)

    def _get_cell(self, key: str) -> Cell:
        """Return a cell whose run is the task `key`, or depends on it."""
        if key in self._cells_by_task:
            return self._cells_by_task[key]
        dependent = next(task for task in self._matrix.tasks.values() if task.prerequisite_key == key)
        return self._get_cell(dependent.key)

    def _submit_dependents(self, submit: Submit, prerequisite_key: str | None) -> None:
        for task in self._tasks_by_prerequisite.pop(prerequisite_key, []):
            files = {name: self._matrix.files[name] for name in task.file_names}
            if task.model_from:
                files[get_model_path(task.model_from)] = self._store.read_model(task.model_from)
            for matched_key in task.matches.values():
                files[get_result_path(matched_key)] = to_json(self._store.read_result(matched_key))
            future = submit(task.message, files)
            self._futures[task.key] = future
            future.add_done_callback(lambda done, key=task.key: self._completed_futures.put((key, done)))

    def _record_failure(self, key: str, error: str) -> None:
        """Record that the task `key` failed, and so did every task that depends on it."""
        self.errors[key] = error
        self._completed_count += 1
        for task in self._tasks_by_prerequisite.pop(key, []):
            missing_input = "model" if task.model_from else "run to match"
            self._record_failure(task.key, f"it has no {missing_input}: {error}")


def _get_outcome(future: Any) -> TaskOutcome:
    try:
        return future.result()
    except Exception as error:  # for example, a cluster that lost too many workers on this task
        return TaskOutcome({}, f"{type(error).__name__}: {error}")
