"""Choosing how weights are made for a pair of grids, and applying them."""

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Grid, match
from climens.kernels.regrid import columns_then_rows, rows_then_columns, sparse_mean
from climens.regridding import separable
from climens.regridding.separable import Separable
from climens.regridding.sparse import Sparse, picking
from climens.runtime.errors import InputError, UsageError

type Weights = Separable | Sparse
"""A row sums to the fraction of its target cell that the source covers."""

METHODS = ("conservative", "bilinear", "nearest", "patch")
# Coordinates in single precision must not decide the fate of a cell that is exactly half covered.
_COVERAGE_ROUNDING = 2e-4
_NO_COVERAGE = 1e-9


def check_method(method: str, known: tuple[str, ...] = METHODS) -> None:
    """Refuse an unknown method."""
    if method not in known:
        raise UsageError(f"the regridding method is {method!r}; expected {', '.join(known)}")


def weighting(method: str | None) -> str:
    """The method whose weights a method uses. The default, and majority, go by area."""
    return "conservative" if method in (None, "majority") else str(method)


def make_weights(source: Grid, target: Grid, method: str, threads: int = 1) -> Weights:
    """Weights for one of `METHODS`. They do not depend on the data, and they pickle."""
    check_method(method)
    if source.is_separable and target.is_separable and method in ("conservative", "bilinear"):
        if method == "conservative":
            return separable.conservative(source, target)
        return separable.bilinear(source, *target.positions())
    if target.polygons is not None and source.has_cells and method == "conservative":
        from climens.regridding.area_overlaps import polygon_weights

        return polygon_weights(source, target, threads)
    if (same := match(source, target)) is not None:
        return picking(same)
    source.positions()
    if method == "nearest":
        from climens.regridding.nearest import nearest_cells

        return picking(nearest_cells(source, *target.centres(), threads))
    if not source.has_cells:
        raise InputError(
            f"the data are on {source} with no cell bounds, and the {method} method needs cells. "
            "Use the nearest method, or add the bounds with `cdo setgrid`"
        )
    if method == "conservative" and not target.has_cells:
        raise InputError(
            f"the target is {target} with no cell bounds, and the conservative method needs "
            "areas. Use the bilinear or nearest method"
        )
    if method == "conservative":
        from climens.regridding.overlaps import conservative

        return conservative(source, target, threads)
    if method == "patch":
        from climens.regridding.patch import patch_weights

        return patch_weights(source, target)
    if source.is_separable:
        return separable.bilinear_points(source, *target.centres())
    from climens.regridding.bilinear import bilinear

    return bilinear(source, *target.centres(), threads)


def making_bytes(source: Grid, target: Grid, method: str) -> int:
    """About the most memory that `make_weights` takes, with the two grids themselves."""
    held = _grid_bytes(source) + _grid_bytes(target)
    if method == "patch":
        return held + 300_000_000 + 1100 * (source.size + target.size)
    if source.is_separable and target.is_separable and method != "nearest":
        return 0
    if method != "conservative":
        return (
            held
            + _search_bytes(source, method)
            + (90 if method == "nearest" else 170) * target.size
        )
    # Two grids of square cells cut each other into this many pieces, which are held twice.
    links = int((source.size**0.5 + target.size**0.5) ** 2)
    smaller = min(source, target, key=lambda grid: grid.size)
    is_clipped = not (source.is_separable or target.is_separable)
    tree = (80 + 28 * _corners(smaller)) * smaller.size if is_clipped else 0
    return held + tree + 28 * links + 30 * target.size + 10 * source.size


def _search_bytes(source: Grid, method: str) -> int:
    """Of the tree in which target points are looked up."""
    if source.is_separable:
        return 0
    needs_dual_mesh = method == "bilinear" and not source.has_rows
    return (80 + 25 * _corners(source) if needs_dual_mesh else 110) * source.size


def _corners(grid: Grid) -> int:
    return 4 if grid.lat_bounds is None else grid.lat_bounds.shape[-1]


def _grid_bytes(grid: Grid) -> int:
    arrays = grid.lat, grid.lon, grid.lat_bounds, grid.lon_bounds
    return sum(array.nbytes for array in arrays if array is not None)


def least_coverage(min_coverage: float) -> float:
    """The smallest sum of valid weights that gives a value."""
    return max(min_coverage - _COVERAGE_ROUNDING, _NO_COVERAGE)


def remap[Float: (np.float32, np.float64)](
    weights: Weights, values: NDArray[Float], min_coverage: float = 0.5
) -> NDArray[Float]:
    """From (slices, source cells) to (slices, target cells), in the same precision.

    In each slice the weights are renormalised over the cells that are not NaN. A target cell is
    NaN where those make up less than `min_coverage` of it.
    """
    values = np.require(values, requirements=["C", "W"])
    least = least_coverage(min_coverage)
    out = np.empty((len(values), weights.size), values.dtype)
    if isinstance(weights, Sparse):
        sparse_mean(weights[:], values, least, out)
        return out
    rows, columns, width = weights
    height = values.shape[1] // width
    (rows_then_columns if rows.size <= height else columns_then_rows)(
        rows[:],
        columns[:],
        values.reshape(len(values), height, width),
        least,
        out.reshape(len(values), rows.size, columns.size),
    )
    return out
