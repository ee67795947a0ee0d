"""The evaluate command: its results, its file and its exit status."""

import csv
import json
import os

import numpy as np
import pytest
import xarray as xr
from support.score_oracles import area_mean, case, field, save, terms

from climens.runtime import job
from climens.runtime.errors import InputError, UsageError
from climens.scores.conditions import parse_conditions
from climens.scores.evaluate import evaluate
from climens.scores.file import read_maps, read_scores

NAMES = ("mse", "bias", "mae", "ssim", "crps", "coverage")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    truth, mean, sd = case()
    return save(folder / "forecast.nc", tas=mean, tas_sd=sd), save(folder / "obs.nc", tas=truth)


def test_periods_series_and_maps(files, tmp_path, assert_cf):
    path = tmp_path / "scores.nc"
    found = evaluate(*files, metrics=NAMES, by="decade", interval=0.8, output=path)
    expected = terms(*case(), interval=0.8)
    assert found.periods == ("2019-2020", "2021", "all")
    assert found.sample_sizes[-1] == expected.mse.count()
    with xr.open_dataset(path) as stored:
        for name, values in expected.items():
            periods = [area_mean(part) for part in (values[:24], values[24:], values)]
            np.testing.assert_allclose(stored[name][0], periods, 1e-9)
            series = area_mean(values, ("lat", "lon"))
            np.testing.assert_allclose(stored[f"{name}_series"][:, 0], series, 1e-9)
            np.testing.assert_allclose(stored[f"{name}_map"][0], values.mean("time"), atol=2e-6)
        np.testing.assert_array_equal(stored.sample_size_map, expected.mse.count("time"))
        np.testing.assert_array_equal(read_maps(path, "crps")[1][0], stored.crps_map.data.ravel())
    assert found.pit[0, 2:-2].sum() == pytest.approx(found.value("coverage"))
    back = read_scores(path)
    for name in vars(found).keys() - {"timeline"}:
        np.testing.assert_equal(getattr(back, name), getattr(found, name))
    np.testing.assert_array_equal(back.timeline.keys, found.timeline.keys)
    assert_cf(path)


def test_command_line_reports(files, cli, tmp_path):
    plain = save(tmp_path / "=[red]x.nc", tas=case()[1])
    command = ["evaluate", files[0], plain, "--obs", files[1], "--metrics", "mse,coverage"]
    done = cli(*command, "--format", "json", "-s")
    records = json.loads(done.stdout)
    mse = pytest.approx(float(area_mean(terms(*case()).mse)))
    first = {"prediction": "forecast", "period": "all", "metric": "mse", "units": "degC2"}
    assert records[0] == first | {"value": mse, "rank": 1}
    assert (records[3]["prediction"], records[3]["value"], done.stderr) == ("=[red]x", None, "")
    rows = list(csv.reader(cli(*command, "--format", "csv").stdout.splitlines()))
    assert rows[0] == ["prediction", "period", "metric", "value", "units", "rank"]
    assert rows[-1] == ["'=[red]x", "all", "coverage", "", "1", ""]


def test_update_still_prints_and_applies_require(files, cli, tmp_path):
    path = tmp_path / "scores.nc"
    command = ["evaluate", files[0], "--obs", files[1], "-o", path, "--update", "--require"]
    first = cli(*command, "crps<0.3", status=4)
    assert "crps<0.3 is not met by forecast (all): crps is 0." in first.stderr
    written = path.stat().st_mtime_ns
    again = cli(*command, "crps<0.4", status=4)
    assert (again.stdout, path.stat().st_mtime_ns) == (first.stdout, written)
    assert "CRPS: normal" in again.stdout
    assert not evaluate(*files, require="crps<1", output=path, update=True).unmet
    assert evaluate(*files, interval=0.5, output=path, update=True).value("coverage") < 0.6


def test_require_adds_its_metric_and_a_missing_score_fails(files):
    found = evaluate(case()[1].rename("tas"), files[1], metrics="mse", require="coverage<2, mse>0")
    assert found.metrics == ("mse", "coverage")
    assert [line.endswith("coverage is missing") for line in found.unmet] == [True]
    assert len(evaluate(*files, by="year", require="mse<0").unmet) == 4


@pytest.mark.parametrize(
    ("text", "passes", "fails"),
    [
        ("crps<0.3", 0.29, 0.3),
        (" CRPS <= 3e-1 ", 0.3, 0.31),
        ("0.9<coverage<=0.98", 0.98, 0.9),
        ("abs(bias)<0.5", -0.4, -0.6),
        ("-1>bias", -2, 0),
    ],
)
def test_conditions(text, passes, fails):
    (condition,) = parse_conditions(text)
    assert [condition.holds(value) for value in (passes, fails, np.nan)] == [True, False, False]


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"require": text}
            for text in ("crps", "crps=1", "skill<1", "crps<nan", "", "abs(bias<1")
        ),
        {"metrics": "mse,r2"},
        {"metrics": ""},
        {"by": "week"},
        {"interval": 95},
        {"regrid": "cubic"},
        {"estimator": "best"},
        {"data_range": 0},
    ],
)
def test_wrong_usage_is_refused_before_files_are_read(options):
    with pytest.raises(UsageError):
        evaluate("absent.nc", "absent.nc", **options)


def test_a_failure_leaves_the_earlier_output(files, tmp_path):
    _, mean, sd = case()
    sd[-1, 0] = -9
    bad, path = save(tmp_path / "in" / "bad.nc", tas=mean, tas_sd=sd), tmp_path / "scores.nc"
    path.write_text("earlier")
    with pytest.raises(InputError, match="bad has a standard deviation of -9"):
        evaluate(bad, files[1], output=path, overwrite=True)
    assert (path.read_text(), sorted(os.listdir(tmp_path))) == ("earlier", ["in", "scores.nc"])


def test_bands_threads_and_staging_change_nothing(tmp_path, monkeypatch):
    lat, lon = np.arange(-88.0, 90, 2), np.arange(0.0, 360, 6)
    truth, mean, sd = case(5, 20, lat, lon)
    across = {"tas": {"zlib": True, "chunksizes": (20, 30, 60)}}
    obs = save(tmp_path / "obs.nc", encoding=across, tas=truth)
    coarse = save(tmp_path / "coarse.nc", tas=mean[:, ::2, ::2].expand_dims(member=2))
    inputs = [save(tmp_path / "p.nc", tas=mean, tas_sd=sd), coarse], obs
    whole = evaluate(*inputs, regrid="bilinear", output=tmp_path / "whole.nc", threads=1)
    monkeypatch.setattr(job, "INTERPRETER_BYTES", 298_900_000)
    banded = evaluate(*inputs, regrid="bilinear", output=tmp_path / "bands.nc", memory="300MB")
    np.testing.assert_allclose(banded.series, whole.series, 1e-12)
    np.testing.assert_allclose(banded.pit, whole.pit, 1e-12)
    assert banded.sample_sizes == whole.sample_sizes
    with (
        xr.open_dataset(tmp_path / "whole.nc") as one,
        xr.open_dataset(tmp_path / "bands.nc") as two,
    ):
        assert two.ssim_map.encoding["chunksizes"][1] < lat.size
        xr.testing.assert_allclose(one, two, atol=1e-6)


def test_dask_gives_the_same_scores(files, scheduler, tmp_path):
    threaded = evaluate(*files, output=tmp_path / "a.nc")
    found = evaluate(*files, output=tmp_path / "b.nc", scheduler=scheduler)
    # Freshly compiled and cached kernels may add in another order.
    np.testing.assert_allclose(found.series, threaded.series, rtol=1e-13)
    np.testing.assert_array_equal(*(read_maps(tmp_path / f"{n}.nc", "ssim")[1] for n in "ab"))


def test_constant_observations_need_a_data_range(caplog):
    flat = field(np.full((3, 12, 18), 7.0)).rename("tas")
    assert np.isnan(evaluate(flat, flat).value("ssim"))
    assert "constant" in caplog.text
    assert evaluate(flat, flat, data_range=1).value("ssim") == pytest.approx(1)


def test_cmip6_against_era5_land(data, tmp_path, assert_cf):
    (obs,) = (data / "africa").glob("era5*.nc")
    models = sorted((data / "africa/cmip6").glob("pr_*"))
    found = evaluate(models, obs, regrid="bilinear", period="2010:2014", output=tmp_path / "s.nc")
    assert (found.units, found.sample_sizes.tolist()) == ("mm day-1", [922 * 60])
    with xr.open_dataset(obs) as era5, xr.open_dataset(models[0]) as model:
        truth = 1000 * era5.tp.sel(valid_time=slice("2010", "2014"))
        truth = truth.rename(latitude="lat", longitude="lon")
        near = model.pr[-60:].interp(lat=truth.lat, lon=truth.lon)
        expected = area_mean((86400 * near.data - truth) ** 2)
    assert found.value("mse", "CNRM-CM6-1_r1i1p1f2_gr") == pytest.approx(float(expected), rel=1e-4)
    assert_cf(tmp_path / "s.nc")


def test_curvilinear_region(data, tmp_path, assert_cf):
    (path,) = (data / "formats").glob("tas_EUR-22*")
    with xr.open_dataset(path) as source:
        inside = (abs(source.lat - 50) <= 5) & ((source.lon + 5) % 360 <= 20)
        warmer = source.assign(tas=source.tas.copy(data=source.tas + xr.where(inside, 2, 9)))
        found = evaluate(warmer, path, region=(-5, 15, 45, 55), output=tmp_path / "s.nc")
    assert found.value("mse") == pytest.approx(4, rel=1e-4)
    assert found.sample_sizes[0] == inside.sum()
    assert_cf(tmp_path / "s.nc")
