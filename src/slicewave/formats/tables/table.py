"""`Table`: the header and the unparsed cells of a CSV file or a worksheet, stored by column."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from slicewave.core.errors import InputError
from slicewave.core.text_format import format_names
from slicewave.formats.parsing.aliases import AliasTable, FieldMatch, fold_name
from slicewave.formats.parsing.column_options import format_column_option
from slicewave.formats.parsing.documents import ReadOptions
from slicewave.formats.parsing.units import starts_with_number
from slicewave.formats.tables.csv_files import TEXT_MARKER, parse_cell_text

WORKBOOK_DELIMITER = ""  # the `delimiter` of a table that comes from a workbook
SAMPLE_ROW_COUNT = 10  # enough rows to distinguish a numeric column from a text column

_TOTAL_LABEL = re.compile(r"(?i)(grand |sub-?)?(totals?|totale|sum|summe|gesamt)( in| out)? ?(\(.*\))?:?")


class TypedNumber(str):
    """A workbook cell that is stored as a number, so that a point in it is always a decimal point."""

    __slots__ = ()


class UnsavedFormula(str):
    """The text of a workbook formula that has no calculated value."""

    __slots__ = ()


def is_total(name: str) -> bool:
    """Return whether `name` labels a total, such as "Total" or "Grand total:"."""
    return bool(_TOTAL_LABEL.fullmatch(name))


def parse_required_name(cell: str) -> str:
    """Return the text of `cell`, or raise InputError if it is empty."""
    name = parse_cell_text(cell)
    if not name:
        raise InputError("the cell is empty; fill it in or remove the row")
    return name


@dataclass
class NumberNotation:
    """The evidence about a file's decimal mark, accumulated over its chunks."""

    # The marks that occur where they cannot be thousands separators.
    decimal_marks: set[str] = field(default_factory=set)
    # The location and digits of the first parsed number that, like 1,234, depends on the decimal mark.
    first_ambiguous_number: tuple[str, str] | None = None


@dataclass(eq=False)
class Table:
    """A table of text cells. Methods take zero-based row and column indices.

    Attributes:
        origin: The file, and the worksheet if the workbook has several, for error messages.
        sheet: The name of the worksheet, or "" for a CSV file.
        delimiter: The cell delimiter, or WORKBOOK_DELIMITER.
        title: The text above the header.
        header: The name of each column after `--column` is applied. It is "" for an unnamed column.
        columns: The cells of each column.
        rows: The number of each row in the file, counting from 1.
        notes: Messages for the user about what was skipped.
        notation: The state shared by all chunks of the file, or None if its numbers are parsed at once.
        original_headers: The spelling in the file of each name in `header`.
    """

    origin: str
    sheet: str
    delimiter: str
    title: str
    header: list[str]
    columns: Sequence[Sequence[str]]
    rows: Sequence[int]
    notes: list[str] = field(default_factory=list)
    notation: NumberNotation | None = None
    original_headers: Mapping[str, str] = field(default_factory=dict)

    def get_original_header(self, column: int) -> str:
        """Return the header of `column` as the file spells it, which is how options refer to it."""
        return self.original_headers.get(self.header[column], self.header[column])

    def format_column_option(self, column: int, field: str) -> str:
        """Return the `--column` option that reads `column` as `field`."""
        return format_column_option(self.get_original_header(column), field)

    def format_location(self, row: int, column: int | None = None) -> str:
        """Return the location of a row, or of a cell in a named column, for an error message."""
        location = f"{self.origin}, row {self.rows[row]}"
        if column is None or not self.header[column]:
            return location
        return f'{location}, column "{self.get_original_header(column):.60}"'

    def starts_with_numbers(self, column: int) -> bool:
        """Return whether any of the first cells of `column` starts with a number."""
        return any(map(starts_with_number, self.columns[column][:SAMPLE_ROW_COUNT]))

    def match_headers(self, aliases: AliasTable) -> list[FieldMatch]:
        """Return the field and unit of each column. A header with TEXT_MARKER never matches a field."""
        return [
            FieldMatch(None) if name.startswith(TEXT_MARKER) else aliases.match_header(name)
            for name in self.header
        ]

    def find_columns(
        self, aliases: AliasTable, fields: Iterable[str], required: Iterable[str] = ()
    ) -> dict[str, int]:
        """Find the column of each field. A field's canonical name takes precedence over its aliases.

        Args:
            aliases: The aliases of the fields.
            fields: The fields to find.
            required: Those of `fields` that the table must have.

        Returns:
            The column index of each of `fields` that the table has.

        Raises:
            InputError: If a required field is missing, or if several columns match a field equally well.
        """
        matches = self.match_headers(aliases)
        column_by_field = {}
        for name in fields:
            columns = [column for column, match in enumerate(matches) if match.field == name]
            canonical = [column for column in columns if fold_name(self.header[column]) == fold_name(name)]
            columns = canonical or columns
            if len(columns) > 1:
                raise self.explain_duplicates(columns, name)
            if columns:
                column_by_field[name] = columns[0]
            elif name in required:
                raise InputError(
                    f"{self.origin}: there is no {name} column to read; add one, or stop ignoring it"
                )
        return column_by_field

    def explain_duplicates(self, columns: Sequence[int], field: str) -> InputError:
        """Return the error for several `columns` that all match `field`."""
        headers = [self.get_original_header(column) for column in columns]
        duplicates = headers[1:]
        # --ignore-column also matches a header without its unit, so it may be unable to select just one.
        if ReadOptions(ignore=duplicates).is_ignored(headers[0]):
            remedy = "remove all but one from the file"
        else:
            options = " ".join(f"--ignore-column {shlex.quote(name)}" for name in duplicates)
            remedy = f"keep one, as with {options}"
        names = format_names(headers)
        return InputError(f"{self.origin}: the columns {names} all give the {field}; {remedy}")

    def suggest_columns(self, aliases: AliasTable, fields: Sequence[str], numeric: Collection[str]) -> str:
        """Return the remedy for a table that lacks `fields`, with example `--column` options if any fit.

        Args:
            aliases: Columns that match one of these aliases are not suggested.
            fields: The missing fields. Each is given a different column, from left to right.
            numeric: The fields for which to suggest a numeric column.
        """
        matches = self.match_headers(aliases)
        unmatched_columns = [
            column
            for column, name in enumerate(self.header)
            if name and not matches[column].field and name == self.get_original_header(column)
        ]
        pronoun = "it" if len(fields) == 1 else "them"
        if len(unmatched_columns) < len(fields):
            return f"add {pronoun}"
        column_by_field = {}
        for name in fields:
            is_numeric = name in numeric
            candidates = [
                column for column in unmatched_columns if self.starts_with_numbers(column) == is_numeric
            ]
            candidates = candidates or unmatched_columns
            if is_numeric:  # text columns have a conventional order, but numeric columns do not
                best = max(
                    candidates, key=lambda column: aliases.compute_similarity(self.header[column], name)
                )
            else:
                best = candidates[0]
            column_by_field[name] = best
            unmatched_columns.remove(best)
        return f"add {pronoun} or, {self.format_conditional_remedy(column_by_field)}"

    def format_conditional_remedy(self, column_by_field: Mapping[str, int]) -> str:
        """Return the `--column` options for a guessed assignment of columns, worded as a condition."""
        conditions = " and ".join(
            f'"{self.get_original_header(column):.60}" holds the {name}'
            for name, column in column_by_field.items()
        )
        options = " ".join(
            self.format_column_option(column, name) for name, column in column_by_field.items()
        )
        return f"if {conditions}, give {options}"

    def parse_column(self, column: int, parse: Callable[[str], Any] = parse_required_name) -> list[Any]:
        """Return `parse` of each cell of `column`. Errors are as for `factorise_column`."""
        values, codes = self.factorise_column(column, parse)
        return [values[code] for code in codes.tolist()]

    def factorise_column(
        self, column: int, parse: Callable[[str], Any] = parse_required_name
    ) -> tuple[list[Any], NDArray[np.int64]]:
        """Parse a column into distinct values and integer codes.

        Args:
            column: The column index.
            parse: Converts a cell to a hashable value. It is called once per distinct cell.

        Returns:
            The distinct values in order of first occurrence, and each row's index into them.

        Raises:
            InputError: If `parse` raises one or a formula has no value. The message has the cell's location.
        """
        cells = self.columns[column]
        code_by_cell = defaultdict[str, int](count().__next__)
        cell_codes = np.fromiter(map(code_by_cell.__getitem__, cells), np.int64, len(cells))
        code_by_value: dict[Any, int] = {}
        value_codes = []  # for each distinct cell; different cells can have the same value
        for cell in code_by_cell:
            try:
                if isinstance(cell, UnsavedFormula):
                    raise InputError(
                        "the formula has no saved value; recalculate the file in a spreadsheet and save it"
                    )
                value_codes.append(code_by_value.setdefault(parse(cell), len(code_by_value)))
            except InputError as error:
                raise InputError(f"{self.format_location(cells.index(cell), column)}: {error}") from None
        return list(code_by_value), np.array(value_codes, np.int64)[cell_codes]

    def select_rows(self, rows: Sequence[int]) -> Self:
        """Return a copy with only the rows at the indices `rows`."""
        columns = [[cells[row] for row in rows] for cells in self.columns]
        return replace(self, columns=columns, rows=[self.rows[row] for row in rows])
