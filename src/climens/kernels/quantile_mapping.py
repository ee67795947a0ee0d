"""Tables of quantiles, and the mapping of daily series from one table to another."""

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel

Values = NDArray[np.float32]

LEVELS = 64
"""Probabilities in a table."""
_HALF_MONTH = 16


@kernel
def transpose(values: Values, out: Values) -> None:
    """`out[j, i] = values[i, j]`, in strips that stay in cache."""
    rows, columns = values.shape
    for top in range(0, rows, 16):
        strip = values[top : top + 16]
        for j in range(columns):
            piece = out[j, top : top + 16]
            for i in range(piece.size):
                piece[i] = strip[i, j]


@kernel
def copy_stretches(series: Values, edges: NDArray[np.intp], out: Values) -> None:
    """Put the columns `edges[k, 0]:edges[k, 1]` of `series` side by side in `out`."""
    at = np.uint64(0)
    for k in range(len(edges)):  # outermost, so that a transposed `series` is read from cache
        first, count = np.uint64(edges[k, 0]), np.uint64(edges[k, 1] - edges[k, 0])
        for cell in range(len(series)):
            for day in range(count):
                out[cell, at + day] = series[cell, first + day]
        at += count


@kernel
def read_quantiles(ordered: Values, levels: NDArray[np.float64], least: int, out: Values) -> None:
    """Hazen's quantiles of each row, sorted with NaN last; NaN with fewer than `least` values."""
    for cell in range(len(ordered)):
        row = ordered[cell]
        count = row.size
        while count and np.isnan(row[count - 1]):
            count -= 1
        for k in range(LEVELS):
            if count < least:
                out[cell, k] = np.nan
                continue
            place = min(max(levels[k] * count - 0.5, 0.0), count - 1.0)
            below = min(int(place), count - 2)
            out[cell, k] = row[below] + (place - below) * (row[below + 1] - row[below])


@kernel(inline=True, fast=True)
def _between(tables: Values, node: tuple[int, int, np.float32], month: int, out: Values) -> None:
    """One cell's table for a month, between the two windows of a half month."""
    first, second, later = node
    for k in range(np.uint64(out.size)):
        out[k] = tables[first, month, k] + later * (
            tables[second, month, k] - tables[first, month, k]
        )


@kernel(inline=True, fast=True)
def _at(own: Values, other: Values, k: int | np.uint64, weight: float) -> float:
    value: float = own[k] + weight * (other[k] - own[k])
    return value


@kernel(inline=True)
def _beyond(end: float, excess: float, bound: float) -> float:
    """Go on from a table's end by `excess`, bending so as never to reach the bound."""
    room = abs(bound - end)
    return end + excess / (1 + abs(excess) / max(room, 1e-30))


@kernel(fast=True)
def map_quantiles(
    series: Values,
    source: Values,
    target: Values,
    halves: NDArray[np.intp],
    later: Values,
    adjacent: Values,
    limits: tuple[float, float, float, float],
) -> None:
    """Give each day the value that `target` has at the day's probability in `source`, in place.

    `series` is (cells, days), and the tables (cells, windows, 12, LEVELS). Each row of
    `halves` is a half month: first day, end, earlier and later window, own and adjacent month.
    `later` is the later window's weight in a half month, and `adjacent` the other month's on a day.
    `limits` are the lower and upper bounds, the value below which a day is put at the lower bound,
    and the greatest slope above the table (0 for a slope of one).
    """
    low, high, trace, steepest = limits
    work = np.empty((4, source.shape[3]), np.float32)
    x_own, x_other, y_own, y_other = work[0], work[1], work[2], work[3]
    below = np.empty(_HALF_MONTH, np.uint64)  # unsigned indices need no check for a minus sign
    one = np.uint64(1)
    for cell in range(len(series)):
        values, sources, targets = series[cell], source[cell], target[cell]
        for half in range(len(halves)):
            first, count = np.uint64(halves[half, 0]), np.uint64(halves[half, 1] - halves[half, 0])
            node = (halves[half, 2], halves[half, 3], later[half])
            _between(sources, node, halves[half, 4], x_own)
            _between(targets, node, halves[half, 4], y_own)
            _between(sources, node, halves[half, 5], x_other)
            _between(targets, node, halves[half, 5], y_other)
            if np.isnan(x_other[0] + y_other[0]):
                _between(sources, node, halves[half, 4], x_other)
                _between(targets, node, halves[half, 4], y_other)
            # Counting takes a few vector steps, and unlike bisection has no branch to mispredict.
            for day in range(count):
                x, w, passed = values[first + day], adjacent[first + day], np.int32(0)
                for k in range(np.uint64(x_own.size)):
                    passed = np.int32(passed + np.int32(_at(x_own, x_other, k, w) < x))
                below[day] = min(max(int(passed) - 1, 0), LEVELS - 2)
            for day in range(count):
                x, w, k = values[first + day], adjacent[first + day], below[day]
                x0, x1 = _at(x_own, x_other, k, w), _at(x_own, x_other, k + one, w)
                y0, y1 = _at(y_own, y_other, k, w), _at(y_own, y_other, k + one, w)
                if x0 < x <= x1:
                    y = y0 + (y1 - y0) * ((x - x0) / (x1 - x0))
                elif x > x1:
                    slope = min(steepest, y1 / max(x1, 1e-30)) if steepest else 1.0
                    y = _beyond(y1, slope * (x - x1), high)
                else:
                    y = _beyond(y0, x - x0, low)
                values[first + day] = y
        for day in range(np.uint64(values.size)):
            values[day] = np.float32(low) if values[day] < np.float32(trace) else values[day]


@kernel(fast=True)
def add_blended(
    series: Values,
    means: Values,
    halves: NDArray[np.intp],
    later: Values,
    adjacent: Values,
) -> None:
    """Add `means` (cells, windows, 12) to `series`, interpolated as in `map_quantiles`."""
    for cell in range(len(series)):
        table = means[cell]
        for half in range(len(halves)):
            start, stop, first, second, month, other = halves[half]
            own = table[first, month] + later[half] * (table[second, month] - table[first, month])
            near = table[first, other] + later[half] * (table[second, other] - table[first, other])
            step = np.float32(0) if np.isnan(near) else near - own
            values, weights = series[cell, start:stop], adjacent[start:stop]
            for day in range(values.size):
                values[day] += own + weights[day] * step


@kernel
def place_columns(values: Values, cells: NDArray[np.intp], maps: Values) -> None:
    """`maps[:, cells] = values`."""
    for day in range(len(values)):
        row, whole = values[day], maps[day]
        for i in range(cells.size):
            whole[np.uint64(cells[i])] = row[i]


@kernel
def lower_below(maps: Values, limit: float, amounts: Values) -> None:
    """Take `amounts[day]` from the values of `maps` (days, cells) that are below `limit`."""
    for day in range(len(maps)):
        amount = amounts[day]
        for cell in range(np.uint64(maps.shape[1])):
            maps[day, cell] -= amount * np.float32(maps[day, cell] < np.float32(limit))
