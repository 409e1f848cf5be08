"""Rounding of bounds: a sum of costs is a multiple of their greatest common divisor, which is their step."""

import math

import numpy as np

from slicewave.grooming.bounds.pairs import round_up
from slicewave.jit import BoolArray, FloatArray
from slicewave.quantities import UNIT


def compute_cost_step(costs: FloatArray) -> int:
    """Return the step of `costs` in millionths, or 0 unless they are integer millionths."""
    units = np.round(costs * UNIT)
    return math.gcd(*map(int, units)) if np.allclose(costs * UNIT, units, rtol=1e-12, atol=0) else 0


def round_up_to_step(bound: float, step: int) -> float:
    """Round `bound` up to a multiple of `step` millionths, or down to a millionth if `step` is 0."""
    bound *= 1 - 1e-7  # floating-point error must never raise a bound
    if not step:
        return math.floor(bound * UNIT) / UNIT
    return int(round_up(bound * UNIT / step)) * step / UNIT


def flag_step_multiples(costs: FloatArray, step: int) -> BoolArray:
    """Return whether each of `costs` is a multiple of the positive `step` millionths."""
    return np.isclose(costs * UNIT, np.round(costs * UNIT / step) * step, rtol=1e-12, atol=0)
