"""Routing by congestion prices, which estimate what a route takes from the flows that arrive later.

The unit of price is the capacity of one lightpath. Under dynamic traffic a lightpath is seldom empty, so the
lightpaths that are set up early form the virtual topology for a long time. The prices therefore shape it:

- A new lightpath is nearly free, unless it is parallel to an active one. Transceivers then join many distinct
  pairs of routers, and most flows need a single lightpath.
- Capacity costs more on a fuller lightpath, so that each keeps some for the flows that have no alternative.
- A remainder that is too small for a typical flow is charged as waste.
- Where spectrum runs out before transceivers do, lightpaths of several links cost more.

The constants were tuned together, on generated instances, to minimise the number of rejected slices.
"""

import math
from typing import NamedTuple

import numpy as np

from slicewave.graph import bitset
from slicewave.graph.sparse_set import get_member, get_set_size
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.cost_coefficients import CostCoefficients
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.feasibility import is_lightpath_usable
from slicewave.grooming.model.loads import compute_working_increment
from slicewave.grooming.model.network import UNLIMITED, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum, encode_arc, get_arc_lightpath, get_lightpath_fibres
from slicewave.grooming.plan import Route
from slicewave.grooming.search.auxiliary import compute_max_route_length
from slicewave.grooming.search.constrained_path import find_route
from slicewave.grooming.search.dominance import DETOUR
from slicewave.grooming.search.labels import SearchWorkspace
from slicewave.grooming.search.query import Query, build_basic_edge_costs
from slicewave.grooming.state import GroomingState
from slicewave.jit import FloatArray, inline, inner, monomorphic_kernel
from slicewave.jit.references import passed_by_reference

# Active lightpaths. Sizes and loads are fractions of the lightpath's capacity.
HOP_PRICE = 0.02  # per lightpath of a route, so that the smallest flows avoid detours too
_PEAK_WEIGHT = 0.5  # on the rise in the peak load, against the mean rate; it pairs opposite load curves
_BALANCING_WEIGHT = 0.93  # on the square of the load, if flows are very small
_BALANCING_DECLINE = 3.5  # of that weight, per unit of mean flow size: large flows need tight packing instead
_MIN_BALANCING_WEIGHT = -0.2  # keeps the price of capacity positive
_WASTE_WEIGHT = 0.33  # on the smallest remainders
_WASTE_RANGE = 1.5  # a remainder of this many mean flow sizes is no waste

# New lightpaths.
LINK_PRICE = 0.013  # per link
_LAST_CHANNEL_PRICE = 0.06  # in addition on a full fibre; it falls with the cube of the occupancy
_LAST_TRANSCEIVER_PRICE = 0.06  # divided by the number of free transceivers
_UNLIMITED_TRANSCEIVER_PRICE = 0.1  # at a node without a limit, where a transceiver has to be bought
_PARALLEL_PRICE = 0.21  # per active lightpath between the same nodes; 0 rejects about half as many again
_LOW_RATE_PRICE = 0.3  # times the fraction of the highest line rate that the mode lacks
_EQUIPMENT_PRICE = 0.01  # of the cheapest transceivers for the highest line rate; it only breaks ties

# The effects of the spectrum pressure, at its maximum of 1.
_PRESSURE_EXPONENT = 3
_PRESSURE_BYPASS_PRICE = 0.5  # per node that a new lightpath passes through
_PRESSURE_LINK_WEIGHT = 0.3  # on the flow's size, per link
_PRESSURE_PARALLEL_DISCOUNT = 0.8  # parallel lightpaths are then better than longer ones

_BASE_LINK_WEIGHT = 0.02  # on the flow's size, per link; higher shortens routes, and rejects more
_PRICED_LINK_WEIGHT = 1.0  # the same if links differ in price, so that the price decides


@passed_by_reference
class PriceModel(NamedTuple):
    """The values of the prices that depend only on the network."""

    node_capacity: FloatArray  # node -> the lightpaths that its transceivers and its fibres allow
    usable_slot_count: FloatArray  # fibre -> its slots that are not reserved; at least 1
    link_weight: FloatArray  # fibre -> the price of crossing it, per unit of the flow's size
    has_link_prices: bool  # whether `link_weight` varies
    reference_width: float  # the slots that the highest line rate takes at the best spectral efficiency
    bypass_price: float
    parallel_price: float


class PricedRouter:
    """Online: route each flow at the least congestion price. It keeps no history of earlier flows.

    Args:
        state: The optical layer whose flows it routes.

    Attributes:
        model: The values of the prices that depend only on the network.
    """

    def __init__(self, state: GroomingState) -> None:
        self.model = _build_price_model(state)
        self._base_search = state.search
        self._search = _add_price_arrays(state, self.model)

    def route(self, state: GroomingState, flow: Flow) -> Route | None:
        """Find the route of the least price for one flow.

        Args:
            state: The current state, which is not changed.
            flow: The flow to route.

        Returns:
            The route, or None if the flow is blocked.

        Raises:
            InputError: If the flow's end nodes, rates or latency bound are invalid in `state`.
        """
        search = self.get_workspace(state)
        demand = state.get_demand(flow)
        segment_count = _find_priced_route(state.network, state.spectrum, search, self.model, demand)
        return state.read_search_result(segment_count)

    def get_workspace(self, state: GroomingState) -> SearchWorkspace:
        """Return `state.search` with arrays for prices. The first protected flow replaces `state.search`."""
        if self._base_search is not state.search:
            self._base_search = state.search
            self._search = _add_price_arrays(state, self.model)
        return self._search


def _build_price_model(state: GroomingState) -> PriceModel:
    network = state.network
    mode_table = network.mode_table
    reference_width = mode_table.min_width_per_unit * max(mode_table.max_capacity, 1)
    slot_counts = np.bitwise_count(network.usable).sum(axis=1, dtype=np.float64)
    channel_counts = np.bincount(network.tail, slot_counts / reference_width, len(network.transceivers))
    node_capacity = np.minimum(network.transceivers, channel_counts).astype(np.float64)
    # The spectrum pressure is 1 if the transceivers could fill every fibre with lightpaths of one link.
    pressure = float(node_capacity.sum() / max(channel_counts.sum(), 1)) ** _PRESSURE_EXPONENT

    link_prices = np.array([1.0 if link.price is None else link.price for link in state.topology.links])
    has_link_prices = len(set(link_prices.tolist())) > 1
    link_weight = np.full(len(network.link), _BASE_LINK_WEIGHT + _PRESSURE_LINK_WEIGHT * pressure)
    if has_link_prices:
        median_price = np.median(link_prices[link_prices > 0])
        link_weight += _PRICED_LINK_WEIGHT * link_prices[network.link] / median_price
    return PriceModel(
        node_capacity=node_capacity,
        usable_slot_count=np.maximum(slot_counts, 1),
        link_weight=link_weight,
        has_link_prices=has_link_prices,
        reference_width=reference_width,
        bypass_price=_PRESSURE_BYPASS_PRICE * pressure,
        parallel_price=0.0
        if network.dedicated
        else _PARALLEL_PRICE * (1 - _PRESSURE_PARALLEL_DISCOUNT * pressure),
    )


def _add_price_arrays(state: GroomingState, model: PriceModel) -> SearchWorkspace:
    """Return a workspace that shares the arrays of `state.search`, and has its own prices."""
    network = state.network
    rate_shortfall = 1 - network.mode_table.modes["capacity"] / max(network.mode_table.max_capacity, 1)
    return state.search._replace(
        arc_price=np.zeros(2 * len(state.spectrum.lightpaths)),
        fibre_price=np.zeros(len(network.head)),
        transceiver_price=np.zeros(len(network.transceivers)),
        mode_price=(0.0 if network.dedicated else _LOW_RATE_PRICE) * rate_shortfall,
        parallel_price=np.array([model.parallel_price]),
    )


@monomorphic_kernel
def _find_priced_route(
    network: OpticalNetwork, spectrum: Spectrum, search: SearchWorkspace, model: PriceModel, demand: Demand
) -> int:
    """Write the route of the least price to `search.segments`. Return their number, or 0 if there is none."""
    write_prices(network, spectrum, search, model, demand)
    mode_table = network.mode_table
    min_equipment_cost = mode_table.min_cost_per_unit * mode_table.max_capacity
    coefficients = CostCoefficients(
        channel=LINK_PRICE / (network.directions * model.reference_width),
        lightpath=0.0,
        cost=_EQUIPMENT_PRICE / min_equipment_cost if min_equipment_cost else 0.0,
        delay=0.0,
    )
    # A shared lightpath will fill up, so its mode is chosen for a full load.
    growth = 1.0 if network.dedicated else mode_table.max_capacity / max(demand.peak, 1)
    costs = build_basic_edge_costs(coefficients, 0.0, model.bypass_price, growth)
    max_length = compute_max_route_length(network, search, demand.source, demand.target)
    for length_limit in (max_length, UNLIMITED):  # a soft detour limit is dropped rather than block the flow
        search.status[0].enforced = 0
        query = Query(demand, 0.0, length_limit, False, False, math.inf)
        segment_count = find_route(network, spectrum, search, query, costs)
        # The search enforces the limit only after a route has exceeded it.
        if segment_count or network.stretch_is_hard or not search.status[0].enforced & DETOUR:
            break
    return segment_count


@inner
def write_prices(
    network: OpticalNetwork, spectrum: Spectrum, search: SearchWorkspace, model: PriceModel, demand: Demand
) -> None:
    """Write the prices of the active arcs, the fibres and the transceivers for `demand` to `search`."""
    mean_units = compute_mean_units(demand)
    size = mean_units / max(network.mode_table.max_capacity, 1)
    for fibre in range(len(network.head)):
        occupancy = 1 - bitset.count_members(spectrum.free[fibre]) / model.usable_slot_count[fibre]
        price = _LAST_CHANNEL_PRICE * occupancy**3 + size * model.link_weight[fibre]
        search.fibre_price[fibre] = price / model.reference_width
    for node in range(len(network.transceivers)):
        if network.transceivers[node] == UNLIMITED:
            search.transceiver_price[node] = _UNLIMITED_TRANSCEIVER_PRICE
        else:
            free_count = network.transceivers[node] - spectrum.out_degree[node]
            search.transceiver_price[node] = _LAST_TRANSCEIVER_PRICE / max(free_count, 1)

    mean_flow_units = _compute_mean_flow_units(spectrum, demand)
    is_symmetric = demand.flow_count == 2 and len(demand.units) == spectrum.load.shape[2]
    for position in range(get_set_size(spectrum.active)):
        lightpath = get_member(spectrum.active, position)
        forward_arc = encode_arc(lightpath, False)
        reverse_arc = encode_arc(lightpath, True)
        price = math.inf
        reverse_price = math.inf
        if is_lightpath_usable(network, spectrum, lightpath, demand):
            link_price = size * _sum_link_weights(spectrum, search, model, lightpath)
            price = link_price + _price_capacity(spectrum, forward_arc, demand, mean_units, mean_flow_units)
            reverse_price = price
            if not is_symmetric:
                capacity_price = _price_capacity(spectrum, reverse_arc, demand, mean_units, mean_flow_units)
                reverse_price = link_price + capacity_price
        search.arc_price[forward_arc] = price
        search.arc_price[reverse_arc] = reverse_price


@inline
def compute_mean_units(demand: Demand) -> float:
    """Return the mean traffic of `demand` over its periods and directions."""
    total = 0.0
    for units in demand.units:
        total += units
    return total / len(demand.units)


@inline
def _compute_mean_flow_units(spectrum: Spectrum, demand: Demand) -> float:
    """Return the mean load that a flow puts on a lightpath, over the carried flows and `demand`."""
    total_load = max(demand.peak, 1)  # an integer, so that the sum does not depend on the order of the rows
    route_count = 1
    for position in range(get_set_size(spectrum.active)):
        row = spectrum.lightpaths[get_member(spectrum.active, position)]
        total_load += row.peak
        route_count += row.route_count
    return total_load / route_count


@inline
def _sum_link_weights(
    spectrum: Spectrum, search: SearchWorkspace, model: PriceModel, lightpath: int
) -> float:
    if not model.has_link_prices:
        return spectrum.lightpaths[lightpath].hops * model.link_weight[0]
    total = 0.0
    for fibre in get_lightpath_fibres(spectrum, lightpath, search.path):
        total += model.link_weight[fibre]
    return total


@inline
def _price_capacity(
    spectrum: Spectrum, arc: int, demand: Demand, mean_units: float, mean_flow_units: float
) -> float:
    """Return the price of the capacity that `demand` takes on `arc`, or infinity if it does not fit."""
    row = spectrum.lightpaths[get_arc_lightpath(arc)]
    increment = compute_working_increment(spectrum, arc, demand)
    if increment.excess:
        return math.inf
    fraction_per_unit = 1 / max(row.capacity, 1)
    flow_size = mean_flow_units * fraction_per_unit
    old_load = row.peak * fraction_per_unit
    new_load = max(increment.peak, row.peak) * fraction_per_unit
    balancing_weight = max(_BALANCING_WEIGHT - _BALANCING_DECLINE * flow_size, _MIN_BALANCING_WEIGHT)
    imbalance = balancing_weight * (new_load**2 - old_load**2)
    waste = _compute_waste(1 - new_load, flow_size) - _compute_waste(1 - old_load, flow_size)
    size = (1 - _PEAK_WEIGHT) * mean_units * fraction_per_unit + _PEAK_WEIGHT * (new_load - old_load)
    return HOP_PRICE + max(size + imbalance + waste, 0.0)


@inline
def _compute_waste(remainder: float, flow_size: float) -> float:
    """Return the part of a lightpath's `remainder` that flows of about `flow_size` will probably not use."""
    return _WASTE_WEIGHT * remainder * max(1 - remainder / (_WASTE_RANGE * flow_size), 0.0)
