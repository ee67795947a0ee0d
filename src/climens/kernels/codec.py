"""Between stored bytes and values: HDF5's byte shuffle, packing and missing values."""

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel


@kernel
def unshuffle(planes: NDArray[np.uint8], words: NDArray[np.unsignedinteger]) -> None:
    """Gather `planes[byte, i]` into little-endian `words[i]`."""
    for start in range(0, words.size, 4096):  # pieces that stay in cache between the passes
        piece = words[start : start + 4096]
        piece[:] = 0
        for byte in range(words.itemsize):
            plane = planes[byte, start : start + 4096]
            for i in range(piece.size):
                piece[i] |= np.uint64(plane[i]) << np.uint64(8 * byte)


@kernel
def shuffle(words: NDArray[np.unsignedinteger], planes: NDArray[np.uint8]) -> None:
    """The inverse of `unshuffle`."""
    for byte in range(words.itemsize):
        plane = planes[byte]
        for i in range(words.size):
            plane[i] = np.uint8(words[i] >> np.uint8(8 * byte))


@kernel
def unpack(
    stored: NDArray[np.number],
    missing: NDArray[np.number],
    low: float,
    high: float,
    scale: float,
    offset: float,
    values: NDArray[np.floating],
    extremes: NDArray[np.number],
) -> None:
    """`values = stored * scale + offset`; NaN at the two `missing` values and outside low..high.

    The arrays are flat, and may be one and the same. `extremes[0]` is lowered and `extremes[1]`
    raised to the valid stored values, by column: one minimum would not vectorise.
    """
    first, second = missing[0], missing[1]
    least, greatest = extremes[0], extremes[1]
    piece = np.empty(least.size, stored.dtype)  # the copy lets the loop vectorise in place
    for start in range(0, stored.size, piece.size):
        source, target = stored[start : start + piece.size], values[start : start + piece.size]
        for i in range(source.size):
            piece[i] = source[i]
        for i in range(source.size):
            x = piece[i]
            valid = (x != first) & (x != second) & (x >= low) & (x <= high)
            target[i] = x * scale + offset if valid else np.nan
            least[i] = x if valid & (x < least[i]) else least[i]
            greatest[i] = x if valid & (x > greatest[i]) else greatest[i]


@kernel
def mark_missing(values: NDArray[np.floating], fill: np.floating) -> None:
    """Replace NaN in a flat array with `fill`."""
    for i in range(values.size):
        values[i] = fill if np.isnan(values[i]) else values[i]
