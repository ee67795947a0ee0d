"""The seasonal cycle of the training steps, and the rule for missing values."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import Timeline
from climens.kernels.averaging import add_samples
from climens.runtime.errors import InputError
from climens.training.staged import Values

LEAST_VALID = 0.8
"""A cell with values in less than this share of the training steps is masked."""
_LEAST_FOR_TREND = 6  # years


def group_sums(
    values: Values, group: NDArray[np.intp], size: int, weight: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """Weighted sums of the valid values of each group of steps, and of their weights.

    The shape is (2, size, cells).
    """
    found = np.zeros((2, size, values.shape[1]))
    add_samples(values, group, np.ones(len(values)) if weight is None else weight, *found)
    return found


class Cleaned(NamedTuple):
    """Training values with their gaps filled, and masked cells set to 0."""

    values: Values
    valid: NDArray[np.bool_]
    gaps: NDArray[np.bool_] | None
    """Where a value was missing (steps, cells); None if only wholly empty cells were."""


@dataclass(frozen=True, eq=False)
class Cycle:
    """The places in the year (phases) that the training steps hold, such as the 12 months."""

    steps: Timeline
    known: NDArray[np.int64]
    phase: NDArray[np.intp]
    """Of each training step, counting only the known phases."""

    @property
    def size(self) -> int:
        """The number of phases."""
        return self.known.size

    def holds(self, steps: Timeline) -> NDArray[np.bool_]:
        """Which steps fall in a time of year that was trained on."""
        return np.isin(steps.phases, self.known)

    def phases_of(self, steps: Timeline) -> NDArray[np.intp]:
        """The phases of other steps."""
        if not (held := self.holds(steps)).all():
            raise InputError(
                f"the training steps ({self.steps}) hold nothing from the time of year of "
                f"{steps[~held].label(0)}. Train on whole years"
            )
        return np.searchsorted(self.known, steps.phases)

    def climatology(self, values: Values) -> Values:
        """The mean of the valid training values by phase; NaN where there is none."""
        sums, counts = group_sums(values, self.phase, self.size)
        return (sums / np.where(counts > 0, counts, np.nan)).astype(np.float32)

    def clean(self, values: Values) -> Cleaned:
        """Fill and mask a block of training values in place."""
        gaps = np.isnan(values)
        if not gaps.any():
            return Cleaned(values, np.ones(values.shape[1], bool), None)
        empty = np.asarray(gaps.all(axis=0))
        is_fixed_mask = np.count_nonzero(gaps) == len(gaps) * np.count_nonzero(empty)
        if is_fixed_mask:
            np.copyto(values, 0, where=gaps)
            return Cleaned(values, ~empty, None)
        holed = np.flatnonzero(gaps.any(axis=0) & ~empty)
        expected = self._mean_and_trend(values.take(holed, axis=1))
        valid = ~empty
        valid[holed] = gaps[:, holed].mean(axis=0) <= 1 - LEAST_VALID + 1e-9
        valid[holed] &= ~np.isnan(expected).any(axis=0)
        values[:, holed] = np.where(gaps[:, holed], expected, values[:, holed])
        values[:, ~valid] = 0
        return Cleaned(values, valid, gaps)

    def _mean_and_trend(self, values: Values) -> Values:
        """At every step, the line through the valid values of its phase; NaN if there are none.

        The mean alone would bias a warming series whose gaps lie together. A phase with few values
        takes the slope of all phases.
        """
        years = self.steps.years - self.steps.years.mean()
        sums, counts = group_sums(values, self.phase, self.size)
        moments, lags = group_sums(values, self.phase, self.size, years)
        _, squares = group_sums(values, self.phase, self.size, np.square(years))
        mean, middle = np.stack([sums, lags]) / np.where(counts > 0, counts, np.nan)
        covariance, variance = np.nan_to_num([moments - lags * mean, squares - lags * middle])
        pooled = covariance.sum(axis=0) / np.maximum(variance.sum(axis=0), 0.1)
        has_own = counts >= np.maximum(_LEAST_FOR_TREND, np.bincount(self.phase)[:, None] / 2)
        slope = np.where(has_own, covariance / np.maximum(variance, 0.1), pooled)
        slope *= counts.max(axis=0) >= _LEAST_FOR_TREND
        intercept, slope = (
            a.astype(np.float32)[self.phase] for a in (mean - slope * middle, slope)
        )
        return np.asarray(intercept + slope * years.astype(np.float32)[:, None])

    @cached_property
    def contrast(self) -> Values:
        """(phases, steps): half the difference between the means of odd years and of even ones.

        That has the variance which the weather gives the climatology, and next to none of a trend.
        """
        is_own = self.phase == np.arange(self.size)[:, None]
        counts = is_own.sum(axis=1, keepdims=True)
        signs = is_own * (-1.0) ** is_own.cumsum(axis=1)
        signs -= is_own * signs.sum(axis=1, keepdims=True) / counts
        length = np.sqrt(np.square(signs).sum(axis=1, keepdims=True) * counts)
        return np.asarray(signs / np.maximum(length, 1e-9), np.float32)

    def spread(self, residuals: Values, gaps: NDArray[np.bool_] | None, lost: int = 1) -> Values:
        """The standard deviation by phase of residuals that have `lost` degrees of freedom."""
        squares = np.square(residuals)
        if gaps is not None:
            squares[gaps] = np.nan
        sums, counts = group_sums(squares, self.phase, self.size)
        return np.sqrt(sums / np.maximum(counts - lost, 1)).astype(np.float32)


def cycle_of(steps: Timeline) -> Cycle:
    """The cycle of the training steps."""
    return Cycle(steps, *np.unique(steps.phases, return_inverse=True))
