"""The native vector form of "slicewave/Placement-v0". One compiled call steps every environment."""

import numpy as np

from slicewave.environments.base import resolve_trace_seed
from slicewave.environments.placement import PlacementEnv, compute_utilisation_matrix, format_status
from slicewave.environments.placement_step import (
    BEFORE_FIRST_REQUEST,
    DISCONNECTED_DRAW,
    FINISHED,
    NEEDS_DEPARTURES,
    Episode,
    FreeList,
    NetworkBatch,
    RequestSource,
    Reservation,
    StepResults,
    step_envs,
)
from slicewave.environments.placement_traces import CompiledTraces
from slicewave.environments.vector import BatchStep, Info, NetworkVectorEnv, VectorOptions, build_info
from slicewave.graph.heap import HeapEntry
from slicewave.jit import FloatArray, IntArray
from slicewave.placement.model.arrays import UNPLACED, Placement, Substrate, compute_utilisation
from slicewave.placement.model.total_cost import NodePriceArrays
from slicewave.placement.request_draws import RequestDraw
from slicewave.placement.request_sampler import create_trace_rng_state
from slicewave.placement.routing.paths import PathSearchWorkspace
from slicewave.placement.state.substrate_state import PlacementState

_INITIAL_RESERVATION_COUNT = 64  # both this table and the heaps of departures double when they are full


class PlacementVectorEnv(NetworkVectorEnv):
    """Copies of a `PlacementEnv` on links that has no events.

    Args:
        single_env: The environment to copy.
        traces: Its requests, prepared for `options.num_envs` environments.
        options: The number of copies, and how their episodes end and restart.
    """

    single_env: PlacementEnv

    def __init__(self, single_env: PlacementEnv, traces: CompiledTraces, options: VectorOptions) -> None:
        super().__init__(single_env, options)
        self._state = single_env.state
        self._traces = traces
        self._observer = single_env.observer.create_for_state(self._state, self.num_envs)
        self._batch = _allocate_batch(self._state, traces, self._observer.max_functions, self.num_envs)
        self._source = RequestSource(
            request_count=int(traces.request_count),
            is_generated=traces.request_ids is None,
            table=traces.table,
            workload=traces.sampler.arrays,
            draw=RequestDraw.allocate(traces.sampler.arrays),
            draw_indices=traces.draw_indices,
            rng_states=np.tile(create_trace_rng_state(0), (self.num_envs, 1)),
            clocks=np.zeros((self.num_envs, 1)),
        )

    def _start_episode(self, index: int, seed: int | None, rng: np.random.Generator, options: Info) -> Info:
        source = self._source
        if source.is_generated:
            trace_seed = resolve_trace_seed(seed, rng, self.single_env.training)
            source.rng_states[index] = create_trace_rng_state(trace_seed)
            source.clocks[index] = 0
        self._batch.episodes["request_index"][index] = BEFORE_FIRST_REQUEST
        return {}

    def _step_batch(self, actions: IntArray) -> BatchStep:
        results = StepResults.allocate(self.num_envs)
        index = 0
        while True:
            status, index = step_envs(
                self._batch, self._source, self._observer.arrays, actions, index, results
            )
            if status == FINISHED:
                break
            if status == DISCONNECTED_DRAW:
                raise self._traces.sampler.create_disconnected_error(self._source.draw)
            grow_batch = _grow_departures if status == NEEDS_DEPARTURES else _grow_reservations
            self._batch = grow_batch(self._batch)
        info = build_info(
            accepted=(results.is_accepted, results.is_decided),
            action_mask=(self._observer.arrays.masks.view(np.int8).copy(), np.ones(self.num_envs, np.bool_)),
        )
        observations = self._observer.build_observations(slice(None))
        truncations = np.zeros(self.num_envs, np.bool_)
        return BatchStep(observations, results.rewards, results.terminations, truncations, info)

    def _get_utilisation(self, index: int) -> FloatArray:
        return compute_utilisation_matrix(self._state, self._get_substrate(index))

    def _format_status(self, index: int) -> str:
        episode = self._batch.episodes[index]
        request_id = None
        if episode.request_index < self._traces.request_count:
            request_ids = self._traces.request_ids or range(self._traces.request_count)
            request_id = request_ids[episode.request_index]
        utilisation = compute_utilisation(self._get_substrate(index), self._batch.empty)
        return format_status(request_id, episode.function, episode.slice_count, utilisation)

    def _get_substrate(self, index: int) -> Substrate:
        batch = self._batch
        return batch.empty._replace(node_free=batch.node_free[index], link_free=batch.link_free[index])


def _allocate_batch(
    state: PlacementState, traces: CompiledTraces, max_functions: int, env_count: int
) -> NetworkBatch:
    """Return `env_count` copies of the network of `state`, with no slices."""
    empty = state.substrate._replace(node_free=state.node_capacity, link_free=state.link_capacity)
    node_count = len(state.node_capacity)
    return NetworkBatch(
        empty=empty,
        prices=NodePriceArrays.from_topology(state.topology),
        path_search=PathSearchWorkspace.allocate(node_count, len(state.link_capacity), empty.is_priced),
        draft=Placement.allocate_draft(max_functions, traces.table.bandwidth.shape[1], node_count),
        episodes=Episode.create_table(env_count),
        node_free=np.tile(state.node_capacity, (env_count, 1, 1)),
        link_free=np.tile(state.link_capacity, (env_count, 1)),
        function_counts=np.zeros((env_count, node_count), np.int64),
        hosts=np.full((env_count, max_functions), UNPLACED),
        departures=np.asarray(HeapEntry.create_table(env_count)).reshape(env_count, 1),
        reservations=Reservation.create_table(0),
        free_list=FreeList.create_table(1),
    )


def _grow_departures(batch: NetworkBatch) -> NetworkBatch:
    """Return `batch` with capacity for twice as many running slices in each environment."""
    return batch._replace(departures=np.tile(batch.departures, (1, 2)))


def _grow_reservations(batch: NetworkBatch) -> NetworkBatch:
    """Return `batch` with twice as many reservations. The new ones precede the others in the free list."""
    old_count = len(batch.reservations)
    new_count = max(2 * old_count, _INITIAL_RESERVATION_COUNT)
    reservations = Reservation.create_table(new_count)
    reservations[:old_count] = batch.reservations
    free_list = batch.free_list[0]
    reservations["next"][old_count:] = np.arange(old_count + 1, new_count + 1)
    reservations[new_count - 1].next = free_list.first
    free_list.first = old_count
    free_list.length += new_count - old_count
    return batch._replace(reservations=reservations)
