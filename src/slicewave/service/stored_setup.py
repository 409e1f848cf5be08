"""The setup document of a state file: the network and the rules that the state was created with.

The document is written once. Later changes of the network are in `stored_network`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import orjson

from slicewave.core.errors import InputError
from slicewave.formats.migrations.controller_states import upgrade_state_setup
from slicewave.grooming.rules import Rules
from slicewave.network.physical_layer import PhysicalLayer
from slicewave.network.risk_groups import keep_saved_srlg_names
from slicewave.network.topology import Link, Node, Topology
from slicewave.service.responses import Document, Kind, encode_json

NEW_STATE_REMEDY = "or give a new state file"

_RESOURCES_INDEX = 4  # in a stored node, which is [id, label, tags, transceivers, resources]


def describe_topology(topology: Topology) -> Document:
    """Return all of `topology` that stored decisions depend on, as JSON values.

    It omits the name, coordinates and prices, which may change between starts.
    """
    document = {
        **describe_elements(topology.nodes, topology.links),
        "wavelengths": topology.wavelengths,
        "wavelength_gbps": topology.wavelength_gbps,
    }
    if topology.physical_layer:
        document["physical_layer"] = topology.physical_layer.model_dump(mode="json")
    return document


def describe_elements(nodes: Sequence[Node], links: Iterable[Link]) -> Document:
    """Return the keys `nodes`, `links` and `site_roles` of a setup document."""
    stored_link_fields = slice(Link._fields.index("loss_db"))  # the physical layer's digest covers the rest
    document = {
        "nodes": [
            [node.id, node.label, node.tags, node.transceivers, list(node.resources.items())]
            for node in nodes
        ],
        "links": [link._replace(price=None)[stored_link_fields] for link in links],
        "site_roles": {node.id: roles for node in nodes if (roles := node.get_site_roles())},
    }
    return dict(orjson.loads(encode_json(document)))


def inherit_topology(stored: Document, topology: Topology) -> tuple[Document, Topology]:
    """Return `stored` in the current format, and `topology` with the stored values that it omits.

    Args:
        stored: The setup document of a state file.
        topology: The topology that the controller is started with.
    """
    resource_names = (name for node in stored["nodes"] for name, _ in node[_RESOURCES_INDEX])
    topology = _order_resources(topology.with_resources(resource_names), stored["nodes"])
    stored, topology = upgrade_state_setup(stored, topology)
    saved_links = list_stored_links(stored)
    topology = keep_saved_srlg_names(topology, saved_links)
    lengths_km = {link.id: link.length_km for link in saved_links}
    links = (
        link._replace(length_km=lengths_km.get(link.id)) if link.length_km is None else link
        for link in topology.links
    )
    topology = replace(
        topology,
        links=tuple(links),
        wavelengths=topology.wavelengths or stored["wavelengths"],
        wavelength_gbps=topology.wavelength_gbps or (None if stored["modes"] else stored["wavelength_gbps"]),
    )
    if "physical_layer" in stored:
        topology = replace(topology, physical_layer=PhysicalLayer.parse(stored["physical_layer"]))
    return stored, topology


def list_stored_links(stored: Document) -> list[Link]:
    """Return the links of the setup document `stored`."""
    return [Link(*values) for values in stored["links"]]


def require_matching_elements(stored: Document, topology: Topology) -> None:
    """Raise an InputError for the first node or link of `topology` that differs from the stored one."""
    current = describe_elements(topology.nodes, topology.links)
    for document in (stored := dict(stored), current):
        document["nodes"] = [[*node, document["site_roles"].get(node[0])] for node in document["nodes"]]
    _require_matching_lists("node", stored["nodes"], current["nodes"])
    _require_matching_lists("link", stored["links"], current["links"])


def require_matching_values(stored: Document, rules: Rules, **values: Any) -> None:
    """Raise an InputError for the first of `values`, or of `rules`, that differs from the stored one."""
    stored_values = stored | Rules.from_stored(stored).to_stored()
    current_values = values | dict.fromkeys(Rules.model_fields) | rules.to_stored()
    for name, value in current_values.items():
        stored_value = stored_values.get(name)
        if stored_value != value:
            default = Rules.model_fields[name].default if name in Rules.model_fields else None
            stored_value, value = (default if item is None else item for item in (stored_value, value))
            raise InputError(
                f"the state was created with {name} = {stored_value!s:.200}, not {value!s:.200}; "
                f"use the stored value, {NEW_STATE_REMEDY}"
            )


def _order_resources(topology: Topology, stored_nodes: list[list[Any]]) -> Topology:
    """Return `topology` with each node's resources in the stored order, if they equal the stored ones."""
    stored_resources = {node[0]: dict(node[_RESOURCES_INDEX]) for node in stored_nodes}
    nodes = (
        node._replace(resources=stored_resources[node.id])
        if stored_resources.get(node.id) == node.resources
        else node
        for node in topology.nodes
    )
    return replace(topology, nodes=tuple(nodes))


def _require_matching_lists(kind: Kind, stored: list[list[Any]], current: list[list[Any]]) -> None:
    """Raise an InputError for the first node or link that differs. Each is a list that starts with its id."""
    for stored_element, current_element in zip_longest(stored, current):
        if stored_element == current_element:
            continue
        if stored_element is None:
            difference = "is new"
        elif current_element is None:
            difference = "is missing"
        else:
            difference = "differs"
        id = (stored_element or current_element)[0]
        raise InputError(
            f'the state was created with another topology: {kind} "{id}" {difference}; start it with its '
            "original topology, capacity options and seed, and send the change to PATCH /v1/network, "
            f"{NEW_STATE_REMEDY}"
        )
