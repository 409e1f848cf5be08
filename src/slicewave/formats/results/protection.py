"""The JSON keys that describe a flow's protection, in routing runs and in the controller's decisions."""

from collections.abc import Callable
from typing import Any

from slicewave.grooming.plan import Risk, Route
from slicewave.network.events import Record
from slicewave.state.flow_protection import Protection


def describe_protection(protection: Protection, describe_route: Callable[[Route], list[Record]]) -> Record:
    """Return the JSON keys for `protection`. The key `backup` lists only a fully disjoint backup.

    Args:
        protection: The flow's protection status.
        describe_route: Converts a route to JSON.
    """
    backup = describe_route(protection.backup)
    record = {
        "backup": [] if protection.shared_risks else backup,
        "unprotected": protection.unprotected_reason,
        "switched": protection.switched,
    }
    if protection.shared_risks:
        record["partial_backup"] = backup
        record["shared_risks"] = [risk._asdict() for risk in protection.shared_risks]
    return record


def parse_protection(record: Record, parse_route: Callable[[Any], Route]) -> Protection | None:
    """Invert `describe_protection`. Return None for a flow that does not request a backup.

    Args:
        record: A flow's decision.
        parse_route: Converts a route from JSON.

    Raises:
        ValueError, TypeError, KeyError: `record` is malformed.
    """
    if "backup" not in record:
        return None
    shared_risks = tuple(Risk(**risk) for risk in record.get("shared_risks", ()))
    is_partial = "partial_backup" in record
    if bool(shared_risks) != is_partial or (is_partial and record["backup"]):
        raise ValueError("partial_backup and shared_risks must come together, and with an empty backup")
    if type(record["switched"]) is not bool:
        raise TypeError("switched must be true or false")
    backup = parse_route(record["partial_backup" if is_partial else "backup"])
    return Protection(backup, shared_risks, record["unprotected"], record["switched"])
