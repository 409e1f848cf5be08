"""The path diversity of protected flows: the risks that a backup may share, and the avoidance of traps.

A trap is a working route that leaves no disjoint backup path, although another working route would. Shortest
routes can be traps, and so can routes that double back over a link to reach an active lightpath.
"""

import numpy as np

from slicewave.graph.bitset import pack_flags
from slicewave.grooming.model.demands import Demand, add_avoided_links, get_single_demand
from slicewave.grooming.model.loads import keep_covered_risks
from slicewave.grooming.model.risks import add_route_conflicts
from slicewave.grooming.planner.encoding import SolutionEncoder
from slicewave.grooming.planner.solution import Solution, get_group_members, get_route_arcs
from slicewave.grooming.search.disjoint import DisjointPaths
from slicewave.jit import BoolArray


class DiversityAnalysis:
    """Computes `Solution.shared_risks` and `Solution.reserved_risks` for the flows of `encoder`."""

    def __init__(self, encoder: SolutionEncoder) -> None:
        table = encoder.lightpath_table
        self._encoder = encoder
        self._disjoint_paths = DisjointPaths(encoder.risk_index, table.network, table.spectrum.down)

    def flag_protected_flows(self) -> BoolArray:
        """Return whether each of the planner's flows needs a backup that would cover at least one cut."""
        encoder = self._encoder
        is_requested = encoder.problem.flows.protected
        if is_requested is None or not is_requested.any():
            return np.zeros(encoder.flow_count, np.bool_)
        has_single_path = self._disjoint_paths.flag_single_paths(encoder.demands)
        return encoder.pairs.merge_flags(is_requested) & ~has_single_path

    def set_shared_risks(self, solution: Solution) -> None:
        """Let each backup share the unavoidable risks, and those of a maximally disjoint existing backup."""
        if not solution.flows["is_protected"].any():
            return
        problem = self._encoder.problem
        existing = problem.existing
        risk_index = self._encoder.risk_index
        solution.shared_risks[:] = pack_flags(self._disjoint_paths.flag_unavoidable_risks(solution.demands))
        for flow, leader in enumerate(self._encoder.pairs.leader.tolist()):
            flow_id = problem.flows.ids[leader]
            if flow_id not in existing.partial_backups or flow_id not in existing.chains:
                continue
            route = existing.route(flow_id)
            if not (route and existing.get_backup_route(flow_id)):  # one of them is retired
                continue
            demand = get_single_demand(solution.demands, flow)
            shared_risks = risk_index.find_shared_risks(demand, route, existing.get_backup_route(flow_id))
            diversity = self._disjoint_paths.find_diversity(demand, route)
            if len(shared_risks) == len(diversity.shared_risks):
                solution.shared_risks[flow] |= risk_index.to_bitset(shared_risks)

    def mark_trapped_flows(self, solution: Solution) -> bool:
        """Reserve a backup path's risks for each newly trapped flow, and return whether there was any."""
        if not solution.totals[0].unprotected:
            return False
        table = self._encoder.lightpath_table
        flows = solution.flows
        working_arc_counts, backup_arc_counts = solution.routes["arc_count"].reshape(2, -1)
        lacks_backup = flows["is_protected"] & (working_arc_counts > 0) & (backup_arc_counts == 0)
        has_marked = False
        for flow in np.flatnonzero(lacks_backup & ~flows["is_trapped"]).tolist():
            arcs = solution.chains[flow, : working_arc_counts[flow]].tolist()
            route = tuple(map(table.get_lightpath, arcs))
            demand = get_single_demand(solution.demands, flow)
            working_demand = _avoid_group_routes(solution, flow, demand)
            diversity = self._disjoint_paths.find_diversity(demand, route, working_demand)
            if diversity.backup_fibres is not None:
                solution.shared_risks[flow] = self._encoder.risk_index.to_bitset(diversity.shared_risks)
                backup_risks = np.bitwise_or.reduce(table.network.risk_mask[diversity.backup_fibres])
                keep_covered_risks(table.network, demand, backup_risks)
                solution.reserved_risks[flow] = backup_risks & ~solution.shared_risks[flow]
                flows[flow].is_trapped = True
                has_marked = True
        return has_marked


def _avoid_group_routes(solution: Solution, flow: int, demand: Demand) -> Demand:
    """Return `demand`, which is that of `flow`, with the links that its disjoint group denies it."""
    conflicts = solution.groups.link_conflicts
    for member in get_group_members(solution, flow):
        if solution.flows[member].service != solution.flows[flow].service:
            links = np.zeros_like(conflicts[0])
            add_route_conflicts(
                solution.network, solution.spectrum, conflicts, get_route_arcs(solution, member), links
            )
            demand = add_avoided_links(demand, links)
    return demand
