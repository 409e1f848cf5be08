"""Naming the full links that keep a slice from leaving a drained element."""

import numpy as np

from slicewave.core.text_format import format_names
from slicewave.placement.model.arrays import FAILED
from slicewave.placement.state.rejections import Rejection
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import PlacementState
from slicewave.quantities import format_units


def name_full_links(state: PlacementState, running: Slice, rejection: Rejection) -> Rejection:
    """Return `rejection` with the full links that enclose a pinned function, if it is for lack of bandwidth.

    Args:
        state: The compute layer, from which `running` is vacated.
        running: The slice.
        rejection: Why the slice could not be placed again.
    """
    demand = running.demand
    if state.transport != "links" or "bandwidth" not in rejection.cause or not len(demand.allowed):
        return rejection
    bandwidth = int(demand.bandwidth.max(initial=0))
    residuals = state.substrate.link_free
    usable_ends = state.link_ends[residuals >= bandwidth]
    for allowed in demand.allowed:
        is_reached = allowed.copy()
        while (is_reached[usable_ends].sum(axis=1) == 1).any():
            is_reached[usable_ends[is_reached[usable_ends].any(axis=1)]] = True
        is_in_cut = (is_reached[state.link_ends].sum(axis=1) == 1) & (residuals != FAILED)
        if is_in_cut.any() and 2 * is_reached.sum() <= len(is_reached):
            topology = state.topology
            names = [topology.get_link_name(topology.links[link].id) for link in np.flatnonzero(is_in_cut)]
            cut = f"the links out of its area have less than {format_units(bandwidth)} free"
            return rejection._replace(reason=f"{rejection.reason}; {cut}: {format_names(names)}")
    return rejection
