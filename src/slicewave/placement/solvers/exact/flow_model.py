"""One request as a MILP: an unsplittable multi-commodity flow with node assignment, solved by HiGHS.

There is a binary variable for each function on each candidate host, and for each virtual link on each arc.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slicewave.jit import BoolArray, FloatArray, IntArray
from slicewave.milp import TOLERANCE, Program
from slicewave.placement.model.arrays import NONE, Demand, Placement, Substrate
from slicewave.placement.model.costs import HostCosts
from slicewave.quantities import UNIT

_NO_VARIABLE = -1  # instead of the index of a variable that is fixed at 0, and so is not created
_MAX_COST_COEFFICIENT = 1e5  # costs are scaled to this: far above HiGHS's tolerances, far below its rounding

Term = tuple[
    ArrayLike, IntArray, ArrayLike
]  # row indices, variable indices and coefficients, which broadcast


class _Knapsacks(NamedTuple):
    """Capacity constraints in exact integers. The first three arrays have an entry for each nonzero."""

    rows: IntArray
    variables: IntArray
    sizes: IntArray
    capacities: IntArray  # row -> capacity


class FlowModel:
    """The MILP that minimises the variable cost of one request.

    Args:
        substrate: The network.
        demand: The request.
        costs: Its host costs.
        candidates: For each function and node, whether the model may place the function there.
    """

    def __init__(self, substrate: Substrate, demand: Demand, costs: HostCosts, candidates: BoolArray) -> None:
        self._substrate = substrate
        self._demand = demand
        self._program = Program()
        self._arc_tail = np.repeat(np.arange(len(substrate.node_free)), np.diff(substrate.first_arc))
        self._arc_latency = substrate.latency[substrate.link]
        self._knapsacks: list[_Knapsacks] = []
        virtual_links = np.arange(len(demand.bandwidth))
        self._slower_link = virtual_links.copy()  # virtual link -> its backup, or itself if it has none
        self._srlg_variables: dict[int, IntArray] = {}  # protected virtual link -> risk -> variable

        flow_costs = demand.bandwidth[:, None] * (substrate.link_price[substrate.link] / UNIT)
        max_cost = max(float(array.max(initial=0)) for array in (flow_costs, costs.host, costs.activation))
        self._cost_scale = max(max_cost / _MAX_COST_COEFFICIENT, 1)
        has_bandwidth = substrate.link_free[substrate.link] >= demand.bandwidth[:, None]
        is_usable = has_bandwidth & (self._arc_latency <= demand.max_latency[:, None])
        # The variable indices: by function and node; by virtual link and arc; and by node.
        self._host = self._add_binaries(candidates, costs.host if len(costs.host) else 0)
        self._flow = self._add_binaries(is_usable, flow_costs)
        self._activation = self._add_binaries(costs.activation > 0, costs.activation)

        self._add_host_constraints()
        self._add_flow_conservation()
        self._add_knapsacks(substrate.link_free, (substrate.link, self._flow, demand.bandwidth[:, None]))
        self._add_knapsacks(demand.max_latency, (virtual_links[:, None], self._flow, self._arc_latency))
        self._add_protection_constraints()
        self._add_chain_constraints()

    def solve(
        self, incumbent: Placement | None, max_nodes: int, get_remaining_seconds: Callable[[], float]
    ) -> tuple[Placement | None, float]:
        """Solve the model, and repeat with cuts while the solution is feasible only within HiGHS's tolerance.

        Args:
            incumbent: A feasible placement, as a warm start.
            max_nodes: The limit on branch-and-bound nodes.
            get_remaining_seconds: Returns the time that is left.

        Returns:
            The best placement found, or None; and a lower bound on the variable cost on the candidates.
        """
        initial_values = None if incumbent is None else self._encode_placement(incumbent)
        while True:
            solution = self._program.solve(get_remaining_seconds(), max_nodes, initial_values)
            lower_bound = (solution.bound - TOLERANCE) * self._cost_scale
            if solution.values is None:
                return None, lower_bound
            is_selected = np.append(solution.values > 0.5, False)  # the last entry is that of _NO_VARIABLE
            if not self._add_violated_cuts(is_selected):
                return self._decode_placement(is_selected), lower_bound

    def _add_binaries(self, exists: BoolArray, cost: ArrayLike) -> IntArray:
        """Add a binary variable for each true entry of `exists`. Return their indices, in the same shape."""
        indices = np.full(exists.shape, _NO_VARIABLE)
        costs = np.broadcast_to(cost, exists.shape)[exists] / self._cost_scale
        indices[exists] = self._program.add_variables(costs, upper_bound=1)
        self._program.require_integer(indices[exists])
        return indices

    def _add_rows(self, row_count: int, lower: ArrayLike, upper: ArrayLike, *terms: Term) -> None:
        """Add `row_count` constraints `lower` <= the sum of `terms` <= `upper`."""
        self._program.add_rows(
            np.broadcast_to(lower, row_count), *map(_drop_zero_entries, terms), upper_bound=upper
        )

    def _add_knapsacks(self, capacities: IntArray, term: Term) -> None:
        """Add `term` <= `capacities`, scaled to a capacity of 1, for each row that could be violated."""
        rows, variables, sizes = _drop_zero_entries(term)
        max_usage = np.bincount(rows, sizes, len(capacities)) * (1 + 1e-9)  # allowing for rounding
        is_needed = max_usage > np.maximum(capacities, 0)
        rows, variables, sizes = (array[is_needed[rows]] for array in (rows, variables, sizes))
        self._knapsacks.append(_Knapsacks(rows, variables, sizes, capacities))
        renumbered_rows = (is_needed.cumsum() - 1)[rows]
        fractions = sizes / np.maximum(capacities[rows], 0.5)
        self._add_rows(int(is_needed.sum()), -math.inf, 1, (renumbered_rows, variables, fractions))

    def _add_host_constraints(self) -> None:
        demand = self._demand
        function_count, node_count = self._host.shape
        functions = np.arange(function_count)[:, None]
        nodes = np.arange(node_count)
        self._add_rows(function_count, 1, 1, (functions, self._host, 1))  # one host per function
        if len(self._activation):  # an idle node is activated if it hosts any function
            rows = np.arange(self._host.size).reshape(self._host.shape)
            idle_hosts = np.where(self._activation == _NO_VARIABLE, _NO_VARIABLE, self._host)
            self._add_rows(rows.size, 0, math.inf, (rows, self._activation, 1), (rows, idle_hosts, -1))
        rules = zip(demand.constraints.apart_members, demand.constraints.apart_zones, strict=True)
        for is_member, zones in rules:
            self._add_rows(node_count, 0, 1, (zones, self._host[is_member], 1))  # one member per zone
        if demand.share_nodes:
            for amounts, residual in zip(demand.resources.T, self._substrate.node_free.T, strict=True):
                self._add_knapsacks(residual, (nodes, self._host, amounts[:, None]))
        else:
            self._add_rows(node_count, 0, 1, (nodes, self._host, 1))  # one function per node

    def _add_flow_conservation(self) -> None:
        demand = self._demand
        shape = (len(self._flow), self._host.shape[1])
        rows = np.arange(math.prod(shape)).reshape(shape)  # virtual link, node
        outflow = (rows[:, self._arc_tail], self._flow, 1)
        inflow = (rows[:, self._substrate.head], self._flow, -1)
        supply = (rows, self._host[demand.source], -1)
        sink = (rows, self._host[demand.target], 1)
        self._add_rows(rows.size, 0, 0, outflow, inflow, supply, sink)
        if not demand.share_nodes:  # tightens the LP, where half of each endpoint could share a node
            self._add_rows(rows.size, 0, math.inf, outflow, supply)

    def _add_protection_constraints(self) -> None:
        """Make each working path and its backup disjoint. To break symmetry, the backup is the slower."""
        substrate = self._substrate
        partner = self._demand.constraints.partner
        latency = self._arc_latency / max(substrate.latency.max(initial=0), 1)
        for working in np.flatnonzero(partner > np.arange(len(partner))):
            backup = partner[working]
            self._slower_link[working] = backup
            self._add_rows(len(substrate.link_free), 0, 1, (substrate.link, self._flow[[working, backup]], 1))
            self._add_rows(
                1, 0, math.inf, (0, self._flow[backup], latency), (0, self._flow[working], -latency)
            )
            self._add_srlg_constraints(int(working), int(backup))

    def _add_srlg_constraints(self, working: int, backup: int) -> None:
        """Add a binary variable for each SRLG: 1 lets only `working` use its links, and 0 only `backup`."""
        risks = self._substrate.risks
        link_counts = np.diff(risks.first_link)
        is_srlg = link_counts > 1
        if not is_srlg.any():
            return
        srlg_variables = self._add_binaries(is_srlg, 0)
        self._srlg_variables[working] = srlg_variables
        # One row for each link of each SRLG, with the link's two arcs.
        is_srlg_entry = np.repeat(is_srlg, link_counts)
        row_variables = np.repeat(srlg_variables, link_counts)[is_srlg_entry]
        arcs_by_link = np.argsort(self._substrate.link, kind="stable").reshape(-1, 2)
        arcs = arcs_by_link[risks.link[is_srlg_entry]]
        rows = np.arange(len(arcs))
        working_flow = (rows[:, None], self._flow[working, arcs], 1)
        backup_flow = (rows[:, None], self._flow[backup, arcs], 1)
        self._add_rows(rows.size, -math.inf, 0, working_flow, (rows, row_variables, -1))
        self._add_rows(rows.size, -math.inf, 1, backup_flow, (rows, row_variables, 1))

    def _add_chain_constraints(self) -> None:
        constraints = self._demand.constraints
        for chain_links, budget in zip(
            constraints.chain_links, constraints.chain_budget[:, None], strict=True
        ):
            virtual_links, traversal_counts = np.unique(chain_links[chain_links != NONE], return_counts=True)
            flows = self._flow[self._slower_link[virtual_links]]
            self._add_knapsacks(budget, (0, flows, traversal_counts[:, None] * self._arc_latency))

    def _add_violated_cuts(self, is_selected: BoolArray) -> bool:
        """Cut off each part of a solution that is infeasible in exact arithmetic. Return whether any was."""
        has_added_cut = False
        for rows, variables, sizes, capacities in self._knapsacks:
            is_packed = is_selected[variables]
            for row in np.unique(rows[is_packed]):
                is_in_cover = is_packed & (rows == row)
                if sum(sizes[is_in_cover].tolist()) > capacities[row]:
                    self._add_rows(1, 0, is_in_cover.sum() - 1, (0, variables[is_in_cover], 1))
                    has_added_cut = True
        for working, backup in enumerate(self._slower_link):
            working_latency = self._arc_latency[is_selected[self._flow[working]]].sum()
            backup_latency = self._arc_latency[is_selected[self._flow[backup]]].sum()
            if working_latency > backup_latency:  # a no-good cut forbids exactly this pair of flows
                variables = self._flow[np.array([working, backup])]
                signs = 2 * is_selected[variables] - 1
                self._add_rows(1, -math.inf, is_selected[variables].sum() - 1, (0, variables, signs))
                has_added_cut = True
        return has_added_cut

    def _encode_placement(self, placement: Placement) -> FloatArray:
        """Return the value of each variable for `placement`."""
        substrate = self._substrate
        values = np.zeros(len(self._program))
        values[self._host[np.arange(len(placement.hosts)), placement.hosts]] = 1
        if len(self._activation):
            activations = self._activation[placement.hosts]
            values[activations[activations != _NO_VARIABLE]] = 1
        paths = placement.list_paths()
        for working, backup in enumerate(self._slower_link):
            if substrate.latency[paths[working]].sum() > substrate.latency[paths[backup]].sum():
                paths[working], paths[backup] = paths[backup], paths[working]
        for working, srlg_variables in self._srlg_variables.items():
            is_used = np.isin(substrate.risks.link, paths[working])
            used_variables = np.repeat(srlg_variables, np.diff(substrate.risks.first_link))[is_used]
            values[used_variables[used_variables != _NO_VARIABLE]] = 1
        for flow, source, links in zip(self._flow, self._demand.source, paths, strict=True):
            node = placement.hosts[source]
            for link in links:
                (arc,) = np.flatnonzero((substrate.link == link) & (self._arc_tail == node))
                values[flow[arc]] = 1
                node = substrate.head[arc]
        return values

    def _decode_placement(self, is_selected: BoolArray) -> Placement:
        """Return the placement of a solution."""
        hosts = is_selected[self._host].argmax(axis=1).tolist()
        flows = zip(self._flow, self._demand.source, self._demand.target, strict=True)
        paths = [
            self._find_path(np.flatnonzero(is_selected[flow]), hosts[source], hosts[target])
            for flow, source, target in flows
        ]
        return Placement.of(hosts, paths)

    def _find_path(self, arcs: IntArray, start: int, goal: int) -> list[int]:
        """Return the links of a minimum-hop path over `arcs`. This drops any cycles that the flow has."""
        path_by_node: dict[int, list[int]] = {start: []}
        while goal not in path_by_node:
            extended_paths = {
                self._substrate.head[arc]: [*path_by_node[self._arc_tail[arc]], self._substrate.link[arc]]
                for arc in arcs
                if self._arc_tail[arc] in path_by_node
            }
            path_by_node = extended_paths | path_by_node
        return path_by_node[goal]


def _drop_zero_entries(term: Term) -> tuple[IntArray, IntArray, IntArray]:
    """Broadcast and flatten `term`, without the entries that have no variable or a coefficient of 0."""
    rows, variables, coefficients = np.broadcast_arrays(*term)
    is_nonzero = (variables != _NO_VARIABLE) & (coefficients != 0)
    return rows[is_nonzero], variables[is_nonzero], coefficients[is_nonzero]
