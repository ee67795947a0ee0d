"""`climens inspect`."""

import json
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from support.builders import LAT, LON, climate, cmip, edit, month_edges, run, write

import climens

X = climate(24)


def test_a_member_as_it_is_understood(tmp_path):
    kelvin = {"units": "K", "calendar": "noleap"}
    write(tmp_path / "b.nc", X + 273.15, 2013, about=cmip("A"), **kelvin)
    write(tmp_path / "a.nc", X + 273.15, 2040, about=cmip("A", "ssp245"), **kelvin)
    (record,) = climens.inspect(tmp_path).records()
    assert {key: value for key, value in record.items() if value is not None} == {
        "kind": "member",
        "name": "A_r1i1p1f1",
        "variable": "tas",
        "units": "K",
        "working_units": "degC",
        "experiment": "historical ssp245",
        "grid": "4x5 latitude-longitude cells (lat -15 to 15, lon -20 to 20)",
        "calendar": "noleap",
        "frequency": "monthly",
        "period": "2013-01:2041-12",
        "steps": 48,
        "gaps": "between 2014-12 and 2040-01",
        "files": 2,
        "path": str(tmp_path / "b.nc"),
        "quantity": "near-surface air temperature",
    }


def test_every_problem_is_listed_at_once(tmp_path, cli):
    write(tmp_path / "good.nc", X, about=cmip("[red]x", "ssp245"))
    write(tmp_path / "formula.nc", X, about={"source_id": "=1+1"})
    write(tmp_path / "scenario.nc", X, about=cmip("B", "ssp585"))
    write(tmp_path / "kelvin.nc", X, units="K")
    write(tmp_path / "bare.nc", X, units=None)
    write(tmp_path / "rain.nc", X, name="pr", units="mm")
    write(tmp_path / "undated.nc", X, times=np.arange(24), since="steps")
    for name, start in (("v1", 2000), ("v2", 2000), ("v3", 2010), ("v4", 2011)):
        write(tmp_path / f"{name}.nc", X, start, about=cmip("C"))
    (tmp_path / "empty.nc").touch()
    (tmp_path / "page.nc").write_text("<html>")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "good.nc").read_bytes()[:3000])
    done = cli("inspect", ".", "absent.nc", "--format", "json", cwd=tmp_path, status=3)
    records = json.loads(done.stdout)
    problems = [record["message"] for record in records if record["kind"] == "problem"]
    expected = [
        "absent.nc: no such file",
        "cut.nc: the file is truncated",
        "empty.nc: the file is empty",
        "page.nc: expected NetCDF, but this is an HTML",
        "undated.nc: time",
        "rain.nc: pr is precipitation in 'mm'",
        "kelvin.nc: tas is said to be in 'K'",
        "bare.nc: tas has no units",
        "v1.nc and v2.nc both hold",
        "v3.nc and v4.nc both hold",
        "2 scenarios",
    ]
    assert [sum(words in problem for problem in problems) for words in expected] == [1] * 11
    assert len(problems) == 11
    assert len({tuple(record) for record in records}) == 1
    assert {"[red]x_r1i1p1f1", "kelvin", "rain", "C_r1i1p1f1"} <= {r["name"] for r in records}


@pytest.mark.parametrize("name", ["[red]x", "=1+1", "$a_b$"])
def test_names_are_shown_as_typed(tmp_path, capsys, name):
    path = write(tmp_path / "a.nc", X, about={"source_id": name})
    run("inspect", path)
    assert capsys.readouterr().out.splitlines()[0] == name
    run("inspect", path, "--format", "csv")
    assert capsys.readouterr().out.splitlines()[1].split(",")[1] == name.replace("=", "'=")
    run("evaluate", path, "--obs", write(tmp_path / "obs.nc", X), "--metrics", "mse")
    assert name in capsys.readouterr().out


def test_what_needs_an_option_is_no_problem(tmp_path):
    coords = {"plev": [85000.0, 50000.0], "lat": LAT, "lon": LON}
    path = write(tmp_path / "a.nc", np.stack([X, X], axis=1), name="ta", coords=coords)
    with edit(path) as file:
        file.createVariable("ua", "f4", file["ta"].dimensions)[:] = 1
    xr.Dataset({"sftlf": (("lat", "lon"), X[0])}).to_netcdf(tmp_path / "mask.nc")
    found = climens.inspect(tmp_path)
    assert [member.variable for member in found.of_kind("member")] == ["ta", "ua"]
    assert not found.problems
    for words in ("--var", "--select plev=85000", "mask.nc", "ua has no units"):
        assert any(words in notice for notice in found.notices)
    assert not climens.inspect(path, var="ta", select={"plev": 50000}).notices
    assert "no file holds pr" in climens.inspect(path, var="pr").problems


def test_members_that_differ_in_time(tmp_path):
    write(tmp_path / "a.nc", X)
    write(tmp_path / "b.nc", X[:20], edges=month_edges(2000, 20))
    assert "they share 2000-01:2001-08" in climens.inspect(tmp_path).notices[0]


def test_a_file_that_climens_wrote(tmp_path, capsys):
    source, output = write(tmp_path / "a.nc", X), tmp_path / "out.nc"
    climens.regrid(source, grid=20, output=output)
    (product,) = climens.inspect(output).of_kind("product")
    assert (product.product, product.version) == ("regridded", climens.__version__)
    assert product.variable == "tas(time=24, lat=9, lon=18)"
    run("inspect", output)
    shown = capsys.readouterr().out
    assert f"files: {source}" in shown and "climens.regrid(" in shown
    for change in ({"climens_format": 99}, {"climens_format": 1, "climens_kind": "novelty"}):
        with edit(output) as file:
            file.setncatts(change)
        assert "Upgrade climens" in climens.inspect(output).problems[0]


def test_every_real_file_is_understood(data):
    for folder in ("formats", "noaa"):
        together = climens.inspect(data / folder)
        assert not together.problems
        rows = together.of_kind("member") + together.of_kind("series")
        assert all(row.steps and row.period for row in rows)
        paths = sorted((data / folder).iterdir())
        joined = sum(
            max(row.files for row in rows if row.path == str(p))
            for p in paths
            if any(row.path == str(p) for row in rows)
        )
        assert joined == len(paths)


def test_it_loads_neither_numba_nor_xarray(tmp_path):
    path = write(tmp_path / "a.nc", X, compression="zlib")
    code = (
        "import sys, climens.inspection.inspect as i; i.inspect(sys.argv[1]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"numba", "xarray", "scipy", "pandas"} & set(loaded)


def test_a_static_field_is_described(tmp_path, capsys):
    coords = {"lat": LAT, "lon": LON}
    xr.Dataset({"orog": (("lat", "lon"), X[0], {"units": "m"})}, coords).to_netcdf(
        tmp_path / "a.nc"
    )
    (found,) = climens.inspect(tmp_path, deep=True).findings
    assert (found.kind, found.variable, found.missing) == ("static", "orog", 0)
    assert (found.minimum, found.maximum) == (X[0].min(), X[0].max())
    run("inspect", tmp_path)
    assert "4x5 latitude-longitude cells" in capsys.readouterr().out


def test_deep_reads_every_value_at_every_level(tmp_path):
    values = np.stack([X, X - 30], axis=1)
    values[17, 1, 2, 3] = 9999
    coords = {"plev": [85000.0, 50000.0], "lat": LAT, "lon": LON}
    path = write(tmp_path / "a.nc", values, name="ta", coords=coords)
    assert not climens.inspect(path).warnings
    found = climens.inspect(path, deep=True)
    assert "1 of 960 values" in found.warnings[0]
    (member,) = found.of_kind("member")
    assert (member.maximum, member.missing) == (X.max(), 1 / 960)


def test_no_sound_file_raises_an_alarm(data):
    for folder in sorted({path.parent for path in data.rglob("*.nc")}):
        # The meshes among the grids are no fields, or need --source-grid.
        found = climens.inspect(sorted(folder.glob("*.nc")), deep=True)
        assert not found.warnings
        assert not found.problems or folder.name == "grids"
