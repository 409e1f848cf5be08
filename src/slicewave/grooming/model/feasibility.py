"""Feasibility checks: which modes work on a path, which lightpaths can carry a flow, and which slots fit.

Every search and the state use these checks. The verifier deliberately has its own.

An impairment is a non-negative integer per fibre that adds along a path, and for which each mode has a limit.
Impairment 0 is the length, and its limit is the mode's reach. `is_mode_feasible` alone decides whether a mode
tolerates a vector of impairments, so a further impairment is one more column of `network.impairments` and of
`network.mode_table.impairment_limits`. If its value on a fibre depends on the mode, it takes one column per
mode, which is UNLIMITED for the other modes. Signal quality adds such columns, and penalties that lower the
limit on noise (see `signal_tables`). Feasibility remains monotone in every impairment.
"""

import numpy as np

from slicewave.graph import bitset
from slicewave.grooming.model.demands import Demand, is_link_avoided
from slicewave.grooming.model.loads import compute_working_increment
from slicewave.grooming.model.network import NONE, UNLIMITED, OpticalNetwork
from slicewave.grooming.model.signal_tables import BIN_SHIFT, LAST_BIN
from slicewave.grooming.model.spectrum import (
    LightpathRow,
    Spectrum,
    get_arc_lightpath,
    set_path_slots_free,
    sum_path_impairments,
)
from slicewave.jit import BoolArray, IntArray, WordArray, inline, inner, kernel, to_uint64
from slicewave.quantities import UNIT


@inline
def is_mode_feasible(network: OpticalNetwork, mode: int, impairments: IntArray) -> bool:
    """Return whether a lightpath with the accumulated `impairments` works in `mode`.

    Every mode is feasible for an empty vector, which stands for a path that is not known yet. For a vector
    of the length alone, only the reach applies.
    """
    limits = network.mode_table.impairment_limits
    for index in range(len(impairments)):
        if impairments[index] > limits[mode, index]:
            return False
    penalties = network.mode_table.penalties
    if len(impairments) <= 1 or not penalties.shape[1]:
        return True
    penalty = 0
    for index in range(penalties.shape[1]):
        penalty += penalties[mode, index, min(impairments[1 + index] >> BIN_SHIFT, LAST_BIN)]
    noise = impairments[network.mode_table.modes[mode].noise_column]
    return noise <= network.mode_table.noise_limits[mode, penalty]


@inline
def is_path_feasible(network: OpticalNetwork, spectrum: Spectrum, mode: int, path: IntArray) -> bool:
    """Return whether a lightpath over the fibres `path` works in `mode`."""
    impairments = spectrum.impairments[-1]
    sum_path_impairments(network, path, impairments)
    return is_mode_feasible(network, mode, impairments)


@inline
def can_bypass_path(network: OpticalNetwork, path: IntArray) -> bool:
    """Return whether one lightpath may pass through every node between the ends of the fibres `path`."""
    if network.has_bypass_limits:
        for hop in range(1, len(path)):
            if not network.can_bypass[network.tail[path[hop]]]:
                return False
    return True


def flag_feasible_modes(network: OpticalNetwork, impairments: IntArray) -> BoolArray:
    """Apply `is_mode_feasible` to every mode and to many vectors.

    Args:
        network: The network with the modes.
        impairments: An array of any shape whose last axis is the impairment.

    Returns:
        An array of the same shape, except that its last axis is the mode.
    """
    *shape, impairment_count = impairments.shape
    mode_count = len(network.mode_table.modes)
    vectors = np.ascontiguousarray(impairments.reshape(-1, impairment_count), np.int64)
    is_feasible = np.empty((len(vectors), mode_count), np.bool_)
    _write_feasible_modes(network, vectors, is_feasible)
    return is_feasible.reshape(*shape, mode_count)


@kernel
def _write_feasible_modes(network: OpticalNetwork, vectors: IntArray, out: BoolArray) -> None:
    for index in range(len(vectors)):
        for mode in range(out.shape[1]):
            out[index, mode] = is_mode_feasible(network, mode, vectors[index])


@inline
def add_impairments(first: IntArray, second: IntArray, out: IntArray) -> None:
    """Write the sum of two impairment vectors to `out`, which may be one of them."""
    out[0] = first[0] + second[0]  # usually the only impairment, which then skips the loop's set-up
    for index in range(1, len(out)):
        out[index] = first[index] + second[index]


@inline
def has_lower_impairment(network: OpticalNetwork, mode: int, first: IntArray, second: IntArray) -> bool:
    """Return whether `first` is lower than `second` in an impairment that `mode` limits."""
    limits = network.mode_table.impairment_limits
    if first[0] < second[0] and (len(first) == 1 or limits[mode, 0] != UNLIMITED):
        return True
    for index in range(1, len(first)):
        if first[index] < second[index] and limits[mode, index] != UNLIMITED:
            return True
    return False


@inline
def has_impairment_limit(network: OpticalNetwork, mode: int) -> bool:
    """Return whether `mode` can be infeasible on some path."""
    for limit in network.mode_table.impairment_limits[mode]:
        if limit != UNLIMITED:
            return True
    return False


@inline
def is_as_tolerant(network: OpticalNetwork, mode: int, other_mode: int) -> bool:
    """Return whether `mode` is feasible for all impairments for which `other_mode` is."""
    if len(network.mode_table.is_as_tolerant):
        return network.mode_table.is_as_tolerant[mode, other_mode]
    return is_mode_feasible(network, mode, network.mode_table.impairment_limits[other_mode])


@inline
def is_demand_dedicated(network: OpticalNetwork, demand: Demand) -> bool:
    """Return whether `demand` needs lightpaths of its own, by its own rule or by that of the network."""
    return network.dedicated or demand.is_dedicated


@inline
def is_lightpath_usable(network: OpticalNetwork, spectrum: Spectrum, lightpath: int, demand: Demand) -> bool:
    """Return whether the active `lightpath` accepts `demand`, regardless of its residual capacity."""
    row = spectrum.lightpaths[lightpath]
    if row.down or row.dedicated_count or (row.route_count > 0 and is_demand_dedicated(network, demand)):
        return False
    return not crosses_avoided_link(network, spectrum, row, demand)


@inline
def crosses_avoided_link(
    network: OpticalNetwork, spectrum: Spectrum, row: LightpathRow, demand: Demand
) -> bool:
    """Return whether the active lightpath `row` uses a link that `demand` must avoid."""
    fibre = row.first_fibre if len(demand.avoided_links) else NONE
    while fibre != NONE:
        if is_link_avoided(demand, network.link[fibre]):
            return True
        fibre = spectrum.next_fibre[fibre, row.slot]
    return False


@inline
def has_residual_capacity(spectrum: Spectrum, arc: int, demand: Demand) -> bool:
    """Return whether a working route for `demand` fits on `arc` in every period."""
    row = spectrum.lightpaths[get_arc_lightpath(arc)]
    if row.peak + demand.peak <= row.capacity:
        return True
    return not compute_working_increment(spectrum, arc, demand).excess


@inline
def has_free_transmitter(network: OpticalNetwork, spectrum: Spectrum, node: int) -> bool:
    """Return whether a new lightpath can start at `node`."""
    return spectrum.out_degree[node] < network.transceivers[node]


@inline
def has_free_receiver(network: OpticalNetwork, spectrum: Spectrum, node: int) -> bool:
    """Return whether a new lightpath can end at `node`."""
    return spectrum.in_degree[node] < network.transceivers[node]


@inline
def can_regenerate(network: OpticalNetwork, spectrum: Spectrum, node: int) -> bool:
    """Return whether a new lightpath can start at `node` although another new one ends there.

    Duplex lightpaths need one transceiver each.
    """
    return spectrum.out_degree[node] + network.directions - 1 < network.transceivers[node]


@inline
def write_free_starts(spectrum: Spectrum, fibre: int, width: int, out: WordArray) -> None:
    """Write to the bitset `out` each slot from which `width` slots are free on `fibre`."""
    if spectrum.down[fibre]:
        bitset.set_all(out, False)
    else:
        bitset.copy_bits(out, spectrum.free[fibre])
        bitset.keep_run_starts(out, width)


@inline
def write_add_drop_starts(
    network: OpticalNetwork, spectrum: Spectrum, node: int, width: int, out: WordArray
) -> None:
    """Write to the bitset `out` each slot from which a lightpath of `width` slots can end at `node`."""
    if network.has_bank_limits:
        bitset.copy_bits(out, spectrum.add_drop_free[node])
        bitset.keep_run_starts(out, width)
    else:
        bitset.set_all(out, True)


@inline
def intersect_path_slots(network: OpticalNetwork, spectrum: Spectrum, path: IntArray, word: int) -> np.uint64:
    """Return one `word` of the slots that are free on every fibre of `path`, and in a bank at each end."""
    slots = ~np.uint64(0)
    if network.has_bank_limits:
        slots = spectrum.add_drop_free[network.tail[path[0]], word]
        slots &= spectrum.add_drop_free[network.head[path[-1]], word]
    for fibre in path:
        if spectrum.down[to_uint64(fibre)]:
            return np.uint64(0)  # this exit also keeps LLVM from vectorising a loop of a few iterations
        slots &= spectrum.free[to_uint64(fibre), to_uint64(word)]
    return slots


@inner
def find_first_fit(
    network: OpticalNetwork, spectrum: Spectrum, path: IntArray, width: int, starts: WordArray
) -> int:
    """Return the lowest slot from which a new lightpath of `width` slots fits on `path`, or NONE.

    The bitset `starts` receives all such start slots.
    """
    following_count = 0
    for word in range(len(starts) - 1, -1, -1):
        free_slots = intersect_path_slots(network, spectrum, path, word)
        word_starts, following_count = bitset.find_run_starts(free_slots, width, following_count)
        starts[to_uint64(word)] = word_starts
    return bitset.find_lowest(starts)


@inner
def find_resized_slot(
    network: OpticalNetwork,
    spectrum: Spectrum,
    row: LightpathRow,
    path: IntArray,
    width: int,
    starts: WordArray,
) -> int:
    """Return the slot from which the active lightpath `row` on `path` could occupy `width` slots, or NONE."""
    if width <= row.width:
        return row.slot
    set_path_slots_free(network, spectrum, path, row.slot, row.width, True)
    slot = find_first_fit(network, spectrum, path, width, starts)
    set_path_slots_free(network, spectrum, path, row.slot, row.width, False)
    return slot


@inline
def compute_detour_limit(network: OpticalNetwork, shortest_length: int) -> int:
    """Return the maximum length of a working route between nodes that are `shortest_length` apart."""
    if network.stretch == UNLIMITED:
        return UNLIMITED
    # The length is multiplied in two parts, so that the product fits in 64 bits.
    integer_part = shortest_length // UNIT * network.stretch
    fractional_part = shortest_length % UNIT * network.stretch // UNIT
    return integer_part + fractional_part + network.detour_allowance
