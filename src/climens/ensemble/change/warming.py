"""Global warming levels: the twenty years in which each run first reaches one."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import NDArray

from climens.cf.calendars import step_days
from climens.cf.geometry import area_weights, cell_areas
from climens.cf.timeline import Timeline
from climens.ensemble.change.periods import ChangePlan, PeriodMean, period_mean, plain_means
from climens.fields.field import Field
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job, spans
from climens.runtime.lists import names
from climens.runtime.messages import listing, notice, warning
from climens.training.cycle import Cycle
from climens.training.staged import StagedField, staged_by_steps

WINDOW_YEARS = 20
PREINDUSTRIAL = (1850, 1900)
_LEAST_PREINDUSTRIAL_YEARS = 40
_GLOBAL_SHARE = 0.97  # of the sphere
_READ_VALUES = 2_000_000

GlobalWarming = dict[int, float]
"""A run's annual global mean temperature less its pre-industrial mean, by year."""


def parse_levels(given: str | float | Sequence[float | str]) -> tuple[float, ...]:
    """Read `--warming`."""
    items = [given] if isinstance(given, str | int | float) else given
    words = names(map(str, items))
    with suppress(ValueError):
        levels = tuple(dict.fromkeys(map(float, words)))
        if all(0 < level < 20 for level in levels):
            return levels
    raise UsageError(f"--warming is {listing(words)}; expected degrees above 0, such as 1.5,2,3")


def is_global_temperature(member: Field) -> bool:
    """Whether the member is air temperature on the whole sphere, or one series of it."""
    grid = member.grid
    is_whole = grid.has_cells and cell_areas(grid).sum() > _GLOBAL_SHARE * 4 * np.pi
    is_series = grid.size == 1 and grid.lat is None and not grid.labels
    return member.units.quantity.key == "tas" and bool(is_whole or is_series)


def _area_mean(
    field: StagedField, weights: NDArray[np.float64], steps: slice
) -> NDArray[np.float64]:
    return np.asarray(field.read(steps) @ weights)


def global_warming(field: Field, job: Job) -> GlobalWarming:
    """From a run's global temperature. Years that are not complete are left out."""
    if field.units.kind != "temperature" or not (
        field.grid.size == 1 or is_global_temperature(field)
    ):
        raise InputError(
            f"{field.variable} is in {field.units.working} on {field.grid}; expected air "
            "temperature over the whole globe, or its global mean, for --global-tas"
        )
    field, weights = field.monthly(), area_weights(field.grid)
    with job.scope():
        task = partial(_area_mean, staged_by_steps([field], job)[0], weights / weights.sum())
        blocks = spans(field.shape[0], _READ_VALUES // field.shape[1])
        series = np.concatenate(list(job.map(task, blocks)))
    years, year = np.unique(field.timeline.years, return_inverse=True)
    days = step_days(field.timeline)
    annual = np.bincount(year, days * series) / np.bincount(year, days)
    is_complete = (np.bincount(year, days) >= 360) & ~np.isnan(annual)
    early = is_complete & (years >= PREINDUSTRIAL[0]) & (years <= PREINDUSTRIAL[1])
    if early.sum() < _LEAST_PREINDUSTRIAL_YEARS:
        raise InputError(
            f"a warming level is measured from 1850-1900, and the global temperature of "
            f"{field.name} has {field.timeline}. Give those years too, or give --global-tas"
        )
    warming = annual[is_complete] - annual[early].mean()
    return dict(zip(years[is_complete].tolist(), warming.tolist(), strict=True))


def first_year(warming: GlobalWarming, level: float) -> int | None:
    """The first of the first `WINDOW_YEARS` consecutive years whose mean exceeds the level."""
    for start in warming:
        window = [warming.get(year, np.nan) for year in range(start, start + WINDOW_YEARS)]
        if sum(window) / WINDOW_YEARS > level:
            return start
    return None


def _variant(name: str) -> str:
    found = re.search(r"r\d+i\d+p\d+(f\d+)?", name)
    return found[0] if found else name


def global_series(
    members: Sequence[Field], scenario: str, given: Mapping[str, Sequence[Field]]
) -> list[Field | None]:
    """Each member's global temperature: from those `given` by scenario, or else the member's."""
    if not given:
        if others := [member for member in members if not is_global_temperature(member)]:
            raise InputError(
                f"--warming needs each run's global mean air temperature, and {others[0].name} is "
                f"{others[0].variable.name} on {others[0].grid}. Give it with --global-tas"
            )
        return list(members)
    is_unnamed = len(given) == 1 and not (scenario and next(iter(given)))
    series = next(iter(given.values())) if is_unnamed else given.get(scenario, ())
    found: list[Field | None] = []
    stand_ins = []
    for member in members:
        kin = [one for one in series if one.model == member.model or one.name == member.name]
        own = [one for one in kin if _variant(one.name) == _variant(member.name)]
        found.append(next(iter(own or kin), None))
        if kin and not own:
            stand_ins.append(f"{kin[0].name} for {member.name}")
    if not any(found):
        raise InputError(
            f"--global-tas holds none of the runs of {scenario or 'the scenario'} "
            f"({listing(member.name for member in members)}). Add their global mean temperatures"
        )
    if stand_ins:
        warning(
            f"--global-tas lacks some runs, so another of the model stands in: {listing(stand_ins)}"
        )
    if absent := [member.name for member, one in zip(members, found, strict=True) if not one]:
        warning(f"left out the runs whose models --global-tas lacks: {listing(absent)}")
    return found


def level_label(level: float) -> str:
    """As the table and the file name a warming level."""
    return f"{level:g} K"


def plan_levels(
    starts: Mapping[str, Sequence[int | None]],
    members: Sequence[StagedField],
    baseline: Timeline,
    cycle: Cycle,
) -> tuple[ChangePlan, NDArray[np.int32]]:
    """Average each run over its own years at each level. Also returns the runs' count at each.

    `starts` has each run's `first_year`, by a label that names the level in messages.
    """
    base = period_mean(baseline, cycle)
    windows = [
        [_window(member.timeline, start, cycle) for member, start in zip(members, own, strict=True)]
        for own in starts.values()
    ]
    reaches = np.array([[len(one) == WINDOW_YEARS * cycle.size for one in own] for own in windows])
    for (label, own), reached in zip(starts.items(), reaches, strict=True):
        _tell_left_out(label, own, reached, members)
    counts = reaches.sum(axis=1, dtype=np.int32)
    reaches[counts == 0] = True  # the result is discarded, but must be computable
    steps = np.full(cycle.size, WINDOW_YEARS)
    level = PeriodMean(cycle, np.zeros(0, np.intp), _any_window(cycle), steps)
    shares = np.ones((len(starts), cycle.size), np.float32)
    if len(base.projected):
        windows.append([base.projected] * len(members))
        reaches = np.vstack([reaches, np.ones(len(members), bool)])
        shares = np.vstack([shares, base.projected_share])
    reductions = [
        plain_means(member.timeline, own, reached, shares, cycle)
        for member, own, reached in zip(members, zip(*windows, strict=True), reaches.T, strict=True)
    ]
    return ChangePlan([level] * len(starts), base, reductions, WINDOW_YEARS, None), counts


def _window(timeline: Timeline, start: int | None, cycle: Cycle) -> Timeline:
    """The run's steps in the years from `start`; none unless it has them all."""
    since = timeline.years - (np.inf if start is None else start)
    steps = timeline[(since >= 0) & (since < WINDOW_YEARS) & cycle.holds(timeline)]
    return steps if len(steps) == WINDOW_YEARS * cycle.size else steps[:0]


def _any_window(cycle: Cycle) -> Timeline:
    """Steps that stand for a level's years, of which only the number and the phases matter."""
    one_year = np.unique(cycle.phase, return_index=True)[1]
    return cycle.steps[np.tile(one_year, WINDOW_YEARS)]


def _tell_left_out(
    label: str,
    starts: Sequence[int | None],
    reached: NDArray[np.bool_],
    members: Sequence[StagedField],
) -> None:
    lacking = [
        f"{member.name} ({start}:{start + WINDOW_YEARS - 1})"
        for member, start, has_years in zip(members, starts, reached, strict=True)
        if start is not None and not has_years
    ]
    if lacking:
        warning(f"at {label}, left out the runs whose files lack their years: {listing(lacking)}")
    if never := [one.name for one, start in zip(members, starts, strict=True) if start is None]:
        notice(
            f"{len(never)} of {len(members)} runs are not known to reach {label}: {listing(never)}"
        )
    if not reached.any():
        warning(f"no run is left at {label}, so the change there is missing")


def convention(warmings: Sequence[GlobalWarming], baseline: Timeline) -> str:
    """How the levels are to be read, with the warming that the baseline already had."""
    years = np.unique(baseline.years).tolist()
    means = [np.mean([one.get(year, np.nan) for year in years]) for one in warmings]
    text = (
        "A level is each run's own warming since 1850-1900, and the change is from the baseline's "
        "years in the same run."
    )
    if known := [mean for mean in means if not np.isnan(mean)]:
        text += f" By then the runs had warmed by {np.mean(known):.2f} K on average."
    return text
