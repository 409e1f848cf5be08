"""The native vector of grooming environments. One compiled call steps all of them."""

import math
from typing import Any

import numpy as np

from slicewave.core import input_limits
from slicewave.environments.grooming import GroomingEnv, choose_day, compute_utilisation, format_status
from slicewave.environments.grooming_observations import NO_DEMAND, compute_usable_fraction
from slicewave.environments.grooming_steps import FlowResult, GroomingBatch, step_grooming_batch
from slicewave.environments.vector import (
    NO_ACTION,
    BatchStep,
    Info,
    NetworkVectorEnv,
    VectorOptions,
    build_info,
)
from slicewave.grooming.model.cost_coefficients import CostCoefficients
from slicewave.grooming.model.demands import Demands, concatenate_demands
from slicewave.grooming.model.network import has_delays
from slicewave.grooming.search.labels import create_search_workspace
from slicewave.grooming.spectrum_batch import create_spectrum_batch, get_lane_spectrum
from slicewave.jit import Float32Array, FloatArray, IntArray
from slicewave.quantities import UNIT

_MAX_OBSERVED_VALUES = 500_000_000  # in the full observations of one step, at 4 bytes each


class GroomingVectorEnv(NetworkVectorEnv):
    """Sub-environments that share the network, the days of traffic and the workspace of the search.

    Args:
        single_env: The environment to copy.
        options: The number of copies, and how their episodes end and restart.

    Raises:
        InputError: The sub-environments would exceed the memory limit.
    """

    single_env: GroomingEnv

    def __init__(self, single_env: GroomingEnv, options: VectorOptions) -> None:
        super().__init__(single_env, options)
        days = single_env.days
        network = days[0].network
        periods = days[0].periods
        self._network = network
        self._search = create_search_workspace(network)
        self._has_delays = has_delays(days[0].topology)
        self._first_flows = np.cumsum([0, *map(len, days)]).tolist()
        # Days repeat their ids. Sharing the strings keeps them in the cache, which makes `info` cheaper.
        shared_ids = {flow_id: flow_id for day in days for flow_id in day.flows.ids}
        self._flow_ids = np.array([shared_ids[flow_id] for day in days for flow_id in day.flows.ids], object)
        self._is_full = single_env.observation_kind == "full"
        space: Any = single_env.observation_space
        self._feature_count = 2 * len(network.transceivers) + periods if self._is_full else space.shape[0]
        spare_shape = (self.num_envs if self._is_full else 0, len(network.head), network.slot_count, periods)
        input_limits.require_within_limit(
            math.prod(spare_shape),
            _MAX_OBSERVED_VALUES,
            "observed values per step",
            'lower num_envs, or give observation="compact"',
        )
        self._batch = GroomingBatch(
            demands=concatenate_demands([*(day.demands for day in days), _build_no_demand(periods)]),
            weights=single_env.actions,
            coefficients=CostCoefficients(*map(float, single_env.costs.coefficients)),
            usable_fraction=compute_usable_fraction(network),
            spectrum=create_spectrum_batch(network, periods, self.num_envs, "lower num_envs"),
            first_flow=np.zeros(self.num_envs, np.int64),
            next_flow=np.zeros(self.num_envs, np.int64),
            stop_flow=np.zeros(self.num_envs, np.int64),
            carried_count=np.zeros(self.num_envs, np.int64),
            results=FlowResult.create_table(self.num_envs),
            spare=np.zeros(spare_shape, np.float32),
        )

    def _start_episode(self, index: int, seed: int | None, rng: np.random.Generator, options: Info) -> Info:
        day = choose_day(rng, len(self.single_env.days), options)
        self._batch.first_flow[index] = self._first_flows[day]
        self._batch.next_flow[index] = self._first_flows[day]
        self._batch.stop_flow[index] = self._first_flows[day + 1]
        return {"day": day}

    def _step_batch(self, actions: IntArray) -> BatchStep:
        batch = self._batch
        features = np.zeros((self.num_envs, self._feature_count), np.float32)
        step_grooming_batch(self._network, self._search, batch, actions, features)
        has_acted = actions != NO_ACTION
        is_blocked = batch.results["is_blocked"] & has_acted
        costs = np.where(is_blocked, self.single_env.costs.blocking_penalty, batch.results["cost"])
        has_latency = has_acted ^ is_blocked if self._has_delays else False
        action_masks = np.ones((self.num_envs, len(batch.weights)), np.int8)
        return BatchStep(
            observations=self._build_full_observations(features) if self._is_full else features,
            rewards=np.where(has_acted, -costs, 0.0),
            terminations=has_acted & (batch.next_flow == batch.stop_flow),
            truncations=np.zeros(self.num_envs, np.bool_),
            info=build_info(
                flow=(self._flow_ids[batch.next_flow - 1], has_acted),
                blocked=(is_blocked, has_acted.copy()),
                new_wavelength_links=(batch.results["channels"] * has_acted, has_acted.copy()),
                latency_us=(np.where(has_latency, batch.results["delay"] / UNIT, np.nan), has_acted.copy()),
                action_mask=(action_masks, np.ones(self.num_envs, np.bool_)),
            ),
        )

    def _build_full_observations(self, features: Float32Array) -> dict[str, Float32Array]:
        node_count = len(self._network.transceivers)
        return {
            "demand": features[:, 2 * node_count :].copy(),
            "source": features[:, :node_count].copy(),
            "spare": self._batch.spare.copy(),
            "target": features[:, node_count : 2 * node_count].copy(),
        }

    def _get_utilisation(self, index: int) -> FloatArray:
        return compute_utilisation(self._network, get_lane_spectrum(self._batch.spectrum, index))

    def _format_status(self, index: int) -> str:
        batch = self._batch
        return format_status(
            get_lane_spectrum(batch.spectrum, index),
            batch.next_flow[index] - batch.first_flow[index],
            batch.stop_flow[index] - batch.first_flow[index],
            batch.carried_count[index],
        )


def _build_no_demand(periods: int) -> Demands:
    """Return NO_DEMAND as the only row of a table."""
    demand = NO_DEMAND._replace(units=np.zeros(periods, np.int64))
    return Demands._make(np.array([value]) for value in demand)
