"""Weighted sums of cells that add up across blocks of a field."""

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel


@kernel
def valid_sums(
    indptr: NDArray[np.int64],
    cells: NDArray[np.int32],
    weights: NDArray[np.float64],
    values: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    """Apply a CSR matrix to `values[step, cell]`, leaving out NaN.

    `out[0, step, row]` is the weighted sum, and `out[1, step, row]` the sum of the weights used.
    """
    for step in range(len(values)):
        source, totals, covers = values[step], out[0, step], out[1, step]
        for row in range(totals.size):
            total = cover = 0.0
            for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                x = source[np.uint32(cells[k])]
                total += weights[k] * x if x == x else 0.0
                cover += weights[k] if x == x else 0.0
            totals[row], covers[row] = total, cover
