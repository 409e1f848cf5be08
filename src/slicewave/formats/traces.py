"""Reading and writing of traces: flow tables with an arrival time and a lifetime. CSV files are streamed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np

from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.garbage_collection import pause_garbage_collection
from slicewave.formats.fields.alias_tables import TRAFFIC_ALIASES, is_traffic_field
from slicewave.formats.fields.column_check import check_columns
from slicewave.formats.parsing.column_options import match_headers_early
from slicewave.formats.parsing.documents import (
    Columns,
    Document,
    Names,
    ReadOptions,
    explain_ambiguous_column,
    open_text,
)
from slicewave.formats.table_classification import FLOW_SHEET_NAMES
from slicewave.formats.tables.chunks import split_into_chunks
from slicewave.formats.tables.detection import (
    build_header_predicate,
    explain_missing_header,
    find_tables,
    read_table_chunks,
    select_table,
)
from slicewave.formats.tables.numbers import NumberParser
from slicewave.formats.tables.table import NumberNotation, Table
from slicewave.formats.tables.timestamps import TimestampParser, find_time_columns
from slicewave.formats.traffic.flow_table import FLOW_ALIASES, read_flow_table
from slicewave.formats.traffic.writer import write_flow_rows
from slicewave.grooming.dynamic.trace import Arrivals

_STREAMED_SUFFIXES = (".csv", ".tsv", ".txt", "")

_has_endpoint_columns = build_header_predicate(FLOW_ALIASES, "source", "target")


@dataclass(frozen=True)
class TraceFile:
    """An iterable that reads a trace file again on each iteration, and yields `Arrivals` for each chunk."""

    path: Path
    options: ReadOptions

    def __iter__(self) -> Iterator[Arrivals]:
        timestamp_parser = None
        row_count = 0
        for table in self._read_tables():
            if not table.rows:
                continue
            with pause_garbage_collection():
                timestamp_parser = timestamp_parser or TimestampParser(table)
                arrivals = _parse_arrivals(table, timestamp_parser, self.options.unit, row_count)
            row_count += len(table.rows)
            yield arrivals
        if row_count == 0:
            raise self._explain_no_flows()

    @property
    def _is_streamed(self) -> bool:
        return self.path.suffix.lower() in _STREAMED_SUFFIXES

    def _read_tables(self) -> Iterator[Table]:
        """Yield a table for each chunk of a streamed file, or else the file's one table of flows."""
        if self._is_streamed:
            yield from read_table_chunks(self._read_chunks(), _has_endpoint_columns)
            return
        with pause_garbage_collection():
            document = Document.read(self.path, self.options)
            _require_table_syntax(document)
            [tables] = find_tables(document, _has_endpoint_columns)
        if tables:
            tables_with_arrivals = [table for table in tables if "arrival" in find_time_columns(table)]
            table = select_table(tables_with_arrivals or tables, FLOW_SHEET_NAMES)
            yield replace(table, notation=NumberNotation())  # shared by the parsers of times and demands

    def _read_chunks(self) -> Iterator[Document]:
        with open_text(self.path, self.options) as file:
            for chunk in split_into_chunks(file, self.path, self.options):
                _require_table_syntax(chunk)
                yield chunk

    def _explain_no_flows(self) -> InputError:
        """Return the error for a file without flows, which names the missing headers if it lacks any."""
        remedy = 'give rows under a header such as "id,source,target,arrival,lifetime,gbps"'
        error = InputError(f'{self.path}: there are no flows with a "source" and a "target"; {remedy}')
        if self.path.is_fifo():  # it cannot be read again
            return error
        if self._is_streamed:
            document = next(self._read_chunks(), None)
        else:
            document = Document.read(self.path, self.options)
        if document is None or find_tables(document, _has_endpoint_columns)[0]:
            return error
        return explain_missing_header(document, TRAFFIC_ALIASES, ["source", "target"])


class TraceWriter:
    """Writes a trace to the CSV file `path`, one batch of arrivals at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._has_latency_bounds: bool | None = None  # None until the first batch is written

    def write_arrivals(self, arrivals: Arrivals) -> None:
        """Append a batch. The first batch determines the columns.

        Raises:
            InputError: If only some batches have latency bounds.
        """
        flows = arrivals.flows
        has_latency_bounds = flows.max_latency_us is not None
        is_first_batch = self._has_latency_bounds is None
        if is_first_batch:
            self._has_latency_bounds = has_latency_bounds
        elif has_latency_bounds != self._has_latency_bounds:
            raise InputError(
                f"{flows.get_location(0)}: give max_latency_us in every part of the trace, or in none"
            )
        if flows.gbps.shape[1] == 1:
            flows = replace(flows, periods=("gbps",))
        time_columns = {"arrival": arrivals.arrival, "lifetime": arrivals.lifetime}
        write_flow_rows(flows, self._path, time_columns, append=not is_first_batch)


@check_columns()
def read_trace(
    path: str | PathLike[str],
    *,
    unit: str | None = None,
    encoding: str | None = None,
    ignore: Names = (),
    columns: Columns = None,
) -> TraceFile:
    """Open a trace of dynamic traffic for lazy reading.

    Args:
        path: A CSV or xlsx file of flows, as for `read_flows`, with the additional columns `arrival` and
            either `lifetime` or `departure`. It may have `priority` and `preempt` too.
        unit: The unit of demands for which the file states none. The default is Gbps.
        encoding: The encoding of a text file. The default is UTF-8.
        ignore: The columns to skip.
        columns: The field that each header stands for, as in `{"t0": "arrival"}`.

    Returns:
        An iterable of `Arrivals`. Each iteration reads the file again, in constant memory for CSV.

    Raises:
        InputError: If an option is invalid. An invalid file raises it during iteration.
    """
    options = ReadOptions(unit, encoding, ignore, columns).restrict_columns(is_traffic_field)
    trace = TraceFile(Path(path), options)
    match_headers_early(trace.path, options.columns or (), islice(trace, 1))
    return trace


def _require_table_syntax(document: Document) -> None:
    if document.syntax not in ("csv", "xlsx"):
        raise InputError(f"{document.path}: this format holds no trace; give CSV or xlsx")


def _parse_arrivals(
    table: Table, timestamp_parser: TimestampParser, unit: str | None, row_offset: int
) -> Arrivals:
    """Parse one chunk of a trace. Without an id column, its rows are numbered from `row_offset`."""
    time_column_by_field = find_time_columns(table)
    flow_columns = [
        column for column in range(len(table.header)) if column not in time_column_by_field.values()
    ]
    with prefix_errors(table.origin):
        for column in flow_columns:
            if FLOW_ALIASES.match_header(table.header[column]).field == "period":
                raise explain_ambiguous_column(
                    table.get_original_header(column),
                    "is an additional time column, but a trace has one row per flow",
                    "merge it into the arrival column",
                )
    header = [table.header[column] for column in flow_columns]
    columns = [table.columns[column] for column in flow_columns]
    if not table.find_columns(FLOW_ALIASES, ["id"]):
        header.append("id")
        columns.append(list(map(str, range(row_offset, row_offset + len(table.rows)))))
    # This parser is created first, so that the times are evidence for the decimal mark of the demands.
    number_parser = NumberParser(table, time_column_by_field.values())
    flow_table = replace(table, header=header, columns=columns, notes=table.notes + timestamp_parser.notes)
    flows = read_flow_table(flow_table, unit, reads_priorities=True)
    arrival_times, lifetimes = timestamp_parser.parse_times(number_parser, time_column_by_field)
    row_by_flow = np.searchsorted(table.rows, flows.rows)  # a row with a count yields several flows
    return Arrivals(flows, arrival_times[row_by_flow], lifetimes[row_by_flow])
