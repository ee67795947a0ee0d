"""Inputs with too little in them give a finite result or a clear refusal, and no warning."""

from dataclasses import replace

import numpy as np
import pytest
from support.builders import LAT, LON
from support.worlds import make_world, rainfall, warming

import climens

ONE, OTHER, TRUTH = (warming(seed) for seed in range(3))
FLAT = np.full(ONE.shape, 15.0)
RAIN = {"name": "pr", "units": "mm/day"}
CASES = {
    "all constant": ([FLAT, FLAT], FLAT, {}),
    "constant members": ([FLAT, FLAT + 1], TRUTH, {}),
    "constant observations": ([ONE, OTHER], FLAT, {}),
    "members with one weather": ([ONE + k for k in range(5)], TRUTH, {}),
    "a member is the truth": ([ONE, TRUTH], TRUTH, {}),
    "no rain at all": ([0 * FLAT] * 2, 0 * FLAT, RAIN),
    "no rain observed": ([rainfall(0)], 0 * FLAT, RAIN),
    "one cell": (
        [ONE[:, :1, :1], OTHER[:, :1, :1]],
        TRUTH[:, :1, :1],
        {"coords": {"lat": LAT[:1], "lon": LON[:1]}},
    ),
}


def assert_finite(found):
    for name, values in found.items():
        assert np.isfinite(values).all(), name


@pytest.mark.parametrize("case", CASES)
def test_degenerate_values(tmp_path, case):
    members, truth, keywords = CASES[case]
    world = make_world(tmp_path, members, truth, **keywords)
    for method in ("nngp", "nngp-published", "wea", "lm"):
        if method == "nngp-published" and case in ("all constant", "constant members"):
            continue
        found = world.chain(method, "2004:2009", period="2010:2012", samples=1, quantiles=[0.1])
        assert_finite(found)
        if not truth.std():
            mean = found[keywords.get("name", "tas")]
            assert method in ("wea", "lm") or np.abs(mean - truth[0]).mean() < 1, method


def test_published_method_refuses_constant_members(tmp_path):
    with pytest.raises(climens.InputError, match="do not vary in time"):
        make_world(tmp_path, [FLAT, FLAT + 1], TRUTH).fit("nngp-published", "2004:2009")


@pytest.mark.parametrize("train", ["2008:2009", "2007:2009", "2001-07:2009-03"])
def test_short_and_partial_training(world, train):
    world = replace(world, models=world.models[:4])
    for method in ("nngp", "delta"):
        found = world.chain(method, train, period="2009-04:2012-02", samples=1)
        assert_finite(found)
        assert np.mean((found["tas"] - world.truth[351:386]) ** 2) < 1


def test_members_that_end_just_after_training(world):
    fit = world.fit(train="1990-01:2009-11")
    found = world.project(fit, "2009-12:2009-12", world.models[::2])
    assert np.abs(found["tas"] - world.truth[359]).mean() < 1


@pytest.mark.parametrize("method", ["nngp", "delta", "lm", "nngp-published"])
def test_half_a_year_of_training(world, method):
    """Only a method that needs no seasonal cycle can go on."""
    if method in ("nngp", "delta"):
        with pytest.raises(climens.InputError, match="2 or more years"):
            world.fit(method, "2009-01:2009-07")
        return
    fit = world.fit(method, "2009-01:2009-07")
    assert_finite(world.project(fit, "2010-01:2010-06"))
    with pytest.raises(climens.InputError, match="samples need 2"):
        world.project(fit, "2010-01:2010-06", samples=1)
    with pytest.raises(climens.InputError, match="time of year of 2010-08"):
        world.project(fit, "2010-08:2010-12")


def test_one_member_has_no_ensemble_spread(tmp_path):
    found = make_world(tmp_path, [ONE], TRUTH).chain("ea")
    np.testing.assert_allclose(found["tas"], ONE[360:], atol=1e-5)
    assert not found["tas_sd"].any()
