"""Whether slots lie within the band that a link's amplifiers pass."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from slicewave.core.errors import InputError
from slicewave.grooming.grid import Channel, Grid
from slicewave.network.physical_layer import PhysicalLayer
from slicewave.network.topology import Topology

Bands: TypeAlias = Sequence[tuple[float, float]]  # lower and upper edges in THz

DEFAULT_BANDS_THZ = ((191.275, 196.125),)  # of every amplifier for which a library states none
GUARD_BAND_GHZ = 25  # GNPy's spectrum assignment leaves this free at each edge of the band

_TOLERANCE_THZ = 1e-9


def is_within_bands(channel: Channel, bands_thz: Bands, guard_ghz: float = 0) -> bool:
    """Return whether `channel` lies in one of `bands_thz`, at least `guard_ghz` from its edges."""
    half_width_thz = (channel.width_ghz / 2 + guard_ghz) / 1_000 - _TOLERANCE_THZ
    return any(
        lower + half_width_thz <= channel.centre_thz <= upper - half_width_thz for lower, upper in bands_thz
    )


def format_bands(bands_thz: Bands) -> str:
    """Return `bands_thz` for a message, as in "191.275 to 196.125 THz"."""
    return " and ".join(f"{lower:.8g} to {upper:.8g} THz" for lower, upper in bands_thz)


def count_fitting_slots(grid: Grid, layer: PhysicalLayer) -> int:
    """Return how many slots from slot 0 on lie in every link's band, outside its guard band; at least 1."""
    all_bands = {link.bands_thz for link in layer.links.values() if link.bands_thz} or {DEFAULT_BANDS_THZ}
    first = grid.get_channel(0)
    upper_thz = min(
        min((upper for _, upper in bands_thz if upper > first.centre_thz), default=0)
        for bands_thz in all_bands
    )
    spare_ghz = (upper_thz - first.centre_thz + _TOLERANCE_THZ) * 1_000 - GUARD_BAND_GHZ - grid.slot_ghz / 2
    return max(math.floor(spare_ghz / grid.slot_ghz), 0) + 1


def check_slots(topology: Topology, grid: Grid, layer: PhysicalLayer, slot_counts: Sequence[int]) -> None:
    """Check that the amplifiers of each link pass each of its slots that is not reserved.

    Args:
        topology: The network.
        grid: The frequencies of the slots.
        layer: The figures, with each link's bands.
        slot_counts: The number of slots of each link.

    Raises:
        InputError: A slot lies outside the bands.
    """
    channels = [grid.get_channel(slot) for slot in range(max(slot_counts, default=0))]
    outside_by_bands = {
        bands_thz: [slot for slot, channel in enumerate(channels) if not is_within_bands(channel, bands_thz)]
        for bands_thz in {link.bands_thz for link in layer.links.values() if link.bands_thz}
    }
    for link, slot_count in zip(topology.links, slot_counts, strict=True):
        bands_thz = layer.links[link.id].bands_thz
        for slot in outside_by_bands.get(bands_thz, ()):
            if slot < slot_count and slot not in link.reserved:
                remedy = f"give at most --wavelengths {slot}, or " if slot else "give "
                raise InputError(
                    f"on the grid {grid}, slot {slot} at {channels[slot].centre_thz:.8g} THz does not "
                    f"fit the amplifiers' band of {format_bands(bands_thz)} on link "
                    f"{topology.get_link_name(link.id)}; {remedy}a --grid that starts at "
                    f"{bands_thz[0][0] + GUARD_BAND_GHZ / 1_000:.8g} THz"
                )
