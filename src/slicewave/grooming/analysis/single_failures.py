"""The traffic that a plan loses when any single link, shared-risk link group (SRLG) or site fails."""

from collections.abc import Container, Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from slicewave.grooming.model.demands import Demand, get_demand
from slicewave.grooming.model.loads import RiskSet, add_load
from slicewave.grooming.model.network import NONE, UNLIMITED, collect_risk_groups
from slicewave.grooming.model.spectrum import Spectrum, get_arc_lightpath, is_reverse_arc
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.route_names import get_route_source
from slicewave.grooming.search.auxiliary import find_auxiliary_route
from slicewave.grooming.search.labels import create_search_workspace
from slicewave.grooming.search.weights import Weights
from slicewave.grooming.state import commits
from slicewave.grooming.state.lightpath_table import NO_ARCS, ActiveLightpath, LightpathTable
from slicewave.jit import FloatArray, IntArray, monomorphic_kernel
from slicewave.network.failures import FailureSet
from slicewave.network.topology import Topology
from slicewave.quantities import UNIT

_MIN_LIGHTPATH_WEIGHTS = Weights(lightpath=1).array()  # restoration minimises the lightpaths in a route


class Failure(NamedTuple):
    """One failure to analyse."""

    cut: str  # the link id, SRLG name or node id
    kind: str  # "link", "group" or "site"
    name: str  # for display
    links: frozenset[str] = frozenset()  # the ids of the links that fail
    nodes: frozenset[str] = frozenset()  # the ids of the nodes that fail


class Cut(NamedTuple):
    """The effect of one failure. Each traffic volume is in Gbps, in the period in which it is highest.

    Attributes:
        cut: The link id, SRLG name or node id.
        kind: "link", "group" or "site".
        name: A description for display.
        hit_flows: The number of flows whose working route is interrupted.
        hit_gbps: The traffic of those flows.
        lost_gbps: The traffic that is lost after protection switching.
        stranded_gbps: The traffic that is still lost after restoration on the surviving lightpaths.
        disconnected_gbps: The part of the stranded traffic that has no surviving route of any capacity.
        fullest_lightpath: The id of the most utilised lightpath after restoration; None if all are empty.
        fullest_utilisation: The utilisation of that lightpath.
        fullest_gbps: The load that is offered to that lightpath.
        overload_gbps: The traffic that overloads drop. `lost_gbps` and `stranded_gbps` include it.
        terminating_gbps: The traffic that starts or ends at the failed site, and is not dual-homed there.
            No other field includes it.
    """

    cut: str
    kind: str
    name: str
    hit_flows: int
    hit_gbps: float
    lost_gbps: float
    stranded_gbps: float
    disconnected_gbps: float
    fullest_lightpath: int | None
    fullest_utilisation: float
    fullest_gbps: float
    overload_gbps: float
    terminating_gbps: float


def list_failures(
    topology: Topology, sites: bool = False, link_ids: Container[str] | None = None
) -> Iterator[Failure]:
    """Yield the failure of each link, then of each SRLG, and then optionally of each site.

    Args:
        topology: The network.
        sites: Whether to include site failures.
        link_ids: The links whose individual failures to include; by default, all.
    """
    for link in topology.links:
        if link_ids is None or link.id in link_ids:
            yield Failure(link.id, "link", f"link {topology.get_link_name(link.id)}", frozenset([link.id]))
    for group, link_indices in collect_risk_groups(topology).items():
        member_ids = frozenset(topology.links[index].id for index in link_indices)
        yield Failure(group, "group", f"risk group {group}", member_ids)
    if sites:
        for node in topology.nodes:
            name = f"site {topology.get_node_name(node.id)}"
            yield Failure(node.id, "site", name, nodes=frozenset([node.id]))


def protects_sites(problem: Problem) -> bool:
    """Return whether backups in a plan for `problem` must survive the failure of some site."""
    service_rules = problem.flows.service_rules or ()
    return problem.rules.protect_against == "nodes" or any(rules.is_dual_homed for rules in service_rules)


def analyse_cuts(problem: Problem, plan: Plan, sites: bool = False) -> list[Cut]:
    """Simulate each single failure on a valid plan.

    Args:
        problem: The plan's problem, or a copy with other flows. Flows are matched to routes by id, and may
            overload lightpaths.
        plan: The lightpaths, working routes and backups.
        sites: Whether to fail each site, in addition to each link and SRLG. Sites also fail if
            `protects_sites(problem)`.

    Returns:
        The effect of each failure, in descending order of stranded, lost and interrupted traffic.
    """
    simulator = FailureSimulator(problem, plan)
    sites = sites or protects_sites(problem)
    cuts = [simulator.simulate_failure(failure) for failure in list_failures(problem.topology, sites)]
    return sorted(cuts, key=lambda cut: (-cut.stranded_gbps, -cut.lost_gbps, -cut.hit_gbps))


@monomorphic_kernel
def _load_unchecked(spectrum: Spectrum, risk_set: RiskSet, demand: Demand, arcs: IntArray) -> None:
    """Add `demand` to the load of `arcs`, even beyond their capacity."""
    for arc in arcs:
        add_load(spectrum, arc, demand, 1, risk_set, False)


class FailureSimulator:
    """A plan's working traffic on its lightpaths, to which one failure at a time is applied.

    Restoration may use the headroom and exceed the detour limit, but sets up no lightpath. Flows are
    identified by their indices.
    """

    def __init__(self, problem: Problem, plan: Plan) -> None:
        rules = problem.rules.model_copy(update={"headroom": 0, "max_stretch": "none"})
        relaxed_problem = Problem(
            problem.topology, problem.flows.remove_protection(), rules, Plan(plan.lightpaths)
        )
        network = relaxed_problem.network
        self._problem = problem
        self._lightpath_ids = plan.lightpath_ids
        self._table = LightpathTable(relaxed_problem, network)
        self._demands = relaxed_problem.demands
        # Without transceivers, a search cannot propose a new lightpath.
        self._network = network._replace(transceivers=np.zeros_like(network.transceivers))
        self._search = create_search_workspace(self._network)
        self._working_arcs: dict[int, IntArray] = {}
        self._backup_arcs: dict[int, IntArray] = {}
        self._one_plus_one_flows: set[int] = set()  # those whose backup is loaded without a failure
        for flow, flow_id in enumerate(problem.flows.ids):
            if flow_id not in plan.chains:
                continue
            working_lightpaths, self._working_arcs[flow] = self._resolve_chain(flow, plan.chains[flow_id])
            backup_chain = plan.backup_chains.get(flow_id, ())
            _, self._backup_arcs[flow] = self._resolve_chain(flow, backup_chain, is_backup=True)
            self._force_load(flow, self._working_arcs[flow])
            if backup_chain and problem.demands.is_one_plus_one[flow]:
                self._force_load(flow, self._backup_arcs[flow])
                self._one_plus_one_flows.add(flow)
            for active in working_lightpaths:
                active.add(flow)

    def simulate_failure(self, failure: Failure, restores: bool = True) -> Cut:
        """Apply a failure, measure its effect, and return to the state without failures.

        Args:
            failure: The failure.
            restores: Whether to simulate restoration. If not, no flow counts as stranded or disconnected.
        """
        table = self._table
        demands = self._demands
        link_is_down = FailureSet(table.topology, failure.nodes, failure.links).compute_link_mask()
        fibre_is_down = link_is_down[table.network.link]
        failed_lightpaths = table.mark_failed(fibre_is_down)
        hit_flows = sorted(set().union(*failed_lightpaths), key=lambda flow: (-demands.peak[flow], flow))
        for flow in hit_flows:
            self._unload(flow, self._working_arcs[flow])
        hit_set = set(hit_flows)
        unloaded_backups = [
            flow for flow in self._one_plus_one_flows if flow in hit_set or not self._has_backup(flow)
        ]
        for flow in unloaded_backups:
            self._unload(flow, self._backup_arcs[flow])
        site = next((table.topology.node_index[node] for node in failure.nodes), NONE)
        transit_flows = [flow for flow in hit_flows if not self._ends_only_at(flow, site)]
        terminating_flows = list(hit_set.difference(transit_flows))

        # Protection switching, and then restoration of the rest, each in descending order of demand. The
        # flows that have capacity reserved for this failure switch first.
        new_arcs: dict[int, IntArray] = {}
        for flow in sorted(transit_flows, key=lambda flow: not self._has_reservation(flow, site)):
            if self._switch_to_backup(flow, site):
                new_arcs[flow] = self._backup_arcs[flow]
        lost_flows = [flow for flow in transit_flows if flow not in new_arcs]
        stranded_flows = []
        for flow in lost_flows if restores else ():
            arcs = self._find_restoration_route(flow)
            if len(arcs) and self._try_load(flow, arcs):
                new_arcs[flow] = arcs
            else:
                stranded_flows.append(flow)
        disconnected_flows = self._list_disconnected_flows(stranded_flows)

        # A copy of the lightpaths' rows, in the order of the plan.
        rows = table.spectrum.lightpaths[[active.row for active in table.by_lightpath.values()]]
        utilisation = rows["peak"] / np.maximum(rows["capacity"], 1)
        dropped_units = self._sum_dropped_units(utilisation, hit_set, new_arcs)

        for flow, arcs in new_arcs.items():
            self._unload(flow, arcs)
        table.mark_failed(np.zeros_like(fibre_is_down))
        for flow in hit_flows:
            self._force_load(flow, self._working_arcs[flow])
        for flow in unloaded_backups:
            self._force_load(flow, self._backup_arcs[flow])

        fullest_index = int(utilisation.argmax()) if utilisation.any() else None
        return Cut(
            cut=failure.cut,
            kind=failure.kind,
            name=failure.name,
            hit_flows=len(transit_flows),
            hit_gbps=self._compute_peak_gbps(transit_flows),
            lost_gbps=self._compute_peak_gbps(lost_flows, dropped_units),
            stranded_gbps=self._compute_peak_gbps(stranded_flows, dropped_units),
            disconnected_gbps=self._compute_peak_gbps(disconnected_flows),
            fullest_lightpath=None if fullest_index is None else self._lightpath_ids[fullest_index],
            fullest_utilisation=round(float(utilisation.max(initial=0)), 4),
            fullest_gbps=0.0 if fullest_index is None else int(rows["peak"][fullest_index]) / UNIT,
            overload_gbps=self._compute_peak_gbps([], dropped_units),
            terminating_gbps=self._compute_peak_gbps(terminating_flows),
        )

    def _resolve_chain(
        self, flow: int, chain: tuple[int, ...], is_backup: bool = False
    ) -> tuple[list[ActiveLightpath], IntArray]:
        """Return the lightpaths and arcs of one of the flow's chains in the plan."""
        source = get_route_source(self._problem, flow, is_backup)
        route = tuple(self._table.existing[index] for index in chain)
        return self._table.resolve_route(route, source, [])

    def _has_backup(self, flow: int) -> bool:
        """Return whether the flow has a backup that survives the current failure."""
        rows = list(map(get_arc_lightpath, self._backup_arcs[flow]))
        return bool(rows) and not self._table.spectrum.lightpaths["down"][rows].any()

    def _ends_only_at(self, flow: int, site: int) -> bool:
        """Return whether the node `site` is an endpoint of the flow at which it is not dual-homed."""
        demands = self._problem.demands
        return (demands.source[flow], demands.backup_source[flow]) == (site, NONE) or (
            (demands.target[flow], demands.backup_target[flow]) == (site, NONE)
        )

    def _has_reservation(self, flow: int, site: int) -> bool:
        """Return whether the flow's backup has capacity for the failure of `site`; NONE is a cut."""
        if site == NONE or self._problem.rules.protect_against == "nodes" or flow in self._one_plus_one_flows:
            return True
        return site in (self._demands.source[flow], self._demands.target[flow])

    def _switch_to_backup(self, flow: int, site: int) -> bool:
        """Load the flow's backup if it survives the current failure, and return whether it was loaded.

        Where capacity is reserved, the switch is unconditional, and excess traffic is an overload. Otherwise
        the flow switches only if it fits.
        """
        if not self._has_backup(flow):
            return False
        if not self._has_reservation(flow, site):
            return self._try_load(flow, self._backup_arcs[flow])
        self._force_load(flow, self._backup_arcs[flow])
        return True

    def _sum_dropped_units(
        self, utilisation: FloatArray, hit_flows: set[int], new_arcs: Mapping[int, IntArray]
    ) -> FloatArray:
        """Return the traffic that overloaded lightpaths drop in each period, as `replay_traffic` does."""
        spectrum = self._table.spectrum
        dropped_units = np.zeros(self._demands.units.shape[1])
        if utilisation.max(initial=0) <= 1:
            return dropped_units
        lightpaths = list(self._table.by_lightpath.values())
        overloaded_lightpaths = [lightpaths[index] for index in np.flatnonzero(utilisation > 1)]
        unmoved_flows = set().union(*overloaded_lightpaths) - hit_flows
        arcs_by_flow = {flow: self._working_arcs[flow] for flow in unmoved_flows} | dict(new_arcs)
        for flow, arcs in arcs_by_flow.items():
            rows = list(map(get_arc_lightpath, arcs))
            load = spectrum.load[rows, [int(is_reverse_arc(arc)) for arc in arcs]]
            excess = np.maximum(load - spectrum.lightpaths["capacity"][rows, None], 0)
            dropped_units += self._demands.units[flow] * (excess / np.maximum(load, 1)).max(axis=0)
        return dropped_units

    def _compute_peak_gbps(self, flows: list[int], extra_units: FloatArray | int = 0) -> float:
        """Return the traffic of `flows` plus `extra_units`, in the period where that sum is highest."""
        return round((self._demands.units[flows].sum(axis=0) + extra_units).max()) / UNIT

    def _force_load(self, flow: int, arcs: IntArray) -> None:
        """Add the flow's demand to `arcs`, even beyond their capacity."""
        _load_unchecked(self._table.spectrum, self._search.risk_set, get_demand(self._demands, flow), arcs)

    def _try_load(self, flow: int, arcs: IntArray) -> bool:
        """Add the flow's demand to `arcs` if it fits, and return whether it does."""
        demand = get_demand(self._demands, flow)
        status = commits.try_load_route(
            self._network, self._table.spectrum, self._search.risk_set, demand, arcs, NO_ARCS, UNLIMITED
        )
        return status >= 0

    def _unload(self, flow: int, arcs: IntArray) -> None:
        demand = get_demand(self._demands, flow)
        commits.unload_route(self._table.spectrum, self._search.risk_set, demand, arcs, NO_ARCS)

    def _find_restoration_route(self, flow: int) -> IntArray:
        """Return the arcs of the feasible route with the fewest lightpaths; empty if there is none."""
        demand = get_demand(self._demands, flow)
        arc_count = find_auxiliary_route(
            self._network, self._table.spectrum, self._search, demand, _MIN_LIGHTPATH_WEIGHTS, False
        )
        return self._search.segments["arc"][:arc_count].copy()

    def _list_disconnected_flows(self, flows: list[int]) -> list[int]:
        """Return those of `flows` whose endpoints no surviving lightpaths join, at any capacity."""
        if not flows:
            return []
        import networkx as nx  # slow to import

        problem = self._problem
        graph: nx.Graph[int] = nx.DiGraph() if problem.rules.one_way else nx.Graph()
        graph.add_nodes_from(range(len(problem.topology.nodes)))
        is_down = self._table.spectrum.lightpaths["down"]
        for lightpath, active in self._table.by_lightpath.items():
            if not is_down[active.row]:
                graph.add_edge(*(problem.topology.node_index[lightpath.path[end]] for end in (0, -1)))
        find_reachable = cache(partial(nx.descendants, graph))
        sources = problem.demands.source
        return [
            flow for flow in flows if problem.demands.target[flow] not in find_reachable(int(sources[flow]))
        ]
