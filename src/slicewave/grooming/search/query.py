"""The inputs of one route search, and the tests that prune router labels before they are queued."""

import math
from typing import NamedTuple

from slicewave.grooming.model.cost_coefficients import CostCoefficients, compute_weighted_cost
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.search.distances import DELAY, LENGTH
from slicewave.grooming.search.dominance import ResourceLimits, uses_fewer_resources
from slicewave.grooming.search.labels import SearchWorkspace
from slicewave.jit import IntArray, inline

# A backup is charged for this fraction of its size even where it adds nothing to the spare capacity.
BACKUP_BASE_FRACTION = 0.05


class EdgeCosts(NamedTuple):
    """The cost function of a route."""

    coefficients: CostCoefficients  # for its delay, and for each lightpath that it sets up or upgrades
    setup_factor: float  # multiplies the cost of setting up or upgrading a lightpath
    traversal: float  # per active lightpath
    bypass: float  # per node that a new lightpath passes through
    length: float  # per unit of length of a new lightpath
    growth: float  # a new lightpath's mode is chosen for this multiple of the flow's peak
    capacity_weight: float  # multiplies the unit cost of the capacity that the flow uses
    noise: float  # the maximum random increase of that capacity cost, as a fraction of it
    overload: float  # per unit of excess load; infinity forbids it, and is required without `lightpath_costs`
    upgrades: bool  # whether an active lightpath may change to a larger mode
    forbidden_source: int  # no lightpath may be set up from this node to `forbidden_end`; or NONE
    forbidden_end: int
    backup_delay: float  # per unit of a backup's delay


class Query(NamedTuple):
    """The flow to route, and the constraints on its route."""

    demand: Demand
    size: float  # the capacity that it is charged for
    max_distance: int
    avoids_risks: bool  # whether the route must avoid the risks in `search.risk_set`
    is_backup: bool  # whether the route carries traffic only when one of those risks fails
    max_cost: float  # routes that cost this much or more are pruned


class SearchContext(NamedTuple):
    """The values that are constant during one search."""

    query: Query
    costs: EdgeCosts
    limits: ResourceLimits
    distances: IntArray  # node, measure -> the distance to the target
    charged_capacity: float  # multiplies the unit cost of each lightpath
    min_segment_cost: float  # a lower bound on this flow's cost per lightpath
    min_hop_cost: float  # a lower bound on its further cost per link
    delay_cost: float  # per unit of delay


@inline
def build_basic_edge_costs(
    coefficients: CostCoefficients, traversal: float, bypass: float, growth: float
) -> EdgeCosts:
    """Return edge costs with no capacity cost and no noise, which allow neither overloads nor upgrades."""
    return EdgeCosts(
        coefficients=coefficients,
        setup_factor=1.0,
        traversal=traversal,
        bypass=bypass,
        length=0.0,
        growth=growth,
        capacity_weight=0.0,
        noise=0.0,
        overload=math.inf,
        upgrades=False,
        forbidden_source=NONE,
        forbidden_end=NONE,
        backup_delay=0.0,
    )


@inline
def build_search_context(
    network: OpticalNetwork, query: Query, costs: EdgeCosts, limits: ResourceLimits, distances: IntArray
) -> SearchContext:
    """Return the context of a search, with the lower bounds for its A* heuristic."""
    mode_table = network.mode_table
    coefficients = costs.coefficients
    charged_fraction = BACKUP_BASE_FRACTION if query.is_backup else 1.0
    charged_capacity = costs.capacity_weight * query.size * charged_fraction
    delay_cost = (costs.backup_delay if query.is_backup else coefficients.delay) * query.demand.flow_count
    lightpaths_per_unit = 1 / max(mode_table.max_capacity, 1)
    channels_per_unit = network.directions * mode_table.min_width_per_unit
    segment_cost_per_unit = compute_weighted_cost(
        coefficients, 0, lightpaths_per_unit, mode_table.min_cost_per_unit, 0
    )
    hop_cost_per_unit = compute_weighted_cost(coefficients, channels_per_unit, 0, 0, 0)
    min_segment_cost = charged_capacity * segment_cost_per_unit + delay_cost * network.router_delay
    min_hop_cost = charged_capacity * hop_cost_per_unit
    return SearchContext(
        query, costs, limits, distances, charged_capacity, min_segment_cost, min_hop_cost, delay_cost
    )


@inline
def can_reach_target(context: SearchContext, node: int, delay: int, distance: int) -> bool:
    """Return whether a partial route to `node` with this `delay` and `distance` can end within the limits."""
    return (
        delay + context.distances[node, DELAY] <= context.limits.delay
        and distance + context.distances[node, LENGTH] <= context.limits.distance
    )


@inline
def is_worth_queueing(
    search: SearchWorkspace,
    context: SearchContext,
    node: int,
    cost: float,
    chain: int,
    delay: int,
    distance: int,
) -> bool:
    """Return whether a router label could improve on the best queued ones at `node` and at the target."""
    target = context.query.demand.target
    if not cost < search.best_queued[target].cost or not can_reach_target(context, node, delay, distance):
        return False
    if node == target:
        return True
    best = search.best_queued[node]
    return chain < context.limits.chain and (
        cost < best.cost or uses_fewer_resources(context.limits, chain, delay, distance, best)  # type: ignore[arg-type]
    )


@inline
def update_best_queued(search: SearchWorkspace, index: int) -> None:
    """Record the router label `index` in `search.best_queued` if it has the lowest cost at its node."""
    label = search.labels[index]
    best = search.best_queued[label.node]
    if label.cost < best.cost:
        best.cost = label.cost
        best.chain = label.chain
        best.delay = label.delay
        best.distance = label.distance
