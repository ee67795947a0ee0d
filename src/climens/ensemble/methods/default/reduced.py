"""The members, reduced along time on their own grids and then brought to the observations'."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.ensemble.methods.default.blocks import FIRST_BLOCK, Blocks
from climens.fields.staging import BlockArray, MemoryArray, ScratchArray, blank_array
from climens.regridding.interpolator import Interpolator
from climens.runtime.errors import InputError
from climens.runtime.job import Job, spans
from climens.training.interpolation import source_cells
from climens.training.staged import StagedField, Values, band_tasks, by_series


class Reduced(NamedTuple):
    """One member's rows (rows x phases, its own cells), and the cells in which they are valid."""

    panel: BlockArray
    valid: NDArray[np.bool_]


def _reduce_block(
    series: Sequence[StagedField],
    panels: Sequence[MemoryArray | ScratchArray],
    blocks: Blocks,
    task: tuple[int, slice],
) -> NDArray[np.bool_]:
    index, cells = task
    rows = blocks.reduce(series[index].read(cells=cells))
    panels[index].write(slice(None), cells, rows.reshape(-1, rows.shape[-1]))
    return np.asarray(~np.isnan(rows[0, 0]))


def reduce_members(series: Sequence[StagedField], blocks: Blocks, job: Job) -> list[Reduced]:
    """Reduce each member. The rows are kept until the run ends."""
    series = [one.during(blocks.steps) for one in series]
    height = blocks.rows * blocks.cycle.size
    panels = [job.keep(blank_array((height, one.shape[1]), job)) for one in series]
    cell_bytes = 2 * (8 * len(blocks.steps) + 40 * height)
    tasks = band_tasks(series, cell_bytes, job)
    results = job.map(partial(_reduce_block, series, panels, blocks), tasks, label="smoothing")
    valid = [np.concatenate(list(parts)) for _, parts in by_series(results, tasks)]
    for one, usable in zip(series, valid, strict=True):
        if not usable.any():
            raise InputError(
                f"{one.name} has no cell with values in every decade of {blocks.steps}. Leave out "
                "its empty files, or the member"
            )
    return list(map(Reduced, panels, valid))


@dataclass(frozen=True, eq=False)
class ReducedEnsemble:
    """The rows of all cases on the observations' grid."""

    panels: Sequence[BlockArray]
    interpolators: Sequence[Interpolator]
    blocks: Blocks
    share: NDArray[np.float64]

    def parts(
        self, cells: Cells, observed: Values, most: int
    ) -> Iterator[tuple[slice, Values, NDArray[np.bool_]]]:
        """In parts of `most` cells: the rows (rows, cases, phases, cells), and where runs reach.

        `observed` are the observations' first rows. Where a run does not reach, it is given the
        mean of those that do.
        """
        sources = [
            source_cells(one, [panel], cells)
            for one, panel in zip(self.interpolators, self.panels, strict=True)
        ]
        shape = (self.blocks.rows, self.blocks.cycle.size, -1)
        for part in spans(cells.size, most):
            rows = np.empty(
                (shape[0], len(sources) + 1, shape[1], part.stop - part.start), np.float32
            )
            for run, one in enumerate(sources):
                rows[:, run] = one.interpolate(part).reshape(shape)
            rows[:FIRST_BLOCK, -1], rows[FIRST_BLOCK:, -1] = observed[:FIRST_BLOCK, :, part], 0
            runs = rows[:, :-1]
            covered = ~np.isnan(runs[0, :, 0])
            if not covered.all():
                weights = self.share[:, None] * covered
                weights = (weights / np.maximum(weights.sum(axis=0), 1e-30)).astype(np.float32)
                np.copyto(runs, 0, where=~covered[:, None])
                np.copyto(
                    runs, np.einsum("krpc,rc->kpc", runs, weights)[:, None], where=~covered[:, None]
                )
            yield part, rows, covered
