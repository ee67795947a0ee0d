"""Ensembles and observations of every shape that the methods accept."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from support.builders import LAT, LON, cmip, month_edges, write
from support.worlds import (
    AHEAD,
    METHODS,
    assert_calibrated,
    assert_close,
    make_world,
    save,
    save_member,
    warming,
)

import climens


def test_free_running_members_switch_the_nngp_off(world, fitted):
    assert not fitted("nngp").parameters["nngp_used"]
    assert_calibrated(world.project(fitted("nngp")), world.truth[AHEAD])


def test_members_that_share_the_weather_narrow_the_intervals(tmp_path):
    truth = warming(1, noise=1)
    member = truth + 3 + np.random.default_rng(0).normal(0, 0.1, truth.shape)
    found = make_world(tmp_path, [member], truth).chain()
    assert_calibrated(found, truth[AHEAD], noise=0.17, cautious=True)


@pytest.mark.parametrize("count", [1, 2, 30])
def test_number_of_members(tmp_path, count):
    members = [warming(seed, rate=0.04 if count < 5 else None) for seed in range(count)]
    world = make_world(tmp_path, members, warming(100, rate=0.04))
    assert_calibrated(world.chain(), world.truth[AHEAD], cautious=count < 5)


def test_an_observed_trend_constrains_the_change(tmp_path):
    members = [warming(k, noise=0.2, rate=rate) for k, rate in enumerate(np.linspace(0, 0.1, 12))]
    world = make_world(tmp_path, members, warming(100, noise=0.2, rate=0.085))
    default, delta = (
        np.mean((world.chain(method, "1985:2009")["tas"] - world.truth[AHEAD]) ** 2)
        for method in ("nngp", "delta")
    )
    assert default < delta / 3


def test_native_grids_and_calendars(world, tmp_path):
    grids = [
        (np.linspace(-20, 20, 3), np.linspace(-30, 30, 4), "360_day"),
        (np.linspace(24, -24, 5), np.linspace(-36, 36, 7), "noleap"),
    ]
    models = [
        path
        for k, (lat, lon, calendar) in enumerate(grids)
        for path in save_member(
            tmp_path,
            f"M{k}",
            warming(k, lat, lon, noise=0),
            coords={"lat": lat, "lon": lon},
            calendar=calendar,
        )
    ]
    native = replace(world, models=models)
    same = make_world(tmp_path / "same", [warming(k, noise=0) for k in range(2)], world.truth)
    for method in ("nngp", "ea"):
        assert_close(native.chain(method), same.chain(method), atol=0.05)


def test_gap_before_the_scenario(world, tmp_path):
    late = [
        save(tmp_path / f"{k}.nc", member[600:], 2030, about=cmip(f"M{k:02}", "ssp245"))
        for k, member in enumerate(world.members)
    ]
    gapped = replace(world, models=world.models[::2] + late)
    fit = gapped.fit()
    assert_calibrated(gapped.project(fit, None, late), world.truth[600:])
    with pytest.raises(climens.InputError, match="2030"):
        gapped.project(fit, "2020:2039")


@pytest.mark.parametrize("months", [3, 12])
def test_seasonal_and_annual_steps(world, tmp_path, months):
    longer = make_world(tmp_path, world.members, world.truth, length=months)
    fit = longer.fit()
    found = longer.project(fit, samples=1)
    truth = world.truth[AHEAD].reshape(-1, months, 4, 5).mean(axis=1)
    assert_calibrated(found, truth, noise=0.1 + 0.5 / np.sqrt(months), cautious=True)
    # Monthly members are averaged, but with weights for the months' lengths.
    assert_close(world.project(fit, samples=1), found, atol=0.05)
    assert_close(replace(world, obs=longer.obs).chain(samples=1), found, atol=0.05)


def test_observations_of_the_summers_alone(world, tmp_path):
    summer = np.isin(np.arange(720) % 12, [5, 6, 7])
    obs = write(tmp_path / "obs.nc", world.truth[summer], edges=month_edges(1980, 720)[summer])
    assert_calibrated(replace(world, obs=obs).chain(), world.truth[AHEAD][summer[AHEAD]])


def test_seasons_that_start_in_december(world, tmp_path):
    obs = save(tmp_path / "obs.nc", world.truth[11:-1], (1980, 12), length=3)
    found = replace(world, obs=obs).chain(train="1997-12:2009-11", period="2009-12:2039-11")
    assert_calibrated(found, world.truth[359:-1].reshape(-1, 3, 4, 5).mean(axis=1), noise=0.4)


@pytest.mark.parametrize("method", ["nngp", "nngp-published", "delta", "lm"])
def test_members_that_cover_different_cells(world, tmp_path, method):
    members = [member.copy() for member in world.members[:3]]
    members[0][:, :2], members[1][360:, 3, 4], members[2][400, 1, 1] = np.nan, np.nan, np.nan
    ragged = make_world(tmp_path, members, world.truth)
    west = {"lat": LAT, "lon": LON[:2]}
    ragged.models.extend(save_member(tmp_path, "West", world.members[3][..., :2], coords=west))
    found = ragged.chain(method)
    assert np.isfinite(found["tas"] + found["tas_sd"]).all()
    assert np.mean((found["tas"] - world.truth[AHEAD]) ** 2) < 0.7


def test_distinct_runs_of_one_model_count_as_one(world, tmp_path):
    runs = [("Cold", 1, 0.0), *(("Hot", k, 0.08) for k in range(2, 6))]
    models = [
        path
        for model, k, rate in runs
        for path in save_member(tmp_path, model, warming(k, rate=rate), f"r{k}i1p1f1")
    ]
    found = replace(world, models=models).chain()
    assert abs(np.mean(found["tas"] - world.truth[AHEAD])) < 0.3  # by runs, it would be 0.6


@pytest.fixture(scope="module")
def holed(world, tmp_path_factory):
    truth = world.truth.copy()
    truth[:, 0, 0], truth[216:260, 0, 1], truth[220:360:11, 2, 2], truth[250] = [np.nan] * 4
    return replace(world, obs=save(tmp_path_factory.mktemp("holed") / "obs.nc", truth))


@pytest.mark.parametrize("method", ["nngp", "nngp-published", "lm", "delta", "climatology"])
def test_gaps_and_masks_in_the_observations(holed, world, fitted, method):
    fit = holed.fit(method)
    assert (fit.values()["masked_cells"], fit.values()["filled_values"]) == (1, 13 + 18)
    found = holed.project(fit, samples=1, quantiles=[0.5])
    masked = np.arange(20).reshape(4, 5) < 2
    for name in ("tas", "tas_sd", "tas_sample", "tas_quantile"):
        assert (np.isnan(found[name]) == masked).all()
    whole = world.project(fitted(method))
    for name in ("tas", "tas_sd"):
        assert np.abs(found[name] - whole[name])[:, 2, 2].mean() < 0.15


def test_regions_are_matched_by_label(tmp_path, assert_cf):
    labels = np.array(["NEU", "=1+1", "MED", "Sahara", "WAF"])
    members, truth = [warming(seed)[:, 0] for seed in range(2)], warming(100)[:, 0]
    world = make_world(tmp_path, members, truth, coords={"region": labels})
    turned = save_member(
        tmp_path / "turned", "M01", members[1][:, ::-1], coords={"region": labels[::-1]}
    )
    mixed = replace(world, models=world.models[:2] + turned)
    for method in METHODS[:2]:
        fit = world.fit(method)
        expected = world.project(fit)
        assert_close(mixed.chain(method), expected, atol=1e-3)
        assert_close(mixed.project(fit), expected)
    assert_cf(fit.path)
    assert_cf(climens.project(fit.path, world.models, samples=1, output=world.new_path()))


def relaid(path, dims, shape):
    """A file's cells along other dimensions, with latitude and longitude as variables."""
    with xr.open_dataset(path, decode_times=False) as old:
        lat, lon = (a.reshape(shape) for a in np.meshgrid(LAT, LON, indexing="ij"))
        new = old.drop_dims(["lat", "lon"]).assign_coords(
            lat=(dims, lat, {"units": "degrees_north"}), lon=(dims, lon, {"units": "degrees_east"})
        )
        new["tas"] = (("time", *dims), old.tas.values.reshape(-1, *shape), old.tas.attrs)
        return new.load()


@pytest.mark.parametrize(
    ("side", "dims", "shape"),
    [("obs", ("station",), (20,)), ("obs", ("y", "x"), (4, 5)), ("models", ("y", "x"), (4, 5))],
)
def test_stations_and_curvilinear_grids(world, tmp_path, assert_cf, side, dims, shape):
    world = replace(world, models=world.models[:2])
    paths = [world.obs] if side == "obs" else world.models
    for path in paths:
        relaid(path, dims, shape).to_netcdf(tmp_path / path.name)
    other = replace(world, **{side: [tmp_path / path.name for path in paths]})
    fit, output = other.fit(), world.new_path()
    found = other.project(fit, output=output, samples=1, quantiles=[0.5])
    expected = world.chain()
    for name in ("tas", "tas_sd"):
        np.testing.assert_allclose(found[name].reshape(-1, 4, 5), expected[name], atol=0.02)
    assert_cf(fit.path)
    assert_cf(output)
