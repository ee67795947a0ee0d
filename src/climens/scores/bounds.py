"""Which distribution a quantity gets, and where its bounds lie."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from climens.cf.calendars import step_days
from climens.cf.distributions import CENSORED, RAIN, Distribution
from climens.cf.units import Units
from climens.fields.field import Field
from climens.runtime.errors import InputError
from climens.runtime.job import spans

_STEPS, _VALUES = 12, 4_000_000  # read of the observations to see where they end, and at a time
_OVERSHOOT = 0.02  # of a fraction's range, which packing and interpolation may add
_FREEZING_MARGIN = 0.3  # degC: data sets freeze the sea at anything from -2 to -1.7


def distribution_of(obs: Field, members: Sequence[Field]) -> Distribution:
    """The distribution in which to project observations and members that are in common units."""
    known = (field.units for field in (obs, *members) if field.units.quantity.key)
    units = next(known, obs.units)
    if units.quantity.is_circular or units.quantity.is_category:
        raise InputError(
            f"{obs.variable} is {units.quantity.description}, which has no mean and spread to "
            "project. Project a vector's components, or a category's share of the area, instead"
        )
    return distribution_for(units, obs)


def distribution_for(units: Units, obs: Field) -> Distribution:
    """That of the quantity of `units`. A bound that `obs` clearly pass is no bound of theirs."""
    quantity, (lower, upper) = units.quantity, units.bounds
    if quantity.support == "real":
        return Distribution()
    if quantity.support == "amount":
        return Distribution(RAIN, 0.0, is_proportional=quantity.changes_in_proportion)
    least, greatest = _extremes(obs)
    if quantity.support == "freezing":
        margin = _FREEZING_MARGIN
        lower = round(least, 2) if abs(least - lower) < margin else lower
    elif quantity.support == "count":
        margin = 0.5
        labels = [obs.variable.attrs.get(key) for key in ("units", "long_name", "standard_name")]
        upper = float(step_days(obs.timeline).max()) if "day" in str(labels).lower() else upper
    else:
        margin = _OVERSHOOT * (upper if math.isfinite(upper) else greatest)
    found = Distribution(CENSORED, float(lower), float(upper))
    if least < lower - margin:
        found = replace(found, lower=-math.inf)
    if greatest > upper + margin:
        found = replace(found, upper=math.inf)
    return found if math.isfinite(found.lower) or math.isfinite(found.upper) else Distribution()


def _extremes(obs: Field) -> tuple[float, float]:
    """The least and the greatest value of the first steps; NaN if they are empty."""
    ends = []
    for steps in spans(min(_STEPS, obs.shape[0]), _VALUES // obs.shape[1]):
        values = obs.read(steps)
        ends += [np.fmin.reduce(values, None), np.fmax.reduce(values, None)]
    return float(np.fmin.reduce(ends)), float(np.fmax.reduce(ends))
