"""The structural similarity index of Wang et al. (2004), over fields with missing cells."""

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel
from climens.kernels.scores_sums import add_to_map, weighted_sum

RADIUS = 5
_SIDE = 2 * RADIUS + 1
# A Gaussian of sigma 1.5. It needs no scaling, since moments are divided by the valid weight.
_W1, _W2, _W3, _W4, _W5 = (float(np.exp(-(k**2) / 4.5)) for k in range(1, RADIUS + 1))
_MOMENTS = 5  # of 1, x, y, x^2 + y^2 and xy, which lie end to end in one padded line


@kernel(fast=True)
def _fill_line(
    truth: NDArray[np.float32], mean: NDArray[np.float32], wrap: bool, line: NDArray[np.float64]
) -> None:
    one, xs, ys = line[0, RADIUS:], line[1, RADIUS:], line[2, RADIUS:]
    squares, products = line[3, RADIUS:], line[4, RADIUS:]
    n = truth.size
    for i in range(n):
        observed, predicted = np.float64(truth[i]), np.float64(mean[i])
        valid = observed == observed
        x, y = (observed if valid else 0.0), (predicted if valid else 0.0)
        one[i], xs[i], ys[i] = (1.0 if valid else 0.0), x, y
        squares[i], products[i] = x * x + y * y, x * y
    for k in range(RADIUS if wrap else 0):
        west, east = RADIUS + (k - RADIUS) % n, RADIUS + k % n
        for moment in range(_MOMENTS):
            line[moment, k], line[moment, RADIUS + n + k] = line[moment, west], line[moment, east]


@kernel(fast=True)
def _smooth_along(a: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    for i in range(a.size - 2 * RADIUS):
        near = a[i + 5] + _W1 * (a[i + 4] + a[i + 6]) + _W2 * (a[i + 3] + a[i + 7])
        far = _W3 * (a[i + 2] + a[i + 8]) + _W4 * (a[i + 1] + a[i + 9]) + _W5 * (a[i] + a[i + 10])
        out[i] = near + far


@kernel(fast=True)
def _smooth_across(ring: NDArray[np.float64], centre: int, out: NDArray[np.float64]) -> None:
    at = centre % _SIDE  # negative indices wrap round the ring
    n1, n2, n3, n4, n5 = ring[at - 1], ring[at - 2], ring[at - 3], ring[at - 4], ring[at - 5]
    s1, s2, s3, s4, s5 = ring[at - 10], ring[at - 9], ring[at - 8], ring[at - 7], ring[at - 6]
    middle = ring[at]
    for i in range(out.size):
        near = middle[i] + _W1 * (n1[i] + s1[i]) + _W2 * (n2[i] + s2[i])
        out[i] = near + _W3 * (n3[i] + s3[i]) + _W4 * (n4[i] + s4[i]) + _W5 * (n5[i] + s5[i])


@kernel(fast=True)
def _similarity(moments: NDArray[np.float64], data_range: float, out: NDArray[np.float64]) -> None:
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    one, xs, ys, squares, products = moments[0], moments[1], moments[2], moments[3], moments[4]
    for i in range(out.size):
        # Every factor is multiplied by the squared weight, which leaves a single division.
        w, cross, own = one[i], 2.0 * xs[i] * ys[i], xs[i] * xs[i] + ys[i] * ys[i]
        top = (cross + c1 * w * w) * (2.0 * w * products[i] - cross + c2 * w * w)
        out[i] = top / ((own + c1 * w * w) * (w * squares[i] - own + c2 * w * w))


@kernel
def add_ssim(
    truth: NDArray[np.float32],
    weights: NDArray[np.float64],
    mean: NDArray[np.float32],
    columns: int,
    wrap: bool,
    data_range: float,
    sums: NDArray[np.float64],
    totals: NDArray[np.float32],
) -> None:
    """Add weighted SSIM to `sums` (steps) and, unless it is empty, SSIM to `totals` (cells).

    The fields are (steps, cells), in rows of `columns`. The window covers only cells where `truth`
    is not NaN, and joins the ends of a row if `wrap`.
    """
    rows, length = truth.shape[1] // columns, _MOMENTS * (columns + 2 * RADIUS)
    line, moments = np.zeros(length), np.zeros(length)
    ring, values = np.zeros((_SIDE, length)), np.empty(columns)
    by_moment, smoothed = line.reshape(_MOMENTS, -1), moments.reshape(_MOMENTS, -1)
    for step in range(truth.shape[0]):
        # The empty rows that end one step are also those that come before the next.
        for row in range(rows + RADIUS):
            count = step * (rows + RADIUS) + row
            if row < rows:
                cells = slice(row * columns, (row + 1) * columns)
                _fill_line(truth[step, cells], mean[step, cells], wrap, by_moment)
                _smooth_along(line, ring[count % _SIDE])
            else:
                ring[count % _SIDE].fill(0.0)
            if row >= RADIUS:
                cells = slice((row - RADIUS) * columns, (row - RADIUS + 1) * columns)
                _smooth_across(ring, count - RADIUS, moments)
                _similarity(smoothed, data_range, values)
                sums[step] += weighted_sum(truth[step, cells], weights[cells], values)
                if totals.size:
                    add_to_map(truth[step, cells], values, totals[cells])
