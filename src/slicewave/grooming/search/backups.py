"""The length limit of a backup route, and the search for the lowest-cost backup of a carried flow."""

import math

from slicewave.grooming.model.cost_coefficients import CostCoefficients
from slicewave.grooming.model.demands import Demand, get_backup_demand
from slicewave.grooming.model.feasibility import compute_detour_limit
from slicewave.grooming.model.loads import collect_covered_risks, exclude_risks
from slicewave.grooming.model.network import NONE, UNLIMITED, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.grooming.rules import BACKUP_STRETCH
from slicewave.grooming.search.auxiliary import GROWTH_FACTOR
from slicewave.grooming.search.constrained_path import find_route
from slicewave.grooming.search.distances import UNREACHABLE, compute_disjoint_path_length
from slicewave.grooming.search.labels import SearchWorkspace
from slicewave.grooming.search.query import EdgeCosts, Query
from slicewave.jit import IntArray, WordArray, inner, monomorphic_kernel

# If no path is disjoint from the shortest one, the backup path is assumed to be this many times as long.
_TRAP_LENGTH_FACTOR = 2
# The cost of a channel, where the cheapest lightpath costs 1: a backup saves transceivers before spectrum.
_CHANNEL_COST = 0.02
_TRAVERSAL_COST = 1e-6  # breaks ties in favour of fewer lightpaths


@inner
def compute_backup_length_limit(
    network: OpticalNetwork, search: SearchWorkspace, demand: Demand, shared_risks: WordArray
) -> int:
    """Return the maximum length of a backup for `demand` that may share `shared_risks` with its route.

    Sharing spare capacity costs almost nothing, so without a limit backups would take long detours to it.
    """
    shortest_length, disjoint_length = compute_disjoint_path_length(
        network, search.distances, demand, shared_risks
    )
    if disjoint_length >= UNREACHABLE:
        disjoint_length = _TRAP_LENGTH_FACTOR * shortest_length
    max_length = BACKUP_STRETCH * disjoint_length + network.detour_allowance
    return max(max_length, compute_detour_limit(network, shortest_length))


@monomorphic_kernel
def find_backup_route(
    network: OpticalNetwork,
    spectrum: Spectrum,
    search: SearchWorkspace,
    demand: Demand,
    working_arcs: IntArray,
    shared_risks: WordArray,
) -> int:
    """Write to `search.segments` the backup with the least cost in new lightpaths and added spare capacity.

    The backup avoids every risk of `working_arcs` that it has to cover, except `shared_risks`. It exceeds the
    length limit only if there is no other backup.

    Returns:
        The number of segments, or 0 if no backup was found or no risk is left to protect against.
    """
    collect_covered_risks(network, spectrum, demand, working_arcs, search.risk_set)
    exclude_risks(search.risk_set, shared_risks)
    if not search.risk_set.size[0]:
        return 0
    min_cost = network.mode_table.min_cost
    coefficients = CostCoefficients(
        channel=_CHANNEL_COST / network.mode_table.min_width,
        lightpath=0.0 if min_cost else 1.0,
        cost=1 / (min_cost or 1.0),
        delay=0.0,
    )
    costs = EdgeCosts(
        coefficients=coefficients,
        setup_factor=1.0,
        traversal=_TRAVERSAL_COST,
        bypass=0.0,
        length=0.0,
        growth=GROWTH_FACTOR,
        capacity_weight=1.0,
        noise=0.0,
        overload=math.inf,
        upgrades=False,
        forbidden_source=NONE,
        forbidden_end=NONE,
        backup_delay=0.0,
    )
    backup_demand = get_backup_demand(demand)
    for max_length in (compute_backup_length_limit(network, search, demand, shared_risks), UNLIMITED):
        search.status[0].enforced = 0
        size = float(demand.peak)
        query = Query(backup_demand, size, max_length, avoids_risks=True, is_backup=True, max_cost=math.inf)
        segment_count = find_route(network, spectrum, search, query, costs)
        if segment_count or max_length == UNLIMITED:
            break
    return segment_count
