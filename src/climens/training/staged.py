"""The inputs of the methods: named (steps, cells) arrays that are read in blocks of cells."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Grid
from climens.cf.timeline import Timeline
from climens.fields.field import Field
from climens.fields.staging import BlockArray, stage
from climens.runtime.job import Job, spans

Values = NDArray[np.float32]


class _Missing(NamedTuple):
    shape: tuple[int, int]

    def read(self, steps: slice = slice(None), cells: slice = slice(None)) -> Values:
        return np.broadcast_to(np.float32(np.nan), self.shape)[steps, cells].copy()


@dataclass(frozen=True, eq=False)
class StagedField:
    """Step `t` is row `rows[t]` of `arrays[source[t]]`. Working units; NaN where missing."""

    name: str
    model: str
    grid: Grid
    timeline: Timeline
    arrays: tuple[BlockArray, ...]
    source: NDArray[np.intp]
    rows: NDArray[np.intp]

    @property
    def shape(self) -> tuple[int, int]:
        """Steps and cells."""
        return len(self.timeline), self.grid.size

    def during(self, steps: Timeline) -> Self:
        """Only the given steps, all of which the series must have."""
        at = np.searchsorted(self.timeline.keys, steps.keys)
        return replace(self, timeline=self.timeline[at], source=self.source[at], rows=self.rows[at])

    def padded(self, steps: Timeline) -> Self:
        """At the given steps, with NaN at those that the series lacks."""
        lacking = steps[~np.isin(steps.keys, self.timeline.keys)]
        if not (count := len(lacking)):
            return self.during(steps)
        blank = _Missing((count, self.grid.size))
        source, rows = np.zeros(count, np.intp), np.arange(count)
        rest = replace(self, timeline=lacking, arrays=(blank,), source=source, rows=rows)
        return self.extended(rest).during(steps)

    def extended(self, other: Self) -> Self:
        """This series, with those steps of `other` that it lacks."""
        keys, first = np.unique(np.r_[self.timeline.keys, other.timeline.keys], return_index=True)
        return replace(
            self,
            timeline=self.timeline.at(keys),
            arrays=self.arrays + other.arrays,
            source=np.r_[self.source, other.source + len(self.arrays)][first],
            rows=np.r_[self.rows, other.rows][first],
        )

    def read(self, steps: slice = slice(None), cells: slice = slice(None)) -> Values:
        """A new (steps, cells) array."""
        stretches = self._all_stretches if steps == slice(None) else self._stretches(steps)
        blocks = [self.arrays[array].read(rows, cells) for array, rows in stretches]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    @cached_property
    def _all_stretches(self) -> list[tuple[int, slice]]:
        return self._stretches(slice(None))

    def _stretches(self, steps: slice) -> list[tuple[int, slice]]:
        """The array and the rows of each unbroken stretch of the steps."""
        source, rows = self.source[steps], self.rows[steps]
        starts = np.r_[0, np.flatnonzero((np.diff(source) != 0) | (np.diff(rows) != 1)) + 1]
        return [
            (int(source[start]), slice(int(rows[start]), int(rows[stop - 1]) + 1))
            for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True)
        ]


class StagedMember(NamedTuple):
    """One member, as a projection sees it."""

    past: StagedField
    """At the training steps."""
    projected: StagedField
    """At the steps to project."""
    whole: StagedField
    """At every step that is known, if the method needs them all."""


def staged(fields: Sequence[Field], job: Job, reserve: int = 0) -> list[StagedField]:
    """Fields made ready for reading by cells, until the run's scope ends.

    Those that would take the `reserve` of memory that is needed later go to scratch files.
    """
    with job.holding(max(0, reserve - job.working_bytes), "the work ahead"):
        return _named(fields, job.keep(stage(fields, job)))


def staged_by_steps(fields: Sequence[Field], job: Job) -> list[StagedField]:
    """Fields made ready for reading a few whole steps at a time, until the scope ends."""
    return _named(fields, job.keep(stage(fields, job, whole_steps=True)))


def _named(fields: Sequence[Field], arrays: Sequence[BlockArray]) -> list[StagedField]:
    return [
        StagedField(
            f.name, f.model, f.grid, f.timeline, (array,), np.zeros(n, np.intp), np.arange(n)
        )
        for f, array in zip(fields, arrays, strict=True)
        for n in [len(f.timeline)]
    ]


def bands(cells: int, cell_bytes: int, job: Job) -> list[slice]:
    """Blocks of cells, of about equal size, for tasks that need `cell_bytes` for each."""
    count = -(-cells * cell_bytes // job.block_bytes)
    return spans(cells, -(-cells // count))


def band_tasks(series: Sequence[StagedField], cell_bytes: int, job: Job) -> list[tuple[int, slice]]:
    """The `bands` of several series, in order, each with the index of its series."""
    return [
        (k, band) for k, one in enumerate(series) for band in bands(one.shape[1], cell_bytes, job)
    ]


def by_series[Result](
    results: Iterable[Result], tasks: Sequence[tuple[int, slice]]
) -> Iterator[tuple[int, Iterator[Result]]]:
    """The results of `band_tasks` for each series in turn, with its index. Nothing is held."""
    for index, group in groupby(zip(results, tasks, strict=True), key=lambda pair: pair[1][0]):
        yield index, (result for result, _ in group)
