"""A Dask cluster gives the threaded results, also when it loses a worker."""

import numpy as np
import pytest
from support.worlds import FUTURE, TRAIN, assert_close

import climens
from climens.runtime import job

EXTRAS = {"samples": 10, "quantiles": [0.1]}


def experiment(world, **options):
    return climens.perfect_model(
        world.models, train=TRAIN, test=FUTURE, methods="nngp,lm", **options
    ).scores


@pytest.mark.parametrize("method", ["nngp", "nngp-published"])
def test_fit_and_project(world, fitted, scheduler, method):
    fit = world.fit(method, scheduler=scheduler)
    found = world.project(fit, scheduler=scheduler, **EXTRAS)
    assert_close(found, world.project(fitted(method), **EXTRAS), atol=0)


@pytest.mark.slow
def test_a_worker_is_killed_midway(world, fitted, tmp_path, monkeypatch, pytestconfig):
    shared = pytestconfig.pluginmanager.get_plugin(str(pytestconfig.rootpath / "tests/conftest.py"))
    expected = experiment(world)
    with shared.dask_cluster(tmp_path) as (file, workers):

        def kill_one(label, done, total):
            if label == "folds" and done == 1:
                workers[0].kill()

        monkeypatch.setattr(job, "progress", kill_one)
        np.testing.assert_array_equal(experiment(world, scheduler=file), expected)
        assert workers[0].wait(10) < 0
        found = world.project(world.fit("wea", scheduler=file), scheduler=file)
    assert_close(found, world.project(fitted("wea")), atol=0)
