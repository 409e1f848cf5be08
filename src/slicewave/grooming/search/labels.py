"""Labels: partial routes in the auxiliary graph of Zhu, Zang, Zhu and Mukherjee (2003), which is implicit.

A *router label* is a partial route that ends in a node's router. An *optical label* ends on a new lightpath
that has not been terminated yet, and represents all the graph's wavelength layers at once, as a set of slots.

Searches settle labels in order of cost. Without resource limits, only the first label that is settled at a
node matters. With limits, a more expensive label is kept too if it has used less of a limited resource.
"""

from typing import NamedTuple

import numpy as np

from slicewave.graph import bitset
from slicewave.graph.heap import HeapEntry
from slicewave.grooming.model.feasibility import find_first_fit, find_resized_slot, write_free_starts
from slicewave.grooming.model.loads import RiskSet, create_risk_set
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import (
    Spectrum,
    get_arc_lightpath,
    get_lightpath_fibres,
    set_path_slots_free,
)
from slicewave.grooming.search.distances import DistanceCache, create_distance_cache
from slicewave.jit import FloatArray, IntArray, WordArray, inline, inner
from slicewave.jit.records import Record, Table
from slicewave.jit.references import passed_by_reference
from slicewave.jit.rng import create_rng_state

# A label's kind is the step that leads to it from its parent. Kinds up to RECEIVE are router labels, and
# kinds above OPEN are optical labels.
START = 0  # the flow's source
TRAVERSE = 1  # traverse an active lightpath
RECEIVE = 2  # terminate a new lightpath
OPEN = 3  # decide on a new lightpath, whose mode is not chosen yet
TRANSMIT = 4  # start a new lightpath in one mode
CROSS = 5  # extend a new lightpath by one fibre

# Additional labels for searches with limits, which can settle a node many times. More costs memory and time
# in the worst case, and makes an incomplete search rarer.
_EXTRA_LABELS_PER_NODE = 1_000
_MAX_EXTRA_LABELS = 200_000


class Label(Record):
    cost: float
    kind: int
    node: int
    parent: int  # NONE for START
    via: int  # the arc of a TRAVERSE, or the fibre of a CROSS
    mode: int  # of the current lightpath, or for a router label, of the last one
    chain: int  # the number of lightpaths since the flow's source
    delay: int  # since the flow's source
    distance: int  # since the flow's source
    hops: int  # since the transmitter of the current new lightpath
    previous: int  # the label that was settled before it at the same node, and if optical, in the same mode


class RouteSegment(Record):
    """One lightpath of a route."""

    arc: int  # NONE for a new lightpath that has not been set up yet
    mode: int  # an active lightpath in another mode is to be upgraded to this one
    slot: int
    first: int  # the path of a new lightpath is `fibres[first:last]`
    last: int


class BestQueuedLabel(Record):
    """The cost and resources of the lowest-cost router label that has been queued at a node."""

    cost: float
    chain: int
    delay: int
    distance: int


class LightpathCost(Record):
    """The planner's cost factors for one active lightpath."""

    unit_cost: float  # the cached result of `compute_unit_cost`
    penalty_factor: float  # multiplies the cost of overloading it


class SearchStatus(Record):
    cost: float  # of the route that was found
    is_incomplete: bool  # no route was found, but one may exist
    enforced: int  # flags of the limits that the search enforces; see `constrained_path.find_route`
    spare_count: int  # the sum of the last row of `SearchWorkspace.spare_counts`
    work: int  # a cumulative, deterministic measure of effort; one unit is 1 to 2 ns


@passed_by_reference
class SearchWorkspace(NamedTuple):
    """The work arrays of a route search, and its result."""

    labels: Table[Label]
    slots: WordArray  # optical label -> the start slots that are free on every fibre of its lightpath
    impairments: IntArray  # optical label, impairment -> the sum over those fibres
    max_labels: int  # a search stops at this many labels; the arrays have space for one more expansion
    heap: Table[HeapEntry]
    last_router_label: IntArray  # node -> its latest settled router label, or NONE
    last_optical_label: IntArray  # node, mode -> its latest settled optical label, or NONE
    settled_slots: WordArray  # node, mode -> the union of the slots of its settled optical labels
    best_queued: Table[BestQueuedLabel]  # by node
    setup_cost: FloatArray  # mode -> this flow's cost of starting a new lightpath
    fibre_cost: FloatArray  # mode -> this flow's cost of each fibre of a new lightpath
    lightpath_costs: Table[LightpathCost]  # by lightpath; empty except in the planner
    # Further costs for a solver that prices the network's elements. They are not negative, or are empty.
    arc_price: FloatArray  # arc -> the cost of traversing it
    fibre_price: FloatArray  # fibre -> the cost of each slot of a new lightpath
    transceiver_price: FloatArray  # node -> the cost of each end of a new lightpath
    mode_price: FloatArray  # mode -> the cost of a new lightpath in it
    parallel_price: FloatArray  # one entry: the cost of a new lightpath per active one between its ends
    # Empty except in the planner: node, part -> its spare transceivers less the ends of new lightpaths. The
    # last row has the sum of the positive entries.
    spare_counts: IntArray
    distances: DistanceCache
    risk_set: RiskSet
    starts: WordArray  # scratch space for a set of slots
    path: IntArray  # scratch space for the fibres of one active lightpath
    rng_state: WordArray
    segments: Table[RouteSegment]  # the route that was found
    fibres: IntArray  # the paths of its new lightpaths
    status: Table[SearchStatus]  # one record


def create_search_workspace(network: OpticalNetwork, lightpaths: int = 0, seed: int = 0) -> SearchWorkspace:
    """Return a workspace for searches on `network`.

    Args:
        network: The network to search.
        lightpaths: The number of rows of `lightpath_costs`, which only the planner maintains.
        seed: The seed of the noise that the planner adds to edge costs.
    """
    node_count = len(network.transceivers)
    mode_count = len(network.mode_table.modes)
    word_count = network.usable.shape[1]
    extra_labels = min(_EXTRA_LABELS_PER_NODE * node_count, _MAX_EXTRA_LABELS)
    max_labels = 2 * len(network.head) * network.slot_count + 3 * node_count + extra_labels
    max_degree = int(np.diff(network.first_fibre).max())
    labels_per_expansion = (max_degree + 1) * (network.slot_count + 2) + mode_count
    label_capacity = max_labels + labels_per_expansion
    return SearchWorkspace(
        labels=Label.create_table(label_capacity),
        slots=np.zeros((label_capacity, word_count), np.uint64),
        impairments=np.zeros((label_capacity, network.impairments.shape[1]), np.int64),
        max_labels=max_labels,
        heap=HeapEntry.create_table(label_capacity),
        last_router_label=np.zeros(node_count, np.int64),
        last_optical_label=np.zeros((node_count, mode_count), np.int64),
        settled_slots=np.zeros((node_count, mode_count, word_count), np.uint64),
        best_queued=BestQueuedLabel.create_table(node_count),
        setup_cost=np.zeros(mode_count),
        fibre_cost=np.zeros(mode_count),
        lightpath_costs=LightpathCost.create_table(lightpaths),
        arc_price=np.zeros(0),
        fibre_price=np.zeros(0),
        transceiver_price=np.zeros(0),
        mode_price=np.zeros(0),
        parallel_price=np.zeros(0),
        spare_counts=np.zeros((0, 0), np.int64),
        distances=create_distance_cache(network),
        risk_set=create_risk_set(network),
        starts=np.zeros(word_count, np.uint64),
        path=np.zeros(node_count, np.int64),
        rng_state=create_rng_state(seed),
        segments=RouteSegment.create_table(node_count),
        fibres=np.zeros(label_capacity, np.int64),
        status=SearchStatus.create_table(1),
    )


@inline
def reset_router_labels(network: OpticalNetwork, search: SearchWorkspace, source: int) -> None:
    """Discard the settled router labels, and make label 0 the START label at `source`."""
    for node in range(len(search.last_router_label)):
        search.last_router_label[node] = NONE
    label = search.labels[0]
    label.kind = START
    label.node = source
    label.parent = NONE
    label.cost = 0.0
    label.chain = 0
    label.distance = 0
    label.delay = -network.router_delay  # each lightpath adds a router delay, but the first one has none


@inline
def reset_optical_labels(search: SearchWorkspace, with_slots: bool) -> None:
    """Discard the settled optical labels. A search defers this until it considers a new lightpath."""
    for node in range(len(search.last_router_label)):
        for mode in range(search.last_optical_label.shape[1]):
            search.last_optical_label[node, mode] = NONE
            if with_slots:
                bitset.set_all(search.settled_slots[node, mode], False)


@inline
def create_child_label(
    search: SearchWorkspace, index: int, parent: int, kind: int, node: int, via: int
) -> Label:
    """Write label `index` with the cost and resources of `parent`. The caller adds those of the step."""
    label = search.labels[index]
    parent_label = search.labels[parent]
    label.kind = kind
    label.node = node
    label.parent = parent
    label.via = via
    label.cost = parent_label.cost
    label.mode = parent_label.mode
    label.chain = parent_label.chain
    label.delay = parent_label.delay
    label.distance = parent_label.distance
    label.hops = 0
    return label


@inline
def create_traverse_label(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    index: int,
    parent: int,
    arc: int,
    end: int,
) -> Label:
    """Write label `index`, which extends the router label `parent` over `arc` to the node `end`."""
    row = spectrum.lightpaths[get_arc_lightpath(arc)]
    label = create_child_label(search, index, parent, TRAVERSE, end, arc)
    label.mode = row.mode
    label.chain += 1
    label.delay += network.router_delay + row.delay
    label.distance += row.length
    return label


@inline
def create_transmit_label(
    network: OpticalNetwork, search: SearchWorkspace, index: int, parent: int, mode: int
) -> Label:
    """Write label `index`, which starts a new lightpath in `mode` at the node of `parent`."""
    label = create_child_label(search, index, parent, TRANSMIT, search.labels[parent].node, NONE)
    label.mode = mode
    label.chain += 1
    label.delay += network.router_delay
    return label


@inline
def create_cross_label(
    network: OpticalNetwork, search: SearchWorkspace, index: int, parent: int, fibre: int
) -> Label:
    """Write label `index`, which extends the optical label `parent` over `fibre`.

    The caller writes its slots and impairments if the search tracks them.
    """
    label = create_child_label(search, index, parent, CROSS, network.head[fibre], fibre)
    label.hops = search.labels[parent].hops + 1
    label.delay += network.delay[fibre]
    label.distance += network.length[fibre]
    return label


@inline
def intersect_free_slots(
    spectrum: Spectrum, search: SearchWorkspace, index: int, parent: int, fibre: int, width: int
) -> bool:
    """Give label `index` the slots of `parent` that are free on `fibre`, and return whether there are any."""
    write_free_starts(spectrum, fibre, width, search.slots[index])
    return bitset.intersection_update(search.slots[index], search.slots[parent])


@inline
def settle_router_label(search: SearchWorkspace, index: int) -> None:
    """Add label `index` to the linked list of settled router labels at its node."""
    label = search.labels[index]
    label.previous = search.last_router_label[label.node]
    search.last_router_label[label.node] = index


@inner
def extract_route(search: SearchWorkspace, index: int) -> int:
    """Write the route of the router label `index` to `search.segments`, and return their number."""
    label = search.labels[index]
    fibre_index = len(search.fibres)  # the walk is backwards, so `fibres` is filled from its end
    while label.kind != START:
        segment = search.segments[label.chain - 1]
        if label.kind == TRAVERSE or label.kind == RECEIVE:
            segment.arc = label.via
            segment.mode = label.mode
            segment.first = fibre_index
            segment.last = fibre_index
        elif label.kind == CROSS:
            fibre_index -= 1
            segment.first = fibre_index
            search.fibres[fibre_index] = label.via
        label = search.labels[label.parent]
    return search.labels[index].chain


@inner
def assign_slots(
    network: OpticalNetwork, spectrum: Spectrum, search: SearchWorkspace, segment_count: int
) -> bool:
    """Assign first-fit slots to the new and upgraded lightpaths of a route, and return whether all fit.

    Consecutive new lightpaths compete for the add/drop banks of the node between them. Under such limits, a
    lightpath that does not fit makes the one before it try its next slot. `spectrum` is unchanged on return.
    """
    retry_count = network.slot_count if network.has_bank_limits else 0
    assigned_count = 0
    min_slot = 0
    while assigned_count < segment_count:
        segment = search.segments[assigned_count]
        segment.slot = _find_segment_slot(network, spectrum, search, segment, min_slot)
        if segment.slot != NONE:
            # Occupy the slots temporarily, because a later lightpath of the route may use the same link.
            _set_segment_free(network, spectrum, search, segment, False)
            assigned_count += 1
            min_slot = 0
        elif retry_count and assigned_count and search.segments[assigned_count - 1].arc == NONE:
            retry_count -= 1
            assigned_count -= 1
            _set_segment_free(network, spectrum, search, search.segments[assigned_count], True)
            min_slot = search.segments[assigned_count].slot + 1
        else:
            break
    for index in range(assigned_count):
        _set_segment_free(network, spectrum, search, search.segments[index], True)
    return assigned_count == segment_count


@inline
def _find_segment_slot(
    network: OpticalNetwork, spectrum: Spectrum, search: SearchWorkspace, segment: RouteSegment, min_slot: int
) -> int:
    """Return the first slot on which `segment` fits, from `min_slot` if its lightpath is new; or NONE."""
    width = network.mode_table.modes[segment.mode].width
    if segment.arc == NONE:
        slot = find_first_fit(
            network, spectrum, search.fibres[segment.first : segment.last], width, search.starts
        )
        if min_slot:
            bitset.set_run(search.starts, 0, min_slot, False)
            slot = bitset.find_lowest(search.starts)
        return slot
    lightpath = get_arc_lightpath(segment.arc)
    row = spectrum.lightpaths[lightpath]
    if width <= row.width:
        return row.slot
    path = get_lightpath_fibres(spectrum, lightpath, search.path)
    return find_resized_slot(network, spectrum, row, path, width, search.starts)


@inline
def _set_segment_free(
    network: OpticalNetwork, spectrum: Spectrum, search: SearchWorkspace, segment: RouteSegment, is_free: bool
) -> None:
    """Free or occupy the slots of `segment` if its lightpath is new."""
    if segment.arc == NONE:
        path = search.fibres[segment.first : segment.last]
        width = network.mode_table.modes[segment.mode].width
        set_path_slots_free(network, spectrum, path, segment.slot, width, is_free)
