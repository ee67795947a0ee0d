"""The chains of one child: their state, how far to run them next, and running one of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.dbn.moments import Moments
from climens.dbn.settings import SAMPLERS, Sampling
from climens.kernels.dbn_chain import Record, advance
from climens.kernels.dbn_score import EMPTY, PRECISION, Floats, new_fit

BATCHES = 32
"""Batches of a fixed run. A run that stops by itself has from half as many to that many."""
_DRAWS_PER_BATCH = 32
_FIRST_SWEEPS = 32  # in one batch
_BURN_IN = 0.25  # of the first stretch, in a run that stops by itself
_FIXED_BURN_IN = 0.1  # of --steps
# Candidates that a chain scores in one round, at most: some 50 ms, so checkpoints are frequent.
_ROUND_WORK = 16_000_000


@dataclass(frozen=True)
class History:
    """All that one child's chains have done. The fields of `Record` gain a leading chain axis."""

    bounds: NDArray[np.int64]  # (batch + 1,): the step at which each batch starts
    thin: int
    slots: NDArray[np.int64]  # (chain, slot): the present sets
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


class Stretch(NamedTuple):
    """The next piece of work for one chain. `slots` is None at its start."""

    child: int
    chain: int
    bounds: NDArray[np.int64]
    thin: int
    slots: NDArray[np.int64] | None
    precision: float


Outcome = tuple[NDArray[np.int64], float, Record]


def history_bytes(data: Moments, sampling: Sampling) -> int:
    """The most that one child's history takes."""
    draws = sampling.steps // sampling.thin if sampling.steps and sampling.thin else 2048
    return sampling.chains * (BATCHES * 16 * len(data.gram) + draws * (6 * data.slots + 8))


def next_stretches(
    child: int, history: History | None, wanted: float, data: Moments, sampling: Sampling
) -> list[Stretch]:
    """Work for each chain, towards `wanted` steps in all. No clock or core count enters."""
    is_gibbs = sampling.sampler == "gibbs"
    work = data.slots * len(data.gram) if is_gibbs else 32 + len(data.gram) // 4
    if sampling.steps:
        plan = np.linspace(0, sampling.steps, min(BATCHES, sampling.steps) + 1).astype(np.int64)
        thin = sampling.thin or max(1, sampling.steps // (BATCHES * _DRAWS_PER_BATCH))
    else:
        first = _FIRST_SWEEPS * (1 if is_gibbs else max(data.slots, len(data.gram) // 2))
        thin = history.thin if history else first // _DRAWS_PER_BATCH
        plan = np.arange(BATCHES + 1) * thin * _DRAWS_PER_BATCH
    done = len(history.bounds) - 1 if history else 0
    count = max(
        1, min(math.ceil(min(wanted, plan[-1]) / plan[1]) - done, _ROUND_WORK // (work * plan[1]))
    )
    bounds = plan[done : done + (count if history or sampling.steps else BATCHES // 2) + 1]
    return [
        Stretch(child, chain, bounds, thin, None, 1.0)
        if history is None
        else Stretch(child, chain, bounds, thin, history.slots[chain], history.precision[chain])
        for chain in range(sampling.chains)
    ]


def run_stretch(data: Moments, sampling: Sampling, stretch: Stretch) -> Outcome:
    """Advance one chain. Its random numbers depend only on the seed and on where it stands."""
    bounds, candidates = stretch.bounds, len(data.gram)
    rng = np.random.default_rng([sampling.seed, stretch.child, stretch.chain, int(bounds[0])])
    child, fit = data.child(stretch.child), new_fit(data.slots, candidates)
    sampler = SAMPLERS.index(sampling.sampler)

    def run(bounds: NDArray[np.int64], thin: int) -> Record:
        draws = int(bounds[-1] // thin - bounds[0] // thin)
        record = Record(
            sums=np.zeros((len(bounds) - 1, 2 * candidates + 4)),
            coefficients=np.zeros(candidates),
            sets=np.full((draws, data.slots), EMPTY, np.int16),
            values=np.zeros((draws, data.slots), np.float32),
            scores=np.zeros(draws),
        )
        advance(sampler, child, fit, rng, np.array(bounds), thin, record)
        return record

    if stretch.slots is None:
        # Starts that differ in size and content let R-hat see a chain that is stuck.
        size = rng.integers(data.slots + 1)
        fit.slots[:size] = rng.choice(candidates, size, replace=False)
        fit.state[PRECISION] = 2 * child.shape / child.total
        share = _FIXED_BURN_IN * sampling.steps if sampling.steps else _BURN_IN * bounds[-1]
        run(np.array([0, math.ceil(share)]), math.ceil(share) + 1)
    else:
        fit.slots[:], fit.state[PRECISION] = stretch.slots, stretch.precision
    record = run(bounds, int(stretch.thin))
    return fit.slots, float(fit.state[PRECISION]), record


def extended(
    history: History | None, stretch: Stretch, outcomes: Sequence[Outcome], sampling: Sampling
) -> History:
    """The history after a stretch of every chain. Its size stays bounded however long the run."""
    slots, precision, records = zip(*outcomes, strict=True)
    parts = {name: np.stack([getattr(one, name) for one in records]) for name in Record._fields}
    bounds, thin = stretch.bounds, stretch.thin
    if history is not None:
        bounds = np.concatenate([history.bounds, bounds[1:]])
        parts = _appended(history, parts)
    if not sampling.steps and len(bounds) > BATCHES:
        bounds, thin = bounds[::2], 2 * thin
        parts["sums"] = parts["sums"][:, ::2] + parts["sums"][:, 1::2]
        parts |= {name: parts[name][:, 1::2].copy() for name in ("sets", "values", "scores")}
    return History(bounds, thin, np.stack(slots), np.array(precision), **parts)


def _appended(history: History, parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        name: history.coefficients + new
        if name == "coefficients"
        else np.concatenate([getattr(history, name), new], axis=1)
        for name, new in parts.items()
    }
