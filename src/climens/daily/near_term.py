"""Leaving out the part of a model's change that is only its weather.

Within a few decades of the training years, most differences between two periods of a run are
chance, and carrying them over makes the result worse. A part of the change is left out only if it
is both that near in time and too small to tell from chance. The change of 30 or more years ahead
is always kept whole, and so is the mean change of any quantity but rain.
"""

import numpy as np
from numpy.typing import NDArray

from climens.daily import qdm
from climens.daily.days import Days, Values, monthly_means
from climens.daily.treatment import Treatment

_FADING_YEARS = (15, 30)  # between the middles of the training years and of a window
_STANDARD_ERRORS = 2.0


def _mean(values: Values, axis: int) -> Values:
    """Skipping NaN, and keeping the axis; 0 if there is nothing else."""
    count = np.maximum(np.sum(~np.isnan(values), axis, np.float32, keepdims=True), 1)
    return np.asarray(np.nansum(values, axis, keepdims=True) / count, np.float32)


def _chance_variance(series: Values, days: Days, trained: NDArray[np.int64]) -> Values:
    """Of a calendar month's mean in a window less that in `trained` years, (cells, windows)."""
    months, means = monthly_means(series, days)
    _, early, late = np.intersect1d(months + 12, months, return_indices=True)
    # Differences between consecutive years are free of the trend.
    yearly = _mean(np.ascontiguousarray(means[:, late] - means[:, early]) ** 2, axis=1) / 2
    first, last = days.windows.T[:, :, None]
    shared, length = (
        np.sum((trained >= first) & (trained <= last), axis=1),
        (last - first + 1)[:, 0],
    )
    factor = (trained.size + length - 2 * shared) / (trained.size * length)
    return yearly * factor.astype(np.float32)


def without_chance(
    past: Values, future: Values, series: Values, days: Days, training: Days, how: Treatment
) -> Values:
    """The table `past`, moved towards `future` by the part of the change that is left out.

    The parts are the change in the yearly mean, that in the shape of the distribution, and the
    differences between the seasons. `series` is the run, from which chance is judged.
    """
    trained = np.unique(training.timeline.years)
    apart = np.abs(days.windows.mean(axis=1) - trained.mean())
    nearness = np.interp(apart, _FADING_YEARS, (1, 0)).astype(np.float32)
    if not nearness.any():
        return past
    change = how.evened(future) - how.evened(past)
    by_level = _mean(change, axis=2)
    overall: Values = qdm.means(by_level)[..., None]
    shape, seasons = by_level - overall, change - by_level
    monthly = _chance_variance(how.evened(series), days, trained)
    yearly = np.divide(monthly, np.unique(days.month).size, dtype=np.float32)

    def chance(size: Values, variance: Values) -> Values:
        """From the square of a part's size: 0.94 at one standard error, 0.006 at three."""
        ratio = size[..., 0] / (_STANDARD_ERRORS**2 * variance + np.float32(1e-30))
        return (nearness * np.exp(-(np.minimum(ratio, 10) ** 2)))[..., None, None]

    left_out = shape * chance(qdm.means(shape**2), yearly)
    left_out = left_out + seasons * chance(_mean(qdm.means(seasons) ** 2, axis=2), monthly)
    if how.change == "rain":
        left_out = left_out + overall * chance(np.square(overall[..., 0]), yearly)
    return how.unevened(how.evened(past) + left_out)
