"""The list of a result's files, which the summary.json of release 0.1.0 does not contain."""

from collections.abc import Mapping
from typing import Any

from slicewave.formats.migrations.documents import is_format_1


def list_result_files(summary: Mapping[str, Any]) -> list[str] | None:
    """Return the names of the files that were saved with `summary`, or None if they cannot be determined.

    Args:
        summary: The content of summary.json, in any format version.
    """
    if isinstance(summary.get("files"), list):
        return summary["files"]
    if not is_format_1(summary):
        return None
    match summary:
        case {"job": "placement", "events": event_count}:
            event_files = ["events.jsonl"] if event_count else []
            return ["substrate.json", "requests.jsonl", "decisions.jsonl", *event_files]
        case {"job": "grooming"}:
            return ["plan.json", "topology.json", "flows.csv", "lightpaths.csv", "nodes.csv", "routes.csv"]
        case {"job": "training"}:
            return ["model.safetensors", "checkpoint.safetensors", "curve.csv"]
        case {"job": "study", "study": {"job": job}}:
            history_files = ["history.csv"] if job == "placement" else []
            return ["results.csv", "means.csv", "tables.md", "tables.tex", *history_files]
    return None
