"""The entry points of "slicewave/Placement-v0": they load the inputs, and construct the environments."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Unpack, cast

from slicewave.api.placement import SOLVERS
from slicewave.api.placement_problem import (
    EventsLike,
    PlacementOptions,
    PlacementProblem,
    RequestsLike,
    placement_problem,
)
from slicewave.core.errors import InputError
from slicewave.environments.base import reject_run_options
from slicewave.environments.placement import PlacementEnv
from slicewave.environments.placement_traces import CompiledTraces, compile_trace, compile_workload
from slicewave.environments.placement_vector import PlacementVectorEnv
from slicewave.environments.vector import create_sync_vector_env, pop_vector_options
from slicewave.placement.requests import Request
from slicewave.placement.workloads import Workload


def make_placement_env(
    scenario: Any = "bteurope",
    requests: RequestsLike | None = None,
    *,
    count: int | None = None,
    max_functions: int | None = None,
    may_reject: bool = False,
    events: EventsLike = (),
    topology_seed: int = 0,
    repairer: Any = "search",
    observation: str = "flat",
    render_mode: str | None = None,
    training: bool = False,
    **options: Unpack[PlacementOptions],
) -> PlacementEnv:
    """Create the placement environment from the keyword arguments of `gymnasium.make`.

    Args:
        scenario: A scenario, or a substrate in any form.
        requests: A trace or a workload that replaces the scenario's. A trace is the same in every episode.
        count: The number of requests in an episode. By default, the entire trace or the workload's count.
        max_functions: The number of functions in an observation. By default, that of the largest request.
        may_reject: Whether the agent may reject at any step, and not only when no node is feasible.
        events: Failures and recoveries, in addition to the scenario's.
        topology_seed: Seeds the scenario's network, which is the same in all episodes.
        repairer: The solver that restores the slices that a failure affects.
        observation: "flat" for one vector, or "graph" for arrays by node, link and function.
            "flat-extended" and "graph-extended" also show latency bounds and value.
        render_mode: "ansi" or "rgb_array".
        training: Whether to generate traces from the seeds that no command or study accepts.
        **options: The options for the network, its capacities and the transport, as for `place`.

    Returns:
        The environment, without wrappers.

    Raises:
        InputError: An input or an option is invalid, or the scenario allows migration.
    """
    for name, value in (("count", count), ("max_functions", max_functions)):
        if value is not None and value < 1:
            raise InputError(f"{name} must be at least 1, got {value}")
    reject_run_options(options)
    problem = placement_problem(scenario, requests, seed=topology_seed, events=events, **options)
    if problem.max_moves:
        raise InputError("the environment does not migrate slices; remove max_moves")
    if isinstance(problem.requests, Workload):
        request_classes = [problem.requests, *problem.requests.classes]
        sizes = [
            len(request_class.functions) or int(request_class.size.high) for request_class in request_classes
        ]
    else:
        trace = list(islice(problem.requests, count))
        problem = replace(problem, requests=trace)
        sizes = [len(request.functions) for request in trace]
    return PlacementEnv(
        problem.topology,
        _Traces(problem, count),
        max_functions or max(sizes, default=1),
        _PicklableSolver(repairer),
        problem.events,
        may_reject,
        observation,
        render_mode,
        problem.create_state,
        training,
    )


def make_placement_vector_env(**options: Any) -> Any:
    """Create a vector of placement environments from the keyword arguments of `gymnasium.make_vec`.

    Args:
        **options: The `VectorOptions`, and those of `make_placement_env`. `training` defaults to True.

    Returns:
        A `PlacementVectorEnv`. If its compiled step does not support the inputs, as with events or on
        lightpaths, a `SyncVectorEnv` with the same interface.

    Raises:
        InputError: An input or an option is invalid.
    """
    vector_options = pop_vector_options(options)
    env = make_placement_env(**options)
    traces = cast(_Traces, env.generate_trace).compile_for_vector(env, vector_options.num_envs)
    if traces is None:
        return create_sync_vector_env(partial(deepcopy, env), vector_options)
    return PlacementVectorEnv(env, traces, vector_options)


@dataclass(frozen=True)
class _Traces:
    """The trace factory of an environment."""

    problem: PlacementProblem
    request_count: int | None

    def __call__(self, seed: int) -> Iterable[Request]:
        return self.problem.trace(seed, self.request_count)

    def compile_for_vector(self, env: PlacementEnv, env_count: int) -> CompiledTraces | None:
        """Return the traces for `env_count` copies of `env`, or None if the compiled step cannot run them."""
        problem = self.problem
        requests = problem.requests
        max_functions = env.observer.max_functions
        if problem.events or problem.transport != "links":
            return None
        if not isinstance(requests, Workload):
            return compile_trace(env.state, list(requests), max_functions)
        request_count = self.request_count or requests.count
        return compile_workload(env.state, requests, request_count, max_functions, env_count)


class _PicklableSolver:
    """A placement solver that is built again when it is copied or unpickled, since some cannot be pickled."""

    def __init__(self, solver_spec: Any) -> None:
        self._solver_spec = solver_spec
        solver = SOLVERS.build_solver(solver_spec)
        self.place = solver.place
        self.honours = getattr(solver, "honours", ())

    def __reduce__(self) -> tuple[Any, ...]:
        return _PicklableSolver, (self._solver_spec,)
