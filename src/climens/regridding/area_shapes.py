"""Polygons as a file holds them, made into valid shapes on the map from 180 W to 180 E."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import shapely.affinity
from numpy.typing import NDArray

from climens.runtime.errors import InputError
from climens.runtime.messages import listing, warning

type Shapes = NDArray[np.object_]

_PROJECTED_EDGE = 500.0
"""Metres. An edge that is straight in a projection is followed in steps of this length."""
_LARGEST_COORDINATE = 1e8  # metres; keeps the number of those steps finite
_ROUNDING = 1e-3  # degrees by which published outlines overshoot the poles


def on_the_globe(shapes: Shapes, crs: str | None, names: Sequence[str], path: Path) -> Shapes:
    """From shapes in the coordinate system `crs`; None is longitude and latitude."""
    shapes = np.array([_polygons_of(shape) for shape in shapely.force_2d(shapes)], object)
    is_projected = False
    if crs is not None:
        shapes, is_projected = _in_degrees(shapes, crs, path)
    lon, lat = shapely.get_coordinates(shapes).T
    if not ((np.abs(lat) <= 90 + _ROUNDING) & (np.abs(lon) <= 720)).all():
        raise InputError(
            f"{path}: its coordinates are not places on the globe: latitudes would run from "
            f"{lat.min():.6g} to {lat.max():.6g}, and longitudes from {lon.min():.6g} to "
            f"{lon.max():.6g}. State the true coordinate system, with longitude first"
        )
    west, south, east, north = shapely.bounds(shapes).T
    for k in np.flatnonzero(east - west > 180).tolist():
        shapes[k] = _across_date_line(shapes[k], is_projected, f"{path}: {names[k]}")
    is_invalid = ~shapely.is_valid(shapes)
    shapes[is_invalid] = _mended(shapes[is_invalid])
    for k in np.flatnonzero((west < -180) | (east > 180) | (south < -90) | (north > 90)).tolist():
        shapes[k] = _wrapped(shapes[k])
    if flat := [names[k] for k in np.flatnonzero(shapely.area(shapes) == 0).tolist()]:
        raise InputError(f"{path}: the outline of {listing(flat)} encloses nothing. Redraw it")
    return shapes


def _polygons_of(shape: Any) -> Any:
    """A shape without the points and lines that a collection may hold."""
    if shape.geom_type in ("Polygon", "MultiPolygon"):
        return shape
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon([part for part in parts if part.geom_type == "Polygon"])


def _mended(shapes: Any) -> Any:
    """Parts that overlap are joined, and an outline that crosses itself keeps both loops."""
    return shapely.make_valid(shapes, method="structure", keep_collapsed=False)


def _in_degrees(shapes: Shapes, crs: str, path: Path) -> tuple[Shapes, bool]:
    """The shapes in WGS 84, and whether they were in a projection."""
    import pyproj

    try:
        system = pyproj.CRS(crs)
        to_degrees = pyproj.Transformer.from_crs(system, "OGC:CRS84", always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"{path}: its coordinate system, {crs[:60]}, cannot be turned into longitudes and "
            "latitudes. Export it in WGS 84 (EPSG:4326)"
        ) from None
    if system.is_projected and np.abs(shapely.total_bounds(shapes)).max() < _LARGEST_COORDINATE:
        step = _PROJECTED_EDGE / system.axis_info[0].unit_conversion_factor
        shapes = shapely.segmentize(shapes, step)
    return shapely.transform(shapes, to_degrees.transform, interleaved=False), system.is_projected


def _across_date_line(shape: Any, was_projected: bool, where: str) -> Any:
    """A shape whose edges of more than 180 degrees are taken the way that they were meant.

    The formats take such an edge the long way, across the map. Many files mean the short way, and
    show it by an outline that would cross itself, or run clockwise.
    """
    parts = []
    for part in shapely.get_parts(shape):
        lon = shapely.get_coordinates(part.exterior)[:, 0]
        steps = np.abs(np.diff(lon))
        if not (steps > 180).any():
            parts.append(part)
        elif was_projected:
            parts.append(_the_short_way(part))
        elif not part.is_valid:
            is_meant = _unwrapped(part.exterior).is_valid
            parts.append(_the_short_way(part) if is_meant else part)
        elif ((steps > 180) & (steps < 360 - _ROUNDING)).any():
            parts.append(_by_winding(part, where))
        else:
            parts.append(part)
    return _polygons_of(shapely.GeometryCollection(parts))


def _by_winding(polygon: Any, where: str) -> Any:
    """Of two valid readings, the one whose outline runs anticlockwise, as GeoJSON asks."""
    short = _unwrapped(polygon.exterior)
    is_short = short.is_valid and short.exterior.is_ccw and not polygon.exterior.is_ccw
    west, _, east, _ = (short if is_short else polygon).bounds
    warning(
        f"{where} has an edge of more than 180 degrees, and is taken to run east from {west:g} to "
        f"{east:g}. To be sure of it, add points along that edge or cut it at the date line"
    )
    return _the_short_way(polygon) if is_short else polygon


def _the_short_way(polygon: Any) -> Any:
    outer, *holes = (_wrapped(_mended(_unwrapped(ring))) for ring in shapely.get_rings(polygon))
    return outer.difference(shapely.union_all(holes)) if holes else outer


def _unwrapped(ring: Any) -> Any:
    """The inside of a ring whose longitudes jump. One that circles the globe holds a pole."""
    lon, lat = shapely.get_coordinates(ring).T
    lon = lon + 360 * np.round((np.unwrap(lon, period=360) - lon) / 360)
    if abs(lon[-1] - lon[0]) > 180:
        pole = np.copysign(90, np.trapezoid(lat, lon) / (lon[-1] - lon[0]))
        # Closed from its point nearest the pole, so that the closing edges cross no other.
        first = int(np.argmax(lat[:-1] * pole))
        lon = np.concatenate([lon[first:-1], lon[: first + 1] + round(lon[-1] - lon[0])])
        lat = np.concatenate([lat[first:-1], lat[: first + 1]])
        lon, lat = np.append(lon, [lon[-1], lon[0]]), np.append(lat, [pole, pole])
    return shapely.Polygon(np.column_stack([lon, lat]))


def _wrapped(shape: Any) -> Any:
    """A valid shape at any longitudes, cut at the date line and moved onto the map."""
    west, _, east, _ = np.nan_to_num(shape.bounds)
    parts = []
    for turn in 360 * np.arange((west + 180) // 360, (east + 180) // 360 + 1):
        part = _polygons_of(shape.intersection(shapely.box(turn - 180, -90, turn + 180, 90)))
        parts.append(_mended(shapely.affinity.translate(part, -turn)))
    return _polygons_of(shapely.union_all(parts))
