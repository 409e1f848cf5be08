"""The price model of `priced-search`: five log-linear prices, in units of revenue.

Two depend on the host, and guide the search: one for the fraction of its resources that a function takes, and
one for the bandwidth of the function's links. Three depend on the load of the entire network, and decide
admission: they weight those two prices, and bandwidth × hops, against the request's revenue.
"""

import math
from typing import NamedTuple

import numpy as np

from slicewave.jit import BoolArray, FloatArray, IntArray, inline, inner, monomorphic_kernel
from slicewave.placement.model.arrays import (
    Demand,
    Placement,
    Substrate,
    compute_link_cost,
    sum_incident_demand,
    sum_residual_bandwidth,
)
from slicewave.placement.solvers.path_cost_cache import COST_SCALE, INFINITE_COST, CostArray
from slicewave.placement.solvers.search.penalties import MAX_PENALTY
from slicewave.placement.state.substrate_state import PlacementState

# The load features are 1, log(CPU load / REFERENCE_LOAD) and log(bandwidth load / REFERENCE_LOAD).
LOAD_FEATURE_COUNT = 3
# The host features are those, followed by the logarithms of the host's resource scarcity, its bandwidth
# scarcity, and its link capacity relative to the mean.
HOST_FEATURE_COUNT = 6
WEIGHT_COUNT = 2 * HOST_FEATURE_COUNT + 3 * LOAD_FEATURE_COUNT

REFERENCE_LOAD = 0.4
_MIN_FRACTION = 0.02  # keeps the logarithms finite

# Not learned: a host's prices grow with the square of its scarcity, and a hop's linearly with the load.
CONVEX_WEIGHTS = np.array([-5, 0, 0, 2, 0, 0, -5, 0, 0, 0, 2, 0, -1, 0, 0, -1, 0, 0, -1.2, 0, 1], np.float64)


class PriceWeights(NamedTuple):
    """The coefficients of each price, in the order of the stored vector."""

    resources: FloatArray  # of the host features
    bandwidth: FloatArray  # of the host features
    admission_resources: FloatArray  # of the load features
    admission_bandwidth: FloatArray  # of the load features
    admission_hops: FloatArray  # of the load features

    @staticmethod
    def from_vector(vector: FloatArray) -> "PriceWeights":
        """Split a copy of `vector`, which has WEIGHT_COUNT entries, into the five prices."""
        sizes = [HOST_FEATURE_COUNT, HOST_FEATURE_COUNT, LOAD_FEATURE_COUNT, LOAD_FEATURE_COUNT]
        return PriceWeights(*np.split(np.array(vector, np.float64), np.cumsum(sizes)))


class PriceContext(NamedTuple):
    """The capacities and load features that prices depend on, in addition to the residuals."""

    node_capacity: IntArray
    node_bandwidth: FloatArray  # node -> 1 + the total capacity of its links
    mean_node_bandwidth: float
    cpu_load_feature: float
    bandwidth_load_feature: float

    @staticmethod
    def from_state(state: PlacementState) -> "PriceContext":
        """Return the context for the capacities of `state`, with both load features set to 0."""
        node_count = len(state.node_capacity)
        bandwidth = 1 + np.bincount(state.link_ends.ravel(), state.link_capacity.repeat(2), node_count)
        return PriceContext(
            state.node_capacity, bandwidth.astype(np.float64), float(bandwidth.mean()), 0.0, 0.0
        )

    def with_load(self, cpu_load: float, bandwidth_load: float) -> "PriceContext":
        """Return a copy for the given utilisations, each from 0 to 1."""
        return PriceContext(
            self.node_capacity,
            self.node_bandwidth,
            self.mean_node_bandwidth,
            math.log(max(cpu_load, _MIN_FRACTION) / REFERENCE_LOAD),
            math.log(max(bandwidth_load, _MIN_FRACTION) / REFERENCE_LOAD),
        )


@inline
def _weight_load_features(weights: FloatArray, context: PriceContext) -> float:
    return weights[0] + weights[1] * context.cpu_load_feature + weights[2] * context.bandwidth_load_feature


@inline
def _compute_unit_price(
    weights: FloatArray,
    context: PriceContext,
    resource_scarcity: float,
    bandwidth_scarcity: float,
    size: float,
) -> float:
    """Return the exponential of the weighted sum of the host features."""
    return math.exp(
        _weight_load_features(weights, context)
        + weights[3] * resource_scarcity
        + weights[4] * bandwidth_scarcity
        + weights[5] * size
    )


@inner
def _compute_host_prices(
    substrate: Substrate,
    demand: Demand,
    context: PriceContext,
    weights: PriceWeights,
    function: int,
    node: int,
    required_bandwidth: float,
    residual_bandwidth: float,
) -> tuple[float, float]:
    """Return the resource price and the bandwidth price of `function` on `node`.

    Scarcity is measured with half of the function's demand reserved.
    """
    max_required_fraction = 0.0
    min_residual_fraction = 1.0
    for resource in range(demand.resources.shape[1]):
        required = demand.resources[function, resource]
        capacity = max(context.node_capacity[node, resource], 1)
        if required > 0:
            max_required_fraction = max(max_required_fraction, required / capacity)
            residual_fraction = (substrate.node_free[node, resource] - required / 2) / capacity
            min_residual_fraction = min(min_residual_fraction, residual_fraction)
    bandwidth_fraction = (residual_bandwidth - required_bandwidth / 2) / context.node_bandwidth[node]
    resource_scarcity = -math.log(max(min_residual_fraction, _MIN_FRACTION))
    bandwidth_scarcity = -math.log(max(bandwidth_fraction, _MIN_FRACTION))
    size = math.log(max(context.node_bandwidth[node] / context.mean_node_bandwidth, _MIN_FRACTION))
    resource_price = _compute_unit_price(
        weights.resources, context, resource_scarcity, bandwidth_scarcity, size
    )
    bandwidth_price = _compute_unit_price(
        weights.bandwidth, context, resource_scarcity, bandwidth_scarcity, size
    )
    return (
        max_required_fraction * context.mean_node_bandwidth * resource_price,
        required_bandwidth * bandwidth_price,
    )


@monomorphic_kernel
def price_hosts(
    substrate: Substrate,
    demand: Demand,
    context: PriceContext,
    weights: PriceWeights,
    nodes: IntArray,
    candidates: BoolArray,
    host_cost: CostArray,
) -> None:
    """Fill `host_cost[function, index]` with the price of `nodes[index]`, on the cost scale of the search.

    Each function's cheapest candidate costs 0, and a node that is not a candidate costs INFINITE_COST.
    """
    total_bandwidth = 1.0
    for bandwidth in demand.bandwidth:
        total_bandwidth += bandwidth
    for function in range(len(demand.resources)):
        required_bandwidth = sum_incident_demand(demand, function)
        min_cost = INFINITE_COST
        for index, node in enumerate(nodes):
            host_cost[function, index] = INFINITE_COST
            if candidates[function, index]:
                residual_bandwidth = sum_residual_bandwidth(substrate, node)
                resource_price, bandwidth_price = _compute_host_prices(
                    substrate,
                    demand,
                    context,
                    weights,
                    function,
                    node,
                    required_bandwidth,
                    residual_bandwidth,
                )
                penalty = min((resource_price + bandwidth_price) / total_bandwidth, MAX_PENALTY)
                host_cost[function, index] = int(penalty * COST_SCALE)
                min_cost = min(min_cost, host_cost[function, index])
        for index in range(len(nodes)):
            if candidates[function, index]:
                host_cost[function, index] -= min_cost


@monomorphic_kernel
def compute_revenue_and_price(
    substrate: Substrate, demand: Demand, context: PriceContext, weights: PriceWeights, placement: Placement
) -> tuple[float, float]:
    """Return the revenue of `placement`, and its price: the expected loss of later revenue."""
    revenue = 0.0
    hop_price = math.exp(_weight_load_features(weights.admission_hops, context))
    price = hop_price * compute_link_cost(demand, placement)
    for function, node in enumerate(placement.hosts):
        required_bandwidth = sum_incident_demand(demand, function)
        residual_bandwidth = sum_residual_bandwidth(substrate, node)
        resource_price, bandwidth_price = _compute_host_prices(
            substrate, demand, context, weights, function, node, required_bandwidth, residual_bandwidth
        )
        price += math.exp(_weight_load_features(weights.admission_resources, context)) * resource_price
        price += math.exp(_weight_load_features(weights.admission_bandwidth, context)) * bandwidth_price
        revenue += required_bandwidth / 2  # each link is counted at both ends
        for amount in demand.resources[function]:
            revenue += amount
    return revenue, price
