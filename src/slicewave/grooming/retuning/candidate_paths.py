"""The paths on which a defragmentation may free spectrum, each as its fibre indices."""

from collections.abc import Sequence
from itertools import islice, pairwise, product

import numpy as np

from slicewave.core.errors import InputError
from slicewave.grooming.dynamic.path_table import PathTable
from slicewave.grooming.model.feasibility import flag_feasible_modes
from slicewave.grooming.model.network import OpticalNetwork
from slicewave.grooming.problem import Problem

FibrePath = tuple[int, ...]

PATH_COUNT = 10  # trades the number of retunes against the length of the path, and time


def list_shortest_paths(network: OpticalNetwork, source: int, target: int) -> list[FibrePath]:
    """Return those of the `PATH_COUNT` shortest paths that are within the detour limit, shortest first."""
    table = PathTable(network, np.zeros(len(network.head), np.bool_), PATH_COUNT, "km")
    rows = [table.paths[index] for index in range(*table.get_span(source, target))]
    return [tuple(table.fibres[row.first : row.last].tolist()) for row in rows if not row.is_detour]


def list_paths_through(problem: Problem, nodes: Sequence[int]) -> list[FibrePath]:
    """Return the paths that visit exactly `nodes`. There are several if some links are parallel.

    Raises:
        InputError: No link joins two consecutive nodes.
    """
    network = problem.network
    fibres_by_hop = []
    for tail, head in pairwise(nodes):
        fibres = np.flatnonzero((network.tail == tail) & (network.head == head)).tolist()
        if not fibres:
            names = problem.topology.node_names
            raise InputError(
                f'no link joins "{names[tail]}" and "{names[head]}"; list every site on the path, or give '
                "its ends with --between"
            )
        fibres_by_hop.append(fibres)
    return list(islice(product(*fibres_by_hop), PATH_COUNT**2))


def can_carry_lightpath(network: OpticalNetwork, path: FibrePath, mode: int | None) -> bool:
    """Return whether one lightpath can bypass every site on `path`, in `mode` if that is not None."""
    fibres = list(path)
    if not network.can_bypass[network.tail[fibres[1:]]].all():
        return False
    return mode is None or bool(flag_feasible_modes(network, network.impairments[fibres].sum(axis=0))[mode])
