"""Fit, projection and experiment files follow CF, and open in other tools."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from support.worlds import FUTURE, TRAIN

import climens


@pytest.fixture(scope="module")
def files(world, wet):
    fit = world.fit(holdout=3)
    extras = {"period": "2020:2021", "samples": 2, "quantiles": [0.1, 0.9]}
    experiment = world.new_path()
    climens.perfect_model(
        world.models, train=TRAIN, test=FUTURE, methods="lm,ea", samples=2, output=experiment
    )
    return {
        "fit": fit.path,
        "projection": climens.project(fit.path, world.models, output=world.new_path(), **extras),
        "rain": climens.downscale(
            wet.models, wet.obs, train=TRAIN, output=wet.new_path(), **extras
        ),
        "experiment": experiment,
    }


def test_files_follow_cf(files, assert_cf):
    for path in files.values():
        assert_cf(path)


@pytest.mark.parametrize("method", ["nngp-published", "gpse", "climatology"])
def test_fits_of_the_baselines_follow_cf(world, assert_cf, method):
    assert_cf(replace(world, models=world.models[:1]).fit(method, "2006:2009").path)


@pytest.mark.parametrize("command", [["cdo", "-s", "infon"], ["ncks", "-m"]], ids=["cdo", "ncks"])
def test_files_open_in(files, command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    for path, name in zip(files.values(), ("observed", "tas_sample", "pr_sd", "mse"), strict=True):
        done = subprocess.run([*command, path], capture_output=True, text=True, check=True)
        assert name in done.stdout


def test_names_that_scripts_depend_on(files):
    with xr.open_dataset(files["fit"]) as fit:
        for name in ("weight_variance", "bias_variance", "noise_variance"):
            assert fit[name].item() > 0
        assert np.isfinite(fit.negative_log_likelihood.item())
    with xr.open_dataset(files["projection"]) as projection:
        assert projection.tas.attrs["distribution"] == "normal"
        assert projection.tas_sample.dims == ("time", "realization", "lat", "lon")
        assert projection.time.dt.year.values.tolist() == [2020] * 12 + [2021] * 12
        assert len(projection.attrs["history"].splitlines()) == 2


def test_update_keeps_a_current_output(world, files):
    written = files["fit"].stat().st_mtime_ns
    again = world.fit(holdout=3, output=files["fit"], update=True)
    assert files["fit"].stat().st_mtime_ns == written
    assert again.holdout()["nngp"]["mse"] < again.holdout()["ea"]["mse"]
