"""CDO's grid description files, as `cdo griddes` prints them or as people write them."""

import math
import re
from pathlib import Path

import numpy as np

from climens.cf.curvilinear import checked
from climens.cf.geometry import gaussian_latitudes, lat_edges, lon_edges
from climens.cf.grids import Auxiliary, Degrees, Grid, check_size
from climens.cf.healpix import healpix_grid
from climens.cf.positions import latlon_grid
from climens.cf.projections import rotation, unprojected_grid
from climens.runtime.errors import InputError

_TYPES = ("lonlat", "gaussian", "curvilinear", "unstructured", "cell", "projection")
_ROTATED = "rotated_latitude_longitude"


def read_description(path: Path) -> Grid:
    """The first grid that a file describes."""
    return parse_description(path.read_text("utf-8-sig", "replace"), path)


def parse_description(text: str, path: Path) -> Grid:
    """The first grid in the text of a description; `path` is for messages."""
    bare = re.sub(r'"([^"\n]*)"|#.*', lambda found: (found[1] or "").replace("=", " "), text)
    words = re.split(r"(?<!\w)(\w+)[ \t]*=", bare.lower())
    keys: dict[str, str] = {}
    for key, value in zip(words[1::2], words[2::2], strict=True):
        if key == "gridtype" and key in keys:
            break
        keys[key] = value.strip()
    try:
        with np.errstate(all="ignore"):
            return _grid(keys, path)
    except ValueError as error:
        raise InputError(
            f"{path}: expected NetCDF or a CDO grid description, but {error}. "
            "`cdo griddes FILE` prints a valid one"
        ) from None


def _numbers(keys: dict[str, str], key: str, count: int = 1) -> Degrees:
    if key not in keys:
        raise ValueError(f"{key} is not given")
    words = keys[key].replace(",", " ").split()
    if len(words) != count:
        raise ValueError(f"{key} has {len(words)} values instead of {count}")
    try:
        values = np.array([word.removesuffix("f") for word in words], np.float64)
    except ValueError:
        raise ValueError(f"{key} holds something other than numbers") from None
    if not np.isfinite(values).all():
        raise ValueError(f"{key} is not finite")
    return np.degrees(values) if _is_radians(keys, key) else values


def _is_radians(keys: dict[str, str], key: str) -> bool:
    is_angle = key[1:] in ("vals", "bounds", "first", "inc", "last")
    return is_angle and keys.get(f"{key[0]}units", "").startswith("rad")


def _count(keys: dict[str, str], key: str) -> int:
    (value,) = _numbers(keys, key)
    if value < 1 or value % 1:
        raise ValueError(f"{key} is {value:g} instead of a count")
    return int(value)


def _axis(keys: dict[str, str], axis: str, size: int) -> Degrees:
    if f"{axis}vals" in keys:
        return _numbers(keys, f"{axis}vals", size)
    if axis == "y" and keys["gridtype"] == "gaussian":
        check_size((size, size), "the globe at this Gaussian spacing")
        southward = "yfirst" in keys and _numbers(keys, "yfirst")[0] > 0
        return gaussian_latitudes(size)[:: -1 if southward else 1]
    if f"{axis}last" in keys and size > 1:
        first, last = (_numbers(keys, axis + end)[0] for end in ("first", "last"))
        if f"{axis}inc" not in keys:
            return np.linspace(first, last + 360 * (axis == "x" and last <= first), size)
        (step,) = _numbers(keys, f"{axis}inc")
        if abs((first + step * (size - 1) - last + 180) % 360 - 180) > abs(step) / 10:
            raise ValueError(f"{axis}first, {axis}inc and {axis}size do not end at {axis}last")
    keys = ({"xinc": str(360 / size)} if size > 1 else {f"{axis}inc": "0"}) | keys
    keys = {"xfirst": "0"} | keys if keys["gridtype"] == "gaussian" else keys
    return _numbers(keys, f"{axis}first") + _numbers(keys, f"{axis}inc") * np.arange(size)


def _bounds(keys: dict[str, str], axis: str, *shape: int) -> Degrees | None:
    key = f"{axis}bounds"
    return _numbers(keys, key, math.prod(shape)).reshape(shape) if key in keys else None


def _grid(keys: dict[str, str], path: Path) -> Grid:
    kind = keys.get("gridtype")
    if kind not in _TYPES:
        raise ValueError(
            f"gridtype is {(kind or 'not given')[:30]}, not one of {', '.join(_TYPES)}"
        )
    if keys.get("grid_mapping_name") == "healpix":
        order = keys.get("healpix_order", keys.get("indexing_scheme", ""))
        return healpix_grid(path, (_count(keys, "gridsize") / 12) ** 0.5, order)
    is_mesh = kind in ("unstructured", "cell")
    shape = tuple(_count(keys, key) for key in (["gridsize"] if is_mesh else ["ysize", "xsize"]))
    check_size(shape, path)
    if "gridsize" in keys and _count(keys, "gridsize") != math.prod(shape):
        raise ValueError("gridsize is not xsize times ysize")
    if is_mesh or kind == "curvilinear":
        lat, lon = (_numbers(keys, f"{a}vals", math.prod(shape)).reshape(shape) for a in "yx")
        lat, lon = (np.where(np.abs(a) > 1000, np.nan, a) for a in (lat, lon))
        if (np.abs(lat) > 90).any() or np.isnan(lat + lon).all():
            raise ValueError("yvals are not latitudes")
        count = _count(keys, "nvertex") if "nvertex" in keys else 4
        y, x = (_bounds(keys, axis, *shape, count) for axis in "yx")
        bounds = (None, None) if y is None or x is None or count < 3 else (y, x)
        if is_mesh:
            return Grid("points", ("cell",), shape, lat, lon, *bounds)
        return checked(Grid("curvilinear", ("y", "x"), shape, lat, lon, *bounds), path)
    lat, lon = _axis(keys, "y", shape[0]), _axis(keys, "x", shape[1])
    is_rotated = kind == "projection" or "xnpole" in keys
    if is_rotated and keys.get("grid_mapping_name", "").strip() not in ("", _ROTATED):
        raise ValueError(
            f"the projection is {keys['grid_mapping_name'][:40]}. For any but a rotated pole, give "
            "a NetCDF file that holds its latitudes and longitudes"
        )
    y, x = _bounds(keys, "y", shape[0], 2), _bounds(keys, "x", shape[1], 2)
    grid = latlon_grid(path, lat, lon, y, x)
    return _rotated(keys, grid) if is_rotated else grid


def _rotated(keys: dict[str, str], rotated: Grid) -> Grid:
    rlat, rlon = rotated.positions()
    older = {"grid_north_pole_latitude": "ynpole", "grid_north_pole_longitude": "xnpole"}
    pole = {key: _numbers(keys, old if old in keys else key)[0] for key, old in older.items()}
    if "north_pole_grid_longitude" in keys:
        pole["north_pole_grid_longitude"] = _numbers(keys, "north_pole_grid_longitude")[0]
    axes = [
        Auxiliary(
            name, (name,), values, {"standard_name": meaning, "units": "degrees", "axis": axis}
        )
        for name, values, meaning, axis in (
            ("rlat", rlat, "grid_latitude", "Y"),
            ("rlon", rlon, "grid_longitude", "X"),
        )
    ]
    attrs = {"grid_mapping_name": _ROTATED, **pole}
    mapping = Auxiliary("rotated_pole", (), np.array(0, np.int32), attrs)
    edges = lat_edges(rotated), lon_edges(rotated)
    return unprojected_grid(rotation(pole), (*axes, mapping), *edges)
