"""Sparse matrices for the design problem, and pools of paths that are stored in them."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slicewave.jit import BoolArray, FloatArray, IntArray

SparseArray = Any  # a `scipy.sparse.csr_array`
IndexArray = NDArray[np.uint32]  # unsigned, so that compiled code does not test for negative indices

_HASH_BITS = 40  # per column; a collision only loses a path


class SparseRows(NamedTuple):
    """A matrix in the compressed sparse row format, with the fixed types that kernels need."""

    first_entry: IndexArray  # row -> its first entry; a final element ends the last row
    column: IndexArray
    value: FloatArray

    @classmethod
    def from_sparse(cls, matrix: SparseArray) -> Self:
        """Convert `matrix`."""
        return cls(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data)

    @classmethod
    def from_dense(cls, matrix: FloatArray) -> Self:
        """Convert the non-zero elements of `matrix`."""
        rows, columns = np.nonzero(matrix)
        first_entry = np.searchsorted(rows, np.arange(len(matrix) + 1))
        return cls(first_entry.astype(np.uint32), columns.astype(np.uint32), matrix[rows, columns])


def build_matrix(shape: tuple[int, int], *terms: tuple[ArrayLike, ArrayLike, ArrayLike]) -> SparseArray:
    """Return the sum of `terms`, each of which has rows, columns and values that broadcast together."""
    from scipy.sparse import csr_array  # slow to import

    if not terms:
        return csr_array(shape)
    broadcast_terms = [np.broadcast_arrays(*term) for term in terms]
    rows, columns, values = (np.concatenate([term[part] for term in broadcast_terms]) for part in range(3))
    return csr_array((values.astype(np.float64, copy=False), (rows, columns)), shape)


def build_incidence_matrix(first_entry: IntArray, columns: IntArray, column_count: int) -> SparseArray:
    """Return a matrix of ones from compressed rows. `columns` may continue past the last row."""
    from scipy.sparse import csr_array  # slow to import

    entry_count = first_entry[-1]
    shape = (len(first_entry) - 1, column_count)
    return csr_array((np.ones(entry_count), columns[:entry_count], first_entry), shape)


def stack_rows(*matrices: SparseArray) -> SparseArray:
    """Return the rows of all `matrices` in order."""
    from scipy.sparse import vstack  # slow to import

    return vstack(matrices, format="csr")


def list_entry_rows(matrix: SparseArray) -> IntArray:
    """Return the row of each entry of `matrix`."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


class PathPool:
    """Distinct paths with their values in an LP, in ascending order of their owners.

    Attributes:
        owners: The commodity or bundle of each path.
        matrix: By path, the arcs or fibres that it uses.
        values: The value of each path in the latest solution.
        reduced_costs: Likewise.
    """

    def __init__(self, column_count: int) -> None:
        self.owners = np.zeros(0, np.int64)
        self.matrix = build_matrix((0, column_count))
        self.values = np.zeros(0)
        self.reduced_costs = np.zeros(0)
        self._column_hashes = (
            np.random.default_rng(0).integers(2**_HASH_BITS, size=column_count).astype(float)
        )

    def __len__(self) -> int:
        return len(self.owners)

    def update_paths(self, is_retained: BoolArray, new_owners: IntArray, new_matrix: SparseArray) -> None:
        """Remove the paths that are not flagged in `is_retained`, and add new ones with a value of 0."""
        owners = np.append(self.owners, new_owners)
        matrix = stack_rows(self.matrix, new_matrix)
        hashes = (matrix @ self._column_hashes).astype(np.int64) % 2**_HASH_BITS
        candidates = np.append(np.flatnonzero(is_retained), np.arange(len(self), len(owners)))
        keys = owners << _HASH_BITS | hashes
        paths = candidates[np.unique(keys[candidates], return_index=True)[1]]
        self.owners = owners[paths]
        self.matrix = matrix[paths]
        self.values = np.append(self.values, np.zeros(len(new_owners)))[paths]
