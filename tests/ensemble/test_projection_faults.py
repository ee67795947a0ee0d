"""Ensembles that a projection could get wrong without a word, and the right values."""

import re
from dataclasses import replace

import numpy as np
import pytest
import shapely
import xarray as xr
from support.builders import LAT, LON, cmip, month_edges, write
from support.grid_files import geojson
from support.messages import warned
from support.worlds import AHEAD, TRAIN, assert_close, make_world, save, save_member, warming

import climens
from climens import ClimensWarning, InputError

RAIN = {"name": "pr", "units": "mm/day"}
YEARS = np.arange(720)[:, None, None] / 12


@pytest.fixture(scope="module")
def desert(tmp_path_factory):
    """Models with 3 mm a day that double in 60 years. The observed west is dry, its east half."""
    rng = np.random.default_rng(0)
    rain = 3 * (1 + YEARS / 60) * rng.gamma(8, 1 / 8, (5, 720, 4, 5))
    truth = rain[0] * np.array([0, 0, 0.5, 0.5, 0.5])
    return make_world(tmp_path_factory.mktemp("desert"), rain[1:], truth, **RAIN)


@pytest.mark.filterwarnings("ignore:.*outside the members' range")
@pytest.mark.parametrize("method", ["nngp", "delta", "lm", "nngp-published"])
def test_a_place_that_never_had_rain_gets_none(desert, method):
    found = desert.chain(method, period="2030:2039", samples=2, quantiles=[0.025, 0.975])
    for name in ("pr", "pr_sd", "pr_quantile", "pr_sample"):
        assert found[name][..., :2].max() < 1e-6, name
    if method == "delta":
        assert found["pr"][..., 2:].mean() == pytest.approx(1.5 * (1 + 55 / 60), rel=0.03)


@pytest.mark.parametrize("method", ["nngp", "delta"])
def test_rain_samples_agree_with_the_mean_and_are_zero_only_where_it_was(tmp_path, method):
    rain = np.random.default_rng(1).gamma(0.5, 2, (4, 720, 4, 5)) + 0.01
    rain[..., 0] = np.maximum(rain[..., 0] - 0.3, 0)
    world = make_world(tmp_path, rain[1:], rain[0], **RAIN)
    found = world.chain(method, "1980:2009", period="2020:2029", samples=120)
    drawn = found["pr_sample"]
    assert drawn.mean() == pytest.approx(found["pr"].mean(), rel=0.03)
    assert drawn[..., 1:].min() > 1e-3
    assert 0.3 < (drawn[..., 0] == 0).mean() < 0.55  # 0.41 was observed


@pytest.fixture(scope="module")
def diverging(tmp_path_factory):
    """Members that agree in training, and then warm by 0 to 3 K by the 2030s."""
    late = np.maximum(YEARS - 30, 0) / 25
    members = [warming(k, noise=0.2, rate=0) + rise * late for k, rise in enumerate((0, 1, 2, 3))]
    return make_world(tmp_path_factory.mktemp("apart"), members, warming(9, noise=0.2, rate=0))


@pytest.mark.filterwarnings("ignore::climens.ClimensWarning")
@pytest.mark.parametrize("method", ["delta", "ea", "lm", "nngp-published"])
def test_samples_of_the_baselines_carry_the_members_spread(diverging, method):
    found = diverging.chain(method, period="2030:2039", samples=100)
    ends = np.array([member[600:].mean() for member in diverging.members])
    starts = np.array([member[216:360].mean() for member in diverging.members])
    expected = ends.std(ddof=1) if method == "ea" else (ends - starts).std(ddof=1) * np.sqrt(5 / 4)
    assert found["tas_sample"].mean(axis=(0, 2, 3)).std() == pytest.approx(expected, rel=0.15)


def test_the_intervals_of_delta_hold_for_a_further_member(tmp_path):
    rates = 0.04 + 0.02 * np.sqrt(2) * np.sin(np.arange(12) * np.pi / 6)
    members = [warming(k, noise=0.3, rate=rate) for k, rate in enumerate(rates)]
    models = make_world(tmp_path, members, members[0]).models
    periods = {"train": TRAIN, "test": "2020:2039", "by": "all", "interval": 0.8}
    found = climens.perfect_model(models, methods="delta", metrics="coverage", **periods)
    assert 0.76 < found.value("coverage", "delta") < 0.85


@pytest.mark.parametrize("method", ["nngp-published", "lm"])
def test_a_change_outside_the_members_range_gets_a_warning(world, method):
    """These observations follow nothing in the members, so no warming is carried over."""
    noise = np.random.default_rng(0).normal(0, 0.5, world.truth.shape)
    world = replace(world, obs=save(world.new_path(), noise + 2))
    with pytest.warns(ClimensWarning, match=rf"{method} projects .* outside the members' range"):
        world.chain(method, period="2030:2039")


@pytest.mark.parametrize("method", ["nngp-published", "gpse", "gpex"])
def test_the_papers_methods_lose_the_warming_of_sierra_leone_and_say_so(data, method):
    models = [*data.glob("africa/cmip6/ts*historical*"), *data.glob("africa-ssp585/ts*")]
    periods = {"train": "1990:2014", "period": "2050:2069"}
    with pytest.warns(ClimensWarning, match=r"of \+0\.[0-6].* range of \+0\.[89]\d* to \+2\.[67]"):
        climens.downscale(models, list(data.glob("africa/era5*")), method=method, **periods)


@pytest.mark.filterwarnings("error")
def test_a_change_within_the_members_range_gets_none(world, fitted):
    assert np.isfinite(world.project(fitted("lm"))["tas"]).all()


@pytest.fixture(scope="module")
def one_short(world, tmp_path_factory):
    """M00 ends in 2024."""
    short = save_member(tmp_path_factory.mktemp("short"), "M00", world.members[0][:540])
    return short + world.models[2:]


@pytest.mark.parametrize("method", ["nngp", "delta", "lm"])
def test_the_others_keep_their_years_after_a_member_ends(world, fitted, one_short, method):
    whole = world.project(fitted(method), None, world.scenarios)
    with pytest.warns(ClimensWarning, match=r"M00.* ends in 2024-12"):
        found = world.project(fitted(method), None, one_short[1::2])
    assert found["tas"].shape == whole["tas"].shape
    assert abs((found["tas"] - whole["tas"])[:180].mean()) < 0.02
    assert abs((found["tas"] - whole["tas"])[180:].mean()) < 0.1
    with pytest.warns(ClimensWarning, match="rest on the other members"):
        late = world.project(fitted(method), "2030:2039", one_short)
    assert_close(late, found, np.s_[240:])


def test_a_method_that_needs_every_member_says_where_it_stops(world, fitted, one_short):
    fit = fitted("nngp-published")
    with pytest.warns(ClimensWarning, match="stops at 2024-12"):
        assert len(world.project(fit, None, one_short[1::2])["tas"]) == 180
    with pytest.raises(InputError, match=r"M00.* lacks 2030"):
        world.project(fit, "2030:2039", one_short)


def test_a_member_with_no_scenario_is_a_missing_file(world, fitted):
    with pytest.raises(InputError, match=r"M00.* lacks 2010"):
        world.project(fitted("ea"), models=world.models[:1] + world.models[2:])


def test_a_break_between_the_fit_and_the_scenario_files_is_refused(world, fitted, tmp_path):
    early = save_member(tmp_path, "M03", np.roll(world.members[3], -2, axis=0))[1]
    scenarios = [early if "M03" in path.name else path for path in world.scenarios]
    with pytest.raises(InputError, match=r"M03.* breaks at 2010-01"):
        world.project(fitted("nngp"), models=scenarios)


def test_members_must_have_the_values_that_were_fitted(world, fitted, tmp_path):
    other = save_member(tmp_path, "M01", warming(50))
    with pytest.raises(InputError, match=r"M01.* is not the run that was fitted"):
        world.project(fitted("nngp"), models=world.models[:2] + other + world.models[4:])
    corrected = save_member(tmp_path / "corrected", "M01", world.members[1] + (YEARS // 1 == 23))
    with pytest.raises(InputError, match=r"in 2003-.. its values differ"):
        world.project(fitted("nngp"), models=world.models[:2] + corrected + world.models[4:])
    packed = save_member(tmp_path / "packed", "M01", world.members[1], dtype="i2", scale=0.01)
    found = world.project(fitted("nngp"), models=world.models[:2] + packed + world.models[4:])
    assert_close(found, world.project(fitted("nngp")), atol=0.01)


def test_another_scenario_may_differ_in_the_training_years(world, tmp_path):
    fit = world.fit("ea", "2000:2015")
    others = [
        save(tmp_path / f"{k}.nc", values, 2010, about=cmip(f"M{k:02}", "ssp585"))
        for k, member in enumerate(world.members)
        for values in [member[AHEAD] + np.random.default_rng(k).normal(0, 0.2, (360, 4, 5))]
    ]
    output = climens.project(fit.path, others, output=world.new_path())
    with xr.open_dataset(output) as found:
        assert (found.scenario, found.method, len(found.members.split())) == ("ssp585", "ea", 5)
        assert "10.1214/23-AOAS1768" in found.references


def test_a_fit_of_one_quantity_does_not_project_another(world, fitted, tmp_path):
    hot = make_world(tmp_path, world.members, world.truth, name="tasmax")
    with pytest.raises(InputError, match="maximum temperature, but the fit is"):
        world.project(fitted("ea"), models=hot.scenarios, var="tasmax")


@pytest.mark.parametrize(("name", "units"), [("t2m", "degC"), ("sfcWind", "m s-1")])
def test_a_projection_of_maxima_is_still_known_as_one(world, tmp_path, name, units):
    named = {"name": name, "units": units}
    means = make_world(tmp_path / "means", world.members, world.truth, **named)
    maxima = make_world(
        tmp_path, world.members, world.truth, attrs={"cell_methods": "time: maximum"}, **named
    )
    fit = maxima.fit("delta")
    maxima.project(fit, output=(output := maxima.new_path()))
    assert abs(climens.evaluate(output, maxima.obs, metrics="bias").value("bias")) < 0.5
    with pytest.raises(InputError, match="maximum"):
        climens.evaluate(output, means.obs)
    with pytest.raises(InputError, match=r"the fit is (daily )?maximum"):
        means.project(fit)


def test_anomalies_are_projected_and_have_no_bounds(world, tmp_path):
    keywords = {"name": "sst", "attrs": {"long_name": "SST anomaly"}}
    anomalies = make_world(
        tmp_path, [one - 16 for one in world.members], world.truth - 16, **keywords
    )
    found = anomalies.chain("delta")["sst"]
    np.testing.assert_allclose(found + 16, world.chain("delta")["tas"], atol=1e-4)


def test_a_fit_holds_no_members_if_its_method_needs_none(world, fitted):
    with xr.open_dataset(fitted("climatology").path) as fit:
        assert "member_0" not in fit
        assert fit.member_name.size == 5
    held = replace(world, models=world.models[::2]).fit("climatology", holdout=3).holdout()
    assert held["climatology"]["mse"] < held["ea"]["mse"]


@pytest.mark.parametrize(("method", "last"), [("nngp", 540), ("ea", 540), ("delta", 719)])
def test_a_member_that_is_padded_after_its_end_is_one_that_ends(world, tmp_path, method, last):
    runs = {f"M{k}": values[: None if k else last] for k, values in enumerate(world.members)}
    apart = [save(tmp_path / f"{name}.nc", values) for name, values in runs.items()]
    stacked = np.stack(world.members, axis=1)
    stacked[last:, 0] = np.nan
    coords = {"model": list(runs), "lat": LAT, "lon": LON}
    together = [save(tmp_path / "all.nc", stacked, coords=coords)]
    with warned():
        found, expected = (
            replace(world, models=files).chain(method, period=None) for files in (together, apart)
        )
    assert_close(found, expected)


@pytest.mark.parametrize(
    ("months", "bias", "said"),
    [([2, 3, 4], 0, "around (March|April|May)"), ([9], 0, "around October"), (range(12), 1, None)],
)
def test_a_season_that_is_stamped_as_a_year_is_named(world, tmp_path, months, bias, said):
    def steeper(values):
        season = np.sin(np.arange(len(values)) * np.pi / 6)[:, None, None]
        return values + season * (4 + LAT[:, None] / 5)

    means = steeper(world.truth).reshape(-1, 12, LAT.size, LON.size)[:, months].mean(axis=1)
    obs = write(tmp_path / "obs.nc", means + bias, times=month_edges(1980, 60, length=12)[:, 0])
    models = [save(tmp_path / f"M{k}.nc", steeper(one)) for k, one in enumerate(world.members)]
    years = {"train": "1980:2009"}
    for run in (
        lambda: climens.fit_nngp(models, obs, method="ea", **years),
        lambda: climens.change(models, obs, baseline="1990:2009", period="2020:2039", **years),
        lambda: climens.evaluate(models[0], obs, metrics="bias"),
    ):
        with warned() as warnings:
            run()
        named = [text for text in warnings if "read as whole years" in text]
        assert len(named) == bool(said) and all(re.search(said, text) for text in named)


def test_change_names_an_area_that_is_mostly_unobserved(world, tmp_path):
    truth = world.truth.copy()
    truth[:, :, :2] = np.nan
    areas = geojson(tmp_path / "areas.geojson", {"West": shapely.box(-25, -20, 5, 20)})
    asked = {"train": "1980:2009", "baseline": "1990:2009", "period": "2020:2039", "areas": areas}
    with pytest.warns(ClimensWarning, match=r"the cells in West \(33%\)"):
        climens.change(world.models, save(tmp_path / "obs.nc", truth), **asked)
