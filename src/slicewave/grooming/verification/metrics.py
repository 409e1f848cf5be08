"""The metrics that the verifier computes for a valid plan."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.verification.topology_index import TopologyIndex
from slicewave.jit import FloatArray, IntArray
from slicewave.quantities import UNIT

DelayAndLength = tuple[int, int]  # of one route, in the units of `TopologyIndex`


class LightpathMeasures(NamedTuple):
    """The metrics of one lightpath.

    Attributes:
        is_new: Whether the plan adds it to the existing lightpaths.
        gbps: The line rate of its mode.
        slots: The number of slots that it occupies.
        length_km: Its length, or None if any link of the topology has no length.
        cost: The cost of the transceivers that are bought for it; 0 if the modes have no costs.
        needed_gbps: Its maximum load in any period and direction, under any single failure or none.
        bought_at: The ids of the end nodes at which a transceiver is bought for it. At the other ends of a
            new lightpath, a spare is reused.
    """

    is_new: bool
    gbps: float
    slots: int
    length_km: float | None
    cost: float
    needed_gbps: float
    bought_at: tuple[str, ...]


class RouteMeasures(NamedTuple):
    """The metrics of one working route. Lengths are in km or, if any link has no length, in hops.

    Attributes:
        length: The length of the route.
        shortest: The length of the shortest fibre path between its endpoints.
        is_detour: Whether it exceeds the default, soft detour limit.
    """

    length: float
    shortest: float
    is_detour: bool

    @property
    def stretch(self) -> float:
        """The ratio of `length` to `shortest`."""
        return self.length / self.shortest if self.shortest else 1.0


class BackupMeasures(NamedTuple):
    """The metrics of one backup route.

    Attributes:
        length: Its length, in the unit of `RouteMeasures`.
        latency_us: Its latency, or None if any link has neither a length nor a latency.
    """

    length: float
    latency_us: float | None


class Measures(NamedTuple):
    """The metrics of a valid plan.

    Attributes:
        wavelength_links: The number of occupied slots, summed over all fibres.
        cost: The cost of the transceivers that are bought, or None if the modes have no costs.
        load_gbps: The traffic without a failure, 1+1 backups included, in the busier direction, indexed by
            lightpath and period.
        lightpaths: The metrics of each lightpath, in the order of `Plan.lightpaths`.
        routes: The metrics of each working route, by flow id.
        latency_us: The latency of each working route, by flow id. Empty if any link's latency is unknown.
        backups: The metrics of each backup route, by flow id.
    """

    wavelength_links: int
    cost: float | None
    load_gbps: FloatArray
    lightpaths: Sequence[LightpathMeasures]
    routes: Mapping[str, RouteMeasures]
    latency_us: dict[str, float]
    backups: Mapping[str, BackupMeasures]

    @property
    def mean_latency_us(self) -> float | None:
        """The mean latency of the working routes, or None if it is unknown or there are none."""
        return math.fsum(self.latency_us.values()) / len(self.latency_us) if self.latency_us else None


def measure_plan(
    topology_index: TopologyIndex,
    problem: Problem,
    plan: Plan,
    is_new: Sequence[bool],
    purchases: Sequence[tuple[str, ...]],
    working_loads: IntArray,
    peak_loads: Sequence[int],
    routes: Mapping[str, DelayAndLength],
    backups: Mapping[str, DelayAndLength],
) -> Measures:
    """Convert the verifier's integer totals to the metrics of a plan.

    Args:
        topology_index: The verifier's view of the network.
        problem: The problem that was solved.
        plan: A plan that has passed verification.
        is_new: For each lightpath, whether the plan adds it.
        purchases: For each lightpath, the nodes at which a transceiver is bought for it.
        working_loads: The load in the busier direction, indexed by lightpath and period.
        peak_loads: Each lightpath's maximum load in any period and direction, under any single cut or none.
        routes: The delay and length of each working route, by flow id.
        backups: The same for each backup route.
    """
    fibres_per_link = 1 if problem.rules.one_way else 2
    wavelength_links = 0
    lightpaths = []
    for index, lightpath in enumerate(plan.lightpaths):
        mode = topology_index.modes[lightpath.mode]
        length = sum(topology_index.links[link_id].length for link_id in lightpath.links)
        wavelength_links += len(lightpath.links) * mode.slot_count * fibres_per_link
        lightpaths.append(
            LightpathMeasures(
                is_new=is_new[index],
                gbps=mode.gbps,
                slots=mode.slot_count,
                length_km=length / UNIT if topology_index.has_lengths else None,
                cost=mode.cost * len(purchases[index]),
                needed_gbps=peak_loads[index] / UNIT,
                bought_at=purchases[index],
            )
        )

    total_cost = round(math.fsum(lightpath.cost for lightpath in lightpaths), 6)
    has_delays = topology_index.has_delays
    return Measures(
        wavelength_links=wavelength_links,
        cost=total_cost if problem.rules.has_costs else None,
        load_gbps=working_loads / UNIT,
        lightpaths=lightpaths,
        routes=_measure_routes(topology_index, problem, routes),
        latency_us={flow_id: delay / UNIT for flow_id, (delay, _) in routes.items()} if has_delays else {},
        backups={
            flow_id: BackupMeasures(length / UNIT, delay / UNIT if has_delays else None)
            for flow_id, (delay, length) in backups.items()
        },
    )


def _measure_routes(
    topology_index: TopologyIndex, problem: Problem, routes: Mapping[str, DelayAndLength]
) -> dict[str, RouteMeasures]:
    """Compare each of `routes` with the shortest path. The result has the same order as `routes`."""
    nodes = problem.topology.nodes
    demands = problem.demands
    measures = {}
    # Flows are grouped by source, so that each source needs one shortest-path search even if the cache fills.
    for flow in np.argsort(demands.source, kind="stable").tolist():
        flow_id = problem.flows.ids[flow]
        if flow_id not in routes:
            continue
        source = nodes[demands.source[flow]].id
        target = nodes[demands.target[flow]].id
        _, length = routes[flow_id]
        measures[flow_id] = RouteMeasures(
            length / UNIT,
            topology_index.get_shortest_length(source, target) / UNIT,
            not topology_index.is_within_detour_limit(source, target, length),
        )
    return {flow_id: measures[flow_id] for flow_id in routes}
