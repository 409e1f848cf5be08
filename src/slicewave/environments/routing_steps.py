"""The compiled step of the routing vector environment. `env` is always the index of a sub-environment."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slicewave.environments.routing_decisions import (
    compute_free_fraction,
    decode_action,
    observe_flow,
    write_mask,
)
from slicewave.grooming.dynamic.blocking_causes import BlockingCauseBuffers, find_blocking_cause
from slicewave.grooming.dynamic.workspace import KspWorkspace
from slicewave.grooming.model.cost_coefficients import ZERO_COEFFICIENTS
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.loads import add_load
from slicewave.grooming.model.network import NONE, UNLIMITED, OpticalNetwork
from slicewave.grooming.model.spectrum import (
    Spectrum,
    find_channel_arc,
    get_arc_lightpath,
    set_path_slots_free,
    tear_down_lightpath,
)
from slicewave.grooming.spectrum_batch import get_lane_spectrum
from slicewave.grooming.state.commits import commit_route
from slicewave.jit import (
    BoolArray,
    Float32Array,
    FloatArray,
    IntArray,
    WordArray,
    inline,
    inner,
    monomorphic_kernel,
    to_int64,
    to_uint64,
)
from slicewave.jit.prefetch import prefetch
from slicewave.jit.records import Record, Table
from slicewave.jit.references import by_reference, passed_by_reference

# The rows of the flags of a step. They share one array, because each allocation takes as long as a step.
HAS_ACTED, IS_ACCEPTED, IS_BLOCKED, IS_TERMINATED, IS_TRUNCATED, HAS_MASK, FLAG_COUNT = range(7)

_PREFETCH_DISTANCE = 3  # in environments; their steps must take longer than a load from main memory

# The records are small, so that the traces of hundreds of episodes fit in memory.
if TYPE_CHECKING:
    Int32 = int
else:
    Int32 = np.int32


class TraceFlow(Record):
    """One flow of a trace."""

    source: Int32
    target: Int32
    departure_rank: Int32  # its position in the order of departure
    departed_count: Int32  # the number of flows that have departed when it arrives


class Assignment(Record):
    """The spectrum that a flow occupies."""

    flow: Int32
    path: Int32  # its index in `KspWorkspace.paths`
    slot: Int32
    width: Int32  # of its lightpath; 0 unless the flow is being carried


class Traces(NamedTuple):
    """The flows of the episodes. There is one trace per environment, or one that all of them share."""

    flows: Table[Table[TraceFlow]]  # trace, flow
    units: IntArray  # trace, flow, period -> its traffic
    max_delay: IntArray  # flow of the shared trace -> its latency bound; empty for generated traces
    path_spans: IntArray  # source, target -> the start and stop index of its candidate paths


@passed_by_reference
class RoutingBatch(NamedTuple):
    """The state of a batch of episodes. The first axis of every array outside `traces` is the environment."""

    traces: Traces
    spectrum: Spectrum
    next_flow: IntArray  # the number of steps so far
    assignments: Table[Table[Assignment]]  # by departure rank, so that departures read them sequentially
    free_fractions: Float32Array  # by fibre, its `compute_free_fraction`; no columns unless it is observed
    mask_bits: WordArray  # this and the next are the results of the latest `observe_flow`
    mode_by_path: IntArray
    may_reject: bool
    step_count: int  # of an episode


@monomorphic_kernel
def rank_departures(flows: Table[TraceFlow], arrival_times: IntArray, end_times: IntArray) -> None:
    """Fill the departure fields of `flows`, in the order of `compute_departure_indices`."""
    flow_count = len(flows)
    for flow in range(flow_count):
        flows[flow].departure_rank = 0
        flows[flow].departed_count = 0

    # Until the counting sort, `departure_rank` is the last arrival before the flow departs. The binary
    # searches for it advance together, so that the processor overlaps their loads.
    size = flow_count
    while size > 1:
        half = size >> 1
        size -= half
        for flow in range(flow_count):
            is_earlier = arrival_times[to_uint64(flows[flow].departure_rank + half)] < end_times[flow]
            flows[flow].departure_rank += half * is_earlier

    for flow in range(flow_count):
        flows[flow].departure_rank = max(flows[flow].departure_rank, flow)
        flows[to_uint64(flows[flow].departure_rank)].departed_count += 1
    for flow in range(1, flow_count):
        flows[flow].departed_count += flows[flow - 1].departed_count
    for flow in range(flow_count):
        last_arrival = flows[to_uint64(flows[flow].departure_rank)]
        last_arrival.departed_count -= 1
        flows[flow].departure_rank = last_arrival.departed_count


@monomorphic_kernel
def step_routing_batch(
    network: OpticalNetwork,
    workspace: KspWorkspace,
    cause_buffers: BlockingCauseBuffers,
    batch: RoutingBatch,
    actions: IntArray,
    causes: IntArray,
    rewards: FloatArray,
    flags: BoolArray,
    features: Float32Array,
    free_slots: Float32Array,
    masks: NDArray[np.int8],
) -> None:
    """Apply each environment's action unless it is negative, and observe the environment's next flow.

    `causes` receives the blocking cause of each environment's flow, or NONE, and `flags` receives the rows
    from HAS_ACTED to HAS_MASK. `features` and `free_slots` are as for `observe_flow`, with a
    leading environment axis.
    """
    for env in range(len(actions)):
        _prefetch_flows(batch, env)
        has_acted = actions[env] >= 0
        cause = NONE
        if has_acted:
            if not _admit_flow(network, workspace, batch, env, actions[env]):
                cause = _find_cause(network, cause_buffers, batch, env)
            _advance_to_next_flow(network, workspace, batch, env)
        is_blocked = cause != NONE
        causes[env] = cause
        rewards[env] = has_acted - 2 * is_blocked
        flags[HAS_ACTED, env] = has_acted
        flags[IS_ACCEPTED, env] = has_acted & (not is_blocked)
        flags[IS_BLOCKED, env] = is_blocked
        flags[IS_TERMINATED, env] = False
        flags[IS_TRUNCATED, env] = has_acted & (batch.next_flow[env] == batch.step_count)
        flags[HAS_MASK, env] = True

    # With a constant `may_groom`, the dedicated case has no code for the lightpath table, and is faster.
    if network.dedicated:
        _observe_envs(network, workspace, batch, False, features, free_slots, masks)
    else:
        _observe_envs(network, workspace, batch, True, features, free_slots, masks)


@monomorphic_kernel
def clear_env(network: OpticalNetwork, workspace: KspWorkspace, batch: RoutingBatch, env: int) -> None:
    """Release every flow that `env` carries, and rewind it. Call this before its trace is replaced."""
    flows = batch.traces.flows[_get_trace_index(batch, env)]
    for flow in range(batch.next_flow[env]):
        rank = to_int64(flows[flow].departure_rank)
        if batch.assignments[env][rank].width:
            _release_flow(network, workspace, batch, env, rank)
    batch.next_flow[env] = 0
    spectrum = get_lane_spectrum(batch.spectrum, env)
    for fibre in range(batch.free_fractions.shape[1]):
        batch.free_fractions[env, fibre] = compute_free_fraction(network, spectrum, fibre)


@inline
def _observe_envs(
    network: OpticalNetwork,
    workspace: KspWorkspace,
    batch: RoutingBatch,
    may_groom: bool,
    features: Float32Array,
    free_slots: Float32Array,
    masks: NDArray[np.int8],
) -> None:
    """Observe each environment's next flow. If its trace has ended, that is the last flow again."""
    traces = batch.traces
    for env in range(len(masks)):
        demand = _get_demand(batch, env, min(batch.next_flow[env], traces.units.shape[1] - 1))
        path_span = traces.path_spans[to_uint64(demand.source), to_uint64(demand.target)]
        feature_count = observe_flow(
            network,
            get_lane_spectrum(batch.spectrum, env),
            workspace,
            demand,
            (path_span[0], path_span[1]),
            batch.may_reject,
            may_groom,
            features[env],
            free_slots[env],
            batch.mask_bits[env],
            batch.mode_by_path[env],
        )
        free_fractions = batch.free_fractions[env]
        fibre_features = features[env][feature_count:]
        for fibre in range(len(free_fractions)):
            fibre_features[fibre] = free_fractions[fibre]
        write_mask(batch.mask_bits[env], masks[env])


@inner
def _find_cause(network: OpticalNetwork, buffers: BlockingCauseBuffers, batch: RoutingBatch, env: int) -> int:
    """Return the blocking cause of the environment's next flow."""
    spectrum = by_reference(get_lane_spectrum(batch.spectrum, env))
    return find_blocking_cause(network, spectrum, buffers, _get_demand(batch, env, batch.next_flow[env]))


@inline
def _advance_to_next_flow(
    network: OpticalNetwork, workspace: KspWorkspace, batch: RoutingBatch, env: int
) -> None:
    """Release the flows that depart between the environment's decided flow and the one after it."""
    flows = batch.traces.flows[_get_trace_index(batch, env)]
    flow = batch.next_flow[env]
    batch.next_flow[env] = flow + 1
    stop_rank = flows[to_uint64(min(flow + 1, len(flows) - 1))].departed_count
    for rank in range(flows[to_uint64(flow)].departed_count, stop_rank):
        _release_flow(network, workspace, batch, env, to_int64(rank))


@inline
def _prefetch_flows(batch: RoutingBatch, current_env: int) -> None:
    """Prefetch a later environment's next flows, and the assignments of one whose flows are loaded."""
    last_env = len(batch.next_flow) - 1
    env = to_uint64(min(current_env + 2 * _PREFETCH_DISTANCE, last_env))
    trace = _get_trace_index(batch, to_int64(env))
    for flow in (batch.next_flow[env], batch.next_flow[env] + 1):
        prefetch(batch.traces.flows[trace], flow)
        prefetch(batch.traces.units[trace], flow)

    env = to_uint64(min(current_env + _PREFETCH_DISTANCE, last_env))
    flows = batch.traces.flows[_get_trace_index(batch, to_int64(env))]
    row = flows[to_uint64(min(batch.next_flow[env], len(flows) - 1))]
    for rank in (to_int64(row.departure_rank), to_int64(row.departed_count), row.departed_count + 3):
        prefetch(batch.assignments[env], rank)


@inline
def _get_trace_index(batch: RoutingBatch, env: int) -> int:
    index: int = to_uint64(min(env, len(batch.traces.units) - 1))
    return index


@inline
def _get_demand(batch: RoutingBatch, env: int, flow: int) -> Demand:
    traces = batch.traces
    trace = _get_trace_index(batch, env)
    row = traces.flows[trace][to_uint64(flow)]
    units = traces.units[trace, to_uint64(flow)]
    peak = units[0]
    for period in range(1, len(units)):
        peak = max(peak, units[period])
    max_delay = traces.max_delay[flow] if len(traces.max_delay) else UNLIMITED
    no_links = batch.mask_bits[0, :0]  # a kernel cannot allocate an empty array
    source = to_int64(row.source)
    target = to_int64(row.target)
    return Demand(source, target, units, peak, max_delay, 1, NONE, NONE, False, False, no_links)


@inline
def _admit_flow(
    network: OpticalNetwork, workspace: KspWorkspace, batch: RoutingBatch, env: int, action: int
) -> bool:
    """Carry the environment's next flow as `action` selects, and return False if that blocks it."""
    spectrum = get_lane_spectrum(batch.spectrum, env)
    flow = batch.next_flow[env]
    demand = _get_demand(batch, env, flow)
    first_path = batch.traces.path_spans[demand.source, demand.target, 0]
    mask_bits = batch.mask_bits[env]
    if not decode_action(
        network, spectrum, workspace, first_path, mask_bits, batch.mode_by_path[env], action
    ):
        return False
    segment = workspace.segments[0]
    width = network.mode_table.modes[segment.mode].width
    rank = batch.traces.flows[_get_trace_index(batch, env)][to_uint64(flow)].departure_rank
    assignment = batch.assignments[env][to_uint64(rank)]
    assignment.flow = flow
    assignment.path = first_path + action // network.slot_count
    assignment.slot = segment.slot
    assignment.width = width
    if network.dedicated:
        _count_dedicated_lightpath(network, workspace, batch, env, assignment, 1)
    else:
        _add_groomed_flow(network, workspace, batch, env, assignment)
    return True


@inline
def _release_flow(
    network: OpticalNetwork, workspace: KspWorkspace, batch: RoutingBatch, env: int, departure_rank: int
) -> None:
    """Remove the flow with `departure_rank`, if the environment carries it."""
    assignment = batch.assignments[env][to_uint64(departure_rank)]
    if not assignment.width:
        return
    if network.dedicated:
        _count_dedicated_lightpath(network, workspace, batch, env, assignment, -1)
    else:
        _remove_groomed_flow(network, workspace, batch, env, assignment)
    assignment.width = 0


@inner
def _add_groomed_flow(
    network: OpticalNetwork, workspace: KspWorkspace, batch: RoutingBatch, env: int, assignment: Assignment
) -> None:
    """Commit the route that `decode_action` has written."""
    spectrum = by_reference(get_lane_spectrum(batch.spectrum, env))
    demand = _get_demand(batch, env, to_int64(assignment.flow))
    commit_route(network, spectrum, workspace, 1, demand, ZERO_COEFFICIENTS)
    _update_free_fractions(network, workspace, batch, env, assignment)


@inner
def _remove_groomed_flow(
    network: OpticalNetwork, workspace: KspWorkspace, batch: RoutingBatch, env: int, assignment: Assignment
) -> None:
    """Remove a flow's load, and tear down its lightpath if that leaves it empty."""
    spectrum = get_lane_spectrum(batch.spectrum, env)
    first_fibre = workspace.fibres[workspace.paths[assignment.path].first]
    arc = find_channel_arc(network, spectrum, first_fibre, to_int64(assignment.slot))
    demand = _get_demand(batch, env, to_int64(assignment.flow))
    add_load(spectrum, arc, demand, -1, workspace.risk_set, False)
    if not spectrum.lightpaths[get_arc_lightpath(arc)].route_count:
        tear_down_lightpath(network, by_reference(spectrum), get_arc_lightpath(arc))
        _update_free_fractions(network, workspace, batch, env, assignment)


@inline
def _count_dedicated_lightpath(
    network: OpticalNetwork,
    workspace: KspWorkspace,
    batch: RoutingBatch,
    env: int,
    assignment: Assignment,
    change: int,
) -> None:
    """Occupy a lightpath's slots and transceivers if `change` is 1, or free them if it is -1.

    No other flow can use a dedicated lightpath, so it gets no row in the lightpath table. That keeps the
    state of hundreds of environments in the processor's cache.
    """
    spectrum = get_lane_spectrum(batch.spectrum, env)
    path = workspace.paths[to_uint64(assignment.path)]
    fibres = workspace.fibres[path.first : path.last]
    slot = to_int64(assignment.slot)
    set_path_slots_free(network, spectrum, fibres, slot, to_int64(assignment.width), change < 0)
    _update_free_fractions(network, workspace, batch, env, assignment)
    if network.has_transceiver_limits:
        source = network.tail[fibres[0]]
        target = network.head[fibres[-1]]
        spectrum.out_degree[source] += change
        spectrum.in_degree[target] += change
        if network.directions == 2:
            spectrum.out_degree[target] += change
            spectrum.in_degree[source] += change


@inline
def _update_free_fractions(
    network: OpticalNetwork, workspace: KspWorkspace, batch: RoutingBatch, env: int, assignment: Assignment
) -> None:
    """Recompute the environment's `free_fractions` on the path of `assignment`."""
    free_fractions = batch.free_fractions[env]
    if not len(free_fractions):
        return
    spectrum = get_lane_spectrum(batch.spectrum, env)
    path = workspace.paths[to_uint64(assignment.path)]
    for hop in range(path.first, path.last):
        fibre = workspace.fibres[to_uint64(hop)]
        free_fractions[to_uint64(fibre)] = compute_free_fraction(network, spectrum, fibre)
        if network.directions == 2:
            opposite = network.opposite[fibre]
            free_fractions[to_uint64(opposite)] = compute_free_fraction(network, spectrum, opposite)
