"""Each baseline, through its fit and projection files, against a slow and obvious version."""

import numpy as np
import pytest
from support.worlds import AHEAD, TRAINED, assert_close, make_world, warming


def by_month(values, statistic, **keywords):
    return np.tile(statistic(values.reshape(-1, 12), axis=0, **keywords), 30)


def ea(past, ahead, y):
    return ahead.mean(axis=1), ahead.std(axis=1, ddof=1)


def wea(past, ahead, y):
    errors = np.array([np.mean((member - y) ** 2) for member in past.T])
    apart = np.array(
        [
            [np.mean((one - other) ** 2) for j, other in enumerate(past.T) if j != i]
            for i, one in enumerate(past.T)
        ]
    )
    weights = np.exp(-errors / errors.min()) / (1 + np.exp(-apart / (apart.mean() / 2)).sum(1))
    variance = [np.cov(step, aweights=weights) for step in ahead]
    return np.average(ahead, axis=1, weights=weights), np.sqrt(variance)


def lm(past, ahead, y):
    beta, (squares,), *_ = np.linalg.lstsq(past, y)
    leverage = np.array([x @ np.linalg.solve(past.T @ past, x) for x in ahead])
    return ahead @ beta, np.sqrt(squares / (len(y) - len(beta)) * (1 + leverage))


def delta(past, ahead, y):
    change = ahead.mean(axis=1) - by_month(past.mean(axis=1), np.mean)
    members, years = past.shape[1], np.arange(2010, 2040)[:, None]
    own = ahead.reshape(2, 15, 12, -1).mean(axis=1) - past.reshape(12, 12, -1).mean(axis=0)
    early, late = own.std(axis=-1, ddof=1) * np.sqrt(1 + 1 / members)  # in 2017 and 2032
    rising = np.minimum((years - 2003.5) / 13.5, 1)
    spread = early * rising + (late - early) * np.maximum(years - 2017, 0) / 15
    weather = by_month(y - past.mean(axis=1), np.var, ddof=1).reshape(30, 12)
    variance = spread**2 + weather * (1 - rising * (1 - 1 / members) / 15)
    return by_month(y, np.mean) + change, np.sqrt(variance).ravel()


def climatology(past, ahead, y):
    return by_month(y, np.mean), by_month(y, np.std, ddof=1)


@pytest.mark.parametrize("oracle", [ea, wea, lm, delta, climatology])
def test_pointwise_baseline(world, fitted, oracle):
    found = world.project(fitted(oracle.__name__))
    for row, column in [(0, 0), (2, 3), (3, 4)]:
        x = np.stack(world.members, axis=-1)[:, row, column]
        mean, sd = oracle(x[TRAINED], x[AHEAD], world.truth[TRAINED, row, column])
        np.testing.assert_allclose(found["tas"][:, row, column], mean, atol=1e-4)
        np.testing.assert_allclose(found["tas_sd"][:, row, column], sd, atol=1e-4)


def whole_covariance(method, x, values):
    if method != "nngp-published":
        distance = np.sqrt([((x - step) ** 2).mean(axis=1) for step in x]) / values["length_scale"]
        return values["signal_variance"] * np.exp(-(distance ** (2 if method == "gpse" else 1)))
    weight, bias = values["weight_variance"], values["bias_variance"]
    k = bias + weight * x @ x.T / x.shape[1]
    for _ in range(10):
        scale = np.sqrt(np.outer(k.diagonal(), k.diagonal()))
        angle = np.arccos(np.clip(k / scale, -1, 1))
        k = bias + weight / (2 * np.pi) * scale * (np.sin(angle) + (np.pi - angle) * np.cos(angle))
    return k


@pytest.mark.parametrize("method", ["nngp-published", "gpse", "gpex"])
def test_whole_field_method(world, fitted, method):
    fit, steps = fitted(method), slice(216, 384)
    found, values = world.project(fit, "2010:2011"), fit.parameters
    x = np.hstack([member[steps].reshape(168, -1) for member in world.members])
    means = np.column_stack([member[steps].mean(axis=(1, 2)) for member in world.members])
    y = world.truth[TRAINED].reshape(144, -1)
    trend = (means @ np.linalg.lstsq(means[:144], y.mean(axis=1))[0])[:, None]
    k = whole_covariance(method, x, values) + values["noise_variance"] * np.eye(168)
    a, cross, residuals = k[:144, :144], k[144:, :144], y - trend[:144]
    solved = np.linalg.solve(a, residuals)
    variance = np.diagonal(k[144:, 144:] - cross @ np.linalg.solve(a, cross.T))
    twice = np.vdot(residuals, solved) / 20 + np.linalg.slogdet(a)[1] + np.log(2 * np.pi)
    np.testing.assert_allclose(
        found["tas"].reshape(24, -1), trend[144:] + cross @ solved, atol=1e-3
    )
    np.testing.assert_allclose(found["tas_sd"][:, 1, 1], np.sqrt(variance), rtol=1e-3)
    assert values["negative_log_likelihood"] == pytest.approx(twice / 2, abs=1e-2)


@pytest.mark.slow
def test_cnn_learns_a_shifted_field(tmp_path, assert_cf):
    pytest.importorskip("torch")
    member = warming(0, noise=3)
    truth = np.concatenate([member[:, :1], member[:, :-1]], axis=1) + 2
    world = make_world(tmp_path, [member, warming(1)], truth)
    fit = world.fit("cnn", "2005:2009")
    found = world.project(fit, "2010:2011")
    error = np.sqrt(np.mean((found["tas"] - truth[360:384]) ** 2))
    assert error < 1.5  # no method that works cell by cell can get below 2.1
    assert np.sqrt(np.mean(found["tas_sd"] ** 2)) == pytest.approx(error, rel=0.4)
    assert_close(world.project(fit, "2010:2011", region="-25,25,0,20"), found, np.s_[:, 2:])
    assert_cf(fit.path)
