"""The members' own slow changes on the observed grid, and how far they disagree.

A member's change is its mean over about 20 years less its training mean, for each time of year. It
is linear in time between the middles of those spans (knots), and 0 in the middle of training.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.cf.timeline import Timeline
from climens.kernels.seasonal import between_knots
from climens.regridding.interpolator import Interpolator
from climens.training.cycle import Cycle, group_sums
from climens.training.interpolation import source_cells
from climens.training.staged import StagedMember, Values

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

    members: Sequence[StagedMember]
    interpolators: Sequence[Interpolator]
    cycle: Cycle
    steps: Timeline
    is_proportional: bool

    @cached_property
    def knots(self) -> Knots:
        """From the steps that at least half of the members have after training."""
        trained = self.cycle.steps
        every = np.concatenate([member.whole.timeline.keys for member in self.members])
        keys, counts = np.unique(every, return_counts=True)
        later = trained.at(keys[(keys > trained.keys[-1]) & (2 * counts >= len(self.members))])
        years = np.unique(later.years)
        spans = np.array_split(years, max(1, round(years.size / SPAN_YEARS))) if years.size else []
        edges = np.array([*(span[0] for span in spans), *years[-1:] + 1], np.int64)
        sizes = np.array([span.size for span in spans], np.float64)
        return Knots(edges, np.array([span.mean() for span in spans]), sizes)

    @property
    def cell_bytes(self) -> int:
        """The memory that `changes` needs for each cell."""
        table = (self.knots.years.size + 1) * self.cycle.size
        return 12 * len(self.members) * table + 8 * self.members[0].whole.shape[0]

    def changes(self, cells: Cells, observed: Values) -> Values:
        """(members, knots, phases, cells); NaN where a member has no values.

        A change in proportion is scaled to the `observed` climatology (phases, cells).
        """
        shape = (self.knots.years.size + 1, self.cycle.size, cells.size)
        means = np.empty((len(self.members), *shape), np.float32)
        for own, member, interpolator in zip(means, self.members, self.interpolators, strict=True):
            source = source_cells(interpolator, [member.whole], cells)
            source = source._replace(values=self._span_means(source.values, member.whole.timeline))
            own[:] = source.interpolate(slice(0, cells.size)).reshape(shape)
        changes = means[:, 1:] - means[:, :1]
        if self.is_proportional:
            changes *= proportion(observed, means[:, :1])
        return changes

    def _span_means(self, values: Values, steps: Timeline) -> Values:
        """From (steps, cells) to the means of training and of each span, (groups x phases, cells).

        A span that is more than half empty is NaN.
        """
        cycle, (edges, _, years) = self.cycle, self.knots
        is_later = steps.keys > cycle.steps.keys[-1]
        span = np.where(is_later, np.searchsorted(edges, steps.years, side="right"), 0)
        in_span = (span > 0) & (span <= years.size) & cycle.holds(steps)
        used = np.isin(steps.keys, cycle.steps.keys) | in_span
        group = span[used] * cycle.size + cycle.phases_of(steps[used])
        values = values if used.all() else values[used]
        sums, counts = group_sums(values, group, (years.size + 1) * cycle.size)
        least = np.repeat(np.r_[1, years / 2], cycle.size)[:, None]
        return (sums / np.where(counts >= least, counts, np.nan)).astype(np.float32)

    def deviations(self, cells: Cells, observed: Values) -> Values:
        """The `changes` less their mean; 0 where a member has no values.

        They are scaled so that their sum of squares is the variance of one more model's change.
        """
        changes = self.changes(cells, observed)
        absent = np.isnan(changes)
        count = np.float32(len(changes)) - absent.sum(axis=0, dtype=np.float32)
        changes[absent] = 0
        changes -= changes.sum(axis=0) / np.maximum(count, 1)
        changes[absent] = 0
        changes *= np.sqrt((count + 1) / np.maximum(count * (count - 1), 1))
        return changes

    def weather_share(self) -> Values:
        """(steps, 1): of the weather's variance, what the means over a span do not already hold."""
        if not self.knots.years.size:
            return np.ones((len(self.steps), 1), np.float32)
        held = (1 - 1 / len(self.members)) / self.knots.years
        share = 1 - np.interp(self.steps.years, self._knot_years(), np.r_[0, held])
        return share.astype(np.float32)[:, None]

    def _knot_years(self) -> NDArray[np.float64]:
        return np.r_[self.cycle.steps.years.mean(), self.knots.middles]

    def at_steps(self, table: Values) -> Values:
        """From (knots, phases, cells) to (steps, cells). The last line goes on to the end."""
        years, when = self._knot_years(), self.steps.years
        left = np.clip(np.searchsorted(years, when) - 1, 0, max(0, years.size - 2))
        weight = np.maximum(when - years[left], 0) / np.diff(years, append=np.inf)[left]
        table = np.concatenate([np.zeros((1, *table.shape[1:]), np.float32), table])
        phases = self.cycle.phases_of(self.steps)
        return between_knots(table, left, phases, weight.astype(np.float32))

    def variance(self, deviations: Values) -> Values:
        """(steps, cells): that of the change, from the `deviations`."""
        spread = self.at_steps(np.sqrt(np.einsum("mkpc,mkpc->kpc", deviations, deviations)))
        return np.square(spread, out=spread)
