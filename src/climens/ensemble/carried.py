"""Members on the observations' grid, a block of cells at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.ensemble.cycle import Cycle
from climens.ensemble.method import Setup, Training
from climens.ensemble.series import Member, Series, Values, gather
from climens.ensemble.survey import survey
from climens.fields.panels import Panel
from climens.regridding.interpolator import Interpolator, interpolate, make_interpolator
from climens.regridding.sparse import Sparse
from climens.runtime.job import Job, spans


class Support(NamedTuple):
    """The values of the source cells that a block of target cells needs, and their weights."""

    weights: Sparse
    values: Values

    def carry(self, part: slice) -> Values:
        """All rows at some of the block's cells; NaN where the member does not reach."""
        return interpolate(self.weights.take(np.arange(part.start, part.stop)), self.values)


def support(interpolator: Interpolator, panels: Sequence[Panel], cells: Cells) -> Support:
    """Read what `cells` need of panels on the member's grid, one below the other."""
    weights = interpolator.weights(cells)
    used, index = np.unique(weights.indices.astype(np.intp), return_inverse=True)
    blocks = [gather(panel, used if used.size else np.zeros(1, np.intp)) for panel in panels]
    values = np.concatenate(blocks) if blocks[1:] else blocks[0]
    return Support(weights._replace(indices=index.astype(np.int32)), values)


def carriers(
    series: Sequence[Series], valid: Iterable[NDArray[np.bool_]], training: Training
) -> list[Interpolator]:
    """The way from each member's valid cells to the observations' grid."""
    ways = zip(series, valid, training.interpolation, strict=True)
    return [
        make_interpolator(one.grid, cells, training.obs.grid, method) for one, cells, method in ways
    ]


def sources_per_cell(ways: Sequence[Interpolator]) -> float:
    """About how many source cells, over all members, a block needs for each of its own."""
    ratios = [way.source.size / way.target.size for way in ways]
    return sum(
        max(ratio, 1) if way.method == "conservative" else min(1, 2 * ratio + 0.1)
        for way, ratio in zip(ways, ratios, strict=True)
    )


def valid_cells(series: Sequence[Series], setup: Setup, job: Job) -> Iterator[NDArray[np.bool_]]:
    """Each member's cells that have enough values in the training period."""
    return (found.valid for found in survey(series, setup.cycle, job))


class Stack(NamedTuple):
    """Members (members, steps, cells). One that has not `covered` a cell is 0 there."""

    past: Values
    present: Values
    covered: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Carried:
    """The members' values at the training steps and at the steps to project."""

    members: Sequence[Member]
    ways: Sequence[Interpolator]
    cycle: Cycle

    @property
    def steps(self) -> int:
        """The training steps and those to project, together."""
        return len(self.cycle.steps) + self.members[0].present.shape[0]

    @property
    def cell_bytes(self) -> int:
        """The memory that `stacks` needs for each cell."""
        return int(4 * self.steps * (sources_per_cell(self.ways) + 2))

    def stacks(self, cells: Cells, most: int) -> Iterator[tuple[slice, Stack]]:
        """The members in parts of `most` cells."""
        trained = len(self.cycle.steps)
        pairs = zip(self.ways, self.members, strict=True)
        supports = [support(way, (member.past, member.present), cells) for way, member in pairs]
        for one in supports:
            self.cycle.clean(one.values[:trained])
        for part in spans(cells.size, most):
            values = np.stack([one.carry(part) for one in supports])
            covered = ~np.isnan(values[:, 0])
            np.copyto(values, 0, where=~covered[:, None])
            stack = Stack(values[:, :trained], values[:, trained:], covered)
            if np.isnan(stack.present).any():
                self._fill(stack)
            yield part, stack

    def _fill(self, stack: Stack) -> None:
        """Give a member's gaps its own climatology plus the other members' mean anomaly."""
        phases = self.cycle.phases_of(self.members[0].present.timeline)
        usual = np.stack([self.cycle.climatology(past)[phases] for past in stack.past])
        gaps = np.isnan(stack.present)
        known = stack.covered[:, None] & ~gaps
        anomaly = np.sum(stack.present - usual, axis=0, where=known)
        anomaly /= np.where(known.any(axis=0), known.sum(axis=0), np.nan)
        np.copyto(stack.present, usual + anomaly, where=gaps)
