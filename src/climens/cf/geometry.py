"""The edges, corners and areas of cells, from a file's bounds or inferred from the centres."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import SAME_PLACE, Cells, Degrees, Grid

_FARTHEST_CORNER = 1.5  # in steps along a row plus a column; a sound corner is within a half
_COINCIDENT = 1e-7  # radians: about a metre
_POLAR = 88
"""An inferred outer edge beyond this latitude moves to the pole, as it does in CDO."""


def _midway(centres: Degrees) -> Degrees:
    """Bounds, (n, 2) and ascending, halfway between neighbours. A lone cell is one degree wide."""
    if centres.size == 1:
        return centres[:, None] + np.array([-0.5, 0.5])
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.sort(np.stack([edges[:-1], edges[1:]], axis=1))


def _near_poles(lat: Degrees) -> tuple[bool, bool]:
    """Whether there is no room for another row before the south pole, and before the north."""
    if lat.size < 2:
        return False, False
    y = np.sort(lat)
    return bool(y[0] + 90 <= 1.01 * (y[1] - y[0])), bool(90 - y[-1] <= 1.01 * (y[-1] - y[-2]))


def reached_poles(grid: Grid) -> tuple[bool, bool]:
    """Whether a `latlon` grid surrounds the south pole, and whether the north."""
    return _near_poles(grid.positions()[0]) if is_periodic(grid) else (False, False)


def lat_edges(grid: Grid) -> Degrees:
    """The southern and northern edge of each row of a `latlon` grid, within the poles."""
    if grid.lat_bounds is not None:
        return np.clip(grid.lat_bounds, -90, 90)
    lat = grid.positions()[0]
    edges = _midway(lat)
    for side, near in enumerate(_near_poles(lat)):
        row = lat.argmax() if side else lat.argmin()
        if near and abs(edges[row, side]) > _POLAR:
            edges[row, side] = 90 if side else -90
    return np.clip(edges, -90, 90)


def eastward(lon: Degrees) -> tuple[Cells, Degrees]:
    """The distinct columns from west to east, and how far each is east of the first.

    A region across a seam may be stored in two pieces, so the first is after the widest gap. Of
    columns at 0 and at 360, one is left out.
    """
    order = np.argsort(lon % 360, kind="stable")
    gaps = np.diff(lon[order] % 360, prepend=lon[order[-1]] % 360 - 360)
    distinct = gaps > min(SAME_PLACE, np.median(gaps) / 10)
    order = np.roll(order[distinct], -int(gaps[distinct].argmax()))
    return order, (lon[order] - lon[order[0]]) % 360


def lon_edges(grid: Grid) -> Degrees:
    """The western and eastern edge of each column of a `latlon` grid, around its own longitude."""
    if grid.lon_bounds is not None:
        return grid.lon_bounds
    lon = grid.positions()[1]
    order, east = eastward(lon)
    edges = _midway(east)
    if is_periodic(grid):
        edges[-1, 1] = (east[-1] + 360) / 2
        edges[0, 0] = edges[-1, 1] - 360
    column = np.searchsorted(edges[1:, 0], (lon - lon[order[0]] - edges[0, 0]) % 360 + edges[0, 0])
    return lon[:, None] + (edges - east[:, None])[column]


def is_periodic(grid: Grid) -> bool:
    """Whether the columns of a `latlon` grid go all the way round."""
    if not grid.is_separable:
        return False
    if grid.lon_bounds is not None and np.diff(grid.lon_bounds).sum() > 360 - SAME_PLACE:
        return True
    east = eastward(grid.positions()[1])[1]
    return east.size > 2 and bool(360 - east[-1] < 1.5 * max(east[1], east[-1] - east[-2]))


def gaussian_latitudes(count: int) -> Degrees:
    """The rows of a Gaussian grid, from south to north."""
    from scipy.special import roots_legendre

    return np.degrees(np.arcsin(roots_legendre(count)[0]))


def unit_vectors(lat: Degrees, lon: Degrees) -> NDArray[np.float64]:
    """Points on the unit sphere, with a new last axis of three."""
    phi, lam = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)], axis=-1)


def to_degrees(vectors: NDArray[np.float64]) -> tuple[Degrees, Degrees]:
    """The latitudes and longitudes towards which vectors point."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def unrotate(rlat: Degrees, rlon: Degrees, pole: dict[str, Any]) -> tuple[Degrees, Degrees]:
    """True positions, 2-D, from the axes and grid mapping attributes of a rotated-pole grid."""
    turned = rlon - float(pole.get("north_pole_grid_longitude", 0))
    x, y, z = np.moveaxis(unit_vectors(*np.meshgrid(rlat, turned, indexing="ij")), -1, 0)
    tilt = np.radians(90 - float(pole["grid_north_pole_latitude"]))
    tilted = [x * np.cos(tilt) - z * np.sin(tilt), y, x * np.sin(tilt) + z * np.cos(tilt)]
    lat, lon = to_degrees(np.stack(tilted, axis=-1))
    return lat, (lon + float(pole["grid_north_pole_longitude"])) % 360 - 180


def corners(grid: Grid) -> tuple[Degrees, Degrees] | None:
    """The latitudes and longitudes of each cell's corners, (cells, corners); None for stations.

    In a curvilinear grid, corners that cannot be those of their cell are inferred instead.
    """
    if grid.is_separable:
        lat, lon = lat_edges(grid)[:, [0, 0, 1, 1]], lon_edges(grid)[:, [0, 1, 1, 0]]
        return np.repeat(lat, len(lon), axis=0), np.tile(lon, (len(lat), 1))
    if grid.lat_bounds is None or grid.lon_bounds is None:
        return _inferred_corners(grid, np.arange(grid.size)) if grid.has_cells else None
    lat, lon = (b.reshape(grid.size, -1) for b in (grid.lat_bounds, grid.lon_bounds))
    # A mesh may pad its smaller polygons with missing values.
    padded = np.isnan(lat + lon)
    lat, lon = np.where(padded, lat[:, :1], lat), np.where(padded, lon[:, :1], lon)
    if grid.is_curvilinear and lat.shape[1] == 4:
        astray = _astray(grid, lat, lon)
        lat[astray], lon[astray] = _inferred_corners(grid, astray)
    return lat, lon


def _astray(grid: Grid, lat: Degrees, lon: Degrees) -> Cells:
    """Cells with a corner that is undefined, or far beyond their neighbours.

    Some CORDEX files have such cells, and one would otherwise cover half a continent.
    """
    centres = unit_vectors(*grid.positions())
    step = np.zeros(grid.shape)
    for axis in (0, 1):
        apart = np.linalg.norm(np.diff(centres, axis=axis), axis=2)
        step += np.concatenate([apart, apart.take([-1], axis)], axis)
    centres, reach = centres.reshape(-1, 3), np.zeros(grid.size)
    for y, x in zip(lat.T, lon.T, strict=True):
        reach = np.maximum(reach, np.linalg.norm(unit_vectors(y, x) - centres, axis=1))
    return np.flatnonzero((step.ravel() > 0) & ~(reach <= _FARTHEST_CORNER * step.ravel()))


def _inferred_corners(grid: Grid, cells: Cells) -> tuple[Degrees, Degrees]:
    """Corners in the middle of each four centres."""
    centres = unit_vectors(*grid.positions())
    wider = np.pad(centres, ((1, 1), (1, 1), (0, 0)), "reflect", reflect_type="odd")
    nodes = wider[1:, 1:] + wider[1:, :-1] + wider[:-1, 1:] + wider[:-1, :-1]
    row, column = np.divmod(cells[:, None], grid.row)
    around = row + np.array([0, 0, 1, 1]), column + np.array([0, 1, 1, 0])
    lat, lon = to_degrees(nodes)
    return lat[around], lon[around]


def distinct_points(vectors: NDArray[np.float64]) -> tuple[Cells, Cells]:
    """The first of each set of coinciding points, (n, 3), and the set that each point is in."""
    keys = np.rint(np.nan_to_num(vectors, nan=2) / _COINCIDENT).astype(np.int32)
    order = np.lexsort(keys.T)
    is_new = np.append(True, np.diff(keys[order], axis=0).any(axis=1))
    which = np.empty(order.size, np.intp)
    which[order] = np.cumsum(is_new) - 1
    return order[is_new], which


def originals(grid: Grid) -> Cells:
    """For each cell, the one that it is a copy of: usually itself.

    Ocean models repeat cells in their outer columns and last row, and may leave them empty.
    """
    cells = np.arange(grid.size)
    if not grid.is_curvilinear:
        return cells
    outness = np.zeros(grid.shape, np.int8)
    outness[:, [0, -1]] = 2
    outness[-1] += 1
    order = np.argsort(outness.ravel(), kind="stable")
    first, which = distinct_points(unit_vectors(*grid.centres(order)))
    cells[order] = order[first[which]]
    return np.where(np.abs(grid.centres()[0]) < 90 - SAME_PLACE, cells, np.arange(grid.size))


def cell_areas(grid: Grid) -> NDArray[np.float64]:
    """Each cell's area in steradians, flat; 0 where undefined. Stations and regions all get 1."""
    if grid.is_separable:
        heights = np.diff(np.sin(np.radians(lat_edges(grid))))
        return np.outer(heights, np.radians(np.diff(lon_edges(grid)))).ravel()
    outline = corners(grid)
    return np.abs(signed_areas(unit_vectors(*outline))) if outline else np.ones(grid.size)


def area_weights(grid: Grid) -> NDArray[np.float64]:
    """The cells' areas, with 0 for a column that repeats another, as 360 does 0."""
    if not grid.is_separable:
        return cell_areas(grid)
    is_distinct = np.isin(np.arange(grid.row), eastward(grid.positions()[1])[0])
    return (cell_areas(grid).reshape(grid.shape) * is_distinct).ravel()


def signed_areas(polygons: NDArray[np.float64]) -> NDArray[np.float64]:
    """Areas of (polygons, corners, 3), negative where the corners go clockwise."""
    a, *others = np.moveaxis(polygons, 1, 0)
    area = np.zeros(len(polygons))
    for b, c in pairwise(others):  # a fan of signed spherical triangles
        volume = (a * np.cross(b - a, c - a)).sum(axis=1)
        area += np.nan_to_num(2 * np.arctan2(volume, 1 + (a * b + b * c + c * a).sum(axis=1)))
    return area
