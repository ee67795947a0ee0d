"""Time values to keys and back, against cftime."""

import cftime
import numpy as np
import pytest

from climens import UsageError
from climens.cf.calendars import TIME_UNITS, calendar_name, day_numbers, decode, step_days
from climens.cf.timeline import DAY, MONTH, Timeline, parse_period

CALENDARS = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]


def key(year, month=1, day=1, hour=0, minute=0, second=0):
    return (year * 12 + month - 1) * MONTH + (day - 1) * DAY + hour * 3600 + minute * 60 + second


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize(
    ("units", "low", "high"),
    [
        ("days since 1850-01-01", -80_000, 200_000),
        ("hours since 1-1-1 00:00:0.0", 16_000_000, 18_000_000),
        ("seconds since 1970-01-01T06:30:15Z", -4e9, 2e10),
        ("minutes since 2000-02-28 12:00", -1e6, 1e7),
    ],
)
def test_decode_equals_cftime(calendar, units, low, high):
    values = np.random.default_rng(0).integers(low, high, 200).astype(float)
    dates = cftime.num2date(values, units, calendar)
    keys = decode(values, units, calendar)
    assert keys.tolist() == [key(*date.timetuple()[:6]) for date in dates]
    expected = cftime.date2num(dates, TIME_UNITS, calendar)
    np.testing.assert_allclose(day_numbers(keys, calendar), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("value", "units", "calendar", "date"),
    [
        (13.5, "months since 1960-01-01", "360_day", (1961, 2, 16, 12)),
        (-1, "months since 1960-01-15", "standard", (1959, 12, 15)),
        (0.0833, "years since 1990-01-01", "standard", (1990, 2)),
        (31, "Days Since 1850", "standard", (1850, 2)),
        (0, "days since 1850-02", "noleap", (1850, 2)),
        (0, "days since 19500215", "standard", (1950, 2, 15)),
        (0, "days since 1950/02/15", "standard", (1950, 2, 15)),
        (0, "hours since 2000-02-01 00:00:00 +10:00", "standard", (2000, 2)),
        (0, "hours since 2000-02-01 06 UTC", "standard", (2000, 2, 1, 6)),
        (730365, "days since 0000-01-01 00:00:00", "noleap", (2001,)),
        (86400e9, "nanoseconds since 2000-01-01", "proleptic_gregorian", (2000, 1, 2)),
        (20000131.5, "day as %Y%m%d.%f", "standard", (2000, 1, 31, 12)),
        (200002.5, "month as %Y%m.%f", "standard", (2000, 2)),
        (200002, "YYYYMM", "standard", (2000, 2)),
        (1850.083, "year A.D.", "standard", (1850, 2)),
        (1850.958, "years", "standard", (1850, 12)),
    ],
)
def test_units_that_archives_use(value, units, calendar, date):
    assert decode(np.array([value], float), units, calendar).tolist() == [key(*date)]


@pytest.mark.parametrize(
    ("value", "units", "calendar"),
    [
        (0, "days", "standard"),
        (0, "fortnights since 2000-01-01", "standard"),
        (0, "days since 2000-02-30", "noleap"),
        (0, "days since yesterday", "standard"),
        (0, "days since 2000-01-01", "martian"),
        (np.nan, "days since 2000-01-01", "standard"),
        (1e15, "days since 2000-01-01", "standard"),
        (1e15, "months since 2000-01-01", "standard"),
        (-1e6, "days since 2000-01-01", "noleap"),
        (20001340, "yyyymmdd", "standard"),
    ],
)
def test_what_is_no_date_is_refused(value, units, calendar):
    with pytest.raises(ValueError):
        decode(np.array([value], float), units, calendar)


def test_calendar_spellings():
    spellings = ["", "Gregorian", "360", "360_days", "365_day", "NOLEAP", "proleptic gregorian"]
    names = ["standard"] * 2 + ["360_day"] * 2 + ["noleap"] * 2 + ["proleptic_gregorian"]
    assert list(map(calendar_name, spellings)) == names


@pytest.mark.parametrize(
    ("calendar", "days"),
    [("standard", [31, 29, 31]), ("noleap", [31, 28, 31]), ("360_day", [30, 30, 30])],
)
def test_lengths_of_months(calendar, days):
    months = Timeline(key(2000) + MONTH * np.arange(3), calendar=calendar)
    assert step_days(months).tolist() == days


def test_periods():
    texts = ["1979:2020", "1979-03:2020-2", "2021:", ":2020", "1999"]
    shown = ["1979-01:2020-12", "1979-03:2020-02", "2021-01:", ":2020-12", "1999-01:1999-12"]
    assert [str(parse_period(text, "--train")) for text in texts] == shown
    for text in ("1979-2020", "2020:1979", "1979-13:2020", "a:b"):
        with pytest.raises(UsageError, match="--train"):
            parse_period(text, "--train")
