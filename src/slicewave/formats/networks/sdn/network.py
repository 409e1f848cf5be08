"""The sites and fibres of a controller's report, in any YANG model, and their conversion to a topology."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from slicewave.core.errors import InputError
from slicewave.formats.networks.builder import build_topology
from slicewave.formats.networks.fields import Notes
from slicewave.formats.networks.record_parser import LocatedRecord
from slicewave.formats.networks.sdn.spectrum import Spectrum, intersect_spectra
from slicewave.formats.parsing.documents import Document, ReadOptions
from slicewave.grooming.reported_slots import build_flexible_grid, count_band_slots, list_reserved_slots
from slicewave.network.frequency_bands import (
    ALL_FREQUENCIES,
    Bands,
    format_band,
    intersect_bands,
    unite_bands,
)
from slicewave.network.reported_topology import ReportedSpectrum, ReportedTopology, attach_spectrum
from slicewave.network.topology import Topology

_C_BAND_MHZ: Bands = ((191_325_000, 196_125_000),)


class Site(NamedTuple):
    """A node of the topology."""

    id: str
    fields: Mapping[str, Any]  # the other attributes of its node record
    add_drop_spectrum: Spectrum = Spectrum()  # what a lightpath that ends here can use


class Fibre(NamedTuple):
    """A link of the report between two sites. It may be one direction of a link of the topology."""

    id: str
    source: str
    target: str
    is_directed: bool
    ports: tuple[Hashable, Hashable]  # at the source and at the target
    status: str  # the state that takes it out of service, or ""
    fields: Mapping[str, Any]  # the other attributes of its link record, including `srlg`
    spectrum: Spectrum
    location: str
    opposite_id: str = ""  # the id of the other direction, if the report states it


class ReportedNetwork(NamedTuple):
    """What a reader found in a report."""

    name: str
    sites: Sequence[Site]
    fibres: Sequence[Fibre]
    notes: Notes
    in_service_status: str  # the model's term, for `--link-status`


# The evidence that two fibres are the directions of one link, strongest first. None is no evidence.
_PAIRING_KEYS: tuple[Callable[[Fibre], Hashable], ...] = (
    lambda fibre: frozenset((fibre.id, fibre.opposite_id)) if fibre.opposite_id else None,
    lambda fibre: frozenset(fibre.ports),
    lambda fibre: repr(fibre.fields) if fibre.is_directed else None,
    lambda fibre: frozenset(fibre.fields["srlg"]) if fibre.is_directed else None,
    lambda fibre: fibre.is_directed or None,
)


def pair_fibres(fibres: Sequence[Fibre]) -> dict[str, list[Fibre]]:
    """Return the one or two `fibres` of each link, by the link's id, which is the first one's.

    The result does not depend on the order of `fibres`, which a controller may change between reports.
    """
    unpaired = {fibre.id: fibre for fibre in sorted(fibres, key=lambda fibre: fibre.id)}
    links = {}
    for get_key in _PAIRING_KEYS:
        waiting: defaultdict[Hashable, deque[Fibre]] = defaultdict(deque)
        for fibre in list(unpaired.values()):
            key = get_key(fibre)
            if key is None:
                continue
            if opposites := waiting[fibre.target, fibre.source, key]:
                first = opposites.popleft()
                links[first.id] = [unpaired.pop(first.id), unpaired.pop(fibre.id)]
            else:
                waiting[fibre.source, fibre.target, key].append(fibre)
    links |= {fibre.id: [fibre] for fibre in unpaired.values()}
    return dict(sorted(links.items()))


def drop_placeholder_srlgs(fibres: list[Fibre], placeholders: Collection[str], notes: Notes) -> list[Fibre]:
    """Return `fibres` without those of the SRLGs `placeholders` that contain every fibre."""
    dropped = [name for name in placeholders if all(name in fibre.fields["srlg"] for fibre in fibres)]
    if not (fibres and dropped):
        return fibres
    notes.add("SRLGs that are not used, since they are a controller's placeholder on every link", *dropped)
    result = []
    for fibre in fibres:
        srlgs = [name for name in fibre.fields["srlg"] if name not in dropped]
        result.append(fibre._replace(fields={**fibre.fields, "srlg": srlgs}))
    return result


def build_reported_topology(network: ReportedNetwork, document: Document) -> ReportedTopology:
    """Return the topology of `network`, which was read from `document`.

    Raises:
        InputError: A value is invalid, or the document's read options contradict it.
    """
    options = document.options
    is_merged = options.reverse_links == "merge"
    links = pair_fibres(
        [fibre._replace(is_directed=fibre.is_directed or is_merged) for fibre in network.fibres]
    )
    if options.reverse_links == "parallel" and any(len(fibres) > 1 for fibres in links.values()):
        raise InputError(f"{document.path}: it states the directions of its links; leave out --reverse-links")
    has_outage = any(fibre.status for fibre in network.fibres) and not options.is_ignored("status")
    if has_outage and not options.link_status:
        options = replace(options, link_status=network.in_service_status)
    free_mhz, spectrum = _compute_free_bands(network, links, options)

    link_records = []
    arc_flags = []
    for link_id, fibres in links.items():
        for fibre in fibres:
            status = fibre.status or network.in_service_status
            values = {"id": link_id, "source": fibre.source, "target": fibre.target, "status": status}
            link_records.append(LocatedRecord(fibre.location, {**values, **fibre.fields}))
            arc_flags.append(fibre.is_directed or len(fibres) > 1)
    topology = build_topology(
        [{"id": site.id, **site.fields} for site in sorted(network.sites, key=lambda site: site.id)],
        link_records,
        {"name": network.name or None, "multigraph": True},
        str(document.path),
        options,
        notes=network.notes.to_tuple(),
        arc_flags=arc_flags,
    )
    return _apply_spectrum(topology, spectrum, free_mhz)


def _compute_free_bands(
    network: ReportedNetwork, links: Mapping[str, list[Fibre]], options: ReadOptions
) -> tuple[dict[str, Bands], ReportedSpectrum]:
    """Return the free bands of each link by its id, and the band and the grid of the whole network."""
    notes = network.notes
    link_spectra = {id: intersect_spectra(fibre.spectrum for fibre in fibres) for id, fibres in links.items()}
    site_spectra = {site.id: site.add_drop_spectrum for site in network.sites}
    all_spectra = [*link_spectra.values(), *site_spectra.values()]
    if all(spectrum.free == ALL_FREQUENCIES for spectrum in all_spectra):
        return {}, ReportedSpectrum()

    supported = _unite_supported_bands(link_spectra.values()) or _unite_supported_bands(site_spectra.values())
    supported = supported or _C_BAND_MHZ
    band_mhz = (supported[0][0], supported[-1][1])
    free_mhz = {}
    is_occupancy_used = not options.is_ignored("reserved")
    for link_id, link_spectrum in link_spectra.items():
        if link_spectrum.supported == ALL_FREQUENCIES:
            notes.add(f"links that state no supported spectrum are given {format_band(band_mhz)}")
        free = intersect_bands(
            supported, link_spectrum.free if is_occupancy_used else link_spectrum.supported
        )
        free_mhz[link_id] = free
        # A job has no spectrum per site, so the links of a site inherit the limits of its add/drop ports.
        for site_id in (links[link_id][0].source, links[link_id][0].target):
            site_spectrum = site_spectra[site_id]
            site_free = site_spectrum.free if is_occupancy_used else site_spectrum.supported
            if site_free and intersect_bands(free, site_free) != free:
                free_mhz[link_id] = intersect_bands(free_mhz[link_id], site_free)
                notes.add("sites whose links also reserve what their add/drop ports cannot use", site_id)
    fixed_spacings_mhz = [
        constraint.step_mhz
        for spectrum in all_spectra
        for constraint in spectrum.constraints
        if constraint.is_fixed
    ]
    return free_mhz, ReportedSpectrum(
        band_mhz=band_mhz, fixed_spacing_mhz=max(fixed_spacings_mhz, default=None)
    )


def _unite_supported_bands(spectra: Collection[Spectrum]) -> Bands:
    """Return the union of the supported bands that `spectra` state."""
    return unite_bands(
        band for spectrum in spectra if spectrum.supported != ALL_FREQUENCIES for band in spectrum.supported
    )


def _apply_spectrum(
    topology: Topology, spectrum: ReportedSpectrum, free_mhz: Mapping[str, Bands]
) -> ReportedTopology:
    """Return `topology` with the free bands of its links, as frequencies and as slots of 12.5 GHz."""
    if spectrum.band_mhz is None:
        return attach_spectrum(topology, spectrum)
    grid = build_flexible_grid(spectrum.band_mhz)
    slot_count = count_band_slots(grid, spectrum.band_mhz)
    slots_by_bands = {bands: list_reserved_slots(grid, slot_count, bands) for bands in set(free_mhz.values())}
    links = tuple(
        link._replace(wavelengths=slot_count, reserved=slots_by_bands[free_mhz[link.id]])
        for link in topology.links
    )
    notes = topology.notes
    if reserved_count := sum(bool(link.reserved) for link in links):
        notes += (
            f"reserved the occupied or unsupported part of {format_band(spectrum.band_mhz)} on "
            f"{reserved_count:,} of {len(links):,} links; without a job's grid, slots are those of {grid}",
        )
    spectrum = spectrum.model_copy(update={"free_mhz": {link.id: free_mhz[link.id] for link in links}})
    return attach_spectrum(replace(topology, links=links, notes=notes), spectrum)
