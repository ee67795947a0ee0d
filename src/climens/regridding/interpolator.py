"""How an ensemble member reaches the observations' grid, a few target cells at a time."""

import threading
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import corners, lat_edges, lon_edges
from climens.cf.grids import Cells, Degrees, Grid, are_identical, by_label, match
from climens.kernels.regrid import keep_valid, sparse_product
from climens.regridding.nearest import spacing
from climens.regridding.search import CellSearch
from climens.regridding.separable import bilinear_points
from climens.regridding.sparse import Sparse, picking
from climens.regridding.weights import Weights, make_weights
from climens.runtime.errors import InputError

REACH = 3.0
"""How many source cells away a coast or the edge of a domain is still served from."""
_CLEARLY_FINER = 0.99
_SLIVER = 1e-6


class _Made(NamedTuple):
    target: Grid
    method: str
    weights: Weights


_MADE: WeakKeyDictionary[Grid, _Made] = WeakKeyDictionary()
"""The last weights from each source grid, for as long as that grid is in use."""
_MAKING = threading.Lock()


@dataclass(frozen=True, eq=False)
class Interpolator:
    """Makes weights on demand. `method` is identical, bilinear, conservative or nearest."""

    method: str
    source: Grid
    valid: NDArray[np.bool_]
    target: Grid
    stored: Weights | None
    """None where rows are cheap to make from the grids alone."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _search(self) -> tuple[CellSearch, float]:
        return CellSearch(self.source, np.flatnonzero(self.valid)), REACH * spacing(self.source)

    def weights(self, cells: Cells) -> Sparse:
        """A row for each of the target `cells`, on valid source cells only, summing to 1.

        A cell with no valid neighbour takes the nearest valid source cell within `REACH`, and
        beyond that its row is empty.
        """
        cells = np.asarray(cells, np.intp)
        if self.stored is not None:
            rows = self.stored.take(cells)
        elif self.method == "bilinear":
            rows = bilinear_points(self.source, *self.target.centres(cells))
        else:
            rows = picking(cells if self.method == "identical" else np.full(cells.size, -1))
        rows = Sparse(*keep_valid(rows[:], self.valid, _SLIVER))
        empty = np.flatnonzero(np.diff(rows.indptr) == 0)
        if not empty.size or not _are_placed(self.source, self.target):
            return rows
        search, reach = self._search
        found, _ = search.nearest(*self.target.centres(cells[empty]), within=reach)
        return rows.filled(empty, picking(found[:, 0]))


def _are_placed(source: Grid, target: Grid) -> bool:
    """Whether a neighbour can stand in. For a named station or region, none can."""
    return source.lat is not None and target.lat is not None and not _share_labels(source, target)


def _share_labels(source: Grid, target: Grid) -> bool:
    return not set(source.labels or ()).isdisjoint(target.labels or ())


def _same_cells(source: Grid, target: Grid) -> Cells | None:
    return (by_label if _share_labels(source, target) else match)(source, target)


def _choose(source: Grid, target: Grid) -> str:
    if not source.has_cells:
        return "nearest"
    if target.polygons is not None:
        return "conservative"
    is_finer = target.has_cells and spacing(source) < _CLEARLY_FINER * spacing(target)
    return "conservative" if is_finer else "bilinear"


def _are_alike(one: Grid, other: Grid) -> bool:
    """Whether the cells are exactly the same. A fit states the bounds that its inputs implied."""
    if (one.kind, one.shape, one.has_cells) != (other.kind, other.shape, other.has_cells):
        return False
    if are_identical(one, other):
        return True

    def geometry(grid: Grid) -> tuple[Degrees, ...]:
        edges = (lat_edges(grid), lon_edges(grid)) if grid.is_separable else corners(grid) or ()
        return *grid.positions(), *edges

    pairs = zip(geometry(one), geometry(other), strict=True)
    return all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)


def _weights_once(source: Grid, target: Grid, method: str) -> Weights:
    """Members on one grid, a fit and its projection, and all folds of a test share weights."""
    with _MAKING:
        for grid, made in list(_MADE.items()):
            if (
                made.method == method
                and _are_alike(made.target, target)
                and _are_alike(grid, source)
            ):
                break
        else:
            made = _Made(target, method, make_weights(source, target, method))
        _MADE[source] = made
        return made.weights


def make_interpolator(
    source: Grid, valid: NDArray[np.bool_], target: Grid, method: str | None = None
) -> Interpolator:
    """Interpolates from the `valid` cells of `source` (flat) to `target`.

    Bilinear, or conservative from a finer grid and onto polygons. Labelled places are matched by
    label. A `method` forces the choice that a fit recorded.
    """
    valid = np.array(valid, np.bool_).reshape(source.size)
    same = _same_cells(source, target) if method in (None, "identical") else None
    stored: Weights | None = None
    if same is not None:
        in_order = np.array_equal(same, np.arange(target.size))
        return Interpolator("identical", source, valid, target, None if in_order else picking(same))
    if method == "identical" or not _are_placed(source, target):
        raise InputError(f"the data are on {source}; expected the same cells or labels as {target}")
    method = method or _choose(source, target)
    is_cheap = method == "bilinear" and source.is_separable and not target.is_separable
    if method != "nearest" and not is_cheap:
        stored = _weights_once(source, target, method)
    return Interpolator(method, source, valid, target, stored)


def interpolate(
    weights: Sparse, values: NDArray[np.float32], first: int = 0
) -> NDArray[np.float32]:
    """From (rows, source cells from `first` on) to (rows, target cells); NaN for an empty row."""
    used = weights.indices
    if used.size and not first <= used.min() <= used.max() < first + values.shape[1]:
        raise ValueError("the weights name source cells that are not among the values")
    out = np.empty((len(values), weights.size), np.float32)
    sparse_product(weights[:], np.ascontiguousarray(values, np.float32), first, out)
    return out
