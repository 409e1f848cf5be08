"""Link-disjoint pairs of paths: the cheapest pair between two nodes, and its price from one node to all."""

from slicewave.jit import IntArray, inline, inner
from slicewave.jit.records import Record, Table
from slicewave.placement.model.arrays import (
    NONE,
    UNBOUNDED,
    UNROUTED,
    Demand,
    Placement,
    Substrate,
    compute_path_price,
    get_partner,
    set_path,
)
from slicewave.placement.routing.paths import PathSearchWorkspace, compute_distances


class TreeNode(Record):
    """A node of the shortest-path tree in `compute_pair_prices`."""

    pair_price: int  # of the cheapest disjoint pair of paths to this node
    reduced_distance: int  # `pair_price` minus twice the price of the cheapest path
    subtree: int  # the root of its subtree, once the settled nodes are removed; NONE if it is in none


@inline
def compute_routed_pair_price(
    substrate: Substrate, demand: Demand, draft: Placement, virtual_link: int
) -> int:
    """Return the price of the working and backup paths of `virtual_link`, or UNBOUNDED without a backup."""
    backup = get_partner(demand, virtual_link)
    if draft.hops[backup] == UNROUTED:
        return UNBOUNDED
    return compute_path_price(substrate, draft, virtual_link) + compute_path_price(substrate, draft, backup)


@inner
def route_disjoint_pair(
    substrate: Substrate,
    demand: Demand,
    workspace: PathSearchWorkspace,
    draft: Placement,
    virtual_link: int,
    max_latency: int,
) -> None:
    """Replace the paths of a protected `virtual_link` by a cheaper disjoint pair within `max_latency`.

    It tries the pair of minimum price, and then the pair of minimum latency. Each is a minimum-cost flow of
    two units, by Bhandari's form of Suurballe's algorithm. No bandwidth is reserved.
    """
    start = draft.hosts[demand.source[virtual_link]]
    goal = draft.hosts[demand.target[virtual_link]]
    backup = get_partner(demand, virtual_link)
    bandwidth = demand.bandwidth[virtual_link]
    current_price = compute_routed_pair_price(substrate, demand, draft, virtual_link)
    first_path = workspace.pair[0]
    second_path = workspace.pair[1]
    for by_latency in (False, True):
        link_length = substrate.latency if by_latency else substrate.link_price
        flow = 0
        while flow < 2 and _augment_flow(substrate, workspace, start, goal, bandwidth, link_length):
            flow += 1
        if flow == 0:
            return
        # Extracting a path also clears its flow, so this is needed even if there is no second path.
        first_hops, first_price, first_latency = _extract_path(substrate, workspace, start, goal, first_path)
        if flow == 1:
            return
        second_hops, second_price, second_latency = _extract_path(
            substrate, workspace, start, goal, second_path
        )
        if first_price + second_price >= current_price:
            return
        if max(first_latency, second_latency) <= max_latency:
            is_first_working = (first_latency, first_hops) <= (second_latency, second_hops)
            set_path(draft, virtual_link if is_first_working else backup, first_path[:first_hops])
            set_path(draft, backup if is_first_working else virtual_link, second_path[:second_hops])
            return


@inline
def _augment_flow(
    substrate: Substrate,
    workspace: PathSearchWorkspace,
    start: int,
    goal: int,
    bandwidth: int,
    link_length: IntArray,
) -> bool:
    """Add a unit of flow along the shortest augmenting path. Return whether there is one."""
    min_length = 1  # positive lengths keep the flow free of cycles
    mark = compute_distances(substrate, workspace, start, bandwidth, link_length, min_length)
    if workspace.visit_mark[goal] != mark:
        return False
    node = goal
    while node != start:
        link = workspace.parent_link[node]
        tail = workspace.parent[node]
        # Flows that cross a link in opposite directions cancel.
        workspace.flow_tail[link] = tail if workspace.flow_tail[link] == NONE else NONE
        node = tail
    return True


@inner
def _extract_path(
    substrate: Substrate, workspace: PathSearchWorkspace, start: int, goal: int, path: IntArray
) -> tuple[int, int, int]:
    """Move one unit of flow from `workspace.flow_tail` to `path`. Return its hop count, price and latency."""
    hop_count = 0
    price = 0
    latency = 0
    node = start
    while node != goal:
        arc = substrate.first_arc[node]
        while workspace.flow_tail[substrate.link[arc]] != node:
            arc += 1
        link = substrate.link[arc]
        node = substrate.head[arc]
        workspace.flow_tail[link] = NONE
        path[hop_count] = link
        hop_count += 1
        price += substrate.link_price[link]
        latency = min(latency + substrate.latency[link], UNBOUNDED)
    return hop_count, price, latency


@inner
def compute_pair_prices(
    substrate: Substrate, workspace: PathSearchWorkspace, tree: Table[TreeNode], start: int, bandwidth: int
) -> None:
    """Set each node's `pair_price` to that of the cheapest disjoint pair from `start`, or to UNBOUNDED.

    This is the algorithm of Suurballe and Tarjan (Networks, 1984). A pair costs twice the cheapest path plus
    a reduced distance. Nodes are settled in order of that distance. Each settled node splits its subtree of
    the shortest-path tree, and the links between the resulting subtrees are then relaxed. The cheapest single
    paths remain in `workspace`.
    """
    mark = compute_distances(substrate, workspace, start, bandwidth, substrate.link_price, 0)
    node_count = len(tree)
    for node in range(node_count):
        tree[node].reduced_distance = UNBOUNDED
        tree[node].subtree = start if workspace.visit_mark[node] == mark else NONE
    tree[start].reduced_distance = 0
    frontier = workspace.queue[node_count:]  # the unsettled nodes with a finite reduced distance
    frontier[0] = start
    frontier_size = 1
    while frontier_size:
        nearest = 0
        for index in range(1, frontier_size):
            if tree[frontier[index]].reduced_distance < tree[frontier[nearest]].reduced_distance:
                nearest = index
        settled = frontier[nearest]
        frontier_size -= 1
        frontier[nearest] = frontier[frontier_size]
        descendant_count = _split_subtree(substrate, workspace, tree, settled)
        for node in workspace.queue[:descendant_count]:
            frontier_size += _relax_cross_links(
                substrate, workspace, tree, settled, node, bandwidth, frontier[frontier_size:]
            )
    for node in range(node_count):
        if tree[node].reduced_distance < UNBOUNDED:
            tree[node].pair_price = 2 * workspace.distance[node] + tree[node].reduced_distance
        else:
            tree[node].pair_price = UNBOUNDED


@inline
def _split_subtree(
    substrate: Substrate, workspace: PathSearchWorkspace, tree: Table[TreeNode], settled: int
) -> int:
    """Remove `settled` from its subtree, so that each of its children becomes the root of a subtree.

    It lists `settled` and its descendants in `workspace.queue`, and returns their count.
    """
    tree[settled].subtree = NONE
    workspace.queue[0] = settled
    queue_start = 0
    queue_end = 1
    while queue_start < queue_end:
        node = workspace.queue[queue_start]
        queue_start += 1
        for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
            child = substrate.head[arc]
            if tree[child].subtree != NONE and workspace.parent_link[child] == substrate.link[arc]:
                tree[child].subtree = child if node == settled else tree[node].subtree
                workspace.queue[queue_end] = child
                queue_end += 1
    return queue_end


@inline
def _relax_cross_links(
    substrate: Substrate,
    workspace: PathSearchWorkspace,
    tree: Table[TreeNode],
    settled: int,
    node: int,
    bandwidth: int,
    discovered: IntArray,
) -> int:
    """Relax both directions of each link from `node` to another subtree.

    It lists the nodes that are reached for the first time in `discovered`, and returns their count.
    """
    discovered_count = 0
    for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
        link = substrate.link[arc]
        neighbour = substrate.head[arc]
        if tree[neighbour].subtree == tree[node].subtree or substrate.link_free[link] < bandwidth:
            continue
        for tail, head in ((node, neighbour), (neighbour, node)):
            reduced_price = workspace.distance[tail] + substrate.link_price[link] - workspace.distance[head]
            reduced_distance = tree[settled].reduced_distance + reduced_price
            if link != workspace.parent_link[head] and reduced_distance < tree[head].reduced_distance:
                if tree[head].reduced_distance == UNBOUNDED:
                    discovered[discovered_count] = head
                    discovered_count += 1
                tree[head].reduced_distance = reduced_distance
    return discovered_count
