"""Stable ids for the lightpaths of a network state."""

import hashlib
from itertools import count

import orjson

from slicewave.core.undo_log import UndoLog
from slicewave.grooming.plan import Lightpath

_ID_BYTES = 8


class LightpathIds:
    """Assigns each lightpath an id, which it keeps until it is torn down.

    An id depends on neither the lightpath's slots nor its position in any list. It is a hash of the path and
    of the flow that the lightpath was set up for, so a restarted controller assigns the same ids as one that
    kept running, without storing a counter.
    """

    def __init__(self, undo_log: UndoLog) -> None:
        self._undo_log = undo_log
        self._ids: dict[Lightpath, str] = {}
        self._used_ids: set[str] = set()

    def __len__(self) -> int:
        return len(self._ids)

    def get_id(self, lightpath: Lightpath) -> str | None:
        """Return the id of `lightpath`, or None if it has none yet."""
        return self._ids.get(lightpath)

    def assign_id(self, lightpath: Lightpath, flow_id: str) -> str:
        """Give an unused id to `lightpath`, which has none and was set up for the flow `flow_id`."""
        candidates = (_hash_id(flow_id, lightpath, attempt) for attempt in count())
        lightpath_id = next(candidate for candidate in candidates if candidate not in self._used_ids)
        self.restore_id(lightpath, lightpath_id)
        return lightpath_id

    def restore_id(self, lightpath: Lightpath, lightpath_id: str) -> None:
        """Give `lightpath` an id that was stored, unless it has one already."""
        if lightpath not in self._ids:
            self._ids[lightpath] = lightpath_id
            self._used_ids.add(lightpath_id)
            self._undo_log.record(self.discard_id, lightpath)

    def discard_id(self, lightpath: Lightpath) -> None:
        """Free the id of `lightpath`, if it has one. This cannot be rolled back."""
        if lightpath in self._ids:
            self._used_ids.discard(self._ids.pop(lightpath))


def _hash_id(flow_id: str, lightpath: Lightpath, attempt: int) -> str:
    key = orjson.dumps([flow_id, lightpath.path, lightpath.links, attempt])
    return hashlib.blake2b(key, digest_size=_ID_BYTES).hexdigest()
