"""A topology as a table of links, with an optional table of nodes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace

from slicewave.core import input_limits
from slicewave.core.errors import InputError, prefix_errors
from slicewave.formats.networks import gnpy_workbook
from slicewave.formats.networks.attribute_aliases import (
    LINK_ALIASES,
    NODE_ALIASES,
    NUMERIC_FIELDS,
    SITE_FLAGS,
)
from slicewave.formats.networks.builder import build_topology
from slicewave.formats.networks.fields import ENDPOINT_KEYS, Notes
from slicewave.formats.networks.line_sites import SpanDetails, find_line_sites, join_spans
from slicewave.formats.networks.record_parser import LocatedRecord
from slicewave.formats.parsing.aliases import AliasTable, fold_name, get_unit_column_subject
from slicewave.formats.parsing.documents import DEFAULT_READ_OPTIONS, ReadOptions
from slicewave.formats.parsing.flags import require_explicit_flags
from slicewave.formats.parsing.units import looks_numeric
from slicewave.formats.tables.csv_files import parse_cell_text
from slicewave.formats.tables.numbers import NumberParser
from slicewave.formats.tables.table import Table, is_total
from slicewave.network.topology import Topology

SITE_HEADERS = ("site", "city")  # these columns identify the nodes if there is no id or label column


def read_topology_tables(
    links: Table, nodes: Table | None, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> Topology:
    """Return the topology of a table of links and an optional table of nodes.

    Args:
        links: A row for each link, or for each span in a GNPy workbook.
        nodes: A row for each node. Without it, the nodes are the endpoints of the links.
        options: Gives `--reverse-links` and `--link-status`. The others have been applied to the tables.

    Raises:
        InputError: A column is missing or ambiguous, or a cell is invalid.
    """
    is_gnpy = nodes is not None and gnpy_workbook.is_gnpy_workbook(links, nodes)
    if is_gnpy:
        links = gnpy_workbook.prefix_west_columns(links)
    with prefix_errors(links.origin):
        input_limits.require_within_limit(len(links.rows), input_limits.MAX_LINKS, "links")
    endpoint_columns = links.find_columns(LINK_ALIASES, ENDPOINT_KEYS, ENDPOINT_KEYS)
    link_records = _read_records(links, LINK_ALIASES, endpoint_columns)
    node_records = _derive_nodes(link_records, links) if nodes is None else _read_nodes(nodes)

    notes = Notes([*links.notes, *(nodes.notes if nodes else ())])
    lengths_km: Sequence[tuple[float, float] | None] = [None] * len(link_records)
    if is_gnpy:
        lengths_km = gnpy_workbook.adapt_spans(link_records, notes)
        gnpy_workbook.adapt_sites(node_records, link_records, notes)
    cable_ids = {record.get("cable_id") for record in link_records} - {None}
    is_each_row_a_cable = is_gnpy or len(cable_ids) == len(link_records)
    link_ids: dict[int, str] = {}
    topology = build_topology(
        node_records,
        link_records,
        {"multigraph": is_each_row_a_cable},
        links.origin,
        replace(options, ignore=(), columns=None),
        notes=notes.to_tuple(),
        has_exact_names=True,
        is_inventory=True,
        link_ids=link_ids,
    )
    if not find_line_sites(topology):
        return topology
    span_details = {
        link_id: SpanDetails(link_records[row].get("cable_id"), lengths_km[row])
        for row, link_id in link_ids.items()
    }
    return join_spans(topology, span_details)


def _derive_nodes(link_records: list[LocatedRecord], links: Table) -> list[LocatedRecord]:
    """Return a record for each node that the links name."""
    names = dict.fromkeys(record[key] for record in link_records for key in ENDPOINT_KEYS)
    _reject_name_variants(names, links)
    return [LocatedRecord(links.origin, {"id": name}) for name in names]


def _read_nodes(nodes: Table) -> list[LocatedRecord]:
    with prefix_errors(nodes.origin):
        input_limits.require_within_limit(len(nodes.rows), input_limits.MAX_NODES, "rows")
    records = _read_records(nodes, NODE_ALIASES, {"id": _find_id_column(nodes)})
    if records and is_total(records[-1]["id"]):
        total_row = records.pop()
        nodes.notes.append(f'skipped the row "{total_row["id"]}" as a total')
    for column in nodes.find_columns(NODE_ALIASES, SITE_FLAGS).values():
        with prefix_errors(nodes.origin):
            require_explicit_flags(nodes.get_original_header(column), nodes.columns[column][: len(records)])
    return records


def _reject_name_variants(names: Iterable[str], links: Table) -> None:
    """Reject names that differ only in case, spacing or a final dot. A typo would silently add a node."""
    first_name_by_key: dict[str, str] = {}
    for name in names:
        key = "".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        first_name = first_name_by_key.setdefault(key, name)
        if first_name != name:
            raise InputError(
                f'{links.origin}: "{first_name}" and "{name}" look like one node; spell it one way, '
                "or list both in a table of nodes"
            )


def _find_id_column(nodes: Table) -> int:
    """Return the index of the id column, or else of the label column, or else of one of SITE_HEADERS."""
    for field in ("id", "label"):
        columns = nodes.find_columns(NODE_ALIASES, [field])
        if columns:
            return columns[field]
    headers = list(map(fold_name, nodes.header))
    for header in SITE_HEADERS:
        if header in headers:
            return headers.index(header)
    raise InputError(
        f"{nodes.origin}: the column that names the nodes is ignored; remove it from --ignore-column"
    )


def _read_records(table: Table, aliases: AliasTable, required_columns: dict[str, int]) -> list[LocatedRecord]:
    """Return a record for each row of `table`. `required_columns` has the index of each required field.

    An empty cell gives no attribute, except in the unit column of a link, where it must be reported.
    """
    cells_by_key = {field: table.parse_column(column) for field, column in required_columns.items()}
    other_columns = [
        column
        for column, header in enumerate(table.header)
        if header and column not in required_columns.values()
    ]
    numeric_columns = [column for column in other_columns if _is_numeric_column(table, column, aliases)]
    number_parser = NumberParser(table, numeric_columns)
    for column in other_columns:
        header = table.header[column]
        key = header if aliases.match_header(header).field else _to_attribute_name(header, aliases)
        if key in cells_by_key:
            raise InputError(f'{table.origin}: two columns are called "{header}"; rename or remove one')
        parse_cell = number_parser.normalise_cell if column in numeric_columns else parse_cell_text
        cells_by_key[key] = table.parse_column(column, parse_cell)

    unit_keys = set()
    if aliases is LINK_ALIASES:
        unit_keys = {key for key in cells_by_key if get_unit_column_subject(key) is not None}
    records = []
    for row, cells in enumerate(zip(*cells_by_key.values(), strict=True)):
        row_items = zip(cells_by_key, cells, strict=True)
        attributes = {key: cell for key, cell in row_items if cell or key in unit_keys}
        records.append(LocatedRecord(table.format_location(row), attributes))
    return records


def _to_attribute_name(header: str, aliases: AliasTable) -> str:
    """Return `header` in snake case. For links, camel case is split too, as `find_similar_field` needs."""
    if aliases is LINK_ALIASES:
        header = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", header)
    return re.sub(r"\s+", "_", header.lower())


def _is_numeric_column(table: Table, column: int, aliases: AliasTable) -> bool:
    field = aliases.match_header(table.header[column].removeprefix("west ")).field
    if field or aliases is LINK_ALIASES:
        return field in NUMERIC_FIELDS or field in ("price", "active_cost")
    return all(looks_numeric(cell) for cell in table.columns[column] if cell.strip())
