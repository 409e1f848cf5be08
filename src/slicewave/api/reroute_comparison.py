"""What reroutes save: the same change to a network, planned under several limits on reroutes."""

from collections.abc import Callable

from slicewave.grooming.reroutes import RerouteCost
from slicewave.grooming.result import Grooming

# The limits to compare, as fractions of the reroutes of the unlimited plan. The first reroutes save the most.
_LIMIT_FRACTIONS = (0, 1 / 8, 1 / 4, 1 / 2)


def compare_reroute_limits(
    result: Grooming, plan_under_limit: Callable[[int | None], Grooming]
) -> tuple[RerouteCost, ...]:
    """Return the outcome of `result`, of the unlimited plan and of a few lower limits, by ascending limit.

    Args:
        result: A plan that extends an existing one.
        plan_under_limit: Returns the verified plan for the same inputs with another `max_reroutes`.
    """
    results = {result.problem.transition.max_reroutes: result}
    if None not in results:
        results[None] = plan_under_limit(None)
    unlimited_count = len(results[None].rerouted)
    for fraction in _LIMIT_FRACTIONS if unlimited_count else ():
        limit = 2 * int(fraction * unlimited_count / 2)  # even, since a flow usually moves with its reverse
        if limit not in results:
            results[limit] = plan_under_limit(limit)
    return tuple(
        RerouteCost(limit, len(plan.rerouted), len(plan.flows), plan.blocked_gbps, plan.value)
        for limit, plan in sorted(results.items(), key=lambda item: (item[0] is None, item[0]))
    )
