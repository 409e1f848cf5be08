"""The native vector of dynamic routing environments. One compiled call steps all of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slicewave.core import input_limits
from slicewave.environments.base import resolve_trace_seed
from slicewave.environments.routing import RoutingEnv, compute_occupancy, format_status
from slicewave.environments.routing_steps import (
    FLAG_COUNT,
    HAS_ACTED,
    HAS_MASK,
    IS_ACCEPTED,
    IS_BLOCKED,
    IS_TERMINATED,
    IS_TRUNCATED,
    Assignment,
    RoutingBatch,
    TraceFlow,
    Traces,
    clear_env,
    rank_departures,
    step_routing_batch,
)
from slicewave.environments.vector import (
    BatchStep,
    Info,
    NetworkVectorEnv,
    VectorOptions,
    build_info,
)
from slicewave.graph.sparse_set import create_sparse_set
from slicewave.grooming.dynamic.blocking_causes import CAUSES, create_blocking_cause_buffers
from slicewave.grooming.dynamic.solvers import KspFf
from slicewave.grooming.dynamic.trace import MAX_TIME, Arrivals, Poisson, PoissonBatch, convert_to_ticks
from slicewave.grooming.model.demands import build_demands, concatenate_demands
from slicewave.grooming.model.network import NONE
from slicewave.grooming.spectrum_batch import create_spectrum_batch, get_lane_spectrum
from slicewave.jit import FloatArray, IntArray
from slicewave.jit.records import Record
from slicewave.quantities import array_units_up, validate_quantity

_MAX_TRACE_BYTES = 4 * 10**9  # over all sub-environments
_BYTES_PER_FLOW = 32  # its `TraceFlow` and its `Assignment`; each period adds 8
_CAUSE_NAMES = np.array([*CAUSES, None], object)  # NONE selects the last


class RoutingVectorEnv(NetworkVectorEnv):
    """Sub-environments that share the network, the candidate paths and any trace that is not generated.

    Args:
        single_env: The environment to copy, for which `supports_compiled_step` is true.
        options: The number of copies, and how their episodes end and restart.

    Raises:
        InputError: The sub-environments would exceed the memory limit.
    """

    single_env: RoutingEnv

    def __init__(self, single_env: RoutingEnv, options: VectorOptions) -> None:
        super().__init__(single_env, options)
        problem = single_env.problem
        traffic = single_env.traffic
        self._network = problem.network
        self._cause_buffers = create_blocking_cause_buffers(self._network, single_env.state.search.distances)
        context = KspFf(single_env.first_fit.settings).get_context(single_env.state)
        self._path_table = context.table
        self._workspace = context.workspace
        if isinstance(traffic, Poisson):
            self._traces = self._allocate_traces(self.num_envs, single_env.episode_length + 1)
        else:
            self._load_shared_trace(traffic)
        self._step_count = min(single_env.episode_length, self._traces.units.shape[1])
        spectrum = create_spectrum_batch(self._network, problem.periods, self.num_envs, "lower num_envs")
        if self._network.dedicated:  # the sets of table rows stay empty, and their sizes share a memory page
            empty_set: Any = create_sparse_set(0)
            empty_sets: Any = np.tile(empty_set, (self.num_envs, 1))
            spectrum = spectrum._replace(active=empty_sets)
        self._batch = RoutingBatch(
            traces=self._traces,
            spectrum=spectrum,
            next_flow=np.zeros(self.num_envs, np.int64),
            assignments=_create_matrix(Assignment, self.num_envs, self._traces.units.shape[1]),
            free_fractions=np.zeros((self.num_envs, single_env.layout.fibre_feature_count), np.float32),
            mask_bits=np.zeros((self.num_envs, single_env.layout.mask_word_count), np.uint64),
            mode_by_path=np.zeros((self.num_envs, single_env.first_fit.settings.k), np.int64),
            may_reject=single_env.may_reject,
            step_count=self._step_count,
        )

    def _start_episode(self, index: int, seed: int | None, rng: np.random.Generator, options: Info) -> Info:
        clear_env(self._network, self._workspace, self._batch, index)
        traffic = self.single_env.traffic
        if isinstance(traffic, Poisson):
            trace_seed = resolve_trace_seed(seed, rng, self.single_env.training)
            batches = traffic.draw_batches(len(self._traces.path_spans), trace_seed, self._step_count + 1)
            trace = PoissonBatch(*map(np.concatenate, zip(*batches, strict=True)))
            validate_quantity(trace.arrival[-1], "the last arrival time", MAX_TIME)
            units = array_units_up(trace.gbps)
            self._write_trace(index, trace.sources, trace.targets, units, trace.arrival, trace.lifetime)
        return {}

    def _step_batch(self, actions: IntArray) -> BatchStep:
        layout = self.single_env.layout
        features, free_slots = layout.allocate_arrays(self.num_envs)
        causes = np.empty(self.num_envs, np.int64)
        rewards = np.empty(self.num_envs)
        flags = np.empty((FLAG_COUNT, self.num_envs), np.bool_)
        masks = np.empty((self.num_envs, layout.action_count), np.int8)
        step_routing_batch(
            self._network,
            self._workspace,
            self._cause_buffers,
            self._batch,
            actions,
            causes,
            rewards,
            flags,
            features,
            free_slots,
            masks,
        )
        info = build_info(
            accepted=(flags[IS_ACCEPTED], flags[HAS_ACTED]),
            action_mask=(masks, flags[HAS_MASK]),
            cause=(_CAUSE_NAMES[causes], flags[IS_BLOCKED]),
        )
        observations = layout.build_observation(features, free_slots)
        return BatchStep(observations, rewards, flags[IS_TERMINATED], flags[IS_TRUNCATED], info)

    def _allocate_traces(self, trace_count: int, flow_count: int) -> Traces:
        problem = self.single_env.problem
        node_count = len(problem.topology.nodes)
        input_limits.require_within_limit(
            trace_count * flow_count * (_BYTES_PER_FLOW + 8 * problem.periods),
            _MAX_TRACE_BYTES,
            "bytes of traces",
            "lower count or num_envs",
        )
        return Traces(
            flows=_create_matrix(TraceFlow, trace_count, flow_count),
            units=np.zeros((trace_count, flow_count, problem.periods), np.int64),
            max_delay=np.zeros(0, np.int64),
            path_spans=np.full((node_count, node_count, 2), NONE),
        )

    def _load_shared_trace(self, batches: Sequence[Arrivals]) -> None:
        topology = self.single_env.problem.topology
        demands = concatenate_demands([build_demands(topology, batch.flows) for batch in batches])
        self._traces = self._allocate_traces(1, len(demands.source))._replace(max_delay=demands.max_delay)
        arrival = np.concatenate([batch.arrival for batch in batches])
        lifetime = np.concatenate([batch.lifetime for batch in batches])
        self._write_trace(0, demands.source, demands.target, demands.units, arrival, lifetime)

    def _write_trace(
        self,
        trace: int,
        sources: IntArray,
        targets: IntArray,
        units: IntArray,
        arrival: FloatArray,
        lifetime: FloatArray,
    ) -> None:
        """Store the flows of the trace at the index `trace`, and find the paths of their node pairs."""
        flows: Any = self._traces.flows[trace]
        flows["source"] = sources
        flows["target"] = targets
        self._traces.units[trace] = units
        rank_departures(flows, *convert_to_ticks(arrival, lifetime))
        self._add_paths(sources, targets)

    def _add_paths(self, sources: IntArray, targets: IntArray) -> None:
        """Compute the candidate paths of the pairs that have none yet. No path is ever evicted."""
        table = self._path_table
        path_spans = self._traces.path_spans
        node_count = len(path_spans)
        if len(table.span_by_pair) == node_count * (node_count - 1):
            return
        is_new = path_spans[sources, targets, 0] == NONE
        if is_new.any():
            path_spans[sources[is_new], targets[is_new]] = table.get_spans(sources[is_new], targets[is_new])
            self._workspace = self._workspace._replace(paths=table.paths, fibres=table.fibres)

    def _get_utilisation(self, index: int) -> FloatArray:
        return compute_occupancy(self._network, get_lane_spectrum(self._batch.spectrum, index))

    def _format_status(self, index: int) -> str:
        traffic = self.single_env.traffic
        flow = self._batch.next_flow[index]
        flow_id: str | None = str(flow)
        if flow == self._step_count:
            flow_id = None
        elif not isinstance(traffic, Poisson):
            flow_id = [flow_id for batch in traffic for flow_id in batch.flows.ids][flow]
        carried_count = int(np.count_nonzero(self._batch.assignments["width"][index]))
        return format_status(flow_id, carried_count, self._get_utilisation(index))


def supports_compiled_step(env: RoutingEnv) -> bool:
    """Return whether `env` has no events, protection or service rules, all of which need a `NetworkState`."""
    if env.events:
        return False
    return isinstance(env.traffic, Poisson) or all(
        batch.flows.protected is None
        and batch.flows.service_rules is None
        and batch.flows.gbps.shape[1] == env.problem.periods  # if not, the single environment reports it
        for batch in env.traffic
    )


def _create_matrix(row_type: type[Record], row_count: int, column_count: int) -> Any:
    table: Any = row_type.create_table(row_count * column_count)
    return table.reshape(row_count, column_count)
