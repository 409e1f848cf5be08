"""The time-averaged utilisation of each node and link during a run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slicewave.network.topology import Topology
from slicewave.placement.verification.decision_checker import Resource
from slicewave.placement.verification.verifier import Verifier
from slicewave.quantities import units_down


def compute_mean_utilisation(topology: Topology, verifier: Verifier) -> dict[str, Any]:
    """Return the utilisation fields of a placement run, averaged over the time that `verifier` measured."""
    resource_names = dict.fromkeys(["cpu", *(name for node in topology.nodes for name in node.resources)])
    node_utilisation = {}
    total_utilisation = {}
    for name in resource_names:
        node_utilisation[name], total_utilisation[name] = _compute_utilisation(
            verifier, {(node.id, name): node.resources.get(name, 0) for node in topology.nodes}
        )
    link_utilisation, bandwidth_utilisation = _compute_utilisation(
        verifier, {link.id: link.bandwidth or 0 for link in topology.links}
    )
    return {
        "node_load": node_utilisation["cpu"],
        "resource_load": node_utilisation,
        "link_load": link_utilisation,
        "cpu_utilisation": total_utilisation["cpu"],
        "bandwidth_utilisation": bandwidth_utilisation,
    }


def _compute_utilisation(
    verifier: Verifier, capacities: dict[Resource, float]
) -> tuple[NDArray[np.float64], float]:
    """Return the used fraction of each of `capacities`, and that of their total."""
    capacity = np.array([units_down(amount) for amount in capacities.values()], float)
    mean_residual = [verifier.compute_mean_residual(resource) for resource in capacities]
    used = (capacity - mean_residual).clip(0)
    return used / capacity.clip(1), float(used.sum() / max(capacity.sum(), 1))
