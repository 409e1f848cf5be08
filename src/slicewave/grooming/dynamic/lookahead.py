"""The lookahead solver's kernel: it chooses the route that leaves the most capacity for future flows.

The choice depends only on the current state. Costs are in slots of an empty link.

- A flow that needs a single dedicated lightpath pays for its slots, for the fragmentation next to them, and
  for the capacity that other paths lose (see `capacity_loss`).
- Any other flow pays for its fraction of each lightpath. Dynamic programming finds the lowest-cost partition
  of each candidate path into active and new lightpaths.
"""

import math

from slicewave.graph import bitset
from slicewave.grooming.dynamic.capacity_loss import (
    WINDOW_MARGIN,
    collect_overlapping_paths,
    compute_capacity_loss,
    refresh_start_counts,
)
from slicewave.grooming.dynamic.path_table import CandidatePath
from slicewave.grooming.dynamic.workspace import (
    MAX_COUNTED_SEGMENTS,
    ChainLabel,
    KspWorkspace,
    can_set_up_lightpath,
    compute_max_segments,
    flag_sufficient_modes,
    is_arc_on_path,
    select_path_mode,
    write_segment,
)
from slicewave.grooming.model.cost_coefficients import select_narrowest_mode
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.feasibility import (
    add_impairments,
    can_regenerate,
    find_first_fit,
    is_demand_dedicated,
    is_lightpath_usable,
)
from slicewave.grooming.model.loads import compute_working_increment
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import (
    Spectrum,
    count_add_drop,
    find_channel_arc,
    get_arc_lightpath,
    get_arc_load,
    get_outgoing_range,
)
from slicewave.jit import IntArray, inline, inner

# A shared lightpath's mode is chosen for up to this multiple of its first flow, if enough slots are free.
_MAX_GROWTH_FACTOR = 8
_THREE_SLOTS = 0b111  # a free block of fewer slots than this mask is a sliver


@inner
def choose_lookahead(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: KspWorkspace,
    demand: Demand,
    first_path: int,
    stop_path: int,
) -> int:
    """Write the lowest-cost route on `workspace.paths[first_path:stop_path]` to `workspace.segments`.

    Returns the number of segments, or 0 if the flow fits on none of the paths.
    """
    policy = workspace.policy[0]
    is_single_lightpath = is_demand_dedicated(network, demand) and network.max_chain == 1
    for fibre in range(len(workspace.slot_costs)):
        workspace.slot_costs[fibre] = 0.0
    best_cost = math.inf
    best_segment_count = 0
    best_is_detour = False
    feasible_count = 0
    min_slots_per_unit = math.inf
    sufficient_modes = flag_sufficient_modes(network, demand.peak)
    for index in range(first_path, stop_path):
        path = workspace.paths[index]
        if best_segment_count and (
            feasible_count == policy.breadth
            or (path.is_detour and not best_is_detour)
            or path.slots_per_unit > min_slots_per_unit * policy.slack
        ):
            break
        max_segments = compute_max_segments(network, workspace, path, demand)
        if max_segments == 0:
            continue
        if is_single_lightpath:
            mode = select_path_mode(network, path, sufficient_modes)
            cost = _evaluate_single_lightpath(network, spectrum, workspace, demand, path, mode, best_cost)
            segment_count = 1
        else:
            cost, segment_count = _evaluate_chain(
                network, spectrum, workspace, demand, path, max_segments, best_cost
            )
        if cost < math.inf:
            feasible_count += 1
            min_slots_per_unit = min(min_slots_per_unit, path.slots_per_unit)
        if cost < best_cost:
            best_cost = cost
            best_segment_count = segment_count
            best_is_detour = path.is_detour
    if is_single_lightpath or _assign_chain_slots(network, spectrum, workspace, best_segment_count):
        return best_segment_count
    return 0


@inline
def _assign_chain_slots(
    network: OpticalNetwork, spectrum: Spectrum, workspace: KspWorkspace, segment_count: int
) -> bool:
    """Choose the slots of each new lightpath in `workspace.segments`, and return whether all have some.

    Only a lightpath that competes with the one before it for an add/drop bank can lack slots.
    """
    for index in range(segment_count):
        segment = workspace.segments[index]
        if segment.arc == NONE:
            fibres = workspace.fibres[segment.first : segment.last]
            width = network.mode_table.modes[segment.mode].width
            refresh_start_counts(spectrum, workspace.capacity_loss)
            _count_incoming_lightpath(network, spectrum, workspace, index, 1)
            first_slot = find_first_fit(network, spectrum, fibres, width, workspace.starts)
            _count_incoming_lightpath(network, spectrum, workspace, index, -1)
            if first_slot == NONE:
                return False
            _, slot = _choose_slot(network, spectrum, workspace, fibres, width, math.inf)
            segment.slot = slot
    return True


@inline
def _count_incoming_lightpath(
    network: OpticalNetwork, spectrum: Spectrum, workspace: KspWorkspace, index: int, change: int
) -> None:
    """Add `change` to the banks at the start of segment `index`, on the slots of a new segment before it."""
    if network.has_bank_limits and index > 0 and workspace.segments[index - 1].arc == NONE:
        incoming = workspace.segments[index - 1]
        node = network.head[workspace.fibres[incoming.last - 1]]
        count_add_drop(
            network, spectrum, node, incoming.slot, network.mode_table.modes[incoming.mode].width, change
        )


@inline
def _evaluate_single_lightpath(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: KspWorkspace,
    demand: Demand,
    path: CandidatePath,
    mode: int,
    best_cost: float,
) -> float:
    """Return the cost of one new lightpath over `path`, and write the route if that is below `best_cost`."""
    if mode == NONE or not can_set_up_lightpath(network, spectrum, demand.source, demand.target):
        return math.inf
    width = network.mode_table.modes[mode].width
    fibres = workspace.fibres[path.first : path.last]
    if find_first_fit(network, spectrum, fibres, width, workspace.starts) == NONE:
        return math.inf
    policy = workspace.policy[0]
    if best_cost == math.inf:  # at the first feasible path, so that a flow without one does not pay for this
        refresh_start_counts(spectrum, workspace.capacity_loss)
    cost = 0.0
    for fibre in fibres:
        if not workspace.slot_costs[fibre]:
            free_count = bitset.count_members(spectrum.free[fibre])
            free_fraction = free_count / bitset.count_members(network.usable[fibre])
            workspace.slot_costs[fibre] = 1 + policy.crowding * math.exp(-policy.steepness * free_fraction)
        cost += width * workspace.slot_costs[fibre]
    if cost < best_cost:
        position_cost, slot = _choose_slot(network, spectrum, workspace, fibres, width, best_cost - cost)
        cost += position_cost
        if cost < best_cost:
            write_segment(workspace.segments[0], path.first, path.last, NONE, mode, slot)
    return cost


@inner
def _choose_slot(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: KspWorkspace,
    fibres: IntArray,
    width: int,
    cost_limit: float,
) -> tuple[float, int]:
    """Return the lowest cost of a slot in `workspace.starts`, and that slot.

    On a flexible grid only the two ends of each free block are considered. A cost of `cost_limit` or more may
    be only a lower bound.
    """
    policy = workspace.policy[0]
    is_flexible_grid = False
    for mode in range(len(network.mode_table.modes)):
        is_flexible_grid |= network.mode_table.modes[mode].width > 1
    if is_flexible_grid:
        bitset.keep_run_ends(workspace.starts)
    overlap_count = collect_overlapping_paths(workspace.capacity_loss, fibres, width)
    first_bit_above = WINDOW_MARGIN + min(width, WINDOW_MARGIN)
    best_cost = math.inf
    best_slot = NONE
    for index in range(bitset.list_members(workspace.starts, workspace.slots)):
        slot = workspace.slots[index]
        loss = compute_capacity_loss(workspace.capacity_loss, overlap_count, slot)
        cost = loss + policy.height * slot / network.slot_count
        if is_flexible_grid and cost < min(best_cost, cost_limit):
            neighbour_count = 0
            sliver_count = 0
            for fibre in fibres:
                window = bitset.extract_window(spectrum.free[fibre], slot - WINDOW_MARGIN)
                free_below = window >> (WINDOW_MARGIN - 3) & _THREE_SLOTS
                free_above = window >> first_bit_above & _THREE_SLOTS
                lower_neighbour = free_below >> 2  # 1 if the adjacent slot is free, or else 0
                upper_neighbour = free_above & 1
                neighbour_count += lower_neighbour + upper_neighbour
                sliver_count += lower_neighbour & (free_below != _THREE_SLOTS)
                sliver_count += upper_neighbour & (free_above != _THREE_SLOTS)
            cost += policy.neighbour * neighbour_count + policy.sliver * sliver_count
        if cost < best_cost:
            best_cost = cost
            best_slot = slot
    return best_cost, best_slot


@inner
def _evaluate_chain(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: KspWorkspace,
    demand: Demand,
    path: CandidatePath,
    max_segments: int,
    best_cost: float,
) -> tuple[float, int]:
    """Return the cost and segment count of the best route of at most `max_segments` lightpaths over `path`.

    The route is written to `workspace.segments` if its cost is below `best_cost`.

    Label `hop × layer_count + n` is the best partial route to that hop with n lightpaths. If `max_segments`
    cannot bind, there is a single layer, for any number of lightpaths.
    """
    fibres = workspace.fibres[path.first : path.last]
    labels = workspace.chain_labels
    layer_count = 1 if max_segments >= len(fibres) else min(max_segments, MAX_COUNTED_SEGMENTS) + 1
    for index in range((len(fibres) + 1) * layer_count):
        labels[index].cost = math.inf
    labels[0].cost = 0.0
    labels[0].segment_count = 0
    labels[0].arc = 0  # any value but NONE: no new lightpath ends at the source
    for hop in range(len(fibres)):
        if _get_best_label(workspace, hop, layer_count).cost < math.inf:
            if not is_demand_dedicated(network, demand):
                _relax_active_lightpaths(network, spectrum, workspace, demand, fibres, hop, layer_count)
            _relax_new_lightpaths(network, spectrum, workspace, demand, fibres, hop, layer_count)

    hop = len(fibres)
    label = _get_best_label(workspace, hop, layer_count)
    cost = label.cost
    segment_count = label.segment_count
    while cost < best_cost and hop:
        slot = NONE if label.arc == NONE else spectrum.lightpaths[get_arc_lightpath(label.arc)].slot
        segment = workspace.segments[label.segment_count - 1]
        write_segment(segment, path.first + label.start, path.first + hop, label.arc, label.mode, slot)
        hop = label.start
        layer = label.segment_count - 1 if layer_count > 1 else 0
        label = labels[hop * layer_count + layer]
    return cost, segment_count


@inline
def _get_best_label(workspace: KspWorkspace, hop: int, layer_count: int) -> ChainLabel:
    labels = workspace.chain_labels
    first = hop * layer_count
    best = first
    for index in range(first + 1, first + layer_count):
        if labels[index].cost < labels[best].cost:
            best = index
    return labels[best]


@inline
def _relax_segment(
    workspace: KspWorkspace,
    layer_count: int,
    start: int,
    end: int,
    cost: float,
    arc: int,
    mode: int,
    can_follow_new: bool,
) -> None:
    """Update the labels at the hop `end` with a lightpath from the hop `start`.

    Unless `can_follow_new` is true, the lightpath cannot extend a route that ends with a new lightpath.
    """
    layer_step = 1 if layer_count > 1 else 0
    for layer in range(layer_count - layer_step):
        parent = workspace.chain_labels[start * layer_count + layer]
        label = workspace.chain_labels[end * layer_count + layer + layer_step]
        if parent.cost + cost < label.cost and (can_follow_new or parent.arc != NONE):
            label.cost = parent.cost + cost
            label.segment_count = parent.segment_count + 1
            label.start = start
            label.arc = arc
            label.mode = mode


@inline
def _relax_active_lightpaths(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: KspWorkspace,
    demand: Demand,
    fibres: IntArray,
    hop: int,
    layer_count: int,
) -> None:
    """Relax each active lightpath that starts at `hop`, follows `fibres` and has residual capacity."""
    policy = workspace.policy[0]
    first_channel = fibres[hop] * network.slot_count
    for index in get_outgoing_range(network, spectrum, network.tail[fibres[hop]]):
        arc = spectrum.outgoing_arcs[index].arc
        if not first_channel <= spectrum.outgoing_arcs[index].channel < first_channel + network.slot_count:
            continue
        lightpath = get_arc_lightpath(arc)
        row = spectrum.lightpaths[lightpath]
        if not (
            is_lightpath_usable(network, spectrum, lightpath, demand)
            and is_arc_on_path(spectrum, arc, fibres[hop:])
        ):
            continue
        increment = compute_working_increment(spectrum, arc, demand)
        if increment.excess:
            continue
        path_slot_cost = 0.0
        for fibre in fibres[hop : hop + row.hops]:
            path_slot_cost += _get_shared_slot_cost(network, spectrum, workspace, fibre)
        capacity = max(row.capacity, 1)
        peak_increase = increment.peak - _find_peak(get_arc_load(spectrum, arc))
        weighted_load = demand.peak + policy.rise * peak_increase
        gap_factor = 1 + policy.gap * (1 - increment.peak / capacity)
        charged_load = (weighted_load + 1) * gap_factor / (1 + policy.rise)
        bypass_factor = policy.ridden_bypass if row.hops > 1 else 1
        cost = path_slot_cost * row.width * charged_load / capacity * bypass_factor
        _relax_segment(workspace, layer_count, hop, hop + row.hops, cost, arc, row.mode, True)


@inline
def _relax_new_lightpaths(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: KspWorkspace,
    demand: Demand,
    fibres: IntArray,
    hop: int,
    layer_count: int,
) -> None:
    """Relax a new lightpath from `hop` to each later node of `fibres`, as far as some mode fits."""
    policy = workspace.policy[0]
    modes = network.mode_table.modes
    source = network.tail[fibres[hop]]
    is_dedicated = is_demand_dedicated(network, demand)
    impairments = workspace.impairments
    for index in range(len(impairments)):
        impairments[index] = 0
    path_slot_cost = 0.0
    for end in range(hop + 1, len(fibres) + 1):
        fibre = fibres[end - 1]
        end_node = network.head[fibre]
        if end > hop + 1 and not network.can_bypass[network.tail[fibre]]:
            break
        path_slot_cost += _get_shared_slot_cost(network, spectrum, workspace, fibre)
        add_impairments(impairments, network.impairments[fibre], impairments)
        mode = _select_fitting_mode(network, spectrum, workspace, demand, fibres[hop:end])
        if (
            mode == NONE and not network.has_bank_limits
        ):  # with such limits, a later node may have a free bank
            break
        if mode == NONE or not can_set_up_lightpath(network, spectrum, source, end_node):
            continue
        used_fraction = 1.0 if is_dedicated else (demand.peak + 1) / (modes[mode].capacity + 1)
        unused_weight = policy.unused + (policy.unused_bypass if end > hop + 1 else 0)
        charged_fraction = used_fraction + (1 - used_fraction) * unused_weight
        transceiver_cost = _compute_transceiver_cost(network, workspace, spectrum.out_degree, source)
        transceiver_cost += _compute_transceiver_cost(network, workspace, spectrum.in_degree, end_node)
        cost = modes[mode].width * path_slot_cost * charged_fraction
        cost += network.mode_table.min_width * (policy.lightpath + transceiver_cost)
        can_follow_new = can_regenerate(network, spectrum, source)
        _relax_segment(workspace, layer_count, hop, end, cost, NONE, mode, can_follow_new)


@inner
def _select_fitting_mode(
    network: OpticalNetwork, spectrum: Spectrum, workspace: KspWorkspace, demand: Demand, fibres: IntArray
) -> int:
    """Return a mode that is feasible for `workspace.impairments` and has free slots on `fibres`, or NONE.

    It tries the narrowest mode for a multiple of the flow's peak, and halves the multiple until a mode fits.
    """
    growth_factor = 1 if is_demand_dedicated(network, demand) else _MAX_GROWTH_FACTOR
    while growth_factor:
        mode = select_narrowest_mode(network, workspace.impairments, growth_factor * demand.peak)
        if mode != NONE:
            width = network.mode_table.modes[mode].width
            if (
                growth_factor == 1 or _may_grow(network, spectrum, demand, growth_factor, width * len(fibres))
            ) and find_first_fit(network, spectrum, fibres, width, workspace.starts) != NONE:
                return mode
        growth_factor //= 2
    return NONE


@inline
def _may_grow(
    network: OpticalNetwork, spectrum: Spectrum, demand: Demand, growth_factor: int, channel_count: int
) -> bool:
    """Return whether a lightpath for `growth_factor` flows like `demand` is worth its `channel_count`.

    If a route has only one lightpath, only flows between the same end nodes can fill it. It must then be
    within one node pair's share of all channels, or the pair must have that many flows.
    """
    node_count = len(network.transceivers)
    pair_count = node_count * (node_count - 1)
    if network.max_chain > 1 or channel_count * pair_count <= len(network.head) * network.slot_count:
        return True
    flow_count = 1
    for index in get_outgoing_range(network, spectrum, demand.source):
        entry = spectrum.outgoing_arcs[index]
        if entry.end == demand.target:
            flow_count += spectrum.lightpaths[get_arc_lightpath(entry.arc)].route_count
    return flow_count >= growth_factor


@inline
def _compute_transceiver_cost(
    network: OpticalNetwork, workspace: KspWorkspace, used_counts: IntArray, node: int
) -> float:
    """Return the cost of one transceiver at `node`, which is 0 if its limit cannot bind."""
    channel_count = len(network.head) * network.slot_count
    if not network.has_transceiver_limits or network.transceivers[node] > channel_count:
        return 0.0
    policy = workspace.policy[0]
    free_fraction = 1 - used_counts[node] / network.transceivers[node]
    return policy.transceiver * math.exp(-policy.transceiver_steepness * free_fraction)


@inner
def _get_shared_slot_cost(
    network: OpticalNetwork, spectrum: Spectrum, workspace: KspWorkspace, fibre: int
) -> float:
    """Return the cost of one slot of `fibre`. The residual capacity of its lightpaths counts as free."""
    if not workspace.slot_costs[fibre]:
        policy = workspace.policy[0]
        free_slots = float(bitset.count_members(spectrum.free[fibre]))
        if not network.dedicated:
            for slot in range(network.slot_count):
                if spectrum.owner[fibre, slot] == NONE:
                    continue
                row = spectrum.lightpaths[spectrum.owner[fibre, slot]]
                if row.slot == slot and not row.dedicated_count:
                    arc = find_channel_arc(network, spectrum, fibre, slot)
                    peak = _find_peak(get_arc_load(spectrum, arc))
                    free_slots += row.width * (1 - peak / max(row.capacity, 1))
        free_fraction = free_slots / max(bitset.count_members(network.usable[fibre]), 1)
        congestion = math.exp(-policy.shared_steepness * free_fraction)
        workspace.slot_costs[fibre] = 1 + policy.shared_crowding * congestion
    return workspace.slot_costs[fibre]


@inline
def _find_peak(load: IntArray) -> int:
    peak = 0
    for period in range(len(load)):
        peak = max(peak, load[period])
    return peak
