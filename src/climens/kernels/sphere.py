"""Points on the unit sphere, and the trigonometry of the small angles between neighbours.

Calls into the C library would take most of the time of making weights, so small angles use their
Taylor series. All are exact to rounding.
"""

import math

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel

type Floats = NDArray[np.float64]
type Vector = tuple[float, float, float]

RADIAN = math.pi / 180


@kernel(fast=True, inline=True)
def _sin_series(x: float) -> float:
    z = x * x
    tail = 1 / 362880 - z * (1 / 39916800 - z * (1 / 6227020800 - z * (1 / 1307674368000)))
    return x * (1 - z * (1 / 6 - z * (1 / 120 - z * (1 / 5040 - z * tail))))


@kernel(fast=True, inline=True)
def _cos_series(x: float) -> float:
    z = x * x
    tail = 1 / 3628800 - z * (1 / 479001600 - z * (1 / 87178291200 - z * (1 / 20922789888000)))
    return 1 - z * (1 / 2 - z * (1 / 24 - z * (1 / 720 - z * (1 / 40320 - z * tail))))


@kernel(inline=True)
def sin_cos(degrees: float) -> tuple[float, float]:
    """The sine and cosine of an angle in degrees, without branches, so that loops vectorise."""
    quarters = np.rint(degrees * (1 / 90))
    rest = (degrees - 90 * quarters) * RADIAN
    quadrant = quarters - 4 * np.floor(quarters * 0.25)
    sine, cosine = _sin_series(rest), _cos_series(rest)
    is_odd = (quadrant == 1) | (quadrant == 3)
    y, x = (cosine if is_odd else sine), (-sine if is_odd else cosine)
    return (-y if quadrant >= 2 else y), (-x if quadrant >= 2 else x)


@kernel(fast=True, inline=True)
def sin(x: float) -> float:
    """The sine of an angle in radians."""
    z = x * x
    if z > 2.5e-3:
        return math.sin(x)
    return x * (1 - z * (1 / 6 - z * (1 / 120 - z * (1 / 5040))))


@kernel(fast=True, inline=True)
def tan(x: float) -> float:
    """The tangent of an angle in radians."""
    z = x * x
    if z > 1e-3:
        return math.tan(x)
    return x * (1 + z * (1 / 3 + z * (2 / 15 + z * (17 / 315 + z * (62 / 2835)))))


@kernel(fast=True, inline=True)
def atan2(y: float, x: float) -> float:
    """The angle of the point (x, y), in radians."""
    if not abs(y) < 0.03 * x:
        return math.atan2(y, x)
    ratio = y / x
    z = ratio * ratio
    return ratio * (1 - z * (1 / 3 - z * (1 / 5 - z * (1 / 7 - z * (1 / 9)))))


@kernel
def to_vectors(lat: Floats, lon: Floats, out: Floats) -> None:
    """Fill in x, y and z of each position in degrees, all flat; NaN where it is undefined."""
    for i in range(lat.size):
        sin_lat, cos_lat = sin_cos(lat[i])
        sin_lon, cos_lon = sin_cos(lon[i])
        out[3 * i] = cos_lat * cos_lon
        out[3 * i + 1] = cos_lat * sin_lon
        out[3 * i + 2] = sin_lat + 0 * sin_lon


@kernel(inline=True)
def at(vectors: Floats, i: int) -> Vector:
    """One row of an (n, 3) array."""
    row = np.uint64(i)
    return vectors[row, 0], vectors[row, 1], vectors[row, 2]


@kernel(inline=True)
def put(vectors: Floats, i: int, a: Vector) -> None:
    """Set one row of an (n, 3) array."""
    row = np.uint64(i)
    vectors[row, 0], vectors[row, 1], vectors[row, 2] = a


@kernel(inline=True)
def minus(a: Vector, b: Vector) -> Vector:
    """The difference."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel(inline=True)
def times(factor: float, a: Vector) -> Vector:
    """A multiple."""
    return factor * a[0], factor * a[1], factor * a[2]


@kernel(inline=True)
def dot(a: Vector, b: Vector) -> float:
    """The scalar product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel(inline=True)
def cross(a: Vector, b: Vector) -> Vector:
    """The vector product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel(inline=True)
def squared_chord(a: Vector, b: Vector) -> float:
    """The square of the straight distance between two points."""
    apart = minus(a, b)
    return dot(apart, apart)


@kernel(inline=True)
def triangle_area(a: Vector, b: Vector, c: Vector) -> float:
    """The area of a spherical triangle, negative if it runs clockwise."""
    volume = dot(a, cross(minus(b, a), minus(c, a)))
    return 2 * atan2(volume, 1 + dot(a, b) + dot(b, c) + dot(c, a))


@kernel(inline=True)
def polygon_area(vectors: Floats, start: int, stop: int) -> float:
    """The signed area of the polygon `vectors[start:stop]`, as a fan of triangles."""
    area = 0.0
    for k in range(start + 1, stop - 1):
        area += triangle_area(at(vectors, start), at(vectors, k), at(vectors, k + 1))
    return area


@kernel
def squared_steps(
    vectors: Floats, cells: NDArray[np.int32]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The squared chords from each of `cells`, 2-D, to the next column and to the next row."""
    rows, columns = cells.shape
    along, up = np.empty((rows, columns - 1), np.float32), np.empty((rows - 1, columns), np.float32)
    for j in range(rows):
        for i in range(columns):
            here = at(vectors, cells[j, i])
            if i + 1 < columns:
                along[j, i] = squared_chord(here, at(vectors, cells[j, i + 1]))
            if j + 1 < rows:
                up[j, i] = squared_chord(here, at(vectors, cells[j + 1, i]))
    return along, up
