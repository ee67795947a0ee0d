"""Operations across members on blocks of (cells, members, steps), vectorised along the steps."""

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel

_TILE = 16  # values in a cache line


@kernel
def transpose(values: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    """From (steps, cells) to (cells, steps), a few steps at a time so that both stay in cache."""
    steps, cells = values.shape
    for start in range(0, steps, _TILE):
        tile = values[start : start + _TILE]
        for cell in range(cells):
            series = out[cell, start:]
            for t in range(len(tile)):
                series[t] = tile[t, cell]


@kernel(fast=True)
def interpolate_series(
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    weights: NDArray[np.float32],
    sources: NDArray[np.float32],
    first: int,
    out: NDArray[np.float32],
) -> None:
    """Fill `out`, which starts at cell `first`, from `sources` (source cells, steps).

    The sparse weights have a row for each member and cell, in that order. An empty row gives 0.
    """
    cells, members, steps = out.shape
    rows = (indptr.size - 1) // members
    for cell in range(cells):
        for member in range(members):
            series, row = out[cell, member], member * rows + first + cell
            k, stop = indptr[row], indptr[row + 1]
            series[:] = 0
            while k + 4 <= stop:  # bilinear weights come in fours
                a, b = sources[indices[k]], sources[indices[k + 1]]
                c, d = sources[indices[k + 2]], sources[indices[k + 3]]
                wa, wb, wc, wd = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
                for t in range(steps):
                    series[t] += wa * a[t] + wb * b[t] + wc * c[t] + wd * d[t]
                k += 4
            for rest in range(k, stop):
                a, wa = sources[indices[rest]], weights[rest]
                for t in range(steps):
                    series[t] += wa * a[t]


@kernel(fast=True)
def weighted_moments(
    values: NDArray[np.float32],
    weights: NDArray[np.float32],
    spread_weights: NDArray[np.float32],
    first: int,
    mean: NDArray[np.float32],
    sd: NDArray[np.float32],
) -> None:
    """Fill the columns from `first` on of `mean` and, unless it is empty, `sd` (steps, cells).

    mean = sum(w x) and sd^2 = sum(u (x - mean)^2), with weights w and u (cells, members).
    """
    cells, members, steps = values.shape
    total, squares = np.empty(steps, np.float32), np.empty(steps, np.float32)
    for cell in range(cells):
        at = first + cell
        total[:] = 0
        for member in range(members):
            series, w = values[cell, member], weights[at, member]
            for t in range(steps):
                total[t] += w * series[t]
        for t in range(steps):
            mean[t, at] = total[t]
        if sd.size:
            squares[:] = 0
            for member in range(members):
                series, u = values[cell, member], spread_weights[at, member]
                for t in range(steps):
                    squares[t] += u * (series[t] - total[t]) * (series[t] - total[t])
            for t in range(steps):
                squares[t] = np.sqrt(squares[t])
            for t in range(steps):
                sd[t, at] = squares[t]


@kernel(fast=True)
def inner_products(
    values: NDArray[np.float32], obs: NDArray[np.float32], first: int, out: NDArray[np.float64]
) -> None:
    """Fill `out` (cells, members + 1, members + 1) from `first` on, the observations being last.

    The sums are over the steps at which `obs` (steps, cells) is not NaN.
    """
    cells, members, steps = values.shape
    series, known = np.empty((members + 1, steps)), np.empty(steps)
    for cell in range(cells):
        at = first + cell
        for t in range(steps):
            y = obs[t, at]
            series[members, t], known[t] = (y, 1.0) if y == y else (np.float32(0), 0.0)
        for member in range(members):
            own, copy = values[cell, member], series[member]
            for t in range(steps):
                copy[t] = own[t] * known[t]
        for i in range(members + 1):
            for j in range(i + 1):
                a, b, total = series[i], series[j], 0.0
                for t in range(steps):
                    total += a[t] * b[t]
                out[at, i, j] = out[at, j, i] = total


@kernel(fast=True)
def regression_moments(
    values: NDArray[np.float32],
    factors: NDArray[np.float64],
    variance: NDArray[np.float64],
    first: int,
    mean: NDArray[np.float32],
    sd: NDArray[np.float32],
) -> None:
    """Least-squares predictions, from the Cholesky `factors` of what `inner_products` gave.

    With L the members' part of a factor, c its last row and u = L^-1 x, the mean is c . u and
    sd^2 = variance (1 + u . u). The columns from `first` on are filled.
    """
    cells, members, steps = values.shape
    solved = np.empty((members, steps), np.float32)
    total, leverage = np.empty(steps, np.float32), np.empty(steps, np.float32)
    for cell in range(cells):
        at = first + cell
        factor = factors[at]
        total[:], leverage[:] = 0, 1
        for i in range(members):
            u, x = solved[i], values[cell, i]
            for t in range(steps):
                u[t] = x[t]
            for j in range(i):
                earlier, slope = solved[j], np.float32(factor[i, j])
                for t in range(steps):
                    u[t] -= slope * earlier[t]
            inverse, c = np.float32(1 / factor[i, i]), np.float32(factor[members, i])
            for t in range(steps):
                u[t] *= inverse
                total[t] += c * u[t]
                leverage[t] += u[t] * u[t]
        noise = np.float32(variance[at])
        for t in range(steps):
            leverage[t] = np.sqrt(noise * leverage[t])
        for t in range(steps):
            mean[t, at], sd[t, at] = total[t], leverage[t]
