"""Operations along time on (steps, cells) blocks, by place in the seasonal cycle."""

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel


@kernel(fast=True)
def remove_slow_change(
    values: NDArray[np.float32],
    group: NDArray[np.intp],
    phase: NDArray[np.intp],
    share: NDArray[np.float32],
    lag: NDArray[np.float32],
) -> NDArray[np.float32]:
    """Subtract in place each group's mean, and each phase's trend within its groups.

    `share` is one over the size of a step's group. `lag` is its time from the group's middle,
    scaled to unit length over a phase. Returns the remaining sums of squares (phases, cells).
    """
    steps, cells = values.shape
    groups, phases = 0, 0
    for t in range(steps):
        groups, phases = max(groups, group[t] + 1), max(phases, phase[t] + 1)
    means, slopes = np.zeros((groups, cells)), np.zeros((phases, cells))
    squares = np.zeros((phases, cells), np.float32)
    start = values[0].copy()  # taken off first, so that a large level does not round the sums
    for t in range(steps):
        row, mean, slope, w, x = values[t], means[group[t]], slopes[phase[t]], share[t], lag[t]
        for cell in range(cells):
            mean[cell] += w * (row[cell] - start[cell])
            slope[cell] += x * (row[cell] - start[cell])
    for t in range(steps):
        row, mean, slope, square = values[t], means[group[t]], slopes[phase[t]], squares[phase[t]]
        x = lag[t]
        for cell in range(cells):
            left = np.float32(row[cell] - start[cell] - mean[cell] - x * slope[cell])
            row[cell] = left
            square[cell] += left * left
    return squares


@kernel(fast=True)
def between_knots(
    table: NDArray[np.float32],
    knot: NDArray[np.intp],
    phase: NDArray[np.intp],
    weight: NDArray[np.float32],
) -> NDArray[np.float32]:
    """From (knots, phases, cells) to (steps, cells), `weight` of the way on from `knot`."""
    out = np.empty((knot.size, table.shape[2]), np.float32)
    for t in range(knot.size):
        before, after = table[knot[t], phase[t]], table[min(knot[t] + 1, len(table) - 1), phase[t]]
        row, w = out[t], weight[t]
        for cell in range(row.size):
            row[cell] = before[cell] + w * (after[cell] - before[cell])
    return out


@kernel(fast=True)
def scale_by_phase(
    values: NDArray[np.float32], phase: NDArray[np.intp], factors: NDArray[np.float32]
) -> None:
    """Multiply each step in place by its phase's row of `factors`."""
    for t in range(len(values)):
        row, factor = values[t], factors[phase[t]]
        for cell in range(row.size):
            row[cell] *= factor[cell]


@kernel(fast=True)
def add_by_phase(
    values: NDArray[np.float32],
    phase: NDArray[np.intp],
    terms: NDArray[np.float32],
    factors: NDArray[np.float32],
) -> None:
    """Add in place to each step its phase's row of `terms`, times the step's own factor."""
    for t in range(len(values)):
        row, term, factor = values[t], terms[phase[t]], factors[t]
        for cell in range(row.size):
            row[cell] += factor * term[cell]
