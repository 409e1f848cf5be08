"""Running a study: executing the tasks that its directory lacks, then writing its tables and report."""

from collections.abc import Callable, Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.output_directory import (
    REPORT_FILE,
    SUMMARY_FILE,
    build_format_header,
    list_report_files,
    output_scope,
    read_summary,
    reserve_output_directory,
    stage_result,
    to_json,
)
from slicewave.core.text_format import format_count
from slicewave.scenarios.loader import read_toml
from slicewave.studies.matrix import Cell, Matrix
from slicewave.studies.output import STUDY_FILES, write_study_report, write_tables
from slicewave.studies.result import StudyResult
from slicewave.studies.scheduler import Progress, TaskScheduler
from slicewave.studies.spec import Study
from slicewave.studies.store import TaskStore
from slicewave.studies.validation import validate_study
from slicewave.studies.workers import connect_cluster_workers, start_local_workers


@output_scope()
def study(
    source: str | PathLike[str] | Mapping[str, Any],
    out: str | PathLike[str],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    quick: bool = False,
    force: bool = False,
    report: bool = True,
    progress: Progress | None = None,
    note: Callable[[str], None] = lambda line: None,
) -> StudyResult:
    """Run every solver on every scenario with every seed, and write tables and a report into `out`.

    Runs that are already stored in `out` are not repeated.

    Args:
        source: A study file, or its content. Paths in it are relative to the file, or else to the working
            directory.
        out: The study's directory.
        workers: The number of worker processes. The default is one per core.
        scheduler: The address of a Dask scheduler, whose workers then execute the runs.
        quick: Whether to shorten the study as its [quick] table says, as a smoke test.
        force: Whether to take over a directory that contains another study.
        report: Whether to also write report.html and figures/.
        progress: Called with the number of completed runs, trainings and bounds, and their total.
        note: Called with each message for the user, such as a failed run.

    Returns:
        The runs and their statistics. A run that failed is in `failures`, and raises no error.

    Raises:
        InputError: The study or one of its inputs is invalid, or `out` contains another result.
    """
    if workers is not None and (workers < 1 or scheduler):
        raise InputError("give 1 or more workers, or a scheduler, which has its own")
    output_directory = Path(out)
    if isinstance(source, Mapping):
        path = None
        document = source
    else:
        path = Path(source)
        document = read_toml(path)
    with prefix_errors(path):
        spec = Study.parse(document)
        validate_study(spec)
    name = path.stem if path else spec.title or "study"
    _reserve_study_directory(output_directory, name, force)
    with prefix_errors(path):
        matrix = Matrix(spec, path.parent if path else Path(), quick)
    input_notes = [f"{label}: {line}" for label, builder in matrix.builders.items() for line in builder.notes]
    for line in input_notes:
        note(line)

    store = TaskStore(output_directory)
    task_scheduler = TaskScheduler(matrix, store, progress or (lambda completed, total: None), note)
    outdated_count = _count_outdated_runs(output_directory, matrix, task_scheduler.pending_tasks)
    if outdated_count:
        note(
            f"{format_count(outdated_count, 'stored run')} had other inputs, settings or Slicewave code, "
            "and will be repeated."
        )
    if scheduler:
        task_scheduler.run_tasks(connect_cluster_workers(scheduler, note))
    else:
        task_scheduler.run_tasks(start_local_workers(workers, matrix.solvers.import_path))

    finished_keys = [key for key in matrix.tasks if key not in task_scheduler.errors]
    summary = build_format_header("study") | {
        "name": name,
        "quick": quick,
        "computed": sum(bool(task.solver) for task in task_scheduler.pending_tasks.values()),
        "cpu_seconds": sum(store.read_result(key)["cpu_seconds"] for key in finished_keys),
        "study": spec.model_dump(mode="json", by_alias=True),
        "notes": input_notes,
        "marks": {label: list(map(list, marks)) for label, marks in matrix.marks.items()},
        "cells": [_describe_cell(cell, task_scheduler) for cell in matrix.cells],
    }
    result = StudyResult(output_directory, summary)
    with stage_result(output_directory, STUDY_FILES, force=True) as staging_directory:
        (staging_directory / SUMMARY_FILE).write_bytes(to_json(summary))
        write_tables(result, staging_directory)
    if report:
        write_study_report(result, output_directory)
    for line in result.describe_unknown_metrics():
        note(line)
    return result


def _describe_cell(cell: Cell, task_scheduler: TaskScheduler) -> dict[str, Any]:
    """Return the entry of summary.json for `cell`. If its bound failed, it has none."""
    bound_key = None if cell.bound in task_scheduler.errors else cell.bound
    return cell._asdict() | {"bound": bound_key, "error": task_scheduler.get_error(cell)}


def _reserve_study_directory(directory: Path, study_name: str, force: bool) -> None:
    """Lock `directory`. Raise an InputError if writing the study would replace files that are not its own."""
    previous_files = reserve_output_directory(directory, STUDY_FILES, force=True)
    if not previous_files:
        report_path = directory / REPORT_FILE
        if report_path.exists() and report_path not in list_report_files(directory):
            raise InputError(
                f"{directory}: {REPORT_FILE} is there and is not part of a result; choose another directory"
            )
        return
    summary = read_summary(directory, even_unfinished=True)
    if summary.get("job") != "study":
        raise InputError(f"{directory}: it holds a result that is not a study; choose another directory")
    if summary["name"] != study_name and not force:
        raise InputError(
            f'{directory}: it holds the study "{summary["name"]}"; choose another directory, or give --force'
        )


def _count_outdated_runs(directory: Path, matrix: Matrix, pending_keys: Collection[str]) -> int:
    """Return the number of pending runs for which the study in `directory` has one under another key."""
    if not (directory / SUMMARY_FILE).exists():
        return 0
    stored_cells = read_summary(directory, even_unfinished=True)["cells"]
    stored_keys = {(cell["scenario"], cell["solver"], cell["seed"]): cell["run"] for cell in stored_cells}
    return sum(
        stored_keys.get((cell.scenario, cell.solver, cell.seed), cell.run) != cell.run
        for cell in matrix.cells
        if cell.run in pending_keys
    )
