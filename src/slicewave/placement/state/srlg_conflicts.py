"""Which SRLGs deny a protected link its backup, found by routing that link alone with and without them."""

import math
from collections.abc import Sequence

import numpy as np

from slicewave.jit import BoolArray
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import FAILED, UNBOUNDED, Demand, Placement, Substrate
from slicewave.placement.model.risks import build_risks, find_shared_srlgs
from slicewave.placement.routing.links import route_hosts
from slicewave.placement.routing.paths import PathSearchWorkspace
from slicewave.placement.state.candidates import Candidates, Infeasibility, filter_candidates

_MAX_HOST_PAIRS = 32  # sampled for one link; more would name an SRLG wrongly less often, and take longer

HostPair = tuple[int, int]


def remove_srlgs(substrate: Substrate) -> Substrate:
    """Return a view of `substrate` in which no two links share an SRLG."""
    return substrate._replace(risks=build_risks((), 0))


class ProtectedLink:
    """One protected virtual link, as a request of two functions.

    Args:
        topology: The network, for the names of its SRLGs.
        demand: The request that has the link.
        virtual_link: The index of the link in `demand`.
        candidates: For each function of `demand` and each node, whether the node is a candidate host.
        workspace: Work arrays.
    """

    def __init__(
        self,
        topology: Topology,
        demand: Demand,
        virtual_link: int,
        candidates: BoolArray,
        workspace: PathSearchWorkspace,
    ) -> None:
        self._topology = topology
        self._workspace = workspace
        self._draft = Placement.allocate_draft(2, 2, len(topology.nodes))
        functions = [demand.source[virtual_link], demand.target[virtual_link]]
        apart_members = demand.constraints.apart_members
        if len(apart_members):
            apart_members = apart_members.take(functions, axis=1)
        constraints = demand.constraints._replace(
            partner=np.array([1, 0]),
            chain_budget=demand.constraints.chain_budget[:0],
            apart_members=apart_members,
        )
        self._demand = Demand(
            resources=demand.resources[functions],
            source=np.array([0, 0]),
            target=np.array([1, 1]),
            bandwidth=demand.bandwidth[[virtual_link, virtual_link]],
            max_latency=demand.max_latency[[virtual_link, virtual_link]],
            allowed=candidates[functions],
            share_nodes=demand.share_nodes,
            constraints=constraints,
        )

    def sample_host_pairs(self) -> list[HostPair]:
        """Return all pairs of candidate hosts of the link's ends, or an evenly spaced sample of them."""
        sources, targets = (np.flatnonzero(row).tolist() for row in self._demand.allowed)
        pair_count = len(sources) * len(targets)
        indices = np.linspace(0, pair_count - 1, min(pair_count, _MAX_HOST_PAIRS)).round().astype(int)
        return [(sources[index // len(targets)], targets[index % len(targets)]) for index in indices]

    def can_route(self, substrate: Substrate, host_pairs: Sequence[HostPair]) -> bool:
        """Return whether a working path and a backup are found on `substrate` for any of `host_pairs`."""
        return any(
            route_hosts(substrate, self._demand, self._workspace, np.array(pair), self._draft) < math.inf
            for pair in host_pairs
        )

    def find_blocking_srlgs(self, substrate: Substrate, host_pairs: Sequence[HostPair]) -> list[str]:
        """Return the SRLGs that link-disjoint paths share, if none of `host_pairs` can be routed."""
        if self.can_route(substrate, host_pairs):
            return []
        relaxed = remove_srlgs(substrate)
        names = set()
        for pair in host_pairs:
            if self.can_route(relaxed, [pair]):
                names.update(find_shared_srlgs(self._topology, *self._draft.list_paths()))
        return sorted(names)

    def is_unavoidable(self, substrate: Substrate, srlg: str) -> bool:
        """Return whether every feasible path between candidate hosts is proven to have a link of `srlg`."""
        is_member = [srlg in link.srlg for link in self._topology.links]
        after_failure = substrate._replace(link_free=np.where(is_member, FAILED, substrate.link_free))
        working_path_only = self._demand._replace(
            source=self._demand.source[:1],
            target=self._demand.target[:1],
            bandwidth=self._demand.bandwidth[:1],
            # `filter_candidates` always checks the reach of a link that has a latency bound.
            max_latency=np.minimum(self._demand.max_latency[:1], UNBOUNDED - 1),
        )
        candidates = Candidates.allocate(2, len(self._topology.nodes))
        return (
            filter_candidates(after_failure, working_path_only, self._workspace, candidates)[0]
            != Infeasibility.NONE
        )
