"""Reading of the cells of an xlsx workbook as text."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice, zip_longest
from typing import IO, Any

from slicewave.core import input_limits
from slicewave.core.errors import InputError, prefix_errors
from slicewave.formats.parsing.documents import Document
from slicewave.formats.parsing.units import looks_numeric
from slicewave.formats.tables.csv_files import Rows
from slicewave.formats.tables.table import TypedNumber, UnsavedFormula

_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_RECALCULATES_ON_LOAD = re.compile(rb"""fullCalcOnLoad\s*=\s*["'](?:1|true)""")
_NONEMPTY_ROW_END = b"</c></row>"
_MIN_ROW_BYTES = 40  # of XML, for a row of two cells
_BLOCK_BYTES = 2**20
_MAX_ROWS_PER_SHEET = 2**20  # the limit of the xlsx format
_MAX_EXACT_INTEGER = 1e15  # spreadsheets keep 15 significant digits


def read_workbook(document: Document) -> dict[str, Rows]:
    """Return the rows of each visible worksheet, by name.

    A formula is replaced by its saved value, or by an `UnsavedFormula` if it has none.

    Raises:
        InputError: If the workbook is corrupt or exceeds a limit.
    """
    with _translate_errors(document):
        _measure_unpacked_bytes(document)
        sheets = dict(_read_sheets(document, saved_values=False))
        if any(isinstance(cell, UnsavedFormula) for rows in sheets.values() for row in rows for cell in row):
            _insert_saved_values(sheets, document)
    return sheets


def scan_long_sheets(document: Document, row_limit: int, sample_size: int) -> list[tuple[str, Rows, int]]:
    """Find the visible worksheets with more than `row_limit` non-empty rows, without parsing all rows.

    Returns:
        The name, the first `sample_size` rows and the number of non-empty rows of each such worksheet.
    """
    import openpyxl  # slow to import

    long_sheets: list[tuple[str, Rows, int]] = []
    with _translate_errors(document):
        if _measure_unpacked_bytes(document) < row_limit * _MIN_ROW_BYTES:
            return long_sheets
        with closing(openpyxl.load_workbook(io.BytesIO(document.data), read_only=True)) as workbook:
            for sheet in workbook.worksheets:
                with sheet._get_source() as source:
                    row_count = _count_nonempty_rows(source)
                if row_count > row_limit and sheet.sheet_state == "visible":
                    sheet.reset_dimensions()
                    rows = [list(map(_format_cell, row)) for row in islice(sheet.iter_rows(), sample_size)]
                    long_sheets.append((sheet.title, rows, row_count))
    return long_sheets


def _count_nonempty_rows(source: IO[bytes]) -> int:
    """Return the number of rows in a worksheet's XML whose last cell has a value."""
    row_count = 0
    overlap = b""  # the end of the previous block, since a match can span two blocks
    while block := source.read(_BLOCK_BYTES):
        text = overlap + block
        row_count += text.count(_NONEMPTY_ROW_END)
        overlap = text[1 - len(_NONEMPTY_ROW_END) :]
    return row_count


def _measure_unpacked_bytes(document: Document) -> int:
    """Return the uncompressed size of the workbook, or raise InputError if it exceeds the limit."""
    with zipfile.ZipFile(io.BytesIO(document.data)) as archive:
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
    input_limits.require_within_limit(
        unpacked_bytes, input_limits.MAX_FILE_BYTES, "unpacked bytes", "save the sheet as CSV"
    )
    return unpacked_bytes


@contextmanager
def _translate_errors(document: Document) -> Iterator[None]:
    """Turn any failure to read the workbook into an InputError that names the file."""
    with prefix_errors(document.path), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns about styles and extensions that it skips
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # zipfile, zlib, expat and openpyxl raise many types for a corrupt file
            raise InputError(
                f"not a readable workbook ({error!s:.100}); open it in a spreadsheet and save it as .xlsx"
            ) from None


def _insert_saved_values(sheets: dict[str, Rows], document: Document) -> None:
    """Replace each formula in `sheets` that has a saved value with that value.

    A library that cannot evaluate formulas saves a placeholder of 0 for each, and requests recalculation.
    """
    # The flag is read from the XML, because openpyxl reports it as set by default.
    with zipfile.ZipFile(io.BytesIO(document.data)) as archive:
        members = [name for name in archive.namelist() if name.endswith("workbook.xml")]
        has_placeholders = any(_RECALCULATES_ON_LOAD.search(archive.read(name)) for name in members)
    unsaved_values = {"", "0"} if has_placeholders else {""}
    for name, value_rows in _read_sheets(document, saved_values=True):
        sheets[name] = [
            [
                formula if value in unsaved_values else value
                for formula, value in zip_longest(formula_row, value_row, fillvalue="")
            ]
            for formula_row, value_row in zip(sheets[name], value_rows, strict=True)
        ]


def _read_sheets(document: Document, saved_values: bool) -> Iterator[tuple[str, Rows]]:
    """Yield the name and rows of each visible worksheet, with formulas or with their `saved_values`."""
    import openpyxl  # slow to import; it rejects XML entities because defusedxml is installed
    from openpyxl.utils import range_boundaries

    cell_count = 0
    file = io.BytesIO(document.data)
    with closing(openpyxl.load_workbook(file, read_only=True, data_only=saved_values)) as workbook:
        for sheet in workbook.worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # the dimensions that a worksheet declares are often wrong
            rows: Rows = []
            for row in sheet.iter_rows():
                cell_count += len(row)
                input_limits.require_within_limit(cell_count, input_limits.MAX_TABLE_CELLS, "cells")
                input_limits.require_within_limit(len(rows) + 1, _MAX_ROWS_PER_SHEET, "rows")
                rows.append(list(map(_format_cell, row)))
            with sheet._get_source() as source:  # a read-only worksheet does not list its merged cells
                merged_ranges = [
                    range_boundaries(text.decode()) for text in _MERGED_RANGE.findall(source.read())
                ]
            for boundaries in merged_ranges:
                cell_count += _fill_merged_cells(rows, *boundaries)
                input_limits.require_within_limit(cell_count, input_limits.MAX_TABLE_CELLS, "cells")
            yield sheet.title, rows


def _fill_merged_cells(rows: Rows, left: Any, top: Any, right: Any, bottom: Any) -> int:
    """Copy the value of a merged range to its cells, and return an upper bound on the cells added.

    The boundaries are inclusive and count from 1. Text is copied down but not across, since text that is
    merged across columns is a title.
    """
    value = next((cell for row in rows[top - 1 : top] for cell in row[left - 1 : left]), "")
    if not value:
        return 0
    is_data = looks_numeric(value.partition(" ")[0]) or value.startswith("=")
    width = right - left + 1 if is_data else 1
    covered_rows = rows[top - 1 : bottom]
    cell_count = (left - 1 + width) * len(covered_rows)
    input_limits.require_within_limit(cell_count, input_limits.MAX_TABLE_CELLS, "cells")
    for row in covered_rows:
        row += [""] * (left - 1 - len(row))
        row[left - 1 : left - 1 + width] = [value] * width
    return cell_count


def _format_cell(cell: Any) -> str:
    """Return the text of an openpyxl cell."""
    value = cell.value
    if value is None:
        # A space distinguishes a formula whose saved result is empty text from one without a saved result.
        return " " if cell.data_type == "str" else ""
    if isinstance(value, float):
        return (
            str(int(value)) if value.is_integer() and abs(value) < _MAX_EXACT_INTEGER else TypedNumber(value)
        )
    if isinstance(value, datetime.time | datetime.datetime):
        return str(value).removesuffix(":00")
    if cell.data_type == "f":
        return UnsavedFormula(value if isinstance(value, str) else "=")
    return str(value)
