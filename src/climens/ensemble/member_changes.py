"""The members' own slow changes on the observed grid, and how far they disagree.

A member's change is its mean over about 20 years less its training mean, for each time of year. It
is linear in time between the middles of those spans (knots), and 0 in the middle of training.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import Timeline
from climens.fields.staging import gather
from climens.kernels.seasonal import between_knots
from climens.training.cycle import group_sums
from climens.training.interpolation import InterpolatedMembers, MemberBlock
from climens.training.staged import StagedField, Values

SPAN_YEARS = 20
MOST_RATIO = 3.0
"""A model that is drier than this has too little rain for its ratios to be trusted."""


def proportion(observed: Values, modelled: Values) -> Values:
    """The factor that makes a modelled change the same share of the observed climatology."""
    observed = np.maximum(observed, 0)
    return observed / np.maximum(np.maximum(modelled, observed / np.float32(MOST_RATIO)), 1e-30)


class Knots(NamedTuple):
    """The years at which the spans after training start and the last stops, each one's mean year,
    and how many years it holds."""

    edges: NDArray[np.int64]
    middles: NDArray[np.float64]
    years: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class MemberChanges:
    """Reads the members' `whole` runs, for any block of the observed cells."""

    ensemble: InterpolatedMembers
    steps: Timeline
    is_proportional: bool

    @cached_property
    def knots(self) -> Knots:
        """From the steps that at least half of the members have after training."""
        trained = self.ensemble.cycle.steps
        every = np.concatenate([member.whole.timeline.keys for member in self.ensemble.members])
        keys, counts = np.unique(every, return_counts=True)
        later = trained.at(
            keys[(keys > trained.keys[-1]) & (2 * counts >= len(self.ensemble.members))]
        )
        years = np.unique(later.years)
        spans = np.array_split(years, max(1, round(years.size / SPAN_YEARS))) if years.size else []
        edges = np.array([*(span[0] for span in spans), *years[-1:] + 1], np.int64)
        sizes = np.array([span.size for span in spans], np.float64)
        return Knots(edges, np.array([span.mean() for span in spans]), sizes)

    @property
    def cell_bytes(self) -> int:
        """The memory that `changes` needs for each cell."""
        table = (self.knots.years.size + 1) * self.ensemble.cycle.size
        return 12 * len(self.ensemble.members) * table + 8 * self.ensemble.members[0].whole.shape[0]

    @cached_property
    def _groups(self) -> list[tuple[StagedField, NDArray[np.intp]]]:
        """Each member at the steps that count, and their phase within training or a span."""
        cycle, (edges, _, years) = self.ensemble.cycle, self.knots
        found = []
        for member in self.ensemble.members:
            steps = member.whole.timeline
            span = np.searchsorted(edges, steps.years, side="right")
            span[steps.keys <= cycle.steps.keys[-1]] = 0
            in_span = (span > 0) & (span <= years.size) & cycle.holds(steps)
            used = in_span | np.isin(steps.keys, cycle.steps.keys)
            group = span[used] * cycle.size + cycle.phases_of(steps[used])
            found.append((member.whole.during(steps[used]), group))
        return found

    def _span_means(self, block: MemberBlock) -> Iterator[Values]:
        """Each member's means in training and in each span, on its own cells.

        A span that is more than half empty is NaN.
        """
        least = np.repeat(np.r_[1, self.knots.years / 2], self.ensemble.cycle.size)[:, None]
        for (series, group), used in zip(self._groups, block.used, strict=True):
            sums, counts = group_sums(gather(series, used), group, len(least))
            yield (sums / np.where(counts >= least, counts, np.nan)).astype(np.float32)

    def changes(self, block: MemberBlock, observed: Values) -> Values:
        """(members, knots, phases, cells); NaN where a member has no values.

        A change in proportion is scaled to the `observed` climatology (phases, cells).
        """
        by_cell = block.interpolated(self._span_means(block))
        by_cell[~block.covered] = np.nan
        means = np.ascontiguousarray(np.moveaxis(by_cell, 0, -1))
        means = means.reshape(len(means), -1, *observed.shape)
        changes = means[:, 1:] - means[:, :1]
        if self.is_proportional:
            changes *= proportion(observed, means[:, :1])
        return changes

    def deviations(self, block: MemberBlock, observed: Values) -> Values:
        """The `changes` less their mean; 0 where a member has no values.

        They are scaled so that their sum of squares is the variance of one more model's change.
        """
        changes = self.changes(block, observed)
        absent = np.isnan(changes)
        count = np.float32(len(changes)) - absent.sum(axis=0, dtype=np.float32)
        np.copyto(changes, 0, where=absent)
        changes -= changes.sum(axis=0) / np.maximum(count, 1)
        np.copyto(changes, 0, where=absent)
        changes *= np.sqrt((count + 1) / np.maximum(count * (count - 1), 1))
        return changes

    def weather_share(self) -> Values:
        """(steps): of the weather's variance, what the means over a span do not already hold."""
        if not self.knots.years.size:
            return np.ones(len(self.steps), np.float32)
        held = (1 - 1 / len(self.ensemble.members)) / self.knots.years
        share = 1 - np.interp(self.steps.years, self._knot_years(), np.r_[0, held])
        return np.asarray(share, np.float32)

    def _knot_years(self) -> NDArray[np.float64]:
        return np.r_[self.ensemble.cycle.steps.years.mean(), self.knots.middles]

    def at_steps(self, table: Values) -> Values:
        """From (knots, phases, cells) to (steps, cells). The last line goes on to the end."""
        years, when = self._knot_years(), self.steps.years
        left = np.clip(np.searchsorted(years, when) - 1, 0, max(0, years.size - 2))
        weight = np.maximum(when - years[left], 0) / np.diff(years, append=np.inf)[left]
        table = np.concatenate([np.zeros((1, *table.shape[1:]), np.float32), table])
        phases = self.ensemble.cycle.phases_of(self.steps)
        return between_knots(table, left, phases, weight.astype(np.float32))

    def variance(self, deviations: Values) -> Values:
        """(steps, cells): that of the change, from the `deviations`."""
        spread = self.at_steps(np.sqrt(np.einsum("mkpc,mkpc->kpc", deviations, deviations)))
        return np.square(spread, out=spread)
