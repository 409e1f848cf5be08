"""The parts that the reports on placement runs and on routing runs share."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from slicewave.core.text_format import format_count
from slicewave.network.adjacency import compute_link_endpoints
from slicewave.network.topology import Topology
from slicewave.report.page import Page
from slicewave.report.series import EventMark, format_event_label
from slicewave.report.tables import Table, truncate_table
from slicewave.simulation.placement_result import PlacementRun
from slicewave.simulation.routing_result import RoutingRun

Run = PlacementRun | RoutingRun

_MAX_FAILURES_IN_SUMMARY = 4


def add_run_details(page: Page, run: Run, noun: str) -> Page:
    """Return `page` with the network, solver, failures, warm-up and settings of `run`.

    `noun` is what arrives: "request" or "flow".
    """
    topology = run.topology
    facts = list(page.facts)
    failures = [format_event_label(event, topology) for event in run.events if event["action"] == "fail"]
    if failures:
        text = "; ".join(failures[:_MAX_FAILURES_IN_SUMMARY])
        if len(failures) > _MAX_FAILURES_IN_SUMMARY:
            text += f"; and {len(failures) - _MAX_FAILURES_IN_SUMMARY:,} more"
        facts.append(("Failures", text))
    facts += [(label.capitalize(), text) for label, text in run.list_preemption_rows()]
    if run.warmup:
        text = f"The metrics exclude the first {format_count(run.warmup, noun)}."
        if warmup_drop_count := sum(len(event["dropped"]) for event in run.events) - run.dropped:
            text += f" Failures dropped {warmup_drop_count:,} of them, which “Dropped” excludes too."
        facts.append(("Warm-up", text))
    headline = list(page.headline)
    if run.events:
        headline.append(("Dropped", f"{run.dropped:,}"))
    size = f"{format_count(len(topology.nodes), 'node')} and {format_count(len(topology.links), 'link')}"
    return page._replace(
        title=f"{page.title} on {topology.name or 'the network'}",
        subtitle=f"{run.solver} on {size}. Every decision was verified. {page.subtitle}",
        headline=headline,
        facts=facts,
        settings={
            "solver": run.solver,
            **run.settings,
            **page.settings,
            "seed": run.seed,
            "solver's CPU time": f"{run.solver_cpu_seconds:.3g} s",
        },
    )


def build_link_utilisation_table(run: Run, column_name: str) -> Table:
    """Return the links in descending order of mean utilisation, which is in the column `column_name`."""
    order = np.argsort(-run.link_load, kind="stable").tolist()
    rows = []
    for index in order:
        link_id = run.topology.links[index].id
        rows.append((run.topology.get_link_name(link_id), link_id, f"{run.link_load[index]:.1%}"))
    table = Table(
        "Link utilisation",
        ("Link", "Id", column_name),
        rows,
        note="The mean over time, highest first.",
        text_columns=2,
        folded_after=8,
        routes=[([index], ()) for index in order],
    )
    return truncate_table(table)


def list_event_marks(run: Run, omitted_arrivals: int = 0) -> list[EventMark]:
    """Return a mark for each event of `run`, on an axis that omits the first `omitted_arrivals`."""
    return [
        EventMark(position - omitted_arrivals, format_event_label(event, run.topology))
        for position, event in zip(run.event_positions, run.events, strict=True)
    ]


def build_event_tables(
    run: Run,
    noun: str,
    counts_by_column: Mapping[str, Sequence[int]],
    warmup_ids: Collection[str] = (),
    omitted_arrivals: int = 0,
) -> list[Table]:
    """Return the table of events and the table of dropped slices or flows, omitting any that is empty.

    Args:
        run: The run.
        noun: "slice" or "flow".
        counts_by_column: The columns on restoration. Each has a count for each event.
        warmup_ids: The ids that arrived in the warm-up, if they are known.
        omitted_arrivals: The number of initial arrivals that the column "Arrivals before" does not count.
    """
    link_endpoints = compute_link_endpoints(run.topology)
    event_rows = []
    routes = []
    drop_rows = []
    for index, (position, label) in enumerate(list_event_marks(run)):
        event = run.events[index]
        time = f"{event['time']:,.10g}"
        event_rows.append(
            (
                str(index + 1),
                f"{label}, in the warm-up" if position < run.warmup else label,
                time,
                f"{position - omitted_arrivals:,}" if position >= omitted_arrivals else "",
                *(f"{counts[index]:,}" for counts in counts_by_column.values()),
                f"{len(event['dropped']):,}",
            )
        )
        routes.append((_list_affected_links(event, run.topology, link_endpoints), ()))
        for id in map(str, event["dropped"]):
            drop_rows.append((id, label, "yes" if id in warmup_ids else "", time))
    note = f"This includes {noun}s that arrived in the warm-up." if run.warmup else ""
    event_header = ("Number", "Event", "Time", "Arrivals before", *counts_by_column, "Dropped")
    event_table = Table(
        "Failures and recoveries", event_header, event_rows, note, text_columns=2, routes=routes
    )
    drop_header = (noun.capitalize(), "Event", "From the warm-up", "Time")
    drop_table = Table(f"Dropped {noun}s", drop_header, drop_rows, note, text_columns=3, folded_after=10)
    tables = (event_table, drop_table.drop_empty_columns())
    return [truncate_table(table, "events.jsonl has them all.") for table in tables if table.rows]


def _list_affected_links(event: Mapping[str, Any], topology: Topology, endpoints: np.ndarray) -> list[int]:
    """Return the index of the event's link, or the indices of the links incident to its node."""
    if event.get("node") is None:
        return [topology.link_index[event["link"]]]
    return np.flatnonzero((endpoints == topology.node_index[event["node"]]).any(axis=1)).tolist()
