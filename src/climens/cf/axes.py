"""Recognising a file's time, levels, members and labels."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from climens.cf.calendars import Stamps, calendar_name, decode, time_zone, to_minutes
from climens.runtime.errors import InputError, UsageError
from climens.runtime.messages import listing
from climens.storage.dataset import Dataset, is_text, read_labels, read_numbers, text_attribute
from climens.storage.sources import Source

_TIME_NAMES = ("time", "valid_time", "t", "time_counter", "date", "year")
_MEMBER_DIMS = (  # the last two are what ncecat and xarray make of a list of files
    r"(ensemble_)?members?(_id)?|reali[sz]ation|number|ens(emble)?|model|run|source_id|sample"
    r"|record|concat_dim"
)
_LEVEL_DIMS = r"[pz]?lev\d*|(pressure_)?level|pressure|depth|height|z|isobaricinhpa|expver"
_DATED = re.compile(r" since | as %Y", re.IGNORECASE)
# Levels are rounded differently from model to model. Any other number is a name.
_LEVEL_TOLERANCE, _NUMBER_TOLERANCE = 1e-3, 1e-7


def coordinate(dataset: Dataset, dim: str) -> Any:
    """The variable named after a dimension, if it has that dimension's length."""
    variable = dataset.variables.get(dim)
    if variable is None or variable.shape[:1] != (dataset.sizes[dim],):
        return None
    return variable if variable.ndim == 1 or is_text(variable) else None


def bounds_of(dataset: Dataset, variable: Any) -> Any:
    """The variable that holds a coordinate's bounds, or None."""
    names = [text_attribute(variable, "bounds"), f"{variable.name}_bnds", f"{variable.name}_bounds"]
    return next((dataset[name] for name in names if name in dataset.variables), None)


def find_time(dataset: Dataset, name: str) -> tuple[str | None, Any]:
    """A variable's time dimension and time coordinate. One step may have only the coordinate."""
    dims = dataset[name].dims
    candidates: list[tuple[str | None, Any]] = [(dim, coordinate(dataset, dim)) for dim in dims]
    for other in [*text_attribute(dataset[name], "coordinates").split(), *_TIME_NAMES]:
        variable = dataset.variables.get(other)
        if variable is not None and variable.ndim <= 1 and set(variable.dims) <= set(dims):
            candidates.append((variable.dims[0] if variable.ndim else None, variable))
    for dim, variable in candidates:
        if variable is not None and _DATED.search(text_attribute(variable, "units")):
            return dim, variable
    named = (pair for pair in candidates if (pair[0] or "").lower() in _TIME_NAMES)
    return next(named, (None, None))


def read_stamps(
    path: Source, dataset: Dataset, time: Any, index: Any = ..., bounds: Any = None
) -> Stamps:
    """Decode a time coordinate, or an `index` into it, and its `bounds` (default: its own)."""
    units = text_attribute(time, "units")
    if units in ("", "1"):
        units = {"year": "year", "date": "yyyymmdd"}.get(time.name.lower(), units)
    holders = ((time, "calendar"), (time, "calendar_type"), (dataset, "calendar"))
    named = next(filter(None, (text_attribute(*at) for at in holders)), "")
    calendar = calendar_name(named)
    if not time.size:
        raise InputError(f"{path}: {time.name} has no steps. Fetch or write the file again")
    try:
        if is_text(time):
            raise ValueError("it holds text; expected numbers")
        instants = decode(read_numbers(time)[index].ravel(), units, calendar)
        is_own, edges = bounds is None, None
        bounds = bounds_of(dataset, time) if is_own and index is ... else bounds
        if bounds is not None and bounds.size == 2 * time.size and not is_text(bounds):
            values = read_numbers(bounds)
            is_turned = time.ndim and bounds.dims[1:] == time.dims
            values = np.sort(values.T if is_turned else values.reshape(-1, 2))
            if np.isfinite(values).all() and np.mean(values[:, 0] < values[:, 1]) >= 0.5:
                own = text_attribute(bounds, "units")
                edges = decode(values, own if _DATED.search(own) else units, calendar)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{path}: {time.name} (units {units!r}, calendar {calendar!r}) cannot be read as "
            f"dates: {error}. Correct it with ncatted or `cdo settaxis`"
        ) from error
    # Bounds that are far from their stamps were left behind when the time axis was changed.
    if edges is not None and is_own:
        reach = np.diff(edges)[:, 0] / 2
        if np.mean((instants < edges[:, 0] - reach) | (instants > edges[:, 1] + reach)) > 0.5:
            edges = None
    if named.lower() == "utc":  # its seconds include the leap seconds, of which there have been 27
        instants = to_minutes(instants, calendar)
        edges = None if edges is None else to_minutes(edges, calendar)
    return Stamps(instants, edges, calendar, zone=time_zone(units))


def by_preference(dataset: Dataset, entries: slice) -> tuple[int, ...]:
    """These entries of ERA5's `expver`, with the final data (1) before the preliminary (5)."""
    labels = labels_along(dataset, "expver") or ("",) * entries.stop
    return tuple(sorted(range(entries.start, entries.stop), key=lambda k: labels[k].zfill(4)))


def is_member_dim(dataset: Dataset, dim: str) -> bool:
    """Whether a dimension runs over the members of an ensemble."""
    along = (v for v in dataset.variables.values() if v.dims[:1] == (dim,) and v.ndim <= 2)
    return bool(re.fullmatch(_MEMBER_DIMS, dim.lower())) or any(
        text_attribute(variable, "standard_name") == "realization" for variable in along
    )


def is_level_name(name: str) -> bool:
    """Whether a coordinate is named as a level in the air or the sea, and not a sensor's height."""
    return name not in ("height", "expver") and bool(re.fullmatch(_LEVEL_DIMS, name.lower()))


def is_level_dim(dataset: Dataset, dim: str) -> bool:
    """Whether a dimension is vertical, or for another reason not one of places."""
    variable = coordinate(dataset, dim)
    return bool(re.fullmatch(_LEVEL_DIMS, dim.lower())) or (
        variable is not None
        and (text_attribute(variable, "axis") == "Z" or "positive" in variable.attrs)
    )


def _is_along(variable: Any, dim: str) -> bool:
    """Whether a variable has one number or string for each entry of a dimension."""
    is_characters = variable.dtype.kind == "S"
    return variable.dims[:1] == (dim,) and variable.ndim == 1 + is_characters


def labels_along(dataset: Dataset, dim: str) -> tuple[str, ...] | None:
    """Distinct names for the entries of a dimension: text if there is any, else its coordinate."""
    size = dataset.sizes[dim]
    texts = [
        variable
        for variable in dataset.variables.values()
        if _is_along(variable, dim) and (is_text(variable) or "cf_role" in variable.attrs)
    ]
    texts.sort(key=lambda v: ("cf_role" not in v.attrs, v.name != dim, "id" not in v.name))
    for variable in [*texts, coordinate(dataset, dim)]:
        if variable is not None and len(set(labels := read_labels(variable))) == size:
            return labels
    return None


def selected_entries(
    path: Source, dataset: Dataset, name: str, select: Mapping[str, object]
) -> dict[str, int]:
    """The entry that `select` picks from each dimension of a variable.

    A key names a dimension, or a variable that labels one. Other keys are meant for other files.
    """
    entries, dims = {}, dataset[name].dims
    pickable = set(dims) - {find_time(dataset, name)[0]}  # new ERA5 has an expver for each step
    for key, wanted in select.items():
        variable = dataset.variables.get(key)
        if key in dims:
            entries[key] = select_index(path, dataset, key, select)
        elif variable is not None and not variable.ndim:
            _entry(path, key, str(wanted), read_labels(variable), _LEVEL_TOLERANCE)
        elif variable is not None and (dim := variable.dims[0]) in pickable:
            labels = read_labels(variable) if _is_along(variable, dim) else ()
            entries[dim] = _entry(path, key, str(wanted), labels, _tolerance(dataset, dim))
        elif variable is not None and variable.dims[0] in dims and key != "expver":
            raise UsageError(
                f"--select cannot pick by {key}, which changes along time in {path}. Name a "
                "period or a season instead, or pick those steps first"
            )
    return entries


def select_index(path: Source, dataset: Dataset, dim: str, select: Mapping[str, object]) -> int:
    """The entry of a dimension that `select` asks for: by label, or the nearest number."""
    size = dataset.sizes[dim]
    labels = labels_along(dataset, dim) or tuple(map(str, range(size)))
    return _entry(path, dim, str(select[dim]), labels, _tolerance(dataset, dim))


def _tolerance(dataset: Dataset, dim: str) -> float:
    return _LEVEL_TOLERANCE if is_level_dim(dataset, dim) else _NUMBER_TOLERANCE


def _entry(path: Source, key: str, wanted: str, labels: tuple[str, ...], tolerance: float) -> int:
    if labels.count(wanted) > 1:
        raise InputError(f"{path}: --select {key}={wanted} matches several entries; expected one")
    if wanted in labels:
        return labels.index(wanted)
    with suppress(ValueError):
        distance = np.abs(np.array(labels, float) - float(wanted))
        if distance.min(initial=np.inf) <= tolerance * abs(float(wanted)):
            return int(distance.argmin())
    raise InputError(f"{path}: --select {key}={wanted} matches none of {listing(labels, 20)}")
