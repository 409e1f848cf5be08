"""Low-level CSV parsing, and CSV output that is safe from formula injection in spreadsheets."""

import csv
import io
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from slicewave.core.errors import InputError
from slicewave.formats.parsing.aliases import normalise_unicode

Rows = list[list[str]]

DELIMITERS = ",;\t|"
TEXT_MARKER = "'"  # the prefix that makes a spreadsheet treat a cell as text

_FORMULA_PREFIXES = ("=", "+", "-", "@")
_SAMPLE_CHARACTERS = 2**20  # bounds the cost of trying each delimiter
_BLOCK_CHARACTERS = 2**16  # small enough to stay in the CPU cache


def parse_first_rows(text: str, delimiter: str, row_count: int) -> Rows:
    """Return up to `row_count` rows from the start of `text`, stopping at any syntax error.

    If `delimiter` is the correct one, `parse_all_rows` reports that error.
    """
    rows: Rows = []
    with suppress(csv.Error):
        rows.extend(islice(_create_reader(text[:_SAMPLE_CHARACTERS], delimiter, strict=False), row_count))
    return rows


def parse_all_rows(text: str, delimiter: str, row_offset: int = 0, strict: bool = False) -> Rows:
    """Return all rows of `text`.

    Args:
        text: CSV text that starts at the beginning of a row.
        delimiter: The cell delimiter.
        row_offset: The number of rows that precede `text` in the file.
        strict: Whether to use the strict mode of `csv.reader`.

    Raises:
        InputError: If the text is not valid CSV.
    """
    reader = _create_reader(text, delimiter, strict)
    rows: Rows = []
    try:
        rows.extend(reader)
    except csv.Error as error:
        row_number = row_offset + len(rows) + 1
        raise InputError(f"row {row_number} is not valid CSV ({error}); close its quotes") from None
    # An unclosed quote consumes the following rows. Strict mode detects that, but it also rejects harmless
    # stray quotes, so it is used only if a cell spans lines or the quotes are unbalanced.
    if not strict and (reader.line_num > len(rows) or text.count('"') % 2):
        return parse_all_rows(text, delimiter, row_offset, strict=True)
    return rows


def split_regular_columns(
    text: str, delimiter: str, skipped_row_count: int, column_count: int
) -> list[list[str]] | None:
    """Split CSV text into columns, about three times as fast as `csv.reader`. Large files usually qualify.

    Args:
        text: CSV text.
        delimiter: The cell delimiter.
        skipped_row_count: The number of leading rows to skip.
        column_count: The expected number of cells per row.

    Returns:
        The columns, or None unless the text has no quotes and every row has `column_count` cells.
    """
    text = text.replace("\r\n", "\n")
    if '"' in text or "\r" in text:
        return None
    *skipped_rows, body = text.rstrip("\n").split("\n", skipped_row_count)
    if len(skipped_rows) != skipped_row_count:
        return None
    columns: list[list[str]] = [[] for _ in range(column_count)]
    stride = column_count + 1  # each line break becomes a cell of its own
    start = 0
    while start < len(body):
        end = body.find("\n", start + _BLOCK_CHARACTERS)
        if end == -1:
            end = len(body)
        cells = body[start:end].replace("\n", f"{delimiter}\n{delimiter}").split(delimiter)
        line_break_count = body.count("\n", start, end)
        if len(cells) != line_break_count * stride + column_count:
            return None
        if cells[column_count::stride].count("\n") != line_break_count:
            return None
        for index, column in enumerate(columns):
            column += cells[index::stride]
        start = end + 1
    return columns


def _create_reader(text: str, delimiter: str, strict: bool) -> Any:
    return csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict
    )


def write_csv(
    path: Path,
    header: Sequence[str],
    rows: Iterable[Iterable[object]],
    literal_columns: Collection[int] = (),
    append: bool = False,
) -> None:
    """Write a CSV file. A string gets TEXT_MARKER if it could be taken for a formula or altered on reading.

    Args:
        path: The output file.
        header: The column names.
        rows: The cells of each row.
        literal_columns: The indices of the columns whose names always get TEXT_MARKER.
        append: Whether to append the rows to an existing file, without a header.
    """
    with path.open("a" if append else "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        if not append:
            writer.writerow(
                TEXT_MARKER + name if column in literal_columns else _escape_cell(name)
                for column, name in enumerate(header)
            )
        writer.writerows(map(_escape_cell, row) for row in rows)


def parse_cell_text(cell: str) -> str:
    """Return the text of a cell: the exact original if `write_csv` escaped it, and otherwise normalised."""
    if cell.startswith(TEXT_MARKER) and _needs_text_marker(cell[1:]):
        return cell[1:]
    return _normalise_cell(cell)


def _normalise_cell(cell: str) -> str:
    """Return `cell` stripped, in Unicode NFC, and without the ".0" that a data frame adds to an integer."""
    text = normalise_unicode(cell.strip())
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def _escape_cell(cell: object) -> object:
    return TEXT_MARKER + cell if isinstance(cell, str) and _needs_text_marker(cell) else cell


def _needs_text_marker(text: str) -> bool:
    unmarked = text.lstrip(TEXT_MARKER)
    return unmarked.startswith(_FORMULA_PREFIXES) or unmarked != _normalise_cell(unmarked)
