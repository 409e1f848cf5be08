"""The verifier's count of the flows that change route by choice."""

from collections.abc import Callable

import numpy as np

from slicewave.core.errors import VerificationError
from slicewave.core.text_format import format_count, format_names
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Plan, Route, list_directions
from slicewave.grooming.problem import Problem


def check_reroute_limit(
    problem: Problem, plan: Plan, max_reroutes: int, try_add: Callable[[Flow, Route], bool]
) -> None:
    """Check the number of flows that change their working route although they could stay.

    The flows that can stay are those that are valid when all return to their routes, the smallest first and
    the dedicated ones last. Of the parts of a dedicated flow that share a lightpath, only the first counts,
    because solvers give each part its own.

    Args:
        problem: The problem, with the existing plan.
        plan: The plan to check.
        max_reroutes: The limit.
        try_add: `Verifier.try_add` of a new verifier of `problem`.

    Raises:
        VerificationError: The limit is exceeded.
    """
    existing = problem.existing
    rerouted_ids = {
        flow_id
        for flow_id, chain in existing.chains.items()
        if flow_id in plan.chains and plan.get_ids(plan.chains[flow_id]) != existing.get_ids(chain)
    }
    is_dedicated = np.array([flow.dedicated for flow in problem], np.int64)
    chosen_ids = []
    dedicated_arcs: set[tuple[int, int]] = set()  # the index of a lightpath, and a direction
    for index in np.lexsort((problem.demands.peak, is_dedicated)).tolist():
        flow = problem[index]
        if not existing.chains.get(flow.id):
            continue
        route = existing.route(flow.id)
        arcs: set[tuple[int, int]] = set()
        if flow.dedicated:
            source_id = problem.topology.nodes[problem.demands.source[index]].id
            arcs.update(zip(existing.chains[flow.id], list_directions(route, source_id), strict=True))
        if arcs.isdisjoint(dedicated_arcs) and try_add(flow, route):
            dedicated_arcs |= arcs
            if flow.id in rerouted_ids:
                chosen_ids.append(flow.id)
    if len(chosen_ids) > max_reroutes:
        raise VerificationError(
            f"the plan reroutes {format_count(len(chosen_ids), 'flow')} by choice, exceeding "
            f"max_reroutes={max_reroutes}: {format_names(chosen_ids)}"
        )
