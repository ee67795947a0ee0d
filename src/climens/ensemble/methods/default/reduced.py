"""The members, reduced along time on their own grids and then brought to the observations'."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.cf.timeline import Timeline
from climens.fields.staging import BlockArray, MemoryArray, ScratchArray, blank_array
from climens.regridding.interpolator import Interpolator
from climens.runtime.errors import InputError
from climens.runtime.job import Job, spans
from climens.training.cycle import Cycle
from climens.training.interpolation import source_cells
from climens.training.staged import StagedField, Values, band_tasks, by_series

_PART_VALUES = 600_000  # of the rows of all runs, so that a part stays in cache


@dataclass(frozen=True, eq=False)
class Reduction(ABC):
    """How one run's `steps`, which include the training steps, are reduced to a few rows.

    The rows are its climatology (phases), its change from that at some times (times x phases), and
    any that the shared signals need.
    """

    cycle: Cycle
    steps: Timeline
    reaches: NDArray[np.bool_]
    """Of each time: whether the run lasts until then."""

    @property
    def height(self) -> int:
        """How many rows there are."""
        return (1 + self.reaches.size) * self.cycle.size

    @abstractmethod
    def changes(self, values: Values, climatology: Values) -> Values:
        """The rows after the climatology, from values (steps, cells)."""

    @property
    def independence(self) -> Values:
        """(times, phases): the share of each change that does not rest on the training steps."""
        is_trained = np.isin(self.steps.keys, self.cycle.steps.keys).astype(np.float32)[:, None]
        changes = self.changes(is_trained, np.ones((self.cycle.size, 1), np.float32))
        return -changes[: self.reaches.size * self.cycle.size].reshape(self.reaches.size, -1)

    def rows(self, values: Values) -> Values:
        """From (steps, cells) to (rows, cells). A cell that lacks one row lacks them all.

        After the `height` rows come those of the climatology's chance error (phases).
        """
        first = int(np.searchsorted(self.steps.keys, self.cycle.steps.keys[0]))
        trained = self.cycle.clean(values[first : first + len(self.cycle.steps)])
        climatology = self.cycle.climatology(trained.values)
        changes, error = self.changes(values, climatology), self.cycle.contrast @ trained.values
        rows = np.concatenate([climatology, changes, error], dtype=np.float32)
        rows[:, ~trained.valid | np.isnan(rows).any(axis=0)] = np.nan
        return rows


class Reduced(NamedTuple):
    """One run's rows on its own grid, and the cells in which they are valid."""

    rows: BlockArray
    valid: NDArray[np.bool_]
    reaches: NDArray[np.bool_]
    climatology_error: BlockArray
    """(phases, cells): a draw of the error that the weather gives the run's climatology."""
    independence: Values


def _reduce_block(
    series: Sequence[StagedField],
    reductions: Sequence[Reduction],
    arrays: Sequence[Sequence[MemoryArray | ScratchArray]],
    task: tuple[int, slice],
) -> NDArray[np.bool_]:
    index, cells = task
    rows = reductions[index].rows(series[index].read(cells=cells))
    for array, own in zip(arrays[index], np.split(rows, [reductions[index].height]), strict=True):
        array.write(slice(None), cells, own)
    return np.asarray(~np.isnan(rows[0]))


def reduce_members(
    series: Sequence[StagedField], reductions: Sequence[Reduction], job: Job
) -> list[Reduced]:
    """Reduce each member. The rows are kept until the job's scope ends."""
    series = [one.during(how.steps) for one, how in zip(series, reductions, strict=True)]
    height, steps = reductions[0].height, max(one.shape[0] for one in series)
    heights = height, reductions[0].cycle.size
    arrays = [[job.keep(blank_array((h, one.shape[1]), job)) for h in heights] for one in series]
    tasks = band_tasks(series, 28 * steps + 16 * height, job)
    results = job.map(partial(_reduce_block, series, reductions, arrays), tasks, label="smoothing")
    valid = [np.concatenate(list(parts)) for _, parts in by_series(results, tasks)]
    for one, usable in zip(series, valid, strict=True):
        if not usable.any():
            raise InputError(
                f"{one.name} has no cell with values in every decade of {one.timeline}. Leave out "
                "its empty files, or the member"
            )
    return [
        Reduced(rows, usable, how.reaches, error, how.independence)
        for (rows, error), usable, how in zip(arrays, valid, reductions, strict=True)
    ]


def interpolated_rows(
    reduced: Sequence[Reduced],
    interpolators: Sequence[Interpolator],
    share: NDArray[np.float64],
    cells: Cells,
    with_error: bool = False,
) -> Iterator[tuple[slice, Values, NDArray[np.bool_]]]:
    """In parts of the observed `cells`: the rows (runs, rows, cells), and where each run has them.

    Elsewhere a run is given the mean of the others, weighted by their `share`. `with_error` adds
    the rows of `Reduced.climatology_error`.
    """
    sources = [
        source_cells(interpolator, [run.rows, *[run.climatology_error] * with_error], cells)
        for interpolator, run in zip(interpolators, reduced, strict=True)
    ]
    most = max(32, _PART_VALUES // (reduced[0].rows.shape[0] * len(reduced)))
    for part in spans(cells.size, most):
        rows = np.stack([source.interpolate(part) for source in sources])
        covered = ~np.isnan(rows[:, 0])
        if not covered.all():
            weights = share[:, None] * covered
            weights = (weights / np.maximum(weights.sum(axis=0), 1e-30)).astype(np.float32)
            np.copyto(rows, 0, where=~covered[:, None])
            np.copyto(rows, np.einsum("rkc,rc->kc", rows, weights), where=~covered[:, None])
        yield part, rows, covered
