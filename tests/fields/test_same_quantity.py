"""Two inputs are brought to one quantity, sign and period of accumulation, or refused."""

import numpy as np
import pytest
from support.builders import (
    LAT,
    LON,
    assert_holds,
    climate,
    day_edges,
    edit,
    field,
    month_edges,
    write,
)
from support.messages import warned

from climens import ClimensWarning, InputError
from climens.regridding.regrid import regrid
from climens.scores.evaluate import evaluate

X = climate(24)
RAIN = X / 4
DAYS = np.diff(month_edges(2000, 24))[:, :, None]
DAILY, HOURLY = ({"edges": day_edges(2000, 24, per_day=n)} for n in (1, 24))
SUM, MEAN = {"cell_methods": "time: sum"}, {"cell_methods": "time: mean"}


def pair(folder, *described):
    """Files from (name, units, values, attributes)."""
    return [
        write(folder / f"{k}.nc", values, name=name, units=units, attrs=attrs)
        for k, (name, units, values, attrs) in enumerate(described)
    ]


def standard(name):
    return {"standard_name": name}


UP, DOWN = (standard(f"surface_{way}ward_latent_heat_flux") for way in ("up", "down"))
GUST, MAXIMUM = standard("wind_speed_of_gust"), {"cell_methods": "time: maximum"}
NET_UPWARD = standard("surface_net_upward_longwave_flux")  # as ecCodes calls ERA5's downward one
AT_SURFACE = {"long_name": "Monthly Upward Longwave Radiation Flux at Surface"}
OLR, MONTHLY_PRODUCT = standard("toa_outgoing_longwave_flux"), {"GRIB_stepType": "avgad"}


@pytest.mark.parametrize(
    "described",
    [
        [("hfls", "W m-2", X, UP), ("slhf", "W m-2", -X, DOWN)],
        [("a", "N m-2", X, {"positive": "up"}), ("b", "Pa", -X, {"positive": "down"})],
        [("rlut", "W m-2", 200 + X, OLR), ("ttr", "W m-2", -200 - X, OLR)],
        [("rlut", "W m-2", 200 + X, {}), ("ttr", "J m**-2", (-200 - X) * 86400, MONTHLY_PRODUCT)],
        [("evspsbl", "kg m-2 s-1", RAIN / 86400, {}), ("e", "m", -RAIN / 1e3, MONTHLY_PRODUCT)],
        [("sos", "0.001", X, standard("sea_surface_salinity")), ("sss", "psu", X, {})],
        [("sos", "0.001", X, {}), ("s", "1", X, standard("sea_water_practical_salinity"))],
        [("zg", "m", 5000 + X, {}), ("z", "m**2 s**-2", (5000 + X) * 9.80665, {})],
        [("evspsblpot", "mm/day", RAIN, {}), ("pev", "m", -RAIN / 1e3, MONTHLY_PRODUCT)],
        [("pr", "mm/day", RAIN, {}), ("precip", "mm/3hr", RAIN / 8, {})],
        [("pr", "mm/day", RAIN, {}), ("precip", "kg m-2 6h-1", RAIN / 4, {})],
        [("sfcWindmax", "m s-1", X, {}), ("ws", "m s-1", X, MAXIMUM)],
        [("pr", "mm/day", RAIN, {}), ("rain_30min", "mm/day", RAIN, {})],
        [("ta1000", "degC", X, {}), ("tas", "degC", X, {})],
        [("evspsbl", "mm/day", RAIN, {}), ("E", "mm/day", RAIN, standard("Actual evaporation"))],
        [("evspsbl", "mm/day", RAIN, {}), ("ie", "kg m-2 s-1", -RAIN / 86400, {})],
        [("FLNS", "W m-2", X, {}), ("str", "W m-2", -X, NET_UPWARD)],
        [("rlus", "W m-2", X, {}), ("ulwrf", "W m-2", X, AT_SURFACE)],
        [("cld", "percentage", X, {}), ("CLDTOT", "fraction", X / 100, {})],
        [("tsl", "degC", X, {}), ("stl1", "degC", X, standard("surface_temperature"))],
        [("gdd", "K", 20 * X, {}), ("gdd", "degC", 20 * X, {})],
        [("ts", "K", X + 273.15, {}), ("t2m", "degC", X, {})],
        [("tasmax", "degC", X, {}), ("t2m", "degC", X, {"cell_methods": "time: maximum"})],
    ],
)
def test_one_quantity_in_two_forms(tmp_path, described):
    one, other = map(field, pair(tmp_path, *described))
    with warned() as said:
        for a, b in ((one, other), (other, one)):
            np.testing.assert_allclose(a.in_units(b.units, "b").read(), b.read(), 1e-5)
    assert not said


@pytest.mark.parametrize(
    ("described", "said"),
    [
        ([("tas", "K", X + 273, {}), ("tempanomaly", "K", X / 20, {})], "anomalies.*absolute"),
        ([("clt", "%", X, {}), ("hurs", "%", X, {})], "cloud cover.*relative humidity"),
        ([("tasmax", "degC", X, {}), ("tas", "degC", X, {})], "daily maximum"),
        ([("sfcWindmax", "m s-1", X, {}), ("sfcWind", "m s-1", X, {})], "maximum wind speed, but"),
        ([("sfcWind", "m s-1", X, {}), ("w", "m s-1", X, GUST)], "If both are the maximum"),
        ([("hursmin", "%", X, {}), ("hursmax", "%", X, {})], "minimum relative.*maximum relative"),
        ([("pr", "mm/day", X, {}), ("pr", "mm/day", X, MAXIMUM)], "maximum precipitation"),
        ([("ta850", "degC", X, {}), ("t2m", "degC", X, {})], "850 hPa.*the surface"),
        ([("ua100m", "m s-1", X, {}), ("uas", "m s-1", X, {})], "100 m.*the surface"),
        ([("zg500", "m", 5000 + X, {}), ("z700", "m", 5000 + X, {})], "500 hPa.*700 hPa"),
        ([("pr", "mm/day", X, {}), ("lsp", "mm/day", X, {})], "large-scale precipitation"),
        ([("clt", "%", X, {}), ("lcc", "%", X, {})], "cloud cover of one layer"),
        ([("tas", "degC", X, {}), ("T2MDEW", "degC", X, standard("dew_point_at_2_m"))], "dew"),
        ([("tasmax", "degC", X, {}), ("txxETCCDI", "degC", X, {})], "maximum daily maximum"),
        ([("hfls", "W m-2", 4 * X, UP), ("hfls", "W m-2", -4 * X, {})], "upward and one downward"),
        ([("rsds", "W m-2", X, {}), ("rlds", "W m-2", X, {})], "shortwave.*longwave"),
        ([("rsut", "W m-2", X, {}), ("rlus", "W m-2", X, {})], "shortwave.*longwave"),
        ([("rsds", "W m-2", X, {}), ("avg_snswrf", "W m-2", X, {})], "net shortwave"),
        ([("mrso", "kg m-2", X, {}), ("mrsos", "kg m-2", X, {})], "layer of soil"),
        ([("tas", "degC", X, {}), ("tas", "degC", (X - X.mean()) / 9, {})], "anomalies in the obs"),
        ([("zg", "m", 5000 + X, {}), ("z", "m", (5000 + X) * 9.80665, {})], "geopotential"),
        ([("uas", "m s-1", X, {}), ("vas", "m s-1", X, {})], "eastward.*northward"),
        ([("rsds", "W m-2", X, {}), ("ssrd", "J m-2", X, {})], "over what time.*--obs-units"),
        ([("wd", "degree", X, {}), ("wd", "degree", X, {})], "direction.*components"),
    ],
)
def test_different_quantities_are_refused(tmp_path, described, said):
    with pytest.raises(InputError, match=said):
        evaluate(*pair(tmp_path, *described), metrics="bias")


def test_a_mountain_near_freezing_is_no_anomaly(tmp_path):
    summit = X - X.mean()
    paths = pair(tmp_path, ("tas", "degC", summit + 10, {}), ("tas", "degC", summit, {}))
    assert evaluate(*paths, metrics="bias", strict=True).value("bias") == pytest.approx(10)


def test_two_levels_are_neither_compared_nor_joined(tmp_path):
    def at(level, units, start=2000):
        path = write(tmp_path / f"ua_{level}.nc", X, start, name="ua", units="m s-1")
        with edit(path) as file:
            file.createVariable("plev", "f8")[...] = level
            file["plev"].units, file["ua"].coordinates = units, "plev"
        return path

    low = at(85000, "Pa")
    assert evaluate(low, at(850, "millibars"), metrics="bias").value("bias") == 0
    with pytest.raises(InputError, match=r"850 hPa.*200 hPa"):
        evaluate(low, at(200, "hPa"), metrics="bias")
    with pytest.raises(InputError, match="different levels of plev"):
        regrid([low, at(20000, "Pa", 2002)], grid="10", output=tmp_path / "out.nc")


@pytest.mark.parametrize(
    ("name", "surface", "axis", "near", "far", "said"),
    [
        ("ta", "tas", {"units": "Pa"}, 100000, 85000, "850 hPa"),
        ("ta", "tas", {"units": "m", "standard_name": "height"}, 1.5, 200, "200 m"),
        ("thetao", "tos", {"units": "m", "positive": "down"}, 5, 300, "a depth of 300 m"),
    ],
)
def test_only_a_level_near_the_surface_stands_in_for_it(
    tmp_path, name, surface, axis, near, far, said
):
    layers = write(
        tmp_path / "a.nc",
        np.stack([X, X - 3], axis=1),
        name=name,
        coords={"lev": np.array([near, far], float), "lat": LAT, "lon": LON},
    )
    with edit(layers) as file:
        file["lev"].setncatts(axis)
    obs = write(tmp_path / "b.nc", X, name=surface)
    assert evaluate(layers, obs, metrics="bias", select={"lev": near}).value("bias") == 0
    with pytest.raises(InputError, match=f"is at {said}, but .* is at the surface"):
        evaluate(layers, obs, metrics="bias", select={"lev": far})


def test_totals_that_were_averaged_are_no_totals_of_their_step(tmp_path):
    rain = {"name": "pr", "units": "mm", "attrs": SUM}
    means = write(tmp_path / "a.nc", RAIN, about={"history": "cdo -monmean -daysum a b"}, **rain)
    with pytest.raises(InputError, match="over what time"):
        field(means)
    history = {"history": "cdo monsum b c\ncdo daysum a b"}
    assert_holds(field(write(tmp_path / "b.nc", RAIN * DAYS, about=history, **rain)), RAIN)


@pytest.mark.parametrize(
    ("name", "units", "attrs"),
    [
        ("lai", "m2 m-2", {}),
        ("swvl1", "m**3 m**-3", {}),
        ("sd", "m of water equivalent", {"long_name": "Snow depth"}),
        ("q", "m3 s-1", standard("water_volume_transport_in_river_channel")),
        ("no3", "mol m-3", standard("mole_concentration_of_nitrate_in_sea_water")),
        ("frost_days", "days", {}),
        ("tx90pETCCDI", "%", {}),
    ],
)
def test_what_cannot_be_negative_is_bounded(tmp_path, name, units, attrs):
    (path,) = pair(tmp_path, (name, units, X / 50, attrs))
    assert field(path).units.bounds[0] == 0


def test_what_a_file_does_not_say_can_be_stated(tmp_path):
    paths = pair(tmp_path, ("tasmax", "degC", X, {}), ("t2m", "degC", X, {}))
    assert evaluate(*paths, metrics="bias", obs_units="degC maximum").value("bias") == 0


def test_other_standard_names_that_differ_are_questioned(tmp_path):
    names = ("sea_surface_height_above_geoid", "sea_surface_wave_significant_height")
    one, other = map(field, pair(tmp_path, *(("h", "m", X, standard(name)) for name in names)))
    with warned() as said:
        one.in_units(other.units, "the other")
    assert all(name in said[0] for name in names)


def test_the_observed_variable_is_the_members_quantity(tmp_path):
    model, obs = pair(tmp_path, ("tasmax", "degC", X, {}), ("tg", "degC", X - 5, {}))
    with edit(obs) as file:
        file.createVariable("tx", "f4", file["tg"].dimensions)[:] = X
        file["tx"].units = "degC"
    assert_holds(field(obs, like=field(model).variable), X)


@pytest.mark.parametrize(
    ("name", "units", "values", "more"),
    [
        ("precip", "mm", RAIN * DAYS, {"attrs": SUM}),
        ("pr", "kg m-2", RAIN * DAYS, {"attrs": {"cell_methods": "area: mean time: sum (x: y)"}}),
        (
            "pr",
            "mm",
            RAIN,
            {"attrs": {"cell_methods": "time: sum within days time: mean over days"}},
        ),
        ("pr", "mm", RAIN * DAYS, {"attrs": {"long_name": "Monthly total of precipitation"}}),
        ("rr", "mm", RAIN, DAILY),
        ("prcp", "mm/day", RAIN, {"attrs": SUM, **DAILY}),
        ("pr", "mm", RAIN / 4, {"attrs": SUM, "edges": day_edges(2000, 24, per_day=4)}),
        ("tp", "m", RAIN / 24e3, HOURLY),
        ("tp", "m", RAIN / 1e3, {"attrs": MONTHLY_PRODUCT}),
        ("tp", "m", RAIN / 1e3, {"about": {"history": '{"stream": ["moda"]}'}}),
        ("tp", "m", RAIN * DAYS / 1e3, {"attrs": SUM, "about": {"history": "cdo monsum a b"}}),
    ],
)
def test_amounts_whose_period_the_file_shows(tmp_path, name, units, values, more):
    with warned() as said:
        assert_holds(field(write(tmp_path / "a.nc", values, name=name, units=units, **more)), RAIN)
    assert not said


SEASONS, YEARS = (
    {"edges": month_edges(2000, 24 // length, length=length), "bounds": True} for length in (3, 12)
)


def totals(months):
    """The amounts of `RAIN` in steps of so many months, and their mean rates."""
    amounts, days = (
        (x * DAYS).reshape(-1, months, *x.shape[1:]).sum(1) for x in (RAIN, 1 + 0 * RAIN)
    )
    return amounts, amounts / days


@pytest.mark.parametrize(
    ("units", "attrs", "history", "values", "rates", "more"),
    [
        ("mm/month", {}, "cdo seassum a b", *totals(3), SEASONS),
        ("mm/month", SUM, "cdo yearsum a b", *totals(12), YEARS),
        ("mm", {"cell_methods": "time: mean"}, "cdo monsum a b", *totals(1), {}),
        ("mm/day", {"cell_methods": "time: mean"}, "cdo monsum -mulc,86400 a b", *totals(1), {}),
        ("mm/day", SUM, "cdo monmean a b", RAIN, RAIN, {}),
        ("mm/day", {}, "cdo monsum a b", RAIN, RAIN, {}),  # xarray has divided it since
        ("mm/day", MEAN, "cdo remapnn,pr.monsum.nc monsum/a b", RAIN, RAIN, {}),
        ("mm/day", MEAN, "cdo merge a b c\ncdo monmax a b", RAIN, RAIN, {}),
        ("mm", {}, "cdo -yearsum -muldpm -mulc,86400 -monmean a b", *totals(12), YEARS),
        ("mm/day", {}, "cdo divdpm -monsum a b", RAIN, RAIN, {}),
    ],
)
def test_the_history_outweighs_labels_that_cdo_left(
    tmp_path, units, attrs, history, values, rates, more
):
    described = {"name": "pr", "units": units, "attrs": attrs, "about": {"history": history}}
    with warned():
        assert_holds(field(write(tmp_path / "a.nc", values, **described, **more)), rates)


def test_seasons_of_monthly_amounts_must_show_whether_they_are_sums(tmp_path):
    amounts, rates = totals(3)
    path = write(tmp_path / "a.nc", amounts, name="pre", units="mm/month", **SEASONS)
    with pytest.warns(ClimensWarning, match="If it is their sum, give it the units 'mm'"):
        field(path)
    mended = write(tmp_path / "b.nc", amounts, name="pre", units="mm", attrs=SUM, **SEASONS)
    with warned() as warnings:
        field(path, units="mm/month")
        assert_holds(field(mended), rates)
    assert not warnings


def test_a_flux_that_was_summed_or_made_a_maximum_is_no_mean(tmp_path):
    flux = {"name": "pr", "units": "kg m-2 s-1", "attrs": MEAN}
    summed, greatest, mean = (
        write(tmp_path / f"{made}.nc", RAIN / 86400, about={"history": f"cdo {made} a b"}, **flux)
        for made in ("monsum", "monmax", "monmean")
    )
    with pytest.raises(InputError, match="history shows that it is a sum"):
        field(summed)
    hours = {"name": "pr", "units": "mm/hr", "about": {"history": "cdo daysum a b"}}
    with pytest.raises(InputError, match="history shows that it is a sum"):
        field(write(tmp_path / "days.nc", RAIN, **hours, **DAILY))
    with pytest.raises(InputError, match="maximum precipitation"):
        evaluate(greatest, mean, metrics="bias")


def test_a_sum_of_daily_rates_is_a_total(tmp_path):
    path = write(tmp_path / "a.nc", RAIN * DAYS, name="pr", units="mm/day", attrs=SUM)
    with warned() as said:
        assert_holds(field(path), RAIN)
    assert "sum over time" in said[0]
    assert_holds(field(path, units="mm/day"), RAIN * DAYS)


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"attrs": {"GRIB_paramId": 228, "GRIB_stepType": "accum"}},
        {"about": {"history": "cdo monmean a b\ngrib_to_netcdf"}, "dtype": "i2", "scale": 1e-7},
        {"attrs": MONTHLY_PRODUCT | SUM},
    ],
)
def test_metres_that_a_user_made_monthly_are_refused(tmp_path, more):
    path = write(tmp_path / "a.nc", RAIN / 24e3, name="tp", units="m", **more)
    with pytest.raises(InputError, match="'m/hour'"):
        field(path)


@pytest.mark.parametrize("units", [None, "m/hour"])
def test_running_totals_are_refused_with_a_true_remedy(tmp_path, units):
    hours = np.random.default_rng(0).gamma(0.3, 4e-4, (3, 24, *X.shape[1:]))
    times = day_edges(2000, 72, per_day=24)[:, 1]
    land = hours.cumsum(axis=1).reshape(72, *X.shape[1:])
    tp = {"name": "tp", "units": "m"}
    with pytest.raises(InputError, match=r"from 00 UTC.*-shifttime,-1day -selhour,0.*'m/day'"):
        field(write(tmp_path / "land.nc", land, times=times, **tp), units=units)
    remedied = write(tmp_path / "days.nc", land[23::24], times=times[23::24] - 1, **tp)
    assert_holds(field(remedied, units="m/day"), 1e3 * hours.sum(axis=1), "2000-01-01:2000-01-03")
    with pytest.raises(InputError, match="from the start of its run"):
        field(
            write(tmp_path / "run.nc", hours.reshape(land.shape).cumsum(0), times=times, **tp),
            units=units,
        )


def test_running_totals_are_found_across_files_of_one_step(tmp_path):
    totals, times = RAIN.cumsum(axis=0) / 24e3, day_edges(2000, 24, per_day=24)[:, 1]
    paths = [
        write(tmp_path / f"{k}.nc", totals[k : k + 1], times=times[k : k + 1], name="tp", units="m")
        for k in range(14)
    ]
    with pytest.raises(InputError, match="from 00 UTC"):
        field(*paths)
    with warned() as said:
        field(*paths[:3])
    assert "wrong for ERA5-Land" in said[0]


def test_a_lone_sum_does_not_show_its_period(tmp_path):
    lone = {"name": "pr", "units": "mm", "attrs": SUM}
    with pytest.raises(InputError, match="over what time"):
        field(write(tmp_path / "a.nc", RAIN[:1] * 31, **lone))
    assert_holds(field(write(tmp_path / "b.nc", RAIN[:1] * 31, bounds=True, **lone)), RAIN[:1])


def test_regrid_joins_files_in_one_sign(tmp_path):
    flux = {"name": "flux", "units": "W m-2"}
    up = write(tmp_path / "flux_2000.nc", X[:12], attrs=UP, **flux)
    down = write(tmp_path / "flux_2001.nc", -X[12:], 2001, attrs=DOWN, **flux)
    regrid([up, down], grid=up, method="nearest", output=tmp_path / "out.nc")
    assert_holds(field(tmp_path / "out.nc"), X)
