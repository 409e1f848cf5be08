"""The spectra of a batch of episodes on one network: a `Spectrum` whose arrays have a leading lane axis."""

from typing import Any

import numpy as np

from slicewave.core import input_limits
from slicewave.grooming.model.network import OpticalNetwork
from slicewave.grooming.model.spectrum import MAX_LOAD_ENTRIES, Spectrum, create_spectrum
from slicewave.jit import inline


def create_spectrum_batch(network: OpticalNetwork, periods: int, lane_count: int, remedy: str) -> Spectrum:
    """Return `lane_count` empty spectra.

    Args:
        network: The static arrays, which all lanes share.
        periods: The number of traffic periods.
        lane_count: The number of episodes.
        remedy: The end of the error message.

    Raises:
        InputError: The batch would exceed the memory limit.
    """
    spectrum: Any = create_spectrum(network, periods)
    input_limits.require_within_limit(
        lane_count * spectrum.load.size, 2 * MAX_LOAD_ENTRIES, f"loads in {lane_count} episodes", remedy
    )
    batch: Any = Spectrum._make(np.zeros((lane_count, *array.shape), array.dtype) for array in spectrum)
    for array, batched_array in zip(spectrum, batch, strict=True):
        if array.view(np.uint8).any():  # zero pages occupy no memory until they are written
            batched_array[:] = array
    return batch


@inline
def get_lane_spectrum(batch: Spectrum, lane: int) -> Spectrum:
    """Return a view of one lane's spectrum."""
    return Spectrum(
        free=batch.free[lane],
        down=batch.down[lane],
        owner=batch.owner[lane],
        next_fibre=batch.next_fibre[lane],
        lightpaths=batch.lightpaths[lane],  # type: ignore[arg-type]
        impairments=batch.impairments[lane],
        active=batch.active[lane],  # type: ignore[arg-type]
        outgoing_arcs=batch.outgoing_arcs[lane],  # type: ignore[arg-type]
        out_degree=batch.out_degree[lane],
        in_degree=batch.in_degree[lane],
        load=batch.load[lane],
        add_drop_count=batch.add_drop_count[lane],
        add_drop_free=batch.add_drop_free[lane],
        risk_mask=batch.risk_mask[lane],
        load_delta_by_risk=batch.load_delta_by_risk[lane],
        spare_capacity=batch.spare_capacity[lane],
    )
