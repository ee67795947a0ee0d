"""From a flat list of files to the members of an ensemble, or to one observed field."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from climens.cf.grids import Grid, are_identical
from climens.cf.units import has_plain_units
from climens.fields.branding import refuse_namesakes
from climens.fields.field import Field
from climens.fields.identity import identify, without_variant
from climens.fields.joining import join
from climens.fields.padding import without_padding
from climens.fields.parts import NoVariableError, Part, Reading, parts_of
from climens.fields.runs import by_member, by_scenario, refuse_controls, refuse_mixed_scenarios
from climens.fields.variable_choice import choose_variable
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice, warning
from climens.storage.dataset import text_attribute
from climens.storage.files import open_file
from climens.storage.sources import Source, member_of

FIELD_KINDS = ("", "regridded", "indices")
"""The values of `climens_kind` in files that hold a model's or an observer's own values."""


def open_members(paths: Sequence[Source], reading: Reading) -> list[Field]:
    """Group files into members, sorted by name, each joined along time in its own units."""
    return _members(scan(paths, reading), reading)


def open_variables(
    paths: Sequence[Source], reading: Reading, names: Sequence[str]
) -> dict[str, list[Field]]:
    """The members (see `open_members`) of each of several variables, from one list of files.

    Each name may list alternatives, as `Reading.var` does. A variable that no file has is refused.
    """
    readings = [replace(reading, var=name) for name in names]
    return dict(
        zip(names, map(_members, scan_each(paths, readings), readings, strict=True), strict=True)
    )


def open_scenarios(paths: Sequence[Source], reading: Reading) -> dict[str, list[Field]]:
    """The members of each scenario, in order of name; each is joined to its historical run.

    The one scenario is `""` if no file names any. Otherwise runs without one are left out.
    """
    parts, reading = with_stated_units(scan(paths, reading), reading)
    beside = [part for part in parts if identify(part).runs_beside_history]
    if 0 < len(beside) < len(parts):
        files = listing(dict.fromkeys(part.variable.path.name for part in beside))
        notice(f"left out files that are neither historical nor of a scenario: {files}")
        parts = [part for part in parts if not identify(part).runs_beside_history]
    scenarios: dict[str, list[tuple[str, list[Part]]]] = defaultdict(list)
    for name, run in by_member(parts):
        for scenario, branch in by_scenario(run).items():
            scenarios[scenario].append((name, branch))
    if len(scenarios) > 1 and "" in scenarios:
        names = listing(name for name, _ in scenarios.pop(""))
        warning(f"left out runs of which no file names a scenario: {names}")
    return {
        scenario: [_member(name, run, reading) for name, run in scenarios[scenario]]
        for scenario in sorted(scenarios)
    }


def _members(parts: list[Part], reading: Reading) -> list[Field]:
    parts, reading = with_stated_units(parts, reading)
    refuse_mixed_scenarios(parts)
    refuse_controls(parts)
    return [_member(name, run, reading) for name, run in by_member(parts)]


def _member(name: str, run: list[Part], reading: Reading) -> Field:
    identity = identify(run[0])
    model = identity.model if identity.name == name else without_variant(name)
    member = join(run, reading, name, model)
    return without_padding(member) if run[0].member else member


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

    With `same_name`, the files are to be one ensemble or one series. Different variables are then
    refused unless they were asked for, and the results of climens are left out from among others.
    """
    return scan_each(paths, [reading], same_name=same_name)[0]


def scan_each(
    paths: Sequence[Source], readings: Sequence[Reading], *, same_name: bool = True
) -> list[list[Part]]:
    """`scan` for several variables, with each file opened once."""
    found: list[list[Part]] = [[] for _ in readings]
    errors: dict[int, NoVariableError] = {}
    results: list[Source] = []
    grids: list[Grid] = []
    for path in paths:
        with open_file(path) as dataset:
            is_result = text_attribute(dataset, "climens_kind") not in FIELD_KINDS
            if same_name and is_result and not member_of(path):
                results.append(path)
                continue
            for k, reading in enumerate(readings):
                try:
                    name = choose_variable(path, dataset, reading)
                    parts = parts_of(path, dataset, name, reading.select)
                except NoVariableError as error:
                    errors.setdefault(k, error)
                else:
                    found[k] += sharing_grids(parts, grids)
    if results and not any(found):
        return list(
            map(_one_variable, scan_each(results, readings, same_name=False), readings, strict=True)
        )
    if lacking := [errors[k] for k, parts in enumerate(found) if not parts]:
        raise lacking[0]
    if results:
        notice(f"left out files that are results of climens: {listing(p.name for p in results)}")
    used = {*results, *(part.variable.path for parts in found for part in parts)}
    if skipped := [path.name for path in paths if path not in used]:
        wanted = " or ".join(one.var or "a variable that varies in time" for one in readings)
        notice(f"left out {len(skipped)} files without {wanted}: {listing(skipped)}")
    return list(map(_one_variable, found, readings, strict=True)) if same_name else found


def _one_variable(parts: list[Part], reading: Reading) -> list[Part]:
    refuse_namesakes((part.variable, part.attrs) for part in parts)
    names = {part.variable.name: part.variable.path for part in parts}
    if len(names) > 1 and not reading.var:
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
