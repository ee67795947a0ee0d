"""The weather of a band of cells over many steps, from which climate statistics are taken."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from climens.cf.distributions import Values
from climens.cf.timeline import Timeline
from climens.kernels.climate import group_means, mean_products, subtract_groups
from climens.scores.metrics import Floats


class Band(NamedTuple):
    """How the columns of a band lie: its own `size` cells, then their neighbours outside it."""

    size: int
    neighbours: tuple[tuple[int, NDArray[np.bool_]], ...]
    """For each axis of the grid: how many columns on the next cell is, and which cells have one."""
    is_anchor: NDArray[np.bool_]
    """(anchors, size): which cell is which anchor."""


def anomalies_of(values: Values, timeline: Timeline) -> Values:
    """Values (steps, cells) less the mean of their calendar month, or of their season."""
    return subtract_groups(
        values, timeline.phases, group_means(values, timeline.phases, timeline.per_year)
    )


@dataclass(frozen=True, eq=False)
class BandWeather:
    """`values` and `anomalies` are (steps, columns) in working units, and NaN where missing."""

    values: Values
    anomalies: Values
    anchors: Values
    """(steps, anchors): the anomalies of the cells that all others are correlated with."""
    timeline: Timeline
    band: Band

    def during(self, steps: NDArray[np.intp]) -> Self:
        """Some of the steps. The anomalies are still from the climatology of all."""
        arrays = {name: getattr(self, name)[steps] for name in ("values", "anomalies", "anchors")}
        return replace(self, timeline=self.timeline[steps], **arrays)

    @cached_property
    def climatology(self) -> Floats:
        """The mean (phases, cells) of each calendar month, or season."""
        means = group_means(self.values, self.timeline.phases, self.timeline.per_year)
        return means[:, : self.band.size]

    @cached_property
    def variance(self) -> Floats:
        """The mean square (cells) of the anomalies."""
        return mean_products(self.anomalies, np.arange(len(self.timeline)), 0)[: self.band.size]

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """How many values each cell has."""
        own = self.values[:, : self.band.size]
        return np.asarray((own == own).sum(axis=0, dtype=np.int32))

    @cached_property
    def follows(self) -> NDArray[np.bool_]:
        """Which steps come straight after the one before."""
        follows = np.ones(len(self.timeline), bool)
        follows[[stretch.start for stretch in self.timeline.runs()]] = False
        return follows

    @cached_property
    def ranked(self) -> Values:
        """Each cell's values (cells, steps) in ascending order, with NaN last."""
        ranked = np.empty((self.band.size, len(self.values)), np.float32)
        for start in range(0, len(self.values), 256):  # in pieces that stay in the cache
            ranked[:, start : start + 256] = self.values[start : start + 256, : self.band.size].T
        ranked.sort()
        return ranked
