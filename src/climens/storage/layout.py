"""Where a variable's chunks lie in a file, and reading them outside HDF5.

HDF5 inflates on one thread, under a global lock. Here it is asked only where the chunks lie; they
are read with `pread` and inflated with libdeflate, neither of which holds a lock.
"""

import itertools
import math
import operator
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import deflate
import h5py
import numpy as np
from numpy.typing import NDArray

from climens.storage.dataset import Box

_SHUFFLE, _DEFLATE = h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE
_KNOWN_FILTERS = ((), (_SHUFFLE,), (_DEFLATE,), (_SHUFFLE, _DEFLATE))
_SMALLEST_READ = 8192
_MOST_CHUNKS = 2048  # along the first dimension, at a time
_INDEX_CACHE_BYTES = 1 << 20


class ChunkMap(NamedTuple):
    """Where a variable's chunks lie. `offsets` (-1: never written) and `sizes` are by chunk."""

    dtype: np.dtype[Any]
    chunk: tuple[int, ...]
    offsets: NDArray[np.int64]
    sizes: NDArray[np.int64]
    filters: tuple[int, ...] = ()
    fill: Any = 0


def plain_map(
    dtype: np.dtype[Any], shape: tuple[int, ...], begin: int, stride: int | None = None
) -> ChunkMap:
    """An unchunked array as chunks of a size worth one read. `stride` is that of dimension 0."""
    strides = [dtype.itemsize * math.prod(shape[k + 1 :]) for k in range(len(shape))]
    # Never cut the last two dimensions of a field apart: its rows are read together.
    outer = min(sum(size >= _SMALLEST_READ for size in strides), max(1, len(shape) - 2))
    if stride not in (None, strides[0]):
        strides[0], outer = stride, max(outer, 1)
    chunk = (1,) * outer + shape[outer:]
    counts = shape[:outer] + (1,) * (len(shape) - outer)
    offsets = begin + np.tensordot(strides, np.indices(counts), 1)
    return ChunkMap(dtype, chunk, offsets, np.full(counts, dtype.itemsize * math.prod(chunk)))


def hdf5_map(path: Path, key: str, shape: tuple[int, ...]) -> ChunkMap | None:
    """The chunks of a NetCDF-4 variable; None if they are best left to the library.

    It uses h5py's low-level calls, which open a file in half the time.
    """
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    cache = access.get_mdc_config()  # the index of a million chunks would fill the usual one
    cache.initial_size = cache.min_size = cache.max_size = _INDEX_CACHE_BYTES
    access.set_mdc_config(cache)
    file = h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, access)
    with ExitStack() as stack:
        stack.callback(file.close)
        # NetCDF renames a variable that shares its name with another's dimension.
        group, _, name = key.rpartition("/")
        renamed = f"{group}/_nc4_non_coord_{name}".encode()
        stored = h5py.h5d.open(file, renamed if file.links.exists(renamed) else key.encode())
        stack.callback(stored.close)
        return _chunk_map(stored, shape) if stored.shape == shape else None


def _chunk_map(stored: Any, shape: tuple[int, ...]) -> ChunkMap | None:
    creation = stored.get_create_plist()
    if creation.get_layout() != h5py.h5d.CHUNKED:
        begin = stored.get_offset()
        return None if begin is None else plain_map(stored.dtype, shape, begin)
    filters = tuple(creation.get_filter(k)[0] for k in range(creation.get_nfilters()))
    # HDF5 can misreport the positions of chunks if the one dimension that grows is not the first.
    grows = [size == h5py.h5s.UNLIMITED for size in stored.get_space().get_simple_extent_dims(True)]
    if filters not in _KNOWN_FILTERS or (sum(grows) == 1 and not grows[0]):
        return None
    chunk, fill = creation.get_chunk(), np.zeros(1, stored.dtype)
    if creation.fill_value_defined() != h5py.h5d.FILL_VALUE_UNDEFINED:
        creation.get_fill_value(fill)
    counts = tuple(-(-size // step) for size, step in zip(shape, chunk, strict=True))
    offsets, sizes = np.full(counts, -1), np.zeros(counts, np.int64)

    def note(info: Any) -> bool | None:
        """One at a time: a list of a million chunks would fill memory. True stops the search."""
        index = tuple(map(operator.floordiv, info.chunk_offset, chunk, strict=False))
        offsets[index], sizes[index] = info.byte_offset, info.size
        return True if info.filter_mask else None

    if stored.chunk_iter(note) or offsets.max(initial=-1) < 0:
        return None
    return ChunkMap(stored.dtype, chunk, offsets, sizes, filters, fill[0])


def overlaps(box: Box, chunk: tuple[int, ...]) -> Iterator[Any]:
    """For each chunk that `box` touches: its index, and the shared part in it and in the box."""
    axes = []
    for wanted, size in zip(box, chunk, strict=True):
        pieces = []
        for index in range(wanted.start // size, -(-wanted.stop // size)):
            origin = index * size
            start, stop = max(wanted.start, origin), min(wanted.stop, origin + size)
            inner = slice(start - origin, stop - origin)
            pieces.append((index, inner, slice(start - wanted.start, stop - wanted.start)))
        axes.append(pieces)
    return (zip(*pieces, strict=True) for pieces in itertools.product(*axes))


def read_box(path: Path, chunks: ChunkMap, box: Box) -> NDArray[Any]:
    """Assemble `box` from the chunks that it touches. Of a plain chunk, only a part is read."""
    values = np.empty([piece.stop - piece.start for piece in box], chunks.dtype)
    length = _MOST_CHUNKS * chunks.chunk[0]  # the list of a million would fill memory
    for start in range(0, len(values), length):
        piece, first = values[start : start + length], box[0].start + start
        _read_into(path, chunks, (slice(first, first + len(piece)), *box[1:]), piece)
    return values


def _read_into(path: Path, chunks: ChunkMap, box: Box, values: NDArray[Any]) -> None:
    axis = next((k for k, size in enumerate(chunks.chunk) if size > 1), 0)
    tail = chunks.chunk[axis + 1 :]
    row_bytes = chunks.dtype.itemsize * math.prod(tail)
    with open(path, "rb", buffering=0) as file:
        if _read_alike(file.fileno(), chunks, box, axis, values):
            return
        if _read_small_steps(file.fileno(), chunks, box, values):
            return
        for index, inner, outer in overlaps(box, chunks.chunk):
            offset, target = int(chunks.offsets[index]), values[outer]
            if offset < 0:
                target[...] = chunks.fill
                continue
            if chunks.filters:
                shape = chunks.chunk
            else:
                shape = target.shape[: axis + 1] + tail
                offset += inner[axis].start * row_bytes
                inner = (slice(None),) * (axis + 1) + inner[axis + 1 :]
            in_place = target.shape == shape and target.flags.c_contiguous
            whole = target if in_place else np.empty(shape, chunks.dtype)
            if chunks.filters:
                _decode(os.pread(file.fileno(), chunks.sizes[index], offset), chunks.filters, whole)
            elif os.preadv(file.fileno(), [whole.data], offset) != whole.nbytes:
                raise EOFError("the file ends early")
            if not in_place:
                target[...] = whole[inner]


def _read_alike(
    descriptor: int, chunks: ChunkMap, box: Box, axis: int, values: NDArray[Any]
) -> bool:
    """Read at one go, if `box` is the same unbroken stretch of each of many plain chunks."""
    index, start = divmod(box[axis].start, chunks.chunk[axis])
    whole_rows = box[axis + 1 :] == tuple(slice(0, size) for size in chunks.chunk[axis + 1 :])
    in_one = start + values.shape[axis] <= chunks.chunk[axis]
    if chunks.filters or not (axis and values.size and whole_rows and in_one):
        return False
    from climens.kernels.reading import read_rows

    offsets = chunks.offsets[(*box[:axis], index, *(0 for _ in box[axis + 1 :]))].ravel()
    rows = values.reshape(offsets.size, -1).view(np.uint8)
    skipped = start * rows.shape[1] // values.shape[axis]
    return bool(offsets.min() >= 0) and read_rows(descriptor, offsets + skipped, rows)


def _read_small_steps(descriptor: int, chunks: ChunkMap, box: Box, values: NDArray[Any]) -> bool:
    """Decode together, if each chunk is a whole step of a few places, as for stations."""
    size, width = math.prod(chunks.chunk), chunks.dtype.itemsize
    is_by_step = chunks.chunk[0] == 1 and chunks.offsets.size == len(chunks.offsets)
    if _DEFLATE not in chunks.filters or not is_by_step or size * width > _SMALLEST_READ:
        return False
    offsets, sizes = (places[box[0]].ravel().tolist() for places in (chunks.offsets, chunks.sizes))
    if min(offsets) < 0:
        return False
    content = b"".join(
        deflate.zlib_decompress(os.pread(descriptor, length, offset), size * width)
        for offset, length in zip(offsets, sizes, strict=True)
    )
    stored = np.frombuffer(content, np.uint8).reshape(len(offsets), width, size)
    if _SHUFFLE in chunks.filters:
        stored = np.ascontiguousarray(stored.swapaxes(1, 2))
    steps = stored.reshape(-1).view(chunks.dtype).reshape(-1, *chunks.chunk[1:])
    values[...] = steps[(slice(None), *box[1:])]
    return True


def words(values: NDArray[Any]) -> NDArray[np.unsignedinteger]:
    """A flat view of values as whole numbers of the same size."""
    return values.reshape(-1).view(f"u{values.itemsize}")


def unshuffled(content: Any, values: NDArray[Any]) -> None:
    """Fill contiguous `values` from all their first bytes, then all their second, and so on."""
    from climens.kernels.codec import unshuffle

    unshuffle(np.frombuffer(content, np.uint8).reshape(values.itemsize, values.size), words(values))


def _decode(content: Any, filters: tuple[int, ...], values: NDArray[Any]) -> None:
    if _DEFLATE in filters:
        content = deflate.zlib_decompress(content, values.nbytes)
    if _SHUFFLE in filters:
        unshuffled(content, values)
    else:
        values.reshape(-1).view(np.uint8)[:] = np.frombuffer(content, np.uint8)
