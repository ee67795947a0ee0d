"""Steps grouped into the labelled periods that scores are reported by."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import MONTH, Timeline
from climens.runtime.errors import InputError, UsageError
from climens.runtime.messages import listing
from climens.scores.metrics import Sums

type Periods = dict[str, NDArray[np.intp]]

GROUPINGS = ("all", "decade", "year", "season")
_SEASONS = ("DJF", "MAM", "JJA", "SON")


def check_grouping(by: str) -> None:
    """Refuse an unknown grouping."""
    if by not in GROUPINGS:
        raise UsageError(f"--by is {by!r}; expected one of {listing(GROUPINGS)}")


def group_steps(timeline: Timeline, by: str) -> Periods:
    """The steps of each period, by label. `all` is always present, and comes last.

    Decades run 2021-2030 and so on, and are labelled by the years that they really hold.
    """
    check_grouping(by)
    if by == "season" and timeline.span > 3 * MONTH:
        raise InputError(
            f"the steps are {timeline.frequency}, and --by season needs seasonal or shorter "
            "ones; use --by year"
        )
    years = timeline.years
    group = {"decade": (years - 1) // 10, "year": years, "season": (timeline.months + 1) % 12 // 3}
    periods = {}
    for key in np.unique(group.get(by, [])):
        steps = np.flatnonzero(group[by] == key)
        span = "-".join(dict.fromkeys(f"{year:04}" for year in years[steps[[0, -1]]]))
        periods[_SEASONS[key] if by == "season" else span] = steps
    return periods | {"all": np.arange(len(timeline))}


def stretches(timeline: Timeline, periods: Periods) -> list[slice]:
    """The steps, cut wherever the year or the period changes."""
    changes = np.diff(timeline.years) != 0
    for steps in periods.values():
        changes |= np.diff(np.isin(np.arange(len(timeline)), steps))
    edges = [0, *(np.flatnonzero(changes) + 1).tolist(), len(timeline)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def period_sums(sums: Sums, periods: Periods) -> Sums:
    """From sums (..., steps, columns) to sums (..., periods, columns)."""
    return np.stack([sums[..., steps, :].sum(axis=-2) for steps in periods.values()], axis=-2)
