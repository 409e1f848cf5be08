"""Topologies and traffic matrices from SNDlib files. `sndlib_parser` handles their two syntaxes."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from slicewave.core.errors import InputError, prefix_errors
from slicewave.formats.networks.builder import build_topology
from slicewave.formats.networks.fields import Notes, Record, parse_quantity
from slicewave.formats.networks.sndlib_parser import Instance, parse_native, parse_xml
from slicewave.formats.parsing.aliases import get_natural_sort_key
from slicewave.formats.parsing.documents import Document, ReadOptions
from slicewave.formats.parsing.units import (
    MAX_UNCONVERTED_VALUE,
    RATE_UNITS,
    parse_number,
    resolve_traffic_unit,
)
from slicewave.grooming.flows import Flows, check_traffic_size
from slicewave.network.topology import Topology
from slicewave.quantities import validate_quantity

DRAWING_NOTE = "the coordinates are not geographic, and give no lengths"

_NON_MATRIX_PREFIX = re.compile(r"(?i)\.|readme|licen[cs]e|copying")


class _DemandRow(NamedTuple):
    """A demand that occurs in at least one matrix."""

    row: int  # its index among the flows
    source: str
    target: str


def is_sndlib(document: Document) -> bool:
    """Return whether `document` is in one of SNDlib's formats."""
    if document.syntax == "xml":
        return any(document.xml.find(tag) is not None for tag in ("networkStructure", "demands"))
    return document.syntax == "sndlib"


def read_topology(document: Document) -> Topology:
    """Return the topology in an SNDlib `document`. Raises InputError if it has none, or it is invalid.

    A link's bandwidth is its pre-installed capacity. Modules that could be installed are ignored.
    """
    instance = _parse_instance(document)
    links = instance.get_section("link")
    nodes = instance.get_section("node")
    if instance.is_geographic:
        for node in nodes:
            node["longitude"] = node.pop("x")
            node["latitude"] = node.pop("y")
    unit = instance.meta.get("unit") or document.options.unit
    capacity_key = f"capacity ({unit})" if unit else "capacity"
    for link in links:
        capacity = link.pop("capacity")
        if parse_number(capacity) not in (0, None):
            link[capacity_key] = capacity
    notes = [DRAWING_NOTE] if any(node.get("x") for node in nodes) else []
    options = replace(document.options, columns=None)  # the format has no user-defined attribute names
    topology = build_topology(nodes, links, {}, str(document.path), options, notes=notes)
    if unit and topology.bandwidth_units:  # the format implies the unit, so requests are taken to be in Gbps
        return replace(topology, bandwidth_units={"Gbps": "capacity"})
    return topology


def read_embedded_flows(document: Document) -> Flows | None:
    """Return the demands in an SNDlib `document` as flows, or None if it has no demand section."""
    instance = _parse_instance(document)
    if "demand" not in instance.entries:
        return None
    return build_flows([instance], 1, str(document.path), document.options.unit)


def list_matrix_files(directory: Path) -> list[Path]:
    """Return the .xml and .txt files in `directory` in natural order, except hidden files and licences."""
    paths = sorted(directory.iterdir(), key=lambda path: get_natural_sort_key(path.name))
    return [
        path
        for path in paths
        if path.suffix.lower() in (".xml", ".txt") and not _NON_MATRIX_PREFIX.match(path.name)
    ]


def read_matrix_directory(directory: Path, options: ReadOptions) -> Flows:
    """Return the flows of a `directory` with one SNDlib file per period.

    Raises:
        InputError: It has no such files, or one of them is invalid.
    """
    paths = list_matrix_files(directory)
    if not paths:
        raise InputError(f"{directory}: it holds no SNDlib matrices (.xml or .txt); name a file of flows")
    matrices = (_parse_instance(Document.read(path, options)) for path in paths)
    return build_flows(matrices, len(paths), str(directory), options.unit)


def build_flows(
    matrices: Iterable[Instance], period_count: int, origin: str, default_unit: str | None
) -> Flows:
    """Return flows with one period per matrix, sorted by time stamp or else by file name.

    Args:
        matrices: The parsed files. A demand that a matrix omits is zero in that period.
        period_count: The number of `matrices`, which may be a generator.
        origin: The file or directory, for error messages.
        default_unit: The value of `--unit`, for files that state no unit.

    Raises:
        InputError: A demand or a unit is invalid, or the traffic exceeds an input limit.
    """
    demand_rows: dict[str, _DemandRow] = {}
    sparse_columns = []  # for each matrix, its rows and their demands in Gbps
    time_stamps = []
    file_stems = []
    notes = Notes()
    for matrix in matrices:
        value_by_row = _read_demand_values(matrix, demand_rows, notes)
        with prefix_errors(matrix.path):
            check_traffic_size(len(demand_rows), period_count)
            unit, unit_note = resolve_traffic_unit(matrix.meta.get("unit"), default_unit)
        values_gbps = RATE_UNITS.convert_array(np.fromiter(value_by_row.values(), float), unit)
        sparse_columns.append((np.fromiter(value_by_row, int), values_gbps))
        time_stamps.append(matrix.meta.get("time", ""))
        file_stems.append(matrix.path.stem)
        notes.add(unit_note)
        if matrix.has_path_limits:
            notes.add("the demands' admissible paths and hop limits are not used")

    has_distinct_times = all(time_stamps) and len(set(time_stamps)) == period_count
    names = time_stamps if has_distinct_times else file_stems
    matrix_order = sorted(range(period_count), key=lambda index: get_natural_sort_key(names[index]))
    gbps = np.zeros((len(demand_rows), period_count))
    for period, matrix_index in enumerate(matrix_order):
        rows, values_gbps = sparse_columns[matrix_index]
        gbps[rows, period] = values_gbps
    periods = tuple(names[index] for index in matrix_order)

    sources = tuple(demand.source for demand in demand_rows.values())
    targets = tuple(demand.target for demand in demand_rows.values())
    node_pairs = set(zip(sources, targets, strict=True))
    # Many instances list each node pair once and mean both directions, which the format cannot express.
    if node_pairs and node_pairs.isdisjoint(zip(targets, sources, strict=True)):
        notes.add(
            "no demand has a reverse, so each runs one way; if they are meant both ways, give --both-ways"
        )
    return Flows(tuple(demand_rows), sources, targets, gbps, periods, origin=origin, notes=notes.to_tuple())


def _read_demand_values(
    matrix: Instance, demand_rows: dict[str, _DemandRow], notes: Notes
) -> dict[int, float]:
    """Return the value of each demand of `matrix` by its row. New demands are added to `demand_rows`."""
    value_by_row: dict[int, float] = {}
    for demand in matrix.get_section("demand"):
        demand_id = demand["id"]
        source = demand["source"]
        target = demand["target"]
        try:
            if not (demand_id and source and target):
                raise InputError("a demand needs an id, a source and a target; add what is missing")
            if source == target:
                notes.add("dropped the demands from a node to itself", demand_id)
                continue
            if demand_id not in demand_rows:
                demand_rows[demand_id] = _DemandRow(len(demand_rows), source, target)
            row, first_source, first_target = demand_rows[demand_id]
            if row in value_by_row or (first_source, first_target) != (source, target):
                raise InputError(f'the id "{demand_id}" is used for two demands; give each a unique id')
            value_by_row[row] = _parse_demand_value(demand)
        except InputError as error:
            raise InputError(f"{demand.location}: {error}") from None
    return value_by_row


def _parse_demand_value(demand: Record) -> float:
    """Return the value of `demand` times its routing unit."""
    value = validate_quantity(parse_number(demand["value"]), "the demand", MAX_UNCONVERTED_VALUE)
    routing_unit = demand.get("routing_unit")
    if routing_unit in (None, "1"):
        return value
    return round(value * parse_quantity(routing_unit, "the routing unit"), 9)


def _parse_instance(document: Document) -> Instance:
    if not is_sndlib(document):
        raise InputError(f"{document.path}: this is not an SNDlib file; move it out of the directory")
    return parse_xml(document) if document.syntax == "xml" else parse_native(document)
