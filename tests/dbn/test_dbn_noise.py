"""How often the intervals hold, what the floor is worth, and which edges are called real."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from support.networks import FIRST, stationary, write_table

from climens.dbn.compare import dbn_compare
from climens.dbn.distances import DISTANCES
from climens.dbn.moments import moments
from climens.dbn.posterior import read_posterior
from climens.dbn.replicates import full_regression, lengthened, split_rows
from climens.dbn.sample import dbn_sample
from climens.dbn.scoring import floors, ranked, score
from climens.dbn.settings import Model

METRICS = tuple(DISTANCES)
WEAK = FIRST | {(0, 2, 2): 0.12, (2, 3, 1): -0.1, (3, 0, 2): 0.1}
OTHER = WEAK | {(2, 3, 1): 0.15, (1, 2, 1): 0.3}
RELEASED = Path(__file__).parents[1] / "released"


def compared(reference, runs):
    """The ranking's variables (run, metric) for all edges."""
    blocks = {"all": np.ones((len(reference.names),) * 2, bool)}
    scored = [score("", [run], reference, blocks, METRICS, 3) for run in runs]
    variables = ranked(scored, [False] * len(runs), floors(reference, blocks, METRICS))
    return {name: values[:, 0] for name, values in variables.items()}, scored


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """Posteriors of independent synthetic records of two networks."""
    folder = tmp_path_factory.mktemp("records")
    tables = [
        write_table(folder / f"{seed}.csv", stationary(WEAK if seed < 24 else OTHER, seed=seed))
        for seed in range(48)
    ]
    settings = {"max_lag": 2, "max_parents": 4, "chains": 2, "precision": 0.02, "threads": 1}
    found = dbn_sample(tables, output=f"{folder}/out/", **settings)
    return found[:24], found[24:]


def test_intervals_hold_the_mean_distance_between_records(records):
    found = [
        compared(reference, records[1][k % 2 :: 2])[0] for k, reference in enumerate(records[0])
    ]
    value, lower, upper = (
        np.concatenate([f[n] for f in found]) for n in ("value", "lower", "upper")
    )
    coverage = ((lower <= value.mean(axis=0)) & (value.mean(axis=0) <= upper)).mean(axis=0)
    assert ((coverage >= 0.9) & (coverage <= 0.98)).all(), coverage


def test_a_perfect_model_stands_at_the_floor_and_has_no_real_edge(records):
    found = [
        compared(reference, records[0][k + 1 : k + 5])
        for k, reference in enumerate(records[0][:-1])
    ]
    value, lower, floor = (
        np.concatenate([f[n] for f, _ in found]) for n in ("value", "lower", "floor")
    )
    assert floor.mean(axis=0) == pytest.approx(value.mean(axis=0), rel=0.15)
    assert (lower > floor).mean() < 0.05
    assert np.mean([any(e.real for e in one.edges) for _, scored in found for one in scored]) < 0.1


def test_a_planted_difference_is_real(records):
    scored = compared(records[0][0], records[1])[1]
    real = [{(e.child, e.parent, e.lag) for e in one.edges if e.real} for one in scored]
    assert np.mean([("b", "c", 1) in edges for edges in real]) > 0.9


def test_the_full_regression_is_least_squares():
    values, model = stationary(), Model(max_lag=1, prior_variance=1e6)
    coefficients, errors = full_regression(moments(values, np.arange(1, 600), model))
    x = np.column_stack([values[:-1], np.ones(599)])
    beta, squares, *_ = np.linalg.lstsq(x, values[1:])
    expected = np.sqrt(np.outer(squares / 594, np.linalg.inv(x.T @ x).diagonal()[:4]))
    np.testing.assert_allclose(coefficients, beta[:4].T, atol=1e-6)
    np.testing.assert_allclose(errors, expected, rtol=1e-4)


def test_a_lengthened_half_has_the_moments_of_its_stretched_rows():
    values, model = stationary(), Model(max_lag=1, prior_variance=1e6)
    beta = np.random.default_rng(0).normal(size=(4, 4))
    found = lengthened(moments(values, np.arange(1, 301), model), 600, beta)
    x, y = (part - part.mean(axis=0) for part in (values[:300], values[1:301]))
    residuals = y - x @ beta.T
    stretched = np.sqrt(2) * x @ beta.T + residuals
    np.testing.assert_allclose(found.cross, stretched.T @ (np.sqrt(2) * x), rtol=1e-4)
    np.testing.assert_allclose(found.squares, (stretched**2 + residuals**2).sum(axis=0), rtol=1e-4)


def test_halves_share_no_year_and_leave_out_no_row():
    rows = np.arange(6, 480)
    first, second, third, _ = split_rows(rows, rows // 12, splits=2, seed=0)
    assert sorted([*first, *second]) == rows.tolist()
    assert not set(first // 12) & set(second // 12)
    assert set(first) != set(third)


def test_a_posterior_of_format_1_compares_with_a_warning(caplog):
    old = RELEASED / "format1" / "posterior.nc"
    assert read_posterior(old).splits == 0
    (record, *_) = dbn_compare(old, reference=old).records()
    assert "lack the sampling noise" in caplog.text
    assert np.isnan(record["floor"])
    assert record["above_floor"] is None


def test_runs_of_one_real_model_are_not_told_apart(data, tmp_path):
    models = ("INM-CM5-0", "MIROC6", "CanESM5", "GFDL-ESM4")
    tables = [path for model in models for path in sorted(data.glob(f"sst-indices/{model}*"))]
    tables.append(data / "sst-indices/ERSSTv5.csv")
    *runs, reference = dbn_sample(tables, output=tmp_path, precision=0.02, chains=4)
    found = compared(reference, runs)[0]
    is_apart = found["upper"][:, None] < found["lower"]
    is_apart |= is_apart.swapaxes(0, 1)
    pairs = [pair for k in range(0, 12, 3) for pair in combinations(range(k, k + 3), 2)]
    assert np.mean([is_apart[pair] for pair in pairs]) <= 0.1
    assert is_apart.any(axis=(0, 1)).all()
    between = [compared(runs[a], [runs[b]])[0] for a, b in pairs]
    floor, value = (np.mean([one[name][0, 0] for one in between]) for name in ("floor", "value"))
    assert floor == pytest.approx(value, rel=0.15)
