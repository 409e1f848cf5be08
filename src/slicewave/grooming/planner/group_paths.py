"""Mutually disjoint paths for the members of a disjoint group that greedy routing leaves blocked.

The cheapest route of one member can cut off another, although other routes would fit together. A MILP finds
such paths. Until a member is routed, the other members leave its path free.
"""

import numpy as np

from slicewave.grooming.model.demands import flag_avoided_links
from slicewave.grooming.model.feasibility import flag_feasible_modes
from slicewave.grooming.model.network import UNLIMITED
from slicewave.grooming.planner.encoding import SolutionEncoder
from slicewave.grooming.planner.solution import Solution, get_group_members
from slicewave.jit import BoolArray, IntArray
from slicewave.milp import Program

_MILP_TIMEOUT_SECONDS = 10.0  # per group; the problem is NP-hard, but groups are small
_IN_SERVICE_WEIGHT = 64  # relative to a new flow


def reserve_group_paths(encoder: SolutionEncoder, solution: Solution) -> bool:
    """Fill `groups.reserved_links` for each group with a blocked member; return whether there is one."""
    flows = solution.flows
    is_blocked = solution.routes["arc_count"][: len(flows)] == 0
    groups = solution.groups
    blocked_by_group = {flows[flow].group: flow for flow in groups.members.tolist() if is_blocked[flow]}
    for blocked_flow in blocked_by_group.values():
        members = get_group_members(solution, blocked_flow)
        for member, is_on_path in zip(members, _find_disjoint_paths(encoder, solution, members), strict=True):
            conflicts = groups.link_conflicts[solution.network.link[is_on_path]]
            groups.reserved_links[member] = np.bitwise_or.reduce(conflicts)
    return bool(blocked_by_group)


def _find_disjoint_paths(encoder: SolutionEncoder, solution: Solution, members: IntArray) -> BoolArray:
    """Return, by member and fibre, short paths for as many `members` as possible.

    Each link and SRLG is assigned to at most one service, and a path uses only those of its own service.
    """
    network = solution.network
    demands = solution.demands
    flows = solution.flows[members]
    risk_index = encoder.risk_index
    node_count = len(network.transceivers)
    is_usable = network.usable.any(axis=1) & flag_feasible_modes(network, network.impairments).any(axis=1)
    is_open = network.can_bypass | (network.transceivers > 0)
    is_usable &= ~solution.spectrum.down & is_open[network.head]
    fibres, risks = np.array(
        [
            (fibre, risk_index.indices[risk])
            for fibre, link in enumerate(network.link.tolist())
            for risk in risk_index.risks_by_link[link]
            if risk.kind != "node"
        ]
    ).T
    services, service_indices = np.unique(flows["service"], return_inverse=True)

    program = Program()
    fibre_costs = (network.length / max(network.length.max(), 1) + 1e-3) / (2 * node_count * len(members))
    weights = demands.flow_count[members] * np.where(flows["in_service"], _IN_SERVICE_WEIGHT, 1)
    is_routed = program.add_variables(-weights, 1)
    owns_risk = program.add_variables(np.zeros((len(services), risks.max() + 1)), 1)
    risk_rows = np.arange(owns_risk.shape[1])
    program.add_rows(np.zeros(len(risk_rows)), (risk_rows, owns_risk, 1), upper_bound=1)
    paths = []
    for position, member in enumerate(members.tolist()):
        is_avoided = flag_avoided_links(demands.avoided_links[member], len(risk_index.risks_by_link))
        path = program.add_variables(fibre_costs, is_usable & ~is_avoided[network.link])
        endpoints = [demands.source[member], demands.target[member]]
        flow_terms = (
            (network.head, path, 1),
            (network.tail, path, -1),
            (endpoints, is_routed[position], [1, -1]),
        )
        program.add_rows(np.zeros(node_count), *flow_terms, upper_bound=0)
        rows = np.arange(len(fibres))
        owned_risks = owns_risk[service_indices[position], risks]
        program.add_rows(np.zeros(len(rows)), (rows, owned_risks, 1), (rows, path[fibres], -1))
        max_distance = flows["max_distance"][position] if network.stretch_is_hard else UNLIMITED
        for amounts, limit in ((network.delay, demands.max_delay[member]), (network.length, max_distance)):
            if limit != UNLIMITED:
                program.add_rows([0], (0, path, amounts / max(limit, 1)), upper_bound=1)
        paths.append(path)
    program.require_integer(np.concatenate([is_routed, *paths]))
    values = program.solve(_MILP_TIMEOUT_SECONDS).values
    return np.zeros(np.shape(paths), np.bool_) if values is None else values[np.array(paths)] > 0.5
