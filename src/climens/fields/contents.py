"""All that a file holds, sorted into the variables on a grid and those that are copied."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.axes import by_preference, find_position, find_time, select_index
from climens.cf.grid_reading import projection_of, read_grid
from climens.cf.grids import Grid
from climens.cf.variables import Variable, data_variables, describe
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import listing, notice
from climens.storage.dataset import Box, Dataset, text_attribute
from climens.storage.files import open_file

_CELL_SIZES = ("cell_area", "cell_volume", "ocean_volume")


@dataclass(frozen=True, eq=False)
class Gridded:
    """A stack of horizontal slices in one file. `dims` are its other dimensions, in order."""

    variable: Variable
    grid: Grid
    dims: tuple[str, ...]
    window: Box
    """The part of each of `dims` that is used."""
    together: dict[str, int]
    """How many entries of each dimension are stored together."""
    versions: tuple[int, ...] = (0,)
    """The entries of ERA5's `expver`, of which later ones fill the gaps of the first."""
    conversion: tuple[float, float] = (1.0, 0.0)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each of `dims`."""
        return tuple(part.stop - part.start for part in self.window)

    @property
    def is_packed(self) -> bool:
        """Whether the stored values are scaled."""
        return not self.variable.attrs.keys().isdisjoint({"scale_factor", "add_offset"})

    @property
    def dtype(self) -> np.dtype[Any]:
        """The float type that loses nothing of the values."""
        stored = self.variable.storage.dtype
        is_packed_integer = self.is_packed and stored.kind != "f"
        return np.dtype(np.float32) if is_packed_integer else np.result_type(stored, np.float32)

    def read(self, box: Box, rows: slice) -> NDArray[Any]:
        """The slices in `box`, within `rows` of the grid: (slices, cells), NaN where missing."""
        spans = {
            dim: slice(whole.start + part.start, whole.start + part.stop)
            for dim, whole, part in zip(self.dims, self.window, box, strict=True)
        }
        spans |= zip(self.grid.dims, (rows, slice(0, self.grid.row)), strict=False)
        values = self._version(spans, self.versions[0])
        for version in self.versions[1:]:
            np.copyto(values, self._version(spans, version), where=np.isnan(values))
        return np.ascontiguousarray(values).reshape(-1, (rows.stop - rows.start) * self.grid.row)

    def _version(self, spans: dict[str, slice], version: int) -> NDArray[Any]:
        dims, spans = self.variable.dims, {"expver": slice(version, version + 1), **spans}
        values = self.variable.read(
            tuple(map(spans.__getitem__, dims)), self.dtype, *self.conversion
        )
        return values.transpose([dims.index(dim) for dim in spans if dim in dims])


class Copy(NamedTuple):
    """A variable that is not on a grid, as it is stored."""

    dims: tuple[str, ...]
    values: NDArray[Any]
    attrs: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Contents:
    """Each field is a list of pieces that follow each other along `time_dim`: one, for one file."""

    attrs: dict[str, Any]
    fields: dict[str, list[Gridded]]
    copies: dict[str, Copy]
    unlimited: frozenset[str]
    time_dim: str | None
    time_name: str | None
    dropped: list[str] = field(default_factory=list)
    """Data that describe the old cells, and that no other grid can carry."""

    @property
    def time_variables(self) -> list[str]:
        """The names of the time coordinate and of its bounds, as far as there are any."""
        name = str(self.time_name)
        if name not in self.copies:
            return []
        names = [self.copies[name].attrs.get("bounds"), f"{name}_bnds", f"{name}_bounds"]
        return [name, *[bounds for bounds in names if bounds in self.copies][:1]]


def grids_of(path: Path, dataset: Dataset, names: Sequence[str]) -> dict[str, Grid]:
    """The grid of each of these variables that has one. Variables share their grid objects."""
    known: dict[tuple[str, ...], Grid] = {}
    found = {}
    for name in names:
        dims = dataset[name].dims
        space = tuple(dim for dim in dims if dim != find_time(dataset, name)[0])
        lat, lon = (find_position(dataset, name, w, space) for w in ("latitude", "longitude"))
        if lat is not None and lon is not None:
            key = (lat.name, lon.name) if lat.ndim + lon.ndim else ()
        else:
            key = (
                space[-2:]
                if len(space) > 1 and text_attribute(dataset[name], "grid_mapping")
                else ()
            )
        if key:
            known[key] = found[name] = known.get(key) or read_grid(path, dataset, name)
    positions = {name for grid in found.values() for name in grid.names}
    return {n: grid for n, grid in found.items() if n not in positions and grid.lat is not None}


def read_contents(
    path: Path, wanted: Sequence[str], select: Mapping[str, object], job: Job
) -> Contents:
    """The `wanted` fields (default: all) with the variables that they need, and all others."""
    with open_file(path) as dataset:
        grids = grids_of(path, dataset, list(dict.fromkeys(_candidates(dataset))))
        names = _chosen(path, dataset, grids, wanted)
        windows = {dim: slice(0, size) for dim, size in dataset.sizes.items()}
        space = {dim for grid in grids.values() for dim in grid.dims}
        for dim in select:
            if dim not in windows or dim in space:
                raise InputError(
                    f"{path}: --select names {dim}; expected one of "
                    f"{listing(name for name in windows if name not in space)}"
                )
            windows[dim] = slice(at := select_index(path, dataset, dim, select), at + 1)
        fields = {name: [_gridded(path, dataset, name, grids[name], windows)] for name in names}
        of_grid = {name for grid in grids.values() for name in grid.names[:2]}
        of_grid |= {
            text_attribute(dataset[n], "bounds") for n in of_grid & dataset.variables.keys()
        }
        of_grid |= {p.name for name in grids if (p := projection_of(dataset, name)) is not None}
        others = [
            variable
            for name, variable in dataset.variables.items()
            if name not in of_grid and (space | {"expver"}).isdisjoint(variable.dims)
        ]
        size = sum(math.prod(v.shape) * max(8, np.dtype(v.dtype).itemsize) for v in others)
        job.require(2 * size, f"{path}: copying the variables that are not on the grid")
        copies = {variable.name: _copy(variable, windows) for variable in others}
        if dataset.groups:
            notice(f"{path}: the groups {listing(dataset.groups)} are left out")
        times = [find_time(dataset, name) for name in names]
        time_dim, time = next((pair for pair in times if pair[1] is not None), (None, None))
        used = {*fields, *copies, *of_grid, *(grids if wanted else ())}
        return Contents(
            dataset.attrs,
            fields,
            copies,
            dataset.unlimited,
            time_dim,
            None if time is None else time.name,
            [name for name in data_variables(dataset) if name not in used],
        )


def _candidates(dataset: Dataset) -> list[str]:
    """The data, and the terms of a vertical coordinate's formula, such as surface pressure."""
    terms = " ".join(text_attribute(v, "formula_terms") for v in dataset.variables.values())
    return data_variables(dataset) + [name for name in terms.split() if name in dataset.variables]


def _chosen(
    path: Path, dataset: Dataset, grids: dict[str, Grid], wanted: Sequence[str]
) -> list[str]:
    if not grids:
        raise InputError(
            f"{path}: none of its variables ({listing(data_variables(dataset)) or 'none'}) lies "
            "on latitudes and longitudes. Add the coordinates with `cdo setgrid`"
        )
    if absent := [name for name in wanted if name not in grids]:
        raise InputError(
            f"{path} has no field {listing(absent)}, but {listing(grids)}. Choose with --var"
        )
    if wanted:
        needed = " ".join(text_attribute(dataset[n], "ancillary_variables") for n in wanted).split()
        data = data_variables(dataset)
        return [name for name in grids if name in wanted or name in needed or name not in data]
    names = [n for n in grids if text_attribute(dataset[n], "standard_name") not in _CELL_SIZES]
    if not names:
        raise InputError(
            f"{path}: {listing(grids)} gives the size of the old cells, which is false for any "
            "others. Use `cdo gridarea` on the new grid, or insist with --var"
        )
    return names


def _gridded(
    path: Path, dataset: Dataset, name: str, grid: Grid, windows: dict[str, slice]
) -> Gridded:
    variable = describe(path, dataset, name)
    if not math.prod(variable.shape):
        raise InputError(f"{variable} holds no values. Fetch or write the file again")
    dims = tuple(dim for dim in variable.dims if dim not in (*grid.dims, "expver"))
    chunk = dataset[name].chunk
    if chunk is None:  # unchunked: what follows the grid varies fastest
        first = min(variable.dims.index(dim) for dim in grid.dims if dim in variable.dims)
        chunk = [
            size if k > first and dim in dims else 1
            for k, (dim, size) in enumerate(zip(variable.dims, variable.shape, strict=True))
        ]
    versions = by_preference(dataset, windows["expver"]) if "expver" in variable.dims else (0,)
    together = dict.fromkeys(grid.dims, 1) | dict(zip(variable.dims, chunk, strict=True))
    return Gridded(variable, grid, dims, tuple(windows[d] for d in dims), together, versions)


def _copy(variable: Any, windows: dict[str, slice]) -> Copy:
    box: Any = (*(windows[dim] for dim in variable.dims), ...)
    values = np.asarray(variable[...])[box]
    return Copy(variable.dims, values.astype(values.dtype.newbyteorder("=")), variable.attrs)
