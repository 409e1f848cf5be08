"""Slice decisions of format 1, in a run or a controller's state, whose backups may share SRLGs."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import orjson

from slicewave.formats.migrations.documents import is_format_1
from slicewave.network.events import Record
from slicewave.network.topology import Topology
from slicewave.placement.verification.decision_checker import DecisionChecker

_MALFORMED_RECORD_ERRORS = (AttributeError, KeyError, TypeError, ValueError)  # the verifier reports them


def declare_shared_srlgs(record: Record, checker: DecisionChecker) -> dict[str, set[str]]:
    """Set `shared_srlgs` on each path that shares SRLGs with its backup, and return them by slice id.

    Args:
        record: A decision or an event. It is changed in place, with the decisions under its `moved`.
        checker: Finds the shared SRLGs of a path.
    """
    srlgs_by_id: dict[str, set[str]] = {}
    with suppress(*_MALFORMED_RECORD_ERRORS):
        for decision in (record, *record.get("moved", ())):
            for path in decision.get("paths", ()):
                path.pop("shared_srlgs", None)
                srlgs = checker.find_shared_srlgs(path)
                if srlgs:
                    path["shared_srlgs"] = srlgs
                    srlgs_by_id.setdefault(str(decision["id"]), set()).update(srlgs)
    return srlgs_by_id


def migrate_stored_decisions(
    setup: Mapping[str, Any], topology: Topology, decisions: Iterable[tuple[str, bytes]]
) -> Iterator[tuple[str, Record]]:
    """Yield the id and the new decision of each slice in a controller's state that needs `shared_srlgs`.

    Args:
        setup: The stored setup, for its format version.
        topology: The network that is served.
        decisions: The id and the stored JSON decision of each slice.
    """
    if not is_format_1(setup) or not any(link.srlg for link in topology.links):
        return
    checker = DecisionChecker(topology)
    for slice_id, stored_json in decisions:
        with suppress(*_MALFORMED_RECORD_ERRORS):
            decision = orjson.loads(stored_json)
            declare_shared_srlgs(decision, checker)
            if decision != orjson.loads(stored_json):
                yield slice_id, decision
