"""Reading and compressing whole chunks outside HDF5, so that threads can share the work.

HDF5 inflates and deflates on one thread, under a global lock. Here it is asked only where the
chunks lie; they are read with `pread` and inflated with libdeflate, neither of which holds a lock.
"""

import itertools
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import deflate
import h5py
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from climens.runtime.errors import InputError
from climens.storage.files import LIBRARY_LOCK, file_state, open_file
from climens.storage.netcdf3 import classic_layout

Box: TypeAlias = tuple[slice, ...]
"""One slice for each dimension, with its start and stop given and no step."""

_SHUFFLE, _DEFLATE = h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE
_KNOWN_FILTERS = ((), (_SHUFFLE,), (_DEFLATE,), (_SHUFFLE, _DEFLATE))
_SMALLEST_READ = 8192
FILL_VALUE = 1e20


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


@dataclass(frozen=True)
class Storage:
    """The stored values of one numeric variable. Reading is thread-safe, and it pickles."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    unit: tuple[int, ...]
    """The smallest box that can be read without waste: a compressed chunk, else one value."""
    is_classic: bool
    state: tuple[int, int]
    """The `file_state` of the version that all this describes."""

    @cached_property
    def _map(self) -> ChunkMap | None:
        """None for storage that is left to the library, such as szip or checksummed chunks."""
        if self.is_classic:
            begin, stride = classic_layout(self.path)[self.name]
            return plain_map(self.dtype.newbyteorder(">"), self.shape, begin, stride)
        try:
            with LIBRARY_LOCK, h5py.File(self.path) as file:
                # NetCDF renames a variable that shares its name with another's dimension.
                renamed = f"_nc4_non_coord_{self.name}"
                return _hdf5_map(file[renamed if renamed in file else self.name], self.shape)
        except (OSError, RuntimeError, KeyError) as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"{self.path}: {self.name} is damaged ({error}). Fetch the file again")

    def read(self, box: Box) -> NDArray[Any]:
        """The stored values in `box`, as a new contiguous array in native byte order."""
        try:
            return self._read(box)
        finally:
            # Chunks lie elsewhere in a new version, so what was read would be noise.
            if not self.path.exists() or file_state(self.path) != self.state:
                raise InputError(f"{self.path} changed while it was being read. Run this again")

    def _read(self, box: Box) -> NDArray[Any]:
        chunks = self._map if self.shape else None
        if chunks is None:
            with open_file(self.path) as dataset:
                return np.array(dataset[self.name][box], self.dtype)
        try:
            return read_box(self.path, chunks, box).astype(self.dtype, copy=False)
        except (OSError, EOFError, ValueError, deflate.DeflateError) as error:
            raise self._damaged(error) from error


def _hdf5_map(stored: h5py.Dataset, shape: tuple[int, ...]) -> ChunkMap | None:
    if stored.shape != shape:
        return None
    if stored.chunks is None:
        begin = stored.id.get_offset()
        return None if begin is None else plain_map(stored.dtype, shape, begin)
    creation = stored.id.get_create_plist()
    filters = tuple(creation.get_filter(k)[0] for k in range(creation.get_nfilters()))
    found: list[Any] = []
    stored.id.chunk_iter(found.append)
    if filters not in _KNOWN_FILTERS or not found or any(info.filter_mask for info in found):
        return None
    counts = tuple(-(-size // step) for size, step in zip(shape, stored.chunks, strict=True))
    offsets, sizes = np.full(counts, -1), np.zeros(counts, np.int64)
    where = tuple((np.array([info.chunk_offset for info in found]) // stored.chunks).T)
    offsets[where] = [info.byte_offset for info in found]
    sizes[where] = [info.size for info in found]
    return ChunkMap(stored.dtype, stored.chunks, offsets, sizes, filters, stored.fillvalue)


def _overlaps(box: Box, chunk: tuple[int, ...]) -> Iterator[Any]:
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
    axis = next((k for k, size in enumerate(chunks.chunk) if size > 1), 0)
    tail = chunks.chunk[axis + 1 :]
    row_bytes = chunks.dtype.itemsize * math.prod(tail)
    with open(path, "rb", buffering=0) as file:
        if _read_alike(file.fileno(), chunks, box, axis, values):
            return values
        for index, inner, outer in _overlaps(box, chunks.chunk):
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
    return values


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


def _words(values: NDArray[Any]) -> NDArray[np.unsignedinteger]:
    return values.reshape(-1).view(f"u{values.itemsize}")


def _decode(content: Any, filters: tuple[int, ...], values: NDArray[Any]) -> None:
    from climens.kernels.codec import unshuffle

    if _DEFLATE in filters:
        content = deflate.zlib_decompress(content, values.nbytes)
    planes = np.frombuffer(content, np.uint8).reshape(values.itemsize, values.size)
    if _SHUFFLE in filters:
        unshuffle(planes, _words(values))
    else:
        values.reshape(-1).view(np.uint8)[:] = planes.ravel()


class Encoded(NamedTuple):
    """Chunks of one output variable, each with its origin, ready to be stored."""

    name: str
    chunks: list[tuple[tuple[int, ...], Any]]


@dataclass(frozen=True)
class Encoder:
    """Turns blocks of one floating-point output variable into chunks, inside a task."""

    name: str
    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    dtype: np.dtype[Any]
    level: int

    def encode(self, origin: tuple[int, ...], block: NDArray[np.floating]) -> Encoded:
        """Encode a block that starts at `origin` and is made of whole chunks.

        NaN is stored as the fill value. The block is used up: it may be changed in place.
        """
        from climens.kernels.codec import mark_missing

        box = tuple(slice(at, at + size) for at, size in zip(origin, block.shape, strict=True))
        for piece, step, size in zip(box, self.chunk, self.shape, strict=True):
            if piece.start % step or (piece.stop % step and piece.stop != size):
                raise ValueError(f"{self.name}: {box} is not made of chunks of {self.chunk}")
        block = np.require(block, self.dtype, ["C", "W"])
        mark_missing(block.reshape(-1), self.dtype.type(FILL_VALUE))
        chunks = []
        for index, inner, outer in _overlaps(box, self.chunk):
            whole = np.ascontiguousarray(block[outer])
            if whole.shape != self.chunk:
                whole = np.full(self.chunk, FILL_VALUE, self.dtype)
                whole[inner] = block[outer]
            start = tuple(k * size for k, size in zip(index, self.chunk, strict=True))
            chunks.append((start, self._compress(whole) if self.level else whole))
        return Encoded(self.name, chunks)

    def _compress(self, values: NDArray[Any]) -> Any:
        from climens.kernels.codec import shuffle

        planes = np.empty((values.itemsize, values.size), np.uint8)
        shuffle(_words(values), planes)
        if self.level == 1:
            return isal_zlib.compress(planes.data, 1)
        return deflate.zlib_compress(planes.data, self.level)


class ChunkWriter:
    """Stores encoded chunks in a file whose variables NetCDF has already defined."""

    def __init__(self, path: Path, encoders: list[Encoder]) -> None:
        with LIBRARY_LOCK:
            self._file = h5py.File(path, "r+")
            self._stored = {encoder.name: self._file[encoder.name].id for encoder in encoders}
            for encoder in encoders:
                self._stored[encoder.name].set_extent(encoder.shape)

    def write(self, encoded: Encoded) -> None:
        """Store the chunks of one block."""
        stored = self._stored[encoded.name]
        with LIBRARY_LOCK:
            for origin, content in encoded.chunks:
                stored.write_direct_chunk(origin, content)

    def close(self) -> None:
        """Flush and close the file."""
        with LIBRARY_LOCK:
            self._file.close()
