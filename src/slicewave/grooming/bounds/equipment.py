"""Bounds on the terms that count lightpaths, from the design problem. Only these include protection."""

from functools import partial

from slicewave.grooming.bounds.cost_steps import compute_cost_step, round_up_to_step
from slicewave.grooming.bounds.design.solver import Budget, bound_design_cost
from slicewave.grooming.bounds.installed import list_existing_lightpaths, sum_spare_value
from slicewave.grooming.bounds.node_costs import bound_node_costs
from slicewave.grooming.bounds.routes import RequiredRoutes
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Objective

_MAX_DESIGN_NODES = 150  # the design problem has a bundle for each pair of nodes and each mode

# The budget follows that of the planner, and is about half of it for all but the smallest problems.
_MIN_SECONDS_PER_NODE = 0.012  # few flows among many nodes still need many rounds
_MAX_COUNTED_NODES = 16
_MAX_SECONDS = 10
_PROTECTION_FACTOR = 2.7
_SINGLE_RATE_FACTOR = 0.25  # the planner is faster without a choice of modes
_TIGHT_FACTOR = 10
_MIN_TIGHT_SECONDS = 5


def compute_budget_seconds(problem: Problem, routes: RequiredRoutes, tight: bool) -> float:
    """Return the approximate CPU time that the design problems of one bound may take."""
    route_count = len(routes.source)
    seconds = min(max(min((route_count / 80) ** 2, 1.8), route_count / 1_200), _MAX_SECONDS)
    if routes.has_backup.any():
        seconds *= _PROTECTION_FACTOR
    if not problem.rules.modes:
        seconds *= _SINGLE_RATE_FACTOR
    if tight:
        return max(_TIGHT_FACTOR * seconds, _MIN_TIGHT_SECONDS)
    return max(seconds, _MIN_SECONDS_PER_NODE * min(len(problem.topology.nodes), _MAX_COUNTED_NODES))


def bound_cost(problem: Problem, routes: RequiredRoutes, budget: Budget) -> float:
    """Bound the cost of the new transceivers that `routes` need. The price of all spares is deducted."""
    existing = list_existing_lightpaths(problem)
    costs = problem.network.mode_table.modes["cost"]
    step = compute_cost_step(costs / 2 if problem.spares else costs)  # a lightpath may need one transceiver
    spare_value = sum_spare_value(problem)

    def round_cost(cost: float) -> float:
        return round_up_to_step(max(cost * (1 - 1e-9) - spare_value, 0), step)

    bound = round_cost(bound_node_costs(problem, routes, existing))
    if len(problem.topology.nodes) <= _MAX_DESIGN_NODES:
        bound = max(
            bound, bound_design_cost(problem, routes, existing, Objective(cost=1), round_cost, budget)
        )
    return bound


def bound_new_lightpaths(problem: Problem, routes: RequiredRoutes, term: Objective, budget: Budget) -> float:
    """Bound the number, or the wavelength-links, of the new lightpaths that `routes` need.

    Args:
        problem: The network, the rules and the existing plan.
        routes: The routes to provide.
        term: A weight of 1 for either `lightpaths` or `wavelength_links`.
        budget: The limits on the computation.
    """
    if len(problem.topology.nodes) > _MAX_DESIGN_NODES:
        return 0.0
    network = problem.network
    costs = term.lightpaths + term.wavelength_links * network.directions * network.mode_table.modes["width"]
    round_bound = partial(round_up_to_step, step=compute_cost_step(costs))
    return bound_design_cost(problem, routes, list_existing_lightpaths(problem), term, round_bound, budget)
