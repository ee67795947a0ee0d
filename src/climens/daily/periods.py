"""The days to train on, those that a run's moving windows need, and those to write."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from climens.cf.timeline import Period, Timeline, parse_period
from climens.daily.days import Days
from climens.daily.inputs import DailySettings
from climens.daily.qdm import LEAST_TRAINING_DAYS, LEAST_YEARS
from climens.fields.field import Field
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice, warning

_ADVISED_YEARS = 10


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
    days = Days.around(wanted, own[in_season], training)
    shortest = int(np.diff(days.windows).min()) + 1
    if shortest < min(_ADVISED_YEARS, np.unique(training.years).size):
        warning(f"{name}: a stretch of only {shortest} years shows more weather than change")
    first = int(np.searchsorted(days.timeline.keys, wanted.keys[0]))
    return Run(fields, Days.whole(past), days, slice(first, first + len(wanted)))
