"""Windows: the slots of a path on which a new lightpath would fit if a few flows moved."""

from slicewave.graph import bitset
from slicewave.grooming.dynamic.moves.arrays import PINNED, MoveSearch
from slicewave.grooming.dynamic.moves.victims import count_new_victims, push_lightpath_victims
from slicewave.grooming.model.feasibility import has_free_receiver, has_free_transmitter
from slicewave.grooming.model.network import NONE
from slicewave.jit import IntArray, inline, inner

_STARTING = 1  # this and the next are flags that select the lightpaths at a node
_ENDING = 2


@inner
def list_windows(
    search: MoveSearch, fibres: IntArray, width: int, depth: int, excludes_failed: bool, first_row: int
) -> int:
    """Write the windows of `width` slots on `fibres` to `search.windows[first_row:]`. Return their number.

    Those with more victims than the frame at `depth` may add are left out. So is each one that is adjacent
    to no lightpath, reserved slot or end of the spectrum. `excludes_failed` is as for `count_new_victims`.
    """
    network = search.network
    spectrum = search.spectrum
    status = search.status[0]
    status.work += 1
    status.clock += 1
    deltas = search.victim_deltas  # start slot -> the change in the number of victims from the one below
    is_adjacent = search.workspace.slots
    last_start = network.slot_count - width
    for slot in range(network.slot_count):
        deltas[slot] = 0
        is_adjacent[slot] = slot == 0 or slot == last_start or network.has_bank_limits
    for fibre in fibres:
        owners = spectrum.owner[fibre]
        stop = 0
        while stop < len(owners):
            start = stop
            lightpath = owners[start]
            if lightpath == NONE:
                stop += 1
                if bitset.has_bit(spectrum.free[fibre], start):
                    continue
                victim_count = PINNED
            else:
                stop += spectrum.lightpaths[lightpath].width
                if search.lightpath_marks[lightpath].scan_time == status.clock:
                    continue
                search.lightpath_marks[lightpath].scan_time = status.clock
                victim_count = count_new_victims(search, lightpath, depth, excludes_failed)
            deltas[max(start - width + 1, 0)] += victim_count
            deltas[stop] -= victim_count
            if stop < len(owners):
                is_adjacent[stop] = True
            if start >= width:
                is_adjacent[start - width] = True

    max_count = search.frames[depth].max_victim_count - status.victim_count
    window_count = 0
    victim_count = 0
    for slot in range(last_start + 1):
        victim_count += deltas[slot]
        if victim_count <= max_count and is_adjacent[slot]:
            search.windows[first_row + window_count].slot = slot
            search.windows[first_row + window_count].victim_count = victim_count
            window_count += 1
    return window_count


@inner
def reserve_window(search: MoveSearch, fibres: IntArray, slot: int, width: int, depth: int) -> bool:
    """Push the reservations and victims for a new lightpath in a window from `list_windows`.

    Returns False if the frame at `depth` would have too many victims, or if an end node has no transceiver or
    add/drop bank that moves can free.
    """
    network = search.network
    spectrum = search.spectrum
    for fibre in fibres:
        push_reservation(search, fibre, slot, width, NONE)
        previous_lightpath = NONE
        for lightpath in spectrum.owner[fibre, slot : slot + width]:
            is_another = lightpath != NONE and lightpath != previous_lightpath
            if is_another and not push_lightpath_victims(search, lightpath, depth):
                return False
            previous_lightpath = lightpath

    source = network.tail[fibres[0]]
    end = network.head[fibres[-1]]
    slot_count = network.slot_count
    if not (
        has_free_transmitter(network, spectrum, source)
        or _reserve_add_drop(search, source, _STARTING, 0, slot_count, depth)
    ):
        return False
    if not (
        has_free_receiver(network, spectrum, end)
        or _reserve_add_drop(search, end, _ENDING, 0, slot_count, depth)
    ):
        return False
    if network.has_bank_limits:
        for node in (source, end):
            for index in range(slot, slot + width):
                if not (
                    bitset.has_bit(spectrum.add_drop_free[node], index)
                    or _reserve_add_drop(search, node, _STARTING | _ENDING, index, index + 1, depth)
                ):
                    return False
    return True


@inner
def _reserve_add_drop(
    search: MoveSearch, node: int, sides: int, first_slot: int, stop_slot: int, depth: int
) -> bool:
    """Push the victims that empty one lightpath at `node` on any slot from `first_slot` up to `stop_slot`.

    It is the one that needs the fewest, among those that `sides` selects. Returns whether there is one.
    """
    network = search.network
    spectrum = search.spectrum
    best_count = PINNED
    best_fibre = NONE
    best_lightpath = NONE
    for outgoing_fibre in range(network.first_fibre[node], network.first_fibre[node + 1]):
        for side in (_STARTING, _ENDING):
            if not side & sides:
                continue
            fibre = outgoing_fibre if side == _STARTING else network.opposite[outgoing_fibre]
            for lightpath in spectrum.owner[fibre, first_slot:stop_slot]:
                if lightpath == NONE:
                    continue
                if (
                    node == spectrum.lightpaths[lightpath].source
                    or node == spectrum.lightpaths[lightpath].end
                ):
                    victim_count = count_new_victims(search, lightpath, depth, True)
                    if victim_count < best_count:
                        best_count = victim_count
                        best_fibre = fibre
                        best_lightpath = lightpath
    if best_count == 0:
        return True
    if best_lightpath == NONE or not push_lightpath_victims(search, best_lightpath, depth):
        return False
    row = spectrum.lightpaths[best_lightpath]
    push_reservation(search, best_fibre, row.slot, row.width, NONE)
    return True


@inline
def push_reservation(search: MoveSearch, fibre: int, slot: int, width: int, flow: int) -> None:
    """Push a `Reservation` with these fields."""
    status = search.status[0]
    reservation = search.reservations[status.reservation_count]
    reservation.fibre = fibre
    reservation.slot = slot
    reservation.width = width
    reservation.flow = flow
    status.reservation_count += 1
