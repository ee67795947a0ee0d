"""Opening members and observations so that they agree in units and in steps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from climens.cf.cropping import crop
from climens.cf.grids import Region
from climens.cf.timeline import Keys, Timeline
from climens.fields.field import Field, common_step
from climens.fields.identity import identify
from climens.fields.members import open_field, open_members
from climens.fields.parts import Reading
from climens.fields.runs import refuse_observed_member, refuse_twins
from climens.regridding.interpolator import make_interpolator
from climens.regridding.nearest import spacing
from climens.runtime.errors import InputError
from climens.runtime.messages import notice
from climens.storage.sources import Source
from climens.training.cycle import Cycle, cycle_of

MOST_TRAINING_STEPS = 6000
MOST_MEMBERS = 500
_MARGIN_CELLS = 2


def open_ensemble(paths: Sequence[Source], reading: Reading) -> list[Field]:
    """The members, each in its own units and steps."""
    return checked_ensemble(open_members(paths, reading))


def checked_ensemble(members: list[Field]) -> list[Field]:
    """The members, unless there are too many, or one run is there twice."""
    refuse_twins(members)
    if len(members) > MOST_MEMBERS:
        raise InputError(f"the files hold {len(members)} members; the limit is {MOST_MEMBERS}")
    return members


def open_observations(paths: Sequence[Source], reading: Reading, members: Sequence[Field]) -> Field:
    """The observations. Of several variables, the one that measures what the members do."""
    return open_field(paths, replace(reading, prefix="obs-", like=members[0].variable))


def in_common_units(fields: Sequence[Field]) -> list[Field]:
    """The fields in one working unit, and at one step of a month or more."""
    reference = next((field for field in fields if field.units.kind != "other"), fields[0])
    agreed = common_step(
        [f.in_units(reference.units, reference.variable).monthly() for f in fields]
    )
    if finer := {
        f.timeline.frequency for f in fields if f.timeline.span != agreed[0].timeline.span
    }:
        step = agreed[0].timeline.frequency
        notice(f"{' and '.join(sorted(finer))} values are averaged to {step} steps")
    return agreed


def near(member: Field, region: Region | None) -> Field:
    """The part of a member in a region and a little around it."""
    if region is None:
        return member
    member.grid.positions()
    tall = _MARGIN_CELLS * spacing(member.grid)
    south, north = max(-90, region.south - tall), min(90, region.north + tall)
    wide = min(180, tall / max(1e-3, np.cos(np.radians(max(-south, north)))))
    box = Region(region.west - wide, region.west + region.width + wide, south, north)
    return member.on(*crop(member.grid, box)[:2])


def kind_of(fields: Sequence[Field]) -> str:
    """The kind of quantity that fields in common units hold."""
    return next((field.units.kind for field in fields if field.units.kind != "other"), "other")


def open_training(
    models: Sequence[Source], obs: Sequence[Source], reading: Reading, obs_reading: Reading
) -> tuple[Field, list[Field]]:
    """The observations and the members, each in its own units and steps."""
    members = open_ensemble(models, reading)
    truth = open_observations(obs, obs_reading, members)
    refuse_observed_member(truth, members)
    return truth, members


def step_scenarios(member: Field) -> list[str | None]:
    """The scenario of each step: empty in the historical run, None where the file does not say."""
    scenarios = [identify(part).scenario for part in member.parts]
    return [scenarios[part] for part in member.stored.part[member.ranges[:, 0]]]


def scenario_of(member: Field) -> str | None:
    """That of its last step."""
    return step_scenarios(member)[-1]


def interpolation_of(member: Field, obs: Field) -> str:
    """How a member reaches the observations' grid. One that is elsewhere on Earth is refused."""
    try:
        interpolator = make_interpolator(member.grid, np.ones(member.grid.size, bool), obs.grid)
    except InputError as error:
        raise InputError(f"{member.name}: {error}") from error
    if not interpolator.weights(np.arange(0, obs.grid.size, obs.grid.size // 5000 | 1)).links:
        raise InputError(
            f"{member.name} is on {member.grid}, which does not reach the observed {obs.grid}. "
            "Leave it out"
        )
    return interpolator.method


def training_cycle(
    steps: Timeline,
    least_years: Mapping[str, int],
    remedy: str = "Choose another period with --train",
) -> Cycle:
    """The cycle of the training steps. Refuses fewer years than any of the named methods needs."""
    if not 3 <= len(steps) <= MOST_TRAINING_STEPS:
        raise InputError(
            f"there are {len(steps)} training steps ({steps}); expected 3 to "
            f"{MOST_TRAINING_STEPS}. {remedy}"
        )
    cycle = cycle_of(steps)
    for name, least in least_years.items():
        if np.bincount(cycle.phase).min() < least:
            raise InputError(
                f"{name} needs {least} or more years to train on, and has {steps}. {remedy}"
            )
    return cycle


def known_steps(keys: Sequence[Keys], trained: Timeline, wanted: Timeline) -> Timeline:
    """The steps that all members have. Those before training count only if some are wanted."""
    common = reduce(np.intersect1d, keys)
    return trained.at(
        common if wanted.keys[0] < trained.keys[0] else common[common >= trained.keys[0]]
    )
