"""Tables of quantiles, and the mapping of daily series from one table to another."""

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel

Values = NDArray[np.float32]

LEVELS = 64
"""Probabilities in a table. It is fixed when compiling, so that a search is a few vector steps."""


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
    for cell in range(len(series)):
        at = 0
        for k in range(len(edges)):
            piece = series[cell, edges[k, 0] : edges[k, 1]]
            place = out[cell, at : at + piece.size]
            for i in range(piece.size):
                place[i] = piece[i]
            at += piece.size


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


@kernel(fast=True)
def _ends(
    tables: Values, node: NDArray[np.intp], later: np.float32, own: Values, step: Values
) -> None:
    """The table of a half month's own month, and the step from it to the adjacent month's."""
    a, b = tables[node[2], node[4]], tables[node[3], node[4]]
    for k in range(LEVELS):
        own[k] = a[k] + later * (b[k] - a[k])
    a, b = tables[node[2], node[5]], tables[node[3], node[5]]
    for k in range(LEVELS):
        step[k] = a[k] + later * (b[k] - a[k]) - own[k]


@kernel(inline=True)
def _beyond(end: float, excess: float, bound: float) -> float:
    """Go on from a table's end by `excess`, bending so as never to reach the bound."""
    room = abs(bound - end)
    return end + excess / (1 + abs(excess) / room) if room > 0 else end


@kernel(fast=True)
def map_quantiles(
    series: Values,
    source: Values,
    target: Values,
    halves: NDArray[np.intp],
    later: Values,
    adjacent: Values,
    limits: tuple[float, float, float, float],
    out: Values,
) -> None:
    """Give each day the value that `target` has at the day's probability in `source`.

    `series` and `out` are (cells, days), and the tables (cells, windows, 12, LEVELS). Each row of
    `halves` is a half month: first day, end, earlier and later window, own and adjacent month.
    `later` is the later window's weight in a half month, and `adjacent` the other month's on a day.
    `limits` are the lower and upper bounds, the value below which a day is put at the lower bound,
    and the greatest slope above the table (0 for a slope of one).
    """
    low, high, trace, steepest = limits
    work = np.empty((4, LEVELS), np.float32)
    x_own, x_step, y_own, y_step = work[0], work[1], work[2], work[3]
    for cell in range(len(series)):
        for half in range(len(halves)):
            node = halves[half]
            values, mapped = series[cell, node[0] : node[1]], out[cell, node[0] : node[1]]
            weights = adjacent[node[0] : node[1]]
            _ends(source[cell], node, later[half], x_own, x_step)
            _ends(target[cell], node, later[half], y_own, y_step)
            if np.isnan(x_own[0] + y_own[0]):
                mapped[:] = np.nan
                continue
            if np.isnan(x_step[0] + y_step[0]):
                x_step[:] = 0
                y_step[:] = 0
            for day in range(values.size):
                x, w = values[day], weights[day]
                passed = np.int32(0)
                for k in range(LEVELS):
                    passed = np.int32(passed + np.int32(x_own[k] + w * x_step[k] < x))
                i, j = np.uint64(max(passed - 1, 0)), np.uint64(min(passed, LEVELS - 1))
                x0, x1 = x_own[i] + w * x_step[i], x_own[j] + w * x_step[j]
                y0, y1 = y_own[i] + w * y_step[i], y_own[j] + w * y_step[j]
                if i != j:
                    y = y0 + (y1 - y0) * ((x - x0) / (x1 - x0)) if x1 > x0 else y1
                elif passed == 0:
                    y = np.float32(_beyond(y0, x - x0, low) if x == x else x)
                else:
                    slope = min(steepest, y0 / max(x0, 1e-30)) if steepest else 1.0
                    y = np.float32(_beyond(y0, slope * (x - x0), high))
                mapped[day] = np.float32(low) if y < trace else y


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
