"""Weights of the patch method, which xESMF makes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import eastward, is_periodic, originals
from climens.cf.grids import Cells, Degrees, Grid
from climens.cf.sphere import distinct_points, signed_areas, unit_vectors
from climens.regridding.bilinear import bilinear, is_closed
from climens.regridding.patch_batches import Discs, batches, discs
from climens.regridding.search import outlines
from climens.regridding.separable import bilinear_points
from climens.regridding.sparse import Sparse, from_entries
from climens.runtime.errors import ClimensError

type Entries = tuple[Cells, Cells, NDArray[np.float64]]
"""Target cells, source cells and weights."""

_LOCK = threading.Lock()  # ESMF is not thread-safe
_STENCIL = 3  # cells around a point that interpolation may use
_SLIVER = 1e-10


def has_esmf() -> bool:
    """Whether ESMPy and xESMF are installed."""
    return all(map(find_spec, ("esmpy", "xesmf")))


def patch_weights(source: Grid, target: Grid) -> Sparse:
    """A row for each target cell; empty outside the source."""
    if not has_esmf():
        raise ClimensError(
            "the patch method needs xESMF, whose ESMF library pip cannot install. Run "
            '`conda install -c conda-forge xesmf "esmf=*=nompi*"`, or use the bilinear method'
        )
    make = _on_rows if source.has_rows else _on_mesh
    with _LOCK, _without_log():
        none = (np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
        rows, columns, values = map(np.concatenate, zip(none, *make(source, target), strict=True))
    weights = from_entries(rows, columns, np.where(abs(values) > _SLIVER, values, 0), target.size)
    # No patch surrounds a pole, or the fold of an ocean grid.
    empty = np.flatnonzero(np.diff(weights.indptr) == 0)
    interpolate = bilinear_points if source.is_separable else bilinear
    return weights.filled(empty, interpolate(source, *target.centres(empty)))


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


def _solve(source: Any, target: Any) -> Entries:
    """The weights between two of ESMF's grids or meshes, which are used up."""
    from xesmf.backend import esmf_regrid_build, esmf_regrid_finalize

    try:
        regrid = esmf_regrid_build(source, target, "patch", ignore_degenerate=True)
    except ValueError as error:
        raise ClimensError(
            "ESMF could not make patch weights, which usually means that cell corners are out "
            "of order. Check them with `cdo verifygrid`, or use the bilinear method"
        ) from error
    found = regrid.get_weights_dict(deep_copy=True)
    esmf_regrid_finalize(regrid)
    source.destroy()
    target.destroy()
    rows, columns = (found[key].astype(np.intp) - 1 for key in ("row_dst", "col_src"))
    return rows, columns, found["weights"]


def _mesh(lat: Degrees, lon: Degrees, centres: Degrees) -> tuple[Any, Cells]:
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


def _near(lat: Degrees, lon: Degrees, target: Grid, reach: float) -> Iterator[tuple[Cells, Cells]]:
    """Batches of polygons, and of the target centres within `reach` radii of them."""
    around = discs(lat, lon)
    points = unit_vectors(*target.centres())
    return batches(
        Discs(around.centres, reach * around.radii), Discs(points, 0 * points.sum(axis=1))
    )


def _on_mesh(source: Grid, target: Grid) -> Iterator[Entries]:
    """Interpolation between the centres of neighbouring cells of a mesh."""
    lat, lon = outlines(source, slice(None))
    centres = np.stack(source.centres()[::-1], axis=1)
    for sources, targets in _near(lat, lon, target, 2 * _STENCIL + 1):
        mesh, kept = _mesh(lat[sources], lon[sources], centres[sources])
        if kept.size:
            rows, columns, weights = _solve(mesh, _points(*target.centres(targets)))
            yield targets[rows], sources[kept[columns]], weights


def _on_rows(source: Grid, target: Grid) -> Iterator[Entries]:
    """Interpolation in a grid of rows and columns.

    A closed grid has its first column repeated. ESMF's own periodic grids would cover both ends
    with an average, whether or not a pole is there.
    """
    cells = originals(source).reshape(source.shape)
    if source.is_separable:
        cells = cells[np.argsort(source.positions()[0])][:, eastward(source.positions()[1])[0]]
    if is_periodic(source) if source.is_separable else is_closed(source):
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
        rows, columns, weights = _solve(old, new)
        yield targets[rows], part.ravel()[columns], weights
