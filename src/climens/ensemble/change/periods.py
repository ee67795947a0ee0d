"""The means of some periods and of the baseline: which part is observed, and which is projected.

A step of the training period has its observed value. Any other has the projected one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import Timeline
from climens.ensemble.methods.default.blocks import SMOOTHED_YEARS
from climens.ensemble.methods.default.reduced import Reduction
from climens.ensemble.methods.default.shared import years_around
from climens.ensemble.methods.default.smoothing import common_blocks, smoothings
from climens.runtime.errors import InputError
from climens.training.cycle import Cycle, group_sums
from climens.training.staged import Values


def phase_means(values: Values, steps: Timeline, cycle: Cycle) -> Values:
    """From values (steps, cells) to (phases, cells), skipping gaps."""
    sums, counts = group_sums(values, cycle.phases_of(steps), cycle.size)
    return (sums / np.where(counts > 0, counts, np.nan)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class PeriodMean:
    """The mean of one period in each phase of the year."""

    cycle: Cycle
    observed: NDArray[np.intp]
    """Which of the training steps lie in it."""
    projected: Timeline
    """Its other steps."""
    counts: NDArray[np.intp]
    """(phases): of all its steps."""

    @property
    def years(self) -> float:
        """Its length."""
        return float(self.counts.mean())

    @property
    def projected_share(self) -> Values:
        """(phases)"""
        return np.asarray(self.averaging.sum(axis=1))

    @property
    def averaging(self) -> Values:
        """(phases, projected steps): each step's share of its phase's mean."""
        is_own = self.cycle.phases_of(self.projected) == np.arange(self.cycle.size)[:, None]
        return (is_own / self.counts[:, None]).astype(np.float32)

    def observed_part(self, anomalies: Values) -> Values:
        """(phases, cells): what the training steps' `anomalies` add to the mean."""
        phase = self.cycle.phase[self.observed]
        sums, _ = group_sums(anomalies[self.observed], phase, self.cycle.size)
        return (sums / self.counts[:, None]).astype(np.float32)

    def weather_share(self, held: float) -> float:
        """The variance of its unknown weather over one year's, less what the errors hold.

        The runs' errors already hold the weather of a mean over `held` years.
        """
        unknown = len(self.projected) / self.cycle.size
        return unknown / self.years**2 * max(1 - unknown / held, 0)


def period_mean(steps: Timeline, cycle: Cycle) -> PeriodMean:
    """The mean over those of `steps` that lie in the times of year that were trained on."""
    kept = steps[cycle.holds(steps)]
    counts = np.bincount(cycle.phases_of(kept), minlength=cycle.size)
    if not counts.all():
        raise InputError(f"{steps} lacks part of the year. Give a period of whole years")
    is_trained = np.isin(kept.keys, cycle.steps.keys)
    observed = np.searchsorted(cycle.steps.keys, kept.keys[is_trained])
    return PeriodMean(cycle, observed, kept[~is_trained], counts)


@dataclass(frozen=True, eq=False)
class ChangePlan:
    """How each run is reduced to the projected parts of the periods, and then of the baseline.

    A baseline that is wholly observed has no such part.
    """

    periods: Sequence[PeriodMean]
    baseline: PeriodMean
    reductions: Sequence[Reduction]
    held_years: float
    """A run's reduced change holds the weather of a mean over this many years."""
    signal_steps: Timeline | None
    """The steps at which shared signals must be added, if the reductions smooth them away."""
    starts_at_baseline: bool = False
    """Whether the periods' rows already leave out the runs' own part of the observed baseline."""

    @property
    def means(self) -> list[PeriodMean]:
        """Those that have a row in the reductions."""
        return [*self.periods, *[self.baseline] * bool(len(self.baseline.projected))]


def plan_periods(
    periods: Sequence[Timeline], baseline: Timeline, timelines: Sequence[Timeline], cycle: Cycle
) -> ChangePlan:
    """Average the smoothed change, just as the monthly projection has it, over each period."""
    own, base = [period_mean(steps, cycle) for steps in periods], period_mean(baseline, cycle)
    means = [*own, *[base] * bool(len(base.projected))]
    common = common_blocks(timelines, cycle)
    from_knots = np.zeros((cycle.size, len(means), common.knots.size), np.float32)
    for k, mean in enumerate(means):
        if len(mean.projected):
            from_knots[:, k] = mean.averaging @ common.interpolation(mean.projected)
    needs = [mean.projected for mean in means]
    steps = cycle.steps.at(reduce(np.union1d, (one.keys for one in needs)))
    reductions = smoothings(timelines, common, from_knots, needs, years_around(steps))
    return ChangePlan(own, base, reductions, SMOOTHED_YEARS, steps if len(steps) else None)


@dataclass(frozen=True, eq=False)
class PlainMeans(Reduction):
    """A run's unsmoothed change over each of some `windows`; 0 over one that it does not reach."""

    windows: Sequence[Timeline]
    shares: Values
    """(windows, phases): by which each change is multiplied."""

    def changes(self, values: Values, climatology: Values) -> Values:
        """The rows after the climatology, from values (steps, cells)."""
        rows = np.zeros((len(self.windows), *climatology.shape), np.float32)
        for k, window in enumerate(self.windows):
            inside = np.isin(self.steps.keys, window.keys)
            if self.reaches[k] and inside.any():
                mean = phase_means(values[inside], self.steps[inside], self.cycle)
                rows[k] = (mean - climatology) * self.shares[k, :, None]
        return rows.reshape(-1, values.shape[1])


def plain_means(
    timeline: Timeline,
    windows: Sequence[Timeline],
    reaches: NDArray[np.bool_],
    shares: Values,
    cycle: Cycle,
) -> PlainMeans:
    """The reduction of a run with this `timeline`, which reads no more steps than it needs."""
    needed = np.concatenate([cycle.steps.keys, *(window.keys for window in windows)])
    steps = timeline[np.isin(timeline.keys, needed) & cycle.holds(timeline)]
    return PlainMeans(cycle, steps, reaches, windows, shares)
