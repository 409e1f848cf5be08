"""The entry points of "slicewave/Routing-v0": they load the inputs, and construct the environments."""

from dataclasses import replace
from typing import Any

from slicewave.api.routing import initialise_simulation, routing_problem
from slicewave.core.errors import InputError
from slicewave.environments.base import reject_run_options
from slicewave.environments.routing import RoutingEnv
from slicewave.environments.routing_vector import RoutingVectorEnv, supports_compiled_step
from slicewave.environments.vector import create_sync_vector_env, pop_vector_options
from slicewave.grooming.dynamic.solvers import KspFf, PathSettings
from slicewave.grooming.dynamic.trace import Poisson

_DEFAULT_EPISODE_LENGTH = 10_000


def make_routing_env(
    scenario: Any = "nsfnet",
    flows: Any = None,
    *,
    count: int | None = None,
    k: int = 5,
    order: str = "spectrum",
    may_reject: bool = False,
    topology_seed: int = 0,
    observation: str = "full",
    render_mode: str | None = None,
    training: bool = False,
    **options: Any,
) -> RoutingEnv:
    """Create the dynamic routing environment from the keyword arguments of `gymnasium.make`.

    Args:
        scenario: A scenario, or a topology in any form.
        flows: A trace, its file, or `Poisson` traffic. By default, the scenario's.
        count: The maximum number of flows in an episode. By default, that of `Poisson` flows, or 10,000.
        k: The number of candidate paths per flow.
        order: The ranking that selects those paths, as for `ksp-ff`.
        may_reject: Whether the agent may block a flow that has a feasible route.
        topology_seed: Seeds the scenario's network, which is the same in all episodes.
        observation: "full" for every slot of every fibre, or "compact" for one short vector.
        render_mode: "ansi" or "rgb_array".
        training: Whether to generate every trace from a seed that no command or study accepts.
        **options: The network, traffic and rule options of `route`, such as `erlang=300`.

    Returns:
        The environment, without wrappers.

    Raises:
        InputError: An input or an option is invalid.
    """
    reject_run_options(options)
    if count is None:
        count = flows.count if isinstance(flows, Poisson) and flows.count else _DEFAULT_EPISODE_LENGTH
    if count < 1:
        raise InputError(f"count must be at least 1, got {count}")
    inputs = routing_problem(scenario, flows, seed=topology_seed, **options)
    if inputs.max_moves:
        raise InputError("the environment does not move running flows; give max_moves=0")
    first_fit = KspFf(PathSettings.parse({"k": k, "order": order}))
    traffic = inputs.traffic
    if not isinstance(traffic, Poisson):
        traffic = list(inputs.trace(count=count + 1))  # the final observation shows one more flow
    problem, _ = initialise_simulation(replace(inputs, traffic=traffic), 0, 1)
    return RoutingEnv(
        problem, traffic, count, first_fit, inputs.events, may_reject, observation, render_mode, training
    )


def make_routing_vector_env(**options: Any) -> Any:
    """Create a vector of dynamic routing environments from the keyword arguments of `gymnasium.make_vec`.

    Args:
        **options: Those of `make_routing_env` and the `VectorOptions`. `training` is true by default.

    Returns:
        A `RoutingVectorEnv`. With events, protection or service rules, it is a `SyncVectorEnv`.

    Raises:
        InputError: An input or an option is invalid.
    """
    vector_options = pop_vector_options(options)
    env = make_routing_env(**options)
    if supports_compiled_step(env):
        return RoutingVectorEnv(env, vector_options)
    return create_sync_vector_env(env.create_copy, vector_options)
