"""The replay of other traffic on a finished plan: its overloads, lost traffic and latency."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slicewave.core.errors import InputError
from slicewave.grooming.flows import Flows
from slicewave.grooming.model.demands import resolve_endpoints
from slicewave.grooming.model.network import require_delays
from slicewave.grooming.plan import Plan, list_directions
from slicewave.grooming.problem import Problem
from slicewave.grooming.route_names import get_route_source
from slicewave.grooming.verification.metrics import Measures
from slicewave.jit import FloatArray, IntArray
from slicewave.quantities import UNIT, array_units_up, units_down, units_up


class Overload(NamedTuple):
    """A lightpath whose load exceeds its line rate.

    Attributes:
        lightpath: Its id.
        peak_gbps: Its highest load in either direction.
        period: The name of the period with that load.
        periods: The number of periods in which it is overloaded.
    """

    lightpath: int
    peak_gbps: float
    period: str
    periods: int


@dataclass(frozen=True)
class Replay:
    """The outcome of replaying traffic on a plan.

    Attributes:
        flows: The number of flows that were replayed.
        periods: The number of periods.
        offered_gbps: The total demand, averaged over the periods.
        lost_gbps: The part of that demand that is dropped by overloads or has no route.
        overloads: The overloaded lightpaths, in descending order of utilisation.
        into_headroom: The number of lightpaths whose load is within the line rate, but uses the headroom.
        peak_utilisation: The highest ratio of a lightpath's load to its line rate.
        unplanned: The ids of the flows that have traffic but are not in the plan.
        blocked: The ids of the flows that have traffic but are blocked in the plan.
        late: The ids of the flows whose route exceeds their latency bound in the replayed traffic.
        mean_latency_us: The mean latency of the routed flows, or None if it is unknown.
    """

    flows: int
    periods: int
    offered_gbps: float
    lost_gbps: float
    overloads: tuple[Overload, ...]
    into_headroom: int
    peak_utilisation: float
    unplanned: tuple[str, ...]
    blocked: tuple[str, ...]
    late: tuple[str, ...]
    mean_latency_us: float | None

    @property
    def holds(self) -> bool:
        """Whether the plan serves this traffic, apart from the flows that it lists as blocked."""
        return not (self.overloads or self.unplanned or self.late)


def replay_traffic(problem: Problem, plan: Plan, measures: Measures, flows: Flows) -> Replay:
    """Load other traffic onto the working routes and the 1+1 backups of a plan.

    An overloaded lightpath drops the same fraction of each of its flows. A flow loses the largest fraction
    that any lightpath of its route drops.

    Args:
        problem: The plan's problem.
        plan: A valid plan.
        measures: The plan's metrics.
        flows: The traffic to replay, preprocessed like that of `problem`. Flows are matched to routes by id.

    Raises:
        InputError: A flow has the id of a planned flow but other endpoints, or has a latency bound although
            the links' latencies are unknown.
    """
    _check_flows_match(problem, flows)
    demands = array_units_up(flows.gbps).astype(np.float64)  # flow, period
    period_count = demands.shape[1]
    nodes = problem.topology.nodes
    sources = resolve_endpoints(problem.topology, flows)[0].tolist()
    arcs_by_flow = {}  # flow index -> (lightpath indices, directions), which index `directed_loads`
    for flow, flow_id in enumerate(flows.ids):
        if flow_id in plan.chains:
            directions = list_directions(plan.route(flow_id), nodes[sources[flow]].id)
            arcs_by_flow[flow] = (list(plan.chains[flow_id]), directions)

    row_by_id = {flow_id: row for row, flow_id in enumerate(flows.ids)}
    directed_loads = np.zeros((len(plan.lightpaths), 2, period_count))  # lightpath, direction, period
    for flow, arcs in arcs_by_flow.items():
        directed_loads[arcs] += demands[flow]
    for planned_flow in np.flatnonzero(problem.demands.is_one_plus_one).tolist():
        flow_id = problem.flows.ids[planned_flow]
        if flow_id in plan.backup_chains and flow_id in row_by_id:
            source = get_route_source(problem, planned_flow, is_backup=True)
            directions = list_directions(plan.get_backup_route(flow_id), source)
            directed_loads[list(plan.backup_chains[flow_id]), directions] += demands[row_by_id[flow_id]]
    line_rates = np.array([units_down(lightpath.gbps) for lightpath in measures.lightpaths], np.int64)
    excess_loads = np.maximum(directed_loads - line_rates[:, None, None], 0)
    dropped_fractions = excess_loads / np.maximum(directed_loads, 1)
    lost_demands = demands.copy()  # a flow without a route loses everything
    for flow, arcs in arcs_by_flow.items():
        lost_demands[flow] *= dropped_fractions[arcs].max(axis=0)

    loads = directed_loads.max(axis=1)
    peak_loads = loads.max(axis=1)
    capacities = line_rates * (UNIT - units_up(problem.rules.headroom)) // UNIT
    unrouted_ids = [
        flow_id for flow, flow_id in enumerate(flows.ids) if flow not in arcs_by_flow and demands[flow].any()
    ]
    latencies_us = {}
    if measures.latency_us:
        latencies_us = {flow: measures.latency_us[flows.ids[flow]] for flow in arcs_by_flow}
    bounds_us = np.full(len(flows), np.inf) if flows.max_latency_us is None else flows.max_latency_us
    return Replay(
        flows=len(flows),
        periods=period_count,
        offered_gbps=float(demands.sum(axis=0).mean() / UNIT),
        lost_gbps=float(lost_demands.sum(axis=0).mean() / UNIT),
        overloads=_list_overloads(plan, flows, loads, line_rates),
        into_headroom=int(((capacities < peak_loads) & (peak_loads <= line_rates)).sum()),
        peak_utilisation=float((peak_loads / np.maximum(line_rates, 1)).max(initial=0)),
        unplanned=tuple(flow_id for flow_id in unrouted_ids if flow_id not in plan.blocked),
        blocked=tuple(flow_id for flow_id in unrouted_ids if flow_id in plan.blocked),
        late=tuple(flows.ids[flow] for flow, latency in latencies_us.items() if latency > bounds_us[flow]),
        mean_latency_us=math.fsum(latencies_us.values()) / len(latencies_us) if latencies_us else None,
    )


def _list_overloads(
    plan: Plan, flows: Flows, loads: FloatArray, line_rates: IntArray
) -> tuple[Overload, ...]:
    """Return the overloads in descending order of utilisation. `loads` is indexed by lightpath and period."""
    period_names = flows.periods or [f"period {period + 1}" for period in range(loads.shape[1])]
    peak_loads = loads.max(axis=1)
    return tuple(
        Overload(
            lightpath=plan.lightpath_ids[index],
            peak_gbps=float(peak_loads[index] / UNIT),
            period=period_names[loads[index].argmax()],
            periods=int((loads[index] > line_rates[index]).sum()),
        )
        for index in np.argsort(-peak_loads / np.maximum(line_rates, 1), kind="stable")
        if peak_loads[index] > line_rates[index]
    )


def _check_flows_match(problem: Problem, flows: Flows) -> None:
    """Check that latency bounds can be evaluated, and that flows with planned ids have the same endpoints."""
    topology = problem.topology
    if flows.max_latency_us is not None and np.isfinite(flows.max_latency_us).any():
        require_delays(topology, "a latency bound")

    def list_endpoints(table: Flows) -> list[list[int]]:
        return np.column_stack(resolve_endpoints(topology, table)).tolist()

    planned_endpoints = dict(zip(problem.flows.ids, list_endpoints(problem.flows), strict=True))
    for flow, endpoints in enumerate(list_endpoints(flows)):
        flow_id = flows.ids[flow]
        if planned_endpoints.get(flow_id, endpoints) != endpoints:
            source, target = (topology.nodes[node].id for node in planned_endpoints[flow_id])
            raise InputError(
                f'{flows.get_location(flow)}: in the plan, flow "{flow_id}" goes from "{source}" to '
                f'"{target}"; flows are matched by id, so give this flow a different id'
            )
