"""The reader of flow tables, in wide format (a column per period) or long (a row per flow and period)."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.text_format import format_count, format_names
from slicewave.formats.parsing.aliases import SOURCE_ALIASES, TARGET_ALIASES, AliasTable, fold_name
from slicewave.formats.parsing.documents import explain_ambiguous_column
from slicewave.formats.parsing.flags import parse_flag
from slicewave.formats.parsing.units import FloatArray, looks_numeric
from slicewave.formats.tables.csv_files import parse_cell_text
from slicewave.formats.tables.numbers import NumberParser
from slicewave.formats.tables.table import Table, is_total
from slicewave.formats.traffic.demand_units import parse_demands_gbps, parse_latency_bounds_us
from slicewave.formats.traffic.headers import (
    CALENDAR_HEADERS,
    argsort_periods,
    find_demand_columns,
    parse_period_header,
)
from slicewave.formats.traffic.service_columns import PRIORITY_FIELDS, SERVICE_FIELDS, parse_service_columns
from slicewave.grooming.flows import Flows, check_traffic_size

# Demand columns have no fixed names; `headers` identifies them.
FLOW_ALIASES = AliasTable(
    id="id flow flow_id demand_id route_id",
    source=SOURCE_ALIASES,
    target=TARGET_ALIASES,
    period="period hour time timestamp date datetime slot interval",
    unit="unit units demand_unit traffic_unit bandwidth_unit rate_unit capacity_unit",
    max_latency_us="max_latency max_delay latency delay latency_budget delay_budget latency_limit",
    latency_unit="latency_unit delay_unit max_latency_unit",
    protected="protected protect",
    protection="protection protection_type protection_scheme",
    dedicated="dedicated dedicated_lightpaths dedicated_wavelength",
    disjoint_group="disjoint_group diversity_group diverse_group",
    avoid="avoid exclude exclusions",
    backup_source="backup_source backup_src backup_from",
    backup_target="backup_target backup_dst backup_destination backup_to",
    part_of="part_of",
    priority="priority",
    preempt="preempt pre_empt",
    count="count quantity qty circuits",
    both_ways="bidirectional bidir both_ways duplex symmetric",
)
_CONSTRAINT_FIELDS = ("max_latency_us", "count", "both_ways", *SERVICE_FIELDS)
_UNNAMED_COLUMN_SAMPLE_ROWS = 1000

_Constraints = dict[str, NDArray[Any]]  # constraint field -> its value in each row


def read_flow_table(table: Table, unit: str | None, reads_priorities: bool = False) -> Flows:
    """Read the flows of a table with source and target columns.

    Args:
        table: The table, in wide or long format.
        unit: The unit of demands for which the table states none.
        reads_priorities: Whether to read the columns of `PRIORITY_FIELDS`, or else to report them as unused.

    Raises:
        InputError: If a column or a cell is missing, invalid or ambiguous.
    """
    skipped_fields = ("period",) if reads_priorities else ("period", *PRIORITY_FIELDS)
    fields = [field for field in FLOW_ALIASES.aliases_by_field if field not in skipped_fields]
    column_by_field = table.find_columns(FLOW_ALIASES, fields, ["source", "target"])
    time_columns, candidate_columns = _find_time_and_candidate_columns(table)
    _require_consistent_duplicates(table, column_by_field)
    with prefix_errors(table.origin):
        _require_headers(table)
        demand_columns = find_demand_columns(table, candidate_columns)
        # In long format the flow count is known only after pivoting.
        check_traffic_size(0 if time_columns else len(table.rows), len(demand_columns))

    periods = []
    unit_by_column = {}
    for column in demand_columns:
        period, unit_by_column[column] = parse_period_header(table.header[column])
        periods.append(period)
    numeric_columns = list(demand_columns)
    if "max_latency_us" in column_by_field:
        numeric_columns.append(column_by_field["max_latency_us"])
    parser = NumberParser(table, numeric_columns)
    gbps, notes = parse_demands_gbps(parser, unit_by_column, unit, column_by_field.get("unit"))
    notes += table.notes
    if unused_headers := _list_unused_headers(table, column_by_field, demand_columns + time_columns):
        notes.append(f"columns that are not used: {format_names(unused_headers)}")
    constraints = _parse_constraints(parser, column_by_field)
    protected, service_rules, unstated_rules = parse_service_columns(table, column_by_field)
    if protected is not None:
        constraints["protected"] = protected
    if service_rules is not None:
        constraints["service_rules"] = service_rules

    is_long_format = bool(time_columns) and len(demand_columns) == 1
    if is_long_format:
        first_rows, periods, gbps = _pivot_periods(
            table, column_by_field, time_columns, gbps[:, 0], constraints, notes
        )
        table = table.select_rows(first_rows)
        constraints = {field: values[first_rows] for field, values in constraints.items()}
    else:
        _require_constant_times(table, time_columns, demand_columns)

    sources = tuple(table.parse_column(column_by_field["source"]))
    targets = tuple(table.parse_column(column_by_field["target"]))
    if "id" in column_by_field:
        ids = tuple(table.parse_column(column_by_field["id"]))
    else:
        index_ids = None if is_long_format else _find_index_ids(table)
        ids = index_ids or generate_flow_ids(sources, targets)
    flows = Flows(
        ids=ids,
        sources=sources,
        targets=targets,
        gbps=gbps,
        periods=tuple(periods),
        max_latency_us=constraints.get("max_latency_us"),
        origin=table.origin,
        rows=tuple(table.rows),
        notes=tuple(notes),
        protected=constraints.get("protected"),
        service_rules=None if service_rules is None else tuple(constraints["service_rules"]),
        unstated_rules=unstated_rules,
    )
    if "count" in constraints or "both_ways" in constraints:
        return _expand_flows(flows, constraints)
    return flows


def generate_flow_ids(sources: Iterable[str], targets: Iterable[str]) -> tuple[str, ...]:
    """Return ids such as "A->B" and "A->B#2" for flows that have none.

    They do not depend on the order of the node pairs, so the flows of several files can be joined by id.
    """
    occurrences = Counter[str]()
    ids = []
    for source, target in zip(sources, targets, strict=True):
        pair_id = f"{source}->{target}"
        occurrences[pair_id] += 1
        ids.append(pair_id if occurrences[pair_id] == 1 else f"{pair_id}#{occurrences[pair_id]}")
    return tuple(ids)


def _find_time_and_candidate_columns(table: Table) -> tuple[list[int], list[int]]:
    """Return the columns that give each row's period, and the other named columns that match no field."""
    matches = table.match_headers(FLOW_ALIASES)
    time_columns = [column for column, match in enumerate(matches) if match.field == "period"]
    if time_columns:  # without such a column beside it, "day" is the name of a period, as in "day,night"
        time_columns += [
            column for column, header in enumerate(table.header) if fold_name(header) in CALENDAR_HEADERS
        ]
        time_columns.sort()
    candidate_columns = [
        column
        for column, header in enumerate(table.header)
        if header and not matches[column].field and column not in time_columns
    ]
    return time_columns, candidate_columns


def _list_unused_headers(
    table: Table, column_by_field: dict[str, int], other_columns: list[int]
) -> list[str]:
    """Return the headers of the named columns that are neither a used field nor in `other_columns`."""
    used_columns = {*column_by_field.values(), *other_columns}
    if "latency_unit" in column_by_field and "max_latency_us" not in column_by_field:
        used_columns.remove(column_by_field["latency_unit"])
    return [header for column, header in enumerate(table.header) if header and column not in used_columns]


def _parse_constraints(parser: NumberParser, column_by_field: dict[str, int]) -> _Constraints:
    """Return the values of the latency bound, the count and `both_ways`, if the table has them."""
    table = parser.table
    constraints: _Constraints = {}
    if "max_latency_us" in column_by_field:
        column = column_by_field["max_latency_us"]
        header_unit = FLOW_ALIASES.match_header(table.header[column]).unit
        unit_column = column_by_field.get("latency_unit")
        constraints["max_latency_us"] = parse_latency_bounds_us(parser, column, header_unit, unit_column)
    for field, parse in (("both_ways", _parse_flag), ("count", _parse_count)):
        if field in column_by_field:
            constraints[field] = np.array(table.parse_column(column_by_field[field], parse), int)
    return constraints


def _parse_flag(cell: str) -> bool:
    return parse_flag(parse_cell_text(cell))


def _parse_count(cell: str) -> int:
    text = parse_cell_text(cell)
    if not re.fullmatch("[0-9]{1,9}", text):
        raise InputError(f'"{text:.60}" is not a valid count; give an integer from 0 to 999999999')
    return int(text)


def _require_consistent_duplicates(table: Table, column_by_field: dict[str, int]) -> None:
    """Reject a second column for a constraint, unless its cells equal those of the first."""
    for column, (field, _) in enumerate(table.match_headers(FLOW_ALIASES)):
        if field not in _CONSTRAINT_FIELDS or field not in column_by_field:
            continue
        if table.columns[column] != table.columns[column_by_field[field]]:
            raise table.explain_duplicates([column_by_field[field], column], field)


def _require_headers(table: Table) -> None:
    """Reject an unnamed numeric column, which may contain demands, unless it is leading or counts rows."""
    first_named_column = next(column for column, header in enumerate(table.header) if header)
    for column in range(first_named_column, len(table.header)):
        cells = table.columns[column][:_UNNAMED_COLUMN_SAMPLE_ROWS]
        if not table.header[column] and all(map(looks_numeric, cells)) and not _is_row_counter(cells):
            raise InputError(
                f'the column after "{table.header[column - 1]}" holds numbers but has no header; '
                "name its period, or remove it"
            )


def _require_constant_times(table: Table, time_columns: list[int], demand_columns: list[int]) -> None:
    """Reject a wide-format table whose rows also belong to different periods."""
    for column in time_columns:
        if len(set(table.columns[column])) > 1:
            demand_headers = format_names([table.header[index] for index in demand_columns], 3)
            raise InputError(
                f'{table.origin}: both the column "{table.header[column]}" and the columns {demand_headers} '
                "give periods; keep one form"
            )


def _is_row_counter(cells: Sequence[str]) -> bool:
    """Return whether `cells` are consecutive integers from 0 or 1."""
    values = list(map(parse_cell_text, cells))
    return any(values == [str(start + row) for row in range(len(values))] for start in (0, 1))


def _find_index_ids(table: Table) -> tuple[str, ...] | None:
    """Return the cells of an unnamed column that is first or counts the rows, if they are valid ids."""
    for column, (header, cells) in enumerate(zip(table.header, table.columns, strict=True)):
        if not header and (column == 0 or _is_row_counter(cells)):
            ids = tuple(map(parse_cell_text, cells))
            return ids if all(ids) and len(set(ids)) == len(ids) else None
    return None


def _expand_flows(flows: Flows, constraints: _Constraints) -> Flows:
    """Repeat each flow `count` times, and follow each copy with its reverse if it has `both_ways`."""
    ones = np.ones(len(flows), np.int64)
    counts = constraints.get("count", ones)
    direction_counts = ones + constraints.get("both_ways", 0)
    total_count = int(counts @ direction_counts)
    with prefix_errors(flows.origin):
        check_traffic_size(total_count, flows.gbps.shape[1])
    indices = []
    ids = []
    is_reversed = []
    for index, (count, direction_count) in enumerate(
        zip(counts.tolist(), direction_counts.tolist(), strict=True)
    ):
        for number in range(1, count + 1):
            copy_id = f"{flows.ids[index]}/{number}" if count > 1 else flows.ids[index]
            for is_reverse in (False, True)[:direction_count]:
                indices.append(index)
                ids.append(f"{copy_id}/back" if is_reverse else copy_id)
                is_reversed.append(is_reverse)
    note = f"counts and directions make {format_count(total_count, 'flow')} of {len(flows):,}"
    return replace(flows.copy_rows(indices, ids, is_reversed), notes=(*flows.notes, note))


def _pivot_periods(
    table: Table,
    column_by_field: dict[str, int],
    time_columns: list[int],
    row_gbps: FloatArray,
    constraints: _Constraints,
    notes: list[str],
) -> tuple[list[int], list[str], FloatArray]:
    """Convert a long-format table to wide format. A flow is identified by its id, or else by its endpoints.

    Args:
        table: The table.
        column_by_field: The column index of each field.
        time_columns: The columns that together name a row's period.
        row_gbps: The demand in each row.
        constraints: The constraints in each row, which must be the same in all rows of a flow.
        notes: A list to which notes are appended.

    Returns:
        The first row of each flow, the names of the periods, and the demands by flow and period.
    """
    pair_by_row, pair_first_rows = _group_rows(table, [column_by_field["source"], column_by_field["target"]])
    flow_by_row = pair_by_row
    flow_first_rows = pair_first_rows
    if "id" in column_by_field:
        flow_by_row, flow_first_rows = _group_rows(table, [column_by_field["id"]])
    period_by_row, period_first_rows = _group_rows(table, time_columns)
    flow_count = len(flow_first_rows)
    with prefix_errors(table.origin):
        # With one row per flow, flows of different periods would never compete for capacity.
        if flow_count == len(row_gbps) and len(period_first_rows) > 1:
            if flow_count > len(pair_first_rows):
                raise InputError(
                    "each row has an id of its own; repeat a flow's id in each period, or remove the ids"
                )
            raise explain_ambiguous_column(
                table.get_original_header(time_columns[0]),
                "would give each flow a demand in only one period",
                "give each flow a row for every period",
            )
        check_traffic_size(flow_count, len(period_first_rows))
    periods = [
        " ".join(parse_cell_text(table.columns[column][row]) for column in time_columns)
        for row in period_first_rows
    ]
    periods = periods or ["p0"]

    first_row_by_row = flow_first_rows[flow_by_row]
    differences = [values != values[first_row_by_row] for values in (pair_by_row, *constraints.values())]
    inconsistent_rows = np.flatnonzero(np.any(differences, axis=0))
    if inconsistent_rows.size:
        row = inconsistent_rows[0]
        raise InputError(
            f"{table.format_location(row)}: the flow has different endpoints or constraints than in row "
            f"{table.rows[first_row_by_row[row]]}; give each flow its own id"
        )
    flat_indices = flow_by_row * len(periods) + period_by_row  # into the array of demands
    repeated_indices = np.flatnonzero(np.bincount(flat_indices) > 1)
    if repeated_indices.size:
        row = np.flatnonzero(flat_indices == repeated_indices[0])[1]
        raise InputError(
            f'{table.format_location(row)}: the flow has a demand for period "{periods[period_by_row[row]]}" '
            "already; remove the row, or give each flow its own id"
        )

    gbps = np.zeros((flow_count, len(periods)))
    gbps.flat[flat_indices] = row_gbps
    if missing_count := gbps.size - len(flat_indices):
        notes.append(f"{format_count(missing_count, 'demand')} without a row read as zero")
    selected = [index for index, period in enumerate(periods) if not is_total(period) or len(periods) == 1]
    if len(selected) < len(periods):
        notes.append("skipped the rows of totals")
    order = [selected[index] for index in argsort_periods([periods[index] for index in selected])]
    return flow_first_rows.tolist(), [periods[index] for index in order], np.ascontiguousarray(gbps[:, order])


def _group_rows(table: Table, columns: list[int]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Group rows by their values in `columns`, numbering the groups in order of first occurrence.

    Returns:
        The group of each row, and the first row of each group.
    """
    _, group_by_row = table.factorise_column(columns[0])
    for values, codes in map(table.factorise_column, columns[1:]):
        keys = group_by_row * len(values) + codes
        _, first_rows, sorted_group_by_row = np.unique(keys, return_index=True, return_inverse=True)
        rank_by_sorted_group = np.argsort(np.argsort(first_rows))
        group_by_row = rank_by_sorted_group[sorted_group_by_row]
    starts_group = np.diff(np.maximum.accumulate(group_by_row), prepend=-1)
    return group_by_row, np.flatnonzero(starts_group)
