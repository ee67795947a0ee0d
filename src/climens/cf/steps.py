"""Which step each time stamp stands for, and which steps a command can use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from climens.cf.calendars import Stamps, midpoints
from climens.cf.timeline import DAY, MONTH, YEAR, Keys, Period, Timeline, shared_keys
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice

_NOMINAL_STEPS = (DAY, MONTH, 3 * MONTH, 6 * MONTH, YEAR)
_EARLY = 2 * 3600  # a model may start its first mean one time step before the month does


def _nominal(length: float) -> int:
    """A distance between keys, rounded to the step that it stands for."""
    for step in _NOMINAL_STEPS:
        if 0.85 * step <= length <= 1.15 * step:
            return step
    return round(length / MONTH) * MONTH if length > MONTH else max(60, round(length / 60) * 60)


def _commonest(values: Keys) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def own_step(stamps: Stamps) -> int | None:
    """The distance between the steps of one file, if it has more than one."""
    gaps = np.diff(np.sort(stamps.instants))
    gaps = np.sort(gaps[gaps > 0])
    return _nominal(int(gaps[(gaps.size - 1) // 2])) if gaps.size else None


def step_length(files: Sequence[Stamps]) -> int:
    """The distance between the steps of one series. A lone stamp is taken for a month."""
    widths = [np.diff(file.bounds)[:, 0] for file in files if file.bounds is not None]
    width = _nominal(float(np.median(np.concatenate(widths)))) if widths else 0
    within = min((step for step in map(own_step, files) if step), default=0)
    across = own_step(Stamps(np.concatenate([file.instants for file in files]), None, ""))
    step = within or (DAY if width == DAY else across or width or MONTH)
    if width == MONTH or (not widths and MONTH < step < YEAR and step not in _NOMINAL_STEPS):
        return YEAR if step == YEAR else MONTH  # months picked from a monthly series
    return width if DAY < width < step < 1.1 * width < MONTH else step  # thirds of months


def step_keys(files: Sequence[Stamps]) -> list[Timeline]:
    """For each file of one series, the step of each of its stamps: unsorted, with any repeats.

    Bounds decide where there are any. A step that they show to be partial gets key -1.
    """
    step = step_length(files)
    return [replace(_file_keys(file, step), climatology=file.climatology) for file in files]


def _file_keys(file: Stamps, step: int) -> Timeline:
    if step < MONTH:
        if file.bounds is None:
            keys = file.instants // DAY * DAY if step == DAY else file.instants
        else:
            days = midpoints(file.bounds, file.calendar) // DAY * DAY
            # CESM starts a file of means with the initial state, whose bounds are one instant.
            is_mean = file.bounds[:, 0] < file.bounds[:, 1]
            keys = np.where(is_mean, days if step == DAY else file.bounds[:, 0], -1)
        return Timeline(keys, step, step, file.calendar)
    if step == MONTH:
        middle = file.instants if file.bounds is None else file.bounds.sum(axis=1) // 2
        return Timeline(middle // MONTH * MONTH, step, step, file.calendar)
    cadence = span = step // MONTH
    if file.bounds is not None:
        first = (file.bounds[:, 0] + _EARLY) // MONTH
        spans = (file.bounds[:, 1] - DAY) // MONTH - first + 1
        usual = int(np.clip(np.quantile(spans, 0.5, method="higher"), 1, cadence))
        # CDO gives a mean the first and last stamps as bounds, which can leave out a month.
        span = cadence if usual == cadence - 1 else usual
        phase = _commonest(first[spans >= min(usual, spans.max())] % cadence)
        first = np.where((spans >= usual) & (first % cadence == phase), first, -1)
    elif step >= YEAR:
        first = file.instants // YEAR * 12
    else:
        day = np.median(file.instants % MONTH) / DAY
        first = file.instants // MONTH - (
            0 if day < 2 else cadence - 1 if day >= 27 else cadence // 2
        )
    return Timeline(np.where(first < 0, -1, first * MONTH), step, span * MONTH, file.calendar)


def shared_steps(timelines: Mapping[str, Timeline], period: Period, option: str) -> Timeline:
    """The steps to work on, of named series that have one step length.

    Every series must have every step of a period that is asked for; an open end goes as far as
    all of them do. With no period, these are the steps that all have.
    """
    first = next(iter(timelines.values()))
    common = first.at(shared_keys(timelines.values()))
    if not len(common):
        spans = listing(f"{name} has {line}" for name, line in timelines.items())
        raise InputError(f"the inputs have no time step in common: {spans}")
    chosen = common[period.holds(common)]
    if period == Period():
        if any(len(line) > len(common) for line in timelines.values()):
            notice(f"using the steps that all inputs have: {common} (see {option})")
        return common
    wanted = _whole_period(common, period)
    months = np.unique(common.months % 12)
    is_seasonal = common.step <= MONTH and months.size < 12 and np.ptp(common.years) >= 2
    if is_seasonal:
        # Inputs that hold only the summers, say, have no gaps.
        notice(f"using the months that all inputs have: {listing(months + 1, 12)}")
        wanted = wanted[np.isin(wanted.months % 12, months)]
    lacking = {
        name: wanted[absent]
        for name, line in timelines.items()
        if (absent := ~np.isin(wanted.keys, line.keys, assume_unique=True)).any()
    }
    if lacking or not len(chosen):
        usable = chosen if len(chosen) else common
        longest = _longest_stretch(usable, months if is_seasonal else np.arange(12))
        gaps = "; ".join(f"{name} lacks {steps}" for name, steps in list(lacking.items())[:6])
        raise InputError(
            f"{option} {period} is not covered: {gaps or f'the inputs share only {common}'}. "
            f"This would work: {option} {longest.label(0)[:7]}:{longest.label(-1)[:7]}"
        )
    return chosen


def _longest_stretch(steps: Timeline, months: NDArray[np.integer]) -> Timeline:
    """Without a gap in any of the calendar `months`, which are all that the inputs hold."""
    stretches = steps.runs()
    joined = stretches[:1]
    for run in stretches[1:]:
        skipped = np.arange(steps.months[run.start - 1] + 1, steps.months[run.start])
        if skipped.size and not np.isin(skipped % 12, months).any():
            run = slice(joined.pop().start, run.stop)
        joined.append(run)
    return steps[max(joined, key=lambda run: run.stop - run.start)]


def _whole_period(common: Timeline, period: Period) -> Timeline:
    """The steps that a complete series would have in the period."""
    start = common.keys[0] if period.first is None else period.first * MONTH
    stop = common.keys[-1] + 1 if period.last is None else (period.last + 1) * MONTH
    step = common.step
    if step < MONTH:  # calendars differ in their last days, so ask only for those that all have
        days = np.arange(start, stop, DAY) + common.keys[0] % DAY
        return common.at(days[days % MONTH < 28 * DAY] if step <= DAY else common.keys[:0])
    # Only steps that lie wholly inside: 1979:2020 does not demand the December of 1978.
    if period.last is not None:
        stop -= common.span - 1
    return common.at(np.arange(start + (common.keys[0] - start) % step, stop, step))
