"""The objective as linear cost coefficients for kernels, and the choice of the lowest-cost mode."""

import math
from typing import NamedTuple

from slicewave.core.errors import InputError
from slicewave.grooming.model.feasibility import is_mode_feasible, is_path_feasible
from slicewave.grooming.model.network import NONE, OpticalNetwork, require_delays
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.grooming.rules import Objective, Rules
from slicewave.jit import IntArray, inline
from slicewave.network.topology import Topology
from slicewave.quantities import UNIT


class CostCoefficients(NamedTuple):
    """The weight of each term of the objective."""

    channel: float  # per occupied slot of a fibre
    lightpath: float  # per lightpath
    cost: float  # per unit of transceiver cost
    delay: float  # per unit of one flow's delay


ZERO_COEFFICIENTS = CostCoefficients(0.0, 0.0, 0.0, 0.0)


def build_cost_coefficients(objective: Objective, flow_count: int) -> CostCoefficients:
    """Return the coefficients under which the cost of a plan of `flow_count` flows equals `objective`."""
    delay = objective.latency / UNIT / max(flow_count, 1)
    return CostCoefficients(objective.wavelength_links, objective.lightpaths, objective.cost, delay)


def validate_objective(objective: Objective, topology: Topology, rules: Rules) -> None:
    """Check that every term of `objective` can be computed.

    Raises:
        InputError: If it has a latency term and a link has no delay, or a cost term and a mode has no cost.
    """
    if objective.latency:
        require_delays(topology, "the latency objective")
    if objective.cost and not rules.modes:
        raise InputError("the cost objective needs transceivers with prices; give --modes")
    if objective.cost and any(mode.cost is None for mode in rules.modes):
        raise InputError(
            'the cost objective needs the cost of each mode; add a "cost" column to the modes, '
            "or give --objective lightpaths"
        )


@inline
def compute_weighted_cost(
    coefficients: CostCoefficients, channels: float, lightpaths: float, cost: float, delay: float
) -> float:
    """Return the objective for these amounts of channels, lightpaths, transceiver cost and delay."""
    return (
        coefficients.channel * channels
        + coefficients.lightpath * lightpaths
        + coefficients.cost * cost
        + coefficients.delay * delay
    )


@inline
def compute_lightpath_cost(
    network: OpticalNetwork, coefficients: CostCoefficients, mode: int, hops: int
) -> float:
    """Return the weighted cost of a lightpath of `hops` links in `mode`."""
    mode_row = network.mode_table.modes[mode]
    channels = network.directions * hops * mode_row.width
    return compute_weighted_cost(coefficients, channels, 1, mode_row.cost, 0)


@inline
def select_cheapest_mode(
    network: OpticalNetwork, coefficients: CostCoefficients, hops: int, impairments: IntArray, load: int
) -> int:
    """Return the lowest-cost orderable mode that is feasible for `impairments` and has capacity >= `load`.

    Ties go to the higher capacity. Returns NONE if there is no such mode.
    """
    return select_part_mode(network, coefficients, NONE, hops, impairments, load)


@inline
def select_part_mode(
    network: OpticalNetwork,
    coefficients: CostCoefficients,
    installed_mode: int,
    hops: int,
    impairments: IntArray,
    load: int,
) -> int:
    """Return what `select_cheapest_mode` does, among the modes of the same part as `installed_mode`.

    Those need not be orderable. If `installed_mode` is NONE, the choice is among the orderable modes.
    """
    modes = network.mode_table.modes
    best_mode = NONE
    best_cost = 0.0
    for mode in range(len(modes)):
        is_available = modes[mode].is_orderable
        if installed_mode != NONE:
            is_available = modes[mode].part == modes[installed_mode].part
        if is_available and modes[mode].capacity >= load and is_mode_feasible(network, mode, impairments):
            cost = compute_lightpath_cost(network, coefficients, mode, hops)
            is_larger = modes[mode].capacity > modes[best_mode].capacity
            if best_mode == NONE or cost < best_cost or (cost == best_cost and is_larger):
                best_mode = mode
                best_cost = cost
    return best_mode


@inline
def select_narrowest_mode(network: OpticalNetwork, impairments: IntArray, load: int) -> int:
    """Return the narrowest orderable mode that is feasible for `impairments` and has capacity >= `load`.

    Ties go to the lower transceiver cost, and then to the higher capacity. Returns NONE if there is none.
    """
    modes = network.mode_table.modes
    for mode in network.mode_table.modes_by_width:
        if modes[mode].capacity >= load and is_mode_feasible(network, mode, impairments):
            return mode
    return NONE


@inline
def select_fastest_mode(network: OpticalNetwork, spectrum: Spectrum, mode: int, path: IntArray) -> int:
    """Return the mode with the highest capacity that works on `path` at the cost and width of `mode`."""
    modes = network.mode_table.modes
    best_mode = mode
    while modes[mode].next_faster != mode:
        mode = modes[mode].next_faster
        is_larger = modes[mode].capacity > modes[best_mode].capacity
        if is_larger and is_path_feasible(network, spectrum, mode, path):
            best_mode = mode
    return best_mode


@inline
def compute_unit_cost(
    network: OpticalNetwork, coefficients: CostCoefficients, hops: int, impairments: IntArray
) -> float:
    """Return the lowest cost per unit of capacity of the orderable modes that are feasible for `impairments`.

    Returns 0 if no mode is feasible, which occurs in a search that has relaxed the impairment limits.
    """
    modes = network.mode_table.modes
    min_unit_cost = math.inf
    for mode in range(len(modes)):
        if modes[mode].is_orderable and is_mode_feasible(network, mode, impairments):
            cost = compute_lightpath_cost(network, coefficients, mode, hops)
            min_unit_cost = min(min_unit_cost, cost / max(modes[mode].capacity, 1))
    return min_unit_cost if min_unit_cost < math.inf else 0.0
