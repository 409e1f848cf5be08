"""Whether a request fails because its hosts are in different connected components of the working links."""

import numpy as np

from slicewave.jit import IntArray, monomorphic_kernel
from slicewave.placement.constraints import merge_groups
from slicewave.placement.model.arrays import FAILED, NONE, Demand, Substrate
from slicewave.placement.requests import Request
from slicewave.placement.routing.paths import PathSearchWorkspace


def find_components(substrate: Substrate, workspace: PathSearchWorkspace) -> IntArray | None:
    """Return each node's component number, NONE for a failed node; or None if there is only one component."""
    components = np.empty(len(substrate.node_free), np.int64)
    return components if _label_components(substrate, workspace, components) > 1 else None


def find_disconnected_functions(
    request: Request, demand: Demand, node_capacity: IntArray, components: IntArray
) -> list[str]:
    """Return the ids of linked functions that no single component can host, or an empty list.

    Hosts are judged by `node_capacity`, so the result holds at any load.

    Args:
        request: The request, for the ids of its functions.
        demand: The same request as arrays.
        node_capacity: The capacity of each node and resource.
        components: The result of `find_components`.
    """
    can_host = (node_capacity >= demand.resources[:, None]).all(axis=2) & (components != NONE)
    if len(demand.allowed):
        can_host &= demand.allowed
    if not can_host.any(axis=1).all():
        return []
    ids = [function.id for function in request.functions]
    groups = merge_groups(ids, [link[:2] for link in request.links])
    for group in dict.fromkeys(map(tuple, groups.values())):
        hosts = can_host[[ids.index(id) for id in group]]
        required_node_count = 1 if demand.share_nodes else len(group)
        node_counts = np.bincount(components[hosts.any(axis=0)])
        usable = set(np.flatnonzero(node_counts >= required_node_count).tolist())
        for function_hosts in hosts:
            usable.intersection_update(components[function_hosts].tolist())
        if not usable and node_counts.sum() >= required_node_count:
            return list(group)
    return []


@monomorphic_kernel
def _label_components(substrate: Substrate, workspace: PathSearchWorkspace, components: IntArray) -> int:
    """Fill `components` by breadth-first search, and return their count."""
    components[:] = NONE
    component_count = 0
    for root in range(len(components)):
        if components[root] != NONE or substrate.node_free[root, 0] == FAILED:
            continue
        components[root] = component_count
        workspace.queue[0] = root
        queue_start = 0
        queue_end = 1
        while queue_start < queue_end:
            node = workspace.queue[queue_start]
            queue_start += 1
            for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
                head = substrate.head[arc]
                if components[head] == NONE and substrate.link_free[substrate.link[arc]] != FAILED:
                    components[head] = component_count
                    workspace.queue[queue_end] = head
                    queue_end += 1
        component_count += 1
    return component_count
