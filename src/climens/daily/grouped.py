"""A scratch file that turns maps of single days into long series of a few cells, and back."""

import os
import pickle
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from climens.cf.grids import Cells
from climens.daily.days import Values
from climens.kernels.quantile_mapping import transpose
from climens.runtime.job import Job
from climens.runtime.workspace import require_space


def transposed(values: Values) -> Values:
    """A contiguous copy with the two axes exchanged."""
    out = np.empty(values.shape[::-1], np.float32)
    transpose(np.ascontiguousarray(values), out)
    return out


@dataclass(frozen=True, eq=False)
class GroupedSeries:
    """Daily values of groups of cells, which may overlap. Each group lies whole, as (days, cells).

    So a group's series take one read, and a span of days takes one for each group.
    """

    path: Path
    days: int
    groups: Sequence[Cells]
    starts: Sequence[int]
    """Of each group, in bytes."""

    def write_days(self, first: int, maps: Values) -> None:
        """Store (days, all cells), from day `first` on."""
        with open(self.path, "r+b") as file:
            for cells, start in zip(self.groups, self.starts, strict=True):
                file.seek(start + 4 * first * cells.size)
                file.write(maps.take(cells, axis=1, mode="clip").data)

    def read_days(self, span: slice) -> Iterator[tuple[Cells, Values]]:
        """The cells of each group, and their values (days, cells)."""
        with open(self.path, "rb") as file:
            for cells, start in zip(self.groups, self.starts, strict=True):
                values = np.empty((span.stop - span.start, cells.size), np.float32)
                file.seek(start + 4 * span.start * cells.size)
                file.readinto(values.data)
                yield cells, values

    def write(self, group: int, series: Values) -> None:
        """Store a group's (cells, days)."""
        with open(self.path, "r+b") as file:
            file.seek(self.starts[group])
            file.write(transposed(series).data)

    def read(self, group: int) -> Values:
        """A group's (cells, days)."""
        return transposed(self.read_maps(group))

    def read_maps(self, group: int) -> Values:
        """A group's (days, cells)."""
        count = self.days * self.groups[group].size
        values = np.fromfile(self.path, np.float32, count, offset=self.starts[group])
        return values.reshape(self.days, -1)


@contextmanager
def grouped_series(days: int, groups: Sequence[Cells], job: Job) -> Iterator[GroupedSeries]:
    """Room in the job's scratch directory."""
    *starts, size = np.cumsum([0, *(4 * days * cells.size for cells in groups)]).tolist()
    require_space(job.scratch, size, "Choose a larger disk with --tmpdir")
    path = job.scratch / uuid.uuid4().hex
    path.touch()
    os.truncate(path, size)
    try:
        yield GroupedSeries(path, days, groups, starts)
    finally:
        path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Shelf:
    """A private scratch directory in which tasks leave what they have learned for later ones."""

    directory: Path

    def __setitem__(self, key: tuple[object, ...], value: Any) -> None:
        self._path(key).write_bytes(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))

    def __getitem__(self, key: tuple[object, ...]) -> Any:
        return pickle.loads(self._path(key).read_bytes())

    def _path(self, key: tuple[object, ...]) -> Path:
        return self.directory / "-".join(map(str, key))
