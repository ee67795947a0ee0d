"""Compressing whole chunks outside HDF5, so that threads can share the work."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import deflate
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from climens.storage.layout import overlaps, words

FILL_VALUE = 1e20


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
    digits: int | None = None
    """How many significant decimal digits are kept; None for all."""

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
        if self.digits:
            round_in_place(block, self.digits)
        mark_missing(block.reshape(-1), self.dtype.type(FILL_VALUE))
        chunks = []
        for index, inner, outer in overlaps(box, self.chunk):
            whole = np.ascontiguousarray(block[outer])
            if whole.shape != self.chunk:
                whole = np.full(self.chunk, FILL_VALUE, self.dtype)
                whole[inner] = block[outer]
            start = tuple(k * size for k, size in zip(index, self.chunk, strict=True))
            chunks.append((start, compressed(whole, self.level) if self.level else whole))
        return Encoded(self.name, chunks)


def compressed(values: NDArray[Any], level: int) -> Any:
    """A contiguous array with its bytes shuffled and deflated, as by HDF5's two filters."""
    from climens.kernels.codec import shuffle

    planes = np.empty((values.itemsize, values.size), np.uint8)
    shuffle(words(values), planes)
    if level == 1:
        return isal_zlib.compress(planes.data, 1)
    return deflate.zlib_compress(planes.data, level)


def round_in_place(values: NDArray[np.floating], digits: int) -> None:
    """Round to the fewest bits that hold so many significant digits. Zeroed bits compress well.

    The relative error is at most 0.5 * 10**-digits. Ties go to even, so no bias comes in.
    """
    dropped = np.finfo(values.dtype).nmant - math.ceil(digits * math.log2(10))
    if dropped > 0:
        bits = words(values)
        rounded = bits + ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)
        rounded = (rounded >> dropped) << dropped
        # Where the sum overflows, as from the largest floats or a NaN, the value stays.
        is_kept = np.isfinite(rounded.view(values.dtype)) & np.isfinite(values.reshape(-1))
        np.copyto(bits, rounded, where=is_kept)
