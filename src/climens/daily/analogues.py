"""For each model day, an observed day of that season with a similar coarse pattern."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from climens.daily.days import Days, Indices, Values
from climens.kernels.analogues import keep_to_spells, nearest_days

COMPONENTS = 12
CANDIDATES = 5
NEAR = 3.0
"""The next observed day is kept while its squared distance is within this many times that of
the furthest candidate."""
_MOST_GAPS = 0.1  # share of cells, beyond the usual, that a day may lack and still be chosen


@dataclass(frozen=True, eq=False)
class Analogues:
    """The observed days as points among their leading principal components."""

    axes: Values
    """(variables x cells, components)"""
    points: Values
    """(observed days, components)"""
    month: Indices
    is_usable: NDArray[np.bool_]
    has_next: NDArray[np.bool_]

    def choose(self, anomalies: Values, days: Days, uniform: Values) -> Indices:
        """The observed day for each day of the model's `anomalies` (variables x cells, days)."""
        patterns = anomalies.T @ self.axes
        chosen, limits = np.empty(len(days), np.intp), np.empty(len(days), np.float32)
        for month in np.unique(days.month):
            own = np.flatnonzero(days.month == month)
            in_season = (self.month - month + 1) % 12 <= 2
            pool = np.flatnonzero(in_season & self.is_usable)
            pool = pool if pool.size >= CANDIDATES else np.flatnonzero(in_season)
            nearest = np.zeros((own.size, CANDIDATES), np.intp)
            distances = np.empty(nearest.shape, np.float32)
            nearest_days(patterns[own], self.points[pool].T.copy(), nearest, distances)
            drawn = (uniform[own] * CANDIDATES).astype(np.intp)
            chosen[own] = pool[nearest[np.arange(own.size), drawn]]
            limits[own] = NEAR * distances[:, -1]
        # A fresh start each month keeps the observed days in season.
        may_follow = days.follows & (np.diff(days.month, prepend=-1) == 0)
        keep_to_spells(patterns, self.points, may_follow, self.has_next, limits, chosen)
        return chosen


def learn_analogues(anomalies: list[Values], days: Days) -> Analogues:
    """From each variable's observed anomalies (cells, days). Every variable counts the same."""
    stacked = np.concatenate(anomalies)
    gaps = np.isnan(stacked).mean(axis=0)
    np.nan_to_num(stacked, copy=False)
    spreads = [np.sqrt(np.mean(part**2)) or 1 for part in np.split(stacked, len(anomalies))]
    scale = np.repeat(1 / np.array(spreads, np.float32), len(anomalies[0]))[:, None]
    stacked *= scale
    axes = np.linalg.eigh(stacked @ stacked.T)[1][:, -COMPONENTS:]
    is_usable = gaps <= np.median(gaps) + _MOST_GAPS
    has_next = np.r_[(days.follows & is_usable)[1:], False]
    return Analogues(np.asarray(axes * scale), stacked.T @ axes, days.month, is_usable, has_next)
