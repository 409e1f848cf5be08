"""A topology as an SDN controller reports it, with its spectrum in frequencies and not in slots."""

from dataclasses import dataclass, fields
from typing import Any

from pydantic import PositiveInt

from slicewave.core.settings import Settings
from slicewave.network.frequency_bands import Band, Bands
from slicewave.network.topology import Topology


class ReportedSpectrum(Settings):
    """The spectrum of a network's links."""

    band_mhz: Band | None = None
    """The lowest and the highest frequency that any link supports, or None if no spectrum is stated."""
    free_mhz: dict[str, Bands] = {}  # noqa: RUF012
    """By link id, the bands that a new lightpath may use."""
    fixed_spacing_mhz: PositiveInt | None = None
    """The channel spacing, if some port supports only a fixed grid."""


@dataclass(frozen=True, repr=False)
class ReportedTopology(Topology):
    """A topology whose slots depend on the job's grid. `grooming.reported_slots` converts it for a job.

    Until then, each link's `wavelengths` and `reserved` count slots of 12.5 GHz from the band's lower edge.

    Attributes:
        spectrum: The free frequencies of the links.
    """

    spectrum: ReportedSpectrum = ReportedSpectrum()  # noqa: RUF009


def attach_spectrum(topology: Topology, spectrum: ReportedSpectrum) -> ReportedTopology:
    """Return `topology` as a reported topology with `spectrum`."""
    return ReportedTopology(**_get_field_values(topology), spectrum=spectrum)


def detach_spectrum(topology: ReportedTopology) -> Topology:
    """Return `topology` without its frequencies, so that only its slots describe the spectrum."""
    return Topology(**_get_field_values(topology))


def _get_field_values(topology: Topology) -> dict[str, Any]:
    return {field.name: getattr(topology, field.name) for field in fields(Topology)}
