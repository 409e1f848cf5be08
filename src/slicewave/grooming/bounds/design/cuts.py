"""The inequalities on numbers of lightpaths that are added to the design problem."""

from typing import NamedTuple, Self

import numpy as np

from slicewave.grooming.bounds.design.model import DesignProblem
from slicewave.grooming.bounds.design.sparse import SparseArray, build_matrix, stack_rows
from slicewave.grooming.model.network import NONE
from slicewave.jit import BoolArray, FloatArray, IntArray

MIN_VIOLATION = 0.01  # in lightpaths; a lower value adds cuts that barely raise the bound


class Cuts(NamedTuple):
    """Inequalities Σ bundle_terms × y >= rhs, with non-negative terms.

    Each field has a row for each inequality. If it has a risk, y counts only the lightpaths that survive it.
    """

    bundle_terms: SparseArray
    rhs: FloatArray
    risk: IntArray  # or NONE
    nodes: BoolArray  # the set of a cut-set inequality; empty for any other

    @classmethod
    def create_empty(cls, design: DesignProblem) -> Self:
        """Return no inequalities."""
        node_count = len(design.lengths)
        return cls(
            bundle_terms=build_matrix((0, len(design.bundles.cost))),
            rhs=np.zeros(0),
            risk=np.zeros(0, np.int64),
            nodes=np.zeros((0, node_count), np.bool_),
        )

    @classmethod
    def create_cover(cls, design: DesignProblem, bundles: IntArray) -> Self:
        """Return the one inequality that the y of `bundles` add up to at least 1."""
        node_count = len(design.lengths)
        return cls(
            bundle_terms=build_matrix((1, len(design.bundles.cost)), (0, bundles, 1)),
            rhs=np.ones(1),
            risk=np.full(1, NONE),
            nodes=np.zeros((1, node_count), np.bool_),
        )

    def select_rows(self, rows: IntArray) -> "Cuts":
        """Return the inequalities at the indices `rows`."""
        return Cuts._make(field[rows] for field in self)


def concatenate_cuts(*parts: Cuts) -> Cuts:
    """Return the inequalities of all `parts` in order."""
    bundle_terms, *dense_fields = zip(*parts, strict=True)
    return Cuts(stack_rows(*bundle_terms), *map(np.concatenate, dense_fields))
