"""The search for the fewest moves that admit a blocked flow.

A *candidate* is a route that the flow could take if some running flows, its *victims*, left. The search
reserves that route, lets the solver route each victim elsewhere, and then lets it route the flow. A victim
without a route may have candidates and victims of its own, which move first. So the search is depth-first,
with one *frame* for each flow that is waiting for others to move.

It runs in passes with a rising limit on moves, and stops after the first pass that finds a solution. Of that
pass's solutions it takes the one that leaves the lowest `compute_state_cost`. The result depends only on the
flows, their ids and their routes, and not on the order of any table.
"""

import math

from slicewave.grooming.dynamic.moves.arrays import MoveSearch
from slicewave.grooming.dynamic.moves.chains import reserve_chain
from slicewave.grooming.dynamic.moves.costs import compute_state_cost
from slicewave.grooming.dynamic.moves.trials import (
    add_old_load,
    commit_best_moves,
    enforce_reservations,
    get_stop_path,
    try_move,
    undo_moves,
)
from slicewave.grooming.dynamic.moves.victims import discard_candidate, index_running_flows
from slicewave.grooming.dynamic.moves.windows import list_windows, reserve_window
from slicewave.grooming.dynamic.workspace import (
    LOOKAHEAD,
    compute_max_segments,
    flag_sufficient_modes,
    select_path_mode,
)
from slicewave.grooming.model.demands import Demand, get_demand
from slicewave.grooming.model.feasibility import is_demand_dedicated
from slicewave.grooming.model.network import NONE
from slicewave.jit import inline, inner, monomorphic_kernel


@monomorphic_kernel
def find_moves(search: MoveSearch, flow: int, commits: bool) -> int:
    """Write the moves that admit the arriving `flow` to `search.best_moves`, and return their number.

    It is 0 if none were found, or if the flow needs none. With `commits`, the moves are made, but the flow is
    not added. Otherwise the spectrum is left as it was.
    """
    status = search.status[0]
    status.victim_count = 0
    status.reservation_count = 0
    status.move_count = 0
    status.solution_count = 0
    status.best_cost = math.inf
    status.best_move_count = 0
    status.move_limit = 0
    index_running_flows(search, flow)
    if try_move(search, flow):
        undo_moves(search, 0)
        return 0

    _forget_failures(search)
    while status.move_limit < search.limits.max_moves and not status.solution_count:
        min_victims = status.move_limit + 1
        status.move_limit = min(max(2 * status.move_limit, 1), search.limits.max_moves)
        _run_pass(search, flow, min_victims, False)
        if status.move_limit > 1 and not status.solution_count:
            _forget_failures(search)
            _run_pass(search, flow, 1, True)
    if commits:
        commit_best_moves(search)
    return status.best_move_count


@inline
def _forget_failures(search: MoveSearch) -> None:
    search.status[0].clock += 1
    search.status[0].failure_time = search.status[0].clock


@inner
def _run_pass(search: MoveSearch, flow: int, min_victims: int, allows_nesting: bool) -> None:
    """Try the candidates of `flow` within the current move limit, until a bound of `search.limits` is hit."""
    status = search.status[0]
    status.min_victims = min_victims
    status.allows_nesting = allows_nesting
    status.work = 0
    depth = 0
    _open_frame(search, flow, depth)
    while depth >= 0:
        frame = search.frames[depth]
        if not (frame.has_candidate or _select_candidate(search, depth)):
            depth -= 1
            if depth >= 0:
                _reject_candidate(search, depth, frame.flow)
            continue
        failed_victim = _move_victims(search, depth)
        if failed_victim != NONE and not allows_nesting and status.move_count:
            undo_moves(search, 0)  # another victim may have taken the only route of this one
            if try_move(search, failed_victim):
                failed_victim = _move_victims(search, depth)
        if failed_victim == NONE:
            status.reservation_count = frame.first_reservation
            if try_move(search, frame.flow):
                if depth:
                    depth -= 1
                    continue
                _record_solution(search)
        elif allows_nesting and status.victim_count < status.move_limit:
            depth += 1
            _open_frame(search, failed_victim, depth)
            continue
        _reject_candidate(search, depth, failed_victim)


@inline
def _open_frame(search: MoveSearch, flow: int, depth: int) -> None:
    status = search.status[0]
    frame = search.frames[depth]
    first_path = search.flows.spans[flow, 0]
    frame.flow = flow
    frame.path = first_path - 1
    frame.stop_path = get_stop_path(search, flow)
    frame.max_victim_count = status.move_limit
    if depth:
        frame.stop_path = min(frame.stop_path, first_path + search.limits.max_nested_paths)
    elif status.allows_nesting:
        frame.max_victim_count -= 1  # the pass before has tried the candidates that leave no move to nest
    frame.window_count = 0
    frame.next_window = 0
    frame.tries_chain = False
    frame.has_candidate = False
    frame.first_victim = status.victim_count
    frame.first_reservation = status.reservation_count
    frame.first_move = status.move_count


@inline
def _select_candidate(search: MoveSearch, depth: int) -> bool:
    """Push the victims and reservations of the next candidate at `depth`, and return whether there is one."""
    status = search.status[0]
    frame = search.frames[depth]
    if status.solution_count == search.limits.max_solutions or status.work >= search.limits.max_work:
        return False
    add_old_load(search, frame.flow, -1)
    enforce_reservations(search, True)
    frame.has_candidate = _reserve_next_candidate(search, depth)
    frame.stop_victim = status.victim_count
    reservation_count = status.reservation_count
    status.reservation_count = frame.first_reservation  # only these were enforced
    enforce_reservations(search, False)
    status.reservation_count = reservation_count
    add_old_load(search, frame.flow, 1)
    return frame.has_candidate


@inner
def _reserve_next_candidate(search: MoveSearch, depth: int) -> bool:
    """Advance to the next candidate. Each path offers its windows, and then its chains of lightpaths."""
    network = search.network
    workspace = search.workspace
    status = search.status[0]
    frame = search.frames[depth]
    demand = get_demand(search.flows.demands, frame.flow)
    while (
        frame.next_window < frame.window_count or frame.tries_chain or _start_next_path(search, demand, depth)
    ):
        path = workspace.paths[frame.path]
        fibres = workspace.fibres[path.first : path.last]
        min_victims = 1
        is_reserved = False
        if frame.next_window < frame.window_count:
            window = search.windows[depth * network.slot_count + frame.next_window]
            frame.next_window += 1
            min_victims = status.min_victims
            is_reserved = reserve_window(search, fibres, window.slot, frame.width, depth)
        elif frame.tries_chain:
            frame.tries_chain = False
            is_lookahead = workspace.policy[0].rule == LOOKAHEAD  # the other rules choose a single lightpath
            max_segments = compute_max_segments(network, workspace, path, demand) if is_lookahead else 1
            is_reserved = reserve_chain(search, demand, fibres, max_segments, depth)
        if is_reserved and status.victim_count - frame.first_victim >= min_victims:
            return True
        discard_candidate(search, depth)
    return False


@inline
def _start_next_path(search: MoveSearch, demand: Demand, depth: int) -> bool:
    """List the windows on the next path that `demand` may use, and return whether there is such a path."""
    network = search.network
    workspace = search.workspace
    frame = search.frames[depth]
    while frame.path + 1 < frame.stop_path and search.status[0].work < search.limits.max_work:
        frame.path += 1
        path = workspace.paths[frame.path]
        if not compute_max_segments(network, workspace, path, demand):
            continue
        frame.tries_chain = _has_chains(search, frame.flow)
        frame.next_window = 0
        frame.window_count = 0
        mode = select_path_mode(network, path, flag_sufficient_modes(network, demand.peak))
        if mode != NONE:
            frame.width = network.mode_table.modes[mode].width
            fibres = workspace.fibres[path.first : path.last]
            first_row = depth * network.slot_count
            frame.window_count = list_windows(search, fibres, frame.width, depth, False, first_row)
        return True
    return False


@inline
def _has_chains(search: MoveSearch, flow: int) -> bool:
    """Return whether `flow` may have another route than a single new lightpath."""
    is_dedicated = is_demand_dedicated(search.network, get_demand(search.flows.demands, flow))
    return not is_dedicated or (search.network.max_chain > 1 and search.workspace.policy[0].rule == LOOKAHEAD)


@inner
def _move_victims(search: MoveSearch, depth: int) -> int:
    """Move the victims at `depth` in any order that works. Return one that has no route, or NONE."""
    frame = search.frames[depth]
    failed_victim = NONE
    needs_round = True
    while needs_round:
        failed_victim = NONE
        needs_round = False
        for victim in search.victims[frame.first_victim : frame.stop_victim]:
            if search.flow_marks[victim].move != NONE:
                continue
            if try_move(search, victim):
                needs_round = failed_victim != NONE  # this move may have freed a route for that victim
            elif failed_victim == NONE:
                failed_victim = victim
    return failed_victim


@inner
def _reject_candidate(search: MoveSearch, depth: int, failed_victim: int) -> None:
    """Undo the candidate at `depth`. If `failed_victim` is not NONE, seek a chain without it next."""
    frame = search.frames[depth]
    undo_moves(search, frame.first_move)
    discard_candidate(search, depth)
    frame.has_candidate = False
    if failed_victim != NONE:
        mark = search.flow_marks[failed_victim]
        if mark.failure_time != search.status[0].failure_time:
            mark.failure_time = search.status[0].failure_time
            frame.tries_chain = _has_chains(search, frame.flow)


@inline
def _record_solution(search: MoveSearch) -> None:
    """Keep the current moves, which end with the arriving flow, if they are the fewest and cost the least."""
    status = search.status[0]
    status.solution_count += 1
    move_count = status.move_count - 1
    cost = compute_state_cost(search)
    if status.solution_count > 1 and (move_count, cost) >= (status.best_move_count, status.best_cost):
        return
    status.best_cost = cost
    status.best_move_count = move_count
    node_count = len(search.network.transceivers)
    for index in range(move_count):
        search.best_moves[index] = search.moves[index]
        for row in range(index * node_count, index * node_count + search.moves[index].segment_count):
            search.best_segments[row] = search.segments[row]
