"""Joining index series on time: one step length, one period, and no series that is too gappy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from climens.cf.calendars import day_numbers
from climens.cf.timeline import DAY, MONTH, Period, Timeline
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice
from climens.tables.series import MOST_ROWS, IndexSeries

STEPS = {"day": DAY, "month": MONTH}
MOST_MISSING = 0.2


@dataclass(frozen=True)
class IndexTable:
    """`values` (step, index), NaN where missing. Steps with no value at all are absent.

    `positions` (step,) counts steps of time, absent ones included, so lags never cross a gap.
    """

    series: tuple[IndexSeries, ...]
    timeline: Timeline
    positions: NDArray[np.int64]
    values: NDArray[np.float64]

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each column."""
        return tuple(series.name for series in self.series)


def join(
    series: Sequence[IndexSeries], period: Period, step: int | None, by_name: bool
) -> IndexTable:
    """Average the series to `step` (None: the longest of their own) and put them side by side.

    Series that were asked for `by_name` are kept whatever they lack.
    """
    step = _common_step(series, step)
    series = [_averaged(one, step) for one in series]
    first, last = _span(series, period)
    keys = np.unique(np.concatenate([one.timeline.keys for one in series]))
    timeline = series[0].timeline.at(keys)
    timeline = timeline[period.holds(timeline) & (keys >= first) & (keys <= last)]
    values = np.full((len(timeline), len(series)), np.nan)
    for column, one in enumerate(series):
        _, here, there = np.intersect1d(timeline.keys, one.timeline.keys, True, True)
        values[here, column] = one.values[there]
    if not len(timeline):
        spans = listing(f"{one.name} has {_extent(one)}" for one in series)
        asked = "" if period == Period() else f" in --period {period}"
        raise InputError(f"the series have no step in common{asked}: {spans}")
    kept = _usable(series, timeline, values, by_name)
    series, values = [series[column] for column in kept], values[:, kept]
    complete = np.flatnonzero(np.isfinite(values).all(axis=1))
    if not len(complete):
        raise InputError(
            f"no step has a value of every one of {listing(one.name for one in series)}. "
            "Leave out the series with the most gaps with --index"
        )
    rows = slice(complete[0], complete[-1] + 1)
    timeline, values = timeline[rows], values[rows]
    if any(period.holds(one.timeline).sum() > len(timeline) for one in series):
        notice(f"using {timeline.label(0)}:{timeline.label(-1)}, which all the series cover")
    elif period.first is not None and timeline.months[0] >= period.first + max(1, step // MONTH):
        notice(f"--period is {period}, but the series start only in {timeline.label(0)}")
    elif period.last is not None and timeline.months[-1] <= period.last - max(1, step // MONTH):
        notice(f"--period is {period}, but the series end in {timeline.label(-1)}")
    return IndexTable(tuple(series), timeline, _positions(series, timeline), values)


def _extent(series: IndexSeries) -> str:
    line = series.timeline
    return f"{line.label(0)}:{line.label(-1)}" if len(line) else "no value"


def _common_step(series: Sequence[IndexSeries], asked: int | None) -> int:
    steps = {one.timeline.step for one in series}
    longest = max(series, key=lambda one: one.timeline.step)
    most = longest.timeline.step
    if (most > MONTH and len(steps) > 1) or (asked == DAY and most > DAY):
        raise InputError(
            f"{longest.source}: {longest.name} is {longest.timeline.frequency}, and cannot be "
            "joined with shorter steps. Leave it out with --index, or average the others to it"
        )
    if asked is not None or len(steps) == 1:
        return max(most, asked or 0)
    step = DAY if most <= DAY else MONTH
    notice(f"the series' steps differ; all are averaged to {'days' if step == DAY else 'months'}")
    return step


def _averaged(series: IndexSeries, step: int) -> IndexSeries:
    """The valid values, at `step`. A mean needs half of the values that a full step has."""
    is_valid = np.isfinite(series.values)
    timeline, values = series.timeline[is_valid], series.values[is_valid]
    if timeline.step < step and len(values):
        keys, group, counts = np.unique(
            timeline.keys // step * step, return_inverse=True, return_counts=True
        )
        is_full = 2 * counts >= min(step, 30 * DAY) // timeline.step
        values = (np.bincount(group, values) / counts)[is_full]
        timeline = Timeline(keys[is_full], step, step, timeline.calendar)
    elif timeline.step < step:
        timeline = Timeline(timeline.keys, step, step, timeline.calendar)
    return replace(series, timeline=timeline, values=values)


def _span(series: Sequence[IndexSeries], period: Period) -> tuple[float, float]:
    """First and last key. An end that `period` leaves open goes as far as every file does."""
    ends: dict[str, list[int]] = {}
    for one in series:
        if len(one.timeline):
            ends.setdefault(one.source, []).extend(one.timeline.keys[[0, -1]])
    first = max(map(min, ends.values()), default=0) if period.first is None else -np.inf
    last = min(map(max, ends.values()), default=0) if period.last is None else np.inf
    return first, last


def _usable(
    series: Sequence[IndexSeries], timeline: Timeline, values: NDArray[np.float64], by_name: bool
) -> list[int]:
    """The columns to keep."""
    is_valid, months = np.isfinite(values), timeline.months % 12
    kept, faults = [], []
    for column, one in enumerate(series):
        share = 1 - is_valid[:, column].mean()
        # One month missing every year would remove from the rows every month that has it as a lag.
        absent = np.setdiff1d(months, months[is_valid[:, column]])
        if share == 1 and by_name:
            raise InputError(
                f"{one.source}: {one.name} has no value in {timeline.label(0)}:"
                f"{timeline.label(-1)}; it has {_extent(one)}. Change --period or --index"
            )
        if by_name or (
            share <= MOST_MISSING
            and not (len(absent) and timeline.years[-1] > timeline.years[0] + 2)
        ):
            kept.append(column)
        elif share > MOST_MISSING:
            faults.append(f"{one.name} (missing in {share:.0%} of the period)")
        else:
            faults.append(f"{one.name} (missing every year in month {listing(absent + 1)})")
    if not kept:
        raise InputError(
            f"no series is complete enough: {listing(faults)}. Change --period, or name the "
            "series to use with --index"
        )
    if faults:
        notice(f"left out {listing(faults, 20)}; name a series with --index to keep it")
    return kept


def _positions(series: Sequence[IndexSeries], timeline: Timeline) -> NDArray[np.int64]:
    if len(timeline) > MOST_ROWS:
        raise InputError(
            f"there are {len(timeline):,} steps; the limit is {MOST_ROWS:,}. Use --period"
        )
    if timeline.step >= MONTH:
        elapsed = (timeline.keys - timeline.keys[0]) / timeline.step
    else:
        calendars = {
            one.timeline.calendar.replace("proleptic_gregorian", "standard"): one for one in series
        }
        if len(calendars) > 1:
            found = listing(f"{one.name} has {name}" for name, one in calendars.items())
            raise InputError(
                f"days of different calendars cannot be joined ({found}); use --step month"
            )
        days = day_numbers(timeline.keys, timeline.calendar)
        elapsed = (days - days[0]) * DAY / timeline.step
    positions = np.rint(elapsed).astype(np.int64)
    if (is_repeat := np.diff(positions) == 0).any():
        raise InputError(
            f"{series[0].source}: the steps near {timeline.label(int(is_repeat.argmax()))} are not "
            f"evenly spaced, or not dates of the {timeline.calendar} calendar; use --step month"
        )
    return positions
