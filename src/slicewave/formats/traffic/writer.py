"""The CSV format in which flows are saved. It has a column per period, and round-trips exactly."""

import math
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from slicewave.core.errors import InputError
from slicewave.formats.parsing.documents import Document, stage_output_file
from slicewave.formats.parsing.units import FloatArray
from slicewave.formats.tables.csv_files import TEXT_MARKER, write_csv
from slicewave.formats.tables.detection import build_header_predicate, find_tables
from slicewave.formats.traffic.demand_units import IMPLAUSIBLE_GBPS
from slicewave.formats.traffic.flow_table import FLOW_ALIASES, read_flow_table
from slicewave.formats.traffic.headers import is_unambiguous_period_series
from slicewave.formats.traffic.service_columns import SERVICE_FIELDS, format_service_columns
from slicewave.grooming.flows import Flows

_SAVED_FIELDS = ("id", "source", "target", "max_latency_us", *SERVICE_FIELDS)


def write_flows(flows: Flows, path: str | PathLike[str]) -> None:
    """Save flows as a CSV file that `read_flows` reads back unchanged, except for priorities.

    Args:
        flows: The flows. Unnamed periods are called p0, p1 and so on.
        path: The output file, which is replaced atomically.

    Raises:
        InputError: If `path` has the file extension of another format.
    """
    with stage_output_file("csv", path) as staged_path:
        write_flow_rows(flows, staged_path, {})


def write_flow_rows(
    flows: Flows, path: Path, time_columns: Mapping[str, FloatArray], append: bool = False
) -> None:
    """Write a CSV row for each flow.

    Args:
        flows: The flows.
        path: The output file.
        time_columns: The additional columns of a trace, by header.
        append: Whether to append to an existing file, without a header.
    """
    header = ["id", "source", "target", *time_columns]
    period_columns = range(len(header), len(header) + len(flows.period_names))
    header += flows.period_names
    columns = [
        flows.ids,
        flows.sources,
        flows.targets,
        *map(_replace_infinity_with_none, time_columns.values()),
        *flows.gbps.T.tolist(),
    ]
    if flows.max_latency_us is not None:
        header.append("max_latency_us")
        columns.append(_replace_infinity_with_none(flows.max_latency_us))
    # A trace is written in batches, which must all have the columns of the first.
    protected = flows.protected
    if time_columns and flows.service_rules and protected is None:
        protected = np.zeros(len(flows), np.bool_)
    service_columns = format_service_columns(protected, flows.service_rules, all_fields=bool(time_columns))
    header += service_columns
    columns += service_columns.values()
    literal_columns = period_columns if _needs_marked_periods(flows, is_trace=bool(time_columns)) else ()
    write_csv(path, header, zip(*columns, strict=True), literal_columns, append)


def _needs_marked_periods(flows: Flows, is_trace: bool) -> bool:
    """Return whether the period headers need TEXT_MARKER, which declares each as a period in Gbps.

    Without it, a period called "total" or "h00 (Mbps)" would be misread, and a very large demand rejected.
    """
    periods = flows.period_names
    if is_trace and periods == ("gbps",):
        return False
    return (
        not is_unambiguous_period_series(periods)
        or any(map(FLOW_ALIASES.has_field, periods))
        or flows.gbps.max(initial=0) >= IMPLAUSIBLE_GBPS
    )


def read_saved_flows(path: Path) -> Flows:
    """Read a file that `write_flows` of any release wrote. Every column that is not a field is a period.

    Raises:
        InputError: If the file is not such a table.
    """
    [tables] = find_tables(Document.read(path), build_header_predicate(FLOW_ALIASES, "source", "target"))
    if not tables:
        raise InputError(f"{path}: the file is not a table of saved flows; restore it or repeat the run")
    header = []
    for name in tables[0].header:
        is_field = FLOW_ALIASES.match_header(name).field in _SAVED_FIELDS
        header.append(name if is_field or name.startswith(TEXT_MARKER) else TEXT_MARKER + name)
    return read_flow_table(replace(tables[0], header=header), None, reads_priorities=True)


def _replace_infinity_with_none(values: FloatArray) -> list[float | None]:
    """Return `values` as cells. An empty cell means no latency bound, or an unlimited lifetime."""
    return [value if math.isfinite(value) else None for value in values.tolist()]
