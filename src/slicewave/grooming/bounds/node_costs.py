"""A bound on cost without an LP: each node buys whole transceivers for the traffic that it terminates."""

from functools import cache
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from slicewave.grooming.bounds.installed import ExistingLightpaths, flag_available_modes
from slicewave.grooming.bounds.routes import RequiredRoutes
from slicewave.grooming.model.feasibility import flag_feasible_modes
from slicewave.grooming.problem import Problem

_MAX_LEVELS = 48  # of a cost curve; capacity above the last level is charged at the lowest unit cost


class _CostCurve(NamedTuple):
    """The Pareto-optimal combinations of lightpaths in some modes, by ascending capacity and cost."""

    capacities: list[float]  # by level; level 0 is the empty combination
    costs: list[float]
    unit_cost: float  # the lowest cost per unit of capacity of any of the modes


def bound_node_costs(problem: Problem, routes: RequiredRoutes, existing: ExistingLightpaths) -> float:
    """Bound the cost of the new lightpaths by half the sum, over all nodes, of those that end at the node.

    A lightpath at a node has a mode that is feasible on one of the node's fibres.

    Args:
        problem: The network and the rules.
        routes: The routes to provide.
        existing: The lightpaths that cost nothing.
    """
    network = problem.network
    node_count = len(problem.topology.nodes)
    # The traffic that exceeds the existing capacity, by side (0 for sent, 1 for received), node and period.
    deficits = np.zeros((2, node_count, routes.units.shape[1]))
    np.add.at(deficits[0], routes.source, routes.units)
    np.add.at(deficits[1], routes.target, routes.units)
    for side, endpoints in enumerate((existing.tail, existing.head)):
        capacities = np.bincount(endpoints, existing.capacity, node_count)[:, None]
        deficits[side if problem.rules.one_way else slice(None)] -= capacities

    is_available = flag_available_modes(problem)
    costs = np.zeros((2, node_count))
    for (side, node), deficit in np.ndenumerate(deficits.max(axis=2)):
        if deficit > 0:
            is_feasible = flag_feasible_modes(network, network.impairments[network.tail == node]).any(axis=0)
            modes = network.mode_table.modes[is_feasible & is_available]
            curve = _compute_cost_curve(tuple(modes[["capacity", "cost"]].tolist()))
            level = np.searchsorted(curve.capacities, deficit)
            if level < len(curve.costs):
                costs[side, node] = curve.costs[level]
            else:
                costs[side, node] = deficit * curve.unit_cost
    return float((costs.sum(axis=0) if problem.rules.one_way else costs.max(axis=0)).sum()) / 2


@cache
def _compute_cost_curve(modes: tuple[tuple[int, float], ...]) -> _CostCurve:
    """Enumerate combinations of `modes`, each a capacity and a cost, in ascending order of cost."""
    capacities = [0.0]
    costs = [0.0]
    heap = sorted((mode_cost, -mode_capacity) for mode_capacity, mode_cost in modes)
    while heap and len(costs) <= _MAX_LEVELS:
        cost, negated_capacity = heappop(heap)
        if -negated_capacity > capacities[-1]:
            capacities.append(-negated_capacity)
            costs.append(cost)
            for mode_capacity, mode_cost in modes:
                heappush(heap, (cost + mode_cost, negated_capacity - mode_capacity))
    unit_costs = [mode_cost / mode_capacity for mode_capacity, mode_cost in modes if mode_capacity]
    return _CostCurve(capacities, costs, min(unit_costs, default=0))
