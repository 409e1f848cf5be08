"""The routes of a slice on lightpaths, and their form in decisions.jsonl."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from slicewave.grooming.plan import Lightpath, Route
from slicewave.grooming.state.optical_layer import CarriedFlow
from slicewave.network.events import Record
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import Placement

LINK_FLOW_PREFIX = "slice:"  # of the id of each optical flow that carries a virtual link


class LinkRoute(NamedTuple):
    """The lightpaths of one virtual link, from the host of its source to the host of its target.

    Attributes:
        route: The working route. It is empty if both functions are on one node, or a failure has just cut it.
        backup: The shared backup of a protected link, if it has one.
        switched: Whether `route` was the backup until a failure, which exempts it from the detour limit.
    """

    route: Route = ()
    backup: Route = ()
    switched: bool = False


NO_ROUTE = LinkRoute()


class RoutedPlacement(Placement):
    """A placement on lightpaths. Its `hops` and `path` give the fibre links that `routes` cross.

    `LightpathPlacementState.build_placement` creates one. Kernels take its `to_kernel_layout()`.

    Attributes:
        routes: The lightpaths of each virtual link of the request.
    """

    routes: tuple[LinkRoute, ...]

    def list_lightpaths(self) -> list[Lightpath]:
        """Return each lightpath that a working route or a backup uses, once."""
        lightpaths = [lightpath for route, backup, _ in self.routes for lightpath in route + backup]
        return list(dict.fromkeys(lightpaths))


def format_link_flow_id(slice_id: str | int, link_index: int) -> str:
    """Return the id of the optical flow that carries the virtual link `link_index` of a slice."""
    return f"{LINK_FLOW_PREFIX}{slice_id}:{link_index}"


def parse_link_flow_id(flow_id: str) -> tuple[str, int] | None:
    """Return the slice id and the link index of a virtual link's flow, or None for any other flow."""
    if not flow_id.startswith(LINK_FLOW_PREFIX):
        return None
    slice_id, _, link_index = flow_id.removeprefix(LINK_FLOW_PREFIX).rpartition(":")
    return slice_id, int(link_index)


def describe_route(route: Route, source: str) -> list[Record]:
    """Return the lightpaths of `route` as JSON values, each in the direction away from the node `source`."""
    records = []
    node = source
    for wavelength, path, links, mode in route:
        step = 1 if path[0] == node else -1
        nodes = list(path[::step])
        records.append({"path": nodes, "links": list(links[::step]), "wavelength": wavelength, "mode": mode})
        node = nodes[-1]
    return records


def parse_route(records: Sequence[Mapping[str, Any]] | None) -> Route:
    """Return the route of duplex lightpaths that `describe_route` gave as `records`."""
    lightpaths = (
        Lightpath(record["wavelength"], tuple(record["path"]), tuple(record["links"]), record["mode"])
        for record in records or ()
    )
    return tuple(lightpath.canonicalise(one_way=False) for lightpath in lightpaths)


def describe_carried_flow(topology: Topology, carried: CarriedFlow) -> Record:
    """Return the routes of a flow that shares the lightpaths with slices, as in events.jsonl."""
    flow = carried.flow
    source = topology.nodes[topology.find_node(flow.source)].id
    backup_source = topology.nodes[topology.find_node(flow.backup_source or flow.source)].id
    record = {
        "id": flow.id,
        "lightpaths": describe_route(carried.route, source),
        "backup_lightpaths": describe_route(carried.backup, backup_source) or None,
        "switched": carried.switched,
    }
    if carried.shared_risks:
        record["shared_risks"] = [risk._asdict() for risk in carried.shared_risks]
    return record
