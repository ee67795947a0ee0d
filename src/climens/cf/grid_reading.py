"""The grid of a variable, by whichever convention its file follows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from climens.cf import boxes, healpix, meshes, projections
from climens.cf.axes import coordinate, find_time, is_level_dim, is_member_dim
from climens.cf.geometry import area_weights
from climens.cf.grids import MOST_STATIONS, SAME_PLACE, Grid, check_size, flattened
from climens.cf.polygons import read_geometries
from climens.cf.positions import (
    area_variable,
    arrays_grid,
    find_position,
    is_named,
    is_position,
    latlon_grid,
    place_labels,
    read_areas,
    read_bounds,
    read_degrees,
)
from climens.cf.true_positions import farthest_apart, from_arrays, from_axes
from climens.runtime.errors import InputError
from climens.runtime.messages import warning
from climens.storage.dataset import Array, Dataset, text_attribute
from climens.storage.sources import Source

type Reader = partial[Grid]
"""Reads a grid when it is called. Equal functions and arguments mean the same grid."""

_POSITIONS = ("latitude", "longitude")


def read_grid(path: Source, dataset: Dataset, name: str, ignore: tuple[str, ...] = ()) -> Grid:
    """The grid of a variable of an open file. Dimensions in `ignore` are not taken for space.

    A variable without space is one point, and its grid's only dimension is not in the file.
    """
    dims = _other_than_time(dataset, name, ignore)
    if reader := _reader(dataset, name, dims):
        grid = _with_areas(dataset, name, reader())
        _warn_if_unweighted(dataset, dataset[name], grid)
        return grid
    space = _space(dataset, dims)
    lat = find_position(dataset, name, "latitude", dims)
    if lat is not None and (lat.name,) == lat.dims == space:
        return _zonal(dataset, lat)
    if len(space) > 1:
        raise InputError(
            f"{path}: {name} has the dimensions {', '.join(space)} but no latitude and longitude "
            "in degrees, and no grid mapping. Add the coordinates with `cdo setgrid`, or pick "
            "from extra dimensions with --select"
        )
    if not space:
        return Grid("points", ("place",), (1,))
    shape = (dataset.sizes[space[0]],)
    check_size(shape, f"{path}: {name}")
    labels, label_name = place_labels(dataset, space[0])
    places = Grid("points", space, shape, labels=labels, names=("lat", "lon", label_name))
    return _with_areas(dataset, name, places)


def grids_of(
    path: Source, dataset: Dataset, names: Sequence[str], source_grid: Grid | None = None
) -> dict[str, Grid]:
    """The grid of each of these variables that has one. Variables share their grid objects.

    A `source_grid` is the grid of every variable that has its shape, whatever the file says.
    """
    known: dict[Any, Grid] = {}
    found = {}
    for name in names:
        dims = _other_than_time(dataset, name)
        reader = _reader(dataset, name, dims)
        if source_grid is not None and (along := _dims_like(dataset, dims, source_grid)):
            own = reader if len(along) == 1 else None
            key, reader = along, partial(_given, dataset, source_grid, along, own)
        elif reader is None:
            continue
        else:
            key = (reader.func, reader.args)  # type: ignore[assignment]
        if key not in known:
            known[key] = _with_areas(dataset, name, reader())
        if any(dim in dims for dim in known[key].dims):
            found[name] = known[key]
    if source_grid is not None and not any(isinstance(key[0], str) for key in known):
        raise InputError(
            f"{path}: none of its variables has the shape of --source-grid, "
            f"{source_grid}. Give the mesh that the data were made on"
        )
    positions = {name for grid in found.values() for name in grid.names}
    return {name: grid for name, grid in found.items() if name not in positions}


def bare_grid(dataset: Dataset) -> Grid | None:
    """The grid of a file that holds coordinates and no field, or None."""
    lat, lon = (
        min(
            (variable for variable in dataset.variables.values() if is_position(variable, which)),
            key=lambda variable: (not is_named(variable, which), variable.size),
            default=None,
        )
        for which in _POSITIONS
    )
    if lat is None or lon is None:
        return None
    dims = _other_than_time(dataset, lat.name) + lon.dims
    return _by_positions(dataset, lat, lon, None, dims)()


def _other_than_time(dataset: Dataset, name: str, ignore: tuple[str, ...] = ()) -> tuple[str, ...]:
    time_dim, _ = find_time(dataset, name)
    return tuple(dim for dim in dataset[name].dims if dim != time_dim and dim not in ignore)


def _space(dataset: Dataset, dims: tuple[str, ...]) -> tuple[str, ...]:
    """The dimensions that can be horizontal, where no coordinates say which are."""
    space = tuple(d for d in dims if not is_level_dim(dataset, d) and not is_member_dim(dataset, d))
    return tuple(dim for dim in space if dataset.sizes[dim] > 1) or space[-1:]


def _reader(dataset: Dataset, name: str, dims: tuple[str, ...]) -> Reader | None:
    """How to read the grid of a variable that may lie along `dims`; None if it has no positions."""
    variable, mapping = dataset[name], projections.projection_of(dataset, name)
    for topology in meshes.topologies(dataset):
        if text_attribute(variable, "mesh") in ("", topology.name):
            for location, dim in meshes.ugrid_dimensions(dataset, topology).items():
                if dim in dims:
                    return partial(meshes.read_ugrid, dataset, topology, location)
    if meshes.is_mpas(dataset) and dataset["latCell"].dims[0] in dims:
        return partial(meshes.read_mpas, dataset)
    if mapping and healpix.is_healpix(mapping) and (space := _space(dataset, dims)):
        return partial(
            healpix.read_healpix, dataset, mapping, max(space, key=dataset.sizes.__getitem__)
        )
    for dim in dims:
        if (index := coordinate(dataset, dim)) is not None and "compress" in index.attrs:
            return partial(_gathered, dataset, index)
    rows = [text_attribute(variable, f"CDI_grid_{key}") for key in ("latitudes", "reduced_points")]
    if dims and set(rows) <= dataset.variables.keys():
        return partial(boxes.reduced_grid, dataset, dataset[rows[0]], dataset[rows[1]], dims[-1])
    lat, lon = (find_position(dataset, name, which, dims) for which in _POSITIONS)
    # Named places that move, such as buoys, are known by their names alone.
    if (
        (lat is None or lon is None)
        and dims
        and (dims[1:] or not place_labels(dataset, dims[0])[0])
    ):
        repeated = tuple(dim for dim in variable.dims if dim not in dims)
        lat, lon = (find_position(dataset, name, which, dims, repeated) for which in _POSITIONS)
    if lat is not None and lon is not None:
        return _by_positions(dataset, lat, lon, mapping, dims)
    mapping = mapping or next(iter(projections.mappings_of(dataset, name)), None)
    if mapping is not None and (axes := projections.find_axes(dataset, dims)):
        return partial(projections.mapped_grid, dataset, mapping, *axes)
    return None


def _by_positions(
    dataset: Dataset, lat: Array, lon: Array, mapping: Array | None, dims: tuple[str, ...]
) -> Reader:
    if lat.ndim <= 1 and lon.ndim <= 1 and (lat.dims != lon.dims or not lat.ndim):
        return partial(from_axes, dataset, lat, lon, mapping)
    own = tuple(dim for dim in lat.dims if dim in dims)
    if len(own) > 2:  # joining members with xarray repeats the positions for each
        own = tuple(dim for dim in own if not is_member_dim(dataset, dim))
    if len(own) == 1:
        return partial(_points, dataset, lat, lon, own[0])
    return partial(from_arrays, dataset, lat, lon, mapping, own)


def _points(dataset: Dataset, lat: Array, lon: Array, dim: str) -> Grid:
    """A mesh with bounds, or stations, or a list of the cells of a regular or reduced grid."""
    grid = arrays_grid(dataset, lat, lon, (dim,))
    if grid.has_cells:
        return grid
    labels, label_name = place_labels(dataset, dim)
    if not labels and "featureType" not in dataset.attrs:
        grid = boxes.with_boxes(grid)
    return replace(grid, labels=labels, names=(lat.name, lon.name, label_name))


def _gathered(dataset: Dataset, index: Array) -> Grid:
    """The cells that CF's compression by gathering keeps."""
    dims = tuple(text_attribute(index, "compress").split())
    lat, lon = (find_position(dataset, index.name, which, dims) for which in _POSITIONS)
    whole = None if lat is None or lon is None else _by_positions(dataset, lat, lon, None, dims)()
    cells = index[...].astype(np.intp)
    if whole is None or sorted(whole.dims) != sorted(dims) or not cells.size:
        raise InputError(
            f"{dataset.source}: {index.name} gathers cells from {', '.join(dims)}; expected the "
            "two dimensions of a grid with latitudes and longitudes"
        )
    if cells.min() < 0 or cells.max() >= whole.size:
        raise InputError(
            f"{dataset.source}: {index.name} has cell numbers outside 0 to {whole.size - 1}. "
            "Count them from 0, as CF does"
        )
    cells = (
        cells if whole.dims == dims else np.arange(whole.size).reshape(whole.shape).T.flat[cells]
    )
    return boxes.gathered(whole, cells, index.dims[0])


def _zonal(dataset: Dataset, lat: Array) -> Grid:
    """Zonal means, as rows that go round the globe, so that they are weighted by area."""
    bounds = read_bounds(dataset, lat, lat.dims), np.array([[-180.0, 180.0]])
    names = (lat.name, "lon", "label")
    return latlon_grid(dataset.source, read_degrees(lat, lat), np.zeros(1), *bounds, names)


def _with_areas(dataset: Dataset, name: str, grid: Grid) -> Grid:
    """Places without corners get the areas and the polygons that the file states."""
    if grid.has_cells or grid.areas is not None:
        return grid
    if grid.lat is not None:
        grid = replace(grid, polygons=read_geometries(dataset, dataset[name], grid.dims[0]))
    stated = area_variable(dataset, name, grid.dims)
    return grid if stated is None else replace(grid, areas=read_areas(stated, len(grid.dims)))


def _warn_if_unweighted(dataset: Dataset, variable: Array, grid: Grid) -> None:
    measures = text_attribute(variable, "cell_measures")
    is_unweighted = not grid.has_cells and grid.areas is None and not grid.labels
    if is_unweighted and "area:" in measures and grid.size > 1:
        warning(
            f"{variable.source}: {variable.name} has no cell bounds, and the file lacks its "
            f"cell_measures ({measures}), so its cells weigh the same. Add them with `ncks -A`"
        )
    elif is_unweighted and grid.size > MOST_STATIONS and "featureType" not in dataset.attrs:
        warning(
            f"{variable.source}: {variable.name} has neither cell bounds nor areas, so its cells "
            "weigh the same. Add either; or, if they are stations, labels or a featureType"
        )


def _dims_like(dataset: Dataset, dims: tuple[str, ...], grid: Grid) -> tuple[str, ...] | None:
    """The last dimensions that have a grid's shape, or the last one that has all its cells."""
    for shape in (grid.shape, (grid.size,)):
        for start in range(len(dims) - len(shape), -1, -1):
            along = dims[start : start + len(shape)]
            if tuple(dataset.sizes[dim] for dim in along) == shape:
                return along
    return None


def _given(dataset: Dataset, grid: Grid, dims: tuple[str, ...], own: Reader | None) -> Grid:
    """A grid from another file, along these dimensions. It must suit the file's `own` centres."""
    if len(dims) < len(grid.shape):
        grid = (
            boxes.gathered(grid, np.arange(grid.size), dims[0])
            if grid.has_rows
            else flattened(grid)
        )
    stated = own() if own and own.func is not meshes.read_ugrid else None
    if stated is not None and stated.size == grid.size:
        width = math.degrees(math.sqrt(area_weights(grid).max())) if grid.has_cells else 0
        if (apart := farthest_apart(grid, *stated.centres())) > width + 5 * SAME_PLACE:
            raise InputError(
                f"{dataset.source}: its cells lie up to {apart:.3g} degrees from those of "
                "--source-grid. Give the mesh that the data were made on"
            )
    return replace(grid, dims=dims, auxiliaries=())
