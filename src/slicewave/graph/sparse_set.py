"""A sparse set of small integers (Briggs and Torczon, 1993), with O(1) insertion, removal and sampling.

It stores a permutation of all possible values, with the members first, and the inverse permutation. Both are
in one record array, so that the set is cheap to pass. The `position` of the last record is the size.
"""

import numpy as np

from slicewave.jit import WordArray, inline
from slicewave.jit.records import Record, Table
from slicewave.jit.rng import draw_integer


class _Entry(Record):
    value: int  # the value whose position is this record's index
    position: int  # the position of the value that is this record's index


SparseSet = Table[_Entry]


def create_sparse_set(capacity: int) -> SparseSet:
    """Return an empty set for the values from 0 to `capacity` - 1."""
    entries = _Entry.create_table(capacity + 1)
    entries["value"][:-1] = np.arange(capacity)
    entries["position"][:-1] = np.arange(capacity)
    return entries


@inline
def get_set_size(members: SparseSet) -> int:
    """Return the number of members."""
    return members[-1].position


@inline
def has_member(members: SparseSet, value: int) -> bool:
    """Return whether `value` is a member."""
    return members[value].position < get_set_size(members)


@inline
def get_member(members: SparseSet, position: int) -> int:
    """Return the value at `position`. It is a member if and only if `position` is less than the size."""
    return members[position].value


@inline
def add_member(members: SparseSet, value: int) -> None:
    """Add `value` unless it is a member."""
    if not has_member(members, value):
        _swap_to_position(members, value, get_set_size(members))
        members[-1].position += 1


@inline
def discard_member(members: SparseSet, value: int) -> None:
    """Remove `value` if it is a member."""
    if has_member(members, value):
        members[-1].position -= 1
        _swap_to_position(members, value, get_set_size(members))


@inline
def pop_member(members: SparseSet) -> int:
    """Remove and return the member at the last position. The set must not be empty."""
    members[-1].position -= 1
    return get_member(members, get_set_size(members))


@inline
def clear_members(members: SparseSet) -> None:
    """Remove all members."""
    members[-1].position = 0


@inline
def draw_member(members: SparseSet, rng_state: WordArray) -> int:
    """Return a random member without removing it. The set must not be empty."""
    return get_member(members, draw_integer(rng_state, get_set_size(members)))


@inline
def _swap_to_position(members: SparseSet, value: int, position: int) -> None:
    displaced_value = members[position].value
    old_position = members[value].position
    members[old_position].value = displaced_value
    members[displaced_value].position = old_position
    members[position].value = value
    members[value].position = position
