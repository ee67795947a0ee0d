"""Joining the files of one member along time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from climens.cf.calendars import step_days
from climens.cf.grids import match
from climens.cf.history import chosen_months, shows_whole_years
from climens.cf.steps import step_keys, step_length
from climens.cf.timeline import MONTH, YEAR, Period, Timeline
from climens.cf.units import understand
from climens.fields.accumulation import refuse_running_totals
from climens.fields.branding import refuse_namesakes
from climens.fields.field import Field, StoredSteps
from climens.fields.identity import identify
from climens.fields.parts import Part, Reading
from climens.fields.runs import refuse_controls
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice, warning


def join(parts: Sequence[Part], reading: Reading, name: str, model: str) -> Field:
    """One field from parts in any order. Each keeps its own units, packing and order of cells."""
    _refuse_unusable(parts, reading)
    parts, stored = in_time_order(parts, name)
    line = stored.timeline
    if line.span == YEAR and line.climatology is None:
        line = replace(line, is_guessed=_question_years(parts, name))
    parts = [on_cells_of(part, parts[0]) for part in parts]
    ranges = np.arange(len(line))[:, None] + np.array([0, 1])
    field = Field(name, model, parts[0].grid, line, tuple(parts), stored, ranges)
    refuse_running_totals(field)
    span = line.span if _shows_step(parts) else 0
    parts = [with_units(part, span, reading) for part in parts]
    return replace(field, parts=tuple(parts)).in_units(parts[0].units, parts[0].variable)


def _shows_step(parts: Sequence[Part]) -> bool:
    """A lone stamp is taken for a month, but that is too unsure to divide a sum by."""
    stamps, methods = parts[0].stamps, str(parts[0].variable.attrs.get("cell_methods"))
    is_lone = len(parts) == 1 and stamps.instants.size == 1 and stamps.bounds is None
    return not (is_lone and "time: sum" in methods)


def with_units(part: Part, span: int, reading: Reading) -> Part:
    """A part whose steps each cover `span`, with its units understood."""
    option, needs_units = f"--{reading.prefix}units", reading.needs_units
    units = understand(
        part.variable, span, reading.units, option, part.attrs, needs_units=needs_units
    )
    if part.level:
        units = replace(units, quantity=replace(units.quantity, level=part.level))
    return replace(part, units=units)


def _refuse_unusable(parts: Sequence[Part], reading: Reading) -> None:
    periods = {part.stamps.climatology: part.variable for part in parts}
    for years, variable in periods.items():
        if years is not None and (not reading.climatologies or len(periods) > 1):
            averaged = "many years" if years == Period() else years
            remedy = "Pass one climatology" if reading.climatologies else "Pass a series of years"
            raise InputError(
                f"{variable} is a climatology, the mean year of {averaged}, and cannot stand for "
                f"the year on its stamps. {remedy}"
            )
    if parts[0].variable.quantity.is_circular and not reading.directions:
        raise InputError(
            f"{parts[0].variable} is a direction, which has no ordinary mean or difference: 350 "
            "and 10 degrees would average to 180. Use the eastward and northward components"
        )


def in_time_order(parts: Sequence[Part], name: str) -> tuple[list[Part], StoredSteps]:
    """The parts, earliest first, and where each step lies among them. Overlaps are settled."""
    parts = sorted(parts, key=lambda part: (part.stamps.instants.min(), str(part.variable.path)))
    refuse_namesakes((part.variable, part.attrs) for part in parts)
    refuse_controls(parts)
    lines = step_keys([part.stamps for part in parts])
    _refuse_mixed_steps(parts, lines, name)
    return parts, _stored_steps(parts, lines, name)


def _refuse_mixed_steps(parts: Sequence[Part], lines: Sequence[Timeline], name: str) -> None:
    examples = {}
    for part, line in zip(parts, lines, strict=True):
        # Two stamps are too few to tell a longer step from a gap.
        can_tell = len(line) > 2 or part.stamps.bounds is not None
        own = replace(line, step=step_length([part.stamps])) if can_tell and len(line) > 1 else line
        examples[own.step, line.span] = f"{own.frequency} in {part.variable.path}"
    if len(examples) > 1:
        raise InputError(
            f"the files of {name} have steps of different lengths: {listing(examples.values())}. "
            "Pass files of one frequency"
        )


def _question_years(parts: Sequence[Part], name: str) -> bool:
    """Warn of yearly steps that may not cover the whole year. True if they are unlikely to."""
    stamps = np.concatenate([part.stamps.instants for part in parts])
    month = float(np.median(stamps % YEAR)) / MONTH  # from 0
    is_bounded = any(part.stamps.bounds is not None for part in parts)
    # On most calendars 1 July is not the year's middle, but is how July itself is stamped.
    is_middle = 5.9 < month < 6.1 and (month != 6 or parts[0].stamps.calendar == "360_day")
    if months := chosen_months(parts[0].attrs):
        doubt = f"was made from some months of each year ({listing(months, 12)})"
    elif is_bounded or is_middle or not 0.1 <= month <= 11.9 or shows_whole_years(parts[0].attrs):
        return False
    else:
        doubt = f"has one stamp a year, in month {int(month) + 1}"
    warning(
        f"{name} {doubt}, and is read as means of calendar years. If it holds one month or "
        "season, give it time bounds"
    )
    return bool(months) or not 5.4 < month <= 6  # tools also stamp years mid-June or 1 July


def on_cells_of(part: Part, first: Part) -> Part:
    """A part with its cells in the order of the first of its series. Refuses another grid."""
    if part.grid is first.grid:
        return part
    cells = match(part.grid, first.grid)
    if cells is None:
        raise InputError(
            f"{part.variable} is on {part.grid}, but {first.variable.path}, which it would be "
            f"joined to, is on {first.grid}. Bring them to one grid with `climens regrid`"
        )
    return part if (cells == np.arange(cells.size)).all() else replace(part, cells=cells)


def _stored_steps(parts: Sequence[Part], lines: Sequence[Timeline], name: str) -> StoredSteps:
    keys = np.concatenate([line.keys for line in lines])
    part = np.repeat(np.arange(len(parts)), [len(line) for line in lines])
    position = np.concatenate([np.arange(len(line)) for line in lines])
    identities = [identify(p) for p in parts]
    historical = np.array([identity.scenario == "" for identity in identities])[part]
    instants = np.concatenate([p.stamps.instants for p in parts])
    order = np.lexsort((position, part, ~historical, keys))
    if partial := int((keys < 0).sum()):
        notice(f"{name}: left out {partial} {lines[0].frequency} steps that are incomplete")
        order = order[partial:]
    if not order.size:
        raise InputError(f"{parts[0].variable} has no complete {lines[0].frequency} step")
    repeated = np.flatnonzero(np.diff(keys[order]) == 0)
    pairs = np.stack([order[repeated], order[repeated + 1]], axis=1)
    for kept, dropped in np.unique(part[pairs], axis=0):
        these = pairs[(part[pairs] == (kept, dropped)).all(axis=1)]
        steps = lines[0].at(np.unique(keys[these[:, 0]]))
        one, other = parts[kept].variable.path, parts[dropped].variable.path
        if identities[kept].scenario == "" and identities[dropped].may_follow_history:
            notice(
                f"{name}: {other.name} overlaps the historical run in {steps}; historical is used"
            )
        elif kept == dropped:
            # Files that were joined into one may have shared a step.
            if len(these) > 1 or np.ptp(instants[these]):
                raise InputError(f"{one} holds {steps} more than once. Correct its time coordinate")
            notice(f"{name}: {one.name} holds {steps} twice; the first is used")
        elif len(steps) == 1 and len(lines[kept]) + len(lines[dropped]) > 2:
            notice(f"{name}: {steps} is in both {one.name} and {other.name}; the first is used")
        else:
            raise InputError(
                f"{one} and {other} both hold {steps} of {name}. If they are two versions or two "
                "experiments, pass only one. If they are different members, give them different "
                "file names and source_id or variant_label attributes"
            )
    order = np.delete(order, repeated + 1)
    timeline = lines[0].at(keys[order])
    return StoredSteps(timeline, part[order], position[order], step_days(timeline))
