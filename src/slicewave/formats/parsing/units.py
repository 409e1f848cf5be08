"""Parsing of numbers with units, and exact unit conversion: 33.3 Mbps is exactly 0.0333 Gbps."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slicewave.core.errors import InputError
from slicewave.formats.parsing.aliases import fold_name

FloatArray = NDArray[np.float64]

MAX_UNCONVERTED_VALUE = 1e21  # the largest valid quantity in Gbps, expressed in bps
THOUSANDS_SEPARATORS = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'’"  # besides "." and ","
BYTE_UNIT_PATTERN = re.compile(r"[kKMGT]i?B(?:ps|/s)?")

_NUMBER_WITH_UNIT = re.compile(r"([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)\s*([^\d\s.,]\D*)?")
_MAX_INTEGER_DIGITS = 18  # fits an int64; a longer number is parsed as a float
_MAX_CONVERTIBLE_VALUE = 1e300  # a larger value could overflow, and fails the range check unconverted


class UnitTable(NamedTuple):
    """The units of one dimension, such as length, and their conversion to the base unit."""

    base_unit: str  # the unit of all parsed values
    scales: Mapping[str, Decimal]  # the size of each unit in base units, by folded name
    choices: str  # the valid units, as error messages list them

    def get_scale(self, unit: str) -> Decimal:
        """Return the size of `unit` in base units.

        Raises:
            InputError: If `unit` is not a unit of this dimension.
        """
        if self is RATE_UNITS and BYTE_UNIT_PATTERN.fullmatch(unit.strip()):
            raise InputError(f'the unit "{unit}" counts bytes, not bits; give a rate in {self.choices}')
        scale = self.scales.get(fold_name(unit))
        if scale is None:
            raise InputError(f'the unit "{unit}" is not known here; use {self.choices}')
        return scale

    def convert_array(self, values: FloatArray, unit: str) -> FloatArray:
        """Return `values`, which are in `unit`, converted to the base unit."""
        scale = float(self.get_scale(unit))
        if scale == 1:
            return values
        # The product can exceed the exact decimal by one ulp, which `units_up` would turn into a full unit.
        product = values * scale
        rounded = np.round(product, 9)
        return np.where(np.abs(rounded - product) <= 1e-15 * product, rounded, product)


def _build_scales(names_by_scale: dict[str, str]) -> dict[str, Decimal]:
    """Return the scale of each unit, given the space-separated unit names of each scale."""
    return {name: Decimal(scale) for scale, names in names_by_scale.items() for name in names.split()}


RATE_UNITS = UnitTable(
    "Gbps",
    {
        prefix + suffix: Decimal(10) ** exponent
        for prefix, exponent in {"": -9, "k": -6, "m": -3, "g": 0, "t": 3}.items()
        for suffix in ("bps", "bs", "bit", "bits", "bitss", "bitsec", "bitssec", "bitpersec", "bitspersec")
    }
    | _build_scales({"1": "g ge gbe"}),
    "bps, kbps, Mbps, Gbps or Tbps",
)
LENGTH_UNITS = UnitTable(
    "km",
    _build_scales(
        {
            "1": "km kilometer kilometers kilometre kilometres",
            "0.001": "m meter meters metre metres",
            "1e-5": "cm centimeters centimetres",
            "1.609344": "mi mile miles",
            "0.0003048": "ft foot feet",
            "0.0000254": "inch inches",
        }
    ),
    "km, m, cm, miles, feet or inches",
)
LATENCY_UNITS = UnitTable(
    "ms",
    _build_scales(
        {
            "1000": "s sec second seconds",
            "1": "ms msec millisecond milliseconds",
            "0.001": "us μs usec microsecond microseconds",
            "1e-6": "ns nanoseconds",
        }
    ),
    "s, ms, us or ns",
)
FREQUENCY_UNITS = UnitTable(
    "GHz", _build_scales({"0.001": "mhz", "1": "ghz", "1000": "thz"}), "MHz, GHz or THz"
)
LONG_TIME_SCALES = _build_scales(  # in ms
    {"60000": "min mins minute minutes", "3600000": "h hr hrs hour hours", "86400000": "d day days"}
)
DURATION_UNITS = UnitTable(
    LATENCY_UNITS.base_unit,
    {**LATENCY_UNITS.scales, **LONG_TIME_SCALES},
    f"days, h, min, {LATENCY_UNITS.choices}",
)
KNOWN_UNITS = frozenset(  # folded names
    {*RATE_UNITS.scales, *LENGTH_UNITS.scales, *DURATION_UNITS.scales, *FREQUENCY_UNITS.scales}
)
UNITS_BY_FIELD = {  # the fields that a file may give in any unit of their dimension
    **dict.fromkeys(["bandwidth", "reverse_bandwidth", "gbps"], RATE_UNITS),
    **dict.fromkeys(["length_km", "reach_km"], LENGTH_UNITS),
    **dict.fromkeys(["latency_ms", "max_latency_ms", "processing_ms"], LATENCY_UNITS),
    "width_ghz": FREQUENCY_UNITS,
}
_RATE_NAME_BY_SCALE = {RATE_UNITS.get_scale(name): name for name in ("bps", "kbps", "Mbps", "Gbps", "Tbps")}


def normalise_rate_unit(unit: str) -> str:
    """Return the canonical name of a rate unit: "Mbps" for "MBITPERSEC" or "Mbit/s"."""
    return _RATE_NAME_BY_SCALE[RATE_UNITS.get_scale(unit)]


def resolve_traffic_unit(file_unit: str | None, option_unit: str | None) -> tuple[str, str]:
    """Determine the unit of a file's demands.

    Args:
        file_unit: The unit that the file states, if any.
        option_unit: The value of `--unit`, if any.

    Returns:
        The canonical name of the unit, which is Gbps if neither is given, and a note on where it came from.

    Raises:
        InputError: If a unit is unknown, or if the two differ.
    """
    unit = normalise_rate_unit(file_unit or option_unit or "Gbps")
    if option_unit and unit != normalise_rate_unit(option_unit):
        raise InputError(f"the file is in {unit}, but the unit was given as {option_unit}; omit --unit")
    if file_unit:
        reason = "as the file states"
    elif option_unit:
        reason = "as asked"
    else:
        reason = "since the file states no unit (see --unit)"
    return unit, f"demands are read in {unit}, {reason}"


def parse_number(value: Any, units: UnitTable | None = None, unit: str = "") -> Any:
    """Convert a number, or a string such as "10 Gbps", to an int or a float in the base unit.

    Args:
        value: A number or a string.
        units: The valid units, or None if the value must not have one.
        unit: The unit of a value that does not state its own.

    Returns:
        The number, or `value` unchanged if it is not a number, so that the caller can report it.

    Raises:
        InputError: If the unit is not in `units`.
    """
    if isinstance(value, str):
        match = _NUMBER_WITH_UNIT.fullmatch(value.strip().replace("\N{MINUS SIGN}", "-"))
        if not match or (match[2] and not units):
            return value
        digits = match[1]
        unit = match[2] or unit
        value = int(digits) if digits.isdecimal() and len(digits) <= _MAX_INTEGER_DIGITS else float(digits)
    elif type(value) is not float and type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, Real | Decimal):
            return value
        value = int(value) if isinstance(value, Integral) else float(value)
    if units and unit:
        scale = units.get_scale(unit)
        if scale != 1 and abs(value) < _MAX_CONVERTIBLE_VALUE:
            return float(Decimal(repr(value)) * scale)  # decimal arithmetic makes the conversion exact
    return value


def get_value_unit(value: object) -> str:
    """Return the unit that follows a number, such as "Mbps" in "500 Mbps", or "" if there is none."""
    match = _NUMBER_WITH_UNIT.fullmatch(value.strip()) if isinstance(value, str) else None
    return (match[2] or "") if match else ""


def is_number(value: object) -> bool:
    """Return whether `value`, a result of `parse_number`, is a finite number."""
    return type(value) is int or (type(value) is float and math.isfinite(value))


def looks_numeric(cell: str) -> bool:
    """Return whether `cell` is a number without a unit, with any decimal mark and thousands separator."""
    return bool(re.fullmatch(rf"[+-]?[\d.,{THOUSANDS_SEPARATORS}]*\d[.,]?(?:[eE][+-]?\d+)?", cell.strip()))


def starts_with_number(text: str) -> bool:
    """Return whether `text` starts with a number, after any whitespace."""
    return bool(_NUMBER_WITH_UNIT.match(text.strip()))
