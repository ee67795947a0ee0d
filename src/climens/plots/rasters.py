"""Any grid that has cells, as a picture: which cell lies under each pixel.

A region across a seam is drawn in one piece.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.path import Path
from numpy.typing import NDArray

from climens.cf.cropping import crop
from climens.cf.geometry import eastward, is_periodic, lat_edges, lon_edges
from climens.cf.grids import Cells, Degrees, Grid, Region
from climens.plots.views import MapView, view_of
from climens.regridding.nearest import nearest_cells, spacing

_MOST_PIXELS = 1000  # along a side: more than a panel shows
_MOSTLY_EMPTY = 0.5
_SEARCHED_PIXELS = 300_000
_SAMPLED_CELLS = 100_000
_PACIFIC = 200.0


class Raster(NamedTuple):
    """`cells` (rows, columns) has -1 outside the grid. `x` and `y` are ascending edges."""

    view: MapView
    x: Degrees
    y: Degrees
    cells: Cells

    def picture(self, values: NDArray[np.generic]) -> NDArray[np.float32]:
        """Flat values as (rows, columns), with NaN outside the grid."""
        return np.where(self.cells < 0, np.nan, values[self.cells]).astype(np.float32)

    def covering(self, is_chosen: NDArray[np.bool_]) -> Path:
        """One path around the chosen cells, made of a rectangle for each run in a row."""
        steps = np.diff((self.picture(is_chosen) == 1).astype(np.int8), prepend=0, append=0)
        (rows, first), (_, stop) = np.nonzero(steps == 1), np.nonzero(steps == -1)
        x = self.x[np.column_stack([first, stop, stop, first])]
        y = self.y[rows[:, None] + np.array([0, 0, 1, 1])]
        return Path.make_compound_path_from_polys(np.stack([x, y], axis=-1))

    def boundaries(self, labels: Cells) -> tuple[Degrees, Degrees]:
        """x and y of the edges between cells of different labels, parted by NaN."""
        shown = np.pad(np.nan_to_num(self.picture(labels)), 1)
        i, j = np.nonzero(np.diff(shown[1:-1], axis=1))
        k, m = np.nonzero(np.diff(shown[:, 1:-1], axis=0))
        gaps = np.full(i.size + k.size, np.nan)
        x = np.column_stack([self.x[np.r_[j, m]], self.x[np.r_[j, m + 1]], gaps])
        y = np.column_stack([self.y[np.r_[i, k]], self.y[np.r_[i + 1, k]], gaps])
        return x.ravel(), y.ravel()


def raster_of(grid: Grid, valid: NDArray[np.bool_]) -> Raster:
    """Only the part with `valid` cells is shown, if most of the grid has none."""
    is_cut = _is_mostly_empty(grid, valid)
    cells = np.flatnonzero(valid) if is_cut else np.arange(grid.size)
    if cells.size > _SAMPLED_CELLS:
        cells = np.random.default_rng(0).choice(cells, _SAMPLED_CELLS)
    lat, lon = grid.centres(cells)
    is_placed = np.isfinite(lat + lon)
    view = view_of(lat[is_placed], lon[is_placed], 0.75 * spacing(grid), _centre(grid, valid))
    if view.kind != "degrees" or not grid.is_separable or _has_gaps(grid):
        return _searched(grid, view)
    if not is_cut:
        return _of_axes(grid, view)
    (lat, lon), valid = grid.positions(), valid.reshape(grid.shape)
    lat, lon = lat[valid.any(axis=1)], lon[valid.any(axis=0)]
    order, east = eastward(lon)
    west = lon[order[0]]
    part, cells, _ = crop(grid, Region(west, west + east[-1], lat.min(), lat.max()))
    raster = _of_axes(part, view)
    return raster._replace(cells=cells[raster.cells])


def _is_mostly_empty(grid: Grid, valid: NDArray[np.bool_]) -> bool:
    if not grid.is_separable:
        return bool(valid.sum() > 3 and valid.mean() < _MOSTLY_EMPTY**2)
    rows, columns = (valid.reshape(grid.shape).any(axis=axis) for axis in (1, 0))
    return bool(
        min(rows.sum(), columns.sum()) > 1 and rows.mean() * columns.mean() <= _MOSTLY_EMPTY
    )


def _has_gaps(grid: Grid) -> bool:
    """Whether rows or columns are absent between others."""
    (lat, lon), tall, wide = grid.positions(), lat_edges(grid), lon_edges(grid)
    columns, east = eastward(lon)
    wide = (wide - lon[:, None])[columns] + east[:, None]
    return any(
        (edges[1:, 0] - edges[:-1, 1] > np.ptp(edges[1:], axis=1) / 2).any()
        for edges in (tall[np.argsort(lat)], wide)
    )


def _centre(grid: Grid, valid: NDArray[np.bool_]) -> float:
    """The middle of a world map: Greenwich, unless only the oceans have values."""
    cells = np.arange(0, grid.size, grid.size // _SAMPLED_CELLS | 1)
    lat, lon = grid.centres(cells[valid[cells]])
    has_sahara = ((np.abs(lat - 20) < 7) & (np.abs(lon % 360 - 15) < 12)).any()
    return 0.0 if has_sahara or grid.size < 500 else _PACIFIC


def _of_axes(grid: Grid, view: MapView) -> Raster:
    lat, lon = grid.positions()
    rows, (columns, east) = np.argsort(lat), eastward(lon)
    if is_periodic(grid):
        columns = np.roll(columns, -int(view.east_of_centre(lon[columns]).argmin()))
        east = (lon[columns] - lon[columns[0]]) % 360
    sides = (lon_edges(grid) - lon[:, None])[columns] + (lon[columns[0]] + east)[:, None]
    (x, columns), (y, rows) = _thinned(sides, columns), _thinned(lat_edges(grid)[rows], rows)
    view = replace(view, lon=(x[0] + x[-1]) / 2, xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
    return Raster(view, x, y, rows[:, None] * lon.size + columns)


def _thinned(bounds: Degrees, order: Cells) -> tuple[Degrees, Cells]:
    every = -(-len(order) // _MOST_PIXELS)
    return np.append(bounds[::every, 0], bounds[-1, 1]), order[::every]


def _searched(grid: Grid, view: MapView) -> Raster:
    columns = np.sqrt(_SEARCHED_PIXELS / view.aspect)
    x = np.linspace(*view.xlim, int(columns) + 1)
    y = np.linspace(*view.ylim, int(columns * view.aspect) + 1)
    lat, lon = view.to_globe(*np.meshgrid((x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2))
    cells, is_on = np.full(lat.shape, -1, np.intp), np.isfinite(lat)
    cells[is_on] = nearest_cells(grid, lat[is_on], lon[is_on])
    return Raster(view, x, y, cells)
