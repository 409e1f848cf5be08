"""The reason why a flow was blocked, as a message that names the remedy.

The analysis relaxes one constraint at a time until the search finds a route.
"""

from typing import Literal, NamedTuple

import numpy as np

from slicewave.core.text_format import format_count, format_names
from slicewave.graph import bitset
from slicewave.grooming.analysis.blocking_impairments import describe_impairment_violation
from slicewave.grooming.analysis.blocking_rules import describe_rule_violations
from slicewave.grooming.analysis.route_probes import (
    ProbeRoute,
    describe_link,
    list_new_fibres,
    probe_route,
    relax_bypass,
    relax_impairments,
    relax_orderability,
    relax_transceivers,
)
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.demands import Demand, replace_avoided_links
from slicewave.grooming.model.feasibility import can_regenerate, has_free_receiver, has_free_transmitter
from slicewave.grooming.model.network import NONE, UNLIMITED, OpticalNetwork, get_slot_counts
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.grooming.state import GroomingState
from slicewave.quantities import format_units

BlockingCause = Literal[
    "line rate", "transceivers", "spectrum", "latency", "reach", "disconnected", "route limits", "routing"
]


class Blocking(NamedTuple):
    """Why a flow has no route.

    Attributes:
        reason: The message for the user.
        cause: Its category. "reach" includes signal quality, and "route limits" are the limits on chains and
            detours, site roles and service rules. "routing" means that a route exists, or may exist.
        is_permanent: Whether the flow would have no route even if no other flow were carried.
    """

    reason: str
    cause: BlockingCause
    is_permanent: bool


_INCOMPLETE_SEARCH = Blocking(
    "the search was incomplete, so a route may exist; relax one of the flow's limits", "routing", False
)


def explain_blocking(state: GroomingState, flow: Flow) -> str:
    """Return the reason that `diagnose_blocking` gives."""
    return diagnose_blocking(state, flow).reason


def diagnose_blocking(state: GroomingState, flow: Flow) -> Blocking:
    """Return the first constraint that by itself blocks `flow` in `state`."""
    network = state.network
    demand = state.get_demand(flow)
    if demand.peak > network.mode_table.max_capacity:
        return Blocking(_explain_oversized_flow(state, demand), "line rate", True)
    for node in (demand.source, demand.target):
        name = state.topology.node_names[node]
        if state.topology.nodes[node].id in state.failed_nodes:
            return Blocking(f'node "{name}" has failed', "disconnected", True)
        if ("node", state.topology.nodes[node].id) in state.failures.drains:
            return Blocking(f'node "{name}" is drained', "disconnected", True)
        if not state.topology.nodes[node].router:
            return Blocking(f'its endpoint "{name}" has no router (router=no)', "route limits", True)
    if probe_route(state, network, state.spectrum, demand):
        return Blocking("the solver rejected it, although a feasible route exists", "routing", False)
    if state.search.status[0].is_incomplete:
        return _diagnose_banks(state, network, state.spectrum, demand, False) or _INCOMPLETE_SEARCH
    idle_spectrum = state.get_idle_spectrum()
    idle_route = probe_route(state, network, idle_spectrum, demand)
    if idle_route:
        return _diagnose_congestion(state, flow, idle_route)
    if state.search.status[0].is_incomplete:
        return _diagnose_banks(state, network, idle_spectrum, demand, False) or _INCOMPLETE_SEARCH
    if violations := describe_rule_violations(state, idle_spectrum, flow):
        is_permanent = not probe_route(state, network, idle_spectrum, state.get_stated_demand(flow))
        endpoints = _describe_endpoints(state, demand)
        reason = f"no feasible route {endpoints} meets its rules; a route would have to {violations}"
        return Blocking(reason, "route limits", is_permanent)
    return _diagnose_infeasibility(state, replace_avoided_links(demand, demand.avoided_links[:0]))


def _explain_oversized_flow(state: GroomingState, demand: Demand) -> str:
    carrier = "the largest mode" if state.rules.modes else "a wavelength"
    capacity = format_units(state.network.mode_table.max_capacity)
    if state.rules.headroom:
        capacity += " after headroom"
    return f"{format_units(demand.peak)} Gbps exceeds {carrier}'s {capacity}; split it into several flows"


def _diagnose_congestion(state: GroomingState, flow: Flow, idle_route: ProbeRoute) -> Blocking:
    """Explain why the present load blocks `flow`, which would take `idle_route` on the empty network."""
    network = state.network
    spectrum = state.spectrum
    demand = state.get_demand(flow)
    if network.has_transceiver_limits:
        # A site without a router is no remedy, because the flow has a route that does not end there.
        has_router = [node.router for node in state.topology.nodes]
        relaxed_network = network._replace(transceivers=np.where(has_router, UNLIMITED, 0))
        if route := probe_route(state, relaxed_network, spectrum, demand):
            name = state.topology.node_names[_find_node_without_transceiver(state, spectrum, route)]
            return Blocking(f'no transceiver is free at "{name}"', "transceivers", False)
    if blocking := _diagnose_banks(state, network, spectrum, demand, False):
        return blocking
    if limit := _find_binding_limit(state, demand):
        cause = f" within {limit}"
    elif violations := describe_rule_violations(state, spectrum, flow):
        cause = f" within its rules; a route would have to {violations}"
    elif demand.is_dedicated:
        cause = ": it needs lightpaths of its own, and no new one fits"
    else:
        cause = ": the active lightpaths are full, and no new one fits"
    fibre, free_count = _find_fullest_fibre(spectrum, idle_route)
    slots = format_count(get_slot_counts(state.topology)[network.link[fibre]], state.rules.slot_noun)
    reason = (
        f"no route has enough capacity{cause}; on its shortest route, "
        f"{describe_link(state, fibre)} has {free_count} of {slots} free"
    )
    return Blocking(reason, "spectrum", False)


def _find_binding_limit(state: GroomingState, demand: Demand) -> str | None:
    """Return the name of a limit without which `demand` would have a route under the present load."""
    network = state.network
    spectrum = state.spectrum
    unbounded_demand = demand._replace(max_delay=UNLIMITED)
    if demand.max_delay != UNLIMITED and probe_route(state, network, spectrum, unbounded_demand):
        return f"its latency bound of {format_units(demand.max_delay)} µs"
    if state.rules.max_chain and probe_route(state, network._replace(max_chain=UNLIMITED), spectrum, demand):
        return f"--max-chain {network.max_chain}"
    if network.stretch_is_hard and probe_route(state, network._replace(stretch=UNLIMITED), spectrum, demand):
        return f"--max-stretch {state.rules.max_stretch}"
    return None


def _diagnose_banks(
    state: GroomingState, network: OpticalNetwork, spectrum: Spectrum, demand: Demand, is_permanent: bool
) -> Blocking | None:
    """Name a minimal set of sites at which more add/drop banks would give `demand` a route, if any would."""
    if not network.has_bank_limits:
        return None
    route = probe_route(state, network._replace(has_bank_limits=False), spectrum, demand)
    if not route:
        return None
    paths = [segment.fibres for segment in route if segment.fibres]
    ends = {int(node) for path in paths for node in (network.tail[path[0]], network.head[path[-1]])}
    needed_nodes = sorted(node for node in ends if network.add_drop_banks[node] != UNLIMITED)
    for node in tuple(needed_nodes):
        other_nodes = [other for other in needed_nodes if other != node]
        banks = network.add_drop_banks.copy()
        banks[other_nodes] = UNLIMITED
        free_slots = bitset.pack_flags(spectrum.add_drop_count < banks[:, None])
        relaxed_spectrum = spectrum._replace(add_drop_free=free_slots)
        if other_nodes and probe_route(
            state, network._replace(add_drop_banks=banks), relaxed_spectrum, demand
        ):
            needed_nodes = other_nodes
    names = format_names([state.topology.node_names[node] for node in needed_nodes])
    shortage = f"no free add/drop bank was found at {names} for the free {state.rules.slot_noun}s"
    return Blocking(f"{shortage}; raise add_drop_banks there", "spectrum", is_permanent)


def _diagnose_infeasibility(state: GroomingState, demand: Demand) -> Blocking:
    """Explain why `demand` has no route even on the empty network. The relaxations are cumulative."""
    idle_spectrum = state.get_idle_spectrum()
    endpoints = _describe_endpoints(state, demand)

    relaxed_demand = demand._replace(max_delay=UNLIMITED)
    min_delay = _find_min_delay(state, relaxed_demand)
    if min_delay != UNLIMITED:
        min_latency_us = format_units(min_delay)
        bound = f"its latency bound of {format_units(demand.max_delay)} µs"
        reason = f"no route {endpoints} is within {bound}; the minimum latency is {min_latency_us} µs"
        return Blocking(reason, "latency", True)

    network = state.network._replace(stretch=UNLIMITED)
    if probe_route(state, network, idle_spectrum, relaxed_demand):
        stretch = f"a stretch of {state.rules.max_stretch}"
        reason = f"no feasible route {endpoints} is within {stretch}; raise --max-stretch"
        return Blocking(reason, "route limits", True)

    if blocking := _diagnose_sites(state, network, relaxed_demand):
        return blocking
    network = relax_bypass(relax_transceivers(network._replace(has_bank_limits=False)))

    route = probe_route(state, relax_orderability(network), idle_spectrum, relaxed_demand)
    is_orderable = network.mode_table.modes["is_orderable"]
    if route:
        name = next(
            state.rules.modes[segment.mode].name for segment in route if not is_orderable[segment.mode]
        )
        reason = f'a new lightpath {endpoints} would need mode "{name}", which is not orderable'
        return Blocking(reason, "line rate", True)
    if not (network.mode_table.modes["capacity"][is_orderable] >= demand.peak).any():
        reason = f"{format_units(demand.peak)} Gbps exceeds every orderable mode; split it into several flows"
        return Blocking(reason, "line rate", True)

    if violation := describe_impairment_violation(state, network, relaxed_demand):
        return Blocking(f"no route {endpoints} {violation}", "reach", True)

    unreserved_spectrum = idle_spectrum._replace(free=~np.zeros_like(idle_spectrum.free))
    route = probe_route(state, relax_impairments(network), unreserved_spectrum, relaxed_demand)
    if route:
        link = describe_link(state, _find_fullest_fibre(idle_spectrum, route)[0])
        reason = f"no route satisfies spectrum continuity; {link} has the fewest usable slots"
        return Blocking(reason, "spectrum", True)

    links = "working links" if state.spectrum.down.any() else "links"
    if state.failures.drains:
        links += " that are not drained"
    return Blocking(f"no path of {links} leads {endpoints}", "disconnected", True)


def _diagnose_sites(state: GroomingState, network: OpticalNetwork, demand: Demand) -> Blocking | None:
    """Name a site whose equipment blocks `demand` on the empty `network`. The relaxations are cumulative."""
    spectrum = state.get_idle_spectrum()
    node_names = state.topology.node_names
    if blocking := _diagnose_banks(state, network, spectrum, demand, True):
        return blocking

    network = relax_transceivers(network._replace(has_bank_limits=False))
    if route := probe_route(state, network, spectrum, demand):
        node = _find_node_without_transceiver(state, spectrum, route)
        subject = f'a lightpath must terminate at "{node_names[node]}"'
        if state.topology.nodes[node].router:
            return Blocking(f"{subject}, which has too few transceivers", "transceivers", True)
        return Blocking(f"{subject}, which has no router (router=no)", "route limits", True)

    if network.has_bypass_limits and (route := probe_route(state, relax_bypass(network), spectrum, demand)):
        bypassed_nodes = [network.tail[fibre] for segment in route for fibre in segment.fibres[1:]]
        names = format_names([node_names[node] for node in bypassed_nodes if not network.can_bypass[node]])
        limit = f"within --max-chain {network.max_chain}"
        reason = f"{limit}, a lightpath must bypass {names}, where there is no ROADM (roadm=no)"
        return Blocking(reason, "route limits", True)
    return None


def _find_min_delay(state: GroomingState, demand: Demand) -> int:
    """Return the least delay of a route on the empty network, or UNLIMITED if there is no route.

    Each route that is found sets the latency bound of the next search.
    """
    network = state.network
    min_delay = UNLIMITED
    while route := probe_route(state, network, state.get_idle_spectrum(), demand):
        fibre_delay = int(network.delay[list_new_fibres(route)].sum())
        min_delay = fibre_delay + network.router_delay * (len(route) - 1)
        demand = demand._replace(max_delay=min_delay - 1)
    return min_delay


def _find_node_without_transceiver(state: GroomingState, spectrum: Spectrum, route: ProbeRoute) -> int:
    """Return the first node that cannot start or terminate a new lightpath of `route`."""
    network = state.network
    end = NONE
    for path, _, _ in route:
        if not path:
            continue
        source = network.tail[path[0]]
        can_start = can_regenerate if source == end else has_free_transmitter
        if not can_start(network, spectrum, source):
            return int(source)
        end = network.head[path[-1]]
        if not has_free_receiver(network, spectrum, end):
            break
    return int(end)


def _find_fullest_fibre(spectrum: Spectrum, route: ProbeRoute) -> tuple[int, int]:
    """Return the first fibre of `route` with the fewest free slots, and its number of free slots."""
    fibres = list_new_fibres(route)
    free_counts = np.bitwise_count(spectrum.free[fibres]).sum(axis=1)
    return fibres[free_counts.argmin()], int(free_counts.min())


def _describe_endpoints(state: GroomingState, demand: Demand) -> str:
    node_names = state.topology.node_names
    return f'from "{node_names[demand.source]}" to "{node_names[demand.target]}"'
