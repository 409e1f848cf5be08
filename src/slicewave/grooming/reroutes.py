"""Which flows in service cannot stay on their routes. The limit on reroutes counts only the others."""

from typing import NamedTuple

import numpy as np

from slicewave.core.errors import VerificationError
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.state import GroomingState
from slicewave.jit import BoolArray

RETIRED_ROUTE = "its route uses retired equipment"
INSUFFICIENT_CAPACITY = "its route lacks the capacity for its demand"


class RerouteCost(NamedTuple):
    """The plan that one limit on reroutes gives.

    Attributes:
        max_reroutes: The limit, or None for no limit.
        rerouted: The number of flows in service that change route, including those that must.
        flows: The number of flows after splitting. Under a low limit, growth is carried in new parts.
        blocked_gbps: The demand that is not carried.
        value: The value of the objective.
    """

    max_reroutes: int | None
    rerouted: int
    flows: int
    blocked_gbps: float
    value: float


class RerouteBudget(NamedTuple):
    """How many flows in service a solver may move by choice.

    Attributes:
        max_count: Their maximum number, or None for no limit.
        is_limited: For each flow, whether a change of its working route counts.
    """

    max_count: int | None
    is_limited: BoolArray


def compute_reroute_budget(problem: Problem) -> RerouteBudget:
    """Return what remains of `max_reroutes` for the flows that can stay on their routes.

    Where flows may be split, moving a grown flow whole is a choice too, so those moves are deducted first.

    Args:
        problem: The network, the traffic and the existing plan.
    """
    max_count = problem.transition.max_reroutes
    if max_count is None:
        return RerouteBudget(None, np.zeros(len(problem), np.bool_))
    forced_reroutes = find_forced_reroutes(problem)
    if problem.shaping.split:
        max_count = max(max_count - count_overflowing_flows(forced_reroutes), 0)
    is_forced = np.array([flow_id in forced_reroutes for flow_id in problem.flows.ids], np.bool_)
    return RerouteBudget(max_count, problem.in_service & ~is_forced)


def find_forced_reroutes(problem: Problem) -> dict[str, str]:
    """Return the flows in service that must change route, by id, each with the reason.

    The flows are put back on their working routes, the smallest first so that as many as possible stay.
    Those with the rule `dedicated` are last, since they would displace all others. A flow is forced to move
    if its route is retired, violates a rule, or has no capacity left for it. The result depends on the
    problem alone, so that no solver can declare its own reroutes to be forced.

    Args:
        problem: The network, the traffic and the existing plan.
    """
    existing = problem.existing
    if not existing.chains:
        return {}
    state = GroomingState.from_problem(problem)
    reasons = {}
    for index in np.lexsort((problem.demands.peak, problem.demands.is_dedicated)).tolist():
        flow_id = problem.flows.ids[index]
        if flow_id in existing.chains:
            reason = _restore_route(state, problem[index], existing.route(flow_id))
            if reason is not None:
                reasons[flow_id] = reason
    return reasons


def count_overflowing_flows(forced_reroutes: dict[str, str]) -> int:
    """Return how many of `forced_reroutes` could stay on their routes if their growth were split off."""
    return list(forced_reroutes.values()).count(INSUFFICIENT_CAPACITY)


def _restore_route(state: GroomingState, flow: Flow, route: Route) -> str | None:
    """Add `flow` to `state` on `route`, or return why that is not possible."""
    if not route:
        return RETIRED_ROUTE
    try:
        state.add(flow, route)
    except VerificationError:
        try:
            state.preview(flow._replace(gbps=[0] * len(flow.gbps)), route)
        except VerificationError as error:
            return str(error)
        return INSUFFICIENT_CAPACITY
    return None
