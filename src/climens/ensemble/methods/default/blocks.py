"""Time in blocks of about a decade. A series is reduced to its means over them, phase by phase."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import Timeline
from climens.kernels.seasonal import between_knots
from climens.training.cycle import Cycle, group_sums
from climens.training.staged import Values

BLOCK_YEARS = 10
SMOOTHING_YEARS = 15.0
"""The standard deviation of the smoother's Gaussian weights."""
SHORT_YEARS = 6
"""A shorter training period is one block, and no trend is estimated from it."""
SMOOTHED_YEARS = 2 * math.sqrt(math.pi) * SMOOTHING_YEARS
"""A plain mean over this many years holds as much of the weather as a smoothed value does."""


class KnotPositions(NamedTuple):
    """Where steps lie among `knots` (indices of blocks): `weight` of the way on from `left`."""

    knots: NDArray[np.intp]
    left: NDArray[np.intp]
    phase: NDArray[np.intp]
    weight: Values
    hinge: tuple[int, float] | None
    """For steps before training: a further knot at its start, where the later line begins. It is
    inserted at this index, this far from that knot towards the next."""

    def extrapolate(self, table: Values) -> Values:
        """From (knots, phases, cells) to (steps, cells); linear beyond the end knots too."""
        if self.hinge:
            at, lean = self.hinge
            slope = table[min(at + 1, len(table) - 1)] - table[at]
            table = np.insert(table, at, table[at] + lean * slope, axis=0)
        return between_knots(np.ascontiguousarray(table), self.left, self.phase, self.weight)

    def interpolate(self, table: Values) -> Values:
        """The same, but constant beyond the end knots."""
        level = self.hinge and (self.hinge[0], 0.0)
        return self._replace(weight=self.weight.clip(0, 1), hinge=level).extrapolate(table)


@dataclass(frozen=True, eq=False)
class Blocks:
    """The blocks of some steps, which include the training steps."""

    cycle: Cycle
    steps: Timeline
    block: NDArray[np.intp]
    """Of each step."""
    side: NDArray[np.int_]
    """Of each block: -1 before the training period, 0 in it, 1 after it."""
    knots: NDArray[np.float64]
    """Each block's mean year."""
    years: NDArray[np.float64]
    """How many each block holds."""

    @property
    def has_trend(self) -> bool:
        """Whether the training period is long enough for one."""
        return bool((self.side == 0).sum() > 1)

    def anomalies(self, values: Values, climatology: Values) -> Values:
        """From (steps, cells) to block means less the climatology, (blocks, phases, cells).

        Gaps are skipped. An empty block is NaN, unless it lies before the training period: then it
        repeats the next, so that it cannot affect the later values.
        """
        phases = self.cycle.size
        group = self.block * phases + self.cycle.phases_of(self.steps)
        sums, counts = group_sums(values, group, self.knots.size * phases)
        means = sums / np.where(counts > 0, counts, np.nan)
        found = (means.reshape(self.knots.size, phases, -1) - climatology).astype(np.float32)
        for k in np.flatnonzero(self.side < 0)[::-1]:
            np.copyto(found[k], found[k + 1], where=np.isnan(found[k]))
        return found

    def smoother(self, years: NDArray[np.float64]) -> NDArray[np.float64]:
        """(years, blocks): local linear regression on the blocks, as a matrix.

        Blocks before the training period inform only earlier years, so that later values are the
        same whether or not the early files are given.
        """
        lag = self.knots - years[:, None]
        exponent = -0.5 * (lag / SMOOTHING_YEARS) ** 2
        exponent[np.ix_(years >= self.cycle.steps.years[0], self.side < 0)] = -np.inf
        weight = self.years * np.exp(exponent - exponent.max(axis=1, keepdims=True))
        weight /= weight.sum(axis=1, keepdims=True)
        centre = (weight * lag).sum(axis=1, keepdims=True)
        spread = (weight * (lag - centre) ** 2).sum(axis=1, keepdims=True) + 1e-9
        return np.asarray(weight * (1 - centre * (lag - centre) / spread))

    def interpolation(self, steps: Timeline) -> NDArray[np.float32]:
        """(steps, blocks): the linear interpolation from the knots to some steps, as a matrix."""
        positions = self.place(steps)
        knots = np.eye(self.knots.size, dtype=np.float32)[positions.knots]
        return positions.extrapolate(np.repeat(knots[:, None], self.cycle.size, axis=1))

    def place(self, steps: Timeline) -> KnotPositions:
        """Where other steps lie, among just the knots that they need."""
        first, start = int((self.side < 0).sum()), self.cycle.steps.years[0]
        years, hinge = self.knots[first:], None
        if first and steps.keys[0] < self.cycle.steps.keys[0]:
            hinge = (first, float((start - years[0]) / np.diff(years, append=np.inf)[0]))
            years, first = np.insert(self.knots, first, start), 0
        left = np.maximum(np.minimum(np.searchsorted(years, steps.years) - 1, years.size - 2), 0)
        weight = (steps.years - years[left]) / np.maximum(np.diff(years, append=np.inf)[left], 1e-9)
        lowest, stop = (
            (0, self.knots.size) if hinge else (left.min(), min(left.max() + 2, years.size))
        )
        phases = self.cycle.phases_of(steps)
        return KnotPositions(
            first + np.arange(lowest, stop), left - lowest, phases, weight.astype(np.float32), hinge
        )

    def weather_lag(self) -> NDArray[np.float64]:
        """For the training steps alone: time within the block, of unit length by phase."""
        lag = _centred(self.steps.years, self.block * self.cycle.size + self.cycle.phase)
        length = np.sqrt(np.bincount(self.cycle.phase, lag**2))[self.cycle.phase]
        return lag / np.maximum(length, 1e-30) * self.has_trend


def _centred(years: NDArray[np.int64], group: NDArray[np.intp]) -> NDArray[np.float64]:
    return years - (np.bincount(group, years) / np.maximum(np.bincount(group), 1))[group]


def blocks_of(steps: Timeline, cycle: Cycle) -> Blocks:
    """Cut the training period into equal parts, and the rest into decades counted from its ends.

    Steps that cannot be used are left out: see the result's `steps`.
    """
    trained = cycle.steps
    side = (steps.keys > trained.keys[-1]).astype(int) - (steps.keys < trained.keys[0])
    usable = np.where(side == 0, np.isin(steps.keys, trained.keys), cycle.holds(steps))
    steps, side = steps[usable], side[usable]
    length = len(trained) / cycle.size
    parts = 1 if length < SHORT_YEARS else max(2, round(length / BLOCK_YEARS))
    years, order = steps.years, np.unique(trained.years)
    label = np.select(
        [side < 0, side > 0],
        [
            np.minimum(years - order[0], -1) // BLOCK_YEARS,
            parts + np.maximum(years - order[-1] - 1, 0) // BLOCK_YEARS,
        ],
        np.searchsorted(order, years) * parts // order.size,
    )
    keep = np.ones(len(steps), bool)
    for outside in (side < 0, side > 0):
        names, counts = np.unique(label[outside], return_counts=True)
        if (full := names[counts >= cycle.size * BLOCK_YEARS / 2]).size:  # stubs join these
            label[outside] = full[np.abs(label[outside, None] - full).argmin(axis=1)]
        for name in np.unique(label[outside]):
            keep[label == name] = np.unique(steps.phases[label == name]).size == cycle.size
    _, first, block = np.unique(label[keep], return_index=True, return_inverse=True)
    counts = np.bincount(block)
    knots = np.bincount(block, years[keep]) / counts
    return Blocks(cycle, steps[keep], block, side[keep][first], knots, counts / cycle.size)
