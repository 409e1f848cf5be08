"""The baselines over the k shortest paths.

- KSP-FF, KSP-LF and KSP-EF take the first path that fits. On it they take the lowest slots, the highest, or
  the lowest free block of exactly the required width, and the lowest slots if there is no such block.
- FF-KSP takes the path that fits on the lowest slot.
- MSCL-KSP takes the path and the slots with the least loss, as `slot_continuity` defines it.

A route is one lightpath over a candidate path: an active one if it has residual capacity, or else a new one.
"""

from slicewave.graph import bitset
from slicewave.grooming.dynamic.path_table import CandidatePath
from slicewave.grooming.dynamic.slot_continuity import find_min_loss_slot
from slicewave.grooming.dynamic.workspace import (
    FF_KSP,
    KSP_FF,
    KSP_LF,
    MSCL_KSP,
    KspWorkspace,
    can_set_up_lightpath,
    compute_max_segments,
    flag_sufficient_modes,
    is_arc_on_path,
    select_path_mode,
    write_segment,
)
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.feasibility import (
    find_first_fit,
    has_residual_capacity,
    is_demand_dedicated,
    is_lightpath_usable,
)
from slicewave.grooming.model.network import NONE, UNLIMITED, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum, get_arc_lightpath, get_outgoing_range
from slicewave.jit import IntArray, inline, inner


@inner
def choose_baseline(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: KspWorkspace,
    demand: Demand,
    first_path: int,
    stop_path: int,
) -> int:
    """Choose among `workspace.paths[first_path:stop_path]`, and return the number of segments, 1 or 0.

    The path with the lowest cost wins, and a tie goes to the earlier path. A detour is taken only if no other
    path fits.
    """
    rule = workspace.policy[0].rule
    best_cost = UNLIMITED
    is_detour = False
    sufficient_modes = flag_sufficient_modes(network, demand.peak)
    for index in range(first_path, stop_path):
        path = workspace.paths[index]
        if best_cost < UNLIMITED and (best_cost == 0 or (path.is_detour and not is_detour)):
            break
        arc, mode, slot = _fit_on_path(network, spectrum, workspace, demand, path, sufficient_modes)
        if slot == NONE:
            continue
        cost = slot if rule == FF_KSP else 0
        if arc == NONE and rule != KSP_FF and rule != FF_KSP:
            slot, cost = _select_slot(network, spectrum, workspace, path, mode)
        if cost < best_cost:
            write_segment(workspace.segments[0], path.first, path.last, arc, mode, slot)
            best_cost = cost
            is_detour = path.is_detour
    return 1 if best_cost < UNLIMITED else 0


@inner
def _select_slot(
    network: OpticalNetwork, spectrum: Spectrum, workspace: KspWorkspace, path: CandidatePath, mode: int
) -> tuple[int, int]:
    """Return the one of `workspace.starts` that KSP-LF, KSP-EF or MSCL-KSP takes, and its cost."""
    rule = workspace.policy[0].rule
    if rule == MSCL_KSP:
        fibres = workspace.fibres[path.first : path.last]
        width = network.mode_table.modes[mode].width
        return find_min_loss_slot(network, spectrum, workspace.route_set, fibres, width, workspace.starts)
    slots = workspace.slots
    last_index = bitset.list_members(workspace.starts, slots) - 1
    if rule == KSP_LF:
        return slots[last_index], 0
    for index in range(last_index + 1):  # a block fits exactly if neither adjacent slot is a feasible start
        is_block_start = index == 0 or slots[index - 1] < slots[index] - 1
        if is_block_start and (index == last_index or slots[index + 1] > slots[index] + 1):
            return slots[index], 0
    return slots[0], 0


@inline
def _fit_on_path(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: KspWorkspace,
    demand: Demand,
    path: CandidatePath,
    sufficient_modes: int,
) -> tuple[int, int, int]:
    """Return the arc, mode and slot. The arc is NONE for a new lightpath, and the slot if nothing fits.

    A new lightpath gets its lowest feasible start slot, and `workspace.starts` receives all of them.
    """
    fibres = workspace.fibres[path.first : path.last]
    if not compute_max_segments(network, workspace, path, demand):
        return NONE, NONE, NONE
    if not is_demand_dedicated(network, demand):
        for index in get_outgoing_range(network, spectrum, demand.source):
            if is_direct_arc_usable(network, spectrum, demand, index, fibres):
                arc = spectrum.outgoing_arcs[index].arc
                row = spectrum.lightpaths[get_arc_lightpath(arc)]
                return arc, row.mode, row.slot
    mode = select_path_mode(network, path, sufficient_modes)
    if mode == NONE or not can_set_up_lightpath(network, spectrum, demand.source, demand.target):
        return NONE, NONE, NONE
    width = network.mode_table.modes[mode].width
    return NONE, mode, find_first_fit(network, spectrum, fibres, width, workspace.starts)


@inline
def is_direct_arc_usable(
    network: OpticalNetwork, spectrum: Spectrum, demand: Demand, index: int, fibres: IntArray
) -> bool:
    """Return whether `spectrum.outgoing_arcs[index]` can carry `demand` over all of the path `fibres`."""
    arc = spectrum.outgoing_arcs[index].arc
    return (
        spectrum.outgoing_arcs[index].end == demand.target
        and is_lightpath_usable(network, spectrum, get_arc_lightpath(arc), demand)
        and is_arc_on_path(spectrum, arc, fibres)
        and has_residual_capacity(spectrum, arc, demand)
    )
