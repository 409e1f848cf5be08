"""The connection between `search` and the optical layer: prices for its hosts, and routes at those prices."""

import math
from collections.abc import Callable, Sequence

from slicewave.graph import bitset
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.feasibility import (
    has_free_receiver,
    has_free_transmitter,
    is_mode_feasible,
    write_free_starts,
)
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import (
    Spectrum,
    encode_arc,
    get_arc_lightpath,
    get_outgoing_range,
    is_reverse_arc,
)
from slicewave.grooming.online.priced import (
    HOP_PRICE,
    LINK_PRICE,
    PricedRouter,
    PriceModel,
    compute_mean_units,
    write_prices,
)
from slicewave.grooming.plan import Route
from slicewave.grooming.search.labels import SearchWorkspace
from slicewave.grooming.state import GroomingState
from slicewave.jit import inline, inner, monomorphic_kernel
from slicewave.network.latency import PICOSECONDS_PER_NANOSECOND
from slicewave.placement.requests import Request
from slicewave.placement.solvers.transport_graph import TransportGraph
from slicewave.state.slice_routes import LinkRoute, RoutedPlacement
from slicewave.state.slice_routing import SliceRouter, UnroutedLink

# The largest link is routed first. If one does not fit, it goes first instead, for this many attempts in all.
_MAX_ROUTING_ATTEMPTS = 2


class _PriceRecorder:
    """A flow solver that records the price of the latest route of each flow, by its id."""

    def __init__(self, flow_solver: PricedRouter) -> None:
        self.prices: dict[str, float] = {}
        self._flow_solver = flow_solver

    def route(self, state: GroomingState, flow: Flow) -> Route | None:
        route = self._flow_solver.route(state, flow)
        self.prices[flow.id] = state.search.status["cost"].item(0)
        return route


class LightpathPricing:
    """Prices and routes the virtual links of slices, as `TransportPricing` specifies.

    Args:
        router: Routes the links of a slice on the optical layer.
        build_placement: Builds a placement from a request, its hosts and the routes of its links.

    Attributes:
        flow_solver: Routes one flow at the least price.
        mean_link_capacity: The capacity per link, in units, if every possible lightpath had one link.
    """

    def __init__(
        self,
        router: SliceRouter,
        build_placement: Callable[[Request, Sequence[int], Sequence[LinkRoute]], RoutedPlacement],
    ) -> None:
        self.flow_solver = PricedRouter(router.optical)
        optical = router.optical
        lightpath_count = self.flow_solver.model.node_capacity.sum() / 2
        total_capacity = float(lightpath_count * optical.network.mode_table.max_capacity)
        self.mean_link_capacity = total_capacity / max(len(optical.topology.links), 1)
        self._router = router
        self._build_placement = build_placement
        self._graph = self._allocate_graph(0, 0)

    def price_links(self, request: Request) -> TransportGraph:
        """Return the graph of the current state, with the prices of the virtual links of `request`."""
        optical = self._router.optical
        network = optical.network
        spectrum = optical.spectrum
        graph = self._graph
        arc_count = int(spectrum.out_degree.sum()) + 2 * len(network.head) + len(network.transceivers)
        if arc_count > len(graph.arcs) or len(request.links) > len(graph.hop_price):
            graph = self._allocate_graph(2 * arc_count, max(len(request.links), len(graph.hop_price)))
            self._graph = graph
        if len(network.transceivers) < 2:  # no flow can be built, and no link needs one
            return graph
        search = self.flow_solver.get_workspace(optical)
        for index in range(len(request.links)):
            demand = optical.get_demand(
                self._router.build_link_flow(request, index, 0, 1)
            )  # any two nodes do
            _write_graph(network, spectrum, search, self.flow_solver.model, demand, graph, index)
        return graph

    def route_hosts(self, request: Request, hosts: Sequence[int]) -> tuple[RoutedPlacement, float] | None:
        """Return the placement on `hosts` and the price of its working routes, or None if one fails."""
        recorder = _PriceRecorder(self.flow_solver)
        links = request.links
        order = sorted(range(len(links)), key=lambda index: -links[index].peak_bandwidth)
        for _ in range(_MAX_ROUTING_ATTEMPTS):
            routes = self._router.route_links(request, hosts, recorder, order)
            if not isinstance(routes, UnroutedLink):
                return self._build_placement(request, hosts, routes), sum(recorder.prices.values())
            if routes.link == order[0]:
                break
            order.remove(routes.link)
            order.insert(0, routes.link)
        return None

    def _allocate_graph(self, arc_count: int, virtual_link_count: int) -> TransportGraph:
        network = self._router.optical.network
        model = self.flow_solver.model
        return TransportGraph.allocate(
            model.node_capacity,
            arc_count,
            virtual_link_count,
            model.parallel_price,
            network.router_delay // PICOSECONDS_PER_NANOSECOND,
            network.max_chain,
        )


@monomorphic_kernel
def _write_graph(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    model: PriceModel,
    demand: Demand,
    graph: TransportGraph,
    virtual_link: int,
) -> None:
    """Write the arcs of `graph`, which do not depend on `demand`, and their prices for `virtual_link`."""
    write_prices(network, spectrum, search, model, demand)
    max_capacity = network.mode_table.max_capacity
    graph.hop_price[virtual_link] = HOP_PRICE + compute_mean_units(demand) / max(max_capacity, 1)
    node_count = len(network.transceivers)
    arc_count = 0
    for node in range(node_count):
        graph.first_arc[node] = arc_count
        graph.node_load[node] = 0.0
        for index in get_outgoing_range(network, spectrum, node):
            outgoing = spectrum.outgoing_arcs[index]
            lightpath = get_arc_lightpath(outgoing.arc)
            row = spectrum.lightpaths[lightpath]
            graph.node_load[node] += row.peak / max(row.capacity, 1)
            latency = graph.router_latency + row.delay // PICOSECONDS_PER_NANOSECOND
            _write_arc(graph, virtual_link, arc_count, outgoing.end, latency, search.arc_price[outgoing.arc])
            opposite_arc = encode_arc(lightpath, not is_reverse_arc(outgoing.arc))
            graph.price[virtual_link, 1, arc_count] = search.arc_price[opposite_arc]
            arc_count += 1
        if has_free_transmitter(network, spectrum, node):
            for fibre in range(network.first_fibre[node], network.first_fibre[node + 1]):
                price = search.transceiver_price[node] + _price_fibre(
                    network, spectrum, search, model, demand, fibre
                )
                latency = graph.router_latency + network.delay[fibre] // PICOSECONDS_PER_NANOSECOND
                _write_arc(graph, virtual_link, arc_count, node_count + network.head[fibre], latency, price)
                arc_count += 1
    for node in range(node_count):
        graph.first_arc[node_count + node] = arc_count
        if has_free_receiver(network, spectrum, node):
            _write_arc(graph, virtual_link, arc_count, node, 0, search.transceiver_price[node])
            arc_count += 1
        if network.can_bypass[node]:
            for fibre in range(network.first_fibre[node], network.first_fibre[node + 1]):
                price = model.bypass_price + _price_fibre(network, spectrum, search, model, demand, fibre)
                latency = network.delay[fibre] // PICOSECONDS_PER_NANOSECOND
                _write_arc(graph, virtual_link, arc_count, node_count + network.head[fibre], latency, price)
                arc_count += 1
    graph.first_arc[2 * node_count] = arc_count


@inline
def _write_arc(
    graph: TransportGraph, virtual_link: int, arc: int, head: int, latency: int, price: float
) -> None:
    """Write `arc`, with the same `price` in both directions."""
    graph.arcs[arc].head = head
    graph.arcs[arc].latency = latency
    graph.price[virtual_link, 0, arc] = price
    graph.price[virtual_link, 1, arc] = price


@inner
def _price_fibre(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    model: PriceModel,
    demand: Demand,
    fibre: int,
) -> float:
    """Return the price of a new lightpath on `fibre`, or infinity if no mode for `demand` fits and works."""
    modes = network.mode_table.modes
    for mode in network.mode_table.modes_by_width:
        if (
            modes[mode].is_orderable
            and modes[mode].capacity >= demand.peak
            and is_mode_feasible(network, mode, network.impairments[fibre])
        ):
            write_free_starts(spectrum, fibre, modes[mode].width, search.starts)
            if bitset.find_lowest(search.starts) == NONE:
                break
            return LINK_PRICE + search.fibre_price[fibre] * model.reference_width
    return math.inf
