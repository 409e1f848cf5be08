"""Conversion of demands and latency bounds from the unit in a cell, a unit column, a header or the title."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.text_format import format_names
from slicewave.formats.parsing.aliases import RATE_PATTERN
from slicewave.formats.parsing.units import (
    LATENCY_UNITS,
    RATE_UNITS,
    FloatArray,
    UnitTable,
    normalise_rate_unit,
    resolve_traffic_unit,
)
from slicewave.formats.tables.csv_files import TEXT_MARKER
from slicewave.formats.tables.numbers import NumberParser
from slicewave.formats.tables.table import Table
from slicewave.quantities import MAX_QUANTITY

# A unitless demand of this size is not assumed to be in Gbps. It exceeds the capacity of a fibre, and is
# how an inventory writes a 100 Mbps circuit in kbps.
IMPLAUSIBLE_GBPS = 100_000

# "Traffic in Mbps" and "May 2026 Mbps" state a unit, but "The 100 Gbps core" does not.
_UNIT_IN_TITLE = re.compile(rf"(?i)(?<![a-z\d])(?:(?<!\d )|(?<=20\d\d ))(?:{RATE_PATTERN})(?![a-z])")
_MICROSECOND_UNITS = LATENCY_UNITS._replace(
    base_unit="us", scales={name: 1000 * scale for name, scale in LATENCY_UNITS.scales.items()}
)


def parse_demands_gbps(
    parser: NumberParser,
    unit_by_column: dict[int, str],
    option_unit: str | None,
    unit_column: int | None = None,
) -> tuple[FloatArray, list[str]]:
    """Parse the demand columns of a table.

    A cell's unit is the first that is stated by the cell, the unit column, the cell's header, the other
    demand headers, the title or `option_unit`. The default is Gbps.

    Args:
        parser: The number parser of the table.
        unit_by_column: The unit in the header of each demand column, or "" if it has none.
        option_unit: The value of `--unit`, if any.
        unit_column: The index of the column that gives each row's unit, if any.

    Returns:
        The demands in Gbps by row and column, and notes on the units that were used.

    Raises:
        InputError: If a demand is invalid, or if its unit is unknown, ambiguous or contradicts the option.
    """
    table = parser.table
    table_unit = _find_table_unit(table, unit_by_column, option_unit)
    notes: dict[str, None] = {}  # an ordered set

    def resolve_unit(file_unit: str | None, row_unit: str) -> str:
        if unit_column is not None and not row_unit:
            raise InputError("its unit is empty; fill it in")
        unit, note = resolve_traffic_unit(row_unit or file_unit, option_unit)
        notes[note] = None
        return unit

    columns = []
    for column, header_unit in unit_by_column.items():
        file_unit = header_unit or table_unit
        gbps, is_unitless = _convert_column(
            parser, column, RATE_UNITS, unit_column, partial(resolve_unit, file_unit)
        )
        columns.append(gbps)
        if not (file_unit or option_unit) and unit_column is None:
            _require_plausible_gbps(table, column, gbps, is_unitless)
        if not is_unitless.all():
            notes["demands that state a unit of their own are read in it"] = None
    return np.stack(columns, axis=1), list(notes)


def _find_table_unit(table: Table, unit_by_column: dict[int, str], option_unit: str | None) -> str | None:
    """Return the unit for demand columns whose header has none: that of the other headers or the title."""
    with prefix_errors(table.origin):
        units = {normalise_rate_unit(unit) for unit in unit_by_column.values() if unit}
        title_units = set(map(normalise_rate_unit, _UNIT_IN_TITLE.findall(table.title)))
        option_overrides_title = option_unit and len(title_units) > 1
        if not units and not option_overrides_title:
            units = title_units
        if len(units) > 1 and not all(unit_by_column.values()):
            raise InputError(
                f"the table names the units {format_names(sorted(units))}; state one in each header, as in "
                '"h00 (Mbps)"'
            )
    return min(units, default=None)


def _require_plausible_gbps(
    table: Table, column: int, demands: FloatArray, is_unitless: NDArray[np.bool_]
) -> None:
    """Reject a unitless demand in `column` that is too large to assume Gbps."""
    if table.header[column].startswith(TEXT_MARKER):  # written by `write_flows`, and so in Gbps
        return
    rows = np.flatnonzero(is_unitless & (demands >= IMPLAUSIBLE_GBPS) & (demands <= MAX_QUANTITY))
    if rows.size:
        raise InputError(
            f"{table.format_location(rows[0], column)}: the demand states no unit, and is implausibly large "
            "in Gbps; give its unit, as in --unit kbps or --unit Mbps or --unit Gbps"
        )


def parse_latency_bounds_us(
    parser: NumberParser, column: int, header_unit: str, unit_column: int | None
) -> FloatArray:
    """Parse a column of latency bounds.

    Args:
        parser: The number parser of the table.
        column: The column index.
        header_unit: The unit in the column's header, or "".
        unit_column: The index of the column that gives each row's unit, if any.

    Returns:
        The bounds in microseconds. An empty cell is infinity.

    Raises:
        InputError: If a bound is invalid or has no unit.
    """
    table = parser.table

    def resolve_unit(row_unit: str) -> str:
        if not (row_unit or header_unit):
            # The suggested field keeps the header's name, since the links may have a column of that name.
            name = table.header[column]
            options = (table.format_column_option(column, f"{name}_{unit}") for unit in ("ms", "us"))
            raise InputError(f"the latency bound states no unit; give {' or '.join(options)}")
        return row_unit or header_unit

    bounds_us, _ = _convert_column(parser, column, _MICROSECOND_UNITS, unit_column, resolve_unit, np.inf)
    return bounds_us


def _convert_column(
    parser: NumberParser,
    column: int,
    units: UnitTable,
    unit_column: int | None,
    resolve_unit: Callable[[str], str],
    empty_value: float | None = None,
) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Return the values of `column` in the base unit of `units`, and a mask of its unitless cells.

    `resolve_unit` gives the unit of a unitless cell from the row's cell in `unit_column`, or from "".
    """
    values, is_unitless = parser.parse_column(column, units, empty_value)
    row_units = [""]
    unit_codes = np.zeros(len(values), np.int64)
    if unit_column is not None:
        row_units, unit_codes = parser.table.factorise_column(unit_column, str.strip)
    for code, row_unit in enumerate(row_units):
        rows = is_unitless & (unit_codes == code)
        if rows.any():
            with prefix_errors(parser.table.format_location(int(rows.argmax()), column)):
                values[rows] = units.convert_array(values[rows], resolve_unit(row_unit))
    return values, is_unitless
