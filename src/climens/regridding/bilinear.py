"""Interpolation between the centres of neighbouring cells of a curvilinear grid or a mesh."""

import numpy as np
from numpy.typing import NDArray

from climens.cf.curvilinear import JUMP
from climens.cf.geometry import originals
from climens.cf.grids import SAME_PLACE, Cells, Degrees, Grid
from climens.cf.sphere import to_degrees
from climens.kernels.interpolation import around_nodes, in_polygons, in_triangles
from climens.kernels.sphere import Floats, squared_steps
from climens.regridding.nearest import nearest_inside
from climens.regridding.search import (
    CellSearch,
    PolygonTree,
    boxes_around,
    in_blocks,
    outlines,
    tree_of,
    vectors_of,
)
from climens.regridding.sparse import Sparse, picking, stacked

_NEIGHBOURS = 8
_NODES_IN_A_DEGREE = 100_000  # corners about a metre apart are one node
_NEGLIGIBLE = 1e-9


def bilinear(source: Grid, lat: Degrees, lon: Degrees, threads: int = 1) -> Sparse:
    """A row for each point, summing to 1; empty outside the source's centres."""
    centres = vectors_of(*source.centres(), threads)
    if source.has_rows:
        polygons, rim = _quadrilaterals(source, centres, threads)
    else:
        polygons, rim = _dual_mesh(source, centres, threads), np.arange(source.size)
    most = polygons.most

    def interpolate(block: slice) -> Sparse:
        points = vectors_of(lat[block], lon[block])
        return _rows(*in_polygons(points, polygons[:3], polygons.boxes, polygons.tree, most))

    weights = stacked(in_blocks(interpolate, lat.size, threads))
    empty = np.flatnonzero(np.diff(weights.indptr) == 0)
    if not empty.size:
        return weights
    return weights.filled(empty, _across_gaps(source, rim, lat[empty], lon[empty], threads))


def _rows(cells: NDArray[np.int32], weights: Floats) -> Sparse:
    """From four cells and weights for each point."""
    is_used = weights > _NEGLIGIBLE
    indptr = np.append(0, np.cumsum(is_used)[3::4])
    rows = Sparse(indptr, cells[is_used], weights[is_used])
    return rows.scaled(1 / np.maximum(rows.sums(), _NEGLIGIBLE))


def is_closed(grid: Grid) -> bool:
    """Whether the last column of a curvilinear grid lies beside its first."""
    if not grid.has_rows or grid.row < 4:
        return False
    lat, lon = grid.positions()
    first, second, last = (vectors_of(lat[:, k], lon[:, k]) for k in (0, 1, -1))
    gap, step = (np.linalg.norm(other - first, axis=1) for other in (last, second))
    known = np.isfinite(gap + step)
    return bool(known.any() and (gap[known] <= 1.5 * step[known]).mean() > 0.8)


def _quadrilaterals(source: Grid, centres: Floats, threads: int) -> tuple[PolygonTree, Cells]:
    """The quadrilaterals of each four centres, and the two outermost cells wherever they end."""
    cells = originals(source).astype(np.int32).reshape(source.shape)
    if is_closed(source):
        cells = np.hstack([cells, cells[:, :1]])
    corners = np.s_[:-1, :-1], np.s_[:-1, 1:], np.s_[1:, 1:], np.s_[1:, :-1]
    quadrilaterals = np.stack([cells[corner] for corner in corners], axis=2)
    vertices = quadrilaterals.ravel()
    starts = np.arange(0, vertices.size + 1, 4)
    boxes = boxes_around(centres, starts, vertices, threads)
    is_sound = _are_sound(centres, cells)
    boxes[~is_sound.ravel()] = np.nan
    is_inner = is_sound
    for margin in (1, 0, 1):  # to the cells between those, and then one cell further in
        is_inner = np.pad(is_inner, margin)
        is_inner = np.logical_and.reduce([is_inner[corner] for corner in corners])
    rim = np.unique(cells[~is_inner]).astype(np.intp)
    return PolygonTree(centres, starts, vertices, boxes, tree_of(boxes)), rim


def _are_sound(centres: Floats, cells: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Which quadrilaterals are defined, and do not leap across dropped rows or between tiles."""
    along, up = squared_steps(centres, cells)

    def are_usual(steps: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Of the two sides of each quadrilateral that run along the first axis."""
        beside = np.pad(steps, ((1, 1), (0, 0)), constant_values=np.nan)
        usual = np.fmax(beside[:-2], beside[2:])
        is_usual = np.isfinite(steps) & ~((steps > JUMP**2 * usual) & (usual > 0))
        return is_usual[:, :-1] & is_usual[:, 1:]

    return are_usual(up) & are_usual(along.T).T


def _dual_mesh(source: Grid, centres: Floats, threads: int) -> PolygonTree:
    """The polygons of the centres around each node where three or more cells meet."""

    def node_keys(block: slice) -> NDArray[np.int64]:
        lat, lon = (np.rint(angle * _NODES_IN_A_DEGREE) for angle in outlines(source, block))
        turn = 360 * _NODES_IN_A_DEGREE
        keys = (lat + turn) * turn + np.where(np.abs(lat) >= turn / 4, 0, lon % turn)
        return np.nan_to_num(keys, nan=-1).astype(np.int64)

    keys = np.concatenate(in_blocks(node_keys, source.size, threads))
    starts, vertices = around_nodes(keys.ravel(), keys.argsort(None), centres)
    boxes = boxes_around(centres, starts, vertices, threads)
    return PolygonTree(centres, starts, vertices, boxes, tree_of(boxes))


def _across_gaps(source: Grid, rim: Cells, lat: Degrees, lon: Degrees, threads: int) -> Sparse:
    """Weights for points in cells of the `rim`, whose neighbours the layout does not show.

    That is at a pole, along the fold of an ocean grid, and where cells share no corners. Such a
    point is interpolated in a triangle of centres. A cell that lacks a neighbour is at the edge of
    the source, and only a grid that goes round the globe serves points beyond its last centres.
    """
    search = CellSearch(source, rim, threads)
    nearest = nearest_inside(source, search, lat, lon, threads)
    inside = np.flatnonzero(nearest >= 0)
    facing = _across_corners(source, search, nearest[inside], threads)
    is_surrounded = (facing >= 0).all(axis=1)
    between, facing = inside[is_surrounded], facing[is_surrounded]
    near, _ = search.nearest(lat[between], lon[between], _NEIGHBOURS)

    def interpolate(block: slice) -> Sparse:
        points = vectors_of(lat[between[block]], lon[between[block]])
        # Where cells are narrow, the closest centres may all lie on one side.
        cells = np.hstack([near[block], facing[block]])
        return _rows(*in_triangles(points, vectors_of(*source.centres(cells)), cells))

    found = stacked(in_blocks(interpolate, between.size, threads))
    if not is_closed(source):
        at_edge = inside[~is_surrounded]
        apart = vectors_of(lat[at_edge], lon[at_edge]) - vectors_of(
            *source.centres(nearest[at_edge])
        )
        nearest[at_edge[np.linalg.norm(apart, axis=1) > np.radians(SAME_PLACE)]] = -1
    nearest[between[np.diff(found.indptr) > 0]] = -1
    return picking(nearest).filled(between, found)


def _across_corners(source: Grid, search: CellSearch, cells: Cells, threads: int) -> Cells:
    """For each of `cells`, the cell just beyond each of its corners; -1 where there is none."""
    cells, which = np.unique(cells, return_inverse=True)
    centres, corners = vectors_of(*source.centres(cells)), vectors_of(*outlines(source, cells))
    lat, lon = to_degrees((corners + (corners - centres[:, None]) / 3).reshape(-1, 3))
    return nearest_inside(source, search, lat, lon, threads).reshape(corners.shape[:2])[which]
