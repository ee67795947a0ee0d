"""The metrics that compare the statistics of two records, and not their dates.

A statistic takes `BandWeather` and gives (components, cells). A cell's error is the mean absolute
difference of the components between the prediction and the observations.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from climens.cf.distributions import Values
from climens.cf.timeline import DAY
from climens.fields.field import Field
from climens.fields.means import mean_of
from climens.kernels.climate import group_means, mean_distances, mean_products
from climens.scores.metrics import Floats
from climens.scores.weather import BandWeather

WET_DAY = 1.0  # mm


def mean(weather: BandWeather) -> Floats:
    """The mean of the monthly means, so that gaps in one season do not bias it."""
    return mean_of(weather.climatology, 0)[None]


def cycle(weather: BandWeather) -> Floats:
    """The mean of each calendar month, less the annual mean."""
    return weather.climatology - mean(weather)


def standard_deviation(weather: BandWeather) -> Floats:
    """The root mean square of the anomalies."""
    return np.sqrt(weather.variance)[None]


def trend(weather: BandWeather) -> Floats:
    """The least-squares slope of the annual mean anomalies, per decade."""
    years, year = np.unique(weather.timeline.years, return_inverse=True)
    annual = group_means(weather.anomalies, year, len(years))[:, : weather.band.size]
    decades = np.where(np.isnan(annual), np.nan, years[:, None] / 10)
    decades -= mean_of(decades, 0)
    return (mean_of(decades * annual, 0) / mean_of(decades**2, 0))[None]


def percentile(probability: float, weather: BandWeather) -> Floats:
    """Of the values themselves, interpolated linearly as in `numpy.quantile`."""
    place = probability * np.maximum(weather.counts - 1, 0)
    cells = np.arange(weather.band.size)
    below, above = (weather.ranked[cells, end(place).astype(int)] for end in (np.floor, np.ceil))
    return np.asarray(below + (place % 1) * (above - below))[None]


def lag1(weather: BandWeather) -> Floats:
    """The mean product of consecutive anomalies, over their variance."""
    covariance = mean_products(weather.anomalies, np.flatnonzero(weather.follows), 1)
    return (covariance[: weather.band.size] / weather.variance)[None]


def spatial_correlation(weather: BandWeather) -> Floats:
    """The correlation of the cell's anomalies with each anchor's, over the steps that both have."""
    cells, anchors = weather.anomalies[:, : weather.band.size], weather.anchors
    has_gaps = (weather.counts % len(cells)).any()
    if has_gaps or (np.isnan(anchors).sum(axis=0) % len(cells)).any():
        (cells, has_cell), (anchors, has_anchor) = _without_gaps(cells), _without_gaps(anchors)
        squares = (has_anchor.T @ cells**2).astype(float) * (anchors.T**2 @ has_cell)
    else:
        squares = np.outer(*(np.einsum("ij,ij->j", a, a).astype(float) for a in (anchors, cells)))
    return np.where(weather.band.is_anchor, np.nan, anchors.T @ cells / np.sqrt(squares))


def _without_gaps(values: Values) -> tuple[Values, Values]:
    """The values with 0 for NaN, and 1 where they are valid."""
    is_valid = values == values
    return np.where(is_valid, values, np.float32(0)), is_valid.astype(np.float32)


def roughness(weather: BandWeather) -> Floats:
    """The log of the mean absolute difference from the next cell's anomalies, along each axis."""
    found = []
    for offset, has_neighbour in weather.band.neighbours:
        distances = mean_distances(weather.anomalies, weather.band.size, offset)
        # Cells that are copies of each other are a thousand times smoother, not infinitely so.
        distances = np.maximum(distances, 1e-3 * standard_deviation(weather)[0])
        found.append(np.where(has_neighbour, np.log(distances), np.nan))
    return np.array(found)


def wet_days(weather: BandWeather) -> Floats:
    """The share of days with 1 mm or more."""
    is_wet = weather.values[:, : weather.band.size] >= WET_DAY
    return np.asarray(is_wet.sum(axis=0, dtype=np.int32) / weather.counts)[None]


def dry_spell(weather: BandWeather) -> Floats:
    """The mean length in days of a spell of days with under 1 mm; 0 if there is none."""
    is_dry = weather.values[:, : weather.band.size] < WET_DAY
    goes_on = is_dry[1:] & is_dry[:-1]
    goes_on[~weather.follows[1:]] = False
    days = is_dry.sum(axis=0, dtype=np.int32)
    spells = days - goes_on.sum(axis=0, dtype=np.int32)
    return np.where(weather.counts > 0, days / np.maximum(spells, 1), np.nan)[None]


def _is_daily_rain(obs: Field) -> bool:
    return obs.units.quantity.is_precipitation and obs.timeline.step == DAY


def _has_years(obs: Field) -> bool:
    """Whether there are anomalies: in a single year of months, every one would be 0."""
    return len(obs.timeline) >= 2 * np.unique(obs.timeline.phases).size


class ClimateMetric(NamedTuple):
    """In `units`, {} stands for the variable's."""

    title: str
    statistic: Callable[[BandWeather], Floats]
    units: str = "{}"
    applies: Callable[[Field], bool] = _has_years
    needs_weather: bool = True
    """If so, the mean of a projection, which has no weather, cannot be scored."""


CLIMATE_METRICS = {
    "mean_error": ClimateMetric("error of the mean", mean, "{}", lambda obs: True, False),
    "cycle_error": ClimateMetric(
        "error of the seasonal cycle",
        cycle,
        applies=lambda obs: np.unique(obs.timeline.phases).size > 1,
        needs_weather=False,
    ),
    "sd_error": ClimateMetric("error of the anomalies' standard deviation", standard_deviation),
    "trend_error": ClimateMetric(
        "error of the trend per decade",
        trend,
        "{}/(10 year)",
        lambda obs: np.unique(obs.timeline.years).size > 2,
        needs_weather=False,
    ),
    "p01_error": ClimateMetric("error of the 1st percentile", partial(percentile, 0.01)),
    "p99_error": ClimateMetric("error of the 99th percentile", partial(percentile, 0.99)),
    "lag1_error": ClimateMetric("error of the lag-1 autocorrelation", lag1, "1"),
    "spatial_error": ClimateMetric(
        "error of the correlations between cells",
        spatial_correlation,
        "1",
        lambda obs: _has_years(obs) and obs.grid.size > 1,
    ),
    "roughness_error": ClimateMetric(
        "error of the log of the difference between neighbours",
        roughness,
        "1",
        lambda obs: _has_years(obs) and obs.grid.has_rows and obs.grid.size > 1,
    ),
    "wet_days_error": ClimateMetric(
        "error of the share of wet days", wet_days, "1", _is_daily_rain
    ),
    "dry_spell_error": ClimateMetric(
        "error of the mean length of dry spells", dry_spell, "day", _is_daily_rain
    ),
}
