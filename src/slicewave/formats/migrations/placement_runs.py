"""Placement runs of format 1, which keep the metrics that they were saved with.

Format 1 counts each resize as a slice, labels every proven rejection "impossible", does not mark drops in
outcomes.csv, and lets a backup share SRLGs with its working path. The runs of release 0.1.0 have no
prices, fewer metrics and no outcomes.csv.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from slicewave.core.text_format import format_count, format_names
from slicewave.formats.migrations.documents import is_format_1
from slicewave.formats.migrations.slice_decisions import declare_shared_srlgs
from slicewave.network.topology import Node, Topology, drop_empty_fields
from slicewave.placement.requests import Request, compute_revenue
from slicewave.placement.verification.verifier import Verifier
from slicewave.simulation.placement_result import OUTCOME_COLUMNS, Record
from slicewave.simulation.slice_audit import PlacementAudit
from slicewave.simulation.slice_metrics import Arrival, MetricsAccumulator

_FORMAT_1_OUTCOME_COLUMNS = OUTCOME_COLUMNS[: OUTCOME_COLUMNS.index("cause") + 1]

_FORMAT_2_METRICS = ("resize_requests", "resize_revenue")
_RELEASE_0_2_METRICS = ("resized", "moved", "revenue", "cost")


class _Format1Audit(PlacementAudit):
    """Verifies and measures a run by the rules of format 1. Its notes say where those differ."""

    def __init__(self, topology: Topology, warmup: int, max_moves: int, **options: Any) -> None:
        super().__init__(topology, warmup, max_moves, **options)
        self.verifier = Verifier(topology, max_moves, allow_shared_srlgs=True)
        self._accumulator = _Format1Accumulator(warmup)
        self._shared_srlgs: set[str] = set()
        self._unprotected_ids: dict[str, None] = {}

    def add_decision(self, request: Request, decision: Record) -> None:
        self._declare_shared_srlgs(decision)
        super().add_decision(request, decision)

    def add_event(self, event: Record) -> None:
        self._declare_shared_srlgs(event)
        super().add_event(event)

    def compute_results(self) -> dict[str, Any]:
        results = super().compute_results()
        notes = []
        if self._unprotected_ids:
            slice_count = format_count(len(self._unprotected_ids), "slice")
            notes.append(
                f"Not protected against SRLG {format_names(sorted(self._shared_srlgs))}: "
                f"{slice_count} ({format_names(self._unprotected_ids)}), whose backup "
                "shares it with the working path. Repeat the run for SRLG-disjoint backups."
            )
        if results["resize_requests"]:
            notes.append("This run is in format 1, whose metrics count each resize as a slice.")
        if any(label.endswith("(impossible)") for label in results["rejections"]):
            notes.append('This run is in format 1, where "impossible" means infeasible at that time.')
        return results | {"notes": tuple(notes)}

    def _declare_shared_srlgs(self, record: Record) -> None:
        for slice_id, srlgs in declare_shared_srlgs(record, self.verifier.checker).items():
            self._unprotected_ids[slice_id] = None
            self._shared_srlgs.update(srlgs)


class _Format1Accumulator(MetricsAccumulator):
    def _count_arrival(self, arrival: Arrival) -> None:
        request = arrival.request
        target = arrival.resize_target
        all_totals = self._get_totals(request)
        for totals in all_totals:
            totals.count_slice(arrival)
            totals.add_lifetime(arrival)
            if target is not None:
                totals.resize_requests += 1
        if arrival.cost is None and all_totals:
            verdict = "impossible" if arrival.decision.get("proven") else "not found"
            cause = arrival.decision.get("cause", "refused")
            self._rejections[cause if cause == "refused" else f"{cause} ({verdict})"] += 1
        if arrival.cost is not None and target is not None:
            self._end_early(target, request.arrival, is_still_offered=False)
            for totals in self._get_totals(target.request):
                totals.resized += 1
                totals.resize_revenue += arrival.revenue - compute_revenue(target.request)


def select_audit_class(summary: Mapping[str, Any]) -> type[PlacementAudit]:
    """Return the audit that applies the rules under which the run with this `summary` was saved."""
    return _Format1Audit if is_format_1(summary) else PlacementAudit


def migrate_topology(topology: Topology, summary: Mapping[str, Any]) -> Topology:
    """Return `topology` as the run with this `summary` read it."""
    if not _is_release_0_1(summary):
        return topology
    return replace(topology, nodes=tuple(map(_convert_prices_to_resources, topology.nodes)))


def migrate_summary(summary: Mapping[str, Any], metrics: Mapping[str, Any]) -> Record:
    """Return `summary` with the keys that its format lacks, taken from the recomputed `metrics`."""
    summary = {"transport": "links", **summary}
    if not is_format_1(summary):
        return summary
    if _is_release_0_1(summary):
        return {"max_moves": 0} | _add_metrics(summary, metrics, is_release_0_1=True)
    return _add_metrics(summary, metrics, is_release_0_1=False)


def has_signoff_table(summary: Mapping[str, Any]) -> bool:
    """Return whether the run has signoff.csv, as every run does whose `summary` has the key "transport"."""
    return "transport" in summary and not is_format_1(summary)


def convert_outcomes(
    summary: Mapping[str, Any], table: Iterable[Record]
) -> tuple[Sequence[str], Iterable[Iterable[Any]]] | None:
    """Return the header and the rows of outcomes.csv as the run's release saved them, or None if it did not.

    Args:
        summary: The content of summary.json, in any supported format version.
        table: The recomputed outcome of each request.
    """
    if not is_format_1(summary):
        return OUTCOME_COLUMNS, (row.values() for row in table)
    if _is_release_0_1(summary):
        return None
    return _FORMAT_1_OUTCOME_COLUMNS, _iterate_outcome_rows(table)


def _iterate_outcome_rows(table: Iterable[Record]) -> Iterator[list[Any]]:
    """Yield each row of `table` in the columns of format 1, which records the outcome on arrival."""
    for row in table:
        on_arrival = row | {"outcome": "accepted", "cause": None} if row["outcome"] == "dropped" else row
        yield [on_arrival[column] for column in _FORMAT_1_OUTCOME_COLUMNS]


def _is_release_0_1(summary: Mapping[str, Any]) -> bool:
    return is_format_1(summary) and "cost" not in summary and "files" not in summary


def _convert_prices_to_resources(node: Node) -> Node:
    """Release 0.1.0 has no prices, so it reads these two attributes as resources."""
    amounts = drop_empty_fields(price=node.price, active_cost=node.active_cost)
    return node._replace(resources={**node.resources, **amounts}, price=None, active_cost=None)


def _add_metrics(saved: Mapping[str, Any], metrics: Mapping[str, Any], is_release_0_1: bool) -> Record:
    """Return the `saved` metrics, and those of each service class, with the missing ones from `metrics`."""
    missing_names = list(_FORMAT_2_METRICS)
    if is_release_0_1:
        missing_names += _RELEASE_0_2_METRICS
        if not metrics["cost"]:  # release 0.1.0 divides by 1 instead of a cost of 0
            missing_names += [name for name in metrics if name.endswith("r2c")]
    completed = {**saved, **{name: metrics[name] for name in missing_names}}

    saved_classes = saved.get("classes")
    if isinstance(saved_classes, dict) and saved_classes.keys() == metrics.get("classes", {}).keys():
        completed["classes"] = dict(saved_classes)
        for name, class_metrics in saved_classes.items():
            if isinstance(class_metrics, dict):
                recomputed = metrics["classes"][name]
                completed["classes"][name] = _add_metrics(class_metrics, recomputed, is_release_0_1)
    return completed
