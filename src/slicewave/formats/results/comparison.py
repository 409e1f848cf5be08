"""Comparison of a result's saved tables and documents with those that a verifier recomputed."""

import csv
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import IO, Any

import orjson

from slicewave.core.errors import VerificationError
from slicewave.core.output_directory import to_json
from slicewave.formats.results.schema import RESTORE_REMEDY
from slicewave.formats.tables.csv_files import DELIMITERS, TEXT_MARKER, parse_cell_text

_TOLERANCE = 1e-9  # relative and absolute: a spreadsheet saves about ten significant digits
_CHUNK_CHARACTERS = 2**20  # a table is streamed, since that of a long run may not fit in memory
_ABSENT: Any = object()  # stands for a key or a list item that only one document has


class SavedTable:
    """A CSV file of a result, as Slicewave wrote it or as a spreadsheet saved it again.

    A spreadsheet may change the delimiter, quoting, line endings, encoding and number format, and may add
    empty rows and columns. None of these counts as a difference.
    """

    def __init__(self, path: Path) -> None:
        """Read the file at `path`. Raises VerificationError if it is missing or empty."""
        if not path.is_file():
            raise VerificationError(f"{path}: the file is missing; {RESTORE_REMEDY}")
        self.path = path
        self._encoding = _detect_encoding(path)
        with self._open_file() as file:
            self._delimiter = max(DELIMITERS, key=file.readline().count)
        _, self.header = next(self._iterate_rows(), (1, []))
        if not self.header:
            raise VerificationError(f"{path}: the file is empty; {RESTORE_REMEDY}")

    def get_column(self, name: str) -> list[str]:
        """Return the cells of column `name`. Raises VerificationError if there is no such column."""
        return list(self.iterate_column(name))

    def iterate_column(self, name: str) -> Iterator[str]:
        """Yield the cells of column `name`. Raises VerificationError if there is no such column."""
        index = self._find_column(name)
        for _, row in islice(self._iterate_rows(), 1, None):
            yield parse_cell_text(row[index]) if index < len(row) else ""

    def compare(self, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
        """Raise a VerificationError that names the first row and column that differ.

        Args:
            header: The expected column names. The file must have exactly these, in any order.
            rows: The recomputed rows in order, as they are passed to `write_csv`.
        """
        indices = [self._find_column(name) for name in header]
        unexpected_indices = set(range(len(self.header))).difference(indices)
        if unexpected_indices:
            name = self.header[min(unexpected_indices)]
            raise VerificationError(f'{self.path}: unexpected column "{name:.60}"; {RESTORE_REMEDY}')
        saved_rows = self._iterate_rows()
        row_number, _ = next(saved_rows)
        for saved, expected in zip_longest(saved_rows, rows):
            if saved is None:
                location = f"{self.path}, row {row_number + 1}"
                raise VerificationError(f"{location}: the row is missing; {RESTORE_REMEDY}")
            row_number, cells = saved
            if expected is None:
                raise VerificationError(f"{self.path}, row {row_number}: unexpected row; {RESTORE_REMEDY}")
            if len(cells) > len(header):
                location = f"{self.path}, row {row_number}, column {len(cells)}"
                raise VerificationError(f"{location}: unexpected cell; {RESTORE_REMEDY}")
            cells += [""] * (len(header) - len(cells))
            for name, index, value in zip(header, indices, expected, strict=True):
                if not _is_same_cell(cells[index], value, self._delimiter):
                    location = f'{self.path}, row {row_number}, column "{name}"'
                    recomputed = "" if value is None else str(value)
                    raise _make_mismatch_error(location, f'"{cells[index]:.200}"', f'"{recomputed:.200}"')

    def _find_column(self, name: str) -> int:
        for index, cell in enumerate(self.header):
            if _is_same_cell(cell, name, self._delimiter):
                return index
        raise VerificationError(f'{self.path}: column "{name}" is missing; {RESTORE_REMEDY}')

    def _open_file(self) -> IO[str]:
        return self.path.open(encoding=self._encoding, errors="replace", newline="")

    def _iterate_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each non-empty row with its number from 1, without trailing empty cells."""
        with self._open_file() as file:
            reader = csv.reader(file, delimiter=self._delimiter)
            try:
                for row_number, cells in enumerate(reader, 1):
                    while cells and not cells[-1]:
                        cells.pop()
                    if cells:
                        yield row_number, cells
            except csv.Error as error:
                raise VerificationError(
                    f"{self.path}, line {reader.line_num}: {error}; {RESTORE_REMEDY}"
                ) from None


def _detect_encoding(path: Path) -> str:
    """Return UTF-8 if the whole file is valid in it, or else the encoding of a spreadsheet on Windows."""
    try:
        with path.open(encoding="utf-8") as file:
            while file.read(_CHUNK_CHARACTERS):
                pass
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def compare_document(
    path: Path, saved: Mapping[str, Any], recomputed: Mapping[str, Any], skipped_keys: Collection[str] = ()
) -> None:
    """Raise a VerificationError that names the first key that is missing, unexpected or different.

    Args:
        path: The file of `saved`, for the message.
        saved: The parsed JSON document.
        recomputed: The expected document, as it is passed to `to_json`.
        skipped_keys: Top-level keys that are not compared.
    """
    actual = {key: value for key, value in saved.items() if key not in skipped_keys}
    expected = {key: value for key, value in recomputed.items() if key not in skipped_keys}
    _compare_values(path, (), actual, orjson.loads(to_json(expected)))


def _compare_values(path: Path, keys: tuple[str | int, ...], saved: Any, expected: Any) -> None:
    if isinstance(saved, dict) and isinstance(expected, dict):
        for key in expected | saved:
            _compare_values(path, (*keys, key), saved.get(key, _ABSENT), expected.get(key, _ABSENT))
    elif isinstance(saved, list) and isinstance(expected, list):
        for index, (saved_item, expected_item) in enumerate(zip_longest(saved, expected, fillvalue=_ABSENT)):
            _compare_values(path, (*keys, index), saved_item, expected_item)
    elif not _is_same_scalar(saved, expected):
        location = f'{path}, key "{".".join(map(str, keys))}"'
        raise _make_mismatch_error(location, _format_json(saved), _format_json(expected))


def _is_same_scalar(saved: Any, expected: Any) -> bool:
    if type(saved) in (int, float) and type(expected) in (int, float):
        return _is_same_number(saved, expected)
    return type(saved) is type(expected) and bool(saved == expected)


def _is_same_cell(cell: str, expected: object, delimiter: str) -> bool:
    text = "" if expected is None else str(expected)
    if cell == text:
        return True
    if isinstance(expected, bool):
        return cell.lower() == text.lower()
    if isinstance(expected, int | float):
        try:
            number = float(cell if delimiter == "," else cell.replace(",", "."))
        except ValueError:
            return False
        return _is_same_number(number, expected)
    return cell.startswith(TEXT_MARKER) and parse_cell_text(cell) == text


def _is_same_number(saved: float, expected: float) -> bool:
    if isinstance(expected, int):
        return saved == expected
    return math.isclose(saved, expected, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)


def _format_json(value: Any) -> str:
    return "absent" if value is _ABSENT else f"{orjson.dumps(value).decode():.200}"


def _make_mismatch_error(location: str, saved: str, recomputed: str) -> VerificationError:
    return VerificationError(
        f"{location}: the saved value is {saved}, but the recomputed value is {recomputed}; {RESTORE_REMEDY}"
    )
