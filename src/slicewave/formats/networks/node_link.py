"""NetworkX graphs, and node-link JSON as NetworkX and D3 write it. Topologies are saved in this form."""

from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.output_directory import FORMAT_VERSION, require_supported_format, to_json
from slicewave.core.settings import Settings
from slicewave.formats.networks.attribute_aliases import NODE_ALIASES, is_inline_resource_name
from slicewave.formats.networks.builder import build_topology, drop_repeated_ids
from slicewave.formats.networks.fields import ENDPOINT_KEYS, is_true, restrict_read_options
from slicewave.formats.networks.topohub import mark_derived_lengths
from slicewave.formats.parsing.aliases import fold_name
from slicewave.formats.parsing.documents import Document, ReadOptions, stage_output_file
from slicewave.formats.parsing.units import is_number, parse_number
from slicewave.network.physical_layer import LineSystem, PhysicalLayer
from slicewave.network.reported_topology import ReportedSpectrum, ReportedTopology, attach_spectrum
from slicewave.network.topology import Node, Topology, drop_empty_fields

if TYPE_CHECKING:
    import networkx as nx

# The fields of a topology that are saved whole, each under its own name.
_PHYSICAL_MODELS: dict[str, type[Settings]] = {"physical_layer": PhysicalLayer, "line_system": LineSystem}
_SPECTRUM_KEY = "reported_spectrum"


def read_networkx_graph(graph: "nx.Graph[Any]", options: ReadOptions) -> Topology:
    """Return the topology of a NetworkX `graph`. Raises InputError if an attribute is invalid."""
    nodes = [{**attributes, "id": str(node)} for node, attributes in graph.nodes(data=True)]
    links = [
        {**attributes, "source": str(source), "target": str(target)}
        for source, target, attributes in graph.edges(data=True)
    ]
    graph_attributes = {**graph.graph, "directed": graph.is_directed(), "multigraph": graph.is_multigraph()}
    links = drop_repeated_ids(links)
    return build_topology(nodes, links, graph_attributes, options=options, has_exact_names=True)


def read_node_link(document: Document) -> Topology:
    """Return the topology in a node-link JSON `document`.

    Raises:
        InputError: It is not a topology, an attribute is invalid, or a later release saved it.
    """
    path = document.path
    data = document.json
    sections = {fold_name(key): value for key, value in data.items()} if isinstance(data, dict) else {}
    if "formatversion" in sections:
        version = parse_number(sections["formatversion"])
        require_supported_format({"format_version": int(version) if is_number(version) else None}, path)
    if "edges" in sections and "links" in sections:
        raise InputError(f'{path}: it has both "edges" and "links"; keep one list')
    nodes = sections.get("nodes")
    links = sections.get("edges", sections.get("links"))
    if not isinstance(nodes, list) or not isinstance(links, list):
        raise InputError(
            f'{path}: this is not a topology; give an object with lists of "nodes" and of "edges" or "links"'
        )
    graph = data | (sections["graph"] if isinstance(sections.get("graph"), dict) else {})
    nodes = [{"id": node} if type(node) in (str, int) else node for node in nodes]

    is_inventory = "directed" not in sections  # graph libraries always write this key
    notes = []
    if _is_d3_form(nodes, links, restrict_read_options(document.options, NODE_ALIASES)):
        nodes = [{"id": index, **node} for index, node in enumerate(nodes)]
        is_inventory = False
    elif "links" in sections and _is_networkx_1_form(nodes, links, sections):
        links = [link | {key: nodes[link[key]]["id"] for key in ENDPOINT_KEYS} for link in links]
        notes.append(
            "links refer to nodes by position, as NetworkX 1.x writes them; if they give ids, rename the "
            'list "links" to "edges"'
        )
    topology = build_topology(
        nodes, links, graph, str(path), document.options, notes=notes, is_inventory=is_inventory
    )
    if "formatversion" in sections:
        topology = _restore_physical_models(topology, data)
    is_from_topohub = {"demands", "stats"} <= graph.keys()
    return mark_derived_lengths(topology) if is_from_topohub else topology


def _restore_physical_models(topology: Topology, document: dict[str, Any]) -> Topology:
    """Return `topology` with the signal quality figures, line system and spectrum that `document` has."""
    models: dict[str, Any] = {}
    for key, model_class in _PHYSICAL_MODELS.items():
        if key in document:
            with prefix_errors(f'{topology.origin}, key "{key}"'):
                models[key] = model_class.parse(document[key])
    if _SPECTRUM_KEY in document:
        with prefix_errors(f'{topology.origin}, key "{_SPECTRUM_KEY}"'):
            topology = attach_spectrum(topology, ReportedSpectrum.parse(document[_SPECTRUM_KEY]))
    return replace(topology, **models) if models else topology


def _is_d3_form(nodes: list[Any], links: list[Any], options: ReadOptions) -> bool:
    """Return whether the `nodes` have no ids, and the `links` refer to them by index."""

    def has_id(node: dict[str, Any]) -> bool:
        return any(NODE_ALIASES.match_header(options.resolve_header(key)).field == "id" for key in node)

    if not all(isinstance(node, dict) and not has_id(node) for node in nodes):
        return False
    return all(isinstance(link, dict) and type(link.get("source")) is int for link in links)


def _is_networkx_1_form(nodes: list[Any], links: list[Any], sections: dict[str, Any]) -> bool:
    """Return whether the endpoints of `links` are indices into `nodes`, although the nodes have ids.

    NetworkX wrote indices before version 2.0 and has written ids since, under the same keys. Every version
    lists the links in the order of their source nodes, so the order shows which a file of NetworkX has.
    """
    if not {"directed", "multigraph", "graph"} <= sections.keys() or "formatversion" in sections:
        return False
    if not all(isinstance(node, dict) and "id" in node for node in nodes):
        return False
    if not all(isinstance(link, dict) for link in links):
        return False
    endpoints = [(link.get("source"), link.get("target")) for link in links]
    if not all(type(end) is int and 0 <= end < len(nodes) for pair in endpoints for end in pair):
        return False
    index_by_id = {str(node["id"]): index for index, node in enumerate(nodes)}
    if all(index_by_id.get(str(end)) == end for pair in endpoints for end in pair):
        return False  # both interpretations agree
    if isinstance(sections["graph"], list):  # as NetworkX wrote it up to version 1.9
        return True
    is_directed = is_true(sections["directed"])
    endpoints_by_id = [
        (index_by_id.get(str(source)), index_by_id.get(str(target))) for source, target in endpoints
    ]
    return _has_networkx_order(endpoints, is_directed) and not _has_networkx_order(
        endpoints_by_id, is_directed
    )


def _has_networkx_order(endpoints: list[tuple[Any, Any]], is_directed: bool) -> bool:
    """Return whether NetworkX could list `endpoints` in this order. They are node indices, or None."""
    if any(None in pair for pair in endpoints):
        return False
    sources = [source for source, _ in endpoints]
    return sources == sorted(sources) and (
        is_directed or all(source <= target for source, target in endpoints)
    )


def write_topology(topology: Topology, path: str | PathLike[str]) -> None:
    """Save a topology as node-link JSON, which `read_topology` reads back as an equal topology.

    Args:
        topology: The topology to save.
        path: The file to write. An existing file is replaced atomically.

    Raises:
        InputError: The extension of `path` is that of another format.
        OSError: The file cannot be written.
    """
    with stage_output_file("json", path) as temporary_path:
        temporary_path.write_bytes(to_json(build_topology_document(topology)))


def build_topology_document(topology: Topology) -> dict[str, Any]:
    """Return the content of a saved topology: `to_node_link`, with the physical layer and line system."""
    document = {"format_version": FORMAT_VERSION, **to_node_link(topology)}
    for key in _PHYSICAL_MODELS:
        if model := getattr(topology, key):
            document[key] = model.model_dump(mode="json")
    if isinstance(topology, ReportedTopology):
        document[_SPECTRUM_KEY] = topology.spectrum.model_dump(mode="json")
    return document


def to_node_link(topology: Topology) -> dict[str, Any]:
    """Return `topology` in NetworkX's node-link form, as it is saved."""
    return {
        "directed": False,
        "multigraph": topology.has_parallel_links,
        "graph": drop_empty_fields(
            name=topology.name, wavelengths=topology.wavelengths, wavelength_gbps=topology.wavelength_gbps
        ),
        "nodes": [_build_node_record(node) for node in topology.nodes],
        "edges": [drop_empty_fields(**link._asdict()) for link in topology.links],
    }


def _build_node_record(node: Node) -> dict[str, Any]:
    inline_resources = {
        name: amount for name, amount in node.resources.items() if is_inline_resource_name(name)
    }
    # The other resources are nested, since their names would be read as fields.
    nested_resources = {
        name: amount for name, amount in node.resources.items() if name not in inline_resources
    }
    return {"id": node.id, **inline_resources} | drop_empty_fields(
        label=node.label,
        tags=node.tags,
        pos=node.position,
        transceivers=node.transceivers,
        resources=nested_resources,
        attributes=node.attributes,
        price=node.price,
        active_cost=node.active_cost,
        **node.get_site_roles(),
    )
