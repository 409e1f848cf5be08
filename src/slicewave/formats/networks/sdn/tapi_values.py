"""The values that T-API objects state: names, states, spectrum, fibre spans, latency and capacity."""

import re
from collections.abc import Iterable
from typing import Any

from slicewave.formats.networks.fields import Notes
from slicewave.formats.networks.sdn.spectrum import (
    GridConstraint,
    Spectrum,
    intersect_spectra,
    parse_frequency_mhz,
)
from slicewave.formats.parsing.yang import YangData
from slicewave.network.frequency_bands import (
    ALL_FREQUENCIES,
    MHZ_PER_GHZ,
    Band,
    intersect_bands,
    subtract_bands,
    unite_bands,
)

PHOTONIC_LAYER = "PHOTONIC_MEDIA"

# Where a node edge point or a service interface point has its spectrum, in T-API 2.6 and in 2.1.
_SPECTRUM_PATHS = (
    ("photonic-media-node-edge-point-spec", "spectrum-capability-pac"),
    ("photonic-media-service-interface-point-spec", "spectrum-capability-pac"),
    ("media-channel-node-edge-point-spec", "mc-pool"),
    ("media-channel-service-interface-point-spec", "mc-pool"),
)
# Where a connection end point has the spectrum of a media channel.
_CHANNEL_PATHS = (
    ("mc-connection-end-point-spec", "spectrum-pac"),
    ("otsi-mc-connection-end-point-spec", "spectrum-pac"),
    ("media-channel-connection-end-point-spec", "media-channel"),
)
_IN_SERVICE_STATES = {
    "administrative-state": "UNLOCKED",
    "operational-state": "ENABLED",
    "lifecycle-state": "INSTALLED",
}
_USED_LINK_MEMBERS = frozenset(
    {"uuid", "name", "node-edge-point", "direction", "layer-protocol-name", *_IN_SERVICE_STATES}
    | {"latency-characteristic", "risk-characteristic", "available-capacity", "total-potential-capacity"}
)
_GRANULARITY = re.compile(r"G_(\d+)(?:_(\d+))?GHZ$")
_LATENCY = re.compile(r"(?P<number>\d+(?:\.\d*)?)\s*(?P<unit>[mµμun]s)?")
_GBPS_PER_UNIT = {"TBPS": 1e3, "GBPS": 1, "MBPS": 1e-3, "KBPS": 1e-6}


def get_name(entity: YangData) -> str:
    """Return the name of `entity`, or "". Its `name` list may also hold other values, such as its type."""
    entries = [entry for entry in entity.get_list("name") if "TYPE" not in entry.get_identity("value-name")]
    names = [entry for entry in entries if "NAME" in entry.get_identity("value-name")] or entries
    return names[0].get_text("value") if names else ""


def get_outage(*entities: YangData) -> str:
    """Return the first state that takes one of `entities` out of service, or ""."""
    for entity in entities:
        for name, in_service_state in _IN_SERVICE_STATES.items():
            if entity.get_identity(name) not in ("", in_service_state):
                return entity.get_identity(name)
    return ""


def is_photonic(entity: YangData) -> bool:
    """Return whether `entity` has the photonic layer, or states no layer."""
    layers = entity.get_identities("layer-protocol-name")
    return not layers or PHOTONIC_LAYER in layers


def list_end_points(port: YangData) -> list[YangData]:
    """Return the connection end points of the node edge point `port`."""
    return port.get_list("cep-list", "connection-end-point")


def parse_band(entry: YangData) -> Band:
    """Return the edges in MHz of a spectrum band, or raise an InputError if they are invalid."""
    lower_mhz = parse_frequency_mhz(entry, "lower-frequency")
    upper_mhz = parse_frequency_mhz(entry, "upper-frequency")
    if lower_mhz > upper_mhz:
        entry.raise_error('"lower-frequency" is above "upper-frequency"; exchange them')
    return lower_mhz, upper_mhz


def list_occupied_bands(port: YangData) -> list[Band]:
    """Return the bands that a node edge point or a service interface point lists as occupied."""
    holders = [pool for path in _SPECTRUM_PATHS for pool in port.get_list(*path)]
    for end_point in list_end_points(port):
        holders += [holder for path in _CHANNEL_PATHS for holder in end_point.get_list(*path)]
    return [parse_band(entry) for holder in holders for entry in holder.get_list("occupied-spectrum")]


def parse_spectrum(port: YangData) -> Spectrum:
    """Return the spectrum of a node edge point or a service interface point."""
    occupied = list_occupied_bands(port)
    spectra = [Spectrum(free=subtract_bands(ALL_FREQUENCIES, occupied))]
    for pool in (pool for path in _SPECTRUM_PATHS for pool in port.get_list(*path)):
        supportable_entries = pool.get_list("supportable-spectrum")
        available_entries = pool.get_list("available-spectrum")
        available = unite_bands(map(parse_band, available_entries))
        supported = unite_bands(map(parse_band, supportable_entries))
        if not supported:
            supported = unite_bands([*available, *occupied]) if available else ALL_FREQUENCIES
        free = intersect_bands(supported, available) if "available-spectrum" in pool else supported
        spectra.append(
            Spectrum(supported, free, _parse_constraints(supportable_entries or available_entries))
        )
    return intersect_spectra(spectra)


def _parse_constraints(bands: list[YangData]) -> frozenset[GridConstraint]:
    """Return the grid constraint that all of `bands` share, if there is one."""
    constraints: set[GridConstraint | None] = set()
    for band in bands:
        constraint = band.get_container("frequency-constraint")
        match = _GRANULARITY.search(constraint.get_identity("adjustment-granularity"))
        step_mhz = round(float(f"{match[1]}.{match[2] or 0}") * MHZ_PER_GHZ) if match else 0
        # No fixed grid is finer than 12.5 GHz, so a smaller step is that of the centre frequencies.
        is_fixed = constraint.get_identity("grid-type").endswith("DWDM") and step_mhz >= 12_500
        constraints.add(GridConstraint(step_mhz, is_fixed) if step_mhz else None)
    return frozenset(filter(None, constraints)) if len(constraints) == 1 else frozenset()


def read_span_fields(ports: Iterable[YangData]) -> dict[str, Any]:
    """Return the length, the loss and the fibre type that the `ports` of a link state for its spans.

    Each direction of each port describes the whole link, so the result has the largest of their values.
    """
    lengths_km = []
    losses_db = []
    fibre_types = []
    for end_point in (end_point for port in ports for end_point in list_end_points(port)):
        for impairments in end_point.get_list("ots-media-connection-end-point-spec", "ots-impairments"):
            spans = impairments.get_list("impairment-route-entry", "ots-fiber-span-impairments")
            fibre_types += [span.get_text("fiber-type-variety") for span in spans]
            span_lengths_km = [span.get_number("length") for span in spans]
            if spans and None not in span_lengths_km:
                lengths_km.append(sum(filter(None, span_lengths_km)))
            entry_losses_db = list(map(_get_loss_db, impairments.get_list("impairment-route-entry")))
            if spans and None not in entry_losses_db:
                losses_db.append(round(sum(filter(None, entry_losses_db)), 6))
    return {
        "length_km": max(lengths_km, default=None),
        "loss_db": max(losses_db, default=None),
        "fibre_type": " + ".join(dict.fromkeys(filter(None, fibre_types))) or None,
    }


def _get_loss_db(entry: YangData) -> float | None:
    """Return the loss of an impairment route entry, which is either a span or a concentrated loss."""
    if "ots-fiber-span-impairments" not in entry:
        return entry.get_container("ots-concentrated-loss").get_number("concentrated-loss")
    span = entry.get_container("ots-fiber-span-impairments")
    length_km = span.get_number("length")
    loss_db_per_km = span.get_number("loss-coef")
    if "total-loss" in span or length_km is None or loss_db_per_km is None:
        return span.get_number("total-loss")
    connector_losses_db = (span.get_number(name) or 0 for name in ("connector-in", "connector-out"))
    return length_km * loss_db_per_km + sum(connector_losses_db)


def read_link_fields(link: YangData, notes: Notes) -> dict[str, Any]:
    """Return the latency, the bandwidth and the SRLGs of `link`, and add what is not used to `notes`."""
    if unused_names := [name for name in link.list_nonempty_names() if name not in _USED_LINK_MEMBERS]:
        notes.add("link attributes that are not used", *unused_names)
    risks = link.get_list("risk-characteristic")
    return {
        "latency_ms": parse_latency_ms(link, notes),
        "bandwidth": _parse_capacity_gbps(link, notes),
        "srlg": [name for risk in risks for name in risk.get_texts("risk-identifier-list")],
    }


def parse_latency_ms(link: YangData, notes: Notes) -> float | None:
    """Return the latency of `link`, or None. T-API defines no unit, and `notes` receives what is assumed."""
    latencies_ms = []
    for entry in link.get_list("latency-characteristic"):
        text = entry.get_text("fixed-latency-characteristic")
        match = _LATENCY.fullmatch(text)
        property_name = entry.get_text("traffic-property-name")
        if match and (match["unit"] or "propagation" in property_name.lower()):
            if not match["unit"]:
                notes.add("took propagation delays without a unit to be in microseconds")
            ms_per_unit = {"ms": 1, "ns": 1e-6}.get(match["unit"], 1e-3)
            latencies_ms.append(round(float(match["number"]) * ms_per_unit, 9))
        elif text:
            notes.add("latencies that are not used, since they state no known unit", property_name or text)
    return max(latencies_ms, default=None)


def _parse_capacity_gbps(link: YangData, notes: Notes) -> float | None:
    name = "available-capacity" if "available-capacity" in link else "total-potential-capacity"
    size = link.get_container(name, "total-size")
    value = size.get_number("value")
    unit = size.get_identity("unit").removeprefix("CAPACITY_UNIT_")
    if value is None:
        return None
    if unit not in _GBPS_PER_UNIT:
        notes.add("units of link capacities that are not used, since they are not bit rates", unit)
        return None
    return round(value * _GBPS_PER_UNIT[unit], 9)
