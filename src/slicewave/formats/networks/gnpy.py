"""GNPy's topology JSON. A ROADM is a node, and a line of fibres and amplifiers between two is a link."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

from slicewave.core.errors import InputError, format_suggestion, prefix_errors
from slicewave.formats.networks.builder import build_topology
from slicewave.formats.parsing.documents import Document
from slicewave.formats.parsing.units import LENGTH_UNITS, parse_number
from slicewave.network.physical_layer import Element, LineSystem, Site
from slicewave.network.topology import Topology, drop_empty_fields
from slicewave.quantities import validate_quantity

_SITE_TYPES = {"roadm", "transceiver"}
_MAX_ADD_DROP_ELEMENTS = 16  # between a transceiver and its ROADM; bounds the traversal of a cycle
YANG_WRAPPER = "gnpy-network-topology:topology"


def is_gnpy(data: Any) -> bool:
    """Return whether the parsed JSON `data` is a GNPy topology, in its legacy or its YANG form."""
    return isinstance(data, dict) and (YANG_WRAPPER in data or ("elements" in data and "nodes" not in data))


def read_gnpy(document: Document) -> Topology:
    """Return the topology in a GNPy JSON `document`. Raises InputError if it is invalid."""
    data = document.json.get(YANG_WRAPPER, document.json)
    with prefix_errors(document.path):
        elements = _ElementGraph(data)
    graph = {"directed": True, "name": data.get("network_name")}
    links = [
        {"source": line.source, "target": line.target, "length_km": line.length_km} for line in elements.lines
    ]
    topology = build_topology(
        elements.build_node_records(), links, graph, str(document.path), document.options
    )
    return replace(topology, line_system=elements.build_line_system(topology, YANG_WRAPPER in document.json))


def extract_line_system(data: Any, topology: Topology) -> LineSystem:
    """Return the elements of the legacy GNPy topology `data`, for the nodes and links of `topology`."""
    return _ElementGraph(data).build_line_system(topology, is_yang=False)


def sum_fibre_lengths(elements: Iterable[Element]) -> float | None:
    """Return the total length in km of the fibres among `elements`, or None if there are none."""
    lengths_km = [_parse_length_km(element) for element in elements if _is_fibre(element)]
    return float(sum(lengths_km)) if lengths_km else None


class _Line(NamedTuple):
    """One direction of a link, between the uids of two nodes."""

    source: str
    target: str
    elements: Sequence[Element]
    length_km: float | None


class _ElementGraph:
    """GNPy's directed graph of elements: ROADMs, transceivers, fibres, amplifiers and splices."""

    def __init__(self, data: Any) -> None:
        self._elements = _index_elements(data)
        self._successors: defaultdict[str, list[str]] = defaultdict(list)
        for connection in _get_object_list(data, "connections", "from_node", "to_node"):
            self._add_connection(connection["from_node"], connection["to_node"])

        # A transceiver belongs to a ROADM if no fibre lies between them. Any other one is a node itself.
        self._transceiver_by_roadm: dict[str, str] = {}
        attached_uids = set()
        self._add_drop_paths: dict[tuple[str, str], list[Element]] = {}  # by the uids of their two ends
        for roadm_uid, transceiver_uid in self._find_add_drop_pairs():
            self._transceiver_by_roadm.setdefault(roadm_uid, transceiver_uid)
            attached_uids.add(transceiver_uid)
        self._node_uids = dict.fromkeys(
            uid for uid in self._elements if self._get_type(uid) in _SITE_TYPES and uid not in attached_uids
        )
        self._visited_uids: set[str] = set()  # the line elements that belong to a link already
        self.lines = self._trace_lines()

    def build_node_records(self) -> list[dict[str, Any]]:
        """Return a record for each ROADM, and for each transceiver without one."""
        return [self._build_node_record(uid) for uid in self._node_uids]

    def build_line_system(self, topology: Topology, is_yang: bool) -> LineSystem:
        """Return the elements by the ids of `topology`, whose nodes have the uids as attributes."""
        uid_by_node = {
            node.id: node.attributes.get("gnpy_roadm") or node.attributes.get("gnpy_transceiver", "")
            for node in topology.nodes
        }
        lines_by_ends: defaultdict[tuple[str, str], list[_Line]] = defaultdict(list)
        for line in self.lines:
            lines_by_ends[line.source, line.target].append(line)
        sections: dict[str, dict[str, Sequence[Element]]] = {link.id: {} for link in topology.links}
        # Among parallel lines, a link first takes those of its own length, and then any that remain.
        for is_exact in (True, False):
            for link in topology.links:
                for tail, head in ((link.source, link.target), (link.target, link.source)):
                    lines = lines_by_ends[uid_by_node[tail], uid_by_node[head]]
                    matches = [line for line in lines if line.length_km == link.length_km or not is_exact]
                    if matches and tail not in sections[link.id]:
                        lines.remove(matches[0])
                        sections[link.id][tail] = matches[0].elements
        sites = {node: self._build_site(uid) for node, uid in uid_by_node.items() if uid in self._node_uids}
        return LineSystem.parse({"sites": sites, "sections": sections, "is_yang": is_yang})

    def _build_site(self, uid: str) -> Site:
        if self._get_type(uid) == "transceiver":
            return Site(transceiver=self._elements[uid])
        transceiver_uid = self._transceiver_by_roadm.get(uid, "")
        return Site(
            roadm=self._elements[uid],
            transceiver=self._elements.get(transceiver_uid),
            add_path=self._add_drop_paths.get((transceiver_uid, uid), ()),
            drop_path=self._add_drop_paths.get((uid, transceiver_uid), ()),
        )

    def _trace_lines(self) -> list[_Line]:
        lines = []
        for source_uid in self._node_uids:
            for first_uid in dict.fromkeys(self._successors[source_uid]):
                line = self._trace_line(source_uid, first_uid)
                if line is not None:
                    lines.append(line)
        return lines

    def _add_connection(self, from_uid: str, to_uid: str) -> None:
        for uid in (from_uid, to_uid):
            if uid not in self._elements:
                suggestion = format_suggestion(uid, self._elements, "add it or remove the connection")
                raise InputError(f'a connection names "{uid}", which is not among the elements{suggestion}')
        self._successors[from_uid].append(to_uid)

    def _find_add_drop_pairs(self) -> list[tuple[str, str]]:
        """Return the uids of each ROADM and transceiver that are connected, either way, without a fibre."""
        pairs = []
        for start_uid in self._elements:
            if self._get_type(start_uid) not in _SITE_TYPES:
                continue
            for first_uid in self._successors[start_uid]:
                *amplifier_uids, end_uid = self._follow_amplifiers(first_uid)
                uid_by_type = {self._get_type(uid): uid for uid in (start_uid, end_uid)}
                if uid_by_type.keys() == _SITE_TYPES:
                    pairs.append((uid_by_type["roadm"], uid_by_type["transceiver"]))
                    self._add_drop_paths[start_uid, end_uid] = [self._elements[uid] for uid in amplifier_uids]
        return pairs

    def _follow_amplifiers(self, uid: str) -> list[str]:
        """Return the uids from `uid` up to and including the first site, fibre or branching element."""
        uids = [uid]
        for _ in range(_MAX_ADD_DROP_ELEMENTS):
            is_end = self._get_type(uid) in _SITE_TYPES or _is_fibre(self._elements[uid])
            if is_end or len(self._successors[uid]) != 1:
                break
            uid = self._successors[uid][0]
            uids.append(uid)
        return uids

    def _build_node_record(self, uid: str) -> dict[str, Any]:
        location = _get_object(_get_object(self._elements[uid], "metadata"), "location")
        if self._get_type(uid) == "roadm":
            uids = drop_empty_fields(gnpy_roadm=uid, gnpy_transceiver=self._transceiver_by_roadm.get(uid))
        else:
            uids = {"gnpy_transceiver": uid}
        return {
            "attributes": uids,  # exported path requests refer to them
            "id": uid,
            "label": location.get("city") or None,
            "region": location.get("region"),
            "pos": (location.get("longitude"), location.get("latitude")),  # often schematic, not geographic
        }

    def _trace_line(self, source_uid: str, first_uid: str) -> _Line | None:
        """Return the link that leaves `source_uid` through `first_uid`, or None if that is a drop port."""
        uid = first_uid
        elements = []
        while uid not in self._node_uids:
            if self._get_type(uid) == "transceiver":
                return None
            successors = list(dict.fromkeys(self._successors[uid]))
            if uid in self._visited_uids or len(successors) != 1:
                raise InputError(
                    f'element "{uid}" must have one connection in and one out; connect its line to a ROADM'
                )
            self._visited_uids.add(uid)
            elements.append(self._elements[uid])
            uid = successors[0]
        return _Line(source_uid, uid, elements, sum_fibre_lengths(elements))

    def _get_type(self, uid: str) -> str:
        return _strip_module(self._elements[uid]["type"]).lower()


def _parse_length_km(fibre: Element) -> Decimal:
    """Return the length of a fibre as a decimal, so that both directions add up to the same total."""
    params = _get_object(fibre, "params")
    with prefix_errors(f'element "{fibre["uid"]}"'):
        unit = _strip_module(str(params.get("length_units", "km")))
        length_km = parse_number(params.get("length"), LENGTH_UNITS, unit)
        return Decimal(repr(validate_quantity(length_km, "length")))


def _is_fibre(element: Element) -> bool:
    return element["type"].lower().endswith("fiber")  # Fiber or RamanFiber


def _index_elements(data: Any) -> dict[str, dict[str, Any]]:
    elements = {}
    for element in _get_object_list(data, "elements", "uid", "type"):
        if element["uid"] in elements:
            raise InputError(f'the uid "{element["uid"]}" is used twice; give each element a unique uid')
        elements[element["uid"]] = element
    return elements


def _strip_module(identity: str) -> str:
    """Return a YANG identity without its module: "km" for "gnpy-network-topology:km"."""
    return identity.rpartition(":")[2]


def _get_object_list(data: Any, list_key: str, *required_keys: str) -> list[dict[str, Any]]:
    """Return `data[list_key]`, which must be a list of objects with a string under each required key."""
    items = data.get(list_key) if isinstance(data, dict) else None
    if not isinstance(items, list):
        raise InputError(f'a GNPy topology needs a list of "{list_key}"; add it')
    for item_number, item in enumerate(items, 1):
        for key in required_keys:
            if not isinstance(item, dict) or not isinstance(item.get(key), str):
                raise InputError(f'number {item_number} of the {list_key} has no "{key}"; add it, as text')
    return items


def _get_object(record: dict[str, Any], key: str) -> dict[str, Any]:
    return record[key] if isinstance(record.get(key), dict) else {}
