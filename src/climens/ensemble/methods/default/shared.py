"""Signals that the runs share and the smoother would remove, such as a volcano's cooling."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import Timeline
from climens.ensemble.methods.default.weights import ModelComparison
from climens.training.cycle import Cycle
from climens.training.staged import Values

WIDTHS = (9, 1)
"""Signals are sought in running means over these numbers of years, in turn."""
THRESHOLD = 3.0
"""In standard errors. A departure below it is weather, and one far above it is kept whole."""


def years_around(steps: Timeline) -> NDArray[np.int64]:
    """The years whose departures decide the shared signal at some steps."""
    reach = np.arange(WIDTHS[0]) - WIDTHS[0] // 2
    return np.unique(np.unique(steps.years)[:, None] + reach)


@dataclass(frozen=True, eq=False)
class SharedSignals:
    """Finds them in each cell by itself."""

    years: NDArray[np.int64]
    weights: Values
    """(years, runs)"""
    noise_weights: Values
    """(years, runs): from the runs' variances to the weighted mean's."""
    running_means: tuple[Values, ...]
    """(years, years), for each of `WIDTHS`."""

    def __call__(self, departures: Values, variance: Values) -> Values:
        """(years, cells), from departures (runs, years, cells) and their variance (runs, cells)."""
        mean = (self.weights[:, None] @ departures.swapaxes(0, 1))[:, 0]
        noise = self.noise_weights @ variance
        signal = np.zeros_like(mean)
        for width, running_mean in zip(WIDTHS, self.running_means, strict=True):
            candidate = running_mean @ (mean - signal)
            square = np.square(candidate)
            excess = np.maximum(square - THRESHOLD**2 / width * noise, 0)
            signal += candidate * (excess / (square + 1e-30))
        return signal


def shared_signals(
    comparison: ModelComparison, timelines: list[Timeline], steps: Timeline, cycle: Cycle
) -> SharedSignals:
    """At `steps`, for runs with these timelines. Years before training affect no later one."""
    years, start = years_around(steps), cycle.steps.years[0]
    lasts = np.array([np.isin(years, timeline.years) for timeline in timelines]).T
    patterns, pattern = np.unique(lasts, axis=0, return_inverse=True)
    # One run alone cannot tell a signal from its weather.
    found = [comparison.weights(used) if used.sum() > 1 else 0.0 * used for used in patterns]
    weights = np.array(found, np.float32)[pattern.ravel()]
    same_model = comparison.model[:, None] == comparison.model
    noise_weights = weights * (weights @ same_model)  # a model's runs count as one
    may_inform = ~np.outer(years >= start, years < start)
    near = np.abs(years[:, None] - years)
    means = tuple((may_inform & (near <= width // 2)) / np.float32(width) for width in WIDTHS)
    return SharedSignals(years, weights, noise_weights, means)
