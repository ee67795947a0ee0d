"""The nearest source cell, by distance on the sphere."""

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import (
    corners,
    eastward,
    is_periodic,
    lat_edges,
    lon_edges,
    originals,
    reached_poles,
    unit_vectors,
)
from climens.cf.grids import SAME_PLACE, Cells, Degrees, Grid
from climens.regridding.outlines import discs
from climens.runtime.job import spans

_POINTS_AT_ONCE = 50_000
_CANDIDATES = 8
_SEAM_ALLOWANCE = 1.02  # corners inferred from centres leave slivers open at seams


class CellSearch:
    """A search among a grid's cells, or only among the `valid` ones."""

    def __init__(self, grid: Grid, valid: NDArray[np.bool_] | None = None) -> None:
        from scipy.spatial import KDTree

        points = unit_vectors(*grid.centres())
        usable = np.isfinite(points).all(axis=1)
        self.cells = np.flatnonzero(usable if valid is None else usable & valid)
        self._tree = KDTree(points[self.cells], balanced_tree=False)

    def nearest(
        self, lat: Degrees, lon: Degrees, count: int = 1, within: float = 180
    ) -> tuple[Cells, Degrees]:
        """The closest cells and their distances, (points, count); -1 and NaN where none is near."""
        points = np.nan_to_num(unit_vectors(lat, lon), nan=9)
        chord = 2 * np.sin(np.radians(min(within, 180)) / 2) + 1e-12
        chords, at = self._tree.query(points, range(1, count + 1), distance_upper_bound=chord)
        halves = np.where(np.isfinite(chords), np.minimum(chords / 2, 1), np.nan)
        return np.append(self.cells, -1)[at], 2 * np.degrees(np.arcsin(halves))


def spacing(grid: Grid) -> float:
    """The usual distance between neighbouring cells, in degrees."""
    if grid.is_separable:
        lat, lon = grid.positions()
        height, width = (
            np.median(np.abs(np.diff(centres if centres.size > 1 else edges)))
            for centres, edges in ((lat, lat_edges(grid)), (eastward(lon)[1], lon_edges(grid)))
        )
        return float(np.sqrt(height * width))
    search = CellSearch(grid)
    sample = search.cells[:: search.cells.size // 1000 + 1]
    return float(np.median(_neighbourhood(search, *(a[sample] for a in grid.centres()))))


def _neighbourhood(search: CellSearch, lat: Degrees, lon: Degrees) -> Degrees:
    """From a cell's own position, the distance within which it has four neighbours."""
    return np.nanmax(search.nearest(lat, lon, 5)[1], axis=1, initial=SAME_PLACE)


def nearest_cells(source: Grid, lat: Degrees, lon: Degrees) -> Cells:
    """The source cell closest to each point; -1 for a point outside the source.

    Stations have no outline. Each serves as far out as its fourth neighbour.
    """
    if source.is_separable:
        return _on_axes(source, lat, lon)
    search = CellSearch(source, originals(source) == np.arange(source.size))
    outline, centres = corners(source), source.centres()
    # A search far from every cell is slow, and bound to fail.
    reach = 180.0 if outline is None else 2 * np.degrees(np.nanmax(discs(*outline).radii))
    cells = np.empty(lat.size, np.intp)
    for piece in spans(lat.size, _POINTS_AT_ONCE):
        y, x = lat[piece], lon[piece]
        candidates, distances = search.nearest(y, x, within=reach)
        found, distance = candidates[:, 0], distances[:, 0]
        if outline is None:
            inside = distance <= _neighbourhood(search, centres[0][found], centres[1][found])
        else:
            inside = _holds(outline, found, y, x) | (distance <= SAME_PLACE)
            rest = np.flatnonzero(~inside & (found >= 0))
            for others in search.nearest(y[rest], x[rest], _CANDIDATES)[0].T[1:]:
                inside[rest] |= _holds(outline, others, y[rest], x[rest])
        cells[piece] = np.where(inside, found, -1)
    return cells


def _holds(
    outline: tuple[Degrees, Degrees], cells: Cells, lat: Degrees, lon: Degrees
) -> NDArray[np.bool_]:
    """Whether each point lies in its convex cell, whichever way round the corners go."""
    used, which = np.unique(cells, return_inverse=True)
    around = unit_vectors(outline[0][used], outline[1][used])
    middle = around.mean(axis=1, keepdims=True)
    around = middle + _SEAM_ALLOWANCE * (around - middle)
    normals = np.cross(around, np.roll(around, -1, axis=1) - around)
    turn = np.sign((normals * middle).sum(axis=(1, 2)))
    points = unit_vectors(lat, lon)
    sides = np.einsum("pcx,px->pc", (normals * turn[:, None, None])[which], points)
    return (cells >= 0) & (turn != 0)[which] & (sides >= -1e-18).all(axis=1)


def _closest(ascending: Degrees, wanted: Degrees) -> Cells:
    """A tie goes to the lower position, however the coordinates were rounded."""
    slack = min(SAME_PLACE, np.diff(ascending).min(initial=1) / 1000)
    return np.searchsorted((ascending[1:] + ascending[:-1]) / 2 + slack, wanted)


def _on_axes(source: Grid, lat: Degrees, lon: Degrees) -> Cells:
    have_lat, have_lon = source.positions()
    columns, east = eastward(have_lon)
    start, edges = have_lon[columns[0]], lon_edges(source) - have_lon[:, None]
    west = 0 if is_periodic(source) else edges[columns[0], 0] - SAME_PLACE
    offset = (lon - start - west) % 360 + west
    if is_periodic(source):
        inside = np.isfinite(offset)
        columns, east = np.append(columns, columns[0]), np.append(east, 360)
    else:
        inside = offset <= east[-1] + edges[columns[-1], 1] + SAME_PLACE
    column = _closest(east, offset)
    # The closest point of a meridian lies poleward of the same latitude.
    phi, apart = np.radians(lat), np.radians(offset - east[column])
    rows = np.argsort(have_lat)
    row = _closest(have_lat[rows], np.degrees(np.arctan2(np.sin(phi), np.cos(phi) * np.cos(apart))))
    south, north = reached_poles(source)
    inside &= lat >= (-90 if south else lat_edges(source).min()) - SAME_PLACE
    inside &= lat <= (90 if north else lat_edges(source).max()) + SAME_PLACE
    return np.where(inside, rows[row] * have_lon.size + columns[column], -1)
