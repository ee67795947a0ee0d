"""Each quirk of real archives, through every command that it applies to."""

import zipfile
from functools import partial

import numpy as np
import pytest
import xarray as xr
from support.builders import LAT, LON, cmip, day_edges, edit, field, month_edges, run
from support.commands import (
    ALL,
    PROJECTING,
    START,
    WITH_MODELS,
    WITH_OBS,
    clean,
    evaluate,
    fit_and_project,
    indices,
    job,
    perfect_model,
    regrid,
    truth,
)

from climens import InputError


def repeated_step(folder, values, name, about):
    later = np.r_[values[179:180] + 5, values[180:]]
    return [
        *clean(folder, later, name, about, (START + 14, 12), "x_part1.nc"),
        *clean(folder, values[:180], name, about, START, "x_part2.nc"),
    ]


def historical_overlap(folder, values, name, about):
    later = np.r_[values[156:180] + 5, values[180:]]
    scenario = about and about | {"experiment_id": "ssp245"}
    return [
        *clean(folder, later, name, scenario, START + 13, "x_ssp245.nc"),
        *clean(folder, values[:180], name, about, START, "x_historical.nc"),
    ]


def months_since(folder, values, name, about):
    time = {"times": np.arange(len(values)) + 360.5, "since": "months since 1960-01-01"}
    return clean(folder, values, name, about, calendar="360", **time)


def daily(folder, values, name, about):
    days = np.repeat(values, 30, axis=0) + np.resize([1, -1], 30 * len(values))[:, None, None]
    edges = day_edges(START, len(days), "360_day")
    return clean(folder, days, name, about, edges=edges, calendar="360_day")


def bare_axes(folder, values, name, about):
    (path,) = clean(folder, values, name, about)
    with edit(path) as file:
        del file["lat"].units, file["lon"].units, file["time"].calendar
    return [path]


def one_level(folder, values, name, about):
    return clean(
        folder, values[:, None], name, about, coords={"plev": [92500.0], "lat": LAT, "lon": LON}
    )


def levels(folder, values, name, about):
    coords = {"plev": [100000.0, 92500.0], "lat": LAT, "lon": LON}
    return clean(folder, np.stack([values + 5, values], axis=1), name, about, coords=coords)


def old_era5(folder, values, name, about):
    both = np.stack([values + 273.15, values * np.nan], axis=1)
    both[-3:] = both[-3:, ::-1]
    packed = {"dtype": "i2", "scale": 1 / 64, "offset": 283.15, "format": "NETCDF3_64BIT_OFFSET"}
    coords = {"expver": [1, 5], "lat": LAT, "lon": LON}
    return clean(folder, both, name, about, units="K", coords=coords, stamp=0, **packed)


def new_era5(folder, values, name, about):
    era5 = {"name": "t2m", "units": "K"} if name == "tas" else {"name": "tp", "units": "m"}
    values = values + 273.15 if name == "tas" else values / 1000
    attrs = {"standard_name": "unknown", "coordinates": "number time latitude longitude expver"}
    time = {"stamp": 0, "since": "seconds since 1970-01-01", "format": "NETCDF4"}
    (path,) = clean(folder, values, name, about, attrs=attrs, **time)
    with xr.open_dataset(path, decode_cf=False) as old:
        new = old.rename(
            {name: era5["name"], "time": "valid_time", "lat": "latitude", "lon": "longitude"}
        ).load()
    new[era5["name"]].attrs["units"] = era5["units"]
    new.valid_time.attrs["standard_name"] = "forecast_reference_time"
    new["number"] = ((), 0, {"standard_name": "realization"})
    new["expver"] = ("valid_time", ["0001"] * len(values))
    new.to_netcdf(path)
    return [path]


@pytest.mark.parametrize("command", ALL)
@pytest.mark.parametrize(
    "save", [repeated_step, historical_overlap, months_since, bare_axes, one_level, old_era5]
)
def test_as_the_clean_files(tmp_path, assert_as_clean, command, save):
    assert_as_clean(command, job(tmp_path, save=save))


@pytest.mark.parametrize("command", ALL)
@pytest.mark.parametrize("name", ["tas", "pr"])
def test_new_era5_observations(tmp_path, assert_as_clean, command, name):
    assert_as_clean(command, job(tmp_path, name, save_obs=new_era5), name)


@pytest.mark.parametrize("command", WITH_OBS)
def test_daily_members(tmp_path, assert_as_clean, command):
    assert_as_clean(command, job(tmp_path, save=daily, save_obs=clean))


@pytest.mark.parametrize("command", ALL)
def test_dates_past_2262(tmp_path, assert_as_clean, command):
    assert_as_clean(command, job(tmp_path, save=partial(clean, start=2290), start=2290))


@pytest.mark.parametrize("command", ALL)
def test_levels(tmp_path, assert_as_clean, command):
    if command in WITH_MODELS:
        with pytest.raises(InputError, match="--select plev="):
            command(job(tmp_path, save=levels))
    assert_as_clean(command, job(tmp_path, save=levels, options=("--select", "plev=92500")))


@pytest.mark.parametrize("command", [*PROJECTING, perfect_model])
def test_members_inside_one_file(tmp_path, assert_as_clean, command):
    found = job(tmp_path)
    values = np.stack([truth("tas", seed) for seed in range(3)], axis=1)
    coords = {"member": ["A", "B", "C"], "lat": LAT, "lon": LON}
    found.models = clean(tmp_path, values, "tas", None, coords=coords)
    assert_as_clean(command, found)


@pytest.mark.parametrize("command", WITH_MODELS)
@pytest.mark.parametrize("wrong", ["K", None])
def test_wrong_or_absent_units(tmp_path, assert_as_clean, command, wrong):
    found = job(tmp_path)
    found.models[1:2] = clean(tmp_path, truth("tas", 1), "tas", cmip("B"), units=wrong)
    with pytest.raises(InputError, match="--units"):
        command(found)
    found.options = ("--units", "degC")
    assert_as_clean(command, found)


@pytest.mark.parametrize("command", WITH_OBS)
@pytest.mark.parametrize("wrong", ["K", None])
def test_wrong_or_absent_units_of_observations(tmp_path, assert_as_clean, command, wrong):
    found = job(tmp_path, save_obs=partial(clean, units=wrong))
    with pytest.raises(InputError, match="--obs-units"):
        command(found)
    found.obs_options = ("--obs-units", "degC")
    assert_as_clean(command, found)


@pytest.mark.parametrize("wrong", ["K", None])
def test_where_units_do_not_matter_none_are_needed(tmp_path, assert_as_clean, wrong):
    found = job(tmp_path, save_obs=partial(clean, units=wrong))
    assert_as_clean(indices, found)
    found.options = ("--units", "degC")  # only for reading the result back
    assert_as_clean(regrid, found)


@pytest.mark.parametrize("command", WITH_OBS)
def test_daily_rain_in_metres_is_refused(tmp_path, command):
    found = job(tmp_path, "pr")
    days = {"edges": day_edges(START, 7400), "units": "m"}
    (path,) = found.obs = clean(tmp_path, truth("pr", 0, 7400) / 1000, "pr", None, **days)
    with edit(path) as file:
        file.renameVariable("pr", "tp")
    with pytest.raises(InputError, match="--obs-units"):
        command(found)


@pytest.mark.parametrize("command", WITH_MODELS)
@pytest.mark.parametrize("other", ["A", "B"])
def test_two_scenarios_are_refused(tmp_path, command, other):
    found = job(tmp_path)
    for model, scenario in (("A", "ssp245"), (other, "ssp585")):
        about = cmip(model, scenario)
        found.models += clean(tmp_path, truth("tas", 0, 12), "tas", about, 2020, f"{scenario}.nc")
    with pytest.raises(InputError, match="2 scenarios"):
        command(found)


@pytest.mark.parametrize("command", ALL[1:])
def test_two_versions_of_a_file_are_refused(tmp_path, command):
    def twice(folder, values, name, about):
        file = "tas_X_199001-201912.nc"
        return [clean(folder / v, values, name, about, file=file)[0] for v in ("v1", "v2")]

    with pytest.raises(InputError, match="both hold"):
        command(job(tmp_path, save=twice))


@pytest.mark.parametrize("command", WITH_MODELS)
def test_a_gap_in_the_period_is_refused(tmp_path, command):
    found, kept = job(tmp_path), np.r_[0:150, 152:360]
    edges = month_edges(START, 360)[kept]
    found.models[1:2] = clean(tmp_path, truth("tas", 1)[kept], "tas", cmip("B"), edges=edges)
    with pytest.raises(InputError, match=r"B_r1i1p1f1.* lacks 2002-07:2002-08.*2002-09:2009-12"):
        command(found)


@pytest.mark.parametrize("command", [*PROJECTING, perfect_model])
def test_a_member_that_ends_early_is_refused(tmp_path, command):
    found = job(tmp_path)
    found.models[1:2] = clean(tmp_path, truth("tas", 1)[:348], "tas", cmip("B"))
    with pytest.raises(InputError, match=r"B_r1i1p1f1.* lacks 2019-01:2019-12.*2010-01:2018-12"):
        command(found)


def test_without_periods_the_shared_steps_are_used(tmp_path, capsys):
    found = job(tmp_path)
    found.models[1:2] = clean(tmp_path, truth("tas", 1)[:348], "tas", cmip("B"))
    run("fit-nngp", *found.with_obs, "-o", tmp_path / "fit.nc")
    assert "1990-01:2009-12" in capsys.readouterr().err
    run("project", tmp_path / "fit.nc", *found.models, "-o", found.out)
    assert field(found.out).timeline.label(-1) == "2018-12"
    assert "2018-12" in capsys.readouterr().err


@pytest.mark.parametrize("command", ALL)
@pytest.mark.parametrize("said", ["ZIP", "truncated", "empty"])
def test_a_file_that_is_something_else(tmp_path, command, said):
    def spoilt(folder, values, name, about):
        (path,) = clean(folder, values, name, about, format="NETCDF3_CLASSIC")
        path.write_bytes(path.read_bytes()[: 9000 * (said == "truncated")])
        if said == "ZIP":
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("data.nc", "")
        return [path]

    with pytest.raises(InputError, match=rf"clean\.nc: .*{said}"):
        command(job(tmp_path, save=spoilt))


def test_a_fit_of_the_wrong_kind_or_a_newer_format(tmp_path):
    fit_and_project(found := job(tmp_path))
    with edit(tmp_path / "fit.nc") as file:
        file.climens_format = 99
    for path, said in ((found.out, "expected a fit"), (tmp_path / "fit.nc", "Upgrade")):
        with pytest.raises(InputError, match=said):
            run("project", path, *found.models, "-o", tmp_path / "other.nc")


@pytest.mark.parametrize("command", PROJECTING)
def test_masked_cells_stay_missing_and_gaps_do_not_spread(tmp_path, command):
    mean, sd = command(job(tmp_path))
    assert np.isnan(mean[:, 0]).all() and np.isnan(sd[:, 0]).all()
    assert np.isfinite(mean[:, 1:]).all() and (sd[:, 1:] > 0).all()


@pytest.mark.parametrize("command", WITH_OBS)
@pytest.mark.parametrize("months", [3, 12])
def test_seasonal_and_annual_steps(tmp_path, command, months):
    def means(folder, values, name, about):
        edges = month_edges(START, len(values) // months, "360_day", length=months)
        values = values.reshape(-1, months, *values.shape[1:]).mean(axis=1)
        return clean(folder, values, name, about, edges=edges, bounds=True, calendar="360_day")

    monthly = partial(clean, calendar="360_day")
    throughout = command(job(tmp_path / "means", save=means))
    averaged = command(job(tmp_path / "monthly", save=monthly, save_obs=means))
    np.testing.assert_allclose(averaged, throughout, atol=1e-4)
    assert command is evaluate or throughout.shape == (2, 120 // months, 20)


@pytest.mark.parametrize("command", [evaluate, fit_and_project, perfect_model])
def test_stations_are_matched_by_label(tmp_path, command):
    def stations(folder, values, name, about, shuffled):
        order = np.arange(20)
        if shuffled and about and about["source_id"] != "A":
            order = np.random.default_rng(ord(about["source_id"])).permutation(20)
        labels = np.array([f"site {k}" for k in order])
        return clean(
            folder, values.reshape(-1, 20)[:, order], name, about, coords={"station": labels}
        )

    found, expected = (
        command(job(tmp_path / str(shuffled), save=partial(stations, shuffled=shuffled)))
        for shuffled in (True, False)
    )
    np.testing.assert_array_equal(found, expected)
    assert np.isfinite(found).mean() >= 0.75


@pytest.mark.parametrize("command", [evaluate, fit_and_project, perfect_model])
def test_a_curvilinear_grid_in_radians(tmp_path, assert_as_clean, command):
    def curvilinear(folder, values, name, about):
        coords, attrs = {"j": np.arange(4), "i": np.arange(5)}, {"coordinates": "clat clon"}
        (path,) = clean(folder, values, name, about, coords=coords, attrs=attrs)
        with edit(path) as file:
            for axis, degrees in zip(("clon", "clat"), np.meshgrid(LON, LAT), strict=True):
                file.createVariable(axis, "f8", ("j", "i"))[:] = np.radians(degrees)
                file[axis].units = "radian"
        return [path]

    assert_as_clean(command, job(tmp_path, save=curvilinear, save_obs=clean))


def test_evaluate_never_joins_different_grids(tmp_path):
    moved = partial(clean, coords={"lat": LAT, "lon": LON + 1})
    with pytest.raises(InputError, match="--regrid"):
        evaluate(job(tmp_path, save_obs=moved))
