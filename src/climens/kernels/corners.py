"""A quick first look at the corners that a curvilinear grid states."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel


@kernel(inline=True)
def _apart(a: float, b: float) -> float:
    difference = abs(a - b)
    return abs(difference - 360) if difference > 180 else difference


@kernel
def mark_far_corners(
    lat: NDArray[Any],
    lon: NDArray[Any],
    lat_bounds: NDArray[Any],
    lon_bounds: NDArray[Any],
    farthest: float,
    out: NDArray[np.bool_],
) -> None:
    """Mark the cells, (rows, columns), that have a corner undefined or more than `farthest` steps
    from the centre. A step is the lesser one along the row plus the lesser along the column."""
    rows, columns = lat.shape
    for j in range(rows):
        below, above = (j - 1 if j else 1), (j + 1 if j + 1 < rows else j - 1)
        for i in range(columns):
            left, right = (i - 1 if i else 1), (i + 1 if i + 1 < columns else i - 1)
            y, x = lat[j, i], lon[j, i]
            height = np.fmin(abs(lat[below, i] - y), abs(lat[above, i] - y))
            height += np.fmin(abs(lat[j, left] - y), abs(lat[j, right] - y))
            width = np.fmin(_apart(lon[below, i], x), _apart(lon[above, i], x))
            width += np.fmin(_apart(lon[j, left], x), _apart(lon[j, right], x))
            is_near = True
            for k in range(4):
                is_near &= abs(lat_bounds[j, i, k] - y) <= farthest * height
                is_near &= _apart(lon_bounds[j, i, k], x) <= farthest * width
            out[j, i] = not is_near
