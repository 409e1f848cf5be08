"""The ids of derived flows: "x/back" is the reverse flow of "x", and "x#1" is its first part."""

import re
from collections.abc import Collection
from itertools import count, islice

MIRROR_SUFFIX = "/back"

_PART_SUFFIX = re.compile(r"#+[0-9]+\Z")


def list_parent_ids(flow_id: str) -> list[str]:
    """Return the ids of which `flow_id` names a part, innermost first: "x#1#2" gives "x#1" and "x"."""
    parent_ids = []
    while match := _PART_SUFFIX.search(flow_id):
        flow_id = flow_id[: match.start()]
        parent_ids.append(flow_id)
    return parent_ids


def create_part_ids(flow_id: str, part_count: int, used_ids: Collection[str]) -> list[str]:
    """Return "ID#1" to "ID#`part_count`", with enough "#" characters to avoid `used_ids`."""
    separator = "#"
    while True:
        part_ids = [f"{flow_id}{separator}{number}" for number in range(1, part_count + 1)]
        if not any(part_id in used_ids for part_id in part_ids):
            return part_ids
        separator += "#"


def create_further_part_ids(
    flow_id: str, existing_count: int, part_count: int, used_ids: Collection[str]
) -> list[str]:
    """Return `part_count` ids that are numbered after `existing_count` parts and are not in `used_ids`."""
    candidates = (f"{flow_id}#{number}" for number in count(existing_count + 1))
    return list(islice((part_id for part_id in candidates if part_id not in used_ids), part_count))
