"""The days of a series, and the moving seasons and years in which their quantiles are taken.

Quantiles are taken for each calendar month in windows of about 30 years. A day's own are
interpolated between the two nearest months and the two nearest windows, so that nothing jumps.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.calendars import step_bounds, step_days
from climens.cf.timeline import DAY, MONTH, YEAR, Timeline

type Values = NDArray[np.float32]
type Indices = NDArray[np.intp]

WINDOW_YEARS = 30
WINDOW_STEP = 10
SHORTEST_WINDOW = 10
_MOST_APART = 2  # years, in a stretch that counts as unbroken
_SPARE_YEARS = 2  # by which a stretch may exceed a window and still be one


class Blend(NamedTuple):
    """How each day lies between months and windows; see `kernels.quantile_mapping`."""

    halves: Indices
    later: Values
    adjacent: Values


def moving_windows(years: NDArray[np.integer], trained: NDArray[np.integer]) -> Indices:
    """The first and last year of each window, (windows, 2).

    None spans missing years, nor an end of the `trained` years if enough lie on both sides of it.
    """
    years, windows = np.unique(years), []
    for stretch in np.split(years, np.flatnonzero(np.diff(years) > _MOST_APART) + 1):
        edges = [stretch[0], stretch[-1] + 1]
        for edge in (trained.min(), trained.max() + 1):
            if edges[-2] + SHORTEST_WINDOW <= edge <= edges[-1] - SHORTEST_WINDOW:
                edges.insert(-1, edge)
        for first, end in pairwise(edges):
            extra = end - first - WINDOW_YEARS
            if extra <= _SPARE_YEARS:
                windows.append((first, end - 1))
                continue
            starts = np.rint(np.linspace(first, first + extra, -(-extra // WINDOW_STEP) + 1))
            windows += [(start, start + WINDOW_YEARS - 1) for start in starts]
    return np.array(windows, np.intp)


def _between_windows(time: NDArray[np.float64], windows: Indices) -> tuple[Indices, Values]:
    """For times in years, the earlier and later window (times, 2), and the later one's weight."""
    centres = windows.mean(axis=1) + 0.5
    following = np.searchsorted(centres, time)
    earlier, later = np.maximum(following - 1, 0), np.minimum(following, len(windows) - 1)
    # Across missing years there is only the window that holds the time.
    is_apart = windows[later, 0] - windows[earlier, 1] > _MOST_APART
    own = np.where(time < windows[later, 0], earlier, later)
    earlier, later = np.where(is_apart, own, earlier), np.where(is_apart, own, later)
    span = np.where(later > earlier, centres[later] - centres[earlier], np.inf)
    return np.c_[earlier, later], ((time - centres[earlier]) / span).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Days:
    """Daily steps, and the windows of years that serve them."""

    timeline: Timeline
    windows: Indices

    @classmethod
    def whole(cls, timeline: Timeline) -> Days:
        """All the years in one window, as for training."""
        return cls(timeline, timeline.years[None, [0, -1]].astype(np.intp))

    @classmethod
    def around(cls, wanted: Timeline, available: Timeline, training: Timeline) -> Days:
        """The days of all the windows that `wanted` needs. The windows do not depend on it."""
        windows = moving_windows(available.years, training.years)
        months = np.unique(wanted.months)
        pairs, _ = _between_windows(np.r_[months + 0.25, months + 0.75] / 12, windows)
        windows = windows[np.unique(pairs)]
        years = available.years[:, None]
        needed = ((years >= windows[:, 0]) & (years <= windows[:, 1])).any(axis=1)
        return cls(available[needed], windows)

    def __len__(self) -> int:
        return len(self.timeline)

    @cached_property
    def month(self) -> Indices:
        """Each day's calendar month, from 0."""
        return (self.timeline.months % 12).astype(np.intp)

    @cached_property
    def follows(self) -> NDArray[np.bool_]:
        """Whether each day is the one after the day before it in the series."""
        return np.r_[False, np.diff(step_bounds(self.timeline)[:, 0]) < 1.5]

    @cached_property
    def stretches(self) -> dict[tuple[int, int], Indices]:
        """For each (window, month) that has days, their starts and ends (years, 2)."""
        months, starts = np.unique(self.timeline.months, return_index=True)
        edges = np.c_[starts, np.r_[starts[1:], len(self)]]
        found = {
            (k, month): edges[(months % 12 == month) & (months // 12 >= a) & (months // 12 <= b)]
            for k, (a, b) in enumerate(self.windows)
            for month in range(12)
        }
        return {node: edges for node, edges in found.items() if edges.size}

    @cached_property
    def blend(self) -> Blend:
        """The weights of the months and windows on each day."""
        months, index = np.unique(self.timeline.months, return_inverse=True)
        lengths = step_days(Timeline(months * MONTH, calendar=self.timeline.calendar))
        from_middle = (self.timeline.keys % MONTH // DAY + 0.5) / lengths[index] - 0.5
        halves, starts = np.unique(2 * months[index] + (from_middle > 0), return_index=True)
        pairs, later = _between_windows((halves + 0.5) / 24, self.windows)
        own = halves // 2 % 12
        other = (own + np.where(halves % 2, 1, -1)) % 12
        rows = np.c_[starts, np.r_[starts[1:], len(self)], pairs, own, other].astype(np.intp)
        return Blend(rows, later, np.abs(from_middle).astype(np.float32))

    def uniform(self, *stream: int | str) -> Values:
        """A random number in [0, 1) for each day, which depends only on its date and `stream`."""
        words = [zlib.crc32(word.encode()) if isinstance(word, str) else word for word in stream]
        years, index = np.unique(self.timeline.keys // YEAR, return_inverse=True)
        draws = [
            np.random.default_rng([*words, year]).random(YEAR // DAY, np.float32) for year in years
        ]
        return np.array(draws)[index, self.timeline.keys % YEAR // DAY]


def monthly_means(series: Values, days: Days) -> tuple[NDArray[np.int64], Values]:
    """The months (year * 12 + month), and the mean of each cell's days in them (cells, months)."""
    months, starts, counts = np.unique(days.timeline.months, return_index=True, return_counts=True)
    sums = np.add.reduceat(series, starts, axis=1)
    if not np.isnan(sums).any():
        return months, np.divide(sums, counts, dtype=np.float32)
    known = np.add.reduceat(~np.isnan(series), starts, axis=1, dtype=np.float32)
    sums = np.add.reduceat(np.nan_to_num(series), starts, axis=1)
    return months, np.divide(sums, np.where(known > 0, known, np.nan), dtype=np.float32)


def where_observed(series: Values, days: Days, observed: Values, training: Days) -> Values:
    """A run's series (cells, days), with NaN in the months of which a cell has no observed day."""
    if not np.isnan(observed.sum()):
        return series
    months, means = monthly_means(observed, training)
    is_absent = np.isnan(means)[:, np.searchsorted(months, days.timeline.months)]
    return np.where(is_absent, np.float32(np.nan), series)
