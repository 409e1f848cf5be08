"""The placement environment, "slicewave/Placement-v0". Each step assigns one function to a node."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import islice, tee
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from slicewave.core.errors import InputError, prefix_errors
from slicewave.environments.base import NetworkEnv, Policy
from slicewave.environments.placement_features import compute_reward, observe_episode_end, observe_request
from slicewave.environments.placement_observations import PlacementObserver
from slicewave.jit import BoolArray, FloatArray
from slicewave.network.events import Event
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import UNPLACED, Placement, Substrate
from slicewave.placement.model.total_cost import NodePriceArrays
from slicewave.placement.requests import Request, compute_revenue
from slicewave.placement.solvers.invocation import MergedRequest
from slicewave.placement.state.rejections import Rejection
from slicewave.placement.state.substrate_state import Outcome, PlacementSolver, PlacementState
from slicewave.simulation.slice_simulator import SliceSimulator
from slicewave.state.network_state import NetworkState

TraceFactory = Callable[[int], Iterable[Request]]  # seed -> requests


class PlacementEnv(NetworkEnv):
    """An episode is one trace. A request's last step routes its links, and its reward is the R2C.

    An action is a node's index, or the number of nodes to reject the request. A masked node also rejects it.
    Like a solver, the agent receives each `together` group as one function.

    Args:
        topology: The substrate.
        generate_trace: Returns the requests for a seed.
        max_functions: The size of the largest request that an observation can describe.
        repairer: The solver that restores the slices that a failure affects.
        events: Failures and recoveries.
        may_reject: Whether the agent may reject a request while a node is feasible.
        observation: "flat", "graph", "flat-extended" or "graph-extended".
        render_mode: "ansi", "rgb_array" or None.
        create_state: Returns the network at the start of an episode, as for slices on lightpaths. By default
            it is `topology` with no slices, on links.
        training: Whether the traces have the seeds that are reserved for training.

    Attributes:
        state: The compute layer of the network.
        request: The request that is being placed, with its groups merged, or None outside an episode.
        function: The index of the function that the next action places.
        hosts: The node of each function that has been placed so far.
        generate_trace: As given.
        observer: Builds the observations.
    """

    solver_method = "place"
    # The action mask and the routing of links enforce these constraints.
    solver_attributes = {"honours": ("apart", "chains", "protected")}  # noqa: RUF012

    def __init__(
        self,
        topology: Topology,
        generate_trace: TraceFactory,
        max_functions: int,
        repairer: PlacementSolver,
        events: Sequence[Event] = (),
        may_reject: bool = False,
        observation: str = "flat",
        render_mode: str | None = None,
        create_state: Callable[[], NetworkState] | None = None,
        training: bool = False,
    ) -> None:
        super().__init__(render_mode, training)
        self._create_state = create_state or partial(NetworkState, topology)
        self.state = self._create_state().compute
        self.request: Request | None = None
        self.function = 0
        self.hosts = np.full(max_functions, UNPLACED)
        self.generate_trace = generate_trace
        self._repairer = repairer
        self._events = events
        self._revenue = 0.0  # of `request`
        self._merged: MergedRequest | None = None  # the source of `request`, if it has groups
        self._prices = NodePriceArrays.from_topology(self.state.topology)
        self.observer = PlacementObserver(self.state, observation, max_functions, may_reject)
        self.observation_space = self.observer.build_space()
        self.action_space = spaces.Discrete(len(topology.nodes) + 1)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode on an empty network. Unless `training`, a `seed` gives the trace of `place`."""
        super().reset(seed=seed)
        self._simulator = SliceSimulator(self._create_state(), self._repairer, self._events)
        self.state = self._simulator.state.compute
        self._requests = _TraceIterator(self.generate_trace, self._resolve_trace_seed(seed))
        info = self._advance_to_next_request()
        if self.request is None:
            raise InputError("there are no requests; give at least one")
        observation = self._observe()
        info["action_mask"] = self.observer.arrays.masks[0].astype(np.int8)
        return observation, info

    def step(self, action: np.int64 | int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Place the next function on the node `action`, or reject the request."""
        request = self.request
        if request is None:
            raise gymnasium.error.ResetNeeded("no episode is in progress; call reset")
        reward = 0.0
        info = {}
        outcome = self._apply_action(request, action)
        if outcome is not None:
            if isinstance(outcome, Placement):
                reward = self._compute_reward(request, outcome)
                if self._merged:
                    outcome = self._merged.expand_placement(self.state, outcome)
            self._simulator.commit_decision(self._arrival, outcome)
            info = {"accepted": isinstance(outcome, Placement), **self._advance_to_next_request()}
        observation = self._observe()
        info["action_mask"] = self.observer.arrays.masks[0].astype(np.int8)
        return observation, reward, self.request is None, False, info

    def action_masks(self) -> BoolArray:
        return self.observer.arrays.masks[0].copy()

    def decide(self, state: PlacementState, arrival: Request, policy: Policy) -> Outcome:
        if state.topology is not self.state.topology:
            self.observer = self.observer.create_for_state(state)
            self.action_space = spaces.Discrete(len(state.topology.nodes) + 1)
        self.state = state
        _require_function_count(arrival, len(self.hosts))
        self._start_request(arrival)
        outcome = None
        while outcome is None:
            observation = self._observe()
            outcome = self._apply_action(arrival, policy(observation, self.action_masks()))
        self.request = None
        return outcome

    def _apply_action(self, request: Request, action: Any) -> Outcome | None:
        """Return the outcome of `request`, or None if it has functions left to place."""
        node = self._validate_action(action)
        mask = self.observer.arrays.masks[0]
        if node == len(mask) - 1 or not mask[node]:
            if not mask[:-1].any():
                return self.state.reject(request)
            return Rejection("the policy rejected it" if mask[node] else "the policy took a masked action")
        self.hosts[self.function] = node
        self.function += 1
        if self.function < len(request.functions):
            return None
        return self.state.route(request, self.hosts[: self.function].tolist())

    def _compute_reward(self, request: Request, placement: Placement) -> float:
        state = self.state
        demand = state.get_demand(request)
        function_counts = state.prices.function_counts
        revenue = float(compute_revenue(self._arrival)) if self._merged else self._revenue
        return compute_reward(
            state.substrate, self._prices, function_counts, demand, Placement(*placement), revenue
        )

    def _advance_to_next_request(self) -> dict[str, Any]:
        """Process departures and events up to the next arrival, and return their entries for `info`."""
        request = next(self._requests, None)
        self.request = None
        if request is None:
            return {}
        self._arrival = request
        self._merged = None
        if request.together:
            with prefix_errors(request.location):
                self._merged = MergedRequest(request, self.state.topology)
            request = self._merged.request
        validate_request(request, len(self.hosts))
        self._start_request(request)
        event_records = self._simulator.advance_to(self._arrival)
        if not event_records:
            return {}
        return {"dropped": sum(len(record["dropped"]) for record in event_records)}

    def _start_request(self, request: Request) -> None:
        self.request = request
        self._revenue = float(compute_revenue(request))
        self.function = 0
        self.hosts[:] = UNPLACED

    def _observe(self) -> Any:
        """Return the observation for the next function, and update the action mask."""
        self.state.refresh()
        substrate = self.state.substrate
        arrays = self.observer.arrays
        if self.request is None:
            observe_episode_end(arrays, 0, substrate)
        else:
            demand = self.state.get_demand(self.request)
            # `state` is public, and so may have changed since the previous step.
            observe_request(arrays, 0, substrate, demand, self._revenue, self.hosts, self.function, False)
        return self.observer.build_observations(0)

    def _get_utilisation(self) -> FloatArray:
        return compute_utilisation_matrix(self.state, self.state.substrate)

    def _format_status(self) -> str:
        request_id = self.request.id if self.request else None
        return format_status(
            request_id, self.function, len(self.state.slices), self.state.compute_utilisation()
        )


def validate_request(request: Request, max_functions: int) -> None:
    """Raise InputError unless `request` can be part of an episode."""
    for field in ("replaces", "preempt"):
        value = getattr(request, field)
        if value is not None and value is not False:
            raise InputError(f'{request.location}: the environment does not support "{field}"; remove it')
    _require_function_count(request, max_functions)


def compute_utilisation_matrix(state: PlacementState, substrate: Substrate) -> FloatArray:
    """Return a node × node matrix: CPU on the diagonal, and elsewhere the busiest link of each pair.

    Args:
        state: Has the capacities.
        substrate: Has the residual capacities.
    """
    cpu_utilisation = 1 - substrate.node_free[:, 0] / state.node_capacity[:, 0].clip(1)
    link_utilisation = 1 - substrate.link_free / state.link_capacity.clip(1)
    utilisation = np.diag(cpu_utilisation)
    np.maximum.at(utilisation, tuple(state.link_ends.T), link_utilisation)
    return np.maximum(utilisation, utilisation.T)


def format_status(
    request_id: str | int | None, function: int, slice_count: int, utilisation: tuple[float, float]
) -> str:
    """Return the line that "ansi" renders. `utilisation` is that of the CPU and of the bandwidth."""
    cpu, bandwidth = utilisation
    position = "no request" if request_id is None else f"request {request_id}, function {function}"
    return f"{position}: {slice_count} slices use {cpu:.0%} of cpu, {bandwidth:.0%} of bandwidth"


def _require_function_count(request: Request, max_functions: int) -> None:
    function_count = len(request.functions)
    if function_count > max_functions:
        raise InputError(
            f"{request.location}: it has {function_count} functions; "
            f"give max_functions={function_count} or more"
        )


class _TraceIterator(Iterator[Request]):
    """A lazily generated trace that can be copied and pickled, which a generator cannot.

    Copies share the generated requests. Unpickling generates the trace again, and skips the consumed part.
    """

    def __init__(self, generate_trace: TraceFactory, seed: int, consumed_count: int = 0) -> None:
        self._generate_trace = generate_trace
        self._seed = seed
        self._consumed_count = consumed_count
        (self._remaining,) = tee(islice(generate_trace(seed), consumed_count, None), 1)  # a tee can be copied

    def __next__(self) -> Request:
        self._consumed_count += 1
        return next(self._remaining)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_TraceIterator":
        clone = _TraceIterator.__new__(_TraceIterator)
        vars(clone).update(vars(self), _remaining=copy(self._remaining))
        return clone

    def __reduce__(self) -> tuple[Any, ...]:
        return _TraceIterator, (self._generate_trace, self._seed, self._consumed_count)
