"""The topology as operators see it: with display names, a layout, and an id that changes with it."""

import hashlib
from functools import cached_property

from slicewave.core.text_format import truncate_names
from slicewave.network.topology import Link, Node
from slicewave.service.controller import Controller
from slicewave.service.responses import Document, encode_json

_MAX_LABEL_LENGTH = 22  # characters of a node's label on the map
# These are listed only where they differ from their defaults.
_OPTIONAL_FIELDS = ("router", "roadm", "add_drop_banks", "loss_db", "loss_db_per_km", "fibre_type")


class Overview:
    """Builds the body of /v1/network for the controller's current configuration.

    Attributes:
        config: That configuration. A change of the network replaces it, and needs a new Overview.
        network_id: A hash that survives a restart, and changes if a client's copy of /v1/network is stale.
    """

    def __init__(self, controller: Controller) -> None:
        config = controller.setup
        topology = config.topology
        self.config = config
        self._settings = {
            "name": topology.name,
            "solvers": {f"{kind}s": config.get_solver_name(kind) for kind in config.solvers},
            "transport": controller.state.transport,
            "periods": controller.periods,
            "wavelengths": topology.wavelengths,
            "wavelength_gbps": topology.wavelength_gbps,
            "has_wide_channels": any(mode.slots > 1 for mode in config.rules.modes),
        }
        description = repr((self._settings, topology.nodes, topology.links, config.rules.to_stored()))
        self.network_id = hashlib.blake2b(description.encode(), digest_size=8).hexdigest()

    @cached_property
    def network_json(self) -> bytes:
        """The body of /v1/network: the topology, with the coordinates at which to draw it."""
        from slicewave.network.drawing import compute_drawing  # loads SciPy, which is slow

        topology = self.config.topology
        points, curves = compute_drawing(topology)
        names = topology.node_names
        short_names = truncate_names(names, _MAX_LABEL_LENGTH)
        nodes = [
            _describe_element(node)
            | {"resources": dict(node.resources), "name": name, "short_name": short_name, "drawn_at": point}
            for node, name, short_name, point in zip(
                topology.nodes, names, short_names, points.tolist(), strict=True
            )
        ]
        control_points = curves[:, 1].tolist()
        links = [
            _describe_element(link)
            | {"name": topology.get_link_name(link.id), "drawn_towards": control_point}
            for link, control_point in zip(topology.links, control_points, strict=True)
        ]
        return encode_json({"id": self.network_id, **self._settings, "nodes": nodes, "links": links})


def _describe_element(element: Node | Link) -> Document:
    return {
        name: value
        for name, value in element._asdict().items()
        if name not in _OPTIONAL_FIELDS or value is not element._field_defaults[name]
    }
