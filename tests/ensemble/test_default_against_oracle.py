"""The default method against a slow, obvious statement of it, where every step matters."""

import numpy as np
import pytest
from support.default_oracle import Oracle
from support.ensembles import AREA, CELLS, dataset, datasets, rain_run, warming_run

import climens

MODELS = ["Ash", "Ash", "Beech-1", "Beech-2", "Cedar", "Dogwood", "Elm", "Fir", "Gum"]
TRAINED, YEARS = 30, np.arange(40, 80)


def cycles(rng):
    """Beech-1 and -2 are related only with their names, and Cedar and Dogwood without."""
    own = rng.normal(size=(len(MODELS) + 1, 12, CELLS))
    for second, alike in ((1, 1.0), (3, 0.27), (5, 0.7)):
        own[second] = alike * own[second - 1] + np.sqrt(1 - alike**2) * own[second]
    own[-1] = 0.8 * own[6] + 0.6 * own[-1]
    return own


def temperature(rng):
    """The observations warm faster than any model. All share a spike and a slow hump."""
    rates = [0.02, 0.02, 0.036, 0.031, 0.024, 0.027, 0.033, 0.04, 0.028, 0.055]
    series = [
        warming_run(rng, 80, rate * rng.normal(1, 0.2, CELLS), rng.normal(0, 0.01), 0.8, cycle)
        for rate, cycle in zip(rates, cycles(rng), strict=True)
    ]
    for run in series[:-1]:
        run[45] += 1.0
        run[60:72] += 0.5
    return series


def rain(rng):
    """Some models are far too dry, one dries out wholly, and all have a wet year."""
    series = [
        rain_run(rng, 80, level * np.exp(0.4 * cycle), rng.normal(0, 0.01, CELLS))
        for level, cycle in zip([2, 2, 0.6, 0.6, 4, 4, 3, 2, 5, 3], cycles(rng), strict=True)
    ]
    series[7][40:] *= np.geomspace(1, 0.01, 40)[:, None, None]
    for run in series[:-1]:
        run[45] *= 1.6
    return series


@pytest.fixture(scope="module", params=["tas", "pr"])
def case(request):
    name = request.param
    *runs, truth = {"tas": temperature, "pr": rain}[name](np.random.default_rng(1))
    runs[-1] = runs[-1][:50]
    members, obs = datasets(runs, MODELS, name=name), dataset(truth[:TRAINED], name=name)
    oracle = Oracle(runs, MODELS, truth[:TRAINED], AREA, name == "pr")
    with pytest.warns(climens.ClimensWarning, match="Gum.* ends in 2029"):
        fit = climens.fit_nngp(members, obs)
        projection = climens.project(fit, members, period="2020:2059")
        periods = {"baseline": "1990:2004", "period": ["2015:2029", "2040:2059"]}
        change = climens.change(members, obs, season="NDJ", absolute=True, **periods)
    return name, oracle, fit, projection, change


def test_families_and_weights(case):
    name, oracle, fit, *_ = case
    found, expected = fit.member_family.values, np.array([oracle.family[one] for one in MODELS])
    np.testing.assert_array_equal(found[:, None] == found, expected[:, None] == expected)
    if name == "tas":
        assert " ".join(found) == "Ash Ash Beech-1 Beech-1 Cedar Cedar Elm Fir Gum"
    np.testing.assert_allclose(fit.case_amplitude, oracle.amplitude, atol=2e-3)
    expected = list(oracle.weights(range(len(MODELS))).values())
    np.testing.assert_allclose(fit.member_weight, expected, atol=2e-4)


def test_monthly_projection(case):
    name, oracle, _, projection, _ = case
    mean, sd = oracle.projection(YEARS)
    found = [projection[key].values.reshape(mean.shape) for key in (name, f"{name}_sd")]
    unbounded = mean > sd
    assert unbounded.mean() > 0.9
    np.testing.assert_allclose(found[0][unbounded], mean[unbounded], atol=2e-3)
    np.testing.assert_allclose(found[1][unbounded], sd[unbounded], rtol=2e-3)


@pytest.mark.parametrize("season", [0, 1])
@pytest.mark.parametrize("period", [0, 1])
def test_change_by_cell_and_for_the_domain(case, period, season):
    name, oracle, _, _, change = case
    years, months = [range(35, 50), range(60, 80)][period], [list(range(12)), [10, 11, 0]][season]
    places = np.column_stack([np.eye(CELLS), AREA / AREA.sum()])
    expected = oracle.change(list(years), slice(10, 25), months, places)
    figures = ("change", "change_low", "change_high", "agreement", "baseline")
    for figure, values in zip(figures, expected, strict=True):
        maps, table = (change[f"{name}_{kind}{figure}"] for kind in ("", "area_"))
        found = np.r_[maps[0, period, season].values.ravel(), table[0, period, season]]
        np.testing.assert_allclose(found, values, atol=2e-3, err_msg=figure)


def test_a_member_that_shares_the_observed_weather_predicts_it():
    """The observations are the member plus a tenth of its weather's standard deviation."""
    rng = np.random.default_rng(2)
    member = warming_run(rng, 16, rate=0, noise=1, cells=3)
    truth = member + rng.normal(0, 0.1, member.shape)
    fit = climens.fit_nngp(datasets([member]), dataset(truth[:12]))
    assert "share the observed weather: they predict 9" in fit.findings()[-1]
    found = climens.project(fit, datasets([member]), period="1992:1995")
    error = found.tas.values - truth[12:].reshape(-1, 3)
    assert error.std() < 0.25 and 0.5 < error.std() / found.tas_sd.values.mean() < 1.5
