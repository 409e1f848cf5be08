"""The victims of a search: the running flows that have to move, to empty a lightpath or to unload it."""

from slicewave.grooming.dynamic.moves.arrays import MAX_MOVED_SEGMENTS, PINNED, UNTESTED, MoveSearch
from slicewave.grooming.model.network import NONE
from slicewave.grooming.model.spectrum import get_arc_lightpath, get_arc_load
from slicewave.jit import inline, inner


@inner
def index_running_flows(search: MoveSearch, arriving_flow: int) -> None:
    """List by lightpath the flows that are running when `arriving_flow` arrives, and reset their marks."""
    flows = search.flows
    status = search.status[0]
    status.clock += 1
    status.search_time = status.clock
    departs_before = flows.departs_before
    for flow in range(arriving_flow + 1):
        if departs_before[flow] <= arriving_flow:
            continue
        mark = search.flow_marks[flow]
        mark.depth = NONE
        mark.move = NONE
        mark.mobility = UNTESTED
        segment_count = flows.segment_counts[flow]
        for segment in range(segment_count if segment_count <= MAX_MOVED_SEGMENTS else 0):
            lightpath = get_arc_lightpath(flows.arcs[flow, segment])
            entry = flow * MAX_MOVED_SEGMENTS + segment
            search.next_entries[entry] = _get_first_entry(search, lightpath)
            search.lightpath_marks[lightpath].first_entry = entry
            search.lightpath_marks[lightpath].search_time = status.search_time


@inline
def _get_first_entry(search: MoveSearch, lightpath: int) -> int:
    mark = search.lightpath_marks[lightpath]
    return mark.first_entry if mark.search_time == search.status[0].search_time else NONE


@inline
def count_new_victims(search: MoveSearch, lightpath: int, depth: int, excludes_failed: bool) -> int:
    """Return how many more victims the frame at `depth` needs to empty `lightpath`, or PINNED if it cannot.

    It cannot if the lightpath carries a backup, a flow that has moved, or a victim of another frame. With
    `excludes_failed`, the same holds for a flow that has found no route as a victim before.
    """
    status = search.status[0]
    row = search.spectrum.lightpaths[lightpath]
    if row.is_existing or row.down or row.route_count > status.move_limit:
        return PINNED
    movable_count = 0
    new_count = 0
    entry = _get_first_entry(search, lightpath)
    while entry != NONE:
        mark = search.flow_marks[entry // MAX_MOVED_SEGMENTS]
        if mark.depth == NONE:
            if excludes_failed and mark.failure_time == status.failure_time:
                return PINNED
            new_count += 1
        elif mark.move == NONE and mark.depth != depth:
            return PINNED
        movable_count += mark.move == NONE
        entry = search.next_entries[entry]
    return new_count if movable_count == row.route_count else PINNED


@inner
def push_lightpath_victims(search: MoveSearch, lightpath: int, depth: int) -> bool:
    """Make every flow on `lightpath` a victim of the frame at `depth`. Return False if that has too many."""
    entry = _get_first_entry(search, lightpath)
    while entry != NONE:
        flow = entry // MAX_MOVED_SEGMENTS
        if search.flow_marks[flow].depth == NONE and not _push_victim(search, flow, depth):
            return False
        entry = search.next_entries[entry]
    return True


@inner
def push_arc_victims(search: MoveSearch, arc: int, depth: int) -> bool:
    """Add victims until the flow of the frame at `depth` fits on `arc`. Return False if that has too many.

    The next victim is the flow that removes the most excess load, and among those the smallest.
    """
    flows = search.flows
    units = flows.demands.units
    lightpath = get_arc_lightpath(arc)
    capacity = search.spectrum.lightpaths[lightpath].capacity
    load = get_arc_load(search.spectrum, arc)
    excess = search.excess_load
    for period in range(len(excess)):
        excess[period] = load[period] + units[search.frames[depth].flow, period] - capacity
    for index in range(search.frames[depth].first_victim, search.status[0].victim_count):
        for segment in range(flows.segment_counts[search.victims[index]]):
            if flows.arcs[search.victims[index], segment] == arc:
                _subtract_load(search, search.victims[index])
    while _has_excess_load(search):
        victim = _select_arc_victim(search, arc)
        if victim == NONE or not _push_victim(search, victim, depth):
            return False
        _subtract_load(search, victim)
    return True


@inline
def _subtract_load(search: MoveSearch, flow: int) -> None:
    for period in range(len(search.excess_load)):
        search.excess_load[period] -= search.flows.demands.units[flow, period]


@inline
def _has_excess_load(search: MoveSearch) -> bool:
    for excess in search.excess_load:
        if excess > 0:
            return True
    return False


@inline
def _select_arc_victim(search: MoveSearch, arc: int) -> int:
    """Return the flow on `arc` that removes the most of `search.excess_load`, or NONE if none removes any."""
    units = search.flows.demands.units
    excess = search.excess_load
    best_flow = NONE
    best_relief = 0
    entry = _get_first_entry(search, get_arc_lightpath(arc))
    while entry != NONE:
        flow = entry // MAX_MOVED_SEGMENTS
        mark = search.flow_marks[flow]
        is_eligible = mark.depth == NONE and mark.failure_time != search.status[0].failure_time
        if is_eligible and search.flows.arcs[flow, entry % MAX_MOVED_SEGMENTS] == arc:
            relief = 0
            for period in range(len(excess)):
                relief += min(max(excess[period], 0), units[flow, period])
            if relief > best_relief or (0 < relief == best_relief and _is_smaller(search, flow, best_flow)):
                best_flow = flow
                best_relief = relief
        entry = search.next_entries[entry]
    return best_flow


@inline
def _is_smaller(search: MoveSearch, flow: int, other_flow: int) -> bool:
    peak = search.flows.demands.peak
    if peak[flow] != peak[other_flow]:
        return bool(peak[flow] < peak[other_flow])
    return bool(search.flows.id_hashes[flow] < search.flows.id_hashes[other_flow])


@inline
def _push_victim(search: MoveSearch, flow: int, depth: int) -> bool:
    """Insert `flow` among the victims of the frame at `depth`, largest first, unless that has too many."""
    status = search.status[0]
    frame = search.frames[depth]
    if status.victim_count >= frame.max_victim_count:
        return False
    index = status.victim_count
    while index > frame.first_victim and _is_smaller(search, search.victims[index - 1], flow):
        search.victims[index] = search.victims[index - 1]
        index -= 1
    search.victims[index] = flow
    search.flow_marks[flow].depth = depth
    status.victim_count += 1
    return True


@inline
def discard_candidate(search: MoveSearch, depth: int) -> None:
    """Pop the victims and the reservations of the frame at `depth`, and those of deeper frames."""
    status = search.status[0]
    frame = search.frames[depth]
    for index in range(frame.first_victim, status.victim_count):
        search.flow_marks[search.victims[index]].depth = NONE
    status.victim_count = frame.first_victim
    status.reservation_count = frame.first_reservation
