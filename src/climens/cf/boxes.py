"""Lists of cells that lie between parallels and meridians: gathered cells and reduced grids."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import corners, lat_edges, lon_edges
from climens.cf.grids import Cells, Degrees, Grid, check_size
from climens.cf.positions import latlon_grid, read_degrees
from climens.cf.sphere import box_corners
from climens.runtime.errors import InputError
from climens.storage.dataset import Array, Dataset

_FEWEST_POINTS = 16
_FEWEST_ROWS = 4
_EVEN = 0.02  # of a step


def gathered(whole: Grid, cells: Cells, dim: str) -> Grid:
    """Some cells of a grid with rows, as a list."""
    if whole.is_separable:
        row, column = np.divmod(cells, whole.row)
        outline = box_corners(lat_edges(whole)[row], lon_edges(whole)[column])
    else:
        outline = corners(whole, cells) or (None, None)  # type: ignore[assignment]
    return Grid("points", (dim,), cells.shape, *whole.centres(cells), *outline, names=whole.names)


def reduced_grid(dataset: Dataset, lat: Array, counts: Array, dim: str) -> Grid:
    """A reduced Gaussian grid as CDO writes it: each row's latitude, and its number of cells."""
    rows, count = read_degrees(lat, lat), counts[...].astype(np.intp)
    check_size((dataset.sizes[dim],), dataset.source)
    if rows.shape != count.shape or count.min() < 1 or count.sum() != dataset.sizes[dim]:
        raise InputError(
            f"{dataset.source}: the rows of {counts.name} do not add up to the cells along {dim}, "
            "as in a global reduced grid. Make it regular with `cdo setgridtype,regular`"
        )
    row = np.repeat(np.arange(rows.size), count)
    lon = (np.arange(row.size) - (np.cumsum(count) - count)[row]) * 360 / count[row]
    points = Grid("points", (dim,), row.shape, rows[row], lon)
    return _in_rows(points, rows, row, 360 / count)


def with_boxes(points: Grid) -> Grid:
    """Points, with outlines if they are plainly the cells of a regular or reduced grid."""
    lat, lon = points.positions()
    sample = lat[:10_000], lon[:10_000]
    has_repeats = any(2 * np.unique(values).size <= values.size for values in sample)
    if lat.size < _FEWEST_POINTS or not has_repeats or np.isnan(lat + lon).any():
        return points
    return _on_lattice(points) or _reduced(points) or points


def _on_lattice(points: Grid) -> Grid | None:
    """Such as the land points of a regular grid: many have a neighbour in the next column."""
    (rows, row), (columns, column) = (np.unique(a, return_inverse=True) for a in points.positions())
    if min(rows.size, columns.size) < 2 or rows.size * columns.size > 50 * points.size:
        return None
    multiples = np.diff(columns) / np.diff(columns).min()
    cells = row * columns.size + column
    steps = np.diff(np.sort(cells))
    is_even = (np.abs(multiples - multiples.round()) < _EVEN * multiples).all()
    if not (is_even and np.median(multiples) < 1.5 and steps.all() and (steps == 1).mean() > 0.25):
        return None
    boxes = gathered(latlon_grid("the points", rows, columns), cells, points.dims[0])
    return replace(points, lat_bounds=boxes.lat_bounds, lon_bounds=boxes.lon_bounds)


def _reduced(points: Grid) -> Grid | None:
    """Rows in order of latitude, each with its own even spacing."""
    lat, lon = points.positions()
    starts = np.flatnonzero(np.diff(lat, prepend=np.inf))
    rows, count = lat[starts], np.diff(starts, append=lat.size)
    if rows.size < _FEWEST_ROWS or count.min() < 3 or np.ptp(np.sign(np.diff(rows))):
        return None
    row = np.repeat(np.arange(rows.size), count)
    steps = np.where(np.diff(row) == 0, np.diff(lon) % 360, np.nan)
    widths = np.add.reduceat(np.nan_to_num(steps), starts) / (count - 1)
    if not widths.all() or (np.abs(steps / widths[row[1:]] - 1) > _EVEN).any():
        return None
    return _in_rows(points, rows, row, widths)


def _in_rows(points: Grid, rows: Degrees, row: Cells, widths: NDArray[np.float64]) -> Grid:
    heights = lat_edges(latlon_grid("the reduced grid", rows, np.zeros(1)))
    sides = points.positions()[1][:, None] + widths[row, None] * np.array([-0.5, 0.5])
    lat_bounds, lon_bounds = box_corners(heights[row], sides)
    return replace(points, lat_bounds=lat_bounds, lon_bounds=lon_bounds)
