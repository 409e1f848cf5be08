"""The lower bound on an objective: the weighted sum of a bound on each of its terms.

The bounds in this module count a duplex lightpath as two arcs, one in each direction, and assume that every
lightpath has both the highest capacity and the lowest width of any mode. Those of `equipment` distinguish the
modes and include protection.
"""

import math
import time
from collections.abc import Collection

import numpy as np

from slicewave.grooming.bounds import cut_sets, equipment, relaxations
from slicewave.grooming.bounds.design.solver import Budget
from slicewave.grooming.bounds.pairs import (
    PairLoads,
    aggregate_by_pair,
    build_flow_loads,
    count_required_lightpaths,
    round_up,
)
from slicewave.grooming.bounds.routes import Unprotected, list_required_routes
from slicewave.grooming.model.cost_coefficients import validate_objective
from slicewave.grooming.model.demands import select_demands
from slicewave.grooming.model.network import OpticalNetwork
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Objective
from slicewave.grooming.search.distances import (
    DELAY,
    HOPS,
    MAX_CACHED_DISTANCES,
    UNREACHABLE,
    compute_pair_distances,
)
from slicewave.jit import FloatArray, IntArray
from slicewave.quantities import UNIT

_MAX_QUICK_VARIABLES = 50_000  # up to this size, the LP for latency is fast enough for the quick bound
_SOLVER_ERROR = 1e-7  # the relative error of the LP solver, which is subtracted before rounding up


def compute_lower_bound(
    problem: Problem,
    objective: Objective,
    blocked: Collection[str] = (),
    direct: bool = False,
    tight: bool = False,
    seconds: float = math.inf,
    unprotected: Unprotected | None = None,
) -> float | None:
    """Compute a lower bound on the objective value of any plan that carries all flows except `blocked`.

    Args:
        problem: The network, the traffic, the rules and the existing plan.
        objective: The objective to bound.
        blocked: The ids of the flows to exclude.
        direct: Whether to bound only the plans that keep every flow within the detour limit.
        tight: Whether to solve the slower relaxations, which give a higher bound.
        seconds: The wall-clock limit for the optimisations of a quick bound.
        unprotected: Unless it is None, only plans that give each protected flow a backup are bounded. It
            lists the exceptions, as `list_unprotected_flows` returns them.

    Returns:
        The bound, or None if the network is too large or an included flow cannot be carried.

    Raises:
        InputError: The objective needs data that the problem lacks.
    """
    validate_objective(objective, problem.topology, problem.rules)
    network = problem.network
    deadline = time.monotonic() + seconds
    included_flows = np.flatnonzero([flow_id not in blocked for flow_id in problem.flows.ids])
    demands = select_demands(problem.demands, included_flows)
    node_count = len(network.transceivers)
    if len(np.unique(demands.target)) * node_count > MAX_CACHED_DISTANCES:
        return None
    if not len(included_flows):
        return 0.0
    flows = build_flow_loads(demands, network.mode_table.max_capacity)
    pairs = aggregate_by_pair(flows)
    distances = compute_pair_distances(network, pairs.source, pairs.target)
    if distances[HOPS].max() == UNREACHABLE or demands.peak.max() > network.mode_table.max_capacity:
        return None

    # The soft detour limit restricts the scope only of a bound that includes cost.
    is_direct = network.stretch_is_hard or (direct and objective.cost > 0)
    routes = list_required_routes(problem, blocked, unprotected, is_direct)
    needs_backup_spectrum = objective.wavelength_links and routes.has_backup.any()
    design_count = sum(map(bool, (objective.cost, objective.lightpaths, needs_backup_spectrum)))
    budget = Budget(equipment.compute_budget_seconds(problem, routes, tight) / max(design_count, 1), deadline)

    tight_flows = flows if tight else None
    wavelength_links = float(
        _count_existing_wavelength_links(problem)
    )  # every plan includes those lightpaths
    lightpaths = float(len(problem.existing.lightpaths))
    latency_us = 0.0
    cost = 0.0
    if objective.wavelength_links:
        fibre_hops = _bound_fibre_hops(network, pairs, distances[HOPS], tight_flows, deadline)
        if needs_backup_spectrum:
            wavelength_links += equipment.bound_new_lightpaths(
                problem, routes, Objective(wavelength_links=1), budget
            )
        wavelength_links = max(wavelength_links, fibre_hops * network.mode_table.min_width)
    if objective.lightpaths:
        lightpaths += equipment.bound_new_lightpaths(problem, routes, Objective(lightpaths=1), budget)
        lightpaths = max(lightpaths, _bound_lightpaths(network, pairs, tight_flows))
    if objective.latency:
        total_latency_us = math.fsum(distances[DELAY] / UNIT * pairs.flow_count)
        if tight or node_count * len(network.head) <= _MAX_QUICK_VARIABLES:
            total_latency_us += relaxations.bound_extra_latency_us(network, pairs, seconds)
        latency_us = total_latency_us / len(included_flows)
    if objective.cost:
        cost = equipment.bound_cost(problem, routes, budget)
    return objective.value(wavelength_links, lightpaths, latency_us, cost)


def require_tight_size(network: OpticalNetwork, objective: Objective) -> None:
    """Check, before any planning, that the tight bound would fit in memory.

    Args:
        network: The network to plan.
        objective: The objective to bound.

    Raises:
        InputError: The relaxation would have too many variables.
    """
    arc_count = len(network.transceivers) ** 2 if objective.lightpaths else len(network.head)
    relaxations.check_variable_count(network, arc_count)


def _count_existing_wavelength_links(problem: Problem) -> int:
    """Count the slots of the existing lightpaths, each in the narrowest mode that it could change to."""
    modes = problem.rules.modes
    widths: dict[str | None, int] = {
        mode.name: min(other.slots for other in modes if other.part_name == mode.part_name) for mode in modes
    }
    slot_links = sum(
        len(lightpath.links) * widths.get(lightpath.mode, 1) for lightpath in problem.existing.lightpaths
    )
    return problem.network.directions * slot_links


def _bound_fibre_hops(
    network: OpticalNetwork, pairs: PairLoads, hops: IntArray, tight_flows: PairLoads | None, deadline: float
) -> float:
    """Bound the number of fibres of each lightpath, summed over all lightpaths.

    `hops` is the shortest path length of each pair. If `tight_flows` is given, the bound is the tight one.
    """
    shortest_path_bound = float(round_up((hops @ pairs.load).max()))
    bound = max(shortest_path_bound, _bound_lightpaths(network, pairs, None) * network.directions)
    if network.max_chain == 1:
        bound = max(bound, float(hops @ count_required_lightpaths(pairs.load)))
    if tight_flows is not None or cut_sets.is_small_network(network):
        bound, program = cut_sets.compute_cut_set_bound(network, pairs, bound, deadline)
        if tight_flows is not None:
            bound = max(bound, relaxations.bound_fibre_hops(network, tight_flows, program))
    return network.directions * float(round_up(bound * (1 - _SOLVER_ERROR) / network.directions))


def _bound_lightpaths(network: OpticalNetwork, pairs: PairLoads, tight_flows: PairLoads | None) -> float:
    """Bound the number of lightpaths. If `tight_flows` is given, the bound is the tight one."""
    out_degrees = _bound_node_degrees(network, pairs, pairs.source)
    in_degrees = _bound_node_degrees(network, pairs, pairs.target)
    if network.directions == 2:
        out_degrees = in_degrees = np.maximum(out_degrees, in_degrees)
    arc_count = max(
        out_degrees.sum(),
        in_degrees.sum(),
        _bound_arcs_by_multihop_load(pairs),
        network.directions * _count_spanning_forest_edges(pairs),
    )
    if network.max_chain == 1:
        arc_count = max(arc_count, count_required_lightpaths(pairs.load).sum())
    elif tight_flows is not None:
        arc_count = max(arc_count, relaxations.bound_arcs(network, tight_flows, out_degrees, in_degrees))
    return float(round_up(arc_count * (1 - _SOLVER_ERROR) / network.directions))


def _bound_node_degrees(network: OpticalNetwork, pairs: PairLoads, endpoints: IntArray) -> FloatArray:
    """Return the minimum number of arcs that each node needs for the pairs that have it in `endpoints`."""
    load = np.zeros((len(network.transceivers), pairs.load.shape[1]))
    np.add.at(load, endpoints, pairs.load)
    has_traffic = np.bincount(endpoints, minlength=len(load)) > 0
    return np.where(has_traffic, count_required_lightpaths(load), 0.0)


def _count_spanning_forest_edges(pairs: PairLoads) -> int:
    """Return the minimum number of lightpaths that connect the two endpoints of every pair."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    node_count = int(max(pairs.source.max(), pairs.target.max())) + 1
    graph = coo_array((pairs.flow_count, (pairs.source, pairs.target)), (node_count, node_count))
    component_count, _ = csgraph.connected_components(graph)
    return node_count - component_count


def _bound_arcs_by_multihop_load(pairs: PairLoads) -> float:
    """Bound the number of arcs, L, given that at most L pairs use one arc and all others use at least two."""
    direct_loads = np.cumsum(-np.sort(-pairs.load, axis=0), axis=0)  # row i: the i + 1 largest pairs
    required_arcs = round_up((2 * direct_loads[-1] - direct_loads).max(axis=1))
    direct_pair_counts = np.arange(1, len(required_arcs) + 1)
    return float(np.maximum(required_arcs, direct_pair_counts).min())
