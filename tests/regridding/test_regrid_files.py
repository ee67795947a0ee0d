"""Whole files: layouts, what is kept, many files, and running unattended."""

import os

import netCDF4
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from support.regrid_cases import LAT, LON, add, axes, edit, harmonic, noise, read, rotated, write
from test_regrid_targets import ROTATED

from climens import ClimensWarning
from climens.regridding import streaming
from climens.regridding.regrid import regrid
from climens.runtime.errors import InputError, UsageError

VALUES = noise(6, LAT.size, LON.size).astype("f4")
VALUES[noise(*VALUES.shape, seed=1) > 280.8] = np.nan


@pytest.fixture
def clean(tmp_path):
    return write(tmp_path / "clean.nc", VALUES)


@pytest.mark.parametrize("method", ["conservative", "bilinear", "nearest"])
@pytest.mark.parametrize("seed", range(8))
def test_equivalent_files_give_the_same_values(seed, method, clean, to, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    y, x = (rng.choice([1, -1]) for _ in "yx")
    shift = rng.choice([0, 36])
    values, lat, lon = np.roll(VALUES, shift, 2)[:, ::y, ::x], LAT[::y], (LON - 5 * shift)[::x]
    order = rng.permutation(3)
    dims, values = tuple(np.array(["time", "lat", "lon"])[order]), values.transpose(order)
    chunked = {"zlib": True, "chunksizes": np.array([6, 7, 20])[order]}
    storage = [{"format": "NETCDF3_CLASSIC"}, {}, chunked, chunked][seed % 4]
    values = values.astype(rng.choice(["f4", "f8"]))
    path = write(tmp_path / "other.nc", values, lat.astype("f4"), lon, dims=dims, **storage)
    with edit(path) as file:
        add(file, "lat_bnds", ("lat", "bnds"), lat[:, None] + [2.5, -2.5])
        add(file, "lon_bnds", ("lon", "bnds"), (lon[:, None] + [-2.5, 2.5]) % 360)
    expected = read(to(clean, method=method))
    monkeypatch.setattr(streaming, "_BLOCK_BYTES", 30_000)
    assert_allclose(read(to(path, method=method, compression="zip_1")), expected, 2e-7)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("on_disk", [False, True])
def test_long_chunks_are_staged(dtype, on_disk, to, tmp_path, monkeypatch):
    values, dims = noise(12, 3, 36, 72).astype(dtype), ("time", "plev", "lat", "lon")
    plain = write(tmp_path / "plain.nc", values, dims=dims)
    long = write(tmp_path / "long.nc", values, dims=dims, zlib=True, chunksizes=(10, 2, 7, 30))
    expected = read(to(plain, "4", region="-40,40,-20,60"))
    start = streaming.Job.__init__

    def cramped(job, *arguments):
        start(job, *arguments)
        job.block_bytes, job.working_bytes = 20_000, job.memory * on_disk

    monkeypatch.setattr(streaming.Job, "__init__", cramped)
    staged = []
    monkeypatch.setattr(
        streaming, "_staged", lambda *a, f=streaming._staged: staged.append(1) or f(*a)
    )
    assert_array_equal(read(to(long, "4", region="-40,40,-20,60")), expected)
    assert staged


def test_levels_are_carried_with_their_own_masks(to, tmp_path):
    values = np.broadcast_to(np.arange(3.0)[:, None, None], (2, 3, 36, 72)).copy()
    values[0, 1, :18] = np.nan
    path = write(tmp_path / "a.nc", values, dims=("time", "plev", "lat", "lon"))
    with edit(path) as file:
        add(file, "plev", ("plev",), [1e5, 8.5e4, 5e4], units="Pa")
    assert_allclose(read(to(path)), values[..., ::2, ::2])
    picked = to(path, select={"plev": 85000})
    assert_allclose(read(picked), values[:, 1:2, ::2, ::2])
    assert_array_equal(read(picked, "plev"), [85000])


def test_only_what_the_new_grid_makes_false_is_dropped(clean, to, caplog, assert_cf):
    with edit(clean) as file:
        file.setncatts({"source_id": "M", "nominal_resolution": "500 km", "history": "made"})
        add(file, "height", (), 2.0, units="m", standard_name="height", positive="up")
        add(file, "co2", ("time",), np.arange(6, dtype="i4"), units="1", long_name="carbon")
        add(file, "orog", ("lat", "lon"), np.full((36, 72), 7, "i2"), units="m")
        add(file, "area", ("lat", "lon"), np.ones((36, 72)), standard_name="cell_area")
        add(file, "gw", ("lat",), np.ones(36))
        codes = np.indices((36, 72)).sum(0).astype("i1") % 2 * 4
        add(file, "cover", ("lat", "lon"), codes, flag_values=np.int8([0, 4]), flag_meanings="a b")
        file["tas"].setncatts(
            {"coordinates": "height absent", "cell_measures": "area: areacella", "comment": "kept"}
        )
    with netCDF4.Dataset(output := to(clean)) as file:
        assert {"tas", "orog", "cover", "height", "co2", "time_bnds"} <= set(file.variables)
        assert not {"area", "gw"} & set(file.variables)
        assert (file["tas"].coordinates, file["tas"].comment) == ("height", "kept")
        assert "cell_measures" not in file["tas"].ncattrs()
        assert file.source_id == "M" and "nominal_resolution" not in file.ncattrs()
        assert file.history.endswith("\nmade") and file["co2"].dtype == "i4"
    assert "left out area, gw" in caplog.text
    assert_array_equal(read(output, "time_bnds"), read(clean, "time_bnds"))
    assert_allclose(read(output, "orog"), 7)
    assert set(read(output, "cover").ravel()) <= {0, 4}
    assert_cf(output)


def test_old_era5_is_unpacked_and_its_versions_merged(to, tmp_path):
    path = write(tmp_path / "a.nc", VALUES)
    stored = np.full((6, 2, 36, 72), -32767, "i2")
    stored[:4, 0], stored[3:, 1] = 10, 50
    with edit(path) as file:
        add(file, "expver", ("expver",), np.int32([1, 5]))
        packing = {"scale_factor": 0.5, "add_offset": 270.0, "missing_value": np.int16(-32767)}
        add(file, "t2m", ("time", "expver", "lat", "lon"), stored, **packing)
    output = to(path, var="t2m")
    assert_allclose(read(output, "t2m")[:, 3, 4], [275] * 4 + [295] * 2)
    with netCDF4.Dataset(output) as file:
        assert file["t2m"].dtype == "f4" and "expver" not in file.dimensions


def test_staggered_fields_each_get_their_own_weights(to, tmp_path):
    path = write(tmp_path / "a.nc", harmonic(*axes(LAT, LON).centres()).reshape(36, 72))
    with edit(path) as file:
        add(file, "lon_u", ("lon_u",), LON + 2.5, units="degrees_east")
        add(file, "u", ("lat", "lon_u"), harmonic(LAT[:, None], LON + 2.5))
    output = to(path, method="bilinear")
    assert_allclose(read(output, "u"), read(output), atol=0.03)


def test_a_mesh_in_radians_is_read(to, tmp_path):
    with edit(path := tmp_path / "mesh.nc") as file:
        lat, lon = axes(LAT, LON).centres()
        add(file, "clat", ("ncells",), np.radians(lat), units="radian")
        add(file, "clon", ("ncells",), np.radians(lon), units="radian")
        add(file, "tas", ("ncells",), harmonic(lat, lon))
    result = read(to(path, write(tmp_path / "grid.nc"), method="nearest"))
    assert_array_equal(result.ravel(), harmonic(lat, lon))


def test_onto_a_rotated_grid_and_onto_stations(to, tmp_path, assert_cf):
    path = write(tmp_path / "a.nc", harmonic(LAT[:, None], LON))
    (description := tmp_path / "grid.txt").write_text(ROTATED)
    output = to(path, description, method="bilinear")
    assert_allclose(read(output).ravel(), harmonic(*rotated().centres()), atol=0.04)
    assert_cf(output)
    assert read(to(path, "lon=-10/lat=2.5", method="bilinear")) == pytest.approx(harmonic(2.5, -10))


def test_xarray_objects_as_input_and_grid(clean, to):
    with xr.open_dataset(clean) as source, xr.open_dataset(expected := to(clean)) as grid:
        assert_array_equal(read(to(source.tas, grid)), read(expected))


def test_files_are_joined_in_time_whatever_their_order_and_units(clean, to, tmp_path, caplog):
    early = write(tmp_path / "b.nc", VALUES[:4])
    late = write(tmp_path / "a.nc", VALUES[3:, ::-1] - 273.15, LAT[::-1])
    with edit(late) as file:
        file["time"].units, file["tas"].units = "days since 2000-04-01", "degC"
    joined = to([late, early])
    assert_allclose(read(joined), read(to(clean)), 1e-6)
    assert "2000-04" in caplog.text
    assert_array_equal(read(joined, "time_bnds") - 150 * 360, read(clean, "time_bnds"))
    with pytest.raises(InputError, match="give a directory"):
        to([clean, early])


def test_a_directory_gets_every_file_that_can_be_regridded(clean, to, tmp_path):
    other = write(tmp_path / "other.nc", VALUES[:, ::-1], LAT[::-1])
    (broken := tmp_path / "broken.nc").write_text("<html>")
    with pytest.raises(InputError, match=r"1 of 3 data sets(.|\n)*broken.nc"):
        regrid([broken, clean, other], grid="r36x18", output=f"{tmp_path}/new/")
    assert sorted(os.listdir(tmp_path / "new")) == ["clean.nc", "other.nc"]
    assert_allclose(read(tmp_path / "new/other.nc"), read(to(clean)), 2e-7)


def test_inputs_are_never_overwritten(clean, tmp_path):
    for output in (clean, tmp_path):
        with pytest.raises(InputError, match="also an input"):
            regrid(clean, grid="r36x18", output=output, overwrite=True)
    (tmp_path / "sub").mkdir()
    twin = write(tmp_path / "sub/clean.nc")
    with pytest.raises(UsageError, match="share a name"):
        regrid([clean, twin], grid="r36x18", output=f"{tmp_path}/new/")


@pytest.mark.parametrize("with_map", [False, True])
def test_update_redoes_only_what_changed(with_map, clean, tmp_path):
    other = write(tmp_path / "other.nc")
    options = {"weights": tmp_path / "map.nc"} if with_map else {}

    def run(**keywords):
        keywords |= {"grid": "r36x18", "output": f"{tmp_path}/new/", "update": True, **options}
        return np.array([path.stat().st_ino for path in regrid([clean, other], **keywords)])

    first = run()
    assert_array_equal(run(), first)
    write(other, VALUES)
    assert_array_equal((second := run()) == first, [True, False])
    assert run(min_coverage=0.9)[0] != second[0]


def test_work_that_cannot_fit_or_be_of_use_is_refused(clean, to, tmp_path):
    with pytest.raises(InputError, match="--memory"):
        to(clean, "0.03", memory="400MB")
    small = write(tmp_path / "small.nc", noise(2, 2), [1, 2], [1, 2])
    with pytest.raises(InputError, match="reach no cell"):
        to(small, "1", region="50,60,50,60")
    with pytest.raises(InputError, match=r"cover at most 4%.*finer --grid"):
        to(small)
    assert np.isfinite(read(to(small, min_coverage=0))).sum() == 1
    assert not [path for path in tmp_path.iterdir() if path.name.startswith(".")]


def test_threads_and_dask_give_the_same_values(to, tmp_path, scheduler, monkeypatch):
    path = write(tmp_path / "a.nc", VALUES)
    expected = read(to(path, threads=1))
    monkeypatch.setattr(streaming, "_BLOCK_BYTES", 1)
    assert_array_equal(read(to(path, threads=2)), expected)
    assert_array_equal(read(to(path, scheduler=scheduler)), expected)


def test_the_command_line(cli, clean, to, tmp_path):
    arguments = ["regrid", clean, "--grid", "10", "--region", "-20,20,0,30", "-o", "cli.nc"]
    done = cli(*arguments, "--method", "bilinear", cwd=tmp_path)
    assert not done.stdout + done.stderr
    expected = to(clean, 10, region=(-20, 20, 0, 30), method="bilinear")
    assert_array_equal(read(tmp_path / "cli.nc"), read(expected))
    assert "-O" in cli(*arguments, cwd=tmp_path, status=2).stderr


def test_update_may_go_from_folder_to_folder(tmp_path, monkeypatch):
    for model in "AB":
        (tmp_path / model).mkdir()
        monkeypatch.chdir(tmp_path / model)
        files = [write(f"{model}{k}.nc", VALUES) for k in (1, 2)]
        regrid(files, grid=10, output="../out/", update=True, strict=True)
    assert len(list(tmp_path.glob("out/*.nc"))) == 4


def test_update_names_the_output_of_a_withdrawn_file(tmp_path):
    (tmp_path / "models").mkdir()
    files = [write(tmp_path / "models" / f"{name}.nc", VALUES) for name in "abc"]
    elsewhere, asked = write(tmp_path / "d.nc", VALUES), {"grid": 10, "output": f"{tmp_path}/out/"}
    regrid([*files, elsewhere], **asked, update=True)
    elsewhere.unlink()
    regrid(files[:2], **asked, update=True, strict=True)
    files[2].unlink()
    with pytest.warns(ClimensWarning, match=r"still holds c\.nc, made from"):
        regrid(tmp_path / "models", **asked, update=True)
    assert (tmp_path / "out/c.nc").exists()
