"""Branch and bound for the fewest retunes that free a target's spectrum.

A window is a target with a first slot. The lightpaths in a window must move, so their number is a lower
bound. Each takes other slots, where it may displace further lightpaths. A lightpath is retuned at most once,
and the retunes must have an order in which each one's new slots are already free.

Windows are searched in rounds with a growing step limit, the most promising first. If every window is
exhausted or pruned within the budget, the result is optimal.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from slicewave.grooming.retuning.layout import Layout, find_run_starts, iter_slots

_FIRST_STEP_LIMIT = 16  # per window, in addition to two steps for each lightpath in it
_STEP_LIMIT_FACTOR = 8  # from one round to the next


class Window(NamedTuple):
    """A range of slots for a target. Windows sort by their promise."""

    lightpath_count: int  # of the lightpaths in it
    gbps: float  # their traffic
    target: int
    first_slot: int


class Retunes(NamedTuple):
    """The outcome of `minimise_retunes`."""

    window: Window | None  # None if no solution was found
    first_slots: dict[int, int]  # the new first slot of each retuned lightpath
    lower_bound: float  # on the number of retunes; infinite if there is no solution


def minimise_retunes(layout: Layout, targets: Sequence[int], max_work: float) -> Retunes:
    """Return the fewest retunes found that free a window of any of `targets`.

    Args:
        layout: The lightpaths and the targets.
        targets: The indices of the targets in `layout`, in order of preference.
        max_work: The budget, in lightpaths examined.
    """
    search = _Search(layout, max_work)
    open_windows = sorted(
        Window(lightpath_count, gbps, target, first_slot)
        for target in targets
        for lightpath_count, gbps, first_slot in search.rank_first_slots(target)
    )
    for round_index in count():
        step_limit = _FIRST_STEP_LIMIT * _STEP_LIMIT_FACTOR**round_index
        open_windows = [window for window in open_windows if not search.explore_window(window, step_limit)]
        if not open_windows or search.remaining_work <= 0:
            break
    lower_bound = min([search.best_count, *(window.lightpath_count for window in open_windows)])
    return Retunes(search.best_window, search.best_first_slots, lower_bound)


class _Search:
    """A partial solution, and the best complete one.

    A lightpath is unchanged, displaced (it has no slots), or retuned (it has its final slots).
    """

    def __init__(self, layout: Layout, max_work: float) -> None:
        self._layout = layout
        self._occupants = layout.occupants
        self.remaining_work = max_work
        self.best_count = math.inf
        self.best_window: Window | None = None
        self.best_first_slots: dict[int, int] = {}
        self._window_fibres: frozenset[int] = frozenset()
        self._window_mask = 0
        self._reset()

    def _reset(self) -> None:
        self._masks = [occupant.initial_mask for occupant in self._occupants]
        self._masks_by_fibre = self._layout.masks_by_fibre.copy()
        self._changed: set[int] = set()  # the displaced and the retuned lightpaths
        self._displaced: set[int] = set()
        self._predecessors: dict[int, list[int]] = {}  # by retuned lightpath, those whose old slots it takes

    def explore_window(self, window: Window, step_limit: int) -> bool:
        """Search `window` for fewer retunes than the best so far, and return whether none is left to find."""
        if window.lightpath_count >= self.best_count:
            return True
        if self.remaining_work <= 0:
            return False
        self._reset()
        self._window_fibres = frozenset(self._occupants[window.target].fibres)
        self._window_mask = self._occupants[window.target].get_mask(window.first_slot)
        # Each generator applies one branch before it yields, and undoes it when it is resumed.
        stack = [self._iter_assignments(window.target, window.first_slot)]
        remaining_steps = step_limit + 2 * window.lightpath_count
        while stack and window.lightpath_count < self.best_count:
            if remaining_steps <= 0 or self.remaining_work <= 0:
                return False
            if not next(stack[-1], False):
                stack.pop()
                continue
            remaining_steps -= 1
            if len(self._changed) >= self.best_count:
                continue
            if self._displaced:
                stack.append(self._iter_branches())
            else:
                self._record_solution(window)
        return True

    def rank_first_slots(self, index: int) -> list[tuple[int, float, int]]:
        """Return the first slots that an occupant without slots can take by displacing unchanged lightpaths.

        Returns:
            For each, the number of lightpaths that it displaces, their traffic and the slot, sorted.
        """
        occupant = self._occupants[index]
        neighbours = self._layout.get_neighbours(index)
        self.remaining_work -= len(neighbours)
        available_mask = occupant.usable_mask
        lightpath_counts = np.zeros(available_mask.bit_length(), np.int64)
        gbps = np.zeros(len(lightpath_counts))
        for other in neighbours:
            mask = self._masks[other]
            if other in self._changed:
                available_mask &= ~mask
            else:
                stop = mask.bit_length()
                start = max(stop - self._occupants[other].width - occupant.width + 1, 0)
                lightpath_counts[start:stop] += 1
                gbps[start:stop] += self._occupants[other].gbps
        if not self._window_fibres.isdisjoint(occupant.fibres):
            available_mask &= ~self._window_mask
        first_slots = list(iter_slots(find_run_starts(available_mask, occupant.width)))
        return sorted(
            zip(lightpath_counts[first_slots].tolist(), gbps[first_slots].tolist(), first_slots, strict=True)
        )

    def _record_solution(self, window: Window) -> None:
        self.best_window = window
        self.best_first_slots = {
            index: next(iter_slots(self._masks[index]))
            for index in sorted(self._changed)
            if self._masks[index] != self._occupants[index].initial_mask
        }
        self.best_count = len(self.best_first_slots)

    def _iter_branches(self) -> Iterator[bool]:
        """Retune the displaced lightpath that has the fewest free first slots, in every way that can help."""
        self.remaining_work -= len(self._displaced)
        free_starts = {index: self._find_free_starts(index) for index in self._displaced}
        index = min(free_starts, key=lambda index: (free_starts[index].bit_count(), index))
        for first_slot in iter_slots(free_starts[index]):
            if len(self._changed) >= self.best_count:
                return
            yield from self._iter_assignments(index, first_slot)
        if len(self._changed) + 1 >= self.best_count:
            return
        for displaced_count, _, first_slot in self.rank_first_slots(index):
            if len(self._changed) + displaced_count >= self.best_count:
                return
            if displaced_count:
                yield from self._iter_assignments(index, first_slot)

    def _find_free_starts(self, index: int) -> int:
        occupant = self._occupants[index]
        free_mask = occupant.usable_mask
        for fibre in occupant.fibres:
            free_mask &= ~self._masks_by_fibre[fibre]
        return find_run_starts(free_mask, occupant.width)

    def _iter_assignments(self, index: int, first_slot: int) -> Iterator[bool]:
        """Give an occupant the slots from `first_slot`, and displace the lightpaths that are in its way."""
        mask = self._occupants[index].get_mask(first_slot)
        neighbours = self._layout.get_neighbours(index)
        self.remaining_work -= len(neighbours)
        predecessors = [other for other in neighbours if self._occupants[other].initial_mask & mask]
        if self._waits_for(predecessors, index):
            return
        evicted = [other for other in predecessors if other not in self._changed]
        for other in evicted:
            self._displace(other)
        was_displaced = index in self._displaced
        self._displaced.discard(index)
        self._predecessors[index] = predecessors
        self._set_mask(index, mask)
        yield from self._iter_bank_resolutions(index)
        self._set_mask(index, 0)
        del self._predecessors[index]
        if was_displaced:
            self._displaced.add(index)
        for other in evicted:
            self._restore(other)

    def _waits_for(self, lightpaths: list[int], index: int) -> bool:
        """Return whether the retune of any of `lightpaths` must follow that of `index`."""
        visited = set(lightpaths)
        pending = list(lightpaths)
        while pending:
            successors = set(self._predecessors.get(pending.pop(), ())) - visited
            visited |= successors
            pending += successors
        return index in visited

    def _iter_bank_resolutions(self, index: int) -> Iterator[bool]:
        """Displace lightpaths in every way that leaves an add/drop bank at each end of occupant `index`."""
        contenders = self._find_bank_overload(index)
        if not contenders:
            yield True
        for other in contenders:
            if other not in self._predecessors:
                self._displace(other)
                yield from self._iter_bank_resolutions(index)
                self._restore(other)

    def _find_bank_overload(self, index: int) -> list[int]:
        """Return the occupants that overlap at an end of occupant `index` beyond its banks, if any do."""
        for node in self._occupants[index].limited_ends:
            occupants = self._layout.occupants_by_end[node]
            self.remaining_work -= len(occupants)
            overlaps = {other: self._masks[other] & self._masks[index] for other in occupants}
            slot_counts = Counter(slot for mask in overlaps.values() for slot in iter_slots(mask))
            slot, occupant_count = slot_counts.most_common(1)[0]
            if occupant_count > self._layout.bank_counts[node]:
                return [other for other, mask in overlaps.items() if mask >> slot & 1]
        return []

    def _displace(self, index: int) -> None:
        self._changed.add(index)
        self._displaced.add(index)
        self._set_mask(index, 0)

    def _restore(self, index: int) -> None:
        self._changed.remove(index)
        self._displaced.remove(index)
        self._set_mask(index, self._occupants[index].initial_mask)

    def _set_mask(self, index: int, mask: int) -> None:
        toggled_mask = self._masks[index] ^ mask
        self._masks[index] = mask
        for fibre in self._occupants[index].fibres:
            self._masks_by_fibre[fibre] ^= toggled_mask
