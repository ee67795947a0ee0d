"""Files as xarray saves them: joined in time, with attributes that break CF, and on Dask."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import climens
from climens.regridding import streaming as regrid_streaming
from climens.runtime import job
from climens.runtime.errors import InputError
from climens.scores import streaming as score_streaming

LAT, LON = np.arange(-80.0, 90, 20), np.arange(0.0, 360, 20)


def field(year=2000, steps=12, freq="MS", name="tas", **attrs):
    values = 1 + np.random.default_rng(year).random((steps, LAT.size, LON.size), "f4")
    time = pd.date_range(str(year), periods=steps, freq=freq)
    coords = {"time": time, "lat": LAT, "lon": LON}
    return xr.Dataset({name: (tuple(coords), values, attrs)}, coords)


def with_calendar(data, calendar):
    data.time.encoding["calendar"] = calendar
    return data


def stamped_at_the_end(data):
    edges = np.stack([data.time, data.indexes["time"].shift(1, "MS")], axis=1)
    data = data.assign(time_bounds=(("time", "nv"), edges))
    data = data.assign_coords(time=("time", edges[:, 1], {"bounds": "time_bounds"}))
    data.time.encoding["units"] = "days since 1990-01-01"
    return data


@pytest.fixture
def joined(to, tmp_path):
    def join(*datasets):
        paths = [tmp_path / f"in{k}.nc" for k in range(len(datasets))]
        for data, path in zip(datasets, paths, strict=True):
            data.to_netcdf(path)
        return xr.load_dataset(to(paths, paths[0], method="nearest"))

    return join


@pytest.mark.parametrize("bounded", [0, 1])
def test_time_bounds_that_some_files_lack_are_inferred(joined, bounded):
    years = [field(2000), field(2001)]
    years[bounded] = stamped_at_the_end(years[bounded])
    found, edges = joined(*years), pd.date_range("2000", periods=25, freq="MS")
    assert_array_equal(found[found.time.bounds], np.stack([edges[:-1], edges[1:]], axis=1))


def test_calendars_are_joined_if_they_have_the_same_steps(joined):
    first, second = field(2000, 366, "D"), field(2001, 3, "D")
    found = joined(with_calendar(first, "standard"), second)
    assert_array_equal(found.time, pd.date_range("2000", periods=369))
    with pytest.raises(InputError, match="different calendars"):
        joined(first, with_calendar(second, "noleap"))
    found = joined(field(2000), with_calendar(field(2001), "noleap"))
    assert_array_equal(found.time, pd.date_range("2000", periods=24, freq="MS"))


def test_each_file_keeps_the_meaning_of_its_values(joined):
    first = field(name="pr", units="mm/day", valid_max=np.float32(2))
    second = field(2001, name="pr", units="kg m-2 s-1")
    first["mean"] = ("time", np.full(12, 280.0), {"units": "K"})
    second["mean"] = ("time", np.full(12, 10.0), {"units": "degC"})
    second["mean"].encoding = {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}
    found = joined(first, second)
    assert_allclose(found.pr, np.concatenate([first.pr, second.pr * 86400]), 1e-6)
    assert_allclose(found["mean"], np.repeat([280, 283.15], 12))
    assert "valid_max" not in found.pr.attrs


def test_files_of_one_step_are_joined(joined):
    whole = field(steps=3)
    found = joined(*(whole.isel(time=k) for k in (2, 0, 1)))
    xr.testing.assert_equal(found.tas, whole.tas)


@pytest.mark.parametrize(
    ("units", "values"),
    [("months since 2000-1-1", [0, 1, 2]), ("day as %Y%m%d.%f", [20000101, 20000201, 20000301])],
)
def test_time_as_cdo_writes_it_opens_in_xarray(joined, units, values):
    data = field(steps=3)
    found = joined(data.assign_coords(time=("time", values, {"units": units})))
    assert_array_equal(found.time, data.time)


def test_attributes_that_break_cf_are_set_aside_and_read_back(to, tmp_path, assert_cf):
    wrong = {
        "so": {"units": "psu", "standard_name": "Salt", "cell_methods": "monthly mean"},
        "z": {"standard_name": "geopotential_height", "flag_meanings": "low high"},
        "pr": {"standard_name": "precipitation_flux", "units": "mm/day", "long_name": 3},
    }
    right = {"standard_name": "cloud_area_fraction", "units": "(0 - 1)"}
    data = xr.merge(field(name=name, **attrs) for name, attrs in (wrong | {"cl": right}).items())
    data = data.drop_attrs(deep=False).expand_dims(depth=[5.0], axis=1)
    data.depth.attrs = {"units": "m", "axis": "z"}
    data.to_netcdf(source := tmp_path / "wrong.nc")
    assert_cf(output := to(source, source, method="nearest", weights=tmp_path / "map.nc"))
    assert_cf(tmp_path / "map.nc")
    found = xr.load_dataset(output)
    assert found.so.non_cf_units == "psu"
    assert (found.pr.units, found.pr.non_cf_standard_name) == ("mm/day", "precipitation_flux")
    assert (found.cl.units, found.cl.standard_name) == ("1", "cloud_area_fraction")
    scores = climens.evaluate(output, source, var="so", metrics="mse", output=tmp_path / "s.nc")
    assert (scores.units, scores.records()[0]["value"]) == ("psu", 0)
    assert_cf(tmp_path / "s.nc")


def test_zonal_means_are_scored_by_area():
    one, other = (field(year).assign_coords(time=field().time).mean("lon") for year in (2000, 2001))
    exact = ((one.tas - other.tas) ** 2).weighted(np.cos(np.radians(one.lat))).mean()
    scores = climens.evaluate(one.isel(lat=slice(None, None, -1)), other, metrics="mse")
    assert_allclose(scores.records()[0]["value"], exact, 1e-5)


@pytest.mark.slow
def test_workers_are_killed_while_regridding_and_scoring(to, tmp_path, monkeypatch, pytestconfig):
    shared = pytestconfig.pluginmanager.get_plugin(str(pytestconfig.rootpath / "tests/conftest.py"))
    monkeypatch.setattr(regrid_streaming, "_BLOCK_BYTES", 1)
    monkeypatch.setattr(score_streaming, "_BATCH_VALUES", 1)
    field(steps=96).to_netcdf(source := tmp_path / "source.nc")
    smooth = to(source, "r12x6")
    expected = climens.evaluate(smooth, source, regrid="bilinear")
    with shared.dask_cluster(tmp_path, workers=3) as (file, workers):
        victims = {"regridding": workers[0], "scoring": workers[1]}

        def kill_one(label, done, total):
            if done == 2 and label in victims:
                victims[label].kill()

        monkeypatch.setattr(job, "progress", kill_one)
        assert_array_equal(
            *(xr.load_dataset(p).tas for p in (to(source, "r12x6", scheduler=file), smooth))
        )
        found = climens.evaluate(smooth, source, regrid="bilinear", scheduler=file)
        assert all(worker.wait(10) < 0 for worker in victims.values())
    assert_allclose(found.series, expected.series, rtol=1e-13)
