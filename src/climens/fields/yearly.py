"""Noticing from its values that a yearly series holds one season. xarray leaves no other sign."""

import calendar
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from climens.cf.history import shows_whole_years
from climens.cf.timeline import YEAR
from climens.fields.field import Field
from climens.fields.means import Floats, mean_of
from climens.fields.sketches import sketches_of
from climens.runtime.job import Job
from climens.runtime.messages import warning

_LONGEST_SEASON = 6  # months
_CLOSER = 2.5  # times, that a season's mean is than the year's
_LEAST_MISFIT = 0.6  # standard deviations of the seasonal cycle; less is a model's usual bias
_LEAST_KELVIN = 2.0


def question_yearly_steps(fields: Sequence[Field], job: Job) -> None:
    """Warn if a field of unbounded years is like a season of another, which was averaged to years.

    The `fields` are in common units, and at their `common_step`.
    """
    yearly = next(filter(_has_unbounded_years, fields), None)
    finer = next((field for field in fields if field.stored.timeline.per_year == 12), None)
    if yearly is None or finer is None:
        return
    years, months = sketches_of([yearly, _months_of(finer)], job)
    is_shared = np.isin(months.timeline.years, years.timeline.years)
    months = months.during(months.timeline.keys[is_shared])
    level, cycle = mean_of(years.values, 0), months.cycle
    of_year = _rms(level - cycle.mean(axis=0))
    least = _LEAST_MISFIT * _rms(cycle - cycle.mean(axis=0))
    if not of_year > max(least, _LEAST_KELVIN * (yearly.units.kind == "temperature")):
        return
    seasons = [
        (first + np.arange(length)) % 12
        for length in range(1, _LONGEST_SEASON + 1)
        for first in range(12)
    ]
    misfits = [_rms(level - cycle[season].mean(axis=0)) for season in seasons]
    if _CLOSER * min(misfits) < of_year:
        season = seasons[int(np.argmin(misfits))]
        warning(
            f"{yearly.name}: its steps are read as whole years, but its values are like those of "
            f"{finer.name} around {calendar.month_name[int(season[season.size // 2]) + 1]}. Unless "
            "that is a bias, it holds one month or season. Give it time bounds, which show which"
        )


def _has_unbounded_years(field: Field) -> bool:
    part = field.parts[0]
    is_shown = part.stamps.bounds is not None or shows_whole_years(part.attrs)
    return field.stored.timeline.span == YEAR and not is_shown


def _months_of(field: Field) -> Field:
    """The field before it was averaged to years."""
    own = field.stored.timeline
    ranges = np.arange(len(own))[:, None] + np.array([0, 1])
    return replace(field, timeline=own, ranges=ranges).monthly()


def _rms(values: Floats) -> float:
    return float(np.sqrt(mean_of(values**2)))
