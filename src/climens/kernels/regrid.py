"""Weighted means of source cells. A matrix is the CSR triple (indptr, indices, weights).

Indices are cast to unsigned, which spares the check for negative ones.
"""

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel

type Matrix = tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float64]]
type Floats = NDArray[np.floating]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # spreads the bits of a number over a hash table
_TIE = 1e-9


@kernel(inline=True)
def _gather(matrix: Matrix, row: int, values: Floats) -> tuple[float, float]:
    """The weighted sum of the valid values that one row names, and the sum of their weights."""
    indptr, indices, weights = matrix
    total = cover = 0.0
    for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
        x = values[np.uint32(indices[k])]
        total += weights[k] * x if x == x else 0.0
        cover += weights[k] if x == x else 0.0
    return total, cover


@kernel
def sparse_mean(matrix: Matrix, values: Floats, least: float, out: Floats) -> None:
    """From (slices, source cells) to (slices, rows); NaN where valid weights sum below `least`.

    Two slices share each load of an index and a weight.
    """
    indptr, indices, weights = matrix
    for s in range(0, len(values), 2):
        other = min(s + 1, len(values) - 1)
        source0, source1, target0, target1 = values[s], values[other], out[s], out[other]
        for row in range(target0.size):
            start, stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
            if stop - start == 1 and weights[start] >= least:
                cell = np.uint32(indices[start])
                target0[row], target1[row] = source0[cell], source1[cell]
                continue
            total0 = total1 = cover0 = cover1 = 0.0
            for k in range(start, stop):
                cell, weight = np.uint32(indices[k]), weights[k]
                x0, x1 = source0[cell], source1[cell]
                if x0 == x0:
                    total0, cover0 = total0 + weight * x0, cover0 + weight
                if x1 == x1:
                    total1, cover1 = total1 + weight * x1, cover1 + weight
            target0[row] = total0 / cover0 if cover0 >= least else np.nan
            target1[row] = total1 / cover1 if cover1 >= least else np.nan


@kernel
def rows_then_columns(
    rows: Matrix, columns: Matrix, values: Floats, least: float, out: Floats
) -> None:
    """`sparse_mean` for separable weights, on (slices, rows, columns). Best towards fewer rows.

    The pass along columns cannot be vectorised, so it is made where the rows are fewest.
    """
    totals, covers = np.empty(values.shape[2]), np.empty(values.shape[2])
    indptr, indices, weights = columns
    for s in range(len(values)):
        for j in range(out.shape[1]):
            totals[:] = 0.0
            covers[:] = 0.0
            for k in range(rows[0][j], rows[0][j + 1]):
                line, weight = values[s, rows[1][k]], rows[2][k]
                for i in range(line.size):
                    x = line[i]
                    totals[i] += weight * x if x == x else 0.0
                    covers[i] += weight if x == x else 0.0
            target = out[s, j]
            for i in range(target.size):
                total = cover = 0.0
                for n in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                    total += weights[n] * totals[np.uint32(indices[n])]
                    cover += weights[n] * covers[np.uint32(indices[n])]
                target[i] = total / cover if cover >= least else np.nan


@kernel
def columns_then_rows(
    rows: Matrix, columns: Matrix, values: Floats, least: float, out: Floats
) -> None:
    """The same as `rows_then_columns`, and faster towards more rows."""
    width = out.shape[2]
    # Neighbouring target rows share source rows, so the last few are kept.
    held = np.empty(4, np.int64)
    line_totals, line_covers = np.empty((held.size, width)), np.empty((held.size, width))
    totals, covers = np.empty(width), np.empty(width)
    for s in range(len(values)):
        held[:] = -1
        for j in range(out.shape[1]):
            totals[:] = 0.0
            covers[:] = 0.0
            for k in range(rows[0][j], rows[0][j + 1]):
                row, weight = rows[1][k], rows[2][k]
                line_total, line_cover = line_totals[row % 4], line_covers[row % 4]
                if held[row % 4] != row:
                    held[row % 4] = row
                    line = values[s, row]
                    for i in range(width):
                        line_total[i], line_cover[i] = _gather(columns, i, line)
                for i in range(width):
                    totals[i] += weight * line_total[i]
                    covers[i] += weight * line_cover[i]
            target = out[s, j]
            for i in range(width):
                target[i] = totals[i] / covers[i] if covers[i] >= least else np.nan


@kernel
def outer_rows(
    rows: Matrix, columns: Matrix, row_of: NDArray[np.intp], column_of: NDArray[np.intp], width: int
) -> Matrix:
    """Flat weights of cells that each pair a row of `rows` with one of `columns`."""
    indptr = np.zeros(row_of.size + 1, np.int64)
    for cell in range(row_of.size):
        j, i = row_of[cell], column_of[cell]
        count = (rows[0][j + 1] - rows[0][j]) * (columns[0][i + 1] - columns[0][i])
        indptr[cell + 1] = indptr[cell] + count
    indices, weights = np.empty(indptr[-1], np.int32), np.empty(indptr[-1])
    at = 0
    for cell in range(row_of.size):
        j, i = row_of[cell], column_of[cell]
        for k in range(rows[0][j], rows[0][j + 1]):
            for n in range(columns[0][i], columns[0][i + 1]):
                indices[at] = rows[1][k] * width + columns[1][n]
                weights[at] = rows[2][k] * columns[2][n]
                at += 1
    return indptr, indices, weights


@kernel
def keep_valid(matrix: Matrix, valid: NDArray[np.bool_], least: float) -> Matrix:
    """Rows on valid cells only, summing to 1; empty where their weights sum below `least`."""
    indptr = np.zeros(matrix[0].size, np.int64)
    indices, weights = np.empty(matrix[1].size, np.int32), np.empty(matrix[1].size)
    for row in range(indptr.size - 1):
        at, cover = indptr[row], 0.0
        for k in range(matrix[0][row], matrix[0][row + 1]):
            if valid[matrix[1][k]]:
                indices[at], weights[at] = matrix[1][k], matrix[2][k]
                cover += matrix[2][k]
                at += 1
        indptr[row + 1] = at if cover >= least else indptr[row]
        for k in range(indptr[row], indptr[row + 1]):
            weights[k] /= cover
    return indptr, indices[: indptr[-1]], weights[: indptr[-1]]


@kernel
def sparse_product(matrix: Matrix, values: Floats, first: int, out: Floats) -> None:
    """Plain weighted sums of (slices, source cells from `first` on); NaN for an empty row.

    Eight slices share each load of an index and a weight.
    """
    indptr, indices, weights = matrix
    last = len(values) - 1
    for s in range(0, last + 1, 8):
        s1, s2, s3, s4 = min(s + 1, last), min(s + 2, last), min(s + 3, last), min(s + 4, last)
        s5, s6, s7 = min(s + 5, last), min(s + 6, last), min(s + 7, last)
        v0, v1, v2, v3 = values[s], values[s1], values[s2], values[s3]
        v4, v5, v6, v7 = values[s4], values[s5], values[s6], values[s7]
        o0, o1, o2, o3 = out[s], out[s1], out[s2], out[s3]
        o4, o5, o6, o7 = out[s4], out[s5], out[s6], out[s7]
        for row in range(o0.size):
            k, stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
            a = b = c = d = e = f = g = h = np.float32(0.0 if k < stop else np.nan)
            while k < stop:
                i, w = np.uint32(indices[k] - first), np.float32(weights[k])
                a, b, c, d = a + w * v0[i], b + w * v1[i], c + w * v2[i], d + w * v3[i]
                e, f, g, h = e + w * v4[i], f + w * v5[i], g + w * v6[i], h + w * v7[i]
                k += np.uint64(1)
            o0[row], o1[row], o2[row], o3[row] = a, b, c, d
            o4[row], o5[row], o6[row], o7[row] = e, f, g, h


@kernel
def add_transposed(part: Matrix, first: int, filled: NDArray[np.int64], out: Matrix) -> None:
    """Put rows that start at `first` into `out` as columns, whose rows are `filled` so far."""
    indptr, indices, weights = part
    for row in range(indptr.size - 1):
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = np.uint32(indices[k])
            place = np.uint64(filled[column])
            out[1][place], out[2][place] = first + row, weights[k]
            filled[column] += 1


@kernel
def sparse_majority(matrix: Matrix, values: Floats, least: float, out: Floats) -> None:
    """As `sparse_mean`, but the value with the largest sum of weights. Ties go to the lowest."""
    indptr, indices, weights = matrix
    longest, bits = 1, 1
    for row in range(indptr.size - 1):
        longest = max(longest, indptr[row + 1] - indptr[row])
    while 1 << bits < 2 * longest:
        bits += 1
    # A hash table of one row's values, and the slots that are in use.
    held, tally = np.full(1 << bits, np.nan), np.zeros(1 << bits)
    used = np.empty(longest, np.int64)
    for s in range(len(values)):
        for row in range(out.shape[1]):
            count, cover = 0, 0.0
            for k in range(indptr[row], indptr[row + 1]):
                x = np.float64(values[s, indices[k]] + 0.0)
                if x != x:
                    continue
                slot = np.int64((x.view(np.uint64) * _GOLDEN) >> np.uint64(64 - bits))
                while held[slot] == held[slot] and held[slot] != x:
                    slot = (slot + 1) & (held.size - 1)
                if held[slot] != x:
                    held[slot], tally[slot], used[count] = x, 0.0, slot
                    count += 1
                tally[slot] += weights[k]
                cover += weights[k]
            largest, winner = 0.0, np.inf
            for k in range(count):
                largest = max(largest, tally[used[k]])
            for k in range(count):
                if tally[used[k]] >= largest * (1 - _TIE):
                    winner = min(winner, held[used[k]])
                held[used[k]] = np.nan
            out[s, row] = winner if cover >= least else np.nan
