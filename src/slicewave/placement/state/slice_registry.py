"""The running slices, indexed by id, by order of commit and by the elements that they use."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, MutableMapping
from itertools import chain, count
from operator import invert
from typing import NamedTuple

from slicewave.core.undo_log import UndoLog
from slicewave.placement.model.arrays import Demand, Placement
from slicewave.placement.requests import Request


class Slice(NamedTuple):
    """A request with its arrays and its placement."""

    request: Request
    demand: Demand
    placement: Placement


class SliceRegistry:
    """The running slices and their indices. The subclass `PlacementState` accounts for their resources.

    Args:
        undo_log: The log in which each change records its inverse.
    """

    def __init__(self, undo_log: UndoLog) -> None:
        self._undo_log = undo_log
        self.slices: MutableMapping[str, Slice] = {}
        self.unprotected_slice_ids: set[str] = set()
        # Slices of equal value are restored in the order of these numbers, which count commits.
        self._sequence_numbers: dict[str, int] = {}
        self._commit_counter = count()
        # A link's index, or ~index for a host -> the ids of the slices that use it. None until it is needed.
        self._slice_ids_by_element: defaultdict[int, set[str]] | None = None

    def list_slices_using(self, nodes: Iterable[int], links: Iterable[int]) -> list[str]:
        """Return the ids of the slices with a function on `nodes` or a path over `links`, oldest first."""
        ids_by_element = self.build_user_index()
        elements = chain((~node for node in nodes), links)
        ids = {id for element in elements for id in ids_by_element[element]}
        return sorted(ids, key=self._sequence_numbers.__getitem__)

    def build_user_index(self) -> Mapping[int, set[str]]:
        """Index the slices by the nodes and links that they use. From then on, the index is kept current."""
        if self._slice_ids_by_element is None:
            self._slice_ids_by_element = defaultdict(set)
            for id, running in self.slices.items():
                for element in _collect_elements(running.placement):
                    self._slice_ids_by_element[element].add(id)
        return self._slice_ids_by_element

    def set_restoration_order(self, ids: Iterable[str]) -> None:
        """Make `ids` the order of `list_slices_using`, in which slices of equal value are restored."""
        self._sequence_numbers = {id: next(self._commit_counter) for id in ids if id in self.slices}

    def _register(self, id: str, running: Slice, sequence_number: int) -> None:
        """Add a slice, whose resources are reserved, to `slices` and to the indices."""
        self.slices[id] = running
        self._sequence_numbers[id] = sequence_number
        if len(running.demand.constraints.partner) and _lacks_backup(running):
            self.unprotected_slice_ids.add(id)
        if self._slice_ids_by_element is not None:
            for element in _collect_elements(running.placement):
                self._slice_ids_by_element[element].add(id)
        if self._undo_log.is_recording:
            self._undo_log.record(self._unregister, id)

    def _unregister(self, id: str) -> Slice:
        """Undo `_register`, and return the slice."""
        running = self.slices.pop(id)
        sequence_number = self._sequence_numbers.pop(id)
        self.unprotected_slice_ids.discard(id)
        if self._slice_ids_by_element is not None:
            for element in _collect_elements(running.placement):
                self._slice_ids_by_element[element].remove(id)
        if self._undo_log.is_recording:
            self._undo_log.record(self._register, id, running, sequence_number)
        return running


def _lacks_backup(running: Slice) -> bool:
    """Return whether a protected virtual link has a working path of at least one hop, and no backup."""
    hops = running.placement.hops.tolist()
    partner = running.demand.constraints.partner
    backups = range(len(running.request.links), len(partner))
    return any(hops[partner[backup]] and not hops[backup] for backup in backups)


def _collect_elements(placement: Placement) -> set[int]:
    """Return the index of each link that `placement` uses, and ~index of each of its hosts."""
    return set(map(invert, placement.hosts.tolist())).union(*placement.list_paths())
