"""The random choices behind one sample. They are the same in every cell and for every period."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from climens.cf.distributions import Distribution
from climens.cf.timeline import Timeline
from climens.runtime.errors import UsageError
from climens.training.cycle import Cycle
from climens.training.staged import Values

RUN_YEARS = 5
"""Weather is taken from the training years in runs of this length, which keeps its persistence."""
SECOND_SHARE = 0.2
"""Of the variance comes from a second run, or a sample could never exceed the observed extremes."""
MOST_SAMPLES = 10_000


def check_samples(count: int) -> None:
    """Refuse a number of samples that cannot be meant."""
    if not 0 <= count <= MOST_SAMPLES:
        raise UsageError(f"--samples is {count}; expected 0 to {MOST_SAMPLES:,}")


def check_seed(seed: int) -> None:
    """Refuse a seed that numpy would."""
    if seed < 0:
        raise UsageError(f"--seed is {seed}; expected 0 or more")


def as_weather(residuals: Values, cycle: Cycle, distribution: Distribution) -> Values:
    """Training residuals (steps, cells), made Gaussian if the distribution is to shape the samples.

    Each gets the normal score of its rank in its cell and phase, and the variance is kept.
    """
    if not distribution.is_bounded:
        return residuals
    scores, spread = np.empty_like(residuals), cycle.spread(residuals, None, lost=0)
    for phase in range(cycle.size):
        # Ties, as of dry months, are ranked in one shuffled order, the same in every cell.
        steps = np.random.default_rng(phase).permutation(np.flatnonzero(cycle.phase == phase))
        ladder = np.array([NormalDist().inv_cdf((k + 0.5) / steps.size) for k in range(steps.size)])
        ladder /= ladder.std() or 1
        ranked = steps[np.argsort(residuals[steps], axis=0, kind="stable")]
        np.put_along_axis(scores, ranked, np.outer(ladder, spread[phase]), axis=0)
    return scores


@dataclass(frozen=True)
class Draw:
    """Sample number `index` of a seed."""

    seed: int
    index: int

    def normals(self, count: int) -> NDArray[np.float32]:
        """Standard normal numbers."""
        return np.random.default_rng([self.seed, self.index, 0]).standard_normal(count, np.float32)

    def weather(self, residuals: Values, cycle: Cycle, steps: Timeline) -> Values:
        """Whole fields of the training `residuals`, from the same time of year as each step."""
        years, year = np.unique(cycle.steps.years, return_inverse=True)
        table = np.full((years.size, cycle.size), -1)
        table[year, cycle.phase] = np.arange(len(cycle.steps))
        whole = (table >= 0).all(axis=1)
        table = table[whole] if whole.any() else table.max(axis=0, keepdims=True)
        run, within = np.divmod(steps.years, RUN_YEARS)
        # Samples take the training years in turn, in an order shuffled for each run. That spreads
        # a few dozen samples more evenly than independent choices would.
        lap, turn = divmod(self.index, len(table))
        shape = (run.max() + 1, 2, len(table))
        starts = np.random.default_rng([self.seed, lap, 1]).random(shape).argsort()[run, :, turn]
        first, second = residuals[table[(starts.T + within) % len(table), cycle.phases_of(steps)]]
        signs = np.random.default_rng([self.seed, self.index, 2]).random((shape[0], 1))[run] - 0.5
        first *= np.float32(np.sqrt(1 - SECOND_SHARE))
        second *= np.copysign(np.sqrt(SECOND_SHARE), signs).astype(np.float32)
        return np.add(first, second)
