"""Sets of optical frequencies, as sorted, disjoint bands with integer edges in MHz."""

from collections.abc import Iterable
from typing import TypeAlias

Band: TypeAlias = tuple[int, int]  # the lower and the upper edge
Bands: TypeAlias = tuple[Band, ...]

MHZ_PER_GHZ = 1_000
MHZ_PER_THZ = 1_000_000
ALL_FREQUENCIES: Bands = ((0, 1_000 * MHZ_PER_THZ),)  # the spectrum of a port that states no limit


def unite_bands(bands: Iterable[Band]) -> Bands:
    """Return the union of `bands`, which may overlap or touch, in any order."""
    result: list[Band] = []
    for lower, upper in sorted(bands):
        if result and lower <= result[-1][1]:
            result[-1] = (result[-1][0], max(upper, result[-1][1]))
        elif lower < upper:
            result.append((lower, upper))
    return tuple(result)


def subtract_bands(bands: Bands, removed: Iterable[Band]) -> Bands:
    """Return the frequencies of `bands` that are in none of the `removed` bands."""
    removed_bands = unite_bands(removed)
    result = []
    for lower, upper in bands:
        start = lower
        for removed_lower, removed_upper in removed_bands:
            if removed_lower < upper and removed_upper > start:
                result.append((start, removed_lower))
                start = removed_upper
        result.append((start, upper))
    return tuple((lower, upper) for lower, upper in result if lower < upper)


def intersect_bands(first: Bands, second: Bands) -> Bands:
    """Return the frequencies that are in both `first` and `second`."""
    return subtract_bands(first, subtract_bands(ALL_FREQUENCIES, second))


def contains_band(bands: Bands, band: Band) -> bool:
    """Return whether all of `band` lies within `bands`."""
    return any(lower <= band[0] and band[1] <= upper for lower, upper in bands)


def format_band(band: Band) -> str:
    """Return `band` for a message, as in "191.325 to 191.375 THz"."""
    return f"{band[0] / MHZ_PER_THZ:.9g} to {band[1] / MHZ_PER_THZ:.9g} THz"
