"""The price of carrying one part of a flow, for each line rate, on an otherwise empty network."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from slicewave.grooming.model.cost_coefficients import CostCoefficients
from slicewave.grooming.model.demands import Demand, get_backup_demand, get_single_demand
from slicewave.grooming.model.loads import keep_covered_risks
from slicewave.grooming.model.network import UNLIMITED, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Objective
from slicewave.grooming.search.auxiliary import compute_max_route_length
from slicewave.grooming.search.constrained_path import find_route
from slicewave.grooming.search.labels import SearchWorkspace, create_search_workspace
from slicewave.grooming.search.query import Query, build_basic_edge_costs
from slicewave.grooming.state.lightpath_table import LightpathTable
from slicewave.jit import kernel

PRICE_DIGITS = 9  # sums of prices are rounded to this many decimals, so that equal prices compare equal


class PriceList(NamedTuple):
    """The part sizes that one flow can use. Sizes are mode capacities, in millionths of a Gbps."""

    prices: dict[int, float]  # size -> the price of its route, and of its backup if the flow is protected
    max_size: int  # the largest size that has any route, including a detour or a route without a backup

    def get_cheapest_sizes(self) -> list[int]:
        """Return the sizes with the lowest price per Gbps, in ascending order."""
        unit_prices = {size: price / size for size, price in self.prices.items()}
        min_unit_price = min(unit_prices.values())
        return sorted(
            size for size, unit_price in unit_prices.items() if math.isclose(unit_price, min_unit_price)
        )


class _RouteCost(NamedTuple):
    """The outcome of routing one part."""

    defects: tuple[bool, bool]  # (lacks a backup, exceeds the detour limit), in the order that ranks plans
    price: float


class PartPricer:
    """Computes price lists with the route search, so they reflect regeneration and every constraint."""

    def __init__(self, problem: Problem, objective: Objective) -> None:
        self._problem = problem
        self.sizes: list[int] = sorted(set(problem.network.mode_table.modes["capacity"].tolist()) - {0})
        self._coefficients = CostCoefficients(
            objective.wavelength_links, objective.lightpaths, objective.cost, 0.0
        )
        if not any(self._coefficients):  # latency does not depend on the part size, so minimise lightpaths
            self._coefficients = self._coefficients._replace(lightpath=1.0)
        self._price_lists: dict[Hashable, PriceList] = {}
        self._workspace: tuple[Spectrum, SearchWorkspace] | None = None

    def get_price_list(self, flow_index: int) -> PriceList:
        """Return the price list of the flow at `flow_index` in the problem."""
        demand = get_single_demand(self._problem.demands, flow_index)
        is_protected = self._problem.flows.is_protected(flow_index)
        endpoints = (demand.source, demand.target, demand.backup_source, demand.backup_target)
        key = (*endpoints, demand.max_delay, demand.avoided_links.tobytes(), is_protected)
        if key not in self._price_lists:
            self._price_lists[key] = self._build_price_list(demand, is_protected)
        return self._price_lists[key]

    def _build_price_list(self, demand: Demand, is_protected: bool) -> PriceList:
        route_costs = {}
        if len(self.sizes) > 1:
            for size in self.sizes:
                part = demand._replace(units=np.array([size]), peak=size, flow_count=1)
                if route_cost := self._compute_route_cost(part, is_protected):
                    route_costs[size] = route_cost
        if not route_costs:  # there is one line rate, or the flow is blocked at every rate
            return PriceList({self.sizes[-1]: 1.0}, self.sizes[-1])
        min_defects = min(route_cost.defects for route_cost in route_costs.values())
        prices = {
            size: route_cost.price
            for size, route_cost in route_costs.items()
            if route_cost.defects == min_defects
        }
        return PriceList(prices, max(route_costs))

    def _compute_route_cost(self, demand: Demand, is_protected: bool) -> _RouteCost | None:
        """Return the price of the cheapest route for `demand` and its backup, or None if it has no route."""
        network = self._problem.network
        if self._workspace is None:
            empty_problem = Problem.without_flows(self._problem.topology, 1, self._problem.rules)
            self._workspace = (
                LightpathTable(empty_problem, network).spectrum,
                create_search_workspace(network),
            )
        spectrum, search = self._workspace

        def find_segments(limits_detour: bool, avoids_risks: bool) -> int:
            route_demand = get_backup_demand(demand) if avoids_risks else demand
            return _find_cheapest_route(
                network, spectrum, search, route_demand, self._coefficients, limits_detour, avoids_risks
            )

        segment_count = find_segments(limits_detour=network.stretch != UNLIMITED, avoids_risks=False)
        is_detour = not segment_count
        if is_detour and not network.stretch_is_hard:
            segment_count = find_segments(limits_detour=False, avoids_risks=False)
        if not segment_count:
            return None
        price = float(search.status[0].cost)

        lacks_backup = False
        if is_protected:
            segments = map(search.segments.item, range(segment_count))
            fibres = np.concatenate([search.fibres[first:last] for *_, first, last in segments])
            search.risk_set.mask[:] = np.bitwise_or.reduce(network.risk_mask[fibres])
            keep_covered_risks(network, demand, search.risk_set.mask)
            lacks_backup = not find_segments(limits_detour=False, avoids_risks=True)
            if not lacks_backup:
                price += float(search.status[0].cost)
        return _RouteCost((lacks_backup, is_detour), round(price, PRICE_DIGITS))


@kernel
def _find_cheapest_route(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    demand: Demand,
    coefficients: CostCoefficients,
    limits_detour: bool,
    avoids_risks: bool,
) -> int:
    """Write the lowest-cost route to `search` and return its number of lightpaths, or 0 if there is none."""
    max_length = UNLIMITED
    if limits_detour:
        max_length = compute_max_route_length(network, search, demand.source, demand.target)
    search.status[0].enforced = 0
    query = Query(demand, 0.0, max_length, avoids_risks, False, math.inf)
    return find_route(network, spectrum, search, query, build_basic_edge_costs(coefficients, 0.0, 0.0, 1.0))
