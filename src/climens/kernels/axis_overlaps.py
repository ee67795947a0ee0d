"""The areas that polygons share with the cells of a latitude-longitude grid, without clipping.

A polygon's area is the integral of `cap` d(longitude) around its edge, where `cap` is
1 - sin(latitude). Edges are cut at the grid's meridians and parallels. Each piece adds to its own
cell the area between itself and the cell's poleward parallel, and to each cell further poleward
the whole strip of its width. The strips are a running sum along the column. Parallels are exact,
and a polygon that holds the pole is no special case: its running sum does not return to zero.

Southern polygons are mirrored, so that "the pole" is always the nearer one, and `cap` is small and
precise there. Along a great circle, the `height` tan(latitude) is a sinusoid in longitude. Along an
edge that is straight in longitude and latitude, the height is the latitude, in radians.
"""

import math

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel
from climens.kernels.regrid import Matrix
from climens.kernels.sphere import RADIAN, Floats, atan2, sin, sin_cos, tan

type Axes = tuple[Floats, NDArray[np.int64], Floats, NDArray[np.int64]]
"""Ascending meridians over 360 degrees, and the column between each two. For each pole, the
parallels towards it, (2, n + 1, 3), and the first cell of the row between each two. A column or
row that is not in the grid is -1."""

HEIGHT, RADIUS, CAP = range(3)
"""What is held of a parallel. Its stereographic radius is tan(colatitude / 2)."""
_AREA, _WIDTH = range(2)
_CLOSED = 1e-12  # radians; a running sum below this is rounding
_SLIVER = 1e-14  # of the polygon's area


@kernel(inline=True)
def _radius(height: float) -> float:
    secant = math.sqrt(1 + height * height)
    return 1 / (secant + height) if height > 0 else secant - height


@kernel(inline=True)
def _polar_triangle(radii: float, half: float) -> float:
    """The area between an arc and the pole, from its ends' radii multiplied and tan(width / 2)."""
    return 2 * atan2(2 * half * radii, 1 + half * half + radii * (1 - half * half))


@kernel(inline=True)
def _add_arc(
    height: float, end: float, width: float, sign: float, parallels: Floats, row: int, sums: Floats
) -> tuple[int, int]:
    """Add an arc of one column to `sums`, from its `row`. Returns its lowest and highest row.

    For two points of a great circle, tan(width / 2) = (h2 - h1) / (slope1 + slope2), and
    height^2 + slope^2 is the same at both.
    """
    half = tan(width / 2)
    rise, bend = (end - height) / half, half * (height + end)
    slope, goal = abs(rise + bend) / 2, end
    turns = abs(bend) > abs(rise)
    if turns:
        goal = math.copysign(math.sqrt(height * height + slope * slope), bend)
        if parallels[row, HEIGHT] <= min(goal, end) <= max(goal, end) <= parallels[row + 1, HEIGHT]:
            turns, goal = False, end
    radius, lowest, highest = _radius(height), row, row
    while True:
        step = int(goal > parallels[row + 1, HEIGHT]) - int(goal < parallels[row, HEIGHT])
        if step:
            crossed = row + (step > 0)
            next_height, next_radius = parallels[crossed, HEIGHT], parallels[crossed, RADIUS]
            squared = slope * slope + (height - next_height) * (height + next_height)
            next_slope = math.sqrt(max(squared, 0.0))
            part_half = min(half, abs(next_height - height) / (slope + next_slope + 1e-300))
        else:
            next_height, next_radius, next_slope = goal, _radius(goal), 0.0
            part_half = min(half, slope / abs(height + goal)) if turns else half
        part = width if part_half == half else 2 * atan2(part_half, 1.0)
        triangle = _polar_triangle(radius * next_radius, part_half)
        sums[row, _AREA] += sign * (triangle - parallels[row + 1, CAP] * part)
        sums[row, _WIDTH] += sign * part
        if not step:
            if not turns:
                return lowest, highest
            turns, goal = False, end
        height, radius, slope = next_height, next_radius, next_slope
        width = max(width - part, 0.0)
        half = tan(width / 2)
        row += step
        lowest, highest = min(lowest, row), max(highest, row)


@kernel(inline=True)
def _add_line(
    height: float, end: float, width: float, sign: float, parallels: Floats, row: int, sums: Floats
) -> tuple[int, int]:
    """`_add_arc` for an edge that is straight in longitude and latitude."""
    first, rise = row, end - height
    while True:
        next_height = min(max(end, parallels[row, HEIGHT]), parallels[row + 1, HEIGHT])
        part = width * (next_height - height) / rise if rise else width
        half = (next_height - height) / 2
        mean_cap = 1 - math.sin(height + half) * (sin(half) / half if half else 1.0)
        sums[row, _AREA] += sign * part * (mean_cap - parallels[row + 1, CAP])
        sums[row, _WIDTH] += sign * part
        if next_height == end:
            return min(first, row), max(first, row)
        height = next_height
        row += 1 if rise > 0 else -1


@kernel(inline=True)
def _height_at(x: float, x0: float, x1: float, h0: float, h1: float, is_straight: bool) -> float:
    """The height of an edge at the longitude x, between those of its ends."""
    if x == x0:
        return h0
    if x == x1:
        return h1
    if is_straight:
        return h0 + (h1 - h0) * (x - x0) / (x1 - x0)
    return (h0 * sin((x1 - x) * RADIAN) + h1 * sin((x - x0) * RADIAN)) / sin((x1 - x0) * RADIAN)


@kernel(inline=True)
def _interval(edges: Floats, x: float, guess: int) -> int:
    """The interval between ascending edges that holds x. It is usually at or beside `guess`."""
    low, high = max(guess - 1, 0), min(guess + 2, edges.size - 1)
    if not edges[low] <= x < edges[high]:
        low, high = 0, edges.size - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if edges[middle] <= x else (low, middle)
    return low


@kernel
def overlaps_with_axes(
    starts: NDArray[np.int64], lat: Floats, lon: Floats, is_straight: bool, axes: Axes
) -> Matrix:
    """For each polygon, the cells that it overlaps and the shared areas in steradians.

    Polygon `p` has the vertices `starts[p]:starts[p + 1]`, in either orientation; one with an
    undefined vertex overlaps nothing. Edges are great circles, unless `is_straight`.
    """
    meridians, columns, both_parallels, both_rows = axes
    heights = lat * RADIAN
    if not is_straight:
        for k in range(lat.size):
            sine, cosine = sin_cos(lat[k])
            heights[k] = sine / max(cosine, 1e-20)
    count, last_row = starts.size - 1, both_rows.shape[1] - 1
    most = 0
    for p in range(count):
        most = max(most, starts[p + 1] - starts[p])
    x, h, sums = np.empty(most + 1), np.empty(most + 1), np.zeros((last_row + 1, 2))
    ends, totals = np.zeros(count + 1, np.int64), np.zeros(count)
    cells, areas = [0], [0.0]
    row = first_column = 0
    for p in range(count):
        start, n = starts[p], starts[p + 1] - starts[p]
        ends[p + 1] = len(cells) - 1
        northness, x_min, x_max = 0.0, np.inf, -np.inf
        for k in range(n + 1):
            vertex = start + (k if k < n else 0)
            x[k], h[k] = lon[vertex], heights[vertex]
            if k and not is_straight and abs(x[k] - x[k - 1]) > 180:
                x[k] -= 360 * np.rint((x[k] - x[k - 1]) / 360)
            northness += (lat[vertex] if k else 0.0) + 0 * x[k]
            x_min, x_max = min(x_min, x[k]), max(x_max, x[k])
        if not math.isfinite(northness):
            continue
        pole, mirror = (0, 1.0) if northness >= 0 else (1, -1.0)
        parallels = both_parallels[pole]
        shift = 360 * np.floor((x_min - meridians[0]) / 360)
        column = first_column = _interval(meridians, x_min - shift, first_column)
        for _ in range(columns.size):
            if meridians[column] + shift >= x_max:
                break
            lowest, highest, lap = last_row + 1, -1, shift
            while meridians[column] + lap < x_max:
                west, east = meridians[column] + lap, meridians[column + 1] + lap
                for k in range(n):
                    a, b, sign = (k, k + 1, 1.0) if x[k] < x[k + 1] else (k + 1, k, -1.0)
                    left, right = max(x[a], west), min(x[b], east)
                    if right - left < 1e-100:
                        continue
                    h0 = mirror * _height_at(left, x[a], x[b], h[a], h[b], is_straight)
                    h1 = mirror * _height_at(right, x[a], x[b], h[a], h[b], is_straight)
                    width = (right - left) * RADIAN
                    row = _interval(parallels[:, HEIGHT], h0, row)
                    if is_straight:
                        low, high = _add_line(h0, h1, width, sign, parallels, row, sums)
                    else:
                        low, high = _add_arc(h0, h1, width, sign, parallels, row, sums)
                    lowest, highest = min(lowest, low), max(highest, high)
                lap += 360
            j, running = lowest, 0.0
            while j <= highest or (j <= last_row and abs(running) > _CLOSED):
                area = sums[j, _AREA] + running * (parallels[j, CAP] - parallels[j + 1, CAP])
                running += sums[j, _WIDTH]
                sums[j, _AREA] = sums[j, _WIDTH] = 0.0
                totals[p] += area
                if both_rows[pole, j] >= 0 and columns[column] >= 0:
                    cells.append(both_rows[pole, j] + columns[column])
                    areas.append(area)
                j += 1
            column += 1
            if column == columns.size:
                column, shift = 0, shift + 360
        ends[p + 1] = len(cells) - 1

    # Only now is each polygon's orientation known.
    indptr, kept = np.zeros(count + 1, np.int64), 0
    indices, shared = np.empty(len(cells), np.int32), np.empty(len(cells))
    for p in range(count):
        for k in range(ends[p] + 1, ends[p + 1] + 1):
            indices[kept], shared[kept] = cells[k], areas[k] * np.sign(totals[p])
            kept += shared[kept] > _SLIVER * abs(totals[p])
        indptr[p + 1] = kept
    return indptr, indices[:kept], shared[:kept]
