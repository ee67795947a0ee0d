"""The batches of neighbouring cells in which ESMF is given two grids."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells, Degrees
from climens.regridding.search import vectors_of
from climens.runtime.job import spans

_BATCH_CELLS = 60_000
_FEWEST_TARGETS = 64


class Discs(NamedTuple):
    """Balls that hold polygons or points: centres (n, 3) and radii, NaN where undefined."""

    centres: NDArray[np.float64]
    radii: NDArray[np.float64]


def discs(lat: Degrees, lon: Degrees) -> Discs:
    """The balls around polygons, (n, corners)."""
    centres, radii = np.empty((len(lat), 3)), np.empty(len(lat))
    for piece in spans(len(lat), _BATCH_CELLS):
        around = vectors_of(lat[piece], lon[piece])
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
