"""The perfect-model experiment and `--holdout`, against the commands that they stand for."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ttest_rel
from support.builders import run
from support.worlds import FUTURE, TRAIN, save_member

import climens
from climens.ensemble.validation.perfect_model import perfect_model
from climens.runtime.errors import InputError

METHODS = ("nngp", "nngp-published", "lm", "wea")
METRICS = ("mse", "bias", "crps", "coverage")


def experiment_on(models, **keywords):
    keywords = {"methods": METHODS, "metrics": METRICS, **keywords}
    return perfect_model(models, train=TRAIN, test=FUTURE, **keywords)


def scores_of(world, fit, period, metrics):
    output = climens.project(fit.path, world.models, period=period, output=world.new_path())
    records = climens.evaluate(output, world.obs, metrics=metrics, by="all").records()
    return [record["value"] for record in records]


@pytest.fixture(scope="module")
def experiment(world):
    return experiment_on(world.models)


def test_a_fold_is_a_fit_to_the_other_members(world, experiment):
    others = replace(world, models=world.models[2:], obs=world.models[:2])
    for method, found in zip(METHODS, experiment.scores[0, :, -1], strict=True):
        expected = scores_of(others, others.fit(method), FUTURE, METRICS)
        np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=method)


def test_nothing_of_the_truths_future_reaches_the_fit(world, experiment, tmp_path, monkeypatch):
    """If the prediction stays, only the truth's own shift shows in the bias and the MSE."""
    shifted = world.members[0].copy()
    shifted[360:] += 4
    models = save_member(tmp_path, "M00", shifted) + world.models[2:]
    models += save_member(tmp_path, "M00", shifted[::-1], "r2i1p1f1")
    with pytest.raises(InputError, match="M00_r1i1p1f1 breaks at 2010-01"):
        experiment_on(models)
    monkeypatch.setattr("climens.ensemble.validation.running.screen_members", lambda *_: None)
    found = experiment_on(models, truth=experiment.folds[0]).scores[0]
    mse, bias = experiment.scores[0, ..., 0], experiment.scores[0, ..., 1]
    np.testing.assert_allclose(found[..., 1], bias - 4, atol=1e-5)
    np.testing.assert_allclose(found[..., 0], mse - 8 * bias + 16, atol=1e-4)


def test_differences_are_a_paired_t_test(experiment):
    scores = experiment.scores[..., :3]
    low, high = ttest_rel(scores[:, 1:], scores[:, :1]).confidence_interval(0.95)
    found = experiment.differences()[:, 1:, :, :3]
    np.testing.assert_allclose(found, [(low + high) / 2, low, high], atol=1e-10)


def test_runs_of_one_model_do_not_narrow_the_interval(experiment):
    twice = replace(
        experiment, models=experiment.models * 2, scores=np.concatenate([experiment.scores] * 2)
    )
    np.testing.assert_allclose(twice.differences(), experiment.differences(), atol=1e-10)


def test_json_and_tables(world, experiment, capsys):
    command = ["perfect-model", *world.models, "--train", TRAIN, "--test", FUTURE]
    command += ["--methods", "lm,ea"]
    run(*command, "--format", "json")
    records = json.loads(capsys.readouterr().out)
    assert {tuple(record) for record in records} == {
        ("method", "period", "metric", "value", "units")
    }
    values = {(r["method"], r["period"], r["metric"]): r["value"] for r in records}
    assert values["lm", "all", "mse"] == pytest.approx(experiment.value("mse", "lm"), rel=1e-5)
    assert ("ea", "2021-2030", "crps") in values
    run(*command, "--format", "json", "--differences", "--truth", "M01")
    assert {record["low"] for record in json.loads(capsys.readouterr().out)} == {None}
    run(*command)
    assert "Each method less lm" in capsys.readouterr().out


def test_holdout_is_a_fit_to_the_earlier_years(world, fitted):
    historical = replace(world, models=world.models[::2])
    fit = historical.fit(holdout=5)
    assert fit.parameters["holdout_period"] == "2005-01:2009-12"
    assert list(fit.holdout()) == ["nngp", "climatology", "ea"]
    for method, found in fit.holdout().items():
        earlier = historical.fit(method, "1998:2004")
        expected = scores_of(historical, earlier, "2005:2009", list(found))
        np.testing.assert_allclose(list(found.values()), expected, atol=1e-4, err_msg=method)
    np.testing.assert_array_equal(world.project(fit)["tas"], world.project(fitted("nngp"))["tas"])


def test_holdout_gives_a_verdict_and_tests_what_is_required(world, tmp_path, capsys):
    """The world warms by 0.04 K a year, so the climatology of 1980-2009 soon falls behind."""
    command = ["fit-nngp", *world.models, "--obs", world.obs, "--train", "1980:2019", "--update"]
    command += ["--holdout", "10", "-o", tmp_path / "fit.nc", "--require"]
    run(*command, "skill>0.2,crps<0.4", "--format", "json")
    values = {record["name"]: record["value"] for record in json.loads(capsys.readouterr().out)}
    ratio = values["holdout_crps_nngp"] / values["holdout_crps_climatology"]
    assert values["holdout_skill"] == pytest.approx(1 - ratio)
    assert 0 < values["holdout_skill_low"] < 1 - ratio < values["holdout_skill_high"] < 1
    assert values["holdout_verdict"] == "better than climatology"
    run(*command, "mse<0.01")
    printed = capsys.readouterr()
    assert "mse<0.01 is not met on 2010-01:2019-12" in printed.err
    assert "Verdict: better than climatology" in printed.out
    assert world.fit(holdout=2).parameters["holdout_verdict"] == "too few years to tell"


def test_more_members_than_there_are_cannot_be_drawn(world):
    with pytest.raises(climens.InputError, match="--members is 50, but at most 4"):
        climens.perfect_model(world.models, train="1990:2009", test="2020:2029", members=50)
