"""Matching a model's modes to a reference's, and projecting on them."""

import numpy as np
import pytest
from support.planted import Layout, correlation, heights, read

from climens import InputError, UsageError, dbn_compare, dbn_sample, indices


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A reference, and a model on another grid whose PSA2 is stronger than its PSA1."""
    folder = tmp_path_factory.mktemp("study")
    Layout().write(folder / "observed.nc", {"zg500": (heights(Layout())[0], "m")})
    indices(folder / "observed.nc", output=folder / "reference.nc")
    layout = Layout(6, descending=True, west=-180)
    values, truth = heights(layout, psa=(30, 45), seed=2)
    layout.write(folder / "model.nc", {"zg500": (values, "m")})
    return folder, truth


@pytest.mark.parametrize("project", [False, True])
def test_swapped_modes_follow_the_reference(study, project, tmp_path):
    folder, truth = study
    arguments = {"patterns": folder / "reference.nc", "project": project}
    records = indices(folder / "model.nc", output=tmp_path / "out.nc", **arguments)
    found = read(tmp_path / "out.nc")
    assert [one["index"] for one in records] == ["ao", "pna", "sam", "psa1", "psa2"]
    for one in records:
        assert correlation(found[one["index"]], truth[one["index"]]) > 0.95
        assert project or one["pattern_correlation"] > 0.95
    indices(folder / "model.nc", output=tmp_path / "one.nc", index="psa2", **arguments)
    np.testing.assert_array_equal(read(tmp_path / "one.nc")["psa2"], found["psa2"])


def test_the_reference_sets_the_sign(study, tmp_path):
    import netCDF4

    folder, truth = study
    (tmp_path / "turned.nc").write_bytes((folder / "reference.nc").read_bytes())
    with netCDF4.Dataset(tmp_path / "turned.nc", "a") as dataset:
        dataset["sam_pattern"][:] = -dataset["sam_pattern"][:]
    indices(folder / "model.nc", output=tmp_path / "out.nc", patterns=tmp_path / "turned.nc")
    assert correlation(read(tmp_path / "out.nc")["sam"], truth["sam"]) < -0.95


def test_a_field_projected_on_its_own_patterns_gives_its_own_indices(study, tmp_path):
    folder, _ = study
    arguments = {"patterns": folder / "reference.nc", "project": True}
    indices(folder / "observed.nc", output=tmp_path / "out.nc", **arguments)
    found = read(tmp_path / "out.nc")
    for name, values in read(folder / "reference.nc").items():
        np.testing.assert_allclose(found[name], values, atol=1e-3, err_msg=name)


def test_dbn_compare_refuses_swapped_modes_until_they_are_matched(study, tmp_path):
    folder, _ = study
    indices(folder / "model.nc", output=tmp_path / "free.nc")
    indices(folder / "model.nc", output=tmp_path / "matched.nc", patterns=folder / "reference.nc")
    series = [tmp_path / "free.nc", tmp_path / "matched.nc", folder / "reference.nc"]
    dbn_sample(series, output=f"{tmp_path}/dbn/", max_lag=1, steps=200)
    reference = tmp_path / "dbn/reference.nc"
    with pytest.raises(InputError, match="psa1 is swapped with psa2"):
        dbn_compare(tmp_path / "dbn/free.nc", reference=reference)
    ranking = dbn_compare(tmp_path / "dbn/matched.nc", reference=reference)
    assert {one["dataset"] for one in ranking.records()} == {"matched"}


def test_unusable_references(study, tmp_path):
    folder, _ = study
    model, output = folder / "model.nc", tmp_path / "out.nc"
    with pytest.raises(UsageError, match="--patterns"):
        indices(model, output=output, project=True)
    with pytest.raises(InputError, match="not a file that climens wrote"):
        indices(model, output=output, patterns=folder / "observed.nc")
    indices(model, output=tmp_path / "ao.nc", index="ao", eof={"nao": "-90,40,20,80"})
    with pytest.raises(InputError, match="no pattern for sam"):
        indices(model, output=output, index="sam", patterns=tmp_path / "ao.nc", project=True)
    with pytest.raises(InputError, match="same region"):
        indices(model, output=output, eof={"nao": "0,130,20,80"}, patterns=tmp_path / "ao.nc")
    assert not output.exists()
