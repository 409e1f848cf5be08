"""The partition of a path into active and new lightpaths that has the fewest victims.

It serves flows that may share lightpaths or traverse several. Victims that have found no route are excluded,
so that another call after such a failure gives another candidate.
"""

import math

from slicewave.grooming.dynamic.moves.arrays import MoveSearch
from slicewave.grooming.dynamic.moves.victims import discard_candidate, push_arc_victims
from slicewave.grooming.dynamic.moves.windows import list_windows, push_reservation, reserve_window
from slicewave.grooming.dynamic.workspace import is_arc_on_path
from slicewave.grooming.model.cost_coefficients import select_narrowest_mode
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.feasibility import add_impairments, is_demand_dedicated, is_lightpath_usable
from slicewave.grooming.model.network import NONE
from slicewave.grooming.model.spectrum import get_arc_lightpath, get_outgoing_range
from slicewave.jit import IntArray, inline, inner

_VICTIM_COST = 1_000  # a lightpath costs 1, and a new one 1 more per hop, so those only break ties


@inner
def reserve_chain(
    search: MoveSearch, demand: Demand, fibres: IntArray, max_segments: int, depth: int
) -> bool:
    """Push the reservations and victims for a route of up to `max_segments` lightpaths over `fibres`.

    Returns False if it finds none within the victim limit of the frame at `depth`, whose flow is `demand`.
    """
    labels = search.labels
    for hop in range(len(fibres) + 1):
        labels[hop].cost = math.inf
    labels[0].cost = 0.0
    labels[0].segment_count = 0
    search.status[0].work += 1
    for hop in range(len(fibres)):
        if labels[hop].cost < math.inf:
            min_end = len(fibres) if labels[hop].segment_count + 1 == max_segments else hop + 1
            if not is_demand_dedicated(search.network, demand):
                _relax_active_lightpaths(search, demand, fibres, hop, min_end, depth)
            _relax_new_lightpaths(search, demand, fibres, hop, min_end, depth)

    hop = len(fibres)
    is_reserved = labels[hop].cost < math.inf
    while hop and is_reserved:
        label = labels[hop]
        if label.arc == NONE:
            is_reserved = reserve_window(search, fibres[label.start : hop], label.slot, label.width, depth)
        else:
            push_reservation(search, fibres[label.start], label.slot, label.width, search.frames[depth].flow)
            is_reserved = push_arc_victims(search, label.arc, depth)
        hop = label.start
    return is_reserved


@inline
def _relax_active_lightpaths(
    search: MoveSearch, demand: Demand, fibres: IntArray, hop: int, min_end: int, depth: int
) -> None:
    """Relax each active lightpath that starts at `hop`, and follows `fibres` at least to hop `min_end`."""
    network = search.network
    spectrum = search.spectrum
    for index in get_outgoing_range(network, spectrum, network.tail[fibres[hop]]):
        arc = spectrum.outgoing_arcs[index].arc
        row = spectrum.lightpaths[get_arc_lightpath(arc)]
        end = hop + row.hops
        if (
            end >= min_end
            and is_arc_on_path(spectrum, arc, fibres[hop:])
            and is_lightpath_usable(network, spectrum, get_arc_lightpath(arc), demand)
            and search.labels[hop].cost + 1 < search.labels[end].cost
        ):
            if push_arc_victims(search, arc, depth):
                _relax_segment(search, hop, end, arc, row.slot, row.width, depth)
            discard_candidate(search, depth)


@inline
def _relax_new_lightpaths(
    search: MoveSearch, demand: Demand, fibres: IntArray, hop: int, min_end: int, depth: int
) -> None:
    """Relax a new lightpath from `hop` to each hop from `min_end`, in the window with fewest victims."""
    network = search.network
    first_row = len(search.windows) - network.slot_count
    impairments = search.workspace.impairments
    for index in range(len(impairments)):
        impairments[index] = 0
    for end in range(hop + 1, len(fibres) + 1):
        if end > hop + 1 and not network.can_bypass[network.tail[fibres[end - 1]]]:
            break
        add_impairments(impairments, network.impairments[fibres[end - 1]], impairments)
        mode = select_narrowest_mode(network, impairments, demand.peak)
        if mode == NONE:
            break
        if end < min_end or search.labels[hop].cost + 1 + end - hop >= search.labels[end].cost:
            continue
        width = network.mode_table.modes[mode].width
        window_count = list_windows(search, fibres[hop:end], width, depth, True, first_row)
        if not window_count:
            break
        best_row = first_row
        for row in range(first_row + 1, first_row + window_count):
            if search.windows[row].victim_count < search.windows[best_row].victim_count:
                best_row = row
        slot = search.windows[best_row].slot
        if reserve_window(search, fibres[hop:end], slot, width, depth):
            _relax_segment(search, hop, end, NONE, slot, width, depth)
        discard_candidate(search, depth)


@inline
def _relax_segment(
    search: MoveSearch, start: int, end: int, arc: int, slot: int, width: int, depth: int
) -> None:
    """Update the label at the hop `end` with a lightpath from the hop `start`, whose victims are pushed."""
    victim_count = search.status[0].victim_count - search.frames[depth].first_victim
    parent = search.labels[start]
    label = search.labels[end]
    cost = parent.cost + _VICTIM_COST * victim_count + 1 + (end - start if arc == NONE else 0)
    if cost < label.cost:
        label.cost = cost
        label.segment_count = parent.segment_count + 1
        label.start = start
        label.arc = arc
        label.slot = slot
        label.width = width
