"""A member in brief: its series at a few places, which is all that screening looks at."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells, Grid, match
from climens.cf.timeline import MONTH, Timeline
from climens.fields.field import Field
from climens.fields.means import Floats, group_means
from climens.fields.staging import BlockArray, gather, tiles
from climens.runtime.job import Job

PLACES = 32
_MOST_CANDIDATES = 20_000  # cells among which the nearest to a place is sought
_FEW_VALUES = 1_000_000  # which are quicker to read at once than cell by cell
_MANY_CELLS, _IN_A_ROW = 5000, 4  # on a grid so large, this many places share a row
_GOLDEN = 0.6180339887


class Readable(BlockArray, Protocol):
    """A `Field`, or one that has been staged."""

    @property
    def name(self) -> str:
        """The member's."""

    @property
    def grid(self) -> Grid:
        """Its cells."""

    @property
    def timeline(self) -> Timeline:
        """Its steps."""


@dataclass(frozen=True, eq=False)
class Sketch:
    """Working values (steps, places), NaN where missing, at steps of a month or more."""

    name: str
    timeline: Timeline
    values: Floats

    def during(self, keys: NDArray[np.int64]) -> Sketch:
        """Only those of its steps that are among `keys`."""
        kept = np.isin(self.timeline.keys, keys)
        if kept.all():
            return self
        return Sketch(self.name, self.timeline[kept], self.values[kept])

    @cached_property
    def cycle(self) -> Floats:
        """The mean (phases, places) at each time of year."""
        return group_means(self.values, self.timeline.phases, self.timeline.per_year)

    @cached_property
    def anomalies(self) -> Floats:
        """The values less the `cycle`."""
        return self.values - self.cycle[self.timeline.phases]


def sketch_from(name: str, timeline: Timeline, values: NDArray[np.floating]) -> Sketch:
    """From values (steps, places). Steps shorter than a month are averaged to months."""
    if timeline.step >= MONTH:
        return Sketch(name, timeline, values.astype(np.float64))
    months, group = np.unique(timeline.keys // MONTH, return_inverse=True)
    means = group_means(values.astype(np.float64), group, months.size)
    is_whole = np.bincount(group) * timeline.step >= 0.8 * MONTH
    line = Timeline(months[is_whole] * MONTH, calendar=timeline.calendar)
    return Sketch(name, line, means[is_whole])


class Places(NamedTuple):
    """The cells of a grid at which every member is looked at."""

    grid: Grid
    cells: Cells


def places_of(member: Readable) -> Places:
    """Spread over its cells with values."""
    candidates = _cells_with_values(member)
    # Even steps through the rows of a grid could all fall on one meridian.
    spread = (np.arange(PLACES) + np.arange(PLACES) * _GOLDEN % 1) / PLACES
    cells = candidates[(spread * candidates.size).astype(np.intp)]
    if candidates.size >= _MANY_CELLS and member.grid.row > _IN_A_ROW:
        cells = _in_shared_rows(cells[_IN_A_ROW // 2 :: _IN_A_ROW], candidates, member.grid.row)
    return Places(member.grid, np.unique(cells))


def _in_shared_rows(cells: Cells, candidates: Cells, width: int) -> Cells:
    """Evenly spaced candidates in the row of each cell. A row is as quick to read as a cell."""
    found = []
    for k, row in enumerate(cells // width):
        own = candidates[slice(*np.searchsorted(candidates, [row * width, (row + 1) * width]))]
        spread = (np.arange(_IN_A_ROW) + k * _GOLDEN % 1) / _IN_A_ROW
        found.append(own[(spread * own.size).astype(np.intp)])
    return np.concatenate(found)


def sketches_of(members: Sequence[Readable], job: Job) -> list[Sketch]:
    """Each member at the places of the first. Either all are staged, or all are read whole."""
    places = places_of(members[0])
    if fields := [one for one in members if isinstance(one, Field)]:
        series = [_from_tiles(one, cells_at(one, places), job) for one in fields]
    else:
        are_small = all(len(one.timeline) * one.grid.size <= _FEW_VALUES for one in members)
        series = list((map if are_small else job.map)(partial(_by_cells, places), members))
    return [
        sketch_from(one.name, one.timeline, values)
        for one, values in zip(members, series, strict=True)
    ]


def at_cells(values: NDArray[np.float32], cells: Cells) -> NDArray[np.float32]:
    """From (steps, all cells) to (steps, places), with NaN where `cells` is -1."""
    return np.where(cells >= 0, values[:, cells], np.float32(np.nan))


def _cells_with_values(member: Readable) -> Cells:
    last = len(member.timeline) - 1
    for step in (last // 2, last, 0):
        if (cells := np.flatnonzero(~np.isnan(member.read(slice(step, step + 1))[0]))).size:
            return cells
    return np.arange(member.grid.size)


def cells_at(member: Readable, where: Places) -> Cells:
    """The member's nearest cell with values to each place; -1 if unknown."""
    grid, places = where
    if member.grid is grid:
        return places
    if (same := match(member.grid, grid)) is not None:
        return same[places]
    if member.grid.lat is None or grid.lat is None:
        return np.full(places.size, -1)
    cells = _cells_with_values(member)
    cells = cells[:: cells.size // _MOST_CANDIDATES | 1]
    vectors = np.nan_to_num(_unit_vectors(member.grid, cells))
    closeness = np.nan_to_num(_unit_vectors(grid, places)) @ vectors.T
    nearest = closeness.argmax(axis=1)
    if cells.size < 4:
        return cells[nearest]
    # A place that is much further off than that cell's neighbours is not in the member's domain.
    neighbour = np.partition(vectors[nearest] @ vectors.T, -4, axis=1)[:, -4]
    return np.where(1 - closeness.max(axis=1) <= 4 * (1 - neighbour), cells[nearest], -1)


def _unit_vectors(grid: Grid, cells: Cells) -> Floats:
    lat, lon = np.radians(grid.centres(cells))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)


def _by_cells(places: Places, member: Readable) -> NDArray[np.float32]:
    cells = cells_at(member, places)
    if len(member.timeline) * member.grid.size <= _FEW_VALUES:
        return at_cells(member.read(), cells)
    values = np.full((len(member.timeline), cells.size), np.nan, np.float32)
    rows = cells // member.grid.row
    for row in np.unique(rows[cells >= 0]):
        values[:, rows == row] = gather(member, cells[rows == row])
    return values


def _from_tiles(field: Field, cells: Cells, job: Job) -> NDArray[np.float32]:
    values = np.full((len(field.timeline), cells.size), np.nan, np.float32)
    blocks = tiles(field, job)
    picks = job.map(partial(_pick, field, cells), blocks)
    for (steps, _), (places, found) in zip(blocks, picks, strict=True):
        values[steps, places] = found
    return values


def _pick(field: Field, cells: Cells, tile: tuple[slice, slice]) -> tuple[Cells, NDArray[Any]]:
    steps, band = tile
    places = np.flatnonzero((cells >= band.start) & (cells < band.stop))
    return places, field.read(steps, band)[:, cells[places] - band.start]
