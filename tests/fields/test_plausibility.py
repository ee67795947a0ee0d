"""Values that a quantity cannot have are missing or refused, and real extremes are left alone."""

import numpy as np
import pytest
from support.builders import (
    LON,
    assert_holds,
    climate,
    contents,
    day_edges,
    edit,
    field,
    write,
)
from support.messages import warned

from climens import InputError
from climens.inspection.inspect import inspect
from climens.regridding.regrid import regrid
from climens.scores.evaluate import evaluate

X = climate(24)
UNIT = np.random.default_rng(0).random(X.shape)
DAYS = {"edges": day_edges(2000, 24)}


@pytest.mark.parametrize(
    ("name", "units", "values", "fill"),
    [
        *(("rain", "mm/day", X / 4, fill) for fill in (-999, -99.9, -9.9, -5, -1, 999, 9999)),
        ("pr", "kg m-2 s-1", X / 4 / 86400, 999.9 / 86400),  # converted with the values
        ("pr", "mm/day", X / 4, 9999 / 30),
        ("pr", "mm/day", X / 4, 655.35),
        ("tas", "degC", X + 10, -9.99),
        *(("tas", "degC", X, fill) for fill in (99.9, -99.9, -99, 9999, 123.4, -9.99e8)),
        *(("tas", "K", X + 273, fill) for fill in (0, 99.9, 999.9, 1e15)),
        *(("ta", "K", X + 253, fill) for fill in (99.9, 999)),
        ("tempanomaly", "K", X / 10, -99.9),
        ("tos", "degC", X, -9.99),
        ("pre", "mm/month", X * 5, -1),
        ("siconc", "%", 100 * UNIT, 254),
        ("sfcWind", "m s-1", X / 2, 99.9),
        ("psl", "hPa", X + 990, 9999),
        ("whatever", "mol", X, -9999),
        ("sst", None, X, -999),
    ],
)
def test_undeclared_fills_are_missing_and_counted(tmp_path, name, units, values, fill):
    named = {"name": name, "units": units}
    clean = field(write(tmp_path / "a.nc", np.where(UNIT < 0.3, np.nan, values), **named)).read()
    with warned() as said:
        assert_holds(
            field(write(tmp_path / "b.nc", np.where(UNIT < 0.3, fill, values), **named)), clean
        )
    (message,) = said
    assert f"b.nc: {name} has {(UNIT < 0.3).sum()} of 480 values" in message


@pytest.mark.parametrize("packed", [{}, {"dtype": "i2", "scale": 0.5}])
def test_any_block_gives_what_the_whole_does(tmp_path, packed):
    coords = {"lat": np.arange(70.0), "lon": np.arange(70.0)}  # enough for the compiled pass
    values = np.round(climate(4, shape=(70, 70)))
    values[1], values[2, 5, 5], values[3, 9] = -999, 9999, np.nan
    found = field(write(tmp_path / "a.nc", values, coords=coords, **packed))
    expected = np.where(abs(values) > 900, np.nan, values).reshape(4, -1)
    with warned() as said:
        for cells in (slice(0, 4900), slice(350, 420)):
            steps = [found.read(slice(k, k + 1), cells)[0] for k in range(4)]
            np.testing.assert_array_equal(steps, expected[:, cells])
    assert len(said) == 1 and "4,901 of 19,530" in said[0]


def test_every_command_sees_the_same(tmp_path):
    rain = {"name": "rain", "units": "mm/day"}
    model = write(tmp_path / "model.nc", np.full(X.shape, 3), **rain)
    obs = write(tmp_path / "obs.nc", np.where(LON < -5, -999, 3) + 0 * X, **rain)
    with warned() as said:
        assert evaluate(model, obs, metrics="bias").value("bias") == 0
        regrid(obs, grid=20, output=tmp_path / "out.nc")
    regridded = contents(tmp_path / "out.nc")["rain"]
    assert np.nanmin(regridded) == pytest.approx(3) == np.nanmax(regridded)
    assert said == inspect(obs).warnings and "192 of 480" in said[0]


def test_flags_on_a_measured_field_are_missing(tmp_path):
    path = write(
        tmp_path / "a.nc",
        [[[2.54, 0.5, 0, 2.51, 2.52]] * 4] * np.ones((2, 1, 1)),
        name="conc",
        units="1",
        dtype="i2",
        scale=0.01,
    )
    with edit(path) as file:
        file["conc"].flag_values = np.array([251, 252, 253, 254], "i2")
    with warned() as said:
        assert_holds(field(path), np.tile([np.nan, 0.5, 0, np.nan, np.nan], (2, 4)))
        regrid(path, grid=10, method="conservative", output=tmp_path / "out.nc")
    assert not said
    assert np.nanmax(contents(tmp_path / "out.nc")["conc"]) <= 0.5


@pytest.mark.parametrize(
    ("name", "wrong", "true", "values"),
    [
        ("siconc", "%", "1", UNIT),
        ("clt", "%", "1", 0.5 + 0 * UNIT),
        ("hurs", "1", "%", 100 * UNIT),
        ("siconc", "1", "%", 100 * (UNIT > 0.9)),
        ("psl", "Pa", "hPa", 1000 + X),
        ("tas", "degC", "degF", 1.8 * (X + 10) + 32),
        ("ta", "degC", "K", X + 250),
        ("pr", "kg m-2 s-1", "mm/day", UNIT / 10),
    ],
)
def test_units_that_the_values_rule_out(tmp_path, name, wrong, true, values):
    path = write(tmp_path / "a.nc", values, name=name, units=wrong)
    with pytest.raises(InputError, match=rf"a\.nc: {name} is said to be in '{wrong}'.*--units"):
        field(path).read()
    assert_holds(
        field(path, units=true),
        field(write(tmp_path / "b.nc", values, name=name, units=true)).read(),
    )


def spiked(values, *extremes):
    values = values.copy()
    values.flat[: len(extremes)] = extremes
    return values


@pytest.mark.parametrize(
    ("name", "units", "values", "more"),
    [
        ("tasmin", "degC", spiked(X - 70, -89.2), DAYS),  # Vostok
        ("ts", "K", spiked(X + 300, 353.9), DAYS),  # the Lut desert
        ("ta", "degC", spiked(-99 * UNIT, -99, -99.9, -101), {}),  # the winter stratosphere
        ("ta", "K", 110 + 900 * UNIT, {}),  # from the mesopause to the thermosphere
        ("pr", "mm/day", spiked(X, 1825, 99.9, 99), DAYS),  # Reunion
        ("pr", "mm/day", spiked(UNIT, 99.9), DAYS),
        ("pr", "mm/day", spiked(UNIT, 33.3), DAYS),
        ("pr", "mm/hr", spiked(UNIT, 305), {"edges": day_edges(2000, 24, per_day=24)}),
        ("pr", "mm/month", spiked(900 * UNIT, 9300, 999), {}),  # Cherrapunji
        ("pr", "mm/day", 1e-5 * (UNIT > 0.9), {}),  # the Atacama
        ("pr", "mm/day", 40 * UNIT - 2, DAYS),  # the ripple of a cubic interpolation
        ("pr_anomaly", "mm/day", spiked(20 * UNIT - 10, -1, -9.9), {}),
        ("hurs", "%", spiked(60 + 90 * UNIT, 99.9, 99), {}),  # supersaturation over ice
        ("hur", "%", 0.2 * UNIT, {}),
        ("siconc", "%", 0 * UNIT, {}),
        ("siconc", "%", np.concatenate([UNIT[:12], 100 * UNIT[12:]]), {}),
        ("tos", "degC", spiked(X - 10, -25), {}),  # the surface of sea ice
        ("psl", "hPa", spiked(1010 + UNIT, 999), {}),
        ("ps", "Pa", spiked(60000 + 30000 * UNIT, 99999, 33000), {}),
        ("hfls", "W m-2", spiked(100 * UNIT - 40, -310, 1400), {}),
        ("uas", "m s-1", spiked(X - 15, -70), DAYS),
        ("so", "psu", spiked(35 + UNIT, 0, 280), {}),
        ("whatever", "m", spiked(2000 * UNIT - 1000, -999), {}),
    ],
)
def test_real_extremes_raise_no_alarm(tmp_path, name, units, values, more):
    found = field(write(tmp_path / "a.nc", values, name=name, units=units, **more))
    with warned() as said:
        halves = found.read(slice(0, 12)), found.read(slice(12, 24))
    assert not said and not np.isnan(halves).any()


@pytest.mark.parametrize(("name", "units"), [("tas", "K"), ("pr", "mm/day"), ("psl", "hPa")])
def test_anomalies_that_keep_their_name(tmp_path, name, units):
    values = spiked(X - 16, -999)
    path = write(tmp_path / "a.nc", values, name=name, units=units)
    with pytest.raises(InputError, match=f"--units '{units} anomaly'"):
        field(path).read()
    with warned() as said:
        assert_holds(field(path, units=f"{units} anomaly"), spiked(values, np.nan))
        regrid(path, grid=path, method="nearest", output=tmp_path / "out.nc")
    np.testing.assert_array_equal(contents(tmp_path / "out.nc")[name], spiked(values, np.nan))
    assert all("1 of 480" in message for message in said)


@pytest.mark.parametrize(
    ("name", "units", "zero"), [("sosstsst", "degC", 0), ("tos", "K", 273.15), ("sos", "psu", 0)]
)
def test_a_sea_that_is_always_zero_is_land(tmp_path, name, units, zero):
    named, is_land = {"name": name, "units": units}, LON < -15
    clean = field(write(tmp_path / "a.nc", np.where(is_land, np.nan, X + zero), **named)).read()
    with warned() as said:
        assert_holds(
            field(write(tmp_path / "b.nc", np.where(is_land, zero, X + zero), **named)), clean
        )
    assert "in 20% of the cells, which are taken for land" in said[0]
    in_winter = np.where(is_land & (np.arange(24) % 12 < 7)[:, None, None], 0, X) + zero
    assert not np.isnan(field(write(tmp_path / "d.nc", in_winter, **named)).read()).any()
    frozen = np.where(LON > 15, np.nan, np.where(is_land, zero, X + zero))  # the land is marked
    assert np.isnan(field(write(tmp_path / "c.nc", frozen, **named)).read()).mean() == 0.2


def test_a_valid_range_that_cuts_off_the_anomalies_made_of_its_values(tmp_path):
    anomalies, about = X - X.mean(), {"history": "ncap2 -s sst=sst-sst.avg($time) a.nc b.nc"}
    attrs = {"valid_range": np.float32([-1.8, 45]), "long_name": "SST anomaly"}
    with warned() as said:
        assert_holds(
            field(write(tmp_path / "a.nc", anomalies, attrs=attrs, about=about)), anomalies
        )
    assert "some of its values missing, and is ignored" in said[0]
    declared = field(write(tmp_path / "b.nc", anomalies, attrs=attrs))
    assert_holds(declared, np.where(anomalies < -1.8, np.nan, anomalies))
