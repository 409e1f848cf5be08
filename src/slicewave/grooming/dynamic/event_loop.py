"""The entry kernels of the k-shortest-paths solvers: one decision, and the event loop over a batch."""

from typing import NamedTuple

from slicewave.grooming.dynamic.baselines import choose_baseline
from slicewave.grooming.dynamic.blocking_causes import BlockingCauseBuffers, find_blocking_cause
from slicewave.grooming.dynamic.lookahead import choose_lookahead
from slicewave.grooming.dynamic.workspace import LOOKAHEAD, KspWorkspace
from slicewave.grooming.model.cost_coefficients import ZERO_COEFFICIENTS
from slicewave.grooming.model.demands import Demand, Demands, get_demand
from slicewave.grooming.model.loads import add_load
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum, get_arc_lightpath, tear_down_lightpath
from slicewave.grooming.search.labels import RouteSegment
from slicewave.grooming.state.commits import commit_route
from slicewave.jit import IntArray, inline, monomorphic_kernel
from slicewave.jit.records import Table
from slicewave.jit.references import passed_by_reference


@passed_by_reference
class TraceBatch(NamedTuple):
    """Part of a trace. Its flows are those still carried from earlier batches, and then the arrivals."""

    demands: Demands
    spans: IntArray  # flow -> the start and stop index of its candidate paths
    departure_order: IntArray  # the flows, in order of departure
    departs_before: IntArray  # for each of those, the flow before whose arrival it departs
    segment_counts: IntArray  # flow -> the number of lightpaths of its route; 0 if it was blocked
    arcs: IntArray  # flow, segment -> its arc
    causes: IntArray  # flow -> its blocking cause, or NONE
    segments: Table[RouteSegment]  # the routes of the arrivals, concatenated


class BatchProgress(NamedTuple):
    """The position from which `simulate_batch` resumes."""

    next_flow: int  # the next flow to arrive
    departed_count: int  # the entries of `departure_order` that have been processed
    segment_count: int  # the rows of `segments` that have been written


@monomorphic_kernel
def choose_route(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: KspWorkspace,
    demand: Demand,
    first_path: int,
    stop_path: int,
) -> int:
    """Write a route on one of `workspace.paths[first_path:stop_path]` to `workspace.segments`.

    Returns the number of segments, or 0 if `demand` fits on none of the paths.
    """
    if workspace.policy[0].rule == LOOKAHEAD:
        return choose_lookahead(network, spectrum, workspace, demand, first_path, stop_path)
    return choose_baseline(network, spectrum, workspace, demand, first_path, stop_path)


@monomorphic_kernel
def simulate_batch(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: KspWorkspace,
    cause_buffers: BlockingCauseBuffers,
    batch: TraceBatch,
    progress: BatchProgress,
    pause_causes: int,
) -> BatchProgress:
    """Process the arrivals and departures of `batch` from `progress`, and return the new position.

    It returns after each blocked flow whose cause has its bit set in `pause_causes`, so that the caller can
    try an exhaustive search for it, or move other flows.
    """
    first_flow, departed_count, total_segments = progress
    flow_count = len(batch.segment_counts)
    for flow in range(first_flow, flow_count):
        while departed_count < len(batch.departs_before) and batch.departs_before[departed_count] <= flow:
            _release_flow(network, spectrum, workspace, batch, batch.departure_order[departed_count])
            departed_count += 1
        demand = get_demand(batch.demands, flow)
        first_path = batch.spans[flow, 0]
        stop_path = batch.spans[flow, 1]
        segment_count = choose_route(network, spectrum, workspace, demand, first_path, stop_path)
        commit_route(network, spectrum, workspace, segment_count, demand, ZERO_COEFFICIENTS)
        batch.segment_counts[flow] = segment_count
        for index in range(segment_count):
            batch.arcs[flow, index] = workspace.segments[index].arc
            batch.segments[total_segments + index] = workspace.segments[index]
        total_segments += segment_count
        cause = NONE if segment_count else find_blocking_cause(network, spectrum, cause_buffers, demand)
        batch.causes[flow] = cause
        if cause != NONE and pause_causes >> cause & 1:
            return BatchProgress(flow + 1, departed_count, total_segments)
    return BatchProgress(flow_count, departed_count, total_segments)


@inline
def _release_flow(
    network: OpticalNetwork, spectrum: Spectrum, workspace: KspWorkspace, batch: TraceBatch, flow: int
) -> None:
    """Remove the load of `flow`, and tear down the lightpaths that this leaves empty."""
    for index in range(batch.segment_counts[flow]):
        arc = batch.arcs[flow, index]
        add_load(spectrum, arc, get_demand(batch.demands, flow), -1, workspace.risk_set, False)
        lightpath = get_arc_lightpath(arc)
        row = spectrum.lightpaths[lightpath]
        if not (row.route_count or row.is_existing):
            tear_down_lightpath(network, spectrum, lightpath)
