"""The choice and the set-up of a lightpath that replaces two consecutive ones in many routes."""

from slicewave.grooming.model.feasibility import find_first_fit, has_free_receiver, has_free_transmitter
from slicewave.grooming.model.network import NONE
from slicewave.grooming.model.spectrum import get_arc_lightpath, get_free_row, has_free_rows, is_reverse_arc
from slicewave.grooming.planner.candidates import CandidateTable, get_pair_index, trace_shortest_path
from slicewave.grooming.planner.incremental_updates import add_lightpath
from slicewave.grooming.planner.solution import (
    Solution,
    add_work_units,
    draw_route,
    get_route_arcs,
    get_route_flow,
)
from slicewave.jit import inline, inner
from slicewave.jit.rng import draw_uniform

_SAMPLED_ROUTE_COUNT = 4  # more would always select the same bypass


@inner
def select_bypass(solution: Solution, lightpath: int) -> tuple[int, int]:
    """Return the outer ends of `lightpath` and of an adjacent lightpath that shares much traffic with it.

    Both are NONE if every sampled route consists of `lightpath` alone.
    """
    rows = solution.spectrum.lightpaths
    source = NONE
    end = NONE
    max_traffic = -1
    for _ in range(_SAMPLED_ROUTE_COUNT if rows[lightpath].route_count else 0):
        arcs = get_route_arcs(solution, draw_route(solution, lightpath))
        if len(arcs) < 2:
            continue
        position = 0
        while get_arc_lightpath(arcs[position]) != lightpath:
            position += 1
        if position == len(arcs) - 1 or (position > 0 and draw_uniform(solution.search.rng_state) < 0.5):
            position -= 1
        first = get_arc_lightpath(arcs[position])
        second = get_arc_lightpath(arcs[position + 1])
        traffic = _sum_shared_traffic(solution, first, second)
        if traffic > max_traffic:
            max_traffic = traffic
            source = rows[first].end if is_reverse_arc(arcs[position]) else rows[first].source
            end = rows[second].source if is_reverse_arc(arcs[position + 1]) else rows[second].end
    return source, end


@inline
def _sum_shared_traffic(solution: Solution, first: int, second: int) -> int:
    """Return the sum of the peaks of the routes that use both the lightpaths `first` and `second`."""
    traffic = 0
    entry = solution.usage[first].first_entry
    while entry != NONE:
        route = entry // solution.chains.shape[1]
        for arc in get_route_arcs(solution, route):
            if get_arc_lightpath(arc) == second:
                traffic += solution.demands.peak[get_route_flow(solution, route)]
        entry = solution.entry_links[entry].next
    add_work_units(solution, 10 * solution.spectrum.lightpaths[first].route_count)
    return traffic


@inner
def set_up_candidate(
    solution: Solution, table: CandidateTable, source: int, end: int, capacity: int, max_cost: float
) -> int:
    """Set up the candidate from the node `source` to `end`, and return its row, or NONE if it does not fit.

    Its mode is the cheapest for `capacity`, or else for the highest capacity that costs at most `max_cost`.
    """
    network = solution.network
    spectrum = solution.spectrum
    pair = get_pair_index(table, source, end)
    has_transceivers = has_free_transmitter(network, spectrum, source) and has_free_receiver(
        network, spectrum, end
    )
    has_path = 0 < table.paths[pair].hops <= solution.best.paths.shape[1]
    if not (has_path and has_transceivers and has_free_rows(spectrum)):
        return NONE
    mode = table.modes[0, pair]
    for index in range(len(table.capacities)):
        if table.capacities[index] <= capacity and table.setup_costs[index, pair] <= max_cost:
            mode = table.modes[index, pair]
    path = trace_shortest_path(network, table, source, end, table.paths[pair].measure, solution.search.path)
    width = network.mode_table.modes[mode].width
    slot = find_first_fit(network, spectrum, path, width, solution.search.starts)
    add_work_units(solution, 40 + 20 * len(path))
    if slot == NONE:
        return NONE
    lightpath = get_free_row(spectrum)
    add_lightpath(solution, lightpath, path, slot, mode)
    return lightpath
