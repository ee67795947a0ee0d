"""Points and polygons on the unit sphere."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells, Degrees

type Vectors = NDArray[np.float64]

_COINCIDENT = 1e-7  # radians: about a metre
EARTH_RADIUS = 6_371_000.0
"""Metres, as in CDO."""


def unit_vectors(lat: Degrees, lon: Degrees) -> Vectors:
    """Points on the unit sphere, with a new last axis of three."""
    phi, lam = np.radians(lat), np.radians(lon)
    parallel = np.cos(phi)
    return np.stack([parallel * np.cos(lam), parallel * np.sin(lam), np.sin(phi)], axis=-1)


def to_degrees(vectors: Vectors) -> tuple[Degrees, Degrees]:
    """The latitudes and longitudes towards which vectors point."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.arctan2(z, np.sqrt(x * x + y * y))), np.degrees(np.arctan2(y, x))


def lengths(vectors: Vectors) -> NDArray[np.float64]:
    """The length of each vector along the last axis."""
    return np.sqrt(np.einsum("...k,...k", vectors, vectors))


def signed_areas(polygons: Vectors) -> NDArray[np.float64]:
    """Areas of (polygons, corners, 3), negative where the corners go clockwise; 0 if undefined."""
    a, *others = np.moveaxis(polygons, 1, 0)
    area = np.zeros(len(polygons))
    for b, c in pairwise(others):  # a fan of signed spherical triangles
        volume = (a * np.cross(b - a, c - a)).sum(axis=1)
        area += np.nan_to_num(2 * np.arctan2(volume, 1 + (a * b + b * c + c * a).sum(axis=1)))
    return area


def unrotate(rlat: Degrees, rlon: Degrees, pole: dict[str, Any]) -> tuple[Degrees, Degrees]:
    """True positions, 2-D, from the axes and grid mapping attributes of a rotated-pole grid."""
    turned = rlon - float(pole.get("north_pole_grid_longitude", 0))
    x, y, z = np.moveaxis(unit_vectors(*np.meshgrid(rlat, turned, indexing="ij")), -1, 0)
    tilt = np.radians(90 - float(pole["grid_north_pole_latitude"]))
    tilted = [x * np.cos(tilt) - z * np.sin(tilt), y, x * np.sin(tilt) + z * np.cos(tilt)]
    lat, lon = to_degrees(np.stack(tilted, axis=-1))
    return lat, (lon + float(pole["grid_north_pole_longitude"])) % 360 - 180


def box_corners(lat_edges: Degrees, lon_edges: Degrees) -> tuple[Degrees, Degrees]:
    """Six corners, (boxes, 6), for boxes between parallels and meridians, each (boxes, 2).

    A parallel is no great circle. Each is replaced by two arcs that enclose the same area.
    """
    west, east = lon_edges.T
    half = np.radians(east - west)[:, None] / 2
    colatitude = np.radians(90 - np.abs(lat_edges))
    # A triangle with sides a and b from the pole, at an angle h, has an area E with
    # tan(E / 2) = t sin(h) / (1 + t cos(h)), where t = tan(a / 2) tan(b / 2).
    excess = np.tan(half * (1 - np.cos(colatitude)) / 2)
    t = excess / (np.sin(half) - excess * np.cos(half))
    middle = 2 * np.arctan2(t, np.tan(colatitude / 2))
    below, above = np.copysign(90 - np.degrees(middle), lat_edges).T
    south, north = lat_edges.T
    centre = (west + east) / 2
    return (
        np.column_stack([south, below, south, north, above, north]),
        np.column_stack([west, centre, east, east, centre, west]),
    )


def distinct_points(vectors: Vectors) -> tuple[Cells, Cells]:
    """The first of each set of coinciding points, (n, 3), and the set that each point is in."""
    keys = np.rint(np.nan_to_num(vectors, nan=2) / _COINCIDENT).astype(np.int32)
    order = np.lexsort(keys.T)
    is_new = np.append(True, np.diff(keys[order], axis=0).any(axis=1))
    which = np.empty(order.size, np.intp)
    which[order] = np.cumsum(is_new) - 1
    return order[is_new], which
