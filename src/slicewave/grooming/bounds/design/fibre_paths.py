"""The fibre paths of new lightpaths, which determine the failures that they survive.

With backups, the y of each bundle is divided among fibre paths within its mode's reach. A path's exposure to
a risk must be additive, so that a shortest path search can price it. It is 1 for each link and each node of
the path. For an SRLG, it is the fraction of the group's links that the path uses. No exposure is above 1, and
it is 0 for a risk that does not cut the path. So y less the exposure is at least the number of survivors.
"""

from typing import NamedTuple

import numpy as np

from slicewave.graph.heap import HeapEntry, heap_pop, heap_push
from slicewave.grooming.bounds.design.model import DesignProblem
from slicewave.grooming.bounds.design.sparse import (
    SparseArray,
    SparseRows,
    build_incidence_matrix,
    build_matrix,
)
from slicewave.grooming.bounds.routes import RequiredRoutes
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.jit import BoolArray, FloatArray, IntArray, inline, kernel
from slicewave.jit.records import Record, Table

_LABELS_PER_FIBRE = 16  # a search that needs more returns a lower bound on the price, and no path
_TIE_BREAK = 1e-6  # the most that length adds to a path's key, as a fraction of the highest cost of a bundle


class PricedFibrePaths(NamedTuple):
    """The cheapest fibre path of each bundle."""

    min_prices: FloatArray  # a lower bound
    fibres: SparseArray  # bundle, fibre; a row is empty if no path was found
    label_count: int  # a measure of work


class _Graph(NamedTuple):
    first_fibre: IntArray
    head: IntArray
    length: IntArray
    can_bypass: BoolArray
    price_per_length: float  # makes the search prefer the shorter of two paths of equal price
    max_length: int  # of a simple path


class _Label(Record):
    node: int
    length: int
    price: float
    parent: int
    fibre: int


class _Workspace(NamedTuple):
    price: FloatArray  # by fibre, for the current bundle
    min_length: IntArray  # node -> the length of its shortest settled label
    labels: Table[_Label]
    heap: Table[HeapEntry]


def flag_fibre_risks(network: OpticalNetwork, routes: RequiredRoutes) -> BoolArray:
    """Return, by fibre and by risk that the backups of `routes` cover, whether the risk cuts the fibre."""
    risk_count = network.risk_count if network.protects_nodes else network.first_node_risk
    mask_bytes = network.risk_mask.astype("<u8").view(np.uint8)
    count = risk_count if routes.has_backup.any() else 0
    return np.unpackbits(mask_bytes, axis=1, count=count, bitorder="little").astype(np.bool_)


class FibrePathPricer:
    """Finds fibre paths for the bundles of `design`, and computes their exposures."""

    def __init__(self, network: OpticalNetwork, routes: RequiredRoutes, design: DesignProblem) -> None:
        self._design = design
        is_cut = flag_fibre_risks(network, routes)
        self.fibre_count, self.risk_count = is_cut.shape
        exposures = 2 * is_cut / np.maximum(is_cut.sum(axis=0), 1)  # each link has two fibres
        # A path is exposed to each node that it enters, and to its first node.
        nodes = np.arange(self.risk_count - network.first_node_risk)
        exposures[:, network.first_node_risk :] = network.head[:, None] == nodes
        fibres, risks = np.nonzero(exposures)
        self._fibre_exposures = build_matrix(is_cut.shape, (fibres, risks, exposures[fibres, risks]))
        tails = design.bundles.tail
        bundles = np.flatnonzero(tails < len(nodes))
        self._tail_exposures = build_matrix(
            (len(tails), self.risk_count), (bundles, network.first_node_risk + tails[bundles], 1)
        )
        max_length = int(network.length.sum()) // 2 + 1
        price_per_length = _TIE_BREAK * float(design.bundles.cost.max()) / max_length
        self._graph = _Graph(
            network.first_fibre,
            network.head,
            network.length,
            network.can_bypass,
            price_per_length,
            max_length,
        )

    def compute_exposures(self, bundles: IntArray, fibres: SparseArray) -> SparseArray:
        """Return the exposure by path and risk, for paths with the given `bundles` and rows of `fibres`."""
        return fibres @ self._fibre_exposures + self._tail_exposures[bundles]

    def price_paths(self, risk_prices: SparseArray) -> PricedFibrePaths:
        """Find the path of each bundle that minimises the price of its exposure and of its extra links.

        Args:
            risk_prices: Non-negative, by bundle and risk.
        """
        bundles = self._design.bundles
        node_count = len(self._design.lengths)
        max_labels = _LABELS_PER_FIBRE * self.fibre_count
        workspace = _Workspace(
            price=np.zeros(self.fibre_count),
            min_length=np.zeros(node_count, np.int64),
            labels=_Label.create_table(max_labels),
            heap=HeapEntry.create_table(max_labels + 1),
        )
        min_prices = np.zeros(len(bundles.cost))
        first_entry = np.zeros(len(bundles.cost) + 1, np.int64)
        fibres = np.empty(len(bundles.cost) * node_count, np.int64)
        fibre_prices = SparseRows.from_sparse(risk_prices @ self._fibre_exposures.T.tocsr())
        label_count = _write_paths(
            self._design, self._graph, fibre_prices, workspace, min_prices, first_entry, fibres
        )
        min_prices = np.maximum(min_prices - bundles.hop_cost * bundles.min_hops, 0)
        min_prices += (risk_prices * self._tail_exposures).sum(axis=1)
        matrix = build_incidence_matrix(first_entry, fibres, self.fibre_count)
        return PricedFibrePaths(min_prices, matrix, label_count)


@kernel
def _write_paths(
    design: DesignProblem,
    graph: _Graph,
    fibre_prices: SparseRows,
    workspace: _Workspace,
    min_prices: FloatArray,
    first_entry: IntArray,
    fibres: IntArray,
) -> int:
    total_label_count = 0
    end = 0
    for bundle in range(len(min_prices)):
        if not design.bundles.is_existing[bundle]:
            workspace.price[:] = design.bundles.hop_cost[bundle]
            for entry in range(fibre_prices.first_entry[bundle], fibre_prices.first_entry[bundle + 1]):
                workspace.price[fibre_prices.column[entry]] += fibre_prices.value[entry]
            key, label, label_count = _search_path(design, graph, bundle, workspace)
            min_prices[bundle] = key - graph.price_per_length * graph.max_length
            total_label_count += label_count
            while label > 0:  # label 0 is the tail
                fibres[end] = workspace.labels[label].fibre
                end += 1
                label = workspace.labels[label].parent
        first_entry[bundle + 1] = end
    return total_label_count


@inline
def _search_path(
    design: DesignProblem, graph: _Graph, bundle: int, workspace: _Workspace
) -> tuple[float, int, int]:
    """Find the cheapest path of `bundle` within its reach, by a label-setting search.

    Labels are settled in ascending order of their keys. A label is dominated unless it is shorter than all
    settled labels of its node. If the reach excludes no simple path, any settled label dominates.

    Returns:
        A lower bound on the key of any path, the last label of the best path or NONE, and the label count.
    """
    labels = workspace.labels
    heap = workspace.heap
    target = design.bundles.head[bundle]
    reach = design.bundles.reach[bundle]
    remaining_lengths = design.lengths[target]
    workspace.min_length[:] = graph.max_length
    labels[0].node = design.bundles.tail[bundle]
    labels[0].length = 0
    labels[0].price = 0.0
    label_count = 1
    heap_size = heap_push(heap, 0, 0.0, 0)
    key = 0.0
    while heap_size:
        key = heap[0].key
        index = heap[0].item
        heap_pop(heap, heap_size)
        heap_size -= 1
        label = labels[index]
        if label.node == target:
            return key, index, label_count
        if label.length >= workspace.min_length[label.node]:
            continue
        workspace.min_length[label.node] = label.length if reach < graph.max_length else 0
        for fibre in range(graph.first_fibre[label.node], graph.first_fibre[label.node + 1]):
            head = graph.head[fibre]
            length = label.length + graph.length[fibre]
            min_total_length = length + remaining_lengths[head]
            is_dominated = length >= workspace.min_length[head]
            if is_dominated or min_total_length > reach or not (graph.can_bypass[head] or head == target):
                continue
            if label_count == len(labels):
                return key, NONE, label_count
            new_label = labels[label_count]
            new_label.node = head
            new_label.length = length
            new_label.price = label.price + workspace.price[fibre]
            new_label.parent = index
            new_label.fibre = fibre
            new_key = new_label.price + graph.price_per_length * min_total_length
            heap_size = heap_push(heap, heap_size, new_key, label_count)
            label_count += 1
    return key, NONE, label_count
