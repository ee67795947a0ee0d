"""Ranks, and skill over a rival with its interval from resampled years."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from climens.scores.metrics import METRICS, Floats, Sums, metric_values

_BLOCKS = 8  # few and long, so that neighbouring blocks are nearly independent
_FEWEST_YEARS = 3


def shortfalls(values: Floats, metrics: Sequence[str], interval: float) -> Floats:
    """How far each of `values` (..., metrics) is from a perfect score."""
    perfect = [METRICS[name].perfect if name in METRICS else 0.0 for name in metrics]
    return np.abs(values - [interval if best is None else best for best in perfect])


def ranks(shortfall: Floats) -> Floats:
    """Places from 1 along the first axis, shared where equal; NaN where the score is missing."""
    places = 1.0 + np.array([(shortfall < own).sum(axis=0) for own in shortfall])
    return np.where(np.isnan(shortfall), np.nan, places)


def skill_scores(values: Floats, metrics: Sequence[str], rival: int) -> Floats:
    """1 less the ratio of each shortfall (predictions, ..., metrics) to the rival's.

    It is NaN for a metric that can miss on both sides, since the rival's shortfall may be near 0.
    """
    shortfall = shortfalls(values, metrics, np.nan)
    shortfall[..., [name in METRICS and METRICS[name].is_two_sided for name in metrics]] = np.nan
    return np.asarray(1 - shortfall / np.where(shortfall[rival] > 0, shortfall[rival], np.nan))


def skill_interval(
    sums: Sums, years: NDArray[np.int64], metrics: Sequence[str], rival: int
) -> tuple[Floats, Floats]:
    """The ends of the 95% interval of the skill, from `sums` (predictions, areas, steps, columns).

    Blocks of consecutive years are left out in turn, of all predictions alike (the jackknife).
    The interval is Student's, for the log of the ratio of the shortfalls.
    """
    from scipy.special import stdtrit

    distinct, year = np.unique(years, return_inverse=True)
    blocks = min(_BLOCKS, len(distinct))
    block = year * blocks // len(distinct)
    total = sums.sum(axis=2)
    kept = [total] + [total - sums[:, :, block == k].sum(axis=2) for k in range(blocks)]
    skills = [skill_scores(metric_values(one, metrics), metrics, rival) for one in kept]
    if blocks < _FEWEST_YEARS:
        return skills[0] * np.nan, skills[0] * np.nan
    whole, *partial = np.log(np.maximum(1 - np.array(skills), 1e-300))
    error = np.sqrt((blocks - 1) * np.var(partial, axis=0))
    reach = stdtrit(blocks - 1, 0.975) * error
    with np.errstate(over="ignore"):
        return 1 - np.exp(whole + reach), 1 - np.exp(whole - reach)
