"""What the means of two inputs show that their attributes cannot: other units, or anomalies."""

import math
from typing import NamedTuple

from climens.cf.conversion import conversion_as_water
from climens.cf.quantities import MM_PER_DAY
from climens.cf.units import GRAVITY, Units

_WATER_FACTORS = {
    12: "a month's amount taken for a year's",
    12.5: "running totals of a day that were taken for those of each hour",
    24: "an hour's amount taken for a day's",
    30: "a day's amount taken for a month's",
    365: "a day's amount taken for a year's",
    1000: "metres taken for millimetres",
    3600: "a second's amount taken for an hour's",
    86400: "a second's amount taken for a day's",
}
LEAST_WET = 0.5  # mm day-1: in a desert, one input may well have ten times another's rain
_ONE_WAY_FLUXES = ("evspsbl", "evspsblpot", "hfls", "rls", "rss", "rlut")  # in a mean of many steps
_LEAST_FLUXES = {"W m-2": 15.0, MM_PER_DAY: 0.5}
_NEAR_ZERO = 2.0  # degC, within which the mean of anomalies lies
_SLACK = 1.6  # by which the rain of a model is often out


class Alarm(NamedTuple):
    """Something wrong with an input. One that `is_sure` is a refusal, and any other a warning."""

    message: str
    is_sure: bool


def level_alarm(
    name: str,
    level: float,
    other: str,
    other_level: float,
    units: Units,
    spreads: tuple[float, float] = (math.nan, math.nan),
) -> Alarm | None:
    """From the means of two inputs over the same places and seasons, in the working `units`.

    `spreads` are the standard deviations of the same values.
    """
    if math.isnan(level + other_level) or units.quantity.is_difference:
        return None
    found = (
        f"the mean of {name} is {level:.3g} {units.working}, against {other_level:.3g} for {other}"
    )
    remedy = "State the true units with --units or --obs-units, or correct them with ncatted"
    low, high = sorted((level, other_level))
    higher = name if level == high else other
    if units.kind == "temperature":
        # No model is 20 K out, and one that is 32 + 0.8 T out is in Fahrenheit.
        slack = 2 if abs(low) < _NEAR_ZERO else 5  # near zero, anomalies are more likely
        if high - low > 20 and abs((high - 32) / 1.8 - low) < slack:
            return Alarm(f"{found}: {higher} seems to be in degF. {remedy}", True)
        (near, own, suspect), (_, others, _) = sorted(
            zip((abs(level), abs(other_level)), spreads, (name, other), strict=True)
        )
        # A mountain may be near 0 degC and far colder than a model, but it has the model's seasons.
        is_flat = 0 < own < others / 3
        is_ice = units.quantity.support == "freezing" and low < -_NEAR_ZERO / 2
        if near < _NEAR_ZERO and not is_ice and high - low > (5 if is_flat else 12):
            return Alarm(
                f"{found}, so there seem to be anomalies in {suspect}. Pass absolute values, or "
                "subtract a climatology of the same base period from the other input too",
                is_flat or high - low > 18,
            )
    elif _are_opposed(low, high, units):
        return Alarm(
            f"{found}: one seems to count upward and one downward. Say which with the attribute "
            "`positive`, or turn the sign of one",
            units.quantity.key in _ONE_WAY_FLUXES,
        )
    elif units.quantity.key == "zg" and low > 0 and abs(high / low / GRAVITY - 1) < 0.03:
        return Alarm(f"{found}: one seems to be geopotential, and one height. {remedy}", True)
    elif units.quantity.key == "pr" and low == 0 and high >= LEAST_WET:
        return Alarm(f"{found}: one of them has no rain at all. Check its files", False)
    elif units.quantity.accumulates and low > 0 and units.quantity.support == "amount":
        ratio = high / low
        is_wet = units.kind != "precipitation" or high >= LEAST_WET
        if is_wet and ratio > 10:
            nearest = sorted(_WATER_FACTORS, key=lambda factor: abs(math.log(ratio / factor)))
            likely = [f for f in nearest[:2] if abs(math.log(ratio / f)) < math.log(_SLACK)]
            causes = " or ".join(f"{factor:g} ({_WATER_FACTORS[factor]})" for factor in likely)
            causes = f", so a factor of {causes}, or the reverse, is likely" if causes else ""
            return Alarm(f"{found}. That is {ratio:.3g} times as much{causes}. {remedy}", False)
    elif (
        units.quantity.support == "fraction"
        and max(60 * low, units.bounds[1] / 10) < high < 160 * low
    ):
        return Alarm(f"{found}: one seems to be in percent and one not. {remedy}", False)
    return None


def _are_opposed(low: float, high: float, units: Units) -> bool:
    """Whether two means of a flux are large, of about one size, and of opposite sign."""
    if low >= 0 or high <= 0 or not 0.5 < -low / high < 2 or not units.working:
        return False
    for name, least in _LEAST_FLUXES.items():
        if units.quantity.direction and (found := conversion_as_water(units.working, name)):
            return found[0] * min(-low, high) > least
    return False
