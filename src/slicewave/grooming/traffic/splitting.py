"""Splitting large flows into parts, and retaining the parts that an existing plan has in service."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from slicewave.core import input_limits
from slicewave.core.errors import InputError
from slicewave.core.text_format import format_count
from slicewave.grooming.flow_ids import create_further_part_ids, create_part_ids
from slicewave.grooming.flows import Flows
from slicewave.grooming.problem import Problem, Splits
from slicewave.grooming.rules import Objective
from slicewave.grooming.service_rules import NO_SERVICE_RULES
from slicewave.grooming.traffic.growth import compute_retained_peaks
from slicewave.grooming.traffic.part_prices import PartPricer, PriceList
from slicewave.grooming.traffic.part_sizes import (
    SizingStrategy,
    choose_cheapest_mix,
    choose_cheapest_size,
    choose_refined_mix,
    choose_size_up_to,
)
from slicewave.quantities import UNIT, array_units_up

# Among this many flows, a remainder usually shares a lightpath, so finer parts cost 1 to 4% less than the mix
# that is cheapest for a flow alone. Among fewer, finer parts would mostly take the same route for no gain.
_MIN_FLOWS_TO_SHARE_REMAINDERS = 20


class _LargeFlow(NamedTuple):
    """A flow that may be split. Sizes are in millionths of a Gbps."""

    id: str
    price_list: PriceList
    is_dedicated: bool  # by its own rule or by that of the network
    retained_parts: dict[str, int]  # id in the existing plan -> weight
    uncovered_demand: int  # the part of its peak that needs new parts


_PartCounts = list[Counter[int]]  # large flow -> size -> its number of new parts


class FlowSplitter:
    """Builds the problems that result from splitting the flows of one problem in different ways.

    A flow is split only if its peak exceeds the capacity of the mode with the lowest price per Gbps on its
    path. A flow in service retains its parts, and gets new ones only for growth beyond their capacity. Under
    a limit on reroutes, a smaller flow gets a new part too, for growth that its route has no capacity for.
    """

    def __init__(
        self,
        problem: Problem,
        existing_splits: Splits | None = None,
        objective: Objective | None = None,
        existing_peaks: Mapping[str, int] | None = None,
    ) -> None:
        """Price the parts of each large flow.

        Args:
            problem: The problem before splitting. If `problem.shaping.split` is false, no flow is split.
            existing_splits: How the flows of `problem.existing` were split.
            objective: The objective by which parts are priced; by default, that of the problem's rules.
            existing_peaks: The peak of each flow of `problem.existing`, in millionths of a Gbps.

        Raises:
            InputError: The headroom leaves no mode any capacity.
        """
        self._problem = problem
        self._existing_splits = existing_splits or {}
        self._existing_peaks = existing_peaks or {}
        self._flow_ids = frozenset(problem.flows.ids)
        self._backup_chains = problem.existing.backup_chains
        self._pricer = PartPricer(problem, objective or problem.rules.default_objective)
        self._large_flows = list(self._find_large_flows()) if problem.shaping.split else []
        self._default_counts = self._count_parts(choose_cheapest_mix)
        if len(problem) >= _MIN_FLOWS_TO_SHARE_REMAINDERS:
            # Each part of a dedicated flow has its own lightpaths, so finer parts would only need more.
            self._default_counts = [
                counts if flow.is_dedicated else choose_refined_mix(flow.price_list, flow.uncovered_demand)
                for flow, counts in zip(self._large_flows, self._default_counts, strict=True)
            ]

    def build_problem(self) -> Problem:
        """Return the default problem, whose parts can form the mix that is cheapest for each flow alone."""
        return self._build_problem(self._default_counts)

    def generate_alternatives(self, max_flow_count: int) -> Iterator[Problem]:
        """Yield the problems with other part sizes, which can cost less where flows share lightpaths.

        Each differs from `build_problem` and has at most `max_flow_count` flows. Those with larger parts
        come first.
        """
        strategies: list[SizingStrategy] = [partial(choose_size_up_to, size) for size in self._pricer.sizes]
        strategies.reverse()
        strategies += [choose_cheapest_size, choose_refined_mix]
        seen_splits = [self._name_parts(self._default_counts)]
        for strategy in strategies:
            part_counts = self._count_parts(strategy)
            if self._count_flows(part_counts) > max_flow_count:
                continue
            splits = self._name_parts(part_counts)
            if splits not in seen_splits:
                seen_splits.append(splits)
                yield self._build_problem(part_counts)

    def _find_large_flows(self) -> Iterator[_LargeFlow]:
        if not self._pricer.sizes:
            raise InputError(
                f"headroom={self._problem.rules.headroom:.10g} leaves a wavelength no capacity; lower it"
            )
        peaks = self._problem.demands.peak.tolist()
        for index, (flow_id, peak) in enumerate(zip(self._problem.flows.ids, peaks, strict=True)):
            if peak <= self._pricer.sizes[0] and flow_id not in self._existing_splits:
                continue
            price_list = self._pricer.get_price_list(index)
            existing_parts = self._get_parts_in_service(flow_id)
            is_small = peak <= price_list.get_cheapest_sizes()[0]
            if is_small and existing_parts.keys() <= {flow_id}:
                continue
            is_dedicated = self._problem.rules.dedicated or bool(self._problem.demands.is_dedicated[index])
            yield self._fill_retained_parts(
                _LargeFlow(flow_id, price_list, is_dedicated, existing_parts, peak)
            )

    def _get_parts_in_service(self, flow_id: str) -> dict[str, int]:
        """Return the flow's existing parts with weights, if any has a route. An unsplit flow is one part."""
        parts = dict(self._existing_splits.get(flow_id, {}))
        if not parts or not self._flow_ids.isdisjoint(parts):
            parts = {flow_id: 1}
        return parts if any(part_id in self._problem.existing.chains for part_id in parts) else {}

    def _fill_retained_parts(self, flow: _LargeFlow) -> _LargeFlow:
        """Distribute the demand over the retained parts, each up to the capacity of its route and backup."""
        if not flow.retained_parts:
            return flow
        peak = flow.uncovered_demand
        total_weight = sum(flow.retained_parts.values())
        capacities = {
            part_id: self._get_route_capacity(part_id, flow.price_list.max_size)
            for part_id in flow.retained_parts
        }
        if all(
            weight * peak <= capacities[part_id] * total_weight
            for part_id, weight in flow.retained_parts.items()
        ):
            return flow._replace(uncovered_demand=0)
        sizes = {
            part_id: min(capacities[part_id], max(weight * peak // total_weight, 1))
            for part_id, weight in flow.retained_parts.items()
        }
        uncovered_demand = max(peak - sum(sizes.values()), 0)
        for part_id, capacity in capacities.items():
            growth = min(capacity - sizes[part_id], uncovered_demand)
            sizes[part_id] += growth
            uncovered_demand -= growth
        return flow._replace(retained_parts=sizes, uncovered_demand=uncovered_demand)

    def _get_route_capacity(self, part_id: str, max_size: int) -> int:
        """Return the lowest capacity on the existing route and backup of a part, and at most `max_size`."""
        existing = self._problem.existing
        mode_names = [mode.name for mode in self._problem.rules.modes]
        mode_capacities = self._problem.network.mode_table.modes["capacity"]
        capacity = max_size
        for lightpath in (*existing.chains.get(part_id, ()), *self._backup_chains.get(part_id, ())):
            mode_name = existing.lightpaths[lightpath].mode
            mode = 0 if mode_name is None else mode_names.index(mode_name)
            capacity = min(capacity, int(mode_capacities[mode]))
        return max(capacity, 1)

    def _count_parts(self, strategy: SizingStrategy) -> _PartCounts:
        return [strategy(flow.price_list, flow.uncovered_demand) for flow in self._large_flows]

    def _count_flows(self, part_counts: _PartCounts) -> int:
        retained_count = sum(len(flow.retained_parts) for flow in self._large_flows)
        new_count = sum(counts.total() for counts in part_counts)
        return len(self._problem) - len(self._large_flows) + retained_count + new_count

    def _name_parts(self, part_counts: _PartCounts) -> dict[str, dict[str, int]]:
        """Return the id and weight of each part of each large flow that has more than one."""
        used_ids = set(self._flow_ids).union(*(flow.retained_parts for flow in self._large_flows))
        splits = {}
        for flow, counts in zip(self._large_flows, part_counts, strict=True):
            weights = sorted(counts.elements(), reverse=True)
            if weights:
                weights[-1] -= sum(weights) - flow.uncovered_demand  # the smallest part takes the remainder
            if flow.retained_parts.keys() <= {flow.id}:  # it is new, or in service as a single part
                weights = [*flow.retained_parts.values(), *weights]
                if len(weights) == 1:
                    continue
                part_ids = create_part_ids(flow.id, len(weights), used_ids)
                parts = dict(zip(part_ids, weights, strict=True))
            else:
                part_ids = create_further_part_ids(flow.id, len(flow.retained_parts), len(weights), used_ids)
                parts = flow.retained_parts | dict(zip(part_ids, weights, strict=True))
            used_ids.update(parts)
            splits[flow.id] = parts
        return splits

    def _build_problem(self, part_counts: _PartCounts) -> Problem:
        problem = self._problem
        flow_count = self._count_flows(part_counts)
        remedy = "check the unit of the demands (--unit)"
        input_limits.require_within_limit(flow_count, input_limits.MAX_FLOWS, "flows after splitting", remedy)
        demand_count = flow_count * problem.periods
        input_limits.require_within_limit(
            demand_count, input_limits.MAX_FLOW_PERIODS, "demands after splitting", remedy
        )
        splits = self._name_parts(part_counts)
        if not (splits or problem.existing.chains):
            return problem
        notes = list(self._describe_splits(splits))
        problem = self._apply_splits(splits, notes)
        new_ids = self._find_renamed_flows(splits)
        earlier_peaks = {
            new_ids.get(flow_id, flow_id): peak for flow_id, peak in self._existing_peaks.items()
        }
        retained_peaks = compute_retained_peaks(problem, earlier_peaks)
        if not retained_peaks:
            return problem
        notes.append(
            f"split the growth of {format_count(len(retained_peaks), 'flow')} into new parts, so that the "
            "traffic in service keeps its routes under --max-reroutes"
        )
        return self._apply_splits(self._split_off_growth(problem, splits, retained_peaks), notes)

    def _split_off_growth(
        self, problem: Problem, splits: Splits, retained_peaks: Mapping[str, int]
    ) -> Splits:
        """Return `splits`, which gave `problem`, with a further part for each of `retained_peaks`."""
        peaks = dict(zip(problem.flows.ids, problem.demands.peak.tolist(), strict=True))
        used_ids = {*self._flow_ids, *peaks}
        further_splits = dict(splits)
        for flow_id in self._problem.flows.ids:
            part_ids = list(splits.get(flow_id, [flow_id]))
            growths = [
                peaks[part_id] - retained_peaks[part_id] for part_id in part_ids if part_id in retained_peaks
            ]
            if not growths:
                continue
            weights = [retained_peaks.get(part_id, max(peaks[part_id], 1)) for part_id in part_ids]
            if flow_id in splits:
                part_ids += create_further_part_ids(flow_id, len(part_ids), len(growths), used_ids)
            else:
                part_ids = create_part_ids(flow_id, 2, used_ids)
            used_ids.update(part_ids)
            further_splits[flow_id] = dict(zip(part_ids, weights + growths, strict=True))
        return further_splits

    def _apply_splits(self, splits: Splits, notes: list[str]) -> Problem:
        problem = self._problem
        flows = split_flows(problem.flows, splits)
        flows = replace(flows, notes=(*flows.notes, *notes))
        if new_ids := self._find_renamed_flows(splits):
            problem = problem.rename_existing_flows(new_ids)
        all_splits = {**splits, **self._inherit_splits(flows, splits)}
        return replace(problem, flows=flows, splits=all_splits)

    def _describe_splits(self, splits: Splits) -> Iterator[str]:
        """Yield one note for each reason for which flows were split."""
        peaks = dict(zip(self._problem.flows.ids, self._problem.demands.peak.tolist(), strict=True))
        part_counts: dict[str, list[int]] = {}  # by the template of the note
        for flow in self._large_flows:
            if flow.id not in splits:
                continue
            if peaks[flow.id] > flow.price_list.max_size:
                template = "split {flows} that no one lightpath could carry into {parts}"
            elif len(flow.retained_parts) > 1:
                template = "split {flows} into {parts}, to retain the parts in the existing plan"
            elif flow.retained_parts:
                template = (
                    "split {flows} into {parts}, because the demand exceeds the existing route's capacity"
                )
            else:
                template = "split {flows} into {parts}, because that costs less"
            part_counts.setdefault(template, []).append(len(splits[flow.id]))
        for template, counts in part_counts.items():
            yield template.format(
                flows=format_count(len(counts), "flow"), parts=format_count(sum(counts), "part")
            )

    def _find_renamed_flows(self, splits: Splits) -> dict[str, str]:
        """Return existing id -> new id. An unsplit flow and its first part inherit each other's routes."""
        chains = self._problem.existing.chains
        new_ids = {}
        for flow_id in self._problem.flows.ids:
            if flow_id in splits:
                if flow_id in chains:
                    new_ids[flow_id] = next(iter(splits[flow_id]))
            elif flow_id not in chains:
                for part_id in self._existing_splits.get(flow_id, [f"{flow_id}#1"]):
                    if part_id in chains and part_id not in self._flow_ids:
                        new_ids[part_id] = flow_id
                        break
        return new_ids

    def _inherit_splits(self, flows: Flows, splits: Splits) -> dict[str, dict[str, int]]:
        """Return the existing splits whose parts were given as flows, as a saved flows.csv gives them.

        They let the new plan recognise the original traffic too. The weights are the parts' current peaks.
        """
        if not self._existing_splits:
            return {}
        peaks = dict(zip(flows.ids, array_units_up(flows.gbps.max(axis=1)).tolist(), strict=True))
        inherited = {}
        for flow_id, existing_parts in self._existing_splits.items():
            if flow_id in self._flow_ids:
                continue
            part_ids = [
                part_id for parent_id in existing_parts for part_id in splits.get(parent_id, [parent_id])
            ]
            if parts := {part_id: max(peaks[part_id], 1) for part_id in part_ids if part_id in peaks}:
                inherited[flow_id] = parts
        return inherited


def split_flows(flows: Flows, splits: Splits) -> Flows:
    """Replace each flow in `splits` with its parts, which divide every period's demand by their weights.

    Args:
        flows: The traffic to split.
        splits: By flow id, the weight of each part, by part id.
    """
    if not splits:
        return flows
    ids = []
    rows = []  # the row of `flows` that each new row derives from
    for row, flow_id in enumerate(flows.ids):
        for part_id in splits.get(flow_id, [flow_id]):
            ids.append(part_id)
            rows.append(row)
    gbps = flows.gbps[rows].astype(np.float64)
    for row, flow_id in enumerate(flows.ids):
        if flow_id in splits:
            # Rounding the cumulative sums, in Python's unbounded integers, makes the parts add up exactly.
            cumulative_weights = np.array([0, *splits[flow_id].values()], object).cumsum()
            units = array_units_up(flows.gbps[row]).astype(object)
            cumulative_units = np.outer(cumulative_weights, units) // cumulative_weights[-1]
            first_part = bisect_left(rows, row)
            gbps[first_part : first_part + len(splits[flow_id])] = np.diff(cumulative_units, axis=0) / UNIT
    parts = flows.copy_rows(rows, ids)
    if parts.service_rules is None:
        return replace(parts, gbps=gbps)
    service_rules = tuple(
        rules._replace(part_of=flows.get_service_id(row))
        if flows.ids[row] in splits and rules is not NO_SERVICE_RULES
        else rules
        for row, rules in zip(rows, parts.service_rules, strict=True)
    )
    return replace(parts, gbps=gbps, service_rules=service_rules)
