"""One chain, advanced through whole batches of steps, keeping thinned draws on the way."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from climens.kernels.dbn_moves import gibbs, metropolis
from climens.kernels.dbn_score import (
    EMPTY,
    PRECISION,
    RESIDUAL,
    SCORE,
    Child,
    Floats,
    Tableau,
    coefficient,
    inverse,
    rebuild,
)
from climens.kernels.jit import kernel

GIBBS, MC3, RJMCMC = range(3)
_STEPS_BETWEEN_REBUILDS = 512


class Record(NamedTuple):
    """What a stretch of a chain leaves behind."""

    sums: Floats  # (batch, entry), laid out as in `dbn_moves`
    coefficients: Floats  # (candidate,): conditional means, summed over the steps
    sets: NDArray[np.int16]  # (draw, slot)
    values: NDArray[np.float32]  # (draw, slot): a draw of that set's coefficients
    scores: Floats  # (draw,)


class Ladder(NamedTuple):
    """Copies of a Gibbs chain at falling powers of the likelihood, of which only the first counts.

    The flatter copies cross between modes, and hand their sets down (parallel tempering). An
    ordinary chain is a ladder of one rung.
    """

    fits: Tableau  # stacked
    order: NDArray[np.int64]  # (rung,): which fit is on it
    powers: Floats  # (rung,): starts at 1


@kernel
def advance(
    sampler: int,
    child: Child,
    ladder: Ladder,
    rng: Generator,
    bounds: NDArray[np.int64],
    thin: int,
    record: Record,
) -> None:
    """Run from step `bounds[0]` to `bounds[-1]`; keep a draw after each multiple of `thin`."""
    rungs, slots = ladder.fits.slots.shape
    factor, unused = np.empty((slots + 1, slots)), np.zeros(record.sums.shape[1])
    interval = _STEPS_BETWEEN_REBUILDS * (1 if sampler == GIBBS else slots)
    step = rebuild_at = bounds[0]
    kept = 0
    for batch in range(len(bounds) - 1):
        sums = record.sums[batch]
        while step < bounds[batch + 1]:
            if step == rebuild_at:
                for rung in range(rungs):
                    rebuild(child, _on(ladder, rung))
                rebuild_at += interval
            stop = min(bounds[batch + 1], rebuild_at, (step // thin + 1) * thin)
            if rungs > 1:
                stop = step + 1
                for rung in range(1, rungs):
                    gibbs(
                        child,
                        _on(ladder, rung),
                        rng,
                        stop - step,
                        unused,
                        unused,
                        ladder.powers[rung],
                    )
                _exchange(ladder, rng, step % 2)
            fit = _on(ladder, 0)
            if sampler == GIBBS:
                gibbs(child, fit, rng, stop - step, sums, record.coefficients, 1.0)
            else:
                jump = sampler == RJMCMC
                metropolis(child, fit, rng, stop - step, sums, record.coefficients, jump)
            step = stop
            if step % thin == 0:
                if sampler != RJMCMC:
                    fit.state[PRECISION] = 2 * rng.standard_gamma(child.shape) / fit.state[RESIDUAL]
                _draw_coefficients(fit, rng, factor, record.values[kept])
                for slot in range(slots):
                    record.sets[kept, slot] = fit.slots[slot]
                record.scores[kept] = fit.state[SCORE]
                kept += 1


@kernel(inline=True)
def _on(ladder: Ladder, rung: int) -> Tableau:
    fits, at = ladder.fits, ladder.order[rung]
    return Tableau(fits.slots[at], fits.table[at], fits.state[at], fits.beta)


@kernel
def _exchange(ladder: Ladder, rng: Generator, first: int) -> None:
    """Offer swaps to every other pair of rungs. Alternating the pairs carries sets far."""
    order, powers, state = ladder.order, ladder.powers, ladder.fits.state
    for rung in range(first, len(order) - 1, 2):
        rise = state[order[rung + 1], SCORE] - state[order[rung], SCORE]
        if np.log(rng.random()) < rise * (powers[rung] - powers[rung + 1]):
            order[rung], order[rung + 1] = order[rung + 1], order[rung]


@kernel
def _draw_coefficients(
    fit: Tableau, rng: Generator, factor: Floats, out: NDArray[np.float32]
) -> None:
    """Draw from N(beta, inverse / precision), through a Cholesky factor built in `factor`."""
    noise = factor[-1]
    for i in range(len(fit.slots)):
        is_filled = fit.slots[i] != EMPTY
        noise[i] = rng.standard_normal() / np.sqrt(fit.state[PRECISION]) if is_filled else 0.0
        value = coefficient(fit, i)
        for j in range(i + 1):
            entry = inverse(fit, i, j)
            for k in range(j):
                entry -= factor[i, k] * factor[j, k]
            if j == i:
                factor[i, j] = np.sqrt(max(entry, 0.0))
            else:
                factor[i, j] = entry / factor[j, j] if factor[j, j] > 0.0 else 0.0
            value += factor[i, j] * noise[j]
        out[i] = value
