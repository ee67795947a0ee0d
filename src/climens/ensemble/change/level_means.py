"""Each run's mean over its own twenty years at each warming level."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import Timeline
from climens.ensemble.change.periods import (
    ChangePlan,
    PeriodMean,
    PlainMeans,
    period_mean,
    plain_means,
)
from climens.ensemble.change.warming import WINDOW_YEARS, LevelYears
from climens.runtime.messages import listing, warning
from climens.training.cycle import Cycle
from climens.training.staged import StagedField, Values


def plan_levels(
    levels: Sequence[LevelYears], members: Sequence[StagedField], baseline: Timeline, cycle: Cycle
) -> tuple[ChangePlan, NDArray[np.int32]]:
    """Average each run over its own years at each level. Also returns the runs' count at each."""
    base = period_mean(baseline, cycle)
    windows = [
        [_window(member.timeline, start, cycle) for member, start in zip(members, own, strict=True)]
        for _, own in levels
    ]
    reaches = np.array([[len(one) == WINDOW_YEARS * cycle.size for one in own] for own in windows])
    for (label, own), reached in zip(levels, reaches, strict=True):
        _tell_left_out(label, own, reached, members)
    counts = reaches.sum(axis=1, dtype=np.int32)
    reaches[counts == 0] = True  # the result is discarded, but must be computable
    steps = np.full(cycle.size, WINDOW_YEARS)
    level = PeriodMean(cycle, np.zeros(0, np.intp), _any_window(cycle), steps)
    shares = np.ones((len(levels), cycle.size), np.float32)
    if len(base.projected):
        windows.append([base.projected] * len(members))
        reaches = np.vstack([reaches, np.ones(len(members), bool)])
        shares = np.vstack([shares, base.projected_share])
    plain = [
        plain_means(member.timeline, own, reached, shares, cycle)
        for member, own, reached in zip(members, zip(*windows, strict=True), reaches.T, strict=True)
    ]
    reductions = [_FromBaseline(**vars(one), baseline=base, levels=len(levels)) for one in plain]
    plan = ChangePlan([level] * len(levels), base, reductions, WINDOW_YEARS, None, True)
    return plan, counts


@dataclass(frozen=True, eq=False)
class _FromBaseline(PlainMeans):
    """The first `levels` changes are from the run's own values in the baseline's training steps."""

    baseline: PeriodMean
    levels: int

    def changes(self, values: Values, climatology: Values) -> Values:
        rows = super().changes(values, climatology).reshape(-1, *climatology.shape)
        trained = values[np.isin(self.steps.keys, self.cycle.steps.keys)]
        rows[: self.levels] -= self.baseline.observed_part(trained - climatology[self.cycle.phase])
        return rows.reshape(-1, values.shape[1])


def _window(timeline: Timeline, start: int | None, cycle: Cycle) -> Timeline:
    """The run's steps in the years from `start`; none unless it has them all."""
    since = timeline.years - (np.inf if start is None else start)
    steps = timeline[(since >= 0) & (since < WINDOW_YEARS) & cycle.holds(timeline)]
    return steps if len(steps) == WINDOW_YEARS * cycle.size else steps[:0]


def _any_window(cycle: Cycle) -> Timeline:
    """Steps that stand for a level's years, of which only the number and the phases matter."""
    one_year = np.unique(cycle.phase, return_index=True)[1]
    return cycle.steps[np.tile(one_year, WINDOW_YEARS)]


def _tell_left_out(
    label: str,
    starts: Sequence[int | None],
    reached: NDArray[np.bool_],
    members: Sequence[StagedField],
) -> None:
    lacking = [
        f"{member.name} ({start}:{start + WINDOW_YEARS - 1})"
        for member, start, has_years in zip(members, starts, reached, strict=True)
        if start is not None and not has_years
    ]
    if lacking:
        warning(f"at {label}, left out the runs whose files lack their years: {listing(lacking)}")
    if not reached.any():
        warning(f"no run is left at {label}, so the change there is missing")
