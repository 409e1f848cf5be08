"""The network document of a state file: the topology after its changes, and the installed lightpaths.

The document lists every node and link in order. An element that was never changed is listed by its id alone,
and so keeps the coordinates and the price that the topology file gives it at each start.
"""

from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from slicewave.grooming.plan import Plan
from slicewave.network.physical_layer import LineSystem, PhysicalLayer
from slicewave.network.topology import Link, Node, Topology
from slicewave.service.lightpath_records import describe_lightpath_fields, parse_lightpath
from slicewave.service.responses import Document
from slicewave.service.stored_setup import describe_elements

_Element = TypeVar("_Element", Node, Link)


class ServedNetwork(NamedTuple):
    """The network that a controller serves.

    Attributes:
        topology: The current topology.
        installed: The lightpaths of the plan that the state started from, which stay up when they are empty.
        changed_node_ids: The nodes that were added or updated after the state was created.
        changed_link_ids: The same for links.
    """

    topology: Topology
    installed: Plan = Plan()
    changed_node_ids: frozenset[str] = frozenset()
    changed_link_ids: frozenset[str] = frozenset()

    def replace_topology(self, topology: Topology, installed: Plan) -> "ServedNetwork":
        """Return the network after a change that results in `topology` and `installed`."""
        return ServedNetwork(
            topology,
            installed,
            self.changed_node_ids | _find_changed_ids(self.topology.nodes, topology.nodes),
            self.changed_link_ids | _find_changed_ids(self.topology.links, topology.links),
        )

    def to_stored(self) -> Document:
        """Return the network document."""
        topology = self.topology
        lightpaths = zip(self.installed.lightpath_ids, self.installed.lightpaths, strict=True)
        document: Document = {
            "nodes": [
                node._asdict() if node.id in self.changed_node_ids else node.id for node in topology.nodes
            ],
            "links": [
                link._asdict() if link.id in self.changed_link_ids else link.id for link in topology.links
            ],
            "lightpaths": [
                {"id": id, **describe_lightpath_fields(lightpath)} for id, lightpath in lightpaths
            ],
        }
        for key in ("physical_layer", "line_system"):
            model = getattr(topology, key)
            document[key] = model and model.model_dump(mode="json")
        return document

    @staticmethod
    def from_stored(document: Document | None, original: Topology) -> "ServedNetwork":
        """Return the network that `document` describes.

        Args:
            document: The network document, or None if the state has none.
            original: The topology that the controller was started with.
        """
        if document is None:
            return ServedNetwork(original)
        nodes = [
            original.nodes[original.node_index[item]] if isinstance(item, str) else _parse_element(Node, item)
            for item in document["nodes"]
        ]
        links = [
            original.links[original.link_index[item]] if isinstance(item, str) else _parse_element(Link, item)
            for item in document["links"]
        ]
        topology = replace(
            original,
            nodes=tuple(nodes),
            links=tuple(links),
            physical_layer=document["physical_layer"] and PhysicalLayer.parse(document["physical_layer"]),
            line_system=document["line_system"] and LineSystem.parse(document["line_system"]),
        )
        lightpaths = {record["id"]: parse_lightpath(record) for record in document["lightpaths"]}
        return ServedNetwork(
            topology,
            Plan.from_lightpaths_by_id(lightpaths),
            frozenset(item["id"] for item in document["nodes"] if not isinstance(item, str)),
            frozenset(item["id"] for item in document["links"] if not isinstance(item, str)),
        )


def apply_to_setup(document: Document, setup: Document) -> Document:
    """Return the setup document `setup` with the nodes and links of the network document `document`."""
    changed = describe_elements(
        [_parse_element(Node, item) for item in document["nodes"] if not isinstance(item, str)],
        [_parse_element(Link, item) for item in document["links"] if not isinstance(item, str)],
    )
    changed_node_ids = {node[0] for node in changed["nodes"]}
    kept_roles = {id: roles for id, roles in setup["site_roles"].items() if id not in changed_node_ids}
    updated = setup | {"site_roles": kept_roles | changed["site_roles"]}
    for key in ("nodes", "links"):
        by_id = {element[0]: element for element in (*setup[key], *changed[key])}
        updated[key] = [by_id[item if isinstance(item, str) else item["id"]] for item in document[key]]
    return updated


def _find_changed_ids(previous: tuple[_Element, ...], current: tuple[_Element, ...]) -> set[str]:
    previous_by_id = {element.id: element for element in previous}
    return {element.id for element in current if previous_by_id.get(element.id) != element}


def _parse_element(element_class: type[_Element], record: Document) -> _Element:
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in record.items()
    }
    return element_class(**fields)
