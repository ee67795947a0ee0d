"""The climate metrics against plain xarray, and the error that sampling alone would give."""

import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter
from support.climate_oracles import climate_errors

from climens.cli.evaluate import _print_table
from climens.runtime.errors import InputError, UsageError
from climens.scores import climate
from climens.scores.evaluate import evaluate
from climens.scores.file import read_maps, read_scores


def weather(seed, years=8, step="D", shape=(4, 5), is_rain=False, memory=0.6):
    """A synthetic field with a seasonal cycle, persistence and coherence in space."""
    end = f"{1990 + years - 1}-12-31"
    time = xr.date_range("1990-01-01", end, freq=step, calendar="noleap", use_cftime=True)
    noise = np.random.default_rng(seed).standard_normal((len(time), *shape))
    values = lfilter([1], [1, -memory], noise + np.roll(noise, 1, axis=2), axis=0)
    values += 2 * np.cos(2 * np.pi * time.dayofyear / 365)[:, None, None]
    name, units = ("pr", "mm/day") if is_rain else ("tas", "degC")
    values = np.maximum(values, 0) ** 2 if is_rain else values + 12
    coords = {"time": time, "lat": 30.0 + 2 * np.arange(shape[0]), "lon": 2.0 * np.arange(shape[1])}
    return xr.DataArray(values.astype("f4"), coords, name=name, attrs={"units": units})


def found(scores, key="value"):
    return {record["metric"]: record[key] for record in scores.records()}


@pytest.mark.parametrize(("step", "is_rain"), [("D", True), ("D", False), ("MS", False)])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_each_metric_equals_its_oracle(step, is_rain, has_gaps):
    obs, model = weather(0, 8, step, is_rain=is_rain), weather(1, 8, step, (4, 5), is_rain, 0.3)
    obs[:, 1, 2] = np.nan
    if has_gaps:
        obs.values[np.random.default_rng(2).random(obs.shape) < 0.05] = np.nan
    expected = climate_errors(model.astype(float), obs.astype(float), is_rain)
    assert found(evaluate(model, obs, metrics="climate")) == pytest.approx(expected, rel=2e-5)


@pytest.mark.parametrize("columns", [7, 30])
def test_bands_do_not_change_the_result(monkeypatch, columns):
    obs, model = (weather(seed, 6, "MS", (6, 9)) for seed in (0, 1))
    whole = evaluate(model, obs, metrics="climate")
    monkeypatch.setattr("climens.runtime.job.LARGEST_BLOCK", columns * (72 * 24 + 5400) // 2)
    banded = evaluate(model, obs, metrics="climate")
    for key in ("value", "floor"):
        assert found(banded, key) == pytest.approx(found(whole, key), rel=1e-5)


def test_a_sample_of_anchors_stands_for_all_pairs(monkeypatch):
    obs, model = (weather(seed, 10, "MS", (16, 16)) for seed in (0, 1))
    every = evaluate(model, obs, metrics="spatial_error").value("spatial_error")
    monkeypatch.setattr(climate, "_MOST_PAIRS", 1000)
    some = evaluate(model, obs, metrics="spatial_error").value("spatial_error")
    assert some != every
    assert some == pytest.approx(every, rel=0.03)


def test_the_floor_is_the_error_of_a_perfect_model():
    obs, twin = (weather(seed, 30, "D", (10, 10), is_rain=True) for seed in (0, 1))
    scores = evaluate(twin, obs, metrics="climate")
    assert found(scores, "floor") == pytest.approx(found(scores), rel=0.25)


def test_a_shift_shows_in_the_levels_alone_and_on_a_signed_map(tmp_path, assert_cf):
    obs, output = weather(0, 6, "MS"), tmp_path / "scores.nc"
    cold = obs.copy(data=obs.values - 2)
    scores = evaluate(cold, obs, metrics="bias,climate", by="season", output=output)
    for record in scores.records():
        level = {"bias": -2, "mean_error": 2, "p01_error": 2, "p99_error": 2}
        assert record["value"] == pytest.approx(level.get(record["metric"], 0), abs=1e-4), record
    assert read_maps(output, "mean_error")[1] == pytest.approx(-2, abs=1e-4)
    np.testing.assert_equal(read_scores(output).records(), scores.records())
    assert_cf(output)


def test_an_ensemble_has_the_mean_error_of_its_members_and_regridding_works():
    obs, members = weather(0, 6, "MS"), [weather(seed, 6, "MS") for seed in (1, 2)]
    apart = evaluate({"a": members[0], "b": members[1]}, obs, metrics="climate").values
    together = evaluate(xr.concat(members, "realization"), obs, metrics="climate").values
    np.testing.assert_allclose(together[0], apart.mean(axis=0), rtol=1e-6)
    wider = members[0].pad(lon=1, mode="edge").assign_coords(lon=2.0 * np.arange(-1, 6))
    moved = evaluate(wider, obs, metrics="climate", regrid="nearest").values
    np.testing.assert_allclose(moved[0], apart[0], rtol=1e-6)


def test_a_metric_that_cannot_apply_is_refused():
    obs = weather(0, 3, "MS")
    with pytest.raises(InputError, match="wet_days_error does not apply to tas"):
        evaluate(obs, obs, metrics="wet_days_error")


def test_a_free_running_model_is_pointed_to_the_climate_metrics(caplog):
    obs = weather(0, 3, "MS")
    model = weather(1, 3, "MS").to_dataset().assign_attrs(source_id="A", experiment_id="historical")
    evaluate(model, obs, metrics="climate,bias")
    assert "free-running" not in caplog.text
    evaluate(model, obs)
    assert "Use --metrics climate" in caplog.text


def test_a_period_too_short_for_a_statistic_has_no_score():
    obs, model = (weather(seed, 7, "MS") for seed in (0, 1))
    scores = evaluate(model, obs, metrics="climate", by="decade")
    assert scores.value("mean_error", period="1990") > 0
    for metric in ("sd_error", "trend_error", "p99_error"):
        assert np.isnan(scores.value(metric, period="1990"))
        assert scores.value(metric, period="1991-1996") > 0


def test_a_few_winters_have_anomalies():
    obs, model = (weather(seed, 4, "MS") for seed in (0, 1))
    winter = obs.time.dt.season == "DJF"
    alone = evaluate(model[winter], obs[winter], metrics="sd_error").value("sd_error")
    assert alone == evaluate(model, obs, metrics="sd_error", by="season").value(
        "sd_error", period="DJF"
    )


def test_observations_that_a_prediction_lacks_are_counted(caplog):
    obs, model = (weather(seed, 3, "MS") for seed in (0, 1))
    obs[:, 0, 0] = model[:, 0] = np.nan
    with caplog.at_level("INFO", "climens"):
        evaluate(model, obs, metrics="climate")
    assert "left out 144 of 684 observed values" in caplog.text


@pytest.mark.parametrize("metrics", ["climate", "bias,coverage"])
def test_a_rival_that_gives_no_skill_is_refused(metrics):
    obs = weather(0, 3, "MS")
    with pytest.raises(UsageError, match="has no use"):
        evaluate(obs, obs, metrics=metrics, skill_over="climatology")


def test_days_of_a_360_day_calendar_are_not_the_observed_ones(caplog):
    obs = weather(0, 1)
    evaluate(obs.convert_calendar("360_day", align_on="year"), obs, metrics="rmse")
    assert "Use --metrics climate" in caplog.text


def test_the_tables_fit_a_terminal_and_hold_every_metric(capsys):
    models = {name: weather(seed, 6, is_rain=True) for seed, name in enumerate(["a", "b"], 1)}
    scores = evaluate(models, weather(0, 6, is_rain=True), metrics="climate", skill_over="a")
    _print_table(scores)
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 120
    assert all(metric in text for metric in scores.metrics) and text.count("sd_error") == 2
    assert all(f"{record['value']:.4g}" in text for record in scores.records())
