"""How the observed cells are divided up: among coarse cells, into blocks of work, and by tiles.

A *coarse cell* is a model cell together with the observed cells to which it is the nearest.
A *tile* is an overlapping group of coarse cells that shares its analogue days. A *block* is what
one task adjusts. Only blocks depend on `--memory`, and no result depends on them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells, Grid
from climens.cf.sphere import unit_vectors
from climens.daily.days import Indices, Values
from climens.regridding.interpolator import Interpolator
from climens.regridding.sparse import Sparse, picking
from climens.runtime.job import spans

type Points = NDArray[np.float64]

PATCH_CELLS = 32
"""Observed cells of one coarse cell whose regression is solved at one go."""
TILE_CELLS = 150
"""The most coarse cells in a tile, without its overlap."""
_OVERLAP = 0.8  # in radii of a tile


def _bisected(points: Points, most: int) -> list[Indices]:
    """Compact groups of at most `most` points, found by halving along the longest axis."""
    pending, groups = [np.arange(len(points))], []
    while pending:
        group = pending.pop()
        if group.size <= most:
            groups.append(group)
            continue
        order = np.argsort(points[group, np.ptp(points[group], axis=0).argmax()], kind="stable")
        pending += np.array_split(group[order], 2)
    return groups


def _positions(grid: Grid, cells: Cells) -> Points:
    """On the unit sphere. Places that are known only by name are put in a row."""
    if grid.lat is None:
        return np.c_[cells, np.zeros((cells.size, 2))]
    return np.nan_to_num(unit_vectors(*grid.centres(cells)))


@dataclass(frozen=True, eq=False)
class Tiles:
    """Weights that fall smoothly to zero across the overlaps, so that there are no seams."""

    centres: Points
    radii: NDArray[np.float64]

    def weights(self, points: Points) -> Values:
        """(tiles, points), summing to one at each point."""
        apart = np.linalg.norm(points - self.centres[:, None], axis=2) / self.radii[:, None]
        weights = np.maximum(1 - (apart - apart.min(axis=0)) / _OVERLAP, 0) ** 2
        return (weights / weights.sum(axis=0)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class CellOrder:
    """The observed `cells` that a model reaches, with those of each coarse cell together."""

    cells: Cells
    points: Points
    interpolation: Sparse
    """From the model's grid, with a row for each of `cells`."""
    edges: Indices
    """Coarse cell `k` holds `cells[edges[k]:edges[k + 1]]`."""
    to_coarse: Sparse
    """From the model's grid, with a row for each coarse cell."""

    @cached_property
    def coarse(self) -> Indices:
        """The coarse cell of each of `cells`."""
        return np.repeat(np.arange(self.edges.size - 1), np.diff(self.edges))

    @cached_property
    def coarse_points(self) -> Points:
        """The middle of each coarse cell's observed cells."""
        return np.add.reduceat(self.points, self.edges[:-1]) / np.diff(self.edges)[:, None]

    @property
    def averaging(self) -> Sparse:
        """From the observed grid to the coarse cells."""
        shares = 1 / np.diff(self.edges)[self.coarse]
        return Sparse(self.edges.astype(np.int64), self.cells.astype(np.int32), shares)

    def sources(self, block: slice) -> tuple[Sparse | None, Cells]:
        """A block's weights (None for plain copies), and the model's cells that they are on."""
        rows = self.interpolation.take(np.arange(block.start, block.stop))
        weights, used = rows.renumbered()
        is_copy = rows.links == rows.size == used.size
        return (None, rows.indices.astype(np.intp)) if is_copy else (weights, used)

    def sample(self, most: int) -> tuple[Cells, Cells]:
        """Some observed cells in different coarse cells, and a model cell for each."""
        coarse = np.unique(np.linspace(0, self.edges.size - 2, most).astype(np.intp))
        model = self.to_coarse.indices[self.to_coarse.indptr[coarse]]
        return self.cells[self.edges[coarse]], model.astype(np.intp)

    def blocks(self, most: int) -> list[slice]:
        """Stretches of about `most` of `cells`, which cut no patch."""
        place = np.arange(self.cells.size) - self.edges[self.coarse]
        cuts = np.flatnonzero(place % PATCH_CELLS == 0)
        starts = cuts[np.unique(cuts // most, return_index=True)[1]].tolist()
        return list(map(slice, starts, [*starts[1:], self.cells.size], strict=True))

    def tiles(self) -> tuple[Tiles, list[Cells], list[Values]]:
        """The tiles, and for each its coarse cells and their weights."""
        points = self.coarse_points
        cores = _bisected(points, TILE_CELLS)
        radii = np.array([np.sqrt(points[core].var(axis=0).sum()) for core in cores]) + 1e-9
        tiles = Tiles(np.array([points[core].mean(axis=0) for core in cores]), radii)
        pieces = []
        for span in spans(len(points), 1000):
            weights = tiles.weights(points[span])
            tile, cell = np.nonzero(weights)
            pieces.append((tile, cell + span.start, weights[tile, cell]))
        tile, cell, weight = map(np.concatenate, zip(*pieces, strict=True))
        order = np.argsort(tile, kind="stable")
        cuts = np.cumsum(np.bincount(tile, minlength=len(cores)))[:-1]
        members, shares = np.split(cell[order], cuts), np.split(weight[order], cuts)
        # A tile that is nowhere among the nearest has no weight, but needs cells to learn from.
        for k in np.flatnonzero([own.size == 0 for own in members]):
            members[k], shares[k] = cores[k], np.zeros(cores[k].size, np.float32)
        return tiles, members, shares


def make_layout(interpolator: Interpolator, observed: Cells) -> CellOrder | None:
    """For the cells that have observations. None if the model reaches none of them."""
    weights = interpolator.weights(observed)
    reached = np.flatnonzero(np.diff(weights.indptr))
    if not reached.size:
        return None
    weights, cells = weights.take(reached), observed[reached]
    heaviest = np.lexsort((-weights.weights, weights.entry_rows()))[weights.indptr[:-1]]
    nearest = weights.indices[heaviest].astype(np.intp)
    # A finer model is averaged to the observed cells, each of which is then a coarse cell.
    is_finer = interpolator.method == "conservative"
    _, first, coarse = np.unique(
        cells if is_finer else nearest, return_index=True, return_inverse=True
    )
    points = _positions(interpolator.target, cells)
    # Neighbours go together, so that a block needs few of the model's cells.
    sequence = np.concatenate(_bisected(points[first], 16))
    rank = np.argsort(sequence)[coarse]
    order, first = np.argsort(rank, kind="stable"), first[sequence]
    return CellOrder(
        cells[order],
        points[order],
        weights.take(order),
        np.r_[0, np.cumsum(np.bincount(rank))],
        weights.take(first) if is_finer else picking(nearest[first]),
    )
