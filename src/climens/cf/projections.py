"""Grids that are given by x, y and a grid mapping: rotated poles, and map projections."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from climens.cf.axes import bounds_of, coordinate
from climens.cf.geometry import midway
from climens.cf.grids import Auxiliary, Degrees, Grid, check_size
from climens.cf.positions import axes_grid, metres_in
from climens.cf.sphere import unrotate
from climens.runtime.errors import InputError
from climens.storage.dataset import Array, Dataset, is_numeric, read_numbers, text_attribute

type Unproject = Callable[[Degrees, Degrees], tuple[Degrees, Degrees]]
"""From a y axis and an x axis to latitudes and longitudes, each (y, x)."""

_STORAGE_ATTRIBUTES = ("_FillValue", "missing_value", "bounds", "scale_factor", "add_offset")
_AXIS_NAMES = {
    "Y": r"projection_y_\w*coordinate|grid_latitude|r?lat\w*|yc?|northing",
    "X": r"projection_x_\w*coordinate|grid_longitude|r?lon\w*|xc?|easting",
}
_WHOLE_DEFINITIONS = ("crs_wkt", "spatial_ref")
_SHORT_DEFINITIONS = ("proj4", "proj4_params", "proj4text", "proj4_string", "epsg_code")


def mappings_of(dataset: Dataset, name: str) -> list[Array]:
    """A variable's grid mappings. CF writes one as `crs`, and several as `a: y x b: lat lon`."""
    text = text_attribute(dataset[name], "grid_mapping")
    names = re.findall(r"(\S+)\s*:", text) or text.split()
    found = [dataset[other] for other in names if other in dataset.variables]
    listed = map(dataset.variables.get, text_attribute(dataset[name], "coordinates").split())
    return found or [v for v in listed if v and not v.ndim and "grid_mapping_name" in v.attrs]


def projection_of(dataset: Dataset, name: str) -> Array | None:
    """A variable's grid mapping; None if it has none, or one that only gives the Earth's shape."""
    return next((one for one in mappings_of(dataset, name) if not _is_geographic(one)), None)


def _is_geographic(mapping: Array) -> bool:
    kind = text_attribute(mapping, "grid_mapping_name")
    written = "".join(text_attribute(mapping, key) for key in _WHOLE_DEFINITIONS)
    is_plain = written.startswith(("GEOGCS", "GEOGCRS")) and "DERIVINGCONVERSION" not in written
    return kind == "latitude_longitude" or (not kind and is_plain)


def is_rotated(mapping: Array | None) -> bool:
    """Whether a grid mapping is that of a rotated pole."""
    pole = {"grid_north_pole_latitude", "grid_north_pole_longitude"}
    return mapping is not None and pole <= mapping.attrs.keys()


def find_axes(dataset: Dataset, space: tuple[str, ...]) -> tuple[Array, Array] | None:
    """The y and x axes among these dimensions. Unless they say which they are, y comes first."""
    axes = [v for v in dataset.variables.values() if v.ndim == 1 and v.dims[0] in space]
    axes = sorted(filter(is_numeric, axes), key=lambda axis: axis.name != axis.dims[0])
    y, x = (next((axis for axis in axes if _says(axis, which)), None) for which in "YX")
    if (y is None or x is None) and len(space) > 1:
        y, x = (coordinate(dataset, dim) for dim in space[-2:])
    return None if y is None or x is None or y.dims == x.dims else (y, x)


def _says(axis: Array, which: str) -> bool:
    name = text_attribute(axis, "standard_name") or axis.name.lower()
    return text_attribute(axis, "axis") == which or bool(re.fullmatch(_AXIS_NAMES[which], name))


def auxiliaries(
    dataset: Dataset, mapping: Array | None, dims: tuple[str, ...]
) -> tuple[Auxiliary, ...]:
    """The axes and the grid mapping, which are written with the grid."""
    if mapping is None:
        return ()
    axes = (axis for dim in dims if (axis := coordinate(dataset, dim)) and is_numeric(axis))
    return (*map(_auxiliary, axes), _auxiliary(mapping, np.array(0, np.int32)))


def _auxiliary(variable: Array, values: Any = None) -> Auxiliary:
    attrs = {k: v for k, v in variable.attrs.items() if k not in _STORAGE_ATTRIBUTES}
    if values is not None:
        return Auxiliary(variable.name, (), values, attrs)
    return Auxiliary(variable.name, variable.dims, read_numbers(variable), attrs)


def mapped_grid(dataset: Dataset, mapping: Array, y: Array, x: Array) -> Grid:
    """The grid of two axes in the coordinates of a grid mapping."""
    if _is_geographic(mapping) and not metres_in(x):
        return axes_grid(dataset, y, x)
    where = f"{dataset.source}: the grid mapping {mapping.name}"
    check_size((y.size, x.size), where)
    axes = [_auxiliary(y), _auxiliary(x)]
    for axis in axes:
        steps = np.diff(axis.values)
        if not (np.isfinite(axis.values).all() and ((steps > 0).all() or (steps < 0).all())):
            raise InputError(f"{where} has missing or unordered values in {axis.name}. Correct it")
    if is_rotated(mapping):
        for axis, standard_name in zip(axes, ("grid_latitude", "grid_longitude"), strict=True):
            axis.attrs.update(standard_name=standard_name, units="degrees")
        unproject = rotation(mapping.attrs)
    else:
        unproject = _projection(mapping, x, where)
    edges = [
        _edges(dataset, variable, axis.values) for variable, axis in zip((y, x), axes, strict=True)
    ]
    extras = (*axes, _auxiliary(mapping, np.array(0, np.int32)))
    grid = unprojected_grid(unproject, extras, edges[0], edges[1])
    if np.isnan(grid.positions()[0]).all():
        raise InputError(f"{where} puts no cell on the globe. Check it, and the units of {x.name}")
    return grid


def _edges(dataset: Dataset, axis: Array, centres: Degrees) -> Degrees:
    stated = bounds_of(dataset, axis)
    if stated is not None and stated.shape == (axis.size, 2):
        edges = np.sort(read_numbers(stated))
        if ((edges[:, 0] < centres) & (centres < edges[:, 1])).all():
            return edges
    return midway(centres)


def rotation(pole: dict[str, Any]) -> Unproject:
    """The way back from the axes of a rotated-pole grid."""
    return lambda rlat, rlon: unrotate(np.clip(rlat, -90, 90), rlon, pole)


def unprojected_grid(
    unproject: Unproject, extras: tuple[Auxiliary, ...], y_edges: Degrees, x_edges: Degrees
) -> Grid:
    """A curvilinear grid from the y axis, x axis and grid mapping in `extras`."""
    y, x = extras[:2]
    lat, lon = unproject(y.values, x.values)
    (y_nodes, row), (x_nodes, column) = (
        np.unique(e, return_inverse=True) for e in (y_edges, x_edges)
    )
    around = row.reshape(-1, 1, 2)[..., [0, 0, 1, 1]], column.reshape(1, -1, 2)[..., [0, 1, 1, 0]]
    lat_bounds, lon_bounds = (nodes[around] for nodes in unproject(y_nodes, x_nodes))
    names = ("true_lat", "true_lon") if {y.name, x.name} & {"lat", "lon"} else ("lat", "lon")
    return Grid(
        "curvilinear",
        (*y.dims, *x.dims),
        lat.shape,
        lat,
        lon,
        lat_bounds,
        lon_bounds,
        auxiliaries=extras,
        names=(*names, "label"),
    )


def _projection(mapping: Array, x: Array, where: str) -> Unproject:
    import pyproj

    attrs, metres = dict(mapping.attrs), metres_in(x)
    units = text_attribute(x, "units")
    if "perspective_point_height" in attrs and units.lower().startswith("rad"):
        metres = float(attrs["perspective_point_height"])  # a satellite's scanning angles
    if units and not metres:
        raise InputError(f"{where} is a projection, but {x.name} is in {units}; expected m or km")
    for key in {"false_easting", "false_northing"} & attrs.keys():  # CF: in the units of the axes
        attrs[key] = float(attrs[key]) * (metres or 1)
    # Naming the meridian saves pyproj a search of its database, which takes most of a second.
    attrs.setdefault("longitude_of_prime_meridian", 0.0)
    short = next((str(attrs[key]) for key in _SHORT_DEFINITIONS if key in attrs), None)
    is_short = short and attrs.keys().isdisjoint({"grid_mapping_name", *_WHOLE_DEFINITIONS})
    try:
        system = pyproj.CRS(short) if is_short else pyproj.CRS.from_cf(attrs)
        transformer = pyproj.Transformer.from_crs(system, "OGC:CRS84", always_xy=True)
    except (pyproj.exceptions.ProjError, KeyError, ValueError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(
            f"{where} cannot be used: {cause}. Complete it as CF's appendix F describes, or add "
            "latitudes and longitudes"
        ) from None
    if not system.is_projected:
        raise InputError(f"{where} is not a projection, but {x.name} is a length. Correct either")
    scale = metres / system.axis_info[0].unit_conversion_factor if metres else 1

    def unproject(y_axis: Degrees, x_axis: Degrees) -> tuple[Degrees, Degrees]:
        lon, lat = transformer.transform(*np.meshgrid(scale * x_axis, scale * y_axis))
        is_on_globe = np.isfinite(lon) & (np.abs(lat) <= 90)
        return np.where(is_on_globe, lat, np.nan), np.where(is_on_globe, lon, np.nan)

    return unproject
