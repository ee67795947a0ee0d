"""The monthly projection: climatology, plus forced change, plus any predictable weather."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.cf.timeline import Timeline
from climens.ensemble.draws import Draw, as_weather
from climens.ensemble.methods.contract import Forecast, Training
from climens.ensemble.methods.default import forced
from climens.ensemble.methods.default.blocks import SMOOTHED_YEARS, KnotPositions
from climens.ensemble.methods.default.remainder import Predictable
from climens.ensemble.methods.default.weather import WeatherDesign, inverse
from climens.fields.staging import gather
from climens.kernels.seasonal import scale_by_phase
from climens.training.staged import Values


def normal_widening(freedom: Values) -> Values:
    """The factor on a Student variable's squared scale for a normal one with the same 90% range.

    This series for the quantile is within 0.2% of it from 2 degrees of freedom on.
    """
    return np.square(1 + 0.926 / freedom + 0.863 / freedom**2 + 0.77 / freedom**3)


class _ObservedWeather(NamedTuple):
    """What is not predicted: residuals (training steps, cells), and variance (phases, cells)."""

    residuals: Values
    variance: Values


@dataclass(frozen=True, eq=False)
class DefaultPredictor:
    """Projects `steps`, which lie at `positions` among the times of the forced `change`."""

    training: Training
    steps: Timeline
    design: WeatherDesign
    change: forced.ForcedChange
    positions: KnotPositions
    predictable: Predictable | None

    @property
    def cell_bytes(self) -> int:
        """The memory that each cell of a block needs."""
        tables = 6 * self.positions.knots.size * self.training.cycle.size
        steps = 2 * len(self.training.cycle.steps) + 3 * len(self.steps)
        return self.change.cell_bytes + 4 * (steps + tables)

    def __call__(self, cells: Cells) -> Forecast:
        """The forecast for these cells."""
        cycle, positions = self.training.cycle, self.positions
        cleaned = cycle.clean(gather(self.training.obs, cells))
        climatology = cycle.climatology(cleaned.values)
        best, squares, families, shared = self._forced(cells, climatology)
        mean = positions.extrapolate(climatology + best)
        self._add_shared(mean, shared, climatology)

        weather = self.design.weather(cleaned)
        residuals, variance = weather
        if nngp := self.predictable:
            standardised = self.design.standardised(weather)
            predicted, residuals = nngp.weights @ standardised, nngp.left_out @ standardised
            scale_by_phase(predicted, positions.phase, weather.scale())
            scale_by_phase(residuals, cycle.phase, weather.scale())
            mean += predicted
            variance = np.square(cycle.spread(residuals, None, lost=0))

        error = forced.error_variance(squares, best, self._prior(families) * variance, families)
        error *= self._error_factor(families)
        scatter = self._scatter(variance, best, climatology)
        if nngp:
            total = positions.interpolate(scatter) * nngp.variance + positions.interpolate(error)
        else:
            total = positions.interpolate(scatter + error)
        observed = _ObservedWeather(residuals, variance)
        sampler = _Sampler(self, cells, climatology, observed, scatter)
        return Forecast(mean, np.sqrt(total, out=total), sampler).within(self.training.distribution)

    def _forced(self, cells: Cells, climatology: Values) -> tuple[Values, Values, Values, Values]:
        """The change, its errors' summed squares, the families' count and the shared signals."""
        parts = [
            (
                block.best.copy(),
                np.einsum("trpc,trpc->tpc", block.errors, block.errors),
                block.families[:, None],
                block.shared,
            )
            for _, block in self.change.parts(cells, climatology)
        ]
        best, squares, families, shared = (
            np.concatenate(pieces, axis=-1) for pieces in zip(*parts, strict=True)
        )
        return best, squares, families, shared

    def _add_shared(self, mean: Values, shared: Values, climatology: Values) -> None:
        if not self.change.signals:
            return
        profile = forced.seasonal_profile(climatology, self.change.is_proportional)
        year = np.searchsorted(self.change.signals.years, self.steps.years)
        for step, phase in enumerate(self.positions.phase):
            mean[step] += shared[year[step]] * profile[phase]

    def _prior(self, families: Values) -> Values:
        cycle = self.training.cycle
        trained = len(cycle.steps) / cycle.size
        return forced.prior_weather(families, SMOOTHED_YEARS, trained, self.change.is_proportional)

    def _error_factor(self, families: Values) -> Values:
        """From the error's squared scale to a normal variance."""
        # Members that share the observed weather share its change.
        unexplained = 1 - self.predictable.skill if self.predictable else 1
        return unexplained * normal_widening(forced.degrees_of_freedom(families))

    def _scatter(self, variance: Values, best: Values, climatology: Values) -> Values:
        """(times, phases, cells): the variance of a new step's weather."""
        # Student's t: the variance is estimated, so new years scatter more widely than it says.
        freedom = self.design.freedom[:, None]
        scatter = variance * (freedom / np.maximum(freedom - 2, freedom / 2)).astype(np.float32)
        if self.change.is_proportional:
            return scatter * forced.weather_growth(best, climatology)
        return np.repeat(scatter[None], len(best), axis=0)


@dataclass(frozen=True, eq=False)
class _Sampler:
    """Draws of the forced change's error, plus whole fields of observed weather."""

    predictor: DefaultPredictor
    cells: Cells
    climatology: Values
    weather: _ObservedWeather
    scatter: Values

    def __call__(self, draws: Sequence[Draw]) -> Iterator[Values]:
        predictor, cycle = self.predictor, self.predictor.training.cycle
        unit = as_weather(self.weather.residuals.copy(), cycle, predictor.training.distribution)
        scale_by_phase(unit, cycle.phase, inverse(cycle.spread(unit, None, lost=0)))
        scale = np.sqrt(predictor.positions.interpolate(self.scatter))
        if predictor.predictable:
            scale *= np.sqrt(predictor.predictable.variance)
        for draw, error in zip(draws, self._errors(draws, unit), strict=True):
            weather = draw.weather(unit, cycle, predictor.steps) * scale
            yield weather + predictor.positions.interpolate(error)

    def _errors(self, draws: Sequence[Draw], unit: Values) -> Values:
        """(draws, times, phases, cells): one normal number for each term of `error_variance`.

        The numbers are the same in all cells and years, so the terms keep their covariances.
        """
        predictor, runs = self.predictor, len(self.predictor.change.reduced)
        year = np.unique(predictor.training.cycle.steps.years, return_inverse=True)[1]
        normals = np.stack([draw.normals(runs + 2 + int(year.max())) for draw in draws])
        of_runs, of_change, of_years = np.split(normals, [runs, runs + 1], axis=1)
        pattern = self._weather_patterns(of_years[:, year], unit)
        found = np.empty((len(draws), *self.scatter.shape), np.float32)
        for part, block in predictor.change.parts(self.cells, self.climatology):
            families = block.families[:, None]
            prior = of_change[..., None, None] * (forced.PRIOR_FRACTION * block.best)
            prior += pattern[:, None, :, part] * np.sqrt(predictor._prior(families))
            error = np.tensordot(of_runs, block.errors, (1, 1))
            error += np.float32(np.sqrt(forced.PRIOR_FAMILIES)) * prior
            factor = predictor._error_factor(families) / forced.degrees_of_freedom(families)
            found[..., part] = error * np.sqrt(factor)
        return found

    def _weather_patterns(self, normals: NDArray[np.float32], unit: Values) -> Values:
        """(draws, phases, cells): random sums of the training years, with one year's variance."""
        cycle = self.predictor.training.cycle
        sums = [
            normals[:, steps] @ unit[steps] / np.float32(np.sqrt(steps.sum()))
            for steps in cycle.phase == np.arange(cycle.size)[:, None]
        ]
        return np.asarray(np.stack(sums, axis=1) * np.sqrt(self.weather.variance))
