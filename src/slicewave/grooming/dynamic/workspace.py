"""The work arrays of the solvers that choose among k shortest paths, and the checks that they share."""

from typing import NamedTuple

import numpy as np

from slicewave.grooming.dynamic.capacity_loss import CapacityLossCache, sample_node_pairs
from slicewave.grooming.dynamic.path_table import CandidatePath, PathTable
from slicewave.grooming.dynamic.slot_continuity import MAX_ROUTES, RouteSet, build_route_set
from slicewave.grooming.model.demands import Demand, is_link_avoided
from slicewave.grooming.model.feasibility import has_free_receiver, has_free_transmitter
from slicewave.grooming.model.loads import RiskSet, create_risk_set
from slicewave.grooming.model.network import NONE, UNLIMITED, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum, get_arc_lightpath, has_free_rows
from slicewave.grooming.search.labels import RouteSegment
from slicewave.jit import FloatArray, IntArray, WordArray, inline, trailing_zeros
from slicewave.jit.records import Record, Table
from slicewave.jit.references import passed_by_reference

KSP_FF, FF_KSP, KSP_LF, KSP_EF, MSCL_KSP, LOOKAHEAD = range(6)
MAX_COUNTED_SEGMENTS = 8  # where the number of lightpaths is limited, routes of up to this many are tried


class Policy(Record):
    """The algorithm, and the `LookaheadSettings` that kernels read. Settings are copied here by name."""

    rule: int  # LOOKAHEAD, or a baseline such as KSP_FF
    breadth: int
    slack: float
    crowding: float
    steepness: float
    neighbour: float
    sliver: float
    height: float
    shared_crowding: float
    shared_steepness: float
    lightpath: float
    transceiver: float
    transceiver_steepness: float
    unused: float
    unused_bypass: float
    ridden_bypass: float
    rise: float
    gap: float


class ChainLabel(Record):
    """The lowest-cost partial route to one node of a candidate path, and its last lightpath."""

    cost: float
    start: int  # the hop at which that lightpath starts
    arc: int  # NONE if that lightpath is new
    mode: int
    segment_count: int


@passed_by_reference
class KspWorkspace(NamedTuple):
    """The candidate paths, the work arrays and the result of a k-shortest-paths solver."""

    policy: Table[Policy]  # one record
    paths: Table[CandidatePath]  # this and the next are arrays of the `PathTable`
    fibres: IntArray
    segments: Table[RouteSegment]  # the route found; even an active lightpath has its `fibres[first:last]`
    capacity_loss: CapacityLossCache
    route_set: RouteSet  # empty unless the rule is MSCL_KSP
    slot_costs: FloatArray  # fibre -> the cost of one slot for this flow; 0 until it has been computed
    chain_labels: Table[ChainLabel]  # by hop and number of lightpaths
    starts: WordArray  # scratch space for a set of slots
    slots: IntArray  # scratch space for a list of slots
    impairments: IntArray  # scratch space for the impairments of one lightpath
    risk_set: RiskSet


def create_ksp_workspace(
    network: OpticalNetwork, table: PathTable, policy: Table[Policy], capacity_loss: CapacityLossCache
) -> KspWorkspace:
    """Return a workspace that refers to the current arrays of `table`."""
    node_count = len(network.transceivers)
    pairs = sample_node_pairs(network, MAX_ROUTES) if policy[0].rule == MSCL_KSP else []
    route_set = build_route_set(network, table, pairs)  # first, since it may reallocate the arrays of `table`
    return KspWorkspace(
        policy=policy,
        paths=table.paths,
        fibres=table.fibres,
        segments=RouteSegment.create_table(node_count),
        capacity_loss=capacity_loss,
        route_set=route_set,
        slot_costs=np.zeros(len(network.head)),
        chain_labels=ChainLabel.create_table(node_count * (MAX_COUNTED_SEGMENTS + 1)),
        starts=np.zeros(network.usable.shape[1], np.uint64),
        slots=np.zeros(network.slot_count, np.int64),
        impairments=np.zeros(network.impairments.shape[1], np.int64),
        risk_set=create_risk_set(network),
    )


@inline
def flag_sufficient_modes(network: OpticalNetwork, load: int) -> int:
    """Return the modes with capacity >= `load`, as bits in the order of `CandidatePath.feasible_modes`."""
    mode_table = network.mode_table
    flags = 0
    for rank in range(len(mode_table.modes_by_width)):
        flags |= (mode_table.modes[mode_table.modes_by_width[rank]].capacity >= load) << rank
    return flags


@inline
def select_path_mode(network: OpticalNetwork, path: CandidatePath, sufficient_modes: int) -> int:
    """Return the narrowest mode that is feasible for one lightpath over `path`, or NONE.

    It is one of `sufficient_modes`, the result of `flag_sufficient_modes`, which serves all paths of a flow.
    """
    flags = path.feasible_modes & sufficient_modes
    return network.mode_table.modes_by_width[trailing_zeros(flags)] if flags else NONE


@inline
def compute_max_segments(
    network: OpticalNetwork, workspace: KspWorkspace, path: CandidatePath, demand: Demand
) -> int:
    """Return the maximum number of lightpaths for `demand` on `path`.

    It is 0 if the path exceeds the latency bound, or has a link that the demand must avoid.
    """
    if path.delay > demand.max_delay:
        return 0
    if len(demand.avoided_links):
        for fibre in workspace.fibres[path.first : path.last]:
            if is_link_avoided(demand, network.link[fibre]):
                return 0
    if demand.max_delay == UNLIMITED or not network.router_delay:
        return network.max_chain
    return min(network.max_chain, 1 + (demand.max_delay - path.delay) // network.router_delay)


@inline
def can_set_up_lightpath(network: OpticalNetwork, spectrum: Spectrum, source: int, end: int) -> bool:
    """Return whether transceivers and a table row are free for a new lightpath from `source` to `end`."""
    return (
        has_free_transmitter(network, spectrum, source)
        and has_free_receiver(network, spectrum, end)
        and has_free_rows(spectrum)
    )


@inline
def is_arc_on_path(spectrum: Spectrum, arc: int, fibres: IntArray) -> bool:
    """Return whether `arc`, which leaves the first node of the path `fibres`, follows a prefix of it."""
    lightpath = get_arc_lightpath(arc)
    row = spectrum.lightpaths[lightpath]
    hop = 0
    while hop < min(row.hops, len(fibres)) and spectrum.owner[fibres[hop], row.slot] == lightpath:
        hop += 1
    return hop == row.hops


@inline
def write_segment(segment: RouteSegment, first: int, last: int, arc: int, mode: int, slot: int) -> None:
    """Set every field of `segment`."""
    segment.first = first
    segment.last = last
    segment.arc = arc
    segment.mode = mode
    segment.slot = slot
