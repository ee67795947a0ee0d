"""From names on the command line to members, and from extra dimensions to one series."""

import cftime
import netCDF4
import numpy as np
import pytest
import xarray as xr
from support.builders import LAT, LON, assert_holds, climate, cmip, edit, field, members, write

import climens
from climens import InputError, UsageError
from climens.cf.timeline import YEAR, Timeline
from climens.fields.inputs import resolve
from climens.fields.member_stack import join_members, member_stack
from climens.fields.members import scan
from climens.fields.parts import Reading
from climens.runtime.job import Job

X = climate(24)


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("tas_A_historical_r1i1p1f1.nc", "tas_A_ssp245_r1i1p1f1.nc", "A_r1i1p1f1"),
        ("tas_A_200001-200012.nc", "tas_A_200101-200112.nc", "A"),
        ("tas_A_185001-201412.nc", "tas_A_201501-210012.nc", "A"),
        ("A_2000.nc", "A_2001.nc", "A"),
        ("A_2000-01-01_2000-12-31.nc", "A_2001-01-01_2001-12-31.nc", "A"),
        ("A_hist_v20190101.nc", "A_RCP8.5_v20200202.nc", "A"),
        ("A_part1.nc", "A_part2.nc", "A"),
        ("A/historical/tas.nc", "A/ssp585/tas.nc", "A"),
        ("b.BHISTsmbb.LE2-1001.001.nc", "b.BSSP370smbb.LE2-1001.001.nc", "b_LE2-1001_001"),
    ],
)
def test_file_names_of_one_member(tmp_path, first, second, name):
    found = members(write(tmp_path / second, X[12:], 2001), write(tmp_path / first, X[:12]))
    assert list(found) == [name]
    assert_holds(found[name], X, "2000-01:2001-12")


@pytest.mark.parametrize(
    ("first", "second", "models"),
    [
        ("tas_A_r1i1p1f1.nc", "tas_A_r2i1p1f1.nc", 1),
        ("model1.nc", "model2.nc", 2),
        ("m_0001.nc", "m_0002.nc", 2),
        ("m_2000-2001_01.nc", "m_2000-2001_02.nc", 2),
        ("A/tas.nc", "B/tas.nc", 2),
    ],
)
def test_file_names_of_two_members(tmp_path, first, second, models):
    found = members(write(tmp_path / first, X), write(tmp_path / second, X))
    assert len(found) == 2
    assert len({member.model for member in found.values()}) == models


def test_attributes_name_members_whatever_the_files_are_called(tmp_path):
    cordex = {
        "model_id": "RCA4",
        "CORDEX_domain": "EUR-11",
        "driving_model_ensemble_member": "r1i1p1",
    }
    abouts = {
        "A_r1i1p1f1_gn": cmip("A") | {"grid_label": "gn"},
        "A_r2i1p1f1": cmip("A", variant="r2i1p1f1"),
        "B_r3i1p2": {"model_id": "B", "realization": 3, "physics_version": 2},
        "EUR-11_A_RCA4_r1i1p1": cordex | {"driving_model_id": "A"},
        "EUR-11_B_RCA4_r1i1p1": cordex | {"driving_model_id": "B"},
    }
    paths = [write(tmp_path / f"{k}.nc", X, about=about) for k, about in enumerate(abouts.values())]
    found = members(*paths)
    assert list(found) == list(abouts)
    assert [member.model for member in found.values()] == ["A", "A", "B", "A_RCA4", "B_RCA4"]


def test_members_inside_one_file(data):
    path = data / "formats/pr_CMIP5_rcp26_mon_200601-210012.nc"
    found = members(path)
    with xr.open_dataset(path, mask_and_scale=False) as dataset:
        assert len(found) == dataset.sizes["member"]
        for label, values in zip(dataset.member_id.values, dataset.pr.values, strict=True):
            expected = np.where(np.abs(values) > 1e30, np.nan, values)
            assert_holds(found[f"CMIP5_mon_{label}"], expected, "2006-01:2100-12")
    assert len({member.model for name, member in found.items() if "CanESM2" in name}) == 1
    with pytest.raises(InputError, match="several members"):
        field(path)
    picked = field(path, select={"member_id": "CCCma_CanESM2_r2i1p1"})
    assert_holds(picked, found["CMIP5_mon_CCCma_CanESM2_r2i1p1"].read())


def test_levels(tmp_path):
    coords = {"plev": [100000.0, 92500.00000001, 85000.0], "lat": LAT, "lon": LON}
    path = write(tmp_path / "a.nc", X[:, None] + np.arange(3)[:, None, None], coords=coords)
    with pytest.raises(InputError, match=r"3 entries along plev.*--select plev=100000"):
        field(path)
    for level in ("92500", 92500, "9.25e4", 92510):
        assert_holds(field(path, select={"plev": level}), X + 1)
    with pytest.raises(InputError, match="matches none of 100000, 92500, 85000"):
        field(path, select={"plev": 90000})
    with pytest.raises(UsageError, match="period"):
        field(path, select={"time": 0})
    lone = write(tmp_path / "b.nc", X[:, None], coords=coords | {"plev": [50000.0]})
    assert_holds(field(lone), X)


def test_select_does_not_pass_over_another_level_or_station(tmp_path):
    with edit(path := write(tmp_path / "a.nc", X)) as file:
        file.createVariable("plev", "f8")[...] = 85000
    assert_holds(field(path, select={"plev": 85000, "depth": 5}), X)
    with pytest.raises(InputError, match="matches none of 85000"):
        field(path, select={"plev": 92500})
    stations = write(tmp_path / "b.nc", X[:, 0, :2], coords={"station": [94767, 94768]})
    with pytest.raises(InputError, match="matches none"):
        field(stations, select={"station": 94769})


def test_files_of_one_member_keep_their_own_order_of_cells(tmp_path):
    turned = {"lat": LAT[::-1].astype("f4"), "lon": np.roll(LON % 360, 3).astype("f4")}
    values = np.roll(X[12:, ::-1], 3, axis=2)
    later = write(tmp_path / "b.nc", values, 2001, coords=turned, order=("lon", "time", "lat"))
    joined = field(write(tmp_path / "a.nc", X[:12]), later)
    for cells in (slice(0, 20), slice(3, 4), slice(7, 14), slice(4, 6)):
        np.testing.assert_array_equal(
            joined.read(slice(9, 20), cells), X.reshape(24, -1)[9:20, cells]
        )
    other = write(tmp_path / "c.nc", X[12:], 2001, coords={"lat": LAT + 1, "lon": LON})
    with pytest.raises(InputError, match="climens regrid"):
        field(tmp_path / "a.nc", other)


def test_stations_are_matched_by_label(tmp_path):
    def stations(name, values, start, labels):
        with edit(
            path := write(tmp_path / name, values, start, coords={"site": [0, 1, 2]})
        ) as file:
            ids = file.createVariable("wmo", "i4", ("site",))
            ids[:], ids.cf_role = labels, "timeseries_id"
        return path

    first = stations("a.nc", X[:12, 0, :3], 2000, [501, 502, 503])
    joined = field(first, stations("b.nc", X[12:, 0, [2, 0, 1]], 2001, [503, 501, 502]))
    assert joined.grid.labels == ("501", "502", "503")
    assert_holds(joined, X[:, 0, :3])


def test_a_directory_that_nobody_cleaned(tmp_path, caplog):
    kept = write(tmp_path / "deep/er/tas_A.nc", X)
    write(tmp_path / "pr_A.nc", X, name="pr", units="mm/day")
    write(tmp_path / ".hidden/tas_B.nc", X)
    xr.Dataset({"sftlf": (("lat", "lon"), X[0])}).to_netcdf(tmp_path / "sftlf_A.nc")
    (tmp_path / "wget.sh").write_text("#!/bin/sh")
    (tmp_path / "again.nc").symlink_to(kept)
    with Job({}) as job:
        paths = resolve([kept, tmp_path, f"{tmp_path}/de*"], job)
    assert [path.name for path in paths] == ["tas_A.nc", "pr_A.nc", "sftlf_A.nc"]
    with pytest.raises(InputError, match=r"different variables.*--var"):
        members(*paths)
    assert list(members(*paths, var="tas")) == ["A"]
    assert "left out 2 files without tas" in caplog.text


def test_names_that_lead_nowhere(tmp_path):
    (tmp_path / "link.nc").symlink_to(tmp_path / "gone.nc")
    (tmp_path / "empty").mkdir()
    cases = {"link.nc": "link to .*gone", "x*.nc": "no such file", "empty": r"no \.nc file"}
    for name, said in cases.items():
        with Job({}) as job, pytest.raises(InputError, match=said):
            resolve(tmp_path / name, job)


def test_xarray_objects_are_read_as_they_are_now(tmp_path):
    packed = write(tmp_path / "a.nc", X, dtype="i2", scale=1 / 1024, calendar="360_day")
    dataset = xr.load_dataset(packed)
    dataset.tas.values += 40  # beyond what its packing holds
    for given in (dataset, dataset.tas):
        with Job({"tmpdir": tmp_path}) as job:
            assert_holds(field(*resolve(given, job)), X + 40, "2000-01:2001-12")
    assert list(tmp_path.iterdir()) == [packed]


@pytest.mark.parametrize("order", [None, ("member", "lon", "time", "lat")])
def test_members_of_one_variable_are_read_at_one_go(tmp_path, order):
    values = np.stack([climate(24, seed) for seed in range(5)], axis=1)
    coords = {"member": np.arange(5), "lat": LAT, "lon": LON}
    paths = [
        write(tmp_path / f"{year}.nc", half, year, coords=coords, order=order)
        for year, half in ((2001, values[12:]), (2000, values[:12]))
    ]
    fields = join_members(scan(paths, Reading()), Reading(), "m")
    expected = values.reshape(24, 5, -1).swapaxes(0, 1)
    for one, own in zip(fields, expected, strict=True):
        assert_holds(one, own)
    found = member_stack(fields[1:]).read(slice(9, 20), slice(3, 12))
    np.testing.assert_array_equal(found, expected[1:, 9:20, 3:12])
    years = Timeline(np.zeros(1, np.int64), YEAR, YEAR)
    turned = [one.on(one.grid, np.arange(20)[::-1]).averaged_like(years) for one in fields]
    np.testing.assert_array_equal(member_stack(turned).read(), [one.read() for one in turned])
    assert member_stack(fields[::2]) is None


def test_a_select_key_must_be_in_some_input(tmp_path):
    coords = {"plev": [85000.0, 50000.0], "lat": LAT, "lon": LON}
    model = write(tmp_path / "m.nc", X[:, None] + np.arange(2)[:, None, None], coords=coords)
    obs = write(tmp_path / "o.nc", X)
    scores = climens.evaluate(tmp_path.glob("m.nc"), obs, metrics="bias", select={"plev": 50000})
    assert scores.records()[0]["value"] == pytest.approx(1)
    with pytest.raises(InputError, match=r"names plevel, which no input has.*time, plev, lat"):
        climens.evaluate(model, obs, select={"plev": 50000, "plevel": 85000})
    with pytest.raises(InputError, match="names depth, which no input has"):
        climens.fit_nngp(obs, obs, select={"depth": 5})


@pytest.mark.parametrize("name", ["climatology_bnds", "time_bnds"])
def test_other_dates_are_rebased_with_time_when_files_are_joined(tmp_path, name):
    paths = []
    for first in (1960, 1990):
        since = f"days since {first}-01-01"
        path = write(tmp_path / f"{first}.nc", X[:12], first + 15, since=since, calendar="360_day")
        with edit(path) as file:
            file.createDimension("two", 2)
            days = 30 * np.arange(12)[:, None] + [0, 29 * 360 + 30]
            file.createVariable(name, "f8", ("time", "two"))[:] = days
            file["time"].climatology = name
            made = file.createVariable("made", "f8", ("time",))
            made[:], made.units, made.calendar = 359, since, "360_day"
        paths.append(path)
    climens.regrid(paths, grid=10, region="-10,10,-10,10", output=tmp_path / "out.nc")
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        spans = cftime.num2date(file[name][[0, 12]], file["time"].units, "360_day")
        made = cftime.num2date(file["made"][[0, 12]], file["made"].units, "360_day")
    assert [str(date)[:10] for date in (*spans.ravel(), *made)] == [
        *("1960-01-01", "1989-02-01", "1990-01-01", "2019-02-01"),
        *("1960-12-30", "1990-12-30"),
    ]
