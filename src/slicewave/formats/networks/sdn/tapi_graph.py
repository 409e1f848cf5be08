"""The nodes, ports and links of a T-API context, reduced to one view and one layer."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

from slicewave.core.text_format import format_count
from slicewave.formats.networks.fields import Notes
from slicewave.formats.networks.sdn.spectrum import Spectrum, intersect_spectra
from slicewave.formats.networks.sdn.tapi_values import (
    get_name,
    is_photonic,
    list_end_points,
    list_occupied_bands,
    parse_spectrum,
)
from slicewave.formats.parsing.yang import YangData
from slicewave.network.frequency_bands import ALL_FREQUENCIES, subtract_bands


class Port(NamedTuple):
    """The UUIDs that identify a node edge point."""

    node: str
    uuid: str


class GraphLink(NamedTuple):
    """A link with its two ports. A unidirectional link runs from the first to the second."""

    data: YangData
    topology_uuid: str
    ports: tuple[Port, Port]


class TapiGraph:
    """The photonic layer of a context or, if no link is photonic, all its layers.

    Args:
        topologies: The topologies of the context.
        notes: Receives what is left out.

    Attributes:
        name: The names of the topologies that are read.
        nodes: The nodes, by UUID.
        topology_uuids: The topology of each node, by the node's UUID.
        ports: The node edge points.
        links: The links, without those that run over other links.
        links_by_node: The links of each node, by the node's UUID.

    Raises:
        InputError: A UUID is missing or used twice, or a link has an unknown end or not exactly two.
    """

    def __init__(self, topologies: list[YangData], notes: Notes) -> None:
        self._notes = notes
        topologies = self._select_topologies(topologies)
        self.name = " + ".join(filter(None, map(get_name, topologies)))
        self.nodes: dict[str, YangData] = {}
        self.topology_uuids: dict[str, str] = {}
        self.ports: dict[Port, YangData] = {}
        for topology in topologies:
            for node in topology.get_list("node"):
                self._add_node(node, topology.get_required_text("uuid"))
        self._remove_abstract_nodes()
        links = self._read_links(topologies)
        if any(is_photonic(link.data) for link in links):
            links = self._select_photonic_layer(links)
        self.links = self._drop_overlay_links(links)
        self.links_by_node: dict[str, list[GraphLink]] = {uuid: [] for uuid in self.nodes}
        for link in self.links:
            for port in link.ports:
                self.links_by_node[port.node].append(link)

    def list_client_ports(self, port: Port) -> list[Port]:
        """Return the ports of the layers above `port`, whose signals it carries."""
        stack = [port]
        for server in stack:
            for end_point in list_end_points(self.ports[server]):
                clients = map(_parse_port, end_point.get_list("client-node-edge-point"))
                stack += [client for client in clients if client in self.ports and client not in stack]
        return stack[1:]

    def compute_spectrum(self, port: Port) -> Spectrum:
        """Return the spectrum of `port`, with the limits of its multiplex section and its channels."""
        spectra = [parse_spectrum(self.ports[port])]
        for end_point in list_end_points(self.ports[port]):
            if "_OTS" in end_point.get_identity("layer-protocol-qualifier").replace("_OTSI", ""):
                clients = map(_parse_port, end_point.get_list("client-node-edge-point"))
                spectra += [parse_spectrum(self.ports[client]) for client in clients if client in self.ports]
        occupied = [
            band
            for client in self.list_client_ports(port)
            for band in list_occupied_bands(self.ports[client])
        ]
        return intersect_spectra([*spectra, Spectrum(free=subtract_bands(ALL_FREQUENCIES, occupied))])

    def can_forward(self, first: Port, second: Port) -> bool:
        """Return whether no rule of their node forbids a connection between two ports."""
        group_pairs = self._forbidden_groups[first.node]
        if not group_pairs:
            return True
        first_stack = {first, *self.list_client_ports(first)}
        second_stack = {second, *self.list_client_ports(second)}
        return not any(first_stack & inputs and second_stack & outputs for inputs, outputs in group_pairs)

    @cached_property
    def _forbidden_groups(self) -> dict[str, list[tuple[set[Port], set[Port]]]]:
        """By node UUID, the pairs of port groups between which it cannot forward."""
        return {uuid: list(_iter_forbidden_groups(node)) for uuid, node in self.nodes.items()}

    def _select_topologies(self, topologies: list[YangData]) -> list[YangData]:
        """Return the topologies with nodes. Of several views that share nodes, keep that with most links."""
        selected = []
        seen_uuids: set[str] = set()
        for topology in sorted(topologies, key=lambda view: -sum(map(is_photonic, view.get_list("link")))):
            node_uuids = {node.get_required_text("uuid") for node in topology.get_list("node")}
            if node_uuids & seen_uuids:
                name = get_name(topology) or topology.get_text("uuid")
                self._notes.add("topologies that are left out, since they are other views of its nodes", name)
            elif node_uuids or "link" in topology:
                selected.append(topology)
                seen_uuids |= node_uuids
        return selected

    def _add_node(self, node: YangData, topology_uuid: str) -> None:
        uuid = node.get_required_text("uuid")
        if uuid in self.nodes:
            node.raise_error("this UUID is used twice; give each node a unique one")
        self.nodes[uuid] = node
        self.topology_uuids[uuid] = topology_uuid
        for port in node.get_list("owned-node-edge-point"):
            self.ports[Port(uuid, port.get_required_text("uuid"))] = port

    def _remove_abstract_nodes(self) -> None:
        """Remove each node that stands for another topology of the context, which has the real nodes."""
        topology_uuids = set(self.topology_uuids.values())
        for uuid, node in list(self.nodes.items()):
            inner_uuid = node.get_container("encap-topology").get_text("topology-uuid")
            if inner_uuid in topology_uuids - {self.topology_uuids[uuid]}:
                self._notes.add("nodes that are replaced by the topology in them", get_name(node) or uuid)
                del self.nodes[uuid]

    def _read_links(self, topologies: list[YangData]) -> list[GraphLink]:
        links: dict[str, GraphLink] = {}  # a link between two topologies may be listed in both
        for topology in topologies:
            for link in topology.get_list("link"):
                uuid = link.get_required_text("uuid")
                references = link.get_list("node-edge-point")
                if len(references) != 2:
                    link.raise_error(f"it has {format_count(len(references), 'node-edge-point')}; give two")
                first, second = (self._resolve_port(reference) for reference in references)
                if first is None or second is None:
                    name = get_name(link) or uuid
                    self._notes.add("links that leave the topologies that are read, and are left out", name)
                    continue
                graph_link = GraphLink(link, topology.get_required_text("uuid"), (first, second))
                if set(links.setdefault(uuid, graph_link).ports) != {first, second}:
                    link.raise_error("this UUID is used twice; give each link a unique one")
        return list(links.values())

    def _resolve_port(self, reference: YangData) -> Port | None:
        """Return the port that a link ends at, or None if it is in a topology that is not read."""
        port = _parse_port(reference)
        if port in self.ports and port.node in self.nodes:
            return port
        if port.node in self.topology_uuids and port.node not in self.nodes:
            inner = self.ports[port].get_list("aggregated-node-edge-point") if port in self.ports else []
            inner_ports = [inner_port for inner_port in map(_parse_port, inner) if inner_port in self.ports]
            return next((inner_port for inner_port in inner_ports if inner_port.node in self.nodes), None)
        if reference.get_text("topology-uuid") in ("", *self.topology_uuids.values()):
            reference.raise_error(
                f'node "{port.node}" with the node edge point "{port.uuid}" is not in the context; add it or '
                "remove the link"
            )
        return None

    def _select_photonic_layer(self, links: list[GraphLink]) -> list[GraphLink]:
        """Remove the nodes of other layers, and return the photonic links between the remaining nodes."""
        nodes_with_port = {port.node for port, data in self.ports.items() if is_photonic(data)}
        for uuid, node in list(self.nodes.items()):
            if not is_photonic(node) and uuid not in nodes_with_port:
                self._notes.add("nodes above the photonic layer, which are left out", get_name(node) or uuid)
                del self.nodes[uuid]
        photonic_links = [
            link
            for link in links
            if is_photonic(link.data) and all(port.node in self.nodes for port in link.ports)
        ]
        if other_count := len(links) - len(photonic_links):
            self._notes.add(f"left out {format_count(other_count, 'link')} above the photonic layer")
        return photonic_links

    def _drop_overlay_links(self, links: list[GraphLink]) -> list[GraphLink]:
        """Return `links` without those between client ports, such as an OMS link over OTS links.

        Such a link is no further fibre, so it must not become a parallel link.
        """
        linked_ports = {port for link in links for port in link.ports}
        client_ports = {client for port in linked_ports for client in self.list_client_ports(port)}
        fibre_links = [link for link in links if not client_ports.issuperset(link.ports)]
        if overlay_count := len(links) - len(fibre_links):
            self._notes.add(f"left out {format_count(overlay_count, 'link')} that other links carry")
        return fibre_links


def _parse_port(reference: YangData) -> Port:
    return Port(reference.get_required_text("node-uuid"), reference.get_required_text("node-edge-point-uuid"))


def _iter_forbidden_groups(node: YangData) -> Iterator[tuple[set[Port], set[Port]]]:
    """Yield, in both orders, the pairs of port groups of `node` with a CANNOT_FORWARD rule."""

    def forbids_forwarding(group: YangData) -> bool:
        return any(
            "CANNOT_FORWARD" in rule.get_identity("forwarding-rule") for rule in group.get_list("rule")
        )

    ports_by_group: defaultdict[str, set[Port]] = defaultdict(set)
    for group in node.get_list("node-rule-group"):
        ports = set(map(_parse_port, group.get_list("node-edge-point")))
        ports_by_group[group.get_text("uuid")] = ports
        if forbids_forwarding(group):
            yield ports, ports
    inter_groups = node.get_list("inter-rule-group") + node.get_list("node-rule-group", "inter-rule-group")
    for inter_group in filter(forbids_forwarding, inter_groups):
        references = inter_group.get_list("associated-node-rule-group")
        groups = [ports_by_group[reference.get_text("node-rule-group-uuid")] for reference in references]
        yield from permutations(groups, 2)
