"""Saved plans of format 1, and those of format 2 that predate service rules.

Format 1 has two layouts. The original one, of release 0.1.0, has one-way lightpaths at one rate, and three
tables. The extended one, of release 0.2.0, adds modes, protection, earlier plans, the equipment tables and
cuts.csv. A plan of either format that has none of `_SERVICE_LAYOUT_METRICS` also lacks the tables and columns
that came with them.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from slicewave.core.errors import prefix_errors
from slicewave.formats.migrations.documents import complete_rules, is_format_1
from slicewave.grooming.result import Grooming

_Table = tuple[Sequence[str], Iterable[Sequence[object]]]  # the header and the rows

_FORMAT_2_METRICS = ("partial_backups", "shared_risks", "bound_exclusions")
_FORMAT_2_CUT_COLUMNS = ("fullest_gbps", "overload_gbps", "terminating_gbps")
_EXTENDED_LAYOUT_METRICS = (
    "blocked_gbps",
    "cost",
    "transceivers",
    "new_transceivers",
    "worst_stretch",
    "detours",
    "rerouted",
    "dropped",
    "protected",
    "unprotected",
    "protection_cost",
    "worst_cut",
)
_SERVICE_LAYOUT_METRICS = ("worst_site_failure", "routing")
_SERVICE_LAYOUT_COLUMNS = {
    "routes.csv": ("shared_risk_names", "router_hops", "sites", "backup_router_hops", "backup_sites"),
    "nodes.csv": ("from_site", "to_site"),
    "bill-of-materials.csv": ("part",),
}
_EXTENDED_LAYOUT_TABLES = (
    "lightpaths.csv",
    "routes.csv",
    "nodes.csv",
    "bill-of-materials.csv",
    "bill-totals.csv",
    "link-spectrum.csv",
    "router-adjacencies.csv",
)
_DEFAULT_SHAPING = {"scale": 1, "both_ways": False, "protect": False, "split": True}
# The last column of each table in the original layout. Later columns were appended.
_ORIGINAL_LAST_COLUMNS = {"lightpaths.csv": "utilisation", "routes.csv": "blocked", "nodes.csv": "out_link"}


def migrate_summary(summary: Mapping[str, Any], path: Path) -> tuple[dict[str, Any], Collection[str]]:
    """Return a summary with every input key of the current format, and the metrics that it did not record.

    Args:
        summary: The content of summary.json, in any format.
        path: Its file, for error messages.
    """
    if not is_format_1(summary):
        return dict(summary), () if _has_service_layout(summary) else _SERVICE_LAYOUT_METRICS
    migrated = {"bound_method": None, **summary}
    absent_keys = {*_FORMAT_2_METRICS, *_SERVICE_LAYOUT_METRICS}
    if _has_original_layout(summary):
        migrated = {"shaping": {}, "unprotected_cost": None, "notes": [], **migrated}
        absent_keys.update(_EXTENDED_LAYOUT_METRICS)
    elif _lacks_protection_cost(summary):
        del migrated["protection_cost"]
        absent_keys.add("protection_cost")
    shaping = migrated.get("shaping")
    if isinstance(shaping, dict):
        migrated["shaping"] = _DEFAULT_SHAPING | shaping
    if isinstance(summary.get("rules"), dict):
        with prefix_errors(path):
            migrated["rules"] = complete_rules(summary["rules"])
    return migrated, absent_keys - migrated.keys()


def migrate_plan_document(document: Mapping[str, Any]) -> dict[str, Any]:
    """Return `document`, the content of plan.json in any format, with every key of the current format."""
    if not is_format_1(document):
        return dict(document)
    migrated = {"unprotected": [], "earlier": {"lightpaths": 0, "flows": []}, **document}
    if isinstance(document.get("lightpaths"), list):
        migrated["lightpaths"] = [
            {"mode": None, **record} if isinstance(record, dict) else record
            for record in document["lightpaths"]
        ]
    return migrated


def list_saved_tables(summary: Mapping[str, Any], current_names: Sequence[str]) -> Sequence[str]:
    """Return the file names, among `current_names`, of the tables that were saved with `summary`."""
    if _has_service_layout(summary):
        return current_names
    return list(_ORIGINAL_LAST_COLUMNS) if _has_original_layout(summary) else _EXTENDED_LAYOUT_TABLES


def convert_table(summary: Mapping[str, Any], result: Grooming, name: str, table: _Table) -> _Table:
    """Return a recomputed table as the release that saved the plan would have written it.

    Args:
        summary: The content of summary.json as saved, in any format.
        result: The plan.
        name: The table's file name.
        table: Its header and rows in the current format.
    """
    header, rows = table
    if not _has_service_layout(summary):
        columns = [
            index for index, cell in enumerate(header) if cell not in _SERVICE_LAYOUT_COLUMNS.get(name, ())
        ]
        header = [header[index] for index in columns]
        rows = ([row[index] for index in columns] for row in rows)
    if _has_original_layout(summary):
        column_count = header.index(_ORIGINAL_LAST_COLUMNS[name]) + 1
        cells = [list(row[:column_count]) for row in rows]
        if name == "lightpaths.csv":
            for row, lightpath in zip(cells, result.lightpaths, strict=True):
                row[header.index("length_km")] = _sum_original_length_km(result, lightpath.links)
        return header[:column_count], cells
    if name == "bill-totals.csv" and _lacks_protection_cost(summary) and result.protection_cost is not None:
        return header, list(rows)[:-1]  # without the row for the backup capacity
    return header, rows


def convert_cuts(summary: Mapping[str, Any], saved_header: Sequence[str], table: _Table) -> _Table:
    """Return the recomputed cuts.csv in the format of the saved one.

    Args:
        summary: The content of summary.json as saved, in any format.
        saved_header: The header of the saved file. A later release may have added the file to an older plan.
        table: The header and rows in the current format.
    """
    if not is_format_1(summary) or not set(saved_header).isdisjoint(_FORMAT_2_CUT_COLUMNS):
        return table
    header, rows = table
    column_count = header.index(_FORMAT_2_CUT_COLUMNS[0])
    return header[:column_count], [row[:column_count] for row in rows]


def _has_service_layout(summary: Mapping[str, Any]) -> bool:
    return not summary.keys().isdisjoint(_SERVICE_LAYOUT_METRICS)


def _has_original_layout(summary: Mapping[str, Any]) -> bool:
    return is_format_1(summary) and summary.keys().isdisjoint(_EXTENDED_LAYOUT_METRICS)


def _lacks_protection_cost(summary: Mapping[str, Any]) -> bool:
    """Format 1 states a protection cost only where it has an unprotected plan to compare with."""
    costs = summary.get("unprotected_cost"), summary.get("protection_cost", 0)
    return is_format_1(summary) and costs == (None, None)


def _sum_original_length_km(result: Grooming, link_ids: Sequence[str]) -> float | None:
    """The original layout rounds the sum of the lengths, and the current one rounds each length."""
    topology = result.topology
    lengths_km = [topology.links[topology.link_index[link_id]].length_km for link_id in link_ids]
    if None in lengths_km:
        return None
    return round(sum(length_km or 0 for length_km in lengths_km), 6)
