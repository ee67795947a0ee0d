"""The part of `inspect` that reads fields: each file alone, each member, then all together."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.steps import step_length
from climens.cf.units import in_terms_of, understand
from climens.fields.field import Field
from climens.fields.identity import identify
from climens.fields.joining import join
from climens.fields.members import by_member, refuse_mixed_scenarios, with_stated_units
from climens.fields.parts import (
    ExtraDimensionError,
    NoVariableError,
    Part,
    Reading,
    SeveralVariablesError,
    choose_variable,
    field_variables,
    parts_of,
)
from climens.inspection.findings import Finding, Inspection, time_summary
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice
from climens.storage.dataset import Dataset

_SAMPLE_WIDTH = 256


def variables_to_show(path: Path, dataset: Dataset, reading: Reading) -> list[str]:
    """The variable that other commands would take, or all that they would ask about."""
    try:
        return [choose_variable(path, dataset, reading)]
    except SeveralVariablesError:
        names = field_variables(dataset)
        notice(f"several variables share a file ({listing(names)}); other commands need --var")
        return names
    except NoVariableError as error:
        notice(f"left out: {error}")
        return []


def read_any_level(path: Path, dataset: Dataset, name: str, reading: Reading) -> list[Part]:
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


def sample_values(dataset: Dataset, part: Part) -> NDArray[np.float64]:
    """Some unpacked values of the first step, all from one chunk in the middle of the grid."""
    variable, box = part.variable, []
    for dim, size, chunk in zip(variable.dims, variable.shape, variable.storage.unit, strict=True):
        if dim in part.grid.dims:
            width = min(size, _SAMPLE_WIDTH, chunk if chunk > 1 else size)
            start = size // 2 // max(width, chunk) * max(width, chunk)
        else:
            width, start = 1, part.fixed.get(dim, (0,))[0]
        box.append(slice(start, start + width))
    stored = np.array(dataset[variable.name][tuple(box)], variable.storage.dtype)
    return variable.packing.unpack(stored)


class _Member(NamedTuple):
    field: Field
    scenario: str
    has_units: bool


def report_members(
    parts: Sequence[Part],
    samples: dict[tuple[Path, str], NDArray[np.float64]],
    reading: Reading,
    found: Inspection,
) -> None:
    """Join the parts of each variable into members, and report them and what is wrong."""
    by_variable = defaultdict(list)
    for part in parts:
        by_variable[reading.var or part.variable.name].append(part)
    if len({part.variable.path for part in parts}) > 1 and len(by_variable) > 1:
        names = listing(sorted(by_variable))
        found.say("notice", f"the files hold several variables ({names}); pick one with --var")
    for _, same in sorted(by_variable.items()):
        same, own_reading = with_stated_units(same, reading)
        members = []
        for name, run in by_member(same):
            checks = [_check_units(part, samples, own_reading, found) for part in run]
            has_units = all(checks)
            for scenario, branch in _branches(run).items():
                # Joining with no units at all still finds what is wrong with time and grids.
                told = own_reading if has_units else replace(own_reading, units="1")
                if field := _joined(name, branch, told, found):
                    members.append(_Member(field, scenario, has_units))
        found.findings.extend(map(_finding, members))
        _compare(members, found)


def _check_units(
    part: Part,
    samples: dict[tuple[Path, str], NDArray[np.float64]],
    reading: Reading,
    found: Inspection,
) -> bool:
    with found.attempt():
        units = understand(part.variable, step_length([part.stamps]), reading.units, "--units")
        values = samples[part.variable.path, part.variable.name]
        units.check(values * units.scale + units.offset, part.variable)
        return True
    return False


def _branches(run: list[Part]) -> dict[str, list[Part]]:
    """For each scenario of a member, its parts with the historical ones."""
    scenarios = [identify(part).scenario for part in run]
    named = sorted(set(filter(None, scenarios))) or [""]
    return {
        branch: [part for part, own in zip(run, scenarios, strict=True) if own == branch or not own]
        for branch in named
    }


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
            found.findings.append(_finding(_Member(lone, "", reading.units != "1")))
    return None


def _finding(member: _Member) -> Finding:
    field = member.field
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
        **time_summary(field.timeline),  # type: ignore[arg-type]
    )


def _compare(members: list[_Member], found: Inspection) -> None:
    """What would keep the members of one variable from being an ensemble."""
    fields = [member.field for member in members if member.has_units]
    reference = next((field for field in fields if field.units.working), None)
    for field in fields:
        if reference is None:
            name = field.variable.name
            found.say("notice", f"{name} has no units; where they matter, state them with --units")
        else:
            with found.attempt():
                in_terms_of(field.units, reference.units, field.variable, reference.variable)
    _compare_scenarios(members, found)
    lines = [member.field.timeline for member in members]
    if len(lines) > 1 and len({(line.step, line.span) for line in lines}) == 1:
        common = lines[0].at(reduce(np.intersect1d, (line.keys for line in lines)))
        if any(len(line) > len(common) for line in lines):
            name = members[0].field.variable.name
            found.say("notice", f"the members of {name} differ in time; they share {common}")


def _compare_scenarios(members: list[_Member], found: Inspection) -> None:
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
