"""The areas that cells share, where at least one grid is not a latitude-longitude grid.

The edges of other grids' cells are great circles.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import cell_areas, lat_edges, lon_edges, originals, reached_poles
from climens.cf.grids import Cells, Degrees, Grid
from climens.kernels.axis_overlaps import Axes, overlaps_with_axes
from climens.kernels.clipping import overlaps_with_polygons, polygon_areas
from climens.kernels.sphere import Floats
from climens.regridding import separable
from climens.regridding.search import (
    PolygonTree,
    boxes_around,
    in_blocks,
    outlines,
    plain,
    tree_of,
    vectors_of,
)
from climens.regridding.sparse import Sparse, product, stacked, transposed

type Outlines = Callable[[slice], tuple[Degrees, Degrees]]
"""Gives the corners of a block of cells, (cells, corners); NaN for a cell that is left out."""

_ROUNDING = 1e-10  # degrees


def conservative(source: Grid, target: Grid, threads: int = 1) -> Sparse:
    """The fraction of each target cell's area that each source cell covers."""
    if target.is_separable:
        return _onto_axes(source, target, threads)
    wanted = usable_outlines(target, once=False)
    if source.is_separable:
        shared = stacked(_on_axes(wanted, target.size, source_axes(source), threads))
    elif source.size <= target.size:
        tree = _cell_tree(usable_outlines(source, once=True), source.size, threads)
        shared = stacked(clipped(wanted, target.size, *tree, threads))
    else:
        tree = _cell_tree(wanted, target.size, threads)
        parts = clipped(usable_outlines(source, once=True), source.size, *tree, threads)
        shared = transposed(parts, target.size)
    areas = in_blocks(lambda block: _areas(vectors_of(*wanted(block))), target.size, threads)
    return _as_fractions(shared, np.abs(np.concatenate(areas)))


def usable_outlines(grid: Grid, *, once: bool) -> Outlines:
    """The cells that have positions. With `once`, those that repeat another are left out too."""
    is_unused = np.isnan(np.add(*grid.centres()))
    if once:
        is_unused |= originals(grid) != np.arange(grid.size)

    def of_block(block: slice) -> tuple[Degrees, Degrees]:
        lat, lon = outlines(grid, block)
        if is_unused[block].any():
            lat = np.where(is_unused[block, None], np.nan, lat)
        return lat, lon

    return of_block


def _starts(corners: Floats) -> NDArray[np.int64]:
    """Where each cell starts among the flattened corners."""
    return np.arange(len(corners) + 1) * corners.shape[1]


def _areas(corners: Floats) -> Floats:
    return polygon_areas(corners.reshape(-1, 3), _starts(corners))


def _as_fractions(shared: Sparse, areas: Floats) -> Sparse:
    """Divide each row by its area, in place."""

    def divide(block: slice) -> None:
        indptr = shared.indptr[block.start : block.stop + 1]
        shared.weights[indptr[0] : indptr[-1]] /= np.repeat(areas[block], np.diff(indptr))

    in_blocks(divide, shared.size, 1)
    return shared


# With a latitude-longitude grid


def _partition(edges: Degrees, low: float, high: float) -> tuple[Degrees, Cells]:
    """`low` to `high` cut at all `edges`, (n, 2), and the cell that each part is in, or -1.

    What two cells both cover, as with columns at 0 and at 360, goes to the first.
    """
    cuts = np.unique(np.clip(np.append(edges, [low, high]), low, high))
    order = np.argsort(edges[:, 0], kind="stable")
    middles = (cuts[1:] + cuts[:-1]) / 2
    first = np.searchsorted(np.maximum.accumulate(edges[order, 1]), middles)
    cells = order[first.clip(max=order.size - 1)]
    return cuts, np.where((edges[cells, 0] <= middles) & (middles <= edges[cells, 1]), cells, -1)


def _in_one_turn(edges: Degrees) -> tuple[Degrees, float, float]:
    """Columns' edges that all start within 360 degrees of the first, and that range."""
    west = float(edges.min())
    return edges - (edges[:, :1] - west + _ROUNDING) // 360 * 360, west, west + 360


def _axes(rows: Degrees, columns: Degrees, is_straight: bool) -> Axes:
    """The kernel's tables, from the edges of rows and of columns."""
    meridians, column_of = _partition(*_in_one_turn(columns))
    lat, row_of = _partition(rows, -90, 90)
    lat = np.stack([lat, -lat[::-1]])
    half_colatitude = np.radians(90 - lat) / 2
    heights = np.radians(lat) if is_straight else np.tan(np.radians(lat))
    heights[:, [0, -1]] = -np.inf, np.inf
    parallels = np.stack([heights, np.tan(half_colatitude), 2 * np.sin(half_colatitude) ** 2], -1)
    return meridians, column_of, parallels, np.stack([row_of, row_of[::-1]]) * len(columns)


def source_axes(grid: Grid, is_straight: bool = False) -> Axes:
    """The bounds of a global grid may stop short of a pole. Its last row stands for the rest."""
    rows = lat_edges(grid).copy()
    south, north = reached_poles(grid)
    if south:
        rows[rows[:, 0].argmin(), 0] = -90
    if north:
        rows[rows[:, 1].argmax(), 1] = 90
    return _axes(rows, lon_edges(grid), is_straight)


def _on_axes(cells: Outlines, count: int, axes: Axes, threads: int) -> list[Sparse]:
    """In blocks, a row for each of the `cells`: the areas that it shares with those of `axes`."""

    def overlap(block: slice) -> Sparse:
        lat, lon = cells(block)
        return Sparse(*overlaps_with_axes(_starts(lat), plain(lat), plain(lon), False, axes))

    return in_blocks(overlap, count, threads)


def _are_disjoint(edges: Degrees, low: float, high: float) -> bool:
    ordered = edges[np.argsort(edges[:, 0])].ravel()
    return bool((np.diff(ordered, prepend=low, append=high) > -_ROUNDING).all())


def _onto_axes(source: Grid, target: Grid, threads: int) -> Sparse:
    rows, columns = lat_edges(target), lon_edges(target)
    if not (_are_disjoint(rows, -90, 90) and _are_disjoint(*_in_one_turn(columns))):
        # The target's cells overlap each other, so they are put together from parts that do not.
        turn, west, east = _in_one_turn(columns)
        cuts = np.append(rows, [-90, 90]), np.append((turn - west) % 360 + west, east)
        y, x = (np.lib.stride_tricks.sliding_window_view(np.unique(c), 2).copy() for c in cuts)
        parts = Grid("latlon", target.dims, (len(y), len(x)), y.mean(axis=1), x.mean(axis=1), y, x)
        joining = separable.conservative(parts, target).take(np.arange(target.size))
        return product(joining, _onto_axes(source, parts, threads), source.size)
    cells = usable_outlines(source, once=True)
    shared = transposed(
        _on_axes(cells, source.size, _axes(rows, columns, False), threads), target.size
    )
    return _as_fractions(shared, cell_areas(target))


# Between two other grids


def polygon_tree(vectors: Floats, starts: NDArray[np.int64], threads: int) -> PolygonTree:
    """The tree of the polygons `vectors[starts[p]:starts[p + 1]]`."""
    vertices = np.arange(len(vectors), dtype=np.int32)
    boxes = boxes_around(vectors, starts, vertices, threads)
    return PolygonTree(vectors, starts, vertices, boxes, tree_of(boxes))


def _cell_tree(cells: Outlines, count: int, threads: int) -> tuple[PolygonTree, Floats]:
    """The tree of a grid's cells, and their signed areas."""
    corners = np.empty((count, cells(slice(0, 1))[0].shape[1], 3))

    def fill(block: slice) -> Floats:
        corners[block] = vectors_of(*cells(block))
        return _areas(corners[block])

    areas = np.concatenate(in_blocks(fill, count, threads))
    return polygon_tree(corners.reshape(-1, 3), _starts(corners), threads), areas


def clipped(
    cells: Outlines, count: int, others: PolygonTree, signed_areas: Floats, threads: int
) -> list[Sparse]:
    """In blocks, a row for each of the `cells`: the areas that it shares with the `others`."""
    polygons, most = (others.vectors, others.starts, signed_areas), others.most

    def overlap(block: slice) -> Sparse:
        corners = vectors_of(*cells(block))
        flat = corners.reshape(-1, 3)
        boxes = boxes_around(flat, _starts(corners), np.arange(len(flat), dtype=np.int32))
        found = overlaps_with_polygons(corners, boxes, polygons, others.boxes, others.tree, most)
        return Sparse(*found)

    return in_blocks(overlap, count, threads)
