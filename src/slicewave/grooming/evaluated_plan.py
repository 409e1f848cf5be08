"""A verified plan with its problem, and the metrics that are derived from the two."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from slicewave.grooming.analysis.worst_failures import WorstFailure, find_worst_cut, find_worst_site_failure
from slicewave.grooming.compliance import ComplianceRow, check_compliance
from slicewave.grooming.flows import Flows
from slicewave.grooming.freed_spectrum import FreedSpectrum
from slicewave.grooming.grid import Channel
from slicewave.grooming.plan import Lightpath, Plan, Risk, list_directions
from slicewave.grooming.problem import Problem
from slicewave.grooming.reroutes import RerouteCost
from slicewave.grooming.route_names import get_route_source
from slicewave.grooming.rules import Objective, Rules
from slicewave.grooming.signal_quality import get_physical_layer
from slicewave.grooming.verification.metrics import Measures
from slicewave.grooming.work_order import WorkOrder
from slicewave.jit import FloatArray
from slicewave.network.physical_layer import SignalQuality
from slicewave.network.topology import Topology
from slicewave.quantities import UNIT

BOUND_TOLERANCE = 1e-6  # relative and absolute; the tolerance of the LP solver


@dataclass(frozen=True, eq=False, repr=False)
class EvaluatedPlan:
    """The data and metrics of a grooming result. Its subclass `Grooming` adds the summaries.

    Attributes:
        problem: The problem that was solved.
        plan: The solution.
        measures: The verifier's metrics for `plan`.
        solver: The solver's name.
        kind: "online" or "offline".
        settings: The solver's settings.
        seed: The random seed.
        cpu_seconds: The CPU time in the solver, excluding compilation.
        objective: The objective that `value` and `bound` refer to.
        bound: A lower bound on `value` for any plan that serves the same flows, or None.
        unprotected_cost: The cost of a low-effort plan without backups, if the planner computed one.
        bound_method: "quick" or "tight"; None if there is no bound, or its method was not recorded.
        is_loaded: Whether it was read from files, so that values reported by the solver are unverified.
        reroute_costs: With `compare_reroutes`, the outcomes of the plans under other limits on reroutes.
        work_order: The steps from the existing plan to this one, or None if there is no existing plan.
        measured_quality: What GNPy found for each lightpath, if it has checked them. See `signal_quality`.
        retune_bound: For a result of `defragment`, a lower bound on the number of retunes.
        recomputed_bound: The quick bound of a loaded plan, if `verify` has computed it.
    """

    problem: Problem
    plan: Plan
    measures: Measures
    solver: str
    kind: str
    settings: Mapping[str, Any]
    seed: int
    cpu_seconds: float
    objective: Objective
    bound: float | None = None
    unprotected_cost: float | None = None
    bound_method: str | None = None
    is_loaded: bool = False
    reroute_costs: tuple[RerouteCost, ...] = ()
    work_order: WorkOrder | None = None
    measured_quality: tuple[SignalQuality, ...] = ()
    retune_bound: int | None = None
    recomputed_bound: float | None = None

    @property
    def topology(self) -> Topology:
        """The network that was planned."""
        return self.problem.topology

    @property
    def flows(self) -> Flows:
        """The traffic after preprocessing: joined, scaled, mirrored and split."""
        return self.problem.flows

    @property
    def rules(self) -> Rules:
        """The constraints that the plan satisfies."""
        return self.problem.rules

    @property
    def splits(self) -> Mapping[str, Mapping[str, int]]:
        """By the id of each flow that was split, the weight of each of its parts, by part id."""
        return self.problem.splits

    @property
    def lightpaths(self) -> tuple[Lightpath, ...]:
        """The plan's lightpaths, in the order of `plan.lightpath_ids`."""
        return self.plan.lightpaths

    @property
    def freed_spectrum(self) -> FreedSpectrum | None:
        """The slots that `defragment` has freed, or None for any other plan."""
        return self.problem.freed_spectrum

    @cached_property
    def retuned(self) -> list[int]:
        """The ids of the existing lightpaths that have another mode or other slots in this plan."""
        earlier = (self.problem.before_retirement or self.problem).existing
        earlier_by_id = dict(zip(earlier.lightpath_ids, earlier.lightpaths, strict=True))
        retuned_ids = []
        for lightpath_id, lightpath in zip(self.plan.lightpath_ids, self.lightpaths, strict=True):
            previous = earlier_by_id.get(lightpath_id, lightpath)
            if (previous.mode, previous.wavelength) != (lightpath.mode, lightpath.wavelength):
                retuned_ids.append(lightpath_id)
        return retuned_ids

    @cached_property
    def channels(self) -> tuple[Channel, ...]:
        """Each lightpath's centre frequency and width. Empty if the rules have no grid."""
        grid = self.rules.grid
        if grid is None:
            return ()
        return tuple(
            grid.get_channel(lightpath.wavelength, measures.slots)
            for lightpath, measures in zip(self.lightpaths, self.measures.lightpaths, strict=True)
        )

    @property
    def blocked(self) -> Mapping[str, str]:
        """The reason why each blocked flow has no route, by flow id."""
        return self.plan.blocked

    @property
    def blocked_gbps(self) -> float:
        """The total demand of the blocked flows, in the period in which it is highest."""
        is_blocked = [flow_id in self.blocked for flow_id in self.flows.ids]
        return round(float(self.flows.gbps[is_blocked].sum(axis=0).max()), 6)

    @property
    def cost(self) -> float | None:
        """The cost of the new transceivers, or None if the modes have no costs."""
        return self.measures.cost

    @property
    def new_transceivers(self) -> int:
        """The number of transceivers to buy. Spares that new lightpaths reuse are not among them."""
        return sum(len(measures.bought_at) for measures in self.measures.lightpaths)

    @property
    def protection_cost(self) -> float | None:
        """The part of `cost` that is due to protection, or None if it is unknown.

        It is `cost` minus `unprotected_cost`. A plan that extends a protected one has no unprotected
        equivalent, which would use the existing backup capacity for free; there it is `backup_capacity_cost`.
        """
        if self.cost is None:
            return None
        if self.unprotected_cost is not None:
            return round(max(self.cost - self.unprotected_cost, 0.0), 6)
        return self.backup_capacity_cost if self.problem.existing.backup_chains else None

    @property
    def backup_capacity_cost(self) -> float:
        """The sum of each new lightpath's cost times the fraction of its peak load reserved for backups."""
        working_peaks_gbps = self._compute_working_peaks_gbps()
        costs = (
            measures.cost * (1 - working_gbps / measures.needed_gbps)
            for measures, working_gbps in zip(self.measures.lightpaths, working_peaks_gbps, strict=True)
            if measures.needed_gbps
        )
        rounded_cost = float(f"{math.fsum(costs):.4g}")  # significant digits, since costs are in any unit
        return min(rounded_cost, self.cost or 0.0)

    def _compute_working_peaks_gbps(self) -> list[float]:
        """Return each lightpath's peak load without a failure, less that of 1+1 backups."""
        demands = self.problem.demands
        if not demands.is_one_plus_one.any():
            return self.load_gbps.max(axis=1).tolist()
        loads = np.zeros((len(self.lightpaths), 2, self.problem.periods), np.int64)
        for flow, flow_id in enumerate(self.flows.ids):
            if flow_id in self.plan.chains:
                directions = list_directions(self.plan.route(flow_id), get_route_source(self.problem, flow))
                loads[list(self.plan.chains[flow_id]), directions] += demands.units[flow]
        return (loads.max(axis=(1, 2)) / UNIT).tolist()

    @cached_property
    def shared_risks(self) -> dict[Risk, int]:
        """For each risk that cuts both routes of a flow with a partial backup, the number of such flows."""
        partial_backups = self.plan.partial_backups.values()
        return dict(Counter(risk for backup in partial_backups for risk in backup.shared_risks).most_common())

    @property
    def wavelength_links(self) -> int:
        """The number of occupied slots, summed over all fibres."""
        return self.measures.wavelength_links

    @property
    def mean_latency_us(self) -> float | None:
        """The mean latency of the working routes, or None if it is unknown."""
        return self.measures.mean_latency_us

    @property
    def load_gbps(self) -> FloatArray:
        """The working and 1+1 traffic in the busier direction, indexed by lightpath and period."""
        return self.measures.load_gbps

    @property
    def detours(self) -> list[str]:
        """The ids of the flows that fit only on a route beyond the default detour limit."""
        return [flow_id for flow_id, route in self.measures.routes.items() if route.is_detour]

    @cached_property
    def changes(self) -> dict[str, str]:
        """By flow id, how each routed flow differs from the existing plan: "kept", "rerouted" or "added".

        A flow that retains its route but not its backup is "new backup" or "lost backup". A fully disjoint
        backup that becomes a partial one counts as lost.
        """
        return {flow_id: self._classify_change(flow_id) for flow_id in self.plan.chains}

    def _classify_change(self, flow_id: str) -> str:
        # Existing lightpaths have the same indices in both plans, so chains can be compared.
        existing = self.problem.existing
        plan = self.plan
        if flow_id not in existing.chains:
            return "added"
        if existing.chains[flow_id] != plan.chains[flow_id]:
            return "rerouted"
        if flow_id in existing.backups and flow_id not in plan.backups:
            return "lost backup"
        if existing.backup_chains.get(flow_id) != plan.backup_chains.get(flow_id):
            return "new backup" if flow_id in plan.backup_chains else "lost backup"
        return "kept"

    @property
    def rerouted(self) -> list[str]:
        """The ids of the flows whose working route differs from that in the existing plan."""
        return [flow_id for flow_id, change in self.changes.items() if change == "rerouted"]

    @cached_property
    def idle_spares(self) -> dict[tuple[str, str], int]:
        """By node id and part name, the number of spare transceivers that the plan leaves idle."""
        spares = Counter(self.problem.spares)
        part_names = {mode.name: mode.part_name for mode in self.rules.modes}
        for lightpath, measures in zip(self.lightpaths, self.measures.lightpaths, strict=True):
            if measures.is_new and lightpath.mode is not None:
                spares.subtract((lightpath.path[end], part_names[lightpath.mode]) for end in (0, -1))
        return dict(+spares)

    @property
    def dropped(self) -> list[str]:
        """The ids of the blocked flows that the existing plan carried."""
        return [flow_id for flow_id in self.blocked if flow_id in self.problem.existing.chains]

    @cached_property
    def slots_used(self) -> dict[str, int]:
        """By the id of each link in use, the number of occupied slots on the busier of its two fibres."""
        slot_counts: Counter[tuple[str, str]] = Counter()  # by link id and, if one-way, the fibre's tail node
        for lightpath, measures in zip(self.lightpaths, self.measures.lightpaths, strict=True):
            for link_id, (tail, _) in zip(lightpath.links, pairwise(lightpath.path), strict=True):
                slot_counts[link_id, tail if self.rules.one_way else ""] += measures.slots
        # In ascending order, so that the busier fibre of a link overwrites the other.
        ascending_counts = sorted(slot_counts.items(), key=lambda item: item[1])
        return {link_id: count for (link_id, _), count in ascending_counts}

    @cached_property
    def worst_cut(self) -> WorstFailure | None:
        """The name of the cut that loses the most traffic, the Gbps interrupted, and the Gbps lost."""
        return find_worst_cut(self.problem, self.plan)

    @cached_property
    def worst_site_failure(self) -> WorstFailure | None:
        """The same for sites, without the traffic that starts or ends at the site and is not dual-homed."""
        return find_worst_site_failure(self.problem, self.plan)

    @property
    def has_service_rules(self) -> bool:
        """Whether some flow has a rule other than a latency bound or shared protection."""
        return any(rules.constrains_routes for rules in self.flows.service_rules or ())

    @cached_property
    def compliance(self) -> list[ComplianceRow]:
        """A row for each rule of each service, which says whether it is met. Unmet services come first."""
        return check_compliance(self.problem, self.plan, self.measures)

    @property
    def noncompliant_services(self) -> list[str]:
        """The ids of the services that have a rule that is not met."""
        return list(dict.fromkeys(row.service for row in self.compliance if row.met == "no"))

    @cached_property
    def signal_quality(self) -> tuple[SignalQuality, ...]:
        """Each lightpath's GSNR and margin, to 0.001 dB. Empty without `equipment`.

        They are `measured_quality` if there is any, and otherwise the lower bounds from the links' figures.
        """
        layer = get_physical_layer(self.topology, self.rules)
        if layer is None:
            return ()
        qualities = self.measured_quality or [
            layer.estimate_quality(lightpath.links, lightpath.mode or "") for lightpath in self.lightpaths
        ]
        return tuple(
            SignalQuality(round(gsnr_db, 3), round(margin_db, 3)) for gsnr_db, margin_db in qualities
        )

    @property
    def value(self) -> float:
        """The objective's value for this plan."""
        return self.objective.value(
            self.wavelength_links, len(self.lightpaths), self.mean_latency_us, self.cost
        )

    @property
    def gap(self) -> float | None:
        """The optimality gap: the largest fraction of `value` that a better plan could save."""
        return self.compute_gap(self.bound)

    def compute_gap(self, bound: float | None) -> float | None:
        """Return the fraction of `value` that lies above `bound`, or None if `bound` is None."""
        if bound is None:
            return None
        if not self.value:
            return 0.0
        return round((self.value - bound) / self.value, 9) + 0.0  # adding 0.0 converts -0.0 to 0.0

    @property
    def proven_bound(self) -> float | None:
        """`bound` if this process has proven it. For a loaded plan, at most `recomputed_bound`."""
        if self.bound is None or not self.is_loaded:
            return self.bound
        if self.recomputed_bound is None:
            return None
        is_confirmed = self.bound <= self.recomputed_bound * (1 + BOUND_TOLERANCE) + BOUND_TOLERANCE
        return self.bound if is_confirmed else self.recomputed_bound

    @property
    def time_limit_seconds(self) -> float | None:
        """The solver's time limit, which also limits the quick bound."""
        time_limit = self.settings.get("time_limit")
        return time_limit if isinstance(time_limit, int | float) else None

    @property
    def bound_exclusions(self) -> list[str]:
        """The kinds of flow that are not served as requested. With any, a gap of 0 proves no optimality."""
        exclusions: list[str] = []
        if self.blocked:
            exclusions.append("blocked")
        if self.plan.unprotected:
            exclusions.append("unprotected")
        return exclusions

    @property
    def notes(self) -> tuple[str, ...]:
        """What was dropped or assumed in reading and preprocessing the input."""
        return (*self.topology.notes, *self.flows.notes)
