"""Removing the warming from anomalies, so that it does not become one of their modes."""

import numpy as np

from climens.cf.timeline import YEAR, Timeline
from climens.climate_indices.index import Floats, Mask
from climens.runtime.job import spans

_FEWEST_YEARS = 15
_YEARS_PER_DEGREE, _HIGHEST_DEGREE = 50, 3
_LEAST_SHARE = 0.05  # of the base period's variance
_TIMES_CHANCE = 3  # a trend through n independent years explains 1 / n of their variance
_STEPS_AT_ONCE = 256


def remove_warming(values: Floats, timeline: Timeline, base: Mask) -> bool:
    """Take the trend out of anomalies (steps, cells), in place, if the base period has one.

    Returns whether it did.
    """
    years = np.unique(timeline.years[base]).size
    if years < _FEWEST_YEARS:
        return False
    shapes = _polynomials(timeline, base)
    coefficients, variance = _fitted(values, shapes)
    share = float((coefficients**2).sum() / variance)
    if share < max(_LEAST_SHARE, _TIMES_CHANCE * shapes.shape[1] / years):
        return False
    shapes = _polynomials(timeline, np.ones(len(timeline), bool))
    coefficients = _fitted(values, shapes)[0].astype(values.dtype)
    shapes = (shapes - shapes[base].mean(axis=0)).astype(values.dtype)
    for steps in spans(len(values), _STEPS_AT_ONCE):
        values[steps] -= shapes[steps] @ coefficients
    return True


def _polynomials(timeline: Timeline, used: Mask) -> Floats:
    """Polynomials of time (steps, degree): orthonormal, of mean 0, and 0 outside the `used` steps.

    Warming speeds up, so a longer record gets a higher degree.
    """
    years = timeline.keys[used] / YEAR
    degree = min(1 + int(np.ptp(years)) // _YEARS_PER_DEGREE, _HIGHEST_DEGREE)
    powers = np.vander((years - years.mean()) / np.ptp(years), degree + 1, increasing=True)
    shapes = np.zeros((len(timeline), degree))
    shapes[used] = np.linalg.qr(powers)[0][:, 1:]
    return shapes


def _fitted(values: Floats, shapes: Floats) -> tuple[Floats, float]:
    """Coefficients (degree, cells), and the sum of squares over the steps that `shapes` cover."""
    coefficients, squares = np.zeros((shapes.shape[1], values.shape[1])), 0.0
    used = np.flatnonzero(shapes.any(axis=1))
    for span in spans(len(used), _STEPS_AT_ONCE):
        block = values[used[span]]
        block[np.isnan(block)] = 0  # a gap counts as no anomaly, as it does in the EOFs
        coefficients += shapes[used[span]].T.astype(block.dtype) @ block
        squares += float(np.vdot(block, block))
    return coefficients, squares
