"""The precipitation family, max(Z, 0)^2 with Z normal: its parameters, values and CRPS."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from climens.kernels.elementary import log
from climens.kernels.jit import kernel
from climens.kernels.special import INVERSE_ROOT_PI, below, density

# The range of sd / mean that the table covers. Below it, location / scale is over 5 and censoring
# is negligible. Above it, over 99.99% of the mass is at zero.
_LEAST_VARIATION = 0.38
_MOST_VARIATION = 400.0
_KNOTS = 8192
_FIRST_KNOT = math.log(_LEAST_VARIATION)
_KNOTS_PER_UNIT = (_KNOTS - 2) / math.log(_MOST_VARIATION / _LEAST_VARIATION)


@cache
def parameter_table() -> NDArray[np.float64]:
    """Location (row 0) and scale (row 1) for a mean of 1, on an even grid of log(sd / mean)."""
    a = np.linspace(5.5, -4.5, 2 * _KNOTS)  # location / scale
    wet = np.array([math.erfc(x) for x in (-a / math.sqrt(2)).tolist()]) / 2
    height = np.exp(-a * a / 2) / math.sqrt(2 * math.pi)
    second = (a**2 + 1) * wet + a * height
    fourth = (a**4 + 6 * a**2 + 3) * wet + (a**3 + 5 * a) * height
    variation = np.log(fourth / second**2 - 1) / 2
    knots = _FIRST_KNOT + np.arange(_KNOTS) / _KNOTS_PER_UNIT
    scale = np.exp(np.interp(knots, variation, -np.log(second) / 2))
    return np.stack([np.interp(knots, variation, a) * scale, scale])


@kernel(fast=True)
def fill_parameters(
    mean: NDArray[np.float32],
    sd: NDArray[np.float32],
    table: NDArray[np.float64],
    location: NDArray[np.floating],
    scale: NDArray[np.floating],
) -> None:
    """The parameters with this mean and sd, over flat arrays. A mean of 0 or less is always dry."""
    knot = np.empty(512)
    for start in range(0, mean.size, knot.size):
        ms, ss = mean[start : start + knot.size], sd[start : start + knot.size]
        mus, sigmas = location[start : start + knot.size], scale[start : start + knot.size]
        # Table look-ups stay scalar, so the arithmetic gets loops of its own.
        for i in range(ms.size):
            ratio: float = np.float64(ss[i]) / np.float64(ms[i])
            ratio = ratio if ratio > _LEAST_VARIATION else _LEAST_VARIATION
            ratio = ratio if ratio < _MOST_VARIATION else _MOST_VARIATION
            knot[i] = (log(ratio) - _FIRST_KNOT) * _KNOTS_PER_UNIT
        for i in range(ms.size):
            k = np.uint32(np.int32(knot[i]))
            after, part = k + np.uint32(1), knot[i] - k
            mus[i] = table[0, k] + part * (table[0, after] - table[0, k])
            sigmas[i] = table[1, k] + part * (table[1, after] - table[1, k])
        for i in range(ms.size):
            m, s = np.float64(ms[i]), np.float64(ss[i])
            censored = s > _LEAST_VARIATION * m
            square = np.sqrt(m * m - 0.5 * s * s)
            root = np.sqrt(m if censored else square)
            mu = root * mus[i] if censored else root
            sigma = root * sigmas[i] if censored else s / np.sqrt(2.0 * (m + square))
            dry = (m <= 0.0) & (s == s)
            mus[i], sigmas[i] = (0.0 if dry else mu), (0.0 if dry else sigma)


@kernel(fast=True, inline=True)
def rain_crps(root: float, location: float, scale: float) -> float:
    """The CRPS at an observation whose square root is `root`, for a positive scale."""
    z, edge = (root - location) / scale, -location / scale
    at_z, at_edge = density(z), density(edge)
    sign, dry = 2.0 * below(z, at_z) - 1.0, below(edge, at_edge)
    # The density at sqrt(2) * edge, which saves a third exponential.
    wide = below(-1.4142135623730951 * edge, 2.5066282746310002 * at_edge * at_edge)
    first = z * sign + 2.0 * at_z - dry * (edge * dry + 2.0 * at_edge) - wide * INVERSE_ROOT_PI
    censored = (edge * edge - 1.0) * dry * dry + at_edge * (2.0 * edge * dry + at_edge)
    second = 0.5 * ((z * z - 1.0) * sign - censored) + z * at_z
    return 2.0 * scale * (location * first + scale * second)
