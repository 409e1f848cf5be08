"""Removal of overloads by local search with dynamic weights, as in the breakout method (Morris, 1993).

Each sweep moves one random user of each overloaded element. The weights of the elements that stay overloaded
then grow, and all weights decay, so that an overload that cannot be removed is pushed elsewhere.
"""

from typing import NamedTuple

import numpy as np

from slicewave.jit import FloatArray, IntArray, inline, inner, monomorphic_kernel
from slicewave.jit.references import passed_by_reference
from slicewave.jit.rng import draw_integer
from slicewave.placement.offline.moves import MAX_PART_SIZE, MoveWorkspace, move_part
from slicewave.placement.offline.packing import Packing, get_node_element

_RANDOM_MOVES_PER_OVERLOAD = 2  # moves of any function, which defragment the free capacity
_WEIGHT_DECAY = 0.002  # per sweep; with less, the weights hide which element fits best


@passed_by_reference
class Conflicts(NamedTuple):
    """Who uses the overloaded elements."""

    active_functions: IntArray  # the functions of the active slices, and then unused entries
    user: IntArray  # element -> a random function that loads it, directly or through a virtual link
    user_count: IntArray  # element -> the number of functions from which `user` was drawn
    slice_penalty: FloatArray  # slice -> the total weight of the overloaded elements that it used, per sweep

    @staticmethod
    def allocate(packing: Packing) -> "Conflicts":
        """Return empty arrays for `packing`."""
        user, user_count = np.zeros((2, len(packing.residual)), np.int64)
        return Conflicts(np.zeros_like(packing.host), user, user_count, np.zeros(len(packing.is_active)))


@monomorphic_kernel
def repair_overloads(
    packing: Packing,
    workspace: MoveWorkspace,
    conflicts: Conflicts,
    max_steps: int,
    base_weight: float,
    weight_step: float,
) -> bool:
    """Move functions until no element is overloaded or `max_steps` are spent.

    Args:
        packing: The slices, which are changed.
        workspace: The work arrays of the moves.
        conflicts: Work arrays. Its `slice_penalty` accumulates.
        max_steps: The work budget.
        base_weight: The value to which weights decay.
        weight_step: What each sweep adds to the weight of an overloaded element.

    Returns:
        Whether no element is overloaded.
    """
    active_count = 0
    for function in range(len(packing.host)):
        if packing.is_active[packing.slice_index[function]]:
            conflicts.active_functions[active_count] = function
            active_count += 1
    end_steps = workspace.steps[0] + max_steps
    while _sample_users(packing, workspace, conflicts):
        if workspace.steps[0] >= end_steps:
            return False
        for element in range(len(packing.residual)):
            if conflicts.user_count[element] and packing.residual[element] < 0:
                _move_random_part(packing, workspace, conflicts.user[element])
                for _ in range(_RANDOM_MOVES_PER_OVERLOAD):
                    index = draw_integer(workspace.rng_state, active_count)
                    _move_random_part(packing, workspace, conflicts.active_functions[index])
        for element in range(len(packing.residual)):
            packing.weight[element] += _WEIGHT_DECAY * (base_weight - packing.weight[element])
            if packing.residual[element] < 0:
                packing.weight[element] += weight_step
    return True


@monomorphic_kernel
def improve_slice(packing: Packing, workspace: MoveWorkspace, slice_index: int, move_count: int) -> None:
    """Apply `move_count` moves to an active slice. The first is as large as a move can be."""
    first_function = packing.first_function[slice_index]
    function_count = packing.first_function[slice_index + 1] - first_function
    for move in range(move_count):
        root = first_function + draw_integer(workspace.rng_state, function_count)
        if move == 0:
            move_part(packing, workspace, root, MAX_PART_SIZE)
        else:
            _move_random_part(packing, workspace, root)


@inner
def _move_random_part(packing: Packing, workspace: MoveWorkspace, root: int) -> None:
    move_part(packing, workspace, root, 1 + draw_integer(workspace.rng_state, MAX_PART_SIZE))


@inner
def _sample_users(packing: Packing, workspace: MoveWorkspace, conflicts: Conflicts) -> bool:
    """Draw a user of each overloaded element, and charge all its users. Return whether there is any."""
    conflicts.user_count[:] = 0
    has_overload = False
    for function in range(len(packing.host)):
        if packing.is_active[packing.slice_index[function]]:
            for resource in range(packing.resources.shape[1]):
                element = get_node_element(packing, packing.host[function], resource)
                if packing.residual[element] < 0 and packing.resources[function, resource]:
                    _add_user(packing, workspace, conflicts, element, function)
                    has_overload = True
    for virtual_link in range(len(packing.hops)):
        if packing.is_active[packing.slice_index[packing.source[virtual_link]]]:
            for hop in range(packing.hops[virtual_link]):
                link = packing.path[virtual_link, hop]
                if packing.residual[link] < 0 and packing.bandwidth[virtual_link]:
                    _add_user(packing, workspace, conflicts, link, packing.source[virtual_link])
                    _add_user(packing, workspace, conflicts, link, packing.target[virtual_link])
                    has_overload = True
    workspace.steps[0] += len(packing.host) + len(packing.hops) + len(packing.residual)
    return has_overload


@inline
def _add_user(
    packing: Packing, workspace: MoveWorkspace, conflicts: Conflicts, element: int, function: int
) -> None:
    conflicts.slice_penalty[packing.slice_index[function]] += packing.weight[element]
    conflicts.user_count[element] += 1
    if draw_integer(workspace.rng_state, conflicts.user_count[element]) == 0:
        conflicts.user[element] = function
