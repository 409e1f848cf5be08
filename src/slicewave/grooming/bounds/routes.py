"""The routes that every plan in the scope of a bound must provide: working routes, and backups."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from slicewave.grooming.model.feasibility import compute_detour_limit
from slicewave.grooming.model.network import NONE, UNLIMITED, collect_risk_groups
from slicewave.grooming.plan import Plan, Risk
from slicewave.grooming.problem import Problem
from slicewave.grooming.search.distances import LENGTH, compute_pair_distances
from slicewave.jit import BoolArray, IntArray

# The id of each protected flow without a fully disjoint backup, with the risks that its partial backup shares
# with its working route. They are empty if it has no backup.
Unprotected = frozenset[tuple[str, tuple[Risk, ...]]]


class RequiredRoutes(NamedTuple):
    """The routes that occupy capacity at all times. Each field is indexed by route.

    These are the working routes, followed by the backups that share no capacity: those of 1+1 flows, and all
    backups if lightpaths are dedicated.
    """

    source: IntArray
    target: IntArray
    units: IntArray  # route, period
    max_length: IntArray
    max_delay: IntArray
    has_backup: BoolArray  # false for a route that is itself a backup
    backup_source: IntArray  # equal to `source` unless the flow is dual-homed
    backup_target: IntArray
    shared_risks: dict[int, tuple[int, ...]]  # by route with a partial backup, as indices of the network's


def list_unprotected_flows(plan: Plan) -> Unprotected:
    """Return the protected flows that lack a fully disjoint backup in `plan`."""
    shared_risks = {flow_id: tuple(backup.shared_risks) for flow_id, backup in plan.partial_backups.items()}
    return frozenset((flow_id, shared_risks.get(flow_id, ())) for flow_id in plan.unprotected)


def list_required_routes(
    problem: Problem, blocked: Collection[str], unprotected: Unprotected | None, direct: bool
) -> RequiredRoutes:
    """Return the routes of all flows except `blocked`.

    Args:
        problem: The network, the traffic and the rules.
        blocked: The ids of the flows to exclude.
        unprotected: The protected flows that need only a partial backup, or none. None ignores all backups.
        direct: Whether working routes must be within the detour limit.
    """
    network = problem.network
    demands = problem.demands
    flow_ids = problem.flows.ids
    flows = np.flatnonzero([flow_id not in blocked for flow_id in flow_ids])
    has_backup = np.zeros(len(flows), np.bool_)
    if problem.flows.protected is not None and unprotected is not None:
        has_backup = problem.flows.protected[flows]
    shared_risks = {}
    risks_by_flow = dict(unprotected or ())
    risk_indices = _index_risks(problem) if unprotected else {}
    for route in np.flatnonzero(has_backup).tolist():
        risks = risks_by_flow.get(flow_ids[flows[route]])
        if risks:
            shared_risks[route] = tuple(risk_indices[risk] for risk in risks)
        elif risks is not None:
            has_backup[route] = False

    source = demands.source[flows]
    target = demands.target[flows]
    backup_source = np.where(demands.backup_source == NONE, demands.source, demands.backup_source)[flows]
    backup_target = np.where(demands.backup_target == NONE, demands.target, demands.backup_target)[flows]
    max_length = np.full(len(flows), UNLIMITED)
    if direct:
        max_length[:] = compute_detour_limit(network, compute_pair_distances(network, source, target)[LENGTH])
    backups = np.flatnonzero(has_backup & (demands.is_one_plus_one[flows] | network.dedicated))
    flow_by_route = np.append(flows, flows[backups])
    return RequiredRoutes(
        source=np.append(source, backup_source[backups]),
        target=np.append(target, backup_target[backups]),
        units=demands.units[flow_by_route],
        max_length=np.append(max_length, np.full(len(backups), UNLIMITED)),
        max_delay=demands.max_delay[flow_by_route],
        has_backup=np.append(has_backup, np.zeros(len(backups), np.bool_)),
        backup_source=np.append(backup_source, backup_source[backups]),
        backup_target=np.append(backup_target, backup_target[backups]),
        shared_risks=shared_risks,
    )


def _index_risks(problem: Problem) -> dict[Risk, int]:
    """Return the index of each risk in `OpticalNetwork.risk_mask`."""
    topology = problem.topology
    risks = [
        *(Risk("link", link.id) for link in topology.links),
        *(Risk("group", name) for name in collect_risk_groups(topology)),
        *(Risk("node", node.id) for node in topology.nodes),
    ]
    return {risk: index for index, risk in enumerate(risks)}
