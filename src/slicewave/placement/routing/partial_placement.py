"""Incremental placement: functions are added to a draft one at a time, and their links are routed at once.

The resources of a partial placement are reserved in the substrate, so the caller must release them.
"""

from typing import NamedTuple

import numpy as np

from slicewave.jit import IntArray, inline, inner
from slicewave.jit.references import passed_by_reference
from slicewave.placement.model.arrays import (
    RELEASE,
    RESERVE,
    UNPLACED,
    UNROUTED,
    Demand,
    Placement,
    Substrate,
    adjust_node_residuals,
    adjust_path_residuals,
)
from slicewave.placement.routing.links import route_link
from slicewave.placement.routing.paths import PathSearchWorkspace


@passed_by_reference
class VirtualAdjacency(NamedTuple):
    """The adjacency list of a request. The arcs of each function are in descending order of bandwidth."""

    first_arc: IntArray  # function -> index of its first arc
    neighbour: IntArray  # arc -> the function at its other end
    virtual_link: IntArray  # arc -> its virtual link

    @staticmethod
    def allocate(function_count: int, virtual_link_count: int) -> "VirtualAdjacency":
        """Return arrays for a request of up to this size, which `build_virtual_adjacency` fills."""
        return VirtualAdjacency(
            first_arc=np.zeros(function_count + 1, np.int64),
            neighbour=np.zeros(2 * virtual_link_count, np.int64),
            virtual_link=np.zeros(2 * virtual_link_count, np.int64),
        )


@inner
def build_virtual_adjacency(demand: Demand, adjacency: VirtualAdjacency) -> None:
    """Fill `adjacency` for `demand`, by a stable insertion sort on bandwidth."""
    arc_count = 0
    for function in range(len(demand.resources)):
        first_arc = arc_count
        adjacency.first_arc[function] = first_arc
        for virtual_link in range(len(demand.bandwidth)):
            source = demand.source[virtual_link]
            target = demand.target[virtual_link]
            if function == source or function == target:
                bandwidth = demand.bandwidth[virtual_link]
                arc = arc_count
                while arc > first_arc and demand.bandwidth[adjacency.virtual_link[arc - 1]] < bandwidth:
                    adjacency.virtual_link[arc] = adjacency.virtual_link[arc - 1]
                    adjacency.neighbour[arc] = adjacency.neighbour[arc - 1]
                    arc -= 1
                adjacency.virtual_link[arc] = virtual_link
                adjacency.neighbour[arc] = target if function == source else source
                arc_count += 1
    adjacency.first_arc[len(demand.resources)] = arc_count


@inline
def add_function(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    adjacency: VirtualAdjacency,
    draft: Placement,
    function: int,
    node: int,
) -> bool:
    """Place `function` on `node`, which can host it, and route its links to the functions already placed.

    Returns:
        Whether every such link was routed. If not, nothing is changed.
    """
    draft.hosts[function] = node
    adjust_node_residuals(substrate, demand, function, node, RESERVE)
    for arc in range(adjacency.first_arc[function], adjacency.first_arc[function + 1]):
        if draft.hosts[adjacency.neighbour[arc]] == UNPLACED:
            continue
        if not route_link(substrate, demand, workspace, draft, adjacency.virtual_link[arc]):
            remove_function(substrate, demand, adjacency, draft, function)
            return False
    return True


@inline
def remove_function(
    substrate: Substrate, demand: Demand, adjacency: VirtualAdjacency, draft: Placement, function: int
) -> None:
    """Remove `function` and the paths of its links from `draft`, and release their resources."""
    for arc in range(adjacency.first_arc[function], adjacency.first_arc[function + 1]):
        virtual_link = adjacency.virtual_link[arc]
        adjust_path_residuals(substrate, demand, draft, virtual_link, RELEASE)
        draft.hops[virtual_link] = UNROUTED
    adjust_node_residuals(substrate, demand, function, draft.hosts[function], RELEASE)
    draft.hosts[function] = UNPLACED
