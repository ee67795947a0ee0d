"""The covariances, the likelihood and the regression, against exact and slow answers."""

import json

import numpy as np
import pytest
import scipy.optimize
from scipy.linalg import null_space
from scipy.stats import multivariate_normal
from support.messages import warned

from climens.ensemble.methods.gp.covariances import Network, Similarity, Stationary, self_similarity
from climens.ensemble.methods.gp.regression import Problem, optimise, regress
from climens.runtime.job import Job

COVARIANCES = [Network(0), Network(1), Network(10), Stationary(1), Stationary(2)]


def between(left, right):
    return Similarity(left @ right.T / left.shape[1], (left**2).mean(1), (right**2).mean(1))


def problem_of(covariance, x, y, design=None):
    inputs = self_similarity(x @ x.T / x.shape[1])
    return Problem(covariance, inputs, y @ y.T / y.shape[1], design)


def random_case(steps, has_design):
    rng = np.random.default_rng(steps)
    x, y = rng.normal(size=(steps, 7)), rng.normal(size=(steps, 5))
    if not has_design:
        return x, y, None
    design = np.linalg.qr(np.column_stack([np.ones(steps), rng.normal(size=(steps, 2))]))[0]
    return x, y - design @ design.T @ y, design


def test_small_case_of_the_reference(reference):
    case = json.loads((reference / "nngp.json").read_text())["small_case"]
    x, ahead, y = (np.array(case[name]) for name in ("x_train", "x_test", "y_train"))
    values = [case[f"{name}_variance"] for name in ("weight", "bias", "noise")]
    problem = problem_of(Network(case["depth"]), x, y)
    k = problem.covariance.matrices(problem.inputs, *values[:2])[0]
    weights, variance, _ = regress(problem.covariance, case, problem.inputs, between(ahead, x))
    for found, name in (
        (k, "kernel_train"),
        (problem.objective(np.log(values))[0], "negative_log_likelihood_per_cell"),
        (weights @ y, "mean_test"),
        (variance, "variance_test_with_noise"),
    ):
        np.testing.assert_allclose(found, case[name], rtol=0, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("depth", [0, 1, 10])
def test_network_covariance_is_the_recursion(depth):
    x = np.random.default_rng(0).normal(size=(40, 3))
    x[1], x[2] = x[0], -x[0]
    k = 0.01 + 1.7 * x @ x.T / 3
    for _ in range(depth):
        scale = np.sqrt(np.outer(k.diagonal(), k.diagonal()))
        angle = np.arccos(np.clip(k / scale, -1, 1))
        k = 0.01 + 1.7 / (2 * np.pi) * scale * (np.sin(angle) + (np.pi - angle) * np.cos(angle))
    network = Network(depth)
    for inputs, expected in (
        (self_similarity(x @ x.T / 3), k),
        (between(x[:9], x), k[:9]),
    ):
        np.testing.assert_allclose(network.matrices(inputs, 1.7, 0.01)[0], expected, atol=1e-10)
    np.testing.assert_allclose(network.diagonal((x**2).mean(1), 1.7, 0.01), k.diagonal())


@pytest.mark.parametrize("has_design", [False, True])
@pytest.mark.parametrize("covariance", COVARIANCES, ids=str)
def test_gradient_matches_finite_differences(covariance, has_design):
    problem = problem_of(covariance, *random_case(30, has_design))
    for logs in np.random.default_rng(1).normal(0, 0.6, (3, 3)):
        slopes = [
            (problem.objective(logs + step)[0] - problem.objective(logs - step)[0]) / 2e-5
            for step in 1e-5 * np.eye(3)
        ]
        np.testing.assert_allclose(problem.objective(logs)[1], slopes, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("steps", [20, 150])
@pytest.mark.parametrize("covariance", COVARIANCES[2:], ids=str)
def test_restricted_likelihood_is_that_of_the_contrasts(covariance, steps):
    x, y, design = random_case(steps, True)
    problem, basis = problem_of(covariance, x, y, design), null_space(design.T)
    a = basis.T @ (covariance.matrices(problem.inputs, 1.6, 0.9)[0] + 0.5 * np.eye(steps)) @ basis
    density = multivariate_normal(cov=a).logpdf(y.T @ basis).mean()
    counted_once = -density - (len(a) - 1) * np.log(2 * np.pi) / 2
    assert problem.objective(np.log([1.6, 0.9, 0.5]))[0] == pytest.approx(counted_once, abs=1e-8)


def test_optimiser_recovers_the_parameters_that_drew_the_targets():
    rng = np.random.default_rng(2)
    x, covariance = rng.normal(size=(260, 4)), Stationary(2)
    k = covariance.matrices(self_similarity(x @ x.T / 4), 3.0, 1.5)[0] + 0.2 * np.eye(260)
    y = np.linalg.cholesky(k) @ rng.normal(size=(260, 2000))
    with Job({}) as job:
        found = optimise(problem_of(covariance, x, y), job)
    values = [found[name] for name in (*covariance.names, "noise_variance")]
    np.testing.assert_allclose(values, [3.0, 1.5, 0.2], rtol=0.03)
    assert found["optimiser_outcome"] == "converged"


def test_an_optimiser_that_stops_short_gives_a_warning(monkeypatch):
    minimize = scipy.optimize.minimize

    def one_iteration(*arguments, options, **keywords):
        return minimize(*arguments, options=options | {"maxiter": 1}, **keywords)

    monkeypatch.setattr(scipy.optimize, "minimize", one_iteration)
    x = np.random.default_rng(2).normal(size=(40, 4))
    with warned() as said, Job({}) as job:
        found = optimise(problem_of(Stationary(2), x, np.sin(x)), job)
    assert found["optimiser_outcome"] == "not converged"
    assert "did not converge" in said[0]
