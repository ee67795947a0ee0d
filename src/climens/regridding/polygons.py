"""The areas that polygons, such as provinces, share with the cells of a grid.

A polygon's edges are straight in longitude and latitude, as in GeoJSON and shapefiles.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Degrees, Grid
from climens.kernels.axis_overlaps import overlaps_with_axes
from climens.kernels.clipping import polygon_areas as spherical_areas
from climens.regridding.overlaps import clipped, polygon_tree, source_axes, usable_outlines
from climens.regridding.search import plain, vectors_of
from climens.regridding.sparse import Sparse, from_entries, joined_ranges, product, transposed

# A ring is cut into tiles, so that a cell is clipped against only the vertices near it.
_TILE_VERTICES, _SMALLEST_TILE = 200, 1e-3
_STEP = 0.05  # degrees; over this, a great circle strays 0.3 m from a straight edge
_CANCELLED = 1e-11  # what rounding leaves of a cell that lies in a hole


class Ring(NamedTuple):
    """An outline of a part of a polygon, or of a hole in it. It may run either way, and be open.

    `points` are (n, 2): longitudes and latitudes. Longitudes do not wrap, so a ring across the
    date line runs on from 180, and a ring around a pole has an edge along it.
    """

    polygon: int
    points: Degrees
    is_hole: bool = False


def _signed_area(points: Degrees) -> float:
    """Steradians, positive if anticlockwise: the integral of -sin(latitude) d(longitude)."""
    lon, lat = np.radians(points).T
    width, rise = np.roll(lon, -1) - lon, np.roll(lat, -1) - lat
    mean_sine = np.sin(lat + rise / 2) * np.sinc(rise / (2 * np.pi))
    return float(width @ (np.sin(lat[:1]) - mean_sine))


def polygon_areas(rings: Sequence[Ring], count: int) -> NDArray[np.float64]:
    """The area in steradians of each of `count` polygons."""
    areas = np.zeros(count)
    for ring in rings:
        areas[ring.polygon] += abs(_signed_area(ring.points)) * (-1 if ring.is_hole else 1)
    return areas


def polygon_overlaps(grid: Grid, rings: Sequence[Ring], count: int, threads: int = 1) -> Sparse:
    """A row for each of `count` polygons: the steradians that it shares with each cell.

    They are exact on a latitude-longitude grid. On others, edges are followed to within a metre.
    """
    rings = [ring for ring in rings if len(ring.points) > 2]
    if not grid.is_separable:
        # Cutting costs by the number of tiles, and clipping by their size times that of the grid.
        size = min(max(350 / grid.size ** (1 / 3), 2.0), 24.0)
        rings = [ring._replace(points=t) for ring in rings for t in _tiles(ring.points, size)]
    if not rings:
        return Sparse(np.zeros(count + 1, np.int64), np.empty(0, np.int32), np.empty(0))
    points = [ring.points if grid.is_separable else _as_arcs(ring.points) for ring in rings]
    starts = np.cumsum([0, *map(len, points)])
    lon, lat = map(plain, np.concatenate(points).T)
    if grid.is_separable:
        shared = Sparse(*overlaps_with_axes(starts, lat, lon, True, source_axes(grid, True)))
    else:
        tree = polygon_tree(vectors_of(lat, lon), starts, threads)
        cells, areas = usable_outlines(grid, once=True), spherical_areas(tree.vectors, starts)
        shared = transposed(clipped(cells, grid.size, tree, areas, threads), len(rings))
    owners = np.array([ring.polygon for ring in rings], np.intp)
    signs = [-1.0 if ring.is_hole else 1.0 for ring in rings]
    joining = from_entries(owners, np.arange(owners.size), signs, count)
    net = product(joining, shared, grid.size)
    largest = np.zeros(grid.size)
    np.maximum.at(largest, shared.indices, shared.weights)
    is_real = net.weights > _CANCELLED * largest[net.indices]
    return from_entries(net.entry_rows(), net.indices, net.weights * is_real, count)


def _tiles(points: Degrees, size: float) -> Iterator[Degrees]:
    """A ring, halved until each piece spans at most `size` degrees. Their areas add up."""
    if len(points) < 3:
        return
    low, high = points.min(axis=0), points.max(axis=0)
    if (high == low).any():
        return
    axis, extent = int((high - low).argmax()), (high - low).max()
    if extent <= (size if len(points) <= _TILE_VERTICES else _SMALLEST_TILE):
        yield points
        return
    middle, following = (low[axis] + high[axis]) / 2, np.roll(points, -1, axis=0)
    here, there = points[:, axis] - middle, following[:, axis] - middle
    crosses = here * there < 0
    crossings = points + (following - points) * (here / np.where(crosses, here - there, 1))[:, None]
    crossings[:, axis] = middle
    both = np.stack([points, crossings], axis=1)
    for is_kept in (here <= 0, here >= 0):
        yield from _tiles(both[np.stack([is_kept, crosses], axis=1)], size)


def _as_arcs(points: Degrees) -> Degrees:
    """A ring with so many more vertices that great circles between them follow its edges."""
    edges = np.roll(points, -1, axis=0) - points
    width, rise = np.abs(edges).T
    # A meridian is a great circle already.
    steps = np.ceil(np.sqrt(width * np.hypot(width, 2 * rise)) / _STEP).astype(np.int64).clip(1)
    step = joined_ranges(0 * steps, steps)[1]
    edge = np.repeat(np.arange(len(points)), steps)
    return points[edge] + edges[edge] * (step / steps[edge])[:, None]
