"""Between a file's time coordinate and keys (see `timeline`), for every CF calendar."""

import re
import warnings
from functools import lru_cache
from typing import Any, NamedTuple

import cftime
import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import DAY, MONTH, YEAR, Keys, Timeline

TIME_UNITS = "days since 1850-01-01 00:00:00"
_ALIASES = {
    "": "standard",
    "gregorian": "standard",
    "360": "360_day",
    "360day": "360_day",
    "365": "noleap",
    "365_day": "noleap",
    "365_days": "noleap",
    "no_leap": "noleap",
    "366": "all_leap",
    "366_day": "all_leap",
}


class Stamps(NamedTuple):
    """A file's time coordinate as keys: `instants[n]`, and `bounds[n, 2]` if it has them."""

    instants: Keys
    bounds: Keys | None
    calendar: str


def calendar_name(text: str) -> str:
    """The CF name of a calendar, however it is spelled."""
    return _ALIASES.get(text.lower(), text.lower())


@lru_cache(maxsize=65536)
def _month_starts(year: int, calendar: str) -> tuple[int, ...]:
    with warnings.catch_warnings(action="ignore"):  # of years before 1, used only as margins
        dates = [
            cftime.datetime(year, m, 1, calendar=calendar, has_year_zero=True) for m in range(1, 13)
        ]
        return tuple(date.toordinal() for date in dates)


def _month_edges(first_year: int, last_year: int, calendar: str) -> Keys:
    """The day number on which each month of these years starts."""
    if last_year - first_year > 30000:
        raise ValueError("the dates span more than 30,000 years")
    return np.ravel([_month_starts(y, calendar) for y in range(first_year, last_year + 1)])


def decode(values: NDArray[np.float64], units: str, calendar: str) -> Keys:
    """Keys of time values. Raises ValueError for units or a calendar that cannot be read."""
    if not np.isfinite(values).all():
        raise ValueError("some of its values are missing")
    if units.startswith("day as %Y%m%d"):  # CDO's absolute time axis
        days = np.floor(values).astype(np.int64)
        months = days // 10000 * 12 + days // 100 % 100 - 1
        return months * MONTH + np.rint((values - days + days % 100 - 1) * DAY).astype(np.int64)
    if units.lower() in ("year", "years"):
        return np.floor(values * 12 + 1e-3).astype(np.int64) * MONTH
    found = re.fullmatch(r"\s*(\w+)\s+since\s+(.+?)\s*", units, re.IGNORECASE)
    if not found:
        raise ValueError("expected units like 'days since 1850-01-01'")
    unit = found[1].lower()
    since = found[2] + "-01" * max(0, 2 - found[2].split()[0].count("-"))
    with warnings.catch_warnings(action="ignore"):
        origin = cftime.num2date(0, f"days since {since}", calendar, has_year_zero=True)
    clock = origin.hour * 3600 + origin.minute * 60 + origin.second
    if unit.rstrip("s") in ("month", "year"):
        # These count calendar months, whatever UDUNITS says a month is.
        length = MONTH if unit.startswith("month") else YEAR
        start = (origin.year * 12 + origin.month - 1) * MONTH + (origin.day - 1) * DAY + clock
        return start + np.rint(values * length).astype(np.int64)
    seconds = np.rint(values * _unit_seconds(unit)).astype(np.int64)
    days, seconds = np.divmod(seconds + clock, DAY)
    years = origin.year + np.array([days.min(), days.max()])[:, None] / np.array([360, 366])
    first = int(years.min()) - 1
    edges = _month_edges(first, int(years.max()) + 2, calendar)
    days += origin.toordinal()
    month = np.searchsorted(edges, days, side="right") - 1
    return (first * 12 + month) * MONTH + (days - edges[month]) * DAY + seconds


def _unit_seconds(unit: str) -> float:
    if unit.startswith("nanosecond"):
        return 1e-9
    origin, later = cftime.num2date([0, 1], f"{unit} since 2000-01-01")
    return float((later - origin).total_seconds())


def day_numbers(keys: NDArray[Any], calendar: str) -> NDArray[np.float64]:
    """Keys as `TIME_UNITS` in a calendar. A day that the month lacks becomes the month's end."""
    month, seconds = np.divmod(keys, MONTH)
    first = int(month.min()) // 12
    edges = _month_edges(first, int(month.max()) // 12 + 1, calendar)
    month = month - first * 12
    days = np.minimum(edges[month] + seconds / DAY, edges[month + 1])
    return days - _month_starts(1850, calendar)[0]


def step_bounds(timeline: Timeline) -> NDArray[np.float64]:
    """The start and end of each step, shape (steps, 2), in `TIME_UNITS`."""
    return day_numbers(timeline.keys[:, None] + np.array([0, timeline.span]), timeline.calendar)


def step_days(timeline: Timeline) -> NDArray[np.float64]:
    """The length of each step in days, in the timeline's calendar."""
    return np.diff(step_bounds(timeline))[:, 0]
