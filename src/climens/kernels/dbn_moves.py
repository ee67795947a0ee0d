"""The three samplers' moves. Each runs a number of steps and adds what it sees to `sums`.

`sums` holds each candidate's visits; for Gibbs, then each candidate's conditional probabilities;
and last the score, its square, the moves accepted and the moves tried. `coefficients` sums each
candidate's conditional mean.
"""

import numpy as np
from numpy.random import Generator

from climens.kernels.dbn_score import (
    EMPTY,
    FREE,
    PRECISION,
    RESIDUAL,
    SCORE,
    SIZE,
    WEIGHTS,
    Child,
    Floats,
    Tableau,
    assign,
    coefficient,
    effect,
    leftover,
    log_ratio,
    vacate,
)
from climens.kernels.elementary import exp
from climens.kernels.jit import kernel

SCORE_SUM, SQUARE_SUM, ACCEPTED, TRIED = range(-4, 0)
_PARAMETER_SHARE = 0.1  # of reversible-jump steps, which also update coefficients and precision


@kernel(fast=True, inline=True)
def _tally(fit: Tableau, steps: int, sums: Floats, coefficients: Floats) -> None:
    for slot in range(len(fit.slots)):
        if fit.slots[slot] != EMPTY:
            coefficients[fit.slots[slot]] += steps * coefficient(fit, slot)
            sums[fit.slots[slot]] += steps
    sums[SCORE_SUM] += steps * fit.state[SCORE]
    sums[SQUARE_SUM] += steps * fit.state[SCORE] ** 2


@kernel(fast=True, inline=True)
def _weigh(child: Child, fit: Tableau, slot: int, power: float) -> tuple[float, float]:
    """Empty `slot` in thought, and weigh each way to refill it against the present set.

    Fills the table's WEIGHTS. Returns the weight of an empty slot, and the sum of all weights.
    """
    table, held = fit.table, fit.slots[slot]
    volume, change, pivot = vacate(child, fit, slot)
    per_residual, total = 1.0 / fit.state[RESIDUAL], 0.0
    for c in range(fit.beta):
        spread, cross = leftover(child, fit, slot, pivot, c)
        ratio = 1.0 + (change - cross * cross / spread) * per_residual
        table[WEIGHTS, c] = log_ratio(volume * child.variance * spread, ratio, child.shape)
    for c in range(fit.beta):
        table[WEIGHTS, c] = table[FREE, c] * _odds(power * table[WEIGHTS, c])
        total += table[WEIGHTS, c]
    vacancies = len(fit.slots) - fit.state[SIZE]
    if held != EMPTY:
        table[WEIGHTS, held], total, vacancies = 1.0, total + 1.0, vacancies + 1
    empty = vacancies * _odds(power * log_ratio(volume, 1.0 + change * per_residual, child.shape))
    return empty, total + empty


@kernel(fast=True, inline=True)
def _odds(rise: float) -> float:
    # Larger rises occur only in the first steps from a random start.
    return exp(min(max(rise, -600.0), 600.0))


@kernel(fast=True, inline=True)
def _choose(fit: Tableau, left: float, fallback: int) -> int:
    """The candidate at which the running sum of WEIGHTS passes `left`."""
    for start in range(0, fit.beta, 8):
        block = 0.0
        for c in range(8):
            block += fit.table[WEIGHTS, np.uint64(start + c)]
        if left < block:
            for c in range(start, start + 8):
                left -= fit.table[WEIGHTS, c]
                if left < 0.0:
                    return c
            break
        left -= block
    return fallback


@kernel(fast=True)
def gibbs(
    child: Child,
    fit: Tableau,
    rng: Generator,
    steps: int,
    sums: Floats,
    coefficients: Floats,
    power: float,
) -> None:
    """One step redraws every slot in turn, with the likelihood raised to `power`."""
    expected = sums[len(child.cross) : SCORE_SUM]
    empty = total = 0.0
    after_empty = False
    for _ in range(steps):
        for slot in range(len(fit.slots)):
            held = fit.slots[slot]
            # All empty slots of one set have the same weights.
            if not (after_empty and held == EMPTY):
                empty, total = _weigh(child, fit, slot, power)
            share = 1.0 / total
            for c in range(len(expected)):
                expected[c] += fit.table[WEIGHTS, c] * share
            left = rng.random() * total - empty
            chosen = EMPTY if left < 0.0 else _choose(fit, left, held)
            if chosen != held:
                assign(child, fit, slot, chosen)
                sums[ACCEPTED] += 1
            after_empty = chosen == EMPTY
        _tally(fit, 1, sums, coefficients)
    sums[TRIED] += steps * len(fit.slots)


@kernel(inline=True)
def _neighbours(size: int, slots: int, candidates: int) -> int:
    """Deletions, exchanges and additions that are open to a set."""
    return size + (size + (size < slots)) * (candidates - size)


@kernel(inline=True)
def _list_slots(fit: Tableau, order: np.ndarray) -> None:
    """Filled slots first."""
    front, back = 0, len(order) - 1
    for slot in range(len(order)):
        if fit.slots[slot] != EMPTY:
            order[front], front = slot, front + 1
        else:
            order[back], back = slot, back - 1


@kernel(fast=True)
def metropolis(
    child: Child,
    fit: Tableau,
    rng: Generator,
    steps: int,
    sums: Floats,
    coefficients: Floats,
    with_parameters: bool,
) -> None:
    """One step proposes a uniformly chosen deletion, exchange or addition.

    Without parameters this is MC3. With them it is a reversible jump: the new set's coefficients
    are proposed from their conditional distribution at the present precision, so they cancel from
    the acceptance ratio, and need be drawn only when the precision is updated or a draw is kept.
    """
    slots, candidates = len(fit.slots), len(child.cross)
    order = np.empty(slots, np.int64)
    _list_slots(fit, order)
    size, stayed = int(fit.state[SIZE]), 0
    for _ in range(steps):
        if with_parameters and rng.random() < _PARAMETER_SHARE:
            _update_precision(child, fit, rng)
        moves = _neighbours(size, slots, candidates)
        pick = int(rng.random() * moves)
        if pick < size:
            slot, candidate, new_size = order[pick], EMPTY, size - 1
        else:
            position = (pick - size) // (candidates - size)
            slot, new_size = order[position], size + (position == size)
            candidate = int(rng.random() * candidates)
            while not fit.table[FREE, candidate]:
                candidate = int(rng.random() * candidates)
        volume, change = effect(child, fit, slot, candidate)
        if with_parameters:
            rise = log_ratio(volume, 1.0, 0.0) - 0.5 * fit.state[PRECISION] * change
        else:
            rise = log_ratio(volume, 1.0 + change / fit.state[RESIDUAL], child.shape)
        if rng.random() * _neighbours(new_size, slots, candidates) < _odds(rise) * moves:
            _tally(fit, stayed, sums, coefficients)
            assign(child, fit, slot, candidate)
            if new_size != size:
                _list_slots(fit, order)
            size, stayed = new_size, 0
            sums[ACCEPTED] += 1
        stayed += 1
    _tally(fit, stayed, sums, coefficients)
    sums[TRIED] += steps


@kernel
def _update_precision(child: Child, fit: Tableau, rng: Generator) -> None:
    """Draw the coefficients given the precision, then the precision given the coefficients.

    The second draw sees the first only through the squared length of its standard normal deviates.
    """
    count = fit.state[SIZE] + 1  # with the intercept
    excess = 2.0 * rng.standard_gamma(count / 2) / fit.state[PRECISION]
    rate = (fit.state[RESIDUAL] + excess) / 2
    fit.state[PRECISION] = rng.standard_gamma(child.shape + count / 2) / rate
