"""Parsing of numbers in any common locale: 1234.5, 1234,5, 1,234.5, 1.234,5, 1 234,5 or "10 Gbps"."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from slicewave.core.errors import InputError
from slicewave.formats.parsing.units import (
    MAX_UNCONVERTED_VALUE,
    THOUSANDS_SEPARATORS,
    FloatArray,
    UnitTable,
    parse_number,
)
from slicewave.formats.tables.table import WORKBOOK_DELIMITER, NumberNotation, Table, TypedNumber
from slicewave.quantities import validate_quantity

_MARKS = (".", ",")  # each is the decimal mark in some locales and the thousands separator in others
_OTHER_MARK = {".": ",", ",": "."}

# The groups are the sign, the digits with their marks, and the remaining text.
_LEADING_NUMBER = re.compile(
    rf"([+\N{{MINUS SIGN}}-]?)([\d.,](?:[\d.,{THOUSANDS_SEPARATORS}]*\d)?)(.*)", re.DOTALL
)
_GROUPED_NUMBER = re.compile(
    rf"[1-9]\d{{0,2}}(?P<separator>[.,{THOUSANDS_SEPARATORS}])\d{{3}}(?:(?P=separator)\d{{3}})*"
    r"(?P<fraction>[.,]\d*)?"
)
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")  # 1,234 is either 1234 or 1.234
_AMBIGUOUS_CELL = re.compile(rf"\n[ +]*({_AMBIGUOUS_NUMBER.pattern})(?![\d.,eE])")  # in `_join_cells` text


def _compile_decimal_pattern(mark: str) -> re.Pattern[str]:
    """Return a pattern that finds an occurrence of `mark` that cannot be a thousands separator."""
    escaped = re.escape(mark)
    alternatives = [
        r"\d{1,2}(?![\d.,])",  # fewer than three digits follow: 1,23
        r"\d{4}",  # more than three digits follow: 1,2345
        r"\d+[eE]",  # an exponent follows: 1,234e5
        rf"(?<=\d{{4}}{escaped})",  # more than three digits precede: 1234,567
        rf"(?<![\d]{escaped})\d",  # no digit precedes: ,234
        rf"(?<=\D0{escaped})",  # only a zero precedes: 0,234
    ]
    return re.compile(rf"{escaped}(?:{'|'.join(alternatives)})")


_DECIMAL_PATTERNS = {mark: _compile_decimal_pattern(mark) for mark in _MARKS}


def _format_ambiguity(digits: str) -> str:
    """Return the message for an ambiguous number such as 1,234."""
    integer = re.sub("[.,]", "", digits)
    return f'"{digits}" could be {integer} or {digits.replace(",", ".")}; write {integer} or {digits}0'


def _join_cells(cells: Iterable[str]) -> str:
    """Return `cells` as one string with a line break before each, so that one regex search covers all."""
    return "\n".join(("", *cells))


class NumberParser:
    """Parses the numeric columns of a table.

    The meaning of an ambiguous number such as 1,234 is inferred from the other numbers and the delimiter.
    If they do not determine it, the number is an error.

    Args:
        table: The table.
        columns: The indices of all columns that will be parsed.

    Raises:
        InputError: If these columns contradict the decimal mark that was assumed in an earlier chunk.
    """

    def __init__(self, table: Table, columns: Iterable[int]) -> None:
        self.table = table
        self._text_by_column = {column: _join_cells(table.columns[column]) for column in columns}
        self._notation = table.notation or NumberNotation()
        self._default_decimal_mark = "," if table.delimiter == ";" else "."
        texts = list(self._text_by_column.values())
        if table.delimiter == WORKBOOK_DELIMITER:
            texts = list(map(self._separate_typed_numbers, self._text_by_column))
        previous_decimal_marks = self._decimal_marks
        seen_marks = self._notation.decimal_marks
        for mark in set(_MARKS) - seen_marks:
            if any(mark in text and _DECIMAL_PATTERNS[mark].search(text) for text in texts):
                seen_marks.add(mark)
        if self._notation.first_ambiguous_number and self._decimal_marks != previous_decimal_marks:
            location, digits = self._notation.first_ambiguous_number
            raise InputError(
                f"{location}: later rows have another decimal mark, so {_format_ambiguity(digits)}"
            )

    def _separate_typed_numbers(self, column: int) -> str:
        """Rewrite a workbook column's typed 1.234 as the unambiguous 1.2340, and return its text cells.

        Only text cells show the author's decimal mark, and only they can be ambiguous.
        """
        cells = self.table.columns[column]
        if _AMBIGUOUS_CELL.search(self._text_by_column[column]):
            cells = [
                TypedNumber(cell + "0")
                if type(cell) is TypedNumber and _AMBIGUOUS_NUMBER.fullmatch(cell)
                else cell
                for cell in cells
            ]
            self.table.columns = [*self.table.columns[:column], cells, *self.table.columns[column + 1 :]]
            self._text_by_column[column] = _join_cells(cells)
        return _join_cells(cell for cell in cells if type(cell) is not TypedNumber)

    @property
    def _decimal_marks(self) -> set[str]:
        """The mark, if any, that is decimal in an ambiguous number. A workbook has no default."""
        seen_marks = self._notation.decimal_marks
        if len(seen_marks) > 1:
            return set()
        if seen_marks or self.table.delimiter == WORKBOOK_DELIMITER:
            return set(seen_marks)
        return {self._default_decimal_mark}

    @property
    def _thousands_marks(self) -> set[str]:
        """The mark, if any, that separates thousands in an ambiguous number."""
        if len(self._notation.decimal_marks) != 1:
            return set()
        [decimal_mark] = self._notation.decimal_marks
        delimiter_implies_locale = self.table.delimiter not in ("\t", WORKBOOK_DELIMITER)
        if delimiter_implies_locale and decimal_mark != self._default_decimal_mark:
            return set()
        return {_OTHER_MARK[decimal_mark]}

    def normalise_cell(self, cell: str) -> str:
        """Return `cell` stripped, with a decimal point and no thousands separators in its leading number.

        Raises:
            InputError: If the number is ambiguous.
        """
        cell = cell.strip()
        match = _LEADING_NUMBER.fullmatch(cell)
        if not match:
            return cell
        sign, digits, suffix = match.groups()
        if ambiguous := _AMBIGUOUS_NUMBER.fullmatch(digits):
            mark = ambiguous[1]
            if suffix[:1] in ("e", "E") or mark in self._decimal_marks:
                return sign + digits.replace(",", ".") + suffix
            if mark not in self._thousands_marks:
                raise InputError(_format_ambiguity(digits))
        grouped = _GROUPED_NUMBER.fullmatch(digits)
        if grouped and not (grouped["fraction"] or "").startswith(grouped["separator"]):
            digits = digits.replace(grouped["separator"], "")
        elif digits.count(".") + digits.count(",") != 1:
            return cell
        return sign + digits.replace(",", ".") + suffix

    def parse_column(
        self, column: int, units: UnitTable | None = None, empty_value: float | None = None
    ) -> tuple[FloatArray, NDArray[np.bool_]]:
        """Parse a column of non-negative numbers.

        Args:
            column: The column index.
            units: The units that a cell may state, or None if it may state none.
            empty_value: The value of an empty cell, or None if an empty cell is an error.

        Returns:
            The values, and a mask of the unitless cells. Only the other cells are converted to the base unit.

        Raises:
            InputError: If a cell is not a valid quantity.
        """

        def parse_cell(cell: str) -> tuple[float, bool]:
            text = self.normalise_cell(cell)
            if empty_value is not None and not text:
                return empty_value, False
            value = validate_quantity(parse_number(text, units), "the value", MAX_UNCONVERTED_VALUE)
            is_unitless = not isinstance(parse_number(text), str)
            return value, is_unitless

        self._record_first_ambiguous_number(column)
        values = self._parse_column_vectorised(column)
        if values is not None:
            return values, np.ones(len(values), np.bool_)
        distinct_results, codes = self.table.factorise_column(column, parse_cell)
        distinct_values, unitless_flags = np.array(distinct_results, np.float64).reshape(-1, 2).T
        return distinct_values[codes], unitless_flags[codes] > 0

    def _record_first_ambiguous_number(self, column: int) -> None:
        """Record where a chunked file first relies on its decimal mark, which a later chunk may refute."""
        notation = self.table.notation
        if not notation or notation.first_ambiguous_number:
            return
        text = self._text_by_column[column]
        if match := _AMBIGUOUS_CELL.search(text):
            row = text.count("\n", 0, match.start())
            notation.first_ambiguous_number = (self.table.format_location(row, column), match[1])

    def _parse_column_vectorised(self, column: int) -> FloatArray | None:
        """Parse a column of valid unitless numbers with the table's decimal mark, or else return None."""
        text = self._text_by_column[column]
        cells = self.table.columns[column]
        marks = {mark for mark in _MARKS if mark in text}
        if "_" in text or len(marks) > 1:  # NumPy would accept 1_000
            return None
        has_typed_numbers = (
            self.table.delimiter == WORKBOOK_DELIMITER and marks == {"."} and not _AMBIGUOUS_CELL.search(text)
        )
        if not (has_typed_numbers or marks <= self._decimal_marks):
            return None
        try:
            values = np.array(text.replace(",", ".").split("\n")[1:] if "," in marks else cells, np.float64)
        except ValueError:
            return None
        is_valid = len(values) == len(cells) and ((values >= 0) & (values <= MAX_UNCONVERTED_VALUE)).all()
        return values if is_valid else None
