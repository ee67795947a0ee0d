"""Grids whose latitudes and longitudes a file gives as variables."""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from climens.cf.axes import bounds_of, labels_along
from climens.cf.curvilinear import checked, curvilinear_corners
from climens.cf.grids import SAME_PLACE, Auxiliary, Degrees, Grid, check_size
from climens.cf.sphere import EARTH_RADIUS
from climens.runtime.errors import InputError
from climens.storage.dataset import Array, Dataset, is_text, read_numbers, text_attribute
from climens.storage.packing import packing_of

_NAMES = {
    "latitude": ("lat", "latitude", "lats", "nav_lat", "clat", "xlat", "geolat", "geolat_t"),
    "longitude": (
        *("lon", "longitude", "lons", "long", "nav_lon", "clon", "xlong", "geolon", "geolon_t"),
    ),
}
_UNITS = {"latitude": r"degrees?[_ ]?n(orth)?", "longitude": r"degrees?[_ ]?e(ast)?"}
NODE_NAMES = (("corner_lats", "corner_lons"), ("lat_b", "lon_b"))
"""What GEOS and xESMF call the corners that neighbouring cells share."""
METRES = {"m": 1.0, "km": 1000.0, "ft": 0.3048, "us_survey_foot": 1200 / 3937}
_LEAST_NUMBERED = 32  # rows of a global grid
_AREA_NAMES = ("area", "areaCell", "cell_area")


def metres_in(variable: Array) -> float | None:
    """The metres in a variable's unit; None if that is not a length."""
    units = text_attribute(variable, "units").lower()
    for spelling, symbol in (("kilo", "k"), ("met(er|re)s?", "m"), ("^f(oo|ee)t", "ft")):
        units = re.sub(spelling, symbol, units)
    return METRES.get(units)


def is_named(variable: Array, which: str) -> bool:
    """Whether its name or standard name says that a variable is `latitude` or `longitude`."""
    standard_name = text_attribute(variable, "standard_name")
    return standard_name == which or variable.name.lower() in _NAMES[which]


def is_position(variable: Array, which: str) -> bool:
    """Whether a variable holds true values of `latitude` or `longitude`."""
    standard_name = text_attribute(variable, "standard_name")
    # ICON's grid files give their true positions the standard names of rotated ones.
    is_rotated = standard_name.startswith("grid_") and variable.name not in ("clat", "clon")
    if variable.ndim == 1 and not standard_name:
        is_rotated = "rotated" in text_attribute(variable, "long_name").lower()
    if is_text(variable) or metres_in(variable) or is_rotated:
        return False
    has_units = bool(re.fullmatch(_UNITS[which], text_attribute(variable, "units").lower()))
    return has_units or (is_named(variable, which) and not standard_name.startswith("projection_"))


def find_position(
    dataset: Dataset, name: str, which: str, dims: tuple[str, ...], repeated: tuple[str, ...] = ()
) -> Array | None:
    """The `latitude` or `longitude` of a variable whose space may lie along `dims`, or None.

    It may be `repeated` along other dimensions, as WRF repeats it for each time.
    """
    listed = text_attribute(dataset[name], "coordinates").split()
    for other in dict.fromkeys([*listed, *dims, *dataset.variables]):
        variable = dataset.variables.get(other)
        if variable is None or other == name or not set(variable.dims) <= {*dims, *repeated}:
            continue
        is_in_space = not variable.ndim or set(variable.dims) & set(dims)
        if is_in_space and is_position(variable, which):
            return variable
    return None


def read_degrees(variable: Array, units_from: Array, at: dict[str, int] | None = None) -> Degrees:
    """Angles in degrees, whatever the units of `units_from`; NaN where undefined.

    `at` picks one entry of some dimensions, which are then left out.
    """
    if at:
        stored = variable[tuple(at.get(dim, slice(None)) for dim in variable.dims)]
        values = packing_of(variable.attrs, variable.dtype).without_range().unpack(stored)
    else:
        values = read_numbers(variable)
    values = np.asarray(values, np.float64)
    if text_attribute(units_from, "units").lower().startswith("rad"):
        values = np.asarray(np.degrees(values))
    if not (values.min(initial=0) >= -1000 and values.max(initial=0) <= 1000):
        values = np.where(np.abs(values) > 1000, np.nan, values)
    return values


def read_bounds(dataset: Dataset, centre: Array, dims: tuple[str, ...]) -> Degrees | None:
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
    # Bounds that were left behind when an axis was changed may take in the neighbours' centres.
    order, margin = np.argsort(centres), 2 * SAME_PLACE
    ordered, (low, high) = centres[order], bounds[order].T
    engulfs = (high[:-1] > ordered[1:] + margin) | (low[1:] < ordered[:-1] - margin)
    # Those of a moving mean do so too, but by the same amount on both sides.
    is_window = np.allclose(bounds.mean(axis=1), centres, 0, margin) and (high - low).max() < 180
    is_stale = engulfs.any() and not is_window
    is_sound = (around & (bounds[:, 0] < bounds[:, 1])).all() and not is_stale
    return bounds if is_sound else None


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


def axes_grid(dataset: Dataset, lat: Array, lon: Array) -> Grid:
    """The grid of a latitude axis and a longitude axis, either of which may be a scalar."""
    check_size((lat.size, lon.size), f"{dataset.source}: the grid of {lat.name} and {lon.name}")
    y, x = (np.atleast_1d(read_degrees(axis, axis)) for axis in (lat, lon))
    check_positions(dataset, lat, lon, y, x)
    is_numbering = all(np.array_equal(axis, np.arange(axis.size)) for axis in (y, x))
    is_numbering &= y.size >= _LEAST_NUMBERED and x.size >= 1.5 * y.size
    is_radians = abs(y.max() + y.min()) < 0.1 and 2.9 < np.ptp(y) < 3.15 and 6 < np.ptp(x) < 6.29
    if (is_numbering or is_radians) and not any(text_attribute(a, "units") for a in (lat, lon)):
        raise InputError(
            f"{dataset.source}: {lat.name} and {lon.name} have no units, and seem to be "
            f"{'radians' if is_radians else 'the numbers of rows and columns'}. Give them true "
            "positions with `cdo setgrid`, or their units with ncatted"
        )
    is_west = re.fullmatch(r"degrees?[_ ]?w(est)?", text_attribute(lon, "units").lower())
    if is_west and x.min() > 0 and x.max() <= 180:
        raise InputError(
            f"{dataset.source}: {lon.name} is in degrees west, which some files say of longitudes "
            "that count east. Give it in degrees_east, with ncap2 or ncatted"
        )
    bounds = (read_bounds(dataset, axis, axis.dims) for axis in (lat, lon))
    y_bounds, x_bounds = (None if b is None else np.atleast_2d(b) for b in bounds)
    grid = latlon_grid(dataset.source, y, x, y_bounds, x_bounds, (lat.name, lon.name, "label"))
    return replace(grid, dims=tuple(a.dims[0] if a.ndim else a.name for a in (lat, lon)))


def check_positions(dataset: Dataset, lat: Array, lon: Array, y: Degrees, x: Degrees) -> None:
    """Refuse values of two variables that are not latitudes and longitudes."""
    if not np.isfinite(y).any() or not np.isfinite(x).any() or np.nanmax(np.abs(y)) > 90.01:
        raise InputError(
            f"{dataset.source}: {lat.name} and {lon.name} do not hold positions in degrees; "
            "expected latitudes from -90 to 90. Correct the coordinates with `cdo setgrid`"
        )


def arrays_grid(
    dataset: Dataset,
    lat: Array,
    lon: Array,
    dims: tuple[str, ...],
    auxiliaries: tuple[Auxiliary, ...] = (),
) -> Grid:
    """The grid of a latitude and a longitude for each cell along `dims`."""
    where = dataset.source
    if set(lat.dims) != set(lon.dims) or len(dims) > 3:
        raise InputError(
            f"{where}: {lat.name}{lat.dims} and {lon.name}{lon.dims} do not describe one grid; "
            "expected two axes, or two arrays over the same dimensions"
        )
    shape = tuple(dataset.sizes[dim] for dim in dims)
    check_size(shape, f"{where}: the grid of {lat.name} and {lon.name}")
    y, x = (_fixed(dataset, variable, dims) for variable in (lat, lon))
    if np.unique(y[is_marked := np.abs(y) > 90.01]).size == 1:  # an undeclared mark, such as -999
        y, x = (np.where(is_marked, np.nan, values) for values in (y, x))
    check_positions(dataset, lat, lon, y, x)
    names = (lat.name, lon.name, "label")
    y_bounds, x_bounds = read_bounds(dataset, lat, dims), read_bounds(dataset, lon, dims)
    if y_bounds is None or x_bounds is None or y_bounds.shape[-1] < 3:
        y_bounds, x_bounds = _from_nodes(dataset, shape)
    if len(dims) != 2:
        grid = Grid("points", dims, shape, y, x, y_bounds, x_bounds, names=names)
        return _with_faces(grid, where) if len(dims) == 3 and y_bounds is None else grid
    if not auxiliaries and y_bounds is None and (y == y[:, :1]).all() and (x == x[:1]).all():
        return replace(latlon_grid(where, y[:, 0], x[0], names=names), dims=dims)
    grid = Grid("curvilinear", dims, shape, y, x, y_bounds, x_bounds, None, auxiliaries, names)
    return checked(grid, where)


def _fixed(dataset: Dataset, variable: Array, dims: tuple[str, ...]) -> Degrees:
    """Positions over `dims`, which must be the same at both ends of any other dimension."""
    last = {dim: dataset.sizes[dim] - 1 for dim in variable.dims if dim not in dims}
    values = read_degrees(variable, variable, dict.fromkeys(last, 0))
    if any(last.values()):
        moved = np.abs(read_degrees(variable, variable, last) - values)
        if (moved > SAME_PLACE).any():
            raise InputError(
                f"{dataset.source}: {variable.name} changes along {', '.join(last)}, as in a "
                "moving nest; expected one grid. Give each step a file of its own"
            )
    own = [dim for dim in variable.dims if dim in dims]
    return np.ascontiguousarray(values.transpose([own.index(dim) for dim in dims]))


def _from_nodes(dataset: Dataset, shape: tuple[int, ...]) -> list[Degrees] | list[None]:
    """Bounds from arrays that have one more row and column than the grid, if there are such."""
    wanted = (*shape[:-2], *(size + 1 for size in shape[-2:]))
    for names in NODE_NAMES if len(shape) > 1 else ():
        if all(name in dataset.variables and dataset[name].shape == wanted for name in names):
            nodes = (read_degrees(dataset[name], dataset[name]) for name in names)
            return [
                np.stack([a[..., :-1, :-1], a[..., :-1, 1:], a[..., 1:, 1:], a[..., 1:, :-1]], -1)
                for a in nodes
            ]
    return [None, None]


def _with_faces(grid: Grid, where: object) -> Grid:
    """A cubed sphere, or another stack of curvilinear tiles, with corners inferred in each."""
    if min(grid.shape[1:]) < 2:
        raise InputError(f"{where}: its tiles of {grid} have no outlines. Add the cells' bounds")
    tiles = (
        Grid("curvilinear", grid.dims[1:], grid.shape[1:], lat, lon)
        for lat, lon in zip(*grid.positions(), strict=True)
    )
    found = np.stack([curvilinear_corners(tile, slice(None)) for tile in tiles], axis=1)
    lat_bounds, lon_bounds = found.reshape(2, *grid.shape, 4)
    return replace(grid, lat_bounds=lat_bounds, lon_bounds=lon_bounds)


def place_labels(dataset: Dataset, dim: str) -> tuple[tuple[str, ...] | None, str]:
    """The labels of places and their variable's name. A mere numbering identifies nothing."""
    labels = labels_along(dataset, dim)
    count = dataset.sizes[dim]
    if labels in (tuple(map(str, range(count))), tuple(map(str, range(1, count + 1)))):
        labels = None
    texts = [n for n, v in dataset.variables.items() if is_text(v) and v.dims[:1] == (dim,)]
    return labels, texts[0] if len(texts) == 1 and texts[0] != dim else f"{dim}_name"


def area_variable(dataset: Dataset, name: str, dims: tuple[str, ...]) -> Array | None:
    """The variable that gives the areas of the cells of the variable `name`, or None."""
    measure = re.search(r"area:\s*(\S+)", text_attribute(dataset[name], "cell_measures"))
    is_stations = "featureType" in dataset.attrs
    for other in (measure[1],) if measure else () if is_stations else _AREA_NAMES:
        found = dataset.variables.get(other)
        if found is not None and found.dims[-len(dims) :] == dims and not is_text(found):
            # One that changes along other dimensions is data, such as the area of sea ice.
            copies = np.nan_to_num(read_numbers(found)) if found.dims != dims else np.zeros(1)
            return found if (copies == copies[(0,) * (copies.ndim - len(dims))]).all() else None
    return None


def read_areas(variable: Array, ndim: int) -> NDArray[np.float64]:
    """Stated areas in steradians; 0 where they are missing. Other units keep their ratios.

    They lie along the last `ndim` dimensions. Joining files with xarray repeats them along others.
    """
    units = re.sub(r"[\s^*]", "", text_attribute(variable, "units").lower())
    square_metres = {"m2": 1.0, "km2": 1e6}.get(units, EARTH_RADIUS**2)
    stated = read_numbers(variable)[(0,) * (variable.ndim - ndim)]
    areas = np.nan_to_num(stated) * square_metres / EARTH_RADIUS**2
    if (areas < 0).any() or not areas.any():
        raise InputError(
            f"{variable.source}: {variable.name} should give the cells' areas, but it is negative "
            "or empty. Correct it, or remove it"
        )
    return areas
