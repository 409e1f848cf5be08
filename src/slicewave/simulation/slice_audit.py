"""The audit of a run: each decision and event is verified, and then entered in the metrics and tables."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from slicewave.core.errors import VerificationError
from slicewave.grooming.model.network import get_slot_counts
from slicewave.grooming.problem import Problem
from slicewave.network.topology import Topology
from slicewave.placement.requests import Request, compute_revenue
from slicewave.placement.verification.utilisation import compute_mean_utilisation
from slicewave.placement.verification.verifier import Verifier
from slicewave.quantities import UNIT, units_down
from slicewave.simulation.lightpath_verifier import LightpathVerifier
from slicewave.simulation.optical_snapshot import OpticalSnapshot
from slicewave.simulation.placement_result import OutcomeTable, Record
from slicewave.simulation.record_log import RecordLog
from slicewave.simulation.signoff_table import SignoffTable
from slicewave.simulation.slice_metrics import Arrival, MetricsAccumulator
from slicewave.simulation.slice_timeline import SliceTimeline


class PlacementAudit:
    """Verifies decisions and events in order, and keeps the metrics of all requests after the warm-up.

    Args:
        topology: The network.
        warmup: How many requests are left out of the metrics.
        max_moves: How many running slices one decision may migrate.
        keep_decisions: Whether the results have the decisions.
        keep_table: Whether they have the rows of outcomes.csv and signoff.csv.
        optical_problem: The optical layer, if lightpaths carry the slices. The flows that have a route in
            its existing plan are carried from the start.

    Attributes:
        timeline: Passes each placement to its consumers. It follows the run only with `keep_table`.
    """

    def __init__(
        self,
        topology: Topology,
        warmup: int,
        max_moves: int,
        *,
        keep_decisions: bool,
        keep_table: bool,
        optical_problem: Problem | None = None,
    ) -> None:
        self._optical = None if optical_problem is None else _OpticalAudit(optical_problem, max_moves)
        self.verifier = Verifier(topology, max_moves) if self._optical is None else self._optical.verifier
        self.timeline = SliceTimeline(topology)
        self._signoff = SignoffTable(topology, self.verifier.checker, protects_sites(optical_problem))
        self.timeline.consumers.append(self._signoff.add_intervals)
        self.arrival_count = 0
        self._accumulator = MetricsAccumulator(warmup)
        self._topology = topology
        self._keep_decisions = keep_decisions
        self._keep_table = keep_table
        self._decisions = RecordLog()
        self._table = OutcomeTable()
        self._events: list[Record] = []
        self._event_positions: list[int] = []
        self._pending_events: list[Record] = []  # the events since the latest arrival

    def add_decision(self, request: Request, decision: Record) -> None:
        """Verify and count the next arrival. Raises VerificationError if it or an event is invalid."""
        self._check_events()
        verifier = self.verifier
        if self.arrival_count == self._accumulator.warmup:
            verifier.measurement_start = units_down(request.arrival)
        cost = verifier.check_arrival(request, decision)
        slice_id = verifier.get_slice_id(request)
        arrival = Arrival(
            self.arrival_count,
            request,
            decision,
            slice_id,
            verifier.resize_target,
            compute_revenue(request),
            cost,
        )
        if self._optical is not None:
            self._accumulator.history.add_detail("lightpaths", self._optical.count_lightpaths())
            if "preempted" in decision:
                self._optical.count_lost_flows(decision)
            if cost is not None and self.arrival_count >= self._accumulator.warmup:
                self._optical.count_routes(decision)
        self._accumulator.add_arrival(arrival)
        for allocation, new_cost in verifier.displaced:
            if new_cost is not None:
                self._accumulator.count_move(allocation, new_cost, request.arrival)
        for allocation, new_cost in verifier.preempted:
            self._accumulator.count_preemption(allocation, new_cost, request.arrival)
            if new_cost is None:
                self._table.mark_preempted(allocation.request.id, request.arrival)
        self.arrival_count += 1
        if self._keep_decisions:
            self._decisions.append(decision)
        if self._keep_table:
            self._table.append(self._build_row(arrival))
            if cost is not None:
                self.timeline.add_arrival(arrival, self._accumulator.get_class(request))

    @staticmethod
    def is_due(event: Mapping[str, Any], request: Request) -> bool:
        """Return whether `event` precedes `request`. One without a time does, and then fails its check."""
        time = event.get("time")
        return not isinstance(time, int | float) or units_down(time) <= units_down(request.arrival)

    def add_event(self, event: Record) -> None:
        """Record a failure or a recovery. It is verified before the next decision, or with the results."""
        self._events.append(event)
        self._event_positions.append(self.arrival_count)
        self._pending_events.append(event)

    def compute_results(self) -> dict[str, Any]:
        """Check the remaining events, and return the PlacementRun fields that the decisions determine."""
        # Utilisation is averaged up to the last arrival, so compute it before applying later events.
        utilisation = compute_mean_utilisation(self._topology, self.verifier)
        optical_results = {} if self._optical is None else self._optical.measure_last_arrival()
        self._check_events()
        if self._optical is not None:
            optical_results |= self._optical.measure_totals(self._events)
        self.timeline.finish()
        self._signoff.sort_rows()
        return self._accumulator.compute_metrics() | {
            "max_moves": self.verifier.max_moves,
            "warmup": self._accumulator.warmup,
            "topology": self._topology,
            "decisions": self._decisions,
            "table": self._table,
            "signoff": self._signoff,
            "events": self._events,
            "event_positions": self._event_positions,
            "history": self._accumulator.history.columns(),
            **utilisation,
            **optical_results,
        }

    def _build_row(self, arrival: Arrival) -> Record:
        """Return the row of outcomes.csv as it is on arrival."""
        request = arrival.request
        decision = arrival.decision
        is_accepted = arrival.cost is not None
        return {
            "id": request.id,
            "arrival": request.arrival,
            "lifetime": request.lifetime,
            "class": self._accumulator.get_class(request),
            "revenue": arrival.revenue,
            "cost": arrival.cost,
            "latency_ms": self._compute_max_latency_ms(decision) if is_accepted else None,
            "outcome": "accepted" if is_accepted else "rejected",
            "cause": None if is_accepted else decision.get("cause", "refused"),
            "replaces": arrival.resize_target and arrival.resize_target.request.id,
            "dropped_at": None,
        }

    def _compute_max_latency_ms(self, decision: Record) -> float | None:
        latencies = map(self.verifier.checker.compute_latency, decision["paths"])
        latency_ms = max(latencies, default=0) / UNIT
        return round(latency_ms, 6) if latency_ms < math.inf else None

    def _check_events(self) -> None:
        for event in self._pending_events:
            try:
                self.verifier.advance_to(event["time"])
                changes = self.verifier.check_event(event)
                causes = {str(drop["id"]): drop["cause"] for drop in event.get("drop_reasons", ())}
            except (KeyError, TypeError, AttributeError) as error:
                raise VerificationError(f"an event is malformed ({error!r})") from None
            for allocation, new_cost in changes:
                if new_cost is None:
                    self._accumulator.count_drop(allocation, event["time"])
                    id = allocation.request.id
                    self._table.mark_dropped(id, event["time"], causes.get(str(id)))
                else:
                    self._accumulator.change_cost(allocation, new_cost, event["time"])
            if self._keep_table:
                self.timeline.add_event(event)
        self._pending_events.clear()


class _OpticalAudit:
    """The verifier of a run on lightpaths, and the metrics of its optical layer."""

    def __init__(self, problem: Problem, max_moves: int) -> None:
        self.verifier = LightpathVerifier(problem, max_moves)
        self.verifier.add_existing_flows()
        self._problem = problem
        self._lost_flow_count = 0  # by pre-emption
        self._route_count = 0
        self._route_lightpath_total = 0

    def count_lightpaths(self) -> int:
        return len(self.verifier.usage.route_counts)

    def count_lost_flows(self, decision: Record) -> None:
        """Count the plain flows that a verified `decision` pre-empts and does not restore."""
        if flow_changes := decision.get("flows"):
            self._lost_flow_count += len(flow_changes["preempted"]) - len(flow_changes["restored"])

    def count_routes(self, decision: Record) -> None:
        """Add the working routes of an accepted `decision` to the sums behind `mean_chain`."""
        for path in decision["paths"]:
            self._route_count += bool(path["lightpaths"])
            self._route_lightpath_total += len(path["lightpaths"])

    def measure_last_arrival(self) -> dict[str, Any]:
        """Return the fields of a `PlacementRun` that cover the time up to the last arrival."""
        occupied_slots = self.verifier.optical.compute_mean_occupied_slots().max(axis=1)  # by link
        slot_counts = np.array(get_slot_counts(self._problem.topology))
        utilisation = float(occupied_slots.sum() / max(slot_counts.sum(), 1))
        return {
            "mean_lightpaths": self.verifier.usage.compute_mean_lightpaths(),
            "spectrum_utilisation": utilisation,
            "bandwidth_utilisation": utilisation,
            "link_load": occupied_slots / slot_counts.clip(1),
            "optical_snapshot": OpticalSnapshot.from_verifier(self.verifier),
        }

    def measure_totals(self, events: list[Record]) -> dict[str, Any]:
        """Return the fields of a `PlacementRun` that also cover the verified `events` after it."""
        usage = self.verifier.usage
        dropped_count = sum(len(event["flows"]["dropped"]) for event in events if "flows" in event)
        return usage.get_peaks() | {
            "mean_chain": self._route_lightpath_total / self._route_count if self._route_count else None,
            "dropped_flows": dropped_count + self._lost_flow_count,
            "node_transceivers": dict(+usage.peak_transceivers),
            "optical_problem": self._problem,
        }


def protects_sites(optical_problem: Problem | None) -> bool:
    """Return whether the backups of a run with this `optical_problem` must survive the failure of a site."""
    return optical_problem is not None and optical_problem.rules.protect_against == "nodes"
