"""The optical layer in the report on a placement run."""

from slicewave.report.chart import Chart
from slicewave.report.network import NetworkMap
from slicewave.report.plan.charts import build_layer_chart, build_spectrum_charts
from slicewave.report.plan.tables import PlanTables
from slicewave.report.tables import Table, truncate_table
from slicewave.simulation.placement_result import PlacementRun
from slicewave.simulation.snapshot_evaluation import evaluate_snapshot

_SNAPSHOT_NOTE = "This is the state after the last arrival."


def build_optical_parts(run: PlacementRun, network_map: NetworkMap) -> list[Table | Chart]:
    """Return the transceivers of each site and the lightpaths after the last arrival; nothing on links."""
    if run.optical_problem is None or run.optical_snapshot is None or not run.lightpaths:
        return []
    parts: list[Table | Chart] = [_build_transceiver_table(run)]
    if run.optical_snapshot.lightpaths:
        result = evaluate_snapshot(run, run.optical_snapshot, run.optical_problem)
        tables = PlanTables(result)
        lightpath_table = tables.build_lightpath_table()
        flow_note = "Each direction of a virtual link counts as a flow."
        snapshot_parts: list[Table | Chart] = [
            build_layer_chart(result, network_map),
            lightpath_table._replace(note=f"{flow_note} {lightpath_table.note}"),
            *build_spectrum_charts(result, tables.link_utilisation),
        ]
        parts += [part._replace(note=f"{_SNAPSHOT_NOTE} {part.note}".strip()) for part in snapshot_parts]
    return parts


def _build_transceiver_table(run: PlacementRun) -> Table:
    topology = run.topology
    rows = []
    for node_id, peak_count in sorted(run.node_transceivers.items(), key=lambda item: -item[1]):
        limit = topology.nodes[topology.node_index[node_id]].transceivers
        limit_cells = ("", "") if limit is None else (f"{limit:,}", f"{limit - peak_count:,}")
        rows.append((topology.get_node_name(node_id), f"{peak_count:,}", *limit_cells))
    note = "The highest number of lightpaths that ended at each site at one time."
    table = Table("Transceivers", ("Site", "Peak", "Limit", "Spare at the peak"), rows, note, folded_after=8)
    return truncate_table(table.drop_empty_columns())
