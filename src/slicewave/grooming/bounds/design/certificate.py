"""A proven lower bound from approximate dual values, however inaccurate they are.

Take any non-negative multipliers for the capacity constraints, the linking constraints, the cuts and the rows
of the hulls, and add each constraint times its multiplier to the objective. For any solution, that gives

    cost >= Σ multiplier × rhs + Σ price of x[k, ·] + Σ price of a node's configuration
            + Σ (cost[b] - credit[b]) y[b]

Here credit[b] is the most that the constraints pay for one lightpath of bundle b, on any of its fibre paths.
The multipliers are first scaled so that no new bundle's credit exceeds its cost. Its term is then at least 0.
An existing bundle has y = 1. The price of a commodity is at least that of its shortest path, and that
of a configuration at least that of the cheapest one.
"""

from typing import NamedTuple

import numpy as np

from slicewave.grooming.bounds.design.cuts import Cuts
from slicewave.grooming.bounds.design.fibre_paths import FibrePathPricer, PricedFibrePaths
from slicewave.grooming.bounds.design.model import DesignProblem
from slicewave.grooming.bounds.design.node_hulls import NodeHulls, PricedConfigurations
from slicewave.grooming.bounds.design.pricing import PricedPaths, price_paths
from slicewave.grooming.bounds.design.sparse import build_matrix
from slicewave.grooming.model.network import NONE
from slicewave.jit import FloatArray, IntArray

_ROUNDING_ERROR = 1e-9  # relative to the sum of all magnitudes; far above that of double precision


class Duals(NamedTuple):
    """Non-negative multipliers. A linking constraint that is not listed has a multiplier of 0."""

    capacity: FloatArray  # arc, dimension; for the constraint divided by the capacity of one lightpath
    linking_keys: IntArray  # commodity × arcs + arc, in ascending order
    linking: FloatArray
    cuts: FloatArray
    hulls: FloatArray  # by row of `NodeHulls`


class Certificate(NamedTuple):
    """A lower bound, with the multipliers and the shortest paths that prove it."""

    bound: float
    capacity_duals: FloatArray  # those of `Duals`, changed so that each new bundle's credit equals its cost
    cut_credits: FloatArray  # bundle -> the part of its credit that is due to cuts and hulls, unscaled
    paths: PricedPaths
    configurations: PricedConfigurations
    fibre_paths: PricedFibrePaths | None  # None without backups


def certify_bound(
    design: DesignProblem,
    hulls: NodeHulls,
    fibre_path_pricer: FibrePathPricer | None,
    cuts: Cuts,
    duals: Duals,
    thresholds: FloatArray,
) -> Certificate:
    """Return the bound that `duals` prove.

    Args:
        design: The problem.
        hulls: The constraints of its nodes.
        fibre_path_pricer: Needed if any cut has a risk. Without it, paths use only the substitutes.
        cuts: Valid inequalities.
        duals: Any non-negative multipliers.
        thresholds: For `price_paths`. They do not affect the bound.
    """
    bundles = design.bundles
    bundle_count = len(bundles.cost)
    arc_bundle = design.arc_bundle
    arc_count = len(arc_bundle)

    cut_credits = duals.cuts @ cuts.bundle_terms + duals.hulls @ hulls.bundle_terms
    fibre_paths = None
    if fibre_path_pricer is not None:
        rows = np.flatnonzero(cuts.risk != NONE)
        risk_duals = build_matrix(
            (fibre_path_pricer.risk_count, len(cuts.rhs)), (cuts.risk[rows], rows, duals.cuts[rows])
        )
        fibre_paths = fibre_path_pricer.price_paths((risk_duals @ cuts.bundle_terms).T.tocsr())
        cut_credits -= fibre_paths.min_prices
    is_excessive = cut_credits > bundles.cost
    cut_scale = (bundles.cost[is_excessive] / cut_credits[is_excessive]).min(initial=1)
    cut_duals = cut_scale * duals.cuts
    available_costs = np.maximum(bundles.cost - cut_scale * cut_credits, 0)

    commodities, arcs = np.divmod(duals.linking_keys, arc_count)
    flow_credits = np.bincount(arc_bundle, duals.capacity.sum(axis=1), bundle_count)
    flow_credits += np.bincount(arc_bundle[arcs], duals.linking, bundle_count)
    is_excessive = (flow_credits > available_costs) & ~bundles.is_existing
    arc_scales = np.divide(available_costs, flow_credits, np.ones(bundle_count), where=is_excessive)[
        arc_bundle
    ]
    capacity_duals = duals.capacity * arc_scales[:, None]
    unused_costs = np.maximum(available_costs - flow_credits, 0)
    arcs_per_bundle = arc_count // bundle_count
    dimensions = capacity_duals.argmax(axis=1)
    capacity_duals[np.arange(arc_count), dimensions] += unused_costs[arc_bundle] / arcs_per_bundle

    commodity_count = len(design.commodities.source)
    surcharges = build_matrix(
        (commodity_count, arc_count), (commodities, arcs, duals.linking * arc_scales[arcs])
    )
    hull_duals = cut_scale * duals.hulls
    unit_prices = capacity_duals / bundles.capacity[arc_bundle]
    is_usable = (bundles.substitute == np.arange(bundle_count)) | (fibre_path_pricer is not None)
    transit_prices = hulls.price_transit(hull_duals)
    paths = price_paths(design, is_usable[arc_bundle], unit_prices, surcharges, transit_prices, thresholds)
    configurations = hulls.price_configurations(hull_duals)

    rhs_terms = (cut_duals * cuts.rhs, hull_duals * hulls.rhs, -flow_credits[bundles.is_existing])
    terms = np.concatenate([paths.min_prices, configurations.min_prices, *rhs_terms])
    bound = float(terms.sum() - _ROUNDING_ERROR * np.abs(terms).sum()) if np.isfinite(terms).all() else np.inf
    return Certificate(bound, capacity_duals, cut_credits, paths, configurations, fibre_paths)
