"""Verifies a routing run and computes its metrics.

It orders departures and events by itself, so that it shares no logic with the simulator's event queue.
"""

import math
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from heapq import heappop, heappush
from itertools import islice
from typing import Any

import numpy as np

from slicewave.core.errors import VerificationError
from slicewave.core.text_format import format_count
from slicewave.grooming.dynamic.trace import NEVER
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.network import get_slot_counts
from slicewave.grooming.plan import Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.state import FlowMove
from slicewave.grooming.verification.flow_verifier import Verifier
from slicewave.grooming.verification.packed_loads import pack_demands
from slicewave.network.events import Event
from slicewave.quantities import UNIT, units_down
from slicewave.simulation.blocking_history import BlockingHistory
from slicewave.simulation.flow_decisions import EventOutcome, FlowDecisions, PreemptionOutcome
from slicewave.simulation.pair_blocking import compute_pair_blocking, count_flows_by_node_ids
from slicewave.simulation.result import require_arrivals
from slicewave.simulation.routing_result import RoutingMetrics
from slicewave.state.flow_protection import NO_PROTECTION, Protection

# A flow, its working route, its protection, and whether it arrived after the warm-up. A plain tuple is fast.
_CarriedFlow = tuple[Flow, Route, Protection, bool]
# An arriving flow, its route, its protection, its packed load, and the times of its arrival and departure.
_ArrivalRow = tuple[Flow, Route, Protection, int, int, int]
_END_OF_TIME = 2 * NEVER  # later than any departure


class RoutingAudit:
    """Follows the decisions and events of a run in order of time. Times are in integer units.

    Args:
        problem: The empty network and its rules.
        warmup: The number of initial flows that the metrics leave out.
        max_moves: How many running flows one decision may move.
    """

    def __init__(self, problem: Problem, warmup: int, max_moves: int = 0) -> None:
        self.max_moves = max_moves
        self.arrival_count = 0
        self.event_outcomes: list[EventOutcome] = []  # the verified events
        self.event_positions: list[int] = []  # per verified event, the number of earlier arrivals
        self._rerouted_counts: list[int] = []  # per verified event, the flows rerouted or switched over
        self._warmup = warmup
        self._topology = problem.topology
        self._verifier = Verifier(problem)
        self._carried: dict[str, _CarriedFlow] = {}
        self._departures: list[tuple[int, str]] = []  # a heap of (time, id)
        self._pending_events: deque[tuple[int, EventOutcome]] = deque()
        self._measurement_start = _END_OF_TIME  # the time of the first arrival after the warm-up
        self._current_time = 0  # the time of the latest arrival

        # The sums behind the metrics.
        self._history = BlockingHistory()
        self._blocked_by_cause = Counter[str]()
        self._blocked_by_pair = Counter[tuple[str, str]]()
        self._flows_by_pair = Counter[tuple[str, str]]()  # by the names in the trace
        self._dropped_count = 0
        self._has_preemption = False  # whether any flow has `preempt`
        self._preempted_count = 0
        self._lost_to_preemption_count = 0
        self._move_count = 0
        self._detour_count = 0
        self._unprotected_count = 0
        self._backup_switchover_count = 0
        self._route_lightpath_total = 0
        # These are in the trace's own unit of time.
        self._total_lifetime = 0.0
        self._first_arrival = math.inf
        self._last_arrival = 0.0

    def check_batch(self, decisions: FlowDecisions) -> None:
        """Verify the next batch, and add it to the metrics. Raises VerificationError if it is invalid."""
        self.add_events(decisions.events)
        arrivals = decisions.arrivals
        first_measured = max(self._warmup - self.arrival_count, 0)
        arrival_times, end_times = (times.tolist() for times in arrivals.compute_ticks())
        if first_measured < len(arrivals):
            self._measurement_start = min(self._measurement_start, arrival_times[first_measured])
        self._current_time = arrival_times[-1]
        protections = [NO_PROTECTION] * len(arrivals)
        for index, protection in decisions.protection.items():
            protections[index] = protection
        self._has_preemption |= any(rules.preempt for rules in arrivals.flows.service_rules or ())
        loads = pack_demands(arrivals.flows.gbps)
        columns = arrivals.flows, decisions.routes, protections, loads, arrival_times, end_times
        rows = zip(*columns, strict=True)
        checked_count = 0
        for index in sorted({*decisions.moves, *decisions.preemptions}):
            self._check_arrivals(islice(rows, index - checked_count))
            row = next(rows)
            self._advance_to_arrival(row)
            if index in decisions.moves:
                self._check_moves(row, decisions.moves[index])
            if index in decisions.preemptions:
                self._check_preemption(row, decisions.preemptions[index])
            else:
                self._check_arrivals([row])
            checked_count = index + 1
        self._check_arrivals(rows)
        self._measure_batch(decisions, first_measured)

    def add_events(self, outcomes: list[EventOutcome]) -> None:
        """Queue the outcomes of events. Each is checked when its time comes."""
        self._pending_events += [(units_down(outcome.event.time), outcome) for outcome in outcomes]

    def finish(self) -> dict[str, Any]:
        """Check the remaining events, and return the fields of a `RoutingRun` that are measured."""
        require_arrivals(self.arrival_count, self._warmup, "flows")
        self._depart_until(self._current_time)
        duration = self._current_time - self._measurement_start
        self._verifier.elapsed_time = duration
        occupied_slots = self._verifier.compute_mean_occupied_slots()  # by link and direction
        fragmentation = self._verifier.compute_mean_fragmentation()
        self._check_events_until(_END_OF_TIME)

        flow_count, blocked_count = self._history.get_totals()
        admitted_count = flow_count - blocked_count
        slot_counts = np.maximum(get_slot_counts(self._topology), 1)
        arrival_span = self._last_arrival - self._first_arrival
        has_offered_load = arrival_span != 0 and self._total_lifetime < math.inf
        flow_counts = count_flows_by_node_ids(self._flows_by_pair, self._verifier.topology_index.resolve_node)
        pair_blocking = compute_pair_blocking(flow_counts, self._blocked_by_pair)
        metrics = RoutingMetrics(
            flow_count,
            blocked_count,
            *self._history.compute_ratio_with_interval("blocked", "flows"),
            *self._history.compute_ratio_with_interval("blocked_gbps", "gbps"),
            offered_erlang=self._total_lifetime / arrival_span if has_offered_load else None,
            causes=dict(self._blocked_by_cause.most_common()),
            dropped=self._dropped_count,
            detours=self._detour_count,
            unprotected=self._unprotected_count,
            switched=self._backup_switchover_count,
            mean_chain=self._route_lightpath_total / admitted_count if admitted_count else None,
            utilisation=float(occupied_slots.sum() / max(2 * slot_counts.sum(), 1)),
            fragmentation=fragmentation,
            max_pair_blocking=max(pair.blocking for pair in pair_blocking.values()),
            duration=duration / UNIT,
            moved=self._move_count if self.max_moves else None,
            preempted=self._preempted_count if self._has_preemption else None,
            lost_to_preemption=self._lost_to_preemption_count if self._has_preemption else None,
        )
        return vars(metrics) | {
            "history": self._history.get_columns(),
            "link_load": occupied_slots.max(axis=1) / slot_counts,
            "blocked_pairs": dict(self._blocked_by_pair.most_common()),
            "pair_blocking": pair_blocking,
            "event_positions": self.event_positions,
            "rerouted_counts": self._rerouted_counts,
        }

    def _measure_batch(self, decisions: FlowDecisions, first_measured: int) -> None:
        """Add the flows from index `first_measured` on to the sums behind the metrics."""
        arrivals = decisions.arrivals
        flows = arrivals.flows
        resolve_node = self._verifier.topology_index.resolve_node
        is_blocked = np.zeros(len(arrivals), np.bool_)
        for index, cause in decisions.causes.items():
            is_blocked[index] = True
            if index >= first_measured:
                endpoints = resolve_node(flows.sources[index]), resolve_node(flows.targets[index])
                self._blocked_by_cause[cause] += 1
                self._blocked_by_pair[endpoints] += 1
        measured = slice(first_measured, None)
        self._flows_by_pair.update(zip(flows.sources[measured], flows.targets[measured], strict=True))
        self._route_lightpath_total += sum(map(len, decisions.routes[measured]))
        self._total_lifetime += float(arrivals.lifetime[measured].sum())
        self._first_arrival = float(arrivals.arrival[measured].min(initial=self._first_arrival))
        self._last_arrival = float(arrivals.arrival.max(initial=self._last_arrival))
        peak_gbps = flows.gbps[measured].max(axis=1)
        self._history.add_flows(arrivals.arrival[measured], peak_gbps, is_blocked[measured])

    def _check_arrivals(self, rows: Iterable[_ArrivalRow]) -> None:
        """Verify each admitted flow, after the departures and events before it. This is the hot loop."""
        verifier = self._verifier
        topology_index = verifier.topology_index
        departures = self._departures
        pending_events = self._pending_events
        start = self._measurement_start
        counts_detours = verifier.rules.max_stretch == "default"
        for flow, route, protection, load, time, end_time in rows:
            if pending_events and pending_events[0][0] <= time:
                self._check_events_until(time)
            if departures and departures[0][0] <= time:
                self._depart_until(time)
            if route:
                verifier.elapsed_time = time - start if time > start else 0
                is_measured = self.arrival_count >= self._warmup
                if protection is NO_PROTECTION and not flow.protected:
                    length = verifier.add(flow, route, (), False, load)
                else:
                    if protection.switched and not self._has_lost_primary_endpoint(flow):
                        raise VerificationError(f'flow "{flow.id}" cannot have switched before any failure')
                    length = self._add_flow(flow, route, protection)
                    if is_measured and protection.unprotected_reason:
                        self._unprotected_count += 1
                self._carried[flow.id] = flow, route, protection, is_measured
                heappush(departures, (end_time, flow.id))
                if counts_detours and is_measured:
                    source = topology_index.resolve_node(flow.source)
                    target = topology_index.resolve_node(flow.target)
                    if not topology_index.is_within_detour_limit(source, target, length):
                        self._detour_count += 1
            self.arrival_count += 1

    def _advance_to_arrival(self, row: _ArrivalRow) -> None:
        _, _, _, _, time, _ = row
        self._check_events_until(time)
        self._depart_until(time)
        self._verifier.elapsed_time = max(time - self._measurement_start, 0)

    def _check_moves(self, row: _ArrivalRow, moves: Sequence[FlowMove]) -> None:
        """Verify, in order, the make-before-break moves that precede an arrival."""
        flow, route, *_ = row
        if not route:
            raise VerificationError(f'flow "{flow.id}" moves other flows, but is blocked')
        if len(moves) > self.max_moves:
            move_count = format_count(len(moves), "move")
            raise VerificationError(
                f'flow "{flow.id}" has {move_count}, exceeding max_moves={self.max_moves}'
            )
        for move in moves:
            if move.flow_id not in self._carried:
                raise VerificationError(f'flow "{flow.id}" moves "{move.flow_id}", which is not running')
            moved_flow, _, protection, is_measured = self._carried[move.flow_id]
            if protection.switched:
                raise VerificationError(f'flow "{flow.id}" moves "{move.flow_id}", which runs on its backup')
            try:
                self._verifier.move(move.flow_id, move.route, protection.shared_risks)
            except VerificationError as error:
                raise VerificationError(f'flow "{flow.id}" moves "{move.flow_id}": {error}') from None
            self._carried[move.flow_id] = moved_flow, move.route, protection, is_measured
        if self.arrival_count >= self._warmup:
            self._move_count += len(moves)

    def _check_preemption(self, row: _ArrivalRow, outcome: PreemptionOutcome) -> None:
        """Verify an arrival that displaces flows of lower priority, and the new routes of those restored."""
        flow, route, *_ = row
        if not (route and flow.preempt):
            raise VerificationError(f'flow "{flow.id}" pre-empts, but is blocked or does not have "preempt"')
        displaced = {}
        for flow_id in (*outcome.routes, *outcome.dropped):
            if flow_id not in self._carried or self._carried[flow_id][0].priority >= flow.priority:
                raise VerificationError(
                    f'flow "{flow.id}" pre-empts "{flow_id}", which is not a carried flow of lower priority'
                )
            displaced[flow_id] = self._carried.pop(flow_id)
            self._verifier.release(flow_id)
        self._check_arrivals([row])
        for flow_id, (victim, _, _, is_measured) in displaced.items():
            self._preempted_count += is_measured
            if flow_id not in outcome.routes:
                self._lost_to_preemption_count += is_measured
                continue
            protection = outcome.protection.get(flow_id, NO_PROTECTION)
            if protection.switched and not self._has_lost_primary_endpoint(victim):
                raise VerificationError(f'flow "{flow_id}" cannot have switched to a new route')
            self._add_flow(victim, outcome.routes[flow_id], protection)
            self._carried[flow_id] = victim, outcome.routes[flow_id], protection, is_measured

    def _depart_until(self, time: int) -> None:
        departures = self._departures
        verifier = self._verifier
        start = self._measurement_start
        while departures and departures[0][0] <= time:
            end_time, flow_id = heappop(departures)
            if self._carried.pop(flow_id, None):  # otherwise a failure or a pre-emption has dropped it
                verifier.elapsed_time = end_time - start if end_time > start else 0
                verifier.release(flow_id)

    def _check_events_until(self, time: int) -> None:
        while self._pending_events and self._pending_events[0][0] <= time:
            event_time, outcome = self._pending_events.popleft()
            self._depart_until(event_time)
            self._verifier.elapsed_time = max(event_time - self._measurement_start, 0)
            self._check_event(outcome)
            self.event_outcomes.append(outcome)
            self.event_positions.append(self.arrival_count)

    def _check_event(self, outcome: EventOutcome) -> None:
        """Check that an event restores or drops each flow that it interrupts, and moves no other."""
        event = outcome.event
        verifier = self._verifier
        verifier.apply_event(event)
        interrupted_ids = {id for id, (_, route, _, _) in self._carried.items() if _is_cut(route, event)}
        listed_ids = [*outcome.routes, *outcome.dropped]
        if (
            len(set(listed_ids)) < len(listed_ids)
            or not interrupted_ids <= set(listed_ids) <= self._carried.keys()
            or not interrupted_ids.issuperset(outcome.dropped)
        ):
            raise VerificationError(
                f"the event at {event.time} does not move or drop just the flows that it hits"
            )
        self._rerouted_counts.append(len(interrupted_ids) - len(outcome.dropped))
        for flow_id in listed_ids:
            verifier.release(flow_id)
        for flow_id in outcome.routes:
            self._check_changed_flow(flow_id, outcome, is_interrupted=flow_id in interrupted_ids)
        for flow_id in outcome.dropped:
            *_, is_measured = self._carried.pop(flow_id)
            if is_measured:
                self._dropped_count += 1
        verifier.require_no_failed_elements()

    def _check_changed_flow(self, flow_id: str, outcome: EventOutcome, is_interrupted: bool) -> None:
        """Verify a flow's new routes. One that the event did not interrupt may change only its backup."""
        flow, old_route, old_protection, is_measured = self._carried[flow_id]
        route = outcome.routes[flow_id]
        protection = outcome.protection.get(flow_id, NO_PROTECTION)
        prefix = f"the event at {outcome.event.time}"
        if not is_interrupted:
            if not flow.protected or route != old_route or protection.switched != old_protection.switched:
                raise VerificationError(f'{prefix} moves flow "{flow_id}", which it does not interrupt')
        elif protection.switched and route == old_protection.backup:
            if is_measured:
                self._backup_switchover_count += 1
        elif protection.switched and not self._has_lost_primary_endpoint(flow):
            raise VerificationError(f'{prefix} switches flow "{flow_id}" to a route that is not its backup')
        self._add_flow(flow, route, protection)
        self._carried[flow_id] = flow, route, protection, is_measured

    def _has_lost_primary_endpoint(self, flow: Flow) -> bool:
        """Return whether a site has failed that the backup of the dual-homed `flow` replaces."""
        resolve_node = self._verifier.topology_index.resolve_node
        return any(
            backup_name is not None and resolve_node(name) in self._verifier.failed_nodes
            for name, backup_name in ((flow.source, flow.backup_source), (flow.target, flow.backup_target))
        )

    def _add_flow(self, flow: Flow, route: Route, protection: Protection) -> int:
        """Verify a flow with its protection, and return the length of its working route."""
        backup, shared_risks, unprotected_reason, switched = protection
        if not flow.protected and protection is not NO_PROTECTION:
            raise VerificationError(f'flow "{flow.id}" is not protected, so it can have no backup')
        if flow.protected and bool(backup and not shared_risks) == bool(unprotected_reason):
            raise VerificationError(
                f'flow "{flow.id}" is protected, so it must have a disjoint backup or a reason why not'
            )
        return self._verifier.add(flow, route, backup, switched, shared_risks=shared_risks)


def _is_cut(route: Route, event: Event) -> bool:
    crosses = any(event.node in lightpath.path or event.link in lightpath.links for lightpath in route)
    return crosses and event.action == "fail"
