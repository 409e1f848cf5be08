"""The grooming environment, "slicewave/Grooming-v0". Each step routes one flow with chosen edge weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from slicewave.core.errors import InputError
from slicewave.environments.base import NetworkEnv, Policy, require_one_of
from slicewave.environments.grooming_observations import OBSERVERS
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.demands import Demand, get_single_demand
from slicewave.grooming.model.network import NONE, OpticalNetwork, has_delays
from slicewave.grooming.model.spectrum import Spectrum, write_residual_capacity
from slicewave.grooming.online.actions import ActionSpaceSettings, compute_flow_costs, validate_training_days
from slicewave.grooming.plan import Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.state import GroomingState
from slicewave.grooming.state.commits import CommitResult, route_and_commit
from slicewave.jit import BoolArray, FloatArray
from slicewave.quantities import UNIT
from slicewave.state.network_state import NetworkState

# Pickles omit these, since the spectrum is large and sparse. Replaying the actions rebuilds them.
_UNPICKLED_ATTRIBUTES = ("_spectrum", "_search", "_network", "_network_state", "_solver_state")


class GroomingEnv(NetworkEnv):
    """An episode is one day of traffic. The reward of a step is minus the cost of its flow.

    For speed, `step` commits routes to bare arrays. The `NetworkState` behind `state`, which also indexes
    flows and lightpaths, replays those steps only when it is read.

    Args:
        days: The traffic of each day, on one network.
        settings: The objective and the action space.
        observation: "full" or "compact".
        render_mode: "ansi", "rgb_array" or None.

    Attributes:
        days: The traffic of each day.
        observation_kind: The argument `observation`.
        actions: One row of edge weights per action.
        costs: The cost coefficients of the objective, and the penalty for a blocked flow.
        problem: The current day.
    """

    solver_method = "route"
    _network_state: NetworkState | None  # created when `state` is first read
    _replayed_count: int  # the number of steps that `_network_state` contains
    _solver_state: GroomingState | None  # the arguments of the latest call to `decide`
    _solver_flow: Flow | None

    def __init__(
        self,
        days: Sequence[Problem],
        settings: ActionSpaceSettings | None = None,
        observation: str = "full",
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        require_one_of("observation", observation, *OBSERVERS)
        validate_training_days(days)
        settings = settings or ActionSpaceSettings()
        first_day = days[0]
        self.days = list(days)
        self.actions = settings.build_actions()
        self.costs = compute_flow_costs(settings.objective, max(days, key=len))
        self.solver_attributes = {
            "objective": settings.objective,
            "default_rules": first_day.rules.get_model_rules(),
        }
        self.observation_kind = observation
        self._observer = OBSERVERS[observation](first_day.network, first_day.periods)
        self._has_delays = has_delays(first_day.topology)
        self.action_space = spaces.Discrete(len(self.actions))
        self.observation_space = self._observer.build_space(self.days)
        self._start_day(first_day)

    @property
    def state(self) -> GroomingState:
        """The optical layer with the flows carried so far. Reading it replays any new steps."""
        if self._solver_state is not None:
            return self._solver_state
        if self._network_state is None:
            self._network_state = NetworkState.from_optical_problem(self.problem)
        optical = self._network_state.optical
        for index in range(self._replayed_count, len(self._action_history)):
            flow = self.problem[index]
            if route := optical.cheapest_route(flow, self.actions[self._action_history[index]]):
                self._network_state.add_flow(flow, route)
        self._replayed_count = len(self._action_history)
        return optical

    @property
    def flow(self) -> Flow | None:
        """The flow that the next action routes, or None at the end of the day."""
        if self._solver_flow is not None:
            return self._solver_flow
        index = len(self._action_history)
        return self.problem[index] if index < len(self.problem) else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start a random day, or the one at the index `options["day"]`."""
        super().reset(seed=seed)
        day = choose_day(self.np_random, len(self.days), options)
        self._start_day(self.days[day])
        return self._observe(), {"day": day}

    def step(self, action: np.int64 | int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Route the next flow with the edge weights `actions[action]`."""
        if self._demand is None:
            raise InputError("the episode is over; call reset")
        flow_id = self.problem.flows.ids[len(self._action_history)]
        segment_count, cost, new_channel_count, delay = self._apply_action(self._validate_action(action))
        is_blocked = not segment_count
        info = {
            "flow": flow_id,
            "blocked": is_blocked,
            "new_wavelength_links": new_channel_count,
            "latency_us": delay / UNIT if self._has_delays and not is_blocked else None,
        }
        reward = -(self.costs.blocking_penalty if is_blocked else cost)
        return self._observe(), reward, self._demand is None, False, info

    def action_masks(self) -> BoolArray:
        """Return a mask that allows every action."""
        return np.ones(len(self.actions), np.bool_)

    def decide(self, state: GroomingState, arrival: Flow, policy: Policy) -> Route | None:
        if state is not self._solver_state:
            require_compatible_network(self.problem, state, check_sizes=self.observation_kind == "full")
            self._observer = OBSERVERS[self.observation_kind](state.network, state.periods)
        self._solver_state = state
        self._solver_flow = arrival
        observation = self._observer.build_observation(
            state.network, state.spectrum, state.get_demand(arrival)
        )
        action = self._validate_action(policy(observation, self.action_masks()))
        return state.cheapest_route(arrival, self.actions[action])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _UNPICKLED_ATTRIBUTES}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._start_day(self.problem)
        for action in attributes["_action_history"]:
            self._apply_action(action)

    def _start_day(self, day: Problem) -> None:
        self.problem = day
        optical = NetworkState.from_optical_problem(day).optical
        self._network = optical.network
        self._spectrum = optical.spectrum
        self._search = optical.search
        self._action_history: list[int] = []
        self._demand = self._get_demand(0)
        self._network_state = None
        self._replayed_count = 0
        self._solver_state = None
        self._solver_flow = None

    def _get_demand(self, index: int) -> Demand | None:
        """Return the demand of the flow at `index`, with Python scalars, or None after the last flow."""
        if index == len(self.problem):
            return None
        return get_single_demand(self.problem.demands, index)

    def _apply_action(self, action: int) -> CommitResult:
        assert self._demand
        weights = self.actions[action]
        result = route_and_commit(
            self._network, self._spectrum, self._search, self._demand, weights, self.costs.coefficients
        )
        self._action_history.append(action)
        self._demand = self._get_demand(len(self._action_history))
        return result

    def _observe(self) -> Any:
        return self._observer.build_observation(self._network, self._spectrum, self._demand)

    def _get_utilisation(self) -> FloatArray:
        state = self.state
        return compute_utilisation(state.network, state.spectrum)

    def _format_status(self) -> str:
        state = self.state
        return format_status(state.spectrum, len(self._action_history), len(self.problem), len(state.flows))


def choose_day(rng: np.random.Generator, day_count: int, options: dict[str, Any] | None) -> int:
    """Return the index of the day in the `options` of `reset`, or else a random one.

    Raises:
        InputError: `options` has another key, or the index is not below `day_count`.
    """
    unknown_options = dict(options or {})
    day: int = unknown_options.pop("day", int(rng.integers(day_count)))
    if unknown_options or not isinstance(day, int | np.integer) or not 0 <= day < day_count:
        raise InputError(f'options may have only a "day" from 0 to {day_count - 1}, got {options}')
    return day


def compute_utilisation(network: OpticalNetwork, spectrum: Spectrum) -> FloatArray:
    """Return a fibre × wavelength matrix, with the utilisation of each channel in its busiest period."""
    residual_units = np.empty((*spectrum.owner.shape, spectrum.load.shape[2]), np.int64)
    write_residual_capacity(network, spectrum, residual_units)
    return 1 - residual_units.min(axis=2) / max(network.mode_table.max_capacity, 1)


def format_status(spectrum: Spectrum, step_count: int, flow_count: int, carried_count: int) -> str:
    """Return the line that "ansi" renders after `step_count` of a day's `flow_count` flows."""
    channel_count = np.count_nonzero(spectrum.owner != NONE)
    return f"{step_count} of {flow_count} flows: {carried_count} carried on {channel_count} wavelength-links"


def require_compatible_network(problem: Problem, state: GroomingState, check_sizes: bool) -> None:
    """Check that a policy that was trained on the network of `problem` applies to that of `state`.

    Args:
        problem: The problem of the policy's environment.
        state: The state that the policy is to decide on.
        check_sizes: Whether the observation depends on the numbers of wavelengths and periods.

    Raises:
        InputError: The networks differ.
    """
    expected = _describe_network(problem, check_sizes)
    actual = _describe_network(state, check_sizes)
    for name, value in expected.items():
        if actual[name] != value:
            raise InputError(
                f"the policy's environment differs in its {name}; make one that matches this problem"
            )


def _describe_network(source: GroomingState | Problem, include_sizes: bool) -> dict[str, object]:
    network = source.network
    graph = (list(source.topology.node_index), network.tail.tolist(), network.head.tolist())
    description: dict[str, object] = {"nodes and links, or their order": graph}
    if include_sizes:
        description |= {"wavelengths": network.slot_count, "periods": source.periods}
    return description
