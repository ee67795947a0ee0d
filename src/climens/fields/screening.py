"""Naming a member that would mislead an ensemble: a break, spike, copy, drift or outlier."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from climens.cf.units import Units
from climens.fields.breaks import find_break
from climens.fields.levels import Alarm, level_alarm
from climens.fields.sketches import Floats, Readable, Sketch, group_means, mean_of, sketches_of
from climens.fields.spikes import find_spike
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import warning

_NEAR = 0.95  # the correlation of the weather of two members
_LEAST_VALUES = 100  # from which a correlation is believed
_LEAST_MEMBERS = 3  # among which one can stand out
_BASE_YEARS = 20
_FAR = 5.0  # robust standard deviations of the other members
_MAD_TO_SD = 1.4826
_LEAVE_OUT = "Check it, or leave it out"


def screen_members(
    members: Sequence[Readable], units: Units, job: Job, observed: Readable | None = None
) -> None:
    """Refuse a member that is surely at fault, and warn of one that may be.

    All are in the working `units`, on any grids and over any years. Pass staged fields if there
    are any: then only a few cells are read.
    """
    sketches = sketches_of([*filter(None, [observed]), *members], job)
    report(alarms(sketches[bool(observed) :], units, sketches[0] if observed else None))


def report(found: Iterator[Alarm]) -> None:
    """Refuse for the alarms that are sure, all at once; else give the others as warnings."""
    alarms = list(found)
    if sure := [alarm.message for alarm in alarms if alarm.is_sure]:
        more = [f"and {len(sure) - 5} more; see `climens inspect`"] if len(sure) > 5 else []
        raise InputError("\n  ".join([*sure[:5], *more]))
    for alarm in alarms:
        warning(alarm.message)


def alarms(members: Sequence[Sketch], units: Units, observed: Sketch | None) -> Iterator[Alarm]:
    """All that is wrong with members that have steps of one length."""
    members = [one for one in members if not np.isnan(one.values).all()]
    broken = set()
    for member in members:
        if found := find_break(member, units):
            broken.add(member.name)
            remedy = "Correct the files on either side, or leave the member out"
            yield Alarm(
                f"{member.name} breaks at {member.timeline.label(found.step)}: {found.change}. "
                f"{remedy if found.is_sure else _LEAVE_OUT}",
                found.is_sure,
            )
        elif alarm := _spike(member, units, "leave the member out"):
            broken.add(member.name)
            yield alarm
    if observed is not None:
        yield from _faults_of_observations(observed, units)
    members = [one for one in members if one.name not in broken]
    if not members:
        return
    keys = reduce(np.intersect1d, (one.timeline.keys for one in members))
    if keys.size:
        shared = [one.during(keys) for one in members]
        yield from _copies(shared)
        yield from _outliers(shared, units)
    if observed is not None and (keys := np.intersect1d(keys, observed.timeline.keys)).size:
        truth = observed.during(keys).values
        levels = [mean_of(one.during(keys).values + 0 * truth) for one in members]
        level = float(np.median(np.nan_to_num(levels, nan=mean_of(truth))))
        spreads = _spread(truth), _spread(members[0].during(keys).values + 0 * truth)
        if alarm := level_alarm(
            observed.name, mean_of(truth), "the members", level, units, spreads
        ):
            yield alarm


def _spike(series: Sketch, units: Units, remedy: str) -> Alarm | None:
    if (found := find_spike(series, units)) is None:
        return None
    return Alarm(
        f"there is a spike in {series.name}: {series.timeline.label(found.step)} differs by "
        f"{found.change:+.3g} {units.working} from a year before, far more than weather does. "
        f"Correct the faulty steps, set them to missing, or {remedy}",
        found.is_sure,
    )


def _faults_of_observations(observed: Sketch, units: Units) -> Iterator[Alarm]:
    """Few records are homogeneous, so only a break that cannot be climate is named."""
    remedy = "choose other years with --train"
    if (found := find_break(observed, units)) and found.is_sure:
        yield Alarm(
            f"there is a break in {observed.name} at {observed.timeline.label(found.step)}: "
            f"{found.change}. It would count as a trend, so correct it, or {remedy}",
            False,
        )
    elif alarm := _spike(observed, units, remedy):
        yield alarm


def _spread(values: Floats) -> float:
    return float(np.sqrt(mean_of((values - mean_of(values)) ** 2)))


def _copies(members: Sequence[Sketch]) -> Iterator[Alarm]:
    """Two runs never share their weather, which is what changes from one year to the next."""
    lag = members[0].timeline.per_year
    values = np.stack([one.values for one in members], dtype=np.float32)
    if values.shape[1] < 3 * lag:
        return
    # Differences of differences hold neither the seasonal cycle nor the forced trend.
    weather = np.diff(values[:, lag:] - values[:, :-lag], axis=1)
    # Each place counts alike, so that a volcano or one stormy cell does not decide.
    scale = np.sqrt(mean_of(weather.reshape(-1, weather.shape[2]) ** 2, 0))
    is_lively = scale > 1e-4 * np.nan_to_num(np.abs(mean_of(values[0], 0)))
    weather = (weather[..., is_lively] / scale[is_lively]).reshape(len(members), -1)
    known = (~np.isnan(weather)).astype(np.float32)
    weather[known == 0] = 0
    power = weather**2 @ known.T
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = weather @ weather.T / np.sqrt(power * power.T)
    correlation[known @ known.T < _LEAST_VALUES] = 0
    for second in range(1, len(members)):
        first = int(np.nan_to_num(correlation[second, :second]).argmax())
        one, other = members[first], members[second]
        if not correlation[second, first] >= _NEAR:
            continue
        apart = np.sqrt(mean_of((one.values - other.values) ** 2))
        if apart <= 0.01 * np.sqrt(mean_of(one.anomalies**2)):
            yield Alarm(
                f"{other.name} has the same values as {one.name}, so one run would count twice. "
                "Leave one of them out",
                True,
            )
        else:
            yield Alarm(
                f"{other.name} is a near copy of {one.name}: they have the same weather, which "
                "two runs never do, so they are not independent. Leave one of them out",
                False,
            )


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


def _outliers(members: Sequence[Sketch], units: Units) -> Iterator[Alarm]:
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
            spread = _Traits(*_MAD_TO_SD * _medians(np.abs(others - usual)))
            fault = _oddity(own, usual, spread, units, len(others))
            fault = fault or _out_of_season(cycles[index], np.delete(cycles, index, axis=0), usual)
            if fault:
                yield Alarm(f"{member.name} {fault}. {_LEAVE_OUT}", False)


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
