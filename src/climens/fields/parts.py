"""One file's share of a field: which variable, which of its dimensions are what, and its values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.axes import (
    by_preference,
    find_time,
    is_member_dim,
    labels_along,
    read_stamps,
    selected_entries,
)
from climens.cf.calendars import Stamps
from climens.cf.grid_reading import read_grid
from climens.cf.grids import Cells, Grid
from climens.cf.units import Units, conversion, is_rain
from climens.cf.variables import Variable, data_variables, describe
from climens.runtime.errors import InputError, UsageError
from climens.runtime.messages import listing
from climens.storage.dataset import Dataset, text_attribute
from climens.storage.files import open_file


@dataclass(frozen=True)
class Reading:
    """What the user said about how to read a set of files."""

    var: str | None = None
    """The variable, or alternatives separated by commas."""
    select: Mapping[str, object] = field(default_factory=dict)
    units: str | None = None
    prefix: str = ""
    """`obs-` if the options are `--obs-var` and `--obs-units`."""
    like: Variable | None = None
    """Of several variables, take the only one that measures what this one does."""


class NoVariableError(InputError):
    """The file holds nothing that was asked for."""


class SeveralVariablesError(InputError):
    """More than one variable of the file could be meant."""


class ExtraDimensionError(InputError):
    """A dimension, such as the level, needs `--select`. `example` is a choice that would do."""

    def __init__(self, message: str, example: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.example = dict(example or {})


@dataclass(frozen=True, eq=False)
class Part:
    """A variable in one file, with every dimension but time and space fixed."""

    variable: Variable
    attrs: dict[str, Any]
    """The file's global attributes."""
    grid: Grid
    stamps: Stamps
    time_dim: str | None
    fixed: dict[str, tuple[int, ...]]
    """The entry of each other dimension. Further entries fill the gaps of the first."""
    member: str = ""
    """The label, if the file holds several members."""
    units: Units = field(default=Units("", ""))
    cells: Cells | None = None
    """This file's cell for each of the field's cells, if they are not the same."""

    def unit(self, dim: str | None) -> int:
        """How many entries of a dimension are compressed together."""
        dims = self.variable.dims
        return self.variable.storage.unit[dims.index(dim)] if dim in dims else 1

    def read(self, times: slice, cells: slice) -> NDArray[np.float32]:
        """Working values, (times, cells), where `cells` are the field's."""
        rows, columns, wanted = self._window(cells)
        spans = dict(zip((self.time_dim, *self.grid.dims), (times, rows, columns), strict=False))
        values = self._layer(spans, 0)
        for layer in range(1, max(map(len, self.fixed.values()), default=1)):
            np.copyto(values, self._layer(spans, layer), where=np.isnan(values))
        values = values.reshape(times.stop - times.start, -1)
        values = values[:, wanted] if self.cells is None else values.take(wanted, axis=1)
        self.units.check(values, self.variable)
        return np.ascontiguousarray(values)

    def _window(self, cells: slice) -> tuple[slice, slice, Any]:
        """The rows and columns of the file that hold `cells`, and where those lie among them."""
        width = self.grid.row
        if self.cells is None:
            rows = slice(cells.start // width, -(-cells.stop // width))
            skipped = rows.start * width
            return rows, slice(0, width), slice(cells.start - skipped, cells.stop - skipped)
        own = self.cells[cells]
        rows = slice(int(own.min()) // width, int(own.max()) // width + 1)
        if 2 * own.size > (rows.stop - rows.start) * width:  # not worth dividing every cell
            return rows, slice(0, width), own - rows.start * width if rows.start else own
        row, column = np.divmod(own, width)
        columns = slice(int(column.min()), int(column.max()) + 1)
        place = (row - rows.start) * (columns.stop - columns.start) + column - columns.start
        return rows, columns, place

    def _layer(self, spans: dict[str | None, slice], layer: int) -> NDArray[np.float32]:
        dims = self.variable.dims
        at = {dim: entries[min(layer, len(entries) - 1)] for dim, entries in self.fixed.items()}
        box = tuple(slice(at[dim], at[dim] + 1) if dim in at else spans[dim] for dim in dims)
        values = self.variable.read(box, np.float32, self.units.scale, self.units.offset)
        return values.transpose([dims.index(dim) for dim in (*at, *spans) if dim in dims])


def read_parts(path: Path, reading: Reading) -> list[Part]:
    """The parts in a file: one, or one for each member that it holds. Units are not yet set."""
    with open_file(path) as dataset:
        return parts_of(path, dataset, choose_variable(path, dataset, reading), reading.select)


def parts_of(path: Path, dataset: Dataset, name: str, select: Mapping[str, object]) -> list[Part]:
    """The parts of a named variable of an open file."""
    time_dim, time = find_time(dataset, name)
    if time is None:
        raise NoVariableError(f"{path}: {name} has no time coordinate; expected a series of fields")
    variable = describe(path, dataset, name)
    if time_dim in select:
        raise UsageError(f"--select cannot pick from {time_dim}; name a period instead")
    picked = selected_entries(path, dataset, name, select)
    grid = read_grid(path, dataset, name, tuple(picked))
    fixed: dict[str, tuple[int, ...]] = {}
    members: list[tuple[str, dict[str, tuple[int, ...]]]] = [("", {})]
    for dim, size in zip(variable.dims, variable.shape, strict=True):
        if dim == time_dim or dim in grid.dims:
            continue
        labels = labels_along(dataset, dim) or tuple(map(str, range(size)))
        if not size:
            raise InputError(f"{variable} is empty along {dim}. Fetch or write the file again")
        if dim in picked:
            fixed[dim] = (picked[dim],)
        elif size == 1:
            fixed[dim] = (0,)
        elif dim == "expver":
            fixed[dim] = by_preference(dataset, slice(0, size))
        elif is_member_dim(dataset, dim):
            members = [
                (f"{before}_{label}" if before else label, {**at, dim: (index,)})
                for before, at in members
                for index, label in enumerate(labels)
            ]
        else:
            raise ExtraDimensionError(
                f"{variable} has {size} entries along {dim} ({listing(labels, 20)}); expected "
                f"one. Pick it with, for example, --select {dim}={labels[0]}",
                {dim: labels[0]},
            )
    stamps, attrs = read_stamps(path, dataset, time), dataset.attrs
    return [
        Part(variable, attrs, grid, stamps, time_dim, fixed | at, label) for label, at in members
    ]


def field_variables(dataset: Dataset) -> list[str]:
    """The variables of an open file that vary in time and do not just describe another."""
    names = [name for name in data_variables(dataset) if find_time(dataset, name)[1] is not None]
    described = {f"{name}_sd" for name in names}
    for name in names:
        described.update(text_attribute(dataset[name], "ancillary_variables").split())
    most = max((dataset[name].ndim for name in names if name not in described), default=0)
    return [n for n in names if n not in described and dataset[n].ndim >= min(most, 2)]


def choose_variable(path: Path, dataset: Dataset, reading: Reading) -> str:
    """The variable that was asked for, or the only one that can be meant."""
    option = f"--{reading.prefix}var"
    if reading.var:
        present = data_variables(dataset)
        for name in map(str.strip, reading.var.split(",")):
            if name in present:
                return name
        others = listing(field_variables(dataset)) or "no field at all"
        raise NoVariableError(
            f"{path} has no variable {reading.var!r}, but {others}. Choose another with {option}"
        )
    meant = names = field_variables(dataset)
    if not names:
        raise NoVariableError(f"{path} has no variable with a time coordinate")
    if len(names) > 1 and (like := reading.like):
        meant = [name for name in names if name == like.name] or [
            name for name in names if _alike(describe(path, dataset, name), like)
        ]
    # Archives name a file for its variable, and add station counts, errors and the like.
    for hints in ([text_attribute(dataset, "variable_id")], re.split(r"[_.-]", path.stem)):
        meant = [name for name in meant if name in hints] or meant
    if len(meant) != 1:
        raise SeveralVariablesError(
            f"{path} has several variables ({listing(names)}). Pick one with {option}"
        )
    return meant[0]


def _alike(one: Variable, other: Variable) -> bool:
    if is_rain(one) or is_rain(other):
        return is_rain(one) and is_rain(other)
    return bool(one.units and other.units and conversion(one.units, other.units))
