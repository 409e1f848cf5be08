"""The entry point of the cut-set estimate for dynamic routing."""

from typing import Unpack

from slicewave.api.options import OpticalOptions
from slicewave.api.routing import (
    RoutableLike,
    RoutingProblem,
    TraceLike,
    initialise_simulation,
    resolve_routing_problem,
)
from slicewave.core.errors import InputError
from slicewave.grooming.dynamic.trace import Poisson
from slicewave.simulation.blocking_estimate import BlockingEstimate, estimate_trace_blocking
from slicewave.simulation.result import validate_counts


class EstimateOptions(OpticalOptions, total=False):
    """The keywords of `estimate_blocking`. `routing_problem` describes these two."""

    erlang: float | None
    unit: str | None


def estimate_blocking(
    network: "RoutableLike | RoutingProblem",
    flows: "TraceLike | None" = None,
    *,
    seed: int = 0,
    count: int | None = None,
    warmup: int | None = None,
    **options: Unpack[EstimateOptions],
) -> BlockingEstimate:
    """Estimate the least blocking probability of any solver, from the capacity of the network's cuts.

    The same arguments give `route` the same flows.

    Args:
        network: A topology in any form, a scenario, or a `RoutingProblem`.
        flows: A trace, its file, or `Poisson` traffic. The default is the scenario's.
        seed: Seeds generated traffic and a random network.
        count: The maximum number of flows, including the warm-up.
        warmup: The number of initial flows to exclude from the metrics. The default is 0 for a trace;
            `Poisson` has its own.
        **options: The options of `routing_problem`, such as `erlang=200`.

    Returns:
        The estimate, a proven lower bound, and the cuts that cause them.

    Raises:
        InputError: An input cannot be read, an option is unknown or invalid, or the problem has failure
            events or pre-emption.
    """
    validate_counts(count, warmup)
    problem = resolve_routing_problem(network, flows, seed, options)
    if problem.events:
        raise InputError(
            "the cut-set estimate does not cover failure events, since a dropped flow does not count as "
            'blocked; leave out the scenario\'s "events"'
        )
    if isinstance(problem.traffic, Poisson):
        count, warmup = problem.traffic.resolve_count_and_warmup(count, warmup)
    return estimate_trace_blocking(*initialise_simulation(problem, seed, count), warmup or 0)
