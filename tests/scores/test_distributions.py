"""The predictive distributions against quadrature."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import gamma, norm

from climens.cf.distributions import CENSORED, NORMAL, RAIN, Distribution
from climens.kernels.gamma import fill_gamma, gamma_table
from climens.kernels.special import below, density
from climens.scores.metrics import metric_values
from climens.scores.scorer import Prediction, Scorer

FAMILIES = [
    Distribution(NORMAL),
    Distribution(RAIN, 0),
    Distribution(CENSORED, 0, 6),
    Distribution(CENSORED, -1.8),
    Distribution(CENSORED, upper=5),
]
AMOUNTS = st.floats(0, 2.0**20, width=32)


def one(value):
    return np.full((1, 1), value, np.float32)


def score(y, mean, sd, distribution=FAMILIES[1]):
    scorer = Scorer(np.ones(1), ("crps", "coverage"), 0.95, None)
    sums = scorer.sums(one(y), [Prediction(one(mean), one(sd), distribution)])
    return metric_values(sums, scorer.metrics)[0, 0]


def test_normal_tail_matches_scipy():
    for z in np.linspace(-25, 9, 200):
        assert below(z, density(z)) == pytest.approx(norm.cdf(z), rel=2e-10, abs=0)


@pytest.mark.parametrize("variation", [0.01, 0.379, 0.381, 0.7, 1, 3, 30, 390])
def test_rain_has_the_stated_mean_and_sd(variation):
    mu, sigma = (a.item() for a in Distribution(RAIN, 0).parameters(one(4), one(4 * variation)))
    first, second = (
        quad(lambda z, k=k: (mu + sigma * z) ** k * norm.pdf(z), max(-mu / sigma, -12), 12)[0]
        for k in (2, 4)
    )
    assert (first, np.sqrt(second - first**2)) == pytest.approx((4, 4 * variation), rel=2e-5)


@pytest.mark.parametrize("y", [-0.01, 0, 0.3, 5, 80])
@pytest.mark.parametrize(("mean", "sd"), [(5, 0.5), (3, 2), (0.5, 2), (0.01, 1)])
def test_rain_crps_is_the_integral(y, mean, sd):
    mu, sigma = (a.item() for a in Distribution(RAIN, 0).parameters(one(mean), one(sd)))
    root = np.linspace(0, 15, 300_001)[1::2]  # midpoints, in the square root of the amount
    gap = norm.cdf(root, mu, sigma) - (root**2 >= y)
    expected = (gap**2 * 2 * root).sum() * 1e-4 + max(-y, 0)
    assert score(y, mean, sd)[0] == pytest.approx(expected, rel=3e-4, abs=1e-6)


@given(AMOUNTS, AMOUNTS, AMOUNTS)
def test_rain_is_finite_and_never_negative(y, mean, sd):
    crps, covered = score(y, mean, sd)
    assert -1e-6 * mean <= crps < np.inf
    assert covered in (0, 1)
    low, high = (
        Distribution(RAIN, 0).quantile(one(mean), one(sd), p).item() for p in (0.025, 0.975)
    )
    assert 0 <= low <= high < np.inf


@pytest.mark.parametrize("distribution", FAMILIES, ids=str)
def test_no_spread_scores_the_absolute_error(distribution):
    assert score(5, 3, 0, distribution) == pytest.approx([2, 0])
    assert score(3, 3, 0, distribution) == pytest.approx([0, 1], abs=1e-12)


def test_a_mean_of_zero_is_always_dry():
    assert score(2, 0, 1) == pytest.approx([2, 0])
    assert score(0, 0, 1) == pytest.approx([0, 1])


@pytest.mark.parametrize("distribution", FAMILIES, ids=str)
def test_samples_are_calibrated(distribution):
    rng = np.random.default_rng(0)
    mean, sd = rng.uniform(0.5, 4, (2, 1, 100_000)).astype(np.float32)
    mean, sd = distribution.restricted(mean, sd)
    scores = rng.standard_normal(mean.shape, np.float32)
    draws = distribution.at_score(*distribution.parameters(mean, sd), scores)
    scorer = Scorer(np.ones(mean.size), ("bias", "coverage"), 0.9, None, pit_bins=10)
    sums = scorer.sums(draws, [Prediction(mean, sd, distribution)])[0, 0]
    low, high = (distribution.quantile(mean, sd, p) for p in (0.05, 0.95))
    bias, coverage = metric_values(sums, scorer.metrics)
    assert abs(bias) < 0.03
    assert coverage == pytest.approx(((low <= draws) & (draws <= high)).mean(), abs=1e-4)
    assert (draws < high).mean() - 0.003 < 0.95 < (draws <= high).mean() + 0.003
    assert sums[-10:] / mean.size == pytest.approx(0.1, abs=0.004)


@pytest.mark.parametrize("distribution", FAMILIES, ids=str)
def test_missing_values_pass_through(distribution):
    mean, sd = np.float32([[np.nan, 1, 0, 1], [1, np.nan, np.nan, 1]])
    assert np.isnan(distribution.quantile(mean, sd, 0.5)).tolist() == [
        True,
        True,
        True,
        False,
    ]


SCORES = norm.ppf(np.arange(0.5, 40_000) / 40_000).astype(np.float32)


@pytest.mark.parametrize("distribution", FAMILIES[2:], ids=str)
def test_any_gaussian_becomes_a_censored_normal_with_the_stated_moments(distribution):
    rng = np.random.default_rng(0)
    gaussian = rng.uniform(-8, 12, (60, 1)), 10 ** rng.uniform(-1, 1.3, (60, 1))
    mean, sd = distribution.restricted(*np.float32(gaussian))
    values = distribution.at_score(*distribution.parameters(mean, sd), SCORES).astype(float)
    assert np.float32(distribution.lower) <= values.min() <= values.max() <= distribution.upper
    np.testing.assert_allclose(values.mean(axis=1), mean[:, 0], atol=2e-3)
    np.testing.assert_allclose(values.std(axis=1), sd[:, 0], rtol=3e-3, atol=1e-4)
    room = np.minimum(gaussian[0] - distribution.lower, distribution.upper - gaussian[0])
    clear = room > gaussian[1]
    np.testing.assert_allclose([mean[clear], sd[clear]], np.array(gaussian)[:, clear], rtol=1e-6)


@pytest.mark.parametrize("y", [-2.5, -1.8, 0, 0.3, 5, 6, 7])
@pytest.mark.parametrize(("mean", "sd"), [(3, 0.5), (3, 2.5), (0.2, 0.7), (4.9, 0.3)])
def test_censored_crps_is_the_integral(y, mean, sd):
    x = np.linspace(-25, 25, 200_001)[1::2]
    for family in FAMILIES[2:]:
        mu, sigma = (a.item() for a in family.parameters(one(mean), one(sd)))
        below_x = np.where(x < family.upper, norm.cdf(x, mu, sigma) * (x > family.lower), 1)
        expected = np.square(below_x - (x >= y)).sum() * 5e-4
        assert score(y, mean, sd, family)[0] == pytest.approx(expected, abs=1e-3)


def test_all_mass_on_a_bound_covers_an_observation_that_is_there_but_for_rounding():
    frozen = np.float32(271.35) - np.float32(273.15)
    assert score(frozen, -1.8, 0, FAMILIES[3]) == pytest.approx([0, 1], abs=1e-4)
    assert score(-1.7, -1.8, 0, FAMILIES[3]) == pytest.approx([0.1, 0], abs=1e-4)


@pytest.mark.parametrize("variation", [0.03, 0.4, 1, 2.2])
def test_gamma_values_match_scipy(variation):
    scores = SCORES[50::100].copy()
    mean, values = np.full((2, scores.size), 3, np.float32)
    fill_gamma(mean + 1, variation * mean, scores, mean / 3, gamma_table(), values)
    expected = gamma.ppf(norm.cdf(scores), variation**-2, scale=3 * variation**2)
    np.testing.assert_allclose(values - 1, expected, rtol=1e-2, atol=2e-4)
