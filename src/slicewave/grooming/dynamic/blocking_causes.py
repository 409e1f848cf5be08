"""A fast classification of why a flow was blocked, independent of the solver that blocked it.

Every cause except "no fit" proves that no feasible route existed. `analysis.blocking` gives a detailed
explanation for a single flow.
"""

from typing import NamedTuple

import numpy as np

from slicewave.graph.bitset import count_members
from slicewave.graph.sparse_set import get_set_size
from slicewave.grooming.dynamic.reachability import (
    ANY_FIBRE,
    ReachWorkspace,
    count_min_lightpaths,
    create_reach_workspace,
    find_min_weight,
    has_feasible_mode,
)
from slicewave.grooming.model.cost_coefficients import select_narrowest_mode
from slicewave.grooming.model.demands import Demand, is_link_avoided, replace_avoided_links
from slicewave.grooming.model.feasibility import (
    compute_detour_limit,
    has_free_receiver,
    has_free_transmitter,
    has_residual_capacity,
    is_lightpath_usable,
)
from slicewave.grooming.model.network import NONE, UNLIMITED, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum, find_channel_arc
from slicewave.grooming.search.distances import (
    DELAY,
    LENGTH,
    DistanceCache,
    get_distances_to,
    get_min_lightpath_impairments,
)
from slicewave.jit import BoolArray, IntArray, inline, inner, monomorphic_kernel
from slicewave.jit.references import passed_by_reference

CAUSES = (
    "too large",
    "cut off",
    "latency",
    "reach",
    "transceivers",
    "full links",
    "no fit",
    "signal quality",
    "service rules",
)
TOO_LARGE, CUT_OFF, LATENCY, REACH, TRANSCEIVERS, FULL_LINKS, NO_FIT, SIGNAL_QUALITY, SERVICE_RULES = range(
    len(CAUSES)
)


@passed_by_reference
class BlockingCauseBuffers(NamedTuple):
    """The work arrays of `find_blocking_cause`."""

    distances: DistanceCache
    is_reached: BoolArray  # by node
    queue: IntArray  # of the breadth-first search
    reach_workspace: ReachWorkspace


def create_blocking_cause_buffers(network: OpticalNetwork, distances: DistanceCache) -> BlockingCauseBuffers:
    """Return buffers for `network` that share the cache `distances`."""
    node_count = len(network.transceivers)
    return BlockingCauseBuffers(
        distances=distances,
        is_reached=np.zeros(node_count, np.bool_),
        queue=np.zeros(node_count, np.int64),
        reach_workspace=create_reach_workspace(network),
    )


@monomorphic_kernel
def find_blocking_cause(
    network: OpticalNetwork, spectrum: Spectrum, buffers: BlockingCauseBuffers, demand: Demand
) -> int:
    """Return the index in CAUSES of the reason why `demand` is blocked on `spectrum`."""
    if not has_feasible_mode(network, network.length[:0], demand.peak):
        return TOO_LARGE
    if not _is_connected(network, spectrum, buffers, demand, 0, ANY_FIBRE):
        unrestricted_demand = replace_avoided_links(demand, demand.avoided_links[:0])
        is_connected = _is_connected(network, spectrum, buffers, unrestricted_demand, 0, ANY_FIBRE)
        return SERVICE_RULES if is_connected else CUT_OFF
    distances = get_distances_to(network, buffers.distances, demand.target)
    if distances[demand.source, DELAY] > demand.max_delay:
        return LATENCY
    # The further searches are unnecessary if a single lightpath can follow the shortest path.
    if not has_feasible_mode(network, distances[demand.source, LENGTH:], demand.peak) or _has_failure(
        spectrum
    ):
        shortest_length = distances[demand.source, LENGTH]
        cause = _find_distance_cause(network, spectrum, buffers.reach_workspace, demand, shortest_length)
        if cause != NONE:
            return cause
    if not _has_endpoint_access(network, spectrum, demand):
        return TRANSCEIVERS
    impairments = get_min_lightpath_impairments(network, distances, demand.source)
    mode = select_narrowest_mode(network, impairments, demand.peak)
    width = network.mode_table.modes[mode].width
    return NO_FIT if _is_connected(network, spectrum, buffers, demand, width, demand.peak) else FULL_LINKS


@inline
def _has_failure(spectrum: Spectrum) -> bool:
    for is_down in spectrum.down:
        if is_down:
            return True
    return False


@inner
def _find_distance_cause(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: ReachWorkspace,
    demand: Demand,
    shortest_length: int,
) -> int:
    """Return REACH, SIGNAL_QUALITY or LATENCY if that blocks `demand` even on empty fibres, or NONE.

    `shortest_length` is the distance between its end nodes without failures.
    """
    down = spectrum.down
    has_latency_bound = demand.max_delay != UNLIMITED
    if has_latency_bound and (
        find_min_weight(down, workspace, demand, network.delay, ANY_FIBRE) > demand.max_delay
    ):
        return LATENCY
    lightpath_count = count_min_lightpaths(network, down, workspace, demand, False)
    if lightpath_count == NONE:
        return _select_impairment_cause(network, down, workspace, demand)
    if has_latency_bound:
        fibre_delay = find_min_weight(down, workspace, demand, network.delay, demand.peak)
        if fibre_delay + (lightpath_count - 1) * network.router_delay > demand.max_delay:
            return LATENCY
    if network.stretch_is_hard:
        feasible_length = find_min_weight(down, workspace, demand, network.length, demand.peak)
        unrestricted_length = find_min_weight(down, workspace, demand, network.length, ANY_FIBRE)
        if unrestricted_length <= compute_detour_limit(network, shortest_length) < feasible_length:
            return _select_impairment_cause(network, down, workspace, demand)
    return NONE


@inline
def _select_impairment_cause(
    network: OpticalNetwork, down: BoolArray, workspace: ReachWorkspace, demand: Demand
) -> int:
    """Return SIGNAL_QUALITY if that is a rule and the reach in km alone leaves a route, or else REACH."""
    has_signal_quality = network.mode_table.modes[0].noise_column > 0
    if has_signal_quality and count_min_lightpaths(network, down, workspace, demand, True) != NONE:
        return SIGNAL_QUALITY
    return REACH


@inner
def _is_connected(
    network: OpticalNetwork,
    spectrum: Spectrum,
    buffers: BlockingCauseBuffers,
    demand: Demand,
    min_free_slots: int,
    min_capacity: int,
) -> bool:
    """Return whether a path of working fibres that `demand` need not avoid joins its end nodes.

    Each fibre needs a feasible mode with capacity >= `min_capacity`, and either `min_free_slots` free slots
    or a lightpath that can carry `demand`.
    """
    is_reached = buffers.is_reached
    queue = buffers.queue
    fibre_capacity = buffers.reach_workspace.fibre_capacity
    for node in range(len(is_reached)):
        is_reached[node] = node == demand.source
    queue[0] = demand.source
    queue_start = 0
    queue_end = 1
    while queue_start < queue_end and not is_reached[demand.target]:
        node = queue[queue_start]
        queue_start += 1
        for fibre in range(network.first_fibre[node], network.first_fibre[node + 1]):
            neighbour = network.head[fibre]
            if is_reached[neighbour] or spectrum.down[fibre] or fibre_capacity[fibre] < min_capacity:
                continue
            if is_link_avoided(demand, network.link[fibre]):
                continue
            has_free_slots = count_members(spectrum.free[fibre]) >= min_free_slots
            if has_free_slots or _has_usable_lightpath(network, spectrum, demand, fibre, NONE):
                is_reached[neighbour] = True
                queue[queue_end] = neighbour
                queue_end += 1
    return bool(is_reached[demand.target])


@inline
def _has_endpoint_access(network: OpticalNetwork, spectrum: Spectrum, demand: Demand) -> bool:
    """Return whether each end node of `demand` has a free transceiver or a lightpath that can carry it."""
    source = demand.source
    target = demand.target
    if not (
        has_free_transmitter(network, spectrum, source) or _can_groom_at(network, spectrum, demand, source)
    ):
        return False
    return has_free_receiver(network, spectrum, target) or _can_groom_at(network, spectrum, demand, target)


@inline
def _can_groom_at(network: OpticalNetwork, spectrum: Spectrum, demand: Demand, node: int) -> bool:
    """Return whether a lightpath that terminates at `node`, an end node of `demand`, can carry it."""
    for fibre in range(network.first_fibre[node], network.first_fibre[node + 1]):
        directed_fibre = fibre if node == demand.source else network.opposite[fibre]
        if _has_usable_lightpath(network, spectrum, demand, directed_fibre, node):
            return True
    return False


@inline
def _has_usable_lightpath(
    network: OpticalNetwork, spectrum: Spectrum, demand: Demand, fibre: int, end_node: int
) -> bool:
    """Return whether a lightpath on `fibre` can carry `demand`, and terminates at `end_node` unless NONE."""
    if not get_set_size(spectrum.active):
        return False
    for slot in range(network.slot_count):
        if spectrum.owner[fibre, slot] != NONE:
            row = spectrum.lightpaths[spectrum.owner[fibre, slot]]
            if (
                is_lightpath_usable(network, spectrum, spectrum.owner[fibre, slot], demand)
                and (end_node == NONE or end_node == row.source or end_node == row.end)
                and has_residual_capacity(spectrum, find_channel_arc(network, spectrum, fibre, slot), demand)
            ):
                return True
    return False
