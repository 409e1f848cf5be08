"""How much of its latency bounds a request would have left if a function were placed on each node.

Latencies are lower bounds: each virtual link takes the fastest path that has its bandwidth, regardless of the
others, and an unplaced function takes whichever of its allowed hosts is best.
"""

from typing import NamedTuple

import numpy as np

from slicewave.jit import Float32Array, IntArray, inline, inner
from slicewave.jit.references import passed_by_reference
from slicewave.placement.model.arrays import (
    NONE,
    UNBOUNDED,
    UNPLACED,
    Demand,
    Substrate,
    is_allowed,
    is_backup,
)
from slicewave.placement.routing.paths import PathSearchWorkspace, run_bellman_ford

# The features of a node: the least fraction of any bound that is left, and whether every bound can be met.
SLACK, MEETS_BOUNDS, SLACK_FEATURE_COUNT = range(3)


@passed_by_reference
class SlackWorkspace(NamedTuple):
    """Work arrays for `observe_latency_slack`."""

    path_search: PathSearchWorkspace
    latency_before: IntArray  # node -> the latency of the part of a chain that ends there
    latency_after: IntArray  # node -> the latency of the part that starts there

    @staticmethod
    def allocate(node_count: int, link_count: int) -> "SlackWorkspace":
        """Return a workspace for a substrate of this size."""
        path_search = PathSearchWorkspace.allocate(node_count, link_count, is_priced=False)
        return SlackWorkspace(path_search, np.zeros(node_count, np.int64), np.zeros(node_count, np.int64))


@inner
def observe_latency_slack(
    substrate: Substrate,
    demand: Demand,
    hosts: IntArray,
    function: int,
    workspace: SlackWorkspace,
    features: Float32Array,
) -> None:
    """Write each node's features to `features`, for the bounds on the links and chains of `function`."""
    features[:] = 1
    before = workspace.latency_before
    after = workspace.latency_after
    search = workspace.path_search
    for virtual_link in range(len(demand.bandwidth)):
        source = demand.source[virtual_link]
        target = demand.target[virtual_link]
        bound = demand.max_latency[virtual_link]
        if function in (source, target) and bound != UNBOUNDED and not is_backup(demand, virtual_link):
            before[:] = 0
            after[:] = 0
            neighbour = source if function == target else target
            _extend_latencies(substrate, demand, hosts, search, neighbour, virtual_link, bound, before)
            _apply_bound(workspace, bound, features)

    for chain, budget in enumerate(demand.constraints.chain_budget):
        functions = demand.constraints.chain_functions[chain]
        links = demand.constraints.chain_links[chain]
        for position in range(len(functions)):
            if functions[position] != function:
                continue
            before[:] = 0
            after[:] = 0
            for other in range(position):
                _extend_latencies(
                    substrate, demand, hosts, search, functions[other], links[other], budget, before
                )
            for other in range(len(functions) - 1, position, -1):
                if functions[other] != NONE:
                    _extend_latencies(
                        substrate, demand, hosts, search, functions[other], links[other - 1], budget, after
                    )
            _apply_bound(workspace, budget, features)


@inner
def _extend_latencies(
    substrate: Substrate,
    demand: Demand,
    hosts: IntArray,
    search: PathSearchWorkspace,
    function: int,
    virtual_link: int,
    bound: int,
    latencies: IntArray,
) -> None:
    """Turn `latencies` by host of `function` into latencies by host of the other end of `virtual_link`.

    Any latency above `bound` is stored as `bound + 1`.
    """
    origin_count = 0
    max_latency = 0
    for node in range(len(latencies)):
        is_candidate = (
            is_allowed(demand, function, node) if hosts[function] == UNPLACED else hosts[function] == node
        )
        if is_candidate and latencies[node] <= bound:
            search.queue[origin_count] = node
            search.distance[node] = latencies[node]
            max_latency = max(max_latency, latencies[node])
            origin_count += 1
    if origin_count == len(latencies) and max_latency == 0:
        return
    bandwidth = demand.bandwidth[virtual_link]
    mark = run_bellman_ford(substrate, search, origin_count, bandwidth, bound, substrate.latency, 0)
    for node in range(len(latencies)):
        latencies[node] = search.distance[node] if search.visit_mark[node] == mark else bound + 1


@inline
def _apply_bound(workspace: SlackWorkspace, bound: int, features: Float32Array) -> None:
    """Lower the features of each node to what its two latencies in `workspace` leave of `bound`."""
    for node in range(len(workspace.latency_before)):
        latency = workspace.latency_before[node] + workspace.latency_after[node]
        offset = SLACK_FEATURE_COUNT * node
        if latency > bound:
            features[offset + SLACK] = 0
            features[offset + MEETS_BOUNDS] = 0
        elif latency:
            features[offset + SLACK] = min(features[offset + SLACK], 1 - latency / bound)
