"""The spectrum that a port, a fibre or a site states."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from slicewave.formats.parsing.yang import YangData
from slicewave.grooming.grid import ANCHOR_GHZ
from slicewave.network.frequency_bands import (
    ALL_FREQUENCIES,
    MHZ_PER_GHZ,
    MHZ_PER_THZ,
    Band,
    Bands,
    contains_band,
    intersect_bands,
    unite_bands,
)

_OPTICAL_RANGE_MHZ = (179 * MHZ_PER_THZ, 238 * MHZ_PER_THZ)  # the U band to the O band
_MHZ_PER_UNIT = (1e-6, 1, MHZ_PER_GHZ, MHZ_PER_THZ)


class GridConstraint(NamedTuple):
    """Centre frequencies are multiples of `step_mhz` from 193.1 THz. On a fixed grid, that is the width."""

    step_mhz: int
    is_fixed: bool

    def allows_channel(self, band: Band) -> bool:
        """Return whether a channel may have the edges `band`."""
        lower_mhz, upper_mhz = band
        is_centred = ((lower_mhz + upper_mhz) / 2 - ANCHOR_GHZ * MHZ_PER_GHZ) % self.step_mhz == 0
        return is_centred and (not self.is_fixed or upper_mhz - lower_mhz == self.step_mhz)


class Spectrum(NamedTuple):
    """The frequencies that a resource supports, and those of them that are free. By default, all."""

    supported: Bands = ALL_FREQUENCIES
    free: Bands = ALL_FREQUENCIES
    constraints: frozenset[GridConstraint] = frozenset()

    def supports_channel(self, band: Band) -> bool:
        """Return whether a channel with the edges `band` could be set up if nothing were occupied."""
        is_on_grid = all(constraint.allows_channel(band) for constraint in self.constraints)
        return is_on_grid and contains_band(self.supported, band)


def intersect_spectra(spectra: Iterable[Spectrum]) -> Spectrum:
    """Return the spectrum of resources in series, all of which a lightpath needs."""

    def intersect_pair(first: Spectrum, second: Spectrum) -> Spectrum:
        return Spectrum(
            intersect_bands(first.supported, second.supported),
            intersect_bands(first.free, second.free),
            first.constraints | second.constraints,
        )

    return reduce(intersect_pair, spectra, Spectrum())


def unite_spectra(spectra: list[Spectrum]) -> Spectrum:
    """Return the spectrum of alternative resources, one of which a lightpath needs. None sets no limit."""
    if not spectra:
        return Spectrum()
    return Spectrum(
        unite_bands(band for spectrum in spectra for band in spectrum.supported),
        unite_bands(band for spectrum in spectra for band in spectrum.free),
        frozenset.intersection(*(spectrum.constraints for spectrum in spectra)),
    )


def parse_frequency_mhz(data: YangData, name: str) -> int:
    """Return the optical frequency in the leaf `name` of `data`.

    The unit differs between models: Hz in T-API 2.6, MHz in T-API 2.1, and THz in OpenROADM. Only one unit
    gives an optical frequency, so the value determines it.

    Raises:
        InputError: The leaf is missing, or is an optical frequency in no unit.
    """
    text = data.get_required_text(name)
    value = data.get_number(name) or 0
    lowest_mhz, highest_mhz = _OPTICAL_RANGE_MHZ
    scales = [scale for scale in _MHZ_PER_UNIT if lowest_mhz <= value * scale <= highest_mhz]
    if not scales:
        data.raise_error(f'"{name}" is {text:.60}; give a frequency from 179 to 238 THz')
    return round(value * scales[0])
