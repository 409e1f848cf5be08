"""Reading of records from JSON Lines, which is streamed, or from a JSON list."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from slicewave.core import input_limits
from slicewave.core.errors import InputError, prefix_errors
from slicewave.formats.parsing.aliases import fold_name
from slicewave.formats.parsing.documents import (
    BOM,
    DEFAULT_READ_OPTIONS,
    TRUNCATED_FILE_REMEDY,
    Document,
    ReadOptions,
    open_text,
)


def read_json_records(
    path: Path, noun: str, options: ReadOptions = DEFAULT_READ_OPTIONS, *, may_be_empty: bool = False
) -> Iterator[tuple[Any, str]]:
    """Read the records of a file one at a time.

    Args:
        path: JSON Lines, a JSON list, or a JSON object with the list under the plural of `noun`.
        noun: What a record is, such as "request".
        options: The read options, of which only the encoding applies.
        may_be_empty: Whether a file without any text is accepted.

    Yields:
        Each parsed record and its location.

    Raises:
        InputError: If the file is unreadable, is not valid JSON, or exceeds a limit.
    """
    path_text = str(path)
    max_line_bytes = input_limits.MAX_LINE_BYTES
    is_first_record = True
    with open_text(path, options) as file:
        lines = iter(partial(file.readline, max_line_bytes + 1), "")
        for line_number, line in enumerate(lines, 1):
            if is_first_record:
                line = line.removeprefix(BOM)
                if _starts_json_document(line, path, noun):
                    max_bytes = input_limits.MAX_FILE_BYTES
                    with prefix_errors(path):
                        input_limits.require_within_limit(
                            path.stat().st_size, max_bytes, "bytes", "use JSON Lines"
                        )
                    skipped_lines = "\n" * (line_number - 1)  # so that errors have the right line numbers
                    data = (skipped_lines + line + file.read(max_bytes)).encode()
                    yield from _list_records(Document(path, data), noun)
                    return
            location = f"{path_text}, line {line_number}"
            if len(line) > max_line_bytes:
                raise InputError(
                    f"{location}: the line is longer than the limit of {max_line_bytes:,} bytes; write one "
                    f"{noun} per line"
                )
            try:
                record = orjson.loads(line)
            except orjson.JSONDecodeError as error:
                if not line.strip():
                    continue
                raise InputError(
                    f"{location}, column {error.colno}: not valid JSON ({error.msg}); {TRUNCATED_FILE_REMEDY}"
                ) from None
            is_first_record = False
            yield record, location
    if is_first_record and not may_be_empty:
        raise InputError(f"{path}: the file is empty; check that it was saved")


def _starts_json_document(line: str, path: Path, noun: str) -> bool:
    """Return whether a file's first line starts one JSON document, as opposed to being a complete record."""
    text = line.strip()
    if text.startswith("[") or text == "{" or text.replace(" ", "", 2).startswith(f'{{"{noun}s"'):
        return True
    return path.suffix.lower() == ".json" and text.startswith("{") and text.count("{") > text.count("}")


def _list_records(document: Document, noun: str) -> Iterator[tuple[Any, str]]:
    """Yield each record of a JSON document with its location. A document without a list is one record."""
    records = document.json
    if isinstance(records, dict):
        records = next((value for key, value in records.items() if fold_name(key) == f"{noun}s"), records)
    if not isinstance(records, list):
        records = [records]
    for number, record in enumerate(records, 1):
        yield record, f"{document.path}, {noun} number {number}"
