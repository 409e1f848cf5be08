"""The report on a dynamic routing run."""

import math

import numpy as np

from slicewave.report.chart import Chart
from slicewave.report.comparisons import build_count_chart
from slicewave.report.curves import build_history_chart
from slicewave.report.metrics import get_metric_label
from slicewave.report.network import NetworkMap
from slicewave.report.page import Page
from slicewave.report.runs import (
    add_run_details,
    build_event_tables,
    build_link_utilisation_table,
    list_event_marks,
)
from slicewave.report.series import BlockSeries
from slicewave.report.tables import Table, format_percent, truncate_table
from slicewave.simulation.routing_result import RoutingRun

_MAX_BLOCK_COUNT = 50  # blocking is rare, so shorter blocks would show only noise
# The rows of the terminal summary that the page repeats, with their labels on the page.
_FACT_LABELS = {
    "offered load": "Offered load",
    "blocking": "Blocking probability",
    "bandwidth blocking": "Bandwidth blocking",
    "spectrum fragmentation": "Spectrum fragmentation",
    "admitted unprotected": "Admitted unprotected",
    "switched to a backup": "Switched to a backup",
    "on a detour": "On a detour",
    "moved to admit others": "Moved to admit others",
}
_CAUSE_DEFINITIONS = {
    "too large": "the demand exceeds the line rate of every mode",
    "cut off": "no path of working links connects the endpoints",
    "latency": "even the shortest path exceeds the latency bound",
    "reach": "even the shortest path exceeds the reach of every mode",
    "signal quality": "no route is left on which every lightpath has the GSNR that its mode needs",
    "service rules": "every path crosses something that the flow avoids, or a route of its disjoint group",
    "transceivers": "an endpoint has no free transceiver",
    "full links": "no path has enough free slots on each link",
    "no fit": "the links have free slots, but none that are aligned and within the limits, "
    "or the solver declined",
}


def build_routing_page(run: RoutingRun) -> Page:
    """Return the contents of the report on `run`."""
    network_map = NetworkMap(run.topology)
    utilisation_chart = network_map.build_utilisation_chart(
        name="network",
        title="Spectrum utilisation",
        colourbar_label="Mean utilisation of the busier fibre",
        link_utilisation=run.link_load,
        events=run.events,
    )
    parts: list[Table | Chart] = [utilisation_chart]
    if run.blocked:
        parts += [_build_blocking_history_chart(run), _build_cause_chart(run), _build_blocked_pair_table(run)]
    parts += build_event_tables(run, "flow", _count_changed_flows(run), omitted_arrivals=run.warmup)
    parts.append(build_link_utilisation_table(run, "Spectrum"))
    mode_names = ", ".join(mode.name for mode in run.rules.modes)
    page = Page(
        title="Flows routed",
        subtitle="The blocking probability is the fraction of flows that were blocked. Bandwidth blocking is "
        "the fraction of their Gbps.",
        parts=parts,
        headline=[
            ("Flows", f"{run.flows:,}"),
            ("Blocked", f"{run.blocked:,}"),
            (get_metric_label("blocking"), format_percent(run.blocking, 3)),
            (get_metric_label("bandwidth_blocking"), format_percent(run.bandwidth_blocking, 3)),
            (get_metric_label("utilisation"), format_percent(run.utilisation, 1)),
        ],
        facts=_list_facts(run),
        map=network_map,
        settings=dict(run.rules) | {"modes": mode_names or None, "max_moves": run.max_moves or None},
    )
    return add_run_details(page, run, "flow")


def _list_facts(run: RoutingRun) -> list[tuple[str, str]]:
    facts = [(_FACT_LABELS[name], text) for name, text in run.rows() if name in _FACT_LABELS]
    if run.mean_chain is not None:
        facts.append((get_metric_label("mean_chain"), f"{run.mean_chain:.2f}"))
    return facts + [("Input notes", note) for note in run.notes]


def _count_changed_flows(run: RoutingRun) -> dict[str, list[int]]:
    """Return the columns of the event table. A flow whose backup alone changed is not rerouted."""
    backup_only_counts = [
        len(event["moved"]) - rerouted_count
        for event, rerouted_count in zip(run.events, run.rerouted_counts, strict=True)
    ]
    columns = {"Rerouted": list(run.rerouted_counts)}
    if any(backup_only_counts):
        columns["Only backup changed"] = backup_only_counts
    return columns


def _build_blocking_history_chart(run: RoutingRun) -> Chart:
    window_count = len(run.history["flows"])
    block_starts = np.arange(0, window_count, math.ceil(window_count / _MAX_BLOCK_COUNT))
    sums = {name: np.add.reduceat(column, block_starts) for name, column in run.history.items()}
    means = {
        "blocking": sums["blocked"] / sums["flows"],
        "bandwidth_blocking": sums["blocked_gbps"] / np.where(sums["gbps"], sums["gbps"], 1),
    }
    curves = {run.solver: BlockSeries(int(sums["flows"][0]), run.flows, means)}
    title = "Over time, after the warm-up" if run.warmup else "Over time"
    marks = list_event_marks(run, omitted_arrivals=run.warmup)
    return build_history_chart("history", title, curves, list(means), marks, noun="flow")


def _build_cause_chart(run: RoutingRun) -> Chart:
    sentences = [
        f"“{cause.capitalize()}”: {_CAUSE_DEFINITIONS[cause]}."
        for cause in run.causes
        if cause in _CAUSE_DEFINITIONS
    ]
    if "causes" in run.unverified:
        sentences.append("These causes are as saved, and were not verified.")
    return build_count_chart("causes", "Blocking causes", run.causes, "Blocked flows", " ".join(sentences))


def _build_blocked_pair_table(run: RoutingRun) -> Table:
    rows = [
        (
            *map(run.topology.get_node_name, pair),
            f"{blocked_count:,}",
            f"{flow_count:,}",
            format_percent(blocking, 1),
            format_percent(blocked_count / run.blocked, 1),
        )
        for pair, (flow_count, blocked_count, blocking) in run.pair_blocking.items()
        if blocked_count
    ]
    header = ("From", "To", "Blocked", "Flows", "Blocking", "Of all blocked")
    note = (
        f"Pairs with blocked flows: {len(rows):,} of the {len(run.pair_blocking):,} that had traffic. "
        "The highest blocking probability is first."
    )
    return truncate_table(Table("Blocking by node pair", header, rows, note, text_columns=2, folded_after=10))
