"""The action space and the reward of the grooming agents.

An action is a set of edge weights for the auxiliary graph. The reward is minus the cost of the flow's route.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from slicewave.core import input_limits
from slicewave.core.errors import InputError
from slicewave.core.settings import Settings
from slicewave.grooming.model.cost_coefficients import (
    CostCoefficients,
    build_cost_coefficients,
    compute_weighted_cost,
    validate_objective,
)
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Objective
from slicewave.grooming.search.auxiliary import find_auxiliary_route
from slicewave.grooming.search.labels import SearchWorkspace
from slicewave.grooming.search.weights import Weight, Weights
from slicewave.jit import BoolArray, FloatArray, WordArray, inline, monomorphic_kernel

MAX_ACTIONS = 1_024

# Minimising wavelength-links needs single-fibre lightpaths, and a choice of the detour to accept on existing
# ones. Minimising latency or lightpaths needs a choice between existing lightpaths and a long new one.
# Agents learn best with few actions.
_DEFAULT_VALUES_BY_OBJECTIVE = {
    "wavelength_links": {"transmitter": (0,), "bypass": (1000,), "lightpath": (1, 40, 70, 100)},
    "latency": {"transmitter": (0,), "bypass": (0, 100), "lightpath": (70, 150)},
    "lightpaths": {"transmitter": (1000,), "bypass": (0, 1000), "lightpath": (10, 400, 700)},
}

_HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # 2**64 divided by the golden ratio


def _coerce_to_list(value: Any) -> Any:
    """Convert a comma-separated string or a single number to a list."""
    if isinstance(value, str):
        return value.strip("[] ").split(",")
    return [value] if isinstance(value, int | float) else value


WeightValues = Annotated[tuple[Weight, ...], BeforeValidator(_coerce_to_list), Field(min_length=1)]


class ActionSpaceSettings(Settings):
    """An objective, and the values that each edge weight may take. Every combination is an action."""

    objective: Objective = Objective(wavelength_links=1)
    """What to minimise; with modes, the default is cost."""
    grooming: WeightValues = (0,)
    mux: WeightValues = (0,)
    demux: WeightValues = (0,)
    transmitter: WeightValues | None = None
    """The default depends on the objective."""
    receiver: WeightValues = (0,)
    bypass: WeightValues | None = None
    """The default depends on the objective."""
    wavelength_link: WeightValues = (100,)
    lightpath: WeightValues | None = None
    """The default depends on the objective."""

    def build_actions(self) -> FloatArray:
        """Return one row per action, in the layout of `Weights.array`.

        Raises:
            InputError: There are more than MAX_ACTIONS combinations.
        """
        if self.objective.latency:
            defaults = _DEFAULT_VALUES_BY_OBJECTIVE["latency"]
        elif self.objective.lightpaths or self.objective.cost:
            defaults = _DEFAULT_VALUES_BY_OBJECTIVE["lightpaths"]
        else:
            defaults = _DEFAULT_VALUES_BY_OBJECTIVE["wavelength_links"]
        values = [getattr(self, name) or defaults[name] for name in Weights.model_fields]
        action_count = math.prod(map(len, values))
        input_limits.require_within_limit(
            action_count, MAX_ACTIONS, "actions", "give the weights fewer values"
        )
        return np.array(list(product(*values)), np.float64)


def validate_training_days(days: Sequence[Problem]) -> None:
    """Check that `days` can be the episodes of one agent.

    Raises:
        InputError: A day has no flows, has protected flows or disjoint groups, or differs from the first in
            its periods.
    """
    for index, day in enumerate(days):
        location = day.flows.origin or f"day {index + 1}"
        if not len(day):
            raise InputError(f"{location}: it has no flows; remove it")
        if day.network.risk_count:
            raise InputError(
                f"{location}: it has protected flows, which agents do not train on; "
                'remove the option protect, or the "protection" column'
            )
        if any(rules.disjoint_group for rules in day.flows.service_rules or ()):
            raise InputError(
                f"{location}: it has disjoint groups, which agents do not train on; remove that column"
            )
        if day.periods != days[0].periods:
            raise InputError(
                f"{location}: it has {day.periods} periods, but the first day has {days[0].periods}; "
                "give days of equal length"
            )


class FlowCosts(NamedTuple):
    """The parameters of a flow's cost, which is minus the agent's reward."""

    coefficients: CostCoefficients
    blocking_penalty: float  # an upper bound on the cost of any route


def compute_flow_costs(objective: Objective, problem: Problem) -> FlowCosts:
    """Return the cost parameters for the flows of `problem`.

    If `objective` is latency alone, a flow costs its latency in microseconds. Otherwise, the costs of all
    flows sum to the objective's value.

    Raises:
        InputError: `problem` lacks the data to measure `objective`.
    """
    validate_objective(objective, problem.topology, problem.rules)
    network = problem.network
    modes = network.mode_table.modes
    coefficients = build_cost_coefficients(objective, 1 if is_latency_only(objective) else len(problem))
    # A route visits each router once, a lightpath passes each node once, and each channel is used once.
    max_lightpaths = len(problem.topology.nodes) - 1
    max_hops = min(max_lightpaths * max_lightpaths, len(network.head) * network.slot_count)
    max_channels_per_hop = network.directions * modes["width"].max()
    max_hop_cost = compute_weighted_cost(
        coefficients, max_channels_per_hop, 0, 0, network.delay.max(initial=1)
    )
    max_lightpath_cost = compute_weighted_cost(coefficients, 0, 1, modes["cost"].max(), network.router_delay)
    blocking_penalty = (max_hops + 1) * max_hop_cost + (max_lightpaths + 1) * max_lightpath_cost
    return FlowCosts(coefficients, float(blocking_penalty))


def is_latency_only(objective: Objective) -> bool:
    """Return whether `objective` has no term other than latency."""
    return not (objective.wavelength_links or objective.lightpaths or objective.cost)


class ActionRoutes(NamedTuple):
    """Which actions give one flow the same route."""

    route_hash: WordArray  # action -> a hash of its route
    is_distinct: BoolArray  # action -> whether no earlier action gives the same route


def allocate_action_routes(action_count: int, *batch_shape: int) -> ActionRoutes:
    """Return the output arrays of `find_distinct_routes`, with the leading axes `batch_shape`."""
    shape = (*batch_shape, action_count)
    return ActionRoutes(np.zeros(shape, np.uint64), np.ones(shape, np.bool_))


@monomorphic_kernel
def find_distinct_routes(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    demand: Demand,
    actions: FloatArray,
    routes: ActionRoutes,
) -> tuple[int, int]:
    """Search for a route with each action, and fill `routes`.

    Returns:
        The number of distinct routes, and the segment count of the last action's, which remains in `search`.
    """
    distinct_count = 0
    segment_count = 0
    for action in range(len(actions)):
        segment_count = find_auxiliary_route(network, spectrum, search, demand, actions[action], False)
        routes.route_hash[action] = _hash_route(search, segment_count)
        first_match = 0
        while routes.route_hash[first_match] != routes.route_hash[action]:
            first_match += 1
        routes.is_distinct[action] = first_match == action
        distinct_count += first_match == action
    return distinct_count, segment_count


@inline
def _hash_route(search: SearchWorkspace, segment_count: int) -> np.uint64:
    route_hash = np.uint64(0)
    for segment_index in range(segment_count):
        segment = search.segments[segment_index]
        route_hash = _update_hash(route_hash, segment.arc - NONE)
        route_hash = _update_hash(route_hash, segment.slot)
        route_hash = _update_hash(route_hash, segment.mode)
        for index in range(segment.first, segment.last):
            route_hash = _update_hash(route_hash, search.fibres[index])
    return route_hash


@inline
def _update_hash(state: np.uint64, value: int) -> np.uint64:
    state = (state + np.uint64(value + 1)) * np.uint64(_HASH_MULTIPLIER)
    return state ^ (state >> np.uint64(29))
