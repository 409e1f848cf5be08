"""One precomputed path for a new lightpath between each pair of nodes, with its cost for each capacity.

The table ignores which slots are free, so it is constant during a run, and all workers share it.
"""

import math
from typing import NamedTuple

import numpy as np

from slicewave.graph.dijkstra import NO_TARGET, search_from
from slicewave.grooming.model.cost_coefficients import (
    compute_lightpath_cost,
    compute_unit_cost,
    select_cheapest_mode,
)
from slicewave.grooming.model.feasibility import can_bypass_path
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import sum_path_impairments
from slicewave.grooming.planner.solution import Solution
from slicewave.grooming.planner.stages import Stage
from slicewave.grooming.search.distances import UNREACHABLE
from slicewave.jit import FloatArray, IntArray, inline, inner, view
from slicewave.jit.records import Record, Table
from slicewave.jit.references import passed_by_reference


class CandidatePath(Record):
    """The path from one node to another."""

    unit_cost: float  # the result of `compute_unit_cost`
    path_cost: float  # the stage's cost of its length and of the nodes that it bypasses
    length: int
    delay: int
    hops: int  # 0 if there is no path
    measure: int  # the measure of `distances` in which it is shortest


@passed_by_reference
class CandidateTable(NamedTuple):
    """The candidates for new lightpaths."""

    paths: Table[CandidatePath]  # by `get_pair_index`
    parent_fibres: IntArray  # source, measure, node -> the last fibre of the shortest path to the node
    capacities: IntArray  # the distinct capacities of the modes, in ascending order
    # The next two are indexed by the index in `capacities` of the required capacity, and by the pair.
    modes: IntArray  # the lowest-cost mode
    setup_costs: FloatArray  # the cost of a lightpath in that mode, or infinity if there is none
    min_setup_costs: FloatArray  # the minimum of `setup_costs` over the pairs
    min_route_costs: FloatArray  # target, node -> the minimum sum of `unit_cost` over a chain of candidates
    min_unit_cost: FloatArray  # one entry: the minimum of `unit_cost` over the pairs


def create_candidate_table(solution: Solution, stage: Stage) -> CandidateTable:
    """Return a table for `fill_candidate_table`. It has no nodes unless `stage` uses candidates."""
    network = solution.network
    node_count = len(network.transceivers) if stage.candidate_probability else 0
    measure_count = len(solution.search.distances.weights)
    capacities = np.unique(network.mode_table.modes["capacity"])
    return CandidateTable(
        paths=CandidatePath.create_table(node_count**2),
        parent_fibres=np.zeros((node_count, measure_count, node_count), np.int64),
        capacities=capacities,
        modes=np.zeros((len(capacities), node_count**2), np.int64),
        setup_costs=np.full((len(capacities), node_count**2), math.inf),
        min_setup_costs=np.full(len(capacities), math.inf),
        min_route_costs=np.where(np.eye(node_count), 0.0, math.inf),
        min_unit_cost=np.full(1, math.inf),
    )


@inline
def get_pair_index(table: CandidateTable, source: int, end: int) -> int:
    """Return the index of the candidate from the node `source` to the node `end`."""
    return source * len(table.parent_fibres) + end


@view
def trace_shortest_path(
    network: OpticalNetwork, table: CandidateTable, source: int, end: int, measure: int, out: IntArray
) -> IntArray:
    """Write the fibres of the shortest path in `measure` to the end of `out`, and return that part of it."""
    start = len(out)
    node = end
    while node != source:
        start -= 1
        out[start] = table.parent_fibres[source, measure, node]
        node = network.tail[out[start]]
    return out[start:]


@inner
def fill_candidate_table(solution: Solution, table: CandidateTable, stage: Stage) -> None:
    """Choose for each pair of nodes the best of its shortest paths by links, delay and each impairment."""
    cache = solution.search.distances
    weights = cache.disjoint_weights
    node_count = len(table.parent_fibres)
    for measure in range(len(cache.weights)):
        for fibre in range(len(weights)):
            weights[fibre] = UNREACHABLE if solution.spectrum.down[fibre] else cache.weights[measure, fibre]
        for source in range(node_count):
            search_from(cache.dijkstra, weights, source, NO_TARGET)
            for end in range(node_count):
                table.parent_fibres[source, measure, end] = cache.dijkstra.parent_arc[end]
            for end in range(node_count):
                if end != source and cache.dijkstra.cost[end] < UNREACHABLE:
                    _consider_path(solution, table, stage, source, end, measure)

    route_costs = table.min_route_costs
    for via in range(node_count):  # Floyd-Warshall
        for target in range(node_count):
            via_cost = route_costs[target, via]
            for node in range(node_count):
                route_costs[target, node] = min(route_costs[target, node], route_costs[via, node] + via_cost)


@inner
def _consider_path(
    solution: Solution, table: CandidateTable, stage: Stage, source: int, end: int, measure: int
) -> None:
    """Make the shortest path in `measure` the candidate of its pair, if it is feasible and the cheapest."""
    network = solution.network
    coefficients = stage.coefficients
    path = trace_shortest_path(network, table, source, end, measure, solution.search.path)
    impairments = solution.spectrum.impairments[-1]
    sum_path_impairments(network, path, impairments)
    hops = len(path)
    has_mode = select_cheapest_mode(network, coefficients, hops, impairments, 0) != NONE
    if not (has_mode and can_bypass_path(network, path)):
        return
    delay = 0
    for fibre in path:
        delay += network.delay[fibre]
    unit_cost = compute_unit_cost(network, coefficients, hops, impairments)
    path_cost = stage.bypass_cost * (hops - 1) + stage.length_cost * impairments[0]
    pair = get_pair_index(table, source, end)
    row = table.paths[pair]
    capacity = network.mode_table.max_capacity
    cost = unit_cost * capacity + path_cost + coefficients.delay * delay
    old_cost = row.unit_cost * capacity + row.path_cost + coefficients.delay * row.delay
    if row.hops and (old_cost, row.length) <= (cost, impairments[0]):
        return

    row.unit_cost = unit_cost
    row.path_cost = path_cost
    row.length = impairments[0]
    row.delay = delay
    row.hops = hops
    row.measure = measure
    table.min_route_costs[end, source] = unit_cost
    table.min_unit_cost[0] = min(table.min_unit_cost[0], unit_cost)
    for index in range(len(table.capacities)):
        mode = select_cheapest_mode(network, coefficients, hops, impairments, table.capacities[index])
        setup_cost = math.inf if mode == NONE else compute_lightpath_cost(network, coefficients, mode, hops)
        table.modes[index, pair] = mode
        table.setup_costs[index, pair] = setup_cost
        table.min_setup_costs[index] = min(table.min_setup_costs[index], setup_cost)
