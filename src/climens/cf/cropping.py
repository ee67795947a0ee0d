"""The part of a grid that lies in a region."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import corners, lat_edges, lon_edges
from climens.cf.grids import SAME_PLACE, Cells, Grid, Region, flattened, subgrid
from climens.runtime.errors import InputError


def crop(grid: Grid, region: Region) -> tuple[Grid, Cells, NDArray[np.bool_]]:
    """The smallest part of a grid that holds the cells whose centres are in `region`.

    Returns that part, the cells of `grid` that it is made of, and which of those are inside the
    region: all, unless the grid is curvilinear. The cells keep the size that they had in the whole.
    """
    grid = grid if grid.has_rows else flattened(grid)
    lat, lon = grid.positions()
    rows, columns = region.holds_lat(lat), region.holds_lon(lon)
    inside = np.outer(rows, columns) if grid.is_separable else rows & columns
    if not inside.any():
        raise InputError(f"the region {region} holds no cell of the grid: {grid}")
    if not grid.has_rows:
        picks = [np.flatnonzero(inside)]
    elif grid.is_separable:
        east = (lon - region.west + SAME_PLACE) % 360
        picks = [np.flatnonzero(rows), np.flatnonzero(columns)[np.argsort(east[columns])]]
    else:
        picks = [np.arange(at.min(), at.max() + 1) for at in np.nonzero(inside)]
    cells = np.arange(grid.size).reshape(grid.shape)[np.ix_(*picks)].ravel()
    if grid.is_separable:
        grid = replace(grid, lat_bounds=lat_edges(grid), lon_bounds=lon_edges(grid))
    part = subgrid(grid, picks)
    if not part.has_cells and (outline := corners(grid, cells)):  # one row or column is left
        lat_bounds, lon_bounds = (angles.reshape(*part.shape, -1) for angles in outline)
        part = replace(part, lat_bounds=lat_bounds, lon_bounds=lon_bounds)
    if grid.is_separable and (np.diff(lon[picks[1]]) < 0).any():  # joined across the seam
        turns = np.round((region.west + east[picks[1]] - lon[picks[1]]) / 360) * 360
        bounds = lon_edges(part) + turns[:, None]
        part = replace(part, lon=lon[picks[1]] + turns, lon_bounds=bounds)
    return part, cells, inside.ravel()[cells]
