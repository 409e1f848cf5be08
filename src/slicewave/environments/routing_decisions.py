"""What a routing agent observes, which actions it may take, and which route an action selects.

The single and the vector environment both call these kernels.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slicewave.graph import bitset
from slicewave.grooming.dynamic.baselines import is_direct_arc_usable
from slicewave.grooming.dynamic.workspace import (
    KspWorkspace,
    can_set_up_lightpath,
    compute_max_segments,
    flag_sufficient_modes,
    select_path_mode,
    write_segment,
)
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.feasibility import intersect_path_slots
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import (
    Spectrum,
    find_channel_arc,
    get_arc_lightpath,
    get_outgoing_range,
)
from slicewave.jit import (
    Float32Array,
    IntArray,
    WordArray,
    inline,
    monomorphic_kernel,
    to_int64,
    to_uint64,
    trailing_zeros,
)
from slicewave.jit.popcount import count_ones

# The features of a candidate path. HOPS is divided by the number of nodes, and the others by that of slots.
HOPS, MODE_WIDTH, FREE_SLOTS, ALLOWED_ACTIONS, LOWEST_ALLOWED_SLOT, PATH_FEATURE_COUNT = range(6)

# byte, bit -> 0 or 1. Each type of output has its own table, so that a row is copied without conversion.
_MASK_FLAGS_BY_BYTE = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.int8)
_FLOAT_FLAGS_BY_BYTE = _MASK_FLAGS_BY_BYTE.astype(np.float32)


@monomorphic_kernel
def observe_single_flow(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: KspWorkspace,
    demand: Demand,
    path_span: tuple[int, int],
    may_reject: bool,
    features: Float32Array,
    free_slots: Float32Array,
    mask_bits: WordArray,
    mode_by_path: IntArray,
    mask: NDArray[np.int8],
) -> None:
    """Call `observe_flow`, which describes the arguments, and write the rest of `features` and `mask`."""
    feature_count = observe_flow(
        network,
        spectrum,
        workspace,
        demand,
        path_span,
        may_reject,
        True,
        features,
        free_slots,
        mask_bits,
        mode_by_path,
    )
    for fibre in range(len(features) - feature_count):
        features[feature_count + fibre] = compute_free_fraction(network, spectrum, fibre)
    write_mask(mask_bits, mask)


@inline
def observe_flow(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: KspWorkspace,
    demand: Demand,
    path_span: tuple[int, int],
    may_reject: bool,
    may_groom: bool,
    features: Float32Array,
    free_slots: Float32Array,
    mask_bits: WordArray,
    mode_by_path: IntArray,
) -> int:
    """Write the observation of `demand`, and its allowed actions.

    Args:
        network: The static arrays.
        spectrum: The current state.
        workspace: The candidate paths.
        demand: The flow.
        path_span: The start and stop index of its candidate paths.
        may_reject: Whether blocking is allowed even if another action is.
        may_groom: False if no active lightpath can carry another flow, which saves the search for one.
        features: Zeros, whose start receives the flow's features and then the paths'.
        free_slots: Receives a flag for each fibre and slot. It has no rows if the observation is compact.
        mask_bits: Receives the bitset of the allowed actions.
        mode_by_path: Receives the mode of a new lightpath on each candidate path.

    Returns:
        The number of those features. In a compact observation, each `compute_free_fraction` follows them.
    """
    node_count = len(network.transceivers)
    slot_count = network.slot_count
    modes = network.mode_table.modes
    capacity = max(network.mode_table.max_capacity, 1)
    features[to_uint64(demand.source)] = 1
    features[to_uint64(node_count + demand.target)] = 1
    for period in range(len(demand.units)):
        features[to_uint64(2 * node_count + period)] = min(demand.units[period] / capacity, 1.0)
    first_path_feature = 2 * node_count + len(demand.units)
    _write_free_slot_flags(spectrum, free_slots)

    bitset.set_all(mask_bits, False)
    can_set_up = can_set_up_lightpath(network, spectrum, demand.source, demand.target)
    sufficient_modes = flag_sufficient_modes(network, demand.peak)
    has_feasible_action = False
    for path_index in range(path_span[1] - path_span[0]):
        path = workspace.paths[to_uint64(path_span[0] + path_index)]
        first_action = path_index * slot_count
        mode = select_path_mode(network, path, sufficient_modes)
        is_usable = mode != NONE and compute_max_segments(network, workspace, path, demand) > 0
        width = modes[to_uint64(mode)].width if is_usable else 1
        fibres = workspace.fibres[path.first : path.last]
        free_count, allowed_count, lowest_slot = _allow_new_lightpaths(
            network, spectrum, fibres, width, is_usable & can_set_up, mask_bits, first_action
        )
        row = first_path_feature + path_index * PATH_FEATURE_COUNT
        features[to_uint64(row + HOPS)] = (path.last - path.first) / node_count
        features[to_uint64(row + FREE_SLOTS)] = free_count / slot_count
        if not is_usable:
            continue
        if may_groom:  # also allow each slot at which a usable lightpath on this path starts
            for index in get_outgoing_range(network, spectrum, demand.source):
                if is_direct_arc_usable(network, spectrum, demand, index, fibres):
                    slot = spectrum.lightpaths[get_arc_lightpath(spectrum.outgoing_arcs[index].arc)].slot
                    bitset.set_run(mask_bits, first_action + slot, 1, True)
                    allowed_count += 1
                    lowest_slot = min(lowest_slot, slot)
        mode_by_path[path_index] = mode
        features[to_uint64(row + MODE_WIDTH)] = min(width, slot_count) / slot_count
        features[to_uint64(row + ALLOWED_ACTIONS)] = allowed_count / slot_count
        features[to_uint64(row + LOWEST_ALLOWED_SLOT)] = lowest_slot / slot_count
        has_feasible_action |= allowed_count > 0
    bitset.set_run(mask_bits, len(mode_by_path) * slot_count, 1, may_reject or not has_feasible_action)
    return first_path_feature + len(mode_by_path) * PATH_FEATURE_COUNT


@inline
def compute_free_fraction(network: OpticalNetwork, spectrum: Spectrum, fibre: int) -> np.float32:
    """Return the fraction of the slots that are free on `fibre`. A failed fibre has none."""
    free = spectrum.free
    free_count = 0
    for word in range(0 if spectrum.down[to_uint64(fibre)] else free.shape[1]):
        free_count += count_ones(free[to_uint64(fibre), word])
    return np.float32(free_count) / np.float32(network.slot_count)


@inline
def write_mask(mask_bits: WordArray, mask: NDArray[np.int8]) -> None:
    """Write 1 to `mask` at each allowed action in `mask_bits`, and 0 elsewhere."""
    _write_flags(mask_bits, _MASK_FLAGS_BY_BYTE, mask)


@inline
def _write_flags(bits: WordArray, flags_by_byte: NDArray[Any], out: NDArray[Any]) -> None:
    """Write 1 to `out` at each member of `bits`, and 0 elsewhere."""
    byte_count = len(out) >> 3
    for word in range(byte_count >> 3):
        members = bits[word]
        for byte in range(8):
            _write_byte_flags(members >> to_uint64(8 * byte), flags_by_byte, out, 64 * word + 8 * byte)
    for byte in range(byte_count & ~7, byte_count):
        _write_byte_flags(bits[byte >> 3] >> to_uint64(8 * (byte & 7)), flags_by_byte, out, 8 * byte)
    for member in range(8 * byte_count, len(out)):
        out[to_uint64(member)] = bitset.has_bit(bits, member)


@inline
def decode_action(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: KspWorkspace,
    first_path: int,
    mask_bits: WordArray,
    mode_by_path: IntArray,
    action: int,
) -> int:
    """Write the route of `action` to `workspace.segments`, given the results of `observe_flow`.

    Returns the number of segments: 1, or 0 if `action` is masked or blocks the flow.
    """
    path_index, slot = divmod(action, network.slot_count)
    if path_index == len(mode_by_path) or not bitset.has_bit(mask_bits, action):
        return 0
    path = workspace.paths[first_path + path_index]
    first_fibre = workspace.fibres[path.first]
    arc = NONE
    mode = mode_by_path[path_index]
    if not bitset.has_bit(spectrum.free[first_fibre], slot):
        arc = find_channel_arc(network, spectrum, first_fibre, slot)
        mode = spectrum.lightpaths[get_arc_lightpath(arc)].mode
    write_segment(workspace.segments[0], path.first, path.last, arc, mode, slot)
    return 1


decode_single_action = monomorphic_kernel(decode_action)  # the entry point for calls from Python


@inline
def _allow_new_lightpaths(
    network: OpticalNetwork,
    spectrum: Spectrum,
    fibres: IntArray,
    width: int,
    is_allowed: bool,
    mask_bits: WordArray,
    first_action: int,
) -> tuple[int, int, int]:
    """If `is_allowed`, add `first_action` plus each slot where a lightpath fits on `fibres` to `mask_bits`.

    Returns:
        The number of free slots, the number of added actions, and their lowest slot or else `slot_count`.
    """
    shift = to_uint64(first_action & 63)
    free_count = 0
    allowed_count = 0
    lowest_slot = network.slot_count
    following_count = 0
    for word in range(spectrum.free.shape[1] - 1, -1, -1):
        slots = intersect_path_slots(network, spectrum, fibres, word)
        starts, following_count = bitset.find_run_starts(slots, width, following_count)
        starts *= to_uint64(is_allowed)
        free_count += count_ones(slots)
        allowed_count += count_ones(starts)
        lowest_slot = 64 * word + to_int64(trailing_zeros(starts)) if starts else lowest_slot
        mask_word = bitset.get_word_index(first_action) + word
        mask_bits[to_uint64(mask_word)] |= starts << shift
        mask_bits[to_uint64(mask_word + 1)] |= starts >> np.uint64(1) >> (np.uint64(63) - shift)
    return free_count, allowed_count, lowest_slot


@inline
def _write_free_slot_flags(spectrum: Spectrum, free_slots: Float32Array) -> None:
    """Fill each row of `free_slots`. A failed fibre has no free slots."""
    for fibre in range(len(free_slots)):
        _write_flags(spectrum.free[fibre], _FLOAT_FLAGS_BY_BYTE, free_slots[fibre])
        if spectrum.down[fibre]:
            for slot in range(free_slots.shape[1]):
                free_slots[fibre, slot] = 0


@inline
def _write_byte_flags(members: np.uint64, flags_by_byte: NDArray[Any], out: NDArray[Any], first: int) -> None:
    """Write the lowest 8 bits of `members` to `out` from the index `first`, which takes one vector store."""
    flags = flags_by_byte[members & np.uint64(255)]
    for bit in range(8):
        out[to_uint64(first + bit)] = flags[bit]
