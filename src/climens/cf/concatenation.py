"""The whole contents of several files, laid end to end in time."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from climens.cf.axes import labels_along
from climens.cf.calendars import TIME_UNITS, day_numbers
from climens.cf.contents import Contents, Copy, Gridded
from climens.cf.files import open_file
from climens.cf.members import open_field, refuse_mixed_scenarios
from climens.cf.parts import Part, Reading
from climens.cf.units import conversion, spelled
from climens.runtime.errors import InputError
from climens.runtime.messages import listing

_APART = "To regrid them one by one, give a directory as the output"


def concatenate(files: dict[Path, Contents]) -> Contents:
    """Join files by the rules of `joining`, with the units and attributes of the earliest."""
    sample = next(iter(files.values()))
    timed = [name for name, (piece,) in sample.fields.items() if sample.time_dim in piece.dims]
    for path, contents in files.items():
        if not timed or _layout(contents) != _layout(sample):
            raise InputError(
                f"{path} ({listing(contents.fields)}) and {next(iter(files))} "
                f"({listing(sample.fields)}) cannot be joined; expected the same variables, with a "
                f"time dimension and the same other coordinates. {_APART}"
            )
    try:
        field = open_field(
            list(files), Reading(timed[0], _one_series(sample, timed[0]), "1"), timed[0]
        )
        refuse_mixed_scenarios(field.parts)
    except InputError as error:
        raise InputError(f"{error}. {_APART}") from error
    part, position = field.samples.part, field.samples.position
    starts = np.r_[0, np.flatnonzero((np.diff(part) != 0) | (np.diff(position) != 1)) + 1]
    runs = [
        (field.parts[part[a]], slice(int(position[a]), int(position[b - 1]) + 1))
        for a, b in zip(starts, np.r_[starts[1:], part.size], strict=True)
    ]
    pieces = [(files[source.variable.path], steps) for source, steps in runs]
    first = pieces[0][0]
    fields = first.fields | {
        name: [
            _during(c.fields[name][0], first.time_dim, s, first.fields[name][0]) for c, s in pieces
        ]
        for name in timed
    }
    copies = dict(first.copies)
    for name, copy in first.copies.items():
        if first.time_dim in copy.dims:
            axis = copy.dims.index(first.time_dim)
            parts = [c.copies[name].values.take(np.r_[steps], axis) for c, steps in pieces]
            copies[name] = copy._replace(values=np.concatenate(parts, axis))
    if len({str(c.copies[str(c.time_name)].attrs.get("units")) for c, _ in pieces}) > 1:
        copies |= _common_time(first, runs)
    if len(calendars := {source.stamps.calendar for source, _ in runs}) > 1:
        raise InputError(f"the files have different calendars: {listing(calendars)}. {_APART}")
    return replace(first, fields=fields, copies=copies)


def _one_series(contents: Contents, name: str) -> dict[str, str]:
    """A selection that leaves a field with only time and space."""
    (piece,) = contents.fields[name]
    with open_file(piece.variable.path) as dataset:
        others = [dim for dim in piece.dims if dim != contents.time_dim]
        return {dim: (labels_along(dataset, dim) or "0")[0] for dim in others}


def _layout(contents: Contents) -> object:
    """What must be the same in files that are joined."""
    time = contents.time_dim
    sizes = {
        name: [(dim, size) for dim, size in zip(p.dims, p.shape, strict=True) if dim != time]
        for name, (p,) in contents.fields.items()
    }
    copies = {
        name: copy.dims if time in copy.dims else copy.values.tolist()
        for name, copy in contents.copies.items()
        if time in copy.dims or copy.dims == (name,)
    }
    return time, sizes, copies


def _during(piece: Gridded, time_dim: str | None, steps: slice, first: Gridded) -> Gridded:
    have, want = (spelled(str(p.variable.attrs.get("units", ""))) for p in (piece, first))
    found = conversion(have, want)
    if found is None:
        raise InputError(
            f"{piece.variable} is in {have!r}, but {first.variable} in {want!r}. {_APART}"
        )
    window = (steps if d == time_dim else w for d, w in zip(piece.dims, piece.window, strict=True))
    return replace(piece, window=tuple(window), conversion=found)


def _common_time(first: Contents, runs: Sequence[tuple[Part, slice]]) -> dict[str, Copy]:
    """The time coordinate and its bounds, for files that count from different dates."""
    name, calendar = str(first.time_name), runs[0][0].stamps.calendar
    time = first.copies[name]
    instants = np.concatenate([part.stamps.instants[steps] for part, steps in runs])
    attrs = time.attrs | {"units": TIME_UNITS}
    copies = {name: Copy(time.dims, day_numbers(instants, calendar), attrs)}
    if (bounds := attrs.get("bounds")) in first.copies:
        edges = [p.stamps.bounds[steps] for p, steps in runs if p.stamps.bounds is not None]
        if len(edges) < len(runs):
            raise InputError(f"only some of the files have usable time bounds. {_APART}")
        days = day_numbers(np.concatenate(edges), calendar)
        copies[bounds] = Copy(first.copies[bounds].dims, days, {})
    return copies
