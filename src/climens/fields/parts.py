"""One file's share of a field: which of its dimensions are what, and its values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from climens.cf.axes import (
    by_preference,
    find_time,
    is_member_dim,
    labels_along,
    selected_entries,
)
from climens.cf.calendars import Stamps
from climens.cf.grid_reading import read_grid
from climens.cf.grids import Cells, Grid
from climens.cf.units import Units
from climens.cf.valid_time import valid_stamps
from climens.cf.variables import Variable
from climens.cf.vertical import Level, stated_level
from climens.fields.branding import familiar_name
from climens.fields.declared_missing import with_true_mask
from climens.fields.plausibility import read_plausible
from climens.runtime.errors import InputError, UsageError
from climens.runtime.messages import listing
from climens.storage.dataset import Box, Dataset
from climens.storage.packing import exact_type
from climens.storage.sources import Source

MOST_STEPS = 3_000_000  # 342 years of hours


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
    needs_units: bool = True
    """False for a job, such as an index of anomalies, that wrong units do no harm."""
    climatologies: bool = False
    """Whether the job can use one mean year. See `Timeline.climatology`."""
    directions: bool = False
    """Whether the job can use angles, which have no ordinary mean or difference."""


class NoVariableError(InputError):
    """The file holds nothing that was asked for."""


class ExtraDimensionError(InputError):
    """A dimension, such as the level, needs `--select`. `example` is a choice that would do."""

    def __init__(self, message: str, example: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.example = dict(example or {})


UNDATED = Stamps(np.empty(0, np.int64), None, "")
"""The stamps of a part whose dates were not needed."""


@dataclass(frozen=True, eq=False)
class Part:
    """A variable in one file, as a stack of horizontal slices.

    Each dimension that is not the grid's is `kept` or `fixed`. The parts of a `Field` keep only
    time; those of `Contents` keep every dimension.
    """

    variable: Variable
    attrs: dict[str, Any]
    """The file's global attributes."""
    grid: Grid
    stamps: Stamps
    time_dim: str | None
    kept: dict[str, slice]
    """The entries in use of each dimension of the stack. A scalar time counts as one."""
    fixed: dict[str, tuple[int, ...]]
    """The entry of each other dimension. Further entries fill the gaps of the first."""
    member: str = ""
    """The label, if the file holds several members."""
    units: Units = field(default=Units("", ""))
    cells: Cells | None = None
    """This file's cell for each of the field's cells, if they are not the same."""
    level: Level | None = None
    """As its coordinates give it."""

    @property
    def dims(self) -> tuple[str, ...]:
        """The dimensions of the stack."""
        return tuple(self.kept)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each of `dims`."""
        return tuple(entries.stop - entries.start for entries in self.kept.values())

    @property
    def dtype(self) -> np.dtype[Any]:
        """The float type that loses nothing of the values."""
        return exact_type(self.variable.attrs, self.variable.storage.dtype)

    def unit(self, dim: str | None) -> int:
        """How many entries of a dimension are compressed together."""
        dims = self.variable.dims
        return self.variable.storage.unit[dims.index(dim)] if dim in dims else 1

    @property
    def together(self) -> dict[str, int]:
        """How many entries of each dimension are stored together, compressed or not."""
        stored = self.variable.storage
        found = dict.fromkeys((*self.kept, *self.grid.dims), 1)
        if stored.chunk is not None:
            return found | dict(zip(stored.dims, stored.chunk, strict=True))
        # Without chunks, what follows the grid varies fastest.
        first = next((k for k, dim in enumerate(stored.dims) if dim in self.grid.dims), stored.ndim)
        sizes = zip(stored.dims[first:], stored.shape[first:], strict=True)
        return found | {dim: size for dim, size in sizes if dim in self.kept}

    def read_slices(
        self, box: Box, rows: slice, columns: slice | None = None, dtype: DTypeLike | None = None
    ) -> NDArray[Any]:
        """(slices, cells) in working units, NaN where missing. Every value is read through here.

        `box` is over `dims`, and `rows` and `columns` (default: all) are those of the file's grid.
        """
        spans = {
            dim: slice(entries.start + wanted.start, entries.start + wanted.stop)
            for (dim, entries), wanted in zip(self.kept.items(), box, strict=True)
        }
        others = [columns] if columns else [slice(0, size) for size in self.grid.shape[1:]]
        spans |= zip(self.grid.dims, (rows, *others), strict=True)
        values = self._layer(spans, 0, dtype or self.dtype)
        for layer in range(1, max(map(len, self.fixed.values()), default=1)):
            np.copyto(values, self._layer(spans, layer, values.dtype), where=np.isnan(values))
        values = values.reshape(math.prod(wanted.stop - wanted.start for wanted in box), -1)
        values = np.ascontiguousarray(values)
        return values

    def read(self, times: slice, cells: slice) -> NDArray[np.float32]:
        """(times, cells) of a part that keeps only time, where `cells` are the field's."""
        rows, columns, wanted = self._window(cells)
        values = self.read_slices((times,), rows, columns, np.float32)
        values = values[:, wanted] if self.cells is None else values.take(wanted, axis=1)
        return np.ascontiguousarray(values)

    def _window(self, cells: slice) -> tuple[slice, slice | None, Any]:
        """The rows and columns of the file that hold `cells`, and where those lie among them."""
        width = self.grid.row
        if self.cells is None:
            rows = slice(cells.start // width, -(-cells.stop // width))
            skipped = rows.start * width
            return rows, None, slice(cells.start - skipped, cells.stop - skipped)
        own = self.cells[cells]
        rows = slice(int(own.min()) // width, int(own.max()) // width + 1)
        is_dense = 2 * own.size > (rows.stop - rows.start) * width  # not worth dividing every cell
        if is_dense or len(self.grid.dims) != 2:
            return rows, None, own - rows.start * width if rows.start else own
        row, column = np.divmod(own, width)
        columns = slice(int(column.min()), int(column.max()) + 1)
        place = (row - rows.start) * (columns.stop - columns.start) + column - columns.start
        return rows, columns, place

    def _layer(self, spans: dict[str, slice], layer: int, dtype: DTypeLike) -> NDArray[Any]:
        dims = self.variable.dims
        at = {dim: entries[min(layer, len(entries) - 1)] for dim, entries in self.fixed.items()}
        box = tuple(slice(at[dim], at[dim] + 1) if dim in at else spans[dim] for dim in dims)
        values = read_plausible(self.variable, self.units, box, dtype)
        return values.transpose([dims.index(dim) for dim in (*at, *spans) if dim in dims])


def parts_of(path: Source, dataset: Dataset, name: str, select: Mapping[str, object]) -> list[Part]:
    """The parts of a named variable of an open file."""
    time_dim, time = find_time(dataset, name)
    if time is None:
        raise NoVariableError(f"{path}: {name} has no time coordinate; expected a series of fields")
    if time.size > MOST_STEPS:
        raise InputError(
            f"{path}: {time.name} declares {time.size:,} steps; the limit is {MOST_STEPS:,} a "
            "file. If the file is sound, average or split it"
        )
    variable = replace(with_true_mask(dataset, name), name=familiar_name(name, dataset.attrs))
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
    entries = {dim: at[0] for dim, at in fixed.items()}
    stamps = valid_stamps(dataset, name, time, entries)
    kept = {time_dim or time.name: slice(0, time.size)}
    level = stated_level(dataset, name, entries)
    whole = Part(variable, dataset.attrs, grid, stamps, time_dim, kept, fixed, level=level)
    return [replace(whole, fixed=fixed | at, member=label) for label, at in members]
