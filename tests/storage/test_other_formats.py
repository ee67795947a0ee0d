"""Zarr, GRIB, xarray objects, groups and ragged arrays give what a plain NetCDF file gives."""

import pickle
import shutil

import netCDF4
import numpy as np
import pytest
import xarray as xr
from support.builders import assert_holds, climate, field, month_edges, write

import climens
from climens import InputError
from climens.fields.inputs import resolve
from climens.storage.files import open_file
from climens.storage.sources import source_state

X = climate(24)
X[3, 1, 2] = X[12:18] = np.nan
pytestmark = pytest.mark.filterwarnings("ignore:.*(Zarr format 3|Zarr V3|Zarr version 3)")


@pytest.fixture
def plain(tmp_path):
    return xr.load_dataset(write(tmp_path / "a.nc", X, calendar="noleap", bounds=True))


def zarr_encodings():
    numcodecs, codecs = pytest.importorskip("numcodecs"), pytest.importorskip("zarr").codecs
    packed = {"dtype": "i2", "scale_factor": 1 / 64, "_FillValue": -999}
    return [
        (2, {}),
        (2, {"compressors": None, "_FillValue": -999.0}),
        (2, {"compressors": numcodecs.Zlib(1), "filters": [numcodecs.Shuffle(4)]}),
        (2, {"compressors": numcodecs.Blosc("zlib")} | packed),
        (2, {"filters": [numcodecs.AsType("f8", "f4")]}),
        (2, {"chunk_key_encoding": {"name": "v2", "separator": "/"}}),
        (3, {}),
        (3, {"compressors": codecs.GzipCodec(), "_FillValue": 1e20}),
        (3, {"compressors": codecs.BloscCodec(cname="lz4")} | packed),
        (3, {"serializer": codecs.BytesCodec(endian="big"), "compressors": None}),
        (3, {"shards": (12, 6, 4)}),
    ]


@pytest.mark.parametrize("case", range(11))
def test_zarr_encodings(tmp_path, plain, case):
    version, encoding = zarr_encodings()[case]
    store = tmp_path / "any name"
    plain.to_zarr(store, zarr_format=version, encoding={"tas": encoding | {"chunks": (6, 3, 2)}})
    found = pickle.loads(pickle.dumps(field(*resolve(store))))
    assert_holds(found, X, "2000-01:2001-12")
    assert found.timeline.calendar == "noleap"
    np.testing.assert_array_equal(found.read(slice(5, 8), slice(7, 9)), X.reshape(24, -1)[5:8, 7:9])


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
@pytest.mark.parametrize("blocksize", [0, 256, 20_000])
def test_blosc_blocks_against_the_library(tmp_path, dtype, blocksize):
    zarr, numcodecs = pytest.importorskip("zarr"), pytest.importorskip("numcodecs")
    values = (np.random.default_rng(0).normal(size=(300, 1001)) * 9).astype(dtype)
    zarr.create_group(tmp_path, zarr_format=2).create_array(
        "x",
        data=values,
        chunks=values.shape,
        compressors=numcodecs.Blosc("zlib", 1, blocksize=blocksize),
        attributes={"_ARRAY_DIMENSIONS": ["a", "b"]},
    )
    with open_file(tmp_path) as dataset:
        np.testing.assert_array_equal(dataset["x"][...], values)
        assert "_FillValue" not in dataset["x"].attrs  # Zarr's default of 0 is a value


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_labels_groups_and_damage(tmp_path, version):
    pytest.importorskip("zarr")
    stations = write(tmp_path / "a.nc", X[:, 0, :2], coords={"station": ["Bo", "Kénéma"]})
    store = tmp_path / "in/a.zarr"
    xr.load_dataset(stations).to_zarr(store, group="deep/er", zarr_format=version)
    assert resolve(store.parent) == [store]
    found, before = field(store), source_state(store)
    assert found.grid.labels == ("Bo", "Kénéma")
    assert_holds(found, X[:, 0, :2])
    chunk = next(p for p in (store / "deep/er/tas").rglob("0*") if p.is_file())
    chunk.write_bytes(chunk.read_bytes()[:-9])
    assert source_state(store) != before
    with pytest.raises(InputError, match="tas is damaged"):
        field(store).read()
    shutil.rmtree(store / "deep")
    with pytest.raises(InputError, match="changed while it was being read"):
        found.read()


def test_xarray_objects_are_read_by_blocks(tmp_path, plain):
    dask = pytest.importorskip("dask.array")
    touched = []

    def noted(block, block_id=None):
        touched.append(block_id)
        return block

    lazy = dask.from_array(plain.tas.values, (6, 4, 5)).map_blocks(noted, meta=np.float32([]))
    found = field(*resolve(plain.assign(tas=plain.tas.copy(data=lazy))))
    assert not touched
    np.testing.assert_array_equal(found.read(slice(6, 9)), X.reshape(24, -1)[6:9])
    assert touched == [(1, 0, 0)]


def test_an_xarray_object_is_left_as_it_was(plain):
    before = plain.copy(deep=True)
    field(*resolve(plain.assign(tas=plain.tas.assign_attrs(units="degC")))).read()[:] = 0
    xr.testing.assert_identical(plain, before)


def test_a_lone_group_is_read_and_several_are_named(tmp_path, plain):
    plain.to_netcdf(path := tmp_path / "grouped.nc", group="Grid", encoding={"tas": {"zlib": True}})
    assert_holds(field(path), X)
    plain.to_netcdf(path, "a", group="Other")
    with pytest.raises(InputError, match=r"groups Grid, Other.*ncks -g Grid"):
        field(path)


@pytest.mark.parametrize("is_indexed", [False, True])
def test_ragged_stations(tmp_path, is_indexed):
    values = climate(24)[:, 0, :3]
    values[:5, 1] = values[20:, 2] = values[7, 0] = np.nan
    station, step = np.nonzero(~np.isnan(values.T))
    order = np.random.default_rng(0).permutation(step.size) if is_indexed else np.r_[: step.size]
    station, step = station[order], step[order]
    link = (
        ("obs", station, {"instance_dimension": "station"})
        if is_indexed
        else ("station", np.bincount(station), {"sample_dimension": "obs"})
    )
    time = ("obs", month_edges(2000, 24).mean(axis=1)[step], {"units": "days since 1850-01-01"})
    xr.Dataset(
        {"tas": ("obs", values[step, station], {"units": "degC"}), "link": link},
        {"time": time, "lat": ("station", [1.0, 2, 3]), "lon": ("station", [4.0, 5, 6])},
        {"featureType": "timeSeries"},
    ).to_netcdf(tmp_path / "ragged.nc")
    found = field(tmp_path / "ragged.nc")
    assert_holds(found, values, "2000-01:2001-12")
    assert found.grid.lat.tolist() == [1, 2, 3]


def test_steps_that_are_only_declared_are_refused_unread(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 10**8)
        file.createVariable("time", "f8", ("time",), zlib=True).units = "days since 2000-01-01"
        file.createVariable("tas", "f4", ("time",), zlib=True)
    with pytest.raises(InputError, match="declares 100,000,000 steps; the limit is"):
        field(tmp_path / "a.nc")


def write_grib(path, messages):
    """Each message is the ecCodes keys that differ from the sample's, and a constant value."""
    eccodes = pytest.importorskip("eccodes")
    with open(path, "wb") as file:
        for keys, value in messages:
            handle = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib1")
            for key, setting in keys.items():
                eccodes.codes_set(handle, key, setting)
            eccodes.codes_set_values(
                handle, np.full(eccodes.codes_get_size(handle, "values"), value)
            )
            eccodes.codes_write(handle, file)
            eccodes.codes_release(handle)
    return path


def test_grib_forecast_steps_are_a_series_and_leave_no_index(tmp_path):
    starts = [(20000101, 24), (20000101, 48), (20000103, 24), (20000103, 48)]
    messages = [
        ({"paramId": 167, "dataDate": date, "dataTime": 0, "step": step}, 280.0 + k)
        for k, (date, step) in enumerate(starts)
    ]
    aloft = {"paramId": 130, "typeOfLevel": "isobaricInhPa", "level": 850, "dataDate": 20000101}
    path = write_grib(tmp_path / "a.grib", [*messages, (aloft, 270.0)])
    found = field(*resolve(tmp_path), var="t2m")
    assert str(found.timeline) == "2000-01-02:2000-01-05"
    np.testing.assert_allclose(found.read()[:, 0], np.arange(4) + 6.85, atol=1e-4)
    np.testing.assert_allclose(field(path, var="t").read(), -3.15, atol=1e-4)
    assert list(tmp_path.iterdir()) == [path]
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="truncated"):
        field(path, var="t2m")


@pytest.mark.parametrize("name", ["era5-levels-members", "reduced_gg"])
def test_real_grib_files_regrid_as_their_netcdf_copies_do(data, tmp_path, name):
    pytest.importorskip("cfgrib")
    path = data / f"grids/{name}.grib"
    copy = xr.load_dataset(path, engine="cfgrib", indexpath="")
    copy.to_netcdf(tmp_path / "copy.nc")
    found, expected = (
        climens.regrid(one, grid=2, region="12,18,41,45", method="nearest")
        for one in (path, tmp_path / "copy.nc")
    )
    for variable in copy.data_vars:
        assert np.isfinite(found[variable]).any()
        np.testing.assert_array_equal(found[variable], expected[variable])


def test_a_seasonal_forecast_goes_by_the_month_that_it_is_of(data):
    pytest.importorskip("cfgrib")
    path = data / "grids/forecast_monthly_ukmo.grib"
    own = xr.load_dataset(path, engine="cfgrib", indexpath="").t2m
    # The start of 1 February 2016 ends its first month, of 29 days, on 1 March.
    february = own.sel(time="2016-02-01", step=np.timedelta64(29, "D")).dropna("number")[0]
    found = field(path, select={"forecastMonth": 1, "number": int(february.number)})
    month = [found.timeline.label(k) for k in range(found.shape[0])].index("2016-02")
    np.testing.assert_allclose(found.read()[month], february.values.ravel() - 273.15, atol=1e-4)
    regridded = climens.regrid(path, grid=2, region="12,18,41,45").t2m
    assert regridded.count(["lat", "lon"]).astype(bool).sum() == own[..., 0, 0].count()


@pytest.mark.filterwarnings("ignore:.*upper bound")
def test_every_result_is_an_input(tmp_path):
    models = {k: xr.load_dataset(write(tmp_path / f"{k}.nc", climate(60, k))) for k in (1, 2, 3)}
    obs = xr.load_dataset(write(tmp_path / "obs.nc", climate(36)))
    fit = climens.fit_nngp(models, obs, method="delta", output=tmp_path / "fit.nc")
    expected = climens.project(fit.path, models, period="2003:2004")
    found = climens.project(
        climens.fit_nngp(models, obs, method="delta"), models, period="2003:2004"
    )
    xr.testing.assert_equal(found, expected)
    coarse = climens.regrid(found, grid=20, region="-20,20,-20,20")
    scores = climens.evaluate(
        {"mine": coarse}, climens.regrid(models[1], grid=coarse), metrics="crps"
    )
    assert scores.records()[0]["prediction"] == "mine"
    assert climens.plot(scores).axes


def test_a_dask_chunk_larger_than_memory_is_read_in_parts():
    dask = pytest.importorskip("dask.array")
    huge = xr.DataArray(dask.zeros((1000, 1000, 1000), dtype="f4", chunks=-1), name="tas")
    with open_file(*resolve(huge)) as dataset:
        assert dataset["tas"].unit == (33, 1000, 1000)
