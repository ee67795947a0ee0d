"""A normal variable Z clipped to one or two bounds: its parameters and its CRPS."""

import math

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel
from climens.kernels.special import INVERSE_ROOT_PI, below, density

_CLEAR = 5.0  # standard deviations from a bound, beyond which clipping is negligible
_MOST_VARIATION = 400.0  # sd over the mean's distance from a bound
MOST_SHARE = 0.95  # of the variance that all mass on the two bounds would give
_FAR = 1e30  # stands for an open end


@kernel(fast=True)
def _solve(variance: float, width: float) -> tuple[float, float]:
    """The location and scale for which clip(Z, 0, width) has a mean of 1 and this variance.

    Newton's method on the logarithms of both moments, in t = location / scale and log(scale).
    """
    scale = math.sqrt(variance) * math.sqrt(1.0 + variance)
    t = 1.0 / math.sqrt(variance) - 0.5 * math.log(1.0 + variance)
    for _ in range(60):
        r = max(t - width / scale, -25.0)
        at_t, at_r = density(t), density(r)
        over_0, over_width = below(t, at_t), below(r, at_r)
        inside, edges = over_0 - over_width, at_t - at_r
        # The first two moments of the part between the bounds, over the scale and its square.
        first = t * inside + edges
        second = (t * t + 1.0) * inside + 2.0 * t * edges - t * at_t + r * at_r
        mean = scale * first + width * over_width
        found = scale * scale * second + width * width * over_width - mean * mean
        mean_error, variance_error = math.log(mean), math.log(found / variance)
        if abs(mean_error) + abs(variance_error) < 1e-6:
            break
        # The slopes of log(mean) and log(found) by t and by log(scale).
        a, b = scale * inside / mean, scale * first / mean
        c = 2.0 * scale * (scale * first - mean * inside) / found
        d = 2.0 * scale * (scale * second - mean * first) / found
        by_t = (d * mean_error - b * variance_error) / (a * d - b * c)
        by_scale = (a * variance_error - c * mean_error) / (a * d - b * c)
        damping = max(1.0, abs(by_t), abs(by_scale))
        t, scale = t - by_t / damping, scale * math.exp(-by_scale / damping)
    return t * scale, scale


@kernel(fast=True)
def fill_censored_parameters(
    mean: NDArray[np.float32],
    sd: NDArray[np.float32],
    lower: float,
    upper: float,
    location: NDArray[np.floating],
    scale: NDArray[np.floating],
) -> None:
    """Z's parameters for this mean and sd, over flat arrays.

    A mean at or past a bound puts all mass there. An sd that the bounds do not allow is reduced.
    """
    for i in range(mean.size):
        m, s = float(np.float64(mean[i])), float(np.float64(sd[i]))
        distance = min(m - lower, upper - m)
        if distance <= 0.0 and s == s:
            m, s = min(max(m, lower), upper), 0.0
        elif distance < _CLEAR * s:
            width = min((upper - lower) / distance, _FAR)
            variance = min(min(s / distance, _MOST_VARIATION) ** 2, MOST_SHARE * (width - 1.0))
            inward, s = _solve(variance, width)
            m = lower + inward * distance if m - lower <= upper - m else upper - inward * distance
            s *= distance
        location[i], scale[i] = m, s


@kernel(fast=True, inline=True)
def _least_distance(distance: float, sd: float) -> float:
    """A quarter of the mean of max(N(distance, sd), 0): a tenth of the sd at 0, fading past it."""
    t = distance / sd
    height = density(t)
    return 0.25 * sd * max(t * below(t, height) + height, 0.0)


@kernel(fast=True)
def keep_inside(
    mean: NDArray[np.float32], sd: NDArray[np.float32], lower: float, upper: float
) -> None:
    """Move flat means and sds in place to pairs that are well within what the bounds allow."""
    for i in range(mean.size):
        m, s = float(np.float64(mean[i])), float(np.float64(sd[i]))
        if s > 0.0 and min(m - lower, upper - m) < s:
            inside, half = min(m - lower, upper - m), (upper - lower) / 2
            inside = max(inside, min(_least_distance(inside, s), half))
            m = lower + inside if m - lower < upper - m else upper - inside
        if m == m:
            mean[i] = min(max(m, lower), upper)
            above, under = max(mean[i] - lower, 0.0), max(upper - mean[i], 0.0)
            most = math.sqrt(MOST_SHARE * min(above, _FAR) * min(under, _FAR))
            sd[i] = min(s, 4.0 * min(above, under), most)


@kernel(fast=True, inline=True)
def clipped_tail(edge: float) -> float:
    """The integral of the squared normal distribution function up to `edge`.

    Clipping a standard normal variable there takes this off its CRPS.
    """
    edge = max(edge, -15.0)
    height = density(edge)
    share = below(edge, height)
    wide = below(1.4142135623730951 * edge, 2.5066282746310002 * height * height)
    return share * (edge * share + 2.0 * height) - wide * INVERSE_ROOT_PI
