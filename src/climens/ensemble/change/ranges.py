"""From a change's distribution to the figures that are published."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from climens.cf.distributions import Distribution
from climens.ensemble.change.estimate import Estimate
from climens.training.staged import Values


class ChangeFigures(NamedTuple):
    """Each is (periods, seasons, places), and NaN where it is unknown."""

    change: Values
    low: Values
    high: Values
    agreement: Values
    """The probability that the change has the sign of `change`."""
    baseline: Values


def half_width(estimate: Estimate, interval: float) -> Values:
    """Half the width of the central range with this probability."""
    # An area's freedom can be any number, but only the first decimal matters.
    freedoms, index = np.unique(np.round(estimate.freedom, 1), return_inverse=True)
    quantile = stdtrit(freedoms, 0.5 + interval / 2).astype(np.float32)
    return np.asarray(estimate.scale * quantile[index].reshape(estimate.freedom.shape))


def change_figures(
    estimate: Estimate, interval: float, distribution: Distribution, in_percent: bool
) -> ChangeFigures:
    """The change and its range, which stays within what the quantity can be.

    A percentage of a baseline of 0 is missing.
    """
    baseline, change, scale, freedom = estimate
    half = half_width(estimate, interval)
    least, greatest = distribution.lower - baseline, distribution.upper - baseline
    low, high = np.maximum(change - half, least), np.minimum(change + half, greatest)
    agreement = stdtr(freedom, np.abs(change) / np.maximum(scale, 1e-30)).astype(np.float32)
    if in_percent:
        percent = (100 / np.where(baseline > 1e-30, baseline, np.nan)).astype(np.float32)
        change, low, high = change * percent, low * percent, high * percent
        agreement[np.isnan(change)] = np.nan
    return ChangeFigures(change, low, high, agreement, np.broadcast_to(baseline, change.shape))
