"""The whole contents of several files, laid end to end in time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from climens.cf.axes import is_level_name
from climens.cf.calendars import TIME_UNITS, calendar_name, day_numbers, decode
from climens.cf.conversion import conversion_as_water
from climens.cf.same_quantity import are_opposed, require_same_quantity
from climens.cf.spelling import spelled
from climens.cf.timeline import MONTH, Timeline
from climens.fields.contents import Contents, Copy
from climens.fields.identity import EXPERIMENT_ATTRIBUTES, stated_run
from climens.fields.joining import in_time_order, on_cells_of
from climens.fields.parts import Part
from climens.fields.runs import refuse_mixed_scenarios
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice
from climens.storage.packing import VALID_RANGE, packing_of
from climens.storage.sources import Source

_APART = "To regrid them one by one, give a directory as the output"
_GREGORIAN = {"standard", "proleptic_gregorian"}
_ENCODING = ("units", "calendar", "scale_factor", "add_offset", "_FillValue", "missing_value")


def concatenate(files: dict[Source, Contents]) -> Contents:
    """Join dated files by the rules of `joining`, with the units and attributes of the earliest."""
    files = {path: _with_time_dimension(contents) for path, contents in files.items()}
    example, sample = next(iter(files.items()))
    timed = [name for name, (piece,) in sample.fields.items() if sample.time_dim in piece.dims]
    if not timed:
        raise InputError(f"{example} has no time coordinate to be joined along. {_APART}")
    for path, contents in files.items():
        if _layout(contents) != _layout(sample):
            raise InputError(
                f"{path} ({_described(contents)}) and {example} ({_described(sample)}) cannot be "
                f"joined; expected the same variables, dimensions and levels. {_APART}"
            )
    try:
        parts, stored = in_time_order([one.fields[timed[0]][0] for one in files.values()], timed[0])
        refuse_mixed_scenarios(parts)
        _refuse_different_origins(parts)
        parts = [on_cells_of(part, parts[0]) for part in parts]
    except InputError as error:
        raise InputError(f"{error}. {_APART}") from error
    part, position = stored.part, stored.position
    starts = np.r_[0, np.flatnonzero((np.diff(part) != 0) | (np.diff(position) != 1)) + 1]
    runs = [
        (parts[part[a]], slice(int(position[a]), int(position[b - 1]) + 1))
        for a, b in zip(starts, np.r_[starts[1:], part.size], strict=True)
    ]
    pieces = [(files[source.variable.path], steps) for source, steps in runs]
    first = pieces[0][0]
    fields = first.fields | {name: _joined_field(name, pieces) for name in timed}
    copies = _joined_copies(pieces)
    calendars = {source.stamps.calendar for source, _ in runs}
    if len(calendars) > 1 and stored.timeline.step < MONTH and calendars != _GREGORIAN:
        raise InputError(
            f"the files have {stored.timeline.frequency} steps in different calendars "
            f"({listing(sorted(calendars))}), which do not have the same days. {_APART}"
        )
    if len(calendars) > 1 or len({_time_encoding(contents) for contents, _ in pieces}) > 1:
        copies |= _common_time(first, runs, stored.timeline)
    return replace(first, fields=fields, copies=copies, attrs=first.attrs | _experiments(parts))


def _refuse_different_origins(parts: Sequence[Part]) -> None:
    """The joined file will have the earliest one's attributes, so they must be true of all."""
    runs = {stated_run(part): part.variable.path for part in parts}
    fits = {
        f"{part.attrs['method']} trained on {part.attrs.get('training_period')}": part.variable.path
        for part in parts
        if "climens_kind" in part.attrs and "method" in part.attrs
    }
    for origins in (runs, fits):
        if len(found := [f"{origin} ({path})" for origin, path in origins.items() if origin]) > 1:
            raise InputError(f"the files are not of one series, but of {listing(found)}")


def _experiments(parts: Sequence[Part]) -> dict[str, str]:
    """Attributes that name all the experiments, so that a scenario is not taken for history."""
    return {
        key: " ".join(dict.fromkeys(str(p.attrs[key]) for p in parts if key in p.attrs))
        for key in (*EXPERIMENT_ATTRIBUTES, "scenario")
        if key in parts[0].attrs
    }


def _with_time_dimension(contents: Contents) -> Contents:
    """A file of one step may have only a scalar time, which then becomes a dimension."""
    name = contents.time_name
    if contents.time_dim is not None or name not in contents.copies:
        return contents
    fields = {
        key: [replace(p, kept={name: slice(0, 1)} | p.kept)]
        for key, (p,) in contents.fields.items()
    }
    copies = {
        key: copy._replace(dims=(name, *copy.dims), values=copy.values[None])
        for key, copy in contents.copies.items()
        if key in contents.time_variables
    }
    return replace(contents, fields=fields, copies=contents.copies | copies, time_dim=name)


def _time_encoding(contents: Contents) -> str:
    copies = {name: contents.copies[name] for name in contents.time_variables}
    return str([(name, c.dims, _stated(c.attrs, _ENCODING)) for name, c in copies.items()])


def _stated(attrs: dict[str, Any], names: Sequence[str]) -> str:
    """Some attributes, in a form that can be compared."""
    return str([np.asarray(attrs.get(name)).tolist() for name in names])


def _described(contents: Contents) -> str:
    return listing(f"{name}[{', '.join(p.dims)}]" for name, (p,) in contents.fields.items())


def _layout(contents: Contents) -> object:
    """What must be the same in files that are joined."""
    time = contents.time_dim
    sizes = {
        name: [(dim, size) for dim, size in zip(p.dims, p.shape, strict=True) if dim != time]
        for name, (p,) in contents.fields.items()
    }
    used = {dim for (piece,) in contents.fields.values() for dim in piece.dims} - {time}
    levels = {n: c.values.tolist() for n, c in contents.copies.items() if n in used}
    return time, contents.time_name, sizes, levels


def _conversion(have: dict[str, Any], want: dict[str, Any], what: object) -> tuple[float, float]:
    source, target = (spelled(str(attrs.get("units", ""))) for attrs in (have, want))
    if found := conversion_as_water(source, target):
        return found
    raise InputError(f"{what} is in {source!r}, but in {target!r} in the earliest file. {_APART}")


def _joined_field(name: str, pieces: Sequence[tuple[Contents, slice]]) -> list[Part]:
    first, joined = pieces[0][0].fields[name][0].variable, []
    for contents, steps in pieces:
        (piece,) = contents.fields[name]
        scale, offset = _conversion(piece.variable.attrs, first.attrs, piece.variable)
        quantity, wanted = piece.variable.quantity, first.quantity
        require_same_quantity(quantity, wanted, piece.variable, first)
        scale *= -1 if are_opposed(quantity, wanted) else 1
        offset *= not wanted.is_difference
        units = replace(piece.units, scale=scale, offset=offset)
        joined.append(
            replace(piece, kept=piece.kept | {str(contents.time_dim): steps}, units=units)
        )
    return joined


def _joined_copies(pieces: Sequence[tuple[Contents, slice]]) -> dict[str, Copy]:
    """The variables off the grid. Those that vary in time are joined, if all files have them."""
    first, copies = pieces[0][0], {}
    for name, copy in first.copies.items():
        others = [contents.copies.get(name) for contents, _ in pieces]
        if first.time_dim not in copy.dims:
            copies[name] = copy
            if not copy.dims and len({str(other.values) for other in others if other}) > 1:
                if is_level_name(name):
                    raise InputError(f"the files lie on different levels of {name}. {_APART}")
                notice(f"{name} differs between the files; the earliest has {copy.values}")
        elif all(other is not None and other.dims == copy.dims for other in others):
            parts = _encoded_alike(name, [contents for contents, _ in pieces])
            axis = copy.dims.index(first.time_dim)
            values = [
                p.values.take(np.r_[s], axis) for p, (_, s) in zip(parts, pieces, strict=True)
            ]
            copies[name] = parts[0]._replace(values=np.concatenate(values, axis))
    times = {name for contents, _ in pieces for name in contents.time_variables}
    if lost := {name for contents, _ in pieces for name in contents.copies} - {*copies, *times}:
        notice(f"left out {listing(sorted(lost))}, which only some of the files have")
    return copies


def _encoded_alike(name: str, files: Sequence[Contents]) -> list[Copy]:
    """A copy from each file, all in one encoding. Time itself is left to `_common_time`."""
    copies = [contents.copies[name] for contents in files]
    # Bounds and a climatology's years count from the origin of their coordinate.
    owners = [_coordinate_of(name, contents) for contents in files]
    encodings = {
        _stated(copy.attrs, _ENCODING) + _stated(owner.attrs, _ENCODING)
        for copy, owner in zip(copies, owners, strict=True)
    }
    if len(encodings) == 1 or name in files[0].time_variables:
        return copies
    if all(" since " in str(owner.attrs.get("units")) for owner in owners):
        calendar = calendar_name(str(owners[0].attrs.get("calendar", "")))
        return [_in_days(name, *pair, calendar) for pair in zip(copies, owners, strict=True)]
    return [_decoded(name, copy, copies[0]) for copy in copies]


def _coordinate_of(name: str, contents: Contents) -> Copy:
    """The copy whose bounds or climatology `name` is; else that copy itself."""
    for copy in contents.copies.values():
        if name in (copy.attrs.get("bounds"), copy.attrs.get("climatology")):
            return copy
    return contents.copies[name]


def _in_days(name: str, copy: Copy, owner: Copy, calendar: str) -> Copy:
    """Dates that are encoded as `owner` is, in `TIME_UNITS` of a calendar."""
    values = packing_of(copy.attrs, copy.values.dtype).without_range().unpack(copy.values)
    own = calendar_name(str(owner.attrs.get("calendar", "")))
    try:
        days = day_numbers(decode(values, str(owner.attrs["units"]), own), calendar)
    except ValueError as error:
        raise InputError(f"{name} cannot be read as dates: {error}. {_APART}") from error
    attrs = {k: v for k, v in copy.attrs.items() if k not in (*_ENCODING, *VALID_RANGE)}
    stated = {"units": TIME_UNITS, "calendar": calendar} if copy is owner else {}
    return Copy(copy.dims, days, attrs | stated)


def _decoded(name: str, copy: Copy, first: Copy) -> Copy:
    """Unpacked, and in the units of `first`."""
    if copy.values.dtype.kind not in "iuf":
        return copy
    scale, offset = _conversion(copy.attrs, first.attrs, name)
    values = packing_of(copy.attrs, copy.values.dtype).unpack(copy.values) * scale + offset
    attrs = {k: v for k, v in first.attrs.items() if k not in (*_ENCODING[2:], *VALID_RANGE)}
    return Copy(copy.dims, values, attrs | {"_FillValue": np.nan})


def _common_time(
    first: Contents, runs: Sequence[tuple[Part, slice]], line: Timeline
) -> dict[str, Copy]:
    """The time coordinate of files that write it differently. Absent bounds are inferred."""
    name, *bounds = first.time_variables
    time = first.copies[name]
    calendar = runs[0][0].stamps.calendar
    instants = np.concatenate([part.stamps.instants[steps] for part, steps in runs])
    attrs = {k: v for k, v in time.attrs.items() if k not in (*_ENCODING, *VALID_RANGE, "bounds")}
    attrs |= {"units": TIME_UNITS, "calendar": calendar}
    copies = {name: Copy(time.dims, day_numbers(instants, calendar), attrs)}
    if not bounds and all(part.stamps.bounds is None for part, _ in runs):
        return copies
    edges, start = line.keys[:, None] + np.array([0, line.span]), 0
    for part, steps in runs:
        if part.stamps.bounds is not None:
            edges[start : start + steps.stop - steps.start] = part.stamps.bounds[steps]
        start += steps.stop - steps.start
    attrs["bounds"] = bounds[0] if bounds else f"{name}_bnds"
    return copies | {attrs["bounds"]: Copy((*time.dims, "bnds"), day_numbers(edges, calendar), {})}
