"""Kernels that change a spectrum. A `try_` kernel either succeeds, or changes nothing and says why."""

from typing import NamedTuple, Protocol

from slicewave.graph import bitset
from slicewave.grooming.model.cost_coefficients import CostCoefficients, compute_weighted_cost
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.feasibility import (
    can_bypass_path,
    crosses_avoided_link,
    find_first_fit,
    has_free_receiver,
    has_free_transmitter,
    is_mode_feasible,
    is_path_feasible,
    write_add_drop_starts,
)
from slicewave.grooming.model.loads import (
    RiskSet,
    add_load,
    collect_covered_risks,
    collect_route_risks,
    exclude_backup_risks,
)
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import (
    Spectrum,
    encode_arc,
    get_arc_lightpath,
    get_free_row,
    has_free_rows,
    set_up_lightpath,
    tear_down_lightpath,
)
from slicewave.grooming.search.auxiliary import find_auxiliary_route
from slicewave.grooming.search.labels import RouteSegment, SearchWorkspace
from slicewave.jit import FloatArray, IntArray, WordArray, inline, monomorphic_kernel
from slicewave.jit.records import Table

VIOLATION_MESSAGES = (
    "crosses a failed link or node",
    "exceeds the reach of its mode",
    "lacks the signal quality that its mode needs",
    "bypasses a site that has no ROADM",
    "has no free add/drop bank for its slots at one of its ends",
    "clashes with an active lightpath, or needs slots that a link lacks or reserves",
    "has no free transceiver at one of its ends",
    "exceeds the size of the lightpath table",
    "uses a lightpath that has failed",
    "crosses a link or a site that the flow must avoid",
    "lacks capacity",
    "breaks its latency bound",
    "breaks the detour limit",
)
# A violation is returned as a negative code, which indexes `VIOLATION_MESSAGES` from its end.
(
    _FAILED,
    _REACH,
    _SIGNAL,
    _BYPASS,
    _BANK,
    _SLOTS,
    _TRANSCEIVER,
    _FULL,
    _CUT,
    _AVOIDED,
    _CAPACITY,
    _LATENCY,
    _DETOUR,
) = range(-len(VIOLATION_MESSAGES), 0)


@monomorphic_kernel
def try_set_up_lightpath(
    network: OpticalNetwork, spectrum: Spectrum, start_slots: WordArray, path: IntArray, slot: int, mode: int
) -> int:
    """Set up a lightpath, and return its row or a violation code. `start_slots` is workspace."""
    for fibre in path:
        if spectrum.down[fibre]:
            return _FAILED
    if not is_path_feasible(network, spectrum, mode, path):
        length_alone = spectrum.impairments[-1][:1]  # as `is_path_feasible` has left it
        return _SIGNAL if is_mode_feasible(network, mode, length_alone) else _REACH
    if not can_bypass_path(network, path):
        return _BYPASS
    source = network.tail[path[0]]
    end = network.head[path[-1]]
    width = network.mode_table.modes[mode].width
    find_first_fit(network, spectrum, path, width, start_slots)
    if not bitset.has_bit(start_slots, slot):
        for node in (source, end):
            write_add_drop_starts(network, spectrum, node, width, start_slots)
            if slot + width <= network.slot_count and not bitset.has_bit(start_slots, slot):
                return _BANK
        return _SLOTS
    if not (has_free_transmitter(network, spectrum, source) and has_free_receiver(network, spectrum, end)):
        return _TRANSCEIVER
    if not has_free_rows(spectrum):
        return _FULL
    lightpath = get_free_row(spectrum)
    set_up_lightpath(network, spectrum, lightpath, path, slot, mode)
    return lightpath


@monomorphic_kernel
def remove_lightpath(network: OpticalNetwork, spectrum: Spectrum, lightpath: int) -> None:
    """Tear down the lightpath in this row. This is the entry point for calls from Python."""
    tear_down_lightpath(network, spectrum, lightpath)


@monomorphic_kernel
def try_load_route(
    network: OpticalNetwork,
    spectrum: Spectrum,
    risk_set: RiskSet,
    demand: Demand,
    working_arcs: IntArray,
    backup_arcs: IntArray,
    max_length: int,
) -> int:
    """Add a flow's load to `backup_arcs` or, if there are none, to `working_arcs`.

    `demand` is that of the working route. The caller checks which risks the backup shares, and which flows
    may share a dedicated lightpath.

    Returns:
        The delay of those arcs, or a violation code.
    """
    is_backup = len(backup_arcs) > 0
    if is_backup:
        collect_backup_risks(network, spectrum, risk_set, demand, working_arcs, backup_arcs)
    else:
        collect_route_risks(spectrum, working_arcs, risk_set)
    arcs = backup_arcs if is_backup else working_arcs
    delay = -network.router_delay  # the first lightpath follows no intermediate router
    length = 0
    for arc in arcs:
        row = spectrum.lightpaths[get_arc_lightpath(arc)]
        if row.down:
            return _CUT
        if crosses_avoided_link(network, spectrum, row, demand):
            return _AVOIDED
        delay += network.router_delay + row.delay
        length += row.length
    if demand.peak > network.mode_table.max_capacity:
        return _CAPACITY
    if delay > demand.max_delay:
        return _LATENCY
    if length > max_length:
        return _DETOUR
    fits = True
    for arc in arcs:
        add_load(spectrum, arc, demand, 1, risk_set, is_backup)
        row = spectrum.lightpaths[get_arc_lightpath(arc)]
        fits &= row.peak <= row.capacity
    if fits:
        return delay
    for arc in arcs:
        add_load(spectrum, arc, demand, -1, risk_set, is_backup)
    return _CAPACITY


@monomorphic_kernel
def unload_route(
    spectrum: Spectrum, risk_set: RiskSet, demand: Demand, working_arcs: IntArray, backup_arcs: IntArray
) -> None:
    """Undo `try_load_route`. For a backup, `risk_set` must hold the result of `collect_backup_risks`."""
    is_backup = len(backup_arcs) > 0
    if not is_backup:
        collect_route_risks(spectrum, working_arcs, risk_set)
    for arc in backup_arcs if is_backup else working_arcs:
        add_load(spectrum, arc, demand, -1, risk_set, is_backup)


@monomorphic_kernel
def collect_backup_risks(
    network: OpticalNetwork,
    spectrum: Spectrum,
    risk_set: RiskSet,
    demand: Demand,
    working_arcs: IntArray,
    backup_arcs: IntArray,
) -> None:
    """Set `risk_set` to the risks whose failure moves `demand` from `working_arcs` to `backup_arcs`."""
    collect_covered_risks(network, spectrum, demand, working_arcs, risk_set)
    exclude_backup_risks(spectrum, backup_arcs, risk_set)


class RouteBuffers(Protocol):
    """The work arrays of a search that has found a route."""

    @property
    def segments(self) -> Table[RouteSegment]: ...
    @property
    def fibres(self) -> IntArray: ...
    @property
    def risk_set(self) -> RiskSet: ...


class CommitResult(NamedTuple):
    """What committing one flow added to the network."""

    segment_count: int  # 0 if it is blocked
    cost: float  # under the objective's coefficients
    channels: int  # newly occupied slots, summed over fibres
    delay: int


@inline
def commit_route(
    network: OpticalNetwork,
    spectrum: Spectrum,
    route: RouteBuffers,
    segment_count: int,
    demand: Demand,
    coefficients: CostCoefficients,
) -> CommitResult:
    """Commit an unprotected flow to the route that a search has just found, without checking it again."""
    channel_count = 0
    lightpath_count = 0
    equipment_cost = 0.0
    delay = -network.router_delay if segment_count else 0
    for index in range(segment_count):
        segment = route.segments[index]
        if segment.arc == NONE:
            lightpath = get_free_row(spectrum)
            path = route.fibres[segment.first : segment.last]
            set_up_lightpath(network, spectrum, lightpath, path, segment.slot, segment.mode)
            segment.arc = encode_arc(lightpath, False)
            row = spectrum.lightpaths[lightpath]
            channel_count += network.directions * row.hops * row.width
            lightpath_count += 1
            equipment_cost += row.cost
        add_load(spectrum, segment.arc, demand, 1, route.risk_set, False)
        delay += network.router_delay + spectrum.lightpaths[get_arc_lightpath(segment.arc)].delay
    cost = compute_weighted_cost(coefficients, channel_count, lightpath_count, equipment_cost, delay)
    return CommitResult(segment_count, cost, channel_count, delay)


@monomorphic_kernel
def route_and_commit(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    demand: Demand,
    weights: FloatArray,
    coefficients: CostCoefficients,
) -> CommitResult:
    """Commit an unprotected flow to its lowest-cost route in the auxiliary graph, if it has one."""
    segment_count = find_auxiliary_route(network, spectrum, search, demand, weights, False)
    return commit_route(network, spectrum, search, segment_count, demand, coefficients)
