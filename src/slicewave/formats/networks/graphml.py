"""GraphML, as the Internet Topology Zoo, NetworkX, Gephi and yEd write it.

NetworkX's reader is not used: it expands entities, merges nodes that share an id, creates a node for a
mistyped endpoint, and omits default values.
"""

from typing import Any
from xml.etree.ElementTree import Element

from slicewave.core.errors import InputError
from slicewave.formats.networks.builder import build_topology, drop_repeated_ids
from slicewave.formats.networks.fields import ENDPOINT_KEYS, is_true
from slicewave.formats.parsing.documents import Document
from slicewave.network.topology import Topology


def read_graphml(document: Document) -> Topology:
    """Return the topology in a GraphML `document`.

    Raises:
        InputError: It has a hyperedge, it does not have exactly one graph, or an attribute is invalid.
    """
    graphs = document.xml.findall("graph")
    if len(graphs) != 1:
        raise InputError(f"{document.path}: it holds {len(graphs)} graphs; save one graph per file")
    graph = graphs[0]
    if graph.find(".//hyperedge") is not None:
        raise InputError(f"{document.path}: it has a hyperedge; replace that with a node and plain edges")
    schema = _AttributeSchema(document.xml)
    edges = list(graph.iter("edge"))

    # A node with a nested graph is a group box around other nodes, unless a link ends at it.
    endpoints = {edge.get(key) for edge in edges for key in ENDPOINT_KEYS}
    nodes = [
        schema.read_attributes(node) | _read_yed_attributes(node) | {"id": node.get("id")}
        for node in graph.iter("node")
        if node.find("graph") is None or node.get("id") in endpoints
    ]
    links = []
    for edge in edges:
        xml_attributes = {key: edge.attrib[key] for key in ("id", *ENDPOINT_KEYS) if key in edge.attrib}
        links.append(schema.read_attributes(edge) | xml_attributes)
    is_directed_by_default = graph.get("edgedefault") == "directed"
    return build_topology(
        nodes,
        drop_repeated_ids(links),
        schema.read_attributes(graph),
        str(document.path),
        document.options,
        arc_flags=[is_true(edge.get("directed", is_directed_by_default)) for edge in edges],
    )


class _AttributeSchema:
    """The attributes that the <key> elements declare."""

    def __init__(self, root: Element) -> None:
        self._name_by_key_id: dict[str | None, str] = {}
        self._boolean_names: set[str] = set()
        self._defaults_by_tag: dict[str, dict[str, str]] = {"graph": {}, "node": {}, "edge": {}}
        for key in root.iterfind("key"):
            name = key.get("attr.name", key.get("id", ""))
            self._name_by_key_id[key.get("id")] = name
            if key.get("attr.type") == "boolean":
                self._boolean_names.add(name)
            default = key.findtext("default", "").strip()
            for tag, defaults in self._defaults_by_tag.items():
                if default and key.get("for", "all") in (tag, "all"):
                    defaults[name] = default

    def read_attributes(self, element: Element) -> dict[str, Any]:
        """Return the attributes of a graph, node or edge. Numbers stay text, which the builder parses."""
        texts = dict(self._defaults_by_tag[element.tag])
        for data in element.iterfind("data"):
            text = (data.text or "").strip()
            if text:
                name = self._name_by_key_id.get(data.get("key"), data.get("key", ""))
                texts[name] = text
        return {name: is_true(text) if name in self._boolean_names else text for name, text in texts.items()}


def _read_yed_attributes(node: Element) -> dict[str, Any]:
    """Return the label and the position that yEd stores in its extension elements."""
    attributes: dict[str, Any] = {}
    label = node.findtext("data/*/NodeLabel", "").strip()
    if label:
        attributes["name"] = label
    geometry = node.find("data/*/Geometry")
    if geometry is not None:
        attributes["pos"] = (geometry.get("x"), geometry.get("y"))
    return attributes
