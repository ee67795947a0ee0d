"""Each run's change, smoothed over the decades, and the years' departures from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import Timeline
from climens.ensemble.methods.default.blocks import Blocks, blocks_of
from climens.ensemble.methods.default.reduced import Reduction
from climens.training.cycle import Cycle, group_sums
from climens.training.staged import Values

_QUIET_YEARS = 20
"""With this many training years, they alone measure the weather: later ones may hold a signal."""


@dataclass(frozen=True, eq=False)
class Smoothing(Reduction):
    """After the changes come the departures of some `years`, and the variance of a departure."""

    blocks: Blocks
    to_times: Values
    """(phases, times, blocks)"""
    to_years: Values
    """(the run's own years, blocks)"""
    years: NDArray[np.int64]

    @property
    def height(self) -> int:
        """How many rows there are."""
        return (1 + self.reaches.size) * self.cycle.size + self.years.size + 1

    def changes(self, values: Values, climatology: Values) -> Values:
        """The rows after the climatology, from values (steps, cells)."""
        anomalies = self.blocks.anomalies(values, climatology)
        smoothed = (self.to_times @ anomalies.swapaxes(0, 1)).swapaxes(0, 1)
        smooth_years = climatology.mean(axis=0) + self.to_years @ anomalies.mean(axis=1)
        departures = self._departures(values, smooth_years)
        return np.concatenate([smoothed.reshape(-1, values.shape[1]), departures], dtype=np.float32)

    def _departures(self, values: Values, smooth_years: Values) -> NDArray[np.float64]:
        """Annual means less the smoothed ones, 0 for an incomplete year; then their variance."""
        own, year = np.unique(self.steps.years, return_inverse=True)
        sums, counts = group_sums(values, year, own.size)
        complete = counts == self.cycle.size
        departure = np.where(complete, sums / self.cycle.size - smooth_years, 0)
        quiet = np.isin(own, self.cycle.steps.years)
        if quiet.sum() < _QUIET_YEARS:
            quiet = own >= self.cycle.steps.years[0]
        freedom = np.maximum(complete[quiet].sum(axis=0) - 2, 1)
        rows = np.zeros((self.years.size + 1, values.shape[1]))
        rows[:-1][np.isin(self.years, own)] = departure[np.isin(own, self.years)]
        rows[-1] = np.square(departure[quiet]).sum(axis=0) / freedom
        return rows


def common_blocks(timelines: Sequence[Timeline], cycle: Cycle) -> Blocks:
    """The blocks of the steps that any run has."""
    return blocks_of(cycle.steps.at(reduce(np.union1d, (one.keys for one in timelines))), cycle)


def smoothings(
    timelines: Sequence[Timeline],
    common: Blocks,
    from_knots: Values,
    needs: Sequence[Timeline],
    years: NDArray[np.int64],
) -> list[Smoothing]:
    """How each run is smoothed, on its own steps, however far the others reach.

    `from_knots` (phases, times, knots) gives the times wanted from values at the `common` knots. A
    run counts at a time if it has at least half as many of the steps that the time `needs` as the
    longest run has.
    """
    held = np.array([[np.isin(one.keys, run.keys).sum() for one in needs] for run in timelines])
    found = []
    for timeline, reaches in zip(timelines, held >= held.max(axis=0) / 2, strict=True):
        blocks = blocks_of(timeline, common.cycle)
        to_knots = blocks.smoother(common.knots).astype(np.float32)
        last_of_year = np.r_[np.flatnonzero(np.diff(blocks.steps.years)), -1]
        to_years = common.interpolation(blocks.steps[last_of_year]) @ to_knots
        to_times = from_knots @ to_knots
        found.append(
            Smoothing(common.cycle, blocks.steps, reaches, blocks, to_times, to_years, years)
        )
    return found
