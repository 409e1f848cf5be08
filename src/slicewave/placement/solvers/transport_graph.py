"""What a transport of lightpaths charges for each virtual link, as a graph on which hosts can be compared.

The graph has two vertices for each node: its router, whose index is that of the node, and its optical switch,
whose index is that plus the node count. An arc between routers is an active lightpath. A path from a router
through switches to another router is a new lightpath.

The graph ignores wavelength continuity, reach and the detour limit, so its prices are estimates. The optical
layer then routes the links between the chosen hosts, under all of its rules.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from slicewave.graph.heap import HeapEntry, heap_pop, heap_push
from slicewave.jit import BoolArray, FloatArray, IntArray, inline, inner
from slicewave.jit.records import Record, Table
from slicewave.jit.references import passed_by_reference
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Request


class TransportArc(Record):
    head: int  # the vertex that it enters
    latency: int  # rounded down; an arc that leaves a router includes `router_latency`


class VertexLabel(Record):
    """The best known path from the start of a search to one vertex."""

    key: float  # what the search minimises: `price` or `latency`
    price: float  # infinite if there is no path
    latency: int
    lightpath_count: int
    last_router: int  # the router at which its last lightpath starts


class CostScale(Record):
    """The conversion of prices to the search costs of one request."""

    cost_per_price: float
    max_cost: int  # of one virtual link


@passed_by_reference
class TransportGraph(NamedTuple):
    """The graph in compressed sparse row form, its prices for one request, and work arrays of searches."""

    first_arc: IntArray  # vertex -> its first outgoing arc; one more entry ends the last vertex's arcs
    arcs: Table[TransportArc]
    # virtual link, direction, arc -> the price, or infinity if the link does not fit. Direction 0 is for a
    # path from the host of the link's source, and 1 for a path from that of its target.
    price: FloatArray
    hop_price: FloatArray  # virtual link -> about its price on one empty lightpath
    node_capacity: FloatArray  # node -> the number of lightpaths that can end there
    node_load: FloatArray  # node -> the load of the lightpaths that end there, in full lightpaths
    parallel_price: float  # of a new lightpath, for each active one between the same routers
    router_latency: int
    max_lightpath_count: int  # of one path
    starts_at_target: BoolArray  # virtual link -> whether the search places its target before its source
    scale: Table[CostScale]  # one record
    labels: Table[VertexLabel]  # by vertex
    heap: Table[HeapEntry]

    @staticmethod
    def allocate(
        node_capacity: FloatArray,
        arc_count: int,
        virtual_link_count: int,
        parallel_price: float = 0.0,
        router_latency: int = 0,
        max_lightpath_count: int = 0,
    ) -> "TransportGraph":
        """Return a graph with space for `arc_count` arcs and `virtual_link_count` virtual links."""
        node_count = len(node_capacity)
        return TransportGraph(
            first_arc=np.zeros(2 * node_count + 1, np.int64),
            arcs=TransportArc.create_table(arc_count),
            price=np.zeros((virtual_link_count, 2, arc_count)),
            hop_price=np.ones(virtual_link_count),
            node_capacity=node_capacity,
            node_load=np.zeros(node_count),
            parallel_price=parallel_price,
            router_latency=router_latency,
            max_lightpath_count=max_lightpath_count,
            starts_at_target=np.zeros(virtual_link_count, np.bool_),
            scale=CostScale.create_table(1),
            labels=VertexLabel.create_table(2 * node_count),
            heap=HeapEntry.create_table(arc_count + 1),
        )


NO_TRANSPORT_GRAPH = TransportGraph.allocate(np.zeros(0), 0, 0)
"""The graph of a search that routes virtual links on the substrate itself."""


class TransportPricing(Protocol):
    """The optical layer as `search` sees it. `PlacementState.pricing` is one, or None."""

    mean_link_capacity: float  # in units, as far as the transceivers can use it

    def price_links(self, request: Request) -> TransportGraph:
        """Return the graph of the current state, with the prices of the virtual links of `request`."""
        ...

    def route_hosts(self, request: Request, hosts: Sequence[int]) -> tuple[Placement, float] | None:
        """Return the placement on `hosts` and the price of its working routes, or None if one fails."""
        ...


@inline
def has_vertices(graph: TransportGraph) -> bool:
    """Return whether `graph` is other than NO_TRANSPORT_GRAPH."""
    return len(graph.labels) > 0


@inner
def search_paths(
    graph: TransportGraph, virtual_link: int, start: int, max_latency: int, minimises_latency: bool
) -> None:
    """Fill `graph.labels` by Dijkstra's algorithm, from the router `start`.

    Each vertex keeps one label. A cheap path can therefore hide a faster one that `max_latency` requires
    further on, which a search that `minimises_latency` finds.
    """
    first_arc = graph.first_arc
    arcs = graph.arcs
    labels = graph.labels
    heap = graph.heap
    prices = graph.price[virtual_link, 1 if graph.starts_at_target[virtual_link] else 0]
    node_count = len(graph.node_load)
    for vertex in range(len(labels)):
        labels[vertex].key = math.inf
        labels[vertex].price = math.inf
    labels[start].key = -math.inf
    labels[start].price = 0.0
    labels[start].latency = -graph.router_latency  # the first lightpath follows no intermediate router
    labels[start].lightpath_count = 0
    heap_size = heap_push(heap, 0, -math.inf, start)
    while heap_size:
        vertex = heap[0].item
        label = labels[vertex]
        is_stale = heap[0].key > label.key
        heap_size = heap_pop(heap, heap_size)
        is_router = vertex < node_count
        lightpath_count = label.lightpath_count + is_router
        if is_stale or lightpath_count > graph.max_lightpath_count:
            continue
        last_router = vertex if is_router else label.last_router
        for arc in range(first_arc[vertex], first_arc[vertex + 1]):
            head = arcs[arc].head
            price = label.price + prices[arc]
            latency = label.latency + arcs[arc].latency
            if not is_router and head < node_count and price < math.inf:
                price += graph.parallel_price * _count_arcs(graph, last_router, head)
            key = float(latency) if minimises_latency else price
            head_label = labels[head]
            if key < head_label.key and price < math.inf and latency <= max_latency:
                head_label.key = key
                head_label.price = price
                head_label.latency = latency
                head_label.lightpath_count = lightpath_count
                head_label.last_router = last_router
                heap_size = heap_push(heap, heap_size, key, head)


@inline
def _count_arcs(graph: TransportGraph, tail: int, head: int) -> int:
    arc_count = 0
    for arc in range(graph.first_arc[tail], graph.first_arc[tail + 1]):
        arc_count += graph.arcs[arc].head == head
    return arc_count
