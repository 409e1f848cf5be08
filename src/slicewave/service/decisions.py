"""What a stored decision says: the routes that it uses, its protection, and how it differs from another."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from slicewave.service.responses import Document

Use = Literal["working", "backup"]
ChangeLabel = Literal["migrated", "rerouted", "switched", "lost_backup", "new_backup", "reason_updated"]

# A slice whose links changed in several ways gets the first label that applies to any of them.
_ROUTE_LABELS: tuple[ChangeLabel, ...] = ("rerouted", "switched", "lost_backup", "new_backup")
# The JSON of a decision that lacks a backup contains one of these, so the others need no parsing.
UNPROTECTED_MARKERS = (b'"backup":null', b'"unprotected":"', b'"shared_srlgs":[')


class _Routes(NamedTuple):
    """The working route and the backup of a flow or a virtual link, as values that can be compared."""

    working: list[object]
    backup: list[object]


def label_change(previous: Document, decision: Document) -> None:
    """Set the key `change` of a running slice's or flow's new decision to what distinguishes it.

    Each of a slice's paths that runs on its former backup also gets the key `switched`.

    Args:
        previous: The decision that is replaced.
        decision: The new decision for the same request.
    """
    if "hosts" not in decision:
        label = _compare_routes(_get_flow_routes(previous), _get_flow_routes(decision))
        decision["change"] = label or "reason_updated"
        return
    labels = set()
    for previous_path, path in zip(previous["paths"], decision["paths"], strict=True):
        label = _compare_routes(_get_path_routes(previous_path), _get_path_routes(path))
        labels.add(label)
        has_switched = label == "switched" or (label != "rerouted" and previous_path.get("switched"))
        if has_switched and "lightpaths" not in path:  # on lightpaths, the state records it
            path["switched"] = True
    if previous["hosts"] != decision["hosts"]:
        decision["change"] = "migrated"
    else:
        decision["change"] = next((label for label in _ROUTE_LABELS if label in labels), "rerouted")


def lacks_backup(decision: Document) -> bool:
    """Return whether a running slice or flow asks for protection, and has no fully disjoint backup."""
    if decision.get("unprotected"):
        return True
    return any(path.get("backup", ()) is None or "shared_srlgs" in path for path in decision.get("paths", ()))


def iter_used_elements(decision: Document, use: Use | None = None) -> Iterator[tuple[str, str]]:
    """Yield the (kind, id) of every node, link and lightpath that a slice or flow uses.

    Args:
        decision: The decision of the slice or flow.
        use: Restricts the result to its hosts and working routes, or to its backups.
    """
    if use != "backup":
        yield from (("node", host) for host in decision.get("hosts", {}).values())
        for path in decision.get("paths", ()):
            yield from _iter_path_elements(path["path"], path["links"])
    if use != "working":
        for path in decision.get("paths", ()):
            yield from _iter_path_elements(path.get("backup") or [], path.get("backup_links") or [])
    for lightpath in list_lightpaths(decision, use):
        yield from _iter_path_elements(lightpath["path"], lightpath["links"])
        yield "lightpath", lightpath["id"]


def list_lightpaths(decision: Document, use: Use | None = None) -> list[Document]:
    """Return the lightpaths of a slice or flow, or with `use`, those of its working routes or its backups."""
    lightpaths = list(decision.get("lightpaths", ()))
    if "paths" not in decision:
        backup = list(decision.get("backup") or decision.get("partial_backup", ()))
        return {"working": lightpaths, "backup": backup, None: lightpaths + backup}[use]
    if use is None:
        return lightpaths
    # A slice lists its lightpaths once with their ids, and its paths repeat them in either direction.
    key = "lightpaths" if use == "working" else "backup_lightpaths"
    records = (record for path in decision["paths"] for record in path.get(key) or ())
    used = {(record["wavelength"], frozenset(record["links"])) for record in records}
    return [record for record in lightpaths if (record["wavelength"], frozenset(record["links"])) in used]


def _iter_path_elements(node_ids: list[str], link_ids: list[str]) -> Iterator[tuple[str, str]]:
    yield from (("node", id) for id in node_ids)
    yield from (("link", id) for id in link_ids)


def _compare_routes(previous: _Routes, current: _Routes) -> ChangeLabel | None:
    if current.working != previous.working:
        return "switched" if previous.backup and current.working == previous.backup else "rerouted"
    if current.backup != previous.backup:
        return "new_backup" if current.backup else "lost_backup"
    return None


def _get_flow_routes(decision: Document) -> _Routes:
    working = _list_channels(list_lightpaths(decision, "working"))
    return _Routes(working, _list_channels(list_lightpaths(decision, "backup")))


def _get_path_routes(path: Document) -> _Routes:
    if "lightpaths" in path:
        backup = _list_channels(path.get("backup_lightpaths") or [])
        return _Routes(_list_channels(path["lightpaths"]), backup)
    return _Routes(list(path["links"]), list(path.get("backup_links") or ()))


def _list_channels(lightpaths: list[Document]) -> list[object]:
    return [(item["wavelength"], item.get("mode"), list(item["links"])) for item in lightpaths]
