"""The `indices` command: from gridded fields to a file of climate indices for each member."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from climens.cf.timeline import parse_period
from climens.climate_indices.catalogue import BUILT_IN, Regions, WantedIndices, requests
from climens.climate_indices.matching import Guide
from climens.climate_indices.member import Periods, member_indices
from climens.climate_indices.sources import MemberFields, find_members
from climens.climate_indices.storage import read_modes, read_summary, write_indices
from climens.fields.inputs import Input, Inputs, PathLike, resolve, resolve_one
from climens.outputs.batch import write_each
from climens.outputs.destination import Destination, plan_output
from climens.outputs.directories import among_outputs, is_directory, member_files
from climens.outputs.orphans import warn_of_orphans
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.runtime.lists import names
from climens.runtime.messages import listing, notice
from climens.runtime.options import Options
from climens.storage.sources import Source


def indices(
    fields: Inputs,
    *,
    output: PathLike,
    index: str | Sequence[str] = (),
    base_period: str | None = None,
    period: str | None = None,
    box: Regions | None = None,
    eof: Regions | None = None,
    modes: int = 1,
    patterns: Input | None = None,
    project: bool = False,
    var: str | Sequence[str] = (),
    select: Mapping[str, object] | None = None,
    units: str | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> list[dict[str, Any]]:
    """Compute climate indices, and return a record for each member and index.

    `output` is a file, or a directory that gets a file for each member; one member that fails does
    not stop the others. With no `index`, all that the variables allow are computed. `box` and
    `eof` define further indices by name and `W,E,S,N`; each of `eof` gives `modes` of them.
    `patterns` is an index file whose modes those of the members are matched to, or with `project`
    projected on. `var` holds `NAME` or `QUANTITY=NAME`, for variables that are not recognised.
    """
    if project and patterns is None:
        raise UsageError("--project needs a reference to project on. Give it with --patterns")
    index, var = names(index), names(var)
    wanted = requests(index, box or {}, eof or {}, modes, project)
    base = None if base_period is None else parse_period(base_period, "--base-period")
    periods = Periods(parse_period(period, "--period"), base)
    settings = {
        "index": index or None,
        "base_period": base_period,
        "period": period,
        "box": box or None,
        "eof": eof or None,
        "modes": modes,
        "project": project,
        "var": var or None,
        "select": select or None,
        "units": units,
        "seed": seed,
    }
    with Job(options, among_outputs(output)) as job:
        paths = resolve(fields, job)
        to_directory = is_directory(output, len(paths))
        reference = [] if patterns is None else [resolve_one(patterns, job, "index file")]

        def plan(path: PathLike, inputs: Sequence[Source]) -> Destination:
            roles = {"fields": inputs, "patterns": reference}
            return plan_output(path, job, "indices", roles, settings)

        targets = [] if to_directory else [plan(output, paths)]
        if targets and targets[0].is_current:
            return read_summary(targets[0].path)
        guide = _guide(reference[0], wanted, project, seed) if reference else Guide(seed=seed)
        members = find_members(paths, wanted, var, select or {}, units)
        if to_directory or is_directory(output, len(members)):
            files = member_files([member.name for member in members], Path(output), job)
            targets = [plan(file, one.paths) for file, one in zip(files, members, strict=True)]
        elif len(members) > 1:
            raise UsageError(
                f"the files hold {len(members)} members ({listing(m.name for m in members)}), and "
                f"each gets its own output. Give a directory, as in -o {Path(output).stem}/"
            )
        left_out: dict[tuple[str, ...], list[str]] = {}

        def write(member: MemberFields, destination: Destination) -> None:
            if not destination.is_current:
                found, reasons = member_indices(member, wanted, periods, guide, job)
                write_indices(destination, found, member.attributes)
                left_out.setdefault(tuple(reasons), []).append(member.name)

        write_each({m.name: partial(write, m, t) for m, t in zip(members, targets, strict=True)})
        warn_of_orphans(output, [target.path for target in targets], paths, job)
    for why, group in left_out.items():
        if why:
            notice("\n  ".join([f"not computed for {listing(group, 3)}:", *why]))
    return [record for destination in targets for record in read_summary(destination.path)]


def _guide(path: Source, wanted: Sequence[WantedIndices], projects: bool, seed: int) -> Guide:
    modes, titles = read_modes(path)
    for request in wanted:
        for name, title in request.family.titles.items():
            if name not in BUILT_IN and titles.get(name, title) != title:
                raise InputError(
                    f"{path}: {name} is the {titles[name]}; expected the {title}. "
                    "Give --eof the same region for both"
                )
    return Guide(modes, str(path), projects, seed)
