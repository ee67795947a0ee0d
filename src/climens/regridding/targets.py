"""The grid that `--grid` and `--region` ask for."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from climens.cf.cropping import crop
from climens.cf.geometry import gaussian_latitudes
from climens.cf.grid_descriptions import read_description
from climens.cf.grid_reading import bare_grid, grids_of
from climens.cf.grids import Degrees, Grid, Region, check_size
from climens.cf.healpix import healpix_grid
from climens.cf.meshes import mesh_of
from climens.cf.positions import latlon_grid
from climens.cf.variables import data_variables
from climens.regridding.map_files import scrip_grid
from climens.runtime.errors import InputError, UsageError
from climens.storage.files import is_dataset, open_file
from climens.storage.sources import Source

_NUMBER = r"(\d{1,9}\.?\d{0,20}|\.\d{1,20})"
_COUNT = r"(\d{1,12})"
_GLOBE = Region(-180, 180, -90, 90)
_FORMS = (
    "a NetCDF file, a file of polygons, a CDO grid description file, a name such as r360x180, "
    "global_1, F32, t63grid, zonal_5 or hpz7, or a spacing in degrees such as 0.5"
)
_ROWS_A_WAVE = {"": 3, "l": 2}  # twice the rows of a quadratic and of a linear grid


def file_grid(path: Source, area_name: str | None = None) -> Grid:
    """A NetCDF file's mesh, largest field's grid or coordinates; polygons; or a description."""
    if isinstance(path, Path) and not is_dataset(path):
        from climens.regridding.area_files import polygon_format
        from climens.regridding.area_overlaps import polygon_grid

        if polygon_format(path):
            return polygon_grid(path, area_name)
        return read_description(path)
    with open_file(path) as dataset:
        if grid := scrip_grid(path, dataset) or mesh_of(dataset):
            return grid
        if grids := grids_of(path, dataset, data_variables(dataset)):
            # An ICON grid file has fields on edges and vertices too; its cells are at clat.
            best = max(grids, key=lambda name: (grids[name].names[0] == "clat", dataset[name].ndim))
            return grids[best]
        if grid := bare_grid(dataset):
            return grid
    raise InputError(f"{path} has no latitudes and longitudes. Give a grid as {_FORMS}")


def named_grid(name: str, region: Region | None) -> Grid:
    """A grid with CDO's name and coordinates, or cells that tile `region` from its corner."""
    text, where = name.strip().lower(), f"--grid {name}"
    if found := re.fullmatch(rf"{_NUMBER}(?:[x/]{_NUMBER})?", text):
        return _tiling(float(found[1]), float(found[2] or found[1]), region or _GLOBE, where)
    if found := re.fullmatch(rf"r{_COUNT}[x_/]{_COUNT}", text):
        columns, rows = int(found[1]), int(found[2])
        check_size((rows, columns), where)
        edge = 90 if rows % 2 and rows > 1 else 90 - 90 / rows  # an odd count reaches the poles
        grid = latlon_grid(where, np.linspace(-edge, edge, rows), _around(columns))
        grid = _whole_globe(grid)
    elif found := re.fullmatch(rf"[fn]{_COUNT}", text):
        grid = _gaussian(2 * int(found[1]), where)
    elif found := re.fullmatch(rf"t(l?){_COUNT}grid", text):
        rows = (_ROWS_A_WAVE[found[1]] * int(found[2]) + 2) // 2
        grid = _with_quadrature_bounds(_gaussian(rows + rows % 2, where))
    elif (found := re.fullmatch(rf"zonal(?:_{_NUMBER})?", text)) and float(found[1] or 1):
        step = float(found[1] or 1)
        rows = int(180 / step + 0.5)
        check_size((rows, 1), where)
        grid = _whole_globe(latlon_grid(where, _centres(-90, step, rows), np.zeros(1)))
    elif found := re.fullmatch(r"hp(z?)(\d{1,9})(?:_(nest|nested|ring))?", text):
        nside = 2 ** min(int(found[2]), 99) if found[1] else int(found[2])
        grid = healpix_grid(where, nside, "ring" if found[3] == "ring" else "nested")
    elif (found := re.fullmatch(rf"global(?:_{_NUMBER})?", text)) and float(found[1] or 1):
        step = float(found[1] or 1)
        rows, columns = int(180 / step + 0.5), int(360 / step + 0.5)
        check_size((rows, columns), where)
        lon = _centres(-180, step, columns)
        # Where the step does not divide the circle, the cells at the seam keep their width.
        edges = None if math.isclose(step * columns, 360) else lon[:, None] + [-step / 2, step / 2]
        grid = latlon_grid(where, _centres(-90, step, rows), lon, None, edges)
    elif found := re.fullmatch(rf"lon=(-?{_NUMBER})[/_]lat=(-?{_NUMBER})", text):
        lat, lon = latlon_grid(
            where, np.array([float(found[3])]), np.array([float(found[1])])
        ).centres()
        grid = Grid("points", ("place",), (1,), lat, lon)
    else:
        raise UsageError(f"--grid is {name!r}, and there is no such file; expected {_FORMS}")
    return within(grid, region)


def within(grid: Grid, region: Region | None) -> Grid:
    """The part of a grid in a region. Its cells keep the edges that they had in the whole."""
    return grid if region is None else crop(grid, region)[0]


def _gaussian(rows: int, where: str) -> Grid:
    check_size((rows, 2 * rows), where)
    return latlon_grid(where, gaussian_latitudes(rows)[::-1], _around(2 * rows))


def _with_quadrature_bounds(grid: Grid) -> Grid:
    """Each row's area is its Gaussian weight, as in CDO's grids for a spectral truncation."""
    from scipy.special import roots_legendre

    sines = 1 - np.cumsum(roots_legendre(grid.shape[0])[1][:-1])
    edges = np.degrees(np.arcsin([1, *sines, -1]))
    return replace(grid, lat_bounds=np.column_stack([edges[1:], edges[:-1]]))


def _around(count: int) -> Degrees:
    return np.arange(count) * 360 / count


def _centres(edge: float, step: float, count: int) -> Degrees:
    return (edge + step * (np.arange(count) + 0.5)).round(12)


def _whole_globe(grid: Grid) -> Grid:
    """A lone row or column spans the globe, which its centre cannot show."""
    rows, columns = grid.shape
    return replace(
        grid,
        lat_bounds=np.array([[-90.0, 90.0]]) if rows == 1 else None,
        lon_bounds=np.array([[-180.0, 180.0]]) if columns == 1 else None,
    )


def _tiling(width: float, height: float, region: Region, where: str) -> Grid:
    """Whole cells from the south-western corner, cut only at the pole or the full circle."""
    if not (width and height and region.width and region.north > region.south):
        raise UsageError(
            f"{where} in the region {region} has no cells; expected both to have a size"
        )
    rows = math.ceil((region.north - region.south) / height - 1e-6)
    columns = math.ceil(region.width / width - 1e-6)
    check_size((rows, columns), where)
    y = np.minimum(region.south + height * np.arange(rows + 1), 90)
    x = region.west + np.minimum(width * np.arange(columns + 1), 360)
    bounds = [np.stack([edges[:-1], edges[1:]], axis=1).round(12) for edges in (y, x)]
    lat, lon = (pairs.mean(axis=1).round(12) for pairs in bounds)
    return latlon_grid(where, lat, lon, bounds[0], bounds[1])
