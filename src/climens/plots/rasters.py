"""Any grid that has cells, as a picture: which cell lies under each pixel.

A region across a seam is drawn in one piece.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.cropping import crop
from climens.cf.geometry import eastward, is_periodic, lat_edges, lon_edges
from climens.cf.grids import Cells, Degrees, Grid, Region
from climens.regridding.nearest import nearest_cells, spacing

_MOST_PIXELS = 1000  # along a side: more than a panel shows
_MOSTLY_EMPTY = 0.5
_SEARCHED_PIXELS = 200_000


class Raster(NamedTuple):
    """`cells` (rows, columns) has -1 outside the grid. `x` and `y` are ascending edges.

    They are longitudes and latitudes, or degrees from the `pole` (1 north, -1 south) seen from
    above it.
    """

    x: Degrees
    y: Degrees
    cells: Cells
    pole: int = 0


def zoomed(grid: Grid, valid: NDArray[np.bool_]) -> Raster:
    """Of a `latlon` grid: only the part with `valid` cells, if most of the grid has none."""
    lat, lon = grid.positions()
    valid = valid.reshape(grid.shape)
    rows, columns = valid.any(axis=1), valid.any(axis=0)
    if min(rows.sum(), columns.sum()) < 2 or rows.mean() * columns.mean() > _MOSTLY_EMPTY:
        return _of_axes(grid)
    order, east = eastward(lon[columns])
    west = lon[columns][order[0]]
    part, cells, _ = crop(grid, Region(west, west + east[-1], lat[rows].min(), lat[rows].max()))
    raster = _of_axes(part)
    return raster._replace(cells=cells[raster.cells])


def _of_axes(grid: Grid) -> Raster:
    lat, lon = grid.positions()
    rows, (columns, east) = np.argsort(lat), eastward(lon)
    if is_periodic(grid):  # keep the file's own seam
        columns = np.roll(columns, -int(lon[columns].argmin()))
        east = (lon[columns] - lon[columns[0]]) % 360
    sides = (lon_edges(grid) - lon[:, None])[columns] + (lon[columns[0]] + east)[:, None]
    (x, columns), (y, rows) = _thinned(sides, columns), _thinned(lat_edges(grid)[rows], rows)
    return Raster(x, y, rows[:, None] * lon.size + columns)


def _thinned(bounds: Degrees, order: Cells) -> tuple[Degrees, Cells]:
    every = -(-len(order) // _MOST_PIXELS)
    return np.append(bounds[::every, 0], bounds[-1, 1]), order[::every]


def searched(grid: Grid) -> Raster:
    """Of a curvilinear grid or a mesh. A region around a pole is seen from above it."""
    lat, lon = grid.centres()
    lat, lon = (values[np.isfinite(lat + lon)] for values in (lat, lon))
    margin = spacing(grid)
    south, north = max(-90, lat.min() - margin), min(90, lat.max() + margin)
    order, east = eastward(lon)
    is_round = east[-1] > 360 - max(5, 2 * margin)
    pole = (int(north > 80 and south > 10) - int(south < -80 and north < -10)) * is_round
    if pole:
        across, up = (90 - pole * lat) * np.array(
            [np.sin(np.radians(lon)), np.cos(np.radians(lon))]
        )
        box = [f(a) + d for a in (across, -pole * up) for f, d in ((min, -margin), (max, margin))]
    elif is_round:
        box = [-180, 180, south, north]
    else:
        box = [lon[order[0]] - margin, lon[order[0]] + east[-1] + margin, south, north]
    side = np.sqrt((box[1] - box[0]) * (box[3] - box[2]) / _SEARCHED_PIXELS)
    x, y = (np.linspace(a, b, int((b - a) / side) + 2) for a, b in (box[:2], box[2:]))
    at_x, at_y = np.meshgrid((x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2)
    if pole:
        at_y, at_x = pole * (90 - np.hypot(at_x, at_y)), np.degrees(np.arctan2(at_x, -pole * at_y))
    return Raster(x, y, nearest_cells(grid, at_y.ravel(), at_x.ravel()).reshape(at_x.shape), pole)
