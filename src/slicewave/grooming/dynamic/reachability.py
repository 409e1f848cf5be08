"""Lower bounds on the routes that the impairment limits allow over the working fibres, regardless of load."""

from typing import NamedTuple

import numpy as np

from slicewave.graph.dijkstra import (
    NO_TARGET,
    DijkstraWorkspace,
    add_source,
    create_dijkstra_workspace,
    exclude_node,
    reset_search,
    run_dijkstra,
    search_from,
)
from slicewave.grooming.model.cost_coefficients import select_narrowest_mode
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.feasibility import flag_feasible_modes
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.search.distances import UNREACHABLE
from slicewave.jit import BoolArray, IntArray, inline, inner
from slicewave.jit.references import passed_by_reference

ANY_FIBRE = -1  # as a `min_capacity`, it admits even the fibres on which no mode is feasible


@passed_by_reference
class ReachWorkspace(NamedTuple):
    """The work arrays of this module."""

    fibre_capacity: IntArray  # fibre -> the largest capacity of a mode that is feasible on it, or ANY_FIBRE
    max_impairments: IntArray  # impairment -> a value that no lightpath reaches, which prunes the searches
    dijkstra: DijkstraWorkspace
    weights: IntArray  # impairment, fibre
    start_round: IntArray  # node -> the first round in which a lightpath can start there, or NONE
    impairments: IntArray  # node, impairment -> the minimum from the start nodes of one round


def create_reach_workspace(network: OpticalNetwork) -> ReachWorkspace:
    """Return a workspace for `network`."""
    node_count = len(network.transceivers)
    is_feasible = flag_feasible_modes(network, network.impairments)
    capacities = np.where(is_feasible, network.mode_table.modes["capacity"], ANY_FIBRE)
    return ReachWorkspace(
        fibre_capacity=capacities.max(axis=1),
        max_impairments=np.minimum(network.mode_table.impairment_limits.max(axis=0) + 1, UNREACHABLE),
        dijkstra=create_dijkstra_workspace(network.first_fibre, network.head, int),
        weights=np.zeros(network.impairments.shape[::-1], np.int64),
        start_round=np.zeros(node_count, np.int64),
        impairments=np.zeros((node_count, network.impairments.shape[1]), np.int64),
    )


@inline
def has_feasible_mode(network: OpticalNetwork, impairments: IntArray, load: int) -> bool:
    """Return whether some mode with capacity >= `load` is feasible for `impairments`."""
    return select_narrowest_mode(network, impairments, load) != NONE


@inner
def count_min_lightpaths(
    network: OpticalNetwork, down: BoolArray, workspace: ReachWorkspace, demand: Demand, is_length_only: bool
) -> int:
    """Return a lower bound on the lightpaths of a route for `demand`, or NONE if it exceeds `max_chain`.

    This is a breadth-first search: each round adds one lightpath, from every node that the previous round
    reached and that can regenerate. Each impairment is minimised separately, so the bound is exact if the
    length is the only one. With `is_length_only`, the others are ignored.
    """
    impairment_count = 1 if is_length_only else len(workspace.weights)
    min_capacity = ANY_FIBRE if is_length_only else demand.peak
    for index in range(impairment_count):
        weights = workspace.weights[index]
        _write_usable_weights(down, workspace, network.impairments[:, index], min_capacity, weights)
    start_round = workspace.start_round
    for node in range(len(start_round)):
        start_round[node] = NONE
    start_round[demand.source] = 1
    impairments = workspace.impairments
    for lightpath_count in range(1, min(network.max_chain, len(start_round)) + 1):
        _compute_min_impairments(workspace, lightpath_count, impairment_count)
        if _is_reached(network, impairments[demand.target][:impairment_count], demand.peak):
            return lightpath_count
        has_new_start = False
        for node in range(len(start_round)):
            if (
                start_round[node] == NONE
                and network.transceivers[node] >= network.directions
                and _is_reached(network, impairments[node][:impairment_count], demand.peak)
            ):
                start_round[node] = lightpath_count + 1
                has_new_start = True
        if not has_new_start:
            break
    return NONE


@inline
def _is_reached(network: OpticalNetwork, impairments: IntArray, load: int) -> bool:
    return impairments[0] != UNREACHABLE and has_feasible_mode(network, impairments, load)


@inner
def find_min_weight(
    down: BoolArray, workspace: ReachWorkspace, demand: Demand, weights: IntArray, min_capacity: int
) -> int:
    """Return the least sum of `weights` on a path for `demand`, or UNREACHABLE.

    The path uses only working fibres on which a mode with capacity >= `min_capacity` is feasible.
    """
    usable_weights = workspace.weights[0]
    _write_usable_weights(down, workspace, weights, min_capacity, usable_weights)
    search_from(workspace.dijkstra, usable_weights, demand.source, demand.target)
    return workspace.dijkstra.cost[demand.target]


@inline
def _compute_min_impairments(workspace: ReachWorkspace, current_round: int, impairment_count: int) -> None:
    """Fill `workspace.impairments` by one search per impairment, from the start nodes of `current_round`.

    The start nodes of earlier rounds are excluded, because any node beyond one was reached from there.
    """
    dijkstra = workspace.dijkstra
    start_round = workspace.start_round
    impairments = workspace.impairments
    cost = dijkstra.cost
    for index in range(impairment_count):
        reset_search(dijkstra)
        for node in range(len(start_round)):
            if start_round[node] == current_round:
                add_source(dijkstra, node)
            elif start_round[node] != NONE:
                exclude_node(dijkstra, node)
        run_dijkstra(dijkstra, workspace.weights[index], NO_TARGET, workspace.max_impairments[index])
        for node in range(len(start_round)):
            impairments[node, index] = cost[node]


@inline
def _write_usable_weights(
    down: BoolArray, workspace: ReachWorkspace, weights: IntArray, min_capacity: int, out: IntArray
) -> None:
    """Copy `weights` to `out`, with UNREACHABLE for the fibres that `find_min_weight` excludes."""
    fibre_capacity = workspace.fibre_capacity
    for fibre in range(len(weights)):
        is_excluded = down[fibre] or fibre_capacity[fibre] < min_capacity
        out[fibre] = UNREACHABLE if is_excluded else weights[fibre]
