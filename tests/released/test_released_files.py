"""Files that a release stored still work. Never rewrite them: add a folder for each new format.

They come from a few cells of the synthetic sample.
"""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support.builders import field

import climens
from climens.dbn.posterior import read_posterior
from climens.dbn.ranking import read_ranking
from climens.ensemble.change.table import read_change
from climens.ensemble.fit_file import read_fit
from climens.scores.file import read_scores

FORMAT1 = Path(__file__).with_name("format1")


def assert_same(path, expected):
    with xr.open_dataset(path) as found, xr.open_dataset(FORMAT1 / expected) as old:
        xr.testing.assert_allclose(found, old, atol=1e-3)


@pytest.mark.parametrize(
    "path",
    sorted(FORMAT1.parent.glob("format*/fit-*.nc")),
    ids=lambda p: f"{p.parent.name}/{p.stem}",
)
def test_a_fit_opens_whole(path):
    """What a method makes of a fit may change, but nothing in the file may be lost."""
    fit = read_fit(path)
    with xr.open_dataset(path) as stored:
        fields = {"observed": fit.obs} | {f"member_{k}": one for k, one in enumerate(fit.members)}
        assert f"member_{len(fit.members)}" not in stored
        for name, series in fields.items():
            np.testing.assert_array_equal(series.read().ravel(), stored[name].values.ravel())
        for name in stored.filter_by_attrs(climens_role="parameter"):
            np.testing.assert_array_equal(fit.parameters[name], stored[name].values)
        assert (fit.header.method_name, *fit.member_names) == (
            stored.method,
            *stored.member_name.values,
        )
        np.testing.assert_array_equal(fit.observed, stored.is_observed.values.ravel())
    assert (fit.header.variable.quantity, fit.distribution.lower) == ("tos", -1.9)
    found = climens.project(path, [FORMAT1 / "alder.nc", FORMAT1 / "birch.nc"], period="2019")
    with xr.open_dataset(FORMAT1 / "projection-nngp.nc") as before:
        assert abs(found.tos - before.tos).mean() < 1


def test_the_published_method_gives_the_projection_that_it_gave(tmp_path):
    members, output = [FORMAT1 / "alder.nc", FORMAT1 / "birch.nc"], tmp_path / "out.nc"
    climens.project(FORMAT1 / "fit-nngp-published.nc", members, period="2019", output=output)
    assert_same(output, "projection-nngp-published.nc")


def test_a_fit_of_the_default_projects_as_a_new_fit_to_its_data_does(tmp_path):
    members, old = [FORMAT1 / "alder.nc", FORMAT1 / "birch.nc"], FORMAT1 / "fit-nngp.nc"
    with xr.open_dataset(old) as fit, xr.open_dataset(FORMAT1 / "projection-nngp.nc") as before:
        train = ":".join(fit.time.dt.strftime("%Y-%m").values[[0, -1]])
        new = climens.fit_nngp(members, FORMAT1 / "observed.nc", train=train)
        found, expected = (climens.project(one, members, period="2019") for one in (old, new))
        xr.testing.assert_allclose(found, expected, atol=1e-3)
        assert (abs(found.tos - before.tos) < before.tos_sd).all()


def test_weights_give_the_field_that_they_gave(tmp_path):
    weights, output = FORMAT1 / "weights.nc", tmp_path / "out.nc"
    climens.regrid(FORMAT1 / "observed.nc", weights=weights, min_coverage=0, output=output)
    assert_same(output, "regridded.nc")


def test_a_posterior_compares_with_a_new_one_from_its_indices(tmp_path):
    climens.dbn_sample(FORMAT1 / "indices.nc", max_lag=2, seed=1, output=tmp_path / "new.nc")
    ranking = climens.dbn_compare(tmp_path / "new.nc", reference=FORMAT1 / "posterior.nc")
    assert max(record["value"] for record in ranking.records()) < 0.01


@pytest.mark.parametrize("folder", ["format1", "format2"])
def test_posteriors_rankings_and_scores_open_whole(folder):
    paths = {k: FORMAT1.parent / folder / f"{k}.nc" for k in ("posterior", "ranking", "scores")}
    posterior, ranking, scores = (xr.load_dataset(path) for path in paths.values())
    found = read_posterior(paths["posterior"]).variables
    assert found.keys() == {name for name in posterior if "child" in posterior[name].dims}
    for name, values in found.items():
        np.testing.assert_array_equal(values[0], posterior[name])
    found = read_ranking(paths["ranking"]).variables
    for name in (name for name in ranking if "dataset" in ranking[name].dims):
        np.testing.assert_array_equal(found[name], ranking[name])
    found = read_scores(paths["scores"])
    for k, metric in enumerate(scores.metrics.split()):
        np.testing.assert_array_equal(found.values[..., k], scores[metric])


def test_a_daily_file_opens_whole():
    with xr.open_dataset(FORMAT1 / "daily.nc") as stored:
        found = field(FORMAT1 / "daily.nc", var="tasmax").read()
        offset = 273.15 * (stored.tasmax.units == "K")
        np.testing.assert_allclose(found.ravel() + offset, stored.tasmax.values.ravel(), atol=1e-4)


def test_a_change_file_opens_whole():
    (record,) = read_change(FORMAT1 / "change.nc").records()
    stored = xr.load_dataset(FORMAT1 / "change.nc")
    assert record["change"] == pytest.approx(stored.tos_area_change.item())
    assert record["high"] == pytest.approx(stored.tos_area_change_high.item())
