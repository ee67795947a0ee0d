"""What must hold for every method, on seeded random ensembles."""

import warnings
from dataclasses import replace
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest
from support.builders import month_edges
from support.worlds import AHEAD, make_world, save, save_member, warming

import climens
from climens.ensemble.methods import METHODS

NAMES = [name for name in METHODS if name != "cnn"]
NEEDS_TORCH = pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
CNN = pytest.param("cnn", marks=[NEEDS_TORCH, pytest.mark.slow])
MONTH = np.arange(720)[:, None, None]
pytestmark = pytest.mark.filterwarnings("ignore:.*outside the members' range")


@pytest.fixture(scope="module")
def steep(tmp_path_factory):
    """Warming of 2 K in the training years, with little weather, whole and with gaps.

    Each cell loses up to a fifth of its training steps: in one stretch, in one season of the first
    or last years, or at random.
    """
    members = [warming(seed, noise=0.05, rate=0.1) for seed in range(3)]
    truth = warming(100, noise=0.05, rate=0.1)
    world = make_world(tmp_path_factory.mktemp("steep"), members, truth)
    rng, step = np.random.default_rng(0), np.arange(240)
    patterns = [
        step < 48,
        step >= 192,
        (step % 12 < 3) & (step >= 72),
        (step % 12 > 7) & (step < 96),
    ]
    patterns += [abs(step - middle) < 23 for middle in rng.integers(0, 240, 8)]
    patterns += [rng.permutation(step) < count for count in rng.integers(1, 48, 8)]
    holed = truth.copy()
    holed[120:360][np.stack(patterns, axis=1).reshape(240, 4, 5)] = np.nan
    return world, replace(world, obs=save(world.new_path(), holed))


@pytest.mark.parametrize("method", [name for name in NAMES if name != "wea"])
def test_gaps_in_the_observations_do_not_bias_a_projection(steep, method):
    whole, holed = (one.chain(method, "1990:2009", period="2010:2019")["tas"] for one in steep)
    # Filling with the mean of the other years would move a cell by up to 0.2 K, or a month by 0.7.
    by_month = (holed - whole).reshape(10, 12, 20).mean(axis=0)
    assert np.abs(by_month.mean(axis=0)).max() < 0.03
    assert np.abs(by_month).max() < 0.12


def test_gaps_in_the_observations_are_left_out_of_the_weights(steep):
    world, holed = steep
    found = holed.chain("wea", "1990:2009", period="2010:2010")["tas"][:, 0, 0]
    later = world.chain("wea", "1994:2009", period="2010:2010")["tas"][:, 0, 0]
    np.testing.assert_allclose(found, later, atol=1e-4)


BOUNDED = {  # name: units, bounds, observed level, the members' bias, change by 2040, weather
    "siconc": ("%", 0, 100, 50, 20, -70, 15),
    "hurs": ("%", 0, 100, 88, -15, 20, 6),
    "tos": ("degC", -1.8, np.inf, -1, 1.5, -2, 0.7),
    "snd": ("m", 0, np.inf, 0.2, 0.3, -0.5, 0.15),
    "sfcWind": ("m s-1", 0, np.inf, 1, 2, -3, 0.8),
    "rsds": ("W m-2", 0, np.inf, 10, 20, -40, 12),
    "fdETCCDI": ("days", 0, 31, 20, -8, 15, 6),
}


@pytest.fixture(scope="module")
def bounded(tmp_path_factory):
    @cache
    def world_of(name):
        units, lower, upper, level, bias, change, noise = BOUNDED[name]
        rng = np.random.default_rng(len(name))
        season = level + noise * np.sin(MONTH * np.pi / 6) * np.linspace(0, 3, 5)
        fields = [
            season + shift + change * rate * MONTH / 720 + noise * rng.normal(size=(720, 4, 5))
            for shift, rate in ((0, 1), (bias, 0.8), (bias, 1), (bias / 2, 1.3))
        ]
        truth, *members = np.clip(fields, lower, upper)
        return make_world(tmp_path_factory.mktemp(name), members, truth, name=name, units=units)

    return world_of


@pytest.mark.parametrize(
    ("name", "method"),
    [("siconc", method) for method in NAMES]
    + [("hurs", "delta"), ("tos", "lm"), ("snd", "nngp"), ("fdETCCDI", "nngp")]
    + [("sfcWind", "gpex"), ("rsds", "delta"), pytest.param("siconc", "cnn", marks=CNN.marks)],
)
def test_a_bounded_input_gives_a_bounded_output(bounded, name, method):
    lower, upper = np.float32(BOUNDED[name][1:3])
    found = bounded(name).chain(method, period="2030:2039", samples=8, quantiles=[0.001, 0.999])
    for suffix in ("", "_quantile", "_sample"):
        assert lower <= found[name + suffix].min() <= found[name + suffix].max() <= upper, suffix
    reached = found[f"{name}_quantile"]
    assert reached.min() == lower or reached.max() == upper


def test_no_month_has_more_days_of_frost_than_it_has_days(bounded):
    found = bounded("fdETCCDI").chain(period="2030:2039", samples=8, quantiles=[0.999])
    days = np.diff(month_edges(2030, 120))[:, 0]
    for suffix in ("", "_quantile", "_sample"):
        assert (found["fdETCCDI" + suffix].reshape(120, -1).max(axis=1) <= days).all(), suffix


@pytest.mark.parametrize(("name", "method"), [("siconc", "nngp"), ("hurs", "delta"), ("snd", "ea")])
def test_bounded_samples_have_the_stated_mean_and_spread(bounded, name, method):
    found = bounded(name).chain(method, period="2015:2024", samples=120)
    mean, sd, drawn = (found[name + suffix] for suffix in ("", "_sd", "_sample"))
    assert drawn.mean() == pytest.approx(mean.mean(), abs=0.1 * sd.mean())
    assert drawn.var(axis=1).mean() == pytest.approx(np.square(sd).mean(), rel=0.15)


def test_a_bounded_projection_is_scored_as_its_quantiles_say(bounded, assert_cf):
    world = bounded("tos")
    kelvin = replace(world, obs=save(world.new_path(), world.truth + 273.15, name="tos", units="K"))
    found = kelvin.chain(output=(output := world.new_path()), quantiles=[0.025, 0.975])
    assert found["tos_quantile"].min() == pytest.approx(271.35)
    low, high = found["tos_quantile"].swapaxes(0, 1) - 273.15
    truth = world.truth[AHEAD]
    weights = np.cos(np.radians(found["lat"]))[:, None] + 0 * truth
    covered = np.average((low - 1e-4 <= truth) & (truth <= high + 1e-4), weights=weights)
    (record,) = climens.evaluate(output, world.obs, metrics="coverage", by="all").records()
    assert record["value"] == pytest.approx(covered, abs=2e-3)
    assert_cf(output)


def _fill_value(values, rng):
    values[rng.integers(216, 720)] = rng.choice([9999, -999, 1e20])


def _jump(values, rng):
    values[360:] += rng.choice([-4, 4])


def _months_early(values, rng):
    values[360:] = np.roll(values, -rng.integers(2, 6), axis=0)[360:]


def _drift(values, rng):
    values += rng.choice([-1, 1]) * MONTH / 100


def _fahrenheit(values, rng):
    values[:] = values * 1.8 + 32


CORRUPTIONS = [_fill_value, _jump, _months_early, _drift, _fahrenheit]


@pytest.mark.parametrize("method", [*NAMES[:-1], CNN])
def test_a_corrupt_member_changes_nothing_or_is_named(world, fitted, tmp_path, method):
    clean = world.project(fitted(method))["tas"]
    first = 2 * list(METHODS).index(method)  # so each fault meets two or more methods
    for seed in (first, first + 1):
        rng, corrupt = np.random.default_rng(seed), CORRUPTIONS[seed % len(CORRUPTIONS)]
        which = rng.integers(5)
        corrupt(values := world.members[which].copy(), rng)
        models = list(world.models)
        models[2 * which : 2 * which + 2] = save_member(
            tmp_path / str(seed), f"M{which:02}", values
        )
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", climens.ClimensWarning)
            try:
                found = replace(world, models=models).chain(method)["tas"]
                said = [str(one.message) for one in caught]
            except climens.InputError as error:
                found, said = np.inf, [str(error)]
        is_named = any(f"M{which:02}" in text for text in said)
        if corrupt is _fill_value and np.isfinite(found).all():  # only that month may differ
            assert np.sort(np.abs(found - clean).max(axis=(1, 2)))[-2] < 0.1
        else:
            assert is_named or np.abs(found - clean).max() < 0.05, corrupt.__name__
