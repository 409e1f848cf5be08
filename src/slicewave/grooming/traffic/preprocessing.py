"""Preprocessing of traffic before it is split: joining days, scaling, mirroring and protecting."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from slicewave.core import input_limits
from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.text_format import format_count
from slicewave.grooming.flow_ids import MIRROR_SUFFIX, list_parent_ids
from slicewave.grooming.flows import Flows
from slicewave.grooming.model.demands import resolve_endpoints
from slicewave.grooming.problem import Problem, Splits
from slicewave.grooming.rules import Shaping
from slicewave.grooming.service_rules import NO_SERVICE_RULES, ServiceRules
from slicewave.grooming.traffic.circuits import join_circuit_directions
from slicewave.grooming.traffic.rule_merging import inherit_service_rules, merge_service_rules
from slicewave.grooming.traffic.splitting import split_flows
from slicewave.network.topology import Topology


class ExistingTraffic(NamedTuple):
    """What an existing plan records about its flows, besides their routes."""

    splits: Splits
    protected_ids: Collection[str]  # the protected flows, and those with a protected part
    service_rules: Mapping[str, ServiceRules] = {}  # by flow id; see `collect_service_rules`
    peaks: Mapping[str, int] = {}  # by flow id, in millionths of a Gbps; empty if the demands are unknown


def preprocess_flows(
    topology: Topology, days: Sequence[Flows], shaping: Shaping, existing: ExistingTraffic
) -> Flows:
    """Return `days` as one table of flows, with all of `shaping` applied except for splitting.

    Args:
        topology: The network whose nodes the flows name.
        days: Tables of flows. Each may be original traffic or the flows.csv of a saved plan.
        shaping: The scale, and whether to mirror and to protect every flow.
        existing: The existing plan's flows. A day inherits their protection and each of their service rules,
            unless it has a column for it.

    Raises:
        InputError: The days cannot be joined, or the scaled demands are too large.
    """
    if shaping.both_ways:
        days = [mirror_flows(day) for day in days]
    days = [_apply_protection(day, shaping.protect, existing.protected_ids) for day in days]
    days = [inherit_service_rules(day, existing.service_rules) for day in days]
    flows = join_days(topology, _align_parts(days, existing.splits))
    flows = join_circuit_directions(topology, flows)
    if shaping.scale != 1:  # rounded, so that 1.1 × 100 is exactly 110
        flows = replace(flows, gbps=(flows.gbps * shaping.scale).round(9))
    idle_count = int(np.count_nonzero(~flows.gbps.any(axis=1)))
    if idle_count:
        note = f"{format_count(idle_count, 'flow')} with no traffic in any period will still be given a route"
        flows = replace(flows, notes=(*flows.notes, note))
    return flows


def preprocess_replayed_flows(problem: Problem, days: Sequence[Flows]) -> Flows:
    """Return other traffic mirrored, split and joined like the flows of a problem, for a replay on its plan.

    Args:
        problem: The problem whose preprocessing to repeat.
        days: Tables of flows.

    Raises:
        InputError: The days cannot be joined.
    """
    if problem.shaping.both_ways:
        days = [mirror_flows(day) for day in days]
    return join_days(problem.topology, [split_flows(day, problem.splits) for day in days])


def mirror_flows(flows: Flows) -> Flows:
    """Return each flow followed by its reverse flow, unless `flows` already has that flow or its parts."""
    paired_rows = _find_paired_rows(flows)
    rows = []
    ids = []
    is_reversed = []
    for row, flow_id in enumerate(flows.ids):
        rows.append(row)
        ids.append(flow_id)
        is_reversed.append(False)
        if row not in paired_rows:
            rows.append(row)
            ids.append(flow_id + MIRROR_SUFFIX)
            is_reversed.append(True)
    notes = tuple(note for note in flows.notes if "--both-ways" not in note)
    return replace(flows.copy_rows(rows, ids, is_reversed), notes=notes)


def _find_paired_rows(flows: Flows) -> set[int]:
    """Return the rows of each "ID" and "ID/back" that are both present, unsplit or as parts."""
    rows_by_id = {flow_id: [row] for row, flow_id in enumerate(flows.ids)}
    listed_ids = frozenset(flows.ids)
    for row, flow_id in enumerate(flows.ids):
        for parent_id in list_parent_ids(flow_id):
            if parent_id in listed_ids:  # a flow is never listed together with its parts
                break
            rows_by_id.setdefault(parent_id, []).append(row)
    paired_rows: set[int] = set()
    for flow_id, rows in rows_by_id.items():
        if mirror_rows := rows_by_id.get(flow_id + MIRROR_SUFFIX):
            paired_rows.update(rows, mirror_rows)
    return paired_rows


def _apply_protection(flows: Flows, protects_all: bool, protected_ids: Collection[str]) -> Flows:
    """Protect all flows, or else those in `protected_ids` if the table has no `protected` column."""
    if not protects_all and (flows.protected is not None or not protected_ids):
        return flows
    protected = [protects_all or flow_id in protected_ids for flow_id in flows.ids]
    return replace(flows, protected=np.array(protected, np.bool_))


def _align_parts(days: Sequence[Flows], existing_splits: Splits) -> list[Flows]:
    """Apply an existing split on the days that list the flow unsplit, if another day lists its parts."""
    all_ids = {flow_id for day in days for flow_id in day.ids}
    listed_splits = {
        flow_id: parts for flow_id, parts in existing_splits.items() if not all_ids.isdisjoint(parts)
    }
    aligned_days = []
    for day in days:
        day_ids = frozenset(day.ids)
        splits = {flow_id: parts for flow_id, parts in listed_splits.items() if day_ids.isdisjoint(parts)}
        aligned_days.append(split_flows(day, splits))
    return aligned_days


class _FirstOccurrence(NamedTuple):
    """Where a flow id first appears among the days to join."""

    joined_row: int
    day: Flows
    day_row: int
    endpoints: tuple[int, int]


def join_days(topology: Topology, days: Sequence[Flows]) -> Flows:
    """Concatenate tables of flows as consecutive periods. A flow that a day lacks has zero demand on it.

    A flow gets the lowest latency bound that any day gives it, and every rule that any day gives it.

    Args:
        topology: The network whose nodes the flows name.
        days: The tables, whose flows are matched by id.

    Raises:
        InputError: An id has different endpoints or contradictory rules on two days, or the result would
            be too large.
    """
    if len(days) == 1:
        return days[0]
    occurrences = _find_first_occurrences(topology, days)
    flow_count = len(occurrences)
    period_count = sum(day.gbps.shape[1] for day in days)
    input_limits.require_within_limit(
        flow_count * period_count, input_limits.MAX_FLOW_PERIODS, "demands (flows × periods)"
    )
    gbps = np.zeros((flow_count, period_count))
    max_latency_us = np.full(flow_count, np.inf)
    protected = np.zeros(flow_count, np.bool_)
    service_rules = [NO_SERVICE_RULES] * flow_count
    period_names: list[str] = []
    for day, day_name in zip(days, _name_days(days), strict=True):
        rows = [occurrences[flow_id].joined_row for flow_id in day.ids]
        first_period = len(period_names)
        gbps[rows, first_period : first_period + day.gbps.shape[1]] = day.gbps
        if day.max_latency_us is not None:
            max_latency_us[rows] = np.minimum(max_latency_us[rows], day.max_latency_us)
        if day.protected is not None:
            protected[rows] |= day.protected
        for day_row, (row, rules) in enumerate(zip(rows, day.service_rules or (), strict=False)):
            with prefix_errors(day.get_location(day_row)):
                service_rules[row] = merge_service_rules(service_rules[row], rules)
        period_names += [f"{day_name} {period_name}" for period_name in day.period_names]
    return Flows(
        ids=tuple(occurrences),
        sources=tuple(first.day.sources[first.day_row] for first in occurrences.values()),
        targets=tuple(first.day.targets[first.day_row] for first in occurrences.values()),
        gbps=gbps,
        periods=tuple(period_names),
        max_latency_us=None if np.isposinf(max_latency_us).all() else max_latency_us,
        protected=protected if any(day.protected is not None for day in days) else None,
        service_rules=tuple(service_rules) if any(day.service_rules for day in days) else None,
        notes=tuple(dict.fromkeys(note for day in days for note in day.notes)),
    )


def _find_first_occurrences(topology: Topology, days: Sequence[Flows]) -> dict[str, _FirstOccurrence]:
    """Return the first occurrence of each flow id, and check that the later ones have the same endpoints."""
    occurrences: dict[str, _FirstOccurrence] = {}
    for day in days:
        sources, targets = resolve_endpoints(topology, day)
        for row, endpoints in enumerate(zip(sources.tolist(), targets.tolist(), strict=True)):
            flow_id = day.ids[row]
            first = occurrences.get(flow_id)
            if first is None:
                occurrences[flow_id] = _FirstOccurrence(len(occurrences), day, row, endpoints)
            elif first.endpoints != endpoints:
                raise InputError(
                    f'{day.get_location(row)}: flow "{flow_id}" has different endpoints in '
                    f"{first.day.get_location(first.day_row)}; flows are joined by id, so give it a unique id"
                )
    return occurrences


def _name_days(days: Sequence[Flows]) -> list[str]:
    """Return the stems of the days' files if they are distinct, and otherwise "day1", "day2" and so on."""
    stems = [Path(day.origin).stem for day in days]
    if all(stems) and len(set(stems)) == len(stems):
        return stems
    return [f"day{number}" for number in range(1, len(days) + 1)]
