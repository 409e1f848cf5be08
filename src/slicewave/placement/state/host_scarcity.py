"""An estimate of which hosts are scarce, from the demand of the running slices' confined functions.

A function is confined if only some nodes can host it: because of its `hosts`, a resource that few nodes have,
or a latency bound to another confined function. Its demand is spread over those nodes in proportion to their
capacity, which gives it a claim on a fraction of each. The running slices are a sample of the future ones, so
a node with high claims will be needed by functions that have no alternative. High bandwidth confines a
function too, to the hubs: the nodes with the most incident bandwidth.
"""

import numpy as np

from slicewave.jit import IntArray, monomorphic_kernel
from slicewave.placement.model.arrays import Demand, Substrate, sum_incident_demand
from slicewave.placement.routing.paths import PathSearchWorkspace
from slicewave.placement.state.candidates import Candidates, Infeasibility, count_hosts, filter_candidates

CLAIM_SCALE = 2**32  # a claim on all of a resource; integers make the sum independent of the arrival order
_HUB_FRACTION = 0.75  # a function needs a hub if it needs more than this much of the median node's bandwidth


class HostScarcity:
    """The claims of the running slices on each node.

    Args:
        empty: The substrate without slices and failures.

    Attributes:
        claims: The total claim on each node and resource, in units of 1 / CLAIM_SCALE of its capacity.
        bandwidth_claims: For each node, the bandwidth of the links of the functions that are confined to it,
            in units. A function's bandwidth is spread evenly over its candidate hosts.
        confined_slice_count: The number of running slices that have any claim.
        hub_slice_count: The number of running slices with a function that needs a hub.
        mean_link_capacity: The mean bandwidth of a link, in units.
    """

    def __init__(self, empty: Substrate) -> None:
        self._empty = empty
        self.claims = np.zeros_like(empty.node_free)
        self.bandwidth_claims = np.zeros(len(empty.node_free), np.int64)
        self.confined_slice_count = 0
        self.hub_slice_count = 0
        self.mean_link_capacity = float(empty.link_free.sum(dtype=np.float64) / max(len(empty.link_free), 1))
        node_count = len(empty.node_free)
        arc_tails = np.repeat(np.arange(node_count), np.diff(empty.first_arc))
        incident_capacity = np.bincount(arc_tails, empty.link_free[empty.link], node_count)
        self._hub_threshold = _HUB_FRACTION * float(np.median(incident_capacity))

    def update_claims(
        self, demand: Demand, workspace: PathSearchWorkspace, candidates: Candidates, sign: int
    ) -> None:
        """Add (`sign` 1) or remove (`sign` -1) the claims of a slice. `candidates` is overwritten."""
        if _compute_max_incident_demand(demand) > self._hub_threshold:
            self.hub_slice_count += sign
        may_be_confined = len(demand.allowed) > 0 or demand.resources.shape[1] > 1
        if not may_be_confined:
            return
        infeasibility, _ = filter_candidates(self._empty, demand, workspace, candidates)
        if infeasibility != Infeasibility.NONE:
            return
        if _distribute_claims(self._empty, demand.resources, candidates, sign, self.claims):
            self.confined_slice_count += sign
        _distribute_bandwidth_claims(demand, candidates, sign, self.bandwidth_claims)


@monomorphic_kernel
def _compute_max_incident_demand(demand: Demand) -> float:
    """Return the most bandwidth that must leave any one host, which is 0 if functions may share nodes."""
    max_demand = 0.0
    if not demand.share_nodes:
        for function in range(len(demand.resources)):
            max_demand = max(max_demand, sum_incident_demand(demand, function))
    return max_demand


@monomorphic_kernel
def _distribute_claims(
    empty: Substrate, resources: IntArray, candidates: Candidates, sign: int, claims: IntArray
) -> bool:
    """Add `sign` × each function's claim to its candidate hosts. Return whether any claim is nonzero.

    A claim is weighted by the fraction of the network's capacity that its function cannot use.
    """
    capacity = empty.node_free
    hosts = candidates.hosts
    has_claim = False
    for function in range(len(resources)):
        for resource in range(resources.shape[1]):
            usable_capacity = 1.0  # not 0, since both are divisors
            total_capacity = 1.0
            for node in range(len(capacity)):
                usable_capacity += capacity[node, resource] * hosts[function, node]
                total_capacity += capacity[node, resource]
            confinement = 1 - usable_capacity / total_capacity
            claim = sign * int(CLAIM_SCALE * resources[function, resource] / usable_capacity * confinement)
            for node in range(len(capacity)):
                claims[node, resource] += claim * hosts[function, node]
            has_claim |= claim != 0
    return has_claim


@monomorphic_kernel
def _distribute_bandwidth_claims(demand: Demand, candidates: Candidates, sign: int, claims: IntArray) -> None:
    """Add `sign` × each function's bandwidth to its candidate hosts, weighted by the share of other nodes."""
    node_count = len(claims)
    for function in range(len(demand.resources)):
        host_count = max(count_hosts(candidates.hosts, function, node_count), 1)
        confinement = 1 - host_count / node_count
        claim = sign * int(sum_incident_demand(demand, function) / host_count * confinement)
        for node in range(node_count):
            claims[node] += claim * candidates.hosts[function, node]
