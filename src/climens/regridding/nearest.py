"""The nearest source cell, by distance on the sphere."""

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import (
    eastward,
    in_gap,
    is_periodic,
    lat_edges,
    lon_edges,
    originals,
    reached_poles,
)
from climens.cf.grids import SAME_PLACE, Cells, Degrees, Grid
from climens.kernels.interpolation import are_inside
from climens.regridding.search import CELLS_AT_ONCE, CellSearch, in_blocks, outlines, vectors_of
from climens.runtime.job import spans

_CANDIDATES = 32
_SEAM_ALLOWANCE = 0.02  # corners inferred from centres leave slivers open at seams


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
    placed = np.flatnonzero(np.isfinite(np.add(*grid.centres())))
    sample = placed[:: placed.size // 1000 + 1]
    return float(np.median(_neighbourhood(search, *grid.centres(sample))))


def _neighbourhood(search: CellSearch, lat: Degrees, lon: Degrees) -> Degrees:
    """From a cell's own position, the distance within which it has four neighbours."""
    return np.nanmax(search.nearest(lat, lon, 5)[1], axis=1, initial=SAME_PLACE)


def nearest_cells(source: Grid, lat: Degrees, lon: Degrees, threads: int = 1) -> Cells:
    """The source cell closest to each point; -1 for a point outside the source.

    Stations have no outline. Each serves as far out as its fourth neighbour.
    """
    if source.is_separable:
        return _on_axes(source, lat, lon)
    search = CellSearch(
        source, np.flatnonzero(originals(source) == np.arange(source.size)), threads
    )
    return nearest_inside(source, search, lat, lon, threads)


def nearest_inside(
    source: Grid, search: CellSearch, lat: Degrees, lon: Degrees, threads: int
) -> Cells:
    """The closest of the cells that `search` has; -1 for a point that lies in none of them."""
    closest, distances = search.nearest(lat, lon)
    found, distance = closest[:, 0], distances[:, 0]
    if not source.has_cells:
        return np.where(distance <= _neighbourhood(search, *source.centres(found)), found, -1)
    inside, widest = _holding(source, found, lat, lon, threads)
    inside |= distance <= SAME_PLACE
    # The cell that holds a point need not have the closest centre.
    rest = np.flatnonzero(~inside & (distance <= widest))
    for block in spans(rest.size, CELLS_AT_ONCE):
        points = rest[block]
        others = search.nearest(lat[points], lon[points], _CANDIDATES, widest)[0]
        points = points[np.nonzero(others >= 0)[0]]
        holds, _ = _holding(source, others[others >= 0], lat[points], lon[points], threads)
        inside[points[holds]] = True
    return np.where(inside, found, -1)


def _holding(
    source: Grid, cells: Cells, lat: Degrees, lon: Degrees, threads: int
) -> tuple[NDArray[np.bool_], float]:
    """Whether each point lies in its one of `cells`, and the widest of those cells, in degrees."""

    def test(block: slice) -> tuple[NDArray[np.bool_], float]:
        around = vectors_of(*outlines(source, cells[block].clip(0)))
        inside, widest = are_inside(vectors_of(lat[block], lon[block]), around, _SEAM_ALLOWANCE)
        return inside & (cells[block] >= 0), widest

    inside, widths = zip(*in_blocks(test, cells.size, threads), strict=True)
    return np.concatenate(inside), float(np.degrees(max(widths)))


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
    inside &= ~in_gap(east, edges[columns], offset)
    inside &= ~in_gap(have_lat[rows], lat_edges(source)[rows], lat)
    south, north = reached_poles(source)
    inside &= lat >= (-90 if south else lat_edges(source).min()) - SAME_PLACE
    inside &= lat <= (90 if north else lat_edges(source).max()) + SAME_PLACE
    return np.where(inside, rows[row] * have_lon.size + columns[column], -1)
