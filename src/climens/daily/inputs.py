"""Opening daily members and observations, so that they agree in variables and units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.cropping import crop
from climens.cf.grids import parse_region
from climens.cf.timeline import DAY, Timeline, parse_period, shared_keys
from climens.fields.field import Field
from climens.fields.members import open_members, open_variables
from climens.fields.parts import Reading
from climens.fields.runs import refuse_observed_member
from climens.runtime.errors import InputError, UsageError
from climens.runtime.lists import names
from climens.runtime.messages import listing, notice
from climens.storage.sources import Source
from climens.training.opening import near, open_observations

METHODS = ("nngp", "qdm")
_DAILY = Timeline(np.zeros(1, np.int64), DAY, DAY)


@dataclass(frozen=True)
class DailySettings:
    """What a daily result depends on, besides its inputs."""

    method: str = METHODS[0]
    train: str | None = None
    period: str | None = None
    region: str | None = None
    seed: int = 0
    var: str | None = None
    obs_var: str | None = None
    units: str | None = None
    obs_units: str | None = None
    select: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise UsageError(f"--method is {self.method!r}; with --step day, expected nngp or qdm")
        if self.seed < 0:
            raise UsageError(f"--seed is {self.seed}; expected 0 or more")
        parse_period(self.train, "--train")
        parse_period(self.period, "--period")


class DailyInputs(NamedTuple):
    """Each sequence of fields has one for each variable, with daily steps, in common units."""

    observed: list[Field]
    inside: NDArray[np.bool_]
    """The observed cells that lie in the region."""
    members: list[list[Field]]
    ensembles: list[list[Field]]
    """For each variable, every member as it was opened, with any that serve only a constraint."""


def open_daily(
    models: Sequence[Source], obs: Sequence[Source], settings: DailySettings, is_constrained: bool
) -> DailyInputs:
    """With a constraint, monthly members may stand beside the daily ones."""
    ensembles = _open_ensembles(models, settings)
    obs_vars = _for_each(settings.obs_var, len(ensembles), "--obs-var")
    obs_units = _for_each(settings.obs_units, len(ensembles), "--obs-units")
    observed, by_variable = [], []
    for members, name, units in zip(ensembles, obs_vars, obs_units, strict=True):
        if is_constrained:
            members = [one for one in members if one.timeline.step <= DAY] or members
        truth = open_observations(obs, Reading(name, settings.select, units), members)
        refuse_observed_member(truth, members)
        first = next((one for one in (truth, *members) if one.units.kind != "other"), truth)
        agreed = [_daily(one.in_units(first.units, first.variable)) for one in (truth, *members)]
        observed.append(agreed[0])
        by_variable.append({member.name: member for member in agreed[1:]})
    _require_all(observed, by_variable)
    observed, inside = _together(observed), np.ones(observed[0].grid.size, bool)
    region = parse_region(settings.region) if settings.region else None
    if region:
        grid, cells, inside = crop(observed[0].grid, region)
        observed = [truth.on(grid, cells) for truth in observed]
    runs = [_together([near(one[name], region) for one in by_variable]) for name in by_variable[0]]
    return DailyInputs(observed, inside, runs, ensembles)


def _open_ensembles(models: Sequence[Source], settings: DailySettings) -> list[list[Field]]:
    variables = list(dict.fromkeys(names(settings.var)))
    if len(variables) > 1 and not settings.units:
        return list(open_variables(models, Reading(select=settings.select), variables).values())
    units = _for_each(settings.units, len(variables) or 1, "--units")
    return [
        open_members(models, Reading(name or None, settings.select, own))
        for name, own in zip(variables or [""], units, strict=True)
    ]


def _for_each(given: str | None, count: int, option: str) -> Sequence[str | None]:
    """An option's entry for each variable."""
    entries: Sequence[str | None] = names(given) or [None] * count
    if len(entries) != count:
        raise UsageError(f"{option} has {len(entries)} entries; expected one for each of --var")
    return entries


def _require_all(observed: Sequence[Field], by_variable: Sequence[dict[str, Field]]) -> None:
    """The observations and every member must have every variable."""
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
    shared = first.timeline.at(shared_keys(one.timeline for one in fields))
    if not len(shared):
        raise InputError(f"the variables of {first.name} have no day in common")
    if any(len(one.timeline) > len(shared) for one in fields):
        notice(f"{first.name}: using the days that all the variables have: {shared}")
    return [one.during(shared) for one in matched]


def by_model(members: Sequence[Sequence[Field]]) -> list[list[Sequence[Field]]]:
    """The members that are calibrated together: the runs of one model, on the same cells."""
    groups: list[list[Sequence[Field]]] = []
    for fields in members:
        for group in (group for group in groups if group[0][0].model == fields[0].model):
            matched = [same for one in fields if (same := one.matched(group[0][0].grid))]
            if matched:
                group.append(matched)
                break
        else:
            groups.append([fields])
    return groups
