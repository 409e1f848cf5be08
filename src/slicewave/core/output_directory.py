"""Saving results so that no user file is overwritten and no partial result appears complete.

A command runs inside an `output_scope`. It calls `reserve_output_directory` before it starts to compute, and
writes its files through `stage_result`. Readers call `register_input_file` on each file that they open, so
that no result replaces an input.

A subresult is a complete result in a subdirectory of another, and is saved and replaced with its parent. The
parent's summary identifies it by a digest, so that a result that the user saved there instead is kept.
"""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from slicewave.core.disk_space import DiskFullError, explain_full_disk
from slicewave.core.errors import InputError
from slicewave.core.providers import load_provider
from slicewave.core.signals import call_on_interrupt, critical_section
from slicewave.version import __version__

FORMAT_VERSION = 2  # of every saved file; `formats.migrations` converts lower versions

SUMMARY_FILE = "summary.json"
REPORT_FILE = "report.html"
FIGURES_DIRECTORY = "figures"

_STAGING_DIRECTORY = ".slicewave-partial"
_LOCK_FILE = "lock"
_UNFINISHED_SUMMARY_FILE = ".unfinished-summary.json"
_ATOMIC_FILE_PREFIX = ".partial-"  # of the temporary directory; `tempfile` appends eight characters
_FIGURE_LIST_PATTERN = re.compile(rb'<meta name="slicewave-figures" content="((?:[\w.-]+\.(?:svg|pdf) ?)*)">')


def build_format_header(job: str) -> dict[str, Any]:
    """Return the keys with which every saved document begins. `job` is the kind of document."""
    return {"job": job, "format_version": FORMAT_VERSION, "version": __version__}


def require_supported_format(document: Mapping[str, Any], path: Path) -> None:
    """Raise an InputError unless this release can read `document`, the content of the file at `path`."""
    format_version = document.get("format_version")
    if not isinstance(format_version, int):
        raise InputError(f"{path}: it has no format_version, so Slicewave did not write it")
    if format_version > FORMAT_VERSION:
        raise InputError(
            f"{path}: format {format_version} is newer than this release reads; upgrade Slicewave"
        )


def to_json(document: Any) -> bytes:
    """Return `document` as indented JSON with a final newline. It may contain NumPy arrays."""
    options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    return orjson.dumps(document, option=options)


def to_json_line(record: Mapping[str, Any]) -> bytes:
    """Return `record` as one line of a JSON Lines file. It may contain NumPy arrays."""
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)


def read_saved_document(path: Path) -> dict[str, Any]:
    """Return the JSON document at `path`, which begins with a format header. It is not migrated.

    Raises:
        InputError: The file is missing, is not JSON, or has an unsupported format version.
    """
    if not path.is_file():
        raise InputError(
            f"{path.parent}: there is no {path.name}; give the --out directory of a finished run"
        )
    try:
        document = orjson.loads(path.read_bytes())
    except orjson.JSONDecodeError as error:
        raise InputError(f"{path}: {error}; restore the file or repeat the run") from None
    require_supported_format(document if isinstance(document, dict) else {}, path)
    return document


def read_summary(directory: Path, even_unfinished: bool = False) -> dict[str, Any]:
    """Return the content of a result's summary.json. It is not migrated.

    Args:
        directory: The output directory.
        even_unfinished: Whether to accept a result whose process was killed while it was saving.

    Raises:
        InputError: The summary is missing, unreadable or unfinished.
    """
    summary = read_saved_document(directory / SUMMARY_FILE)
    if summary.get("unfinished") and not even_unfinished:
        raise InputError(f"{directory}: its run was killed while saving; repeat the run with --force")
    return summary


class _OutputScope(NamedTuple):
    input_stats: list[os.stat_result]  # identify the input files, whatever paths lead to them
    files_to_replace: dict[Path, list[Path]]  # by locked directory
    exit_stack: ExitStack  # releases the locks


_current_scope: ContextVar[_OutputScope] = ContextVar("output_scope")


@contextmanager
def output_scope() -> Iterator[None]:
    """Run a block, or as a decorator a function, that must not replace any file that it reads.

    The locks that it acquires are held until it exits. A nested scope inherits the inputs and the locks of
    the enclosing one.
    """
    with ExitStack() as exit_stack:
        parent = _current_scope.get(_OutputScope([], {}, exit_stack))
        scope = _OutputScope(parent.input_stats, dict(parent.files_to_replace), exit_stack)
        token = _current_scope.set(scope)
        exit_stack.callback(_current_scope.reset, token)
        yield


def register_input_file(path: Path) -> None:
    """Record that the current `output_scope`, if there is one, reads the file at `path`.

    Raises:
        InputError: The file is part of a result that the scope is about to replace.
    """
    scope = _current_scope.get(None)
    if scope is None or not path.is_file():
        return
    input_stat = path.stat()
    scope.input_stats.append(input_stat)
    for files_to_replace in scope.files_to_replace.values():
        _require_not_inputs(files_to_replace, [input_stat])


def lock_output_directory(directory: Path) -> Path:
    """Lock `directory` against other runs until the current `output_scope` exits, and create it if needed.

    Returns:
        A hidden subdirectory for temporary files, which is deleted with the lock.

    Raises:
        InputError: `directory` is a file, is not writable, or is locked by another run.
    """
    scope = _current_scope.get()
    resolved_directory = directory.resolve()
    staging_directory = resolved_directory / _STAGING_DIRECTORY
    if resolved_directory not in scope.files_to_replace:
        if directory.exists() and not directory.is_dir():
            raise InputError(f"{directory}: this is a file; give a directory for the result")
        scope.exit_stack.enter_context(_hold_lock(directory, staging_directory))
        scope.files_to_replace[resolved_directory] = []
    return staging_directory


def reserve_output_directory(directory: Path, file_names: Collection[str], force: bool) -> list[Path]:
    """Lock `directory`, and check that a result can be saved there.

    Args:
        directory: The output directory.
        file_names: The files that the result may consist of, besides its summary.
        force: Whether to replace an existing result. Only the files that its summary lists are replaced.

    Returns:
        The files of the existing result, which the new one will replace.

    Raises:
        InputError: The directory cannot be locked, it holds a result and `force` is False, or the new result
            would overwrite an input or a file that is not part of a result.
    """
    lock_output_directory(directory)
    scope = _current_scope.get()
    files_to_replace = _list_result_files(directory)
    output_paths = [directory / name for name in (SUMMARY_FILE, *file_names)]
    existing_paths = list(filter(os.path.lexists, output_paths))
    _require_not_inputs([*existing_paths, *files_to_replace], scope.input_stats)
    for path in existing_paths:
        if path not in files_to_replace:
            raise InputError(
                f"{directory}: {path.name} exists and is not part of a result; choose another directory"
            )
    if files_to_replace and not force:
        raise InputError(
            f"{directory}: it holds a result; choose another directory, or replace it with --force"
        )
    scope.files_to_replace[directory.resolve()] = files_to_replace
    for subdirectory in _list_subresults(directory):
        reserve_subresult(subdirectory, ())
    return files_to_replace


def reserve_subresult(subdirectory: Path, file_names: Collection[str]) -> None:
    """Lock `subdirectory` of a reserved directory, and check that a subresult can be saved there.

    Args:
        subdirectory: The directory of the subresult.
        file_names: The files that the subresult may consist of, besides its summary.

    Raises:
        InputError: It holds a result that is not part of its parent's, or see `reserve_output_directory`.
    """
    if subdirectory in _list_subresults(subdirectory.parent):
        _current_scope.get().exit_stack.callback(_delete_if_empty, subdirectory)
    elif _list_result_files(subdirectory):
        raise InputError(
            f"{subdirectory}: it holds the result of another run; move it away, or choose another directory"
        )
    reserve_output_directory(subdirectory, file_names, force=True)


@contextmanager
def stage_result(directory: Path, file_names: Collection[str], force: bool = False) -> Iterator[Path]:
    """Yield a temporary directory whose files replace the result in `directory` if the block succeeds.

    The block must write summary.json, which gains the key "files" with the names of the other files. A
    result that it saves in a subdirectory becomes a subresult. The arguments and errors are those of
    `reserve_output_directory`.
    """
    with output_scope():
        reserve_output_directory(directory, file_names, force)
        with tempfile.TemporaryDirectory(dir=lock_output_directory(directory)) as staging_directory:
            yield Path(staging_directory)
            _commit_result(Path(staging_directory), directory, force)
    if scope := _current_scope.get(None):  # the caller may read the new result, as for its report
        for locked_directory, files_to_replace in scope.files_to_replace.items():
            if locked_directory.is_relative_to(directory.resolve()):
                files_to_replace.clear()


def _commit_result(staging_directory: Path, directory: Path, force: bool) -> None:
    """Move the files of `staging_directory` into `directory`, and delete the rest of its old result."""
    summary = orjson.loads((staging_directory / SUMMARY_FILE).read_bytes())
    new_names = _list_staged_names(staging_directory)
    old_names = [path.name for path in reserve_output_directory(directory, new_names, force)]
    old_subresults = _list_subresults(directory)
    new_subresults = sorted(filter(Path.is_dir, staging_directory.iterdir()))
    for subresult in new_subresults:
        reserve_subresult(directory / subresult.name, _list_staged_names(subresult))

    # All data is written before the old result is modified, so that a full disk leaves it intact.
    unfinished_summary_path = staging_directory / _UNFINISHED_SUMMARY_FILE
    unfinished_manifest = _build_manifest(old_names + new_names, old_subresults + new_subresults)
    unfinished_summary_path.write_bytes(to_json(summary | unfinished_manifest | {"unfinished": True}))
    (staging_directory / SUMMARY_FILE).write_bytes(
        to_json(summary | _build_manifest(new_names, new_subresults))
    )

    with critical_section():
        # If the process is killed below, this summary still lists every file of both results.
        unfinished_summary_path.replace(directory / SUMMARY_FILE)
        if old_names:
            for path in list_report_files(directory):
                path.unlink()
        for name in set(old_names) - {SUMMARY_FILE, *new_names}:
            (directory / name).unlink()
        for subresult in old_subresults:
            _delete_result(subresult)
        for subresult in new_subresults:
            for name in (SUMMARY_FILE, *_list_staged_names(subresult)):  # no file arrives before its list
                (subresult / name).replace(directory / subresult.name / name)
        for name in (*new_names, SUMMARY_FILE):
            (staging_directory / name).replace(directory / name)


def _list_staged_names(staging_directory: Path) -> list[str]:
    """Return the names of the files in `staging_directory`, except the summary."""
    return sorted({path.name for path in staging_directory.iterdir() if path.is_file()} - {SUMMARY_FILE})


def _build_manifest(file_names: list[str], subresults: list[Path]) -> dict[str, Any]:
    """Return the keys of a summary that list the result's files and its subresults."""
    records = list(map(_identify_subresult, subresults))
    return {"files": file_names, "subresults": records} if records else {"files": file_names}


def _identify_subresult(subdirectory: Path) -> dict[str, str]:
    """Return the name of `subdirectory` and a digest of its summary without the list of files."""
    summary = read_summary(subdirectory, even_unfinished=True) | {"files": None}
    return {"directory": subdirectory.name, "sha256": hashlib.sha256(to_json(summary)).hexdigest()}


def _list_subresults(directory: Path) -> list[Path]:
    """Return the subdirectories that hold a subresult of the result in `directory`."""
    try:
        records = read_summary(directory, even_unfinished=True).get("subresults")
    except InputError:
        return []
    if not isinstance(records, list):
        return []
    subresults = []
    for path in directory.iterdir():
        with suppress(InputError, PermissionError):  # `path` holds no result
            if not path.is_symlink() and _identify_subresult(path) in records:
                subresults.append(path)
    return subresults


def _delete_result(directory: Path) -> None:
    """Delete the result in `directory` and its report. The summary lists the files, so it is last."""
    for path in (*list_report_files(directory), *_list_result_files(directory)):
        if path.name != SUMMARY_FILE:
            path.unlink()
    _delete_if_empty(directory / FIGURES_DIRECTORY)
    (directory / SUMMARY_FILE).unlink()


def _delete_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


@contextmanager
def add_to_result(directory: Path, file_name: str) -> Iterator[Path]:
    """Yield a temporary path whose file is added to the result in `directory` if the block succeeds.

    Args:
        directory: The output directory of a finished run.
        file_name: The name of the file. It replaces the result's file of that name, if there is one.

    Raises:
        InputError: A file of that name exists and is not part of the result.
    """
    with output_scope():
        staging_directory = lock_output_directory(directory)
        result_names = [path.name for path in _list_result_files(directory)]
        if file_name not in result_names and os.path.lexists(directory / file_name):
            raise InputError(f"{directory}: {file_name} exists and is not part of the result; move it away")
        yield staging_directory / file_name
        file_names = sorted({*result_names, file_name} - {SUMMARY_FILE})
        summary = read_summary(directory) | {"files": file_names}
        (staging_directory / SUMMARY_FILE).write_bytes(to_json(summary))
        with critical_section():
            for name in (SUMMARY_FILE, file_name):
                (staging_directory / name).replace(directory / name)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path whose file is renamed to `path` if the block succeeds."""
    with (
        explain_full_disk(path),
        tempfile.TemporaryDirectory(prefix=_ATOMIC_FILE_PREFIX, dir=path.parent) as staging_directory,
    ):
        temporary_path = Path(staging_directory, path.name)
        yield temporary_path
        temporary_path.replace(path)


def format_figure_marker(file_name: str) -> str:
    """Return the metadata text that identifies a generated figure.

    It contains `file_name`, so a copy that the user saved under another name is never deleted.
    """
    return f"Slicewave figure {file_name}"


def list_report_files(directory: Path) -> list[Path]:
    """Return the figures and the page that Slicewave generated in `directory`, as far as they still exist."""
    page_path = directory / REPORT_FILE
    figure_list = _FIGURE_LIST_PATTERN.search(page_path.read_bytes()) if page_path.is_file() else None
    listed_names = figure_list[1].decode().split() if figure_list else []
    paths = []
    for pattern in ("*.svg", "*.pdf"):
        for path in filter(Path.is_file, (directory / FIGURES_DIRECTORY).glob(pattern)):
            marker = os.fsencode(format_figure_marker(path.name))
            if path.name in listed_names or marker in path.read_bytes():
                paths.append(path)
    if figure_list:
        paths.append(page_path)
    return paths


def _list_result_files(directory: Path) -> list[Path]:
    """Return the existing files of the result in `directory`, with its summary, or [] if there is none."""
    try:
        summary = read_summary(directory, even_unfinished=True)
    except InputError:
        return []
    file_names = load_provider("list_result_files")(summary)
    if file_names is None:
        return []
    result_names = (SUMMARY_FILE, *file_names)
    return [path for path in directory.iterdir() if path.name in result_names and path.is_file()]


def _require_not_inputs(paths: list[Path], input_stats: list[os.stat_result]) -> None:
    for path in filter(Path.is_file, paths):
        path_stat = path.stat()
        if any(os.path.samestat(path_stat, input_stat) for input_stat in input_stats):
            raise InputError(f"{path}: this is an input, and the result would replace it; give another --out")


@contextmanager
def _hold_lock(directory: Path, staging_directory: Path) -> Iterator[None]:
    """Hold the lock file in `staging_directory`, and delete that directory on exit.

    The operating system releases the lock when its process dies. Temporary files that exist once the lock is
    acquired are therefore stale, and are deleted.
    """
    from filelock import FileLock, Timeout  # slow to import, and only saving needs it

    created_directories = [path for path in staging_directory.parents if not path.exists()]

    def clean_up() -> None:
        shutil.rmtree(staging_directory, ignore_errors=True)
        with suppress(OSError):  # the directory is not empty
            for path in created_directories:
                path.rmdir()

    try:
        with explain_full_disk(directory):
            staging_directory.mkdir(parents=True, exist_ok=True)
            lock = FileLock(staging_directory / _LOCK_FILE).acquire(blocking=False)
    except DiskFullError:
        raise
    except Timeout:
        raise InputError(f"{directory}: another run is saving here; wait, or give another --out") from None
    except OSError as error:
        raise InputError(f"{directory}: {error.strerror}; give a writable directory") from None
    with explain_full_disk(directory), lock, call_on_interrupt(clean_up):
        try:
            stale_paths = [*staging_directory.iterdir(), *directory.glob(f"{_ATOMIC_FILE_PREFIX}????????")]
            for path in filter(Path.is_dir, stale_paths):
                shutil.rmtree(path, ignore_errors=True)
            yield
        finally:
            clean_up()
