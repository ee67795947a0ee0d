"""Members on the observations' grid, a block of cells at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells, Grid
from climens.fields.staging import BlockArray, gather
from climens.kernels.members import interpolate_series, transpose
from climens.regridding.interpolator import Interpolator, interpolate, make_interpolator
from climens.regridding.sparse import Sparse
from climens.runtime.job import spans
from climens.training.cycle import Cycle
from climens.training.staged import StagedMember, Values

_PART_VALUES, _LEAST_PART = 150_000, 4  # of all members together, and in cells


class SourceCells(NamedTuple):
    """The values of the source cells that a block of target cells needs, and their weights."""

    weights: Sparse
    values: Values

    def interpolate(self, part: slice) -> Values:
        """All rows at some of the block's cells; NaN where the member does not reach."""
        return interpolate(self.weights.take(np.arange(part.start, part.stop)), self.values)


def source_cells(
    interpolator: Interpolator, arrays: Sequence[BlockArray], cells: Cells
) -> SourceCells:
    """Read what `cells` need of arrays on the member's grid, one below the other."""
    weights, used = interpolator.weights(cells).renumbered()
    blocks = [gather(array, used) for array in arrays]
    return SourceCells(weights, np.concatenate(blocks) if blocks[1:] else blocks[0])


def shared_interpolators(
    grids: Sequence[Grid],
    valid: Iterable[NDArray[np.bool_]],
    target: Grid,
    methods: Sequence[str | None],
) -> list[Interpolator]:
    """One for each member. Those with the same grid, valid cells and method share it."""
    made: dict[tuple[Grid, bytes, str | None], Interpolator] = {}
    found = []
    for grid, cells, method in zip(grids, valid, methods, strict=True):
        if (key := (grid, cells.tobytes(), method)) not in made:
            made[key] = make_interpolator(grid, cells, target, method)
        found.append(made[key])
    return found


def sources_per_cell(interpolators: Sequence[Interpolator]) -> float:
    """About how many source cells, over all members, a block needs for each of its own."""
    ratios = [one.source.size / one.target.size for one in interpolators]
    return sum(
        max(ratio, 1) if one.method == "conservative" else min(1, 2 * ratio + 0.1)
        for one, ratio in zip(interpolators, ratios, strict=True)
    )


@dataclass(frozen=True, eq=False)
class InterpolatedMembers:
    """The members' values at the training steps and at the steps to project."""

    members: Sequence[StagedMember]
    interpolators: Sequence[Interpolator]
    cycle: Cycle

    @property
    def steps(self) -> int:
        """The training steps and those to project, together."""
        return len(self.cycle.steps) + self.members[0].projected.shape[0]

    @property
    def cell_bytes(self) -> int:
        """The memory that a `block` needs for each cell."""
        return int(4 * self.steps * (sources_per_cell(self.interpolators) + 1))

    def block(self, cells: Cells) -> MemberBlock:
        """The members at some cells of the observed grid. Their values are read when needed."""
        distinct = {one: one.weights(cells).renumbered() for one in set(self.interpolators)}
        own = [distinct[one] for one in self.interpolators]
        links = np.cumsum([0, *(weights.links for weights, _ in own)])
        starts = np.cumsum([0, *(used.size for _, used in own)])
        indptr = np.concatenate(
            [*(w.indptr[:-1] + k for (w, _), k in zip(own, links, strict=False)), links[-1:]]
        )
        indices = np.concatenate([w.indices + k for (w, _), k in zip(own, starts, strict=False)])
        weights = np.concatenate([w.weights for w, _ in own]).astype(np.float32)
        stacked = (indptr.astype(np.int64), indices.astype(np.int32), weights)
        covered = np.diff(indptr).reshape(len(own), -1).T > 0
        return MemberBlock(self, stacked, [used for _, used in own], covered)


@dataclass(frozen=True, eq=False)
class MemberBlock:
    """The members at a block of cells. One that has not `covered` a cell is 0 there.

    Values come in parts (cells, members, steps) that stay in cache, each with its first cell. A
    part is overwritten by the next.
    """

    ensemble: InterpolatedMembers
    weights: tuple[NDArray[np.int64], NDArray[np.int32], Values]
    """Sparse, with a row for each member and cell, on all members' `used` cells in turn."""
    used: Sequence[Cells]
    covered: NDArray[np.bool_]
    """(cells, members)"""

    def past(self) -> Iterator[tuple[int, Values]]:
        """At the training steps, with gaps filled."""
        return self._parts(self._sources(self._cleaned()))

    def projected(self) -> Iterator[tuple[int, Values]]:
        """At the steps to project.

        A member's gap, or what lies beyond its end, gets its own climatology plus the other
        members' mean anomaly.
        """
        members, cycle = self.ensemble.members, self.ensemble.cycle
        pairs = zip(members, self.used, strict=True)
        sources = self._sources(gather(member.projected, used) for member, used in pairs)
        if not np.isnan(sources.max()):
            yield from self._parts(sources)
            return
        climatologies = self.interpolated(map(cycle.climatology, self._cleaned()))
        phases = cycle.phases_of(members[0].projected.timeline)
        for first, values in self._parts(sources):
            usual, gaps = climatologies[first : first + len(values), :, phases], np.isnan(values)
            known = self.covered[first : first + len(values), :, None] & ~gaps
            anomaly = np.sum(values - usual, axis=1, where=known, keepdims=True)
            count = known.sum(axis=1, keepdims=True)
            np.copyto(values, usual + anomaly / np.where(count, count, np.nan), where=gaps)
            yield first, values

    def interpolated(self, tables: Iterable[Values]) -> Values:
        """From a few rows (rows, used cells) of each member to (cells, members, rows)."""
        sources = self._sources(tables)
        found = np.empty((*self.covered.shape, sources.shape[1]), np.float32)
        interpolate_series(*self.weights, sources, 0, found)
        return found

    def _cleaned(self) -> Iterator[Values]:
        for member, used in zip(self.ensemble.members, self.used, strict=True):
            yield self.ensemble.cycle.clean(gather(member.past, used)).values

    def _sources(self, blocks: Iterable[Values]) -> Values:
        """From each member's (steps, used cells) to one (source cells, steps) array."""
        start = 0
        for block in blocks:
            if not start:
                sources = np.empty((sum(map(len, self.used)), len(block)), np.float32)
            transpose(block, sources[start : start + block.shape[1]])
            start += block.shape[1]
        return sources

    def _parts(self, sources: Values) -> Iterator[tuple[int, Values]]:
        cells, members = self.covered.shape
        most = max(_LEAST_PART, _PART_VALUES // (members * sources.shape[1]))
        room = np.empty((min(most, cells), members, sources.shape[1]), np.float32)
        for part in spans(cells, most):
            values = room[: part.stop - part.start]
            interpolate_series(*self.weights, sources, part.start, values)
            yield part.start, values
