"""Tighter bounds from LP and MILP relaxations, in which flows may be split and wavelengths converted."""

import numpy as np

from slicewave.core import input_limits
from slicewave.grooming.bounds.pairs import PairLoads
from slicewave.grooming.model.network import OpticalNetwork
from slicewave.grooming.search.distances import DELAY, compute_pair_distances
from slicewave.jit import FloatArray, IntArray
from slicewave.milp import Program
from slicewave.quantities import UNIT

TIME_LIMIT_SECONDS = 60.0  # for each program; the dual bound at that time is used
MAX_VARIABLES = 1_000_000

# These two trade time against the strength of the bound.
_MAX_DIMENSIONS = 8
_MAX_DETAILED_VARIABLES = 6_000


def check_variable_count(network: OpticalNetwork, arc_count: int) -> None:
    """Raise an InputError if a variable for each source node and each of `arc_count` arcs is too many."""
    variable_count = len(network.transceivers) * arc_count
    input_limits.require_within_limit(
        variable_count, MAX_VARIABLES, "variables for the tight bound", "use the quick bound"
    )


def bound_fibre_hops(network: OpticalNetwork, flows: PairLoads, cut_set_program: Program) -> float:
    """Bound the lightpaths on each fibre, summed over all fibres, by extending `cut_set_program`."""
    fibres = np.arange(len(network.head))  # these are also the program's variables
    cut_set_program.add_rows(-_count_max_lightpaths(network), (fibres, fibres, -1))
    return _solve_network_design(cut_set_program, fibres, network.tail, network.head, flows)


def bound_arcs(
    network: OpticalNetwork, flows: PairLoads, out_degrees: FloatArray, in_degrees: FloatArray
) -> float:
    """Bound the number of arcs, between any two nodes, given each node's minimum out- and in-degree."""
    tail, head = np.nonzero(~np.eye(len(network.transceivers), dtype=np.bool_))
    program = Program()
    arc_counts = program.add_variables(np.ones(len(tail)))
    if network.directions == 2:  # each pair of nodes has as many arcs in one direction as in the other
        rows = np.arange(len(tail))
        reverse_arc_counts = arc_counts[np.lexsort((tail, head))]
        program.add_rows(np.zeros(len(tail)), (rows, arc_counts, 1), (rows, reverse_arc_counts, -1))
    program.add_rows(out_degrees, (tail, arc_counts, 1))
    program.add_rows(in_degrees, (head, arc_counts, 1))
    return _solve_network_design(program, arc_counts, tail, head, flows)


def bound_extra_latency_us(network: OpticalNetwork, pairs: PairLoads, seconds: float) -> float:
    """Bound the total latency of all flows above that of their shortest paths, within `seconds`.

    Each flow of a pair incurs a router hop unless the pair has a direct lightpath. Direct lightpaths compete
    for the wavelengths of each fibre, and incur the delay of any detour. A detour that costs as much as a
    router hop is never useful.
    """
    node_count = len(network.transceivers)
    sources, source_rows = np.unique(pairs.source, return_inverse=True)
    delays = compute_pair_distances(network, np.arange(node_count), sources[:, None])[DELAY]  # source, node
    detour_delays = delays[:, network.tail] - delays[:, network.head] + network.delay  # source, fibre
    program = Program()
    max_counts = np.where(detour_delays < network.router_delay, np.inf, 0)
    lightpath_counts = program.add_variables(detour_delays / UNIT, max_counts)
    uses_router = program.add_variables(pairs.flow_count * network.router_delay / UNIT, 1)  # by pair

    demand = np.zeros((len(sources), node_count))
    demand[source_rows, pairs.target] = 1
    router_term = (source_rows * node_count + pairs.target, uses_router, 1)
    _add_flow_conservation(
        program, lightpath_counts, network.tail, network.head, sources, demand, router_term
    )
    fibres = np.arange(len(network.head))
    program.add_rows(-_count_max_lightpaths(network), (fibres, lightpath_counts, -1))
    return program.compute_lower_bound(min(seconds, TIME_LIMIT_SECONDS))


def _count_max_lightpaths(network: OpticalNetwork) -> IntArray:
    """Return the number of lightpaths of the narrowest mode that fit on each fibre."""
    return np.bitwise_count(network.usable).sum(axis=1, dtype=np.int64) // network.mode_table.min_width


def _solve_network_design(
    program: Program, capacities: IntArray, tail: IntArray, head: IntArray, flows: PairLoads
) -> float:
    """Require integer `capacities`, one variable per arc, that carry `flows`, and return the dual bound."""
    arc_count = len(capacities)
    arcs = np.arange(arc_count)
    node_count = head.max() + 1
    busiest_dimensions = np.argsort(-flows.load.sum(axis=0), kind="stable")[:_MAX_DIMENSIONS]
    if len(flows.source) * arc_count <= _MAX_DETAILED_VARIABLES:
        # Each flow is split in the same way in all periods. That is stronger, but needs variables per flow.
        fractions = program.add_variables(np.zeros((len(flows.source), arc_count)), 1)
        _add_flow_conservation(program, fractions, tail, head, flows.source, np.eye(node_count)[flows.target])
        for load in flows.load.T[busiest_dimensions]:
            program.add_rows(np.zeros(arc_count), (arcs, capacities, 1), (arcs, fractions, -load[:, None]))
    else:
        # Flows are aggregated by source, and routed independently in each dimension.
        sources, source_rows = np.unique(flows.source, return_inverse=True)
        dimension_count = max(1, _MAX_DETAILED_VARIABLES // (len(sources) * arc_count))
        for load in flows.load.T[busiest_dimensions[:dimension_count]]:
            arc_flows = program.add_variables(np.zeros((len(sources), arc_count)))
            demand = np.zeros((len(sources), node_count))
            np.add.at(demand, (source_rows, flows.target), load)
            _add_flow_conservation(program, arc_flows, tail, head, sources, demand)
            program.add_rows(np.zeros(arc_count), (arcs, capacities, 1), (arcs, arc_flows, -1))
    program.require_integer(capacities)
    return program.compute_lower_bound(TIME_LIMIT_SECONDS)


def _add_flow_conservation(
    program: Program,
    arc_flows: IntArray,
    tail: IntArray,
    head: IntArray,
    sources: IntArray,
    demand: FloatArray,
    *extra_terms: tuple[IntArray, IntArray, int],
) -> None:
    """Require that the variables `arc_flows[commodity, arc]` deliver at least `demand[commodity, node]`.

    Commodity i originates at `sources[i]`. The constraint for a node is the row commodity × nodes + node, to
    which `extra_terms` may add.
    """
    commodities = np.arange(len(sources))
    min_inflow = demand.copy()
    min_inflow[commodities, sources] = -demand.sum(axis=1)
    first_rows = commodities[:, None] * demand.shape[1]
    program.add_rows(
        min_inflow, (first_rows + head, arc_flows, 1), (first_rows + tail, arc_flows, -1), *extra_terms
    )
