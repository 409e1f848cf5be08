"""The traffic between pairs of nodes, in units of one lightpath's capacity, from which bounds are derived."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slicewave.grooming.model.demands import Demands
from slicewave.jit import FloatArray, IntArray

_MAX_PERIODS = 48  # only the busiest are used, for speed; a bound is valid for any subset of the periods
_TOLERANCE = 1e-6  # as a fraction of a lightpath; floating-point error must never raise a bound


class PairLoads(NamedTuple):
    """A table of traffic with one row per flow or per pair of nodes.

    A dimension is a period, or a transformation of one. No lightpath's load exceeds 1 in any dimension.
    """

    source: IntArray
    target: IntArray
    flow_count: IntArray
    load: FloatArray  # row, dimension


def build_flow_loads(demands: Demands, capacity: int) -> PairLoads:
    """Return one row for each flow of `demands`, as a fraction of the lightpath `capacity`.

    The dimensions are the busiest periods, followed by three roundings of the busiest one. These are the dual
    feasible functions u(k) for bin packing of Fekete and Schepers (2001). For example, u(1) counts a flow
    above half the capacity as a full lightpath.
    """
    period_totals = demands.units.sum(axis=0, dtype=np.float64)
    busiest_periods = np.argsort(-period_totals, kind="stable")[:_MAX_PERIODS]
    units = demands.units[:, busiest_periods]
    capacity = max(capacity, 1)
    dimensions = [units / capacity]
    for k in (1, 2, 3):
        quotient, remainder = np.divmod((k + 1) * units[:, :1], capacity)
        dimensions.append(np.where(remainder == 0, quotient / (k + 1), quotient / k))
    return PairLoads(demands.source, demands.target, np.ones_like(demands.source), np.hstack(dimensions))


def aggregate_by_pair(flows: PairLoads) -> PairLoads:
    """Return one row for each source and target in `flows`, with the sum of their loads."""
    endpoints, pair_by_flow, flow_counts = np.unique(
        np.column_stack([flows.source, flows.target]), axis=0, return_inverse=True, return_counts=True
    )
    columns = [np.bincount(pair_by_flow.ravel(), column) for column in flows.load.T]
    load = np.column_stack(columns).astype(float)
    return PairLoads(endpoints[:, 0].copy(), endpoints[:, 1].copy(), flow_counts, load)


def round_up(values: ArrayLike) -> FloatArray:
    """Return the ceiling of `values`, ignoring an excess that may be floating-point error."""
    return np.ceil(np.asarray(values) - _TOLERANCE)


def count_required_lightpaths(load: FloatArray) -> FloatArray:
    """Return the minimum number of lightpaths for each row of `load`. Even a zero demand needs one."""
    return np.maximum(round_up(load.max(axis=-1)), 1)
