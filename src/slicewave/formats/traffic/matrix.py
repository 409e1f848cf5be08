"""The reader of square traffic matrices, which have node names in the header and in a label column."""

from collections import Counter
from dataclasses import replace

import numpy as np

from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.text_format import format_count, format_names
from slicewave.formats.parsing.units import looks_numeric, starts_with_number
from slicewave.formats.tables.csv_files import Rows, parse_cell_text
from slicewave.formats.tables.numbers import NumberParser
from slicewave.formats.tables.table import Table, is_total
from slicewave.formats.traffic.demand_units import parse_demands_gbps
from slicewave.formats.traffic.flow_table import generate_flow_ids
from slicewave.formats.traffic.headers import classify_header
from slicewave.grooming.flows import Flows, check_traffic_size

_EMPTY_DIAGONAL_VALUES = {"", "-", "–", "—", "x", "n/a", "na"}


def is_matrix_header(row: list[str], rows_below: Rows) -> bool:
    """Return whether `row` is the header of a traffic matrix. This is a `HeaderPredicate`."""
    return _find_label_column(row, rows_below) is not None


def read_flow_matrix(table: Table, unit: str | None) -> Flows:
    """Return a flow for each positive cell off the diagonal, from its row's node to its column's node.

    Args:
        table: A table whose header satisfies `is_matrix_header`.
        unit: The unit of demands for which the table states none.

    Raises:
        InputError: If the rows and columns do not have the same nodes, or if a cell is invalid.
    """
    first_rows = [list(row) for row in zip(*(cells[:2] for cells in table.columns), strict=True)]
    label_column = _find_label_column(table.header, first_rows) or 0
    nodes = table.parse_column(label_column)
    if len(nodes) > 2 and is_total(nodes[-1]):
        nodes.pop()
    target_columns = _find_target_columns(table, label_column, nodes)
    columns = [list(cells[: len(nodes)]) for cells in table.columns]
    for row, column in enumerate(target_columns):
        if columns[column][row].strip().lower() in _EMPTY_DIAGONAL_VALUES:
            columns[column][row] = "0"
    # The corner cell may state the unit, as a title may.
    table = replace(table, columns=columns, title=f"{table.title} {table.header[label_column]}")
    parser = NumberParser(table, target_columns)
    gbps, notes = parse_demands_gbps(parser, dict.fromkeys(target_columns, ""), unit)
    notes += [*table.notes, "rows are sources and columns are targets"]
    if self_loop_count := int(np.count_nonzero(gbps.diagonal())):
        notes.append(f"dropped {format_count(self_loop_count, 'demand')} from a node to itself")
    np.fill_diagonal(gbps, 0)
    with prefix_errors(table.origin):
        check_traffic_size(int(np.count_nonzero(gbps)), 1)
    source_indices, target_indices = (indices.tolist() for indices in np.nonzero(gbps))
    sources = tuple(nodes[index] for index in source_indices)
    targets = tuple(nodes[index] for index in target_indices)
    return Flows(
        ids=generate_flow_ids(sources, targets),
        sources=sources,
        targets=targets,
        gbps=gbps[gbps > 0].reshape(-1, 1),
        origin=table.origin,
        rows=tuple(table.rows[index] for index in source_indices),
        notes=tuple(notes),
    )


def _find_label_column(header: list[str], rows_below: Rows) -> int | None:
    """Return the column near either edge whose cells in `rows_below` name demand columns, or None."""
    keys = list(map(_get_match_key, header))
    # A data row of an edge list also has names that recur below it, but not above numeric columns.
    demand_columns = [
        column
        for column in range(len(header))
        if any(column >= len(row) or _may_be_demand(row[column]) for row in rows_below)
    ]
    match_counts = {}
    for column in (0, 1, 2, len(header) - 1):
        if column < len(header) and not looks_numeric(header[column]):
            labels = {_get_match_key(row[column]) for row in rows_below if column < len(row)} - {""}
            if len(labels) > 1:
                match_counts[column] = len(
                    labels & {keys[other] for other in demand_columns if other != column}
                )
    # A named column wins a tie, since an unnamed index can coincide with numbered nodes.
    best = max(match_counts, key=lambda column: (match_counts[column], bool(keys[column])), default=None)
    return best if best is not None and match_counts[best] else None


def _may_be_demand(cell: str) -> bool:
    text = cell.strip().lower()
    return text in _EMPTY_DIAGONAL_VALUES or text.startswith(("=", ",")) or starts_with_number(text)


def _get_match_key(cell: str) -> str:
    return parse_cell_text(cell).casefold()


def _find_target_columns(table: Table, label_column: int, nodes: list[str]) -> list[int]:
    """Return the column of each of the row labels `nodes`, and note the other columns in `table.notes`."""
    node_set = set(nodes)
    node_by_key = {_get_match_key(node): node for node in nodes}
    column_nodes = []
    column_by_node = {}
    for column, header in enumerate(table.header):
        if not header or column == label_column:
            continue
        name = parse_cell_text(header)
        if name not in node_set:
            name = node_by_key.get(_get_match_key(header), header)
        if name in node_set or _may_be_node_column(name, table, column):
            column_nodes.append(name)
            column_by_node[name] = column
        else:
            table.notes.append(f'the column "{name}" is not a node')
    for axis, names in (("rows", nodes), ("columns", column_nodes)):
        if duplicates := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"{table.origin}: {format_names(duplicates)} labels two {axis}; keep one for each node"
            )
    if unmatched := sorted(node_set ^ column_by_node.keys()):
        raise InputError(
            f"{table.origin}: the matrix is not square, as {format_names(unmatched)} lacks a row or a "
            "column; check that the file is not truncated, and give each node both"
        )
    return [column_by_node[node] for node in nodes]


def _may_be_node_column(name: str, table: Table, column: int) -> bool:
    """Return whether a column whose `name` matches no row contains demands, as opposed to totals or notes."""
    if classify_header(name) in ("statistic", "description"):
        return False
    return any(map(looks_numeric, table.columns[column]))
