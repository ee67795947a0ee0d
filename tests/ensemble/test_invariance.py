"""What must not change a projection."""

from dataclasses import replace

import numpy as np
import pytest
from support.builders import contents
from support.worlds import (
    FUTURE,
    METHODS,
    TRAIN,
    assert_close,
    make_world,
    save_member,
    warming,
)

import climens
from climens.runtime import job

EXTRAS = {"samples": 2, "quantiles": [0.1]}
KINDS = ("nngp", "nudged", "nngp-published", "delta")
"""One of each way through the code. In `nudged`, the default method uses its NNGP."""


@pytest.fixture(scope="module")
def nudged(tmp_path_factory):
    truth = warming(100)
    members = [truth + warming(seed, noise=0.1, rate=0) - 15 for seed in range(2)]
    world = make_world(tmp_path_factory.mktemp("nudged"), members, truth)
    fit = world.fit()
    assert fit.parameters["nngp_used"]
    return world, fit


@pytest.fixture(scope="module", params=KINDS)
def case(request, world, fitted, nudged):
    """A world, a fit, and its projection of every step."""
    world, fit = nudged if request.param == "nudged" else (world, fitted(request.param))
    return world, fit, world.project(fit, None, **EXTRAS)


@pytest.mark.parametrize(
    ("period", "steps"),
    [
        ("2031-05:2031-05", slice(616, 617)),
        ("1982:1984", slice(24, 60)),
        ("2008-07:2023-02", slice(342, 518)),
    ],
)
def test_period(case, period, steps):
    world, fit, whole = case
    assert_close(world.project(fit, period, **EXTRAS), whole, steps)


def test_region(case):
    world, fit, whole = case
    found = world.project(fit, None, region="-12,2,0,20", **EXTRAS)
    assert_close(found, whole, np.s_[..., 2:, 1:3])


def test_scenario_files_alone_in_any_order(case):
    world, fit, whole = case
    assert_close(world.project(fit, None, world.scenarios[::-1], **EXTRAS), whole, np.s_[360:])


@pytest.mark.parametrize("train", ["1990:2001", "2005:2016"])
def test_scenario_files_alone_wherever_training_ends(world, train):
    fit = world.fit(train=train)
    assert_close(world.project(fit, models=world.scenarios), world.project(fit), atol=0)


def test_threads(case):
    world, fit, whole = case
    again = world.fit(fit.method, threads=1)
    assert_close(world.project(again, None, threads=1, **EXTRAS), whole, atol=0)


def test_small_blocks_through_scratch_files(case, monkeypatch):
    world, fit, whole = case
    monkeypatch.setattr(job, "LARGEST_BLOCK", 40_000)
    monkeypatch.setattr(
        job.Job, "working_bytes", property(lambda _: 10**12, lambda *_: None), False
    )
    again = world.fit(fit.method, memory="300MB")
    assert_close(world.project(again, None, memory="300MB", **EXTRAS), whole, atol=2e-3)


def test_a_repeated_run_shares_its_models_weight(world, fitted, tmp_path):
    copy = save_member(tmp_path, "M00", world.members[0] + 0.1, "r2i1p1f1")
    fit = replace(world, models=world.models + copy).fit()
    assert len(fit.members) == 6
    found = world.project(fit, models=world.models + copy)
    assert_close(found, world.project(fitted("nngp")), atol=5e-3)


@pytest.mark.parametrize("method", METHODS[:2])
def test_kelvin_and_celsius(world, fitted, tmp_path, method):
    hot = [member + 273.15 for member in world.members]
    found = make_world(tmp_path, hot, world.truth + 273.15, units="K").chain(method, **EXTRAS)
    for name in ("tas", "tas_quantile", "tas_sample"):
        found[name] -= 273.15
    assert_close(found, world.project(fitted(method), **EXTRAS), atol=5e-3)


@pytest.mark.parametrize("region", [None, "-12,12,0,20"])
def test_downscale_is_a_fit_and_a_projection(world, fitted, region):
    def downscale(**keywords):
        keywords |= {"period": FUTURE, "region": region, "output": world.new_path(), **EXTRAS}
        return contents(climens.downscale(world.models, **keywords))

    expected = world.project(world.fit(region=region), **EXTRAS)
    assert expected["tas"].shape == ((360, 2, 3) if region else (360, 4, 5))
    assert_close(downscale(obs=world.obs, train=TRAIN), expected, atol=0)
    expected = world.project(fitted("nngp"), region=region, **EXTRAS)
    assert_close(downscale(fit=fitted("nngp").path), expected, atol=0)
    assert not [path for path in world.folder.iterdir() if path.suffix != ".nc"]


def test_samples_depend_on_the_seed_and_not_on_their_number(world, fitted):
    few, many, other = (
        world.project(fitted("nngp"), "2030:2030", samples=count, seed=seed)["tas_sample"]
        for count, seed in ((2, 0), (11, 0), (2, 1))
    )
    np.testing.assert_allclose(few, many[:, :2], atol=1e-5)
    assert np.abs(few - other).mean() > 0.2


@pytest.mark.parametrize("method", ["nngp", "ea"])
def test_holes_in_the_members_at_other_times(world, tmp_path, method):
    members = [member.copy() for member in world.members[:2]]
    members[0][:120, 1, 1] = members[0][0, 2, 2] = members[1][0, 2, 2] = np.nan
    holed = make_world(tmp_path, members, world.truth)
    fit = holed.fit(method)
    whole = holed.project(fit, None)
    assert np.isfinite(whole["tas"][1:]).all()
    assert_close(holed.project(fit), whole, np.s_[360:])
