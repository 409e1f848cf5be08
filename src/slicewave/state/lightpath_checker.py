"""The checks of one decision on lightpaths that need no state: the form and the latency of its routes."""

import math

from slicewave.grooming.plan import Lightpath, Route
from slicewave.grooming.verification.topology_index import TopologyIndex
from slicewave.network.latency import PICOSECONDS_PER_NANOSECOND
from slicewave.network.topology import Topology
from slicewave.placement.requests import VirtualLink
from slicewave.placement.verification.decision_checker import DecisionChecker, Record, raise_path_violation
from slicewave.quantities import UNIT, format_units

# The keys of an entry of "paths" that hold a route's lightpaths, nodes and links.
_WORKING_KEYS = ("lightpaths", "path", "links")
_BACKUP_KEYS = ("backup_lightpaths", "backup", "backup_links")


class LightpathChecker(DecisionChecker):
    """Checks decisions whose virtual links are routed on lightpaths.

    It checks that a route's nodes and links are those of its lightpaths. The verifier of plans then checks
    the lightpaths themselves.

    Args:
        topology: The network.
        topology_index: The view of it that the verifier of plans has, for the delays of links and routers.
    """

    def __init__(self, topology: Topology, topology_index: TopologyIndex) -> None:
        super().__init__(topology)
        self._router_delay_ps = topology_index.router_delay
        self._link_delays_ps = {
            id: link.delay if self.link_latency[id] < math.inf else math.inf
            for id, link in topology_index.links.items()
        }
        self.link_latency = {
            id: delay_ps / PICOSECONDS_PER_NANOSECOND for id, delay_ps in self._link_delays_ps.items()
        }

    def compute_latency(self, path: Record, is_backup: bool = False) -> float:
        """Return the delay of a route's fibres, and of the router between each two of its lightpaths."""
        lightpaths_key, _, links_key = _BACKUP_KEYS if is_backup else _WORKING_KEYS
        lightpaths = path.get(lightpaths_key)
        if not lightpaths:
            return 0
        fibre_delay_ps = sum(map(self._link_delays_ps.__getitem__, path[links_key]))
        router_delay_ps = (len(lightpaths) - 1) * self._router_delay_ps
        return (fibre_delay_ps + router_delay_ps) / PICOSECONDS_PER_NANOSECOND

    def _get_bandwidth(self, virtual_link: VirtualLink) -> float:
        return virtual_link.mean_bandwidth

    def _check_path(self, path: Record, hosts: Record, is_backup: bool) -> None:
        lightpaths_key, nodes_key, links_key = _BACKUP_KEYS if is_backup else _WORKING_KEYS
        nodes = [hosts[path["source"]]]
        links = []
        for lightpath in path[lightpaths_key]:
            lightpath_nodes = list(lightpath["path"])
            if lightpath_nodes[:1] != nodes[-1:]:
                raise_path_violation(path, is_backup, f"has no lightpath that starts at {nodes[-1]}")
            nodes += lightpath_nodes[1:]
            links += lightpath["links"]
        if nodes[-1] != hosts[path["target"]] or (nodes[0] == nodes[-1] and path[lightpaths_key]):
            raise_path_violation(path, is_backup, "does not join their hosts without a loop")
        if nodes != path[nodes_key] or links != path[links_key]:
            raise_path_violation(path, is_backup, "lists other nodes or links than its lightpaths have")
        if not is_backup:
            self._check_stated_latency(path)
            if path.get("backup_lightpaths") is not None and path.get("backup") is None:
                raise_path_violation(path, is_backup, "has backup_lightpaths, but no backup")

    def _check_stated_latency(self, path: Record) -> None:
        """Check "latency_ms" to within one unit. It is null if the latency of a link is unknown."""
        latency = self.compute_latency(path)
        stated_ms = path["latency_ms"]
        if stated_ms is None and latency == math.inf:
            return
        if stated_ms is None or abs(stated_ms * UNIT - latency) > 1:
            actual = "an unknown latency" if latency == math.inf else f"{format_units(round(latency))} ms"
            raise_path_violation(path, False, f"has {actual}, but its latency_ms is {stated_ms}")


def parse_route(records: list[Record] | None) -> Route:
    """Return the duplex lightpaths of a route in JSON, each in canonical form.

    Raises:
        KeyError, TypeError: A record is malformed.
    """
    route = []
    for record in records or ():
        wavelength = record["wavelength"]
        if type(wavelength) is not int:
            raise TypeError(f"wavelength must be an integer, got {wavelength!r:.60}")
        lightpath = Lightpath(wavelength, tuple(record["path"]), tuple(record["links"]), record["mode"])
        route.append(lightpath.canonicalise(one_way=False))
    return tuple(route)
