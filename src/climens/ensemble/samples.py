"""Samples of any method's forecast."""

from collections.abc import Iterator, Sequence

import numpy as np

from climens.cf.distributions import RAIN
from climens.cf.grids import Cells
from climens.cf.timeline import Timeline
from climens.ensemble.draws import Draw, as_weather
from climens.ensemble.methods.contract import Forecast, Training
from climens.fields.staging import gather
from climens.kernels.gamma import fill_gamma, gamma_table
from climens.runtime.errors import InputError
from climens.training.staged import Values

LEAST_WEATHER = 0.25
"""The share of a method's variance that stays weather, however far the members disagree."""
_MOST_SHIFT = 0.02  # of the mean, by which the gamma distribution is kept clear of 0


def samples(
    forecast: Forecast, draws: Sequence[Draw], training: Training, cells: Cells, steps: Timeline
) -> Iterator[Values]:
    """One (steps, cells) array for each draw, with the forecast's mean and within its bounds.

    The method's deviations give each value its normal score, and the distribution its size. An
    amount that was never observed to be 0 takes a gamma distribution with the same mean and sd.
    """
    mean, sd, distribution = forecast.mean, forecast.sd, training.distribution
    gaussian_sd = sd if forecast.gaussian_sd is None else forecast.gaussian_sd
    if forecast.deviations:
        deviations = forecast.deviations(draws)
    else:
        deviations, wider = _weather_and_change(forecast, draws, training, cells, steps)
        sd = np.multiply(sd, wider / np.maximum(gaussian_sd, 1e-30), dtype=np.float32)
        gaussian_sd = wider
    if not distribution.is_bounded:
        yield from (np.add(deviation, mean, out=deviation) for deviation in deviations)
        return
    location, scale = distribution.parameters(mean, sd)
    if distribution.name == RAIN:
        least = _least_observed(training, cells)[training.cycle.phases_of(steps)]
        least = np.minimum(least / 2, np.float32(_MOST_SHIFT) * mean)
    for deviation in deviations:
        score = np.divide(deviation, np.maximum(gaussian_sd, 1e-30), out=deviation)
        values = np.ascontiguousarray(distribution.at_score(location, scale, score))
        if distribution.name == RAIN and (least > 0).any():
            flat = (array.ravel() for array in (mean, sd, score, least))
            fill_gamma(*flat, gamma_table(), values.ravel())  # type: ignore[call-arg, arg-type]
        yield values


def _least_observed(training: Training, cells: Cells) -> Values:
    """(phases, cells)"""
    values, cycle = gather(training.obs, cells), training.cycle
    return np.stack([np.fmin.reduce(values[cycle.phase == phase]) for phase in range(cycle.size)])


def _weather_and_change(
    forecast: Forecast, draws: Sequence[Draw], training: Training, cells: Cells, steps: Timeline
) -> tuple[Iterator[Values], Values]:
    """Deviations for a method that has none of its own, and their standard deviation.

    Each is a Gaussian combination of the members' departures from their mean change, plus whole
    fields of observed anomalies that make up the rest of the forecast's variance.
    """
    cycle, changes = training.cycle, forecast.changes()
    anomalies = cycle.clean(gather(training.obs, cells)).values
    if len(anomalies) < 2 * cycle.size:
        raise InputError(f"samples need 2 or more years of training, and the fit has {cycle.steps}")
    climatology = cycle.climatology(anomalies)
    anomalies = as_weather(anomalies - climatology[cycle.phase], cycle, training.distribution)
    anomalies /= np.maximum(cycle.spread(anomalies, None, lost=0), 1e-30)[cycle.phase]
    sd = forecast.sd if forecast.gaussian_sd is None else forecast.gaussian_sd
    if changes is None:
        return (draw.weather(anomalies, cycle, steps) * sd for draw in draws), sd
    departures = changes.deviations(changes.ensemble.block(cells), climatology)
    forced, stated = changes.variance(departures), np.square(sd)
    weather = np.sqrt(np.maximum(stated - forced, np.float32(LEAST_WEATHER) * stated))

    def deviation(draw: Draw) -> Values:
        change = changes.at_steps(np.tensordot(draw.normals(len(departures)), departures, 1))
        return change + draw.weather(anomalies, cycle, steps) * weather

    return map(deviation, draws), np.sqrt(forced + np.square(weather))
