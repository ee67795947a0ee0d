"""Inner products between steps: all that a Gaussian process needs to know of whole fields."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import Timeline
from climens.runtime.errors import InputError
from climens.runtime.job import Job, spans
from climens.training.staged import StagedField, Values, band_tasks, by_series

_PIECE = 2048  # cells converted to float64 at a time, to stay in cache


class StepPairs(NamedTuple):
    """A block of two sets of steps, (steps, cells), with 0 in all but `valid` of the cells."""

    left: Values
    right: Values
    valid: int
    missing: NDArray[np.intp] | int = 0
    """For each step on the left, how many of those cells had to be filled."""


@dataclass(frozen=True, eq=False)
class Products:
    """Sums over `count` cells of x x', x^2 and x', for x on the left and x' on the right."""

    inner: NDArray[np.float64]
    left_squares: NDArray[np.float64]
    right_squares: NDArray[np.float64]
    left_sums: NDArray[np.float64]
    count: int
    missing: NDArray[np.intp] | int

    def __add__(self, other: Products) -> Products:
        return Products(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def _multiply(prepare: Callable[[int, slice], StepPairs], task: tuple[int, slice]) -> Products:
    left, right, count, missing = prepare(*task)
    inner = np.zeros((len(left), len(right)))
    left_squares, sums = np.zeros((2, len(left)))
    right_squares = np.zeros(len(right))
    for piece in spans(left.shape[1], _PIECE):
        x = left[:, piece].astype(np.float64)
        y = x if right is left else right[:, piece].astype(np.float64)
        inner += x @ y.T  # numpy calls syrk when both are the same array
        sums += x @ np.ones(x.shape[1])
        if y is not x:
            left_squares += np.vecdot(x, x)
            right_squares += np.vecdot(y, y)
    if right is left:
        left_squares = right_squares = inner.diagonal().copy()
    return Products(inner, left_squares, right_squares, sums, count, missing)


def products(
    series: Sequence[StagedField],
    prepare: Callable[[int, slice], StepPairs],
    other_steps: int,
    job: Job,
) -> Iterator[Products]:
    """The products of each series. `prepare(index, cells)` reads a block of the series `index`.

    `series` have the steps on the left, and `other_steps` more are read beside them.
    """
    steps = series[0].shape[0]
    cell_bytes = 8 * (steps + other_steps)
    tasks = band_tasks(series, cell_bytes, job)
    widest = max(band.stop - band.start for _, band in tasks)
    needed = cell_bytes * (widest + min(widest, _PIECE)) + 16 * steps * (other_steps or steps)
    results = job.map(partial(_multiply, prepare), tasks, label="inner products", task_bytes=needed)
    for index, parts in by_series(results, tasks):
        found = total(parts)
        _check(found, series[index].name, series[index].timeline)
        yield found


def total(parts: Iterable[Products]) -> Products:
    """The products over all the cells of several members."""
    return reduce(Products.__add__, parts)


def _check(found: Products, name: str, steps: Timeline) -> None:
    if not found.count:
        raise InputError(
            f"{name} has no cell with values in 80% of the training steps. Leave it out"
        )
    empty = np.broadcast_to(found.missing, len(steps)) > found.count / 2
    if empty.any():
        raise InputError(
            f"{name} is missing in most of its cells in {steps[empty]}. Choose a period without "
            "those steps, or leave the member out"
        )
