"""An independent check of the rejections that a solver states as proven.

A rejection is confirmed if a relaxation of its request is infeasible because of the stated cause: some set of
constraints can be met, but not together with the constraints of that cause. The relaxation gives each
function a set of candidate hosts, and narrows the sets one constraint at a time. It ignores `apart`, the
disjointness of backups and the optical layer, so it confirms no rejection for those.
"""

from collections.abc import Collection, Mapping
from heapq import heapify, heappop, heappush
from itertools import pairwise

from slicewave.network.topology import Topology
from slicewave.placement.constraints import Chain, merge_groups
from slicewave.placement.requests import Function, Request, VirtualLink
from slicewave.placement.verification.decision_checker import (
    LATENCY_DECIMALS,
    Record,
    Resource,
    compute_processing_time,
)
from slicewave.placement.verification.verifier import Verifier
from slicewave.quantities import units_down, units_up

_LINK_CAUSES = frozenset(["disconnected", "bandwidth", "latency"])
# If a request would fit once running slices released a resource, its cause must be that resource instead.
_LOAD_INDEPENDENT_CAUSES = frozenset(["hosts", "disconnected", "latency"])


class RejectionChecker:
    """Checks rejections against the state of a verifier.

    Args:
        topology: The network.
        verifier: The verifier that follows the run.
        has_link_bandwidth: Whether links have a bandwidth, which they do not if lightpaths carry the slices.
    """

    def __init__(self, topology: Topology, verifier: Verifier, has_link_bandwidth: bool) -> None:
        self._verifier = verifier
        self._capacities = Verifier(topology).residual
        self._link_causes = _LINK_CAUSES if has_link_bandwidth else _LINK_CAUSES - {"bandwidth"}

    def is_confirmed(self, request: Request, decision: Record) -> bool:
        """Return whether the proof and the cause of the verifier's latest `decision` are confirmed."""
        cause = decision.get("cause")
        if decision.get("proven") is not True or not isinstance(cause, str):
            return False
        resource_names = {name for function in request.functions for name in function.resources}
        node_causes = {"hosts", *resource_names}
        all_causes = node_causes | self._link_causes
        stated_causes = {cause} if cause in all_causes else set(cause.split("+"))
        if not stated_causes <= all_causes:
            return False
        relaxation = self._build_relaxation(request, cause, is_impossible=bool(decision.get("impossible")))
        # A lack of bandwidth or of a fast path presupposes a path. The cheapest checks come first.
        connectivity = {"disconnected"} if cause in _LINK_CAUSES else set()
        stages = [{"hosts"} | connectivity, node_causes | connectivity]
        if cause != "hosts":  # allowed hosts take part in most conflicts on links, but are not their cause
            stages.append(all_causes)
        for causes in stages:
            if not relaxation.is_feasible(causes | stated_causes):
                return relaxation.is_feasible(causes - stated_causes)
        return False

    def _build_relaxation(self, request: Request, cause: str, is_impossible: bool) -> "_Relaxation":
        """Return `request` on the network for which the rejection claims to hold."""
        verifier = self._verifier
        if is_impossible:
            return _Relaxation(verifier, request, self._capacities, unavailable=())
        residual = verifier.residual
        if cause in _LOAD_INDEPENDENT_CAUSES:
            residual = self._capacities
        elif verifier.resize_target is not None:
            usage = verifier.resize_target.usage
            residual = residual | {resource: residual[resource] + usage[resource] for resource in usage}
        return _Relaxation(verifier, request, residual, verifier.unavailable)


class _Relaxation:
    """One request on given residual capacities. A cause names the constraints of one kind."""

    def __init__(
        self,
        verifier: Verifier,
        request: Request,
        residual: Mapping[Resource, int],
        unavailable: Collection[Resource],
    ) -> None:
        self._checker = verifier.checker
        self._request = request
        self._residual = residual
        self._unavailable = unavailable
        self._components: dict[int, list[set[str]]] = {}  # by the residual bandwidth that a link must have

    def is_feasible(self, causes: Collection[str]) -> bool:
        """Return False if it is certain that no placement meets the constraints of `causes`."""
        candidates = self._list_candidates(causes)
        if not all(candidates.values()):
            return False
        if not _LINK_CAUSES.isdisjoint(causes) and not self._narrow_by_links(candidates, causes):
            return False
        chains = self._request.chains if "latency" in causes else ()
        if not all(self._can_meet_chain(chain, candidates, causes) for chain in chains):
            return False
        return not self._needs_distinct_hosts(causes) or _has_distinct_hosts(candidates)

    def _needs_distinct_hosts(self, causes: Collection[str]) -> bool:
        return "hosts" in causes and not self._request.share_nodes and not self._request.together

    def _list_candidates(self, causes: Collection[str]) -> dict[str, set[str]]:
        """Return the ids of the nodes that could host each function with its `together` group alone."""
        functions = {function.id: function for function in self._request.functions}
        candidates = {}
        for id, group_ids in merge_groups(list(functions), self._request.together).items():
            nodes = self._list_group_hosts([functions[member] for member in group_ids], causes)
            if "bandwidth" in causes and self._needs_distinct_hosts(causes):
                links = [link for link in self._request.links if id in (link.source, link.target)]
                units = sum(units_up(link.mean_bandwidth) * (2 if link.protected else 1) for link in links)
                nodes = [node for node in nodes if self._sum_residual_bandwidth(node) >= units]
            candidates[id] = set(nodes)
        return candidates

    def _list_group_hosts(self, group: list[Function], causes: Collection[str]) -> list[str]:
        nodes = list(self._checker.nodes)
        if "hosts" in causes:
            nodes = [node for node in nodes if (node, "cpu") not in self._unavailable]
            for function in group:
                if function.hosts:
                    nodes = [node for node in nodes if self._checker.is_allowed_host(function.hosts, node)]
        for name in {name for function in group for name in function.resources if name in causes}:
            units = sum(units_up(function.resources.get(name, 0)) for function in group)
            nodes = [node for node in nodes if self._residual.get((node, name), 0) >= units]
        return nodes

    def _sum_residual_bandwidth(self, node: str) -> int:
        return sum(self._residual[id] for id in self._checker.neighbours[node] if id not in self._unavailable)

    def _narrow_by_links(self, candidates: dict[str, set[str]], causes: Collection[str]) -> bool:
        """Remove the candidates that cannot reach one of a linked function. Return False if none is left."""
        has_changed = True
        while has_changed:
            has_changed = False
            for link in self._request.links:
                for tail, head in ((link.source, link.target), (link.target, link.source)):
                    reachable = self._find_reachable(candidates[tail], link, causes)
                    has_changed |= not candidates[head] <= reachable
                    candidates[head] &= reachable
                    if not candidates[head]:
                        return False
        return True

    def _find_reachable(self, start_nodes: set[str], link: VirtualLink, causes: Collection[str]) -> set[str]:
        """Return the nodes that `link` could join to one of `start_nodes`."""
        if "latency" in causes and link.max_latency_ms is not None:
            max_latency = units_down(link.max_latency_ms)
            return set(self._find_latencies(dict.fromkeys(start_nodes, 0.0), link, causes, max_latency))
        reachable = set()
        for component in self._get_components(_get_min_residual(link, causes)):
            if origins := component & start_nodes:
                is_only_origin_excluded = len(origins) == 1 and self._needs_distinct_hosts(causes)
                reachable |= component - origins if is_only_origin_excluded else component
        return reachable

    def _get_components(self, min_residual: int) -> list[set[str]]:
        """Return the connected components of the working links that have `min_residual`."""
        if min_residual not in self._components:
            components = []
            unvisited = set(self._checker.nodes)
            while unvisited:
                nodes = [unvisited.pop()]
                for node in nodes:  # breadth first, so the list grows during the loop
                    for _, neighbour in self._list_arcs(node, min_residual):
                        if neighbour in unvisited:
                            unvisited.remove(neighbour)
                            nodes.append(neighbour)
                components.append(set(nodes))
            self._components[min_residual] = components
        return self._components[min_residual]

    def _can_meet_chain(self, chain: Chain, candidates: dict[str, set[str]], causes: Collection[str]) -> bool:
        links = {(link.source, link.target): link for link in self._request.links}
        processing_time = float(compute_processing_time(chain, self._request))
        latencies = dict.fromkeys(candidates[chain.through[0]], processing_time)
        for tail, head in pairwise(chain.through):
            link = links.get((tail, head)) or links[head, tail]
            reached = self._find_latencies(latencies, link, causes, units_down(chain.max_latency_ms))
            latencies = {node: reached[node] for node in candidates[head] if node in reached}
        return bool(latencies)

    def _find_latencies(
        self,
        start_latencies: Mapping[str, float],
        link: VirtualLink,
        causes: Collection[str],
        max_latency: int,
    ) -> dict[str, float]:
        """Return the latency from a start node to each node within `max_latency`, on links that fit `link`.

        If functions need distinct hosts, a node is reached only from another start node. This is Dijkstra's
        algorithm with up to two labels per node, from different start nodes.
        """
        is_distinct = self._needs_distinct_hosts(causes)
        min_residual = _get_min_residual(link, causes)
        origins: dict[str, list[str]] = {node: [] for node in self._checker.nodes}
        latencies: dict[str, float] = {}
        heap = [(latency, node, node) for node, latency in start_latencies.items()]
        heapify(heap)
        while heap and round(heap[0][0], LATENCY_DECIMALS) <= max_latency:
            latency, node, origin = heappop(heap)
            if origin in origins[node] or len(origins[node]) > is_distinct:
                continue
            origins[node].append(origin)
            if not is_distinct or origin != node:
                latencies.setdefault(node, latency)
            for link_latency, neighbour in self._list_arcs(node, min_residual):
                if len(origins[neighbour]) <= is_distinct:
                    heappush(heap, (latency + link_latency, neighbour, origin))
        return latencies

    def _list_arcs(self, node: str, min_residual: int) -> list[tuple[float, str]]:
        """Return the latency and the other end of each working link of `node` that has `min_residual`."""
        return [
            (self._checker.link_latency[link_id], neighbour)
            for link_id, neighbour in self._checker.neighbours[node].items()
            if self._residual[link_id] >= min_residual and link_id not in self._unavailable
        ]


def _get_min_residual(link: VirtualLink, causes: Collection[str]) -> int:
    return units_up(link.mean_bandwidth) if "bandwidth" in causes else 0


def _has_distinct_hosts(candidates: Mapping[str, set[str]]) -> bool:
    """Return whether each function can have one of its `candidates` to itself."""
    import networkx as nx  # slow to import

    # A function with a candidate for every function is left one, whatever the others take. The
    # others are wrapped in tuples, since a function and a node may have the same id.
    scarce_functions = [(id,) for id, nodes in candidates.items() if len(nodes) < len(candidates)]
    edges = [(function, node) for function in scarce_functions for node in candidates[function[0]]]
    matching = nx.bipartite.maximum_matching(nx.from_edgelist(edges), top_nodes=scarce_functions)
    return all(function in matching for function in scarce_functions)
