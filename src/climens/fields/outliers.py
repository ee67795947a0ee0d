"""Finding members that stand far from all the others in level, weather, change or seasons."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from climens.cf.units import Units
from climens.fields.breaks import MAD_TO_SD
from climens.fields.levels import Alarm, level_alarm
from climens.fields.means import Floats, group_means, mean_of
from climens.fields.sketches import Sketch

_LEAST_MEMBERS = 3  # among which one can stand out
_BASE_YEARS = 20
_FAR = 5.0  # robust standard deviations of the other members


class _Traits(NamedTuple):
    """Of one member: its early level and weather, its later change, and that change's error."""

    level: float
    weather: float
    change: float
    error: float


def _traits(member: Sketch, places: np.ndarray) -> _Traits:
    years = member.timeline.years
    span = min(_BASE_YEARS, max(1, np.unique(years).size // 2))
    early, late = years < years[0] + span, years > years[-1] - span
    series = mean_of(member.anomalies[:, places], 1)
    annual = group_means(series[:, None], years - years[0], int(np.ptp(years)) + 1)[:, 0]
    noise = np.sqrt(mean_of(np.diff(annual) ** 2) / 2)
    lag = member.timeline.per_year
    first = member.values[early][:, places]
    weather = np.sqrt(mean_of((first[lag:] - first[:-lag]) ** 2) / 2)
    change = mean_of(series[late]) - mean_of(series[early])
    return _Traits(mean_of(first), weather, change, noise * np.sqrt(2 / span))


def outlying_members(members: Sequence[Sketch], units: Units) -> Iterator[Alarm]:
    """Members that stand far from all the others, at the places that all have."""
    places = np.all([~np.isnan(one.values).all(axis=0) for one in members], axis=0)
    if len(members) < 2 or not places.any():
        return
    traits = np.array([_traits(one, places) for one in members])
    cycles = np.nan_to_num(
        [(one.cycle - mean_of(one.cycle, 0))[:, places].ravel() for one in members]
    )
    for index, member in enumerate(members):
        own, others = _Traits(*traits[index]), np.delete(traits, index, axis=0)
        if np.isnan(others[:, 0]).all() or np.isnan(own.level):
            continue
        usual = _Traits(*_medians(others))
        # Of two members, either could be the odd one, so only the second is named.
        if len(members) > 2 or index:
            whose = "the other members" if len(members) > 2 else members[0].name
            if alarm := level_alarm(member.name, own.level, whose, usual.level, units):
                yield alarm
                continue
        if len(members) >= _LEAST_MEMBERS:
            spread = _Traits(*MAD_TO_SD * _medians(np.abs(others - usual)))
            fault = _oddity(own, usual, spread, units, len(others))
            fault = fault or _out_of_season(cycles[index], np.delete(cycles, index, axis=0), usual)
            if fault:
                yield Alarm(f"{member.name} {fault}. Check it, or leave it out", False)


def _medians(values: Floats) -> Floats:
    """Of each column, skipping NaN, which sorts last. numpy's takes several times as long."""
    ordered, count = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    columns = np.arange(values.shape[1])
    return (ordered[(count - 1) // 2, columns] + ordered[count // 2, columns]) / 2


def _oddity(own: _Traits, usual: _Traits, spread: _Traits, units: Units, count: int) -> str:
    """How a member stands out, if it does so both among these members and as models go."""
    name, far = units.working, _FAR * (1 if count >= 4 else 2)
    if units.kind == "temperature":
        least_bias, least_drift = 5.0, 1.5
    elif units.quantity.support == "real":
        least_bias, least_drift = 5 * usual.weather, 2 * usual.weather
    else:
        least_bias = 2 * min(abs(own.level), abs(usual.level)) + usual.weather
        least_drift = 0.5 * abs(usual.level) + usual.weather / 2
    if abs(own.level - usual.level) > max(least_bias, far * spread.level):
        return (
            f"is an outlier: its mean is {own.level:.4g} {name}, and the other members' is about "
            f"{usual.level:.4g}"
        )
    is_tight = far * spread.weather < usual.weather
    if is_tight and not usual.weather / 4 <= own.weather <= 4 * usual.weather:
        return (
            f"is an outlier: it varies from year to year by {own.weather:.2g} {name}, and the "
            f"other members by about {usual.weather:.2g}"
        )
    least = max(least_drift, abs(usual.change), far * spread.change, far * usual.error)
    if abs(own.change - usual.change) > least:
        return (
            f"drifts: it changes by {own.change:+.3g} {name} over the years that the members "
            f"share, and the others by about {usual.change:+.3g}"
        )
    return ""


def _out_of_season(own: Floats, others: Floats, usual: _Traits) -> str:
    """Whether a seasonal cycle is unlike a clear one on which the other members agree."""
    typical = _medians(others)
    if not np.sqrt(np.mean(typical**2)) > usual.weather or not own.any():
        return ""
    cycles = np.vstack([own, others])
    sizes = np.linalg.norm(cycles, axis=1) * np.linalg.norm(typical)
    likeness = cycles @ typical / np.where(sizes, sizes, 1)
    if 1 - likeness[0] > max(0.1 if len(others) >= 4 else 0.4, 10 * (1 - likeness[1:].min())):
        return "is an outlier: its seasons are out of step with the others', or in other places"
    return ""
