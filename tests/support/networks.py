"""Synthetic networks, and the slow, obvious versions of what the kernels compute."""

import math
from itertools import combinations

import numpy as np

# (child, parent, lag): coefficient
FIRST = {(0, 0, 1): 0.6, (1, 0, 1): 0.7, (2, 1, 2): -0.6, (3, 3, 1): 0.5}
SECOND = {(0, 3, 1): 0.6, (1, 0, 1): -0.7, (2, 2, 1): 0.6, (3, 1, 2): 0.5}


def simulate(networks, path, indices=4, seed=0):
    """Series (step, index) in which step t follows `networks[path[t]]`."""
    values = np.random.default_rng(seed).standard_normal((len(path), indices))
    for t in range(max((lag for net in networks for _, _, lag in net), default=0), len(path)):
        for (child, parent, lag), beta in networks[path[t]].items():
            values[t, child] += beta * values[t - lag, parent]
    return values


def stationary(network=FIRST, steps=600, indices=4, seed=0):
    return simulate([network], np.zeros(steps, int), indices, seed)


def write_table(path, values, names="abcdefghijklm", dates=None):
    """A clean CSV file, monthly from January 1900 unless dates are given."""
    if dates is None:
        dates = np.datetime64("1900-01") + np.arange(len(values))
    lines = [",".join(["date", *names[: values.shape[1]]])]
    lines += [
        ",".join([str(d), *map(repr, row)]) for d, row in zip(dates, values.tolist(), strict=True)
    ]
    path.write_text("\n".join(lines) + "\n")
    return path


def likely_edges(posterior, regime=0, least=0.5):
    found = np.argwhere(posterior.variables["edge_probability"][regime] > least).tolist()
    return {(child, parent, lag + 1) for child, parent, lag in found}


def regression(values, child, chosen, model):
    """Log marginal likelihood, and the mean and scale of the coefficients, intercept first."""
    lag, a, b, v = model.max_lag, model.prior_shape, model.prior_scale, model.prior_variance
    y, n = values[lag:, child], len(values) - lag
    columns = [values[lag - 1 - c % lag : len(values) - 1 - c % lag, c // lag] for c in chosen]
    x = np.column_stack([np.ones(n), *columns])
    inverse = np.linalg.inv(x.T @ x + np.eye(x.shape[1]) / v)
    beta = inverse @ x.T @ y
    s = y @ y - y @ x @ beta
    score = math.lgamma(n / 2 + a) - math.lgamma(a) + n / 2 * math.log(b / (2 * math.pi))
    score -= np.linalg.slogdet(np.eye(x.shape[1]) + v * x.T @ x)[1] / 2
    score -= (n / 2 + a) * math.log(1 + b * s / 2)
    return score, beta, np.sqrt(inverse.diagonal() * (s + 2 / b) / (n + 2 * a))


def enumerated(values, child, model):
    """For every parent set: its posterior probability, and each candidate's mean and scale."""
    count = values.shape[1] * model.max_lag
    sets = [s for size in range(model.max_parents + 1) for s in combinations(range(count), size)]
    scores, means, scales = np.zeros(len(sets)), *np.zeros((2, len(sets), count))
    for row, chosen in enumerate(sets):
        scores[row], beta, scale = regression(values, child, chosen, model)
        means[row, list(chosen)], scales[row, list(chosen)] = beta[1:], scale[1:]
    weights = np.exp(scores - scores.max())
    return weights / weights.sum(), means, scales
