"""Scores of arrays against scores, properscoring and scikit-image."""

import pickle
from dataclasses import replace

import numpy as np
import properscoring
import pytest
import scores
import xarray as xr
from skimage.metrics import structural_similarity
from support.score_oracles import LAT, LON, area_mean, case, latlon, terms

from climens.cf.timeline import MONTH, YEAR, Timeline
from climens.runtime.errors import InputError
from climens.scores.metrics import METRICS, metric_units, metric_values
from climens.scores.periods import group_steps
from climens.scores.scorer import Prediction, data_range, ensemble, make_scorer


def flat(values):
    return np.asarray(values, np.float32).reshape(len(values), -1)


def overall(grid, truth, prediction, metrics=tuple(METRICS)):
    scorer = pickle.loads(pickle.dumps(make_scorer(grid, metrics, 0.95, data_range(flat(truth)))))
    values = metric_values(scorer.sums(flat(truth), [prediction]).sum(axis=1), metrics)
    return dict(zip(metrics, values[0], strict=True))


@pytest.mark.parametrize(
    ("lat", "lon", "wrap"),
    [
        (LAT, LON, True),
        (LAT, LON[:9], False),
        (LAT[:2], np.array([0.0, 90, 180, 270]), True),
        (LAT[:1], LON[:7], False),
        (np.arange(-20.0, 20), np.arange(0.0, 360, 6), True),
    ],
)
def test_every_metric_matches_its_oracle(lat, lon, wrap):
    truth, mean, sd = case(1, 5, lat, lon)
    found = overall(latlon(lat, lon), truth, Prediction(flat(mean), flat(sd)))
    for name, expected in area_mean(terms(truth, mean, sd, wrap)).items():
        assert found[name] == pytest.approx(float(expected), rel=1e-9), name
    weights = np.cos(np.radians(truth.lat))
    peer = scores.continuous.rmse(mean.astype(float), truth.astype(float), weights=weights)
    assert found["rmse"] == pytest.approx(float(peer), rel=1e-9)


def test_ssim_map_is_scikit_images_away_from_edges():
    rng = np.random.default_rng(2)
    truth = np.float32(1e5 + 50 * rng.standard_normal((30, 40)).cumsum(axis=0))
    mean = np.float32(truth + 40 * rng.standard_normal(truth.shape))
    scorer = make_scorer(latlon(np.arange(30.0), np.arange(40.0)), ["ssim"], 0.95, 900.0)
    maps = np.zeros((1, 1, truth.size), np.float32)
    scorer.add(flat([truth]), [Prediction(flat([mean]))], maps)
    settings = {"gaussian_weights": True, "use_sample_covariance": False, "full": True}
    _, peer = structural_similarity(*np.float64([truth, mean]), data_range=900, **settings)
    assert maps.reshape(30, 40)[5:-5, 5:-5] == pytest.approx(peer[5:-5, 5:-5], abs=1e-6)


@pytest.mark.parametrize(
    ("lon", "stored"),
    [
        (np.arange(-80.0, 100, 20), np.roll(np.arange(9), -4)),
        (LON, np.roll(np.arange(18), 5)[::-1]),
        (LON, np.r_[:18, 0]),
    ],
    ids=["region in two pieces", "turned and reversed", "360 repeats 0"],
)
def test_the_order_of_columns_does_not_matter(lon, stored):
    fields = [f.values for f in case(3, 2, LAT, lon)]
    expected = overall(latlon(LAT, lon), fields[0], Prediction(*map(flat, fields[1:])))
    truth, *rest = (f[..., stored] for f in fields)
    as_stored = np.r_[lon, 360] if stored.size > lon.size else lon[stored] % 360
    found = overall(latlon(LAT, as_stored), truth, Prediction(*map(flat, rest)))
    assert found == pytest.approx(expected, rel=1e-9)


def test_ensemble_counts_valid_members_in_each_cell():
    rng = np.random.default_rng(4)
    truth, members = flat(rng.normal(size=(3, 216))), np.float32(rng.normal(size=(7, 3, 216)))
    members[2:][rng.random((5, 3, 216)) < 0.3] = np.nan
    grid = latlon(np.zeros(1), np.arange(216.0))
    found = overall(grid, truth, ensemble(list(members)))
    arrays = xr.DataArray(np.float64(members)), xr.DataArray(truth, dims=("dim_1", "dim_2"))
    fair = scores.probability.crps_for_ensemble(*arrays, "dim_0", method="fair")
    low, high = np.nanquantile(members, [0.025, 0.975], axis=0)
    assert found["crps"] == pytest.approx(float(fair))
    assert found["coverage"] == pytest.approx(((low <= truth) & (truth <= high)).mean())
    assert found["mse"] == pytest.approx(((np.nanmean(members, axis=0) - truth) ** 2).mean())
    scorer = make_scorer(grid, ["crps"])
    sums = type(scorer)(**vars(scorer) | {"fair": False}).sums(truth, [ensemble(list(members))])
    ecdf = properscoring.crps_ensemble(truth, members, axis=0).mean()
    assert metric_values(sums.sum(axis=1), ["crps"]) == pytest.approx(ecdf)


def test_a_lone_valid_member_scores_its_absolute_error():
    members = flat([[3, np.nan], [np.nan, np.nan]])[:, None]
    assert overall(latlon([0.0], [0.0, 1]), [[1, 1]], ensemble(list(members)))["crps"] == 2


def test_a_uniform_error_of_a_plain_field():
    truth = flat(case()[0]).round()
    found = overall(latlon(), truth, Prediction(truth + 2))
    assert [found[m] for m in ("mse", "rmse", "bias", "crps")] == pytest.approx([4, 2, 2, 2])
    assert np.isnan(found["coverage"])


def test_nothing_valid_is_missing():
    truth = flat(case()[0])
    assert np.isnan(list(overall(latlon(), truth, Prediction(truth * np.nan)).values())).all()


def test_sums_add_across_blocks_and_share_one_sample():
    truth, mean, sd = map(flat, case())
    other = flat(case(1)[1])
    scorer = make_scorer(latlon(), ["mse", "crps", "coverage"])

    def sums(cells):
        both = [Prediction(mean[:, cells], sd[:, cells]), Prediction(other[:, cells])]
        return replace(scorer, weights=scorer.weights[cells]).sums(truth[:, cells], both)

    whole = sums(slice(None))
    np.testing.assert_allclose(sums(slice(0, 77)) + sums(slice(77, None)), whole)
    alone = scorer.sums(truth + 0 * other, [Prediction(mean, sd)])
    np.testing.assert_array_equal(whole[0], alone[0])


def test_a_negative_sd_is_refused():
    truth, mean, sd = map(flat, case())
    with pytest.raises(InputError, match="standard deviation of -"):
        overall(latlon(), truth, Prediction(mean, -sd))


def test_periods_are_labelled_by_the_years_they_hold():
    months = Timeline(2020 * YEAR + np.arange(79 * 12) * MONTH)
    decades = group_steps(months, "decade")
    assert list(decades)[:2] + list(decades)[-2:] == ["2020", "2021-2030", "2091-2098", "all"]
    assert len(decades["2021-2030"]) == 120
    assert group_steps(months, "season")["DJF"][:4].tolist() == [0, 1, 11, 12]
    with pytest.raises(InputError, match="annual"):
        group_steps(Timeline(np.arange(3) * YEAR, YEAR, YEAR), "season")


@pytest.mark.parametrize(
    ("units", "squared"),
    [("degC", "degC2"), ("mm day-1", "mm2 day-2"), ("m/s", "(m/s)2"), ("1", "1"), ("", "")],
)
def test_units_are_squared(units, squared):
    assert metric_units("mse", units) == squared
