"""Attributes for catalogues, `--chunks`, `--digits`, and what `-O` and `--update` may replace."""

import errno
import os
import shutil
import threading
from collections import namedtuple

import netCDF4
import numpy as np
import pytest
import xarray as xr
from support.builders import climate, cmip, contents, run, write

from climens import ClimensError, InputError, UsageError
from climens.ensemble.fit import fit_nngp
from climens.ensemble.project import project
from climens.outputs import layout
from climens.outputs.publishing import writing_back
from climens.regridding.regrid import regrid
from climens.runtime import job
from climens.storage.chunks import round_in_place


@pytest.fixture
def source(tmp_path):
    values = climate(60) * 1.001
    values[:, :3, :4] = np.nan
    return write(tmp_path / "in.nc", values)


def attributes(path):
    with netCDF4.Dataset(path) as file:
        return file.__dict__


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for seed, name in enumerate("ABC"):
        terms = {"license": f"Licence\nof {min(name, 'B')}", "references": f"(doi:10.1234/{name})."}
        write(folder / f"{name}.nc", climate(360, seed), 1990, about=cmip(name) | terms)
    return folder


def test_a_projection_credits_all_that_went_into_it(tmp_path, models):
    obs = write(tmp_path / "obs.nc", climate(240, 9), 1990, about={"doi": "10.5555/obs(1)"})
    fit_nngp(models, obs, method="delta", output=tmp_path / "fit.nc")
    found = attributes(
        project(tmp_path / "fit.nc", models, period="2011:2019", output=tmp_path / "p.nc")
    )
    assert found["input_licenses"].splitlines() == ["Licence of A", "Licence of B"]
    dois = {f"https://doi.org/10.1234/{name}" for name in "ABC"}
    assert set(found["input_dois"].split()) >= dois | {"https://doi.org/10.5555/obs(1)"}
    assert "2011 to 2019" in found["summary"] and "Method: delta" in found["summary"]
    assert found["time_coverage_start"] == "2011-01-16T12:00:00Z"
    assert found["time_coverage_resolution"] == "P1M"
    assert found["geospatial_lat_max"] == contents(obs)["lat"].max()
    assert "license" not in found
    with pytest.raises(UsageError, match="method is part of the result"):
        fit_nngp(models, obs, method="delta", output=tmp_path / "x.nc", attr="method=lm")


def test_the_users_attributes(tmp_path, source):
    table, output = tmp_path / "centre.toml", tmp_path / "out.nc"
    table.write_text(
        'title = "T"\nlicense = "A"\nkeywords = ["a", "b"]\nissued = 2026-01-02\nn = 3'
    )
    words = ["regrid", source, "--grid", "5", "-o", output, "--update", "--attrs", table]
    run(*words, "--attr", "license=CC BY=4, é")
    expected = {"title": "T", "license": "CC BY=4, é", "keywords": "a, b", "issued": "2026-01-02"}
    assert attributes(output).items() >= (expected | {"n": 3}).items()
    run(*words)
    assert attributes(output)["license"] == "A"
    for wrong in ("climens_kind=fit", "a b=1", "history=x", "license"):
        with pytest.raises(UsageError):
            run(*words, "--attr", wrong)
    for text, said in (("[a]\nb = 1", "is a table"), ("a = b", "expected TOML")):
        table.write_text(text)
        with pytest.raises((InputError, UsageError), match=said):
            run(*words)


@pytest.mark.parametrize("compress", [None, "zip_1"])
def test_chunks_change_no_value(tmp_path, source, models, compress, monkeypatch):
    monkeypatch.setattr(layout, "CHUNK_BYTES", 10_000)
    monkeypatch.setattr(job, "LARGEST_BLOCK", 100_000)
    obs = write(tmp_path / "obs.nc", climate(240, 9), 1990)
    fit_nngp(models, obs, method="delta", output=tmp_path / "fit.nc")
    commands = {
        "tas": lambda **options: regrid(source, grid=2, region="-20,20,-15,15", **options)[0],
        "tas_quantile": lambda **options: project(
            tmp_path / "fit.nc", models, quantiles=[0.1, 0.9], **options
        ),
    }
    for name, command in commands.items():
        expected = xr.load_dataset(command(output=tmp_path / f"{name}.nc"))
        steps, *others, rows, columns = expected[name].shape
        for style in ("maps", "series"):
            path = command(output=tmp_path / f"{name}-{style}.nc", chunks=style, compress=compress)
            xr.testing.assert_equal(found := xr.load_dataset(path), expected)
            chunk = found[name].encoding["chunksizes"]
            if style == "maps":
                assert chunk == (1, *(1 for _ in others), rows, columns)
            else:
                assert chunk[0] == steps and 2500 <= 4 * np.prod(chunk) <= 10_000


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("digits", [1, 3, 5, 9])
def test_rounding_keeps_its_digits_without_bias(dtype, digits):
    rng = np.random.default_rng(digits)
    exact = (rng.normal(size=20_000) * 10.0 ** rng.integers(-20, 20, 20_000)).astype(dtype)
    round_in_place(rounded := exact.copy(), digits)
    errors = (rounded.astype("f8") / exact - 1) * 10.0**digits
    assert np.abs(errors).max() <= 0.5 and abs(errors.mean()) < 0.005
    assert np.abs(errors).max() > 0.2 or (dtype, digits) == ("f4", 9)
    special = np.array([0, np.inf, -np.inf, np.nan, np.finfo(dtype).max, 100], dtype)
    round_in_place(kept := special.copy(), digits)
    np.testing.assert_array_equal(kept, special)


def test_digits_shrink_a_file(tmp_path, source):
    exact, short = (
        regrid(source, grid=1, compress="zip_1", digits=n, output=tmp_path / f"{n}.nc")[0]
        for n in (None, 3)
    )
    np.testing.assert_allclose(contents(short)["tas"], contents(exact)["tas"], rtol=5e-4)
    np.testing.assert_array_equal(contents(short)["lon"], contents(exact)["lon"])
    assert short.stat().st_size < exact.stat().st_size


def test_update_refuses_a_strangers_file_and_rebuilds_an_edited_one(tmp_path, source):
    output = shutil.copy(source, tmp_path / "out.nc")
    with pytest.raises(UsageError, match="did not write"):
        regrid(source, grid=5, output=output, update=True)
    assert output.read_bytes() == source.read_bytes()
    regrid(source, grid=5, output=output, update=True, overwrite=True)
    expected = contents(output)["tas"]
    with netCDF4.Dataset(output, "a") as file:
        file["tas"][0] = 0
    regrid(source, grid=5, output=output, update=True)
    np.testing.assert_array_equal(contents(output)["tas"], expected)


@pytest.mark.parametrize(("name", "mode"), [("out.nc", 0o640), ("out.zarr", 0o750)])
def test_overwriting_keeps_mode_and_group(tmp_path, source, name, mode):
    (output,) = regrid(source, grid=5, output=tmp_path / name)
    group = 4321 if os.getuid() == 0 else max([os.getgid(), *os.getgroups()])
    os.chown(output, -1, group)
    output.chmod(mode)
    regrid(source, grid=10, output=output, overwrite=True)
    for path in (output, *output.rglob("*")):
        assert path.stat().st_gid == group
        assert path.stat().st_mode & 0o777 == (mode if path.is_dir() else 0o640)


def test_a_file_is_synced_before_it_gets_its_name(tmp_path, source, monkeypatch):
    synced = []
    output = tmp_path / "out.nc"
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd), output.exists())))
    regrid(source, grid=5, output=output)
    status, was_there = synced[-1]
    assert os.path.samestat(status, output.stat()) and not was_there
    assert status.st_size == output.stat().st_size


def test_a_failure_that_only_an_early_sync_sees_stops_the_output(tmp_path, monkeypatch):
    has_failed = threading.Event()

    def fail_once(_):
        if not has_failed.is_set():
            has_failed.set()
            raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(os, "fsync", fail_once)
    (draft := tmp_path / "out.part").write_bytes(b"data")
    with pytest.raises(OSError, match="quota"), writing_back(draft):
        assert has_failed.wait(60)


def test_a_disk_that_is_already_full(tmp_path, source, monkeypatch):
    def full(*_):
        raise PermissionError(13, "Permission denied")  # as NetCDF has it

    monkeypatch.setattr("climens.storage.writers.NetCDFWriter", full)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(0))
    with pytest.raises(ClimensError, match="the disk is full"):
        regrid(source, grid=5, output=tmp_path / "out.nc")


@pytest.mark.parametrize("is_one_file", [True, False])
def test_only_observations_inside_the_training_period_rebuild_a_fit(tmp_path, models, is_one_file):
    (folder := tmp_path / "obs").mkdir()
    output, values = tmp_path / "fit.nc", climate(252, 9)

    def rebuilt(months, train="1990:2005"):
        if is_one_file:
            write(folder / "a.nc", values[:months], 1990, chunksizes=(months // 7, 3, 4))
        else:
            write(folder / "a.nc", values[:240], 1990)
            write(folder / "b.nc", values[240:months], 2010)
        before = output.exists() and output.stat().st_mtime_ns
        fit_nngp(models, folder, train=train, method="delta", output=output, update=True)
        return output.stat().st_mtime_ns != before

    assert [rebuilt(243), rebuilt(244)] == [True, False]
    values[200] += 1
    assert not rebuilt(244)
    values[100, 2, 3] += 0.01
    assert [rebuilt(244), rebuilt(245)] == [True, False]
    assert [rebuilt(245, "1990:"), rebuilt(246, "1990:")] == [True, True]
