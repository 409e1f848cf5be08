"""RFC 8345 networks. With OpenROADM's extensions, a ROADM is a node and a ROADM-TO-ROADM link is a link."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby, permutations
from typing import Any

from slicewave.core.text_format import format_count
from slicewave.formats.networks.fields import Notes
from slicewave.formats.networks.sdn.network import (
    Fibre,
    ReportedNetwork,
    Site,
    build_reported_topology,
    drop_placeholder_srlgs,
)
from slicewave.formats.networks.sdn.spectrum import (
    GridConstraint,
    Spectrum,
    intersect_spectra,
    parse_frequency_mhz,
    unite_spectra,
)
from slicewave.formats.parsing.documents import Document
from slicewave.formats.parsing.yang import YangData
from slicewave.network.frequency_bands import ALL_FREQUENCIES, MHZ_PER_GHZ, subtract_bands, unite_bands
from slicewave.network.topology import Topology

_ROADM_PART_TYPES = ("DEGREE", "SRG")
_TRANSPONDER_TYPES = ("XPONDER", "TPDR", "MUXPDR", "SWITCH", "EXT-PLUGGABLE", "REGEN", "REGEN-UNI")
_INTERNAL_LINK_TYPES = ("EXPRESS-LINK", "ADD-LINK", "DROP-LINK", "XPONDER-INPUT", "XPONDER-OUTPUT")
_PART_SUFFIX = re.compile(r"-(DEG|SRG)\d+$")
_TRAIL_ATTRIBUTES = ("tx-ttp-attributes", "rx-ttp-attributes")
_USED_LINK_MEMBERS = frozenset(
    {"link-id", "source", "destination", "link-type", "opposite-link", "OMS-attributes", "link-length"}
    | {"administrative-state", "operational-state", "lifecycle-state"}
)
_GNPY_FIBRE_TYPES = {"smf": "SSMF"}

# The defaults of a frequency map, which cover the C band.
_DEFAULT_START_MHZ = 191_325_000
_DEFAULT_GRANULARITY_GHZ = 6.25
# Releases without frequency maps number 96 fixed channels downwards from 196.1 THz.
_CHANNEL_COUNT = 96
_CHANNEL_WIDTH_MHZ = 50_000
_TOP_EDGE_MHZ = 196_125_000


def is_ietf_network(data: YangData) -> bool:
    """Return whether the top-level `data` has RFC 8345 networks."""
    return (
        data.has_entry("networks", "network")
        or data.has_entry("network", "network-id")
        or data.has_entry("node", "node-id")
    )


def read_openroadm(document: Document) -> Topology:
    """Return the topology in an RFC 8345 `document`. Raises InputError if it is invalid."""
    notes = Notes()
    network = _select_network(YangData.from_document(document), notes)
    return build_reported_topology(_NetworkReader(network, notes).read_network(), document)


def _select_network(data: YangData, notes: Notes) -> YangData:
    """Return the layer with the most ROADM-TO-ROADM links, or else with the most links."""
    networks = data.get_list("networks", "network") + data.get_list("network")
    networks = networks or [data]

    def count_elements(network: YangData) -> tuple[int, int, int]:
        link_types = [link.get_identity("link-type") for link in network.get_list("link")]
        return link_types.count("ROADM-TO-ROADM"), len(link_types), len(network.get_list("node"))

    selected = max(networks, key=count_elements)
    for network in networks:
        if network is not selected:
            note = f'read the network "{selected.get_text("network-id")}", and left out the others'
            notes.add(note, network.get_text("network-id"))
    return selected


class _NetworkReader:
    """Reads one RFC 8345 network, whose nodes may be the degrees and add/drop groups (SRGs) of ROADMs."""

    def __init__(self, network: YangData, notes: Notes) -> None:
        self._network = network
        self._notes = notes
        self._nodes = _index_entries(network.get_list("node"), "node-id")
        self._links = _index_entries(network.get_list("link"), "link-id")
        # A layer without ROADMs, such as the OTN topology, keeps its transponders as nodes.
        has_roadms = any(
            node.get_identity("node-type") in (*_ROADM_PART_TYPES, "ROADM") for node in self._nodes.values()
        )
        self._site_ids = {
            node_id: _get_site_id(node)
            for node_id, node in self._nodes.items()
            if not (has_roadms and node.get_identity("node-type") in _TRANSPONDER_TYPES)
        }

    def read_network(self) -> ReportedNetwork:
        """Return the sites and the fibres between them."""
        fibres = []
        express_pairs = set()
        line_degrees: defaultdict[str, set[str]] = defaultdict(set)  # by site id
        for link_id, link in self._links.items():
            source = self._get_node_id(link.get_container("source"), "source-node")
            target = self._get_node_id(link.get_container("destination"), "dest-node")
            link_type = link.get_identity("link-type")
            if link_type == "EXPRESS-LINK":
                express_pairs.add((source, target, bool(_get_outage(link))))
            elif link_type in _INTERNAL_LINK_TYPES:
                continue
            elif source in self._site_ids and target in self._site_ids:
                fibres.append(self._read_fibre(link, source, target))
                for node_id in (source, target):
                    line_degrees[self._site_ids[node_id]].add(node_id)
            else:
                self._notes.add("links that end at a transponder, and are left out", link_id)

        parts_by_site: defaultdict[str, list[YangData]] = defaultdict(list)
        for node_id, site_id in self._site_ids.items():
            parts_by_site[site_id].append(self._nodes[node_id])
        sites = []
        for site_id, parts in parts_by_site.items():
            pairs = permutations(line_degrees[site_id], 2)
            can_bypass = not express_pairs or all((*pair, False) in express_pairs for pair in pairs)
            sites.append(self._build_site(site_id, parts, can_bypass))
        if len(sites) < len(self._nodes):
            transponder_count = len(self._nodes) - len(self._site_ids)
            self._notes.add(
                f"joined the parts of each ROADM, which gives {format_count(len(sites), 'node')}"
                f", and left out {format_count(transponder_count, 'transponder')}"
            )
        fibres = drop_placeholder_srlgs(fibres, ["0"], self._notes)
        return ReportedNetwork(self._network.get_text("network-id"), sites, fibres, self._notes, "inService")

    def _get_node_id(self, end: YangData, name: str) -> str:
        node_id = end.get_required_text(name)
        if node_id not in self._nodes:
            end.raise_error(f'{name} "{node_id}" is not among the nodes; add it or remove the link')
        return node_id

    def _build_site(self, site_id: str, parts: list[YangData], can_bypass: bool) -> Site:
        fields: dict[str, Any] = {}
        if clli_codes := [code for part in parts for code in _list_supporting_nodes(part, is_clli=True)]:
            fields["clli"] = clli_codes[0]
        if all(part.get_identity("node-type") == "ILA" for part in parts):
            fields["router"] = False
        if not can_bypass:
            fields["roadm"] = False
            self._notes.add("ROADMs that lack an express link, and so have roadm=no", site_id)
        groups = [part for part in parts if part.get_identity("node-type") == "SRG"]
        spectra = [_parse_spectrum(group.get_container("srg-attributes")) for group in groups]
        return Site(site_id, fields, unite_spectra(spectra))

    def _read_fibre(self, link: YangData, source: str, target: str) -> Fibre:
        ports = (
            (source, link.get_container("source").get_text("source-tp")),
            (target, link.get_container("destination").get_text("dest-tp")),
        )
        resources = [link]
        spectra = []
        for node_id, port_id in ports:
            node = self._nodes[node_id]
            points = [
                point for point in node.get_list("termination-point") if point.get_text("tp-id") == port_id
            ]
            resources += [node, *points]
            spectra.append(_parse_spectrum(node.get_container("degree-attributes")))
            spectra += [
                _parse_spectrum(point.get_container(name)) for point in points for name in _TRAIL_ATTRIBUTES
            ]
        if unused_names := [name for name in link.list_nonempty_names() if name not in _USED_LINK_MEMBERS]:
            self._notes.add("link attributes that are not used", *unused_names)
        return Fibre(
            id=link.get_text("link-id"),
            source=self._site_ids[source],
            target=self._site_ids[target],
            is_directed=True,
            ports=ports,
            status=next(filter(None, map(_get_outage, resources)), ""),
            fields=_read_spans(link),
            spectrum=intersect_spectra(spectra),
            location=link.location,
            opposite_id=link.get_text("opposite-link")
            or link.get_container("OMS-attributes").get_text("opposite-link"),
        )


def _index_entries(entries: Iterable[YangData], key: str) -> Mapping[str, YangData]:
    entries_by_id: dict[str, YangData] = {}
    for entry in entries:
        if entries_by_id.setdefault(entry.get_required_text(key), entry) is not entry:
            entry.raise_error(f'this "{key}" is used twice; give each entry a unique one')
    return entries_by_id


def _list_supporting_nodes(node: YangData, is_clli: bool) -> list[str]:
    """Return the nodes that support `node` in the layer of buildings (CLLI codes), or in the other layers."""
    return [
        reference.get_required_text("node-ref")
        for reference in node.get_list("supporting-node")
        if ("clli" in reference.get_text("network-ref").lower()) == is_clli
    ]


def _get_site_id(node: YangData) -> str:
    """Return the id of the ROADM that `node` is a part of, or else the node's own id."""
    node_id = node.get_text("node-id")
    if node.get_identity("node-type") not in _ROADM_PART_TYPES:
        return node_id
    return next(iter(_list_supporting_nodes(node, is_clli=False)), _PART_SUFFIX.sub("", node_id))


def _get_outage(resource: YangData) -> str:
    """Return the state that takes a link, a node or a termination point out of service, or ""."""
    for name in ("administrative-state", "operational-state"):
        if resource.get_identity(name) not in ("", "INSERVICE"):
            return resource.get_text(name)
    if resource.get_identity("lifecycle-state").startswith(("PLANNED", "NOT-DEPLOYED", "PROPOSED")):
        return resource.get_text("lifecycle-state")
    return ""


def _read_spans(link: YangData) -> dict[str, Any]:
    """Return the length, the loss, the fibre type and the SRLGs of a link's spans."""
    attributes = link.get_container("OMS-attributes")
    sections = attributes.get_list("amplified-link", "amplified-link") or attributes.get_list(
        "amplified-link"
    )
    spans = [span for section in sections for span in section.get_list("section-element", "span")]
    spans = spans or attributes.get_list("span")
    segments = [segment for span in spans for segment in span.get_list("link-concatenation")]
    length_metres = _sum_all([segment.get_number("SRLG-length") for segment in segments])
    if not all("link-concatenation" in span for span in spans):
        length_metres = None
    fibre_types = dict.fromkeys(filter(None, (segment.get_text("fiber-type") for segment in segments)))
    return {
        "length_km": link.get_number("link-length") if length_metres is None else length_metres / 1_000,
        "loss_db": _sum_all([_get_span_loss_db(span) for span in spans]),
        "fibre_type": " + ".join(_GNPY_FIBRE_TYPES.get(name, name) for name in fibre_types) or None,
        "srlg": [name for segment in segments for name in segment.get_texts("SRLG-Id")],
    }


def _get_span_loss_db(span: YangData) -> float | None:
    """Return the span's measured loss, or else its loss at commissioning, or else its designed loss."""
    losses_db = map(span.get_number, ("spanloss-current", "spanloss-base", "engineered-spanloss"))
    return next(filter(None, losses_db), None)


def _sum_all(values: list[float | None]) -> float | None:
    """Return the sum of `values`, or None if there are none or one is unknown."""
    return round(sum(filter(None, values)), 6) if values and None not in values else None


def _parse_spectrum(attributes: YangData) -> Spectrum:
    """Return the spectrum in the `attributes` of a degree, an add/drop group or a termination point."""
    spectrum = unite_spectra(list(map(_parse_frequency_map, attributes.get_list("avail-freq-maps"))))
    if "available-wavelengths" in attributes and "avail-freq-maps" not in attributes:
        spectrum = Spectrum(
            ((_TOP_EDGE_MHZ - _CHANNEL_COUNT * _CHANNEL_WIDTH_MHZ, _TOP_EDGE_MHZ),),
            unite_bands(map(_parse_channel, attributes.get_list("available-wavelengths"))),
            frozenset({GridConstraint(_CHANNEL_WIDTH_MHZ, is_fixed=True)}),
        )
    used_bands = map(_parse_channel, attributes.get_list("used-wavelengths"))
    return intersect_spectra([spectrum, Spectrum(free=subtract_bands(ALL_FREQUENCIES, used_bands))])


def _parse_channel(entry: YangData) -> tuple[int, int]:
    """Return the edges in MHz of a wavelength that has a frequency and a width, or else only an index."""
    if "frequency" in entry:
        centre_mhz = parse_frequency_mhz(entry, "frequency")
        half_width_mhz = round(((entry.get_number("width") or 0) * MHZ_PER_GHZ or _CHANNEL_WIDTH_MHZ) / 2)
        return centre_mhz - half_width_mhz, centre_mhz + half_width_mhz
    index = int(entry.get_number("index") or 0)
    if not 1 <= index <= _CHANNEL_COUNT:
        entry.raise_error(f'a wavelength has the "index" {index}; give one from 1 to {_CHANNEL_COUNT}')
    lower_mhz = _TOP_EDGE_MHZ - index * _CHANNEL_WIDTH_MHZ
    return lower_mhz, lower_mhz + _CHANNEL_WIDTH_MHZ


def _parse_frequency_map(entry: YangData) -> Spectrum:
    """Return the spectrum of a bitmap. A set bit is a free slot, and each byte starts at its lowest bit."""
    start_mhz = (
        parse_frequency_mhz(entry, "start-edge-freq") if "start-edge-freq" in entry else _DEFAULT_START_MHZ
    )
    step_mhz = (entry.get_number("freq-map-granularity") or _DEFAULT_GRANULARITY_GHZ) * MHZ_PER_GHZ
    try:
        data = base64.b64decode("".join(entry.get_required_text("freq-map").split()), validate=True)
    except ValueError:
        entry.raise_error('"freq-map" is not Base64; export the topology again')
    bit_count = int(entry.get_number("effective-bits") or 8 * len(data))
    if len(data) == bit_count:  # one byte for each slot
        free_flags = [byte != 0 for byte in data]
    elif 8 * len(data) >= bit_count:
        free_flags = [bool(data[index // 8] >> index % 8 & 1) for index in range(bit_count)]
    else:
        entry.raise_error(
            f'"freq-map" has {8 * len(data)} bits, but "effective-bits" is {bit_count}; correct one'
        )
    free_bands = []
    slot = 0
    for is_free, run in groupby(free_flags):
        end_slot = slot + len(list(run))
        if is_free:
            free_bands.append((round(start_mhz + slot * step_mhz), round(start_mhz + end_slot * step_mhz)))
        slot = end_slot
    return Spectrum(((start_mhz, round(start_mhz + bit_count * step_mhz)),), tuple(free_bands))
