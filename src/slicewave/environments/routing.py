"""The dynamic routing environment, "slicewave/Routing-v0". Each step assigns one flow a path and a slot."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium import spaces

from slicewave.core.errors import InputError
from slicewave.environments.base import NetworkEnv, Policy, require_one_of
from slicewave.environments.grooming import require_compatible_network
from slicewave.environments.routing_decisions import decode_single_action, observe_single_flow
from slicewave.environments.routing_observations import ObservationLayout
from slicewave.grooming.dynamic.solvers import KspFf
from slicewave.grooming.dynamic.trace import Arrivals, Poisson
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.demands import build_demands
from slicewave.grooming.model.network import OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.grooming.plan import Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.state import GroomingState
from slicewave.jit import BoolArray, FloatArray
from slicewave.network.events import Event
from slicewave.simulation.flow_decisions import FlowArrival, list_flow_arrivals
from slicewave.simulation.flow_simulator import FlowSimulator
from slicewave.state.network_state import NetworkState


class RoutingEnv(NetworkEnv):
    """An episode is one trace. The reward is 1 for an accepted flow, and -1 for a blocked one.

    The action `path × slots + slot` sets up a lightpath from that slot upwards, in the narrowest mode, or
    uses the existing lightpath that starts there. The last action blocks the flow, as does a masked action.

    Args:
        problem: The empty network and its rules.
        traffic: A trace, or its generator. The final observation shows one flow beyond `episode_length`.
        episode_length: The maximum number of steps in an episode.
        first_fit: The solver that lists the candidate paths, and restores the flows that a failure affects.
        events: Failures and recoveries.
        may_reject: Whether the agent may block a flow that has a feasible route.
        observation: "full" or "compact".
        render_mode: "ansi", "rgb_array" or None.
        training: Whether generated traces come from the seeds that are reserved for training.

    Attributes:
        layout: The shapes of an observation and of an action mask.
        state: The optical layer of the network.
        flow: The flow that the next action routes, or None outside an episode.
    """

    solver_method = "route"

    def __init__(
        self,
        problem: Problem,
        traffic: Sequence[Arrivals] | Poisson,
        episode_length: int,
        first_fit: KspFf,
        events: Sequence[Event] = (),
        may_reject: bool = False,
        observation: str = "full",
        render_mode: str | None = None,
        training: bool = False,
    ) -> None:
        super().__init__(render_mode, training)
        require_one_of("observation", observation, "full", "compact")
        self.state = NetworkState.from_optical_problem(problem).optical
        self.flow: Flow | None = None
        self.problem = problem
        self.traffic = traffic
        self.episode_length = episode_length
        self.first_fit = first_fit
        self.events = events
        self.may_reject = bool(may_reject)
        self.layout = ObservationLayout(problem, first_fit.settings.k, observation == "compact")
        self._mask_bits = np.zeros(self.layout.mask_word_count, np.uint64)
        self._action_mask = np.ones(self.layout.action_count, np.int8)
        self._mode_by_path = np.zeros(first_fit.settings.k, np.int64)
        self.action_space = spaces.Discrete(self.layout.action_count)
        self.observation_space = self.layout.build_space()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode on an empty network. Unless `training`, a `seed` gives the trace of `route`."""
        super().reset(seed=seed)
        network_state = NetworkState.from_optical_problem(self.problem)
        self.state = network_state.optical
        self._simulator = FlowSimulator(network_state, self.first_fit, self.events)
        self._pending_arrivals: list[FlowArrival] = []  # a stack: the next arrival is last
        for arrivals in self._generate_trace(self._resolve_trace_seed(seed)):
            build_demands(self.state.topology, arrivals.flows)  # reports invalid input at once, with its row
            for row, rules in enumerate(arrivals.flows.service_rules or ()):
                if rules.preempt:
                    location = arrivals.flows.get_location(row)
                    raise InputError(f'{location}: the environment does not support "preempt"; remove it')
            self._pending_arrivals += list_flow_arrivals(arrivals)
        self._pending_arrivals.reverse()
        self._remaining_steps = min(self.episode_length, len(self._pending_arrivals))
        info = self._advance_to_next_flow()
        self.flow = self._pending_arrivals[-1].flow
        observation = self._observe(self.flow)
        info["action_mask"] = self._action_mask.copy()
        return observation, info

    def step(self, action: np.int64 | int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Route or block the next flow. The last step truncates the episode instead of terminating it."""
        if self.flow is None:
            raise gymnasium.error.ResetNeeded("no episode is in progress; call reset")
        route = self._decode_action(action)
        blocking_cause = self._simulator.commit_decision(self._pending_arrivals.pop(), route)
        self._remaining_steps -= 1
        info = self._advance_to_next_flow()
        # Learners bootstrap from the final observation. If the trace has ended, it repeats the last flow.
        next_flow = self._pending_arrivals[-1].flow if self._pending_arrivals else self.flow
        self.flow = next_flow if self._remaining_steps else None
        observation = self._observe(next_flow)
        info["accepted"] = blocking_cause is None
        info["action_mask"] = self._action_mask.copy()
        if blocking_cause:
            info["cause"] = blocking_cause
        reward = -1.0 if blocking_cause else 1.0
        return observation, reward, False, self.flow is None, info

    def action_masks(self) -> BoolArray:
        return self._action_mask.astype(np.bool_)

    def decide(self, state: GroomingState, arrival: Flow, policy: Policy) -> Route | None:
        if state is not self.state:
            require_compatible_network(self.problem, state, check_sizes=True)
        self.state = state
        self.flow = arrival
        observation = self._observe(arrival)
        route = self._decode_action(policy(observation, self.action_masks()))
        self.flow = None
        return route

    def create_copy(self) -> Self:
        """Return an independent environment that shares the immutable inputs of this one."""
        shared_inputs = (self.problem, self.problem.topology, self.problem.network, self.traffic)
        return deepcopy(self, {id(value): value for value in shared_inputs})

    def _generate_trace(self, seed: int) -> Iterable[Arrivals]:
        """Return the flows of an episode, and the one after them."""
        if isinstance(self.traffic, Poisson):
            return self.traffic.generate_trace(self.problem.topology, seed, self.episode_length + 1)
        return self.traffic

    def _decode_action(self, action: Any) -> Route | None:
        """Return the route that `action` selects for the latest observed flow, or None if it blocks it."""
        workspace = self._context.workspace
        segment_count = decode_single_action(
            self.state.network,
            self.state.spectrum,
            workspace,
            self._first_path,
            self._mask_bits,
            self._mode_by_path,
            self._validate_action(action),
        )
        return self._context.build_route([workspace.segments.item(0)]) if segment_count else None

    def _advance_to_next_flow(self) -> dict[str, Any]:
        """Process departures and events up to the next arrival, and return their entries for `info`."""
        if not self._pending_arrivals:
            return {}
        event_outcomes = self._simulator.advance_to(self._pending_arrivals[-1])
        if not event_outcomes:
            return {}
        return {"dropped": sum(len(outcome.dropped) for outcome in event_outcomes)}

    def _observe(self, flow: Flow) -> Any:
        """Return the observation of `flow` on the current state, and update the action mask."""
        state = self.state
        self._context = self.first_fit.get_context(state)
        demand = state.get_demand(flow)
        self._first_path, stop_path = self._context.get_span(demand)
        features, free_slots = self.layout.allocate_arrays()
        observe_single_flow(
            state.network,
            state.spectrum,
            self._context.workspace,
            demand,
            (self._first_path, stop_path),
            self.may_reject,
            features,
            free_slots,
            self._mask_bits,
            self._mode_by_path,
            self._action_mask,
        )
        return self.layout.build_observation(features, free_slots)

    def _get_utilisation(self) -> FloatArray:
        return compute_occupancy(self.state.network, self.state.spectrum)

    def _format_status(self) -> str:
        flow_id = self.flow.id if self.flow else None
        return format_status(flow_id, len(self.state.flows), self._get_utilisation())


def compute_occupancy(network: OpticalNetwork, spectrum: Spectrum) -> FloatArray:
    """Return a fibre × slot matrix that is 1 where a lightpath of `spectrum` occupies the slot."""
    occupied = (network.usable & ~spectrum.free).astype("<u8")
    return np.unpackbits(occupied.view(np.uint8), -1, network.slot_count, "little").astype(float)


def format_status(next_flow_id: str | None, carried_count: int, occupancy: FloatArray) -> str:
    """Return the line that "ansi" renders, given the result of `compute_occupancy`."""
    position = "no flow" if next_flow_id is None else f"flow {next_flow_id}"
    return f"{position}: {carried_count} flows hold {occupancy.mean():.0%} of the slots"
