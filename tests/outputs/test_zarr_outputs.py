"""Zarr outputs, read back by the zarr library, and what may become of an existing folder."""

import numpy as np
import pytest
import xarray as xr
from support.builders import climate, write

from climens import InputError, UsageError
from climens.outputs.destination import plan_output
from climens.regridding.regrid import regrid
from climens.runtime.job import Job

pytestmark = pytest.mark.filterwarnings("error:.*consolidated")


@pytest.fixture
def source(tmp_path):
    values = climate(30)
    values[:, :3, :4] = np.nan
    return write(tmp_path / "in.nc", values)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("compress", [None, "zip_1", "zip_6"])
def test_every_kind_of_variable_reads_as_from_netcdf(tmp_path, version, compress):
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 0x7F000000, (5, 7, 9), dtype="u4").view("f4")  # will not deflate
    smooth = np.where(rng.random((5, 70, 9)) < 0.2, np.nan, np.arange(9.0))

    def written(name):
        options = {"compress": compress, "zarr_format": version if "zarr" in name else None}
        with Job(options, tmp_path / name) as job:
            destination = plan_output(tmp_path / name, job, "test", {}, {})
            with destination.create("scores", "Ünïcode") as out:
                out.add("label", ("a",), ["x", "", "é", "a b", "=1"], long_name="label")
                out.add("count", ("n",), np.arange(2000, dtype="i2"), _FillValue=np.int16(7))
                out.add("scalar", (), 2.5, units="m", flags=np.array([1, 2]))
                out.add("flag", ("a",), np.arange(5) > 2)
                out.add("nothing", ("none",), np.zeros(0))
                out.replace("flag", np.arange(5) < 2)
                for key, values in (("noise", noise), ("smooth", smooth)):
                    dims = ("a", f"b_{key}", "c")
                    list(map(out.dimension, dims, values.shape, strict=True))
                    encoder = out.add_field(key, dims, (2, 40, 4), values.dtype)
                    out.write(encoder.encode((0, 0, 0), values.copy()))
        return tmp_path / name

    store, expected = written("a.zarr"), xr.load_dataset(written("a.nc"))
    assert (store / {2: ".zgroup", 3: "zarr.json"}[version]).exists()
    for consolidated in (True, False):
        found = xr.open_zarr(store, consolidated=consolidated, chunks=None)
        assert found.title == "Ünïcode" and found.scalar.attrs["flags"] == [1, 2]
        for name, variable in expected.variables.items():
            assert found[name].dims == variable.dims
            np.testing.assert_array_equal(found[name].values.tolist(), variable.values.tolist())
    np.testing.assert_array_equal(expected.smooth, smooth)


def test_a_directory_gets_stores(tmp_path, source):
    (store,) = regrid(source, grid=5, output=f"{tmp_path}/out/", zarr_format=2)
    (file,) = regrid(source, grid=5, output=f"{tmp_path}/out/")
    with pytest.raises(UsageError, match="does not end in"):
        regrid(source, grid=5, output=tmp_path / "out.nc", zarr_format=2)
    assert (store.name, file.name) == ("in.zarr", "in.nc")
    xr.testing.assert_equal(xr.open_zarr(store, chunks=None), xr.load_dataset(file))


@pytest.mark.parametrize("version", [2, 3])
def test_update_keeps_a_store_until_it_is_edited(tmp_path, source, version):
    store = tmp_path / "out.zarr"

    def rebuilt():
        before = store.exists() and store.stat().st_mtime_ns
        regrid(source, grid=5, output=f"{store}/", update=True, zarr_format=version)
        return store.stat().st_mtime_ns != before

    assert [rebuilt(), rebuilt()] == [True, False]
    chunk = next((store / "tas").glob("*0.0"))
    content = chunk.read_bytes()
    chunk.write_bytes(bytes(len(content)))
    assert [rebuilt(), rebuilt(), chunk.read_bytes() == content] == [True, False, True]
    chunk.unlink()
    assert [rebuilt(), rebuilt(), chunk.read_bytes() == content] == [True, False, True]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.nc", "out.zarr"]


@pytest.mark.parametrize("how", ["overwrite", "update"])
def test_a_folder_with_anything_of_others_is_never_replaced(tmp_path, source, how):
    xr.Dataset({"x": ("n", [1.0])}).to_zarr(tmp_path / "theirs.zarr", zarr_format=2)
    (tmp_path / "plain.zarr").mkdir()
    for name in ("top", "inner"):
        regrid(source, grid=5, output=tmp_path / f"{name}.zarr")
    for name in ("plain.zarr/notes.txt", "top.zarr/notes.txt", "inner.zarr/tas/notes.txt"):
        (tmp_path / name).write_text("precious")
    before = set(tmp_path.rglob("*"))
    for store in tmp_path.glob("*.zarr"):
        with pytest.raises(UsageError, match="did not write"):
            regrid(source, grid=5, output=store, **{how: True})
    assert set(tmp_path.rglob("*")) == before


def test_a_failure_leaves_the_old_store(tmp_path, source):
    (store,) = regrid(source, grid=5, output=tmp_path / "out.zarr")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    with Job({"overwrite": True}, store) as job:
        destination = plan_output(store, job, "test", {}, {})
        with pytest.raises(InputError, match="Rename"), destination.create("scores", "x") as out:
            out.add("../escaped", (), 1.0)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before
