"""A local search over sets of nodes, for cut-set inequalities that a fractional solution violates."""

import numpy as np

from slicewave.grooming.bounds.design.cut_sets import (
    INEQUALITIES_PER_SET,
    CutModel,
    FractionalLightpaths,
    find_violated_inequalities,
)
from slicewave.grooming.bounds.design.cuts import MIN_VIOLATION, Cuts
from slicewave.grooming.bounds.design.model import DesignProblem, group_rows
from slicewave.grooming.bounds.design.sparse import SparseArray, SparseRows, build_matrix
from slicewave.jit import BoolArray, FloatArray, IntArray

# These are per node and round. They trade time against the strength of the bound.
_NEIGHBOURS_PER_NODE = 20
_REGIONS_PER_NODE = 5
_CUTS_PER_NODE = 1
_MIN_CUTS = 24  # per round


class CutSetSearch:
    """The search, which continues from the most violated sets of its previous call.

    Attributes:
        set_count: The number of sets that the latest call tested.
    """

    def __init__(self, design: DesignProblem, model: CutModel) -> None:
        self._design = design
        self._model = model
        self._node_count = len(design.lengths)
        self._is_new = ~design.bundles.is_existing & (design.bundles.units > 0)
        self._levels = np.searchsorted(model.capacities, design.bundles.units)
        self._rng = np.random.default_rng(0)
        self._violated_sets = np.zeros((0, self._node_count), np.bool_)
        self.set_count = 0

    def find_cuts(
        self, bundles: IntArray, counts: FloatArray, exposures: SparseArray, binding_sets: BoolArray
    ) -> Cuts:
        """Return the most violated inequalities that were found, each scaled to a largest coefficient of 1.

        Args:
            bundles: The bundle of each row of the solution.
            counts: The number of lightpaths of each row.
            exposures: By row and risk, the fraction of those that the risk cuts.
            binding_sets: The sets of the inequalities that have positive dual values.
        """
        rows = np.flatnonzero(self._is_new[bundles] & (counts > 0))
        lightpaths = FractionalLightpaths(
            tail=self._design.bundles.tail[bundles[rows]],
            head=self._design.bundles.head[bundles[rows]],
            level=self._levels[bundles[rows]],
            number=counts[rows],
            risks=SparseRows.from_sparse(exposures[rows]),
        )
        single_nodes = np.eye(self._node_count, dtype=np.bool_)
        seeds = _normalise_sets(np.vstack([single_nodes, binding_sets, self._violated_sets]))
        neighbours = self._draw_neighbours(seeds, lightpaths)
        sets = _normalise_sets(np.vstack([seeds, neighbours, self._draw_regions()]))
        if not self._model.is_symmetric:
            sets = np.vstack([sets, ~sets])
        self.set_count = len(sets)
        inequalities = find_violated_inequalities(self._model, sets, lightpaths)

        # Small sets are preferred, since their inequalities have fewer terms.
        sizes = np.minimum(sets.sum(axis=1), (~sets).sum(axis=1)).repeat(INEQUALITIES_PER_SET)
        order = np.argsort(-inequalities.violation / np.sqrt(sizes), kind="stable")
        order = order[inequalities.violation[order] > MIN_VIOLATION]
        max_cuts = max(_CUTS_PER_NODE * self._node_count, _MIN_CUTS)
        self._violated_sets = sets[order[: 2 * max_cuts] // INEQUALITIES_PER_SET]
        selected = order[:max_cuts]
        sets = sets[selected // INEQUALITIES_PER_SET]
        scales = inequalities.coefficients[selected].max(axis=1)
        return Cuts(
            bundle_terms=self._build_bundle_terms(
                sets, inequalities.coefficients[selected] / scales[:, None]
            ),
            rhs=inequalities.rhs[selected] / scales,
            risk=inequalities.risk[selected],
            nodes=sets,
        )

    def _build_bundle_terms(self, sets: BoolArray, coefficients: FloatArray) -> SparseArray:
        """Return, by set and new bundle that leaves it, the coefficient of the bundle's capacity."""
        has_tail = sets[:, self._design.bundles.tail]
        has_head = sets[:, self._design.bundles.head]
        is_leaving = has_tail != has_head if self._model.is_duplex else has_tail > has_head
        rows, bundles = np.nonzero(is_leaving & self._is_new)
        return build_matrix(is_leaving.shape, (rows, bundles, coefficients[rows, self._levels[bundles]]))

    def _draw_neighbours(self, seeds: BoolArray, lightpaths: FractionalLightpaths) -> BoolArray:
        """Return sets that differ from a seed by one node, preferably one adjacent to the other side."""
        adjacency = build_matrix(
            (self._node_count, self._node_count),
            (lightpaths.tail, lightpaths.head, lightpaths.number),
            (lightpaths.head, lightpaths.tail, lightpaths.number),
        )
        degrees = adjacency.sum(axis=0) + 1e-9
        inside_fractions = seeds @ adjacency / degrees
        scores = np.where(seeds, 1 - inside_fractions, inside_fractions)
        scores *= self._rng.random(scores.shape) / (scores.max(axis=1, keepdims=True) + 1e-9)
        moves = np.argsort(-scores, axis=None, kind="stable")[: _NEIGHBOURS_PER_NODE * self._node_count]
        rows, nodes = np.divmod(moves, self._node_count)
        neighbours = seeds[rows]
        neighbours[np.arange(len(rows)), nodes] ^= True
        return neighbours

    def _draw_regions(self) -> BoolArray:
        """Return sets of the nodes that are near one random node and far from another."""
        lengths = self._design.lengths
        count = _REGIONS_PER_NODE * self._node_count
        near_nodes, far_nodes, boundary_nodes = self._rng.integers(self._node_count, size=(3, count))
        keys = lengths[near_nodes] - lengths[far_nodes] // self._rng.integers(1, 4, (count, 1))
        return keys <= keys[np.arange(count), boundary_nodes, None]


def _normalise_sets(sets: BoolArray) -> BoolArray:
    """Return the smaller side of each of `sets`, without duplicates or empty sets."""
    sets = sets ^ (2 * sets.sum(axis=1) + sets[:, 0] > sets.shape[1])[:, None]
    sets = sets[sets.any(axis=1)]
    return sets[group_rows(np.packbits(sets, axis=1))[0]]
