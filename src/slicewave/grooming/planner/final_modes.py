"""The final mode and slots of each new lightpath, chosen so that the next change to the network is cheap."""

from typing import NamedTuple

import numpy as np

from slicewave.graph.bitset import pack_flags
from slicewave.grooming.model.feasibility import flag_feasible_modes
from slicewave.grooming.model.network import NONE
from slicewave.grooming.planner.solution import Solution
from slicewave.grooming.planner.spectrum_compaction import compute_compact_slots
from slicewave.grooming.problem import Problem
from slicewave.jit import BoolArray, IntArray

# A lightpath is widened for a higher rate only while its fibres stay this empty. On a fuller fibre, the free
# slots are worth more to growth than the capacity of one lightpath.
_MAX_OCCUPANCY_TO_WIDEN = 0.5


class FinalChannels(NamedTuple):
    """The start slot and the mode index of each lightpath row."""

    slots: IntArray
    modes: IntArray


def choose_final_channels(problem: Problem, solution: Solution) -> FinalChannels:
    """Raise the line rates that cost nothing more, and compact the spectrum. `solution` is at its best.

    Where possible, new lightpaths avoid the slots that retired and retuned lightpaths vacate, so that they
    can be set up while those still carry traffic.
    """
    mode_widths = solution.network.mode_table.modes["width"]
    is_vacated = _flag_vacated_slots(problem, solution)
    unvacated_slots = pack_flags(~is_vacated) if is_vacated.any() else None
    for may_widen in (True, False):
        modes = _raise_line_rates(problem, solution, may_widen)
        slots = compute_compact_slots(solution, mode_widths[modes], unvacated_slots)
        if slots is not None:
            return FinalChannels(slots, modes)
    slots = compute_compact_slots(solution, mode_widths[modes], None)
    assert slots is not None  # the slots of `solution` fit these widths
    return FinalChannels(slots, modes)


def _raise_line_rates(problem: Problem, solution: Solution, may_widen: bool) -> IntArray:
    """Return the modes, with each new lightpath in the fastest feasible one of the same cost and width.

    With `may_widen`, it may also take a wider mode that uses spectrum more efficiently, if that is another
    part: its transceivers could not change to that mode later.
    """
    network = solution.network
    spectrum = solution.spectrum
    mode_rows = network.mode_table.modes
    modes = spectrum.lightpaths["mode"].copy()
    if len(mode_rows) == 1:
        return modes
    may_widen = may_widen and solution.objective.cost > 0 and not solution.objective.channel
    rows = np.flatnonzero((solution.best.lightpaths["hops"] > 0) & ~spectrum.lightpaths["is_existing"])
    free_counts = np.unpackbits(spectrum.free.view(np.uint8), axis=1).sum(axis=1, dtype=np.int64)
    usable_counts = np.unpackbits(network.usable.view(np.uint8), axis=1).sum(axis=1)
    spare_slots = free_counts - (1 - _MAX_OCCUPANCY_TO_WIDEN) * usable_counts  # by fibre
    efficiencies = mode_rows["capacity"] / mode_rows["width"]
    for row, is_feasible in zip(
        rows.tolist(), flag_feasible_modes(network, spectrum.impairments[rows]), strict=True
    ):
        lightpath = spectrum.lightpaths[row]
        current = mode_rows[lightpath.mode]
        path = solution.best.paths[row, : lightpath.hops]
        is_same_part = mode_rows["part"] == current.part
        added_widths = mode_rows["width"] - current.width
        is_candidate = added_widths == 0
        if may_widen:
            is_candidate |= ~is_same_part & (added_widths > 0) & (added_widths <= spare_slots[path].min())
        is_candidate &= (
            is_feasible & (mode_rows["cost"] == current.cost) & (efficiencies > efficiencies[lightpath.mode])
        )
        is_candidate &= mode_rows["is_orderable"] | (not current.is_orderable)
        if _may_use_spares(problem, solution, row):
            is_candidate &= is_same_part
        if is_candidate.any():
            modes[row] = np.lexsort((added_widths, -mode_rows["capacity"], ~is_candidate))[0]
            fibres = np.union1d(path, network.opposite[path]) if network.directions == 2 else path
            spare_slots[fibres] -= added_widths[modes[row]]
    return modes


def _may_use_spares(problem: Problem, solution: Solution, row: int) -> bool:
    lightpath = solution.spectrum.lightpaths[row]
    part_name = problem.rules.modes[lightpath.mode].part_name
    nodes = problem.topology.nodes
    return any((nodes[node].id, part_name) in problem.spares for node in (lightpath.source, lightpath.end))


def _flag_vacated_slots(problem: Problem, solution: Solution) -> BoolArray:
    """Return, by fibre and slot, whether a retired or retuned lightpath has it in the existing plan.

    At an end node with a limit on add/drop banks, such a lightpath also counts on all the node's links.
    """
    network = solution.network
    topology = problem.topology
    is_vacated = np.zeros((len(topology.links), network.slot_count), np.bool_)
    earlier = problem.before_retirement or problem
    widths = {mode.name: mode.slots for mode in earlier.rules.modes}
    installed_modes = solution.existing_lightpaths["mode"]
    is_retuned = solution.spectrum.lightpaths["mode"][: len(installed_modes)] != installed_modes
    for lightpath_id, lightpath in zip(
        earlier.existing.lightpath_ids, earlier.existing.lightpaths, strict=True
    ):
        index = problem.existing.index_by_id.get(lightpath_id, NONE)
        if index != NONE and not is_retuned[index] and problem.existing.lightpaths[index] == lightpath:
            continue
        links = [
            topology.link_index[link_id] for link_id in lightpath.links if link_id in topology.link_index
        ]
        for node in (topology.node_index[lightpath.path[end]] for end in (0, -1)):
            if topology.nodes[node].add_drop_banks is not None:
                links += network.link[network.tail == node].tolist()
        is_vacated[
            links, lightpath.wavelength : lightpath.wavelength + widths.get(lightpath.mode or "", 1)
        ] = True
    return is_vacated[network.link]
