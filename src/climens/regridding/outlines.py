"""Cells as polygons on the sphere, and their division into batches of neighbours."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import (
    cell_areas,
    corners,
    lat_edges,
    lon_edges,
    originals,
    unit_vectors,
)
from climens.cf.grids import Cells, Degrees, Grid
from climens.regridding.sparse import joined_ranges
from climens.runtime.job import spans

# ESMF joins corners by great circles. Over one degree, a parallel strays 0.001 degrees from one.
_WIDEST, _TALLEST = 1.0, 10.0
_BATCH_CELLS = 60_000
_FEWEST_TARGETS = 64


class Outlines(NamedTuple):
    """Polygons, (n, corners). Each is the fraction `share` of the cell `owner`."""

    lat: Degrees
    lon: Degrees
    owner: Cells
    share: NDArray[np.float64]


class Discs(NamedTuple):
    """Balls that hold polygons or points: centres (n, 3) and radii, NaN where undefined."""

    centres: NDArray[np.float64]
    radii: NDArray[np.float64]


def _cut(edges: Degrees, longest: float) -> tuple[Degrees, Cells]:
    """Intervals cut into equal parts, and the interval that each part is of."""
    lengths = np.diff(edges)[:, 0]
    counts = np.ceil(lengths / longest - 1e-3).astype(np.int64).clip(1)
    owner = np.repeat(np.arange(counts.size), counts)
    ends = joined_ranges(0 * counts, counts)[1][:, None] + np.array([0, 1])
    return edges[owner, :1] + ends * (lengths / counts)[owner, None], owner


def outlines(grid: Grid, *, once: bool = False) -> Outlines:
    """The cells of a grid that has outlines. With `once`, repeated cells are left out."""
    if not grid.is_separable:
        lat, lon = corners(grid)  # type: ignore[misc]
        usable = ~np.isnan(np.add(*grid.centres()))
        cells = np.flatnonzero(usable & (originals(grid) == np.arange(grid.size) if once else True))
        return Outlines(lat[cells], lon[cells], cells, np.ones(cells.size))
    (y, row), (x, column) = _cut(lat_edges(grid), _TALLEST), _cut(lon_edges(grid), _WIDEST)
    parts = Grid("latlon", grid.dims, (len(y), len(x)), y.mean(axis=1), x.mean(axis=1), y, x)
    owner = (row[:, None] * grid.row + column).ravel()
    lat, lon = corners(parts)  # type: ignore[misc]
    return Outlines(lat, lon, owner, cell_areas(parts) / cell_areas(grid)[owner])


def discs(lat: Degrees, lon: Degrees) -> Discs:
    """The balls around polygons, (n, corners)."""
    centres, radii = np.empty((len(lat), 3)), np.empty(len(lat))
    for piece in spans(len(lat), _BATCH_CELLS):
        around = unit_vectors(lat[piece], lon[piece])
        middle = around.sum(axis=1)
        centres[piece] = middle / np.linalg.norm(middle, axis=1, keepdims=True)
        radii[piece] = np.linalg.norm(around - centres[piece, None], axis=2).max(axis=1)
    return Discs(centres, radii)


def batches(source: Discs, target: Discs) -> Iterator[tuple[Cells, Cells]]:
    """Groups of targets, each with all sources that may touch them.

    ESMF takes over a kilobyte for each cell that it is given, so it is given few at a time, and
    none that is far from the other grid.
    """
    pending = [tuple(np.flatnonzero(np.isfinite(d.radii)) for d in (source, target))]
    while pending:
        sources, targets = pending.pop()
        targets = _touching(target, targets, source, sources)
        sources = _touching(source, sources, target, targets)
        if not sources.size or not targets.size:
            continue
        if sources.size + targets.size <= _BATCH_CELLS or targets.size <= _FEWEST_TARGETS:
            yield sources, np.sort(targets)
            continue
        centres = target.centres[targets]
        order = np.argsort(centres[:, np.ptp(centres, axis=0).argmax()], kind="stable")
        pending += [(sources, half) for half in np.array_split(targets[order], 2)]


def _touching(these: Discs, which: Cells, others: Discs, among: Cells) -> Cells:
    """Those of `which` that touch the box around `among`."""
    for axis in range(3):
        centres, radii = others.centres[among, axis], others.radii[among]
        low, high = (centres - radii).min(initial=2), (centres + radii).max(initial=-2)
        centres, radii = these.centres[which, axis], these.radii[which]
        which = which[(centres + radii >= low) & (centres - radii <= high)]
    return which
