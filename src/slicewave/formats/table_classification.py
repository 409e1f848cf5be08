"""Classification of the tables in a CSV file or a workbook as links, nodes or traffic.

Links and flows both have source and target columns, so the other columns and the sheet name distinguish them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from slicewave.core import input_limits
from slicewave.core.errors import InputError
from slicewave.formats.fields.alias_tables import TRAFFIC_ALIASES, is_topology_field, is_traffic_field
from slicewave.formats.networks.attribute_aliases import (
    LINK_ALIASES,
    NODE_ALIASES,
    NUMERIC_FIELDS,
    find_similar_field,
)
from slicewave.formats.networks.gnpy_workbook import is_gnpy_workbook
from slicewave.formats.networks.link_tables import SITE_HEADERS, read_topology_tables
from slicewave.formats.parsing.aliases import AliasTable, fold_name
from slicewave.formats.parsing.documents import Document
from slicewave.formats.parsing.units import looks_numeric
from slicewave.formats.tables.csv_files import Rows
from slicewave.formats.tables.detection import (
    MAX_HEADER_LENGTH,
    build_header_predicate,
    explain_missing_header,
    find_tables,
    select_table,
)
from slicewave.formats.tables.row_limit import require_row_limit
from slicewave.formats.tables.table import SAMPLE_ROW_COUNT, Table
from slicewave.formats.traffic.flow_table import FLOW_ALIASES, read_flow_table
from slicewave.formats.traffic.headers import find_numbered_series, has_demand_header
from slicewave.formats.traffic.matrix import is_matrix_header, read_flow_matrix
from slicewave.grooming.flows import Flows
from slicewave.network.physical_layer import LineSystem
from slicewave.network.topology import Topology

FLOW_SHEET_NAMES = ("flows", "traffic", "demands", "matrix", "trafficmatrix", "service", "services")
_LINK_SHEET_NAMES = ("links", "edges", "fibres", "fibers", "topology", "network")
_NODE_SHEET_NAMES = ("nodes", "sites")
_EQUIPMENT_SHEET_NAMES = ("eqpt", "roadms")  # in GNPy workbooks; they also have "Node A" and "Node Z"

_has_endpoint_columns = build_header_predicate(LINK_ALIASES, "source", "target")


class _ClassifiedTables(NamedTuple):
    """The tables of a file, by their most likely contents."""

    edge_lists: list[Table]  # all tables with a source and a target column
    links: list[Table]
    traffic: list[Table]  # the other edge lists, and the matrices
    nodes: list[Table]


class TableFile:
    """A CSV file or a workbook from which a topology, flows or both are read. It is parsed on first use."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._tables_by_option_headers: dict[tuple[str, ...], _ClassifiedTables] = {}

    @property
    def link_tables(self) -> list[Table]:
        """The tables that most likely contain links."""
        return self._get_tables(_is_table_field).links

    @property
    def traffic_tables(self) -> list[Table]:
        """The tables that most likely contain traffic."""
        return self._get_tables(_is_table_field).traffic

    def read_topology(self, nodes: Document | None) -> Topology:
        """Return the topology. If `nodes` is given, its node table replaces any in this file."""
        tables = self._get_tables(is_topology_field)
        if not tables.edge_lists:
            raise self._explain_missing_endpoints(LINK_ALIASES, "give GML, GraphML, JSON or SNDlib")
        candidates = [table for table in tables.edge_lists if not _is_traffic_table(table)]
        if not candidates:
            raise InputError(
                f"{tables.edge_lists[0].origin}: its columns are periods of traffic; give a table of links"
            )
        link_table = select_table(tables.links or candidates, _LINK_SHEET_NAMES)
        node_tables = tables.nodes if nodes is None else _find_node_tables(nodes)
        node_table = select_table(node_tables, _NODE_SHEET_NAMES) if node_tables else None
        topology = read_topology_tables(link_table, node_table, self._document.options)
        if nodes is None and node_table is not None and is_gnpy_workbook(link_table, node_table):
            return replace(topology, line_system=LineSystem(workbook=str(self._document.path)))
        return topology

    def read_flows(self, unit: str | None) -> Flows:
        """Return the flows. `unit` applies to demands for which the file states none."""
        tables = self._get_tables(is_traffic_field)
        if not (tables.traffic or tables.links):
            raise self._explain_missing_endpoints(
                TRAFFIC_ALIASES, "name the nodes along both sides of a matrix"
            )
        table = select_table(tables.traffic or tables.links, FLOW_SHEET_NAMES)
        return read_flow_table(table, unit) if table in tables.edge_lists else read_flow_matrix(table, unit)

    def _get_tables(self, is_field: Callable[[str], bool]) -> _ClassifiedTables:
        """Return the tables, applying only the `--column` options whose field satisfies `is_field`."""
        document = self._document.restrict_columns(is_field)
        key = tuple(document.options.columns or ())
        if key not in self._tables_by_option_headers:
            self._tables_by_option_headers[key] = _classify_tables(document)
        return self._tables_by_option_headers[key]

    def _explain_missing_endpoints(self, aliases: AliasTable, alternative: str) -> InputError:
        error = explain_missing_header(self._document, aliases, ["source", "target"])
        return InputError(f"{error}; or {alternative}")


def _is_table_field(field: str) -> bool:
    return is_topology_field(field) or is_traffic_field(field)


def _classify_tables(document: Document) -> _ClassifiedTables:
    row_limit = max(input_limits.MAX_LINKS, input_limits.MAX_FLOWS)
    require_row_limit(document, _has_endpoint_columns, row_limit, _get_row_noun)

    def is_node_sheet_header(row: list[str], rows_below: Rows) -> bool:
        return document.syntax == "xlsx" and _is_node_header(row, rows_below)

    edge_lists, matrices, node_tables = find_tables(
        document, _has_endpoint_columns, is_matrix_header, is_node_sheet_header
    )
    edge_lists = [table for table in edge_lists if fold_name(table.sheet) not in _EQUIPMENT_SHEET_NAMES]
    link_tables = [table for table in edge_lists if _is_link_table(table, is_only_list=len(edge_lists) == 1)]
    flow_tables = [table for table in edge_lists if table not in link_tables]
    return _ClassifiedTables(edge_lists, link_tables, flow_tables + matrices, node_tables)


def _get_row_noun(table: Table) -> str | None:
    """Return "links" or "flows" for the rows of `table`, or None if a flow may have a row per period."""
    if any(match.field == "period" for match in table.match_headers(FLOW_ALIASES)):
        return None
    return "links" if _is_link_table(table, is_only_list=True) else "flows"


def _find_node_tables(document: Document) -> list[Table]:
    """Return the node tables of a file that was given with `--nodes`."""
    document = document.restrict_columns(is_topology_field)
    if document.syntax == "csv":  # in a workbook, other sheets also have id columns
        require_row_limit(document, _is_node_header, input_limits.MAX_NODES, lambda _: "nodes")
    *_, tables = find_tables(document, _has_endpoint_columns, is_matrix_header, _is_node_header)
    if not tables:
        raise explain_missing_header(document, NODE_ALIASES, ["id"])
    return tables


def _is_node_header(row: list[str], _: Rows) -> bool:
    """Return whether `row` has a header for node names. This is a `HeaderPredicate`."""
    return any(
        NODE_ALIASES.match_header(cell).field in ("id", "label") or fold_name(cell) in SITE_HEADERS
        for cell in row
        if len(cell) < MAX_HEADER_LENGTH
    )


def _is_traffic_table(table: Table) -> bool:
    """Return whether an edge list certainly contains flows."""
    sheet_name = fold_name(table.sheet)
    if sheet_name in FLOW_SHEET_NAMES:
        return True
    if sheet_name in _LINK_SHEET_NAMES:
        return False
    if {"period", "hour", "demand", "traffic"} & set(map(fold_name, table.header)):
        return True
    matches = table.match_headers(LINK_ALIASES)
    if any(match.field in NUMERIC_FIELDS for match in matches):
        return False
    unknown_headers = [header for header, match in zip(table.header, matches, strict=True) if not match.field]
    return len(find_numbered_series(unknown_headers)) > 1


def _is_link_table(table: Table, is_only_list: bool) -> bool:
    """Return whether an edge list more likely contains links than flows.

    If the file has other edge lists, one with unknown numeric columns is taken for flows, even without a
    demand header.
    """
    if _is_traffic_table(table):
        return False
    has_unknown_numbers = False
    has_unit_only_header = False
    unknown_headers = []
    matches = table.match_headers(LINK_ALIASES)
    for header, cells, (field, unit) in zip(table.header, table.columns, matches, strict=True):
        if field == "bandwidth" and fold_name(header) == fold_name(unit):  # a column called "Gbps"
            has_unit_only_header = True
        elif field in NUMERIC_FIELDS:
            return True
        elif header and not field:
            unknown_headers.append(header)
            has_unknown_numbers |= any(map(looks_numeric, cells[:SAMPLE_ROW_COUNT]))
    if fold_name(table.sheet) in _LINK_SHEET_NAMES or not (has_unknown_numbers or has_unit_only_header):
        return True
    if has_unit_only_header or has_demand_header(unknown_headers):
        return False
    if is_only_list:
        return True
    return any(find_similar_field(header, LINK_ALIASES) == "length_km" for header in unknown_headers)
