"""The search parameters for each stage of a run: construction, the main search and polishing.

Costs are scaled so that one increment of the objective costs about 1. An increment is one lightpath, one link
of a lightpath, or one router hop of a flow. Overload is measured in lightpaths, averaged over the periods.
"""

import math
from typing import NamedTuple

import numpy as np

from slicewave.grooming.model.cost_coefficients import CostCoefficients
from slicewave.grooming.model.demands import Demands
from slicewave.grooming.model.feasibility import flag_feasible_modes
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.planner.solution import BACKUP_DELAY_WEIGHT, Solution
from slicewave.grooming.search.distances import DELAY, HOPS
from slicewave.grooming.search.query import EdgeCosts
from slicewave.jit import IntArray, inline
from slicewave.quantities import UNIT

# Spectrum and transceivers are scarce even if the objective ignores them. These two costs prevent waste.
_MIN_LINK_COST = 0.03
_SCARCE_TRANSCEIVER_COST = 0.5  # as a fraction of the cost of a link
# Where signal quality allows lightpaths of many links, the higher cost would add up and favour regeneration.
_MIN_LONG_REACH_LINK_COST = 0.006
_LONG_REACH_LINK_COUNT = 8
_BLOCKING_MARGIN = 160  # so that even 1/32 of the blocking penalty outweighs any route
_DOMINANT_TERM_FRACTION = 0.95  # a term above this fraction of the objective determines the search parameters
_POLISHING_OBJECTIVE_WEIGHT = 1e7  # how far the objective outweighs the tie-breaking metrics
_RETURN_PROBABILITY = 0.8  # each changed route is a step of the work order
_MAX_DIVERSION_PROBABILITY = 0.1  # more takes steps from the moves that fill lightpaths
_LIMITED_EXISTING_ROUTE_PROBABILITY = (
    0.8  # flows return to their routes often, which frees reroutes for others
)
_MIN_FLOWS_TO_PREFER_CANDIDATES = 40  # the best plan for fewer often needs a lightpath on an unusual path
MAX_CANDIDATE_NODES = 300  # filling the table of `candidates` takes cubic time

# The indices of the fields of `MoveProbabilities`.
DROP_LIGHTPATH, OPEN_SHORTCUT, CLEAR_PATH, SHUFFLE_FLOWS, PIVOT_LIGHTPATH = range(5)


class MoveProbabilities(NamedTuple):
    """The probability that a step starts with each move of `ruin`. The remainder is for `drop_neighbours`."""

    drop_lightpath: float = 0.45
    open_shortcut: float = 0.3
    clear_path: float = 0.0
    shuffle_flows: float = 0.2
    pivot_lightpath: float = 0.0


class Stage(NamedTuple):
    """The parameters of one stage. The defaults suit unprotected grooming at a single line rate."""

    coefficients: CostCoefficients
    blocking_penalty: float  # per blocked flow; a missing backup and a detour cost fractions of it
    max_route_cost: float  # per flow
    move_probabilities: MoveProbabilities = MoveProbabilities()
    allows_overload: bool = True  # whether lightpaths may be overloaded temporarily, at a penalty
    min_overload_penalty: float = 1.0
    temperature: float = 0.225  # at the start of a cooling cycle
    cooling_factor: float = 0.4  # the ratio of the final to the initial temperature of a cycle
    reheats: bool = True  # whether a larger budget gives more cycles, rather than one longer cycle
    abort_margin: float = math.inf  # a step is aborted once its cost is this far above the acceptable cost
    pinned_abort_margin: float = math.inf  # replaces it once a new lightpath can attract other flows
    repairable_fraction: float = 0.8  # of a step's overload; the step is not repaired if that is not enough
    max_stalled_iterations: int = 10  # a step's repair stops after this many attempts without progress
    long_repair_iterations: int = 400  # the same for a long repair, which could give a new best plan
    long_repair_penalty_growth: float = 1.2  # see `repair_overloads`
    repairs_long_routes_first: bool = False  # whether a repair prefers to move routes of many lightpaths
    inserts_backups: bool = True  # whether a flow's backup is inserted together with its working route
    setup_factor: float = 0.05  # the minimum fraction of its cost that a step's first new lightpath pays
    upgrade_probability: float = 0.7  # that this lightpath tries a random larger mode
    capacity_weight: float = 2.5  # in routing: higher gives shorter routes, lower gives fuller lightpaths
    capacity_energy_weight: float = 0.6  # in acceptance: it rewards short routes and efficient modes
    noise: float = 0.3  # the maximum random increase of a capacity cost, as a fraction of it
    bypass_cost: float = 0.01  # per bypassed node: it breaks ties towards short, more reusable lightpaths
    length_cost: float = 0.0  # per unit of a new lightpath's length: a shorter one has more feasible modes
    existing_route_probability: float = 0.5  # that a route first tries its chain in the existing plan
    reroute_penalty: float = 0.002  # per flow whose route differs from the existing plan
    backup_delay_cost: float = 0.0  # per unit of a backup's delay
    diversion_probability: float = 0.0  # that a step starts with `divert_flow`, before any other move
    return_probability: float = 0.0  # that it otherwise starts with `return_to_existing_route`
    candidate_probability: float = 0.0  # that a step uses `candidate_search`, rather than the general search


@inline
def build_stage_costs(
    stage: Stage, setup_factor: float, overload_penalty: float, forbidden_source: int, forbidden_end: int
) -> EdgeCosts:
    """Return the cost function for route searches in `stage`. See `EdgeCosts` for the other arguments."""
    return EdgeCosts(
        coefficients=stage.coefficients,
        setup_factor=setup_factor,
        traversal=0.0,
        bypass=stage.bypass_cost,
        length=stage.length_cost,
        growth=1.0,
        capacity_weight=stage.capacity_weight,
        noise=stage.noise,
        overload=overload_penalty,
        upgrades=True,
        forbidden_source=forbidden_source,
        forbidden_end=forbidden_end,
        backup_delay=stage.backup_delay_cost,
    )


def build_search_stage(
    network: OpticalNetwork, demands: Demands, distances: IntArray, objective: CostCoefficients
) -> Stage:
    """Return the parameters of the main search, tuned to the kind of problem.

    Args:
        network: The network and its rules.
        demands: The planner's flows.
        distances: The result of `compute_pair_distances` for the endpoints of those flows.
        objective: The user's objective, whose delay coefficient applies to the mean delay.
    """
    scaled = _scale_objective(network, demands, objective)
    channels_per_link = _count_channels_per_link(network)
    link_cost = scaled.channel * channels_per_link
    lightpath_cost = scaled.lightpath
    if network.has_transceiver_limits:
        transceiver_cost = scaled.lightpath + scaled.cost * _get_typical_mode_cost(network)
        min_transceiver_cost = max(_SCARCE_TRANSCEIVER_COST * link_cost, _MIN_LINK_COST)
        lightpath_cost += max(min_transceiver_cost - transceiver_cost, 0)
    min_link_cost = _MIN_LONG_REACH_LINK_COST if _has_long_signal_reach(network) else _MIN_LINK_COST
    coefficients = scaled._replace(
        channel=max(link_cost, min_link_cost) / channels_per_link, lightpath=lightpath_cost
    )
    blocking_penalty = _compute_blocking_penalty(coefficients, network, distances)
    stage = Stage(coefficients, blocking_penalty, max_route_cost=blocking_penalty)
    if coefficients.lightpath or coefficients.cost:
        stage = stage._replace(bypass_cost=0.0)

    if len(network.mode_table.modes) > 1 or network.risk_count:
        stage = stage._replace(
            move_probabilities=MoveProbabilities(
                drop_lightpath=0.42,
                open_shortcut=0.11,
                clear_path=0.015,
                shuffle_flows=0.09,
                pivot_lightpath=0.32,
            ),
            min_overload_penalty=1.5,
            temperature=0.15,
            cooling_factor=0.2,
            reheats=False,
            abort_margin=0.25,
            pinned_abort_margin=0.9,
            repairable_fraction=0.3,
            long_repair_iterations=900,
            long_repair_penalty_growth=1.07,
            repairs_long_routes_first=True,
            candidate_probability=0.97,
            setup_factor=0.1,
            capacity_weight=1.75,
            capacity_energy_weight=0.8,
            noise=0.11,
            length_cost=0.03 / max(float(np.mean(network.length)), 1),
        )
    if network.risk_count:  # backups have far more candidate routes, and need a stronger incentive to share
        stage = stage._replace(
            temperature=0.18, capacity_weight=2.0, capacity_energy_weight=1.0, candidate_probability=0.9
        )

    # If no two flows fit on one lightpath, the problem is pure routing and wavelength assignment (RWA).
    exceeds_half_capacity = 2 * demands.units > network.mode_table.max_capacity  # flow, period
    if network.dedicated or exceeds_half_capacity.all(axis=0).any():
        return stage._replace(
            allows_overload=False,
            candidate_probability=0.0,
            capacity_weight=0.1,
            capacity_energy_weight=0.0,
            upgrade_probability=0.0,
            move_probabilities=MoveProbabilities(
                drop_lightpath=0.0, open_shortcut=0.0, clear_path=0.8, shuffle_flows=0.0
            ),
        )
    if scaled.delay * _estimate_delay_increment(network) > _DOMINANT_TERM_FRACTION:
        return stage._replace(
            temperature=0.375,
            capacity_weight=0.5,
            capacity_energy_weight=0.0,
            move_probabilities=MoveProbabilities(
                drop_lightpath=0.2, open_shortcut=0.1, clear_path=0.4, shuffle_flows=0.1
            ),
        )
    return stage


def adapt_search_stage(search_stage: Stage, solution: Solution) -> Stage:
    """Return `search_stage` adapted to the size, the constrained flows and the transition of `solution`."""
    constrained_fraction = len(solution.constrained_flows) / len(solution.flows)
    stage = search_stage._replace(diversion_probability=min(constrained_fraction, _MAX_DIVERSION_PROBABILITY))
    if len(solution.search.spare_counts) or len(solution.network.transceivers) > MAX_CANDIDATE_NODES:
        stage = stage._replace(candidate_probability=0.0)
    elif len(solution.flows) < _MIN_FLOWS_TO_PREFER_CANDIDATES:
        stage = stage._replace(candidate_probability=stage.candidate_probability / 2)
    if solution.max_reroutes != NONE:
        stage = stage._replace(existing_route_probability=_LIMITED_EXISTING_ROUTE_PROBABILITY)
    return stage


def adapt_polishing_stage(polishing_stage: Stage, solution: Solution) -> Stage:
    """Return `polishing_stage` with the move that undoes reroutes, if `solution` has existing routes."""
    return polishing_stage._replace(
        return_probability=_RETURN_PROBABILITY if solution.existing_chains.size else 0.0
    )


def build_construction_stage(search_stage: Stage, setup_factor: float) -> Stage:
    """Return the parameters for routing each flow once, at any cost, on its existing route if that fits."""
    return search_stage._replace(
        setup_factor=setup_factor, noise=0.0, max_route_cost=math.inf, existing_route_probability=1.0
    )


def build_polishing_stage(
    network: OpticalNetwork, demands: Demands, distances: IntArray, objective: CostCoefficients
) -> Stage:
    """Return the parameters for breaking ties without worsening the objective.

    The stage minimises, in order, rerouted flows, wavelength-links, lightpaths and latency. The arguments are
    those of `build_search_stage`.
    """
    scaled = _scale_objective(network, demands, objective)
    delay_increment = _estimate_delay_increment(network)
    coefficients = CostCoefficients(
        channel=_POLISHING_OBJECTIVE_WEIGHT * scaled.channel + 100 / _count_channels_per_link(network),
        lightpath=_POLISHING_OBJECTIVE_WEIGHT * scaled.lightpath + 10,
        cost=_POLISHING_OBJECTIVE_WEIGHT * scaled.cost,
        delay=_POLISHING_OBJECTIVE_WEIGHT * scaled.delay + 0.01 / delay_increment,
    )
    blocking_penalty = _compute_blocking_penalty(coefficients, network, distances)
    return Stage(
        coefficients,
        blocking_penalty,
        max_route_cost=blocking_penalty,
        move_probabilities=MoveProbabilities(
            drop_lightpath=0.1, open_shortcut=0.1, clear_path=0.1, shuffle_flows=0.4
        ),
        allows_overload=False,
        temperature=0.004,
        setup_factor=1.0,
        upgrade_probability=0.0,
        capacity_weight=0.0,
        capacity_energy_weight=0.0,
        noise=0.0,
        bypass_cost=0.0,
        existing_route_probability=0.9,
        reroute_penalty=1e4,
        backup_delay_cost=BACKUP_DELAY_WEIGHT * 0.01 / delay_increment,
    )


def _scale_objective(
    network: OpticalNetwork, demands: Demands, objective: CostCoefficients
) -> CostCoefficients:
    """Return `objective` with a delay coefficient per flow, scaled so that one increment costs 1."""
    coefficients = objective._replace(delay=objective.delay / int(demands.flow_count.sum()))
    increments = (
        _count_channels_per_link(network),
        1,
        _get_typical_mode_cost(network),
        _estimate_delay_increment(network),
    )
    increment_cost = float(np.dot(coefficients, increments)) or 1.0
    return CostCoefficients(*(coefficient / increment_cost for coefficient in coefficients))


def _select_typical_mode(network: OpticalNetwork) -> int:
    """Return the mode with the lowest cost per Gbps, preferring those that are feasible on 75% of links."""
    modes = network.mode_table.modes
    typical_impairments = np.ceil(np.quantile(network.impairments, 0.75, axis=0)).astype(np.int64)
    is_infeasible = ~flag_feasible_modes(network, typical_impairments)
    unit_costs = modes["cost"] / np.maximum(modes["capacity"], 1)
    return int(np.lexsort((unit_costs, is_infeasible, ~modes["is_orderable"]))[0])


def _has_long_signal_reach(network: OpticalNetwork) -> bool:
    """Return whether signal quality applies, and some mode tolerates a path of many median links."""
    if network.impairments.shape[1] == 1:
        return False
    impairments = _LONG_REACH_LINK_COUNT * np.median(network.impairments, axis=0)
    return bool(flag_feasible_modes(network, impairments.astype(np.int64)).any())


def _get_typical_mode_cost(network: OpticalNetwork) -> float:
    return float(network.mode_table.modes["cost"][_select_typical_mode(network)])


def _count_channels_per_link(network: OpticalNetwork) -> int:
    """Return the number of slots that a typical lightpath occupies on the fibres of one link."""
    return network.directions * int(network.mode_table.modes["width"][_select_typical_mode(network)])


def _estimate_delay_increment(network: OpticalNetwork) -> float:
    """Return the delay that one better decision about one flow typically saves."""
    return float(network.router_delay or np.mean(network.delay) or UNIT)


def _compute_blocking_penalty(
    coefficients: CostCoefficients, network: OpticalNetwork, distances: IntArray
) -> float:
    """Return a penalty far above the cost of routing any flow on new lightpaths of its own."""
    modes = network.mode_table.modes
    max_hop_amounts = (
        network.directions * modes["width"].max(),
        1,
        modes["cost"].max(),
        network.router_delay,
    )
    max_hop_cost = np.dot(coefficients, max_hop_amounts)
    max_route_cost = (distances[HOPS].max() + 2) * max_hop_cost + coefficients.delay * distances[DELAY].max()
    return float(_BLOCKING_MARGIN * max_route_cost)
