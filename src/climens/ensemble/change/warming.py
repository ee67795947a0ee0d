"""Global warming levels: the twenty years in which each run first reaches one."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.calendars import step_days
from climens.cf.geometry import area_weights, cell_areas
from climens.cf.timeline import Timeline
from climens.fields.field import Field
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job, spans
from climens.runtime.lists import names as split_names
from climens.runtime.messages import listing, notice, warning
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
    words = split_names(map(str, items))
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


class LevelYears(NamedTuple):
    """When each run is at one level."""

    label: str
    """Of the level and its scenario, for messages."""
    starts: list[int | None]
    """Each run's `first_year`."""


def level_years(
    levels: Sequence[float], warmings: Sequence[GlobalWarming], names: Sequence[str], scenario: str
) -> list[LevelYears]:
    """Find each run's years at each level, and count the runs that never reach it."""
    found = []
    for level in levels:
        label = level_label(level) + f" under {scenario}" * bool(scenario)
        found.append(LevelYears(label, [first_year(warming, level) for warming in warmings]))
        runs = zip(names, warmings, found[-1].starts, strict=True)
        if never := [name for name, warming, start in runs if warming and start is None]:
            count = f"{len(never)} of {len(names)}"
            notice(f"left out {count} runs that never reach {label}: {listing(never)}")
    return found


def convention(warmings: Sequence[GlobalWarming], baseline: Timeline) -> str:
    """How the levels are to be read, with the warming that the baseline already had."""
    years = np.unique(baseline.years).tolist()
    means = [np.mean([one.get(year, np.nan) for year in years]) for one in warmings]
    text = (
        "A level is each run's own warming since 1850-1900, and the change is from the baseline's "
        "years in the same run."
    )
    if known := [mean for mean in means if not np.isnan(mean)]:
        text += f" By then the runs had warmed by {np.mean(known):z.2f} K on average."
    return text
