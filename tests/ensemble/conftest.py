"""The ensembles that most tests share."""

import warnings
from functools import cache

import pytest
from support.worlds import make_world, rainfall, warming


@pytest.fixture(autouse=True)
def no_numerical_warnings():
    """A numpy warning would reach the user's stderr."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.filterwarnings("ignore", "numpy.ndarray size changed")
        warnings.filterwarnings("ignore", "with . famil")
        yield


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """Five free-running models of temperature."""
    members = [warming(seed) for seed in range(5)]
    return make_world(tmp_path_factory.mktemp("warm"), members, warming(100, rate=0.04))


@pytest.fixture(scope="session")
def fitted(world):
    """The fit of a method to `world`."""
    return cache(world.fit)


@pytest.fixture(scope="session")
def wet(tmp_path_factory):
    """Three models of rain. Like spectral models, they have slightly negative values."""
    members = [rainfall(seed) - 1e-3 for seed in range(3)]
    folder = tmp_path_factory.mktemp("wet")
    return make_world(folder, members, rainfall(100) / 3 - 1e-4, name="pr", units="mm/day")
