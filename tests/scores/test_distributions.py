"""The predictive distributions against quadrature."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import norm

from climens.kernels.special import below, density
from climens.scores.distributions import NORMAL, RAIN, Distribution, rain_parameters
from climens.scores.metrics import metric_values
from climens.scores.scorer import Prediction, Scorer

AMOUNTS = st.floats(0, 2.0**20, width=32)


def one(value):
    return np.full((1, 1), value, np.float32)


def score(y, mean, sd, distribution=RAIN):
    scorer = Scorer(np.ones(1), ("crps", "coverage"), 0.95, None)
    sums = scorer.sums(one(y), [Prediction(one(mean), one(sd), distribution)])
    return metric_values(sums, scorer.metrics)[0, 0]


def test_normal_tail_matches_scipy():
    for z in np.linspace(-25, 9, 200):
        assert below(z, density(z)) == pytest.approx(norm.cdf(z), rel=2e-10, abs=0)


@pytest.mark.parametrize("variation", [0.01, 0.379, 0.381, 0.7, 1, 3, 30, 390])
def test_rain_has_the_stated_mean_and_sd(variation):
    mu, sigma = (a.item() for a in rain_parameters(one(4), one(4 * variation)))
    first, second = (
        quad(lambda z, k=k: (mu + sigma * z) ** k * norm.pdf(z), max(-mu / sigma, -12), 12)[0]
        for k in (2, 4)
    )
    assert (first, np.sqrt(second - first**2)) == pytest.approx((4, 4 * variation), rel=2e-5)


@pytest.mark.parametrize("y", [-0.01, 0, 0.3, 5, 80])
@pytest.mark.parametrize(("mean", "sd"), [(5, 0.5), (3, 2), (0.5, 2), (0.01, 1)])
def test_rain_crps_is_the_integral(y, mean, sd):
    mu, sigma = (a.item() for a in rain_parameters(one(mean), one(sd)))
    root = np.linspace(0, 15, 300_001)[1::2]  # midpoints, in the square root of the amount
    gap = norm.cdf(root, mu, sigma) - (root**2 >= y)
    expected = (gap**2 * 2 * root).sum() * 1e-4 + max(-y, 0)
    assert score(y, mean, sd)[0] == pytest.approx(expected, rel=3e-4, abs=1e-6)


@given(AMOUNTS, AMOUNTS, AMOUNTS)
def test_rain_is_finite_and_never_negative(y, mean, sd):
    crps, covered = score(y, mean, sd)
    assert -1e-6 * mean <= crps < np.inf
    assert covered in (0, 1)
    low, high = (Distribution(RAIN).quantile(one(mean), one(sd), p).item() for p in (0.025, 0.975))
    assert 0 <= low <= high < np.inf


@pytest.mark.parametrize("distribution", [NORMAL, RAIN])
def test_no_spread_scores_the_absolute_error(distribution):
    assert score(5, 3, 0, distribution) == pytest.approx([2, 0])
    assert score(3, 3, 0, distribution) == pytest.approx([0, 1], abs=1e-12)


def test_a_mean_of_zero_is_always_dry():
    assert score(2, 0, 1) == pytest.approx([2, 0])
    assert score(0, 0, 1) == pytest.approx([0, 1])


@pytest.mark.parametrize("distribution", [NORMAL, RAIN])
def test_samples_are_calibrated(distribution):
    rng = np.random.default_rng(0)
    mean, sd = rng.uniform(0.5, 4, (2, 1, 100_000)).astype(np.float32)
    draws = Distribution(distribution).from_normal(
        mean, sd, rng.standard_normal(mean.shape, np.float32)
    )
    scorer = Scorer(np.ones(mean.size), ("bias", "coverage"), 0.9, None, pit_bins=10)
    sums = scorer.sums(draws, [Prediction(mean, sd, distribution)])[0, 0]
    low, high = (Distribution(distribution).quantile(mean, sd, p) for p in (0.05, 0.95))
    bias, coverage = metric_values(sums, scorer.metrics)
    assert abs(bias) < 0.03
    assert coverage == pytest.approx(((low <= draws) & (draws <= high)).mean(), abs=1e-4)
    assert (draws <= high).mean() == pytest.approx(0.95, abs=0.003)
    assert sums[-10:] / mean.size == pytest.approx(0.1, abs=0.004)


@pytest.mark.parametrize("distribution", [NORMAL, RAIN])
def test_missing_values_pass_through(distribution):
    mean, sd = np.float32([[np.nan, 1, 0, 1], [1, np.nan, np.nan, 1]])
    assert np.isnan(Distribution(distribution).quantile(mean, sd, 0.5)).tolist() == [
        True,
        True,
        True,
        False,
    ]
