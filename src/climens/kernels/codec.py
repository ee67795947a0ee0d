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
    limits: NDArray[np.floating],
    scale: float,
    offset: float,
    values: NDArray[np.floating],
    extremes: NDArray[np.floating],
) -> None:
    """`values = stored * scale + offset`; NaN at the two `missing` values and outside the `limits`.

    The arrays are flat, and may be one and the same. `extremes[0]` is lowered and `extremes[1]`
    raised to the valid stored values, by column: one minimum would not vectorise, and nor would one
    loop that did all this. `limits` and `extremes` have a type that holds the stored values.
    """
    first, second, low, high = missing[0], missing[1], limits[0], limits[1]
    least, greatest = extremes[0], extremes[1]
    piece, exact = np.empty(least.size, limits.dtype), limits.dtype.type
    for start in range(0, stored.size, piece.size):
        source, target = stored[start : start + piece.size], values[start : start + piece.size]
        for i in range(source.size):
            x = exact(source[i])
            valid = (source[i] != first) & (source[i] != second) & (x >= low) & (x <= high)
            piece[i] = x if valid else exact(np.nan)
        for i in range(source.size):
            least[i] = np.fmin(least[i], piece[i])
            greatest[i] = np.fmax(greatest[i], piece[i])
        if scale == 1 and offset == 0:
            for i in range(source.size):
                target[i] = piece[i]
        else:
            for i in range(source.size):
                target[i] = piece[i] * scale + offset


@kernel
def mark_missing(values: NDArray[np.floating], fill: np.floating) -> None:
    """Replace NaN in a flat array with `fill`."""
    for i in range(values.size):
        values[i] = fill if np.isnan(values[i]) else values[i]
