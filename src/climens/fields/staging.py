"""Reading fields in blocks of steps or of cells, with each stored byte inflated once.

Archives compress each step as one chunk, or a long series of steps for a few cells. Reading across
the chunks would inflate them again for every block, so such fields are first staged: copied, chunk
by chunk, to a plain array in memory or in a scratch file.
"""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from climens.cf.grids import Cells
from climens.fields.field import Field
from climens.runtime.job import Job, spans
from climens.runtime.workspace import require_space
from climens.storage.layout import plain_map, read_box

_TILE_BYTES = 16_000_000
_GATHER_VALUES = 2_000_000
_COPIES = 4  # of a tile, while it is read: compressed, inflated, unshuffled and unpacked


class BlockArray(Protocol):
    """A (steps, cells) array of floats that is read in blocks, from any thread or worker."""

    @property
    def shape(self) -> tuple[int, int]:
        """Steps and cells."""

    def read(self, steps: slice = ..., cells: slice = ...) -> NDArray[Any]:
        """A new contiguous array, which the caller may change."""


@dataclass(frozen=True, eq=False)
class MemoryArray:
    """An array in memory."""

    values: NDArray[Any]

    @property
    def shape(self) -> tuple[int, int]:
        """Steps and cells."""
        return self.values.shape[0], self.values.shape[1]

    def read(self, steps: slice = slice(None), cells: slice = slice(None)) -> NDArray[Any]:
        """A copy of a block."""
        return self.values[steps, cells].copy()

    def write(self, steps: slice, cells: slice, block: NDArray[np.floating]) -> None:
        """Set a block."""
        self.values[steps, cells] = block


@dataclass(frozen=True)
class ScratchArray:
    """An array in a scratch file, which the workers of a cluster can also reach."""

    path: Path
    shape: tuple[int, int]
    dtype: np.dtype[Any]

    def read(self, steps: slice = slice(None), cells: slice = slice(None)) -> NDArray[Any]:
        """Read a block."""
        box = tuple(
            slice(*s.indices(n)[:2]) for s, n in zip((steps, cells), self.shape, strict=True)
        )
        return read_box(self.path, plain_map(self.dtype, self.shape, 0), box)

    def write(self, steps: slice, cells: slice, block: NDArray[np.floating]) -> None:
        """Set a block."""
        first, left = steps.indices(self.shape[0])[0], cells.indices(self.shape[1])[0]
        block = np.ascontiguousarray(block, self.dtype)
        with open(self.path, "r+b") as file:
            for step, row in enumerate(
                [block] if block.shape[1] == self.shape[1] else block, first
            ):
                file.seek(block.itemsize * (step * self.shape[1] + left))
                file.write(row.data)


def gather(array: BlockArray, cells: Cells) -> NDArray[np.float32]:
    """All steps of any cells, without holding much more than the result."""
    cover = slice(int(cells.min()), int(cells.max()) + 1)
    width = cover.stop - cover.start
    if width == cells.size and (np.diff(cells) == 1).all():
        return array.read(slice(None), cover)
    if array.shape[0] * width <= _GATHER_VALUES:
        return array.read(slice(None), cover).take(cells - cover.start, axis=1)
    found = np.empty((array.shape[0], cells.size), np.float32)
    for steps in spans(len(found), _GATHER_VALUES // width):
        found[steps] = array.read(steps, cover).take(cells - cover.start, axis=1)
    return found


@contextmanager
def blank_array(
    shape: tuple[int, int], job: Job, task_bytes: int = 0, dtype: DTypeLike = np.float32
) -> Iterator[MemoryArray | ScratchArray]:
    """Room for an array that tasks fill: in memory if that leaves enough for the tasks."""
    size = np.dtype(dtype).itemsize * shape[0] * shape[1]
    if not job.is_distributed and size <= job.memory - max(job.working_bytes, task_bytes):
        with job.holding(size, "a staged field"):
            yield MemoryArray(np.empty(shape, dtype))
        return
    require_space(job.scratch, size, "Choose a larger disk with --tmpdir, or raise --memory")
    path = job.scratch / uuid.uuid4().hex
    path.touch()
    os.truncate(path, size)
    try:
        yield ScratchArray(path, shape, np.dtype(dtype))
    finally:
        path.unlink(missing_ok=True)


def _merged(labels: NDArray[np.integer], most: int, longest: int) -> list[slice]:
    """Slices of about `most` items that end where `labels` change, and never exceed `longest`."""
    edges = np.r_[np.flatnonzero(np.diff(labels)) + 1, len(labels)]
    pieces, start = [], 0
    while start < len(labels):
        within, beyond = np.searchsorted(edges, [start + most, start], side="right")
        stop = min(int(edges[max(within - 1, beyond)]), start + max(1, longest))
        pieces.append(slice(start, stop))
        start = stop
    return pieces


def _step_chunks(field: Field) -> NDArray[np.intp]:
    """A label for each step that is shared by the steps that are compressed together."""
    first = field.ranges[:, 0]
    part = field.stored.part[first]
    together = np.array([p.unit(p.time_dim) for p in field.parts])
    return field.stored.position[first] // together[part] * len(field.parts) + part


def tiles(field: Field, job: Job) -> list[tuple[slice, slice]]:
    """Blocks of (steps, cells) that cover a field and follow its chunks."""
    steps, cells = field.shape
    values = min(job.block_bytes, _TILE_BYTES) // (4 if field.is_sampled else 24)
    found = []
    for span in _merged(_step_chunks(field), max(1, values // cells), steps):
        part = field.parts[field.stored.part[field.ranges[span.start, 0]]]
        depth = max(span.stop - span.start, part.unit(part.time_dim))
        if depth * cells <= values:
            found.append((span, slice(0, cells)))
            continue
        native = np.arange(cells) if part.cells is None else part.cells
        rows = native // part.grid.row // part.unit(part.grid.dims[0])
        longest = job.memory // (4 * _COPIES * depth)
        found += [(span, band) for band in _merged(rows, max(1, values // depth), longest)]
    return found


def _tile_bytes(field: Field, tile: tuple[slice, slice]) -> int:
    chunk = max(
        np.prod(p.variable.storage.unit) * p.variable.storage.dtype.itemsize for p in field.parts
    )
    values = (tile[0].stop - tile[0].start) * (tile[1].stop - tile[1].start)
    return int(values * (8 if field.is_sampled else 24) + 3 * chunk)


def _copy_tile(
    pairs: dict[int, tuple[Field, MemoryArray | ScratchArray]],
    task: tuple[int, tuple[slice, slice]],
) -> None:
    field, array = pairs[task[0]]
    array.write(*task[1], field.read(*task[1]))


@contextmanager
def stage(
    fields: Sequence[Field], job: Job, *, whole_steps: bool = False
) -> Iterator[list[BlockArray]]:
    """The fields as arrays from which blocks of cells can be read over all steps, cheaply.

    With `whole_steps`, the caller will instead read all cells of a few steps at a time. Fields
    that can be read well as they are stored are passed through.
    """
    staged = [k for k, field in enumerate(fields) if not _is_direct(field, whole_steps)]
    tasks = [(k, tile) for k in staged for tile in tiles(fields[k], job)]
    largest = max((_tile_bytes(fields[k], tile) for k, tile in tasks), default=0)
    with ExitStack() as stack:
        blanks = {
            k: stack.enter_context(blank_array(fields[k].shape, job, largest)) for k in staged
        }
        copy = partial(_copy_tile, {k: (fields[k], blanks[k]) for k in staged})
        for _ in job.map(copy, tasks, label="reading", task_bytes=largest):
            pass
        yield [blanks.get(k, field) for k, field in enumerate(fields)]


def _is_direct(field: Field, whole_steps: bool) -> bool:
    if whole_steps:
        return all(part.unit(part.time_dim) == 1 for part in field.parts)
    # Plain storage can be read by cells where it lies. A small field is quicker read at one go.
    plain = all(np.prod(part.variable.storage.unit) == 1 for part in field.parts)
    return plain and field.is_sampled and 4 * field.shape[0] * field.shape[1] > _TILE_BYTES
