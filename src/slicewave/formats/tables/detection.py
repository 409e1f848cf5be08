"""Detection of the tables in a CSV file or a workbook: the delimiter, the header row and the data rows.

Titles, unit rows, comments, totals and empty rows are recognised and excluded from the data.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import NamedTuple

from slicewave.core import input_limits
from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.garbage_collection import pause_garbage_collection
from slicewave.core.text_format import format_names
from slicewave.formats.parsing.aliases import (
    SOURCE_ALIASES,
    TARGET_ALIASES,
    AliasTable,
    fold_name,
    get_unit_column_subject,
    split_unit,
)
from slicewave.formats.parsing.documents import (
    TRUNCATED_FILE_REMEDY,
    Document,
    ReadOptions,
)
from slicewave.formats.parsing.units import DURATION_UNITS, LENGTH_UNITS, RATE_UNITS, looks_numeric
from slicewave.formats.tables import csv_files
from slicewave.formats.tables.csv_files import TEXT_MARKER, Rows
from slicewave.formats.tables.table import (
    SAMPLE_ROW_COUNT,
    WORKBOOK_DELIMITER,
    NumberNotation,
    Table,
    is_total,
)
from slicewave.formats.tables.workbooks import read_workbook, scan_long_sheets

# Takes a row and up to two non-empty rows below it, and returns whether the row is a header.
HeaderPredicate = Callable[[list[str], Rows], bool]

MAX_HEADER_LENGTH = 100  # a cell of this length or more is not matched against aliases

_MAX_TITLE_ROWS = 100  # the number of non-empty rows that are searched for the header
_HEADER_SEARCH_ROWS = 2 * _MAX_TITLE_ROWS  # the same limit including empty rows
_UNIT_SAMPLE_ROWS = 100  # an unnamed column is a unit column only if it has a value in these first rows
_MAX_REPORTED_ROWS = 20
_STATISTIC_LABEL = re.compile(r"(?i)(average|mean|peak|max|min|total \w+):?")
_INDEX_HEADER = re.compile(r"(?i)(unnamed: \d+|index|#|no\.?|nr\.?|row)?")  # equivalent to no header
_SCALE_BY_UNIT = {**RATE_UNITS.scales, **LENGTH_UNITS.scales, **DURATION_UNITS.scales}
# Under these headers, a cell such as "h" or "m" is a name and not a unit.
_NAME_ALIASES = AliasTable(node=f"id node name label {SOURCE_ALIASES} {TARGET_ALIASES}")


class _Sheet(NamedTuple):
    """A worksheet, or a CSV file as split by one delimiter."""

    origin: str
    name: str
    delimiter: str
    rows: Rows  # for a CSV file, only the first rows
    row_offset: int = 0  # the number of rows in earlier chunks of the file


class _Body(NamedTuple):
    """The data rows of a table."""

    columns: Sequence[Sequence[str]]
    row_numbers: Sequence[int]
    notes: list[str]
    last_row_number: int  # of the last row that was read, even if it is not a data row


def find_tables(document: Document, *predicates: HeaderPredicate) -> list[list[Table]]:
    """Find the table on each sheet of a file.

    Args:
        document: A CSV file or a workbook.
        predicates: Each recognises the header of one kind of table. The first that matches a sheet takes it.

    Returns:
        The list of tables for each predicate.

    Raises:
        InputError: If the file is malformed or exceeds a limit.
    """
    tables_by_predicate: list[list[Table]] = [[] for _ in predicates]
    for candidates in _split_sheets(document):
        for is_header, tables in zip(predicates, tables_by_predicate, strict=True):
            if header_position := _find_header(candidates, is_header, document.options):
                table, _ = _build_table(document, *header_position)
                tables.append(table)
                break
    return tables_by_predicate


def find_long_sheets(
    document: Document, is_header: HeaderPredicate, row_limit: int
) -> Iterator[tuple[Table, int]]:
    """Yield the first rows and the data row count of the table on each worksheet over `row_limit` rows."""
    for name, rows, nonempty_count in scan_long_sheets(document, row_limit, _HEADER_SEARCH_ROWS):
        sheet = _Sheet(f'{document.path}, sheet "{name}"', name, WORKBOOK_DELIMITER, rows)
        if header_position := _find_header([sheet], is_header, document.options):
            table, _ = _build_table(document, *header_position)
            non_data_count = sum(1 for row in rows if _get_nonempty_cells(row)) - len(table.rows)
            yield table, nonempty_count - non_data_count


def read_table_chunks(chunks: Iterator[Document], is_header: HeaderPredicate) -> Iterator[Table]:
    """Yield one table per CSV chunk, using the first chunk's header. Yield nothing if there is no header."""
    first_chunk = next(chunks, None)
    if first_chunk is None:
        return
    header_position = _find_header(next(_split_sheets(first_chunk)), is_header, first_chunk.options)
    if header_position is None:
        return
    sheet, header_index = header_position
    notation = NumberNotation()
    expected_headers: list[str] = []
    for chunk in chain([first_chunk], chunks):
        with pause_garbage_collection():
            table, last_row_number = _build_table(chunk, sheet, header_index)
        if table.rows:
            # An unnamed unit column is recognised by its cells, so chunks can disagree about it.
            headers = list(filter(None, table.header))
            expected_headers = expected_headers or headers
            if headers != expected_headers:
                raise InputError(
                    f"{table.format_location(0)}: the column of units is empty in some rows; fill it in and "
                    "give it a header"
                )
        yield replace(table, notation=notation)
        sheet = sheet._replace(row_offset=last_row_number)


def build_header_predicate(aliases: AliasTable, *fields: str) -> HeaderPredicate:
    """Return a predicate that accepts a row in which every one of `fields` has a column."""

    def is_header(row: list[str], _: Rows) -> bool:
        row_fields = {aliases.match_header(cell).field for cell in row if len(cell) < MAX_HEADER_LENGTH}
        return row_fields.issuperset(fields)

    return is_header


def select_table(tables: list[Table], sheet_names: Sequence[str]) -> Table:
    """Return the table on the worksheet with one of the folded `sheet_names`, or else the only table.

    Raises:
        InputError: If several tables qualify.
    """
    candidates = [table for table in tables if fold_name(table.sheet) in sheet_names] or tables
    if len(candidates) > 1:
        names = format_names([table.sheet for table in candidates])
        raise InputError(
            f"{candidates[0].origin}: the sheets {names} could each hold the {sheet_names[0]}; name one "
            f'"{sheet_names[0]}"'
        )
    return candidates[0]


def explain_missing_header(
    document: Document, aliases: AliasTable, required: Sequence[str], numeric: Collection[str] = ()
) -> InputError:
    """Return the error for a file in which no row has a column for every required field.

    Args:
        document: A CSV file or a workbook.
        aliases: The aliases of the fields.
        required: The required fields. The message names those that the most likely header lacks.
        numeric: The fields whose values are numbers.
    """
    table = _find_likely_header(document, aliases)
    present_fields = {match.field for match in table.match_headers(aliases)} if table else set()
    missing_fields = [field for field in required if field not in present_fields] or list(required)
    remedy = table.suggest_columns(aliases, missing_fields, numeric) if table else "add a header row"
    expected = " and ".join(f'{"an" if field[0] in "aeiou" else "a"} "{field}"' for field in missing_fields)
    origin = table.origin if table else document.path
    return InputError(f"{origin}: no header names {expected} column; {remedy}")


def _find_likely_header(document: Document, aliases: AliasTable) -> Table | None:
    """Return a sample of the most likely table in a file without a recognised header, for an error message.

    Its header is the row without numbers that matches the most aliases. Ties go to the first widest row.
    """

    def score_row(position: tuple[_Sheet, int]) -> tuple[int, int]:
        sheet, index = position
        cells = _get_nonempty_cells(sheet.rows[index])
        names = [document.options.resolve_header(cell) for cell in cells if len(cell) < MAX_HEADER_LENGTH]
        match_count = sum(map(aliases.has_field, names)) if len(names) > 1 else 0  # one cell is a title
        return match_count, len(names)

    positions = [
        (sheet, index)
        for candidates in _split_sheets(document)
        for sheet in candidates
        for index, row in enumerate(sheet.rows[:_MAX_TITLE_ROWS])
        if _get_nonempty_cells(row) and not any(map(looks_numeric, row))
    ]
    if not positions:
        return None
    sheet, index = max(positions, key=score_row)
    header_row, *rows = sheet.rows[index : index + SAMPLE_ROW_COUNT]
    original_headers = [cell.strip() for cell in header_row]
    header = list(map(document.options.resolve_header, original_headers))
    columns = [[row[column] for row in rows if column < len(row)] for column in range(len(header))]
    table = Table(sheet.origin, sheet.name, sheet.delimiter, "", header, columns, range(len(rows)))
    table.original_headers = dict(zip(header, original_headers, strict=True))
    return table


def _split_sheets(document: Document) -> Iterator[list[_Sheet]]:
    """Yield the candidate parses of each sheet: one for a worksheet, and one per delimiter for a CSV file."""
    path = str(document.path)
    if document.syntax == "xlsx":
        workbook = read_workbook(document)
        for name, rows in workbook.items():
            origin = f'{path}, sheet "{name}"' if len(workbook) > 1 else path
            yield [_Sheet(origin, name, WORKBOOK_DELIMITER, rows)]
        return
    candidates = [
        _Sheet(path, "", delimiter, csv_files.parse_first_rows(document.text, delimiter, _HEADER_SEARCH_ROWS))
        for delimiter in csv_files.DELIMITERS
    ]
    column_count = max((len(row) for sheet in candidates for row in sheet.rows), default=0)
    with prefix_errors(path):
        input_limits.require_within_limit(column_count, input_limits.MAX_TABLE_COLUMNS, "columns")
    yield candidates


def _find_header(
    candidates: list[_Sheet], is_header: HeaderPredicate, options: ReadOptions
) -> tuple[_Sheet, int] | None:
    """Return the candidate with the widest header, and so the correct delimiter, and the header's index."""

    def is_resolved_header(row: list[str], rows_below: Rows) -> bool:
        return is_header(list(map(options.resolve_header, row)), rows_below)

    best_position = None
    best_width = 0
    for sheet in candidates:
        index = _find_header_row(sheet.rows, is_resolved_header)
        if index is not None and len(sheet.rows[index]) > best_width:
            best_position = (sheet, index)
            best_width = len(sheet.rows[index])
    return best_position


def _find_header_row(rows: Rows, is_header: HeaderPredicate) -> int | None:
    """Return the index of the first row that satisfies `is_header`, or None.

    A row with a single cell, such as "Node", is a title if a wider row also satisfies it.
    """
    indices = [index for index, row in enumerate(rows[:_HEADER_SEARCH_ROWS]) if _get_nonempty_cells(row)]
    single_cell_index = None
    for position, index in enumerate(indices[:_MAX_TITLE_ROWS]):
        row = rows[index]
        if not is_header(row, [rows[below] for below in indices[position + 1 : position + 3]]):
            continue
        if len(_get_nonempty_cells(row)) > 1:
            # If header cells are merged over two rows, the lower row is the complete header, unless it is
            # a row of units.
            next_row = rows[index + 1] if index + 1 < len(rows) else []
            repeated_count = sum(upper == lower != "" for upper, lower in zip(row, next_row, strict=False))
            if repeated_count > 1 and not _is_unit_row(row, next_row) and is_header(next_row, []):
                return index + 1
            return index
        if single_cell_index is None:
            single_cell_index = index
    return single_cell_index


def _build_table(document: Document, sheet: _Sheet, header_index: int) -> tuple[Table, int]:
    """Return the table under the header at `header_index`, and the number of the last row that was read."""
    options = document.options
    header_row = sheet.rows[header_index]
    next_row = sheet.rows[header_index + 1] if header_index + 1 < len(sheet.rows) else []
    has_unit_row = _is_unit_row(header_row, next_row)
    header_end = header_index + (2 if has_unit_row else 1)
    first_data_index = 0 if sheet.row_offset else header_end  # a later chunk has no header
    body = _read_body(document, sheet, header_row, first_data_index)
    if has_unit_row:
        with prefix_errors(f"{sheet.origin}, row {header_index + 2}"):
            header_row = [_append_unit(*cells) for cells in zip_longest(header_row, next_row, fillvalue="")]

    headers: list[str] = []
    original_headers = []
    columns = []
    unit_column_subjects = set(map(get_unit_column_subject, header_row))
    for original_header, cells in zip_longest(header_row, body.columns, fillvalue=""):
        header = options.resolve_header(original_header)
        if _INDEX_HEADER.fullmatch(header.strip()):
            header = ""
        if not header and headers and _contains_only_units(cells):
            header = f"{split_unit(headers[-1])[0]} unit"  # one header spans a value and its unit
        if not options.get_field(original_header):
            original_header = header
        elif fold_name(original_header) in unit_column_subjects:
            header = split_unit(header)[0] or header  # its unit column overrides the unit in the field's name
        if options.is_ignored(original_header):
            body.notes.append(f'ignored the column "{original_header.strip()}", as asked')
        elif header or any(map(str.strip, cells)):
            headers.append(header if header.startswith(TEXT_MARKER) else header.strip())
            original_headers.append(original_header.strip())
            columns.append(cells or ())
    table = Table(
        origin=sheet.origin,
        sheet=sheet.name,
        delimiter=sheet.delimiter,
        title=" ".join(cell for row in sheet.rows[:header_index] for cell in _get_nonempty_cells(row)),
        header=headers,
        columns=columns,
        rows=body.row_numbers,
        notes=body.notes,
        original_headers=dict(zip(headers, original_headers, strict=True)),
    )
    return table, body.last_row_number


def _contains_only_units(cells: Sequence[str]) -> bool:
    """Return whether a column has a value among its first cells, and all its values are units."""
    if not _get_nonempty_cells(cells[:_UNIT_SAMPLE_ROWS]):
        return False
    return all(fold_name(cell) in _SCALE_BY_UNIT for cell in _get_nonempty_cells(cells))


def _is_unit_row(header_row: list[str], row: list[str]) -> bool:
    """Return whether `row` gives the units of some columns and is blank or repeats the header elsewhere."""
    values = [
        "" if cell == header else fold_name(cell)
        for header, cell in zip_longest(header_row, row, fillvalue="")
    ]
    for header, value in zip(header_row, values, strict=False):
        if value and _NAME_ALIASES.has_field(header):
            return False
    return "" in values[: len(row)] and all(value in _SCALE_BY_UNIT for value in values if value)


def _append_unit(header: str, unit_cell: str) -> str:
    """Return `header` with the unit from the row below it, unless it already states that unit."""
    unit = "" if unit_cell == header else unit_cell.strip(" ()[]")
    if not fold_name(unit):
        return header
    header_unit = fold_name(split_unit(header)[1])
    if header_unit not in _SCALE_BY_UNIT:
        return f"{header} ({unit})"
    if _SCALE_BY_UNIT[header_unit] != _SCALE_BY_UNIT[fold_name(unit)]:
        raise InputError(f'the header "{header}" contradicts the unit {unit} below it; make the two agree')
    return header


def _read_body(document: Document, sheet: _Sheet, header_row: list[str], start_index: int) -> _Body:
    """Return the data rows from the row index `start_index` to the end of the sheet."""
    # Every data row has a value in the first two named columns, so only other rows need inspection.
    key_columns = [column for column, cell in enumerate(header_row) if cell.strip()][:2]
    if sheet.delimiter == WORKBOOK_DELIMITER:
        return _filter_data_rows(sheet, header_row, key_columns, start_index, may_be_truncated=False)
    text = document.text
    with prefix_errors(sheet.origin):
        line_count = text.count("\n") or text.count("\r")
        input_limits.require_within_limit(line_count, input_limits.MAX_TABLE_ROWS, "rows")
        cell_count = text.count(sheet.delimiter) + line_count
        input_limits.require_within_limit(cell_count, input_limits.MAX_TABLE_CELLS, "cells")
        columns = csv_files.split_regular_columns(text, sheet.delimiter, start_index, len(header_row))
        if columns and all(
            header_row[column] not in columns[column] and all(map(str.strip, columns[column]))
            for column in key_columns
        ):  # the fast path: every row is a data row
            first_row_number = sheet.row_offset + start_index + 1
            row_numbers = range(first_row_number, first_row_number + len(columns[0]))
            return _Body(columns, row_numbers, [], sheet.row_offset + line_count)
        sheet = sheet._replace(rows=csv_files.parse_all_rows(text, sheet.delimiter, sheet.row_offset))
    may_be_truncated = not text.endswith(("\n", "\r"))
    return _filter_data_rows(sheet, header_row, key_columns, start_index, may_be_truncated)


def _filter_data_rows(
    sheet: _Sheet, header_row: list[str], key_columns: list[int], start_index: int, may_be_truncated: bool
) -> _Body:
    """Return the data rows of `sheet`, without empty rows, repeated headers, comments and totals."""
    rows = []
    row_numbers: list[int] = []
    skipped_row_numbers = []
    width = len(header_row)
    last_row_number = sheet.row_offset + len(sheet.rows)
    for row_number, row in enumerate(sheet.rows[start_index:], sheet.row_offset + start_index + 1):
        if row == header_row:
            continue
        if len(row) != width or not (row[key_columns[0]].strip() and row[key_columns[-1]].strip()):
            if not _get_nonempty_cells(row):
                continue
            follows_gap = row_numbers[-1] < row_number - 1 if row_numbers else sheet.row_offset > 0
            if _is_comment_or_footer(row, len(key_columns), follows_gap):
                skipped_row_numbers.append(row_number)
                continue
            location = f"{sheet.origin}, row {row_number}"
            if sheet.delimiter != WORKBOOK_DELIMITER and _get_nonempty_cells(row[width:]):
                raise InputError(
                    f"{location}: it has {len(row)} cells, but the header has {width}; "
                    f"put a value that contains {sheet.delimiter!r} in quotes, or add the missing header"
                )
            if may_be_truncated and row_number == last_row_number and len(row) < width:
                raise InputError(
                    f"{location}: the file ends after {len(row)} of {width} cells; {TRUNCATED_FILE_REMEDY}"
                )
        row_numbers.append(row_number)
        rows.append(row)

    width = max(width, max(map(len, rows), default=0))
    with prefix_errors(sheet.origin):
        input_limits.require_within_limit(width * len(rows), input_limits.MAX_TABLE_CELLS, "cells")
    padded_rows = (row if len(row) == width else row + [""] * (width - len(row)) for row in rows)
    cells = list(chain.from_iterable(padded_rows))
    notes = []
    if skipped_row_numbers:
        reported = ", ".join(map(str, skipped_row_numbers[:_MAX_REPORTED_ROWS]))
        notes.append(f"skipped as a comment or a total: row {reported}")
    return _Body([cells[column::width] for column in range(width)], row_numbers, notes, last_row_number)


def _is_comment_or_footer(row: list[str], key_column_count: int, follows_gap: bool) -> bool:
    """Return whether an incomplete, non-empty `row` is a comment, a footer or a row of totals."""
    first_cell, *other_cells = _get_nonempty_cells(row)
    if row[0].startswith("# ") or (not other_cells and first_cell.startswith(("#", "```"))):
        return True
    if key_column_count < 2:  # in a table with one column, any single cell is data
        return False
    is_footer = not other_cells and follows_gap and " " in first_cell
    return is_footer or is_total(first_cell) or bool(_STATISTIC_LABEL.fullmatch(first_cell))


def _get_nonempty_cells(row: Sequence[str]) -> list[str]:
    """Return the cells of `row` that are not blank, stripped."""
    return list(filter(None, map(str.strip, row)))
