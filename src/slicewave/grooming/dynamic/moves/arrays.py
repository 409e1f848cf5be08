"""The inputs, work arrays and result of the search for moves."""

from typing import NamedTuple

import numpy as np

from slicewave.grooming.dynamic.workspace import KspWorkspace
from slicewave.grooming.model.demands import Demands
from slicewave.grooming.model.loads import RiskSet, create_risk_set
from slicewave.grooming.model.network import OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.grooming.search.labels import RouteSegment
from slicewave.jit import FloatArray, IntArray
from slicewave.jit.records import Record, Table
from slicewave.jit.references import passed_by_reference

MAX_MOVED_SEGMENTS = 16  # a flow whose route has more lightpaths does not move
PINNED = 2**20  # the victim count of what no moves can free; it exceeds every move limit
UNTESTED, HAS_ROUTE, HAS_NO_ROUTE = range(3)  # the values of `FlowMark.mobility`


class FlowTable(NamedTuple):
    """The flows that may move, followed by those that arrive. Any other load is pinned to its lightpaths."""

    demands: Demands
    spans: IntArray  # flow -> the start and stop index of its candidate paths
    segment_counts: IntArray  # flow -> the number of lightpaths of its route; 0 if it has none
    arcs: IntArray  # flow, segment -> its arc
    departs_before: IntArray  # flow -> the flow before whose arrival it departs
    id_hashes: IntArray  # flow -> a hash of its id, which breaks ties regardless of the order of this table
    reverse_flows: IntArray  # flow -> the other direction of its dedicated circuit, or NONE


class SearchLimits(NamedTuple):
    """The bounds of one search."""

    max_moves: int
    max_solutions: int  # the number of feasible move sets to compare
    max_work: int  # per pass, in routed flows and scanned paths
    max_nested_paths: int  # the candidate paths on which a victim may displace further flows
    usage_weight: float  # the cost of the slots that a flow's share of its lightpaths amounts to


class SearchStatus(Record):
    move_limit: int  # of the current pass
    min_victims: int  # earlier passes have tried the windows that have fewer
    allows_nesting: bool  # whether a victim without a route may displace further flows
    work: int  # in the current pass
    victim_count: int  # this and the next two are the sizes of the stacks
    reservation_count: int
    move_count: int
    solution_count: int
    best_cost: float
    best_move_count: int
    clock: int  # increases for each search, each scan and each reset of `FlowMark.failure_time`
    search_time: int  # the `clock` at which this search began
    failure_time: int  # the `clock` since which failures count


class FlowMark(Record):
    depth: int  # of the frame whose victim it is, or NONE
    move: int  # its index in `moves`, or NONE if it has not moved
    failure_time: int  # the `SearchStatus.failure_time` at which it last found no route
    mobility: int  # whether it has another route before any move, regardless of reservations


class LightpathMark(Record):
    first_entry: int  # of the list of its flows; an entry is flow × MAX_MOVED_SEGMENTS + segment
    search_time: int  # the search to which that list belongs
    scan_time: int  # the latest scan that has counted it


class Reservation(Record):
    """Slots of one fibre that a flow will need, and that its victims must not take."""

    fibre: int
    slot: int
    width: int
    flow: int  # the flow whose load the lightpath on those slots will carry; NONE if it has to be torn down


class Window(Record):
    """The slots of a new lightpath."""

    slot: int
    victim_count: int  # the flows on the lightpaths that occupy any of them


class Frame(Record):
    """The search for a route for one flow. The flow of each frame but the first is a victim of its parent."""

    flow: int
    path: int  # the index of its current candidate path
    stop_path: int
    width: int  # of a lightpath over all of that path
    window_count: int  # on that path
    next_window: int
    tries_chain: bool  # whether `reserve_chain` is still to be called for that path
    has_candidate: bool  # whether it has pushed victims and reservations
    max_victim_count: int  # bounds `SearchStatus.victim_count`
    first_victim: int  # this and the next three are indices into the stacks
    stop_victim: int
    first_reservation: int
    first_move: int


class Move(Record):
    flow: int
    segment_count: int  # of its new route
    usage_change: float  # in slots × fibres, counting the flow's share of each lightpath


class EvictionLabel(Record):
    """The partial route to one node of a candidate path that has the fewest victims; its last lightpath."""

    cost: float
    segment_count: int
    start: int  # the hop at which that lightpath starts
    arc: int  # NONE if that lightpath is new
    slot: int
    width: int


@passed_by_reference
class MoveSearch(NamedTuple):
    """Everything that the kernels of this package read and write."""

    network: OpticalNetwork
    spectrum: Spectrum
    workspace: KspWorkspace  # of the solver that routes each flow
    flows: FlowTable
    limits: SearchLimits
    pair_costs: FloatArray  # a monitored node pair's start count -> its cost
    status: Table[SearchStatus]  # one record
    flow_marks: Table[FlowMark]
    lightpath_marks: Table[LightpathMark]
    next_entries: IntArray  # an entry of a lightpath's list -> the next one, or NONE
    frames: Table[Frame]
    victims: IntArray
    reservations: Table[Reservation]
    windows: Table[Window]  # depth × slot count + index; one more row is scratch space
    moves: Table[Move]  # the last row is for the arriving flow
    segments: Table[RouteSegment]  # move × node count + index -> a lightpath of its new route
    best_moves: Table[Move]  # this and the next are the result
    best_segments: Table[RouteSegment]
    old_segments: Table[RouteSegment]  # move × MAX_MOVED_SEGMENTS + index -> a lightpath that it tore down
    old_fibres: IntArray  # with the same row index, that lightpath's fibres
    labels: Table[EvictionLabel]  # by hop
    victim_deltas: IntArray  # scratch space, by start slot
    excess_load: IntArray  # scratch space, by period
    risk_set: RiskSet  # of the old route of a flow; that of `workspace` stays empty


def create_move_search(
    network: OpticalNetwork,
    spectrum: Spectrum,
    workspace: KspWorkspace,
    flows: FlowTable,
    limits: SearchLimits,
    pair_costs: FloatArray,
) -> MoveSearch:
    """Return a search with these fields and new work arrays. It serves every arriving flow of `flows`."""
    node_count = len(network.transceivers)
    flow_count = len(flows.segment_counts)
    stack_size = limits.max_moves + 1
    return MoveSearch(
        network=network,
        spectrum=spectrum,
        workspace=workspace,
        flows=flows,
        limits=limits,
        pair_costs=pair_costs,
        status=SearchStatus.create_table(1),
        flow_marks=FlowMark.create_table(flow_count),
        lightpath_marks=LightpathMark.create_table(len(spectrum.lightpaths)),
        next_entries=np.empty(flow_count * MAX_MOVED_SEGMENTS, np.int64),
        frames=Frame.create_table(stack_size),
        victims=np.zeros(stack_size, np.int64),
        reservations=Reservation.create_table(stack_size * (node_count + stack_size)),
        windows=Window.create_table((stack_size + 1) * network.slot_count),
        moves=Move.create_table(stack_size),
        segments=RouteSegment.create_table(stack_size * node_count),
        best_moves=Move.create_table(stack_size),
        best_segments=RouteSegment.create_table(stack_size * node_count),
        old_segments=RouteSegment.create_table(stack_size * MAX_MOVED_SEGMENTS),
        old_fibres=np.empty((stack_size * MAX_MOVED_SEGMENTS, node_count), np.int64),
        labels=EvictionLabel.create_table(node_count),
        victim_deltas=np.zeros(network.slot_count + 1, np.int64),
        excess_load=np.zeros(spectrum.load.shape[2], np.int64),
        risk_set=create_risk_set(network),
    )
