"""Opening members and observations so that they agree in units and in steps."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from climens.cf.grids import Region, crop
from climens.cf.timeline import Keys, Timeline
from climens.ensemble.cycle import cycle_of
from climens.ensemble.method import Setup
from climens.ensemble.methods import method_named
from climens.ensemble.sampling import check_seed
from climens.fields.field import Field, common_step
from climens.fields.members import open_field, open_members
from climens.fields.parts import Reading
from climens.regridding.nearest import spacing
from climens.runtime.errors import InputError, UsageError
from climens.runtime.messages import notice

MOST_TRAINING_STEPS = 6000
MOST_MEMBERS = 500
MOST_DEPTH = 100
_MARGIN_CELLS = 2


def open_ensemble(paths: Sequence[Path], reading: Reading) -> list[Field]:
    """The members, each in its own units and steps."""
    members = open_members(paths, reading)
    if len(members) > MOST_MEMBERS:
        raise InputError(f"the files hold {len(members)} members; the limit is {MOST_MEMBERS}")
    return members


def open_observations(paths: Sequence[Path], reading: Reading, members: Sequence[Field]) -> Field:
    """The observations. Of several variables, the one that measures what the members do."""
    return open_field(paths, replace(reading, prefix="obs-", like=members[0].variable))


def harmonised(fields: Sequence[Field]) -> list[Field]:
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


def setup_for(
    steps: Timeline,
    fields: Sequence[Field],
    methods: Sequence[str],
    depth: int,
    seed: int,
    remedy: str = "Choose another period with --train",
) -> Setup:
    """What the stages of the methods share. Refuses training steps that any cannot work with."""
    check_seed(seed)
    if not 0 <= depth <= MOST_DEPTH:
        raise UsageError(f"--depth is {depth}; expected 0 to {MOST_DEPTH}")
    if not 3 <= len(steps) <= MOST_TRAINING_STEPS:
        raise InputError(
            f"there are {len(steps)} training steps ({steps}); expected 3 to "
            f"{MOST_TRAINING_STEPS}. {remedy}"
        )
    cycle = cycle_of(steps)
    for name in methods:
        if np.bincount(cycle.phase).min() < (least := method_named(name).least_years):
            raise InputError(
                f"{name} needs {least} or more years to train on, and has {steps}. {remedy}"
            )
    return Setup(cycle, any(field.units.kind == "precipitation" for field in fields), depth, seed)


def known_steps(keys: Sequence[Keys], trained: Timeline, wanted: Timeline) -> Timeline:
    """The steps that all members have. Those before training count only if some are wanted."""
    common = reduce(np.intersect1d, keys)
    return trained.at(
        common if wanted.keys[0] < trained.keys[0] else common[common >= trained.keys[0]]
    )
