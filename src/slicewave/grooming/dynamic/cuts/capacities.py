"""The capacity of a cut, and the least share of it that a flow needs.

Every value is optimistic, so that no valid routing exceeds a cut's capacity. Dedicated flows are measured in
slots. Groomed flows are measured in Gbps for each period, as if lightpaths could be filled completely.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import csgraph_from_dense, dijkstra

from slicewave.core import input_limits
from slicewave.grooming.model.feasibility import flag_feasible_modes
from slicewave.grooming.model.network import MAX_CHANNELS, UNLIMITED, OpticalNetwork
from slicewave.jit import BoolArray, IntArray
from slicewave.jit.references import passed_by_reference

_MAX_NODES = 2_000  # the arrays by node pair must fit in memory
_UNROUTABLE = UNLIMITED // 2  # the size of a flow that no mode can carry; it exceeds every capacity
_ROUNDING_FACTOR = 1 - 1e-12  # keeps a floating-point sum of impairments below the exact one


class CutTraffic(NamedTuple):
    """The flows of a trace, in order of arrival."""

    source: IntArray
    target: IntArray
    size_class: IntArray  # the row of `CutSet.sizes`
    units: IntArray  # flow, period -> its traffic; a single 1 if flows are dedicated
    is_routable: BoolArray  # if false, it is blocked even on the empty network


@passed_by_reference
class CutSet(NamedTuple):
    """Cuts, on each of which a crossing flow needs its units times the size of its class."""

    sides: BoolArray  # node, cut -> the side that it is on
    capacities: IntArray  # cut -> its capacity in each direction and period
    sizes: IntArray  # size class, cut -> the capacity that one unit needs
    is_directed: bool  # if false, both directions share the capacity, as dedicated duplex flows do


class CutModel:
    """Measures flows and cuts on one network.

    A flow's size class is the index of a mode: the narrowest that can carry it between its endpoints if a
    route is one lightpath, and otherwise the one with the least sufficient capacity.

    Attributes:
        fibre_capacities: The most that each fibre can carry, in slots or in units of traffic.
        min_sizes: The least size of each class on any fibre.
        is_directed: As in `CutSet`.
    """

    def __init__(self, network: OpticalNetwork) -> None:
        input_limits.require_within_limit(
            len(network.transceivers), _MAX_NODES, "nodes for a cut-set estimate"
        )
        self._network = network
        modes = network.mode_table.modes
        self._capacities = modes["capacity"]
        self._widths = modes["width"]
        is_feasible = flag_feasible_modes(network, network.impairments) & modes["is_orderable"]  # fibre, mode
        slot_counts = np.bitwise_count(network.usable).sum(axis=1, dtype=np.int64)
        is_feasible &= self._widths <= slot_counts[:, None]
        is_usable = is_feasible.any(axis=1)
        self._is_single_hop = network.max_chain == 1
        self._pair_modes = self._flag_pair_modes(is_usable) & is_feasible.any(axis=0)
        self.is_directed = not network.dedicated or network.directions == 1
        if network.dedicated:
            self.fibre_capacities = slot_counts * is_usable
            self._fibre_sizes = self._compute_fibre_widths(is_feasible)
        else:
            self.fibre_capacities = self._compute_max_traffic(is_feasible, slot_counts)
            self._fibre_sizes = np.ones(is_feasible.shape, np.int64)
        self.min_sizes = self._fibre_sizes.min(axis=0, initial=_UNROUTABLE)

    def classify_flows(self, source: IntArray, target: IntArray, units: IntArray) -> CutTraffic:
        """Return the flows with these endpoints, and these `units` of traffic by flow and period."""
        is_sufficient = self._pair_modes[source, target] & (self._capacities >= units.max(axis=1)[:, None])
        keys = self._widths if self._is_single_hop else self._capacities
        size_class = np.where(is_sufficient, keys, UNLIMITED).argmin(axis=1)
        if self._network.dedicated:
            units = np.ones((len(source), 1), np.int64)
        return CutTraffic(source, target, size_class, units, is_sufficient.any(axis=1))

    def build_cut_set(self, node_sets: BoolArray) -> CutSet:
        """Return the cut around each row of `node_sets`, and then one for each limit on transceivers."""
        network = self._network
        is_leaving = node_sets[:, network.tail] & ~node_sets[:, network.head]  # cut, fibre
        limited_nodes = np.flatnonzero(network.transceivers < UNLIMITED)
        transceiver_capacity = 1 if network.dedicated else network.mode_table.max_capacity
        transceiver_counts = network.transceivers[limited_nodes].clip(max=MAX_CHANNELS)
        capacities = [is_leaving @ self.fibre_capacities, transceiver_counts * transceiver_capacity]
        sizes = np.ones((len(self._widths), len(node_sets) + len(limited_nodes)), np.int64)
        for cut, is_cut_fibre in enumerate(is_leaving):
            sizes[:, cut] = self._fibre_sizes[is_cut_fibre].min(axis=0, initial=_UNROUTABLE)
        sides = np.vstack([node_sets, limited_nodes[:, None] == np.arange(len(network.transceivers))])
        return CutSet(np.ascontiguousarray(sides.T), np.concatenate(capacities), sizes, self.is_directed)

    def _flag_pair_modes(self, is_usable: BoolArray) -> BoolArray:
        """Return, by source, target and mode, whether a route could use that mode on the fibres `is_usable`.

        Feasibility is monotone in each impairment, so each is minimised over its own shortest path.
        """
        network = self._network
        node_count = len(network.transceivers)
        endpoints = network.tail[is_usable], network.head[is_usable]
        columns = []
        for values in network.impairments[is_usable].T:
            weights = np.full((node_count, node_count), np.inf)
            np.minimum.at(weights, endpoints, values)
            columns.append(dijkstra(csgraph_from_dense(weights, null_value=np.inf)))
        is_connected = np.isfinite(columns[0])[:, :, None]
        if not self._is_single_hop:
            return is_connected
        impairments = (np.stack(columns, axis=2).clip(max=UNLIMITED) * _ROUNDING_FACTOR).round()
        return is_connected & flag_feasible_modes(network, impairments.astype(np.int64))

    def _compute_fibre_widths(self, is_feasible: BoolArray) -> IntArray:
        """Return the least width of a dedicated flow on each fibre, by fibre and size class."""
        widths = np.empty(is_feasible.shape, np.int64)
        for mode, (capacity, width) in enumerate(zip(self._capacities, self._widths, strict=True)):
            is_sufficient = self._widths >= width if self._is_single_hop else self._capacities >= capacity
            widths[:, mode] = np.where(is_feasible & is_sufficient, self._widths, _UNROUTABLE).min(axis=1)
        return widths

    def _compute_max_traffic(self, is_feasible: BoolArray, slot_counts: IntArray) -> IntArray:
        """Return the highest total capacity of the lightpaths on each fibre, an unbounded knapsack."""
        fibres = np.arange(len(slot_counts))
        totals = np.zeros((len(fibres), slot_counts.max(initial=0) + 1), np.int64)  # fibre, slots
        capacities = is_feasible * self._capacities
        for slot_count in range(1, totals.shape[1]):
            fits = self._widths <= slot_count
            extended = totals[:, slot_count - self._widths[fits]] + capacities[:, fits]
            totals[:, slot_count] = extended.max(axis=1, initial=0)
        return totals[fibres, slot_counts]
