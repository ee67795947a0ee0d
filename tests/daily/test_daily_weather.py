"""The default method's weather: its parts, and what they do together."""

import numpy as np
import pytest
from support.daily_worlds import daily, dataset, model, model_tas, observed_tas, timeline, weather

from climens.daily import layout
from climens.daily.analogues import CANDIDATES, learn_analogues
from climens.daily.coherence import DailyAnomalies, learn_correction
from climens.daily.days import Days
from climens.daily.regression import FineRegression

DAYS = Days.whole(timeline(range(1991, 2011)))


def cells(seed, shape=(4, 4), **character):
    found = weather(np.random.default_rng(seed), len(DAYS), shape, **character)
    return np.ascontiguousarray(found.reshape(len(DAYS), -1).T, "f4")


def lag1(series):
    return np.mean(series[:, 1:] * series[:, :-1]) / np.mean(series**2)


def correction(observed, simulated):
    return learn_correction(
        *(DailyAnomalies(x, DAYS.follows, DAYS.timeline.years) for x in (observed, simulated))
    )


def test_coherence_and_persistence_become_the_observed_ones_in_other_years():
    observed = cells(0, reach=2.5, memory=0.7, local=0.2)
    past, later = (cells(seed, reach=4, memory=0.45, local=0.1) for seed in (1, 2))
    learned = correction(observed, past)
    corrected = learned.apply(later, DAYS.follows)
    assert min(learned.strengths) > 0.9
    assert np.abs(np.corrcoef(later) - np.corrcoef(observed)).mean() > 0.15
    assert np.abs(np.corrcoef(corrected) - np.corrcoef(observed)).mean() < 0.03
    assert lag1(corrected) == pytest.approx(0.7, abs=0.02)
    assert corrected.std() == pytest.approx(observed.std(), rel=0.04)


def test_a_model_that_is_right_is_hardly_corrected():
    learned = [correction(cells(k, local=0.3), cells(k + 9, local=0.3)) for k in range(4)]
    assert np.mean([one.strengths for one in learned]) < 0.35


def test_the_nngp_learns_what_a_line_cannot_even_across_gaps():
    coarse, later = cells(3, (3, 3), local=0.3), cells(4, (3, 3), local=0.3)

    def truth(x):
        return np.stack([x[0] - 0.5 * x[1], np.abs(x[0] + x[1]) / 2])

    fine = truth(coarse) + 0.1 * cells(5, (1, 2), local=1)
    fine[0, ::3] = np.nan
    predicted, residuals = FineRegression(coarse, later).predict(fine, DAYS.month)
    errors = (predicted - truth(later)).std(axis=1)
    assert errors[0] < 0.02
    assert errors[1] < 0.4 * truth(later)[1].std()  # a line would leave all of it
    assert residuals[0].std() == pytest.approx(0.1, rel=0.1)


def test_analogues_are_near_in_season_and_often_consecutive():
    observed, simulated = cells(6, (3, 3), memory=0.9), cells(7, (3, 3), memory=0.9)
    chosen = learn_analogues([observed.copy()], DAYS).choose(simulated, DAYS, DAYS.uniform(0))
    is_kept = np.diff(chosen, prepend=0) == 1
    assert 0.3 < is_kept.mean() < 0.95
    for day in np.flatnonzero(~is_kept)[::50]:
        in_season = (DAYS.month - DAYS.month[day] + 1) % 12 <= 2
        apart = np.square(observed.T - simulated[:, day]).sum(axis=1)
        assert in_season[chosen[day]]
        assert apart[chosen[day]] <= np.sort(apart[in_season])[CANDIDATES - 1] * 1.001


def roughness(field):
    """The mean absolute difference between the anomalies of neighbours, (rows, columns - 1)."""
    steps = np.diff(field.values, axis=2)
    return np.abs(steps - steps.mean(axis=0)).mean(axis=0)


def test_fields_are_as_rough_as_observed_with_no_seam_between_tiles(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "TILE_CELLS", 50)
    spans = (range(2001, 2011), range(2071, 2081))
    obs = dataset(spans[0], (20, 20), observed_tas, reach=2, local=0.15)
    members = model(model_tas, (10, 10), spans)
    found, plain = (daily(tmp_path, members, obs, period="2071:", method=m) for m in (None, "qdm"))
    ratio = (roughness(found.tas) / roughness(obs.tas)).mean(axis=0)
    assert np.abs(ratio - 1).max() < 0.1
    assert (roughness(plain.tas) / roughness(obs.tas)).mean() < 0.6
    for summary in (np.mean, np.std):
        np.testing.assert_allclose(
            summary(found.tas.values, 0), summary(plain.tas.values, 0), atol=0.1
        )


def test_area_totals_of_rain_vary_more_nearly_as_observed(tmp_path):
    def showers(z, season, year):
        return {"pr": 6 * np.maximum(z(), 0) ** 2}

    obs = dataset(range(1991, 2011), (6, 6), showers, reach=2, local=0.5)
    members = model(showers, reach=6)
    found, plain = (daily(tmp_path, members, obs, period="2071:", method=m) for m in (None, "qdm"))
    seen, ours, theirs = (x.pr.values.mean(axis=(1, 2)).std() for x in (obs, found, plain))
    assert abs(ours - seen) < (theirs - seen) / 3
    assert theirs > 1.8 * seen


@pytest.mark.parametrize(
    ("first", "factor", "kept"), [(2003, 1.04, 0), (2003, 1.4, 1), (2040, 1.04, 1)]
)
def test_only_a_change_that_is_both_near_and_small_is_left_out(tmp_path, first, factor, kept):
    def showers(z, season, year):
        return {"pr": 6 * np.maximum(z() + 0.3, 0) ** 2}

    obs = dataset(range(1991, 2001), (1, 1), showers)
    past, future = model(showers, (1, 1), (range(1991, 2001), range(first, first + 10)))
    future.pr.values[:] = factor * past.pr.values
    found = daily(tmp_path, [past, future], obs).pr
    ratio = float(found.sel(time=slice(str(first), None)).mean() / found[:3600].mean())
    assert ratio == pytest.approx(1 + kept * (factor - 1), abs=0.015 * factor)
