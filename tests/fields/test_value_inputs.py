"""Values as archives have them: units, ERA5's layouts, and files that are not what they seem."""

import gzip
import os
import zipfile

import numpy as np
import pytest
import xarray as xr
from support.builders import (
    LAT,
    LON,
    assert_holds,
    climate,
    day_edges,
    edit,
    field,
    members,
    month_edges,
    write,
)

from climens import InputError
from climens.storage.stored import open_stored

X = climate(24)
RAIN = X / 4
DAYS = np.diff(month_edges(2000, 24))[:, :, None]


@pytest.mark.parametrize(
    ("units", "values"),
    [(u, X + 273.15) for u in ("K", "Kelvin", "degK", "degrees_K")]
    + [(u, X) for u in ("degC", "degrees_C", "Celsius", "C", "°C", "deg. C", "degrees Celsius")]
    + [("degF", X * 1.8 + 32)],
)
def test_temperatures(tmp_path, units, values):
    found = field(write(tmp_path / "a.nc", values, units=units))
    assert_holds(found, X)
    assert (found.units.working, found.units.kind) == ("degC", "temperature")


@pytest.mark.parametrize(
    ("name", "units", "values"),
    [("pr", u, RAIN / 86400) for u in ("kg m-2 s-1", "kg m**-2 s**-1", "kg/m2/s", "mm/s")]
    + [("precip", u, RAIN) for u in ("mm/day", "mm d-1", "mm day^-1", "MM/DAY", "mm per day")]
    + [("pre", u, RAIN * DAYS) for u in ("mm/month", "mm month-1", "mm/mon")]
    + [
        ("prate", "Kg/m^2/s", RAIN / 86400),
        ("PRECT", "m/s", RAIN / 86400e3),
        ("precipitation", "mm/hr", RAIN / 24),
    ],
)
def test_precipitation(tmp_path, name, units, values):
    found = field(write(tmp_path / "a.nc", values, name=name, units=units))
    assert_holds(found, RAIN)
    assert (found.units.working, found.units.kind) == ("mm day-1", "precipitation")


def test_monthly_totals_use_the_days_of_their_own_calendar(tmp_path):
    path = write(tmp_path / "a.nc", RAIN * 30, name="pr", units="mm/month", calendar="360_day")
    assert_holds(field(path), RAIN)


@pytest.mark.parametrize(
    "attrs",
    [
        {"units_metadata": "temperature: difference"},
        {"standard_name": "air_temperature standard_error"},
        {"long_name": "Surface temperature anomaly"},
    ],
)
def test_a_spread_is_never_offset(tmp_path, attrs):
    assert_holds(field(write(tmp_path / "a.nc", X / 10, units="K", attrs=attrs)), X / 10)


def test_amounts_of_water_need_their_period(tmp_path):
    days = {"edges": day_edges(2000, 24)}
    daily = write(tmp_path / "a.nc", RAIN / 24e3, name="tp", units="m", **days)
    monthly = write(tmp_path / "b.nc", RAIN * DAYS / 1e3, name="tp", units="m")
    for path, units in ((daily, "m/hour"), (monthly, "m/month")):
        with pytest.raises(InputError, match=r"tp is precipitation in 'm'.*--obs-units"):
            field(path, prefix="obs-")
        assert_holds(field(path, units=units), RAIN)


@pytest.mark.parametrize(("wrong", "true", "values"), [("K", "degC", X), ("degC", "K", X + 273.15)])
def test_units_that_the_values_contradict(tmp_path, wrong, true, values):
    path = write(tmp_path / "a.nc", values, units=wrong)
    with pytest.raises(InputError, match=rf"a\.nc: tas .*'{wrong}'.*values near.*--units"):
        field(path).read()
    assert_holds(field(path, units=true), X)


def test_millimetres_labelled_as_a_flux(tmp_path):
    flux = {"name": "pr", "units": "kg m-2 s-1"}
    wrong = write(tmp_path / "wrong.nc", RAIN, **flux)
    with pytest.raises(InputError, match="--units"):
        field(wrong).read()
    stated = members(wrong, write(tmp_path / "right.nc", RAIN / 86400, **flux), units="mm/day")
    assert_holds(stated["wrong"], RAIN)
    with pytest.raises(InputError, match=r"right\.nc.*ncatted"):
        stated["right"].read()


def test_stated_units_do_not_spoil_files_that_were_right(tmp_path):
    right = write(tmp_path / "right.nc", RAIN / 86400, name="pr", units="kg m-2 s-1")
    bare = write(tmp_path / "bare.nc", RAIN, name="pr", units=None)
    for member in members(right, bare, units="mm/day").values():
        assert_holds(member, RAIN)
    kelvin = write(tmp_path / "kelvin.nc", X + 273.15, units="K")
    with pytest.raises(InputError, match=r"kelvin\.nc"):
        members(kelvin, write(tmp_path / "wrong.nc", X, units="K"), units="degC")["kelvin"].read()


def test_units_on_one_side_only(tmp_path):
    model = field(write(tmp_path / "a.nc", X))
    observed = field(write(tmp_path / "b.nc", X, units=None), prefix="obs-")
    with pytest.raises(InputError, match=r"b\.nc: tas has no units.*--obs-units"):
        model.in_units(observed.units, observed.variable)
    assert_holds(observed.in_units(observed.units, observed.variable), X)


def test_other_quantities_are_converted_or_refused(tmp_path):
    pascal = field(write(tmp_path / "a.nc", (X + 1000) * 100, name="psl", units="Pa"))
    millibar = field(write(tmp_path / "b.nc", X + 1000, name="slp", units="millibars"))
    assert_holds(pascal.in_units(millibar.units, "b"), X + 1000)
    with pytest.raises(InputError, match="cannot be converted"):
        pascal.in_units(field(write(tmp_path / "c.nc", X)).units, "c")


def test_new_era5_layout(data):
    (path,) = data.glob("africa/era5-land*.nc")
    with xr.open_dataset(path) as dataset:
        assert_holds(field(path, var="t2m"), dataset.t2m.values - 273.15, "1990-01:2025-08")
        assert_holds(field(path, var="tp"), dataset.tp.values * 1000)


def test_old_era5_layout(tmp_path):
    kelvin = X + 273.15
    both = np.stack([kelvin[12:] + 1, kelvin[12:]], axis=1)
    both[-3:, 0], both[-3:, 1] = kelvin[-3:], np.nan
    packed = {"name": "t2m", "units": "K", "dtype": "i2", "format": "NETCDF3_64BIT_OFFSET"}
    coords = {"expver": [5, 1], "lat": LAT, "lon": LON}
    older = write(tmp_path / "a.nc", kelvin[:12], scale=1 / 64, offset=273.15, **packed)
    newer = write(
        tmp_path / "b.nc", both, 2001, coords=coords, scale=1 / 128, offset=283.15, **packed
    )
    assert_holds(field(newer, older), X, "2000-01:2001-12")


def test_missing_cells_and_gaps_stay_where_they_are(tmp_path):
    values = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    values[:, 0] = np.nan
    assert_holds(field(write(tmp_path / "a.nc", values)), values)


def zipped(path, content):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.nc", content)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (zipped, "ZIP"),
        (lambda path, content: path.write_bytes(gzip.compress(content)), "gzip"),
        (lambda path, _: path.write_bytes(b"GRIB" + bytes(200)), "GRIB"),
        (lambda path, _: path.write_text("\n<!DOCTYPE html><html>Log in</html>"), "HTML"),
        (lambda path, _: path.write_bytes(b""), "empty"),
        (lambda path, _: path.write_bytes(bytes(5000)), "not NetCDF"),
        (lambda path, content: path.write_bytes(content[:2500]), "truncated"),
        (lambda path, content: path.write_bytes(content[:40]), "truncated"),
        (lambda path, _: (path.unlink(), os.mkfifo(path)), "pipe"),
    ],
)
@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_a_file_that_is_something_else(tmp_path, spoil, said, format):
    path = write(tmp_path / "a.nc", X, format=format, unlimited=True)
    spoil(path, path.read_bytes())
    with pytest.raises(InputError, match=rf"a\.nc: .*{said}"):
        field(path)


def test_any_damage_to_a_classic_header_is_read_or_refused(tmp_path):
    path = write(tmp_path / "a.nc", X, format="NETCDF3_CLASSIC", unlimited=True, bounds=True)
    content, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(200):
        damaged = bytearray(content)
        damaged[rng.integers(4, 560)] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            field(path).read()
        except InputError:
            refused += 1
    assert 50 < refused < 200


@pytest.mark.parametrize(
    ("about", "said"),
    [
        ({}, "not a file that climens wrote"),
        ({"climens_kind": "posterior", "climens_format": 1}, "posterior file; expected a fit"),
        ({"climens_kind": "fit", "climens_format": 99}, "format 99.*Upgrade"),
        ({"climens_kind": "fit", "climens_format": 1}, "incomplete fit file"),
    ],
)
def test_a_stored_file_of_another_kind_or_format(tmp_path, about, said):
    path = write(tmp_path / "a.nc", X, about=about)
    with pytest.raises(InputError, match=said), open_stored(path, "fit") as dataset:
        dataset["weights"]


def test_the_variable_that_can_be_meant(tmp_path):
    path = write(tmp_path / "station_grid.nc", X, name="tmp")
    with edit(path) as file:
        file.createVariable("stn", "i4", ("time", "lat", "lon"))[:] = 3
        file.createVariable("co2", "f4", ("time",))[:] = 400
    with pytest.raises(InputError, match=r"several variables \(tmp, stn\).*--var"):
        field(path)
    with pytest.raises(InputError, match="no variable 'tas', but tmp, stn"):
        field(path, var="tas")
    assert_holds(field(path, like=field(write(tmp_path / "b.nc", X, units="K")).variable), X)
    assert_holds(field(path.rename(tmp_path / "cru_ts4.07.2000.2001.tmp.dat.nc")), X)
