"""The link or lightpath that blocks a flow by its length or its signal quality, and by how much."""

import numpy as np

from slicewave.grooming.analysis.route_probes import (
    ProbeRoute,
    describe_link,
    list_new_fibres,
    probe_route,
    relax_impairments,
)
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.feasibility import flag_feasible_modes
from slicewave.grooming.model.network import OpticalNetwork
from slicewave.grooming.signal_quality import describe_shortfall, get_physical_layer
from slicewave.grooming.state import GroomingState
from slicewave.jit import BoolArray, IntArray
from slicewave.network.physical_layer import PhysicalLayer
from slicewave.quantities import UNIT, format_units

# Each step of the search for the route with the least shortfall halves the error, to about 0.01 dB.
_BISECTION_STEPS = 9


def describe_impairment_violation(
    state: GroomingState, network: OpticalNetwork, demand: Demand
) -> str | None:
    """Return which impairment limit of `network` blocks `demand` when it is empty, or None if none does.

    The text follows "no route from A to B".
    """
    spectrum = state.get_idle_spectrum()
    layer = get_physical_layer(state.topology, state.rules)
    if layer is not None:
        route = probe_route(state, relax_impairments(network, keeps_reach=True), spectrum, demand)
        if route:
            closest_route, infeasible_scale = _find_closest_route(state, network, demand)
            return _describe_signal_violation(state, layer, demand, closest_route or route, infeasible_scale)
    route = probe_route(state, relax_impairments(network), spectrum, demand)
    return _describe_reach_violation(state, demand, route) if route else None


def _flag_candidate_modes(network: OpticalNetwork, demand: Demand) -> BoolArray:
    """Return, by mode, whether a new lightpath for `demand` may have it if its impairments allow."""
    modes = network.mode_table.modes
    return (modes["capacity"] >= demand.peak) & modes["is_orderable"]


def _describe_reach_violation(state: GroomingState, demand: Demand, route: ProbeRoute) -> str:
    network = state.network
    max_reach = network.mode_table.impairment_limits[_flag_candidate_modes(network, demand), 0].max()
    longest_fibre = max(list_new_fibres(route), key=network.length.__getitem__)
    length = network.length[longest_fibre]
    limit = f"is within a reach of {format_units(max_reach)} km"
    if length > max_reach:
        return f"{limit}: {describe_link(state, longest_fibre)} is {length / UNIT:,.5g} km long"
    return f"{limit} and a chain of at most {network.max_chain}"


def _scale_impairments(impairments: IntArray, scale: float) -> IntArray:
    """Return a copy of `impairments` in which all columns but the length are multiplied by `scale`."""
    scaled = impairments.copy()
    scaled[:, 1:] = scaled[:, 1:] * scale
    return scaled


def _find_closest_route(
    state: GroomingState, network: OpticalNetwork, demand: Demand
) -> tuple[ProbeRoute, float]:
    """Return the route that is feasible first as the impairments are scaled down, or [].

    The second value is the lowest scale at which no route was found.
    """
    route: ProbeRoute = []
    feasible_scale = 0.0
    infeasible_scale = 1.0
    for _ in range(_BISECTION_STEPS):
        scale = (feasible_scale + infeasible_scale) / 2
        scaled_network = network._replace(impairments=_scale_impairments(network.impairments, scale))
        if scaled_route := probe_route(state, scaled_network, state.get_idle_spectrum(), demand):
            route = scaled_route
            feasible_scale = scale
        else:
            infeasible_scale = scale
    return route, infeasible_scale


def _describe_signal_violation(
    state: GroomingState, layer: PhysicalLayer, demand: Demand, route: ProbeRoute, infeasible_scale: float
) -> str:
    """Describe the worst link of `route` that is infeasible by itself, or else its worst lightpath.

    Links that are still infeasible at `infeasible_scale` come first, since a route may avoid the others.
    """
    network = state.network
    is_candidate = _flag_candidate_modes(network, demand)
    fibres = list_new_fibres(route)

    def list_infeasible_links(scale: float) -> list[list[int]]:
        flags = flag_feasible_modes(network, _scale_impairments(network.impairments[fibres], scale))
        return [[fibres[index]] for index in np.flatnonzero(~(flags & is_candidate).any(axis=1))]

    paths = list_infeasible_links(infeasible_scale) or list_infeasible_links(1)
    chain_limit = ""
    if not paths:
        paths = [segment.fibres for segment in route]
        chain_limit = f" within --max-chain {network.max_chain}" if state.rules.max_chain else ""

    def list_link_ids(path: list[int]) -> list[str]:
        return [state.topology.links[link].id for link in network.link[path]]

    def list_mode_names(path: list[int]) -> list[str]:
        """Return the candidate modes whose reach includes `path`."""
        is_within_reach = network.mode_table.impairment_limits[:, 0] >= network.length[path].sum()
        return [state.rules.modes[mode].name for mode in np.flatnonzero(is_candidate & is_within_reach)]

    def estimate_margin_db(path: list[int]) -> float:
        return max(
            layer.estimate_quality(list_link_ids(path), name).margin_db for name in list_mode_names(path)
        )

    worst_path = min(paths, key=estimate_margin_db)
    shortfall = describe_shortfall(
        state.topology, layer, list_link_ids(worst_path), list_mode_names(worst_path)
    )
    return f"has enough signal quality{chain_limit}: {shortfall}"
