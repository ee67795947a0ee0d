"""What each kind of prediction scores at each cell of a short, flat piece of a field.

Each function fills rows of `terms`. The probability integral transform (PIT) is a range, which is
wider than a point where the distribution has mass at the observation itself.
"""

from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray

from climens.kernels.censored import clipped_tail, fill_censored_parameters
from climens.kernels.jit import kernel
from climens.kernels.rain import fill_parameters, rain_crps
from climens.kernels.special import INVERSE_ROOT_PI, below, density

_ROUNDING = 1e-5  # of a range; sea water that froze at 271.35 K is this far from -1.8 degC


class Row(IntEnum):
    """The rows of `terms`."""

    ERROR = 0
    ABSOLUTE = auto()
    SQUARED = auto()
    CRPS = auto()
    COVERED = auto()
    PIT_LOW = auto()
    PIT_HIGH = auto()


@kernel(fast=True)
def error_terms(
    truth: NDArray[np.float32], mean: NDArray[np.float32], terms: NDArray[np.float64]
) -> None:
    """The error of the mean, its size and its square."""
    error, absolute, squared = (
        terms[Row.ERROR.value],
        terms[Row.ABSOLUTE.value],
        terms[Row.SQUARED.value],
    )
    for i in range(truth.size):
        e = np.float64(mean[i]) - np.float64(truth[i])
        error[i], absolute[i], squared[i] = e, abs(e), e * e


@kernel(fast=True)
def normal_terms(sd: NDArray[np.float32], reach: float, terms: NDArray[np.float64]) -> None:
    """Follows `error_terms`. The interval is `reach` standard deviations either side."""
    error, crps, covered = terms[Row.ERROR.value], terms[Row.CRPS.value], terms[Row.COVERED.value]
    low, high = terms[Row.PIT_LOW.value], terms[Row.PIT_HIGH.value]
    for i in range(sd.size):
        e, s = -error[i], np.float64(sd[i])
        z = e / (s + 1e-100)
        height = density(z)
        p = below(z, height)
        crps[i] = e * (2.0 * p - 1.0) + s * (2.0 * height - INVERSE_ROOT_PI)
        covered[i] = 1.0 if abs(e) <= reach * s else 0.0
        exact = (s == 0.0) & (e == 0.0)
        low[i], high[i] = (0.0 if exact else p), (1.0 if exact else p)


@kernel(fast=True)
def rain_terms(
    truth: NDArray[np.float32],
    mean: NDArray[np.float32],
    sd: NDArray[np.float32],
    table: NDArray[np.float64],
    reach: float,
    terms: NDArray[np.float64],
) -> None:
    """A negative observation, which packing leaves behind, is dry and adds its size to the CRPS."""
    crps, covered, low, high = (
        terms[Row.CRPS.value],
        terms[Row.COVERED.value],
        terms[Row.PIT_LOW.value],
        terms[Row.PIT_HIGH.value],
    )
    fill_parameters(mean, sd, table, low, high)  # held there until the PIT replaces them
    for i in range(truth.size):
        y, mu, sigma = np.float64(truth[i]), low[i], high[i]
        dry = y <= 0.0
        root = np.sqrt(0.0 if dry else y)
        spread = rain_crps(root, mu, sigma) - (y if dry else 0.0)
        crps[i] = spread if sigma > 0.0 else abs(y - mu * mu)
        inside = (mu - reach * sigma <= root) & (dry | (root <= mu + reach * sigma))
        covered[i] = 1.0 if inside else 0.0
        z = (root - mu) / (sigma + 1e-100)
        p = below(z, density(z))
        exact = (sigma == 0.0) & (root == mu)
        low[i], high[i] = (0.0 if exact | dry else p), (1.0 if exact else p)


@kernel(fast=True)
def censored_terms(
    truth: NDArray[np.float32],
    mean: NDArray[np.float32],
    sd: NDArray[np.float32],
    bounds: tuple[float, float],
    reach: float,
    terms: NDArray[np.float64],
) -> None:
    """An observation past a bound, or within rounding of it, is at it, and adds its distance."""
    (lower, upper), low, high = bounds, terms[Row.PIT_LOW.value], terms[Row.PIT_HIGH.value]
    slack = _ROUNDING * (upper - lower if upper - lower < np.inf else 10.0)
    fill_censored_parameters(mean, sd, lower, upper, low, high)  # until the PIT replaces them
    for i in range(truth.size):
        y, mu, sigma = np.float64(truth[i]), low[i], high[i] + 1e-100
        inside = min(max(y, lower), upper)
        z = (inside - mu) / sigma
        height = density(z)
        p = below(z, height)
        crps = z * (2.0 * p - 1.0) + 2.0 * height - INVERSE_ROOT_PI
        crps -= clipped_tail((lower - mu) / sigma) + clipped_tail((mu - upper) / sigma)
        terms[Row.CRPS.value, i] = sigma * max(crps, 0.0) + abs(y - inside)
        first, last = min(mu - reach * sigma, upper), max(mu + reach * sigma, lower)
        terms[Row.COVERED.value, i] = 1.0 if first - slack <= inside <= last + slack else 0.0
        exact = high[i] == 0.0 and abs(inside - mu) <= slack
        low[i] = 0.0 if exact or y <= lower + slack else p
        high[i] = 1.0 if exact or y >= upper - slack else p


@kernel(inline=True)
def _quantile(ranked: NDArray[np.float32], count: int, probability: float) -> float:
    place = probability * (count - 1)
    left = int(place)
    first, second = np.float64(ranked[left]), np.float64(ranked[min(left + 1, count - 1)])
    return float(first + (place - left) * (second - first))


@kernel(fast=True)
def ensemble_terms(
    truth: NDArray[np.float32],
    members: NDArray[np.float32],
    interval: float,
    fair: bool,
    terms: NDArray[np.float64],
) -> None:
    """`members` is (cells, members), ascending with NaN last. One valid member has no spread."""
    for i in range(truth.size):
        y, ranked = np.float64(truth[i]), members[i]
        count = ranked.size
        while count > 1 and np.isnan(ranked[count - 1]):
            count -= 1
        distance, pairs, under, up_to = 0.0, 0.0, 0, 0
        for m in range(count):
            e = ranked[m] - y
            distance += abs(e)
            pairs += (2 * m + 1 - count) * e  # the sum of |x_m - x_k| over k < m, rearranged
            under += e < 0.0
            up_to += e <= 0.0
        terms[Row.CRPS.value, i] = (
            distance - pairs / (max(count - 1, 1) if fair else count)
        ) / count
        lower = _quantile(ranked, count, 0.5 - interval / 2)
        upper = _quantile(ranked, count, 0.5 + interval / 2)
        terms[Row.COVERED.value, i] = 1.0 if lower <= y <= upper else 0.0
        terms[Row.PIT_LOW.value, i], terms[Row.PIT_HIGH.value, i] = (
            under / (count + 1),
            (up_to + 1) / (count + 1),
        )
