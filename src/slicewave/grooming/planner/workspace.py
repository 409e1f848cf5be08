"""The work arrays and control variables that the moves of the search share."""

from typing import NamedTuple

import numpy as np

from slicewave.graph.bitset import pack_flags
from slicewave.graph.sparse_set import SparseSet, create_sparse_set
from slicewave.grooming.model.network import NONE
from slicewave.grooming.planner.candidates import CandidateTable
from slicewave.grooming.planner.ejection import EjectionWorkspace, create_ejection_workspace
from slicewave.grooming.planner.solution import Solution
from slicewave.grooming.search.labels import RouteSegment
from slicewave.jit import BoolArray, FloatArray, IntArray, WordArray
from slicewave.jit.records import Record, Table
from slicewave.jit.references import passed_by_reference

_INITIAL_OVERLOAD_PENALTY = 50.0  # `annealing` adapts it from the first step on
_LABELS_PER_NODE = 100  # a search that needs more falls back to the general one


class QueueEntry(Record):
    """A flow or route that is waiting to be inserted."""

    sort_key: float
    item: int


class RouterLabel(Record):
    """A partial route of `candidate_search`."""

    cost: float
    node: int
    parent: int
    arc: int  # its last lightpath; NONE for a new one
    mode: int  # the mode that this lightpath needs, if it is active
    chain: int  # the number of lightpaths
    delay: int
    distance: int


class SearchControl(Record):
    """The scalar state of the annealing."""

    overload_penalty: float  # for an excess of the largest mode's capacity, in every direction and period
    long_repair_threshold: float  # a long repair is attempted below this overload, on the same scale
    newest_lightpath: int  # the last one that this step set up or upgraded, or NONE
    pinned_lightpath: int  # it is neither torn down nor downgraded until the step ends; or NONE
    diverted_route: int  # it avoids `diverted_link` until the flows of the step are inserted; or NONE
    diverted_link: int
    max_reroutes: int  # `Solution.max_reroutes`, or NONE while every route is removed for a fresh start
    uses_candidates: bool  # whether this step tries `candidate_search` before the general search
    energy: float  # after the last step, without the penalty for `overload`
    overload: float  # the excess load after the last step, on the scale of `overload_penalty`


@passed_by_reference
class Workspace(NamedTuple):
    """The preallocated memory of the moves."""

    removed_flows: SparseSet  # the flows that are waiting for a route
    insertion_queue: Table[QueueEntry]  # flows or routes, in the order of insertion
    ejection: EjectionWorkspace
    arcs_to_source: IntArray  # node -> the minimum number of lightpaths from it to a new lightpath's source
    arcs_from_end: IntArray  # node -> the minimum number from that lightpath's end to it
    avoided_links: WordArray  # scratch space for a set of links
    is_routable: BoolArray  # flow -> whether it can be routed when no other flow is
    control: Table[SearchControl]  # one record
    candidates: CandidateTable
    # The rest is for `candidate_search`.
    router_labels: Table[RouterLabel]
    router_costs: FloatArray  # node -> the lowest cost of a label there
    last_costs: FloatArray  # node -> the lowest cost of an active lightpath from it to the target
    last_segments: Table[RouteSegment]  # node -> that lightpath's arc and mode


def create_workspace(solution: Solution, candidates: CandidateTable) -> Workspace:
    """Return a workspace of the right size for `solution`."""
    flow_count = len(solution.flows)
    node_count = len(solution.network.transceivers)
    control = SearchControl.create_table(1)
    control["overload_penalty"] = _INITIAL_OVERLOAD_PENALTY
    control["long_repair_threshold"] = 1.0
    control["newest_lightpath"] = NONE
    control["pinned_lightpath"] = NONE
    control["diverted_route"] = NONE
    link_count = len(solution.network.link) // 2
    return Workspace(
        removed_flows=create_sparse_set(flow_count),
        insertion_queue=QueueEntry.create_table(len(solution.routes)),
        ejection=create_ejection_workspace(solution.network),
        arcs_to_source=np.zeros(node_count, np.int64),
        arcs_from_end=np.zeros(node_count, np.int64),
        avoided_links=pack_flags(np.zeros((1, link_count), np.bool_))[0],
        is_routable=np.zeros(flow_count, np.bool_),
        control=control,
        candidates=candidates,
        router_labels=RouterLabel.create_table(_LABELS_PER_NODE * node_count),
        router_costs=np.zeros(node_count),
        last_costs=np.zeros(node_count),
        last_segments=RouteSegment.create_table(node_count),
    )
