"""All that a file holds, sorted into the variables on a grid and those that are copied."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.axes import by_preference, find_time, read_stamps, selected_entries
from climens.cf.calendars import Stamps
from climens.cf.grid_reading import grids_of
from climens.cf.grid_variables import grid_variables, staggered_dims
from climens.cf.grids import Grid
from climens.cf.projections import projection_of
from climens.cf.units import as_stored
from climens.cf.variables import data_variables
from climens.fields.declared_missing import with_true_mask
from climens.fields.parts import UNDATED, Part
from climens.fields.vectors import turned
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import listing, notice
from climens.storage.dataset import Array, Dataset, text_attribute
from climens.storage.files import open_file
from climens.storage.sources import Source

_CELL_SIZES = ("cell_area", "cell_volume", "ocean_volume")


class Copy(NamedTuple):
    """A variable that is not on a grid, as it is stored."""

    dims: tuple[str, ...]
    values: NDArray[Any]
    attrs: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Contents:
    """Each field is a list of parts that follow each other along `time_dim`: one, for one file."""

    attrs: dict[str, Any]
    fields: dict[str, list[Part]]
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
        if "climatology" in (attrs := self.copies[name].attrs):  # those are no bounds of steps
            return [name]
        names = [attrs.get("bounds"), f"{name}_bnds", f"{name}_bounds"]
        return [name, *[bounds for bounds in names if bounds in self.copies][:1]]


def read_contents(
    path: Source,
    wanted: Sequence[str],
    select: Mapping[str, object],
    job: Job,
    dated: bool = False,
    source_grid: Grid | None = None,
) -> Contents:
    """The `wanted` fields (default: all) with the variables that they need, and all others.

    Dates are decoded only if they are to be `dated`, as they must be for joining. Vectors along
    the grid's axes are turned to east and north. `source_grid` stands for the file's own grid.
    """
    with open_file(path) as dataset:
        grids = grids_of(path, dataset, list(dict.fromkeys(_candidates(dataset))), source_grid)
        names = _chosen(path, dataset, grids, wanted)
        windows = {dim: slice(0, size) for dim, size in dataset.sizes.items()}
        space = {dim for grid in grids.values() for dim in grid.dims} | staggered_dims(dataset)
        for key in select:
            picked = [selected_entries(path, dataset, name, {key: select[key]}) for name in names]
            if key not in {*windows, *dataset.variables} or any(space & at.keys() for at in picked):
                raise InputError(
                    f"{path}: --select names {key}; expected one of "
                    f"{listing(name for name in windows if name not in space)}"
                )
            windows |= {dim: slice(at, at + 1) for one in picked for dim, at in one.items()}
        times = [find_time(dataset, name) for name in names]
        time_dim, time = next((pair for pair in times if pair[1] is not None), (None, None))
        stamps = read_stamps(path, dataset, time) if dated and time is not None else UNDATED
        if time is not None and "climatology" in time.attrs:
            stamps = stamps._replace(bounds=None)
        parts = {n: _whole_part(dataset, n, grids[n], stamps, time_dim, windows) for n in names}
        fields = {name: [part] for name, part in turned(dataset, parts, grids).items()}
        of_grid = {name for grid in grids.values() for name in grid.names[:2]}
        of_grid |= grid_variables(dataset)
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
        used = {*names, *copies, *of_grid, *(grids if wanted else ())}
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
    path: Source, dataset: Dataset, grids: dict[str, Grid], wanted: Sequence[str]
) -> list[str]:
    if not grids and not data_variables(dataset):
        raise InputError(
            f"{path} holds no data. If it is a grid, give it as --grid or --source-grid"
        )
    if not grids:
        raise InputError(
            f"{path}: none of its variables ({listing(data_variables(dataset))}) lies "
            "on latitudes and longitudes in degrees, or has a grid mapping. If the grid is kept "
            "in another file, give that to regrid as --source-grid"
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


def _whole_part(
    dataset: Dataset,
    name: str,
    grid: Grid,
    stamps: Stamps,
    time_dim: str | None,
    windows: dict[str, slice],
) -> Part:
    variable = with_true_mask(dataset, name)
    if not math.prod(variable.shape):
        raise InputError(f"{variable} holds no values. Fetch or write the file again")
    kept = {dim: windows[dim] for dim in variable.dims if dim not in grid.dims}
    fixed = {"expver": by_preference(dataset, kept.pop("expver"))} if "expver" in kept else {}
    return Part(
        variable, dataset.attrs, grid, stamps, time_dim, kept, fixed, units=as_stored(variable)
    )


def _copy(variable: Array, windows: dict[str, slice]) -> Copy:
    box = tuple(windows[dim] for dim in variable.dims)
    return Copy(variable.dims, variable.read(box), variable.attrs)
