"""Means of small arrays that skip missing values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def mean_of(values: NDArray[np.floating], axis: int | None = None) -> Any:
    """The mean, in double precision, of what is finite; NaN, and no complaint, if nothing is."""
    is_valid = np.isfinite(values)
    if values.size and is_valid.all():
        return values.mean(axis=axis, dtype=np.float64)
    count = is_valid.sum(axis=axis)
    return values.sum(axis=axis, dtype=np.float64, where=is_valid) / np.where(count, count, np.nan)


def group_means(values: Floats, groups: NDArray[np.integer], count: int) -> Floats:
    """The means (count, places) of the rows of each group, skipping NaN."""
    sizes = np.bincount(groups, minlength=count)
    order, starts = np.argsort(groups, kind="stable"), (np.cumsum(sizes) - sizes)[sizes > 0]
    values, means = values[order], np.full((count, values.shape[1]), np.nan)
    if not order.size:
        return means
    sums, counts = np.add.reduceat(values, starts), sizes[sizes > 0, None]
    if np.isnan(sums).any():
        known = ~np.isnan(values)
        sums = np.add.reduceat(np.where(known, values, 0), starts)
        counts = np.add.reduceat(known, starts, dtype=np.intp)
    means[sizes > 0] = sums / np.where(counts, counts, np.nan)
    return means
