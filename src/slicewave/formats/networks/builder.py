"""Building a topology from attribute records, with a note for whatever is dropped or assumed.

Every topology format is parsed into records and passed to `build_topology`, so all follow the same rules.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from slicewave.core import input_limits
from slicewave.core.errors import InputError, prefix_errors
from slicewave.formats.networks.attribute_aliases import GRAPH_ALIASES
from slicewave.formats.networks.fields import ENDPOINT_KEYS, Notes, Record, is_true
from slicewave.formats.networks.link_builder import LinkBuilder
from slicewave.formats.networks.node_builder import NodeBuilder
from slicewave.formats.networks.record_parser import RecordParser
from slicewave.formats.parsing.documents import DEFAULT_READ_OPTIONS, ReadOptions
from slicewave.network.topology import Link, Topology


def build_topology(
    nodes: Iterable[Record],
    links: Iterable[Record],
    graph: Record,
    origin: str = "",
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    *,
    notes: Iterable[str] = (),
    has_exact_names: bool = False,
    is_inventory: bool = False,
    arc_flags: Sequence[bool] | None = None,
    link_ids: dict[int, str] | None = None,
) -> Topology:
    """Return the topology that the records describe.

    Args:
        nodes: A record for each node, with an `id`.
        links: A record for each link, with a `source` and a `target`.
        graph: The graph's attributes. `directed` declares the links to be arcs, and `multigraph` allows
            parallel links. With a `format_version`, the topology is a saved one and is read literally.
        origin: The file, for error messages.
        options: The user's read options.
        notes: The reader's own notes, which precede those of this function.
        has_exact_names: Whether to skip trimming and Unicode normalisation of names.
        is_inventory: Whether a person or an inventory system wrote the list of links, and not a graph
            library. If so, an endpoint may be a label as well as an id, and each link id denotes a cable.
        arc_flags: For each link, whether it is directed, in a graph that has both kinds.
        link_ids: If given, it receives the id of each link under the index of the link's first record.

    Raises:
        InputError: A record is invalid or ambiguous, or the topology exceeds an input limit.
    """
    is_saved = "format_version" in graph
    if is_saved:
        options = replace(options, columns=None, link_status=())  # these describe the user's input files
    parser = RecordParser(origin, options, Notes(notes), is_saved, has_exact_names)
    node_records = list(nodes)
    link_records = list(links)
    with prefix_errors(origin):
        if not node_records:
            raise InputError("the topology has no nodes; list its nodes and links")
        input_limits.require_within_limit(len(node_records), input_limits.MAX_NODES, "nodes")
        input_limits.require_within_limit(len(link_records), input_limits.MAX_LINKS, "links")
        graph_fields = parser.parse_fields(graph, GRAPH_ALIASES).fields

    node_builder = NodeBuilder(parser)
    built_nodes = node_builder.build_nodes(node_records)
    link_builder = LinkBuilder(parser, node_builder, is_inventory)
    arc_flags = arc_flags or [is_true(graph_fields.get("directed"))] * len(link_records)
    built_links = link_builder.build_links(link_records, arc_flags, is_true(graph_fields.get("multigraph")))
    if link_ids is not None:
        link_ids.update(link_builder.link_ids)

    wavelengths = graph_fields.get("wavelengths")
    if not is_saved:
        built_links, wavelengths = _hoist_wavelengths(built_links, wavelengths)
    wavelength_gbps = _select_line_rate(parser)
    return Topology(
        nodes=tuple(built_nodes),
        links=tuple(built_links),
        name=str(graph_fields.get("name", graph_fields.get("label", ""))),
        wavelengths=wavelengths,
        wavelength_gbps=wavelength_gbps,
        origin=origin,
        notes=parser.notes.to_tuple(),
        numbered_link_ids=link_builder.numbered_link_ids,
        derived_lengths_km=link_builder.derived_lengths_km,
        bandwidth_units=link_builder.bandwidth_units,
    )


def drop_repeated_ids(links: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Remove all ids from the `links` in place if any id repeats, and return the list.

    Graph tools write the key of a parallel edge as its id, which is unique only within a node pair.
    """
    ids = [str(link["id"]) for link in links if "id" in link]
    if len(set(ids)) < len(ids):
        for link in links:
            link.pop("id", None)
    return links


def use_labels_as_ids(nodes: list[dict[str, Any]], links: list[dict[str, Any]], label_key: str) -> list[str]:
    """Replace the node ids by the labels, if the ids are mere indices and collide with some labels.

    NetworkX writes such GML files for a graph whose nodes are integers.

    Args:
        nodes: The node records, which are changed in place.
        links: The link records, likewise.
        label_key: The attribute that holds a node's label.

    Returns:
        A note if the ids were replaced, and otherwise an empty list.
    """
    labels = [str(node[label_key]) for node in nodes if label_key in node]
    ids = [node["id"] for node in nodes]
    endpoints = {link[key] for link in links for key in ENDPOINT_KEYS}
    if ids != list(range(len(set(labels)))) or not endpoints <= set(ids):
        return []
    differing_labels = {label for index, label in enumerate(labels) if label != str(index)}
    if differing_labels.isdisjoint(map(str, ids)):
        return []
    for node in nodes:
        node["id"] = str(node.pop(label_key))
    for link in links:
        for key in ENDPOINT_KEYS:
            link[key] = labels[int(link[key])]
    return ["nodes are identified by their labels, since the file's ids are only indices"]


def _hoist_wavelengths(links: list[Link], wavelengths: int | None) -> tuple[list[Link], int | None]:
    """Return the links and the topology's slot count, which defaults to the largest count of any link.

    A count that all links share is moved to the topology, so that --wavelengths replaces it. Nothing changes
    unless every link has a count.
    """
    slot_counts = {link.wavelengths for link in links}
    if not slot_counts or None in slot_counts:
        return links, wavelengths
    wavelengths = wavelengths or max(filter(None, slot_counts), default=None)
    if slot_counts == {wavelengths}:
        links = [link._replace(wavelengths=None) for link in links]
    return links, wavelengths


def _select_line_rate(parser: RecordParser) -> float | None:
    """Return the `wavelength_gbps` of the records, or None if they have none or several."""
    if len(parser.line_rates_gbps) > 1:
        parser.notes.add('"wavelength_gbps" is not used, since it differs between links')
        return None
    return next(iter(parser.line_rates_gbps), None)
