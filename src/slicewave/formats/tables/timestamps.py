"""Parsing of the arrival times and lifetimes in a trace: numbers in any unit, dates, or times of day."""

import re
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from itertools import chain

import numpy as np

from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.text_format import format_names
from slicewave.formats.parsing.aliases import (
    SOURCE_ALIASES,
    TARGET_ALIASES,
    AliasTable,
    fold_name,
    split_unit,
)
from slicewave.formats.parsing.documents import explain_ambiguous_column
from slicewave.formats.parsing.units import (
    DURATION_UNITS,
    LONG_TIME_SCALES,
    RATE_UNITS,
    FloatArray,
    UnitTable,
    starts_with_number,
)
from slicewave.formats.tables.dates import find_date_order, parse_datetime
from slicewave.formats.tables.numbers import NumberParser
from slicewave.formats.tables.table import WORKBOOK_DELIMITER, Table

TIME_ALIASES = AliasTable(
    arrival="arrival arrival_time arrives start start_time start_date time timestamp",
    lifetime="lifetime life_time holding holding_time duration",
    departure="departure departure_time end end_time end_date",
)
_NON_TIME_ALIASES = AliasTable(
    other=f"id flow flow_id count demand traffic bandwidth rate {SOURCE_ALIASES} {TARGET_ALIASES}"
)
_TRAILING_LONG_UNIT = re.compile(rf"(?i)[\s_]({'|'.join(LONG_TIME_SCALES)})$")
_DATE_OR_TIME = re.compile(r":|\d[-/]\d|\.\d+\.\d{4}|\d\.\d+\.\d|[A-Za-z]{3}.*\d\d")  # in any format
_CLOCK_TIME = re.compile(r"(?:(\d{1,6}) days?, )?(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_LIFETIME_TOLERANCE = 1e-5  # between a stated lifetime and departure − arrival


def find_time_columns(table: Table) -> dict[str, int]:
    """Return the column index of each of "arrival", "lifetime" and "departure" that `table` has."""
    table = replace(table, header=list(map(bracket_time_unit, table.header)))
    return table.find_columns(TIME_ALIASES, TIME_ALIASES.aliases_by_field)


def bracket_time_unit(header: str) -> str:
    """Return `header` with a trailing unit of minutes, hours or days in brackets, for `split_unit`."""
    return _TRAILING_LONG_UNIT.sub(r" (\1)", header)


def _suggest_time_column(table: Table, field: str) -> str:
    """Return the remedy for a trace that lacks `field`, with the first unassigned numeric column, if any."""
    time_columns = find_time_columns(table).values()
    for column, header in enumerate(table.header):
        is_numeric = any(map(starts_with_number, table.columns[column][:1]))
        is_assigned = (
            column in time_columns
            or _NON_TIME_ALIASES.has_field(header)
            or fold_name(header) in RATE_UNITS.scales
        )
        if header and is_numeric and not is_assigned:
            return f"add it or, {table.format_conditional_remedy({field: column})}"
    return "add it"


class TimestampParser:
    """Parses the time columns of a trace.

    Dates become seconds since the first arrival, and times of day become seconds since midnight. Numbers are
    converted to the first unit that a header states, in the order arrival, lifetime, departure.

    Args:
        table: The first chunk of the trace, which determines the format. It must have a row.

    Attributes:
        notes: Messages for the user about how times are interpreted.

    Raises:
        InputError: If a time column is missing, or if the units cannot be converted to each other.
    """

    def __init__(self, table: Table) -> None:
        column_by_field = find_time_columns(table)
        for field in ("arrival", "departure" if "departure" in column_by_field else "lifetime"):
            if field not in column_by_field:
                raise InputError(
                    f'{table.origin}: it has no "{field}" column; {_suggest_time_column(table, field)}; or '
                    "if the flows are permanent, plan them with `groom`"
                )
        self._unit_by_field = {
            field: split_unit(bracket_time_unit(table.header[column]))[1]
            for field, column in column_by_field.items()
        }
        self._first_arrival = table.columns[column_by_field["arrival"]][0].strip()
        self._has_timestamps = bool(_DATE_OR_TIME.search(self._first_arrival))  # dates or times of day
        self._has_times_of_day = bool(_CLOCK_TIME.fullmatch(self._first_arrival))
        self._date_order = None
        if self._has_timestamps:
            dates = (
                table.columns[column] for field, column in column_by_field.items() if field != "lifetime"
            )
            self._date_order = find_date_order(chain(*dates))

        header_units = list(filter(None, self._unit_by_field.values()))
        base_unit = "s" if self._has_timestamps else next(iter(header_units), "")
        self._units = _rebase_duration_units(base_unit)
        # A unit such as months is accepted, but cannot be converted.
        if self._units is None and len({fold_name(unit).removesuffix("s") for unit in header_units}) > 1:
            raise InputError(
                f"{table.origin}: the times are in {format_names(header_units)}; give all in one unit"
            )

        self.notes = []
        if self._has_timestamps:
            epoch = "midnight" if self._has_times_of_day else self._first_arrival
            self.notes.append(f"times are read in {base_unit} from {epoch}")
        elif base_unit:
            self.notes.append(f"times are read in {base_unit}")
        if self._date_order:
            self.notes.append(f"dates are read with the {self._date_order}")

    @cached_property
    def _epoch(self) -> datetime:
        return parse_datetime(self._first_arrival, self._date_order)

    def parse_times(
        self, parser: NumberParser, column_by_field: dict[str, int]
    ) -> tuple[FloatArray, FloatArray]:
        """Parse the times of one chunk.

        Args:
            parser: The number parser of the chunk.
            column_by_field: The result of `find_time_columns` for the chunk.

        Returns:
            The arrival time and the lifetime of each row. The lifetime is infinite if its cell is empty.

        Raises:
            InputError: If a time is invalid, or if a row's times are inconsistent.
        """
        table = parser.table
        times = {
            field: self._parse_column(parser, field, column) for field, column in column_by_field.items()
        }
        if "departure" not in times:
            return times["arrival"], times["lifetime"]
        lifetimes = (times["departure"] - times["arrival"]).round(6)
        negative_rows = np.flatnonzero(lifetimes < 0)
        if negative_rows.size:
            raise InputError(
                f"{table.format_location(negative_rows[0])}: the flow ends before it arrives; correct the "
                "times, or add dates if it ends on a later day"
            )
        if "lifetime" in times:
            is_consistent = np.isclose(lifetimes, times["lifetime"], rtol=0, atol=_LIFETIME_TOLERANCE)
            if not is_consistent.all():
                header = table.get_original_header(column_by_field["lifetime"])
                with prefix_errors(table.format_location(int(is_consistent.argmin()))):
                    problem = "is not the time from the arrival to the departure"
                    raise explain_ambiguous_column(header, problem, "correct it")
        return times["arrival"], lifetimes

    def _parse_column(self, parser: NumberParser, field: str, column: int) -> FloatArray:
        """Return the values of the time column `field` in the base unit."""
        table = parser.table
        if field != "lifetime" and self._has_timestamps:
            parse = partial(self._parse_timestamp, may_be_empty=field == "departure")
            return np.array(table.parse_column(column, parse))
        first_cell = next(filter(str.strip, table.columns[column]), "")
        if field == "lifetime" and ":" in first_cell and self._units:
            parse = partial(_parse_duration, is_workbook=table.delimiter == WORKBOOK_DELIMITER)
            values = np.array(table.parse_column(column, parse))
            unit = "s"
            needs_conversion = values < np.inf
        else:
            empty_value = None if field == "arrival" else np.inf
            values, is_unitless = parser.parse_column(column, self._units, empty_value)
            unit = self._unit_by_field[field]
            needs_conversion = is_unitless & (values < np.inf)
        with prefix_errors(table.origin):
            if unit and self._units:
                values[needs_conversion] = self._units.convert_array(values[needs_conversion], unit)
            elif self._has_timestamps and needs_conversion.any():
                options = (
                    table.format_column_option(column, f"{field}_{unit}") for unit in ("s", "min", "h")
                )
                raise InputError(
                    f'"{table.header[column]}" needs a unit, because the arrivals are dates or times of day; '
                    f"give {' or '.join(options)}"
                )
        return values

    def _parse_timestamp(self, cell: str, may_be_empty: bool) -> float:
        """Return the date or time of day in `cell` in seconds, or infinity for a permitted empty cell."""
        text = cell.strip()
        if not text and may_be_empty:
            return np.inf
        try:
            if self._has_times_of_day:
                return _parse_clock_seconds(text)
            seconds = (parse_datetime(text, self._date_order) - self._epoch).total_seconds()
        except InputError:
            raise
        except (ValueError, TypeError):  # TypeError if only one of the two dates has a time zone
            raise InputError(
                f'"{text:.60}" is not a valid time; write all times in one format, as in 2026-03-01 08:00 '
                "or 08:00"
            ) from None
        if seconds < 0:
            raise InputError(f"{text} is before the first arrival; sort the flows by arrival")
        return seconds


def _rebase_duration_units(base_unit: str) -> UnitTable | None:
    """Return the table that converts durations to `base_unit`, or None if that is not a known unit."""
    base_scale = DURATION_UNITS.scales.get(fold_name(base_unit))
    if base_scale is None:
        return None
    scales = {name: scale / base_scale for name, scale in DURATION_UNITS.scales.items()}
    return UnitTable(base_unit, scales, DURATION_UNITS.choices)


def _parse_duration(cell: str, is_workbook: bool) -> float:
    """Return a duration such as 01:30:00 in seconds, or infinity if the cell is empty.

    01:30 is ambiguous, except in a workbook, whose reader omits zero seconds.
    """
    text = cell.strip()
    if not text:
        return np.inf
    if not _CLOCK_TIME.fullmatch(text) or not (is_workbook or text.count(":") == 2):
        raise InputError(
            f'"{text:.60}" is not a valid duration; give hours, minutes and seconds, as in 01:30:00'
        )
    return _parse_clock_seconds(text)


def _parse_clock_seconds(text: str) -> float:
    """Return a time such as "08:00" or "1 day, 01:30:00" in seconds, or raise ValueError."""
    match = _CLOCK_TIME.fullmatch(text)
    if not match:
        raise ValueError(f"not a time: {text}")
    days, hours, minutes, seconds = map(float, match.groups(0))
    return round(((24 * days + hours) * 60 + minutes) * 60 + seconds, 6)
