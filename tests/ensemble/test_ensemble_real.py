"""Skill on real archives, as downloaded."""

import json

import pytest
import xarray as xr

import climens


def scores(tmp_path, models, obs, train, period, **keywords):
    fit = climens.fit_nngp(models, obs, train=train, output=tmp_path / "fit.nc", **keywords)
    output = climens.project(fit.path, models, period=period, output=tmp_path / "projection.nc")
    found = climens.evaluate(output, obs, metrics="mse,coverage", by="all").records()
    return fit.parameters, *(record["value"] for record in found)


@pytest.fixture(scope="module")
def era5_land(data):
    return next((data / "africa").glob("era5-land*.nc"))


@pytest.mark.parametrize("name", ["ts", "pr"])
def test_published_method_against_its_authors(data, reference, era5_land, tmp_path, name):
    theirs = json.loads((reference / "nngp.json").read_text())["africa"][name]
    models = sorted((data / "africa" / "cmip6").glob(f"{name}_*.nc"))
    ours, mse, _ = scores(
        tmp_path, models, era5_land, "1990:2009", "2010:2014", method="nngp-published"
    )
    most = -30 if name == "ts" else theirs["negative_log_likelihood_per_cell"]
    assert ours["negative_log_likelihood"] <= most
    assert ours["beta"] == pytest.approx(theirs["beta"], abs=0.01)
    assert mse <= 1.05 * theirs["test"]["mse"]


@pytest.mark.parametrize(("name", "most"), [("t2m", 0.02), ("tp", 2.0)])
def test_nngp_recovers_a_field_from_its_block_means(era5_land, tmp_path, name, most):
    with xr.open_dataset(era5_land) as fine:
        coarse = fine[[name]].coarsen(latitude=11, longitude=11).mean(keep_attrs=True)
        coarse.to_netcdf(member := tmp_path / "coarse.nc")
    fit, mse, coverage = scores(tmp_path, [member], era5_land, "1990:2014", "2015:2024")
    assert fit["nngp_used"]
    assert mse <= most
    assert 0.90 <= coverage <= 0.98


def test_default_method_leads_on_a_few_folds(data):
    models = sorted((data / "regions").glob("*.nc"))
    found = climens.perfect_model(
        models,
        train="1979:2020",
        test="2021:2099",
        methods="nngp,lm,ea,delta",
        truth=["CanESM5", "MIROC6"],
    )
    for metric in ("mse", "crps"):
        assert found.value(metric, "nngp") < min(found.value(metric, m) for m in found.methods[1:])
    assert 0.92 < found.value("coverage", "nngp") < 0.98
