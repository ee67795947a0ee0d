"""Forecasts, climatologies, CESM's stamps and rare time units are read for the time they mean."""

import numpy as np
import pytest
from support.builders import (
    LAT,
    LON,
    SINCE,
    assert_holds,
    climate,
    day_edges,
    edit,
    field,
    month_edges,
    write,
)
from support.messages import warned

from climens import InputError
from climens.fields.field import common_step
from climens.regridding.regrid import regrid

X = climate(12)
START = {"standard_name": "forecast_reference_time"}


def with_variables(path, time_attrs, **variables):
    """Each variable is (dimensions, values, attributes)."""
    with edit(path) as file:
        file["time"].setncatts(time_attrs)
        for name, (dims, values, attrs) in variables.items():
            if "nv" in dims:
                file.createDimension("nv", 2)
            if name not in file.variables:
                file.createVariable(name, "f8", dims)
            file[name][...] = values
            file[name].setncatts(attrs)
    return path


def test_a_forecast_is_read_at_its_valid_time(tmp_path):
    step = ((), 2184, {"units": "hours", "standard_name": "forecast_period"})
    valid = (("time",), month_edges((2000, 4), 12)[:, 0], {"units": SINCE, "standard_name": "time"})
    path = with_variables(write(tmp_path / "a.nc", X, stamp=0), START, step=step, valid_time=valid)
    assert_holds(field(path), X, "2000-04:2001-03")
    with edit(path) as file:
        file["tas"].GRIB_dataType = "fcmean"
    assert_holds(field(path), X, "2000-03:2001-02")


@pytest.mark.parametrize(
    ("dim", "leads", "units", "daily", "period"),
    [
        ("forecastMonth", [1, 4], "1", False, "2000-04:2001-03"),
        ("L", [0.5, 2.5], "months", False, "2000-03:2001-02"),
        ("step", [0.0, 720.0], "hours", True, "2000-01-31:2000-02-11"),
    ],
)
def test_a_lead_is_added_to_the_start(tmp_path, dim, leads, units, daily, period):
    coords, edges = {dim: leads, "lat": LAT, "lon": LON}, day_edges(2000, 12) if daily else None
    path = write(tmp_path / "a.nc", np.stack([X - 1, X], 1), stamp=0, coords=coords, edges=edges)
    with_variables(path, START, **{dim: ((dim,), leads, {"units": units})})
    assert_holds(field(path, select={dim: leads[1]}), X, period)
    assert field(path, select={dim: leads[0]}).timeline.label(0).startswith("2000-01")


@pytest.mark.parametrize("time_attrs", [START, {}])
@pytest.mark.parametrize(("name", "lead", "units"), [("lead", 2, "months"), ("fcmonth", 3, "1")])
def test_a_forecast_keeps_its_lead_when_it_is_regridded(tmp_path, time_attrs, name, lead, units):
    path = write(tmp_path / "a.nc", X, stamp=0)
    with_variables(path, time_attrs, **{name: ((), lead, {"units": units})})
    regrid(path, grid=path, method="nearest", output=tmp_path / "b.nc")
    assert_holds(field(tmp_path / "b.nc"), X, "2000-03:2001-02")


def test_times_that_are_valid_already(tmp_path):
    era5 = with_variables(write(tmp_path / "a.nc", X), START)
    lead = ((), 2184, {"units": "hours", "standard_name": "forecast_period"})
    model = with_variables(write(tmp_path / "b.nc", X), {"standard_name": "time"}, lead=lead)
    for path in (era5, model):
        assert_holds(field(path), X, "2000-01:2000-12")


SPAN = np.c_[month_edges(1981, 12)[:, 0], month_edges(2010, 12)[:, 1]]


def climatologies(folder):
    cf = with_variables(
        write(folder / "cf.nc", X, 1995), {"climatology": "span"}, span=(("time", "nv"), SPAN, {})
    )
    last_seen = np.r_[month_edges(2010, 6)[:, 0], month_edges((2009, 7), 6)[:, 0]] + 14
    history = {"history": "cdo ymonmean in.nc out.nc"}
    return {
        cf: "1981-01:2010-12",
        write(folder / "wide.nc", X, times=last_seen, edges=SPAN, bounds=True): "1981-01:2010-12",
        write(folder / "ltm.nc", X, attrs={"long_name": "Long Term Mean Air Temperature"}): ":",
        write(folder / "cdo.nc", X, times=last_seen, about=history): ":",
    }


def test_a_climatology_is_no_single_year(tmp_path):
    for path, years in climatologies(tmp_path).items():
        with pytest.raises(InputError, match="is a climatology"):
            field(path)
        found = field(path, climatologies=True)
        assert_holds(found, X)
        assert str(found.timeline.climatology) == years
        assert found.timeline.phases.tolist() == list(range(12))


def test_anomalies_from_a_climatology_are_a_series(tmp_path):
    about = {"history": "cdo ymonsub in.nc -ymonmean in.nc out.nc"}
    assert_holds(field(write(tmp_path / "a.nc", X, about=about)), X, "2000-01:2000-12")


@pytest.mark.parametrize(
    ("start", "steps", "more", "period", "warnings"),
    [
        (2000, 12, {"about": {"source": "CAM"}}, "2000-01:2000-12", 0),
        ((2000, 4), 5, {"about": {"case": "b.e21", "logname": "x"}}, "2000-04:2000-08", 0),
        (2000, 1, {"name": "TREFHT"}, "2000-01", 0),
        ((1999, 12), 12, {"about": {"source": "CAM"}}, "1999-12:2000-11", 1),
        (2000, 7, {}, "2000-02:2000-08", 1),
        ((1999, 12), 12, {}, "2000-01:2000-12", 0),
        (2000, 7, {"about": {"source_id": "CESM2", "source": "CESM2"}}, "2000-02:2000-08", 0),
        (2000, 7, {"about": {"model_id": "CCSM4", "source": "CCSM4"}}, "2000-02:2000-08", 0),
        (2000, 7, {"about": {"source": "CAM", "time_period_freq": "day_1"}}, "2000-02:2000-08", 0),
    ],
)
def test_stamps_at_the_end_of_a_month(tmp_path, start, steps, more, period, warnings):
    path = write(tmp_path / "a.nc", X[:steps], start, calendar="noleap", stamp=1, **more)
    with warned() as said:
        assert_holds(field(path), X[:steps], period)
    assert len(said) == warnings


@pytest.mark.parametrize(
    ("calendar", "since", "times", "expected"),
    [
        ("utc", "seconds since 1972-01-01", 1514764827 + 3600 * np.arange(12), "2020-01-01T00"),
        ("tai", "hours since 2020-01-01", np.arange(12), "2020-01-01T00"),
        ("standard", "weeks since 2019-12-25", 1 + np.arange(12) / 168, "2020-01-01T00"),
    ],
)
def test_rare_calendars_and_units(tmp_path, calendar, since, times, expected):
    found = field(write(tmp_path / "a.nc", X, times=times, since=since, calendar=calendar))
    plain = write(tmp_path / "b.nc", X, times=np.arange(12), since=f"hours since {expected}")
    np.testing.assert_array_equal(found.timeline.keys, field(plain).timeline.keys)


def test_a_day_that_starts_at_local_midnight_is_that_day(tmp_path):
    path = write(tmp_path / "a.nc", X, times=np.arange(12), since="days since 2020-01-01 0:00 +10")
    assert_holds(field(path), X, "2020-01-01:2020-01-12")


def test_hours_in_two_time_zones_are_not_matched(tmp_path):
    local, utc = (
        field(write(tmp_path / f"{k}.nc", X, times=np.arange(12), since=f"hours since {origin}"))
        for k, origin in enumerate(("2020-01-01 10:00 +10:00", "2020-01-01 00:00"))
    )
    with pytest.raises(InputError, match=r"different time zones: UTC\+10"):
        common_step([local, utc])
