"""A range of slots that a plan must leave free, and for which it may retune existing lightpaths."""

from typing import NamedTuple


class FreedSpectrum(NamedTuple):
    """Adjacent slots that no lightpath uses, on one path or on every link.

    Attributes:
        first_slot: The index of the lowest slot.
        slots: The number of slots.
        path: The node ids of the path, or none for every link. Its ends also have a free add/drop bank.
            With one-way lightpaths, only the direction from the first node to the last is free.
        links: The link ids of the path.
    """

    first_slot: int
    slots: int
    path: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
