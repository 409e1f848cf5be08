"""The minimum cost of a tiny problem with ample spectrum, over every route and every way to share lightpaths.

A route is a tuple of paths, each of which is the nodes of one lightpath. No route visits a node twice, and no
detour limit applies. Each name in `avoid` is a node id, a link id or an SRLG.
"""

import math
from collections import defaultdict
from functools import cache
from itertools import combinations, compress, pairwise, product
from typing import NamedTuple

import networkx as nx

from tests.grooming.factories import list_segmentations


class PathUse(NamedTuple):
    """One route's use of one fibre path."""

    is_reversed: bool
    gbps: tuple[float, ...]
    risks: frozenset[str]  # the failures that take the traffic off a working route, or put it on a backup
    is_standby: bool
    dedicated_endpoints: tuple[str, str] | None


class Choice(NamedTuple):
    """One way to carry a flow."""

    working_links: frozenset[str]  # the links of the working route, and their SRLGs
    uses: tuple[tuple[tuple[str, ...], PathUse], ...]


def compute_peak_gbps(uses):
    """Return the highest load of `uses` on one lightpath, in any direction and period, under any failure."""
    if any(use.dedicated_endpoints for use in uses) and len(uses) > 1:
        first, second, *others = uses
        is_reverse_flow = second.dedicated_endpoints == (first.dedicated_endpoints or ())[::-1]
        if others or not is_reverse_flow or first.is_reversed == second.is_reversed:
            return math.inf
    failures = {None}.union(*(use.risks for use in uses))
    return max(
        sum(
            use.gbps[period]
            for use in uses
            if use.is_reversed == is_reversed and (failure in use.risks) == use.is_standby
        )
        for is_reversed, period, failure in product((False, True), range(len(uses[0].gbps)), failures)
    )


class BruteForce:
    """The search for `problem`, whose topology has no parallel links."""

    def __init__(self, problem):
        self.problem = problem
        self.graph = nx.Graph([(link.source, link.target, {"link": link}) for link in problem.topology.links])
        self.nodes = {node.id: node for node in problem.topology.nodes}
        self.compute_path_cost = cache(self.compute_path_cost)
        gbps_by_mode = {mode.name: mode.gbps for mode in problem.rules.modes}
        self.existing_gbps = {
            lightpath.path: gbps_by_mode[lightpath.mode] for lightpath in problem.existing.lightpaths
        }

    def list_links(self, path):
        return [self.graph.edges[hop]["link"] for hop in pairwise(path)]

    def collect_links(self, route):
        return frozenset(
            name for path in route for link in self.list_links(path) for name in (link.id, *link.srlg)
        )

    def collect_risks(self, route):
        return self.collect_links(route).union(*route)

    def list_routes(self, flow, source, target):
        routes = [
            tuple(tuple(nodes[first : last + 1]) for first, last in segments)
            for nodes in nx.all_simple_paths(self.graph, source, target)
            for segments in list_segmentations(len(nodes) - 1)
        ]
        return [route for route in routes if self.collect_risks(route).isdisjoint(flow.avoid)]

    def list_uses(self, flow, route, risks, is_standby):
        """Return the canonical paths of `route`, each with its use."""
        endpoints = (flow.source, flow.target) if flow.dedicated else None
        if flow.protection == "1+1":
            risks = frozenset()
            is_standby = False
        uses = []
        for path in route:
            canonical_path = path if self.problem.rules.one_way else min(path, path[::-1])
            uses.append(
                (
                    canonical_path,
                    PathUse(canonical_path != path, tuple(flow.gbps), risks, is_standby, endpoints),
                )
            )
        return tuple(uses)

    def list_choices(self, flow):
        """Yield each working route, with each disjoint backup if the flow is protected."""
        backup_endpoints = (flow.backup_source or flow.source, flow.backup_target or flow.target)
        common_endpoints = {flow.source, flow.target}.intersection(backup_endpoints)
        for working in self.list_routes(flow, flow.source, flow.target):
            links = self.collect_links(working)
            working_uses = self.list_uses(flow, working, self.collect_risks(working), False)
            if not flow.protected:
                yield Choice(links, working_uses)
                continue
            covered_risks = links | {flow.source, flow.target}
            if self.problem.rules.protect_against == "nodes":
                covered_risks = self.collect_risks(working)
            covered_risks -= common_endpoints
            for backup in self.list_routes(flow, *backup_endpoints):
                if covered_risks.isdisjoint(self.collect_risks(backup)):
                    yield Choice(links, working_uses + self.list_uses(flow, backup, covered_risks, True))

    def list_modes(self, path):
        """Return the modes that a new lightpath on `path` can have."""
        has_routers = self.nodes[path[0]].router and self.nodes[path[-1]].router
        if not (has_routers and all(self.nodes[node_id].roadm for node_id in path[1:-1])):
            return []
        links = self.list_links(path)
        layer = self.problem.topology.physical_layer
        return [
            mode
            for mode in self.problem.rules.modes
            if mode.orderable
            and mode.reach_km >= sum(link.length_km for link in links)
            and (
                layer is None or layer.estimate_quality([link.id for link in links], mode.name).margin_db >= 0
            )
        ]

    def compute_path_cost(self, path, uses, existing_gbps):
        """Return the minimum cost of lightpaths on `path`, over every group that contains the first use."""
        if not uses:
            return 0
        best_cost = math.inf
        for is_grouped in product((False, True), repeat=len(uses) - 1):
            peak_gbps = compute_peak_gbps([uses[0], *compress(uses[1:], is_grouped)])
            remaining = tuple(use for use, flag in zip(uses[1:], is_grouped, strict=True) if not flag)
            costs = [2 * mode.cost for mode in self.list_modes(path) if mode.gbps >= peak_gbps]
            new_cost = min(costs, default=math.inf)
            best_cost = min(best_cost, new_cost + self.compute_path_cost(path, remaining, existing_gbps))
            if peak_gbps <= existing_gbps:
                best_cost = min(best_cost, self.compute_path_cost(path, remaining, 0))
        return best_cost

    def compute_total_cost(self, choices):
        """Return the cost of carrying the first flows as `choices` say, or infinity if that breaks a rule."""
        for (flow, choice), (other, other_choice) in combinations(
            zip(self.problem, choices, strict=False), 2
        ):
            is_same_group = flow.disjoint_group is not None and flow.disjoint_group == other.disjoint_group
            if is_same_group and choice.working_links & other_choice.working_links:
                return math.inf
        uses_by_path = defaultdict(list)
        for choice in choices:
            for path, use in choice.uses:
                uses_by_path[path].append(use)
        return sum(
            self.compute_path_cost(path, tuple(uses), self.existing_gbps.get(path, 0))
            for path, uses in uses_by_path.items()
        )


def compute_optimal_cost(problem):
    """Return the minimum cost of carrying every flow under all its rules, or infinity if none is possible."""
    search = BruteForce(problem)
    choices_by_flow = [list(search.list_choices(flow)) for flow in problem]

    def extend_choices(choices, best_cost):
        cost = search.compute_total_cost(choices)
        if cost >= best_cost or len(choices) == len(problem):  # a further flow never lowers the cost
            return min(cost, best_cost)
        for choice in choices_by_flow[len(choices)]:
            best_cost = extend_choices([*choices, choice], best_cost)
        return best_cost

    return extend_choices([], math.inf)
