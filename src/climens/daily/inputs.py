"""Opening daily members and observations, and choosing the days to train on and to write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import crop, parse_region
from climens.cf.timeline import DAY, Period, Timeline, parse_period
from climens.daily.days import Days
from climens.daily.qdm import LEAST_TRAINING_DAYS, LEAST_YEARS
from climens.fields.field import Field
from climens.fields.members import open_members
from climens.fields.parts import Reading
from climens.runtime.errors import InputError, UsageError
from climens.runtime.lists import names
from climens.runtime.messages import listing, notice, warning
from climens.storage.sources import Source
from climens.training.opening import near, open_observations

METHODS = ("nngp", "qdm")
_ADVISED_YEARS = 10
_DAILY = Timeline(np.zeros(1, np.int64), DAY, DAY)


@dataclass(frozen=True)
class DailySettings:
    """What a daily result depends on, besides its inputs."""

    method: str = METHODS[0]
    train: str | None = None
    period: str | None = None
    region: str | None = None
    seed: int = 0
    var: str | Sequence[str] | None = None
    obs_var: str | Sequence[str] | None = None
    units: str | None = None
    obs_units: str | None = None
    select: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise UsageError(f"--method is {self.method!r}; with --step day, expected nngp or qdm")
        parse_period(self.train, "--train")
        parse_period(self.period, "--period")


@dataclass(frozen=True, eq=False)
class Run:
    """One member: a field for each variable, on one grid, and the days that it is used on."""

    fields: Sequence[Field]
    training: Days
    days: Days
    """All those of the moving windows that the output needs."""
    wanted: slice
    """Those of `days` that are written."""

    @property
    def name(self) -> str:
        """The member's."""
        return self.fields[0].name


def open_daily(
    models: Sequence[Source], obs: Sequence[Source], settings: DailySettings
) -> tuple[list[Field], list[list[Field]], NDArray[np.bool_]]:
    """The observations and each member, as a daily field for each variable, in the same units.

    Also returns which observed cells lie in the region.
    """
    region = parse_region(settings.region) if settings.region else None
    observed: list[Field] = []
    by_variable: list[dict[str, Field]] = []
    for reading, obs_reading in _readings(settings):
        members = open_members(models, reading)
        truth = open_observations(obs, obs_reading, members)
        units = next((f for f in (truth, *members) if f.units.kind != "other"), truth)
        truth, *members = (
            _daily(f.in_units(units.units, units.variable)) for f in (truth, *members)
        )
        observed.append(truth)
        by_variable.append({member.name: member for member in members})
    taken = [truth.variable.name for truth in observed]
    if len(set(taken)) < len(taken):
        raise InputError(
            f"the observed variables found are {listing(taken, 20)}; expected a different one for "
            "each of --var. Name them in the same order with --obs-var"
        )
    for fields in by_variable:
        if absent := sorted(set().union(*by_variable) - set(fields)):
            name = next(iter(fields.values())).variable.name
            raise InputError(f"there is no {name} for {listing(absent)}. Add it, or leave them out")
    observed, inside = _together(observed), np.ones(observed[0].grid.size, bool)
    if region:
        grid, cells, inside = crop(observed[0].grid, region)
        observed = [truth.on(grid, cells) for truth in observed]
    runs = [_together([near(one[name], region) for one in by_variable]) for name in by_variable[0]]
    return observed, runs, inside


def _readings(settings: DailySettings) -> list[tuple[Reading, Reading]]:
    """How to read each variable of the members and of the observations."""
    variables: Sequence[str | None] = list(dict.fromkeys(names(settings.var))) or [None]

    def each(given: str | Sequence[str] | None, option: str) -> Sequence[str | None]:
        found: Sequence[str | None] = names(given) or [None] * len(variables)
        if len(found) != len(variables):
            raise UsageError(f"{option} has {len(found)} entries; expected one for each of --var")
        return found

    rows = zip(
        variables,
        each(settings.units, "--units"),
        each(settings.obs_var, "--obs-var"),
        each(settings.obs_units, "--obs-units"),
        strict=True,
    )
    return [
        (Reading(var, settings.select, units), Reading(obs_var, settings.select, obs_units))
        for var, units, obs_var, obs_units in rows
    ]


def _daily(series: Field) -> Field:
    steps, quantity = series.timeline, series.units.quantity
    if steps.step > DAY:
        raise InputError(
            f"{series.variable} has {steps.frequency} steps; --step day needs daily ones. "
            "Leave out --step day for a monthly projection"
        )
    if quantity.is_circular or quantity.is_category:
        raise InputError(
            f"{series.variable} is {quantity.description}, which has no quantiles to adjust. "
            "For a wind direction, give the two components"
        )
    if steps.step == DAY:
        return series
    if quantity.key in ("tasmax", "tasmin"):
        raise InputError(
            f"{series.variable} has {steps.frequency} steps, whose mean is not the day's extreme. "
            f"Make daily values first, as with cdo day{quantity.key[3:]}"
        )
    notice(f"{steps.frequency} values are averaged to days")
    return series.averaged_like(_DAILY)


def _together(fields: Sequence[Field]) -> list[Field]:
    """The variables of one data set, on the same cells and days."""
    first, matched = fields[0], []
    for one in fields:
        if (same := one.matched(first.grid)) is None:
            raise InputError(
                f"{one.variable} is on {one.grid}, and {first.variable} on {first.grid}. "
                "Regrid one to the other's grid, or downscale them in separate calls"
            )
        matched.append(same)
    shared = first.timeline.at(reduce(np.intersect1d, (one.timeline.keys for one in fields)))
    if not len(shared):
        raise InputError(f"the variables of {first.name} have no day in common")
    if any(len(one.timeline) > len(shared) for one in fields):
        notice(f"{first.name}: using the days that all the variables have: {shared}")
    return [one.during(shared) for one in matched]


def by_model(members: Sequence[Sequence[Field]]) -> list[list[Sequence[Field]]]:
    """The members that are calibrated together: the runs of one model on one grid."""

    def model(fields: Sequence[Field]) -> tuple[str, str]:
        return fields[0].model, str(fields[0].grid)

    return [list(runs) for _, runs in groupby(sorted(members, key=model), model)]


def choose_days(
    observed: Field, members: Sequence[Sequence[Field]], settings: DailySettings
) -> tuple[Days, list[Run]]:
    """The observations' training days, and the days of one model's runs."""
    model, seen = members[0][0].model, observed.timeline
    simulated = np.unique(np.concatenate([fields[0].timeline.months for fields in members]))
    shared = seen[np.isin(seen.months, simulated)]
    if not len(shared):
        raise InputError(
            f"{model} has {members[0][0].timeline}, and the observations {seen}: they share no "
            "month to train on. Add the model's historical run"
        )
    whose = f"the observations and {model} share"
    training = _trainable(
        _within(shared, parse_period(settings.train, "--train"), "--train", whose)
    )
    runs = [_run(fields, training, parse_period(settings.period, "--period")) for fields in members]
    return Days.whole(training), runs


def _within(days: Timeline, period: Period, option: str, whose: str) -> Timeline:
    """The days in a period, whose first and last years must be there."""
    chosen = days[period.holds(days)]
    ends = zip((period.first, period.last), (chosen.months[:1], chosen.months[-1:]), strict=True)
    if not len(chosen) or any(end is not None and abs(end - had[0]) >= 12 for end, had in ends):
        usable = (chosen if len(chosen) else days).years
        raise InputError(
            f"{option} {period} is not covered: {whose} {days}. "
            f"This would work: {option} {usable[0]}:{usable[-1]}"
        )
    return chosen


def _trainable(training: Timeline) -> Timeline:
    """The days of the calendar months that have enough years."""
    counts = np.bincount(training.months % 12, minlength=12)
    years = np.bincount(np.unique(training.months) % 12, minlength=12)
    enough = (years >= LEAST_YEARS) & (counts >= LEAST_TRAINING_DAYS)
    if not enough.any() or (~enough & (2 * counts > counts.max())).any():
        raise InputError(
            f"daily downscaling needs {LEAST_YEARS} or more years to train on, and has {training}. "
            "Give a longer --train, or longer observations"
        )
    if years.max() < _ADVISED_YEARS:
        warning(f"{years.max()} training years leave much weather in the quantiles; 30 are usual")
    return training[enough[training.months % 12]]


def _run(fields: Sequence[Field], training: Timeline, period: Period) -> Run:
    name, own = fields[0].name, fields[0].timeline
    past = own[np.isin(own.months, training.months)]
    if not len(past):
        raise InputError(f"{name} has {own}, and so no training day. Add its historical run")
    in_season = np.isin(own.months % 12, training.months % 12)
    if not in_season[period.holds(own)].all():
        months = listing(np.unique(training.months % 12) + 1, 12)
        notice(f"only the months that can be trained on are written: {months}")
    wanted = _within(own[in_season], period, "--period", f"{name} has")
    if period != Period() and (np.diff(wanted.years) > 1).any():
        notice(f"{name}: only the years that it has are written: {wanted}")
    days = Days.around(wanted, own[in_season])
    shortest = int(np.diff(days.windows).min()) + 1
    if shortest < min(_ADVISED_YEARS, np.unique(training.years).size):
        warning(f"{name}: a stretch of only {shortest} years shows more weather than change")
    first = int(np.searchsorted(days.timeline.keys, wanted.keys[0]))
    return Run(fields, Days.whole(past), days, slice(first, first + len(wanted)))
