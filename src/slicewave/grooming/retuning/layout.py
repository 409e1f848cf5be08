"""The slots that lightpaths occupy, as integer bit masks. Bit 0 is slot 0."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple


class Occupant(NamedTuple):
    """A lightpath, or a target: the spectrum that is to be freed on one candidate path."""

    fibres: tuple[int, ...]  # both fibres of each link, if it is duplex
    limited_ends: tuple[int, ...]  # its end nodes that have a limit on add/drop banks
    width: int
    usable_mask: int  # the slots that exist, and are not reserved, on all its fibres
    initial_mask: int = 0  # its slots in the existing plan; none for a target
    gbps: float = 0.0  # the peak traffic that a retune disturbs

    def get_mask(self, first_slot: int) -> int:
        """Return the slots that it would occupy from `first_slot`."""
        return ((1 << self.width) - 1) << first_slot


class Layout:
    """The lightpaths of a plan and the targets. Nothing here changes during a search.

    Args:
        occupants: The lightpaths, followed by the targets. They are identified by their index.
        bank_counts: The number of add/drop banks of each node that has a limit.

    Attributes:
        masks_by_fibre: The slots that the existing plan occupies.
        occupants_by_end: For each node of `bank_counts`, the occupants that end there.
    """

    def __init__(self, occupants: Sequence[Occupant], bank_counts: Mapping[int, int]) -> None:
        self.occupants = occupants
        self.bank_counts = bank_counts
        self.masks_by_fibre: defaultdict[int, int] = defaultdict(int)
        self.occupants_by_end: defaultdict[int, list[int]] = defaultdict(list)
        self._lightpaths_by_fibre: defaultdict[int, list[int]] = defaultdict(list)
        self._neighbours: dict[int, list[int]] = {}
        for index, occupant in enumerate(occupants):
            for node in occupant.limited_ends:
                self.occupants_by_end[node].append(index)
            if occupant.initial_mask:
                for fibre in occupant.fibres:
                    self.masks_by_fibre[fibre] |= occupant.initial_mask
                    self._lightpaths_by_fibre[fibre].append(index)

    def get_neighbours(self, index: int) -> list[int]:
        """Return the other lightpaths that share a fibre with the occupant `index`."""
        if index not in self._neighbours:
            fibres = self.occupants[index].fibres
            neighbours = {other for fibre in fibres for other in self._lightpaths_by_fibre[fibre]}
            self._neighbours[index] = sorted(neighbours - {index})
        return self._neighbours[index]


def find_run_starts(mask: int, width: int) -> int:
    """Return the mask of the slots from which `width` adjacent slots are all in `mask`."""
    run_length = 1
    while run_length < width:
        shift = min(run_length, width - run_length)
        mask &= mask >> shift
        run_length += shift
    return mask


def iter_slots(mask: int) -> Iterator[int]:
    """Yield the slots of `mask`, from the lowest."""
    while mask:
        lowest_bit = mask & -mask
        yield lowest_bit.bit_length() - 1
        mask ^= lowest_bit
