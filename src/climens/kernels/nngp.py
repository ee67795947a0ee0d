"""The covariance of an infinitely wide ReLU network, and its exact gradient."""

import numpy as np
from numpy.polynomial import Chebyshev, chebyshev
from numpy.typing import NDArray

from climens.kernels.jit import kernel

_TERMS = 18


def _arccos_series() -> NDArray[np.float64]:
    """arccos(c) / sqrt(1 - c) on [0, 1] as a polynomial in 2c - 1, highest power first."""
    fit = Chebyshev.interpolate(
        lambda c: 2 * np.arcsin(np.sqrt((1 - c) / 2)) / np.sqrt(1 - c), _TERMS - 1, [0, 1]
    )
    return np.array(chebyshev.cheb2poly(fit.coef)[::-1], np.float64)


_SERIES = _arccos_series()


@kernel(inline=True, fast=True)
def _arccos(c: float) -> float:
    """Good to 1e-14, and unlike the C library's it vectorises."""
    x, total = 2 * abs(c) - 1, 0.0
    for power in range(_TERMS):
        total = total * x + _SERIES[power]
    angle = total * np.sqrt(1 - abs(c))
    return angle if c >= 0 else np.pi - angle


@kernel(fast=True)
def _diagonals(norms: NDArray[np.float64], sw: float, sb: float, depth: int) -> NDArray[np.float64]:
    """At each layer: sqrt(K(x, x)), and the derivatives of its log by log sw and log sb."""
    found = np.empty((depth, 3, norms.size))
    for i in range(norms.size):
        k, by_sw, by_sb = sb + sw * norms[i], sw * norms[i], sb
        for layer in range(depth):
            found[layer, 0, i] = np.sqrt(k)
            found[layer, 1, i] = by_sw / (2 * k)
            found[layer, 2, i] = by_sb / (2 * k)
            k, by_sw, by_sb = sb + sw / 2 * k, sw / 2 * (k + by_sw), sb + sw / 2 * by_sb
    return found


@kernel(fast=True)
def relu_covariance(
    inner: NDArray[np.float64],
    left: NDArray[np.float64],
    right: NDArray[np.float64],
    sw: float,
    sb: float,
    depth: int,
    symmetric: bool,
) -> NDArray[np.float64]:
    """K, dK/dlog sw and dK/dlog sb, stacked, from mean products x.x'/q.

    `left` and `right` are the mean squares of the inputs of the rows and of the columns.
    """
    rows, columns = inner.shape
    out = np.empty((3, rows, columns))
    of_rows, of_columns = _diagonals(left, sw, sb, depth), _diagonals(right, sw, sb, depth)
    k, by_sw, by_sb = np.empty(columns), np.empty(columns), np.empty(columns)
    gain = sw / (2 * np.pi)
    for i in range(rows):
        count = i + 1 if symmetric else columns
        for j in range(count):
            k[j], by_sw[j], by_sb[j] = sb + sw * inner[i, j], sw * inner[i, j], sb
        for layer in range(depth):
            own, own_sw, own_sb = of_rows[layer, 0, i], of_rows[layer, 1, i], of_rows[layer, 2, i]
            root, root_sw, root_sb = (
                of_columns[layer, 0],
                of_columns[layer, 1],
                of_columns[layer, 2],
            )
            for j in range(count):
                scale = own * root[j]
                c = min(1.0, max(-1.0, k[j] / scale))
                height = scale * np.sqrt((1 - c) * (1 + c))
                turn = np.pi - _arccos(c)
                value = gain * (height + turn * k[j])
                # The angle's own derivative cancels, so these are finite on the diagonal too.
                by_sw[j] = value + gain * (height * (own_sw + root_sw[j]) + turn * by_sw[j])
                by_sb[j] = sb + gain * (height * (own_sb + root_sb[j]) + turn * by_sb[j])
                k[j] = sb + value
        for j in range(count):
            out[0, i, j], out[1, i, j], out[2, i, j] = k[j], by_sw[j], by_sb[j]
    if symmetric:
        for plane in range(3):
            for top in range(0, rows, 16):
                for j in range(top, rows):
                    for i in range(top, min(top + 16, j)):
                        out[plane, i, j] = out[plane, j, i]
    return out
