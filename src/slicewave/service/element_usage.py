"""The use of one node or link, with working routes and backups counted separately."""

from collections import Counter

import orjson

from slicewave.service.decisions import Use, iter_used_elements, list_lightpaths
from slicewave.service.responses import Document

_USES: tuple[Use, ...] = ("working", "backup")
_BANDWIDTH_DECIMALS = 6  # the resolution of quantities; rounding to it removes the error of a sum of floats


class ElementUsage:
    """Accumulates the body of /v1/usage from the stored slices and flows.

    Args:
        kind: "node" or "link".
        id: The element's id.
    """

    def __init__(self, kind: str, id: str) -> None:
        self._kind = kind
        self._id = id
        self._entry_counts: Counter[tuple[str, Use]] = Counter()
        self._lightpath_ids: dict[Use, set[str]] = {use: set() for use in _USES}
        self._bandwidth: dict[Use, float] = dict.fromkeys(_USES, 0)

    def add_entry(self, entry_kind: str, decision: Document, body: bytes) -> None:
        """Count a slice or flow, if it uses the element. `body` is its request, as JSON."""
        elements_key = "path" if self._kind == "node" else "links"
        for use in _USES:
            if (self._kind, self._id) not in iter_used_elements(decision, use):
                continue
            self._entry_counts[entry_kind, use] += 1
            lightpaths = list_lightpaths(decision, use)
            self._lightpath_ids[use].update(
                item["id"] for item in lightpaths if self._id in item[elements_key]
            )
            if entry_kind == "slice" and self._kind == "link" and not lightpaths:
                self._add_bandwidth(use, decision["paths"], orjson.loads(body)["links"])

    def describe(self) -> Document:
        """Return the counts of all the entries that were added."""
        working_ids = self._lightpath_ids["working"]
        return {
            "slices": {use: self._entry_counts["slice", use] for use in _USES},
            "flows": {use: self._entry_counts["flow", use] for use in _USES},
            "lightpaths": {
                "working": len(working_ids),
                "backup": len(self._lightpath_ids["backup"] - working_ids),
            },
            "bandwidth": {use: round(self._bandwidth[use], _BANDWIDTH_DECIMALS) for use in _USES},
        }

    def _add_bandwidth(self, use: Use, paths: list[Document], virtual_links: list[Document]) -> None:
        links_key = "links" if use == "working" else "backup_links"
        for path, virtual_link in zip(paths, virtual_links, strict=True):
            if self._id in (path.get(links_key) or ()):
                self._bandwidth[use] += virtual_link["bandwidth"]
