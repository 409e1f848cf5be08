"""Routing runs of format 1, which lack some metrics and define others differently.

A run of any format may also lack fragmentation and the blocking by node pair.
"""

from collections.abc import Mapping
from typing import Any

from slicewave.formats.migrations.documents import complete_rules, is_format_1

_PAIR_AND_FRAGMENTATION_METRICS = ("fragmentation", "max_pair_blocking")


def migrate_rules(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `rules` of a run's `summary` in the current format."""
    return complete_rules(summary["rules"]) if is_format_1(summary) else summary["rules"]


def list_outdated_metrics(summary: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the keys that a replay cannot compare, because `summary` lacks them or defines them differently.

    Format 1 has no protected flows. Its earliest runs have no `duration`, and sample their utilisation at
    arrivals.
    """
    metrics: tuple[str, ...] = () if has_pair_table(summary) else _PAIR_AND_FRAGMENTATION_METRICS
    if not is_format_1(summary):
        return metrics
    metrics += ("unprotected", "switched")
    if "duration" in summary:
        return metrics
    return (*metrics, "duration", "utilisation")


def has_pair_table(summary: Mapping[str, Any]) -> bool:
    """Return whether the run of `summary` was saved with pairs.csv and the metrics that accompany it."""
    has_metrics = any(metric in summary for metric in _PAIR_AND_FRAGMENTATION_METRICS)
    return has_metrics or "pairs.csv" in str(summary.get("files"))


def has_current_causes(summary: Mapping[str, Any]) -> bool:
    """Return whether the run of `summary` classified its blocked flows as a replay does.

    Format 1 reports "no fit" or "full links" for some flows that exceed the reach or the latency bound.
    """
    return not is_format_1(summary)
