"""Penalties on hosts, which estimate what a placement takes from later requests.

Three are small, and break ties between placements of nearly equal cost:

- Stranding: a node whose resources run out strands the bandwidth around it.
- Incident bandwidth: a request with many links needs nodes with much residual bandwidth.
- Hub: a request with few links should leave those nodes to the others.

The fourth, scarcity, protects the nodes that confined functions claim, and can outweigh extra hops.

On a transport graph, whose prices include the bandwidth at each node, two others replace the first three:

- Exhaustion: a node without resources cannot host the functions that are confined to it.
- Claimed transport: where confined functions are concentrated, they need the node's lightpaths too.
"""

import math
from typing import NamedTuple

from slicewave.jit import FloatArray, IntArray, inline, monomorphic_kernel
from slicewave.placement.model.arrays import Demand, Substrate, sum_incident_demand, sum_residual_bandwidth
from slicewave.placement.solvers.path_cost_cache import COST_SCALE, compute_reference_cost
from slicewave.placement.solvers.search_space import SearchSpace
from slicewave.placement.solvers.transport_graph import TransportGraph
from slicewave.placement.state.host_scarcity import CLAIM_SCALE
from slicewave.quantities import UNIT

MAX_PENALTY = 2  # in extra hops on every link; keeps the sum over a request's functions below INFINITE_COST
# If functions may share nodes, their links may need no bandwidth. A node then counts as having at least this
# fraction of the mean incident bandwidth.
_MIN_RELATIVE_BANDWIDTH = 0.25
_EXHAUSTION_RANGE = 2.5  # that penalty falls by a factor of e with room for this many more such functions
_UTILISATION_WEIGHT = 0.04  # relative to exhaustion; it spreads functions over the nodes long before that
_CLAIM_THRESHOLD = 2  # uniform traffic gives a small node up to about this multiple of the mean claim


class PenaltyWeights(NamedTuple):
    """Each weight is in extra hops on every link, for a request on nodes of mean residual capacity."""

    stranding: float  # for taking resources from a node that has much residual bandwidth per resource
    incident_bandwidth: float  # for taking bandwidth from a node that has little
    hub: float  # for taking anything from a node that has e times the mean bandwidth
    scarcity: (
        float  # for taking as large a fraction of a full, fully claimed node as the request does of a link
    )
    exhaustion: float = 0.0  # for taking the last of a resource; in extra hops on one link
    claimed_transport: float = 0.0  # for a node with full lightpaths, per mean claim above the threshold


class PenaltyInputs(NamedTuple):
    """Data on the nodes of a search space, and work arrays."""

    capacity: IntArray  # node, resource -> capacity
    claims: IntArray  # node, resource -> `HostScarcity.claims`
    bandwidth_claims: IntArray  # `HostScarcity.bandwidth_claims`, by node of a transport graph
    mean_link_capacity: float
    incident_bandwidth: FloatArray  # node; a work array
    penalty: FloatArray  # node; a work array for one function


@monomorphic_kernel
def compute_host_penalties(space: SearchSpace, weights: PenaltyWeights, inputs: PenaltyInputs) -> None:
    """Fill `space.host_cost` with the penalties, relative to each function's best candidate host."""
    substrate = space.substrate
    demand = space.demand
    candidates = space.candidates
    function_count = len(demand.resources)
    node_count = len(substrate.node_free)
    incident_bandwidth = inputs.incident_bandwidth
    # These sums start at 1, since they are divisors.
    mean_incident_bandwidth = 1.0
    mean_residual_cpu = 1.0
    total_cpu = 1.0
    total_incident_demand = 1.0  # twice the bandwidth of the request
    for node in range(node_count):
        incident_bandwidth[node] = 1 + sum_residual_bandwidth(substrate, node)
        mean_incident_bandwidth += incident_bandwidth[node] / node_count
        mean_residual_cpu += max(substrate.node_free[node, 0], 0) / node_count
    for function in range(function_count):
        total_cpu += demand.resources[function, 0]
    for bandwidth in demand.bandwidth:
        total_incident_demand += 2.0 * bandwidth
    total_bandwidth = total_incident_demand / 2
    hop_cost = total_bandwidth * (substrate.median_link_price / UNIT)
    hop_fraction = min(hop_cost / compute_reference_cost(substrate, demand, space.costs), 1)  # of COST_SCALE
    mean_claim = _compute_mean_claim(space.transport, inputs) if weights.claimed_transport else 0.0
    for function in range(function_count):
        incident_demand = sum_incident_demand(demand, function)
        relative_size = demand.resources[function, 0] / total_cpu + incident_demand / total_incident_demand
        min_penalty = math.inf
        for node in range(node_count):
            relative_bandwidth = incident_bandwidth[node] / mean_incident_bandwidth
            used_fraction = _compute_max_used_fraction(substrate, demand, function, node)
            stranding = used_fraction * mean_residual_cpu / total_cpu * relative_bandwidth
            # The node's relative bandwidth, midway through reserving the function's links.
            midway_bandwidth = (
                max(incident_bandwidth[node] - incident_demand / 2, 1) / mean_incident_bandwidth
            )
            if demand.share_nodes:
                midway_bandwidth = max(midway_bandwidth, _MIN_RELATIVE_BANDWIDTH)
            penalty = (
                weights.stranding * stranding
                + weights.incident_bandwidth * incident_demand / total_incident_demand / midway_bandwidth
            )
            if weights.hub:
                penalty += weights.hub * relative_size * math.log(midway_bandwidth)
            if weights.scarcity:
                scarce_usage = _compute_scarce_usage(substrate, demand, inputs, function, node)
                penalty += weights.scarcity * scarce_usage * inputs.mean_link_capacity / total_bandwidth
            if weights.exhaustion:
                exhaustion = _compute_exhaustion(substrate, demand, inputs, function, node)
                penalty += weights.exhaustion * exhaustion / max(len(demand.bandwidth), 1)
            if mean_claim:
                contention = _compute_transport_contention(space.transport, inputs, mean_claim, node)
                penalty += weights.claimed_transport * contention * incident_demand / total_bandwidth
            inputs.penalty[node] = penalty
            min_penalty = min(min_penalty, penalty if candidates[function, node] else math.inf)
        for node in range(node_count):
            penalty = min(inputs.penalty[node] - min_penalty, MAX_PENALTY) * hop_fraction
            space.host_cost[function, node] = int(penalty * COST_SCALE) if candidates[function, node] else 0


@inline
def _compute_scarce_usage(
    substrate: Substrate, demand: Demand, inputs: PenaltyInputs, function: int, node: int
) -> float:
    """Return the sum of the fractions of `node` that `function` takes, each × (utilisation × claim)²."""
    total = 0.0
    for resource in range(demand.resources.shape[1]):
        amount = demand.resources[function, resource]
        capacity = max(inputs.capacity[node, resource], 1)
        midway_utilisation = 1 - (substrate.node_free[node, resource] - amount / 2) / capacity
        claim = min(inputs.claims[node, resource] / CLAIM_SCALE, 1)
        total += amount / capacity * (midway_utilisation * claim) ** 2
    return total


@inline
def _compute_exhaustion(
    substrate: Substrate, demand: Demand, inputs: PenaltyInputs, function: int, node: int
) -> float:
    """Return about 1 for each resource of which `function` takes the last on `node`, and less otherwise."""
    total = 0.0
    for resource in range(demand.resources.shape[1]):
        amount = demand.resources[function, resource]
        if amount:
            residual = max(substrate.node_free[node, resource] - amount, 0)
            utilisation = 1 - residual / max(inputs.capacity[node, resource], 1)
            total += math.exp(-residual / (_EXHAUSTION_RANGE * amount)) + _UTILISATION_WEIGHT * utilisation**3
    return total


@inline
def _compute_mean_claim(graph: TransportGraph, inputs: PenaltyInputs) -> float:
    """Return the bandwidth that confined functions claim, per lightpath that can end at a node."""
    claimed_bandwidth = 0.0
    lightpath_count = 0.0
    for node in range(len(graph.node_capacity)):
        claimed_bandwidth += inputs.bandwidth_claims[node]
        lightpath_count += graph.node_capacity[node]
    return claimed_bandwidth / max(lightpath_count, 1)


@inline
def _compute_transport_contention(
    graph: TransportGraph, inputs: PenaltyInputs, mean_claim: float, node: int
) -> float:
    """Return the excess of the claim on `node` over the threshold, times the cube of its lightpaths' load."""
    lightpath_count = max(graph.node_capacity[node], 1)
    relative_claim = inputs.bandwidth_claims[node] / lightpath_count / mean_claim
    return max(relative_claim - _CLAIM_THRESHOLD, 0) * min(graph.node_load[node] / lightpath_count, 1) ** 3


@inline
def _compute_max_used_fraction(substrate: Substrate, demand: Demand, function: int, node: int) -> float:
    """Return the highest ratio of a resource demand to the residual capacity midway through reserving it."""
    max_fraction = 0.0
    for resource in range(demand.resources.shape[1]):
        amount = demand.resources[function, resource]
        max_fraction = max(max_fraction, amount / max(substrate.node_free[node, resource] - amount / 2, 1))
    return max_fraction
