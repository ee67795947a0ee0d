"""Joining the files of one member along time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from climens.cf.calendars import step_days
from climens.cf.fields import Field, Samples
from climens.cf.grids import match
from climens.cf.identity import identify
from climens.cf.parts import Part, Reading
from climens.cf.steps import own_step, step_keys
from climens.cf.timeline import MONTH, Timeline
from climens.cf.units import in_terms_of, understand
from climens.runtime.errors import InputError
from climens.runtime.messages import notice


def join(parts: Sequence[Part], reading: Reading, name: str, model: str) -> Field:
    """One field from parts in any order. Each keeps its own units, packing and order of cells."""
    parts = sorted(parts, key=lambda part: (part.stamps.instants.min(), str(part.variable.path)))
    lines = step_keys([part.stamps for part in parts])
    for part, line in zip(parts, lines, strict=True):
        if line.span != lines[0].span or line.step < MONTH <= (own_step(part.stamps) or 0):
            raise InputError(
                f"{name}: its files do not all have the {line.frequency} steps of the finest, for "
                f"example {part.variable.path}. Pass files of one frequency"
            )
    option = f"--{reading.prefix}units"
    parts = [
        replace(p, units=understand(p.variable, lines[0].step, reading.units, option))
        for p in parts
    ]
    parts = [_conformed(part, parts[0]) for part in parts]
    samples = _samples(parts, lines, name)
    ranges = np.arange(len(samples.timeline))[:, None] + np.array([0, 1])
    return Field(name, model, parts[0].grid, samples.timeline, tuple(parts), samples, ranges)


def _conformed(part: Part, first: Part) -> Part:
    part = replace(part, units=in_terms_of(part.units, first.units, part.variable, first.variable))
    if part.grid is first.grid:
        return part
    cells = match(part.grid, first.grid)
    if cells is None:
        raise InputError(
            f"{part.variable} is on {part.grid}, but {first.variable.path}, which it would be "
            f"joined to, is on {first.grid}. Bring them to one grid with `climens regrid`"
        )
    return part if (cells == np.arange(cells.size)).all() else replace(part, cells=cells)


def _samples(parts: Sequence[Part], lines: Sequence[Timeline], name: str) -> Samples:
    keys = np.concatenate([line.keys for line in lines])
    part = np.repeat(np.arange(len(parts)), [len(line) for line in lines])
    position = np.concatenate([np.arange(len(line)) for line in lines])
    historical = np.array([identify(p).scenario == "" for p in parts])[part]
    order = np.lexsort((position, part, ~historical, keys))
    if partial := int((keys < 0).sum()):
        notice(f"{name}: left out {partial} {lines[0].frequency} steps that are incomplete")
        order = order[partial:]
    repeated = np.flatnonzero(np.diff(keys[order]) == 0)
    pairs = np.stack([order[repeated], order[repeated + 1]], axis=1)
    for kept, dropped in np.unique(part[pairs], axis=0):
        these = pairs[(part[pairs] == (kept, dropped)).all(axis=1)]
        steps = lines[0].at(np.unique(keys[these[:, 0]]))
        one, other = parts[kept].variable.path, parts[dropped].variable.path
        if historical[these[0, 0]] and not historical[these[0, 1]]:
            notice(
                f"{name}: {other.name} overlaps the historical run in {steps}; historical is used"
            )
        elif kept == dropped:
            raise InputError(f"{one} holds {steps} more than once. Correct its time coordinate")
        elif len(steps) == 1 and len(lines[kept]) > 1:
            notice(f"{name}: {steps} is in both {one.name} and {other.name}; the first is used")
        else:
            raise InputError(
                f"{one} and {other} both hold {steps} of {name}. If they are two versions, pass "
                "only one. If they are different members, give them different file names and "
                "source_id or variant_label attributes"
            )
    order = np.delete(order, repeated + 1)
    timeline = lines[0].at(keys[order])
    return Samples(timeline, part[order], position[order], step_days(timeline))
