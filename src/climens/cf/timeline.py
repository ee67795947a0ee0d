"""Time steps that can be matched across calendars, and periods.

A step is known by its key: the second at which it starts, in a calendar whose months all have 31
days. January 2000 has one key whether its calendar is noleap or 360_day, and wherever in the month
its stamp falls.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from climens.runtime.errors import UsageError

type Keys = NDArray[np.int64]

DAY = 86400
MONTH = 31 * DAY
YEAR = 12 * MONTH
_STEP_NAMES = {DAY: "daily", MONTH: "monthly", 3 * MONTH: "seasonal", YEAR: "annual"}


@dataclass(frozen=True, eq=False)
class Timeline:
    """Ascending steps. Each covers `span`, and `step` lies between neighbours (both as keys).

    The two differ for, say, one winter mean a year.
    """

    keys: Keys
    step: int = MONTH
    span: int = MONTH
    calendar: str = "standard"
    climatology: Period | None = None
    """If the steps are one mean year: the years averaged, with open ends if they are not known."""
    is_guessed: bool = False
    """Steps are a year apart, but each may cover only a month or a season."""

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, which: Any) -> Self:
        return replace(self, keys=self.keys[which])

    def at(self, keys: Keys) -> Self:
        """Other steps of the same length."""
        return replace(self, keys=keys)

    @property
    def months(self) -> Keys:
        """The middle month of each step, as year * 12 + month - 1. So DJF is January's."""
        return (self.keys + (self.span - 1) // 2) // MONTH

    @property
    def years(self) -> Keys:
        """The year of each step's middle month."""
        return self.months // 12

    @property
    def per_year(self) -> int:
        """How many places there are in the seasonal cycle: 12, 4 or 1."""
        return max(1, YEAR // max(self.step, MONTH))

    @property
    def phases(self) -> Keys:
        """Each step's place in the seasonal cycle, from 0 to `per_year` - 1."""
        return self.months % 12 * self.per_year // 12

    @property
    def frequency(self) -> str:
        """The step in a word, such as `monthly`."""
        other = (
            f"{self.step // MONTH}-monthly" if self.step > MONTH else f"{self.step / 3600:g}-hourly"
        )
        return _STEP_NAMES.get(
            self.step, f"{self.step // DAY}-daily" if DAY < self.step < MONTH else other
        )

    def label(self, index: int) -> str:
        """One step as `2000-01`, as `2000-01-31` if it is shorter, or `2000` if that year."""
        year, month = divmod(int(self[[index]].months[0]), 12)
        if self.span == YEAR and self.keys[index] % YEAR == 0:
            return f"{year:04}"
        day = f"-{self.keys[index] % MONTH // DAY + 1:02}" if self.step < MONTH else ""
        return f"{year:04}-{month + 1:02}{day}"

    def runs(self) -> list[slice]:
        """The unbroken stretches of steps."""
        # Between months, keys skip the days that a calendar lacks.
        slack = np.where(np.diff(self.keys // MONTH) == 1, 3 * DAY, 0) if self.step < MONTH else 0
        edges = [0, *(np.flatnonzero(np.diff(self.keys) > self.step + slack) + 1), len(self)]
        return [slice(a, b) for a, b in pairwise(edges) if b > a]

    def __str__(self) -> str:
        stretches = [
            ":".join(dict.fromkeys((self.label(run.start), self.label(run.stop - 1))))
            for run in self.runs()
        ]
        shown = stretches if len(stretches) <= 5 else [*stretches[:3], "...", stretches[-1]]
        return ", ".join(shown) or "no step"


def shared_keys(timelines: Iterable[Timeline]) -> Keys:
    """The keys of the steps that all of them have."""
    return reduce(partial(np.intersect1d, assume_unique=True), (one.keys for one in timelines))


@dataclass(frozen=True)
class Period:
    """An inclusive range of months (year * 12 + month - 1). None leaves an end open."""

    first: int | None = None
    last: int | None = None

    def holds(self, timeline: Timeline) -> NDArray[np.bool_]:
        """Which steps lie in the period, by their middle month."""
        months = timeline.months
        after = months >= (-np.inf if self.first is None else self.first)
        return after & (months <= (np.inf if self.last is None else self.last))

    def __str__(self) -> str:
        ends = (self.first, self.last)
        return ":".join("" if end is None else f"{end // 12:04}-{end % 12 + 1:02}" for end in ends)


def parse_period(text: str | None, option: str) -> Period:
    """Read `1979:2020`, `1979-01:2020-12`, `2021:`, `:2020` or a single year."""
    if text is None:
        return Period()
    end = r"\s*(?:(\d{1,4})(?:-(0?[1-9]|1[0-2]))?)?\s*"
    found = re.fullmatch(f"{end}:{end}", str(text) if ":" in str(text) else f"{text}:{text}")
    if not found:
        raise UsageError(
            f"{option} is {text!r}; expected a period like 1979:2020 or 1979-01:2020-12"
        )
    first = int(found[1]) * 12 + int(found[2] or 1) - 1 if found[1] else None
    last = int(found[3]) * 12 + int(found[4] or 12) - 1 if found[3] else None
    if first is not None and last is not None and last < first:
        raise UsageError(f"{option} is {text!r}, which ends before it starts")
    return Period(first, last)
