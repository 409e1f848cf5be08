"""The cost of a placement under node and link prices, and the penalty for migrating a resized function."""

import math
from typing import NamedTuple

import numpy as np

from slicewave.jit import FloatArray, IntArray, inner, kernel
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import Demand, Placement, Substrate, compute_path_price
from slicewave.placement.model.total_cost import NodePriceArrays, compute_total_cost
from slicewave.placement.requests import Request
from slicewave.quantities import UNIT


class HostCosts(NamedTuple):
    """The part of the cost that depends on the hosts, in units. An all-zero array is left empty."""

    host: FloatArray  # function, node -> its cost on that node, minus its cost on its cheapest node
    activation: FloatArray  # node -> its `active_cost` if it is idle; part of `host` if nodes are not shared
    migration_penalty: float  # included in `host` for each function that leaves its previous host

    def select_nodes(self, nodes: IntArray) -> "HostCosts":
        """Return the costs of the node indices `nodes` only, in that order."""
        host = self.host.take(nodes, axis=1) if len(self.host) else self.host
        activation = self.activation[nodes] if len(self.activation) else self.activation
        return HostCosts(host, activation, self.migration_penalty)


class NodePrices:
    """The `price` and `active_cost` of each node.

    Attributes:
        function_counts: The number of functions on each node, which the state keeps current. It is empty if
            no node has an `active_cost`.
        is_priced: Whether any node has an `active_cost`, or a price other than 1.
    """

    def __init__(self, topology: Topology) -> None:
        self._arrays = NodePriceArrays.from_topology(topology)
        self._price, self._active_cost = self._arrays
        self._has_unit_prices = bool((self._price == UNIT).all())
        self._has_active_costs = bool(self._active_cost.any())
        self._zero_costs = HostCosts(np.zeros((0, 0)), np.zeros(0), 0.0)
        self.function_counts = np.zeros(len(self._price) if self._has_active_costs else 0, np.int64)
        self.is_priced = not self._has_unit_prices or self._has_active_costs

    def compute_host_costs(self, substrate: Substrate, request: Request, demand: Demand) -> HostCosts:
        """Return the cost of each function of `request` on each node, in the current state."""
        if not (self.is_priced or request.previous_hosts):
            return self._zero_costs
        host = np.outer(demand.resources.sum(axis=1, dtype=np.float64), self._price / UNIT)
        activation = self._zero_costs.activation
        if self._has_active_costs:
            idle_cost = np.where(self.function_counts == 0, self._active_cost, 0).astype(np.float64)
            if demand.share_nodes:
                activation = idle_cost
            else:
                host = host + idle_cost
        host = host - host.min(axis=1, keepdims=True)
        migration_penalty = 0.0
        if request.previous_hosts:
            # The penalty exceeds any other cost difference, so that as few functions as possible migrate.
            max_path_price = substrate.link_price.sum() / UNIT if substrate.is_priced else len(self._price)
            max_link_cost = demand.bandwidth.sum(dtype=np.float64) * max_path_price
            max_cost = max_link_cost + host.max(axis=1).sum() + activation.sum()
            migration_penalty = UNIT * math.ceil(1 + max_cost / UNIT)
            function_index = {function.id: index for index, function in enumerate(request.functions)}
            for id, node in request.previous_hosts:
                host[function_index[id]] += migration_penalty
                host[function_index[id], node] -= migration_penalty
        return HostCosts(host, activation, float(migration_penalty))

    def compute_total_cost(self, substrate: Substrate, demand: Demand, placement: Placement) -> float:
        """Return the cost that a run would report for an uncommitted `placement`, in units."""
        return compute_total_cost(
            substrate, self._arrays, self.function_counts, demand, Placement(*placement)
        )

    def compute_cost_granularity(self, substrate: Substrate, demand: Demand, costs: HostCosts) -> float:
        """Return the smallest possible difference between the costs of two placements, at least 1 unit."""
        link_gcd = _compute_gcd(demand.bandwidth) * _compute_gcd(substrate.link_price)
        host_gcd = 0 if self._has_unit_prices else _compute_gcd(demand.resources) * _compute_gcd(self._price)
        activation_gcd = _compute_gcd(self._active_cost) * UNIT
        return max(
            math.gcd(link_gcd, host_gcd, activation_gcd, int(costs.migration_penalty) * UNIT) / UNIT, 1
        )


def _compute_gcd(values: IntArray) -> int:
    return int(np.gcd.reduce(values, axis=None))


@inner
def compute_host_cost(demand: Demand, costs: HostCosts, hosts: IntArray) -> float:
    """Return the cost of placing the functions on `hosts`. Each idle node is activated once."""
    total = 0.0
    for function in range(len(costs.host)):
        total += costs.host[function, hosts[function]]
    if len(costs.activation):
        for function in range(len(demand.resources)):
            is_first_on_node = True
            for earlier in range(function):
                is_first_on_node &= hosts[earlier] != hosts[function]
            if is_first_on_node:
                total += costs.activation[hosts[function]]
    return total


@kernel
def compute_variable_cost(
    substrate: Substrate, demand: Demand, costs: HostCosts, placement: Placement
) -> float:
    """Return the part of the cost of `placement` that a solver can change: host costs and link costs."""
    total = compute_host_cost(demand, costs, placement.hosts)
    for virtual_link in range(len(demand.bandwidth)):
        price = compute_path_price(substrate, placement, virtual_link)
        total += demand.bandwidth[virtual_link] * (price / UNIT)
    return total
