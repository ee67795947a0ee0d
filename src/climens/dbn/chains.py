"""The chains of one child: their state, how far to run them next, and running one of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.dbn.moments import Moments
from climens.dbn.settings import SAMPLERS, Sampling
from climens.kernels.dbn_chain import GIBBS, Ladder, Record, advance
from climens.kernels.dbn_score import EMPTY, PRECISION, Floats, new_tableau

BATCHES = 32
"""Batches of a fixed run. A run that stops by itself has from half as many to that many."""
_DRAWS_PER_BATCH = 32
_DRAWS = ("sets", "values", "scores")
_BURN_IN = 0.25  # of the first stretch, in a run that stops by itself
_FIXED_BURN_IN = 0.1  # of --steps
# Candidates that a chain scores in one round, at most: some 50 ms, so checkpoints are frequent.
_ROUND_WORK = 16_000_000
_RUNG_RATIO = 1.6  # between the powers of neighbouring rungs
_FLAT_ROWS = 6  # the last rung's likelihood is as weak as that of so many rows
_FEWEST_RUNGS = 3
_LONGER = 4  # batches, after each new start of a ladder


@dataclass(frozen=True)
class History:
    """All that one child's chains have done. The fields of `Record` gain a leading chain axis."""

    bounds: NDArray[np.int64]  # (batch + 1,): the step at which each batch starts
    thin: int
    slots: NDArray[np.int64]  # (chain, rung, slot): the present sets
    precision: Floats  # (chain,)
    sums: Floats
    coefficients: Floats
    sets: NDArray[np.int16]
    values: NDArray[np.float32]
    scores: Floats

    @property
    def steps(self) -> int:
        """Steps that each chain has made, burn-in aside."""
        return int(self.bounds[-1])

    @property
    def rungs(self) -> int:
        """Tempered copies in each chain, itself included."""
        return self.slots.shape[1]


class Stretch(NamedTuple):
    """The next piece of work for one chain."""

    child: int
    chain: int
    bounds: NDArray[np.int64]
    thin: int
    slots: NDArray[np.int64]
    precision: float


Outcome = tuple[NDArray[np.int64], float, Record]


def history_bytes(data: Moments, sampling: Sampling) -> int:
    """The most that one child's history takes."""
    draws = sampling.steps // sampling.thin if sampling.steps and sampling.thin else 2048
    return sampling.chains * (BATCHES * 16 * len(data.gram) + draws * (6 * data.slots + 8))


def first_history(child: int, data: Moments, sampling: Sampling) -> History:
    """Chains at random sets. Starts that differ in size and content let R-hat see a stuck chain."""
    rng = np.random.default_rng([sampling.seed, child])
    slots = np.full((sampling.chains, 1, data.slots), EMPTY)
    for start, size in zip(slots, rng.integers(data.slots + 1, size=len(slots)), strict=True):
        start[0, :size] = rng.choice(len(data.gram), size, replace=False)
    if sampling.steps:
        thin = sampling.thin or max(1, sampling.steps // (BATCHES * _DRAWS_PER_BATCH))
    else:
        thin = 1 if sampling.sampler == "gibbs" else max(data.slots, len(data.gram) // 2)
    precision = 2 * data.child(child).shape / data.child(child).total
    return _blank(thin, slots, np.full(len(slots), precision), len(data.gram))


def tempered(history: History, data: Moments) -> History:
    """Start again from the present sets, with a ladder and longer batches. The past is burn-in."""
    slots, thin = history.slots, _LONGER * history.thin
    if history.rungs == 1:
        span = math.log(max(data.rows / _FLAT_ROWS, 1), _RUNG_RATIO)
        slots, thin = np.repeat(slots, max(_FEWEST_RUNGS, 1 + round(span)), axis=1), 1
    return _blank(thin, slots, history.precision, len(data.gram))


def _blank(thin: int, slots: NDArray[np.int64], precision: Floats, candidates: int) -> History:
    record = _new_record(0, 0, slots.shape[-1], candidates)
    parts: list[np.ndarray] = [np.array([part] * len(slots)) for part in record]
    return History(np.zeros(1, np.int64), thin, slots, precision, *parts)


def _new_record(batches: int, draws: int, slots: int, candidates: int) -> Record:
    return Record(
        sums=np.zeros((batches, 2 * candidates + 4)),
        coefficients=np.zeros(candidates),
        sets=np.full((draws, slots), EMPTY, np.int16),
        values=np.zeros((draws, slots), np.float32),
        scores=np.zeros(draws),
    )


def next_stretches(
    child: int, history: History, wanted: float, data: Moments, sampling: Sampling
) -> list[Stretch]:
    """Work for each chain, towards `wanted` steps in all. No clock or core count enters."""
    is_gibbs = sampling.sampler == "gibbs"
    work = history.rungs * data.slots * len(data.gram) if is_gibbs else 32 + len(data.gram) // 4
    if sampling.steps:
        plan = np.linspace(0, sampling.steps, min(BATCHES, sampling.steps) + 1).astype(np.int64)
    else:
        plan = np.arange(BATCHES + 1) * history.thin * _DRAWS_PER_BATCH
    done = len(history.bounds) - 1
    count = math.ceil(min(wanted, plan[-1]) / plan[1]) - done
    count = max(1, min(count, _ROUND_WORK // (work * plan[1])))
    bounds = plan[done : done + (count if done or sampling.steps else BATCHES // 2) + 1]
    return [
        Stretch(child, chain, bounds, history.thin, history.slots[chain], history.precision[chain])
        for chain in range(sampling.chains)
    ]


def run_stretch(data: Moments, sampling: Sampling, stretch: Stretch) -> Outcome:
    """Advance one chain. Its random numbers depend only on the seed and on where it stands."""
    bounds, thin, rungs = stretch.bounds, int(stretch.thin), len(stretch.slots)
    place = [stretch.child, stretch.chain, rungs, thin, int(bounds[0])]
    rng, sampler = np.random.default_rng([sampling.seed, *place]), SAMPLERS.index(sampling.sampler)
    fits = new_tableau(data.slots, len(data.gram), (rungs,))
    fits.slots[:], fits.state[:, PRECISION] = stretch.slots, stretch.precision
    ladder = Ladder(fits, np.arange(rungs), np.array([_RUNG_RATIO**-n for n in range(rungs)]))

    def run(bounds: NDArray[np.int64], thin: int) -> Record:
        draws = int(bounds[-1] // thin - bounds[0] // thin)
        record = _new_record(len(bounds) - 1, draws, data.slots, len(data.gram))
        advance(sampler, data.child(stretch.child), ladder, rng, np.array(bounds), thin, record)
        return record

    if bounds[0] == 0:
        share = _FIXED_BURN_IN * sampling.steps if sampling.steps else _BURN_IN * bounds[-1]
        run(np.array([0, math.ceil(share)]), math.ceil(share) + 1)
    record = run(bounds, thin)
    return fits.slots[ladder.order], float(fits.state[0, PRECISION]), record


def rough_estimates(
    data: Moments, child: int, start: NDArray[np.integer], sweeps: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Edge probabilities and mean coefficients from one short Gibbs chain, begun at a set."""
    candidates = len(data.gram)
    fits = new_tableau(data.slots, candidates, (1,))
    fits.slots[0, : len(start)] = start
    ladder = Ladder(fits, np.arange(1), np.ones(1))
    for steps in (math.ceil(_FIXED_BURN_IN * sweeps), sweeps):
        record = _new_record(1, 0, data.slots, candidates)
        advance(GIBBS, data.child(child), ladder, rng, np.array([0, steps]), steps + 1, record)
    conditionals = record.sums[0, candidates : 2 * candidates]
    return np.clip(conditionals / sweeps, 0, 1), record.coefficients / sweeps


def extended(
    history: History, stretch: Stretch, outcomes: Sequence[Outcome], sampling: Sampling
) -> History:
    """The history after a stretch of every chain. Its size stays bounded however long the run."""
    slots, precision, records = zip(*outcomes, strict=True)
    parts = {name: np.stack([getattr(one, name) for one in records]) for name in Record._fields}
    parts["coefficients"] += history.coefficients
    for name in ("sums", *_DRAWS):
        parts[name] = np.concatenate([getattr(history, name), parts[name]], axis=1)
    bounds, thin = np.concatenate([history.bounds, stretch.bounds[1:]]), history.thin
    if not sampling.steps and len(bounds) > BATCHES:
        bounds, thin = bounds[::2], 2 * thin
        parts["sums"] = parts["sums"][:, ::2] + parts["sums"][:, 1::2]
        parts |= {name: parts[name][:, 1::2].copy() for name in _DRAWS}
    return History(bounds, thin, np.stack(slots), np.array(precision), **parts)
