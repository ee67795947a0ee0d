"""Between a file's time coordinate and keys (see `timeline`), for every CF calendar."""

import re
import warnings
from functools import lru_cache
from typing import Any, NamedTuple

import cftime
import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import DAY, MONTH, YEAR, Keys, Period, Timeline

TIME_UNITS = "days since 1850-01-01 00:00:00"
_LAST_YEAR = 100_000
_PIECE = 100_000
_ALIASES = {
    r"|gregorian|utc|tai": "standard",
    r"360_?(days?)?|thirty_day_months": "360_day",
    r"365_?(days?)?|no_leap": "noleap",
    r"366_?(days?)?": "all_leap",
}
_SINCE = re.compile(
    r"(?P<unit>\w+)\s+since\s+(?P<year>\d{1,4})(?:[-/]?(?P<month>\d\d?)(?:[-/]?(?P<day>\d\d?))?)?"
    r"(?:[\sT_]+(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?:\.\d*)?)?)?)?"
    r"\s*(?:Z|UTC|GMT)?\s*(?:(?P<sign>[-+ ])(?P<zone>\d\d?)(?::?(?P<zone_minute>\d\d))?)?",
    re.IGNORECASE,
)
_DIGIT_DATES = {  # units whose values spell the date, and what completes them to YYYYMMDD
    r"day as %Y%m%d(\.%f)?|yyyymmdd": (1, 0),
    r"month as %Y%m(\.%f)?|yyyymm": (100, 1),
    r"year as %Y(\.%f)?|yyyy": (10000, 101),
}


class Stamps(NamedTuple):
    """A file's time coordinate as keys: `instants[n]`, and `bounds[n, 2]` if it has them."""

    instants: Keys
    bounds: Keys | None
    calendar: str
    climatology: Period | None = None
    """The years that are averaged, if the stamps are those of one mean year."""
    zone: float = 0.0
    """Hours ahead of UTC. Keys are in that zone, so a day starts at its own midnight."""


def calendar_name(text: str) -> str:
    """The CF name of a calendar, however it is spelled."""
    name = re.sub(r"[ -]", "_", text.lower())
    return next((cf for pattern, cf in _ALIASES.items() if re.fullmatch(pattern, name)), name)


def time_zone(units: str) -> float:
    """The hours by which the reference time of `units` is ahead of UTC."""
    found = _SINCE.fullmatch(units.strip())
    if not (found and found["hour"] and found["zone"]):
        return 0.0
    hours = int(found["zone"]) + int(found["zone_minute"] or 0) / 60
    return -hours if found["sign"] == "-" else hours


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
    if np.abs(values).max() > 9e18:
        raise ValueError("some of its values are too large")
    keys = np.concatenate([_decode(piece, units.strip(), calendar) for piece in _pieces(values)])
    if keys.min() < 0 or keys.max() >= _LAST_YEAR * YEAR:
        raise ValueError(f"expected years from 0 to {_LAST_YEAR:,}")
    return keys


def _pieces(values: NDArray[Any]) -> list[NDArray[Any]]:
    """The first axis in pieces, which keep the intermediate arrays of a long series small."""
    return np.array_split(values, values.size // _PIECE + 1)


def _decode(values: NDArray[np.float64], units: str, calendar: str) -> Keys:
    _month_starts(2000, calendar)  # refuses an unknown calendar
    for pattern, (shift, rest) in _DIGIT_DATES.items():
        if re.fullmatch(pattern, units, re.IGNORECASE):
            return _spelled_dates(np.floor(values) * shift + rest + values % 1 * (shift == 1))
    if re.fullmatch(r"(decimal[ _])?years?( a\.?d\.?)?", units, re.IGNORECASE):
        return _months(values * 12) // MONTH * MONTH
    found = _SINCE.fullmatch(units)
    if not found:
        raise ValueError("expected units like 'days since 1850-01-01'")
    unit = found["unit"].lower()
    year, month, day = (int(found[name] or 1) for name in ("year", "month", "day"))
    hour, minute, second = (int(found[name] or 0) for name in ("hour", "minute", "second"))
    clock = hour * 3600 + minute * 60 + second
    with warnings.catch_warnings(action="ignore"):
        origin = cftime.datetime(year, month, day, calendar=calendar, has_year_zero=True)
    if unit.rstrip("s") in ("month", "year"):
        # These count calendar months, whatever UDUNITS says a month is.
        start = (year * 12 + month - 1) * MONTH + (day - 1) * DAY + clock
        return start + _months(values * (1 if unit.startswith("month") else 12))
    seconds = values * _unit_seconds(unit)
    if np.abs(seconds).max() > _LAST_YEAR * YEAR:
        raise ValueError(f"expected years from 0 to {_LAST_YEAR:,}")
    return _after(origin, np.rint(seconds).astype(np.int64) + clock, calendar)


def _months(months: NDArray[np.float64]) -> Keys:
    """A count of months as a key. Twelfths of a year are stored rounded, often downwards."""
    months = np.where(np.abs(months - np.rint(months)) < 0.01, np.rint(months), months)
    return np.rint(np.clip(months, -1e9, 1e9) * MONTH).astype(np.int64)


def _spelled_dates(values: NDArray[np.float64]) -> Keys:
    """From YYYYMMDD with a fraction of a day."""
    year, month, day = values // 10000, values // 100 % 100, values % 100
    if not ((month >= 1) & (month <= 12) & (day >= 1) & (day < 32)).all():
        raise ValueError("its values are not dates like 20000131")
    return _months(year * 12 + month - 1) + np.rint((day - 1) * DAY).astype(np.int64)


def _after(origin: cftime.datetime, seconds: Keys, calendar: str) -> Keys:
    days, seconds = np.divmod(seconds, DAY)
    years = origin.year + np.array([days.min(), days.max()])[:, None] / np.array([360, 366])
    first = int(years.min()) - 1
    edges = _month_edges(first, int(years.max()) + 2, calendar)
    days += origin.toordinal()
    month = np.searchsorted(edges, days, side="right") - 1
    return (first * 12 + month) * MONTH + (days - edges[month]) * DAY + seconds


@lru_cache
def _unit_seconds(unit: str) -> float:
    if unit.startswith("nanosecond"):
        return 1e-9
    if unit.rstrip("s") == "week":
        return 7.0 * DAY
    origin, later = cftime.num2date([0, 1], f"{unit} since 2000-01-01")
    return float((later - origin).total_seconds())


def day_numbers(keys: NDArray[Any], calendar: str) -> NDArray[np.float64]:
    """Keys as `TIME_UNITS` in a calendar. A day that the month lacks becomes the month's end."""
    if keys.size >= 2 * _PIECE:
        return np.concatenate([day_numbers(piece, calendar) for piece in _pieces(keys)])
    month, seconds = np.divmod(keys, MONTH)
    first = int(month.min()) // 12
    edges = _month_edges(first, int(month.max()) // 12 + 1, calendar)
    month = month - first * 12
    days = np.minimum(edges[month] + seconds / DAY, edges[month + 1])
    return days - _month_starts(1850, calendar)[0]


def midpoints(bounds: Keys, calendar: str) -> Keys:
    """The instants halfway between `bounds[n, 2]`."""
    return decode(day_numbers(bounds, calendar).mean(axis=1), TIME_UNITS, calendar)


def to_minutes(keys: Keys, calendar: str) -> Keys:
    """Keys rounded to whole minutes."""
    return decode(np.rint(day_numbers(keys, calendar) * 1440) / 1440, TIME_UNITS, calendar)


def step_bounds(timeline: Timeline) -> NDArray[np.float64]:
    """The start and end of each step, shape (steps, 2), in `TIME_UNITS`."""
    keys, span = timeline.keys, timeline.span
    if not DAY < span < MONTH:
        return day_numbers(keys[:, None] + np.array([0, span]), timeline.calendar)
    if span == 10 * DAY and np.isin(keys % MONTH, (0, span, 2 * span)).all():  # thirds of months
        ends = keys + span + DAY * (keys % MONTH == 2 * span)
        return day_numbers(np.stack([keys, ends], axis=1), timeline.calendar)
    # Weeks and pentads run across the ends of months, and the last of a year may be of odd length.
    starts = day_numbers(keys, timeline.calendar)
    lengths = np.diff(starts, append=np.inf)
    lengths[lengths > 1.25 * span / DAY] = span / DAY
    return np.stack([starts, starts + lengths], axis=1)


def step_days(timeline: Timeline) -> NDArray[np.float64]:
    """The length of each step in days, in the timeline's calendar."""
    return np.diff(step_bounds(timeline))[:, 0]
