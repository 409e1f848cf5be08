"""Routing on a fixed list of k shortest paths, as Virne does, to measure what that restriction costs."""

from functools import lru_cache
from itertools import islice, pairwise

from slicewave.jit import IntArray
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Request
from slicewave.placement.state.rejections import explain_unrouted_link
from slicewave.placement.state.substrate_state import Outcome, PlacementState

_MAX_CACHED_NODE_PAIRS = 100_000  # more saves path searches on a large network, and takes memory

_Hop = list[int]  # the indices of the parallel links between two nodes


class KPathRouter:
    """Routes each virtual link on the first that fits of the `k` minimum-hop paths of the empty network."""

    def __init__(self, state: PlacementState, k: int) -> None:
        import networkx as nx  # slow to import, and only this option needs it

        self._state = state
        graph: nx.Graph[int] = nx.empty_graph(len(state.topology.nodes))
        for link, (source, target) in enumerate(state.link_ends.tolist()):
            graph.add_edge(source, target)
            graph[source][target].setdefault("links", []).append(link)

        def find_paths(start: int, goal: int) -> list[list[_Hop]]:
            if not nx.has_path(graph, start, goal):
                return []
            paths = islice(nx.shortest_simple_paths(graph, start, goal), k)
            return [[graph[tail][head]["links"] for tail, head in pairwise(path)] for path in paths]

        self._find_paths = lru_cache(_MAX_CACHED_NODE_PAIRS)(find_paths)

    def route(self, request: Request, hosts: list[int]) -> Outcome:
        """Return the placement of `request` on the node indices `hosts`, or a rejection."""
        demand = self._state.get_demand(request)
        residual = self._state.substrate.link_free.copy()
        paths = []
        for virtual_link, bandwidth in enumerate(demand.bandwidth):
            start = hosts[demand.source[virtual_link]]
            goal = hosts[demand.target[virtual_link]]
            path = self._find_first_fit(start, goal, residual, bandwidth, demand.max_latency[virtual_link])
            if path is None:
                rejection = self._state.reject(request)
                return rejection if rejection.proven else explain_unrouted_link(request.links[virtual_link])
            residual[path] -= bandwidth
            paths.append(path)
        return Placement.of(hosts, paths)

    def _find_first_fit(
        self, start: int, goal: int, residual: IntArray, bandwidth: int, max_latency: int
    ) -> list[int] | None:
        """Return the links of the first feasible path. Among parallel links, it takes the lowest latency."""
        latency = self._state.substrate.latency
        for hops in self._find_paths(start, goal):
            usable_hops = [[link for link in hop if residual[link] >= bandwidth] for hop in hops]
            if all(usable_hops):
                path = [min(hop, key=latency.item) for hop in usable_hops]
                if sum(map(latency.item, path)) <= max_latency:
                    return path
        return None
