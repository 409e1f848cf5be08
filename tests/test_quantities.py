"""Conversion of quantities to fixed-point units, and their validation."""

import math
from decimal import Decimal

import numpy as np
import pytest

from slicewave.core.errors import InputError
from slicewave.quantities import array_units_up, format_units, units_down, units_up, validate_quantity


def test_decimal_fractions_add_exactly():
    assert units_up(0.1) + units_up(0.2) == units_down(0.3)


def test_rounding_matches_decimal_arithmetic_at_every_magnitude():
    rng = np.random.default_rng(0)
    values = [round(rng.random() * 10.0 ** rng.integers(-7, 13), rng.integers(10)) for _ in range(5000)]
    exact_units = [Decimal(repr(float(value))) * 10**6 for value in values]
    assert [units_up(float(value)) for value in values] == [math.ceil(units) for units in exact_units]
    assert [units_down(float(value)) for value in values] == [math.floor(units) for units in exact_units]
    assert array_units_up(values).tolist() == [math.ceil(units) for units in exact_units]


def test_format_units_uses_no_exponent():
    assert [format_units(40_000_000), format_units(1), format_units(0)] == ["40", "0.000001", "0"]


@pytest.mark.parametrize(
    ("value", "message"),
    [(-1, "negative"), (math.nan, "finite"), (10**400, "limit"), (True, "a number"), (None, "missing")],
    ids=["negative", "nan", "huge", "boolean", "none"],
)
def test_invalid_quantity_is_rejected(value, message):
    with pytest.raises(InputError, match=f"cpu is .*{message}"):
        validate_quantity(value, "cpu")
