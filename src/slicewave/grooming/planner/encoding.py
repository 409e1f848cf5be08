"""Conversion of a problem to the planner's `Solution` arrays, and of the best solution back to a plan."""

from functools import cache

import numpy as np

from slicewave.core import input_limits
from slicewave.graph.sparse_set import add_member, create_sparse_set
from slicewave.grooming.model.cost_coefficients import CostCoefficients
from slicewave.grooming.model.demands import get_backup_demand, get_single_demand
from slicewave.grooming.model.feasibility import compute_detour_limit
from slicewave.grooming.model.network import NONE, UNLIMITED
from slicewave.grooming.model.risks import RiskIndex, build_link_conflicts
from slicewave.grooming.model.spectrum import encode_arc, get_arc_lightpath
from slicewave.grooming.plan import Lightpath, Plan, Route
from slicewave.grooming.planner.final_modes import choose_final_channels
from slicewave.grooming.planner.pairing import FlowPairs
from slicewave.grooming.planner.solution import (
    CostTotals,
    DisjointGroups,
    EntryLinks,
    FlowRow,
    LightpathUsage,
    RouteRow,
    SavedLightpath,
    Snapshot,
    Solution,
    SolutionRank,
    create_snapshot,
)
from slicewave.grooming.problem import Problem
from slicewave.grooming.reroutes import RerouteBudget
from slicewave.grooming.search.distances import DELAY, HOPS, LENGTH
from slicewave.grooming.search.labels import SearchWorkspace, create_search_workspace
from slicewave.grooming.state.lightpath_table import LightpathTable
from slicewave.jit import BoolArray, IntArray
from slicewave.jit.records import Table

MAX_CHAIN_ENTRIES = 64_000_000  # routes × the maximum lightpaths per route; this bounds the memory
# The limit on lightpaths per route and on links per lightpath, unless the network's diameter requires more.
_DEFAULT_MAX_HOPS = 62
_MIN_CHARGED_FRACTION = 0.002  # of a lightpath, so that even a flow with no demand prefers a short route


def flag_existing_backups(problem: Problem) -> BoolArray:
    """Return, for each flow of `problem`, whether the existing plan has a full or partial backup for it."""
    return np.array([flow_id in problem.existing.backup_chains for flow_id in problem.flows.ids], np.bool_)


class SolutionEncoder:
    """The mapping between a problem and the planner's arrays, for one pairing of its flows.

    Args:
        problem: The problem to solve.
        pairs: The flows of the problem that each of the planner's flows represents.
        distances: The result of `compute_pair_distances` for the endpoints of the problem's flows.
        budget: The limit on reroutes.
    """

    def __init__(
        self, problem: Problem, pairs: FlowPairs, distances: IntArray, budget: RerouteBudget
    ) -> None:
        self._budget = budget
        self.problem = problem
        self.pairs = pairs
        self.flow_count = len(pairs.leader)
        self.distances = distances[:, pairs.leader]
        self.demands = pairs.merge_demands(problem.demands)
        self.risk_index = RiskIndex(problem.topology, problem.network)
        is_symmetric = bool((pairs.partner != NONE).all())
        self.lightpath_table = LightpathTable(problem, problem.network, symmetric=is_symmetric)

    def create_solution(
        self,
        objective: CostCoefficients,
        search_coefficients: CostCoefficients,
        is_protected: BoolArray,
        seed: int,
    ) -> Solution:
        """Return a solution with the existing lightpaths and no routes.

        Args:
            objective: The user's objective, whose delay coefficient applies to the mean delay.
            search_coefficients: The coefficients of the main search.
            is_protected: Whether each of the planner's flows needs a backup.
            seed: The seed of the search.

        Raises:
            InputError: The routes would exceed MAX_CHAIN_ENTRIES.
        """
        network = self.lightpath_table.network
        spectrum = self.lightpath_table.spectrum
        route_count = self.flow_count * (2 if is_protected.any() else 1)
        lightpath_count = len(spectrum.lightpaths)
        max_hops = max(_DEFAULT_MAX_HOPS, 3 * int(self.distances[HOPS].max()))
        max_hops = min(max_hops, len(network.transceivers) - 1)
        max_arcs = min(max_hops, network.max_chain)
        max_hops = max(max_hops, int(spectrum.lightpaths["hops"].max(initial=0)))  # of existing lightpaths
        input_limits.require_within_limit(
            route_count * max_arcs,
            MAX_CHAIN_ENTRIES,
            "route entries (routes × the maximum lightpaths per route)",
            "use an online solver, or aggregate the flows that have the same endpoints",
        )

        flows = self._build_flow_table(is_protected)
        existing_chains = self._encode_existing_chains(flows["max_distance"], route_count, max_arcs)
        flow_counts = self.demands.flow_count
        totals = CostTotals.create_table(1)
        totals["dropped"] = flow_counts @ flows["in_service"]
        totals["blocked"] = flow_counts.sum()
        totals["rerouted"] = np.resize(flow_counts, route_count) @ (existing_chains != NONE).any(axis=1)
        totals["chosen_reroutes"] = flows["limited_count"].sum()
        best_rank = SolutionRank.create_table(1)
        best_rank["dropped"] = UNLIMITED  # any solution is better
        best_rank["blocked"] = UNLIMITED
        incomplete_flows = create_sparse_set(self.flow_count)
        for flow in range(self.flow_count):
            add_member(incomplete_flows, flow)
        risk_sets_shape = (self.flow_count, network.risk_mask.shape[1])
        return Solution(
            network=network,
            spectrum=spectrum,
            search=self._create_search_workspace(seed),
            demands=self.demands,
            flows=flows,
            reserved_risks=np.zeros(risk_sets_shape, np.uint64),
            shared_risks=np.zeros(risk_sets_shape, np.uint64),
            groups=self._build_groups(flows["group"]),
            constrained_flows=self._list_constrained_flows(flows),
            routes=RouteRow.create_table(route_count),
            chains=np.zeros((route_count, max_arcs), np.int64),
            existing_chains=existing_chains,
            existing_lightpaths=self._save_existing_lightpaths(),
            max_reroutes=NONE if self._budget.max_count is None else self._budget.max_count,
            entry_links=EntryLinks.create_table(route_count * max_arcs),
            usage=LightpathUsage.create_table(lightpath_count),
            incomplete_flows=incomplete_flows,
            overloaded_lightpaths=create_sparse_set(lightpath_count),
            totals=totals,
            accepted=self._create_initial_snapshot(route_count, max_arcs, lightpath_count, max_hops),
            best=self._create_initial_snapshot(route_count, max_arcs, lightpath_count, max_hops),
            best_rank=best_rank,
            objective=objective,
            search_coefficients=search_coefficients,
            offered_flow_count=int(flow_counts.sum()),
        )

    def decode_plan(self, solution: Solution) -> Plan:
        """Return the plan of `solution`, which must be at its best, with compacted slots.

        The plan omits the blocked flows; `complete_plan` adds them with their reasons.
        """
        table = self.lightpath_table
        slots, modes = choose_final_channels(self.problem, solution)
        mode_names = list(self.problem.capacity_by_mode)

        @cache
        def decode_arc(arc: int) -> Lightpath:
            row = get_arc_lightpath(arc)
            return table.get_lightpath(arc)._replace(wavelength=slots.item(row), mode=mode_names[modes[row]])

        # Both are keyed by the index of a flow in the problem.
        working_routes: dict[int, Route] = {}
        backup_routes: dict[int, Route] = {}
        for route, arc_count in enumerate(solution.routes["arc_count"].tolist()):
            decoded_routes = working_routes if route < self.flow_count else backup_routes
            leader = int(self.pairs.leader[route % self.flow_count])
            partner = int(self.pairs.partner[route % self.flow_count])
            lightpaths = tuple(map(decode_arc, solution.chains[route, :arc_count].tolist()))
            decoded_routes[leader] = lightpaths
            if partner != NONE:
                decoded_routes[partner] = lightpaths[::-1]

        flows = self.problem.flows
        routes = {flows.ids[flow]: lightpaths for flow, lightpaths in sorted(working_routes.items())}
        backups = {
            flows.ids[flow]: lightpaths
            for flow, lightpaths in sorted(backup_routes.items())
            if lightpaths and flows.is_protected(flow)
        }
        shared_risks = {
            flow_id: self.risk_index.find_shared_risks(
                get_single_demand(self.problem.demands, flow), routes[flow_id], backups[flow_id]
            )
            for flow, flow_id in enumerate(flows.ids)
            if flow_id in backups
        }
        existing = [decode_arc(encode_arc(row, False)) for row in range(len(table.existing))]
        return Plan.from_routes(routes.items(), backups.items(), existing, shared_risks=shared_risks)

    def _create_search_workspace(self, seed: int) -> SearchWorkspace:
        """Return a search workspace that has the spare transceivers of the problem."""
        problem = self.problem
        search = create_search_workspace(problem.network, len(self.lightpath_table.spectrum.lightpaths), seed)
        if not problem.spares:
            return search
        mode_rows = problem.network.mode_table.modes
        parts = {mode.part_name: mode_rows[index].part for index, mode in enumerate(problem.rules.modes)}
        spare_counts = np.zeros((len(problem.topology.nodes) + 1, len(mode_rows)), np.int64)
        for (node_id, part_name), count in problem.spares.items():
            if node_id in problem.topology.node_index and part_name in parts:
                spare_counts[[problem.topology.node_index[node_id], -1], parts[part_name]] += count
        search.status[0].spare_count = spare_counts[-1].sum()
        return search._replace(spare_counts=spare_counts)

    def _create_initial_snapshot(
        self, route_count: int, max_arcs: int, lightpath_count: int, max_hops: int
    ) -> Snapshot:
        """Return a snapshot with the existing lightpaths, so that undoing a mode change restores them."""
        table = self.lightpath_table
        snapshot = create_snapshot(route_count, max_arcs, lightpath_count, max_hops)
        snapshot.lightpaths[: len(table.existing)] = self._save_existing_lightpaths()
        for row, lightpath in enumerate(table.existing):
            fibres, _ = table.index_map.resolve_lightpath(lightpath)
            snapshot.paths[row, : len(fibres)] = fibres
        return snapshot

    def _save_existing_lightpaths(self) -> Table[SavedLightpath]:
        count = len(self.lightpath_table.existing)
        saved = SavedLightpath.create_table(count)
        for field in ("hops", "slot", "mode"):
            saved[field] = self.lightpath_table.spectrum.lightpaths[field][:count]
        return saved

    def _build_groups(self, group_by_flow: IntArray) -> DisjointGroups:
        members = np.flatnonzero(group_by_flow != NONE)
        members = members[np.argsort(group_by_flow[members], kind="stable")]
        link_conflicts = np.zeros((0, 0), np.uint64)
        if len(members):
            link_conflicts = build_link_conflicts(self.problem.topology)
        return DisjointGroups(
            first_member=np.searchsorted(group_by_flow[members], np.arange(group_by_flow.max() + 2)),
            members=members,
            link_conflicts=link_conflicts,
            reserved_links=np.zeros((self.flow_count, link_conflicts.shape[1]), np.uint64),
        )

    def _list_constrained_flows(self, flows: Table[FlowRow]) -> IntArray:
        """Return the members of groups, and the flows whose backups have few paths or share little."""
        demands = self.demands
        is_dual_homed = (demands.backup_source != NONE) | (demands.backup_target != NONE)
        has_costly_backup = demands.is_one_plus_one | demands.is_dedicated | is_dual_homed
        has_costly_backup |= self.problem.network.protects_nodes
        return np.flatnonzero((flows["group"] != NONE) | (flows["is_protected"] & has_costly_backup))

    def _build_flow_table(self, is_protected: BoolArray) -> Table[FlowRow]:
        network = self.lightpath_table.network
        demands = self.demands
        min_size = _MIN_CHARGED_FRACTION * network.mode_table.max_capacity
        size = (demands.units.mean(axis=1) + demands.peak) / 2 + min_size
        flows = FlowRow.create_table(self.flow_count)
        flows["charged_size"] = size * demands.flow_count / network.directions
        flows["max_distance"] = compute_detour_limit(network, self.distances[LENGTH])
        flows["shortest_hops"] = self.distances[HOPS]
        flows["shortest_delay"] = self.distances[DELAY]
        flows["is_protected"] = is_protected
        flows["in_service"] = self.problem.in_service[self.pairs.leader]
        flows["had_backup"] = is_protected & self.pairs.merge_flags(flag_existing_backups(self.problem))
        flows["ejection_weight"] = 1
        flows["limited_count"] = self._budget.is_limited[self.pairs.leader]
        flows["limited_count"] += self._budget.is_limited[self.pairs.partner] & (self.pairs.partner != NONE)
        flows["group"] = NONE
        group_indices: dict[str, int] = {}
        service_indices: dict[str, int] = {}
        for flow, leader in enumerate(self.pairs.leader.tolist()):
            group = self.problem.flows.get_service_rules(leader).disjoint_group
            if group is not None:
                service_id = self.problem.flows.get_service_id(leader)
                flows[flow].group = group_indices.setdefault(group, len(group_indices))
                flows[flow].service = service_indices.setdefault(service_id, len(service_indices))
        return flows

    def _encode_existing_chains(self, max_distances: IntArray, route_count: int, max_arcs: int) -> IntArray:
        """Return the arcs of each existing route that still joins its flow's endpoints within the limits."""
        existing = self.problem.existing
        if not existing.chains:
            return np.full((route_count, 0), NONE)
        table = self.lightpath_table
        network = table.network
        nodes = self.problem.topology.nodes
        encoded_chains = np.full((route_count, max_arcs), NONE)
        for route in range(route_count):
            flow = route % self.flow_count
            is_backup = route >= self.flow_count
            flow_id = self.problem.flows.ids[self.pairs.leader[flow]]
            chain = (existing.backup_chains if is_backup else existing.chains).get(flow_id, ())
            lightpaths = tuple(table.existing[index] for index in chain)
            demand = get_single_demand(self.demands, flow)
            if is_backup:
                demand = get_backup_demand(demand)
            source = nodes[demand.source].id
            target = nodes[demand.target].id
            if not 0 < len(chain) <= max_arcs or table.find_route_violation(lightpaths, source, target):
                continue
            _, arcs = table.resolve_route(lightpaths, source, [])
            rows = table.spectrum.lightpaths[list(map(get_arc_lightpath, arcs.tolist()))]
            delay = rows["delay"].sum() + network.router_delay * (len(arcs) - 1)
            if delay > self.demands.max_delay[flow]:
                continue
            if network.stretch_is_hard and not is_backup and rows["length"].sum() > max_distances[flow]:
                continue
            encoded_chains[route, : len(arcs)] = arcs
        return encoded_chains
