"""The latency of a link, for both the compute and the optical layer."""

from slicewave.network.topology import FIBRE_US_PER_KM, Link
from slicewave.quantities import UNIT, units_up

PICOSECONDS_PER_NANOSECOND = 1_000


def compute_link_latency_ps(link: Link, fibre_us_per_km: float = FIBRE_US_PER_KM) -> int | None:
    """Return the one-way latency of `link` in picoseconds (millionths of a µs), rounded up.

    A stated `latency_ms` takes precedence over the propagation delay of `length_km`. Returns None if the
    link has neither.
    """
    if link.latency_ms is not None:
        return units_up(link.latency_ms) * PICOSECONDS_PER_NANOSECOND
    if link.length_km is None:
        return None
    return -(-units_up(link.length_km) * units_up(fibre_us_per_km) // UNIT)
