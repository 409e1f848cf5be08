"""The tables of a plan's amplifiers, ROADM degrees and regenerators."""

from collections import defaultdict

from slicewave.formats.results.line_tables import LineEquipmentRow, build_line_equipment, build_regenerators
from slicewave.grooming.result import Grooming
from slicewave.report.tables import Table, truncate_table

_VISIBLE_ROWS = 10


def build_line_tables(result: Grooming) -> list[Table]:
    """Return the line equipment by part and by site, and the regenerators, where the plan has any."""
    line_rows = build_line_equipment(result)
    tables = [
        _build_part_table(result, line_rows),
        _build_site_table(result, line_rows),
        _build_regenerator_table(result),
    ]
    return [table for table in tables if table.rows]


def _build_part_table(result: Grooming, line_rows: list[LineEquipmentRow]) -> Table:
    rows_by_part: defaultdict[tuple[str, str], list[LineEquipmentRow]] = defaultdict(list)
    for row in line_rows:
        rows_by_part[row.item, row.part].append(row)
    cells = [(*key, *_format_counts(result, rows)) for key, rows in sorted(rows_by_part.items())]
    note = "An amplifier serves one direction. A link is in use if it carries a lightpath."
    header = ("Item", "Part", "Designed", "In use", "Newly used")
    return Table("Line equipment", header, cells, note, text_columns=2).drop_empty_columns()


def _build_site_table(result: Grooming, line_rows: list[LineEquipmentRow]) -> Table:
    topology = result.topology
    cells = []
    for row in line_rows:
        site = topology.get_node_name(row.site) if row.site in topology.node_index else row.site
        cells.append((site, row.item, row.part, *_format_counts(result, [row])))
    header = ("Site", "Item", "Part", "Designed", "In use", "Newly used")
    table = Table("Line equipment by site", header, cells, text_columns=3, folded_after=_VISIBLE_ROWS)
    return truncate_table(table.drop_empty_columns(), "line-equipment.csv has them all.")


def _build_regenerator_table(result: Grooming) -> Table:
    cells = [
        (
            result.topology.get_node_name(row.site),
            f"{row.lightpath}, {row.other_lightpath}",
            ", ".join(dict.fromkeys(filter(None, (row.part, row.other_part)))),
            f"{row.flows:,}",
        )
        for row in build_regenerators(result)
    ]
    note = "Both lightpaths carry the same flows, so their transceivers can be connected back to back."
    header = ("Site", "Lightpath ids", "Parts", "Flows")
    table = Table("Regenerators", header, cells, note, text_columns=3, folded_after=_VISIBLE_ROWS)
    return truncate_table(table.drop_empty_columns(), "regenerators.csv has them all.")


def _format_counts(result: Grooming, rows: list[LineEquipmentRow]) -> tuple[str, str, str]:
    """Return the totals of `rows`. The last is empty for a greenfield plan, where it equals the second."""
    newly_used = f"{sum(row.newly_used for row in rows):,}" if result.problem.existing.lightpaths else ""
    return f"{sum(row.designed for row in rows):,}", f"{sum(row.in_use for row in rows):,}", newly_used
