"""The report on a placement run."""

from collections.abc import Iterator

import numpy as np

from slicewave.core.text_format import format_count
from slicewave.report.chart import Chart
from slicewave.report.comparisons import build_count_chart
from slicewave.report.curves import build_history_chart
from slicewave.report.metrics import get_metric_label
from slicewave.report.network import NetworkMap
from slicewave.report.page import Page
from slicewave.report.placement_offline import build_upgrade_tables, list_bound_facts
from slicewave.report.placement_optics import build_optical_parts
from slicewave.report.runs import (
    add_run_details,
    build_event_tables,
    build_link_utilisation_table,
    list_event_marks,
)
from slicewave.report.series import average_in_blocks
from slicewave.report.signoff import build_signoff_tables
from slicewave.report.tables import Table, format_single_line, truncate_table
from slicewave.simulation.offline_result import OfflineRun
from slicewave.simulation.placement_result import PlacementRun

_MAX_RESOURCE_MAPS = 6
_MAX_REJECTION_ROWS = 2_000
_MAX_REASON_LENGTH = 300
_HEADLINE_METRICS = ("acceptance", "mean_r2c", "r2c", "lifetime_r2c", "revenue_share")
_CLASS_METRICS = ("acceptance", "mean_r2c", "r2c")
_HISTORY_METRICS = ("acceptance", "mean_r2c", "mean_lightpaths", "mean_rollouts")
# The definition of each term that can occur in the label of a rejection.
_REJECTION_TERMS = {
    "impossible": "“Impossible” is proven for the empty network, without failures.",
    "at that time": "“Infeasible at that time” is proven for the load and failures on its arrival.",
    "not found": "“Not found” means that this solver found no placement; another solver might.",
}


def build_placement_page(run: PlacementRun) -> Page:
    """Return the contents of the report on `run`."""
    network_map = NetworkMap(run.topology)
    warmup_ids = {str(decision["id"]) for decision in run.decisions[: run.warmup]}
    restored_counts = [len(event["moved"]) for event in run.events]
    parts: list[Table | Chart] = [
        *build_utilisation_charts(run, network_map),
        *(build_upgrade_tables(run) if isinstance(run, OfflineRun) else [_build_history_chart(run)]),
        *build_signoff_tables(run),
        *build_event_tables(run, "slice", {"Moved": restored_counts}, warmup_ids),
    ]
    if any("drop_reasons" in event for event in run.events):
        parts.append(_build_drop_table(run))
    if run.rejections:
        parts.append(_build_rejection_chart(run))
        if run.decisions:
            parts.append(_build_rejection_table(run))
    if run.classes:
        parts.append(_build_class_table(run))
    parts += build_optical_parts(run, network_map)
    parts.append(_build_node_utilisation_table(run))
    parts.append(build_link_utilisation_table(run, _get_link_resource(run).capitalize()))
    page = Page(
        title="Slices placed",
        subtitle="R2C is the revenue-to-cost ratio; its mean counts a rejection as 0.",
        parts=parts,
        headline=_build_headline(run),
        facts=_list_facts(run),
        map=network_map,
        settings=_list_optical_settings(run),
    )
    return add_run_details(page, run, "request")


def build_utilisation_charts(run: PlacementRun, network_map: NetworkMap) -> Iterator[Chart]:
    """Yield a map of the utilisation of cpu, and of each other node resource that any slice used."""
    used_resources = [name for name, load in run.resource_load.items() if name == "cpu" or load.any()]
    for number, resource in enumerate(used_resources[:_MAX_RESOURCE_MAPS], 1):
        resource_label = format_single_line(resource, 20)
        yield network_map.build_utilisation_chart(
            name="network" if number == 1 else f"network-{number}",
            title=f"Network utilisation: {resource_label}",
            colourbar_label=f"Mean utilisation of {resource_label} or {_get_link_resource(run)}",
            link_utilisation=run.link_load,
            node_utilisation=run.resource_load[resource],
            events=run.events,
        )


def _build_history_chart(run: PlacementRun) -> Chart:
    curves = {run.solver: average_in_blocks(run.history)}
    marks = list_event_marks(run)
    return build_history_chart("history", "Over time", curves, _HISTORY_METRICS, marks, warmup=run.warmup)


def _get_link_resource(run: PlacementRun) -> str:
    return "bandwidth" if run.transport == "links" else "spectrum"


def _list_optical_settings(run: PlacementRun) -> dict[str, object]:
    if run.optical_problem is None:
        return {}
    rules = {name: value for name, value in run.optical_problem.rules if name not in ("modes", "grid")}
    flow_solver = {"flow solver": run.flow_solver} if run.flow_solver else {}
    return {"transport": run.transport, **flow_solver, **rules}


def _build_headline(run: PlacementRun) -> list[tuple[str, str]]:
    headline = [("Requests", f"{run.requests:,}")]
    for metric in _HEADLINE_METRICS:
        value = getattr(run, metric)
        if value is not None:
            headline.append((get_metric_label(metric), f"{value:.3f}"))
    if run.transport == "lightpaths":
        headline.append(("Lightpaths", f"{run.lightpaths:,}"))
        headline.append(("Transceivers", f"{run.transceivers:,}"))
    return headline


def _list_facts(run: PlacementRun) -> list[tuple[str, str]]:
    facts = list_bound_facts(run) + [("Note", note) for note in run.notes]
    if run.resize_requests:
        resizes = f"{run.resized:,} of {format_count(run.resize_requests, 'resize request')}"
        facts.append(("Resized", f"{resizes}, which changed revenue by {run.resize_revenue:+,.2f}"))
    if run.moved:
        facts.append(("Migrations", f"{run.moved:,}, to admit other slices"))
    if run.transport == "lightpaths":
        facts.append(("Lightpaths", f"{run.lightpaths:,} at the peak, {run.mean_lightpaths:,.1f} on average"))
        facts.append(("Spectrum", f"{run.spectrum_utilisation:.1%} of all slots are occupied, on average"))
    if run.transceiver_cost is not None:
        facts.append(("Transceiver cost", f"{run.transceiver_cost:,.2f} at the peak, for new lightpaths"))
    if run.dropped_flows:
        facts.append(("Existing flows", f"{run.dropped_flows:,} were lost to failures or pre-emption"))
    return facts


def _build_rejection_chart(run: PlacementRun) -> Chart:
    labels = " ".join(run.rejections)
    notes = " ".join(run.notes)  # a run saved in an older format has notes that define the terms differently
    definitions = [text for term, text in _REJECTION_TERMS.items() if term in labels and term not in notes]
    note = " ".join(["Causes and proofs are the solver's, and are not verified here.", *definitions])
    return build_count_chart("rejections", "Reasons for rejection", run.rejections, "Rejected requests", note)


def _build_rejection_table(run: PlacementRun) -> Table:
    is_rejected = run.history["accepted"][run.warmup : len(run.decisions)] == 0
    indices = run.warmup + np.flatnonzero(is_rejected)
    decisions = [run.decisions[index] for index in indices[:_MAX_REJECTION_ROWS].tolist()]
    rows = [(str(decision["id"]), _format_reason(decision.get("reason"))) for decision in decisions]
    note = "A reason refers to the request's functions by their ids."
    if len(rows) < len(indices):
        note += f" These are the first {len(rows):,} of {len(indices):,}; decisions.jsonl has them all."
    return Table("Rejections", ("Request", "Reason"), rows, note, text_columns=2, folded_after=10)


def _build_drop_table(run: PlacementRun) -> Table:
    drops = (drop for event in run.events for drop in event.get("drop_reasons", ()))
    rows = [(str(drop["id"]), _format_reason(drop.get("reason"))) for drop in drops]
    note = "Why each dropped slice could not be restored, as the solver states it."
    table = Table("Reasons for drops", ("Slice", "Reason"), rows, note, text_columns=2, folded_after=10)
    return truncate_table(table, "events.jsonl has them all.")


def _format_reason(reason: object) -> str:
    return format_single_line(str(reason), _MAX_REASON_LENGTH)


def _build_class_table(run: PlacementRun) -> Table:
    rows = []
    for class_name, metrics in run.classes.items():
        ratios = [f"{metrics[name]:.3f}" for name in _CLASS_METRICS]
        rows.append((class_name, f"{metrics['requests']:,}", *ratios, f"{metrics['dropped']:,}"))
    header = ("Class", "Requests", *map(get_metric_label, _CLASS_METRICS), "Dropped")
    return truncate_table(Table("By class", header, rows))


def _build_node_utilisation_table(run: PlacementRun) -> Table:
    utilisation = np.column_stack(list(run.resource_load.values()))  # by node and resource
    rows = [
        (run.topology.node_names[node], *(f"{fraction:.1%}" for fraction in utilisation[node]))
        for node in np.argsort(-utilisation.max(axis=1), kind="stable").tolist()
    ]
    header = ("Node", *run.resource_load)
    note = "The mean over time, highest first."
    return truncate_table(Table("Node utilisation", header, rows, note, folded_after=8))
