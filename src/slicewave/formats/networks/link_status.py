"""The `status` of links in an inventory, which lists planned and retired links beside those in service."""

import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

from slicewave.core.errors import InputError
from slicewave.core.text_format import format_count, format_names
from slicewave.formats.networks.fields import Notes
from slicewave.formats.parsing.aliases import fold_name, split_words

_IN_SERVICE = frozenset(
    {"", "active", "inservice", "operational", "up", "live", "lit", "enabled", "inuse", "production"}
    | {"connected", "online", "ok", "yes", "true", "1"}
)
_OUT_OF_SERVICE = frozenset(
    {"decommissioned", "decommissioning", "deprovisioning", "retired", "abandoned", "removed", "planned"}
    | {"proposed", "underconstruction", "inactive", "outofservice", "disabled", "down", "offline", "failed"}
)
_FREE_TEXT_WORDS = frozenset({"note", "notes", "comment", "description"})
_MAX_SUGGESTED_STATUSES = 8
_FLAG_NAMES = frozenset({"active", "isactive", "enabled", "operational", "inservice", "inuse"})


@lru_cache(2**12)
def _normalize_status(status: str) -> str:
    return fold_name(status)


def find_status_attribute(attributes: Mapping[str, Any]) -> str | None:
    """Return the name of an unknown attribute that says that its link is out of service, or None."""
    for name, value in attributes.items():
        status = _normalize_status(str(value))
        if _normalize_status(name) in _FLAG_NAMES and status in ("no", "false", "0"):
            return name
        if status in _OUT_OF_SERVICE and _FREE_TEXT_WORDS.isdisjoint(split_words(name)):
            return name
    return None


def find_links_in_service(statuses: Sequence[str], selected: Collection[str], notes: Notes) -> list[bool]:
    """Return whether each link is in service.

    Args:
        statuses: The status of each link; "" where it has none.
        selected: The values of `--link-status`. Without any, every status must clearly mean "in service".
        notes: Receives the statuses that are left out.

    Raises:
        InputError: `selected` is needed and empty, or it matches no link.
    """
    counts = Counter(statuses)
    if not selected:
        if any(_normalize_status(status) not in _IN_SERVICE for status in counts):
            raise InputError(f"not every link is plainly in service: {_describe_choice(counts)}")
        return [True] * len(statuses)
    if set(counts) <= {""}:
        raise InputError(
            "no link has a status; name its column with --column HEADER=status, or leave out --link-status"
        )
    selected_keys = set(map(_normalize_status, selected))
    excluded = [status for status in counts if _normalize_status(status) not in selected_keys]
    if len(excluded) == len(counts):
        raise InputError(
            f"--link-status {format_names(selected)} matches no link: {_describe_choice(counts)}"
        )
    if excluded:
        link_count = sum(counts[status] for status in excluded)
        notes.add(f"left out {format_count(link_count, 'link')} by status", *excluded)
    present_keys = set(map(_normalize_status, counts))
    unmatched = [status for status in selected if _normalize_status(status) not in present_keys]
    if unmatched:
        notes.add("values of --link-status that no link has", *unmatched)
    return [_normalize_status(status) in selected_keys for status in statuses]


def _describe_choice(counts: Counter[str]) -> str:
    """Return the statuses, and the options that select every link that is not clearly out of service."""
    candidates = [status for status in counts if _normalize_status(status) in _IN_SERVICE]
    if not any(candidates):
        candidates = [status for status in counts if _normalize_status(status) not in _OUT_OF_SERVICE]
    distinct = {_normalize_status(status): status for status in candidates or counts}
    suggestions = list(distinct.values())[:_MAX_SUGGESTED_STATUSES]
    options = " ".join(f"--link-status {shlex.quote(status)}" for status in suggestions)
    return f"their status is {format_names(counts)}; name each status to use, as in {options}"
