"""The loads of a plan's router adjacencies under shortest-path routing with equal-cost multipath (ECMP).

A plan gives each flow an explicit path. This module computes what happens if the routers run a link-state
protocol instead. All lightpaths from one router to another form one adjacency, as in a link aggregation
group. Each router splits the traffic for a destination equally among its next hops on shortest paths.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slicewave.core.errors import InputError
from slicewave.grooming.analysis.single_failures import Failure, list_failures
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.verification.metrics import Measures
from slicewave.jit import BoolArray, FloatArray

BUILT_IN_METRICS = ("hops", "km")

# Metrics are rounded to this many steps per unit, so that sums are exact and equal costs compare equal.
_METRIC_RESOLUTION = 1_000


class MetricTable(NamedTuple):
    """The link metrics that an operator has configured."""

    origin: str  # the file, for error messages
    metrics: Mapping[tuple[int, int], float]  # by the node indices of the router and its neighbour


class AdjacencyLoad(NamedTuple):
    """The traffic from one router to one neighbour, in the period in which it is highest."""

    router: str  # a node name
    neighbour: str
    gbps: float  # the total line rate of the lightpaths that are up
    peak_gbps: float
    utilisation: float

    def __str__(self) -> str:
        return f"{self.peak_gbps:,.6g} of {self.gbps:,.6g} Gbps from {self.router} to {self.neighbour}"


class EcmpCut(NamedTuple):
    """The loads after the routing has converged around one failure.

    Attributes:
        cut: The link id, SRLG name or node id.
        kind: "link", "group" or "site".
        name: A description for display.
        max_utilisation: The highest ratio of an adjacency's load to its remaining line rate.
        fullest: The adjacency with that ratio, or None if no adjacency is up.
        overloaded_adjacencies: The number of adjacencies whose load exceeds their line rate.
        disconnected_gbps: The traffic that has no path, apart from that which ends at a failed site.
    """

    cut: str
    kind: str
    name: str
    max_utilisation: float
    fullest: AdjacencyLoad | None
    overloaded_adjacencies: int
    disconnected_gbps: float


@dataclass(frozen=True)
class EcmpAnalysis:
    """The loads under shortest-path routing. They are offered loads: an overload drops no traffic.

    Attributes:
        metric: "hops", "km", or the file of metrics.
        adjacencies: The loads without a failure, in descending order of utilisation.
        cuts: The loads under each failure, in descending order of `max_utilisation`.
    """

    metric: str
    adjacencies: tuple[AdjacencyLoad, ...]
    cuts: tuple[EcmpCut, ...]

    @property
    def max_utilisation(self) -> float:
        """The highest utilisation of any adjacency without a failure."""
        return self.adjacencies[0].utilisation if self.adjacencies else 0.0

    @property
    def overloaded_adjacencies(self) -> int:
        """The number of adjacencies whose load exceeds their line rate without a failure."""
        return _count_overloads(self.adjacencies)


def analyse_ecmp(
    problem: Problem, plan: Plan, measures: Measures, metric: str | MetricTable, sites: bool = False
) -> EcmpAnalysis:
    """Route traffic on the shortest paths over a plan's router adjacencies, without and with each failure.

    Flows that the plan blocks are left out. So are dedicated flows and their lightpaths, which are circuits.

    Args:
        problem: The plan's problem, or a copy with other flows.
        plan: A valid plan.
        measures: Its metrics.
        metric: "hops" for a cost of 1 per adjacency, "km" for the length of its longest lightpath, or a
            table. The metric of an adjacency does not change when some of its lightpaths fail.
        sites: Whether to fail each site, in addition to each link and SRLG.

    Raises:
        InputError: All lightpaths are dedicated, or `metric` has no value for some adjacency.
    """
    if problem.rules.dedicated:
        raise InputError(
            "the plan's lightpaths are dedicated to single flows, so there is no IP layer to route over; "
            "leave out --routing ecmp, or plan without --dedicated"
        )
    network = _IpNetwork(problem, plan, measures, metric)
    intact_loads, _ = network.compute_loads(Failure("", "", ""))
    cuts = []
    for failure in list_failures(problem.topology, sites):
        loads, disconnected_gbps = network.compute_loads(failure)
        cuts.append(
            EcmpCut(
                cut=failure.cut,
                kind=failure.kind,
                name=failure.name,
                max_utilisation=loads[0].utilisation if loads else 0.0,
                fullest=loads[0] if loads else None,
                overloaded_adjacencies=_count_overloads(loads),
                disconnected_gbps=disconnected_gbps,
            )
        )
    cuts.sort(key=lambda cut: -cut.max_utilisation)
    return EcmpAnalysis(metric if isinstance(metric, str) else metric.origin, intact_loads, tuple(cuts))


def _count_overloads(loads: tuple[AdjacencyLoad, ...]) -> int:
    return sum(load.peak_gbps > load.gbps for load in loads)


class _IpNetwork:
    """The router adjacencies of a plan, and the traffic between its routers. Nodes are indices."""

    def __init__(self, problem: Problem, plan: Plan, measures: Measures, metric: str | MetricTable) -> None:
        self._topology = problem.topology
        self._lightpaths = plan.lightpaths
        self._line_rates = [lightpath.gbps for lightpath in measures.lightpaths]
        flows = list(problem.flows)
        circuit_indices = {
            index
            for flow in flows
            if flow.dedicated
            for index in (*plan.chains.get(flow.id, ()), *plan.backup_chains.get(flow.id, ()))
        }
        self._members: dict[tuple[int, int], list[int]] = {}  # adjacency -> the indices of its lightpaths
        for index, lightpath in enumerate(plan.lightpaths):
            if index in circuit_indices:
                continue
            tail = self._topology.node_index[lightpath.path[0]]
            head = self._topology.node_index[lightpath.path[-1]]
            self._members.setdefault((tail, head), []).append(index)
            if not problem.rules.one_way:
                self._members.setdefault((head, tail), []).append(index)
        self._tails, self._heads = np.array(list(self._members), np.int64).reshape(-1, 2).T
        metrics = [self._get_metric(adjacency, measures, metric) for adjacency in self._members]
        self._costs = np.maximum(np.round(np.array(metrics, np.float64) * _METRIC_RESOLUTION), 1)

        rows = [row for row, flow in enumerate(flows) if not flow.dedicated and flow.id not in plan.blocked]
        self._gbps = problem.flows.gbps[rows]
        self._sources = problem.demands.source[rows]
        self._targets = problem.demands.target[rows]
        # The nodes that take over if the site of a dual-homed endpoint fails.
        find_node = self._topology.find_node
        self._backup_sources = [find_node(flows[row].backup_source or flows[row].source) for row in rows]
        self._backup_targets = [find_node(flows[row].backup_target or flows[row].target) for row in rows]

    def compute_loads(self, failure: Failure) -> tuple[tuple[AdjacencyLoad, ...], float]:
        """Return the adjacencies' loads under `failure`, the fullest first, and the disconnected Gbps."""
        is_lightpath_up = [
            failure.links.isdisjoint(lightpath.links) and failure.nodes.isdisjoint(lightpath.path)
            for lightpath in self._lightpaths
        ]
        capacities_gbps = np.array(
            [
                sum(self._line_rates[index] for index in indices if is_lightpath_up[index])
                for indices in self._members.values()
            ]
        )
        is_up = capacities_gbps > 0
        loads_gbps, disconnected_gbps = self._route_traffic(is_up, failure)
        names = self._topology.node_names
        adjacencies = zip(
            self._tails[is_up].tolist(),
            self._heads[is_up].tolist(),
            capacities_gbps[is_up].tolist(),
            loads_gbps.max(axis=1).round(6).tolist(),
            strict=True,
        )
        loads = [
            AdjacencyLoad(names[tail], names[head], gbps, peak_gbps, round(peak_gbps / gbps, 6))
            for tail, head, gbps, peak_gbps in adjacencies
        ]
        loads.sort(key=lambda load: -load.utilisation)
        return tuple(loads), round(float(disconnected_gbps.max()), 6)

    def _get_metric(self, adjacency: tuple[int, int], measures: Measures, metric: str | MetricTable) -> float:
        if isinstance(metric, MetricTable):
            value = metric.metrics.get(adjacency, metric.metrics.get(adjacency[::-1]))
            if value is None:
                router, neighbour = (self._topology.node_names[node] for node in adjacency)
                raise InputError(
                    f'{metric.origin}: the adjacency from "{router}" to "{neighbour}" has no metric; '
                    "add a row for each adjacency of router-adjacencies.csv"
                )
            return value
        if metric == "hops":
            return 1
        if not self._topology.has_lengths:
            raise InputError("--metric km needs a length for every link; give --metric hops")
        return max(measures.lightpaths[index].length_km or 0 for index in self._members[adjacency])

    def _route_traffic(self, is_up: BoolArray, failure: Failure) -> tuple[FloatArray, FloatArray]:
        """Return the load of each adjacency that `is_up`, and the traffic without a path, by period."""
        from scipy.sparse import csr_array  # slow to import
        from scipy.sparse.csgraph import dijkstra

        node_count = len(self._topology.nodes)
        failed_nodes = [self._topology.node_index[node_id] for node_id in failure.nodes]
        sources = np.where(np.isin(self._sources, failed_nodes), self._backup_sources, self._sources)
        targets = np.where(np.isin(self._targets, failed_nodes), self._backup_targets, self._targets)
        is_offered = ~np.isin(sources, failed_nodes) & ~np.isin(targets, failed_nodes)
        tails = self._tails[is_up]
        heads = self._heads[is_up]
        costs = self._costs[is_up]
        period_count = self._gbps.shape[1]
        loads_gbps = np.zeros((len(tails), period_count))
        if not is_offered.any():
            return loads_gbps, np.zeros(period_count)
        sources = sources[is_offered]
        gbps = self._gbps[is_offered]
        destinations, destination_rows = np.unique(targets[is_offered], return_inverse=True)

        # A state is one router's traffic for one destination. A next hop leads from one state to another.
        reverse_graph = csr_array((costs, (heads, tails)), shape=(node_count, node_count))
        distances = dijkstra(reverse_graph, indices=destinations)
        is_next_hop = np.isfinite(distances[:, tails]) & (distances[:, tails] == distances[:, heads] + costs)
        rows, adjacencies = np.nonzero(is_next_hop)
        tail_states = rows * node_count + tails[adjacencies]
        head_states = rows * node_count + heads[adjacencies]
        state_count = distances.size
        shares = 1 / np.bincount(tail_states, minlength=state_count)[tail_states]
        forwarding = csr_array((shares, (head_states, tail_states)), shape=(state_count, state_count))
        loading = csr_array((shares, (adjacencies, tail_states)), shape=(len(tails), state_count))

        traffic_gbps = np.zeros((state_count, period_count))
        np.add.at(traffic_gbps, destination_rows * node_count + sources, gbps)
        while traffic_gbps.any():  # one hop per iteration; shortest paths have no cycles
            loads_gbps += loading @ traffic_gbps
            traffic_gbps = forwarding @ traffic_gbps
        return loads_gbps, gbps[np.isinf(distances[destination_rows, sources])].sum(axis=0)
