"""Time in blocks of about a decade. A series is reduced to its means over them, phase by phase."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import Timeline
from climens.kernels.seasonal import between_knots
from climens.training.cycle import LEAST_VALID, Cycle, group_sums
from climens.training.staged import Values

BLOCK_YEARS = 10
SMOOTHING_YEARS = 15.0
"""The standard deviation of the smoother's Gaussian weights."""
SHORT_YEARS = 6
"""A shorter training period is one block, and no trend is estimated from it."""
CLIMATOLOGY, TREND, FIRST_BLOCK = 0, 1, 2


@cache
def pooling(phases: int, passes: int = 2) -> Values:
    """A circular 1-2-1 filter over the 12 months, as a matrix. Longer steps are not pooled."""
    eye = np.eye(phases, dtype=np.float32)
    once = (2 * eye + np.roll(eye, 1, 0) + np.roll(eye, -1, 0)) / 4
    return np.linalg.matrix_power(once, passes) if phases == 12 else eye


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
    def rows(self) -> int:
        """How many rows `reduce` makes of each phase."""
        return FIRST_BLOCK + self.knots.size

    @property
    def has_trend(self) -> bool:
        """Whether the training period is long enough for one."""
        return bool((self.side == 0).sum() > 1)

    def reduce(self, values: Values) -> Values:
        """From (steps, cells) to (rows, phases, cells), skipping gaps.

        The rows are the training mean, the training trend by year, and each block's mean less the
        training mean. A cell with too few training values, or an empty later block, is all NaN.
        An empty earlier block repeats the next, so that it cannot affect the later values.
        """
        phases, trained = self.cycle.size, self.side == 0
        group = self.block * phases + self.cycle.phases_of(self.steps)
        sums, counts = group_sums(values, group, self.knots.size * phases).reshape(
            2, -1, phases, values.shape[1]
        )
        rows = np.zeros((self.rows, *sums.shape[1:]), np.float32)
        known = counts[trained].sum(axis=0)
        rows[CLIMATOLOGY] = mean = sums[trained].sum(axis=0) / np.maximum(known, 1)
        rows[FIRST_BLOCK:] = (sums - counts * mean) / np.maximum(counts, 1)
        for k in np.flatnonzero(self.side < 0)[::-1]:
            np.copyto(rows[FIRST_BLOCK + k], rows[FIRST_BLOCK + k + 1], where=counts[k] == 0)
        if self.has_trend:
            first = int(np.searchsorted(self.steps.keys, self.cycle.steps.keys[0]))
            lag = _centred(self.cycle.steps.years, self.cycle.phase)
            moment, lags = group_sums(
                values[first : first + lag.size], self.cycle.phase, phases, lag
            )
            rows[TREND] = (moment - lags * mean) / np.bincount(self.cycle.phase, lag**2)[:, None]
        valid = known.sum(axis=0) >= LEAST_VALID * len(self.cycle.steps) - 1e-9
        valid &= known.all(axis=0)
        rows[..., ~(valid & counts[self.side > 0].all(axis=(0, 1)))] = np.nan
        return rows

    def smoother(self) -> Values:
        """Local linear regression over the knots, as a matrix.

        Blocks before the training period inform only each other, so that later values are the
        same whether or not the early files are given.
        """
        lag = self.knots - self.knots[:, None]
        weight = self.years * np.exp(-0.5 * (lag / SMOOTHING_YEARS) ** 2)
        weight[np.ix_(self.side >= 0, self.side < 0)] = 0
        weight /= weight.sum(axis=1, keepdims=True)
        centre = (weight * lag).sum(axis=1, keepdims=True)
        spread = (weight * (lag - centre) ** 2).sum(axis=1, keepdims=True) + 1e-9
        return (weight * (1 - centre * (lag - centre) / spread)).astype(np.float32)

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
