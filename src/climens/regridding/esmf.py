"""Weights from xESMF, and from ESMPy under it for the meshes that xESMF cannot describe."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import (
    distinct_points,
    eastward,
    is_periodic,
    originals,
    signed_areas,
    to_degrees,
    unit_vectors,
)
from climens.cf.grids import Cells, Degrees, Grid
from climens.regridding.nearest import nearest_cells
from climens.regridding.outlines import Discs, batches, discs, outlines
from climens.regridding.separable import bilinear_points
from climens.regridding.sparse import Sparse, from_entries, picking
from climens.runtime.errors import ClimensError

Entries: TypeAlias = tuple[Cells, Cells, NDArray[np.float64]]
"""Target cells, source cells and weights."""

_LOCK = threading.Lock()  # ESMF is not thread-safe
_STENCIL = 3  # cells around a point that interpolation may use
_SLIVER = 1e-10


def has_esmf() -> bool:
    """Whether ESMPy and xESMF are installed."""
    return all(map(find_spec, ("esmpy", "xesmf")))


def esmf_weights(source: Grid, target: Grid, method: str) -> Sparse:
    """Conservative, bilinear or patch weights. Rows outside the source are empty."""
    if not has_esmf():
        works = "bilinear and nearest" if source.is_separable else "nearest"
        raise ClimensError(
            f"{method} weights from {source} to {target} need ESMPy, which pip cannot install. "
            'Run `conda install -c conda-forge xesmf "esmf=*=nompi*"`. '
            f"Methods that work without it for these grids: {works}"
        )
    is_closed, make = False, _overlaps if method == "conservative" else _on_mesh
    if method != "conservative" and source.has_rows:
        is_closed, make = _is_closed(source), _on_rows
    with _LOCK, _without_log():
        none = (np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
        rows, columns, values = map(
            np.concatenate, zip(none, *make(source, target, method), strict=True)
        )
    weights = from_entries(rows, columns, np.where(abs(values) > _SLIVER, values, 0), target.size)
    if not is_closed:
        return weights
    # No four centres surround a pole, or the fold of an ocean grid.
    empty = np.flatnonzero(np.diff(weights.indptr) == 0)
    places = target.centres(empty)
    if source.is_separable:
        return weights.filled(empty, bilinear_points(source, *places))
    return weights.filled(empty, picking(nearest_cells(source, *places)))


@contextmanager
def _without_log() -> Iterator[None]:
    """ESMF writes errors to a file in the working directory, even with its log turned off."""
    log = Path("PET0.ESMF_LogFile")
    existed = log.exists()
    try:
        yield
    finally:
        if not existed and log.exists():
            log.unlink(missing_ok=True)


def _solve(source: Any, target: Any, method: str) -> Entries:
    """The weights between two of ESMF's grids or meshes, which are used up."""
    from xesmf.backend import esmf_regrid_build, esmf_regrid_finalize

    try:
        regrid = esmf_regrid_build(source, target, method, ignore_degenerate=True)
    except ValueError as error:
        raise ClimensError(
            f"ESMF could not make {method} weights, which usually means that cell corners are out "
            "of order. Check them with `cdo verifygrid`, or use the nearest method"
        ) from error
    found = regrid.get_weights_dict(deep_copy=True)
    esmf_regrid_finalize(regrid)
    source.destroy()
    target.destroy()
    rows, columns = (found[key].astype(np.intp) - 1 for key in ("row_dst", "col_src"))
    return rows, columns, found["weights"]


def _mesh(lat: Degrees, lon: Degrees, centres: Degrees | None = None) -> tuple[Any, Cells]:
    """An ESMF mesh of polygons (n, corners), and which of them are in it: those with an area."""
    import esmpy

    around = unit_vectors(lat, lon)
    first, nodes = distinct_points(around.reshape(-1, 3))
    nodes, areas = nodes.reshape(lat.shape), signed_areas(around)
    nodes = np.where(areas[:, None] < 0, nodes[:, ::-1], nodes)
    is_new = nodes != np.roll(nodes, 1, axis=1)
    kept = np.flatnonzero((is_new.sum(axis=1) >= 3) & (areas != 0))
    if not kept.size:
        return None, kept
    used, connections = np.unique(nodes[kept][is_new[kept]], return_inverse=True)
    positions = np.stack([lon.ravel()[first[used]], lat.ravel()[first[used]]], axis=1)
    if centres is None:  # of no use, but ESMF logs an error without them
        centres = np.stack(to_degrees(around.sum(axis=1))[::-1], axis=1)
    mesh = esmpy.Mesh(2, 2, coord_sys=esmpy.CoordSys.SPH_DEG)
    mesh.add_nodes(used.size, np.arange(used.size) + 1, positions.ravel(), np.zeros(used.size))
    mesh.add_elements(
        kept.size,
        np.arange(kept.size) + 1,
        is_new[kept].sum(axis=1),
        connections,
        element_coords=centres[kept].ravel(),
    )
    return mesh, kept


def _points(lat: Degrees, lon: Degrees, valid: NDArray[np.bool_] | None = None) -> Any:
    """An ESMF grid of centres, (rows, columns), whose cells are numbered in C order."""
    from xesmf.backend import Grid as Centres

    lat, lon = (np.asfortranarray(np.atleast_2d(a).T) for a in (lat, lon))
    return Centres.from_xarray(lon, lat, mask=None if valid is None else valid.T)


def _overlaps(source: Grid, target: Grid, method: str) -> Iterator[Entries]:
    """Each cell goes in with its own corners, so seams, folds and gaps need no special care."""
    have, want = outlines(source, once=True), outlines(target)
    for sources, targets in batches(discs(*have[:2]), discs(*want[:2])):
        old, old_kept = _mesh(have.lat[sources], have.lon[sources])
        new, new_kept = _mesh(want.lat[targets], want.lon[targets])
        if old_kept.size and new_kept.size:
            rows, columns, weights = _solve(old, new, method)
            rows, columns = targets[new_kept[rows]], sources[old_kept[columns]]
            # The parts of a cell that was cut are added up again.
            pairs = want.owner[rows] * source.size + have.owner[columns]
            pairs, which = np.unique(pairs, return_inverse=True)
            sums = np.bincount(which, weights * want.share[rows]).astype(np.float64)
            yield pairs // source.size, pairs % source.size, sums


def _near(lat: Degrees, lon: Degrees, target: Grid, reach: float) -> Iterator[tuple[Cells, Cells]]:
    """Batches of polygons, and of the target centres within `reach` radii of them."""
    around = discs(lat, lon)
    points = unit_vectors(*target.centres())
    return batches(
        Discs(around.centres, reach * around.radii), Discs(points, 0 * points.sum(axis=1))
    )


def _on_mesh(source: Grid, target: Grid, method: str) -> Iterator[Entries]:
    """Interpolation between the centres of neighbouring cells of a mesh."""
    have = outlines(source)
    centres = np.stack(source.centres(have.owner)[::-1], axis=1)
    for sources, targets in _near(have.lat, have.lon, target, 2 * _STENCIL + 1):
        mesh, kept = _mesh(have.lat[sources], have.lon[sources], centres[sources])
        if kept.size:
            rows, columns, weights = _solve(mesh, _points(*target.centres(targets)), method)
            yield targets[rows], have.owner[sources[kept[columns]]], weights


def _is_closed(grid: Grid) -> bool:
    """Whether the last column of a grid lies beside its first."""
    if grid.is_separable or grid.row < 4:
        return is_periodic(grid)
    first, second, last = (unit_vectors(*(a[:, k] for a in grid.positions())) for k in (0, 1, -1))
    gap, step = (np.linalg.norm(other - first, axis=1) for other in (last, second))
    known = np.isfinite(gap + step)
    return bool(known.any() and (gap[known] <= 1.5 * step[known]).mean() > 0.8)


def _on_rows(source: Grid, target: Grid, method: str) -> Iterator[Entries]:
    """Interpolation in a grid of rows and columns.

    A closed grid has its first column repeated. ESMF's own periodic grids would cover both ends
    with an average, whether or not a pole is there.
    """
    cells = originals(source).reshape(source.shape)
    if source.is_separable:
        cells = cells[np.argsort(source.positions()[0])][:, eastward(source.positions()[1])[0]]
    if _is_closed(source):
        cells = np.hstack([cells, cells[:, :1]])
    if min(cells.shape) < 2:
        return
    quads = np.stack([cells[:-1, :-1], cells[:-1, 1:], cells[1:, 1:], cells[1:, :-1]], axis=2)
    for near, targets in _near(*source.centres(quads.reshape(-1, 4)), target, 1.01):
        box = np.divmod(near, cells.shape[1] - 1)
        part = cells[
            tuple(slice(max(0, at.min() - _STENCIL), at.max() + 2 + _STENCIL) for at in box)
        ]
        lat, lon = source.centres(part)
        valid = np.isfinite(lat + lon)
        # A masked cell still needs a position, and one nearby keeps ESMF's search quick.
        stand_in = np.maximum.accumulate(
            np.where(valid.ravel(), np.arange(part.size), valid.argmax())
        )
        lat, lon = (a.ravel()[stand_in].reshape(part.shape) for a in (lat, lon))
        old, new = _points(lat, lon, valid), _points(*target.centres(targets))
        rows, columns, weights = _solve(old, new, method)
        yield targets[rows], part.ravel()[columns], weights
