"""The cost that a run reports for a placement: its resources at their prices, and the nodes it activates."""

from typing import NamedTuple

import numpy as np

from slicewave.jit import IntArray, monomorphic_kernel
from slicewave.jit.references import passed_by_reference
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import Demand, Placement, Substrate, compute_path_price
from slicewave.quantities import UNIT, units_up


@passed_by_reference
class NodePriceArrays(NamedTuple):
    """The prices of the nodes, in units."""

    price: IntArray  # node -> the price per unit of any resource
    active_cost: IntArray  # node -> the cost of hosting any function

    @staticmethod
    def from_topology(topology: Topology) -> "NodePriceArrays":
        """Return the prices of `topology`. The default price is 1, and the default `active_cost` is 0."""
        prices = [units_up(1 if node.price is None else node.price) for node in topology.nodes]
        active_costs = [units_up(node.active_cost or 0) for node in topology.nodes]
        return NodePriceArrays(np.array(prices, np.int64), np.array(active_costs, np.int64))


@monomorphic_kernel
def compute_total_cost(
    substrate: Substrate,
    prices: NodePriceArrays,
    function_counts: IntArray,
    demand: Demand,
    placement: Placement,
) -> float:
    """Return the cost of an uncommitted `placement`, in units.

    Args:
        substrate: The network.
        prices: The prices of its nodes.
        function_counts: The number of functions on each node. It may be empty if every `active_cost` is 0.
        demand: The request.
        placement: Its complete placement, which may be a draft.
    """
    link_cost = 0.0
    for virtual_link in range(len(demand.bandwidth)):
        price = compute_path_price(substrate, placement, virtual_link)
        link_cost += demand.bandwidth[virtual_link] * (price / UNIT)
    resource_cost = 0.0
    activation_cost = 0.0
    for function in range(len(demand.resources)):
        node = placement.hosts[function]
        for resource in range(demand.resources.shape[1]):
            resource_cost += demand.resources[function, resource] * (prices.price[node] / UNIT)
        if prices.active_cost[node] and not function_counts[node]:
            is_first_on_node = True
            for earlier in range(function):
                is_first_on_node &= placement.hosts[earlier] != node
            activation_cost += prices.active_cost[node] * is_first_on_node
    return link_cost + resource_cost + activation_cost
