"""Statistics down the columns of (steps, cells) arrays, which skip NaN."""

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel


@kernel(fast=True)
def group_means(
    values: NDArray[np.float32], groups: NDArray[np.intp], count: int
) -> NDArray[np.float64]:
    """The mean (count, cells) over the steps of each group; NaN where there is none."""
    totals, sizes = np.zeros((count, values.shape[1])), np.zeros((count, values.shape[1]))
    for step in range(len(values)):
        row, total, size = values[step], totals[groups[step]], sizes[groups[step]]
        for cell in range(row.size):
            valid = row[cell] == row[cell]
            total[cell] += row[cell] if valid else 0.0
            size[cell] += 1.0 if valid else 0.0
    return totals / sizes


@kernel(fast=True)
def subtract_groups(
    values: NDArray[np.float32], groups: NDArray[np.intp], means: NDArray[np.float64]
) -> NDArray[np.float32]:
    """Each step less the mean (groups, cells) of its group."""
    out = np.empty_like(values)
    for step in range(len(values)):
        row, mean, anomaly = values[step], means[groups[step]], out[step]
        for cell in range(row.size):
            anomaly[cell] = row[cell] - mean[cell]
    return out


@kernel(fast=True)
def mean_products(
    values: NDArray[np.float32], steps: NDArray[np.intp], lag: int
) -> NDArray[np.float64]:
    """The mean (cells) over `steps` of a value times the one `lag` steps before."""
    total, size = np.zeros(values.shape[1]), np.zeros(values.shape[1])
    for step in steps:
        row, before = values[step], values[step - lag]
        for cell in range(row.size):
            product = np.float64(row[cell]) * np.float64(before[cell])
            total[cell] += product if product == product else 0.0
            size[cell] += 1.0 if product == product else 0.0
    return total / size


@kernel(fast=True)
def mean_distances(values: NDArray[np.float32], cells: int, offset: int) -> NDArray[np.float64]:
    """The mean absolute difference between each of the first `cells` and the one `offset` on."""
    total, size = np.zeros(cells), np.zeros(cells)
    for step in range(len(values)):
        row, others = values[step], values[step, offset:]
        for cell in range(min(cells, others.size)):
            distance = abs(row[cell] - others[cell])
            total[cell] += distance if distance == distance else 0.0
            size[cell] += 1.0 if distance == distance else 0.0
    return total / size
