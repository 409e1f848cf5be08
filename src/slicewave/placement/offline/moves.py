"""The move of the repacking search: a connected part of one slice is removed, and placed again at least cost.

Min-sum dynamic programming over a spanning tree of the part estimates the cost of each function's subtree on
each node. It ignores cycles, and that functions compete for nodes and links. A depth-first branch and bound,
which those estimates guide, then finds a placement that meets every constraint except the capacities.

Work is counted in steps of about one arc or one node visited, so results do not depend on the machine.
"""

import math
from typing import NamedTuple

import numpy as np

from slicewave.jit import BoolArray, FloatArray, IntArray, WordArray, inline, inner
from slicewave.jit.references import passed_by_reference
from slicewave.jit.rng import create_rng_state, draw_integer, draw_uniform
from slicewave.placement.offline.packing import (
    Packing,
    adjust_function,
    adjust_virtual_link,
    compute_element_cost,
    compute_min_link_cost,
    compute_virtual_link_latency,
    get_node_element,
    meets_chain_budgets,
)

MAX_PART_SIZE = 10  # in functions; larger parts find more, at a proportional cost
_BRANCHES_PER_FUNCTION = 3  # the limit of the depth-first search; more finds little else
_NOISE = 0.03  # the most that is added at random to each host's cost, so that equal placements alternate
_TOLERANCE = 1e-9  # lets a placement of equal cost replace the old one
_FIXED = -1  # the depth of a function that is not in the part
_NO_SLOT = -1
_NO_NODE = -1


@passed_by_reference
class MoveWorkspace(NamedTuple):
    """The work arrays of `move_part`. A "slot" is the position of a virtual link in `part_link`."""

    rng_state: WordArray
    steps: IntArray  # one entry: the work so far
    depth: IntArray  # function -> its position in `order`, or _FIXED
    order: IntArray  # depth -> function
    parent_slot: IntArray  # depth -> the virtual link to its parent in the spanning tree
    first_slot: IntArray  # depth -> the first of its virtual links to fixed and to earlier functions
    part_link: IntArray  # slot -> virtual link
    other_end: IntArray  # slot -> the fixed or earlier function
    path_cost: FloatArray  # slot, node -> the cost of a path from the host of `other_end`
    last_link: IntArray  # slot, node -> the last link of that path
    estimate: FloatArray  # depth, node -> the cost of the function, its fixed links and its subtree
    candidate_cost: FloatArray  # depth, node -> the estimate given the earlier hosts; infinite once tried
    noise: FloatArray  # depth, node -> a random addition to the cost of that host
    start_costs: FloatArray  # node -> 0 for the start of a path, and otherwise infinite
    prefix_cost: FloatArray  # depth -> the cost of the functions before it
    best_host: IntArray  # depth
    best_hops: IntArray  # slot
    best_path: IntArray  # slot, hop
    path_latency: IntArray  # node; this and the rest serve `_extend_paths`
    queue: IntArray
    is_queued: BoolArray

    @staticmethod
    def allocate(packing: Packing, seed: int) -> "MoveWorkspace":
        """Return work arrays for any part of any slice of `packing`."""
        node_count = len(packing.first_arc) - 1
        slot_count = int(np.diff(packing.first_virtual_link).max())
        return MoveWorkspace(
            rng_state=create_rng_state(seed),
            steps=np.zeros(1, np.int64),
            depth=np.full(len(packing.host), _FIXED, np.int64),
            order=np.zeros(MAX_PART_SIZE, np.int64),
            parent_slot=np.zeros(MAX_PART_SIZE, np.int64),
            first_slot=np.zeros(MAX_PART_SIZE + 1, np.int64),
            part_link=np.zeros(slot_count, np.int64),
            other_end=np.zeros(slot_count, np.int64),
            path_cost=np.zeros((slot_count, node_count)),
            last_link=np.zeros((slot_count, node_count), np.int64),
            estimate=np.zeros((MAX_PART_SIZE, node_count)),
            candidate_cost=np.zeros((MAX_PART_SIZE, node_count)),
            start_costs=np.zeros(node_count),
            noise=np.zeros((MAX_PART_SIZE, node_count)),
            prefix_cost=np.zeros(MAX_PART_SIZE + 1),
            best_host=np.zeros(MAX_PART_SIZE, np.int64),
            best_hops=np.zeros(slot_count, np.int64),
            best_path=np.zeros((slot_count, packing.path.shape[1]), np.int64),
            path_latency=np.zeros(node_count, np.int64),
            queue=np.zeros(node_count + 1, np.int64),
            is_queued=np.zeros(node_count, np.bool_),
        )


@inner
def move_part(packing: Packing, workspace: MoveWorkspace, root: int, max_size: int) -> None:
    """Place up to `max_size` connected functions around `root` again, unless that would cost more."""
    size = _select_part(packing, workspace, root, max_size)
    _copy_part(packing, workspace, size, True)
    old_cost = 0.0
    for depth in range(size):
        for node in range(workspace.noise.shape[1]):
            workspace.noise[depth, node] = _NOISE * draw_uniform(workspace.rng_state)
        old_cost += _adjust_depth(packing, workspace, depth, False)
    cutoff = old_cost + _TOLERANCE
    if _estimate_subtrees(packing, workspace, size, cutoff):
        _search_part(packing, workspace, size, cutoff)
    _copy_part(packing, workspace, size, False)
    for depth in range(size):
        _adjust_depth(packing, workspace, depth, True)
        workspace.depth[workspace.order[depth]] = _FIXED


@inner
def _select_part(packing: Packing, workspace: MoveWorkspace, root: int, max_size: int) -> int:
    """Grow a random connected part from `root`, list its virtual links, and return its size."""
    order = workspace.order
    size = 0
    function = root
    while function != _FIXED:
        order[size] = function
        workspace.depth[function] = size
        size += 1
        function = _FIXED
        neighbour_count = 0
        if size == max_size:
            break
        for member in order[:size]:
            for index in range(packing.first_incident[member], packing.first_incident[member + 1]):
                neighbour = _get_other_end(packing, packing.incident_link[index], member)
                if workspace.depth[neighbour] == _FIXED:
                    neighbour_count += 1
                    if draw_integer(workspace.rng_state, neighbour_count) == 0:
                        function = neighbour
    slot = 0
    for depth in range(size):
        member = order[depth]
        workspace.first_slot[depth] = slot
        parent_slot = _NO_SLOT
        for index in range(packing.first_incident[member], packing.first_incident[member + 1]):
            virtual_link = packing.incident_link[index]
            neighbour = _get_other_end(packing, virtual_link, member)
            if workspace.depth[neighbour] < depth:
                workspace.part_link[slot] = virtual_link
                workspace.other_end[slot] = neighbour
                if workspace.depth[neighbour] != _FIXED and parent_slot == _NO_SLOT:
                    parent_slot = slot  # the widest, since incident links are sorted by bandwidth
                slot += 1
        workspace.parent_slot[depth] = parent_slot
    workspace.first_slot[size] = slot
    return size


@inline
def _get_other_end(packing: Packing, virtual_link: int, function: int) -> int:
    return packing.source[virtual_link] + packing.target[virtual_link] - function


@inner
def _copy_part(packing: Packing, workspace: MoveWorkspace, size: int, saves: bool) -> None:
    """Save the hosts and paths of the part as its best placement, or restore them from it."""
    for depth in range(size):
        if saves:
            workspace.best_host[depth] = packing.host[workspace.order[depth]]
        else:
            packing.host[workspace.order[depth]] = workspace.best_host[depth]
    for slot in range(workspace.first_slot[size]):
        virtual_link = workspace.part_link[slot]
        if saves:
            workspace.best_hops[slot] = packing.hops[virtual_link]
            for hop in range(packing.hops[virtual_link]):
                workspace.best_path[slot, hop] = packing.path[virtual_link, hop]
        else:
            packing.hops[virtual_link] = workspace.best_hops[slot]
            for hop in range(packing.hops[virtual_link]):
                packing.path[virtual_link, hop] = workspace.best_path[slot, hop]


@inner
def _adjust_depth(packing: Packing, workspace: MoveWorkspace, depth: int, reserves: bool) -> float:
    """Reserve or release the function at `depth` with its slots, and return their cost."""
    function = workspace.order[depth]
    cost = adjust_function(packing, function, reserves) + workspace.noise[depth, packing.host[function]]
    for slot in range(workspace.first_slot[depth], workspace.first_slot[depth + 1]):
        cost += adjust_virtual_link(packing, workspace.part_link[slot], reserves)
    return cost


@inner
def _estimate_subtrees(packing: Packing, workspace: MoveWorkspace, size: int, cutoff: float) -> bool:
    """Fill `workspace.estimate`, from the leaves up. Return False if no placement is below `cutoff`."""
    node_count = workspace.estimate.shape[1]
    for depth in range(size):
        function = workspace.order[depth]
        estimate = workspace.estimate[depth]
        is_allowed = packing.allowed[packing.allowed_row[function]]
        for node in range(node_count):
            estimate[node] = workspace.noise[depth, node] if is_allowed[node] else math.inf
            for resource in range(packing.resources.shape[1]):
                element = get_node_element(packing, node, resource)
                estimate[node] += compute_element_cost(
                    packing, element, packing.resources[function, resource]
                )
        _exclude_conflicts(packing, workspace, function, 0, estimate)
        for slot in range(workspace.first_slot[depth], workspace.first_slot[depth + 1]):
            if workspace.depth[workspace.other_end[slot]] == _FIXED:
                _add_path_costs(packing, workspace, slot, cutoff, estimate)
        workspace.steps[0] += 2 * node_count
    for depth in range(size - 1, 0, -1):
        slot = workspace.parent_slot[depth]
        message = workspace.path_cost[slot]
        _extend_paths(packing, workspace, slot, workspace.estimate[depth], cutoff)
        parent_estimate = workspace.estimate[workspace.depth[workspace.other_end[slot]]]
        min_estimate = math.inf
        for node in range(node_count):
            parent_estimate[node] += message[node]
            min_estimate = min(min_estimate, parent_estimate[node])
        if min_estimate >= cutoff:
            return False
    return True


@inner
def _exclude_conflicts(
    packing: Packing, workspace: MoveWorkspace, function: int, depth: int, costs: FloatArray
) -> None:
    """Exclude the hosts that the fixed functions, and those before `depth`, rule out for `function`."""
    slice_index = packing.slice_index[function]
    if not packing.share_nodes[slice_index]:
        for other in range(packing.first_function[slice_index], packing.first_function[slice_index + 1]):
            if workspace.depth[other] < depth:
                costs[packing.host[other]] = math.inf
    for index in range(packing.first_apart[function], packing.first_apart[function + 1]):
        other = packing.apart_function[index]
        zones = packing.zones[packing.apart_row[index]]
        if workspace.depth[other] < depth:
            for node in range(len(costs)):
                if zones[node] == zones[packing.host[other]]:
                    costs[node] = math.inf


@inner
def _add_path_costs(
    packing: Packing, workspace: MoveWorkspace, slot: int, cutoff: float, costs: FloatArray
) -> None:
    """Add to each node's cost that of the virtual link in `slot`, from the host of its other end."""
    start = packing.host[workspace.other_end[slot]]
    start_costs = workspace.start_costs
    start_costs[:] = math.inf
    start_costs[start] = 0.0
    min_cost = math.inf
    for cost in costs:
        min_cost = min(min_cost, cost)
    _extend_paths(packing, workspace, slot, start_costs, cutoff - min_cost)
    for node in range(len(costs)):
        costs[node] += workspace.path_cost[slot, node]


@inner
def _extend_paths(
    packing: Packing, workspace: MoveWorkspace, slot: int, start_costs: FloatArray, cutoff: float
) -> None:
    """Fill row `slot` of `path_cost` with the least start cost plus path cost to each node, below `cutoff`.

    This is Bellman-Ford with a queue and one label per node, so under a latency bound it may miss a path.
    """
    virtual_link = workspace.part_link[slot]
    bandwidth = packing.bandwidth[virtual_link]
    max_latency = packing.max_latency[virtual_link]
    share_nodes = packing.share_nodes[packing.slice_index[packing.source[virtual_link]]]
    costs = workspace.path_cost[slot]
    last_link = workspace.last_link[slot]
    queue = workspace.queue
    node_count = len(costs)
    # The starts are expanded first. Unless nodes may be shared, a path must have at least one hop.
    start_count = 0
    for node in range(node_count):
        costs[node] = start_costs[node] if share_nodes else math.inf
        workspace.path_latency[node] = 0
        workspace.is_queued[node] = False
        if start_costs[node] < cutoff:
            start_count += 1
    steps = 2 * node_count
    queue_begin = 0
    queue_end = 0
    next_start = 0
    only_start = _NO_NODE
    min_hop_cost = compute_min_link_cost(packing, bandwidth)
    while next_start < node_count or queue_begin != queue_end:
        if next_start < node_count:
            tail = next_start
            next_start += 1
            tail_cost = start_costs[tail]
            tail_latency = 0
            if start_count == 1 and tail_cost < cutoff:
                only_start = tail
        else:
            tail = queue[queue_begin]
            queue_begin = queue_begin + 1 if queue_begin < node_count else 0
            workspace.is_queued[tail] = False
            tail_cost = costs[tail]
            tail_latency = workspace.path_latency[tail]
        if tail_cost + min_hop_cost >= cutoff:
            continue
        steps += packing.first_arc[tail + 1] - packing.first_arc[tail]
        for arc in range(packing.first_arc[tail], packing.first_arc[tail + 1]):
            head = packing.head[arc]
            if tail_cost + min_hop_cost >= costs[head]:
                continue
            link = packing.link[arc]
            cost = tail_cost + compute_element_cost(packing, link, bandwidth)
            latency = tail_latency + packing.latency[link]
            if cost < min(costs[head], cutoff) and latency <= max_latency and head != only_start:
                costs[head] = cost
                last_link[head] = link
                workspace.path_latency[head] = latency
                if not workspace.is_queued[head]:
                    workspace.is_queued[head] = True
                    queue[queue_end] = head
                    queue_end = queue_end + 1 if queue_end < node_count else 0
    workspace.steps[0] += steps


@inner
def _search_part(packing: Packing, workspace: MoveWorkspace, size: int, cutoff: float) -> None:
    """Search depth first for placements of the part below `cutoff`, and save the best one."""
    slice_index = packing.slice_index[workspace.order[0]]
    prefix_cost = workspace.prefix_cost
    remaining_branches = _BRANCHES_PER_FUNCTION * size
    depth = 0
    _list_candidates(packing, workspace, 0, cutoff)
    while depth >= 0:
        costs = workspace.candidate_cost[depth]
        host = 0
        for node in range(len(costs)):
            if costs[node] < costs[host]:
                host = node
        workspace.steps[0] += len(costs)
        if remaining_branches == 0 or prefix_cost[depth] + costs[host] >= cutoff:
            depth -= 1
            if depth >= 0:
                _adjust_depth(packing, workspace, depth, False)
            continue
        remaining_branches -= 1
        costs[host] = math.inf
        if not _assign_host(packing, workspace, depth, host):
            continue
        cost = prefix_cost[depth] + _adjust_depth(packing, workspace, depth, True)
        if cost < cutoff and depth + 1 < size:
            depth += 1
            prefix_cost[depth] = cost
            _list_candidates(packing, workspace, depth, cutoff - cost)
            continue
        if cost < cutoff and meets_chain_budgets(packing, slice_index):
            cutoff = cost
            _copy_part(packing, workspace, size, True)
        _adjust_depth(packing, workspace, depth, False)


@inner
def _list_candidates(packing: Packing, workspace: MoveWorkspace, depth: int, cutoff: float) -> None:
    """Fill `candidate_cost` for the function at `depth`, given the hosts of the earlier functions."""
    costs = workspace.candidate_cost[depth]
    for node in range(len(costs)):
        costs[node] = workspace.estimate[depth, node]
    _exclude_conflicts(packing, workspace, workspace.order[depth], depth, costs)
    for slot in range(workspace.first_slot[depth], workspace.first_slot[depth + 1]):
        if workspace.depth[workspace.other_end[slot]] != _FIXED:
            _add_path_costs(packing, workspace, slot, cutoff, costs)


@inner
def _assign_host(packing: Packing, workspace: MoveWorkspace, depth: int, host: int) -> bool:
    """Set the host at `depth` and the paths of its slots. Return whether each is within its limits."""
    function = workspace.order[depth]
    packing.host[function] = host
    for slot in range(workspace.first_slot[depth], workspace.first_slot[depth + 1]):
        virtual_link = workspace.part_link[slot]
        path = packing.path[virtual_link]
        start = packing.host[workspace.other_end[slot]]
        node = host
        hops = 0
        while node != start:
            if hops == len(path):
                return False
            path[hops] = workspace.last_link[slot, node]
            node = packing.endpoint_sum[path[hops]] - node
            hops += 1
        packing.hops[virtual_link] = hops
        if packing.source[virtual_link] != function:
            for hop in range(hops // 2):
                link = path[hop]
                path[hop] = path[hops - 1 - hop]
                path[hops - 1 - hop] = link
        if compute_virtual_link_latency(packing, virtual_link) > packing.max_latency[virtual_link]:
            return False
    return True
