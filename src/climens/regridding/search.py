"""Finding the cells near a place, on a grid of any layout."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import corners
from climens.cf.grids import Cells, Degrees, Grid
from climens.kernels.box_tree import Boxes, Tree, closest, grow, order_keys, polygon_boxes
from climens.kernels.sphere import Floats, to_vectors
from climens.runtime.job import spans

CELLS_AT_ONCE = 16_384
"""Few enough that their corners stay in the processor's cache."""


def in_blocks[Result](
    function: Callable[[slice], Result], count: int, threads: int
) -> list[Result]:
    """The results for blocks of `count` cells, in order. Weights are never made on a cluster."""
    blocks = spans(count, CELLS_AT_ONCE) or [slice(0, 0)]
    if threads == 1 or len(blocks) == 1:
        return list(map(function, blocks))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, blocks))


def plain(values: Degrees) -> Degrees:
    """Flat, contiguous and in double precision, so that a kernel is compiled for one type only."""
    return np.require(np.ravel(values), np.float64, ["C", "W"])


def vectors_of(lat: Degrees, lon: Degrees, threads: int = 1) -> Floats:
    """Points on the unit sphere, with a new last axis of three."""
    y, x, vectors = plain(lat), plain(lon), np.empty((lat.size, 3))
    in_blocks(lambda at: to_vectors(y[at], x[at], vectors[at].ravel()), lat.size, threads)
    return vectors.reshape(*lat.shape, 3)


def outlines(grid: Grid, cells: slice | Cells) -> tuple[Degrees, Degrees]:
    """The corners of some cells of a grid that has cells, (cells, corners), in degrees."""
    found = corners(grid, cells)
    assert found is not None
    lat, lon = found
    if np.isnan(lat.sum() + lon.sum()):  # a mesh pads its smaller polygons
        is_padding = np.isnan(lat + lon)
        return np.where(is_padding, lat[:, :1], lat), np.where(is_padding, lon[:, :1], lon)
    return lat, lon


class PolygonTree(NamedTuple):
    """Polygon `p` has the vertices `vectors[vertices[starts[p]:starts[p + 1]]]`."""

    vectors: Floats
    starts: NDArray[np.int64]
    vertices: NDArray[np.int32]
    boxes: Boxes
    tree: Tree

    @property
    def most(self) -> int:
        """The largest number of vertices."""
        return int(np.diff(self.starts).max(initial=3))


def boxes_around(
    vectors: Floats, starts: NDArray[np.int64], vertices: NDArray[np.int32], threads: int = 1
) -> Boxes:
    """The boxes of the polygons of a `PolygonTree`; NaN for one with an undefined vertex."""
    boxes = np.empty((starts.size - 1, 6), np.float32)

    def fill(block: slice) -> None:
        polygon_boxes(vectors, starts[block.start : block.stop + 1], vertices, boxes[block])

    in_blocks(fill, len(boxes), threads)
    return boxes


def tree_of(boxes: Boxes) -> Tree:
    """The tree of those boxes that are defined."""
    number_bits = len(boxes).bit_length()
    keys = order_keys(boxes, number_bits)
    keys.sort()
    return grow(keys, number_bits, boxes)


class CellSearch:
    """A search among the centres of a grid's cells, or only `among` some, which ascend."""

    def __init__(self, grid: Grid, among: Cells | None = None, threads: int = 1) -> None:
        self._among, self._threads = among, threads
        self._vectors = vectors_of(*grid.centres(among), threads)
        each = np.arange(len(self._vectors) + 1)
        self._tree = tree_of(boxes_around(self._vectors, each, each.astype(np.int32), threads))

    def nearest(
        self, lat: Degrees, lon: Degrees, count: int = 1, within: float = 180
    ) -> tuple[Cells, Degrees]:
        """The closest cells and their distances, (points, count); -1 and NaN where none is near."""
        reach = 2 * np.sin(np.radians(min(within, 180)) / 2) + 1e-12

        def search(block: slice) -> tuple[Cells, Degrees]:
            points = vectors_of(lat[block], lon[block])
            cells, chords = closest(self._tree, self._vectors, points, count, reach)
            if self._among is not None:
                cells[cells >= 0] = self._among[cells[cells >= 0]]
            return cells, 2 * np.degrees(np.arcsin(np.minimum(chords / 2, 1)))

        cells, distances = zip(*in_blocks(search, lat.size, self._threads), strict=True)
        return np.concatenate(cells), np.concatenate(distances)
