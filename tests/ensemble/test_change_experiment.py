"""The perfect-model experiment for changes, with families left out."""

import numpy as np
import pytest
from scipy import integrate, stats
from support.ensembles import AREA, CELLS, dataset, datasets, warming_run

import climens
from climens.ensemble.methods.default.climates import Climates
from climens.ensemble.validation.change_folds import student_crps
from climens.ensemble.validation.experiment import read_experiment
from climens.ensemble.validation.weighting import climwip_weights
from climens.runtime.errors import UsageError

PERIODS = {"train": "1980:2009", "test": "2040:2059", "baseline": "1990:2009", "by": "all"}


def families_of_runs(count, size, cells):
    """Relatives share their seasonal cycle, their warming, and its pattern later on.

    Families differ by about a quarter of the change, as CMIP's do.
    """
    rng, runs = np.random.default_rng(5), []
    for _ in range(count):
        cycle, rate = rng.normal(size=(12, cells)), 0.03 * rng.normal(1, 0.15)
        late = rng.normal(0, 0.009, cells) + rng.normal(0, 0.004)
        for _ in range(size):
            own = cycle + rng.normal(0, 0.2, cycle.shape)
            runs.append(warming_run(rng, rate=rate, late=late, cycle=own, cells=cells))
    return runs


@pytest.fixture(scope="module")
def runs():
    return families_of_runs(4, 2, CELLS)


def test_a_fold_is_the_change_from_the_other_families(runs, tmp_path):
    members, output = datasets(runs), tmp_path / "scores.nc"
    keywords = {"metrics": "bias,width,coverage,area_mse", "truth": "M00", "interval": 0.9}
    climens.perfect_model(
        members, leave_out="family", season="Jul", output=output, **keywords, **PERIODS
    )
    experiment = read_experiment(output)
    assert (experiment.families, experiment.periods) == (("M00",), ("Jul", "all"))
    with pytest.warns(climens.ClimensWarning, match="3 families"):
        change = climens.change(
            members[2:],
            dataset(runs[0][:30]),
            baseline="1990:2009",
            period="2040:2059",
            season="Jul",
        )
    best, low, high = (
        change[f"tas_change{end}"][0, 0, 1].values.ravel() for end in ("", "_low", "_high")
    )
    (
        true,
        *_,
    ) = july = np.array([run[60:, 6].mean(axis=0) - run[10:30, 6].mean(axis=0) for run in runs])
    area = AREA / AREA.sum()
    expected = [best - true, high - low, (low < true) & (true < high)] @ area
    np.testing.assert_allclose(experiment.scores[0, 0, 0], [*expected, expected[0] ** 2], atol=1e-4)
    equal = [july[2:].mean(axis=0) - true, 2 * 1.6449 * july[2:].std(axis=0, ddof=1)] @ area
    np.testing.assert_allclose(experiment.scores[0, 1, 0, :2], equal, atol=1e-4)


def test_monthly_scores_too_lose_the_help_of_relatives(runs):
    keywords = {"train": "1980:2009", "test": "2050:2059", "methods": "nngp", "metrics": "mse"}
    with_kin, without = (
        climens.perfect_model(datasets(runs), leave_out=what, truth="M00", **keywords).value(
            "mse", "nngp"
        )
        for what in ("model", "family")
    )
    assert 0.16 < with_kin < 0.8 * without


@pytest.mark.parametrize(("members", "most"), [(None, 0.93), (3, 0.96)])
def test_ninety_percent_ranges_hold_with_families_left_out(members, most):
    ensemble = datasets(families_of_runs(14, 2, 12))
    found = climens.perfect_model(
        ensemble, leave_out="family", members=members, interval=0.9, **PERIODS
    )
    assert len(set(found.families)) == 14
    assert 0.87 < found.value("coverage", "nngp") < most
    assert found.value("crps", "nngp") < min(
        found.value("crps", name) for name in ("equal", "climwip")
    )


def test_samples_cover_the_domains_annual_mean():
    """In 280 years. Between the quartiles of 40 perfect samples, it would be 47.6%."""
    annual = [one.isel(time=slice(6, None, 12)) for one in datasets(families_of_runs(14, 1, 12))]
    keywords = {"train": "1980:2009", "test": "2010:2029", "methods": "nngp", "interval": 0.5}
    found = climens.perfect_model(annual, samples=40, **keywords)
    assert 0.4 < found.value("annual_mean_coverage", "nngp") < 0.56


@pytest.mark.parametrize("freedom", [3, 12, 1e6])
def test_the_crps_of_students_distribution_is_its_integral(freedom):
    law = stats.t(freedom, scale=0.7)
    below = integrate.quad(lambda x: law.cdf(x) ** 2, -np.inf, 1.1)[0]
    above = integrate.quad(lambda x: law.sf(x) ** 2, 1.1, np.inf)[0]
    found = student_crps(*np.array([[-1.1], [0.7], [freedom]], np.float32))
    assert found[0] == pytest.approx(below + above, rel=1e-5)


def test_climwip_is_its_formula():
    rng = np.random.default_rng(0)
    means, trends, area = rng.normal(size=(6, 12, 4)), rng.normal(size=(6, 4)), np.arange(1, 5) / 10
    means[1] = means[0] + 0.2 * means[1]

    def apart(a, b):
        return np.sqrt((np.square(a - b) @ area).mean())

    errors = [np.array([apart(one, field[-1]) for one in field[:-1]]) for field in (means, trends)]
    performance = sum(error / np.median(error) for error in errors) / 2
    usual = np.median([apart(means[i], means[j]) for i in range(5) for j in range(i)])
    expected = [
        np.exp(-((performance[i] / 0.43) ** 2))
        / (
            1
            + sum(
                np.exp(-((apart(means[i], means[j]) / usual / 0.54) ** 2))
                for j in range(5)
                if j != i
            )
        )
        for i in range(5)
    ]
    found = climwip_weights(Climates(means, trends, None, None, area))
    np.testing.assert_allclose(found, expected / np.sum(expected))


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"methods": "lm"}, "with --baseline, expected some of nngp, equal, climwip"),
        ({"leave_out": "centre"}, "expected model or family"),
        ({"baseline": None, "season": "DJF"}, "go with --baseline"),
        ({"metrics": "ssim"}, "--metrics is 'ssim'"),
    ],
)
def test_refusals(keywords, words):
    with pytest.raises(UsageError, match=words):
        climens.perfect_model([], **PERIODS | keywords)
