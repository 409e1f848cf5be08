"""The convex hull of the integer choices at each node, which limits the node's transit traffic.

A configuration of a node is its number of new lightpaths of each capacity. Together with its existing ones,
they number n and have a capacity C, summed over both directions. Let T be the traffic that starts or ends at
the node, in the node's busiest period. Let P be the traffic that passes through it on routes of exactly two
lightpaths. Every plan satisfies the following.

1. C >= T + 2 P, since transit traffic occupies two lightpaths.
2. The ends of such a route are neighbours of the node, so P is traffic of at most m = n (n - 1) / 2 pairs, or
   of m = ⌊n² / 4⌋ ordered pairs if lightpaths are one-way. Let P(θ) be P with the demand of each pair scaled
   down to at most θ. Then P(θ) <= min(P, m θ). A node with few lightpaths therefore cannot fill them.
3. Let S be the part of T that is protected against each link of the node. Take q of those links, such that
   each lightpath uses one of them. A lightpath is a simple path, so it survives q - 1 of their failures, and
   a route of P survives at least q - 2 and keeps its capacity. The sum over the q failures gives
   (q - 1) C >= q S + 2 (q - 2) P. This holds for the node's number of links, and for n if that is lower.
4. Any one lightpath can fail, so C less the largest lightpath is at least S.

A configuration is feasible if it satisfies these for P = 0. They then give an upper limit on P(θ), and so a
lower limit on the slack C - T - 2 P(θ). The LP takes a convex combination of each node's feasible
configurations, with these rows for the node:

    Σ y of its bundles of capacity j >= the combination's number of capacity j,    for each capacity j
    C - 2 P(θ) - the combination's slack >= T,                                     for each of a few θ
    C - 2 (q - 2) / (q - 1) P >= q / (q - 1) S,                                    for all its q links

Configurations are enumerated up to a maximum size. One of that size stands for all that contain it, so it is
always feasible and has no slack. Every plan thus satisfies the rows with one configuration at each node.
"""

import math
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from slicewave.grooming.bounds.design.cut_sets import CutModel
from slicewave.grooming.bounds.design.model import DesignProblem
from slicewave.grooming.bounds.design.sparse import SparseArray, build_matrix
from slicewave.grooming.model.network import NONE
from slicewave.jit import BoolArray, FloatArray, IntArray

# These trade time against the strength of the bound.
_MAX_CONFIGURATIONS = 3_500
_MAX_SIZE = 24
_THRESHOLD_QUANTILES = (0.3, 0.8)  # the fraction of all traffic that is in pairs with a demand of up to θ
_CONFIGURATIONS_PER_ROUND = 2


class PricedConfigurations(NamedTuple):
    """The cheapest configurations of each hull."""

    min_prices: FloatArray  # by hull; infinite if it has no feasible configuration
    hulls: IntArray  # by configuration
    terms: SparseArray  # configuration, row -> what it subtracts from the row


class _Nodes(NamedTuple):
    """The nodes that have a hull. Traffic and capacity are summed over both directions."""

    node: IntArray
    period: IntArray  # the busiest
    traffic: IntArray  # T
    protected_traffic: IntArray  # S
    required_capacity: IntArray  # for T, in any period and direction
    required_surviving_capacity: IntArray  # likewise for S
    link_count: IntArray
    existing_count: IntArray
    existing_capacity: IntArray
    max_existing_capacity: IntArray  # of one lightpath


class NodeHulls:
    """The rows of the hulls. Those of one hull are consecutive, in the order of the module's description.

    Args:
        design: The problem.
        model: Its traffic and fibres.
        max_capacity: The highest capacity of any mode, which is the unit of `design`.
        includes_unprotected: Whether nodes without protected traffic have a hull too.

    Attributes:
        rhs: By row.
        bundle_terms: By row and bundle, the coefficient of y.
        configuration_count: The total over all hulls, feasible or not.
    """

    def __init__(
        self, design: DesignProblem, model: CutModel, max_capacity: int, includes_unprotected: bool
    ) -> None:
        self._node_count = len(design.lengths)
        nodes = _describe_nodes(model, self._node_count)
        has_hull = (nodes.traffic if includes_unprotected else nodes.protected_traffic) > 0
        self._nodes = nodes = _Nodes._make(field[has_hull] for field in nodes)
        self._hull_by_node = np.where(has_hull, np.cumsum(has_hull) - 1, NONE)
        self._level_count = len(model.capacities)
        self._counts = _enumerate_configurations(self._level_count)
        self.configuration_count = len(nodes.node) * len(self._counts)

        demands, pair_demands = _compute_pair_demands(design, model)
        thresholds = _select_thresholds(demands[:, 0], pair_demands[:, 0])
        weights = [demands * np.minimum(value / np.maximum(pair_demands, 1e-12), 1) for value in thresholds]
        self._transit_weights = 2 * np.array([*weights, demands])  # row, commodity, period
        self._shape = (len(nodes.node), self._level_count + len(thresholds) + 1)
        has_failure_row = (nodes.link_count > 2) & (nodes.protected_traffic > 0)
        failure_scales = has_failure_row / np.maximum(nodes.link_count - 1, 1)
        self._transit_scales = np.ones((len(nodes.node), len(thresholds) + 1))
        self._transit_scales[:, -1] = failure_scales * (nodes.link_count - 2)

        unit = (2 if model.is_duplex else 1) * max_capacity  # the C of a lightpath of that capacity
        rhs = np.zeros(self._shape)
        rhs[:, self._level_count : -1] = nodes.traffic[:, None]
        rhs[:, -1] = failure_scales * nodes.link_count * nodes.protected_traffic
        self.rhs = rhs.ravel() / unit
        self.bundle_terms = self._build_bundle_terms(design, model, max_capacity)

        is_feasible, slacks = _evaluate_configurations(model, nodes, self._counts, thresholds * unit)
        has_level = (self.bundle_terms.sum(axis=1) > 0).reshape(self._shape)[:, : self._level_count]
        is_feasible &= ~has_level @ self._counts.T == 0
        self._penalties = np.where(is_feasible, 0, np.inf)
        self._slacks = np.pad(slacks / unit, ((0, 0), (0, 1), (0, 0)))  # none in the last row

    def price_configurations(self, duals: FloatArray) -> PricedConfigurations:
        """Return the configurations of each hull whose terms have the lowest price under `duals`, by row."""
        count_duals, slack_duals = np.hsplit(duals.reshape(self._shape), [self._level_count])
        prices = count_duals @ self._counts.T + (slack_duals[:, None] @ self._slacks)[:, 0] + self._penalties
        min_prices = prices.min(axis=1)
        all_hulls = np.arange(len(prices))
        ranking = np.zeros((len(prices), _CONFIGURATIONS_PER_ROUND), np.int64)
        for rank in range(_CONFIGURATIONS_PER_ROUND):
            ranking[:, rank] = prices.argmin(axis=1)
            prices[all_hulls, ranking[:, rank]] = np.inf
        hulls, ranks = np.nonzero(self._penalties[all_hulls[:, None], ranking] == 0)
        configurations = ranking[hulls, ranks]
        values = np.hstack([self._counts[configurations], self._slacks[hulls, :, configurations]])
        indices, rows = np.nonzero(values)
        terms = (indices, hulls[indices] * self._shape[1] + rows, values[indices, rows])
        return PricedConfigurations(min_prices, hulls, build_matrix((len(hulls), len(duals)), terms))

    def price_transit(self, duals: FloatArray) -> FloatArray:
        """Return, by commodity and node, the price of a path of two arcs through the node under `duals`."""
        transit_duals = duals.reshape(self._shape)[:, self._level_count :] * self._transit_scales
        prices = np.zeros((self._transit_weights.shape[1], self._node_count))
        for period in np.unique(self._nodes.period):
            hulls = self._nodes.period == period
            weights = self._transit_weights[:, :, period]
            prices[:, self._nodes.node[hulls]] = weights.T @ transit_duals[hulls].T
        return prices

    def list_transit_terms(
        self, commodities: IntArray, nodes: IntArray
    ) -> tuple[IntArray, IntArray, FloatArray]:
        """Return what paths of two arcs subtract from the rows: the path's index, the row and the value.

        Args:
            commodities: The commodity of each path.
            nodes: The node between its arcs.
        """
        paths = np.flatnonzero(self._hull_by_node[nodes] != NONE)
        hulls = self._hull_by_node[nodes[paths]]
        weights = self._transit_weights[:, commodities[paths], self._nodes.period[hulls]]
        values = weights.T * self._transit_scales[hulls]
        indices, rows = np.nonzero(values)
        first_rows = hulls[indices] * self._shape[1] + self._level_count
        return paths[indices], first_rows + rows, values[indices, rows]

    def _build_bundle_terms(self, design: DesignProblem, model: CutModel, max_capacity: int) -> SparseArray:
        bundles = design.bundles
        levels = np.searchsorted(model.capacities, bundles.units)
        terms = []
        for nodes in (bundles.tail, bundles.head):
            first_rows = self._hull_by_node[nodes] * self._shape[1]
            indices = np.flatnonzero((self._hull_by_node[nodes] != NONE) & (bundles.units > 0))
            new_indices = indices[~bundles.is_existing[indices]]
            terms.append(((first_rows + levels)[new_indices], new_indices, np.ones(len(new_indices))))
            for row in range(self._level_count, self._shape[1]):
                terms.append((first_rows[indices] + row, indices, bundles.units[indices] / max_capacity))
        return build_matrix((len(self.rhs), len(bundles.cost)), *terms)


def _evaluate_configurations(
    model: CutModel, nodes: _Nodes, counts: IntArray, thresholds: FloatArray
) -> tuple[BoolArray, FloatArray]:
    """Return feasibility by node and configuration, and the minimum slack by node, θ and configuration."""
    columns = _Nodes._make(field[:, None] for field in nodes)
    level_capacities = (2 if model.is_duplex else 1) * model.capacities
    new_sizes = counts.sum(axis=1)
    sizes = columns.existing_count + new_sizes  # n
    capacities = columns.existing_capacity + counts @ level_capacities  # C
    largest = np.maximum(columns.max_existing_capacity, ((counts > 0) * level_capacities).max(axis=1))
    failure_counts = np.minimum(columns.link_count, sizes)  # q
    surviving_totals = (failure_counts - 1) * capacities
    is_feasible = capacities >= columns.required_capacity
    is_feasible &= capacities - largest >= columns.required_surviving_capacity
    is_feasible &= surviving_totals >= failure_counts * columns.required_surviving_capacity

    excesses = capacities - columns.traffic
    failure_excesses = surviving_totals - failure_counts * columns.protected_traffic
    failure_limits = np.where(
        failure_counts > 2, failure_excesses / np.maximum(failure_counts - 2, 1), np.inf
    )
    pair_counts = sizes * (sizes - 1) // 2 if model.is_duplex else sizes**2 // 4  # m
    pair_limits = 2 * thresholds[:, None] * pair_counts[:, None]
    slacks = np.maximum(excesses[:, None] - np.minimum(failure_limits[:, None], pair_limits), 0)

    has_max_size = new_sizes == new_sizes.max()
    slacks[:, :, has_max_size] = 0
    return is_feasible | has_max_size, slacks


@cache
def _enumerate_configurations(level_count: int) -> IntArray:
    """Return, by configuration and capacity, the number of lightpaths, for all sizes up to the maximum."""
    max_size = 1
    while max_size < _MAX_SIZE and math.comb(max_size + 1 + level_count, level_count) <= _MAX_CONFIGURATIONS:
        max_size += 1
    levels = np.array(list(combinations_with_replacement(range(-1, level_count), max_size)))  # -1 is padding
    return (levels[:, :, None] == np.arange(level_count)).sum(axis=1)


def _describe_nodes(model: CutModel, node_count: int) -> _Nodes:
    """Return the description of every node."""
    traffic = np.zeros((2, 2, node_count, model.units.shape[1]), np.int64)  # T or S, direction, node, period
    for direction in range(2):
        endpoints = model.endpoints[:, direction]
        is_protected = _flag_protected_groups(model, direction, node_count)
        np.add.at(traffic[0, direction], endpoints, model.units)
        np.add.at(traffic[1, direction], endpoints[is_protected], model.units[is_protected])
    sums = traffic.sum(axis=1)
    requirements = 2 * traffic.max(axis=(1, 3)) if model.is_duplex else sums.max(axis=2)
    nodes = np.arange(node_count)
    periods = sums[0].argmax(axis=1)

    directions = 2 if model.is_duplex else 1  # `model` lists an existing lightpath once for each
    ends = np.append(model.existing.tail, model.existing.head)
    capacities = np.tile(model.existing.capacity, 2)
    existing_capacities, max_capacities = np.zeros((2, node_count), np.int64)
    np.add.at(existing_capacities, ends, capacities)
    np.maximum.at(max_capacities, ends, directions * capacities)
    return _Nodes(
        node=nodes,
        period=periods,
        traffic=sums[0, nodes, periods],
        protected_traffic=sums[1, nodes, periods],
        required_capacity=requirements[0],
        required_surviving_capacity=requirements[1],
        link_count=np.bincount(model.fibre_tail, minlength=node_count),
        existing_count=np.bincount(ends, minlength=node_count) // directions,
        existing_capacity=existing_capacities,
        max_existing_capacity=max_capacities,
    )


def _flag_protected_groups(model: CutModel, direction: int, node_count: int) -> BoolArray:
    """Return whether each group is in the S of its source, if `direction` is 0, or else of its target."""
    nodes = model.endpoints[:, direction]
    is_protected = model.has_backup & (model.endpoints[:, 2 + direction] == nodes)
    if is_protected.any():
        risk_count = max(model.fibre_risks.max(), model.uncovered_risks.max(initial=0)) + 1
        has_link = np.zeros((node_count, risk_count + 1), np.bool_)  # the last column is that of NONE
        has_link[model.fibre_tail, model.fibre_risks[:, 0]] = True
        is_protected &= ~has_link[nodes[:, None], model.uncovered_risks].any(axis=1)
    return is_protected


def _compute_pair_demands(design: DesignProblem, model: CutModel) -> tuple[FloatArray, FloatArray]:
    """Return, by commodity and period, its demand and that of its whole pair, on the scale of the rows."""
    commodities = design.commodities
    node_count = len(design.lengths)
    arcs_per_bundle = len(design.arc_bundle) // len(design.bundles.cost)
    demands = commodities.demand[:, : model.units.shape[1]] / arcs_per_bundle
    ends = np.array([commodities.source, commodities.target])
    if model.is_duplex:
        ends.sort(axis=0)
    pairs = ends[0] * node_count + ends[1]
    pair_demands = np.zeros((node_count**2, demands.shape[1]))
    np.add.at(pair_demands, pairs, demands)
    return demands, pair_demands[pairs]


def _select_thresholds(demands: FloatArray, pair_demands: FloatArray) -> FloatArray:
    """Return the distinct θ, given the demand of each commodity and that of its pair."""
    order = np.argsort(pair_demands, kind="stable")
    totals = np.cumsum(demands[order])
    return np.unique(
        pair_demands[order[np.searchsorted(totals, totals[-1] * np.array(_THRESHOLD_QUANTILES))]]
    )
