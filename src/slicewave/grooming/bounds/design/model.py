"""The network design problem, a relaxation of grooming that ignores spectrum and splits flows arbitrarily.

A bundle is all new lightpaths of one mode and one class of lengths between two nodes, or all existing ones
between them. An arc is a direction of a bundle with its own capacity. A commodity is a set of routes with the
same endpoints and limits. It has no path over an arc whose minimum length would take it beyond those limits.
A dimension is a period, or a number of routes. If lightpaths are dedicated, each carries one route.
Otherwise, one of capacity c carries at most ⌊c / s⌋ routes that have at least s in the busiest period.

    minimise    Σ cost[b] y[b]                                 y[b] is the number of lightpaths in bundle b
    subject to  x[k, ·] is a convex combination of paths       x[k, a] is the fraction of commodity k on arc a
                Σ demand[k, t] x[k, a] <= capacity[b, t] y[b]  capacity, for each arc a of b and dimension t
                x[k, a] <= y[b]                                linking

Every plan gives a solution of at most its cost. Each route of a commodity has a weight, and its demand is at
least that weight times the commodity's profile in every dimension. Let x[k, a] be the weighted fraction of
the routes that use arc a. The capacity constraints then follow from the plan's own. Linking holds because
x <= 1, and x > 0 requires y >= 1.
"""

from typing import NamedTuple

import numpy as np

from slicewave.grooming.bounds.installed import ExistingLightpaths, flag_available_modes
from slicewave.grooming.bounds.routes import RequiredRoutes
from slicewave.grooming.model.feasibility import compute_detour_limit, flag_feasible_modes
from slicewave.grooming.model.network import NONE, UNLIMITED, OpticalNetwork
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Objective
from slicewave.grooming.search.distances import DELAY, HOPS, LENGTH, UNREACHABLE, compute_pair_distances
from slicewave.jit import BoolArray, FloatArray, IntArray

# These trade time against the strength of the bound.
_MAX_PERIODS = 24
_MAX_COUNTED_SIZES = 3
_MAX_COMMODITIES = 8_000  # above it, routes are merged more coarsely
_MAX_IMBALANCE = 0.02  # up to this fraction of unmatched traffic, the two directions are averaged
_PROFILE_DIGITS = 4  # routes whose profiles are equal to this many digits form one commodity
# The ends of all length classes but the last, as fractions of the detour that the pair's own flows may take.
_LENGTH_CLASSES = (0.5, 1)


class Commodities(NamedTuple):
    """Each field is indexed by commodity."""

    source: IntArray
    target: IntArray
    max_length: IntArray
    max_delay: IntArray
    min_peak: IntArray  # of any of its routes; a lightpath with less capacity can carry none of them
    demand: FloatArray  # commodity, dimension; traffic is a fraction of the highest capacity of any mode


class Bundles(NamedTuple):
    """Each field is indexed by bundle."""

    tail: IntArray
    head: IntArray
    cost: FloatArray  # of one lightpath on a path with `min_hops` links
    hop_cost: FloatArray  # of each further link
    min_hops: IntArray
    min_length: IntArray  # a lower limit on the length of its lightpaths
    reach: IntArray  # an upper limit
    substitute: IntArray  # a bundle that is at least as good but for its reach, and is its own substitute
    units: IntArray  # the capacity of one lightpath, or of all lightpaths of an existing bundle
    is_existing: BoolArray  # if so, its y is 1 and its cost is 0
    capacity: FloatArray  # bundle, dimension; positive, and on the scale of `Commodities.demand`


class DesignProblem(NamedTuple):
    """The bundles, the commodities and the graph of arcs. Pair i × nodes + j leads from node i to node j."""

    bundles: Bundles
    commodities: Commodities
    arc_bundle: IntArray  # arc -> its bundle
    first_entry: IntArray  # pair -> its first index in `entry_arc`; a final element ends the last pair
    entry_arc: IntArray  # the arcs of each pair, concatenated
    lengths: IntArray  # node, node -> the length of the shortest path
    delays: IntArray  # node, node -> the lowest delay of any path
    router_delay: int
    max_chain: int


def build_design_problem(
    problem: Problem, routes: RequiredRoutes, existing: ExistingLightpaths, objective: Objective
) -> DesignProblem:
    """Return the design problem for `routes`.

    Args:
        problem: The network and the rules.
        routes: The routes to provide. Their endpoints must be connected.
        existing: The lightpaths that cost nothing.
        objective: The weights that give the cost of a new lightpath. Latency is ignored.
    """
    network = problem.network
    node_count = len(network.transceivers)
    distances = compute_pair_distances(network, *np.ogrid[:node_count, :node_count])
    units = routes.units[:, select_periods(routes)]
    sizes = _select_counted_sizes(network, units[:, 0])
    loads = np.hstack([units / max(network.mode_table.max_capacity, 1), units[:, :1] >= sizes])
    commodities, is_averaged = _build_commodities(network, routes, loads)
    bundles = _build_bundles(problem, routes, existing, objective, distances, units.shape[1], sizes)

    arc_bundle = np.arange(len(bundles.cost))
    entry_pairs = bundles.tail * node_count + bundles.head
    if network.directions == 2:
        entry_pairs = np.append(entry_pairs, bundles.head * node_count + bundles.tail)
        if not is_averaged:
            arc_bundle = np.tile(arc_bundle, 2)
    order = np.argsort(entry_pairs, kind="stable")
    return DesignProblem(
        bundles=bundles,
        commodities=commodities,
        arc_bundle=arc_bundle,
        first_entry=np.searchsorted(entry_pairs[order], np.arange(node_count**2 + 1)),
        entry_arc=order % max(len(arc_bundle), 1),
        lengths=distances[LENGTH],
        delays=distances[DELAY],
        router_delay=network.router_delay,
        max_chain=network.max_chain,
    )


def select_periods(routes: RequiredRoutes) -> IntArray:
    """Return the periods that a bound uses, with the busiest one first. Any subset gives a valid bound.

    Those in which some node sends or receives the most are preferred.
    """
    totals = routes.units.sum(axis=0, dtype=np.float64)
    is_node_peak = np.zeros(len(totals), np.bool_)
    is_node_peak[totals.argmax()] = True
    for endpoints in (routes.source, routes.target):
        node_totals = np.zeros((endpoints.max() + 1, len(totals)))
        np.add.at(node_totals, endpoints, routes.units)
        is_node_peak[node_totals.argmax(axis=1)] = True
    return np.lexsort((-totals, ~is_node_peak))[:_MAX_PERIODS]


def _select_counted_sizes(network: OpticalNetwork, units: IntArray) -> IntArray:
    """Return the s of each dimension that counts routes, for routes with `units` in the busiest period.

    For each mode, it is the smallest route that fits a lightpath once but not twice. It is 0 for all routes.
    """
    if network.dedicated:
        return np.zeros(1, np.int64)
    capacities = network.mode_table.modes["capacity"]
    sizes = np.where(2 * units > capacities[:, None], units, UNREACHABLE).min(axis=1)
    return np.unique(sizes[sizes < capacities])[-_MAX_COUNTED_SIZES:]


def _build_commodities(
    network: OpticalNetwork, routes: RequiredRoutes, loads: FloatArray
) -> tuple[Commodities, bool]:
    """Return the commodities for `loads` by route and dimension, and whether directions are averaged.

    Averaging adds the two capacity constraints of a duplex bundle, so that a route and its reverse become one
    commodity. For symmetric traffic, that loses nothing.
    """
    weights = np.where(loads[:, 0] > 0, loads[:, 0], loads.max(axis=1))
    profiles = loads / np.where(weights > 0, weights, 1)[:, None]
    _, profile_keys = group_rows(profiles.round(_PROFILE_DIGITS))

    directed = np.column_stack([routes.source, routes.target])
    undirected = np.sort(directed) if network.directions == 2 else directed

    def group_routes(endpoints: IntArray, keys: IntArray | BoolArray) -> tuple[IntArray, IntArray]:
        return group_rows(np.column_stack([endpoints, routes.max_length, routes.max_delay, keys]))

    first_routes, commodity_by_route = group_routes(undirected, profile_keys)
    is_averaged = network.directions == 2
    imbalances = np.bincount(commodity_by_route, np.where(routes.source < routes.target, weights, -weights))
    is_asymmetric = np.abs(imbalances).sum() > _MAX_IMBALANCE * weights.sum()
    if len(first_routes) > _MAX_COMMODITIES:
        first_routes, commodity_by_route = group_routes(undirected, loads[:, 0] > 0)
    elif is_averaged and is_asymmetric and 2 * len(first_routes) <= _MAX_COMMODITIES:
        first_routes, commodity_by_route = group_routes(directed, profile_keys)
        is_averaged = False

    min_profiles = profiles[first_routes]
    np.minimum.at(min_profiles, commodity_by_route, profiles)
    min_peaks = np.full(len(first_routes), UNREACHABLE)
    np.minimum.at(min_peaks, commodity_by_route, routes.units.max(axis=1))
    total_weights = np.bincount(commodity_by_route, weights) / (2 if is_averaged else 1)
    commodities = Commodities(
        source=routes.source[first_routes],
        target=routes.target[first_routes],
        max_length=routes.max_length[first_routes],
        max_delay=routes.max_delay[first_routes],
        min_peak=min_peaks,
        demand=np.ascontiguousarray(min_profiles * total_weights[:, None]),
    )
    return commodities, is_averaged


def group_rows(rows: np.ndarray) -> tuple[IntArray, IntArray]:
    """Return the first index of each distinct row of a matrix, and for each row its index among those."""
    keys = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first_indices, groups = np.unique(keys, return_index=True, return_inverse=True)
    return first_indices, groups


def _build_bundles(
    problem: Problem,
    routes: RequiredRoutes,
    existing: ExistingLightpaths,
    objective: Objective,
    distances: IntArray,
    period_count: int,
    counted_sizes: IntArray,
) -> Bundles:
    """Return the bundles of new lightpaths, followed by those of existing ones.

    A mode is omitted from a length class if another one has at least its capacity at no more cost, and, if
    paths matter because of backups, at least its reach within the class. A plan's lightpaths are counted in
    that other mode. This preserves every constraint, since all follow from capacities and paths alone.
    """
    network = problem.network
    modes = network.mode_table.modes
    impairments = _compute_bypass_impairments(network) if network.has_bypass_limits else distances[LENGTH:]
    has_router = network.transceivers > 0
    is_pair = (impairments[0] < UNREACHABLE) & np.outer(has_router, has_router)
    np.fill_diagonal(is_pair, False)
    tail, head = np.nonzero(np.triu(is_pair) if network.directions == 2 else is_pair)
    pairs, min_lengths, max_lengths = _list_length_classes(network, routes, impairments[0, tail, head])
    tail = tail[pairs]
    head = head[pairs]
    mode_reaches = network.mode_table.impairment_limits[:, 0]
    reaches = np.minimum(mode_reaches, max_lengths[:, None])  # class, mode
    is_feasible = flag_feasible_modes(network, impairments[:, tail, head].T) & flag_available_modes(problem)
    costs = objective.cost * modes["cost"] + objective.lightpaths
    hop_costs = objective.wavelength_links * network.directions * modes["width"]
    demerits = np.column_stack([-modes["capacity"], costs, hop_costs])
    order = np.lexsort((-mode_reaches, *demerits.T))
    substitute_modes = _find_substitute_modes(is_feasible, demerits, order, np.zeros_like(reaches))
    is_feasible &= min_lengths[:, None] <= reaches
    kept_modes = substitute_modes
    if routes.has_backup.any():
        kept_modes = _find_substitute_modes(is_feasible, demerits, order, reaches)
    is_kept = is_feasible & (kept_modes == np.arange(len(modes)))
    classes, new_modes = np.nonzero(is_kept)
    bundle_indices = np.cumsum(is_kept).reshape(is_kept.shape) - 1
    first_classes = np.searchsorted(pairs, pairs[classes])
    substitutes = bundle_indices[first_classes, substitute_modes[classes, new_modes]]
    min_hops = distances[HOPS, tail[classes], head[classes]]

    existing_ends = np.column_stack([existing.tail, existing.head])
    if network.directions == 2:
        existing_ends.sort()
    first_lightpaths, bundle_by_lightpath = group_rows(existing_ends)
    existing_units = np.zeros(len(first_lightpaths), np.int64)
    np.add.at(existing_units, bundle_by_lightpath, existing.capacity)

    units = np.append(modes["capacity"][new_modes], existing_units)
    padding = (0, len(existing_units))
    period_capacity = np.maximum(units, 1)[:, None] / max(network.mode_table.max_capacity, 1)
    if network.dedicated:
        max_route_counts = np.append(np.ones(len(classes)), np.bincount(bundle_by_lightpath))[:, None]
    else:
        max_route_counts = np.maximum(units[:, None] // counted_sizes, 1)
    return Bundles(
        tail=np.append(tail[classes], existing_ends[first_lightpaths, 0]),
        head=np.append(head[classes], existing_ends[first_lightpaths, 1]),
        cost=np.pad(costs[new_modes] + hop_costs[new_modes] * min_hops, padding),
        hop_cost=np.pad(hop_costs[new_modes], padding),
        min_hops=np.pad(min_hops, padding),
        min_length=np.pad(min_lengths[classes], padding),
        reach=np.pad(reaches[classes, new_modes], padding),
        substitute=np.append(substitutes, np.arange(len(classes), len(units))),
        units=units,
        is_existing=np.arange(len(units)) >= len(classes),
        capacity=np.hstack([period_capacity.repeat(period_count, axis=1), max_route_counts]),
    )


def _find_substitute_modes(
    is_feasible: BoolArray, demerits: FloatArray, order: IntArray, reaches: IntArray
) -> IntArray:
    """Return, by class and mode, the first feasible mode that has no higher demerit and no lower reach.

    Args:
        is_feasible: By class and mode.
        demerits: By mode and criterion.
        order: The modes, each before those for which it can substitute.
        reaches: By class and mode.
    """
    substitutes = np.full(is_feasible.shape, NONE)
    for mode in order[::-1]:
        is_as_good = (demerits[mode] <= demerits).all(axis=1) & (reaches[:, mode, None] >= reaches)
        substitutes[is_feasible[:, mode, None] & is_as_good] = mode
    return substitutes


def _list_length_classes(
    network: OpticalNetwork, routes: RequiredRoutes, lengths: IntArray
) -> tuple[IntArray, IntArray, IntArray]:
    """Return the pair, the minimum length and the maximum length of each class.

    The classes of a pair partition the lengths from that of its shortest lightpath, which is in `lengths`.
    More than one class pays only if failures favour long paths and the detour limit restricts their use.
    """
    starts = lengths[:, None]
    if routes.has_backup.any() and (routes.max_length < UNLIMITED).any():
        detours = compute_detour_limit(network, lengths) - lengths  # type: ignore[arg-type]
        ends = starts + (detours[:, None] * np.array(_LENGTH_CLASSES)).astype(np.int64)
        starts = np.hstack([starts, ends + 1])
    ends = np.hstack([starts[:, 1:] - 1, np.full((len(lengths), 1), UNLIMITED)])
    return np.arange(len(lengths)).repeat(starts.shape[1]), starts.ravel(), ends.ravel()


def _compute_bypass_impairments(network: OpticalNetwork) -> IntArray:
    """Return the least of each impairment between two nodes, over paths that pass only through ROADMs.

    The result is indexed by impairment, tail and head. This is the algorithm of Floyd and Warshall.
    """
    node_count = len(network.transceivers)
    minima = np.full((node_count, node_count, network.impairments.shape[1]), UNREACHABLE)
    np.minimum.at(minima, (network.tail, network.head), network.impairments)
    for node in np.flatnonzero(network.can_bypass):
        to_node = minima[:, node, None]
        minima = np.minimum(minima, to_node + np.minimum(minima[node], UNREACHABLE - to_node))
    return np.moveaxis(minima, -1, 0)
