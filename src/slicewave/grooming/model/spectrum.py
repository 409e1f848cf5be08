"""The mutable part of the optical network: the table of active lightpaths, and the slots that they occupy.

A lightpath is identified by its row in the table. An arc is a lightpath in one direction of travel. Each
node's outgoing arcs are sorted by first fibre and slot, so that no search depends on which rows were free.
"""

from typing import NamedTuple

import numpy as np

from slicewave.graph import bitset
from slicewave.graph.sparse_set import (
    SparseSet,
    add_member,
    create_sparse_set,
    discard_member,
    get_member,
    get_set_size,
)
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.jit import BoolArray, IntArray, WordArray, inline, inner, kernel, view
from slicewave.jit.records import Record, Table
from slicewave.jit.references import passed_by_reference

MAX_LOAD_ENTRIES = 250_000_000  # bounds the table's size; only rows that have been used occupy memory


class LightpathRow(Record):
    source: int  # the node at which it starts
    end: int  # the node at which it ends
    first_fibre: int
    slot: int  # its lowest slot
    mode: int
    capacity: int  # copied from its mode
    width: int  # copied from its mode
    cost: float  # copied from its mode; 0 if `is_existing`
    is_existing: bool  # it is part of the input: it is never torn down, and keeps its path and its part
    down: bool  # a failure has cut it; only an existing lightpath remains in the table then
    hops: int
    length: int
    delay: int
    route_count: int  # the number of working routes and backups that use it
    dedicated_count: int  # the number of those that belong to flows with `Demand.is_dedicated`
    peak: int  # its maximum load over directions and periods


class OutgoingArc(Record):
    arc: int
    end: int  # the node at which the arc ends
    channel: int  # first fibre × `slot_count` + lowest slot, which is the sort key


@passed_by_reference
class Spectrum(NamedTuple):
    """The active lightpaths, their slots and loads, and the failed fibres."""

    free: WordArray  # fibre -> its usable slots that no lightpath occupies
    down: BoolArray  # fibre -> whether its link or one of its end nodes has failed
    owner: IntArray  # fibre, slot -> the lightpath that occupies it, or NONE
    next_fibre: IntArray  # fibre, a lightpath's lowest slot -> that lightpath's next fibre, or NONE
    lightpaths: Table[LightpathRow]
    impairments: IntArray  # lightpath, impairment -> the sum over its fibres; the last row is scratch space
    active: SparseSet  # the rows of `lightpaths` that are in use
    outgoing_arcs: Table[OutgoingArc]  # indexed by `get_outgoing_range`
    out_degree: IntArray  # node -> the number of arcs that leave it
    in_degree: IntArray  # node -> the number of arcs that enter it
    load: IntArray  # lightpath, direction, period -> its working traffic plus `spare_capacity`
    # The following two arrays are empty unless some node has a limit on add/drop banks.
    add_drop_count: IntArray  # node, slot -> the number of lightpaths on that slot that start or end there
    add_drop_free: WordArray  # node -> the slots on which one more can
    # The following arrays are empty unless flows are protected.
    risk_mask: WordArray  # lightpath -> the risks whose failure cuts it
    load_delta_by_risk: IntArray  # lightpath, direction, risk, period -> the change in traffic on failure
    spare_capacity: IntArray  # lightpath, direction, period -> the largest load delta, and at least 0


def create_spectrum(network: OpticalNetwork, periods: int, symmetric: bool = False) -> Spectrum:
    """Return a spectrum with no lightpaths and no failures.

    Args:
        network: The static arrays.
        periods: The number of traffic periods.
        symmetric: Whether to store one load for both directions. Every demand must then stand for a flow
            and its reverse flow.
    """
    fibre_count = len(network.head)
    node_count = len(network.transceivers)
    direction_count = 1 if symmetric else network.directions
    lightpaths_per_fibre = network.slot_count // network.mode_table.min_width
    max_lightpaths = fibre_count // network.directions * lightpaths_per_fibre
    entries_per_row = direction_count * periods * (network.risk_count + 1)
    row_count = min(max_lightpaths, MAX_LOAD_ENTRIES // entries_per_row) + node_count
    protected_rows = row_count if network.risk_count else 0
    bank_counts = network.add_drop_banks[: node_count if network.has_bank_limits else 0]
    has_free_bank = np.repeat(bank_counts[:, None] > 0, network.slot_count, axis=1)
    return Spectrum(
        free=network.usable.copy(),
        down=np.zeros(fibre_count, np.bool_),
        owner=np.full((fibre_count, network.slot_count), NONE),
        next_fibre=np.zeros((fibre_count, network.slot_count), np.int64),
        lightpaths=LightpathRow.create_table(row_count),
        impairments=np.zeros((row_count + 1, network.impairments.shape[1]), np.int64),
        active=create_sparse_set(row_count),
        outgoing_arcs=OutgoingArc.create_table(fibre_count * network.slot_count),
        out_degree=np.zeros(node_count, np.int64),
        in_degree=np.zeros(node_count, np.int64),
        load=np.zeros((row_count, direction_count, periods), np.int64),
        add_drop_count=np.zeros(has_free_bank.shape, np.int64),
        add_drop_free=bitset.pack_flags(has_free_bank),
        risk_mask=np.zeros((protected_rows, network.risk_mask.shape[1]), np.uint64),
        load_delta_by_risk=np.zeros((protected_rows, direction_count, network.risk_count, periods), np.int64),
        spare_capacity=np.zeros((protected_rows, direction_count, periods), np.int64),
    )


@inline
def encode_arc(lightpath: int, is_reverse: bool) -> int:
    """Return the arc of `lightpath` from its source to its end, or the opposite one if `is_reverse`."""
    return 2 * lightpath + is_reverse


@inline
def get_arc_lightpath(arc: int) -> int:
    """Return the row of the lightpath of `arc`."""
    return arc >> 1


@inline
def is_reverse_arc(arc: int) -> bool:
    """Return whether `arc` runs from its lightpath's end to its source."""
    return arc & 1 == 1


@inline
def get_outgoing_range(network: OpticalNetwork, spectrum: Spectrum, node: int) -> range:
    """Return the indices in `spectrum.outgoing_arcs` of the arcs that leave `node`."""
    first = network.first_fibre[node] * network.slot_count
    return range(first, first + spectrum.out_degree[node])


@inline
def has_free_rows(spectrum: Spectrum) -> bool:
    """Return whether the table has enough free rows for the new lightpaths of any one route."""
    node_count = len(spectrum.out_degree)
    return get_set_size(spectrum.active) + node_count <= len(spectrum.lightpaths)


@inline
def get_free_row(spectrum: Spectrum) -> int:
    """Return the row for the next new lightpath."""
    return get_member(spectrum.active, get_set_size(spectrum.active))


@view
def get_lightpath_fibres(spectrum: Spectrum, lightpath: int, out: IntArray) -> IntArray:
    """Write the fibres of the active `lightpath` to the start of `out`, and return that part of it."""
    row = spectrum.lightpaths[lightpath]
    out[0] = row.first_fibre
    for hop in range(1, row.hops):
        out[hop] = spectrum.next_fibre[out[hop - 1], row.slot]
    return out[: row.hops]


@inline
def sum_path_impairments(network: OpticalNetwork, path: IntArray, out: IntArray) -> None:
    """Write the impairments that accumulate over the fibres `path` to `out`."""
    for index in range(len(out)):
        total = 0
        for fibre in path:
            total += network.impairments[fibre, index]
        out[index] = total


@inline
def _set_slots_free(
    network: OpticalNetwork, spectrum: Spectrum, fibre: int, slot: int, width: int, is_free: bool
) -> None:
    """Free or occupy `width` slots from `slot` on `fibre`, and on its opposite if lightpaths are duplex."""
    bitset.set_run(spectrum.free[fibre], slot, width, is_free)
    if network.directions == 2:
        bitset.set_run(spectrum.free[network.opposite[fibre]], slot, width, is_free)


@inner
def count_add_drop(
    network: OpticalNetwork, spectrum: Spectrum, node: int, slot: int, width: int, change: int
) -> None:
    """Add `change` to the lightpaths that end at `node` on each of `width` slots from `slot`."""
    for index in range(slot, slot + width):
        spectrum.add_drop_count[node, index] += change
        has_free_bank = spectrum.add_drop_count[node, index] < network.add_drop_banks[node]
        bitset.set_run(spectrum.add_drop_free[node], index, 1, has_free_bank)


@inline
def set_path_slots_free(
    network: OpticalNetwork, spectrum: Spectrum, path: IntArray, slot: int, width: int, is_free: bool
) -> None:
    """Free or occupy `width` slots from `slot` on the fibres `path`, and in the banks at its two ends."""
    for fibre in path:
        _set_slots_free(network, spectrum, fibre, slot, width, is_free)
    if network.has_bank_limits:
        for node in (network.tail[path[0]], network.head[path[-1]]):
            count_add_drop(network, spectrum, node, slot, width, -1 if is_free else 1)


@inner
def set_up_lightpath(
    network: OpticalNetwork, spectrum: Spectrum, lightpath: int, path: IntArray, slot: int, mode: int
) -> None:
    """Set up a lightpath over the fibres `path` in the free row `lightpath`. Feasibility is not checked."""
    mode_row = network.mode_table.modes[mode]
    row = spectrum.lightpaths[lightpath]
    row.source = network.tail[path[0]]
    row.end = network.head[path[-1]]
    row.first_fibre = path[0]
    row.slot = slot
    row.mode = mode
    row.capacity = mode_row.capacity
    row.width = mode_row.width
    row.cost = 0.0 if row.is_existing else mode_row.cost
    row.down = False
    row.hops = len(path)
    row.length = 0
    row.delay = 0
    sum_path_impairments(network, path, spectrum.impairments[lightpath])
    if network.risk_count:
        bitset.set_all(spectrum.risk_mask[lightpath], False)
    for hop, fibre in enumerate(path):
        _set_owner(network, spectrum, fibre, row, lightpath)
        spectrum.next_fibre[fibre, slot] = path[hop + 1] if hop + 1 < len(path) else NONE
        row.length += network.length[fibre]
        row.delay += network.delay[fibre]
        if network.risk_count:
            bitset.union_update(spectrum.risk_mask[lightpath], network.risk_mask[fibre])
    _count_ends(network, spectrum, row, 1)
    add_member(spectrum.active, lightpath)
    _insert_arc(network, spectrum, encode_arc(lightpath, False), path[0], slot, row.end)
    if network.directions == 2:
        reverse_fibre = network.opposite[path[-1]]
        _insert_arc(network, spectrum, encode_arc(lightpath, True), reverse_fibre, slot, row.source)


@inner
def tear_down_lightpath(network: OpticalNetwork, spectrum: Spectrum, lightpath: int) -> None:
    """Free the slots, transceivers and row of `lightpath`.

    Its load is not cleared, so that the caller can set it up again with other slots or in another mode.
    """
    row = spectrum.lightpaths[lightpath]
    fibre = row.first_fibre
    while fibre != NONE:
        _set_owner(network, spectrum, fibre, row, NONE)
        fibre = spectrum.next_fibre[fibre, row.slot]
    _count_ends(network, spectrum, row, -1)
    discard_member(spectrum.active, lightpath)
    _remove_arc(network, spectrum, encode_arc(lightpath, False), row.source, row.end)
    if network.directions == 2:
        _remove_arc(network, spectrum, encode_arc(lightpath, True), row.end, row.source)


@inline
def _count_ends(network: OpticalNetwork, spectrum: Spectrum, row: LightpathRow, change: int) -> None:
    if network.has_bank_limits:
        count_add_drop(network, spectrum, row.source, row.slot, row.width, change)
        count_add_drop(network, spectrum, row.end, row.slot, row.width, change)


@inline
def _set_owner(
    network: OpticalNetwork, spectrum: Spectrum, fibre: int, row: LightpathRow, owner: int
) -> None:
    """Assign the slots of `row` on `fibre` to the lightpath `owner`, or free them if it is NONE."""
    _set_slots_free(network, spectrum, fibre, row.slot, row.width, owner == NONE)
    paired_fibre = network.opposite[fibre] if network.directions == 2 else fibre
    for slot in range(row.slot, row.slot + row.width):
        spectrum.owner[fibre, slot] = owner
        spectrum.owner[paired_fibre, slot] = owner


@inline
def _insert_arc(
    network: OpticalNetwork, spectrum: Spectrum, arc: int, first_fibre: int, slot: int, end: int
) -> None:
    node = network.tail[first_fibre]
    indices = get_outgoing_range(network, spectrum, node)
    channel = first_fibre * network.slot_count + slot
    index = indices.stop
    while index > indices.start and spectrum.outgoing_arcs[index - 1].channel > channel:
        spectrum.outgoing_arcs[index] = spectrum.outgoing_arcs[index - 1]
        index -= 1
    entry = spectrum.outgoing_arcs[index]
    entry.arc = arc
    entry.end = end
    entry.channel = channel
    spectrum.out_degree[node] += 1
    spectrum.in_degree[end] += 1


@inline
def _remove_arc(network: OpticalNetwork, spectrum: Spectrum, arc: int, node: int, end: int) -> None:
    indices = get_outgoing_range(network, spectrum, node)
    arc_index = indices.start
    while spectrum.outgoing_arcs[arc_index].arc != arc:
        arc_index += 1
    for index in range(arc_index, indices.stop - 1):
        spectrum.outgoing_arcs[index] = spectrum.outgoing_arcs[index + 1]
    spectrum.out_degree[node] -= 1
    spectrum.in_degree[end] -= 1


@kernel
def clear_spectrum(network: OpticalNetwork, spectrum: Spectrum) -> None:
    """Tear down every lightpath and clear its load, as between two training episodes."""
    while get_set_size(spectrum.active):
        lightpath = get_member(spectrum.active, get_set_size(spectrum.active) - 1)
        for direction in range(spectrum.load.shape[1]):
            for period in range(spectrum.load.shape[2]):
                spectrum.load[lightpath, direction, period] = 0
        spectrum.lightpaths[lightpath].route_count = 0
        spectrum.lightpaths[lightpath].dedicated_count = 0
        spectrum.lightpaths[lightpath].peak = 0
        tear_down_lightpath(network, spectrum, lightpath)


@inline
def find_channel_arc(network: OpticalNetwork, spectrum: Spectrum, fibre: int, slot: int) -> int:
    """Return the arc that occupies `slot` of `fibre`, in the direction of that fibre."""
    lightpath = spectrum.owner[fibre, slot]
    forward_fibre = spectrum.lightpaths[lightpath].first_fibre if network.directions == 2 else fibre
    while forward_fibre != fibre and forward_fibre != NONE:
        forward_fibre = spectrum.next_fibre[forward_fibre, spectrum.lightpaths[lightpath].slot]
    return encode_arc(lightpath, forward_fibre != fibre)


@view
def get_arc_load(spectrum: Spectrum, arc: int) -> IntArray:
    """Return a view of the load of `arc` by period."""
    direction = min(arc & 1, spectrum.load.shape[1] - 1)
    return spectrum.load[get_arc_lightpath(arc), direction]


@inline
def is_channel_free(spectrum: Spectrum, fibre: int, slot: int) -> bool:
    """Return whether `slot` of `fibre` is neither occupied, reserved nor failed."""
    return bitset.has_bit(spectrum.free[fibre], slot) and not spectrum.down[fibre]


@kernel
def write_residual_capacity(network: OpticalNetwork, spectrum: Spectrum, out: IntArray) -> None:
    """Write the residual capacity of each channel's lightpath to `out`, by fibre, slot and period.

    A free channel has the capacity of the largest mode, and a reserved or failed one has 0.
    """
    for fibre in range(out.shape[0]):
        for slot in range(out.shape[1]):
            residual = out[fibre, slot]
            lightpath = spectrum.owner[fibre, slot]
            if lightpath == NONE or spectrum.lightpaths[lightpath].down:
                capacity = network.mode_table.max_capacity if is_channel_free(spectrum, fibre, slot) else 0
                for period in range(len(residual)):
                    residual[period] = capacity
            else:
                load = get_arc_load(spectrum, find_channel_arc(network, spectrum, fibre, slot))
                for period in range(len(residual)):
                    residual[period] = spectrum.lightpaths[lightpath].capacity - load[period]
