"""The compiled loop that routes and commits a batch of flows, used by `groom`, training and tuning."""

from typing import NamedTuple

from slicewave.grooming.model.cost_coefficients import CostCoefficients
from slicewave.grooming.model.demands import Demands, get_demand
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.grooming.search.labels import SearchWorkspace
from slicewave.grooming.state.commits import route_and_commit
from slicewave.jit import FloatArray, IntArray, monomorphic_kernel


class BatchTotals(NamedTuple):
    """The result of `groom_flows`."""

    blocked_count: int
    cost: float  # of the flows that were not blocked
    arc_count: int  # the number of entries that were written to `arcs`


@monomorphic_kernel
def groom_flows(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    demands: Demands,
    flow_range: tuple[int, int],
    weights: FloatArray,
    coefficients: CostCoefficients,
    arcs: IntArray,
) -> BatchTotals:
    """Route unprotected flows in order, and commit each to `spectrum` before routing the next.

    Args:
        network: The static arrays.
        spectrum: The state to change.
        search: The workspace of the searches.
        demands: All flows.
        flow_range: The start and stop index of the flows to route.
        weights: The result of `Weights.array`.
        coefficients: The objective that `BatchTotals.cost` measures.
        arcs: Unless it is empty, it receives the arcs of each flow's route, followed by NONE.
    """
    blocked_count = 0
    total_cost = 0.0
    arc_count = 0
    for flow in range(*flow_range):
        result = route_and_commit(network, spectrum, search, get_demand(demands, flow), weights, coefficients)
        total_cost += result.cost
        if result.segment_count == 0:
            blocked_count += 1
        if len(arcs):
            for index in range(result.segment_count):
                arcs[arc_count + index] = search.segments[index].arc
            arcs[arc_count + result.segment_count] = NONE
            arc_count += result.segment_count + 1
    return BatchTotals(blocked_count, total_cost, arc_count)
