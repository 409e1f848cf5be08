"""Flow decisions that release 0.1.0 stored in a controller state, without endpoints and modes."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import orjson

from slicewave.formats.migrations.documents import is_format_1
from slicewave.network.events import Record

_MALFORMED_RECORD_ERRORS = (LookupError, TypeError, ValueError)  # reported when the controller loads it


def migrate_flow_decisions(
    setup: Mapping[str, Any], decisions: Iterable[tuple[str, bytes]]
) -> Iterator[tuple[str, Record]]:
    """Yield the id and the migrated decision of each flow whose stored decision must be replaced.

    Args:
        setup: The state's setup document, for its format version.
        decisions: The id and the stored JSON decision of each flow.
    """
    if not is_format_1(setup):
        return
    for flow_id, stored_json in decisions:
        with suppress(*_MALFORMED_RECORD_ERRORS):
            decision = orjson.loads(stored_json)
            if decision["accepted"] and "source" not in decision:
                yield flow_id, _migrate_decision(decision)


def _migrate_decision(decision: Record) -> Record:
    """Release 0.1.0 has only one-way lightpaths, so a route's paths run from its source to its target."""
    route = decision["lightpaths"]
    migrated = decision | {"source": route[0]["path"][0], "target": route[-1]["path"][-1]}
    for key in ("lightpaths", "set_up", "tear_down"):
        migrated[key] = [lightpath | {"mode": None} for lightpath in decision[key]]
    return migrated
