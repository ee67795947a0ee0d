"""Samples of any method's forecast."""

from collections.abc import Iterator, Sequence

import numpy as np

from climens.cf.grids import Cells
from climens.cf.timeline import Timeline
from climens.ensemble.method import Forecast, Setup
from climens.ensemble.sampling import Draw
from climens.ensemble.series import Series, Values, gather
from climens.runtime.errors import InputError


def samples(
    forecast: Forecast,
    draws: Sequence[Draw],
    obs: Series,
    cells: Cells,
    steps: Timeline,
    setup: Setup,
) -> Iterator[Values]:
    """One (steps, cells) array for each draw. Rain is cut off at zero."""
    own = forecast.deviations
    for sample in (
        own(draws)
        if own
        else _scaled_anomalies(forecast.sd, draws, gather(obs, cells), steps, setup)
    ):
        sample += forecast.mean
        yield np.maximum(sample, 0, out=sample) if setup.is_rain else sample


def _scaled_anomalies(
    sd: Values, draws: Sequence[Draw], obs: Values, steps: Timeline, setup: Setup
) -> Iterator[Values]:
    """Whole fields of observed anomalies, scaled to the forecast's spread."""
    cycle = setup.cycle
    values = cycle.clean(obs).values
    if len(values) < 2 * cycle.size:
        raise InputError(f"samples need 2 or more years of training, and the fit has {cycle.steps}")
    values -= cycle.climatology(values)[cycle.phase]
    values /= np.maximum(cycle.spread(values, None, lost=0), 1e-30)[cycle.phase]
    for draw in draws:
        yield draw.weather(values, cycle, steps) * sd
