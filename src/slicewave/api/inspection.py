"""Inspecting a file: its content, what reading it dropped or assumed, and what each job still needs."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from slicewave.core.errors import InputError
from slicewave.core.garbage_collection import pause_garbage_collection
from slicewave.core.text_format import format_count
from slicewave.formats.dispatch import MATRIX_DIRECTORY_FORMAT, TABLE_FORMAT, VIRNE_FORMAT, InputSource
from slicewave.formats.fields.column_check import check_columns
from slicewave.formats.networks import virne
from slicewave.formats.parsing.documents import Columns, Names, ReadOptions, ReverseLinks
from slicewave.formats.requests import RequestFile, is_request_file
from slicewave.grooming.flows import Flows
from slicewave.network.topology import Topology
from slicewave.placement.requests import Request


@dataclass(frozen=True)
class Inspection:
    """The result of `inspect`. A file may contain a topology, flows and requests at once.

    Attributes:
        source: The path or name that was inspected.
        format: The name of the detected format.
        topology: Its topology, or None.
        flows: Its flows, or None.
        trace: The metrics of its slice requests, which are not kept in memory, or None.
    """

    source: str
    format: str
    topology: Topology | None = None
    flows: Flows | None = None
    trace: dict[str, Any] | None = None

    @property
    def notes(self) -> list[str]:
        """What was dropped or assumed."""
        return [note for part in (self.topology, self.flows) if part is not None for note in part.notes]

    @property
    def missing(self) -> dict[str, list[str]]:
        """For each job, what the topology lacks and how to supply it."""
        return {} if self.topology is None else _list_missing_inputs(self.topology)

    def compute_metrics(self) -> dict[str, Any]:
        """Return the counts and value ranges of the file's content."""
        metrics: dict[str, Any] = {"format": self.format, "nodes": None, "links": None}
        if self.topology is not None:
            metrics |= _compute_topology_metrics(self.topology)
        if self.flows is not None:
            metrics |= _compute_flow_metrics(self.flows)
        return metrics | (self.trace or {})

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON document that `slicewave inspect --json` prints."""
        return {"source": self.source, **self.compute_metrics(), "notes": self.notes, "missing": self.missing}


@check_columns()
def inspect(
    path: str | PathLike[str],
    *,
    nodes: str | PathLike[str] | None = None,
    unit: str | None = None,
    encoding: str | None = None,
    ignore: Names = (),
    columns: Columns = None,
    reverse_links: ReverseLinks | None = None,
    link_status: Names = (),
) -> Inspection:
    """Read any supported input as the jobs would, and describe it.

    Args:
        path: A file or directory with a topology, flows or requests; or a network's name.
        nodes: A table of nodes, to go with a table of links.
        unit: The unit of demands in a file that does not state one.
        encoding: The text encoding; UTF-8 by default.
        ignore: The names of columns to leave unread.
        columns: The field that each column holds, by header.
        reverse_links: Whether A-B and B-A are one link ("merge") or two ("parallel").
        link_status: The values of the links' status column that mean in service.

    Returns:
        What the input contains, and what each job would still need.

    Raises:
        InputError: The input cannot be read.
    """
    file = Path(path)
    name = str(path)
    options = ReadOptions(unit, encoding, ignore, columns, reverse_links, link_status)
    if is_request_file(file, options):
        return Inspection(name, "JSON requests", trace=_compute_trace_metrics(RequestFile(file, options)))
    source = InputSource(file, options)
    if source.format == TABLE_FORMAT:
        return _inspect_tables(source, nodes)
    if source.format == MATRIX_DIRECTORY_FORMAT:
        return Inspection(name, source.format, flows=source.read_flows())
    if source.format == VIRNE_FORMAT:
        topology = source.read_topology(nodes) if virne.has_substrate(file) else None
        trace = _compute_trace_metrics(RequestFile(file, options)) if virne.find_request_files(file) else None
        return Inspection(name, source.format, topology, trace=trace)
    return Inspection(name, source.format, source.read_topology(nodes), source.read_bundled_flows())


@pause_garbage_collection()
def _inspect_tables(source: InputSource, nodes: str | PathLike[str] | None) -> Inspection:
    """Inspect a table file. A table that could list either links or flows is flows if a unit is given."""
    has_traffic_table = bool(source.table_file.traffic_tables)
    has_link_table = bool(source.table_file.link_tables)
    has_flows = (has_traffic_table and (has_link_table or nodes is None)) or bool(source.options.unit)
    has_links = not has_flows or (has_traffic_table and has_link_table) or nodes is not None
    topology = None
    flows = None
    format_names = []
    if has_links:
        topology = source.read_topology(nodes)
        format_names.append("table of links")
    if has_flows:
        flows = source.read_flows()
        format_names.append("table of flows")
    return Inspection(str(source.path), " and ".join(format_names), topology, flows)


def _compute_topology_metrics(topology: Topology) -> dict[str, Any]:
    nodes = topology.nodes
    links = topology.links
    resources = dict.fromkeys(name for node in nodes for name in node.resources)
    return {
        "nodes": len(nodes),
        "links": len(links),
        "parallel_links": len(links) - len({frozenset((link.source, link.target)) for link in links}),
        "components": _count_components(topology),
        "nodes_with_position": sum(node.position is not None for node in nodes),
        "shared_labels": _list_duplicate_labels(topology),
        "tags": list(dict.fromkeys(tag for node in nodes for tag in node.tags)),
        "resources": {
            name: _summarise_range(node.resources.get(name) for node in nodes) for name in resources
        },
        **{
            name: _summarise_range(getattr(link, name) for link in links)
            for name in ("bandwidth", "length_km", "latency_ms")
        },
        "wavelengths": topology.wavelengths,
        "own_wavelengths": _summarise_range(link.wavelengths for link in links),
        "reserved_slots": _summarise_range(len(link.reserved) or None for link in links),
        "risk_groups": list(dict.fromkeys(group for link in links for group in link.srlg)),
        "wavelength_gbps": topology.wavelength_gbps,
    }


def _list_duplicate_labels(topology: Topology) -> list[str]:
    label_counts = Counter(node.label for node in topology.nodes)
    return [label for label, count in label_counts.items() if label is not None and count > 1]


def _count_components(topology: Topology) -> int:
    import networkx as nx  # slow to import

    graph: nx.Graph[str] = nx.Graph((link.source, link.target) for link in topology.links)
    return nx.number_connected_components(graph) + len(topology.nodes) - len(graph)


def _summarise_range(values: Iterable[float | None]) -> dict[str, float] | None:
    known_values = [value for value in values if value is not None]
    if not known_values:
        return None
    return {"count": len(known_values), "least": min(known_values), "most": max(known_values)}


def _compute_flow_metrics(flows: Flows) -> dict[str, Any]:
    return {
        "flows": len(flows),
        "periods": flows.gbps.shape[1],
        "period_names": list(flows.periods),
        "protected_flows": None if flows.protected is None else int(flows.protected.sum()),
        "endpoints": len({*flows.sources, *flows.targets}),
        "largest_demand_gbps": float(flows.gbps.max(initial=0)),
        "busiest_period_gbps": float(flows.gbps.sum(axis=0).max()),
    }


def _compute_trace_metrics(requests: Iterable[Request]) -> dict[str, Any]:
    request_count = 0
    max_function_count = 0
    permanent_count = 0
    first_arrival = None
    last_arrival = None
    resources: dict[str, Any] = {}
    for request in requests:
        if last_arrival is None:
            first_arrival = request.arrival
        elif request.arrival < last_arrival:
            raise InputError(
                f"{request.location}: it arrives before the request above it; sort them by arrival"
            )
        last_arrival = request.arrival
        request_count += 1
        max_function_count = max(max_function_count, len(request.functions))
        if request.lifetime is None:
            permanent_count += 1
        for function in request.functions:
            resources.update(function.resources)
    return {
        "requests": request_count,
        "first_arrival": first_arrival,
        "last_arrival": last_arrival,
        "most_functions": max_function_count,
        "requests_without_lifetime": permanent_count,
        "requested_resources": list(resources),
    }


def _list_missing_inputs(topology: Topology) -> dict[str, list[str]]:
    missing: dict[str, list[str]] = {"place": [], "groom": [], "latency": []}

    def add_missing(purpose: str, count: int, noun: str, field: str, remedy: str) -> None:
        if count:
            missing[purpose].append(f"{format_count(count, noun)} without {field}; {remedy}")

    no_cpu_count = sum("cpu" not in node.resources for node in topology.nodes)
    no_bandwidth_count = sum(link.bandwidth is None for link in topology.links)
    no_length_count = sum(link.length_km is None and link.latency_ms is None for link in topology.links)
    add_missing("place", no_cpu_count, "node", "cpu", "give --cpu")
    add_missing("place", no_bandwidth_count, "link", "bandwidth", "give --bandwidth")
    add_missing("latency", no_length_count, "link", "a length", "give --length-km if latency matters")
    if topology.wavelengths is None and any(link.wavelengths is None for link in topology.links):
        missing["groom"].append("the number of wavelengths; give --wavelengths")
    if topology.wavelength_gbps is None:
        missing["groom"].append("the rate of a wavelength; give --wavelength-gbps")
    return missing
