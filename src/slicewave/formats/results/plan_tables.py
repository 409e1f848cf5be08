"""The CSV tables of a plan, from which an engineer orders and configures equipment."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from slicewave.core.output_directory import add_to_result
from slicewave.formats.results import equipment_tables as equipment
from slicewave.formats.results import line_tables
from slicewave.formats.results.work_order import WORK_ORDER_FILE, WorkOrderRow, build_work_order_rows
from slicewave.formats.tables.csv_files import write_csv
from slicewave.grooming.analysis.single_failures import Cut
from slicewave.grooming.compliance import ComplianceRow
from slicewave.grooming.grid import Channel
from slicewave.grooming.plan import Lightpath, Route
from slicewave.grooming.result import Grooming
from slicewave.grooming.route_names import (
    describe_risk,
    get_route_source,
    list_oriented_paths,
    list_router_names,
    list_site_names,
)
from slicewave.network.physical_layer import SignalQuality
from slicewave.network.topology import Topology

Columns = dict[str, Iterable[object]]  # the cells of each column, by header
TableData = tuple[Sequence[str], Iterable[Sequence[object]]]  # the header and the rows
_Chains = Mapping[str, tuple[int, ...]]  # by flow id, indices into the plan's lightpaths

CUTS_FILE = "cuts.csv"
NODE_HEADER = ("node", "label", "action", "wavelength", "lightpath", "from", "in_link", "to", "out_link")


def list_table_files(result: Grooming) -> list[str]:
    """Return those of TABLE_FILES that `result` has."""
    absent_names = [name for name in _OPTIONAL_FILES if not _ROW_BUILDERS[name][1](result)]
    if result.work_order is None:
        absent_names.append(WORK_ORDER_FILE)
    return [name for name in TABLE_FILES if name not in absent_names]


def write_tables(result: Grooming, directory: Path) -> None:
    """Write each table of `result` into `directory`."""
    for file_name in list_table_files(result):
        header, rows = build_table(result, file_name)
        write_csv(directory / file_name, header, rows)


def write_cuts(cuts: Sequence[Cut], directory: Path) -> None:
    """Add cuts.csv, with a row for each of `cuts`, to the result that is saved in `directory`."""
    with add_to_result(directory, CUTS_FILE) as path:
        write_csv(path, Cut._fields, cuts)


def build_table(result: Grooming, file_name: str) -> TableData:
    """Return the header and the rows of the table of `result` that `file_name`, one of TABLE_FILES, holds."""
    if file_name in _COLUMN_BUILDERS:
        columns = _COLUMN_BUILDERS[file_name](result)
        return list(columns), zip(*columns.values(), strict=True)
    header, build_rows = _ROW_BUILDERS[file_name]
    return header, build_rows(result)


def build_node_rows(
    topology: Topology,
    lightpaths: Sequence[Lightpath],
    one_way: bool,
    lightpath_ids: Sequence[int] | None = None,
) -> list[tuple[Any, ...]]:
    """Return a row for each lightpath that a node adds, drops or bypasses, in each direction.

    Args:
        topology: The network.
        lightpaths: The lightpaths to list.
        one_way: Whether lightpaths are directed. A duplex one has rows for both directions.
        lightpath_ids: The value of the `lightpath` column for each. The default is its index.

    Returns:
        Rows with the columns of NODE_HEADER, sorted by node, action, wavelength and lightpath.
    """
    rows = []
    for index, lightpath in enumerate(lightpaths):
        lightpath_id = index if lightpath_ids is None else lightpath_ids[index]
        rows += _build_hop_rows(topology, lightpath, lightpath_id)
        if not one_way:
            rows += _build_hop_rows(topology, lightpath.reversed(), lightpath_id)
    return sorted(rows, key=lambda row: (topology.node_index[row[0]], row[2:5]))


def _build_hop_rows(topology: Topology, lightpath: Lightpath, lightpath_id: int) -> list[tuple[Any, ...]]:
    """Return a row of nodes.csv for each node of `lightpath`, in the direction of its path."""
    # The padding gives the first node an empty input side, and the last one an empty output side.
    nodes = ("", *lightpath.path, "")
    links = ("", *lightpath.links, "")
    rows = []
    for hop, node_id in enumerate(lightpath.path):
        if hop == 0:
            action = "add"
        elif hop == len(lightpath.links):
            action = "drop"
        else:
            action = "bypass"
        label = topology.nodes[topology.node_index[node_id]].label or ""
        input_side = (nodes[hop], links[hop])
        output_side = (nodes[hop + 2], links[hop + 1])
        rows.append((node_id, label, action, lightpath.wavelength, lightpath_id, *input_side, *output_side))
    return rows


def _build_plan_node_rows(result: Grooming) -> list[tuple[Any, ...]]:
    plan = result.plan
    topology = result.topology
    names = dict(zip(topology.node_index, topology.node_names, strict=True))
    rows = build_node_rows(topology, plan.lightpaths, result.rules.one_way, plan.lightpath_ids)
    neighbour_columns = NODE_HEADER.index("from"), NODE_HEADER.index("to")
    return [(*row, *(names.get(row[column], "") for column in neighbour_columns)) for row in rows]


def _build_lightpath_columns(result: Grooming) -> Columns:
    lightpaths = result.lightpaths
    all_metrics = result.measures.lightpaths
    peaks_gbps = result.load_gbps.max(axis=1).tolist()
    period_names = result.flows.period_names
    channels = result.channels or [None] * len(lightpaths)
    channel_columns: Columns = {
        name: [None if channel is None else getattr(channel, name) for channel in channels]
        for name in Channel._fields
    }
    return {
        "lightpath": result.plan.lightpath_ids,
        "source": [lightpath.path[0] for lightpath in lightpaths],
        "target": [lightpath.path[-1] for lightpath in lightpaths],
        "wavelength": [lightpath.wavelength for lightpath in lightpaths],
        "path": [" > ".join(lightpath.path) for lightpath in lightpaths],
        "links": [" > ".join(lightpath.links) for lightpath in lightpaths],
        "length_km": [metrics.length_km for metrics in all_metrics],
        "flows": _count_flows_per_lightpath(result.plan.chains, len(lightpaths)),
        "peak_gbps": peaks_gbps,
        "peak_period": [period_names[period] for period in result.load_gbps.argmax(axis=1)],
        "utilisation": [
            round(peak_gbps / metrics.gbps, 4)
            for peak_gbps, metrics in zip(peaks_gbps, all_metrics, strict=True)
        ],
        "mode": [lightpath.mode for lightpath in lightpaths],
        "gbps": [metrics.gbps for metrics in all_metrics],
        "slots": [metrics.slots for metrics in all_metrics],
        "change": _list_lightpath_changes(result),
        "backups": _count_flows_per_lightpath(result.plan.backup_chains, len(lightpaths)),
        "peak_gbps_under_a_cut": [metrics.needed_gbps for metrics in all_metrics],
        **channel_columns,
        "sites": [" > ".join(map(result.topology.get_node_name, lightpath.path)) for lightpath in lightpaths],
        **{
            name: [getattr(quality, name) for quality in result.signal_quality]
            for name in (SignalQuality._fields if result.rules.equipment else ())
        },
    }


def _list_lightpath_changes(result: Grooming) -> list[str]:
    """Return "added", "kept" or "retuned" (to another mode or other slots) for each lightpath."""
    changes = dict.fromkeys(result.retuned, "retuned")
    return [
        "added" if metrics.is_new else changes.get(lightpath_id, "kept")
        for lightpath_id, metrics in zip(result.plan.lightpath_ids, result.measures.lightpaths, strict=True)
    ]


def _count_flows_per_lightpath(chains: _Chains, lightpath_count: int) -> list[int]:
    counts = Counter(index for chain in chains.values() for index in chain)
    return [counts[index] for index in range(lightpath_count)]


def _build_route_columns(result: Grooming) -> Columns:
    flows = result.flows
    plan = result.plan
    has_lengths = result.topology.has_lengths
    # These metrics are None for a flow that has no such route.
    routes = [result.measures.routes.get(flow_id) for flow_id in flows.ids]
    backups = [result.measures.backups.get(flow_id) for flow_id in flows.ids]
    columns: Columns = {
        "flow": flows.ids,
        "source": flows.sources,
        "target": flows.targets,
        "peak_gbps": flows.gbps.max(axis=1).tolist(),
        "lightpaths": _format_lightpath_ids(result, plan.chains),
        "path": _format_paths(result, plan.chains),
        "latency_us": map(result.measures.latency_us.get, flows.ids),
        "blocked": map(plan.blocked.get, flows.ids),
        "length_km": [route.length if route and has_lengths else None for route in routes],
        "stretch": [round(route.stretch, 4) if route else None for route in routes],
        "over_detour_limit": ["yes" if route and route.is_detour else None for route in routes],
        "change": map(result.changes.get, flows.ids),
        "backup": _format_lightpath_ids(result, plan.backups),
        "backup_path": _format_paths(result, plan.backups, is_backup=True),
        "unprotected": map(plan.unprotected.get, flows.ids),
        "backup_length_km": [backup.length if backup and has_lengths else None for backup in backups],
        "backup_latency_us": [backup.latency_us if backup else None for backup in backups],
    }
    if plan.partial_backups:
        partial_chains = {}
        shared_risks = {}
        risk_names = {}
        for flow_id, backup in plan.partial_backups.items():
            partial_chains[flow_id] = backup.chain
            shared_risks[flow_id] = " | ".join(map(str, backup.shared_risks))
            risk_names[flow_id] = " | ".join(
                describe_risk(result.topology, risk) for risk in backup.shared_risks
            )
        columns["partial_backup"] = _format_lightpath_ids(result, partial_chains)
        columns["partial_backup_path"] = _format_paths(result, partial_chains, is_backup=True)
        columns["shared_risks"] = map(shared_risks.get, flows.ids)
        columns["shared_risk_names"] = map(risk_names.get, flows.ids)
    for prefix, chains in (("", plan.chains), ("backup_", plan.backup_chains)):
        for name, list_names in (("router_hops", list_router_names), ("sites", list_site_names)):
            columns[prefix + name] = [
                " > ".join(list_names(result.topology, route, source))
                for route, source in _iterate_routes(result, chains, is_backup=bool(prefix))
            ]
    return columns


def _format_lightpath_ids(result: Grooming, chains: _Chains) -> Iterator[str]:
    """Yield, for each flow, the ids of the lightpaths of its chain, as in "3 | 7"."""
    for flow_id in result.flows.ids:
        yield " | ".join(map(str, result.plan.get_ids(chains.get(flow_id, ()))))


def _format_paths(result: Grooming, chains: _Chains, is_backup: bool = False) -> Iterator[str]:
    """Yield, for each flow, the nodes of its lightpaths from source to target, as in "a > b | b > c"."""
    for route, source in _iterate_routes(result, chains, is_backup):
        yield " | ".join(map(" > ".join, list_oriented_paths(route, source)))


def _iterate_routes(result: Grooming, chains: _Chains, is_backup: bool) -> Iterator[tuple[Route, str]]:
    """Yield, for each flow, the lightpaths of its chain and the id of the node at which they start."""
    for flow, flow_id in enumerate(result.flows.ids):
        route = tuple(result.plan.lightpaths[index] for index in chains.get(flow_id, ()))
        yield route, get_route_source(result.problem, flow, is_backup) if route else ""


_COLUMN_BUILDERS = {"lightpaths.csv": _build_lightpath_columns, "routes.csv": _build_route_columns}
_ROW_BUILDERS: dict[str, tuple[Sequence[str], Callable[[Grooming], Sequence[tuple[Any, ...]]]]] = {
    "nodes.csv": ((*NODE_HEADER, "from_site", "to_site"), _build_plan_node_rows),
    "bill-of-materials.csv": (equipment.MaterialRow._fields, equipment.build_bill_of_materials),
    "bill-totals.csv": (equipment.TotalRow._fields, equipment.build_bill_totals),
    "line-equipment.csv": (line_tables.LineEquipmentRow._fields, line_tables.build_line_equipment),
    "regenerators.csv": (line_tables.RegeneratorRow._fields, line_tables.build_regenerators),
    "link-spectrum.csv": (equipment.LinkSpectrumRow._fields, equipment.build_link_spectrum),
    "router-adjacencies.csv": (equipment.RouterAdjacencyRow._fields, equipment.build_router_adjacencies),
    "compliance.csv": (ComplianceRow._fields, attrgetter("compliance")),
    WORK_ORDER_FILE: (WorkOrderRow._fields, build_work_order_rows),
}
_OPTIONAL_FILES = ("line-equipment.csv", "regenerators.csv")  # saved only if they have rows
TABLE_FILES = (*_COLUMN_BUILDERS, *_ROW_BUILDERS)
