"""Unusable requests are refused by name, and leave no output."""

from dataclasses import replace

import numpy as np
import pytest
from support.builders import LAT, LON, climate, write
from support.worlds import FUTURE, TRAIN, save, save_member

import climens
from climens import InputError, UsageError
from climens.training import opening


@pytest.fixture
def refused(tmp_path, monkeypatch):
    """Require a refusal that comes before any field is read into memory."""
    for module in ("fit", "project", "validation.running"):
        monkeypatch.delattr(f"climens.ensemble.{module}.staged")

    def check(error, text, function, *arguments, **keywords):
        (folder := tmp_path / "refused").mkdir(exist_ok=True)
        with pytest.raises(error, match=text):
            function(*arguments, output=folder / "out.nc", **keywords)
        assert not list(folder.iterdir())

    return check


@pytest.fixture(scope="module")
def fit(fitted):
    return fitted("nngp").path


@pytest.mark.parametrize(
    ("keywords", "error", "text"),
    [
        ({"method": "kriging"}, UsageError, "no method 'kriging'.*nngp-published"),
        ({"depth": 10**9}, UsageError, "--depth"),
        ({"seed": -1}, UsageError, "--seed"),
        ({"holdout": -1}, UsageError, "--holdout"),
        ({"holdout": 10**20}, InputError, "leaves nothing"),
        ({"holdout": 11, "train": TRAIN}, InputError, "--holdout"),
        ({"train": "1970:2000"}, InputError, "1980"),
        ({"train": "2000-01:2000-02"}, InputError, "2 training steps"),
        ({"region": "100,110,0,5"}, InputError, "holds no cell"),
    ],
)
def test_fit_settings(world, refused, keywords, error, text):
    refused(error, text, climens.fit_nngp, world.models, world.obs, **keywords)


@pytest.mark.parametrize(
    ("keywords", "error", "text"),
    [
        ({"samples": 10**9}, UsageError, "--samples"),
        ({"samples": 1, "seed": -1}, UsageError, "--seed"),
        ({"quantiles": [5, 95]}, UsageError, "between 0 and 1"),
        ({"quantiles": [np.nan]}, UsageError, "between 0 and 1"),
        ({"period": "2030:2050"}, InputError, "2040"),
    ],
)
def test_projection_settings(world, fit, refused, keywords, error, text):
    refused(error, text, climens.project, fit, world.models, **keywords)
    refused(error, text, climens.downscale, world.models, fit=fit, **keywords)


def test_downscale_checks_its_period_before_it_fits(world, refused):
    refused(InputError, "2040", climens.downscale, world.models, world.obs, period="2030:2050")


def test_downscale_needs_one_source(world, fit, refused):
    refused(UsageError, "either", climens.downscale, world.models)
    refused(UsageError, "either", climens.downscale, world.models, world.obs, fit=fit)
    refused(UsageError, "go with --obs", climens.downscale, world.models, fit=fit, train=TRAIN)


def test_members_must_be_those_of_the_fit(world, fit, refused, tmp_path):
    refused(InputError, "not among the files: M00", climens.project, fit, world.models[2:])
    coords = {"lat": LAT + 1, "lon": LON}
    moved = save_member(tmp_path / "moved", "M00", world.members[0], coords=coords)
    refused(InputError, "was fitted on", climens.project, fit, moved + world.models[2:])
    rain = save_member(tmp_path / "rain", "M00", world.members[0], units="mm/day")
    refused(InputError, "mm", climens.project, fit, rain + world.models[2:])


def test_files_of_the_wrong_kind(world, wet, refused):
    refused(InputError, "fit", climens.project, world.obs, world.models)
    refused(InputError, "pr", climens.fit_nngp, world.models, wet.obs)
    both = [*world.models, world.obs]
    refused(InputError, "both the observations and a member", climens.fit_nngp, both, world.obs)


def test_limits(world, refused, tmp_path, monkeypatch):
    long = [write(tmp_path / f"{name}.nc", climate(6012), 1500) for name in ("member", "obs")]
    refused(InputError, "6012 training steps", climens.fit_nngp, *long)
    refused(InputError, "--memory", climens.fit_nngp, *long, train="1500:1980", memory="300MB")
    monkeypatch.setattr(opening, "MOST_MEMBERS", 4)
    refused(InputError, "5 members", climens.fit_nngp, world.models, world.obs)


@pytest.mark.parametrize(
    ("keywords", "error", "text"),
    [
        ({"test": "2005:2020"}, UsageError, "share 2005"),
        ({"methods": "nngp,best"}, UsageError, "no method 'best'"),
        ({"truth": ["M99"]}, InputError, "M99 is not among"),
        ({"samples": 1}, UsageError, "--samples"),
    ],
)
def test_experiment_settings(world, refused, keywords, error, text):
    keywords = {"train": TRAIN, "test": FUTURE, **keywords}
    refused(error, text, climens.perfect_model, world.models, **keywords)


def test_experiment_needs_two_models(world, refused):
    periods = {"train": TRAIN, "test": FUTURE}
    refused(InputError, "two or more models", climens.perfect_model, world.models[:2], **periods)


def test_values_that_cannot_be_used(world, tmp_path):
    coords = {"lat": LAT, "lon": LON + 150}
    far = save_member(tmp_path, "Far", world.members[0], coords=coords)
    with pytest.raises(InputError, match=r"Far.*does not reach"):
        replace(world, models=world.models + far).fit()
    empty = save_member(tmp_path, "Empty", np.nan * world.truth)
    for method in ("nngp", "nngp-published", "ea"):
        with pytest.raises(InputError, match="Empty"):
            replace(world, models=world.models + empty).chain(method)
    with pytest.raises(InputError, match="80%"):
        replace(world, obs=save(tmp_path / "none.nc", np.nan * world.truth)).fit()
