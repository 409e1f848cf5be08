"""The risks that any working path and backup path of a flow must share, and paths that share only those."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from slicewave.grooming.model.demands import Demand, Demands, flag_avoided_links, get_backup_demand
from slicewave.grooming.model.feasibility import flag_feasible_modes
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.risks import RiskIndex
from slicewave.grooming.plan import Risk, Route
from slicewave.grooming.search.trap_avoidance import find_disjoint_backup_path
from slicewave.jit import BoolArray, IntArray, WordArray, monomorphic_kernel
from slicewave.milp import Program

_MILP_TIMEOUT_SECONDS = 10.0  # per node pair; with SRLGs the problem is NP-hard, but rarely slow


class Diversity(NamedTuple):
    """The most disjoint backup that the topology allows for a flow, regardless of residual capacity."""

    shared_risks: tuple[Risk, ...]  # a smallest set that a route and its backup can share; sorted
    # If the working route may leave no such backup: the fibres of a backup path for another working route.
    backup_fibres: IntArray | None = None
    timed_out: bool = False  # the search for a pair of paths ended without an answer


class DisjointPaths:
    """Cached disjointness queries, over the working links that have slots and a feasible mode.

    Every query respects a demand's avoided links, and the endpoints of its backup.
    """

    def __init__(self, risk_index: RiskIndex, network: OpticalNetwork, down: BoolArray) -> None:
        self._risk_index = risk_index
        self._network = network
        has_feasible_mode = flag_feasible_modes(network, network.impairments).any(axis=1)
        is_closed = ~network.can_bypass & (network.transceivers == 0)  # nothing passes through such a node
        joins_open_nodes = ~(is_closed[network.tail] | is_closed[network.head])
        self._usable = ~down & network.usable.any(axis=1) & has_feasible_mode & joins_open_nodes
        self._components: dict[tuple[bytes, frozenset[Risk]], IntArray] = {}
        self._diversity_by_demand: dict[tuple[int | bytes, ...], Diversity] = {}

    def find_diversity(self, demand: Demand, route: Route, working_demand: Demand | None = None) -> Diversity:
        """Return the diversity of `demand`, given its working `route`.

        `working_demand` is `demand` with any further links that only a working route must avoid.
        """
        backup_demand = get_backup_demand(demand)
        unavoidable = self.find_unavoidable_risks(demand, route)
        avoidable = self._risk_index.find_covered_risks(demand, route).difference(unavoidable)
        if self.is_connected(backup_demand, avoidable) or not self.is_connected(backup_demand):
            return Diversity(unavoidable)
        if working_demand is None or not self.is_connected(working_demand):
            working_demand = demand
        key = (*_get_path_key(working_demand), *_get_path_key(backup_demand))
        if key not in self._diversity_by_demand:
            self._diversity_by_demand[key] = self._find_pair(working_demand, backup_demand, unavoidable)
        return self._diversity_by_demand[key]

    def find_unavoidable_risks(self, demand: Demand, route: Route) -> tuple[Risk, ...]:
        """Return the covered risks of the working `route` that each cut every path of `demand`, sorted."""
        backup_demand = get_backup_demand(demand)
        return tuple(
            risk
            for risk in sorted(self._risk_index.find_covered_risks(demand, route))
            if not (self.is_connected(demand, [risk]) or self.is_connected(backup_demand, [risk]))
        )

    def is_connected(self, demand: Demand, failed_risks: Iterable[Risk] = ()) -> bool:
        """Return whether a path joins the endpoints of `demand` once all `failed_risks` are cut."""
        labels = self._label_components(demand.avoided_links, failed_risks)
        return bool(labels[demand.source] == labels[demand.target])

    def flag_unavoidable_risks(self, demands: Demands) -> BoolArray:
        """Return, by demand and risk index, whether the risk cuts every working path and backup path."""
        backup_sources = np.where(demands.backup_source == NONE, demands.source, demands.backup_source)
        backup_targets = np.where(demands.backup_target == NONE, demands.target, demands.backup_target)
        flags = np.zeros((len(demands.source), len(self._risk_index.indices)), np.bool_)
        for avoided_links, flows in _group_by_avoided_links(demands):
            components = [self._label_components(avoided_links, [risk]) for risk in self._risk_index.indices]
            labels = np.column_stack(components)
            cuts_working = labels[demands.source[flows]] != labels[demands.target[flows]]
            flags[flows] = cuts_working & (labels[backup_sources[flows]] != labels[backup_targets[flows]])
        return flags

    def flag_single_paths(self, demands: Demands) -> BoolArray:
        """Return, by demand, whether a path of bridges is its only one, so that no backup can protect it."""
        network = self._network
        link_risks = [risk for risk in self._risk_index.indices if risk.kind == "link"]
        flags = np.zeros(len(demands.source), np.bool_)
        for avoided_links, flows in _group_by_avoided_links(demands):
            non_bridges = set()
            for link, tail, head in zip(network.link, network.tail, network.head, strict=True):
                labels = self._label_components(avoided_links, [link_risks[link]])
                if labels[tail] == labels[head]:
                    non_bridges.add(link_risks[link])
            labels = self._label_components(avoided_links, non_bridges)
            flags[flows] = labels[demands.source[flows]] == labels[demands.target[flows]]
        return flags & (demands.backup_source == NONE) & (demands.backup_target == NONE)

    def _flag_usable_fibres(self, avoided_links: WordArray, failed_risks: Iterable[Risk] = ()) -> BoolArray:
        is_excluded = flag_avoided_links(avoided_links, len(self._risk_index.risks_by_link))
        for risk in failed_risks:
            is_excluded[self._risk_index.links_by_risk[risk]] = True
        return self._usable & ~is_excluded[self._network.link]

    def _label_components(self, avoided_links: WordArray, failed_risks: Iterable[Risk]) -> IntArray:
        """Return each node's connected component without `avoided_links`, once `failed_risks` are cut."""
        risks = frozenset(failed_risks)
        key = avoided_links.tobytes(), risks
        if key not in self._components:
            labels, stack = np.full((2, len(self._network.transceivers)), NONE)
            _write_components(self._network, self._flag_usable_fibres(avoided_links, risks), stack, labels)
            if len(risks) > 1:  # there are too many such sets to keep
                return labels
            self._components[key] = labels
        return self._components[key]

    def _find_pair(self, demand: Demand, backup_demand: Demand, unavoidable: tuple[Risk, ...]) -> Diversity:
        """Find two paths that share the fewest risks. Any two that share only `unavoidable` are optimal."""
        network = self._network
        is_usable = np.array(
            [self._flag_usable_fibres(path.avoided_links) for path in (demand, backup_demand)]
        )
        if network.risk_count > network.first_node_risk:  # sites as risks make traps too frequent for a MILP
            shared_risks = self._risk_index.to_bitset(unavoidable)
            backup_fibres = find_disjoint_backup_path(network, demand, is_usable, shared_risks)
            if backup_fibres is not None:
                return Diversity(unavoidable, backup_fibres)
        return self._solve_pair(demand, is_usable, unavoidable)

    def _solve_pair(self, demand: Demand, is_usable: BoolArray, unavoidable: tuple[Risk, ...]) -> Diversity:
        """Solve a MILP for two paths that share the fewest risks, the first as short as possible.

        Each covered risk that is not `unavoidable` is assigned to one of the paths, or shared at a penalty.
        """
        network = self._network
        risks_by_link = self._risk_index.risks_by_link
        risk_count = len(self._risk_index.indices)
        node_count = len(network.transceivers)
        program = Program()
        fibre_costs = network.length / max(network.length.max(), 1) + 1e-3
        path_demands = demand, get_backup_demand(demand)
        paths = program.add_variables([fibre_costs, fibre_costs / 100], is_usable)
        is_on_first_path = program.add_variables(np.zeros(risk_count), 1)
        sharing_penalty = 2.0 * node_count  # exceeds the cost of any two loop-free paths
        is_shared = program.add_variables(np.full(risk_count, sharing_penalty), 1)
        program.require_integer(np.concatenate([paths.ravel(), is_on_first_path, is_shared]))

        fibre_risk_pairs = [
            (fibre, self._risk_index.indices[risk])
            for fibre, link in enumerate(network.link.tolist())
            for risk in risks_by_link[link]
            if risk not in unavoidable and self._risk_index.is_covered(demand, risk)
        ]
        fibres, risks = np.array(fibre_risk_pairs).T
        rows = np.arange(len(fibre_risk_pairs))
        for path, path_demand, sign in zip(paths, path_demands, (1, -1), strict=True):
            net_inflow = np.zeros(node_count)
            net_inflow[path_demand.source] = -1
            net_inflow[path_demand.target] = 1
            program.add_rows(net_inflow, (network.head, path, 1), (network.tail, path, -1))
            # A path may use a fibre only if each of its risks is assigned to that path, or shared.
            program.add_rows(
                np.full(len(rows), min(sign, 0)),
                (rows, is_on_first_path[risks], sign),
                (rows, is_shared[risks], 1),
                (rows, path[fibres], -1),
            )

        solution = program.solve(_MILP_TIMEOUT_SECONDS)
        values = solution.values
        if values is None or (solution.status != "optimal" and values[is_shared].max() > 0.5):
            return Diversity(unavoidable, timed_out=True)
        further_risks = [
            risk for risk, index in self._risk_index.indices.items() if values[is_shared[index]] > 0.5
        ]
        backup_fibres = np.flatnonzero(values[paths[1]] > 0.5)
        return Diversity(tuple(sorted([*unavoidable, *further_risks])), backup_fibres)


def _get_path_key(demand: Demand) -> tuple[int | bytes, ...]:
    return demand.source, demand.target, demand.avoided_links.tobytes()


def _group_by_avoided_links(demands: Demands) -> Iterator[tuple[WordArray, list[int]]]:
    """Yield each distinct row of `demands.avoided_links`, with the indices of the demands that have it."""
    flows_by_row: dict[bytes, list[int]] = {}
    for flow, avoided_links in enumerate(demands.avoided_links):
        flows_by_row.setdefault(avoided_links.tobytes(), []).append(flow)
    for flows in flows_by_row.values():
        yield demands.avoided_links[flows[0]], flows


@monomorphic_kernel
def _write_components(
    network: OpticalNetwork, is_usable: BoolArray, stack: IntArray, labels: IntArray
) -> None:
    """Replace each NONE in `labels` by the lowest node that the fibres in `is_usable` join that node to."""
    for root in range(len(labels)):
        if labels[root] != NONE:
            continue
        labels[root] = root
        stack[0] = root
        stack_size = 1
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            for fibre in range(network.first_fibre[node], network.first_fibre[node + 1]):
                if is_usable[fibre] and labels[network.head[fibre]] == NONE:
                    labels[network.head[fibre]] = root
                    stack[stack_size] = network.head[fibre]
                    stack_size += 1
