"""Compaction of a finished plan's new lightpaths into the low slots, which leaves the widest free band.

The search tears lightpaths down continually, so it leaves gaps that no objective penalises. This module
closes them by iterated greedy colouring (Culberson, 1992): it repeats first fit, starting each round with the
lightpaths that ended in the highest slots.
"""

import numpy as np

from slicewave.graph import bitset
from slicewave.grooming.model.feasibility import find_first_fit
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum, set_path_slots_free
from slicewave.grooming.planner.solution import Solution
from slicewave.jit import IntArray, WordArray, kernel

_ROUND_COUNT = 20  # trades time against the height of the occupied spectrum


def compute_compact_slots(
    solution: Solution, widths: IntArray, allowed_slots: WordArray | None
) -> IntArray | None:
    """Return a start slot for each lightpath row, or None if first fit finds none.

    Args:
        solution: The solution at its best. It is not modified.
        widths: The number of slots of each lightpath row. With its current ones and no `allowed_slots`, the
            result is never None.
        allowed_slots: By fibre, the bitset of the slots that new lightpaths may use; or None for all.
    """
    network = solution.network
    spectrum = solution.spectrum
    rows = spectrum.lightpaths
    hops = solution.best.lightpaths["hops"]
    new_lightpaths = np.flatnonzero((hops > 0) & ~rows["is_existing"])
    slot_masks = network.usable if allowed_slots is None else allowed_slots

    def assign_first_fit(sort_keys: IntArray) -> IntArray:
        """Return the slots that first fit gives the new lightpaths, in ascending order of `sort_keys`."""
        scratch_spectrum = spectrum._replace(
            free=spectrum.free.copy(),
            add_drop_count=spectrum.add_drop_count.copy(),
            add_drop_free=spectrum.add_drop_free.copy(),
        )
        order = new_lightpaths[np.argsort(sort_keys[new_lightpaths], kind="stable")]
        slots = rows["slot"].copy()
        _reassign_slots(network, scratch_spectrum, solution, order, widths, slot_masks, slots)
        return slots

    def measure_height(slots: IntArray) -> tuple[int, int]:
        """Return the maximum and the sum of the upper edges of the new lightpaths."""
        upper_edges = (slots + widths)[new_lightpaths]
        return upper_edges.max(initial=0), upper_edges.sum()

    is_current_valid = allowed_slots is None and (widths == rows["width"])[new_lightpaths].all()
    candidates = [rows["slot"].copy()] if is_current_valid else []
    sort_keys = -hops * widths  # the largest first
    for _ in range(_ROUND_COUNT):
        slots = assign_first_fit(sort_keys)
        if NONE in slots[new_lightpaths]:
            break
        candidates.append(slots)
        sort_keys = -(slots + widths)
    # In ascending order of slots, every lightpath fits, and no higher than before.
    return assign_first_fit(min(candidates, key=measure_height)) if candidates else None


@kernel
def _reassign_slots(
    network: OpticalNetwork,
    spectrum: Spectrum,
    solution: Solution,
    order: IntArray,
    widths: IntArray,
    slot_masks: WordArray,
    slots: IntArray,
) -> None:
    """Free the lightpaths in `order`, and write the first fit of each to `slots`, stopping at a NONE."""
    paths = solution.best.paths
    for lightpath in order:
        row = spectrum.lightpaths[lightpath]
        set_path_slots_free(network, spectrum, paths[lightpath, : row.hops], row.slot, row.width, True)
    for fibre in range(len(slot_masks)):
        bitset.intersection_update(spectrum.free[fibre], slot_masks[fibre])
    for lightpath in order:
        path = paths[lightpath, : spectrum.lightpaths[lightpath].hops]
        slots[lightpath] = find_first_fit(network, spectrum, path, widths[lightpath], solution.search.starts)
        if slots[lightpath] == NONE:
            return
        set_path_slots_free(network, spectrum, path, slots[lightpath], widths[lightpath], False)
