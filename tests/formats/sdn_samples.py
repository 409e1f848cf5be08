"""Small T-API contexts and OpenROADM topologies, built in the form that their YANG models define."""

import base64
import json

TOPOLOGY_UUID = "topology-1"
C_BAND_GHZ = (191_325, 196_125)


def write_json(path, document):
    path.write_text(json.dumps(document), encoding="utf-8")
    return path


def make_band(lower_ghz, upper_ghz):
    return {"lower-frequency": str(lower_ghz * 10**9), "upper-frequency": str(upper_ghz * 10**9)}


def make_port_reference(node_uuid, port_uuid):
    return {"topology-uuid": TOPOLOGY_UUID, "node-uuid": node_uuid, "node-edge-point-uuid": port_uuid}


class ContextBuilder:
    """A context with one ROADM for each letter of `sites`, whose UUID is "uuid-" and the letter."""

    def __init__(self, sites, has_transponders=True):
        self.nodes = {}
        self.ports = {}
        self.links = {}
        self.points = {}
        self.topologies = []
        self.services = []
        for site in sites:
            self.add_node(site, f"roadm {site}")
            if has_transponders:
                self.add_transponder(site, f"trx-{site}")

    def add_node(self, key, name, layers=("PHOTONIC_MEDIA",)):
        self.nodes[key] = {
            "uuid": f"uuid-{key}",
            "name": [{"value-name": "node-name", "value": name}],
            "layer-protocol-name": list(layers),
            "owned-node-edge-point": [],
        }

    def add_port(self, key, port_uuid):
        """Add a port to the node `key` unless it exists, and return a reference to it."""
        if port_uuid not in self.ports:
            self.ports[port_uuid] = {"uuid": port_uuid, "layer-protocol-name": "PHOTONIC_MEDIA"}
            self.nodes[key]["owned-node-edge-point"].append(self.ports[port_uuid])
        return make_port_reference(f"uuid-{key}", port_uuid)

    def add_link(self, uuid, source, target, cable=None, **members):
        """Add a link between the ports "CABLE@SOURCE" and "CABLE@TARGET". By default, CABLE is `uuid`."""
        ends = [self.add_port(key, f"{cable or uuid}@{key}") for key in (source, target)]
        self.links[uuid] = {"uuid": uuid, "layer-protocol-name": ["PHOTONIC_MEDIA"], "node-edge-point": ends}
        self.links[uuid] |= {name.replace("_", "-"): value for name, value in members.items()}

    def add_fibre_pair(self, cable, source, target):
        """Add the unidirectional links "CABLE>" and "CABLE<"."""
        self.add_link(f"{cable}>", source, target, cable, direction="UNIDIRECTIONAL")
        self.add_link(f"{cable}<", target, source, cable, direction="UNIDIRECTIONAL")

    def add_transponder(self, site, key, capacity=None, name=None):
        """Add a transponder with the service interface point "sip-KEY" to the ROADM `site`."""
        self.add_node(key, name or key)
        self.add_link(f"patch-{key}", key, site)
        point = {"uuid": f"sip-{key}", "layer-protocol-name": "PHOTONIC_MEDIA"}
        if capacity:
            qualifier = "tapi-photonic-media:PHOTONIC_LAYER_QUALIFIER_OTSiMC"
            point["supported-cep-layer-protocol-qualifier-instances"] = [
                {"layer-protocol-qualifier": qualifier, "number-of-cep-instances": str(capacity)}
            ]
        self.points[key] = point
        mapping = [{"service-interface-point-uuid": point["uuid"]}]
        self.ports[f"patch-{key}@{key}"]["mapped-service-interface-point"] = mapping

    def set_spectrum(self, port_uuid, supported=C_BAND_GHZ, occupied=(), constraint=None):
        supportable = make_band(*supported) | ({"frequency-constraint": constraint} if constraint else {})
        pool = {"supportable-spectrum": [supportable], "occupied-spectrum": [make_band(*b) for b in occupied]}
        spec = {"spectrum-capability-pac": pool}
        self.ports[port_uuid]["tapi-photonic-media:photonic-media-node-edge-point-spec"] = spec

    def add_end_point(self, port_uuid, end_point):
        end_points = self.ports[port_uuid].setdefault("tapi-connectivity:cep-list", {})
        end_points.setdefault("connection-end-point", []).append(end_point)

    def set_spans(self, port_uuid, *spans):
        """Describe the spans of a port's link in both directions."""
        entries = [{"ots-fiber-span-impairments": span} for span in spans]
        impairments = [
            {"ingress-direction": flag, "impairment-route-entry": entries} for flag in (True, False)
        ]
        spec = {"ots-impairments": impairments}
        self.add_end_point(port_uuid, {"tapi-photonic-media:ots-media-connection-end-point-spec": spec})

    def forbid_forwarding(self, key, *port_uuids):
        group = {
            "uuid": "group",
            "node-edge-point": [self.add_port(key, port_uuid) for port_uuid in port_uuids],
            "rule": [{"forwarding-rule": "tapi-topology:FORWARDING_RULE_CANNOT_FORWARD_ACROSS_GROUP"}],
        }
        self.nodes[key]["node-rule-group"] = [group]

    def build_document(self):
        topology = {"uuid": TOPOLOGY_UUID, "node": [*self.nodes.values()], "link": [*self.links.values()]}
        return {
            "tapi-common:context": {
                "uuid": "context-1",
                "service-interface-point": list(self.points.values()),
                "tapi-topology:topology-context": {"topology": [*self.topologies, topology]},
                "tapi-connectivity:connectivity-context": {"connectivity-service": self.services},
            }
        }

    def write(self, directory):
        return write_json(directory / "context.json", self.build_document())


def make_line_context():
    """Return the line a - b - c with the cables "ab" and "bc", of 80 km each, which support the C band."""
    builder = ContextBuilder("abc")
    for cable in ("ab", "bc"):
        builder.add_fibre_pair(cable, *cable)
        builder.set_spans(f"{cable}@{cable[0]}", {"length": "80"})
        builder.set_spectrum(f"{cable}@{cable[0]}")
    return builder


def list_services(document):
    return document["tapi-common:context"]["tapi-connectivity:connectivity-context"]["connectivity-service"]


def summarise_service(service):
    """Return the SIPs of a service, the UUIDs of its route, and its edges in GHz."""
    points = [end["service-interface-point"]["service-interface-point-uuid"] for end in service["end-point"]]
    (constraint,) = service["topology-constraint"]
    route = [node["node-uuid"] for node in constraint.get("include-node", ())]
    route += [link["link-uuid"] for link in constraint.get("include-link", ())]
    (layer,) = service["end-point"][0]["layer-protocol-constraint"]
    (config,) = layer["tapi-photonic-media:mcg-connectivity-service-end-point-spec"]["mc-spectrum-config-pac"]
    edges_ghz = tuple(int(config["spectrum"][f"{edge}-frequency"]) / 1e9 for edge in ("lower", "upper"))
    return points, route, edges_ghz


class OpenRoadmBuilder:
    """The `openroadm-topology` layer, in which a ROADM is one node for each degree."""

    def __init__(self):
        self.nodes = {}
        self.links = {}

    def add_part(self, node_id, node_type="DEGREE"):
        references = [
            {"network-ref": "clli-network", "node-ref": f"building-{node_id[0]}"},
            {"network-ref": "openroadm-network", "node-ref": node_id[0]},
        ]
        node = {"node-id": node_id, "org-openroadm-common-network:node-type": node_type}
        return self.nodes.setdefault(node_id, node | {"supporting-node": references})

    def add_link_pair(self, first, second, link_type="ROADM-TO-ROADM", attributes=None):
        """Add the links "FIRST>SECOND" and "SECOND>FIRST". A node's first letter is its ROADM."""
        for source, target in ((first, second), (second, first)):
            self.add_part(source)
            self.links[f"{source}>{target}"] = {
                "link-id": f"{source}>{target}",
                "source": {"source-node": source, "source-tp": "TX"},
                "destination": {"dest-node": target, "dest-tp": "RX"},
                "org-openroadm-common-network:link-type": link_type,
                "org-openroadm-common-network:opposite-link": f"{target}>{source}",
                "org-openroadm-network-topology:OMS-attributes": attributes or {},
            }

    def set_frequency_map(self, node_id, data, bit_count, kind="degree"):
        frequency_map = {
            "start-edge-freq": "191.325",
            "freq-map-granularity": "6.25",
            "effective-bits": bit_count,
            "freq-map": base64.b64encode(data).decode(),
        }
        self.nodes[node_id][f"org-openroadm-network-topology:{kind}-attributes"] = {
            "avail-freq-maps": [frequency_map]
        }

    def build_document(self):
        network = {
            "network-id": "openroadm-topology",
            "node": list(self.nodes.values()),
            "ietf-network-topology:link": list(self.links.values()),
        }
        buildings = {"network-id": "clli-network", "node": [{"node-id": "building-a"}]}
        return {"ietf-network:networks": {"network": [buildings, network]}}

    def write(self, directory):
        return write_json(directory / "openroadm.json", self.build_document())


def make_span(loss_db, *segments):
    """Return a span whose `segments` are pairs of an SRLG and a length in metres."""
    entries = [
        {"SRLG-Id": srlg, "SRLG-length": str(length), "fiber-type": "smf"} for srlg, length in segments
    ]
    return {"spanloss-current": str(loss_db), "engineered-spanloss": "30", "link-concatenation": entries}
