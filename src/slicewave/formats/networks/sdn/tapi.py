"""T-API contexts. A photonic node is a site, and a transponder belongs to the site that it is patched to."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import Any, NamedTuple

from slicewave.core.text_format import format_count
from slicewave.formats.networks.fields import Notes
from slicewave.formats.networks.sdn import tapi_values
from slicewave.formats.networks.sdn.network import (
    Fibre,
    ReportedNetwork,
    Site,
    build_reported_topology,
    drop_placeholder_srlgs,
)
from slicewave.formats.networks.sdn.spectrum import Spectrum, intersect_spectra, unite_spectra
from slicewave.formats.networks.sdn.tapi_graph import GraphLink, Port, TapiGraph
from slicewave.formats.networks.sdn.tapi_roles import NodeRoles
from slicewave.formats.networks.sdn.tapi_values import get_name, get_outage, is_photonic
from slicewave.formats.parsing.documents import Document
from slicewave.formats.parsing.yang import YangData
from slicewave.network.frequency_bands import ALL_FREQUENCIES, Band, subtract_bands
from slicewave.network.topology import Topology

UUID_ATTRIBUTE = "tapi_uuid"

_LAYER_SUFFIX = "+PHOTONIC_MEDIA"  # which TransportPCE appends to a node's name
_PLACEHOLDER_SRLGS = ("risk identifier1", "risk identifier2")  # which TransportPCE gives every link


class ServicePoint(NamedTuple):
    """A photonic service interface point (SIP), at which a lightpath can end."""

    uuid: str
    spectrum: Spectrum
    capacity: int | None  # the number of further lightpaths that it can terminate, or None for no limit


def is_tapi_context(data: YangData) -> bool:
    """Return whether the top-level `data` is a T-API context, or its topology context or topologies."""
    return (
        data.has_entry(
            "context", "uuid", "topology-context", "connectivity-context", "service-interface-point"
        )
        or data.has_entry("topology-context", "topology")
        or data.has_entry("topology", "uuid")
    )


def read_tapi(document: Document) -> Topology:
    """Return the topology in a T-API `document`. Raises InputError if it is invalid."""
    return build_reported_topology(TapiContext(document).network, document)


class TapiContext:
    """A T-API context, as sites and fibres with the UUIDs that a connectivity service refers to.

    Args:
        document: The context.

    Attributes:
        origin: The file, for error messages.
        graph: The nodes, ports and links.
        network: The sites, and the fibres between them, whose ids are link UUIDs.
        node_uuids: The UUID of each site's node, by site id.
        link_topology_uuids: The topology of each link, by the link's UUID.
        service_points: The photonic SIPs that are in service, by site id.
        service_bands: The spectrum of each connectivity service that states one, by its UUID.

    Raises:
        InputError: The document is invalid or has no topology.
    """

    def __init__(self, document: Document) -> None:
        self.origin = str(document.path)
        data = YangData.from_document(document)
        self._context = data.get_container("context") if "context" in data else data
        self._notes = Notes()
        topologies = self._context.get_list("topology-context", "topology") + data.get_list("topology")
        self.graph = TapiGraph(topologies, self._notes)
        if not self.graph.nodes:
            data.raise_error(
                "it has no T-API topology with nodes; give the reply to a GET of tapi-common:context"
            )
        self.link_topology_uuids = {
            link.data.get_text("uuid"): link.topology_uuid for link in self.graph.links
        }
        self._points_by_port = self._index_service_points()
        self._roles = NodeRoles(self._context, self.graph)
        self._hosts = self._roles.find_transponder_hosts({port.node for port in self._points_by_port})
        if self._hosts:
            transponder_count = format_count(len(self._hosts), "transponder")
            self._notes.add(f"joined {transponder_count} to the ROADMs that they are patched to")
        self._site_ids = self._name_sites()
        self.node_uuids = {site_id: uuid for uuid, site_id in self._site_ids.items()}

        self.service_points: dict[str, list[ServicePoint]] = {site_id: [] for site_id in self.node_uuids}
        for uuid in sorted(self.graph.nodes):
            self.service_points[self._site_ids[self._hosts.get(uuid, uuid)]] += self._list_service_points(
                uuid
            )
        self.service_bands: dict[str, Band] = {}
        fibres = [self._read_fibre(link) for link in self.graph.links if self._is_line(link)]
        fibres = drop_placeholder_srlgs(self._occupy_service_routes(fibres), _PLACEHOLDER_SRLGS, self._notes)
        sites = [self._build_site(uuid) for uuid in self._site_ids]
        self.network = ReportedNetwork(self.graph.name, sites, fibres, self._notes, "ENABLED")

    def _index_service_points(self) -> dict[Port, list[YangData]]:
        """Return the photonic SIPs of each port that has some."""
        points = {
            point.get_required_text("uuid"): point
            for point in self._context.get_list("service-interface-point")
        }
        points_by_port = defaultdict(list)
        for port, data in self.graph.ports.items():
            for reference in data.get_list("mapped-service-interface-point"):
                point = points.get(reference.get_text("service-interface-point-uuid"))
                if point is not None and is_photonic(point) and is_photonic(data):
                    points_by_port[port].append(point)
        return dict(points_by_port)

    def _name_sites(self) -> dict[str, str]:
        """Return the id of each site by its node's UUID. It is the node's name if that is unique."""
        names = {uuid: get_name(node) for uuid, node in self.graph.nodes.items() if uuid not in self._hosts}
        name_counts = Counter([*names.values(), *(uuid for uuid, name in names.items() if name != uuid)])
        return {uuid: name if name and name_counts[name] == 1 else uuid for uuid, name in names.items()}

    def _is_line(self, link: GraphLink) -> bool:
        return all(port.node in self._site_ids for port in link.ports)

    def _list_service_points(self, uuid: str) -> Iterator[ServicePoint]:
        """Yield a node's SIPs that are in service. Those of a transponder need a link to its ROADM."""
        graph = self.graph
        ports = [
            Port(uuid, port.get_text("uuid")) for port in graph.nodes[uuid].get_list("owned-node-edge-point")
        ]
        links_by_port: defaultdict[Port, list[GraphLink]] = defaultdict(list)
        for link in self.graph.links_by_node[uuid] if uuid in self._hosts else ():
            own_port = next(port for port in link.ports if port.node == uuid)
            for port in (own_port, *graph.list_client_ports(own_port)):
                links_by_port[port].append(link)
        ports = [port for port in ports if port in self._points_by_port]
        # A context that does not relate any SIP to a link leaves open which of them are connected.
        ports = [port for port in ports if port in links_by_port] or ports
        for port in ports:
            links = links_by_port[port]
            path_ports = {port, *(end for link in links for end in link.ports)}
            entities = [
                graph.nodes[uuid],
                *(link.data for link in links),
                *map(graph.ports.__getitem__, path_ports),
            ]
            for point in self._points_by_port[port]:
                if get_outage(point, *entities):
                    self._notes.add(
                        "service interface points that are out of service",
                        get_name(point) or point.get_text("uuid"),
                    )
                    continue
                spectrum = intersect_spectra(
                    [tapi_values.parse_spectrum(point), *map(graph.compute_spectrum, path_ports)]
                )
                yield ServicePoint(point.get_text("uuid"), spectrum, self._count_free_instances(point, port))

    def _count_free_instances(self, point: YangData, port: Port) -> int | None:
        """Return how many more channels can end at the SIP `point` of `port`, or None for no limit."""
        limits = [
            entry.get_number("number-of-cep-instances")
            for entry in point.get_list("supported-cep-layer-protocol-qualifier-instances")
            if entry.get_identity("layer-protocol-qualifier").endswith(("MC", "OTSI", "OCH"))
        ]
        if not limits or not all(limits):
            return None
        holders = [point, *(self.graph.ports[end] for end in (port, *self.graph.list_client_ports(port)))]
        channel_count = max(len(set(tapi_values.list_occupied_bands(holder))) for holder in holders)
        return max(int(max(filter(None, limits))) - channel_count, 0)

    def _read_fibre(self, link: GraphLink) -> Fibre:
        graph = self.graph
        ports = [graph.ports[port] for port in link.ports]
        source, target = link.ports
        is_directed = link.data.get_identity("direction") == "UNIDIRECTIONAL"
        # The list of ports is unordered, but an output port can only be a link's source.
        if is_directed and [port.get_identity("link-port-direction") for port in ports] == [
            "INPUT",
            "OUTPUT",
        ]:
            target, source = link.ports
        return Fibre(
            id=link.data.get_text("uuid"),
            source=self._site_ids[source.node],
            target=self._site_ids[target.node],
            is_directed=is_directed,
            ports=(source, target),
            status=get_outage(link.data, *ports, graph.nodes[source.node], graph.nodes[target.node]),
            fields=tapi_values.read_link_fields(link.data, self._notes) | tapi_values.read_span_fields(ports),
            spectrum=intersect_spectra(map(graph.compute_spectrum, link.ports)),
            location=link.data.location,
        )

    def _occupy_service_routes(self, fibres: list[Fibre]) -> list[Fibre]:
        """Return `fibres` with the spectrum of the context's services occupied on their stated routes."""
        bands_by_key: defaultdict[object, list[Band]] = defaultdict(list)  # by link UUID, or by pair of sites
        for service in self._context.get_list("connectivity-context", "connectivity-service"):
            specs = service.get_list(
                "end-point", "layer-protocol-constraint", "mcg-connectivity-service-end-point-spec"
            )
            bands = [
                tapi_values.parse_band(entry)
                for spec in specs
                for entry in spec.get_list("mc-spectrum-config-pac", "spectrum")
            ]
            uuid = service.get_text("uuid")
            keys: list[object] = [
                entry.get_text("link-uuid")
                for entry in service.get_list("topology-constraint", "include-link")
            ]
            if not keys:
                node_uuids = (
                    entry.get_text("node-uuid")
                    for entry in service.get_list("topology-constraint", "include-node")
                )
                keys += map(frozenset, pairwise(map(self._site_ids.get, node_uuids)))
            if bands:
                self.service_bands[uuid] = bands[0]
            if not (bands and keys):
                self._notes.add(
                    "services that state no route or no spectrum, and occupy only what ports list", uuid
                )
            for key in keys:
                bands_by_key[key] += bands
        result = []
        for fibre in fibres:
            occupied = bands_by_key[fibre.id] + bands_by_key[frozenset((fibre.source, fibre.target))]
            services_spectrum = Spectrum(free=subtract_bands(ALL_FREQUENCIES, occupied))
            result.append(fibre._replace(spectrum=intersect_spectra([fibre.spectrum, services_spectrum])))
        return result

    def _build_site(self, uuid: str) -> Site:
        site_id = self._site_ids[uuid]
        points = self.service_points[site_id]
        label = get_name(self.graph.nodes[uuid]).removesuffix(_LAYER_SUFFIX)
        fields: dict[str, Any] = {
            UUID_ATTRIBUTE: uuid,
            "label": label if label not in ("", site_id) else None,
        }
        capacities = [point.capacity for point in points]
        if points and None not in capacities:
            fields["transceivers"] = sum(filter(None, capacities))
        if self._roles.is_amplifier(uuid) and not points:
            fields["router"] = False
        elif not points:
            self._notes.add(
                "nodes without a photonic service interface point, where no service can end", site_id
            )
        lines = [link for link in self.graph.links_by_node[uuid] if self._is_line(link)]
        exits = {
            (port, other.node)
            for link in lines
            for port, other in (link.ports, link.ports[::-1])
            if port.node == uuid
        }
        if self._roles.is_declared_transponder(uuid):
            fields["roadm"] = False
        elif not all(
            self.graph.can_forward(first, second)
            for (first, first_neighbour), (second, second_neighbour) in combinations(exits, 2)
            if first_neighbour != second_neighbour
        ):
            fields["roadm"] = False
            self._notes.add(
                "nodes that cannot forward between some of their links, and so have roadm=no", site_id
            )
        return Site(site_id, fields, unite_spectra([point.spectrum for point in points]))
