"""Named polygons from GeoJSON, a shapefile or its zip, or a GeoPackage."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from shapely.errors import ShapelyError

from climens.regridding.area_shapes import Shapes, on_the_globe
from climens.runtime.errors import InputError
from climens.runtime.extras import import_extra
from climens.runtime.messages import listing, notice, warning

_SIGNATURES = {b"\x00\x00\x27\x0a": "shapefile", b"PK\x03\x04": "zip", b"SQLite format 3": "gpkg"}
_FORMATS = "GeoJSON, a shapefile or its zip, or a GeoPackage"
_NOT_AREAS = ("Point", "MultiPoint", "LineString", "MultiLineString")
_SHAPE = object()  # a key that no file can have
_LONGITUDE_LATITUDE = ("CRS84", ":4326")


class Polygons(NamedTuple):
    """Valid shapes within longitudes -180 to 180, whose edges are straight in degrees."""

    names: tuple[str, ...]
    shapes: Shapes


class _Features(NamedTuple):
    """The rows of a file's table, as it holds them."""

    shapes: Sequence[Any]
    columns: dict[str, Sequence[Any]]
    crs: str | None


def polygon_format(path: Path) -> str | None:
    """Which kind of polygon file this is, by its first bytes; None if it is none."""
    try:
        with path.open("rb") as file:
            start = file.read(1024)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
        return "geojson"
    return next((kind for sign, kind in _SIGNATURES.items() if start.startswith(sign)), None)


def read_polygons(path: Path, area_name: str | None = None) -> Polygons:
    """A file's polygons, named by the field `area_name`. Those of one name are joined."""
    kind = polygon_format(path)
    if kind is None:
        raise InputError(f"{path} holds no polygons; expected {_FORMATS}")
    if kind == "geojson":
        features = _from_geojson(path)
    else:
        features, area_name = _from_gdal(path, kind, area_name)
    shapes = np.array(features.shapes, object)
    kept = np.flatnonzero((shapely.get_dimensions(shapes) == 2) & ~shapely.is_empty(shapes))
    if not kept.size:
        raise InputError(f"{path} holds no polygons, only points, lines or empty features")
    if kept.size < shapes.size:
        notice(f"{path}: {shapes.size - kept.size} features are not polygons, and are left out")
    columns = {
        key: [_text(values[k]) for k in kept.tolist()] for key, values in features.columns.items()
    }
    names = _names(path, columns, area_name, kept.size)
    shapes = on_the_globe(shapes[kept], _foreign_crs(path, features.crs), names, path)
    return _joined(path, names, shapes)


def _from_geojson(path: Path) -> _Features:
    try:
        whole = json.loads(path.read_bytes(), object_hook=_with_shape)
        if whole["type"] == "Topology":
            raise ValueError("it is TopoJSON")
        features = whole["features"] if whole["type"] == "FeatureCollection" else [whole]
        outlines = [one["geometry"] if one["type"] == "Feature" else one for one in features]
        shapes = [(outline or {}).get(_SHAPE) for outline in outlines]
        rows = [{**(one.get("properties") or {})} for one in features]
        for row, one in zip(rows, features, strict=True):
            if "id" in one:
                row.setdefault("id", one["id"])
        crs = str(whole["crs"]["properties"]["name"]) if whole.get("crs") else "CRS84"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, ShapelyError) as e:
        cause = f"{e} is missing" if isinstance(e, KeyError) else e
        raise InputError(
            f"{path} cannot be read as GeoJSON: {cause}. Export it again as {_FORMATS}"
        ) from None
    keys = dict.fromkeys(key for row in rows for key in row)
    return _Features(shapes, {key: [row.get(key) for row in rows] for key in keys}, crs)


def _with_shape(node: dict[Any, Any]) -> dict[Any, Any]:
    """Make each outline a shape as soon as it is parsed: its lists of points take far more room."""
    kind = node.get("type")
    if kind in ("Polygon", "MultiPolygon") and "coordinates" in node:
        parts = [node.pop("coordinates")] if kind == "Polygon" else node.pop("coordinates")
        rings = ([shapely.linearrings(np.array(ring, float)) for ring in part] for part in parts)
        polygons = [shapely.Polygon(part[0], part[1:]) for part in rings if part]
        node[_SHAPE] = shapely.MultiPolygon(polygons)
    elif isinstance(node.get("coordinates"), list) and kind and kind not in _NOT_AREAS:
        raise ValueError(f"{kind!r} is no type of geometry")
    elif kind == "GeometryCollection" and "geometries" in node:
        shapes = [part[_SHAPE] for part in node["geometries"] if _SHAPE in part]
        node[_SHAPE] = shapely.multipolygons(shapely.get_parts(shapes)) if shapes else None
    return node


def _from_gdal(path: Path, kind: str, area_name: str | None) -> tuple[_Features, str | None]:
    """The features of the layer that `area_name` picks, and the field that it names there."""
    pyogrio = import_extra("pyogrio", f"reading {path}")
    layer, _, field = (area_name or "").rpartition(":")
    try:
        layers = {
            name: source
            for source in (_zipped(path) if kind == "zip" else [str(path.absolute())])
            for name, geometry in pyogrio.list_layers(source)
            if geometry and not any(word in geometry for word in ("Point", "Line"))
        }
        if not layers:
            raise InputError(f"{path} holds no polygons; expected {_FORMATS}")
        if layer not in layers:
            if len(layers) > 1:
                raise InputError(
                    f"{path} has the layers {listing(layers)}. Choose one with --area-name "
                    "LAYER:FIELD, or LAYER: alone"
                )
            (layer,), field = layers, area_name or ""
        meta, _, outlines, values = pyogrio.raw.read(layers[layer], layer=layer, force_2d=True)
        shapes = shapely.from_wkb(outlines, on_invalid="fix")
    except (RuntimeError, zipfile.BadZipFile, ShapelyError) as error:
        raise InputError(f"{path} cannot be read: {error}. Export it again") from None
    return _Features(shapes, dict(zip(meta["fields"], values, strict=True)), meta["crs"]), field


def _zipped(path: Path) -> list[str]:
    """GDAL's names for the shapefiles and GeoPackages in an archive."""
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    wanted = (name for name in members if name.lower().endswith((".shp", ".gpkg")))
    return [f"/vsizip/{{{path.absolute()}}}/{name}" for name in wanted]


def _foreign_crs(path: Path, crs: str | None) -> str | None:
    """The coordinate system, if it is not plain longitude and latitude."""
    if crs is None:
        warning(f"{path} names no coordinate system, and is read as longitudes and latitudes")
    return None if crs is None or crs.endswith(_LONGITUDE_LATITUDE) else crs


def _text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value).strip()


def _names(path: Path, columns: dict[str, list[str]], field: str | None, count: int) -> list[str]:
    """The values of `field`; or of the likeliest field that tells all the polygons apart."""
    if field:
        if field not in columns:
            raise InputError(
                f"{path} has no field {field}, but {listing(columns, 30) or 'none'}. Choose one "
                "with --area-name"
            )
        if not all(columns[field]):
            raise InputError(
                f"{path}: {columns[field].count('')} polygons have no {field}. Fill it in, or "
                "choose another field with --area-name"
            )
        return columns[field]
    distinct = [key for key, names in columns.items() if all(names) and len(set(names)) == count]
    if not distinct:
        if count > 1:
            notice(f"{path}: no field tells the polygons apart, so they are numbered from 1")
        return [str(k + 1) for k in range(count)] if count > 1 else [path.stem]

    def is_numbers(key: str) -> bool:
        return all(name.lstrip("-").replace(".", "").isdigit() for name in columns[key])

    field = min(
        distinct, key=lambda k: (k.lower() != "name", is_numbers(k), "name" not in k.lower())
    )
    if field.lower() != "name" and len(columns) > 1:
        notice(f"{path}: the areas are named by the field {field}; --area-name picks another")
    return columns[field]


def _joined(path: Path, names: list[str], shapes: Shapes) -> Polygons:
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        rows.setdefault(name, []).append(row)
    if repeated := [name for name in rows if len(rows[name]) > 1]:
        notice(f"{path}: polygons of one name are joined into one area: {listing(repeated)}")
    joined = [shapely.union_all(shapes[k]) if len(k) > 1 else shapes[k[0]] for k in rows.values()]
    return Polygons(tuple(rows), np.array(joined, object))
