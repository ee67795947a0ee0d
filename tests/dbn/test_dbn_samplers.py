"""The samplers, against exact posteriors, known networks and reference values."""

import csv

import numpy as np
import pytest
from scipy import stats
from support.networks import FIRST, enumerated, likely_edges, stationary, write_table

from climens.dbn.diagnostics import chi_squared_test, kolmogorov_smirnov_test
from climens.dbn.sample import dbn_sample
from climens.dbn.settings import SAMPLERS, Model
from climens.runtime.errors import ClimensError


def sample(folder, values, **keywords):
    table = write_table(folder / "series.csv", values)
    return dbn_sample(table, output=folder / "posterior.nc", overwrite=True, splits=0, **keywords)[
        0
    ]


def doubtful():
    """A short record with two similar series, so that many sets have some probability."""
    values = stationary({edge: beta / 2 for edge, beta in FIRST.items()}, steps=50)
    values[:, 3] = values[:, 0] + values[:, 3] / 2
    return values


@pytest.mark.parametrize("max_parents", [1, 2, 8])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_samplers_match_enumeration(tmp_path, sampler, max_parents):
    values, model = doubtful(), Model(2, max_parents)
    settings = {"max_lag": 2, "max_parents": max_parents, "sampler": sampler, "precision": 0.002}
    found = sample(tmp_path, values, raw=True, **settings).variables
    for child in range(4):
        weights, means, scales = enumerated(values, child, model)
        got = {name: found[name][0, child].ravel() for name in found}
        miss = np.abs(got["edge_probability"] - weights @ (means != 0))
        assert got["edge_probability_error"].max() < 0.002
        assert (miss < 5 * got["edge_probability_error"] + 2e-4).all()
        np.testing.assert_allclose(got["coefficient_mean"], weights @ means, atol=0.005)
        best, t = weights.argmax(), stats.t(48 + 3)
        np.testing.assert_allclose(got["map_coefficient"], means[best], atol=1e-9)
        upper = means[best] + t.ppf(0.975) * scales[best]
        np.testing.assert_allclose(got["map_coefficient_hdi_upper"], upper, atol=1e-9)
        # The exact mass of each interval, under the mixture of Student's t and a point at zero.
        low, high = got["coefficient_hdi_lower"], got["coefficient_hdi_upper"]
        inside = t.cdf((high - means) / (scales + 1e-99)) - t.cdf((low - means) / (scales + 1e-99))
        mass = weights @ np.where(scales > 0, inside, (low <= 0) & (high >= 0))
        assert (mass > 0.93).all()
        assert (mass[high > low] < 0.97).all()


@pytest.mark.parametrize("sampler", ["gibbs", "mc3"])
def test_reported_errors_are_the_scatter_between_seeds(tmp_path, sampler):
    runs = [
        sample(tmp_path, doubtful(), max_lag=2, sampler=sampler, steps=2000, seed=seed).variables
        for seed in range(8)
    ]
    scatter = np.var([run["edge_probability"] for run in runs], axis=0, ddof=1).mean()
    stated = np.mean([run["edge_probability_error"] ** 2 for run in runs])
    assert np.sqrt(scatter / stated) == pytest.approx(1, abs=0.25)


def test_a_simulated_network_is_recovered(tmp_path):
    posterior = sample(tmp_path, stationary(steps=1000), raw=True)
    assert likely_edges(posterior, least=0.95) == set(FIRST)
    for (child, parent, lag), beta in FIRST.items():
        mean = posterior.variables["coefficient_mean"][0, child, parent, lag - 1]
        assert mean == pytest.approx(beta, abs=0.1)


def test_white_noise_gives_no_confident_edges_beyond_chance(tmp_path):
    posterior = sample(tmp_path, stationary({}, steps=551, indices=13), precision=0.02)
    # Of 1,014 edges, 10 would pass |t| > 2.6, which is a probability of 0.5; 0.4 would pass 0.95.
    assert len(likely_edges(posterior)) < 20
    assert len(likely_edges(posterior, least=0.95)) <= 2


@pytest.mark.parametrize(("name", "season"), [("jra55", "all"), ("jra55", "djf"), ("nnr1", "all")])
def test_reference_edge_probabilities(data, reference, tmp_path, name, season):
    table = data / f"teleconnections/{name}.csv"
    (posterior,) = dbn_sample(table, output=tmp_path / "p.nc", raw=True, season=season, splits=0)
    found, at = posterior.variables["edge_probability"][0], posterior.names.index
    with open(reference / f"edges_{name}_{season}.csv") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == found.size
    for row in rows:
        edge = at(row["child"]), at(row["parent"]), int(row["lag"]) - 1
        assert found[edge] == pytest.approx(float(row["probability"]), abs=0.015)
    assert posterior.variables["edge_probability_error"].max() < 0.004


def test_mc3_accepts_as_often_as_published(data, tmp_path):
    table = data / "teleconnections/jra55.csv"
    settings = {"raw": True, "sampler": "mc3", "steps": 100_000, "chains": 2}
    (posterior,) = dbn_sample(table, output=tmp_path / "p.nc", splits=0, **settings)
    rates = posterior.variables["acceptance_rate"]
    assert 0.16 < rates.min() < rates.max() < 0.4


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_results_depend_on_the_seed_but_not_on_threads_or_memory(tmp_path, sampler):
    one, two, other = (
        sample(tmp_path, stationary(), sampler=sampler, max_lag=2, precision=0.01, **options)
        for options in ({"threads": 1}, {"threads": 2, "memory": "300MB"}, {"seed": 1})
    )
    np.testing.assert_equal(one.variables, two.variables)
    assert (one.variables["edge_probability"] != other.variables["edge_probability"]).any()


@pytest.mark.parametrize(
    "settings",
    [
        {"sampler": "mc3", "steps": 50},
        {"steps": 200, "precision": 0.0001},
        {"sampler": "mc3", "precision": 0.00001},
    ],
)
def test_a_run_that_has_not_converged_fails_and_writes_nothing(tmp_path, settings):
    with pytest.raises(
        ClimensError, match=r"chains for . in posterior have not converged.*R-hat"
    ) as caught:
        sample(tmp_path, stationary(), **settings)
    assert caught.value.status == 1
    assert [path.name for path in tmp_path.iterdir()] == ["series.csv"]


def test_steps_and_thin_are_as_asked(tmp_path):
    found = sample(tmp_path, stationary(), steps=1001, thin=7, chains=1).variables
    assert (found["steps"] == 1001).all()
    assert (found["thin"] == 7).all()
    assert np.isnan(found["chi_squared_p_value"]).all()


def test_homogeneity_tests_agree_with_scipy():
    rng = np.random.default_rng(0)
    parents = rng.integers(5, size=(3, 400))
    sets = np.stack([parents, np.full_like(parents, -1)], axis=-1).astype(np.int16)
    expected = stats.chi2_contingency([np.bincount(row) for row in parents]).pvalue
    assert chi_squared_test(rng.permuted(sets, axis=-1)) == pytest.approx(expected)
    sets[0, :150, 0] = 0
    assert chi_squared_test(sets) < 1e-6
    scores = rng.normal([[0], [0.1]], size=(2, 2000))
    distance = stats.ks_2samp(*scores).statistic
    expected = stats.kstwobign.sf(distance * np.sqrt(1000))
    assert kolmogorov_smirnov_test(scores) == pytest.approx(expected)


def test_tempering_weighs_modes_that_single_moves_cannot_leave(tmp_path):
    # The child follows a - b or c - d about equally well, and no one series helps much alone.
    rng = np.random.default_rng(0)
    half = np.repeat(rng.standard_normal((500, 3)), 2, axis=1)[:, :5]
    half += 0.3 * rng.standard_normal(half.shape)
    half[1:, 4] = (half[:-1, :4] @ [1, -1, 1, -1]) + 0.2 * rng.standard_normal(499)
    half[[0, -1]] = 0
    values = np.vstack([half, half[:, [2, 3, 0, 1, 4]]])
    values[100, 0] += 0.5
    found = sample(tmp_path, values, raw=True, max_lag=1, max_parents=2).variables
    weights, means, _ = enumerated(values, 4, Model(1, 2))
    exact = weights @ (means != 0)
    assert 0.1 < exact[0] < 0.9
    assert found["temperatures"][0, 4] > 1
    np.testing.assert_allclose(found["edge_probability"][0, 4, :, 0], exact, atol=0.015)
