"""Quantile delta mapping on plain arrays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.daily_worlds import tabled_qdm, textbook_qdm, timeline

from climens.daily import qdm
from climens.daily.days import Days, moving_windows
from climens.daily.treatment import MOST_GAIN, Treatment

DIFFERENCE, RATIO = Treatment("difference"), Treatment("ratio", 0.0)
RAIN, PERCENT = Treatment("rain", 0.0), Treatment("fraction", 0.0, 100.0)
TRAINING, LATER = timeline(range(1981, 2011)), timeline(range(2071, 2101))
SIZE = len(TRAINING)
SEASON = -np.cos(2 * np.pi * (np.arange(SIZE) + 0.5) / 360)


def adjusted(observed, past, future, how, steps=LATER):
    training, days = Days.whole(TRAINING), Days.around(steps, steps, TRAINING)
    observed, past, future = (np.array(x, "f4", ndmin=2) for x in (observed, past, future))
    seen = qdm.quantiles([(observed, training)], qdm.LEAST_TRAINING_DAYS)
    before = qdm.quantiles([(how.untied(past, training.uniform(0)), training)])
    after = qdm.quantiles([(how.untied(future, days.uniform(1)), days)])
    return qdm.mapped(future, days, after, qdm.target_quantiles(seen, before, after, how), how)[0]


def rain(rng, wet, scale=5.0):
    return (rng.random(SIZE) < wet) * (0.1 + rng.gamma(0.9, scale, SIZE))


def test_it_equals_the_equations_with_moving_seasons_and_years():
    rng, steps = np.random.default_rng(0), timeline(range(2050, 2086))
    observed, past = 8 * SEASON + rng.gamma(4, 1.5, SIZE), 11 * SEASON + rng.normal(2, 4, SIZE)
    future = np.resize(past, len(steps)) + rng.normal(size=len(steps)) + 0.1 * (steps.years - 2000)
    windows = np.array([[2050, 2079], [2056, 2085]])
    expected = tabled_qdm(observed, past, future, steps, windows, qdm.PROBABILITIES)
    found = adjusted(observed, past, future, DIFFERENCE, steps)
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("how", [DIFFERENCE, RATIO])
def test_it_agrees_with_exact_quantiles_in_a_season_that_moves_daily(how):
    rng = np.random.default_rng(1)
    observed, past, future = (
        level + 2 * SEASON + rng.gamma(6, scale, SIZE)
        for level, scale in ((4, 1), (6, 1.4), (7, 1.6))
    )
    expected = textbook_qdm(observed, past, future, how is RATIO)
    error = adjusted(observed, past, future, how) - expected
    assert np.abs(error).mean() < 0.05 * expected.std()
    assert abs(error.mean()) < 0.02


def test_the_change_in_the_mean_and_in_both_tails_is_kept():
    rng = np.random.default_rng(2)
    observed, past = rng.normal(10, 3, SIZE), rng.normal(14, 5, SIZE)
    future = 18 + 1.3 * (rng.permutation(past) - 14)

    def summary(x):
        return np.r_[x.mean(), np.percentile(x, [1, 99])]

    found = adjusted(observed, past, future, DIFFERENCE)
    change = summary(future) - summary(past)
    np.testing.assert_allclose(summary(found) - summary(observed), change, atol=0.3)
    assert found.max() > observed.max() + 4


def test_rain_keeps_the_change_in_proportion():
    rng = np.random.default_rng(3)
    observed, past = rain(rng, 0.4, 8), rain(rng, 0.7, 4)
    found = adjusted(observed, past, 1.25 * rng.permutation(past), RAIN)
    assert found.mean() / observed.mean() == pytest.approx(1.25, abs=0.03)
    assert np.percentile(found, 99) / np.percentile(observed, 99) == pytest.approx(1.25, abs=0.05)


@pytest.mark.parametrize(("seen", "simulated"), [(0.2, 0.9), (0.6, 0.15), (0.3, 0.0), (0.0, 0.5)])
def test_the_share_of_wet_days_is_corrected_both_ways(seen, simulated):
    rng = np.random.default_rng(4)
    observed, past = rain(rng, seen), rain(rng, simulated)
    found = adjusted(observed, past, past, RAIN)
    assert np.mean(found >= 1) == pytest.approx(np.mean(observed >= 1), abs=0.015)
    assert np.mean(found > 0) == pytest.approx(seen, abs=0.03)
    assert found.mean() == pytest.approx(observed.mean(), rel=0.06, abs=1e-3)


def test_an_amount_that_is_too_often_zero_is_corrected_too():
    rng = np.random.default_rng(9)
    observed, past = rain(rng, 0.7), rain(rng, 0.2)
    assert adjusted(observed, past, past, RATIO).mean() == pytest.approx(observed.mean(), rel=0.1)


@settings(max_examples=15)
@given(*[st.floats(0, 1)] * 3, st.floats(1e-6, 30), st.floats(1e-6, 30))
def test_rain_never_explodes(seen, before, after, past_scale, future_scale):
    rng = np.random.default_rng(5)
    observed, past = rain(rng, seen**3), rain(rng, before**3) * past_scale
    future = rain(rng, after**3) * future_scale
    found = adjusted(observed, past, future, RAIN)
    assert 0 <= found.min() <= found.max() <= 2 * (observed.max() + MOST_GAIN * future.max())


def test_humidity_stays_within_its_bounds_without_piling_up_at_them():
    rng = np.random.default_rng(6)
    observed, past = 100 * rng.beta(9, 1.5, SIZE), 104 * rng.beta(4, 3, SIZE)
    future = 104 * rng.beta(6, 2, SIZE)
    found = adjusted(observed, past, future, PERCENT)
    assert observed.mean() < found.mean() < found.max() <= 100
    assert np.mean(found == 100) <= np.mean(future >= 100)


def test_nothing_jumps_between_months_or_windows():
    rng, steps = np.random.default_rng(7), timeline(range(2021, 2101))
    observed, past = 12 * SEASON + rng.normal(0, 2, SIZE), rng.normal(0, 4, SIZE)
    future = (rng.normal(0, 4, len(steps)) + 0.08 * (steps.years - 2000)).astype("f4")[None]
    training, days = Days.whole(TRAINING), Days.around(steps, steps, TRAINING)
    seen, before = (qdm.quantiles([(x[None].astype("f4"), training)]) for x in (observed, past))
    after = qdm.quantiles([(future, days)])
    target = qdm.target_quantiles(seen, before, after, DIFFERENCE)
    steady = qdm.mapped(np.full_like(future, 5), days, after, target, DIFFERENCE)[0]
    assert np.abs(np.diff(steady)).max() < 1.15 * 12 * 2 * np.pi / 360  # the seasons' own pace


def test_gaps_spoil_only_themselves():
    rng = np.random.default_rng(8)
    observed, past, future = rng.normal([[0], [3], [5]], 1, (3, SIZE))
    for series in (observed, past, future):
        series[rng.random(SIZE) < 0.2] = np.nan
    observed[TRAINING.months % 12 == 5] = np.nan
    found = adjusted(observed, past, future, DIFFERENCE)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(future) | (LATER.months % 12 == 5))
    assert np.nanmean(found) == pytest.approx(2, abs=0.05)


@settings(max_examples=50)
@given(st.integers(1900, 2000), st.integers(1, 150), st.integers(0, 60), st.integers(1, 90))
def test_windows_cover_every_year_and_span_no_missing_ones(first, length, gap, more):
    later = first + length + gap
    years = np.r_[first : first + length, later : later + more]
    windows = moving_windows(years, np.arange(1981, 2011))
    covered = np.concatenate([np.arange(a, b + 1) for a, b in windows])
    assert set(years) <= set(covered)
    assert gap < 2 or set(covered) == set(years)
    assert (np.diff(windows, axis=0) > 0).all()
    assert (np.diff(windows) < 32).all()
