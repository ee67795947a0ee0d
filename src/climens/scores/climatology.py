"""The simplest rival: each step predicted by the observations of that time in all other years."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from numpy.typing import NDArray

from climens.cf.distributions import Values
from climens.cf.timeline import DAY, MONTH, YEAR, Timeline
from climens.fields.field import Field
from climens.fields.staging import BlockArray, MemoryArray, ScratchArray, blank_array, stage
from climens.runtime.errors import InputError
from climens.runtime.job import Job, spans

CLIMATOLOGY = "climatology"
_FEWEST_YEARS, _ENOUGH_YEARS = 3, 10
_WINDOW_DAYS = 15  # either side


def climatology_steps(observed: Timeline, scored: Timeline) -> Timeline:
    """The years that are scored and, if those are under ten, the nearest other observed years."""
    years, own = np.unique(observed.years), np.unique(scored.years)
    if len(years) < _FEWEST_YEARS:
        raise InputError(
            f"--skill-over {CLIMATOLOGY} needs {_FEWEST_YEARS} or more years of observations; "
            f"found {observed}. Give a longer record to --obs"
        )
    distances = np.abs(years[:, None] - own).min(axis=1)
    nearest = years[np.argsort(distances, kind="stable")[: max(len(own), _ENOUGH_YEARS)]]
    return observed[np.isin(observed.years, nearest)]


def from_other_years(
    values: Values, timeline: Timeline, wanted: NDArray[np.intp]
) -> tuple[Values, Values]:
    """The mean and sd (wanted steps, cells) of `values` (steps, cells) in the other years.

    Those are the same month or season or, for shorter steps, the same hour within 15 days.
    """
    year = np.unique(timeline.years, return_inverse=True)[1]
    day, hour, window = timeline.phases, np.zeros_like(year), np.eye(timeline.per_year)
    if timeline.step < MONTH:
        day, hour = timeline.keys % YEAR // DAY, timeline.keys % DAY // timeline.step
        apart = np.abs(np.arange(YEAR // DAY)[:, None] - np.arange(YEAR // DAY))
        window = 1.0 * (np.minimum(apart, YEAR // DAY - apart) <= _WINDOW_DAYS)
    is_valid, totals = np.isfinite(values), []
    for power in range(3):
        cube = np.zeros((len(window), year.max() + 1, hour.max() + 1, values.shape[1]))
        cube[day, year, hour] = np.where(is_valid, values.astype(float) ** power, 0)
        if timeline.step < MONTH:
            cube = np.tensordot(window, cube, 1)
        others = cube.sum(axis=1, keepdims=True) - cube
        totals.append(others[day[wanted], year[wanted], hour[wanted]])
    count = np.where(totals[0] > 1.5, totals[0], np.nan)
    mean = totals[1] / count
    variance = np.maximum(totals[2] - count * mean**2, 0) / (count - 1)
    return mean.astype(np.float32), np.sqrt(variance).astype(np.float32)


def _fill(
    record: BlockArray,
    timeline: Timeline,
    wanted: NDArray[np.intp],
    arrays: list[MemoryArray | ScratchArray],
    cells: slice,
) -> None:
    found = from_other_years(record.read(cells=cells), timeline, wanted)
    for array, values in zip(arrays, found, strict=True):
        array.write(slice(None), cells, values)


@contextmanager
def climatology(record: Field, scored: Timeline, job: Job) -> Iterator[list[BlockArray]]:
    """The mean and the sd for the `scored` steps, from a `record` of observations that has them."""
    line, shape = record.timeline, (len(scored), record.grid.size)
    slots = np.unique(line.years).size * max(1, YEAR // line.step)
    with blank_array(shape, job) as mean, blank_array(shape, job) as sd:
        with stage([record], job) as (staged,):
            wanted = np.searchsorted(line.keys, scored.keys)
            task = partial(_fill, staged, line, wanted, [mean, sd])
            bands = spans(shape[1], job.block_bytes // (80 * slots))
            list(job.map(task, bands, label="climatology"))
        yield [mean, sd]
