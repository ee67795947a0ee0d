"""Files of regridding weights: SCRIP's layout, which CDO writes, and ESMF's, which NCO uses."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import cell_areas, corners
from climens.cf.grids import Cells, Degrees, Grid, check_size
from climens.cf.positions import latlon_grid, read_degrees
from climens.outputs.output import Output
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.storage.dataset import Dataset, read_numbers, text_attribute
from climens.storage.files import open_file
from climens.storage.sources import Source

TITLE = "Weights from climens, in the layout of the ESMF Offline Regridding Weight Generator"
"""NCO tells the layout of a map by its title."""
_ESMF_GRID = ("yc_{}", "xc_{}", "yv_{}", "xv_{}")
_SCRIP_GRID = ("{}grid_center_lat", "{}grid_center_lon", "{}grid_corner_lat", "{}grid_corner_lon")
_METHODS = {"conserv": "conservative", "patch": "patch", "bilin": "bilinear", "nearest": "nearest"}
_TITLES = {
    "conservative": "Conservative remapping",
    "bilinear": "Bilinear remapping",
    "patch": "Patch remapping",
    "nearest": "Nearest neighbor remapping",
}
_BYTES_PER_LINK, _BYTES_PER_CELL = 72, 120


class MapFile(NamedTuple):
    """Each link gives a source cell's weight in a target cell. Cells count from 0."""

    path: Source
    source: Grid
    target: Grid
    method: str
    source_cells: Cells
    target_cells: Cells
    weights: NDArray[np.float64]
    coverage: NDArray[np.float64] | None
    """The fraction of each target cell that the source covers, where the map says."""
    masked: int = 0
    """How many source cells the map's maker left out."""


def map_bytes(links: int, cells: int) -> int:
    """The memory needed to read or write a map between grids of `cells` cells in all."""
    return _BYTES_PER_LINK * links + _BYTES_PER_CELL * cells


def read_map(path: Source, job: Job) -> MapFile:
    """Read either layout. Refuses a map that is not linear, or that lacks its coordinates."""
    with open_file(path) as dataset:
        is_scrip = "remap_matrix" in dataset.variables
        names = (
            ("remap_matrix", "src_address", "dst_address", "dst_grid_frac", "src_grid_imask")
            if is_scrip
            else ("S", "col", "row", "frac_b", "mask_a")
        )
        sides = [
            [
                name.format(scrip if is_scrip else esmf)
                for name in (_SCRIP_GRID if is_scrip else _ESMF_GRID)
            ]
            for scrip, esmf in (("src_", "a"), ("dst_", "b"))
        ]
        if absent := [
            n for n in (*names[:3], *sides[0][:2], *sides[1][:2]) if n not in dataset.variables
        ]:
            raise InputError(
                f"{path} lacks {', '.join(absent)}; expected a SCRIP or ESMF map file with the "
                "coordinates of both grids. Name a file that does not exist yet, and it is made"
            )
        matrix, source_cells, target_cells = (dataset[name] for name in names[:3])
        fraction, mask = map(dataset.variables.get, names[3:])
        title = text_attribute(dataset, "ESMF_regrid_method") or text_attribute(
            dataset, "map_method"
        )
        if matrix.size != source_cells.size or "largest" in title.lower():
            raise InputError(
                f"{path} holds weights of the method {title!r}, which are not a weighted mean of "
                "values. Make them with gencon, genbil, gennn or gendis"
            )
        cells = sum(dataset[side[0]].size for side in sides)
        job.require(map_bytes(matrix.size, cells), f"reading the map {path}")
        source = flat_grid(path, dataset, sides[0], "src_grid_dims")
        target = flat_grid(path, dataset, sides[1], "dst_grid_dims")
        links = [np.asarray(v[...], np.intp).ravel() - 1 for v in (source_cells, target_cells)]
        weights = read_numbers(matrix).ravel()
        if not np.isfinite(weights).all() or not all(
            at.size == weights.size and ((at >= 0) & (at < grid.size)).all()
            for at, grid in zip(links, (source, target), strict=True)
        ):
            raise InputError(f"{path}: its weights or cell numbers are damaged. Make it again")
        method = next(
            (m for word, m in _METHODS.items() if word in title.lower()), title or "unknown"
        )
        coverage = None
        if method == "conservative" and fraction is not None and fraction.size == target.size:
            coverage = np.nan_to_num(read_numbers(fraction)).ravel()
        masked = 0 if mask is None else int((mask[...] == 0).sum())
        return MapFile(path, source, target, method, links[0], links[1], weights, coverage, masked)


def scrip_grid(path: Source, dataset: Dataset) -> Grid | None:
    """The grid of a SCRIP grid file; None for any other file."""
    names = [name.format("") for name in _SCRIP_GRID]
    is_scrip = all(name in dataset.variables for name in names[:2])
    return flat_grid(path, dataset, names, "grid_dims") if is_scrip else None


def flat_grid(path: Source, dataset: Dataset, names: list[str], dims: str) -> Grid:
    """A grid stored cell by cell: `names` are its latitudes, longitudes and their corners."""
    size = dataset[names[0]].size
    check_size((size,), path)
    shape = tuple(map(int, dataset[dims][::-1])) if dims in dataset.variables else ()
    shape = shape if len(shape) == 2 and math.prod(shape) == size and min(shape) > 0 else (size,)
    # Rounding undoes the trip through radians.
    lat, lon, y, x = (
        read_degrees(dataset[name], dataset[name]).round(10) if name in dataset.variables else None
        for name in names
    )
    assert lat is not None and lon is not None
    lat, lon = lat.reshape(shape), lon.reshape(shape)
    y, x = (None if b is None or b.size < 3 * size else b.reshape(*shape, -1) for b in (y, x))
    if y is None or x is None or not np.ptp(np.nan_to_num(y), axis=-1).any():
        y = x = None
    if len(shape) == 1:
        return Grid("points", ("cell",), shape, lat, lon, y, x)
    if not ((lat == lat[:, :1]).all() and (lon == lon[:1]).all()):
        return Grid("curvilinear", ("y", "x"), shape, lat, lon, y, x)
    axis = np.unwrap(lon[0], period=360)
    axis -= 360 * (axis.max() > 360)
    if y is None or x is None:
        return latlon_grid(path, lat[:, 0], axis)
    around = axis[:, None] + (x[0] - axis[:, None] + 180) % 360 - 180
    return latlon_grid(path, lat[:, 0], axis, _extent(y[:, 0]), _extent(around))


def _extent(outline: Degrees) -> Degrees:
    return np.stack([outline.min(axis=1), outline.max(axis=1)], axis=1).round(10)


def write_map(output: Output, content: MapFile) -> None:
    """Write ESMF's layout. Each target cell's weights must sum to 1, as `ncks --map` assumes."""
    assert content.coverage is not None
    output.set_attributes(
        Conventions="CF-1.11 NCAR-CSM", map_method=_TITLES[content.method], normalization="fracarea"
    )
    add = partial(output.add, can_miss=False)
    source_areas, target_areas = cell_areas(content.source), cell_areas(content.target)
    if content.method == "conservative":
        shared = content.weights * (content.coverage * target_areas)[content.target_cells]
        covered = np.bincount(content.source_cells, shared, source_areas.size)
        used = covered / np.where(source_areas > 0, source_areas, 1)
    else:
        used = np.bincount(content.source_cells, minlength=source_areas.size).clip(0, 1) * 1.0
    for side, name, grid, areas, fraction in (
        ("a", "src", content.source, source_areas, used),
        ("b", "dst", content.target, target_areas, content.coverage),
    ):
        cells, centres = (f"n_{side}",), grid.centres()
        outline = corners(grid) or tuple(np.repeat(c[:, None], 4, axis=1) for c in centres)
        shape = np.array(grid.shape[::-1], np.int32)
        add(f"{name}_grid_dims", (f"{name}_grid_rank",), shape, long_name=f"{name} grid shape")
        for pattern, title, values in zip(
            _ESMF_GRID, _SCRIP_GRID, (*centres, *outline), strict=True
        ):
            dims = (*cells, f"nv_{side}")[: values.ndim]
            add(
                pattern.format(side),
                dims,
                values,
                long_name=title.format(f"{name}_"),
                units="degrees",
            )
        for stem, measure, title, units in (
            ("mask", np.ones(grid.size, np.int32), "is used", "1"),
            ("area", areas, "area", "steradian"),
            ("frac", fraction, "fraction covered", "1"),
        ):
            add(f"{stem}_{side}", cells, measure, long_name=f"{name} cell {title}", units=units)
    add("col", ("n_s",), (content.source_cells + 1).astype(np.int32), long_name="src cell, from 1")
    add("row", ("n_s",), (content.target_cells + 1).astype(np.int32), long_name="dst cell, from 1")
    add("S", ("n_s",), content.weights, long_name="weight", units="1")
