"""What shapes share with the cells of a grid, and shapes as a target of regridding."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from climens.cf.geometry import area_weights
from climens.cf.grids import Grid
from climens.regridding.area_files import read_polygons
from climens.regridding.area_shapes import Shapes
from climens.regridding.areas import partly_covered
from climens.regridding.polygons import Ring, polygon_areas, polygon_overlaps
from climens.regridding.sparse import Sparse, from_entries
from climens.runtime.messages import warning


def _rings(shapes: Shapes) -> list[Ring]:
    parts, shape_of = shapely.get_parts(shapes, return_index=True)
    rings, part_of = shapely.get_rings(parts, return_index=True)
    is_hole = np.diff(part_of, prepend=-1) == 0
    ends = np.cumsum(shapely.get_num_coordinates(rings))
    points = np.split(shapely.get_coordinates(rings), ends[:-1])
    return list(map(Ring, shape_of[part_of].tolist(), points, is_hole.tolist(), strict=True))


def shape_areas(shapes: Shapes) -> NDArray[np.float64]:
    """The area of each shape, in steradians."""
    return polygon_areas(_rings(shapes), shapes.size)


def shape_overlaps(grid: Grid, shapes: Shapes, threads: int = 1) -> Sparse:
    """A row for each shape: the steradians that it shares with each cell.

    A station, or a cell without an outline, counts whole in each shape that holds it.
    """
    if grid.has_cells:
        return polygon_overlaps(grid, _rings(shapes), shapes.size, threads)
    lat, lon = grid.centres()
    points = shapely.STRtree(shapely.points((lon + 180) % 360 - 180, lat))
    rows, cells = points.query(shapes, "intersects")
    return from_entries(rows, cells, area_weights(grid)[cells], shapes.size)


def warn_if_partly_covered(
    path: Path, grid: Grid, names: Sequence[str], shapes: Shapes, overlaps: Sparse
) -> None:
    """Name the areas of which a grid covers only the lesser part."""
    share = overlaps.sums() / shape_areas(shapes)
    if grid.has_cells and (cut := partly_covered(names, share)):
        warning(f"{path}: the data cover only part of {cut}, and the values are for that part")


def polygon_grid(path: Path, area_name: str | None = None) -> Grid:
    """The polygons of a file as labelled places, each at a point that lies inside it."""
    names, shapes = read_polygons(path, area_name)
    lon, lat = shapely.get_coordinates(shapely.point_on_surface(shapes)).T
    return Grid(
        "points",
        ("area",),
        shapes.shape,
        lat,
        lon,
        labels=names,
        names=("lat", "lon", "area_name"),
        areas=shape_areas(shapes),
        polygons=shapes,
    )


def polygon_weights(source: Grid, target: Grid, threads: int = 1) -> Sparse:
    """The fraction of each of the target's polygons that each source cell covers."""
    assert target.polygons is not None
    return shape_overlaps(source, target.polygons, threads).scaled(1 / shape_areas(target.polygons))
