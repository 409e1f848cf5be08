"""Converting the frequencies and delays of a `ReportedTopology` to the slots and lengths that a job needs."""

import math
from dataclasses import replace

from slicewave.core import input_limits
from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.text_format import format_count
from slicewave.grooming.grid import ANCHOR_GHZ, CENTRE_STEP_GHZ, WIDTH_STEP_GHZ, Channel, Grid
from slicewave.grooming.rules import Rules
from slicewave.network.frequency_bands import (
    MHZ_PER_GHZ,
    MHZ_PER_THZ,
    Band,
    Bands,
    contains_band,
    format_band,
)
from slicewave.network.reported_topology import ReportedSpectrum, ReportedTopology, detach_spectrum
from slicewave.network.topology import Topology

_DEFAULT_SPACING_MHZ = 50_000
_GROUP_INDEX = 1.468  # of standard single-mode fibre at 1,550 nm
_VACUUM_KM_PER_MS = 299.792458


def get_channel_band(channel: Channel) -> Band:
    """Return the lower and the upper edge of `channel` in MHz."""
    centre_mhz = round(channel.centre_thz * MHZ_PER_THZ)
    half_width_mhz = round(channel.width_ghz * MHZ_PER_GHZ / 2)
    return centre_mhz - half_width_mhz, centre_mhz + half_width_mhz


def build_flexible_grid(band_mhz: Band) -> Grid:
    """Return the grid of 12.5 GHz slots that starts lowest within `band_mhz`."""
    edge_mhz = _round_up_to_grid(band_mhz[0], CENTRE_STEP_GHZ * MHZ_PER_GHZ)
    return Grid(kind="flex", slot_ghz=WIDTH_STEP_GHZ, first_thz=edge_mhz / MHZ_PER_THZ)


def count_band_slots(grid: Grid, band_mhz: Band) -> int:
    """Return the number of slots of `grid` that end within or below `band_mhz`, up to the input limit."""
    lower_mhz, upper_mhz = get_channel_band(grid.get_channel(0))
    return min((band_mhz[1] - lower_mhz) // (upper_mhz - lower_mhz), input_limits.MAX_WAVELENGTHS)


def list_reserved_slots(grid: Grid, slot_count: int, free_mhz: Bands) -> tuple[int, ...]:
    """Return those of the first `slot_count` slots of `grid` that are not wholly within `free_mhz`."""
    lower_mhz, upper_mhz = get_channel_band(grid.get_channel(0))
    width_mhz = upper_mhz - lower_mhz
    return tuple(
        slot
        for slot in range(slot_count)
        if not contains_band(free_mhz, (lower_mhz + slot * width_mhz, upper_mhz + slot * width_mhz))
    )


def apply_default_grid(topology: Topology, rules: Rules) -> tuple[Topology, Rules]:
    """Give `rules` a grid, and `topology` a note of it, if they have none and it states frequencies."""
    if rules.grid or not isinstance(topology, ReportedTopology) or not topology.spectrum.band_mhz:
        return topology, rules
    grid = _select_grid(topology.spectrum, rules)
    note = f"took the grid {grid} for the topology's spectrum; --grid replaces it"
    rules = Rules.parse(rules.get_explicit_fields() | {"grid": grid})
    return replace(topology, notes=(*topology.notes, note)), rules


def convert_reported_topology(topology: Topology, rules: Rules) -> Topology:
    """Return a reported `topology` with the slots of `rules.grid`, and with lengths from its latencies.

    Any other topology is returned unchanged.

    Raises:
        InputError: The topology states frequencies, and `rules` has no grid or one that does not fit them.
    """
    if not isinstance(topology, ReportedTopology):
        return topology
    with prefix_errors(topology.origin):
        return _derive_lengths(_assign_slots(detach_spectrum(topology), topology.spectrum, rules))


def _select_grid(spectrum: ReportedSpectrum, rules: Rules) -> Grid:
    """Return a flexible grid if the ports allow it and the modes have widths, and else a fixed one."""
    assert spectrum.band_mhz is not None
    if rules.modes:
        has_widths = any(mode.width_ghz or mode.slots > 1 for mode in rules.modes)
    else:
        has_widths = rules.equipment is not None  # the library's modes have them
    if has_widths and not spectrum.fixed_spacing_mhz:
        return build_flexible_grid(spectrum.band_mhz)
    spacing_mhz = spectrum.fixed_spacing_mhz or _DEFAULT_SPACING_MHZ
    centre_mhz = _round_up_to_grid(spectrum.band_mhz[0] + spacing_mhz / 2, spacing_mhz)
    return Grid(kind="fixed", slot_ghz=spacing_mhz / MHZ_PER_GHZ, first_thz=centre_mhz / MHZ_PER_THZ)


def _round_up_to_grid(frequency_mhz: float, step_mhz: float) -> float:
    anchor_mhz = ANCHOR_GHZ * MHZ_PER_GHZ
    return anchor_mhz + math.ceil((frequency_mhz - anchor_mhz) / step_mhz) * step_mhz


def _assign_slots(topology: Topology, spectrum: ReportedSpectrum, rules: Rules) -> Topology:
    if spectrum.band_mhz is None:
        return topology
    grid = rules.grid
    band_text = format_band(spectrum.band_mhz)
    remedy = f'set the rule grid to "{_select_grid(spectrum, rules)}"'
    if grid is None:
        raise InputError(f"its spectrum of {band_text} needs a grid; {remedy}")
    spacing_mhz = spectrum.fixed_spacing_mhz
    if spacing_mhz and (grid.kind != "fixed" or grid.slot_ghz * MHZ_PER_GHZ != spacing_mhz):
        raise InputError(
            f"some ports support only a fixed grid of {spacing_mhz / MHZ_PER_GHZ:g} GHz, and not the grid "
            f"{grid}; {remedy}"
        )
    slot_count = count_band_slots(grid, spectrum.band_mhz)
    if slot_count < 1:
        raise InputError(f"no slot of the grid {grid} is within its spectrum of {band_text}; {remedy}")
    notes = []
    if topology.wavelengths is None or topology.wavelengths > slot_count:
        notes.append(f"took {format_count(slot_count, 'slot')} for the topology's spectrum of {band_text}")
    else:
        slot_count = topology.wavelengths
    links = []
    for link in topology.links:
        if link.id in spectrum.free_mhz:
            reserved = list_reserved_slots(grid, slot_count, spectrum.free_mhz[link.id])
            links.append(link._replace(wavelengths=None, reserved=reserved))
        else:
            links.append(link)
    if full_count := sum(len(link.reserved) == slot_count for link in links):
        notes.append(
            f"on {format_count(full_count, 'link')}, none of the first {slot_count} slots of the grid {grid} "
            "is free"
        )
    return replace(topology, links=tuple(links), wavelengths=slot_count, notes=(*topology.notes, *notes))


def _derive_lengths(topology: Topology) -> Topology:
    """Give each link that has a latency and no length the length of fibre with that propagation delay."""
    lengths_km = {
        link.id: round(link.latency_ms * _VACUUM_KM_PER_MS / _GROUP_INDEX, 3)
        for link in topology.links
        if link.length_km is None and link.latency_ms is not None
    }
    if not lengths_km:
        return topology
    links = tuple(link._replace(length_km=lengths_km.get(link.id, link.length_km)) for link in topology.links)
    note = (
        f"computed the length of {format_count(len(lengths_km), 'link')} from the latency, for fibre with a "
        f"group index of {_GROUP_INDEX}"
    )
    return replace(topology, links=links, notes=(*topology.notes, note))
