"""Ranks, correlation, skill over a rival and its interval, areas, and training years."""

import json

import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter

import climens
from climens import ClimensWarning
from climens.runtime.errors import InputError, UsageError
from climens.scores.evaluate import evaluate
from climens.scores.file import read_maps, read_scores
from climens.scores.skill import skill_interval


def field(values, step="MS"):
    time = xr.date_range("1990-01-01", periods=len(values), freq=step)
    coords = {"time": time, "lat": [10.0, 30.0, 50.0], "lon": [0.0, 20.0, 40.0, 60.0]}
    return xr.DataArray(np.float32(values), coords, name="tas", attrs={"units": "degC"})


def noise(seed, steps=144):
    return np.random.default_rng(seed).standard_normal((steps, 3, 4))


def area_mean(values):
    return float(values.weighted(np.cos(np.radians(values.lat))).mean())


OBS = field(15 + noise(0))
GOOD, POOR = field(OBS + 0.5 * noise(1) + 0.2), field(OBS + noise(2) - 0.1)


def test_ranks_follow_the_distance_from_a_perfect_score():
    scores = evaluate({"poor": POOR, "good": GOOD}, OBS, metrics="mse,bias,correlation,coverage")
    ranks = [record["rank"] for record in scores.records()]
    assert ranks == [2, 1, 2, None, 1, 2, 1, None]


def test_correlation_is_pearsons_even_far_from_zero(tmp_path):
    obs, model = ((one + 1e4).rename("x").assign_attrs(units="m") for one in (OBS, POOR))
    scores = evaluate(model, obs, metrics="correlation", output=tmp_path / "s.nc")
    pair, weights = (model.astype(float), obs.astype(float)), np.cos(np.radians(obs.lat))
    assert scores.value("correlation") == pytest.approx(float(xr.corr(*pair, weights=weights)))
    in_time = xr.corr(*pair, dim="time").values.ravel()
    assert read_maps(tmp_path / "s.nc", "correlation")[1][0] == pytest.approx(in_time, abs=1e-6)


def test_skill_over_another_prediction(tmp_path, assert_cf):
    both, output = {"good": GOOD, "poor": POOR}, tmp_path / "s.nc"
    scores = evaluate(both, OBS, metrics="mse,bias", skill_over="poor", output=output)
    good, bias, rival, _ = scores.records()
    expected = 1 - area_mean((GOOD - OBS) ** 2) / area_mean((POOR - OBS) ** 2)
    assert good["skill"] == pytest.approx(expected, rel=1e-5)
    assert expected - 0.1 < good["low"] < expected < good["high"] < expected + 0.1
    assert rival["skill"] == rival["low"] == rival["high"] == 0
    assert np.isnan(bias["skill"])
    np.testing.assert_equal(read_scores(output).records(), scores.records())
    assert_cf(output)
    with pytest.raises(UsageError, match="expected one of climatology, good, poor"):
        evaluate(both, OBS, skill_over="best")


def test_the_climatology_never_sees_the_year_that_it_predicts():
    scores = evaluate(GOOD, OBS, metrics="mse", skill_over="climatology", require="mse<0.5")
    others = (OBS.groupby("time.month").sum().sel(month=OBS.time.dt.month) - OBS) / 11
    assert scores.value("mse", "climatology") == pytest.approx(area_mean((others - OBS) ** 2))
    assert not scores.unmet


def test_daily_forecasts_are_scored_by_the_day_against_a_moving_window():
    obs = field(15 + noise(0, 1461), "D")
    forecast = field(obs + noise(1, 1461), "D")
    scores = evaluate(forecast, obs, metrics="mse", period="1993-06", skill_over="climatology")
    assert len(scores.timeline) == 30
    errors = []
    for day in obs.sel(time="1993-06"):
        place, own = (31 * one.time.dt.month + one.time.dt.day for one in (obs, day))
        errors.append(obs[(abs(place - own) <= 15) & (obs.time.dt.year < 1993)].mean("time") - day)
    expected = area_mean(xr.concat(errors, "time") ** 2)
    assert scores.value("mse", "climatology") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("years", "memory"), [(10, 0.5), (30, 0.8), (60, 0.9)])
def test_skill_intervals_hold_the_true_skill(years, memory):
    shocks = np.random.default_rng(years).standard_normal((2, 3000, 12 * years + 60))
    shared, own = lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks)[..., 60:]
    errors = np.array([0.5 * shared + 0.5 * own, shared])  # their mean squares are 0.5 and 1
    sums = np.stack([errors**2, *np.ones((2, *errors.shape))], axis=-1)
    low, high = skill_interval(sums, np.arange(12 * years) // 12, ["mse"], rival=1)
    assert 0.93 <= ((low[0] <= 0.5) & (high[0] >= 0.5)).mean() <= 0.97


BOXES = {"=west": (-10, 30, 0, 60), "north-east": (30, 70, 40, 60)}


@pytest.fixture
def areas(tmp_path):
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[w, s], [e, s], [e, n], [w, n], [w, s]]],
            },
        }
        for name, (w, e, s, n) in BOXES.items()
    ]
    path = tmp_path / "areas.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.mark.parametrize("is_by_area", [False, True])
def test_observations_on_polygons_keep_their_names_apart(tmp_path, areas, is_by_area, assert_cf):
    means, output = climens.regrid(OBS, grid=areas), tmp_path / "s.nc"
    asked = {"regrid": "conservative", "areas": areas if is_by_area else None}
    scores = evaluate(GOOD, means, metrics="rmse", output=output, **asked)
    assert read_scores(output).records() == scores.records()
    assert read_maps(output, "rmse")[0].labels == tuple(BOXES)
    assert_cf(output)


@pytest.mark.parametrize("metric", ["rmse", "sd_error"])
def test_an_area_that_is_mostly_unobserved_is_named(areas, metric):
    (name, (west, east, south, north)), *_ = BOXES.items()
    inside = (OBS.lon > west) & (OBS.lon < east) & (OBS.lat > south) & (OBS.lat < north)
    corner = (OBS.lon == OBS.lon[OBS.lon > west].min()) & (
        OBS.lat == OBS.lat[OBS.lat > south].min()
    )
    with pytest.warns(ClimensWarning, match=f"only some of the cells in {name} "):
        evaluate(GOOD, OBS.where(~inside | corner), areas=areas, metrics=metric)


def test_each_area_scores_as_its_own_region_does(tmp_path, areas, assert_cf):
    output = tmp_path / "s.nc"
    asked = {"metrics": "rmse,sd_error", "by": "season", "skill_over": "climatology"}
    scores = evaluate(GOOD, OBS, areas=areas, output=output, **asked)
    assert scores.areas == ("all", *BOXES)
    for k, box in enumerate([None, *BOXES.values()]):
        alone = evaluate(GOOD, OBS, region=box, **asked)
        for key, table in alone.tables.items():
            np.testing.assert_allclose(scores.tables[key][:, k], table[:, 0], rtol=1e-4, atol=1e-6)
    np.testing.assert_equal(read_scores(output).records(), scores.records())
    assert_cf(output)


def test_training_years_are_left_out_unless_they_are_asked_for(caplog):
    stated = {"climens_kind": "projection", "climens_format": 1}
    projection = GOOD.to_dataset().assign_attrs(stated, training_period="1990-01:1997-12")
    assert str(evaluate(projection, OBS).timeline) == "1998-01:2001-12"
    assert len(evaluate(projection, OBS, period="1996:1999").timeline) == 48
    assert "flatters" in caplog.text
    with pytest.raises(InputError, match="trained on all the steps"):
        evaluate(projection, OBS[:60])


@pytest.mark.parametrize("metrics", ["mse", "climate"])
def test_units_that_only_the_levels_give_away_are_noticed(caplog, metrics):
    with pytest.raises(InputError, match="seems to be in degF"):
        evaluate(field(32 + 1.8 * (GOOD - 5)), field(OBS - 5), metrics=metrics)
    rain = field(3 + 0.3 * noise(0)).rename("pr").assign_attrs(units="mm/day")
    evaluate(rain.copy(data=rain.values / 24), rain, metrics=metrics)
    assert "factor of 24" in caplog.text
