"""What is checked in daily series, at the few places that are set aside for it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from climens.cf.timeline import MONTH, Timeline
from climens.daily.days import Days, Values, monthly_means
from climens.daily.grouped import GroupedSeries
from climens.daily.relations import related
from climens.fields.field import Field
from climens.fields.means import mean_of
from climens.fields.sketches import Sketch, sketch_from
from climens.runtime.errors import InputError

_WHOLE_MONTH = 25  # days
_ZERO = 1e-3  # degC, allowing for a trip through kelvin
_FROM_ALL_OTHERS = 5.0  # K


def monthly_sketches(
    fields: Sequence[Field], stores: Sequence[GroupedSeries], days: Days
) -> list[Sketch]:
    """Each variable's monthly means in the last group of its store."""
    sketches = []
    for field, store in zip(fields, stores, strict=True):
        series = store.read(-1)
        _refuse_days_of_zeros(field, series, days)
        months, means = monthly_means(series, days)
        is_whole = np.bincount(np.searchsorted(months, days.timeline.months)) >= _WHOLE_MONTH
        sketches.append(
            sketch_from(field.name, Timeline(months[is_whole] * MONTH), means.T[is_whole])
        )
    return sketches


def require_order(fields: Sequence[Field], sketches: Sequence[Sketch]) -> None:
    """Temperatures that are swapped would come out with no daily range."""
    for group in related([field.units.quantity.key for field in fields]):
        for low, high in pairwise(group.variables if group.has_gaps else ()):
            if (excess := mean_of(sketches[low].values - sketches[high].values)) > 0:
                raise InputError(
                    f"{fields[low].variable} is on average {excess:.3g} K above "
                    f"{fields[high].variable.name}; expected it below. Check that the two are "
                    "not swapped"
                )


def _refuse_days_of_zeros(field: Field, series: Values, days: Days) -> None:
    """Days that are 0 degC in all of `series` (places, days), far from any other of their month.

    A few such days hardly move a monthly mean, but they would become the season's extremes.
    """
    if field.units.kind != "temperature" or field.units.quantity.support != "real":
        return
    is_known = ~np.isnan(series).all(axis=0)
    is_zero = is_known & ~(np.abs(series) > _ZERO).any(axis=0)
    is_false = np.zeros_like(is_zero)
    for day in np.flatnonzero(is_zero):
        places, usual = ~np.isnan(series[:, day]), ~is_zero & (days.month == days.month[day])
        distances = np.abs(mean_of(series[np.ix_(places, usual)], 0))
        is_false[day] = np.any(distances > 0) and not np.any(distances <= _FROM_ALL_OTHERS)
    if is_false.any():
        raise InputError(
            f"{field.variable.name} in {field.name} is 0 degC throughout on "
            f"{days.timeline[is_false]}, which is far from any weather of that month. If those "
            "zeros stand for gaps, set them to missing"
        )
