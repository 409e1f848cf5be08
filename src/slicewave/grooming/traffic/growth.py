"""How much of each grown flow stays on its route, so that a new part can carry the rest and no flow moves."""

from collections.abc import Collection, Mapping

import numpy as np

from slicewave.grooming.plan import list_directions
from slicewave.grooming.problem import Problem
from slicewave.grooming.reroutes import INSUFFICIENT_CAPACITY, count_overflowing_flows, find_forced_reroutes
from slicewave.jit import IntArray

# Moving the grown flows whole is cheap only if other flows can move too, and repack the lightpaths. Under a
# limit that barely allows the former, a plan costs about 50% more than with the growth split off.
_REROUTES_PER_WHOLE_MOVE = 2


def compute_retained_peaks(problem: Problem, earlier_peaks: Mapping[str, int]) -> dict[str, int]:
    """Return the peak that stays on the existing route, for each flow whose growth must be split off.

    The result is empty if `max_reroutes` is ample for the flows that exceed their routes to move whole. If
    not, each flow retains its earlier peak, and those with the least growth retain that too while it fits.

    Args:
        problem: A problem with an existing plan.
        earlier_peaks: The peak of each flow in the existing plan, by id, in millionths of a Gbps. Flows
            without one share a lightpath in proportion to their demands.
    """
    max_reroutes = problem.transition.max_reroutes
    if max_reroutes is None or not problem.shaping.split:
        return {}
    forced_reroutes = find_forced_reroutes(problem)
    if _REROUTES_PER_WHOLE_MOVE * count_overflowing_flows(forced_reroutes) <= max_reroutes:
        return {}
    moving_ids = {flow_id for flow_id, reason in forced_reroutes.items() if reason != INSUFFICIENT_CAPACITY}
    loads = _RetainedLoads(problem, moving_ids)
    demands = problem.demands
    peaks = demands.peak.tolist()
    for flow in loads.arcs:
        loads.set_peak(flow, min(peaks[flow], earlier_peaks.get(problem.flows.ids[flow], peaks[flow])))
    utilisations = {flow: loads.compute_utilisation(flow) for flow in loads.arcs}
    for flow, utilisation in utilisations.items():
        if utilisation > 1:
            loads.set_peak(flow, int(loads.peaks[flow] / utilisation))

    def rank_by_growth(flow: int) -> tuple[int, ...]:
        """Return a key that is equal for a flow and its mirror, so that both are split alike."""
        return peaks[flow] - loads.peaks[flow], peaks[flow], *sorted(loads.arcs[flow] // 2)

    for flow in sorted(loads.arcs, key=rank_by_growth):
        retained_peak = loads.peaks[flow]
        loads.set_peak(flow, peaks[flow])
        if loads.compute_utilisation(flow) > 1:
            loads.set_peak(flow, retained_peak)
    return {
        problem.flows.ids[flow]: max(peak, 1)
        for flow, peak in loads.peaks.items()
        if max(peak, 1) < peaks[flow]
    }


class _RetainedLoads:
    """The load that the flows in service, other than `moving_ids`, retain on the existing lightpaths."""

    def __init__(self, problem: Problem, moving_ids: Collection[str]) -> None:
        existing = problem.existing
        self._demands = problem.demands
        capacities = problem.capacity_by_mode
        self._capacities = np.repeat([capacities[lightpath.mode] for lightpath in existing.lightpaths], 2)
        self._loads = np.zeros((len(self._capacities), problem.periods), np.int64)
        self.arcs: dict[int, IntArray] = {}  # flow -> 2 × lightpath + direction, along its route
        for flow, flow_id in enumerate(problem.flows.ids):
            if flow_id in existing.chains and flow_id not in moving_ids:
                source = problem.topology.nodes[self._demands.source[flow]].id
                directions = list_directions(existing.route(flow_id), source)
                self.arcs[flow] = 2 * np.array(existing.chains[flow_id]) + directions
        self.peaks = dict.fromkeys(self.arcs, 0)

    def set_peak(self, flow: int, peak: int) -> None:
        """Scale the demand that `flow` retains, in every period, so that its peak is `peak`."""
        self._loads[self.arcs[flow]] += self._scale_demand(flow, peak) - self._scale_demand(
            flow, self.peaks[flow]
        )
        self.peaks[flow] = peak

    def compute_utilisation(self, flow: int) -> float:
        """Return the highest ratio of load to capacity on the route of `flow`."""
        arcs = self.arcs[flow]
        return float((self._loads[arcs].max(axis=1) / np.maximum(self._capacities[arcs], 1)).max())

    def _scale_demand(self, flow: int, peak: int) -> IntArray:
        units = self._demands.units[flow].astype(object)  # the product can exceed 64 bits
        return (units * peak // max(int(self._demands.peak[flow]), 1)).astype(np.int64)
