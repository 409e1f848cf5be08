"""The kernels that write the grooming observations. Rates are fractions of the largest mode's capacity.

The single and the vector environment both call them.
"""

import numpy as np

from slicewave.graph.sparse_set import get_member, get_set_size
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.feasibility import is_lightpath_usable
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import (
    Spectrum,
    encode_arc,
    get_arc_lightpath,
    get_arc_load,
    is_channel_free,
    is_reverse_arc,
)
from slicewave.jit import Float32Array, FloatArray, inline, monomorphic_kernel

# The features of a fibre in a compact observation, each divided by the number of slots: its free slots, its
# lightpaths with enough residual capacity for the flow's peak, and the total residual capacity at peak load.
FREE_SLOTS, USABLE_LIGHTPATHS, RESIDUAL_CAPACITY, FIBRE_FEATURE_COUNT = range(4)


@monomorphic_kernel
def write_spare_capacity(network: OpticalNetwork, spectrum: Spectrum, spare: Float32Array) -> None:
    """Write each channel's residual capacity to `spare`, by fibre, slot and period."""
    has_capacity = network.mode_table.max_capacity > 0
    for fibre in range(spare.shape[0]):
        for slot in range(spare.shape[1]):
            is_free = has_capacity and is_channel_free(spectrum, fibre, slot)
            for period in range(spare.shape[2]):
                spare[fibre, slot, period] = is_free
    for index in range(get_set_size(spectrum.active)):
        lightpath = get_member(spectrum.active, index)
        if not spectrum.lightpaths[lightpath].down:
            for direction in range(network.directions):
                update_spare_capacity(network, spectrum, encode_arc(lightpath, direction == 1), spare)


@inline
def update_spare_capacity(network: OpticalNetwork, spectrum: Spectrum, arc: int, spare: Float32Array) -> None:
    """Write the residual capacity of `arc` to each of its channels in `spare`."""
    capacity = max(network.mode_table.max_capacity, 1)
    row = spectrum.lightpaths[get_arc_lightpath(arc)]
    arc_capacity = row.capacity
    load = get_arc_load(spectrum, arc)
    fibre = row.first_fibre
    while fibre != NONE:
        for slot in range(row.slot, row.slot + row.width):
            residual = spare[network.opposite[fibre] if is_reverse_arc(arc) else fibre, slot]
            for period in range(len(load)):
                residual[period] = (arc_capacity - load[period]) / capacity
        fibre = spectrum.next_fibre[fibre, row.slot]


@monomorphic_kernel
def write_flow_features(
    network: OpticalNetwork, demand: Demand, source: Float32Array, target: Float32Array, rates: Float32Array
) -> None:
    """Write the one-hot `source` and `target` of `demand`, and its `rates` by period, to zeroed arrays."""
    capacity = max(network.mode_table.max_capacity, 1)
    source[demand.source] = 1
    target[demand.target] = 1
    for period in range(len(rates)):
        rates[period] = demand.units[period] / capacity


@monomorphic_kernel
def write_compact_features(
    network: OpticalNetwork,
    spectrum: Spectrum,
    demand: Demand,
    usable_fraction: FloatArray,
    features: Float32Array,
) -> None:
    """Fill the zeroed `features` from the active lightpaths' peak loads, without a loop over slots."""
    fibre_count = len(network.head)
    capacity = max(network.mode_table.max_capacity, 1)
    slot_fraction = 1 / network.slot_count
    is_duplex = network.directions == 2
    next_fibre = spectrum.next_fibre
    for fibre in range(fibre_count):
        features[FIBRE_FEATURE_COUNT * fibre + FREE_SLOTS] = (
            0 if spectrum.down[fibre] else usable_fraction[fibre]
        )
    for index in range(get_set_size(spectrum.active)):
        row_index = get_member(spectrum.active, index)
        lightpath = spectrum.lightpaths[row_index]
        is_unavailable = not is_lightpath_usable(network, spectrum, row_index, demand)
        residual = 0 if is_unavailable else lightpath.capacity - lightpath.peak
        width_term = lightpath.width * slot_fraction
        usable_term = slot_fraction if residual >= max(demand.peak, 1) else 0.0
        residual_term = residual / capacity * slot_fraction
        fibre = lightpath.first_fibre
        while fibre != NONE:
            _add_fibre_terms(features, fibre, width_term, usable_term, residual_term)
            if is_duplex:
                _add_fibre_terms(features, network.opposite[fibre], width_term, usable_term, residual_term)
            fibre = next_fibre[fibre, lightpath.slot]
    for index in range(FIBRE_FEATURE_COUNT * fibre_count):
        features[index] = min(max(features[index], np.float32(0)), np.float32(1))
    if demand.source != NONE:
        total_units = 0
        for units in demand.units:
            total_units += units
        flow_features = features[FIBRE_FEATURE_COUNT * fibre_count :]
        flow_features[demand.source] = 1
        flow_features[len(network.transceivers) + demand.target] = 1
        flow_features[-2] = min(demand.peak / capacity, 1)
        flow_features[-1] = min(total_units / len(demand.units) / capacity, 1)


@inline
def _add_fibre_terms(
    features: Float32Array, fibre: int, width: float, usable: float, residual: float
) -> None:
    """Count one lightpath in the features of `fibre`. An unsigned index needs no wraparound check."""
    start = FIBRE_FEATURE_COUNT * fibre
    features[np.uint64(start + FREE_SLOTS)] -= width
    features[np.uint64(start + USABLE_LIGHTPATHS)] += usable
    features[np.uint64(start + RESIDUAL_CAPACITY)] += residual
