"""The least bandwidth × hops of a slice on the empty network, as far as a short search can prove it.

A request whose graph is denser than the substrate cannot have every virtual link on one hop. The branch and
bound of `exact` proves that no placement is below a threshold, which is raised until the search gives up.
"""

from dataclasses import replace

from slicewave.network.topology import Topology
from slicewave.placement.requests import Request
from slicewave.placement.solvers.exact.branch_and_bound import BranchStack, enumerate_hosts
from slicewave.placement.solvers.search_space import SearchSpaceFactory
from slicewave.placement.state.substrate_state import PlacementState

_THRESHOLD_STEP = 1 / 16  # of the request's bandwidth; smaller steps repeat more of the search
_MAX_THRESHOLDS = 32
_FLOAT_TOLERANCE = 1e-12


class MinBandwidthProver:
    """Proves lower bounds on the bandwidth × hops of requests, on the links of `topology`."""

    def __init__(self, topology: Topology) -> None:
        nodes = tuple(node._replace(price=None, active_cost=None) for node in topology.nodes)
        links = tuple(link._replace(price=None) for link in topology.links)
        self._state = PlacementState(replace(topology, nodes=nodes, links=links))
        self._factory = SearchSpaceFactory(seed=0)

    def raise_bound(self, request: Request, lower_bound: float, max_branches: int) -> float:
        """Return a bound in units that is at least the known `lower_bound`.

        Args:
            request: A request without `together` groups.
            lower_bound: The bound to start from.
            max_branches: The work for each threshold.
        """
        space = self._factory.create_initialised(self._state, request)
        if space is None:
            return lower_bound
        step = _THRESHOLD_STEP * float(space.demand.bandwidth.sum(dtype=float))
        for _ in range(_MAX_THRESHOLDS):
            threshold = lower_bound + step
            stack = BranchStack.allocate(space)
            cost, is_complete = enumerate_hosts(space, stack, threshold, max_branches)
            if not is_complete:
                break
            proven_cost = min(cost, stack.min_relaxed_cost.min())
            lower_bound = max(lower_bound, proven_cost * (1 - _FLOAT_TOLERANCE))
            if proven_cost < threshold:
                break
        return lower_bound
