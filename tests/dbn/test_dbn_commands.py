"""The two commands as they are run: reports, many data sets, updates, kills and clusters."""

import csv
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import xarray as xr
from support.networks import FIRST, SECOND, stationary, write_table

from climens.dbn import resume, sampling
from climens.dbn.posterior import read_posterior
from climens.dbn.sample import dbn_sample
from climens.runtime.errors import InputError, UsageError

ODD_NAMES = ["[red]x", "=1+1", "$a_b$", "MEI"]


def test_sample_then_compare(cli, tmp_path):
    for name, network in (("truth", FIRST), ("model", SECOND)):
        write_table(tmp_path / f"{name}.csv", stationary(network), ODD_NAMES)
    shown = cli("dbn-sample", "truth.csv", "-o", "truth.nc", "-s", cwd=tmp_path)
    assert not shown.stderr
    assert ["=1+1", "[red]x", "1", "1.000"] in [
        line.split()[:4] for line in shown.stdout.splitlines()
    ]
    with xr.open_dataset(tmp_path / "truth.nc") as opened:
        assert opened["edge_probability"].dims == ("child", "parent", "lag")
        assert opened["parent_name"].values.tolist() == ODD_NAMES
        assert opened.attrs["rows"] == opened.sizes["time"] == 594
    listed = cli("dbn-sample", "model.csv", "-o", "model.nc", "--format", "csv", cwd=tmp_path)
    assert "'=1+1" in {row["child"] for row in csv.DictReader(listed.stdout.splitlines())}
    compare = ["dbn-compare", "model.nc", "--reference", "truth.nc", "--group", "g=[red]x,MEI"]
    records = json.loads(cli(*compare, "--format", "json", cwd=tmp_path).stdout)
    assert list(records[0])[:5] == ["dataset", "region", "metric", "value", "rank"]
    assert {record["region"] for record in records} == {"all", "tropical", "g"}
    assert "[red]x(t-1) -> =1+1" in cli(*compare, cwd=tmp_path).stdout


def test_many_data_sets_and_one_that_fails(tmp_path):
    (tmp_path / "parts").mkdir()
    for column, name in enumerate("abcd"):
        write_table(tmp_path / f"parts/{name}.csv", stationary()[:, [column]], ["value"])
    whole = write_table(tmp_path / "whole.csv", stationary())
    short = write_table(tmp_path / "short.csv", stationary(steps=9))
    with pytest.raises(InputError, match=r"1 of 3 data sets failed.*\n  short: too few rows"):
        dbn_sample([short, tmp_path / "parts", whole], output=f"{tmp_path}/out/", max_lag=2)
    parts, joined = map(read_posterior, sorted((tmp_path / "out").iterdir()))
    np.testing.assert_equal(parts.variables, joined.variables)


@pytest.mark.parametrize(
    ("name", "inputs", "written"),
    [
        ("out", "ab", ["out/a.nc", "out/b.nc"]),
        ("new/v1.5", "ab", ["new/v1.5/a.nc", "new/v1.5/b.nc"]),
        ("out/", "a", ["out/a.nc"]),
        ("out.nc", "ab", ["out.nc"]),
        ("out.nc.tmp", "ab", ["out.nc.tmp"]),
        ("out", "a", ["out"]),
    ],
)
def test_a_new_output_is_a_file_or_a_directory(tmp_path, caplog, name, inputs, written):
    tables = [
        write_table(tmp_path / f"{index}.csv", stationary()[:, [column]], index)
        for column, index in enumerate(inputs)
    ]
    posteriors = dbn_sample(tables, output=f"{tmp_path}/{name}", max_lag=1, precision=0.1)
    assert [one.path for one in posteriors] == [tmp_path / file for file in written]
    assert ("taken for a new directory" in caplog.text) == (len(written) > 1)


def test_calendar_variables_in_netcdf_are_not_indices(tmp_path):
    time = xr.date_range("1900-01-01", periods=600, freq="MS")
    columns = {"a": stationary()[:, 0], "year": time.year, "month": time.month}
    series = xr.Dataset({name: ("time", v) for name, v in columns.items()}, {"time": time})
    (posterior,) = dbn_sample(series, output=tmp_path / "p.nc", raw=True, precision=0.1)
    assert posterior.names == ("a",)


def test_pieces_of_a_record_must_hold_the_same_mode(tmp_path):
    def piece(year, sign):
        time = xr.date_range(f"{year}-01-01", periods=120, freq="MS")
        series = ("time", stationary(steps=120, seed=year)[:, 0], {"pattern": "psa1_pattern"})
        pattern = ("point", sign * np.arange(9.0))
        return xr.Dataset({"psa1": series, "psa1_pattern": pattern}, {"time": time})

    (joined,) = dbn_sample([piece(1950, 1), piece(1960, 1)], output=tmp_path / "same.nc")
    assert len(joined.timeline) == 234
    with pytest.raises(InputError, match=r"psa1 is not the same mode.*-1\.00"):
        dbn_sample([piece(1950, 1), piece(1960, -1)], output=tmp_path / "flipped.nc")


def test_overwriting_and_updating(tmp_path):
    table, output = write_table(tmp_path / "t.csv", stationary()), tmp_path / "p.nc"

    def written(**settings):
        dbn_sample(table, output=output, update=True, **{"max_lag": 1} | settings)
        return output.stat().st_mtime_ns

    first = written()
    assert written(threads=1) == first
    assert len({first, written(seed=1), written(season="DJF"), written()}) == 4
    last = written()
    write_table(table, stationary(seed=1))
    assert written() != last
    with pytest.raises(UsageError, match="exists"):
        dbn_sample(table, output=output)
    with pytest.raises(InputError, match="also an input"):
        dbn_sample(table, output=table, overwrite=True)


@pytest.mark.parametrize(
    "settings", [{"precision": 0.0004}, {"sampler": "rjmcmc", "steps": 400_000}]
)
def test_an_interrupted_run_resumes_to_the_same_numbers(tmp_path, monkeypatch, caplog, settings):
    table, output = write_table(tmp_path / "t.csv", stationary()), tmp_path / "p.nc"
    settings = settings | {"chains": 2, "threads": 1}
    stretches, run_stretch = [], sampling.run_stretch

    def counted(*arguments, most=None):
        stretches.append(arguments)
        if len(stretches) == most:
            raise KeyboardInterrupt
        return run_stretch(*arguments)

    monkeypatch.setattr(resume, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(sampling, "run_stretch", counted)
    (whole,) = dbn_sample(table, output=tmp_path / "whole.nc", **settings)
    total = len(stretches)
    monkeypatch.setattr(sampling, "run_stretch", lambda *a: counted(*a, most=2 * total - 1))
    with pytest.raises(KeyboardInterrupt):
        dbn_sample(table, output=output, **settings)
    stretches.clear()
    (resumed,) = dbn_sample(table, output=output, **settings)
    assert "resuming" in caplog.text
    assert len(stretches) < total
    np.testing.assert_equal(resumed.variables, whole.variables)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.nc", "t.csv", "whole.nc"]


def test_a_killed_run_leaves_only_a_checkpoint_that_other_settings_ignore(tmp_path, caplog):
    table, output = write_table(tmp_path / "t.csv", stationary()), tmp_path / "p.nc"
    arguments = ["dbn-sample", table, "-o", output, "--steps", "1000000", "-P", "1"]
    eager = "import climens.dbn.resume as r; r.SECONDS_BETWEEN_SAVES = 0; import runpy; "
    eager += "runpy.run_module('climens', run_name='__main__')"
    with subprocess.Popen([sys.executable, "-c", eager, *arguments]) as process:
        while process.poll() is None and not (tmp_path / ".p.nc.resume").exists():
            time.sleep(0.05)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not output.exists()
    (posterior,) = dbn_sample(table, output=output, steps=500)
    assert (posterior.variables["steps"] == 500).all()
    assert "resuming" not in caplog.text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.nc", "t.csv"]


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_numbers(tmp_path, monkeypatch, pytestconfig):
    shared = pytestconfig.pluginmanager.get_plugin(str(pytestconfig.rootpath / "tests/conftest.py"))
    table = write_table(tmp_path / "t.csv", stationary())
    settings = {"max_lag": 2, "chains": 2, "regimes": 2, "precision": 0.01}
    with shared.dask_cluster(tmp_path) as (file, workers):
        (local,) = dbn_sample(table, output=tmp_path / "local.nc", **settings)
        extended = sampling.extended

        def kill_one(*arguments):  # the other children's chains are under way by now
            workers[0].kill()
            return extended(*arguments)

        monkeypatch.setattr(sampling, "extended", kill_one)
        (remote,) = dbn_sample(table, output=tmp_path / "remote.nc", scheduler=file, **settings)
        assert workers[0].wait(10) < 0
    np.testing.assert_equal(local.regime_weight, remote.regime_weight)
    np.testing.assert_equal(local.variables, remote.variables)
