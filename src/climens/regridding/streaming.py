"""Passing fields through their weights, a few slices at a time."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from climens.fields.parts import Part
from climens.regridding.sparse import Sparse
from climens.regridding.weights import Weights, remap
from climens.runtime.job import Job, spans
from climens.storage.chunks import Encoded, Encoder
from climens.storage.dataset import Box

if TYPE_CHECKING:
    from climens.fields.staging import MemoryArray, ScratchArray

_BLOCK_BYTES = 12_000_000  # stays in cache, and is reused by the allocator
_CHUNK_BYTES = 250_000


@dataclass(frozen=True, eq=False)
class Transfer:
    """A piece of a field on its way to the output. Only `rows` of its grid are read."""

    field: Part
    weights: Weights
    rows: slice
    min_coverage: float
    origin: tuple[int, ...]
    """Where the piece starts in the output."""
    block: tuple[int, ...]
    """The extent of a task along each of the field's `dims`."""
    combine: Callable[[Weights, NDArray[Any], float], NDArray[Any]] = remap
    """How a target cell's value follows from those of the source cells, as in `remap`."""
    derive: Callable[[Box], NDArray[Any]] | None = None
    """Gives the slices of a field that follows from others, whose own values are not read."""
    encoder: Encoder | None = None
    array: MemoryArray | ScratchArray | None = None

    @property
    def cells(self) -> int:
        """The number of source cells that are read."""
        return (self.rows.stop - self.rows.start) * self.field.grid.row

    @property
    def unit(self) -> tuple[int, ...]:
        """The extent of the slices that are stored together."""
        field = self.field
        return tuple(
            map(min, map(field.together.__getitem__, field.dims), field.shape, strict=True)
        )

    def bytes_for(self, extent: Sequence[int]) -> int:
        """The size of so many slices, before and after."""
        return math.prod(extent) * (self.cells + self.weights.size) * self.field.dtype.itemsize

    @property
    def needs_staging(self) -> bool:
        """Whether a task would inflate far more slices than it uses."""
        used = math.prod(map(min, self.unit, self.block, strict=True))
        return self.derive is None and math.prod(self.unit) > 4 * used

    def read(self, box: Box) -> NDArray[Any]:
        """The source's values in a box over the field's `dims`, (slices, cells)."""
        if self.array is None:
            return self.field.read_slices(box, self.rows)
        numbers = _flat(box, self.field.shape)
        return self.array.read(slice(int(numbers[0]), int(numbers[-1]) + 1))

    def apply(self, values: NDArray[Any]) -> NDArray[Any]:
        """From (slices, source cells) to (slices, target cells)."""
        return self.combine(self.weights, values, self.min_coverage)


def _extent(shape: Sequence[int], unit: Sequence[int], count: int) -> tuple[int, ...]:
    """The largest box of whole units with about `count` entries, filled from the last axis."""
    extent = list(unit)
    for axis in reversed(range(len(shape))):
        extent[axis] = min(shape[axis], unit[axis] * max(1, count // math.prod(extent)))
    return tuple(extent)


def _boxes(shape: Sequence[int], extent: Sequence[int]) -> Iterator[Box]:
    return itertools.product(*map(spans, shape, extent, strict=True))


def with_block_size(transfer: Transfer, job: Job) -> Transfer:
    """With a block size that follows the input's chunks if memory allows."""
    single = (1,) * len(transfer.unit)
    unit = transfer.unit if transfer.bytes_for(transfer.unit) <= job.block_bytes else single
    count = min(job.block_bytes, _BLOCK_BYTES) // transfer.bytes_for(single)
    if isinstance(transfer.weights, Sparse) and count == 1:  # its kernel takes slices in pairs
        count = min(2, job.block_bytes // transfer.bytes_for(single))
    return replace(transfer, block=_extent(transfer.field.shape, unit, count))


def output_chunk(transfers: Sequence[Transfer]) -> tuple[int, ...]:
    """A chunk of whole slices that no block cuts. Slices of a small grid share one."""
    first = transfers[0]
    single = (1,) * len(first.block)
    if len(transfers) > 1:
        return single
    wanted = _extent(first.block, single, _CHUNK_BYTES // (4 * first.weights.size))
    return tuple(
        next(n for n in range(most, 0, -1) if block == size or block % n == 0)
        for most, block, size in zip(wanted, first.block, first.field.shape, strict=True)
    )


def _flat(box: Box, shape: Sequence[int]) -> NDArray[np.intp]:
    """The numbers of the slices in a box."""
    return np.ravel_multi_index(np.ix_(*(np.r_[part] for part in box)), shape).ravel()


def _decoding_bytes(field: Part) -> int:
    return 3 * math.prod(field.together.values()) * field.variable.storage.dtype.itemsize


def _stage_tile(transfer: Transfer, tile: tuple[Box, slice]) -> None:
    assert transfer.array is not None
    box, rows = tile
    values = transfer.field.read_slices(box, rows)
    start = (rows.start - transfer.rows.start) * values.shape[1] // (rows.stop - rows.start)
    numbers = _flat(box, transfer.field.shape)
    for run in np.split(np.arange(numbers.size), np.flatnonzero(np.diff(numbers) != 1) + 1):
        slices = slice(int(numbers[run[0]]), int(numbers[run[-1]]) + 1)
        transfer.array.write(
            slices, slice(start, start + values.shape[1]), values[run[0] : run[-1] + 1]
        )


@contextmanager
def _staged(transfer: Transfer, job: Job) -> Iterator[Transfer]:
    """With the field copied chunk by chunk to a plain array, so that each is inflated once."""
    from climens.fields.staging import blank_array

    field, shape = transfer.field, transfer.field.shape
    row_bytes = field.grid.row * field.dtype.itemsize
    height, most = field.together[field.grid.dims[0]], max(1, job.memory // 6 // row_bytes)
    extent = _extent(
        transfer.unit, (1,) * len(shape), max(1, most // min(height, field.grid.shape[0]))
    )
    height *= max(1, min(job.block_bytes, _BLOCK_BYTES) // (math.prod(extent) * height * row_bytes))
    bands = [
        slice(max(band.start, transfer.rows.start), band.stop)
        for band in spans(transfer.rows.stop, height)
        if band.stop > transfer.rows.start
    ]
    tiles = list(itertools.product(_boxes(shape, extent), bands))
    tile_bytes = math.prod(extent) * min(height, transfer.rows.stop) * row_bytes
    size = 2 * tile_bytes + _decoding_bytes(field)
    with blank_array((math.prod(shape), transfer.cells), job, size, field.dtype) as array:
        transfer = replace(transfer, array=array)
        for _ in job.map(partial(_stage_tile, transfer), tiles, label="reading", task_bytes=size):
            pass
        yield transfer


def _regrid_block(transfers: Sequence[Transfer], task: tuple[int, Box]) -> Encoded:
    transfer, box = transfers[task[0]], task[1]
    assert transfer.encoder is not None
    result = transfer.derive(box) if transfer.derive else transfer.apply(transfer.read(box))
    space = transfer.encoder.shape[len(box) :]
    origin = tuple(at + part.start for at, part in zip(transfer.origin, box, strict=True))
    extent = tuple(part.stop - part.start for part in box)
    return transfer.encoder.encode(origin + (0,) * len(space), result.reshape(extent + space))


def task_bytes(transfer: Transfer) -> int:
    """The most that one task holds: its slices, their copies, and a chunk being inflated."""
    compressed = math.prod(transfer.block) * transfer.weights.size * transfer.field.dtype.itemsize
    copies = 2 if transfer.combine is remap and not transfer.derive else 5
    return (
        copies * transfer.bytes_for(transfer.block) + compressed + _decoding_bytes(transfer.field)
    )


def _blocks(transfers: Sequence[Transfer], job: Job, label: str) -> Iterator[Encoded]:
    tasks = [(k, box) for k, s in enumerate(transfers) for box in _boxes(s.field.shape, s.block)]
    size = max(map(task_bytes, transfers), default=0)
    # Threads would cost a small file more than it takes.
    if len(tasks) == 1 and not job.is_distributed:
        yield _regrid_block(transfers, tasks[0])
    elif tasks:
        yield from job.map(partial(_regrid_block, transfers), tasks, label=label, task_bytes=size)


def regridded(transfers: Sequence[Transfer], job: Job, label: str) -> Iterator[Encoded]:
    """The encoded blocks of all transfers."""
    yield from _blocks(
        [transfer for transfer in transfers if not transfer.needs_staging], job, label
    )
    for transfer in transfers:
        if transfer.needs_staging:
            with _staged(transfer, job) as staged:
                yield from _blocks([staged], job, label)
