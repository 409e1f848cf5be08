"""Support for `--column HEADER=FIELD`: formatting it, keeping units, and tracking its use in a job."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from slicewave.formats.parsing.aliases import RATE_PATTERN, fold_name, split_unit, split_words
from slicewave.formats.parsing.units import BYTE_UNIT_PATTERN, KNOWN_UNITS, LONG_TIME_SCALES

# Units that cannot be mistaken for a word or an abbreviation, and so count anywhere in a header.
_UNAMBIGUOUS_UNIT = re.compile(rf"{RATE_PATTERN}|km|miles|feet|(?:kilo)?met(?:er|re)s|[mun]s|[mgt]hz")


@dataclass
class ColumnUsage:
    """The `--column` options of one job, and what its readers have recorded about its columns."""

    columns: dict[str, str] = field(default_factory=dict)  # header -> field
    matched_headers: set[str] = field(default_factory=set)  # the keys of `columns` that an input has
    unused_mode_headers: list[str] = field(default_factory=list)  # skipped columns of the modes table


_current_usage: ContextVar[ColumnUsage | None] = ContextVar("column_usage", default=None)


def format_column_option(header: str, field: str) -> str:
    """Return the option that reads `header` as `field`, quoted for a shell."""
    return f"--column {shlex.quote(f'{header}={field}')}"


def keep_header_unit(header: str, field: str) -> str:
    """Return a header for `field` with the unit that `header` states, or `field` if it states none."""
    field_name, field_unit = split_unit(field)
    header_unit = _find_unit(header)
    if not header_unit:
        return field
    if field_unit and fold_name(header_unit) in LONG_TIME_SCALES:  # in "latency_min", "min" is a minimum
        return field
    return f"{field_name or field} ({header_unit})"


def _find_unit(header: str) -> str:
    """Return the unit at the end of `header`, or else an unambiguous unit anywhere in it, or else ""."""
    _, suffix = split_unit(header)
    # A suffix must be a separate word: the last letters of "radius" or "items" are not a unit.
    is_separate_word = re.search(rf"[\W_]{re.escape(suffix)}\W*$", header)
    if is_separate_word and (fold_name(suffix) in KNOWN_UNITS or BYTE_UNIT_PATTERN.fullmatch(suffix)):
        return suffix
    words = split_words(header)
    if len(words) > 1 and words[-1] in LONG_TIME_SCALES:
        return words[-1]
    return next(filter(_UNAMBIGUOUS_UNIT.fullmatch, words), "")


@contextmanager
def track_columns() -> Iterator[tuple[ColumnUsage, bool]]:
    """Record column usage within a block. Nested blocks share one record.

    Yields:
        The record, and whether this block is the outermost one.
    """
    outer_usage = _current_usage.get()
    usage = outer_usage or ColumnUsage()
    token = _current_usage.set(usage)
    try:
        yield usage, outer_usage is None
    finally:
        _current_usage.reset(token)


def get_column_usage() -> ColumnUsage:
    """Return the record of the enclosing `track_columns` block, or a temporary one outside any block."""
    return _current_usage.get() or ColumnUsage()


def match_headers_early(path: Path, headers: Collection[str], records: Iterable[object]) -> None:
    """Read a streamed file until all `headers` are matched, so that they are checked before the job starts.

    Args:
        path: The file. A pipe cannot be read twice, so it is assumed to have the headers.
        headers: The headers of the `--column` options that apply to the file.
        records: An iterable that parses the file, and thereby records the matches.
    """
    usage = _current_usage.get()
    if usage is None or usage.matched_headers.issuperset(headers):
        return
    if path.is_fifo():
        usage.matched_headers.update(headers)
        return
    for _ in records:
        if usage.matched_headers.issuperset(headers):
            return
