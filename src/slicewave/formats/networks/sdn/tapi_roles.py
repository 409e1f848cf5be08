"""Which nodes of a T-API context are transponders or amplifiers. The model has no type of node."""

import re
from collections.abc import Collection

from slicewave.formats.networks.fields import Notes
from slicewave.formats.networks.sdn.tapi_graph import TapiGraph
from slicewave.formats.networks.sdn.tapi_values import (
    PHOTONIC_LAYER,
    get_name,
    parse_latency_ms,
    read_span_fields,
)
from slicewave.formats.parsing.yang import YangData

_ROADM_WORD = re.compile(r"(?i)roadm")
_TRANSPONDER_WORD = re.compile(r"(?i)transceiver|ponder|[xt]pdr|(?<![a-z])trx(?![a-z])")
_AMPLIFIER_TYPE = re.compile(r"(?i)ila|ola|edfa|amplifier")
_EQUIPMENT_PATH = ("equipment", "actual-equipment", "common-equipment-properties")


class NodeRoles:
    """Classifies the nodes of `graph` by their names, layers and links, and by the equipment in `context`."""

    def __init__(self, context: YangData, graph: TapiGraph) -> None:
        self._graph = graph
        types_by_device = {
            device.get_text("uuid"): [
                entry.get_text("equipment-type-name") for entry in device.get_list(*_EQUIPMENT_PATH)
            ]
            for device in context.get_list("physical-context", "device")
        }
        self._types: dict[str, list[str]] = {}  # by node UUID
        for uuid, node in graph.nodes.items():
            names = node.get_list("name")
            types = [name.get_text("value") for name in names if "TYPE" in name.get_identity("value-name")]
            for device in node.get_list("device-supports-node", "supporting-device"):
                types += types_by_device.get(device.get_text("device-uuid"), [])
            self._types[uuid] = list(filter(None, types))

    def is_amplifier(self, uuid: str) -> bool:
        """Return whether the node `uuid` has types, and all of them are those of amplifiers."""
        return bool(self._types[uuid]) and all(map(_AMPLIFIER_TYPE.fullmatch, self._types[uuid]))

    def is_declared_transponder(self, uuid: str) -> bool:
        """Return whether the types or the name of the node `uuid` are those of a transponder."""
        return self._has_word(uuid, _TRANSPONDER_WORD) and not self._has_word(uuid, _ROADM_WORD)

    def find_transponder_hosts(self, end_uuids: Collection[str]) -> dict[str, str]:
        """Return the node that each transponder is patched to, by the transponder's UUID.

        Args:
            end_uuids: The nodes that have photonic service interface points.
        """
        neighbours = {uuid: self._find_patched_neighbour(uuid) for uuid in self._graph.nodes}
        candidates = {uuid for uuid in self._graph.nodes if not self._has_word(uuid, _ROADM_WORD)}
        transponders = {
            uuid for uuid in candidates if self.is_declared_transponder(uuid) or self._has_digital_layer(uuid)
        }
        # Where services end only at patched leaves, those are the transponders, whatever their names.
        if not transponders and all(neighbours.get(uuid) for uuid in end_uuids):
            transponders = candidates.intersection(end_uuids)
        return {
            uuid: host for uuid in transponders if (host := neighbours[uuid]) and host not in transponders
        }

    def _has_word(self, uuid: str, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.search, [*self._types[uuid], get_name(self._graph.nodes[uuid])]))

    def _has_digital_layer(self, uuid: str) -> bool:
        return bool(set(self._graph.nodes[uuid].get_identities("layer-protocol-name")) - {PHOTONIC_LAYER})

    def _find_patched_neighbour(self, uuid: str) -> str | None:
        """Return a node's only neighbour, if no link to it states a length or a latency."""
        links = self._graph.links_by_node[uuid]
        neighbours = {port.node for link in links for port in link.ports} - {uuid}
        if len(neighbours) != 1:
            return None
        for link in links:
            ports = (self._graph.ports[port] for port in link.ports)
            if read_span_fields(ports)["length_km"] or parse_latency_ms(link.data, Notes()):
                return None
        return neighbours.pop()
