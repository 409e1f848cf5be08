"""The capacity that a plan gets without buying anything: existing lightpaths, and spare transceivers."""

from typing import NamedTuple

import numpy as np

from slicewave.grooming.model.feasibility import flag_feasible_modes
from slicewave.grooming.problem import Problem
from slicewave.jit import BoolArray, IntArray, WordArray


class ExistingLightpaths(NamedTuple):
    """The existing lightpaths. Each field is indexed by lightpath."""

    tail: IntArray
    head: IntArray
    capacity: IntArray  # in the fastest feasible mode of its part, to which it could change for free
    risk_mask: WordArray  # the risks whose failure cuts it


def list_existing_lightpaths(problem: Problem) -> ExistingLightpaths:
    """Return the lightpaths of `problem.existing`."""
    network = problem.network
    topology = problem.topology
    modes = network.mode_table.modes
    mode_indices = {name: index for index, name in enumerate(problem.capacity_by_mode)}
    fibre_by_link = dict(zip(network.link.tolist(), range(len(network.link)), strict=True))
    lightpath_count = len(problem.existing.lightpaths)
    tail, head, capacity = np.zeros((3, lightpath_count), np.int64)
    risk_mask = np.zeros((lightpath_count, network.risk_mask.shape[1]), np.uint64)
    for index, lightpath in enumerate(problem.existing.lightpaths):
        mode = mode_indices[lightpath.mode]
        fibres = [fibre_by_link[topology.link_index[link_id]] for link_id in lightpath.links]
        is_available = flag_feasible_modes(network, network.impairments[fibres].sum(axis=0))
        is_available &= modes["part"] == modes[mode].part
        tail[index] = topology.node_index[lightpath.path[0]]
        head[index] = topology.node_index[lightpath.path[-1]]
        capacity[index] = modes["capacity"][is_available].max(initial=modes[mode].capacity)
        risk_mask[index] = np.bitwise_or.reduce(network.risk_mask[fibres])
    return ExistingLightpaths(tail, head, capacity, risk_mask)


def flag_available_modes(problem: Problem) -> BoolArray:
    """Return, for each mode, whether a new lightpath can have it: it is orderable, or its part has spares."""
    spare_parts = {part_name for _, part_name in problem.spares}
    flags = [mode.orderable or mode.part_name in spare_parts for mode in problem.rules.modes]
    return np.array(flags or [True])


def sum_spare_value(problem: Problem) -> float:
    """Return the price of all spare transceivers."""
    prices = {mode.part_name: mode.cost or 0 for mode in problem.rules.modes}
    return sum(count * prices.get(part_name, 0) for (_, part_name), count in problem.spares.items())
