"""A neighbourhood of a large substrate, as a substrate of its own.

A cheap placement is compact, so searching only a region loses little, and takes a time that does not grow
with the network. Only the nodes are renumbered: links keep their indices and their arrays.
"""

from collections.abc import Sequence

import numpy as np

from slicewave.jit import IntArray, WordArray, monomorphic_kernel
from slicewave.placement.model.arrays import (
    FAILED,
    UNPLACED,
    Demand,
    Placement,
    Substrate,
    clear_draft,
    copy_array,
    sum_residual_bandwidth,
)
from slicewave.placement.routing.paths import PathSearchWorkspace, advance_mark
from slicewave.placement.solvers.monte_carlo import draw_uniform_host
from slicewave.placement.solvers.path_cost_cache import MAX_BITSET_NODES
from slicewave.placement.state.solver_workspace import SolverWorkspace
from slicewave.placement.state.substrate_state import PlacementState

REGION_NODE_COUNT = MAX_BITSET_NODES
_CENTRE_DRAWS = 8  # the centre is the one with most residual bandwidth; more would crowd requests onto hubs


class Region:
    """A region of REGION_NODE_COUNT nodes, which can be recentred anywhere on the substrate of `state`.

    Attributes:
        substrate: The region as a substrate.
        nodes: The index in the full substrate of each node of the region.
    """

    def __init__(self, state: PlacementState) -> None:
        self._full_substrate = state.substrate
        degrees = np.diff(state.substrate.first_arc)
        max_arc_count = np.sort(degrees)[-REGION_NODE_COUNT:].sum()
        self.nodes = np.zeros(REGION_NODE_COUNT, np.int64)
        self._local_index = np.zeros(len(degrees), np.int64)  # the inverse of `nodes`
        self.substrate = state.substrate._replace(
            first_arc=np.zeros(REGION_NODE_COUNT + 1, np.int64),
            head=np.zeros(max_arc_count, np.int64),
            link=np.zeros(max_arc_count, np.int64),
            node_free=np.zeros((REGION_NODE_COUNT, len(state.resources)), np.int64),
        )

    def recentre(
        self,
        demand: Demand,
        previous_hosts: Sequence[tuple[str, int]],
        workspace: SolverWorkspace,
        rng_state: WordArray,
    ) -> Demand:
        """Centre the region on a previous host, or else on a random host of the function with the fewest.

        Returns:
            `demand` with the node indices of the region.
        """
        is_restricted = len(demand.allowed) > 0
        if previous_hosts:
            centre = previous_hosts[0][1]
        else:
            function = int(demand.allowed.sum(axis=1).argmin()) if is_restricted else 0
            centre = _draw_centre(self._full_substrate, demand, workspace.draft, function, rng_state)
        _fill_region(
            self._full_substrate, workspace.path_search, centre, self.substrate, self.nodes, self._local_index
        )
        zones = demand.constraints.apart_zones
        if len(zones):  # a zone is identified by the index of its first node
            local_zones = (zones[:, self.nodes, None] == zones[:, None, self.nodes]).argmax(axis=2)
            demand = demand._replace(constraints=demand.constraints._replace(apart_zones=local_zones))
        if is_restricted:
            demand = demand._replace(allowed=demand.allowed.take(self.nodes, axis=1))
        return demand


@monomorphic_kernel
def _fill_region(
    full: Substrate,
    workspace: PathSearchWorkspace,
    centre: int,
    region: Substrate,
    nodes: IntArray,
    local_index: IntArray,
) -> None:
    """Fill `region` by breadth-first search. If `centre` reaches too few nodes, the rest count as failed."""
    mark = advance_mark(workspace)
    nodes[0] = centre
    local_index[centre] = 0
    workspace.visit_mark[centre] = mark
    node_count = 1
    arc_count = 0
    for index in range(len(nodes)):
        region.first_arc[index] = arc_count
        if index >= node_count:
            region.node_free[index][:] = FAILED
            continue
        node = nodes[index]
        copy_array(full.node_free[node], region.node_free[index])
        for arc in range(full.first_arc[node], full.first_arc[node + 1]):
            head = full.head[arc]
            is_new = workspace.visit_mark[head] != mark
            if is_new and node_count < len(nodes) and full.link_free[full.link[arc]] >= 0:
                nodes[node_count] = head
                local_index[head] = node_count
                workspace.visit_mark[head] = mark
                node_count += 1
            if workspace.visit_mark[head] == mark:
                region.head[arc_count] = local_index[head]
                region.link[arc_count] = full.link[arc]
                arc_count += 1
    region.first_arc[len(nodes)] = arc_count


@monomorphic_kernel
def _draw_centre(
    substrate: Substrate, demand: Demand, draft: Placement, function: int, rng_state: WordArray
) -> int:
    """Return the node with the most residual bandwidth among a few random hosts of `function`."""
    clear_draft(demand, draft)
    centre = 0
    max_bandwidth = -1.0
    for _ in range(_CENTRE_DRAWS):
        node = draw_uniform_host(substrate, demand, draft.hosts, function, rng_state)
        if node != UNPLACED and sum_residual_bandwidth(substrate, node) > max_bandwidth:
            centre = node
            max_bandwidth = sum_residual_bandwidth(substrate, node)
    return centre
