"""Members on the observations' grid, a block of cells at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.fields.staging import BlockArray
from climens.regridding.interpolator import Interpolator, interpolate
from climens.regridding.sparse import Sparse
from climens.runtime.job import spans
from climens.training.cycle import Cycle
from climens.training.staged import StagedMember, Values, gather


class SourceCells(NamedTuple):
    """The values of the source cells that a block of target cells needs, and their weights."""

    weights: Sparse
    values: Values

    def interpolate(self, part: slice) -> Values:
        """All rows at some of the block's cells; NaN where the member does not reach."""
        return interpolate(self.weights.take(np.arange(part.start, part.stop)), self.values)


def source_cells(
    interpolator: Interpolator, panels: Sequence[BlockArray], cells: Cells
) -> SourceCells:
    """Read what `cells` need of panels on the member's grid, one below the other."""
    weights = interpolator.weights(cells)
    used, index = np.unique(weights.indices.astype(np.intp), return_inverse=True)
    blocks = [gather(panel, used if used.size else np.zeros(1, np.intp)) for panel in panels]
    values = np.concatenate(blocks) if blocks[1:] else blocks[0]
    return SourceCells(weights._replace(indices=index.astype(np.int32)), values)


def sources_per_cell(interpolators: Sequence[Interpolator]) -> float:
    """About how many source cells, over all members, a block needs for each of its own."""
    ratios = [one.source.size / one.target.size for one in interpolators]
    return sum(
        max(ratio, 1) if one.method == "conservative" else min(1, 2 * ratio + 0.1)
        for one, ratio in zip(interpolators, ratios, strict=True)
    )


class MemberBlock(NamedTuple):
    """Members (members, steps, cells). One that has not `covered` a cell is 0 there."""

    past: Values
    projected: Values
    covered: NDArray[np.bool_]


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
        """The memory that `blocks` needs for each cell."""
        return int(4 * self.steps * (sources_per_cell(self.interpolators) + 2))

    def blocks(self, cells: Cells, most: int) -> Iterator[tuple[slice, MemberBlock]]:
        """The members in parts of `most` cells."""
        trained = len(self.cycle.steps)
        pairs = zip(self.interpolators, self.members, strict=True)
        sources = [
            source_cells(one, (member.past, member.projected), cells) for one, member in pairs
        ]
        for one in sources:
            self.cycle.clean(one.values[:trained])
        for part in spans(cells.size, most):
            values = np.stack([one.interpolate(part) for one in sources])
            covered = ~np.isnan(values[:, 0])
            np.copyto(values, 0, where=~covered[:, None])
            block = MemberBlock(values[:, :trained], values[:, trained:], covered)
            if np.isnan(block.projected).any():
                self._fill(block)
            yield part, block

    def _fill(self, block: MemberBlock) -> None:
        """Give a member's gaps its own climatology plus the other members' mean anomaly."""
        phases = self.cycle.phases_of(self.members[0].projected.timeline)
        usual = np.stack([self.cycle.climatology(past)[phases] for past in block.past])
        gaps = np.isnan(block.projected)
        known = block.covered[:, None] & ~gaps
        anomaly = np.sum(block.projected - usual, axis=0, where=known)
        anomaly /= np.where(known.any(axis=0), known.sum(axis=0), np.nan)
        np.copyto(block.projected, usual + anomaly, where=gaps)
