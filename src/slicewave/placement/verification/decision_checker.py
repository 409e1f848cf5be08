"""The checks of one decision that need no state: whether its hosts and paths satisfy its request."""

import math
from collections.abc import Mapping
from itertools import combinations, pairwise
from typing import Any, NoReturn, cast
from unicodedata import normalize

from slicewave.core.errors import VerificationError
from slicewave.network.topology import FIBRE_US_PER_KM, Link, Topology
from slicewave.placement.constraints import Chain
from slicewave.placement.requests import Request, VirtualLink
from slicewave.quantities import units_down, units_up

Record = Mapping[str, Any]  # a decision, an entry of its "paths", or an event, in JSON form
Resource = tuple[str, str] | str  # (node id, resource name), or a link id

# A latency is a whole number of picoseconds. Rounding a sum of units to this removes floating-point error.
LATENCY_DECIMALS = 3


class DecisionChecker:
    """Checks accepted decisions against their requests and one topology, ignoring capacities and failures.

    It checks paths of links. Another transport overrides `compute_latency`, `_check_path` and
    `_get_bandwidth`.

    Attributes:
        nodes: The nodes, by id.
        neighbours: For each node id, the id of the node at the other end of each incident link id.
        link_latency: The latency of each link id in units, or infinity if it is unknown.
    """

    def __init__(self, topology: Topology) -> None:
        self.nodes = {node.id: node for node in topology.nodes}
        self.neighbours: dict[str, dict[str, str]] = {id: {} for id in self.nodes}
        for link in topology.links:
            self.neighbours[link.source][link.id] = link.target
            self.neighbours[link.target][link.id] = link.source
        self.link_latency = {link.id: _compute_link_latency(link) for link in topology.links}
        self._node_names = dict(zip(self.nodes, topology.node_names, strict=True))
        self._srlgs = {link.id: link.srlg for link in topology.links if link.srlg}

    def check_placement(
        self, request: Request, decision: Record, require_backups: bool
    ) -> dict[Resource, int]:
        """Check the hosts and paths of an accepted decision.

        Args:
            request: The request that was decided.
            decision: The decision.
            require_backups: Whether every protected link must have a backup. A failure may have removed one.

        Returns:
            The amount of each resource that the decision reserves, in units.

        Raises:
            VerificationError: The decision violates a constraint of `request`.
        """
        hosts = decision["hosts"]
        paths = decision["paths"]
        if len(hosts) != len(request.functions) or len(paths) != len(request.links):
            raise_violation(
                f"the decision needs one host for each function and one path for each link, but has "
                f"{len(hosts)} hosts and {len(paths)} paths"
            )
        usage: dict[Resource, int] = {}
        for id, resources, allowed_hosts, _ in request.functions:
            host = hosts[id]
            if host not in self.nodes or (allowed_hosts and not self.is_allowed_host(allowed_hosts, host)):
                raise_violation(f"{host} is not an allowed host of {id}")
            for name, amount in resources.items():
                usage[host, name] = usage.get((host, name), 0) + units_up(amount)
        self._check_affinity(request, hosts)
        for virtual_link, path in zip(request.links, paths, strict=True):
            source = virtual_link.source
            target = virtual_link.target
            protected = virtual_link.protected
            if path["source"] != source or path["target"] != target:
                raise_violation(f"the path of {source} - {target} is missing, or out of order")
            links = path["links"]
            self._check_route(virtual_link, path, hosts, is_backup=False)
            if protected and (require_backups or path["backup_links"] is not None):
                backup_links = path["backup_links"]
                if backup_links is None or set(links) & set(backup_links):
                    raise_violation(f"{source} - {target} needs a backup that shares no link with its path")
                self._check_route(virtual_link, path, hosts, is_backup=True)
                links = links + backup_links
            elif path.get("backup") is not None or ("backup" in path and not protected):
                raise_violation(f"{source} - {target} has a backup that is not reserved")
            if self._srlgs or "shared_srlgs" in path:
                self._check_shared_srlgs(path)
            bandwidth_units = units_up(self._get_bandwidth(virtual_link))
            for link in links:
                usage[link] = usage.get(link, 0) + bandwidth_units
        if request.chains:
            self._check_chains(request, paths)
        return usage

    def compute_latency(self, path: Record, is_backup: bool = False) -> float:
        """Return the latency of the working path or the backup of an entry of "paths", in units.

        It is 0 for a backup that does not exist, and infinite if the latency of a link is unknown.
        """
        links = (path.get("backup_links") or ()) if is_backup else path["links"]
        return sum(map(self.link_latency.__getitem__, links))

    def compute_worst_latency(self, path: Record) -> float:
        """Return the latency that counts against a bound: that of the slower of the path and its backup."""
        latency = self.compute_latency(path)
        if path.get("backup_links"):
            return max(latency, self.compute_latency(path, is_backup=True))
        return latency

    def find_shared_srlgs(self, path: Record) -> list[str]:
        """Return the sorted SRLGs that contain a link of `path` and a link of its backup."""
        backup_srlgs = {name for link in path.get("backup_links") or () for name in self._srlgs.get(link, ())}
        working_srlgs = {name for link in path["links"] for name in self._srlgs.get(link, ())}
        return sorted(backup_srlgs & working_srlgs)

    def _check_shared_srlgs(self, path: Record) -> None:
        """Check that `path` declares its shared SRLGs. The verifier decides whether it may have any."""
        shared_srlgs = self.find_shared_srlgs(path)
        declared_srlgs = path.get("shared_srlgs", [])
        if shared_srlgs != declared_srlgs:
            raise_violation(
                f"the path and the backup of {path['source']} - {path['target']} share the SRLGs "
                f"{shared_srlgs}, but its shared_srlgs is {declared_srlgs}"
            )

    def _get_bandwidth(self, virtual_link: VirtualLink) -> float:
        """Return the bandwidth that `virtual_link` uses on each link of its paths."""
        bandwidth = virtual_link.bandwidth
        if virtual_link.reverse_bandwidth is not None or isinstance(bandwidth, tuple):
            raise_violation("a bandwidth by direction or by period needs the transport lightpaths")
        return cast("float", bandwidth)

    def _check_route(self, virtual_link: VirtualLink, path: Record, hosts: Record, is_backup: bool) -> None:
        """Check the working path or the backup of the entry `path`, and its latency."""
        self._check_path(path, hosts, is_backup)
        max_latency_ms = virtual_link.max_latency_ms
        if max_latency_ms is not None and self.compute_latency(path, is_backup) > units_down(max_latency_ms):
            raise_path_violation(path, is_backup, f"exceeds max_latency_ms={max_latency_ms}")

    def _check_path(self, path: Record, hosts: Record, is_backup: bool) -> None:
        """Check that the working path or the backup of the entry `path` joins its hosts without a loop."""
        node = hosts[path["source"]]
        visited = [node]
        for link in path["backup_links" if is_backup else "links"]:
            node = self.neighbours[node].get(link)
            if node is None or node in visited:
                raise_path_violation(path, is_backup, f"has a gap or a loop at link {link}")
            visited.append(node)
        if node != hosts[path["target"]] or visited != path["backup" if is_backup else "path"]:
            raise_path_violation(path, is_backup, "does not join their hosts along its links")

    def _check_affinity(self, request: Request, hosts: Record) -> None:
        """Check `together`, `share_nodes` and `apart`."""
        merged_groups: list[set[str]] = []
        for ids in request.together:
            if len({hosts[id] for id in ids}) > 1:
                raise_violation(f"{' and '.join(ids)} are not together")
            overlapping = [group for group in merged_groups if not group.isdisjoint(ids)]
            merged_groups = [group for group in merged_groups if group not in overlapping]
            merged_groups.append(set(ids).union(*overlapping))
        required_node_count = len(hosts) - sum(len(group) - 1 for group in merged_groups)
        if not request.share_nodes and len(set(hosts.values())) < required_node_count:
            raise_violation("two functions share a node, but share_nodes is false")
        for ids, attribute in request.apart:
            zones = [
                hosts[id] if attribute is None else self.nodes[hosts[id]].get_attribute(attribute)
                for id in ids
            ]
            if None in zones or any(first == second for first, second in combinations(zones, 2)):
                raise_violation(f"{' and '.join(ids)} are not apart by {attribute or 'node'}")

    def _check_chains(self, request: Request, paths: list[Record]) -> None:
        for chain in request.chains:
            link_latency = sum(map(self.compute_worst_latency, list_chain_paths(chain, paths)))
            latency = round(link_latency, LATENCY_DECIMALS) + compute_processing_time(chain, request)
            if latency > units_down(chain.max_latency_ms):
                raise_violation(f"{chain} exceeds max_latency_ms={chain.max_latency_ms}")

    def is_allowed_host(self, allowed_hosts: tuple[str, ...], host: str) -> bool:
        """Return whether `host` is in `allowed_hosts`, which are ids, labels, tags or display names."""
        node = self.nodes[host]
        labels = {normalize("NFC", label) for label in (node.label or "", self._node_names[host], *node.tags)}
        names = (name if name in self.nodes else normalize("NFC", name) for name in allowed_hosts)
        return any(name == host if name in self.nodes else name in labels for name in names)


def list_chain_paths(chain: Chain, paths: list[Any]) -> list[Any]:
    """Return the entry of `paths` for each step of `chain`: in the step's direction, or else in reverse."""
    by_endpoints = {(path["source"], path["target"]): path for path in paths}
    steps = pairwise(chain.through)
    return [by_endpoints.get((tail, head)) or by_endpoints[head, tail] for tail, head in steps]


def compute_processing_time(chain: Chain, request: Request) -> int:
    """Return the total `processing_ms` of the functions of `chain`, which belongs to `request`, in units."""
    processing_ms = {function.id: function.processing_ms for function in request.functions}
    return sum(units_up(processing_ms[id]) for id in chain.through)


def _compute_link_latency(link: Link) -> float:
    """Return the latency of `link` in units, or infinity if it is unknown."""
    if link.latency_ms is not None:
        return units_up(link.latency_ms)
    return math.inf if link.length_km is None else units_up(link.length_km) * FIBRE_US_PER_KM / 1000


def raise_path_violation(path: Record, is_backup: bool, violation: str) -> NoReturn:
    """Raise a VerificationError that names the working path or the backup of the entry `path`."""
    role = "backup" if is_backup else "path"
    raise_violation(f"the {role} of {path['source']} - {path['target']} {violation}")


def raise_violation(message: str) -> NoReturn:
    """Raise a VerificationError that is not chained to the exception being handled."""
    raise VerificationError(message) from None
