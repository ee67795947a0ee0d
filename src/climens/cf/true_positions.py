"""Whether axes that pass for latitude and longitude are truly so, and the grid if they are not."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf import projections
from climens.cf.grids import SAME_PLACE, Degrees, Grid
from climens.cf.positions import arrays_grid, axes_grid, is_named, is_position, read_degrees
from climens.cf.sphere import lengths, unit_vectors
from climens.runtime.errors import InputError
from climens.runtime.messages import notice, warning
from climens.storage.dataset import Array, Dataset, text_attribute

_LEAST_STRAY = 8.0  # degrees
_BIPOLAR_FROM = 66.0  # degrees north, beyond which a tripolar grid leaves its nominal axes


def from_arrays(
    dataset: Dataset, lat: Array, lon: Array, mapping: Array | None, dims: tuple[str, ...]
) -> Grid:
    """The grid of positions for each cell, with its grid mapping if it has one."""
    grid = arrays_grid(dataset, lat, lon, dims, projections.auxiliaries(dataset, mapping, dims))
    if not grid.is_curvilinear or not (is_stray := _strays(*grid.positions())).any():
        return grid
    said = (
        f"{dataset.source}: {is_stray.sum():,} cells lie far from their neighbours, as when "
        f"{lon.name} is averaged across its seam"
    )
    axes = projections.find_axes(dataset, dims)
    if mapping is not None and axes and tuple(axis.dims[0] for axis in axes) == dims:
        notice(f"{said}. All positions are taken from {mapping.name}")
        return projections.mapped_grid(dataset, mapping, *axes)
    warning(f"{said}. They are left out")
    y, x = (np.where(is_stray, np.nan, values) for values in grid.positions())
    return replace(grid, lat=y, lon=x)


def _strays(lat: Degrees, lon: Degrees) -> NDArray[np.bool_]:
    """Cells whose longitude is far from those of two cells that lie on either side of them."""
    is_stray = np.zeros(lat.shape, bool)
    for x, y, found in ((lon, lat, is_stray), (lon.T, lat.T, is_stray.T)):
        steps = np.abs(np.diff(x))
        rows, columns = np.nonzero((steps > _LEAST_STRAY) & (steps < 360 - _LEAST_STRAY))
        for reach, after in ((1, 0), (1, 1), (2, 0), (2, 1)):
            is_inside = (columns + after >= reach) & (columns + after + reach < x.shape[1])
            row, column = rows[is_inside], columns[is_inside] + after
            left, own, right = (
                unit_vectors(y[row, at], x[row, at]) for at in column + np.c_[[-reach, 0, reach]]
            )
            nearest = np.minimum(lengths(own - left), lengths(own - right))
            is_far = nearest > np.maximum(3 * lengths(right - left), np.radians(_LEAST_STRAY))
            found[row[is_far], column[is_far]] = True
    return is_stray


def from_axes(dataset: Dataset, lat: Array, lon: Array, mapping: Array | None) -> Grid:
    """The grid of two axes, unless the file shows that they are not true positions."""
    dims = (*lat.dims, *lon.dims)
    arrays = [v for v in dataset.variables.values() if v.ndim == 2 and set(v.dims) == set(dims)]
    true_lat, true_lon = (
        next((v for v in arrays if is_named(v, which) and is_position(v, which)), None)
        for which in ("latitude", "longitude")
    )
    if true_lat is not None and true_lon is not None:
        true = from_arrays(dataset, true_lat, true_lon, mapping, dims)
        axes = np.meshgrid(read_degrees(lat, lat), read_degrees(lon, lon), indexing="ij")
        if farthest_apart(true, axes[0].ravel(), axes[1].ravel()) > 5 * SAME_PLACE:
            return true
    elif mapping is not None and len(dims) == 2 and _are_rotated(dataset, lat, mapping):
        return projections.mapped_grid(dataset, mapping, lat, lon)
    grid = axes_grid(dataset, lat, lon)
    is_nominal = true_lat is None and "nominal" in text_attribute(lat, "long_name").lower()
    if is_nominal and grid.positions()[0].max() > _BIPOLAR_FROM:
        warning(
            f"{dataset.source}: {lat.name} is called nominal, and is not the true latitude in the "
            "Arctic of a tripolar grid. If this is one, add geolat and geolon from the model's "
            "static file, or to regrid give that file as --source-grid"
        )
    return grid


def _are_rotated(dataset: Dataset, lat: Array, mapping: Array) -> bool:
    """Whether an axis that passes for latitude is that of the variable's rotated pole."""
    if not projections.is_rotated(mapping):
        return False
    if text_attribute(lat, "standard_name") != "latitude":
        notice(f"{dataset.source}: {lat.name} is a rotated latitude, as {mapping.name} shows")
        return True
    values = read_degrees(lat, lat)
    is_untilted = float(mapping.attrs["grid_north_pole_latitude"]) == 90
    # A rotated domain lies on its own equator, and a global grid needs no rotation.
    if is_untilted or values.min() > 0 or values.max() < 0 or np.ptp(values) > 150:
        warning(
            f"{dataset.source}: {lat.name} is read as true latitude, as its standard name says, "
            f"and the rotated pole in {mapping.name} as left over from an earlier grid"
        )
        return False
    raise InputError(
        f"{dataset.source}: {lat.name} is called true latitude, but {mapping.name} gives a rotated "
        "pole. If the axes are rotated, set their standard names to grid_latitude and "
        "grid_longitude; if not, delete the grid_mapping attribute"
    )


def farthest_apart(grid: Grid, lat: Any, lon: Any) -> float:
    """About the most degrees by which a grid's centres lie from these."""
    apart = lengths(unit_vectors(*grid.centres()) - unit_vectors(lat, lon))
    return float(np.degrees(np.nan_to_num(apart).max()))
