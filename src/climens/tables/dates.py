"""Dates in text tables. They are kept as numbers, since model calendars have a 30 February."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from climens.cf.calendars import Stamps
from climens.cf.timeline import DAY, MONTH

_IN_ORDER = "january february march april may june july august september october november december"
MONTH_NAMES = _IN_ORDER.split()
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(MONTH_NAMES, 1)
    for length in (3, 4, len(name))
}
_LONGEST = np.array([31, 30, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_CLOCK = re.compile(
    r"(?:t|,? {1,3})(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d{1,9})?)? ?([ap]m)? ?"
    r"(?:z|utc|gmt|[+-]\d\d:?(?:\d\d)?)?$",
    re.ASCII,
)
_PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_PARTS = re.compile(rf"{_PART}[-/., m]{{1,2}}{_PART}(?:[-/., ]{{1,2}}{_PART})?", re.ASCII)
_PACKED = re.compile(r"(\d{4})(\d\d)?(\d\d)?", re.ASCII)
_SERIAL = re.compile(r"\d{2,5}([.,]\d{1,17})?", re.ASCII)
_SERIAL_ORIGIN = np.datetime64("1899-12-30", "s")
_INITIALS = "djfmamjjasondj"
_DECIMAL_YEAR = re.compile(r"(\d{4})[.,](\d{1,17})", re.ASCII)


class BadCell(Exception):
    """The cell in row `row` of a column cannot be read; the text says why and what to do."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(reason)
        self.row = row


def month_number(text: str) -> int | None:
    """1 to 12 for an English month's name or its abbreviation."""
    return _MONTHS.get(text.lower().rstrip("."))


def looks_like_date(cell: str) -> bool:
    """Whether a cell has the shape of a date with a month in it, valid or not."""
    return len(cell) < 64 and bool(_parts(_CLOCK.sub("", cell.lower())))


def _parts(text: str) -> list[str]:
    """The two or three numbers and month names of a date; none if it is something else."""
    found = _PARTS.fullmatch(text)
    parts = [part for part in found.groups() if part] if found else []
    words = [part for part in parts if not part.isdigit()]
    # Numbers with only a space between them are separate columns.
    return parts if (len(words) == 1 and words[0] in _MONTHS) or not (words or " " in text) else []


def parse_dates(cells: Sequence[str], order: str | None) -> NDArray[np.int64]:
    """Dates (row, 4): year, month, day, second. A date with no day gets the first of the month.

    `order`, `dmy` or `mdy`, settles dates such as 01/02/1960 where the column itself does not: by
    a number above 12, or because only one order gives even steps.
    """
    parsed = np.array([_parse(row, cell) for row, cell in enumerate(cells)], np.int64)
    stamps, is_open = parsed[:, :4], parsed[:, 4] == 1
    first, second = stamps[is_open, 1], stamps[is_open, 2]
    differ = np.flatnonzero(is_open)[first != second]
    if len(differ) and order is None and max(first.max(), second.max()) <= 12:
        turned = np.where(is_open[:, None], stamps[:, [0, 2, 1, 3]], stamps)
        if _is_even(stamps) == _is_even(turned):
            raise BadCell(
                int(differ[0]),
                "is an ambiguous date: either the day or the month could come first. "
                "Pass --date-order dmy or --date-order mdy, or write dates as YYYY-MM-DD",
            )
        order = "dmy" if _is_even(turned) else "mdy"
    if order == "dmy" or (order is None and (first > 12).any()):
        stamps[is_open, 1], stamps[is_open, 2] = second, first
    return checked(stamps)


def _is_even(stamps: NDArray[np.int64]) -> bool:
    """Whether dates follow each other in equal steps, but for some gaps."""
    year, month, day, _ = stamps.T
    gaps = np.diff(np.unique((year * 12 + month) * 31 + day))
    return bool(gaps.size and np.mean(gaps) <= 2 * np.median(gaps))


def serial_dates(cells: Sequence[str]) -> NDArray[np.int64] | None:
    """Dates (row, 4) from a spreadsheet's counts of days; None if the cells are something else."""
    if not all(map(_SERIAL.fullmatch, cells)):
        return None
    days = np.array([float(cell.replace(",", ".")) for cell in cells])
    if days.max() < 10_000:  # these could be years
        return None
    times = _SERIAL_ORIGIN + (np.rint(days * 1440) * 60).astype("timedelta64[s]")
    months, dates = times.astype("datetime64[M]"), times.astype("datetime64[D]")
    year, month = np.divmod(months.astype(np.int64), 12)
    day, second = (dates - months).astype(np.int64), (times - dates).astype(np.int64)
    return np.column_stack([year + 1970, month + 1, day + 1, second])


def middle_month(season: str) -> int | None:
    """1 to 12 for the initials of three months in a row: `DJF` is January."""
    start = _INITIALS.find(season.lower()) if len(season) == 3 else -1
    return start + 1 if start >= 0 else None


def checked(stamps: NDArray[np.int64]) -> NDArray[np.int64]:
    """The stamps, if each is a date of some calendar."""
    month, day = stamps[:, 1], stamps[:, 2]
    longest = _LONGEST[np.clip(month, 1, 12) - 1]
    if (day == 31).any():
        longest = longest - (month == 2)
    bad = (month < 1) | (month > 12) | (day < 1) | (day > longest)
    if bad.any():
        row = int(bad.argmax())
        raise BadCell(row, f"is not a date (month {month[row]}, day {day[row]}); correct it")
    return stamps


def as_stamps(dates: NDArray[np.int64]) -> Stamps:
    """Rows of year, month, day and second as a time coordinate, in the calendar that they imply."""
    year, month, day, second = dates.T
    keys = (year * 12 + month - 1) * MONTH + (day - 1) * DAY + second
    last_of_february = day[month == 2].max(initial=0)
    is_leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))
    days = set((keys // DAY).tolist())
    eves = (keys // DAY)[is_leap & (month == 2) & (day == 28)].tolist()
    skips_leap_days = any(eve + 4 in days for eve in eves)  # 1 March, as every month has 31 keys
    if last_of_february == 30:
        return Stamps(keys, None, "360_day")
    if last_of_february == 28 and skips_leap_days:
        return Stamps(keys, None, "noleap")
    return Stamps(keys, None, "standard" if year.min() > 1582 else "proleptic_gregorian")


def _parse(row: int, cell: str) -> tuple[int, int, int, int, bool]:
    """Year, month, day, second, and whether month and day might be the other way round."""
    text, second = cell.lower()[:64], 0
    if clock := _CLOCK.search(text):
        hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
        text, second = text[: clock.start()], 3600 * hour + 60 * int(clock[2]) + int(clock[3] or 0)
    if found := _PACKED.fullmatch(text):
        return int(found[1]), int(found[2] or 1), int(found[3] or 1), second, False
    if found := _DECIMAL_YEAR.fullmatch(text):
        # The allowance is for the start of a month rounded down, as in 1950.08 for February.
        return int(found[1]), min(12, int(float(f"0.{found[2]}") * 12 + 0.1) + 1), 1, 0, False
    if parts := _parts(text):
        numbers = [_MONTHS.get(part) or int(part) for part in parts]
        is_year = [len(part) == 4 and part.isdigit() for part in parts]
        if is_year[0] and (len(parts) == 2 or parts[2].isdigit()):
            return numbers[0], numbers[1], (*numbers, 1)[2], second, False
        if is_year[-1] and len(parts) == 2:
            return numbers[1], numbers[0], 1, second, False
        if is_year[-1] and parts[1] in _MONTHS:
            return numbers[2], numbers[1], numbers[0], second, False
        if is_year[-1]:
            return numbers[2], numbers[0], numbers[1], second, parts[0].isdigit()
        raise BadCell(row, "has no four-digit year; write dates as YYYY-MM-DD")
    raise BadCell(row, "is not a date; write dates as YYYY-MM-DD or YYYY-MM")
