"""Named areas on a grid: provinces from a file, a mask's regions, or the stations themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import area_weights
from climens.cf.grids import MOST_STATIONS, Cells, Grid
from climens.regridding.sparse import Sparse, from_entries, stacked
from climens.runtime.errors import InputError, UsageError
from climens.runtime.messages import listing, notice, warning
from climens.storage.files import is_dataset
from climens.storage.sources import Source

if TYPE_CHECKING:
    from scipy.sparse import csr_array

WHOLE = "all"
_MOSTLY = 0.5
_TERMS_AT_ONCE = 1_000_000


@dataclass(frozen=True, eq=False)
class Areas:
    """Areas on a grid of `cells` cells. The first is `all`, the whole grid; others may overlap."""

    names: tuple[str, ...]
    weights: Sparse
    """A row for each name: the steradians that it shares with each cell, or 1 for a station."""
    cells: int

    def cells_of(self, area: int) -> tuple[Cells, NDArray[np.float64]]:
        """The cells of one area, and their weights."""
        entries = slice(*self.weights.indptr[area : area + 2])
        return self.weights.indices[entries].astype(np.intp), self.weights.weights[entries]

    def take(self, cells: Cells | slice) -> Areas:
        """The same areas on some distinct cells, which are numbered from 0 in the order given."""
        old = self.weights.indices
        if isinstance(cells, slice):
            start, stop, _ = cells.indices(self.cells)
            count, kept = stop - start, np.flatnonzero((old >= start) & (old < stop))
            indices = old[kept] - start
        else:
            number = np.full(self.cells, -1, np.int32)
            number[cells] = np.arange(cells.size)
            count, kept = cells.size, np.flatnonzero(number[old] >= 0)
            indices = number[old[kept]]
        indptr = np.searchsorted(kept, self.weights.indptr)
        return Areas(self.names, Sparse(indptr, indices, self.weights.weights[kept]), count)

    def sums(
        self, values: NDArray[Any], cells: Cells | slice | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The weighted sums of `values` (..., cells) and the sums of their weights: (..., areas).

        NaN counts in neither. `values` may be of some `cells` only; the sums add over such blocks.
        """
        indptr, indices, weights = (self if cells is None else self.take(cells)).weights
        rows = values.reshape(int(np.prod(values.shape[:-1])), values.shape[-1])
        totals, covered = np.zeros((2, len(rows), len(self.names)))
        filled = np.flatnonzero(np.diff(indptr))
        step = max(1, _TERMS_AT_ONCE // max(1, indices.size))
        for start in range(0, len(rows) if filled.size else 0, step):
            some = slice(start, start + step)
            terms = rows[some].take(indices, axis=1) * weights
            is_valid = ~np.isnan(terms)
            totals[some, filled] = np.add.reduceat(np.where(is_valid, terms, 0), indptr[filled], 1)
            covered[some, filled] = np.add.reduceat(is_valid * weights, indptr[filled], 1)
        shape = (*values.shape[:-1], len(self.names))
        return totals.reshape(shape), covered.reshape(shape)

    def means(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """From (..., cells) to (..., areas), over the cells that are not NaN; NaN if none is."""
        totals, covered = self.sums(values)
        return totals / np.where(covered > 0, covered, np.nan)

    def warn_if_mostly_missing(self, covered: NDArray[np.float64]) -> None:
        """Name the areas in which under half of the cells, by their weight, are `covered`."""
        share = covered / np.maximum(self.weights.sums(), 1e-300)
        if cut := partly_covered(self.names[1:], share[1:]):
            warning(f"only some of the cells in {cut} have values, and the figures are for those")

    def matrix(self) -> csr_array:
        """The weights as (areas, cells)."""
        from scipy.sparse import csr_array

        indptr, indices, weights = self.weights
        return csr_array((weights, indices, indptr), shape=(len(self.names), self.cells))


def partly_covered(names: Sequence[str], share: NDArray[np.float64]) -> str:
    """The areas of which some, but the lesser part, is covered, each with its share; else empty."""
    partly = np.flatnonzero((share > 0) & (share < _MOSTLY)).tolist()
    return listing(f"{names[k]} ({100 * share[k]:.2g}%)" for k in partly)


def open_areas(
    grid: Grid, file: Source | str | None = None, area_name: str | None = None, threads: int = 1
) -> Areas:
    """`all`, then the areas in a file of polygons or a NetCDF mask, then each station or region.

    `area_name` is the field that names the polygons, or the mask's variable. Areas that miss the
    grid are left out.
    """
    if area_name and file is None:
        raise UsageError("--area-name picks a field of the file that --areas gives. Give that too")
    weights, cells = area_weights(grid), np.arange(grid.size)
    names, rows = [WHOLE], [from_entries(np.zeros_like(cells), cells, weights, 1)]
    if file is not None:
        own, overlaps = _from_file(
            grid, Path(file) if isinstance(file, str) else file, area_name, threads
        )
        names += own
        rows.append(overlaps)
    if places := _place_names(grid):
        names += places
        rows.append(from_entries(cells, cells, np.where(weights > 0, weights, 1), grid.size))
    return Areas(_distinct(names), stacked(rows), grid.size)


def _from_file(
    grid: Grid, file: Source, area_name: str | None, threads: int
) -> tuple[list[str], Sparse]:
    if grid.lat is None:
        raise InputError(
            f"the data are on {grid}, and --areas needs their latitudes and longitudes. Leave it "
            "out: each labelled place is an area already"
        )
    names: Sequence[str]
    if isinstance(file, Path) and not is_dataset(file):
        from climens.regridding.area_files import read_polygons
        from climens.regridding.area_overlaps import shape_overlaps, warn_if_partly_covered

        names, shapes = read_polygons(file, area_name)
        overlaps = shape_overlaps(grid, shapes, threads)
        warn_if_partly_covered(file, grid, names, shapes, overlaps)
    else:
        from climens.regridding.area_masks import mask_overlaps

        names, overlaps = mask_overlaps(grid, file, area_name, threads)
    is_reached = overlaps.sums() > 0
    if not is_reached.any():
        raise InputError(
            f"{file}: none of its areas ({listing(names, 4)}) reaches the data, on {grid}. Check "
            "the file's coordinate system, and that longitude comes first"
        )
    if absent := [names[k] for k in np.flatnonzero(~is_reached).tolist()]:
        notice(f"{file}: these areas lie outside the data, and are left out: {listing(absent)}")
    reached = np.flatnonzero(is_reached)
    return [names[k] for k in reached.tolist()], overlaps.take(reached)


def _place_names(grid: Grid) -> Sequence[str]:
    is_stations = not grid.has_cells and grid.areas is None and 1 < grid.size <= MOST_STATIONS
    return grid.labels or [f"place {k + 1}" for k in range(grid.size if is_stations else 0)]


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    """A name that is taken, as when a station is named after its province, gets a number."""
    found: dict[str, None] = {}
    for name in names:
        free, count = name, 1
        while free in found:
            count += 1
            free = f"{name} ({count})"
        found[free] = None
    return tuple(found)
