"""Weights as a sparse matrix with one row for each target cell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from climens.cf.grids import Cells


class Sparse(NamedTuple):
    """CSR: row `r` has the entries `indptr[r]:indptr[r + 1]`, whose `indices` are source cells."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    weights: NDArray[np.float64]

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.indptr.size - 1

    @property
    def links(self) -> int:
        """The number of entries."""
        return self.indices.size

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        return sum(array.nbytes for array in self)

    def entry_rows(self) -> Cells:
        """The row of each entry."""
        return np.repeat(np.arange(self.size), np.diff(self.indptr))

    def sums(self) -> NDArray[np.float64]:
        """The sum of each row."""
        sums, rows = np.zeros(self.size), np.flatnonzero(np.diff(self.indptr))
        sums[rows] = np.add.reduceat(self.weights, self.indptr[rows])
        return sums

    def take(self, rows: Cells) -> Sparse:
        """The given rows."""
        indptr, entries = joined_ranges(self.indptr[rows], self.indptr[rows + 1])
        return Sparse(indptr, self.indices[entries], self.weights[entries])

    def renumbered(self) -> tuple[Sparse, Cells]:
        """The weights on just the source cells that they use, and those cells: at least one."""
        used, index = np.unique(self.indices.astype(np.intp), return_inverse=True)
        cells = used if used.size else np.zeros(1, np.intp)
        return self._replace(indices=index.astype(np.int32)), cells

    def scaled(self, factors: NDArray[np.float64]) -> Sparse:
        """Each row times its factor."""
        return self._replace(weights=self.weights * np.repeat(factors, np.diff(self.indptr)))

    def filled(self, rows: Cells, other: Sparse) -> Sparse:
        """With the rows of `other` added to the given rows, which ascend."""
        added = np.zeros(self.size + 1, np.int64)
        added[rows + 1] = np.diff(other.indptr)
        places = np.repeat(self.indptr[rows], np.diff(other.indptr))
        return Sparse(
            self.indptr + np.cumsum(added),
            np.insert(self.indices, places, other.indices),
            np.insert(self.weights, places, other.weights),
        )


def joined_ranges(
    starts: NDArray[np.int64], stops: NDArray[np.int64]
) -> tuple[NDArray[np.int64], Cells]:
    """Ranges laid end to end: where each begins, and their elements."""
    counts = np.maximum(stops - starts, 0)
    indptr = np.concatenate([[0], np.cumsum(counts)])
    return indptr, np.arange(indptr[-1]) + np.repeat(starts - indptr[:-1], counts)


def from_entries(rows: Cells, indices: ArrayLike, weights: ArrayLike, size: int) -> Sparse:
    """A matrix of `size` rows from entries in any order. Zero weights are left out."""
    values = np.asarray(weights, np.float64)
    order = np.argsort(rows, kind="stable")
    order = order[values[order] != 0]
    indptr = np.concatenate([[0], np.cumsum(np.bincount(rows[order], minlength=size))])
    return Sparse(indptr, np.asarray(indices, np.int32)[order], values[order])


def picking(cells: Cells) -> Sparse:
    """The matrix in which each row takes one source cell, or none where `cells` is negative."""
    found = cells >= 0
    indptr = np.concatenate([[0], np.cumsum(found)])
    return Sparse(indptr, cells[found].astype(np.int32), np.ones(indptr[-1]))


def stacked(parts: Sequence[Sparse]) -> Sparse:
    """The rows of several matrices, one below the other."""
    counts = np.concatenate([[0], *(np.diff(part.indptr) for part in parts)])
    indices = np.concatenate([part.indices for part in parts])
    return Sparse(np.cumsum(counts), indices, np.concatenate([part.weights for part in parts]))


def transposed(parts: list[Sparse], columns: int) -> Sparse:
    """The transpose of the stacked `parts`. To spare memory, the list is emptied on the way."""
    from climens.kernels.regrid import add_transposed

    indptr = np.zeros(columns + 1, np.int64)
    for part in parts:
        np.add.at(indptr[1:], part.indices, 1)
    np.cumsum(indptr, out=indptr)
    out = Sparse(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1]))
    filled, first = indptr[:-1].copy(), 0
    while parts:
        part = parts.pop(0)
        add_transposed(part[:], first, filled, out[:])
        first += part.size
    return out


def product(left: Sparse, right: Sparse, columns: int) -> Sparse:
    """The matrix product. `right` has `columns` columns."""
    from scipy.sparse import csr_array

    result = csr_array(left[::-1], (left.size, right.size)) @ csr_array(
        right[::-1], (right.size, columns)
    )
    result.sort_indices()
    return Sparse(result.indptr.astype(np.int64), result.indices.astype(np.int32), result.data)
