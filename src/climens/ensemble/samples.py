"""Samples of any method's forecast."""

from collections.abc import Iterator, Sequence

import numpy as np

from climens.cf.grids import Cells
from climens.cf.timeline import Timeline
from climens.ensemble.draws import Draw
from climens.ensemble.methods.contract import Forecast, Training
from climens.runtime.errors import InputError
from climens.training.staged import Values, gather


def samples(
    forecast: Forecast, draws: Sequence[Draw], training: Training, cells: Cells, steps: Timeline
) -> Iterator[Values]:
    """One (steps, cells) array for each draw, cut off at the distribution's bounds."""
    if forecast.deviations:
        deviations = forecast.deviations(draws)
    else:
        deviations = _scaled_anomalies(forecast.sd, draws, training, cells, steps)
    for sample in deviations:
        sample += forecast.mean
        yield sample.clip(training.distribution.lower, training.distribution.upper, out=sample)


def _scaled_anomalies(
    sd: Values, draws: Sequence[Draw], training: Training, cells: Cells, steps: Timeline
) -> Iterator[Values]:
    """Whole fields of observed anomalies, scaled to the forecast's spread."""
    cycle = training.cycle
    values = cycle.clean(gather(training.obs, cells)).values
    if len(values) < 2 * cycle.size:
        raise InputError(f"samples need 2 or more years of training, and the fit has {cycle.steps}")
    values -= cycle.climatology(values)[cycle.phase]
    values /= np.maximum(cycle.spread(values, None, lost=0), 1e-30)[cycle.phase]
    for draw in draws:
        yield draw.weather(values, cycle, steps) * sd
