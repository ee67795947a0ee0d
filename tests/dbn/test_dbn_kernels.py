"""The scoring routine and the regime path, against slow and obvious versions."""

import json
import math
from itertools import product

import numpy as np
import pytest
from support.networks import enumerated, regression, stationary

from climens.dbn.moments import moments
from climens.dbn.preparation import Preparation, prepare
from climens.dbn.regimes import assign_rows
from climens.dbn.settings import Model
from climens.dbn.summary import best_set
from climens.kernels import elementary
from climens.kernels.dbn_path import cheapest_path
from climens.kernels.dbn_score import EMPTY, SCORE, SLOT, assign, new_tableau, rebuild
from climens.runtime.job import Job


def test_reference_marginal_likelihoods(data, reference):
    model = Model()
    files = [data / "teleconnections/jra55.csv"]
    table, rows = prepare(files, Preparation.parse(raw=True), model, Job({}))
    sums = moments(table.values, rows, model)
    cases = json.loads((reference / "jra55_marginal_likelihoods.json").read_text())
    assert (len(cases), sums.rows) == (5, 545)
    for case in cases:
        child, fit = table.names.index(case["child"]), new_tableau(10, 78)
        for slot, (parent, lag) in enumerate(case["parents"]):
            fit.slots[slot] = table.names.index(parent) * 6 + lag - 1
        rebuild(sums.child(child), fit)
        score = fit.state[SCORE] + sums.empty_score(child)
        assert score == pytest.approx(case["log_marginal_likelihood"], abs=1e-6, rel=0)


@pytest.mark.parametrize("offset", [0, 300])
def test_random_moves_agree_with_direct_regression(offset):
    model = Model(3, 5, prior_shape=2.0, prior_scale=3.0, prior_variance=0.7)
    values, rng = stationary(steps=1500) + offset, np.random.default_rng(0)
    sums, fit = moments(values, np.arange(3, 1500), model), new_tableau(5, 12)
    rebuild(sums.child(1), fit)
    for _ in range(300):
        outside = [c for c in range(12) if c not in fit.slots]
        assign(sums.child(1), fit, int(rng.integers(5)), int(rng.choice([EMPTY] * 3 + outside)))
        filled = fit.slots != EMPTY
        score, beta, _ = regression(values, 1, fit.slots[filled], model)
        assert fit.state[SCORE] + sums.empty_score(1) == pytest.approx(score, rel=1e-6)
        np.testing.assert_allclose(fit.table[SLOT:, fit.beta][filled], beta[1:], atol=1e-6)


def test_climbing_finds_the_best_set():
    model, values = Model(2, 3), stationary(steps=200)
    sums = moments(values, np.arange(2, 200), model)
    for child in range(4):
        weights, means, _ = enumerated(values, child, model)
        found = set(best_set(sums, child, np.full(3, EMPTY)).slots) - {EMPTY}
        assert found == set(np.flatnonzero(means[weights.argmax()]))


def test_log_and_exp_agree_with_the_c_library():
    rng = np.random.default_rng(0)
    for x in [*rng.uniform(-690, 690, 500), *rng.normal(0, 1e-3, 500), 0.0]:
        assert elementary.exp(x) == pytest.approx(math.exp(x), rel=1e-12, abs=0)
        assert elementary.log(math.exp(x)) == pytest.approx(math.log(math.exp(x)), rel=1e-13, abs=0)


@pytest.mark.parametrize("switches", [0, 1, 3])
def test_cheapest_path_equals_brute_force(switches):
    rng, steps = np.random.default_rng(switches), np.arange(7)
    paths = np.array(list(product(range(3), repeat=7)))
    for _ in range(5):
        cost, tolls = rng.random((7, 3)), rng.random(3) / 4
        changes = np.diff(paths) != 0
        totals = cost[steps, paths].sum(axis=1)
        totals += (changes * (tolls[paths[:, 1:]] + tolls[paths[:, :-1]])).sum(axis=1)
        best = paths[np.where(changes.sum(axis=1) <= switches, totals, np.inf).argmin()]
        assert cheapest_path(cost, switches, tolls).tolist() == best.tolist()


@pytest.mark.parametrize(("regimes", "switches"), [(2, 1), (2, 5), (3, 2), (4, 5)])
def test_no_regime_exceeds_its_switches(regimes, switches):
    for seed in range(5):
        cost = np.random.default_rng(seed).random((200, regimes)) * np.arange(1, regimes + 1) ** 0.2
        weights = np.eye(regimes)[assign_rows(cost, switches)]
        assert 0 < np.abs(np.diff(weights, axis=0)).sum(axis=0).max() <= switches
