"""The part of `inspect` that reads fields: each file alone, each member, then all together."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import combinations
from typing import NamedTuple

from climens.cf.steps import step_length
from climens.cf.timeline import shared_keys
from climens.cf.variables import Variable
from climens.fields.field import Field
from climens.fields.identity import identify
from climens.fields.joining import join, with_units
from climens.fields.members import with_stated_units
from climens.fields.parts import ExtraDimensionError, Part, Reading, parts_of
from climens.fields.plausibility import believable_range
from climens.fields.runs import by_member, by_scenario, refuse_mixed_scenarios
from climens.fields.variable_choice import SeveralVariablesError, choose_variable, field_variables
from climens.inspection.contents import (
    MOST_UNASKED_VALUES,
    Extent,
    check_all,
    screen,
)
from climens.inspection.findings import Finding, Inspection, quantity_summary, time_summary
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import listing, notice
from climens.storage.dataset import Dataset
from climens.storage.sources import Source

_NO_UNITS = "unknown"


def variables_to_show(path: Source, dataset: Dataset, reading: Reading) -> list[str]:
    """The variable that other commands would take, or all that they would ask about."""
    try:
        return [choose_variable(path, dataset, reading)]
    except SeveralVariablesError:
        if reading.var:
            raise
        names = field_variables(dataset)
        notice(f"several variables share a file ({listing(names)}); other commands need --var")
        return names


def read_any_level(path: Source, dataset: Dataset, name: str, reading: Reading) -> list[Part]:
    """The parts of a variable, at the first entry of each dimension that needs `--select`."""
    try:
        return parts_of(path, dataset, name, reading.select)
    except ExtraDimensionError as error:
        dim = next(iter(error.example))
        notice(
            f"{name} has {dataset.sizes[dim]} entries along {dim}. regrid keeps them; "
            f"other commands need one, such as --select {dim}={error.example[dim]}"
        )
        select = {**reading.select, **error.example}
        return read_any_level(path, dataset, name, replace(reading, select=select))


class _Run(NamedTuple):
    """A member under one scenario. One that `has_units` has them understood, and borne out."""

    field: Field
    scenario: str
    has_units: bool


def report_members(
    parts: Sequence[Part],
    samples: dict[bytes, tuple[float, float]],
    reading: Reading,
    deep: bool,
    job: Job,
    found: Inspection,
) -> None:
    """Join the parts of each variable into members, and report them and what is wrong."""
    by_variable = defaultdict(list)
    for part in parts:
        by_variable[reading.var or part.variable.name].append(part)
    if len({part.variable.path for part in parts}) > 1 and len(by_variable) > 1:
        names = listing(sorted(by_variable))
        found.say("notice", f"the files hold several variables ({names}); pick one with --var")
    size = sum(part.grid.size * part.stamps.instants.size for part in parts)
    screens = deep or size <= MOST_UNASKED_VALUES
    if not screens and len(parts) > 1:
        found.say("notice", "the members are too large to screen at once; --deep does that")
    for _, same in sorted(by_variable.items()):
        same, own_reading = with_stated_units(same, reading)
        extents: dict[Variable, Extent | None] = {}
        runs = []
        for name, run in by_member(same):
            step = step_length([part.stamps for part in run])
            for part in run:
                if part.variable not in extents:
                    sample = None if deep else samples[part.variable.token]
                    extents[part.variable] = _checked(part, step, own_reading, sample, job, found)
            has_units = all(extents[part.variable] is not None for part in run)
            for scenario, branch in by_scenario(run).items():
                # Joining with no units at all still finds what is wrong with time and grids.
                told = own_reading if has_units else replace(own_reading, units=_NO_UNITS)
                if field := _joined(name, branch, told, found):
                    runs.append(_Run(field, scenario, has_units))
        for one in runs:
            own = (extents[part.variable] or Extent() for part in one.field.parts)
            found.findings.append(_finding(one, reduce(Extent.merged, own)))
        comparable = _compare(runs, found)
        for scenario in dict.fromkeys(one.scenario for one in comparable) if screens else ():
            screen([one.field for one in comparable if one.scenario == scenario], job, found)


def _checked(
    part: Part,
    step: int,
    reading: Reading,
    sample: tuple[float, float] | None,
    job: Job,
    found: Inspection,
) -> Extent | None:
    """Check the extremes of a `sample`, or else all values. None if the file is refused."""
    with found.attempt():
        units = replace(with_units(part, step, reading).units, scale=1.0, offset=0.0)
        if sample is None:
            return check_all(part.variable, units, job)
        believable_range(part.variable, units, *sample)
        return Extent()
    return None


def _joined(name: str, run: list[Part], reading: Reading, found: Inspection) -> Field | None:
    """The member. If its files do not join, every pair that is to blame is reported."""
    with found.attempt():
        return join(run, reading, name, identify(run[0]).model)
    run = sorted(run, key=lambda part: part.stamps.instants.min())
    for start in range(len(run)):
        with found.attempt():
            join(run[start : start + 2], reading, name, name)
    for part in run:  # so that its files are still listed
        with suppress(InputError), Inspection().attempt():
            lone = join([part], reading, name, name)
            found.findings.append(_finding(_Run(lone, "", reading.units != _NO_UNITS), Extent()))
    return None


def _finding(member: _Run, extent: Extent) -> Finding:
    field = member.field
    quantity = field.units.quantity if member.has_units else field.variable.quantity
    about = time_summary(field.timeline) | quantity_summary(quantity) | extent.summary()
    scenarios = (identify(part).scenario for part in field.parts)
    experiments = dict.fromkeys(s or "historical" for s in scenarios if s is not None)
    return Finding(
        "member",
        field.name,
        field.variable.name,
        units=(field.units.original if member.has_units else field.variable.units) or None,
        working_units=field.units.working or None if member.has_units else None,
        experiment=" ".join(experiments) or None,
        grid=str(field.grid),
        files=len(field.parts),
        path=str(field.variable.path),
        **about,
    )


def _compare(members: list[_Run], found: Inspection) -> list[_Run]:
    """Report what would keep members from being an ensemble. Returns the others, in one unit."""
    sound = [member for member in members if member.has_units]
    reference = next((one.field for one in sound if one.field.units.working), None)
    comparable = sound if reference is None else []
    for member in sound:
        if reference is None:
            name = member.field.variable.name
            found.say("notice", f"{name} has no units; where they matter, state them with --units")
        else:
            with found.attempt():
                field = member.field.in_units(reference.units, reference.variable)
                comparable.append(member._replace(field=field))
    _compare_scenarios(members, found)
    lines = [member.field.timeline for member in members]
    if len(lines) > 1 and len({(line.step, line.span) for line in lines}) == 1:
        common = lines[0].at(shared_keys(lines))
        if any(len(line) > len(common) for line in lines):
            name = members[0].field.variable.name
            found.say("notice", f"the members of {name} differ in time; they share {common}")
    return comparable


def _compare_scenarios(members: list[_Run], found: Inspection) -> None:
    """Scenarios clash if they share steps. If not, these files were never one ensemble."""
    steps = defaultdict(set)
    for member in members:
        line = member.field.timeline
        if member.scenario:
            steps[member.scenario, line.step].update(line.keys.tolist())
    clash = any(a[1] == b[1] and steps[a] & steps[b] for a, b in combinations(steps, 2))
    try:
        refuse_mixed_scenarios([part for member in members for part in member.field.parts])
    except InputError as error:
        found.say("problem" if clash else "notice", str(error))
