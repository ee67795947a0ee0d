"""The functions of `climens`: their keywords, and what they return without an output."""

import inspect
import pickle
from pathlib import Path

import pytest
import xarray as xr

import climens

SAMPLE = Path(__file__).parents[2] / "sample_data"
OBSERVED = SAMPLE / "observed.nc"


@pytest.mark.parametrize("name", climens.FUNCTIONS)
def test_keywords_are_explicit(name):
    function = getattr(climens, name)
    parameters = inspect.signature(function).parameters
    assert "return" in function.__annotations__
    assert "memory" in parameters
    assert all(one.kind != one.VAR_KEYWORD for one in parameters.values())
    required = [key for key, one in parameters.items() if one.default is one.empty]
    with pytest.raises(TypeError, match="thread'"):
        function(**dict.fromkeys(required, "absent.nc"), thread=2)


def test_what_the_first_release_documented_still_works(tmp_path, monkeypatch):
    from climens.dbn.posterior import read_posterior
    from climens.dbn.ranking import read_ranking
    from climens.scores.file import read_maps, read_scores

    assert all(map(callable, (read_posterior, read_ranking, read_maps, read_scores)))
    monkeypatch.chdir(tmp_path)
    models, observed = f"{SAMPLE}/models/*.nc", xr.open_dataset(OBSERVED)
    fit = climens.fit_nngp(models, observed, train="1960:2010", holdout=10, output="fit.nc")
    assert fit.holdout()["nngp"]["crps"] > 0 and fit.values()["members"] == 5
    path = climens.project("fit.nc", models, period="2011:2030", output="projection.nc")
    scores = climens.evaluate(path, observed, metrics="mse,crps,coverage")
    assert 0.9 < scores.value("coverage") < 0.99
    assert scores.series.shape == (1, 168, 3) and not scores.unmet


def test_a_dataset_is_what_the_file_would_hold(tmp_path):
    found = climens.regrid(OBSERVED, grid=10, tmpdir=tmp_path)
    assert type(found) is xr.Dataset
    assert not list(tmp_path.iterdir())
    assert str(tmp_path) not in repr([found.attrs, found.encoding, found.tos.encoding])
    (path,) = climens.regrid(OBSERVED, grid=10, output=tmp_path / "a.nc", compression="zip_1")
    xr.testing.assert_equal(found, xr.load_dataset(path))


def test_scores_are_a_dataset_that_answers_for_its_report():
    model = climens.regrid(SAMPLE / "models/tos_Alder_historical.nc", grid=OBSERVED)
    scores = pickle.loads(pickle.dumps(climens.evaluate(model, OBSERVED, metrics="bias")))
    assert isinstance(scores, xr.Dataset)
    assert scores.value("bias") == scores.records()[0]["value"] == scores.bias.item()
    assert not hasattr(scores.isel(prediction=0), "records")
    assert climens.inspect(OBSERVED).kind.item() == "member"


def test_messages_and_errors_name_no_scratch_file(caplog):
    good = xr.load_dataset(OBSERVED).isel(time=[0])
    good["zonal"] = good.tos.mean("lon")
    with pytest.raises(climens.InputError, match="1 of 2 data sets failed") as caught:
        climens.regrid({"good": good, "bad": xr.Dataset({"x": ("n", [1.0])})}, grid=10)
    assert "left out zonal" in caplog.text
    assert ".climens-" not in caplog.text + str(caught.value)
