"""A study's task results of format 1, stored as runs/KEY/result.json.

Metrics keep their stored values. A resumed study does not reuse these results, because the key of a task
includes a digest of the code that measured it.
"""

from typing import Any

from slicewave.formats.migrations.documents import is_format_1

_RESIZE_NOTE = (
    "these runs were saved in format version 1, in which acceptance and revenue count each resize as a "
    "request; run the study again to count resizes separately"
)


def upgrade_task_result(result: dict[str, Any]) -> dict[str, Any]:
    """Return the result of a run or a training with the keys of the current format.

    Args:
        result: The content of result.json, in any supported format version.
    """
    if not is_format_1(result):
        return result
    notes = [_RESIZE_NOTE] if result["metrics"].get("resized") else []
    # Release 0.1.0 did not record `imports`.
    return {"imports": {}, "notes": notes} | result
