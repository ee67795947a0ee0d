"""One streaming pass over a field, which keeps only its means over some domains."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.fields.field import Field
from climens.fields.staging import tiles
from climens.kernels.indices import valid_sums
from climens.regridding.sparse import Sparse, from_entries
from climens.runtime.job import Job

type Sums = tuple[NDArray[np.float32], NDArray[np.float32]]
"""The weighted sums of the valid cells, and the sums of their weights, each (steps, rows)."""


def sum_field(field: Field, matrices: Sequence[Sparse], job: Job, label: str) -> list[Sums]:
    """Apply each matrix to every step. Tiles follow the files' chunks, so each is inflated once."""
    width = field.grid.row
    first = min(int(matrix.indices.min()) for matrix in matrices) // width * width
    stop = (max(int(matrix.indices.max()) for matrix in matrices) // width + 1) * width
    blocks = [
        (steps, slice(max(cells.start, first), min(cells.stop, stop)))
        for steps, cells in tiles(field, job)
        if cells.start < stop and cells.stop > first
    ]
    rows = sum(matrix.size for matrix in matrices)
    chunk = max(int(np.prod(part.variable.storage.unit)) for part in field.parts)
    per_value = 12 if field.is_sampled else 40
    task_bytes = 2 * sum(matrix.nbytes for matrix in matrices) + 16 * chunk
    task_bytes += max(
        (steps.stop - steps.start) * (per_value * (cells.stop - cells.start) + 8 * rows)
        for steps, cells in blocks
    )
    results = job.map(
        partial(_sum_tile, field, matrices), blocks, label=label, task_bytes=task_bytes
    )
    shapes = [(len(field.timeline), matrix.size) for matrix in matrices]
    totals = [(np.zeros(shape, np.float32), np.zeros(shape, np.float32)) for shape in shapes]
    for (steps, _), pieces in zip(blocks, results, strict=True):
        for (values, cover), (touched, piece) in zip(totals, pieces, strict=True):
            values[steps, touched] += piece[0]
            cover[steps, touched] += piece[1]
    return totals


def _sum_tile(
    field: Field, matrices: Sequence[Sparse], tile: tuple[slice, slice]
) -> list[tuple[Cells | slice, NDArray[np.float32]]]:
    values = field.read(*tile)
    pieces = []
    for matrix in matrices:
        touched, part = _within(matrix, tile[1])
        sums = np.empty((2, len(values), part.size), np.float32)
        valid_sums(*part, values, sums)
        pieces.append((touched, sums))
    return pieces


def _within(matrix: Sparse, cells: slice) -> tuple[Cells | slice, Sparse]:
    """The rows that use these cells, and their entries on them, counted from the first."""
    columns = matrix.indices - np.int32(cells.start)
    kept = (columns >= 0) & (columns < cells.stop - cells.start)
    if kept.all():
        return slice(None), matrix._replace(indices=columns)
    touched, rows = np.unique(matrix.entry_rows()[kept], return_inverse=True)
    return touched, from_entries(rows, columns[kept], matrix.weights[kept], touched.size)
