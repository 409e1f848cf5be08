"""Searches for one path with enough residual bandwidth, by hop count or price, within a latency bound.

`find_best_path` chooses among them. They read the residual capacities of a `Substrate` and write only to a
`PathSearchWorkspace`.
"""

from typing import NamedTuple

import numpy as np

from slicewave.graph.heap import HeapEntry, heap_pop, heap_push
from slicewave.jit import IntArray, inline, inner
from slicewave.jit.records import Record, Table
from slicewave.jit.references import passed_by_reference
from slicewave.placement.model.arrays import NONE, UNBOUNDED, UNROUTED, Substrate

LABEL_LIMIT_REACHED = -2  # returned instead of a label index when the label table is full
MAX_SRLG_BRANCHES = 512  # per search for SRLG-disjoint paths; more finds a few more pairs, slowly

# The size of the label table. Two labels per link suffice without a latency bound; more let more
# latency-bounded searches finish, and take more memory.
_BASE_LABEL_COUNT = 1024
_LABELS_PER_LINK = 8


class Label(Record):
    """A path to `node`, which extends the label `parent` by `link`."""

    node: int
    price: int
    latency: int
    parent: int
    link: int


@passed_by_reference
class PathSearchWorkspace(NamedTuple):
    """Work arrays for path searches. A node's entries are valid only if the latest search marked it."""

    current_mark: IntArray  # one entry: the mark of the latest search
    visit_mark: IntArray  # node -> the mark of the last search that reached it
    parent: IntArray  # node -> its predecessor
    parent_link: IntArray  # node -> the link from its predecessor
    origin: IntArray  # node -> the first node of its path, in a search from several nodes
    hops: IntArray  # node -> the hop count of its path
    latency: IntArray  # node -> the minimum latency so far
    distance: IntArray  # node -> the minimum so far of the length that the search minimises
    frontier_latency: IntArray  # queue index -> that node's latency at the start of the round
    queue: IntArray  # two queues, each with an entry for every node
    flow_tail: IntArray  # link -> the node from which a path of a disjoint pair crosses it, or NONE
    pair: IntArray  # path of that pair (0 or 1), hop -> link
    hidden_links: IntArray  # the links that a search for SRLG-disjoint paths has made unusable
    banned_risk: IntArray  # depth of that search -> the risk that one path of the pair must avoid
    banned_path: IntArray  # depth -> that path, 0 or 1
    labels: Table[Label]
    heap: Table[HeapEntry]

    @staticmethod
    def allocate(node_count: int, link_count: int, is_priced: bool) -> "PathSearchWorkspace":
        """Return a workspace for a substrate of this size. Only one that `is_priced` needs labels."""
        label_count = _BASE_LABEL_COUNT + _LABELS_PER_LINK * link_count if is_priced else 0
        return PathSearchWorkspace(
            current_mark=np.zeros(1, np.int64),
            visit_mark=np.zeros(node_count, np.int64),
            parent=np.zeros(node_count, np.int64),
            parent_link=np.zeros(node_count, np.int64),
            origin=np.zeros(node_count, np.int64),
            hops=np.zeros(node_count, np.int64),
            latency=np.zeros(node_count, np.int64),
            distance=np.zeros(node_count, np.int64),
            frontier_latency=np.zeros(node_count, np.int64),
            queue=np.zeros(2 * node_count, np.int64),
            flow_tail=np.full(link_count, NONE),
            pair=np.zeros((2, node_count), np.int64),
            hidden_links=np.zeros(link_count, np.int64),
            banned_risk=np.zeros(MAX_SRLG_BRANCHES, np.int64),
            banned_path=np.zeros(MAX_SRLG_BRANCHES, np.int64),
            labels=Label.create_table(label_count),
            heap=HeapEntry.create_table(label_count),
        )


@inline
def advance_mark(workspace: PathSearchWorkspace) -> int:
    """Return a mark above that of every node, which saves clearing `visit_mark`. `mark + 1` is free too."""
    workspace.current_mark[0] += 2
    return workspace.current_mark[0]


@inline
def find_best_path(
    substrate: Substrate,
    workspace: PathSearchWorkspace,
    start: int,
    goal: int,
    bandwidth: int,
    max_latency: int,
    path: IntArray,
) -> int:
    """Fill `path` with the cheapest feasible path from `start` to `goal`. Return its hop count, or UNROUTED.

    Without link prices, or if the label table overflows, it minimises the hop count instead.
    """
    if substrate.is_priced:
        label = compute_min_prices(substrate, workspace, start, goal, bandwidth, max_latency)
        if label != LABEL_LIMIT_REACHED:
            return _trace_label_path(workspace, label, path)
    if max_latency == UNBOUNDED and start != goal:
        return _find_min_hop_path(substrate, workspace, start, goal, bandwidth, path)
    return _find_bounded_min_hop_path(substrate, workspace, start, goal, bandwidth, max_latency, path)


@inline
def _trace_label_path(workspace: PathSearchWorkspace, last_label: int, path: IntArray) -> int:
    """Fill `path` with the links that lead to `last_label`. Return their count, or UNROUTED for NONE."""
    if last_label == NONE:
        return UNROUTED
    labels = workspace.labels
    hop_count = 0
    label = last_label
    while labels[label].parent != NONE:
        hop_count += 1
        label = labels[label].parent
    label = last_label
    for hop in range(hop_count - 1, -1, -1):
        path[hop] = labels[label].link
        label = labels[label].parent
    return hop_count


@inline
def _find_min_hop_path(
    substrate: Substrate,
    workspace: PathSearchWorkspace,
    start: int,
    goal: int,
    bandwidth: int,
    path: IntArray,
) -> int:
    """Fill `path` by bidirectional breadth-first search. Return its hop count, or UNROUTED."""
    for arc in range(substrate.first_arc[start], substrate.first_arc[start + 1]):  # most paths have one hop
        if substrate.head[arc] == goal and substrate.link_free[substrate.link[arc]] >= bandwidth:
            path[0] = substrate.link[arc]
            return 1
    start_mark = advance_mark(workspace)
    node_count = len(workspace.parent)
    visit_mark = workspace.visit_mark
    queue = workspace.queue
    # Each side has a mark and a frontier, `queue[begin:end]`. The side with the smaller frontier is expanded.
    mark = start_mark
    begin = 0
    end = 1
    other_mark = start_mark + 1
    other_begin = node_count
    other_end = node_count + 1
    visit_mark[start] = mark
    visit_mark[goal] = other_mark
    queue[begin] = start
    queue[other_begin] = goal
    workspace.hops[start] = 0
    workspace.hops[goal] = 0
    while begin < end:
        next_end = end
        for index in range(begin, end):
            node = queue[index]
            for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
                link = substrate.link[arc]
                head = substrate.head[arc]
                if visit_mark[head] == mark or substrate.link_free[link] < bandwidth:
                    continue
                if visit_mark[head] == other_mark:
                    start_side = node if mark == start_mark else head
                    goal_side = head if mark == start_mark else node
                    return _join_half_paths(workspace, start_side, link, goal_side, path)
                visit_mark[head] = mark
                workspace.parent[head] = node
                workspace.parent_link[head] = link
                workspace.hops[head] = workspace.hops[node] + 1
                queue[next_end] = head
                next_end += 1
        begin = end
        end = next_end
        if end - begin > other_end - other_begin:
            mark, other_mark = other_mark, mark
            begin, other_begin = other_begin, begin
            end, other_end = other_end, end
    return UNROUTED


@inline
def _join_half_paths(
    workspace: PathSearchWorkspace, start_side: int, link: int, goal_side: int, path: IntArray
) -> int:
    """Fill `path` with the two half paths that `link` joins, and return its hop count."""
    middle = workspace.hops[start_side]
    hop_count = middle + 1 + workspace.hops[goal_side]
    path[middle] = link
    node = start_side
    for hop in range(middle - 1, -1, -1):
        path[hop] = workspace.parent_link[node]
        node = workspace.parent[node]
    node = goal_side
    for hop in range(middle + 1, hop_count):
        path[hop] = workspace.parent_link[node]
        node = workspace.parent[node]
    return hop_count


@inner
def _find_bounded_min_hop_path(
    substrate: Substrate,
    workspace: PathSearchWorkspace,
    start: int,
    goal: int,
    bandwidth: int,
    max_latency: int,
    path: IntArray,
) -> int:
    """Fill `path` with the fewest hops within `max_latency`. Return its hop count, or UNROUTED.

    Each search determines only the last link, because the right path to the preceding node need not be the
    first one that reached it. Repeating the search with the remaining latency avoids storing a label for each
    node and hop count.
    """
    hop_count = 0
    while goal != start:
        mark = compute_min_hops(substrate, workspace, start, goal, bandwidth, max_latency)
        if workspace.visit_mark[goal] != mark:
            return UNROUTED
        hop_count = max(hop_count, workspace.hops[goal])
        path[workspace.hops[goal] - 1] = workspace.parent_link[goal]
        max_latency -= substrate.latency[workspace.parent_link[goal]]
        goal = workspace.parent[goal]
    return hop_count


@inner
def compute_min_hops(
    substrate: Substrate,
    workspace: PathSearchWorkspace,
    start: int,
    goal: int,
    bandwidth: int,
    max_latency: int,
) -> int:
    """Find the minimum hop count from `start` to each node within `max_latency`, stopping at `goal`.

    This is Bellman-Ford on latency, with one round per hop. `workspace.hops`, `parent` and `parent_link`
    describe how each node was first reached, and `workspace.latency` has its minimum latency.

    Returns:
        The value of `workspace.visit_mark` for the nodes that were reached.
    """
    mark = advance_mark(workspace)
    queued_mark = mark + 1  # of a node that is in the next frontier
    next_frontier = len(workspace.parent)  # its offset in the queue; the current frontier is at 0
    workspace.visit_mark[start] = mark
    workspace.hops[start] = 0
    workspace.latency[start] = 0
    workspace.queue[next_frontier] = start
    next_size = 1
    hop_count = 0
    while next_size:
        frontier_size = next_size
        next_size = 0
        hop_count += 1
        for index in range(frontier_size):
            node = workspace.queue[next_frontier + index]
            workspace.queue[index] = node
            workspace.visit_mark[node] = mark
            workspace.frontier_latency[index] = workspace.latency[node]
        for index in range(frontier_size):
            node = workspace.queue[index]
            for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
                link = substrate.link[arc]
                head = substrate.head[arc]
                link_latency = substrate.latency[link] if max_latency != UNBOUNDED else 0
                latency = workspace.frontier_latency[index] + link_latency
                if latency > max_latency or substrate.link_free[link] < bandwidth:
                    continue
                if workspace.visit_mark[head] < mark:
                    workspace.hops[head] = hop_count
                    workspace.parent[head] = node
                    workspace.parent_link[head] = link
                elif latency >= workspace.latency[head]:
                    continue
                workspace.latency[head] = latency
                if head == goal:
                    workspace.visit_mark[head] = mark
                    return mark
                if workspace.visit_mark[head] != queued_mark:
                    workspace.visit_mark[head] = queued_mark
                    workspace.queue[next_frontier + next_size] = head
                    next_size += 1
    return mark


@inner
def compute_min_prices(
    substrate: Substrate,
    workspace: PathSearchWorkspace,
    start: int,
    goal: int,
    bandwidth: int,
    max_latency: int,
) -> int:
    """Find the minimum price from `start` to each node within `max_latency`, stopping at `goal`.

    This is a label-setting search. Labels leave the heap in order of price, so a label is dominated unless
    its latency is below that of all earlier labels at its node. The nodes that were reached have the current
    mark, and their price in `workspace.distance`.

    Returns:
        The index of the label of `goal`, NONE if it is unreachable, or LABEL_LIMIT_REACHED.
    """
    mark = advance_mark(workspace)
    labels = workspace.labels
    root = labels[0]
    root.node = start
    root.price = 0
    root.latency = 0
    root.parent = NONE
    label_count = 1
    # The heap holds negated label indices: at equal prices the older label then comes first, which keeps
    # paths over links of price 0 short.
    heap_size = heap_push(workspace.heap, 0, 0.0, 0)
    while heap_size:
        label_index = -workspace.heap[0].item
        heap_size = heap_pop(workspace.heap, heap_size)
        label = labels[label_index]
        if workspace.visit_mark[label.node] != mark:
            workspace.visit_mark[label.node] = mark
            workspace.distance[label.node] = label.price
        elif label.latency >= workspace.latency[label.node]:
            continue
        workspace.latency[label.node] = label.latency
        if label.node == goal:
            return label_index
        for arc in range(substrate.first_arc[label.node], substrate.first_arc[label.node + 1]):
            link = substrate.link[arc]
            head = substrate.head[arc]
            latency = label.latency + (substrate.latency[link] if max_latency != UNBOUNDED else 0)
            is_nondominated = workspace.visit_mark[head] != mark or latency < workspace.latency[head]
            if is_nondominated and latency <= max_latency and substrate.link_free[link] >= bandwidth:
                if label_count == len(labels):
                    return LABEL_LIMIT_REACHED
                child = labels[label_count]
                child.node = head
                child.price = label.price + substrate.link_price[link]
                child.latency = latency
                child.parent = label_index
                child.link = link
                heap_size = heap_push(workspace.heap, heap_size, float(child.price), -label_count)
                label_count += 1
    return NONE


@inner
def run_bellman_ford(
    substrate: Substrate,
    workspace: PathSearchWorkspace,
    origin_count: int,
    bandwidth: int,
    max_distance: int,
    link_length: IntArray,
    min_length: int,
) -> int:
    """Find shortest paths from several origins, in the residual graph of `workspace.flow_tail`.

    A link that carries flow can be crossed only against that flow, at the negative of its length.

    Args:
        substrate: The network.
        workspace: Its `queue` starts with the origins, and its `distance` has their initial distances.
        origin_count: The number of origins.
        bandwidth: The residual bandwidth that a link needs.
        max_distance: The search radius. With UNBOUNDED, only reachability is computed.
        link_length: The length of each link.
        min_length: Shorter links count as this long.

    Returns:
        The value of `workspace.visit_mark` for the nodes that were reached.
    """
    mark = advance_mark(workspace)
    queued_mark = mark + 1
    queue = workspace.queue  # a ring buffer
    queue_start = 0
    queue_size = origin_count
    for node in queue[:origin_count]:
        workspace.visit_mark[node] = queued_mark
        workspace.origin[node] = node
        workspace.parent_link[node] = NONE
    while queue_size:
        node = queue[queue_start]
        queue_start = _wrap_index(queue_start + 1, len(queue))
        queue_size -= 1
        workspace.visit_mark[node] = mark
        for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
            link = substrate.link[arc]
            head = substrate.head[arc]
            length = max(link_length[link], min_length) if max_distance != UNBOUNDED else 0
            distance = workspace.distance[node] + (length if workspace.flow_tail[link] == NONE else -length)
            is_improvement = distance <= max_distance and (
                workspace.visit_mark[head] < mark or distance < workspace.distance[head]
            )
            if (
                is_improvement
                and substrate.link_free[link] >= bandwidth
                and workspace.flow_tail[link] != node
            ):
                if workspace.visit_mark[head] != queued_mark:
                    queue[_wrap_index(queue_start + queue_size, len(queue))] = head
                    queue_size += 1
                workspace.visit_mark[head] = queued_mark
                workspace.distance[head] = distance
                workspace.parent[head] = node
                workspace.parent_link[head] = link
                workspace.origin[head] = workspace.origin[node]
    return mark


@inline
def _wrap_index(index: int, size: int) -> int:
    return index - size if index >= size else index  # `%` would take longer than the rest of an iteration


@inline
def compute_distances(
    substrate: Substrate,
    workspace: PathSearchWorkspace,
    start: int,
    bandwidth: int,
    link_length: IntArray,
    min_length: int,
) -> int:
    """Call `run_bellman_ford` from `start` alone, with no limit on the distance, and return its mark."""
    workspace.queue[0] = start
    workspace.distance[start] = 0
    return run_bellman_ford(substrate, workspace, 1, bandwidth, UNBOUNDED - 1, link_length, min_length)
