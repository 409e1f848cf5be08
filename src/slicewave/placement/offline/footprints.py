"""What each slice needs at least, wherever and whenever it is placed."""

import math
from array import array
from typing import NamedTuple

import numpy as np

from slicewave.jit import BoolArray, FloatArray, IntArray
from slicewave.placement.model.arrays import Demand
from slicewave.placement.requests import Request
from slicewave.placement.state.candidates import Infeasibility, filter_candidates
from slicewave.placement.state.substrate_state import PlacementState

# Breadth-first searches from distinct sets of hosts. From any further set, other nodes count as one hop away.
_MAX_HOP_SEARCHES = 5_000


class Footprints(NamedTuple):
    """The least demands of slices, in units. The functions of all slices are numbered together."""

    function_slice: IntArray  # function -> its slice, in ascending order
    function_set: IntArray  # function -> the set of its candidate hosts
    function_demand: FloatArray  # function, resource; the last resource is the bandwidth that leaves its host
    link_demand: FloatArray  # slice -> bandwidth × hops
    host_sets: BoolArray  # set, node -> whether the node is a member; set 0 has every node


class FootprintCollector:
    """Measures requests one at a time, and keeps a few numbers for each function.

    Args:
        state: The compute layer, with the most capacity that it ever has. It must not change.
    """

    def __init__(self, state: PlacementState) -> None:
        state.refresh()
        self._state = state
        self._host_sets = _HostSets(state)
        self._function_counts = array("q")
        self._function_sets = array("q")
        self._resource_demands = array("q")
        self._incident_bandwidths = array("d")
        self._link_demands = array("d")

    def add_request(self, request: Request) -> bool:
        """Add `request` as the next slice. Return False, and add nothing, if it has no feasible placement.

        Args:
            request: A request without `together` groups.

        Raises:
            InputError: `request` names a resource or a host that the topology lacks.
        """
        state = self._state
        demand = _relax_demand(state, request)
        path_search, _, _, candidates = state.get_workspace(request)
        if filter_candidates(state.substrate, demand, path_search, candidates)[0] != Infeasibility.NONE:
            return False
        sets = [self._host_sets.get_index(hosts) for hosts in candidates.hosts[: len(demand.resources)]]
        min_hops = 0 if demand.share_nodes else 1
        incident_bandwidths = [0.0] * len(sets)
        link_demand = 0.0
        links = zip(demand.source.tolist(), demand.target.tolist(), demand.bandwidth.tolist(), strict=True)
        for source, target, bandwidth in links:
            hops = self._host_sets.count_hops(sets[source], sets[target]) or min_hops
            if hops == math.inf:
                return False
            if hops:
                incident_bandwidths[source] += bandwidth
                incident_bandwidths[target] += bandwidth
                link_demand += bandwidth * hops
        self._function_counts.append(len(sets))
        self._function_sets.extend(sets)
        self._resource_demands.frombytes(demand.resources.tobytes())
        self._incident_bandwidths.extend(incident_bandwidths)
        self._link_demands.append(link_demand)
        return True

    def build_footprints(self) -> Footprints:
        """Return the footprints of the slices that were added."""
        resource_demands = np.array(self._resource_demands).reshape(-1, len(self._state.resources))
        return Footprints(
            function_slice=np.arange(len(self._link_demands)).repeat(self._function_counts),
            function_set=np.array(self._function_sets),
            function_demand=np.column_stack([resource_demands, self._incident_bandwidths]),
            link_demand=np.array(self._link_demands),
            host_sets=self._host_sets.build_table(),
        )


class _HostSets:
    """Numbers the distinct sets of nodes, and counts the fewest hops between two over the working links."""

    def __init__(self, state: PlacementState) -> None:
        ends = state.link_ends[state.substrate.link_free >= 0]
        self._tails = ends.ravel()
        self._heads = ends[:, ::-1].ravel()
        self._indices: dict[bytes, int] = {}
        self._members: list[bytes] = []  # set -> a boolean for each node
        self._masks: list[int] = []  # set -> the same as one integer, which is fast to intersect
        self._hops_by_set: dict[int, FloatArray] = {}
        self.get_index(np.ones(len(state.node_capacity), np.bool_))

    def get_index(self, is_member: BoolArray) -> int:
        members = is_member.tobytes()
        index = self._indices.setdefault(members, len(self._members))
        if index == len(self._members):
            self._members.append(members)
            self._masks.append(int.from_bytes(members))
        return index

    def build_table(self) -> BoolArray:
        return np.frombuffer(b"".join(self._members), np.bool_).reshape(len(self._members), -1)

    def count_hops(self, source_set: int, target_set: int) -> float:
        if self._masks[source_set] & self._masks[target_set]:
            return 0
        if source_set not in self._hops_by_set:
            if len(self._hops_by_set) == _MAX_HOP_SEARCHES:
                return 1
            hops = np.where(np.frombuffer(self._members[source_set], np.bool_), 0, math.inf)
            level = 0
            while len(frontier := self._heads[(hops[self._tails] == level) & (hops[self._heads] > level)]):
                level += 1
                hops[frontier] = level
            self._hops_by_set[source_set] = hops
        return float(self._hops_by_set[source_set][np.frombuffer(self._members[target_set], np.bool_)].min())


def _relax_demand(state: PlacementState, request: Request) -> Demand:
    """Return the arrays of `request`, relaxed where they would overstate what it needs."""
    demand = state.get_demand(request)
    if state.transport == "lightpaths":  # backups share their capacity
        bandwidth = demand.bandwidth.copy()
        bandwidth[len(request.links) :] = 0
        demand = demand._replace(bandwidth=bandwidth)
    return demand
