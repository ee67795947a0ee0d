"""Which cells of a series can be trained on."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.training.cycle import Cycle
from climens.training.staged import StagedField, band_tasks, by_series


class GapCounts(NamedTuple):
    """`dropped` cells have values, but too few. `filled` counts the gaps of the `valid` cells."""

    valid: NDArray[np.bool_]
    dropped: int
    filled: int


def _count_block(series: Sequence[StagedField], cycle: Cycle, task: tuple[int, slice]) -> GapCounts:
    _, valid, gaps = cycle.clean(series[task[0]].read(cells=task[1]))
    if gaps is None:
        return GapCounts(valid, 0, 0)
    missing = gaps.sum(axis=0)
    return GapCounts(valid, int((missing[~valid] < len(gaps)).sum()), int(missing[valid].sum()))


def count_gaps(series: Sequence[StagedField], cycle: Cycle, job: Job) -> Iterator[GapCounts]:
    """Count the gaps of each series at the training steps. One with no valid cell is refused."""
    tasks = band_tasks(series, 12 * len(cycle.steps), job)
    results = job.map(partial(_count_block, series, cycle), tasks, label="checking values")
    for index, parts in by_series(results, tasks):
        valid, dropped, filled = zip(*parts, strict=True)
        if not any(part.any() for part in valid):
            raise InputError(
                f"no cell of {series[index].name} has values in 80% of the training steps "
                f"({cycle.steps}). Choose a period that is better covered with --train"
            )
        yield GapCounts(np.concatenate(valid), sum(dropped), sum(filled))


def valid_cells(
    series: Sequence[StagedField], cycle: Cycle, job: Job
) -> Iterator[NDArray[np.bool_]]:
    """The cells of each series that have enough values to be trained on."""
    return (found.valid for found in count_gaps(series, cycle, job))
