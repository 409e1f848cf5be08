"""Fixed-point quantities. For exact accounting, a quantity is stored as an integer number of millionths.

One millionth is called a unit. Finer input is rounded conservatively: demands up, and capacities down.
"""

import math
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slicewave.core.errors import InputError

UNIT = 1_000_000  # units per 1.0
MAX_QUANTITY = 10**12  # converted to units, several such values can be added without overflowing an int64
EXACT_PRODUCT_LIMIT = 1e9  # below this, the floating-point error of value × UNIT is under half a unit


def validate_quantity(value: object, name: str, max_value: float = MAX_QUANTITY) -> float:
    """Check that a value is a valid quantity.

    Args:
        value: The value to check.
        name: The name of the value, for the error message.
        max_value: The largest valid value.

    Returns:
        `value` itself if it is an int or a float, and otherwise its conversion to a float.

    Raises:
        InputError: If `value` is not a real number from 0 to `max_value`.
    """
    if type(value) is not float and type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, Real | Decimal):
            description = "missing" if value is None or value == "" else f"{value!r:.60}"
            raise InputError(f"{name} is {description}; give a number")
        value = float(value)
    if 0 <= value <= max_value:
        return value
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{name} is {value}; give a finite number")
    if value < 0:
        raise InputError(f"{name} is negative; give 0 or more")
    raise InputError(f"{name} is above the limit of {max_value:g}; use a larger unit")


def units_up(value: float) -> int:
    """Convert a demand to units, rounding up.

    Args:
        value: A non-negative quantity. A float is taken as the decimal that it prints as.

    Returns:
        The smallest number of millionths that is at least `value`.
    """
    if type(value) is int:
        return value * UNIT
    if value >= EXACT_PRODUCT_LIMIT:
        return math.ceil(Decimal(str(value)) * UNIT)
    nearest = math.floor(value * 1e6 + 0.5)
    return nearest + 1 if nearest / 1e6 < value else nearest


def units_down(value: float) -> int:
    """Convert a capacity to units, rounding down.

    Args:
        value: A non-negative quantity. A float is taken as the decimal that it prints as.

    Returns:
        The largest number of millionths that is at most `value`.
    """
    if value >= EXACT_PRODUCT_LIMIT:
        return math.floor(Decimal(str(value)) * UNIT)
    nearest = round(value * UNIT)
    return nearest - 1 if nearest / UNIT > value else nearest


def small_units_up(values: Any) -> Any:
    """Return `units_up` of a number or an array below EXACT_PRODUCT_LIMIT, as floats. It is JIT-safe."""
    nearest = np.rint(values * UNIT)
    is_rounded_down = nearest / UNIT < values
    return nearest + is_rounded_down


def array_units_up(values: ArrayLike) -> NDArray[np.int64]:
    """Return `units_up` of each element of `values`."""
    array = np.asarray(values, np.float64)
    units = small_units_up(array).astype(np.int64)
    is_large = array >= EXACT_PRODUCT_LIMIT
    units[is_large] = [units_up(value) for value in array[is_large].tolist()]
    return units


def format_units(units: int) -> str:
    """Return a number of units as an exact decimal without an exponent: "1.5" for 1,500,000."""
    return f"{Decimal(int(units)) / UNIT:f}"
