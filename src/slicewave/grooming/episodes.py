"""A vectorised grooming environment for training: a batch of episodes, stepped together in compiled code.

Each episode runs in a "lane" of the batch, with its own spectrum. A lane pauses only at a decision point: a
flow for which the actions give different routes. The flows in between are routed immediately, and their cost
is added to the reward of the preceding action.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slicewave.core.errors import InputError
from slicewave.graph.sparse_set import get_member, get_set_size
from slicewave.grooming.model.demands import Demands, concatenate_demands, get_demand
from slicewave.grooming.model.network import OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum, clear_spectrum, create_spectrum
from slicewave.grooming.online.actions import (
    ActionRoutes,
    FlowCosts,
    allocate_action_routes,
    compute_flow_costs,
    find_distinct_routes,
    is_latency_only,
    validate_training_days,
)
from slicewave.grooming.online.batches import groom_flows
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Objective
from slicewave.grooming.search.auxiliary import find_auxiliary_route
from slicewave.grooming.search.labels import SearchWorkspace, create_search_workspace
from slicewave.grooming.spectrum_batch import create_spectrum_batch, get_lane_spectrum
from slicewave.grooming.state.commits import commit_route
from slicewave.jit import BoolArray, FloatArray, IntArray, inline, inner, kernel
from slicewave.jit.references import by_reference, passed_by_reference

_NO_ACTION = -1


class Days:
    """Days of traffic on one network, each of which is an episode, with the costs of an objective.

    Args:
        problems: The traffic of each day.
        objective: What to minimise.

    Attributes:
        demands: The flows of all days, concatenated.
        first: The row in `demands` of each day's first flow, followed by the total number of rows.
        costs: The cost coefficients, and the penalty for a blocked flow.

    Raises:
        InputError: A day is empty, has protected flows or has another number of periods; or the network lacks
            the data to measure `objective`.
    """

    def __init__(self, problems: Sequence[Problem], objective: Objective) -> None:
        validate_training_days(problems)
        self.topology = problems[0].topology
        self.network = problems[0].network
        self.periods = problems[0].periods
        self.objective = objective
        self.costs = compute_flow_costs(objective, max(problems, key=len))
        self.demands = concatenate_demands([day.demands for day in problems])
        self.first = np.cumsum([0, *map(len, problems)])
        self.search = create_search_workspace(self.network)
        self.scratch_spectrum = create_spectrum(self.network, self.periods)

    def __len__(self) -> int:
        return len(self.first) - 1

    def evaluate_weights(self, weights: FloatArray) -> tuple[float, float]:
        """Route every flow of every day with one set of edge weights.

        Args:
            weights: The edge weights, in the layout of `Weights.array`.

        Returns:
            The mean number of blocked flows per day, and the mean cost per day of the other flows.
        """
        weights = np.ascontiguousarray(weights, np.float64)
        no_arcs = np.zeros(0, np.int64)  # the routes are not needed
        blocked_count = 0
        cost = 0.0
        for flow_range in pairwise(self.first.tolist()):
            clear_spectrum(self.network, self.scratch_spectrum)
            totals = groom_flows(
                self.network,
                self.scratch_spectrum,
                self.search,
                self.demands,
                flow_range,
                weights,
                self.costs.coefficients,
                no_arcs,
            )
            blocked_count += totals.blocked_count
            cost += totals.cost
        return blocked_count / len(self), cost / len(self)

    def to_objective_value(self, cost: float) -> float:
        """Convert a mean `cost` per day to the objective's value. For latency alone, that is per flow."""
        return cost * len(self) / int(self.first[-1]) if is_latency_only(self.objective) else cost


@passed_by_reference
class LaneState(NamedTuple):
    """The state of a batch of episodes. The first axis of every array is the lane.

    Attributes:
        spectrum: The lightpaths and their loads.
        routes: Which actions give distinct routes for the next flow.
        day: The index of the day.
        flow: The next flow, as a row of `Days.demands`.
        stop: The row after the day's last flow.
        blocked: The number of flows blocked so far.
        cost: The total cost of the flows carried so far.
    """

    spectrum: Spectrum
    routes: ActionRoutes
    day: IntArray
    flow: IntArray
    stop: IntArray
    blocked: IntArray
    cost: FloatArray


class Episodes:
    """A batch of episodes. Call `reset`, and then `step` while any lane is `running`.

    Args:
        days: The traffic and the objective.
        actions: One row of edge weights per action.
        lanes: The number of episodes in the batch.
        every_flow: Whether every flow is a decision point. No action is then masked.

    Attributes:
        lanes: The `LaneState`.

    Raises:
        InputError: The batch would exceed the memory limit.
    """

    def __init__(self, days: Days, actions: FloatArray, lanes: int, every_flow: bool = False) -> None:
        self.days = days
        self.actions = actions
        self._every_flow = every_flow
        self.lanes = LaneState(
            spectrum=create_spectrum_batch(
                days.network, days.periods, lanes, "use fewer wavelengths or periods"
            ),
            routes=allocate_action_routes(len(actions), lanes),
            day=np.zeros(lanes, np.int64),
            flow=np.zeros(lanes, np.int64),
            stop=np.zeros(lanes, np.int64),
            blocked=np.zeros(lanes, np.int64),
            cost=np.zeros(lanes),
        )

    @property
    def running(self) -> BoolArray:
        """Whether each lane has flows left."""
        return self.lanes.flow < self.lanes.stop

    @property
    def mask(self) -> BoolArray:
        """For each lane and action, whether no earlier action gives the same route."""
        return self.lanes.routes.is_distinct.copy()

    def reset(self, days: ArrayLike) -> None:
        """Start a day in each lane, and advance it to its first decision point.

        Args:
            days: The index of a day for each lane.
        """
        state = self.lanes
        state.day[:] = days
        state.flow[:] = self.days.first[state.day]
        state.stop[:] = self.days.first[state.day + 1]
        state.blocked[:] = 0
        state.cost[:] = 0
        for lane in range(len(state.day)):
            clear_spectrum(self.days.network, get_lane_spectrum(state.spectrum, lane))
        self._advance(np.full(len(state.day), _NO_ACTION))

    def step(self, actions: ArrayLike) -> FloatArray:
        """Apply an action in each running lane, and advance it to its next decision point.

        Args:
            actions: The index of an action for each lane.

        Returns:
            For each lane, the sum of the rewards of the flows that were routed.

        Raises:
            InputError: `actions` has the wrong length, or an index is out of range.
        """
        return self._advance(self._validate_actions(actions))

    def estimate_gains(self, actions: ArrayLike, horizon: int, sample_count: int = 1) -> FloatArray:
        """Estimate by rollouts how much cost each lane's action saves relative to action 0.

        Args:
            actions: The index of an action for each lane.
            horizon: The number of further flows in a rollout, which action 0 routes.
            sample_count: The number of rollouts to average. The first continues the lane's own day, and the
                others take the flows at the same position in the following days.

        Returns:
            The gain for each lane. The lanes are not changed.

        Raises:
            InputError: `actions` has the wrong length, or an index is out of range.
        """
        days = self.days
        gains = np.zeros(len(self.lanes.day))
        _estimate_gains(
            days.network,
            days.scratch_spectrum,
            days.search,
            days.demands,
            days.first,
            self.actions,
            days.costs,
            self.lanes,
            self._validate_actions(actions),
            horizon,
            min(sample_count, len(days)),
            gains,
        )
        return gains

    def _validate_actions(self, actions: ArrayLike) -> IntArray:
        indices = np.array(actions, np.int64)
        if indices.shape != self.lanes.day.shape or indices.min() < 0 or indices.max() >= len(self.actions):
            raise InputError(f"give an action from 0 to {len(self.actions) - 1} for each lane")
        return indices

    def _advance(self, action_indices: IntArray) -> FloatArray:
        days = self.days
        rewards = np.zeros(len(action_indices))
        _advance_episodes(
            days.network,
            days.search,
            days.demands,
            self.actions,
            days.costs,
            self.lanes,
            action_indices,
            self._every_flow,
            rewards,
        )
        return rewards


@kernel
def _advance_episodes(
    network: OpticalNetwork,
    search: SearchWorkspace,
    demands: Demands,
    actions: FloatArray,
    costs: FlowCosts,
    state: LaneState,
    action_indices: IntArray,
    every_flow: bool,
    rewards: FloatArray,
) -> None:
    """Apply each lane's action unless it is _NO_ACTION, and route flows up to the next decision point."""
    for lane in range(len(action_indices)):
        spectrum = by_reference(get_lane_spectrum(state.spectrum, lane))
        routes = ActionRoutes(state.routes.route_hash[lane], state.routes.is_distinct[lane])
        action = action_indices[lane]
        while state.flow[lane] < state.stop[lane]:
            demand = get_demand(demands, state.flow[lane])
            if action != _NO_ACTION:
                segment_count = find_auxiliary_route(
                    network, spectrum, search, demand, actions[action], False
                )
            elif every_flow:
                break
            else:
                route_count, segment_count = find_distinct_routes(
                    network, spectrum, search, demand, actions, routes
                )
                if route_count > 1:
                    break
            cost = commit_route(network, spectrum, search, segment_count, demand, costs.coefficients).cost
            rewards[lane] -= cost if segment_count else costs.blocking_penalty
            state.blocked[lane] += segment_count == 0
            state.cost[lane] += cost
            state.flow[lane] += 1
            action = _NO_ACTION


@kernel
def _estimate_gains(
    network: OpticalNetwork,
    scratch: Spectrum,
    search: SearchWorkspace,
    demands: Demands,
    first_flow: IntArray,
    actions: FloatArray,
    costs: FlowCosts,
    state: LaneState,
    action_indices: IntArray,
    horizon: int,
    sample_count: int,
    gains: FloatArray,
) -> None:
    no_arcs = action_indices[:0]  # the routes are not needed, and a kernel cannot allocate an empty array
    for lane in range(len(action_indices)):
        flow = state.flow[lane]
        if flow == state.stop[lane] or action_indices[lane] == 0:
            continue
        position = flow - first_flow[state.day[lane]]
        for sample in range(sample_count):
            day = (state.day[lane] + sample) % (len(first_flow) - 1)
            start = first_flow[day] + position + 1
            stop = min(start + horizon, first_flow[day + 1])
            # The gain is the cost of the rollout with action 0, minus that with the lane's action.
            for action, sign in ((0, 1), (action_indices[lane], -1)):
                _copy_spectrum(by_reference(get_lane_spectrum(state.spectrum, lane)), scratch)
                for flow_range, weights in (((flow, flow + 1), actions[action]), ((start, stop), actions[0])):
                    totals = groom_flows(
                        network, scratch, search, demands, flow_range, weights, costs.coefficients, no_arcs
                    )
                    cost = totals.cost + totals.blocked_count * costs.blocking_penalty
                    gains[lane] += sign * cost / sample_count


@inner
def _copy_spectrum(source: Spectrum, target: Spectrum) -> None:
    """Copy `source` to `target`, except for failures and backups, which training does not have.

    Of the lightpath table, only the rows that are active in either spectrum are copied.
    """
    for active in (target.active, source.active):
        for index in range(get_set_size(active)):
            row = get_member(active, index)
            target.lightpaths[row] = source.lightpaths[row]
            _copy_vector(source.impairments[row], target.impairments[row])
            for direction in range(source.load.shape[1]):
                _copy_vector(source.load[row, direction], target.load[row, direction])
    for fibre in range(len(source.free)):
        _copy_vector(source.free[fibre], target.free[fibre])
        _copy_vector(source.owner[fibre], target.owner[fibre])
        _copy_vector(source.next_fibre[fibre], target.next_fibre[fibre])
    for node in range(len(source.add_drop_count)):
        _copy_vector(source.add_drop_count[node], target.add_drop_count[node])
        _copy_vector(source.add_drop_free[node], target.add_drop_free[node])
    _copy_vector(source.active, target.active)
    _copy_vector(source.outgoing_arcs, target.outgoing_arcs)
    _copy_vector(source.out_degree, target.out_degree)
    _copy_vector(source.in_degree, target.in_degree)


@inline
def _copy_vector(source: Any, target: Any) -> None:
    for index in range(len(source)):
        target[index] = source[index]
