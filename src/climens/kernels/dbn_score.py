"""The score of one child's parent set, and of every set that is one move away.

A set lives in a fixed number of slots. `Tableau` holds the ridge regression on the set of the
child and of every candidate (the sweep operator's tableau). From it any addition, deletion or
exchange is scored in constant time, and a move that is taken costs one rank-two update.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.kernels.elementary import log
from climens.kernels.jit import kernel

Floats = NDArray[np.float64]
EMPTY = -1
_LANES = 8  # doubles in the widest vector register

# Rows of the table. With e for a candidate's residual on the set, the first three hold e'e, e'y,
# and 1 if it is outside the set. Then come three rows of scratch, and one row for each slot.
SPREAD, CROSS, FREE, WEIGHTS, _OLD, _NEW, SLOT = range(7)
# Entries of the state: S + 2 / b; log marginal likelihood less the empty set's; number of parents;
# precision of the noise.
RESIDUAL, SCORE, SIZE, PRECISION = range(4)


class Child(NamedTuple):
    """What the likelihood needs of one child, with the intercept integrated out."""

    gram: Floats  # (candidate, candidate): X'X + I / v
    cross: Floats  # (candidate,): X'y
    total: float  # y'y + 2 / b
    shape: float  # n / 2 + a
    variance: float  # v


class Tableau(NamedTuple):
    """The regression on the present set.

    A slot's row of `table` holds its parent's coefficient for each candidate, then from column
    `beta` its coefficient for the child and its row of the inverse of the set's Gram matrix. One
    update serves all three. The row of an empty slot is zero.
    """

    slots: NDArray[np.int64]  # a candidate, or EMPTY
    table: Floats
    state: Floats
    beta: int


def new_tableau(slots: int, candidates: int, stack: tuple[int, ...] = ()) -> Tableau:
    """Room for a fit, or a `stack` of them, with every slot empty. Call `rebuild` before use."""
    # Aligned rows of whole vectors double the speed, and make sums round alike in every run.
    beta = -(-candidates // _LANES) * _LANES
    shape = *stack, SLOT + slots, beta + -(-(1 + slots) // _LANES) * _LANES
    room = np.zeros(math.prod(shape) + _LANES)
    start = -(room.ctypes.data // room.itemsize) % _LANES
    table = room[start : start + math.prod(shape)].reshape(shape)
    return Tableau(np.full((*stack, slots), EMPTY, np.int64), table, np.zeros((*stack, 4)), beta)


@kernel(inline=True)
def coefficient(fit: Tableau, slot: int) -> float:
    """The conditional mean of the coefficient of the parent in `slot`."""
    return fit.table[SLOT + slot, fit.beta]


@kernel(inline=True)
def inverse(fit: Tableau, slot: int, other: int) -> float:
    """The coefficients' conditional covariance, at a precision of 1."""
    return fit.table[SLOT + slot, fit.beta + 1 + other]


@kernel(fast=True, inline=True)
def log_ratio(volume: float, residual_ratio: float, shape: float) -> float:
    """The scoring routine: log p(y | new set) - log p(y | old set).

    `volume` is the ratio of their det(I + v X'X), and `residual_ratio` that of their S + 2 / b.
    """
    # Both are positive but for rounding, when a parent all but reproduces the child.
    volume, residual_ratio = max(volume, 1e-300), max(residual_ratio, 1e-16)
    return -0.5 * log(volume) - shape * log(residual_ratio)


@kernel(fast=True, inline=True)
def vacate(child: Child, fit: Tableau, slot: int) -> tuple[float, float, float]:
    """The factor on det(I + v X'X) and the change in S if `slot` were emptied, and its pivot."""
    if fit.slots[slot] == EMPTY:
        return 1.0, 0.0, 0.0
    variance = inverse(fit, slot, slot)
    return variance / child.variance, coefficient(fit, slot) ** 2 / variance, 1.0 / variance


@kernel(fast=True, inline=True)
def leftover(child: Child, fit: Tableau, slot: int, pivot: float, c: int) -> tuple[float, float]:
    """e'e and e'y for candidate `c`, if `slot` were emptied."""
    slope = fit.table[SLOT + slot, c]
    spread = max(fit.table[SPREAD, c] + slope * slope * pivot, 1.0 / child.variance)
    return spread, fit.table[CROSS, c] + slope * coefficient(fit, slot) * pivot


@kernel(fast=True, inline=True)
def effect(child: Child, fit: Tableau, slot: int, candidate: int) -> tuple[float, float]:
    """The factor on det(I + v X'X), and the change in S, if `slot` held `candidate` (or EMPTY)."""
    volume, change, pivot = vacate(child, fit, slot)
    if candidate != EMPTY:
        spread, cross = leftover(child, fit, slot, pivot, candidate)
        volume, change = volume * child.variance * spread, change - cross * cross / spread
    return volume, change


@kernel(fast=True, inline=True)
def assign(child: Child, fit: Tableau, slot: int, candidate: int) -> None:
    """Put `candidate` (or EMPTY) in `slot`, in place of what was there."""
    table, slots, state = fit.table, fit.slots, fit.state
    width, own = table.shape[1], fit.beta + 1 + slot
    volume, change = effect(child, fit, slot, candidate)
    state[SCORE] += log_ratio(volume, 1.0 + change / state[RESIDUAL], child.shape)
    state[RESIDUAL] += change
    old_pivot, new_pivot, slope = vacate(child, fit, slot)[2], 0.0, 0.0
    for c in range(width):
        table[_OLD, c] = table[SLOT + slot, c]
    if candidate != EMPTY:
        # The new row is the candidate's residual, on the set without `slot`, times every column.
        new_pivot = 1.0 / leftover(child, fit, slot, old_pivot, candidate)[0]
        slope = table[_OLD, candidate]
        for c in range(width):
            table[_NEW, c] = slope * old_pivot * table[_OLD, c]
        for c in range(len(child.cross)):
            table[_NEW, c] += child.gram[candidate, c]
        for i in range(len(slots)):
            if slots[i] != EMPTY:
                product = child.gram[candidate, slots[i]]
                for c in range(width):
                    table[_NEW, c] -= product * table[SLOT + i, c]
        table[_NEW, fit.beta] += child.cross[candidate]
        table[_NEW, own] = 1.0
        table[FREE, candidate] = 0.0
        state[SIZE] += 1
    if slots[slot] != EMPTY:
        table[FREE, slots[slot]] = 1.0
        state[SIZE] -= 1
    slots[slot] = candidate
    for i in range(len(slots)):
        if slots[i] != EMPTY and i != slot:
            old = table[SLOT + i, own] * old_pivot
            new = (table[SLOT + i, max(candidate, 0)] - old * slope) * new_pivot
            for c in range(width):
                table[SLOT + i, c] -= old * table[_OLD, c] + new * table[_NEW, c]
            table[SLOT + i, own] = -new
    old, new = table[_OLD, fit.beta] * old_pivot, table[_NEW, fit.beta] * new_pivot
    for c in range(width):
        table[SLOT + slot, c] = table[_NEW, c] * new_pivot
    for c in range(width):
        table[SPREAD, c] += table[_OLD, c] ** 2 * old_pivot - table[_NEW, c] ** 2 * new_pivot
    for c in range(width):
        table[CROSS, c] += table[_OLD, c] * old - table[_NEW, c] * new


@kernel
def rebuild(child: Child, fit: Tableau) -> None:
    """Compute the fit of `fit.slots` from the Gram matrix, which discards accumulated rounding."""
    table, wanted = fit.table, fit.slots.copy()
    table.fill(0.0)
    fit.slots.fill(EMPTY)
    for c in range(len(child.cross)):
        table[SPREAD, c], table[CROSS, c], table[FREE, c] = child.gram[c, c], child.cross[c], 1.0
    fit.state[RESIDUAL], fit.state[SCORE], fit.state[SIZE] = child.total, 0.0, 0.0
    for slot in range(len(wanted)):
        if wanted[slot] != EMPTY:
            assign(child, fit, slot, wanted[slot])


@kernel
def climb(child: Child, fit: Tableau, penalty: float) -> None:
    """From `fit.slots`, take the best single move until none raises score - penalty * parents."""
    # The bound matters only if rounding makes two sets each seem better than the other.
    for _ in range(100 * len(fit.slots)):
        rebuild(child, fit)
        best, best_slot, best_candidate = 1e-9, EMPTY, EMPTY
        for slot in range(len(fit.slots)):
            refund = penalty if fit.slots[slot] != EMPTY else 0.0
            for c in range(EMPTY, len(child.cross)):
                if c == EMPTY or fit.table[FREE, c]:
                    volume, change = effect(child, fit, slot, c)
                    rise = log_ratio(volume, 1.0 + change / fit.state[RESIDUAL], child.shape)
                    rise += refund - (penalty if c != EMPTY else 0.0)
                    if rise > best:
                        best, best_slot, best_candidate = rise, slot, c
        if best_slot == EMPTY:
            return
        fit.slots[best_slot] = best_candidate
    rebuild(child, fit)
