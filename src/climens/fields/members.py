"""From a flat list of files to the members of an ensemble, or to one observed field."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from climens.cf.grids import Grid, are_identical
from climens.cf.units import has_plain_units
from climens.fields.field import Field
from climens.fields.identity import identify
from climens.fields.joining import join
from climens.fields.parts import NoVariableError, Part, Reading, read_parts
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice
from climens.storage.sources import Source


def open_members(paths: Sequence[Source], reading: Reading) -> list[Field]:
    """Group files into members, sorted by name, each joined along time in its own units."""
    parts, reading = with_stated_units(scan(paths, reading), reading)
    refuse_mixed_scenarios(parts)
    return [
        join(group, reading, name, identify(group[0]).model) for name, group in by_member(parts)
    ]


def open_field(paths: Sequence[Source], reading: Reading, name: str = "the observations") -> Field:
    """Join files that make up one series, whatever they are called."""
    parts, reading = with_stated_units(scan(paths, reading), reading)
    if labelled := [part for part in parts if part.member]:
        dims = ", ".join(labelled[0].fixed)
        raise InputError(
            f"{labelled[0].variable} holds several members (along {dims}); expected one series "
            f"for {name}. Pick it with --select"
        )
    return join(parts, reading, name, name)


def by_member(parts: Sequence[Part]) -> list[tuple[str, list[Part]]]:
    """The name and the parts of each member, sorted by name."""
    groups = defaultdict(list)
    for part in parts:
        groups[identify(part).name].append(part)
    return sorted(groups.items())


def refuse_mixed_scenarios(parts: Sequence[Part]) -> None:
    """An ensemble follows one scenario."""
    examples = {identify(part).scenario: part.variable.path for part in parts}
    found = [f"{scenario} ({path})" for scenario, path in examples.items() if scenario]
    if len(found) > 1:
        raise InputError(
            f"the files are of {len(found)} scenarios: {listing(found)}. Expected one, with the "
            "historical runs: narrow the list of files"
        )


def with_stated_units(parts: list[Part], reading: Reading) -> tuple[list[Part], Reading]:
    """Where only some files lack usable units, those that were stated are meant for them alone."""
    plain = [has_plain_units(part.variable) for part in parts]
    if not reading.units or all(plain) or not any(plain):
        return parts, reading

    def stated(part: Part) -> Part:
        attrs = part.variable.attrs | {"units": reading.units}
        return replace(part, variable=replace(part.variable, attrs=attrs))

    parts = [part if own else stated(part) for part, own in zip(parts, plain, strict=True)]
    return parts, replace(reading, units=None)


def scan(paths: Sequence[Source], reading: Reading, *, same_name: bool = True) -> list[Part]:
    """The parts in the files, less the files that lack the variable.

    With `same_name`, files that hold different variables are refused unless one was asked for.
    """
    parts: list[Part] = []
    skipped: dict[Source, NoVariableError] = {}
    grids: list[Grid] = []
    for path in paths:
        try:
            found = read_parts(path, reading)
        except NoVariableError as error:
            skipped[path] = error
            continue
        parts += sharing_grids(found, grids)
    if not parts:
        raise next(iter(skipped.values()))
    if skipped:
        wanted = reading.var or "a variable that varies in time"
        notice(
            f"left out {len(skipped)} files without {wanted}: {listing(p.name for p in skipped)}"
        )
    names = {part.variable.name: part.variable.path for part in parts}
    if same_name and len(names) > 1 and not reading.var:
        examples = listing(f"{name} ({path})" for name, path in names.items())
        raise InputError(
            f"the files hold different variables: {examples}. "
            f"Pick one with --{reading.prefix}var, or give --{reading.prefix}var "
            f"{','.join(names)} if they are the same quantity"
        )
    return parts


def sharing_grids(parts: Sequence[Part], grids: list[Grid]) -> list[Part]:
    """One file's parts, on the same grid of `grids` if there is one; else theirs is added.

    Hundreds of files may share a grid of many megabytes.
    """
    grid = next((known for known in grids[::-1] if _identical(known, parts[0].grid)), None)
    if grid is None:
        grids.append(grid := parts[0].grid)
    return [replace(part, grid=grid) for part in parts]


def _identical(one: Grid, other: Grid) -> bool:
    return one.dims == other.dims and are_identical(one, other)
