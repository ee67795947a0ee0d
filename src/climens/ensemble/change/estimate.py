"""The change and its range, for any cells and for any area's mean.

All terms are linear in the cells. An area's mean of each term therefore gives the area's change and
range by the same formula as a cell's, with the correlation between the cells accounted for.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.distributions import CENSORED
from climens.cf.grids import Cells
from climens.cf.timeline import Timeline
from climens.ensemble.change.near_bounds import share_left
from climens.ensemble.change.periods import ChangePlan
from climens.ensemble.change.seasons import Seasons
from climens.ensemble.methods.contract import Training
from climens.ensemble.methods.default import forced
from climens.ensemble.methods.default.reduced import Reduced
from climens.ensemble.methods.default.shared import shared_signals
from climens.ensemble.methods.default.weights import ModelComparison
from climens.fields.staging import gather
from climens.regridding.interpolator import interpolate
from climens.regridding.sparse import Sparse
from climens.training.staged import Values


class ChangeTerms(NamedTuple):
    """What the change and its range are made of. The last axis is of places: cells, or areas."""

    baseline: Values
    """(seasons, places): the baseline's mean."""
    change: Values
    """(periods, seasons, places)"""
    forced: Values
    """(periods, seasons, places): the change without the observed weather."""
    errors: Values
    """(periods, runs, seasons, places), as `ForcedBlock.errors`."""
    families: Values
    """(periods, 1, places)"""
    weather: Values
    """(seasons, years, places), as `Seasons.weather` gives it."""
    weather_left: Values
    """(periods, seasons, places): the share of its size that a bound leaves to later weather."""
    weight: Values
    """(places): 1 in a cell that has values. In any other, every term is 0."""


def area_sums(values: Values, weights: Sparse) -> NDArray[np.float64]:
    """From (..., cells) to weighted sums (..., areas), which add across blocks of cells."""
    sums = interpolate(weights, values.reshape(-1, values.shape[-1]))
    return np.nan_to_num(sums).reshape(*values.shape[:-1], weights.size).astype(np.float64)


def area_means(sums: Sequence[NDArray[np.float64]]) -> list[Values]:
    """The means that some `area_sums` give. The last is that of `ChangeTerms.weight`."""
    weight = np.where(sums[-1] > 0, sums[-1], 1)
    return [(one / weight).astype(np.float32) for one in sums]


class Estimate(NamedTuple):
    """A change is Student's variable with this centre, scale and freedom; NaN where unknown."""

    baseline: Values
    """(seasons, places)"""
    change: Values
    """(periods, seasons, places)"""
    scale: Values
    freedom: Values
    """(periods, 1, places)"""


@dataclass(frozen=True, eq=False)
class ChangeEstimator:
    """Estimates the change in any observed cells. It pickles, and threads may share it."""

    training: Training
    plan: ChangePlan
    seasons: Seasons
    change: forced.ForcedChange

    @property
    def cell_bytes(self) -> int:
        """The memory that `terms` and `estimate` need for each cell."""
        steps, phases = len(self.training.cycle.steps), self.training.cycle.size
        seasons, periods = len(self.seasons.names), len(self.plan.means)
        results = periods * (seasons * (len(self.change.reduced) + 16) + 4 * phases)
        weather = 3 * steps + 3 * seasons * (steps // phases + 1)
        return self.change.cell_bytes + 4 * (results + weather)

    def terms(self, cells: Cells, wanted: NDArray[np.bool_]) -> ChangeTerms:
        """The terms in those of the `cells` that are `wanted`, and that members reach."""
        cycle, plan, seasons = self.training.cycle, self.plan, self.seasons.weights
        anomalies, valid, gaps = cycle.clean(gather(self.training.obs, cells))
        climatology = cycle.climatology(anomalies)
        anomalies -= climatology[cycle.phase]
        is_clipped = self.training.distribution.name == CENSORED
        spread = cycle.spread(anomalies, gaps) if is_clipped else None
        best, errors, families, left = self._projected(cells, climatology, spread)

        observed = [mean.observed_part(anomalies) for mean in (*plan.periods, plan.baseline)]
        if plan.starts_at_baseline:
            observed = [observed[-1]] * len(observed)
        level = climatology + np.array(observed)
        level[: len(best)] += best
        distribution = self.training.distribution
        level = seasons @ level.clip(distribution.lower, distribution.upper)
        best *= left
        if len(best) > len(plan.periods):  # the baseline is projected too
            best, errors = best[:-1] - best[-1], errors[:-1] - errors[-1]
        weather = self.seasons.weather(anomalies)
        if gaps is not None:  # a filled gap has no weather
            weather /= np.sqrt(np.maximum(1 - gaps.mean(axis=0, dtype=np.float32), 0.5))

        has_values = wanted & valid & ~np.isnan(level).any(axis=(0, 1))
        terms = ChangeTerms(
            level[-1],
            level[:-1] - level[-1],
            seasons @ best,
            errors,
            families[: len(plan.periods), None],
            weather,
            self._weather_left(left[: len(plan.periods)], spread),
            np.ones(cells.size, np.float32),
        )
        if not has_values.all():
            for term in terms:
                np.copyto(term, 0, where=~has_values)
        return terms

    def _weather_left(self, left: Values, spread: Values | None) -> Values:
        """From shares (periods, phases, cells) to each season's, weighted by their weather."""
        seasons = self.seasons.weights
        if spread is None:
            return np.ones((len(left), len(seasons), left.shape[2]), np.float32)
        return np.asarray(seasons @ (left * spread) / np.maximum(seasons @ spread, 1e-20))

    def _projected(
        self, cells: Cells, climatology: Values, spread: Values | None
    ) -> tuple[Values, Values, Values, Values]:
        """The means' projected parts by phase, their errors by season, the families, and what a
        bound leaves of each error. `spread` is the weather's, if the quantity is clipped.
        """
        parts = []
        for part, block in self.change.parts(cells, climatology):
            errors, left = block.errors, np.ones_like(block.best[:, :1])
            if spread is not None:
                observed = climatology[:, part], spread[:, part]
                left = share_left(block, *observed, self.training.distribution)
                errors = errors * left[:, None]
            by_season = self.seasons.weights @ errors
            parts.append((block.best.copy(), by_season, block.families, left, block.shared))
        best, errors, families, left, shared = (
            np.concatenate(pieces, axis=-1) for pieces in zip(*parts, strict=True)
        )
        if signals := self.change.signals:
            profile = forced.seasonal_profile(climatology, self.change.is_proportional)
            for own, mean in zip(best, self.plan.means, strict=True):
                in_year = mean.projected.years[:, None] == signals.years
                own += profile * (mean.averaging @ in_year.astype(np.float32) @ shared)
        return best, errors, families, left

    def estimate(self, terms: ChangeTerms) -> Estimate:
        """From the terms of cells or of areas to the change's distribution."""
        plan, cycle, is_proportional = self.plan, self.training.cycle, self.change.is_proportional
        families = np.maximum(terms.families, 1)
        one_year = np.square(terms.weather).sum(axis=1)

        trained = len(cycle.steps) / cycle.size
        prior = forced.prior_weather(families, plan.held_years, trained, is_proportional)
        unknown = [
            float(max(mean.projected_share.mean(), plan.baseline.projected_share.mean()))
            for mean in plan.periods
        ]
        left = np.square(terms.weather_left)
        prior = prior * _by_period(unknown) ** 2 * one_year * left
        squares = np.einsum("trsc,trsc->tsc", terms.errors, terms.errors)
        variance = forced.error_variance(squares, terms.forced, prior, families)

        later = _by_period([mean.weather_share(plan.held_years) for mean in plan.periods])
        later = later * left
        if is_proportional:
            later = later * forced.weather_growth(terms.change, terms.baseline)
        variance += (later + plan.baseline.weather_share(plan.held_years)) * one_year

        missing = np.where(terms.weight > 0, np.float32(0), np.float32(np.nan))
        return Estimate(
            terms.baseline + missing,
            terms.change + missing,
            np.sqrt(variance) + missing,
            forced.degrees_of_freedom(families),
        )


def _by_period(values: Sequence[float]) -> Values:
    return np.array(values, np.float32)[:, None, None]


def change_estimator(
    training: Training,
    comparison: ModelComparison,
    plan: ChangePlan,
    reduced: Sequence[Reduced],
    timelines: list[Timeline],
    seasons: Seasons,
) -> ChangeEstimator:
    """From the runs, as the plan has `reduced` them, and their `timelines`."""
    signals = None
    if plan.signal_steps is not None:
        signals = shared_signals(comparison, timelines, plan.signal_steps, training.cycle)
    change = forced.forced_change(reduced, comparison, training, signals)
    return ChangeEstimator(training, plan, seasons, change)
