"""Reading a saved result from a ZIP file of its directory, such as the controller's /v1/plan."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from slicewave.core.errors import InputError, VerificationError
from slicewave.core.input_limits import MAX_FILE_BYTES
from slicewave.core.output_directory import SUMMARY_FILE, register_input_file


def is_archive(source: str | PathLike[str]) -> bool:
    """Return whether `source` is a file with the suffix .zip."""
    return Path(source).suffix.lower() == ".zip" and Path(source).is_file()


def is_saved_result(source: object) -> bool:
    """Return whether `source` is a path that `open_result` takes: a directory or a ZIP file."""
    return isinstance(source, str | PathLike) and (Path(source).is_dir() or is_archive(source))


@contextmanager
def open_result(source: str | PathLike[str]) -> Iterator[Path]:
    """Yield the directory `source`, or a temporary one with the contents of the ZIP file `source`.

    Raises:
        InputError: The ZIP file is corrupt or too large, or has no result.
    """
    if not is_archive(source):
        yield Path(source)
        return
    register_input_file(Path(source))
    with tempfile.TemporaryDirectory() as parent:
        directory = _extract_result(Path(source), Path(parent))
        try:
            yield directory
        except (InputError, VerificationError) as error:
            error.args = (str(error).replace(str(directory), str(source)),)
            raise


def _extract_result(path: Path, directory: Path) -> Path:
    """Extract the ZIP file at `path` into `directory`, and return the directory that has the summary."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError(f"{path}: its contents exceed {MAX_FILE_BYTES:,} bytes; unzip it first")
            archive.extractall(directory)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: {error}; download it again, with the controller's token") from None
    summary_paths = [*directory.glob(SUMMARY_FILE)] or [*directory.glob(f"*/{SUMMARY_FILE}")]
    if len(summary_paths) != 1:
        raise InputError(
            f"{path}: it does not have exactly one {SUMMARY_FILE}; give a ZIP file of one result"
        )
    return summary_paths[0].parent
