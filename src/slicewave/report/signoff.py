"""The tables that sign off the slices of a placement run."""

import heapq
import math
from itertools import groupby
from operator import itemgetter

from slicewave.core.text_format import format_count
from slicewave.network.events import Record
from slicewave.report.tables import Table, format_single_line
from slicewave.simulation.placement_result import PlacementRun

_MAX_ROWS = 2_000
_MAX_CELL_LENGTH = 200
_VISIBLE_ROWS = 10


def build_signoff_tables(run: PlacementRun) -> list[Table]:
    """Return the table of latencies and risks, and that of moves and drops, omitting any that is empty."""
    tables = (_build_margin_table(run), _build_change_table(run))
    return [table.drop_empty_columns() for table in tables if table.rows]


def _build_margin_table(run: PlacementRun) -> Table:
    rows = [
        (
            str(row["id"]),
            _format_text(f"{row['kind']}: {row['functions']}"),
            _format_text(row["hosts"]),
            _format_text(row["shared_risks"] or "none"),
            _format_interval(row),
            *(_format_milliseconds(row[column]) for column in ("latency_ms", "budget_ms", "margin_ms")),
        )
        for row in heapq.nsmallest(_MAX_ROWS, run.signoff, key=_get_margin)
    ]
    header = ("Slice", "Functions", "Hosts", "Shared risks", "Time", "Latency ms", "Budget ms", "Margin ms")
    note = (
        "The lowest margin comes first. A protected link counts its slower path, and an unbounded row shows "
        "its slowest link. The failure of a shared risk interrupts a path that has no surviving backup. "
        f"{_describe_truncation(len(rows), len(run.signoff))}"
    )
    return Table("Sign-off", header, rows, note.strip(), text_columns=5, folded_after=_VISIBLE_ROWS)


def _build_change_table(run: PlacementRun) -> Table:
    """Return a row for each placement that a request or an event ended."""
    changed_rows = (row for row in run.signoff if row["end_trigger"])
    changes = groupby(changed_rows, key=itemgetter("id", "end_reason", "end_trigger", "end"))
    rows: list[tuple[str, ...]] = []
    change_count = 0
    for (id, reason, trigger, time), _ in changes:
        change_count += 1
        if len(rows) < _MAX_ROWS:
            rows.append((str(id), reason, _format_text(trigger), _format_time(time)))
    header = ("Slice", "Change", "Trigger", "Time")
    note = _describe_truncation(len(rows), change_count)
    return Table("Changes to running slices", header, rows, note, text_columns=3, folded_after=_VISIBLE_ROWS)


def _get_margin(row: Record) -> float:
    return math.inf if row["margin_ms"] is None else row["margin_ms"]


def _describe_truncation(shown_count: int, total_count: int) -> str:
    if shown_count == total_count:
        return ""
    return f"These are {shown_count:,} of {format_count(total_count, 'row')}; signoff.csv has them all."


def _format_interval(row: Record) -> str:
    start = _format_time(row["start"])
    if row["end"] is None:
        return f"from {start}"
    text = f"{start} to {_format_time(row['end'])}"
    return text if row["end_reason"] == "departed" else f"{text}, then {row['end_reason']}"


def _format_time(time: float) -> str:
    return f"{time:,.10g}"


def _format_milliseconds(value: float | None) -> str:
    return "" if value is None else f"{value:,.3f}"


def _format_text(text: str) -> str:
    return format_single_line(text, _MAX_CELL_LENGTH)
