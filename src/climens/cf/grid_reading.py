"""The grid of a variable in a file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from climens.cf.axes import (
    bounds_of,
    coordinate,
    find_position,
    find_time,
    is_level_dim,
    is_member_dim,
    labels_along,
)
from climens.cf.geometry import unrotate
from climens.cf.grids import SAME_PLACE, Auxiliary, Degrees, Grid, check_size
from climens.runtime.errors import InputError
from climens.storage.dataset import Dataset, is_text, read_numbers, text_attribute

_STORAGE_ATTRIBUTES = ("_FillValue", "missing_value", "bounds", "scale_factor", "add_offset")


def read_grid(path: Path, dataset: Dataset, name: str, ignore: tuple[str, ...] = ()) -> Grid:
    """The grid of a variable of an open file. Dimensions in `ignore` are not taken for space.

    A variable without space is one point, and its grid's only dimension is not in the file.
    """
    time_dim, _ = find_time(dataset, name)
    dims = tuple(dim for dim in dataset[name].dims if dim != time_dim and dim not in ignore)
    lat, lon = (find_position(dataset, name, which, dims) for which in ("latitude", "longitude"))
    if lon is None and lat is not None and (lat.name,) == lat.dims == _space(dataset, dims):
        return _zonal(path, dataset, lat)
    if lat is None or lon is None:
        grid = _without_positions(path, dataset, name, dims)
        check_size(grid.shape, f"{path}: {name}")
        return grid
    return _with_positions(path, dataset, name, lat, lon)


def bare_grid(path: Path, dataset: Dataset) -> Grid | None:
    """The grid of a file that holds coordinates and no field, or None."""
    dims = tuple(dataset.sizes)
    found: dict[str, Any] = {}
    for name in list(dataset.variables)[:3]:  # a variable is never found as its own position
        for which in ("latitude", "longitude"):
            variable = find_position(dataset, name, which, dims)
            if variable is not None and variable.size <= getattr(found.get(which), "size", np.inf):
                found[which] = variable
    if len(found) < 2:
        return None
    return _with_positions(path, dataset, found["latitude"].name, *map(found.get, sorted(found)))


def read_degrees(variable: Any, units_from: Any) -> Degrees:
    """Angles in degrees, whatever the units of `units_from`; NaN where undefined."""
    values = read_numbers(variable)
    if text_attribute(units_from, "units").lower().startswith("rad"):
        values = np.degrees(values)
    return np.where(np.abs(values) > 1000, np.nan, values)


def _bounds(dataset: Dataset, centre: Any, dims: tuple[str, ...]) -> Degrees | None:
    """Bounds over `dims` and then corners. Joining files with xarray can add a time dimension."""
    variable = bounds_of(dataset, centre)
    if variable is None or not set(dims) < set(variable.dims):
        return None
    others = [dim for dim in variable.dims if dim not in dims]
    order = [variable.dims.index(dim) for dim in (*others[:-1], *dims, others[-1])]
    return read_degrees(variable, centre).transpose(order)[(0,) * (len(others) - 1)]


def _axis_bounds(bounds: Degrees | None, centres: Degrees, wraps: bool) -> Degrees | None:
    """Ascending pairs around their centres, or None if the file's bounds are of no use."""
    if bounds is None or bounds.shape[1] != 2:
        return None
    offsets = bounds - centres[:, None]
    if wraps and centres.size > 1:
        bounds = bounds - 360 * np.round(offsets / 360)
    bounds = np.sort(bounds)
    around = (bounds[:, 0] <= centres + SAME_PLACE) & (centres - SAME_PLACE <= bounds[:, 1])
    return bounds if (around & (bounds[:, 0] < bounds[:, 1])).all() else None


def latlon_grid(
    where: object,
    lat: Degrees,
    lon: Degrees,
    lat_bounds: Degrees | None = None,
    lon_bounds: Degrees | None = None,
    names: tuple[str, str, str] = ("lat", "lon", "label"),
) -> Grid:
    """A grid of two axes, which are checked. Bounds that cannot be right are left out."""
    is_ordered = (np.diff(lat) > 0).all() or (np.diff(lat) < 0).all()
    is_placed = (np.abs(lat) <= 90.01).all() and (np.abs(lon) <= 1000).all()
    if not (is_ordered and is_placed and np.unique(lon).size == lon.size):
        raise InputError(
            f"{where}: {names[0]} or {names[1]} has missing, repeated or unordered values, or "
            "latitudes beyond 90. Correct the coordinates (in data files, with `cdo setgrid`)"
        )
    bounds = _axis_bounds(lat_bounds, lat, False), _axis_bounds(lon_bounds, lon, True)
    shape = (lat.size, lon.size)
    return Grid("latlon", names[:2], shape, np.clip(lat, -90, 90), lon, *bounds, names=names)


def _with_positions(path: Path, dataset: Dataset, name: str, lat: Any, lon: Any) -> Grid:
    space = dict.fromkeys(lat.dims + lon.dims)
    check_size(tuple(dataset.sizes[dim] for dim in space), f"{path}: {name}")
    y, x = read_degrees(lat, lat), read_degrees(lon, lon)
    names = (lat.name, lon.name, "label")
    if not np.isfinite(y).any() or not np.isfinite(x).any() or np.nanmax(np.abs(y)) > 90.01:
        raise InputError(
            f"{path}: {lat.name} and {lon.name} do not hold positions in degrees; expected "
            "latitudes from -90 to 90. Correct the coordinates with `cdo setgrid`"
        )
    if lat.ndim <= 1 and lon.ndim <= 1 and (lat.dims != lon.dims or not lat.ndim):
        bounds = (_bounds(dataset, axis, axis.dims) for axis in (lat, lon))
        y_bounds, x_bounds = (None if b is None else np.atleast_2d(b) for b in bounds)
        grid = latlon_grid(path, np.atleast_1d(y), np.atleast_1d(x), y_bounds, x_bounds, names)
        axes = tuple(axis.dims[0] if axis.ndim else axis.name for axis in (lat, lon))
        return replace(grid, dims=axes)
    dims = lat.dims
    if set(dims) != set(lon.dims) or len(dims) > 2:
        raise InputError(
            f"{path}: {lat.name}{dims} and {lon.name}{lon.dims} do not describe one grid; "
            "expected two axes, or two arrays over the same one or two dimensions"
        )
    x = x.transpose([lon.dims.index(dim) for dim in dims])
    y_bounds, x_bounds = _bounds(dataset, lat, dims), _bounds(dataset, lon, dims)
    if y_bounds is None or x_bounds is None or y_bounds.shape[-1] < 3:
        y_bounds = x_bounds = None
    if len(dims) == 2:
        extras = _auxiliaries(dataset, name, dims)
        if not extras and y_bounds is None and (y == y[:, :1]).all() and (x == x[:1]).all():
            return replace(latlon_grid(path, y[:, 0], x[0], names=names), dims=dims)
        return Grid("curvilinear", dims, y.shape, y, x, y_bounds, x_bounds, None, extras, names)
    labels, label_name = _labels(dataset, dims[0]) if y_bounds is None else (None, "label")
    names = (lat.name, lon.name, label_name)
    return Grid("points", dims, y.shape, y, x, y_bounds, x_bounds, labels, names=names)


def _labels(dataset: Dataset, dim: str) -> tuple[tuple[str, ...] | None, str]:
    """The labels of places and their variable's name. A mere numbering identifies nothing."""
    labels = labels_along(dataset, dim)
    count = dataset.sizes[dim]
    if labels in (tuple(map(str, range(count))), tuple(map(str, range(1, count + 1)))):
        labels = None
    texts = [n for n, v in dataset.variables.items() if is_text(v) and v.dims[:1] == (dim,)]
    return labels, texts[0] if len(texts) == 1 and texts[0] != dim else f"{dim}_name"


def projection_of(dataset: Dataset, name: str) -> Any:
    """A variable's grid mapping; None if it has none, or one that only gives the Earth's shape."""
    mapping = dataset.variables.get(text_attribute(dataset[name], "grid_mapping"))
    if mapping is None or text_attribute(mapping, "grid_mapping_name") == "latitude_longitude":
        return None
    return mapping


def _auxiliaries(dataset: Dataset, name: str, dims: tuple[str, ...]) -> tuple[Auxiliary, ...]:
    def kept(variable: Any) -> dict[str, Any]:
        return {k: v for k, v in variable.attrs.items() if k not in _STORAGE_ATTRIBUTES}

    if (mapping := projection_of(dataset, name)) is None:
        return ()
    axes = [
        Auxiliary(dim, (dim,), read_numbers(axis), kept(axis))
        for dim in dims
        if (axis := coordinate(dataset, dim)) is not None
    ]
    return (*axes, Auxiliary(mapping.name, (), np.array(0, np.int32), kept(mapping)))


def _space(dataset: Dataset, dims: tuple[str, ...]) -> tuple[str, ...]:
    """The dimensions that can be horizontal, where no coordinates say which are."""
    space = tuple(d for d in dims if not is_level_dim(dataset, d) and not is_member_dim(dataset, d))
    return tuple(dim for dim in space if dataset.sizes[dim] > 1) or space[-1:]


def _zonal(path: Path, dataset: Dataset, lat: Any) -> Grid:
    """Zonal means, as rows that go round the globe, so that they are weighted by area."""
    bounds = _bounds(dataset, lat, lat.dims), np.array([[-180.0, 180.0]])
    names = (lat.name, "lon", "label")
    return latlon_grid(path, read_degrees(lat, lat), np.zeros(1), *bounds, names)


def _without_positions(path: Path, dataset: Dataset, name: str, dims: tuple[str, ...]) -> Grid:
    space = _space(dataset, dims)
    if len(space) <= 1:
        if not space:
            return Grid("points", ("place",), (1,))
        labels, label_name = _labels(dataset, space[0])
        shape = (dataset.sizes[space[0]],)
        return Grid("points", space, shape, labels=labels, names=("lat", "lon", label_name))
    extras = _auxiliaries(dataset, name, space[-2:])
    if len(extras) == 3 and "grid_north_pole_latitude" in extras[2].attrs:
        check_size(tuple(axis.values.size for axis in extras[:2]), f"{path}: {name}")
        y, x = sorted(extras[:2], key=lambda a: "lon" in a.attrs.get("standard_name", a.name))
        lat, lon = unrotate(y.values, x.values, extras[2].attrs)
        return Grid("curvilinear", (y.name, x.name), lat.shape, lat, lon, auxiliaries=extras)
    raise InputError(
        f"{path}: {name} has the dimensions {', '.join(space)} but no latitude and longitude. "
        "Add the coordinates with `cdo setgrid`, or pick from extra dimensions with --select"
    )
