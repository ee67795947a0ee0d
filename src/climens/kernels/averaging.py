"""Means over time."""

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel


@kernel
def add_samples(
    values: NDArray[np.float32],
    group: NDArray[np.intp],
    weight: NDArray[np.float64],
    sums: NDArray[np.float64],
    weights: NDArray[np.float64],
) -> None:
    """Add each row of `values` (samples, cells) to its group's weighted sums, skipping NaN."""
    for sample in range(values.shape[0]):
        row, w = values[sample], weight[sample]
        total, count = sums[group[sample]], weights[group[sample]]
        for cell in range(row.size):
            valid = not np.isnan(row[cell])
            total[cell] += w * row[cell] if valid else 0.0
            count[cell] += w if valid else 0.0
