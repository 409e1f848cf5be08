"""The state features of the DQMC paper (Dandachi et al., 2022), for its agent and the environment."""

from typing import NamedTuple

import numpy as np

from slicewave.jit import Float32Array, IntArray, inline, inner
from slicewave.placement.model.arrays import Demand, Substrate
from slicewave.placement.state.substrate_state import PlacementState

FEATURE_COUNT = 3  # per node and per function: CPU, bandwidth and degree

# Demands are a small fraction of a capacity. This factor gives their features a similar magnitude.
DEMAND_SCALE = 4


class FeatureScales(NamedTuple):
    """The divisor of each feature: its maximum over the nodes or links of the empty substrate."""

    cpu: float
    node_bandwidth: float
    degree: float
    link_bandwidth: float

    @staticmethod
    def from_state(state: PlacementState) -> "FeatureScales":
        """Return the scales for the capacities of `state`. Each is at least 1."""
        endpoints = state.link_ends.ravel()
        node_bandwidth = np.bincount(endpoints, np.repeat(state.link_capacity, 2))
        return FeatureScales(
            cpu=float(state.node_capacity[:, 0].max(initial=1)),
            node_bandwidth=float(node_bandwidth.max(initial=1)),
            degree=float(np.bincount(endpoints).max(initial=1)),
            link_bandwidth=float(state.link_capacity.max(initial=1)),
        )


@inner
def observe_nodes(substrate: Substrate, scales: FeatureScales, features: Float32Array) -> None:
    """Write each node's residual CPU, residual bandwidth and number of working links to `features`."""
    for node in range(len(substrate.node_free)):
        bandwidth = 0.0
        degree = 0
        for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
            residual = substrate.link_free[substrate.link[arc]]  # negative if the link has failed
            bandwidth += max(residual, 0)
            degree += residual >= 0
        observe_node_cpu(substrate, scales, node, features)
        features[FEATURE_COUNT * node + 1] = bandwidth / scales.node_bandwidth
        features[FEATURE_COUNT * node + 2] = degree / scales.degree


@inline
def observe_node_cpu(substrate: Substrate, scales: FeatureScales, node: int, features: Float32Array) -> None:
    """Update the residual CPU of `node` in the result of `observe_nodes`."""
    features[FEATURE_COUNT * node] = max(substrate.node_free[node, 0], 0) / scales.cpu


@inner
def observe_links(
    substrate: Substrate, links: IntArray, scales: FeatureScales, features: Float32Array
) -> None:
    """Write the residual bandwidth of each of `links` to `features`."""
    for index, link in enumerate(links):
        features[index] = max(substrate.link_free[link], 0) / scales.link_bandwidth


@inner
def observe_functions(
    demand: Demand, functions: IntArray, scales: FeatureScales, features: Float32Array
) -> None:
    """Write the CPU, bandwidth and degree of each of `functions` to `features`, and pad it with zeros."""
    for row in range(len(features) // FEATURE_COUNT):
        cpu = 0.0
        bandwidth = 0.0
        degree = 0
        if row < len(functions):
            function = functions[row]
            cpu = demand.resources[function, 0]
            for virtual_link in range(len(demand.bandwidth)):
                if demand.source[virtual_link] == function or demand.target[virtual_link] == function:
                    bandwidth += demand.bandwidth[virtual_link]
                    degree += 1
        features[FEATURE_COUNT * row] = min(DEMAND_SCALE * cpu / scales.cpu, 1)
        features[FEATURE_COUNT * row + 1] = min(DEMAND_SCALE * bandwidth / scales.node_bandwidth, 1)
        features[FEATURE_COUNT * row + 2] = min(degree / scales.degree, 1)
