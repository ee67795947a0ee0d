"""Precipitation's bounds and units, quantiles, and the spread of samples."""

from calendar import monthrange
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm
from support.worlds import AHEAD, FIRST, LAST, METHODS, make_world, save, warming

import climens

PROBABILITIES = [0.01, 0.5, 0.95]
DAYS = np.array([monthrange(y, m)[1] for y in range(FIRST, LAST + 1) for m in range(1, 13)])


def assert_is_rain(found):
    for name in ("pr", "pr_sd", "pr_scale", "pr_quantile", "pr_sample"):
        assert found[name].min() >= 0, name  # NaN fails too
    assert (np.diff(found["pr_quantile"], axis=1) >= 0).all()


@pytest.mark.parametrize("method", [name for name in METHODS if not name.startswith("gp")])
def test_rain_is_never_negative(wet, method):
    assert_is_rain(wet.chain(method, "2000:2009", samples=3, quantiles=PROBABILITIES))


def test_rain_is_never_negative_with_the_nngp_on(wet):
    nudged = replace(wet, obs=save(wet.new_path(), wet.members[0] ** 2, name="pr", units="mm/day"))
    fit = nudged.fit()
    assert fit.parameters["nngp_used"]
    assert_is_rain(nudged.project(fit, samples=3, quantiles=PROBABILITIES))


def test_rain_parameters_give_the_stated_moments_and_quantiles(wet):
    found = wet.chain(period="2020:2020", quantiles=PROBABILITIES)
    assert found["pr"][:, 0, 0].max() < 1e-3
    location, scale = (found[name][..., None] for name in ("pr_location", "pr_scale"))
    drawn = np.maximum(location + scale * norm.ppf(np.arange(0.5, 20_000) / 20_000), 0) ** 2
    np.testing.assert_allclose(drawn.mean(axis=-1), found["pr"], rtol=0.01, atol=1e-4)
    np.testing.assert_allclose(drawn.std(axis=-1), found["pr_sd"], rtol=0.02, atol=1e-4)
    quantiles = np.quantile(drawn, PROBABILITIES, axis=-1).swapaxes(0, 1)
    np.testing.assert_allclose(found["pr_quantile"], quantiles, rtol=0.01, atol=1e-3)


@pytest.mark.parametrize(
    ("units", "factor"), [("kg m-2 s-1", np.full(DAYS.size, 1 / 86400)), ("mm/month", DAYS)]
)
def test_rain_is_written_in_the_observed_units(wet, assert_cf, units, factor):
    factor, output = factor[:, None, None], wet.new_path()
    other = replace(wet, obs=save(wet.new_path(), wet.truth * factor, name="pr", units=units))
    extras = {"samples": 1, "quantiles": [0.9]}
    found, expected = other.chain(output=output, **extras), wet.chain(**extras)
    for name in ("pr", "pr_sd", "pr_sample", "pr_quantile"):
        daily = found[name].squeeze() / factor[AHEAD]
        np.testing.assert_allclose(daily, expected[name].squeeze(), rtol=1e-3, atol=1e-3)
    assert_cf(output)


def test_temperature_quantiles_are_normal_and_sorted(world, fitted):
    found = world.project(fitted("nngp"), quantiles=[0.95, 0.05, 0.5, 0.5])
    np.testing.assert_allclose(found["quantile"], [0.05, 0.5, 0.95])
    for k, probability in enumerate(found["quantile"]):
        expected = norm.ppf(probability, found["tas"], found["tas_sd"])
        np.testing.assert_allclose(found["tas_quantile"][:, k], expected, atol=1e-4)


@pytest.mark.parametrize("method", ["nngp", "lm"])
def test_samples_have_the_stated_mean_and_spread(world, fitted, method):
    found = world.project(fitted(method), "2020:2024", samples=100)
    z = (found["tas_sample"] - found["tas"][:, None]) / found["tas_sd"][:, None]
    assert abs(z.mean()) < 0.06
    assert z.std() == pytest.approx(1, abs=0.08)


def test_means_of_samples_have_the_spread_of_the_truth(tmp_path):
    """Each year has an anomaly that all its months and cells share, and that no mean removes."""
    rng = np.random.default_rng(0)
    years = rng.normal(size=(4, 60))
    fields = [warming(k, rate=0) + np.repeat(years[k], 12)[:, None, None] for k in range(4)]
    drawn = make_world(tmp_path, fields[1:], fields[0]).chain(train="1990:2009", samples=40)
    annual = drawn["tas_sample"].reshape(30, 12, 40, -1).mean(axis=(1, 3))
    # Independent noise would give 0.07.
    assert annual.std(axis=1).mean() == pytest.approx(years[0, 10:30].std(), rel=0.2)


def test_decadal_means_of_samples_span_the_members_disagreement(tmp_path):
    members = [warming(k, noise=0.1, rate=0) for k in range(4)]
    late = np.maximum(np.arange(720) - 360, 0)[:, None, None] / 300
    members = [member + rise * late for member, rise in zip(members, (-1, 1, -1, 1), strict=True)]
    world = make_world(tmp_path, members, warming(9, noise=0.1, rate=0))
    found = world.chain(period="2030:2039", samples=60)
    assert found["tas_sd"].mean() == pytest.approx(1.15, rel=0.3)
    spread = found["tas_sample"].mean(axis=(0, 2, 3)).std()
    assert spread == pytest.approx(found["tas_sd"].mean(), rel=0.3)


def test_evaluate_scores_the_named_distribution(wet):
    output = wet.new_path()
    found = wet.chain(output=output, quantiles=[0.025, 0.975])
    low, high = found["pr_quantile"].swapaxes(0, 1)
    truth = np.maximum(wet.truth[AHEAD], 0)
    weights = np.cos(np.radians(found["lat"]))[:, None] + 0 * truth
    covered = np.average((low <= truth) & (truth <= high), weights=weights)
    obs = save(wet.new_path(), np.maximum(wet.truth, 0), name="pr", units="mm/day")
    (record,) = climens.evaluate(output, obs, metrics="coverage", by="all").records()
    assert record["value"] == pytest.approx(covered, abs=2e-3)
