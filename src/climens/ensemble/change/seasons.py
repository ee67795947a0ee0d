"""Seasons of any months, and their means."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import MONTH
from climens.runtime.errors import InputError, UsageError
from climens.runtime.lists import names
from climens.training.cycle import Cycle
from climens.training.staged import Values

WHOLE_YEAR = "all"
_DAYS = np.array([31, 28.25, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_INITIALS = "JFMAMJJASOND"
MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def _month(word: str) -> int | None:
    if word.isdecimal():
        return int(word) - 1 if 1 <= int(word) <= 12 else None
    return MONTH_NAMES.index(word.lower()) if word.lower() in MONTH_NAMES else None


def _stretch(text: str) -> list[int] | None:
    """The months, from 0, of `DJF`, `Jul`, `7`, `Nov-Mar` or `11-3`."""
    ends = [_month(word) for word in text.split("-", 1)]
    first, last = ends[0], ends[-1]
    if first is not None and last is not None:
        return [(first + k) % 12 for k in range((last - first) % 12 + 1)]
    starts = [k for k in range(12) if (2 * _INITIALS).startswith(text.upper(), k)]
    if len(starts) == 1 and len(text) <= 12:
        return [(starts[0] + k) % 12 for k in range(len(text))]
    return None


def parse_seasons(given: str | Sequence[str] | None) -> dict[str, list[int]]:
    """The months, from 0, of each season other than the whole year. `+` joins stretches."""
    found = {}
    for name in names(given):
        if name == WHOLE_YEAR:
            continue
        stretches = [_stretch(text) for text in re.split(r"\s*\+\s*", name)]
        if not all(stretches):
            raise UsageError(
                f"--season is {name!r}; expected the initials of consecutive months (DJF, MJJASO), "
                "months by name or number (Jul, Nov-Mar, 5-10), or several of those joined by +"
            )
        found[name] = list(dict.fromkeys(month for one in stretches for month in one or ()))
    return found


@dataclass(frozen=True, eq=False)
class Seasons:
    """The whole year, and then the seasons that were asked for."""

    names: tuple[str, ...]
    weights: Values
    """(seasons, phases): each phase's share of the season's days."""
    is_early: NDArray[np.bool_]
    """(seasons, phases): whether the phase comes before the new year, as December does in DJF."""
    cycle: Cycle

    def weather(self, anomalies: Values) -> Values:
        """From (training steps, cells) to the seasons' means (seasons, years, cells), detrended.

        They are scaled so that their sum of squares is the variance of one year's mean.
        """
        years, year = np.unique(self.cycle.steps.years, return_inverse=True)
        table = np.zeros((years.size + 1, self.cycle.size, anomalies.shape[1]), np.float32)
        absent = np.ones(table.shape[:2], np.float32)
        table[year + 1, self.cycle.phase], absent[year + 1, self.cycle.phase] = anomalies, 0
        early, late = self.weights * self.is_early, self.weights * ~self.is_early
        means = late @ table[1:]
        if early.any():
            means += early @ table[:-1]
        is_complete = (late @ absent[1:].T + early @ absent[:-1].T) == 0
        detrending = np.array([_detrending(years, complete) for complete in is_complete])
        return np.asarray(detrending @ means.swapaxes(0, 1))


def _detrending(years: NDArray[np.int64], used: NDArray[np.bool_]) -> Values:
    """(years, years): residuals of the `used` years from a line, over the root of their freedom."""
    count = int(used.sum())
    terms = min(2, max(count - 1, 0))
    line = np.column_stack([used, used * (years - years.mean())])[:, :terms]
    residual = np.diag(used) - line @ np.linalg.pinv(line)
    return np.asarray(residual / np.sqrt(max(count - terms, 1)), np.float32)


def seasons_of(months: dict[str, list[int]], cycle: Cycle) -> Seasons:
    """Seasons in terms of the training steps. One that they cannot make up is refused."""
    first = np.unique(cycle.phase, return_index=True)[1]
    start = cycle.steps.keys[first] // MONTH
    held = (start[:, None] + np.arange(cycle.steps.span // MONTH)) % 12  # (phases, months)
    days = _DAYS[held].sum(axis=1)
    middle = cycle.steps.months[first] % 12
    weights, is_early = [days], [np.zeros(cycle.size, bool)]
    for name, wanted in months.items():
        inside = np.isin(held, wanted).all(axis=1)
        if set(held[inside].ravel()) != set(wanted):
            raise InputError(
                f"--season {name} cannot be made of the {cycle.steps.frequency} training steps "
                f"({cycle.steps}). Give monthly data that hold all its months, or another season"
            )
        weights.append(days * inside)
        is_early.append((middle >= wanted[0]) & (wanted[-1] < wanted[0]))
    shares = np.array([one / one.sum() for one in weights], np.float32)
    return Seasons((WHOLE_YEAR, *months), shares, np.array(is_early), cycle)
