"""Means of fields over time and over an area, read in blocks within the memory budget."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import area_weights
from climens.cf.grids import Cells, Grid, by_label, match
from climens.fields.field import Field
from climens.fields.staging import tiles
from climens.regridding.nearest import nearest_cells, spacing
from climens.runtime.job import Job, spans

Floats = NDArray[np.float64]
Weights = NDArray[np.float32]

_LEAST_COVER = 0.9  # of the area that a field ever covers, for a step to have a mean
_SEARCHED_CELLS = 100_000
_BYTES_PER_VALUE = 14  # stored, inflated, unpacked, and the masks


class Means(NamedTuple):
    """NaN where nothing was valid."""

    series: Floats
    """(steps): over the area."""
    maps: Floats
    """(windows, cells): over the steps of each window."""


def mean_of(totals: NDArray[np.number], weights: NDArray[np.number]) -> Floats:
    """Their ratio; NaN where the weight is 0."""
    return np.asarray(totals / np.where(weights > 0, weights, np.nan))


def zero_missing(block: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Set missing values to zero, in place, and tell which are valid."""
    valid = np.isfinite(block)
    if not valid.all():
        np.putmask(block, ~valid, 0)
    return valid


def weights_over(field: Field, grid: Grid, areas: Floats) -> Weights | None:
    """Weights of a field's own cells that stand for the `areas` of the cells of another grid.

    None if the field lacks much of that area, so that its mean would not be comparable.
    """
    own, wanted = field.grid, np.flatnonzero(areas)
    if (same := match(own, grid)) is not None:
        cells = same[wanted]
    elif own.labels and grid.labels:
        cells = by_label(own, grid)[wanted]
    elif own.lat is None or grid.lat is None:
        cells = np.full(wanted.size, -1)
    else:
        cells = _nearest(own, grid, wanted)
    found = cells >= 0
    if areas[wanted][found].sum() < _LEAST_COVER * areas.sum():
        return None
    have_cells = same is None and own.has_cells and grid.has_cells
    if have_cells and spacing(own) < 0.75 * spacing(grid):  # the nearest would be a mere sample
        within = _nearest(grid, own, np.arange(own.size))
        return np.asarray(area_weights(own) * (within >= 0) * (areas[within] > 0), np.float32)
    return np.bincount(cells[found], areas[wanted][found], own.size).astype(np.float32)


def _nearest(source: Grid, grid: Grid, cells: Cells) -> Cells:
    """The source cell under some cells of a grid; in blocks, unless each would build a tree."""
    blocks = spans(cells.size, _SEARCHED_CELLS if source.is_separable else cells.size)
    return np.concatenate([nearest_cells(source, *grid.centres(cells[at])) for at in blocks])


def _sum_tile(
    pairs: Sequence[tuple[Field, Weights]], windows: Sequence[slice], task: tuple[int, slice, slice]
) -> tuple[NDArray[np.float32], list[tuple[int, NDArray[np.float32], NDArray[np.int32]]]]:
    (field, weights), steps, cells = pairs[task[0]], task[1], task[2]
    block, weights = field.read(steps, cells), weights[cells]
    over_area, valid = block @ weights, np.ones((1, len(weights)), bool)
    if not np.isfinite(over_area).all():
        valid = zero_missing(block)
        over_area = block @ weights
        if (valid == valid[0]).all():  # a fixed mask is counted once
            valid = valid[:1]
    cover, is_steady = np.broadcast_to(valid @ weights, len(block)), len(valid) == 1
    sums = []
    for k, window in enumerate(windows):
        rows = slice(max(0, window.start - steps.start), max(0, window.stop - steps.start))
        if count := len(block[rows]):
            counts = valid[0] * np.int32(count) if is_steady else valid[rows].sum(0, np.int32)
            sums.append((k, block[rows].sum(axis=0), counts))
    return np.stack([over_area, cover]), sums


def means(
    pairs: Sequence[tuple[Field, Weights]], job: Job, windows: Sequence[slice] = ()
) -> list[Means]:
    """Each field's weighted mean at each step, and its mean over each window of steps.

    Missing cells are left out of a mean, but a step that lacks much of the usual area has none.
    """
    tasks = []
    for k, (field, weights) in enumerate(pairs):
        used = np.flatnonzero(weights) if not windows else np.array([0, weights.size - 1])
        for steps, cells in tiles(field, job) if used.size else ():
            first, stop = max(cells.start, int(used[0])), min(cells.stop, int(used[-1]) + 1)
            if first < stop:
                tasks.append((k, steps, slice(first, stop)))
    size = max(
        (
            (_BYTES_PER_VALUE * (t.stop - t.start) + 8 * len(windows)) * (c.stop - c.start)
            for _, t, c in tasks
        ),
        default=0,
    )
    held = 24 * len(windows) * sum(weights.size for _, weights in pairs)
    with job.holding(held, "the maps"):
        series = [np.zeros((2, len(field.timeline))) for field, _ in pairs]
        totals = [np.zeros((len(windows), weights.size)) for _, weights in pairs]
        counts = [np.zeros(total.shape, np.int32) for total in totals]
        done = job.map(partial(_sum_tile, pairs, windows), tasks, label="reading", task_bytes=size)
        for (over_area, over_time), (k, steps, cells) in zip(done, tasks, strict=True):
            series[k][:, steps] += over_area
            for window, total, count in over_time:
                totals[k][window, cells] += total
                counts[k][window, cells] += count
        found = []
        for (sums, cover), in_time, steps_in in zip(series, totals, counts, strict=True):
            enough = cover * (cover >= _LEAST_COVER * cover.max())
            found.append(Means(mean_of(sums, enough), mean_of(in_time, steps_in)))
        return found
